/* Atomic operations, each held to a model that is written from fi_atomic(3). */
#include "fixture.h"

#include <cstring>

/* The compiler's own complex types, which are those of C. */
using complex_float       = __complex__ float;
using complex_double      = __complex__ double;
using complex_long_double = __complex__ long double;

enum class kind { integer, real, complex };

/* The target's new value. False if the operation has no meaning for the type. */
template <typename T, kind K> static bool model(fi_op op, T &target, T operand, T compare)
{
    const T zero = 0;
    auto    set  = [&](T value, bool condition = true) {
        target = condition ? value : target;
        return true;
    };

    if constexpr (K == kind::integer) {
        switch (op) {
        case FI_SUM:
            return set((__uint128_t)target + (__uint128_t)operand);
        case FI_PROD:
            return set((__uint128_t)target * (__uint128_t)operand);
        case FI_BOR:
            return set(target | operand);
        case FI_BAND:
            return set(target & operand);
        case FI_BXOR:
            return set(target ^ operand);
        case FI_MSWAP:
            return set((operand & compare) | (target & ~compare));
        default:
            break;
        }
    }
    if constexpr (K != kind::complex) {
        switch (op) {
        case FI_MIN:
            return set(operand, operand < target);
        case FI_MAX:
            return set(operand, operand > target);
        case FI_CSWAP_LE:
            return set(operand, compare <= target);
        case FI_CSWAP_LT:
            return set(operand, compare < target);
        case FI_CSWAP_GE:
            return set(operand, compare >= target);
        case FI_CSWAP_GT:
            return set(operand, compare > target);
        default:
            break;
        }
    }
    switch (op) {
    case FI_SUM:
        return set(target + operand);
    case FI_PROD:
        return set(target * operand);
    case FI_LOR:
        return set((target != zero) || (operand != zero));
    case FI_LAND:
        return set((target != zero) && (operand != zero));
    case FI_LXOR:
        return set((target != zero) != (operand != zero));
    case FI_ATOMIC_READ:
        return true;
    case FI_ATOMIC_WRITE:
        return set(operand);
    case FI_CSWAP:
        return set(operand, compare == target);
    case FI_CSWAP_NE:
        return set(operand, compare != target);
    default:
        return false;
    }
}

/* What the test needs of a type, so that the test itself is compiled once. */
struct datatype {
    fi_datatype name;
    size_t      size;
    void (*make)(void *value, int number);
    bool (*apply)(fi_op op, void *target, const void *operand, const void *compare);
    bool (*is_equal)(const void *left, const void *right);
};

/* Few values, so that equal ones and zero are common. Integers reach their top bits, and reals are
 * small enough for every result to be exact. */
template <typename T, kind K> static void make(void *value, int number)
{
    T result = number % 5 - 2;

    if constexpr (K == kind::integer) {
        result =
            (__uint128_t)result * ((number % 2) ? 1 : (__uint128_t(3) << (8 * sizeof(T) - 3)) + 1);
    } else if constexpr (K == kind::real) {
        result /= 4;
    } else {
        __imag__ result = number % 2;
    }
    *(T *)value = result;
}

template <typename T, kind K = kind::integer> static datatype describe(fi_datatype name)
{
    return {name, sizeof(T), make<T, K>,
            [](fi_op op, void *target, const void *operand, const void *compare) {
                return model<T, K>(op, *(T *)target, *(const T *)operand, *(const T *)compare);
            },
            [](const void *left, const void *right) { return *(T *)left == *(T *)right; }};
}

static const datatype datatypes[] = {
    describe<int8_t>(FI_INT8),
    describe<uint8_t>(FI_UINT8),
    describe<int16_t>(FI_INT16),
    describe<uint16_t>(FI_UINT16),
    describe<int32_t>(FI_INT32),
    describe<uint32_t>(FI_UINT32),
    describe<int64_t>(FI_INT64),
    describe<uint64_t>(FI_UINT64),
    describe<__int128_t>(FI_INT128),
    describe<__uint128_t>(FI_UINT128),
    describe<float, kind::real>(FI_FLOAT),
    describe<double, kind::real>(FI_DOUBLE),
    describe<long double, kind::real>(FI_LONG_DOUBLE),
    describe<complex_float, kind::complex>(FI_FLOAT_COMPLEX),
    describe<complex_double, kind::complex>(FI_DOUBLE_COMPLEX),
    describe<complex_long_double, kind::complex>(FI_LONG_DOUBLE_COMPLEX),
};

