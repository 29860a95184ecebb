/* Sleepers rely on one rule: either every driver is armed, or the wake-up is signalled. Polling may
 * disarm a driver, so whoever polls without arming again kicks. */
#include "hub.h"

#include <ucs/sys/fd.h>

#include <poll.h>
#include <sched.h>

static pthread_mutex_t fab_hubs_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(fab_hubs);

/* The thread that held the lock is not in the child. */
static void fab_hubs_on_fork(void)
{
    pthread_mutex_init(&fab_hubs_lock, NULL);
}

static void fab_hubs_watch_forks(void)
{
    pthread_atfork(NULL, NULL, fab_hubs_on_fork);
}

static void fab_hubs_add(fab_hub_t *hub)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fab_hubs_watch_forks);
    hub->fork_generation = ucs_fork_generation();
    pthread_mutex_lock(&fab_hubs_lock);
    ucs_list_add_tail(&fab_hubs, &hub->list);
    pthread_mutex_unlock(&fab_hubs_lock);
}

int fab_hub_init(fab_hub_t *hub, int is_shared)
{
    int result;

    *hub = (fab_hub_t){.is_shared        = is_shared,
                       .is_always_shared = is_shared,
                       .lock             = PTHREAD_MUTEX_INITIALIZER,
                       .thread.wake_fd   = -1};
    ucs_list_head_init(&hub->chores);
    ucs_list_head_init(&hub->drivers);
    ucs_list_head_init(&hub->list);
    result = fab_wakeup_open(&hub->wakeup);
    if (result == 0) {
        fab_hubs_add(hub);
    }
    return result;
}

void fab_hub_cleanup(fab_hub_t *hub)
{
    pthread_mutex_lock(&fab_hubs_lock);
    ucs_list_del(&hub->list);
    pthread_mutex_unlock(&fab_hubs_lock);

    fab_hub_stop_thread(hub);
    uct_wakeup_close(&hub->wakeup);
    pthread_mutex_destroy(&hub->lock);
}

/* Whoever holds a lock is making progress, or is about to let go. */
int fab_hub_help_others(const fab_hub_t *own)
{
    int        can_help = 1;
    fab_hub_t *hub;

    if (pthread_mutex_trylock(&fab_hubs_lock) != 0) {
        return 1;
    }

    ucs_list_for_each (hub, &fab_hubs, list) {
        if ((hub == own) || (hub->fork_generation != ucs_fork_generation()) ||
            (pthread_mutex_trylock(&hub->lock) != 0)) {
            continue;
        }

        if (hub->is_always_shared) {
            fab_hub_progress(hub);
            fab_hub_leave(hub);
        } else {
            can_help = 0;
            pthread_mutex_unlock(&hub->lock);
        }
    }
    pthread_mutex_unlock(&fab_hubs_lock);
    return can_help;
}

void fab_hub_add(fab_hub_t *hub, fab_driver_t *driver)
{
    ucs_list_add_tail(&hub->drivers, &driver->list);
    fab_hub_kick(hub);
}

void fab_hub_defer(fab_hub_t *hub, fab_chore_t *chore)
{
    if (!chore->is_due) {
        chore->is_due = 1;
        ucs_list_add_tail(&hub->chores, &chore->list);
    }
}

void fab_hub_run_chores(fab_hub_t *hub)
{
    while (!ucs_list_is_empty(&hub->chores)) {
        fab_chore_t *chore = ucs_list_head(&hub->chores, fab_chore_t, list);

        ucs_list_del(&chore->list);
        chore->is_due = 0;
        chore->run(chore);
    }
}

static fab_rest_t fab_hub_arm(fab_hub_t *hub)
{
    fab_rest_t    rest = FAB_REST_SLEEP;
    fab_driver_t *driver;

    uct_wakeup_arm(&hub->wakeup);
    ucs_list_for_each (driver, &hub->drivers, list) {
        if (!driver->can_sleep) {
            rest = FAB_REST_NAP;
        } else if (driver->arm(driver) != UCS_OK) {
            return FAB_REST_NONE;
        }
    }
    return rest;
}

fab_rest_t fab_hub_rest(fab_hub_t *hub)
{
    fab_rest_t rest;

    /* What is waiting may only be the end of the last sleep, which the second round takes. */
    for (int round = 0; round < 2; ++round) {
        fab_hub_poll(hub);
        fab_hub_run_chores(hub);
        rest = fab_hub_arm(hub);
        if (rest != FAB_REST_NONE) {
            return rest;
        }
    }
    fab_hub_kick(hub);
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
