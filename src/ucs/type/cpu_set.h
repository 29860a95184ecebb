/* A set of CPU numbers that needs no _GNU_SOURCE. Numbers out of range are never members. */

#ifndef UCS_TYPE_CPU_SET_H
#define UCS_TYPE_CPU_SET_H

#include <stddef.h>
#include <string.h>

typedef unsigned long ucs_cpu_mask_t;

#define UCS_CPU_SETSIZE   1024
#define UCS_NCPUBITS      (8 * sizeof(ucs_cpu_mask_t))
#define UCS_CPUELT(_cpu)  ((_cpu) / UCS_NCPUBITS)
#define UCS_CPUMASK(_cpu) (1ul << ((_cpu) % UCS_NCPUBITS))

typedef struct {
    ucs_cpu_mask_t ucs_bits[UCS_CPU_SETSIZE / UCS_NCPUBITS];
} ucs_cpu_set_t;

#define UCS_CPU_ZERO(_set)      ((void)memset(_set, 0, sizeof(ucs_cpu_set_t)))
#define UCS_CPU_SET(_cpu, _set) ucs_cpu_set_assign(_set, _cpu, 1)
#define UCS_CPU_CLR(_cpu, _set) ucs_cpu_set_assign(_set, _cpu, 0)

static inline void ucs_cpu_set_assign(ucs_cpu_set_t *set, size_t cpu, int is_member)
{
    if (cpu >= UCS_CPU_SETSIZE) {
        return;
    }

    if (is_member) {
        set->ucs_bits[UCS_CPUELT(cpu)] |= UCS_CPUMASK(cpu);
    } else {
        set->ucs_bits[UCS_CPUELT(cpu)] &= ~UCS_CPUMASK(cpu);
    }
}

static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t *set)
{
    return (cpu >= 0) && (cpu < UCS_CPU_SETSIZE) &&
           (set->ucs_bits[UCS_CPUELT((size_t)cpu)] & UCS_CPUMASK((size_t)cpu));
}

/* The lowest member, or 0 if there is none. */
static inline int ucs_cpu_set_find_lcs(const ucs_cpu_set_t *set)
{
    size_t word;

    for (word = 0; word < UCS_CPU_SETSIZE / UCS_NCPUBITS; ++word) {
        if (set->ucs_bits[word] != 0) {
            return (int)(word * UCS_NCPUBITS) + __builtin_ctzl(set->ucs_bits[word]);
        }
    }
    return 0;
}

static inline int ucs_cpu_set_is_empty(const ucs_cpu_set_t *set)
{
    return !ucs_cpu_is_set(ucs_cpu_set_find_lcs(set), set);
}

#endif
