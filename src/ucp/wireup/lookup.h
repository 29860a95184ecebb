/* Address lookup lets peers reach a worker by an endpoint name (name.h), where its worker address
 * would be too long. The lookup server tells that address, from the service thread, to clients that
 * have its secret: the identity in a full name, or else the worker's authorization key. With
 * neither it tells anyone. The sessions that follow are shared ones. */
#ifndef UCP_LOOKUP_H
#define UCP_LOOKUP_H

#include "listener.h"

BEGIN_C_DECLS

typedef struct ucp_lookup_server {
    ucp_worker_t   *worker;
    ucp_name_t      name;
    ucp_secret_t    secret;
    ucp_listening_t listening;
    ucp_device_t    device; /* to which the worker keeps */
} ucp_lookup_server_t;

/* The plain name of a bound socket. A wildcard gives way to the best address of its family. */
void ucp_host_name_socket(const ucp_resources_t *resources, const struct sockaddr *bound,
                          ucp_name_t *name);

/* Starts the lookup server. With an address, whose port may be 0, the worker has a plain name. With
 * NULL it has a full name, for which its auth_key, even if that is none, must have a cipher. */
ucs_status_t ucp_lookup_listen(ucp_worker_t *worker, const ucs_sock_addr_t *address);

/* Does nothing to a worker that has no lookup server. */
void ucp_lookup_stop(ucp_worker_t *worker);

/* An endpoint to a named peer, which is looked up on first use. NULL without memory. */
ucp_ep_t *ucp_lookup_open_ep(ucp_worker_t *worker, const ucp_name_t *name);

/* For a session that has its peer's name, and has started to connect. */
void ucp_lookup_start(ucp_session_t *session);

/* The endpoint name of a session's peer, or NULL if that is not known. */
static inline const ucp_name_t *ucp_lookup_peer_name(const ucp_session_t *session)
{
    return session->wireup.name;
}

/* Before a session opens, a worker with a lookup server sends its name. The side that has
 * connected a network link sends its address, which the other side may lack. */
void ucp_lookup_introduce(ucp_session_t *session);

/* The handler of that frame. */
void ucp_lookup_on_name(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

END_C_DECLS

#endif
