/* Makes this host's endpoint names, answers address lookups, and looks peers up. */
#include "lookup.h"

#include "address.h"
#include "handoff.h"
#include "rank.h"
#include "select.h"

#include <ucp/session/ep.h>
#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

/* This host's addresses, and the names made from them. */

/* If the context's networks are not IP interfaces, any IP interface may serve for the lookup. */
static int ucp_host_may_use_any(const ucp_resources_t *resources, const ucs_netdev_t *devices,
                                unsigned count)
{
    int has_network = 0;

    for (unsigned i = 0; i < count; ++i) {
        if (ucp_resources_has_device(resources, devices[i].name)) {
            return 0;
        }
    }
    for (unsigned i = 0; i < resources->count; ++i) {
        has_network |= (resources->list[i].device.dev_type == UCT_DEVICE_TYPE_NET);
    }
    return has_network;
}

/* The lowest bits of a merit's fields. Above the speed are the family, and then the reach. */
enum { UCP_MERIT_SPEED = 16, UCP_MERIT_FAMILY = 60, UCP_MERIT_REACH = 62 };

/* Higher is better. A link-local address is the least likely to be reached. With an identity, the
 * faster devices come first, and equal ones in an order that differs from worker to worker. */
static uint64_t ucp_host_merit(ucs_netdev_t *device, const ucs_netdev_addr_t *addr,
                               const uct_id_t *id)
{
    uint64_t reach =
        ucs_inet_is_link_local(&addr->addr) ? 0 : (2 - ucs_netdev_is_doubtful(device, addr));
    uint64_t family = uct_ip_family_merit(addr->addr.ss_family), speed;

    if (id == NULL) {
        return reach;
    }

    speed = ucs_netdev_speed(device) ?: UCT_PATH_GUESSED_SPEED;
    return (reach << UCP_MERIT_REACH) | (family << UCP_MERIT_FAMILY) | (speed << UCP_MERIT_SPEED) |
           (uint16_t)ucp_device_hash(ucs_load_le64(id->bytes), device->name);
}

/* Keeps a list in order of merit, and drops the worst if it is full. Returns the new count. */
static unsigned ucp_host_insert(struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES],
                                uint64_t merits[UCP_NAME_MAX_ADDRESSES], unsigned count,
                                const struct sockaddr_storage *address, uint64_t merit)
{
    unsigned place;

    if ((count == UCP_NAME_MAX_ADDRESSES) && (merit <= merits[--count])) {
        return count + 1;
    }

    for (place = count; (place > 0) && (merits[place - 1] < merit); --place) {
        addresses[place] = addresses[place - 1];
        merits[place]    = merits[place - 1];
    }
    addresses[place] = *address;
    merits[place]    = merit;
    return count + 1;
}

/* Lists the addresses that other hosts might reach, best first. `id` may be NULL. */
static unsigned ucp_host_list_addresses(const ucp_resources_t *resources, const uct_id_t *id,
                                        struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES],
                                        uint64_t                merits[UCP_NAME_MAX_ADDRESSES])
{
    unsigned      count = 0, num_devices;
    ucs_netdev_t *devices;
    int           may_use_any;

    if (ucs_netdev_list(&devices, &num_devices) != UCS_OK) {
        return 0;
    }

    may_use_any = ucp_host_may_use_any(resources, devices, num_devices);
    for (ucs_netdev_t *device = devices; device < devices + num_devices; ++device) {
        if (may_use_any ? device->is_spare : !ucp_resources_has_device(resources, device->name)) {
            continue;
        }
        for (unsigned i = 0; i < device->num_addrs; ++i) {
            /* A plain name has the family that the program has asked for. */
            if (!ucs_inet_is_loopback(&device->addrs[i].addr) &&
                ((id == NULL) || (uct_ip_family_merit(device->addrs[i].addr.ss_family) > 0))) {
                count = ucp_host_insert(addresses, merits, count, &device->addrs[i].addr,
                                        ucp_host_merit(device, &device->addrs[i], id));
            }
        }
    }
    ucs_netdev_list_free(devices, num_devices);
    return count;
}

