/* Opens a worker's interfaces. */
#include "ifaces.h"

#include "manager.h"

#include <ucs/debug/log.h>

#include <stdlib.h>

/* A door reads the list from the service thread, and may add the fallbacks there while the owner
 * reads it. So room for those is made beforehand. */
static ucs_status_t ucp_worker_add_iface(ucp_worker_t *worker, ucp_worker_iface_t entry)
{
    size_t              spare = worker->options.has_no_address ? worker->resources->count : 0;
    ucp_worker_iface_t *ifaces;

    ucs_async_lock(worker->uct->async);
    ifaces = worker->ifaces;
    if ((worker->socket_iface == NULL) &&
        ((ifaces = reallocarray(ifaces, worker->num_ifaces + 1 + spare, sizeof(*ifaces))) !=
         NULL)) {
        worker->ifaces = ifaces;
    }
    if (ifaces != NULL) {
        ifaces[worker->num_ifaces] = entry;
        ucs_store_release(&worker->num_ifaces,
                          worker->num_ifaces + 1); /* to ucp_worker_num_ifaces() */
    }
    ucs_async_unlock(worker->uct->async);
    return (ifaces != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_status_t ucp_worker_open_iface(ucp_worker_t *worker, const ucp_transport_t *transport,
                                          const char *dev_name, int is_public)
{
    const uct_link_iface_args_t args = {.component = transport->component,
                                        .worker    = worker->uct,
                                        .dev_name  = dev_name,
                                        .config    = transport->config,
                                        .self      = &worker->self,
                                        .flags =
                                            (worker->options.can_sleep ? UCT_IFACE_CAN_SLEEP : 0) |
                                            (transport->allows_direct ? 0 : UCT_IFACE_NO_DIRECT) |
                                            (is_public ? 0 : UCT_IFACE_NO_LISTEN),
                                        .handlers     = worker->link_handlers,
                                        .handlers_arg = worker};
    uct_link_iface_t           *iface;
    ucs_status_t                status = transport->component->iface_new(&args, &iface);

    if (status != UCS_OK) {
        return status;
    }

    status = ucp_worker_add_iface(worker, (ucp_worker_iface_t){iface, transport, is_public});
    if (status != UCS_OK) {
        iface->ops->destroy(iface);
    }
    return status;
}

ucs_status_t ucp_worker_find_iface(ucp_worker_t *worker, const ucp_transport_t *transport,
                                   const char *dev_name, uct_link_iface_t **iface_p)
{
    for (unsigned i = 0;; ++i) {
        if (i == worker->num_ifaces) {
            ucs_status_t status = ucp_worker_open_iface(worker, transport, dev_name, 0);

            if (status != UCS_OK) {
                return status;
            }
        }
        if ((worker->ifaces[i].transport == transport) &&
            (strcmp(worker->ifaces[i].iface->dev_name, dev_name) == 0)) {
            *iface_p = worker->ifaces[i].iface;
            return UCS_OK;
        }
    }
}

static ucs_status_t ucp_worker_open_resource(ucp_worker_t *worker, const ucp_resource_t *resource)
{
    ucs_status_t status =
        ucp_worker_open_iface(worker, resource->transport, resource->device.dev_name, 1);

    if (status == UCS_ERR_NO_DEVICE) {
        ucs_diag("doing without %s/%s, which has gone or has no usable address",
                 resource->device.tl_name, resource->device.dev_name);
        return UCS_OK;
    }
    if ((status != UCS_OK) && resource->transport->component->is_addon) {
        ucs_warn("doing without the add-on %s/%s, which cannot be opened: %s",
                 resource->device.tl_name, resource->device.dev_name, ucs_status_string(status));
        return UCS_OK;
    }
    return status;
}

/* The transport whose manager makes all of the worker's connections, if their sockets can carry its
 * links; or NULL. The worker then needs no port on any device for the transports of managers. */
static const ucp_transport_t *ucp_worker_socket_transport(const ucp_worker_t *worker)
{
    const ucp_transport_t *managers[UCP_MAX_TRANSPORTS];

    if (!worker->options.has_no_address || (ucp_manager_list(worker, managers) != 1) ||
        !ucp_manager_has_socket(managers[0])) {
        return NULL;
    }
    for (unsigned i = 0; i < worker->resources->count; ++i) {
        if (worker->resources->list[i].transport == managers[0]) {
            return managers[0];
        }
    }
    return NULL;
}

void ucp_worker_open_fallbacks(ucp_worker_t *worker)
{
    const ucp_resources_t *resources = worker->resources;

    if (worker->socket_iface == NULL) {
        return;
    }

    /* An interface that cannot open has said why. If none does, the next peer tries again. */
    ucs_async_lock(worker->uct->async);
    if (!worker->has_fallbacks) {
        unsigned before = worker->num_ifaces;

        for (unsigned i = 0; i < resources->count; ++i) {
            const uct_component_t *component = resources->list[i].transport->component;

            if ((component->cm_class != NULL) && (component != worker->socket_iface->component)) {
                ucp_worker_open_resource(worker, &resources->list[i]);
            }
        }
        worker->has_fallbacks = (worker->num_ifaces > before);
    }
    ucs_async_unlock(worker->uct->async);
}

ucs_status_t ucp_worker_open_ifaces(ucp_worker_t *worker)
{
    const ucp_resources_t *resources = worker->resources;
    const ucp_transport_t *on_socket = ucp_worker_socket_transport(worker);
    ucs_status_t           status    = UCS_OK;

    /* A worker can always reach itself, whatever UCX_TLS says. */
    for (unsigned i = 0; (i < resources->config.num_transports) && (status == UCS_OK); ++i) {
        if (resources->config.transports[i].component->dev_type == UCT_DEVICE_TYPE_SELF) {
            status = ucp_worker_open_iface(worker, &resources->config.transports[i], "memory", 1);
        }
    }

    for (unsigned i = 0; (i < resources->count) && (status == UCS_OK); ++i) {
        const ucp_resource_t *resource = &resources->list[i];

        if ((resource->device.dev_type != UCT_DEVICE_TYPE_SELF) &&
            ((on_socket == NULL) || (resource->transport->component->cm_class == NULL))) {
            status = ucp_worker_open_resource(worker, resource);
        }
    }

    return ((status == UCS_OK) && (on_socket != NULL))
               ? ucp_worker_find_iface(worker, on_socket, "any", &worker->socket_iface)
               : status;
}
