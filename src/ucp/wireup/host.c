/* Ranks this host's addresses, and puts the best into names. */
#include "host.h"

#include <ucs/sys/netdev.h>
#include <ucs/sys/sock.h>

/* If the context's networks are not IP interfaces, any of those may serve to find it. */
static int ucp_host_may_use(const ucp_resources_t *resources, const ucs_netdev_t *devices,
                            unsigned count, const ucs_netdev_t *device)
{
    int has_network = 0, has_interface = 0;

    for (unsigned i = 0; i < resources->count; ++i) {
        const uct_tl_resource_desc_t *resource = &resources->list[i].device;

        has_network |= (resource->dev_type == UCT_DEVICE_TYPE_NET);
        for (unsigned j = 0; j < count; ++j) {
            if (strcmp(resource->dev_name, devices[j].name) == 0) {
                has_interface = 1;
                if (&devices[j] == device) {
                    return 1;
                }
            }
        }
    }
    return has_network && !has_interface;
}

/* Lists the addresses that other hosts might reach, best first. A container bridge has the same one
 * on many hosts, so it comes late. */
static unsigned ucp_host_list_addresses(const ucp_resources_t  *resources,
                                        struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES])
{
    unsigned      count = 0, num_devices;
    ucs_netdev_t *devices;

    if (ucs_netdev_list(&devices, &num_devices) != UCS_OK) {
        return 0;
    }

    for (int is_bridge = 0; is_bridge <= 1; ++is_bridge) {
        for (const ucs_netdev_t *device = devices; device < devices + num_devices; ++device) {
            if (device->is_loopback || ((device->is_bridge != 0) != is_bridge) ||
                (count == UCP_NAME_MAX_ADDRESSES) ||
                !ucp_host_may_use(resources, devices, num_devices, device)) {
                continue;
            }
            for (unsigned i = 0; (i < device->num_addrs) && (count < UCP_NAME_MAX_ADDRESSES); ++i) {
                addresses[count++] = device->addrs[i].addr;
            }
        }
    }
    ucs_netdev_list_free(devices, num_devices);
    return count;
}

int ucp_sockaddr_is_wildcard(const struct sockaddr *address)
{
    return (address->sa_family == AF_INET6)
               ? IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr)
               : (((const struct sockaddr_in *)address)->sin_addr.s_addr == htonl(INADDR_ANY));
}

static struct sockaddr_storage ucp_host_special(sa_family_t family, int is_loopback)
{
    struct sockaddr_storage address = {.ss_family = family};

    if (is_loopback && (family == AF_INET)) {
        ((struct sockaddr_in *)&address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    } else if (is_loopback) {
        ((struct sockaddr_in6 *)&address)->sin6_addr = in6addr_loopback;
    }
    return address;
}

/* Loopback, if the family has no other. */
static struct sockaddr_storage ucp_host_best_address(const ucp_resources_t *resources,
                                                     sa_family_t            family)
{
    struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES];
    unsigned                count = ucp_host_list_addresses(resources, addresses);

    for (unsigned i = 0; i < count; ++i) {
        if (addresses[i].ss_family == family) {
            return addresses[i];
        }
    }
    return ucp_host_special(family, 1);
}

void ucp_host_name_socket(const ucp_resources_t *resources, const struct sockaddr *bound,
                          ucp_name_t *name)
{
    struct sockaddr_storage best;
    uint16_t                port;

    if (!ucp_sockaddr_is_wildcard(bound)) {
        ucp_name_init_plain(name, bound);
        return;
    }

    best = ucp_host_best_address(resources, bound->sa_family);
    ucs_sockaddr_get_port(bound, &port);
    ucp_name_init_plain(name, (const struct sockaddr *)&best);
    ucp_name_set_port(name, port);
}

struct sockaddr_storage ucp_host_name_fully(const ucp_worker_t *worker, ucp_name_t *name)
{
    struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES];
    unsigned                count  = ucp_host_list_addresses(worker->resources, addresses);
    sa_family_t             family = AF_INET;
    uct_peer_t              shown  = worker->self;

    shown.id = ucp_secret_mask(&worker->options.auth_key, &worker->self.id);
    ucp_name_init_full(name, &shown);
    for (unsigned i = 0; i < count; ++i) {
        ucp_name_add(name, (const struct sockaddr *)&addresses[i]);
        family = (addresses[i].ss_family == AF_INET6) ? AF_INET6 : family;
    }
    return ucp_host_special(family, count == 0);
}
