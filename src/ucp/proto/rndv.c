/* Both sides of a rendezvous. */
#include "rndv.h"

#include "handover.h"

#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include <ucp/session/stripe.h>
#include <ucs/sys/math.h>

/* Below this, the system call of a direct copy costs more than a second copy. */
enum { UCP_RNDV_MIN_GET = 8192 };

ucs_status_t ucp_rndv_prepare(ucp_op_t *op)
{
    const ucp_session_t *session = op->session;
    unsigned long        limit   = session->worker->resources->config.settings->envelope_limit;

    if ((session->tx.num_unmatched > 0) &&
        (session->tx.num_unmatched >= ucs_min(limit, (unsigned long)UCP_MAX_ENVELOPES))) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->exposure    = NULL;
    op->handover_at = 0;
    return ucp_op_take_id(op);
}

void ucp_rndv_pack_rts(ucp_op_t *op, uint8_t bytes[UCP_RTS_SIZE])
{
    uct_link_t *link = op->session->lane.link;
    int         can_get =
        (link->flags & UCT_LINK_CAN_RNDV_GET) && (op->buffer.kind == UCP_BUFFER_CONTIGUOUS);

    if (can_get && (link->flags & UCT_LINK_CAN_EXPOSE)) {
        op->exposure = link->one_sided->expose(link, op->buffer.base, op->buffer.length);
        can_get      = (op->exposure != NULL);
    }

    ucp_session_count(op->session, UCP_SESSION_STAT_OFFERED);
    ucs_store_le64(bytes + UCP_RTS_LENGTH, op->buffer.length);
    ucs_store_le64(bytes + UCP_RTS_ID, op->id);
    ucs_store_le64(bytes + UCP_RTS_ADDRESS, can_get ? (uintptr_t)op->buffer.base : 0);
    ucs_store_le32(bytes + UCP_RTS_EPOCH, link->epoch);
    ucs_store_le32(bytes + UCP_RTS_KEY, (op->exposure != NULL) ? op->exposure->key : 0);
}

int ucp_rndv_unpack_rts(const ucp_session_t *session, const uint8_t bytes[UCP_RTS_SIZE],
                        ucp_rts_t *rts)
{
    *rts = (ucp_rts_t){.length  = ucs_load_le64(bytes + UCP_RTS_LENGTH),
                       .id      = ucs_load_le64(bytes + UCP_RTS_ID),
                       .address = ucs_load_le64(bytes + UCP_RTS_ADDRESS),
                       .epoch   = ucs_load_le32(bytes + UCP_RTS_EPOCH),
                       .key     = ucs_load_le32(bytes + UCP_RTS_KEY)};

    /* Those that the peer has withdrawn by force are off its own count, hence the margin. */
    return (rts->id != 0) && (session->rx.num_rts < 2 * UCP_MAX_ENVELOPES);
}

static size_t ucp_rndv_wanted(const ucp_op_t *op)
{
    return ucs_min(op->recv.length, op->buffer.length);
}

static void ucp_rndv_send_rtr(ucp_op_t *op)
{
    uint64_t rts_id = op->recv.rts_id;

    if (ucp_op_take_id(op) != UCS_OK) {
        ucp_send_answer(op->session, rts_id, UCS_ERR_NO_MEMORY);
        ucp_op_complete(op, UCS_ERR_NO_MEMORY);
        return;
    }

    ucp_session_count(op->session, UCP_SESSION_STAT_FETCHED);

    /* Otherwise the sender is done when it has sent. */
    op->recv.rts_id   = op->recv.owes_receipt ? rts_id : 0;
    op->recv.asked_id = rts_id;
    ucp_rndv_expect_data(op, ucp_rndv_wanted(op));
    ucp_op_move(op, UCP_OP_AWAIT_DATA);
    ucp_send_ctrl(op->session, UCP_CTRL_RTR, rts_id, op->id, ucp_rndv_ask_for(op));
}

static void ucp_rndv_get_done(uct_transfer_t *get, ucs_status_t status)
{
    ucp_op_t *op = ucs_container_of(get, ucp_op_t, recv.get);

    if (status == UCS_OK) {
        ucp_session_count(op->session, UCP_SESSION_STAT_PULLED);
        ucp_op_move(op, UCP_OP_RECEIVING);
        ucp_send_receipt(op);
    } else {
        ucp_rndv_send_rtr(op);
    }
}

