/* The raw datagram endpoint's sockets, its name and its progress. */
#include "datagram.h"

#include <fabric/base/provider.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sock.h>

#include <string.h>

/* The kernel grants up to net.core.rmem_max. Whatever overflows it is lost. */
enum { FAB_DATAGRAM_SOCKET_BUFFER = 4 << 20 };

static void fab_socket_set(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof(value));
}

static void fab_socket_configure(int fd, const fab_sockaddr_t *address)
{
    fab_socket_set(fd, SOL_SOCKET, SO_RCVBUF, FAB_DATAGRAM_SOCKET_BUFFER);

    /* Members of a group share its port. Each hears only the groups that it has joined itself. */
    fab_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, fab_sockaddr_is_group(address));
    if (address->any.sa_family == AF_INET6) {
        fab_socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
        fab_socket_set(fd, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
    } else {
        fab_socket_set(fd, IPPROTO_IP, IP_MULTICAST_ALL, 0);
    }
}

int fab_datagram_add_socket(fab_datagram_t *ep, fab_socket_t *added, const fab_sockaddr_t *address)
{
    int fd =
        ucs_fd_own(socket(address->any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (fd < 0) {
        return -errno;
    }

    fab_socket_configure(fd, address);
    if (bind(fd, &address->any, fab_sockaddr_size(address)) != 0) {
        ucs_fd_close(&fd);
        return -errno;
    }

    *added = (fab_socket_t){.fd = fd, .batch = 1};
    ucs_list_add_tail(&ep->sockets, &added->list);
    return 0;
}

/* Closing also takes it out of the epoll set, and out of its groups. */
void fab_datagram_remove_socket(fab_socket_t *socket)
{
    if (socket->fd >= 0) {
        ucs_list_del(&socket->list);
        ucs_fd_close(&socket->fd);
    }
}

/* A port that the program has left open keeps to the range of the UDP transport. */
static int fab_datagram_add_own_socket(fab_datagram_t *ep)
{
    const ucp_config_t *config  = &ep->super.domain->context.resources.config;
    fab_sockaddr_t      address = ep->address;
    ucs_range_spec_t    range   = {fab_sockaddr_port(&address), fab_sockaddr_port(&address)};
    int                 result;

    for (unsigned i = 0; (i < config->num_transports) && (range.first == 0); ++i) {
        if (strcmp(config->transports[i].component->name, "udp") == 0) {
            range = ucp_transport_port_range(&config->transports[i]);
        }
    }

    do {
        ucs_sockaddr_set_port(&address.any, range.first);
        result = fab_datagram_add_socket(ep, &ep->socket, &address);
    } while ((result == -EADDRINUSE) && (range.first++ < range.last));
    return result;
}

unsigned fab_datagram_interface(const fab_datagram_t *ep)
{
    char name[IFNAMSIZ];

    return (ucs_netdev_name_of(&ep->address.any, name, sizeof(name)) == UCS_OK)
               ? if_nametoindex(name)
               : 0;
}

int fab_datagram_bind(fab_datagram_t *ep)
{
    socklen_t length = sizeof(ep->address);
    char      text[UCS_SOCKADDR_STRING_LEN];
    int       result;

    if (ep->socket.fd >= 0) {
        return 0;
    }

    result = fab_datagram_add_own_socket(ep);
    if (result != 0) {
        fab_warn(FI_LOG_EP_CTRL, "cannot bind a datagram endpoint to %s: %s",
                 ucs_sockaddr_str(&ep->address.any, text, sizeof(text)), ucs_sys_strerror(-result));
        return result;
    }
    getsockname(ep->socket.fd, &ep->address.any, &length);

    /* IPv4 sends to a group from the interface of the socket's address without being told. */
    if (ep->address.any.sa_family == AF_INET6) {
        fab_socket_set(ep->socket.fd, IPPROTO_IPV6, IPV6_MULTICAST_IF,
                       (int)fab_datagram_interface(ep));
    }
    return 0;
}

int fab_datagram_check(const fab_datagram_t *ep, uint64_t direction, const struct iovec *iov,
                       size_t count)
{
    if (ucs_unlikely(!ep->super.is_enabled)) {
        return -FI_EOPBADSTATE;
    }
    if (ucs_unlikely(!(ep->super.caps & direction))) {
        return -FI_EOPNOTSUPP;
    }
    return ((count > FAB_IOV_LIMIT) || ((iov == NULL) && (count > 0))) ? -FI_EINVAL : 0;
}

static unsigned fab_datagram_progress(fab_pollable_t *pollable)
{
    fab_datagram_t *ep    = ucs_container_of(pollable, fab_datagram_t, pollable);
    unsigned        count = (ep->super.tx.count > 0) ? fab_datagram_flush(ep) : 0;
    fab_socket_t   *socket;

    uct_batcher_end_bursts(&ep->outbox.batcher);
    ucs_list_for_each (socket, &ep->sockets, list) {
        count += (ep->super.rx.count > 0) ? fab_datagram_read(ep, socket) : 0;
    }
    return count;
}

/* A socket is not watched until someone sleeps, as that slows whoever delivers to it. */
static int fab_socket_watch(fab_socket_t *socket, int epoll_fd, uint32_t events)
{
    int change = (socket->events == 0) ? EPOLL_CTL_ADD : (events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL);

    if ((events != socket->events) &&
        (epoll_ctl(epoll_fd, change, socket->fd, &(struct epoll_event){.events = events}) != 0)) {
        return 0;
    }
    socket->events = events;
    return 1;
}

static ucs_status_t fab_datagram_arm(fab_pollable_t *pollable)
{
    fab_datagram_t *ep = ucs_container_of(pollable, fab_datagram_t, pollable);
    fab_socket_t   *socket;

    if (fab_datagram_flush(ep) > 0) {
        return UCS_ERR_BUSY;
    }

    ucs_list_for_each (socket, &ep->sockets, list) {
        uint32_t events = ((ep->super.rx.count > 0) ? EPOLLIN : 0) |
                          (((socket == &ep->socket) && (ep->super.tx.count > 0)) ? EPOLLOUT : 0);

        if (!fab_socket_watch(socket, ep->super.domain->poller.wakeup.fd, events)) {
            return UCS_ERR_BUSY;
        }
    }
    return UCS_OK;
}

static int fab_datagram_enable(fab_ep_t *base)
{
    fab_datagram_t *ep     = fab_datagram_of(&base->fid);
    int             result = fab_datagram_bind(ep);

    if (result != 0) {
        return result;
    }

    fab_record_usage();
    result = fab_outbox_init(&ep->outbox, ep->socket.fd);
    if (result != 0) {
        fab_outbox_cleanup(&ep->outbox);
        return result;
    }

    fab_poller_add(&base->domain->poller, &ep->pollable);
    return 0;
}

static void fab_datagram_drop(fab_side_t *side)
{
    fab_request_t *request, *next;

    ucs_list_for_each_safe (request, next, &side->requests, list) {
        fab_side_remove(side, request);
        fab_request_free(request);
    }
}

static void fab_datagram_close(fab_ep_t *base)
{
    fab_datagram_t *ep = fab_datagram_of(&base->fid);

    if (base->is_enabled) {
        ucs_list_del(&ep->pollable.list);
        fab_outbox_cleanup(&ep->outbox);
    }
    fab_datagram_drop(&base->tx);
    fab_datagram_drop(&base->rx);
    fab_datagram_remove_socket(&ep->socket);
}

static const fab_ep_class_t fab_datagram_class = {
    .enable   = fab_datagram_enable,
    .cancel   = fab_datagram_cancel,
    .close    = fab_datagram_close,
    .needs_av = 1,
};

/* A peer may be any UDP socket, so names are never the engine's own. */
static uint32_t fab_datagram_format(const struct fi_info *info)
{
    return info->addr_format ?: FI_SOCKADDR;
}

static int fab_datagram_setname(fid_t fid, void *address, size_t length)
{
    fab_datagram_t *ep = fab_datagram_of((struct fid_ep *)fid);
    fab_sockaddr_t  wanted;
    ucp_name_t      name;
    int             result;

    if ((fab_address_read(ep->super.info->addr_format, address, length, &name) != 0) ||
        !fab_sockaddr_of(&name, AF_UNSPEC, &wanted)) {
        fab_warn(FI_LOG_EP_CTRL, "a datagram endpoint's address is not in its addr_format");
        return -FI_EINVAL;
    }

    fab_poller_enter(&ep->super.domain->poller);
    if (ep->super.is_enabled || !ucs_list_is_empty(&ep->groups)) {
        result = -FI_EOPBADSTATE;
    } else {
        fab_datagram_remove_socket(&ep->socket);
        ep->address = wanted;
        result      = fab_datagram_bind(ep);
    }
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

static int fab_datagram_getname(fid_t fid, void *address, size_t *length_p)
{
    fab_datagram_t *ep = fab_datagram_of((struct fid_ep *)fid);
    fab_sockaddr_t  own;
    ucp_name_t      name;
    int             result;

    fab_poller_enter(&ep->super.domain->poller);
    result = fab_datagram_bind(ep);
    own    = ep->address;
    fab_poller_leave(&ep->super.domain->poller);
    if ((result != 0) || (length_p == NULL)) {
        return result ?: -FI_EINVAL;
    }

    ucp_host_name_socket(&ep->super.domain->context.resources, &own.any, &name);
    return fab_address_write(fab_datagram_format(ep->super.info), &name, address, length_p);
}

static struct fi_ops_cm fab_datagram_cm_ops =
    FAB_NAMING_OPS(fab_datagram_setname, fab_datagram_getname, fab_datagram_join);

int fab_datagram_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                      void *context)
{
    fab_sockaddr_t  address;
    ucp_name_t      source;
    fab_datagram_t *ep;

    if ((fab_source_of(info, &source) != 0) || !fab_sockaddr_of(&source, AF_UNSPEC, &address)) {
        return -FI_EINVAL;
    }

    ep = (fab_datagram_t *)fab_ep_new(domain, info, &fab_datagram_class, sizeof(*ep), context);
    if (ep == NULL) {
        return -FI_ENOMEM;
    }

    ep->super.fid.msg      = &fab_datagram_msg_ops;
    ep->super.fid.cm       = &fab_datagram_cm_ops;
    ep->pollable.progress  = fab_datagram_progress;
    ep->pollable.arm       = fab_datagram_arm;
    ep->pollable.can_sleep = 1;
    ep->socket.fd          = -1;
    ep->address            = address;
    ucs_list_head_init(&ep->sockets);
    ucs_list_head_init(&ep->groups);

    *ep_p = &ep->super.fid;
    return 0;
}
