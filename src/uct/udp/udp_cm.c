/* The UDP connection manager's classes: they turn the news in a mailbox into events. Everything
 * here but a manager's init and cleanup runs under the worker's async lock. */
#include "udp_cm.h"

#include <uct/cm/cm_ip.h>
#include <uct/cm/cm_wire.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>

typedef struct {
    uct_cm_config_t super;
    double          silence_timeout;
} uct_udp_cm_config_t;

typedef struct {
    uct_cm_t          super;
    double            silence_timeout;
    uct_udp_mailbox_t mailbox; /* opened on first use */
    ucs_async_watch_t watch;
} uct_udp_cm_t;

typedef struct {
    uct_cm_listener_t super;
    uct_udp_desk_t   *desk;
    uct_acceptor_t    strangers;
} uct_udp_cm_listener_t;

typedef struct {
    uct_cm_ep_t       super;
    uct_udp_line_t   *line;       /* NULL once it is closed, or if there is no route */
    int               error;      /* why there is none */
    ucs_async_timer_t deadline;   /* a client's, for the server to answer its knock */
    int               is_patient; /* that has passed once, and been put off */
    uct_stranger_t    stranger;
} uct_udp_cm_ep_t;

static ucs_config_field_t uct_udp_cm_config_table[] = {
    {"CM_", "", NULL, ucs_offsetof(uct_udp_cm_config_t, super),
     UCS_CONFIG_TYPE_TABLE(uct_cm_config_table)},

    {"SILENCE_TIMEOUT", "5m",
     "How long a peer may leave probes unanswered before the connection fails. A stopped process\n"
     "is silent; a busy one is not.",
     ucs_offsetof(uct_udp_cm_config_t, silence_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {0}};

UCS_CONFIG_DECLARE_TABLE(uct_udp_cm_config_table, "UDP connection manager", "UDP_CM_",
                         uct_udp_cm_config_t);

static uct_udp_cm_t *uct_udp_cm(uct_cm_t *cm)
{
    return ucs_derived_of(cm, uct_udp_cm_t);
}

static uct_udp_cm_ep_t *uct_udp_cm_ep(uct_cm_ep_t *ep)
{
    return ucs_derived_of(ep, uct_udp_cm_ep_t);
}

/* Events. */

static void uct_udp_cm_ep_lose(uct_udp_cm_ep_t *ep, int error)
{
    if (error == EPROTO) {
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_UNSUPPORTED, "%s", uct_udp_strerror(error));
    } else if (ep->super.state == UCT_CM_DIALING) {
        uct_cm_ip_lose(&ep->super, (error == ENXIO) ? ECONNREFUSED : error);
    } else {
        uct_cm_ip_lose(&ep->super,
                       ((error == ECONNREFUSED) || (error == ECONNRESET) || (error == ECONNABORTED))
                           ? 0
                           : error);
    }
}

static void uct_udp_cm_ep_take_news(uct_udp_cm_ep_t *ep)
{
    uint8_t               bytes[UCT_CM_WIRE_MSG_MAX];
    uct_udp_line_state_t  state = uct_udp_line_peek(ep->line, bytes, sizeof(bytes));
    uct_cm_msg_t          msg;
    uct_cm_wire_verdict_t verdict = uct_cm_wire_parse(bytes, state.length, &msg);

    if ((ep->super.state == UCT_CM_DIALING) && state.is_open) {
        ucs_async_timer_stop(&ep->deadline);
        uct_udp_line_consume(ep->line, 0);
        uct_cm_ep_on_route(&ep->super);
    } else if (verdict == UCT_CM_WIRE_WHOLE) {
        uct_udp_line_consume(ep->line, UCT_CM_WIRE_HEADER_SIZE + msg.length);
        uct_stranger_remove(&ep->stranger);
        uct_cm_ep_on_message(&ep->super, &msg);
    } else if (verdict != UCT_CM_WIRE_PARTIAL) {
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_IO_ERROR, "the peer sent a malformed message");
    } else if (state.has_ended) {
        uct_udp_cm_ep_lose(ep, state.error);
    }
}

/* A server that is stopped is silent. It is waited for as a connected one would be, unless the user
 * has chosen a timeout or has another manager to try. */
