/* fi_getinfo(). There is one entry for each kind of endpoint, not one for each interface, because
 * the engine finds a path to each peer by itself. Only as the stand-in for tcp does Weft list each
 * address, since programs written for tcp choose among those. */
#include "attrs.h"
#include "info.h"

#include <fabric/base/flags.h>
#include <fabric/base/provider.h>
#include <fabric/base/tcp_compat.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/inet.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>
#include <string.h>

#define FAB_TCP_NAME "tcp"

enum { FAB_REASON_MAX = 768 };

typedef struct {
    int        is_given;
    ucp_name_t name;
} fab_place_t;

/* What the node, the service and the hints say of names and addresses. */
typedef struct {
    const char *fabric, *domain;
    uint32_t    format;
    int         family;    /* AF_UNSPEC until something decides it */
    int         has_names; /* an address was given as one of the engine's names */
    fab_place_t source, dest;
} fab_where_t;

/* The functions that take `why` return whether they succeeded, and otherwise explain there. */

static UCS_F_PRINTF(2, 3) int fab_refuse(ucs_string_buffer_t *why, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    ucs_string_buffer_vappendf(why, format, args);
    va_end(args);
    return 0;
}

static int fab_format_is_offered(uint32_t format, ucs_string_buffer_t *why)
{
    char text[64];

    return (format <= FI_SOCKADDR_IN6) || (format == FI_ADDR_STR) || (format == FAB_SOCKADDR_IP) ||
           fab_refuse(why, "addr_format is %s, which is not offered",
                      fi_tostr_r(text, sizeof(text), &format, FI_TYPE_ADDR_FORMAT));
}

/* Returns whether the place is one socket address. */
static int fab_place_address(const fab_place_t *place, fab_sockaddr_t *address)
{
    uct_id_t id = ucp_name_identity(&place->name);

    return place->is_given && uct_id_is_none(&id) &&
           fab_sockaddr_of(&place->name, AF_UNSPEC, address);
}

static void fab_where_set(fab_where_t *where, fab_place_t *place, const fab_sockaddr_t *address)
{
    place->is_given = ucp_name_init_plain(&place->name, &address->any);
    where->family   = address->any.sa_family;
}

static int fab_where_read(fab_where_t *where, fab_place_t *place, const char *field,
                          const void *bytes, size_t length, ucs_string_buffer_t *why)
{
    fab_sockaddr_t address;

    if (bytes == NULL) {
        return 1;
    }
    if ((length == 0) || (fab_address_read(where->format, bytes, length, &place->name) != 0)) {
        return fab_refuse(why, "the %zu bytes of %s are not an address in addr_format", length,
                          field);
    }

    place->is_given = 1;
    if (!fab_place_address(place, &address)) {
        where->has_names = 1;
        return 1;
    }

    if (fab_address_is_name(where->format, bytes)) {
        /* This is what an earlier result said for "anywhere". */
        if (ucp_sockaddr_is_wildcard(&address.any) && (fab_sockaddr_port(&address) == 0)) {
            place->is_given = 0;
            return 1;
        }
        where->has_names = 1;
    }

    if ((where->family != AF_UNSPEC) && (where->family != address.any.sa_family)) {
        return fab_refuse(why, "one of src_addr and dest_addr is IPv4, and the other IPv6");
    }
    where->family = address.any.sa_family;
    return 1;
}

static int fab_where_resolve(fab_where_t *where, const char *node, const char *service,
                             uint64_t flags, ucs_string_buffer_t *why)
{
    fab_sockaddr_t address;
    const char    *problem = fab_address_resolve(node, service, flags, where->family, &address);

    if (problem != NULL) {
        return fab_refuse(why, "node '%s' with service '%s' is no address: %s", node ?: "",
                          service ?: "", problem);
    }

    fab_where_set(where, (flags & FI_SOURCE) ? &where->source : &where->dest, &address);
    return 1;
}

