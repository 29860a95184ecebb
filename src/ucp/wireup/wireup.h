/* Wire-up finds a link for a session, which reaches it only through this table. Lowest first:
 * ifaces, address, header, select, cm, listener, lookup and lazy_ep. */
#ifndef UCP_WIREUP_H
#define UCP_WIREUP_H

#include <ucp/session/session.h>

BEGIN_C_DECLS

extern const ucp_wireup_ops_t ucp_wireup_ops;

END_C_DECLS

#endif
