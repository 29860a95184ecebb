/* Matches arriving messages with receives, and keeps those that come first. */
#include "handover.h"
#include "tag.h"

#include <ucp/session/recv.h>
#include <ucp/session/reserve.h>

UCS_STATIC_ASSERT(sizeof(ucp_message_t) <= UCP_STORE_RECORD)
UCS_STATIC_ASSERT(sizeof(ucp_envelope_t) <= UCP_STORE_SMALL - UCP_STORE_OVERHEAD)

/* A message that is arriving. */
typedef struct {
    ucp_session_t     *session;
    ucp_match_queue_t *queue;
    ucp_match_bits_t   bits;
    ucp_ext_hdr_t      ext;
} ucp_arrival_t;

static UCS_F_ALWAYS_INLINE ucp_arrival_t ucp_arrival(ucp_session_t *session, const uint8_t *head,
                                                     uint8_t type)
{
    ucp_arrival_t arrival = {
        session, session->inbox, {ucs_load_le64(head + UCP_TAG_TAG), session->source}, {0}};

    if (type == UCP_FRAME_EXTENDED) {
        arrival.ext   = session->lane.rx.ext;
        arrival.queue = session->mailbox->queues[arrival.ext.queue];
    }
    return arrival;
}

static UCS_F_ALWAYS_INLINE ucp_message_t *
ucp_message_add(const ucp_arrival_t *arrival, const ucp_rts_t *rts, ucp_message_state_t state)
{
    ucp_session_t *session = arrival->session;
    ucp_message_t *message =
        ucp_store_alloc(session, (state == UCP_MESSAGE_RNDV) ? 0 : rts->length);

    if (ucs_unlikely(message == NULL)) {
        (state == UCP_MESSAGE_RNDV)
            ? ucp_recv_refuse(session, rts->id, rts->length, UCS_ERR_NO_MEMORY)
            : ucp_recv_out_of_memory(session);
        return NULL;
    }

    message->session   = session;
    message->length    = rts->length;
    message->id        = rts->id;
    message->immediate = arrival->ext.immediate;
    message->queue     = arrival->ext.queue;
    message->flags     = arrival->ext.flags;
    message->state     = state;
    message->is_queued = 1;
    ucp_match_add_message(arrival->queue, &message->match, arrival->bits);
    ucp_session_count(session, UCP_SESSION_STAT_UNEXPECTED);
    if (rts->id != 0) {
        message->envelope.key = rts->id;
        ucs_hash_insert(&session->rx.envelopes, &message->envelope);
        ++session->rx.num_rts;
    }
    return message;
}

static UCS_F_ALWAYS_INLINE void ucp_message_dequeue(ucp_message_t *message)
{
    ucp_session_t *session = message->session;

    if (ucs_unlikely(message->id != 0)) {
        ucs_hash_remove(&session->rx.envelopes, &message->envelope);
    }
    ucp_match_remove_message(session->mailbox->queues[message->queue], &message->match);
}

static ucp_envelope_t *ucp_message_envelope(ucp_message_t *message)
{
    return (ucp_envelope_t *)ucp_store_payload(message);
}

/* `flags` are those of the message's extended header. */
static UCS_F_ALWAYS_INLINE void ucp_tag_refund(ucp_session_t *session, unsigned flags,
                                               size_t length)
{
    if (ucs_unlikely(flags & UCP_EXT_OVERDRAFT)) {
        ucp_credit_refund_overdraft(session, ucp_credit_charge(length));
    } else {
        ucp_credit_refund(session, ucp_credit_charge(length));
    }
}

