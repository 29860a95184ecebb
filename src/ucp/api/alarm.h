/* Ends a worker's sleep every UCX_KEEPALIVE_INTERVAL, once it has an endpoint with error handling.
 * Weft needs no such wake-up, but UCX has one for its probes. So a program that goes to sleep just
 * after its last event is only delayed there, and would hang here without it.
 *
 * An idle server should never wake, so by default only an endpoint to the worker itself enables the
 * alarm; UCXX's tests need that. The worker's owner makes these calls. */
#ifndef UCP_ALARM_H
#define UCP_ALARM_H

#include <ucp/worker/worker.h>

BEGIN_C_DECLS

/* All zeros is an alarm that is not enabled. */
typedef struct {
    ucs_async_timer_t timer;
    uct_wakeup_t     *wakeup;   /* NULL unless it is enabled */
    ucs_time_t        interval; /* 0 until it is enabled or stopped */
} ucp_alarm_t;

/* Called for each endpoint that asks for error handling. The setting decides what follows. */
void ucp_alarm_enable(ucp_alarm_t *alarm, const ucp_ep_t *ep);

/* Called after each arming. The alarm rings once, so a worker that is awake costs no timer. */
void ucp_alarm_set(ucp_alarm_t *alarm);

/* Final, as callbacks may still run while the worker is destroyed. */
void ucp_alarm_stop(ucp_alarm_t *alarm);

END_C_DECLS

#endif
