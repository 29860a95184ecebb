/* What the service thread does for TCP links when their owner makes no call. Each duty has one
 * timer, which runs only while some link needs it. All of this runs under the async lock. */
#include "tcp.h"

#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <sys/mman.h>

/* Each tick takes the core from the owner for a while. So as long as the owner writes its own
 * bursts in time, the ticks that look for them grow rarer. */
#define UCT_TCP_FLUSH_MIN_PERIOD (500 * UCS_NSEC_PER_USEC)
#define UCT_TCP_FLUSH_MAX_PERIOD (8 * UCS_NSEC_PER_MSEC)
#define UCT_TCP_WATCH_PERIOD     (100 * UCS_NSEC_PER_MSEC)

/* These two run under the link's lock, and return whether the link needs them again. */

static int uct_tcp_do_flush(uct_tcp_link_t *link)
{
    uct_tcp_roster_t *roster  = &uct_tcp_iface_of(link)->rosters[UCT_TCP_DUTY_FLUSH];
    uint64_t          written = link->tx.written;

    if (link->is_stopped) {
        int is_draining = uct_tcp_drain(link);

        roster->period = (link->tx.written != written) ? UCT_TCP_FLUSH_MIN_PERIOD : roster->period;
        return is_draining;
    }

    /* Bytes that had to wait for the peer are no reason to hurry. */
    uct_tcp_write_held(link);
    if ((link->tx.written != written) && (written >= link->tx.backlog_end)) {
        roster->period = UCT_TCP_FLUSH_MIN_PERIOD;
    }

    /* Bursts come in runs, and to keep the timer going is cheaper than to start it for each. */
    return (link->tx.wanted & UCS_BIT(UCT_TCP_DUTY_FLUSH)) ||
           ((link->tx.tail > 0) && (link->tx.error == 0));
}

/* Gives back the pages that bursts have touched, once a whole period has passed without a write.
 * Returns whether that is still to come. */
static int uct_tcp_rest(uct_tcp_link_t *link)
{
    if (link->tx.wanted & UCS_BIT(UCT_TCP_DUTY_WATCH)) {
        return 1;
    }

    if (link->tx.tail == 0) {
        ucs_advise_pages(link->tx.buffer, UCT_TCP_BUFFER_SIZE, MADV_DONTNEED);
    }
    return 0;
}

static int uct_tcp_do_watch(uct_tcp_link_t *link)
{
    /* A link that drains watches for itself. */
    if ((link->tx.error != 0) || (link->drain.deadline != 0)) {
        return 0;
    }

    /* With nothing in flight, the kernel's keepalive takes over. */
    if (uct_tcp_socket_unacked(link->super.fd) == 0) {
        return uct_tcp_rest(link);
    }

    if (uct_tcp_socket_is_unanswered(link->super.fd, link->drain.silence_timeout)) {
        uct_tcp_break(link, ETIMEDOUT);
    }
    return 1;
}

static void uct_tcp_visit(uct_tcp_link_t *link, uct_tcp_duty_t duty)
{
    unsigned missing;
    int      is_needed, is_drained;

    if (!uct_tcp_try_lock(link)) {
        return;
    }

    is_needed  = (duty == UCT_TCP_DUTY_FLUSH) ? uct_tcp_do_flush(link) : uct_tcp_do_watch(link);
    is_drained = !is_needed && (duty == UCT_TCP_DUTY_FLUSH) && link->is_stopped;
    link->tx.wanted &= ~UCS_BIT(duty);
    if (!is_needed) {
        link->tx.duties &= ~UCS_BIT(duty);
        ucs_list_del_init(&link->rosters[duty]);
    }
    missing = uct_tcp_take_missing_duties(link);
    uct_tcp_unlock(link);

    if (is_drained) {
        ucs_list_del_init(&link->rosters[UCT_TCP_DUTY_WATCH]);
        uct_link_release(&link->super);
    } else {
        uct_tcp_duties_schedule(link, missing);
    }
}

static void uct_tcp_roster_run(ucs_async_timer_t *timer)
{
    uct_tcp_roster_t *roster = ucs_container_of(timer, uct_tcp_roster_t, timer);
    ucs_list_link_t  *entry, *next;

    if (roster->duty == UCT_TCP_DUTY_FLUSH) {
        roster->period = ucs_min(2 * roster->period, UCT_TCP_FLUSH_MAX_PERIOD);
    }
    for (entry = roster->links.next; entry != &roster->links; entry = next) {
        next = entry->next;
        uct_tcp_visit(ucs_container_of(entry - roster->duty, uct_tcp_link_t, rosters[0]),
                      roster->duty);
    }

    if (!ucs_list_is_empty(&roster->links)) {
        ucs_async_timer_start(timer, roster->period);
    }
}

void uct_tcp_duties_schedule(uct_tcp_link_t *link, unsigned duties)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    ucs_async_lock(iface->super.worker->async);
    for (; duties != 0; duties &= duties - 1) {
        uct_tcp_roster_t *roster = &iface->rosters[__builtin_ctz(duties)];

        ucs_list_add_tail(&roster->links, &link->rosters[roster->duty]);
        if (!ucs_async_timer_is_running(&roster->timer)) {
            ucs_async_timer_start(&roster->timer, roster->period);
        }
    }
    ucs_async_unlock(iface->super.worker->async);
}

void uct_tcp_duties_drain(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);
    unsigned         missing;

    ucs_async_lock(iface->super.worker->async);
    uct_tcp_lock(link);

    /* The goodbye, and a last frame that came with it, are not worth a delayed acknowledgement. */
    uct_tcp_drain_start(link, (link->more_end == link->super.held_until) ? link->more_start
                                                                         : link->super.held_until);
    uct_tcp_hold_header(link, UCT_FRAMING_GOODBYE, 0);
    link->is_stopped = 1;
    link->tx.wanted |= UCS_BIT(UCT_TCP_DUTY_FLUSH);
    missing = uct_tcp_take_missing_duties(link);
    uct_tcp_unlock(link);

    /* The link's lock is free, as this is the owner and has the async lock. So the visit writes,
     * which ends every loan. */
    uct_tcp_duties_schedule(link, missing);
    uct_tcp_visit(link, UCT_TCP_DUTY_FLUSH);
    ucs_async_unlock(iface->super.worker->async);
}

void uct_tcp_duties_init(uct_tcp_iface_t *iface)
{
    for (uct_tcp_duty_t duty = 0; duty < UCT_TCP_DUTIES; ++duty) {
        iface->rosters[duty].duty = duty;
        iface->rosters[duty].period =
            (duty == UCT_TCP_DUTY_FLUSH) ? UCT_TCP_FLUSH_MIN_PERIOD : UCT_TCP_WATCH_PERIOD;
        ucs_list_head_init(&iface->rosters[duty].links);
        ucs_async_timer_init(&iface->rosters[duty].timer, iface->super.worker->async,
                             uct_tcp_roster_run);
    }
}

void uct_tcp_duties_cleanup(uct_tcp_iface_t *iface)
{
    for (uct_tcp_duty_t duty = 0; duty < UCT_TCP_DUTIES; ++duty) {
        ucs_async_timer_stop(&iface->rosters[duty].timer);
    }
}
