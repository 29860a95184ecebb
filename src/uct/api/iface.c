/* Opens, describes, polls and closes the API's interface, and hands it what its links receive. */
#include "iface.h"

#include "ep.h"
#include "ops.h"

#include <uct/md/config.h>
#include <uct/md/md.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

/* Not a real limit, but callers size arrays by it. */
enum { UCT_AM_MAX_IOV = 64 };

/* The endpoint that made a link, or NULL for one that a peer made. */
static uct_am_ep_t *uct_am_link_ep(const uct_link_t *link)
{
    return (link->owner != link->iface->handlers_arg) ? link->owner : NULL;
}

void uct_am_iface_log(uct_am_iface_t *iface, uct_am_trace_type_t type, uint8_t id, const void *data,
                      size_t length)
{
    static const char *const verbs[]   = {[UCT_AM_TRACE_TYPE_SEND]      = "sends",
                                          [UCT_AM_TRACE_TYPE_RECV]      = "receives",
                                          [UCT_AM_TRACE_TYPE_SEND_DROP] = "does not send",
                                          [UCT_AM_TRACE_TYPE_RECV_DROP] = "drops"};
    char                     text[256] = "";

    if (iface->tracer != NULL) {
        iface->tracer(iface->tracer_arg, type, id, data, length, text, sizeof(text) - 1);
    }
    ucs_log(UCS_LOG_LEVEL_TRACE_DATA, "%s/%s %s active message %u of %zu bytes %s",
            iface->links->component->name, iface->links->dev_name, verbs[type], id, length, text);
}

static UCS_F_NOINLINE void uct_am_iface_drop(uct_am_iface_t *iface, const uct_link_t *link,
                                             const uint8_t *data, size_t length, uint8_t id)
{
    uct_am_iface_trace(iface, UCT_AM_TRACE_TYPE_RECV_DROP, id, data, length);
    if (!(iface->warned_ids & UCS_BIT(id))) {
        iface->warned_ids |= UCS_BIT(id);
        ucs_warn("%s/%s drops active messages with id %u, first sent by %s, as it has no handler; "
                 "set one with uct_iface_set_am_handler()",
                 link->iface->component->name, link->iface->dev_name, id,
                 uct_peer_name(&link->peer).text);
    }
}

static void *uct_am_iface_align(uct_am_iface_t *iface, const uint8_t *data, size_t length)
{
    size_t mask = iface->alignment - 1;

    if (ucs_likely((((uintptr_t)data + iface->align_offset) & mask) == 0)) {
        return ucs_const_cast(void *, data);
    }
    return memcpy(iface->staging + (-((uintptr_t)iface->staging + iface->align_offset) & mask),
                  data, length);
}

static void uct_am_iface_receive(uct_link_t *link, const uint8_t *data, size_t length, uint8_t id)
{
    uct_am_iface_t         *iface   = link->iface->handlers_arg;
    const uct_am_handler_t *handler = &iface->handlers[id];
    uct_am_ep_t            *ep;

    if (ucs_unlikely(length > UCT_AM_MAX_SIZE)) {
        uct_link_reject_frame(link, id, length);
        return;
    }

    if (ucs_likely(handler->cb != NULL)) {
        uct_am_iface_trace(iface, UCT_AM_TRACE_TYPE_RECV, id, data, length);
        handler->cb(handler->arg, uct_am_iface_align(iface, data, length), length, 0);
    } else {
        uct_am_iface_drop(iface, link, data, length, id);
    }

    ep = uct_am_link_ep(link);
    if ((ep != NULL) && ep->is_loop) {
        uct_am_ep_looped(ep);
    }
}

/* Each endpoint has a link of its own, so no link stands in another's way. */
static int uct_am_iface_is_taken(void *arg, const uct_link_t *link)
{
    return 0;
}

static void *uct_am_iface_admit(void *iface, uct_link_t *link)
{
    return (link->owner != NULL) ? link->owner : iface;
}

