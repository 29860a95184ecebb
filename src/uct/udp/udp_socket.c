/* The system calls of the UDP transport; see udp(7), ip(7) and ipv6(7). */
#include "udp_socket.h"

#include <ucs/sys/copy.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <linux/errqueue.h>
#include <netinet/udp.h>

enum {
    UCT_UDP_SOCKET_BUFFER = 16 * 1024 * 1024, /* the kernel lowers it to rmem_max or wmem_max */
    UCT_UDP_SHORT_BODY    = 1536,
    UCT_UDP_SEND_TRIES    = 3,
    UCT_UDP_IPV4_OVERHEAD = 28,
    UCT_UDP_IPV6_OVERHEAD = 48
};

typedef union {
    struct cmsghdr alignment;
    uint8_t        bytes[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(struct in6_pktinfo))];
} uct_udp_control_t;

/* An IPv6 socket may carry IPv4 too, so it takes the options of both. */
static void uct_udp_socket_configure(uct_udp_socket_t *sock, int can_offload)
{
    int       fd = sock->fd, is_ipv6 = (sock->address.any.sa_family == AF_INET6), size = 0;
    socklen_t length = sizeof(size);

    ucs_socket_set(fd, IPPROTO_IP, IP_RECVERR, 1);
    ucs_socket_set(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
    if (is_ipv6) {
        ucs_socket_set(fd, IPPROTO_IPV6, IPV6_RECVERR, 1);
        ucs_socket_set(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
    }
    if (sock->is_wildcard) {
        ucs_socket_set(fd, is_ipv6 ? IPPROTO_IPV6 : IPPROTO_IP,
                       is_ipv6 ? IPV6_RECVPKTINFO : IP_PKTINFO, 1);
    }
    if (can_offload) {
        sock->can_segment = ucs_socket_set(fd, IPPROTO_UDP, UDP_SEGMENT, 0);
        ucs_socket_set(fd, IPPROTO_UDP, UDP_GRO, 1);
    }

    /* The kernel doubles the size, for its own bookkeeping. */
    ucs_socket_set(fd, SOL_SOCKET, SO_SNDBUF, UCT_UDP_SOCKET_BUFFER);
    ucs_socket_set(fd, SOL_SOCKET, SO_RCVBUF, UCT_UDP_SOCKET_BUFFER);
    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, &length);
    sock->capacity = size / 2;
}

int uct_udp_socket_open(uct_udp_socket_t *sock, struct sockaddr_storage *address, int can_offload)
{
    struct sockaddr *name = (struct sockaddr *)address;
    socklen_t        size = ucs_inet_length(name);

    *sock = (uct_udp_socket_t){.fd = ucs_socket_open(address->ss_family, SOCK_DGRAM)};
    if ((sock->fd < 0) || (bind(sock->fd, name, size) != 0) ||
        (getsockname(sock->fd, name, &size) != 0)) {
        ucs_fd_close(&sock->fd);
        return errno;
    }

    memcpy(&sock->address, address, size);
    sock->is_wildcard = (address->ss_family == AF_INET6)
                            ? IN6_IS_ADDR_UNSPECIFIED(&sock->address.v6.sin6_addr)
                            : (sock->address.v4.sin_addr.s_addr == INADDR_ANY);
    uct_udp_socket_configure(sock, can_offload);
    return 0;
}

/* Sending. */

static void uct_udp_add_control(struct msghdr *message, int level, int type, const void *data,
                                size_t size)
{
    struct cmsghdr *entry = UCS_PTR_BYTE_OFFSET(message->msg_control, message->msg_controllen);

    memset(entry, 0, CMSG_SPACE(size));
    entry->cmsg_len   = CMSG_LEN(size);
    entry->cmsg_level = level;
    entry->cmsg_type  = type;
    memcpy(CMSG_DATA(entry), data, size);
    message->msg_controllen += CMSG_SPACE(size);
}

/* An answer must come from the address that was asked, or a firewall may not know it for one. */
static struct msghdr uct_udp_address_message(const uct_udp_route_t *route,
                                             uct_udp_control_t     *control)
{
    struct msghdr message = {.msg_name    = ucs_const_cast(void *, &route->remote),
                             .msg_namelen = ucs_inet_length(&route->remote.any),
                             .msg_control = control};

    if (route->local.any.sa_family == AF_INET) {
        struct in_pktinfo info = {.ipi_spec_dst = route->local.v4.sin_addr};

        uct_udp_add_control(&message, IPPROTO_IP, IP_PKTINFO, &info, sizeof(info));
    } else if (route->local.any.sa_family == AF_INET6) {
        struct in6_pktinfo info = {.ipi6_addr = route->local.v6.sin6_addr};

        uct_udp_add_control(&message, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof(info));
    }
    return message;
}

/* The copy costs less than what the kernel does for a vector. */
static int uct_udp_socket_send_short(const uct_udp_socket_t *sock, const uct_udp_route_t *route,
                                     const uct_udp_run_t *run)
{
    uint8_t bytes[UCT_UDP_HEADER_SIZE + UCT_UDP_SHORT_BODY];

    uct_udp_run_pack(run, 0, bytes);
    ucs_copy(bytes + UCT_UDP_HEADER_SIZE, run->body, run->length);
    return (sendto(sock->fd, bytes, UCT_UDP_HEADER_SIZE + run->length, 0, &route->remote.any,
                   ucs_inet_length(&route->remote.any)) < 0)
               ? -1
               : 1;
}

static int uct_udp_socket_send_each(const uct_udp_socket_t *sock, const struct msghdr *message,
                                    unsigned count)
{
    struct mmsghdr messages[UCT_UDP_MAX_RUN];

    for (size_t i = 0; i < count; ++i) {
        messages[i].msg_hdr            = *message;
        messages[i].msg_hdr.msg_iov    = message->msg_iov + 2 * i;
        messages[i].msg_hdr.msg_iovlen = 2;
    }
    return sendmmsg(sock->fd, messages, count, 0);
}

static int uct_udp_socket_send_run(const uct_udp_socket_t *sock, const uct_udp_route_t *route,
                                   const uct_udp_run_t *run)
{
    uint8_t           headers[UCT_UDP_MAX_RUN][UCT_UDP_HEADER_SIZE];
    struct iovec      iov[2 * UCT_UDP_MAX_RUN];
    uint16_t          stride = UCT_UDP_HEADER_SIZE + run->segment;
    uct_udp_control_t control;
    struct msghdr     message = uct_udp_address_message(route, &control);

    for (size_t i = 0; i < run->count; ++i) {
        iov[2 * i]     = (struct iovec){headers[i], UCT_UDP_HEADER_SIZE};
        iov[2 * i + 1] = (struct iovec){ucs_const_cast(void *, run->body + i * run->segment),
                                        uct_udp_run_pack(run, i, headers[i])};
    }
    message.msg_iov    = iov;
    message.msg_iovlen = 2 * (size_t)run->count;

    if (run->count > 1) {
        if (!sock->can_segment) {
            return uct_udp_socket_send_each(sock, &message, run->count);
        }
        uct_udp_add_control(&message, IPPROTO_UDP, UDP_SEGMENT, &stride, sizeof(stride));
    }
    return (sendmsg(sock->fd, &message, 0) < 0) ? -1 : (int)run->count;
}

int uct_udp_socket_send(uct_udp_socket_t *sock, const uct_udp_route_t *route,
                        const uct_udp_run_t *run)
{
    int is_short = (run->count == 1) && (run->length <= UCT_UDP_SHORT_BODY) && !sock->is_wildcard;

    /* A call also fails, once, to report that an earlier datagram to anyone was turned back. */
    for (int tries = 0; tries < UCT_UDP_SEND_TRIES; ++tries) {
        int count = is_short ? uct_udp_socket_send_short(sock, route, run)
                             : uct_udp_socket_send_run(sock, route, run);

        if (ucs_likely(count > 0)) {
            return count;
        }
        if ((errno == EAGAIN) || (errno == EPERM) || (errno == ENOBUFS)) {
            break;
        }

        sock->has_errors = 1;
        if (errno == EIO) {
            sock->can_segment = 0; /* the device computes no checksums */
        }
    }

    /* Older kernels say this of a segment that is too long. */
    return ((errno == EINVAL) && (run->count > 1)) ? -EMSGSIZE : -errno;
}

/* Receiving. */

static void uct_udp_slot_finish(uct_udp_slot_t *slot, struct msghdr *message, size_t size)
{
    uct_udp_address_t *local  = &slot->route.local;
    int                stride = 0;

    local->any.sa_family = AF_UNSPEC;
    for (struct cmsghdr *entry = CMSG_FIRSTHDR(message); entry != NULL;
         entry                 = CMSG_NXTHDR(message, entry)) {
        if ((entry->cmsg_level == IPPROTO_UDP) && (entry->cmsg_type == UDP_GRO)) {
            memcpy(&stride, CMSG_DATA(entry), sizeof(stride));
        } else if ((entry->cmsg_level == IPPROTO_IP) && (entry->cmsg_type == IP_PKTINFO)) {
            struct in_pktinfo info;

            memcpy(&info, CMSG_DATA(entry), sizeof(info));
            local->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = info.ipi_spec_dst};
        } else if ((entry->cmsg_level == IPPROTO_IPV6) && (entry->cmsg_type == IPV6_PKTINFO)) {
            struct in6_pktinfo info;

            memcpy(&info, CMSG_DATA(entry), sizeof(info));
            local->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_addr = info.ipi6_addr};
        }
    }

    slot->size   = size;
    slot->stride = (stride > 0) ? (size_t)stride : size;
}

