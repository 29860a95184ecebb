/* Progress that is called from a callback which a transport's own progress has led to. The
 * transport cannot be entered again, so nothing is read from any link. What is left is to send, and
 * to complete the sends and closes that need nothing from the peer's program. */
#ifndef UCP_NESTED_H
#define UCP_NESTED_H

#include "session.h"

BEGIN_C_DECLS

/* Hooks may run. */
void ucp_nested_progress(ucp_worker_t *worker);

END_C_DECLS

#endif
