/* Connected endpoints (FI_EP_MSG). Each has a private session, and is that session's mailbox. The
 * connections of a domain that have the same authorization key share a worker. */
#include "passive.h"
#include "types.h"

#include <fabric/base/address.h>
#include <fabric/base/provider.h>
#include <fabric/info/auth.h>
#include <ucp/proto/tag.h>
#include <ucp/wireup/cm.h>

typedef enum { FAB_UNCONNECTED, FAB_CONNECTING, FAB_CONNECTED, FAB_ENDED } fab_connection_state_t;

typedef struct {
    fab_ep_t               super;
    fab_rx_contexts_t      contexts;
    fab_peer_t             peer;
    fab_connection_state_t state;
    ucp_session_t         *session; /* held until the endpoint closes, for its stored messages */
    fab_conn_request_t    *request; /* a server's, until it is answered */
    ucp_name_t             name;
    ucp_secret_t           key;
} fab_connected_t;

static fab_connected_t *fab_connected_of(const void *fid)
{
    return (fab_connected_t *)fab_ep_of(fid)->base;
}

static void fab_connected_post(fab_connected_t *ep, fab_connection_state_t state,
                               ucp_priv_data_t priv_data)
{
    ep->state = state;
    fab_eq_post_cm(ep->super.eq, (state == FAB_CONNECTED) ? FI_CONNECTED : FI_SHUTDOWN,
                   &ep->super.fid.fid, NULL, priv_data.bytes, priv_data.length);
}

static void fab_connected_on_open(ucp_session_t *session)
{
    fab_connected_t *ep =
        ucs_container_of(ucp_session_mailbox(session), fab_connected_t, contexts.mailbox);

    if (ep->state == FAB_CONNECTING) {
        fab_connected_post(ep, FAB_CONNECTED, ucp_cm_info(session)->priv_data);
    }
}

static void fab_connected_report_failure(fab_connected_t *ep, ucs_status_t status,
                                         ucp_priv_data_t priv_data)
{
    ep->state = FAB_ENDED;
    fab_eq_post_error(ep->super.eq,
                      &(struct fi_eq_err_entry){.fid        = &ep->super.fid.fid,
                                                .context    = ep->super.fid.fid.context,
                                                .err        = fab_error(status),
                                                .prov_errno = status,
                                                .err_data = ucs_const_cast(void *, priv_data.bytes),
                                                .err_data_size = priv_data.length});
}

static void fab_connected_drop_route(fab_connected_t *ep)
{
    ucp_ep_t *route = ep->peer.route;

    ep->peer.route = NULL;
    if (route != NULL) {
        ucp_ep_close(route, 1, NULL);
    }
}

/* No message will come. Those that are stored can still be received. */
static void fab_connected_end_receives(fab_connected_t *ep, ucs_status_t status)
{
    ep->super.lost_peer       = status;
    ep->super.has_plain_recvs = 0;
    fab_recv_flush(&ep->super, status);
}

static void fab_connected_on_end(void *arg, ucp_ep_t *route, ucs_status_t status)
{
    fab_connected_t     *ep = arg;
    const ucp_cm_info_t *cm = ucp_cm_info(ep->session);

    /* A server that has accepted may close before the link is there. */
    if ((ep->state == FAB_CONNECTING) && (status == UCS_ERR_CONNECTION_RESET) &&
        (cm->local.ss_family != AF_UNSPEC)) {
        fab_connected_post(ep, FAB_CONNECTED, cm->priv_data);
    }

    if (ep->state == FAB_CONNECTING) {
        fab_connected_report_failure(ep, status, cm->priv_data);
    } else {
        fab_loss_report_gap(&ep->super, NULL, ep->session);

        /* A peer that closes in good order has sent all that it meant to. */
        if (!ucp_session_ended_in_order(ep->session) && ucp_session_was_opened(ep->session)) {
            fab_connected_end_receives(ep, status);
        }
        fab_connected_post(ep, FAB_ENDED, (ucp_priv_data_t){0});
    }
    fab_connected_drop_route(ep);
}

static void fab_connected_adopt(fab_connected_t *ep, ucp_ep_t *route)
{
    fab_record_usage();
    ep->peer.route  = route;
    ep->session     = route->session;
    route->on_error = (ucp_err_handler_t){fab_connected_on_end, ep};
    ucp_session_set_mailbox(ep->session, &ep->contexts.mailbox);
    ucp_session_hold(ep->session);
}