static int uct_udp_cm_ep_put_off_deadline(uct_udp_cm_ep_t *ep)
{
    const uct_udp_cm_t *cm     = uct_udp_cm(uct_cm_of(&ep->super));
    const double        waited = cm->super.config.connect_timeout;

    if (cm->super.has_alternative || (waited != UCT_UDP_DOUBTED_TIMEOUT) ||
        (cm->silence_timeout <= waited)) {
        return 0;
    }

    ucs_warn("the server at %s has not answered for %g s; it may be stopped, or a firewall may be "
             "in the way; still waiting",
             ucs_inet_name(&ep->super.remote).text, waited);
    ucs_async_timer_start(&ep->deadline, ucs_time_from_sec(cm->silence_timeout - waited));
    ep->is_patient = 1;
    return 1;
}

/* The stream has the last word, in case this process was the slow one. */
static void uct_udp_cm_ep_on_deadline(ucs_async_timer_t *timer)
{
    uct_udp_cm_ep_t *ep = ucs_container_of(timer, uct_udp_cm_ep_t, deadline);
    uint8_t          none;

    if (ep->line == NULL) {
        uct_udp_cm_ep_lose(ep, ep->error);
    } else if (uct_udp_line_peek(ep->line, &none, 0).is_open) {
        return;
    } else if (ep->is_patient) {
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_UNREACHABLE, "%s", uct_udp_strerror(ETIMEDOUT));
    } else if (!uct_udp_cm_ep_put_off_deadline(ep)) {
        uct_cm_ip_give_up_dialing(&ep->super);
    }
}

static UCS_CLASS_INIT_FUNC(uct_udp_cm_ep_t, uct_cm_t *cm, uct_cm_listener_t *listener,
                           const struct sockaddr_storage *remote)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_cm_ep_t, cm, listener, remote);

    ucs_async_timer_init(&self->deadline, cm->async, uct_udp_cm_ep_on_deadline);
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_udp_cm_ep_t)
{
}

UCS_CLASS_DEFINE(uct_udp_cm_ep_t, uct_cm_ep_t);
static UCS_CLASS_DEFINE_DELETE_FUNC(uct_udp_cm_ep_t, uct_cm_ep_t);

static void uct_udp_cm_ep_drop(uct_stranger_t *stranger)
{
    uct_udp_cm_ep_t *ep = ucs_container_of(stranger, uct_udp_cm_ep_t, stranger);

    uct_cm_ep_on_loss(&ep->super, UCS_ERR_CANCELED, "the listener stopped waiting for it");
}

static void uct_udp_cm_accept(uct_udp_line_t *line)
{
    uct_udp_cm_listener_t  *listener = line->listener;
    struct sockaddr_storage unknown  = {0};
    uct_udp_cm_ep_t        *ep;

    if (UCS_CLASS_NEW(uct_udp_cm_ep_t, &ep, listener->super.super.cm, &listener->super, &unknown) !=
        UCS_OK) {
        uct_udp_line_close(line);
        return;
    }

    line->ep = ep;
    ep->line = line;
    uct_udp_line_addresses(line, &ep->super.local, &ep->super.remote);
    uct_stranger_add(&ep->stranger, &listener->strangers, uct_udp_cm_ep_drop);
    uct_udp_cm_ep_take_news(ep);
}

/* One a call, as the user's callback may close the manager. */
static void uct_udp_cm_read_mail(ucs_async_watch_t *watch, uint32_t events)
{
    uct_udp_line_t *line =
        uct_udp_mailbox_take(&ucs_container_of(watch, uct_udp_cm_t, watch)->mailbox);

    if ((line != NULL) && (line->ep != NULL)) {
        uct_udp_cm_ep_take_news(line->ep);
    } else if (line != NULL) {
        uct_udp_cm_accept(line);
    }
}

/* The manager. */

