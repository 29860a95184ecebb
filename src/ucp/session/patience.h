/* Keeps an eye on the remote accesses and flushes that wait for their target. It has progress watch
 * a link on which they could be redone by direct copy, and warns of a wait that lasts. Only the
 * worker's owner calls these. */
#ifndef UCP_PATIENCE_H
#define UCP_PATIENCE_H

#include "session.h"

BEGIN_C_DECLS

void ucp_patience_start_watch(ucp_session_t *session);
void ucp_patience_start_timer(ucp_session_t *session);

/* An access has been sent, or held up, that a direct copy might finish. */
static UCS_F_ALWAYS_INLINE void ucp_patience_watch(ucp_session_t *session)
{
    if (ucs_unlikely(!session->copy.is_watched)) {
        ucp_patience_start_watch(session);
    }
}

/* An access or a flush has been started, and has not completed at once. */
static UCS_F_ALWAYS_INLINE void ucp_patience_expect(ucp_session_t *session)
{
    if (ucs_unlikely(session->deadlines[UCP_WAKE_LATE_ACCESS] == 0)) {
        ucp_patience_start_timer(session);
    }
}

/* For a protocol's `finish`, whose operation fails as the region that it names has gone. A peer
 * that is shutting down unmaps first, and a program that handles errors has to hear that it left.
 * So the operation completes a moment later, and fails with the session if that has ended by then.
 */
void ucp_patience_hold_refusal(ucp_op_t *op);

/* For the session, at UCP_WAKE_LATE_ACCESS and at UCP_WAKE_REFUSAL. */
void ucp_patience_on_late_access(ucp_session_t *session);
void ucp_patience_release_refusals(ucp_session_t *session);

END_C_DECLS

#endif
