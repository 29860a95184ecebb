/* Sending over UDP. Frames are built in the stream's ring, where they stay until they are
 * acknowledged. A frame has left once it has been sent for the first time: the peer then has room
 * for it, and the service thread repeats it if the owner makes no call. */
#include "udp.h"

enum {
    UCT_UDP_MIN_BURST   = 32 * 1024, /* is worth a system call, and lets the peer start */
    UCT_UDP_MAX_BACKLOG = 128 * 1024,
    UCT_UDP_MAX_GATHER  = 256 * 1024
};

/* Unlocks. Unless `status` is UCS_OK, `writable` is to follow. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_udp_leave(uct_udp_link_t *link, ucs_status_t status)
{
    uct_udp_stream_t *stream = link->stream;
    uct_udp_iface_t  *iface  = uct_udp_iface_of_stream(stream);
    int               is_new = (status != UCS_OK) && !stream->wants_room;

    stream->wants_room |= is_new;
    link->super.held_until = stream->conn->tx.tail;
    uct_udp_stack_unlock(&iface->stack);

    ucs_store_relaxed(&iface->may_be_waiting, 1);
    uct_link_iface_note_busy(&iface->super);
    if (is_new) {
        uct_link_iface_want_progress(&iface->super);
    }
    return status;
}

/* How many bytes may be written now, if that is at least `needed`; else 0. */
static UCS_F_ALWAYS_INLINE size_t uct_udp_find_room(uct_udp_stream_t *stream, size_t needed)
{
    size_t room = uct_udp_conn_room(stream->conn);

    if (ucs_likely((room >= needed) &&
                   (uct_udp_conn_backlog(stream->conn) < UCT_UDP_MAX_BACKLOG))) {
        return room;
    }

    /* The frame before may have counted on this one to send it. */
    uct_udp_stream_defer(stream);
    return 0;
}

void *uct_udp_reserve(uct_link_t *base, size_t size)
{
    uct_udp_stream_t *stream = uct_udp_link(base)->stream;
    uint8_t          *frame;

    uct_udp_stream_lock(stream);
    if (ucs_unlikely(uct_udp_find_room(stream, UCT_FRAMING_HEADER_SIZE + size) == 0)) {
        uct_udp_leave(uct_udp_link(base), UCS_ERR_NO_RESOURCE);
        return NULL;
    }

    /* The caller may run the user's code before it commits, so the lock is not kept. */
    frame               = uct_udp_conn_reserve(stream->conn);
    stream->is_reserved = 1;
    uct_yield_unlock(&stream->stack->lock);
    return frame + UCT_FRAMING_HEADER_SIZE;
}

/* Sends or holds what has just been written, and unlocks. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_udp_finish(uct_udp_link_t *link, uct_send_mode_t mode)
{
    uct_udp_stream_t *stream   = link->stream;
    uct_udp_iface_t  *iface    = uct_udp_iface_of_stream(stream);
    int               may_hold = uct_burst_may_hold(&link->burst, &iface->stack.batcher, mode);

    if (!may_hold || (uct_udp_conn_backlog(stream->conn) >= UCT_UDP_MIN_BURST)) {
        uct_udp_stream_transmit(stream, ucs_time_now());
        if (mode != UCT_SEND_MORE) {
            uct_burst_begin(&link->burst, &iface->stack.batcher);
        }
    } else if (mode == UCT_SEND_BURST) {
        uct_udp_stream_defer(stream);
        iface->has_held = 1;
    }
    return uct_udp_leave(link, (uct_udp_conn_backlog(stream->conn) == 0) ? UCS_OK : UCS_INPROGRESS);
}

ucs_status_t uct_udp_commit(uct_link_t *base, uint8_t type, size_t size, uct_send_mode_t mode)
{
    uct_udp_stream_t *stream = uct_udp_link(base)->stream;
    uct_udp_conn_t   *conn   = stream->conn;

    uct_link_count(base, UCT_IFACE_STAT_TX_BYTES, size);
    uct_udp_stream_lock(stream);
    uct_framing_store_header(uct_udp_ring_at(&conn->tx.ring, conn->tx.tail), type, size);
    uct_udp_conn_commit(conn, UCT_FRAMING_HEADER_SIZE + size);
    if (mode == UCT_SEND_MORE) {
        stream->more_start = conn->tx.tail - (UCT_FRAMING_HEADER_SIZE + size);
        stream->more_end   = conn->tx.tail;
    }
    stream->is_reserved = 0;
    return uct_udp_finish(uct_udp_link(base), mode);
}

/* Sends each run as soon as it is full, while its bytes are in the cache. */
static void uct_udp_write_runs(uct_udp_stream_t *stream, const uint8_t *data, size_t length)
{
    uct_udp_conn_t *conn = stream->conn;

    while (length > 0) {
        size_t capacity = uct_udp_run_capacity(conn->path.datagram - UCT_UDP_HEADER_SIZE);
        size_t missing  = capacity - uct_udp_conn_backlog(conn) % capacity;
        size_t part     = ucs_min(length, missing);

        uct_udp_conn_write(conn, data, part);
        data += part;
        length -= part;
        if (length > 0) {
            uct_udp_stream_transmit(stream, ucs_time_now());
        }
    }
}

