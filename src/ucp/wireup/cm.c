/* Both sides of a call. */
#include "cm.h"

#include "address.h"
#include "select.h"

#include <ucp/session/ep.h>
#include <ucp/session/retire.h>
#include <ucs/debug/log.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

/* A client may hang up before the last of its link's handshake has arrived. */
#define UCP_CALL_GRACE (500 * UCS_NSEC_PER_MSEC)

/* Makes a private session and its endpoint. */
static ucp_ep_t *ucp_call_new(ucp_worker_t *worker, const uct_peer_t *peer, const uct_id_t *conn_id,
                              int is_server)
{
    ucp_session_t *session = ucp_session_new_private(worker, peer, conn_id, is_server);
    ucp_ep_t      *ep      = NULL;

    if (session == NULL) {
        return NULL;
    }

    session->wireup.cm = calloc(1, sizeof(*session->wireup.cm));
    if (session->wireup.cm != NULL) {
        session->wireup.cm->is_server = is_server;
        ep                            = ucp_ep_open(session, 0);
    }
    if (ep == NULL) {
        ucp_session_on_deserted(session);
    }
    return ep;
}

const ucp_cm_info_t *ucp_cm_info(const ucp_session_t *session)
{
    return (session->wireup.cm != NULL) ? &session->wireup.cm->info : NULL;
}

void ucp_call_free(ucp_cm_conn_t *call)
{
    if (call != NULL) {
        free(ucs_const_cast(void *, call->priv_data.bytes));
        free(call);
    }
}

static void ucp_call_hang_up(ucp_cm_conn_t *call)
{
    if (call->cm_ep != NULL) {
        uct_ep_destroy(call->cm_ep);
        call->cm_ep = NULL;
    }
}

static void ucp_call_end_quest(ucp_cm_conn_t *call)
{
    if (call->quest != NULL) {
        ucp_quest_free(call->quest);
        call->quest = NULL;
    }
}

/* The server hangs up first, as only it knows when both ends have the link. */
void ucp_call_stop(ucp_session_t *session)
{
    ucp_cm_conn_t *call = session->wireup.cm;

    if (call != NULL) {
        ucp_call_end_quest(call);
        if (call->is_server || (session->state == UCP_SESSION_ENDED)) {
            ucp_call_hang_up(call);
        }
    }
}

static void ucp_call_on_disconnect(uct_ep_h cm_ep, void *arg)
{
    ucp_session_t *session = arg;

    session->wireup.cm->is_hung_up = 1;
    ucp_session_schedule(session);
}

/* The interface that can take over a manager's socket, or NULL. */
static uct_link_iface_t *ucp_call_socket_iface(ucp_worker_t *worker, const ucp_transport_t *manager,
                                               const struct sockaddr_storage *local)
{
    char              device[UCT_DEVICE_NAME_MAX] = "any";
    uct_link_iface_t *iface                       = NULL;

    if (worker->socket_iface != NULL) {
        return worker->socket_iface;
    }

    ucs_netdev_name_of((const struct sockaddr *)local, device, sizeof(device));
    ucp_worker_find_iface(worker, manager, device, &iface);
    return iface;
}

/* The client. */

ucs_status_t ucp_cm_connect(ucp_worker_t *worker, const ucs_sock_addr_t *remote,
                            const ucs_sock_addr_t *local, uint64_t client_id,
                            ucp_priv_data_t priv_data, ucp_ep_t **ep_p)
{
    ucs_status_t      status;
    ucp_cm_conn_t    *call;
    ucp_conn_header_t card;
    uct_id_t          conn_id;
    ucp_ep_t         *ep;

    ucs_random_bytes(&conn_id, sizeof(conn_id));
    ep = ucp_call_new(worker, &(uct_peer_t){0}, &conn_id, 0);
    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    call = ep->session->wireup.cm;
    card = (ucp_conn_header_t){.id        = worker->self.id,
                               .host_id   = worker->self.host_id,
                               .conn_id   = conn_id,
                               .client_id = client_id,
                               .priv_data = priv_data,
                               .secret    = worker->options.auth_key};
    ucp_sockaddr_copy(&call->remote, remote);
    status = ucp_quest_start(ep->session,
                             &(ucp_quest_params_t){.card          = &card,
                                                   .remotes       = &call->remote,
                                                   .num_remotes   = 1,
                                                   .local         = local,
                                                   .on_disconnect = ucp_call_on_disconnect},
                             &call->quest);
    if (status != UCS_OK) {
        ucp_ep_close(ep, 1, NULL);
        return status;
    }
    *ep_p = ep;
    return UCS_OK;
}

