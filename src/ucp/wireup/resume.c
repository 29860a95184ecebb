/* Answers the questions of a link that resumes, and judges a first connection's failures. */
#include "resume.h"

#include <ucp/session/lane_report.h>
#include <ucs/debug/log.h>
#include <ucs/sys/netdev.h>

#include <stdlib.h>

/* What resets every connection for this long is no passing fault. */
#define UCP_RESUME_RESET_TIME (5 * UCS_NSEC_PER_SEC)

uct_path_t *ucp_resume_list_paths(void *session, unsigned *count_p)
{
    uct_path_t *paths = malloc(UCP_MAX_PATHS * sizeof(*paths));

    if (paths == NULL) {
        return NULL;
    }

    *count_p = ucp_session_list_paths(session, paths);
    return realloc(paths, (*count_p + 1) * sizeof(*paths)) ?: paths;
}

int ucp_resume_is_patient(void *arg)
{
    const ucp_session_t *session = arg;

    return !session->worker->options.aborts_on_unhandled ||
           (ucs_load_relaxed(&session->errors) == UCP_ERRORS_UNHANDLED);
}

void ucp_resume_on_resumed(uct_link_t *link)
{
    /* A component of its own lets the line through, whatever UCX_LOG_LEVEL says. */
    ucs_log_component_config_t always  = {UCS_LOG_LEVEL_INFO, "Weft", "*"};
    const ucp_session_t       *session = ucp_session_of(link);
    char                       name[UCP_SESSION_NAME_MAX];

    ucp_lane_report_resumed(session);
    if (session->worker->resources->config.settings->proto_info) {
        ucs_log_component(UCS_LOG_LEVEL_INFO, &always, "peer %s over %s: resumption %u, %s%s",
                          ucp_session_name(session, name, sizeof(name)),
                          link->iface->component->name, link->num_resumptions,
                          (link->detour[0] != '\0') ? "failed over to " : "on its first path",
                          link->detour);
    }
}

static int ucp_resume_is_here(const ucp_candidate_t *candidate)
{
    const struct sockaddr *address = (const struct sockaddr *)&candidate->path.address;
    char                   device[IFNAMSIZ];

    return ucs_inet_is_loopback(address) ||
           (ucs_netdev_name_of(address, device, sizeof(device)) == UCS_OK);
}

int ucp_resume_was_cut_short(const ucp_selection_t *selection, const ucp_candidate_t *candidate)
{
    return candidate->may_pass && (candidate->status == UCS_ERR_CONNECTION_RESET) &&
           (ucs_time_now() < selection->started_at + UCP_RESUME_RESET_TIME) &&
           !ucp_resume_is_here(candidate);
}

/* The interface whose settings count: the candidate's own, or one of the transport of its CM. */
static const uct_link_iface_t *ucp_resume_iface_of(const ucp_session_t   *session,
                                                   const ucp_candidate_t *candidate)
{
    const ucp_worker_iface_t *entry =
        (candidate->transport != NULL)
            ? ucp_worker_find_iface(session->worker, candidate->transport, "")
            : NULL;

    return (entry != NULL) ? entry->iface : candidate->path.iface;
}

int ucp_resume_should_connect_again(ucp_session_t *session, const ucp_selection_t *selection)
{
    const int               is_patient = ucp_resume_is_patient(session);
    const uct_link_iface_t *best       = NULL;
    int                     has_hope   = 0;

    ucp_selection_for_each (candidate, selection) {
        /* An address of this host shows nothing of a peer elsewhere, as when both have a bridge for
         * containers; and the way to a peer here has no outages. */
        if (candidate->is_socket || candidate->path.is_certain || ucp_resume_is_here(candidate)) {
            continue;
        }
        if (!candidate->may_pass) {
            return 0;
        }

        /* One who has asked for errors wants to hear of a peer that cannot be reached. */
        best = best ?: ucp_resume_iface_of(session, candidate);
        has_hope |= (candidate->status == UCS_ERR_CONNECTION_RESET)
                        ? ucp_resume_was_cut_short(selection, candidate)
                        : is_patient;
    }

    return has_hope && (best != NULL) && !best->is_connect_timeout_set &&
           !selection->should_look_again && !ucp_session_is_private(session) &&
           (ucs_time_now() < selection->started_at + uct_link_iface_patience(best, is_patient));
}
