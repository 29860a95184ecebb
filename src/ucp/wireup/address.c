/* Packs worker addresses, checks them, and finds the paths that they offer. */
#include "address.h"

#include "rank.h"

#include <ucs/algorithm/crc.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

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

/* Only interfaces that have a CM stand for IP devices. `device` may be NULL. */
static int ucp_address_may_use(const ucp_device_t *device, const uct_link_iface_t *iface,
                               const char *dev_name)
{
    return (device == NULL) || (device->name[0] == '\0') || (iface->component->cm_class == NULL) ||
           (strcmp(device->name, dev_name) == 0);
}

/* Packing. */

typedef struct {
    const uct_cm_listener_t *listener; /* or NULL */
    const ucp_device_t      *device;
    uint8_t                 *next, *end;
} ucp_address_writer_t;

/* With `ports`, the entry is for those in place of the interface's own. */
static void ucp_address_pack_entry(ucp_address_writer_t *writer, uct_link_iface_t *iface,
                                   const uct_ip_ports_t *ports)
{
    const char *dev_name = (ports != NULL) ? ports->device : iface->dev_name;
    uint8_t     bytes[UCT_TL_NAME_MAX + UCT_IFACE_ADDRESS_MAX];
    size_t      length = ucp_address_name_size(iface->component);

    if (!ucp_address_may_use(writer->device, iface, dev_name)) {
        return;
    }

    memcpy(bytes, iface->component->name, length);
    length += (ports != NULL) ? uct_ip_pack_address(ports, bytes + length)
                              : iface->ops->pack_address(iface, bytes + length);
    if (UCP_ADDRESS_ENTRY_HEAD + length > (size_t)(writer->end - writer->next)) {
        ucs_diag("a worker's address has no room for %s/%s; UCX_NET_DEVICES chooses among them",
                 iface->component->name, dev_name);
        return;
    }

    writer->next[0] = iface->component->wire_id;
    writer->next[1] = length;
    memcpy(writer->next + UCP_ADDRESS_ENTRY_HEAD, bytes, length);
    writer->next += UCP_ADDRESS_ENTRY_HEAD + length;
}

/* The worker's socket interface is reached at the listener's port, on each device. */
static void ucp_address_pack_listener(ucp_address_writer_t *writer, const ucp_worker_t *worker)
{
    if ((writer->listener == NULL) || (worker->socket_iface == NULL) ||
        (writer->listener->super.cm->component != worker->socket_iface->component)) {
        return;
    }

    for (unsigned i = 0; i < worker->num_netdevs; ++i) {
        uct_ip_ports_t ports = worker->netdevs[i];

        uct_ip_share_port(&ports, &writer->listener->address);
        if (ports.count > 0) {
            ucp_address_pack_entry(writer, worker->socket_iface, &ports);
        }
    }
}

size_t ucp_address_pack(const ucp_worker_t *worker, int is_for_other_hosts, uint8_t *address,
                        size_t max)
{
    return ucp_address_pack_at(worker, NULL, NULL, is_for_other_hosts, address, max);
}

size_t ucp_address_pack_at(const ucp_worker_t *worker, const uct_cm_listener_t *listener,
                           const ucp_device_t *device, int is_for_other_hosts, uint8_t *address,
                           size_t max)
{
    const size_t end = ucs_max(ucs_min(max, (size_t)UCP_ADDRESS_MAX),
                               (size_t)UCP_ADDRESS_ENTRIES + UCP_ADDRESS_CRC_SIZE) -
                       UCP_ADDRESS_CRC_SIZE;
    ucp_address_writer_t writer = {listener, device, address + UCP_ADDRESS_ENTRIES, address + end};
    size_t               length;

    /* Each transport's first interface goes first, so that none crowds out another. */
    for (int is_first = 1; is_first >= 0; --is_first) {
        for (unsigned i = 0; i < ucp_worker_num_ifaces(worker); ++i) {
            const ucp_worker_iface_t *entry = &worker->ifaces[i];

            if (entry->is_public &&
                (is_first == ((i == 0) || (entry[-1].transport != entry->transport))) &&
                (!is_for_other_hosts ||
                 (entry->iface->component->dev_type == UCT_DEVICE_TYPE_NET))) {
                ucp_address_pack_entry(&writer, entry->iface, NULL);
            }
        }
    }
    ucp_address_pack_listener(&writer, worker);

    length = writer.next - address;
    memcpy(address + UCP_ADDRESS_MAGIC, ucp_address_magic, sizeof(ucp_address_magic));
    address[UCP_ADDRESS_VERSION] = UCT_WIRE_VERSION;
    ucs_store_le16(address + UCP_ADDRESS_LENGTH, length + UCP_ADDRESS_CRC_SIZE);
    ucs_store_le16(address + UCP_ADDRESS_NOT_LENGTH, ~(length + UCP_ADDRESS_CRC_SIZE));
    uct_peer_pack(&worker->self, address + UCP_ADDRESS_PEER);
    ucs_store_le32(address + length, ucs_crc32(0, address, length));
    return length + UCP_ADDRESS_CRC_SIZE;
}

