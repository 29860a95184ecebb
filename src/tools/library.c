/* Loads one libucp, and proves that no other copy stands in for any part of it. */

#include "library.h"
#include "tool.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The oldest API that has every call in the table. Asking for a newer one makes an old UCX warn. */
enum { TOOL_API_MAJOR = 1, TOOL_API_MINOR = 13 };

tool_ucp_t tool_ucp;

static ucs_typeof(ucs_status_string) * tool_status_string;

static void *tool_library_symbol(const char *name, const char *file)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);

    if (symbol == NULL) {
        tool_fail("%s lacks %s; UCX 1.13 or later is needed", file, name);
    }
    return symbol;
}

/* Loads one layer, and returns the file in which one of its symbols is then found. */
static tool_path_t tool_library_load_layer(const char *libdir, const char *layer,
                                           const char *symbol)
{
    char       *path = tool_format("%s/lib%s.so.0", libdir, layer);
    tool_path_t wanted, found;

    /* Global, as if linked: UCX's own modules look for their layer's symbols there. */
    if (dlopen(path, RTLD_NOW | RTLD_GLOBAL) == NULL) {
        tool_fail("cannot load %s: %s", path, dlerror());
    }
    if (!tool_prefix_file_of(tool_library_symbol(symbol, path), &found) ||
        (realpath(path, wanted.text) == NULL)) {
        tool_fail("cannot tell which file provides %s", symbol);
    }
    if (strcmp(found.text, wanted.text) != 0) {
        tool_fail("%s would stand in for %s; unset LD_PRELOAD, and do not start this command "
                  "under 'weft run'",
                  found.text, path);
    }
    free(path);
    return found;
}

tool_library_t tool_library_load(const char *libdir)
{
    tool_library_t library;

    /* From the bottom up, so that LD_LIBRARY_PATH has no say in what libucp gets. */
    tool_library_load_layer(libdir, "ucs", "ucs_status_string");
    tool_library_load_layer(libdir, "uct", "uct_query_components");
    library.file = tool_library_load_layer(libdir, "ucp", "ucp_init_version");

#define TOOL_UCP_RESOLVE(_name) \
    tool_ucp._name = tool_library_symbol("ucp_" #_name, library.file.text);
    TOOL_UCP_CALLS(TOOL_UCP_RESOLVE)
    tool_status_string = tool_library_symbol("ucs_status_string", library.file.text);

    /* Weft reports the version of UCX that it stands in for, so a symbol tells them apart. */
    if (dlsym(RTLD_DEFAULT, "ucs_usage_note") != NULL) {
        snprintf(library.name, sizeof(library.name), "Weft");
    } else {
        snprintf(library.name, sizeof(library.name), "UCX %s", tool_ucp.get_version_string());
    }
    return library;
}

void tool_library_check(ucs_status_t status, const char *action)
{
    if (status != UCS_OK) {
        tool_fail("cannot %s: %s", action, tool_status_string(status));
    }
}

ucp_context_h tool_library_open_context(uint64_t features)
{
    ucp_params_t  params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucp_config_t *config;
    ucp_context_h context;

    tool_library_check(tool_ucp.config_read(NULL, NULL, &config), "read the UCX_ settings");
    tool_library_check(
        tool_ucp.init_version(TOOL_API_MAJOR, TOOL_API_MINOR, &params, config, &context),
        "create a context");
    tool_ucp.config_release(config);
    return context;
}
