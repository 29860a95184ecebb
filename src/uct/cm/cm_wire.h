/* The messages of the connection managers that have a stream of bytes, which docs/connections.md
 * describes. No I/O. */
#ifndef UCT_CM_WIRE_H
#define UCT_CM_WIRE_H

#include "cm.h"

BEGIN_C_DECLS

enum {
    UCT_CM_WIRE_VERSION     = 1,
    UCT_CM_WIRE_HEADER_SIZE = 8,
    UCT_CM_WIRE_MSG_MAX     = UCT_CM_WIRE_HEADER_SIZE + UCT_CM_PRIVATE_DATA_MAX
};

typedef enum {
    UCT_CM_WIRE_WHOLE,
    UCT_CM_WIRE_PARTIAL,
    UCT_CM_WIRE_FOREIGN, /* known from the first byte that differs */
    UCT_CM_WIRE_OTHER_VERSION,
    UCT_CM_WIRE_MALFORMED
} uct_cm_wire_verdict_t;

/* Returns the size. */
size_t uct_cm_wire_pack(const uct_cm_msg_t *msg, uint8_t bytes[UCT_CM_WIRE_MSG_MAX]);

/* Judges the first message in `bytes`. If it is whole, `msg` points into them. */
uct_cm_wire_verdict_t uct_cm_wire_parse(const uint8_t *bytes, size_t size, uct_cm_msg_t *msg);

END_C_DECLS

#endif
