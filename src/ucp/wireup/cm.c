/* The CM client and its attempts, and the server's side of a connection that it has accepted. A
 * CM's events come on the service thread, which notes them and schedules the session. */
#include "cm.h"

#include "address.h"
#include "handoff.h"
#include "select.h"

#include <ucp/session/ep.h>
#include <ucp/session/retire.h>
#include <ucs/debug/log.h>
#include <ucs/sys/route.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

/* A client may disconnect before the last of its link's handshake has arrived. */
#define UCP_CM_GRACE (500 * UCS_NSEC_PER_MSEC)

/* A client that is waiting for the server's reply. Under the async lock. */
typedef struct {
    ucp_selection_t        *attempts;
    ucs_status_t            failure; /* the session's, if every attempt fails */
    struct sockaddr_storage local;
    int                     has_local;
    ucp_device_t            device; /* to which the connection keeps */
    ucp_conn_header_t       header; /* its private data is kept only in `request` */
    uint8_t                 request[UCT_CM_PRIVATE_DATA_MAX];
    size_t                  request_length;

    /* From the attempt that was answered. */
    const ucp_transport_t  *winner; /* whose CM it went through; NULL until then */
    int                     fd;     /* its socket, or -1 */
    struct sockaddr_storage bound, remote;
    ucp_reply_t             reply; /* points into reply_bytes */
    uint8_t                 reply_bytes[UCT_CM_PRIVATE_DATA_MAX];
} ucp_cm_client_t;

typedef struct ucp_cm_conn {
    ucp_cm_info_t    info;
    ucp_cm_client_t *client; /* or NULL */

    /* Where the CM has no socket, its endpoint tells of the peer's end until there is a link. */
    uct_ep_h   cm_ep;
    int        is_disconnected; /* by the peer; under the async lock */
    ucs_time_t give_up_at;      /* or 0 */
} ucp_cm_conn_t;

/* What both sides share. */

const ucp_cm_info_t *ucp_cm_info(const ucp_session_t *session)
{
    return (session->wireup.cm != NULL) ? &session->wireup.cm->info : NULL;
}

void ucp_sockaddr_copy(struct sockaddr_storage *copy, const ucs_sock_addr_t *address)
{
    size_t size;

    *copy = (struct sockaddr_storage){0};
    if ((address->addr != NULL) && (address->addrlen >= sizeof(struct sockaddr_in)) &&
        (ucs_sockaddr_sizeof(address->addr, &size) == UCS_OK) && (size <= address->addrlen)) {
        memcpy(copy, address->addr, size);
    }
}

void ucp_cm_cleanup(ucp_session_t *session)
{
    if (session->wireup.cm != NULL) {
        free(ucs_const_cast(void *, session->wireup.cm->info.priv_data.bytes));
        free(session->wireup.cm);
    }
}

/* Makes a private session and its endpoint. */
static ucp_ep_t *ucp_cm_open_ep(ucp_worker_t *worker, const uct_peer_t *peer,
                                const uct_id_t *conn_id, int is_server)
{
    ucp_session_t *session = ucp_session_new_private(worker, peer, conn_id, is_server);
    ucp_ep_t      *ep      = NULL;

    if (session == NULL) {
        return NULL;
    }

    session->wireup.cm = calloc(1, sizeof(*session->wireup.cm));
    if (session->wireup.cm != NULL) {
        session->wireup.cm->info.is_server = is_server;
        ep                                 = ucp_ep_open(session, 0);
    }
    if (ep == NULL) {
        ucp_session_on_deserted(session);
    }
    return ep;
}

static void ucp_cm_disconnect(ucp_cm_conn_t *conn)
{
    if (conn->cm_ep != NULL) {
        uct_ep_destroy(conn->cm_ep);
        conn->cm_ep = NULL;
    }
}

static void ucp_cm_on_disconnect(uct_ep_h cm_ep, void *arg)
{
    ucp_session_t *session = arg;

    session->wireup.cm->is_disconnected = 1;
    ucp_session_schedule(session);
}

/* The client's attempts. A request to a listener makes the server act, so those attempts go one by
 * one. The attempts of an address lookup race. */

