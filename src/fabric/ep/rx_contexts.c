/* An endpoint's receive contexts: their match queues, and the entries and counts that its peers'
 * accesses cause. */
#include "rx_contexts.h"

#include <fabric/base/provider.h>
#include <fabric/mr/mr.h>
#include <ucp/session/recv.h>
#include <ucp/wireup/lookup.h>

#include <stdlib.h>

void fab_inbox_init(fab_inbox_t *inbox)
{
    for (unsigned i = 0; i < FAB_QUEUES; ++i) {
        ucp_match_init(&inbox->queues[i]);
    }
}

void fab_inbox_cleanup(fab_inbox_t *inbox)
{
    for (unsigned i = 0; i < FAB_QUEUES; ++i) {
        ucp_match_cleanup(&inbox->queues[i]);
    }
}

/* NULL once a connected endpoint has closed, which takes its mailbox back. */
static const fab_rx_contexts_t *fab_rx_contexts_of(const ucp_session_t *session)
{
    const ucp_mailbox_t *mailbox = ucp_session_mailbox(session);

    return (mailbox != NULL) ? ucs_container_of(mailbox, fab_rx_contexts_t, mailbox) : NULL;
}

fab_ep_t *fab_rx_contexts_receiver(const ucp_session_t *session, unsigned queue)
{
    const fab_rx_contexts_t *contexts = fab_rx_contexts_of(session);

    return (contexts != NULL) ? contexts->receivers[queue / FAB_QUEUES] : NULL;
}

fab_av_t *fab_ep_av(const fab_ep_t *ep)
{
    if (ep->contexts != NULL) {
        return ep->contexts->owner->av;
    }
    return ucs_list_is_empty(&ep->sharers) ? NULL
                                           : ucs_list_head(&ep->sharers, fab_ep_t, sharing)->av;
}

void fab_request_name_source(fab_request_t *request, const fab_ep_t *ep,
                             const ucp_session_t *sender)
{
    fab_av_t *av = fab_ep_av(ep);

    if ((av == NULL) || (ucp_lookup_peer_name(sender) == NULL)) {
        return;
    }

    request->source = fab_alias_find(av, ucp_session_source(sender));
    if ((request->source == FI_ADDR_NOTAVAIL) && (ep->caps & FI_SOURCE_ERR) &&
        (request->error == 0)) {
        fab_request_fail(request, FI_EADDRNOTAVAIL, UCS_OK);
        request->has_peer = 1;
        request->peer     = *ucp_lookup_peer_name(sender);
    }
}

static void fab_rx_contexts_report_data(ucp_session_t *session, fab_ep_t *ep,
                                        const ucp_access_t *access)
{
    fab_request_t *request = fab_request_new(
        ep->domain, NULL,
        (access->is_atomic ? FI_ATOMIC : FI_RMA) |
            (access->is_write ? FI_REMOTE_WRITE : FI_REMOTE_READ) | FI_REMOTE_CQ_DATA);

    if (request == NULL) {
        ucp_recv_out_of_memory(session);
        return;
    }

    request->entry.len  = access->length;
    request->entry.data = access->ext.immediate;
    if (ep->caps & FI_SOURCE) {
        fab_request_name_source(request, ep, session);
    }
    fab_cq_push(ep->rx.cq, request);
}

static void fab_rx_contexts_on_access(ucp_session_t *session, const ucp_access_t *access)
{
    const fab_rx_contexts_t *contexts = fab_rx_contexts_of(session);
    fab_ep_t      *ep   = fab_rx_contexts_receiver(session, access->ext.queue) ?: contexts->owner;
    fab_count_t    kind = access->is_write ? FAB_COUNT_REMOTE_WRITE : FAB_COUNT_REMOTE_READ;
    fab_counter_t *counter = ep->counters[kind] ?: contexts->owner->counters[kind];

    if ((access->ext.flags & UCP_EXT_IMMEDIATE) && (ep->rx.cq != NULL)) {
        fab_rx_contexts_report_data(session, ep, access);
    }
    if (counter != NULL) {
        fab_counter_count(counter, 0);
    }
    fab_mr_count(access);
}

static uint64_t fab_rx_contexts_on_name(ucp_session_t *session, uint64_t key)
{
    fab_av_t *av = fab_rx_contexts_of(session)->owner->av;

    return (av != NULL) ? fab_alias_add(av, key, ucp_session_source(session)) : key;
}

static void fab_rx_contexts_on_open(ucp_session_t *session)
{
    fab_record_usage();
}

void fab_rx_contexts_attach(fab_rx_contexts_t *contexts, unsigned context, fab_ep_t *ep,
                            fab_inbox_t *shared)
{
    fab_inbox_t *inbox = (shared != NULL) ? shared : &contexts->inboxes[context];

    contexts->receivers[context] = ep;
    for (unsigned i = 0; i < FAB_QUEUES; ++i) {
        contexts->mailbox.queues[context * FAB_QUEUES + i] = &inbox->queues[i];
    }
    if (ep != NULL) {
        ep->inbox = inbox;
    }
}

static void fab_rx_contexts_free(fab_rx_contexts_t *contexts)
{
    free(contexts->mailbox.queues);
    free(contexts->receivers);
    free(contexts->inboxes);
}

int fab_rx_contexts_init(fab_rx_contexts_t *contexts, fab_ep_t *owner, unsigned num_contexts)
{
    *contexts = (fab_rx_contexts_t){.mailbox = {.queues = calloc((size_t)num_contexts * FAB_QUEUES,
                                                                 sizeof(ucp_match_queue_t *)),
                                                .num_queues = num_contexts * FAB_QUEUES,
                                                .on_access  = fab_rx_contexts_on_access,
                                                .on_open    = fab_rx_contexts_on_open,
                                                .on_name    = fab_rx_contexts_on_name},
                                    .owner   = owner,
                                    .receivers = calloc(num_contexts, sizeof(fab_ep_t *)),
                                    .inboxes   = calloc(num_contexts, sizeof(fab_inbox_t))};
    if ((contexts->mailbox.queues == NULL) || (contexts->receivers == NULL) ||
        (contexts->inboxes == NULL)) {
        fab_rx_contexts_free(contexts);
        return -FI_ENOMEM;
    }

    for (unsigned i = 0; i < num_contexts; ++i) {
        fab_inbox_init(&contexts->inboxes[i]);
        fab_rx_contexts_attach(contexts, i, NULL, NULL);
    }
    owner->contexts = contexts;
    return 0;
}

void fab_rx_contexts_cleanup(fab_rx_contexts_t *contexts)
{
    for (unsigned i = 0; i < contexts->mailbox.num_queues / FAB_QUEUES; ++i) {
        fab_inbox_cleanup(&contexts->inboxes[i]);
    }
    fab_rx_contexts_free(contexts);
}
