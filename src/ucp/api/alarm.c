/* The timer that ends a worker's sleep. */
#include "alarm.h"

#include <ucp/session/ep.h>
#include <ucp/session/query.h>
#include <ucs/sys/math.h>

#define UCP_ALARM_AUTO_INTERVAL (20 * UCS_NSEC_PER_SEC)

static void ucp_alarm_ring(ucs_async_timer_t *timer)
{
    uct_wakeup_signal(ucs_container_of(timer, ucp_alarm_t, timer)->wakeup);
}

void ucp_alarm_enable(ucp_alarm_t *alarm, const ucp_ep_t *ep)
{
    ucp_worker_t *worker   = ep->worker;
    ucs_time_t    interval = worker->resources->config.settings->keepalive_interval;

    if (interval == UCS_ULUNITS_AUTO) {
        interval =
            ucp_session_is_with_self(ep->session) ? UCP_ALARM_AUTO_INTERVAL : UCS_TIME_INFINITY;
    }
    if ((alarm->interval != 0) || !worker->options.can_sleep || (interval >= UCS_TIME_INFINITY)) {
        return;
    }

    ucs_async_timer_init(&alarm->timer, worker->uct->async, ucp_alarm_ring);
    alarm->wakeup   = &worker->uct->wakeup;
    alarm->interval = ucs_max(interval, UCS_NSEC_PER_MSEC);

    /* Another thread may be asleep on the worker already. */
    ucp_alarm_set(alarm);
}

void ucp_alarm_set(ucp_alarm_t *alarm)
{
    /* A timer that still runs rings after the arming, and so is heard. */
    if ((alarm->wakeup != NULL) && !ucs_async_timer_is_running(&alarm->timer)) {
        ucs_async_timer_start(&alarm->timer, alarm->interval);
    }
}

void ucp_alarm_stop(ucp_alarm_t *alarm)
{
    if (alarm->wakeup != NULL) {
        ucs_async_timer_stop(&alarm->timer);
    }
    alarm->wakeup   = NULL;
    alarm->interval = UCS_TIME_INFINITY;
}
