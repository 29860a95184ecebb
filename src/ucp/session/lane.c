/* Cuts payloads into frames, and steers arriving payload to where its head said. */
#include "session.h"

#include <ucp/mem/region.h>
#include <ucs/sys/math.h>

/* Sending. */

static inline uct_link_t *ucp_lane_link(const ucp_op_t *op)
{
    return op->session->lane.link;
}

UCS_F_ALWAYS_INLINE uint8_t *ucp_lane_reserve_head(ucp_op_t *op, size_t size)
{
    uint8_t *frame = uct_link_reserve(ucp_lane_link(op), ucp_ext_size(op->ext) + size);

    return (frame != NULL) ? (frame + ucp_ext_size(op->ext)) : NULL;
}

UCS_F_ALWAYS_INLINE ucs_status_t ucp_lane_commit_head(ucp_op_t *op, ucp_frame_type_t type,
                                                      uint8_t *head, size_t size,
                                                      uct_send_mode_t mode)
{
    uct_link_t *link = ucp_lane_link(op);

    if (op->ext == NULL) {
        return link->ops->commit(link, type, size, mode);
    }
    ucp_ext_pack(head - UCP_EXT_SIZE, type, op->ext);
    return link->ops->commit(link, UCP_FRAME_EXTENDED, UCP_EXT_SIZE + size, mode);
}

static UCS_F_ALWAYS_INLINE int ucp_lane_is_short(const ucp_op_t *op, size_t size)
{
    const uct_link_t *link = ucp_lane_link(op);

    return (op->buffer.length <= link->max_frame) &&
           (ucp_ext_size(op->ext) + size + op->buffer.length <=
            (op->proto->prefers_one_frame ? link->max_frame : link->best_frame));
}

/* Other kinds of buffer can fail to pack, which the head of a whole payload could not say. */
UCS_F_ALWAYS_INLINE int ucp_lane_fits(const ucp_op_t *op, size_t size)
{
    return (op->buffer.kind < UCP_BUFFER_GENERIC) && ucp_lane_is_short(op, size);
}

uint8_t *ucp_lane_reserve(ucp_op_t *op, size_t size)
{
    return ucp_lane_reserve_head(op, size + (ucp_lane_fits(op, size) ? op->buffer.length : 0));
}

/* A link fills a frame once, so it gets the first stretch of memory, mostly the only one. */
static void ucp_lane_fill(uct_link_t *link, uint8_t *to, ucp_buffer_t *buffer)
{
    size_t      length;
    const void *window = ucp_buffer_open_window(buffer, &length);

    if (window != NULL) {
        uct_link_fill(link, to, window, length);
        ucp_buffer_close_window(buffer, length);
        to += length;
    }
    ucp_buffer_pack_all(buffer, to);
}

ucs_status_t ucp_lane_begin_payload(ucp_op_t *op, ucp_frame_type_t type, uint8_t *head, size_t size,
                                    size_t length)
{
    op->session->lane.tx.end = op->buffer.offset + length;
    ucp_op_move(op, UCP_OP_SENDING);
    return ucp_lane_commit_head(op, type, head, size, UCT_SEND_MORE);
}

ucs_status_t ucp_lane_commit(ucp_op_t *op, ucp_frame_type_t type, uint8_t *head, size_t size)
{
    if (!ucp_lane_fits(op, size) && (op->buffer.length > 0)) {
        return ucp_lane_begin_payload(op, type, head, size, op->buffer.length);
    }

    if (ucs_likely(op->buffer.kind == UCP_BUFFER_CONTIGUOUS)) {
        uct_link_fill(ucp_lane_link(op), head + size, op->buffer.base, op->buffer.length);
        op->buffer.offset = op->buffer.length;
    } else {
        ucp_lane_fill(ucp_lane_link(op), head + size, &op->buffer);
    }
    return ucp_lane_commit_head(op, type, head, size + op->buffer.length, UCT_SEND_BURST);
}