int uct_udp_socket_receive(uct_udp_socket_t *sock, uct_udp_slot_t *slots, unsigned count)
{
    struct mmsghdr    messages[UCT_UDP_BATCH];
    struct iovec      iov[UCT_UDP_BATCH];
    uct_udp_control_t controls[UCT_UDP_BATCH];
    int               result;

    for (unsigned i = 0; i < count; ++i) {
        iov[i]              = (struct iovec){slots[i].bytes, UCT_UDP_SLOT_SIZE};
        messages[i].msg_hdr = (struct msghdr){.msg_name       = &slots[i].route.remote,
                                              .msg_namelen    = sizeof(slots[i].route.remote),
                                              .msg_iov        = &iov[i],
                                              .msg_iovlen     = 1,
                                              .msg_control    = &controls[i],
                                              .msg_controllen = sizeof(controls[i])};
    }

    if (count == 1) {
        result              = (int)recvmsg(sock->fd, &messages->msg_hdr, 0);
        messages[0].msg_len = result;
        result              = (result < 0) ? -1 : 1;
    } else {
        result = recvmmsg(sock->fd, messages, count, 0, NULL);
    }

    if (result < 0) {
        sock->has_errors |= (errno != EAGAIN);
        return (errno == EAGAIN) ? 0 : -1;
    }

    for (int i = 0; i < result; ++i) {
        uct_udp_slot_finish(&slots[i], &messages[i].msg_hdr, messages[i].msg_len);
    }
    return result;
}

