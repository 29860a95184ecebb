/* The UDP component and its interface: settings, sockets, and the paths to a peer's. */
#include "udp.h"
#include "udp_cm.h"

#include <math.h>
#include <stdlib.h>

enum {
    UCT_UDP_DEFAULT_WINDOW    = 2 * 1024 * 1024,
    UCT_UDP_DEFAULT_KEEPALIVE = 20,
    UCT_UDP_DEFAULT_SILENCE   = 300
};

/* UCX_KEEPALIVE_INTERVAL names no transport. */
static ucs_config_field_t uct_udp_probe_table[] = {
    {"KEEPALIVE_INTERVAL", "20s",
     "The longest that an idle peer goes unprobed, and so its death unnoticed. A worker probes\n"
     "sooner while that costs little: each of up to 256 peers once a second. auto, inf: 20s.",
     0, UCT_CONFIG_TYPE_KEEPALIVE_TIME},

    {0}};

static ucs_config_field_t uct_udp_config_table[] = {
    {"TCP_", "", NULL, ucs_offsetof(uct_udp_config_t, port_range),
     UCS_CONFIG_TYPE_TABLE(uct_ip_range_table)},

    {"WINDOW", "2m",
     "The most that may be on its way to one peer, or stored from one while the program makes no\n"
     "call. It is rounded up to a power of two. A long, fast path needs its bandwidth times its\n"
     "round trip. Only a busy connection takes the memory.",
     ucs_offsetof(uct_udp_config_t, window), UCS_CONFIG_TYPE_MEMUNITS_IN("128k", "256m")},

    {"OFFLOAD", "y",
     "Let the kernel or the device cut and join runs of datagrams (GSO and GRO), which is several\n"
     "times faster. Turn it off only for a driver that gets it wrong.",
     ucs_offsetof(uct_udp_config_t, offload), UCS_CONFIG_TYPE_BOOL},

    {"CONNECT_TIMEOUT", "auto",
     "How long one address may stay silent before it counts as unreachable. A stopped process is\n"
     "silent; a busy one is not. auto: 8 s if TCP has not reached the peer either, and otherwise\n"
     "as long as UCX_UDP_SILENCE_TIMEOUT.",
     ucs_offsetof(uct_udp_config_t, connect_timeout), UCT_CONFIG_TYPE_TIMEOUT_OR("auto")},

    {"", "", NULL, ucs_offsetof(uct_udp_config_t, keepalive_interval),
     UCS_CONFIG_TYPE_TABLE(uct_udp_probe_table)},

    {"SILENCE_TIMEOUT", "auto",
     "How long a connected peer may leave probes unanswered before it counts as dead. A stopped\n"
     "process is silent; a busy one is not. One that has ended is found at once, by its closed\n"
     "port. auto: 5 minutes for an endpoint with error handling; 15 for others between hosts, and\n"
     "for the libfabric provider.",
     ucs_offsetof(uct_udp_config_t, silence_timeout), UCT_CONFIG_TYPE_TIMEOUT_OR("auto")},

    {"DRAIN_TIMEOUT", "inf",
     "How long a closing connection, or an exiting process, waits for the peer to acknowledge\n"
     "what was sent, which may then be lost. inf: until the peer is dead or silent.",
     ucs_offsetof(uct_udp_config_t, drain_timeout), UCT_CONFIG_TYPE_TIMEOUT_OR("inf")},

    {0}};

UCS_CONFIG_DECLARE_TABLE(uct_udp_config_table, "UDP transport", "UDP_", uct_udp_config_t);

static size_t uct_udp_iface_pack_address(uct_link_iface_t *iface, uint8_t *address)
{
    return uct_ip_pack_address(&uct_udp_iface(iface)->ports, address);
}

static unsigned uct_udp_iface_list_paths(uct_link_iface_t *iface, const uct_peer_t *peer,
                                         const uint8_t *address, size_t length, uct_path_t *paths)
{
    const uct_ip_ports_t *ports = &uct_udp_iface(iface)->ports;
    unsigned count = uct_ip_list_paths(ports, iface, UCT_IP_RANK_UDP, peer, address, length, paths);
    unsigned kept  = 0;

    /* Datagrams leave from one of the interface's own sockets. */
    for (unsigned i = 0; i < count; ++i) {
        if (uct_ip_choose_port(ports, &paths[i].address) >= 0) {
            paths[kept]               = paths[i];
            paths[kept++].is_fallback = 1;
        }
    }
    return kept;
}

static void uct_udp_iface_destroy(uct_link_iface_t *iface);

static const uct_link_iface_ops_t uct_udp_iface_ops = {.pack_address = uct_udp_iface_pack_address,
                                                       .list_paths   = uct_udp_iface_list_paths,
                                                       .link_new     = uct_udp_link_new,
                                                       .connect      = uct_udp_link_connect,
                                                       .progress     = uct_udp_progress,
                                                       .arm          = uct_udp_arm,
                                                       .destroy      = uct_udp_iface_destroy};

static int uct_udp_iface_bind(uct_link_iface_t *iface, struct sockaddr_storage *address)
{
    return uct_udp_stack_bind(&uct_udp_iface(iface)->stack, address);
}

