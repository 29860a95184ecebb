/* A session's sending side. Notices go first, then the payload under way, then replies, then the
 * queue in its order. Whatever cannot go now goes when the link is writable or the peer answers. */
#ifndef UCP_SEND_H
#define UCP_SEND_H

#include "session.h"

BEGIN_C_DECLS

void ucp_send_init(ucp_session_t *session);

/* Recomputes tx.clear. */
void ucp_send_update(ucp_session_t *session);

/* Queues a bound operation, and sends it if nothing is before it. Completes no other. */
void ucp_send_start(ucp_op_t *op);

/* A send could not go at once, and its caller will retry rather than queue it. Asks for what a
 * queued one would: a link, and credit for a frame. */
void ucp_send_prepare_retry(ucp_session_t *session);

/* For an operation whose only frame the link has just taken, and holds. */
void ucp_send_hold(ucp_op_t *op, ucp_ep_t *ep);

/* Sends what it can. Only from progress. */
void ucp_send_run(ucp_session_t *session);

/* For a protocol's `send`: reserves a frame for a head of that length and, if it fits, all of the
 * operation's payload. NULL: no room. The caller writes the head and calls ucp_send_commit(). */
uint8_t *ucp_send_reserve(ucp_op_t *op, size_t head_length);

/* Adds the payload, or leaves it to follow. Returns what `send` should. */
ucs_status_t ucp_send_commit(ucp_op_t *op, ucp_frame_type_t type, uint8_t *frame,
                             size_t head_length);

/* Writes a notice if there is room. Returns as a link's commit does, or UCS_ERR_NO_RESOURCE. */
ucs_status_t ucp_send_try_notice(uct_link_t *link, ucp_frame_type_t type, uint64_t a, uint64_t b,
                                 uint64_t c);

/* Sends a notice now or as soon as possible, unless the session has ended. */
void ucp_send_notice(ucp_session_t *session, ucp_frame_type_t type, uint64_t a, uint64_t b,
                     uint64_t c);

/* Tells the sender that a bound receive is over, and only then completes it: its caller might never
 * make the progress call that would send a queued notice. */
void ucp_send_receipt(ucp_op_t *receive);

void ucp_send_drop_notices(ucp_session_t *session);

/* Completes with UCS_ERR_CANCELED all of an endpoint's operations that the session has. */
void ucp_send_purge(ucp_ep_t *ep);

void ucp_send_on_writable(uct_link_t *link);

END_C_DECLS

#endif
