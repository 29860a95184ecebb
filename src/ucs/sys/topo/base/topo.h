/* How the API names a device on the system bus. */

#ifndef UCS_SYS_TOPO_BASE_TOPO_H
#define UCS_SYS_TOPO_BASE_TOPO_H

#include <ucs/type/cpu_set.h>
#include <ucs/type/status.h>

#include <limits.h>

/* An index that has meaning only within this process. */
typedef uint8_t ucs_sys_device_t;

#define UCS_SYS_DEVICE_ID_MAX     UINT8_MAX
#define UCS_SYS_DEVICE_ID_UNKNOWN UINT8_MAX

#endif
