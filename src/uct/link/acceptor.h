/* Accepts connections on a listening socket, and bounds those that have not said who they are.
 *
 * Such a stranger may be a port scan or a health check, but also a peer that was stopped in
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
typedef struct uct_stranger {
    uct_acceptor_t *acceptor; /* NULL once it is known */
    ucs_list_link_t list;
    ucs_time_t      since;
    void (*drop)(struct uct_stranger *stranger); /* closes the socket and frees the object */
} uct_stranger_t;

/* Takes over a non-blocking socket. */
typedef void (*uct_accept_callback_t)(uct_acceptor_t *acceptor, int fd);

struct uct_acceptor {
    int                   fd;
    void                 *arg;
    uct_accept_callback_t accepted;
    ucs_async_context_t  *async;
    ucs_async_watch_t     watch;
    ucs_async_timer_t     pause;
    ucs_list_link_t       strangers; /* oldest first */
    unsigned              num_strangers;
    unsigned num_waiting; /* sockets that await the program's answer; its user counts them */
    int      has_complained;
    int      has_complained_of_waiting;
};

/* One with no socket, for connections that arrive by other means. */
void uct_acceptor_init(uct_acceptor_t *acceptor, ucs_async_context_t *async);

/* Takes over `fd`, a non-blocking socket that listens, also on failure. */
ucs_status_t uct_acceptor_start(uct_acceptor_t *acceptor, ucs_async_context_t *async, int fd,
                                uct_accept_callback_t accepted, void *arg);

/* Closes the socket and drops the strangers. */
void uct_acceptor_stop(uct_acceptor_t *acceptor);

/* May drop older ones. */
void uct_stranger_add(uct_stranger_t *stranger, uct_acceptor_t *acceptor,
                      void (*drop)(uct_stranger_t *));

/* Does nothing to one that is not listed. */
void uct_stranger_remove(uct_stranger_t *stranger);

/* ucs_sys_strerror() for a connection that could not get a socket. */
const char *uct_socket_strerror(int error);

END_C_DECLS

#endif
