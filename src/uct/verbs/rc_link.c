/* A link's life once it is chosen: how it learns of the peer's end, and how it ends.
 *
 * A side that closes writes a goodbye to the socket: the number of frames that it has sent. It
 * keeps its queue pair until those are acknowledged, and only then closes the socket. A side whose
 * queue pair has failed says that instead, or it would be taken for dead. So does a process that
 * has to wait in its exit, or two that exit with full queues would wait for each other. */
#include "rc.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>

/* Some adapters never report that a queue pair has taken its last receive buffer. */
#define UCT_RC_RETIRE_POLL    (10 * UCS_NSEC_PER_MSEC)
#define UCT_RC_RETIRE_TIMEOUT (100 * UCS_NSEC_PER_MSEC)

#define UCT_RC_DRAIN_POLL (100 * UCS_NSEC_PER_MSEC)

#define UCT_RC_GOODBYE_FAILED  (UINT64_MAX - 1)
#define UCT_RC_GOODBYE_EXITING (UINT64_MAX - 2)

#define UCT_RC_MAX_EAGER ((size_t)256 * 1024)

int uct_rc_peer_has_left(const uct_rc_link_t *link)
{
    struct pollfd event = {.fd = link->super.fd, .events = POLLRDHUP};

    return poll(&event, 1, 0) > 0;
}

/* The socket's buffer is empty. If this fails, the peer has no use for it. */
static void uct_rc_say_goodbye(uct_rc_link_t *link, uint64_t word)
{
    uint8_t goodbye[sizeof(link->socket.goodbye)];

    ucs_async_lock(link->super.iface->worker->async);
    if (!link->socket.has_said_goodbye) {
        link->socket.has_said_goodbye = 1;
        ucs_store_le64(goodbye, word);
        send(link->super.fd, goodbye, sizeof(goodbye), MSG_NOSIGNAL);
    }
    ucs_async_unlock(link->super.iface->worker->async);
}

int uct_rc_announce_exit(uct_rc_link_t *link)
{
    struct pollfd event = {.fd = link->super.fd, .events = POLLIN};

    uct_rc_say_goodbye(link, UCT_RC_GOODBYE_EXITING);
    return (ucs_load_relaxed(&link->socket.received) > 0) || (poll(&event, 1, 0) > 0);
}

static void uct_rc_notice_socket(ucs_async_watch_t *watch, uint32_t events)
{
    uct_rc_link_t *link = ucs_container_of(watch, uct_rc_link_t, socket.watch);

    ucs_async_watch_stop(watch);
    uct_worker_post(link->super.iface->worker, &link->task);
}

static void uct_rc_notice_timer(ucs_async_timer_t *timer)
{
    uct_rc_link_t *link = ucs_container_of(timer, uct_rc_link_t, timer);

    uct_worker_post(link->super.iface->worker, &link->task);
}

static void uct_rc_watch_socket(uct_rc_link_t *link)
{
    if (ucs_async_watch_start(&link->socket.watch, link->super.fd, EPOLLIN) != UCS_OK) {
        uct_rc_break(link, UCS_ERR_IO_ERROR, "its socket cannot be watched");
    }
}

static void uct_rc_read_socket(uct_rc_link_t *link)
{
    while (link->socket.error == 0) {
        size_t  room = sizeof(link->socket.goodbye) - link->socket.received;
        uint8_t excess;
        ssize_t size =
            (room > 0) ? recv(link->super.fd, link->socket.goodbye + link->socket.received, room, 0)
                       : recv(link->super.fd, &excess, 1, 0);

        if ((size < 0) && ((errno == EAGAIN) || (errno == EINTR))) {
            uct_rc_watch_socket(link);
            return;
        }

        if ((size <= 0) || (room == 0)) {
            link->socket.error = (size < 0) ? errno : ((size == 0) ? EPIPE : EPROTO);
        } else if ((link->socket.received += size) == sizeof(link->socket.goodbye)) {
            uint64_t word = ucs_load_le64(link->socket.goodbye);

            link->rx.last_frame = (word == UCT_RC_GOODBYE_EXITING) ? UINT64_MAX : word;
        }
    }
}

