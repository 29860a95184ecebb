/* Makes endpoints from addresses, counts them, and wakes those that lie dormant. */
#include "contact.h"

#include "address.h"

#include <stdlib.h>

typedef struct {
    ucs_hash_elem_t elem;
    uct_id_t        peer;
    uint32_t        num_eps[2]; /* ever made, indexed as a session's next_channel */
} ucp_contact_t;

static ucp_contact_t *ucp_contact_find(ucp_worker_t *worker, const uct_id_t *peer)
{
    ucs_hash_elem_t *elem = ucs_hash_find(&worker->contacts, ucs_load_le64(peer->bytes));

    for (; elem != NULL; elem = ucs_hash_find_next(elem)) {
        ucp_contact_t *contact = ucs_container_of(elem, ucp_contact_t, elem);

        if (uct_id_compare(&contact->peer, peer) == 0) {
            return contact;
        }
    }
    return NULL;
}

/* NULL without memory. */
static ucp_contact_t *ucp_contact_get(ucp_worker_t *worker, const uct_id_t *peer)
{
    ucp_contact_t *contact = ucp_contact_find(worker, peer);

    if ((contact == NULL) && ((contact = malloc(sizeof(*contact))) != NULL)) {
        *contact = (ucp_contact_t){.elem.key = ucs_load_le64(peer->bytes), .peer = *peer};
        ucs_hash_insert(&worker->contacts, &contact->elem);
    }
    return contact;
}

void ucp_contact_free_all(ucp_worker_t *worker)
{
    ucs_hash_elem_t *elem;

    ucs_hash_for_each (elem, &worker->contacts) {
        free(ucs_container_of(elem, ucp_contact_t, elem));
    }
    ucs_hash_cleanup(&worker->contacts);
}

/* A dormant endpoint is found by this channel. Where two peers share it, one only wakes early. */
static uint32_t ucp_contact_channel(const uct_peer_t *peer)
{
    return ucs_load_le32(peer->id.bytes) & ~UCP_CHANNEL_PAIRED;
}

static void ucp_contact_give_address(ucp_session_t *session, uint8_t *address)
{
    if (session->address == NULL) {
        session->address = address;
    } else {
        free(address);
    }
}

ucs_status_t ucp_contact_wake_slow(ucp_ep_t *ep)
{
    const uct_peer_t peer    = ucp_address_peer(ep->address);
    ucp_session_t   *session = ucp_session_get(ep->worker, &peer);

    if (session == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucp_contact_give_address(session, ep->address);
    ep->address = NULL;

    /* A dormant endpoint is the newest to its peer, as making another wakes it. */
    session->next_channel[0] = ucp_contact_find(ep->worker, &peer.id)->num_eps[0] - 1;
    ucp_ep_move(ep, session);
    return UCS_OK;
}

/* Cannot fail for a peer that has a session. */
static ucs_status_t ucp_contact_wake_peer(ucp_worker_t *worker, const uct_peer_t *peer)
{
    ucp_ep_t *ep =
        (worker->dormant != NULL) ? ucp_ep_find(worker->dormant, ucp_contact_channel(peer)) : NULL;

    return (ep != NULL) ? ucp_contact_wake_slow(ep) : UCS_OK;
}

void ucp_contact_on_opened(ucp_session_t *session)
{
    const ucp_contact_t *contact = ucp_contact_find(session->worker, &session->peer.id);

    if (contact != NULL) {
        ucp_contact_wake_peer(session->worker, &session->peer);
        memcpy(session->next_channel, contact->num_eps, sizeof(contact->num_eps));
    }
}

static ucp_ep_t *ucp_contact_open_dormant(ucp_worker_t *worker, const uct_peer_t *peer)
{
    ucp_ep_t *ep;

    if (worker->dormant == NULL) {
        worker->dormant = ucp_session_new_interim(worker);
        if (worker->dormant == NULL) {
            return NULL;
        }
        ucp_session_hold(worker->dormant);
    }

    ep = ucp_ep_open_channel(worker->dormant, ucp_contact_channel(peer));
    if ((ep != NULL) && (peer->host_id == worker->self.host_id)) {
        ucs_list_del(&ep->list);
        ucs_list_add_head(&worker->dormant->eps, &ep->list);
        worker->crowd = UCP_CROWD_UNKNOWN;
    }
    return ep;
}

/* Takes over the address, unless it returns NULL for lack of memory. */
static ucp_ep_t *ucp_contact_new_ep(ucp_worker_t *worker, const uct_peer_t *peer, uint8_t *address,
                                    uint32_t channel, int pair_up)
{
    ucp_session_t *session = ucp_ep_find_orphaned(worker, peer, channel);
    ucp_ep_t      *ep;

    /* One that pairs up has its channel at once, as its twin's depends on it. */
    if ((session == NULL) && !pair_up && !ucp_session_exists(worker, peer)) {
        if ((ep = ucp_contact_open_dormant(worker, peer)) != NULL) {
            ep->address = address;
        }
        return ep;
    }

    if ((session == NULL) && ((session = ucp_session_get(worker, peer)) == NULL)) {
        return NULL;
    }

    session->next_channel[pair_up] = channel;
    ep                    = ucp_ep_open(session, pair_up);
    if (ep != NULL) {
        ucp_contact_give_address(session, address);
    }
    return ep;
}

ucs_status_t ucp_contact_open(ucp_worker_t *worker, const uint8_t *address, int pair_up,
                              ucp_ep_t **ep_p)
{
    ucp_contact_t *contact;
    uct_peer_t     peer;
    uint8_t       *copy;
    ucs_status_t   status = ucp_address_check(address, &peer);

    if (status != UCS_OK) {
        return status;
    }
    if (!ucp_address_has_path(worker, &peer, address)) {
        ucp_worker_count(worker, UCP_WORKER_STAT_UNREACHABLE);
        ucp_address_explain(worker, &peer, address);
        return UCS_ERR_UNREACHABLE;
    }

    /* The older endpoint takes the earlier channel. */
    if ((ucp_contact_wake_peer(worker, &peer) != UCS_OK) ||
        ((contact = ucp_contact_get(worker, &peer.id)) == NULL) ||
        ((copy = malloc(ucp_address_length(address))) == NULL)) {
        return UCS_ERR_NO_MEMORY;
    }

    pair_up = pair_up && (uct_id_compare(&peer.id, &worker->self.id) == 0);
    *ep_p   = ucp_contact_new_ep(worker, &peer, memcpy(copy, address, ucp_address_length(address)),
                                 contact->num_eps[pair_up], pair_up);
    if (*ep_p == NULL) {
        free(copy);
        return UCS_ERR_NO_MEMORY;
    }

    ++contact->num_eps[pair_up];
    return UCS_OK;
}
