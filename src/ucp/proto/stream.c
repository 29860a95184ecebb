/* Sends a stream frame by frame, and serves receives from the frames or from the backlog. */
#include "stream.h"

#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include <ucp/session/store.h>
#include <ucs/sys/math.h>

enum {
    UCP_STREAM_ALLOWANCE     = 64 * 1024,
    UCP_STREAM_ALLOWED_FRAME = 32 * 1024, /* the longest payload that is charged to one */

    /* A new allowance adds to what is left of the last. An endpoint starts by tolerating this much,
     * as its channel may have been given one while it had no endpoint here. */
    UCP_STREAM_MAX_ALLOWANCE = 2 * UCP_STREAM_ALLOWANCE
};

/* The record of a stored block: one frame's payload, of which the first `offset` bytes are read. */
typedef struct {
    ucp_held_t     held; /* its link also serves in the backlog */
    ucp_session_t *session;
    size_t         offset;
    size_t         length;
    size_t         charge; /* to the session's credit */
} ucp_stream_piece_t;

UCS_STATIC_ASSERT(sizeof(ucp_stream_piece_t) + sizeof(void *) <= UCP_STORE_RECORD)

/* Finds the credit for a frame, which may have to be shorter. Returns as ucp_credit_check() does.
 */
static ucs_status_t ucp_stream_find_credit(ucp_ep_t *ep, size_t *length_p, ucp_frame_type_t *type_p)
{
    size_t       allowed = ucs_min(*length_p, (size_t)UCP_STREAM_ALLOWED_FRAME);
    ucs_status_t status;

    if (ucs_unlikely(ep->stream.allowance >= ucp_credit_charge(allowed))) {
        *length_p = allowed;
        *type_p   = UCP_FRAME_STREAM_ALLOWED;
        return UCS_OK;
    }

    *type_p = UCP_FRAME_STREAM;
    status  = ucp_credit_check(ep->session, ucp_credit_charge(*length_p));
    if (ucs_unlikely(status == UCS_ERR_BUSY) && !ep->stream.has_asked) {
        ep->stream.has_asked = 1;
        ucp_send_ctrl(ep->session, UCP_CTRL_ALLOWANCE, ep->peer_channel, UCP_ALLOWANCE_ASK, 0);
    }
    return status;
}

static ucs_status_t ucp_stream_send_frame(ucp_op_t *op)
{
    ucp_session_t *session = op->session;
    uct_link_t    *link    = session->lane.link;
    size_t         length =
        ucs_min(ucp_buffer_left(&op->buffer),
                (size_t)ucs_align_down(link->max_frame - UCP_STREAM_HEAD, UCT_FRAME_GRAIN));
    ucp_frame_type_t type;
    ucs_status_t     status = ucp_stream_find_credit(op->ep, &length, &type);
    uint8_t         *frame;

    if (status != UCS_OK) {
        return status;
    }

    frame = uct_link_reserve(link, UCP_STREAM_HEAD + length);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    length = ucp_buffer_pack(&op->buffer, frame + UCP_STREAM_HEAD, length);
    if (ucs_likely(type == UCP_FRAME_STREAM)) {
        session->tx.credit -= ucp_credit_charge(length);
    } else {
        op->ep->stream.allowance -= ucp_credit_charge(length);
        ++session->tx.num_uncharged;
    }
    ucs_store_le32(frame + UCP_STREAM_CHANNEL, op->ep->peer_channel);
    status = link->ops->commit(link, type, UCP_STREAM_HEAD + length, UCT_SEND_BURST);
    return (op->buffer.status == UCS_OK) ? status : op->buffer.status;
}

/* Sends about a piece's worth of frames. */
static ucs_status_t ucp_stream_send_some(ucp_op_t *op)
{
    size_t       start  = op->buffer.offset;
    size_t       end    = start + ucs_min(ucp_buffer_left(&op->buffer), (size_t)UCP_PIECE_SIZE);
    ucs_status_t status = ucp_send_is_behind_stream(op) ? UCP_SEND_BEHIND_STREAM : UCS_OK;

    while (!UCS_STATUS_IS_ERR(status) && (op->buffer.offset < end)) {
        status = ucp_stream_send_frame(op);
    }

    /* Even on a link that is always full, its turn has to end. */
    return ((status == UCS_ERR_NO_RESOURCE) && (op->buffer.offset > start) &&
            (op->buffer.length > UCP_PIECE_SIZE))
               ? UCS_OK
               : status;
}

