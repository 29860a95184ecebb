/* Finds the death of a peer that an operation waits for, although every byte is acknowledged. An
 * interface with many links cannot probe them all often, so it asks its owner which of them matter.
 * If none did, and nothing has been sent or received since, the owner is not woken to ask again. */
#include "udp.h"

#define UCT_UDP_KEEPALIVE_PERIOD (500 * UCS_NSEC_PER_MSEC)

static void uct_udp_keepalive_probe(uct_udp_stream_t *stream)
{
    ucs_time_t now = ucs_time_now();

    uct_udp_stream_lock(stream);
    if (now >= stream->conn->rx.serial_at + UCT_UDP_KEEPALIVE_PERIOD) {
        uct_udp_conn_probe(stream->conn);
        uct_udp_stream_transmit(stream, now);
    }
    uct_udp_stack_unlock(stream->stack);
}

static void uct_udp_keepalive_run(uct_task_t *task)
{
    uct_udp_iface_t *iface      = ucs_container_of(task, uct_udp_iface_t, keepalive_task);
    int              is_waiting = 0;
    uct_link_t      *link;

    ucs_async_lock(iface->super.worker->async);
    ucs_list_for_each (link, &iface->super.links, list) {
        if ((link->state == UCT_LINK_OPEN) && (link->handlers->is_awaited != NULL) &&
            link->handlers->is_awaited(link)) {
            uct_udp_keepalive_probe(uct_udp_link(link)->stream);
            is_waiting = 1;
        }
    }
    ucs_store_relaxed(&iface->may_be_waiting, is_waiting);
    ucs_async_unlock(iface->super.worker->async);
}

static void uct_udp_keepalive_tick(ucs_async_timer_t *timer)
{
    uct_udp_iface_t *iface = ucs_container_of(timer, uct_udp_iface_t, keepalive_timer);

    if (ucs_load_relaxed(&iface->may_be_waiting)) {
        uct_worker_post(iface->super.worker, &iface->keepalive_task);
    }
    ucs_async_timer_start(timer, UCT_UDP_KEEPALIVE_PERIOD);
}

void uct_udp_keepalive_adjust(uct_udp_iface_t *iface)
{
    int is_needed = (iface->super.num_open > UCT_UDP_PROBES_PER_SECOND) &&
                    (iface->super.handlers->is_awaited != NULL);

    ucs_async_lock(iface->super.worker->async);
    if (!is_needed) {
        ucs_async_timer_stop(&iface->keepalive_timer);
    } else if (!ucs_async_timer_is_running(&iface->keepalive_timer)) {
        ucs_async_timer_start(&iface->keepalive_timer, UCT_UDP_KEEPALIVE_PERIOD);
    }
    ucs_async_unlock(iface->super.worker->async);
}

void uct_udp_keepalive_init(uct_udp_iface_t *iface)
{
    ucs_async_timer_init(&iface->keepalive_timer, iface->super.worker->async,
                         uct_udp_keepalive_tick);
    uct_task_init(&iface->keepalive_task, uct_udp_keepalive_run);
}

void uct_udp_keepalive_cleanup(uct_udp_iface_t *iface)
{
    ucs_async_timer_stop(&iface->keepalive_timer);
    uct_worker_cancel(iface->super.worker, &iface->keepalive_task);
}
