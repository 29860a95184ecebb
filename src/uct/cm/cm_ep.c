/* The base class of a connection manager's endpoint: it drives the state machine from the network's
 * events and the user's calls. cm_create.c makes endpoints. Everything runs under the async lock,
 * and a callback is the last thing to touch an endpoint unless that is pinned. */
#include "cm_ep.h"

#include <ucs/debug/assert.h>
#include <ucs/debug/log.h>
#include <ucs/sys/netdev.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
    uct_cm_event_t event;
    const char    *name;
} uct_cm_messages[] = {[UCT_CM_MSG_REQUEST]    = {UCT_CM_ON_REQUEST, "a request"},
                       [UCT_CM_MSG_ACCEPT]     = {UCT_CM_ON_ACCEPT, "an acceptance"},
                       [UCT_CM_MSG_REJECT]     = {UCT_CM_ON_REJECT, "a rejection"},
                       [UCT_CM_MSG_NOTIFY]     = {UCT_CM_ON_NOTIFY, "a notice"},
                       [UCT_CM_MSG_DISCONNECT] = {UCT_CM_ON_DISCONNECT, "a disconnect"}};

static void uct_cm_ep_on_timer(ucs_async_timer_t *timer)
{
    uct_cm_ep_t *ep     = ucs_container_of(timer, uct_cm_ep_t, timer);
    double       waited = uct_cm_of(ep)->config.connect_timeout;

    if (ep->state == UCT_CM_CONNECTING) {
        ucs_warn("the server at %s took the connection but has not answered for %g s; it may be "
                 "stopped, busy or not a Weft listener; still waiting",
                 ucs_inet_name(&ep->remote).text, waited);
    } else if ((ep->cls->ep_on_timeout == NULL) || !ep->cls->ep_on_timeout(ep)) {
        uct_cm_ep_on_loss(ep, UCS_ERR_UNREACHABLE,
                          "timed out after %g s; check the address and any firewall, or raise "
                          "UCX_%sCONNECT_TIMEOUT",
                          waited, ep->cls->config->prefix);
    }
}

uct_cm_ep_t *uct_cm_ep_new(uct_cm_t *cm, uct_cm_listener_t *listener,
                           const struct sockaddr_storage *remote, size_t early_length)
{
    uct_cm_ep_t *ep = calloc(1, cm->cls->ep_size + early_length);

    if (ep != NULL) {
        ep->super.iface  = &cm->iface;
        ep->cls          = cm->cls;
        ep->is_client    = (listener == NULL);
        ep->state        = ep->is_client ? UCT_CM_RESOLVING : UCT_CM_ARRIVING;
        ep->listener     = listener;
        ep->remote       = *remote;
        ep->early_data   = (uint8_t *)ep + cm->cls->ep_size;
        ep->early_length = early_length;
        ucs_list_head_init(&ep->list);
        ucs_async_timer_init(&ep->timer, cm->async, uct_cm_ep_on_timer);
    }
    return ep;
}

uct_cm_ep_t *uct_cm_ep_new_arrival(uct_cm_listener_t *listener)
{
    return uct_cm_ep_new(listener->super.cm, listener,
                         &(struct sockaddr_storage){.ss_family = listener->address.ss_family}, 0);
}

static void uct_cm_ep_close(uct_cm_ep_t *ep)
{
    if (ep->is_client) {
        ucs_async_timer_stop(&ep->timer);
    }
    ep->cls->ep_close(ep);
}

void uct_cm_ep_free(uct_cm_ep_t *ep)
{
    uct_cm_ep_close(ep);
    ucs_list_del(&ep->list);
    ep->is_destroyed = 1;
    if (!ep->is_pinned) {
        free(ep);
    }
}

/* Returns whether the endpoint has survived. */
static int uct_cm_ep_unpin(uct_cm_ep_t *ep)
{
    ep->is_pinned = 0;
    if (ep->is_destroyed) {
        free(ep);
        return 0;
    }
    return 1;
}

