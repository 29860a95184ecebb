/* The TCP component and its interface: settings, the ports at which a device listens, and the
 * paths to a peer's. */
#include "tcp.h"
#include "tcp_cm.h"

#include <math.h>
#include <stdlib.h>

enum { UCT_TCP_CONNECT_TIMEOUT = 8 }; /* seconds, for "auto" */

static ucs_config_field_t uct_tcp_config_table[] = {
    {"TCP_", "", NULL, ucs_offsetof(uct_tcp_config_t, port_range),
     UCS_CONFIG_TYPE_TABLE(uct_ip_range_table)},

    {"CONNECT_TIMEOUT", "auto",
     "How long one address may stay silent before it counts as unreachable. A peer whose host has\n"
     "accepted the connection may take any time to answer. auto: 8 s, after which the next\n"
     "address or transport is tried; if none answers, the provider and an endpoint with no error\n"
     "handling try all of them again, for as long as UCX_TCP_SILENCE_TIMEOUT allows.",
     ucs_offsetof(uct_tcp_config_t, connect_timeout), UCT_CONFIG_TYPE_TIMEOUT_OR("auto")},

    {"SILENCE_TIMEOUT", "auto",
     "How long a connected peer's host may stay silent before the peer counts as dead. A stopped\n"
     "or busy process is not silent, as its kernel answers. auto: what the keepalive settings\n"
     "below come to. With none of them, 30 s for an endpoint with error handling; and between\n"
     "hosts, 15 minutes for other endpoints and for the libfabric provider.",
     ucs_offsetof(uct_tcp_config_t, silence_timeout), UCT_CONFIG_TYPE_TIMEOUT_OR("auto")},

    {"TCP_", "", NULL, ucs_offsetof(uct_tcp_config_t, socket),
     UCS_CONFIG_TYPE_TABLE(uct_tcp_socket_config_table)},

    {"DRAIN_TIMEOUT", "inf",
     "How long a closing connection, or an exiting process, waits for the peer's host to take\n"
     "what was sent, which may then be lost. inf: until the peer is dead or its host silent.",
     ucs_offsetof(uct_tcp_config_t, drain_timeout), UCT_CONFIG_TYPE_TIMEOUT_OR("inf")},

    {"RESUME_LIMIT", "64m",
     "The most that is kept for one peer on another host until it confirms having read it, so "
     "that\n"
     "a broken connection can be resumed. Past it, sends wait; so a long, fast path needs its\n"
     "bandwidth times its round trip. Less than 4m counts as that. 0: connections do not resume.",
     ucs_offsetof(uct_tcp_config_t, resume_limit), UCS_CONFIG_TYPE_MEMUNITS},

    {0}};

UCS_CONFIG_DECLARE_TABLE(uct_tcp_config_table, "TCP transport", "TCP_", uct_tcp_config_t);

static uct_tcp_iface_t *uct_tcp_iface(uct_link_iface_t *iface)
{
    return ucs_derived_of(iface, uct_tcp_iface_t);
}

static size_t uct_tcp_iface_pack_address(uct_link_iface_t *iface, uint8_t *address)
{
    return uct_ip_pack_address(&uct_tcp_iface(iface)->ports, address);
}

static unsigned uct_tcp_iface_list_paths(uct_link_iface_t *iface, const uct_peer_t *peer,
                                         const uint8_t *address, size_t length, uct_path_t *paths)
{
    return uct_ip_list_paths(&uct_tcp_iface(iface)->ports, iface, UCT_IP_RANK_TCP, peer, address,
                             length, paths);
}

static int uct_tcp_socket(const struct sockaddr_storage *address)
{
    int fd = ucs_socket_open(address->ss_family, SOCK_STREAM);

    if ((fd >= 0) && ucs_inet_is_loopback(address)) {
        uct_tcp_socket_set_unpaced(fd);
    }
    return fd;
}

static ucs_status_t uct_tcp_iface_connect(uct_link_t *link, const uct_path_t *path)
{
    return uct_ip_connect(link, uct_tcp_prepare_claim(link, uct_tcp_socket(&path->address)), path);
}

