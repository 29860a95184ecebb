/* The TCP connection manager's endpoint: it dials, and turns a socket's bytes into events.
 *
 * A message stays in the socket until all of it is there, and only then is it read. So an endpoint
 * has no buffer, and never takes a byte from whoever gets the socket next. Runs under the async
 * lock. */
#include "tcp_cm.h"
#include "tcp_socket.h"

#include <uct/link/ip.h>

#include <uct/cm/cm_ip.h>
#include <uct/cm/cm_wire.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <string.h>

/* By edge, because the start of a message stays readable. */
#define UCT_TCP_CM_READ_EVENTS (EPOLLIN | EPOLLRDHUP | EPOLLET)
#define UCT_TCP_CM_END_EVENTS  (EPOLLRDHUP | EPOLLHUP | EPOLLERR)

typedef struct {
    uct_cm_ep_t       super;
    int               fd;
    int               error; /* the socket's first: the kernel reports it only once */
    ucs_async_watch_t watch;
    ucs_async_timer_t deadline; /* a client's, for the kernel to connect */
    uct_stranger_t    stranger;
    uct_acceptor_t   *waits_at; /* while it is a request that has not been answered; or NULL */
} uct_tcp_cm_ep_t;

static uct_tcp_cm_ep_t *uct_tcp_cm_ep(uct_cm_ep_t *ep)
{
    return ucs_derived_of(ep, uct_tcp_cm_ep_t);
}

static int uct_tcp_cm_ep_error(uct_tcp_cm_ep_t *ep)
{
    socklen_t size = sizeof(ep->error);

    if (ep->error == 0) {
        getsockopt(ep->fd, SOL_SOCKET, SO_ERROR, &ep->error, &size);
    }
    return ep->error;
}

static void uct_tcp_cm_ep_lose(uct_tcp_cm_ep_t *ep, int error)
{
    uct_cm_ip_lose(&ep->super, error);
}

static void uct_tcp_cm_ep_stop_waiting(uct_tcp_cm_ep_t *ep)
{
    if (ep->waits_at != NULL) {
        --ep->waits_at->num_waiting;
        ep->waits_at = NULL;
    }
}

static void uct_tcp_cm_ep_deliver(uct_tcp_cm_ep_t *ep, const uct_cm_msg_t *msg)
{
    ssize_t size = UCT_CM_WIRE_HEADER_SIZE + msg->length;
    uint8_t discard[UCT_CM_WIRE_MSG_MAX];

    /* Starting the watch again brings another event if more is waiting. */
    if ((recv(ep->fd, discard, size, 0) != size) ||
        (ucs_async_watch_start(&ep->watch, ep->fd, UCT_TCP_CM_READ_EVENTS) != UCS_OK)) {
        uct_tcp_cm_ep_lose(ep, EIO);
        return;
    }

    if (ep->stranger.acceptor != NULL) {
        ep->waits_at = ep->stranger.acceptor;
        ++ep->waits_at->num_waiting;
        uct_stranger_remove(&ep->stranger);
    }
    uct_cm_ep_on_message(&ep->super, msg);
}

static void uct_tcp_cm_ep_receive(uct_tcp_cm_ep_t *ep, uint32_t events)
{
    uint8_t               bytes[UCT_CM_WIRE_MSG_MAX];
    uct_cm_wire_verdict_t verdict;
    uct_cm_msg_t          msg;
    ssize_t               size;

    size = recv(ep->fd, bytes, sizeof(bytes), MSG_PEEK);
    if (size < 0) {
        if (errno != EAGAIN) {
            uct_tcp_cm_ep_lose(ep, errno);
        }
        return;
    }

    /* The client may have handed its socket over before the server could do the same. */
    verdict = uct_cm_wire_parse(bytes, size, &msg);
    if ((verdict == UCT_CM_WIRE_FOREIGN) && (ep->super.state == UCT_CM_ACCEPTED)) {
        verdict = UCT_CM_WIRE_PARTIAL;
    }

    switch (verdict) {
    case UCT_CM_WIRE_WHOLE:
        uct_tcp_cm_ep_deliver(ep, &msg);
        break;
    case UCT_CM_WIRE_PARTIAL:
        if ((size == 0) || (events & UCT_TCP_CM_END_EVENTS)) {
            uct_tcp_cm_ep_lose(ep, uct_tcp_cm_ep_error(ep));
        }
        break;
    case UCT_CM_WIRE_FOREIGN:
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_UNSUPPORTED,
                          "the peer does not speak Weft's connection protocol; check the port, and "
                          "that both sides run on Weft");
        break;
    case UCT_CM_WIRE_OTHER_VERSION:
        if (!ep->super.is_client) {
            /* Any message shows the client our version, so that it can say what is wrong. */
            uct_tcp_cm_ep_send(&ep->super, &(uct_cm_msg_t){.type = UCT_CM_MSG_REJECT});
        }
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_UNSUPPORTED,
                          "the peer's protocol is not version %d; run the same version of Weft on "
                          "both sides",
                          UCT_CM_WIRE_VERSION);
        break;
    case UCT_CM_WIRE_MALFORMED:
        uct_cm_ep_on_loss(&ep->super, UCS_ERR_IO_ERROR, "the peer sent a malformed message");
        break;
    }
}

