/* Tells the program what an ended session has lost, and keeps the endpoint from reaching that peer
 * again until the program has read it. So nothing is delivered past a gap that nobody knows of.
 *
 * A loss has been read once its last entry has left the completion queue, or once the errors of the
 * counter that counted it have been looked at. */
#include "xfer.h"

#include <fabric/base/address.h>
#include <ucs/debug/log.h>

#include <stdlib.h>

void fab_loss_record(fab_flow_t *flow, fab_request_t *request)
{
    fab_cq_t *cq = flow->ep->tx.cq;

    flow->loss.status = request->status;
    flow->num_lost_injects += !!(request->flags & FAB_SILENT);
    if ((cq != NULL) && !flow->ep->is_closing) {
        request->is_loss   = 1;
        flow->loss.entries = ++cq->num_losses;
    }

    /* Deferred work has a counter of its own, which may be closed before the endpoint. */
    if (!(request->flags & FAB_DEFERRED) && (request->counter != NULL)) {
        flow->loss.counter = request->counter;
        flow->loss.reads   = request->counter->num_error_reads;
    }
}

/* The entry belongs to no operation. Without memory for it, the next call reports the loss. */
void fab_loss_post_gap(fab_ep_t *ep, fab_flow_t *flow, ucs_status_t status)
{
    const fab_xfer_t xfer    = {.kind = FI_SEND | (ep->caps & (FI_MSG | FI_TAGGED))};
    fab_request_t   *request = fab_xfer_request(ep, &xfer);

    if (flow != NULL) {
        flow->loss = (fab_loss_t){.status = status};
    }
    if (request == NULL) {
        return;
    }

    fab_request_fail(request, fab_error(status), status);
    if ((flow != NULL) && (ep->address_mask != 0)) {
        request->has_peer = 1;
        request->peer     = flow->name;
        fab_loss_record(flow, request);
    }
    fab_request_finish(request, ep->tx.cq);
}

void fab_loss_report_gap(fab_ep_t *ep, fab_flow_t *flow, const ucp_session_t *session)
{
    if (ucp_session_gap(session) != UCS_OK) {
        fab_loss_post_gap(ep, flow, ucp_session_gap(session));
    }
}

/* A flow to the same name that is still looking it up, as after fi_av_remove() and a new insertion;
 * or NULL. */
static fab_flow_t *fab_loss_find_successor(const fab_flow_t *lost)
{
    fab_flow_t *flow;

    ucs_list_for_each (flow, &lost->ep->flows, list) {
        if ((flow->closing_in == NULL) && !ucp_session_knows_peer(flow->route->session) &&
            !ucp_session_is_ended(flow->route->session) &&
            (memcmp(&flow->name, &lost->name, sizeof(flow->name)) == 0)) {
            return flow;
        }
    }
    return NULL;
}

void fab_loss_keep(fab_flow_t *flow, const ucp_session_t *session)
{
    char        name[UCP_SESSION_NAME_MAX];
    fab_flow_t *successor;

    ucs_list_del(&flow->list);
    if (flow->loss.status == UCS_OK) {
        free(flow);
        return;
    }

    /* A closing endpoint makes no entries. A peer that has left in order wanted no more. */
    if (flow->ep->is_closing && (flow->num_lost_injects > 0) &&
        !ucp_session_ended_in_order(session)) {
        ucs_warn("%zu injected operations of a closing endpoint have not reached %s: %s",
                 flow->num_lost_injects, ucp_session_name(session, name, sizeof(name)),
                 ucp_session_end_reason(session));
    }

    ucs_list_add_tail(&flow->ep->losses, &flow->list);
    if ((successor = fab_loss_find_successor(flow)) != NULL) {
        ucp_session_end(successor->route->session, flow->loss.status,
                        "an earlier connection to the peer has lost messages");
    }
}

static int fab_loss_has_been_read(const fab_ep_t *ep, const fab_loss_t *loss)
{
    return ((loss->entries != 0) && (ep->tx.cq->num_losses_read >= loss->entries)) ||
           ((loss->counter != NULL) && (loss->counter->num_error_reads != loss->reads));
}

/* Without both identities only the port can tell, as an endpoint has one on all of its addresses.
 */
static int fab_names_may_be_one_peer(const ucp_name_t *first, const ucp_name_t *second)
{
    const uct_id_t ids[] = {ucp_name_identity(first), ucp_name_identity(second)};
    fab_sockaddr_t addresses[2];

    if (!uct_id_is_none(&ids[0]) && !uct_id_is_none(&ids[1])) {
        return uct_id_compare(&ids[0], &ids[1]) == 0;
    }
    return !fab_sockaddr_of(first, AF_UNSPEC, &addresses[0]) ||
           !fab_sockaddr_of(second, AF_UNSPEC, &addresses[1]) ||
           (fab_sockaddr_port(&addresses[0]) == fab_sockaddr_port(&addresses[1]));
}

static void fab_loss_drop(fab_flow_t *flow)
{
    ucs_list_del(&flow->list);
    free(flow);
}

int fab_loss_check(fab_ep_t *ep, const ucp_name_t *name)
{
    fab_flow_t *flow, *next;

    ucs_list_for_each_safe (flow, next, &ep->losses, list) {
        const fab_loss_t loss = flow->loss;

        if (fab_loss_has_been_read(ep, &loss)) {
            fab_loss_drop(flow);
        } else if (fab_names_may_be_one_peer(&flow->name, name)) {
            if ((loss.entries != 0) || (loss.counter != NULL)) {
                return -FI_EAGAIN;
            }
            fab_loss_drop(flow);
            return -fab_error(loss.status);
        }
    }
    return 0;
}

void fab_loss_drop_all(fab_ep_t *ep)
{
    fab_flow_t *flow, *next;

    ucs_list_for_each_safe (flow, next, &ep->losses, list) {
        fab_loss_drop(flow);
    }
}
