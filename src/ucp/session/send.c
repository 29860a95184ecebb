/* Runs a session's queues, and cuts payloads into frames. */
#include "send.h"

#include "credit.h"
#include "ep.h"
#include <ucp/proto/flush.h>
#include "loss.h"
#include "op.inl"
#include "recv.h"
#include "reserve.h"

#include <ucp/proto/direct.h>
#include <ucs/datastruct/mpool.inl>
#include <ucs/sys/math.h>

/* Operations at a time, as their hooks may keep adding more. */
enum { UCP_SEND_RUN_LIMIT = 256 };

/* Questions that the peer has withdrawn by force are off its own count, hence the margin. */
enum { UCP_MAX_ANSWERS = 2 * UCP_MAX_QUESTIONS };

void ucp_send_init(ucp_session_t *session)
{
    ucs_queue_init(&session->tx.ctrl_queue);
    ucs_list_head_init(&session->tx.replies);
    ucs_list_head_init(&session->tx.queue);
    ucs_list_head_init(&session->tx.starved);
    ucs_list_head_init(&session->tx.resumed);
    ucs_list_head_init(&session->tx.held);
}

static int ucp_send_can_run(const ucp_session_t *session)
{
    return (session->state == UCP_SESSION_OPEN) && (session->parting == UCP_PARTING_UNKNOWN) &&
           !session->tx.is_running;
}

void ucp_send_update(ucp_session_t *session)
{
    int is_clear = ucp_send_can_run(session) && ucs_list_is_empty(&session->tx.queue) &&
                   ucs_list_is_empty(&session->tx.replies) &&
                   ucs_list_is_empty(&session->tx.resumed) &&
                   ucs_queue_is_empty(&session->tx.ctrl_queue);

    session->tx.clear = is_clear ? session->link : NULL;
}

static void ucp_send_count_answer(ucp_session_t *session)
{
    if (ucs_unlikely(++session->tx.num_answers > UCP_MAX_ANSWERS)) {
        ucp_recv_give_up(session, UCS_ERR_EXCEEDS_LIMIT,
                         "the peer keeps making remote accesses, and does not read the answers; "
                         "it has to make progress");
    }
}

/* The link's frames from the position `start` on are notices, or belong to an operation that waits
 * for an answer. So if only they are lost, no send that has completed is. */
static void ucp_send_note_tail(ucp_session_t *session, const uct_link_t *link, uint64_t start)
{
    if (link->held_until != session->tx.tail_end) {
        session->tx.tail_start = (start == session->tx.tail_end) ? session->tx.tail_start : start;
        session->tx.tail_end   = link->held_until;
    }
}

/* Notices. */

ucs_status_t ucp_send_try_ctrl(uct_link_t *link, ucp_frame_type_t type, uint64_t a, uint64_t b,
                               uint64_t c)
{
    /* The link's goodbye follows a farewell, and a close need not wait for either. */
    uct_send_mode_t mode    = (type == UCP_CTRL_FAREWELL) ? UCT_SEND_MORE : UCT_SEND_BURST;
    ucp_session_t  *session = ucp_session_of(link);
    uint8_t        *frame   = uct_link_reserve(link, UCP_CTRL_SIZE);
    uint64_t        start   = link->held_until;
    ucs_status_t    status;

    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_store_le64(frame, a);
    ucs_store_le64(frame + 8, b);
    ucs_store_le64(frame + 16, c);
    status = link->ops->commit(link, type, UCP_CTRL_SIZE, mode);
    ucp_send_note_tail(session, link, start);
    return status;
}

