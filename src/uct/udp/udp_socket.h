/* A UDP socket that moves many datagrams in one call, by whatever means the kernel has, and reports
 * which datagrams were refused. One thread at a time may use it. */
#ifndef UCT_UDP_SOCKET_H
#define UCT_UDP_SOCKET_H

#include "udp_conn.h"

#include <ucs/sys/inet.h>

BEGIN_C_DECLS

enum { UCT_UDP_BATCH = 8, UCT_UDP_SLOT_SIZE = 65536 + 64 };

typedef union {
    struct sockaddr     any;
    struct sockaddr_in  v4;
    struct sockaddr_in6 v6;
} uct_udp_address_t;

typedef struct {
    uct_udp_address_t remote;
    uct_udp_address_t local; /* with no port; set only on a socket that is bound to any address */
} uct_udp_route_t;

typedef struct {
    int               fd;
    int               is_wildcard;
    int               can_segment;
    int               has_errors; /* uct_udp_socket_take_error() may find some */
    size_t            capacity;   /* payload that the kernel holds before it drops */
    uct_udp_address_t address;
} uct_udp_socket_t;

/* Datagrams from one sender, which the kernel has joined. All but the last have `stride` bytes. */
typedef struct {
    size_t          size, stride;
    uct_udp_route_t route;
    uint8_t        *bytes; /* UCT_UDP_SLOT_SIZE of them; the caller's */
} uct_udp_slot_t;

/* Binds, and completes the port. Returns 0 or an errno value. */
int uct_udp_socket_open(uct_udp_socket_t *sock, struct sockaddr_storage *address, int can_offload);

/* Returns how many of the run's datagrams have left, or a negative errno value: -EAGAIN while the
 * kernel has no room, or -EMSGSIZE if they are too long for the route. */
int uct_udp_socket_send(uct_udp_socket_t *sock, const uct_udp_route_t *route,
                        const uct_udp_run_t *run);

/* Fills up to `count` slots, at most UCT_UDP_BATCH, and returns how many; or -1 to be called again.
 */
int uct_udp_socket_receive(uct_udp_socket_t *sock, uct_udp_slot_t *slots, unsigned count);

/* The header of a datagram that the network has turned back, and as the result an errno value for
 * the cause; or 0 if there are no more. */
int uct_udp_socket_take_error(uct_udp_socket_t *sock, uct_udp_header_t *header);

/* Asks the kernel for its route: the longest datagram, and the address that it would send from.
 * Returns 0 or an errno value. */
int uct_udp_find_route(const struct sockaddr *remote, size_t *datagram_p,
                       struct sockaddr_storage *source);

END_C_DECLS

#endif
