/* A call brings two workers from a socket address to a link: a client and a listener, whose session
 * is private, or a worker and the door of a peer that it knows by name.
 *
 * The server replies with its address. The client tries the paths in that which are better than the
 * manager's own socket, and then the socket, so one outgoing connection is all that it needs. */
#ifndef UCP_CALL_H
#define UCP_CALL_H

#include "quest.h"

BEGIN_C_DECLS

/* What a front end may know of a connection. */
typedef struct {
    struct sockaddr_storage local;     /* a client's has no family until the server has replied */
    struct sockaddr_storage remote;
    ucp_priv_data_t         priv_data; /* at the client, what the server sent with its reply */
    int                     is_server;
} ucp_cm_info_t;

typedef struct ucp_cm_conn {
    union { /* until the front ends use ucp_cm_info() */
        ucp_cm_info_t info;
        struct {
            struct sockaddr_storage local, remote;
            ucp_priv_data_t         priv_data;
            int                     is_server;
        };
    };
    ucp_quest_t            *quest;     /* a client's, until it is answered */

    /* Where the manager has no socket, its connection stands in for one until there is a link. */
    uct_ep_h   cm_ep;
    int        is_hung_up; /* by the peer; under the async lock */
    ucs_time_t give_up_at; /* or 0 */
} ucp_cm_conn_t;

/* NULL unless the session came through a listener or an address lookup. */
const ucp_cm_info_t *ucp_cm_info(const ucp_session_t *session);

/* `local` may be NULL. */
ucs_status_t ucp_cm_connect(ucp_worker_t *worker, const ucs_sock_addr_t *remote,
                            const ucs_sock_addr_t *local, uint64_t client_id,
                            ucp_priv_data_t priv_data, ucp_ep_t **ep_p);

/* Consumes the request, whose listener may be another worker's. */
ucs_status_t ucp_call_accept(ucp_worker_t *worker, uct_listener_h listener,
                             uct_conn_request_h request, const ucp_conn_header_t *client,
                             ucp_priv_data_t priv_data, ucp_ep_t **ep_p);

/* An endpoint to a named peer, which is looked up on first use. NULL without memory. */
ucp_ep_t *ucp_lookup_open_ep(ucp_worker_t *worker, const ucp_name_t *name);

/* For a session that has a name and has started to connect. */
void ucp_call_look_up(ucp_session_t *session);

/* Acts on what has come. Only from progress. */
void ucp_call_advance(ucp_session_t *session);

/* The session is connecting no longer. */
void ucp_call_stop(ucp_session_t *session);

void ucp_call_free(ucp_cm_conn_t *call);

END_C_DECLS

#endif
