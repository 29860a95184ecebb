/* Hands a TCP link's held bytes to the kernel. A payload is borrowed until the next write, which
 * copies what the kernel will not take of it. So the caller's memory never waits for the peer. */
#include "tcp.h"

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <sys/uio.h>

enum { UCT_TCP_SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL, UCT_TCP_RESEND_PARTS = 128 };

void uct_tcp_break(uct_tcp_link_t *link, int error)
{
    /* The owner reads what has arrived, then the end of the stream, and acts on this error. */
    link->tx.error     = error;
    link->tx.is_halted = 1;
    shutdown(link->tx.fd, SHUT_RD);
    uct_tcp_socket_set_abortive(link->tx.fd);
}

uint64_t uct_tcp_tell_acknowledged(const uct_tcp_link_t *link)
{
    const uct_replay_t *replay = &link->kept.replay;
    const uint64_t      sent   = uct_replay_is_due(replay) ? replay->next : link->tx.written;

    /* The kernel also counts a FIN, and the handshake's bytes, which come before the first. */
    uint64_t unacked = uct_tcp_socket_unacked(link->tx.fd);

    unacked -= (link->tx.has_shut_down && (unacked > 0));
    return ucs_max(sent - ucs_min(unacked, sent - link->kept.first), replay->confirmed);
}

/* Turns the result of a write into a count of bytes. */
static UCS_F_ALWAYS_INLINE size_t uct_tcp_account(uct_tcp_link_t *link, ssize_t result)
{
    if (ucs_likely(result >= 0)) {
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_WATCH);
        return result;
    }

    /* Another thread may still be sending when an exit has shut the socket down. */
    if ((errno != EAGAIN) && (errno != EINTR) && (errno != ENOBUFS) && (errno != ENOMEM) &&
        !link->tx.has_shut_down) {
        uct_tcp_break(link, errno);
    }
    return 0;
}

static ssize_t uct_tcp_send_with_borrowed(uct_tcp_link_t *link)
{
    struct iovec  iov[2 * UCT_TCP_MAX_BORROWED + 1];
    struct msghdr message = {.msg_iov = iov};
    size_t        start   = link->tx.head;

    for (unsigned i = 0; i < link->tx.num_borrowed; ++i) {
        const uct_tcp_borrowed_t *part = &link->tx.borrowed[i];

        iov[message.msg_iovlen++] = (struct iovec){link->tx.buffer + start, part->start - start};
        iov[message.msg_iovlen++] =
            (struct iovec){ucs_const_cast(uint8_t *, part->data), part->end - part->start};
        start = part->end;
    }
    iov[message.msg_iovlen++] = (struct iovec){link->tx.buffer + start, link->tx.tail - start};
    return sendmsg(link->tx.fd, &message, UCT_TCP_SEND_FLAGS);
}

/* The sender has to wait for the network now, so this copy takes no time from it. */
static void uct_tcp_copy_unwritten_borrowed(uct_tcp_link_t *link)
{
    for (unsigned i = 0; i < link->tx.num_borrowed; ++i) {
        const uct_tcp_borrowed_t *part  = &link->tx.borrowed[i];
        size_t                    start = ucs_max((size_t)part->start, link->tx.head);

        if (start < part->end) {
            ucs_copy(link->tx.buffer + start, part->data + (start - part->start),
                     part->end - start);
        }
    }
}

/* On a narrow path, writes no more than a segment, which the kernel then keeps apart. */
static size_t uct_tcp_send_slowly(uct_tcp_link_t *link, struct iovec *parts, size_t count)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    int           flags   = UCT_TCP_SEND_FLAGS;

    if (link->kept.max_write != 0) {
        message.msg_iovlen = 1;
        parts[0].iov_len   = ucs_min(parts[0].iov_len, link->kept.max_write);
        flags |= MSG_EOR;
    }
    return uct_tcp_account(link, sendmsg(link->tx.fd, &message, flags));
}

/* Sends again what an earlier connection may have lost. Returns whether that is over. */
static int uct_tcp_resend(uct_tcp_link_t *link)
{
    uct_replay_t *replay = &link->kept.replay;
    struct iovec  parts[UCT_TCP_RESEND_PARTS];
    size_t        count, length = 1;

    while ((link->tx.error == 0) && uct_replay_is_due(replay) && (length > 0)) {
        count = uct_replay_peek(replay, parts, link->kept.max_write ? 1 : UCT_TCP_RESEND_PARTS);
        if (count == 0) {
            uct_tcp_break(link, ENOMEM);
        } else {
            length = uct_tcp_send_slowly(link, parts, count);
            uct_replay_advance(replay, length);
        }
    }
    return (link->tx.error == 0) && !uct_replay_is_due(replay);
}

/* Returns whether the usual way of writing may go on from here. */
static UCS_F_NOINLINE int uct_tcp_write_halted(uct_tcp_link_t *link)
{
    size_t length = 1;

    if (!uct_tcp_resend(link)) {
        return 0;
    }
    if (link->kept.max_write == 0) {
        link->tx.is_halted = 0;
        return 1;
    }

    uct_tcp_copy_unwritten_borrowed(link);
    link->tx.num_borrowed = 0;
    while ((link->tx.head < link->tx.tail) && (length > 0)) {
        length = uct_tcp_send_slowly(
            link, &(struct iovec){link->tx.buffer + link->tx.head, link->tx.tail - link->tx.head},
            1);
        link->tx.written += length;
        link->tx.head += length;
    }
    return link->tx.head == link->tx.tail;
}

static UCS_F_NOINLINE uct_tcp_outcome_t uct_tcp_hold_rest(uct_tcp_link_t *link)
{
    /* After a fault, what is borrowed may not be memory at all. */
    if ((link->tx.error == 0) || (link->tx.keeps && (link->tx.error != EFAULT))) {
        uct_tcp_copy_unwritten_borrowed(link);
    }
    if (link->tx.keeps) {
        uct_tcp_keep(link);
    }
    link->tx.backlog_end  = uct_tcp_tell_taken(link);
    link->tx.num_borrowed = 0;
    return UCT_TCP_STUCK;
}

uct_tcp_outcome_t uct_tcp_write_held(uct_tcp_link_t *link)
{
    if (ucs_unlikely(link->tx.is_halted) && !uct_tcp_write_halted(link)) {
        return uct_tcp_hold_rest(link);
    }

    if (link->tx.head < link->tx.tail) {
        size_t length =
            uct_tcp_account(link, (link->tx.num_borrowed > 0)
                                      ? uct_tcp_send_with_borrowed(link)
                                      : send(link->tx.fd, link->tx.buffer + link->tx.head,
                                             link->tx.tail - link->tx.head, UCT_TCP_SEND_FLAGS));

        link->tx.written += length;
        link->tx.head += length;
        if (ucs_unlikely(link->tx.head < link->tx.tail)) {
            return uct_tcp_hold_rest(link);
        }
    }

    if (link->tx.keeps) {
        return (link->tx.tail < link->tx.keep_at) ? UCT_TCP_WRITTEN : uct_tcp_keep(link);
    }
    link->tx.head = link->tx.tail = link->tx.num_borrowed = 0;
    return UCT_TCP_WRITTEN;
}
