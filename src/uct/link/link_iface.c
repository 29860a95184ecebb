/* What every transport's interface has: its links, counters, watched sockets and place in progress.
 */
#include "link_iface.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static const char *const uct_link_iface_counters[] = {[UCT_IFACE_STAT_TX_BYTES]    = "tx_bytes",
                                                      [UCT_IFACE_STAT_RX_BYTES]    = "rx_bytes",
                                                      [UCT_IFACE_STAT_RESUMPTIONS] = "resumptions",
                                                      [UCT_IFACE_STAT_LINKS]       = "links"};

static const ucs_stats_class_t uct_link_iface_stats = {"iface", UCT_IFACE_STATS,
                                                       uct_link_iface_counters};

static void uct_link_iface_run_unpark(uct_task_t *task)
{
    uct_link_iface_unpark(ucs_container_of(task, uct_link_iface_t, unpark_task));
}

static void uct_link_iface_on_parked_event(ucs_async_watch_t *watch, uint32_t events)
{
    uct_link_iface_t *iface = ucs_container_of(watch, uct_link_iface_t, park_watch);

    ucs_async_watch_stop(watch);
    uct_worker_post(iface->worker, &iface->unpark_task);
}

UCS_CLASS_INIT_FUNC(uct_link_iface_t, const uct_link_iface_ops_t *ops,
                    const uct_link_iface_args_t *args)
{
    self->ops          = ops;
    self->component    = args->component;
    self->worker       = args->worker;
    self->handlers     = args->handlers;
    self->handlers_arg = args->handlers_arg;
    self->flags        = args->flags;
    self->self         = *args->self;
    self->event_fd     = args->worker->wakeup.fd;
    self->poll_fd      = -1;
    self->progress_id  = UCS_CALLBACKQ_ID_NULL;
    ucs_strncpy_safe(self->dev_name, args->dev_name, sizeof(self->dev_name));
    ucs_list_head_init(&self->links);
    ucs_async_watch_init(&self->park_watch, self->worker->async, uct_link_iface_on_parked_event);
    uct_task_init(&self->unpark_task, uct_link_iface_run_unpark);

    return ucs_stats_node_create(&uct_link_iface_stats, args->stats_root ?: args->worker->stats,
                                 &self->stats, "%s/%s", self->component->name, self->dev_name);
}

static UCS_CLASS_CLEANUP_FUNC(uct_link_iface_t)
{
    ucs_async_watch_stop(&self->park_watch);
    uct_worker_cancel(self->worker, &self->unpark_task);
    uct_link_iface_set_polled(self, 0);
    free(self->spare_carry);
    ucs_stats_node_destroy(self->stats);
    ucs_fd_close(&self->poll_fd);
}

UCS_CLASS_DEFINE(uct_link_iface_t, void)

void uct_link_iface_set_patience(uct_link_iface_t *iface, const char *setting, double *silence_p,
                                 double usual, double connect_timeout)
{
    iface->is_connect_timeout_set = !isinf(connect_timeout);
    iface->is_silence_set         = !isinf(*silence_p);
    *silence_p                    = iface->is_silence_set ? *silence_p : usual;
    iface->silence                = ucs_time_from_sec(*silence_p);
    iface->silence_setting        = setting;
}

ucs_status_t uct_link_iface_open_poll_set(uct_link_iface_t *iface)
{
    int error;

    iface->poll_fd = ucs_fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (iface->poll_fd >= 0) {
        return UCS_OK;
    }

    error = errno;
    ucs_error("cannot open %s/%s: %s", iface->component->name, iface->dev_name,
              ucs_sys_strerror(error));
    return ucs_sys_error(error);
}

