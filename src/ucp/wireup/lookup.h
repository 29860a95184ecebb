/* A door lets peers reach a worker by a name (name.h), where its address would be too long. It is a
 * listener that tells the address, from the service thread, to those who have its secret: the
 * identity in a full name, or else the worker's authorization key. With neither it tells anyone.
 * The sessions that follow are the shared ones, and in each the worker first says its name. */
#ifndef UCP_DOOR_H
#define UCP_DOOR_H

#include "cm.h"
#include "host.h"

#include <ucp/session/session.h>

BEGIN_C_DECLS

typedef struct ucp_lookup_server {
    ucp_worker_t   *worker;
    ucp_name_t      name;
    ucp_secret_t    secret;
    ucp_listening_t listening;
} ucp_lookup_server_t;

/* With an address, whose port may be 0, the worker has a plain name. With NULL it has a full one,
 * for which its auth_key, even if that is none, must have a cipher. */
ucs_status_t ucp_lookup_listen(ucp_worker_t *worker, const ucs_sock_addr_t *address);

/* Does nothing to a worker that has none. */
void ucp_lookup_stop(ucp_worker_t *worker);

/* The endpoint name of a session's peer, or NULL if that is not known. */
static inline const ucp_name_t *ucp_lookup_peer_name(const ucp_session_t *session)
{
    return session->wireup.name;
}

/* For a session that is about to open. */
void ucp_door_introduce(ucp_session_t *session);

void ucp_lookup_on_name(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

END_C_DECLS

#endif