/* `cause` is NULL if the CM or the status gives it. */
static void ucp_cm_attempt_fail(ucp_session_t *session, ucp_candidate_t *attempt,
                                ucs_status_t status, const char *cause)
{
    ucp_cm_client_t *client = session->wireup.cm->client;
    unsigned         index  = attempt - client->attempts->candidates;

    ucp_candidate_fail(attempt, status,
                       (attempt->cm_ep != NULL) ? uct_cm_ep_reason(attempt->cm_ep) : "");
    if ((cause != NULL) || (attempt->reason[0] == '\0')) {
        ucs_snprintf_safe(attempt->reason, sizeof(attempt->reason), "%s connection to %s: %s",
                          attempt->transport->component->cm_class->name,
                          ucs_inet_name(&attempt->path.address).text,
                          cause ?: ucs_status_string(status));
    }

    attempt->may_pass =
        !ucp_session_is_private(session) && (cause == NULL) && (attempt->cm_ep != NULL) &&
        (uct_cm_of(ucs_derived_of(attempt->cm_ep, uct_cm_ep_t))->config.connect_timeout ==
         UCT_CM_CONNECT_TIMEOUT) &&
        ((status == UCS_ERR_UNREACHABLE) || (status == UCS_ERR_ENDPOINT_TIMEOUT) ||
         (status == UCS_ERR_CONNECTION_RESET));

    if (ucp_session_is_private(session) &&
        ((status == UCS_ERR_REJECTED) || (status == UCS_ERR_CONNECTION_RESET) ||
         (status == UCS_ERR_INVALID_PARAM) || (status == UCP_ERR_DENIED))) {
        /* No other CM would do better: a server has seen the request, or that is at fault. */
        client->attempts->count = index + 1;
        client->failure         = status;
    } else if ((status == UCP_ERR_DENIED) ||
               ((index == 0) && (client->failure != UCP_ERR_DENIED))) {
        /* A denial came from a server, and so says more than an address that led nowhere. */
        client->failure = status;
    }
}

/* A lookup by a full name knows the server's identity. By a plain name, any server will do. */
static int ucp_cm_is_wrong_server(const ucp_session_t *session, const ucp_reply_t *reply)
{
    return !ucp_session_is_private(session) &&
           ((reply->flags & UCP_REPLY_REFUSES) ||
            (!uct_id_is_none(&session->peer.id) &&
             (uct_id_compare(&session->peer.id, &reply->peer.id) != 0)));
}

static void ucp_cm_attempt_read_reply(ucp_session_t *session, ucp_candidate_t *attempt,
                                      const uct_cm_remote_data_t *data)
{
    ucp_cm_client_t *client = session->wireup.cm->client;
    ucs_status_t     status =
        ucp_reply_unpack(&client->reply, &client->header, data, client->reply_bytes);

    if (status != UCS_OK) {
        ucp_cm_attempt_fail(session, attempt, status,
                            (status == UCP_ERR_DENIED)
                                ? "access is denied, as a different endpoint listens there or its "
                                  "auth_key differs; use the name that its fi_getname() gives, and "
                                  "the same auth_key on both sides"
                                : "what listens there is not UCP, or not of this release");
        return;
    }
    if (ucp_cm_is_wrong_server(session, &client->reply)) {
        ucp_cm_attempt_fail(session, attempt, UCS_ERR_UNREACHABLE,
                            "a different endpoint listens there");
        return;
    }

    client->winner = attempt->transport;
    uct_cm_ep_addresses(attempt->cm_ep, &client->bound, &client->remote);
    if (ucp_transport_has_cm_socket(attempt->transport)) {
        client->fd = uct_cm_ep_release_socket(attempt->cm_ep);
    } else if (ucp_session_is_private(session) && !(client->reply.flags & UCP_REPLY_REFUSES)) {
        uct_cm_client_ep_conn_notify(attempt->cm_ep);
        ucs_derived_of(attempt->cm_ep, uct_cm_ep_t)->user.disconnect = ucp_cm_on_disconnect;
        session->wireup.cm->cm_ep                                    = attempt->cm_ep;
        attempt->cm_ep                                               = NULL;
    }
}

static void ucp_cm_attempt_on_outcome(uct_ep_h cm_ep, void *arg,
                                      const uct_cm_ep_client_connect_args_t *args)
{
    ucp_session_t   *session = arg;
    ucp_cm_client_t *client  = session->wireup.cm->client;
    ucp_candidate_t *attempt = client->attempts->candidates;

    while (attempt->cm_ep != cm_ep) {
        ++attempt;
    }

    if (args->status != UCS_OK) {
        ucp_cm_attempt_fail(session, attempt, args->status, NULL);
    } else if (client->winner == NULL) {
        ucp_cm_attempt_read_reply(session, attempt, args->remote_data);
    }
    ucp_session_schedule(session);
}

