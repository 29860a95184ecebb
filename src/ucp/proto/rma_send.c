/* The initiator's side of the remote accesses that do not go to mapped memory. */
#include "rma.h"
#include "rma_copy.h"
#include "rndv.h"

#include <ucp/session/patience.h>
#include <ucp/session/send.h>
#include <ucp/session/stripe.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

UCS_STATIC_ASSERT(UCP_EXT_SIZE + UCP_ATOMIC_HEAD + 2 * UCP_TYPED_MAX_LENGTH <= UCT_FRAME_MIN_LIMIT)

ucs_status_t ucp_rma_unpack_key(ucp_ep_t *ep, const uint8_t *bytes, ucp_rkey_t *rkey)
{
    ucp_session_t *session = ep->session;
    char           name[UCP_SESSION_NAME_MAX];
    ucs_status_t   status;
    uint64_t       owner;

    if (!ucp_rkey_read(bytes, rkey, &owner)) {
        ucs_error("a remote key for %s is cut short, damaged or not Weft's; pass on all the bytes "
                  "that ucp_memh_pack() gave, and run every process on Weft",
                  ucp_session_name(session, name, sizeof(name)));
        return UCS_ERR_INVALID_PARAM;
    }

    /* A peer that was met through a listener is known only once its link is open. */
    if ((session->peer.process_id != 0) && (session->peer.process_id != owner)) {
        ucs_error("a remote key was unpacked for %s, but another process packed it; use an "
                  "endpoint to that one",
                  ucp_session_name(session, name, sizeof(name)));
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_rkey_map(ep->worker->resources, bytes, rkey);
    if ((status != UCS_OK) && ucp_session_is_local(session)) {
        ucs_diag("a region of %s is reached in software, as it could not be mapped: %s",
                 ucp_session_name(session, name, sizeof(name)), ucs_status_string(status));
    }
    if (uct_id_compare(&session->peer.id, &ep->worker->self.id) == 0) {
        rkey->own = ucp_region_get(ep->worker->regions, rkey->key);
    }
    session->rma.has_mappings |= (rkey->mapping.address != NULL) || ucp_rkey_has_adapter_keys(rkey);
    return UCS_OK;
}

int ucp_rma_access_own(const ucp_ep_t *ep, const ucp_rkey_t *rkey, uint64_t address,
                       ucp_buffer_t *buffer, int is_put)
{
    const ucp_session_t *session = ep->session;
    void                *memory  = (void *)(uintptr_t)address;

    /* A datatype's callback might unmap the region, and so wait for this very access. */
    if ((buffer->kind == UCP_BUFFER_GENERIC) || (session->rma.confirmed != session->rma.issued) ||
        ucp_session_is_ended(session) ||
        (ucp_extent_check(&rkey->own->extent, address, buffer->length,
                          is_put ? UCP_REGION_WRITE : UCP_REGION_READ) != UCS_OK) ||
        !ucp_region_enter(rkey->own)) {
        return 0;
    }

    if (buffer->kind == UCP_BUFFER_CONTIGUOUS) {
        memmove(is_put ? memory : buffer->base, is_put ? buffer->base : memory, buffer->length);
    } else if (is_put) {
        ucp_buffer_pack_all(buffer, memory);
    } else {
        ucp_buffer_unpack(buffer, memory, buffer->length);
    }
    ucp_region_leave(rkey->own);
    return 1;
}

/* Direct accesses. They are not in order with those that the target serves. */

/* The link's key for the region, or NULL if an access has to be served: the link has none, or the
 * access would pass a served one despite a fence. For a session that is open. */
static const uint32_t *ucp_rma_direct_key(const ucp_session_t *session, const ucp_rkey_t *rkey)
{
    return ((rkey == NULL) || !ucp_rkey_has_adapter_keys(rkey) ||
            ((session->rma.fence > session->rma.confirmed) && !ucp_rma_is_all_direct(session)))
               ? NULL
               : ucp_rkey_find_adapter_key(rkey, session->lane.link->peer_domain);
}

static void ucp_rma_complete_direct(uct_transfer_t *transfer, ucs_status_t status)
{
    ucp_op_t      *op      = ucs_container_of(transfer, ucp_op_t, transfer);
    ucp_session_t *session = op->session;

    /* They complete in order, so each vouches for those before, and saves a flush its barrier. */
    if (transfer->length > 0) {
        --session->rma.num_direct;
        if (ucp_rma_is_all_direct(session)) {
            session->rma.confirmed = ucs_max(session->rma.confirmed, op->rma.serial);
        }
    }

    ucp_op_complete(op, status);
    ucp_send_retry(session);
}

/* Hands op->transfer to the link. */
static ucs_status_t ucp_rma_start_direct(ucp_op_t *op, int is_put)
{
    uct_link_t *link = op->session->lane.link;

    op->transfer.done = ucp_rma_complete_direct;
    op->session->rma.num_direct += (op->transfer.length > 0);
    ucp_op_drop_id(op);
    ucp_op_move(op, UCP_OP_AWAIT_LINK);
    (is_put ? link->one_sided->put : link->one_sided->get)(link, &op->transfer);
    return UCS_INPROGRESS;
}

ucs_status_t ucp_rma_barrier(ucp_op_t *op)
{
    op->transfer = (uct_transfer_t){0};
    return ucp_rma_start_direct(op, 1);
}

/* Decided only as the access leaves, since the link may not have been known before. Returns as a
 * protocol's `send` does, or UCS_ERR_UNSUPPORTED if the target has to serve the access. */
static ucs_status_t ucp_rma_try_direct(ucp_op_t *op, int is_put)
{
    const uint32_t *key = ucp_rma_direct_key(op->session, op->rma.rkey);

    if ((key == NULL) || (op->buffer.kind != UCP_BUFFER_CONTIGUOUS) || (op->buffer.offset > 0)) {
        return UCS_ERR_UNSUPPORTED;
    }

    op->transfer = (uct_transfer_t){.local  = op->buffer.base,
                                    .remote = op->rma.address,
                                    .length = op->buffer.length,
                                    .key    = *key};
    return ucp_rma_start_direct(op, is_put);
}

/* Short puts. */

static UCS_F_ALWAYS_INLINE void ucp_rma_pack_head(uint8_t *head, uint64_t key, uint64_t address,
                                                  uint64_t source)
{
    ucs_store_le64(head + UCP_RMA_KEY, key);
    ucs_store_le64(head + UCP_RMA_ADDRESS, address);
    ucs_store_le64(head + UCP_RMA_SOURCE, source);
}

static UCS_F_NOINLINE ucs_status_t ucp_rma_put_short_direct(ucp_ep_t *ep, uint32_t key,
                                                            uint64_t address, const void *data,
                                                            size_t length)
{
    uct_link_t  *link   = ep->session->lane.link;
    ucs_status_t status = link->one_sided->put_short(link, address, key, data, length);

    if (status == UCS_OK) {
        ep->last_access = ++ep->session->rma.issued;
        ucp_send_note_unflushed(ep->session);
    }
    return status;
}

ucs_status_t ucp_rma_put_short(ucp_ep_t *ep, const ucp_rkey_t *rkey, uint64_t address,
                               const void *data, size_t length, uct_send_mode_t mode)
{
    ucp_session_t  *session = ep->session;
    uct_link_t     *link    = session->tx.clear;
    const uint32_t *key;
    uint8_t        *frame;

    if ((link == NULL) || (length > link->best_frame - UCP_RMA_SHORT_HEAD)) {
        return UCS_ERR_NO_RESOURCE;
    }

    if ((key = ucp_rma_direct_key(session, rkey)) != NULL) {
        return ucp_rma_put_short_direct(ep, *key, address, data, length);
    }

    if (ucs_unlikely(ucp_copy_is_preferred(session)) &&
        (ucp_copy_try_short(ep, &(ucp_copy_t){rkey->key, address, .is_put = 1}, data, length) ==
         UCS_OK)) {
        return UCS_OK;
    }

    ucp_patience_watch(session);
    frame = uct_link_reserve(link, UCP_RMA_SHORT_HEAD + length);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ep->last_access = session->rma.served = ++session->rma.issued;
    ++session->tx.num_uncharged;
    ucp_send_note_unflushed(session);
    uct_link_fill(link, frame + UCP_RMA_SHORT_HEAD, data, length);
    ucp_rma_pack_head(frame, rkey->key, address, ep->channel);
    return link->ops->commit(link, UCP_FRAME_PUT_SHORT, UCP_RMA_SHORT_HEAD + length, mode);
}

/* Accesses that have an operation. */

/* Those that are answered take their id here. */
static void ucp_rma_start(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext,
                          const ucp_proto_t *proto, int fetches)
{
    /* What never starts needs no flush. */
    op->rma.serial       = ucp_session_is_ended(ep->session) ? 0 : ++ep->session->rma.issued;
    op->rma.is_in_flight = 0;
    op->rma.is_short     = 0;
    op->rma.is_long      = 0;
    ucp_patience_expect(ep->session);
    ucp_op_bind(op, proto, ep->session, ep);
    op->ext = ext;
    if (!fetches && ((ext == NULL) || !(ext->flags & UCP_EXT_RECEIPT))) {
        ep->last_access = op->rma.serial;
    } else if (ucs_unlikely(ucp_op_take_id(op) != UCS_OK)) {
        ucp_op_complete(op, UCS_ERR_NO_MEMORY);
        return;
    }
    ucp_send_start(op);
}

/* For an access that is behind a put in pieces. In the main queue it holds up later messages too.
 */
static ucs_status_t ucp_rma_wait(const ucp_op_t *op)
{
    return op->rma.precedes_messages ? UCS_ERR_NO_RESOURCE : UCP_SEND_BEHIND_ACCESSES;
}

/* Makes a put or a get without frames if that is possible, and due. Returns as a protocol's `send`
 * does, or UCS_ERR_UNSUPPORTED: send its frames now. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_rma_try_one_sided(ucp_op_t *op, int is_put,
                                                              int is_short)
{
    ucp_session_t *session = op->session;
    ucs_status_t   status;

    if (ucp_send_is_behind_accesses(op)) {
        return ucp_rma_wait(op);
    }

    if (!(session->lane.link->flags & UCT_LINK_CAN_COPY)) {
        return ucp_rma_try_direct(op, is_put);
    }

    status = (!is_short || ucp_copy_is_preferred(session)) ? ucp_copy_try(op, is_put, is_short)
                                                           : UCS_ERR_UNSUPPORTED;
    return ((status == UCS_ERR_UNSUPPORTED) && ucp_rma_is_behind_ctrl(session))
               ? UCS_ERR_NO_RESOURCE
               : status;
}

/* For a put or a get whose frame has just been committed with that status, which is returned. */
static ucs_status_t ucp_rma_note_sent(ucp_op_t *op, int is_short, ucs_status_t status)
{
    op->rma.is_short = is_short;
    ucp_copy_note_sent(op);
    ucp_patience_watch(op->session);
    return status;
}

/* Writes the start of a head that is sure to be committed. */
static void ucp_rma_pack_op(ucp_op_t *op, uint8_t *head)
{
    op->session->rma.served = op->rma.serial;
    op->session->tx.num_uncharged += (op->id == 0);
    ucp_rma_pack_head(head, op->rma.key, op->rma.address, op->id ?: op->ep->channel);
}

/* The target serves accesses in order, so an answer vouches for those before, and saves a flush its
 * round trip; but an earlier get, or a direct access, may still be under way. */
static ucs_status_t ucp_rma_finish(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    ucp_session_t *session = op->session;

    session->rma.num_gets -= op->rma.is_in_flight;
    ++session->rma.num_answered;
    if ((status == UCS_OK) && (op->id != 0) && (session->rma.num_gets == 0) &&
        (session->rma.num_direct == 0)) {
        session->rma.confirmed = ucs_max(session->rma.confirmed, op->rma.serial);
    }
    if (ucs_unlikely(status == UCS_ERR_INVALID_ADDR) && (op->ext == NULL)) {
        ucp_patience_hold_refusal(op);
    }
    return (status == UCS_OK) ? op->buffer.status : status;
}

/* Puts that are striped at once may land in any order, so they must not share a byte. Two keys may
 * name the same memory. */
static int ucp_rma_is_apart_from_earlier(const ucp_op_t *first, const ucp_op_t *put)
{
    for (const ucp_op_t *op = first; op != put; op = ucs_list_next(&op->list, ucp_op_t, list)) {
        if ((op->rma.key != put->rma.key) ||
            (put->rma.address - op->rma.address < op->buffer.length) ||
            (op->rma.address - put->rma.address < put->buffer.length)) {
            return 0;
        }
    }
    return 1;
}

/* For a striped put that is first in its queue, and stays there. Sends its head, and those of the
 * puts that can go beside it. */
static UCS_F_NOINLINE ucs_status_t ucp_rma_send_striped_puts(ucp_op_t *first)
{
    ucp_op_t *op = ucp_stripe_next_in_queue(first);
    uint8_t  *head;

    if ((op == first) && (op->queue == UCP_QUEUE_MAIN) && !op->rma.precedes_messages) {
        return UCP_SEND_BEHIND_ACCESSES;
    }

    for (; (op != NULL) && ucp_rma_is_apart_from_earlier(first, op) && ucp_stripe_prepare(op) &&
           ((head = ucp_lane_reserve_head(op, UCP_RMA_HEAD + UCP_PIECE_HEAD)) != NULL);
         op = ucp_stripe_next_in_queue(first)) {
        ucp_rma_pack_op(op, head);
        ucs_store_le64(head + UCP_RMA_LENGTH, op->buffer.length);
        ucs_store_le64(head + UCP_RMA_HEAD + UCP_PIECE_OFFSET, UCP_OFFSET_STRIPED);
        ucs_store_le64(head + UCP_RMA_HEAD + UCP_PIECE_LENGTH, 0);
        ucp_lane_commit_head(op, UCP_FRAME_PUT, head, UCP_RMA_HEAD + UCP_PIECE_HEAD,
                             UCT_SEND_BURST);
        ucp_stripe_start_put(op);
    }
    return UCS_ERR_NO_RESOURCE;
}

static ucs_status_t ucp_rma_send_part(ucp_op_t *op)
{
    uct_link_t *link   = op->session->lane.link;
    size_t      size   = UCP_PART_PAYLOAD - ucp_ext_size(op->ext);
    size_t      offset = op->buffer.offset, stretch;
    size_t      length = ucs_min(ucp_buffer_left(&op->buffer), link->max_frame - UCP_PART_PAYLOAD);
    uint8_t    *head   = ucp_lane_reserve_head(op, size + length);
    const void *window;

    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    window = ucp_buffer_open_window(&op->buffer, &stretch);
    if ((window != NULL) && (stretch >= ucs_min(length, link->min_gather))) {
        length = ucs_min(length, stretch);
        uct_link_fill(link, head + size, window, length);
        ucp_buffer_close_window(&op->buffer, length);
    } else {
        if (window != NULL) {
            ucp_buffer_close_window(&op->buffer, 0);
        }
        length = ucp_buffer_pack(&op->buffer, head + size, length);
    }

    op->session->rma.served = op->rma.serial;
    op->session->tx.num_uncharged += (op->id == 0) && (ucp_buffer_left(&op->buffer) == 0);
    ucp_rma_pack_head(head, op->rma.key, op->rma.address, op->id ?: op->ep->channel);
    ucs_store_le64(head + UCP_RMA_LENGTH, op->buffer.length);
    ucs_store_le64(head + UCP_PART_OFFSET, offset);
    ucs_store_le64(head + UCP_PART_STAMP, op->stamp);
    ucp_copy_note_long(op->session, length);
    return ucp_rma_note_sent(
        op, 0, ucp_lane_commit_head(op, UCP_FRAME_PUT_PART, head, size + length, UCT_SEND_BURST));
}

/* Sends a long put in frames that can each be withdrawn. Others get their turn where a put in
 * pieces would give it to them. */
static ucs_status_t ucp_rma_send_parts(ucp_op_t *op)
{
    size_t       end = (op->buffer.offset / UCP_PIECE_SIZE + 1) * UCP_PIECE_SIZE;
    ucs_status_t status;

    end = (op->buffer.length < end + UCP_PIECE_SIZE / 4) ? op->buffer.length : end;
    do {
        status = ucp_rma_send_part(op);
        if (op->buffer.status != UCS_OK) {
            return op->buffer.status;
        }
    } while (!UCS_STATUS_IS_ERR(status) && (op->buffer.offset < end));
    return status;
}

static ucs_status_t ucp_rma_send_put(ucp_op_t *op)
{
    int          is_short = ucp_lane_fits(op, UCP_RMA_SHORT_HEAD);
    ucs_status_t status   = ucp_rma_try_one_sided(op, 1, is_short);
    uint8_t     *head;

    if (status != UCS_ERR_UNSUPPORTED) {
        return status;
    }

    if (op->rma.is_long) {
        return ucp_rma_send_parts(op);
    }
    if (ucp_stripe_is_long(op) && ucp_stripe_prepare(op)) {
        return ucp_rma_send_striped_puts(op);
    }

    head = is_short ? ucp_lane_reserve(op, UCP_RMA_SHORT_HEAD)
                    : ucp_lane_reserve_piece(op, UCP_RMA_HEAD);
    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucp_rma_pack_op(op, head);
    if (is_short) {
        return ucp_rma_note_sent(
            op, 1, ucp_lane_commit(op, UCP_FRAME_PUT_SHORT, head, UCP_RMA_SHORT_HEAD));
    }

    op->session->copy.last_in_pieces = op->rma.serial;
    ucs_store_le64(head + UCP_RMA_LENGTH, op->buffer.length);
    return ucp_lane_commit_piece(op, UCP_FRAME_PUT, head, UCP_RMA_HEAD);
}

void ucp_rma_put(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext)
{
    static const ucp_proto_t proto = {.send        = ucp_rma_send_put,
                                      .finish      = ucp_rma_finish,
                                      .await       = UCP_OP_AWAIT_ANSWER,
                                      .is_transfer = 1,
                                      .is_access   = 1,
                                      .has_pieces  = 1};

    ucp_patience_watch(ep->session);
    ucp_rma_start(ep, op, ext, &proto, 0);
}

static ucs_status_t ucp_rma_send_get(ucp_op_t *op)
{
    int is_short =
        (op->buffer.length <= op->session->lane.link->best_frame - UCP_DATA_HEAD - UCP_PIECE_HEAD);
    ucs_status_t status = ucp_rma_try_one_sided(op, 0, is_short);
    uint8_t     *head;

    if (status != UCS_ERR_UNSUPPORTED) {
        return status;
    }

    head = ucp_lane_reserve_head(op, UCP_RMA_HEAD);
    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->rma.is_in_flight = 1;
    ++op->session->rma.num_gets;
    if (op->rma.is_long) {
        ucp_copy_note_long(op->session, op->buffer.length);
    }
    ucp_rndv_expect_data(op, op->buffer.length);
    ucp_rma_pack_op(op, head);
    ucs_store_le64(head + UCP_RMA_LENGTH, ucp_rndv_ask_for(op));
    return ucp_rma_note_sent(
        op, is_short, ucp_lane_commit_head(op, UCP_FRAME_GET, head, UCP_RMA_HEAD, UCT_SEND_BURST));
}

void ucp_rma_get(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext)
{
    static const ucp_proto_t proto = {.send        = ucp_rma_send_get,
                                      .finish      = ucp_rma_finish,
                                      .await       = UCP_OP_AWAIT_DATA,
                                      .is_transfer = 1,
                                      .is_access   = 1};

    ep->session->rma.has_bare_reads = 1;
    ucp_patience_watch(ep->session);
    ucp_rma_start(ep, op, ext, &proto, 1);
}

static ucs_status_t ucp_rma_send_atomic(ucp_op_t *op)
{
    const ucp_rma_t *rma   = &op->rma;
    unsigned         arity = ucp_typed_arity(rma->opcode);
    size_t           size  = UCP_ATOMIC_HEAD + (size_t)arity * rma->length;
    uint8_t         *head;

    if (ucp_send_is_behind_accesses(op)) {
        return ucp_rma_wait(op);
    }

    head = ucp_rma_is_behind_ctrl(op->session) ? NULL : ucp_lane_reserve_head(op, size);
    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucp_rndv_expect_data(op, op->buffer.length);
    ucp_rma_pack_op(op, head);
    ucs_store_le32(head + UCP_ATOMIC_LENGTH, rma->length);
    head[UCP_ATOMIC_OPCODE] = rma->opcode;
    head[UCP_ATOMIC_TYPE]   = rma->type;
    ucs_store_le16(head + UCP_ATOMIC_FETCHES, op->buffer.length > 0);
    if (arity > 0) {
        ucs_copy(head + UCP_ATOMIC_HEAD, rma->operands, rma->length);
    }
    if (arity > 1) {
        ucs_copy(head + UCP_ATOMIC_HEAD + rma->length, rma->comparands, rma->length);
    }
    return ucp_lane_commit_head(op, UCP_FRAME_ATOMIC, head, size, UCT_SEND_BURST);
}

/* Old values of up to 8 bytes come as the value of the answer. */
static ucs_status_t ucp_rma_finish_short_atomic(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    uint8_t bytes[sizeof(value)];

    if ((status == UCS_OK) && (op->buffer.length > 0)) {
        ucs_store_le64(bytes, value);
        ucp_buffer_unpack(&op->buffer, bytes, ucs_min(op->buffer.length, sizeof(bytes)));
    }
    return ucp_rma_finish(op, status, value);
}

void ucp_rma_atomic(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext)
{
    static const ucp_proto_t short_proto = {.send        = ucp_rma_send_atomic,
                                            .finish      = ucp_rma_finish_short_atomic,
                                            .await       = UCP_OP_AWAIT_ANSWER,
                                            .is_transfer = 1,
                                            .is_access   = 1};
    static const ucp_proto_t long_proto  = {.send        = ucp_rma_send_atomic,
                                            .finish      = ucp_rma_finish,
                                            .await       = UCP_OP_AWAIT_DATA,
                                            .is_transfer = 1,
                                            .is_access   = 1};

    ucp_rma_start(ep, op, ext, (op->buffer.length > sizeof(uint64_t)) ? &long_proto : &short_proto,
                  op->buffer.length > 0);
}
