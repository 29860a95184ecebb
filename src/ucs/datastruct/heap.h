/* An intrusive min-heap (a pairing heap). It never allocates; insertion takes
 * constant time, and removal amortized logarithmic time. Not thread-safe. */
#ifndef UCS_DATASTRUCT_HEAP_H
#define UCS_DATASTRUCT_HEAP_H

#include <ucs/sys/compiler_def.h>

#include <stdint.h>

BEGIN_C_DECLS

typedef struct ucs_heap_elem {
    uint64_t               key; /* set before inserting */
    struct ucs_heap_elem  *child;
    struct ucs_heap_elem  *sibling;
    struct ucs_heap_elem **link; /* what points here */
} ucs_heap_elem_t;

/* Empty when zeroed. */
typedef struct {
    ucs_heap_elem_t *min;
} ucs_heap_t;

void ucs_heap_insert(ucs_heap_t *heap, ucs_heap_elem_t *elem);

/* elem must be in the heap. */
void ucs_heap_remove(ucs_heap_t *heap, ucs_heap_elem_t *elem);

END_C_DECLS

#endif
