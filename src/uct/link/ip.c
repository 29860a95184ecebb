/* Binds an interface's ports, packs their addresses, and ranks the paths to a peer's. */
#include "ip.h"

#include "drain.h"

#include <ucs/config/global_config.h>
#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <math.h>
#include <netinet/tcp.h>
#include <stdlib.h>

/* Offsets in an address, which describes the device and then has a run of entries. */
enum { UCT_IP_ADDRESS_SPEED = 0, UCT_IP_ADDRESS_NAME_LENGTH = 2, UCT_IP_ADDRESS_NAME = 3 };
enum { UCT_IP_SPEED_UNIT = 100 }; /* Mb/s */

/* An entry has these flags, a port, and 4 or 16 bytes of IP address. */
enum { UCT_IP_ENTRY_IPV6 = 1, UCT_IP_ENTRY_DOUBTFUL = 2 };
enum { UCT_IP_ENTRY_HEAD = 3 };

/* Ranks. Each but the first has a twin for a path with a doubtful address at either end. */
enum {
    UCT_IP_LOOPBACK,
    UCT_IP_NEIGHBOUR,
    UCT_IP_ROUTED,
    UCT_IP_DOUBTFUL_NEIGHBOUR,
    UCT_IP_DOUBTFUL_ROUTED,
    UCT_IP_INDIRECT,
    UCT_IP_DOUBTFUL_INDIRECT = UCT_IP_INDIRECT + UCT_IP_DOUBTFUL_ROUTED - UCT_IP_ROUTED
};

UCS_STATIC_ASSERT((int)UCT_IP_DOUBTFUL_INDIRECT < (int)UCT_IP_RANKS)

enum {
    UCT_IP_KEEPALIVE_PROBES = 4,
    UCT_IP_KEEPALIVE_MAX    = 32767, /* the kernel's limit, in seconds */
    UCT_IP_RTO_MAX_MS       = 44     /* TCP_RTO_MAX_MS, from Linux 6.15 */
};

/* Settings. */

ucs_config_field_t uct_ip_range_table[] = {{"PORT_RANGE", "0",
                                            "The ports at which to listen, as low-high. A worker "
                                            "takes one at each address of each device,\n"
                                            "and a listener or a libfabric endpoint that leaves "
                                            "its port open takes one. 0: any free port.",
                                            0, UCS_CONFIG_TYPE_PORT_RANGE},

                                           {0}};

int uct_ip_time_read(const char *buf, void *dest, const void *arg)
{
    double *time = dest;

    if ((strcasecmp(buf, "auto") == 0) || (strcasecmp(buf, "inf") == 0)) {
        *time = (strcasecmp(buf, "inf") == 0) ? INFINITY : 0;
        return 1;
    }
    if (!ucs_config_sscanf_time(buf, time, NULL)) {
        return 0;
    }

    *time = ucs_min(*time, UCT_IP_MAX_TIME);
    return 1;
}

int uct_ip_time_write(char *buf, size_t max, const void *src, const void *arg)
{
    return (*(const double *)src == 0) ? snprintf(buf, max, "auto")
                                       : uct_timeout_write(buf, max, src, "inf");
}

unsigned uct_ip_family_merit(sa_family_t family)
{
    const sa_family_t *list = ucs_global_config()->families.list;

    return (list[0] == family) ? 2 : (list[1] == family);
}

/* Devices. */

int uct_ip_is_transport(const uct_component_t *component)
{
    return component->query_devices == uct_ip_query_devices;
}

