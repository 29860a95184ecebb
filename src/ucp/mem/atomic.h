/* UCP's atomic operations on one aligned integer of 4 or 8 bytes. An initiator applies them inline
 * to mapped memory, and a target through ucp_typed_apply(). Both use the CPU's instructions, so
 * they are atomic with each other. */
#ifndef UCP_ATOMIC_H
#define UCP_ATOMIC_H

#include <ucp/config/types.h>

BEGIN_C_DECLS

#define UCP_ATOMIC_DEFINE_APPLY(_bits)                                                \
    static inline uint##_bits##_t ucp_atomic_apply##_bits(                            \
        ucp_atomic_op_t opcode, uint##_bits##_t *word, uint##_bits##_t operand,       \
        uint##_bits##_t compare)                                                      \
    {                                                                                 \
        switch (opcode) {                                                             \
        case UCP_ATOMIC_OP_ADD:                                                       \
            return __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST);               \
        case UCP_ATOMIC_OP_SWAP:                                                      \
            return __atomic_exchange_n(word, operand, __ATOMIC_SEQ_CST);              \
        case UCP_ATOMIC_OP_AND:                                                       \
            return __atomic_fetch_and(word, operand, __ATOMIC_SEQ_CST);               \
        case UCP_ATOMIC_OP_OR:                                                        \
            return __atomic_fetch_or(word, operand, __ATOMIC_SEQ_CST);                \
        case UCP_ATOMIC_OP_XOR:                                                       \
            return __atomic_fetch_xor(word, operand, __ATOMIC_SEQ_CST);               \
        default:                                                                      \
            __atomic_compare_exchange_n(word, &compare, operand, 0, __ATOMIC_SEQ_CST, \
                                        __ATOMIC_SEQ_CST);                            \
            return compare;                                                           \
        }                                                                             \
    }

UCP_ATOMIC_DEFINE_APPLY(32)
UCP_ATOMIC_DEFINE_APPLY(64)

static inline int ucp_atomic_is_valid(unsigned opcode, unsigned width, uint64_t address)
{
    return (opcode < UCP_ATOMIC_OP_LAST) && ((width == 4) || (width == 8)) &&
           ((address & (width - 1)) == 0);
}

/* Returns the word's old value. `compare` counts only for UCP_ATOMIC_OP_CSWAP. */
static inline uint64_t ucp_atomic_apply(ucp_atomic_op_t opcode, unsigned width, void *word,
                                        uint64_t operand, uint64_t compare)
{
    return (width == 8) ? ucp_atomic_apply64(opcode, (uint64_t *)word, operand, compare)
                        : ucp_atomic_apply32(opcode, (uint32_t *)word, operand, compare);
}

/* A value of that width in the caller's memory, which may have any alignment. */
static inline uint64_t ucp_atomic_read(const void *value, unsigned width)
{
    uint32_t narrow;
    uint64_t wide;

    if (width == 8) {
        __builtin_memcpy(&wide, value, 8);
        return wide;
    }
    __builtin_memcpy(&narrow, value, 4);
    return narrow;
}

static inline void ucp_atomic_write(void *value, unsigned width, uint64_t wide)
{
    uint32_t narrow = wide;

    if (width == 8) {
        __builtin_memcpy(value, &wide, 8);
    } else {
        __builtin_memcpy(value, &narrow, 4);
    }
}

END_C_DECLS

#endif
