/* A worker's address: who it is, and each interface at which it might be reached. */
#ifndef UCP_ADDRESS_H
#define UCP_ADDRESS_H

#include "ifaces.h"

#include <ucp/session/session.h>

BEGIN_C_DECLS

/* Interfaces past this length are left out. */
enum { UCP_ADDRESS_MAX = 2048 };

/* Returns the length, which is over `max` only if not even an address with no interface fits. */
size_t ucp_address_pack(const ucp_worker_t *worker, int is_for_other_hosts, uint8_t *address,
                        size_t max);

/* The same for a peer that meets the worker at a listener, which may be NULL. A worker that has no
 * ports of its own gives the listener's. Of its IP devices it gives only `device`. */
size_t ucp_address_pack_at(const ucp_worker_t *worker, const uct_cm_listener_t *listener,
                           const ucp_device_t *device, int is_for_other_hosts, uint8_t *address,
                           size_t max);

/* Whether a peer's bytes are an address. */
int ucp_address_read(const uint8_t *address, size_t length, uct_peer_t *peer);

/* Checks bytes that come with no length. UCS_ERR_INVALID_ADDR, logged: they are not an address.
 * The functions below take only addresses that have passed this or ucp_address_read(). */
ucs_status_t ucp_address_check(const uint8_t *address, uct_peer_t *peer);

size_t     ucp_address_length(const uint8_t *address);
uct_peer_t ucp_address_peer(const uint8_t *address);

/* Lists the paths from the worker to the address, best first. `device` may be NULL. */
unsigned ucp_address_list_paths(const ucp_worker_t *worker, const uint8_t *address,
                                const ucp_device_t *device, uct_path_t paths[UCP_MAX_PATHS]);

/* Whether there is any such path, which is far quicker to tell where there are many devices. */
int ucp_address_has_path(const ucp_worker_t *worker, const uint8_t *address);

/* Whether the address has an interface of a transport that has a connection manager. */
int ucp_address_has_ports(const ucp_worker_t *worker, const uint8_t *address);

/* Logs why there is no path. */
void ucp_address_explain(const ucp_worker_t *worker, const uint8_t *address);

/* Why an address gives no path over a transport. */
const char *ucp_address_obstacle(const uint8_t *address, const uct_component_t *component);

END_C_DECLS

#endif
