/* Races a session's candidate paths, and explains the result. */
#include "select.h"

#include "address.h"
#include "cm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

#define UCP_DIAL_STAGGER   (50 * UCS_NSEC_PER_MSEC)
#define UCP_DIAL_MIN_RETRY (10 * UCS_NSEC_PER_MSEC)
#define UCP_DIAL_MAX_RETRY (500 * UCS_NSEC_PER_MSEC)
#define UCP_DIAL_PATIENCE  (10 * UCS_NSEC_PER_SEC)

/* How long a fallback gives better paths to connect: past the first repeat of a lost SYN. */
#define UCP_DIAL_FALLBACK_DELAY (1200 * UCS_NSEC_PER_MSEC)

/* About how long a connection may be stalled before a spare one is started beside it. */
#define UCP_DIAL_SPARE_DELAY (500 * UCS_NSEC_PER_MSEC)

/* A client that has chosen another path closes its socket, and its server may see that first. */
#define UCP_DIAL_GRACE (200 * UCS_NSEC_PER_MSEC)

typedef enum {
    UCP_CANDIDATE_UNTRIED,
    UCP_CANDIDATE_TRYING,
    UCP_CANDIDATE_DEFERRED, /* the peer is there, but was not ready */
    UCP_CANDIDATE_FAILED
} ucp_candidate_state_t;

typedef struct {
    uct_path_t            path;
    ucp_candidate_state_t state;
    int                   is_socket;
    int                   was_barred; /* it failed for want of a descriptor here */
    uct_link_t           *link;       /* while trying */
    uct_link_t           *spare;      /* likewise, or NULL */
    char                  reason[UCT_LINK_REASON_MAX];
} ucp_candidate_t;

typedef struct ucp_selection {
    ucp_dial_socket_t socket;
    ucs_time_t        next_start; /* of another candidate, or of a deferred one */
    ucs_time_t        fall_back_at;
    ucs_time_t        spare_at; /* or UCS_TIME_INFINITY */
    ucs_time_t        retry_delay;
    ucs_time_t        warn_at; /* or UCS_TIME_INFINITY, once it has */
    ucs_time_t        give_up_at;
    int      should_look_again; /* then, as the peer was not ready for the look-up's socket */
    unsigned count;
    ucp_candidate_t candidates[];
} ucp_dial_t;

/* Peers that start together must not also try again together. */
static ucs_time_t ucp_dial_scatter(ucs_time_t delay)
{
    uint32_t random;

    ucs_random_bytes(&random, sizeof(random));
    return (delay / 2) + (random % delay);
}

static void ucp_candidate_fail(ucp_candidate_t *candidate, const char *reason)
{
    candidate->state = UCP_CANDIDATE_FAILED;
    candidate->link  = NULL;
    ucs_strncpy_safe(candidate->reason, reason, sizeof(candidate->reason));
}

/* A stopped peer's kernel would have answered on a better path that has been tried. */
static int ucp_dial_has_doubts(const ucp_dial_t *dial)
{
    for (const ucp_candidate_t *candidate = dial->candidates;
         candidate < dial->candidates + dial->count; ++candidate) {
        if ((candidate->state != UCP_CANDIDATE_UNTRIED) && !candidate->was_barred &&
            !candidate->path.is_certain && !candidate->path.is_fallback) {
            return 1;
        }
    }
    return 0;
}

static void ucp_dial_try(ucp_session_t *session, ucp_candidate_t *candidate)
{
    ucp_dial_socket_t *socket = &session->wireup.selection->socket;

    if (candidate->is_socket) {
        candidate->link = uct_link_adopt(socket->iface, socket->fd, socket->is_connector,
                                         &session->peer, &session->conn_id, session);
        socket->fd      = -1;
    } else {
        candidate->path.is_doubted =
            (socket->fd >= 0) || ucp_dial_has_doubts(session->wireup.selection);
        candidate->link =
            uct_link_connect(&candidate->path, &session->peer, &session->conn_id, session);
    }

    candidate->state = UCP_CANDIDATE_TRYING;
    if (!candidate->is_socket && !candidate->path.is_certain &&
        (session->wireup.selection->spare_at == UCS_TIME_INFINITY)) {
        session->wireup.selection->spare_at =
            ucs_time_now() + ucp_dial_scatter(UCP_DIAL_SPARE_DELAY);
    }
    if (candidate->link == NULL) {
        ucp_candidate_fail(candidate, "out of memory");
        ucp_session_schedule(session);
    }
}

