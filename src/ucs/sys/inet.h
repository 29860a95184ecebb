/* What the users of IP sockets share. An address is a socket address of any type, whose family is
 * known to be IPv4 or IPv6; sock.h has the calls that check that. Thread-safe. */
#ifndef UCS_SYS_INET_H
#define UCS_SYS_INET_H

#include <ucs/sys/fd.h>
#include <ucs/sys/sock.h>

#include <string.h>

BEGIN_C_DECLS

typedef struct {
    char text[UCS_SOCKADDR_STRING_LEN];
} ucs_inet_name_t;

static inline int ucs_inet_is_v6(const void *address)
{
    return ((const struct sockaddr *)address)->sa_family == AF_INET6;
}

static inline socklen_t ucs_inet_length(const void *address)
{
    return ucs_inet_is_v6(address) ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
}

/* The IP address within it, and in *size_p the number of its bytes. */
static inline const uint8_t *ucs_inet_ip(const void *address, size_t *size_p)
{
    if (ucs_inet_is_v6(address)) {
        *size_p = sizeof(struct in6_addr);
        return ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
    }
    *size_p = sizeof(struct in_addr);
    return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
}

/* Whether two addresses are the same but for their ports and scopes. */
static inline int ucs_inet_is_same_ip(const void *address, const void *other)
{
    size_t         size, other_size;
    const uint8_t *ip = ucs_inet_ip(address, &size), *other_ip = ucs_inet_ip(other, &other_size);

    return (size == other_size) && (memcmp(ip, other_ip, size) == 0);
}

static inline int ucs_inet_is_loopback(const void *address)
{
    size_t         size;
    const uint8_t *ip = ucs_inet_ip(address, &size);

    return ucs_inet_is_v6(address) ? (memcmp(ip, &in6addr_loopback, size) == 0)
                                   : (ip[0] == IN_LOOPBACKNET);
}

/* An IPv4 address in IPv6's form. */
static inline int ucs_inet_is_mapped(const void *address)
{
    return ucs_inet_is_v6(address) &&
           IN6_IS_ADDR_V4MAPPED(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/* In 169.254.0.0/16 or fe80::/10. */
static inline int ucs_inet_is_link_local(const void *address)
{
    size_t         size;
    const uint8_t *ip = ucs_inet_ip(address, &size);

    return ucs_inet_is_v6(address) ? ((ip[0] == 0xfe) && ((ip[1] & 0xc0) == 0x80))
                                   : ((ip[0] == 169) && (ip[1] == 254));
}

/* Whether the address means nothing without the index of an interface. */
static inline int ucs_inet_needs_scope(const void *address)
{
    return ucs_inet_is_v6(address) && ucs_inet_is_link_local(address);
}

static inline uint16_t ucs_inet_port(const void *address)
{
    uint16_t port = 0;

    ucs_sockaddr_get_port((const struct sockaddr *)address, &port);
    return port;
}

static inline void ucs_inet_set_port(void *address, uint16_t port)
{
    ucs_sockaddr_set_port((struct sockaddr *)address, port);
}

/* "address:port" */
static inline ucs_inet_name_t ucs_inet_name(const void *address)
{
    ucs_inet_name_t name;

    ucs_sockaddr_str((const struct sockaddr *)address, name.text, sizeof(name.text));
    return name;
}

/* A non-blocking socket that is owned (see fd.h), or -1 with errno. */
static inline int ucs_socket_open(int family, int type)
{
    return ucs_fd_own(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/* Returns whether the kernel took the option. */
static inline int ucs_socket_set(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

END_C_DECLS

#endif
