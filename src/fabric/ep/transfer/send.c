/* Sends of any size and completion level, and what all outgoing operations share. */
#include "xfer.h"

#include <ucp/session/send.h>
#include <ucp/wireup/cm.h>

/* An atomic's operands are always copied. */
static int fab_xfer_copies(const fab_xfer_t *xfer)
{
    return (xfer->flags & FI_INJECT) || (xfer->kind & FI_ATOMIC);
}

static size_t fab_xfer_copy_length(const fab_xfer_t *xfer)
{
    return xfer->iov.length + ((xfer->kind & FI_ATOMIC) ? xfer->compare.length : 0);
}

/* A close could not wait for an inject to a server that may never accept. */
static int fab_send_is_unaccepted(const ucp_session_t *session)
{
    return !ucp_session_has_link(session) && ucp_session_is_private(session) &&
           !ucp_cm_info(session)->is_server;
}

/* Only what is waiting here counts against the size. Sends that wait for their match do not stop
 * others, one of which the peer may be waiting for. */
static int fab_send_has_room(const fab_ep_t *ep, const fab_flow_t *flow, const fab_xfer_t *xfer)
{
    const ucp_session_t *session = flow->route->session;

    if (fab_cq_is_full(ep->tx.cq) ||
        ((ep->tx.count >= ep->tx.size) &&
         (!ucp_session_is_clear(session) || !ucs_list_is_empty(&flow->backlog))) ||
        ((xfer->flags & FI_INJECT) && (ep->drain.is_exiting || fab_send_is_unaccepted(session)))) {
        return 0;
    }
    return !fab_xfer_copies(xfer) ||
           fab_flow_can_copy(flow, fab_xfer_copy_length(xfer), !!(xfer->kind & FI_SEND));
}

int fab_send_prepare(fab_ep_t *ep, const fab_xfer_t *xfer, fab_request_t **request_p)
{
    fab_request_t *request;
    fab_flow_t    *flow;
    unsigned       context;
    int            result = fab_peer_flow(ep, xfer->address, &flow, &context);

    if (result != 0) {
        return result;
    }

    if (!(xfer->flags & FAB_DUE) && !fab_send_has_room(ep, flow, xfer)) {
        ucp_send_prepare_retry(flow->route->session);
        return -FI_EAGAIN;
    }

    if ((fab_flow_follow_reads(ep, xfer->kind, flow->route) != UCS_OK) ||
        ((request = fab_xfer_request(ep, xfer)) == NULL)) {
        return -FI_ENOMEM;
    }

    request->flow = flow;
    request->ext =
        (ucp_ext_hdr_t){.immediate = xfer->data,
                        .queue     = context * FAB_QUEUES,
                        .flags     = (xfer->flags & FI_REMOTE_CQ_DATA) ? UCP_EXT_IMMEDIATE : 0};
    *request_p = request;
    return 0;
}

void fab_send_charge(fab_request_t *request, const fab_xfer_t *xfer)
{
    if (fab_xfer_copies(xfer)) {
        fab_flow_charge(request->flow, request, fab_xfer_copy_length(xfer));
    }
}

static fab_request_t *fab_send_take_out(ucp_op_t *op, ucs_status_t status)
{
    fab_request_t *request = ucs_container_of(op, fab_request_t, op);

    if (status != UCS_OK) {
        fab_request_fail(request, fab_error(status), status);
    }
    fab_side_remove(&request->ep->tx, request);
    return request;
}

void fab_send_on_departure(ucp_op_t *op, ucs_status_t status)
{
    fab_request_t *request = fab_send_take_out(op, status);

    if ((status != UCS_OK) && ucp_session_is_ended(op->session) && (op->ep->user_data != NULL)) {
        fab_loss_record(op->ep->user_data, request);
    }
    fab_request_finish(request, request->ep->tx.cq);
}

static void fab_send_done(ucp_op_t *op, ucs_status_t status)
{
    fab_request_t *request = fab_send_take_out(op, status);
    fab_flow_t    *flow    = request->flow;

    fab_flow_finish(flow, request);
    fab_flow_advance(flow);
}

/* Whether the peer has to say that it has the message. */
static int fab_send_needs_receipt(uint64_t flags, const ucp_session_t *session)
{
    return !(flags & FI_MATCH_COMPLETE) &&
           ((flags & (FI_DELIVERY_COMPLETE | FI_COMMIT_COMPLETE)) ||
            ((flags & FI_TRANSMIT_COMPLETE) && !ucp_session_delivers_at_once(session)));
}

int fab_send_start(fab_ep_t *ep, const fab_xfer_t *xfer)
{
    fab_request_t *request;
    int            is_silent;
    int            result = fab_send_prepare(ep, xfer, &request);

    if (result != 0) {
        return result;
    }

    if (fab_request_take_data(request, xfer) != 0) {
        fab_request_abandon(request);
        return -FI_ENOMEM;
    }

    request->ext.queue += fab_queue_of(xfer->kind);
    if (fab_send_needs_receipt(xfer->flags, request->flow->route->session)) {
        request->ext.flags |= UCP_EXT_RECEIPT;
    }
    request->op.hook = fab_send_done;
    request->op.tag =
        (ucp_tag_send_t){.tag = xfer->tag, .is_sync = !!(xfer->flags & FI_MATCH_COMPLETE)};
    is_silent = !!(request->flags & FAB_SILENT);
    fab_send_charge(request, xfer);
    fab_flow_submit(request->flow, request, !!(xfer->flags & FI_FENCE));
    if (is_silent) {
        fab_drain_watch(ep);
    }
    return 0;
}

void fab_send_stop(fab_ep_t *ep)
{
    fab_drain_wait(ep);
    fab_flow_close_all(ep);
}
