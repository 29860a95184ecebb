/* Sends and reads farewells, and judges what a session that ends has lost. */
#include "loss.h"

#include "send.h"

#include <ucs/debug/log.h>

/* Whether a payload has yet to arrive whole. The pieces of a rendezvous are in neither of the
 * farewell's counts, and their send may have completed, so a receive that waits for one counts. A
 * payload that is being dropped, such as the reply to a get that was redone, is missed by nobody.
 */
static int ucp_loss_lacks_payload(const ucp_session_t *session)
{
    const ucp_op_t *op;

    ucs_list_for_each (op, &session->waiting, list) {
        if ((op->state == UCP_OP_AWAIT_DATA) && !op->proto->is_access) {
            return 1;
        }
    }
    return (session->lane.rx.left > 0) && (session->lane.rx.done != NULL);
}

void ucp_loss_send_farewell(ucp_session_t *session, int gives_up)
{
    ucp_parting_t parting = gives_up                          ? UCP_PARTING_GAVE_UP
                            : ucp_loss_lacks_payload(session) ? UCP_PARTING_LACKS_SOME
                                                              : UCP_PARTING_HAS_ALL;
    uint64_t      credit  = session->rx.credit + session->rx.returned;

    /* The peer will never hear of the grants and the refusals that have found no room. */
    for (ucs_queue_elem_t *elem = session->tx.ctrl_queue.head; elem != NULL; elem = elem->next) {
        const ucp_ctrl_t *ctrl = ucs_container_of(elem, ucp_ctrl_t, queue);

        if ((ctrl->type == UCP_CTRL_CREDIT) && (ctrl->args[1] != UCP_GRANT_OVERDRAFT)) {
            credit -= ctrl->args[0];
        } else if ((ctrl->type == UCP_CTRL_FAULT) && !gives_up) {
            parting = UCP_PARTING_LACKS_SOME;
        }
    }

    /* If this finds no room, the peer learns nothing, as from a death. */
    session->lane.link->is_at_last_frame = 1;
    ucp_send_try_ctrl(session->lane.link, UCP_CTRL_FAREWELL, credit, session->rx.num_uncharged,
                      parting | (session->worker->is_exiting ? UCP_PARTING_EXITS : 0));
}

int ucp_loss_on_farewell(ucp_session_t *session, uint64_t credit, uint64_t num_uncharged,
                         uint64_t parting)
{
    int exits = !!(parting & UCP_PARTING_EXITS);

    parting &= ~(uint64_t)UCP_PARTING_EXITS;
    if ((parting == UCP_PARTING_UNKNOWN) || (parting > UCP_PARTING_GAVE_UP)) {
        return 0;
    }

    if ((parting == UCP_PARTING_HAS_ALL) &&
        ((credit != session->tx.credit + session->tx.returned) ||
         (num_uncharged != session->tx.num_uncharged))) {
        parting = UCP_PARTING_LACKS_SOME;
    }

    /* Nothing more may be sent, or this comparison would be out of date. */
    session->end.parting             = parting;
    session->lane.link->said_goodbye = (parting != UCP_PARTING_GAVE_UP) && !exits;
    session->end.has_exited          = exits;
    session->tx.clear                = NULL;
    if (parting == UCP_PARTING_GAVE_UP) {
        uct_link_fail(session->lane.link, UCS_ERR_CONNECTION_RESET,
                      "the peer could not go on with it, and its log says why");
    } else {
        uct_link_lose_peer(session->lane.link);
    }
    return 1;
}

void ucp_loss_find_gap(ucp_session_t *session)
{
    const uct_link_t *link = session->lane.link;

    if (!link->is_broken) {
        session->end.has_gap = (session->end.parting == UCP_PARTING_GAVE_UP);
    } else if (!(link->flags & UCT_LINK_CAN_TELL_LEFT)) {
        session->end.has_gap = 1;
    } else {
        /* Control frames at the very end carry nothing of the program's, and operations that wait
         * for an answer report their own failure. */
        session->end.has_gap = link->acknowledged < ((link->held_until == session->lane.tx.tail_end)
                                                         ? session->lane.tx.tail_start
                                                         : link->held_until);
    }
}

/* Receives are bound to no endpoint. Their failure is theirs to report, and no flush's. */
static int ucp_loss_has_transfer(ucs_list_link_t *ops)
{
    const ucp_op_t *op;

    ucs_list_for_each (op, ops, list) {
        if (op->proto->is_transfer && (op->ep != NULL)) {
            return 1;
        }
    }
    return 0;
}

static int ucp_loss_has_resumed_transfer(ucp_session_t *session)
{
    ucp_ep_t *ep;

    ucs_list_for_each (ep, &session->tx.resumed, starving) {
        if (ucp_loss_has_transfer(&ep->deferred)) {
            return 1;
        }
    }
    return 0;
}

static int ucp_loss_has_happened(ucp_session_t *session)
{
    if (session->end.has_gap || (session->end.parting == UCP_PARTING_LACKS_SOME) ||
        !ucs_list_is_empty(&session->tx.starved) || ucp_loss_has_resumed_transfer(session) ||
        ucp_loss_has_transfer(&session->waiting)) {
        return 1;
    }
    for (unsigned queue = 0; queue < UCP_QUEUES; ++queue) {
        if (ucp_loss_has_transfer(&session->tx.queues[queue])) {
            return 1;
        }
    }

    /* Only the peer can vouch for these. */
    return (session->end.parting != UCP_PARTING_HAS_ALL) &&
           ((session->rma.confirmed != session->rma.issued) ||
            ucp_loss_has_transfer(&session->lane.tx.held));
}

void ucp_loss_assess(ucp_session_t *session)
{
    if (ucp_loss_has_happened(session)) {
        session->end.has_lost = 1;
        ucp_send_note_unflushed(session);
    }
}

void ucp_loss_check_handled(const ucp_session_t *session, ucs_status_t status, const char *reason)
{
    char name[UCP_SESSION_NAME_MAX];

    if (!ucp_session_handles_errors(session) && session->worker->options.aborts_on_unhandled &&
        !session->worker->is_closing) {
        ucs_fatal("a transfer with %s has failed (%s): %s\nNo endpoint to that peer asked for "
                  "error handling (UCP_ERR_HANDLING_MODE_PEER), so this process ends.",
                  ucp_session_name(session, name, sizeof(name)), ucs_status_string(status),
                  (reason != NULL) ? reason : "the connection has ended");
    }
}

/* A get or a fetching atomic would leave the program with wrong data instead. */
static int ucp_loss_only_sends(const ucp_op_t *op)
{
    return (op->ep != NULL) &&
           (!op->proto->is_access || op->proto->has_pieces || (op->buffer.length == 0));
}

void ucp_loss_check_op(const ucp_op_t *op)
{
    ucp_session_t *session = op->session;
    char           name[UCP_SESSION_NAME_MAX];

    if (!(session->end.is_orderly || session->end.has_exited) || !ucp_loss_only_sends(op)) {
        ucp_loss_check_handled(session, session->end.status, session->end.reason);
    } else if (!ucp_session_handles_errors(session) &&
               session->worker->options.aborts_on_unhandled && !session->end.has_warned) {
        session->end.has_warned = 1;
        ucs_warn("a send to %s fails, as will any later one: that peer has left. Have it wait for "
                 "its messages before it ends",
                 ucp_session_name(session, name, sizeof(name)));
    }
}