/* Reading. */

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

/* Gets each path that a search finds, and returns whether to go on. */
typedef int (*ucp_address_visit_t)(const uct_path_t *path, void *arg);

typedef struct {
    const ucp_device_t *device;
    uct_peer_t          peer;
    ucp_address_visit_t visit;
    void               *arg;
} ucp_address_search_t;

/* With `ports`, the paths start from those in place of the interface's own. Returns whether to go
 * on. */
static int ucp_address_search_entry(const ucp_address_search_t *search, const uint8_t *entry,
                                    uct_link_iface_t *iface, const uct_ip_ports_t *ports)
{
    size_t         skip  = ucp_address_name_size(iface->component);
    const uint8_t *bytes = entry + UCP_ADDRESS_ENTRY_HEAD + skip;
    uct_path_t     found[UCT_IFACE_PATHS_MAX];
    unsigned       count;

    if (!ucp_address_entry_is_of(entry, iface->component) ||
        !ucp_address_may_use(search->device, iface,
                             (ports != NULL) ? ports->device : iface->dev_name)) {
        return 1;
    }

    memset(found, 0, sizeof(found));
    count = (ports != NULL)
                ? uct_ip_list_paths(ports, iface, UCT_IP_RANK_TCP, &search->peer, bytes,
                                    entry[1] - skip, found)
                : iface->ops->list_paths(iface, &search->peer, bytes, entry[1] - skip, found);
    for (unsigned i = 0; i < count; ++i) {
        /* A hello shows both identities, which a worker with no address takes care to hide. */
        if (((ports == NULL) || !found[i].may_go_astray) &&
            !search->visit(&found[i], search->arg)) {
            return 0;
        }
    }
    return 1;
}

/* Returns whether `visit` has stopped the search. */
static int ucp_address_search(const ucp_worker_t *worker, const uint8_t *address,
                              const ucp_device_t *device, ucp_address_visit_t visit, void *arg)
{
    const ucp_address_search_t search  = {device, ucp_address_peer(address), visit, arg};
    const uint8_t             *entry   = NULL;
    int                        goes_on = 1;

    while (goes_on && ((entry = ucp_address_next_entry(address, entry)) != NULL)) {
        for (unsigned i = 0; goes_on && (i < ucp_worker_num_ifaces(worker)); ++i) {
            goes_on = !worker->ifaces[i].is_public ||
                      ucp_address_search_entry(&search, entry, worker->ifaces[i].iface, NULL);
        }
        for (unsigned i = 0; goes_on && (worker->socket_iface != NULL) && (i < worker->num_netdevs);
             ++i) {
            goes_on =
                ucp_address_search_entry(&search, entry, worker->socket_iface, &worker->netdevs[i]);
        }
    }
    return !goes_on;
}

static int ucp_address_rank_direct(const uct_path_t *path, void *ranking)
{
    if (path->reach == UCT_REACH_DIRECT) {
        ucp_ranking_add(ranking, path);
    }
    return 1;
}

static int ucp_address_rank_routed(const uct_path_t *path, void *ranking)
{
    if (path->reach != UCT_REACH_DIRECT) {
        ucp_ranking_add(ranking, path);
    }
    return 1;
}

/* The direct paths go first, as they spare the ranking most of its questions to the kernel. */
unsigned ucp_address_list_paths(const ucp_worker_t *worker, const uint8_t *address,
                                const ucp_device_t *device, uct_path_t paths[UCP_MAX_PATHS])
{
    const uct_peer_t peer    = ucp_address_peer(address);
    ucp_ranking_t    ranking = ucp_ranking_start(paths, &worker->self.id, &peer.id);

    ucp_address_search(worker, address, device, ucp_address_rank_direct, &ranking);
    ucp_address_search(worker, address, device, ucp_address_rank_routed, &ranking);
    return ucp_ranking_finish(&ranking);
}

static int ucp_address_stop(const uct_path_t *path, void *arg)
{
    return 0;
}

int ucp_address_has_path(const ucp_worker_t *worker, const uint8_t *address)
{
    return ucp_address_search(worker, address, NULL, ucp_address_stop, NULL);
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