static int uct_cm_ep_allows(const uct_cm_ep_t *ep, uct_cm_event_t event)
{
    return uct_cm_transition(ep->state, event).next != UCT_CM_NO_STATE;
}

uct_cm_tell_t uct_cm_ep_step(uct_cm_ep_t *ep, uct_cm_event_t event)
{
    uct_cm_step_t step = uct_cm_transition(ep->state, event);

    ucs_assert(step.next != UCT_CM_NO_STATE);
    if (step.next == UCT_CM_CONNECTING) {
        ucs_async_timer_start(&ep->timer, ucs_time_from_sec(uct_cm_of(ep)->config.connect_timeout));
    } else if (ucs_async_timer_is_running(&ep->timer)) {
        ucs_async_timer_stop(&ep->timer);
    }

    ep->state = step.next;
    if ((event == UCT_CM_ON_LOSS) || (ep->state == UCT_CM_FAILED) ||
        (ep->state == UCT_CM_DISCONNECTED)) {
        uct_cm_ep_close(ep);
    }
    return step.tell;
}

/* The first cause stands: what follows is its effect, and the user may be reading the text. */
static void uct_cm_ep_explain(uct_cm_ep_t *ep, int is_failure, const char *cause)
{
    uct_cm_t *cm = uct_cm_of(ep);

    if (ep->reason[0] != '\0') {
        return;
    }

    snprintf(ep->reason, sizeof(ep->reason), "%s connection %s %s: %s", ep->cls->name,
             ep->is_client ? "to" : "from", ucs_inet_name(&ep->remote).text, cause);
    if (ep->state == UCT_CM_ARRIVING) {
        ucs_stats_add(cm->stats, UCT_CM_STAT_STRANGERS, 1);
        ucs_diag("%s; it made no request", ep->reason);
    } else if (is_failure) {
        ucs_stats_add(cm->stats, UCT_CM_STAT_FAILED, 1);
        ucs_log(cm->config.failure_level, "%s", ep->reason);
    }
}

/* ---- Callbacks ------------------------------------------------------------------------------- */

static void uct_cm_ep_name_device(const uct_cm_ep_t *ep, char name[UCT_DEVICE_NAME_MAX])
{
    if ((ep->local.ss_family == AF_UNSPEC) ||
        (ucs_netdev_name_of((const struct sockaddr *)&ep->local, name, UCT_DEVICE_NAME_MAX) !=
         UCS_OK)) {
        name[0] = '\0';
    }
}

static uct_cm_remote_data_t uct_cm_ep_remote_data(const uct_cm_ep_t *ep, const uct_cm_msg_t *msg,
                                                  uint8_t device[UCT_CM_DEVICE_ADDR_MAX])
{
    uct_cm_remote_data_t data = {.field_mask = UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA |
                                               UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA_LENGTH,
                                 .conn_priv_data        = msg->data,
                                 .conn_priv_data_length = msg->length};

    if (ep->cls->ep_peer_device != NULL) {
        data.field_mask |=
            UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR | UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR_LENGTH;
        data.dev_addr        = (const uct_device_addr_t *)device;
        data.dev_addr_length = ep->cls->ep_peer_device(ep, device);
    }
    return data;
}

ssize_t uct_cm_ep_call_pack(uct_cm_ep_t *ep, void *buffer)
{
    uct_cm_ep_priv_data_pack_args_t args = {.field_mask =
                                                UCT_CM_EP_PRIV_DATA_PACK_ARGS_FIELD_DEVICE_NAME};

    uct_cm_ep_name_device(ep, args.dev_name);
    return ep->user.pack(ep->user.data, &args, buffer);
}

static ucs_status_t uct_cm_ep_call_resolve(uct_cm_ep_t *ep, ucs_status_t status)
{
    uct_cm_ep_resolve_args_t args = {.field_mask = UCT_CM_EP_RESOLVE_ARGS_FIELD_DEV_NAME |
                                                   UCT_CM_EP_RESOLVE_ARGS_FIELD_STATUS,
                                     .status = status};

    uct_cm_ep_name_device(ep, args.dev_name);
    return ep->user.resolve(ep->user.data, &args);
}

