/* Dispatches calls that have been described, and makes their requests. */
#include "call.h"

#include <fabric/base/provider.h>

#include <stdlib.h>

int fab_call_check(const fab_ep_t *ep, const fab_call_t *call)
{
    if (call->kind & FI_RECV) {
        return (ep->inbox != NULL) ? 0 : -FI_EOPNOTSUPP;
    }
    if ((ep->fid.fid.fclass != FI_CLASS_EP) && (ep->fid.fid.fclass != FI_CLASS_TX_CTX)) {
        return -FI_EOPNOTSUPP;
    }
    if (!ep->is_enabled) {
        return -FI_EOPBADSTATE;
    }
    if ((call->flags & FI_INJECT) && (call->iov.length > FAB_INJECT_SIZE)) {
        fab_warn(FI_LOG_EP_DATA, "cannot inject %zu bytes; the limit is %d", call->iov.length,
                 FAB_INJECT_SIZE);
        return -FI_EMSGSIZE;
    }
    return 0;
}

/* A receive in a shared queue may take any sharer's message, and so cannot belong to one. */
static fab_ep_t *fab_ep_receiver(fab_ep_t *ep)
{
    return ep->shared_rx ?: ep;
}

int fab_call_start(fab_ep_t *ep, const fab_call_t *call)
{
    if (call->kind & FI_RECV) {
        return fab_recv_start(fab_ep_receiver(ep), call);
    }
    return (call->kind & FI_SEND) ? fab_send_start(ep, call) : fab_access_start(ep, call);
}

ssize_t fab_call_post(struct fid_ep *fid, const fab_call_t *call, int described)
{
    fab_ep_t *ep = fab_ep_of(fid)->base;
    int       result;

    if (described != 0) {
        return described;
    }

    fab_hub_enter(&ep->domain->hub);
    result =
        fab_call_check(ep, call)
            ?: ((call->flags & FI_TRIGGER) ? fab_trigger_add(ep, call) : fab_call_start(ep, call));
    fab_hub_leave(&ep->domain->hub);
    return result;
}

void fab_call_cancel(fab_ep_t *ep, void *context)
{
    fab_request_t *request;

    if (fab_recv_cancel(fab_ep_receiver(ep), context) || fab_trigger_cancel(ep, context)) {
        return;
    }

    ucs_list_for_each (request, &ep->tx.requests, list) {
        if ((request->entry.op_context == context) && (request->entry.flags & FI_SEND) &&
            !(request->flags & FAB_SILENT)) {
            fab_flow_cancel(request);
            return;
        }
    }
}

fab_request_t *fab_call_request(fab_ep_t *ep, const fab_call_t *call)
{
    fab_request_t *request = fab_request_new(ep->domain, call->context, call->kind);
    fab_count_t    count   = (call->kind & FI_SEND)   ? FAB_COUNT_SEND
                             : (call->kind & FI_RECV) ? FAB_COUNT_RECV
                             : (call->kind & FI_READ) ? FAB_COUNT_READ
                                                      : FAB_COUNT_WRITE;

    if (request == NULL) {
        return NULL;
    }

    request->ep      = ep;
    request->flags   = call->flags;
    request->heap    = NULL;
    request->whole   = NULL;
    request->parts   = 0;
    request->is_over = 0;
    request->charge  = 0;
    request->counter = NULL;
    if (call->flags & FAB_DEFERRED) {
        fab_counter_assign(&request->counter, call->counter);
    } else {
        request->counter = ep->counters[count];
    }

    /* A receive's queue is known only once it has a message. */
    if (!(call->flags & (FAB_DEFERRED | FAB_SILENT)) && !(call->kind & FI_RECV)) {
        request->flags |= ep->tx.reporting;
    }

    /* With no entry to wait for, the program takes it for sent, as it does one from fi_inject(). */
    if (!(call->kind & FI_RECV) &&
        ((request->flags & (FI_INJECT | FI_COMPLETION | FI_MATCH_COMPLETE)) == FI_INJECT)) {
        request->flags |= FAB_SILENT;
    }
    ep->domain->hub.num_injects += !!(request->flags & FAB_SILENT);
    return request;
}

void fab_request_borrow(fab_request_t *request, const fab_iov_t *iov)
{
    memcpy(request->iov, iov->entries, iov->count * sizeof(*iov->entries));
    if (iov->count == 0) {
        ucp_buffer_init(&request->op.buffer, request->iov, 0);
    } else {
        ucp_buffer_init_iov(&request->op.buffer, request->iov, iov->count);
    }
}

void *fab_request_room(fab_request_t *request, size_t size)
{
    return (size <= sizeof(request->copy)) ? request->copy : (request->heap = malloc(size));
}

int fab_request_take_data(fab_request_t *request, const fab_call_t *call)
{
    void *copy;

    if (!(call->flags & FI_INJECT)) {
        fab_request_borrow(request, &call->iov);
        return 0;
    }

    copy = fab_request_room(request, call->iov.length);
    if (copy == NULL) {
        return -FI_ENOMEM;
    }

    fab_iov_gather(copy, &call->iov);
    ucp_buffer_init(&request->op.buffer, copy, call->iov.length);
    return 0;
}

static void fab_request_let_go(fab_request_t *request)
{
    free(request->heap);
    if (request->flags & FAB_SILENT) {
        fab_hub_end_inject(&request->ep->domain->hub);
    }
    if (request->flags & FAB_DEFERRED) {
        fab_counter_assign(&request->counter, NULL);
    }
}

void fab_request_abandon(fab_request_t *request)
{
    fab_request_let_go(request);
    fab_request_free(request);
}

void fab_request_finish(fab_request_t *request, fab_cq_t *cq)
{
    fab_counter_t *counter = request->counter;

    if (request->ep->is_closing) {
        fab_request_abandon(request);
    } else {
        fab_request_let_go(request);
        fab_request_report(request, cq, counter);
    }
}

void fab_call_drop_unstarted(fab_ep_t *ep)
{
    fab_trigger_drop_all(ep);
    fab_recv_drop_claims(ep);
}
