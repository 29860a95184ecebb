/* Receiving over TCP. One read takes many frames into the interface's buffer, where they are
 * handled in place; the rest of a long payload is read straight to where the owner says it belongs.
 */
#include "tcp.h"

#include <ucs/sys/copy.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>

enum {
    UCT_TCP_MIN_PLACED = 8192, /* less is cheaper to copy, along with the frames behind it */
    UCT_TCP_LOOKAHEAD  = 256,  /* after placed payload: enough to learn where the next one goes */
    UCT_TCP_READS      = 8     /* on one link in one progress call */
};

static void uct_tcp_end_of_stream(uct_tcp_link_t *link, int error)
{
    if (error == 0) {
        uct_tcp_lock(link);
        error = link->tx.error;
        uct_tcp_unlock(link);
    }

    if ((error == 0) || (error == ECONNRESET) || (error == EPIPE)) {
        uct_link_lose_peer(&link->super);
    } else if ((error == ETIMEDOUT) || (error == EHOSTUNREACH) || (error == ENETUNREACH)) {
        uct_link_fail(&link->super, UCS_ERR_ENDPOINT_TIMEOUT,
                      "the peer's host has stopped answering (%s; see UCX_TCP_SILENCE_TIMEOUT)",
                      ucs_sys_strerror(error));
    } else {
        uct_link_fail(&link->super, UCS_ERR_IO_ERROR, "%s", ucs_sys_strerror(error));
    }
}

static void uct_tcp_keep_carry(uct_tcp_link_t *link, const uint8_t *bytes, size_t size)
{
    if (link->rx.carry == NULL) {
        link->rx.carry = malloc(UCT_TCP_MAX_CARRY);
        if (link->rx.carry == NULL) {
            uct_link_fail(&link->super, UCS_ERR_NO_MEMORY, "no memory to receive into");
            return;
        }
    }

    memcpy(link->rx.carry, bytes, size);
    link->rx.carry_length = size;
}

static void *uct_tcp_place(uct_tcp_link_t *link, size_t *room_p)
{
    const uct_link_handlers_t *handlers = link->super.handlers;

    return (handlers->place != NULL) ? handlers->place(&link->super, room_p) : NULL;
}

static void uct_tcp_count_bulk(uct_tcp_link_t *link, size_t length)
{
    link->rx.bulk_left -= length;
    uct_link_count(&link->super, UCT_IFACE_STAT_RX_BYTES, length);
}

static size_t uct_tcp_parse_bulk(uct_tcp_link_t *link, const uint8_t *bytes, size_t size)
{
    size_t length = ucs_min(size, link->rx.bulk_left), room;
    void  *target = uct_tcp_place(link, &room);

    if (target != NULL) {
        length = ucs_min(length, room);
        ucs_copy(target, bytes, length);
        uct_tcp_count_bulk(link, length);
        link->super.handlers->placed(&link->super, length);
        return length;
    }

    /* Whoever unpacks this may not cope with half an element. */
    if (length < link->rx.bulk_left) {
        length =
            (link->rx.bulk_left <= UCT_TCP_MAX_FRAME) ? 0 : ucs_align_down(length, UCT_FRAME_GRAIN);
    }
    if (length > 0) {
        uct_tcp_count_bulk(link, length);
        uct_link_deliver(&link->super, UCT_FRAME_BULK, bytes, length);
    }
    return length;
}

/* Handles the frame or the piece of payload at `bytes`. Returns its size, or 0 if it is cut. */
static size_t uct_tcp_parse_one(uct_tcp_link_t *link, const uint8_t *bytes, size_t size)
{
    uint64_t header, type;
    size_t   length;

    if (link->rx.bulk_left > 0) {
        return uct_tcp_parse_bulk(link, bytes, size);
    }
    if (size < UCT_TCP_HEADER_SIZE) {
        return 0;
    }

    header = ucs_load_le64(bytes);
    type   = header >> 32;
    length = (uint32_t)header;
    if (ucs_likely((type < UCT_FRAME_OWNER_TYPES) && (length <= UCT_TCP_MAX_FRAME))) {
        if (size - UCT_TCP_HEADER_SIZE < length) {
            return 0;
        }
        uct_link_count(&link->super, UCT_IFACE_STAT_RX_BYTES, length);
        uct_link_deliver(&link->super, type, bytes + UCT_TCP_HEADER_SIZE, length);
        return UCT_TCP_HEADER_SIZE + length;
    }

    if ((type == UCT_TCP_FRAME_PADDING) && (length < UCT_TCP_ALIGNMENT)) {
        return (size - UCT_TCP_HEADER_SIZE < length) ? 0 : (UCT_TCP_HEADER_SIZE + length);
    }

    if (type == UCT_FRAME_BULK) {
        link->rx.bulk_left = length;
    } else if (type == UCT_TCP_FRAME_GOODBYE) {
        link->super.said_goodbye = 1;
        uct_link_lose_peer(&link->super);
    } else {
        uct_link_reject_frame(&link->super, type, length);
    }
    return UCT_TCP_HEADER_SIZE;
}

/* `bytes` has room before it for the carry. */
static void uct_tcp_parse(uct_tcp_link_t *link, uint8_t *bytes, size_t size)
{
    if (link->rx.carry_length > 0) {
        bytes = memcpy(bytes - link->rx.carry_length, link->rx.carry, link->rx.carry_length);
        size += link->rx.carry_length;
        link->rx.carry_length = 0;
    }

    while ((size > 0) && (link->super.state == UCT_LINK_OPEN)) {
        size_t used = uct_tcp_parse_one(link, bytes, size);

        if (used == 0) {
            uct_tcp_keep_carry(link, bytes, size);
            return;
        }
        bytes += used;
        size -= used;
    }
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

    if ((link->rx.bulk_left >= UCT_TCP_MIN_PLACED) && (link->rx.carry_length == 0)) {
        iov[0].iov_base = uct_tcp_place(link, &iov[0].iov_len);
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
    uct_tcp_count_bulk(link, placed);
    link->super.handlers->placed(&link->super, placed);
    return (result < 0) ? -error : result;
}

unsigned uct_tcp_receive(uct_tcp_link_t *link)
{
    uint8_t *buffer = uct_tcp_iface_of(link)->read_buffer + UCT_TCP_MAX_CARRY;
    unsigned reads  = 0;
    size_t   room, buffered;

    while ((reads < UCT_TCP_READS) && (link->super.state == UCT_LINK_OPEN)) {
        ssize_t result = uct_tcp_read(link, buffer, &room, &buffered);

        if ((result == -EAGAIN) || (result == -EINTR)) {
            break;
        }

        ++reads;
        if (result <= 0) {
            uct_tcp_end_of_stream(link, (int)-result);
            break;
        }

        uct_tcp_parse(link, buffer, buffered);
        if ((size_t)result < room) {
            break;
        }
    }
    return reads;
}
