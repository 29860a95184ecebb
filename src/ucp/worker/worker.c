/* Opens and closes a worker and its interfaces, and prepares it for sleep. */
#include <ucp/session/base_worker.h>

#include <ucp/session/store.h>
#include <ucp/session/recv.h>

#include <ucp/proto/am.h>
#include <ucp/proto/tag.h>
#include <ucp/wireup/door.h>
#include <ucp/wireup/listener.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/netdev.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

static ucs_status_t ucp_worker_report_sleep_error(void)
{
    int error = errno;

    ucs_error("cannot set up a worker's event descriptor: %s", ucs_sys_strerror(error));
    return ucs_sys_error(error);
}

static ucs_status_t ucp_worker_watch(ucp_worker_t *worker, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};

    return (!worker->options.can_sleep || (fd == worker->event_fd) ||
            (epoll_ctl(worker->event_fd, EPOLL_CTL_ADD, fd, &event) == 0))
               ? UCS_OK
               : ucp_worker_report_sleep_error();
}

static ucs_status_t ucp_worker_open_events(ucp_worker_t *worker)
{
    ucs_status_t status;

    if (worker->uct->shared_set >= 0) {
        worker->event_fd = worker->uct->shared_set;
        return UCS_OK;
    }

    worker->event_fd = ucs_fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (worker->event_fd >= 0) {
        worker->signal_fd = ucs_fd_own(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    }
    if (worker->signal_fd < 0) {
        return ucp_worker_report_sleep_error();
    }

    status = ucp_worker_watch(worker, worker->signal_fd);
    return (status == UCS_OK) ? ucp_worker_watch(worker, worker->uct->event_fd) : status;
}

ucs_status_t ucp_worker_prepare_sleep(ucp_worker_t *worker)
{
    ucs_status_t status = uct_worker_arm(worker->uct);
    eventfd_t    signals;

    if ((worker->signal_fd >= 0) && (eventfd_read(worker->signal_fd, &signals) == 0)) {
        status = UCS_ERR_BUSY;
    }
    for (unsigned i = 0; (i < ucp_worker_num_ifaces(worker)) && (status == UCS_OK); ++i) {
        status = worker->ifaces[i].iface->ops->arm(worker->ifaces[i].iface);
    }
    return status;
}

/* A door reads the list from the service thread, and may add the fallbacks there while the owner
 * reads it. So room for those is made beforehand. */
static ucs_status_t ucp_worker_add_iface(ucp_worker_t *worker, ucp_worker_iface_t entry)
{
    size_t              spare = worker->options.has_no_address ? worker->context->num_resources : 0;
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
                                        .handlers     = &ucp_link_handlers,
                                        .handlers_arg = worker};
    uct_link_iface_t           *iface;
    ucs_status_t                status = transport->component->iface_new(&args, &iface);

    if (status != UCS_OK) {
        return status;
    }

    status = ucp_worker_watch(worker, iface->event_fd);
    if (status == UCS_OK) {
        status = ucp_worker_add_iface(worker, (ucp_worker_iface_t){iface, transport, is_public});
    }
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
    for (unsigned i = 0; i < worker->context->num_resources; ++i) {
        if (worker->context->resources[i].transport == managers[0]) {
            return managers[0];
        }
    }
    return NULL;
}

void ucp_worker_open_fallbacks(ucp_worker_t *worker)
{
    const ucp_context_t *context = worker->context;

    if (worker->socket_iface == NULL) {
        return;
    }

    /* An interface that cannot open has said why. If none does, the next peer tries again. */
    ucs_async_lock(worker->uct->async);
    if (!worker->has_fallbacks) {
        unsigned before = worker->num_ifaces;

        for (unsigned i = 0; i < context->num_resources; ++i) {
            const uct_component_t *component = context->resources[i].transport->component;

            if ((component->cm_class != NULL) && (component != worker->socket_iface->component)) {
                ucp_worker_open_resource(worker, &context->resources[i]);
            }
        }
        worker->has_fallbacks = (worker->num_ifaces > before);
    }
    ucs_async_unlock(worker->uct->async);
}

