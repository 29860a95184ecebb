/* Leads each step that a session asks for to the part of wire-up that takes it. */
#include "wireup.h"

#include "lazy_ep.h"
#include "lookup.h"
#include "rails.h"
#include "select.h"

/* With neither an address nor a name, the peer has started the session. Its link is chosen and
 * about to open, so the selection is empty. */
static void ucp_wireup_connect(ucp_session_t *session)
{
    if ((session->wireup.address == NULL) && (session->wireup.name != NULL)) {
        ucp_lookup_start(session);
        return;
    }

    /* A link may have to resume before it has opened. Without memory it only cannot dial. */
    if (session->wireup.address != NULL) {
        ucp_paths_keep(session, session->wireup.address, &(ucp_device_t){0}, NULL, NULL);
    }
    ucp_select_start(session, session->wireup.address, NULL);
}

static void ucp_wireup_advance(ucp_session_t *session)
{
    ucp_cm_advance(session);
    if ((session->state == UCP_SESSION_CONNECTING) && ucp_select_advance(session)) {
        ucp_lookup_start(session);
    }
}

static void ucp_wireup_candidate_failed(ucp_session_t *session, uct_link_t *link,
                                        ucs_status_t status, const char *reason)
{
    ucp_select_on_failed(session, link, status, reason);
    ucp_wireup_advance(session);
}

static void ucp_wireup_opening(ucp_session_t *session)
{
    if (!ucp_session_is_private(session)) {
        ucp_lazy_ep_on_opened(session);
    }
    ucp_select_report(session);
    ucp_lookup_introduce(session);
}

static void ucp_wireup_stop(ucp_session_t *session)
{
    ucp_select_stop(session);
    ucp_cm_stop(session);
}

static const struct sockaddr *ucp_wireup_peer_address(const ucp_session_t *session)
{
    const ucp_cm_info_t *info = ucp_cm_info(session);

    return (info != NULL) ? (const struct sockaddr *)&info->remote : NULL;
}

const ucp_wireup_ops_t ucp_wireup_ops = {.connect          = ucp_wireup_connect,
                                         .advance          = ucp_wireup_advance,
                                         .opening          = ucp_wireup_opening,
                                         .stop             = ucp_wireup_stop,
                                         .cleanup          = ucp_cm_cleanup,
                                         .candidate_failed = ucp_wireup_candidate_failed,
                                         .offer_lanes      = ucp_rails_offer_lanes,
                                         .peer_address     = ucp_wireup_peer_address,
                                         .list_paths       = ucp_session_list_paths};
