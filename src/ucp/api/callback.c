/* Runs the callbacks that have had to wait, and gives meaning to progress inside a callback.
 *
 * A callback that a task leads to runs outside the progress guard, and may wait for anything: a
 * deferred one, an error handler, a listener's handler. Any other runs inside a transport, where
 * progress reads nothing, but still sends, closes and runs deferred callbacks. */
#include "request.h"

#include <ucp/proto/handover.h>
#include <ucp/session/nested.h>
#include <ucs/debug/log.h>

#define UCP_CALLBACK_PATIENCE (10 * UCS_NSEC_PER_SEC)

/* A callback's short sends are written one by one, so that they survive an _exit() in the callback.
 * Past this many in a period they share system calls, as a flood of replies needs to. */
#define UCP_CALLBACK_PUSH_PERIOD (100 * UCS_NSEC_PER_MSEC)
enum { UCP_CALLBACK_MAX_PUSHES = 32 };

/* A value of worker->in_progress, which the progress call that is under way resets. */
enum { UCP_CALLBACK_HAS_POLLED = 2 };

/* Those that the callbacks defer in turn are left to the next progress call, which may be theirs.
 */
unsigned ucp_callback_run_deferred(ucp_api_worker_t *worker)
{
    unsigned          count = 0;
    ucs_queue_head_t  batch;
    ucs_queue_elem_t *elem;

    worker->has_late = 0;
    ucs_queue_init(&batch);
    ucs_queue_splice(&batch, &worker->deferred);
    for (; (elem = ucs_queue_pull(&batch)) != NULL; ++count) {
        ucp_request_t *request = ucs_container_of(elem, ucp_request_t, deferred);

        ucp_request_on_complete(&request->op, request->outcome);
    }
    return count;
}

static void ucp_callback_run_task(uct_task_t *task)
{
    ucp_api_worker_t *worker = ucs_container_of(task, ucp_api_worker_t, deferred_task);
    int               guard  = ucp_worker_lift_guard(&worker->super);

    ucp_callback_run_deferred(worker);
    ucp_worker_restore_guard(&worker->super, guard);
}

void ucp_callback_init(ucp_api_worker_t *worker)
{
    ucs_queue_init(&worker->deferred);
    uct_task_init(&worker->deferred_task, ucp_callback_run_task);
}

void ucp_callback_defer(ucp_request_t *request)
{
    ucp_api_worker_t *worker = request->worker;

    /* The answer to a send that the service thread has completed may be here already, and one
     * progress call runs only so many tasks before it reads. */
    if (worker->super.bars_callbacks) {
        uct_worker_post_first(worker->super.uct, &worker->deferred_task);
    } else if (ucs_queue_is_empty(&worker->deferred)) {
        uct_worker_post(worker->super.uct, &worker->deferred_task);
    }
    ucs_queue_push(&worker->deferred, &request->deferred);
}

static int ucp_callback_may_push(ucp_api_worker_t *worker)
{
    if (worker->pushes_left == 0) {
        ucs_time_t now = ucs_time_roughly();

        if (now - worker->pushes_renewed_at < UCP_CALLBACK_PUSH_PERIOD) {
            return 0;
        }
        worker->pushes_renewed_at = now;
        worker->pushes_left       = UCP_CALLBACK_MAX_PUSHES;
    }

    --worker->pushes_left;
    return 1;
}

int ucp_callback_adopt_send(ucp_ep_t *ep)
{
    return ucp_nested_adopt_send(ep, ucp_callback_may_push(ucp_api_worker(ep->worker)));
}

static void ucp_callback_warn_if_stuck(ucp_api_worker_t *worker)
{
    if (worker->super.in_progress != UCP_CALLBACK_HAS_POLLED) {
        worker->super.in_progress = UCP_CALLBACK_HAS_POLLED;
        worker->stuck_at          = ucs_time_now() + UCP_CALLBACK_PATIENCE;
    } else if (ucs_time_now() > worker->stuck_at) {
        worker->stuck_at = UCS_TIME_INFINITY;
        ucs_warn("a callback of worker %s has been calling progress for %g s, but nothing can be "
                 "received until it returns; wait for the peer outside the callback",
                 worker->name, ucs_time_to_sec(UCP_CALLBACK_PATIENCE));
    }
}

unsigned ucp_callback_poll(ucp_worker_t *handle)
{
    ucp_api_worker_t *worker = ucp_api_worker(handle);
    unsigned          count;

    if ((handle->num_outer_calls >= 2 * UCP_MAX_OUTER_CALLS) || handle->is_closing) {
        return 0;
    }

    ucp_callback_warn_if_stuck(worker);
    ++handle->num_outer_calls;
    if (!ucs_list_is_empty(&handle->handover.sessions)) {
        ucp_handover_run(handle);
    }
    ucp_nested_progress(handle);
    count = ucp_callback_run_deferred(worker);
    --handle->num_outer_calls;
    return count;
}
