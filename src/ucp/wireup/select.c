/* Races candidates, selects a session's path with that race, and explains the result. */
#include "select.h"

#include "address.h"
#include "resume.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

#define UCP_SELECT_STAGGER   (50 * UCS_NSEC_PER_MSEC)
#define UCP_SELECT_MIN_RETRY (10 * UCS_NSEC_PER_MSEC)
#define UCP_SELECT_MAX_RETRY (500 * UCS_NSEC_PER_MSEC)
#define UCP_SELECT_PATIENCE  (10 * UCS_NSEC_PER_SEC)

/* How long a fallback gives better paths to connect: past the first repeat of a lost SYN. */
#define UCP_SELECT_FALLBACK_DELAY (1200 * UCS_NSEC_PER_MSEC)

/* About how long a connection may be stalled before a spare link is started beside it. */
#define UCP_SELECT_SPARE_DELAY (500 * UCS_NSEC_PER_MSEC)

/* A client that has chosen another path closes its socket, and its server may see that first. */
#define UCP_SELECT_GRACE (200 * UCS_NSEC_PER_MSEC)

/* Peers that start together must not also try again together. */
static ucs_time_t ucp_select_scatter(ucs_time_t delay)
{
    uint32_t random;

    ucs_random_bytes(&random, sizeof(random));
    return (delay / 2) + (random % delay);
}

/* Candidates. */

void ucp_candidate_fail(ucp_candidate_t *candidate, ucs_status_t status, const char *reason)
{
    candidate->state    = UCP_CANDIDATE_FAILED;
    candidate->status   = status;
    candidate->may_pass = 0;
    ucs_strncpy_safe(candidate->reason, reason, sizeof(candidate->reason));
}

