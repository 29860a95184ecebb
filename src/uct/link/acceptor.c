/* The accept loop that transports and connection managers share. */
#include "acceptor.h"

#include <ucs/debug/log.h>
#include <ucs/sys/atomic.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    UCT_ACCEPTOR_MAX_PENDING    = 128,  /* past this, those that have had their grace make way */
    UCT_ACCEPTOR_MAX_SOCKETLESS = 4096, /* and past this the rest, where they cannot be held back */

    /* Parts of the limit on descriptors: for a process's pending accepts, and for a listener's
     * requests. */
    UCT_ACCEPTOR_PENDING_DIVISOR = 4,
    UCT_ACCEPTOR_WAITING_DIVISOR = 2
};

/* Atomic. The pending accepts that hold a socket, over all acceptors. */
static unsigned uct_acceptor_all_pending;

/* A real peer speaks well within this, so a burst of real peers is never cut short. */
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
    uct_pending_accept_t *oldest;

    if (acceptor->num_pending == 0) {
        return 0;
    }

    oldest = ucs_list_head(&acceptor->pending, uct_pending_accept_t, list);
    if (ucs_time_now() - oldest->since < min_age) {
        return 0;
    }

    uct_pending_accept_remove(oldest);
    oldest->drop(oldest);
    return 1;
}

/* The connection stays queued, so the socket would be reported again at once. */
static void uct_acceptor_pause(uct_acceptor_t *acceptor)
{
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

static void uct_acceptor_complain(uct_acceptor_t *acceptor, int error)
{
    if (!acceptor->has_complained && (acceptor->num_pending == 0)) {
        ucs_error("cannot accept a peer's connection, which waits meanwhile: %s",
                  uct_socket_strerror(error));
        acceptor->has_complained = 1;
    }
}

/* An acceptor with nothing pending may always accept, so a flood at one port closes no other. */
static int uct_acceptor_make_room(uct_acceptor_t *acceptor)
{
    struct rlimit limit;

    if ((acceptor->num_pending + acceptor->num_waiting == 0) ||
        (getrlimit(RLIMIT_NOFILE, &limit) != 0)) {
        return 1;
    }

    /* Each pending accept may be about to make a request. */
    if ((acceptor->num_waiting + acceptor->num_pending >=
         limit.rlim_cur / UCT_ACCEPTOR_WAITING_DIVISOR) &&
        !uct_acceptor_drop_oldest(acceptor, UCT_ACCEPTOR_GRACE)) {
        if (!acceptor->has_complained_of_waiting && (acceptor->num_waiting > 0)) {
            ucs_warn("a listener has %u requests that are not answered, so further clients wait; "
                     "accept or reject each request, or raise `ulimit -n`",
                     acceptor->num_waiting);
            acceptor->has_complained_of_waiting = 1;
        }
        return 0;
    }
    return (acceptor->num_pending == 0) ||
           (ucs_load_relaxed(&uct_acceptor_all_pending) <
            limit.rlim_cur / UCT_ACCEPTOR_PENDING_DIVISOR) ||
           uct_acceptor_drop_oldest(acceptor, UCT_ACCEPTOR_GRACE);
}

static void uct_acceptor_accept(ucs_async_watch_t *watch, uint32_t events)
{
    uct_acceptor_t *acceptor = ucs_container_of(watch, uct_acceptor_t, watch);
    int             fd, error;

    if (!uct_acceptor_make_room(acceptor)) {
        uct_acceptor_pause(acceptor);
        return;
    }

    /* One connection for each call, as the callback may end in the acceptor's destruction. */
    fd    = ucs_fd_own(accept4(acceptor->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    error = errno;
    if (fd >= 0) {
        acceptor->has_complained = 0;
        acceptor->accepted(acceptor, fd);
    } else if ((error == EMFILE) || (error == ENFILE) || (error == ENOBUFS) || (error == ENOMEM)) {
        if (!uct_acceptor_drop_oldest(acceptor, UCT_ACCEPTOR_GRACE)) {
            uct_acceptor_complain(acceptor, error);
            uct_acceptor_pause(acceptor);
        }
    }
}

void uct_acceptor_init(uct_acceptor_t *acceptor, ucs_async_context_t *async)
{
    *acceptor = (uct_acceptor_t){.fd = -1, .async = async};
    ucs_list_head_init(&acceptor->pending);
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

void uct_pending_accept_add(uct_pending_accept_t *pending, uct_acceptor_t *acceptor,
                            void (*drop)(uct_pending_accept_t *))
{
    while ((acceptor->num_pending > UCT_ACCEPTOR_MAX_PENDING) &&
           uct_acceptor_drop_oldest(acceptor, UCT_ACCEPTOR_GRACE)) {
    }

    if (acceptor->accepted != NULL) {
        __atomic_fetch_add(&uct_acceptor_all_pending, 1, __ATOMIC_RELAXED);
    } else if (acceptor->num_pending >= UCT_ACCEPTOR_MAX_SOCKETLESS) {
        uct_acceptor_drop_oldest(acceptor, 0);
    }

    pending->acceptor = acceptor;
    pending->since    = ucs_time_now();
    pending->drop     = drop;
    ucs_list_add_tail(&acceptor->pending, &pending->list);
    ++acceptor->num_pending;
}

void uct_pending_accept_remove(uct_pending_accept_t *pending)
{
    if (pending->acceptor != NULL) {
        if (pending->acceptor->accepted != NULL) {
            __atomic_fetch_sub(&uct_acceptor_all_pending, 1, __ATOMIC_RELAXED);
        }
        ucs_list_del(&pending->list);
        --pending->acceptor->num_pending;
        pending->acceptor = NULL;
    }
}
