/* Sees off the injects that could not leave at once, which the program takes for sent: by the
 * poller's thread while the program makes no call, and by waiting at a close or an exit.
 *
 * That wait has no deadline while the peer's next progress call would end it, however busy the peer
 * is. It has one only where the peer may be waiting for this very thread. */
#include "xfer.h"

#include <ucs/debug/log.h>

#include <math.h>
#include <unistd.h>

/* An endpoint's unsent injects. */
typedef struct {
    size_t               count;
    const ucp_session_t *elsewhere; /* a peer in another process, whose progress would move some */
    const ucp_session_t *nearby;    /* such a peer that may be in this process */
} fab_unsent_t;

/* A message with a receipt has left while it waits for that, and so has an access. */
static int fab_drain_is_unsent(const fab_request_t *request)
{
    ucp_op_state_t state = request->op.state;

    return (request->flags & FAB_SILENT) && (state != UCP_OP_AWAIT_ANSWER) &&
           (state != UCP_OP_AWAIT_DATA) &&
           ((state != UCP_OP_AWAIT_MATCH) || !(request->ext.flags & UCP_EXT_RECEIPT));
}

/* Whether the inject can leave only after the peer has posted a receive, which is mostly for a send
 * that the inject is fenced behind.
 */
static int fab_drain_needs_match(const fab_request_t *request, const ucp_session_t *session)
{
    return ucp_session_awaits_match(session) &&
           (fab_request_is_in_backlog(request) || (request->op.state == UCP_OP_AWAIT_MATCH) ||
            ucp_session_is_at_envelope_limit(session));
}

/* Injects for this process do not count while it exits. */
static fab_unsent_t fab_drain_survey(const fab_ep_t *ep)
{
    fab_unsent_t         unsent = {0};
    const fab_request_t *request;

    ucs_list_for_each (request, &ep->tx.requests, list) {
        const ucp_session_t *session;

        if (!fab_drain_is_unsent(request)) {
            continue;
        }

        session = request->flow->route->session;
        if (ucp_session_is_in_process(session) && ep->drain.is_exiting) {
            continue;
        }

        ++unsent.count;
        if (!fab_drain_needs_match(request, session)) {
            *(ucp_session_may_be_in_process(session) ? &unsent.nearby : &unsent.elsewhere) =
                session;
        }
    }
    return unsent;
}

/* Whether to wait on. `can_help` says that this thread can make progress for the whole process. */
static int fab_drain_goes_on(fab_drain_wait_t *wait, const fab_unsent_t *unsent, int can_help,
                             const char *occasion)
{
    const ucp_session_t *peer = unsent->elsewhere ?: (can_help ? unsent->nearby : NULL);
    char                 name[UCP_SESSION_NAME_MAX];

    if (unsent->count != wait->count) {
        wait->count    = unsent->count;
        wait->deadline = ucs_time_now() + FAB_CLOSE_PATIENCE;
    }
    if ((unsent->count == 0) || (ucs_time_now() < wait->deadline)) {
        return unsent->count > 0;
    }

    if (peer == NULL) {
        ucs_warn(
            "%s drops %zu injected operations, which wait for %s", occasion, unsent->count,
            (unsent->nearby != NULL)
                ? "a domain of this process that has FI_THREAD_DOMAIN; make progress there first"
                : "the peer to receive an earlier message; let that send complete first");
    } else if (!wait->has_warned) {
        wait->has_warned = 1;
        ucs_warn("%s waits for %s, which may be stopped or busy, to take what was injected; still "
                 "waiting",
                 occasion, ucp_session_name(peer, name, sizeof(name)));
    }
    return peer != NULL;
}

void fab_drain_wait(fab_ep_t *ep)
{
    fab_poller_t    *poller   = &ep->domain->poller;
    fab_drain_wait_t wait     = {0};
    int              can_help = 1;

    for (;;) {
        fab_unsent_t unsent = fab_drain_survey(ep);
        int          is_idle;

        if (!fab_drain_goes_on(&wait, &unsent, can_help, "closing an endpoint")) {
            return;
        }

        fab_poller_kick(poller);
        is_idle = (fab_poller_poll(poller) == 0);
        fab_poller_leave(poller);
        can_help = (unsent.nearby == NULL) || fab_poller_help_others(poller);
        if (is_idle) {
            usleep(FAB_CLOSE_PAUSE_USEC);
        }
        fab_poller_enter(poller);
    }
}

/* Under the poller's lock. The poller's thread does the work, since this one may have been
 * interrupted anywhere, even in malloc(). */
static int fab_drain_exit_goes_on(fab_ep_t *ep)
{
    fab_poller_t *poller = &ep->domain->poller;
    fab_unsent_t  unsent;

    /* Without such work the lock may be out of use, and another thread inside. */
    if (!poller->thread.has_work) {
        return 0;
    }

    if (poller->thread.wake_fd < 0) {
        fab_poller_progress(poller);
    }
    ep->drain.is_exiting = 1;
    unsent               = fab_drain_survey(ep);
    return fab_drain_goes_on(&ep->drain.exit, &unsent,
                             (unsent.nearby == NULL) || fab_poller_help_others(poller), "the exit");
}

static int fab_drain_check_exit(uct_linger_t *linger, int is_late)
{
    fab_ep_t     *ep     = ucs_container_of(linger, fab_ep_t, drain.linger);
    fab_poller_t *poller = &ep->domain->poller;
    int           goes_on;

    if (pthread_mutex_trylock(&poller->lock) != 0) {
        return (__atomic_load_n(&poller->num_injects, __ATOMIC_RELAXED) == 0) ? UCT_LINGER_SETTLED
                                                                              : UCT_LINGER_LOCKED;
    }

    goes_on = fab_drain_exit_goes_on(ep);
    if (!goes_on && ep->drain.is_exiting) {
        ep->drain.is_exiting = 0;
    }
    pthread_mutex_unlock(&poller->lock);
    return goes_on ? UCT_LINGER_WAITING : UCT_LINGER_SETTLED;
}

void fab_drain_watch(fab_ep_t *ep)
{
    if (ucs_list_is_empty(&ep->tx.requests) ||
        !fab_drain_is_unsent(ucs_list_tail(&ep->tx.requests, fab_request_t, list))) {
        return;
    }

    fab_poller_see_injects_off(&ep->domain->poller);
    if (!ep->drain.holds_exit) {
        ep->drain.holds_exit = 1;
        uct_linger_add_to_stage(&ep->drain.linger, UCT_LINGER_STAGE_SEND, fab_drain_check_exit,
                                INFINITY);
    }
}
