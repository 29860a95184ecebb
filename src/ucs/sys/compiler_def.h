/* Compiler attributes, and arithmetic on bits and pointers. Macros only, for C and C++. */

#ifndef UCS_SYS_COMPILER_DEF_H
#define UCS_SYS_COMPILER_DEF_H

#include <ucs/sys/preprocessor.h>

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS   }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif
/* clang-format on */

/* A statement that fails to compile unless the constant condition holds. */
#ifdef __cplusplus
#define UCS_STATIC_ASSERT(_cond) static_assert(_cond, #_cond);
#else
#define UCS_STATIC_ASSERT(_cond) _Static_assert(_cond, #_cond);
#endif

/* Attributes of functions (F), types (S) and variables (V). */
#define UCS_F_ALWAYS_INLINE          inline __attribute__((always_inline))
#define UCS_F_NOINLINE               __attribute__((noinline))
#define UCS_F_NORETURN               __attribute__((noreturn))
#define UCS_F_PURE                   __attribute__((pure))
#define UCS_F_NON_NULL               __attribute__((nonnull))
#define UCS_F_MAYBE_UNUSED           __attribute__((unused))
#define UCS_F_CTOR                   __attribute__((constructor))
#define UCS_F_DTOR                   __attribute__((destructor))
#define UCS_F_PRINTF(_format, _args) __attribute__((format(printf, _format, _args)))
#define UCS_S_PACKED                 __attribute__((packed))
#define UCS_S_MAY_ALIAS              __attribute__((may_alias))
#define UCS_V_UNUSED                 __attribute__((unused))
#define UCS_V_ALIGNED(_align)        __attribute__((aligned(_align)))

/* The heads of blocks that run when their program or library is loaded, and unloaded. */
#define UCS_STATIC_INIT    static void UCS_F_CTOR UCS_PP_APPEND_UNIQUE_ID(ucs_on_load_)(void)
#define UCS_STATIC_CLEANUP static void UCS_F_DTOR UCS_PP_APPEND_UNIQUE_ID(ucs_on_unload_)(void)

/* The body of a macro that is compiled out. */
#define UCS_EMPTY_STATEMENT \
    {                       \
    }

/* Bit number _i (0 to 63), and the lowest _n bits (0 to 64). */
#define UCS_BIT(_i)             (1ul << (_i))
#define UCS_MASK(_n)            (((_n) >= 64) ? ~0ul : (UCS_BIT((_n)&63) - 1))
#define UCS_BIT_GET(_value, _i) (((_value)&UCS_BIT(_i)) != 0)

/* Computed on integers, so that NULL and another process's addresses are valid operands. */
#define UCS_PTR_BYTE_OFFSET(_ptr, _offset) ((void *)((uintptr_t)(_ptr) + (uintptr_t)(_offset)))
#define UCS_PTR_TYPE_OFFSET(_ptr, _type)   UCS_PTR_BYTE_OFFSET(_ptr, sizeof(_type))
#define UCS_PTR_BYTE_DIFF(_start, _end)    ((ptrdiff_t)((uintptr_t)(_end) - (uintptr_t)(_start)))

#define ucs_typeof(_expr)                __typeof__(_expr)
#define ucs_offsetof(_type, _member)     offsetof(_type, _member)
#define ucs_field_sizeof(_type, _member) sizeof(((_type *)0)->_member)
#define ucs_field_type(_type, _member)   ucs_typeof(((_type *)0)->_member)
#define ucs_static_array_size(_array)    (sizeof(_array) / sizeof((_array)[0]))
#define ucs_const_cast(_type, _ptr)      ((_type)(uintptr_t)(_ptr))

/* The object of type _type whose _member lies at _ptr. */
#define ucs_container_of(_ptr, _type, _member) \
    ((_type *)(void *)((char *)(_ptr)-ucs_offsetof(_type, _member)))

/* A downcast. The derived type must begin with its base, named "super". */
#define ucs_derived_of(_ptr, _type)                        \
    ({                                                     \
        UCS_STATIC_ASSERT(ucs_offsetof(_type, super) == 0) \
        ucs_container_of(_ptr, _type, super);              \
    })

#define ucs_carray_for_each(_elem, _array, _length) \
    for ((_elem) = (_array); (_elem) != (_array) + (_length); ++(_elem))

#define ucs_likely(_cond)   __builtin_expect(!!(_cond), 1)
#define ucs_unlikely(_cond) __builtin_expect(!!(_cond), 0)

/* Stops the compiler, but not the CPU, from moving memory accesses across it. */
#define ucs_compiler_fence() __asm__ __volatile__("" ::: "memory")

#define ucs_read_prefetch(_ptr)  __builtin_prefetch(_ptr, 0)
#define ucs_write_prefetch(_ptr) __builtin_prefetch(_ptr, 1)

#endif
