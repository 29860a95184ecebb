/* The arithmetic of each type, and three ways of making it atomic: the CPU's own instruction for
 * the operation, a compare-and-swap loop, or a lock. */
#include "typed_atomic.h"

#include "atomic.h"

#include <pthread.h>
#include <string.h>

typedef union {
    long double _Complex widest;
    uint64_t word;
} ucp_element_t;

/* Changes *value. */
typedef void (*ucp_compute_t)(ucp_typed_op_t op, ucp_element_t *value, const ucp_element_t *operand,
                              const ucp_element_t *comparand);

/* The cases of a switch that sets `v` from the operand `x` and the comparand `c`. */
#define UCP_CASES_OF_ANY        \
    case UCP_TYPED_LOGICAL_OR:  \
        v = v || x;             \
        break;                  \
    case UCP_TYPED_LOGICAL_AND: \
        v = v && x;             \
        break;                  \
    case UCP_TYPED_LOGICAL_XOR: \
        v = !v != !x;           \
        break;                  \
    case UCP_TYPED_WRITE:       \
        v = x;                  \
        break;                  \
    case UCP_TYPED_SWAP_EQ:     \
        v = (c == v) ? x : v;   \
        break;                  \
    case UCP_TYPED_SWAP_NE:     \
        v = (c != v) ? x : v;   \
        break;

#define UCP_CASES_OF_ORDERED  \
    case UCP_TYPED_MIN:       \
        v = (x < v) ? x : v;  \
        break;                \
    case UCP_TYPED_MAX:       \
        v = (x > v) ? x : v;  \
        break;                \
    case UCP_TYPED_SWAP_LE:   \
        v = (c <= v) ? x : v; \
        break;                \
    case UCP_TYPED_SWAP_LT:   \
        v = (c < v) ? x : v;  \
        break;                \
    case UCP_TYPED_SWAP_GE:   \
        v = (c >= v) ? x : v; \
        break;                \
    case UCP_TYPED_SWAP_GT:   \
        v = (c > v) ? x : v;  \
        break;

#define UCP_CASES_OF_FLOATING \
    case UCP_TYPED_SUM:       \
        v += x;               \
        break;                \
    case UCP_TYPED_PRODUCT:   \
        v *= x;               \
        break;

/* Sums and products wrap around, signed ones too. */
#define UCP_CASES_OF_INTEGER              \
    case UCP_TYPED_SUM:                   \
        __builtin_add_overflow(v, x, &v); \
        break;                            \
    case UCP_TYPED_PRODUCT:               \
        __builtin_mul_overflow(v, x, &v); \
        break;                            \
    case UCP_TYPED_OR:                    \
        v |= x;                           \
        break;                            \
    case UCP_TYPED_AND:                   \
        v &= x;                           \
        break;                            \
    case UCP_TYPED_XOR:                   \
        v ^= x;                           \
        break;                            \
    case UCP_TYPED_SWAP_MASKED:           \
        v = (x & c) | (v & ~c);           \
        break;

#define UCP_DEFINE_COMPUTE(_function, _type, _cases)                                             \
    static void _function(ucp_typed_op_t op, ucp_element_t *value, const ucp_element_t *operand, \
                          const ucp_element_t *comparand)                                        \
    {                                                                                            \
        _type v, x, c;                                                                           \
                                                                                                 \
        memcpy(&v, value, sizeof(v));                                                            \
        memcpy(&x, operand, sizeof(x));                                                          \
        memcpy(&c, comparand, sizeof(c));                                                        \
        switch (op) {                                                                            \
            UCP_CASES_OF_ANY _cases default : return;                                            \
        }                                                                                        \
        memcpy(value, &v, sizeof(v));                                                            \
    }

#define UCP_CASES_OF_WHOLE UCP_CASES_OF_ORDERED UCP_CASES_OF_INTEGER
#define UCP_CASES_OF_REAL  UCP_CASES_OF_ORDERED UCP_CASES_OF_FLOATING

