/* `weft check`: finds the transport, runs the rules in order, and reports the first that breaks.
 * Later rules rest on earlier ones, so they would only repeat it. */
#include "agent.h"

#include <tools/option.h>
#include <tools/tool.h>

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdlib.h>

typedef struct {
    const char *name;
    const char *(*run)(check_agent_t *a, check_agent_t *b);
    const char *promise;
} check_rule_t;

static const check_rule_t check_rules[] = {
    {"connect", check_rule_connect,
     "A link opens, even to a busy peer or if both sides ask at once."},
    {"delivery", check_rule_delivery,
     "Frames of every length arrive, intact and once, from progress."},
    {"ordering", check_rule_ordering, "Frames arrive in the order in which they were sent."},
    {"back-pressure", check_rule_back_pressure,
     "A full path refuses frames, loses none, and says when it has room."},
    {"flush", check_rule_flush, "What was sent arrives, though its sender idles, closes or dies."},
    {"wake-up", check_rule_wake_up, "An idle process can sleep, and is woken for every event."},
    {"failure", check_rule_failure, "A link ends when its peer closes or dies, and tells which."},
    {"gather", check_rule_gather,
     "Gathered bytes arrive intact, and are free when the call returns."},
    {"borrow", check_rule_borrow,
     "Borrowed bytes arrive intact, and are free once sent or given back."},
    {"direct-copy", check_rule_get, "A get copies the peer's memory, unless that was revoked."},
    {"manager", check_rule_cm, "A connection manager reports each step, with its private data."},
};

static const check_rule_t check_loading = {"load", NULL, "An add-on loads and lists its devices."};

static const char check_help[] =
    "Usage: weft check [OPTION...] TRANSPORT[/DEVICE] [RULE...]\n"
    "\n"
    "Holds a transport to the rules below, or to those named, between two processes on this host.\n"
    "It stops at the first broken rule, and then exits with 1. Add-ons are found in the folders\n"
    "of UCX_PLUGIN_PATH. The default device is lo, or else the first.\n"
    "\n"
    "Options:\n"
    "  -a, --address IP       Where its connection manager listens (default: 127.0.0.1)\n"
    "  -t, --timeout SECONDS  How long nothing may happen before a rule fails (default: 10)\n"
    "  -h, --help             Show this text\n"
    "\n"
    "Rules:\n";

check_subject_t check_subject = {.timeout = 10};

static const check_rule_t *check_running = &check_loading;

/* What the first agent finds out, in memory that it shares with the command. */
static struct {
    check_subject_t subject;
    char            obstacle[1024];
} * check_survey;

static const check_rule_t *check_find_rule(const char *name)
{
    for (size_t i = 0; i < ucs_static_array_size(check_rules); ++i) {
        if (strcmp(check_rules[i].name, name) == 0) {
            return &check_rules[i];
        }
    }
    return NULL;
}

void check_fail(const char *rule, const char *format, ...)
{
    const check_rule_t *broken = (rule != NULL) ? check_find_rule(rule) : check_running;
    va_list             args;

    printf("%-14s FAILED: ", broken->name);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    if (broken != check_running) {
        printf(" (seen while checking %s)", check_running->name);
    }

    printf("\n\n%s breaks the rule '%s': %s\n", check_subject.name, broken->name, broken->promise);
    check_agents_kill();
    tool_flush();
    exit(TOOL_EXIT_FAILURE);
}

static void check_explain_absence(ucs_string_buffer_t *text)
{
    ucs_string_buffer_appendf(text, "there is no transport '%s'; this host has",
                              check_subject.name);
    for (uct_component_t *const *component = uct_components(); *component != NULL; ++component) {
        ucs_string_buffer_appendf(text, " %s", (*component)->name);
    }

    /* The loader has warned of those that are broken. */
    for (const uct_addon_t *addon = uct_addons(); addon != NULL; addon = addon->next) {
        if (addon->state == UCT_ADDON_NO_DEVICE) {
            ucs_string_buffer_appendf(text, "\n  %s was skipped: %s", addon->path, addon->reason);
        }
    }
    ucs_string_buffer_appendf(text, "\nAn add-on's folder must be in UCX_PLUGIN_PATH.");
}

static void check_choose_device(const uct_component_t *component, ucs_string_buffer_t *text)
{
    const char             *wanted  = (*check_subject.device != '\0') ? check_subject.device : "lo";
    uct_tl_resource_desc_t *devices = NULL;
    unsigned                count = 0, chosen = 0;

    component->query_devices(component, &devices, &count);
    for (unsigned i = 0; i < count; ++i) {
        chosen = (strcmp(devices[i].dev_name, wanted) == 0) ? i : chosen;
    }

    if ((count > 0) &&
        ((*check_subject.device == '\0') || (strcmp(devices[chosen].dev_name, wanted) == 0))) {
        ucs_strncpy_safe(check_survey->subject.device, devices[chosen].dev_name,
                         UCT_DEVICE_NAME_MAX);
    } else if ((*check_subject.device != '\0') || (component->iface_new != NULL)) {
        ucs_string_buffer_appendf(text, "%s has no device '%s'; it has%s", component->name, wanted,
                                  (count == 0) ? " none here" : "");
        for (unsigned i = 0; i < count; ++i) {
            ucs_string_buffer_appendf(text, " %s", devices[i].dev_name);
        }
    }
    free(devices);
}

