/* Offers and agrees to close a session, and moves what is left of it to another. */
#include "retire.h"

#include "ep.h"
#include <ucp/proto/flush.h>
#include "send.h"

#include <ucs/sys/math.h>

#include <stdlib.h>

#define UCP_SESSION_RETIRE_POLL (100 * UCS_NSEC_PER_MSEC)

/* An active message that waits for its handler may yet be answered. It waits for one progress call,
 * so it does not matter whose it is. */
static int ucp_session_is_unused(const ucp_session_t *session)
{
    return (session->tx.clear != NULL) && ucs_list_is_empty(&session->eps) &&
           ucs_list_is_empty(&session->waiting) && ucs_list_is_empty(&session->tx.held) &&
           (session->rx.left == 0) && (session->rx.num_rts == 0) &&
           ucs_list_is_empty(&session->worker->waiting_ams);
}

static void ucp_session_move_work(ucp_session_t *old, ucp_session_t *session)
{
    ucp_op_t *op;

    /* The old one keeps its name, memory allowing, for the messages that it has stored. */
    if ((old->name != NULL) && (ucp_session_set_name(session, old->name) != UCS_OK)) {
        session->name   = old->name;
        session->source = old->source;
        old->name       = NULL;
    }
    if (session->address == NULL) {
        session->address = old->address;
        old->address     = NULL;
    }

    ucp_ep_move_all(old, session);
    session->rma.has_bare_reads |= old->rma.has_bare_reads;
    session->closes_late_at = ucs_max(session->closes_late_at, old->closes_late_at);
    ucs_list_for_each (op, &old->tx.queue, list) {
        op->session = session;
    }
    ucs_list_splice_tail(&session->tx.queue, &old->tx.queue);
    ucs_list_head_init(&old->tx.queue);

    if (old->handles_errors) {
        ucp_session_handle_errors(session);
    }
    ucp_flush_note(session);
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
    ucp_session_move_work(interim, session);
    ucp_session_end(interim, UCS_ERR_CANCELED, "another session has taken over");
}

void ucp_session_retire(ucp_session_t *session)
{
    ucp_session_t *successor;

    ucs_async_lock(session->worker->uct->async);
    ucp_session_unlist(session);
    if (!ucs_list_is_empty(&session->eps) &&
        ((session->address != NULL) || (session->name != NULL)) &&
        ((successor = ucp_session_get(session->worker, &session->peer)) != NULL)) {
        ucp_session_hand_over(session, successor);
    }
    ucs_async_unlock(session->worker->uct->async);

    /* A peer agrees to close only after it has taken in all that came before the offer. */
    if (session->link->said_goodbye && (session->parting == UCP_PARTING_UNKNOWN)) {
        session->parting = UCP_PARTING_HAS_ALL;
    }
    session->ended_in_order = 1;
    ucp_session_end(session, UCS_ERR_CONNECTION_RESET, "the connection was no longer in use");
}

/* No further close will prompt a session that is only finishing its work, so it looks again: soon
 * or, if it waits for the user to take an offer, when the last of those is released. */
static void ucp_session_retire_later(ucp_session_t *session)
{
    session->owes_retire = (session->state == UCP_SESSION_OPEN) && ucs_list_is_empty(&session->eps);
    if (session->owes_retire && (session->rx.num_rts == 0)) {
        ucp_session_schedule_in(session, UCP_SESSION_RETIRE_POLL);
    }
}

void ucp_session_on_peer_deserted(ucp_session_t *session)
{
    if (ucp_session_is_unused(session)) {
        session->closes_at_offer = session->closes;
        ucp_send_ctrl(session, UCP_CTRL_RETIRE, session->closes.heard, 0, 0);
        /* If the link had no room, the offer must not be left to go out later. */
        if (session->tx.clear != NULL) {
            ucp_session_set_state(session, UCP_SESSION_RETIRING);
        } else {
            ucp_send_drop_ctrl(session);
        }
    }
    ucp_session_retire_later(session);
}

/* Offers that cross get no answer, so both sides must come to the same verdict. */
static int ucp_session_agrees(const ucp_session_t *session, uint64_t closes_heard)
{
    if (session->state == UCP_SESSION_RETIRING) {
        return (closes_heard == session->closes_at_offer.told) &&
               (session->closes_at_offer.heard == session->closes.heard);
    }
    return (closes_heard == session->closes.told) && ucp_session_is_unused(session);
}

void ucp_session_on_retire(ucp_session_t *session, uint64_t closes_heard)
{
    if (ucp_session_agrees(session, closes_heard)) {
        ucp_session_set_state(session, UCP_SESSION_RETIRING);
        session->link->said_goodbye = 1;
        uct_link_lose_peer(session->link);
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
    if (session->state == UCP_SESSION_RETIRING) {
        ucp_session_set_state(session, UCP_SESSION_OPEN);
        ucp_ep_watch_closes(session);
        ucp_send_run(session);
    }
}
