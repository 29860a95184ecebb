/* Scalable endpoints and their contexts. The contexts share the endpoint's worker and sessions;
 * each has its own queues, counters and flags. */
#include "types.h"

#include <fabric/base/provider.h>
#include <fabric/info/info.h>
#include <ucp/session/loss.h>
#include <ucs/debug/log.h>

#include <unistd.h>

typedef struct {
    fab_connectionless_t super;
    struct fi_ops_ep     ops; /* the base class's, and the two that open contexts */
    unsigned             num_senders;
    fab_ep_t            *senders[FAB_MAX_CONTEXTS];
} fab_scalable_t;

typedef struct {
    fab_ep_t super;
    unsigned index;
} fab_context_t;

static fab_scalable_t *fab_scalable_of(const fab_ep_t *ep)
{
    return (fab_scalable_t *)ep->contexts->owner;
}

static unsigned fab_scalable_num_receivers(const fab_scalable_t *scalable)
{
    return scalable->super.contexts.mailbox.num_queues / FAB_QUEUES;
}

static void fab_scalable_on_removal(fab_av_watch_t *watch, size_t index)
{
    const fab_ep_t       *ep       = ucs_container_of(watch, fab_ep_t, av_watch);
    const fab_scalable_t *scalable = fab_scalable_of(ep);

    for (unsigned i = 0; i < scalable->num_senders; ++i) {
        if (scalable->senders[i] != NULL) {
            fab_peer_forget(scalable->senders[i], index);
        }
    }
    for (unsigned i = 0; i < fab_scalable_num_receivers(scalable); ++i) {
        if (ep->contexts->receivers[i] != NULL) {
            fab_peer_forget(ep->contexts->receivers[i], index);
        }
    }
}

static void fab_tx_context_close(fab_ep_t *ep)
{
    fab_xfer_drop_unstarted(ep);
    fab_send_stop(ep);
    fab_peer_forget_all(ep);
    fab_scalable_of(ep)->senders[((fab_context_t *)ep)->index] = NULL;
    fab_users_add(&ep->contexts->owner->users, -1);
}

/* Makes progress for as long as the context's receives keep completing. It leaves the poller while
 * it pauses, as the sender may be waiting for another thread. */
static void fab_rx_context_linger(const fab_ep_t *ep)
{
    fab_poller_t *poller   = &ep->domain->poller;
    ucs_time_t    deadline = 0;
    size_t        before   = SIZE_MAX;

    while ((ep->rx.count > 0) && ((ep->rx.count < before) || (ucs_time_now() < deadline))) {
        if (ep->rx.count < before) {
            before   = ep->rx.count;
            deadline = ucs_time_now() + FAB_CLOSE_PATIENCE;
        }

        fab_poller_kick(poller);
        if (fab_poller_poll(poller) == 0) {
            fab_poller_leave(poller);
            usleep(FAB_CLOSE_PAUSE_USEC);
            fab_poller_enter(poller);
        }
    }
}

static fab_request_t *fab_rx_context_find_busy(const fab_ep_t *ep)
{
    fab_request_t *request;

    ucs_list_for_each (request, &ep->rx.requests, list) {
        if (request->op.state != UCP_OP_LOOSE) {
            return request;
        }
    }
    return NULL;
}

/* Nothing but the end of its session stops a message that is on its way into a buffer. The sender
 * is told that this side gave up, as its sends to other contexts may be lost with it. */
static void fab_rx_context_close(fab_ep_t *ep)
{
    fab_request_t *request;

    fab_xfer_drop_unstarted(ep);
    fab_recv_flush(ep, UCS_ERR_CANCELED);
    fab_rx_context_linger(ep);
    while ((request = fab_rx_context_find_busy(ep)) != NULL) {
        ucs_warn("a receive context closes while a message is arriving, which ends the connection "
                 "to its sender; close it only once its receives are complete");
        ucp_loss_send_farewell(request->op.session, 1);
        ucp_session_end(request->op.session, UCS_ERR_CANCELED,
                        "a receive context was closed in mid-message");
    }

    fab_peer_forget_all(ep);
    fab_rx_contexts_attach(ep->contexts, ((fab_context_t *)ep)->index, NULL, NULL);
    fab_users_add(&ep->contexts->owner->users, -1);
}