static uct_link_t *ucp_candidate_connect(ucp_session_t *session, ucp_candidate_t *candidate)
{
    return uct_link_connect(&candidate->path, &session->peer, &session->conn_id, session);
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

/* The loop. */

ucp_selection_t *ucp_selection_new(unsigned max, ucp_candidate_start_t start)
{
    ucp_selection_t *selection = calloc(1, sizeof(*selection) + max * sizeof(ucp_candidate_t));

    if (selection != NULL) {
        selection->start        = start;
        selection->socket.fd    = -1;
        selection->retry_delay  = UCP_SELECT_MIN_RETRY;
        selection->started_at   = ucs_time_now();
        selection->fall_back_at = selection->started_at + UCP_SELECT_FALLBACK_DELAY;
        selection->spare_at     = UCS_TIME_INFINITY;
        selection->warn_at      = UCS_TIME_INFINITY;
    }
    return selection;
}

void ucp_selection_free(ucp_session_t *session, ucp_selection_t *selection)
{
    ucs_async_lock(session->worker->uct->async);
    ucp_selection_for_each (candidate, selection) {
        if ((candidate->link != NULL) && (candidate->link != session->chosen)) {
            uct_link_close(candidate->link);
        }
        if ((candidate->spare != NULL) && (candidate->spare != session->chosen)) {
            uct_link_close(candidate->spare);
        }
        if (candidate->cm_ep != NULL) {
            uct_ep_destroy(candidate->cm_ep);
        }
    }
    ucs_async_unlock(session->worker->uct->async);

    ucs_fd_close(&selection->socket.fd);
    free(selection);
}

void ucp_selection_describe(const ucp_selection_t *selection, int with_the_rest,
                            ucs_string_buffer_t *text)
{
    ucp_selection_for_each (candidate, selection) {
        if ((candidate->state == UCP_CANDIDATE_FAILED) || with_the_rest) {
            ucs_string_buffer_appendf(text, "\n  %s%s%s", candidate->path.name,
                                      (candidate->path.name[0] != '\0') ? ": " : "",
                                      (candidate->state == UCP_CANDIDATE_UNTRIED) ? "not tried"
                                      : (candidate->state == UCP_CANDIDATE_TRYING)
                                          ? "connected, but not answered"
                                          : candidate->reason);
        }
    }
}

/* The candidate to start next, if any. *is_idle_p: no better candidate is under way. */
static ucp_candidate_t *ucp_selection_next(ucp_selection_t *selection, int *is_idle_p)
{
    int      has_better = 0, has_connected = 0;
    unsigned connected_speed = 0; /* a slower path gives one that has connected time to answer */

    *is_idle_p = 1;
    ucp_selection_for_each (candidate, selection) {
        switch (candidate->state) {
        case UCP_CANDIDATE_UNTRIED:
            if ((candidate->path.is_fallback && has_better) ||
                (uct_path_speed(&candidate->path) < connected_speed)) {
                selection->next_start = ucs_max(selection->next_start, selection->fall_back_at);
            }
            return (candidate->path.is_fallback && has_connected) ? NULL : candidate;
        case UCP_CANDIDATE_DEFERRED:
            *is_idle_p = 0;
            return candidate;
        case UCP_CANDIDATE_TRYING:
            *is_idle_p = 0;
            if (candidate->path.is_certain) {
                return NULL; /* a worse path would not reach a stopped peer any sooner */
            }
            if ((candidate->link != NULL) && !candidate->path.is_fallback) {
                has_better = 1;
                has_connected |= (candidate->link->handshake.state != UCT_HANDSHAKE_CONNECTING);
                if (has_connected && (connected_speed == 0)) {
                    connected_speed = uct_path_speed(&candidate->path);
                }
            }
            break;
        case UCP_CANDIDATE_FAILED:
            break;
        }
    }
    return NULL;
}

/* The kernels of clients that a full listen queue has turned away all try again at the same
 * moments, ever further apart, and fill it again. A spare link, at a random time, finds room. */
static void ucp_selection_start_spares(ucp_session_t *session, ucp_selection_t *selection)
{
    selection->spare_at = UCS_TIME_INFINITY;
    ucp_selection_for_each (candidate, selection) {
        if ((candidate->link == NULL) || candidate->is_socket || candidate->path.is_certain ||
            !uct_handshake_is_stalled(candidate->link)) {
            continue;
        }

        ucp_candidate_drop_silent_spare(candidate);
        if (candidate->spare == NULL) {
            candidate->spare    = ucp_candidate_connect(session, candidate);
            selection->spare_at = ucs_time_now() + ucp_select_scatter(UCP_SELECT_SPARE_DELAY);
        }
    }
}

static void ucp_selection_warn(const ucp_session_t *session, ucp_selection_t *selection)
{
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;
    char                name[UCP_SESSION_NAME_MAX];

    selection->warn_at = UCS_TIME_INFINITY;
    ucp_selection_describe(selection, 1, &text);
    ucs_warn("%s has not answered in %g s and may be stopped, busy or cut off; still waiting:%s",
             ucp_session_name(session, name, sizeof(name)), ucs_time_to_sec(UCP_SELECT_PATIENCE),
             ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
}

/* The verdict on a link that the peer has made may be slower than any grace: lost and sent again,
 * or not yet read. Behind NAT, that link is the only one that can work. */
static int ucp_select_awaits_verdict(const ucp_session_t *session)
{
    const ucp_worker_t *worker = session->worker;

    for (unsigned i = 0; i < ucp_worker_num_ifaces(worker); ++i) {
        if (uct_handshake_awaits_choice(worker->ifaces[i].iface, &session->peer.id,
                                        &session->conn_id)) {
            return 1;
        }
    }
    return 0;
}

/* The network may have mended, so the candidates that it has failed get another turn. */
static void ucp_selection_start_again(ucp_selection_t *selection, ucs_time_t now)
{
    selection->again_at     = 0;
    selection->fall_back_at = now + UCP_SELECT_FALLBACK_DELAY;
    ucp_selection_for_each (candidate, selection) {
        if (!candidate->may_pass) {
            continue;
        }

        if (candidate->cm_ep != NULL) {
            uct_ep_destroy(candidate->cm_ep);
            candidate->cm_ep = NULL;
        }
        candidate->state = UCP_CANDIDATE_UNTRIED;
    }
}

static int ucp_selection_step_locked(ucp_session_t *session, ucp_selection_t *selection)
{
    ucs_time_t       now = ucs_time_now(), wake_at;
    ucp_candidate_t *next;
    int              is_idle;

    if ((selection->again_at != 0) && (now >= selection->again_at)) {
        ucp_selection_start_again(selection, now);
    }

    while (((next = ucp_selection_next(selection, &is_idle)) != NULL) &&
           (is_idle || (now >= selection->next_start))) {
        selection->next_start = now + UCP_SELECT_STAGGER;
        selection->start(session, next);
    }

    if (now >= selection->spare_at) {
        ucp_selection_start_spares(session, selection);
    }
    if (now >= selection->warn_at) {
        ucp_selection_warn(session, selection);
    }

    if (!is_idle) {
        wake_at = ucs_min(selection->warn_at, selection->spare_at);
        wake_at = (next != NULL) ? ucs_min(wake_at, selection->next_start) : wake_at;
    } else if (now < selection->give_up_at) {
        wake_at = selection->give_up_at;
    } else if ((selection->again_at != 0) || ucp_resume_should_connect_again(session, selection)) {
        selection->again_at =
            selection->again_at ?: (now + ucp_select_scatter(selection->retry_delay));
        selection->retry_delay = ucs_min(2 * selection->retry_delay, UCP_SELECT_MAX_RETRY);
        wake_at                = selection->again_at;
    } else if (ucp_select_awaits_verdict(session)) {
        wake_at = selection->give_up_at = now + UCP_SELECT_GRACE;
    } else {
        return 0;
    }

    if (wake_at != UCS_TIME_INFINITY) {
        ucp_session_wake_in(session, UCP_WAKE_CONNECT, wake_at - now);
    }
    return 1;
}

int ucp_selection_step(ucp_session_t *session, ucp_selection_t *selection)
{
    int has_hope;

    ucs_async_lock(session->worker->uct->async);
    has_hope = (session->chosen != NULL) || ucp_selection_step_locked(session, selection);
    ucs_async_unlock(session->worker->uct->async);
    return has_hope;
}

int ucp_select_has_chosen(const ucp_session_t *session)
{
    int has_chosen;

    ucs_async_lock(session->worker->uct->async);
    has_chosen = (session->chosen != NULL);
    ucs_async_unlock(session->worker->uct->async);
    return has_chosen;
}

/* Selecting a path. */

/* A stopped peer's kernel would have answered on a better path that has been tried, unless that
 * path failed for want of a descriptor here. */
static int ucp_select_has_doubts(const ucp_selection_t *selection)
{
    ucp_selection_for_each (candidate, selection) {
        if ((candidate->state != UCP_CANDIDATE_UNTRIED) &&
            (candidate->status != UCS_ERR_EXCEEDS_LIMIT) && !candidate->path.is_certain &&
            !candidate->path.is_fallback) {
            return 1;
        }
    }
    return 0;
}

static void ucp_select_try_path(ucp_session_t *session, ucp_candidate_t *candidate)
{
    ucp_selection_t     *selection = session->wireup.selection;
    ucp_select_socket_t *socket    = &selection->socket;

    if (candidate->is_socket) {
        candidate->link = uct_link_adopt(socket->iface, socket->fd, socket->is_connector,
                                         &session->peer, &session->conn_id, session);
        socket->fd      = -1;
    } else {
        candidate->path.is_doubted = (socket->fd >= 0) || ucp_select_has_doubts(selection);
        candidate->link            = ucp_candidate_connect(session, candidate);
        if (!candidate->path.is_certain && (selection->spare_at == UCS_TIME_INFINITY)) {
            selection->spare_at = ucs_time_now() + ucp_select_scatter(UCP_SELECT_SPARE_DELAY);
        }
    }

    candidate->state = UCP_CANDIDATE_TRYING;
    if (candidate->link == NULL) {
        ucp_candidate_fail(candidate, UCS_ERR_NO_MEMORY, "out of memory");
    }
}

static void ucp_select_add_paths(ucp_session_t *session, const uct_path_t *paths, unsigned count)
{
    ucp_selection_t *selection = session->wireup.selection;

    for (const uct_path_t *path = paths; path < paths + count; ++path) {
        /* A private session has two ends even within one worker, so it cannot use `self`. */
        if (!ucp_session_is_private(session) ||
            (path->iface->component->dev_type != UCT_DEVICE_TYPE_SELF)) {
            selection->candidates[selection->count++].path = *path;
        }
    }
}

static void ucp_select_add_socket(ucp_selection_t *selection, const uct_path_t *path)
{
    ucp_candidate_t *candidate = &selection->candidates[selection->count++];

    candidate->is_socket = 1;
    candidate->path      = *path;
    if (selection->socket.iface == NULL) {
        ucp_candidate_fail(candidate, UCS_ERR_UNSUPPORTED,
                           "UCX_TLS on one side does not allow its transport");
    } else if (selection->socket.fd < 0) {
        ucp_candidate_fail(candidate, UCS_ERR_CONNECTION_RESET, "the peer has closed it");
        selection->give_up_at = ucs_time_now() + UCP_SELECT_GRACE;
    }
}

void ucp_select_start(ucp_session_t *session, const uint8_t *address,
                      const ucp_select_socket_t *socket)
{
    uct_path_t       paths[UCP_MAX_PATHS];
    uct_path_t       on_socket = {.iface = (socket != NULL) ? socket->iface : NULL,
                                  .name  = "the listener's connection"};
    unsigned         count     = (address != NULL) ? ucp_paths_to_try(session, address,
                                                          (socket != NULL) ? &socket->ends : NULL,
                                                                      &on_socket, paths)
                                                   : 0;
    ucp_selection_t *selection = ucp_selection_new(count + 1, ucp_select_try_path);

    if (selection == NULL) {
        ucs_fd_close(&(int){(socket != NULL) ? socket->fd : -1});
        session->end.status = UCS_ERR_NO_MEMORY;
        ucp_session_schedule(session);
        return;
    }

    session->wireup.selection = selection;
    selection->socket         = (socket != NULL) ? *socket : selection->socket;
    selection->warn_at        = ucs_time_now() + UCP_SELECT_PATIENCE;
    ucp_select_add_paths(session, paths, count);
    if ((address != NULL) && (selection->count == 0) && (selection->socket.iface == NULL)) {
        ucp_address_explain(session->worker, address);
    }
    if (socket != NULL) {
        ucp_select_add_socket(selection, &on_socket);
    }
    if (!ucp_selection_step(session, selection)) {
        ucp_session_schedule(session);
    }
}

void ucp_select_stop(ucp_session_t *session)
{
    if (session->wireup.selection != NULL) {
        ucp_selection_free(session, session->wireup.selection);
        session->wireup.selection = NULL;
    }
}

/* A peer that took a connection and then dropped it was there, and has gone. */
static ucs_status_t ucp_select_failure(const ucp_selection_t *selection)
{
    ucp_selection_for_each (candidate, selection) {
        if (!candidate->is_socket && (candidate->status == UCS_ERR_CONNECTION_RESET)) {
            return UCS_ERR_CONNECTION_RESET;
        }
    }
    return UCS_ERR_UNREACHABLE;
}

/* Nothing stands between two workers on one loopback, so if every path fails the peer is gone. */
static int ucp_select_finds_peer_gone(const ucp_session_t *session)
{
    const uct_peer_t *self = &session->worker->self;

    ucp_selection_for_each (candidate, session->wireup.selection) {
        if ((candidate->status != UCS_ERR_UNREACHABLE) &&
            (candidate->status != UCS_ERR_CONNECTION_RESET)) {
            return 0;
        }
    }
    return (session->wireup.selection->count > 0) && (session->peer.host_id == self->host_id) &&
           (session->peer.net_id == self->net_id);
}

static void ucp_select_give_up(ucp_session_t *session)
{
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;
    char                name[UCP_SESSION_NAME_MAX];

    ucp_worker_count(session->worker, UCP_WORKER_STAT_UNREACHABLE);
    ucp_selection_describe(session->wireup.selection, 0, &text);
    ucp_session_name(session, name, sizeof(name));

    /* A peer that was just met through a listener has more likely gone than become unreachable. */
    if (ucp_session_is_private(session) && (session->wireup.selection->socket.iface != NULL)) {
        ucs_diag("no path to %s is left:%s", name, ucs_string_buffer_cstr(&text));
        ucp_session_end_unopened(session);
    } else {
        ucs_error("cannot reach %s; check that it is running, and that UCX_TLS and UCX_NET_DEVICES "
                  "allow a path that works:%s",
                  name, ucs_string_buffer_cstr(&text));
        session->end.has_exited = ucp_select_finds_peer_gone(session);
        ucp_session_end(session, ucp_select_failure(session->wireup.selection),
                        "no path to the peer works");
    }
    ucs_string_buffer_cleanup(&text);
}

int ucp_select_advance(ucp_session_t *session)
{
    ucp_selection_t *selection = session->wireup.selection;

    if (selection == NULL) {
        if (session->end.status != UCS_OK) {
            ucp_session_end(session, session->end.status, "it could not start to connect");
        }
    } else if (!ucp_selection_step(session, selection)) {
        if (selection->should_look_again) {
            ucp_select_stop(session);
            return 1;
        }
        ucp_select_give_up(session);
    }
    return 0;
}

void ucp_select_on_failed(ucp_session_t *session, uct_link_t *link, ucs_status_t status,
                          const char *reason)
{
    ucp_selection_t *selection = session->wireup.selection;
    ucp_candidate_t *candidate = selection->candidates;

    while ((candidate->link != link) && (candidate->spare != link)) {
        ++candidate;
    }
    if (ucp_candidate_outlives(candidate, link)) {
        return;
    }

    ucp_candidate_fail(candidate, status, reason);
    candidate->may_pass = link->handshake.may_pass && !candidate->is_socket;
    if (status != UCS_ERR_BUSY) {
        ucp_worker_count(session->worker, UCP_WORKER_STAT_FAILED_PATHS);
    }

    /* A busy lookup server closes the sockets of clients that are slow to say hello. If the peer
     * has ended instead, the next lookup finds that out. */
    if (candidate->is_socket && !ucp_session_is_private(session) &&
        ((status == UCS_ERR_BUSY) || (status == UCS_ERR_CONNECTION_RESET) ||
         link->handshake.may_pass)) {
        selection->should_look_again = 1;
        selection->give_up_at        = ucs_time_now() + UCP_SELECT_STAGGER;
    } else if (candidate->is_socket) {
        selection->give_up_at =
            selection->socket.is_connector ? 0 : (ucs_time_now() + UCP_SELECT_GRACE);
    } else if ((status == UCS_ERR_BUSY) || ucp_resume_was_cut_short(selection, candidate)) {
        candidate->state       = UCP_CANDIDATE_DEFERRED;
        selection->next_start  = ucs_time_now() + ucp_select_scatter(selection->retry_delay);
        selection->retry_delay = ucs_min(2 * selection->retry_delay, UCP_SELECT_MAX_RETRY);
    }
}

const uct_link_iface_t *ucp_select_likely_iface(const ucp_session_t *session)
{
    uct_path_t paths[UCP_MAX_PATHS];

    if (session->iface != NULL) {
        return session->iface;
    }
    if ((session->wireup.selection != NULL) && (session->wireup.selection->count > 0)) {
        return session->wireup.selection->candidates[0].path.iface;
    }
    return ((session->wireup.address != NULL) &&
            (ucp_address_list_paths(session->worker, session->wireup.address, NULL, paths) > 0))
               ? paths[0].iface
               : NULL;
}

/* Explaining the choice. A session whose peer started the link may have had no selection. */

static const ucp_selection_t *ucp_select_of(const ucp_session_t *session)
{
    static const ucp_selection_t empty;

    return session->wireup.selection ?: &empty;
}

/* Nothing is known of the speed of an add-on that is not open, so it counts as faster. */
static int ucp_select_is_faster(const uct_component_t *component, const uct_link_iface_t *iface,
                                const uct_link_iface_t *chosen)
{
    if ((component->iface_new == NULL) || (component->dev_type == UCT_DEVICE_TYPE_SELF) ||
        (component == chosen->component) || (chosen->component->dev_type != UCT_DEVICE_TYPE_NET)) {
        return 0;
    }
    return (component->dev_type == UCT_DEVICE_TYPE_SHM) ||
           ((iface != NULL) ? (iface->latency < chosen->latency) : component->is_addon);
}

/* Why a transport that is faster than the chosen link gave no candidate; otherwise NULL. */
static const char *ucp_select_obstacle(const ucp_session_t   *session,
                                       const ucp_transport_t *transport)
{
    const ucp_worker_iface_t *entry = ucp_worker_find_iface(session->worker, transport, "");
    const uct_link_iface_t   *iface = ((entry != NULL) && entry->is_public) ? entry->iface : NULL;
    int is_local_only               = (transport->component->dev_type == UCT_DEVICE_TYPE_SHM);

    if (!ucp_select_is_faster(transport->component, iface, session->iface)) {
        return NULL;
    }
    ucp_selection_for_each (candidate, ucp_select_of(session)) {
        if (!candidate->is_socket && (candidate->path.iface->component == transport->component)) {
            return NULL;
        }
    }

    if (is_local_only && !ucp_session_is_local(session)) {
        return "the peer is on another host";
    }
    if (!transport->is_enabled) {
        return "UCX_TLS leaves it out";
    }
    if (iface == NULL) {
        return is_local_only ? "UCX_SHM_DEVICES leaves it no device"
                             : "it has no working device that UCX_NET_DEVICES allows";
    }
    if ((session->wireup.selection == NULL) || (session->wireup.address == NULL)) {
        return "the peer chose the path, and its own line says why";
    }
    return ucp_address_obstacle(session->wireup.address, transport->component);
}

/* Appends the faster transports, and the candidates that ranked above the open link. */
static void ucp_select_list_passed_over(const ucp_session_t *session, ucs_string_buffer_t *text)
{
    const ucp_config_t *config = &session->worker->resources->config;
    const uct_link_t   *link   = session->lane.link;

    for (unsigned i = 0; i < config->num_transports; ++i) {
        const char *obstacle = ucp_select_obstacle(session, &config->transports[i]);

        if (obstacle != NULL) {
            ucs_string_buffer_appendf(text, "; not %s: %s", config->transports[i].component->name,
                                      obstacle);
        }
    }

    /* A link that the peer started is no candidate's, but has a candidate's interface. */
    ucp_selection_for_each (candidate, ucp_select_of(session)) {
        if (candidate->is_socket || (candidate->link == link) || (candidate->spare == link) ||
            (!link->handshake.is_connector && (candidate->path.iface == session->iface))) {
            return;
        }
        ucs_string_buffer_appendf(text, "; not %s: %s", candidate->path.name,
                                  (candidate->state == UCP_CANDIDATE_FAILED)
                                      ? candidate->reason
                                      : "it had not answered yet");
    }
}

/* The line that UCX_PROTO_INFO asks for: the path, the sizes at which the protocols change, and
 * what kept the session from each faster path. */
static void ucp_select_print_proto_info(const ucp_session_t *session)
{
    /* A component of its own lets the line through, whatever UCX_LOG_LEVEL says. */
    ucs_log_component_config_t always = {UCS_LOG_LEVEL_INFO, "Weft", "*"};
    ucs_string_buffer_t        text   = UCS_STRING_BUFFER_INITIALIZER;
    char                       name[UCP_SESSION_NAME_MAX], get[UCT_LINK_REASON_MAX];

    ucs_string_buffer_appendf(&text, "peer %s over %s/%s: one frame to %zu bytes, ",
                              ucp_session_name(session, name, sizeof(name)),
                              session->iface->component->name, session->iface->dev_name,
                              session->tx.short_limit - 1);
    if (session->tx.eager_limit == UCS_MEMUNITS_INF) {
        ucs_string_buffer_appendf(&text, "then eager");
    } else {
        ucs_string_buffer_appendf(&text, "eager to %zu, then rendezvous %s",
                                  session->tx.eager_limit - 1,
                                  uct_link_describe_get(session->lane.link, get, sizeof(get)));
    }

    ucp_select_list_passed_over(session, &text);
    ucs_log_component(UCS_LOG_LEVEL_INFO, &always, "%s", ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
}

void ucp_select_report(const ucp_session_t *session)
{
    ucs_string_buffer_t failed = UCS_STRING_BUFFER_INITIALIZER;
    char                name[UCP_SESSION_NAME_MAX];
    int                 has_failed;

    ucp_selection_describe(ucp_select_of(session), 0, &failed);
    has_failed = (ucs_string_buffer_length(&failed) > 0);
    ucs_log(has_failed ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_INFO, "connected to %s over %s/%s%s%s",
            ucp_session_name(session, name, sizeof(name)), session->iface->component->name,
            session->iface->dev_name, has_failed ? ", after these failed:" : "",
            ucs_string_buffer_cstr(&failed));
    ucs_string_buffer_cleanup(&failed);

    if (session->worker->resources->config.settings->proto_info) {
        ucp_select_print_proto_info(session);
    }
}
