/* The UDP connection manager: each connection is a stream on a socket that many share.
 *
 * An accepted connection may move to another worker and outlive its listener's, yet it must keep to
 * the listener's socket. So the sockets belong to no worker, but to the process's one pool, whose
 * async context serves them. A worker's async lock is taken before the pool's, and never after: the
 * pool reaches an endpoint only by posting that endpoint's timer. */
#ifndef UCT_UDP_CM_H
#define UCT_UDP_CM_H

#include "udp_stack.h"

#include <uct/cm/cm.h>

BEGIN_C_DECLS

/* A manager's `priv`. */
typedef struct {
    ucs_async_context_t *async; /* its lock guards the sockets */
    ucs_list_link_t      sockets;
    unsigned             num_managers;
} uct_udp_cm_pool_t;

typedef struct {
    uct_udp_stack_t    stack;
    ucs_list_link_t    list; /* in the pool */
    ucs_async_timer_t  reaper;
    unsigned           num_users; /* endpoints, and the listener */
    uint64_t           net_id;
    int                is_for_clients;
    uct_cm_listener_t *listener; /* or NULL */
} uct_udp_cm_socket_t;

extern const uct_cm_class_t uct_udp_cm_class;

/* udp_cm_socket.c */

/* The class's cm_open and cm_close. The last manager to leave waits briefly for the peers to take
 * what was sent. */
ucs_status_t uct_udp_cm_pool_join(uct_cm_t *cm);
void         uct_udp_cm_pool_leave(uct_cm_t *cm);

/* These two run under the pool's lock. */

/* Finds or opens a socket at `address`, whose port of 0 stands for any and is completed, and counts
 * a user of it. Returns 0 or an errno value. */
int uct_udp_cm_socket_get(const uct_cm_t *cm, const uct_udp_stack_ops_t *ops,
                          struct sockaddr_storage *address, int is_client,
                          uct_udp_cm_socket_t **socket_p);

/* A socket that has lost its last user is closed once it has nothing left to send. */
void uct_udp_cm_socket_put(uct_udp_cm_socket_t *sock);

END_C_DECLS

#endif
