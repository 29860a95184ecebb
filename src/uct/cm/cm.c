/* The base class of a connection manager, with its public calls, which any thread may make. */
#include "cm_ep.h"
#include <uct/md/config.h>
#include <uct/link/worker.h>

#include <ucs/debug/log.h>

#include <string.h>

ucs_config_field_t uct_cm_config_table[] = {
    {"REUSEADDR", "y",
     "Let a server listen on a port at once after a restart, while connections of its last run\n"
     "linger. Two servers still cannot listen on one port.",
     ucs_offsetof(uct_cm_config_t, reuse_addr), UCS_CONFIG_TYPE_BOOL},

    {"CONNECT_TIMEOUT", "8s",
     "How long a client tries to reach the server's host. A server that was reached may take any\n"
     "time to answer, and the client warns once after this long.",
     ucs_offsetof(uct_cm_config_t, connect_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {"FAILURE", "diag", "The log level at which a connection that fails is explained.",
     ucs_offsetof(uct_cm_config_t, failure_level), UCS_CONFIG_TYPE_ENUM(ucs_log_level_names)},

    {0}};

static const char *const uct_cm_stat_names[UCT_CM_NUM_STATS] = {
    [UCT_CM_STAT_DIALED] = "dialed",     [UCT_CM_STAT_REQUESTS] = "requests",
    [UCT_CM_STAT_ACCEPTED] = "accepted", [UCT_CM_STAT_REJECTED] = "rejected",
    [UCT_CM_STAT_FAILED] = "failed",     [UCT_CM_STAT_STRANGERS] = "strangers"};

static const ucs_stats_class_t uct_cm_stats_class = {"cm", UCT_CM_NUM_STATS, uct_cm_stat_names};

UCS_CLASS_INIT_FUNC(uct_cm_t, const uct_component_t *component, uct_worker_h worker,
                    const uct_cm_config_t *config)
{
    const uct_cm_class_t *cls = component->cm_class;

    uct_cm_ep_ops_init(&self->iface.ops);
    self->component = component;
    self->cls       = cls;
    self->async     = uct_base_worker(worker)->async;
    self->config    = *config;
    ucs_list_head_init(&self->listeners);
    ucs_list_head_init(&self->eps);
    return ucs_stats_node_create(&uct_cm_stats_class, uct_base_worker(worker)->stats, &self->stats,
                                 "%s", cls->name);
}

static UCS_CLASS_CLEANUP_FUNC(uct_cm_t)
{
    ucs_stats_node_destroy(self->stats);
}

UCS_CLASS_DEFINE(uct_cm_t, void);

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
    return component->cm_class->cm_new(component, worker, config, cm_p);
}

void uct_cm_close(uct_cm_h cm)
{
    ucs_async_lock(cm->async);

    /* Left alone, they would go on calling back through a manager that is gone. */
    if (!ucs_list_is_empty(&cm->listeners) || !ucs_list_is_empty(&cm->eps)) {
        ucs_warn("closing the %s connection manager destroys the listeners and endpoints that it "
                 "still has; destroy them first",
                 cm->cls->name);
    }
    while (!ucs_list_is_empty(&cm->listeners)) {
        uct_listener_destroy(&ucs_list_head(&cm->listeners, uct_cm_listener_t, list)->super);
    }
    while (!ucs_list_is_empty(&cm->eps)) {
        cm->iface.ops.ep_destroy(&ucs_list_head(&cm->eps, uct_cm_ep_t, list)->super);
    }
    ucs_async_unlock(cm->async);

    /* This may wait, and with the lock would hold up the service thread, and so every worker. */
    cm->cls->cm_delete(cm);
}

ucs_status_t uct_cm_query(uct_cm_h cm, uct_cm_attr_t *cm_attr)
{
    if (cm_attr->field_mask & UCT_CM_ATTR_FIELD_MAX_CONN_PRIV) {
        cm_attr->max_conn_priv = cm->cls->max_private_data;
    }
    return UCS_OK;
}

ucs_status_t uct_cm_copy_address(struct sockaddr_storage *copy, const struct sockaddr *address,
                                 socklen_t length, const char *what)
{
    size_t size;

    if ((address == NULL) || (length < sizeof(*address)) ||
        ((address->sa_family != AF_INET) && (address->sa_family != AF_INET6)) ||
        (ucs_sockaddr_sizeof(address, &size) != UCS_OK) || (length < size)) {
        ucs_error("the %s is not a whole IPv4 or IPv6 socket address; check its pointer, its "
                  "family and its length (%u)",
                  what, (unsigned)length);
        return UCS_ERR_INVALID_PARAM;
    }

    memset(copy, 0, sizeof(*copy));
    memcpy(copy, address, size);
    return UCS_OK;
}
