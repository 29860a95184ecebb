/* Progress, locking and sleep.
 *
 * A driver is something that has to be polled: a worker of the engine, or a socket. A hub is a set
 * of drivers under one lock, which also guards every object that they complete into. A domain has
 * one hub, and so has a passive endpoint. A waiter is the part of a queue or counter that a caller
 * can sleep on.
 *
 * A hub may have a thread. That makes progress always, if the program has asked for it, and
 * otherwise while an inject waits to leave, since the program takes that for sent and may make no
 * more calls. */
#ifndef FAB_HUB_H
#define FAB_HUB_H

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>
#include <uct/link/wakeup.h>

#include <rdma/fi_eq.h>

#include <errno.h>
#include <pthread.h>

typedef struct fab_driver {
    unsigned (*progress)(struct fab_driver *driver);

    /* Has the hub's descriptor become readable at the next event. UCS_ERR_BUSY: there is one
     * already. */
    ucs_status_t (*arm)(struct fab_driver *driver);

    int             can_sleep; /* otherwise it is never armed, and sleepers only nap */
    ucs_list_link_t list;
} fab_driver_t;

/* Work that a completion hook puts off until the engine has returned. */
typedef struct fab_chore {
    ucs_list_link_t list;
    int             is_due;
    void (*run)(struct fab_chore *chore);
} fab_chore_t;

typedef struct {
    int             is_shared;        /* the lock is in use */
    int             is_always_shared; /* else only while the thread has work */
    unsigned        num_polls;        /* by the program; the thread stands back while it grows */
    ucs_list_link_t chores;
    ucs_list_link_t drivers;
    pthread_mutex_t lock;
    uct_wakeup_t wakeup; /* has the descriptors of every driver; a signal has sleepers arm again */

    ucs_list_link_t list; /* of the process's hubs */
    unsigned        fork_generation;

    size_t num_injects; /* that have a request */

    /* Under the lock, whether or not the hub is shared. */
    struct {
        int       is_automatic;
        int       has_work;
        int       is_parked; /* until wake_fd is readable */
        int       is_stopping;
        int       wake_fd; /* -1 until it has started */
        pthread_t id;
    } thread;
} fab_hub_t;

/* Functions that return an int give 0 or a negative libfabric error. */

static inline int fab_wakeup_open(uct_wakeup_t *wakeup)
{
    return (uct_wakeup_open(wakeup) == UCS_OK) ? 0 : -errno;
}

int  fab_hub_init(fab_hub_t *hub, int is_shared);
void fab_hub_cleanup(fab_hub_t *hub);

/* Has the thread make progress from now on. The hub must be shared. */
int  fab_hub_automate(fab_hub_t *hub);
void fab_hub_stop_thread(fab_hub_t *hub);

/* Makes progress on the process's other hubs, and waits for no lock. Returns 0 if one has to be
 * left out, because only the program knows which thread may enter it. */
int fab_hub_help_others(const fab_hub_t *own);

static UCS_F_ALWAYS_INLINE void fab_hub_enter(fab_hub_t *hub)
{
    if (hub->is_shared) {
        pthread_mutex_lock(&hub->lock);
    }
}

void fab_hub_run_chores(fab_hub_t *hub);

static UCS_F_ALWAYS_INLINE void fab_hub_leave(fab_hub_t *hub)
{
    if (ucs_unlikely(!ucs_list_is_empty(&hub->chores))) {
        fab_hub_run_chores(hub);
    }
    if (hub->is_shared) {
        if (ucs_unlikely(!hub->is_always_shared && !hub->thread.has_work)) {
            hub->is_shared = 0;
        }
        pthread_mutex_unlock(&hub->lock);
    }
}

/* The rest is called between enter and leave. */

/* From now on, threads that the program does not keep apart may enter. */
void fab_hub_share(fab_hub_t *hub);

/* Has the thread make progress until no inject has a request. */
void fab_hub_see_injects_off(fab_hub_t *hub);

static inline void fab_hub_end_inject(fab_hub_t *hub)
{
    if ((--hub->num_injects == 0) && hub->is_shared) {
        hub->thread.has_work = hub->thread.is_automatic;
    }
}

/* A driver leaves by being taken out of the list. */
void fab_hub_add(fab_hub_t *hub, fab_driver_t *driver);

void fab_hub_defer(fab_hub_t *hub, fab_chore_t *chore);

/* Wakes the sleepers, as the drivers are armed no longer or a call has left work for progress. */
static UCS_F_ALWAYS_INLINE void fab_hub_kick(fab_hub_t *hub)
{
    if (ucs_unlikely(hub->wakeup.is_armed)) {
        uct_wakeup_signal(&hub->wakeup);
    }
}

/* For a caller that arms or kicks. */
static UCS_F_ALWAYS_INLINE unsigned fab_hub_poll(fab_hub_t *hub)
{
    unsigned      count = 0;
    fab_driver_t *driver;

    ucs_list_for_each (driver, &hub->drivers, list) {
        count += driver->progress(driver);
    }
    return count;
}

static UCS_F_ALWAYS_INLINE void fab_hub_progress(fab_hub_t *hub)
{
    ++hub->num_polls;
    fab_hub_kick(hub);
    fab_hub_poll(hub);
}

enum { FAB_NAP_MS = 1 };

/* In the order in which they overrule each other. */
typedef enum {
    FAB_REST_SLEEP, /* until the descriptor is readable */
    FAB_REST_NAP,   /* the same, but briefly, as some events would not show there */
    FAB_REST_NONE,  /* there is more to do */
    FAB_REST_READY  /* what the caller waits for has come */
} fab_rest_t;

/* Polls every driver and arms it. */
fab_rest_t fab_hub_rest(fab_hub_t *hub);

/* Waits for a descriptor as `rest` allows, and for at most `timeout_ms` unless that is negative. */
void fab_rest_on(int fd, fab_rest_t rest, int timeout_ms);

#endif