/* The room for the next piece in the frame of its head, or 0 if it follows that frame. A generic
 * datatype may pack less than it is asked to, so its pieces are packed before their heads leave. */
static size_t ucp_lane_piece_room(const ucp_op_t *op, size_t size)
{
    size_t left = ucp_buffer_left(&op->buffer);

    if (op->buffer.kind == UCP_BUFFER_GENERIC) {
        return ucs_min(left,
                       ucs_align_down(ucp_lane_link(op)->max_frame - ucp_ext_size(op->ext) - size,
                                      UCT_FRAME_GRAIN));
    }
    return ucp_lane_is_short(op, size) ? left : 0;
}

uint8_t *ucp_lane_reserve_piece(ucp_op_t *op, size_t size)
{
    size += UCP_PIECE_HEAD;
    return ucp_lane_reserve_head(op, size + ucp_lane_piece_room(op, size));
}

ucs_status_t ucp_lane_commit_piece(ucp_op_t *op, ucp_frame_type_t type, uint8_t *head, size_t size)
{
    uint8_t     *piece  = head + size;
    size_t       left   = ucp_buffer_left(&op->buffer);
    size_t       length = ucp_lane_piece_room(op, size + UCP_PIECE_HEAD);
    ucs_status_t status;

    size += UCP_PIECE_HEAD;
    ucs_store_le64(piece + UCP_PIECE_OFFSET, op->buffer.offset);
    if ((length == 0) && (left > 0)) {
        /* A short remainder is not worth a piece of its own. */
        length = (left < UCP_PIECE_SIZE + UCP_PIECE_SIZE / 4) ? left : UCP_PIECE_SIZE;
        ucs_store_le64(piece + UCP_PIECE_LENGTH, length);
        return ucp_lane_begin_payload(op, type, head, size, length);
    }

    length = ucp_buffer_pack(&op->buffer, head + size, length);
    ucs_store_le64(piece + UCP_PIECE_LENGTH, length);
    status = ucp_lane_commit_head(op, type, head, size + length, UCT_SEND_BURST);
    return (op->buffer.status == UCS_OK) ? status : op->buffer.status;
}

static ucs_status_t ucp_lane_copy_bulk(uct_link_t *link, ucp_buffer_t *buffer, size_t left)
{
    size_t length = ucs_min(left, (size_t)ucs_align_down(link->max_frame - 1, UCT_FRAME_GRAIN));
    void  *frame  = uct_link_reserve(link, length);

    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    length = ucp_buffer_pack(buffer, frame, length);
    return link->ops->commit(link, UCT_FRAME_BULK, length,
                             (length < left) ? UCT_SEND_MORE : UCT_SEND_BURST);
}

/* Whether the memory stays until the link has written it, short of a purge. A peer could complete
 * an operation that has an id sooner, and a region's owner may take it away. */
static int ucp_lane_can_lend(const uct_link_t *link, const ucp_op_t *op)
{
    return (link->flags & UCT_LINK_CAN_BORROW) && (op->id == 0) &&
           (op->buffer.kind < UCP_BUFFER_GENERIC);
}

static ucs_status_t ucp_lane_send_bulk(uct_link_t *link, ucp_op_t *op, size_t left)
{
    ucs_status_t status = UCS_ERR_UNSUPPORTED;
    const void  *window;
    size_t       length;

    if ((link->flags & UCT_LINK_CAN_GATHER) &&
        ((window = ucp_buffer_open_window(&op->buffer, &length)) != NULL)) {
        length = ucs_min(length, left);
        if (length >= link->min_gather) {
            status = ucp_lane_can_lend(link, op) ? link->ops->borrow(link, window, &length)
                                                 : link->ops->gather(link, window, &length);
        }
        ucp_buffer_close_window(&op->buffer, UCS_STATUS_IS_ERR(status) ? 0 : length);
    }
    return (status == UCS_ERR_UNSUPPORTED) ? ucp_lane_copy_bulk(link, &op->buffer, left) : status;
}

