/* Finding and counting the set bits of an unsigned integer of up to 64 bits. Bit 0 is the lowest.
 */
#ifndef UCS_ARCH_BITOPS_H
#define UCS_ARCH_BITOPS_H

#include <stdint.h>

/* The number of the highest set bit, and of the lowest. The argument must not be 0. */
#define ucs_ilog2(_n) (63u - (unsigned)__builtin_clzll(_n))
#define ucs_ffs64(_n) ((unsigned)__builtin_ctzll(_n))

/* The number of the lowest set bit, or 64 if there is none. It evaluates its argument twice. */
#define ucs_ffs64_safe(_n) (((_n) == 0) ? 64u : ucs_ffs64(_n))

#define ucs_popcount(_n) __builtin_popcountll(_n)

/* Sets _index to the number of each set bit in turn, upwards. _map is read anew for each. */
#define ucs_for_each_bit(_index, _map)                   \
    for ((_index) = ucs_ffs64_safe(_map); (_index) < 64; \
         (_index) = ucs_ffs64_safe((uint64_t)(_map) >> (_index) >> 1 << 1 << (_index)))

#endif