class atomic : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        hints->caps |= FI_ATOMIC;
        hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
        open_pair();
        open_region(b, memory, key);
    }

    /* `family` is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. */
    int is_valid(fi_datatype type, fi_op op, uint64_t family, size_t *count)
    {
        return (family == 0)                 ? fi_atomicvalid(a.ep, type, op, count)
               : (family == FI_FETCH_ATOMIC) ? fi_fetch_atomicvalid(a.ep, type, op, count)
                                             : fi_compare_atomicvalid(a.ep, type, op, count);
    }

    ssize_t start(fi_datatype type, fi_op op, uint64_t family, size_t count, size_t offset = 0)
    {
        if (family == 0) {
            return fi_atomic(a.ep, operands.data(), count, nullptr, a.peer, offset, key, type, op,
                             nullptr);
        }
        if (family == FI_FETCH_ATOMIC) {
            return fi_fetch_atomic(a.ep, operands.data(), count, nullptr, results.data(), nullptr,
                                   a.peer, offset, key, type, op, nullptr);
        }
        return fi_compare_atomic(a.ep, operands.data(), count, nullptr, compares.data(), nullptr,
                                 results.data(), nullptr, a.peer, offset, key, type, op, nullptr);
    }

    void check(const datatype &type, fi_op op, uint64_t family);

    static constexpr size_t room = 8 * KiB;

    bytes memory = bytes(room), operands = bytes(room), compares = bytes(room);
    bytes results = bytes(room);
};

FABRIC_SUITE(atomic, FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM);

void atomic::check(const datatype &type, fi_op op, uint64_t family)
{
    constexpr size_t count      = 100;
    const size_t     end        = count * type.size;
    bool             is_defined = (family == FI_COMPARE_ATOMIC)
                                      ? (op >= FI_CSWAP)
                                      : (op < FI_CSWAP) && ((op != FI_ATOMIC_READ) || (family != 0));

    for (size_t i = 0; i <= count; ++i) {
        type.make(&memory[i * type.size], i);
        type.make(&operands[i * type.size], i / 10 + 3 * i);
        type.make(&compares[i * type.size], i / 10);
    }

    bytes before = memory, after = memory;
    for (size_t at = 0; at < end; at += type.size) {
        is_defined &= type.apply(op, &after[at], &operands[at], &compares[at]);
    }

    fi_atomic_attr attr;
    size_t         limit;
    returns(is_defined ? 0 : -FI_EOPNOTSUPP, is_valid(type.name, op, family, &limit));
    returns(is_defined ? 0 : -FI_EOPNOTSUPP,
            fi_query_atomic(a.domain, type.name, op, &attr, family));
    returns(is_defined ? 0 : -FI_EOPNOTSUPP, start(type.name, op, family, count));
    if (!is_defined) {
        return;
    }

    same(type.size, attr.size);
    same(limit, attr.count);
    require(limit * type.size >= 4096, "the limit is too low");
    same(FI_ATOMIC | ((family == 0) ? FI_WRITE : FI_READ), done(a.tx_cq, nullptr).flags);
    for (size_t at = 0; at <= end; at += type.size) {
        if (!type.is_equal(&after[at], &memory[at]) ||
            ((family != 0) && (at < end) && !type.is_equal(&before[at], &results[at]))) {
            require(false, "element " + std::to_string(at / type.size) + " is wrong");
        }
    }
}

TEST_P(atomic, does_what_the_model_does_for_every_type_and_operation)
{
    for (const datatype &type : datatypes) {
        SCOPED_TRACE(fi_tostr(&type.name, FI_TYPE_ATOMIC_TYPE));
        for (fi_op op = FI_MIN; op <= FI_MSWAP; op = fi_op(op + 1)) {
            SCOPED_TRACE(fi_tostr(&op, FI_TYPE_ATOMIC_OP));
            for (uint64_t family : {0ull, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC}) {
                check(type, op, family);
            }
        }
    }
}

