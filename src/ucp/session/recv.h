/* A session's receiving side: the handler of each frame, and the payload under way. */
#ifndef UCP_RECV_H
#define UCP_RECV_H

#include "session.h"

BEGIN_C_DECLS

extern const uct_link_handlers_t ucp_link_handlers;

/* Whether a head may announce a payload of `length`, with `present` bytes of it in its own frame.
 */
static inline int ucp_recv_can_expect(const ucp_session_t *session, uint64_t length, size_t present)
{
    return (session->rx.left == 0) && ((present == length) || (present == 0));
}

/* Has a payload go into `buffer`, starting with the `present` bytes at `data`. `done` follows, from
 * this call if they are all. */
void ucp_recv_expect(ucp_session_t *session, ucp_buffer_t *buffer, size_t length,
                     const uint8_t *data, size_t present, ucp_sink_done_t done, void *arg);

/* Sends the rest of the payload under way somewhere else, or nowhere. */
void ucp_recv_redirect(ucp_session_t *session, ucp_buffer_t *buffer, ucp_sink_done_t done,
                       void *arg);
void ucp_recv_discard_rest(ucp_session_t *session);

/* Has a payload of that length, with `present` bytes of it in hand, go nowhere. */
void ucp_recv_discard(ucp_session_t *session, size_t length, size_t present);

/* Ends the payload under way, if there is one, with an error. */
void ucp_recv_abort(ucp_session_t *session, ucs_status_t status);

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
void ucp_recv_finish(ucp_session_t *session, void *op, ucs_status_t status);

END_C_DECLS

#endif
