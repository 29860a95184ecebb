/* Packs and parses a connection manager's messages. */
#include "cm_wire.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

#include <string.h>

enum { UCT_CM_WIRE_AT_VERSION = 4, UCT_CM_WIRE_AT_TYPE = 5, UCT_CM_WIRE_AT_LENGTH = 6 };

/* Not that of a link's hello, which may follow on the same socket. */
static const uint8_t uct_cm_wire_magic[] = {'W', 'F', 'C', 'M'};

size_t uct_cm_wire_pack(const uct_cm_msg_t *msg, uint8_t bytes[UCT_CM_WIRE_MSG_MAX])
{
    memcpy(bytes, uct_cm_wire_magic, sizeof(uct_cm_wire_magic));
    bytes[UCT_CM_WIRE_AT_VERSION] = UCT_CM_WIRE_VERSION;
    bytes[UCT_CM_WIRE_AT_TYPE]    = msg->type;
    ucs_store_le16(bytes + UCT_CM_WIRE_AT_LENGTH, msg->length);
    if (msg->length > 0) {
        memcpy(bytes + UCT_CM_WIRE_HEADER_SIZE, msg->data, msg->length);
    }
    return UCT_CM_WIRE_HEADER_SIZE + msg->length;
}

uct_cm_wire_verdict_t uct_cm_wire_parse(const uint8_t *bytes, size_t size, uct_cm_msg_t *msg)
{
    size_t  length, limit;
    uint8_t type;

    if (memcmp(bytes, uct_cm_wire_magic, ucs_min(size, sizeof(uct_cm_wire_magic))) != 0) {
        return UCT_CM_WIRE_FOREIGN;
    }
    if (size < UCT_CM_WIRE_HEADER_SIZE) {
        return UCT_CM_WIRE_PARTIAL;
    }
    if (bytes[UCT_CM_WIRE_AT_VERSION] != UCT_CM_WIRE_VERSION) {
        return UCT_CM_WIRE_OTHER_VERSION;
    }

    type   = bytes[UCT_CM_WIRE_AT_TYPE];
    length = ucs_load_le16(bytes + UCT_CM_WIRE_AT_LENGTH);
    limit  = (type <= UCT_CM_MSG_ACCEPT) ? UCT_CM_PRIVATE_DATA_MAX : 0;
    if ((type < UCT_CM_MSG_REQUEST) || (type > UCT_CM_MSG_DISCONNECT) || (length > limit)) {
        return UCT_CM_WIRE_MALFORMED;
    }
    if (size < UCT_CM_WIRE_HEADER_SIZE + length) {
        return UCT_CM_WIRE_PARTIAL;
    }

    *msg = (uct_cm_msg_t){type, bytes + UCT_CM_WIRE_HEADER_SIZE, length};
    return UCT_CM_WIRE_WHOLE;
}
