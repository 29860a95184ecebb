/* Finds the files of an installation. No path is compiled in, so an installation can be moved. */

#ifndef TOOLS_PREFIX_H
#define TOOLS_PREFIX_H

#include <limits.h>

typedef struct {
    char text[PATH_MAX];
} tool_path_t;

/* This executable, with links resolved. */
tool_path_t tool_prefix_executable(void);

/* The loaded file that holds an address, with links resolved. Returns whether there is one. */
int tool_prefix_file_of(const void *address, tool_path_t *file);

/* The folder that holds libucp.so.0 under a prefix, or under this executable's if that is NULL. */
tool_path_t tool_prefix_libdir(const char *prefix);

#endif
