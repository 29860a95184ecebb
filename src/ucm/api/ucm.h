/* Memory events, as far as Open MPI uses them. It reports each unmapping so that UCX can drop
 * cached registrations. Weft caches none, so these calls have nothing to do: they hook nothing,
 * allocate nothing, and are safe on any thread and inside an allocator. */

#ifndef UCM_API_UCM_H
#define UCM_API_UCM_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef enum ucm_event_type {
    UCM_EVENT_NONE                = 0,
    UCM_EVENT_MMAP                = UCS_BIT(0),
    UCM_EVENT_MUNMAP              = UCS_BIT(1),
    UCM_EVENT_MREMAP              = UCS_BIT(2),
    UCM_EVENT_SHMAT               = UCS_BIT(3),
    UCM_EVENT_SHMDT               = UCS_BIT(4),
    UCM_EVENT_SBRK                = UCS_BIT(5),
    UCM_EVENT_MADVISE             = UCS_BIT(6),
    UCM_EVENT_BRK                 = UCS_BIT(7),
    UCM_EVENT_VM_MAPPED           = UCS_BIT(16), /* by any of the calls above */
    UCM_EVENT_VM_UNMAPPED         = UCS_BIT(17), /* likewise */
    UCM_EVENT_MEM_TYPE_ALLOC      = UCS_BIT(20),
    UCM_EVENT_MEM_TYPE_FREE       = UCS_BIT(21),
    UCM_EVENT_FLAG_NO_INSTALL     = UCS_BIT(24),
    UCM_EVENT_FLAG_EXISTING_ALLOC = UCS_BIT(25)
} ucm_event_type_t;

/* The caller promises to report these events itself. */
void ucm_set_external_event(int events);

/* Reports that a range is being unmapped. */
void ucm_vm_munmap(void *addr, size_t length);

/* Whether the library is safe from missing these events, through its own hooks or through the
 * caller's reports. It depends on none, so the answer is UCS_OK. */
ucs_status_t ucm_test_events(int events);
ucs_status_t ucm_test_external_events(int events);

END_C_DECLS

#endif
