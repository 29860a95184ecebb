/* UCP's calls for listeners and their requests. */
#include "front.h"

#include <ucp/wireup/listener.h>
#include <ucs/debug/log.h>

/* The deprecated kind of handler is given an endpoint that is made for it. */
static void ucp_api_listener_accept(ucp_conn_request_h request, void *arg)
{
    ucp_listener_t *listener = request->listener;
    ucp_ep_t       *ep;

    if (ucp_listener_accept(listener->worker, request, (ucp_priv_data_t){0}, &ep) == UCS_OK) {
        listener->on_accept.cb(ep, listener->on_accept.arg);
    }
}

ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p)
{
    static const ucp_listener_conn_handler_t accepting = {.cb = ucp_api_listener_accept};
    int                                      has_conn_handler =
        UCP_FIELD(params, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER, conn_handler.cb, NULL) != NULL;
    int has_accept_handler =
        UCP_FIELD(params, UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER, accept_handler.cb, NULL) != NULL;
    ucs_status_t status;

    if (!(params->field_mask & UCP_LISTENER_PARAM_FIELD_SOCK_ADDR) ||
        (has_conn_handler == has_accept_handler)) {
        ucs_error("ucp_listener_create: the socket address must be set, and so must either the "
                  "connection handler or the accept handler");
        return UCS_ERR_INVALID_PARAM;
    }

    ucp_worker_enter(worker);
    status = ucp_listener_open(worker, &params->sockaddr,
                               has_conn_handler ? &params->conn_handler : &accepting, listener_p);
    if ((status == UCS_OK) && has_accept_handler) {
        (*listener_p)->on_accept = params->accept_handler;
    }
    ucp_worker_leave(worker);
    return status;
}

void ucp_listener_destroy(ucp_listener_h listener)
{
    ucp_worker_t *worker = listener->worker;

    if (!ucp_worker_is_inherited(worker)) {
        ucp_worker_enter(worker);
        ucp_listener_close(listener);
        ucp_worker_leave(worker);
    }
}

ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr)
{
    if (attr->field_mask & UCP_LISTENER_ATTR_FIELD_SOCKADDR) {
        ucp_listening_address(&listener->listening, &attr->sockaddr);
    }
    return UCS_OK;
}

ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request)
{
    ucp_listener_refuse(conn_request, (ucp_priv_data_t){0});
    return UCS_OK;
}

ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t *attr)
{
    if (attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR) {
        attr->client_address = conn_request->address;
    }
    if (attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID) {
        attr->client_id = conn_request->client.client_id;
    }
    return UCS_OK;
}
