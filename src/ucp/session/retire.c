/* Proposes and agrees to close a session, and moves what is left of it to another. */
#include "retire.h"

#include "ep.h"
#include "patience.h"
#include "send.h"

#define UCP_SESSION_RETIRE_POLL (100 * UCS_NSEC_PER_MSEC)

/* An active message that waits for its handler may yet be answered. It waits for one progress call,
 * so it does not matter whose it is. */
static int ucp_session_is_unused(const ucp_session_t *session)
{
    return ucp_session_can_step(session, UCP_SESSION_RETIRE) && (session->tx.clear != NULL) &&
           ucs_list_is_empty(&session->eps) && ucs_list_is_empty(&session->waiting) &&
           ucs_list_is_empty(&session->lane.tx.held) && (session->lane.rx.left == 0) &&
           (session->rx.num_rts == 0) && ucs_list_is_empty(&session->worker->waiting_ams);
}

static void ucp_session_move_work(ucp_session_t *old, ucp_session_t *session)
{
    ucp_op_t *op;

    /* The old one keeps its name, memory allowing, for the messages that it has stored. */
    if ((old->wireup.name != NULL) && (ucp_session_set_name(session, old->wireup.name) != UCS_OK)) {
        session->wireup.name = old->wireup.name;
        session->source      = old->source;
        old->wireup.name     = NULL;
    }
    if (session->wireup.address == NULL) {
        session->wireup.address = old->wireup.address;
        old->wireup.address     = NULL;
    }

    ucp_ep_move_all(old, session);
    session->rma.has_bare_reads |= old->rma.has_bare_reads;
    if (old->deadlines[UCP_WAKE_LATE_CLOSE] != 0) {
        ucp_ep_watch_closes(session);
    }
    if (old->deadlines[UCP_WAKE_LATE_ACCESS] != 0) {
        ucp_patience_expect(session);
    }
    ucs_list_for_each (op, &old->tx.queues[UCP_QUEUE_MAIN], list) {
        op->session = session;
    }
    ucs_list_splice_tail(&session->tx.queues[UCP_QUEUE_MAIN], &old->tx.queues[UCP_QUEUE_MAIN]);
    ucs_list_head_init(&old->tx.queues[UCP_QUEUE_MAIN]);

    if (ucp_session_handles_errors(old)) {
        ucp_session_handle_errors(session);
    }
    ucp_send_note_unflushed(session);
    ucp_send_update(session);
    ucp_session_schedule(session); /* a close may have been waiting for the old one's timer */
}

static void ucp_session_hand_over(ucp_session_t *old, ucp_session_t *session)
{
    session->rma = old->rma;
    ucp_session_move_work(old, session);
    ucp_session_connect(session);
}

void ucp_session_succeed(ucp_session_t *interim, ucp_session_t *session)
{
    ucp_op_t *op;

    ucs_list_for_each (op, &interim->tx.queues[UCP_QUEUE_MAIN], list) {
        if (op->proto->is_access) {
            op->rma.serial = ++session->rma.issued;
        }
    }
    interim->rma.confirmed = interim->rma.issued;
    ucp_session_move_work(interim, session);
    ucp_session_end(interim, UCS_ERR_CANCELED, "another session has taken over");
}

void ucp_session_retire(ucp_session_t *session)
{
    ucp_session_t *successor;

    ucs_async_lock(session->worker->uct->async);
    ucp_session_unlist(session);
    if (!ucs_list_is_empty(&session->eps) &&
        ((session->wireup.address != NULL) || (session->wireup.name != NULL)) &&
        ((successor = ucp_session_get(session->worker, &session->peer)) != NULL)) {
        ucp_session_hand_over(session, successor);
    }
    ucs_async_unlock(session->worker->uct->async);

    /* A peer agrees to close only after it has taken in all that came before the proposal. */
    if (session->lane.link->said_goodbye && (session->end.parting == UCP_PARTING_UNKNOWN)) {
        session->end.parting = UCP_PARTING_HAS_ALL;
    }
    session->end.is_orderly = 1;
    ucp_session_end(session, UCS_ERR_CONNECTION_RESET, "the connection was no longer in use");
}

/* No further close will prompt a session that is only finishing its work, so it looks again: soon
 * or, if it waits for the user to receive a rendezvous message, when the last of those is released.
 */
static void ucp_session_retire_later(ucp_session_t *session)
{
    if ((session->state == UCP_SESSION_OPEN) && ucs_list_is_empty(&session->eps)) {
        ucp_session_wake_in(session, UCP_WAKE_RETIRE,
                            (session->rx.num_rts == 0) ? UCP_SESSION_RETIRE_POLL
                                                       : UCS_TIME_INFINITY);
    }
}

void ucp_session_on_peer_deserted(ucp_session_t *session)
{
    if (ucp_session_is_unused(session)) {
        session->closes_at_proposal = session->closes;
        ucp_send_ctrl(session, UCP_CTRL_RETIRE, session->closes.heard, 0, 0);
        /* If the link had no room, the proposal must not be left to go out later. */
        if (session->tx.clear != NULL) {
            ucp_session_step(session, UCP_SESSION_RETIRE);
        } else {
            ucp_send_drop_ctrl(session);
        }
    }
    ucp_session_retire_later(session);
}

/* Proposals that cross get no answer, so both sides must come to the same verdict. */
static int ucp_session_agrees(const ucp_session_t *session, uint64_t closes_heard)
{
    if (session->state == UCP_SESSION_RETIRING) {
        return (closes_heard == session->closes_at_proposal.told) &&
               (session->closes_at_proposal.heard == session->closes.heard);
    }
    return (closes_heard == session->closes.told) && ucp_session_is_unused(session);
}

void ucp_session_on_retire(ucp_session_t *session, uint64_t closes_heard)
{
    if (ucp_session_agrees(session, closes_heard)) {
        ucp_session_step(session, UCP_SESSION_RETIRE);
        session->lane.link->said_goodbye = 1;
        uct_link_lose_peer(session->lane.link);
        return;
    }

    if (session->state == UCP_SESSION_RETIRING) {
        ucp_session_on_keep(session);
    } else {
        ucp_send_ctrl(session, UCP_CTRL_KEEP, 0, 0, 0);
    }
    ucp_session_retire_later(session);
}

void ucp_session_on_keep(ucp_session_t *session)
{
    if (ucp_session_step(session, UCP_SESSION_KEEP)) {
        ucp_send_run(session);
    }
}