static void uct_am_iface_writable(uct_link_t *link)
{
    if (uct_am_link_ep(link) != NULL) {
        uct_am_ep_writable(uct_am_link_ep(link));
    }
}

static void uct_am_iface_closed(uct_link_t *link, ucs_status_t status, const char *reason)
{
    if (uct_am_link_ep(link) != NULL) {
        uct_am_ep_closed(uct_am_link_ep(link), status, reason);
    } else {
        ucs_debug("the connection from %s has ended: %s", uct_peer_name(&link->peer).text, reason);
    }
}

ucs_status_t uct_iface_set_am_handler(uct_iface_h base, uint8_t id, uct_am_callback_t cb, void *arg,
                                      uint32_t flags)
{
    uct_am_iface_t *iface = uct_am_iface(base);

    if (id >= UCT_AM_ID_MAX) {
        ucs_error("cannot set a handler for active message %u: ids must be below %lu", id,
                  UCT_AM_ID_MAX);
        return UCS_ERR_INVALID_PARAM;
    }

    iface->handlers[id] = (uct_am_handler_t){cb, arg};
    return UCS_OK;
}

ucs_status_t uct_iface_set_am_tracer(uct_iface_h iface, uct_am_tracer_t tracer, void *arg)
{
    uct_am_iface(iface)->tracer     = tracer;
    uct_am_iface(iface)->tracer_arg = arg;
    return UCS_OK;
}

static unsigned uct_am_iface_progress(uct_iface_h iface)
{
    return uct_worker_progress(uct_am_iface(iface)->link_worker);
}

static unsigned uct_am_iface_poll(void *link_worker)
{
    return uct_worker_progress(link_worker);
}

static void uct_am_iface_set_progress(uct_am_iface_t *iface, unsigned flags)
{
    iface->progress_flags = flags & (UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    if (iface->progress_flags != 0) {
        uct_worker_progress_register_safe(iface->program_worker, uct_am_iface_poll,
                                          iface->link_worker, 0, &iface->progress_id);
    } else {
        uct_worker_progress_unregister_safe(iface->program_worker, &iface->progress_id);
    }
}

static void uct_am_iface_progress_enable(uct_iface_h iface, unsigned flags)
{
    uct_am_iface_set_progress(uct_am_iface(iface), uct_am_iface(iface)->progress_flags | flags);
}

static void uct_am_iface_progress_disable(uct_iface_h iface, unsigned flags)
{
    uct_am_iface_set_progress(uct_am_iface(iface), uct_am_iface(iface)->progress_flags & ~flags);
}

static ucs_status_t uct_am_iface_event_fd_get(uct_iface_h iface, int *fd_p)
{
    *fd_p = uct_am_iface(iface)->links->event_fd;
    return UCS_OK;
}

/* A link does not tell kinds of event apart, so all wake the caller, whichever it asked for. */
static ucs_status_t uct_am_iface_event_arm(uct_iface_h iface, unsigned events)
{
    uct_link_iface_t *links = uct_am_iface(iface)->links;
    ucs_status_t      status;

    if (events & (UCT_EVENT_RECV_SIG | UCT_EVENT_SPEED_CHANGE)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = links->ops->arm(links);
    return (status == UCS_OK) ? uct_worker_arm(links->worker) : status;
}

static ucs_status_t uct_am_iface_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    const uct_link_iface_t *links = uct_am_iface(iface)->links;

    memset(attr, 0, sizeof(*attr));
    attr->cap.flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_AM_ZCOPY |
                      UCT_IFACE_FLAG_PENDING | UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                      UCT_IFACE_FLAG_CB_SYNC | UCT_IFACE_FLAG_EP_CHECK |
                      UCT_IFACE_FLAG_EP_KEEPALIVE | UCT_IFACE_FLAG_ERRHANDLE_AM_ID |
                      UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
    if (links->component->dev_type == UCT_DEVICE_TYPE_NET) {
        attr->cap.flags |= UCT_IFACE_FLAG_INTER_NODE;
    }
    attr->cap.event_flags =
        UCT_IFACE_FLAG_EVENT_SEND_COMP | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;

    attr->cap.am.max_short       = UCT_AM_MAX_SIZE;
    attr->cap.am.max_bcopy       = UCT_AM_MAX_SIZE;
    attr->cap.am.max_zcopy       = UCT_AM_MAX_SIZE;
    attr->cap.am.max_hdr         = UCT_AM_MAX_SIZE;
    attr->cap.am.max_iov         = UCT_AM_MAX_IOV;
    attr->cap.am.opt_zcopy_align = 1;
    attr->cap.am.align_mtu       = 1;

    attr->device_addr_len     = UCT_DEVICE_ADDR_SIZE;
    attr->iface_addr_len      = UCT_IFACE_ADDR_SIZE;
    attr->bandwidth.dedicated = links->bandwidth;
    attr->latency.c           = links->latency;
    attr->max_num_eps         = SIZE_MAX;
    attr->dev_num_paths       = 1;
    attr->ctl_device          = UCS_SYS_DEVICE_ID_UNKNOWN;
    return UCS_OK;
}

static ucs_status_t uct_am_iface_get_device_address(uct_iface_h iface, uct_device_addr_t *addr)
{
    uct_device_addr_pack(uct_am_iface(iface)->links, addr);
    return UCS_OK;
}

static ucs_status_t uct_am_iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr)
{
    uct_iface_addr_pack(uct_am_iface(iface)->links, addr);
    return UCS_OK;
}

