/* The UDP connection manager: each connection is a stream on a socket that many share.
 *
 * An accepted connection may move to another worker and outlive its listener's, yet it must keep to
 * the listener's socket. So the sockets belong to the process's one *exchange*, which has an async
 * context of its own. A manager's lock is taken before the exchange's, and never after: the
 * exchange only leaves word in a manager's mailbox. */
#ifndef UCT_UDP_CM_H
#define UCT_UDP_CM_H

#include "udp_stack.h"

#include <uct/cm/cm.h>

BEGIN_C_DECLS

typedef struct uct_udp_exchange uct_udp_exchange_t;
typedef struct uct_udp_desk     uct_udp_desk_t; /* one socket of the exchange */

/* Zeroed until it is opened. */
typedef struct {
    uct_udp_exchange_t *exchange;
    int                 fd;    /* readable while there are lines */
    ucs_list_link_t     lines; /* those with news; under the exchange's lock */
    double              silence_timeout;
} uct_udp_mailbox_t;

/* One connection. */
typedef struct {
    uct_udp_desk_t    *desk;
    uct_udp_stream_t  *stream;
    uct_udp_mailbox_t *mailbox; /* NULL while it moves between two */
    ucs_list_link_t    list;    /* in the mailbox */
    void              *listener;
    void              *ep; /* NULL for one that has just arrived at `listener` */
} uct_udp_line_t;

typedef struct {
    int    is_open; /* or was */
    int    has_ended;
    int    error; /* the stream's */
    size_t length;
} uct_udp_line_state_t;

extern const uct_cm_class_t uct_udp_cm_class;

/* udp_exchange.c. Each takes the locks that it needs. Those that give an int give 0 or an errno
 * value. */

ucs_status_t uct_udp_mailbox_open(uct_udp_mailbox_t *mailbox, double silence_timeout);

/* The last to close waits briefly for the peers to take what was sent. */
void uct_udp_mailbox_close(uct_udp_mailbox_t *mailbox);

/* The next line that has news, or NULL. */
uct_udp_line_t *uct_udp_mailbox_take(uct_udp_mailbox_t *mailbox);

/* Completes the port. `may_reuse`: it may be one that an earlier listener's connections still use.
 */
int uct_udp_desk_listen(uct_udp_mailbox_t *mailbox, struct sockaddr_storage *address, int may_reuse,
                        void *listener, uct_udp_desk_t **desk_p);
void uct_udp_desk_stop_listening(uct_udp_desk_t *desk);

/* A port of 0 in `local` stands for any, and is completed. */
int uct_udp_line_dial(uct_udp_mailbox_t *mailbox, struct sockaddr_storage *local,
                      const struct sockaddr_storage *remote, void *ep, uct_udp_line_t **line_p);

void uct_udp_line_addresses(const uct_udp_line_t *line, struct sockaddr_storage *local,
                            struct sockaddr_storage *remote);

int uct_udp_line_send(uct_udp_line_t *line, const void *bytes, size_t length);

/* Copies up to `max` bytes of input, which stay there. */
uct_udp_line_state_t uct_udp_line_peek(uct_udp_line_t *line, void *bytes, size_t max);

/* Also puts the line back in its mailbox, as more may be waiting. */
void uct_udp_line_consume(uct_udp_line_t *line, size_t length);

/* To another mailbox, by way of NULL. */
void uct_udp_line_move(uct_udp_line_t *line, uct_udp_mailbox_t *mailbox);

/* What was sent still arrives. */
void uct_udp_line_close(uct_udp_line_t *line);

END_C_DECLS

#endif
