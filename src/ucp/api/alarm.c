/* The timer that ends a worker's sleep. */
#include "alarm.h"

#include <ucs/sys/math.h>

#define UCP_ALARM_AUTO_INTERVAL (20 * UCS_NSEC_PER_SEC)

/* The first ring may come while the program is awake with an event, and so be lost on it. */
enum { UCP_ALARM_MAX_IDLE_RINGS = 2 };

static void ucp_alarm_ring(ucs_async_timer_t *timer)
{
    uct_wakeup_signal(ucs_container_of(timer, ucp_alarm_t, timer)->wakeup);
}

void ucp_alarm_enable(ucp_alarm_t *alarm, ucp_worker_t *worker)
{
    ucs_time_t setting  = worker->resources->config.settings->keepalive_interval;
    ucs_time_t interval = (setting == UCS_ULUNITS_AUTO) ? UCP_ALARM_AUTO_INTERVAL : setting;

    if ((alarm->interval != 0) || !worker->options.can_sleep || (interval >= UCS_TIME_INFINITY)) {
        return;
    }

    ucs_async_timer_init(&alarm->timer, worker->uct->async, ucp_alarm_ring);
    alarm->wakeup      = &worker->uct->wakeup;
    alarm->interval    = ucs_max(interval, UCS_NSEC_PER_MSEC);
    alarm->is_periodic = (setting != UCS_ULUNITS_AUTO);

    /* Another thread may be asleep on the worker already. */
    ucp_alarm_set(alarm);
}

void ucp_alarm_set(ucp_alarm_t *alarm)
{
    if (alarm->wakeup == NULL) {
        return;
    }

    if (ucs_async_timer_is_running(&alarm->timer)) {
        alarm->num_idle_rings = 0; /* the timer rings after this arming, and so is heard */
    } else if (alarm->is_periodic || (alarm->num_idle_rings < UCP_ALARM_MAX_IDLE_RINGS)) {
        ++alarm->num_idle_rings;
        ucs_async_timer_start(&alarm->timer, alarm->interval);
    } else {
        alarm->num_idle_rings = 0; /* only an event can lead to the next arming */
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
