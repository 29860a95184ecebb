/* The request of a described transfer: its flags, its counter and its copy of the data. */
#include "xfer.h"

#include <stdlib.h>

fab_request_t *fab_xfer_request(fab_ep_t *ep, const fab_xfer_t *xfer)
{
    fab_request_t *request = fab_request_new(ep->domain, xfer->context, xfer->kind);
    fab_count_t    count   = (xfer->kind & FI_SEND)   ? FAB_COUNT_SEND
                             : (xfer->kind & FI_RECV) ? FAB_COUNT_RECV
                             : (xfer->kind & FI_READ) ? FAB_COUNT_READ
                                                      : FAB_COUNT_WRITE;

    if (request == NULL) {
        return NULL;
    }

    request->ep      = ep;
    request->flags   = xfer->flags;
    request->heap    = NULL;
    request->whole   = NULL;
    request->parts   = 0;
    request->is_over = 0;
    request->charge  = 0;
    request->counter = NULL;
    if (xfer->flags & FAB_DEFERRED) {
        fab_counter_assign(&request->counter, xfer->counter);
    } else {
        request->counter = ep->counters[count];
    }

    /* A receive's queue is known only once it has a message. */
    if (!(xfer->flags & (FAB_DEFERRED | FAB_SILENT)) && !(xfer->kind & FI_RECV)) {
        request->flags |= ep->tx.reporting;
    }

    /* With no entry to wait for, the program takes it for sent, as it does one from fi_inject(). */
    if (!(xfer->kind & FI_RECV) &&
        ((request->flags & (FI_INJECT | FI_COMPLETION | FI_MATCH_COMPLETE)) == FI_INJECT)) {
        request->flags |= FAB_SILENT;
    }
    ep->domain->poller.num_injects += !!(request->flags & FAB_SILENT);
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

int fab_request_take_data(fab_request_t *request, const fab_xfer_t *xfer)
{
    void *copy;

    if (!(xfer->flags & FI_INJECT)) {
        fab_request_borrow(request, &xfer->iov);
        return 0;
    }

    copy = fab_request_room(request, xfer->iov.length);
    if (copy == NULL) {
        return -FI_ENOMEM;
    }

    fab_iov_gather(copy, &xfer->iov);
    ucp_buffer_init(&request->op.buffer, copy, xfer->iov.length);
    return 0;
}

static void fab_request_let_go(fab_request_t *request)
{
    free(request->heap);
    if (request->flags & FAB_SILENT) {
        fab_poller_end_inject(&request->ep->domain->poller);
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
