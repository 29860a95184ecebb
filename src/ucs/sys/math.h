/* Integer helpers and size constants. */
#ifndef UCS_SYS_MATH_H
#define UCS_SYS_MATH_H

#include <ucs/arch/bitops.h>
#include <ucs/sys/compiler_def.h>

#include <math.h> /* clients count on it */
#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

#define UCS_KBYTE      (1ull << 10)
#define UCS_MBYTE      (1ull << 20)
#define UCS_GBYTE      (1ull << 30)
#define UCS_TBYTE      (1ull << 40)
#define UCS_CACHE_LINE 64

/* These two evaluate each argument once. */
#define ucs_min(_a, _b)                      \
    ({                                       \
        __typeof__(_a) _min_x = (_a);        \
        __typeof__(_b) _min_y = (_b);        \
        (_min_y < _min_x) ? _min_y : _min_x; \
    })

#define ucs_max(_a, _b)                      \
    ({                                       \
        __typeof__(_a) _max_x = (_a);        \
        __typeof__(_b) _max_y = (_b);        \
        (_max_y > _max_x) ? _max_y : _max_x; \
    })

/* These are constant expressions, so they evaluate their arguments repeatedly. */
#define ucs_div_round_up(_n, _unit) (((_n) + (_unit)-1) / (_unit))
#define ucs_align_down(_n, _unit)   ((_n) / (_unit) * (_unit))
#define ucs_align_up(_n, _unit)     (ucs_div_round_up(_n, _unit) * (_unit))
#define ucs_is_pow2(_n)             (((_n) > 0) && (((_n) & ((_n)-1)) == 0))

/* The least power of two that is not below n, which must not exceed 2^63. */
static inline uint64_t ucs_roundup_pow2(uint64_t n)
{
    return (n <= 1) ? 1 : (UINT64_C(2) << (63 - __builtin_clzll(n - 1)));
}

END_C_DECLS

#endif
