/* The TCP connection manager: one socket for each connection. Everything here runs under the
 * worker's async lock. */
#ifndef UCT_TCP_CM_H
#define UCT_TCP_CM_H

#include <uct/link/acceptor.h>
#include <uct/cm/cm.h>

BEGIN_C_DECLS

typedef struct {
    uct_cm_t super;
    double   silence_timeout;
} uct_tcp_cm_t;

extern const uct_cm_class_t uct_tcp_cm_class;

/* Opens a non-blocking socket, bound to `local` unless that is NULL. Logs a failure. */
ucs_status_t uct_tcp_cm_socket(const uct_cm_t *cm, int family, const struct sockaddr_storage *local,
                               int *fd_p);

/* A uct_accept_callback_t, for an acceptor whose argument is the listener. */
void uct_tcp_cm_ep_accept(uct_acceptor_t *acceptor, int fd);

/* The endpoint's share of uct_cm_class_t. */
ucs_status_t uct_tcp_cm_client_new(uct_cm_t *cm, const struct sockaddr_storage *local,
                                   const struct sockaddr_storage *remote, uct_cm_ep_t **ep_p);
void         uct_tcp_cm_ep_delete(uct_cm_ep_t *ep);
ucs_status_t uct_tcp_cm_ep_send(uct_cm_ep_t *ep, const uct_cm_msg_t *msg);
void         uct_tcp_cm_ep_close(uct_cm_ep_t *ep);
void         uct_tcp_cm_ep_suspend(uct_cm_ep_t *ep);
ucs_status_t uct_tcp_cm_ep_resume(uct_cm_ep_t *ep);
int          uct_tcp_cm_ep_release(uct_cm_ep_t *ep);

END_C_DECLS

#endif