/* The loopback address of a family, or else its wildcard. */
static struct sockaddr_storage ucp_host_special(sa_family_t family, int is_loopback)
{
    struct sockaddr_storage address = {.ss_family = family};

    if (is_loopback && (family == AF_INET)) {
        ((struct sockaddr_in *)&address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    } else if (is_loopback) {
        ((struct sockaddr_in6 *)&address)->sin6_addr = in6addr_loopback;
    }
    return address;
}

void ucp_host_name_socket(const ucp_resources_t *resources, const struct sockaddr *bound,
                          ucp_name_t *name)
{
    struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES];
    uint64_t                merits[UCP_NAME_MAX_ADDRESSES];
    struct sockaddr_storage best = ucp_host_special(bound->sa_family, 1);

    if (!ucp_sockaddr_is_wildcard(bound)) {
        ucp_name_init_plain(name, bound);
        return;
    }

    /* Loopback stays only if the family has no other address. */
    for (unsigned i = ucp_host_list_addresses(resources, NULL, addresses, merits); i-- > 0;) {
        best = (addresses[i].ss_family == bound->sa_family) ? addresses[i] : best;
    }
    ucp_name_init_plain(name, (const struct sockaddr *)&best);
    ucp_name_set_port(name, ucs_inet_port(bound));
}

/* Puts in a name as many of the listed addresses as fit. Among those
 * of one reach and family, one of each speed gets in before a second of any: a peer that has none
 * of the fast rails may well have the slow network. */
static void ucp_host_fill_name(ucp_name_t *name, const struct sockaddr_storage *addresses,
                               const uint64_t *merits, unsigned count)
{
    unsigned chosen = 0, end;

    for (unsigned start = 0; start < count; start = end) {
        for (int takes_all = 0; takes_all <= 1; ++takes_all) {
            for (end = start; (end < count) && !((merits[end] ^ merits[start]) >> UCP_MERIT_FAMILY);
                 ++end) {
                if ((takes_all || (end == start) ||
                     ((merits[end] ^ merits[end - 1]) >> UCP_MERIT_SPEED)) &&
                    ucp_name_set_addresses(name, addresses, chosen | UCS_BIT(end))) {
                    chosen |= UCS_BIT(end);
                }
            }
        }
    }
}

/* Makes a worker's full name, but for the port. Returns the address to listen on. */
static struct sockaddr_storage ucp_host_name_fully(const ucp_worker_t *worker, ucp_name_t *name)
{
    struct sockaddr_storage addresses[UCP_NAME_MAX_ADDRESSES];
    uint64_t                merits[UCP_NAME_MAX_ADDRESSES];
    unsigned                count =
        ucp_host_list_addresses(worker->resources, &worker->self.id, addresses, merits);
    sa_family_t family = AF_INET;
    uct_peer_t  shown  = worker->self;

    shown.id = ucp_secret_mask(&worker->options.auth_key, &worker->self.id);
    ucp_name_init_full(name, &shown);
    ucp_host_fill_name(name, addresses, merits, count);
    for (unsigned i = 0; i < count; ++i) {
        family = (addresses[i].ss_family == AF_INET6) ? AF_INET6 : family;
    }
    return ucp_host_special(family, count == 0);
}

/* The server. */

