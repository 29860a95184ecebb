/* Striping: a long payload is sent in pieces over all the lanes of a bundle (bundle.h).
 *
 * The receiver acknowledges each piece, and a striped operation is over only when all of its pieces
 * are acknowledged. Until then a put, or the reply to a get, keeps its place at the head of its
 * queue. So whatever has to follow it does, just as if it had gone on lane 0: a later access, a
 * fence, a flush, a close. Only others of its kind that are next in the queue start beside it, and
 * they end in order. */
#ifndef UCP_STRIPE_H
#define UCP_STRIPE_H

#include "session.h"

BEGIN_C_DECLS

/* A shorter payload is not worth its acknowledgement. */
enum { UCP_STRIPE_MIN_LENGTH = 256 * 1024 };

static inline int ucp_stripe_is_long(const ucp_op_t *op)
{
    return ucs_unlikely(op->buffer.length >= UCP_STRIPE_MIN_LENGTH);
}

static inline int ucp_op_is_striped(const ucp_op_t *op)
{
    return !!(op->counts_as & UCP_OP_STRIPE);
}

/* Sending. */

/* Whether a long payload is striped, or is to be. If so, the operation is
 * striped from now on, and the caller has to start it. */
int ucp_stripe_prepare(ucp_op_t *op);

/* Starts to send a payload that the peer's operation `reply_to` has asked for. One that an RTR has
 * asked for then waits in the state UCP_OP_STRIPED. A reply stays in its queue. */
void ucp_stripe_start(ucp_op_t *op);

/* The same for a put, whose head has just been sent. Its pieces follow when the peer has that. */
void ucp_stripe_start_put(ucp_op_t *op);

/* For a striped operation at the head of its queue: the first there that has not been started, if
 * that is long, has the same protocol and may start beside those before it. Otherwise NULL. */
ucp_op_t *ucp_stripe_next_in_queue(ucp_op_t *op);

/* Receiving. */

/* Called when a put is whole and those before it have ended, or with the reason why it never will
 * be. The put's outcome is then the status of its buffer. */
typedef void (*ucp_put_done_t)(ucp_session_t *session, void *arg, ucs_status_t aborted);

/* Has the pieces of the peer's next striped put go into `buffer`, or nowhere if that has failed.
 * Returns 0, and never calls `done`, if the peer may not stripe a put now. */
int ucp_assembly_expect_put(ucp_session_t *session, ucp_buffer_t *buffer, size_t length,
                            ucp_put_done_t done, void *arg);

/* For ucp_op_answer(): an operation ends that has a stripe, or an assembly. */
void ucp_stripe_on_op_end(ucp_op_t *op, ucs_status_t status);
void ucp_assembly_on_op_end(ucp_op_t *op);

END_C_DECLS

#endif
