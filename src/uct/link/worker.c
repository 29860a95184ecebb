/* Creates workers and runs the tasks posted to them. */
#include "worker.h"

#include <ucs/datastruct/callbackq_compat.h>
#include <ucs/sys/atomic.h>

#include <limits.h>
#include <stdlib.h>

enum { UCT_WORKER_TASK_LIMIT = 64 }; /* in one progress call */

static unsigned uct_num_workers;

unsigned uct_worker_count(void)
{
    return ucs_load_relaxed(&uct_num_workers);
}

/* A task may call progress, so those that are yet to run stay in the worker's list meanwhile. */
unsigned uct_worker_run_tasks(uct_base_worker_t *worker)
{
    unsigned    limit = 0, count = 0;
    uct_task_t *task;

    /* Tasks posted from now on do not raise the limit, so that none can keep this call going. */
    ucs_async_lock(worker->async);
    ucs_list_for_each (task, &worker->tasks, list) {
        if (++limit == UCT_WORKER_TASK_LIMIT) {
            break;
        }
    }

    for (; (count < limit) && !ucs_list_is_empty(&worker->tasks); ++count) {
        task = ucs_list_head(&worker->tasks, uct_task_t, list);
        ucs_list_del_init(&task->list);
        ucs_async_unlock(worker->async);
        task->run(task);
        ucs_async_lock(worker->async);
    }

    ucs_store_relaxed(&worker->has_tasks, !ucs_list_is_empty(&worker->tasks));
    ucs_async_unlock(worker->async);
    return count;
}

void uct_worker_post(uct_base_worker_t *worker, uct_task_t *task)
{
    ucs_async_lock(worker->async);
    if (ucs_list_is_empty(&task->list)) {
        ucs_list_add_tail(&worker->tasks, &task->list);
        ucs_store_relaxed(&worker->has_tasks, 1);
        uct_wakeup_signal(&worker->wakeup);
    }
    ucs_async_unlock(worker->async);
}

void uct_worker_post_first(uct_base_worker_t *worker, uct_task_t *task)
{
    ucs_async_lock(worker->async);
    uct_worker_post(worker, task);
    ucs_list_del(&task->list);
    ucs_list_add_head(&worker->tasks, &task->list);
    ucs_async_unlock(worker->async);
}

void uct_worker_cancel(uct_base_worker_t *worker, uct_task_t *task)
{
    ucs_async_lock(worker->async);
    ucs_list_del_init(&task->list);
    ucs_async_unlock(worker->async);
}

ucs_status_t uct_worker_arm(uct_base_worker_t *worker)
{
    ucs_status_t status = UCS_OK;

    ucs_async_lock(worker->async);
    if (!ucs_list_is_empty(&worker->tasks)) {
        status = UCS_ERR_BUSY;
    } else if (worker->owns_wakeup) {
        status = uct_wakeup_arm(&worker->wakeup);
    } else {
        /* A signal that is there now may be another worker's. */
        ucs_store_relaxed(&worker->wakeup.is_armed, 1);
    }
    ucs_async_unlock(worker->async);
    return status;
}

void uct_worker_share_wakeup(uct_base_worker_t *worker, const uct_wakeup_t *shared)
{
    uct_wakeup_close(&worker->wakeup);
    worker->wakeup      = (uct_wakeup_t){.fd = shared->fd, .signal_fd = shared->signal_fd};
    worker->owns_wakeup = 0;
}

ucs_status_t uct_base_worker_create(ucs_async_context_t *async, uct_base_worker_t **worker_p)
{
    uct_base_worker_t *worker = calloc(1, sizeof(*worker));
    ucs_status_t       status;

    if (worker == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_wakeup_open(&worker->wakeup);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = ucs_callbackq_init(&worker->super.progress_q);
    if (status != UCS_OK) {
        goto err_close_wakeup;
    }

    worker->async      = async;
    worker->owns_async = (async == NULL);
    if (worker->owns_async) {
        status = ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &worker->async);
        if (status != UCS_OK) {
            goto err_cleanup_queue;
        }
    }

    __atomic_add_fetch(&uct_num_workers, 1, __ATOMIC_RELAXED);
    ucs_hash_init(&worker->resumable);
    ucs_list_head_init(&worker->tasks);
    worker->tasks_id    = UCS_CALLBACKQ_ID_NULL;
    worker->owns_wakeup = 1;
    *worker_p           = worker;
    return UCS_OK;

err_cleanup_queue:
    ucs_callbackq_cleanup(&worker->super.progress_q);
err_close_wakeup:
    uct_wakeup_close(&worker->wakeup);
err_free:
    free(worker);
    return status;
}

static unsigned uct_worker_progress_tasks(void *worker)
{
    return uct_worker_check_tasks(worker);
}

ucs_status_t uct_worker_create(ucs_async_context_t *async, ucs_thread_mode_t thread_mode,
                               uct_worker_h *worker_p)
{
    uct_base_worker_t *worker;
    ucs_status_t       status = uct_base_worker_create(async, &worker);

    if (status == UCS_OK) {
        *worker_p = &worker->super;
        worker->tasks_id =
            ucs_callbackq_add(&worker->super.progress_q, uct_worker_progress_tasks, worker);
    }
    return status;
}

void uct_worker_destroy(uct_worker_h handle)
{
    uct_base_worker_t *worker = uct_base_worker(handle);

    if (worker->tasks_id != UCS_CALLBACKQ_ID_NULL) {
        ucs_callbackq_remove(&handle->progress_q, worker->tasks_id);
    }
    if (worker->owns_async) {
        ucs_async_context_destroy(worker->async);
    }
    ucs_callbackq_cleanup(&handle->progress_q);
    if (worker->owns_wakeup) {
        uct_wakeup_close(&worker->wakeup);
    }
    ucs_hash_cleanup(&worker->resumable);
    __atomic_sub_fetch(&uct_num_workers, 1, __ATOMIC_RELAXED);
    free(worker);
}

/* The queue knows a one-shot callback by a key, not an id. So its key serves as its id, and is
 * negative to tell it from the ids that the queue gives. */
static uct_worker_cb_id_t uct_worker_new_oneshot_id(void)
{
    static unsigned count;

    return UCS_CALLBACKQ_ID_NULL - 1 -
           (int)(__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) % INT_MAX);
}

void uct_worker_progress_register_safe(uct_worker_h worker, ucs_callback_t func, void *arg,
                                       unsigned flags, uct_worker_cb_id_t *id_p)
{
    if (*id_p != UCS_CALLBACKQ_ID_NULL) {
        return;
    }

    if (flags & UCS_CALLBACKQ_FLAG_ONESHOT) {
        *id_p = uct_worker_new_oneshot_id();
        ucs_callbackq_add_oneshot(&worker->progress_q, (void *)(intptr_t)*id_p, func, arg);
    } else {
        *id_p = ucs_callbackq_add_safe(&worker->progress_q, func, arg);
    }
}

void uct_worker_progress_unregister_safe(uct_worker_h worker, uct_worker_cb_id_t *id_p)
{
    if (*id_p < UCS_CALLBACKQ_ID_NULL) {
        ucs_callbackq_remove_oneshot(&worker->progress_q, (void *)(intptr_t)*id_p, NULL, NULL);
    } else if (*id_p != UCS_CALLBACKQ_ID_NULL) {
        ucs_callbackq_remove_safe(&worker->progress_q, *id_p);
    }
    *id_p = UCS_CALLBACKQ_ID_NULL;
}
