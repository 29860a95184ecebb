/* How sessions reach wire-up. */
#ifndef UCP_WIREUP_H
#define UCP_WIREUP_H

#include <ucp/session/session.h>

BEGIN_C_DECLS

extern const ucp_wireup_ops_t ucp_wireup_ops;

END_C_DECLS

#endif
