/* The errors of system calls. Thread-safe. */
#ifndef UCS_SYS_ERROR_H
#define UCS_SYS_ERROR_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

/* The status for an errno value; UCS_ERR_IO_ERROR where none is closer. */
ucs_status_t ucs_sys_error(int err);

/* Describes an errno value, with the remedy where there is one. The text lasts
 * until the calling thread's next call. */
const char *ucs_sys_strerror(int err);

END_C_DECLS

#endif
