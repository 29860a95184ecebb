/* Packs and reads names. */
#include "name.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/sock.h>

/* Offsets. */
enum {
    UCP_NAME_MAGIC  = 0,
    UCP_NAME_COUNTS = 1, /* IPv4 in the low four bits, IPv6 in the high */
    UCP_NAME_PORT   = 2,
    UCP_NAME_ID     = 4,

    /* A plain name. */
    UCP_NAME_SCOPE = UCP_NAME_ID + UCT_ID_SIZE,
    UCP_NAME_IP    = UCP_NAME_SCOPE + 4,

    /* A full name. A host's addresses are much alike, so each has only the bytes in which it
     * differs from the one before it in its family. Those run up from UCP_NAME_CHANGES, and a bit
     * for each byte, set if it differs, runs down from the end. */
    UCP_NAME_NETWORK = UCP_NAME_ID + UCT_ID_SIZE, /* the low bits of the network id */
    UCP_NAME_CHANGES = UCP_NAME_NETWORK + 2
};

enum { UCP_NAME_MAGIC_VALUE = 0xe7, UCP_IPV4_SIZE = 4, UCP_IPV6_SIZE = 16 };

/* How much of a full name's addresses has been read or written. */
typedef struct {
    size_t changes, bits;
} ucp_name_cursor_t;

static size_t ucp_name_num_ipv4(const ucp_name_t *name)
{
    return name->bytes[UCP_NAME_COUNTS] & 15;
}

static size_t ucp_name_num_ipv6(const ucp_name_t *name)
{
    return name->bytes[UCP_NAME_COUNTS] >> 4;
}

static int ucp_name_cursor_fits(const ucp_name_cursor_t *cursor)
{
    return cursor->changes + (cursor->bits + 7) / 8 <= UCP_NAME_SIZE - UCP_NAME_CHANGES;
}

static int ucp_name_byte_differs(const ucp_name_t *name, size_t bit)
{
    return (name->bytes[UCP_NAME_SIZE - 1 - bit / 8] >> (bit % 8)) & 1;
}

/* Returns whether there was room. */
static int ucp_name_pack_ip(ucp_name_t *name, ucp_name_cursor_t *cursor, const uint8_t *ip,
                            uint8_t *previous, size_t size)
{
    for (size_t i = 0; i < size; ++i) {
        size_t bit = cursor->bits++;

        cursor->changes += (ip[i] != previous[i]);
        if (!ucp_name_cursor_fits(cursor)) {
            return 0;
        }
        if (ip[i] != previous[i]) {
            name->bytes[UCP_NAME_SIZE - 1 - bit / 8] |= 1 << (bit % 8);
            name->bytes[UCP_NAME_CHANGES + cursor->changes - 1] = previous[i] = ip[i];
        }
    }
    return 1;
}

/* Turns the previous address into the next. */
static void ucp_name_unpack_ip(const ucp_name_t *name, ucp_name_cursor_t *cursor, uint8_t *ip,
                               size_t size)
{
    for (size_t i = 0; i < size; ++i) {
        if (ucp_name_byte_differs(name, cursor->bits++)) {
            ip[i] = name->bytes[UCP_NAME_CHANGES + cursor->changes++];
        }
    }
}

