/* Packs and parses the messages of the TCP connection manager. */
#include "tcp_cm_wire.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

#include <string.h>

enum { UCT_TCP_CM_AT_VERSION = 4, UCT_TCP_CM_AT_TYPE = 5, UCT_TCP_CM_AT_LENGTH = 6 };

/* Not that of a link's hello, which may follow on the same socket. */
static const uint8_t uct_tcp_cm_magic[] = {'W', 'F', 'C', 'M'};

size_t uct_tcp_cm_pack(const uct_cm_msg_t *msg, uint8_t bytes[UCT_TCP_CM_MSG_MAX])
{
    memcpy(bytes, uct_tcp_cm_magic, sizeof(uct_tcp_cm_magic));
    bytes[UCT_TCP_CM_AT_VERSION] = UCT_TCP_CM_VERSION;
    bytes[UCT_TCP_CM_AT_TYPE]    = msg->type;
    ucs_store_le16(bytes + UCT_TCP_CM_AT_LENGTH, msg->length);
    if (msg->length > 0) {
        memcpy(bytes + UCT_TCP_CM_HEADER_SIZE, msg->data, msg->length);
    }
    return UCT_TCP_CM_HEADER_SIZE + msg->length;
}

uct_tcp_cm_verdict_t uct_tcp_cm_parse(const uint8_t *bytes, size_t size, uct_cm_msg_t *msg)
{
    size_t  length, limit;
    uint8_t type;

    if (memcmp(bytes, uct_tcp_cm_magic, ucs_min(size, sizeof(uct_tcp_cm_magic))) != 0) {
        return UCT_TCP_CM_FOREIGN;
    }
    if (size < UCT_TCP_CM_HEADER_SIZE) {
        return UCT_TCP_CM_PARTIAL;
    }
    if (bytes[UCT_TCP_CM_AT_VERSION] != UCT_TCP_CM_VERSION) {
        return UCT_TCP_CM_OTHER_VERSION;
    }

    type   = bytes[UCT_TCP_CM_AT_TYPE];
    length = ucs_load_le16(bytes + UCT_TCP_CM_AT_LENGTH);
    limit  = (type <= UCT_CM_MSG_ACCEPT) ? UCT_CM_PRIVATE_DATA_MAX : 0;
    if ((type < UCT_CM_MSG_REQUEST) || (type > UCT_CM_MSG_DISCONNECT) || (length > limit)) {
        return UCT_TCP_CM_MALFORMED;
    }
    if (size < UCT_TCP_CM_HEADER_SIZE + length) {
        return UCT_TCP_CM_PARTIAL;
    }

    *msg = (uct_cm_msg_t){type, bytes + UCT_TCP_CM_HEADER_SIZE, length};
    return UCT_TCP_CM_WHOLE;
}
