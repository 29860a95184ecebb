/* Socket addresses and their text. fabric.h declares the conversions that the core needs. Nothing
 * here has state. */
#ifndef FAB_ADDRESS_H
#define FAB_ADDRESS_H

#include "fabric.h"

#include <ucp/wireup/host.h>

#include <netinet/in.h>

/* FI_SOCKADDR_IP, which libfabric 2 added. */
enum { FAB_SOCKADDR_IP = 17 };

enum { FAB_ADDRESS_TEXT_MAX = 256 };

typedef union {
    struct sockaddr     any;
    struct sockaddr_in  ipv4;
    struct sockaddr_in6 ipv6;
} fab_sockaddr_t;

static inline socklen_t fab_sockaddr_size(const fab_sockaddr_t *address)
{
    return (address->any.sa_family == AF_INET6) ? sizeof(address->ipv6) : sizeof(address->ipv4);
}

uint16_t fab_sockaddr_port(const fab_sockaddr_t *address);
int      fab_sockaddr_is_group(const fab_sockaddr_t *address);

/* The name's first address of a family, or of any for AF_UNSPEC. Returns whether it has one. */
int fab_sockaddr_of(const ucp_name_t *name, int family, fab_sockaddr_t *address);

/* The one family that a format allows, or AF_UNSPEC. */
int fab_format_family(uint32_t format);

/* Whether an address in this format is a name's own bytes. */
int fab_address_is_name(uint32_t format, const void *address);

/* The room that an address, valid or not, takes in an array. Not for FI_ADDR_STR. */
size_t fab_address_stride(uint32_t format, const void *address);

/* Looks up a node and a service as fi_getinfo() takes them, with its flags. Where the family is
 * AF_UNSPEC, IPv4 comes first. Returns NULL, or why it failed. */
const char *fab_address_resolve(const char *node, const char *service, uint64_t flags, int family,
                                fab_sockaddr_t *address);

/* A plain name comes out in the format FI_ADDR_STR. Returns `text`. */
const char *fab_address_text(const ucp_name_t *name, char text[FAB_ADDRESS_TEXT_MAX]);

#endif