ucs_status_t uct_link_iface_listen(uct_link_iface_t *iface, int fd)
{
    ucs_status_t status;

    if (iface->num_acceptors == UCT_IFACE_PATHS_MAX) {
        ucs_fd_close(&fd);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    status = uct_acceptor_start(&iface->acceptors[iface->num_acceptors], iface->worker->async, fd,
                                uct_handshake_accept, iface);
    iface->num_acceptors += (status == UCS_OK);
    return status;
}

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

void uct_link_iface_count_open(uct_link_iface_t *iface, int change)
{
    iface->num_open += change;
    uct_link_iface_unpark(iface);
}

int uct_link_iface_try_park(uct_link_iface_t *iface)
{
    /* Waking through the service thread is slow, so this pays only if something else is polled. */
    iface->idle_polls = 0;
    iface->is_parked =
        (iface->worker->num_polled > 1) &&
        ((iface->poll_fd < 0) ||
         (ucs_async_watch_start(&iface->park_watch, iface->poll_fd, EPOLLIN) == UCS_OK));
    if (iface->is_parked) {
        uct_link_iface_set_polled(iface, 0);
    }
    return iface->is_parked;
}

void uct_link_iface_unpark(uct_link_iface_t *iface)
{
    if (iface->is_parked) {
        ucs_async_watch_stop(&iface->park_watch);
        uct_worker_cancel(iface->worker, &iface->unpark_task);
        iface->is_parked = 0;
    }
    iface->idle_polls = 0;
    uct_link_iface_set_polled(iface, iface->num_open > 0);
}

void uct_link_iface_want_progress(uct_link_iface_t *iface)
{
    if (iface->flags & UCT_IFACE_CAN_SLEEP) {
        uct_wakeup_signal(&iface->worker->wakeup);
    }
}

void uct_link_iface_watch(uct_link_t *link, uint32_t *events_p, uint32_t events)
{
    uct_link_iface_watch_fd(link, link->fd, events_p, events);
}

void uct_link_iface_watch_fd(uct_link_t *link, int fd, uint32_t *events_p, uint32_t events)
{
    const uct_link_iface_t *iface = link->iface;
    struct epoll_event      event = {.events = events, .data.ptr = link};
    int op     = (*events_p == 0) ? EPOLL_CTL_ADD : ((events == 0) ? EPOLL_CTL_DEL : EPOLL_CTL_MOD);
    int result = 0;

    if (events == *events_p) {
        return;
    }

    if (iface->poll_fd >= 0) {
        result         = epoll_ctl(iface->poll_fd, op, fd, &event);
        event.data.ptr = NULL; /* the worker's set then only has to wake a sleeper */
    }
    if ((result == 0) && (iface->flags & UCT_IFACE_CAN_SLEEP)) {
        result = epoll_ctl(iface->event_fd, op, fd, &event);
    }

    /* Even if one set has refused, so that stopping the link takes it out of the other. */
    *events_p = events;
    if ((result != 0) && (events != 0)) {
        uct_link_fail(link, ucs_sys_error(errno), "cannot watch the socket: %s",
                      ucs_sys_strerror(errno));
    }
}

int uct_link_iface_check_at_exit(uct_link_iface_t *iface, int (*check)(uct_link_t *link))
{
    int         answer = UCT_LINGER_SETTLED;
    uct_link_t *link;

    if (!ucs_async_try_lock(iface->worker->async)) {
        return UCT_LINGER_LOCKED;
    }

    /* A link that waits outweighs one that is locked, which would soon be given up. */
    ucs_list_for_each (link, &iface->links, list) {
        int own = check(link);

        answer = ((answer == UCT_LINGER_WAITING) || (own == UCT_LINGER_SETTLED)) ? answer : own;
    }
    ucs_async_unlock(iface->worker->async);
    return answer;
}

void uct_link_iface_close_links(uct_link_iface_t *iface)
{
    uct_link_t *link;

    ucs_async_lock(iface->worker->async);
    while (iface->num_acceptors > 0) {
        uct_acceptor_stop(&iface->acceptors[--iface->num_acceptors]);
    }
    ucs_list_for_each (link, &iface->links, list) {
        uct_link_close(link);
    }
    ucs_async_unlock(iface->worker->async);
}

void uct_link_iface_destroy_links(uct_link_iface_t *iface)
{
    /* A link takes its claims with it. */
    ucs_async_lock(iface->worker->async);
    while (!ucs_list_is_empty(&iface->links)) {
        uct_link_destroy(ucs_list_head(&iface->links, uct_link_t, list));
    }
    ucs_async_unlock(iface->worker->async);
}
