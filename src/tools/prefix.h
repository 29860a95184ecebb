/* Finds the files of an installation. No path is compiled in, so an installation can be moved. */

#ifndef TOOLS_PREFIX_H
#define TOOLS_PREFIX_H

#include <limits.h>

typedef struct {
    char text[PATH_MAX];
} tool_path_t;

/* This executable, with links resolved. */
tool_path_t tool_prefix_executable(void);

/* The folder that holds libucp.so.0 under a prefix, or under this executable's if that is NULL. */
tool_path_t tool_prefix_libdir(const char *prefix);

#endif
