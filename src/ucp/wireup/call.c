/* Both sides of a call. */
#include "call.h"

#include "dial.h"

#include <ucp/core/ep.h>
#include <uct/base/cm.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

/* Offsets in a card. */
enum {
    UCP_CARD_VERSION = 0,

    UCP_CARD_TRANSPORTS = 2,
    UCP_CARD_ID         = 4,
    UCP_CARD_HOST       = UCP_CARD_ID + UCT_ID_SIZE,
    UCP_CARD_TICKET     = UCP_CARD_HOST + 8,
    UCP_CARD_CLIENT_ID  = UCP_CARD_TICKET + UCT_ID_SIZE,
    UCP_CARD_SIZE       = UCP_CARD_CLIENT_ID + 8
};

static const ucp_transport_t *ucp_call_transport(const ucp_worker_t *worker)
{
    const ucp_config_t *config = &worker->context->config;

    /* It is exempt from UCX_TLS, as long as it only introduces the two sides. */
    for (unsigned i = 0; i < config->num_transports; ++i) {
        if (config->transports[i].cm_config != NULL) {
            return &config->transports[i];
        }
    }
    return NULL;
}

static void ucp_card_pack(const ucp_worker_t *worker, const uct_id_t *ticket, uint64_t client_id,
                          uint8_t bytes[UCP_CARD_SIZE])
{
    const ucp_transport_t *carrier    = ucp_call_transport(worker);
    unsigned               transports = carrier->is_enabled << carrier->component->wire_id;

    for (unsigned i = 0; i < worker->num_ifaces; ++i) {
        transports |= worker->ifaces[i].is_public << worker->ifaces[i].iface->component->wire_id;
    }

    ucs_store_le16(bytes + UCP_CARD_VERSION, UCT_WIRE_VERSION);
    ucs_store_le16(bytes + UCP_CARD_TRANSPORTS, transports);
    memcpy(bytes + UCP_CARD_ID, worker->self.id.bytes, UCT_ID_SIZE);
    ucs_store_le64(bytes + UCP_CARD_HOST, worker->self.host_id);
    memcpy(bytes + UCP_CARD_TICKET, ticket->bytes, UCT_ID_SIZE);
    ucs_store_le64(bytes + UCP_CARD_CLIENT_ID, client_id);
}

int ucp_card_unpack(ucp_card_t *card, const void *data, size_t length)
{
    const uint8_t *bytes = data;

    if ((length < UCP_CARD_SIZE) || (ucs_load_le16(bytes + UCP_CARD_VERSION) != UCT_WIRE_VERSION)) {
        return 0;
    }

    *card = (ucp_card_t){.host_id    = ucs_load_le64(bytes + UCP_CARD_HOST),
                         .transports = ucs_load_le16(bytes + UCP_CARD_TRANSPORTS),

                         .client_id = ucs_load_le64(bytes + UCP_CARD_CLIENT_ID)};
    memcpy(card->id.bytes, bytes + UCP_CARD_ID, UCT_ID_SIZE);
    memcpy(card->ticket.bytes, bytes + UCP_CARD_TICKET, UCT_ID_SIZE);
    return !uct_id_is_none(&card->id) && !uct_id_is_none(&card->ticket);
}

ucs_status_t ucp_call_get_manager(ucp_worker_t *worker, uct_cm_h *cm_p)
{
    const ucp_transport_t *transport = ucp_call_transport(worker);
    ucs_status_t           status    = UCS_OK;

    if (transport == NULL) {
        ucs_error("no transport here can connect by socket address; use worker addresses");
        return UCS_ERR_UNSUPPORTED;
    }

    if (worker->cm == NULL) {
        status = uct_cm_open(ucs_const_cast(uct_component_h, transport->component),
                             &worker->uct->super, transport->cm_config, &worker->cm);
    }
    *cm_p = worker->cm;
    return status;
}

/* Makes the session and its endpoint. */
static ucp_ep_t *ucp_call_new(ucp_worker_t *worker, const uct_peer_t *peer, const uct_id_t *ticket,
                              int is_server)
{
    ucp_session_t *session = ucp_session_new_private(worker, peer, ticket, is_server);
    ucp_ep_t      *ep      = NULL;

    if (session == NULL) {
        return NULL;
    }

    session->call = calloc(1, sizeof(*session->call));
    if (session->call != NULL) {
        session->call->fd = -1;
        ep                = ucp_ep_open(session, 0);
    }
    if (ep == NULL) {
        ucp_session_on_deserted(session);
    }
    return ep;
}

