/* What the service thread does for TCP links when their owner makes no call. One timer writes
 * held frames and drains closed links; the other finds silent hosts and frees idle buffers. All of
 * this runs under the async lock. */
#include "tcp.h"

#include <ucs/sys/sys.h>

#include <errno.h>
#include <math.h>
#include <sys/mman.h>

#define UCT_TCP_WATCH_PERIOD (100 * UCS_NSEC_PER_MSEC)

/* A timer's work for one link runs under that link's lock, and returns whether the link needs the
 * timer again. */

static int uct_tcp_do_flush(uct_tcp_link_t *link)
{
    uint64_t written     = link->tx.written;
    int      is_draining = 0;

    if (link->is_stopped) {
        is_draining = uct_tcp_drain(link);
    } else {
        uct_tcp_write_held(link);
    }

    /* On an open link, bytes that had to wait for the peer are no reason to hurry. */
    if ((link->tx.written != written) && (link->is_stopped || (written >= link->tx.backlog_end))) {
        uct_batcher_hurry(&uct_tcp_iface_of(link)->batcher);
    }
    if (link->is_stopped) {
        return is_draining;
    }

    /* The link's task leads to uct_tcp_wake_lender(). A broken connection ends no loan. */
    if (link->kept.is_asleep && (link->super.owner != NULL) && (link->tx.error == 0)) {
        if (link->kept.replay.lent > 0) {
            return 1;
        }
        uct_worker_post(link->super.iface->worker, &link->super.task);
    }

    /* Bursts come in runs, and to keep the timer going is cheaper than to start it for each. */
    return (link->tx.wanted & UCS_BIT(UCT_TCP_TIMER_FLUSH)) ||
           (((link->tx.head < link->tx.tail) || uct_replay_is_due(&link->kept.replay)) &&
            (link->tx.error == 0));
}

/* Gives back the pages that bursts have touched, once a whole period has passed without a write.
 * Returns whether that is still to come. */
static int uct_tcp_trim(uct_tcp_link_t *link)
{
    if (link->tx.wanted & UCS_BIT(UCT_TCP_TIMER_WATCH)) {
        return 1;
    }

    if (link->tx.keeps) {
        uct_tcp_keep(link);
        uct_replay_trim(&link->kept.replay);
    }
    if (link->tx.tail == 0) {
        ucs_advise_pages(link->tx.buffer, UCT_TCP_BUFFER_SIZE, MADV_DONTNEED);
    }
    return 0;
}

static int uct_tcp_do_watch(uct_tcp_link_t *link)
{
    int is_idle, is_reporting;

    /* A link that drains watches for itself. */
    if ((link->tx.error != 0) || (link->drain.deadline != 0)) {
        return 0;
    }

    /* With nothing in flight, the kernel's keepalive takes over. */
    is_idle = (uct_tcp_socket_unacked(link->tx.fd) == 0);
    if ((!is_idle || (link->kept.silent_at != 0)) && !uct_tcp_check_connection(link) &&
        uct_tcp_socket_is_unanswered(link->tx.fd, link->drain.silence_timeout)) {
        uct_tcp_break(link, ETIMEDOUT);
    }

    is_reporting = link->tx.keeps && uct_tcp_report_late(link);
    return !is_idle || is_reporting || uct_tcp_trim(link);
}

/* An owner that is blocked holds the lock much of the time, and a failover should not wait for it.
 */
static int uct_tcp_lock_for(uct_tcp_link_t *link, uct_tcp_timer_t timer)
{
    unsigned tries = ((timer == UCT_TCP_TIMER_WATCH) && (link->super.resume != NULL)) ? 8 : 1;

    while (!uct_tcp_try_lock(link)) {
        if (--tries == 0) {
            return 0;
        }
        sched_yield();
    }
    return 1;
}

static void uct_tcp_visit(uct_tcp_link_t *link, uct_tcp_timer_t timer)
{
    unsigned missing;
    int      is_needed, is_drained;

    if (!uct_tcp_lock_for(link, timer)) {
        return;
    }

    is_needed  = (timer == UCT_TCP_TIMER_FLUSH) ? uct_tcp_do_flush(link) : uct_tcp_do_watch(link);
    is_drained = !is_needed && (timer == UCT_TCP_TIMER_FLUSH) && link->is_stopped;
    link->tx.wanted &= ~UCS_BIT(timer);
    if (!is_needed) {
        link->tx.listed &= ~UCS_BIT(timer);
        ucs_list_del_init(&link->timer_lists[timer]);
    }
    missing = uct_tcp_take_missing_timers(link);
    uct_tcp_unlock(link);

    if (is_drained) {
        ucs_list_del_init(&link->timer_lists[UCT_TCP_TIMER_WATCH]);
        uct_link_release(&link->super);
    } else {
        uct_tcp_timers_schedule(link, missing);
    }
}

