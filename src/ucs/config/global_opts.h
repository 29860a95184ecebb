/* Options of the whole process, such as the log level. They are read from the environment and
 * ucx.conf on first use. Any thread may call these functions. */
#ifndef UCS_GLOBAL_OPTS_H_
#define UCS_GLOBAL_OPTS_H_

#include <ucs/config/types.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

/* Programs that were written for UCX count on these. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

BEGIN_C_DECLS

/* What the logging macros read inline. Programs copy this object at load, hence its fixed size. */
typedef struct {
    ucs_log_component_config_t log_component;
    char                       reserved[416];
} ucs_global_opts_t;

extern ucs_global_opts_t ucs_global_opts;

/* Changes one option, named without "UCX_". UCS_ERR_NO_ELEM, silently: there is no such option.
 * UCS_ERR_INVALID_PARAM, logged: the value is bad, and the old one stays. */
ucs_status_t ucs_global_opts_set_value(const char *name, const char *value);

/* Writes an option's value as text. UCS_ERR_NO_ELEM: there is no such option. */
ucs_status_t ucs_global_opts_get_value(const char *name, char *value, size_t max);

void ucs_global_opts_print(FILE *stream, ucs_config_print_flags_t print_flags);

END_C_DECLS

#endif
