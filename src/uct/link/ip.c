/* Binds an interface's ports, packs their addresses, and ranks the paths to a peer's. */
#include "ip.h"

#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

/* An address is a run of entries: these flags, a port, and 4 or 16 bytes of IP address. */
enum { UCT_IP_ENTRY_IPV6 = 1, UCT_IP_ENTRY_LOOPBACK = 2, UCT_IP_ENTRY_BRIDGE = 4 };
enum { UCT_IP_ENTRY_HEAD = 3 };

/* A bridge often belongs to containers, and then has the same address on every host. */
enum {
    UCT_IP_LOOPBACK,
    UCT_IP_NEIGHBOUR,
    UCT_IP_ROUTED,
    UCT_IP_BRIDGE_NEIGHBOUR,
    UCT_IP_BRIDGE_ROUTED
};

enum {
    UCT_IP_KEEPALIVE_PROBES = 4,
    UCT_IP_KEEPALIVE_MAX    = 32767, /* the kernel's limit, in seconds */
    UCT_IP_RTO_MAX_MS       = 44     /* TCP_RTO_MAX_MS, from Linux 6.15 */
};

ucs_status_t uct_ip_query_devices(const uct_component_t   *component,
                                  uct_tl_resource_desc_t **devices_p, unsigned *count_p)
{
    uct_tl_resource_desc_t *resources;
    ucs_netdev_t           *devices;
    unsigned                count;
    ucs_status_t            status = ucs_netdev_list(&devices, &count);

    if (status != UCS_OK) {
        return status;
    }

    resources = calloc(count + 1, sizeof(*resources));
    for (unsigned i = 0; (resources != NULL) && (i < count); ++i) {
        uct_component_describe(component, devices[i].name, &resources[i]);
    }

    ucs_netdev_list_free(devices, count);
    *devices_p = resources;
    *count_p   = count;
    return (resources != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_status_t uct_ip_open_port(uct_ip_ports_t *ports, uct_link_iface_t *iface,
                                     const ucs_range_spec_t *range, const char *variable,
                                     uct_ip_open_t open)
{
    struct sockaddr_storage *address = &ports->locals[ports->count].addr;
    unsigned                 number  = range->first;
    int                      error;

    do {
        ucs_inet_set_port(address, number);
        error = open(iface, address);
    } while ((error == EADDRINUSE) && (number++ < range->last));

    if (error == 0) {
        ++ports->count;
        return UCS_OK;
    }

    if ((error == EADDRNOTAVAIL) || (error == EAFNOSUPPORT)) {
        /* Such as an IPv6 address that is still being checked for duplicates. */
        ucs_diag("%s/%s does without %s: %s", iface->component->name, iface->dev_name,
                 ucs_inet_name(address).text, ucs_sys_strerror(error));
        return UCS_OK;
    }

    ucs_error("%s/%s cannot listen at %s (%s is %u-%u): %s", iface->component->name,
              iface->dev_name, ucs_inet_name(address).text, variable, range->first, range->last,
              ucs_sys_strerror(error));
    return ucs_sys_error(error);
}

ucs_status_t uct_ip_open_ports(uct_ip_ports_t *ports, uct_link_iface_t *iface, const char *netdev,
                               const ucs_range_spec_t *range, const char *variable,
                               uct_ip_open_t open)
{
    ucs_netdev_t *devices;
    unsigned      num_devices;
    ucs_status_t  status = ucs_netdev_list(&devices, &num_devices);

    if (status != UCS_OK) {
        return status;
    }

    for (const ucs_netdev_t *device = devices; device < devices + num_devices; ++device) {
        if (strcmp(device->name, netdev) != 0) {
            continue;
        }

        ports->is_loopback = !!device->is_loopback;
        ports->is_bridge   = device->is_bridge;
        for (unsigned i = 0; (i < device->num_addrs) && (status == UCS_OK) &&
                             (ports->count < (device->is_loopback ? 1 : UCT_IFACE_PATHS_MAX));
             ++i) {
            ports->locals[ports->count] = device->addrs[i];
            status                      = uct_ip_open_port(ports, iface, range, variable, open);
        }
    }

    ucs_netdev_list_free(devices, num_devices);
    return ((status == UCS_OK) && (ports->count == 0)) ? UCS_ERR_NO_DEVICE : status;
}

size_t uct_ip_pack_address(const uct_ip_ports_t *ports, uint8_t *address)
{
    uint8_t *entry = address;

    for (unsigned i = 0; i < ports->count; ++i) {
        const struct sockaddr_storage *local = &ports->locals[i].addr;
        size_t                         size;
        const uint8_t                 *ip = ucs_inet_ip(local, &size);

        entry[0] = ((local->ss_family == AF_INET6) ? UCT_IP_ENTRY_IPV6 : 0) |
                   (ports->is_loopback ? UCT_IP_ENTRY_LOOPBACK : 0) |
                   (ports->is_bridge ? UCT_IP_ENTRY_BRIDGE : 0);
        ucs_store_le16(entry + 1, ucs_inet_port(local));
        memcpy(entry + UCT_IP_ENTRY_HEAD, ip, size);
        entry += UCT_IP_ENTRY_HEAD + size;
    }
    return entry - address;
}

static int uct_ip_is_neighbour(const ucs_netdev_addr_t       *local,
                               const struct sockaddr_storage *remote)
{
    size_t         size;
    const uint8_t *ours = ucs_inet_ip(&local->addr, &size), *theirs = ucs_inet_ip(remote, &size);
    unsigned       bytes = local->prefix_len / 8, bits = local->prefix_len % 8;

    return (local->addr.ss_family == remote->ss_family) && (memcmp(ours, theirs, bytes) == 0) &&
           ((bits == 0) || (((ours[bytes] ^ theirs[bytes]) >> (8 - bits)) == 0));
}

int uct_ip_choose_port(const uct_ip_ports_t *ports, const struct sockaddr_storage *remote)
{
    int choice = -1;

    for (int i = 0; i < (int)ports->count; ++i) {
        if (uct_ip_is_neighbour(&ports->locals[i], remote)) {
            return i;
        }
        if ((choice < 0) && (ports->locals[i].addr.ss_family == remote->ss_family)) {
            choice = i;
        }
    }
    return choice;
}

static unsigned uct_ip_rank(const uct_ip_ports_t *ports, unsigned flags,
                            const struct sockaddr_storage *remote)
{
    int port = uct_ip_choose_port(ports, remote);

    if (flags & UCT_IP_ENTRY_LOOPBACK) {
        return UCT_IP_LOOPBACK;
    }
    if ((port >= 0) && uct_ip_is_neighbour(&ports->locals[port], remote)) {
        return (flags & UCT_IP_ENTRY_BRIDGE) ? UCT_IP_BRIDGE_NEIGHBOUR : UCT_IP_NEIGHBOUR;
    }
    return ((flags & UCT_IP_ENTRY_BRIDGE) || ports->is_bridge) ? UCT_IP_BRIDGE_ROUTED
                                                               : UCT_IP_ROUTED;
}

unsigned uct_ip_list_paths(const uct_ip_ports_t *ports, uct_link_iface_t *iface, unsigned rank,
                           const uct_peer_t *peer, const uint8_t *address, size_t length,
                           uct_path_t *paths)
{
    const uint8_t *entry = address, *end = address + length;
    unsigned       count = 0;
    size_t         size;

    for (; (entry < end) && (count < UCT_IFACE_PATHS_MAX); entry += UCT_IP_ENTRY_HEAD + size) {
        uct_path_t *path        = &paths[count];
        int         is_loopback = !!(entry[0] & UCT_IP_ENTRY_LOOPBACK);
        uint8_t    *ip;

        path->address = (struct sockaddr_storage){
            .ss_family = (entry[0] & UCT_IP_ENTRY_IPV6) ? AF_INET6 : AF_INET};
        ip = ucs_const_cast(uint8_t *, ucs_inet_ip(&path->address, &size));
        if ((size_t)(end - entry) < UCT_IP_ENTRY_HEAD + size) {
            return 0;
        }
        if ((is_loopback != ports->is_loopback) ||
            (is_loopback && (peer->net_id != iface->self.net_id))) {
            continue;
        }

        memcpy(ip, entry + UCT_IP_ENTRY_HEAD, size);
        ucs_inet_set_port(&path->address, ucs_load_le16(entry + 1));
        path->iface = iface;
        path->rank  = rank + uct_ip_rank(ports, entry[0], &path->address);
        ucs_snprintf_safe(path->name, sizeof(path->name), "%s/%s to %s", iface->component->name,
                          iface->dev_name, ucs_inet_name(&path->address).text);
        ++count;
    }
    return count;
}

int uct_ip_accept_on(uct_link_iface_t *iface, int fd, struct sockaddr_storage *address)
{
    socklen_t size = ucs_inet_length(address);

    if ((fd < 0) ||
        ((ucs_inet_port(address) != 0) && !ucs_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1)) ||
        (bind(fd, (struct sockaddr *)address, size) != 0) || (listen(fd, INT32_MAX) != 0) ||
        (getsockname(fd, (struct sockaddr *)address, &size) != 0)) {
        ucs_fd_close(&fd);
        return errno;
    }

    return (uct_link_iface_listen(iface, fd) == UCS_OK) ? 0 : ENOMEM;
}

ucs_status_t uct_ip_connect(uct_link_t *link, int fd, const uct_path_t *path)
{
    link->fd = fd;
    if (fd < 0) {
        return uct_link_explain(link, ucs_sys_error(errno), "%s", uct_socket_strerror(errno));
    }

    if (connect(fd, (const struct sockaddr *)&path->address, ucs_inet_length(&path->address)) ==
        0) {
        return UCS_OK;
    }
    return ((errno == EINPROGRESS) || (errno == EINTR))
               ? UCS_INPROGRESS
               : uct_link_explain(link, UCS_ERR_UNREACHABLE, "%s", ucs_sys_strerror(errno));
}

static int uct_ip_clamp(double value, int low, int high)
{
    return (value < low) ? low : ((value > high) ? high : (int)value);
}

void uct_ip_configure_stream(int fd, double silence_timeout)
{
    /* A third of the time passes before the first probe. */
    int interval = uct_ip_clamp(silence_timeout / 6, 1, UCT_IP_KEEPALIVE_MAX / 2);

    ucs_socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    ucs_socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, 2 * interval);
    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, UCT_IP_KEEPALIVE_PROBES);

    /* Probes of a closed window otherwise back off to two minutes apart. */
    ucs_socket_set(fd, IPPROTO_TCP, UCT_IP_RTO_MAX_MS,
                   uct_ip_clamp(silence_timeout * 1000 / 3, 1000, 120000));
}