/* Returns the notice's place in the queue, if it has had to be queued. */
static ucp_ctrl_t *ucp_send_post_ctrl(ucp_session_t *session, const ucp_ctrl_t *ctrl)
{
    ucp_ctrl_t *copy;

    if ((session->state == UCP_SESSION_ENDED) ||
        ((session->state == UCP_SESSION_OPEN) && ucs_queue_is_empty(&session->tx.ctrl_queue) &&
         (ucp_send_try_ctrl(session->link, ctrl->type, ctrl->args[0], ctrl->args[1],
                            ctrl->args[2]) != UCS_ERR_NO_RESOURCE))) {
        return NULL;
    }

    copy = ucp_reserve_pool_get(session->worker, &session->worker->ctrl_pool);
    if (copy == NULL) {
        ucp_recv_out_of_memory(session);
        return NULL;
    }

    *copy = *ctrl;
    ucs_queue_push(&session->tx.ctrl_queue, &copy->queue);
    session->tx.clear = NULL;
    if (ctrl->is_answer) {
        ucp_send_count_answer(session);
    }
    return copy;
}

void ucp_send_ctrl(ucp_session_t *session, ucp_frame_type_t type, uint64_t a, uint64_t b,
                   uint64_t c)
{
    ucp_send_post_ctrl(session, &(ucp_ctrl_t){.type = type, .args = {a, b, c}});
}

void ucp_send_result(ucp_session_t *session, uint64_t id, ucs_status_t status, uint64_t value)
{
    ucp_send_post_ctrl(session, &(ucp_ctrl_t){.type      = UCP_CTRL_DONE,
                                              .is_answer = 1,
                                              .args = {id, ucp_wire_from_status(status), value}});
}

/* Nothing limits how many such accesses are sent, but the peer keeps only a channel's first fault.
 * So one that is still queued stands for those after it. */
void ucp_send_fault(ucp_session_t *session, uint32_t channel, ucs_status_t status)
{
    if ((session->tx.queued_fault == NULL) || (session->tx.queued_fault->args[0] != channel)) {
        session->tx.queued_fault = ucp_send_post_ctrl(
            session, &(ucp_ctrl_t){.type      = UCP_CTRL_FAULT,
                                   .is_answer = 1,
                                   .args      = {channel, ucp_wire_from_status(status)}});
    }
}

void ucp_send_receipt(ucp_op_t *receive)
{
    const ucp_ctrl_t ctrl = {
        .type = UCP_CTRL_DONE, .args = {receive->recv.rts_id}, .receive = receive};

    if (ucp_send_post_ctrl(receive->session, &ctrl) == NULL) {
        ucp_op_complete(receive, ucp_recv_status(receive));
    }
}

static void ucp_send_pop_ctrl(ucp_session_t *session)
{
    ucp_ctrl_t *ctrl = ucs_container_of(ucs_queue_pull(&session->tx.ctrl_queue), ucp_ctrl_t, queue);
    ucp_op_t   *receive = ctrl->receive;

    session->tx.num_answers -= ctrl->is_answer;
    if (session->tx.queued_fault == ctrl) {
        session->tx.queued_fault = NULL;
    }
    ucs_mpool_put_inline(ctrl);
    if (receive != NULL) {
        ucp_op_complete(receive, ucp_recv_status(receive));
    }
}

void ucp_send_drop_ctrl(ucp_session_t *session)
{
    while (!ucs_queue_is_empty(&session->tx.ctrl_queue)) {
        ucp_send_pop_ctrl(session);
    }
    ucp_send_update(session);
}

/* Returns whether it was sent. */
static int ucp_send_next_ctrl(ucp_session_t *session)
{
    const ucp_ctrl_t *ctrl = ucs_container_of(session->tx.ctrl_queue.head, ucp_ctrl_t, queue);

    if (ucp_send_try_ctrl(session->link, ctrl->type, ctrl->args[0], ctrl->args[1], ctrl->args[2]) ==
        UCS_ERR_NO_RESOURCE) {
        return 0;
    }

    ucp_send_pop_ctrl(session);
    return 1;
}

/* Payloads. */

static int ucp_send_fits(const ucp_op_t *op, size_t head_length)
{
    const uct_link_t *link = op->session->link;

    /* Other kinds can fail to pack, which only a payload that follows can own up to. */
    return (op->buffer.kind < UCP_BUFFER_GENERIC) && (op->buffer.length <= link->max_frame) &&
           (ucp_ext_size(op->ext) + head_length + op->buffer.length <=
            (op->proto->prefers_one_frame ? link->max_frame : link->best_frame));
}

