/* Placement of memory on NUMA nodes. Thread-safe. */
#ifndef UCS_MEMORY_NUMA_H
#define UCS_MEMORY_NUMA_H

#include <ucs/sys/compiler_def.h>

#include <stddef.h>

BEGIN_C_DECLS

/* Makes the untouched pages of a mapping prefer the calling thread's node, whoever
 * touches them first. Only a hint, so it cannot fail. addr is page-aligned. */
void ucs_numa_prefer_local(void *addr, size_t length);

/* Undoes that. A memory file would keep a record of the range even after its pages are freed. */
void ucs_numa_forget(void *addr, size_t length);

END_C_DECLS

#endif
