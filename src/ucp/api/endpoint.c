/* UCP's calls for endpoints. */
#include "request.h"

#include <ucp/wireup/lazy_ep.h>
#include <ucp/wireup/listener.h>
#include <ucp/wireup/select.h>
#include <ucs/debug/log.h>

static ucs_status_t ucp_api_ep_open(ucp_worker_h worker, const ucp_ep_params_t *params,
                                    ucp_ep_h *ep_p)
{
    unsigned flags = UCP_FIELD(params, UCP_EP_PARAM_FIELD_FLAGS, flags, 0);

    if (params->field_mask & UCP_EP_PARAM_FIELD_CONN_REQUEST) {
        return ucp_listener_accept(worker, params->conn_request, (ucp_priv_data_t){0}, ep_p);
    }

    if ((params->field_mask & UCP_EP_PARAM_FIELD_SOCK_ADDR) &&
        ((flags & UCP_EP_PARAMS_FLAGS_CLIENT_SERVER) ||
         !(params->field_mask & UCP_EP_PARAM_FIELD_REMOTE_ADDRESS))) {
        return ucp_cm_connect(
            worker, &params->sockaddr,
            (params->field_mask & UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR) ? &params->local_sockaddr
                                                                      : NULL,
            (flags & UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID) ? ucp_api_worker(worker)->client_id : 0,
            (ucp_priv_data_t){0}, ep_p);
    }

    if (UCP_FIELD(params, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, address, NULL) != NULL) {
        return ucp_lazy_ep_open(worker, (const uint8_t *)params->address,
                                !!(flags & UCP_EP_PARAMS_FLAGS_NO_LOOPBACK), ep_p);
    }

    ucs_error("ucp_ep_create: one of a worker address, a socket address and a connection request "
              "must be set");
    return UCS_ERR_INVALID_PARAM;
}

static ucs_status_t ucp_api_ep_configure(ucp_ep_t *ep, const ucp_ep_params_t *params)
{
    ucp_err_handler_t on_error =
        UCP_FIELD(params, UCP_EP_PARAM_FIELD_ERR_HANDLER, err_handler, ep->on_error);

    /* Only a connected peer can be missed, so this one does not wait for its first use. */
    if ((on_error.cb != NULL) ||
        (UCP_FIELD(params, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, err_mode,
                   UCP_ERR_HANDLING_MODE_NONE) != UCP_ERR_HANDLING_MODE_NONE)) {
        if (ucp_lazy_ep_wake(ep) != UCS_OK) {
            return UCS_ERR_NO_MEMORY;
        }
        ucp_session_handle_errors(ep->session);
        ucp_session_connect(ep->session);
        ucp_alarm_enable(&ucp_api_worker(ep->worker)->alarm, ep);
    }

    /* As in UCX, the error handler and stream polls get the same value, and `user_data` overrides
     * the handler's `arg`. */
    ep->on_error = on_error;
    if (params->field_mask & UCP_EP_PARAM_FIELD_USER_DATA) {
        ep->user_data = ep->on_error.arg = params->user_data;
    }
    if (UCP_FIELD(params, UCP_EP_PARAM_FIELD_NAME, name, NULL) != NULL) {
        ucs_strncpy_safe(ep->name, params->name, sizeof(ep->name));
    }
    return UCS_OK;
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p)
{
    ucs_status_t status;
    ucp_ep_t    *ep;

    ucp_worker_enter(worker);
    status = ucp_api_ep_open(worker, params, &ep);
    if ((status == UCS_OK) && ((status = ucp_api_ep_configure(ep, params)) != UCS_OK)) {
        ucp_ep_close(ep, 1, NULL);
    } else if (status == UCS_OK) {
        *ep_p = ep;
    }
    ucp_worker_leave(worker);
    return status;
}

ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t *params)
{
    ucs_status_t status;

    if (params->field_mask & (UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_SOCK_ADDR |
                              UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE)) {
        ucs_error(
            "ucp_ep_modify_nb: an endpoint's peer and error mode cannot change; make another");
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    }

    ucp_worker_enter(ep->worker);
    status = ucp_api_ep_configure(ep, params);
    ucp_worker_leave(ep->worker);
    return UCS_STATUS_PTR(status);
}

ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    ucp_worker_t    *worker = ep->worker;
    ucs_status_ptr_t result = UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    ucp_request_t   *request;

    if (ucp_worker_is_inherited(worker)) {
        return NULL;
    }

    ucp_worker_enter(worker);
    if (ep->state != UCP_EP_OPEN) {
        ucs_error("ucp_ep_close_nbx: endpoint %p is being closed already", (void *)ep);
        result = UCS_STATUS_PTR(UCS_ERR_NOT_CONNECTED);
    } else if ((request = ucp_request_begin(worker, param, UCP_REQUEST_SEND)) != NULL) {
        ++worker->num_outer_calls;
        ucp_ep_close(ep, !!(ucp_param_flags(param) & UCP_EP_CLOSE_FLAG_FORCE), &request->op);
        if (request->stage == UCP_REQUEST_STARTING) {
            ucp_ep_settle_close(ep);
        }
        --worker->num_outer_calls;
        result = ucp_request_end_in_turn(request, param);
    }
    ucp_worker_leave(worker);
    return result;
}

