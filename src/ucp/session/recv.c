/* Ends receives, and refuses what cannot be received. */
#include "recv.h"

#include "loss.h"
#include "send.h"

#include <ucs/debug/log.h>

#include <unistd.h>

#define UCP_RECV_STRANDED_PATIENCE (10 * UCS_NSEC_PER_SEC)

enum { UCP_RECV_STRANDED_POLL_USEC = 200 };

void ucp_recv_give_up(ucp_session_t *session, ucs_status_t status, const char *reason)
{
    char name[UCP_SESSION_NAME_MAX];

    if ((session->lane.link != NULL) && (session->lane.link->state == UCT_LINK_OPEN)) {
        ucs_error("giving up the connection to %s: %s",
                  ucp_session_name(session, name, sizeof(name)), reason);
        uct_link_fail(session->lane.link, status, "%s", reason);
    }
}

void ucp_recv_out_of_memory(ucp_session_t *session)
{
    ucp_recv_give_up(session, UCS_ERR_NO_MEMORY,
                     "this process has no memory left for a frame that cannot be refused; raise "
                     "its limit, or lower UCX_UNEXPECTED_LIMIT");
}

void ucp_recv_refuse(ucp_session_t *session, uint64_t id, size_t length, ucs_status_t status)
{
    char name[UCP_SESSION_NAME_MAX];

    /* A flood would otherwise log a line for each message. */
    if (!session->rx.has_refused) {
        session->rx.has_refused = 1;
        ucs_error("refusing a message of %zu bytes from %s, whose send fails: %s", length,
                  ucp_session_name(session, name, sizeof(name)),
                  (status == UCS_ERR_NO_MEMORY)
                      ? "this process has no memory for it; raise its limit, or receive sooner"
                      : "it is too long to be put together for its handler; send it by rendezvous "
                        "to a handler that receives it, or raise UCX_AM_ASSEMBLY_LIMIT");
    }
    ucp_send_answer(session, id, status);
}

void ucp_recv_bind(ucp_op_t *op, ucp_session_t *session)
{
    static const ucp_proto_t receive = {.is_transfer = 1};

    ucp_op_bind(op, &receive, session, NULL);
    ucp_op_move(op, UCP_OP_RECEIVING);
}

void ucp_recv_finish(ucp_lane_t *lane, void *arg, ucs_status_t status)
{
    ucp_session_t *session = lane->session;
    ucp_op_t      *op      = arg;

    if (status != UCS_OK) {
        ucp_loss_check_handled(session, status,
                               (session->state == UCP_SESSION_ENDED)
                                   ? session->end.reason
                                   : "the sender gave up a message that had been matched");
        ucp_op_complete(op, status);
    } else if (op->recv.rts_id != 0) {
        ucp_send_receipt(op);
    } else {
        ucp_op_complete(op, ucp_recv_status(op));
    }
}

/* An answer for an operation that is over is only late. */
int ucp_recv_on_done(ucp_session_t *session, uint64_t id, ucs_status_t status, uint64_t value)
{
    ucp_op_t *op = ucp_op_lookup(session, id);

    if (op == NULL) {
        return 1;
    }

    if ((op->state == UCP_OP_AWAIT_DATA) && (status != UCS_OK) && !op->proto->is_access) {
        ucp_recv_finish(&session->lane, op, status);
    } else if (ucp_op_awaits_match(op) || (op->state == UCP_OP_AWAIT_ANSWER) ||
               ((op->state == UCP_OP_AWAIT_DATA) && (status != UCS_OK))) {
        ucp_op_answer(op, status, value);
    } else {
        return 0;
    }
    return 1;
}

static void ucp_recv_end_stranded(uct_transfer_t *get, ucs_status_t status)
{
    ucp_op_t      *op      = ucs_container_of(get, ucp_op_t, recv.get);
    ucp_session_t *session = op->session;

    ucp_recv_finish(&session->lane, op, session->end.status);
    ucp_session_release(session);
}

void ucp_recv_cancel_gets(ucp_session_t *session)
{
    uct_link_t *link = session->lane.link;
    ucp_op_t   *op, *next;

    ucs_list_for_each_safe (op, next, &session->waiting, list) {
        if ((op->state == UCP_OP_GETTING) &&
            (link->one_sided->cancel_get(link, &op->recv.get) == UCS_INPROGRESS)) {
            op->recv.get.done = ucp_recv_end_stranded;
            ucs_list_del(&op->list);
            ucs_list_add_tail(&session->worker->stranded, &op->list);
            ucp_session_hold(session);
        }
    }
}

void ucp_recv_await_stranded(ucp_worker_t *worker)
{
    ucs_time_t warn_at = ucs_time_now() + UCP_RECV_STRANDED_PATIENCE;
    char       name[UCP_SESSION_NAME_MAX];

    while (!ucs_list_is_empty(&worker->stranded)) {
        if (ucs_time_now() >= warn_at) {
            warn_at = UCS_TIME_INFINITY;
            ucs_warn("destroying a worker has waited %g s for %s, which is stopped while copying "
                     "into a receive buffer; still waiting. Resume that process, or end it",
                     ucs_time_to_sec(UCP_RECV_STRANDED_PATIENCE),
                     ucp_session_name(ucs_list_head(&worker->stranded, ucp_op_t, list)->session,
                                      name, sizeof(name)));
        }
        if (ucp_worker_poll_entered(worker) == 0) {
            usleep(UCP_RECV_STRANDED_POLL_USEC);
        }
    }
}