static void uct_rc_check_adapter(uct_rc_link_t *link)
{
    uct_rc_iface_t           *iface      = uct_rc_iface_of(link);
    const uct_verbs_events_t *subjects[] = {&iface->port.device->events, &iface->queues.events,
                                            &link->events};

    for (unsigned i = 0; i < ucs_static_array_size(subjects); ++i) {
        const char *error = uct_verbs_events_error(subjects[i]);

        if (error != NULL) {
            uct_rc_break(link, UCS_ERR_IO_ERROR, error);
        }
    }
}

/* The peer's end comes first, as it is the likeliest cause of an adapter's error. A failure of its
 * queue pair comes last, as a request from here may have caused that. */
static void uct_rc_check_running(uct_rc_link_t *link)
{
    uct_link_t *base        = &link->super;
    int         fails_there = (link->rx.last_frame == UCT_RC_GOODBYE_FAILED);
    int         error       = fails_there ? 0 : link->socket.error;

    uct_rc_receive_all(uct_rc_iface_of(link));
    base->said_goodbye = (link->rx.frames == link->rx.last_frame);
    if (base->said_goodbye) {
        uct_link_lose_peer(base);
    } else if ((error != 0) && (link->rx.last_frame != UINT64_MAX)) {
        uct_link_fail(base, UCS_ERR_CONNECTION_RESET,
                      "the peer closed the connection before its last messages could be delivered");
    } else if ((error == EPIPE) || (error == ECONNRESET)) {
        uct_link_lose_peer(base);
    } else if (error != 0) {
        uct_link_break(base, 0, (error == EPROTO) ? UCS_ERR_IO_ERROR : UCS_ERR_ENDPOINT_TIMEOUT,
                       "the socket to the peer's host has failed: %s", ucs_sys_strerror(error));
    } else if (link->tx.error != UCS_OK) {
        uct_link_break(base, 0, link->tx.error, "RDMA on %s has failed: %s", base->iface->dev_name,
                       link->tx.cause);
    } else if (fails_there) {
        uct_link_break(base, 0, UCS_ERR_CONNECTION_RESET, "RDMA has failed at the peer's end");
    }
}

/* A goodbye, or the socket's end, is there before progress has read it. */
static int uct_rc_link_has_ended(uct_link_t *base)
{
    const uct_rc_link_t *link = uct_rc_link(base);

    return (link->rx.last_frame != UINT64_MAX) || uct_rc_peer_has_left(link);
}

static void uct_rc_begin_retiring(uct_rc_link_t *link)
{
    uct_rc_break(link, UCS_ERR_CANCELED, "it is closed");
    link->deadline = ucs_time_now() + UCT_RC_RETIRE_TIMEOUT;

    ucs_async_lock(link->super.iface->worker->async);
    link->stage = UCT_RC_RETIRING;
    ucs_async_watch_stop(&link->socket.watch);
    ucs_fd_close(&link->super.fd);
    ucs_async_unlock(link->super.iface->worker->async);
}

int uct_rc_wind_down(uct_rc_link_t *link)
{
    if (link->stage != UCT_RC_DRAINING) {
        return 0;
    }

    /* A peer that has said goodbye takes no more frames. */
    uct_rc_read_socket(link);
    uct_rc_reap_all(uct_rc_iface_of(link));
    uct_rc_check_adapter(link);
    if ((link->tx.completed < link->tx.posted) && (link->tx.error == UCS_OK) &&
        (link->socket.error == 0) && (link->socket.received == 0)) {
        if (uct_rc_may_wait(link, link->deadline)) {
            uct_rc_wait_for_room(link);
            ucs_async_timer_start(&link->timer, UCT_RC_DRAIN_POLL);
            return 1;
        }
    } else if ((link->tx.completed < link->tx.posted) && (link->socket.error == ETIMEDOUT)) {
        uct_drain_warn_silent(&link->drain_terms, uct_peer_name(&link->super.peer).text,
                              link->tx.posted - link->tx.completed);
    }

    uct_rc_begin_retiring(link);
    uct_worker_post(link->super.iface->worker, &link->task);
    return 0;
}

