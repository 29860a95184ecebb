/* Remote memory: puts, gets and atomics, under both front ends.
 *
 * On mapped memory they are the initiator's own loads and stores. A link with one-sided operations
 * makes a put or a get by itself, which is called direct. On one host the initiator may copy the
 * bytes (rma_copy.h). Any other access is sent as frames, which the target checks and serves in its
 * progress, in order; but it reads for a get only as it sends the reply (see ucp_fence_reads()).
 *
 * A get and a fetching atomic are always answered. So is an access whose extended header has
 * UCP_EXT_RECEIPT, and its target's mailbox hears of it. Any other is complete once it has left,
 * and if the target refuses it, the next flush fails. */
#ifndef UCP_RMA_H
#define UCP_RMA_H

#include <ucp/mem/rkey.h>
#include <ucp/mem/typed_atomic.h>
#include <ucp/session/ep.h>

BEGIN_C_DECLS

/* Whether an access may go straight to the key's mapping: no fence is pending, and the peer is not
 * known to have gone. */
static inline int ucp_rma_can_bypass(const ucp_ep_t *ep, const ucp_rkey_t *rkey)
{
    const ucp_session_t *session = ep->session;

    return (rkey->mapping.address != NULL) && (session->rma.fence <= session->rma.confirmed) &&
           !ucp_session_is_ended(session);
}

/* For a key of the worker's own region: makes a put or a get at once, unless it has to follow
 * another access or would be refused. Returns whether it has. */
int ucp_rma_access_own(const ucp_ep_t *ep, const ucp_rkey_t *rkey, uint64_t address,
                       ucp_buffer_t *buffer, int is_put);

/* Whether an access or a flush has to leave the link's next frame to a control frame. */
static inline int ucp_rma_is_behind_ctrl(const ucp_session_t *session)
{
    return !ucs_queue_is_empty(&session->tx.ctrl_queue);
}

/* Whether every access that has been sent and is not yet confirmed is a direct one. */
static inline int ucp_rma_is_all_direct(const ucp_session_t *session)
{
    return session->rma.served <= session->rma.confirmed;
}

/* UCS_ERR_INVALID_PARAM, logged: the bytes are not a key of that endpoint's peer. */
ucs_status_t ucp_rma_unpack_key(ucp_ep_t *ep, const uint8_t *bytes, ucp_rkey_t *rkey);

/* Sends a put that fits one frame without an operation. Returns as a link's commit does, or
 * UCS_ERR_NO_RESOURCE if it needs one. */
ucs_status_t ucp_rma_put_short(ucp_ep_t *ep, const ucp_rkey_t *rkey, uint64_t address,
                               const void *data, size_t length, uct_send_mode_t mode);

/* These start an access as op->rma says. The extended header may be NULL, and must otherwise last
 * as long as the operation. */
void ucp_rma_put(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext);
void ucp_rma_get(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext);
void ucp_rma_atomic(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext);

/* For a flush's `send`: has the link complete it once all earlier direct accesses are applied. */
ucs_status_t ucp_rma_barrier(ucp_op_t *op);

void ucp_rma_on_put_short(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_rma_on_put_part(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_rma_on_put(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_rma_on_get(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_rma_on_atomic(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

/* The peer has finished its get by direct copy, and needs no more of the reply. */
void ucp_rma_on_cancel(ucp_session_t *session, uint64_t id);

END_C_DECLS

#endif
