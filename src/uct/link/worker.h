/* The UCT worker: a progress queue, and the way by which other threads hand work to its owner.
 *
 * The owner is whichever thread may call progress. The service thread never runs the data path:
 * it posts a task, which the owner runs in its next progress call. */
#ifndef UCT_WORKER_H
#define UCT_WORKER_H

#include "wakeup.h"

#include <uct/api/uct.h>
#include <ucs/async/async.h>
#include <ucs/datastruct/hash.h>
#include <ucs/datastruct/list.h>
#include <ucs/sys/atomic.h>
#include <ucs/sys/fd.h>

BEGIN_C_DECLS

typedef struct uct_task {
    ucs_list_link_t list; /* points to itself unless posted */
    void (*run)(struct uct_task *task);
} uct_task_t;

typedef struct {
    uct_worker_t         super;
    int                  has_tasks;  /* read without the lock by progress */
    unsigned             num_polled; /* interfaces in the progress queue; the owner's */
    ucs_async_context_t *async;      /* its lock guards the rest, and every handshake */
    int                  owns_async;
    int                  tasks_id; /* in the progress queue */
    ucs_list_link_t      tasks;
    uct_wakeup_t         wakeup; /* signalled by a task; it has the interfaces' sockets too */
    int                  owns_wakeup;
    ucs_stats_node_t    *stats;        /* its maker's, or NULL; the parent of its parts' counters */
    ucs_hash_t           resumable;    /* links, by their keys (resume.h) */
    int                  has_finished; /* and no more of them may be made */
} uct_base_worker_t;

static inline uct_base_worker_t *uct_base_worker(uct_worker_h worker)
{
    return ucs_derived_of(worker, uct_base_worker_t);
}

static inline void uct_task_init(uct_task_t *task, void (*run)(uct_task_t *))
{
    ucs_list_head_init(&task->list);
    task->run = run;
}

/* A worker that is progressed with uct_worker_poll() alone. `async` may be NULL. */
ucs_status_t uct_base_worker_create(ucs_async_context_t *async, uct_base_worker_t **worker_p);

/* Has a worker with no interface yet sleep on descriptors that outlast it, in place of its own.
 * Their owner keeps the workers that share them from running at once, and arms `shared` first. */
void uct_worker_share_wakeup(uct_base_worker_t *worker, const uct_wakeup_t *shared);

/* How many workers the process has. */
unsigned uct_worker_count(void);

unsigned uct_worker_run_tasks(uct_base_worker_t *worker);

static UCS_F_ALWAYS_INLINE unsigned uct_worker_check_tasks(uct_base_worker_t *worker)
{
    return ucs_unlikely(ucs_load_relaxed(&worker->has_tasks)) ? uct_worker_run_tasks(worker) : 0;
}

/* uct_worker_progress(), less one call through the queue. */
static UCS_F_ALWAYS_INLINE unsigned uct_worker_poll(uct_base_worker_t *worker)
{
    unsigned count = uct_worker_check_tasks(worker);

    return count + uct_worker_progress(&worker->super);
}

/* From any thread. Posting a task that is already waiting does nothing. */
void uct_worker_post(uct_base_worker_t *worker, uct_task_t *task);

/* The same, ahead of every other task. */
void uct_worker_post_first(uct_base_worker_t *worker, uct_task_t *task);

/* From the owner. */
void uct_worker_cancel(uct_base_worker_t *worker, uct_task_t *task);

/* Makes the next post wake a sleeper. UCS_ERR_BUSY: a task or an interruption has come already. */
ucs_status_t uct_worker_arm(uct_base_worker_t *worker);

END_C_DECLS

#endif
