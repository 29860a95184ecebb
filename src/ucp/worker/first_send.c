/* Lends a worker to the service thread while its first sends wait for their links. */
#include "first_send.h"

#include <ucp/session/send.h>

/* The time between two looks doubles from the first of these, until it passes the second. A peer
 * that takes longer is stopped or far gone, and its sends wait for the program's next call. */
#define UCP_FIRST_SEND_MIN_DELAY (500 * UCS_NSEC_PER_USEC)
#define UCP_FIRST_SEND_MAX_DELAY (4 * UCS_NSEC_PER_SEC)

static int ucp_first_send_is_waiting(const ucp_session_t *session)
{
    return (session->state == UCP_SESSION_CONNECTING) && ucp_send_has_backlog(session);
}

/* The newest sessions are the likeliest, so this starts with them. */
static int ucp_first_send_is_any_waiting(const ucp_worker_t *worker)
{
    for (const ucs_list_link_t *link = worker->unflushed.prev; link != &worker->unflushed;
         link                        = link->prev) {
        if (ucp_first_send_is_waiting(ucs_container_of(link, ucp_session_t, unflushed))) {
            return 1;
        }
    }
    return 0;
}

static int ucp_first_send_calls_program(const ucp_session_t *session)
{
    const ucp_op_t *op;

    ucs_list_for_each (op, &session->tx.queues[UCP_QUEUE_MAIN], list) {
        if (op->buffer.kind == UCP_BUFFER_GENERIC) {
            return 1;
        }
    }
    return 0;
}

/* The task keeps the program from going to sleep on a request that has just completed. */
static void ucp_first_send_open_links(ucp_worker_t *worker)
{
    ucp_session_t *session;

    worker->in_progress = worker->bars_callbacks = 1;
    ucs_list_for_each (session, &worker->unflushed, unflushed) {
        if (ucp_first_send_is_waiting(session) && (session->chosen != NULL) &&
            !ucp_first_send_calls_program(session)) {
            ucp_session_open_if_chosen(session);
            uct_worker_post(worker->uct, &worker->first_send.task);
        }
    }
    worker->in_progress = worker->bars_callbacks = 0;
}

/* On the service thread, which has the async lock and so may only try the worker's. */
static void ucp_first_send_tick(ucs_async_timer_t *timer)
{
    ucp_worker_t *worker     = ucs_container_of(timer, ucp_worker_t, first_send.timer);
    int           is_waiting = 1;

    if (pthread_mutex_trylock(&worker->lock) == 0) {
        ucp_first_send_open_links(worker);
        is_waiting = ucp_first_send_is_any_waiting(worker);
        pthread_mutex_unlock(&worker->lock);
    }

    worker->first_send.delay *= 2;
    if (is_waiting && (worker->first_send.delay <= UCP_FIRST_SEND_MAX_DELAY)) {
        ucs_async_timer_start(timer, worker->first_send.delay);
    } else {
        uct_worker_post(worker->uct, &worker->first_send.task);
    }
}

void ucp_first_send_watch(ucp_worker_t *worker)
{
    if (worker->is_closing) {
        return;
    }
    if (!worker->options.is_thread_safe) {
        /* Only the outermost call can start to lock, as each call unlocks once when it leaves. */
        if (worker->in_progress || (worker->num_outer_calls > 0)) {
            return;
        }
        pthread_mutex_lock(&worker->lock);
        worker->options.is_thread_safe = worker->first_send.has_added_lock = 1;
    }

    ucs_async_lock(worker->uct->async);
    if (!ucs_async_timer_is_running(&worker->first_send.timer) ||
        (worker->first_send.delay > UCP_FIRST_SEND_MIN_DELAY)) {
        worker->first_send.delay = UCP_FIRST_SEND_MIN_DELAY;
        ucs_async_timer_start(&worker->first_send.timer, UCP_FIRST_SEND_MIN_DELAY);
    }
    ucs_async_unlock(worker->uct->async);
}

/* From progress. Goes back to running without the lock, if there is no more use for it. */
static void ucp_first_send_finish(uct_task_t *task)
{
    ucp_worker_t *worker = ucs_container_of(task, ucp_worker_t, first_send.task);
    int           is_ticking;

    /* Without the lock, a timer that is in the middle of a tick would seem to have given up. */
    ucs_async_lock(worker->uct->async);
    is_ticking = ucs_async_timer_is_running(&worker->first_send.timer);
    ucs_async_unlock(worker->uct->async);
    if (is_ticking && ucp_first_send_is_any_waiting(worker)) {
        return;
    }

    ucp_first_send_stop(worker);
    if (worker->first_send.has_added_lock && (worker->num_outer_calls > 0)) {
        worker->first_send.delay = UCP_FIRST_SEND_MIN_DELAY;
        ucs_async_timer_start(&worker->first_send.timer, UCP_FIRST_SEND_MIN_DELAY);
    } else if (worker->first_send.has_added_lock && !worker->is_closing) {
        worker->options.is_thread_safe = worker->first_send.has_added_lock = 0;
        pthread_mutex_unlock(&worker->lock);
    }
}

void ucp_first_send_on_open(ucp_session_t *session)
{
    ucp_worker_t *worker = session->worker;

    if (!worker->bars_callbacks && ucs_async_timer_is_running(&worker->first_send.timer)) {
        ucp_first_send_finish(&worker->first_send.task);
    }
}

void ucp_first_send_init(ucp_worker_t *worker)
{
    uct_task_init(&worker->first_send.task, ucp_first_send_finish);
    ucs_async_timer_init(&worker->first_send.timer, worker->uct->async, ucp_first_send_tick);
}

void ucp_first_send_stop(ucp_worker_t *worker)
{
    ucs_async_timer_stop(&worker->first_send.timer);
    uct_worker_cancel(worker->uct, &worker->first_send.task);
}