ucs_status_t ucp_stream_send_short(ucp_ep_t *ep, const void *data, size_t length,
                                   uct_send_mode_t mode)
{
    ucp_session_t *session = ep->session;
    uct_link_t    *link    = session->tx.clear;
    uint8_t       *frame;

    if ((link == NULL) || !ucs_list_is_empty(&ep->deferred) ||
        (length > link->best_frame - UCP_STREAM_HEAD) ||
        (ucp_credit_charge(length) > session->tx.credit)) {
        return UCS_ERR_NO_RESOURCE;
    }
    if (length == 0) {
        return UCS_OK;
    }

    frame = uct_link_reserve(link, UCP_STREAM_HEAD + length);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_copy(frame + UCP_STREAM_HEAD, data, length);
    ucs_store_le32(frame + UCP_STREAM_CHANNEL, ep->peer_channel);
    session->tx.credit -= ucp_credit_charge(length);
    return link->ops->commit(link, UCP_FRAME_STREAM, UCP_STREAM_HEAD + length, mode);
}

void ucp_stream_send(ucp_ep_t *ep, ucp_op_t *op)
{
    static const ucp_proto_t proto = {
        .send = ucp_stream_send_some, .is_transfer = 1, .is_cancellable = 1, .has_pieces = 1};

    ucp_op_bind(op, &proto, ep->session, ep);
    ucp_send_start(op);
}

static void ucp_stream_piece_free(ucp_held_t *held)
{
    ucp_stream_piece_t *piece = ucs_container_of(held, ucp_stream_piece_t, held);

    ucs_list_del(&held->list);
    ucp_credit_refund(piece->session, piece->charge);
    ucp_store_free(piece->session, piece, piece->length);
}

static ucp_stream_piece_t *ucp_stream_oldest(ucp_ep_t *ep)
{
    return ucs_list_head(&ep->stream.backlog, ucp_stream_piece_t, held.list);
}

static ucp_op_t *ucp_stream_first_recv(ucp_ep_t *ep)
{
    return ucs_list_is_empty(&ep->stream.recvs) ? NULL
                                                : ucs_list_head(&ep->stream.recvs, ucp_op_t, list);
}

/* How many of the bytes on hand a receive takes: it never ends in the middle of an element. */
static size_t ucp_stream_share(const ucp_op_t *op, size_t available)
{
    size_t share = ucs_min(available, ucp_buffer_left(&op->buffer));

    return (op->stream.unit > 1) ? ucs_align_down(share, op->stream.unit) : share;
}

static int ucp_stream_is_satisfied(const ucp_op_t *op)
{
    return (ucp_buffer_left(&op->buffer) == 0) || (op->buffer.status != UCS_OK) ||
           ((op->stream.unit > 0) && (op->buffer.offset > 0));
}

static void ucp_stream_read_backlog(ucp_ep_t *ep, ucp_op_t *op)
{
    size_t share = ucp_stream_share(op, ep->stream.backlog_length);

    ep->stream.backlog_length -= share;
    while (share > 0) {
        ucp_stream_piece_t *piece  = ucp_stream_oldest(ep);
        size_t              length = ucs_min(share, piece->length - piece->offset);

        ucp_buffer_unpack(&op->buffer, ucp_store_payload(piece) + piece->offset, length);
        share -= length;
        piece->offset += length;
        if (piece->offset == piece->length) {
            ucp_stream_piece_free(&piece->held);
        }
    }
}

static void ucp_stream_give_allowance(ucp_session_t *session, uint32_t channel)
{
    ucp_send_ctrl(session, UCP_CTRL_ALLOWANCE, ucp_channel_far_end(channel), UCP_ALLOWANCE_GIVE, 0);
}

