/* Ends the sleep of a worker that has an endpoint with error handling. Weft needs no such wake-up,
 * but UCX has one for its keepalive probes. So a program that goes to sleep just after its last
 * event is only delayed there, and would hang here without the alarm.
 *
 * An idle server should stay asleep, so by default the alarm stops once it has twice found nothing
 * to do, until the next event. The worker's owner makes these calls. */
#ifndef UCP_ALARM_H
#define UCP_ALARM_H

#include <ucp/worker/worker.h>

BEGIN_C_DECLS

/* All zeros is an alarm that is not enabled. */
typedef struct {
    ucs_async_timer_t timer;
    uct_wakeup_t     *wakeup;      /* NULL unless it is enabled */
    ucs_time_t        interval;    /* 0 until it is enabled or stopped */
    int               is_periodic; /* the interval was set by the user, so the alarm never stops */
    unsigned num_idle_rings;       /* started since the worker was last woken by something else */
} ucp_alarm_t;

/* Called for each endpoint that asks for error handling. */
void ucp_alarm_enable(ucp_alarm_t *alarm, ucp_worker_t *worker);

/* Called when the worker has been armed. Each ring is started here, so a worker that stays awake
 * costs no timer. */
void ucp_alarm_set(ucp_alarm_t *alarm);

/* Final, as callbacks may still run while the worker is destroyed. */
void ucp_alarm_stop(ucp_alarm_t *alarm);

END_C_DECLS

#endif