static int uct_ip_has_family(const ucs_netdev_t *device)
{
    for (unsigned i = 0; i < device->num_addrs; ++i) {
        if (uct_ip_family_merit(device->addrs[i].addr.ss_family) > 0) {
            return 1;
        }
    }
    return 0;
}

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
    *count_p  = 0;
    for (unsigned i = 0; (resources != NULL) && (i < count); ++i) {
        if (!devices[i].is_spare && uct_ip_has_family(&devices[i])) {
            uct_component_describe(component, devices[i].name, &resources[(*count_p)++]);
        }
    }

    ucs_netdev_list_free(devices, count);
    *devices_p = resources;
    return (resources != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

/* Ports. */

static int uct_ip_is_doubtful(const uct_ip_ports_t *ports, int index)
{
    return (index >= 0) && (ports->doubtful & UCS_BIT(index));
}

static void uct_ip_add_port(uct_ip_ports_t *ports, const ucs_netdev_addr_t *local, int is_doubtful)
{
    ports->doubtful |= is_doubtful ? UCS_BIT(ports->count) : 0;
    ports->locals[ports->count++] = *local;
}

/* Empties the list of addresses, and returns what it was. */
static uct_ip_ports_t uct_ip_take_ports(uct_ip_ports_t *ports)
{
    uct_ip_ports_t all = *ports;

    ports->count = ports->doubtful = 0;
    return all;
}

/* Adds the device's addresses whose family has that merit, or with 0 all of them. */
static void uct_ip_add_family(uct_ip_ports_t *ports, const ucs_netdev_t *device, unsigned merit,
                              int *has_loopback_p)
{
    for (unsigned i = 0; (i < device->num_addrs) && (ports->count < UCT_IFACE_PATHS_MAX); ++i) {
        const ucs_netdev_addr_t *local = &device->addrs[i];

        /* One loopback address is enough. */
        if (((merit == 0) || (uct_ip_family_merit(local->addr.ss_family) == merit)) &&
            (!ucs_inet_is_loopback(&local->addr) || !(*has_loopback_p)++)) {
            uct_ip_add_port(ports, local, ucs_netdev_is_doubtful(device, local));
        }
    }
}

static void uct_ip_describe(uct_ip_ports_t *ports, ucs_netdev_t *device, int heeds_families)
{
    int has_loopback = 0;

    *ports = (uct_ip_ports_t){.speed = ucs_netdev_speed(device)};
    memcpy(ports->device, device->name, IFNAMSIZ);
    if (heeds_families) {
        uct_ip_add_family(ports, device, 2, &has_loopback);
        uct_ip_add_family(ports, device, 1, &has_loopback);
    } else {
        uct_ip_add_family(ports, device, 0, &has_loopback);
    }
}

void uct_ip_init_ports(uct_ip_ports_t *ports, ucs_netdev_t *device)
{
    uct_ip_describe(ports, device, 1);
}

/* IPv6's wildcard takes IPv4 too. */
static int uct_ip_leads_to(const struct sockaddr_storage *address,
                           const struct sockaddr_storage *bound)
{
    const struct sockaddr_storage wildcard = {.ss_family = bound->ss_family};

    return ucs_inet_is_same_ip(bound, &wildcard)
               ? (ucs_inet_is_v6(bound) || !ucs_inet_is_v6(address))
               : ucs_inet_is_same_ip(bound, address);
}

void uct_ip_share_port(uct_ip_ports_t *ports, const struct sockaddr_storage *bound)
{
    uct_ip_ports_t all = uct_ip_take_ports(ports);

    for (int i = 0; i < (int)all.count; ++i) {
        if (uct_ip_leads_to(&all.locals[i].addr, bound)) {
            ucs_inet_set_port(&all.locals[i].addr, ucs_inet_port(bound));
            uct_ip_add_port(ports, &all.locals[i], uct_ip_is_doubtful(&all, i));
        }
    }
}

/* UCS_ERR_NO_DEVICE: the address cannot be used. */
static ucs_status_t uct_ip_open_port(struct sockaddr_storage *address, uct_link_iface_t *iface,
                                     const ucs_range_spec_t *range, const char *variable,
                                     uct_ip_open_t open)
{
    unsigned number = range->first;
    int      error;

    do {
        ucs_inet_set_port(address, number);
        error = open(iface, address);
    } while ((error == EADDRINUSE) && (number++ < range->last));

    if (error == 0) {
        return UCS_OK;
    }

    if ((error == EADDRNOTAVAIL) || (error == EAFNOSUPPORT)) {
        /* Such as an IPv6 address that is still being checked for duplicates. */
        ucs_diag("%s/%s does without %s: %s", iface->component->name, iface->dev_name,
                 ucs_inet_name(address).text, ucs_sys_strerror(error));
        return UCS_ERR_NO_DEVICE;
    }

    ucs_error(
        "%s/%s cannot listen at %s (%s is %u-%u): %s%s", iface->component->name, iface->dev_name,
        ucs_inet_name(address).text, variable, range->first, range->last, ucs_sys_strerror(error),
        (error == EADDRINUSE) ? "; give the range a port for each of this host's workers" : "");
    return ucs_sys_error(error);
}

/* A device that has gone is left with no address. The families do not bind a transport that uses
 * sockets only to connect something else. */
static ucs_status_t uct_ip_read_ports(uct_ip_ports_t *ports, const uct_link_iface_t *iface,
                                      const char *netdev)
{
    ucs_netdev_t *devices;
    unsigned      count;
    ucs_status_t  status = ucs_netdev_list(&devices, &count);

    *ports = (uct_ip_ports_t){0};
    if (status != UCS_OK) {
        return status;
    }

    for (unsigned i = 0; i < count; ++i) {
        if (strcmp(devices[i].name, netdev) == 0) {
            uct_ip_describe(ports, &devices[i], uct_ip_is_transport(iface->component));
        }
    }
    ucs_netdev_list_free(devices, count);
    return UCS_OK;
}

ucs_status_t uct_ip_open_ports(uct_ip_ports_t *ports, uct_link_iface_t *iface, const char *netdev,
                               const ucs_range_spec_t *range, const char *variable,
                               uct_ip_open_t open)
{
    uct_ip_ports_t all;
    ucs_status_t   status = uct_ip_read_ports(ports, iface, netdev);

    all = uct_ip_take_ports(ports);
    for (int i = 0; (i < (int)all.count) && (status == UCS_OK); ++i) {
        status = uct_ip_open_port(&all.locals[i].addr, iface, range, variable, open);
        if (status == UCS_OK) {
            uct_ip_add_port(ports, &all.locals[i], uct_ip_is_doubtful(&all, i));
        } else if (status == UCS_ERR_NO_DEVICE) {
            status = UCS_OK;
        }
    }
    return ((status == UCS_OK) && (ports->count == 0)) ? UCS_ERR_NO_DEVICE : status;
}

/* Addresses and paths. */

size_t uct_ip_pack_address(const uct_ip_ports_t *ports, uint8_t *address)
{
    size_t   name_length = strlen(ports->device);
    uint8_t *entry       = address + UCT_IP_ADDRESS_NAME + name_length;

    ucs_store_le16(
        address + UCT_IP_ADDRESS_SPEED,
        ucs_min((ports->speed + UCT_IP_SPEED_UNIT - 1) / UCT_IP_SPEED_UNIT, (unsigned)UINT16_MAX));
    address[UCT_IP_ADDRESS_NAME_LENGTH] = name_length;
    memcpy(address + UCT_IP_ADDRESS_NAME, ports->device, name_length);

    for (int i = 0; i < (int)ports->count; ++i) {
        const struct sockaddr_storage *local = &ports->locals[i].addr;
        size_t                         size;
        const uint8_t                 *ip = ucs_inet_ip(local, &size);

        entry[0] = (ucs_inet_is_v6(local) ? UCT_IP_ENTRY_IPV6 : 0) |
                   (uct_ip_is_doubtful(ports, i) ? UCT_IP_ENTRY_DOUBTFUL : 0);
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
        const ucs_netdev_addr_t *local = &ports->locals[i];

        if (ucs_inet_is_loopback(&local->addr) != ucs_inet_is_loopback(remote)) {
            continue;
        }
        if (uct_ip_is_neighbour(local, remote)) {
            return i;
        }
        if ((choice < 0) && (local->addr.ss_family == remote->ss_family)) {
            choice = i;
        }
    }
    return choice;
}

/* Whether the device has an address that is a loopback one just if `remote` is. */
static int uct_ip_suits(const uct_ip_ports_t *ports, const struct sockaddr_storage *remote)
{
    for (unsigned i = 0; i < ports->count; ++i) {
        if (ucs_inet_is_loopback(&ports->locals[i].addr) == ucs_inet_is_loopback(remote)) {
            return 1;
        }
    }
    return 0;
}

/* `is_elsewhere`: the peer is known to be in another network namespace, or on another host. */
static int uct_ip_complete_path(const uct_ip_ports_t *ports, uct_link_iface_t *iface, unsigned rank,
                                int is_doubtful, int is_elsewhere, uct_path_t *path)
{
    const struct sockaddr_storage *remote = &path->address;
    int                            port   = uct_ip_choose_port(ports, remote);

    if (!uct_ip_suits(ports, remote) || (is_elsewhere && ucs_inet_is_loopback(remote))) {
        return 0;
    }

    path->reach = UCT_REACH_ROUTED;
    if (port >= 0) {
        path->local = ports->locals[port].addr;
        ucs_inet_set_port(&path->local, 0);
        path->reach =
            uct_ip_is_neighbour(&ports->locals[port], remote) ? UCT_REACH_DIRECT : UCT_REACH_ROUTED;
        is_doubtful |= uct_ip_is_doubtful(ports, port) ||
                       (is_elsewhere && ucs_inet_is_same_ip(&path->local, remote));
    }

    /* A link-local address may be on any link, and the device says which is meant. */
    if (ucs_inet_needs_scope(remote)) {
        ((struct sockaddr_in6 *)&path->address)->sin6_scope_id = if_nametoindex(ports->device);
        path->reach                                            = UCT_REACH_DIRECT;
    }

    path->may_go_astray = is_doubtful && !ucs_inet_is_loopback(remote);
    if (ucs_inet_is_loopback(remote)) {
        path->reach = UCT_REACH_DIRECT;
        path->rank  = rank + UCT_IP_LOOPBACK;
    } else if (path->reach == UCT_REACH_DIRECT) {
        path->rank = rank + (is_doubtful ? UCT_IP_DOUBTFUL_NEIGHBOUR : UCT_IP_NEIGHBOUR);
    } else {
        path->rank = rank + (is_doubtful ? UCT_IP_DOUBTFUL_ROUTED : UCT_IP_ROUTED);
    }

    path->iface = iface;
    path->speed = ports->speed;
    memcpy(path->device, ports->device, IFNAMSIZ);
    if (iface != NULL) {
        ucs_snprintf_safe(path->name, sizeof(path->name), "%s/%s to %s", iface->component->name,
                          (iface->flags & UCT_IFACE_NO_LISTEN) ? ports->device : iface->dev_name,
                          ucs_inet_name(remote).text);
    }
    return 1;
}

int uct_ip_make_path(const uct_ip_ports_t *ports, uct_link_iface_t *iface, unsigned rank,
                     uct_path_t *path)
{
    return uct_ip_complete_path(ports, iface, rank, 0, 0, path);
}

static void uct_ip_read_remote_device(const uint8_t *address, uct_path_t *path)
{
    path->remote_speed = ucs_load_le16(address + UCT_IP_ADDRESS_SPEED) * UCT_IP_SPEED_UNIT;
    for (unsigned i = 0; i < address[UCT_IP_ADDRESS_NAME_LENGTH]; ++i) {
        uint8_t letter = address[UCT_IP_ADDRESS_NAME + i];

        path->remote_device[i] = (char)(((letter > ' ') && (letter <= '~')) ? letter : '?');
    }
}

unsigned uct_ip_list_paths(const uct_ip_ports_t *ports, uct_link_iface_t *iface, unsigned rank,
                           const uct_peer_t *peer, const uint8_t *address, size_t length,
                           uct_path_t *paths)
{
    unsigned count = 0;
    size_t   size;

    if ((length < UCT_IP_ADDRESS_NAME) || (address[UCT_IP_ADDRESS_NAME_LENGTH] >= IFNAMSIZ)) {
        return 0;
    }

    for (size_t at = UCT_IP_ADDRESS_NAME + address[UCT_IP_ADDRESS_NAME_LENGTH];
         (at < length) && (count < UCT_IFACE_PATHS_MAX); at += UCT_IP_ENTRY_HEAD + size) {
        const uint8_t *entry = address + at;
        uct_path_t    *path  = &paths[count];
        uint8_t       *ip;

        path->address = (struct sockaddr_storage){
            .ss_family = (entry[0] & UCT_IP_ENTRY_IPV6) ? AF_INET6 : AF_INET};
        ip = ucs_const_cast(uint8_t *, ucs_inet_ip(&path->address, &size));
        if (length - at < UCT_IP_ENTRY_HEAD + size) {
            return 0;
        }

        memcpy(ip, entry + UCT_IP_ENTRY_HEAD, size);
        ucs_inet_set_port(&path->address, ucs_load_le16(entry + 1));
        if (uct_ip_complete_path(ports, iface, rank, entry[0] & UCT_IP_ENTRY_DOUBTFUL,
                                 peer->net_id != iface->self.net_id, path)) {
            uct_ip_read_remote_device(address, path);
            ++count;
        }
    }
    return count;
}

/* A socket that is bound to one device's address, but routed out of another, is often not answered.
 * So an indirect path is not bound. */
void uct_ip_check_route(ucs_routes_t *routes, uct_path_t *path)
{
    int         has_local = (path->local.ss_family != AF_UNSPEC);
    ucs_route_t route;

    if (path->reach != UCT_REACH_ROUTED) {
        return;
    }

    /* The route of a socket that is not bound knows best which of the device's addresses to use.
     * A router's own address is on loopback, and its packets leave by any device. */
    if (ucs_routes_find(routes, NULL, &path->address, &route) &&
        (route.source.ss_family != AF_UNSPEC) &&
        (ucs_routes_leaves_by(routes, &route, path->device) ||
         (has_local && ucs_inet_is_same_ip(&route.source, &path->local)))) {
        path->local =
            ucs_inet_needs_scope(&route.source) ? (struct sockaddr_storage){0} : route.source;
    } else if (!has_local || !ucs_routes_find(routes, &path->local, &path->address, &route) ||
               !ucs_routes_leaves_by(routes, &route, path->device)) {
        path->local = (struct sockaddr_storage){0};
        path->reach = UCT_REACH_INDIRECT;
        path->rank += UCT_IP_INDIRECT - UCT_IP_ROUTED;
    }
}

/* Stream sockets. */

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

/* Leaves the choice of a port to connect(), which can give one port to many connections. */
static int uct_ip_bind(int fd, const struct sockaddr_storage *local)
{
    ucs_socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return bind(fd, (const struct sockaddr *)local, ucs_inet_length(local)) == 0;
}

/* If the device has lost the path's local address, one that it has now takes its place. If it has
 * none, the kernel chooses. */
static void uct_ip_bind_source(int fd, const uct_path_t *path)
{
    uct_ip_ports_t ports;
    int            port;

    if ((path->local.ss_family != AF_UNSPEC) && !uct_ip_bind(fd, &path->local) &&
        (uct_ip_read_ports(&ports, path->iface, path->device) == UCS_OK) &&
        ((port = uct_ip_choose_port(&ports, &path->address)) >= 0)) {
        uct_ip_bind(fd, &ports.locals[port].addr);
    }
}

ucs_status_t uct_ip_connect(uct_link_t *link, int fd, const uct_path_t *path)
{
    link->fd = fd;
    if (fd < 0) {
        return uct_link_explain(link, ucs_sys_error(errno), "%s", uct_socket_strerror(errno));
    }

    uct_ip_bind_source(fd, path);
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
