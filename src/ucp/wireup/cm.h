/* Brings two workers from a socket address to a link, through a connection manager (CM). They are
 * a client and a listener, whose session is private, or the two sides of an address lookup.
 *
 * The client's request goes to each of the server's socket addresses through each CM, until one of
 * these attempts is answered. The server replies with its worker address. The client selects among
 * the paths in that address which are better than the CM's own socket, and then the socket, so one
 * outgoing connection is all that it needs. */
#ifndef UCP_CM_H
#define UCP_CM_H

#include "header.h"

#include <ucp/session/session.h>

BEGIN_C_DECLS

/* What a front end may know of a connection. */
typedef struct {
    struct sockaddr_storage local; /* a client's is that of its latest attempt, or has no family */
    struct sockaddr_storage remote;
    ucp_priv_data_t         priv_data; /* at the client, what the server sent with its reply */
    int                     is_server;
    ucp_device_t            device; /* to which the connection keeps */
} ucp_cm_info_t;

/* NULL unless the session came through a listener or an address lookup. */
const ucp_cm_info_t *ucp_cm_info(const ucp_session_t *session);

/* An address that is missing or cut short is left with no family, which every CM refuses. */
void ucp_sockaddr_copy(struct sockaddr_storage *copy, const ucs_sock_addr_t *address);

/* Makes a client's endpoint to a listener. `local` may be NULL. */
ucs_status_t ucp_cm_connect(ucp_worker_t *worker, const ucs_sock_addr_t *remote,
                            const ucs_sock_addr_t *local, uint64_t client_id,
                            ucp_priv_data_t priv_data, ucp_ep_t **ep_p);

/* Sends the header to the remotes, for a session that is connecting and keeps to `device`. `local`
 * may be NULL. Fails, with the cause logged, if not even one attempt can start. */
ucs_status_t ucp_cm_client_start(ucp_session_t *session, const ucp_conn_header_t *header,
                                 const struct sockaddr_storage *remotes, unsigned num_remotes,
                                 const ucs_sock_addr_t *local, const ucp_device_t *device);

/* Makes the server's endpoint. Consumes the request, whose listener may be another worker's. */
ucs_status_t ucp_cm_accept(ucp_worker_t *worker, const ucp_conn_header_t *client,
                           ucp_priv_data_t priv_data, ucp_ep_t **ep_p);

/* These three are for any session; see ucp_wireup_ops_t. */
void ucp_cm_advance(ucp_session_t *session);
void ucp_cm_stop(ucp_session_t *session);
void ucp_cm_cleanup(ucp_session_t *session);

END_C_DECLS

#endif
