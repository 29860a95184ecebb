/* The TCP connection manager: the streams of cm_stream.h, on one socket for each connection.
 * Everything here runs under the worker's async lock. */
#include "tcp_cm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <uct/cm/cm_stream.h>
#include <uct/cm/cm_wire.h>
#include <uct/link/ip.h>

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

/* By edge, because the start of a message stays readable. */
#define UCT_TCP_CM_READ_EVENTS (EPOLLIN | EPOLLRDHUP | EPOLLET)
#define UCT_TCP_CM_END_EVENTS  (EPOLLRDHUP | EPOLLHUP | EPOLLERR)

typedef struct {
    uct_cm_listener_t super;
    uct_acceptor_t    acceptor;
} uct_tcp_cm_listener_t;

typedef struct {
    uct_cm_stream_ep_t super;
    int                fd;
    int                error;  /* the socket's first: the kernel reports it only once */
    uint32_t           events; /* those that the watch last reported */
    ucs_async_watch_t  watch;
} uct_tcp_cm_ep_t;

static ucs_config_field_t uct_tcp_cm_config_table[] = {
    {"CM_", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(uct_cm_config_table)},

    {"SILENCE_TIMEOUT", "30s",
     "How long a peer's host may leave the kernel's probes unanswered before the connection\n"
     "fails. A stopped or busy process is not affected, as its kernel answers for it.",
     ucs_offsetof(uct_cm_config_t, silence_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {0}};

UCS_CONFIG_DECLARE_TABLE(uct_tcp_cm_config_table, "TCP connection manager", "TCP_CM_",
                         uct_cm_config_t);

static uct_tcp_cm_ep_t *uct_tcp_cm_ep(uct_cm_ep_t *ep)
{
    return ucs_container_of(ep, uct_tcp_cm_ep_t, super.super);
}

/* Sockets. */

/* Explains errno, and closes the socket. */
static ucs_status_t uct_tcp_cm_fail_address(const struct sockaddr_storage *address, int *fd_p)
{
    ucs_fd_close(fd_p);
    return uct_cm_ip_refuse_address(address, errno);
}

/* Opens a non-blocking socket, bound to `local` unless that is NULL. Logs a failure. */
static ucs_status_t uct_tcp_cm_socket(const uct_cm_t *cm, int family, int is_client,
                                      const struct sockaddr_storage *local, int *fd_p)
{
    int error;

    *fd_p = ucs_socket_open(family, SOCK_STREAM);
    if (*fd_p < 0) {
        error = errno;
        ucs_error("cannot open a TCP socket for %s: %s", (family == AF_INET) ? "IPv4" : "IPv6",
                  uct_socket_strerror(error));
        return ucs_sys_error(error);
    }

    /* For clients too: a port that a client happened to use may be the next server's. */
    ucs_socket_set(*fd_p, SOL_SOCKET, SO_REUSEADDR, cm->config.reuse_addr);

    /* Only connect() can give one port to many connections. */
    ucs_socket_set(*fd_p, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, is_client);

    if ((local != NULL) &&
        (bind(*fd_p, (const struct sockaddr *)local, ucs_inet_length(local)) < 0)) {
        return uct_tcp_cm_fail_address(local, fd_p);
    }
    return UCS_OK;
}

/* Keepalive rests while data is unacknowledged; this covers that time. It would also end a
 * connection to a live peer that does not read, but our few bytes never fill a window. */
static void uct_tcp_cm_limit_unacked(int fd, double seconds)
{
    ucs_socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, ucs_min(seconds * 1000, (double)INT_MAX));
}

/* Whether the socket is connected, in which case this completes its setup. */
static int uct_tcp_cm_establish(uct_cm_ep_t *ep)
{
    int       fd          = uct_tcp_cm_ep(ep)->fd;
    socklen_t local_size  = sizeof(ep->local);
    socklen_t remote_size = sizeof(ep->remote);

    if ((getpeername(fd, (struct sockaddr *)&ep->remote, &remote_size) < 0) ||
        (getsockname(fd, (struct sockaddr *)&ep->local, &local_size) < 0)) {
        return 0;
    }

    uct_ip_configure_stream(fd, uct_cm_of(ep)->config.silence_timeout);
    uct_tcp_cm_limit_unacked(fd, uct_cm_of(ep)->config.silence_timeout);
    return 1;
}

static int uct_tcp_cm_error(uct_tcp_cm_ep_t *ep)
{
    socklen_t size = sizeof(ep->error);

    if (ep->error == 0) {
        getsockopt(ep->fd, SOL_SOCKET, SO_ERROR, &ep->error, &size);
    }
    return ep->error;
}

/* The stream. */

static int uct_tcp_cm_check(uct_cm_ep_t *ep)
{
    if (!uct_tcp_cm_establish(ep)) {
        return uct_tcp_cm_error(uct_tcp_cm_ep(ep)) ?: ECONNRESET;
    }

    /* With no listener, a client that is given the server's port connects to itself. */
    return (memcmp(&ep->local, &ep->remote, ucs_inet_length(&ep->local)) == 0) ? ECONNREFUSED : 0;
}

static uct_cm_stream_input_t uct_tcp_cm_peek(uct_cm_ep_t *base, void *bytes, size_t max)
{
    uct_tcp_cm_ep_t *ep        = uct_tcp_cm_ep(base);
    ssize_t          length    = recv(ep->fd, bytes, max, MSG_PEEK);
    int              has_ended = (length == 0) || (ep->events & UCT_TCP_CM_END_EVENTS);

    if (length < 0) {
        return (uct_cm_stream_input_t){.has_ended = (errno != EAGAIN), .error = errno};
    }
    return (uct_cm_stream_input_t){length, has_ended, has_ended ? uct_tcp_cm_error(ep) : 0};
}

static int uct_tcp_cm_consume(uct_cm_ep_t *base, size_t length)
{
    uct_tcp_cm_ep_t *ep = uct_tcp_cm_ep(base);
    uint8_t          discard[UCT_CM_WIRE_MSG_MAX];

    if ((length > 0) && (recv(ep->fd, discard, length, 0) != (ssize_t)length)) {
        return EIO;
    }

    /* Starting the watch again brings another event if more is waiting. */
    return (ucs_async_watch_start(&ep->watch, ep->fd, UCT_TCP_CM_READ_EVENTS) == UCS_OK) ? 0 : EIO;
}

static int uct_tcp_cm_write(uct_cm_ep_t *base, const void *bytes, size_t length)
{
    uct_tcp_cm_ep_t *ep = uct_tcp_cm_ep(base);
    ssize_t          sent;

    if (ep->fd < 0) {
        return EPIPE;
    }

    sent = send(ep->fd, bytes, length, MSG_NOSIGNAL);
    if (sent == (ssize_t)length) {
        return 0;
    }

    if (ep->error == 0) {
        ep->error = ((sent >= 0) || (errno == EAGAIN)) ? ENOBUFS : errno;
    }
    shutdown(ep->fd, SHUT_RDWR); /* so that the watch reports the loss */
    return ep->error;
}

/* Endpoints. */

static void uct_tcp_cm_on_events(ucs_async_watch_t *watch, uint32_t events)
{
    uct_tcp_cm_ep_t *ep = ucs_container_of(watch, uct_tcp_cm_ep_t, watch);

    ep->events = events;
    uct_cm_stream_on_event(&ep->super.super);
}

static ucs_status_t uct_tcp_cm_ep_resume(uct_cm_ep_t *base)
{
    uct_tcp_cm_ep_t *ep = uct_tcp_cm_ep(base);

    ucs_async_watch_init(&ep->watch, uct_cm_of(base)->async, uct_tcp_cm_on_events);
    return ucs_async_watch_start(
        &ep->watch, ep->fd, (base->state == UCT_CM_RESOLVING) ? EPOLLOUT : UCT_TCP_CM_READ_EVENTS);
}

static void uct_tcp_cm_ep_suspend(uct_cm_ep_t *ep)
{
    uct_cm_stream_detach(ep);
    ucs_async_watch_stop(&uct_tcp_cm_ep(ep)->watch);
}

static ucs_status_t uct_tcp_cm_ep_connect(uct_cm_ep_t *base, const struct sockaddr_storage *local)
{
    uct_tcp_cm_ep_t *ep = uct_tcp_cm_ep(base);
    ucs_status_t     status;

    status = uct_tcp_cm_socket(uct_cm_of(base), base->remote.ss_family, 1, local, &ep->fd);
    if (status != UCS_OK) {
        return status;
    }

    /* A socket that fails at once polls as hung up, so this error takes the way of any other. */
    if ((connect(ep->fd, (struct sockaddr *)&base->remote, ucs_inet_length(&base->remote)) < 0) &&
        (errno != EINPROGRESS)) {
        ep->error = errno;
    } else {
        getsockname(ep->fd, (struct sockaddr *)&base->local, &(socklen_t){sizeof(base->local)});
    }

    status = uct_tcp_cm_ep_resume(base);
    if (status != UCS_OK) {
        ucs_fd_close(&ep->fd);
    }
    return status;
}

/* The socket has the last word, in case this process was the slow one. */
static int uct_tcp_cm_ep_on_timeout(uct_cm_ep_t *ep)
{
    return poll(&(struct pollfd){.fd = uct_tcp_cm_ep(ep)->fd, .events = POLLOUT}, 1, 0) > 0;
}

static void uct_tcp_cm_ep_close(uct_cm_ep_t *ep)
{
    uct_tcp_cm_ep_suspend(ep);
    ucs_fd_close(&uct_tcp_cm_ep(ep)->fd);
}

static int uct_tcp_cm_ep_release(uct_cm_ep_t *ep)
{
    int fd = uct_tcp_cm_ep(ep)->fd;

    uct_tcp_cm_ep_suspend(ep);
    uct_tcp_cm_ep(ep)->fd = -1;
    uct_tcp_cm_limit_unacked(fd, 0); /* the next owner may well fill the window */
    return fd;
}

/* Listeners. */

static void uct_tcp_cm_accept(uct_acceptor_t *acceptor, int fd)
{
    uct_cm_ep_t *ep = uct_cm_ep_new_arrival(acceptor->arg);

    if (ep == NULL) {
        ucs_fd_close(&fd);
        return;
    }

    uct_tcp_cm_ep(ep)->fd = fd;
    if ((uct_tcp_cm_ep_resume(ep) == UCS_OK) && uct_tcp_cm_establish(ep)) {
        uct_cm_stream_accept(ep);
    } else {
        uct_cm_ip_lose(ep, ECONNRESET);
    }
}

static ucs_status_t uct_tcp_cm_listener_open(uct_cm_listener_t *listener)
{
    uct_cm_t    *cm   = listener->super.cm;
    socklen_t    size = sizeof(listener->address);
    ucs_status_t status;
    int          fd;

    status = uct_tcp_cm_socket(cm, listener->address.ss_family, 0, &listener->address, &fd);
    if (status != UCS_OK) {
        return status;
    }

    if ((listen(fd, listener->backlog) < 0) ||
        (getsockname(fd, (struct sockaddr *)&listener->address, &size) < 0)) {
        return uct_tcp_cm_fail_address(&listener->address, &fd);
    }

    listener->acceptor = &ucs_derived_of(listener, uct_tcp_cm_listener_t)->acceptor;
    return uct_acceptor_start(listener->acceptor, cm->async, fd, uct_tcp_cm_accept, listener);
}

static void uct_tcp_cm_listener_close(uct_cm_listener_t *listener)
{
    uct_acceptor_stop(listener->acceptor);
}

static const uct_cm_stream_io_t uct_tcp_cm_io = {.check   = uct_tcp_cm_check,
                                                 .peek    = uct_tcp_cm_peek,
                                                 .consume = uct_tcp_cm_consume,
                                                 .write   = uct_tcp_cm_write};

const uct_cm_class_t uct_tcp_cm_class = {
    .name             = "tcp",
    .config           = UCS_CONFIG_GET_TABLE(uct_tcp_cm_config_table),
    .max_private_data = UCT_CM_PRIVATE_DATA_MAX,
    .listener_size    = sizeof(uct_tcp_cm_listener_t),
    .ep_size          = sizeof(uct_tcp_cm_ep_t),
    .stream_io        = &uct_tcp_cm_io,
    .listener_open    = uct_tcp_cm_listener_open,
    .listener_close   = uct_tcp_cm_listener_close,
    .ep_connect       = uct_tcp_cm_ep_connect,
    .ep_on_timeout    = uct_tcp_cm_ep_on_timeout,
    .ep_send          = uct_cm_stream_send,
    .ep_close         = uct_tcp_cm_ep_close,
    .ep_suspend       = uct_tcp_cm_ep_suspend,
    .ep_resume        = uct_tcp_cm_ep_resume,
    .ep_release       = uct_tcp_cm_ep_release,
    .ep_peer_device   = uct_cm_ip_peer_device,
};
