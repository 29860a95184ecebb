/* Carries a handshake over a link's own stream socket, which the service thread watches. */
#include "link_iface.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

int uct_socket_error_may_pass(const uct_link_t *link, int error)
{
    /* The path has worked, so whatever bars it now, only an answer from its far end is final. */
    if (link->claim != NULL) {
        return (error != ECONNREFUSED) && (error != ENXIO) && (error != EPROTO) && (error != 0);
    }
    return (error == ETIMEDOUT) || (error == EHOSTUNREACH) || (error == ENETUNREACH) ||
           (error == EHOSTDOWN) || (error == ENETDOWN) || (error == EADDRNOTAVAIL) ||
           (error == ENODEV) || (error == ECONNRESET) || (error == ECONNABORTED) ||
           (error == EPIPE);
}

/* A peer that hangs up leaves the connection half open. Keeps errno. */
static void uct_handshake_socket_note_end(uct_link_t *link)
{
    const int       error = errno;
    struct tcp_info info;
    socklen_t       size = sizeof(info);

    link->handshake.may_pass = (getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0) &&
                               (info.tcpi_state == TCP_CLOSE);
    errno = error;
}

static void uct_handshake_socket_on_events(ucs_async_watch_t *watch, uint32_t events)
{
    uct_handshake_step(ucs_container_of(watch, uct_link_t, handshake.watch));
}

static ucs_status_t uct_handshake_socket_await(uct_link_t *link, int is_connected)
{
    ucs_status_t status =
        ucs_async_watch_start(&link->handshake.watch, link->fd, is_connected ? EPOLLIN : EPOLLOUT);

    return (status == UCS_OK) ? UCS_OK : uct_link_explain(link, status, "cannot watch the socket");
}

/* Only a connection that was made can be reset, so the peer had been reached. */
static ucs_status_t uct_handshake_socket_failure(int error)
{
    return ((error == ECONNRESET) || (error == ECONNABORTED) || (error == EPIPE))
               ? UCS_ERR_CONNECTION_RESET
               : UCS_ERR_UNREACHABLE;
}

static ucs_status_t uct_handshake_socket_check(uct_link_t *link)
{
    int       error = 0;
    socklen_t size  = sizeof(error);

    getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &error, &size);
    link->handshake.may_pass = uct_socket_error_may_pass(link, error);
    return (error == 0) ? UCS_OK
                        : uct_link_explain(link, uct_handshake_socket_failure(error), "%s",
                                           ucs_sys_strerror(error));
}

static ucs_status_t uct_handshake_socket_send(uct_link_t *link, const void *bytes, size_t length,
                                              const int *fds, unsigned num_fds)
{
    /* The socket is new, so its buffer has room for all of this. */
    if (ucs_unix_send(link->fd, bytes, length, fds, num_fds) == UCS_OK) {
        return UCS_OK;
    }

    uct_handshake_socket_note_end(link);

    /* The descriptors in flight between all of a user's processes count against one process's
     * limit. Many ranks that start together reach it, until their hellos are read. */
    return (errno == ETOOMANYREFS) ? UCS_ERR_BUSY : uct_handshake_socket_failure(errno);
}

static ucs_status_t uct_handshake_socket_recv(uct_link_t *link, void *bytes, size_t *length_p,
                                              int *fds, unsigned *num_fds_p)
{
    ucs_status_t status = ucs_unix_recv(link->fd, bytes, *length_p, length_p, fds, num_fds_p);

    if ((status != UCS_OK) && (status != UCS_ERR_NO_MESSAGE)) {
        uct_handshake_socket_note_end(link);
        status = (errno == ECONNABORTED) ? UCS_ERR_CONNECTION_RESET : status;
    }
    return status;
}

static int uct_handshake_socket_is_stalled(const uct_link_t *link)
{
    int unacked = 0;

    ioctl(link->fd, SIOCOUTQ, &unacked);
    return (link->handshake.state == UCT_HANDSHAKE_CONNECTING) || (unacked > 0);
}

static void uct_handshake_socket_hang_up(uct_link_t *link)
{
    ucs_fd_close(&link->fd);
}

void uct_handshake_use_socket(uct_link_t *link)
{
    static const uct_handshake_io_t io = {.await      = uct_handshake_socket_await,
                                          .check      = uct_handshake_socket_check,
                                          .send       = uct_handshake_socket_send,
                                          .recv       = uct_handshake_socket_recv,
                                          .is_stalled = uct_handshake_socket_is_stalled,
                                          .hang_up    = uct_handshake_socket_hang_up};

    link->handshake.io = &io;
    ucs_async_watch_init(&link->handshake.watch, link->iface->worker->async,
                         uct_handshake_socket_on_events);
}

void uct_handshake_receive_socket(uct_link_iface_t *iface, uct_acceptor_t *acceptor, int fd)
{
    uct_link_t *link = iface->ops->link_new(iface);

    if (link == NULL) {
        ucs_fd_close(&fd);
        return;
    }

    link->fd = fd;
    uct_handshake_receive(link, acceptor);
}

void uct_handshake_accept(uct_acceptor_t *acceptor, int fd)
{
    uct_handshake_receive_socket(acceptor->arg, acceptor, fd);
}