/* A spare that has said nothing can be dropped. After a hello, the peer may have chosen it. */
static void ucp_candidate_drop_silent_spare(ucp_candidate_t *candidate)
{
    if ((candidate->spare != NULL) &&
        (candidate->spare->handshake.state == UCT_HANDSHAKE_CONNECTING)) {
        uct_link_close(candidate->spare);
        candidate->spare = NULL;
    }
}

/* The kernels of those that a full listen queue has turned away all try again at the same moments,
 * ever further apart, and fill it again. A second connection, at a random time, finds room. */
static void ucp_dial_start_spares(ucp_session_t *session, ucs_time_t now)
{
    ucp_dial_t *dial = session->wireup.selection;

    dial->spare_at = UCS_TIME_INFINITY;
    for (ucp_candidate_t *candidate = dial->candidates; candidate < dial->candidates + dial->count;
         ++candidate) {
        if ((candidate->link == NULL) || candidate->is_socket || candidate->path.is_certain ||
            !uct_handshake_is_stalled(candidate->link)) {
            continue;
        }

        ucp_candidate_drop_silent_spare(candidate);
        if (candidate->spare == NULL) {
            candidate->spare =
                uct_link_connect(&candidate->path, &session->peer, &session->conn_id, session);
            dial->spare_at = now + ucp_dial_scatter(UCP_DIAL_SPARE_DELAY);
        }
    }
}

/* Forgets a link that has failed. Returns whether the candidate has another to go on with. */
static int ucp_candidate_outlives(ucp_candidate_t *candidate, const uct_link_t *link)
{
    if (link == candidate->link) {
        ucs_async_lock(link->iface->worker->async);
        ucp_candidate_drop_silent_spare(candidate);
        ucs_async_unlock(link->iface->worker->async);
        candidate->link = candidate->spare;
    }
    candidate->spare = NULL;
    return candidate->link != NULL;
}

/* The candidate to start next, if any. *is_urgent_p: nothing else is under way. */
static ucp_candidate_t *ucp_dial_next(ucp_dial_t *dial, int *is_urgent_p)
{
    int has_better = 0, has_connected = 0;

    *is_urgent_p = 1;
    for (ucp_candidate_t *candidate = dial->candidates; candidate < dial->candidates + dial->count;
         ++candidate) {
        switch (candidate->state) {
        case UCP_CANDIDATE_UNTRIED:
            if (candidate->path.is_fallback && has_better) {
                dial->next_start = ucs_max(dial->next_start, dial->fall_back_at);
            }
            return (candidate->path.is_fallback && has_connected) ? NULL : candidate;
        case UCP_CANDIDATE_DEFERRED:
            *is_urgent_p = 0;
            return candidate;
        case UCP_CANDIDATE_TRYING:
            *is_urgent_p = 0;
            if (candidate->path.is_certain) {
                return NULL; /* a worse path would not reach a stopped peer any sooner */
            }
            if (!candidate->path.is_fallback) {
                has_better = 1;
                has_connected |= (candidate->link->handshake.state != UCT_HANDSHAKE_CONNECTING);
            }
            break;
        case UCP_CANDIDATE_FAILED:
            break;
        }
    }
    return NULL;
}

/* One line for each candidate that has failed and, if asked, for each of the rest. */
static void ucp_dial_describe(const ucp_dial_t *dial, int with_the_rest, ucs_string_buffer_t *text)
{
    ucs_string_buffer_init(text);
    for (const ucp_candidate_t *candidate = dial->candidates;
         candidate < dial->candidates + dial->count; ++candidate) {
        if ((candidate->state == UCP_CANDIDATE_FAILED) || with_the_rest) {
            ucs_string_buffer_appendf(text, "\n  %s: %s", candidate->path.name,
                                      (candidate->state == UCP_CANDIDATE_UNTRIED) ? "not tried"
                                      : (candidate->state == UCP_CANDIDATE_TRYING)
                                          ? "connected, but not answered"
                                          : candidate->reason);
        }
    }
}

