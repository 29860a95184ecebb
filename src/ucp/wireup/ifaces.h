/* What a worker opens of its transports: the interfaces in its address, those for connected
 * sockets, and its connection managers (CMs). A CM only introduces two workers, so UCX_TLS does not
 * restrict it. */
#ifndef UCP_IFACES_H
#define UCP_IFACES_H

#include <ucp/session/base_worker.h>
#include <uct/cm/cm.h>

BEGIN_C_DECLS

typedef struct {
    const ucp_transport_t *transports[UCP_MAX_TRANSPORTS];
    unsigned               count;
} ucp_cm_list_t;

/* The IP device to which a connection keeps; with an empty name, it may use any. */
typedef struct {
    char name[IFNAMSIZ];
} ucp_device_t;

int ucp_sockaddr_is_wildcard(const struct sockaddr *address);

/* The transports whose CMs are to be used, best first. Logs why there are none. */
ucp_cm_list_t ucp_worker_list_cms(const ucp_worker_t *worker);

/* The worker's transport for the CM of any worker's listener. */
const ucp_transport_t *ucp_worker_transport_of(const ucp_worker_t *worker, uct_listener_h listener);

/* Opens the transport's CM on first need. */
ucs_status_t ucp_worker_get_cm(ucp_worker_t *worker, const ucp_transport_t *transport,
                               uct_cm_h *cm_p);
void         ucp_worker_close_cms(ucp_worker_t *worker);

/* Whether a connection of the transport's CM is a socket that can become a link. */
static inline int ucp_transport_has_cm_socket(const ucp_transport_t *transport)
{
    return transport->component->cm_class->ep_release != NULL;
}

ucs_status_t ucp_worker_open_ifaces(ucp_worker_t *worker);

/* NULL if the worker may not use that device. */
const uct_ip_ports_t *ucp_worker_find_netdev(const ucp_worker_t *worker, const char *name);

/* A worker that has no address keeps to the device of a socket address that the program has bound.
 * To any other worker, a bound address only says where to meet. `bound` may have no family. */
int          ucp_worker_keeps_to(const ucp_worker_t *worker, const struct sockaddr_storage *bound);
ucp_device_t ucp_worker_bound_device(const ucp_worker_t            *worker,
                                     const struct sockaddr_storage *bound);

/* For a peer with which the CM's socket cannot carry a link. From any thread. */
void ucp_worker_open_fallbacks(ucp_worker_t *worker);

/* The service thread may add interfaces, but never moves those that are there. */
static inline unsigned ucp_worker_num_ifaces(const ucp_worker_t *worker)
{
    return ucs_load_acquire(&worker->num_ifaces);
}

/* The transport's interface on the device, or failing that its first; or NULL. */
const ucp_worker_iface_t *ucp_worker_find_iface(const ucp_worker_t    *worker,
                                                const ucp_transport_t *transport,
                                                const char            *dev_name);

/* The interface that can take over a CM's socket whose own address is `local`. It is opened, with
 * no address, if there is none yet. NULL if that fails. */
uct_link_iface_t *ucp_worker_socket_iface(ucp_worker_t *worker, const ucp_transport_t *transport,
                                          const struct sockaddr_storage *local);

END_C_DECLS

#endif