static UCS_F_ALWAYS_INLINE void ucp_message_free(ucp_message_t *message)
{
    ucp_session_t *session = message->session;
    size_t         length  = message->length;
    unsigned       flags   = message->flags;
    int            is_paid = (message->state != UCP_MESSAGE_RNDV);

    if (message->id != 0) {
        --session->rx.num_rts;
        if (!is_paid) {
            ucp_envelope_drop(session, ucp_message_envelope(message));
        }
    }
    if (ucs_likely(message->is_queued)) {
        ucp_message_dequeue(message);
    } else {
        ucs_list_del(&message->held.list);
    }

    /* The session outlives this call in any case. */
    ucp_store_free(session, message, is_paid ? length : 0);
    if (is_paid) {
        ucp_tag_refund(session, flags, length);
    }
}

static void ucp_message_recall(ucp_held_t *held)
{
    ucp_message_free(ucs_container_of(held, ucp_message_t, held));
}

/* Lets the sender go, although the message has no receive yet. */
static void ucp_message_settle(ucp_message_t *message)
{
    ucp_session_t *session = message->session;

    if (message->is_queued) {
        ucs_hash_remove(&session->rx.envelopes, &message->envelope);
    }
    --session->rx.num_rts;
    ucp_send_answer(session, message->id, UCS_OK);
    message->id = 0;
}

static void ucp_message_arrived(ucp_lane_t *lane, void *arg, ucs_status_t status)
{
    ucp_message_t *message = arg;

    message->state  = (status == UCS_OK) ? UCP_MESSAGE_STORED : UCP_MESSAGE_BROKEN;
    message->status = status;

    /* Its sender has seen it fail, so unless someone knows of it, it was never sent. */
    if ((status != UCS_OK) && message->is_queued) {
        ucp_message_free(message);
    } else if ((status == UCS_OK) && (message->id != 0) && (message->flags & UCP_EXT_RECEIPT)) {
        ucp_message_settle(message);
    }
}

/* Without memory it fails the session. */
static UCS_F_NOINLINE ucp_op_t *ucp_tag_carve(ucp_session_t *session, ucp_op_t *pool, size_t length)
{
    ucp_op_t *op;

    do {
        op = pool->buffer.carve(pool, length);
    } while ((op == NULL) && ucp_reserve_spend(session->worker));

    if (op == NULL) {
        ucp_recv_out_of_memory(session);
    }
    return op;
}

/* The receive for a message, or NULL. */
static UCS_F_ALWAYS_INLINE ucp_op_t *ucp_tag_match(const ucp_arrival_t *arrival, size_t length)
{
    ucp_match_recv_t *recv = ucp_match_find_recv(arrival->queue, arrival->bits);
    ucp_op_t         *op;

    if (recv == NULL) {
        return NULL;
    }

    op = ucs_container_of(recv, ucp_op_t, recv.match);
    if (ucs_likely(op->buffer.kind != UCP_BUFFER_POOL)) {
        ucp_match_unpost(arrival->queue, recv);
    } else if ((op = ucp_tag_carve(arrival->session, op, length)) == NULL) {
        return NULL;
    }

    op->recv.tag    = arrival->bits.tag;
    op->recv.length = length;
    op->recv.sender = arrival->session;
    op->recv.ext    = arrival->ext;
    return op;
}

static UCS_F_ALWAYS_INLINE void ucp_tag_take_in_short(uct_link_t *link, const uint8_t *data,
                                                      size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    size_t         present = length - UCP_TAG_SHORT_HEAD;
    size_t         charge  = ucp_credit_charge(present);
    ucp_message_t *message;
    ucp_arrival_t  arrival;
    ucp_op_t      *op;

    if (ucs_unlikely((length < UCP_TAG_SHORT_HEAD) || !ucp_credit_admit(session, charge))) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    arrival = ucp_arrival(session, data, type);
    op      = ucp_tag_match(&arrival, present);
    if (op != NULL) {
        ucp_buffer_unpack(&op->buffer, data + UCP_TAG_SHORT_HEAD, present);
        ucp_credit_refund(session, charge);
        ucp_op_complete_unbound(op, ucp_recv_status(op));
    } else if ((message = ucp_message_add(&arrival, &(ucp_rts_t){.length = present},
                                          UCP_MESSAGE_STORED)) != NULL) {
        ucs_copy(ucp_store_payload(message), data + UCP_TAG_SHORT_HEAD, present);
    }
}

