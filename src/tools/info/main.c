/* `weft info`, also run as ucx_info: the command line, and the order of the sections. */

#include "info.h"

#include <tools/option.h>
#include <ucs/config/table.h>

#include <errno.h>

typedef struct {
    int            version, build, system, devices, settings, reference;
    int            with_help, with_idle_addons, comments_defaults; /* of the settings */
    const char    *filter;
    const char    *transport;
    info_objects_t objects;
} info_options_t;

static const char info_help[] =
    "With no option, shows the version, the resources that a program would use here,\n"
    "the add-ons, and the settings that you have made, with where each was made.\n"
    "\n"
    "Options:\n"
    "  -v            The version\n"
    "  -b            How the library was built\n"
    "  -s            This host\n"
    "  -d            Every transport, device, connection manager and add-on\n"
    "  -t TRANSPORT    only those of this transport\n"
    "  -c            The settings, their values and where those came from\n"
    "  -f, --config    with their help\n"
    "  -a              with those of add-ons that have no device here\n"
    "  -C              with the defaults commented out\n"
    "  -F TEXT         only those whose names contain this\n"
    "  --markdown    The reference page of the settings\n"
    "  -p, -w, -e    A UCP context, worker or endpoint\n"
    "  -u FEATURES     with these (default: t): a atomics, r remote access, t tags,\n"
    "                  s streams, m active messages, w wake-up, e error handling\n"
    "  -P self|intra   with the endpoint's own worker as its peer, or another here\n"
    "  -n N, -N N      for about this many endpoints, or processes on a host\n"
    "  -h, --help    Show this text\n";

void info_check(ucs_status_t status, const char *action)
{
    if (status != UCS_OK) {
        tool_fail("cannot %s: %s", action, ucs_status_string(status));
    }
}

static void info_parse_features(const char *letters, info_objects_t *objects)
{
    static const uint64_t features[UINT8_MAX + 1] = {['a'] = UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
                                                     ['r'] = UCP_FEATURE_RMA,
                                                     ['t'] = UCP_FEATURE_TAG,
                                                     ['s'] = UCP_FEATURE_STREAM,
                                                     ['m'] = UCP_FEATURE_AM,
                                                     ['w'] = UCP_FEATURE_WAKEUP};

    for (const char *letter = letters; *letter != '\0'; ++letter) {
        if ((*letter != 'e') && (features[(uint8_t)*letter] == 0)) {
            tool_fail_usage("-u takes the letters a, r, t, s, m, w and e, not '%s'", letters);
        }
        objects->handles_errors |= (*letter == 'e');
        objects->features |= features[(uint8_t)*letter];
    }
}

static void info_parse_peer(const char *peer, info_objects_t *objects)
{
    objects->has_other_peer = (strcmp(peer, "intra") == 0);
    if (!objects->has_other_peer && (strcmp(peer, "self") != 0)) {
        tool_fail_usage("-P takes self or intra, not '%s'; 'weft doctor HOST' shows the paths "
                        "to another host",
                        peer);
    }
}

static void info_print_help(void)
{
    printf("Usage: %s [OPTION...]\n\n%s", tool_name, info_help);
}

static void info_parse(int argc, char **argv, info_options_t *options)
{
    const tool_option_t table[] = {
        {'v', .flag = &options->version},
        {'b', .flag = &options->build},
        {'s', .flag = &options->system},
        {'d', .flag = &options->devices},
        {'t', .flag = &options->devices, .text = &options->transport},
        {'c', .flag = &options->settings},
        {'f', "config", .flag = &options->with_help},
        {'a', .flag = &options->with_idle_addons},
        {'C', .flag = &options->comments_defaults},
        {'F', .flag = &options->settings, .text = &options->filter},
        {.word = "markdown", .flag = &options->reference},
        {'p', .flag = &options->objects.shows_context},
        {'w', .flag = &options->objects.shows_worker},
        {'e', .flag = &options->objects.shows_ep},
        {'u', .has_value = 1},
        {'P', .has_value = 1},
        {'n', .number = &options->objects.num_eps, .min = 1, .max = INT32_MAX},
        {'N', .number = &options->objects.num_ppn, .min = 1, .max = INT32_MAX},
        {'h', "help", .print = info_print_help},
        {0},
    };
    const tool_option_t *option;

    while ((option = tool_options_read(argc, argv, table)) != NULL) {
        if (option->letter == 'u') {
            info_parse_features(optarg, &options->objects);
        } else {
            info_parse_peer(optarg, &options->objects);
        }
    }
    options->settings |=
        options->with_help || options->with_idle_addons || options->comments_defaults;
    if (optind < argc) {
        tool_fail_usage("unknown argument '%s'", argv[optind]);
    }
}

static unsigned info_print_flags(const info_options_t *options)
{
    /* Scripts take all that follows the = in a line of `ucx_info -c` for the value. */
    int with_origin = options->with_help || (strcmp(tool_name, "ucx_info") != 0);

    return UCS_CONFIG_PRINT_CONFIG | (with_origin ? UCS_CONFIG_PRINT_ORIGIN : 0) |
           (options->with_help ? (UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_DOC) : 0) |
           (options->with_idle_addons ? UCS_CONFIG_PRINT_HIDDEN : 0) |
           (options->comments_defaults ? UCS_CONFIG_PRINT_COMMENT_DEFAULT : 0);
}

/* Returns whether any section was asked for. */
static int info_print_sections(const info_options_t *options)
{
    const info_objects_t *objects = &options->objects;
    int has_objects = objects->shows_context || objects->shows_worker || objects->shows_ep;

    if (options->version) {
        info_print_version();
    }
    if (options->system) {
        info_print_system();
    }
    if (options->build) {
        info_print_build();
    }
    if (options->devices) {
        info_print_devices(options->transport);
    }
    if (options->settings) {
        info_print_settings(info_print_flags(options), options->filter);
    }
    if (options->reference) {
        info_print_reference();
    }
    if (has_objects) {
        info_print_objects(objects);
    }
    return options->version || options->system || options->build || options->devices ||
           options->settings || options->reference || has_objects;
}

static void info_print_summary(info_options_t *options)
{
    options->objects.shows_context = 1;
    info_print_version();
    info_print_addons();
    info_print_objects(&options->objects);
    info_print_settings(
        UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_ORIGIN | UCS_CONFIG_PRINT_ONLY_SET, NULL);
}

int main(int argc, char **argv)
{
    int            is_ucx_info = (strcmp(program_invocation_short_name, "ucx_info") == 0);
    info_options_t options     = {0};

    /* So that the library's messages fall between the sections that they belong to. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    tool_name = is_ucx_info ? "ucx_info" : "weft info";
    info_parse(argc, argv, &options);
    if (!info_print_sections(&options)) {
        info_print_summary(&options);
    }
    tool_flush();
    return 0;
}
