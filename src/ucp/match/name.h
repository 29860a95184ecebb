/* An endpoint name says where a worker's address can be looked up (wireup/lookup.h), in few enough
 * bytes for any libfabric program: MPICH has room for 64, NIXL for 56 and LCI for 48.
 *
 * A plain name is one socket address, and stands for whoever listens there. A full name has the
 * worker's identity and as many of its host's addresses as fit, of which any that works will do. */
#ifndef UCP_NAME_H
#define UCP_NAME_H

#include <uct/md/peer.h>

#include <sys/socket.h>

BEGIN_C_DECLS

/* The most addresses include loopback, which takes no room. */
enum { UCP_NAME_SIZE = 48, UCP_NAME_MAX_ADDRESSES = 11 };

/* These bytes travel. Equal names have equal bytes. */
typedef struct {
    uint8_t bytes[UCP_NAME_SIZE];
} ucp_name_t;

/* Returns whether the address is IPv4 or IPv6. */
int ucp_name_init_plain(ucp_name_t *name, const struct sockaddr *address);

/* A full name starts with no address. */
void ucp_name_init_full(ucp_name_t *name, const uct_peer_t *peer);
void ucp_name_set_port(ucp_name_t *name, uint16_t port);

/* Gives a full name those addresses whose bits are set in `chosen`. Returns 0, and changes nothing,
 * if they do not fit. */
int ucp_name_set_addresses(ucp_name_t *name, const struct sockaddr_storage *addresses,
                           unsigned chosen);

/* Whether any bytes are a name. The functions below take only those that are. */
int ucp_name_is_valid(const ucp_name_t *name);

/* None for a plain name. That of a worker with an authorization key is masked (secret.h). */
uct_id_t ucp_name_identity(const ucp_name_t *name);

/* Lists the socket addresses to try, best first, and returns how many. Loopback is among those of a
 * full name if `self`, which may be NULL, shares it with the named worker. */
unsigned ucp_name_addresses(const ucp_name_t *name, const uct_peer_t *self,
                            struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES]);

/* A well-mixed number, never 0, that stands for the name in matching and in tables. */
uint64_t ucp_name_key(const ucp_name_t *name);

END_C_DECLS

#endif
