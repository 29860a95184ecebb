/* A listener passes its connection managers' requests from the service thread to the worker's
 * owner. A request may then be accepted on any worker, from that worker's thread. */
#ifndef UCP_LISTENER_H
#define UCP_LISTENER_H

#include "cm.h"

BEGIN_C_DECLS

/* A UCT listener of each of the worker's CMs, all on one port. A lookup server has one too. */
typedef struct {
    uct_listener_h listeners[UCP_MAX_TRANSPORTS];
    unsigned       count;
} ucp_listening_t;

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
    ucp_conn_header_t       client;
    struct sockaddr_storage address;
    ucs_list_link_t         list;
    uct_task_t              task;
    uint8_t                 priv_data[]; /* the client's */
} ucp_conn_request_t;

ucs_status_t ucp_listening_start(ucp_worker_t *worker, const ucs_sock_addr_t *address,
                                 uct_cm_listener_conn_request_callback_t callback, void *arg,
                                 ucp_listening_t *listening);
void ucp_listening_address(const ucp_listening_t *listening, struct sockaddr_storage *address);
void ucp_listening_stop(ucp_listening_t *listening);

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
