/* The library's own view of the global options. Any thread may call these functions. */
#ifndef UCS_GLOBAL_CONFIG_H_
#define UCS_GLOBAL_CONFIG_H_

#include <ucs/config/global_opts.h>
#include <ucs/config/parser.h>
#include <ucs/debug/output.h>

#include <sys/socket.h>

BEGIN_C_DECLS

#define UCS_CONFIG_FILE_PREFIX "file:"

typedef struct {
    int    at_exit;
    int    at_close; /* of the last worker */
    int    signal;   /* or 0 */
    double interval; /* in seconds, or 0 */
} ucs_stats_trigger_t;

/* IP's address families, best first. The second may be AF_UNSPEC. */
typedef struct {
    sa_family_t list[2];
} ucs_families_t;

typedef struct {
    ucs_log_config_t    log;
    char               *stats_dest;
    ucs_stats_trigger_t stats_trigger;
    int                 warn_unused_env_vars;
    ucs_families_t      families;
} ucs_global_config_t;

extern ucs_config_global_list_entry_t ucs_global_config_entry;

/* The options now in force; never NULL. The result and its strings never change and stay valid.
 * The first call reads them, and silently keeps the default of any whose value is bad. */
const ucs_global_config_t *ucs_global_config(void);

/* Reads the environment and ucx.conf again, only to validate the global options in them.
 * UCS_ERR_INVALID_PARAM, logged: a value or a file is bad. */
ucs_status_t ucs_global_opts_check(void);

/* The parts of the global options' own types. */
int          ucs_config_sscanf_log_file(const char *buf, void *dest, const void *arg);
int          ucs_config_sscanf_stats_dest(const char *buf, void *dest, const void *arg);
int          ucs_config_sscanf_trigger(const char *buf, void *dest, const void *arg);
int          ucs_config_sprintf_trigger(char *buf, size_t max, const void *src, const void *arg);
ucs_status_t ucs_config_clone_trigger(const void *src, void *dest, const void *arg);
int          ucs_config_sscanf_families(const char *buf, void *dest, const void *arg);
int          ucs_config_sprintf_families(char *buf, size_t max, const void *src, const void *arg);
ucs_status_t ucs_config_clone_families(const void *src, void *dest, const void *arg);

END_C_DECLS

#endif
