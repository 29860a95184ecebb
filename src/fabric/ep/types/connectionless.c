/* Endpoints that reach their peers by name: FI_EP_RDM, and the full kind of FI_EP_DGRAM. */
#include "types.h"

#include <fabric/base/address.h>
#include <fabric/info/auth.h>
#include <ucp/proto/tag.h>
#include <ucp/wireup/lookup.h>

static fab_connectionless_t *fab_connectionless_of(const fab_ep_t *ep)
{
    return ucs_container_of(ep->base->contexts, fab_connectionless_t, contexts);
}

/* Where the format is Weft's own and no place was asked for, the name has every address. */
static ucs_status_t fab_connectionless_listen(fab_connectionless_t *ep, ucp_worker_t *worker)
{
    const uct_id_t id = ucp_name_identity(&ep->source);
    fab_sockaddr_t address;

    if (!uct_id_is_none(&id) || !fab_sockaddr_of(&ep->source, AF_UNSPEC, &address) ||
        ((ep->super.info->addr_format == FI_FORMAT_UNSPEC) &&
         ucp_sockaddr_is_wildcard(&address.any) && (fab_sockaddr_port(&address) == 0))) {
        return ucp_lookup_listen(worker, NULL);
    }
    return ucp_lookup_listen(worker, &(ucs_sock_addr_t){&address.any, fab_sockaddr_size(&address)});
}

/* The worker starts when the endpoint is enabled, or earlier if its name is asked for. In that case
 * there is no telling whether someone will sleep on it. */
static int fab_connectionless_start(fab_connectionless_t *ep, int can_sleep)
{
    const ucp_worker_options_t options = {.can_sleep = can_sleep, .mailbox = &ep->contexts.mailbox};
    fab_worker_t              *worker;
    ucs_status_t               status;
    int                        result;

    if (ep->contexts.worker != NULL) {
        return 0;
    }

    result = fab_worker_open_for(&ep->super, options, &worker);
    if (result != 0) {
        return result;
    }

    status = fab_connectionless_listen(ep, &worker->ucp);
    if (status != UCS_OK) {
        fab_worker_close(worker);
        return (status == UCS_ERR_IO_ERROR) ? -FI_EADDRNOTAVAIL : -fab_error(status);
    }
    ep->contexts.worker = worker;
    return 0;
}

static int fab_connectionless_enable(fab_ep_t *base)
{
    fab_connectionless_t *ep     = fab_connectionless_of(base);
    int                   result = fab_connectionless_start(ep, base->domain->has_sleepers);

    if (result == 0) {
        fab_poller_add(&base->domain->poller, &ep->contexts.worker->pollable);
    }
    return result;
}

static void fab_connectionless_close(fab_ep_t *base)
{
    fab_rx_contexts_t *contexts = base->contexts;

    fab_xfer_drop_unstarted(base);
    fab_send_stop(base);
    fab_peer_forget_all(base);
    if (base->is_enabled) {
        ucs_list_del(&contexts->worker->pollable.list);
    }
    if (contexts->worker != NULL) {
        if (base->shared_rx != NULL) {
            fab_recv_void_claims(base->shared_rx, &contexts->worker->ucp);
        }
        fab_worker_close(contexts->worker);
    }
    if (base->inbox != NULL) {
        fab_recv_flush(base, UCS_ERR_CANCELED);
    }
    fab_rx_contexts_cleanup(contexts);
}

