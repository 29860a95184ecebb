/* The link of a simple transport. It holds one frame at most: the frame that found the path full.
 * The owner's progress sends it, or failing that the service thread. */
#include "simple.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define UCT_SIMPLE_MIN_RETRY (1 * UCS_NSEC_PER_MSEC)
#define UCT_SIMPLE_MAX_RETRY (64 * UCS_NSEC_PER_MSEC)

/* How long a goodbye waits for room. Its loss only makes the end look like a death. */
#define UCT_SIMPLE_GOODBYE_PATIENCE (100 * UCS_NSEC_PER_MSEC)

enum {
    UCT_SIMPLE_GOODBYE         = UCT_FRAME_TYPES,
    UCT_SIMPLE_BATCH           = 32, /* messages from one link in one progress call */
    UCT_SIMPLE_DRAIN_POLL_USEC = 500,
    UCT_SIMPLE_EAGER_LIMIT     = 256 * 1024
};

static uct_simple_link_t *uct_simple_link(uct_link_t *link)
{
    return ucs_derived_of(link, uct_simple_link_t);
}

static const uct_simple_transport_t *uct_simple_transport(const uct_simple_link_t *link)
{
    return uct_simple_iface(link->super.iface)->transport;
}

static int uct_simple_may_wait(uct_simple_link_t *link, ucs_time_t deadline)
{
    return uct_drain_may_wait(&link->drain_terms, deadline, uct_peer_name(&link->super.peer).text,
                              link->held, &link->has_warned);
}

static void uct_simple_link_watch(uct_simple_link_t *link, uint32_t events)
{
    uct_link_iface_watch_fd(&link->super, link->socket.wake_fd, &link->events, events);
}

void uct_simple_link_make_due(uct_simple_link_t *link)
{
    if (ucs_list_is_empty(&link->due)) {
        ucs_list_add_tail(&uct_simple_iface(link->super.iface)->due, &link->due);
    }
}

/* Returns whether nothing is held any more. */
static int uct_simple_link_push(uct_simple_link_t *link)
{
    ssize_t result;

    if ((link->held == 0) || (link->error != 0)) {
        return link->held == 0;
    }

    result = uct_simple_transport(link)->send(&link->socket, link->output, link->held);
    if (result == (ssize_t)link->held) {
        link->held = 0;
    } else if (result >= 0) {
        link->error = EMSGSIZE;
    } else if ((errno != EAGAIN) && (errno != EINTR)) {
        link->error = (errno != 0) ? errno : EIO;
    }
    return link->held == 0;
}

/* Returns a message's length, 0 at the end, or a negative errno. The medium may be a Unix socket,
 * so the end is read as often as that needs. */
static ssize_t uct_simple_link_take(uct_simple_link_t *link, uint8_t *buffer)
{
    const uct_simple_transport_t *transport = uct_simple_transport(link);

    for (unsigned reads = 0; reads < UCS_UNIX_READS_AT_END; ++reads) {
        ssize_t result = transport->recv(&link->socket, buffer, transport->max_message + 1);

        if (result > 0) {
            return result;
        }
        if ((result < 0) && (errno == EAGAIN) && (reads > 0)) {
            break; /* the medium reports its end only once */
        }
        if ((result < 0) && (errno != ECONNRESET)) {
            return (errno == EINTR) ? -EAGAIN : -ucs_max(errno, 1);
        }
    }
    return 0;
}

static void uct_simple_link_hold(uct_simple_link_t *link)
{
    ucs_async_context_t *async = link->super.iface->worker->async;

    link->is_held = 1;
    ++link->super.held_until;
    uct_simple_link_watch(link, EPOLLIN | EPOLLOUT);
    if (link->error != 0) {
        uct_simple_link_make_due(link);
        uct_link_iface_want_progress(link->super.iface);
        return;
    }

    ucs_async_lock(async);
    link->retry_period = UCT_SIMPLE_MIN_RETRY;
    ucs_async_timer_start(&link->retry, link->retry_period);
    ucs_async_unlock(async);
}

static void *uct_simple_link_reserve(uct_link_t *base, size_t size)
{
    uct_simple_link_t *link = uct_simple_link(base);

    return (link->is_held || !link->is_opened) ? NULL : (link->output + 1);
}

