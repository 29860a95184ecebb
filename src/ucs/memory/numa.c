/* NUMA placement through libnuma, where the build has it. */
#include <ucs/memory/numa.h>

#ifdef HAVE_NUMA

#include <ucs/debug/log.h>
#include <ucs/sys/error.h>

#include <errno.h>
#include <limits.h>
#include <numa.h>
#include <numaif.h>
#include <sched.h>

#define UCS_NUMA_MAX_NODES 1024 /* the most that Linux can be built for */

void ucs_numa_prefer_local(void *addr, size_t length)
{
    unsigned long mask[UCS_NUMA_MAX_NODES / LONG_BIT] = {0};
    unsigned      cpu, node;

    if ((numa_available() < 0) || (numa_max_node() == 0) || (getcpu(&cpu, &node) < 0) ||
        (node >= UCS_NUMA_MAX_NODES)) {
        return;
    }

    /* Not numa_tonode_memory(), which binds strictly and prints its failures.
     * The kernel reads one bit fewer than it is told. */
    mask[node / LONG_BIT] = UCS_BIT(node % LONG_BIT);
    if (mbind(addr, length, MPOL_PREFERRED, mask, UCS_NUMA_MAX_NODES + 1, 0) < 0) {
        ucs_debug("%zu bytes at %p cannot prefer NUMA node %u: %s", length, addr, node,
                  ucs_sys_strerror(errno));
    }
}

void ucs_numa_forget(void *addr, size_t length)
{
    if ((numa_available() >= 0) && (numa_max_node() > 0)) {
        mbind(addr, length, MPOL_DEFAULT, NULL, 0, 0);
    }
}

#else

void ucs_numa_forget(void *addr, size_t length)
{
}

void ucs_numa_prefer_local(void *addr, size_t length)
{
    /* Each page goes to the node that touches it first. */
}

#endif