ucp_ep_t *ucp_lookup_open_ep(ucp_worker_t *worker, const ucp_name_t *name)
{
    const uct_id_t   shown   = ucp_name_identity(name);
    const uct_peer_t peer    = {.id = ucp_secret_mask(&worker->options.auth_key, &shown)};
    ucp_session_t   *session = uct_id_is_none(&shown)
                                   ? ucp_session_new_peerless(worker, UCP_SESSION_INTERIM)
                                   : ucp_session_get(worker, &peer);

    if (session == NULL) {
        return NULL;
    }
    if (ucp_session_set_name(session, name) != UCS_OK) {
        ucp_session_schedule(session);
        return NULL;
    }
    return ucp_ep_open(session, 0);
}

static void ucp_call_dial_self(ucp_session_t *session)
{
    uct_path_t paths[UCP_MAX_PATHS];
    uint8_t    address[UCP_ADDRESS_MAX];

    ucp_address_pack(session->worker, 0, address, sizeof(address));
    ucp_dial_start(session, paths,
                   ucp_address_list_paths(session->worker, &session->worker->self, address, paths),
                   NULL);
}

/* The card goes to addresses at which anyone may listen, so it shows neither side's identity. */
static ucp_conn_header_t ucp_call_lookup_card(const ucp_session_t *session)
{
    const uct_id_t    shown = ucp_name_identity(session->wireup.name);
    ucp_conn_header_t card  = {.secret = session->worker->options.auth_key};

    if (!uct_id_is_none(&shown)) {
        card.secret = ucp_secret_of_identity(card.secret.cipher, &session->peer.id);
    }
    ucs_random_bytes(&card.id, sizeof(card.id));
    return card;
}

