/* An endpoint's table of peers, by their index in the address vector. A peer whose session has
 * ended is forgotten, so the next operation looks it up afresh and reaches whoever has its name by
 * then. */
#include "flow.h"

#include <fabric/base/provider.h>
#include <ucp/wireup/lookup.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

/* NULL without memory. */
static fab_peer_t *fab_peer_slot(fab_ep_t *ep, size_t index)
{
    if (index >= ep->num_peers) {
        size_t      count = ucs_max(index + 1, 2 * ep->num_peers);
        fab_peer_t *peers = reallocarray(ep->peers, count, sizeof(*peers));

        if (peers == NULL) {
            return NULL;
        }
        memset(peers + ep->num_peers, 0, (count - ep->num_peers) * sizeof(*peers));
        ep->peers     = peers;
        ep->num_peers = count;
    }
    return &ep->peers[index];
}

static int fab_peer_open(fab_ep_t *ep, fab_av_t *av, size_t index)
{
    const ucp_name_t *name = fab_table_get(&av->table, index);
    fab_peer_t       *peer;
    int               result;

    if (name == NULL) {
        fab_warn(FI_LOG_EP_DATA, "fi_addr %zu is not in the endpoint's address vector", index);
        return -FI_EINVAL;
    }

    result = fab_loss_check(ep, name);
    if (result != 0) {
        return result;
    }

    peer = fab_peer_slot(ep, index);
    if ((peer == NULL) ||
        ((peer->route = ucp_lookup_open_ep(&ep->contexts->worker->ucp, name)) == NULL)) {
        return -FI_ENOMEM;
    }

    if (fab_flow_new(ep, index) == NULL) {
        ucp_ep_close(peer->route, 1, NULL);
        peer->route = NULL;
        return -FI_ENOMEM;
    }

    peer->flow->name      = *name;
    peer->route->on_error = (ucp_err_handler_t){fab_flow_on_end, peer->flow};
    return 0;
}

/* A connection's route is its endpoint's to open and close, and may be gone before its flow. */
static int fab_peer_check_connection(fab_ep_t *ep)
{
    const fab_peer_t *peer = &ep->peers[0];

    if (peer->route == NULL) {
        return ((peer->flow != NULL) && !ucs_list_is_empty(&peer->flow->backlog)) ? 0
                                                                                  : -FI_ENOTCONN;
    }
    return ((peer->flow != NULL) || (fab_flow_new(ep, 0) != NULL)) ? 0 : -FI_ENOMEM;
}

int fab_peer_flow(fab_ep_t *ep, fi_addr_t address, fab_flow_t **flow_p, unsigned *context_p)
{
    fab_av_t *av    = fab_ep_av(ep);
    size_t    index = 0;
    int       result;

    *context_p = 0;
    if (ep->address_mask == 0) {
        result = fab_peer_check_connection(ep);
    } else if (!ep->contexts->owner->is_enabled) {
        result = -FI_EOPBADSTATE;
    } else {
        index      = fab_av_index(av, address);
        *context_p = (av->rx_ctx_bits > 0) ? (address >> (64 - av->rx_ctx_bits)) : 0;
        result     = (*context_p >= FAB_MAX_CONTEXTS) ? -FI_EINVAL
                     : ((index < ep->num_peers) && (ep->peers[index].flow != NULL))
                         ? 0
                         : fab_peer_open(ep, av, index);
    }

    if (result == 0) {
        *flow_p = ep->peers[index].flow;
    }
    return result;
}

uint64_t fab_peer_key(fab_ep_t *ep, fi_addr_t address)
{
    fab_av_t         *av    = fab_ep_av(ep);
    size_t            index = (av != NULL) ? fab_av_index(av, address) : 0;
    const ucp_name_t *name  = (av != NULL) ? fab_table_get(&av->table, index) : NULL;
    uint64_t          key   = (name != NULL) ? fab_alias_resolve(av, ucp_name_key(name)) : 0;
    fab_peer_t       *peer;

    /* A shared context hears of no removal, and so keeps nothing. */
    if ((key != 0) && (ep->contexts != NULL) && ((peer = fab_peer_slot(ep, index)) != NULL)) {
        peer->key = key;
    }
    return key;
}

void fab_peer_forget(fab_ep_t *ep, size_t index)
{
    if (index < ep->num_peers) {
        ep->peers[index].key = 0;
        if (ep->peers[index].flow != NULL) {
            fab_flow_forget(ep->peers[index].flow);
        }
    }
}

void fab_peer_forget_all(fab_ep_t *ep)
{
    free(ep->peers);
    ep->peers     = NULL;
    ep->num_peers = 0;
}