static ucs_status_t uct_simple_link_commit(uct_link_t *base, uint8_t type, size_t size,
                                           uct_send_mode_t mode)
{
    uct_simple_link_t *link = uct_simple_link(base);

    link->output[0] = type;
    link->held      = 1 + size;
    uct_link_count(base, UCT_IFACE_STAT_TX_BYTES, size);
    if (uct_simple_link_push(link)) {
        return UCS_OK;
    }

    link->is_last_more = (mode == UCT_SEND_MORE);
    uct_simple_link_hold(link);
    return UCS_INPROGRESS;
}

/* Positions count the frames that were held. The service thread may send one, and its answer come,
 * in the middle of a progress call. */
static uint64_t uct_simple_link_tell_left(uct_link_t *base)
{
    uct_simple_link_t *link     = uct_simple_link(base);
    uint64_t           position = base->held_until;

    if (link->is_held) {
        ucs_async_lock(base->iface->worker->async);
        position -= (link->held != 0);
        ucs_async_unlock(base->iface->worker->async);
    }
    return position;
}

/* What has left is with the peer's host, since this kind of link has no check_delivery. */
static void uct_simple_link_break(uct_simple_link_t *link, const char *action, int error)
{
    uct_link_break(&link->super, uct_simple_link_tell_left(&link->super), ucs_sys_error(error),
                   "cannot %s: %s", action, ucs_sys_strerror(error));
}

static unsigned uct_simple_link_unblock(uct_simple_link_t *link)
{
    ucs_async_context_t *async = link->super.iface->worker->async;
    int                  error;

    ucs_async_lock(async);
    if (uct_simple_link_push(link) && (link->exit_deadline == 0)) {
        ucs_async_timer_stop(&link->retry);
        link->is_held = 0;
    }
    error = link->error;
    ucs_async_unlock(async);

    if (!link->is_held) {
        uct_simple_link_watch(link, EPOLLIN);
        link->super.handlers->writable(&link->super);
        return 1;
    }

    /* What a peer sent before it went is still to be delivered. */
    if ((error != 0) && (error != EPIPE) && (error != ECONNRESET)) {
        uct_simple_link_break(link, "send a whole message", error);
    }
    return 0;
}

/* Returns whether there was a message, or the end. */
static int uct_simple_link_receive(uct_simple_link_t *link)
{
    uct_link_t *base  = &link->super;
    uint8_t    *input = uct_simple_iface(base->iface)->input;
    ssize_t     result;

    if (link->is_held) {
        ucs_async_lock(base->iface->worker->async);
        result = (link->exit_deadline == 0) ? uct_simple_link_take(link, input) : -EAGAIN;
        ucs_async_unlock(base->iface->worker->async);
    } else {
        result = uct_simple_link_take(link, input);
    }

    if (result == -EAGAIN) {
        return 0;
    }

    if (result == 0) {
        uct_link_lose_peer(base);
    } else if (result < 0) {
        uct_simple_link_break(link, "receive", -result);
    } else if ((size_t)result - 1 > base->max_frame) {
        uct_link_reject_frame(base, input[0], result - 1);
    } else if (input[0] == UCT_SIMPLE_GOODBYE) {
        base->said_goodbye = 1;
        uct_link_lose_peer(base);
    } else {
        uct_link_count(base, UCT_IFACE_STAT_RX_BYTES, result - 1);
        uct_link_deliver(base, input[0], input + 1, result - 1);
    }
    return 1;
}

unsigned uct_simple_link_progress(uct_simple_link_t *link)
{
    unsigned count = 0;

    if (link->is_held && (link->super.state == UCT_LINK_OPEN)) {
        count += uct_simple_link_unblock(link);
    }

    while ((link->super.state == UCT_LINK_OPEN) && uct_simple_link_receive(link)) {
        /* A transport that reads ahead may have more, with no sign of that on its descriptor. */
        if ((++count >= UCT_SIMPLE_BATCH) && (link->super.state == UCT_LINK_OPEN)) {
            uct_simple_link_make_due(link);
            uct_link_iface_want_progress(link->super.iface);
            break;
        }
    }
    return count;
}

/* Input is discarded, or two links that close with full paths would wait for each other. Returns
 * whether the peer is still there. */
