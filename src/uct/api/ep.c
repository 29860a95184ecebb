/* The life of an endpoint: connecting, waiting for room, flushing, failing and being destroyed. */
#include "ep.h"

#include <ucs/sys/sys.h>

#include <stdlib.h>

enum { UCT_EP_RECONNECT_MSEC = 20 };

/* A completion that waits until `mark` messages have settled. */
typedef struct {
    ucs_queue_elem_t  queue;
    uint64_t          mark;
    uct_completion_t *comp;
} uct_ep_flush_t;

/* Counts the endpoints that an interface's flush waits for, and then signals `comp`. */
typedef struct {
    uct_completion_t  super;
    uct_completion_t *comp;
} uct_iface_flush_t;

static uct_base_worker_t *uct_am_ep_worker(const uct_am_ep_t *ep)
{
    return uct_am_iface(ep->super.iface)->links->worker;
}

static int uct_am_ep_is_settled(const uct_am_ep_t *ep)
{
    return ep->num_settled == ep->num_issued;
}

static void uct_completion_signal(uct_completion_t *comp, ucs_status_t status)
{
    uct_completion_update_status(comp, status);
    if (--comp->count == 0) {
        comp->func(comp);
    }
}

static void uct_am_ep_signal_flushes(uct_am_ep_t *ep, ucs_status_t status)
{
    while (!ucs_queue_is_empty(&ep->flushes)) {
        uct_ep_flush_t   *flush = ucs_container_of(ep->flushes.head, uct_ep_flush_t, queue);
        uct_completion_t *comp  = flush->comp;

        if ((status == UCS_OK) && (flush->mark > ep->num_settled)) {
            break;
        }

        ucs_queue_pull(&ep->flushes);
        free(flush);
        uct_completion_signal(comp, status);
    }
}

static void uct_am_ep_end(uct_am_ep_t *ep, ucs_status_t status)
{
    if (ep->state == UCT_EP_ENDED) {
        return;
    }

    if (ep->link != NULL) {
        uct_link_close(ep->link);
        ep->link = NULL;
    }
    ucs_async_timer_stop(&ep->reconnect);
    uct_worker_cancel(uct_am_ep_worker(ep), &ep->retry);
    ep->state       = UCT_EP_ENDED;
    ep->status      = status;
    ep->num_settled = ep->num_issued;
    uct_am_ep_signal_flushes(ep, status);
}

/* Ends a stretch, begun by ++busy, in which callbacks may destroy the endpoint. */
static void uct_am_ep_leave(uct_am_ep_t *ep)
{
    /* A closed link still delivers to its peer, but not to itself. */
    int must_linger = ep->is_loop && !uct_am_ep_is_settled(ep);

    if ((--ep->busy == 0) && ep->is_destroyed && !must_linger) {
        uct_am_ep_end(ep, UCS_ERR_CANCELED);
        ucs_list_del(&ep->list);
        free(ep);
    }
}

static ucs_queue_elem_t *uct_pending_elem(uct_pending_req_t *req)
{
    return (ucs_queue_elem_t *)(void *)req->priv;
}

static uct_pending_req_t *uct_am_ep_pull_pending(uct_am_ep_t *ep)
{
    ucs_queue_elem_t *elem = ucs_queue_pull(&ep->pending);

    return (elem != NULL) ? ucs_container_of(elem, uct_pending_req_t, priv) : NULL;
}

static void uct_am_ep_retry_pending(uct_am_ep_t *ep)
{
    ucs_status_t status = UCS_OK;

    ep->is_retrying = 1;
    while ((status >= UCS_OK) && (ep->state == UCT_EP_READY) && !ep->is_destroyed &&
           !ucs_queue_is_empty(&ep->pending)) {
        /* Off the queue first, since a request that succeeds may free itself. */
        uct_pending_req_t *req = uct_am_ep_pull_pending(ep);

        status = req->func(req);
        if ((status != UCS_OK) && !ep->is_destroyed) {
            ucs_queue_push_head(&ep->pending, uct_pending_elem(req));
        }
    }
    ep->is_retrying = 0;

    /* The request lacks something other than room, so no event of the link will bring us back. */
    if ((ep->state == UCT_EP_READY) && !ucs_queue_is_empty(&ep->pending)) {
        uct_worker_post(uct_am_ep_worker(ep), &ep->retry);
    }
}

