/* Opens a connection manager, and gives it the table through which the public calls on an endpoint
 * reach it. Any thread may call. */
#include "ops.h"

#include <ucs/debug/log.h>
#include <uct/cm/cm_ep.h>
#include <uct/md/config.h>

static ucs_status_t uct_cm_check_component(const uct_component_t *component)
{
    if (component->cm_class == NULL) {
        ucs_error("component %s has no connection manager; use one with UCT_COMPONENT_FLAG_CM",
                  component->name);
        return UCS_ERR_UNSUPPORTED;
    }
    return UCS_OK;
}

ucs_status_t uct_cm_config_read(uct_component_h component, const char *env_prefix,
                                const char *filename, uct_cm_config_t **config_p)
{
    ucs_status_t status;
    void        *config;

    status = uct_cm_check_component(component);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_config_read(component->cm_class->config, env_prefix, &config);
    if (status == UCS_OK) {
        *config_p = config;
    }
    return status;
}

/* A message has left by the time its call returns, so nothing is ever waiting. */
static ucs_status_t uct_cm_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp)
{
    return UCS_OK;
}

static void uct_cm_set_ops(uct_iface_ops_t *ops)
{
    uct_iface_ops_init(ops);
    ops->ep_connect        = uct_cm_ep_connect;
    ops->cm_ep_conn_notify = uct_cm_ep_notify;
    ops->ep_disconnect     = uct_cm_ep_disconnect;
    ops->ep_destroy        = uct_cm_ep_destroy;
    ops->ep_flush          = uct_cm_ep_flush;
}

ucs_status_t uct_cm_open(uct_component_h component, uct_worker_h worker,
                         const uct_cm_config_t *config, uct_cm_h *cm_p)
{
    ucs_status_t status = uct_cm_check_component(component);

    if (status != UCS_OK) {
        return status;
    }

    if ((config == NULL) || !uct_config_is_of(config, component->cm_class->config)) {
        ucs_error("the %s connection manager needs a config from uct_cm_config_read() on the same "
                  "component",
                  component->name);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_cm_new(component, worker, config, cm_p);
    if (status == UCS_OK) {
        uct_cm_set_ops(&(*cm_p)->iface.ops);
    }
    return status;
}

ucs_status_t uct_cm_client_ep_conn_notify(uct_ep_h ep)
{
    return ep->iface->ops.cm_ep_conn_notify(ep);
}
