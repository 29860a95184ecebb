/* The service thread, and the contexts, watches and timers that it serves.
 *
 * Locks are taken in this order: a context's, the service's, the descriptor
 * registry's. So the thread finds an object under the service lock, lets go of
 * that to lock the object's context, and must then look again, as the object may
 * have been stopped and freed. Only the context is kept alive meanwhile. */
#include <ucs/async/async.h>

#include <ucs/datastruct/id_table.h>
#include <ucs/datastruct/list.h>
#include <ucs/debug/log.h>
#include <ucs/sys/atomic.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/thread.h>

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/timerfd.h>

#define UCS_ASYNC_MAX_EVENTS 64
#define UCS_ASYNC_ALARM_ID   0 /* in epoll data; never the id of a watch */
#define UCS_ASYNC_ALARM_OFF  0
#define UCS_ASYNC_ALARM_NOW  1

struct ucs_async_context {
    pthread_mutex_t lock;
    int             is_inherited;
    /* Guarded by the service lock. */
    ucs_list_link_t link;
    unsigned        refcount; /* its creator's, and the thread's around a callback */
    unsigned        num_started;
};

/* Apart from the service, since one may still be ending when the next starts. */
typedef struct {
    pthread_t  id;
    int        epoll_fd;
    int        alarm_fd; /* a timerfd, for the earliest timer and for ending the thread */
    ucs_time_t alarm;
    int        is_detached;
} ucs_async_thread_t;

static struct {
    pthread_mutex_t     lock;
    ucs_list_link_t     contexts;
    ucs_async_thread_t *thread; /* NULL while there is no context */
    ucs_id_table_t      watches;
    ucs_heap_t          timers;
} ucs_service = {
    .lock     = PTHREAD_MUTEX_INITIALIZER,
    .contexts = UCS_LIST_INITIALIZER(&ucs_service.contexts, &ucs_service.contexts),
};

static void ucs_service_lock(void)
{
    pthread_mutex_lock(&ucs_service.lock);
}

static void ucs_service_unlock(void)
{
    pthread_mutex_unlock(&ucs_service.lock);
}

void ucs_async_lock(ucs_async_context_t *async)
{
    pthread_mutex_lock(&async->lock);
}

int ucs_async_try_lock(ucs_async_context_t *async)
{
    return pthread_mutex_trylock(&async->lock) == 0;
}

void ucs_async_unlock(ucs_async_context_t *async)
{
    pthread_mutex_unlock(&async->lock);
}

static void ucs_async_lock_both(ucs_async_context_t *async)
{
    ucs_async_lock(async);
    ucs_service_lock();
}

static void ucs_async_unlock_both(ucs_async_context_t *async)
{
    ucs_service_unlock();
    ucs_async_unlock(async);
}

