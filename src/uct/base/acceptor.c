/* The accept loop that transports and connection managers share. */
#include "acceptor.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { UCT_ACCEPTOR_MAX_STRANGERS = 128 };

/* A real peer speaks well within this, so a crowd of them is never cut short. */
#define UCT_ACCEPTOR_GRACE (1 * UCS_NSEC_PER_SEC)
#define UCT_ACCEPTOR_PAUSE (100 * UCS_NSEC_PER_MSEC)

const char *uct_socket_strerror(int error)
{
    static __thread char text[192];

    snprintf(text, sizeof(text), "%s%s", ucs_sys_strerror(error),
             ((error == EMFILE) || (error == ENFILE))
                 ? "; with UCX_TLS=udp one descriptor serves all peers"
                 : "");
    return text;
}

static int uct_acceptor_drop_oldest(uct_acceptor_t *acceptor, ucs_time_t min_age)
{
    uct_stranger_t *oldest;

    if (acceptor->num_strangers == 0) {
        return 0;
    }

    oldest = ucs_list_head(&acceptor->strangers, uct_stranger_t, list);
    if (ucs_time_now() - oldest->since < min_age) {
        return 0;
    }

    uct_stranger_remove(oldest);
    oldest->drop(oldest);
    return 1;
}

/* The connection stays queued, so the socket would be reported again at once. */
static void uct_acceptor_pause(uct_acceptor_t *acceptor, int error)
{
    if (!acceptor->has_complained && (acceptor->num_strangers == 0)) {
        ucs_error("cannot accept a peer's connection, which waits meanwhile: %s",
                  uct_socket_strerror(error));
        acceptor->has_complained = 1;
    }
    ucs_async_watch_stop(&acceptor->watch);
    ucs_async_timer_start(&acceptor->pause, UCT_ACCEPTOR_PAUSE);
}

static void uct_acceptor_resume(ucs_async_timer_t *timer)
{
    uct_acceptor_t *acceptor = ucs_container_of(timer, uct_acceptor_t, pause);

    if (ucs_async_watch_start(&acceptor->watch, acceptor->fd, EPOLLIN) != UCS_OK) {
        ucs_async_timer_start(timer, UCT_ACCEPTOR_PAUSE);
    }
}

static void uct_acceptor_accept(ucs_async_watch_t *watch, uint32_t events)
{
    uct_acceptor_t *acceptor = ucs_container_of(watch, uct_acceptor_t, watch);
    int             fd, error;

    /* One a call, as the callback may end in the acceptor's destruction. */
    fd    = ucs_fd_own(accept4(acceptor->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    error = errno;
    if (fd >= 0) {
        acceptor->has_complained = 0;
        acceptor->accepted(acceptor, fd);
    } else if ((error == EMFILE) || (error == ENFILE) || (error == ENOBUFS) || (error == ENOMEM)) {
        if (!uct_acceptor_drop_oldest(acceptor, UCT_ACCEPTOR_GRACE)) {
            uct_acceptor_pause(acceptor, error);
        }
    }
}

void uct_acceptor_init(uct_acceptor_t *acceptor, ucs_async_context_t *async)
{
    *acceptor = (uct_acceptor_t){.fd = -1, .async = async};
    ucs_list_head_init(&acceptor->strangers);
    ucs_async_timer_init(&acceptor->pause, async, uct_acceptor_resume);
    ucs_async_watch_init(&acceptor->watch, async, uct_acceptor_accept);
}

ucs_status_t uct_acceptor_start(uct_acceptor_t *acceptor, ucs_async_context_t *async, int fd,
                                uct_accept_callback_t accepted, void *arg)
{
    ucs_status_t status;

    uct_acceptor_init(acceptor, async);
    acceptor->fd       = fd;
    acceptor->arg      = arg;
    acceptor->accepted = accepted;

    status = ucs_async_watch_start(&acceptor->watch, fd, EPOLLIN);
    if (status != UCS_OK) {
        ucs_fd_close(&acceptor->fd);
    }
    return status;
}

void uct_acceptor_stop(uct_acceptor_t *acceptor)
{
    ucs_async_lock(acceptor->async);
    ucs_async_watch_stop(&acceptor->watch);
    ucs_async_timer_stop(&acceptor->pause);
    ucs_fd_close(&acceptor->fd);
    while (uct_acceptor_drop_oldest(acceptor, 0)) {
    }
    ucs_async_unlock(acceptor->async);
}

void uct_stranger_add(uct_stranger_t *stranger, uct_acceptor_t *acceptor,
                      void (*drop)(uct_stranger_t *))
{
    while ((acceptor->num_strangers > UCT_ACCEPTOR_MAX_STRANGERS) &&
           uct_acceptor_drop_oldest(acceptor, UCT_ACCEPTOR_GRACE)) {
    }

    stranger->acceptor = acceptor;
    stranger->since    = ucs_time_now();
    stranger->drop     = drop;
    ucs_list_add_tail(&acceptor->strangers, &stranger->list);
    ++acceptor->num_strangers;
}

void uct_stranger_remove(uct_stranger_t *stranger)
{
    if (stranger->acceptor != NULL) {
        ucs_list_del(&stranger->list);
        --stranger->acceptor->num_strangers;
        stranger->acceptor = NULL;
    }
}
