/* Contexts that endpoints share. A receive context is an inbox that they all deliver to. A transmit
 * context has nothing to hold, as a send takes nothing from a queue that could be shared. */

#include "types.h"

#include <stdlib.h>

typedef struct {
    fab_ep_t    super;
    fab_inbox_t inbox;
} fab_shared_rx_t;

static void fab_shared_rx_close(fab_ep_t *ep)
{
    fab_xfer_drop_unstarted(ep);
    fab_recv_flush(ep, UCS_ERR_CANCELED);
    fab_inbox_cleanup(ep->inbox);
}

int fab_shared_rx_open(struct fid_domain *fid, struct fi_rx_attr *attr, struct fid_ep **ep_p,
                       void *context)
{
    static const fab_ep_class_t cls    = {.cancel = fab_xfer_cancel, .close = fab_shared_rx_close};
    fab_domain_t               *domain = (fab_domain_t *)fid;
    struct fi_info              info   = *domain->info;
    fab_ep_t                   *ep;

    info.rx_attr = attr ?: info.rx_attr;
    info.caps    = ((attr != NULL) ? attr->caps : 0) ?: info.caps;
    ep           = fab_ep_new(domain, &info, &cls, sizeof(fab_shared_rx_t), context);
    if (ep == NULL) {
        return -FI_ENOMEM;
    }

    ep->fid.fid.fclass = FI_CLASS_SRX_CTX;
    ep->inbox          = &((fab_shared_rx_t *)ep)->inbox;
    ep->is_enabled     = 1;
    fab_inbox_init(ep->inbox);
    fab_ep_set_transfers(ep);

    /* Its receives complete at several endpoints, whose queues have no order between them. */
    ep->has_plain_recvs = ep->completes_in_order = 0;
    ep->is_directed &= (info.ep_attr == NULL) || (info.ep_attr->type != FI_EP_MSG);
    *ep_p = &ep->fid;
    return 0;
}

static int fab_shared_tx_close(struct fid *fid)
{
    fab_shared_tx_t *shared = (fab_shared_tx_t *)fid;

    fab_users_add(&shared->domain->users, -1);
    free(shared);
    return 0;
}

int fab_shared_tx_open(struct fid_domain *fid, struct fi_tx_attr *attr, struct fid_stx **shared_p,
                       void *context)
{
    static struct fi_ops fid_ops =
        FAB_FID_OPS(fab_shared_tx_close, FAB_UNSUPPORTED, FAB_UNSUPPORTED);
    fab_shared_tx_t *shared = malloc(sizeof(*shared));

    if (shared == NULL) {
        return -FI_ENOMEM;
    }

    *shared = (fab_shared_tx_t){.fid    = {{FI_CLASS_STX_CTX, context, &fid_ops}, fab_refusals()},
                                .domain = (fab_domain_t *)fid};
    fab_users_add(&shared->domain->users, 1);
    *shared_p = &shared->fid;
    return 0;
}