void ucp_stream_announce(ucp_ep_t *ep)
{
    if ((ep->stream.backlog_length == 0) || (ucp_stream_first_recv(ep) != NULL)) {
        ucs_list_del_init(&ep->stream.ready);
        if (ucs_unlikely(ep->stream.peer_has_asked)) {
            ep->stream.peer_has_asked = 0;
            ep->stream.peer_spent     = 0;
            ucp_stream_give_allowance(ep->session, ep->channel);
        }
    } else if (ep->is_claimed && ucs_list_is_empty(&ep->stream.ready)) {
        ucs_list_add_tail(&ep->worker->ready_streams, &ep->stream.ready);
    }
}

/* Completes the receives that can be. The endpoint may be gone afterwards. */
static void ucp_stream_serve(ucp_ep_t *ep)
{
    ucp_op_t *op;

    ucp_ep_hold(ep);
    while ((op = ucp_stream_first_recv(ep)) != NULL) {
        if (!ucp_stream_is_satisfied(op)) {
            ucp_stream_read_backlog(ep, op);
        }

        if (ucp_stream_is_satisfied(op)) {
            ucp_op_complete(op, op->buffer.status);
        } else if (ep->stream.end != UCS_OK) {
            ucp_op_complete(op, ep->stream.end);
        } else {
            break;
        }
    }
    ucp_stream_announce(ep);
    ucp_ep_release(ep);
}

/* The receives behind it may be satisfied by the bytes that it was waiting to add to. */
static void ucp_stream_cancel(ucp_op_t *op)
{
    ucp_ep_t *ep = op->ep;

    ucp_ep_hold(ep);
    ucp_op_complete(op, UCS_ERR_CANCELED);
    ucp_stream_serve(ep);
    ucp_ep_release(ep);
}

void ucp_stream_recv(ucp_ep_t *ep, ucp_op_t *op)
{
    static const ucp_proto_t proto    = {.cancel = ucp_stream_cancel};
    int                      is_first = (ucp_stream_first_recv(ep) == NULL);

    ucp_op_bind(op, &proto, ep->session, ep);
    ucp_op_move(op, UCP_OP_STREAM_RECV);

    /* Or the peer's death would go unnoticed. */
    ucp_session_connect(ep->session);
    if (is_first) {
        ucp_stream_serve(ep);
    }
}

int ucp_stream_can_satisfy(ucp_ep_t *ep, const ucp_op_t *op)
{
    size_t share = ucp_stream_share(op, ep->stream.backlog_length);

    return (ucp_stream_first_recv(ep) == NULL) &&
           ((share == op->buffer.length) || ((op->stream.unit > 0) && (share > 0)) ||
            (ep->stream.end != UCS_OK));
}

void ucp_stream_end(ucp_ep_t *ep, ucs_status_t status)
{
    ep->stream.end = status;
    ucp_stream_serve(ep);
}

void ucp_stream_close(ucp_ep_t *ep)
{
    while (!ucs_list_is_empty(&ep->stream.backlog)) {
        ucp_stream_piece_free(&ucp_stream_oldest(ep)->held);
    }
    ep->stream.backlog_length = 0;
    ucp_stream_end(ep, UCS_ERR_CANCELED);
}

void *ucp_stream_borrow(ucp_ep_t *ep, size_t *length_p)
{
    ucp_stream_piece_t *piece;
    uint8_t            *data;

    if (ep->stream.backlog_length == 0) {
        return NULL;
    }

    piece     = ucp_stream_oldest(ep);
    data      = ucp_store_payload(piece) + piece->offset;
    *length_p = piece->length - piece->offset;
    memcpy(data - sizeof(void *), &piece, sizeof(void *));

    ep->stream.backlog_length -= *length_p;
    ucs_list_del(&piece->held.list);
    ucp_held_add(ep->worker, &piece->held, ucp_stream_piece_free);
    ucp_stream_announce(ep);
    return data;
}

void ucp_stream_give_back(void *data)
{
    ucp_stream_piece_t *piece;

    memcpy(&piece, (uint8_t *)data - sizeof(void *), sizeof(void *));
    ucp_stream_piece_free(&piece->held);
}

ucp_ep_t *ucp_stream_next_ready(ucp_worker_t *worker)
{
    ucp_ep_t *ep;

    if (ucs_list_is_empty(&worker->ready_streams)) {
        return NULL;
    }

    ep = ucs_list_head(&worker->ready_streams, ucp_ep_t, stream.ready);
    ucs_list_del_init(&ep->stream.ready);
    return ep;
}