static int fab_connected_start(fab_connected_t *ep, const ucp_name_t *server,
                               ucp_priv_data_t priv_data)
{
    fab_sockaddr_t remote, local;
    ucs_status_t   status;
    ucp_ep_t      *route;
    int            has_local;

    if ((ep->state != FAB_UNCONNECTED) || (ep->request != NULL)) {
        return (ep->state == FAB_CONNECTED) ? -FI_EISCONN : -FI_EOPBADSTATE;
    }
    if (!fab_sockaddr_of(server, AF_UNSPEC, &remote)) {
        return -FI_EINVAL;
    }

    has_local = fab_sockaddr_of(&ep->name, remote.any.sa_family, &local) &&
                (!ucp_sockaddr_is_wildcard(&local.any) || (fab_sockaddr_port(&local) != 0));
    status = ucp_cm_connect(
        &ep->contexts.worker->ucp, &(ucs_sock_addr_t){&remote.any, fab_sockaddr_size(&remote)},
        has_local ? &(ucs_sock_addr_t){&local.any, fab_sockaddr_size(&local)} : NULL, 0, priv_data,
        &route);
    if (status != UCS_OK) {
        return -fab_error(status);
    }

    ep->state = FAB_CONNECTING;
    fab_connected_adopt(ep, route);
    return 0;
}

