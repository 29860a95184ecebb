/* A simple transport only moves messages, with calls in the manner of sockets. This base class
 * makes links of them: it shakes hands, holds a frame while the path is full, watches for the
 * peer's end, and wakes a sleeper. docs/writing-a-transport.md is the tutorial.
 *
 * No callback may block. Each returns -1 and leaves the cause in errno if it fails. They run on any
 * thread, but never two at once for one socket. The base class closes `fd`, also after a failure.
 */
#ifndef UCT_SIMPLE_H
#define UCT_SIMPLE_H

#include <uct/link/link_iface.h>

BEGIN_C_DECLS

enum { UCT_SIMPLE_MIN_MESSAGE = UCT_FRAME_MIN_LIMIT + 1, UCT_SIMPLE_MAX_MESSAGE = 1024 * 1024 };

/* Where an interface listens. Peers get these bytes as they are. */
typedef struct {
    socklen_t length;
    union {
        struct sockaddr sa;
        uint8_t         bytes[UCT_IFACE_ADDRESS_MAX];
    };
} uct_simple_address_t;

/* One end of a connection, or a listener. */
typedef struct {
    int               fd;
    int               wake_fd; /* `fd`, unless `open` names another, which `close` closes */
    void             *state;   /* the transport's own; NULL at first */
    const char       *device;
    const void       *config;   /* as the component's iface_config describes it */
    ucs_stats_node_t *counters; /* the interface's, for ucs_stats_add(); NULL if it has none */
} uct_simple_socket_t;

typedef struct {
    uct_component_t super; /* with uct_simple_iface_new as its iface_new */

    /* The longest message that `send` takes. Of two peers' limits, the lower holds. */
    size_t max_message;

    /* Optional. Its place among the paths to a peer, as in uct_path_t. 0: after Weft's own. */
    unsigned rank;

    /* Optional. Counters to add to the statistics of each interface. */
    ucs_stats_class_t counters;

    /* Sets `fd` to a listening socket, and fills in its address, whose length starts as the room.
     */
    int (*listen)(uct_simple_socket_t *socket, uct_simple_address_t *address);

    /* Sets `fd` to a socket connected to that address. EINPROGRESS: it will be, once it is
     * writable. EAGAIN: try again later. The base class shakes hands on the socket itself. */
    int (*connect)(uct_simple_socket_t *socket, const uct_simple_address_t *address);

    /* Sends a whole message, never an empty one, and returns its length. It must then arrive, once
     * and in order, even if this process ends. EAGAIN: no room until `wake_fd` is writable.
     * EPIPE or ECONNRESET: the peer has gone, as `recv` will report. */
    ssize_t (*send)(uct_simple_socket_t *socket, const void *message, size_t length);

    /* Takes the next message, and returns its length; or 0 or ECONNRESET if the peer has gone,
     * which may come at most twice ahead of its last messages. EAGAIN: there is none until
     * `wake_fd` is readable. */
    ssize_t (*recv)(uct_simple_socket_t *socket, void *buffer, size_t room);

    /* Optional. `open` follows the handshake, on both sides. `close` follows if `open` succeeded.
     */
    int (*open)(uct_simple_socket_t *socket);
    void (*close)(uct_simple_socket_t *socket);
} uct_simple_transport_t;

ucs_status_t uct_simple_iface_new(const uct_link_iface_args_t *args, uct_link_iface_t **iface_p);

END_C_DECLS

#endif
