/* Socket address helpers. They log nothing, as an address may be a peer's. */
#include <ucs/sys/inet.h>

#include <stdio.h>

ucs_status_t ucs_sockaddr_sizeof(const struct sockaddr *addr, size_t *size_p)
{
    switch (addr->sa_family) {
    case AF_INET:
        *size_p = sizeof(struct sockaddr_in);
        return UCS_OK;
    case AF_INET6:
        *size_p = sizeof(struct sockaddr_in6);
        return UCS_OK;
    default:
        return UCS_ERR_INVALID_PARAM;
    }
}

ucs_status_t ucs_sockaddr_get_port(const struct sockaddr *addr, uint16_t *port_p)
{
    switch (addr->sa_family) {
    case AF_INET:
        *port_p = ntohs(((const struct sockaddr_in *)addr)->sin_port);
        return UCS_OK;
    case AF_INET6:
        *port_p = ntohs(((const struct sockaddr_in6 *)addr)->sin6_port);
        return UCS_OK;
    default:
        return UCS_ERR_INVALID_PARAM;
    }
}

ucs_status_t ucs_sockaddr_set_port(struct sockaddr *addr, uint16_t port)
{
    switch (addr->sa_family) {
    case AF_INET:
        ((struct sockaddr_in *)addr)->sin_port = htons(port);
        return UCS_OK;
    case AF_INET6:
        ((struct sockaddr_in6 *)addr)->sin6_port = htons(port);
        return UCS_OK;
    default:
        return UCS_ERR_INVALID_PARAM;
    }
}

const char *ucs_sockaddr_str(const struct sockaddr *sock_addr, char *str, size_t max_size)
{
    char     ip[INET6_ADDRSTRLEN];
    size_t   ip_size;
    uint16_t port;

    if (sock_addr == NULL) {
        snprintf(str, max_size, "<null>");
        return str;
    }

    if (ucs_sockaddr_get_port(sock_addr, &port) != UCS_OK) {
        snprintf(str, max_size, "<invalid address family %d>", sock_addr->sa_family);
        return str;
    }

    inet_ntop(sock_addr->sa_family, ucs_inet_ip(sock_addr, &ip_size), ip, sizeof(ip));

    /* No brackets around IPv6: clients split this at the last colon. */
    snprintf(str, max_size, "%s:%u", ip, port);
    return str;
}
