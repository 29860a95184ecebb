/* Sends the farewells of a worker that is still there when its process exits, so that its peers
 * learn whether it had taken in all that they sent.
 *
 * A farewell is a frame like any other, and only the owner may write one. So none is sent unless
 * it is certain that no call on the worker is under way; the peer then sees what a death shows. */
#include "worker.h"

#include <ucp/session/loss.h>

#include <math.h>

static int ucp_exit_check(uct_linger_t *linger, int is_late)
{
    ucp_worker_t  *worker = ucs_container_of(linger, ucp_worker_t, linger);
    ucp_session_t *session;

    if (uct_linger_may_be_in_handler()) {
        return UCT_LINGER_SETTLED;
    }

    /* The lock is never given back, as the worker is of no more use. It keeps calls out only if the
     * worker is still thread-safe once it is taken (first_send.h). */
    if (pthread_mutex_trylock(&worker->lock) != 0) {
        return UCT_LINGER_LOCKED;
    }
    if (!(worker->options.is_thread_safe || uct_linger_is_only_thread()) || worker->in_progress) {
        return UCT_LINGER_SETTLED;
    }

    /* Operations that wait may lie in memory that the program has freed by now. A session that is
     * sending has called a generic datatype, which has called exit() with a frame half written. */
    ucs_async_lock(worker->uct->async);
    worker->is_exiting = worker->bars_callbacks = 1;
    ucp_session_open_for_farewells(worker);
    ucs_list_for_each (session, &worker->sessions, list) {
        if ((session->state == UCP_SESSION_OPEN) && (session->lane.link->state == UCT_LINK_OPEN) &&
            !uct_link_is_local(session->lane.link) && ucs_list_is_empty(&session->waiting) &&
            !session->tx.is_running) {
            ucp_loss_send_farewell(session, 0);
            uct_link_close(session->lane.link);
        }
    }
    ucs_async_unlock(worker->uct->async);
    return UCT_LINGER_SETTLED;
}

void ucp_worker_watch_exit(ucp_worker_t *worker)
{
    uct_linger_add_to_stage(&worker->linger, UCT_LINGER_STAGE_FAREWELL, ucp_exit_check, INFINITY);
}