static void uct_cm_ep_tell_connect(uct_cm_ep_t *ep, ucs_status_t status, const uct_cm_msg_t *msg)
{
    uint8_t                         device[UCT_CM_DEVICE_ADDR_MAX];
    uct_cm_remote_data_t            data = {0};
    uct_cm_ep_client_connect_args_t args = {.field_mask =
                                                UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_REMOTE_DATA |
                                                UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_STATUS,
                                            .remote_data = &data,
                                            .status      = status};

    if (status == UCS_OK) {
        data = uct_cm_ep_remote_data(ep, msg, device);
    }
    if (ep->user.connect != NULL) {
        ep->user.connect(&ep->super, ep->user.data, &args);
    }
}

static void uct_cm_ep_tell_request(uct_cm_ep_t *ep, const uct_cm_msg_t *msg)
{
    uint8_t                 device[UCT_CM_DEVICE_ADDR_MAX];
    uct_cm_listener_t      *listener = ep->listener;
    uct_cm_remote_data_t    data     = uct_cm_ep_remote_data(ep, msg, device);
    struct sockaddr_storage client   = ep->remote; /* outlasts a rejection in the callback */

    uct_cm_listener_conn_request_args_t args = {
        .field_mask = UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_DEV_NAME |
                      UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CONN_REQUEST |
                      UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_REMOTE_DATA |
                      UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CLIENT_ADDR,
        .conn_request   = ep,
        .remote_data    = &data,
        .client_address = {(struct sockaddr *)&client, ucs_inet_length(&client)}};

    uct_cm_ep_name_device(ep, args.dev_name);
    ucs_list_add_tail(&listener->requests, &ep->list);
    ucs_stats_add(uct_cm_of(ep)->stats, UCT_CM_STAT_REQUESTS, 1);
    listener->request_cb(&listener->super, listener->user_data, &args);
}

static void uct_cm_ep_tell(uct_cm_ep_t *ep, uct_cm_tell_t tell, ucs_status_t status,
                           const uct_cm_msg_t *msg)
{
    switch (tell) {
    case UCT_CM_TELL_RESOLVE: /* of a failure: uct_cm_ep_on_route() tells of a success */
        if (ep->user.resolve != NULL) {
            uct_cm_ep_call_resolve(ep, status);
        } else {
            uct_cm_ep_tell_connect(ep, status, msg);
        }
        break;
    case UCT_CM_TELL_CONNECT:
        uct_cm_ep_tell_connect(ep, status, msg);
        break;
    case UCT_CM_TELL_REQUEST:
        uct_cm_ep_tell_request(ep, msg);
        break;
    case UCT_CM_TELL_NOTIFY:
        if (ep->user.notify != NULL) {
            ep->user.notify(&ep->super, ep->user.data,
                            &(uct_cm_ep_server_conn_notify_args_t){
                                UCT_CM_EP_SERVER_CONN_NOTIFY_ARGS_FIELD_STATUS, status});
        }
        break;
    case UCT_CM_TELL_DISCONNECT:
        if (ep->user.disconnect != NULL) {
            ep->user.disconnect(&ep->super, ep->user.data);
        }
        break;
    case UCT_CM_TELL_NOBODY:
        break;
    }
}

/* ---- The user's calls ------------------------------------------------------------------------ */

/* Why the state does not allow a call. */
static ucs_status_t uct_cm_ep_refusal(const uct_cm_ep_t *ep, uct_cm_event_t event)
{
    if (!ep->is_client && (event != UCT_CM_DO_DISCONNECT)) {
        return UCS_ERR_INVALID_PARAM;
    }

    switch (ep->state) {
    case UCT_CM_RESOLVING:
    case UCT_CM_RESOLVED:
    case UCT_CM_ACCEPTED:
        return UCS_ERR_BUSY;
    case UCT_CM_CONNECTING:
        return (event == UCT_CM_DO_CONNECT) ? UCS_ERR_ALREADY_EXISTS : UCS_ERR_BUSY;
    case UCT_CM_ANSWERED:
    case UCT_CM_CONNECTED:
        return UCS_ERR_ALREADY_EXISTS;
    case UCT_CM_DISCONNECTING:
        return (event == UCT_CM_DO_DISCONNECT) ? UCS_INPROGRESS : UCS_ERR_NOT_CONNECTED;
    default:
        return UCS_ERR_NOT_CONNECTED;
    }
}