static ucs_status_t uct_udp_iface_init_stack(uct_udp_iface_t *iface)
{
    static const uct_udp_stack_ops_t ops    = {.on_news             = uct_udp_link_on_news,
                                               .on_ready            = uct_udp_on_ready,
                                               .on_takeover         = uct_udp_disarm,
                                               .check_moved_at_exit = uct_udp_check_moved_at_exit};
    const uct_udp_config_t          *config = &iface->config;
    const uct_udp_stack_params_t     params = {
            .ops          = &ops,
            .async        = iface->super.worker->async,
            .identity     = iface->super.self.id,
            .ring_size    = (config->window == UCS_MEMUNITS_AUTO) ? UCT_UDP_DEFAULT_WINDOW
                                                                  : ucs_roundup_pow2(config->window),
            .max_reserve  = UCT_FRAMING_HEADER_SIZE + UCT_FRAMING_MAX_FRAME,
            .keepalive    = isnormal(config->keepalive_interval) ? config->keepalive_interval
                                                                 : UCT_UDP_DEFAULT_KEEPALIVE,
            .silence      = config->silence_timeout,
            .drain        = config->drain_timeout,
            .can_offload  = config->offload,
            .stats_parent = iface->super.stats};

    return uct_udp_stack_init(&iface->stack, &params);
}

/* Leaves only the stack, with the streams that are still closing. */
static void uct_udp_iface_wind_down(uct_udp_iface_t *iface)
{
    ucs_async_lock(iface->super.worker->async);
    uct_udp_stack_listen(&iface->stack, 0);
    uct_acceptor_stop(&iface->acceptor);
    uct_link_iface_close_links(&iface->super);
    uct_link_iface_destroy_links(&iface->super);
    while (!ucs_list_is_empty(&iface->guests)) {
        uct_link_t *guest = &ucs_list_head(&iface->guests, uct_udp_link_t, guest)->super;

        uct_link_close(guest);
        uct_link_destroy(guest);
    }
    ucs_async_unlock(iface->super.worker->async);

    uct_udp_keepalive_cleanup(iface);
    uct_udp_stack_detach(&iface->stack);
    uct_udp_inbox_cleanup(&iface->inbox);
}

static UCS_CLASS_INIT_FUNC(uct_udp_iface_t, const uct_link_iface_args_t *args)
{
    ucs_status_t status;

    UCS_CLASS_CALL_SUPER_INIT(uct_link_iface_t, &uct_udp_iface_ops, args);
    self->config                = *(const uct_udp_config_t *)args->config;
    self->super.connect_timeout = UCS_TIME_INFINITY; /* each stream has its own */
    self->super.latency         = 10e-6;
    self->super.bandwidth       = 1e9;
    self->batch                 = 1;
    uct_link_iface_set_patience(&self->super, "UCX_UDP_SILENCE_TIMEOUT",
                                &self->config.silence_timeout, UCT_UDP_DEFAULT_SILENCE,
                                self->config.connect_timeout);
    ucs_list_head_init(&self->guests);
    uct_udp_keepalive_init(self);
    uct_acceptor_init(&self->acceptor, args->worker->async);

    status = uct_udp_inbox_init(&self->inbox, 1);
    if (status == UCS_OK) {
        status = uct_udp_iface_init_stack(self);
    }
    if (status != UCS_OK) {
        uct_udp_inbox_cleanup(&self->inbox);
        return status;
    }

    status = uct_ip_open_ports(&self->ports, &self->super, args->dev_name, &self->config.port_range,
                               "UCX_UDP_PORT_RANGE or UCX_TCP_PORT_RANGE", uct_udp_iface_bind);
    if (status != UCS_OK) {
        uct_udp_iface_wind_down(self);
        uct_udp_stack_cleanup(&self->stack);
        return status;
    }

    uct_orphans_open();

    /* Last, because peers are answered from here on. */
    uct_udp_stack_listen(&self->stack, !(args->flags & UCT_IFACE_NO_LISTEN));
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_udp_iface_t)
{
    uct_udp_iface_wind_down(self);
}

UCS_CLASS_DEFINE(uct_udp_iface_t, uct_link_iface_t);
static UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_udp_iface_new, uct_udp_iface_t, uct_link_iface_t,
                                       const uct_link_iface_args_t *);

static uct_orphan_state_t uct_udp_orphan_drain(uct_orphan_t *orphan)
{
    return uct_udp_stack_drain(&ucs_container_of(orphan, uct_udp_iface_t, orphan)->stack);
}

static void uct_udp_orphan_destroy(uct_orphan_t *orphan)
{
    uct_udp_iface_t *iface = ucs_container_of(orphan, uct_udp_iface_t, orphan);

    uct_udp_stack_cleanup(&iface->stack);
    ucs_class_free(iface);
}

static void uct_udp_iface_destroy(uct_link_iface_t *iface)
{
    static const uct_orphan_ops_t ops = {uct_udp_orphan_drain, uct_udp_orphan_destroy};

    UCS_CLASS_CLEANUP(uct_udp_iface_t, iface);
    uct_orphan_add(&uct_udp_iface(iface)->orphan, &ops, iface);
    uct_orphans_close(iface);
}

static const ucs_range_spec_t *uct_udp_port_range(const void *config)
{
    return &((const uct_udp_config_t *)config)->port_range;
}

uct_component_t uct_udp_component = {.name          = "udp",
                                     .wire_id       = 3,
                                     .dev_type      = UCT_DEVICE_TYPE_NET,
                                     .query_devices = uct_ip_query_devices,
                                     .iface_config  = UCS_CONFIG_GET_TABLE(uct_udp_config_table),
                                     .iface_new     = uct_udp_iface_new,
                                     .port_range    = uct_udp_port_range,
                                     .cm_class      = &uct_udp_cm_class};