/* Returns whether any link still needs the timer. */
static int uct_tcp_visit_all(uct_tcp_iface_t *iface, uct_tcp_timer_t timer)
{
    ucs_list_link_t *links = &iface->timer_lists[timer], *next;

    for (ucs_list_link_t *entry = links->next; entry != links; entry = next) {
        next = entry->next;
        uct_tcp_visit(ucs_container_of(entry - timer, uct_tcp_link_t, timer_lists[0]), timer);
    }
    return !ucs_list_is_empty(links);
}

static int uct_tcp_flush_tick(uct_batcher_t *batcher)
{
    return uct_tcp_visit_all(ucs_container_of(batcher, uct_tcp_iface_t, batcher),
                             UCT_TCP_TIMER_FLUSH);
}

static void uct_tcp_watch_tick(ucs_async_timer_t *timer)
{
    if (uct_tcp_visit_all(ucs_container_of(timer, uct_tcp_iface_t, watch_timer),
                          UCT_TCP_TIMER_WATCH)) {
        ucs_async_timer_start(timer, UCT_TCP_WATCH_PERIOD);
    }
}

void uct_tcp_timers_schedule(uct_tcp_link_t *link, unsigned timers)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    ucs_async_lock(iface->super.worker->async);
    for (; timers != 0; timers &= timers - 1) {
        uct_tcp_timer_t timer = __builtin_ctz(timers);

        ucs_list_add_tail(&iface->timer_lists[timer], &link->timer_lists[timer]);
        if (timer == UCT_TCP_TIMER_FLUSH) {
            uct_batcher_start_timer(&iface->batcher);
        } else if (!ucs_async_timer_is_running(&iface->watch_timer)) {
            ucs_async_timer_start(&iface->watch_timer, UCT_TCP_WATCH_PERIOD);
        }
    }
    ucs_async_unlock(iface->super.worker->async);
}

void uct_tcp_timers_drain(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);
    unsigned         missing;

    ucs_async_lock(iface->super.worker->async);
    uct_tcp_lock(link);

    if (link->super.is_expendable) {
        uct_tcp_drain_start(link, 0);
        uct_tcp_socket_set_abortive(link->tx.fd);
    }

    /* The goodbye, and a last frame that came with it, are not worth a delayed acknowledgement. */
    uct_tcp_drain_start(link, (link->more_end == link->super.held_until) ? link->more_start
                                                                         : link->super.held_until);
    uct_tcp_hold_header(link, UCT_FRAMING_GOODBYE, 0);
    uct_replay_give_back(&link->kept.replay);
    uct_tcp_leave_old_socket(link);
    link->is_stopped = 1;
    link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH);
    missing = uct_tcp_take_missing_timers(link);
    uct_tcp_unlock(link);

    /* The link's lock is free, as this is the owner and has the async lock. So the visit writes,
     * after which nothing is borrowed. */
    uct_tcp_timers_schedule(link, missing);
    uct_tcp_visit(link, UCT_TCP_TIMER_FLUSH);
    ucs_async_unlock(iface->super.worker->async);
}

void uct_tcp_timers_init(uct_tcp_iface_t *iface)
{
    static const uct_batcher_class_t cls = {.flush         = uct_tcp_flush_tick,
                                            .max_period    = UCT_BATCH_MAX_PERIOD,
                                            .check_at_exit = uct_tcp_check_at_exit,
                                            .exit_timeout  = INFINITY};

    ucs_list_head_init(&iface->timer_lists[UCT_TCP_TIMER_FLUSH]);
    ucs_list_head_init(&iface->timer_lists[UCT_TCP_TIMER_WATCH]);
    ucs_async_timer_init(&iface->watch_timer, iface->super.worker->async, uct_tcp_watch_tick);
    uct_batcher_init(&iface->batcher, iface->super.worker->async, &cls);
}