/* Gives the interface's first address of a family, which may be AF_UNSPEC, if it has one. */
static int fab_interface_address(const char *name, int family, fab_sockaddr_t *address)
{
    ucs_netdev_t *devs;
    unsigned      count;
    int           is_found = 0;

    if (ucs_netdev_list(&devs, &count) != UCS_OK) {
        return 0;
    }

    for (const ucs_netdev_t *dev = devs; dev < devs + count; ++dev) {
        for (unsigned i = 0; !is_found && (i < dev->num_addrs); ++i) {
            memcpy(address, &dev->addrs[i].addr, sizeof(*address));
            is_found = (strcmp(dev->name, name) == 0) &&
                       ((family == AF_UNSPEC) || (address->any.sa_family == family));
        }
    }
    ucs_netdev_list_free(devs, count);
    return is_found;
}

/* Programs written for the socket providers name an interface as the domain. */
static int fab_where_take_domain(fab_where_t *where, ucs_string_buffer_t *why)
{
    fab_sockaddr_t given = {.ipv4 = {.sin_family = AF_INET}}, address;

    if (strcmp(where->domain, FAB_NAME) == 0) {
        return 1;
    }
    if (!fab_interface_address(where->domain, where->family, &address)) {
        return fab_refuse(why,
                          "domain_attr.name is '%s', which is neither '" FAB_NAME
                          "' nor an interface that is up and has an address of the family in use",
                          where->domain);
    }

    if (!fab_place_address(&where->source, &given) || ucp_sockaddr_is_wildcard(&given.any)) {
        ucs_sockaddr_set_port(&address.any, fab_sockaddr_port(&given));
        fab_where_set(where, &where->source, &address);
    }
    return 1;
}

static int fab_where_check_source(const fab_where_t *where, ucs_string_buffer_t *why)
{
    char           device[IFNAMSIZ], text[FAB_ADDRESS_TEXT_MAX];
    fab_sockaddr_t address;

    if (!fab_place_address(&where->source, &address) || ucp_sockaddr_is_wildcard(&address.any) ||
        fab_sockaddr_is_group(&address)) {
        return 1;
    }

    fab_address_text(&where->source.name, text);
    if (ucs_netdev_name_of(&address.any, device, sizeof(device)) != UCS_OK) {
        return fab_refuse(why, "the source %s is not an address of this host", text);
    }
    return (strcmp(where->domain, FAB_NAME) == 0) || (strcmp(where->domain, device) == 0) ||
           fab_refuse(why, "the source %s is on %s, not on %s", text, device, where->domain);
}

static int fab_where_init(fab_where_t *where, const char *node, const char *service, uint64_t flags,
                          const struct fi_info *hints, ucs_string_buffer_t *why)
{
    const char *fabric   = (hints->fabric_attr != NULL) ? hints->fabric_attr->name : NULL;
    const char *domain   = (hints->domain_attr != NULL) ? hints->domain_attr->name : NULL;
    int         has_node = (node != NULL) || (service != NULL);

    /* The node and the service take the place of one of the hinted addresses. */
    const void *source = (has_node && (flags & FI_SOURCE)) ? NULL : hints->src_addr;
    const void *dest   = (has_node && !(flags & FI_SOURCE)) ? NULL : hints->dest_addr;

    /* The stand-in has other names, by which it selects among its entries. */
    if (flags & FAB_FLAG_AS_TCP) {
        fabric = domain = NULL;
    }

    *where = (fab_where_t){.fabric = FAB_NAME,
                           .domain = domain ?: FAB_NAME,
                           .format = hints->addr_format,
                           .family = fab_format_family(hints->addr_format)};
    if ((fabric != NULL) && (strcmp(fabric, FAB_NAME) != 0)) {
        return fab_refuse(why, "fabric_attr.name is '%s', not '" FAB_NAME "'", fabric);
    }

    return fab_format_is_offered(where->format, why) &&
           fab_where_read(where, &where->source, "src_addr", source, hints->src_addrlen, why) &&
           fab_where_read(where, &where->dest, "dest_addr", dest, hints->dest_addrlen, why) &&
           (!has_node || fab_where_resolve(where, node, service, flags, why)) &&
           fab_where_take_domain(where, why) && fab_where_check_source(where, why);
}

/* The address from which the kernel would reach the destination; otherwise the wildcard. Connecting
 * a datagram socket sends nothing. */
