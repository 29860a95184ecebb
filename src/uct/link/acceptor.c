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
    UCT_ACCEPTOR_MAX_STRANGERS  = 128,  /* past this, those that have had their grace make way */
    UCT_ACCEPTOR_MAX_SOCKETLESS = 4096, /* and past this the rest, where they cannot be held back */

    /* Parts of the limit on descriptors: for a process's strangers, and a listener's requests. */
    UCT_ACCEPTOR_STRANGERS_DIVISOR = 4,
    UCT_ACCEPTOR_WAITING_DIVISOR   = 2
};

/* Atomic. The strangers of all acceptors that hold a socket. */
static unsigned uct_acceptor_all_strangers;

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
    if (!acceptor->has_complained && (acceptor->num_strangers == 0)) {
        ucs_error("cannot accept a peer's connection, which waits meanwhile: %s",
                  uct_socket_strerror(error));
        acceptor->has_complained = 1;
    }
}

/* An acceptor with no stranger may always take one, so a flood at one port closes no other. */
static int uct_acceptor_make_room(uct_acceptor_t *acceptor)
{
    struct rlimit limit;

    if ((acceptor->num_strangers + acceptor->num_waiting == 0) ||
        (getrlimit(RLIMIT_NOFILE, &limit) != 0)) {
        return 1;
    }

    /* Each stranger may be about to make a request. */
    if ((acceptor->num_waiting + acceptor->num_strangers >=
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
    return (acceptor->num_strangers == 0) ||
           (ucs_load_relaxed(&uct_acceptor_all_strangers) <
            limit.rlim_cur / UCT_ACCEPTOR_STRANGERS_DIVISOR) ||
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

    /* One a call, as the callback may end in the acceptor's destruction. */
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

    if (acceptor->accepted != NULL) {
        __atomic_fetch_add(&uct_acceptor_all_strangers, 1, __ATOMIC_RELAXED);
    } else if (acceptor->num_strangers >= UCT_ACCEPTOR_MAX_SOCKETLESS) {
        uct_acceptor_drop_oldest(acceptor, 0);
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
        if (stranger->acceptor->accepted != NULL) {
            __atomic_fetch_sub(&uct_acceptor_all_strangers, 1, __ATOMIC_RELAXED);
        }
        ucs_list_del(&stranger->list);
        --stranger->acceptor->num_strangers;
        stranger->acceptor = NULL;
    }
}