/* A message that cannot be sent is not the call's failure: a callback reports the loss. */
static ucs_status_t uct_cm_ep_do(uct_ep_h tl_ep, uct_cm_event_t event, const uct_cm_msg_t *msg)
{
    uct_cm_ep_t         *ep     = ucs_derived_of(tl_ep, uct_cm_ep_t);
    ucs_async_context_t *async  = uct_cm_of(ep)->async;
    ucs_status_t         status = UCS_OK;

    ucs_async_lock(async);
    if (uct_cm_ep_allows(ep, event)) {
        ep->cls->ep_send(ep, msg);
        uct_cm_ep_step(ep, event);
    } else {
        status = uct_cm_ep_refusal(ep, event);
    }
    ucs_async_unlock(async);
    return status;
}

ucs_status_t uct_cm_ep_connect(uct_ep_h ep, const uct_ep_connect_params_t *params)
{
    uct_cm_msg_t msg = {.type = UCT_CM_MSG_REQUEST};
    ucs_status_t status;

    if (params->field_mask & UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA) {
        msg.data = params->private_data;
    }
    if (params->field_mask & UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA_LENGTH) {
        msg.length = params->private_data_length;
    }

    status = uct_cm_check_private_data(ucs_derived_of(ep, uct_cm_ep_t)->cls, &msg);
    return (status == UCS_OK) ? uct_cm_ep_do(ep, UCT_CM_DO_CONNECT, &msg) : status;
}

ucs_status_t uct_cm_ep_notify(uct_ep_h ep)
{
    return uct_cm_ep_do(ep, UCT_CM_DO_NOTIFY, &(uct_cm_msg_t){.type = UCT_CM_MSG_NOTIFY});
}

ucs_status_t uct_cm_ep_disconnect(uct_ep_h ep, unsigned flags)
{
    return uct_cm_ep_do(ep, UCT_CM_DO_DISCONNECT, &(uct_cm_msg_t){.type = UCT_CM_MSG_DISCONNECT});
}

ucs_status_t uct_cm_ep_reject(uct_cm_ep_t *ep)
{
    int is_told = (ep->state == UCT_CM_REQUESTED) &&
                  (ep->cls->ep_send(ep, &(uct_cm_msg_t){.type = UCT_CM_MSG_REJECT}) == UCS_OK);

    ucs_stats_add(uct_cm_of(ep)->stats, UCT_CM_STAT_REJECTED, is_told);
    uct_cm_ep_free(ep);
    return is_told ? UCS_OK : UCS_ERR_NOT_CONNECTED;
}

int uct_cm_ep_release_socket(uct_ep_h tl_ep)
{
    uct_cm_ep_t         *ep    = ucs_derived_of(tl_ep, uct_cm_ep_t);
    ucs_async_context_t *async = uct_cm_of(ep)->async;
    int                  fd    = -1;

    ucs_async_lock(async);
    if ((ep->cls->ep_release != NULL) && uct_cm_ep_allows(ep, UCT_CM_DO_RELEASE)) {
        uct_cm_ep_step(ep, UCT_CM_DO_RELEASE);
        fd = ep->cls->ep_release(ep);
    } else {
        uct_cm_ep_explain(ep, 1, "it has no socket to hand over at this stage");
        uct_cm_ep_close(ep);
    }
    ucs_async_unlock(async);
    return fd;
}

