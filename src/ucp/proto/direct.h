/* Accesses that the link makes by itself, to memory that the peer has granted. They need no call
 * from the peer, and are not in order with those that its software serves. */
#ifndef UCP_DIRECT_H
#define UCP_DIRECT_H

#include <ucp/mem/rkey.h>

#include <ucp/session/session.h>

BEGIN_C_DECLS

/* Whether every access that has been sent and is not yet confirmed is a direct one. */
static inline int ucp_direct_is_alone(const ucp_session_t *session)
{
    return session->rma.served <= session->rma.confirmed;
}

/* The link's key for the region, or NULL if an access has to be served: the link has none, or the
 * access would pass a served one despite a fence. For a session that is open. */
const uint32_t *ucp_direct_key(const ucp_session_t *session, const ucp_rkey_t *rkey);

/* These two are for a protocol's `send`, and return as it does. The link then has the operation. */

/* Writes or reads its contiguous buffer, as op->rma says. */
ucs_status_t ucp_direct_access(ucp_op_t *op, uint32_t key, int is_put);

/* Completes it once all earlier direct accesses are applied. */
ucs_status_t ucp_direct_barrier(ucp_op_t *op);

/* Takes an operation back from the link. */
void ucp_direct_withdraw(ucp_op_t *op);

END_C_DECLS

#endif