ucs_status_t uct_udp_gather(uct_link_t *base, const void *data, size_t *length_p)
{
    uct_udp_stream_t *stream = uct_udp_link(base)->stream;
    uint8_t           header[UCT_FRAMING_HEADER_SIZE];
    size_t            length;
    int               is_last;

    uct_udp_stream_lock(stream);
    length = uct_udp_find_room(stream, stream->stack->params.max_reserve);
    if (length == 0) {
        return uct_udp_leave(uct_udp_link(base), UCS_ERR_NO_RESOURCE);
    }

    length    = ucs_min(ucs_align_down(length - sizeof(header), UCT_FRAME_GRAIN),
                        (size_t)UCT_UDP_MAX_GATHER);
    is_last   = (length >= *length_p);
    *length_p = ucs_min(length, *length_p);

    uct_link_count(base, UCT_IFACE_STAT_TX_BYTES, *length_p);
    uct_framing_store_header(header, UCT_FRAME_BULK, *length_p);
    uct_udp_conn_write(stream->conn, header, sizeof(header));
    uct_udp_write_runs(stream, data, *length_p);
    if (!is_last) {
        /* The rest nearly always follows, and fills the run. */
        uct_udp_stream_defer(stream);
        uct_udp_iface_of_stream(stream)->has_held = 1;
        return uct_udp_leave(uct_udp_link(base), UCS_INPROGRESS);
    }
    return uct_udp_finish(uct_udp_link(base), UCT_SEND_BURST);
}

uint64_t uct_udp_tell_left(uct_link_t *link)
{
    uct_udp_stream_t *stream = uct_udp_link(link)->stream;
    uint64_t          position;

    uct_udp_stream_lock(stream);
    position = stream->conn->tx.next;
    uct_udp_stack_unlock(stream->stack);
    return position;
}

ucs_status_t uct_udp_check_delivery(uct_link_t *link, uct_delivery_mark_t *mark)
{
    uct_udp_stream_t *stream = uct_udp_link(link)->stream;
    ucs_time_t        now    = ucs_time_now();
    ucs_status_t      status = UCS_INPROGRESS;

    uct_udp_stream_lock(stream);
    if (mark->deadline == 0) {
        mark->position = stream->conn->tx.next;
        mark->deadline = uct_drain_deadline(&stream->stack->terms);
        uct_udp_conn_urge(stream->conn);
        uct_udp_stream_transmit(stream, now);
    }

    if (stream->conn->tx.acked >= mark->position) {
        status = UCS_OK;
    } else if (!uct_udp_stream_may_wait(stream, mark->deadline, mark->position)) {
        status = UCS_ERR_TIMED_OUT;
    }
    uct_udp_leave(uct_udp_link(link), UCS_OK);
    return status;
}