const char *uct_cm_ep_reason(uct_ep_h tl_ep)
{
    uct_cm_ep_t *ep = ucs_derived_of(tl_ep, uct_cm_ep_t);
    const char  *reason;

    /* Once written the text never changes, so it can be read without the lock. */
    ucs_async_lock(uct_cm_of(ep)->async);
    reason = (ep->reason[0] != '\0') ? ep->reason : "";
    ucs_async_unlock(uct_cm_of(ep)->async);
    return reason;
}

void uct_cm_ep_addresses(uct_ep_h tl_ep, struct sockaddr_storage *local,
                         struct sockaddr_storage *remote)
{
    uct_cm_ep_t *ep = ucs_derived_of(tl_ep, uct_cm_ep_t);

    ucs_async_lock(uct_cm_of(ep)->async);
    if (local != NULL) {
        *local = ep->local;
    }
    if (remote != NULL) {
        *remote = ep->remote;
    }
    ucs_async_unlock(uct_cm_of(ep)->async);
}

/* ---- The network's events -------------------------------------------------------------------- */

void uct_cm_ep_on_route(uct_cm_ep_t *ep)
{
    uint8_t      buffer[UCT_CM_PRIVATE_DATA_MAX];
    uct_cm_msg_t msg          = {UCT_CM_MSG_REQUEST, ep->early_data, ep->early_length};
    int          user_resumes = (ep->user.resolve != NULL);
    ssize_t      result       = 0;

    uct_cm_ep_step(ep, UCT_CM_ON_ROUTE);

    ep->is_pinned = 1;
    if (user_resumes) {
        result = uct_cm_ep_call_resolve(ep, UCS_OK);
    } else if (ep->user.pack != NULL) {
        result     = uct_cm_ep_call_pack(ep, buffer);
        msg.data   = buffer;
        msg.length = result;
    }
    if (!uct_cm_ep_unpin(ep)) {
        return;
    }

    if (result < 0) {
        /* The user knows, so no callback follows. */
        uct_cm_ep_explain(ep, 1, "the client's own callback gave up");
        uct_cm_ep_step(ep, UCT_CM_DO_GIVE_UP);
    } else if (msg.length > ep->cls->max_private_data) {
        uct_cm_ep_on_loss(ep, UCS_ERR_EXCEEDS_LIMIT,
                          "the pack callback gave %zu bytes, over the limit of %zu", msg.length,
                          ep->cls->max_private_data);
    } else if (!user_resumes) {
        uct_cm_ep_do(&ep->super, UCT_CM_DO_CONNECT, &msg);
    }
}

void uct_cm_ep_on_message(uct_cm_ep_t *ep, const uct_cm_msg_t *msg)
{
    uct_cm_event_t event  = uct_cm_messages[msg->type].event;
    ucs_status_t   status = UCS_OK;

    if (!uct_cm_ep_allows(ep, event)) {
        uct_cm_ep_on_loss(ep, UCS_ERR_IO_ERROR, "the peer sent %s out of turn",
                          uct_cm_messages[msg->type].name);
        return;
    }

    if (event == UCT_CM_ON_REJECT) {
        status = UCS_ERR_REJECTED;
        uct_cm_ep_explain(ep, 1, "the server rejected the request");
    } else if (event == UCT_CM_ON_DISCONNECT) {
        status = UCS_ERR_CONNECTION_RESET;
        uct_cm_ep_explain(ep, ep->state == UCT_CM_ACCEPTED, "the peer disconnected");
    }
    uct_cm_ep_tell(ep, uct_cm_ep_step(ep, event), status, msg);
}

void uct_cm_ep_on_loss(uct_cm_ep_t *ep, ucs_status_t status, const char *format, ...)
{
    char    cause[UCT_CM_REASON_MAX - UCS_SOCKADDR_STRING_LEN - 32];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);

    /* A peer may answer a disconnect by destroying its endpoint. */
    uct_cm_ep_explain(ep, ep->state != UCT_CM_DISCONNECTING, cause);
    if (ep->state == UCT_CM_ARRIVING) {
        uct_cm_ep_free(ep);
    } else {
        uct_cm_ep_tell(ep, uct_cm_ep_step(ep, UCT_CM_ON_LOSS), status, NULL);
    }
}
