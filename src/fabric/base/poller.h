/* Progress, locking and sleep.
 *
 * A pollable is a worker of the engine, or the sockets of a raw datagram endpoint. A poller is a
 * set of pollables under one lock, which also guards every object that they complete into. A domain
 * has one poller, and so has a passive endpoint. To be "inside" a poller is to be between its enter
 * and its leave.
 *
 * A poller may have a thread. That thread makes progress always, if the program has asked for it,
 * and otherwise while an inject waits to leave, since the program takes an inject for sent and may
 * make no more calls. */
#ifndef FAB_POLLER_H
#define FAB_POLLER_H

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>
#include <uct/link/wakeup.h>

#include <rdma/fi_eq.h>

#include <errno.h>
#include <pthread.h>

typedef struct fab_pollable {
    unsigned (*progress)(struct fab_pollable *pollable);

    /* Has the poller's descriptor become readable at the next event. UCS_ERR_BUSY: there is one
     * already. */
    ucs_status_t (*arm)(struct fab_pollable *pollable);

    int             can_sleep; /* otherwise it is never armed, and sleepers only nap */
    ucs_list_link_t list;
} fab_pollable_t;

/* Work that a completion hook puts off until the engine has returned. It runs once, as the poller
 * is left, however often it was deferred. Zero it and set `run`. */
typedef struct fab_callback {
    ucs_list_link_t list;
    int             is_due;
    void (*run)(struct fab_callback *callback);
} fab_callback_t;

typedef struct {
    int             is_shared;        /* the lock is in use */
    int             is_always_shared; /* else only while the thread has work */
    unsigned        num_polls;        /* by the program; the thread stands back while it grows */
    ucs_list_link_t callbacks;
    ucs_list_link_t pollables;
    pthread_mutex_t lock;
    uct_wakeup_t
        wakeup; /* has the descriptors of every pollable; a signal has sleepers arm again */

    ucs_list_link_t list; /* of the process's pollers */
    unsigned        fork_generation;

    size_t num_injects; /* that are not over, and so have a request */

    /* Under the lock, whether or not the poller is shared. */
    struct {
        int       is_automatic;
        int       has_work;
        int       is_parked; /* until wake_fd is readable */
        int       is_stopping;
        int       wake_fd; /* -1 until it has started */
        pthread_t id;
    } thread;
} fab_poller_t;

/* Functions that return an int give 0 or a negative libfabric error. */

static inline int fab_wakeup_open(uct_wakeup_t *wakeup)
{
    return (uct_wakeup_open(wakeup) == UCS_OK) ? 0 : -errno;
}

int  fab_poller_init(fab_poller_t *poller, int is_shared);
void fab_poller_cleanup(fab_poller_t *poller);

/* Has the thread make progress from now on. The poller must be shared. */
int  fab_poller_automate(fab_poller_t *poller);
void fab_poller_stop_thread(fab_poller_t *poller);

/* Makes progress on the process's other pollers, and waits for no lock. Returns 0 if a poller has
 * to be left out, because only the program knows which thread may enter it. */
int fab_poller_help_others(const fab_poller_t *own);

static UCS_F_ALWAYS_INLINE void fab_poller_enter(fab_poller_t *poller)
{
    if (poller->is_shared) {
        pthread_mutex_lock(&poller->lock);
    }
}

void fab_poller_run_callbacks(fab_poller_t *poller);

static UCS_F_ALWAYS_INLINE void fab_poller_leave(fab_poller_t *poller)
{
    if (ucs_unlikely(!ucs_list_is_empty(&poller->callbacks))) {
        fab_poller_run_callbacks(poller);
    }
    if (poller->is_shared) {
        if (ucs_unlikely(!poller->is_always_shared && !poller->thread.has_work)) {
            poller->is_shared = 0;
        }
        pthread_mutex_unlock(&poller->lock);
    }
}

/* The rest is called between enter and leave. */

/* From now on, threads that the program does not keep apart may enter. */
void fab_poller_share(fab_poller_t *poller);

/* Has the thread make progress until no inject has a request. */
void fab_poller_see_injects_off(fab_poller_t *poller);

static inline void fab_poller_end_inject(fab_poller_t *poller)
{
    if ((--poller->num_injects == 0) && poller->is_shared) {
        poller->thread.has_work = poller->thread.is_automatic;
    }
}

/* A pollable leaves by being taken out of the list. */
void fab_poller_add(fab_poller_t *poller, fab_pollable_t *pollable);

void fab_poller_defer(fab_poller_t *poller, fab_callback_t *callback);

/* Wakes the sleepers, as the pollables are armed no longer or a call has left work for progress. */
static UCS_F_ALWAYS_INLINE void fab_poller_kick(fab_poller_t *poller)
{
    if (ucs_unlikely(poller->wakeup.is_armed)) {
        uct_wakeup_signal(&poller->wakeup);
    }
}

/* Polling may disarm, so the caller has to kick before this or arm after it. */
static UCS_F_ALWAYS_INLINE unsigned fab_poller_poll(fab_poller_t *poller)
{
    unsigned        count = 0;
    fab_pollable_t *pollable;

    ucs_list_for_each (pollable, &poller->pollables, list) {
        count += pollable->progress(pollable);
    }
    return count;
}

static UCS_F_ALWAYS_INLINE void fab_poller_progress(fab_poller_t *poller)
{
    ++poller->num_polls;
    fab_poller_kick(poller);
    fab_poller_poll(poller);
}

enum { FAB_NAP_MS = 1 };

/* In the order in which they overrule each other. */
typedef enum {
    FAB_REST_SLEEP, /* until the descriptor is readable */
    FAB_REST_NAP,   /* briefly, as some events would not show on the descriptor */
    FAB_REST_NONE,  /* there is more to do */
    FAB_REST_READY  /* what the caller waits for has come */
} fab_rest_t;

/* Polls every pollable and arms it. */
fab_rest_t fab_poller_rest(fab_poller_t *poller);

/* Waits for a descriptor as `rest` allows, and for at most `timeout_ms` unless that is negative. */
void fab_rest_on(int fd, fab_rest_t rest, int timeout_ms);

#endif
