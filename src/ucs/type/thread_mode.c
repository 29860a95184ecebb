/* The names of the thread modes. Programs copy this array at load, so its size is part of the ABI.
 */
#include <ucs/type/thread_mode.h>

const char *ucs_thread_mode_names[] = {
    [UCS_THREAD_MODE_SINGLE]     = "single",
    [UCS_THREAD_MODE_SERIALIZED] = "serialized",
    [UCS_THREAD_MODE_MULTI]      = "multi",
};