TEST_P(atomic, refuses_an_unknown_type_or_operation_and_too_many_elements)
{
    size_t limit;

    returns(-FI_EOPNOTSUPP, is_valid(fi_datatype(31), FI_SUM, 0, &limit));
    returns(-FI_EOPNOTSUPP, is_valid(FI_INT32, fi_op(31), 0, &limit));
    returns(-FI_EOPNOTSUPP, start(fi_datatype(31), FI_SUM, 0, 1));
    returns(-FI_EOPNOTSUPP, start(FI_INT32, fi_op(31), FI_COMPARE_ATOMIC, 1));

    ok(is_valid(FI_UINT64, FI_SUM, FI_FETCH_ATOMIC, &limit));
    operands = pattern(8 * limit + 8);
    results  = pattern(8 * limit + 8);
    bytes   target(8 * limit + 8);
    fid_mr *region = open_region(b, target, key + 1);
    auto    add    = [&](size_t count) {
        return fi_fetch_atomic(a.ep, operands.data(), count, nullptr, results.data(), nullptr,
                                     a.peer, 0, key + 1, FI_UINT64, FI_SUM, nullptr);
    };

    returns(-FI_EMSGSIZE, add(limit + 1));
    ok(add(limit));
    done(a.tx_cq, nullptr);
    same(slice(operands, 0, 8 * limit), slice(target, 0, 8 * limit));
    same(bytes(8 * limit), slice(results, 0, 8 * limit));
    close(region);
}

TEST_P(atomic, takes_eight_pieces_on_each_side)
{
    uint32_t   values[16], expected[16], fetched[16] = {};
    uint32_t  *target = reinterpret_cast<uint32_t *>(memory.data());
    fi_ioc     local[8], compared[8], result[8];
    fi_rma_ioc remote[8];

    for (size_t i = 0; i < 16; ++i) {
        values[i]   = 100 + i;
        expected[i] = (i % 3) ? 100 + i : 0;
    }
    for (size_t i = 0; i < 8; ++i) {
        local[i]    = {&values[2 * i], 2};
        compared[i] = {&expected[2 * i], 2};
        result[i]   = {&fetched[2 * i], 2};
        remote[i]   = {(7 - i) * 16, 2, key};
    }
    auto element = [&](size_t i) { return target[(7 - i / 2) * 4 + i % 2]; };

    fi_msg_atomic request = {local, nullptr, 8, a.peer, remote, 8, FI_UINT32, FI_SUM, id(1), 42};
    ok(fi_atomicmsg(a.ep, &request, FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA));
    done(a.tx_cq, id(1));
    completion entry = done(b.rx_cq, nullptr);
    same(FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, entry.flags);
    same(42, entry.data);
    stays_empty(b.rx_cq);

    for (uint32_t &value : values) {
        value += 100;
    }
    request.op = FI_CSWAP;
    ok(fi_compare_atomicmsg(a.ep, &request, compared, nullptr, 8, result, nullptr, 8, 0));
    done(a.tx_cq, id(1));
    for (size_t i = 0; i < 16; ++i) {
        same(100 + i, fetched[i]);
        same(((i % 3) ? 200 : 100) + i, element(i));
    }

    ok(fi_atomicv(a.ep, local, nullptr, 8, a.peer, 1024, key, FI_UINT32, FI_BXOR, id(2)));
    done(a.tx_cq, id(2));
    ok(fi_fetch_atomicv(a.ep, local, nullptr, 8, result, nullptr, 8, a.peer, 1024, key, FI_UINT32,
                        FI_BXOR, id(3)));
    done(a.tx_cq, id(3));
    ok(memcmp(values, fetched, sizeof(values)));
    same(bytes(64), slice(memory, 1024, 64));
}

TEST_P(atomic, injected_is_applied_in_order_without_an_entry)
{
    for (uint64_t i = 1; i <= 1000; ++i) {
        post([&] { return fi_inject_atomic(a.ep, &i, 1, a.peer, 0, key, FI_UINT64, FI_SUM); });
    }
    post([&] { return start(FI_UINT64, FI_ATOMIC_READ, FI_FETCH_ATOMIC, 1); });
    done(a.tx_cq, nullptr);
    same(500500, *reinterpret_cast<uint64_t *>(results.data()));
    stays_empty(a.tx_cq);
}

/* A CPU's instructions may trap on it, and a peer must not be able to end the process. */
TEST_P(atomic, on_a_misaligned_element_is_applied_or_fails_cleanly)
{
    operands = pattern(room);
    for (fi_datatype type : {FI_UINT64, FI_UINT128}) {
        size_t size = (type == FI_UINT64) ? 8 : 16;

        std::fill(memory.begin(), memory.end(), 0);
        ssize_t result = start(type, FI_SUM, 0, 1, 61);
        bool    failed = (result != 0) || (next(a.tx_cq).err != 0);
        same(failed ? bytes(size) : slice(operands, 0, size), slice(memory, 61, size));
    }
    transfer(a, b);
}