static void ucp_lookup_on_request(uct_listener_h listener, void *arg,
                                  const uct_cm_listener_conn_request_args_t *args)
{
    const ucp_lookup_server_t *lookup    = arg;
    ucp_worker_t              *worker    = lookup->worker;
    const ucp_transport_t     *transport = ucp_worker_transport_of(worker, listener);
    const ucp_worker_iface_t  *entry     = NULL;
    uint8_t                    buffer[UCT_CM_PRIVATE_DATA_MAX];
    ucp_conn_header_t          header;
    uct_ep_h                   cm_ep;
    int                        fd;

    if (!ucp_header_receive(worker, listener, args, &lookup->secret, buffer, &header)) {
        return;
    }
    if (!uct_id_is_none(&header.conn_id)) {
        uct_listener_reject(listener, args->conn_request);
        return;
    }

    if (transport->is_enabled && ucp_transport_has_cm_socket(transport)) {
        entry = ucp_worker_find_iface(worker, transport, args->dev_name);
    }
    if (ucp_reply_send(worker, &header, (entry != NULL) ? UCP_REPLY_OFFERS_SOCKET : 0,
                       (ucp_priv_data_t){0}, (uct_ep_params_t){0}, &cm_ep) != UCS_OK) {
        return;
    }

    /* Whoever has seen a request can repeat it, so the socket is only a pending accept until the
     * client's hello. */
    if ((entry != NULL) && ((fd = uct_cm_ep_release_socket(cm_ep)) >= 0)) {
        uct_handshake_receive_socket(entry->iface,
                                     ucs_derived_of(listener, uct_cm_listener_t)->acceptor, fd);
    }
    uct_ep_destroy(cm_ep);
}

