/* Packs worker addresses, checks them, and finds the paths that they offer. */
#include "address.h"

#include <ucs/algorithm/crc.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

#include <limits.h>

/* Offsets. Each entry is a component's id, a length and that many bytes. A checksum comes last. */
enum {
    UCP_ADDRESS_MAGIC      = 0,
    UCP_ADDRESS_VERSION    = 3,
    UCP_ADDRESS_LENGTH     = 4,
    UCP_ADDRESS_NOT_LENGTH = 6, /* so that a damaged length is not trusted to find the checksum */
    UCP_ADDRESS_PEER       = 8,
    UCP_ADDRESS_ENTRIES    = UCP_ADDRESS_PEER + UCT_PEER_PACKED_SIZE,
    UCP_ADDRESS_ENTRY_HEAD = 2,
    UCP_ADDRESS_CRC_SIZE   = 4
};

static const uint8_t ucp_address_magic[] = {'W', 'f', 'A'};

/* Add-ons share one id, so an add-on's bytes begin with its name and a zero. */
static size_t ucp_address_name_size(const uct_component_t *component)
{
    return (component->wire_id == UCT_WIRE_ID_NAMED) ? (strlen(component->name) + 1) : 0;
}

static int ucp_address_entry_is_of(const uint8_t *entry, const uct_component_t *component)
{
    size_t name_size = ucp_address_name_size(component);

    return (entry[0] == component->wire_id) && (entry[1] >= name_size) &&
           (memcmp(entry + UCP_ADDRESS_ENTRY_HEAD, component->name, name_size) == 0);
}

/* Returns the entry's length. */
static size_t ucp_address_pack_entry(uct_link_iface_t *iface, uint8_t *entry, size_t room)
{
    uint8_t bytes[UCT_TL_NAME_MAX + UCT_IFACE_ADDRESS_MAX];
    size_t  length = ucp_address_name_size(iface->component);

    memcpy(bytes, iface->component->name, length);
    length += iface->ops->pack_address(iface, bytes + length);
    if (UCP_ADDRESS_ENTRY_HEAD + length > room) {
        ucs_diag("a worker's address has no room for %s/%s; UCX_NET_DEVICES chooses among them",
                 iface->component->name, iface->dev_name);
        return 0;
    }

    entry[0] = iface->component->wire_id;
    entry[1] = length;
    memcpy(entry + UCP_ADDRESS_ENTRY_HEAD, bytes, length);
    return UCP_ADDRESS_ENTRY_HEAD + length;
}

size_t ucp_address_pack(const ucp_worker_t *worker, int is_for_other_hosts, uint8_t *address,
                        size_t max)
{
    const size_t end = ucs_max(ucs_min(max, (size_t)UCP_ADDRESS_MAX),
                               (size_t)UCP_ADDRESS_ENTRIES + UCP_ADDRESS_CRC_SIZE) -
                       UCP_ADDRESS_CRC_SIZE;
    size_t length = UCP_ADDRESS_ENTRIES;

    /* Each transport's first interface goes first, so that none crowds out another. */
    for (int is_first = 1; is_first >= 0; --is_first) {
        for (unsigned i = 0; i < ucp_worker_num_ifaces(worker); ++i) {
            const ucp_worker_iface_t *entry = &worker->ifaces[i];

            if (entry->is_public &&
                (is_first == ((i == 0) || (entry[-1].transport != entry->transport))) &&
                (!is_for_other_hosts ||
                 (entry->iface->component->dev_type == UCT_DEVICE_TYPE_NET))) {
                length += ucp_address_pack_entry(entry->iface, address + length, end - length);
            }
        }
    }

    memcpy(address + UCP_ADDRESS_MAGIC, ucp_address_magic, sizeof(ucp_address_magic));
    address[UCP_ADDRESS_VERSION] = UCT_WIRE_VERSION;
    ucs_store_le16(address + UCP_ADDRESS_LENGTH, length + UCP_ADDRESS_CRC_SIZE);
    ucs_store_le16(address + UCP_ADDRESS_NOT_LENGTH, ~(length + UCP_ADDRESS_CRC_SIZE));
    uct_peer_pack(&worker->self, address + UCP_ADDRESS_PEER);
    ucs_store_le32(address + length, ucs_crc32(0, address, length));
    return length + UCP_ADDRESS_CRC_SIZE;
}

