/* A poller's thread. While the program makes progress itself, the thread only looks in now and
 * then.
 */
#include "poller.h"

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
    int      watches_poller;
} fab_watch_t;

/* Under the lock. Unless it has work, the rest of the poller is not its to touch. */
static fab_rest_t fab_thread_step(fab_poller_t *poller, fab_watch_t *watch)
{
    watch->watches_poller = 0;
    if (!poller->thread.has_work) {
        poller->thread.is_parked = (++watch->idle_naps > FAB_THREAD_IDLE_NAPS);
        return poller->thread.is_parked ? FAB_REST_SLEEP : FAB_REST_NAP;
    }

    watch->idle_naps = 0;
    if (poller->num_polls != watch->num_polls) {
        watch->num_polls = poller->num_polls;
        return FAB_REST_NAP;
    }

    watch->watches_poller = 1;
    return fab_poller_rest(poller);
}

static void *fab_thread_run(void *arg)
{
    fab_poller_t *poller   = arg;
    struct pollfd events[] = {{.fd = poller->thread.wake_fd, .events = POLLIN},
                              {.fd = poller->wakeup.fd, .events = POLLIN}};
    fab_watch_t   watch    = {0};
    eventfd_t     wakes;

    pthread_mutex_lock(&poller->lock);
    while (!poller->thread.is_stopping) {
        fab_rest_t rest = fab_thread_step(poller, &watch);

        /* It may have finished its work, and then nothing would end a sleep on the poller. */
        if (watch.watches_poller && !poller->thread.has_work) {
            continue;
        }

        pthread_mutex_unlock(&poller->lock);
        if (rest == FAB_REST_NONE) {
            sched_yield();
        } else if ((poll(events, 1 + watch.watches_poller,
                         (rest == FAB_REST_SLEEP) ? -1 : FAB_NAP_MS) > 0) &&
                   (events[0].revents != 0)) {
            eventfd_read(events[0].fd, &wakes);
        }
        pthread_mutex_lock(&poller->lock);
    }
    pthread_mutex_unlock(&poller->lock);
    return NULL;
}

static int fab_thread_start(fab_poller_t *poller)
{
    int error;

    poller->thread.wake_fd = ucs_fd_own(eventfd(0, EFD_CLOEXEC));
    error                  = (poller->thread.wake_fd < 0)
                                 ? errno
                                 : ucs_thread_start(&poller->thread.id, fab_thread_run, poller);
    if (error != 0) {
        ucs_fd_close(&poller->thread.wake_fd);
    }
    return -error;
}

int fab_poller_automate(fab_poller_t *poller)
{
    int result;

    poller->thread.is_automatic = poller->thread.has_work = 1;
    result                                                = fab_thread_start(poller);
    if (result != 0) {
        ucs_error("cannot start the thread for automatic progress: %s", ucs_sys_strerror(-result));
    }
    return result;
}

void fab_poller_stop_thread(fab_poller_t *poller)
{
    if (poller->thread.wake_fd >= 0) {
        pthread_mutex_lock(&poller->lock);
        poller->thread.is_stopping = 1;
        pthread_mutex_unlock(&poller->lock);
        eventfd_write(poller->thread.wake_fd, 1);
        pthread_join(poller->thread.id, NULL);
        ucs_fd_close(&poller->thread.wake_fd);
    }
}

/* The caller is the only thread inside, so it can start to use the lock at any point. */
static void fab_poller_start_locking(fab_poller_t *poller)
{
    if (!poller->is_shared) {
        pthread_mutex_lock(&poller->lock);
        poller->is_shared = 1;
    }
}

void fab_poller_share(fab_poller_t *poller)
{
    fab_poller_start_locking(poller);
    poller->is_always_shared = 1;
}

/* If there is no thread to be had, they leave in the program's next progress. */
void fab_poller_see_injects_off(fab_poller_t *poller)
{
    if (poller->num_injects == 0) {
        return;
    }

    fab_poller_start_locking(poller);
    poller->thread.has_work = 1;
    if (poller->thread.wake_fd < 0) {
        fab_thread_start(poller);
    } else if (poller->thread.is_parked) {
        poller->thread.is_parked = 0;
        eventfd_write(poller->thread.wake_fd, 1);
    }
}
