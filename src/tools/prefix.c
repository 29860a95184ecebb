/* Finds the files of an installation: Weft's own, or that of a UCX to compare with. */

#include "prefix.h"
#include "tool.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>

tool_path_t tool_prefix_executable(void)
{
    tool_path_t path;

    if (realpath("/proc/self/exe", path.text) == NULL) {
        tool_fail("cannot find this executable through /proc/self/exe: %m; mount /proc");
    }
    return path;
}

int tool_prefix_file_of(const void *address, tool_path_t *file)
{
    Dl_info origin;

    return dladdr(address, &origin) && (realpath(origin.dli_fname, file->text) != NULL);
}

/* The folder as a glob pattern that matches only itself. */
static char *tool_prefix_escape(const char *folder)
{
    char *pattern = tool_alloc(2 * PATH_MAX), *end = pattern;

    for (; *folder != '\0'; ++folder) {
        if (*folder != '/') {
            *end++ = '\\';
        }
        *end++ = *folder;
    }
    return pattern;
}

static int tool_prefix_search(const char *prefix, tool_path_t *libdir)
{
    /* The last finds the libraries when the user named their folder itself. */
    static const char *const places[] = {"lib", "lib64", "lib/*-linux-*", "."};
    char                    *escaped  = tool_prefix_escape(prefix);
    int                      found    = 0;

    for (size_t i = 0; !found && (i < ucs_static_array_size(places)); ++i) {
        char  *pattern = tool_format("%s/%s/libucp.so.0", escaped, places[i]);
        glob_t matches;

        found = (glob(pattern, 0, NULL, &matches) == 0) &&
                (realpath(dirname(matches.gl_pathv[0]), libdir->text) != NULL);
        globfree(&matches);
        free(pattern);
    }
    free(escaped);
    return found;
}

tool_path_t tool_prefix_libdir(const char *prefix)
{
    tool_path_t root, libdir;

    if (prefix == NULL) {
        root   = tool_prefix_executable();
        prefix = dirname(dirname(root.text));
        if (!tool_prefix_search(prefix, &libdir)) {
            tool_fail("there is no libucp.so.0 in %s/lib; run the weft that 'make install' "
                      "installed, and move an installation only as a whole",
                      prefix);
        }
    } else if (realpath(prefix, root.text) == NULL) {
        tool_fail("cannot open the prefix '%s': %m", prefix);
    } else if (!tool_prefix_search(root.text, &libdir)) {
        tool_fail("there is no libucp.so.0 under '%s'; name the prefix that UCX is installed in, "
                  "such as /usr",
                  prefix);
    }
    return libdir;
}
