/* A lock for a data path that the service thread sometimes enters. It costs one exchange. Its
 * holder may be waiting for the same core, so a waiter yields. Free when zeroed. */
#ifndef UCT_YIELD_LOCK_H
#define UCT_YIELD_LOCK_H

#include <ucs/sys/atomic.h>

#include <sched.h>

BEGIN_C_DECLS

typedef struct {
    int is_held;
} uct_yield_lock_t;

static inline int uct_yield_try_lock(uct_yield_lock_t *lock)
{
    return !__atomic_exchange_n(&lock->is_held, 1, __ATOMIC_ACQUIRE);
}

static inline void uct_yield_lock(uct_yield_lock_t *lock)
{
    while (ucs_unlikely(!uct_yield_try_lock(lock))) {
        sched_yield();
    }
}

static inline void uct_yield_unlock(uct_yield_lock_t *lock)
{
    ucs_store_release(&lock->is_held, 0);
}

END_C_DECLS

#endif
