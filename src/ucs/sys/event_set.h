/* The events that a file descriptor can be watched for. */

#ifndef UCS_SYS_EVENT_SET_H
#define UCS_SYS_EVENT_SET_H

#include <ucs/type/status.h>

typedef enum {
    UCS_EVENT_SET_EVREAD         = UCS_BIT(0),
    UCS_EVENT_SET_EVWRITE        = UCS_BIT(1),
    UCS_EVENT_SET_EVERR          = UCS_BIT(2),
    UCS_EVENT_SET_EDGE_TRIGGERED = UCS_BIT(3) /* report changes, not states */
} ucs_event_set_type_t;

/* A combination of the bits above. */
typedef uint8_t ucs_event_set_types_t;

#endif