static int uct_am_iface_is_reachable(uct_iface_h iface, const uct_device_addr_t *dev_addr,
                                     const uct_iface_addr_t *iface_addr)
{
    uct_link_iface_t *links = uct_am_iface(iface)->links;
    uct_route_t       route;

    if (iface_addr == NULL) {
        return uct_device_addr_check(links, dev_addr) == UCS_OK;
    }
    return uct_route_find(links, dev_addr, iface_addr, &route) == UCS_OK;
}

static void uct_am_iface_close(uct_iface_h base)
{
    uct_am_iface_t *iface = uct_am_iface(base);

    uct_am_iface_set_progress(iface, 0);
    while (!ucs_list_is_empty(&iface->eps)) {
        uct_am_ep_discard(ucs_list_head(&iface->eps, uct_am_ep_t, list));
    }
    UCS_CLASS_DELETE(uct_am_iface_t, iface);
}

static void uct_am_iface_set_ops(uct_am_iface_t *iface)
{
    uct_iface_ops_t *ops = &iface->super.ops;
    unsigned         id;

    uct_iface_ops_init(ops);
    uct_am_ep_set_ops(ops);
    uct_am_ep_set_send_ops(ops);
    ops->iface_progress_enable    = uct_am_iface_progress_enable;
    ops->iface_progress_disable   = uct_am_iface_progress_disable;
    ops->iface_progress           = uct_am_iface_progress;
    ops->iface_event_fd_get       = uct_am_iface_event_fd_get;
    ops->iface_event_arm          = uct_am_iface_event_arm;
    ops->iface_close              = uct_am_iface_close;
    ops->iface_query              = uct_am_iface_query;
    ops->iface_get_device_address = uct_am_iface_get_device_address;
    ops->iface_get_address        = uct_am_iface_get_address;
    ops->iface_is_reachable       = uct_am_iface_is_reachable;

    iface->link_handlers = (uct_link_handlers_t){.is_taken = uct_am_iface_is_taken,
                                                 .admit    = uct_am_iface_admit,
                                                 .opened   = uct_am_iface_writable,
                                                 .writable = uct_am_iface_writable,
                                                 .closed   = uct_am_iface_closed};
    for (id = 0; id < UCT_AM_ID_MAX; ++id) {
        iface->link_handlers.frame[id] = uct_am_iface_receive;
    }
}