/* One copy for each type, so that a plain message pays nothing for extended headers. */
static UCS_F_NOINLINE void ucp_tag_on_any_short(uct_link_t *link, const uint8_t *data,
                                                size_t length)
{
    ucp_tag_take_in_short(link, data, length, UCP_FRAME_TAG_SHORT);
}

void ucp_tag_on_extended_short(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    if (ucs_unlikely(ucp_lane_of(link)->rx.ext.flags & UCP_EXT_OVERDRAFT)) {
        uct_link_reject_frame(link, type, length);
        return;
    }
    ucp_tag_take_in_short(link, data, length, UCP_FRAME_EXTENDED);
}

static UCS_F_NOINLINE void ucp_tag_copy_and_complete(ucp_op_t *op, const uint8_t *payload,
                                                     size_t length)
{
    ucs_copy(op->buffer.base, payload, length);
    op->hook(op, UCS_OK);
}

/* A message for the oldest receive needs no search, and a tiny one no call but the hook's. */
void ucp_tag_on_short(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t    *session = ucp_session_of(link);
    size_t            present = length - UCP_TAG_SHORT_HEAD;
    uint64_t          tag = (length >= UCP_TAG_SHORT_HEAD) ? ucs_load_le64(data + UCP_TAG_TAG) : 0;
    ucp_match_recv_t *recv =
        ucp_match_peek_recv(session->inbox, (ucp_match_bits_t){tag, session->source});
    ucp_op_t *op = (recv != NULL) ? ucs_container_of(recv, ucp_op_t, recv.match) : NULL;

    if (ucs_unlikely((length < UCP_TAG_SHORT_HEAD) || (op == NULL) ||
                     (op->buffer.kind != UCP_BUFFER_CONTIGUOUS) || (present > op->buffer.length) ||
                     !ucp_credit_pass(session, ucp_credit_charge(present)))) {
        ucp_tag_on_any_short(link, data, length);
        return;
    }

    ucp_match_pop_recv(recv);
    op->state       = UCP_OP_LOOSE;
    op->recv.tag    = tag;
    op->recv.sender = session;
    op->recv.length = present;
    if (present > UCS_COPY_SHORT) {
        ucp_tag_copy_and_complete(op, data + UCP_TAG_SHORT_HEAD, present);
        return;
    }

    ucs_copy_short(op->buffer.base, data + UCP_TAG_SHORT_HEAD, present);
    op->hook(op, UCS_OK);
}

static int ucp_tag_admit_eager(ucp_session_t *session, const uint8_t *data, size_t length,
                               uint8_t type, ucp_rts_t *rts)
{
    if (length < UCP_TAG_HEAD) {
        return 0;
    }

    *rts = (ucp_rts_t){.length = ucs_load_le64(data + UCP_TAG_LENGTH),
                       .id     = ucs_load_le64(data + UCP_TAG_ID)};
    if (!ucp_lane_can_expect(&session->lane, rts->length, length - UCP_TAG_HEAD)) {
        return 0;
    }
    if ((type == UCP_FRAME_EXTENDED) && (session->lane.rx.ext.flags & UCP_EXT_OVERDRAFT)) {
        return (rts->length <= session->rx.overdraft) &&
               ucp_credit_admit_to_overdraft(session, ucp_credit_charge(rts->length));
    }
    return (rts->length <= session->rx.credit) &&
           ucp_credit_admit(session, ucp_credit_charge(rts->length));
}