void ucp_rndv_accept(ucp_session_t *session, const ucp_rts_t *rts, ucp_op_t *op)
{
    op->recv.length       = rts->length;
    op->recv.rts_id       = rts->id;
    op->recv.owes_receipt = rts->wants_receipt;
    ucp_recv_bind(op, session);

    if (rts->handed != NULL) {
        ucp_handover_accept(rts->handed, op);
    } else if (session->state == UCP_SESSION_ENDED) {
        ucp_recv_finish(&session->lane, op, session->end.status);
    } else if (ucp_rndv_wanted(op) == 0) {
        ucp_send_receipt(op);
    } else if ((session->lane.link->flags & UCT_LINK_CAN_RNDV_GET) && (rts->address != 0) &&
               (op->buffer.kind == UCP_BUFFER_CONTIGUOUS) &&
               (ucp_rndv_wanted(op) >= UCP_RNDV_MIN_GET)) {
        op->recv.get = (uct_transfer_t){.local  = op->buffer.base,
                                        .remote = rts->address,
                                        .length = ucp_rndv_wanted(op),
                                        .epoch  = rts->epoch,
                                        .key    = rts->key,
                                        .done   = ucp_rndv_get_done};
        ucp_op_move(op, UCP_OP_GETTING);
        session->lane.link->one_sided->rndv_get(session->lane.link, &op->recv.get);
    } else {
        ucp_rndv_send_rtr(op);
    }
}

ucs_status_t ucp_rndv_send_data(ucp_op_t *op)
{
    uint8_t *head = ucp_lane_reserve_piece(op, UCP_DATA_HEAD);

    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_store_le64(head + UCP_DATA_ID, op->reply_to);
    return ucp_lane_commit_piece(op, UCP_FRAME_DATA, head, UCP_DATA_HEAD);
}

static const ucp_proto_t ucp_rndv_data_proto = {.send        = ucp_rndv_send_data,
                                                .queue       = UCP_QUEUE_PAYLOADS,
                                                .await       = UCP_OP_AWAIT_ANSWER,
                                                .is_transfer = 1,
                                                .has_pieces  = 1};

int ucp_rndv_on_rtr(ucp_session_t *session, uint64_t id, uint64_t reply_to, uint64_t asked)
{
    ucp_op_t *op     = ucp_op_lookup(session, id);
    uint64_t  length = asked & ~UCP_LENGTH_IN_ORDER;

    if (op == NULL) {
        /* Its endpoint was closed by force, or its payload has been handed over. */
        ucp_send_answer(session, reply_to, UCS_ERR_CONNECTION_RESET);
        return 1;
    }
    if (!ucp_op_awaits_match(op) || (op->buffer.offset != 0) || (length > op->buffer.length)) {
        return 0;
    }

    /* The RTS's part is over. */
    if (op->proto->finish != NULL) {
        op->proto->finish(op, UCS_OK, 0);
    }
    if ((op->ext == NULL) || !(op->ext->flags & UCP_EXT_RECEIPT)) {
        ucp_op_drop_id(op);
    }
    op->ext           = NULL;
    op->proto         = &ucp_rndv_data_proto;
    op->queue         = op->proto->queue;
    op->reply_to      = reply_to;
    op->buffer.length = length;
    if (ucp_stripe_is_long(op) && !(asked & UCP_LENGTH_IN_ORDER) && ucp_stripe_prepare(op)) {
        ucp_stripe_start(op);
    } else {
        ucp_send_start(op);
    }
    return 1;
}

static void ucp_rndv_piece_done(ucp_lane_t *lane, void *arg, ucs_status_t status)
{
    ucp_op_t *op = arg;

    if ((status == UCS_OK) && (op->pieces.received < op->pieces.length)) {
        ucp_op_move(op, UCP_OP_AWAIT_DATA);
    } else if (!op->proto->is_access) {
        ucp_recv_finish(lane, op, status);
    } else if ((status == UCS_OK) || !ucp_session_is_ended(lane->session)) {
        /* If the session has ended, the access fails with the rest. */
        ucp_op_complete(op, (status == UCS_OK) ? op->buffer.status : status);
        ucp_send_retry(lane->session);
    }
}

void ucp_rndv_on_data(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    const size_t   head    = UCP_DATA_HEAD + UCP_PIECE_HEAD;
    const uint8_t *piece   = data + UCP_DATA_HEAD;
    ucp_lane_t    *lane    = ucp_lane_of(link);
    size_t         present = length - head;
    uint64_t       size;
    ucp_op_t      *op;

    if ((length < head) ||
        !ucp_lane_can_expect(lane, size = ucs_load_le64(piece + UCP_PIECE_LENGTH), present)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    op = ucp_op_lookup(lane->session, ucs_load_le64(data + UCP_DATA_ID));
    if (op == NULL) {
        ucp_lane_expect(lane, NULL, size, data + head, present, NULL, NULL);
        return;
    }

    /* Unless a payload is striped, its pieces come in order. */
    if ((op->state != UCP_OP_AWAIT_DATA) || (op->counts_as & UCP_OP_ASSEMBLY) ||
        (ucs_load_le64(piece + UCP_PIECE_OFFSET) != op->pieces.received) ||
        (size > op->pieces.length - op->pieces.received)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    op->pieces.received += size;
    ucp_op_move(op, UCP_OP_RECEIVING);
    ucp_lane_expect(lane, &op->buffer, size, data + head, present, ucp_rndv_piece_done, op);
}
