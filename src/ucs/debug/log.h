/* Logging as the library uses it: the public macros, and a way to end the process. */
#ifndef UCS_LOG_H_
#define UCS_LOG_H_

#include <ucs/debug/log_def.h>

BEGIN_C_DECLS

/* Logs at any level, also to stderr if the log goes elsewhere, and aborts. */
#define ucs_fatal(...) ucs_fatal_error_format(__FILE__, __LINE__, __func__, __VA_ARGS__)

void ucs_fatal_error_format(const char *file, unsigned line, const char *function,
                            const char *format, ...) __attribute__((noreturn, cold))
UCS_F_PRINTF(4, 5);

END_C_DECLS

#endif