size_t ucp_address_length(const uint8_t *address)
{
    return ucs_load_le16(address + UCP_ADDRESS_LENGTH);
}

uct_peer_t ucp_address_peer(const uint8_t *address)
{
    uct_peer_t peer;

    uct_peer_unpack(&peer, address + UCP_ADDRESS_PEER);
    return peer;
}

static int ucp_address_is_whole(const uint8_t *address)
{
    size_t length = ucp_address_length(address);
    size_t body   = length - UCP_ADDRESS_CRC_SIZE;

    return ((length ^ ucs_load_le16(address + UCP_ADDRESS_NOT_LENGTH)) == UINT16_MAX) &&
           (length >= UCP_ADDRESS_ENTRIES + UCP_ADDRESS_CRC_SIZE) && (length <= UCP_ADDRESS_MAX) &&
           (ucs_load_le32(address + body) == ucs_crc32(0, address, body));
}

int ucp_address_read(const uint8_t *address, size_t length, uct_peer_t *peer)
{
    if ((length < UCP_ADDRESS_ENTRIES) || (ucp_address_length(address) > length) ||
        !ucp_address_is_whole(address)) {
        return 0;
    }

    *peer = ucp_address_peer(address);
    return !uct_id_is_none(&peer->id);
}

ucs_status_t ucp_address_check(const uint8_t *address, uct_peer_t *peer)
{
    if (memcmp(address + UCP_ADDRESS_MAGIC, ucp_address_magic, sizeof(ucp_address_magic)) != 0) {
        ucs_error("a worker address is not Weft's, or is damaged; every process of a job has to "
                  "run on Weft, which cannot talk to UCX");
    } else if (address[UCP_ADDRESS_VERSION] != UCT_WIRE_VERSION) {
        ucs_error("a worker address is in version %u of Weft's wire format, not %u; use one "
                  "release in every process",
                  address[UCP_ADDRESS_VERSION], UCT_WIRE_VERSION);
    } else if (!ucp_address_is_whole(address)) {
        ucs_error("a worker address is damaged or cut short; pass on all the bytes that "
                  "ucp_worker_query() gave");
    } else {
        *peer = ucp_address_peer(address);
        return UCS_OK;
    }
    return UCS_ERR_INVALID_ADDR;
}

/* The entry after `entry`, or with NULL the first; NULL if there is no whole one. */
static const uint8_t *ucp_address_next_entry(const uint8_t *address, const uint8_t *entry)
{
    const uint8_t *end = address + ucp_address_length(address) - UCP_ADDRESS_CRC_SIZE;

    entry = (entry == NULL) ? (address + UCP_ADDRESS_ENTRIES)
                            : (entry + UCP_ADDRESS_ENTRY_HEAD + entry[1]);
    return ((end - entry >= UCP_ADDRESS_ENTRY_HEAD) &&
            (end - entry >= UCP_ADDRESS_ENTRY_HEAD + entry[1]))
               ? entry
               : NULL;
}

/* Keeps the list in order of rank, with only the best path to each destination. */
static unsigned ucp_paths_add(uct_path_t *paths, unsigned count, const uct_path_t *path)
{
    unsigned place = count;

    for (unsigned i = 0; i < count; ++i) {
        if ((paths[i].iface->component == path->iface->component) &&
            (memcmp(&paths[i].address, &path->address, sizeof(path->address)) == 0)) {
            place = i;
        }
    }

    if ((place == count) && (count < UCP_MAX_PATHS)) {
        ++count;
    } else if (paths[place -= (place == count)].rank <= path->rank) {
        return count;
    }

    for (; (place > 0) && (paths[place - 1].rank > path->rank); --place) {
        paths[place] = paths[place - 1];
    }
    paths[place] = *path;
    return count;
}

