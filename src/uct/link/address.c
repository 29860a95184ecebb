/* Packs an interface's addresses, and turns a peer's into paths. */
#include "address.h"

#include "ip.h"

#include <ucs/sys/endian.h>

#include <stdlib.h>

void uct_device_addr_pack(const uct_link_iface_t *iface, uct_device_addr_t *address)
{
    uint8_t *bytes = (uint8_t *)address;

    bytes[UCT_DEVICE_ADDR_VERSION]   = UCT_WIRE_VERSION;
    bytes[UCT_DEVICE_ADDR_COMPONENT] = iface->component->wire_id;
    ucs_store_le64(bytes + UCT_DEVICE_ADDR_HOST, iface->self.host_id);
}

void uct_iface_addr_pack(uct_link_iface_t *iface, uct_iface_addr_t *address)
{
    uint8_t *bytes = (uint8_t *)address;

    memset(bytes, 0, UCT_IFACE_ADDR_SIZE);
    uct_peer_pack(&iface->self, bytes + UCT_IFACE_ADDR_PEER);
    bytes[UCT_IFACE_ADDR_LENGTH] = iface->ops->pack_address(iface, bytes + UCT_IFACE_ADDR_BYTES);
}

ucs_status_t uct_device_addr_check(const uct_link_iface_t *iface, const uct_device_addr_t *address)
{
    const uint8_t *bytes = (const uint8_t *)address;

    if ((bytes == NULL) || (bytes[UCT_DEVICE_ADDR_VERSION] != UCT_WIRE_VERSION) ||
        (bytes[UCT_DEVICE_ADDR_COMPONENT] != iface->component->wire_id)) {
        return UCS_ERR_INVALID_ADDR;
    }
    if ((iface->component->dev_type != UCT_DEVICE_TYPE_NET) &&
        (ucs_load_le64(bytes + UCT_DEVICE_ADDR_HOST) != iface->self.host_id)) {
        return UCS_ERR_UNREACHABLE;
    }
    return UCS_OK;
}

static int uct_path_compare(const void *a, const void *b)
{
    const uct_path_t *first = a, *second = b;

    return (first->rank > second->rank) - (first->rank < second->rank);
}

ucs_status_t uct_route_find(uct_link_iface_t *iface, const uct_device_addr_t *dev_addr,
                            const uct_iface_addr_t *iface_addr, uct_route_t *route)
{
    const uint8_t *bytes  = (const uint8_t *)iface_addr;
    ucs_status_t   status = uct_device_addr_check(iface, dev_addr);
    ucs_routes_t   routes = {0};

    if (status != UCS_OK) {
        return status;
    }
    if ((bytes == NULL) || (bytes[UCT_IFACE_ADDR_LENGTH] > UCT_IFACE_ADDRESS_MAX)) {
        return UCS_ERR_INVALID_ADDR;
    }

    memset(route, 0, sizeof(*route));
    uct_peer_unpack(&route->peer, bytes + UCT_IFACE_ADDR_PEER);
    route->num_paths = iface->ops->list_paths(iface, &route->peer, bytes + UCT_IFACE_ADDR_BYTES,
                                              bytes[UCT_IFACE_ADDR_LENGTH], route->paths);
    for (unsigned i = 0; i < route->num_paths; ++i) {
        uct_ip_check_route(&routes, &route->paths[i]);
    }
    ucs_routes_cleanup(&routes);
    qsort(route->paths, route->num_paths, sizeof(route->paths[0]), uct_path_compare);
    return (route->num_paths > 0) ? UCS_OK : UCS_ERR_UNREACHABLE;
}
