/* A session's sending side. Notices go first, then the payload under way, then replies, then what
 * had been starved of credit, then the queue in its order. Whatever cannot go now goes when the
 * link is writable or the peer answers. */
#ifndef UCP_SEND_H
#define UCP_SEND_H

#include "ep.h"

BEGIN_C_DECLS

/* A question is a get, a fetching atomic, a labelled access or a flush: the peer has to answer it,
 * and to keep the answer for as long as this side does not read. So only this many are sent ahead
 * of their answers, and further ones wait in the queue. */
enum { UCP_MAX_QUESTIONS = 16384 };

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

/* A stream that is starved of credit waits in its endpoint, where it holds up only what must follow
 * it there: the first says whether an operation must, and the second sets it aside. */
static inline int ucp_send_is_behind_starved(const ucp_op_t *op)
{
    return (op->state != UCP_OP_STARVED) && !ucs_list_is_empty(&op->ep->starved);
}

void ucp_send_starve(ucp_op_t *op);

/* Has the next run try the starved operations again, of one endpoint or of all. */
void ucp_send_resume(ucp_ep_t *ep);
void ucp_send_resume_all(ucp_session_t *session);

/* Whether any operation has yet to send its head, or the rest of a stream. */
static inline int ucp_send_has_backlog(const ucp_session_t *session)
{
    return !ucs_list_is_empty(&session->tx.queue) || !ucs_list_is_empty(&session->tx.starved) ||
           !ucs_list_is_empty(&session->tx.resumed);
}

/* Sends what it can. Only from progress. */
void ucp_send_run(ucp_session_t *session);

static UCS_F_ALWAYS_INLINE size_t ucp_ext_size(const ucp_ext_hdr_t *ext)
{
    return (ext != NULL) ? UCP_EXT_SIZE : 0;
}

static UCS_F_ALWAYS_INLINE void ucp_ext_pack(uint8_t *frame, ucp_frame_type_t type,
                                             const ucp_ext_hdr_t *ext)
{
    frame[UCP_EXT_TYPE]  = type;
    frame[UCP_EXT_FLAGS] = ext->flags;
    ucs_store_le16(frame + UCP_EXT_QUEUE, ext->queue);
    ucs_store_le64(frame + UCP_EXT_VALUE, ext->immediate);
}

/* For a protocol's `send`: a frame that has the operation's label, if there is one, and then `size`
 * bytes, which the caller writes at the result. NULL: no room. */
static inline uint8_t *ucp_send_reserve_head(ucp_op_t *op, size_t size)
{
    uint8_t *frame = uct_link_reserve(op->session->link, ucp_ext_size(op->ext) + size);

    return (frame != NULL) ? (frame + ucp_ext_size(op->ext)) : NULL;
}

static inline ucs_status_t ucp_send_commit_head(ucp_op_t *op, ucp_frame_type_t type, uint8_t *head,
                                                size_t size, uct_send_mode_t mode)
{
    uct_link_t *link = op->session->link;

    if (op->ext == NULL) {
        return link->ops->commit(link, type, size, mode);
    }
    ucp_ext_pack(head - UCP_EXT_SIZE, type, op->ext);
    return link->ops->commit(link, UCP_FRAME_EXTENDED, UCP_EXT_SIZE + size, mode);
}

/* The same for an operation with a payload: reserves a frame for a head of that length and, if it
 * fits, all of the operation's payload. NULL: no room. The caller writes the head and calls
 * ucp_send_commit(). */
uint8_t *ucp_send_reserve(ucp_op_t *op, size_t head_length);

/* Adds the payload, or leaves it to follow. Returns what `send` should. */
ucs_status_t ucp_send_commit(ucp_op_t *op, ucp_frame_type_t type, uint8_t *frame,
                             size_t head_length);

/* Writes a notice if there is room. Returns as a link's commit does, or UCS_ERR_NO_RESOURCE. */
ucs_status_t ucp_send_try_ctrl(uct_link_t *link, ucp_frame_type_t type, uint64_t a, uint64_t b,
                               uint64_t c);

/* Sends a notice now or as soon as possible, unless the session has ended. */
void ucp_send_ctrl(ucp_session_t *session, ucp_frame_type_t type, uint64_t a, uint64_t b,
                   uint64_t c);

/* The notice that gives the outcome of the peer's operation `id`. */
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
 * make the progress call that would send a queued notice. */
void ucp_send_receipt(ucp_op_t *receive);

void ucp_send_drop_ctrl(ucp_session_t *session);

/* Completes with UCS_ERR_CANCELED all of an endpoint's operations that the session has. The caller
 * holds the endpoint. */
void ucp_send_purge(ucp_ep_t *ep);

/* Completes the held operations that have left, ahead of `writable`. Hooks may close the link. */
void ucp_send_complete_departed(uct_link_t *link);

void ucp_send_on_writable(uct_link_t *link);

END_C_DECLS

#endif
