/* A listener passes its connection manager's requests from the service thread to the worker's
 * owner. A request may then be accepted on any worker, from that worker's thread. */
#ifndef UCP_LISTENER_H
#define UCP_LISTENER_H

#include "cm.h"

BEGIN_C_DECLS

typedef struct ucp_listener {
    ucp_worker_t               *worker;
    ucp_listening_t             listening;
    ucp_listener_conn_handler_t handler;
    ucs_list_link_t             list; /* in the worker */

    /* Under the async lock. */
    ucs_list_link_t requests; /* unanswered */
    unsigned        num_requests;
    int             has_complained;

    ucp_listener_accept_handler_t on_accept; /* for the front end */
} ucp_listener_t;

typedef struct ucp_conn_request {
    ucp_listener_t         *listener;
    uct_listener_h          uct_listener;
    uct_conn_request_h      uct;
    ucp_conn_header_t       client;
    struct sockaddr_storage address;
    ucs_list_link_t         list;
    uct_task_t              task;
    uint8_t                 priv_data[]; /* the client's */
} ucp_conn_request_t;

/* The handler runs from progress, for each request. */
ucs_status_t ucp_listener_open(ucp_worker_t *worker, const ucs_sock_addr_t *address,
                               const ucp_listener_conn_handler_t *handler,
                               ucp_listener_t                   **listener_p);

/* Rejects and frees the requests that are unanswered. */
void ucp_listener_close(ucp_listener_t *listener);
void ucp_listener_close_all(ucp_worker_t *worker);

/* Both consume the request. */
ucs_status_t ucp_listener_accept(ucp_worker_t *worker, ucp_conn_request_t *request,
                                 ucp_priv_data_t priv_data, ucp_ep_t **ep_p);
void         ucp_listener_refuse(ucp_conn_request_t *request, ucp_priv_data_t priv_data);

END_C_DECLS

#endif