uint8_t *ucp_send_reserve(ucp_op_t *op, size_t head_length)
{
    return ucp_send_reserve_head(op, head_length +
                                         (ucp_send_fits(op, head_length) ? op->buffer.length : 0));
}

/* A link fills a frame once, so it gets the first stretch of memory, mostly the only one. */
static void ucp_send_fill(uct_link_t *link, uint8_t *to, ucp_buffer_t *buffer)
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

ucs_status_t ucp_send_commit(ucp_op_t *op, ucp_frame_type_t type, uint8_t *frame,
                             size_t head_length)
{
    if (ucp_send_fits(op, head_length) || (op->buffer.length == 0)) {
        ucp_send_fill(op->session->link, frame + head_length, &op->buffer);
        return ucp_send_commit_head(op, type, frame, head_length + op->buffer.length,
                                    UCT_SEND_BURST);
    }

    ucp_op_move(op, UCP_OP_SENDING);
    return ucp_send_commit_head(op, type, frame, head_length, UCT_SEND_MORE);
}

static ucs_status_t ucp_send_copy_piece(uct_link_t *link, ucp_buffer_t *buffer)
{
    size_t length = ucs_min(ucp_buffer_left(buffer),
                            (size_t)ucs_align_down(link->max_frame - 1, UCT_FRAME_GRAIN));
    void  *frame  = uct_link_reserve(link, length);

    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    length = ucp_buffer_pack(buffer, frame, length);
    return link->ops->commit(link, UCT_FRAME_BULK, length,
                             (ucp_buffer_left(buffer) > 0) ? UCT_SEND_MORE : UCT_SEND_BURST);
}

/* Whether the memory stays until the link has written it, short of a purge. A peer could complete
 * an operation that has an id sooner, and a region's owner may take it away. */
static int ucp_send_can_lend(const ucp_op_t *op)
{
    return (op->session->link->ops->borrow != NULL) && (op->id == 0) &&
           (op->buffer.kind < UCP_BUFFER_GENERIC);
}

static ucs_status_t ucp_send_piece(ucp_op_t *op)
{
    uct_link_t   *link   = op->session->link;
    ucp_buffer_t *buffer = &op->buffer;
    ucs_status_t  status = UCS_ERR_UNSUPPORTED;
    const void   *window;
    size_t        length;

    if ((link->ops->gather != NULL) &&
        ((window = ucp_buffer_open_window(buffer, &length)) != NULL)) {
        if (length >= link->min_gather) {
            status = ucp_send_can_lend(op) ? link->ops->borrow(link, window, &length)
                                           : link->ops->gather(link, window, &length);
        }
        ucp_buffer_close_window(buffer, UCS_STATUS_IS_ERR(status) ? 0 : length);
    }
    return (status == UCS_ERR_UNSUPPORTED) ? ucp_send_copy_piece(link, buffer) : status;
}

static void ucp_send_abort_payload(ucp_session_t *session, ucs_status_t status)
{
    ucp_send_ctrl(session, UCP_CTRL_ABORT, ucp_wire_from_status(status), 0, 0);
}

static ucs_status_t ucp_send_payload(ucp_op_t *op)
{
    ucs_status_t status;

    do {
        status = ucp_send_piece(op);
        if (op->buffer.status != UCS_OK) {
            ucp_send_abort_payload(op->session, op->buffer.status);
            return op->buffer.status;
        }
    } while ((status != UCS_ERR_NO_RESOURCE) && (ucp_buffer_left(&op->buffer) > 0));
    return status;
}

/* The queues. */

static UCS_F_ALWAYS_INLINE void ucp_send_await_departure(ucp_op_t *op)
{
    ucp_op_move_inline(op, UCP_OP_HELD);
    op->held_until = op->session->link->held_until;
}

