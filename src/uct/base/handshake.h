/* The handshake that turns a connected socket into a link: a hello each way, then a verdict.
 * It runs on the service thread, so that it needs no call from the worker's owner, and every
 * function here is called under the async lock. docs/wire-format.md has the bytes. */
#ifndef UCT_HANDSHAKE_H
#define UCT_HANDSHAKE_H

#include "acceptor.h"

BEGIN_C_DECLS

struct uct_link;

enum { UCT_WIRE_VERSION = 1, UCT_HELLO_SIZE = 128, UCT_GREETING_SIZE = 16, UCT_GREETING_FDS = 2 };

/* A transport's part of a hello. Descriptors that are sent stay the transport's. Those received
 * are closed after `meet`. */
typedef struct {
    uint8_t  bytes[UCT_GREETING_SIZE];
    int      fds[UCT_GREETING_FDS];
    unsigned num_fds;
} uct_greeting_t;

typedef enum {
    UCT_HANDSHAKE_CONNECTING,
    UCT_HANDSHAKE_AWAIT_HELLO,
    UCT_HANDSHAKE_AWAIT_VERDICT,
    UCT_HANDSHAKE_CHOSEN,
    UCT_HANDSHAKE_FAILED
} uct_handshake_state_t;

typedef struct {
    uct_handshake_state_t state;
    int                   is_connector;
    unsigned              received;
    uint8_t               hello[UCT_HELLO_SIZE];
    ucs_async_watch_t     watch;
    ucs_async_timer_t     deadline; /* for the kernel to connect; an answer may take any time */
    uct_stranger_t        stranger;
} uct_handshake_t;

void uct_handshake_init(struct uct_link *link);

/* `status` is the result of dialling, or UCS_OK for a socket that is connected. */
void uct_handshake_start(struct uct_link *link, int is_connector, ucs_status_t status);

/* For a link that leads back to its own interface. */
void uct_handshake_skip(struct uct_link *link);

/* A uct_accept_callback_t, for an acceptor whose argument is the interface. */
void uct_handshake_accept(uct_acceptor_t *acceptor, int fd);

void uct_handshake_stop(struct uct_link *link);

END_C_DECLS

#endif
