/* The base class of a connection manager. Any thread may make its public calls. */
#include "cm_ep.h"

#include <ucs/debug/log.h>
#include <uct/link/worker.h>

#include <stdlib.h>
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

static void uct_cm_free(uct_cm_t *cm)
{
    ucs_stats_node_destroy(cm->stats);
    free(cm);
}

ucs_status_t uct_cm_new(const uct_component_t *component, uct_worker_h worker,
                        const uct_cm_config_t *config, uct_cm_t **cm_p)
{
    uct_cm_t    *cm = calloc(1, sizeof(*cm));
    ucs_status_t status;

    if (cm == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    cm->component = component;
    cm->cls       = component->cm_class;
    cm->async     = uct_base_worker(worker)->async;
    cm->config    = *config;
    ucs_list_head_init(&cm->listeners);
    ucs_list_head_init(&cm->eps);

    status = ucs_stats_node_create(&uct_cm_stats_class, uct_base_worker(worker)->stats, &cm->stats,
                                   "%s", cm->cls->name);
    if ((status == UCS_OK) && (cm->cls->cm_open != NULL)) {
        status = cm->cls->cm_open(cm);
    }

    if (status == UCS_OK) {
        *cm_p = cm;
    } else {
        uct_cm_free(cm);
    }
    return status;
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
        uct_cm_ep_free(ucs_list_head(&cm->eps, uct_cm_ep_t, list));
    }
    ucs_async_unlock(cm->async);

    /* This may wait, and with the lock would hold up the service thread, and so every worker. */
    if (cm->cls->cm_close != NULL) {
        cm->cls->cm_close(cm);
    }
    uct_cm_free(cm);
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