void uct_am_ep_writable(uct_am_ep_t *ep)
{
    ++ep->busy;
    ep->state = UCT_EP_READY;
    if (!ep->is_loop) {
        ep->num_settled = ep->num_issued;
        uct_am_ep_signal_flushes(ep, UCS_OK);
    }
    uct_am_ep_retry_pending(ep);
    uct_am_ep_leave(ep);
}

void uct_am_ep_looped(uct_am_ep_t *ep)
{
    ++ep->busy;
    ++ep->num_settled;
    uct_am_ep_signal_flushes(ep, UCS_OK);
    uct_am_ep_leave(ep);
}

static ucs_status_t uct_am_ep_connect(uct_am_ep_t *ep)
{
    uct_id_t conn_id;

    ep->route.paths[ep->path_index].is_doubted = (ep->path_index + 1 < ep->route.num_paths);
    ucs_random_bytes(&conn_id, sizeof(conn_id));
    ep->link = uct_link_connect(&ep->route.paths[ep->path_index], &ep->route.peer, &conn_id, ep);
    return (ep->link != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static void uct_am_ep_fail(uct_am_ep_t *ep, ucs_status_t status, int is_orderly)
{
    uct_am_iface_t *iface      = uct_am_iface(ep->super.iface);
    int             is_handled = 0;

    ++ep->busy;
    uct_am_ep_end(ep, status);
    if (!ep->is_destroyed && (iface->err_handler != NULL)) {
        is_handled = (iface->err_handler(iface->err_handler_arg, &ep->super, status) == UCS_OK);
    }

    ucs_log((is_handled || is_orderly) ? UCS_LOG_LEVEL_DEBUG : UCS_LOG_LEVEL_ERROR,
            "the endpoint to %s has failed: %s", uct_peer_name(&ep->route.peer).text, ep->reasons);
    uct_am_ep_leave(ep);
}

static void uct_am_ep_add_reason(uct_am_ep_t *ep, const char *reason)
{
    size_t used = strlen(ep->reasons);

    ucs_snprintf_safe(ep->reasons + used, sizeof(ep->reasons) - used, "%s%s: %s",
                      (used > 0) ? "; " : "", ep->route.paths[ep->path_index].name, reason);
}

static void uct_am_ep_reconnect(uct_am_ep_t *ep)
{
    ucs_status_t status = uct_am_ep_connect(ep);

    if (status != UCS_OK) {
        uct_am_ep_add_reason(ep, ucs_status_string(status));
        uct_am_ep_fail(ep, status, 0);
    }
}

static void uct_am_ep_post_retry(ucs_async_timer_t *timer)
{
    uct_am_ep_t *ep = ucs_container_of(timer, uct_am_ep_t, reconnect);

    uct_worker_post(uct_am_ep_worker(ep), &ep->retry);
}

static void uct_am_ep_run_retry(uct_task_t *task)
{
    uct_am_ep_t *ep = ucs_container_of(task, uct_am_ep_t, retry);

    if (ep->state == UCT_EP_CONNECTING) {
        uct_am_ep_reconnect(ep);
        return;
    }

    ++ep->busy;
    uct_am_ep_retry_pending(ep);
    uct_am_ep_leave(ep);
}

void uct_am_ep_closed(uct_am_ep_t *ep, ucs_status_t status, const char *reason)
{
    int is_orderly = ep->link->said_goodbye && uct_am_ep_is_settled(ep);

    ep->link = NULL;
    if (ep->state != UCT_EP_CONNECTING) {
        ep->reasons[0] = '\0';
        uct_am_ep_add_reason(ep, reason);
        uct_am_ep_fail(ep, status, is_orderly);
    } else if (status == UCS_ERR_BUSY) {
        /* A busy peer is alive, however long it takes. */
        ucs_async_timer_start(&ep->reconnect, UCT_EP_RECONNECT_MSEC * UCS_NSEC_PER_MSEC);
    } else {
        uct_am_ep_add_reason(ep, reason);
        if ((ep->path_index + 1) == ep->route.num_paths) {
            uct_am_ep_fail(ep, UCS_ERR_UNREACHABLE, 0);
        } else {
            ++ep->path_index;
            uct_am_ep_reconnect(ep);
        }
    }
}

static ucs_status_t uct_am_ep_find_route(uct_link_iface_t *links, const uct_ep_params_t *params,
                                         uct_route_t *route)
{
    const uint64_t addresses = UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
    const uint64_t mask      = params->field_mask;
    ucs_status_t   status;
    const char    *cause;

    if ((mask & addresses) != addresses) {
        status = UCS_ERR_UNSUPPORTED;
        cause  = "it connects only to interfaces; give a device address and an interface address";
    } else if (((mask & UCT_EP_PARAM_FIELD_DEV_ADDR_LENGTH) &&
                (params->dev_addr_length < UCT_DEVICE_ADDR_SIZE)) ||
               ((mask & UCT_EP_PARAM_FIELD_IFACE_ADDR_LENGTH) &&
                (params->iface_addr_length < UCT_IFACE_ADDR_SIZE))) {
        status = UCS_ERR_INVALID_ADDR;
        cause  = "an address is cut short; pass as many bytes as uct_iface_query() reports";
    } else {
        status = uct_route_find(links, params->dev_addr, params->iface_addr, route);
        cause  = (status == UCS_ERR_UNREACHABLE)
                     ? "the peer is out of its reach; choose by uct_iface_is_reachable()"
                     : "the address is damaged, or is not from this transport and version of Weft";
    }

    if (status != UCS_OK) {
        ucs_error("%s/%s cannot create an endpoint: %s", links->component->name, links->dev_name,
                  cause);
    }
    return status;
}

static ucs_status_t uct_am_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_am_iface_t *iface = uct_am_iface(params->iface);
    uct_am_ep_t    *ep    = calloc(1, sizeof(*ep));
    ucs_status_t    status;

    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->super.iface = &iface->super;
    ep->state       = UCT_EP_CONNECTING;
    ep->is_loop     = (iface->links->ops->connect == NULL);
    ucs_queue_init(&ep->pending);
    ucs_queue_init(&ep->flushes);
    uct_task_init(&ep->retry, uct_am_ep_run_retry);
    ucs_async_timer_init(&ep->reconnect, iface->links->worker->async, uct_am_ep_post_retry);

    status = uct_am_ep_find_route(iface->links, params, &ep->route);
    if (status == UCS_OK) {
        status = uct_am_ep_connect(ep);
    }
    if (status != UCS_OK) {
        free(ep);
        return status;
    }

    ucs_list_add_tail(&iface->eps, &ep->list);
    *ep_p = &ep->super;
    return UCS_OK;
}

static void uct_am_ep_destroy(uct_ep_h base)
{
    uct_am_ep_t *ep = uct_am_ep(base);

    if (!ucs_queue_is_empty(&ep->pending)) {
        ucs_warn("the endpoint to %s is destroyed with pending requests, which will never run; "
                 "call uct_ep_pending_purge() first",
                 uct_peer_name(&ep->route.peer).text);
        ucs_queue_init(&ep->pending);
    }

    ++ep->busy;
    ep->is_destroyed = 1;
    uct_am_ep_signal_flushes(ep, UCS_ERR_CANCELED);
    uct_am_ep_leave(ep);
}

void uct_am_ep_discard(uct_am_ep_t *ep)
{
    if (!ep->is_destroyed) {
        ucs_warn("an interface is closed before its endpoint to %s; call uct_ep_destroy() first",
                 uct_peer_name(&ep->route.peer).text);
    }

    ++ep->busy;
    ep->is_destroyed = 1;
    uct_am_ep_end(ep, UCS_ERR_CANCELED);
    uct_am_ep_leave(ep);
}

static ucs_status_t uct_am_ep_pending_add(uct_ep_h base, uct_pending_req_t *req, unsigned flags)
{
    uct_am_ep_t *ep = uct_am_ep(base);

    if (uct_am_ep_send_status(ep) != UCS_ERR_NO_RESOURCE) {
        return UCS_ERR_BUSY;
    }

    ucs_queue_push(&ep->pending, uct_pending_elem(req));
    return UCS_OK;
}

static void uct_am_ep_pending_purge(uct_ep_h base, uct_pending_purge_callback_t cb, void *arg)
{
    uct_am_ep_t       *ep = uct_am_ep(base);
    uct_pending_req_t *req;

    ++ep->busy;
    while ((req = uct_am_ep_pull_pending(ep)) != NULL) {
        if (cb != NULL) {
            cb(req, arg);
        }
    }
    uct_am_ep_leave(ep);
}

static ucs_status_t uct_am_ep_await_settled(uct_am_ep_t *ep, uct_completion_t *comp)
{
    uct_ep_flush_t *flush;

    if (uct_am_ep_is_settled(ep)) {
        return UCS_OK;
    }
    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    flush = malloc(sizeof(*flush));
    if (flush == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    flush->mark = ep->num_issued;
    flush->comp = comp;
    ucs_queue_push(&ep->flushes, &flush->queue);
    return UCS_INPROGRESS;
}

static ucs_status_t uct_am_ep_flush(uct_ep_h base, unsigned flags, uct_completion_t *comp)
{
    uct_am_ep_t *ep = uct_am_ep(base);

    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        ++ep->busy;
        uct_am_ep_end(ep, UCS_ERR_CANCELED);
        uct_am_ep_leave(ep);
        return UCS_OK;
    }

    if (ep->state == UCT_EP_ENDED) {
        return ep->status;
    }
    if (!ucs_queue_is_empty(&ep->pending) && !ep->is_retrying) {
        return UCS_ERR_NO_RESOURCE;
    }
    return uct_am_ep_await_settled(ep, comp);
}

static void uct_am_iface_flush_done(uct_completion_t *base)
{
    uct_iface_flush_t *flush = ucs_derived_of(base, uct_iface_flush_t);

    if (flush->comp != NULL) {
        uct_completion_signal(flush->comp, base->status);
    }
    free(flush);
}

static ucs_status_t uct_am_iface_flush(uct_iface_h base, unsigned flags, uct_completion_t *comp)
{
    uct_am_iface_t    *iface  = uct_am_iface(base);
    ucs_status_t       status = UCS_OK;
    uct_iface_flush_t *flush;
    uct_am_ep_t       *ep;

    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        return UCS_ERR_UNSUPPORTED;
    }

    ucs_list_for_each (ep, &iface->eps, list) {
        if (!uct_am_ep_is_settled(ep)) {
            status = UCS_INPROGRESS;
        }
    }
    if ((status == UCS_OK) || (comp == NULL)) {
        return status;
    }

    flush = malloc(sizeof(*flush));
    if (flush == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *flush = (uct_iface_flush_t){{.func = uct_am_iface_flush_done}, comp};
    ucs_list_for_each (ep, &iface->eps, list) {
        status = uct_am_ep_await_settled(ep, &flush->super);
        if (UCS_STATUS_IS_ERR(status)) {
            flush->comp = NULL;
            break;
        }
        flush->super.count += (status == UCS_INPROGRESS);
    }

    if (flush->super.count == 0) {
        free(flush);
    }
    return UCS_STATUS_IS_ERR(status) ? status : UCS_INPROGRESS;
}

/* A link keeps its frames in order and always watches its peer, so a fence and a check have nothing
 * to add. */
static ucs_status_t uct_am_ep_fence(uct_ep_h ep, unsigned flags)
{
    return uct_am_ep(ep)->status;
}

static ucs_status_t uct_am_iface_fence(uct_iface_h iface, unsigned flags)
{
    return UCS_OK;
}

static ucs_status_t uct_am_ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *comp)
{
    return uct_am_ep(ep)->status;
}

void uct_am_ep_set_ops(uct_iface_ops_t *ops)
{
    ops->ep_create        = uct_am_ep_create;
    ops->ep_destroy       = uct_am_ep_destroy;
    ops->ep_pending_add   = uct_am_ep_pending_add;
    ops->ep_pending_purge = uct_am_ep_pending_purge;
    ops->ep_flush         = uct_am_ep_flush;
    ops->ep_fence         = uct_am_ep_fence;
    ops->ep_check         = uct_am_ep_check;
    ops->iface_flush      = uct_am_iface_flush;
    ops->iface_fence      = uct_am_iface_fence;
}
