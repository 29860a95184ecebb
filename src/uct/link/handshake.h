/* The handshake that turns a connected stream of bytes into a link: a hello each way, then a
 * verdict. It runs on the service thread, so that it needs no call from the worker's owner, and
 * every function here is called under the async lock. docs/wire-format.md has the bytes. */
#ifndef UCT_HANDSHAKE_H
#define UCT_HANDSHAKE_H

#include "acceptor.h"

#include <uct/md/peer.h>

BEGIN_C_DECLS

struct uct_link;
struct uct_link_iface;

enum {
    UCT_HELLO_SIZE      = 192,  /* the part that this release sends and understands */
    UCT_HELLO_MAX       = 1024, /* with the tail that a newer peer may add */
    UCT_HELLO_DATA_SIZE = 64,
    UCT_HELLO_DATA_FDS  = 2
};

/* A transport's part of a hello. Descriptors that are sent stay the transport's. Those received
 * are closed after `unpack_hello`. */
typedef struct {
    uint8_t  bytes[UCT_HELLO_DATA_SIZE];
    int      fds[UCT_HELLO_DATA_FDS];
    unsigned num_fds;
} uct_hello_data_t;

typedef enum {
    UCT_HANDSHAKE_CONNECTING,
    UCT_HANDSHAKE_AWAIT_HELLO,
    UCT_HANDSHAKE_AWAIT_TAIL,  /* of a hello that is longer than this release knows */
    UCT_HANDSHAKE_PROBING,     /* the connector, if the link has a probe */
    UCT_HANDSHAKE_AWAIT_PROOF, /* the acceptor, meanwhile */
    UCT_HANDSHAKE_AWAIT_VERDICT,
    UCT_HANDSHAKE_CHOSEN,
    UCT_HANDSHAKE_FAILED
} uct_handshake_state_t;

/* How a handshake's bytes travel. Unless a transport's link_new puts another table in its
 * place, they travel on the link's socket. */
typedef struct {
    /* Optional. Has uct_handshake_step() called once connecting is over or, with
     * `is_connected`, for input. */
    ucs_status_t (*await)(struct uct_link *link, int is_connected);

    /* The outcome of connecting, or UCS_INPROGRESS. These two explain a failure. */
    ucs_status_t (*check)(struct uct_link *link);

    /* Sends all the bytes, or sets errno. UCS_ERR_BUSY: a later connection may do better. */
    ucs_status_t (*send)(struct uct_link *link, const void *bytes, size_t length, const int *fds,
                         unsigned num_fds);

    /* Reads no more than *length_p, and sets that. UCS_ERR_NO_MESSAGE: nothing yet.
     * UCS_ERR_CONNECTION_RESET: the peer has gone. Any other error sets errno. */
    ucs_status_t (*recv)(struct uct_link *link, void *bytes, size_t *length_p, int *fds,
                         unsigned *num_fds_p);

    /* Optional. Whether the peer's host has yet to take the connection, or what was sent on it. */
    int (*is_stalled)(const struct uct_link *link);

    /* Ends the connection, after what was sent. Idempotent. */
    void (*hang_up)(struct uct_link *link);
} uct_handshake_io_t;

typedef struct {
    const uct_handshake_io_t *io;
    uct_handshake_state_t     state;
    int                       is_connector;
    int                       may_pass; /* what it failed of: silence, a reset or a lost route */
    unsigned                  received; /* bytes of the peer's hello, its tail included */
    uint8_t                   hello[UCT_HELLO_SIZE];
    ucs_async_watch_t         watch;
    ucs_async_timer_t         deadline; /* for the kernel to connect; an answer may take any time */
    ucs_time_t                probe_delay; /* `deadline` also paces a probe */
    uct_pending_accept_t      pending;
} uct_handshake_t;

void uct_handshake_init(struct uct_link *link);

/* `status` is the result of connecting, or UCS_OK for a socket that is connected. */
void uct_handshake_start(struct uct_link *link, int is_connector, ucs_status_t status);

/* For a link that leads back to its own interface. */
void uct_handshake_skip(struct uct_link *link);

/* Starts on a connection that has arrived, and is a pending accept at `acceptor` until its hello.
 */
void uct_handshake_receive(struct uct_link *link, uct_acceptor_t *acceptor);

/* Acts on what has happened to the connection. The link may be gone afterwards. */
void uct_handshake_step(struct uct_link *link);

/* Whether the connection may be waiting for room in a listen queue. */
int uct_handshake_is_stalled(const struct uct_link *link);

/* Whether a peer has been answered, and may have chosen that link by now. The peer is known by the
 * connection id or, if that is none, by its identity. */
int uct_handshake_awaits_choice(const struct uct_link_iface *iface, const uct_id_t *peer_id,
                                const uct_id_t *conn_id);

/* Whether this side gives the verdict. The hellos have passed. */
int uct_handshake_is_judge(const struct uct_link *link);

/* Whether it has failed because nothing listens at the address, or not that peer. */
int uct_handshake_was_refused(const struct uct_link *link);

/* Whether the peer may have chosen the link already, although this side has yet to hear of that. */
int uct_handshake_is_in_doubt(const struct uct_link *link);

/* Ends the wait for a verdict that was lost with its connection. `claim` has shown that the link
 * was chosen; NULL: it was not. The link may be gone afterwards. */
void uct_handshake_settle_doubt(struct uct_link *link, const struct uct_link *claim);

void uct_handshake_stop(struct uct_link *link);

/* For a socket that has yet to find its interface. These three need no lock. */

/* Whether the bytes may be the start of a hello. */
int uct_hello_is_start(const uint8_t *bytes, size_t length);

uct_id_t uct_hello_addressee(const uint8_t hello[UCT_HELLO_SIZE]);

/* Answers the hello that waits on the socket: a different worker listens here. Closes the socket.
 */
void uct_hello_turn_away(int fd);

/* handshake_socket.c */

/* Whether a connection that has failed with this errno value may work once the network has mended.
 */
int uct_socket_error_may_pass(const struct uct_link *link, int error);

void uct_handshake_use_socket(struct uct_link *link);

/* uct_handshake_receive() for a socket, which it takes over in any case. */
void uct_handshake_receive_socket(struct uct_link_iface *iface, uct_acceptor_t *acceptor, int fd);

/* A uct_accept_callback_t, for an acceptor whose argument is the interface. */
void uct_handshake_accept(uct_acceptor_t *acceptor, int fd);

END_C_DECLS

#endif
