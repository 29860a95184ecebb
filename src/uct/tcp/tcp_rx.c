/* Receiving over TCP. One read takes many frames into the interface's buffer, where they are
 * handled in place; the rest of a long payload is read straight to where the owner says it belongs.
 */
#include "tcp.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/uio.h>

enum {
    UCT_TCP_MIN_PLACED = 8192, /* less is cheaper to copy, along with the frames behind it */
    UCT_TCP_LOOKAHEAD  = 256,  /* after placed payload: enough to learn where the next one goes */
    UCT_TCP_READS      = 8     /* on one link in one progress call */
};

/* The kernel tells of an error once, so a write may have had it already. EPIPE is a reset that
 * followed the peer's FIN. */
static void uct_tcp_end_of_stream(uct_tcp_link_t *link, int error)
{
    uint64_t acknowledged;

    if ((link->super.resume != NULL) && uct_tcp_outlive_socket(link, error)) {
        return;
    }

    uct_tcp_lock(link);
    error        = ((error != 0) && !link->tx.keeps) ? error : link->tx.error;
    acknowledged = uct_tcp_tell_acknowledged(link);
    uct_tcp_unlock(link);

    if ((error == 0) || (error == EPIPE)) {
        uct_link_lose_peer(&link->super);
    } else if (error == ECONNRESET) {
        uct_link_break(&link->super, acknowledged, UCS_ERR_CONNECTION_RESET,
                       "the peer's process ended without closing the connection, or the network "
                       "reset it");
    } else if ((error == ETIMEDOUT) || (error == EHOSTUNREACH) || (error == ENETUNREACH)) {
        uct_link_break(&link->super, acknowledged, UCS_ERR_ENDPOINT_TIMEOUT,
                       "the peer's host has stopped answering (%s; see UCX_TCP_SILENCE_TIMEOUT)",
                       ucs_sys_strerror(error));
    } else if (error == EPROTO) {
        uct_link_break(&link->super, acknowledged, UCS_ERR_IO_ERROR,
                       "it could not be resumed without a gap");
    } else {
        uct_link_break(&link->super, acknowledged, UCS_ERR_IO_ERROR, "%s", ucs_sys_strerror(error));
    }
}

/* The kernel knows of the end as soon as it arrives, whatever is still to be read before it. */
int uct_tcp_has_ended(uct_link_t *link)
{
    struct pollfd hangup = {.fd = link->fd, .events = POLLRDHUP};

    return (poll(&hangup, 1, 0) > 0) &&
           ((link->resume == NULL) || !uct_tcp_may_resume(uct_tcp_link(link)));
}

/* Asked after a read, which may have come after bytes that the exiting thread took. */
static UCS_F_ALWAYS_INLINE int uct_tcp_is_exiting(const uct_tcp_link_t *link)
{
    return ucs_unlikely(ucs_load_relaxed(&uct_tcp_iface_of(link)->is_exiting));
}

/* Reads into place if the owner names one. Sets the room that the kernel was offered, and how much
 * of what it returned went into the buffer. */
static ssize_t uct_tcp_read(uct_tcp_link_t *link, uint8_t *buffer, size_t *room_p,
                            size_t *buffered_p)
{
    struct iovec  iov[2]  = {{NULL, 0}, {buffer, 0}};
    struct msghdr message = {.msg_iov = iov, .msg_iovlen = 2};
    ssize_t       result;
    size_t        placed;
    int           error;

    if ((link->rx.bulk_left >= UCT_TCP_MIN_PLACED) && (link->rx.carry_length == 0) &&
        (link->received.to_skip == 0)) {
        iov[0].iov_base = uct_framing_place(&link->super, &iov[0].iov_len);
    }
    if (iov[0].iov_base == NULL) {
        result      = recv(link->super.fd, buffer, UCT_TCP_READ_SIZE, MSG_DONTWAIT);
        *room_p     = UCT_TCP_READ_SIZE;
        *buffered_p = (result > 0) ? result : 0;
        return (result < 0) ? -errno : result;
    }

    if (iov[0].iov_len >= link->rx.bulk_left) {
        iov[0].iov_len = link->rx.bulk_left;
        iov[1].iov_len = UCT_TCP_LOOKAHEAD;
    }

    result      = recvmsg(link->super.fd, &message, MSG_DONTWAIT);
    error       = errno;
    placed      = (result > 0) ? ucs_min((size_t)result, iov[0].iov_len) : 0;
    *room_p     = iov[0].iov_len + iov[1].iov_len;
    *buffered_p = (result > 0) ? (result - placed) : 0;
    uct_framing_placed(&link->rx, &link->super, uct_tcp_is_exiting(link) ? 0 : placed);
    return (result < 0) ? -error : result;
}

/* Reads from a new connection, whose first bytes may have come by the old one too. */
static UCS_F_NOINLINE void uct_tcp_catch_up(uct_tcp_link_t *link, const uint8_t *bytes, size_t size)
{
    size_t skipped;

    if (!uct_replay_rx_skip(&link->received, bytes, size, &skipped)) {
        uct_link_fail(&link->super, UCS_ERR_IO_ERROR, "the peer has resumed it with a gap");
        return;
    }

    uct_replay_rx_count(&link->received, size - skipped);
    uct_framing_read(&link->rx, &link->super, bytes + skipped, size - skipped);
}

unsigned uct_tcp_receive(uct_tcp_link_t *link)
{
    uint8_t *buffer = uct_tcp_iface_of(link)->read_buffer;
    unsigned reads  = 0;
    size_t   room, buffered;

    while ((reads < UCT_TCP_READS) && (link->super.state == UCT_LINK_OPEN)) {
        ssize_t result = uct_tcp_read(link, buffer, &room, &buffered);

        if ((result == -EAGAIN) || (result == -EINTR) || uct_tcp_is_exiting(link)) {
            break;
        }

        ++reads;
        if (result <= 0) {
            uct_tcp_end_of_stream(link, (int)-result);
            break;
        }

        if (ucs_unlikely(link->received.to_skip != 0)) {
            uct_tcp_catch_up(link, buffer, buffered);
        } else {
            uct_replay_rx_count(&link->received, result);
            uct_framing_read(&link->rx, &link->super, buffer, buffered);
        }
        if (ucs_unlikely(link->received.position >= ucs_load_relaxed(&link->report_at))) {
            uct_tcp_report(link);
        }
        if ((size_t)result < room) {
            break;
        }
    }
    return reads;
}
