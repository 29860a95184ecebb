/* Sends of any size and completion level, and what all outgoing operations share. */
#include "call.h"

#include <ucp/core/flush.h>
#include <ucp/tag/tag.h>
#include <ucs/debug/log.h>

/* Only what is waiting here counts against the size. Sends that wait for their match do not stop
 * others, one of which the peer may be waiting for. */
static int fab_send_has_room(const fab_ep_t *ep, const ucp_ep_t *route)
{
    return !fab_cq_is_full(ep->tx.cq) &&
           ((ep->tx.count < ep->tx.size) || (route->session->tx.clear != NULL));
}

static ucs_status_t fab_send_order(const fab_ep_t *ep, const fab_call_t *call, ucp_ep_t *route)
{
    if (call->flags & FI_FENCE) {
        return ucp_fence_all(route);
    }
    if (call->kind == (FI_RMA | FI_READ)) {
        return UCS_OK;
    }
    return fab_send_must_follow_reads(ep, route) ? ucp_fence_reads(route) : UCS_OK;
}

int fab_send_prepare(fab_ep_t *ep, const fab_call_t *call, ucp_ep_t **route_p, ucp_label_t *label)
{
    unsigned context;
    int      result = fab_peer_route(ep, call->address, route_p, &context);

    if (result != 0) {
        return result;
    }

    if (!(call->flags & FAB_DUE) && !fab_send_has_room(ep, *route_p)) {
        ucp_session_connect((*route_p)->session);
        return -FI_EAGAIN;
    }

    *label = (ucp_label_t){.immediate = call->data,
                           .queue     = context * FAB_QUEUES,
                           .flags = (call->flags & FI_REMOTE_CQ_DATA) ? UCP_LABEL_IMMEDIATE : 0};
    return -fab_error(fab_send_order(ep, call, *route_p));
}

void fab_send_done(ucp_op_t *op, ucs_status_t status)
{
    fab_request_t *request = ucs_container_of(op, fab_request_t, op);

    if (status != UCS_OK) {
        fab_request_fail(request, fab_error(status), status);
    }
    fab_side_remove(&request->ep->tx, request);
    fab_request_finish(request, request->ep->tx.cq);
}

/* Whether the peer has to say that it has the message. What has left on some links is there. */
static int fab_send_needs_receipt(uint64_t flags, const uct_link_t *link)
{
    return !(flags & FI_MATCH_COMPLETE) &&
           ((flags & (FI_DELIVERY_COMPLETE | FI_COMMIT_COMPLETE)) ||
            ((flags & FI_TRANSMIT_COMPLETE) &&
             ((link == NULL) || (link->ops->check_delivery != NULL))));
}

int fab_send_start(fab_ep_t *ep, const fab_call_t *call)
{
    fab_request_t *request;
    ucp_label_t    label;
    ucp_ep_t      *route;
    int            result = fab_send_prepare(ep, call, &route, &label);

    if (result != 0) {
        return result;
    }

    request = fab_call_request(ep, call);
    if (request == NULL) {
        return -FI_ENOMEM;
    }

    if (fab_request_take_data(request, call) != 0) {
        fab_request_abandon(request);
        return -FI_ENOMEM;
    }

    label.queue += fab_queue_of(call->kind);
    label.flags |=
        fab_send_needs_receipt(call->flags, route->session->link) ? UCP_LABEL_RECEIPT : 0;
    request->label   = label;
    request->op.hook = fab_send_done;
    request->op.tag  = (ucp_tag_send_t){call->tag, !!(call->flags & FI_MATCH_COMPLETE)};
    fab_side_add(&ep->tx, request);
    ucp_tag_send(route, &request->op, ((label.queue | label.flags) != 0) ? &request->label : NULL);
    if (call->flags & FAB_SILENT) {
        fab_hub_see_injects_off(&ep->domain->hub);
    }
    return 0;
}

/* An inject that the program takes for sent, although its data is still here. */
static int fab_send_is_unsent(const fab_request_t *request)
{
    ucp_op_state_t state = request->op.state;

    return (request->flags & FAB_SILENT) &&
           ((state == UCP_OP_QUEUED) || (state == UCP_OP_SENDING) || (state == UCP_OP_HELD) ||
            (state == UCP_OP_AWAIT_MATCH));
}

static size_t fab_send_count_unsent(const fab_ep_t *ep)
{
    const fab_request_t *request;
    size_t               count = 0;

    ucs_list_for_each (request, &ep->tx.requests, list) {
        count += fab_send_is_unsent(request);
    }
    return count;
}

/* Whether the peer's next progress call will move the session's queue. It may not, if that waits
 * for a match or an accept; and a peer in this process may be waiting for this very thread. */
static int fab_send_needs_only_progress(const ucp_session_t *session)
{
    int is_unaccepted = ucp_session_is_private(session) && (session->link == NULL);
    int is_here = ucp_session_is_local(session) && (session->peer.pid == session->worker->self.pid);

    return (session->tx.num_unmatched == 0) && !is_unaccepted && !is_here;
}

/* A peer that is alive, and has only been too busy to take an inject; or NULL. */
static const ucp_session_t *fab_send_find_busy_peer(const fab_ep_t *ep)
{
    const fab_request_t *request;

    ucs_list_for_each (request, &ep->tx.requests, list) {
        if (fab_send_is_unsent(request) && fab_send_needs_only_progress(request->op.session)) {
            return request->op.session;
        }
    }
    return NULL;
}

/* An MPI rank may send and finish long before its peer looks. Returns how many are left. */
static size_t fab_send_await_injects(fab_ep_t *ep)
{
    size_t               unsent = fab_linger(ep, fab_send_count_unsent);
    const ucp_session_t *peer   = fab_send_find_busy_peer(ep);
    char                 name[UCP_SESSION_NAME_MAX];

    if (peer != NULL) {
        ucs_warn("%s has not taken what a closing endpoint injected, and may be stopped or busy; "
                 "still waiting",
                 ucp_session_name(peer, name, sizeof(name)));
    }
    while (fab_send_find_busy_peer(ep) != NULL) {
        unsent = fab_linger(ep, fab_send_count_unsent);
    }
    return unsent;
}

void fab_send_stop(fab_ep_t *ep)
{
    size_t unsent = fab_send_await_injects(ep);

    if (unsent > 0) {
        ucs_warn("an endpoint closes with %zu injected operations that its peers have not taken; "
                 "close it only once they have",
                 unsent);
    }

    /* Each takes all others on its route along. */
    while (!ucs_list_is_empty(&ep->tx.requests)) {
        ucp_ep_t *route = ucs_list_head(&ep->tx.requests, fab_request_t, list)->op.ep;

        ucp_ep_hold(route);
        ucp_send_purge(route);
        ucp_ep_release(route);
    }
}
