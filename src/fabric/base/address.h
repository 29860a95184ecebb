/* Socket addresses, libfabric's address formats and their text. Nothing here has state. */
#ifndef FAB_ADDRESS_H
#define FAB_ADDRESS_H

#include "objects.h"

#include <ucp/wireup/lookup.h>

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

/* Reads an address in a format; `length` is 0 where the caller gave none. -FI_EINVAL: it is not
 * one. The format FI_FORMAT_UNSPEC takes a name's own bytes, and also a socket address. */
int fab_address_read(uint32_t format, const void *address, size_t length, ucp_name_t *name);

/* Writes as much as fits, and sets *length_p to the whole length; -FI_ETOOSMALL if that is more. */
int fab_address_write(uint32_t format, const ucp_name_t *name, void *address, size_t *length_p);

/* Replaces an address of an fi_info. Returns whether there was memory. */
int fab_address_assign(uint32_t format, const ucp_name_t *name, void **address_p, size_t *length_p);

/* Reads the source address of `info`, or gives the wildcard of its format. */
int fab_source_of(const struct fi_info *info, ucp_name_t *name);

/* A plain name comes out in the format FI_ADDR_STR. Returns `text`. */
const char *fab_address_text(const ucp_name_t *name, char text[FAB_ADDRESS_TEXT_MAX]);

#endif
