/* Where the log and the statistics are written. Any thread may call this. */
#ifndef UCS_DEBUG_OUTPUT_H
#define UCS_DEBUG_OUTPUT_H

#include <ucs/debug/log.h>

#include <limits.h>

BEGIN_C_DECLS

typedef struct {
    ucs_log_level_t level;
    char           *file; /* as UCX_LOG_FILE */
} ucs_log_config_t;

/* The parser of settings logs, so it lies above the log, and sets this as the library is loaded. */
extern const ucs_log_config_t *(*ucs_log_read_config)(void);

/* Appends to "stdout", "stderr" or the file that a template names, in one write, so that processes
 * can share a file. Returns 0 or an errno value, and in `path` the name for a message. */
int ucs_log_append(const char *dest, const char *text, char path[PATH_MAX]);

END_C_DECLS

#endif