/* To destroy a queue pair may discard its completions, and with them their receive buffers. */
static void uct_rc_check_retiring(uct_rc_link_t *link)
{
    if (!(ucs_load_relaxed(&link->events) & UCS_BIT(IBV_EVENT_QP_LAST_WQE_REACHED)) &&
        (ucs_time_now() < link->deadline)) {
        ucs_async_timer_start(&link->timer, UCT_RC_RETIRE_POLL);
        return;
    }

    uct_rc_receive_all(uct_rc_iface_of(link));
    link->stage = UCT_RC_RELEASED;
    uct_link_release(&link->super);
}

static void uct_rc_check(uct_task_t *task)
{
    uct_rc_link_t *link = ucs_container_of(task, uct_rc_link_t, task);

    switch (link->stage) {
    case UCT_RC_RUNNING:
        uct_rc_read_socket(link);
        uct_rc_reap_all(uct_rc_iface_of(link));
        uct_rc_check_adapter(link);
        uct_rc_check_running(link);
        break;
    case UCT_RC_DRAINING:
        uct_rc_wind_down(link);
        break;
    case UCT_RC_RETIRING:
        uct_rc_check_retiring(link);
        break;
    case UCT_RC_UNSTARTED:
    case UCT_RC_RELEASED:
        break;
    }
}

static void uct_rc_link_start(uct_link_t *base)
{
    uct_rc_link_t  *link    = uct_rc_link(base);
    uct_rc_iface_t *iface   = uct_rc_iface_of(link);
    double          timeout = iface->config.drain_timeout;

    /* A link cannot outlast its interface, so a peer in this process is not awaited for ever. */
    if (isinf(timeout) && uct_link_is_local(base)) {
        timeout = ucs_time_to_sec(UCT_DRAIN_PATIENCE);
    }
    link->drain_terms =
        (uct_drain_terms_t){"rc_verbs", "UCX_RC_VERBS_DRAIN_TIMEOUT", "messages", timeout};

    base->max_frame = base->best_frame = UCT_RC_BUFFER_SIZE;
    base->eager_limit                  = ucs_min(iface->config.zcopy_thresh - 1, UCT_RC_MAX_EAGER);

    ucs_async_lock(base->iface->worker->async);
    ucs_hash_remove(&iface->candidates, &link->elem);
    link->stage = UCT_RC_RUNNING;
    ucs_async_unlock(base->iface->worker->async);

    ucs_hash_insert(&iface->started, &link->elem);
    if (!ucs_queue_is_empty(&link->rx.early)) {
        ucs_list_add_tail(&iface->backlogs, &link->rx.backlog);
    }

    iface->has_started = 1;
    uct_link_iface_set_polled(base->iface, 1);
    uct_link_iface_want_progress(base->iface);
    uct_rc_watch_socket(link);
    uct_rc_check_adapter(link);
}

static void uct_rc_link_stop(uct_link_t *base)
{
    uct_rc_link_t *link = uct_rc_link(base);

    uct_rc_rma_stop(link);
    uct_rc_say_goodbye(link, (link->tx.error == UCS_OK) ? link->tx.frames : UCT_RC_GOODBYE_FAILED);

    link->stage    = UCT_RC_DRAINING;
    link->deadline = uct_drain_deadline(&link->drain_terms);
    uct_rc_mark(link);
    uct_rc_wind_down(link);
}

static void uct_rc_leave_iface(uct_rc_link_t *link)
{
    uct_rc_iface_t *iface = uct_rc_iface_of(link);

    /* Only the owner frees a link that has started or connected, and only those have posted. */
    if ((link->stage != UCT_RC_UNSTARTED) || link->super.handshake.is_connector) {
        uct_rc_reap_all(iface);
        uct_rc_abandon_posted(link);
    }

    if (link->stage == UCT_RC_UNSTARTED) {
        ucs_hash_remove(&iface->candidates, &link->elem);
    } else {
        ucs_hash_remove(&iface->started, &link->elem);
        uct_link_iface_set_polled(&iface->super, iface->started.count > 0);
    }

    while (!ucs_queue_is_empty(&link->rx.early)) {
        uct_rc_buffer_t *buffer =
            ucs_container_of(ucs_queue_pull(&link->rx.early), uct_rc_buffer_t, queue);

        uct_rc_post_receives(iface, &buffer, 1);
    }
}

