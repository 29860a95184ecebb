/* The UDP connection manager: the streams of cm_stream.h, on the pool's sockets. Everything here
 * runs under the worker's async lock, unless a comment says otherwise. */
#include "udp_cm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <uct/cm/cm_stream.h>

#include <errno.h>

typedef struct {
    uct_cm_listener_t    super;
    uct_acceptor_t       acceptor;
    uct_udp_cm_socket_t *socket;
    ucs_list_link_t      arrivals; /* endpoints that have had no event yet; under the pool's lock */
} uct_udp_cm_listener_t;

typedef struct {
    uct_cm_stream_ep_t   super;
    uct_udp_cm_socket_t *socket;
    uct_udp_stream_t    *stream;       /* NULL once it is closed, or if there is no route */
    int                  route_error;  /* why there is no route */
    int                  is_patient;   /* the connect timeout has passed once, and been put off */
    int                  is_suspended; /* under the pool's lock */
    ucs_list_link_t      arrival;      /* in the listener's arrivals */
    ucs_async_timer_t    event;        /* posted when the stream has news */
} uct_udp_cm_ep_t;

static ucs_config_field_t uct_udp_cm_config_table[] = {
    {"CM_", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(uct_cm_config_table)},

    {"SILENCE_TIMEOUT", "5m",
     "How long a peer may leave probes unanswered before the connection fails. A stopped process\n"
     "is silent; a busy one is not.",
     ucs_offsetof(uct_cm_config_t, silence_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {0}};

UCS_CONFIG_DECLARE_TABLE(uct_udp_cm_config_table, "UDP connection manager", "UDP_CM_",
                         uct_cm_config_t);

static uct_udp_cm_ep_t *uct_udp_cm_ep(uct_cm_ep_t *ep)
{
    return ucs_container_of(ep, uct_udp_cm_ep_t, super.super);
}

static ucs_async_context_t *uct_udp_cm_pool_async(const uct_cm_t *cm)
{
    return ((const uct_udp_cm_pool_t *)cm->priv)->async;
}

/* The stream. */

static int uct_udp_cm_check(uct_cm_ep_t *base)
{
    uct_udp_stream_t *stream = uct_udp_cm_ep(base)->stream;
    int               error;

    if (stream == NULL) {
        return uct_udp_cm_ep(base)->route_error;
    }

    /* The end of a stream that has opened is left for the next peek to find. */
    uct_udp_stack_lock(stream->stack);
    error = (stream->conn != NULL)             ? 0
            : (stream->state != UCT_UDP_ENDED) ? EINPROGRESS
                                               : (stream->error ?: ECONNRESET);
    uct_udp_stack_unlock(stream->stack);
    return (error == ENXIO) ? ECONNREFUSED : (error == EPROTO) ? EPROTONOSUPPORT : error;
}

static uct_cm_stream_input_t uct_udp_cm_peek(uct_cm_ep_t *ep, void *bytes, size_t max)
{
    const uct_udp_stream_t *stream = uct_udp_cm_ep(ep)->stream;
    uct_cm_stream_input_t   input;

    uct_udp_stack_lock(stream->stack);
    input = (uct_cm_stream_input_t){uct_udp_stream_copy(stream, bytes, max),
                                    stream->state == UCT_UDP_ENDED, stream->error};
    uct_udp_stack_unlock(stream->stack);

    /* On a stream that was open, all of these mean that the peer has gone. */
    if ((input.error == ECONNREFUSED) || (input.error == ECONNRESET) ||
        (input.error == ECONNABORTED)) {
        input.error = 0;
    }
    return input;
}

static int uct_udp_cm_consume(uct_cm_ep_t *base, size_t length)
{
    uct_udp_cm_ep_t *ep = uct_udp_cm_ep(base);

    uct_udp_stack_lock(&ep->socket->stack);
    uct_udp_stream_consume(ep->stream, length);
    uct_udp_stack_unlock(&ep->socket->stack);
    ucs_async_timer_post(&ep->event);
    return 0;
}

/* A send fails only on a stream that has ended, of which there is news. */
static int uct_udp_cm_write(uct_cm_ep_t *base, const void *bytes, size_t length)
{
    uct_udp_cm_ep_t *ep = uct_udp_cm_ep(base);
    int              error;

    if (ep->stream == NULL) {
        return EPIPE;
    }

    uct_udp_stack_lock(&ep->socket->stack);
    error = uct_udp_stream_send(ep->stream, bytes, length);
    uct_udp_stack_unlock(&ep->socket->stack);
    return (error == 0) ? 0 : EPIPE;
}

/* Events. */

static void uct_udp_cm_on_event(ucs_async_timer_t *timer)
{
    uct_udp_cm_ep_t     *ep   = ucs_container_of(timer, uct_udp_cm_ep_t, event);
    ucs_async_context_t *pool = uct_udp_cm_pool_async(uct_cm_of(&ep->super.super));
    int                  is_new;

    ucs_async_lock(pool);
    is_new = !ucs_list_is_empty(&ep->arrival);
    ucs_list_del_init(&ep->arrival);
    ucs_async_unlock(pool);

    if (is_new) {
        uct_cm_stream_accept(&ep->super.super);
    }
    uct_cm_stream_on_event(&ep->super.super);
}

static void uct_udp_cm_ep_init(uct_udp_cm_ep_t *ep)
{
    ucs_list_head_init(&ep->arrival);
    ucs_async_timer_init(&ep->event, uct_cm_of(&ep->super.super)->async, uct_udp_cm_on_event);
}

/* Gives a stream that has just arrived an endpoint, or releases it. Under the pool's lock only. */
static uct_udp_cm_ep_t *uct_udp_cm_accept(uct_udp_stream_t *stream)
{
    uct_udp_cm_socket_t   *sock  = ucs_container_of(stream->stack, uct_udp_cm_socket_t, stack);
    const uct_udp_route_t *route = &stream->route;
    uct_cm_ep_t     *base = (sock->listener != NULL) ? uct_cm_ep_new_arrival(sock->listener) : NULL;
    uct_udp_cm_ep_t *ep;

    if (base == NULL) {
        uct_udp_stack_lock(&sock->stack);
        uct_udp_stream_release(stream);
        uct_udp_stack_unlock(&sock->stack);
        return NULL;
    }

    memcpy(&base->remote, &route->remote, ucs_inet_length(&route->remote.any));
    base->local = sock->listener->address;
    if (route->local.any.sa_family != AF_UNSPEC) {
        memcpy(&base->local, &route->local, ucs_inet_length(&route->local.any));
        ucs_inet_set_port(&base->local, ucs_inet_port(&sock->listener->address));
    }

    ep           = uct_udp_cm_ep(base);
    ep->socket   = sock;
    ep->stream   = stream;
    stream->user = ep;
    ++sock->num_users;
    uct_udp_cm_ep_init(ep);
    ucs_list_add_tail(&ucs_derived_of(sock->listener, uct_udp_cm_listener_t)->arrivals,
                      &ep->arrival);
    return ep;
}

/* Under the pool's lock only, which keeps the endpoint from being closed meanwhile. */
static void uct_udp_cm_on_news(uct_udp_stream_t *stream)
{
    uct_udp_cm_ep_t *ep = (stream->user != NULL) ? stream->user : uct_udp_cm_accept(stream);

    if ((ep != NULL) && !ep->is_suspended) {
        ucs_async_timer_post(&ep->event);
    }
}

static const uct_udp_stack_ops_t uct_udp_cm_hub_ops = {.on_news = uct_udp_cm_on_news};

/* Endpoints. */

static ucs_status_t uct_udp_cm_refuse_socket(const struct sockaddr_storage *address, int error)
{
    if ((error == EADDRINUSE) || (error == EADDRNOTAVAIL) || (error == EACCES)) {
        return uct_cm_ip_refuse_address(address, error);
    }

    ucs_error("cannot open a UDP socket for %s: %s",
              (address->ss_family == AF_INET) ? "IPv4" : "IPv6", ucs_sys_strerror(error));
    return ucs_sys_error(error);
}

/* Under the pool's lock too. Returns 0 or an errno value. */
static int uct_udp_cm_ep_start_stream(uct_udp_cm_ep_t *ep)
{
    const uct_id_t any_listener = {{0}};
    uct_cm_ep_t   *base         = &ep->super.super;
    int            error;

    error =
        uct_udp_cm_socket_get(uct_cm_of(base), &uct_udp_cm_hub_ops, &base->local, 1, &ep->socket);
    if (error != 0) {
        return error;
    }

    uct_udp_stack_lock(&ep->socket->stack);
    ep->stream = uct_udp_stream_connect(ep->socket->stack.ports,
                                        (const struct sockaddr *)&base->remote, &any_listener, ep);
    uct_udp_stack_unlock(&ep->socket->stack);
    if (ep->stream == NULL) {
        uct_udp_cm_socket_put(ep->socket);
        return ENOMEM;
    }

    uct_udp_stack_report_news(&ep->socket->stack);
    return 0;
}

/* Chooses the local address as the kernel would, unless the user has. */
static ucs_status_t uct_udp_cm_ep_connect(uct_cm_ep_t *base, const struct sockaddr_storage *local)
{
    ucs_async_context_t *pool = uct_udp_cm_pool_async(uct_cm_of(base));
    uct_udp_cm_ep_t     *ep   = uct_udp_cm_ep(base);
    size_t               datagram;
    int error = uct_udp_find_route((struct sockaddr *)&base->remote, &datagram, &base->local);

    uct_udp_cm_ep_init(ep);
    if ((error == ENETUNREACH) || (error == EHOSTUNREACH) || (error == EADDRNOTAVAIL) ||
        (error == EACCES) || (error == EINVAL)) {
        ep->route_error = error; /* it takes the way of any other failure to connect */
        ucs_async_timer_post(&ep->event);
        return UCS_OK;
    }

    if (error == 0) {
        if (local != NULL) {
            base->local = *local;
        } else {
            ucs_inet_set_port(&base->local, 0);
        }
        ucs_async_lock(pool);
        error = uct_udp_cm_ep_start_stream(ep);
        ucs_async_unlock(pool);
    }
    return (error == 0) ? UCS_OK : uct_udp_cm_refuse_socket(local ?: &base->remote, error);
}

/* A server that is stopped is silent. It is waited for as a connected peer would be, unless the
 * user has chosen a timeout or has another manager to try. */
static int uct_udp_cm_ep_on_timeout(uct_cm_ep_t *ep)
{
    const uct_cm_t *cm     = uct_cm_of(ep);
    const double    waited = cm->config.connect_timeout;

    /* The stream has the last word, in case this process was the slow one. */
    if (uct_udp_cm_check(ep) != EINPROGRESS) {
        return 1;
    }
    if (uct_udp_cm_ep(ep)->is_patient) {
        uct_cm_ep_on_loss(ep, UCS_ERR_UNREACHABLE, "%s", uct_udp_strerror(ETIMEDOUT));
        return 1;
    }
    if (cm->has_alternative || (waited != UCT_UDP_DOUBTED_TIMEOUT) ||
        (cm->config.silence_timeout <= waited)) {
        return 0;
    }

    ucs_warn("the server at %s has not answered for %g s; it may be stopped, or a firewall may be "
             "in the way; still waiting",
             ucs_inet_name(&ep->remote).text, waited);
    ucs_async_timer_start(&ep->timer, ucs_time_from_sec(cm->config.silence_timeout - waited));
    uct_udp_cm_ep(ep)->is_patient = 1;
    return 1;
}

static void uct_udp_cm_ep_suspend(uct_cm_ep_t *ep)
{
    ucs_async_lock(uct_udp_cm_pool_async(uct_cm_of(ep)));
    uct_udp_cm_ep(ep)->is_suspended = 1;
    ucs_async_unlock(uct_udp_cm_pool_async(uct_cm_of(ep)));
    ucs_async_timer_stop(&uct_udp_cm_ep(ep)->event);
    uct_cm_stream_detach(ep);
}

static ucs_status_t uct_udp_cm_ep_resume(uct_cm_ep_t *ep)
{
    ucs_async_lock(uct_udp_cm_pool_async(uct_cm_of(ep)));
    uct_udp_cm_ep_init(uct_udp_cm_ep(ep));
    uct_udp_cm_ep(ep)->is_suspended = 0;
    ucs_async_unlock(uct_udp_cm_pool_async(uct_cm_of(ep)));
    ucs_async_timer_post(&uct_udp_cm_ep(ep)->event); /* for news that came meanwhile */
    return UCS_OK;
}

static void uct_udp_cm_ep_close(uct_cm_ep_t *base)
{
    ucs_async_context_t *pool = uct_udp_cm_pool_async(uct_cm_of(base));
    uct_udp_cm_ep_t     *ep   = uct_udp_cm_ep(base);

    uct_udp_cm_ep_suspend(base);
    if (ep->stream == NULL) {
        return;
    }

    ucs_async_lock(pool);
    uct_udp_stack_lock(&ep->socket->stack);
    uct_udp_stream_release(ep->stream);
    uct_udp_stack_unlock(&ep->socket->stack);
    ep->stream = NULL;
    ucs_list_del(&ep->arrival);
    uct_udp_cm_socket_put(ep->socket);
    ucs_async_unlock(pool);
}

/* Listeners. */

static ucs_status_t uct_udp_cm_listener_open(uct_cm_listener_t *base)
{
    uct_udp_cm_listener_t *listener = ucs_derived_of(base, uct_udp_cm_listener_t);
    uct_cm_t              *cm       = base->super.cm;
    int                    error;

    base->acceptor = &listener->acceptor;
    uct_acceptor_init(base->acceptor, cm->async);
    ucs_list_head_init(&listener->arrivals);

    ucs_async_lock(uct_udp_cm_pool_async(cm));
    error = uct_udp_cm_socket_get(cm, &uct_udp_cm_hub_ops, &base->address, 0, &listener->socket);
    if (error == 0) {
        listener->socket->listener = base;
        uct_udp_stack_listen(&listener->socket->stack, 1);
    }
    ucs_async_unlock(uct_udp_cm_pool_async(cm));
    return (error == 0) ? UCS_OK : uct_udp_cm_refuse_socket(&base->address, error);
}

static void uct_udp_cm_listener_close(uct_cm_listener_t *base)
{
    uct_udp_cm_listener_t *listener = ucs_derived_of(base, uct_udp_cm_listener_t);
    uct_udp_cm_ep_t       *ep, *next;

    ucs_async_lock(uct_udp_cm_pool_async(base->super.cm));
    uct_udp_stack_listen(&listener->socket->stack, 0);
    listener->socket->listener = NULL;
    ucs_list_for_each_safe (ep, next, &listener->arrivals, arrival) {
        uct_cm_stream_accept(&ep->super.super); /* so that it is dropped with the rest */
    }
    uct_acceptor_stop(base->acceptor);
    uct_udp_cm_socket_put(listener->socket);
    ucs_async_unlock(uct_udp_cm_pool_async(base->super.cm));
}

static const uct_cm_stream_io_t uct_udp_cm_io = {.check   = uct_udp_cm_check,
                                                 .peek    = uct_udp_cm_peek,
                                                 .consume = uct_udp_cm_consume,
                                                 .write   = uct_udp_cm_write};

const uct_cm_class_t uct_udp_cm_class = {
    .name             = "udp",
    .config           = UCS_CONFIG_GET_TABLE(uct_udp_cm_config_table),
    .max_private_data = UCT_CM_PRIVATE_DATA_MAX,
    .listener_size    = sizeof(uct_udp_cm_listener_t),
    .ep_size          = sizeof(uct_udp_cm_ep_t),
    .stream_io        = &uct_udp_cm_io,
    .cm_open          = uct_udp_cm_pool_join,
    .cm_close         = uct_udp_cm_pool_leave,
    .listener_open    = uct_udp_cm_listener_open,
    .listener_close   = uct_udp_cm_listener_close,
    .ep_connect       = uct_udp_cm_ep_connect,
    .ep_on_timeout    = uct_udp_cm_ep_on_timeout,
    .ep_send          = uct_cm_stream_send,
    .ep_close         = uct_udp_cm_ep_close,
    .ep_suspend       = uct_udp_cm_ep_suspend,
    .ep_resume        = uct_udp_cm_ep_resume,
    .ep_peer_device   = uct_cm_ip_peer_device,
};
