/* The kinds and states of a session, its deadlines, and how it is described. */
#include "lane_report.h"
#include "send.h"

#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>

#define UCP_EVENT(_name) UCS_BIT(UCP_SESSION_##_name)

/* The events that can happen to each kind. */
static const unsigned ucp_session_events[] = {
    [UCP_SESSION_SHARED] =
        UCP_EVENT(CONNECT) | UCP_EVENT(LINK) | UCP_EVENT(RETIRE) | UCP_EVENT(KEEP) | UCP_EVENT(END),
    [UCP_SESSION_PRIVATE] = UCP_EVENT(CONNECT) | UCP_EVENT(LINK) | UCP_EVENT(END),
    [UCP_SESSION_INTERIM] = UCP_EVENT(CONNECT) | UCP_EVENT(END),
    [UCP_SESSION_LAZY]    = UCP_EVENT(END)};

/* Where each event leads from each state. None leads to IDLE, so a blank is an event that cannot
 * happen. */
static const ucp_session_state_t ucp_session_transitions[UCP_SESSION_STATES][UCP_SESSION_EVENTS] = {
    [UCP_SESSION_IDLE] = {[UCP_SESSION_CONNECT] = UCP_SESSION_CONNECTING,
                          [UCP_SESSION_LINK]    = UCP_SESSION_OPEN,
                          [UCP_SESSION_END]     = UCP_SESSION_ENDED},
    [UCP_SESSION_CONNECTING] =
        {[UCP_SESSION_LINK] = UCP_SESSION_OPEN, [UCP_SESSION_END] = UCP_SESSION_ENDED},
    [UCP_SESSION_OPEN] =
        {[UCP_SESSION_RETIRE] = UCP_SESSION_RETIRING, [UCP_SESSION_END] = UCP_SESSION_ENDED},
    [UCP_SESSION_RETIRING] = {[UCP_SESSION_RETIRE] = UCP_SESSION_RETIRING,
                              [UCP_SESSION_KEEP]   = UCP_SESSION_OPEN,
                              [UCP_SESSION_END]    = UCP_SESSION_ENDED}};

int ucp_session_can_step(const ucp_session_t *session, ucp_session_event_t event)
{
    return (ucp_session_events[session->kind] & UCS_BIT(event)) &&
           (ucp_session_transitions[session->state][event] != UCP_SESSION_IDLE);
}

int ucp_session_step(ucp_session_t *session, ucp_session_event_t event)
{
    if (!ucp_session_can_step(session, event)) {
        return 0;
    }

    session->state = ucp_session_transitions[session->state][event];
    ucp_send_update(session);
    if (session->state != UCP_SESSION_CONNECTING) {
        session->worker->wireup->stop(session);
        ucp_session_wake_in(session, UCP_WAKE_CONNECT, UCS_TIME_INFINITY);
    }
    if (ucp_session_is_local(session)) {
        session->worker->oversub = UCP_OVERSUB_UNKNOWN;
    }
    return 1;
}

/* Deadlines. */

void ucp_session_schedule(ucp_session_t *session)
{
    uct_worker_post(session->worker->uct, &session->task);
}

static void ucp_session_set_timer(ucp_session_t *session, ucs_time_t now)
{
    ucs_time_t earliest = UCS_TIME_INFINITY;

    for (unsigned i = 0; i < UCP_WAKE_REASONS; ++i) {
        if (session->deadlines[i] != 0) {
            earliest = ucs_min(earliest, session->deadlines[i]);
        }
    }

    if ((earliest == UCS_TIME_INFINITY) || ucp_session_is_ended(session)) {
        ucs_async_timer_stop(&session->timer);
    } else {
        ucs_async_timer_start(&session->timer, (earliest > now) ? (earliest - now) : 0);
    }
}

void ucp_session_wake_in(ucp_session_t *session, ucp_wake_reason_t reason, ucs_time_t delay)
{
    ucs_time_t now = ucs_time_now();

    session->deadlines[reason] = (delay < UCS_TIME_INFINITY) ? (now + delay) : UCS_TIME_INFINITY;
    ucp_session_set_timer(session, now);
}

unsigned ucp_session_take_due(ucp_session_t *session)
{
    ucs_time_t now = 0;
    unsigned   due = 0;

    for (unsigned i = 0; i < UCP_WAKE_REASONS; ++i) {
        if ((session->deadlines[i] == 0) || (session->deadlines[i] == UCS_TIME_INFINITY)) {
            continue;
        }

        now = now ?: ucs_time_now();
        if (session->deadlines[i] <= now) {
            session->deadlines[i] = 0;
            due |= UCS_BIT(i);
        }
    }

    if ((due != 0) || ((now != 0) && !ucs_async_timer_is_running(&session->timer))) {
        ucp_session_set_timer(session, now);
    }
    return due;
}

/* Descriptions. */

const char *ucp_session_name(const ucp_session_t *session, char *buffer, size_t max)
{
    const struct sockaddr *remote   = session->worker->wireup->peer_address(session);
    int                    is_named = (session->peer.pid != 0);
    char                   address[UCS_SOCKADDR_STRING_LEN] = "";

    if (remote != NULL) {
        ucs_sockaddr_str(remote, address, sizeof(address));
    }
    ucs_snprintf_safe(buffer, max, "%s%s%s", is_named ? uct_peer_name(&session->peer).text : "",
                      (is_named && (remote != NULL)) ? " at " : "", address);
    return buffer;
}

void ucp_session_print(const ucp_session_t *session, const uct_link_iface_t *iface, FILE *stream)
{
    static const char *const states[] = {[UCP_SESSION_IDLE]       = "not yet used",
                                         [UCP_SESSION_CONNECTING] = "connecting",
                                         [UCP_SESSION_OPEN]       = "connected",
                                         [UCP_SESSION_RETIRING]   = "connected",
                                         [UCP_SESSION_ENDED]      = "ended"};
    char                     name[UCP_SESSION_NAME_MAX], get[UCT_LINK_REASON_MAX];

    fprintf(stream, "#\n# UCP endpoint\n#\n#        peer: %s\n#       state: %s\n",
            ucp_session_name(session, name, sizeof(name)), states[session->state]);
    if (session->end.reason != NULL) {
        fprintf(stream, "#      reason: %s\n", session->end.reason);
    }
    if (iface != NULL) {
        fprintf(stream, "#   transport: %s/%s\n", iface->component->name, iface->dev_name);
    }
    if (session->lane.link != NULL) {
        fprintf(stream, "#  rendezvous: from %zu bytes, %s\n", session->tx.eager_limit,
                uct_link_describe_get(session->lane.link, get, sizeof(get)));
        ucp_lane_report_print(session, stream);
    }
    fprintf(stream, "#\n");
}
