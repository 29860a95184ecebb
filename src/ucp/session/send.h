/* A session's sending side. Control frames go first, and then the payload under way. After that the
 * queues (op.h) and the deferred streams take turns, of about a piece each, so that a long payload
 * holds up only what must follow it. Whatever cannot go now goes when the link is writable or the
 * peer answers. */
#ifndef UCP_SEND_H
#define UCP_SEND_H

#include "ep.h"

BEGIN_C_DECLS

/* A question is a get, a fetching atomic, an access that asks for a receipt, or a flush: the peer
 * has to answer it, and to keep the answer for as long as this side does not read. So only this
 * many are sent ahead of their answers, and further ones wait in the queue. */
enum { UCP_MAX_QUESTIONS = 16384 };

void ucp_send_init(ucp_session_t *session);

/* Recomputes tx.clear. */
void ucp_send_update(ucp_session_t *session);

/* Queues a bound operation, and sends it if nothing is before it. Completes no other. */
void ucp_send_start(ucp_op_t *op);

/* For an operation whose payload has been striped, and has arrived: it waits for its answer, or
 * completes. The caller then retries the queues. */
void ucp_send_conclude(ucp_op_t *op);

/* A send could not go at once, and its caller will retry rather than queue it. Asks for what a
 * queued one would: a link, and credit for a frame. */
void ucp_send_prepare_retry(ucp_session_t *session);

/* For an operation whose only frame the link has just taken, and holds. */
void ucp_send_hold(ucp_op_t *op, ucp_ep_t *ep);

/* A stream that is starved of credit, or has had its turn, is deferred in its endpoint. There it
 * holds up only that endpoint's later streams and flushes, for which this is true. */
static inline int ucp_send_is_behind_stream(const ucp_op_t *op)
{
    return (op->state == UCP_OP_QUEUED) && (op->queue == UCP_QUEUE_MAIN) &&
           !ucs_list_is_empty(&op->ep->deferred);
}

/* Whether an access, a flush or a fence has yet to line up behind a put that is sent in pieces. */
static inline int ucp_send_is_behind_accesses(const ucp_op_t *op)
{
    return (op->queue != UCP_QUEUE_ACCESSES) &&
           !ucs_list_is_empty(&op->session->tx.queues[UCP_QUEUE_ACCESSES]);
}

/* Defers the operation until its endpoint is resumed. */
void ucp_send_starve(ucp_op_t *op);

/* Has the next run try the deferred operations again, of one endpoint or of all. */
void ucp_send_resume(ucp_ep_t *ep);
void ucp_send_resume_all(ucp_session_t *session);

/* Whether any operation that the program has started has yet to send its head, or the rest of a
 * stream or a put. */
static inline int ucp_send_has_backlog(const ucp_session_t *session)
{
    return !ucs_list_is_empty(&session->tx.queues[UCP_QUEUE_MAIN]) ||
           !ucs_list_is_empty(&session->tx.queues[UCP_QUEUE_ACCESSES]) ||
           !ucs_list_is_empty(&session->tx.starved) || !ucs_list_is_empty(&session->tx.resumed);
}

/* Sends what it can. Only from progress. */
void ucp_send_run(ucp_session_t *session);

/* Something has happened that a queued operation may have been waiting for. */
static inline void ucp_send_retry(ucp_session_t *session)
{
    if (session->tx.clear == NULL) {
        ucp_send_run(session);
    }
}

/* Something has been started on the session that a flush of the worker may have to wait for. */
static inline void ucp_send_note_unflushed(ucp_session_t *session)
{
    if (ucs_list_is_empty(&session->unflushed)) {
        ucs_list_add_tail(&session->worker->unflushed, &session->unflushed);
    }
}

/* Writes a control frame if there is room. Returns as a link's commit does, or UCS_ERR_NO_RESOURCE.
 */
ucs_status_t ucp_send_try_ctrl(uct_link_t *link, ucp_frame_type_t type, uint64_t a, uint64_t b,
                               uint64_t c);

/* Has the link write the frames that it holds for a burst. Returns 0 if it is full. */
int ucp_send_push(ucp_session_t *session);

/* Sends a control frame now or as soon as possible, unless the session has ended. */
void ucp_send_ctrl(ucp_session_t *session, ucp_frame_type_t type, uint64_t a, uint64_t b,
                   uint64_t c);

/* The control frame that gives the outcome of the peer's operation `id`. */
static inline void ucp_send_answer(ucp_session_t *session, uint64_t id, ucs_status_t status)
{
    ucp_send_ctrl(session, UCP_CTRL_DONE, id, ucp_wire_from_status(status), 0);
}

/* These answer the peer's remote accesses and flushes, and end the session of a peer that leaves
 * too many answers unread: by an outcome and a value, by the refusal of an access that has no id,
 * or by an operation of the engine's own, which this binds and starts. */
void ucp_send_result(ucp_session_t *session, uint64_t id, ucs_status_t status, uint64_t value);
void ucp_send_fault(ucp_session_t *session, uint32_t channel, ucs_status_t status);
void ucp_send_reply(ucp_session_t *session, ucp_op_t *op, const ucp_proto_t *proto);

/* Tells the sender that a bound receive is over, and only then completes it: its caller might never
 * make the progress call that would send a queued receipt. */
void ucp_send_receipt(ucp_op_t *receive);

/* Between send.c and ctrl.c. The second returns whether the oldest queued frame was sent. */
void ucp_send_count_answer(ucp_session_t *session);
int  ucp_send_next_ctrl(ucp_session_t *session);

void ucp_send_drop_ctrl(ucp_session_t *session);

/* Completes with UCS_ERR_CANCELED all of an endpoint's operations that the session has. The caller
 * holds the endpoint. */
void ucp_send_purge(ucp_ep_t *ep);

/* Completes the held operations that have left, ahead of `writable`. Hooks may close the link. */
void ucp_send_complete_departed(uct_link_t *link);

void ucp_send_on_writable(uct_link_t *link);
void ucp_send_on_departed(uct_link_t *link, uint64_t position);

END_C_DECLS

#endif
