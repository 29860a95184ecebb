/* The base class of a listener, with its public calls, which any thread may make. */
#include "cm_ep.h"
#include "cm_ip.h"

#include <ucs/debug/log.h>

#include <limits.h>
#include <stdlib.h>

static ucs_status_t uct_cm_listener_init(uct_cm_listener_t *listener, uct_cm_t *cm,
                                         const uct_listener_params_t *params)
{
    uint64_t fields = params->field_mask;

    if (!(fields & UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB) || (params->conn_request_cb == NULL)) {
        ucs_error("a listener needs a callback for requests; set conn_request_cb and "
                  "UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB");
        return UCS_ERR_INVALID_PARAM;
    }

    /* The kernel lowers a backlog to its own limit. */
    listener->backlog = (fields & UCT_LISTENER_PARAM_FIELD_BACKLOG) ? params->backlog : INT_MAX;
    if (listener->backlog <= 0) {
        ucs_error("a listener's backlog is %d; it must be at least 1", listener->backlog);
        return UCS_ERR_INVALID_PARAM;
    }

    listener->super.cm   = cm;
    listener->request_cb = params->conn_request_cb;
    listener->user_data  = (fields & UCT_LISTENER_PARAM_FIELD_USER_DATA) ? params->user_data : NULL;
    ucs_list_head_init(&listener->requests);
    return cm->cls->listener_open(listener);
}

ucs_status_t uct_listener_create(uct_cm_h cm, const struct sockaddr *saddr, socklen_t socklen,
                                 const uct_listener_params_t *params, uct_listener_h *listener_p)
{
    uct_cm_listener_t *listener = calloc(1, cm->cls->listener_size);
    ucs_status_t       status;

    if (listener == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    /* The handle is stored under the lock, so that the first callback finds it there. */
    ucs_async_lock(cm->async);
    status = uct_cm_copy_address(&listener->address, saddr, socklen, "address to listen on");
    if (status == UCS_OK) {
        status = uct_cm_listener_init(listener, cm, params);
    }
    if ((status == UCS_ERR_BUSY) && !cm->is_seeking_port) {
        uct_cm_ip_report_busy(&listener->address);
    }
    if (status == UCS_OK) {
        ucs_list_add_tail(&cm->listeners, &listener->list);
        *listener_p = &listener->super;
    } else {
        free(listener);
    }
    ucs_async_unlock(cm->async);
    return status;
}

void uct_listener_destroy(uct_listener_h handle)
{
    uct_cm_listener_t *listener = ucs_derived_of(handle, uct_cm_listener_t);

    ucs_async_lock(handle->cm->async);
    handle->cm->cls->listener_close(listener);
    while (!ucs_list_is_empty(&listener->requests)) {
        uct_cm_ep_reject(ucs_list_head(&listener->requests, uct_cm_ep_t, list));
    }
    ucs_list_del(&listener->list);
    ucs_async_unlock(handle->cm->async);
    free(listener);
}

ucs_status_t uct_listener_query(uct_listener_h listener, uct_listener_attr_t *listener_attr)
{
    if (listener_attr->field_mask & UCT_LISTENER_ATTR_FIELD_SOCKADDR) {
        listener_attr->sockaddr = ucs_derived_of(listener, uct_cm_listener_t)->address;
    }
    return UCS_OK;
}

ucs_status_t uct_listener_reject(uct_listener_h listener, uct_conn_request_h conn_request)
{
    ucs_async_context_t *async   = listener->cm->async;
    uct_cm_ep_t         *request = conn_request;
    ucs_status_t         status;

    ucs_async_lock(async);
    if ((request != NULL) && (request->listener == ucs_derived_of(listener, uct_cm_listener_t))) {
        status = uct_cm_ep_reject(request);
    } else {
        ucs_error("cannot reject connection request %p: it is not waiting at this listener",
                  conn_request);
        status = UCS_ERR_INVALID_PARAM;
    }
    ucs_async_unlock(async);
    return status;
}