static void ucp_cm_attempt_start(ucp_session_t *session, ucp_candidate_t *attempt)
{
    const ucp_cm_client_t         *client = session->wireup.cm->client;
    const struct sockaddr_storage *source =
        client->has_local ? &client->local : &attempt->path.local;
    const ucs_sock_addr_t local  = {(const struct sockaddr *)source, sizeof(*source)};
    const ucs_sock_addr_t remote = {(const struct sockaddr *)&attempt->path.address,
                                    sizeof(attempt->path.address)};
    uct_ep_params_t       params = {
              .field_mask = UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                            UCT_EP_PARAM_FIELD_SOCKADDR | UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS |
                            UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT | UCT_EP_PARAM_FIELD_PRIV_DATA |
                            UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH |
                            ((client->has_local || (source->ss_family != AF_UNSPEC))
                                 ? UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR
                                 : 0),
              .user_data           = session,
              .sockaddr            = &remote,
              .local_sockaddr      = &local,
              .sockaddr_cb_flags   = UCT_CB_FLAG_ASYNC,
              .sockaddr_cb_client  = ucp_cm_attempt_on_outcome,
              .private_data        = client->request,
              .private_data_length = client->request_length};
    ucs_status_t status = ucp_worker_get_cm(session->worker, attempt->transport, &params.cm);

    attempt->state = UCP_CANDIDATE_TRYING;
    if (status == UCS_OK) {
        status = uct_ep_create(&params, &attempt->cm_ep);
    }
    if (status != UCS_OK) {
        attempt->cm_ep = NULL;
        ucp_cm_attempt_fail(session, attempt, status, NULL);
    } else if (ucp_session_is_private(session)) {
        uct_cm_ep_addresses(attempt->cm_ep, &session->wireup.cm->info.local, NULL);
    }
}

/* The client. */

/* Whether the worker has a network transport, but may not use any CM's socket for a link. */
static int ucp_cm_needs_fallback(const ucp_resources_t *resources, const ucp_cm_list_t *cms)
{
    for (unsigned i = 0; i < cms->count; ++i) {
        if (cms->transports[i]->is_enabled && ucp_transport_has_cm_socket(cms->transports[i])) {
            return 0;
        }
    }
    for (unsigned i = 0; i < resources->count; ++i) {
        if (resources->list[i].transport->component->cm_class != NULL) {
            return 1;
        }
    }
    return 0;
}

/* The address from which to reach a server; with no family, the kernel's choice will do. It is not
 * bound needlessly, as the device may have lost it since the worker was opened. */
static struct sockaddr_storage ucp_cm_client_source(const ucp_worker_t            *worker,
                                                    const ucp_cm_client_t         *client,
                                                    const ucp_transport_t         *transport,
                                                    const struct sockaddr_storage *remote)
{
    uct_path_t   path   = {0};
    ucs_routes_t routes = {0};
    ucs_route_t  route;

    if (!client->has_local && (transport->component->cm_class->stream_io != NULL) &&
        (remote->ss_family != AF_UNSPEC) && !ucs_inet_is_loopback(remote)) {
        path = ucp_paths_to_socket(worker, &client->device, NULL, remote);
    }
    if ((path.local.ss_family != AF_UNSPEC) && ucs_routes_find(&routes, NULL, remote, &route) &&
        (ucs_routes_leaves_by(&routes, &route, path.device) ||
         ucs_inet_is_same_ip(&route.source, &path.local) ||
         ucs_inet_is_same_ip(&route.source, remote))) {
        path.local = (struct sockaddr_storage){0};
    }
    ucs_routes_cleanup(&routes);
    return path.local;
}

/* Leaves out the CMs that cannot carry the request, unless that is all of them. */
static void ucp_cm_client_plan(const ucp_worker_t *worker, ucp_cm_client_t *client,
                               const ucp_cm_list_t *cms, const struct sockaddr_storage *remotes,
                               unsigned num_remotes)
{
    ucp_selection_t *attempts      = client->attempts;
    int              is_one_by_one = !uct_id_is_none(&client->header.conn_id);

    for (unsigned i = 0; i < cms->count; ++i) {
        if ((cms->transports[i]->component->cm_class->max_private_data < client->request_length) &&
            ((attempts->count > 0) || (i + 1 < cms->count))) {
            continue;
        }

        /* Marking each attempt as certain keeps the loop from racing them. */
        for (unsigned j = 0; j < num_remotes; ++j) {
            attempts->candidates[attempts->count++] =
                (ucp_candidate_t){.path      = {.address = remotes[j],
                                                .local   = ucp_cm_client_source(
                                                      worker, client, cms->transports[i], &remotes[j]),
                                                .is_certain = is_one_by_one},
                                  .transport = cms->transports[i]};
        }
    }
}