static ucs_status_t uct_udp_cm_open_mailbox(uct_udp_cm_t *cm)
{
    ucs_status_t status;

    if (cm->mailbox.exchange != NULL) {
        return UCS_OK;
    }

    status = uct_udp_mailbox_open(&cm->mailbox, cm->silence_timeout);
    if (status != UCS_OK) {
        return status;
    }

    status = ucs_async_watch_start(&cm->watch, cm->mailbox.fd, EPOLLIN);
    if (status != UCS_OK) {
        uct_udp_mailbox_close(&cm->mailbox);
    }
    return status;
}

static UCS_CLASS_INIT_FUNC(uct_udp_cm_t, const uct_component_t *component, uct_worker_h worker,
                           const uct_cm_config_t *config)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_cm_t, component, worker, config);

    self->silence_timeout = ucs_derived_of(config, const uct_udp_cm_config_t)->silence_timeout;
    ucs_async_watch_init(&self->watch, self->super.async, uct_udp_cm_read_mail);
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_udp_cm_t)
{
    if (self->mailbox.exchange != NULL) {
        ucs_async_watch_stop(&self->watch);
        uct_udp_mailbox_close(&self->mailbox);
    }
}

UCS_CLASS_DEFINE(uct_udp_cm_t, uct_cm_t);
static UCS_CLASS_DEFINE_NEW_FUNC(uct_udp_cm_t, uct_cm_t, const uct_component_t *, uct_worker_h,
                                 const uct_cm_config_t *);
static UCS_CLASS_DEFINE_DELETE_FUNC(uct_udp_cm_t, uct_cm_t);

static ucs_status_t uct_udp_cm_refuse_socket(const struct sockaddr_storage *address, int error)
{
    if ((error == EADDRINUSE) || (error == EADDRNOTAVAIL) || (error == EACCES)) {
        return uct_cm_ip_refuse_address(address, error);
    }

    ucs_error("cannot open a UDP socket for %s: %s",
              (address->ss_family == AF_INET) ? "IPv4" : "IPv6", ucs_sys_strerror(error));
    return ucs_sys_error(error);
}

/* Listeners. */

static UCS_CLASS_INIT_FUNC(uct_udp_cm_listener_t, uct_cm_t *cm,
                           const struct sockaddr_storage *address,
                           const uct_listener_params_t   *params)
{
    ucs_status_t status;
    int          error;

    UCS_CLASS_CALL_SUPER_INIT(uct_cm_listener_t, cm, address, params);

    status = uct_udp_cm_open_mailbox(uct_udp_cm(cm));
    if (status != UCS_OK) {
        return status;
    }

    uct_acceptor_init(&self->strangers, cm->async);
    error = uct_udp_desk_listen(&uct_udp_cm(cm)->mailbox, &self->super.address,
                                cm->config.reuse_addr, self, &self->desk);
    return (error == 0) ? UCS_OK : uct_udp_cm_refuse_socket(address, error);
}

static UCS_CLASS_CLEANUP_FUNC(uct_udp_cm_listener_t)
{
    uct_acceptor_stop(&self->strangers);
    uct_udp_desk_stop_listening(self->desk);
}

UCS_CLASS_DEFINE(uct_udp_cm_listener_t, uct_cm_listener_t);
static UCS_CLASS_DEFINE_NEW_FUNC(uct_udp_cm_listener_t, uct_cm_listener_t, uct_cm_t *,
                                 const struct sockaddr_storage *, const uct_listener_params_t *);
static UCS_CLASS_DEFINE_DELETE_FUNC(uct_udp_cm_listener_t, uct_cm_listener_t);

/* Endpoints. */

/* Chooses the local address as the kernel would, unless the user has. Returns an errno value. */
static int uct_udp_cm_ep_dial(uct_udp_cm_ep_t *ep, const struct sockaddr_storage *local)
{
    uct_cm_ep_t *base = &ep->super;
    size_t       datagram;
    int error = uct_udp_find_route((struct sockaddr *)&base->remote, &datagram, &base->local);

    if ((error == ENETUNREACH) || (error == EHOSTUNREACH) || (error == EADDRNOTAVAIL) ||
        (error == EACCES) || (error == EINVAL)) {
        ep->error = error; /* it takes the way of any other failure to connect */
        return 0;
    }
    if (error != 0) {
        return error;
    }

    if (local != NULL) {
        base->local = *local;
    } else {
        ucs_inet_set_port(&base->local, 0);
    }
    return uct_udp_line_dial(&uct_udp_cm(uct_cm_of(base))->mailbox, &base->local, &base->remote, ep,
                             &ep->line);
}

