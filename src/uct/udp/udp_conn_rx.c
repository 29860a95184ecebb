/* The receiving half of a connection: it checks datagrams, puts their bytes in order, and decides
 * when they are acknowledged. Only what has been stored or handed on ever is. */
#include "udp_conn.h"

#include <ucs/sys/copy.h>

enum {
    UCT_UDP_ACK_BYTES = 256 * 1024,

    /* A datagram this much overtaken may be from a lap ago, where positions had the same bits. */
    UCT_UDP_MAX_REORDER = 16384
};

void uct_udp_ring_write(const uct_udp_ring_t *ring, uint64_t position, const void *data,
                        size_t length)
{
    size_t span = uct_udp_ring_span(ring, position, position + length);

    ucs_copy(uct_udp_ring_at(ring, position), data, span);
    if (span < length) {
        ucs_copy(ring->bytes, (const uint8_t *)data + span, length - span);
    }
}

/* Whether the ranges are in order, apart, beyond a gap and within what was sent. */
static int uct_udp_conn_check_ranges(const uct_udp_conn_t *conn, const uct_udp_header_t *header,
                                     const uint8_t *body)
{
    uint64_t last = uct_udp_widen(header->ack, conn->tx.acked);

    if ((header->length % UCT_UDP_RANGE_SIZE != 0) ||
        (header->length > UCT_UDP_MAX_RANGES * UCT_UDP_RANGE_SIZE)) {
        return 0;
    }

    for (size_t at = 0; at < header->length; at += sizeof(uint32_t)) {
        uint64_t edge = uct_udp_widen(ucs_load_le32(body + at), last);

        if ((edge <= last) || (edge > conn->tx.next)) {
            return 0;
        }
        last = edge;
    }
    return 1;
}

static int uct_udp_conn_check(const uct_udp_conn_t *conn, const uct_udp_header_t *header,
                              const uint8_t *body)
{
    return (uct_udp_serial_diff(header->serial, conn->rx.serial) > -UCT_UDP_MAX_REORDER) &&
           (uct_udp_serial_diff(header->echo, conn->tx.serial) <= 0) &&
           (uct_udp_widen(header->ack, conn->tx.acked) <= conn->tx.next) &&
           ((header->kind == UCT_UDP_DATA) || uct_udp_conn_check_ranges(conn, header, body));
}

static uct_udp_fate_t uct_udp_conn_store(uct_udp_conn_t *conn, uint64_t start, uint64_t end,
                                         const uint8_t *body)
{
    uct_udp_ranges_t *early = &conn->early;
    uint64_t          from  = ucs_max(start, conn->rx.next);

    if ((end <= conn->rx.next) || uct_udp_ranges_contain(early, start, end)) {
        return UCT_UDP_REDUNDANT;
    }
    if ((conn->rx.read == conn->rx.next) && (early->count == 0)) {
        conn->rx.ring.origin = conn->rx.next;
    }
    if ((end > conn->rx.read + conn->rx.ring.size) ||
        ((start > conn->rx.next) && !uct_udp_ranges_add(early, start, end))) {
        return UCT_UDP_NO_ROOM;
    }

    if (!conn->rx.is_discarding) {
        uct_udp_ring_write(&conn->rx.ring, from, body + (from - start), end - from);
    }
    if (start <= conn->rx.next) {
        conn->rx.next = end;
    }
    return UCT_UDP_TAKEN;
}

/* Takes in the early bytes that no longer have a gap before them. */
static void uct_udp_conn_close_gaps(uct_udp_conn_t *conn)
{
    while ((conn->early.count > 0) && (conn->early.items[0].start <= conn->rx.next)) {
        conn->rx.next = ucs_max(conn->rx.next, conn->early.items[0].end);
        uct_udp_ranges_remove_before(&conn->early, conn->rx.next);
    }
    if (conn->rx.is_discarding) {
        conn->rx.read = conn->rx.next;
    }
}

static uct_udp_fate_t uct_udp_conn_take_data(uct_udp_conn_t *conn, const uct_udp_header_t *header,
                                             const uint8_t *body, int may_pass, ucs_time_t now)
{
    uint64_t       start       = uct_udp_widen(header->offset, conn->rx.next);
    int            is_in_order = (start == conn->rx.next) && (conn->early.count == 0);
    uct_udp_fate_t fate        = UCT_UDP_TAKEN;

    if (header->length == 0) {
        /* A probe. */
    } else if (ucs_likely(may_pass && (start == conn->rx.next) && (start == conn->rx.read))) {
        conn->rx.read = conn->rx.next = start + header->length;
        fate                          = UCT_UDP_IN_PLACE;
    } else {
        fate = uct_udp_conn_store(conn, start, start + header->length, body);
    }
    uct_udp_conn_close_gaps(conn);

    /* Otherwise it waits a little for an answer to carry it. */
    if (!is_in_order || (header->flags & UCT_UDP_URGENT) ||
        (conn->rx.next - conn->rx.acked >= UCT_UDP_ACK_BYTES)) {
        conn->rx.ack_at = 0;
    } else {
        conn->rx.ack_at = ucs_min(conn->rx.ack_at, now + UCT_UDP_ACK_DELAY);
    }
    return fate;
}

uct_udp_fate_t uct_udp_conn_input(uct_udp_conn_t *conn, const uct_udp_header_t *header,
                                  const uint8_t *body, int may_pass, ucs_time_t now)
{
    if (ucs_unlikely(!uct_udp_conn_check(conn, header, body))) {
        return UCT_UDP_INVALID;
    }

    if (ucs_likely(uct_udp_serial_diff(header->serial, conn->rx.serial) > 0)) {
        conn->rx.serial    = header->serial;
        conn->rx.serial_at = now;
        uct_udp_conn_take_report(conn, header, body, now);
    }
    return (header->kind == UCT_UDP_DATA)
               ? uct_udp_conn_take_data(conn, header, body, may_pass, now)
               : UCT_UDP_TAKEN;
}

void uct_udp_conn_consume(uct_udp_conn_t *conn, size_t length)
{
    size_t window;

    if (conn->rx.is_discarding) {
        return;
    }

    /* The peer may be waiting if it knows of less than half the room. */
    conn->rx.read += length;
    window = uct_udp_conn_window(conn);
    if (conn->rx.limit < conn->rx.next + window / 2) {
        conn->rx.ack_at = 0;
    }
}

void uct_udp_conn_discard_input(uct_udp_conn_t *conn)
{
    uct_udp_conn_consume(conn, conn->rx.next - conn->rx.read);
    conn->rx.is_discarding = 1;
}
