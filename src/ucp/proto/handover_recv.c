/* Keeps envelopes, and stores the payloads that are handed over for them.
 *
 * A handover may cross the match. The receive may then be copying from the sender's memory, which
 * has been taken back, so the payload is stored even so and copied out when that copy is over. */
#include "handover.h"
#include "tag.h"

#include <ucp/session/loss.h>
#include <ucp/session/recv.h>

/* The record of a stored block. At most one of its two pointers is set. */
typedef struct ucp_handed {
    ucp_session_t  *session;
    size_t          length;
    ucp_envelope_t *envelope;
    ucp_op_t       *receive;
    ucs_status_t    status; /* UCS_INPROGRESS while the payload arrives */
} ucp_handed_t;

static void ucp_handed_free(ucp_handed_t *handed)
{
    ucp_credit_refund(handed->session, ucp_credit_charge(handed->length));
    ucp_store_free(handed->session, handed, handed->length);
}

void ucp_envelope_keep(ucp_session_t *session, ucp_envelope_t *envelope, const ucp_rts_t *rts)
{
    *envelope = (ucp_envelope_t){
        .elem.key = rts->id, .address = rts->address, .epoch = rts->epoch, .key = rts->key};
    ucs_hash_insert(&session->rx.rendezvous, &envelope->elem);
}

ucp_rts_t ucp_envelope_open(ucp_session_t *session, ucp_envelope_t *envelope, size_t length)
{
    const ucp_rts_t rts = {.length  = length,
                           .id      = envelope->elem.key,
                           .address = envelope->address,
                           .epoch   = envelope->epoch,
                           .key     = envelope->key,
                           .handed  = envelope->handed};

    ucs_hash_remove(&session->rx.rendezvous, &envelope->elem);
    envelope->elem.key = 0;
    if (rts.handed != NULL) {
        rts.handed->envelope = NULL;
    }
    return rts;
}

void ucp_envelope_drop(ucp_session_t *session, ucp_envelope_t *envelope)
{
    ucp_handed_t *handed =
        (envelope->elem.key != 0) ? ucp_envelope_open(session, envelope, 0).handed : NULL;

    if ((handed != NULL) && (handed->status != UCS_INPROGRESS)) {
        ucp_handed_free(handed);
    }
}

/* The payload decides the outcome, whatever ends the receive: its sender may well have left. */
static ucs_status_t ucp_handed_deliver(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    ucp_handed_t *handed = op->handed;

    if (handed->status != UCS_OK) {
        status = handed->status;
        ucp_loss_check_handled(op->session, status,
                               "the sender gave up a message that had been matched");
    } else if (!op->session->worker->is_closing) {
        ucp_buffer_unpack(&op->buffer, ucp_store_payload(handed), handed->length);
        status = ucp_recv_status(op);
    }
    ucp_handed_free(handed);
    return status;
}

static void ucp_handed_complete_if_ready(ucp_op_t *op)
{
    if ((op->state != UCP_OP_GETTING) && (op->handed->status != UCS_INPROGRESS)) {
        ucp_op_complete(op, op->handed->status);
    }
}

static void ucp_handed_on_get_over(uct_transfer_t *get, ucs_status_t status)
{
    ucp_op_t *op = ucs_container_of(get, ucp_op_t, recv.get);

    ucp_op_move(op, UCP_OP_RECEIVING);
    ucp_handed_complete_if_ready(op);
}

void ucp_handover_accept(ucp_handed_t *handed, ucp_op_t *op)
{
    static const ucp_proto_t proto = {.finish = ucp_handed_deliver};

    handed->receive = op;
    op->handed      = handed;
    op->proto       = &proto;
    op->recv.length = handed->length;
    op->recv.rts_id = 0;
    ucp_op_drop_id(op); /* the sender will refuse an RTR that has crossed the handover */
    if (op->state == UCP_OP_GETTING) {
        op->recv.get.done = ucp_handed_on_get_over;
    } else {
        ucp_op_move(op, UCP_OP_RECEIVING);
    }
    ucp_handed_complete_if_ready(op);
}

static void ucp_handed_arrived(ucp_lane_t *lane, void *arg, ucs_status_t status)
{
    ucp_handed_t *handed = arg;

    handed->status = status;
    if (handed->receive != NULL) {
        ucp_handed_complete_if_ready(handed->receive);
    } else if (handed->envelope == NULL) {
        ucp_handed_free(handed);
    } else if (status != UCS_OK) {
        /* Its sender has seen it fail, so unless someone knows of it, it was never sent. */
        ucp_tag_on_cancel(lane->session, handed->envelope->elem.key);
    }
}

/* The receive that has matched the sender's RTS `id` and has none of its payload yet, or NULL. */
static ucp_op_t *ucp_handover_find_receive(ucp_session_t *session, uint64_t id)
{
    ucp_op_t *op;

    ucs_list_for_each (op, &session->waiting, list) {
        if ((op->state == UCP_OP_GETTING)
                ? (op->recv.rts_id == id)
                : ((op->state == UCP_OP_AWAIT_DATA) && !op->proto->is_access &&
                   (op->recv.asked_id == id) && (op->pieces.received == 0))) {
            return op;
        }
    }
    return NULL;
}

void ucp_handover_on_frame(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t   *session = ucp_session_of(link);
    size_t           present = length - UCP_HANDOVER_HEAD;
    ucp_op_t        *receive = NULL;
    ucs_hash_elem_t *elem;
    ucp_handed_t    *handed;
    uint64_t         id, size;

    if ((length < UCP_HANDOVER_HEAD) || ((id = ucs_load_le64(data + UCP_HANDOVER_ID)) == 0) ||
        ((size = ucs_load_le64(data + UCP_HANDOVER_LENGTH)) > session->rx.credit) ||
        !ucp_lane_can_expect(&session->lane, size, present) ||
        (((elem = ucs_hash_find(&session->rx.rendezvous, id)) != NULL) &&
         (ucs_container_of(elem, ucp_envelope_t, elem)->handed != NULL)) ||
        !ucp_credit_admit(session, ucp_credit_charge(size))) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    /* An answer has crossed the handover. If that may have been a refusal, of which the sender will
     * now never hear, only the session's end can report it. */
    if ((elem == NULL) && ((receive = ucp_handover_find_receive(session, id)) == NULL)) {
        ucp_credit_refund(session, ucp_credit_charge(size));
        ucp_lane_expect(&session->lane, NULL, size, data + UCP_HANDOVER_HEAD, present, NULL, NULL);
        if (session->rx.has_refused) {
            ucp_recv_out_of_memory(session);
        }
        return;
    }

    handed = ucp_store_alloc(session, size);
    if (handed == NULL) {
        ucp_credit_refund(session, ucp_credit_charge(size));
        ucp_recv_out_of_memory(session);
        return;
    }

    *handed = (ucp_handed_t){.session = session, .length = size, .status = UCS_INPROGRESS};
    if (receive != NULL) {
        ucp_handover_accept(handed, receive);
    } else {
        handed->envelope         = ucs_container_of(elem, ucp_envelope_t, elem);
        handed->envelope->handed = handed;
    }
    ucp_buffer_init(&session->lane.rx.scratch, ucp_store_payload(handed), size);
    ucp_lane_expect(&session->lane, &session->lane.rx.scratch, size, data + UCP_HANDOVER_HEAD,
                    present, ucp_handed_arrived, handed);
}