/* Keepalive rests while data is unacknowledged; this covers that time. It would also end a
 * connection to a live peer that does not read, but our few bytes never fill a window. */
static void uct_tcp_cm_limit_unacked(int fd, double seconds)
{
    ucs_socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, ucs_min(seconds * 1000, (double)INT_MAX));
}

/* Whether the socket is connected, in which case this completes its setup. */
static int uct_tcp_cm_ep_establish(uct_tcp_cm_ep_t *ep)
{
    uct_tcp_cm_t *cm          = ucs_derived_of(uct_cm_of(&ep->super), uct_tcp_cm_t);
    socklen_t     local_size  = sizeof(ep->super.local);
    socklen_t     remote_size = sizeof(ep->super.remote);

    if ((getpeername(ep->fd, (struct sockaddr *)&ep->super.remote, &remote_size) < 0) ||
        (getsockname(ep->fd, (struct sockaddr *)&ep->super.local, &local_size) < 0)) {
        return 0;
    }

    uct_ip_configure_stream(ep->fd, cm->silence_timeout);
    uct_tcp_cm_limit_unacked(ep->fd, cm->silence_timeout);
    return 1;
}

/* The socket has the last word even at the deadline, in case this process was the slow one. */
static void uct_tcp_cm_ep_finish_dial(uct_tcp_cm_ep_t *ep)
{
    uct_cm_ep_t *base = &ep->super;

    ucs_async_timer_stop(&ep->deadline);
    if (!uct_tcp_cm_ep_establish(ep)) {
        if (uct_tcp_cm_ep_error(ep) != 0) {
            uct_tcp_cm_ep_lose(ep, ep->error);
        } else {
            uct_cm_ip_give_up_dialing(base);
        }
    } else if (memcmp(&base->local, &base->remote, ucs_inet_length(&base->local)) == 0) {
        /* With no listener, a client that is given the server's port connects to itself. */
        uct_tcp_cm_ep_lose(ep, ECONNREFUSED);
    } else if (ucs_async_watch_start(&ep->watch, ep->fd, UCT_TCP_CM_READ_EVENTS) != UCS_OK) {
        uct_tcp_cm_ep_lose(ep, EIO);
    } else {
        uct_cm_ep_on_route(base);
    }
}

static void uct_tcp_cm_ep_on_deadline(ucs_async_timer_t *timer)
{
    uct_tcp_cm_ep_finish_dial(ucs_container_of(timer, uct_tcp_cm_ep_t, deadline));
}

static void uct_tcp_cm_ep_on_events(ucs_async_watch_t *watch, uint32_t events)
{
    uct_tcp_cm_ep_t *ep = ucs_container_of(watch, uct_tcp_cm_ep_t, watch);

    if (ep->super.state == UCT_CM_DIALING) {
        uct_tcp_cm_ep_finish_dial(ep);
    } else {
        uct_tcp_cm_ep_receive(ep, events);
    }
}

/* Takes over the socket if it succeeds. */
static UCS_CLASS_INIT_FUNC(uct_tcp_cm_ep_t, uct_cm_t *cm, uct_cm_listener_t *listener,
                           const struct sockaddr_storage *remote, int fd)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_cm_ep_t, cm, listener, remote);

    self->fd = fd;
    ucs_async_timer_init(&self->deadline, cm->async, uct_tcp_cm_ep_on_deadline);
    ucs_async_watch_init(&self->watch, cm->async, uct_tcp_cm_ep_on_events);
    return ucs_async_watch_start(&self->watch, fd,
                                 self->super.is_client ? EPOLLOUT : UCT_TCP_CM_READ_EVENTS);
}

static UCS_CLASS_CLEANUP_FUNC(uct_tcp_cm_ep_t)
{
}

UCS_CLASS_DEFINE(uct_tcp_cm_ep_t, uct_cm_ep_t);
UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_tcp_cm_ep_delete, uct_tcp_cm_ep_t, uct_cm_ep_t);

