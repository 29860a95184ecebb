/* Sleeping on one queue or counter. */

#include "completion.h"

#include <ucs/sys/math.h>
#include <ucs/time/time.h>

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>

/* Going to sleep and waking cost about this much, so an answer is first awaited for as long. */
#define FAB_WAIT_SPIN (50 * UCS_NSEC_PER_USEC)

int fab_waiter_init(fab_waiter_t *waiter, enum fi_wait_obj kind, struct fid_wait *set,
                    int (*is_ready)(fab_waiter_t *))
{
    *waiter = (fab_waiter_t){.is_ready = is_ready,
                             .kind     = (kind == FI_WAIT_UNSPEC) ? FI_WAIT_FD : kind,
                             .wakeup   = {.fd = -1, .signal_fd = -1},
                             .lock     = PTHREAD_MUTEX_INITIALIZER};
    switch (waiter->kind) {
    case FI_WAIT_NONE:
    case FI_WAIT_YIELD:
    case FI_WAIT_FD:
    case FI_WAIT_POLLFD:
        return 0;
    case FI_WAIT_SET:
        return fab_wait_set_join(set, waiter);
    default:
        return -FI_ENOSYS;
    }
}

void fab_waiter_cleanup(fab_waiter_t *waiter)
{
    fab_wait_set_leave(waiter);
    uct_wakeup_close(&waiter->wakeup);
    free(waiter->feeds);
    pthread_mutex_destroy(&waiter->lock);
}

int fab_waiter_fd(fab_waiter_t *waiter)
{
    int result = 0;

    pthread_mutex_lock(&waiter->lock);
    if ((waiter->wakeup.fd < 0) && ((result = fab_wakeup_open(&waiter->wakeup)) == 0)) {
        for (unsigned i = 0; (i < waiter->num_feeds) && (result == 0); ++i) {
            result = -uct_wakeup_add(&waiter->wakeup, waiter->feeds[i].poller->wakeup.fd);
        }
        if (result != 0) {
            uct_wakeup_close(&waiter->wakeup);
        }
    }
    result = (result == 0) ? waiter->wakeup.fd : result;
    pthread_mutex_unlock(&waiter->lock);
    return result;
}

static fab_feed_t *fab_waiter_find_feed(const fab_waiter_t *waiter, const fab_poller_t *poller)
{
    for (unsigned i = 0; i < waiter->num_feeds; ++i) {
        if (waiter->feeds[i].poller == poller) {
            return &waiter->feeds[i];
        }
    }
    return NULL;
}

static int fab_waiter_add_feed(fab_waiter_t *waiter, fab_poller_t *poller)
{
    fab_feed_t *feeds = reallocarray(waiter->feeds, waiter->num_feeds + 1, sizeof(*feeds));
    int         result;

    if (feeds == NULL) {
        return -FI_ENOMEM;
    }

    waiter->feeds = feeds;
    result = (waiter->wakeup.fd >= 0) ? -uct_wakeup_add(&waiter->wakeup, poller->wakeup.fd) : 0;
    if (result == 0) {
        feeds[waiter->num_feeds++] = (fab_feed_t){poller, 1};
        fab_waiter_notify(waiter); /* a sleeper has not armed this poller */
    }
    return result;
}

int fab_waiter_attach(fab_waiter_t *waiter, fab_poller_t *poller)
{
    fab_feed_t *feed;
    int         result = 0;

    pthread_mutex_lock(&waiter->lock);
    feed = fab_waiter_find_feed(waiter, poller);
    if (feed != NULL) {
        ++feed->count;
    } else {
        result = fab_waiter_add_feed(waiter, poller);
    }
    pthread_mutex_unlock(&waiter->lock);
    return result;
}

void fab_waiter_detach(fab_waiter_t *waiter, fab_poller_t *poller)
{
    fab_feed_t *feed;

    pthread_mutex_lock(&waiter->lock);
    feed = fab_waiter_find_feed(waiter, poller);
    if (--feed->count == 0) {
        if (waiter->wakeup.fd >= 0) {
            epoll_ctl(waiter->wakeup.fd, EPOLL_CTL_DEL, poller->wakeup.fd, NULL);
        }
        *feed = waiter->feeds[--waiter->num_feeds];
    }
    pthread_mutex_unlock(&waiter->lock);
}

int fab_domain_add_waiter(fab_domain_t *domain, fab_waiter_t *waiter, enum fi_wait_obj kind,
                          struct fid_wait *set, int (*is_ready)(fab_waiter_t *))
{
    int result = fab_waiter_init(waiter, kind, set, is_ready);

    result = (result == 0) ? fab_waiter_attach(waiter, &domain->poller) : result;
    if (result != 0) {
        fab_waiter_cleanup(waiter);
        return result;
    }

    fab_poller_enter(&domain->poller);
    domain->has_sleepers |= fab_wait_kind_sleeps(kind);
    fab_poller_leave(&domain->poller);
    fab_users_add(&domain->users, 1);
    return 0;
}

