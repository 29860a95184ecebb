/* Which connection managers a worker uses, and listening on all of them at once. A manager only
 * introduces two workers, so it is exempt from UCX_TLS. */
#ifndef UCP_MANAGER_H
#define UCP_MANAGER_H

#include "ifaces.h"

BEGIN_C_DECLS

typedef struct {
    uct_listener_h listeners[UCP_MAX_TRANSPORTS]; /* all on one port */
    unsigned       count;
} ucp_listening_t;

/* One that is missing or cut short is left with no family, which every manager refuses. */
void ucp_sockaddr_copy(struct sockaddr_storage *copy, const ucs_sock_addr_t *address);

/* Lists the transports whose managers are to be used, best first. Logs why there are none. */
unsigned ucp_manager_list(const ucp_worker_t    *worker,
                          const ucp_transport_t *managers[UCP_MAX_TRANSPORTS]);

/* The worker's transport for the manager of any worker's listener. */
const ucp_transport_t *ucp_manager_of(const ucp_worker_t *worker, uct_listener_h listener);

ucs_status_t ucp_manager_get(ucp_worker_t *worker, const ucp_transport_t *manager, uct_cm_h *cm_p);
void         ucp_manager_close_all(ucp_worker_t *worker);

/* Whether its connection is a socket that can become a link. */
int ucp_manager_has_socket(const ucp_transport_t *manager);

ucs_status_t ucp_manager_listen(ucp_worker_t *worker, const ucs_sock_addr_t *address,
                                uct_cm_listener_conn_request_callback_t callback, void *arg,
                                ucp_listening_t *listening);
void ucp_listening_address(const ucp_listening_t *listening, struct sockaddr_storage *address);
void ucp_listening_stop(ucp_listening_t *listening);

END_C_DECLS

#endif