/* Ends the attempts, and takes the client from the session. The caller frees it. */
static ucp_cm_client_t *ucp_cm_client_detach(ucp_session_t *session)
{
    ucp_cm_client_t *client = session->wireup.cm->client;

    ucp_selection_free(session, client->attempts);
    session->wireup.cm->client = NULL;
    return client;
}

static void ucp_cm_client_free(ucp_cm_client_t *client)
{
    ucs_fd_close(&client->fd);
    free(client);
}

ucs_status_t ucp_cm_client_start(ucp_session_t *session, const ucp_conn_header_t *header,
                                 const struct sockaddr_storage *remotes, unsigned num_remotes,
                                 const ucs_sock_addr_t *local, const ucp_device_t *device)
{
    const ucp_cm_list_t cms = ucp_worker_list_cms(session->worker);
    ucp_cm_client_t    *client;
    ucs_status_t        status;

    /* A session that is looked up again keeps what it has. */
    session->wireup.cm = session->wireup.cm ?: calloc(1, sizeof(*session->wireup.cm));
    if (session->wireup.cm == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    session->wireup.cm->info.remote = remotes[0];
    session->wireup.cm->info.device = *device;
    if (cms.count == 0) {
        return UCS_ERR_UNSUPPORTED;
    }

    client = malloc(sizeof(*client));
    if (client == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *client = (ucp_cm_client_t){
        .has_local = (local != NULL), .device = *device, .header = *header, .fd = -1};
    client->attempts = ucp_selection_new(cms.count * num_remotes, ucp_cm_attempt_start);
    if (client->attempts == NULL) {
        free(client);
        return UCS_ERR_NO_MEMORY;
    }

    if (local != NULL) {
        ucp_sockaddr_copy(&client->local, local);
    }
    client->header.needs_fallback = ucp_cm_needs_fallback(session->worker->resources, &cms);
    client->request_length        = ucp_header_pack(&client->header, client->request);
    client->header.priv_data      = (ucp_priv_data_t){0};
    ucp_cm_client_plan(session->worker, client, &cms, remotes, num_remotes);

    session->wireup.cm->client = client;
    if (ucp_selection_step(session, client->attempts)) {
        return UCS_OK;
    }

    status = client->failure;
    ucp_cm_client_free(ucp_cm_client_detach(session));
    return status;
}

ucs_status_t ucp_cm_connect(ucp_worker_t *worker, const ucs_sock_addr_t *remote,
                            const ucs_sock_addr_t *local, uint64_t client_id,
                            ucp_priv_data_t priv_data, ucp_ep_t **ep_p)
{
    ucp_conn_header_t       header = {.id        = worker->self.id,
                                      .host_id   = worker->self.host_id,
                                      .client_id = client_id,
                                      .priv_data = priv_data,
                                      .secret    = worker->options.auth_key};
    struct sockaddr_storage server, bound = {0};
    ucp_device_t            device;
    ucs_status_t            status;
    ucp_ep_t               *ep;

    ucs_random_bytes(&header.conn_id, sizeof(header.conn_id));
    ep = ucp_cm_open_ep(worker, &(uct_peer_t){0}, &header.conn_id, 0);
    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucp_sockaddr_copy(&server, remote);
    if (local != NULL) {
        ucp_sockaddr_copy(&bound, local);
    }
    device = ucp_worker_bound_device(worker, &bound);
    status = ucp_cm_client_start(ep->session, &header, &server, 1, local, &device);
    if (status != UCS_OK) {
        ucp_ep_close(ep, 1, NULL);
        return status;
    }
    *ep_p = ep;
    return UCS_OK;
}

/* Goes on from the reply, for the session that is to have the link. */
static void ucp_cm_client_select_path(ucp_session_t *session, ucp_cm_client_t *client)
{
    ucp_select_socket_t socket = {.fd           = client->fd,
                                  .is_connector = 1,
                                  .ends         = {&client->bound, &client->remote,
                                                   !!(client->reply.flags & UCP_REPLY_EXCLUDES_SOCKET)}};

    client->fd = -1;
    if (client->winner->is_enabled && (client->reply.flags & UCP_REPLY_OFFERS_SOCKET)) {
        socket.iface = ucp_worker_socket_iface(session->worker, client->winner, &client->bound);
    }
    if ((socket.iface == NULL) && ucp_address_has_ports(session->worker, client->reply.address)) {
        ucp_worker_open_fallbacks(session->worker);
    }
    if (!session->worker->resources->config.settings->leaves_cm_device &&
        ucp_session_is_private(session)) {
        ucs_netdev_name_of((struct sockaddr *)&client->bound, client->device.name,
                           sizeof(client->device.name));
        session->wireup.cm->info.device = client->device;
    }
    if (!ucp_paths_keep(session, client->reply.address, &client->device, &client->remote,
                        socket.iface)) {
        ucs_fd_close(&socket.fd);
        ucp_session_end(session, UCS_ERR_NO_MEMORY, "this process is out of memory");
        return;
    }
    ucp_select_start(session, client->reply.address,
                     ucp_transport_has_cm_socket(client->winner) ? &socket : NULL);
}

/* A plain name has turned out to be that of a worker, which may have a session already. */
static void ucp_cm_client_leave_interim(ucp_session_t *interim, ucp_cm_client_t *client)
{
    ucp_session_t *session = ucp_session_get(interim->worker, &client->reply.peer);

    if (session == NULL) {
        ucp_session_end(interim, UCS_ERR_NO_MEMORY, "this process is out of memory");
        return;
    }

    ucp_session_succeed(interim, session);
    if (ucp_session_step(session, UCP_SESSION_CONNECT)) {
        ucp_cm_client_select_path(session, client);
    }
}

static ucs_status_t ucp_cm_client_keep_reply(const ucp_cm_client_t *client, ucp_cm_info_t *info)
{
    const ucp_priv_data_t *priv_data = &client->reply.priv_data;

    info->local  = client->bound;
    info->remote = client->remote;
    if ((priv_data->length > 0) && (info->priv_data.bytes == NULL)) {
        void *copy = malloc(priv_data->length);

        if (copy == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
        info->priv_data =
            (ucp_priv_data_t){memcpy(copy, priv_data->bytes, priv_data->length), priv_data->length};
    }
    return (client->reply.flags & UCP_REPLY_REFUSES) ? UCS_ERR_REJECTED : UCS_OK;
}

static void ucp_cm_client_on_reply(ucp_session_t *session)
{
    ucp_cm_client_t *client = ucp_cm_client_detach(session);
    ucs_status_t     status = ucp_cm_client_keep_reply(client, &session->wireup.cm->info);

    if (status != UCS_OK) {
        ucp_session_end(session, status, ucs_status_string(status));
    } else if (session->kind == UCP_SESSION_INTERIM) {
        ucp_cm_client_leave_interim(session, client);
    } else {
        ucp_session_set_peer(session, &client->reply.peer);
        ucp_cm_client_select_path(session, client);
    }
    ucp_cm_client_free(client);
}

static void ucp_cm_client_give_up(ucp_session_t *session)
{
    const ucp_cm_client_t *client = session->wireup.cm->client;
    ucs_string_buffer_t    text   = UCS_STRING_BUFFER_INITIALIZER;
    const char            *reasons;

    /* A single reason stays on the message's line. */
    if (client->attempts->count == 1) {
        ucs_string_buffer_appendf(&text, " %s", client->attempts->candidates[0].reason);
    } else {
        ucp_selection_describe(client->attempts, 0, &text);
    }
    reasons =
        (ucs_string_buffer_length(&text) > 0) ? ucs_string_buffer_cstr(&text) : " out of memory";

    if (ucp_session_is_private(session)) {
        ucs_log((client->failure == UCS_ERR_REJECTED) ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
                "cannot connect to a listener:%s", reasons);
    } else {
        ucs_warn("cannot reach a peer's endpoint:%s", reasons);
    }
    ucp_session_end(session, client->failure, reasons + 1);
    ucs_string_buffer_cleanup(&text);
}

static void ucp_cm_client_advance(ucp_session_t *session, ucp_cm_client_t *client)
{
    int has_reply, has_hope;

    ucs_async_lock(session->worker->uct->async);
    has_reply = (client->winner != NULL);
    has_hope  = has_reply || ucp_selection_step(session, client->attempts);
    ucs_async_unlock(session->worker->uct->async);

    if (has_reply) {
        ucp_cm_client_on_reply(session);
    } else if (!has_hope) {
        ucp_cm_client_give_up(session);
    }
}

/* The server. */

static void ucp_cm_server_on_notify(uct_ep_h cm_ep, void *session,
                                    const uct_cm_ep_server_conn_notify_args_t *args)
{
    if (args->status != UCS_OK) {
        ucp_cm_on_disconnect(cm_ep, session);
    }
}

/* Even if the client may not choose the socket, its closing tells of the client's end. */
static void ucp_cm_server_await_on_socket(ucp_session_t *session, const ucp_transport_t *transport)
{
    ucp_cm_conn_t      *conn   = session->wireup.cm;
    ucp_select_socket_t socket = {.fd = uct_cm_ep_release_socket(conn->cm_ep)};

    ucp_cm_disconnect(conn);
    socket.iface = ucp_worker_socket_iface(session->worker, transport, &conn->info.local);
    ucp_select_start(session, NULL, &socket);
}

ucs_status_t ucp_cm_accept(ucp_worker_t *worker, const ucp_conn_header_t *client,
                           ucp_priv_data_t priv_data, ucp_ep_t **ep_p)
{
    const ucp_transport_t *transport  = ucp_worker_transport_of(worker, client->listener);
    const uct_peer_t       peer       = {.id = client->id, .host_id = client->host_id};
    int                    has_socket = ucp_transport_has_cm_socket(transport);
    uct_ep_params_t        params     = {.sockaddr_cb_server = ucp_cm_server_on_notify,
                                         .disconnect_cb      = ucp_cm_on_disconnect};
    ucs_status_t           status;
    ucp_cm_conn_t         *conn;

    /* The session comes first, as the client may use its connection id once it is answered. */
    ucp_ep_t *ep = (ucp_handoff_start(worker, transport) == UCS_OK)
                       ? ucp_cm_open_ep(worker, &peer, &client->conn_id, 1)
                       : NULL;

    if (ep == NULL) {
        uct_listener_reject(client->listener, client->request);
        return UCS_ERR_NO_MEMORY;
    }

    if (!has_socket) {
        params.user_data  = ep->session;
        params.field_mask = UCT_EP_PARAM_FIELD_USER_DATA |
                            UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER |
                            UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB;
    }

    conn              = ep->session->wireup.cm;
    conn->info.device = ucp_header_bound_device(worker, client);
    status            = ucp_reply_send(worker, client,
                            (has_socket && transport->is_enabled) ? UCP_REPLY_OFFERS_SOCKET : 0,
                                       priv_data, params, &conn->cm_ep);
    if (status != UCS_OK) {
        conn->cm_ep = NULL;
        ucp_ep_close(ep, 1, NULL);
        return status;
    }

    uct_cm_ep_addresses(conn->cm_ep, &conn->info.local, &conn->info.remote);
    if (has_socket) {
        ucp_cm_server_await_on_socket(ep->session, transport);
    }
    *ep_p = ep;
    return UCS_OK;
}

/* The client has disconnected, and there is no link yet. */
static void ucp_cm_server_await_link(ucp_session_t *session, ucp_cm_conn_t *conn)
{
    ucs_time_t now = ucs_time_now();

    conn->give_up_at = conn->give_up_at ?: (now + UCP_CM_GRACE);
    if (now < conn->give_up_at) {
        ucp_session_wake_in(session, UCP_WAKE_CONNECT, conn->give_up_at - now);
    } else if (!ucp_select_has_chosen(session)) {
        ucp_session_end_unopened(session);
    }
}

/* The session's steps. */

void ucp_cm_advance(ucp_session_t *session)
{
    ucp_cm_conn_t *conn = session->wireup.cm;
    int            is_disconnected;

    if (conn == NULL) {
        return;
    }
    if (conn->client != NULL) {
        ucp_cm_client_advance(session, conn->client);
    }

    ucs_async_lock(session->worker->uct->async);
    is_disconnected = conn->is_disconnected;
    ucs_async_unlock(session->worker->uct->async);
    if (is_disconnected) {
        ucp_cm_disconnect(conn);
        if (conn->info.is_server && (session->state == UCP_SESSION_CONNECTING)) {
            ucp_cm_server_await_link(session, conn);
        }
    }
}

void ucp_cm_stop(ucp_session_t *session)
{
    ucp_cm_conn_t *conn = session->wireup.cm;

    if (conn == NULL) {
        return;
    }
    if (conn->client != NULL) {
        ucp_cm_client_free(ucp_cm_client_detach(session));
    }

    /* The server disconnects first, as only it knows when both ends have the link. */
    if (conn->info.is_server || ucp_session_is_ended(session)) {
        ucp_cm_disconnect(conn);
    }
}