static ucs_status_t uct_udp_cm_client_new(uct_cm_t *cm, const struct sockaddr_storage *local,
                                          const struct sockaddr_storage *remote, uct_cm_ep_t **ep_p)
{
    uct_udp_cm_ep_t *ep;
    ucs_status_t     status = uct_udp_cm_open_mailbox(uct_udp_cm(cm));
    int              error;

    if (status == UCS_OK) {
        status = UCS_CLASS_NEW(uct_udp_cm_ep_t, &ep, cm, NULL, remote);
    }
    if (status != UCS_OK) {
        return status;
    }

    error = uct_udp_cm_ep_dial(ep, local);
    if (error != 0) {
        UCS_CLASS_DELETE(uct_udp_cm_ep_t, ep);
        return uct_udp_cm_refuse_socket((local != NULL) ? local : remote, error);
    }

    ucs_async_timer_start(&ep->deadline,
                          (ep->line != NULL) ? ucs_time_from_sec(cm->config.connect_timeout) : 0);
    *ep_p = &ep->super;
    return UCS_OK;
}

/* A send fails only on a stream that has ended, of which there is news. */
static ucs_status_t uct_udp_cm_ep_send(uct_cm_ep_t *base, const uct_cm_msg_t *msg)
{
    uct_udp_line_t *line = uct_udp_cm_ep(base)->line;
    uint8_t         bytes[UCT_CM_WIRE_MSG_MAX];

    if (line == NULL) {
        return UCS_ERR_NOT_CONNECTED;
    }
    return (uct_udp_line_send(line, bytes, uct_cm_wire_pack(msg, bytes)) == 0)
               ? UCS_OK
               : UCS_ERR_CONNECTION_RESET;
}

static void uct_udp_cm_ep_close(uct_cm_ep_t *base)
{
    uct_udp_cm_ep_t *ep = uct_udp_cm_ep(base);

    if (base->is_client) {
        ucs_async_timer_stop(&ep->deadline);
    }
    uct_stranger_remove(&ep->stranger);
    if (ep->line != NULL) {
        uct_udp_line_close(ep->line);
        ep->line = NULL;
    }
}

static void uct_udp_cm_ep_suspend(uct_cm_ep_t *ep)
{
    uct_udp_line_move(uct_udp_cm_ep(ep)->line, NULL);
}

static ucs_status_t uct_udp_cm_ep_resume(uct_cm_ep_t *ep)
{
    uct_udp_cm_t *cm     = uct_udp_cm(uct_cm_of(ep));
    ucs_status_t  status = uct_udp_cm_open_mailbox(cm);

    if (status == UCS_OK) {
        uct_udp_line_move(uct_udp_cm_ep(ep)->line, &cm->mailbox);
    }
    return status;
}

const uct_cm_class_t uct_udp_cm_class = {
    .name             = "udp",
    .config           = UCS_CONFIG_GET_TABLE(uct_udp_cm_config_table),
    .max_private_data = UCT_CM_PRIVATE_DATA_MAX,
    .cm_new           = UCS_CLASS_NEW_FUNC_NAME(uct_udp_cm_t),
    .cm_delete        = UCS_CLASS_DELETE_FUNC_NAME(uct_udp_cm_t),
    .listener_new     = UCS_CLASS_NEW_FUNC_NAME(uct_udp_cm_listener_t),
    .listener_delete  = UCS_CLASS_DELETE_FUNC_NAME(uct_udp_cm_listener_t),
    .client_new       = uct_udp_cm_client_new,
    .ep_delete        = UCS_CLASS_DELETE_FUNC_NAME(uct_udp_cm_ep_t),
    .ep_send          = uct_udp_cm_ep_send,
    .ep_close         = uct_udp_cm_ep_close,
    .ep_suspend       = uct_udp_cm_ep_suspend,
    .ep_resume        = uct_udp_cm_ep_resume,
    .ep_peer_device   = uct_cm_ip_peer_device,
};
