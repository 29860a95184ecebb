/* Converts between libfabric's address formats and the engine's names. */
#include "address.h"
#include "provider.h"

#include <ucs/datastruct/string_buffer.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *prefix;
    int         family;
} fab_schemes[] = {
    {"fi_sockaddr_in://", AF_INET},
    {"fi_sockaddr_in6://", AF_INET6},
    {"fi_sockaddr://", AF_UNSPEC},
    {"fi_sockaddr_ip://", AF_UNSPEC},
};

uint16_t fab_sockaddr_port(const fab_sockaddr_t *address)
{
    uint16_t port = 0;

    ucs_sockaddr_get_port(&address->any, &port);
    return port;
}

int fab_sockaddr_is_group(const fab_sockaddr_t *address)
{
    return (address->any.sa_family == AF_INET6)
               ? IN6_IS_ADDR_MULTICAST(&address->ipv6.sin6_addr)
               : IN_MULTICAST(ntohl(address->ipv4.sin_addr.s_addr));
}

int fab_sockaddr_of(const ucp_name_t *name, int family, fab_sockaddr_t *address)
{
    struct sockaddr_storage all[UCP_NAME_MAX_ADDRESSES];
    unsigned                count = ucp_name_addresses(name, NULL, all);

    for (unsigned i = 0; i < count; ++i) {
        if ((family == AF_UNSPEC) || (all[i].ss_family == family)) {
            memcpy(address, &all[i], sizeof(*address));
            return 1;
        }
    }
    return 0;
}

int fab_format_family(uint32_t format)
{
    if (format == FI_SOCKADDR_IN) {
        return AF_INET;
    }
    return (format == FI_SOCKADDR_IN6) ? AF_INET6 : AF_UNSPEC;
}

/* The caller's bytes need not be aligned. */
static sa_family_t fab_address_family(const void *address)
{
    sa_family_t family;

    memcpy(&family, address, sizeof(family));
    return family;
}

/* No name starts as a socket address does. */
int fab_address_is_name(uint32_t format, const void *address)
{
    return (format == FI_FORMAT_UNSPEC) && (fab_address_family(address) != AF_INET) &&
           (fab_address_family(address) != AF_INET6);
}

size_t fab_address_stride(uint32_t format, const void *address)
{
    if (fab_address_is_name(format, address)) {
        return sizeof(ucp_name_t);
    }
    return ((fab_format_family(format) ?: fab_address_family(address)) == AF_INET6)
               ? sizeof(struct sockaddr_in6)
               : sizeof(struct sockaddr_in);
}

/* The resolver would wrap such a number round. */
static int fab_service_overflows(const char *service)
{
    char         *end;
    unsigned long port = strtoul(service, &end, 10);

    return (*end == '\0') && (port > UINT16_MAX);
}

static const char *fab_address_look_up(const char *node, const char *service, uint64_t flags,
                                       int family, fab_sockaddr_t *address)
{
    struct addrinfo  hints = {.ai_family = family,
                              .ai_flags  = ((flags & FI_SOURCE) ? AI_PASSIVE : 0) |
                                          ((flags & FI_NUMERICHOST) ? AI_NUMERICHOST : 0)};
    struct addrinfo *list, *best;
    int              error;

    if ((service != NULL) && fab_service_overflows(service)) {
        return "a port is at most 65535";
    }

    error = getaddrinfo(node, service ?: "0", &hints, &list);
    if (error != 0) {
        return gai_strerror(error);
    }

    for (best = list; (best != NULL) && (best->ai_family != AF_INET); best = best->ai_next) {
    }
    best     = best ?: list;
    *address = (fab_sockaddr_t){.ipv6 = {0}};
    memcpy(address, best->ai_addr, ucs_min((size_t)best->ai_addrlen, sizeof(*address)));
    freeaddrinfo(list);
    return NULL;
}

/* Takes what follows the scheme: "node", "[node]", or either with ":service". Fields and keys may
 * come after it, and mean nothing here. */
static const char *fab_address_look_up_text(const char *text, uint64_t flags, int family,
                                            fab_sockaddr_t *address)
{
    char   copy[NI_MAXHOST + NI_MAXSERV], *node = copy, *rest = copy, *service;
    size_t length = strcspn(text, "/?");

    if (length >= sizeof(copy)) {
        return "it is too long";
    }
    memcpy(copy, text, length);
    copy[length] = '\0';

    if (*node == '[') {
        rest = strchr(++node, ']');
        if ((rest == NULL) || ((rest[1] != ':') && (rest[1] != '\0'))) {
            return "an IPv6 address is written as [address]:port";
        }
        *rest++ = '\0';
    }

    service = strchr(rest, ':');
    if (service != NULL) {
        *service++ = '\0';
    }
    return fab_address_look_up((*node != '\0') ? node : NULL,
                               ((service != NULL) && (*service != '\0')) ? service : NULL, flags,
                               family, address);
}

static const char *fab_address_parse(const char *text, uint64_t flags, int family,
                                     fab_sockaddr_t *address)
{
    for (size_t i = 0; i < ucs_static_array_size(fab_schemes); ++i) {
        size_t length = strlen(fab_schemes[i].prefix);
        int    own    = fab_schemes[i].family ?: family;

        if (strncasecmp(text, fab_schemes[i].prefix, length) == 0) {
            return ((family == AF_UNSPEC) || (family == own))
                       ? fab_address_look_up_text(text + length, flags, own, address)
                       : "it is of another address family";
        }
    }
    return "it starts with none of fi_sockaddr://, fi_sockaddr_in:// and fi_sockaddr_in6://";
}

