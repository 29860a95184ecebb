/* Runs a session's queues, and takes operations back from them. */
#include "send.h"

#include "credit.h"
#include "loss.h"
#include "op.inl"

enum {
    UCP_SEND_RUN_LIMIT = 256, /* steps at a time, as hooks may keep adding operations */

    /* A turn is over after a piece's worth of bytes, to which each step adds this much. */
    UCP_SEND_STEP_COST = UCP_PIECE_SIZE / UCP_SEND_RUN_LIMIT,

    /* Each queue has a turn, and so have the endpoints in tx.resumed together. */
    UCP_SEND_TURNS = UCP_QUEUES + 1
};

typedef enum {
    UCP_SEND_BLOCKED, /* by the link or by the peer */
    UCP_SEND_YIELDED, /* it has sent a piece, and has more */
    UCP_SEND_LEFT     /* it is out of the way, and may be gone */
} ucp_send_step_t;

void ucp_send_init(ucp_session_t *session)
{
    session->lane.session = session;
    ucs_list_head_init(&session->lane.tx.held);
    ucs_queue_init(&session->tx.ctrl_queue);
    for (unsigned queue = 0; queue < UCP_QUEUES; ++queue) {
        ucs_list_head_init(&session->tx.queues[queue]);
    }
    ucs_list_head_init(&session->tx.starved);
    ucs_list_head_init(&session->tx.resumed);
}

static int ucp_send_can_run(const ucp_session_t *session)
{
    return (session->state == UCP_SESSION_OPEN) && (session->end.parting == UCP_PARTING_UNKNOWN) &&
           !session->tx.is_running;
}

void ucp_send_update(ucp_session_t *session)
{
    int is_clear = ucp_send_can_run(session) && ucs_list_is_empty(&session->tx.resumed) &&
                   ucs_queue_is_empty(&session->tx.ctrl_queue);

    for (unsigned queue = 0; queue < UCP_QUEUES; ++queue) {
        is_clear &= ucs_list_is_empty(&session->tx.queues[queue]);
    }
    session->tx.clear = is_clear ? session->lane.link : NULL;
}

static UCS_F_ALWAYS_INLINE void ucp_send_await_departure(ucp_op_t *op)
{
    ucp_op_move_inline(op, UCP_OP_HELD);
    op->held_until = op->session->lane.link->held_until;
}

void ucp_send_starve(ucp_op_t *op)
{
    ucp_ep_t *ep = op->ep;

    if (op->state != UCP_OP_DEFERRED) {
        ucp_op_move(op, UCP_OP_DEFERRED);
    }
    if (op == ucs_list_head(&ep->deferred, ucp_op_t, list)) {
        ucs_list_del(&ep->starving);
        ucs_list_add_tail(&op->session->tx.starved, &ep->starving);
    }
}

void ucp_send_resume(ucp_ep_t *ep)
{
    if (!ucs_list_is_empty(&ep->deferred)) {
        ucs_list_del(&ep->starving);
        ucs_list_add_tail(&ep->session->tx.resumed, &ep->starving);
        ep->session->tx.clear = NULL;
    }
}

void ucp_send_resume_all(ucp_session_t *session)
{
    ucs_list_splice_tail(&session->tx.resumed, &session->tx.starved);
    ucs_list_head_init(&session->tx.starved);
    ucp_send_update(session);
}

static int ucp_send_is_question(const ucp_op_t *op)
{
    return ((op->proto->await == UCP_OP_AWAIT_ANSWER) || (op->proto->await == UCP_OP_AWAIT_DATA)) &&
           (op->proto->queue == UCP_QUEUE_MAIN);
}

static ucs_status_t ucp_send_head(ucp_op_t *op)
{
    return (ucs_unlikely(op->session->tx.num_questions >= UCP_MAX_QUESTIONS) &&
            ucp_send_is_question(op))
               ? UCS_ERR_NO_RESOURCE
               : op->proto->send(op);
}

/* Tells the peer that the rest of the operation's payload is not coming, if it expects some. */
static void ucp_send_abort(ucp_op_t *op, ucs_status_t status)
{
    if (op->state == UCP_OP_SENDING) {
        ucp_send_ctrl(op->session, UCP_CTRL_ABORT, ucp_wire_from_status(status), 0, 0);
    } else if (op->proto->queue != UCP_QUEUE_MAIN) {
        ucp_send_answer(op->session, op->reply_to, status);
    }
}

