/* Flushes and fences.
 *
 * A flush waits until what was started before it has left, and until remote accesses have been
 * applied. It does not wait for a message to be matched, which the peer may do only later.
 * Once the session has ended, it fails if something was lost (loss.h). */
#ifndef UCP_FLUSH_H
#define UCP_FLUSH_H

#include <ucp/session/session.h>

BEGIN_C_DECLS

void ucp_flush_ep(ucp_ep_t *ep, ucp_op_t *op);
void ucp_flush_worker(ucp_worker_t *worker, ucp_op_t *op);

/* Keeps a closing endpoint until its puts and atomics are applied, and sets its close_status. */
void ucp_flush_before_close(ucp_ep_t *ep);

/* At each peer, remote accesses started after this are applied after those started before. */
ucs_status_t ucp_fence(ucp_worker_t *worker);

/* What is started on the endpoint after this waits until its earlier reads are over. Fails only for
 * lack of memory. */
ucs_status_t ucp_fence_reads(ucp_ep_t *ep);

void ucp_flush_on_request(ucp_session_t *session, uint64_t id);
void ucp_flush_on_fault(ucp_session_t *session, uint64_t channel, ucs_status_t status);

END_C_DECLS

#endif