static const uint8_t *ucp_name_ip_of(const struct sockaddr *address)
{
    return (address->sa_family == AF_INET)
               ? (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr
               : ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
}

int ucp_name_set_addresses(ucp_name_t *name, const struct sockaddr_storage *addresses,
                           unsigned chosen)
{
    ucp_name_t        packed = {{0}};
    ucp_name_cursor_t cursor = {0};

    if (__builtin_popcount(chosen) >= UCP_NAME_MAX_ADDRESSES) {
        return 0;
    }

    memcpy(packed.bytes, name->bytes, UCP_NAME_CHANGES);
    packed.bytes[UCP_NAME_COUNTS] = 0;
    for (int is_ipv6 = 0; is_ipv6 <= 1; ++is_ipv6) {
        uint8_t previous[UCP_IPV6_SIZE] = {0};

        for (unsigned rest = chosen; rest != 0; rest &= rest - 1) {
            const struct sockaddr *address = (const void *)&addresses[__builtin_ctz(rest)];

            if (address->sa_family != (is_ipv6 ? AF_INET6 : AF_INET)) {
                continue;
            }
            if (!ucp_name_pack_ip(&packed, &cursor, ucp_name_ip_of(address), previous,
                                  is_ipv6 ? UCP_IPV6_SIZE : UCP_IPV4_SIZE)) {
                return 0;
            }
            packed.bytes[UCP_NAME_COUNTS] += is_ipv6 ? (1 << 4) : 1;
        }
    }
    *name = packed;
    return 1;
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
    if (address->sa_family == AF_INET) {
        name->bytes[UCP_NAME_COUNTS] = 1;
        memcpy(name->bytes + UCP_NAME_IP, ucp_name_ip_of(address), UCP_IPV4_SIZE);
        return 1;
    }

    name->bytes[UCP_NAME_COUNTS] = 1 << 4;
    memcpy(name->bytes + UCP_NAME_IP, ucp_name_ip_of(address), UCP_IPV6_SIZE);
    if (IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr)) {
        ucs_store_le32(name->bytes + UCP_NAME_SCOPE, ipv6->sin6_scope_id);
    }
    return 1;
}

void ucp_name_init_full(ucp_name_t *name, const uct_peer_t *peer)
{
    *name = (ucp_name_t){{[UCP_NAME_MAGIC] = UCP_NAME_MAGIC_VALUE}};
    memcpy(name->bytes + UCP_NAME_ID, peer->id.bytes, UCT_ID_SIZE);
    ucs_store_le16(name->bytes + UCP_NAME_NETWORK, (uint16_t)peer->net_id);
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
    size_t            num_ipv4 = ucp_name_num_ipv4(name), num_ipv6 = ucp_name_num_ipv6(name);
    ucp_name_cursor_t cursor = {.bits = num_ipv4 * UCP_IPV4_SIZE + num_ipv6 * UCP_IPV6_SIZE};

    if ((name->bytes[UCP_NAME_MAGIC] != UCP_NAME_MAGIC_VALUE) ||
        (num_ipv4 + num_ipv6 >= UCP_NAME_MAX_ADDRESSES)) {
        return 0;
    }
    if (ucp_name_is_plain(name)) {
        return num_ipv4 + num_ipv6 == 1;
    }

    for (size_t bit = 0; bit < cursor.bits; ++bit) {
        cursor.changes += ucp_name_byte_differs(name, bit);
    }
    return ucp_name_cursor_fits(&cursor);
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
    uint8_t              ipv4[UCP_IPV4_SIZE] = {0}, ipv6[UCP_IPV6_SIZE] = {0};
    ucp_name_cursor_t    cursor = {0};
    unsigned             count  = 0;

    if (ucp_name_is_plain(name)) {
        if (ucp_name_num_ipv4(name) == 1) {
            ucp_name_write_ipv4(addresses, name->bytes + UCP_NAME_IP, port);
        } else {
            ucp_name_write_ipv6(addresses, name->bytes + UCP_NAME_IP, port,
                                ucs_load_le32(name->bytes + UCP_NAME_SCOPE));
        }
        return 1;
    }

    if ((self != NULL) &&
        (ucs_load_le16(name->bytes + UCP_NAME_NETWORK) == (uint16_t)self->net_id)) {
        ucp_name_write_ipv4(&addresses[count++], loopback, port);
    }
    for (size_t i = 0; i < ucp_name_num_ipv4(name); ++i) {
        ucp_name_unpack_ip(name, &cursor, ipv4, sizeof(ipv4));
        ucp_name_write_ipv4(&addresses[count++], ipv4, port);
    }
    for (size_t i = 0; i < ucp_name_num_ipv6(name); ++i) {
        ucp_name_unpack_ip(name, &cursor, ipv6, sizeof(ipv6));
        ucp_name_write_ipv6(&addresses[count++], ipv6, port, 0);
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
