/* Atomic operations on unsigned words, for clients: ucs_atomic_add32, ucs_atomic_cswap64 and so on,
 * for 8, 16, 32 and 64 bits. Each is a full barrier. */
#ifndef UCS_ARCH_ATOMIC_H
#define UCS_ARCH_ATOMIC_H

#include <stdint.h>

/* Defines an operation, and its twin with an "f", which returns the word's earlier value. */
#define _UCS_ATOMIC_UPDATE(_op, _bits, _type)                                      \
    static inline _type ucs_atomic_f##_op##_bits(volatile _type *ptr, _type value) \
    {                                                                              \
        return __atomic_fetch_##_op(ptr, value, __ATOMIC_SEQ_CST);                 \
    }                                                                              \
    static inline void ucs_atomic_##_op##_bits(volatile _type *ptr, _type value)   \
    {                                                                              \
        ucs_atomic_f##_op##_bits(ptr, value);                                      \
    }

/* swap and cswap return the earlier value, and bool_cswap whether it was `compare`. */
#define _UCS_ATOMIC_SWAPS(_bits, _type)                                                          \
    static inline _type ucs_atomic_swap##_bits(volatile _type *ptr, _type value)                 \
    {                                                                                            \
        return __atomic_exchange_n(ptr, value, __ATOMIC_SEQ_CST);                                \
    }                                                                                            \
    static inline _type ucs_atomic_cswap##_bits(volatile _type *ptr, _type compare, _type swap)  \
    {                                                                                            \
        __atomic_compare_exchange_n(ptr, &compare, swap, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
        return compare;                                                                          \
    }                                                                                            \
    static inline _type ucs_atomic_bool_cswap##_bits(volatile _type *ptr, _type compare,         \
                                                     _type swap)                                 \
    {                                                                                            \
        return ucs_atomic_cswap##_bits(ptr, compare, swap) == compare;                           \
    }

#define _UCS_ATOMIC_WORD(_bits)                     \
    _UCS_ATOMIC_UPDATE(add, _bits, uint##_bits##_t) \
    _UCS_ATOMIC_UPDATE(sub, _bits, uint##_bits##_t) \
    _UCS_ATOMIC_UPDATE(and, _bits, uint##_bits##_t) \
    _UCS_ATOMIC_UPDATE(or, _bits, uint##_bits##_t)  \
    _UCS_ATOMIC_UPDATE(xor, _bits, uint##_bits##_t) \
    _UCS_ATOMIC_SWAPS(_bits, uint##_bits##_t)

_UCS_ATOMIC_WORD(8)
_UCS_ATOMIC_WORD(16)
_UCS_ATOMIC_WORD(32)
_UCS_ATOMIC_WORD(64)

#endif
