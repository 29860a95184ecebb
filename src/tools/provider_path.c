/* libfabric passes over a provider that it cannot find without a word, so that is checked here. */

#include "provider_path.h"
#include "tool.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* libfabric would list the provider twice, if its folder were there under two names. */
static int tool_provider_path_has(const char *path, const char *folder)
{
    char *entries = tool_format("%s", path + (*path == '@')), *rest, real[PATH_MAX];
    char *entry   = strtok_r(entries, ":", &rest);
    int   is_there;

    while ((entry != NULL) && ((realpath(entry, real) == NULL) || (strcmp(real, folder) != 0))) {
        entry = strtok_r(NULL, ":", &rest);
    }
    is_there = entry != NULL;
    free(entries);
    return is_there;
}

void tool_provider_path_add(const char *named, int is_first)
{
    const char *current  = getenv("FI_PROVIDER_PATH") ?: "";
    char       *provider = tool_format("%s/libweft-fi.so", named);
    char        folder[PATH_MAX];

    if ((access(provider, R_OK) != 0) || (realpath(named, folder) == NULL)) {
        tool_fail("cannot read %s: %m; install Weft again", provider);
    }
    if (strchr(folder, ':') != NULL) {
        tool_fail("the path '%s' contains ':', which libfabric would misread; move the "
                  "installation to a path without it",
                  folder);
    }

    if (!tool_provider_path_has(current, folder)) {
        /* A leading '@' is a flag of the whole path. */
        int   has_flag = is_first && (*current == '@');
        char *own      = tool_format("%s%s", has_flag ? "@" : "", folder);

        tool_setenv_list("FI_PROVIDER_PATH", is_first ? own : current,
                         is_first ? (current + has_flag) : own);
        free(own);
    }
    free(provider);
}
