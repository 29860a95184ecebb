/* Sends what a callback is waiting for, without reading from any link. */
#include "nested.h"

#include "bundle.h"
#include "send.h"

/* Has the link write what it holds, and returns whether all of that has left. */
static int ucp_nested_push(ucp_session_t *session)
{
    uct_link_t *link  = session->lane.link;
    uint64_t    start = link->held_until;

    if (!(link->flags & UCT_LINK_CAN_TELL_LEFT) || (link->state != UCT_LINK_OPEN)) {
        return 0;
    }

    if ((start != session->tx.pushed_until) && ucp_send_push(session)) {
        session->tx.pushed_until = link->held_until;
    }
    return link->ops->tell_left(link) >= start;
}

int ucp_nested_adopt_send(ucp_ep_t *ep, int should_push)
{
    uct_link_t *link = ep->session->lane.link;
    ucp_op_t   *op;

    if (!(link->flags & UCT_LINK_CAN_TELL_LEFT)) {
        return 0;
    }

    /* The link took this frame before it knew that the callback may never come back for it. */
    if (!should_push && !link->owner_may_block) {
        link->owner_may_block = should_push = 1;
    }
    if (should_push && ucp_nested_push(ep->session)) {
        return 1;
    }

    op = ucp_op_new(ep->worker);
    if (op != NULL) {
        ucp_send_hold(op, ep);
    }
    return op != NULL;
}

/* The session cannot end before the callback returns, so sends that will never leave fail here. */
static void ucp_nested_fail_sends(ucp_session_t *session, ucs_list_link_t *ops)
{
    if (session->lane.link->flags & UCT_LINK_CAN_BORROW) {
        session->lane.link->ops->give_back(session->lane.link);
    }
    while (!ucs_list_is_empty(ops) && ucs_list_head(ops, ucp_op_t, list)->proto->is_transfer) {
        ucp_op_complete(ucs_list_head(ops, ucp_op_t, list), UCS_ERR_CONNECTION_RESET);
    }
}

static void ucp_nested_send(ucp_session_t *session)
{
    ucs_list_link_t *held = &session->lane.tx.held, *queued = &session->tx.queues[UCP_QUEUE_MAIN];
    int              was_running = session->tx.is_running;

    while ((session->lane.tx.written != NULL) && !ucs_list_is_empty(session->lane.tx.written)) {
        ucp_op_complete(ucs_list_head(session->lane.tx.written, ucp_op_t, list), UCS_OK);
    }

    if (session->tx.clear == NULL) {
        session->lane.link->owner_may_block = 1;
    }

    /* No acknowledgement can be read here. */
    if (session->bundle != NULL) {
        ucp_stripe_recall_puts(session->bundle, SIZE_MAX);
    }

    /* The callback may have come from a run of these very queues, between two of its steps. */
    session->tx.is_running = 0;
    ucp_send_run(session);
    if (session->lane.link->flags & UCT_LINK_CAN_COPY) {
        session->lane.link->handlers->watched(session->lane.link); /* redoes puts and gets */
    }
    session->tx.is_running = was_running;
    ucp_send_update(session);

    if (!ucs_list_is_empty(held)) {
        ucp_nested_push(session);
        ucp_send_complete_departed(session->lane.link);
    }
    if ((!ucs_list_is_empty(held) || !ucs_list_is_empty(queued)) &&
        ucp_session_is_ending(session)) {
        ucp_nested_fail_sends(session, held);
        ucp_nested_fail_sends(session, queued);
    }
}

void ucp_nested_progress(ucp_worker_t *worker)
{
    /* Hooks may change the list, so each turn takes its first session and puts that last. */
    for (size_t turns = ucs_list_length(&worker->unflushed);
         (turns > 0) && !ucs_list_is_empty(&worker->unflushed); --turns) {
        ucp_session_t *session = ucs_list_head(&worker->unflushed, ucp_session_t, unflushed);

        ucs_list_del(&session->unflushed);
        ucs_list_add_tail(&worker->unflushed, &session->unflushed);
        ucp_session_open_if_chosen(session);
        if (session->state == UCP_SESSION_OPEN) {
            ucp_nested_send(session);
        }
        ucp_ep_settle_closes(session);
    }
}