void fab_waiter_progress(fab_waiter_t *waiter)
{
    pthread_mutex_lock(&waiter->lock);
    for (unsigned i = 0; i < waiter->num_feeds; ++i) {
        fab_poller_enter(waiter->feeds[i].poller);
        fab_poller_progress(waiter->feeds[i].poller);
        fab_poller_leave(waiter->feeds[i].poller);
    }
    pthread_mutex_unlock(&waiter->lock);
}

fab_rest_t fab_waiter_rest(fab_waiter_t *waiter)
{
    fab_rest_t rest = FAB_REST_SLEEP;

    pthread_mutex_lock(&waiter->lock);
    for (unsigned i = 0; i < waiter->num_feeds; ++i) {
        fab_poller_t *poller = waiter->feeds[i].poller;
        fab_rest_t    own;

        fab_poller_enter(poller);
        own = fab_poller_rest(poller);
        fab_poller_leave(poller);
        rest = ucs_max(rest, own);
    }

    /* The caller's look at the object comes after this, under the lock that a notification holds.
     */
    uct_wakeup_arm(&waiter->wakeup);
    pthread_mutex_unlock(&waiter->lock);
    return rest;
}

ucs_time_t fab_deadline_in(int timeout_ms)
{
    return (timeout_ms < 0) ? UCS_TIME_INFINITY : (ucs_time_now() + timeout_ms * UCS_NSEC_PER_MSEC);
}

int fab_deadline_left(ucs_time_t deadline)
{
    ucs_time_t now = ucs_time_now();

    if (deadline == UCS_TIME_INFINITY) {
        return -1;
    }
    return (now < deadline) ? (int)((deadline - now - 1) / UCS_NSEC_PER_MSEC + 1) : 0;
}

/* Only one thread at a time sleeps on the descriptor, as a second could take its signal. */
static int fab_waiter_sleep(fab_waiter_t *waiter, int (*is_over)(void *), void *arg,
                            ucs_time_t deadline)
{
    int only_spins = !fab_wait_kind_sleeps(waiter->kind);
    int fd         = -1, result, left;

    do {
        fab_rest_t rest = only_spins ? FAB_REST_NONE : FAB_REST_NAP;

        if (!only_spins && (fd < 0) &&
            !__atomic_exchange_n(&waiter->is_taken, 1, __ATOMIC_ACQUIRE) &&
            ((fd = fab_waiter_fd(waiter)) < 0)) {
            only_spins = 1;
            __atomic_store_n(&waiter->is_taken, 0, __ATOMIC_RELEASE);
        }

        if (fd >= 0) {
            rest = fab_waiter_rest(waiter);
        } else {
            fab_waiter_progress(waiter);
        }
        result = is_over(arg);
        left   = fab_deadline_left(deadline);
        if (!result && (left != 0)) {
            fab_rest_on(fd, rest, left);
        }
    } while (!result && (left != 0));

    if (fd >= 0) {
        __atomic_store_n(&waiter->is_taken, 0, __ATOMIC_RELEASE);
    }
    return result;
}

int fab_waiter_wait(fab_waiter_t *waiter, int (*is_over)(void *), void *arg, ucs_time_t deadline)
{
    ucs_time_t spin_end = ucs_min(ucs_time_now() + FAB_WAIT_SPIN, deadline);

    do {
        fab_waiter_progress(waiter);
        if (is_over(arg)) {
            return 1;
        }
    } while (ucs_time_now() < spin_end);

    return (fab_deadline_left(deadline) != 0) && fab_waiter_sleep(waiter, is_over, arg, deadline);
}

int fab_wait_object(enum fi_wait_obj kind, int fd, void *arg)
{
    struct fi_wait_pollfd *list = arg;
    size_t                 room;

    if (fd < 0) {
        return fd;
    }
    if (kind == FI_WAIT_FD) {
        *(int *)arg = fd;
        return 0;
    }

    room               = list->nfds;
    list->nfds         = 1;
    list->change_index = 1;
    if (room == 0) {
        return -FI_ETOOSMALL;
    }
    list->fd[0] = (struct pollfd){.fd = fd, .events = POLLIN};
    return 0;
}

fab_waiter_t *fab_waiter_of(struct fid *fid)
{
    switch (fid->fclass) {
    case FI_CLASS_CQ:
        return &((fab_cq_t *)fid)->waiter;
    case FI_CLASS_CNTR:
        return &((fab_counter_t *)fid)->waiter;
    case FI_CLASS_EQ:
        return &((fab_eq_t *)fid)->waiter;
    default:
        return NULL;
    }
}

int fab_waiter_control(struct fid *fid, int command, void *arg)
{
    fab_waiter_t *waiter = fab_waiter_of(fid);

    if ((command != FI_GETWAIT) && (command != FI_GETWAITOBJ)) {
        return -FI_ENOSYS;
    }
    if (arg == NULL) {
        return -FI_EINVAL;
    }

    if (command == FI_GETWAITOBJ) {
        *(enum fi_wait_obj *)arg = waiter->kind;
        return 0;
    }
    if (waiter->set != NULL) {
        return fi_control((fid_t)waiter->set, command, arg);
    }
    return fab_wait_kind_sleeps(waiter->kind)
               ? fab_wait_object(waiter->kind, fab_waiter_fd(waiter), arg)
               : -FI_ENODATA;
}