/* Even loading runs an add-on's code, so an agent does it. */
static void check_take_survey(check_agent_t *self, long unused)
{
    ucs_string_buffer_t    text = UCS_STRING_BUFFER_INITIALIZER;
    const uct_component_t *component;

    self->call = "loading the add-ons";
    component  = uct_component_find(check_subject.name);
    if (component == NULL) {
        check_explain_absence(&text);
    } else {
        check_survey->subject.is_loop = (component->dev_type == UCT_DEVICE_TYPE_SELF);
        check_survey->subject.has_cm  = (component->cm_class != NULL);
        check_choose_device(component, &text);
    }

    ucs_strncpy_safe(check_survey->obstacle, ucs_string_buffer_cstr(&text),
                     sizeof(check_survey->obstacle));
    ucs_string_buffer_cleanup(&text);
}

static void check_find_subject(char *name)
{
    check_agent_t *agent;

    check_subject.name = strsep(&name, "/");
    ucs_strncpy_safe(check_subject.device, (name != NULL) ? name : "", UCT_DEVICE_NAME_MAX);

    check_survey          = tool_share(sizeof(*check_survey));
    check_survey->subject = check_subject;
    check_agents_start(1, &agent, &agent);
    check_order(agent, check_take_survey, 0);
    check_agents_finish();
    if (check_survey->obstacle[0] != '\0') {
        tool_fail_usage("%s", check_survey->obstacle);
    }
    check_subject = check_survey->subject;
}

static const char *check_apply(const check_rule_t *rule)
{
    check_agent_t *a, *b;
    const char    *exemption;

    if ((rule->run == check_rule_cm) && !check_subject.has_cm) {
        return "it has no connection manager";
    }
    if ((rule->run != check_rule_cm) && (*check_subject.device == '\0')) {
        return "it has only a connection manager";
    }

    check_running = rule;
    check_agents_start(check_subject.is_loop, &a, &b);
    exemption = rule->run(a, b);
    check_agents_finish();
    return exemption;
}

static void check_set_address(const char *text)
{
    struct sockaddr_storage *address = &check_subject.address;

    *address = (struct sockaddr_storage){.ss_family = strchr(text, ':') ? AF_INET6 : AF_INET};
    if (inet_pton(address->ss_family, text,
                  (address->ss_family == AF_INET)
                      ? (void *)&((struct sockaddr_in *)address)->sin_addr
                      : (void *)&((struct sockaddr_in6 *)address)->sin6_addr) != 1) {
        tool_fail_usage("--address takes an IPv4 or IPv6 address, not '%s'", text);
    }
}

static void check_print_help(void)
{
    fputs(check_help, stdout);
    for (size_t i = 0; i < ucs_static_array_size(check_rules); ++i) {
        printf("  %-14s %s\n", check_rules[i].name, check_rules[i].promise);
    }
}

static void check_read_options(int argc, char **argv)
{
    const tool_option_t table[] = {
        {'a', "address", .has_value = 1},
        {'t', "timeout", .seconds = &check_subject.timeout, .min_seconds = 0.1},
        {'h', "help", .print = check_print_help},
        {0},
    };

    check_set_address("127.0.0.1");
    while (tool_options_read(argc, argv, table) != NULL) {
        check_set_address(optarg);
    }
}

/* A bit for each rule. */
static unsigned check_select_rules(char **names)
{
    unsigned selected = (*names == NULL) ? ~0u : 0;

    for (; *names != NULL; ++names) {
        if (check_find_rule(*names) == NULL) {
            tool_fail_usage("there is no rule '%s'", *names);
        }
        selected |= UCS_BIT(check_find_rule(*names) - check_rules);
    }
    return selected;
}

int main(int argc, char **argv)
{
    unsigned selected, kept = 0;

    tool_name = "weft check";
    check_read_options(argc, argv);
    if (optind == argc) {
        tool_fail_usage("name a transport, such as tcp; 'weft info' lists them");
    }

    selected = check_select_rules(argv + optind + 1);
    check_find_subject(argv[optind]);
    for (size_t i = 0; i < ucs_static_array_size(check_rules); ++i) {
        if (selected & UCS_BIT(i)) {
            const char *exemption = check_apply(&check_rules[i]);

            printf("%-14s %s%s\n", check_rules[i].name,
                   (exemption == NULL) ? "ok" : "does not apply: ",
                   (exemption == NULL) ? "" : exemption);
            kept += (exemption == NULL);
        }
    }

    printf("\n%s%s%s keeps the %u rule%s checked.\n", check_subject.name,
           (*check_subject.device != '\0') ? "/" : "", check_subject.device, kept,
           (kept == 1) ? "" : "s");
    tool_flush();
    return 0;
}