/* Keeps a frame's payload, of which a receive has taken the first `offset` bytes. */
static void ucp_stream_store(ucp_ep_t *ep, const uint8_t *payload, size_t length, size_t offset,
                             size_t charge)
{
    ucp_stream_piece_t *piece = ucp_store_alloc(ep->session, length);

    if (piece == NULL) {
        ucp_recv_out_of_memory(ep->session);
        return;
    }

    *piece = (ucp_stream_piece_t){
        .session = ep->session, .offset = offset, .length = length, .charge = charge};
    memcpy(ucp_store_payload(piece) + offset, payload + offset, length - offset);
    ucs_list_add_tail(&ep->stream.backlog, &piece->held.list);
    ep->stream.backlog_length += length - offset;
}

static ucp_ep_t *ucp_stream_find_ep(ucp_session_t *session, uint32_t channel)
{
    ucp_ep_t *ep = ucp_ep_find(session, channel);

    if ((ep == NULL) && !ucp_ep_was_closed(session, channel)) {
        ep = ucp_ep_open_unclaimed(session, channel);
    }
    return ep;
}

/* Returns whether the peer had the allowance. Data for a closed channel is not stored. */
static int ucp_stream_admit_allowed(ucp_session_t *session, ucp_ep_t *ep, size_t length)
{
    ++session->rx.num_uncharged;
    if (ep == NULL) {
        return 1;
    }
    if (ucp_credit_charge(length) > UCP_STREAM_MAX_ALLOWANCE - ep->stream.peer_spent) {
        return 0;
    }

    ep->stream.peer_spent += ucp_credit_charge(length);
    return 1;
}

void ucp_stream_on_data(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    size_t         present = length - UCP_STREAM_HEAD;
    size_t         charge  = (type == UCP_FRAME_STREAM) ? ucp_credit_charge(present) : 0;
    size_t         taken   = 0;
    ucp_ep_t      *ep;
    ucp_op_t      *op;

    if ((length < UCP_STREAM_HEAD) || !ucp_credit_admit(session, charge)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    ep = ucp_stream_find_ep(session, ucs_load_le32(data + UCP_STREAM_CHANNEL));
    if (ucs_unlikely(type == UCP_FRAME_STREAM_ALLOWED) &&
        !ucp_stream_admit_allowed(session, ep, present)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    if ((ep != NULL) && (ep->stream.backlog_length == 0) &&
        ((op = ucp_stream_first_recv(ep)) != NULL)) {
        taken = ucp_stream_share(op, present);
        ucp_buffer_unpack(&op->buffer, data + UCP_STREAM_HEAD, taken);
    }

    if ((ep != NULL) && (taken < present)) {
        ucp_stream_store(ep, data + UCP_STREAM_HEAD, present, taken, charge);
    } else {
        ucp_credit_refund(session, charge);
    }
    if (ep != NULL) {
        ucp_stream_serve(ep);
    }
}

static void ucp_stream_on_asked(ucp_session_t *session, uint32_t channel)
{
    ucp_ep_t *ep = ucp_ep_find(session, channel);

    if (ep == NULL) {
        ucp_stream_give_allowance(session, channel);
    } else {
        ep->stream.peer_has_asked = 1;
        ucp_stream_announce(ep);
    }
}

static void ucp_stream_on_given(ucp_session_t *session, uint32_t channel)
{
    ucp_ep_t *ep = ucp_ep_find_sender(session, channel);

    if ((ep != NULL) && ep->stream.has_asked) {
        ep->stream.has_asked = 0;
        ep->stream.allowance += UCP_STREAM_ALLOWANCE;
        ucp_send_resume(ep);
    }
}

int ucp_stream_on_allowance(ucp_session_t *session, uint64_t channel, uint64_t kind)
{
    if ((channel > UINT32_MAX) || (kind > UCP_ALLOWANCE_GIVE)) {
        return 0;
    }

    (kind == UCP_ALLOWANCE_ASK) ? ucp_stream_on_asked(session, channel)
                                : ucp_stream_on_given(session, channel);
    return 1;
}
