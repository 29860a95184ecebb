/* What all kinds of receive share: their binding to a session, their end, and refusals. */
#ifndef UCP_RECV_H
#define UCP_RECV_H

#include "session.h"

BEGIN_C_DECLS

/* Fails the peer's send `id`, which is waiting for an answer, with UCS_ERR_NO_MEMORY or
 * UCS_ERR_EXCEEDS_LIMIT. The session goes on. */
void ucp_recv_refuse(ucp_session_t *session, uint64_t id, size_t length, ucs_status_t status);

/* These fail the session, and log why, when a frame can be neither acted on nor refused. */
void ucp_recv_give_up(ucp_session_t *session, ucs_status_t status, const char *reason);
void ucp_recv_out_of_memory(ucp_session_t *session);

/* Binds a receive to the session that its message is coming from. */
void ucp_recv_bind(ucp_op_t *op, ucp_session_t *session);

/* The outcome of a receive whose message has arrived. */
static inline ucs_status_t ucp_recv_status(const ucp_op_t *op)
{
    return (op->recv.length > op->buffer.length) ? UCS_ERR_MESSAGE_TRUNCATED : op->buffer.status;
}

/* A ucp_sink_done_t for a bound receive, which also answers the sender if that is waiting. */
void ucp_recv_finish(ucp_lane_t *lane, void *op, ucs_status_t status);

/* Gives an operation the peer's answer. Returns whether that makes sense. */
int ucp_recv_on_done(ucp_session_t *session, uint64_t id, ucs_status_t status, uint64_t value);

/* The session is about to close its link. A receive into which the peer may still be copying is
 * stranded: it outlives the link, and fails only when its buffer is safe to reuse. */
void ucp_recv_cancel_gets(ucp_session_t *session);

/* For a worker that is being destroyed. Blocks until none is stranded. */
void ucp_recv_await_stranded(ucp_worker_t *worker);

END_C_DECLS

#endif
