/* An endpoint's table of peers, by their index in the address vector. A peer whose session has
 * ended is forgotten, so the next operation looks it up afresh and reaches whoever has its name by
 * then. */
#include "provider.h"
#include "station.h"

#include <ucp/wireup/call.h>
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

static void fab_peer_on_end(void *arg, ucp_ep_t *route, ucs_status_t status)
{
    fab_ep_t *ep    = arg;
    size_t    index = (uintptr_t)route->user_data;

    if (!route->session->ended_in_order) {
        fab_warn(FI_LOG_EP_DATA, "lost the peer at fi_addr %zu: %s", index,
                 route->session->reason ?: ucs_status_string(status));
    }
    ep->peers[index].route = NULL;
    ucp_ep_close(route, 1, NULL);
}

static int fab_peer_open(fab_ep_t *ep, fab_av_t *av, size_t index)
{
    const ucp_name_t *name = fab_table_get(&av->table, index);
    fab_peer_t       *peer;

    if (name == NULL) {
        fab_warn(FI_LOG_EP_DATA, "fi_addr %zu is not in the endpoint's address vector", index);
        return -FI_EINVAL;
    }

    peer = fab_peer_slot(ep, index);
    if ((peer == NULL) ||
        ((peer->route = ucp_call_open_ep(&ep->station->engine->worker, name)) == NULL)) {
        return -FI_ENOMEM;
    }

    peer->route->on_error  = (ucp_err_handler_t){fab_peer_on_end, ep};
    peer->route->user_data = (void *)(uintptr_t)index;
    return 0;
}

int fab_peer_route(fab_ep_t *ep, fi_addr_t address, ucp_ep_t **route_p, unsigned *context_p)
{
    fab_av_t *av    = fab_ep_av(ep);
    size_t    index = 0;
    int       result;

    *context_p = 0;
    if (ep->address_mask == 0) {
        result = (ep->peers[0].route != NULL) ? 0 : -FI_ENOTCONN;
    } else if (!ep->station->owner->is_enabled) {
        result = -FI_EOPBADSTATE;
    } else {
        index      = fab_av_index(av, address);
        *context_p = (av->rx_ctx_bits > 0) ? (address >> (64 - av->rx_ctx_bits)) : 0;
        result     = (*context_p >= FAB_MAX_CONTEXTS) ? -FI_EINVAL
                     : ((index < ep->num_peers) && (ep->peers[index].route != NULL))
                         ? 0
                         : fab_peer_open(ep, av, index);
    }

    if (result == 0) {
        *route_p = ep->peers[index].route;
    }
    return result;
}

uint64_t fab_peer_key(fab_ep_t *ep, fi_addr_t address)
{
    fab_av_t         *av    = fab_ep_av(ep);
    size_t            index = (av != NULL) ? fab_av_index(av, address) : 0;
    const ucp_name_t *name  = (av != NULL) ? fab_table_get(&av->table, index) : NULL;
    uint64_t          key   = (name != NULL) ? ucp_name_key(name) : 0;
    fab_peer_t       *peer;

    /* A shared context hears of no removal, and so keeps nothing. */
    if ((key != 0) && (ep->station != NULL) && ((peer = fab_peer_slot(ep, index)) != NULL)) {
        peer->key = key;
    }
    return key;
}

/* Its operations carry on. */
void fab_peer_forget(fab_ep_t *ep, size_t index)
{
    if (index < ep->num_peers) {
        ucp_ep_t *route = ep->peers[index].route;

        ep->peers[index] = (fab_peer_t){0};
        if (route != NULL) {
            ucp_ep_close(route, 0, NULL);
        }
    }
}

void fab_peer_forget_all(fab_ep_t *ep)
{
    for (size_t i = 0; i < ep->num_peers; ++i) {
        if (ep->peers[i].route != NULL) {
            ucp_ep_close(ep->peers[i].route, 1, NULL);
        }
    }
    free(ep->peers);
    ep->peers     = NULL;
    ep->num_peers = 0;
}