static ucs_status_t uct_am_iface_read_params(uct_am_iface_t           *iface,
                                             const uct_iface_params_t *params)
{
    uint64_t mask = params->field_mask;

    iface->alignment = 1;
    if (mask & UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT) {
        iface->alignment = params->am_alignment;
    }
    if (mask & UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET) {
        iface->align_offset = params->am_align_offset;
    }
    if (mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) {
        iface->err_handler = params->err_handler;
    }
    if (mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG) {
        iface->err_handler_arg = params->err_handler_arg;
    }

    if (!ucs_is_pow2(iface->alignment) || (iface->alignment > UCT_AM_MAX_ALIGNMENT)) {
        ucs_error("an interface's am_alignment is %zu; it must be a power of two up to %d",
                  iface->alignment, UCT_AM_MAX_ALIGNMENT);
        return UCS_ERR_INVALID_PARAM;
    }
    return UCS_OK;
}

static ucs_status_t uct_am_iface_open_links(uct_am_iface_t *iface, const uct_iface_params_t *params,
                                            const uct_iface_config_t *config)
{
    uct_peer_t            identity;
    uct_link_iface_args_t args = {.component    = iface->md->component,
                                  .worker       = uct_base_worker(iface->link_worker),
                                  .dev_name     = params->mode.device.dev_name,
                                  .config       = config,
                                  .self         = &identity,
                                  .flags        = UCT_IFACE_CAN_SLEEP | UCT_IFACE_NO_DIRECT,
                                  .handlers     = &iface->link_handlers,
                                  .handlers_arg = iface};

    if (params->field_mask & UCT_IFACE_PARAM_FIELD_STATS_ROOT) {
        args.stats_root = params->stats_root;
    }
    uct_peer_init(&identity);
    return args.component->iface_new(&args, &iface->links);
}

UCS_CLASS_INIT_FUNC(uct_am_iface_t, uct_md_h md, uct_worker_h worker,
                    const uct_iface_params_t *params, const uct_iface_config_t *config)
{
    ucs_status_t status;

    self->md             = md;
    self->program_worker = worker;
    self->progress_id    = UCS_CALLBACKQ_ID_NULL;
    ucs_list_head_init(&self->eps);
    uct_am_iface_set_ops(self);

    status = uct_am_iface_read_params(self, params);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_worker_create(uct_base_worker(worker)->async, UCS_THREAD_MODE_SERIALIZED,
                               &self->link_worker);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_am_iface_open_links(self, params, config);
    if (status != UCS_OK) {
        uct_worker_destroy(self->link_worker);
    }
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(uct_am_iface_t)
{
    self->links->ops->destroy(self->links);
    uct_worker_destroy(self->link_worker);
}

UCS_CLASS_DEFINE(uct_am_iface_t, void)

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
                            const uct_iface_config_t *config, uct_iface_h *iface_p)
{
    const char  *name = md->component->name;
    ucs_status_t status;

    if (!(params->field_mask & UCT_IFACE_PARAM_FIELD_OPEN_MODE)) {
        ucs_error("a %s interface needs an open mode; set UCT_IFACE_PARAM_FIELD_OPEN_MODE", name);
        return UCS_ERR_INVALID_PARAM;
    }
    if (!(params->open_mode & UCT_IFACE_OPEN_MODE_DEVICE)) {
        ucs_error("a %s interface opens only with UCT_IFACE_OPEN_MODE_DEVICE; for socket addresses "
                  "use a connection manager",
                  name);
        return UCS_ERR_UNSUPPORTED;
    }
    if (!(params->field_mask & UCT_IFACE_PARAM_FIELD_DEVICE)) {
        ucs_error("a %s interface needs a device; set UCT_IFACE_PARAM_FIELD_DEVICE", name);
        return UCS_ERR_INVALID_PARAM;
    }
    if (!uct_config_is_of(config, md->component->iface_config)) {
        ucs_error("a %s interface needs a config from uct_md_iface_config_read() on its own domain",
                  name);
        return UCS_ERR_INVALID_PARAM;
    }

    status = uct_md_check_resource(md, params->mode.device.tl_name, params->mode.device.dev_name);
    if (status != UCS_OK) {
        return status;
    }
    return UCS_CLASS_NEW(uct_am_iface_t, iface_p, md, worker, params, config);
}
