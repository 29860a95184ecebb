/* The rc_verbs component and its interface: settings, the sockets to which peers connect, the paths
 * to a peer's, and what closing and exiting wait for. */
#include "rc.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <math.h>
#include <unistd.h>

static ucs_config_field_t uct_rc_port_config_table[] = {
    {"GID_INDEX", "auto",
     "The entry of the port's GID table to use. auto: for each peer, the best kind that both "
     "have:\n"
     "RoCE v2 over IPv4, then over IPv6, then RoCE v1.",
     ucs_offsetof(uct_verbs_port_config_t, gid_index), UCS_CONFIG_TYPE_ULUNITS_IN(0, 255)},

    {"SL", "auto", "The service level, which under RoCE is the Ethernet priority. auto: 0.",
     ucs_offsetof(uct_verbs_port_config_t, service_level), UCS_CONFIG_TYPE_ULUNITS_IN(0, 15)},

    {"TRAFFIC_CLASS", "auto",
     "The traffic class, which under RoCE v2 is the IP header's DSCP times 4. auto: 0.",
     ucs_offsetof(uct_verbs_port_config_t, traffic_class), UCS_CONFIG_TYPE_ULUNITS_IN(0, 255)},

    {"PKEY", "auto",
     "The partition, such as 0x7fff. auto: the first of which the port is a full member.",
     ucs_offsetof(uct_verbs_port_config_t, pkey), UCS_CONFIG_TYPE_ULUNITS_IN(0, 0xffff)},

    {0}};

static ucs_config_field_t uct_rc_queue_config_table[] = {
    {"IB_", "", NULL, ucs_offsetof(uct_rc_config_t, port),
     UCS_CONFIG_TYPE_TABLE(uct_rc_port_config_table)},

    {"TX_QUEUE_LEN", "128",
     "How many sends may be on their way to one peer, rounded down to a power of 2. Raising it\n"
     "costs memory for every peer.",
     ucs_offsetof(uct_rc_config_t, tx_queue_len), UCS_CONFIG_TYPE_UINT_IN(2, 1024)},

    {"RX_QUEUE_LEN", "1024",
     "How many frames, from all peers, a worker takes in between progress calls. Each locks 8 KiB\n"
     "of memory, up to an eighth of 'ulimit -l'.",
     ucs_offsetof(uct_rc_config_t, rx_queue_len), UCS_CONFIG_TYPE_UINT_IN(1, 65536)},

    {"TX_MIN_INLINE", "128",
     "Frames up to this size are handed to the adapter with their request, which is faster but\n"
     "enlarges every send queue. An adapter that refuses is asked for less.",
     ucs_offsetof(uct_rc_config_t, tx_inline), UCS_CONFIG_TYPE_UINT_IN(0, 1024)},

    {"MAX_RD_ATOMIC", "auto",
     "How many RDMA reads may run at once with one peer, within both adapters' limits. auto: 16.",
     ucs_offsetof(uct_rc_config_t, max_reads), UCS_CONFIG_TYPE_ULUNITS_IN(1, 255)},

    {"RETRY_COUNT", "7",
     "How often the adapter resends, a second apart, before the peer counts as unreachable.",
     ucs_offsetof(uct_rc_config_t, retry_count), UCS_CONFIG_TYPE_UINT_IN(0, 7)},

    {0}};