static void ucs_async_context_init_lock(ucs_async_context_t *async)
{
    async->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

/* Called with both locks; releases the context's, and a reference. */
static void ucs_async_context_leave(ucs_async_context_t *async)
{
    ucs_async_unlock(async);
    if (--async->refcount == 0) {
        pthread_mutex_destroy(&async->lock);
        free(async);
    }
}

/* Called with the service lock, which it drops for a while; adds the context's. */
static void ucs_async_context_enter(ucs_async_context_t *async)
{
    ++async->refcount;
    ucs_service_unlock();
    ucs_async_lock_both(async);
}

/* Also takes back an alarm that has already rung. */
static void ucs_async_set_alarm(ucs_async_thread_t *thread, ucs_time_t deadline)
{
    struct itimerspec spec = {
        .it_value = {deadline / UCS_NSEC_PER_SEC, deadline % UCS_NSEC_PER_SEC}};

    thread->alarm = deadline;
    timerfd_settime(thread->alarm_fd, TFD_TIMER_ABSTIME, &spec, NULL);
}

/* Called with the service lock. */
static void ucs_async_timer_remove(ucs_async_timer_t *timer)
{
    if (!timer->is_running) {
        return;
    }

    if (!timer->async->is_inherited) {
        ucs_heap_remove(&ucs_service.timers, &timer->elem);
    }
    --timer->async->num_started;
    ucs_store_release(&timer->is_running, 0); /* to ucs_async_timer_is_running() */
}

/* The two lookups find nothing for a thread that was told to end. */
static ucs_async_watch_t *ucs_async_find_watch(ucs_async_thread_t *thread, uint64_t id)
{
    return (thread == ucs_service.thread) ? ucs_id_table_lookup(&ucs_service.watches, id) : NULL;
}

static ucs_async_timer_t *ucs_async_find_due_timer(ucs_async_thread_t *thread, ucs_time_t now)
{
    ucs_heap_elem_t *first = ucs_service.timers.min;

    if ((thread != ucs_service.thread) || (first == NULL) || (first->key > now)) {
        return NULL;
    }
    return ucs_container_of(first, ucs_async_timer_t, elem);
}

static void ucs_async_run_watch(ucs_async_thread_t *thread, const struct epoll_event *event)
{
    ucs_async_watch_t   *watch = ucs_async_find_watch(thread, event->data.u64);
    ucs_async_context_t *async;

    if (watch == NULL) {
        return;
    }

    async = watch->async;
    ucs_async_context_enter(async);
    watch = ucs_async_find_watch(thread, event->data.u64);
    if (watch != NULL) {
        ucs_service_unlock();
        watch->cb(watch, event->events);
        ucs_service_lock();
    }
    ucs_async_context_leave(async);
}

static void ucs_async_run_timers(ucs_async_thread_t *thread)
{
    ucs_time_t now = ucs_time_now(); /* once, so that a restarting timer cannot starve watches */
    ucs_async_timer_t *timer;
    ucs_heap_elem_t   *next;

    while ((timer = ucs_async_find_due_timer(thread, now)) != NULL) {
        ucs_async_context_t *async = timer->async;

        ucs_async_context_enter(async);
        timer = ucs_async_find_due_timer(thread, now);
        if ((timer != NULL) && (timer->async == async)) {
            ucs_async_timer_remove(timer);
            ucs_service_unlock();
            timer->cb(timer);
            ucs_service_lock();
        }
        ucs_async_context_leave(async);
    }

    if (thread == ucs_service.thread) {
        next = ucs_service.timers.min;
        ucs_async_set_alarm(thread, (next != NULL) ? next->key : UCS_ASYNC_ALARM_OFF);
    }
}

static void ucs_async_thread_free(ucs_async_thread_t *thread)
{
    ucs_fd_close(&thread->alarm_fd);
    ucs_fd_close(&thread->epoll_fd);
    free(thread);
}

static void *ucs_async_thread_main(void *arg)
{
    ucs_async_thread_t *thread = arg;
    struct epoll_event  events[UCS_ASYNC_MAX_EVENTS];

    pthread_setname_np(pthread_self(), "weft-service");

    ucs_service_lock();
    while (thread == ucs_service.thread) {
        int count;

        ucs_service_unlock();
        count = epoll_wait(thread->epoll_fd, events, UCS_ASYNC_MAX_EVENTS, -1);
        if ((count < 0) && (errno != EINTR)) {
            ucs_fatal(
                "the service thread cannot wait on descriptor %d: %s; did the program close it?",
                thread->epoll_fd, ucs_sys_strerror(errno));
        }
        ucs_service_lock();

        for (int i = 0; i < count; ++i) {
            if (events[i].data.u64 == UCS_ASYNC_ALARM_ID) {
                ucs_async_run_timers(thread);
            } else {
                ucs_async_run_watch(thread, &events[i]);
            }
        }
    }
    ucs_service_unlock();

    if (thread->is_detached) {
        ucs_async_thread_free(thread);
    }
    return NULL;
}

/* Called with the service lock. Returns 0 or an errno value. */
static int ucs_async_thread_start(void)
{
    struct epoll_event  event  = {.events = EPOLLIN, .data.u64 = UCS_ASYNC_ALARM_ID};
    ucs_async_thread_t *thread = calloc(1, sizeof(*thread));
    int                 err;

    if (thread == NULL) {
        return ENOMEM;
    }

    thread->epoll_fd = ucs_fd_own(epoll_create1(EPOLL_CLOEXEC));
    thread->alarm_fd = ucs_fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    if ((thread->epoll_fd < 0) || (thread->alarm_fd < 0) ||
        (epoll_ctl(thread->epoll_fd, EPOLL_CTL_ADD, thread->alarm_fd, &event) < 0)) {
        err = errno;
    } else {
        err = ucs_thread_start(&thread->id, ucs_async_thread_main, thread);
    }

    if (err != 0) {
        ucs_async_thread_free(thread);
        return err;
    }

    ucs_service.thread = thread;
    return 0;
}

/* Called with no lock, once the thread is no longer the service's. */
static void ucs_async_thread_end(ucs_async_thread_t *thread)
{
    if (pthread_equal(thread->id, pthread_self())) {
        /* A callback destroyed the last context. */
        thread->is_detached = 1;
        pthread_detach(thread->id);
        return;
    }

    ucs_async_set_alarm(thread, UCS_ASYNC_ALARM_NOW);
    pthread_join(thread->id, NULL);
    ucs_async_thread_free(thread);
}

/* The child has no service thread, and its epoll set and alarm are the parent's. */
static void ucs_async_fork_child(void)
{
    ucs_async_context_t *async, *next;

    ucs_list_for_each_safe (async, next, &ucs_service.contexts, link) {
        ucs_async_context_init_lock(async); /* its holder is not in this process */
        ucs_list_del(&async->link);
        ucs_list_head_init(&async->link);
        async->is_inherited = 1;
    }

    if ((ucs_service.thread != NULL) && !pthread_equal(ucs_service.thread->id, pthread_self())) {
        free(ucs_service.thread);
    }
    ucs_service.thread     = NULL;
    ucs_service.timers.min = NULL;
    ucs_id_table_cleanup(&ucs_service.watches);
    ucs_service_unlock();
}

static void ucs_async_prepare_for_forks(void)
{
    /* Fork takes locks in reverse order of registration, so the registry's goes in first. */
    ucs_fork_generation();
    pthread_atfork(ucs_service_lock, ucs_service_unlock, ucs_async_fork_child);
}

ucs_status_t ucs_async_context_create(ucs_async_mode_t mode, ucs_async_context_t **async_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucs_async_context_t  *async;
    int                   err;

    if ((mode != UCS_ASYNC_MODE_THREAD_SPINLOCK) && (mode != UCS_ASYNC_MODE_THREAD_MUTEX)) {
        ucs_error(
            "async mode %d is not supported: Weft runs handlers on a thread, not by signal or "
            "polling; use UCS_ASYNC_MODE_THREAD",
            mode);
        return UCS_ERR_UNSUPPORTED;
    }

    async = calloc(1, sizeof(*async));
    if (async == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucs_async_context_init_lock(async);
    async->refcount = 1;
    pthread_once(&once, ucs_async_prepare_for_forks);

    /* Now rather than on first use, so that starting a timer cannot fail. */
    ucs_service_lock();
    err = (ucs_service.thread == NULL) ? ucs_async_thread_start() : 0;
    if (err == 0) {
        ucs_list_add_tail(&ucs_service.contexts, &async->link);
    }
    ucs_service_unlock();

    if (err != 0) {
        ucs_error("cannot start the service thread: %s", ucs_sys_strerror(err));
        free(async);
        return (err == EAGAIN) ? UCS_ERR_EXCEEDS_LIMIT : ucs_sys_error(err);
    }

    *async_p = async;
    return UCS_OK;
}

void ucs_async_context_destroy(ucs_async_context_t *async)
{
    ucs_async_thread_t *thread = NULL;
    unsigned            num_started;

    ucs_async_lock_both(async);
    num_started = async->num_started;
    if ((num_started > 0) && !async->is_inherited) {
        ucs_async_unlock_both(async);
        ucs_warn("async context %p still has %u handler(s) and is not destroyed; "
                 "close what uses it first",
                 async, num_started);
        return;
    }

    ucs_list_del(&async->link);
    ucs_async_context_leave(async);
    if (ucs_list_is_empty(&ucs_service.contexts)) {
        thread             = ucs_service.thread;
        ucs_service.thread = NULL;
        ucs_id_table_cleanup(&ucs_service.watches);
    }
    ucs_service_unlock();

    if (thread != NULL) {
        ucs_async_thread_end(thread);
    }
}

void ucs_async_watch_init(ucs_async_watch_t *watch, ucs_async_context_t *async,
                          ucs_async_watch_cb_t cb)
{
    *watch = (ucs_async_watch_t){.async = async, .cb = cb, .fd = -1};
}

/* Called with both locks. */
static void ucs_async_watch_remove(ucs_async_watch_t *watch)
{
    if (watch->id == 0) {
        return;
    }

    if (!watch->async->is_inherited) {
        epoll_ctl(ucs_service.thread->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
        ucs_id_table_remove(&ucs_service.watches, watch->id);
    }
    --watch->async->num_started;
    watch->id = 0;
    watch->fd = -1;
}

/* Called with both locks. Returns 0 or an errno value. */
static int ucs_async_watch_update(ucs_async_watch_t *watch, int fd, uint32_t epoll_events)
{
    struct epoll_event event    = {.events = epoll_events, .data.u64 = watch->id};
    int                epoll_fd = ucs_service.thread->epoll_fd;
    uint64_t           id;

    if ((watch->id != 0) && (watch->fd == fd)) {
        return (epoll_ctl(epoll_fd, EPOLL_CTL_MOD, fd, &event) < 0) ? errno : 0;
    }

    ucs_async_watch_remove(watch);
    if (ucs_id_table_insert(&ucs_service.watches, watch, &id) != UCS_OK) {
        return ENOMEM;
    }

    event.data.u64 = id;
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0) {
        ucs_id_table_remove(&ucs_service.watches, id);
        return errno;
    }

    ++watch->async->num_started;
    watch->id = id;
    watch->fd = fd;
    return 0;
}

ucs_status_t ucs_async_watch_start(ucs_async_watch_t *watch, int fd, uint32_t epoll_events)
{
    ucs_async_context_t *async = watch->async;
    int                  err;

    if (async->is_inherited) {
        return UCS_ERR_CANCELED;
    }

    ucs_async_lock_both(async);
    err = ucs_async_watch_update(watch, fd, epoll_events);
    ucs_async_unlock_both(async);

    if (err != 0) {
        ucs_error("cannot watch descriptor %d: %s", fd, ucs_sys_strerror(err));
        return ucs_sys_error(err);
    }
    return UCS_OK;
}

void ucs_async_watch_stop(ucs_async_watch_t *watch)
{
    ucs_async_context_t *async = watch->async;

    ucs_async_lock_both(async);
    ucs_async_watch_remove(watch);
    ucs_async_unlock_both(async);
}

void ucs_async_timer_init(ucs_async_timer_t *timer, ucs_async_context_t *async,
                          ucs_async_timer_cb_t cb)
{
    *timer = (ucs_async_timer_t){.async = async, .cb = cb};
}

static void ucs_async_timer_insert(ucs_async_timer_t *timer, ucs_time_t delay)
{
    /* One more, so that it is after the pass that is running, even by a coarse clock. */
    ucs_time_t           deadline = ucs_time_now() + ucs_min(delay, UCS_TIME_INFINITY) + 1;
    ucs_async_context_t *async    = timer->async;
    ucs_async_thread_t  *thread;

    if (async->is_inherited) {
        return;
    }

    ucs_service_lock();
    ucs_async_timer_remove(timer);
    timer->elem.key = deadline;
    ucs_heap_insert(&ucs_service.timers, &timer->elem);
    ucs_store_release(&timer->is_running, 1);
    ++async->num_started;

    /* An alarm that is too early costs less than a system call for each restart. */
    thread = ucs_service.thread;
    if ((thread->alarm == UCS_ASYNC_ALARM_OFF) || (deadline < thread->alarm)) {
        ucs_async_set_alarm(thread, deadline);
    }
    ucs_service_unlock();
}

void ucs_async_timer_start(ucs_async_timer_t *timer, ucs_time_t delay)
{
    ucs_async_context_t *async = timer->async;

    ucs_async_lock(async);
    ucs_async_timer_insert(timer, delay);
    ucs_async_unlock(async);
}

void ucs_async_timer_post(ucs_async_timer_t *timer)
{
    ucs_async_timer_insert(timer, 0);
}

void ucs_async_timer_stop(ucs_async_timer_t *timer)
{
    ucs_async_context_t *async = timer->async;
    int                  was_in_heap;

    ucs_async_lock_both(async);
    was_in_heap = timer->is_running && !async->is_inherited;
    ucs_async_timer_remove(timer);
    if (was_in_heap && (ucs_service.timers.min == NULL)) {
        ucs_async_set_alarm(ucs_service.thread, UCS_ASYNC_ALARM_OFF);
    }
    ucs_async_unlock_both(async);
}
