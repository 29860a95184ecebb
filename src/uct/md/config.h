/* The settings that UCT's API hands out: a table's struct that remembers its table, so that
 * uct_config_get, _modify and _release serve every kind. One thread at a time uses each. */
#ifndef UCT_CONFIG_H
#define UCT_CONFIG_H

#include <ucs/config/parser.h>

BEGIN_C_DECLS

/* Gives the struct that `entry` describes, to be freed by uct_config_release(). With an env_prefix
 * such as "MPI", the variables MPI_UCX_* override UCX_*. */
ucs_status_t uct_config_read(ucs_config_global_list_entry_t *entry, const char *env_prefix,
                             void **config_p);

/* Whether a config was read with that entry. */
int uct_config_is_of(const void *config, const ucs_config_global_list_entry_t *entry);

/* A copy that outlives the caller's config. */
ucs_status_t uct_config_clone(const void *config, void **copy_p);

END_C_DECLS

#endif
