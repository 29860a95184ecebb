/* Memory events. Their only use is to keep a cache of registrations from going stale, and Weft
 * has no such cache, so each call is complete with no work. Open MPI makes them from inside its
 * allocator hooks, on any thread: nothing here may allocate, lock or log. */

#include <ucm/api/ucm.h>

void ucm_set_external_event(int events)
{
}

void ucm_vm_munmap(void *addr, size_t length)
{
}

ucs_status_t ucm_test_events(int events)
{
    return UCS_OK;
}

ucs_status_t ucm_test_external_events(int events)
{
    return UCS_OK;
}