/* The cause in a message from the queue of errors, if the network gave it. */
static int uct_udp_error_of(struct msghdr *message)
{
    struct sock_extended_err error;

    for (struct cmsghdr *entry = CMSG_FIRSTHDR(message); entry != NULL;
         entry                 = CMSG_NXTHDR(message, entry)) {
        if (((entry->cmsg_level == IPPROTO_IP) && (entry->cmsg_type == IP_RECVERR)) ||
            ((entry->cmsg_level == IPPROTO_IPV6) && (entry->cmsg_type == IPV6_RECVERR))) {
            memcpy(&error, CMSG_DATA(entry), sizeof(error));
            return (error.ee_origin != SO_EE_ORIGIN_LOCAL) ? (int)error.ee_errno : 0;
        }
    }
    return 0;
}

int uct_udp_socket_take_error(uct_udp_socket_t *sock, uct_udp_header_t *header)
{
    uint8_t        bytes[UCT_UDP_HEADER_SIZE];
    struct iovec   iov = {bytes, sizeof(bytes)};
    struct cmsghdr control[16];
    int            error = 0;

    while (error == 0) {
        struct msghdr message = {.msg_iov        = &iov,
                                 .msg_iovlen     = 1,
                                 .msg_control    = control,
                                 .msg_controllen = sizeof(control)};
        ssize_t       size    = recvmsg(sock->fd, &message, MSG_ERRQUEUE);

        if (size < 0) {
            sock->has_errors = 0;
            return 0;
        }
        error = (size == sizeof(bytes)) ? uct_udp_error_of(&message) : 0;
    }

    uct_udp_header_unpack(header, bytes);
    return error;
}

int uct_udp_find_route(const struct sockaddr *remote, size_t *datagram_p,
                       struct sockaddr_storage *source)
{
    int       is_ipv6 = (remote->sa_family == AF_INET6), mtu = 0, error = 0;
    int       fd       = ucs_socket_open(remote->sa_family, SOCK_DGRAM);
    socklen_t mtu_size = sizeof(mtu), source_size = sizeof(*source);

    /* Connecting sends nothing. */
    memset(source, 0, sizeof(*source));
    if ((fd < 0) || (connect(fd, remote, ucs_inet_length(remote)) != 0) ||
        (getsockname(fd, (struct sockaddr *)source, &source_size) != 0) ||
        (getsockopt(fd, is_ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, is_ipv6 ? IPV6_MTU : IP_MTU, &mtu,
                    &mtu_size) != 0)) {
        error = errno;
    }

    ucs_fd_close(&fd);
    *datagram_p = ucs_max(mtu - (is_ipv6 ? UCT_UDP_IPV6_OVERHEAD : UCT_UDP_IPV4_OVERHEAD), 0);
    return error;
}