/* `info` is the endpoint's, with the context's own attributes. */
static int fab_context_open(fab_scalable_t *scalable, const struct fi_info *info, size_t fclass,
                            int index, struct fid_ep **ep_p, void *context)
{
    static const fab_ep_class_t sender = {.cancel = fab_xfer_cancel, .close = fab_tx_context_close};
    static const fab_ep_class_t receiver = {.cancel = fab_xfer_cancel,
                                            .close  = fab_rx_context_close};
    fab_ep_t                   *owner    = &scalable->super.super;
    fab_rx_contexts_t          *contexts = owner->contexts;
    int                         sends    = (fclass == FI_CLASS_TX_CTX);
    unsigned  count = sends ? scalable->num_senders : fab_scalable_num_receivers(scalable);
    fab_ep_t *ep;
    int       is_taken;

    if ((index < 0) || ((unsigned)index >= count)) {
        fab_warn(FI_LOG_EP_CTRL, "there is no context %d; the endpoint was opened with %u", index,
                 count);
        return -FI_EINVAL;
    }

    ep = fab_ep_new(owner->domain, info, sends ? &sender : &receiver, sizeof(fab_context_t),
                    context);
    if (ep == NULL) {
        return -FI_ENOMEM;
    }

    ((fab_context_t *)ep)->index = index;
    ep->fid.fid.fclass           = fclass;
    ep->fid.cm                   = owner->fid.cm;
    ep->contexts                 = contexts;

    fab_poller_enter(&owner->domain->poller);
    ep->min_multi_recv = owner->min_multi_recv;
    is_taken           = (sends ? scalable->senders[index] : contexts->receivers[index]) != NULL;
    if (!is_taken) {
        sends ? (void)(scalable->senders[index] = ep)
              : fab_rx_contexts_attach(contexts, index, ep, NULL);
        fab_ep_set_transfers(ep);
        fab_users_add(&owner->users, 1);
        *ep_p = &ep->fid;
    }
    fab_poller_leave(&owner->domain->poller);

    if (is_taken) {
        fab_ep_free(ep);
    }
    return is_taken ? -FI_EBUSY : 0;
}

static int fab_tx_context_open(struct fid_ep *fid, int index, struct fi_tx_attr *attr,
                               struct fid_ep **ep_p, void *context)
{
    fab_ep_t      *owner = fab_ep_of(fid)->base;
    struct fi_info info  = *owner->info;

    info.tx_attr = attr ?: info.tx_attr;
    return fab_context_open((fab_scalable_t *)owner, &info, FI_CLASS_TX_CTX, index, ep_p, context);
}

static int fab_rx_context_open(struct fid_ep *fid, int index, struct fi_rx_attr *attr,
                               struct fid_ep **ep_p, void *context)
{
    fab_ep_t      *owner = fab_ep_of(fid)->base;
    struct fi_info info  = *owner->info;

    info.rx_attr = attr ?: info.rx_attr;
    return fab_context_open((fab_scalable_t *)owner, &info, FI_CLASS_RX_CTX, index, ep_p, context);
}

static int fab_scalable_check(const fab_domain_t *domain, const struct fi_info *info)
{
    int result = ((info != NULL) && (info->ep_attr != NULL))
                     ? fab_info_check(domain->fabric->fid.api_version, info)
                     : -FI_EINVAL;

    if (result != 0) {
        return result;
    }
    if ((info->ep_attr->type == FI_EP_MSG) || fab_info_is_raw(info)) {
        return -FI_EOPNOTSUPP;
    }
    return ((info->ep_attr->tx_ctx_cnt > FAB_MAX_CONTEXTS) ||
            (info->ep_attr->rx_ctx_cnt > FAB_MAX_CONTEXTS))
               ? -FI_EINVAL
               : 0;
}

int fab_scalable_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep_p,
                      void *context)
{
    fab_domain_t   *domain = (fab_domain_t *)fid;
    int             result = fab_scalable_check(domain, info);
    fab_scalable_t *scalable;
    fab_ep_t       *ep;

    result = result
                 ?: fab_connectionless_new(domain, info, sizeof(*scalable),
                                           info->ep_attr->rx_ctx_cnt ?: 1, context, &ep);
    if (result != 0) {
        return result;
    }

    scalable              = (fab_scalable_t *)ep;
    scalable->num_senders = info->ep_attr->tx_ctx_cnt ?: 1;
    scalable->ops         = *ep->fid.ops;
    scalable->ops.tx_ctx  = fab_tx_context_open;
    scalable->ops.rx_ctx  = fab_rx_context_open;
    ep->fid.ops           = &scalable->ops;
    ep->fid.fid.fclass    = FI_CLASS_SEP;
    ep->av_watch.removed  = fab_scalable_on_removal;
    *ep_p                 = &ep->fid;
    return 0;
}
