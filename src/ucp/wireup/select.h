/* Path selection: finds a link for a session by racing candidates, best first. The next candidate
 * starts when the last has failed or has been slow for a moment, so a dead address costs little.
 *
 * This is wire-up's one connect loop. The CM client (cm.h) runs it too, with its attempts as the
 * candidates. The worker's owner runs the loop, and the handshakes run on the service thread. */
#ifndef UCP_SELECT_H
#define UCP_SELECT_H

#include "paths.h"

#include <ucs/datastruct/string_buffer.h>
#include <uct/cm/cm.h>

BEGIN_C_DECLS

typedef enum {
    UCP_CANDIDATE_UNTRIED,
    UCP_CANDIDATE_TRYING,
    UCP_CANDIDATE_DEFERRED, /* the peer is there, but was not ready */
    UCP_CANDIDATE_FAILED
} ucp_candidate_state_t;

typedef struct {
    uct_path_t            path; /* an attempt of the CM client has no name and no interface */
    ucp_candidate_state_t state;
    ucs_status_t          status;   /* with which it last failed */
    int                   may_pass; /* that failure, once the network has mended */
    char                  reason[UCT_CM_REASON_MAX];

    /* For a path. */
    int         is_socket; /* it stands for the selection's socket */
    uct_link_t *link;      /* while trying */
    uct_link_t *spare;     /* a second link, started because the first is stalled; or NULL */

    /* For an attempt of the CM client. */
    const ucp_transport_t *transport;
    uct_ep_h               cm_ep; /* or NULL */
} ucp_candidate_t;

/* A CM's connected socket, which is the last candidate. */
typedef struct {
    int               fd; /* the selection closes it in any case; -1 if the peer has closed it */
    int               is_connector;
    uct_link_iface_t *iface; /* NULL if the socket may not carry a link */
    ucp_socket_ends_t ends;  /* a client's, read only while the selection starts */
} ucp_select_socket_t;

/* Leaves the candidate trying or failed. Is called under the async lock. */
typedef void (*ucp_candidate_start_t)(ucp_session_t *session, ucp_candidate_t *candidate);

typedef struct ucp_selection {
    ucp_candidate_start_t start;
    ucp_select_socket_t   socket;
    ucs_time_t            next_start; /* of another candidate, or of a deferred one */
    ucs_time_t            started_at;
    ucs_time_t            again_at; /* when every candidate has failed: of another round; or 0 */
    ucs_time_t            fall_back_at;
    ucs_time_t            spare_at; /* or UCS_TIME_INFINITY */
    ucs_time_t            retry_delay;
    ucs_time_t            warn_at;           /* or UCS_TIME_INFINITY */
    ucs_time_t            give_up_at;        /* if every candidate has failed by then */
    int                   should_look_again; /* the peer was not ready for the lookup's socket */
    unsigned              count;
    ucp_candidate_t       candidates[];
} ucp_selection_t;

#define ucp_selection_for_each(_candidate, _selection)                                 \
    for (__typeof__(&*(_selection)->candidates) _candidate = (_selection)->candidates; \
         _candidate < (_selection)->candidates + (_selection)->count; ++_candidate)

/* The loop. */

/* Has room for `max` candidates, which the caller adds. NULL without memory. */
ucp_selection_t *ucp_selection_new(unsigned max, ucp_candidate_start_t start);

/* Starts the candidates that are due, and has the session woken for the next. Returns whether
 * there is still hope of a link. */
int ucp_selection_step(ucp_session_t *session, ucp_selection_t *selection);

/* Appends a line for each candidate that has failed and, if asked, for each of the rest. */
void ucp_selection_describe(const ucp_selection_t *selection, int with_the_rest,
                            ucs_string_buffer_t *text);

/* Closes every candidate but the session's chosen link. */
void ucp_selection_free(ucp_session_t *session, ucp_selection_t *selection);

void ucp_candidate_fail(ucp_candidate_t *candidate, ucs_status_t status, const char *reason);

/* Whether a link has been chosen and is about to open, whichever side started it. */
int ucp_select_has_chosen(const ucp_session_t *session);

/* A session's selection of a path. */

/* Tries the paths that a worker address offers, and then the socket. Either may be NULL. With both,
 * only the paths that beat the socket are tried. */
void ucp_select_start(ucp_session_t *session, const uint8_t *address,
                      const ucp_select_socket_t *socket);

/* Starts what is due, or ends the session if nothing is left to try. Returns 1 if the peer has to
 * be looked up again instead. Only from progress. */
int ucp_select_advance(ucp_session_t *session);

/* A candidate's link has failed. The caller then advances the selection. */
void ucp_select_on_failed(ucp_session_t *session, uct_link_t *link, ucs_status_t status,
                          const char *reason);

void ucp_select_stop(ucp_session_t *session);

/* Logs the link that has just opened, and why any better path was passed over. */
void ucp_select_report(const ucp_session_t *session);

/* The interface that a session uses, or would try first; NULL if that is not known yet. */
const uct_link_iface_t *ucp_select_likely_iface(const ucp_session_t *session);

END_C_DECLS

#endif
