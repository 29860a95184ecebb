/* Rendezvous: a sender sends a request to send (RTS), and keeps the payload until the receiver has
 * a place for it. The receiver then gets it by a one-sided copy where the link can. Otherwise, or
 * if that fails, it answers that it is ready to receive (RTR), and the payload is sent in pieces.
 * Tagged and active messages both use this, and the replies to gets are the same pieces. */
#ifndef UCP_RNDV_H
#define UCP_RNDV_H

#include <ucp/session/credit.h>

BEGIN_C_DECLS

typedef struct {
    uint64_t length;
    uint64_t id;
    uint64_t address; /* 0 if the receiver cannot get it itself */
    uint32_t epoch, key;
    int      wants_receipt; /* even if the payload is sent; by its extended header */

    struct ucp_handed *handed; /* the payload, if the sender has handed it over; see handover.h */
} ucp_rts_t;

/* The sender, from a protocol's `send`. Whether another message may wait to be matched. On UCS_OK
 * the operation has an id. */
ucs_status_t ucp_rndv_prepare(ucp_op_t *op);

void ucp_rndv_pack_rts(ucp_op_t *op, uint8_t bytes[UCP_RTS_SIZE]);

/* The receiver. Returns whether the bytes are an RTS that the peer may send. */
int ucp_rndv_unpack_rts(const ucp_session_t *session, const uint8_t bytes[UCP_RTS_SIZE],
                        ucp_rts_t *rts);

/* Receives as much of the payload as fits the operation's buffer. */
void ucp_rndv_accept(ucp_session_t *session, const ucp_rts_t *rts, ucp_op_t *op);

/* Payload that has been asked for, by an RTR or by an access. The first is a protocol's `send` for
 * the next piece of the buffer, to the peer's operation `reply_to`. The second readies an operation
 * for that many bytes. */
ucs_status_t ucp_rndv_send_data(ucp_op_t *op);

static inline void ucp_rndv_expect_data(ucp_op_t *op, size_t length)
{
    op->pieces.length   = length;
    op->pieces.received = 0;
}

/* The length as an RTR or a get gives it. A generic datatype is unpacked in order. */
static inline uint64_t ucp_rndv_ask_for(const ucp_op_t *op)
{
    return op->pieces.length | ((op->buffer.kind == UCP_BUFFER_GENERIC) ? UCP_LENGTH_IN_ORDER : 0);
}

int  ucp_rndv_on_rtr(ucp_session_t *session, uint64_t id, uint64_t reply_to, uint64_t asked);
void ucp_rndv_on_data(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

END_C_DECLS

#endif
