/* Ends a session: drops its link, completes its operations and tells its endpoints. */
#include "credit.h"
#include "lane_report.h"
#include "loss.h"
#include "recv.h"
#include "retire.h"
#include "send.h"

#include <ucs/debug/log.h>

static void ucp_session_drop_link(ucp_session_t *session)
{
    uct_link_t *link = session->lane.link;

    if ((session->state == UCP_SESSION_OPEN) && (link->state == UCT_LINK_OPEN)) {
        ucp_loss_send_farewell(session, 0);
    }
    if (link != NULL) {
        ucp_lane_report_end(session);
    }
    if ((link != NULL) && (link->flags & UCT_LINK_CAN_CANCEL_GET)) {
        ucp_recv_cancel_gets(session);
    }

    ucs_async_lock(session->worker->uct->async);
    ucp_session_unlist(session);
    ucp_session_step(session, UCP_SESSION_END);
    link            = session->chosen;
    session->chosen = session->lane.link = NULL;
    ucs_async_unlock(session->worker->uct->async);

    if (link != NULL) {
        uct_link_close(link);
    }
}

static void ucp_session_fail_ops(ucp_session_t *session, ucs_list_link_t *ops)
{
    while (!ucs_list_is_empty(ops)) {
        ucp_op_t *op         = ucs_list_head(ops, ucp_op_t, list);
        int       is_closing = (op->ep != NULL) && (op->ep->state != UCP_EP_OPEN);

        /* A send that has only waited to leave has arrived, if the peer says so. */
        if ((op->state == UCP_OP_HELD) && op->proto->is_transfer &&
            (session->end.parting == UCP_PARTING_HAS_ALL)) {
            ucp_op_complete(op, UCS_OK);
            continue;
        }

        /* Two sides that both close owe each other nothing. */
        if (op->proto->is_transfer && !(session->end.is_orderly && is_closing)) {
            ucp_loss_check_op(op);
        }
        if (op->proto->is_transfer && is_closing) {
            op->ep->close_status = session->end.status;
        }
        ucp_op_complete(op, session->end.status);
    }
}

static void ucp_session_fail_deferred(ucp_session_t *session)
{
    ucp_send_resume_all(session);
    while (!ucs_list_is_empty(&session->tx.resumed)) {
        ucp_ep_t *ep = ucs_list_head(&session->tx.resumed, ucp_ep_t, starving);

        ucp_ep_hold(ep);
        ucp_session_fail_ops(session, &ep->deferred);
        ucs_list_del_init(&ep->starving);
        ucp_ep_release(ep);
    }
}

void ucp_session_end(ucp_session_t *session, ucs_status_t status, const char *reason)
{
    if (session->state == UCP_SESSION_ENDED) {
        return;
    }

    /* A hook may call progress, which frees an ended session that nothing holds. */
    ucp_session_hold(session);
    session->end.status = status;
    session->end.reason = strdup(reason);
    ucp_session_drop_link(session);
    ucp_credit_close(session);
    ucp_loss_assess(session);
    ucp_ep_list_orphans(session); /* before any hook, which may make an orphan's endpoint */

    if (session->bundle != NULL) {
        ucp_bundle_stop(session->bundle);
    }
    ucp_send_drop_ctrl(session);
    ucp_lane_abort(&session->lane, status);
    ucp_lane_set_put_region(&session->lane, NULL);
    ucp_session_fail_ops(session, &session->lane.tx.held);
    ucp_session_fail_ops(session, &session->waiting);
    ucp_session_fail_deferred(session);
    for (unsigned queue = UCP_QUEUES;
         queue-- > 0;) { /* the older operations are in the later queues */
        ucp_session_fail_ops(session, &session->tx.queues[queue]);
    }
    ucp_ep_fail_all(session);
    ucp_session_release(session);
    ucp_session_schedule(session);
}

void ucp_session_end_unopened(ucp_session_t *session)
{
    char name[UCP_SESSION_NAME_MAX];

    ucs_diag("%s went away while connecting", ucp_session_name(session, name, sizeof(name)));
    ucp_session_end(session, UCS_ERR_CONNECTION_RESET, "the peer went away while connecting");
}