static void ucp_call_discard(ucp_ep_t *ep)
{
    ucp_ep_close(ep, 1, NULL);
}

/* The interface that can take over the call's socket, or NULL. */
static uct_link_iface_t *ucp_call_socket_iface(const ucp_session_t *session)
{
    char              device[UCT_DEVICE_NAME_MAX] = "any";
    uct_link_iface_t *iface                       = NULL;

    ucs_netdev_name_of((const struct sockaddr *)&session->call->local, device, sizeof(device));
    ucp_worker_find_iface(session->worker, ucp_call_transport(session->worker), device, &iface);
    return iface;
}

/* The client. */

static void ucp_call_on_answer(uct_ep_h cm_ep, void *arg,
                               const uct_cm_ep_client_connect_args_t *args)
{
    ucp_session_t *session = arg;
    ucp_call_t    *call    = session->call;

    call->status = args->status;
    if (call->status == UCS_OK) {
        call->fd = uct_cm_ep_release_socket(cm_ep);
        if (!ucp_card_unpack(&call->server, args->remote_data->conn_priv_data,
                             args->remote_data->conn_priv_data_length)) {
            call->status = UCS_ERR_UNSUPPORTED;
        } else if (call->fd < 0) {
            call->status = UCS_ERR_CONNECTION_RESET;
        }
    }
    ucp_session_schedule(session);
}

ucs_status_t ucp_call_place(ucp_worker_t *worker, const ucs_sock_addr_t *remote,
                            const ucs_sock_addr_t *local, uint64_t client_id, ucp_ep_t **ep_p)
{
    uint8_t         card[UCP_CARD_SIZE];
    uct_ep_params_t params = {
        .field_mask = UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                      UCT_EP_PARAM_FIELD_SOCKADDR | UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS |
                      UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT | UCT_EP_PARAM_FIELD_PRIV_DATA |
                      UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH |
                      ((local != NULL) ? UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR : 0),
        .sockaddr            = remote,
        .local_sockaddr      = local,
        .sockaddr_cb_flags   = UCT_CB_FLAG_ASYNC,
        .sockaddr_cb_client  = ucp_call_on_answer,
        .private_data        = card,
        .private_data_length = sizeof(card)};
    ucs_status_t status = ucp_call_get_manager(worker, &params.cm);
    ucp_call_t  *call;
    uct_id_t     ticket;
    ucp_ep_t    *ep;

    if (status != UCS_OK) {
        return status;
    }

    ucs_random_bytes(&ticket, sizeof(ticket));
    ucp_card_pack(worker, &ticket, client_id, card);
    ep = ucp_call_new(worker, &(uct_peer_t){0}, &ticket, 0);
    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    call             = ep->session->call;
    params.user_data = ep->session;
    ucs_async_lock(worker->uct->async);
    call->status = UCS_INPROGRESS;
    status       = uct_ep_create(&params, &call->cm_ep);
    if (status == UCS_OK) {
        uct_cm_ep_addresses(call->cm_ep, &call->local, &call->remote);
    } else {
        call->cm_ep = NULL;
    }
    ucs_async_unlock(worker->uct->async);

    if (status != UCS_OK) {
        ucp_call_discard(ep);
        return status;
    }
    *ep_p = ep;
    return UCS_OK;
}

void ucp_call_hang_up(ucp_session_t *session)
{
    ucp_call_t *call = session->call;

    if ((call != NULL) && (call->cm_ep != NULL)) {
        uct_ep_destroy(call->cm_ep);
        call->cm_ep = NULL;
        ucs_fd_close(&call->fd);
    }
}