/* The peer may have opened a candidate, and sent frames. A candidate does not retire, so their
 * buffers are saved here. Such a one is closed first, and so freed by the owner, who may poll. */
static void uct_rc_save_buffers(uct_rc_link_t *link)
{
    if ((link->stage == UCT_RC_UNSTARTED) && (link->super.state == UCT_LINK_CLOSED) &&
        (link->peer_beacon != 0)) {
        uct_rc_break(link, UCS_ERR_CANCELED, "it is closed");
        uct_rc_set_arrivals_aside(uct_rc_iface_of(link));
    }
}

static void uct_rc_link_destroy(uct_link_t *base)
{
    uct_rc_link_t *link = uct_rc_link(base);

    ucs_async_watch_stop(&link->socket.watch);
    ucs_async_timer_stop(&link->timer);
    ucs_fd_close(&base->fd);
    if (link->qp != NULL) {
        uct_rc_save_buffers(link);
        link->tx.error = UCS_ERR_CANCELED; /* so that nothing uses the queue pair again */
        ibv_destroy_qp(link->qp);
        uct_rc_leave_iface(link);
    }
    if (link->beacon_mr != NULL) {
        ibv_dereg_mr(link->beacon_mr);
    }

    uct_rc_rma_cleanup(link);
    uct_worker_cancel(base->iface->worker, &link->task);
    ucs_list_del(&link->tx.waiting);
    ucs_list_del(&link->rx.backlog);
    free(link->beacon);
    free(link->tx.slots);
    free(link);
}

static const uct_one_sided_ops_t uct_rc_one_sided_ops = {.rndv_get  = uct_rc_rndv_get,
                                                         .revoke    = uct_rc_revoke,
                                                         .expose    = uct_rc_expose,
                                                         .retract   = uct_rc_retract,
                                                         .put       = uct_rc_put,
                                                         .get       = uct_rc_get,
                                                         .put_short = uct_rc_put_short,
                                                         .drop      = uct_rc_drop};

static const uct_link_ops_t uct_rc_link_ops = {
    .flags = UCT_LINK_CAN_CHECK_DELIVERY | UCT_LINK_CAN_TELL_END | UCT_LINK_CAN_RNDV_GET |
             UCT_LINK_CAN_REVOKE | UCT_LINK_CAN_EXPOSE | UCT_LINK_CAN_PUT_GET | UCT_LINK_CAN_PROBE,
    .one_sided      = &uct_rc_one_sided_ops,
    .reserve        = uct_rc_reserve,
    .commit         = uct_rc_commit,
    .check_delivery = uct_rc_check_delivery,
    .has_ended      = uct_rc_link_has_ended,
    .pack_hello     = uct_rc_pack_hello,
    .unpack_hello   = uct_rc_unpack_hello,
    .probe          = uct_rc_probe,
    .start          = uct_rc_link_start,
    .stop           = uct_rc_link_stop,
    .destroy        = uct_rc_link_destroy};

uct_link_t *uct_rc_link_new(uct_link_iface_t *iface)
{
    uct_rc_link_t *link = calloc(1, sizeof(*link));

    if (link == NULL) {
        return NULL;
    }

    uct_link_init(&link->super, iface, &uct_rc_link_ops);
    uct_rc_rma_init(link);
    ucs_list_head_init(&link->tx.waiting);
    ucs_list_head_init(&link->rx.backlog);
    ucs_queue_init(&link->rx.early);
    ucs_async_watch_init(&link->socket.watch, iface->worker->async, uct_rc_notice_socket);
    ucs_async_timer_init(&link->timer, iface->worker->async, uct_rc_notice_timer);
    uct_task_init(&link->task, uct_rc_check);
    link->rx.last_frame = UINT64_MAX;
    return &link->super;
}
