/* A session retires when neither side has a use for it. The side that hears of the other's last
 * close, and has none either, proposes to close. If it finds a new use before the answer comes,
 * that moves to a new session.
 *
 * The peer may have opened, used and closed an endpoint meanwhile, and the side that proposed has
 * to keep that stream. So a proposal counts the closes that its maker has heard of, and is declined
 * if it has missed one. */
#ifndef UCP_RETIRE_H
#define UCP_RETIRE_H

#include "session.h"

BEGIN_C_DECLS

/* Control frames. */
void ucp_session_on_peer_deserted(ucp_session_t *session);
void ucp_session_on_retire(ucp_session_t *session, uint64_t closes_heard);
void ucp_session_on_keep(ucp_session_t *session);

/* The link of a retiring session has closed. */
void ucp_session_retire(ucp_session_t *session);

/* Moves the endpoints and operations of an interim session to the peer's real one, and ends it. */
void ucp_session_succeed(ucp_session_t *interim, ucp_session_t *session);

END_C_DECLS

#endif
