/* The base class of endpoints: binding, enabling, flags, aliases and closing. */
#include "rx_contexts.h"

#include <fabric/base/provider.h>
#include <fabric/mr/mr.h>
#include <ucs/sys/fd.h>

#include <stdlib.h>

enum { FAB_MIN_MULTI_RECV = 64 };

/* Binding. All of it is inside the poller. */

static void fab_side_bind(fab_side_t *side, fab_cq_t *cq, uint64_t flags)
{
    side->cq        = cq;
    side->reporting = (flags & FI_SELECTIVE_COMPLETION) ? 0 : FI_COMPLETION;
    fab_users_add(&cq->waiter.users, 1);
}

static int fab_ep_bind_cq(fab_ep_t *ep, fab_cq_t *cq, uint64_t flags)
{
    if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) ||
        !(flags & (FI_TRANSMIT | FI_RECV))) {
        return -FI_EBADFLAGS;
    }
    if ((cq->domain != ep->domain) || ((flags & FI_TRANSMIT) && (ep->tx.cq != NULL)) ||
        ((flags & FI_RECV) && (ep->rx.cq != NULL))) {
        return -FI_EINVAL;
    }

    if (flags & FI_TRANSMIT) {
        fab_side_bind(&ep->tx, cq, flags);
    }
    if (flags & FI_RECV) {
        fab_side_bind(&ep->rx, cq, flags);
    }
    return 0;
}

static int fab_ep_bind_counter(fab_ep_t *ep, fab_counter_t *counter, uint64_t flags)
{
    static const uint64_t events[FAB_COUNT_KINDS] = {FI_SEND,  FI_RECV,        FI_READ,
                                                     FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE};
    uint64_t              known                   = 0;

    for (unsigned i = 0; i < FAB_COUNT_KINDS; ++i) {
        known |= events[i];
        if ((counter->domain != ep->domain) || ((flags & events[i]) && (ep->counters[i] != NULL))) {
            return -FI_EINVAL;
        }
    }
    if (flags & ~known) {
        return -FI_EBADFLAGS;
    }

    for (unsigned i = 0; i < FAB_COUNT_KINDS; ++i) {
        if (flags & events[i]) {
            fab_counter_assign(&ep->counters[i], counter);
        }
    }
    fab_mr_count_all(ep->domain, flags);
    return 0;
}

static int fab_ep_bind_av(fab_ep_t *ep, fab_av_t *av)
{
    if ((av->domain != ep->domain) || (ep->av != NULL)) {
        return -FI_EINVAL;
    }

    ep->av = av;
    ucs_list_add_tail(&av->watches, &ep->av_watch.list);
    return 0;
}

static int fab_ep_bind_shared_rx(fab_ep_t *ep, fab_ep_t *shared)
{
    if ((shared->domain != ep->domain) || (ep->shared_rx != NULL) || (ep->contexts == NULL) ||
        (ep->fid.fid.fclass != FI_CLASS_EP) || (ep->rx.count > 0)) {
        return -FI_EINVAL;
    }

    ep->shared_rx       = shared;
    ep->has_plain_recvs = 0;
    fab_users_add(&shared->users, 1);
    ucs_list_add_tail(&shared->sharers, &ep->sharing);
    fab_rx_contexts_attach(ep->contexts, 0, ep, shared->inbox);
    return 0;
}

