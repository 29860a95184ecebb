/* What the parts of the `weft` command share. A command has nothing to recover to, so an error ends
 * the process with a message. Everything under src/tools is single-threaded. */

#ifndef TOOLS_TOOL_H
#define TOOLS_TOOL_H

#include <ucs/sys/compiler_def.h>

#include <sys/types.h>

enum { TOOL_EXIT_FAILURE = 1, TOOL_EXIT_USAGE = 2 };

/* Starts every message, for example "weft bench". */
extern const char *tool_name;

UCS_F_NORETURN UCS_F_PRINTF(1, 2) void tool_fail(const char *format, ...);
UCS_F_NORETURN UCS_F_PRINTF(1, 2) void tool_fail_usage(const char *format, ...);

/* The caller frees these results, which are never NULL. */
UCS_F_PRINTF(1, 2) char *tool_format(const char *format, ...);
void *tool_alloc(size_t size);

/* Zeroed memory that later children share with this process. */
void *tool_share(size_t size);

void tool_setenv(const char *name, const char *value);

/* Sets a variable to two colon-separated lists, joined. Either may be empty or NULL. */
void tool_setenv_list(const char *name, const char *first, const char *second);

/* Fails if standard output could not be written, as on a full disk. */
void tool_flush(void);

/* A file's first line, which is empty if it cannot be read. The next call overwrites it. */
UCS_F_PRINTF(1, 2) const char *tool_read_line(const char *path_format, ...);

/* Like fork(). The child dies with its parent. */
pid_t tool_fork(void);

#endif
