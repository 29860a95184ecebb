/* Atomic operations over arrays of any arithmetic type. Each element is atomic by itself, also with
 * the operations of atomic.h. The numbers of types and operations go on the wire. */
#ifndef UCP_TYPED_ATOMIC_H
#define UCP_TYPED_ATOMIC_H

#include <ucp/config/types.h>

BEGIN_C_DECLS

/* Bytes of the target in one operation. */
enum { UCP_TYPED_MAX_LENGTH = 4096 };

typedef enum {
    UCP_TYPED_INT8,
    UCP_TYPED_UINT8,
    UCP_TYPED_INT16,
    UCP_TYPED_UINT16,
    UCP_TYPED_INT32,
    UCP_TYPED_UINT32,
    UCP_TYPED_INT64,
    UCP_TYPED_UINT64,
    UCP_TYPED_FLOAT,
    UCP_TYPED_DOUBLE,
    UCP_TYPED_FLOAT_COMPLEX,
    UCP_TYPED_DOUBLE_COMPLEX,
    UCP_TYPED_LONG_DOUBLE,
    UCP_TYPED_LONG_DOUBLE_COMPLEX,
    UCP_TYPED_INT128,
    UCP_TYPED_UINT128,
    UCP_TYPED_TYPES
} ucp_typed_type_t;

typedef enum {
    UCP_TYPED_MIN,
    UCP_TYPED_MAX,
    UCP_TYPED_SUM,
    UCP_TYPED_PRODUCT,
    UCP_TYPED_LOGICAL_OR,
    UCP_TYPED_LOGICAL_AND,
    UCP_TYPED_OR,
    UCP_TYPED_AND,
    UCP_TYPED_LOGICAL_XOR,
    UCP_TYPED_XOR,
    UCP_TYPED_READ,
    UCP_TYPED_WRITE,

    /* These write the operand if `comparand OP target` holds. */
    UCP_TYPED_SWAP_EQ,
    UCP_TYPED_SWAP_NE,
    UCP_TYPED_SWAP_LE,
    UCP_TYPED_SWAP_LT,
    UCP_TYPED_SWAP_GE,
    UCP_TYPED_SWAP_GT,
    UCP_TYPED_SWAP_MASKED, /* the bits that are set in the comparand */
    UCP_TYPED_OPS
} ucp_typed_op_t;

/* The size of an element, or 0 if the two numbers are not an operation that the type has. */
size_t ucp_typed_size(unsigned op, unsigned type);

/* How many arrays an operation takes: none, operands, or operands and comparands. */
static inline unsigned ucp_typed_arity(ucp_typed_op_t op)
{
    return (op == UCP_TYPED_READ) ? 0 : (op >= UCP_TYPED_SWAP_EQ) ? 2 : 1;
}

/* The arrays may have any alignment, and those that the operation does not take may be NULL, as may
 * `results`, which gets the old values. One aligned integer costs what it does in atomic.h. */
void ucp_typed_apply(ucp_typed_op_t op, ucp_typed_type_t type, size_t length, uint8_t *target,
                     const uint8_t *operands, const uint8_t *comparands, uint8_t *results);

END_C_DECLS

#endif
