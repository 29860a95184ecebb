/* All settings of a context: the engine's own, and those of each transport and its connection
 * manager. One thread at a time uses a config. */
#ifndef UCP_CONFIG_H
#define UCP_CONFIG_H

#include "settings.h"
#include "types.h"

#include <uct/md/component.h>

BEGIN_C_DECLS

enum { UCP_MAX_TRANSPORTS = UCT_COMPONENTS_MAX };

typedef struct {
    const uct_component_t *component;
    void                  *config;
    uct_cm_config_t       *cm_config; /* NULL if it has no connection manager */

    /* Set by the context, from UCX_TLS. */
    int is_enabled;
    int allows_direct;
} ucp_transport_t;

/* 0 to 0 stands for any port. */
static inline ucs_range_spec_t ucp_transport_port_range(const ucp_transport_t *transport)
{
    const ucs_range_spec_t any = {0, 0};

    return (transport->component->port_range != NULL)
               ? *transport->component->port_range(transport->config)
               : any;
}

struct ucp_config {
    ucp_settings_t *settings;
    char           *prefix; /* of its variables, such as "MPI_UCX_" */
    unsigned        num_transports;
    ucp_transport_t transports[UCP_MAX_TRANSPORTS];
};

/* `env_prefix` is such as "MPI", or NULL. */
ucs_status_t ucp_config_load(ucp_config_t *config, const char *env_prefix);
ucs_status_t ucp_config_copy(ucp_config_t *copy, const ucp_config_t *config);
void         ucp_config_cleanup(ucp_config_t *config);

/* `name` lacks "UCX_". Logs its errors. */
ucs_status_t ucp_config_set(ucp_config_t *config, const char *name, const char *value);

void ucp_config_write(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t flags);

/* Warns, once in a process, of variables that nothing reads. */
void ucp_config_warn_unused(const ucp_config_t *config);

END_C_DECLS

#endif