/* Puts an operation that has more pieces where it is in the way of only what must follow it. */
static void ucp_send_yield(ucp_op_t *op)
{
    if ((op->queue == UCP_QUEUE_MAIN) && !op->proto->is_access) {
        ucp_send_starve(op);
        ucp_send_resume(op->ep);
        return;
    }

    if ((op->queue == UCP_QUEUE_MAIN) && !op->rma.precedes_messages) {
        op->queue = UCP_QUEUE_ACCESSES;
    }
    ucp_op_move(op, UCP_OP_QUEUED);
    if (op->queue != UCP_QUEUE_PAYLOADS) {
        ucs_list_del(&op->list);
        ucs_list_add_head(&op->session->tx.queues[op->queue], &op->list);
    }
}

/* Sends the operation's next head and payload, as far as they go. */
static ucs_status_t ucp_send_frames(ucp_op_t *op)
{
    ucp_lane_t  *lane   = &op->session->lane;
    uint64_t     start  = lane->link->held_until;
    size_t       offset = op->buffer.offset;
    ucs_status_t status = (op->state == UCP_OP_SENDING) ? UCS_OK : ucp_send_head(op);

    if (op->state == UCP_OP_SENDING) {
        status = ucp_lane_send_payload(lane);
    }
    if (op->id != 0) {
        ucp_lane_note_tail(lane, start);
    }
    op->session->tx.turn_cost += op->buffer.offset - offset;
    return status;
}

/* The operation's last frame has gone to the link, which has returned `status` for it. */
static UCS_F_ALWAYS_INLINE void ucp_send_finish(ucp_op_t *op, ucs_status_t status)
{
    if (op->id != 0) {
        ucp_op_move(op, op->proto->await);
        if (ucp_send_is_question(op)) {
            op->counts_as = UCP_OP_QUESTION;
            ++op->session->tx.num_questions;
        }
        if (op->wants_cancel) {
            ucp_op_cancel(NULL, op);
        }
    } else if ((status == UCS_OK) || op->proto->ends_when_taken) {
        ucp_op_complete(op, UCS_OK);
    } else if (op->state != UCP_OP_AWAIT_LINK) {
        ucp_send_await_departure(op);
    }
}

void ucp_send_conclude(ucp_op_t *op)
{
    ucp_send_finish(op, UCS_OK);
}

static ucp_send_step_t ucp_send_advance(ucp_op_t *op)
{
    ucs_status_t status = ucp_send_frames(op);

    if (status == UCS_ERR_NO_RESOURCE) {
        return UCP_SEND_BLOCKED;
    }

    if (status == UCP_SEND_BEHIND_STREAM) {
        ucp_send_starve(op);
    } else if (status == UCP_SEND_BEHIND_ACCESSES) {
        op->queue = UCP_QUEUE_ACCESSES;
        ucp_op_move(op, UCP_OP_QUEUED);
    } else if (UCS_STATUS_IS_ERR(status)) {
        ucp_send_abort(op, status);
        ucp_op_complete(op, status);
    } else if (op->proto->has_pieces && (op->state != UCP_OP_AWAIT_LINK) &&
               (ucp_buffer_left(&op->buffer) > 0)) {
        ucp_send_yield(op);
        return UCP_SEND_YIELDED;
    } else {
        ucp_send_finish(op, status);
    }
    return UCP_SEND_LEFT;
}

static UCS_F_NOINLINE void ucp_send_start_too_late(ucp_op_t *op)
{
    ucp_session_t *session = op->session;

    if (op->proto->is_transfer) {
        ucp_loss_check_op(op);
        session->end.parting = UCP_PARTING_LACKS_SOME; /* so that a flush after it fails too */
    }
    ucp_op_complete(op, session->end.status);
}

