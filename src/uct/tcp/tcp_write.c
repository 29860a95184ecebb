/* Hands a TCP link's held bytes to the kernel. A payload is borrowed until the next write, which
 * copies what the kernel will not take of it. So the caller's memory never waits for the peer. */
#include "tcp.h"

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <sys/uio.h>

enum { UCT_TCP_SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL };

void uct_tcp_break(uct_tcp_link_t *link, int error)
{
    /* The owner reads what has arrived, then the end of the stream, and reports this error. */
    link->tx.error = error;
    shutdown(link->super.fd, SHUT_RD);
    uct_tcp_socket_set_abortive(link->super.fd);
}

uint64_t uct_tcp_tell_acknowledged(const uct_tcp_link_t *link)
{
    /* The kernel also counts a FIN, and the handshake's bytes, which come before position 0. */
    uint64_t unacked = uct_tcp_socket_unacked(link->super.fd);

    unacked -= (link->tx.has_shut_down && (unacked > 0));
    return link->tx.written - ucs_min(unacked, link->tx.written);
}

/* Turns the result of a write into a count of bytes. */
static size_t uct_tcp_account(uct_tcp_link_t *link, ssize_t result)
{
    if (ucs_likely(result >= 0)) {
        link->tx.written += result;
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
    return sendmsg(link->super.fd, &message, UCT_TCP_SEND_FLAGS);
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

int uct_tcp_write_held(uct_tcp_link_t *link)
{
    if ((link->tx.head < link->tx.tail) && (link->tx.error == 0)) {
        link->tx.head +=
            uct_tcp_account(link, (link->tx.num_borrowed > 0)
                                      ? uct_tcp_send_with_borrowed(link)
                                      : send(link->super.fd, link->tx.buffer + link->tx.head,
                                             link->tx.tail - link->tx.head, UCT_TCP_SEND_FLAGS));
    }

    if (ucs_likely(link->tx.head == link->tx.tail)) {
        link->tx.head = link->tx.tail = 0;
    } else if (link->tx.error == 0) {
        uct_tcp_copy_unwritten_borrowed(link);
        link->tx.backlog_end = uct_tcp_tell_taken(link);
    }
    link->tx.num_borrowed = 0;
    return link->tx.tail == 0;
}
