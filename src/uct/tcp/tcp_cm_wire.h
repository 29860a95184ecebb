/* The messages of the TCP connection manager, which docs/connections.md describes. No I/O. */
#ifndef UCT_TCP_CM_WIRE_H
#define UCT_TCP_CM_WIRE_H

#include <uct/base/cm.h>

BEGIN_C_DECLS

enum {
    UCT_TCP_CM_VERSION     = 1,
    UCT_TCP_CM_HEADER_SIZE = 8,
    UCT_TCP_CM_MSG_MAX     = UCT_TCP_CM_HEADER_SIZE + UCT_CM_PRIVATE_DATA_MAX
};

typedef enum {
    UCT_TCP_CM_WHOLE,
    UCT_TCP_CM_PARTIAL,
    UCT_TCP_CM_FOREIGN, /* known from the first byte that differs */
    UCT_TCP_CM_OTHER_VERSION,
    UCT_TCP_CM_MALFORMED
} uct_tcp_cm_verdict_t;

/* Returns the size. */
size_t uct_tcp_cm_pack(const uct_cm_msg_t *msg, uint8_t bytes[UCT_TCP_CM_MSG_MAX]);

/* Judges the first message in `bytes`. If it is whole, `msg` points into them. */
uct_tcp_cm_verdict_t uct_tcp_cm_parse(const uint8_t *bytes, size_t size, uct_cm_msg_t *msg);

END_C_DECLS

#endif
