/* Watches the rendezvous sends that must not wait for their match, and hands their payloads over.
 */
#include "handover.h"

#include <ucp/session/send.h>
#include <ucs/sys/math.h>

/* A match is late after this long, and a nanosecond more for each byte that the peer may be copying
 * meanwhile. */
#define UCP_HANDOVER_PATIENCE     (100 * UCS_NSEC_PER_USEC)
#define UCP_HANDOVER_MAX_PATIENCE (100 * UCS_NSEC_PER_MSEC)

/* Each tick of the timer takes the core from the program for a while. So a worker has only one
 * timer, and its period doubles for as long as matches come in time. */
#define UCP_HANDOVER_FIRST_PERIOD (2 * UCS_NSEC_PER_MSEC)
#define UCP_HANDOVER_MAX_PERIOD   (8 * UCS_NSEC_PER_MSEC)

/* A program that needed one handover is likely to need the next, so this many urgent sends after it
 * go eagerly. */
enum { UCP_HANDOVER_EAGER_RUN = 32 };

static ucs_status_t ucp_handover_send(ucp_op_t *op)
{
    uint8_t *head = ucp_lane_reserve(op, UCP_HANDOVER_HEAD);

    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_store_le64(head + UCP_HANDOVER_ID, op->id);
    ucs_store_le64(head + UCP_HANDOVER_LENGTH, op->buffer.length);
    ucp_op_drop_id(op);
    return ucp_lane_commit(op, UCP_FRAME_HANDOVER, head, UCP_HANDOVER_HEAD);
}

/* An operation that still has its id has been answered, or withdrawn, before its head could go. */
static ucs_status_t ucp_handover_finish(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    if (op->id != 0) {
        op->session->tx.credit += ucp_credit_charge(op->buffer.length);
    }
    return status;
}

static void ucp_handover_queue(ucp_op_t *op)
{
    static const ucp_proto_t proto = {.send        = ucp_handover_send,
                                      .finish      = ucp_handover_finish,
                                      .is_transfer = 1,
                                      .is_handover = 1};

    /* The RTS's part is over. */
    if (op->proto->finish != NULL) {
        op->proto->finish(op, UCS_OK, 0);
    }

    op->proto = &proto;
    op->session->tx.credit -= ucp_credit_charge(op->buffer.length);
    op->session->tx.clear = NULL;

    /* It goes first, as what is queued may be waiting for the credit that it has taken. */
    ucp_op_move(op, UCP_OP_QUEUED);
    ucs_list_del(&op->list);
    ucs_list_add_head(&op->session->tx.queues[UCP_QUEUE_MAIN], &op->list);
}

/* Queues the session's payloads that are due, as far as its credit goes, and returns how many.
 * Lowers *next_p to the time at which the next is due. */
static unsigned ucp_handover_queue_due(ucp_session_t *session, ucs_time_t now, ucs_time_t *next_p)
{
    uct_link_t *link  = session->lane.link;
    unsigned    count = 0;
    ucp_op_t   *op, *next;

    ucs_list_for_each_safe (op, next, &session->waiting, list) {
        if ((op->state != UCP_OP_AWAIT_MATCH) || (op->handover_at == 0)) {
            continue;
        }

        if (op->handover_at > now) {
            *next_p = ucs_min(*next_p, op->handover_at);
        } else if (ucp_credit_check(session, ucp_credit_charge(op->buffer.length)) == UCS_OK) {
            /* The peer may be about to copy from a buffer that the program will soon reuse. */
            if ((count++ == 0) && (link->flags & UCT_LINK_CAN_REVOKE)) {
                link->one_sided->revoke(link);
            }
            if (op->ep->state == UCP_EP_OPEN) {
                session->handover.num_eager = UCP_HANDOVER_EAGER_RUN;
            }
            ucp_handover_queue(op);
        } else {
            /* Others may fit where a long payload does not, but hardly where a short one does not.
             */
            session->handover.needs_credit = 1;
            if (op->buffer.length <= UCP_HANDOVER_MAX_FAST) {
                break;
            }
        }
    }

    if (count > 0) {
        ucp_send_note_unflushed(session);
        ucp_session_schedule(session);
    }
    return count;
}

