/* A table of operations that refuses everything, since libfabric calls through each unchecked. */
#include "objects.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>

/* Every table is its size, and then only pointers to functions. This is longer than any. */
enum { FAB_REFUSAL_SLOTS = 32 };

static struct {
    size_t size;
    long (*slots[FAB_REFUSAL_SLOTS])(void);
} fab_refusal_table = {sizeof(fab_refusal_table),
                       {[0 ... FAB_REFUSAL_SLOTS - 1] = fab_unsupported}};

UCS_STATIC_ASSERT((sizeof(fab_refusal_table) >= sizeof(struct fi_ops_atomic)) &&
                  (sizeof(fab_refusal_table) >= sizeof(struct fi_ops_collective)))

void *fab_refusals(void)
{
    return &fab_refusal_table;
}

long fab_unsupported(void)
{
    return -FI_ENOSYS;
}
