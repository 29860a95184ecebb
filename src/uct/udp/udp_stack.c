/* Setting a stack up, and what the service thread does for it.
 *
 * While the owner polls, the sockets are in no epoll set, which would slow every sender. A timer
 * looks in on the owner instead: it does what is overdue, and takes the sockets over if there has
 * been no poll since its last tick. */
#include "udp_stack.h"

#include <ucs/sys/fd.h>

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* What is due is left this long to an owner, which may be in the middle of a burst. */
#define UCT_UDP_OVERDUE (200 * UCS_NSEC_PER_USEC)

enum { UCT_UDP_SERVED_READS = 16 };

static const char *const uct_udp_counters[] = {
    [UCT_UDP_STAT_TX_DATAGRAMS] = "tx_datagrams", [UCT_UDP_STAT_RX_DATAGRAMS] = "rx_datagrams",
    [UCT_UDP_STAT_RETRANSMITS] = "retransmits",   [UCT_UDP_STAT_PROBES] = "probes",
    [UCT_UDP_STAT_DUPLICATES] = "duplicates",     [UCT_UDP_STAT_DROPS] = "drops"};

static const ucs_stats_class_t uct_udp_stats = {"udp", UCT_UDP_STATS, uct_udp_counters};

ucs_status_t uct_udp_inbox_init(uct_udp_inbox_t *inbox, int has_spans)
{
    const size_t slots_size = (size_t)UCT_UDP_BATCH * UCT_UDP_SLOT_SIZE;
    uint8_t     *bytes =
        aligned_alloc(UCS_CACHE_LINE, slots_size + UCT_UDP_MAX_SPANS * sizeof(*inbox->spans));

    if (bytes == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (size_t i = 0; i < UCT_UDP_BATCH; ++i) {
        inbox->slots[i].bytes = bytes + i * UCT_UDP_SLOT_SIZE;
    }
    inbox->spans = has_spans ? UCS_PTR_BYTE_OFFSET(bytes, slots_size) : NULL;
    return UCS_OK;
}

void uct_udp_inbox_cleanup(uct_udp_inbox_t *inbox)
{
    free(inbox->slots[0].bytes);
}

void uct_udp_stack_report_news(uct_udp_stack_t *stack)
{
    ucs_async_lock(stack->params.async);
    uct_udp_stack_lock(stack);
    while (!ucs_list_is_empty(&stack->news)) {
        uct_udp_stream_t *stream = ucs_list_head(&stack->news, uct_udp_stream_t, queue);

        ucs_list_del_init(&stream->queue);
        uct_udp_stack_unlock(stack);
        stack->params.ops->on_news(stream);
        uct_udp_stack_lock(stack);
    }
    uct_udp_stack_unlock(stack);
    ucs_async_unlock(stack->params.async);
}

void uct_udp_stack_set_alarm(uct_udp_stack_t *stack)
{
    ucs_time_t alarm = 0, now = ucs_time_now();

    ucs_async_lock(stack->params.async);
    uct_udp_stack_lock(stack);
    if (stack->is_served) {
        alarm        = (stack->timers.min != NULL) ? stack->timers.min->key : UCS_TIME_INFINITY;
        stack->alarm = alarm;
    }
    uct_yield_unlock(&stack->lock);

    if (stack->is_served && (alarm != UCS_TIME_INFINITY)) {
        ucs_async_timer_start(&stack->alarm_timer, ucs_max(alarm, now + UCT_UDP_OVERDUE) - now);
    }
    ucs_async_unlock(stack->params.async);
}

void uct_udp_stack_turn(uct_udp_stack_t *stack)
{
    for (uct_udp_port_t *port = stack->ports; port < stack->ports + stack->num_ports; ++port) {
        for (unsigned reads = 0;
             (reads < UCT_UDP_SERVED_READS) &&
             (uct_udp_port_receive(port, &stack->inbox, UCT_UDP_BATCH, ucs_time_now()) > 0);
             ++reads) {
        }
    }
    uct_udp_stack_expire(stack, ucs_time_now());
}

int uct_udp_stack_serve(uct_udp_stack_t *stack)
{
    int is_ready, is_closing;

    ucs_async_lock(stack->params.async);
    uct_udp_stack_lock(stack);
    uct_udp_stack_turn(stack);
    is_ready   = !ucs_list_is_empty(&stack->ready);
    is_closing = (stack->num_closing > 0);
    uct_udp_stack_unlock(stack);

    if (is_ready) {
        stack->params.ops->on_ready(stack);
    }
    uct_udp_stack_report_news(stack);
    ucs_async_unlock(stack->params.async);
    return is_closing;
}

static void uct_udp_stack_on_input(ucs_async_watch_t *watch, uint32_t events)
{
    uct_udp_port_t *port = ucs_container_of(watch, uct_udp_port_t, watch);

    if (events & EPOLLERR) {
        uct_udp_stack_lock(port->stack);
        port->socket.has_errors = 1;
        uct_udp_stack_unlock(port->stack);
    }
    uct_udp_stack_serve(port->stack);
}

static void uct_udp_stack_set_served(uct_udp_stack_t *stack, int is_served)
{
    uct_udp_stack_lock(stack);
    ucs_store_relaxed(&stack->is_served, is_served);
    stack->alarm = 0;
    uct_yield_unlock(&stack->lock);
}

static void uct_udp_stack_stop_watching(uct_udp_stack_t *stack)
{
    for (unsigned i = 0; i < stack->num_ports; ++i) {
        ucs_async_watch_stop(&stack->ports[i].watch);
    }
    ucs_async_timer_stop(&stack->alarm_timer);
}

void uct_udp_stack_reclaim(uct_udp_stack_t *stack)
{
    ucs_async_lock(stack->params.async);
    uct_udp_stack_stop_watching(stack);
    uct_udp_stack_set_served(stack, 0);
    uct_batcher_start_timer(&stack->batcher);
    ucs_async_unlock(stack->params.async);
}

void uct_udp_stack_hand_over(uct_udp_stack_t *stack)
{
    ucs_status_t status = UCS_OK;

    ucs_async_lock(stack->params.async);
    for (unsigned i = 0; (i < stack->num_ports) && (status == UCS_OK); ++i) {
        status = ucs_async_watch_start(&stack->ports[i].watch, stack->ports[i].socket.fd, EPOLLIN);
    }

    if (status == UCS_OK) {
        ucs_async_timer_stop(&stack->batcher.timer);
        uct_udp_stack_set_served(stack, 1);
        uct_udp_stack_set_alarm(stack);
        stack->params.ops->on_takeover(stack);
    } else {
        uct_udp_stack_reclaim(stack); /* the next tick tries again */
    }
    ucs_async_unlock(stack->params.async);
}

static uint64_t uct_udp_stack_count_runs(uct_udp_stack_t *stack)
{
    uint64_t count;

    uct_udp_stack_lock(stack);
    count = stack->num_runs;
    uct_udp_stack_unlock(stack);
    return count;
}

static int uct_udp_stack_look_in(uct_batcher_t *batcher)
{
    uct_udp_stack_t *stack   = ucs_container_of(batcher, uct_udp_stack_t, batcher);
    int              is_away = 0, is_overdue = 0;
    uint64_t         num_runs = 0;

    /* An owner that holds the lock is at work. */
    if (uct_yield_try_lock(&stack->lock)) {
        is_away           = (stack->num_polls == stack->seen_polls);
        is_overdue        = uct_udp_stack_is_due(stack, ucs_time_now() - UCT_UDP_OVERDUE);
        num_runs          = stack->num_runs;
        stack->seen_polls = stack->num_polls;
        uct_yield_unlock(&stack->lock);
    }

    if (is_away || is_overdue) {
        uct_udp_stack_serve(stack);
        if (uct_udp_stack_count_runs(stack) != num_runs) {
            uct_batcher_hurry(batcher);
        }
    }

    if (is_away) {
        uct_udp_stack_hand_over(stack);
    }
    return !is_away;
}

static void uct_udp_stack_on_alarm(ucs_async_timer_t *timer)
{
    uct_udp_stack_t *stack = ucs_container_of(timer, uct_udp_stack_t, alarm_timer);

    uct_udp_stack_serve(stack);
    uct_udp_stack_set_alarm(stack);
}

ucs_status_t uct_udp_stack_init(uct_udp_stack_t *stack, const uct_udp_stack_params_t *params)
{
    static const uct_batcher_class_t cls = {.flush         = uct_udp_stack_look_in,
                                            .max_period    = UCT_BATCH_MAX_PERIOD,
                                            .check_at_exit = uct_udp_stack_check_at_exit,
                                            .exit_timeout  = INFINITY};
    ucs_status_t                     status;

    *stack = (uct_udp_stack_t){.params = *params,
                               .limits = {.quota     = params->ring_size,
                                          .keepalive = ucs_time_from_sec(params->keepalive),
                                          .silence   = ucs_time_from_sec(params->silence)},
                               .terms  = {"udp", "UCX_UDP_DRAIN_TIMEOUT", "bytes", params->drain},
                               .is_served = 1,
                               .alarm     = UCS_TIME_INFINITY};

    status = uct_udp_inbox_init(&stack->inbox, 0);
    if (status != UCS_OK) {
        return status;
    }

    status =
        ucs_stats_node_create(&uct_udp_stats, params->stats_parent, &stack->stats, "datagrams");
    if (status != UCS_OK) {
        uct_udp_inbox_cleanup(&stack->inbox);
        return status;
    }

    ucs_hash_init(&stack->streams);
    ucs_hash_init(&stack->streams_by_peer);
    ucs_list_head_init(&stack->touched);
    ucs_list_head_init(&stack->news);
    ucs_list_head_init(&stack->ready);
    ucs_list_head_init(&stack->half_open);
    ucs_async_timer_init(&stack->alarm_timer, params->async, uct_udp_stack_on_alarm);
    uct_batcher_init(&stack->batcher, params->async, &cls);
    return UCS_OK;
}

int uct_udp_stack_bind(uct_udp_stack_t *stack, struct sockaddr_storage *address)
{
    uct_udp_port_t *port  = &stack->ports[stack->num_ports];
    int             error = uct_udp_socket_open(&port->socket, address, stack->params.can_offload);

    if (error != 0) {
        return error;
    }

    port->stack = stack;
    ucs_async_lock(stack->params.async);
    ucs_async_watch_init(&port->watch, stack->params.async, uct_udp_stack_on_input);
    if (ucs_async_watch_start(&port->watch, port->socket.fd, EPOLLIN) == UCS_OK) {
        uct_udp_stack_lock(stack);
        stack->limits.quota = ucs_min(stack->limits.quota, port->socket.capacity);
        ++stack->num_ports;
        uct_yield_unlock(&stack->lock);
    } else {
        ucs_fd_close(&port->socket.fd);
        error = ENOMEM;
    }
    ucs_async_unlock(stack->params.async);
    return error;
}

void uct_udp_stack_listen(uct_udp_stack_t *stack, int is_listening)
{
    uct_udp_stack_lock(stack);
    stack->is_listening = is_listening;
    while (!is_listening && (stack->num_half_open > 0)) {
        uct_udp_stream_end(ucs_list_head(&stack->half_open, uct_udp_stream_t, queue), 0);
    }
    uct_udp_stack_unlock(stack);
}

void uct_udp_stack_detach(uct_udp_stack_t *stack)
{
    uct_batcher_cleanup(&stack->batcher);
    ucs_async_lock(stack->params.async);
    uct_udp_stack_stop_watching(stack);
    ucs_async_unlock(stack->params.async);
    stack->params.async = NULL;
}

void uct_udp_stack_cleanup(uct_udp_stack_t *stack)
{
    ucs_hash_elem_t *elem;

    if (stack->params.async != NULL) {
        uct_udp_stack_detach(stack);
    }

    ucs_hash_for_each (elem, &stack->streams) {
        uct_udp_stream_t *stream = ucs_container_of(elem, uct_udp_stream_t, by_key);

        stream->is_released = 1;
        uct_udp_stream_end(stream, 0);
    }
    for (unsigned i = 0; i < stack->num_ports; ++i) {
        ucs_fd_close(&stack->ports[i].socket.fd);
    }

    ucs_hash_cleanup(&stack->streams_by_peer);
    ucs_hash_cleanup(&stack->streams);
    ucs_stats_node_destroy(stack->stats);
    uct_udp_inbox_cleanup(&stack->inbox);
}