static const uct_link_iface_t *ucp_api_ep_iface(ucp_ep_t *ep)
{
    return (ucp_lazy_ep_wake(ep) == UCS_OK) ? ucp_select_likely_iface(ep->session) : NULL;
}

static void ucp_api_ep_list_transports(ucp_ep_t *ep, ucp_transports_t *transports)
{
    const uct_link_iface_t *iface = ucp_api_ep_iface(ep);
    ucp_transport_entry_t   entry;

    if ((iface == NULL) || (transports->num_entries == 0)) {
        transports->num_entries = 0;
        return;
    }

    entry                   = (ucp_transport_entry_t){iface->component->name, iface->dev_name};
    transports->num_entries = 1;
    memcpy(transports->entries, &entry,
           (transports->entry_size < sizeof(entry))
               ? (transports->entry_size - transports->entry_size % sizeof(char *))
               : sizeof(entry));
}

static ucs_status_t ucp_api_ep_query(ucp_ep_t *ep, ucp_ep_attr_t *attr)
{
    const ucp_cm_info_t *cm = ucp_cm_info(ep->session);

    if (attr->field_mask & UCP_EP_ATTR_FIELD_NAME) {
        (ep->name[0] != '\0') ? (void)ucs_strncpy_safe(attr->name, ep->name, sizeof(attr->name))
                              : ucs_snprintf_safe(attr->name, sizeof(attr->name), "%p", (void *)ep);
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_TRANSPORTS) {
        ucp_api_ep_list_transports(ep, &attr->transports);
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_USER_DATA) {
        attr->user_data = ep->user_data;
    }

    if (attr->field_mask & UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR) {
        if (cm == NULL) {
            return UCS_ERR_NOT_CONNECTED;
        }
        attr->remote_sockaddr = cm->remote;
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR) {
        if ((cm == NULL) || (cm->local.ss_family == AF_UNSPEC)) {
            return UCS_ERR_NOT_CONNECTED;
        }
        attr->local_sockaddr = cm->local;
    }
    return UCS_OK;
}

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr)
{
    ucs_status_t status;

    ucp_worker_enter(ep->worker);
    status = ucp_api_ep_query(ep, attr);
    ucp_worker_leave(ep->worker);
    return status;
}

ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr)
{
    const uct_link_iface_t *iface;

    if (!(param->field_mask & UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE)) {
        ucs_error("ucp_ep_evaluate_perf: the message size must be set");
        return UCS_ERR_INVALID_PARAM;
    }

    ucp_worker_enter(ep->worker);
    iface = ucp_api_ep_iface(ep);
    ucp_worker_leave(ep->worker);
    if (iface == NULL) {
        return UCS_ERR_NOT_CONNECTED;
    }

    if (attr->field_mask & UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME) {
        attr->estimated_time = iface->latency + (double)param->message_size / iface->bandwidth;
    }
    return UCS_OK;
}

void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    const uct_link_iface_t *iface;

    ucp_worker_enter(ep->worker);
    iface = ucp_api_ep_iface(ep); /* which gives a lazy endpoint its session */
    ucp_session_print(ep->session, iface, stream);
    ucp_worker_leave(ep->worker);
}
