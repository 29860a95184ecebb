/* A handover ends a rendezvous whose match is late, for a sender that must not wait for it: one
 * whose endpoint is closing, or that has asked for fast completion. The sender takes its memory
 * back and sends the payload on the session's credit, as it would an eager message's. The receiver
 * stores the payload beside the envelope, which keeps its place among the unmatched messages.
 *
 * A match that comes in time costs nothing more than it would otherwise. Only the worker's owner
 * calls these. */
#ifndef UCP_HANDOVER_H
#define UCP_HANDOVER_H

#include "rndv.h"

#include <ucp/session/ep.h>

BEGIN_C_DECLS

/* The longest send for which fast completion is granted. */
enum { UCP_HANDOVER_MAX_FAST = 256 * 1024 };

/* The sender. */

void ucp_handover_init(ucp_worker_t *worker);
void ucp_handover_cleanup(ucp_worker_t *worker);

/* From a protocol's `send`, after ucp_rndv_prepare() and before it reserves room for the RTS. The
 * payload may be handed over if its endpoint closes, and with `is_urgent` in any case. */
void ucp_handover_allow(ucp_op_t *op, int is_urgent);

void ucp_handover_before_close(ucp_ep_t *ep);

/* Queues the payloads of every session that are due. Runs no hook. */
void ucp_handover_run(ucp_worker_t *worker);

void ucp_handover_on_credit(ucp_session_t *session);

/* The receiver. */

/* Keeps an RTS that has no receive yet, where a handover finds it. */
typedef struct ucp_envelope {
    ucs_hash_elem_t    elem; /* in the session; its key is the sender's id, or 0 once it is out */
    uint64_t           address;
    uint32_t           epoch, key;
    struct ucp_handed *handed; /* its payload, whole or not; or NULL */
} ucp_envelope_t;

void ucp_envelope_keep(ucp_session_t *session, ucp_envelope_t *envelope, const ucp_rts_t *rts);

/* Takes out the RTS of a message of that length, which must then go to ucp_rndv_accept(). */
ucp_rts_t ucp_envelope_open(ucp_session_t *session, ucp_envelope_t *envelope, size_t length);

/* For a message that will not be received. Does nothing to an envelope that has been opened. */
void ucp_envelope_drop(ucp_session_t *session, ucp_envelope_t *envelope);

/* Gives a bound receive the payload, at once or when that is whole. */
void ucp_handover_accept(struct ucp_handed *handed, ucp_op_t *op);

void ucp_handover_on_frame(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

END_C_DECLS

#endif