UCP_DEFINE_COMPUTE(ucp_compute_i8, int8_t, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_u8, uint8_t, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_i16, int16_t, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_u16, uint16_t, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_i32, int32_t, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_u32, uint32_t, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_i64, int64_t, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_u64, uint64_t, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_i128, __int128, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_u128, unsigned __int128, UCP_CASES_OF_WHOLE)
UCP_DEFINE_COMPUTE(ucp_compute_f, float, UCP_CASES_OF_REAL)
UCP_DEFINE_COMPUTE(ucp_compute_d, double, UCP_CASES_OF_REAL)
UCP_DEFINE_COMPUTE(ucp_compute_ld, long double, UCP_CASES_OF_REAL)
UCP_DEFINE_COMPUTE(ucp_compute_fc, float _Complex, UCP_CASES_OF_FLOATING)
UCP_DEFINE_COMPUTE(ucp_compute_dc, double _Complex, UCP_CASES_OF_FLOATING)
UCP_DEFINE_COMPUTE(ucp_compute_ldc, long double _Complex, UCP_CASES_OF_FLOATING)

/* The operations that a kind of type lacks. */
enum {
    UCP_NOT_REAL = UCS_BIT(UCP_TYPED_OR) | UCS_BIT(UCP_TYPED_AND) | UCS_BIT(UCP_TYPED_XOR) |
                   UCS_BIT(UCP_TYPED_SWAP_MASKED),
    UCP_NOT_COMPLEX = UCP_NOT_REAL | UCS_BIT(UCP_TYPED_MIN) | UCS_BIT(UCP_TYPED_MAX) |
                      UCS_BIT(UCP_TYPED_SWAP_LE) | UCS_BIT(UCP_TYPED_SWAP_LT) |
                      UCS_BIT(UCP_TYPED_SWAP_GE) | UCS_BIT(UCP_TYPED_SWAP_GT)
};

static const struct {
    ucp_compute_t compute;
    unsigned      size;
    unsigned      lacks;
} ucp_typed_types[UCP_TYPED_TYPES] = {
    [UCP_TYPED_INT8]                = {ucp_compute_i8, 1, 0},
    [UCP_TYPED_UINT8]               = {ucp_compute_u8, 1, 0},
    [UCP_TYPED_INT16]               = {ucp_compute_i16, 2, 0},
    [UCP_TYPED_UINT16]              = {ucp_compute_u16, 2, 0},
    [UCP_TYPED_INT32]               = {ucp_compute_i32, 4, 0},
    [UCP_TYPED_UINT32]              = {ucp_compute_u32, 4, 0},
    [UCP_TYPED_INT64]               = {ucp_compute_i64, 8, 0},
    [UCP_TYPED_UINT64]              = {ucp_compute_u64, 8, 0},
    [UCP_TYPED_INT128]              = {ucp_compute_i128, 16, 0},
    [UCP_TYPED_UINT128]             = {ucp_compute_u128, 16, 0},
    [UCP_TYPED_FLOAT]               = {ucp_compute_f, sizeof(float), UCP_NOT_REAL},
    [UCP_TYPED_DOUBLE]              = {ucp_compute_d, sizeof(double), UCP_NOT_REAL},
    [UCP_TYPED_LONG_DOUBLE]         = {ucp_compute_ld, sizeof(long double), UCP_NOT_REAL},
    [UCP_TYPED_FLOAT_COMPLEX]       = {ucp_compute_fc, 2 * sizeof(float), UCP_NOT_COMPLEX},
    [UCP_TYPED_DOUBLE_COMPLEX]      = {ucp_compute_dc, 2 * sizeof(double), UCP_NOT_COMPLEX},
    [UCP_TYPED_LONG_DOUBLE_COMPLEX] = {ucp_compute_ldc, 2 * sizeof(long double), UCP_NOT_COMPLEX}};

size_t ucp_typed_size(unsigned op, unsigned type)
{
    return ((op < UCP_TYPED_OPS) && (type < UCP_TYPED_TYPES) &&
            !(ucp_typed_types[type].lacks & UCS_BIT(op)))
               ? ucp_typed_types[type].size
               : 0;
}

typedef struct {
    ucp_compute_t  compute;
    ucp_typed_op_t op;
    size_t         size;
    ucp_element_t  operand, comparand, old;
} ucp_step_t;