static ucs_status_t ucp_worker_open_ifaces(ucp_worker_t *worker)
{
    const ucp_context_t   *context   = worker->context;
    const ucp_transport_t *on_socket = ucp_worker_socket_transport(worker);
    ucs_status_t           status    = UCS_OK;

    /* A worker can always reach itself, whatever UCX_TLS says. */
    for (unsigned i = 0; (i < context->config.num_transports) && (status == UCS_OK); ++i) {
        if (context->config.transports[i].component->dev_type == UCT_DEVICE_TYPE_SELF) {
            status = ucp_worker_open_iface(worker, &context->config.transports[i], "memory", 1);
        }
    }

    for (unsigned i = 0; (i < context->num_resources) && (status == UCS_OK); ++i) {
        const ucp_resource_t *resource = &context->resources[i];

        if ((resource->device.dev_type != UCT_DEVICE_TYPE_SELF) &&
            ((on_socket == NULL) || (resource->transport->component->cm_class == NULL))) {
            status = ucp_worker_open_resource(worker, resource);
        }
    }

    return ((status == UCS_OK) && (on_socket != NULL))
               ? ucp_worker_find_iface(worker, on_socket, "any", &worker->socket_iface)
               : status;
}

static void ucp_worker_init_members(ucp_worker_t *worker)
{
    pthread_mutexattr_t recursive;

    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&worker->lock, &recursive);
    pthread_mutexattr_destroy(&recursive);

    uct_peer_init(&worker->self);
    ucp_match_init(&worker->match_queue);
    worker->own_queue   = &worker->match_queue;
    worker->own_mailbox = (ucp_mailbox_t){.queues = &worker->own_queue, .num_queues = 1};
    worker->mailbox =
        (worker->options.mailbox != NULL) ? worker->options.mailbox : &worker->own_mailbox;
    ucs_id_table_init(&worker->op_ids);
    ucp_session_init_all(worker);
    ucs_list_head_init(&worker->held_data);
    ucs_list_head_init(&worker->listeners);
    ucp_am_init(worker);
}

ucs_status_t ucp_worker_init(ucp_worker_t *worker, ucp_context_t *context,
                             const ucp_worker_options_t *options)
{
    uct_base_worker_t *uct;
    ucs_status_t       status = uct_base_worker_create(NULL, &uct);

    if (status != UCS_OK) {
        return status;
    }

    *worker = (ucp_worker_t){.uct             = uct,
                             .options         = *options,
                             .oversub         = UCP_OVERSUB_UNKNOWN,
                             .context         = context,
                             .event_fd        = -1,
                             .signal_fd       = -1,
                             .fork_generation = ucs_fork_generation()};
    ucp_worker_init_members(worker);
    if (options->shared_events != NULL) {
        uct_worker_share_events(uct, options->shared_events);
    }

    /* A kept message has a pointer just before its data. */
    worker->options.am_alignment = ucs_max(options->am_alignment, sizeof(void *));

    status = ucp_counters_of_worker(&uct->stats);
    if (status == UCS_OK) {
        status = ucp_pool_init(&worker->op_pool, "operations", sizeof(ucp_op_t));
    }
    if (status == UCS_OK) {
        status = ucp_pool_init(&worker->ctrl_pool, "notices", sizeof(ucp_ctrl_t));
    }
    if (status == UCS_OK) {
        status = ucp_store_init(worker);
    }
    if ((status == UCS_OK) && options->can_sleep) {
        status = ucp_worker_open_events(worker);
    }
    if ((status == UCS_OK) && !options->only_listens) {
        ucs_netdev_freeze();
        status = ucp_worker_open_ifaces(worker);
        ucs_netdev_thaw();
    }
    if (status != UCS_OK) {
        ucp_worker_cleanup(worker);
    }
    return status;
}

/* Copes with a worker that is only partly set up. */
void ucp_worker_cleanup(ucp_worker_t *worker)
{
    ucp_lookup_stop(worker);
    ucp_listener_close_all(worker);
    ucp_session_end_all(worker);
    ucp_tag_drop(worker->mailbox, worker, NULL);
    ucp_am_cleanup(worker);
    ucp_held_release_all(worker);
    ucp_session_free_all(worker);

    ucp_manager_close_all(worker);
    while (worker->num_ifaces > 0) {
        uct_link_iface_t *iface = worker->ifaces[--worker->num_ifaces].iface;

        iface->ops->destroy(iface);
    }
    free(worker->ifaces);
    ucs_fd_close(&worker->signal_fd);
    if (worker->event_fd != worker->uct->shared_set) {
        ucs_fd_close(&worker->event_fd);
    }

    ucp_store_cleanup(worker);
    ucp_pool_cleanup(&worker->ctrl_pool);
    ucp_pool_cleanup(&worker->op_pool);
    ucp_region_cache_cleanup(&worker->region_cache);
    free(worker->am_handlers);
    ucs_hash_cleanup(&worker->open_eps);
    ucs_hash_cleanup(&worker->session_table);
    ucs_id_table_cleanup(&worker->op_ids);
    ucp_match_cleanup(&worker->match_queue);
    pthread_mutex_destroy(&worker->lock);
    ucs_stats_node_destroy(worker->uct->stats);
    uct_worker_destroy(&worker->uct->super);
}
