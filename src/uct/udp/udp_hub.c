/* Setting a hub up, and what the service thread does for it.
 *
 * While the owner polls, the sockets are in no event set, which would slow every sender. A timer
 * looks in on the owner instead: it does what is overdue, and takes the sockets over if there has
 * been no poll since its last tick. */
#include "udp_hub.h"

#include <ucs/sys/fd.h>

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* Each tick takes the core from the owner for a while, so they grow rarer while none finds data to
 * send. */
#define UCT_UDP_MIN_TICK (500 * UCS_NSEC_PER_USEC)
#define UCT_UDP_MAX_TICK (8 * UCS_NSEC_PER_MSEC)

/* What is due is left this long to an owner, which may be in the middle of a burst. */
#define UCT_UDP_OVERDUE (200 * UCS_NSEC_PER_USEC)

enum { UCT_UDP_SERVED_READS = 16 };

static const char *const uct_udp_counters[] = {
    [UCT_UDP_STAT_TX_DATAGRAMS] = "tx_datagrams", [UCT_UDP_STAT_RX_DATAGRAMS] = "rx_datagrams",
    [UCT_UDP_STAT_RETRANSMITS] = "retransmits",   [UCT_UDP_STAT_PROBES] = "probes",
    [UCT_UDP_STAT_DUPLICATES] = "duplicates",     [UCT_UDP_STAT_DROPS] = "drops"};

static const ucs_stats_class_t uct_udp_stats = {"udp", UCT_UDP_STATS, uct_udp_counters};

