/* Streams: the bytes sent on one end of a channel, in order, at the other. What has no receive yet
 * is stored against the session's credit.
 *
 * Data that lies unread elsewhere can use all of that up. So a sender that is refused credit asks
 * for an allowance, which is credit for its channel alone. The receiver gives one whenever that
 * channel has a receive posted or nothing left to read, and until then the sender waits. */
#ifndef UCP_STREAM_H
#define UCP_STREAM_H

#include <ucp/session/ep.h>

BEGIN_C_DECLS

/* Lists the endpoint for polling, if it has data that no receive is waiting for. Otherwise it lets
 * a sender that has asked for an allowance go on. */
void ucp_stream_announce(ucp_ep_t *ep);

/* No more will come: a receive that the backlog cannot satisfy fails with `status`. */
void ucp_stream_end(ucp_ep_t *ep, ucs_status_t status);

/* Cancels the receives and drops the backlog. */
void ucp_stream_close(ucp_ep_t *ep);

void ucp_stream_send(ucp_ep_t *ep, ucp_op_t *op);

/* Receives as op->stream says. The buffer's offset is the length received. */
void ucp_stream_recv(ucp_ep_t *ep, ucp_op_t *op);

/* Whether a receive would complete at once. */
int ucp_stream_can_satisfy(ucp_ep_t *ep, const ucp_op_t *op);

/* Lends the oldest piece of the backlog, or returns NULL. */
void *ucp_stream_borrow(ucp_ep_t *ep, size_t *length_p);
void  ucp_stream_give_back(void *data);

/* Takes an endpoint off the worker's list of those with data, or returns NULL. */
ucp_ep_t *ucp_stream_next_ready(ucp_worker_t *worker);

void ucp_stream_on_data(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

/* Returns whether the control frame makes sense. */
int ucp_stream_on_allowance(ucp_session_t *session, uint64_t channel, uint64_t kind);

/* Sends contiguous bytes that fit one frame, without an operation. Returns as a link's commit does,
 * or UCS_ERR_NO_RESOURCE if it needs one. */
ucs_status_t ucp_stream_send_short(ucp_ep_t *ep, const void *data, size_t length,
                                   uct_send_mode_t mode);

END_C_DECLS

#endif
