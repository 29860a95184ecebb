/* Sleepers rely on one rule: either every driver is armed, or kick_fd is readable. Polling may
 * disarm a driver, so whoever polls without arming again kicks. */
#include "hub.h"
#include "objects.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

static pthread_mutex_t fab_hubs_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(fab_hubs);

int fab_events_add(int set, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};

    return (epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0) ? 0 : -errno;
}

int fab_events_open(int *set_p, int *signal_p)
{
    int result;

    *set_p    = ucs_fd_own(epoll_create1(EPOLL_CLOEXEC));
    *signal_p = (*set_p >= 0) ? ucs_fd_own(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) : -1;
    result    = (*signal_p >= 0) ? fab_events_add(*set_p, *signal_p) : -errno;
    if (result != 0) {
        ucs_error("cannot make a wait object: %s", ucs_sys_strerror(-result));
        ucs_fd_close(signal_p);
        ucs_fd_close(set_p);
    }
    return result;
}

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
    result = fab_events_open(&hub->fd, &hub->kick_fd);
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
    ucs_fd_close(&hub->kick_fd);
    ucs_fd_close(&hub->fd);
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

void fab_hub_kick(fab_hub_t *hub)
{
    if (hub->is_armed) {
        hub->is_armed = 0;
        eventfd_write(hub->kick_fd, 1);
    }
}

static int fab_driver_has_own_fd(const fab_hub_t *hub, const fab_driver_t *driver)
{
    return (driver->fd >= 0) && (driver->fd != hub->fd);
}

int fab_hub_add(fab_hub_t *hub, fab_driver_t *driver)
{
    int result = fab_driver_has_own_fd(hub, driver) ? fab_events_add(hub->fd, driver->fd) : 0;

    if (result == 0) {
        ucs_list_add_tail(&hub->drivers, &driver->list);
        fab_hub_kick(hub);
    }
    return result;
}

void fab_hub_remove(fab_hub_t *hub, fab_driver_t *driver)
{
    if (fab_driver_has_own_fd(hub, driver)) {
        epoll_ctl(hub->fd, EPOLL_CTL_DEL, driver->fd, NULL);
    }
    ucs_list_del(&driver->list);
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
    eventfd_t     kicks;

    /* A sleeper may not have seen these yet, so they are taken back only for good. */
    hub->is_armed |= (eventfd_read(hub->kick_fd, &kicks) == 0);
    ucs_list_for_each (driver, &hub->drivers, list) {
        if (driver->fd < 0) {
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
            hub->is_armed = 1;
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