ucs_status_t uct_udp_inbox_init(uct_udp_inbox_t *inbox)
{
    uint8_t *bytes = aligned_alloc(UCS_CACHE_LINE, (size_t)UCT_UDP_BATCH * UCT_UDP_SLOT_SIZE);

    if (bytes == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (size_t i = 0; i < UCT_UDP_BATCH; ++i) {
        inbox->slots[i].bytes = bytes + i * UCT_UDP_SLOT_SIZE;
    }
    return UCS_OK;
}

void uct_udp_inbox_cleanup(uct_udp_inbox_t *inbox)
{
    free(inbox->slots[0].bytes);
}

void uct_udp_hub_report_news(uct_udp_hub_t *hub)
{
    ucs_async_lock(hub->params.async);
    uct_udp_hub_lock(hub);
    while (!ucs_list_is_empty(&hub->news)) {
        uct_udp_stream_t *stream = ucs_list_head(&hub->news, uct_udp_stream_t, notice);

        ucs_list_del_init(&stream->notice);
        uct_udp_hub_unlock(hub);
        hub->params.ops->on_news(stream);
        uct_udp_hub_lock(hub);
    }
    uct_udp_hub_unlock(hub);
    ucs_async_unlock(hub->params.async);
}

void uct_udp_hub_set_alarm(uct_udp_hub_t *hub)
{
    ucs_time_t alarm = 0, now = ucs_time_now();

    ucs_async_lock(hub->params.async);
    uct_udp_hub_lock(hub);
    if (hub->is_served) {
        alarm      = (hub->timers.min != NULL) ? hub->timers.min->key : UCS_TIME_INFINITY;
        hub->alarm = alarm;
    }
    uct_yield_unlock(&hub->lock);

    if (hub->is_served && (alarm != UCS_TIME_INFINITY)) {
        ucs_async_timer_start(&hub->timer, ucs_max(alarm, now + UCT_UDP_OVERDUE) - now);
    }
    ucs_async_unlock(hub->params.async);
}

void uct_udp_hub_turn(uct_udp_hub_t *hub)
{
    for (uct_udp_port_t *port = hub->ports; port < hub->ports + hub->num_ports; ++port) {
        for (unsigned reads = 0;
             (reads < UCT_UDP_SERVED_READS) &&
             (uct_udp_port_receive(port, &hub->inbox, UCT_UDP_BATCH, ucs_time_now()) > 0);
             ++reads) {
        }
    }
    uct_udp_hub_expire(hub, ucs_time_now());
}

int uct_udp_hub_serve(uct_udp_hub_t *hub)
{
    int is_ready, is_closing;

    ucs_async_lock(hub->params.async);
    uct_udp_hub_lock(hub);
    uct_udp_hub_turn(hub);
    is_ready   = !ucs_list_is_empty(&hub->ready);
    is_closing = (hub->num_closing > 0);
    uct_udp_hub_unlock(hub);

    if (is_ready) {
        hub->params.ops->on_ready(hub);
    }
    uct_udp_hub_report_news(hub);
    ucs_async_unlock(hub->params.async);
    return is_closing;
}

static void uct_udp_hub_notice_input(ucs_async_watch_t *watch, uint32_t events)
{
    uct_udp_port_t *port = ucs_container_of(watch, uct_udp_port_t, watch);

    if (events & EPOLLERR) {
        uct_udp_hub_lock(port->hub);
        port->socket.has_errors = 1;
        uct_udp_hub_unlock(port->hub);
    }
    uct_udp_hub_serve(port->hub);
}

static void uct_udp_hub_set_served(uct_udp_hub_t *hub, int is_served)
{
    uct_udp_hub_lock(hub);
    ucs_store_relaxed(&hub->is_served, is_served);
    hub->alarm = 0;
    uct_yield_unlock(&hub->lock);
}

static void uct_udp_hub_stop_watching(uct_udp_hub_t *hub)
{
    for (unsigned i = 0; i < hub->num_ports; ++i) {
        ucs_async_watch_stop(&hub->ports[i].watch);
    }
}

void uct_udp_hub_reclaim(uct_udp_hub_t *hub)
{
    ucs_async_lock(hub->params.async);
    uct_udp_hub_stop_watching(hub);
    uct_udp_hub_set_served(hub, 0);
    ucs_async_timer_start(&hub->timer, hub->period);
    ucs_async_unlock(hub->params.async);
}

void uct_udp_hub_hand_over(uct_udp_hub_t *hub)
{
    ucs_status_t status = UCS_OK;

    ucs_async_lock(hub->params.async);
    for (unsigned i = 0; (i < hub->num_ports) && (status == UCS_OK); ++i) {
        status = ucs_async_watch_start(&hub->ports[i].watch, hub->ports[i].socket.fd, EPOLLIN);
    }

    if (status == UCS_OK) {
        ucs_async_timer_stop(&hub->timer);
        uct_udp_hub_set_served(hub, 1);
        uct_udp_hub_set_alarm(hub);
        hub->params.ops->on_takeover(hub);
    } else {
        uct_udp_hub_reclaim(hub); /* the next tick tries again */
    }
    ucs_async_unlock(hub->params.async);
}

static uint64_t uct_udp_hub_count_runs(uct_udp_hub_t *hub)
{
    uint64_t count;

    uct_udp_hub_lock(hub);
    count = hub->num_runs;
    uct_udp_hub_unlock(hub);
    return count;
}

static void uct_udp_hub_look_in(uct_udp_hub_t *hub)
{
    int      is_away = 0, is_overdue = 0;
    uint64_t num_runs = 0;

    /* An owner that holds the lock is at work. */
    if (uct_yield_try_lock(&hub->lock)) {
        is_away         = (hub->num_polls == hub->seen_polls);
        is_overdue      = uct_udp_hub_is_due(hub, ucs_time_now() - UCT_UDP_OVERDUE);
        num_runs        = hub->num_runs;
        hub->seen_polls = hub->num_polls;
        uct_yield_unlock(&hub->lock);
    }

    hub->period = ucs_min(2 * hub->period, UCT_UDP_MAX_TICK);
    if (is_away || is_overdue) {
        uct_udp_hub_serve(hub);
        if (uct_udp_hub_count_runs(hub) != num_runs) {
            hub->period = UCT_UDP_MIN_TICK;
        }
    }

    if (is_away) {
        uct_udp_hub_hand_over(hub);
    } else {
        ucs_async_timer_start(&hub->timer, hub->period);
    }
}

static void uct_udp_hub_tick(ucs_async_timer_t *timer)
{
    uct_udp_hub_t *hub = ucs_container_of(timer, uct_udp_hub_t, timer);

    if (hub->is_served) {
        uct_udp_hub_serve(hub);
        uct_udp_hub_set_alarm(hub);
    } else {
        uct_udp_hub_look_in(hub);
    }
}

ucs_status_t uct_udp_hub_init(uct_udp_hub_t *hub, const uct_udp_hub_params_t *params)
{
    ucs_status_t status;

    *hub = (uct_udp_hub_t){.params    = *params,
                           .limits    = {.quota     = params->ring_size,
                                         .keepalive = ucs_time_from_sec(params->keepalive),
                                         .silence   = ucs_time_from_sec(params->silence)},
                           .terms     = {"udp", "UCX_UDP_DRAIN_TIMEOUT", "bytes", params->drain},
                           .is_served = 1,
                           .alarm     = UCS_TIME_INFINITY,
                           .period    = UCT_UDP_MIN_TICK};

    status = uct_udp_inbox_init(&hub->inbox);
    if (status != UCS_OK) {
        return status;
    }

    status = ucs_stats_node_create(&uct_udp_stats, params->stats_parent, &hub->stats, "datagrams");
    if (status != UCS_OK) {
        uct_udp_inbox_cleanup(&hub->inbox);
        return status;
    }

    ucs_hash_init(&hub->streams);
    ucs_hash_init(&hub->streams_by_peer);
    ucs_list_head_init(&hub->touched);
    ucs_list_head_init(&hub->news);
    ucs_list_head_init(&hub->ready);
    ucs_list_head_init(&hub->welcomed);
    ucs_async_timer_init(&hub->timer, params->async, uct_udp_hub_tick);
    uct_linger_add(&hub->linger, uct_udp_hub_check_at_exit, INFINITY);
    return UCS_OK;
}

int uct_udp_hub_bind(uct_udp_hub_t *hub, struct sockaddr_storage *address)
{
    uct_udp_port_t *port  = &hub->ports[hub->num_ports];
    int             error = uct_udp_socket_open(&port->socket, address, hub->params.can_offload);

    if (error != 0) {
        return error;
    }

    port->hub = hub;
    ucs_async_lock(hub->params.async);
    ucs_async_watch_init(&port->watch, hub->params.async, uct_udp_hub_notice_input);
    if (ucs_async_watch_start(&port->watch, port->socket.fd, EPOLLIN) == UCS_OK) {
        hub->limits.quota = ucs_min(hub->limits.quota, port->socket.capacity);
        ++hub->num_ports;
    } else {
        ucs_fd_close(&port->socket.fd);
        error = ENOMEM;
    }
    ucs_async_unlock(hub->params.async);
    return error;
}

void uct_udp_hub_listen(uct_udp_hub_t *hub, int is_listening)
{
    uct_udp_hub_lock(hub);
    hub->is_listening = is_listening;
    while (!is_listening && (hub->num_welcomed > 0)) {
        uct_udp_stream_end(ucs_list_head(&hub->welcomed, uct_udp_stream_t, notice), 0);
    }
    uct_udp_hub_unlock(hub);
}

void uct_udp_hub_detach(uct_udp_hub_t *hub)
{
    uct_linger_remove(&hub->linger);
    ucs_async_lock(hub->params.async);
    uct_udp_hub_stop_watching(hub);
    ucs_async_timer_stop(&hub->timer);
    ucs_async_unlock(hub->params.async);
    hub->params.async = NULL;
}

void uct_udp_hub_cleanup(uct_udp_hub_t *hub)
{
    ucs_hash_elem_t *elem;

    if (hub->params.async != NULL) {
        uct_udp_hub_detach(hub);
    }

    ucs_hash_for_each (elem, &hub->streams) {
        uct_udp_stream_t *stream = ucs_container_of(elem, uct_udp_stream_t, by_key);

        stream->is_released = 1;
        uct_udp_stream_end(stream, 0);
    }
    for (unsigned i = 0; i < hub->num_ports; ++i) {
        ucs_fd_close(&hub->ports[i].socket.fd);
    }

    ucs_hash_cleanup(&hub->streams_by_peer);
    ucs_hash_cleanup(&hub->streams);
    ucs_stats_node_destroy(hub->stats);
    uct_udp_inbox_cleanup(&hub->inbox);
}
