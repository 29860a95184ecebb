/* Which of this host's addresses a name (name.h) should give. Nothing here has state. */
#ifndef UCP_HOST_H
#define UCP_HOST_H

#include <ucp/match/name.h>

#include <ucp/session/base_worker.h>

BEGIN_C_DECLS

int ucp_sockaddr_is_wildcard(const struct sockaddr *address);

/* The plain name of a bound socket. A wildcard gives way to the best address of its family. */
void ucp_host_name_socket(const ucp_resources_t *resources, const struct sockaddr *bound,
                          ucp_name_t *name);

/* A worker's full name, but for the port. Returns the address to listen on. */
struct sockaddr_storage ucp_host_name_fully(const ucp_worker_t *worker, ucp_name_t *name);

END_C_DECLS

#endif