static void fab_where_pick_source(fab_where_t *where)
{
    fab_sockaddr_t source = {.ipv6 = {.sin6_family = where->family ?: AF_INET}}, dest;
    socklen_t      length = sizeof(source);
    int            fd     = -1;

    if (!where->has_names && fab_place_address(&where->dest, &dest)) {
        fd = ucs_fd_own(socket(dest.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    }
    if ((fd >= 0) && (connect(fd, &dest.any, fab_sockaddr_size(&dest)) == 0) &&
        (getsockname(fd, &source.any, &length) == 0)) {
        ucs_sockaddr_set_port(&source.any, 0);
    }
    ucs_fd_close(&fd);
    ucp_name_init_plain(&where->source.name, &source.any);
}

static int fab_where_suits(const fab_where_t *where, fab_ep_kind_t kind, ucs_string_buffer_t *why)
{
    fab_sockaddr_t address;

    if (where->has_names && ((kind == FAB_KIND_MSG) || (kind == FAB_KIND_RAW))) {
        return fab_refuse(why, "src_addr or dest_addr is not a socket address");
    }
    if ((kind != FAB_KIND_RAW) &&
        ((fab_place_address(&where->source, &address) && fab_sockaddr_is_group(&address)) ||
         (fab_place_address(&where->dest, &address) && fab_sockaddr_is_group(&address)))) {
        return fab_refuse(why, "an address is a multicast group's");
    }
    return 1;
}

/* Where the program leaves it open, names are the engine's own: they hold all of a host's
 * addresses, so none has to be guessed. */
static uint32_t fab_where_format(const fab_where_t *where, fab_ep_kind_t kind)
{
    int takes_names = (kind == FAB_KIND_RDM) || (kind == FAB_KIND_DGRAM);

    if ((where->format != FI_FORMAT_UNSPEC) ||
        (takes_names && (where->has_names || (where->family == AF_UNSPEC)))) {
        return where->format;
    }
    return (where->family == AF_INET6) ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
}

/* NULL without memory. The provider's name is for libfabric to fill in. */
static struct fi_info *fab_info_new(const fab_where_t *where, uint32_t format)
{
    /* Only the running library knows how large its structures are. */
    struct fi_info *info = fi_allocinfo();

    if (info == NULL) {
        return NULL;
    }

    info->addr_format       = format;
    info->fabric_attr->name = strdup(where->fabric);
    info->domain_attr->name = strdup(where->domain);
    if ((info->fabric_attr->name == NULL) || (info->domain_attr->name == NULL) ||
        !fab_address_assign(format, &where->source.name, &info->src_addr, &info->src_addrlen) ||
        (where->dest.is_given &&
         !fab_address_assign(format, &where->dest.name, &info->dest_addr, &info->dest_addrlen))) {
        fi_freeinfo(info);
        return NULL;
    }
    return info;
}

/* Returns 0 without memory. fi_freeinfo() frees the copy. */
static int fab_info_copy_key(uint8_t **copy_p, const uint8_t *key, size_t size)
{
    if (key == NULL) {
        return 1;
    }

    *copy_p = malloc(size);
    return (*copy_p != NULL) && (memcpy(*copy_p, key, size) != NULL);
}

/* A size in the result that is not 0 has come from the hints. */
static int fab_info_copy_keys(struct fi_info *info, const struct fi_info *hints)
{
    struct fi_ep_attr     *ep     = info->ep_attr;
    struct fi_domain_attr *domain = info->domain_attr;

    return (hints == NULL) ||
           (((ep->auth_key_size == 0) ||
             fab_info_copy_key(&ep->auth_key, hints->ep_attr->auth_key, ep->auth_key_size)) &&
            ((domain->auth_key_size == 0) ||
             fab_info_copy_key(&domain->auth_key, hints->domain_attr->auth_key,
                               domain->auth_key_size)));
}

/* Gives NULL, and logs why, if the kind does not match. */
static int fab_info_of_kind(fab_ep_kind_t kind, uint32_t version, const fab_where_t *where,
                            const struct fi_info *hints, struct fi_info **info_p)
{
    fab_attrs_t limits;
    UCS_STRING_BUFFER_ONSTACK(why, FAB_REASON_MAX);

    *info_p = NULL;
    fab_attrs_limits(kind, &limits);
    if (!fab_attrs_meet(&limits, version, hints, &why) || !fab_where_suits(where, kind, &why)) {
        fab_info_log(FI_LOG_CORE, "no %s: %s", fab_ep_kind_names[kind],
                     ucs_string_buffer_cstr(&why));
        return 0;
    }

    *info_p = fab_info_new(where, fab_where_format(where, kind));
    if (*info_p == NULL) {
        return -FI_ENOMEM;
    }

    fab_attrs_fill(&limits, version, hints, *info_p);
    return fab_info_copy_keys(*info_p, hints) ? 0 : -FI_ENOMEM;
}

/* Appends an entry for each kind before `end` that matches. */
static int fab_info_append(fab_ep_kind_t end, uint32_t version, const fab_where_t *where,
                           const struct fi_info *hints, struct fi_info **list)
{
    int result = 0;

    for (fab_ep_kind_t kind = 0; (kind < end) && (result == 0); ++kind) {
        while (*list != NULL) {
            list = &(*list)->next;
        }
        result = fab_info_of_kind(kind, version, where, hints, list);
    }
    return result;
}

/* The stand-in for tcp. */

static int fab_tcp_name_fits(const char *asked, const char *name)
{
    return (asked == NULL) || (strcmp(asked, FAB_TCP_NAME) == 0) || (strcasecmp(asked, name) == 0);
}

/* Appends the entries of one source address, if the hints allow its names. tcp has no datagrams.
 * A program that asks for tcp's protocol only means to tell it from ofi_rxm's. */
static int fab_tcp_append(uint32_t version, fab_where_t where, const fab_tcp_place_t *place,
                          const struct fi_info *hints, struct fi_info **list)
{
    struct fi_info    asked = (hints != NULL) ? *hints : (struct fi_info){0};
    struct fi_ep_attr ep    = (asked.ep_attr != NULL) ? *asked.ep_attr : (struct fi_ep_attr){0};

    if (((asked.fabric_attr != NULL) &&
         !fab_tcp_name_fits(asked.fabric_attr->name, place->network)) ||
        ((asked.domain_attr != NULL) &&
         !fab_tcp_name_fits(asked.domain_attr->name, place->device))) {
        return 0;
    }

    if ((ep.protocol == FI_PROTO_XNET) || (ep.protocol == FI_PROTO_SOCK_TCP)) {
        ep.type     = ep.type ?: ((ep.protocol == FI_PROTO_XNET) ? FI_EP_RDM : FI_EP_MSG);
        ep.protocol = ep.protocol_version = 0;
    }
    asked.ep_attr = &ep;

    where.fabric = place->network;
    where.domain = place->device;
    where.format = (where.format == FI_ADDR_STR) ? FI_ADDR_STR : FI_FORMAT_UNSPEC;
    fab_where_set(&where, &where.source, &place->address);
    return fab_info_append(FAB_KIND_DGRAM, version, &where, (hints != NULL) ? &asked : NULL, list);
}

/* tcp gives a receive queue just the size that was asked for, and ofi_rxm posts a buffer for each
 * slot. */
static void fab_tcp_fit_queues(const struct fi_info *hints, struct fi_info *list)
{
    for (struct fi_info *info = list; (info != NULL) && (hints != NULL); info = info->next) {
        if ((hints->rx_attr != NULL) && (hints->rx_attr->size != 0)) {
            info->rx_attr->size = hints->rx_attr->size;
        }
    }
}

/* With no address given, each of the host's is a source. Otherwise there is one source, which has
 * the names of its interface; or the provider's, if it is the wildcard. */
static int fab_tcp_list(uint32_t version, const fab_where_t *where, const struct fi_info *hints,
                        struct fi_info **list)
{
    const char     *only     = fab_tcp_interface();
    int             is_given = where->source.is_given || where->dest.is_given;
    fab_tcp_place_t given    = {.device = FAB_TCP_NAME, .network = FAB_TCP_NAME}, *places;
    unsigned        count;
    int             result;

    if (where->has_names) {
        return 0;
    }

    result = fab_tcp_list_places(&places, &count);
    if (result != 0) {
        return result;
    }

    fab_sockaddr_of(&where->source.name, AF_UNSPEC, &given.address);
    for (fab_tcp_place_t *place = places; (place < places + count) && (result == 0); ++place) {
        ucs_sockaddr_set_port(&place->address.any, fab_sockaddr_port(&given.address));
        if (is_given) {
            given = ucs_inet_is_same_ip(&place->address, &given.address) ? *place : given;
        } else if (((only == NULL) || (strcmp(only, place->device) == 0)) &&
                   ((where->family ?: place->address.any.sa_family) ==
                    place->address.any.sa_family)) {
            result = fab_tcp_append(version, *where, place, hints, list);
        }
    }
    free(places);
    result = is_given ? fab_tcp_append(version, *where, &given, hints, list) : result;
    fab_tcp_fit_queues(hints, *list);
    return result;
}

/* ofi_rxm would be listed ahead of Weft's own endpoints, so it may lie only on the stand-in, for
 * programs that ask for "tcp;ofi_rxm". */
int fab_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **info_p)
{
    static const struct fi_info no_hints;
    struct fi_info             *list = NULL;
    fab_where_t                 where;
    int                         result;
    UCS_STRING_BUFFER_ONSTACK(why, FAB_REASON_MAX);

    if ((flags & (FAB_FLAG_FOR_LAYERING | FAB_FLAG_AS_TCP)) == FAB_FLAG_FOR_LAYERING) {
        return -FI_ENODATA;
    }
    if (!fab_where_init(&where, node, service, flags, hints ?: &no_hints, &why)) {
        fab_info_log(FI_LOG_CORE, "no endpoint: %s", ucs_string_buffer_cstr(&why));
        return -FI_ENODATA;
    }
    if (!where.source.is_given) {
        fab_where_pick_source(&where);
    }

    result = (flags & FAB_FLAG_AS_TCP)
                 ? fab_tcp_list(version, &where, hints, &list)
                 : fab_info_append(FAB_KIND_LAST, version, &where, hints, &list);
    if (result != 0) {
        fi_freeinfo(list);
        return result;
    }

    *info_p = list;
    return (list != NULL) ? 0 : -FI_ENODATA;
}

/* The best kind that meets the attributes, or FAB_KIND_LAST. Only the kinds of the type asked
 * for add to `why`. */
static fab_ep_kind_t fab_info_match(uint32_t version, const struct fi_info *info,
                                    ucs_string_buffer_t *why)
{
    enum fi_ep_type type = (info->ep_attr != NULL) ? info->ep_attr->type : FI_EP_UNSPEC;
    fab_ep_kind_t   kind;
    fab_attrs_t     limits;

    for (kind = 0; kind < FAB_KIND_LAST; ++kind) {
        fab_attrs_limits(kind, &limits);
        if ((type == FI_EP_UNSPEC) || (type == limits.ep_attr.type)) {
            ucs_string_buffer_appendf(why, "; no %s, as ", fab_ep_kind_names[kind]);
            if (fab_attrs_meet(&limits, version, info, why)) {
                break;
            }
        }
    }
    return kind;
}

int fab_info_check(uint32_t version, const struct fi_info *info)
{
    UCS_STRING_BUFFER_ONSTACK(why, FAB_REASON_MAX);

    if (info == NULL) {
        return -FI_EINVAL;
    }
    if (!fab_format_is_offered(info->addr_format, &why)) {
        fab_warn(FI_LOG_CORE, "%s", ucs_string_buffer_cstr(&why));
        return -FI_EINVAL;
    }
    if (fab_info_match(version, info, &why) != FAB_KIND_LAST) {
        return 0;
    }

    if (ucs_string_buffer_length(&why) == 0) {
        fab_warn(FI_LOG_CORE, "ep_attr.type is none of FI_EP_RDM, FI_EP_MSG and FI_EP_DGRAM");
        return -FI_ENODEV;
    }
    fab_warn(FI_LOG_CORE, "the attributes ask for more than fi_getinfo() offers%s",
             ucs_string_buffer_cstr(&why));
    return -FI_EINVAL;
}

int fab_info_is_raw(const struct fi_info *info)
{
    UCS_STRING_BUFFER_ONSTACK(why, FAB_REASON_MAX);

    return fab_info_match(FI_VERSION(1, 0), info, &why) == FAB_KIND_RAW;
}
