/* Opens a worker's connection managers and interfaces. */
#include "ifaces.h"

#include "handoff.h"

#include <ucs/debug/log.h>
#include <ucs/sys/netdev.h>

#include <stdlib.h>

int ucp_sockaddr_is_wildcard(const struct sockaddr *address)
{
    return (address->sa_family == AF_INET6)
               ? IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr)
               : (((const struct sockaddr_in *)address)->sin_addr.s_addr == htonl(INADDR_ANY));
}

/* Connection managers. */

static void ucp_cm_list_add(ucp_cm_list_t *list, const ucp_transport_t *transport)
{
    for (unsigned i = 0; i < list->count; ++i) {
        if (list->transports[i] == transport) {
            return;
        }
    }
    list->transports[list->count++] = transport;
}

/* Adds the first CM whose transport may be used, and then the first of all, which every peer has.
 */
static void ucp_cm_list_add_usual(ucp_cm_list_t *list, const ucp_config_t *config)
{
    for (int must_be_enabled = 1; must_be_enabled >= 0; --must_be_enabled) {
        for (unsigned i = 0; i < config->num_transports; ++i) {
            const ucp_transport_t *transport = &config->transports[i];

            if ((transport->cm_config != NULL) && (!must_be_enabled || transport->is_enabled)) {
                ucp_cm_list_add(list, transport);
                break;
            }
        }
    }
}

ucp_cm_list_t ucp_worker_list_cms(const ucp_worker_t *worker)
{
    const ucp_config_t             *config = &worker->resources->config;
    const ucs_config_names_array_t *words  = &config->settings->managers;
    ucp_cm_list_t                   list   = {0};

    for (unsigned i = 0; i < words->count; ++i) {
        if (!strcasecmp(words->names[i], "auto") || !strcmp(words->names[i], "*")) {
            ucp_cm_list_add_usual(&list, config);
        }
        for (unsigned j = 0; j < config->num_transports; ++j) {
            const ucp_transport_t *transport = &config->transports[j];

            if ((transport->cm_config != NULL) &&
                !strcasecmp(words->names[i], transport->component->cm_class->name)) {
                ucp_cm_list_add(&list, transport);
            }
        }
    }

    if (list.count == 0) {
        ucs_error("UCX_SOCKADDR_TLS_PRIORITY names no connection manager that this host has; "
                  "`weft info -d` lists them, and auto chooses one");
    }
    return list;
}

const ucp_transport_t *ucp_worker_transport_of(const ucp_worker_t *worker, uct_listener_h listener)
{
    const ucp_transport_t *transport = worker->resources->config.transports;

    while (transport->component != listener->cm->component) {
        ++transport;
    }
    return transport;
}

ucs_status_t ucp_worker_get_cm(ucp_worker_t *worker, const ucp_transport_t *transport,
                               uct_cm_h *cm_p)
{
    uct_cm_h    *slot   = &worker->cms[transport - worker->resources->config.transports];
    ucs_status_t status = UCS_OK;

    if (*slot == NULL) {
        status = uct_cm_open(ucs_const_cast(uct_component_h, transport->component),
                             &worker->uct->super, transport->cm_config, slot);
        if (status == UCS_OK) {
            (*slot)->has_alternative = (ucp_worker_list_cms(worker).count > 1);
        }
    }
    *cm_p = *slot;
    return status;
}

void ucp_worker_close_cms(ucp_worker_t *worker)
{
    ucp_handoff_stop(worker);
    for (unsigned i = 0; i < UCP_MAX_TRANSPORTS; ++i) {
        if (worker->cms[i] != NULL) {
            uct_cm_close(worker->cms[i]);
        }
    }
}

/* IP devices. */

