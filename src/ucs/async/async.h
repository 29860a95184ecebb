/* Descriptor watches and timers, run by the process's one service thread, which
 * lives as long as any context does.
 *
 * A callback runs on that thread with its context's recursive lock held. Start
 * and stop take the same lock, so they may be called from any thread or
 * callback, and once stop returns the callback will not start and the object
 * may be freed. All contexts share the thread: hold a lock only briefly.
 *
 * In a forked child, inherited contexts are inert: their objects can be stopped,
 * but never fire. */
#ifndef UCS_ASYNC_ASYNC_H
#define UCS_ASYNC_ASYNC_H

#include <ucs/async/async_fwd.h>
#include <ucs/datastruct/heap.h>
#include <ucs/time/time.h>

#include <stdint.h>
#include <sys/epoll.h>

BEGIN_C_DECLS

typedef struct ucs_async_watch ucs_async_watch_t;
typedef struct ucs_async_timer ucs_async_timer_t;

/* The events were seen before the lock was taken, so they may be out of date. */
typedef void (*ucs_async_watch_cb_t)(ucs_async_watch_t *watch, uint32_t epoll_events);
typedef void (*ucs_async_timer_cb_t)(ucs_async_timer_t *timer);

struct ucs_async_watch {
    ucs_async_context_t *async;
    ucs_async_watch_cb_t cb;
    uint64_t             id; /* 0 while stopped */
    int                  fd;
};

struct ucs_async_timer {
    ucs_async_context_t *async;
    ucs_async_timer_cb_t cb;
    ucs_heap_elem_t      elem; /* keyed by deadline */
    int                  is_running;
};

void ucs_async_lock(ucs_async_context_t *async);

void ucs_async_unlock(ucs_async_context_t *async);

/* Returns whether it has taken the lock. */
int ucs_async_try_lock(ucs_async_context_t *async);

void ucs_async_watch_init(ucs_async_watch_t *watch, ucs_async_context_t *async,
                          ucs_async_watch_cb_t cb);

/* On a started watch, changes the descriptor or events and re-arms EPOLLONESHOT.
 * A descriptor can have only one watch (else UCS_ERR_ALREADY_EXISTS), which must
 * be stopped before it is closed. */
ucs_status_t ucs_async_watch_start(ucs_async_watch_t *watch, int fd, uint32_t epoll_events);

/* Idempotent. */
void ucs_async_watch_stop(ucs_async_watch_t *watch);

void ucs_async_timer_init(ucs_async_timer_t *timer, ucs_async_context_t *async,
                          ucs_async_timer_cb_t cb);

/* Fires once, no sooner than delay from now. Restarts a running timer. */
void ucs_async_timer_start(ucs_async_timer_t *timer, ucs_time_t delay);

/* Starts a timer with no delay, without taking its context's lock, so that a callback of one
 * context can hand work to another in any order of locks. The caller must itself keep the timer
 * from being stopped and freed meanwhile. */
void ucs_async_timer_post(ucs_async_timer_t *timer);

/* Idempotent. */
void ucs_async_timer_stop(ucs_async_timer_t *timer);

/* False from just before the callback. Takes no lock, so the answer stays true
 * only while the caller holds the context's. */
static inline int ucs_async_timer_is_running(const ucs_async_timer_t *timer)
{
    return __atomic_load_n(&timer->is_running, __ATOMIC_ACQUIRE);
}

END_C_DECLS

#endif