void ucp_handover_run(ucp_worker_t *worker)
{
    ucs_time_t     now = ucs_time_now(), earliest = UCS_TIME_INFINITY;
    unsigned       count = 0;
    ucp_session_t *session, *next;

    ucs_list_for_each_safe (session, next, &worker->handover.sessions, handover.list) {
        ucs_time_t due = UCS_TIME_INFINITY;

        count += ucp_handover_queue_due(session, now, &due);
        earliest = ucs_min(earliest, due);
        if (due == UCS_TIME_INFINITY) {
            ucs_list_del_init(&session->handover.list);
        }
    }

    worker->handover.period = (count > 0)
                                  ? UCP_HANDOVER_PATIENCE
                                  : ucs_min(2 * worker->handover.period, UCP_HANDOVER_MAX_PERIOD);
    if (earliest != UCS_TIME_INFINITY) {
        ucs_async_timer_start(&worker->handover.timer,
                              ucs_max(earliest - now, worker->handover.period));
    }
}

static void ucp_handover_watch(ucp_session_t *session)
{
    ucp_worker_t *worker = session->worker;

    if (!ucs_list_is_empty(&session->handover.list)) {
        return;
    }

    if (!ucs_async_timer_is_running(&worker->handover.timer)) {
        ucs_async_timer_start(&worker->handover.timer, worker->handover.period);
    }
    ucs_list_add_tail(&worker->handover.sessions, &session->handover.list);
}

static void ucp_handover_set_deadline(ucp_op_t *op)
{
    size_t bytes = ucs_min(op->buffer.length, (size_t)UCP_HANDOVER_MAX_PATIENCE) *
                   (op->session->tx.num_unmatched + 1);

    op->handover_at = ucs_time_now() + UCP_HANDOVER_PATIENCE +
                      ucs_min((ucs_time_t)bytes, UCP_HANDOVER_MAX_PATIENCE);
    ucp_handover_watch(op->session);
}

void ucp_handover_allow(ucp_op_t *op, int is_urgent)
{
    op->handover_at = UCS_TIME_INFINITY;
    if (is_urgent || (op->ep->state != UCP_EP_OPEN)) {
        ucp_handover_set_deadline(op);
    }
}

void ucp_handover_before_close(ucp_ep_t *ep)
{
    ucp_op_t *op;

    ucs_list_for_each (op, &ep->ops, sibling) {
        if ((op->state == UCP_OP_AWAIT_MATCH) && (op->handover_at == UCS_TIME_INFINITY)) {
            ucp_handover_set_deadline(op);
        }
    }
}

void ucp_handover_on_credit(ucp_session_t *session)
{
    ucs_time_t due = UCS_TIME_INFINITY;

    if (session->handover.needs_credit) {
        session->handover.needs_credit = 0;
        ucp_handover_queue_due(session, ucs_time_now(), &due);
    }
    if (due != UCS_TIME_INFINITY) {
        ucp_handover_watch(session);
    }
}

static void ucp_handover_run_task(uct_task_t *task)
{
    ucp_handover_run(ucs_container_of(task, ucp_worker_t, handover.task));
}

static void ucp_handover_tick(ucs_async_timer_t *timer)
{
    ucp_worker_t *worker = ucs_container_of(timer, ucp_worker_t, handover.timer);

    uct_worker_post(worker->uct, &worker->handover.task);
}

void ucp_handover_init(ucp_worker_t *worker)
{
    worker->handover.period = UCP_HANDOVER_FIRST_PERIOD;
    ucs_list_head_init(&worker->handover.sessions);
    uct_task_init(&worker->handover.task, ucp_handover_run_task);
    ucs_async_timer_init(&worker->handover.timer, worker->uct->async, ucp_handover_tick);
}

void ucp_handover_cleanup(ucp_worker_t *worker)
{
    ucs_async_timer_stop(&worker->handover.timer);
    uct_worker_cancel(worker->uct, &worker->handover.task);
}