void ucp_tag_on_eager(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    ucp_message_t *message;
    ucp_arrival_t  arrival;
    ucp_rts_t      rts;
    ucp_op_t      *op;

    if (!ucp_tag_admit_eager(session, data, length, type, &rts)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    arrival = ucp_arrival(session, data, type);
    op      = ucp_tag_match(&arrival, rts.length);
    if (op != NULL) {
        op->recv.rts_id = rts.id;
        ucp_recv_bind(op, session);
        ucp_tag_refund(session, arrival.ext.flags, rts.length);
        ucp_lane_expect(&session->lane, &op->buffer, rts.length, data + UCP_TAG_HEAD,
                        length - UCP_TAG_HEAD, ucp_recv_finish, op);
        return;
    }

    message = ucp_message_add(&arrival, &rts, UCP_MESSAGE_ARRIVING);
    if (message != NULL) {
        ucp_buffer_init(&session->lane.rx.scratch, ucp_store_payload(message), rts.length);
        ucp_lane_expect(&session->lane, &session->lane.rx.scratch, rts.length, data + UCP_TAG_HEAD,
                        length - UCP_TAG_HEAD, ucp_message_arrived, message);
    }
}

void ucp_tag_on_rts(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    ucp_message_t *message;
    ucp_arrival_t  arrival;
    ucp_rts_t      rts;
    ucp_op_t      *op;

    if ((length != UCP_TAG_SHORT_HEAD + UCP_RTS_SIZE) ||
        !ucp_rndv_unpack_rts(session, data + UCP_TAG_SHORT_HEAD, &rts)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    arrival           = ucp_arrival(session, data, type);
    rts.wants_receipt = !!(arrival.ext.flags & UCP_EXT_RECEIPT);
    op                = ucp_tag_match(&arrival, rts.length);
    if (op != NULL) {
        ucp_rndv_accept(session, &rts, op);
    } else if ((message = ucp_message_add(&arrival, &rts, UCP_MESSAGE_RNDV)) != NULL) {
        ucp_envelope_keep(session, ucp_message_envelope(message), &rts);
    }
}

static void ucp_tag_answer_misaddressed(ucp_lane_t *lane, void *id, ucs_status_t status)
{
    ucp_send_answer(lane->session, (uintptr_t)id, UCS_ERR_INVALID_PARAM);
}

int ucp_tag_refuse_misaddressed(ucp_session_t *session, uint8_t type, const uint8_t *data,
                                size_t length)
{
    ucp_rts_t rts;

    if ((type == UCP_FRAME_TAG_RTS) && (length == UCP_TAG_SHORT_HEAD + UCP_RTS_SIZE) &&
        ucp_rndv_unpack_rts(session, data + UCP_TAG_SHORT_HEAD, &rts)) {
        ucp_send_answer(session, rts.id, UCS_ERR_INVALID_PARAM);
        return 1;
    }
    if ((type != UCP_FRAME_TAG) ||
        !ucp_tag_admit_eager(session, data, length, UCP_FRAME_EXTENDED, &rts) || (rts.id == 0)) {
        return 0;
    }

    /* The sender takes an answer only once it has sent the whole payload. */
    ucp_tag_refund(session, session->lane.rx.ext.flags, rts.length);
    ucp_lane_expect(&session->lane, NULL, rts.length, data + UCP_TAG_HEAD, length - UCP_TAG_HEAD,
                    ucp_tag_answer_misaddressed, (void *)(uintptr_t)rts.id);
    return 1;
}

void ucp_tag_on_cancel(ucp_session_t *session, uint64_t id)
{
    ucs_hash_elem_t *elem = ucs_hash_find(&session->rx.envelopes, id);
    ucp_message_t   *message;

    if (elem == NULL) {
        return;
    }

    message = ucs_container_of(elem, ucp_message_t, envelope);
    if (message->state == UCP_MESSAGE_ARRIVING) {
        ucp_lane_redirect(&session->lane, NULL, NULL, NULL);
    }
    ucp_message_free(message);
    ucp_send_answer(session, id, UCS_ERR_CANCELED);
}

void ucp_tag_claim(ucp_message_t *message)
{
    ucp_message_dequeue(message);
    message->is_queued = 0;
    ucp_held_add(message->session->worker, &message->held, ucp_message_recall);
}

static void ucp_tag_unpack_arrived(ucp_lane_t *lane, void *arg, ucs_status_t status)
{
    ucp_message_t *message = ucp_store_block_of(lane->rx.scratch.base);
    ucp_op_t      *op      = arg;

    if (status == UCS_OK) {
        ucp_buffer_unpack(&op->buffer, ucp_store_payload(message), message->length);
    }
    ucp_message_free(message);
    ucp_recv_finish(lane, op, status);
}

/* What has been stored so far may end in half an element, which a generic datatype may not cope
 * with, so the rest is stored too. */
static void ucp_tag_take_when_whole(ucp_message_t *message, ucp_op_t *op)
{
    ucp_session_t *session = message->session;

    if (message->is_queued) {
        ucp_tag_claim(message);
    }
    op->recv.rts_id = message->id;
    ucp_recv_bind(op, session);
    ucp_lane_redirect(&session->lane, &session->lane.rx.scratch, ucp_tag_unpack_arrived, op);
}

/* Copies out what has arrived of a message. The rest of it, if any, goes straight to the receive.
 */
static UCS_F_NOINLINE void ucp_tag_take_slow(ucp_message_t *message, ucp_op_t *op)
{
    ucp_session_t      *session = message->session;
    ucp_rts_t           rts     = {.length = message->length, .id = message->id};
    ucp_message_state_t state   = message->state;
    ucs_status_t        status  = (state == UCP_MESSAGE_BROKEN) ? message->status : UCS_OK;

    if ((state == UCP_MESSAGE_ARRIVING) && (op->buffer.kind == UCP_BUFFER_GENERIC)) {
        ucp_tag_take_when_whole(message, op);
        return;
    }

    if (state == UCP_MESSAGE_STORED) {
        ucp_buffer_unpack(&op->buffer, ucp_store_payload(message), rts.length);
    } else if (state == UCP_MESSAGE_ARRIVING) {
        ucp_buffer_unpack(&op->buffer, ucp_store_payload(message),
                          rts.length - session->lane.rx.left);
    } else if (state == UCP_MESSAGE_RNDV) {
        rts = ucp_envelope_open(session, ucp_message_envelope(message), message->length);
        rts.wants_receipt = !!(message->flags & UCP_EXT_RECEIPT);
    }
    ucp_message_free(message);

    if (state == UCP_MESSAGE_RNDV) {
        ucp_rndv_accept(session, &rts, op);
        return;
    }

    op->recv.rts_id = rts.id;
    ucp_recv_bind(op, session);
    if (state == UCP_MESSAGE_ARRIVING) {
        ucp_lane_redirect(&session->lane, &op->buffer, ucp_recv_finish, op);
    } else {
        ucp_recv_finish(&session->lane, op, status);
    }
}

void ucp_tag_copy_out(ucp_message_t *message, void *to)
{
    ucs_copy(to, ucp_store_payload(message), message->length);
    ucp_message_free(message);
}

void ucp_tag_take(ucp_message_t *message, ucp_op_t *op)
{
    op->recv.tag    = message->match.bits.tag;
    op->recv.sender = message->session;
    op->recv.ext    = ucp_message_ext(message);
    op->recv.length = message->length;
    if (ucs_unlikely(!ucp_tag_is_settled(message))) {
        ucp_tag_take_slow(message, op);
        return;
    }

    ucp_buffer_unpack(&op->buffer, ucp_store_payload(message), message->length);
    ucp_message_free(message);
    ucp_op_complete_unbound(op, ucp_recv_status(op));
}

void ucp_tag_drop(const ucp_mailbox_t *mailbox, const ucp_worker_t *worker,
                  const ucp_session_t *session)
{
    ucp_message_t *message, *next;

    for (unsigned i = 0; i < mailbox->num_queues; ++i) {
        ucs_list_for_each_safe (message, next, &mailbox->queues[i]->messages, match.list) {
            if ((message->session == session) ||
                ((session == NULL) && (message->session->worker == worker))) {
                ucp_message_free(message);
            }
        }
    }
}
