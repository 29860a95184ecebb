/* A context: the settings, the resources that they select, and the regions. It does not change once
 * made, but for the table of regions, which has its own lock. */
#ifndef UCP_CONTEXT_H
#define UCP_CONTEXT_H

#include "config.h"

#include <ucp/mem/region.h>

BEGIN_C_DECLS

typedef struct {
    const ucp_transport_t *transport;
    uct_tl_resource_desc_t device;
} ucp_resource_t;

struct ucp_context {
    ucp_config_t           config;
    ucp_resource_t        *resources;
    unsigned               num_resources;
    const ucp_transport_t *sharer; /* the one whose memory local peers can map, or NULL */
    unsigned               fork_generation;
    ucp_region_table_t     regions;
};

/* Copies the config, or reads one if that is NULL. UCS_ERR_NO_DEVICE: it selects nothing. */
ucs_status_t ucp_context_init(ucp_context_t *context, const ucp_config_t *config);
void         ucp_context_cleanup(ucp_context_t *context);

END_C_DECLS

#endif
