/* Endpoints that are made from a worker's address.
 *
 * The n-th endpoint that each of two workers makes to the other have the same channel, whether the
 * earlier ones were used or not, and however many sessions have come and gone. So a worker keeps a
 * count of the endpoints that it has made to each peer.
 *
 * A job makes an endpoint to every rank and uses few, so an endpoint to a peer with no session is
 * lazy: it keeps the address itself, in a session that all lazy endpoints share and that never
 * connects. The fast paths find no link there, and need no test of their own. The endpoint wakes,
 * which moves it to the peer's session, before it is used, before another endpoint is made to that
 * peer, and when the peer connects. */
#ifndef UCP_LAZY_EP_H
#define UCP_LAZY_EP_H

#include <ucp/session/ep.h>

BEGIN_C_DECLS

/* The address comes from the user. Logs what is wrong with it. With `pair_up`, a worker's endpoints
 * to itself are joined two by two. */
ucs_status_t ucp_lazy_ep_open(ucp_worker_t *worker, const uint8_t *address, int pair_up,
                              ucp_ep_t **ep_p);

ucs_status_t ucp_lazy_ep_wake_slow(ucp_ep_t *ep);

/* Gives any endpoint its peer's session. Fails only with UCS_ERR_NO_MEMORY. */
static inline ucs_status_t ucp_lazy_ep_wake(ucp_ep_t *ep)
{
    return ucs_likely(ep->address == NULL) ? UCS_OK : ucp_lazy_ep_wake_slow(ep);
}

/* A shared session has its link. Wakes the lazy endpoint to its peer, if there is one. */
void ucp_lazy_ep_on_opened(ucp_session_t *session);

void ucp_lazy_ep_free_all(ucp_worker_t *worker);

END_C_DECLS

#endif
