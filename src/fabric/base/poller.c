/* Sleepers rely on one rule: either every pollable is armed, or the wake-up is signalled. Polling
 * may disarm a pollable, so whoever polls without arming again kicks. */
#include "poller.h"

#include <ucs/sys/fd.h>

#include <poll.h>
#include <sched.h>

static pthread_mutex_t fab_pollers_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(fab_pollers);

/* The thread that held the lock is not in the child. */
static void fab_pollers_on_fork(void)
{
    pthread_mutex_init(&fab_pollers_lock, NULL);
}

static void fab_pollers_watch_forks(void)
{
    pthread_atfork(NULL, NULL, fab_pollers_on_fork);
}

static void fab_pollers_add(fab_poller_t *poller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fab_pollers_watch_forks);
    poller->fork_generation = ucs_fork_generation();
    pthread_mutex_lock(&fab_pollers_lock);
    ucs_list_add_tail(&fab_pollers, &poller->list);
    pthread_mutex_unlock(&fab_pollers_lock);
}

int fab_poller_init(fab_poller_t *poller, int is_shared)
{
    int result;

    *poller = (fab_poller_t){.is_shared        = is_shared,
                             .is_always_shared = is_shared,
                             .lock             = PTHREAD_MUTEX_INITIALIZER,
                             .thread.wake_fd   = -1};
    ucs_list_head_init(&poller->callbacks);
    ucs_list_head_init(&poller->pollables);
    ucs_list_head_init(&poller->list);
    result = fab_wakeup_open(&poller->wakeup);
    if (result == 0) {
        fab_pollers_add(poller);
    }
    return result;
}

void fab_poller_cleanup(fab_poller_t *poller)
{
    pthread_mutex_lock(&fab_pollers_lock);
    ucs_list_del(&poller->list);
    pthread_mutex_unlock(&fab_pollers_lock);

    fab_poller_stop_thread(poller);
    uct_wakeup_close(&poller->wakeup);
    pthread_mutex_destroy(&poller->lock);
}

/* Whoever holds a lock is making progress, or is about to let go. */
int fab_poller_help_others(const fab_poller_t *own)
{
    int           can_help = 1;
    fab_poller_t *poller;

    if (pthread_mutex_trylock(&fab_pollers_lock) != 0) {
        return 1;
    }

    ucs_list_for_each (poller, &fab_pollers, list) {
        if ((poller == own) || (poller->fork_generation != ucs_fork_generation()) ||
            (pthread_mutex_trylock(&poller->lock) != 0)) {
            continue;
        }

        if (poller->is_always_shared) {
            fab_poller_progress(poller);
            fab_poller_leave(poller);
        } else {
            can_help = 0;
            pthread_mutex_unlock(&poller->lock);
        }
    }
    pthread_mutex_unlock(&fab_pollers_lock);
    return can_help;
}

void fab_poller_add(fab_poller_t *poller, fab_pollable_t *pollable)
{
    ucs_list_add_tail(&poller->pollables, &pollable->list);
    fab_poller_kick(poller);
}

void fab_poller_defer(fab_poller_t *poller, fab_callback_t *callback)
{
    if (!callback->is_due) {
        callback->is_due = 1;
        ucs_list_add_tail(&poller->callbacks, &callback->list);
    }
}

void fab_poller_run_callbacks(fab_poller_t *poller)
{
    while (!ucs_list_is_empty(&poller->callbacks)) {
        fab_callback_t *callback = ucs_list_head(&poller->callbacks, fab_callback_t, list);

        ucs_list_del(&callback->list);
        callback->is_due = 0;
        callback->run(callback);
    }
}

static fab_rest_t fab_poller_arm(fab_poller_t *poller)
{
    fab_rest_t      rest = FAB_REST_SLEEP;
    fab_pollable_t *pollable;

    uct_wakeup_arm(&poller->wakeup);
    ucs_list_for_each (pollable, &poller->pollables, list) {
        if (!pollable->can_sleep) {
            rest = FAB_REST_NAP;
        } else if (pollable->arm(pollable) != UCS_OK) {
            return FAB_REST_NONE;
        }
    }
    return rest;
}

fab_rest_t fab_poller_rest(fab_poller_t *poller)
{
    fab_rest_t rest;

    /* What is waiting may only be the end of the last sleep, which the second round takes. */
    for (int round = 0; round < 2; ++round) {
        fab_poller_poll(poller);
        fab_poller_run_callbacks(poller);
        rest = fab_poller_arm(poller);
        if (rest != FAB_REST_NONE) {
            return rest;
        }
    }
    fab_poller_kick(poller);
    return rest;
}

void fab_rest_on(int fd, fab_rest_t rest, int timeout_ms)
{
    struct pollfd event = {.fd = fd, .events = POLLIN};

    if (rest == FAB_REST_NONE) {
        sched_yield();
    } else if (rest != FAB_REST_READY) {
        poll(&event, 1, ((rest == FAB_REST_NAP) && (timeout_ms != 0)) ? FAB_NAP_MS : timeout_ms);
    }
}
