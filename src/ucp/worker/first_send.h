/* Sees off what was sent to a peer before there was a link, if the program then makes no call.
 *
 * The service thread finishes the handshake, but only a worker's owner may open the link and write
 * to it. So while such sends wait, the worker takes its lock as a thread-safe one does, and the
 * service thread acts as the owner when it finds that lock free. It runs no code of the program's:
 * it sets worker->bars_callbacks, and leaves a session with a generic datatype alone. */
#ifndef UCP_FIRST_SEND_H
#define UCP_FIRST_SEND_H

#include <ucp/session/session.h>

BEGIN_C_DECLS

void ucp_first_send_init(ucp_worker_t *worker);

/* From a call that has entered the worker, and is about to queue an operation that has no link. */
void ucp_first_send_watch(ucp_worker_t *worker);

/* A mailbox's on_open. */
void ucp_first_send_on_open(ucp_session_t *session);

/* The service thread stays away from here on. */
void ucp_first_send_stop(ucp_worker_t *worker);

END_C_DECLS

#endif