static int fab_ep_bind_inside(fab_ep_t *ep, struct fid *other, uint64_t flags)
{
    /* An endpoint takes nothing from a shared transmit context, so the two need not know each
     * other. Sandia OpenSHMEM binds one after fi_enable(), and closes it before the endpoint. */
    if (other->fclass == FI_CLASS_STX_CTX) {
        return (((fab_shared_tx_t *)other)->domain == ep->domain) ? 0 : -FI_EINVAL;
    }

    /* A shared receive context starts enabled, and a counter may come late, as MPIs bind those. */
    if (ep->is_enabled && (other->fclass != FI_CLASS_CNTR) &&
        (ep->fid.fid.fclass != FI_CLASS_SRX_CTX)) {
        return -FI_EOPBADSTATE;
    }

    switch (other->fclass) {
    case FI_CLASS_CQ:
        return fab_ep_bind_cq(ep, (fab_cq_t *)other, flags);
    case FI_CLASS_CNTR:
        return fab_ep_bind_counter(ep, (fab_counter_t *)other, flags);
    case FI_CLASS_AV:
        return fab_ep_bind_av(ep, (fab_av_t *)other);
    case FI_CLASS_SRX_CTX:
        return fab_ep_bind_shared_rx(ep, (fab_ep_t *)other);
    case FI_CLASS_MR:
        return 0;
    default:
        return -FI_EINVAL;
    }
}

/* Only a connection's events need progress, which a read of the event queue then makes. */
static fab_poller_t *fab_ep_event_poller(const fab_ep_t *ep)
{
    return ep->cls->needs_eq ? &ep->domain->poller : NULL;
}

static int fab_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    fab_ep_t *ep = ((fab_ep_t *)fid)->base;
    int       result;

    if (other == NULL) {
        return -FI_EINVAL;
    }
    if (other->fclass == FI_CLASS_EQ) {
        return fab_eq_bind(&ep->eq, other, fab_ep_event_poller(ep));
    }

    fab_poller_enter(&ep->domain->poller);
    result = fab_ep_bind_inside(ep, other, flags);
    fab_poller_leave(&ep->domain->poller);
    return result;
}

/* Enabling. */

static int fab_ep_reports_anywhere(const fab_ep_t *ep)
{
    int has_counter = 0;

    for (unsigned i = 0; i < FAB_COUNT_KINDS; ++i) {
        has_counter |= (ep->counters[i] != NULL);
    }
    return has_counter || (ep->tx.cq != NULL) || (ep->rx.cq != NULL);
}

static int fab_ep_check_bindings(const fab_ep_t *ep)
{
    int result = (ep->cls->needs_av && (ep->av == NULL))                                 ? -FI_ENOAV
                 : (ep->cls->needs_eq && (ep->eq == NULL))                               ? -FI_ENOEQ
                 : ((ep->fid.fid.fclass == FI_CLASS_EP) && !fab_ep_reports_anywhere(ep)) ? -FI_ENOCQ
                                                                                         : 0;

    if (result != 0) {
        fab_warn(FI_LOG_EP_CTRL, "cannot enable an endpoint: %s; bind one with fi_ep_bind()",
                 fi_strerror(-result));
    }
    return result;
}

int fab_ep_enable(fab_ep_t *ep)
{
    int result = 0;

    /* The domain's event queue serves an endpoint that has none. */
    if ((ep->eq == NULL) && (ep->domain->eq != NULL)) {
        result = fab_eq_bind(&ep->eq, &ep->domain->eq->fid.fid, fab_ep_event_poller(ep));
    }

    fab_poller_enter(&ep->domain->poller);
    if ((result == 0) && !ep->is_enabled) {
        result = fab_ep_check_bindings(ep) ?: ((ep->cls->enable != NULL) ? ep->cls->enable(ep) : 0);
        ep->is_enabled = (result == 0);
    }
    fab_poller_leave(&ep->domain->poller);
    return result;
}

/* Flags and aliases. */

/* The default flags of the one direction that `flags` names, or NULL. */
static uint64_t *fab_ep_flags_of(fab_ep_t *ep, uint64_t flags)
{
    flags &= FI_TRANSMIT | FI_RECV;
    return (flags == FI_TRANSMIT) ? &ep->tx_flags : ((flags == FI_RECV) ? &ep->rx_flags : NULL);
}

static int fab_ep_set_flags(fab_ep_t *ep, uint64_t flags)
{
    uint64_t *slot = fab_ep_flags_of(ep, flags);

    if (slot == NULL) {
        return -FI_EINVAL;
    }
    *slot = flags & ~(FI_TRANSMIT | FI_RECV | FAB_OWN_FLAGS);
    return 0;
}

