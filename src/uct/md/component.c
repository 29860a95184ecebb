/* What transports share in listing their devices. Any thread may call it. */
#include "component.h"

#include <stdio.h>
#include <stdlib.h>

void uct_component_describe(const uct_component_t *component, const char *dev_name,
                            uct_tl_resource_desc_t *device)
{
    snprintf(device->tl_name, sizeof(device->tl_name), "%s", component->name);
    snprintf(device->dev_name, sizeof(device->dev_name), "%s", dev_name);
    device->dev_type   = component->dev_type;
    device->sys_device = UCS_SYS_DEVICE_ID_UNKNOWN;
}

ucs_status_t uct_component_query_memory(const uct_component_t   *component,
                                        uct_tl_resource_desc_t **devices_p, unsigned *count_p)
{
    uct_tl_resource_desc_t *device = calloc(1, sizeof(*device));

    if (device == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_component_describe(component, "memory", device);
    *devices_p = device;
    *count_p   = 1;
    return UCS_OK;
}
