/* The life of a flow, its fences, and the bound on what is copied for it. */
#include "xfer.h"

#include <fabric/base/provider.h>
#include <ucp/proto/flush.h>
#include <ucp/proto/rma.h>
#include <ucp/proto/tag.h>
#include <ucp/session/credit.h>
#include <ucp/session/send.h>

#include <stdlib.h>

/* In the units of ucp_credit_charge(). A flow may have the floor even if others have brought the
 * endpoint to its limit, so slow peers never stop injects to the rest. */
enum { FAB_COPY_LIMIT = 64 * 1024 * 1024, FAB_COPY_FLOOR = 64 * 1024 };

fab_flow_t *fab_flow_new(fab_ep_t *ep, size_t index)
{
    fab_flow_t *flow = calloc(1, sizeof(*flow));

    if (flow != NULL) {
        flow->ep               = ep;
        flow->index            = index;
        flow->route            = ep->peers[index].route;
        flow->route->user_data = ep->peers[index].flow = flow;
        ucs_list_head_init(&flow->backlog);
        ucs_list_add_tail(&ep->flows, &flow->list);
    }
    return flow;
}

/* Copies. */

static size_t fab_session_copied(const ucp_session_t *session)
{
    const ucp_ep_t *route;
    size_t          copied = 0;

    ucs_list_for_each (route, ucp_session_eps(session), list) {
        const fab_flow_t *flow = route->user_data;

        copied += (flow != NULL) ? flow->copied : 0;
    }
    return copied;
}

/* A message is taken only if the peer is sure to store it, so that it never waits for a receive:
 * either it is next to go and has credit, or the session's overdraft covers it and all before it.
 */
int fab_flow_can_copy(const fab_flow_t *flow, size_t length, int is_message)
{
    const ucp_session_t *session = flow->route->session;
    size_t               charge  = ucp_credit_charge(length);
    size_t               copied  = fab_session_copied(session) + charge;

    if ((copied > UCP_CREDIT_OVERDRAFT) || ((flow->ep->copied + charge > FAB_COPY_LIMIT) &&
                                            (flow->copied + charge > FAB_COPY_FLOOR))) {
        return 0;
    }
    return !is_message || ucp_session_has_overdraft(session, copied) ||
           ((copied == charge) && ucp_session_has_credit(session, charge) &&
            (flow->num_active == 0));
}

void fab_flow_charge(fab_flow_t *flow, fab_request_t *request, size_t length)
{
    request->charge = ucp_credit_charge(length);
    flow->copied += request->charge;
    flow->ep->copied += request->charge;
}

void fab_flow_finish(fab_flow_t *flow, fab_request_t *request)
{
    flow->copied -= request->charge;
    flow->ep->copied -= request->charge;
    if ((request->error != 0) && ucp_session_is_ended(flow->route->session)) {
        fab_loss_record(flow, request);
    }
    fab_request_finish(request, flow->ep->tx.cq);
}

/* Ending. */

static void fab_flow_detach(fab_flow_t *flow)
{
    if (flow->index != FAB_FLOW_DETACHED) {
        flow->ep->peers[flow->index].route = NULL;
        flow->ep->peers[flow->index].flow  = NULL;
        flow->index                        = FAB_FLOW_DETACHED;
    }
}

static void fab_flow_on_closed(ucp_op_t *op, ucs_status_t status)
{
    fab_flow_t    *flow    = ucs_container_of(op, fab_flow_t, close);
    ucp_session_t *session = flow->closing_in;

    if (flow->ep != NULL) {
        /* A drain timeout that the user has set ends the close, but not the session. */
        (status == UCS_ERR_TIMED_OUT) ? fab_loss_post_gap(flow->ep, flow, status)
                                      : fab_loss_report_gap(flow->ep, flow, session);
        fab_loss_keep(flow, session);
    } else {
        free(flow);
    }
    ucp_session_release(session);
}

/* The close lasts until the peer's host has all that was sent, and so shows a gap until then. It
 * starts only when the flow is idle, as until then the route may move to another session. */
static void fab_flow_close_if_forgotten(fab_flow_t *flow)
{
    if ((flow->index == FAB_FLOW_DETACHED) && (flow->num_active == 0) &&
        (flow->closing_in == NULL)) {
        flow->closing_in = flow->route->session;
        flow->close.hook = fab_flow_on_closed;
        ucp_buffer_init(&flow->close.buffer, NULL, 0);
        ucp_session_hold(flow->closing_in);
        ucp_ep_close(flow->route, 0, &flow->close);
    }
}

void fab_flow_forget(fab_flow_t *flow)
{
    fab_flow_detach(flow);
    fab_flow_close_if_forgotten(flow);
}

static void fab_flow_drop_route(fab_flow_t *flow)
{
    fab_flow_detach(flow);
    flow->route->user_data = NULL;
    ucp_ep_close(flow->route, 1, NULL);
}

/* The flow's requests have all failed by now. Its backlog failed when the last active request did.
 */
void fab_flow_on_end(void *arg, ucp_ep_t *route, ucs_status_t status)
{
    fab_flow_t          *flow    = arg;
    const ucp_session_t *session = route->session;

    if (!ucp_session_ended_in_order(session) && (flow->index != FAB_FLOW_DETACHED)) {
        fab_warn(FI_LOG_EP_DATA, "lost the peer at fi_addr %zu: %s", flow->index,
                 ucp_session_end_reason(session));
    }
    fab_loss_report_gap(flow->ep, flow, session);
    fab_flow_drop_route(flow);
    fab_loss_keep(flow, session);
}