static int fab_ep_alias(const fab_ep_t *ep, const struct fi_alias *alias)
{
    fab_ep_t *copy = malloc(sizeof(*copy));

    if (copy == NULL) {
        return -FI_ENOMEM;
    }

    *copy = (fab_ep_t){.fid      = ep->fid,
                       .domain   = ep->domain,
                       .base     = ep->base,
                       .tx_flags = ep->tx_flags,
                       .rx_flags = ep->rx_flags};
    if (fab_ep_set_flags(copy, alias->flags) != 0) {
        free(copy);
        return -FI_EINVAL;
    }

    fab_users_add(&ep->base->users, 1);
    *alias->fid = &copy->fid.fid;
    return 0;
}

static int fab_ep_control(struct fid *fid, int command, void *arg)
{
    fab_ep_t *ep    = (fab_ep_t *)fid;
    uint64_t *flags = arg, *slot;

    switch (command) {
    case FI_ENABLE:
        return fab_ep_enable(ep->base);
    case FI_ALIAS:
        return (arg != NULL) ? fab_ep_alias(ep, arg) : -FI_EINVAL;
    case FI_SETOPSFLAG:
        return (flags != NULL) ? fab_ep_set_flags(ep, *flags) : -FI_EINVAL;
    case FI_GETOPSFLAG:
        if ((flags == NULL) || ((slot = fab_ep_flags_of(ep, *flags)) == NULL)) {
            return -FI_EINVAL;
        }
        *flags = *slot;
        return 0;
    default:
        return -FI_ENOSYS;
    }
}

static ssize_t fab_ep_cancel(fid_t fid, void *context)
{
    fab_ep_t *ep = ((fab_ep_t *)fid)->base;

    fab_poller_enter(&ep->domain->poller);
    ep->cls->cancel(ep, context);
    fab_poller_leave(&ep->domain->poller);
    return 0;
}

static ssize_t fab_side_room(fab_ep_t *ep, const fab_side_t *side)
{
    ssize_t room;

    fab_poller_enter(&ep->domain->poller);
    room = !ep->is_enabled              ? -FI_EOPBADSTATE
           : (side->count < side->size) ? (ssize_t)(side->size - side->count)
                                        : 0;
    fab_poller_leave(&ep->domain->poller);
    return room;
}

static ssize_t fab_ep_rx_room(struct fid_ep *fid)
{
    return fab_side_room(fab_ep_of(fid)->base, &fab_ep_of(fid)->base->rx);
}

static ssize_t fab_ep_tx_room(struct fid_ep *fid)
{
    return fab_side_room(fab_ep_of(fid)->base, &fab_ep_of(fid)->base->tx);
}

/* Opening and closing. */

static void fab_ep_unbind(fab_ep_t *ep)
{
    fab_cq_t *cqs[] = {ep->tx.cq, ep->rx.cq};

    for (unsigned i = 0; i < ucs_static_array_size(cqs); ++i) {
        if (cqs[i] != NULL) {
            fab_users_add(&cqs[i]->waiter.users, -1);
        }
    }
    for (unsigned i = 0; i < FAB_COUNT_KINDS; ++i) {
        fab_counter_assign(&ep->counters[i], NULL);
    }
    if (ep->av != NULL) {
        ucs_list_del(&ep->av_watch.list);
    }
    if (ep->shared_rx != NULL) {
        ucs_list_del(&ep->sharing);
        fab_users_add(&ep->shared_rx->users, -1);
    }
}

void fab_ep_free(fab_ep_t *ep)
{
    fab_users_add(&ep->domain->users, -1);
    fi_freeinfo(ep->info);
    free(ep);
}

