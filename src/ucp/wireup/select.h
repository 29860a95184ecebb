/* Finds a link for a session by trying its candidate paths, best first. The next one starts when
 * the last has failed or has been slow for a moment, so a dead address costs little. The owner runs
 * this; the handshakes themselves run on the service thread. */
#ifndef UCP_DIAL_H
#define UCP_DIAL_H

#include <ucp/session/session.h>

BEGIN_C_DECLS

/* A connected socket that is the last resort, or the reason why it cannot be. */
typedef struct {
    int               fd; /* the dial closes it in any case; -1 if the peer has closed it */
    int               is_connector;
    uct_link_iface_t *iface; /* NULL if it may not carry a link */
} ucp_dial_socket_t;

/* Tries the paths that the session's address offers. */
void ucp_dial_address(ucp_session_t *session);

/* Tries these paths and then the socket, which may be NULL. */
void ucp_dial_start(ucp_session_t *session, const uct_path_t *paths, unsigned num_paths,
                    const ucp_dial_socket_t *socket);

/* Starts what is due, or ends the session if nothing is left to try. Only from progress. */
void ucp_dial_advance(ucp_session_t *session);

void ucp_dial_on_failed(ucp_session_t *session, uct_link_t *link, ucs_status_t status,
                        const char *reason);

/* Logs the open link, and why any better path was passed over. */
void ucp_dial_report_choice(const ucp_session_t *session);

int ucp_dial_has_candidate(const ucp_session_t *session, const uct_component_t *component);

/* Appends, each after a semicolon, the candidates that ranked above the open link. */
void ucp_dial_list_passed_over(const ucp_session_t *session, ucs_string_buffer_t *text);

/* Gives up every candidate but the session's chosen link. */
void ucp_dial_stop(ucp_session_t *session);

/* The interface that a session uses, or would try first; NULL if that is not known yet. */
const uct_link_iface_t *ucp_select_likely_iface(const ucp_session_t *session);

END_C_DECLS

#endif
