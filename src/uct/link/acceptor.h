/* Accepts connections on a listening socket, and bounds those that have not said who they are.
 *
 * Such a pending accept may be a port scan or a health check, but also a peer that was stopped in
 * mid-handshake, so none has a deadline: the oldest make way when there are too many, or when
 * descriptors run out. However fast they come, they get only a share of the process's descriptors,
 * and further connections wait in the kernel. Everything here runs under the async context's lock.
 */
#ifndef UCT_ACCEPTOR_H
#define UCT_ACCEPTOR_H

#include <ucs/async/async.h>
#include <ucs/datastruct/list.h>
#include <ucs/time/time.h>

BEGIN_C_DECLS

typedef struct uct_acceptor uct_acceptor_t;

/* Embedded, zeroed, in the object that holds an accepted socket. */
typedef struct uct_pending_accept {
    uct_acceptor_t *acceptor; /* NULL once the peer has said who it is */
    ucs_list_link_t list;
    ucs_time_t      since;
    void (*drop)(struct uct_pending_accept *pending); /* closes the socket and frees the object */
} uct_pending_accept_t;

/* Takes over a non-blocking socket. */
typedef void (*uct_accept_callback_t)(uct_acceptor_t *acceptor, int fd);

struct uct_acceptor {
    int                   fd;
    void                 *arg;
    uct_accept_callback_t accepted;
    ucs_async_context_t  *async;
    ucs_async_watch_t     watch;
    ucs_async_timer_t     pause;
    ucs_list_link_t       pending; /* oldest first */
    unsigned              num_pending;
    unsigned num_waiting; /* sockets that await the program's answer; its user counts them */
    int      has_complained;
    int      has_complained_of_waiting;
};

/* An acceptor with no socket, for connections that arrive by other means. */
void uct_acceptor_init(uct_acceptor_t *acceptor, ucs_async_context_t *async);

/* Takes over `fd`, a non-blocking socket that listens, also on failure. */
ucs_status_t uct_acceptor_start(uct_acceptor_t *acceptor, ucs_async_context_t *async, int fd,
                                uct_accept_callback_t accepted, void *arg);

/* Closes the socket and drops the pending accepts. */
void uct_acceptor_stop(uct_acceptor_t *acceptor);

/* May drop older pending accepts. */
void uct_pending_accept_add(uct_pending_accept_t *pending, uct_acceptor_t *acceptor,
                            void (*drop)(uct_pending_accept_t *));

/* Idempotent. */
void uct_pending_accept_remove(uct_pending_accept_t *pending);

/* ucs_sys_strerror() for a connection that could not get a socket. */
const char *uct_socket_strerror(int error);

END_C_DECLS

#endif