static void ucp_dial_give_up(ucp_session_t *session)
{
    int                 was_met = ucp_session_is_private(session);
    char                name[UCP_SESSION_NAME_MAX];
    ucs_string_buffer_t text;

    ucp_worker_count(session->worker, UCP_WORKER_STAT_UNREACHABLE);
    ucp_dial_describe(session->wireup.selection, 0, &text);
    ucp_session_name(session, name, sizeof(name));

    /* A peer that has just been met through a listener has more likely gone than become
     * unreachable. */
    if (was_met && (session->wireup.selection->socket.iface != NULL)) {
        ucs_diag("no path to %s is left:%s", name, ucs_string_buffer_cstr(&text));
        ucp_session_end_unopened(session);
    } else {
        ucs_error("cannot reach %s; check that it is running, and that UCX_TLS and UCX_NET_DEVICES "
                  "allow a path that works:%s",
                  name, ucs_string_buffer_cstr(&text));
        ucp_session_end(session, UCS_ERR_UNREACHABLE, "no path to the peer works");
    }
    ucs_string_buffer_cleanup(&text);
}

static void ucp_dial_warn(const ucp_session_t *session)
{
    char                name[UCP_SESSION_NAME_MAX];
    ucs_string_buffer_t text;

    ucp_dial_describe(session->wireup.selection, 1, &text);
    ucs_warn("%s has not answered in %g s and may be stopped or busy; still waiting:%s",
             ucp_session_name(session, name, sizeof(name)), ucs_time_to_sec(UCP_DIAL_PATIENCE),
             ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
}

/* The client's verdict may be slower than any grace: lost and sent again, or not yet read. */
static int ucp_dial_awaits_client(const ucp_session_t *session)
{
    const ucp_worker_t *worker = session->worker;

    for (unsigned i = 0; ucp_session_is_private(session) && (i < ucp_worker_num_ifaces(worker));
         ++i) {
        if (uct_handshake_awaits_choice(worker->ifaces[i].iface, &session->conn_id)) {
            return 1;
        }
    }
    return 0;
}

/* Starts a candidate if one is due. Returns whether there is still hope. Under the async lock. */
static int ucp_dial_step(ucp_session_t *session)
{
    ucp_dial_t      *dial = session->wireup.selection;
    ucs_time_t       now  = ucs_time_now();
    int              is_urgent;
    ucp_candidate_t *next = ucp_dial_next(dial, &is_urgent);
    ucs_time_t       wake_at;

    if ((next != NULL) && (is_urgent || (now >= dial->next_start))) {
        ucp_dial_try(session, next);
        dial->next_start = now + UCP_DIAL_STAGGER;
        next             = ucp_dial_next(dial, &is_urgent);
    }

    if (now >= dial->spare_at) {
        ucp_dial_start_spares(session, now);
    }
    if (now >= dial->warn_at) {
        dial->warn_at = UCS_TIME_INFINITY;
        ucp_dial_warn(session);
    }
    if ((next == NULL) && is_urgent && (now >= dial->give_up_at) &&
        ucp_dial_awaits_client(session)) {
        dial->give_up_at = now + UCP_DIAL_GRACE;
    }

    wake_at = (next != NULL) ? ucs_min(dial->next_start, dial->warn_at)
              : is_urgent    ? dial->give_up_at
                             : dial->warn_at;
    if (!is_urgent) {
        wake_at = ucs_min(wake_at, dial->spare_at);
    }
    if ((wake_at > now) && (wake_at != UCS_TIME_INFINITY)) {
        ucp_session_wake_in(session, UCP_WAKE_CONNECT, wake_at - now);
    }
    return (next != NULL) || (wake_at > now);
}

/* A link that has been chosen is about to open, whoever started it. */
static int ucp_dial_has_hope(ucp_session_t *session)
{
    int has_hope;

    ucs_async_lock(session->worker->uct->async);
    has_hope = (session->chosen != NULL) || ucp_dial_step(session);
    ucs_async_unlock(session->worker->uct->async);
    return has_hope;
}

void ucp_dial_advance(ucp_session_t *session)
{
    if (session->wireup.selection != NULL) {
        if (ucp_dial_has_hope(session)) {
            return;
        }
        if (session->wireup.selection->should_look_again) {
            ucp_dial_stop(session);
            ucp_call_look_up(session);
        } else {
            ucp_dial_give_up(session);
        }
    } else if (session->end.status != UCS_OK) {
        ucp_session_end(session, session->end.status, "it could not start to connect");
    }
}

void ucp_dial_start(ucp_session_t *session, const uct_path_t *paths, unsigned num_paths,
                    const ucp_dial_socket_t *socket)
{
    ucp_dial_t      *dial = calloc(1, sizeof(*dial) + (num_paths + 1) * sizeof(ucp_candidate_t));
    ucp_candidate_t *last;

    if (dial == NULL) {
        if (socket != NULL) {
            ucs_fd_close(&(int){socket->fd});
        }
        session->end.status = UCS_ERR_NO_MEMORY;
        ucp_session_schedule(session);
        return;
    }

    dial->socket       = (socket != NULL) ? *socket : (ucp_dial_socket_t){.fd = -1};
    dial->retry_delay  = UCP_DIAL_MIN_RETRY;
    dial->spare_at     = UCS_TIME_INFINITY;
    dial->fall_back_at = ucs_time_now() + UCP_DIAL_FALLBACK_DELAY;
    dial->warn_at      = ucs_time_now() + UCP_DIAL_PATIENCE;
    for (; dial->count < num_paths; ++dial->count) {
        dial->candidates[dial->count].path = paths[dial->count];
    }

    if (socket != NULL) {
        last            = &dial->candidates[dial->count++];
        last->is_socket = 1;
        ucs_strncpy_safe(last->path.name, "the listener's connection", sizeof(last->path.name));
        if (socket->iface == NULL) {
            ucp_candidate_fail(last, "UCX_TLS on one side does not allow its transport");
        } else if (socket->fd < 0) {
            ucp_candidate_fail(last, "the peer has closed it");
            dial->give_up_at = ucs_time_now() + UCP_DIAL_GRACE;
        }
    }

    session->wireup.selection = dial;
    if (!ucp_dial_has_hope(session)) {
        ucp_session_schedule(session);
    }
}

void ucp_dial_address(ucp_session_t *session)
{
    uct_path_t paths[UCP_MAX_PATHS];
    unsigned   count = 0;

    /* A session without one was started by the peer, and has its link. */
    if (session->wireup.address != NULL) {
        count =
            ucp_address_list_paths(session->worker, &session->peer, session->wireup.address, paths);
    }
    ucp_dial_start(session, paths, count, NULL);
}

void ucp_dial_on_failed(ucp_session_t *session, uct_link_t *link, ucs_status_t status,
                        const char *reason)
{
    ucp_dial_t      *dial      = session->wireup.selection;
    ucp_candidate_t *candidate = dial->candidates;

    while ((candidate->link != link) && (candidate->spare != link)) {
        ++candidate;
    }
    if (ucp_candidate_outlives(candidate, link)) {
        return;
    }

    ucp_candidate_fail(candidate, reason);
    candidate->was_barred = (status == UCS_ERR_EXCEEDS_LIMIT);
    if (status != UCS_ERR_BUSY) {
        ucp_worker_count(session->worker, UCP_WORKER_STAT_FAILED_PATHS);
    }

    /* A crowded door closes the sockets of clients that are slow to say hello. If the peer has
     * ended instead, the next look-up finds that out. */
    if (candidate->is_socket && !ucp_session_is_private(session) &&
        ((status == UCS_ERR_BUSY) || (status == UCS_ERR_CONNECTION_RESET))) {
        dial->should_look_again = 1;
        dial->give_up_at        = ucs_time_now() + UCP_DIAL_STAGGER;
    } else if (candidate->is_socket) {
        dial->give_up_at = dial->socket.is_connector ? 0 : (ucs_time_now() + UCP_DIAL_GRACE);
    } else if (status == UCS_ERR_BUSY) {
        candidate->state  = UCP_CANDIDATE_DEFERRED;
        dial->next_start  = ucs_time_now() + ucp_dial_scatter(dial->retry_delay);
        dial->retry_delay = ucs_min(2 * dial->retry_delay, UCP_DIAL_MAX_RETRY);
    }
    ucp_dial_advance(session);
}

void ucp_dial_report_choice(const ucp_session_t *session)
{
    const uct_link_iface_t *iface = session->lane.link->iface;
    char                    name[UCP_SESSION_NAME_MAX];
    ucs_string_buffer_t     text;

    if (!ucs_log_is_enabled(UCS_LOG_LEVEL_DIAG)) {
        return;
    }

    ucs_string_buffer_init(&text);
    if (session->wireup.selection != NULL) {
        ucp_dial_describe(session->wireup.selection, 0, &text);
    }
    ucs_log((ucs_string_buffer_length(&text) > 0) ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_INFO,
            "connected to %s over %s/%s%s%s", ucp_session_name(session, name, sizeof(name)),
            iface->component->name, iface->dev_name,
            (ucs_string_buffer_length(&text) > 0) ? ", after these failed:" : "",
            ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
}

int ucp_dial_has_candidate(const ucp_session_t *session, const uct_component_t *component)
{
    for (unsigned i = 0;
         (session->wireup.selection != NULL) && (i < session->wireup.selection->count); ++i) {
        const ucp_candidate_t *candidate = &session->wireup.selection->candidates[i];

        if (!candidate->is_socket && (candidate->path.iface->component == component)) {
            return 1;
        }
    }
    return 0;
}

/* A link that the peer started is no candidate, but has the interface of one. */
void ucp_dial_list_passed_over(const ucp_session_t *session, ucs_string_buffer_t *text)
{
    for (unsigned i = 0;
         (session->wireup.selection != NULL) && (i < session->wireup.selection->count); ++i) {
        const ucp_candidate_t *candidate  = &session->wireup.selection->candidates[i];
        int                    has_failed = (candidate->state == UCP_CANDIDATE_FAILED);

        if (candidate->is_socket || (candidate->link == session->lane.link) ||
            (candidate->spare == session->lane.link) ||
            (!session->lane.link->handshake.is_connector &&
             (candidate->path.iface == session->iface))) {
            return;
        }
        ucs_string_buffer_appendf(text, "; not %s: %s", candidate->path.name,
                                  has_failed ? candidate->reason : "it had not answered yet");
    }
}

static void ucp_dial_close_loser(const ucp_session_t *session, uct_link_t *link)
{
    if ((link != NULL) && (link != session->chosen)) {
        uct_link_close(link);
    }
}

void ucp_dial_stop(ucp_session_t *session)
{
    ucp_dial_t *dial = session->wireup.selection;

    if (dial == NULL) {
        return;
    }

    ucs_async_lock(session->worker->uct->async);
    for (unsigned i = 0; i < dial->count; ++i) {
        ucp_dial_close_loser(session, dial->candidates[i].link);
        ucp_dial_close_loser(session, dial->candidates[i].spare);
    }
    ucs_async_unlock(session->worker->uct->async);

    ucs_fd_close(&dial->socket.fd);
    free(dial);
    session->wireup.selection = NULL;
}

const uct_link_iface_t *ucp_select_likely_iface(const ucp_session_t *session)
{
    uct_path_t paths[UCP_MAX_PATHS];

    if (session->iface != NULL) {
        return session->iface;
    }
    if ((session->wireup.selection != NULL) && (session->wireup.selection->count > 0)) {
        return session->wireup.selection->candidates->is_socket
                   ? session->wireup.selection->socket.iface
                   : session->wireup.selection->candidates->path.iface;
    }
    return ((session->wireup.address != NULL) &&
            (ucp_address_list_paths(session->worker, &session->peer, session->wireup.address,
                                    paths) > 0))
               ? paths[0].iface
               : NULL;
}
