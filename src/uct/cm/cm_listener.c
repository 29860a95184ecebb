/* The base class of a listener, with its public calls, which any thread may make. */
#include "cm_ep.h"

#include <ucs/debug/log.h>

#include <limits.h>

UCS_CLASS_INIT_FUNC(uct_cm_listener_t, uct_cm_t *cm, const struct sockaddr_storage *address,
                    const uct_listener_params_t *params)
{
    uint64_t fields = params->field_mask;

    if (!(fields & UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB) || (params->conn_request_cb == NULL)) {
        ucs_error("a listener needs a callback for requests; set conn_request_cb and "
                  "UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB");
        return UCS_ERR_INVALID_PARAM;
    }

    /* The kernel lowers a backlog to its own limit. */
    self->backlog = (fields & UCT_LISTENER_PARAM_FIELD_BACKLOG) ? params->backlog : INT_MAX;
    if (self->backlog <= 0) {
        ucs_error("a listener's backlog is %d; it must be at least 1", self->backlog);
        return UCS_ERR_INVALID_PARAM;
    }

    self->super.cm   = cm;
    self->address    = *address;
    self->request_cb = params->conn_request_cb;
    self->user_data  = (fields & UCT_LISTENER_PARAM_FIELD_USER_DATA) ? params->user_data : NULL;
    ucs_list_head_init(&self->requests);
    ucs_list_add_tail(&cm->listeners, &self->list);
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_cm_listener_t)
{
    while (!ucs_list_is_empty(&self->requests)) {
        uct_cm_ep_reject(ucs_list_head(&self->requests, uct_cm_ep_t, list));
    }
    ucs_list_del(&self->list);
}

UCS_CLASS_DEFINE(uct_cm_listener_t, void);

ucs_status_t uct_listener_create(uct_cm_h cm, const struct sockaddr *saddr, socklen_t socklen,
                                 const uct_listener_params_t *params, uct_listener_h *listener_p)
{
    struct sockaddr_storage address;
    uct_cm_listener_t      *listener;
    ucs_status_t            status;

    status = uct_cm_copy_address(&address, saddr, socklen, "address to listen on");
    if (status != UCS_OK) {
        return status;
    }

    /* The handle is stored under the lock, so that the first callback finds it there. */
    ucs_async_lock(cm->async);
    status = cm->cls->listener_new(cm, &address, params, &listener);
    if (status == UCS_OK) {
        *listener_p = &listener->super;
    }
    ucs_async_unlock(cm->async);
    return status;
}

void uct_listener_destroy(uct_listener_h listener)
{
    uct_cm_t *cm = listener->cm;

    ucs_async_lock(cm->async);
    cm->cls->listener_delete(ucs_derived_of(listener, uct_cm_listener_t));
    ucs_async_unlock(cm->async);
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