static ucs_config_field_t uct_rc_config_table[] = {
    {"RC_", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(uct_rc_queue_config_table)},

    {"ZCOPY_THRESH", "auto",
     "The size from which a message, put or get registers its buffer and is not copied. Each such\n"
     "transfer pays for its registration. auto: 128k. inf: none of the program's memory is ever\n"
     "registered, and the target's software serves puts and gets.",
     ucs_offsetof(uct_rc_config_t, zcopy_thresh), UCS_CONFIG_TYPE_MEMUNITS_IN("16k", "inf")},

    /* Workers listen on TCP in order to connect their queue pairs. */
    {"TCP_", "", NULL, ucs_offsetof(uct_rc_config_t, port_range),
     UCS_CONFIG_TYPE_TABLE(uct_ip_range_table)},

    {"CONNECT_TIMEOUT", "8s",
     "How long a peer's host, and then its adapter, may stay silent before the next path is tried.",
     ucs_offsetof(uct_rc_config_t, connect_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {"DRAIN_TIMEOUT", "inf",
     "How long a closing connection, or an exiting process, waits for the peer's adapter to take\n"
     "what was sent, which may then be lost. inf: until the peer is dead or its host silent.",
     ucs_offsetof(uct_rc_config_t, drain_timeout), UCT_CONFIG_TYPE_TIMEOUT_OR("inf")},

    {0}};

enum {
    UCT_RC_ZCOPY_THRESH = 128 * 1024,

    /* Paths to a neighbour's address come first, by the two ports' handicaps, and then the rest. */
    UCT_RC_RANK      = 2,
    UCT_RC_RANKS     = 2 * UCT_VERBS_MAX_HANDICAP + 1,
    UCT_RC_NEIGHBOUR = 1 /* as uct_ip_list_paths() ranks one, counting from 0 */
};

UCS_STATIC_ASSERT(UCT_RC_RANK + 2 * UCT_RC_RANKS <= UCT_IP_RANK_TCP)

/* An address is one byte, and then the IP addresses. */
enum { UCT_RC_ADDRESS_HANDICAP = 0x03, UCT_RC_ADDRESS_ETHERNET = 0x04 };

static const char *const uct_rc_counters[] = {[UCT_RC_STAT_READ_BYTES]   = "read_bytes",
                                              [UCT_RC_STAT_WRITE_BYTES]  = "write_bytes",
                                              [UCT_RC_STAT_COPIED_BYTES] = "copied_bytes"};

static const ucs_stats_class_t uct_rc_stats = {"rdma", UCT_RC_STATS, uct_rc_counters};

static uct_rc_iface_t *uct_rc_iface(uct_link_iface_t *iface)
{
    return ucs_derived_of(iface, uct_rc_iface_t);
}

static uint8_t uct_rc_iface_medium(const uct_rc_iface_t *iface)
{
    return (iface->port.attr.link_layer == IBV_LINK_LAYER_ETHERNET) ? UCT_RC_ADDRESS_ETHERNET : 0;
}

static size_t uct_rc_iface_pack_address(uct_link_iface_t *base, uint8_t *address)
{
    uct_rc_iface_t *iface = uct_rc_iface(base);

    address[0] = iface->handicap | uct_rc_iface_medium(iface);
    return 1 + uct_ip_pack_address(&iface->ip_ports, address + 1);
}

static unsigned uct_rc_iface_list_paths(uct_link_iface_t *base, const uct_peer_t *peer,
                                        const uint8_t *address, size_t length, uct_path_t *paths)
{
    uct_rc_iface_t *iface = uct_rc_iface(base);
    unsigned        count;

    if ((length == 0) || ((address[0] & UCT_RC_ADDRESS_ETHERNET) != uct_rc_iface_medium(iface))) {
        return 0;
    }

    count = uct_ip_list_paths(&iface->ip_ports, base, 0, peer, address + 1, length - 1, paths);
    for (uct_path_t *path = paths; path < paths + count; ++path) {
        path->rank = UCT_RC_RANK + ((path->rank > UCT_RC_NEIGHBOUR) ? UCT_RC_RANKS : 0) +
                     iface->handicap + (address[0] & UCT_RC_ADDRESS_HANDICAP);

        /* The GIDs are chosen by the socket's addresses, so it is bound whatever its route. */
        path->reach = UCT_REACH_DIRECT;

        /* Queue pairs take longer to connect than sockets, which would often win a race. */
        path->is_certain = 1;
    }
    return count;
}

static ucs_status_t uct_rc_iface_connect(uct_link_t *link, const uct_path_t *path)
{
    return uct_ip_connect(link, ucs_socket_open(path->address.ss_family, SOCK_STREAM), path);
}

static void uct_rc_iface_destroy(uct_link_iface_t *iface);

static const uct_link_iface_ops_t uct_rc_iface_ops = {.pack_address = uct_rc_iface_pack_address,
                                                      .list_paths   = uct_rc_iface_list_paths,
                                                      .link_new     = uct_rc_link_new,
                                                      .connect      = uct_rc_iface_connect,
                                                      .progress     = uct_rc_progress,
                                                      .arm          = uct_rc_arm,
                                                      .destroy      = uct_rc_iface_destroy};

static int uct_rc_iface_listen_at(uct_link_iface_t *iface, struct sockaddr_storage *address)
{
    return uct_ip_accept_on(iface, ucs_socket_open(address->ss_family, SOCK_STREAM), address);
}

/* An InfiniBand port may have no IP address. Any other of the host's then serves. */
static int uct_rc_netdev_merit(const uct_rc_iface_t *iface, const ucs_netdev_t *device)
{
    if (strcmp(device->name, iface->port.netdev) == 0) {
        return 4;
    }
    if (device->is_loopback) {
        return 0;
    }

    /* A server's link to its own management controller has a link-local address. */
    return ucs_inet_is_link_local(&device->addrs[0].addr) ? 1 : (device->is_bridge ? 2 : 3);
}

static ucs_status_t uct_rc_iface_listen(uct_rc_iface_t *iface)
{
    ucs_netdev_t *devices, *best;
    unsigned      count;
    ucs_status_t  status = ucs_netdev_list(&devices, &count);

    if (status != UCS_OK) {
        return status;
    }

    best = devices;
    for (unsigned i = 1; i < count; ++i) {
        if (uct_rc_netdev_merit(iface, &devices[i]) > uct_rc_netdev_merit(iface, best)) {
            best = &devices[i];
        }
    }

    status = (count == 0) ? UCS_ERR_NO_DEVICE
                          : uct_ip_open_ports(&iface->ip_ports, &iface->super, best->name,
                                              &iface->config.port_range,
                                              "UCX_RC_VERBS_PORT_RANGE or UCX_TCP_PORT_RANGE",
                                              uct_rc_iface_listen_at);
    ucs_netdev_list_free(devices, count);
    return status;
}

static void uct_rc_iface_check_links(uct_task_t *task)
{
    uct_rc_iface_t  *iface = ucs_container_of(task, uct_rc_iface_t, observer.task);
    ucs_hash_elem_t *elem;

    ucs_hash_for_each (elem, &iface->started) {
        uct_worker_post(iface->super.worker, &ucs_container_of(elem, uct_rc_link_t, elem)->task);
    }
}

/* Nobody polls for the completion that would say so. */
static int uct_rc_qp_has_failed(const uct_rc_link_t *link)
{
    struct ibv_qp_attr      attr;
    struct ibv_qp_init_attr init;

    return (ibv_query_qp(link->qp, &attr, IBV_QP_STATE, &init) != 0) ||
           (attr.qp_state != IBV_QPS_RTS);
}

/* The owner may still be running on another thread, so this leaves its queues alone. A peer in this
 * process will never take what is left. */
static int uct_rc_link_check_at_exit(uct_link_t *base)
{
    uct_rc_link_t *link = uct_rc_link(base);

    if (((link->stage != UCT_RC_RUNNING) && (link->stage != UCT_RC_DRAINING)) ||
        uct_link_is_local(base) || uct_rc_announce_exit(link) ||
        (ucs_load_relaxed(&link->tx.completed) == ucs_load_relaxed(&link->tx.posted)) ||
        (ucs_load_relaxed(&link->tx.error) != UCS_OK)) {
        return UCT_LINGER_SETTLED;
    }

    if (!link->is_exiting) {
        link->is_exiting    = 1;
        link->exit_deadline = uct_rc_probe_post(link) ? uct_drain_deadline(&link->drain_terms) : 0;
    }
    if ((link->exit_deadline == 0) || uct_rc_probe_has_landed(link) || uct_rc_qp_has_failed(link)) {
        return UCT_LINGER_SETTLED;
    }
    if (uct_rc_may_wait(link, link->exit_deadline)) {
        return UCT_LINGER_WAITING;
    }

    link->exit_deadline = 0;
    return UCT_LINGER_SETTLED;
}

static int uct_rc_iface_check_at_exit(uct_linger_t *linger, int is_late)
{
    uct_rc_iface_t *iface = ucs_container_of(linger, uct_rc_iface_t, linger);

    return uct_link_iface_check_at_exit(&iface->super, uct_rc_link_check_at_exit);
}

/* Goes on receiving, as the peer may be draining toward this side. */
static void uct_rc_iface_drain(uct_rc_iface_t *iface)
{
    ucs_hash_elem_t *elem;

    for (int is_draining = (iface->started.count > 0); is_draining;) {
        is_draining = 0;
        uct_rc_progress(iface);
        ucs_hash_for_each (elem, &iface->started) {
            is_draining |= uct_rc_wind_down(ucs_container_of(elem, uct_rc_link_t, elem));
        }
        if (is_draining) {
            usleep(UCT_LINGER_POLL_USEC);
        }
    }
}

static void uct_rc_iface_wind_down(uct_rc_iface_t *iface)
{
    uct_linger_remove(&iface->linger);
    uct_verbs_observer_remove(iface->port.device, &iface->observer);
    uct_link_iface_close_links(&iface->super);
    uct_rc_iface_drain(iface);
    uct_link_iface_destroy_links(&iface->super);
    uct_rc_queues_close(iface);
    ucs_hash_cleanup(&iface->started);
    ucs_hash_cleanup(&iface->candidates);
    ucs_stats_node_destroy(iface->stats);
    uct_verbs_port_close(&iface->port);
}

static UCS_CLASS_INIT_FUNC(uct_rc_iface_t, const uct_link_iface_args_t *args)
{
    const uct_rc_config_t *config = args->config;
    ucs_status_t           status;

    UCS_CLASS_CALL_SUPER_INIT(uct_link_iface_t, &uct_rc_iface_ops, args);
    status = uct_verbs_port_open(&self->port, args->dev_name, &config->port);
    if (status != UCS_OK) {
        return status;
    }

    self->config = *config;
    if (config->zcopy_thresh == UCS_MEMUNITS_AUTO) {
        self->config.zcopy_thresh = UCT_RC_ZCOPY_THRESH;
    }

    self->super.connect_timeout = ucs_time_from_sec(config->connect_timeout);
    self->super.latency         = 2e-6;
    self->super.bandwidth       = uct_verbs_port_bandwidth(&self->port);
    self->handicap              = uct_verbs_port_handicap(&self->port);
    self->observer.worker       = args->worker;
    self->observer.runs_low     = uct_rc_queues_top_up;
    ucs_list_head_init(&self->waiting);
    ucs_list_head_init(&self->backlogs);
    ucs_hash_init(&self->started);
    ucs_hash_init(&self->candidates);
    uct_task_init(&self->observer.task, uct_rc_iface_check_links);
    uct_verbs_observer_add(self->port.device, &self->observer);
    uct_linger_add(&self->linger, uct_rc_iface_check_at_exit, INFINITY);

    status =
        ucs_stats_node_create(&uct_rc_stats, self->super.stats, &self->stats, "%s", args->dev_name);

    /* Last, because peers are answered from here on. */
    if ((status == UCS_OK) && !(args->flags & UCT_IFACE_NO_LISTEN)) {
        status = uct_rc_iface_listen(self);
    }
    if (status != UCS_OK) {
        uct_rc_iface_wind_down(self);
    }
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(uct_rc_iface_t)
{
    uct_rc_iface_wind_down(self);
}

UCS_CLASS_DEFINE(uct_rc_iface_t, uct_link_iface_t);
static UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_rc_iface_new, uct_rc_iface_t, uct_link_iface_t,
                                       const uct_link_iface_args_t *);
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_rc_iface_destroy, uct_rc_iface_t, uct_link_iface_t);

static ucs_config_global_list_entry_t uct_rc_config = {.name   = "RDMA transport",
                                                       .prefix = "RC_VERBS_",
                                                       .table  = uct_rc_config_table,
                                                       .size   = sizeof(uct_rc_config_t)};

uct_component_t uct_rc_verbs_component = {
    .name          = "rc_verbs",
    .wire_id       = 4,
    .dev_type      = UCT_DEVICE_TYPE_NET,
    .aliases       = (const char *const[]){"rc", "rc_v", "ib", NULL},
    .substitutes   = (const char *const[]){"rc_x", "rc_mlx5", "dc", "dc_x", "dc_mlx5", "ud", "ud_v",
                                           "ud_x", "ud_verbs", "ud_mlx5", NULL},
    .query_devices = uct_verbs_query_ports,
    .iface_config  = &uct_rc_config,
    .iface_new     = uct_rc_iface_new,
    .reg_ops       = &uct_verbs_reg_ops};