static int uct_simple_link_discard(uct_simple_link_t *link)
{
    ssize_t result = 1;

    for (unsigned i = 0; (i < 8 * UCT_SIMPLE_BATCH) && (result > 0); ++i) {
        result = uct_simple_link_take(link, uct_simple_iface(link->super.iface)->scrap);
    }
    return (result > 0) || (result == -EAGAIN);
}

/* Sends what is held, and then the goodbye. Returns whether to go on trying. */
static int uct_simple_link_drain(uct_simple_link_t *link)
{
    if (!uct_simple_link_discard(link)) {
        return 0;
    }

    if ((link->output[0] != UCT_SIMPLE_GOODBYE) && uct_simple_link_push(link)) {
        link->output[0]    = UCT_SIMPLE_GOODBYE;
        link->held         = 1;
        link->is_trailer   = 1;
        link->retry_period = UCT_SIMPLE_MIN_RETRY;
        link->deadline     = ucs_time_now() + UCT_SIMPLE_GOODBYE_PATIENCE;
    }
    if (((link->output[0] == UCT_SIMPLE_GOODBYE) && uct_simple_link_push(link)) ||
        (link->error != 0)) {
        return 0;
    }
    return link->is_trailer ? (ucs_time_now() < link->deadline)
                            : uct_simple_may_wait(link, link->deadline);
}

/* An exit waits while the link's frame is still held. The owner of such a link takes the async
 * lock, and neither sends nor receives once it finds the exit's deadline. */
static int uct_simple_link_check_at_exit(uct_link_t *base)
{
    uct_simple_link_t *link = uct_simple_link(base);

    /* The timer runs only while something is held, so the owner is not at work without the lock. */
    if (!ucs_async_timer_is_running(&link->retry) || link->is_trailer || uct_link_is_local(base) ||
        uct_simple_link_push(link) || (link->error != 0)) {
        return UCT_LINGER_SETTLED;
    }

    if (link->exit_deadline == 0) {
        link->exit_deadline = uct_drain_deadline(&link->drain_terms);
    }
    return (uct_simple_link_discard(link) && uct_simple_may_wait(link, link->exit_deadline))
               ? UCT_LINGER_WAITING
               : UCT_LINGER_SETTLED;
}

int uct_simple_check_at_exit(uct_linger_t *linger, int is_late)
{
    uct_simple_iface_t *iface = ucs_container_of(linger, uct_simple_iface_t, linger);

    return uct_link_iface_check_at_exit(&iface->super, uct_simple_link_check_at_exit);
}

static void uct_simple_link_release(uct_simple_link_t *link)
{
    if (link->is_opened && (uct_simple_transport(link)->close != NULL)) {
        uct_simple_transport(link)->close(&link->socket);
    }
    uct_link_release(&link->super);
}

/* Under the async lock. The owner hears that a frame has left when there is room for the next. */
static void uct_simple_link_retry(ucs_async_timer_t *timer)
{
    uct_simple_link_t *link = ucs_container_of(timer, uct_simple_link_t, retry);

    if (link->deadline == 0) {
        if (uct_simple_link_push(link) || (link->error != 0)) {
            return;
        }
    } else if (!link->is_opened || !uct_simple_link_drain(link)) {
        uct_simple_link_release(link);
        return;
    }

    link->retry_period = ucs_min(2 * link->retry_period, UCT_SIMPLE_MAX_RETRY);
    ucs_async_timer_start(timer, link->retry_period);
}

/* This does not rely on the service thread, which the caller may be holding up. */
void uct_simple_link_finish(uct_link_t *base)
{
    uct_simple_link_t   *link  = uct_simple_link(base);
    ucs_async_context_t *async = base->iface->worker->async;

    ucs_async_lock(async);
    while (ucs_async_timer_is_running(&link->retry)) {
        ucs_async_timer_stop(&link->retry);
        ucs_async_unlock(async);
        usleep(UCT_SIMPLE_DRAIN_POLL_USEC);
        ucs_async_lock(async);
        uct_simple_link_retry(&link->retry);
    }
    ucs_async_unlock(async);
}

static ucs_status_t uct_simple_link_pack_hello(uct_link_t *link, uct_hello_data_t *hello_data)
{
    ucs_store_le32(hello_data->bytes, uct_simple_transport(uct_simple_link(link))->max_message);
    return UCS_OK;
}

