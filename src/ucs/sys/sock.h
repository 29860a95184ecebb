/* IPv4 and IPv6 socket addresses. Calls that return a status refuse any other
 * family with UCS_ERR_INVALID_PARAM. Ports are in host order. Thread-safe. */
#ifndef UCS_SYS_SOCK_H
#define UCS_SYS_SOCK_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <arpa/inet.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

BEGIN_C_DECLS

#define UCS_SOCKADDR_STRING_LEN 60

ucs_status_t ucs_sockaddr_sizeof(const struct sockaddr *addr, size_t *size_p);

ucs_status_t ucs_sockaddr_get_port(const struct sockaddr *addr, uint16_t *port_p);

ucs_status_t ucs_sockaddr_set_port(struct sockaddr *addr, uint16_t port);

/* Writes "address:port", or what is wrong with sock_addr, and returns str. */
const char *ucs_sockaddr_str(const struct sockaddr *sock_addr, char *str, size_t max_size);

END_C_DECLS

#endif