void ucp_send_start(ucp_op_t *op)
{
    ucp_session_t  *session = op->session;
    ucp_send_step_t step;
    int             is_first;

    if (ucs_unlikely(session->state == UCP_SESSION_ENDED)) {
        ucp_send_start_too_late(op);
        return;
    }

    /* What waits in the other queues may be waiting for the peer, which may be waiting for this. */
    is_first = (session->tx.clear != NULL) ||
               (ucs_list_is_empty(&session->tx.queues[op->queue]) && ucp_send_can_run(session) &&
                ucs_queue_is_empty(&session->tx.ctrl_queue) && (session->lane.tx.current == NULL));
    ucp_op_move_inline(op, UCP_OP_QUEUED);
    ucp_send_note_unflushed(session);
    session->tx.clear = NULL;
    if (!is_first) {
        ucp_session_count(session, UCP_SESSION_STAT_QUEUED);
        if (session->state == UCP_SESSION_IDLE) {
            ucp_session_connect(session);
        }
        return;
    }

    session->tx.is_running = 1;
    while ((step = ucp_send_advance(op)) == UCP_SEND_YIELDED) {
    }
    session->tx.is_running = 0;
    ucp_send_update(session);
    if ((step == UCP_SEND_LEFT) && (session->tx.clear == NULL)) {
        ucp_session_schedule(session); /* its hook may have queued more */
    }
}

void ucp_send_reply(ucp_session_t *session, ucp_op_t *op, const ucp_proto_t *proto)
{
    /* Answers that the peer has read may still be held, as a busy link need never be writable. */
    if (ucs_unlikely(session->tx.num_answers >= UCP_MAX_QUESTIONS)) {
        ucp_send_complete_departed(session->lane.link);
    }

    ucp_op_bind_inline(op, proto, session, NULL);
    op->counts_as = UCP_OP_ANSWER;
    ucp_send_count_answer(session);
    ucp_send_start(op);
}

void ucp_send_prepare_retry(ucp_session_t *session)
{
    ucp_session_connect(session);
    if (session->state == UCP_SESSION_OPEN) {
        ucp_credit_check(session, ucp_credit_charge(session->lane.link->max_frame));
    }
}

void ucp_send_hold(ucp_op_t *op, ucp_ep_t *ep)
{
    static const ucp_proto_t held = {.is_transfer = 1};

    ucp_buffer_init(&op->buffer, NULL, 0);
    ucp_op_bind_inline(op, &held, ep->session, ep);
    ucp_send_await_departure(op);
    ucp_send_note_unflushed(ep->session);
}

/* The operation that goes next if it is that one's turn, or NULL. */
static ucp_op_t *ucp_send_first_of(ucp_session_t *session, unsigned turn)
{
    ucs_list_link_t *ops = (turn < UCP_QUEUES) ? &session->tx.queues[turn] : NULL;

    while ((ops == NULL) && !ucs_list_is_empty(&session->tx.resumed)) {
        ucp_ep_t *ep = ucs_list_head(&session->tx.resumed, ucp_ep_t, starving);

        if (ucs_list_is_empty(&ep->deferred)) {
            ucs_list_del_init(&ep->starving);
        } else {
            ops = &ep->deferred;
        }
    }
    return ((ops == NULL) || ucs_list_is_empty(ops)) ? NULL : ucs_list_head(ops, ucp_op_t, list);
}

/* While a control frame finds no room, an access that needs no frame may still be made. */
static int ucp_send_next_copy(ucp_session_t *session)
{
    ucp_op_t *op = ucp_send_first_of(session, UCP_QUEUE_MAIN);

    return (session->lane.link->flags & UCT_LINK_CAN_COPY) && (op != NULL) &&
           (session->lane.tx.current == NULL) && (op->proto->is_access || op->proto->is_flush) &&
           (ucp_send_advance(op) != UCP_SEND_BLOCKED);
}

/* Takes one step. Returns whether there may be more to do. */
static int ucp_send_next(ucp_session_t *session)
{
    if (!ucs_queue_is_empty(&session->tx.ctrl_queue)) {
        return ucp_send_next_ctrl(session) || ucp_send_next_copy(session);
    }
    if (session->lane.tx.current != NULL) {
        return ucp_send_advance(session->lane.tx.current) != UCP_SEND_BLOCKED;
    }

    if (session->tx.turn_cost >= UCP_PIECE_SIZE) {
        session->tx.turn      = (session->tx.turn + 1) % UCP_SEND_TURNS;
        session->tx.turn_cost = 0;
    }

    /* A queue that is blocked may be waiting for the peer, so the others are tried too. */
    for (unsigned i = 0, turn = session->tx.turn; i < UCP_SEND_TURNS;
         ++i, turn            = (turn + 1) % UCP_SEND_TURNS) {
        ucp_op_t *op       = ucp_send_first_of(session, turn);
        int       has_sent = (op != NULL) && (ucp_send_advance(op) != UCP_SEND_BLOCKED);

        if (has_sent || (session->lane.tx.current != NULL)) {
            session->tx.turn = turn;
            session->tx.turn_cost += UCP_SEND_STEP_COST;
            return has_sent;
        }
    }
    return 0;
}