const char *fab_address_resolve(const char *node, const char *service, uint64_t flags, int family,
                                fab_sockaddr_t *address)
{
    if ((node == NULL) || (strstr(node, "://") == NULL)) {
        return fab_address_look_up(node, service, flags, family, address);
    }
    return (service == NULL) ? fab_address_parse(node, flags, family, address)
                             : "an address string takes no separate service";
}

static void fab_address_append(ucs_string_buffer_t *text, const struct sockaddr *address)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getnameinfo(address, sizeof(struct sockaddr_storage), host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    ucs_string_buffer_appendf(text, (address->sa_family == AF_INET6) ? "[%s]:%s" : "%s:%s", host,
                              port);
}

const char *fab_address_text(const ucp_name_t *name, char text[FAB_ADDRESS_TEXT_MAX])
{
    struct sockaddr_storage all[UCP_NAME_MAX_ADDRESSES];
    unsigned                count = ucp_name_addresses(name, NULL, all);
    uct_id_t                id    = ucp_name_identity(name);
    UCS_STRING_BUFFER_FIXED(buffer, text, FAB_ADDRESS_TEXT_MAX);

    /* The identity is also a password, so its hash stands in for it. */
    if (uct_id_is_none(&id)) {
        ucs_string_buffer_appendf(&buffer, "%s", fab_schemes[all[0].ss_family == AF_INET6].prefix);
    } else {
        ucs_string_buffer_appendf(&buffer, "weft://%08x@", (unsigned)ucp_name_key(name));
    }

    for (unsigned i = 0; i < count; ++i) {
        ucs_string_buffer_appendf(&buffer, "%s", (i > 0) ? "," : "");
        fab_address_append(&buffer, (const struct sockaddr *)&all[i]);
    }
    ucs_string_buffer_appendf(&buffer, "%s", (count == 0) ? "localhost" : "");
    return text;
}

static int fab_address_read_text(const char *text, size_t length, ucp_name_t *name)
{
    fab_sockaddr_t address;

    if (((length != 0) && (memchr(text, '\0', length) == NULL)) ||
        (fab_address_parse(text, FI_SOURCE, AF_UNSPEC, &address) != NULL)) {
        return -FI_EINVAL;
    }
    return ucp_name_init_plain(name, &address.any) ? 0 : -FI_EINVAL;
}

int fab_address_read(uint32_t format, const void *address, size_t length, ucp_name_t *name)
{
    int            family = fab_format_family(format);
    fab_sockaddr_t aligned;

    if (address == NULL) {
        return -FI_EINVAL;
    }
    if (format == FI_ADDR_STR) {
        return fab_address_read_text(address, length, name);
    }
    if ((length != 0) &&
        ((length < sizeof(sa_family_t)) || (length < fab_address_stride(format, address)))) {
        return -FI_EINVAL;
    }

    if (fab_address_is_name(format, address)) {
        memcpy(name, address, sizeof(*name));
        return ucp_name_is_valid(name) ? 0 : -FI_EINVAL;
    }

    memcpy(&aligned, address, fab_address_stride(format, address));
    if ((family != AF_UNSPEC) && (aligned.any.sa_family != family)) {
        return -FI_EINVAL;
    }
    return ucp_name_init_plain(name, &aligned.any) ? 0 : -FI_EINVAL;
}

static int fab_address_copy(const void *source, size_t length, void *address, size_t *length_p)
{
    size_t room = (address != NULL) ? *length_p : 0;

    if (room > 0) {
        memcpy(address, source, ucs_min(room, length));
    }
    *length_p = length;
    return (room < length) ? -FI_ETOOSMALL : 0;
}

int fab_address_write(uint32_t format, const ucp_name_t *name, void *address, size_t *length_p)
{
    char           text[FAB_ADDRESS_TEXT_MAX];
    fab_sockaddr_t socket;
    ucp_name_t     plain;

    if (format == FI_FORMAT_UNSPEC) {
        return fab_address_copy(name, sizeof(*name), address, length_p);
    }

    if (!fab_sockaddr_of(name, fab_format_family(format), &socket) &&
        !fab_sockaddr_of(name, AF_UNSPEC, &socket)) {
        *length_p = 0;
        return -FI_EADDRNOTAVAIL;
    }
    if (format != FI_ADDR_STR) {
        return fab_address_copy(&socket, fab_sockaddr_size(&socket), address, length_p);
    }

    ucp_name_init_plain(&plain, &socket.any);
    fab_address_text(&plain, text);
    return fab_address_copy(text, strlen(text) + 1, address, length_p);
}

int fab_address_assign(uint32_t format, const ucp_name_t *name, void **address_p, size_t *length_p)
{
    free(*address_p);
    fab_address_write(format, name, NULL, length_p);
    *address_p = malloc(*length_p);
    return (*address_p != NULL) && (fab_address_write(format, name, *address_p, length_p) == 0);
}

int fab_source_of(const struct fi_info *info, ucp_name_t *name)
{
    const fab_sockaddr_t any = {
        .ipv6 = {.sin6_family = fab_format_family(info->addr_format) ?: AF_INET}};

    if (info->src_addr == NULL) {
        ucp_name_init_plain(name, &any.any);
    } else if (fab_address_read(info->addr_format, info->src_addr, info->src_addrlen, name) != 0) {
        fab_warn(FI_LOG_EP_CTRL, "an endpoint's source address is not in its addr_format");
        return -FI_EINVAL;
    }
    return 0;
}
