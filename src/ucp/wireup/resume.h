/* How a session outlasts the network's faults: what its link needs of it in order to resume
 * (uct/link/resume.h), and for how long it tries to get a first link. */
#ifndef UCP_RESUME_H
#define UCP_RESUME_H

#include "select.h"

BEGIN_C_DECLS

/* Link handlers. */

uct_path_t *ucp_resume_list_paths(void *session, unsigned *count_p);

/* Whether an error would end the process or, in the provider, cost the program a peer that stock
 * TCP would have kept. From any thread. */
int ucp_resume_is_patient(void *session);

void ucp_resume_on_resumed(uct_link_t *link);

/* For a selection, under the async lock. */

/* Whether a reset has ended the candidate's handshake. The peer's host is there, so the same path
 * is tried again before any worse one, for a while. */
int ucp_resume_was_cut_short(const ucp_selection_t *selection, const ucp_candidate_t *candidate);

/* Every candidate has failed. Whether that may be an outage which an open link would outlast. */
int ucp_resume_should_connect_again(ucp_session_t *session, const ucp_selection_t *selection);

END_C_DECLS

#endif
