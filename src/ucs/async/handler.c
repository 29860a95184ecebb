/* The public handler calls, which name a watch by its descriptor and a periodic
 * timer by a number. Thread-safe; no other lock is taken under the table's. */
#include <ucs/async/async.h>

#include <ucs/datastruct/hash.h>
#include <ucs/debug/log.h>

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

/* Linux keeps descriptors below this unless fs.nr_open is raised past a billion. */
#define UCS_ASYNC_FIRST_TIMER_ID (1 << 30)

typedef struct {
    ucs_hash_elem_t      elem;       /* keyed by id */
    unsigned             refcount;   /* the table's, and those of calls that modify it */
    int                  is_removed; /* guarded by the context's lock */
    int                  owns_context;
    ucs_async_context_t *async;
    ucs_async_watch_t    watch;
    ucs_async_timer_t    timer;
    ucs_time_t           interval;
    ucs_async_event_cb_t cb;
    void                *arg;
} ucs_async_handler_t;

static struct {
    pthread_mutex_t lock;
    ucs_hash_t      by_id;
    int             last_timer_id;
} ucs_handlers;

static uint32_t ucs_async_events_to_epoll(ucs_event_set_types_t events)
{
    return ((events & UCS_EVENT_SET_EVREAD) ? EPOLLIN : 0) |
           ((events & UCS_EVENT_SET_EVWRITE) ? EPOLLOUT : 0) |
           ((events & UCS_EVENT_SET_EDGE_TRIGGERED) ? EPOLLET : 0);
}

static void ucs_async_handler_on_event(ucs_async_watch_t *watch, uint32_t epoll_events)
{
    ucs_async_handler_t  *handler = ucs_container_of(watch, ucs_async_handler_t, watch);
    ucs_event_set_types_t events =
        ((epoll_events & EPOLLIN) ? UCS_EVENT_SET_EVREAD : 0) |
        ((epoll_events & EPOLLOUT) ? UCS_EVENT_SET_EVWRITE : 0) |
        ((epoll_events & (EPOLLERR | EPOLLHUP)) ? UCS_EVENT_SET_EVERR : 0);

    handler->cb(handler->elem.key, events, handler->arg);
}

static void ucs_async_handler_on_timer(ucs_async_timer_t *timer)
{
    ucs_async_handler_t *handler = ucs_container_of(timer, ucs_async_handler_t, timer);

    /* First, as the callback may remove the handler. */
    ucs_async_timer_start(timer, handler->interval);
    handler->cb(handler->elem.key, 0, handler->arg);
}

/* Also run in a forked child, which starts with no handlers. */
static void ucs_async_handlers_reset(void)
{
    pthread_mutex_init(&ucs_handlers.lock, NULL);
    ucs_hash_init(&ucs_handlers.by_id);
    ucs_handlers.last_timer_id = INT_MAX;
}

static void ucs_async_handlers_init(void)
{
    ucs_async_handlers_reset();
    pthread_atfork(NULL, NULL, ucs_async_handlers_reset);
}

static void ucs_async_handlers_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, ucs_async_handlers_init);
    pthread_mutex_lock(&ucs_handlers.lock);
}

static ucs_async_handler_t *ucs_async_handler_find(int id)
{
    ucs_hash_elem_t *elem = ucs_hash_find(&ucs_handlers.by_id, id);

    return (elem != NULL) ? ucs_container_of(elem, ucs_async_handler_t, elem) : NULL;
}

static int ucs_async_new_timer_id(void)
{
    int id = ucs_handlers.last_timer_id;

    do {
        id = (id == INT_MAX) ? UCS_ASYNC_FIRST_TIMER_ID : (id + 1);
    } while (ucs_async_handler_find(id) != NULL);

    ucs_handlers.last_timer_id = id;
    return id;
}

static void ucs_async_handler_put(ucs_async_handler_t *handler)
{
    if (__atomic_sub_fetch(&handler->refcount, 1, __ATOMIC_ACQ_REL) == 0) {
        if (handler->owns_context) {
            ucs_async_context_destroy(handler->async);
        }
        free(handler);
    }
}

