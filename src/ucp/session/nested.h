/* Progress that is called from a callback which a transport's own progress has led to. The
 * transport cannot be entered again, so nothing is read from any link. What is left is to send, and
 * to complete the sends and closes that need nothing from the peer's program. */
#ifndef UCP_NESTED_H
#define UCP_NESTED_H

#include "session.h"

BEGIN_C_DECLS

/* Hooks may run. */
void ucp_nested_progress(ucp_worker_t *worker);

/* Has an open session's link write what it holds. Returns whether all of that has left. */
int ucp_nested_push(ucp_session_t *session);

END_C_DECLS

#endif
