/* A lock for a data path that the service thread sometimes enters. It costs one exchange. Its
 * holder may be waiting for the same core, so a waiter yields. Free when zeroed. */
#ifndef UCT_YIELD_LOCK_H
#define UCT_YIELD_LOCK_H

#include <ucs/sys/atomic.h>

#include <pthread.h>
#include <sched.h>
#include <stdint.h>

BEGIN_C_DECLS

typedef struct {
    uintptr_t holder;
} uct_yield_lock_t;

/* A number for the calling thread, read from a register where the compiler can do that. */
static inline uintptr_t uct_yield_self(void)
{
#if (defined(__x86_64__) || defined(__aarch64__)) && ((__GNUC__ >= 11) || (__clang_major__ >= 14))
    return (uintptr_t)__builtin_thread_pointer();
#else
    return (uintptr_t)pthread_self();
#endif
}

static inline int uct_yield_try_lock(uct_yield_lock_t *lock)
{
    uintptr_t nobody = 0;

    return __atomic_compare_exchange_n(&lock->holder, &nobody, uct_yield_self(), 0,
                                       __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* For an exit, which a signal's handler may have begun on the thread that holds the lock. */
static inline int uct_yield_is_mine(const uct_yield_lock_t *lock)
{
    return ucs_load_relaxed(&lock->holder) == uct_yield_self();
}

static inline void uct_yield_lock(uct_yield_lock_t *lock)
{
    while (ucs_unlikely(!uct_yield_try_lock(lock))) {
        sched_yield();
    }
}

static inline void uct_yield_unlock(uct_yield_lock_t *lock)
{
    ucs_store_release(&lock->holder, 0);
}

END_C_DECLS

#endif
