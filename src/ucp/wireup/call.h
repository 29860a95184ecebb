/* A call: one connection between a client and a listener, from the connection manager's exchange
 * until its private session has a link.
 *
 * Each side presents a card, small enough for any manager's private data. The client then tries the
 * paths that need no address, such as shared memory, and last the manager's own socket, so that one
 * outgoing connection is all that it needs. */
#ifndef UCP_CALL_H
#define UCP_CALL_H

#include <ucp/core/session.h>

#include <sys/socket.h>

BEGIN_C_DECLS

typedef struct {
    uct_id_t id;
    uint64_t host_id;
    unsigned transports; /* a bit for the wire id of each that the worker may use */

    /* From a client. */
    uct_id_t ticket;
    uint64_t client_id; /* or 0 */
} ucp_card_t;

typedef struct ucp_call {
    struct sockaddr_storage local, remote;

    /* A client's, under the async lock. */
    uct_ep_h     cm_ep;  /* until the owner has acted on the answer */
    ucs_status_t status; /* UCS_INPROGRESS until there is one */
    ucp_card_t   server;
    int          fd;
} ucp_call_t;

/* Returns whether the bytes are a card. */
int ucp_card_unpack(ucp_card_t *card, const void *bytes, size_t length);

/* Opens the worker's connection manager if need be. */
ucs_status_t ucp_call_get_manager(ucp_worker_t *worker, uct_cm_h *cm_p);

/* `local` may be NULL. */
ucs_status_t ucp_call_place(ucp_worker_t *worker, const ucs_sock_addr_t *remote,
                            const ucs_sock_addr_t *local, uint64_t client_id, ucp_ep_t **ep_p);

/* Consumes the request, whose listener may be another worker's. */
ucs_status_t ucp_call_accept(ucp_worker_t *worker, uct_listener_h listener,
                             uct_conn_request_h request, const ucp_card_t *client, ucp_ep_t **ep_p);

/* Acts on the server's answer, if it has come. Only from progress. */
void ucp_call_advance(ucp_session_t *session);

/* Abandons the exchange, if there is one. Under the async lock. */
void ucp_call_hang_up(ucp_session_t *session);

END_C_DECLS

#endif
