/* Tells the user about settings that have no effect. Any thread may call these functions. */
#ifndef UCS_CONFIG_UNUSED_H_
#define UCS_CONFIG_UNUSED_H_

#include <ucs/config/parser.h>

BEGIN_C_DECLS

/* Warns of each variable under "UCX_" or env_prefix (such as "MPI_UCX_") that is neither a global
 * option nor in one of the tables, a NULL-ended list. */
void ucs_config_report_unused(const char                                  *env_prefix,
                              const ucs_config_global_list_entry_t *const *tables);

/* The same, but only the first call in a process does anything. */
void ucs_config_warn_unused(const char                                  *env_prefix,
                            const ucs_config_global_list_entry_t *const *tables);

/* Whether a name, without "UCX_", is one of UCX's that is to be accepted with no effect. Ask only
 * about names that no table knows: the list covers whole families, such as IB_*. */
int ucs_config_is_ignored_ucx_name(const char *name);

/* Whether a word names one of UCX's connection managers, which scripts list whatever the host. */
int ucs_config_is_ucx_manager(const char *word);

END_C_DECLS

#endif
