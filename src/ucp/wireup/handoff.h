/* Lets a peer make further links at the port where it first met a worker: a listener's, or a lookup
 * server's. That may be the only port that the worker has, or that a firewall lets through.
 *
 * A listener's requests may be accepted by any worker, so a connection that starts with a hello is
 * handed to whichever worker of this process the hello is addressed to. */
#ifndef UCP_HANDOFF_H
#define UCP_HANDOFF_H

#include "ifaces.h"

BEGIN_C_DECLS

/* From now on the worker takes hellos, if the transport's CM has sockets that it may use for links.
 * Idempotent. These two are for the worker's owner. */
ucs_status_t ucp_handoff_start(ucp_worker_t *worker, const ucp_transport_t *transport);
void         ucp_handoff_stop(ucp_worker_t *worker);

/* A listener's hello_cb. */
void ucp_handoff_on_hello(int fd, const uint8_t *hello);

END_C_DECLS

#endif