/* A peer that exits without closing is common, so that alone draws a warning only for a program
 * that has asked for errors, and would want to know the cause of one. */
static void ucp_session_report_end(ucp_session_t *session, ucs_status_t status, const char *reason)
{
    int is_in_use = !ucs_list_is_empty(&session->eps);
    int is_of_note =
        session->end.has_gap ||
        (!session->end.is_orderly && is_in_use &&
         (ucp_session_handles_errors(session) || (status != UCS_ERR_CONNECTION_RESET)));
    char name[UCP_SESSION_NAME_MAX];

    ucs_log(is_of_note ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_DIAG,
            "the %s connection to %s has ended: %s%s", session->lane.link->iface->component->name,
            ucp_session_name(session, name, sizeof(name)), reason,
            session->end.has_gap ? "; messages that were sent on it may not have arrived" : "");
    if (session->end.has_gap && ucp_ep_is_any_open(session)) {
        ucp_loss_check_handled(session, status, reason);
    }
}

void ucp_session_on_closed(uct_link_t *link, ucs_status_t status, const char *reason)
{
    ucp_session_t *session = ucp_session_of(link);

    if (link != session->lane.link) {
        session->worker->wireup->candidate_failed(session, link, status, reason);
        return;
    }
    if (session->state == UCP_SESSION_RETIRING) {
        ucp_session_retire(session);
        return;
    }

    /* Only an end that has opened can say goodbye. */
    if (ucp_session_is_private(session) && (session->errors != UCP_ERRORS_HANDLED_BY_PEER) &&
        !link->said_goodbye && (status == UCS_ERR_CONNECTION_RESET)) {
        ucp_session_end_unopened(session);
        return;
    }

    /* A link that has failed in none of the peer's ways was given up here. */
    if (!link->is_broken && !link->said_goodbye && (status != UCS_ERR_CONNECTION_RESET)) {
        ucp_loss_send_farewell(session, 1);
    }

    session->end.is_orderly = link->said_goodbye && !session->end.has_exited &&
                              (session->end.parting != UCP_PARTING_GAVE_UP);
    if (!session->end.is_orderly) {
        ucp_worker_count(session->worker, UCP_WORKER_STAT_LOST);
    }
    ucp_loss_find_gap(session);
    ucp_session_report_end(session, status, reason);
    ucp_session_end(session, status, reason);
}

void ucp_session_end_if_deserted(ucp_session_t *session)
{
    if (ucp_session_is_private(session) && ucs_list_is_empty(&session->eps)) {
        ucp_session_end(session, UCS_ERR_CANCELED, "the endpoint was closed");
    }
}

void ucp_session_on_deserted(ucp_session_t *session)
{
    if (session->worker->in_progress) {
        ucp_session_schedule(session);
    } else {
        ucp_session_end_if_deserted(session);
    }
}

void ucp_session_open_for_farewells(ucp_worker_t *worker)
{
    ucp_session_t *session, *next;

    /* What is queued may lie in memory that the program has freed. Another front end's mailbox
     * would report the new connection, and its peers take no end for fatal. */
    ucs_list_for_each_safe (session, next, &worker->sessions, list) {
        if ((session->kind == UCP_SESSION_SHARED) && (session->mailbox == &worker->own_mailbox) &&
            !ucp_send_has_backlog(session)) {
            ucp_session_open_if_chosen(session);
        }
    }
}

void ucp_session_end_all(ucp_worker_t *worker)
{
    ucp_session_t *session;

    /* From here on the service thread adds none. */
    ucs_async_lock(worker->uct->async);
    worker->is_closing = 1;
    ucs_async_unlock(worker->uct->async);

    ucp_session_open_for_farewells(worker);
    ucs_list_for_each (session, &worker->sessions, list) {
        ucp_session_end(session, UCS_ERR_CANCELED, "the worker was destroyed");
    }

    /* A stranded receive's hook may still use an endpoint. */
    ucp_recv_await_stranded(worker);
    ucs_list_for_each (session, &worker->sessions, list) {
        ucp_ep_destroy_all(session);
    }
}
