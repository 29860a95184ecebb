/* The timers of remote accesses. None is started or stopped for each operation: one ticks while any
 * waits, and looks at whether the oldest has moved. */
#include "patience.h"

#include "send.h"

#include <uct/link/copy.h>
#include <ucs/debug/log.h>

#define UCP_PATIENCE_TICK    UCS_NSEC_PER_SEC
#define UCP_PATIENCE_LIMIT   (10 * UCS_NSEC_PER_SEC)
#define UCP_PATIENCE_REFUSAL (500 * UCS_NSEC_PER_MSEC)

void ucp_patience_start_watch(ucp_session_t *session)
{
    uct_link_t *link = session->lane.link;

    /* On any other link the mark stays set, so that this is not called again. */
    session->copy.is_watched = (link != NULL);
    if ((link != NULL) && (link->flags & UCT_LINK_CAN_COPY) &&
        (link->flags & UCT_LINK_CAN_RNDV_GET)) {
        uct_link_copy_ops(link)->watch(link, 1);
    }
}

void ucp_patience_start_timer(ucp_session_t *session)
{
    ucp_session_wake_in(session, UCP_WAKE_LATE_ACCESS, UCP_PATIENCE_TICK);
}

/* The warning. */

static const ucp_op_t *ucp_patience_first_in(ucs_list_link_t *ops)
{
    const ucp_op_t *op;

    ucs_list_for_each (op, ops, list) {
        if (op->proto->is_access || op->proto->is_flush) {
            return op;
        }
    }
    return NULL;
}

static const ucp_op_t *ucp_patience_find_oldest(ucp_session_t *session)
{
    return ucp_patience_first_in(&session->waiting)
               ?: ucp_patience_first_in(&session->lane.tx.held)
               ?: ucp_patience_first_in(&session->tx.queues[UCP_QUEUE_ACCESSES])
               ?: ucp_patience_first_in(&session->tx.queues[UCP_QUEUE_MAIN]);
}

/* A number that changes whenever the operation, or one before it, gets any further. */
static uint64_t ucp_patience_sum_up(const ucp_op_t *op)
{
    const ucp_op_t *current = op->session->lane.tx.current;

    return op->session->rma.num_answered + op->buffer.offset +
           (op->proto->is_access ? op->rma.serial : op->flush.covers) +
           ((current != NULL) ? current->buffer.offset : 0);
}

void ucp_patience_on_late_access(ucp_session_t *session)
{
    const ucp_op_t *op = ucp_patience_find_oldest(session);
    char            name[UCP_SESSION_NAME_MAX];
    uint64_t        sum;

    if (op == NULL) {
        session->late.since = 0;
        return;
    }

    sum = ucp_patience_sum_up(op);
    if ((session->late.since == 0) || (sum != session->late.sum)) {
        session->late.since = ucs_time_now();
        session->late.sum   = sum;
    } else if (session->late.since <= ucs_time_now() - UCP_PATIENCE_LIMIT) {
        session->late.since = UCS_TIME_INFINITY;
        ucs_warn("%s has waited %g s for its target, %s; still waiting. That process has to make "
                 "progress: it serves atomics, accesses that it counts or reports, and all that "
                 "cannot be copied directly, as between hosts",
                 op->proto->is_access ? "a remote access" : "a flush",
                 ucs_time_to_sec(UCP_PATIENCE_LIMIT),
                 ucp_session_name(session, name, sizeof(name)));
    }

    /* The target may have read just the frame that was in the way, and sent nothing. */
    ucp_patience_watch(session);
    ucp_patience_start_timer(session);
}

/* Refusals. */

static const ucp_proto_t ucp_patience_refused = {0};

static void ucp_patience_park(ucp_op_t *op, ucs_status_t status)
{
    ucp_session_t *session = op->session;

    op->hook = op->refusal.hook;
    ucp_op_bind(op, &ucp_patience_refused, session, op->ep);
    ucp_op_move(op, UCP_OP_AWAIT_ANSWER);
    if (session->deadlines[UCP_WAKE_REFUSAL] == 0) {
        ucp_session_wake_in(session, UCP_WAKE_REFUSAL, UCP_PATIENCE_REFUSAL);
    }
}

void ucp_patience_hold_refusal(ucp_op_t *op)
{
    if (ucp_session_handles_errors(op->session) && !ucp_session_is_ended(op->session)) {
        op->refusal.hook  = op->hook;
        op->refusal.until = ucs_time_now() + UCP_PATIENCE_REFUSAL;
        op->hook          = ucp_patience_park;
    }
}

void ucp_patience_release_refusals(ucp_session_t *session)
{
    ucs_time_t      now = ucs_time_now();
    ucs_list_link_t due;
    ucp_op_t       *op, *next;

    ucs_list_head_init(&due);
    ucs_list_for_each_safe (op, next, &session->waiting, list) {
        if (op->proto != &ucp_patience_refused) {
            continue;
        }
        if (op->refusal.until > now) {
            ucp_session_wake_in(session, UCP_WAKE_REFUSAL, op->refusal.until - now);
            break;
        }
        ucs_list_del(&op->list);
        ucs_list_add_tail(&due, &op->list);
    }

    while (!ucs_list_is_empty(&due)) {
        ucp_op_complete(ucs_list_head(&due, ucp_op_t, list), UCS_ERR_INVALID_ADDR);
    }
}
