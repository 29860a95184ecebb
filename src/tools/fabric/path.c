/* libfabric passes over a provider that it cannot find without a word, so that is checked here. */

#include "path.h"

#include <tools/tool.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void tool_fabric_add_path(const char *libdir)
{
    const char *current  = getenv("FI_PROVIDER_PATH") ?: "";
    char       *provider = tool_format("%s/libfabric/libweft-fi.so", libdir);
    char       *entry    = tool_format(":%s/libfabric:", libdir);
    char       *entries  = tool_format(":%s:", current);
    char *path = tool_format("%s%s%s/libfabric", current, (*current != '\0') ? ":" : "", libdir);

    if (access(provider, R_OK) != 0) {
        tool_fail("cannot read %s: %m; install Weft again", provider);
    }
    if (strchr(libdir, ':') != NULL) {
        tool_fail("the path '%s' contains ':', which libfabric would misread; move the "
                  "installation to a path without it",
                  libdir);
    }

    if (strstr(entries, entry) == NULL) {
        tool_setenv("FI_PROVIDER_PATH", path);
    }
    free(path);
    free(entries);
    free(entry);
    free(provider);
}