static void uct_tcp_iface_destroy(uct_link_iface_t *iface);

static const uct_link_iface_ops_t uct_tcp_iface_ops = {.pack_address = uct_tcp_iface_pack_address,
                                                       .list_paths   = uct_tcp_iface_list_paths,
                                                       .link_new     = uct_tcp_link_new,
                                                       .connect      = uct_tcp_iface_connect,
                                                       .progress     = uct_tcp_progress,
                                                       .arm          = uct_tcp_arm,
                                                       .destroy      = uct_tcp_iface_destroy};

static int uct_tcp_iface_listen(uct_link_iface_t *iface, struct sockaddr_storage *address)
{
    return uct_ip_accept_on(iface, uct_tcp_socket(address), address);
}

static void uct_tcp_iface_wind_down(uct_tcp_iface_t *iface)
{
    uct_link_iface_close_links(&iface->super);
    uct_batcher_cleanup(&iface->batcher);

    ucs_async_lock(iface->super.worker->async);
    ucs_async_timer_stop(&iface->watch_timer);
    uct_link_iface_destroy_links(&iface->super);
    ucs_async_unlock(iface->super.worker->async);

    uct_orphans_close(&iface->super);
    free(iface->read_buffer);
}

static UCS_CLASS_INIT_FUNC(uct_tcp_iface_t, const uct_link_iface_args_t *args)
{
    const uct_tcp_config_t *config = args->config;
    ucs_status_t            status;

    UCS_CLASS_CALL_SUPER_INIT(uct_link_iface_t, &uct_tcp_iface_ops, args);
    self->config                = *config;
    self->super.connect_timeout = ucs_time_from_sec(
        isinf(config->connect_timeout) ? UCT_TCP_CONNECT_TIMEOUT : config->connect_timeout);
    self->super.latency   = 10e-6;
    self->super.bandwidth = 1e9;

    uct_tcp_socket_config_settle(&self->config.socket, &self->config.silence_timeout);
    uct_link_iface_set_patience(&self->super, "UCX_TCP_SILENCE_TIMEOUT",
                                &self->config.silence_timeout, UCT_TCP_DEFAULT_SILENCE,
                                config->connect_timeout);

    status = uct_link_iface_open_poll_set(&self->super);
    if (status != UCS_OK) {
        return status;
    }

    self->read_buffer = aligned_alloc(UCT_TCP_ALIGNMENT, UCT_TCP_READ_SIZE);
    if (self->read_buffer == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucs_list_head_init(&self->dirty);
    uct_tcp_timers_init(self);
    uct_orphans_open();

    /* Last, because peers are answered from here on. */
    if (!(args->flags & UCT_IFACE_NO_LISTEN)) {
        status = uct_ip_open_ports(&self->ports, &self->super, args->dev_name, &config->port_range,
                                   "UCX_TCP_PORT_RANGE", uct_tcp_iface_listen);
    }
    if (status != UCS_OK) {
        uct_tcp_iface_wind_down(self);
    }
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(uct_tcp_iface_t)
{
    uct_tcp_iface_wind_down(self);
}

UCS_CLASS_DEFINE(uct_tcp_iface_t, uct_link_iface_t);
static UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_tcp_iface_new, uct_tcp_iface_t, uct_link_iface_t,
                                       const uct_link_iface_args_t *);
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_tcp_iface_destroy, uct_tcp_iface_t, uct_link_iface_t);

static const ucs_range_spec_t *uct_tcp_port_range(const void *config)
{
    return &((const uct_tcp_config_t *)config)->port_range;
}

uct_component_t uct_tcp_component = {.name          = "tcp",
                                     .wire_id       = 2,
                                     .dev_type      = UCT_DEVICE_TYPE_NET,
                                     .query_devices = uct_ip_query_devices,
                                     .iface_config  = UCS_CONFIG_GET_TABLE(uct_tcp_config_table),
                                     .iface_new     = uct_tcp_iface_new,
                                     .port_range    = uct_tcp_port_range,
                                     .cm_class      = &uct_tcp_cm_class};