ucs_status_t uct_tcp_cm_client_new(uct_cm_t *cm, const struct sockaddr_storage *local,
                                   const struct sockaddr_storage *remote, uct_cm_ep_t **ep_p)
{
    uct_tcp_cm_ep_t *ep;
    ucs_status_t     status;
    int              fd, error = 0;

    status = uct_tcp_cm_socket(cm, remote->ss_family, local, &fd);
    if (status != UCS_OK) {
        return status;
    }

    /* A socket that fails at once polls as hung up, so this error takes the way of any other. */
    if ((connect(fd, (const struct sockaddr *)remote, ucs_inet_length(remote)) < 0) &&
        (errno != EINPROGRESS)) {
        error = errno;
    }

    status = UCS_CLASS_NEW(uct_tcp_cm_ep_t, &ep, cm, NULL, remote, fd);
    if (status != UCS_OK) {
        ucs_fd_close(&fd);
        return status;
    }

    ep->error = error;
    ucs_async_timer_start(&ep->deadline, ucs_time_from_sec(cm->config.connect_timeout));
    *ep_p = &ep->super;
    return UCS_OK;
}

static void uct_tcp_cm_ep_drop(uct_stranger_t *stranger)
{
    uct_tcp_cm_ep_t *ep = ucs_container_of(stranger, uct_tcp_cm_ep_t, stranger);

    uct_cm_ep_on_loss(&ep->super, UCS_ERR_CANCELED, "the listener stopped waiting for it");
}

void uct_tcp_cm_ep_accept(uct_acceptor_t *acceptor, int fd)
{
    uct_cm_listener_t      *listener = acceptor->arg;
    struct sockaddr_storage unknown  = {.ss_family = listener->address.ss_family};
    uct_tcp_cm_ep_t        *ep;

    if (UCS_CLASS_NEW(uct_tcp_cm_ep_t, &ep, listener->super.cm, listener, &unknown, fd) != UCS_OK) {
        ucs_fd_close(&fd);
    } else if (uct_tcp_cm_ep_establish(ep)) {
        uct_stranger_add(&ep->stranger, acceptor, uct_tcp_cm_ep_drop);
    } else {
        uct_tcp_cm_ep_lose(ep, ECONNRESET);
    }
}

/* All that one side ever sends is less than the smallest send buffer, so there is no waiting. */
ucs_status_t uct_tcp_cm_ep_send(uct_cm_ep_t *base, const uct_cm_msg_t *msg)
{
    uct_tcp_cm_ep_t *ep = uct_tcp_cm_ep(base);
    uint8_t          bytes[UCT_CM_WIRE_MSG_MAX];
    ssize_t          size, sent;

    if (ep->fd < 0) {
        return UCS_ERR_NOT_CONNECTED;
    }

    uct_tcp_cm_ep_stop_waiting(ep);
    size = uct_cm_wire_pack(msg, bytes);
    sent = send(ep->fd, bytes, size, MSG_NOSIGNAL);
    if (sent == size) {
        return UCS_OK;
    }

    if (ep->error == 0) {
        ep->error = ((sent >= 0) || (errno == EAGAIN)) ? ENOBUFS : errno;
    }
    shutdown(ep->fd, SHUT_RDWR); /* so that the watch reports the loss */
    return uct_cm_ip_status(ep->error);
}

void uct_tcp_cm_ep_suspend(uct_cm_ep_t *base)
{
    uct_tcp_cm_ep_stop_waiting(uct_tcp_cm_ep(base));
    ucs_async_watch_stop(&uct_tcp_cm_ep(base)->watch);
}

ucs_status_t uct_tcp_cm_ep_resume(uct_cm_ep_t *base)
{
    uct_tcp_cm_ep_t *ep = uct_tcp_cm_ep(base);

    ucs_async_watch_init(&ep->watch, uct_cm_of(base)->async, uct_tcp_cm_ep_on_events);
    return ucs_async_watch_start(&ep->watch, ep->fd, UCT_TCP_CM_READ_EVENTS);
}

static int uct_tcp_cm_ep_detach(uct_cm_ep_t *base)
{
    uct_tcp_cm_ep_t *ep = uct_tcp_cm_ep(base);
    int              fd = ep->fd;

    if (base->is_client) {
        ucs_async_timer_stop(&ep->deadline);
    }
    uct_stranger_remove(&ep->stranger);
    uct_tcp_cm_ep_stop_waiting(ep);
    ucs_async_watch_stop(&ep->watch);
    ep->fd = -1;
    return fd;
}

int uct_tcp_cm_ep_release(uct_cm_ep_t *base)
{
    int fd = uct_tcp_cm_ep_detach(base);

    uct_tcp_cm_limit_unacked(fd, 0); /* the next owner may well fill the window */
    return fd;
}

void uct_tcp_cm_ep_close(uct_cm_ep_t *base)
{
    int fd = uct_tcp_cm_ep_detach(base);

    ucs_fd_close(&fd);
}