ucs_status_t ucp_lane_send_payload(ucp_lane_t *lane)
{
    ucp_op_t    *op = lane->tx.current;
    ucs_status_t status;

    do {
        status = ucp_lane_send_bulk(lane->link, op, lane->tx.end - op->buffer.offset);
        if (op->buffer.status != UCS_OK) {
            return op->buffer.status;
        }
    } while ((status != UCS_ERR_NO_RESOURCE) && (op->buffer.offset < lane->tx.end));
    return status;
}

/* Receiving. */

void ucp_lane_redirect(ucp_lane_t *lane, ucp_buffer_t *buffer, ucp_sink_done_t done, void *arg)
{
    if (buffer == NULL) {
        buffer = &lane->rx.scratch;
        ucp_buffer_init(buffer, NULL, 0);
    }

    lane->rx.buffer = buffer;
    lane->rx.done   = done;
    lane->rx.arg    = arg;
}

static void ucp_lane_end_payload(ucp_lane_t *lane, ucs_status_t status)
{
    lane->rx.left = 0;
    if (lane->rx.done != NULL) {
        lane->rx.done(lane, lane->rx.arg, status);
    }
}

static void ucp_lane_count(ucp_lane_t *lane, size_t length)
{
    lane->rx.left -= length;
    if (lane->rx.left == 0) {
        ucp_lane_end_payload(lane, UCS_OK);
    }
}

void ucp_lane_expect(ucp_lane_t *lane, ucp_buffer_t *buffer, size_t length, const uint8_t *data,
                     size_t present, ucp_sink_done_t done, void *arg)
{
    ucp_lane_redirect(lane, buffer, done, arg);
    lane->rx.left = length;
    if (present > 0) {
        ucp_buffer_unpack(lane->rx.buffer, data, present);
    }
    ucp_lane_count(lane, present);
}

void ucp_lane_abort(ucp_lane_t *lane, ucs_status_t status)
{
    if (lane->rx.left > 0) {
        ucp_lane_end_payload(lane, status);
    }
}

void ucp_lane_set_put_region(ucp_lane_t *lane, ucp_region_t *region)
{
    if (region != NULL) {
        ucp_region_hold(region);
    }
    if (lane->rx.put.region != NULL) {
        ucp_region_release(lane->rx.put.region);
    }
    lane->rx.put.region = region;
}

UCS_F_ALWAYS_INLINE void ucp_lane_take_bulk(ucp_lane_t *lane, const uint8_t *data, size_t length)
{
    if (ucs_unlikely(length > lane->rx.left)) {
        uct_link_reject_frame(lane->link, UCT_FRAME_BULK, length);
    } else if (length > 0) {
        ucp_buffer_unpack(lane->rx.buffer, data, length);
        ucp_lane_count(lane, length);
    }
}

UCS_F_ALWAYS_INLINE void *ucp_lane_open_window(ucp_lane_t *lane, size_t *length_p)
{
    void *window = (lane->rx.left > 0) ? ucp_buffer_open_window(lane->rx.buffer, length_p) : NULL;

    if (window != NULL) {
        *length_p = ucs_min(*length_p, lane->rx.left);
    }
    return window;
}

UCS_F_ALWAYS_INLINE void ucp_lane_close_window(ucp_lane_t *lane, size_t length)
{
    ucp_buffer_close_window(lane->rx.buffer, length);
    ucp_lane_count(lane, length);
}

void ucp_lane_on_bulk(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_lane_take_bulk(ucp_lane_of(link), data, length);
}

void *ucp_lane_place(uct_link_t *link, size_t *length_p)
{
    return ucp_lane_open_window(ucp_lane_of(link), length_p);
}

void ucp_lane_placed(uct_link_t *link, size_t length)
{
    ucp_lane_close_window(ucp_lane_of(link), length);
}
