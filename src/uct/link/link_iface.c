/* What every transport's interface has: its links, counters, event set and place in progress. */
#include "link_iface.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <stdlib.h>

static const char *const uct_link_iface_counters[] = {[UCT_IFACE_STAT_TX_BYTES] = "tx_bytes",
                                                      [UCT_IFACE_STAT_RX_BYTES] = "rx_bytes",
                                                      [UCT_IFACE_STAT_LINKS]    = "links"};

static const ucs_stats_class_t uct_link_iface_stats = {"iface", UCT_IFACE_STATS,
                                                       uct_link_iface_counters};

static ucs_status_t uct_link_iface_open_events(uct_link_iface_t *iface)
{
    int error;

    if ((iface->worker->shared_set >= 0) && iface->component->can_share_events) {
        iface->event_fd = iface->worker->shared_set;
        return UCS_OK;
    }

    iface->event_fd = ucs_fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (iface->event_fd >= 0) {
        return UCS_OK;
    }

    error = errno;
    ucs_error("cannot open %s/%s: %s", iface->component->name, iface->dev_name,
              ucs_sys_strerror(error));
    return ucs_sys_error(error);
}

static void uct_link_iface_close_events(uct_link_iface_t *iface)
{
    if (iface->event_fd != iface->worker->shared_set) {
        ucs_fd_close(&iface->event_fd);
    }
}

UCS_CLASS_INIT_FUNC(uct_link_iface_t, const uct_link_iface_ops_t *ops,
                    const uct_link_iface_args_t *args)
{
    ucs_status_t status;

    self->ops          = ops;
    self->component    = args->component;
    self->worker       = args->worker;
    self->handlers     = args->handlers;
    self->handlers_arg = args->handlers_arg;
    self->flags        = args->flags;
    self->self         = *args->self;
    self->progress_id  = UCS_CALLBACKQ_ID_NULL;
    ucs_strncpy_safe(self->dev_name, args->dev_name, sizeof(self->dev_name));
    ucs_list_head_init(&self->links);

    status = uct_link_iface_open_events(self);
    if (status != UCS_OK) {
        return status;
    }

    status = ucs_stats_node_create(&uct_link_iface_stats, args->stats_root ?: args->worker->stats,
                                   &self->stats, "%s/%s", self->component->name, self->dev_name);
    if (status != UCS_OK) {
        uct_link_iface_close_events(self);
    }
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(uct_link_iface_t)
{
    uct_link_iface_set_polled(self, 0);
    free(self->spare_carry);
    ucs_stats_node_destroy(self->stats);
    uct_link_iface_close_events(self);
}

UCS_CLASS_DEFINE(uct_link_iface_t, void)

void uct_link_iface_set_polled(uct_link_iface_t *iface, int is_polled)
{
    ucs_callbackq_t *queue = &iface->worker->super.progress_q;

    if (is_polled && (iface->progress_id == UCS_CALLBACKQ_ID_NULL)) {
        iface->progress_id = ucs_callbackq_add(queue, iface->ops->progress, iface);
        ++iface->worker->num_polled;
    } else if (!is_polled && (iface->progress_id != UCS_CALLBACKQ_ID_NULL)) {
        ucs_callbackq_remove(queue, iface->progress_id);
        iface->progress_id = UCS_CALLBACKQ_ID_NULL;
        --iface->worker->num_polled;
    }
}

void uct_link_iface_want_progress(uct_link_iface_t *iface)
{
    if (iface->flags & UCT_IFACE_CAN_SLEEP) {
        uct_worker_wake(iface->worker);
    }
}

void uct_link_iface_watch(uct_link_t *link, uint32_t *events_p, uint32_t events)
{
    uct_link_iface_watch_fd(link, link->fd, events_p, events);
}

void uct_link_iface_watch_fd(uct_link_t *link, int fd, uint32_t *events_p, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = link};
    int op = (*events_p == 0) ? EPOLL_CTL_ADD : ((events == 0) ? EPOLL_CTL_DEL : EPOLL_CTL_MOD);

    if (events == *events_p) {
        return;
    }

    if (epoll_ctl(link->iface->event_fd, op, fd, &event) == 0) {
        *events_p = events;
    } else {
        uct_link_fail(link, ucs_sys_error(errno), "cannot watch the socket: %s",
                      ucs_sys_strerror(errno));
    }
}

void uct_link_iface_close_links(uct_link_iface_t *iface)
{
    uct_link_t *link;

    ucs_async_lock(iface->worker->async);
    ucs_list_for_each (link, &iface->links, list) {
        uct_link_close(link);
    }
    ucs_async_unlock(iface->worker->async);
}

void uct_link_iface_destroy_links(uct_link_iface_t *iface)
{
    uct_link_t *link, *next;

    ucs_async_lock(iface->worker->async);
    ucs_list_for_each_safe (link, next, &iface->links, list) {
        uct_link_destroy(link);
    }
    ucs_async_unlock(iface->worker->async);
}