static void ucp_call_dial_server(ucp_session_t *session, int fd)
{
    const ucp_worker_t    *worker  = session->worker;
    const ucp_transport_t *carrier = ucp_call_transport(worker);
    unsigned               offered = session->call->server.transports;
    ucp_dial_socket_t      socket  = {.fd = fd, .is_connector = 1};
    uct_path_t             paths[UCP_MAX_TRANSPORTS + UCT_IFACE_PATHS_MAX] = {0};
    unsigned               count                                           = 0;

    for (unsigned i = 0; (i < worker->num_ifaces) && (count <= UCP_MAX_TRANSPORTS); ++i) {
        uct_link_iface_t *iface = worker->ifaces[i].iface;

        if ((iface->component->dev_type == UCT_DEVICE_TYPE_SHM) &&
            (offered & UCS_BIT(iface->component->wire_id))) {
            count += iface->ops->list_paths(iface, &session->peer, NULL, 0, paths + count);
        }
    }

    if (carrier->is_enabled && (offered & UCS_BIT(carrier->component->wire_id))) {
        socket.iface = ucp_call_socket_iface(session);
    }
    ucp_dial_start(session, paths, count, &socket);
}

void ucp_call_advance(ucp_session_t *session)
{
    ucs_async_context_t *async = session->worker->uct->async;
    ucp_call_t          *call  = session->call;
    char                 reason[UCT_CM_REASON_MAX];
    int                  fd;

    if ((call == NULL) || (call->cm_ep == NULL)) {
        return;
    }

    ucs_async_lock(async);
    if (call->status == UCS_INPROGRESS) {
        ucs_async_unlock(async);
        return;
    }

    ucs_strncpy_safe(reason, uct_cm_ep_reason(call->cm_ep), sizeof(reason));
    uct_cm_ep_addresses(call->cm_ep, &call->local, &call->remote);
    session->peer = (uct_peer_t){.id = call->server.id, .host_id = call->server.host_id};
    fd            = call->fd;
    call->fd      = -1;
    ucp_call_hang_up(session);
    ucs_async_unlock(async);

    if (call->status == UCS_OK) {
        ucp_call_dial_server(session, fd);
        return;
    }

    ucs_fd_close(&fd);
    if (reason[0] == '\0') {
        ucs_strncpy_safe(reason, "what listens there is not a UCP listener of this release",
                         sizeof(reason));
    }
    ucs_log((call->status == UCS_ERR_REJECTED) ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
            "cannot connect to a listener: %s", reason);
    ucp_session_end(session, call->status, reason);
}

/* The server. */

ucs_status_t ucp_call_accept(ucp_worker_t *worker, uct_listener_h listener,
                             uct_conn_request_h request, const ucp_card_t *client, ucp_ep_t **ep_p)
{
    const uct_peer_t peer = {.id = client->id, .host_id = client->host_id};
    uint8_t          card[UCP_CARD_SIZE];
    uct_ep_params_t  params = {
         .field_mask = UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_CONN_REQUEST |
                       UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS | UCT_EP_PARAM_FIELD_PRIV_DATA |
                       UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH,
         .conn_request        = request,
         .sockaddr_cb_flags   = UCT_CB_FLAG_ASYNC,
         .private_data        = card,
         .private_data_length = sizeof(card)};
    ucp_dial_socket_t socket = {.fd = -1};
    ucs_status_t      status = ucp_call_get_manager(worker, &params.cm);
    ucp_ep_t         *ep;
    uct_ep_h          cm_ep;

    /* The session comes first, as the client may use its ticket as soon as it is answered. */
    ep = (status == UCS_OK) ? ucp_call_new(worker, &peer, &client->ticket, 1) : NULL;
    if (ep == NULL) {
        uct_listener_reject(listener, request);
        return (status == UCS_OK) ? UCS_ERR_NO_MEMORY : status;
    }

    ucp_card_pack(worker, &client->ticket, 0, card);
    status = uct_ep_create(&params, &cm_ep);
    if (status != UCS_OK) {
        ucp_call_discard(ep);
        return status;
    }

    uct_cm_ep_addresses(cm_ep, &ep->session->call->local, &ep->session->call->remote);
    socket.fd = uct_cm_ep_release_socket(cm_ep);
    uct_ep_destroy(cm_ep);

    /* Even if the client may not choose the socket, its closing tells of the client's end. */
    socket.iface = ucp_call_socket_iface(ep->session);
    ucp_dial_start(ep->session, NULL, 0, &socket);
    *ep_p = ep;
    return UCS_OK;
}
