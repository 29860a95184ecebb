/* Checks of the library's own invariants, never of a peer's or a user's input. */
#ifndef UCS_ASSERT_H_
#define UCS_ASSERT_H_

#include <ucs/debug/log.h>

#define ucs_assert_always(_condition)                       \
    do {                                                    \
        if (__builtin_expect(!(_condition), 0)) {           \
            ucs_fatal("assertion failed: %s", #_condition); \
        }                                                   \
    } while (0)

#ifdef ENABLE_ASSERT
#define ucs_assert(_condition) ucs_assert_always(_condition)
#else
/* Compiled but not evaluated, so that what it names stays valid and counts as used. */
#define ucs_assert(_condition) ((void)(0 && (_condition)))
#endif

#endif
