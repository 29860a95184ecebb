/* The two addresses of the API's interface. Both have a fixed length, as the API passes them
 * without one, and any bytes are safe to decode. Nothing here keeps state. */
#ifndef UCT_ADDRESS_H
#define UCT_ADDRESS_H

#include "link_iface.h"

BEGIN_C_DECLS

/* Offsets in a device address: the wire version, the component's wire id, and the host's id. */
enum {
    UCT_DEVICE_ADDR_VERSION   = 0,
    UCT_DEVICE_ADDR_COMPONENT = 1,
    UCT_DEVICE_ADDR_HOST      = 2,
    UCT_DEVICE_ADDR_SIZE      = 10
};

/* In an interface address: the peer record, then the transport's bytes after their length. */
enum {
    UCT_IFACE_ADDR_PEER   = 0,
    UCT_IFACE_ADDR_LENGTH = UCT_PEER_PACKED_SIZE,
    UCT_IFACE_ADDR_BYTES  = UCT_IFACE_ADDR_LENGTH + 1,
    UCT_IFACE_ADDR_SIZE   = UCT_IFACE_ADDR_BYTES + UCT_IFACE_ADDRESS_MAX
};

/* Where a pair of addresses leads. */
typedef struct {
    uct_peer_t peer;
    unsigned   num_paths;
    uct_path_t paths[UCT_IFACE_PATHS_MAX]; /* best first */
} uct_route_t;

void uct_device_addr_pack(const uct_link_iface_t *iface, uct_device_addr_t *address);
void uct_iface_addr_pack(uct_link_iface_t *iface, uct_iface_addr_t *address);

/* UCS_ERR_INVALID_ADDR: it is damaged or another transport's. UCS_ERR_UNREACHABLE: it is on
 * another host, which this transport does not reach. */
ucs_status_t uct_device_addr_check(const uct_link_iface_t *iface, const uct_device_addr_t *address);

/* The same errors; UCS_ERR_UNREACHABLE also if there is no path. */
ucs_status_t uct_route_find(uct_link_iface_t *iface, const uct_device_addr_t *dev_addr,
                            const uct_iface_addr_t *iface_addr, uct_route_t *route);

END_C_DECLS

#endif
