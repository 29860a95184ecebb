/* A worker's interfaces: those in its address, and those that it opens for a connected socket. */
#ifndef UCP_IFACES_H
#define UCP_IFACES_H

#include <ucp/session/base_worker.h>

BEGIN_C_DECLS

ucs_status_t ucp_worker_open_ifaces(ucp_worker_t *worker);

/* For a peer with which the manager's socket cannot carry a link. From any thread. */
void ucp_worker_open_fallbacks(ucp_worker_t *worker);

/* The service thread may add interfaces, but never moves those that are there. */
static inline unsigned ucp_worker_num_ifaces(const ucp_worker_t *worker)
{
    return ucs_load_acquire(&worker->num_ifaces);
}

/* The interface of a transport on a device, opened without an address if there is none yet. */
ucs_status_t ucp_worker_find_iface(ucp_worker_t *worker, const ucp_transport_t *transport,
                                   const char *dev_name, uct_link_iface_t **iface_p);

END_C_DECLS

#endif
