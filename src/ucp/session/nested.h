/* Progress that is called from a callback which a transport's own progress has led to. The
 * transport cannot be entered again, so nothing is read from any link. What is left is to send, and
 * to complete the sends and closes that need nothing from the peer's program. */
#ifndef UCP_NESTED_H
#define UCP_NESTED_H

#include "ep.h"

BEGIN_C_DECLS

/* Hooks may run. */
void ucp_nested_progress(ucp_worker_t *worker);

/* Lets a short send that the link holds be complete for the program. The link has copied the
 * frame, and an operation of the engine's own has flushes and closes wait for it, unless
 * `should_push` has it leave now. Returns 0 if the caller has to hold an operation after all. */
int ucp_nested_adopt_send(ucp_ep_t *ep, int should_push);

END_C_DECLS

#endif
