/* The steps of wire-up that a session asks for. */
#include "wireup.h"

#include "account.h"
#include "cm.h"
#include "select.h"
#include "lookup.h"
#include "lazy_ep.h"

static void ucp_wireup_connect(ucp_session_t *session)
{
    if ((session->wireup.address == NULL) && (session->wireup.name != NULL)) {
        ucp_call_look_up(session);
    } else {
        ucp_dial_address(session);
    }
}

static void ucp_wireup_advance(ucp_session_t *session)
{
    ucp_call_advance(session);
    if (session->state == UCP_SESSION_CONNECTING) {
        ucp_dial_advance(session);
    }
}

static void ucp_wireup_opening(ucp_session_t *session)
{
    if (!ucp_session_is_private(session)) {
        ucp_lazy_ep_on_opened(session);
    }
    ucp_dial_report_choice(session);
    if (session->worker->resources->config.settings->proto_info) {
        ucp_account_print(session);
    }
    ucp_door_introduce(session);
}

static void ucp_wireup_stop(ucp_session_t *session)
{
    ucp_dial_stop(session);
    ucp_call_stop(session);
}

static void ucp_wireup_cleanup(ucp_session_t *session)
{
    ucp_call_free(session->wireup.cm);
}

static const struct sockaddr *ucp_wireup_peer_address(const ucp_session_t *session)
{
    return (session->wireup.cm != NULL) ? (const struct sockaddr *)&session->wireup.cm->remote
                                        : NULL;
}

const ucp_wireup_ops_t ucp_wireup_ops = {.connect          = ucp_wireup_connect,
                                         .advance          = ucp_wireup_advance,
                                         .opening          = ucp_wireup_opening,
                                         .stop             = ucp_wireup_stop,
                                         .cleanup          = ucp_wireup_cleanup,
                                         .candidate_failed = ucp_dial_on_failed,
                                         .peer_address     = ucp_wireup_peer_address};