/* Fences. */

/* Short sends go straight to the route in the table, so it is hidden while they must wait. */
static void fab_flow_show_route(fab_flow_t *flow)
{
    if (flow->index != FAB_FLOW_DETACHED) {
        flow->ep->peers[flow->index].route = ucs_list_is_empty(&flow->backlog) ? flow->route : NULL;
    }
}

ucs_status_t fab_flow_follow_reads(const fab_ep_t *ep, uint64_t kind, ucp_ep_t *route)
{
    return ((kind != (FI_RMA | FI_READ)) && fab_flow_must_follow_reads(ep, route))
               ? ucp_fence_reads(route)
               : UCS_OK;
}

static void fab_flow_launch(fab_flow_t *flow, fab_request_t *request)
{
    const ucp_ext_hdr_t *ext =
        ((request->ext.queue | request->ext.flags) != 0) ? &request->ext : NULL;
    uint64_t kind = request->entry.flags;

    ++flow->num_active;
    if ((kind & FI_SEND) && (request->flags & FI_INJECT)) {
        ucp_tag_inject(flow->route, &request->op, ext);
    } else if (kind & FI_SEND) {
        ucp_tag_send(flow->route, &request->op, ext);
    } else if (kind & FI_ATOMIC) {
        ucp_rma_atomic(flow->route, &request->op, ext);
    } else if (kind & FI_WRITE) {
        ucp_rma_put(flow->route, &request->op, ext);
    } else {
        ucp_rma_get(flow->route, &request->op, ext);
    }
}

void fab_flow_submit(fab_flow_t *flow, fab_request_t *request, int is_fenced)
{
    request->flow = flow;
    fab_side_add(&flow->ep->tx, request);
    if (ucs_list_is_empty(&flow->backlog) && (!is_fenced || (flow->num_active == 0))) {
        fab_flow_launch(flow, request);
        return;
    }

    request->is_fenced = is_fenced;
    request->op.state  = UCP_OP_LOOSE;
    ucs_list_add_tail(&flow->backlog, &request->op.list);
    fab_flow_show_route(flow);
}

/* For a request that has been taken out of the backlog, and will not start. */
static void fab_flow_fail(fab_flow_t *flow, fab_request_t *request, ucs_status_t status)
{
    ++flow->num_active;
    request->op.hook(&request->op, status);
}

static void fab_flow_run_backlog(fab_flow_t *flow)
{
    while (!ucs_list_is_empty(&flow->backlog)) {
        fab_request_t *request = ucs_list_head(&flow->backlog, fab_request_t, op.list);
        ucs_status_t   status;

        if (request->is_fenced && (flow->num_active > 0)) {
            return;
        }

        ucs_list_del(&request->op.list);
        status = fab_flow_follow_reads(flow->ep, request->entry.flags, flow->route);
        (status == UCS_OK) ? fab_flow_launch(flow, request) : fab_flow_fail(flow, request, status);
    }
}

void fab_flow_advance(fab_flow_t *flow)
{
    --flow->num_active;
    if (flow->is_advancing) {
        return;
    }

    if (!ucs_list_is_empty(&flow->backlog)) {
        flow->is_advancing = 1;
        fab_flow_run_backlog(flow);
        flow->is_advancing = 0;
        fab_flow_show_route(flow);
    }
    fab_flow_close_if_forgotten(flow);
}

void fab_flow_cancel(fab_request_t *request)
{
    fab_flow_t *flow = request->flow;

    if (!fab_request_is_in_backlog(request)) {
        ucp_op_cancel(NULL, &request->op);
        return;
    }

    /* What follows a fenced request waits for all before it, even if that request never starts. */
    if (request->op.list.next != &flow->backlog) {
        ucs_container_of(request->op.list.next, fab_request_t, op.list)->is_fenced |=
            request->is_fenced;
    }
    ucs_list_del(&request->op.list);
    fab_flow_show_route(flow);
    fab_flow_fail(flow, request, UCS_ERR_CANCELED);
}

static void fab_flow_cancel_all(fab_ep_t *ep)
{
    fab_flow_t *flow;

    /* The backlogs first, which would otherwise start. Each is behind an active request. */
    ucs_list_for_each (flow, &ep->flows, list) {
        while (!ucs_list_is_empty(&flow->backlog)) {
            fab_flow_cancel(ucs_list_head(&flow->backlog, fab_request_t, op.list));
        }
    }

    /* A purge cancels every request on that route. */
    while (!ucs_list_is_empty(&ep->tx.requests)) {
        ucp_ep_t *route = ucs_list_head(&ep->tx.requests, fab_request_t, list)->op.ep;

        ucp_ep_hold(route);
        ucp_send_purge(route);
        ucp_ep_release(route);
    }
}

static void fab_flow_leave_connection(fab_peer_t *peer)
{
    peer->flow = NULL;
    if (peer->route != NULL) {
        peer->route->user_data = NULL;
    }
}

void fab_flow_close_all(fab_ep_t *ep)
{
    fab_flow_cancel_all(ep);
    while (!ucs_list_is_empty(&ep->flows)) {
        fab_flow_t *flow = ucs_list_head(&ep->flows, fab_flow_t, list);

        ucs_list_del(&flow->list);
        if (flow->closing_in != NULL) {
            flow->ep = NULL;
            continue;
        }

        if (ep->address_mask != 0) {
            fab_flow_drop_route(flow);
        } else {
            fab_flow_leave_connection(&ep->peers[0]);
        }
        free(flow);
    }
    fab_loss_drop_all(ep);
}
