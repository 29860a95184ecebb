/* What the end of a session has lost.
 *
 * Most sends are complete once they have left, and nothing acknowledges them. So a side that ends a
 * session sends a farewell, which says how much it has taken in, and the other compares that with
 * what it has sent. The credit that is left stands for tagged messages and streams, and a count for
 * the other frames that get no answer. When the connection breaks there is no farewell, and the
 * link says how much the peer's host has acknowledged. */
#ifndef UCP_LOSS_H
#define UCP_LOSS_H

#include "session.h"

BEGIN_C_DECLS

/* The last frame of an open session. `gives_up`: this side could not go on, and has dropped some.
 */
void ucp_loss_send_farewell(ucp_session_t *session, int gives_up);

/* Returns whether the control frame makes sense. */
int ucp_loss_on_farewell(ucp_session_t *session, uint64_t credit, uint64_t num_uncharged,
                         uint64_t parting);

/* The open link has failed. Sets session->end.has_gap. */
void ucp_loss_find_gap(ucp_session_t *session);

/* The session has ended, and still has its operations. Sets session->end.has_lost. */
void ucp_loss_assess(ucp_session_t *session);

/* Whether an ended session's peer is known to have all that was sent to it. */
static inline int ucp_loss_is_ruled_out(const ucp_session_t *session)
{
    return (session->end.parting == UCP_PARTING_HAS_ALL) && !session->end.has_lost;
}

/* Whether it has lost sends that were complete, of which nothing says whose they were. */
static inline int ucp_loss_may_be_anyones(const ucp_session_t *session)
{
    return session->end.has_lost &&
           (session->end.has_gap || (session->end.parting == UCP_PARTING_LACKS_SOME));
}

/* A transfer is lost. Ends the process if no one has asked to be told, and the worker's policy says
 * so. */
void ucp_loss_check_handled(const ucp_session_t *session, ucs_status_t status, const char *reason);

/* The same for an operation of an ended session. What was being sent to a peer that has left in
 * good order only draws a warning: that peer had no more use for it. */
void ucp_loss_check_op(const ucp_op_t *op);

END_C_DECLS

#endif
