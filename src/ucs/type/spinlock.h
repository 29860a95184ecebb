/* Plain and recursive spin locks for clients, which embed them and inline the
 * locking, so the layouts and the meaning of each field are ABI. */
#ifndef UCS_TYPE_SPINLOCK_H
#define UCS_TYPE_SPINLOCK_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <errno.h>
#include <pthread.h>

BEGIN_C_DECLS

#define UCS_SPINLOCK_NO_OWNER ((pthread_t)-1)

enum { UCS_SPINLOCK_FLAG_SHARED = UCS_BIT(0) /* between processes */ };

typedef struct ucs_spinlock {
    pthread_spinlock_t lock;
} ucs_spinlock_t;

typedef struct ucs_recursive_spinlock {
    ucs_spinlock_t super;
    int            count;
    pthread_t      owner;
} ucs_recursive_spinlock_t;

static inline ucs_status_t ucs_spinlock_init(ucs_spinlock_t *lock, int flags)
{
    int scope =
        (flags & UCS_SPINLOCK_FLAG_SHARED) ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE;

    return (pthread_spin_init(&lock->lock, scope) == 0) ? UCS_OK : UCS_ERR_IO_ERROR;
}

void ucs_spinlock_destroy(ucs_spinlock_t *lock);

static inline void ucs_spin_lock(ucs_spinlock_t *lock)
{
    pthread_spin_lock(&lock->lock);
}

/* Returns whether it took the lock. */
static inline int ucs_spin_try_lock(ucs_spinlock_t *lock)
{
    return pthread_spin_trylock(&lock->lock) == 0;
}

static inline void ucs_spin_unlock(ucs_spinlock_t *lock)
{
    pthread_spin_unlock(&lock->lock);
}

static inline ucs_status_t ucs_recursive_spinlock_init(ucs_recursive_spinlock_t *lock, int flags)
{
    lock->owner = UCS_SPINLOCK_NO_OWNER;
    lock->count = 0;
    return ucs_spinlock_init(&lock->super, flags);
}

/* Warns if the lock is held. */
void ucs_recursive_spinlock_destroy(ucs_recursive_spinlock_t *lock);

/* Needs no ordering: only a thread itself ever stores its own id. */
static inline int ucs_recursive_spin_is_owner(const ucs_recursive_spinlock_t *lock, pthread_t self)
{
    return __atomic_load_n(&lock->owner, __ATOMIC_RELAXED) == self;
}

static inline void ucs_recursive_spin_lock(ucs_recursive_spinlock_t *lock)
{
    if (!ucs_recursive_spin_is_owner(lock, pthread_self())) {
        ucs_spin_lock(&lock->super);
        __atomic_store_n(&lock->owner, pthread_self(), __ATOMIC_RELAXED);
    }
    ++lock->count;
}

static inline int ucs_recursive_spin_trylock(ucs_recursive_spinlock_t *lock)
{
    if (!ucs_recursive_spin_is_owner(lock, pthread_self())) {
        if (!ucs_spin_try_lock(&lock->super)) {
            return 0;
        }
        __atomic_store_n(&lock->owner, pthread_self(), __ATOMIC_RELAXED);
    }
    ++lock->count;
    return 1;
}

static inline void ucs_recursive_spin_unlock(ucs_recursive_spinlock_t *lock)
{
    if (--lock->count == 0) {
        __atomic_store_n(&lock->owner, UCS_SPINLOCK_NO_OWNER, __ATOMIC_RELAXED);
        ucs_spin_unlock(&lock->super);
    }
}

END_C_DECLS

#endif