void ucp_send_starve(ucp_op_t *op)
{
    ucp_ep_t *ep = op->ep;

    if (op->state != UCP_OP_STARVED) {
        ucp_op_move(op, UCP_OP_STARVED);
    }
    if (op == ucs_list_head(&ep->starved, ucp_op_t, list)) {
        ucs_list_del(&ep->starving);
        ucs_list_add_tail(&op->session->tx.starved, &ep->starving);
    }
}

void ucp_send_resume(ucp_ep_t *ep)
{
    if (!ucs_list_is_empty(&ep->starved)) {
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
           !op->proto->is_reply;
}

static ucs_status_t ucp_send_head(ucp_op_t *op)
{
    return (ucs_unlikely(op->session->tx.num_questions >= UCP_MAX_QUESTIONS) &&
            ucp_send_is_question(op))
               ? UCS_ERR_NO_RESOURCE
               : op->proto->send(op);
}

/* Returns whether the operation has left the head of its queue. */
static int ucp_send_advance(ucp_op_t *op)
{
    uint64_t     start  = op->session->link->held_until;
    ucs_status_t status = (op->state == UCP_OP_SENDING) ? UCS_OK : ucp_send_head(op);

    if (op->state == UCP_OP_SENDING) {
        status = ucp_send_payload(op);
    }
    if (op->id != 0) {
        ucp_send_note_tail(op->session, op->session->link, start);
    }

    if (status == UCS_ERR_NO_RESOURCE) {
        return 0;
    }

    if (status == UCS_ERR_BUSY) {
        ucp_send_starve(op);
    } else if (!UCS_STATUS_IS_ERR(status) && (op->id != 0)) {
        ucp_op_move(op, op->proto->await);
        if (ucp_send_is_question(op)) {
            op->counts_as = UCP_OP_QUESTION;
            ++op->session->tx.num_questions;
        }
        if (op->wants_cancel) {
            ucp_op_cancel(NULL, op);
        }
    } else if (status == UCS_INPROGRESS) {
        if (op->state != UCP_OP_AWAIT_LINK) {
            ucp_send_await_departure(op);
        }
    } else {
        ucp_op_complete(op, status);
    }
    return 1;
}

static UCS_F_NOINLINE void ucp_send_start_too_late(ucp_op_t *op)
{
    ucp_session_t *session = op->session;

    if (op->proto->is_transfer) {
        ucp_loss_check_handled(session, session->status, session->reason);
        session->parting = UCP_PARTING_LACKS_SOME; /* so that a flush after it fails too */
    }
    ucp_op_complete(op, session->status);
}

void ucp_send_start(ucp_op_t *op)
{
    ucp_session_t *session  = op->session;
    int            is_first = (session->tx.clear != NULL);

    if (ucs_unlikely(session->state == UCP_SESSION_ENDED)) {
        ucp_send_start_too_late(op);
        return;
    }

    ucp_op_move(op, UCP_OP_QUEUED);
    ucp_flush_note(session);
    session->tx.clear = NULL;
    if (is_first) {
        int has_left = ucp_send_advance(op);

        ucp_send_update(session);
        if (has_left && (session->tx.clear == NULL)) {
            ucp_session_schedule(session); /* its hook has queued more */
        }
    } else if (op->proto->is_reply && session->worker->in_progress) {
        /* What is before it may be waiting for the peer, which is waiting for this. */
        ucp_send_run(session);
    } else {
        ucp_session_count(session, UCP_SESSION_STAT_QUEUED);
        ucp_session_connect(session);
    }
}

void ucp_send_reply(ucp_session_t *session, ucp_op_t *op, const ucp_proto_t *proto)
{
    /* Answers that the peer has read may still be held, as a busy link need never be writable. */
    if (ucs_unlikely(session->tx.num_answers >= UCP_MAX_QUESTIONS)) {
        ucp_send_complete_departed(session->link);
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
        ucp_credit_check(session, ucp_credit_charge(session->link->max_frame));
    }
}

void ucp_send_hold(ucp_op_t *op, ucp_ep_t *ep)
{
    static const ucp_proto_t held = {.is_transfer = 1};

    ucp_buffer_init(&op->buffer, NULL, 0);
    ucp_op_bind_inline(op, &held, ep->session, ep);
    ucp_send_await_departure(op);
    ucp_flush_note(ep->session);
}

/* These two return whether there may be more to do. */

static int ucp_send_next_starved(ucp_ep_t *ep)
{
    if (ucs_list_is_empty(&ep->starved)) {
        ucs_list_del_init(&ep->starving);
        return 1;
    }
    return ucp_send_advance(ucs_list_head(&ep->starved, ucp_op_t, list));
}

static int ucp_send_next(ucp_session_t *session)
{
    if (!ucs_queue_is_empty(&session->tx.ctrl_queue)) {
        return ucp_send_next_ctrl(session);
    }
    if (session->tx.current != NULL) {
        return ucp_send_advance(session->tx.current);
    }
    if (!ucs_list_is_empty(&session->tx.replies)) {
        return ucp_send_advance(ucs_list_head(&session->tx.replies, ucp_op_t, list));
    }
    if (!ucs_list_is_empty(&session->tx.resumed)) {
        return ucp_send_next_starved(ucs_list_head(&session->tx.resumed, ucp_ep_t, starving));
    }
    return !ucs_list_is_empty(&session->tx.queue) &&
           ucp_send_advance(ucs_list_head(&session->tx.queue, ucp_op_t, list));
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

void ucp_send_complete_departed(uct_link_t *link)
{
    ucs_list_link_t *held = &ucp_session_of(link)->tx.held;
    uint64_t         position;

    if (link->ops->tell_left == NULL) {
        return;
    }

    position = link->ops->tell_left(link);
    while ((link->state == UCT_LINK_OPEN) && !ucs_list_is_empty(held) &&
           (ucs_list_head(held, ucp_op_t, list)->held_until <= position)) {
        ucp_op_complete(ucs_list_head(held, ucp_op_t, list), UCS_OK);
    }
}

void ucp_send_on_writable(uct_link_t *link)
{
    ucp_session_t  *session = ucp_session_of(link);
    ucs_list_link_t written;

    /* Those that the hooks add have not been written. */
    ucs_list_move_all(&written, &session->tx.held);
    while (!ucs_list_is_empty(&written)) {
        ucp_op_complete(ucs_list_head(&written, ucp_op_t, list), UCS_OK);
    }

    if (session->tx.clear == NULL) {
        ucp_send_run(session);
    }
}

/* Sees that neither side will use the operation's memory again. */
static void ucp_send_withdraw(ucp_op_t *op)
{
    ucp_session_t *session = op->session;

    if (op->state == UCP_OP_SENDING) {
        ucp_send_abort_payload(session, UCS_ERR_CONNECTION_RESET);
    } else if (op->state == UCP_OP_AWAIT_MATCH) {
        ucp_send_ctrl(session, UCP_CTRL_CANCEL, op->id, 0, 0);
        if ((session->link != NULL) && (session->link->ops->revoke != NULL)) {
            session->link->ops->revoke(session->link);
        }
    } else if (op->state == UCP_OP_AWAIT_LINK) {
        ucp_direct_withdraw(op);
    } else if (op->state == UCP_OP_RECEIVING) {
        ucp_recv_discard_rest(session);
    } else if ((op->state == UCP_OP_QUEUED) && op->proto->is_reply) {
        ucp_send_answer(session, op->reply_to, UCS_ERR_CONNECTION_RESET);
    }
}

void ucp_send_purge(ucp_ep_t *ep)
{
    ucp_session_t  *session = ep->session;
    ucs_list_link_t doomed;
    ucp_op_t       *op;

    if ((session->link != NULL) && (session->link->ops->give_back != NULL)) {
        session->link->ops->give_back(session->link);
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
