/* Turns a user's parameters into a client or a server endpoint. Any thread or callback may call. */
#include "cm_ep.h"
#include "cm_ip.h"

#include <ucs/debug/log.h>

#include <stdlib.h>
#include <string.h>

/* A field, or zero if the mask does not name it. */
#define UCT_CM_PARAM(_params, _name, _bit) \
    (((_params)->field_mask & UCT_EP_PARAM_FIELD_##_bit) ? (_params)->_name : 0)

#define UCT_CM_PARAM_IS_NULL(_params, _name, _bit) \
    (((_params)->field_mask & UCT_EP_PARAM_FIELD_##_bit) && ((_params)->_name == NULL))

ucs_status_t uct_cm_check_private_data(const uct_cm_class_t *cls, const uct_cm_msg_t *msg)
{
    size_t limit = ((msg->type == UCT_CM_MSG_ACCEPT) && (cls->max_accept_data != 0))
                       ? cls->max_accept_data
                       : cls->max_private_data;

    if (msg->length > limit) {
        ucs_error("%zu bytes of private data are over the %s connection manager's limit of %zu; "
                  "send the rest once connected",
                  msg->length, cls->name, limit);
        return UCS_ERR_BUFFER_TOO_SMALL;
    }

    if ((msg->length > 0) && (msg->data == NULL)) {
        ucs_error("private data has a length of %zu but no pointer; set both fields", msg->length);
        return UCS_ERR_INVALID_PARAM;
    }
    return UCS_OK;
}

static uct_cm_msg_t uct_cm_params_message(const uct_ep_params_t *params, uct_cm_msg_type_t type)
{
    return (uct_cm_msg_t){type, UCT_CM_PARAM(params, private_data, PRIV_DATA),
                          UCT_CM_PARAM(params, private_data_length, PRIV_DATA_LENGTH)};
}

static ucs_status_t uct_cm_check_params(const uct_ep_params_t *params, const uct_cm_msg_t *msg)
{
    if (!(UCT_CM_PARAM(params, sockaddr_cb_flags, SOCKADDR_CB_FLAGS) & UCT_CB_FLAG_ASYNC)) {
        ucs_error("a connection manager calls back from its own thread; allow that with "
                  "UCT_CB_FLAG_ASYNC in sockaddr_cb_flags");
        return UCS_ERR_UNSUPPORTED;
    }

    if (UCT_CM_PARAM_IS_NULL(params, cm_resolve_cb, CM_RESOLVE_CB) ||
        UCT_CM_PARAM_IS_NULL(params, sockaddr_pack_cb, SOCKADDR_PACK_CB) ||
        UCT_CM_PARAM_IS_NULL(params, sockaddr_cb_client, SOCKADDR_CONNECT_CB_CLIENT) ||
        UCT_CM_PARAM_IS_NULL(params, sockaddr_cb_server, SOCKADDR_NOTIFY_CB_SERVER) ||
        UCT_CM_PARAM_IS_NULL(params, disconnect_cb, SOCKADDR_DISCONNECT_CB)) {
        ucs_error(
            "an endpoint's field_mask names a callback that is NULL; set it or clear its bit");
        return UCS_ERR_INVALID_PARAM;
    }
    return uct_cm_check_private_data(params->cm->cls, msg);
}

/* Makes the endpoint the user's. Of its sources of private data, only the first is kept: a client's
 * resolve callback, the parameters, the pack callback. */
static void uct_cm_ep_adopt(uct_cm_ep_t *ep, const uct_ep_params_t *params, const uct_cm_msg_t *msg)
{
    ep->super.iface     = &params->cm->iface;
    ep->user.data       = UCT_CM_PARAM(params, user_data, USER_DATA);
    ep->user.resolve    = UCT_CM_PARAM(params, cm_resolve_cb, CM_RESOLVE_CB);
    ep->user.connect    = UCT_CM_PARAM(params, sockaddr_cb_client, SOCKADDR_CONNECT_CB_CLIENT);
    ep->user.notify     = UCT_CM_PARAM(params, sockaddr_cb_server, SOCKADDR_NOTIFY_CB_SERVER);
    ep->user.disconnect = UCT_CM_PARAM(params, disconnect_cb, SOCKADDR_DISCONNECT_CB);
    if (msg->data == NULL) {
        ep->user.pack = UCT_CM_PARAM(params, sockaddr_pack_cb, SOCKADDR_PACK_CB);
    }
    ucs_list_add_tail(&params->cm->eps, &ep->list);
}

static ucs_status_t uct_cm_copy_ends(const uct_ep_params_t *params, struct sockaddr_storage *local,
                                     struct sockaddr_storage *remote)
{
    const ucs_sock_addr_t *from = UCT_CM_PARAM(params, local_sockaddr, LOCAL_SOCKADDR);
    const ucs_sock_addr_t *to   = params->sockaddr;
    ucs_status_t           status;

    local->ss_family = AF_UNSPEC;

    status = uct_cm_copy_address(remote, to->addr, to->addrlen, "server's address");
    if ((status != UCS_OK) || (from == NULL)) {
        return status;
    }

    status = uct_cm_copy_address(local, from->addr, from->addrlen, "address to connect from");
    if ((status == UCS_OK) && (local->ss_family != remote->ss_family)) {
        ucs_error("the address to connect from and the server's must both be IPv4 or both IPv6");
        return UCS_ERR_INVALID_PARAM;
    }
    return status;
}

static ucs_status_t uct_cm_client_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_cm_t               *cm  = params->cm;
    uct_cm_msg_t            msg = uct_cm_params_message(params, UCT_CM_MSG_REQUEST);
    struct sockaddr_storage local, remote;
    uct_cm_ep_t            *ep;
    ucs_status_t            status;

    status = uct_cm_check_params(params, &msg);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_cm_copy_ends(params, &local, &remote);
    if (status != UCS_OK) {
        return status;
    }

    ep = uct_cm_ep_new(cm, NULL, &remote, msg.length);
    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    if (msg.length > 0) {
        memcpy(ep->early_data, msg.data, msg.length);
    }

    /* The handle is stored under the lock, so that the first callback finds it there. */
    ucs_async_lock(cm->async);
    status = cm->cls->ep_connect(ep, (local.ss_family != AF_UNSPEC) ? &local : NULL);
    if ((status == UCS_ERR_BUSY) && (local.ss_family != AF_UNSPEC)) {
        uct_cm_ip_report_busy(&local);
    }
    if (status == UCS_OK) {
        uct_cm_ep_adopt(ep, params, &msg);
        ucs_async_timer_start(&ep->timer, ucs_time_from_sec(cm->config.connect_timeout));
        ucs_stats_add(cm->stats, UCT_CM_STAT_DIALED, 1);
        *ep_p = &ep->super;
    } else {
        free(ep);
    }
    ucs_async_unlock(cm->async);
    return status;
}

/* Takes a request away from its listener, or consumes it and fails. */
static ucs_status_t uct_cm_request_take(uct_cm_ep_t *ep, const uct_ep_params_t *params,
                                        const uct_cm_msg_t *msg)
{
    ucs_async_context_t *async  = uct_cm_of(ep)->async;
    ucs_status_t         status = uct_cm_check_params(params, msg);

    if ((status == UCS_OK) && (ep->cls != params->cm->cls)) {
        ucs_error("a request from a %s listener cannot be accepted by a %s connection manager",
                  ep->cls->name, params->cm->cls->name);
        status = UCS_ERR_INVALID_PARAM;
    }

    ucs_async_lock(async);
    if ((status == UCS_OK) && (ep->state != UCT_CM_REQUESTED)) {
        status = UCS_ERR_CONNECTION_RESET;
    }

    if (status == UCS_OK) {
        ep->cls->ep_suspend(ep);
        ep->listener = NULL;
        ucs_list_del(&ep->list);
    } else {
        uct_cm_ep_reject(ep);
    }
    ucs_async_unlock(async);
    return status;
}

static ucs_status_t uct_cm_request_accept(uct_cm_ep_t *ep, uct_cm_msg_t msg)
{
    uint8_t      buffer[UCT_CM_PRIVATE_DATA_MAX];
    ucs_status_t status = ep->cls->ep_resume(ep);
    ssize_t      length;

    if (status != UCS_OK) {
        return status;
    }

    if (ep->user.pack != NULL) {
        length = uct_cm_ep_call_pack(ep, buffer);
        if (length < 0) {
            return (ucs_status_t)length;
        }

        msg.data   = buffer;
        msg.length = length;
        if (uct_cm_check_private_data(ep->cls, &msg) != UCS_OK) {
            return UCS_ERR_EXCEEDS_LIMIT;
        }
    }
    return ep->cls->ep_send(ep, &msg);
}

/* The request may move to a manager of another worker. The two locks are never held together here,
 * so that there is no order between them. */
static ucs_status_t uct_cm_server_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_cm_t    *cm  = params->cm;
    uct_cm_ep_t *ep  = params->conn_request;
    uct_cm_msg_t msg = uct_cm_params_message(params, UCT_CM_MSG_ACCEPT);
    ucs_status_t status;

    status = uct_cm_request_take(ep, params, &msg);
    if (status != UCS_OK) {
        return status;
    }

    ucs_async_lock(cm->async);
    uct_cm_ep_adopt(ep, params, &msg);
    status = uct_cm_request_accept(ep, msg);
    if (status == UCS_OK) {
        uct_cm_ep_step(ep, UCT_CM_DO_ACCEPT);
        ucs_stats_add(cm->stats, UCT_CM_STAT_ACCEPTED, 1);
        *ep_p = &ep->super;
    } else {
        uct_cm_ep_reject(ep);
    }
    ucs_async_unlock(cm->async);
    return status;
}

ucs_status_t uct_cm_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    if (UCT_CM_PARAM(params, cm, CM) == NULL) {
        ucs_error(
            "an endpoint needs an interface or a connection manager; set iface or cm, and its "
            "bit in field_mask");
        return UCS_ERR_INVALID_PARAM;
    }

    if (UCT_CM_PARAM(params, sockaddr, SOCKADDR) != NULL) {
        return uct_cm_client_create(params, ep_p);
    }

    if (UCT_CM_PARAM(params, conn_request, CONN_REQUEST) != NULL) {
        return uct_cm_server_create(params, ep_p);
    }

    ucs_error("a connection manager's endpoint needs a server's address or a client's request; set "
              "sockaddr or conn_request, and its bit in field_mask");
    return UCS_ERR_INVALID_PARAM;
}

void uct_cm_ep_destroy(uct_ep_h tl_ep)
{
    uct_cm_ep_t         *ep    = ucs_derived_of(tl_ep, uct_cm_ep_t);
    ucs_async_context_t *async = uct_cm_of(ep)->async;

    ucs_async_lock(async);
    uct_cm_ep_free(ep);
    ucs_async_unlock(async);
}
