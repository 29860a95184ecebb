/* Atomic operations over arrays of any arithmetic type. Each element is atomic by itself, also with
 * the operations of atomic.h. The numbers of types and operations go on the wire. */
#ifndef UCP_VECTOR_H
#define UCP_VECTOR_H

#include <ucp/core/types.h>

BEGIN_C_DECLS

/* Bytes of the target in one operation. */
enum { UCP_VECTOR_MAX = 4096 };

typedef enum {
    UCP_VECTOR_INT8,
    UCP_VECTOR_UINT8,
    UCP_VECTOR_INT16,
    UCP_VECTOR_UINT16,
    UCP_VECTOR_INT32,
    UCP_VECTOR_UINT32,
    UCP_VECTOR_INT64,
    UCP_VECTOR_UINT64,
    UCP_VECTOR_FLOAT,
    UCP_VECTOR_DOUBLE,
    UCP_VECTOR_FLOAT_COMPLEX,
    UCP_VECTOR_DOUBLE_COMPLEX,
    UCP_VECTOR_LONG_DOUBLE,
    UCP_VECTOR_LONG_DOUBLE_COMPLEX,
    UCP_VECTOR_INT128,
    UCP_VECTOR_UINT128,
    UCP_VECTOR_TYPES
} ucp_vector_type_t;

typedef enum {
    UCP_VECTOR_MIN,
    UCP_VECTOR_MAX_OF,
    UCP_VECTOR_SUM,
    UCP_VECTOR_PRODUCT,
    UCP_VECTOR_LOGICAL_OR,
    UCP_VECTOR_LOGICAL_AND,
    UCP_VECTOR_OR,
    UCP_VECTOR_AND,
    UCP_VECTOR_LOGICAL_XOR,
    UCP_VECTOR_XOR,
    UCP_VECTOR_READ,
    UCP_VECTOR_WRITE,

    /* These write the operand if the comparand stands so to the target's value. */
    UCP_VECTOR_SWAP_EQ,
    UCP_VECTOR_SWAP_NE,
    UCP_VECTOR_SWAP_LE,
    UCP_VECTOR_SWAP_LT,
    UCP_VECTOR_SWAP_GE,
    UCP_VECTOR_SWAP_GT,
    UCP_VECTOR_SWAP_MASKED, /* the bits that are set in the comparand */
    UCP_VECTOR_OPS
} ucp_vector_op_t;

/* The size of an element, or 0 if the two numbers are not an operation that the type has. */
size_t ucp_vector_size(unsigned op, unsigned type);

/* How many arrays an operation takes: none, operands, or operands and comparands. */
static inline unsigned ucp_vector_arity(ucp_vector_op_t op)
{
    return (op == UCP_VECTOR_READ) ? 0 : (op >= UCP_VECTOR_SWAP_EQ) ? 2 : 1;
}

/* The arrays may have any alignment, and those that it does not take may be NULL, as may
 * `results`, which gets the old values. */
void ucp_vector_apply(ucp_vector_op_t op, ucp_vector_type_t type, size_t length, uint8_t *target,
                      const uint8_t *operands, const uint8_t *comparands, uint8_t *results);

END_C_DECLS

#endif
