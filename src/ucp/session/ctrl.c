/* Sends control frames, and queues those for which the link has no room. */
#include "credit.h"
#include "recv.h"
#include "reserve.h"
#include "send.h"

/* Questions that the peer has withdrawn by force are off its own count, hence the margin. */
enum { UCP_MAX_ANSWERS = 2 * UCP_MAX_QUESTIONS };

/* Room for the receipts of every message that a peer may have waiting, and for much else. */
enum { UCP_MAX_QUEUED_CTRL = 4 * UCP_MAX_ENVELOPES };

static void ucp_send_give_up_on_unread(ucp_session_t *session)
{
    ucp_recv_give_up(
        session, UCS_ERR_EXCEEDS_LIMIT,
        "the peer keeps sending, and does not read the answers; it has to make progress");
}

void ucp_send_count_answer(ucp_session_t *session)
{
    if (ucs_unlikely(++session->tx.num_answers > UCP_MAX_ANSWERS)) {
        ucp_send_give_up_on_unread(session);
    }
}

ucs_status_t ucp_send_try_ctrl(uct_link_t *link, ucp_frame_type_t type, uint64_t a, uint64_t b,
                               uint64_t c)
{
    /* The link's goodbye follows a farewell, and a close need not wait for either. */
    uct_send_mode_t mode  = (type == UCP_CTRL_FAREWELL) ? UCT_SEND_MORE : UCT_SEND_BURST;
    uint8_t        *frame = uct_link_reserve(link, UCP_CTRL_SIZE);
    uint64_t        start = link->held_until;
    ucs_status_t    status;

    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_store_le64(frame, a);
    ucs_store_le64(frame + 8, b);
    ucs_store_le64(frame + 16, c);
    status = link->ops->commit(link, type, UCP_CTRL_SIZE, mode);
    ucp_lane_note_tail(ucp_lane_of(link), start);
    return status;
}

/* The means is a further frame that must leave at once: an answer to no operation. */
int ucp_send_push(ucp_session_t *session)
{
    uct_link_t *link  = session->lane.link;
    uint64_t    start = link->held_until;
    uint8_t    *frame = uct_link_reserve(link, UCP_CTRL_SIZE);

    if (frame != NULL) {
        memset(frame, 0, UCP_CTRL_SIZE);
        link->ops->commit(link, UCP_CTRL_DONE, UCP_CTRL_SIZE, UCT_SEND_NOW);
        ucp_lane_note_tail(&session->lane, start);
    }
    return frame != NULL;
}

/* Returns the frame's place in the queue, if it has had to be queued. */
static ucp_ctrl_t *ucp_send_post_ctrl(ucp_session_t *session, const ucp_ctrl_t *ctrl)
{
    ucp_ctrl_t *copy;

    if ((session->state == UCP_SESSION_ENDED) ||
        ((session->state == UCP_SESSION_OPEN) && ucs_queue_is_empty(&session->tx.ctrl_queue) &&
         (ucp_send_try_ctrl(session->lane.link, ctrl->type, ctrl->args[0], ctrl->args[1],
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
    if (++session->tx.num_ctrl > UCP_MAX_QUEUED_CTRL) {
        ucp_send_give_up_on_unread(session);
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

    --session->tx.num_ctrl;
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

int ucp_send_next_ctrl(ucp_session_t *session)
{
    const ucp_ctrl_t *ctrl = ucs_container_of(session->tx.ctrl_queue.head, ucp_ctrl_t, queue);

    if (ucp_send_try_ctrl(session->lane.link, ctrl->type, ctrl->args[0], ctrl->args[1],
                          ctrl->args[2]) == UCS_ERR_NO_RESOURCE) {
        return 0;
    }

    ucp_send_pop_ctrl(session);
    return 1;
}