static int fab_connected_connect(struct fid_ep *fid, const void *address, const void *data,
                                 size_t length)
{
    fab_connected_t      *ep   = fab_connected_of(fid);
    const struct fi_info *info = ep->super.info;
    ucp_name_t            server;
    ucp_priv_data_t       priv_data;
    int                   result;

    address = address ?: info->dest_addr;
    result  = ((address != NULL) ? fab_address_read(info->addr_format, address, 0, &server) : -FI_EINVAL)
                  ?: fab_priv_data_of(data, length, &priv_data) ?: fab_ep_enable(&ep->super);
    if (result != 0) {
        return result;
    }

    fab_poller_enter(&ep->super.domain->poller);
    result = fab_connected_start(ep, &server, priv_data);
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

/* The event comes first, or what the client does next could be reported before it. */
static void fab_connected_answer(fab_connected_t *ep, ucp_priv_data_t priv_data)
{
    ucp_ep_t *route;

    fab_connected_post(ep, FAB_CONNECTED, (ucp_priv_data_t){0});
    if (fab_conn_request_accept(ep->request, &ep->contexts.worker->ucp, priv_data, &route) ==
        UCS_OK) {
        fab_connected_adopt(ep, route);
    } else {
        fab_connected_end_receives(ep, UCS_ERR_CONNECTION_RESET);
        fab_connected_post(ep, FAB_ENDED, (ucp_priv_data_t){0});
    }
}

static int fab_connected_accept(struct fid_ep *fid, const void *data, size_t length)
{
    fab_connected_t *ep = fab_connected_of(fid);
    ucp_priv_data_t  priv_data;
    int result = fab_priv_data_of(data, length, &priv_data) ?: fab_ep_enable(&ep->super);

    fab_poller_enter(&ep->super.domain->poller);
    if ((result == 0) && (ep->request == NULL)) {
        result = -FI_EOPBADSTATE;
    } else if (result == 0) {
        fab_connected_answer(ep, priv_data);
    }
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

static int fab_connected_shutdown(struct fid_ep *fid, uint64_t flags)
{
    fab_connected_t *ep = fab_connected_of(fid);
    int              result;

    fab_poller_enter(&ep->super.domain->poller);
    result = (ep->state == FAB_UNCONNECTED) ? -FI_ENOTCONN : 0;
    if (result == 0) {
        fab_send_stop(&ep->super);
        fab_connected_drop_route(ep);
        fab_connected_end_receives(ep, UCS_ERR_CANCELED);
        if (ep->state != FAB_ENDED) {
            fab_connected_post(ep, FAB_ENDED, (ucp_priv_data_t){0});
        }
    }
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

static int fab_connected_setname(fid_t fid, void *address, size_t length)
{
    fab_connected_t *ep = fab_connected_of(fid);
    ucp_name_t       name;
    int              result = fab_address_read(ep->super.info->addr_format, address, length, &name);

    fab_poller_enter(&ep->super.domain->poller);
    if ((result == 0) && (ep->state != FAB_UNCONNECTED)) {
        result = -FI_EOPBADSTATE;
    } else if (result == 0) {
        ep->name = name;
    }
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

/* A name that was given with a port stays. Otherwise it is the connection's local address, once
 * there is a connection. */
static int fab_connected_getname(fid_t fid, void *address, size_t *length_p)
{
    fab_connected_t *ep = fab_connected_of(fid);
    fab_sockaddr_t   given;
    ucp_name_t       name;

    fab_poller_enter(&ep->super.domain->poller);
    name = ep->name;
    if ((ep->session != NULL) && fab_sockaddr_of(&name, AF_UNSPEC, &given) &&
        (fab_sockaddr_port(&given) == 0)) {
        ucp_name_init_plain(&name, (const struct sockaddr *)&ucp_cm_info(ep->session)->local);
    }
    fab_poller_leave(&ep->super.domain->poller);
    return (length_p != NULL)
               ? fab_address_write(ep->super.info->addr_format, &name, address, length_p)
               : -FI_EINVAL;
}

static int fab_connected_getpeer(struct fid_ep *fid, void *address, size_t *length_p)
{
    fab_connected_t *ep = fab_connected_of(fid);
    ucp_name_t       name;
    int              is_known;

    fab_poller_enter(&ep->super.domain->poller);
    is_known =
        (ep->session != NULL) &&
        ucp_name_init_plain(&name, (const struct sockaddr *)&ucp_cm_info(ep->session)->remote);
    fab_poller_leave(&ep->super.domain->poller);

    if (!is_known || (length_p == NULL)) {
        return is_known ? -FI_EINVAL : -FI_ENOTCONN;
    }
    return fab_address_write(ep->super.info->addr_format, &name, address, length_p);
}

static int fab_connected_enable(fab_ep_t *base)
{
    const fab_connected_t *ep     = (fab_connected_t *)base;
    fab_domain_t          *domain = base->domain;
    fab_worker_t          *worker = domain->connections;
    int                    result;

    while ((worker != NULL) && !ucp_secret_is_same(&worker->ucp.options.auth_key, &ep->key)) {
        worker = worker->next;
    }

    if (worker == NULL) {
        result = fab_worker_open_for(base, (ucp_worker_options_t){.can_sleep = 1}, &worker);
        if (result != 0) {
            return result;
        }

        fab_poller_add(&domain->poller, &worker->pollable);
        worker->next        = domain->connections;
        domain->connections = worker;
    }

    base->contexts->worker = worker;
    return 0;
}

static void fab_connected_close(fab_ep_t *base)
{
    fab_connected_t *ep = (fab_connected_t *)base;

    fab_xfer_drop_unstarted(base);
    if (ep->request != NULL) {
        fab_conn_request_refuse(ep->request, (ucp_priv_data_t){0});
    }

    fab_send_stop(base);
    fab_connected_drop_route(ep);
    if (ep->session != NULL) {
        ucp_tag_drop(&ep->contexts.mailbox, ucp_session_worker(ep->session), ep->session);
        ucp_session_set_mailbox(ep->session, NULL);
        ucp_session_release(ep->session);
    }
    fab_recv_flush(base, UCS_ERR_CANCELED);
    fab_rx_contexts_cleanup(&ep->contexts);
}

/* The handle is a client's request, or a passive endpoint whose address this one takes over. */
static int fab_connected_take_handle(fab_connected_t *ep, const struct fi_info *info)
{
    fab_conn_request_t *request = (fab_conn_request_t *)info->handle;

    if (info->handle == NULL) {
        return fab_source_of(info, &ep->name);
    }
    if (info->handle->fclass == FI_CLASS_PEP) {
        return fab_passive_name((fab_passive_t *)info->handle, &ep->name);
    }
    if ((info->handle->fclass != FI_CLASS_CONNREQ) || (request->claim != NULL)) {
        return -FI_EINVAL;
    }
    if (request->passive == NULL) {
        return -FI_ECONNABORTED;
    }
    if (!ucp_secret_is_same(&request->request->client.secret, &ep->key)) {
        fab_warn(FI_LOG_EP_CTRL, "an endpoint cannot take a request that came with another "
                                 "auth_key; give it and the passive endpoint the same key");
        return -FI_EACCES;
    }

    ep->request    = request;
    request->claim = &ep->request;
    return fab_passive_name(request->passive, &ep->name);
}

int fab_connected_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                       void *context)
{
    static const fab_ep_class_t cls = {.enable   = fab_connected_enable,
                                       .cancel   = fab_xfer_cancel,
                                       .close    = fab_connected_close,
                                       .needs_eq = 1};
    static struct fi_ops_cm     ops = {.size     = sizeof(ops),
                                       .setname  = fab_connected_setname,
                                       .getname  = fab_connected_getname,
                                       .getpeer  = fab_connected_getpeer,
                                       .connect  = fab_connected_connect,
                                       .listen   = FAB_UNSUPPORTED,
                                       .accept   = fab_connected_accept,
                                       .reject   = FAB_UNSUPPORTED,
                                       .shutdown = fab_connected_shutdown,
                                       .join     = FAB_UNSUPPORTED};
    fab_connected_t *ep = (fab_connected_t *)fab_ep_new(domain, info, &cls, sizeof(*ep), context);
    int              result;

    if (ep == NULL) {
        return -FI_ENOMEM;
    }

    result = fab_auth_key_of(domain->fabric, domain, info, &ep->key)
                 ?: fab_rx_contexts_init(&ep->contexts, &ep->super, 1);
    if ((result == 0) && ((result = fab_connected_take_handle(ep, info)) != 0)) {
        fab_rx_contexts_cleanup(&ep->contexts);
    }
    if (result != 0) {
        fab_ep_free(&ep->super);
        return result;
    }

    /* An event queue belongs to the fabric, so another thread may read it, and make progress here.
     */
    fab_poller_enter(&domain->poller);
    fab_poller_share(&domain->poller);
    fab_poller_leave(&domain->poller);

    ep->contexts.mailbox.on_open = fab_connected_on_open;
    ep->super.fid.cm             = &ops;
    ep->super.peers              = &ep->peer;
    ep->super.num_peers          = 1;
    ep->super.address_mask       = 0;
    ep->super.is_directed        = 0;
    fab_rx_contexts_attach(&ep->contexts, 0, &ep->super, NULL);
    fab_ep_set_transfers(&ep->super);
    *ep_p = &ep->super.fid;
    return 0;
}
