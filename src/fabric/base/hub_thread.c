/* A hub's thread. While the program makes progress itself, the thread only looks in now and then.
 */
#include "hub.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/thread.h>

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

/* With no work it naps this often before it parks, so that a stream of injects need not wake it. */
enum { FAB_THREAD_IDLE_NAPS = 20 };

typedef struct {
    unsigned num_polls; /* as last seen */
    unsigned idle_naps;
    int      watches_hub;
} fab_watch_t;

/* Under the lock. Unless it has work, the rest of the hub is not its to touch. */
static fab_rest_t fab_thread_step(fab_hub_t *hub, fab_watch_t *watch)
{
    watch->watches_hub = 0;
    if (!hub->thread.has_work) {
        hub->thread.is_parked = (++watch->idle_naps > FAB_THREAD_IDLE_NAPS);
        return hub->thread.is_parked ? FAB_REST_SLEEP : FAB_REST_NAP;
    }

    watch->idle_naps = 0;
    if (hub->num_polls != watch->num_polls) {
        watch->num_polls = hub->num_polls;
        return FAB_REST_NAP;
    }

    watch->watches_hub = 1;
    return fab_hub_rest(hub);
}

static void *fab_thread_run(void *arg)
{
    fab_hub_t    *hub      = arg;
    struct pollfd events[] = {{.fd = hub->thread.wake_fd, .events = POLLIN},
                              {.fd = hub->wakeup.fd, .events = POLLIN}};
    fab_watch_t   watch    = {0};
    eventfd_t     wakes;

    pthread_mutex_lock(&hub->lock);
    while (!hub->thread.is_stopping) {
        fab_rest_t rest = fab_thread_step(hub, &watch);

        /* It may have finished its work, and then nothing would end a sleep on the hub. */
        if (watch.watches_hub && !hub->thread.has_work) {
            continue;
        }

        pthread_mutex_unlock(&hub->lock);
        if (rest == FAB_REST_NONE) {
            sched_yield();
        } else if ((poll(events, 1 + watch.watches_hub,
                         (rest == FAB_REST_SLEEP) ? -1 : FAB_NAP_MS) > 0) &&
                   (events[0].revents != 0)) {
            eventfd_read(events[0].fd, &wakes);
        }
        pthread_mutex_lock(&hub->lock);
    }
    pthread_mutex_unlock(&hub->lock);
    return NULL;
}

static int fab_thread_start(fab_hub_t *hub)
{
    int error;

    hub->thread.wake_fd = ucs_fd_own(eventfd(0, EFD_CLOEXEC));
    error =
        (hub->thread.wake_fd < 0) ? errno : ucs_thread_start(&hub->thread.id, fab_thread_run, hub);
    if (error != 0) {
        ucs_fd_close(&hub->thread.wake_fd);
    }
    return -error;
}

int fab_hub_automate(fab_hub_t *hub)
{
    int result;

    hub->thread.is_automatic = hub->thread.has_work = 1;
    result                                          = fab_thread_start(hub);
    if (result != 0) {
        ucs_error("cannot start the thread for automatic progress: %s", ucs_sys_strerror(-result));
    }
    return result;
}

void fab_hub_stop_thread(fab_hub_t *hub)
{
    if (hub->thread.wake_fd >= 0) {
        pthread_mutex_lock(&hub->lock);
        hub->thread.is_stopping = 1;
        pthread_mutex_unlock(&hub->lock);
        eventfd_write(hub->thread.wake_fd, 1);
        pthread_join(hub->thread.id, NULL);
        ucs_fd_close(&hub->thread.wake_fd);
    }
}

/* The caller is the only thread inside, so it can start to use the lock at any point. */
static void fab_hub_start_locking(fab_hub_t *hub)
{
    if (!hub->is_shared) {
        pthread_mutex_lock(&hub->lock);
        hub->is_shared = 1;
    }
}

void fab_hub_share(fab_hub_t *hub)
{
    fab_hub_start_locking(hub);
    hub->is_always_shared = 1;
}

/* If there is no thread to be had, they leave in the program's next progress. */
void fab_hub_see_injects_off(fab_hub_t *hub)
{
    if (hub->num_injects == 0) {
        return;
    }

    fab_hub_start_locking(hub);
    hub->thread.has_work = 1;
    if (hub->thread.wake_fd < 0) {
        fab_thread_start(hub);
    } else if (hub->thread.is_parked) {
        hub->thread.is_parked = 0;
        eventfd_write(hub->thread.wake_fd, 1);
    }
}