/* An unchanged value is not stored, so that reading needs no right to write. */
#define UCP_STEP_BY_EXCHANGE(_step, _target, _type)                                        \
    do {                                                                                   \
        _type         seen = __atomic_load_n((_type *)(_target), __ATOMIC_SEQ_CST);        \
        _type         next;                                                                \
        ucp_element_t value;                                                               \
                                                                                           \
        do {                                                                               \
            memcpy(&value, &seen, sizeof(seen));                                           \
            (_step)->compute((_step)->op, &value, &(_step)->operand, &(_step)->comparand); \
            memcpy(&next, &value, sizeof(next));                                           \
        } while ((next != seen) &&                                                         \
                 !__atomic_compare_exchange_n((_type *)(_target), &seen, next, 1,          \
                                              __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));        \
        memcpy(&(_step)->old, &seen, sizeof(seen));                                        \
    } while (0)

/* For an element that is too wide for the CPU, or misaligned. No peer applies such an operation to
 * mapped memory, so a lock within this process is enough. */
static void ucp_step_under_lock(ucp_step_t *step, void *target)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    ucp_element_t          value;

    pthread_mutex_lock(&lock);
    memcpy(&value, target, step->size);
    memcpy(&step->old, target, step->size);
    if (step->op != UCP_TYPED_READ) {
        step->compute(step->op, &value, &step->operand, &step->comparand);
        memcpy(target, &value, step->size);
    }
    pthread_mutex_unlock(&lock);
}

static void ucp_step_apply(ucp_step_t *step, void *target)
{
    switch (((uintptr_t)target % step->size == 0) ? step->size : 0) {
    case 1:
        UCP_STEP_BY_EXCHANGE(step, target, uint8_t);
        break;
    case 2:
        UCP_STEP_BY_EXCHANGE(step, target, uint16_t);
        break;
    case 4:
        UCP_STEP_BY_EXCHANGE(step, target, uint32_t);
        break;
    case 8:
        UCP_STEP_BY_EXCHANGE(step, target, uint64_t);
        break;
    default:
        ucp_step_under_lock(step, target);
        break;
    }
}

static UCS_F_NOINLINE void ucp_typed_apply_each(ucp_typed_op_t op, ucp_typed_type_t type,
                                                size_t length, uint8_t *target,
                                                const uint8_t *operands, const uint8_t *comparands,
                                                uint8_t *results)
{
    ucp_step_t step = {
        .compute = ucp_typed_types[type].compute, .op = op, .size = ucp_typed_types[type].size};

    for (size_t offset = 0; offset < length; offset += step.size) {
        if (ucp_typed_arity(op) > 0) {
            memcpy(&step.operand, operands + offset, step.size);
        }
        if (ucp_typed_arity(op) > 1) {
            memcpy(&step.comparand, comparands + offset, step.size);
        }
        ucp_step_apply(&step, target + offset);
        if (results != NULL) {
            memcpy(results + offset, &step.old, step.size);
        }
    }
}

/* The operation of atomic.h that does the same to an integer, or UCP_ATOMIC_OP_LAST. */
static ucp_atomic_op_t ucp_typed_opcode(ucp_typed_op_t op)
{
    switch (op) {
    case UCP_TYPED_SUM:
        return UCP_ATOMIC_OP_ADD;
    case UCP_TYPED_WRITE:
        return UCP_ATOMIC_OP_SWAP;
    case UCP_TYPED_SWAP_EQ:
        return UCP_ATOMIC_OP_CSWAP;
    case UCP_TYPED_AND:
        return UCP_ATOMIC_OP_AND;
    case UCP_TYPED_OR:
        return UCP_ATOMIC_OP_OR;
    case UCP_TYPED_XOR:
        return UCP_ATOMIC_OP_XOR;
    default:
        return UCP_ATOMIC_OP_LAST;
    }
}

void ucp_typed_apply(ucp_typed_op_t op, ucp_typed_type_t type, size_t length, uint8_t *target,
                     const uint8_t *operands, const uint8_t *comparands, uint8_t *results)
{
    ucp_atomic_op_t opcode = ucp_typed_opcode(op);
    unsigned        width  = ucp_typed_types[type].size;
    uint64_t        old;

    if ((type > UCP_TYPED_UINT64) || (length != width) ||
        !ucp_atomic_is_valid(opcode, width, (uintptr_t)target)) {
        ucp_typed_apply_each(op, type, length, target, operands, comparands, results);
        return;
    }

    old = ucp_atomic_apply(opcode, width, target, ucp_atomic_read(operands, width),
                           (op == UCP_TYPED_SWAP_EQ) ? ucp_atomic_read(comparands, width) : 0);
    if (results != NULL) {
        ucp_atomic_write(results, width, old);
    }
}
