/* The engine's objects, declared once so that its headers need not include each other. */
#ifndef UCP_TYPES_H
#define UCP_TYPES_H

#include <ucp/api/ucp.h>

typedef struct ucp_context ucp_context_t;
typedef struct ucp_worker  ucp_worker_t;
typedef struct ucp_session ucp_session_t;
typedef struct ucp_bundle  ucp_bundle_t;
typedef struct ucp_ep      ucp_ep_t;
typedef struct ucp_op      ucp_op_t;
typedef struct ucp_mem     ucp_region_t;

#endif
