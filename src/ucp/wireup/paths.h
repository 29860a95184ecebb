/* What a session keeps of the ways to its peer, so that it can make another link at any time: the
 * peer's address, and the socket address at which the two met. Only a session on a network keeps
 * them. The side that connected has the address already, and tells its own to the other side. */
#ifndef UCP_PATHS_H
#define UCP_PATHS_H

#include "address.h"

BEGIN_C_DECLS

/* Lists the paths to the session's peer, best first (rank.h), over every transport. The socket
 * address at which the peer was met is among them. None is known to work: the peer may be behind
 * NAT, and a worker with no address may have no port. From any thread. */
unsigned ucp_session_list_paths(const ucp_session_t *session, uct_path_t paths[UCP_MAX_PATHS]);

/* Whether an open link runs between the path's two devices, whichever side made it. */
int ucp_path_carries(const uct_path_t *path, const uct_link_t *link);

/* For the rest of wire-up, and for the worker's owner only. */

/* Keeps the peer's address, and the device that the session keeps to. `met_at` leads to the peer
 * through `met_by`. If those are NULL, what the session has kept already stays. Returns 0 without
 * memory. */
int ucp_paths_keep(ucp_session_t *session, const uint8_t *address, const ucp_device_t *device,
                   const struct sockaddr_storage *met_at, uct_link_iface_t *met_by);

void ucp_paths_drop(ucp_session_t *session);

/* A CM's connected socket, as its client sees it. */
typedef struct {
    const struct sockaddr_storage *local, *remote;
    int                            is_excluded; /* the server may not use its device */
} ucp_socket_ends_t;

/* Lists the paths to try for the session's first link, best first. If `socket` has an interface,
 * those are only the paths that beat the socket with these ends, and `socket` is completed. It is a
 * fallback if either side may not use its device. */
unsigned ucp_paths_to_try(const ucp_session_t *session, const uint8_t *address,
                          const ucp_socket_ends_t *ends, uct_path_t *socket,
                          uct_path_t paths[UCP_MAX_PATHS]);

/* The best way from the worker's IP devices to a socket address, or else one that leaves the choice
 * to the kernel. `iface` may be NULL. */
uct_path_t ucp_paths_to_socket(const ucp_worker_t *worker, const ucp_device_t *device,
                               uct_link_iface_t *iface, const struct sockaddr_storage *remote);

END_C_DECLS

#endif
