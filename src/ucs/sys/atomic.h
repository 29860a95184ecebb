/* Ordered access to plain variables that threads or processes share. */
#ifndef UCS_SYS_ATOMIC_H
#define UCS_SYS_ATOMIC_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#define ucs_load_relaxed(_p)      __atomic_load_n(_p, __ATOMIC_RELAXED)
#define ucs_load_acquire(_p)      __atomic_load_n(_p, __ATOMIC_ACQUIRE)
#define ucs_store_relaxed(_p, _v) __atomic_store_n(_p, _v, __ATOMIC_RELAXED)
#define ucs_store_release(_p, _v) __atomic_store_n(_p, _v, __ATOMIC_RELEASE)

/* Orders earlier stores before later loads, which release and acquire do not. */
static inline void ucs_fence_full(void)
{
#ifdef __SANITIZE_THREAD__
    /* ThreadSanitizer refuses fences, but runs this as a full barrier. */
    static int word;

    __atomic_fetch_add(&word, 0, __ATOMIC_SEQ_CST);
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

/* One step of a spin-wait. */
static inline void ucs_cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("pause" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("yield" ::: "memory");
#else
    __asm__ volatile("" ::: "memory");
#endif
}

END_C_DECLS

#endif
