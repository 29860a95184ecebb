/* The owner's side of a UDP interface: it reads the sockets, hands frames on, and prepares for
 * sleep. An interface with no link, or that stays idle beside another transport, is parked:
 * progress makes no call to it until the service thread has stored something. */
#include "udp.h"

#include <ucs/sys/fd.h>

#include <errno.h>

enum {
    UCT_UDP_COLD_PERIOD = 16, /* polls between looks at a socket other than the hot one */
    UCT_UDP_HOT_STREAK  = 16  /* busy polls with no arming, after which no one is likely to sleep */
};

static uct_udp_iface_t *uct_udp_iface_of_stack(uct_udp_stack_t *stack)
{
    return ucs_container_of(stack, uct_udp_iface_t, stack);
}

void uct_udp_on_ready(uct_udp_stack_t *stack)
{
    uct_udp_iface_t *iface = uct_udp_iface_of_stack(stack);

    uct_worker_post(iface->super.worker, &iface->super.unpark_task);
}

void uct_udp_count_links(uct_udp_iface_t *iface, int change)
{
    uct_link_iface_count_open(&iface->super, change);
    uct_udp_keepalive_adjust(iface);
    if (iface->super.num_open == 0) {
        uct_udp_stack_hand_over(&iface->stack);
    }
}

/* Sleeping. */

/* Under the async lock. Returns whether it could. */
static int uct_udp_set_armed(uct_udp_iface_t *iface, int is_armed)
{
    struct epoll_event event   = {.events = EPOLLIN};
    int                is_done = 1;

    for (unsigned i = 0; (i < iface->stack.num_ports) && (is_armed != iface->is_armed); ++i) {
        is_done &= (epoll_ctl(iface->super.event_fd, is_armed ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                              iface->stack.ports[i].socket.fd, &event) == 0);
    }
    ucs_store_relaxed(&iface->is_armed, is_armed);
    return is_done;
}

/* From now on the service thread wakes a sleeper, and only for what concerns it. */
void uct_udp_disarm(uct_udp_stack_t *stack)
{
    uct_udp_set_armed(uct_udp_iface_of_stack(stack), 0);
}

static UCS_F_NOINLINE void uct_udp_leave_epoll(uct_udp_iface_t *iface)
{
    ucs_async_lock(iface->super.worker->async);
    uct_udp_set_armed(iface, 0);
    ucs_async_unlock(iface->super.worker->async);
    uct_link_iface_want_progress(&iface->super); /* a sleeper no longer hears the sockets */
}

ucs_status_t uct_udp_arm(uct_link_iface_t *base)
{
    uct_udp_iface_t *iface = uct_udp_iface(base);
    uct_udp_stack_t *stack = &iface->stack;
    int              is_ready;

    if (base->num_open == 0) {
        return UCS_OK;
    }

    uct_batcher_end_bursts(&stack->batcher);
    iface->busy_polls = 0;
    ucs_async_lock(base->worker->async);
    if (!stack->is_served && !uct_udp_set_armed(iface, 1)) {
        uct_udp_stack_hand_over(stack);
    }
    ucs_async_unlock(base->worker->async);

    /* Held frames go now, and a program that waits edge-triggered would miss what has come. */
    uct_udp_stack_serve(stack);
    uct_udp_stack_lock(stack);
    is_ready = !ucs_list_is_empty(&stack->ready);
    uct_udp_stack_unlock(stack);
    return is_ready ? UCS_ERR_BUSY : UCS_OK;
}

/* Progress. */

/* Nothing changes a stream that has ended, so this needs no lock. */
static void uct_udp_report_end(uct_link_t *link, const uct_udp_stream_t *stream)
{
    const int error = stream->error;

    if ((error == 0) || (error == ECONNRESET) || (error == ECONNREFUSED)) {
        link->said_goodbye |= (error == 0);
        uct_link_lose_peer(link);
    } else {
        uct_link_break(link, stream->conn->tx.acked,
                       (error == ETIMEDOUT)      ? UCS_ERR_ENDPOINT_TIMEOUT
                       : (error == ECONNABORTED) ? UCS_ERR_CONNECTION_RESET
                                                 : UCS_ERR_IO_ERROR,
                       "%s", uct_udp_strerror(error));
    }
}

/* Delivers a ready stream's bytes, end or room. It is called with the lock, which it drops around
 * each handler. The stream may move meanwhile, and the lock is then that of its new stack. */
