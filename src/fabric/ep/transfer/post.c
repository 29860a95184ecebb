/* Starts a described transfer now or hands it to a counter, and cancels transfers of any kind. */
#include "call.h"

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

void fab_call_drop_unstarted(fab_ep_t *ep)
{
    fab_trigger_drop_all(ep);
    fab_recv_drop_claims(ep);
}