/* Stops early once it has `enough`. */
static unsigned ucp_address_search(const ucp_worker_t *worker, const uint8_t *address,
                                   unsigned enough, uct_path_t paths[UCP_MAX_PATHS])
{
    const uct_peer_t peer  = ucp_address_peer(address);
    const uint8_t   *entry = NULL;
    unsigned         count = 0;

    while ((count < enough) && ((entry = ucp_address_next_entry(address, entry)) != NULL)) {
        for (unsigned i = 0; i < ucp_worker_num_ifaces(worker); ++i) {
            uct_link_iface_t *iface = worker->ifaces[i].iface;
            uct_path_t        found[UCT_IFACE_PATHS_MAX];
            size_t            skip = ucp_address_name_size(iface->component);
            unsigned          num_found;

            if (!worker->ifaces[i].is_public || !ucp_address_entry_is_of(entry, iface->component)) {
                continue;
            }

            memset(found, 0, sizeof(found));
            num_found = iface->ops->list_paths(iface, &peer, entry + UCP_ADDRESS_ENTRY_HEAD + skip,
                                               entry[1] - skip, found);
            for (unsigned j = 0; j < num_found; ++j) {
                count = ucp_paths_add(paths, count, &found[j]);
            }
        }
    }
    return count;
}

unsigned ucp_address_list_paths(const ucp_worker_t *worker, const uint8_t *address,
                                uct_path_t paths[UCP_MAX_PATHS])
{
    return ucp_address_search(worker, address, UINT_MAX, paths);
}

int ucp_address_has_path(const ucp_worker_t *worker, const uint8_t *address)
{
    uct_path_t paths[UCP_MAX_PATHS];

    return ucp_address_search(worker, address, 1, paths) > 0;
}

static int ucp_address_offers(const uint8_t *address, const uct_component_t *component)
{
    const uint8_t *entry = NULL;

    while (((entry = ucp_address_next_entry(address, entry)) != NULL) &&
           !ucp_address_entry_is_of(entry, component)) {
    }
    return entry != NULL;
}

int ucp_address_has_ports(const ucp_worker_t *worker, const uint8_t *address)
{
    const ucp_config_t *config = &worker->resources->config;

    for (unsigned i = 0; i < config->num_transports; ++i) {
        const uct_component_t *component = config->transports[i].component;

        if ((component->cm_class != NULL) && ucp_address_offers(address, component)) {
            return 1;
        }
    }
    return 0;
}

const char *ucp_address_obstacle(const uint8_t *address, const uct_component_t *component)
{
    if (component->dev_type == UCT_DEVICE_TYPE_SELF) {
        return "the peer is another worker";
    }
    if (!ucp_address_offers(address, component)) {
        return "the peer does not offer this transport";
    }
    return (component->dev_type == UCT_DEVICE_TYPE_SHM)
               ? "the peer is on another host"
               : "none of the peer's addresses can be reached from this device";
}

void ucp_address_explain(const ucp_worker_t *worker, const uint8_t *address)
{
    const uct_peer_t    peer = ucp_address_peer(address);
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;

    for (unsigned i = 0; i < ucp_worker_num_ifaces(worker); ++i) {
        const uct_link_iface_t *iface = worker->ifaces[i].iface;

        if (worker->ifaces[i].is_public) {
            ucs_string_buffer_appendf(&text, "\n  %s/%s: %s", iface->component->name,
                                      iface->dev_name,
                                      ucp_address_obstacle(address, iface->component));
        }
    }

    ucs_error("there is no path to %s; check UCX_TLS and UCX_NET_DEVICES on both sides:%s",
              uct_peer_name(&peer).text, ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
}