static ucs_status_t ucp_call_start_look_up(ucp_session_t *session)
{
    struct sockaddr_storage remotes[UCP_NAME_MAX_ADDRESSES];
    const ucp_conn_header_t card = ucp_call_lookup_card(session);
    ucp_quest_params_t params = {.card = &card, .remotes = remotes, .server_id = session->peer.id};

    params.num_remotes = ucp_name_addresses(session->wireup.name, &session->worker->self, remotes);
    if (params.num_remotes == 0) {
        ucs_error("a peer's name has no address but loopback, and the peer is elsewhere; check "
                  "UCX_TLS, UCX_NET_DEVICES and the network interfaces there");
        return UCS_ERR_UNREACHABLE;
    }

    ucp_call_free(session->wireup.cm);
    session->wireup.cm = calloc(1, sizeof(*session->wireup.cm));
    if (session->wireup.cm == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    session->wireup.cm->remote = remotes[0];
    return ucp_quest_start(session, &params, &session->wireup.cm->quest);
}

static int ucp_call_has_link_coming(ucp_session_t *session)
{
    int has_link;

    ucs_async_lock(session->worker->uct->async);
    has_link = (session->chosen != NULL);
    ucs_async_unlock(session->worker->uct->async);
    return has_link;
}

void ucp_call_look_up(ucp_session_t *session)
{
    if (uct_id_compare(&session->peer.id, &session->worker->self.id) == 0) {
        ucp_call_dial_self(session);
    } else if (!ucp_call_has_link_coming(session) &&
               ((session->end.status = ucp_call_start_look_up(session)) != UCS_OK)) {
        ucp_session_schedule(session);
    }
}

static void ucp_call_dial_server(ucp_session_t *session, ucp_answer_t *answer)
{
    const ucp_transport_t *manager = answer->manager;
    ucp_dial_socket_t      socket  = {.fd = answer->fd, .is_connector = 1};
    uct_path_t             paths[UCP_MAX_PATHS];
    unsigned               count = 0;
    unsigned               listed;

    answer->fd = -1;
    if (manager->is_enabled && (answer->reply.flags & UCP_REPLY_OFFERS_SOCKET)) {
        socket.iface = ucp_call_socket_iface(session->worker, manager, &answer->local);
    }
    if ((socket.iface == NULL) && ucp_address_has_ports(session->worker, answer->reply.address)) {
        ucp_worker_open_fallbacks(session->worker);
    }
    listed =
        ucp_address_list_paths(session->worker, &answer->reply.peer, answer->reply.address, paths);

    /* A private session has two ends even within one worker, and so cannot lead back to itself. */
    for (unsigned i = 0; i < listed; ++i) {
        const uct_component_t *component = paths[i].iface->component;

        /* No transport that has a manager does better than the socket. */
        if ((socket.iface != NULL) && (component->cm_class != NULL)) {
            break;
        }
        if (!ucp_session_is_private(session) || (component->dev_type != UCT_DEVICE_TYPE_SELF)) {
            paths[count++] = paths[i];
        }
    }

    if ((count == 0) && (socket.iface == NULL)) {
        ucp_address_explain(session->worker, &answer->reply.peer, answer->reply.address);
    }
    ucp_dial_start(session, paths, count, ucp_manager_has_socket(manager) ? &socket : NULL);
}

/* A plain name has turned out to be that of a worker, which may have a session already. */
static void ucp_call_move_on(ucp_session_t *interim, ucp_answer_t *answer)
{
    ucp_session_t *session = ucp_session_get(interim->worker, &answer->reply.peer);

    if (session == NULL) {
        ucp_session_end(interim, UCS_ERR_NO_MEMORY, "this process is out of memory");
        return;
    }

    ucp_session_succeed(interim, session);
    if (session->state == UCP_SESSION_IDLE) {
        ucp_session_step(session, UCP_SESSION_CONNECT);
        ucp_call_dial_server(session, answer);
    }
}

static ucs_status_t ucp_call_keep_answer(ucp_cm_conn_t *call, ucp_answer_t *answer)
{
    const ucp_priv_data_t *priv_data = &answer->reply.priv_data;

    call->local   = answer->local;
    call->remote  = answer->remote;
    call->cm_ep   = answer->cm_ep;
    answer->cm_ep = NULL;
    if (priv_data->length > 0) {
        void *copy = malloc(priv_data->length);

        if (copy == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
        call->priv_data =
            (ucp_priv_data_t){memcpy(copy, priv_data->bytes, priv_data->length), priv_data->length};
    }
    return (answer->reply.flags & UCP_REPLY_REFUSES) ? UCS_ERR_REJECTED : UCS_OK;
}

static void ucp_call_on_answer(ucp_session_t *session, ucp_answer_t *answer)
{
    ucs_status_t status = ucp_call_keep_answer(session->wireup.cm, answer);

    if (status != UCS_OK) {
        ucp_session_end(session, status, ucs_status_string(status));
    } else if (!ucp_session_is_private(session) && uct_id_is_none(&session->peer.id)) {
        ucp_call_move_on(session, answer);
    } else {
        ucp_session_set_peer(session, &answer->reply.peer);
        ucp_call_dial_server(session, answer);
    }
}

static void ucp_call_on_failure(ucp_session_t *session, ucs_status_t status, const char *reasons)
{
    if (ucp_session_is_private(session)) {
        ucs_log((status == UCS_ERR_REJECTED) ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
                "cannot connect to a listener:%s", reasons);
    } else if (!ucp_call_has_link_coming(session)) {
        ucs_warn("cannot reach a peer's endpoint:%s", reasons);
    } else {
        return;
    }
    ucp_session_end(session, status, reasons + 1);
}

static void ucp_call_advance_quest(ucp_session_t *session)
{
    ucs_string_buffer_t reasons;
    ucp_answer_t       *answer;
    ucs_status_t        status;

    ucs_string_buffer_init(&reasons);
    status = ucp_quest_advance(session->wireup.cm->quest, &answer, &reasons);
    if (status != UCS_INPROGRESS) {
        ucp_call_end_quest(session->wireup.cm);
    }

    if (status == UCS_OK) {
        ucp_call_on_answer(session, answer);
        ucp_answer_free(answer);
    } else if (status != UCS_INPROGRESS) {
        ucp_call_on_failure(session, status,
                            (ucs_string_buffer_length(&reasons) > 0)
                                ? ucs_string_buffer_cstr(&reasons)
                                : " out of memory");
    }
    ucs_string_buffer_cleanup(&reasons);
}

static void ucp_call_await_client(ucp_session_t *session)
{
    ucs_time_t now = ucs_time_now();

    if (session->wireup.cm->give_up_at == 0) {
        session->wireup.cm->give_up_at = now + UCP_CALL_GRACE;
    }

    if (now < session->wireup.cm->give_up_at) {
        ucp_session_wake_in(session, UCP_WAKE_CONNECT, session->wireup.cm->give_up_at - now);
    } else if (!ucp_call_has_link_coming(session)) {
        ucp_session_end_unopened(session);
    }
}

void ucp_call_advance(ucp_session_t *session)
{
    ucp_cm_conn_t *call = session->wireup.cm;
    int            is_hung_up;

    if (call == NULL) {
        return;
    }
    if (call->quest != NULL) {
        ucp_call_advance_quest(session);
    }

    ucs_async_lock(session->worker->uct->async);
    is_hung_up = call->is_hung_up;
    ucs_async_unlock(session->worker->uct->async);
    if (is_hung_up) {
        ucp_call_hang_up(call);
        if (call->is_server && (session->state == UCP_SESSION_CONNECTING)) {
            ucp_call_await_client(session);
        }
    }
}

/* The server. */

static void ucp_call_on_ctrl(uct_ep_h cm_ep, void *session,
                             const uct_cm_ep_server_conn_notify_args_t *args)
{
    if (args->status != UCS_OK) {
        ucp_call_on_disconnect(cm_ep, session);
    }
}

/* Even if the client may not choose the socket, its closing tells of the client's end. */
static void ucp_call_await_on_socket(ucp_session_t *session, const ucp_transport_t *manager)
{
    ucp_cm_conn_t    *call   = session->wireup.cm;
    ucp_dial_socket_t socket = {.fd = uct_cm_ep_release_socket(call->cm_ep)};

    ucp_call_hang_up(call);
    socket.iface = ucp_call_socket_iface(session->worker, manager, &call->local);
    ucp_dial_start(session, NULL, 0, &socket);
}

ucs_status_t ucp_call_accept(ucp_worker_t *worker, uct_listener_h listener,
                             uct_conn_request_h request, const ucp_conn_header_t *client,
                             ucp_priv_data_t priv_data, ucp_ep_t **ep_p)
{
    const ucp_transport_t *manager    = ucp_manager_of(worker, listener);
    const uct_peer_t       peer       = {.id = client->id, .host_id = client->host_id};
    int                    has_socket = ucp_manager_has_socket(manager);
    uct_ep_params_t        params     = {.sockaddr_cb_server = ucp_call_on_ctrl,
                                         .disconnect_cb      = ucp_call_on_disconnect};
    ucs_status_t           status;
    ucp_cm_conn_t         *call;

    /* The session comes first, as the client may use its ticket as soon as it is answered. */
    ucp_ep_t *ep = ucp_call_new(worker, &peer, &client->conn_id, 1);

    if (ep == NULL) {
        uct_listener_reject(listener, request);
        return UCS_ERR_NO_MEMORY;
    }

    if (!has_socket) {
        params.user_data  = ep->session;
        params.field_mask = UCT_EP_PARAM_FIELD_USER_DATA |
                            UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER |
                            UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB;
    }

    call   = ep->session->wireup.cm;
    status = ucp_reply_send(worker, listener, request, client,
                            (has_socket && manager->is_enabled) ? UCP_REPLY_OFFERS_SOCKET : 0,
                            priv_data, params, &call->cm_ep);
    if (status != UCS_OK) {
        call->cm_ep = NULL;
        ucp_ep_close(ep, 1, NULL);
        return status;
    }

    uct_cm_ep_addresses(call->cm_ep, &call->local, &call->remote);
    if (has_socket) {
        ucp_call_await_on_socket(ep->session, manager);
    }
    *ep_p = ep;
    return UCS_OK;
}