static int fab_ep_close(struct fid *fid)
{
    fab_ep_t *ep = (fab_ep_t *)fid;

    if (ep->base != ep) {
        fab_users_add(&ep->base->users, -1);
        free(ep);
        return 0;
    }
    if (fab_users_exist(&ep->users)) {
        return -FI_EBUSY;
    }

    /* A forked child has none of the descriptors, and may not have the lock. */
    if (ep->domain->context.fork_generation != ucs_fork_generation()) {
        return 0;
    }

    fab_poller_enter(&ep->domain->poller);
    ep->is_closing = 1;
    ep->cls->close(ep);
    fab_ep_unbind(ep);
    fab_poller_leave(&ep->domain->poller);

    if (ep->drain.holds_exit) {
        uct_linger_remove(&ep->drain.linger);
    }
    fab_eq_unbind(ep->eq, fid, fab_ep_event_poller(ep));
    fab_ep_free(ep);
    return 0;
}

static void fab_side_init(fab_side_t *side, size_t size)
{
    side->size      = size;
    side->reporting = FI_COMPLETION;
    ucs_list_head_init(&side->requests);
}

static void fab_ep_take_attributes(fab_ep_t *ep, const struct fi_info *info)
{
    const struct fi_tx_attr tx = (info->tx_attr != NULL) ? *info->tx_attr : (struct fi_tx_attr){0};
    const struct fi_rx_attr rx = (info->rx_attr != NULL) ? *info->rx_attr : (struct fi_rx_attr){0};

    ep->caps = info->caps ?: (tx.caps | rx.caps);
    ep->caps |= (ep->caps & (FI_SEND | FI_RECV)) ? 0 : (FI_SEND | FI_RECV);
    ep->tx_flags           = tx.op_flags & ~FAB_OWN_FLAGS;
    ep->rx_flags           = rx.op_flags & ~FAB_OWN_FLAGS;
    ep->tx_order           = tx.msg_order;
    ep->is_directed        = !!(ep->caps & FI_DIRECTED_RECV);
    ep->completes_in_order = !!(rx.comp_order & FI_ORDER_STRICT);
    ep->min_multi_recv     = FAB_MIN_MULTI_RECV;
    fab_side_init(&ep->tx, tx.size ?: FAB_TX_SIZE);
    fab_side_init(&ep->rx, rx.size ?: FAB_RX_SIZE);
}

fab_ep_t *fab_ep_new(fab_domain_t *domain, const struct fi_info *info, const fab_ep_class_t *cls,
                     size_t size, void *context)
{
    static struct fi_ops    fid_ops = FAB_FID_OPS(fab_ep_close, fab_ep_bind, fab_ep_control);
    static struct fi_ops_ep ops     = {.size         = sizeof(ops),
                                       .cancel       = fab_ep_cancel,
                                       .getopt       = fab_option_get,
                                       .setopt       = fab_option_set,
                                       .tx_ctx       = FAB_UNSUPPORTED,
                                       .rx_ctx       = FAB_UNSUPPORTED,
                                       .rx_size_left = fab_ep_rx_room,
                                       .tx_size_left = fab_ep_tx_room};
    fab_ep_t               *ep      = calloc(1, size);

    if ((ep == NULL) || ((ep->info = fi_dupinfo(info)) == NULL)) {
        free(ep);
        return NULL;
    }

    ep->fid          = (struct fid_ep){{FI_CLASS_EP, context, &fid_ops},
                                       &ops,
                                       fab_refusals(),
                                       fab_refusals(),
                                       fab_refusals(),
                                       fab_refusals(),
                                       fab_refusals(),
                                       fab_refusals()};
    ep->domain       = domain;
    ep->base         = ep;
    ep->cls          = cls;
    ep->address_mask = UINT64_MAX;
    ucs_list_head_init(&ep->claims);
    ucs_list_head_init(&ep->flows);
    ucs_list_head_init(&ep->losses);
    ucs_list_head_init(&ep->sharers);
    fab_ep_take_attributes(ep, info);
    fab_users_add(&domain->users, 1);
    return ep;
}
