/* `weft info`, also run as ucx_info: the command line, and the order of the sections. */

#include "info.h"

#include <ucs/config/table.h>

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

enum { INFO_OPTION_MARKDOWN = 256 };

typedef struct {
    int            version, build, system, devices, settings, reference;
    unsigned       print_flags;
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
        objects->params.features |= features[(uint8_t)*letter];
    }
}

static void info_parse_object_option(int option, const char *value, info_objects_t *objects)
{
    switch (option) {
    case 'p':
        objects->shows_context = 1;
        break;
    case 'w':
        objects->shows_worker = 1;
        break;
    case 'e':
        objects->shows_ep = 1;
        break;
    case 'u':
        info_parse_features(value, objects);
        break;
    case 'n':
        objects->params.field_mask |= UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
        objects->params.estimated_num_eps = tool_parse_number("-n", value, 1, INT32_MAX);
        break;
    case 'N':
        objects->params.field_mask |= UCP_PARAM_FIELD_ESTIMATED_NUM_PPN;
        objects->params.estimated_num_ppn = tool_parse_number("-N", value, 1, INT32_MAX);
        break;
    default:
        objects->has_other_peer = (strcmp(value, "intra") == 0);
        if (!objects->has_other_peer && (strcmp(value, "self") != 0)) {
            tool_fail_usage("-P takes self or intra, not '%s'; 'weft doctor HOST' shows the paths "
                            "to another host",
                            value);
        }
        break;
    }
}

static void info_parse_settings_option(int option, const char *value, info_options_t *options)
{
    options->settings = 1;
    options->filter   = (option == 'F') ? value : options->filter;
    options->print_flags |= (option == 'f')   ? (UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_DOC)
                            : (option == 'a') ? UCS_CONFIG_PRINT_HIDDEN
                            : (option == 'C') ? UCS_CONFIG_PRINT_COMMENT_DEFAULT
                                              : 0;
}

static void info_parse(int argc, char **argv, info_options_t *options)
{
    static const struct option long_options[] = {
        {"config", no_argument, NULL, 'f'},
        {"markdown", no_argument, NULL, INFO_OPTION_MARKDOWN},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0}};
    int option;

    while ((option = tool_next_option(argc, argv, ":vbsdt:cfaCF:pweu:P:n:N:h", long_options)) >=
           0) {
        options->version |= (option == 'v');
        options->build |= (option == 'b');
        options->system |= (option == 's');
        options->devices |= (option == 'd') || (option == 't');
        options->reference |= (option == INFO_OPTION_MARKDOWN);

        if (option == 'h') {
            printf("Usage: %s [OPTION...]\n\n%s", tool_name, info_help);
            tool_flush();
            exit(0);
        } else if (option == 't') {
            options->transport = optarg;
        } else if (memchr("cfaCF", option, strlen("cfaCF")) != NULL) {
            info_parse_settings_option(option, optarg, options);
        } else if (memchr("pweuPnN", option, strlen("pweuPnN")) != NULL) {
            info_parse_object_option(option, optarg, &options->objects);
        }
    }
    if (optind < argc) {
        tool_fail_usage("unknown argument '%s'", argv[optind]);
    }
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
        info_print_settings(options->print_flags, options->filter);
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
    info_options_t options     = {.print_flags = UCS_CONFIG_PRINT_CONFIG};

    /* So that the library's messages fall between the sections that they belong to. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    tool_name = is_ucx_info ? "ucx_info" : "weft info";
    info_parse(argc, argv, &options);

    /* Scripts take all that follows the = in a line of `ucx_info -c` for the value. */
    if (!is_ucx_info || (options.print_flags & UCS_CONFIG_PRINT_DOC)) {
        options.print_flags |= UCS_CONFIG_PRINT_ORIGIN;
    }
    if (!info_print_sections(&options)) {
        info_print_summary(&options);
    }
    tool_flush();
    return 0;
}