static ucs_status_t uct_simple_link_unpack_hello(uct_link_t *base, uct_hello_data_t *hello_data)
{
    uct_simple_link_t *link = uct_simple_link(base);
    size_t             limit =
        ucs_min((size_t)ucs_load_le32(hello_data->bytes), uct_simple_transport(link)->max_message);

    if (limit < UCT_SIMPLE_MIN_MESSAGE) {
        return uct_link_explain(base, UCS_ERR_UNREACHABLE, "the peer's add-on is a different one");
    }

    base->max_frame   = limit - 1;
    base->best_frame  = limit - 1;
    base->eager_limit = UCT_SIMPLE_EAGER_LIMIT;
    link->output      = calloc(1, limit);
    return (link->output != NULL) ? UCS_OK
                                  : uct_link_explain(base, UCS_ERR_NO_MEMORY, "out of memory");
}

static void uct_simple_link_start(uct_link_t *base)
{
    uct_simple_link_t  *link  = uct_simple_link(base);
    uct_simple_iface_t *iface = uct_simple_iface(base->iface);

    /* A link cannot outlast its interface, so a peer in this process is not awaited for ever. */
    link->drain_terms = (uct_drain_terms_t){
        base->iface->component->name, NULL, "bytes",
        uct_link_is_local(base) ? ucs_time_to_sec(UCT_DRAIN_PATIENCE) : INFINITY};

    link->socket         = iface->blank;
    link->socket.fd      = base->fd;
    link->socket.wake_fd = base->fd;
    if ((iface->transport->open != NULL) && (iface->transport->open(&link->socket) != 0)) {
        uct_link_fail(base, ucs_sys_error(errno), "the add-on cannot open the connection: %s",
                      ucs_sys_strerror(errno));
        return;
    }

    link->is_opened = 1;
    ucs_list_add_tail(&iface->open, &link->open);
    uct_simple_link_watch(link, EPOLLIN);
    uct_link_iface_set_polled(base->iface, 1);
}

static void uct_simple_link_stop(uct_link_t *base)
{
    uct_simple_link_t  *link  = uct_simple_link(base);
    uct_simple_iface_t *iface = uct_simple_iface(base->iface);

    ucs_list_del_init(&link->open);
    ucs_list_del_init(&link->due);
    uct_simple_link_watch(link, 0);
    uct_link_iface_set_polled(base->iface, !ucs_list_is_empty(&iface->open));

    ucs_async_lock(base->iface->worker->async);
    link->is_trailer   = link->is_held && link->is_last_more;
    link->deadline     = link->is_trailer ? (ucs_time_now() + UCT_SIMPLE_GOODBYE_PATIENCE)
                                          : uct_drain_deadline(&link->drain_terms);
    link->retry_period = UCT_SIMPLE_MIN_RETRY;
    ucs_async_timer_stop(&link->retry);
    uct_simple_link_retry(&link->retry);
    ucs_async_unlock(base->iface->worker->async);
}

static void uct_simple_link_destroy(uct_link_t *base)
{
    ucs_fd_close(&base->fd);
    free(uct_simple_link(base)->output);
    free(base);
}

static const uct_link_ops_t uct_simple_link_ops = {.flags        = UCT_LINK_CAN_TELL_LEFT,
                                                   .reserve      = uct_simple_link_reserve,
                                                   .commit       = uct_simple_link_commit,
                                                   .tell_left    = uct_simple_link_tell_left,
                                                   .pack_hello   = uct_simple_link_pack_hello,
                                                   .unpack_hello = uct_simple_link_unpack_hello,
                                                   .start        = uct_simple_link_start,
                                                   .stop         = uct_simple_link_stop,
                                                   .destroy      = uct_simple_link_destroy};

uct_link_t *uct_simple_link_new(uct_link_iface_t *iface)
{
    uct_simple_link_t *link = calloc(1, sizeof(*link));

    if (link == NULL) {
        return NULL;
    }

    uct_link_init(&link->super, iface, &uct_simple_link_ops);
    ucs_list_head_init(&link->open);
    ucs_list_head_init(&link->due);
    ucs_async_timer_init(&link->retry, iface->worker->async, uct_simple_link_retry);
    return &link->super;
}
