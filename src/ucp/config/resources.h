/* A context's resources: its settings, and the devices that they select. They do not change once
 * they are made, so any thread may read them. */
#ifndef UCP_RESOURCES_H
#define UCP_RESOURCES_H

#include "config.h"

BEGIN_C_DECLS

typedef struct {
    const ucp_transport_t *transport;
    uct_tl_resource_desc_t device;
} ucp_resource_t;

typedef struct {
    ucp_config_t           config;
    ucp_resource_t        *list;
    unsigned               count;
    const ucp_transport_t *sharer; /* the transport whose memory local peers can map, or NULL */
} ucp_resources_t;

/* Copies the config, or reads one if that is NULL. UCS_ERR_NO_DEVICE: it selects nothing. */
ucs_status_t ucp_resources_init(ucp_resources_t *resources, const ucp_config_t *config);
void         ucp_resources_cleanup(ucp_resources_t *resources);

int ucp_resources_has_device(const ucp_resources_t *resources, const char *name);

END_C_DECLS

#endif
