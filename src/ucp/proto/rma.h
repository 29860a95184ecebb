/* Puts, gets and atomics. On mapped memory they are the initiator's own loads and stores. Otherwise
 * they go over the link, in order, and the target checks and serves them in its progress; unless
 * the link can make a put or a get by itself (direct.h). */
#ifndef UCP_RMA_H
#define UCP_RMA_H

#include <ucp/mem/atomic.h>
#include <ucp/mem/rkey.h>

#include <ucp/session/ep.h>

BEGIN_C_DECLS

/* Whether an access may go straight to the key's mapping: no fence is pending, and the peer is not
 * known to have gone. */
static inline int ucp_rma_can_bypass(const ucp_ep_t *ep, const ucp_rkey_t *rkey)
{
    const ucp_session_t *session = ep->session;

    return (rkey->mapping.address != NULL) && (session->rma.fence <= session->rma.confirmed) &&
           (session->state != UCP_SESSION_ENDED);
}

/* UCS_ERR_INVALID_PARAM, logged: the bytes are not a key of that endpoint's peer. */
ucs_status_t ucp_rma_unpack_key(ucp_ep_t *ep, const uint8_t *bytes, ucp_rkey_t *rkey);

/* Sends a put that fits one frame without an operation. Returns as a link's commit does, or
 * UCS_ERR_NO_RESOURCE if it needs one. */
ucs_status_t ucp_rma_put_short(ucp_ep_t *ep, const ucp_rkey_t *rkey, uint64_t address,
                               const void *data, size_t length, uct_send_mode_t mode);

/* These go over the link, as op->rma says. A put, and an atomic with no result, are complete once
 * they have left; if the target refuses one, the next flush fails. */
void ucp_rma_put(ucp_ep_t *ep, ucp_op_t *op);
void ucp_rma_get(ucp_ep_t *ep, ucp_op_t *op);
void ucp_rma_atomic(ucp_ep_t *ep, ucp_op_t *op);

void ucp_rma_on_put(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_rma_on_get(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_rma_on_atomic(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

END_C_DECLS

#endif
