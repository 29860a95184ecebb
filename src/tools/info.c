/* `weft info`: what the installed library is, and what it finds on this host. */

#include "library.h"
#include "tool.h"

#include <stdio.h>
#include <string.h>

static const char info_help[] =
    "Usage: weft info [--config]\n"
    "\n"
    "Shows Weft's version, and the transports and devices that it would use here.\n"
    "\n"
    "Options:\n"
    "  -c, --config  Show the settings instead, with their values and help\n"
    "  -h, --help    Show this text\n";

static void info_print_resources(const tool_library_t *library)
{
    ucp_context_h context;

    printf("weft %s\nlibrary: %s (%s)\nUCX API: %s\n", PACKAGE_VERSION, library->file.text,
           library->name, tool_ucp.get_version_string());
    tool_flush();

    context = tool_library_open_context(UCP_FEATURE_TAG);
    tool_ucp.context_print_info(context, stdout);
    tool_ucp.cleanup(context);
}

static void info_print_config(void)
{
    ucp_config_t *config;

    tool_library_check(tool_ucp.config_read(NULL, NULL, &config), "read the UCX_ settings");
    tool_ucp.config_print(config, stdout, "Settings",
                          UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_DOC);
    tool_ucp.config_release(config);
}

int tool_info(int argc, char **argv)
{
    tool_library_t library;
    tool_path_t    libdir;
    int            config = 0;

    for (int i = 1; i < argc; ++i) {
        if ((strcmp(argv[i], "--config") == 0) || (strcmp(argv[i], "-c") == 0)) {
            config = 1;
        } else if ((strcmp(argv[i], "--help") == 0) || (strcmp(argv[i], "-h") == 0)) {
            fputs(info_help, stdout);
            return 0;
        } else {
            tool_fail_usage("unknown argument '%s'", argv[i]);
        }
    }

    libdir  = tool_prefix_libdir(NULL);
    library = tool_library_load(libdir.text);
    if (config) {
        info_print_config();
    } else {
        info_print_resources(&library);
    }
    return 0;
}
