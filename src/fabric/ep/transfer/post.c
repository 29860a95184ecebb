/* Starts a described transfer now or hands it to a counter, and cancels transfers of any kind. */
#include "xfer.h"

ssize_t fab_xfer_post(struct fid_ep *fid, const fab_xfer_t *xfer, int described)
{
    fab_ep_t *ep = fab_ep_of(fid)->base;
    int       result;

    if (described != 0) {
        return described;
    }

    fab_poller_enter(&ep->domain->poller);
    result =
        fab_xfer_check(ep, xfer)
            ?: ((xfer->flags & FI_TRIGGER) ? fab_trigger_add(ep, xfer) : fab_xfer_start(ep, xfer));
    fab_poller_leave(&ep->domain->poller);
    return result;
}

void fab_xfer_cancel(fab_ep_t *ep, void *context)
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

void fab_xfer_drop_unstarted(fab_ep_t *ep)
{
    fab_trigger_drop_all(ep);
    fab_recv_drop_claims(ep);
}