ucs_status_t ucp_lookup_listen(ucp_worker_t *worker, const ucs_sock_addr_t *address)
{
    ucp_lookup_server_t    *lookup = malloc(sizeof(*lookup));
    struct sockaddr_storage bound;
    ucs_status_t            status;

    if (lookup == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    lookup->worker = worker;
    if (address == NULL) {
        lookup->secret = ucp_secret_of_identity(worker->options.auth_key.cipher, &worker->self.id);
        bound          = ucp_host_name_fully(worker, &lookup->name);
    } else {
        lookup->secret = worker->options.auth_key;
        ucp_sockaddr_copy(&bound, address);
    }
    lookup->device = ucp_worker_bound_device(worker, &bound);
    status =
        ucp_listening_start(worker, &(ucs_sock_addr_t){(struct sockaddr *)&bound, sizeof(bound)},
                            ucp_lookup_on_request, lookup, &lookup->listening);
    if (status != UCS_OK) {
        free(lookup);
        return status;
    }

    ucp_listening_address(&lookup->listening, &bound);
    if (address == NULL) {
        ucp_name_set_port(&lookup->name, ucs_inet_port(&bound));
    } else {
        ucp_host_name_socket(worker->resources, (struct sockaddr *)&bound, &lookup->name);
    }
    worker->lookup = lookup;
    for (unsigned i = 0; (i < lookup->listening.count) && (status == UCS_OK); ++i) {
        status = ucp_handoff_start(worker,
                                   ucp_worker_transport_of(worker, lookup->listening.listeners[i]));
    }
    if (status != UCS_OK) {
        ucp_lookup_stop(worker);
    }
    return status;
}

void ucp_lookup_stop(ucp_worker_t *worker)
{
    if (worker->lookup != NULL) {
        ucp_listening_stop(&worker->lookup->listening);
        free(worker->lookup);
        worker->lookup = NULL;
    }
}

/* The client. */

ucp_ep_t *ucp_lookup_open_ep(ucp_worker_t *worker, const ucp_name_t *name)
{
    const uct_id_t   shown   = ucp_name_identity(name);
    const uct_peer_t peer    = {.id = ucp_secret_mask(&worker->options.auth_key, &shown)};
    ucp_session_t   *session = uct_id_is_none(&shown)
                                   ? ucp_session_new_peerless(worker, UCP_SESSION_INTERIM)
                                   : ucp_session_get(worker, &peer);

    if (session == NULL) {
        return NULL;
    }
    if (ucp_session_set_name(session, name) != UCS_OK) {
        ucp_session_schedule(session);
        return NULL;
    }
    return ucp_ep_open(session, 0);
}

/* The device to which a session keeps. */
static ucp_device_t ucp_lookup_device(const ucp_session_t *session)
{
    const ucp_cm_info_t *info = ucp_cm_info(session);

    return (session->worker->lookup != NULL) ? session->worker->lookup->device
           : (info != NULL)                  ? info->device
                                             : (ucp_device_t){""};
}

/* Lists the addresses in the peer's name, the nearest first. A full name does not say on which link
 * a link-local address is, so that is tried on each device. */
static unsigned ucp_lookup_list_remotes(const ucp_session_t *session, const ucp_device_t *device,
                                        struct sockaddr_storage remotes[UCP_NAME_MAX_ADDRESSES])
{
    const ucp_worker_t     *worker = session->worker;
    struct sockaddr_storage named[UCP_NAME_MAX_ADDRESSES];
    uint64_t                merits[UCP_NAME_MAX_ADDRESSES];
    unsigned num_named = ucp_name_addresses(session->wireup.name, &worker->self, named), count = 0;

    for (struct sockaddr_storage *remote = named; remote < named + num_named; ++remote) {
        uint32_t *scope = &((struct sockaddr_in6 *)remote)->sin6_scope_id;

        if (!ucs_inet_needs_scope(remote) || (*scope != 0)) {
            unsigned rank = ((num_named == 1) || ucs_inet_is_loopback(remote))
                                ? 0
                                : ucp_paths_to_socket(worker, device, NULL, remote).rank;

            count = ucp_host_insert(remotes, merits, count, remote,
                                    4 * (UCT_IP_RANK_UDP - rank) +
                                        uct_ip_family_merit(remote->ss_family));
            continue;
        }
        for (unsigned i = 0; i < worker->num_netdevs; ++i) {
            *scope = if_nametoindex(worker->netdevs[i].device);
            if (!ucs_inet_is_loopback(&worker->netdevs[i].locals[0].addr)) {
                count = ucp_host_insert(remotes, merits, count, remote, 0);
            }
        }
    }
    return count;
}

static ucs_status_t ucp_lookup_send_request(ucp_session_t *session)
{
    struct sockaddr_storage remotes[UCP_NAME_MAX_ADDRESSES];
    ucp_conn_header_t       header = {.secret = session->worker->options.auth_key};
    const uct_id_t          shown  = ucp_name_identity(session->wireup.name);
    const ucp_device_t      device = ucp_lookup_device(session);
    unsigned                count  = ucp_lookup_list_remotes(session, &device, remotes);

    if (count == 0) {
        ucs_error("a peer's name has no address but loopback, and the peer is elsewhere; check "
                  "UCX_TLS, UCX_NET_DEVICES and the network interfaces there");
        return UCS_ERR_UNREACHABLE;
    }

    /* Anyone may listen at those addresses, so the request shows neither side's identity. */
    ucs_random_bytes(&header.id, sizeof(header.id));
    if (!uct_id_is_none(&shown)) {
        header.secret = ucp_secret_of_identity(header.secret.cipher, &session->peer.id);
    }
    return ucp_cm_client_start(session, &header, remotes, count, NULL, &device);
}

void ucp_lookup_start(ucp_session_t *session)
{
    uint8_t address[UCP_ADDRESS_MAX];

    if (uct_id_compare(&session->peer.id, &session->worker->self.id) == 0) {
        ucp_address_pack(session->worker, 0, address, sizeof(address));
        ucp_select_start(session, address, NULL);
    } else if (!ucp_select_has_chosen(session) &&
               ((session->end.status = ucp_lookup_send_request(session)) != UCS_OK)) {
        ucp_session_schedule(session); /* ucp_select_advance() ends it */
    }
}

/* Telling the peer this worker's name and address. */

static int ucp_lookup_is_on_network(const ucp_session_t *session)
{
    return session->iface->component->dev_type == UCT_DEVICE_TYPE_NET;
}

static int ucp_lookup_tells_address(const ucp_session_t *session)
{
    return ucp_lookup_is_on_network(session) && session->lane.link->handshake.is_connector;
}

static size_t ucp_lookup_pack_address(const ucp_session_t *session, uint8_t *address)
{
    const ucp_lookup_server_t *lookup = session->worker->lookup;
    const ucp_device_t         device = ucp_lookup_device(session);

    return ucp_address_pack_at(
        session->worker,
        (lookup != NULL) ? ucs_derived_of(lookup->listening.listeners[0], uct_cm_listener_t) : NULL,
        &device, 1, address, UCP_ADDRESS_MAX);
}

static ucs_status_t ucp_lookup_write_name(ucp_op_t *op)
{
    const ucp_lookup_server_t *lookup                                 = op->session->worker->lookup;
    uint8_t                    bytes[UCP_NAME_SIZE + UCP_ADDRESS_MAX] = {0}, *frame;
    size_t                     length                                 = UCP_NAME_SIZE;

    if (lookup != NULL) {
        memcpy(bytes, lookup->name.bytes, UCP_NAME_SIZE);
    }
    if (ucp_lookup_tells_address(op->session)) {
        length += ucp_lookup_pack_address(op->session, bytes + length);
    }

    frame = ucp_lane_reserve_head(op, length);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    memcpy(frame, bytes, length);
    return ucp_lane_commit_head(op, UCP_FRAME_NAME, frame, length, UCT_SEND_BURST);
}

/* Returns 0 without memory. */
static int ucp_lookup_keep_address(ucp_session_t *session, const uint8_t *address)
{
    const ucp_device_t device = ucp_lookup_device(session);

    return ucp_paths_keep(session, address, &device, NULL, NULL);
}

void ucp_lookup_introduce(ucp_session_t *session)
{
    static const ucp_proto_t proto = {.send = ucp_lookup_write_name};
    ucp_op_t                *op;

    if (!ucp_lookup_is_on_network(session)) {
        ucp_paths_drop(session);
    } else if ((session->wireup.address != NULL) &&
               !ucp_lookup_keep_address(session, session->wireup.address)) {
        ucp_recv_out_of_memory(session);
        return;
    }
    if ((session->worker->lookup == NULL) && !ucp_lookup_tells_address(session)) {
        return;
    }

    op = ucp_op_new(session->worker);
    if (op == NULL) {
        ucp_recv_out_of_memory(session);
        return;
    }

    /* The name goes before the messages that are queued already. */
    ucp_op_bind(op, &proto, session, NULL);
    ucp_op_move(op, UCP_OP_QUEUED);
    ucs_list_del(&op->list);
    ucs_list_add_head(&session->tx.queues[UCP_QUEUE_MAIN], &op->list);
}

static int ucp_lookup_is_peers_address(const ucp_session_t *session, const uint8_t *address,
                                       size_t length)
{
    uct_peer_t peer;

    return ucp_address_read(address, length, &peer) && (ucp_address_length(address) == length) &&
           (uct_id_compare(&peer.id, &session->peer.id) == 0);
}

/* The name by which this side has looked the peer up counts for more than the peer's own. */
void ucp_lookup_on_name(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session     = ucp_session_of(link);
    int            has_address = (length > UCP_NAME_SIZE), has_name;
    ucp_name_t     name        = {{0}};

    if (length >= sizeof(name)) {
        memcpy(&name, data, sizeof(name));
    }

    has_name = ucp_name_is_valid(&name);
    if (has_address
            ? !ucp_lookup_is_peers_address(session, data + UCP_NAME_SIZE, length - UCP_NAME_SIZE)
            : !has_name) {
        uct_link_reject_frame(link, type, length);
    } else if ((has_name && (session->wireup.name == NULL) &&
                (ucp_session_set_name(session, &name) != UCS_OK)) ||
               (has_address && !ucp_lookup_keep_address(session, data + UCP_NAME_SIZE))) {
        ucp_recv_out_of_memory(session);
    }
}
