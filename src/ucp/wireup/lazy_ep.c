/* Makes endpoints from addresses, counts them, and wakes those that are lazy. */
#include "lazy_ep.h"

#include "address.h"

#include <stdlib.h>

typedef struct {
    ucs_hash_elem_t elem;
    uct_id_t        peer;
    uint32_t        num_eps[2]; /* ever made, indexed as a session's next_channel */
} ucp_ep_count_t;

static ucp_ep_count_t *ucp_ep_count_find(ucp_worker_t *worker, const uct_id_t *peer)
{
    ucs_hash_elem_t *elem = ucs_hash_find(&worker->ep_counts, ucs_load_le64(peer->bytes));

    for (; elem != NULL; elem = ucs_hash_find_next(elem)) {
        ucp_ep_count_t *count = ucs_container_of(elem, ucp_ep_count_t, elem);

        if (uct_id_compare(&count->peer, peer) == 0) {
            return count;
        }
    }
    return NULL;
}

/* NULL without memory. */
static ucp_ep_count_t *ucp_ep_count_get(ucp_worker_t *worker, const uct_id_t *peer)
{
    ucp_ep_count_t *count = ucp_ep_count_find(worker, peer);

    if ((count == NULL) && ((count = malloc(sizeof(*count))) != NULL)) {
        *count = (ucp_ep_count_t){.elem.key = ucs_load_le64(peer->bytes), .peer = *peer};
        ucs_hash_insert(&worker->ep_counts, &count->elem);
    }
    return count;
}

void ucp_lazy_ep_free_all(ucp_worker_t *worker)
{
    ucs_hash_elem_t *elem;

    ucs_hash_for_each (elem, &worker->ep_counts) {
        free(ucs_container_of(elem, ucp_ep_count_t, elem));
    }
    ucs_hash_cleanup(&worker->ep_counts);
}

/* A lazy endpoint is found by this channel. Where two peers share it, an endpoint only wakes early.
 */
static uint32_t ucp_lazy_ep_channel(const uct_peer_t *peer)
{
    return ucs_load_le32(peer->id.bytes) & ~UCP_CHANNEL_PAIRED;
}

static void ucp_lazy_ep_give_address(ucp_session_t *session, uint8_t *address)
{
    if (session->wireup.address == NULL) {
        session->wireup.address = address;
    } else {
        free(address);
    }
}

ucs_status_t ucp_lazy_ep_wake_slow(ucp_ep_t *ep)
{
    const uct_peer_t peer    = ucp_address_peer(ep->address);
    ucp_session_t   *session = ucp_session_get(ep->worker, &peer);

    if (session == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucp_lazy_ep_give_address(session, ep->address);
    ep->address = NULL;

    /* A lazy endpoint is the newest to its peer, as making another wakes it. */
    session->next_channel[0] = ucp_ep_count_find(ep->worker, &peer.id)->num_eps[0] - 1;
    ucp_ep_move(ep, session);
    return UCS_OK;
}

/* Cannot fail for a peer that has a session. */
static ucs_status_t ucp_lazy_ep_wake_peer(ucp_worker_t *worker, const uct_peer_t *peer)
{
    ucp_ep_t *ep =
        (worker->lazy != NULL) ? ucp_ep_find(worker->lazy, ucp_lazy_ep_channel(peer)) : NULL;

    return (ep != NULL) ? ucp_lazy_ep_wake_slow(ep) : UCS_OK;
}

void ucp_lazy_ep_on_opened(ucp_session_t *session)
{
    const ucp_ep_count_t *count = ucp_ep_count_find(session->worker, &session->peer.id);

    if (count != NULL) {
        ucp_lazy_ep_wake_peer(session->worker, &session->peer);
        memcpy(session->next_channel, count->num_eps, sizeof(count->num_eps));
    }
}

static ucp_ep_t *ucp_lazy_ep_open_unconnected(ucp_worker_t *worker, const uct_peer_t *peer)
{
    ucp_ep_t *ep;

    if (worker->lazy == NULL) {
        worker->lazy = ucp_session_new_peerless(worker, UCP_SESSION_LAZY);
        if (worker->lazy == NULL) {
            return NULL;
        }
        ucp_session_hold(worker->lazy);
    }

    ep = ucp_ep_open_channel(worker->lazy, ucp_lazy_ep_channel(peer));
    if ((ep != NULL) && (peer->host_id == worker->self.host_id)) {
        ucs_list_del(&ep->list);
        ucs_list_add_head(&worker->lazy->eps, &ep->list);
        worker->oversub = UCP_OVERSUB_UNKNOWN;
    }
    return ep;
}

/* Takes over the address, unless it returns NULL for lack of memory. */
static ucp_ep_t *ucp_lazy_ep_new(ucp_worker_t *worker, const uct_peer_t *peer, uint8_t *address,
                                 uint32_t channel, int pair_up)
{
    ucp_session_t *session = ucp_ep_find_orphaned(worker, peer, channel);
    ucp_ep_t      *ep;

    /* An endpoint that pairs up has its channel at once, as its twin's depends on it. */
    if ((session == NULL) && !pair_up && !ucp_session_exists(worker, peer)) {
        if ((ep = ucp_lazy_ep_open_unconnected(worker, peer)) != NULL) {
            ep->address = address;
        }
        return ep;
    }

    if ((session == NULL) && ((session = ucp_session_get(worker, peer)) == NULL)) {
        return NULL;
    }

    session->next_channel[pair_up] = channel;
    ep                             = ucp_ep_open(session, pair_up);
    if (ep != NULL) {
        ucp_lazy_ep_give_address(session, address);
    }
    return ep;
}

ucs_status_t ucp_lazy_ep_open(ucp_worker_t *worker, const uint8_t *address, int pair_up,
                              ucp_ep_t **ep_p)
{
    ucp_ep_count_t *count;
    uct_peer_t      peer;
    uint8_t        *copy;
    ucs_status_t    status = ucp_address_check(address, &peer);

    if (status != UCS_OK) {
        return status;
    }
    if (!ucp_address_has_path(worker, address)) {
        ucp_worker_count(worker, UCP_WORKER_STAT_UNREACHABLE);
        ucp_address_explain(worker, address);
        return UCS_ERR_UNREACHABLE;
    }

    /* The older endpoint takes the earlier channel. */
    if ((ucp_lazy_ep_wake_peer(worker, &peer) != UCS_OK) ||
        ((count = ucp_ep_count_get(worker, &peer.id)) == NULL) ||
        ((copy = malloc(ucp_address_length(address))) == NULL)) {
        return UCS_ERR_NO_MEMORY;
    }

    pair_up = pair_up && (uct_id_compare(&peer.id, &worker->self.id) == 0);
    *ep_p   = ucp_lazy_ep_new(worker, &peer, memcpy(copy, address, ucp_address_length(address)),
                              count->num_eps[pair_up], pair_up);
    if (*ep_p == NULL) {
        free(copy);
        return UCS_ERR_NO_MEMORY;
    }

    ++count->num_eps[pair_up];
    return UCS_OK;
}