void ucp_send_run(ucp_session_t *session)
{
    unsigned budget = UCP_SEND_RUN_LIMIT;

    if (!ucp_send_can_run(session)) {
        return;
    }

    session->tx.is_running = 1;
    session->tx.clear      = NULL;
    while (ucp_send_next(session)) {
        if (--budget == 0) {
            ucp_session_schedule(session);
            break;
        }
    }
    session->tx.is_running = 0;
    ucp_send_update(session);
}

static void ucp_send_complete_until(uct_link_t *link, uint64_t position)
{
    ucs_list_link_t       *held  = &ucp_session_of(link)->lane.tx.held;
    const uct_link_state_t state = link->state;

    while ((link->state == state) && !ucs_list_is_empty(held) &&
           (ucs_list_head(held, ucp_op_t, list)->held_until <= position)) {
        ucp_op_complete(ucs_list_head(held, ucp_op_t, list), UCS_OK);
    }
}

void ucp_send_complete_departed(uct_link_t *link)
{
    if ((link->flags & UCT_LINK_CAN_TELL_LEFT) && (link->state == UCT_LINK_OPEN)) {
        ucp_send_complete_until(link, link->ops->tell_left(link));
    }
}

void ucp_send_on_departed(uct_link_t *link, uint64_t position)
{
    ucp_session_t *session = ucp_session_of(link);

    session->lane.tx.departed = position;
    ucp_send_complete_until(link, position);
    if (link->state == UCT_LINK_OPEN) {
        ucp_send_retry(session);
    }
}

void ucp_send_on_writable(uct_link_t *link)
{
    ucp_session_t  *session = ucp_session_of(link);
    ucs_list_link_t written;

    /* Those that the hooks add have not been written. */
    session->lane.tx.departed = link->held_until;
    ucs_list_move_all(&written, &session->lane.tx.held);
    session->lane.tx.written = &written;
    while (!ucs_list_is_empty(&written)) {
        ucp_op_complete(ucs_list_head(&written, ucp_op_t, list), UCS_OK);
    }
    session->lane.tx.written = NULL;

    ucp_send_retry(session);
}

/* Sees that neither side will use the operation's memory again. */
static void ucp_send_withdraw(ucp_op_t *op)
{
    ucp_session_t *session = op->session;

    if (ucp_op_awaits_match(op)) {
        ucp_send_ctrl(session, UCP_CTRL_CANCEL, op->id, 0, 0);
        if ((session->lane.link != NULL) && (session->lane.link->flags & UCT_LINK_CAN_REVOKE)) {
            session->lane.link->one_sided->revoke(session->lane.link);
        }
    } else if ((op->state == UCP_OP_SENDING) || (op->state == UCP_OP_QUEUED)) {
        ucp_send_abort(op, UCS_ERR_CONNECTION_RESET);
    } else if (op->state == UCP_OP_AWAIT_LINK) {
        session->rma.num_direct -= (op->transfer.length > 0);
        session->lane.link->one_sided->drop(session->lane.link, &op->transfer);
    } else if (op->state == UCP_OP_RECEIVING) {
        ucp_lane_redirect(&session->lane, NULL, NULL, NULL);
    }
}

void ucp_send_purge(ucp_ep_t *ep)
{
    ucp_session_t  *session = ep->session;
    ucs_list_link_t doomed;
    ucp_op_t       *op;

    if ((session->lane.link != NULL) && (session->lane.link->flags & UCT_LINK_CAN_BORROW)) {
        session->lane.link->ops->give_back(session->lane.link);
    }

    /* No hook runs until the session is in order again. */
    ucs_list_head_init(&doomed);
    ucs_list_del_init(&ep->starving);
    ucs_list_for_each (op, &ep->ops, sibling) {
        if (op->state >= UCP_OP_QUEUED) {
            ucp_send_withdraw(op);
            ucp_op_move(op, UCP_OP_LOOSE);
            ucs_list_add_tail(&doomed, &op->list);
        }
    }

    if (!ucs_list_is_empty(&doomed)) {
        ucp_session_schedule(session);
    }
    while (!ucs_list_is_empty(&doomed)) {
        ucp_op_complete(ucs_list_head(&doomed, ucp_op_t, list), UCS_ERR_CANCELED);
    }
}
