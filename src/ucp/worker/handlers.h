/* The tables that a worker hands to its links and its sessions. */
#ifndef UCP_HANDLERS_H
#define UCP_HANDLERS_H

#include <ucp/session/ep.h>

BEGIN_C_DECLS

extern const uct_link_handlers_t ucp_link_handlers;
extern const ucp_ep_handlers_t   ucp_ep_handlers;

END_C_DECLS

#endif
