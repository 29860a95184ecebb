/* The account that UCX_PROTO_INFO asks for. The owner runs this. */
#ifndef UCP_ACCOUNT_H
#define UCP_ACCOUNT_H

#include <ucp/session/session.h>

BEGIN_C_DECLS

/* Logs one line for a session whose link has just opened, and whose dial is still there. */
void ucp_account_print(const ucp_session_t *session);

END_C_DECLS

#endif
