/* The TCP component and its interface: settings, the ports at which a device listens, and the
 * paths to a peer's. */
#include "tcp.h"
#include "tcp_cm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sock.h>

#include <errno.h>
#include <stdlib.h>

static ucs_config_field_t uct_tcp_config_table[] = {
    {"PORT_RANGE", "0",
     "The ports at which workers listen, as low-high. Each worker takes one for each address of\n"
     "each device. 0: any free port.",
     ucs_offsetof(uct_tcp_config_t, port_range), UCS_CONFIG_TYPE_PORT_RANGE},

    {"CONNECT_TIMEOUT", "8s",
     "How long one address may stay silent before it counts as unreachable. A peer whose host has\n"
     "accepted the connection may take any time to answer.",
     ucs_offsetof(uct_tcp_config_t, connect_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {"SILENCE_TIMEOUT", "30s",
     "How long a connected peer's host may stay silent before the peer counts as dead. A stopped\n"
     "or busy process is not silent, as its kernel answers.",
     ucs_offsetof(uct_tcp_config_t, silence_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {"DRAIN_TIMEOUT", "10s",
     "How long a closing connection, or an exiting process, waits for the peer's host to take\n"
     "what was sent.",
     ucs_offsetof(uct_tcp_config_t, drain_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {NULL}};

/* An address is a run of entries: these flags, a port, and 4 or 16 bytes of IP address. */
enum { UCT_TCP_ENTRY_IPV6 = 1, UCT_TCP_ENTRY_LOOPBACK = 2, UCT_TCP_ENTRY_BRIDGE = 4 };
enum { UCT_TCP_ENTRY_HEAD = 3 };

/* A bridge often belongs to containers, and then has the same address on every host. */
enum {
    UCT_TCP_RANK_LOOPBACK = 2,
    UCT_TCP_RANK_NEIGHBOUR,
    UCT_TCP_RANK_ROUTED,
    UCT_TCP_RANK_BRIDGE
};

static uint8_t *uct_tcp_ip(struct sockaddr_storage *address, size_t *size_p)
{
    if (address->ss_family == AF_INET6) {
        *size_p = sizeof(struct in6_addr);
        return ((struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
    }
    *size_p = sizeof(struct in_addr);
    return (uint8_t *)&((struct sockaddr_in *)address)->sin_addr;
}

static socklen_t uct_tcp_socklen(const struct sockaddr_storage *address)
{
    return (address->ss_family == AF_INET6) ? sizeof(struct sockaddr_in6)
                                            : sizeof(struct sockaddr_in);
}

static size_t uct_tcp_iface_pack_address(uct_link_iface_t *base, uint8_t *address)
{
    uct_tcp_iface_t *iface = ucs_derived_of(base, uct_tcp_iface_t);
    uint8_t         *entry = address;

    for (unsigned i = 0; i < iface->num_ports; ++i) {
        struct sockaddr_storage *local = &iface->ports[i].address;
        size_t                   size;
        const uint8_t           *ip = uct_tcp_ip(local, &size);
        uint16_t                 port;

        ucs_sockaddr_get_port((struct sockaddr *)local, &port);
        entry[0] = ((local->ss_family == AF_INET6) ? UCT_TCP_ENTRY_IPV6 : 0) |
                   (iface->is_loopback ? UCT_TCP_ENTRY_LOOPBACK : 0) |
                   (iface->is_bridge ? UCT_TCP_ENTRY_BRIDGE : 0);
        ucs_store_le16(entry + 1, port);
        memcpy(entry + UCT_TCP_ENTRY_HEAD, ip, size);
        entry += UCT_TCP_ENTRY_HEAD + size;
    }
    return entry - address;
}

static int uct_tcp_is_neighbour(uct_tcp_port_t *port, struct sockaddr_storage *remote)
{
    size_t         size;
    const uint8_t *ours = uct_tcp_ip(&port->address, &size), *theirs = uct_tcp_ip(remote, &size);
    unsigned       bytes = port->prefix_length / 8, bits = port->prefix_length % 8;

    return (port->address.ss_family == remote->ss_family) && (memcmp(ours, theirs, bytes) == 0) &&
           ((bits == 0) || (((ours[bytes] ^ theirs[bytes]) >> (8 - bits)) == 0));
}

static unsigned uct_tcp_rank(uct_tcp_iface_t *iface, unsigned flags,
                             struct sockaddr_storage *remote)
{
    if (flags & UCT_TCP_ENTRY_LOOPBACK) {
        return UCT_TCP_RANK_LOOPBACK;
    }

    for (unsigned i = 0; i < iface->num_ports; ++i) {
        if (uct_tcp_is_neighbour(&iface->ports[i], remote)) {
            return (flags & UCT_TCP_ENTRY_BRIDGE) ? UCT_TCP_RANK_BRIDGE : UCT_TCP_RANK_NEIGHBOUR;
        }
    }
    return ((flags & UCT_TCP_ENTRY_BRIDGE) || iface->is_bridge) ? (UCT_TCP_RANK_BRIDGE + 1)
                                                                : UCT_TCP_RANK_ROUTED;
}

static unsigned uct_tcp_iface_list_paths(uct_link_iface_t *base, const uct_peer_t *peer,
                                         const uint8_t *entry, size_t length, uct_path_t *paths)
{
    uct_tcp_iface_t *iface = ucs_derived_of(base, uct_tcp_iface_t);
    const uint8_t   *end   = entry + length;
    unsigned         count = 0;
    char             text[UCS_SOCKADDR_STRING_LEN];
    size_t           size;

    for (; (entry < end) && (count < UCT_IFACE_PATHS_MAX); entry += UCT_TCP_ENTRY_HEAD + size) {
        uct_path_t *path        = &paths[count];
        int         is_loopback = !!(entry[0] & UCT_TCP_ENTRY_LOOPBACK);
        uint8_t    *ip;

        path->address = (struct sockaddr_storage){
            .ss_family = (entry[0] & UCT_TCP_ENTRY_IPV6) ? AF_INET6 : AF_INET};
        ip = uct_tcp_ip(&path->address, &size);
        if ((size_t)(end - entry) < UCT_TCP_ENTRY_HEAD + size) {
            return 0;
        }
        if ((is_loopback != iface->is_loopback) ||
            (is_loopback && (peer->net_id != base->self.net_id))) {
            continue;
        }

        memcpy(ip, entry + UCT_TCP_ENTRY_HEAD, size);
        ucs_sockaddr_set_port((struct sockaddr *)&path->address, ucs_load_le16(entry + 1));
        path->iface = base;
        path->rank  = uct_tcp_rank(iface, entry[0], &path->address);
        snprintf(path->name, sizeof(path->name), "tcp/%s to %s", base->dev_name,
                 ucs_sockaddr_str((struct sockaddr *)&path->address, text, sizeof(text)));
        ++count;
    }
    return count;
}

static int uct_tcp_socket(const uct_tcp_iface_t *iface, const struct sockaddr_storage *address)
{
    int fd = ucs_fd_own(socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if ((fd >= 0) && iface->is_loopback) {
        uct_tcp_socket_set_unpaced(fd);
    }
    return fd;
}

static ucs_status_t uct_tcp_iface_dial(uct_link_t *link, const uct_path_t *path)
{
    link->fd = uct_tcp_socket(uct_tcp_iface_of(uct_tcp_link(link)), &path->address);
    if (link->fd < 0) {
        return uct_link_explain(link, ucs_sys_error(errno), "%s", ucs_sys_strerror(errno));
    }

    if (connect(link->fd, (const struct sockaddr *)&path->address,
                uct_tcp_socklen(&path->address)) == 0) {
        return UCS_OK;
    }
    return ((errno == EINPROGRESS) || (errno == EINTR))
               ? UCS_INPROGRESS
               : uct_link_explain(link, UCS_ERR_UNREACHABLE, "%s", ucs_sys_strerror(errno));
}

static void uct_tcp_iface_destroy(uct_link_iface_t *iface);

static const uct_link_iface_ops_t uct_tcp_iface_ops = {.pack_address = uct_tcp_iface_pack_address,
                                                       .list_paths   = uct_tcp_iface_list_paths,
                                                       .link_new     = uct_tcp_link_new,
                                                       .dial         = uct_tcp_iface_dial,
                                                       .progress     = uct_tcp_progress,
                                                       .arm          = uct_tcp_arm,
                                                       .destroy      = uct_tcp_iface_destroy};

/* Returns a listening socket and completes the address; or -1, with errno set. */
static int uct_tcp_listen_at(const uct_tcp_iface_t *iface, struct sockaddr_storage *address,
                             uint16_t port)
{
    socklen_t size = uct_tcp_socklen(address);
    int       fd = uct_tcp_socket(iface, address), on = 1;

    ucs_sockaddr_set_port((struct sockaddr *)address, port);
    if ((fd >= 0) &&
        (((port != 0) && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0)) ||
         (bind(fd, (struct sockaddr *)address, size) != 0) || (listen(fd, INT32_MAX) != 0) ||
         (getsockname(fd, (struct sockaddr *)address, &size) != 0))) {
        ucs_fd_close(&fd);
    }
    return fd;
}

static ucs_status_t uct_tcp_iface_add_port(uct_tcp_iface_t *iface, const ucs_netdev_addr_t *local)
{
    const ucs_range_spec_t *range  = &iface->config.port_range;
    uct_tcp_port_t         *port   = &iface->ports[iface->num_ports];
    unsigned                number = range->first;
    char                    text[UCS_SOCKADDR_STRING_LEN];
    ucs_status_t            status;
    int                     fd, error;

    port->address       = local->addr;
    port->prefix_length = local->prefix_len;
    do {
        fd    = uct_tcp_listen_at(iface, &port->address, number);
        error = errno;
    } while ((fd < 0) && (error == EADDRINUSE) && (number++ < range->last));

    if (fd >= 0) {
        status = uct_acceptor_start(&port->acceptor, iface->super.worker->async, fd,
                                    uct_handshake_accept, &iface->super);
        iface->num_ports += (status == UCS_OK);
        return status;
    }

    ucs_sockaddr_str((struct sockaddr *)&port->address, text, sizeof(text));
    if ((error == EADDRNOTAVAIL) || (error == EAFNOSUPPORT)) {
        /* Such as an IPv6 address that is still being checked for duplicates. */
        ucs_diag("tcp/%s does without %s: %s", iface->super.dev_name, text,
                 ucs_sys_strerror(error));
        return UCS_OK;
    }

    ucs_error("tcp/%s cannot listen at %s (UCX_TCP_PORT_RANGE is %u-%u): %s", iface->super.dev_name,
              text, range->first, range->last, ucs_sys_strerror(error));
    return ucs_sys_error(error);
}

static void uct_tcp_iface_stop_listening(uct_tcp_iface_t *iface)
{
    while (iface->num_ports > 0) {
        uct_acceptor_stop(&iface->ports[--iface->num_ports].acceptor);
    }
}

static ucs_status_t uct_tcp_iface_listen(uct_tcp_iface_t *iface)
{
    ucs_netdev_t *devices;
    unsigned      num_devices;
    ucs_status_t  status = ucs_netdev_list(&devices, &num_devices);

    if (status != UCS_OK) {
        return status;
    }

    for (const ucs_netdev_t *device = devices; device < devices + num_devices; ++device) {
        if (strcmp(device->name, iface->super.dev_name) != 0) {
            continue;
        }

        iface->is_loopback = !!device->is_loopback;
        iface->is_bridge   = device->is_bridge;
        for (unsigned i = 0; (i < device->num_addrs) && (status == UCS_OK) &&
                             (iface->num_ports < (device->is_loopback ? 1 : UCT_IFACE_PATHS_MAX));
             ++i) {
            status = uct_tcp_iface_add_port(iface, &device->addrs[i]);
        }
    }

    ucs_netdev_list_free(devices, num_devices);
    return ((status == UCS_OK) && (iface->num_ports == 0)) ? UCS_ERR_NO_DEVICE : status;
}

static void uct_tcp_iface_wind_down(uct_tcp_iface_t *iface)
{
    uct_tcp_iface_stop_listening(iface);
    uct_link_iface_close_links(&iface->super);
    uct_tcp_duties_finish(iface);
    uct_link_iface_destroy_links(&iface->super);
    free(iface->read_buffer);
}

static UCS_CLASS_INIT_FUNC(uct_tcp_iface_t, const uct_link_iface_args_t *args)
{
    const uct_tcp_config_t *config = args->config;
    ucs_status_t            status = UCS_OK;

    UCS_CLASS_CALL_SUPER_INIT(uct_link_iface_t, &uct_tcp_iface_ops, args);
    self->config                = *config;
    self->super.connect_timeout = ucs_time_from_sec(config->connect_timeout);
    self->super.latency         = 10e-6;
    self->super.bandwidth       = 1e9;

    self->read_buffer = aligned_alloc(UCT_TCP_ALIGNMENT, UCT_TCP_MAX_CARRY + UCT_TCP_READ_SIZE);
    if (self->read_buffer == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_tcp_progress_init(self);
    uct_tcp_duties_init(self);

    /* Last, because peers are answered from here on. */
    if (!(args->flags & UCT_IFACE_NO_LISTEN)) {
        status = uct_tcp_iface_listen(self);
    }
    if (status != UCS_OK) {
        uct_tcp_iface_wind_down(self);
    }
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(uct_tcp_iface_t)
{
    uct_tcp_iface_wind_down(self);
}

UCS_CLASS_DEFINE(uct_tcp_iface_t, uct_link_iface_t)

static ucs_status_t uct_tcp_iface_new(const uct_link_iface_args_t *args, uct_link_iface_t **iface_p)
{
    return UCS_CLASS_NEW(uct_tcp_iface_t, iface_p, args);
}

static void uct_tcp_iface_destroy(uct_link_iface_t *iface)
{
    UCS_CLASS_DELETE(uct_tcp_iface_t, iface);
}

static ucs_status_t uct_tcp_query_devices(const uct_component_t   *component,
                                          uct_tl_resource_desc_t **resources_p, unsigned *count_p)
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
    *resources_p = resources;
    *count_p     = count;
    return (resources != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_config_global_list_entry_t uct_tcp_config = {.name   = "TCP transport",
                                                        .prefix = "TCP_",
                                                        .table  = uct_tcp_config_table,
                                                        .size   = sizeof(uct_tcp_config_t)};

uct_component_t uct_tcp_component = {.name          = "tcp",
                                     .wire_id       = 2,
                                     .dev_type      = UCT_DEVICE_TYPE_NET,
                                     .query_devices = uct_tcp_query_devices,
                                     .iface_config  = &uct_tcp_config,
                                     .iface_new     = uct_tcp_iface_new,
                                     .cm_class      = &uct_tcp_cm_class};