static ucs_status_t ucp_worker_read_netdevs(ucp_worker_t *worker)
{
    const ucp_resources_t *resources = worker->resources;
    ucs_netdev_t          *devices;
    unsigned               count;
    unsigned               num_networks = 0;
    ucs_status_t           status;

    for (unsigned i = 0; i < resources->count; ++i) {
        num_networks += (resources->list[i].device.dev_type == UCT_DEVICE_TYPE_NET);
    }
    if (num_networks == 0) {
        return UCS_OK;
    }

    worker->netdevs = calloc(num_networks, sizeof(*worker->netdevs));
    status = (worker->netdevs != NULL) ? ucs_netdev_list(&devices, &count) : UCS_ERR_NO_MEMORY;
    if (status != UCS_OK) {
        return status;
    }

    for (unsigned i = 0; i < count; ++i) {
        if (ucp_resources_has_device(resources, devices[i].name)) {
            uct_ip_init_ports(&worker->netdevs[worker->num_netdevs], &devices[i]);
            worker->num_netdevs += (worker->netdevs[worker->num_netdevs].count > 0);
        }
    }
    ucs_netdev_list_free(devices, count);
    return UCS_OK;
}

const uct_ip_ports_t *ucp_worker_find_netdev(const ucp_worker_t *worker, const char *name)
{
    for (unsigned i = 0; i < worker->num_netdevs; ++i) {
        if (strcmp(worker->netdevs[i].device, name) == 0) {
            return &worker->netdevs[i];
        }
    }
    return NULL;
}

int ucp_worker_keeps_to(const ucp_worker_t *worker, const struct sockaddr_storage *bound)
{
    return worker->options.has_no_address && (bound->ss_family != AF_UNSPEC) &&
           !ucp_sockaddr_is_wildcard((const struct sockaddr *)bound);
}

ucp_device_t ucp_worker_bound_device(const ucp_worker_t            *worker,
                                     const struct sockaddr_storage *bound)
{
    ucp_device_t device = {""};

    if (ucp_worker_keeps_to(worker, bound)) {
        ucs_netdev_name_of((const struct sockaddr *)bound, device.name, sizeof(device.name));
    }
    return device;
}

/* Interfaces. */

/* A lookup server reads the list from the service thread, and may add the fallbacks there while
 * the owner reads it. So room for the fallbacks is made beforehand. */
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

const ucp_worker_iface_t *ucp_worker_find_iface(const ucp_worker_t    *worker,
                                                const ucp_transport_t *transport,
                                                const char            *dev_name)
{
    const ucp_worker_iface_t *found = NULL;

    for (unsigned i = 0; i < ucp_worker_num_ifaces(worker); ++i) {
        if ((worker->ifaces[i].transport == transport) &&
            ((found == NULL) || (strcmp(worker->ifaces[i].iface->dev_name, dev_name) == 0))) {
            found = &worker->ifaces[i];
        }
    }
    return found;
}

uct_link_iface_t *ucp_worker_socket_iface(ucp_worker_t *worker, const ucp_transport_t *transport,
                                          const struct sockaddr_storage *local)
{
    char                      device[UCT_DEVICE_NAME_MAX] = "any";
    const ucp_worker_iface_t *found;

    if (worker->socket_iface != NULL) {
        return worker->socket_iface;
    }

    ucs_netdev_name_of((const struct sockaddr *)local, device, sizeof(device));
    found = ucp_worker_find_iface(worker, transport, device);
    if ((found != NULL) && (strcmp(found->iface->dev_name, device) == 0)) {
        return found->iface;
    }
    return (ucp_worker_open_iface(worker, transport, device, 0) == UCS_OK)
               ? worker->ifaces[worker->num_ifaces - 1].iface
               : NULL;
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

/* The transport whose CM makes all of the worker's connections, if their sockets can carry its
 * links; or NULL. The worker then needs no port on any device for the transports that have a CM. */
static const ucp_transport_t *ucp_worker_socket_transport(const ucp_worker_t *worker)
{
    const ucp_cm_list_t cms =
        worker->options.has_no_address ? ucp_worker_list_cms(worker) : (ucp_cm_list_t){0};

    if ((cms.count != 1) || !ucp_transport_has_cm_socket(cms.transports[0])) {
        return NULL;
    }
    for (unsigned i = 0; i < worker->resources->count; ++i) {
        if (worker->resources->list[i].transport == cms.transports[0]) {
            return cms.transports[0];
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
    ucs_status_t           status    = ucp_worker_read_netdevs(worker);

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

    if ((status == UCS_OK) && (on_socket != NULL) &&
        ((status = ucp_worker_open_iface(worker, on_socket, "any", 0)) == UCS_OK)) {
        worker->socket_iface = worker->ifaces[worker->num_ifaces - 1].iface;
    }
    return status;
}
