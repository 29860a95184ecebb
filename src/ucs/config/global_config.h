/* The library's own view of the global options. Any thread may call these functions. */
#ifndef UCS_GLOBAL_CONFIG_H_
#define UCS_GLOBAL_CONFIG_H_

#include <ucs/config/global_opts.h>
#include <ucs/config/parser.h>

BEGIN_C_DECLS

typedef struct {
    ucs_log_level_t log_level;
    char           *log_file;
    char           *stats_dest;
    char           *stats_trigger;
    int             warn_unused_env_vars;
} ucs_global_config_t;

extern ucs_config_global_list_entry_t ucs_global_config_entry;

/* The options now in force; never NULL. The result and its strings never change and stay valid.
 * The first call reads them, and silently keeps the default of any whose value is bad. */
const ucs_global_config_t *ucs_global_config(void);

/* Reads the environment and ucx.conf again, only to validate the global options in them.
 * UCS_ERR_INVALID_PARAM, logged: a value or a file is bad. */
ucs_status_t ucs_global_opts_check(void);

END_C_DECLS

#endif