/* Puts a stopped handler in the table, under fd or, if that is -1, a new timer id. */
static ucs_status_t ucs_async_handler_create(ucs_async_mode_t mode, int fd, ucs_async_event_cb_t cb,
                                             void *arg, ucs_async_context_t *async,
                                             ucs_async_handler_t **handler_p)
{
    ucs_async_handler_t *handler;
    ucs_status_t         status;

    if (cb == NULL) {
        ucs_error("an async handler needs a callback");
        return UCS_ERR_INVALID_PARAM;
    }

    handler = malloc(sizeof(*handler));
    if (handler == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *handler = (ucs_async_handler_t){
        .refcount = 1, .owns_context = (async == NULL), .async = async, .cb = cb, .arg = arg};
    if (handler->owns_context) {
        status = ucs_async_context_create(mode, &handler->async);
        if (status != UCS_OK) {
            free(handler);
            return status;
        }
    }

    ucs_async_watch_init(&handler->watch, handler->async, ucs_async_handler_on_event);
    ucs_async_timer_init(&handler->timer, handler->async, ucs_async_handler_on_timer);

    ucs_async_handlers_lock();
    handler->elem.key = (fd >= 0) ? fd : ucs_async_new_timer_id();
    status = (ucs_async_handler_find(handler->elem.key) == NULL) ? UCS_OK : UCS_ERR_ALREADY_EXISTS;
    if (status == UCS_OK) {
        ucs_hash_insert(&ucs_handlers.by_id, &handler->elem);
    }
    pthread_mutex_unlock(&ucs_handlers.lock);

    if (status != UCS_OK) {
        ucs_error("descriptor %d already has an async handler; remove that first", fd);
        ucs_async_handler_put(handler);
        return status;
    }

    *handler_p = handler;
    return UCS_OK;
}

static int ucs_async_is_descriptor(int fd)
{
    return (fd >= 0) && (fd < UCS_ASYNC_FIRST_TIMER_ID);
}

ucs_status_t ucs_async_set_event_handler(ucs_async_mode_t mode, int event_fd,
                                         ucs_event_set_types_t events, ucs_async_event_cb_t cb,
                                         void *arg, ucs_async_context_t *async)
{
    ucs_async_handler_t *handler;
    ucs_status_t         status;

    if (!ucs_async_is_descriptor(event_fd)) {
        ucs_error("cannot set an async handler on %d, which is not a descriptor", event_fd);
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucs_async_handler_create(mode, event_fd, cb, arg, async, &handler);
    if (status != UCS_OK) {
        return status;
    }

    status = ucs_async_watch_start(&handler->watch, event_fd, ucs_async_events_to_epoll(events));
    if (status != UCS_OK) {
        ucs_async_remove_handler(event_fd, 1);
    }
    return status;
}

ucs_status_t ucs_async_add_timer(ucs_async_mode_t mode, ucs_time_t interval,
                                 ucs_async_event_cb_t cb, void *arg, ucs_async_context_t *async,
                                 int *timer_id_p)
{
    ucs_async_handler_t *handler;
    ucs_status_t         status;

    status = ucs_async_handler_create(mode, -1, cb, arg, async, &handler);
    if (status != UCS_OK) {
        return status;
    }

    *timer_id_p       = handler->elem.key;
    handler->interval = interval;
    ucs_async_timer_start(&handler->timer, interval);
    return UCS_OK;
}

ucs_status_t ucs_async_modify_handler(int fd, ucs_event_set_types_t events)
{
    ucs_status_t         status = UCS_ERR_NO_ELEM;
    ucs_async_handler_t *handler;

    if (!ucs_async_is_descriptor(fd)) {
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_async_handlers_lock();
    handler = ucs_async_handler_find(fd);
    if (handler != NULL) {
        __atomic_add_fetch(&handler->refcount, 1, __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&ucs_handlers.lock);

    if (handler == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    ucs_async_lock(handler->async);
    if (!handler->is_removed) {
        status = ucs_async_watch_start(&handler->watch, fd, ucs_async_events_to_epoll(events));
    }
    ucs_async_unlock(handler->async);
    ucs_async_handler_put(handler);
    return status;
}

/* Stopping always waits for a running callback, which satisfies either value of sync. */
ucs_status_t ucs_async_remove_handler(int id, int sync)
{
    ucs_async_handler_t *handler;

    ucs_async_handlers_lock();
    handler = ucs_async_handler_find(id);
    if (handler != NULL) {
        ucs_hash_remove(&ucs_handlers.by_id, &handler->elem);
    }
    pthread_mutex_unlock(&ucs_handlers.lock);

    if (handler == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    ucs_async_lock(handler->async);
    handler->is_removed = 1;
    ucs_async_watch_stop(&handler->watch);
    ucs_async_timer_stop(&handler->timer);
    ucs_async_unlock(handler->async);
    ucs_async_handler_put(handler);
    return UCS_OK;
}

void ucs_async_poll(ucs_async_context_t *async)
{
    /* It serves only contexts in polling mode, whose creation is refused. */
}