static void uct_udp_dispatch(uct_udp_stream_t *stream)
{
    uct_udp_link_t *link = stream->user;
    const uint8_t  *bytes;
    size_t          length = uct_udp_conn_peek(stream->conn, &bytes);

    if (length > 0) {
        uct_udp_stack_unlock(stream->stack);
        uct_framing_read(&link->framing, &link->super, bytes, length);
        uct_udp_stream_lock(stream);
        uct_udp_stream_consume(stream, length);
    }
    if (link->super.state != UCT_LINK_OPEN) {
        return;
    }

    if (stream->conn->rx.read < stream->conn->rx.next) {
        uct_udp_stream_notify(stream);
    } else if (stream->state == UCT_UDP_ENDED) {
        uct_udp_stack_unlock(stream->stack);
        uct_udp_report_end(&link->super, stream);
        uct_udp_stream_lock(stream);
        return;
    }

    if (stream->wants_room && uct_udp_stream_has_room(stream)) {
        stream->wants_room = 0;
        uct_udp_stack_unlock(stream->stack);
        link->super.handlers->writable(&link->super);
        uct_udp_stream_lock(stream);
    }
}

/* Streams that become ready meanwhile wait for the next call, so that this one ends. */
static UCS_F_NOINLINE unsigned uct_udp_dispatch_all(uct_udp_iface_t *iface)
{
    uct_udp_stack_t *stack = &iface->stack;
    unsigned         count = 0;
    ucs_list_link_t  batch;

    uct_udp_stack_lock(stack);
    if (iface->has_held) {
        iface->has_held = 0;
        uct_udp_stack_expire(stack, ucs_time_now());
    }

    ucs_list_move_all(&batch, &stack->ready);
    for (; !ucs_list_is_empty(&batch); ++count) {
        uct_udp_stream_t *stream = ucs_list_head(&batch, uct_udp_stream_t, queue);

        ucs_list_del_init(&stream->queue);
        uct_udp_dispatch(stream);
        if (ucs_unlikely(stream->stack != stack)) {
            uct_udp_stack_unlock(stream->stack);
            uct_udp_stack_lock(stack);
        }
    }
    uct_udp_stack_unlock(stack);
    return count;
}

/* Under the lock. A lone datagram is quickest read by itself, and those of a stream in batches. */
static UCS_F_ALWAYS_INLINE unsigned uct_udp_receive(uct_udp_iface_t *iface, ucs_time_t now)
{
    uct_udp_stack_t *stack = &iface->stack;
    unsigned         index = iface->hot_port, count;

    if (ucs_unlikely(stack->num_ports > 1) && (stack->num_polls % UCT_UDP_COLD_PERIOD == 0)) {
        index = (stack->num_polls / UCT_UDP_COLD_PERIOD) % stack->num_ports;
    }

    count = uct_udp_port_receive(&stack->ports[index], &iface->inbox, iface->batch, now);
    if (count > 0) {
        iface->hot_port = index;
    }
    iface->batch = ((count > 0) && (iface->super.idle_polls == 0)) ? UCT_UDP_BATCH : 1;
    return count;
}

unsigned uct_udp_progress(void *arg)
{
    uct_udp_iface_t *iface = arg;
    uct_udp_stack_t *stack = &iface->stack;
    ucs_time_t       now   = ucs_time_now();
    unsigned         count;
    int              is_ready, has_news;

    if (ucs_unlikely(ucs_load_relaxed(&stack->is_served))) {
        uct_udp_stack_reclaim(stack);
    }

    uct_batcher_end_bursts(&stack->batcher);
    iface->inbox.num_spans = 0;
    uct_udp_stack_lock(stack);
    ++stack->num_polls;
    count = uct_udp_receive(iface, now);
    if (uct_udp_stack_is_due(stack, now)) {
        uct_udp_stack_expire(stack, now);
    }
    is_ready = !ucs_list_is_empty(&stack->ready);
    has_news = !ucs_list_is_empty(&stack->news);
    uct_udp_stack_unlock(stack);

    iface->has_held = 0;
    for (unsigned i = 0; i < iface->inbox.num_spans; ++i) {
        const uct_udp_span_t *span = &iface->inbox.spans[i];
        uct_udp_link_t       *link = span->user;

        uct_framing_read(&link->framing, &link->super, span->bytes, span->length);
    }
    if (ucs_unlikely(has_news)) {
        uct_udp_stack_report_news(stack);
    }

    /* What handlers have sent goes now. Whatever is held after that is left to the timer. */
    if (is_ready || iface->has_held) {
        count += uct_udp_dispatch_all(iface);
        if (iface->has_held) {
            count += uct_udp_dispatch_all(iface);
        }
    }

    if (count > 0) {
        uct_batcher_end_bursts(&stack->batcher);
        iface->super.idle_polls = 0;
        ucs_store_relaxed(&iface->may_be_waiting, 1);
        if (ucs_unlikely(ucs_load_relaxed(&iface->is_armed)) &&
            (++iface->busy_polls >= UCT_UDP_HOT_STREAK)) {
            uct_udp_leave_epoll(iface);
        }
    } else if (uct_link_iface_note_idle(&iface->super) && uct_link_iface_try_park(&iface->super)) {
        uct_udp_stack_hand_over(stack);
    }
    return count;
}