static int fab_connectionless_setname(fid_t fid, void *address, size_t length)
{
    fab_connectionless_t *ep = fab_connectionless_of((fab_ep_t *)fid);
    ucp_name_t            name;
    int result = fab_address_read(ep->super.info->addr_format, address, length, &name);

    fab_poller_enter(&ep->super.domain->poller);
    if ((result == 0) && ep->super.is_enabled) {
        result = -FI_EOPBADSTATE;
    } else if (result == 0) {
        if (ep->contexts.worker != NULL) {
            fab_worker_close(ep->contexts.worker);
            ep->contexts.worker = NULL;
        }
        ep->source = name;
    }
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

static int fab_connectionless_getname(fid_t fid, void *address, size_t *length_p)
{
    fab_connectionless_t *ep = fab_connectionless_of((fab_ep_t *)fid);
    int                   result;

    if (length_p == NULL) {
        return -FI_EINVAL;
    }

    fab_poller_enter(&ep->super.domain->poller);
    result = fab_connectionless_start(ep, 1)
                 ?: fab_address_write(ep->super.info->addr_format,
                                      &ep->contexts.worker->ucp.lookup->name, address, length_p);
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

/* Each message goes to the back in turn, which keeps their order. */
static void fab_rekey_messages(const fab_av_t *av, ucp_match_queue_t *queue)
{
    for (size_t left = ucs_list_length(&queue->messages); left > 0; --left) {
        ucp_match_message_t *message = ucs_list_head(&queue->messages, ucp_match_message_t, list);
        ucp_match_bits_t     bits    = message->bits;

        bits.source = fab_alias_resolve(av, bits.source);
        ucp_match_remove_message(queue, message);
        ucp_match_add_message(queue, message, bits);
    }
}

static void fab_connectionless_on_alias(fab_av_watch_t *watch, const fab_av_t *av)
{
    const fab_rx_contexts_t *contexts = ucs_container_of(watch, fab_ep_t, av_watch)->contexts;

    for (unsigned i = 0; i < contexts->mailbox.num_queues; ++i) {
        fab_rekey_messages(av, contexts->mailbox.queues[i]);
    }

    for (unsigned i = 0; i < contexts->mailbox.num_queues / FAB_QUEUES; ++i) {
        fab_ep_t *ep = contexts->receivers[i];

        if (ep != NULL) {
            for (size_t index = 0; index < ep->num_peers; ++index) {
                ep->peers[index].key = 0;
            }
            fab_recv_rekey(fab_ep_receiver(ep), av);
        }
    }
}

static void fab_connectionless_on_removal(fab_av_watch_t *watch, size_t index)
{
    fab_peer_forget(ucs_container_of(watch, fab_ep_t, av_watch), index);
}

int fab_connectionless_new(fab_domain_t *domain, const struct fi_info *info, size_t size,
                           unsigned num_contexts, void *context, fab_ep_t **ep_p)
{
    static const fab_ep_class_t cls = {.enable   = fab_connectionless_enable,
                                       .cancel   = fab_xfer_cancel,
                                       .close    = fab_connectionless_close,
                                       .needs_av = 1};
    static struct fi_ops_cm     ops =
        FAB_NAMING_OPS(fab_connectionless_setname, fab_connectionless_getname, FAB_UNSUPPORTED);
    fab_connectionless_t *ep =
        (fab_connectionless_t *)fab_ep_new(domain, info, &cls, size, context);
    ucp_secret_t key;
    int          result;

    if (ep == NULL) {
        return -FI_ENOMEM;
    }

    result =
        fab_auth_key_of(domain->fabric, domain, info, &key) ?: fab_source_of(info, &ep->source);
    result = result ?: fab_rx_contexts_init(&ep->contexts, &ep->super, num_contexts);
    if (result != 0) {
        fab_ep_free(&ep->super);
        return result;
    }

    ep->super.fid.cm           = &ops;
    ep->super.av_watch.removed = fab_connectionless_on_removal;
    ep->super.av_watch.aliased = fab_connectionless_on_alias;
    *ep_p                      = &ep->super;
    return 0;
}

int fab_connectionless_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                            void *context)
{
    fab_ep_t *ep;
    int       result =
        fab_connectionless_new(domain, info, sizeof(fab_connectionless_t), 1, context, &ep);

    if (result == 0) {
        fab_rx_contexts_attach(ep->contexts, 0, ep, NULL);
        fab_ep_set_transfers(ep);
        *ep_p = &ep->fid;
    }
    return result;
}
