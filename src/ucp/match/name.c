/* Packs and reads names. */
#include "name.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/sock.h>

/* Offsets. The IPv4 addresses run up from UCP_NAME_IPS, and the IPv6 ones down from the end. */
enum {
    UCP_NAME_MAGIC  = 0,
    UCP_NAME_COUNTS = 1, /* IPv4 in the low four bits, IPv6 in the high */
    UCP_NAME_PORT   = 2,
    UCP_NAME_ID     = 4,
    UCP_NAME_PLACE  = UCP_NAME_ID + UCT_ID_SIZE, /* half a network id, or an IPv6 scope */
    UCP_NAME_IPS    = UCP_NAME_PLACE + 4
};

enum { UCP_NAME_MAGIC_VALUE = 0xe7, UCP_IPV4_SIZE = 4, UCP_IPV6_SIZE = 16 };

static size_t ucp_name_num_ipv4(const ucp_name_t *name)
{
    return name->bytes[UCP_NAME_COUNTS] & 15;
}

static size_t ucp_name_num_ipv6(const ucp_name_t *name)
{
    return name->bytes[UCP_NAME_COUNTS] >> 4;
}

static int ucp_name_has_room(const ucp_name_t *name, size_t size)
{
    return ucp_name_num_ipv4(name) * UCP_IPV4_SIZE + ucp_name_num_ipv6(name) * UCP_IPV6_SIZE +
               size <=
           UCP_NAME_SIZE - UCP_NAME_IPS;
}

void ucp_name_add(ucp_name_t *name, const struct sockaddr *address)
{
    if ((address->sa_family == AF_INET) && ucp_name_has_room(name, UCP_IPV4_SIZE)) {
        memcpy(name->bytes + UCP_NAME_IPS + ucp_name_num_ipv4(name) * UCP_IPV4_SIZE,
               &((const struct sockaddr_in *)address)->sin_addr, UCP_IPV4_SIZE);
        name->bytes[UCP_NAME_COUNTS] += 1;
    } else if ((address->sa_family == AF_INET6) && ucp_name_has_room(name, UCP_IPV6_SIZE)) {
        name->bytes[UCP_NAME_COUNTS] += 1 << 4;
        memcpy(name->bytes + UCP_NAME_SIZE - ucp_name_num_ipv6(name) * UCP_IPV6_SIZE,
               &((const struct sockaddr_in6 *)address)->sin6_addr, UCP_IPV6_SIZE);
    }
}

void ucp_name_set_port(ucp_name_t *name, uint16_t port)
{
    ucs_store_le16(name->bytes + UCP_NAME_PORT, port);
}

int ucp_name_init_plain(ucp_name_t *name, const struct sockaddr *address)
{
    const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)address;
    uint16_t                   port;

    if ((address->sa_family != AF_INET) && (address->sa_family != AF_INET6)) {
        return 0;
    }

    *name = (ucp_name_t){{[UCP_NAME_MAGIC] = UCP_NAME_MAGIC_VALUE}};
    ucs_sockaddr_get_port(address, &port);
    ucp_name_set_port(name, port);
    ucp_name_add(name, address);
    if ((address->sa_family == AF_INET6) && IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr)) {
        ucs_store_le32(name->bytes + UCP_NAME_PLACE, ipv6->sin6_scope_id);
    }
    return 1;
}

void ucp_name_init_full(ucp_name_t *name, const uct_peer_t *peer)
{
    *name = (ucp_name_t){{[UCP_NAME_MAGIC] = UCP_NAME_MAGIC_VALUE}};
    memcpy(name->bytes + UCP_NAME_ID, peer->id.bytes, UCT_ID_SIZE);
    ucs_store_le32(name->bytes + UCP_NAME_PLACE, (uint32_t)peer->net_id);
}

uct_id_t ucp_name_identity(const ucp_name_t *name)
{
    uct_id_t id;

    memcpy(id.bytes, name->bytes + UCP_NAME_ID, UCT_ID_SIZE);
    return id;
}

static int ucp_name_is_plain(const ucp_name_t *name)
{
    uct_id_t id = ucp_name_identity(name);

    return uct_id_is_none(&id);
}

int ucp_name_is_valid(const ucp_name_t *name)
{
    return (name->bytes[UCP_NAME_MAGIC] == UCP_NAME_MAGIC_VALUE) && ucp_name_has_room(name, 0) &&
           (!ucp_name_is_plain(name) || (ucp_name_num_ipv4(name) + ucp_name_num_ipv6(name) == 1));
}

static void ucp_name_write_ipv4(struct sockaddr_storage *address, const void *ip, uint16_t port)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};

    memcpy(&ipv4.sin_addr, ip, UCP_IPV4_SIZE);
    *address = (struct sockaddr_storage){0};
    memcpy(address, &ipv4, sizeof(ipv4));
}

static void ucp_name_write_ipv6(struct sockaddr_storage *address, const void *ip, uint16_t port,
                                uint32_t scope)
{
    struct sockaddr_in6 ipv6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = scope};

    memcpy(&ipv6.sin6_addr, ip, UCP_IPV6_SIZE);
    *address = (struct sockaddr_storage){0};
    memcpy(address, &ipv6, sizeof(ipv6));
}

unsigned ucp_name_addresses(const ucp_name_t *name, const uct_peer_t *self,
                            struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES])
{
    static const uint8_t loopback[UCP_IPV4_SIZE] = {127, 0, 0, 1};
    uint16_t             port                    = ucs_load_le16(name->bytes + UCP_NAME_PORT);
    uint32_t             place                   = ucs_load_le32(name->bytes + UCP_NAME_PLACE);
    int                  is_plain                = ucp_name_is_plain(name);
    unsigned             count                   = 0;

    if (!is_plain && (self != NULL) && (place == (uint32_t)self->net_id)) {
        ucp_name_write_ipv4(&addresses[count++], loopback, port);
    }
    for (size_t i = 0; i < ucp_name_num_ipv4(name); ++i) {
        ucp_name_write_ipv4(&addresses[count++], name->bytes + UCP_NAME_IPS + i * UCP_IPV4_SIZE,
                            port);
    }
    for (size_t i = 1; i <= ucp_name_num_ipv6(name); ++i) {
        ucp_name_write_ipv6(&addresses[count++], name->bytes + UCP_NAME_SIZE - i * UCP_IPV6_SIZE,
                            port, is_plain ? place : 0);
    }
    return count;
}

uint64_t ucp_name_key(const ucp_name_t *name)
{
    uint64_t key = 0;

    /* Each step is one-to-one, so names that differ in one word never share a key. */
    for (size_t i = 0; i < UCP_NAME_SIZE; i += sizeof(key)) {
        key = (key ^ ucs_load_le64(name->bytes + i)) * UINT64_C(0x9e3779b97f4a7c15);
        key = (key ^ (key >> 29)) * UINT64_C(0xd6e8feb86659fd93);
        key ^= key >> 32;
    }
    return (key != 0) ? key : 1;
}
