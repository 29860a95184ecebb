/* What ties endpoints to the engine.
 *
 * Peers address an endpoint's receive contexts: the one of a plain endpoint, or all those of a
 * scalable one. Together they are the mailbox of the peers' sessions. A connectionless endpoint has
 * a worker to itself, which gives it an identity; the connected ones of a domain share a worker for
 * each authorization key. Everything here is called inside the poller. */
#ifndef FAB_RX_CONTEXTS_H
#define FAB_RX_CONTEXTS_H

#include "endpoint.h"

#include <ucp/session/ep.h>
#include <ucp/session/query.h>

typedef struct fab_worker {
    fab_pollable_t     pollable;
    ucp_worker_t       ucp;
    ucp_context_t     *own_context; /* with no regions, in place of the domain's; or NULL */
    struct fab_worker *next;        /* among the domain's connections */
} fab_worker_t;

/* Receive context n has the mailbox's queues 2n and 2n + 1. */
typedef enum { FAB_TAGGED, FAB_UNTAGGED, FAB_QUEUES } fab_queue_t;

typedef struct fab_inbox {
    ucp_match_queue_t queues[FAB_QUEUES];
} fab_inbox_t;

typedef struct fab_rx_contexts {
    ucp_mailbox_t mailbox;
    fab_ep_t     *owner;
    fab_worker_t *worker;    /* once it has started */
    fab_ep_t    **receivers; /* by context; NULL for one that is not open */
    fab_inbox_t  *inboxes;
} fab_rx_contexts_t;

static UCS_F_ALWAYS_INLINE fab_queue_t fab_queue_of(uint64_t kind)
{
    return (kind & FI_TAGGED) ? FAB_TAGGED : FAB_UNTAGGED;
}

/* worker.c */

/* The caller adds the pollable to a poller, and removes it again. */
int  fab_worker_open(ucp_context_t *context, const ucp_worker_options_t *options,
                     fab_worker_t **worker_p);
int  fab_worker_open_for(const fab_ep_t *ep, ucp_worker_options_t options, fab_worker_t **worker_p);
void fab_worker_close(fab_worker_t *worker);

/* rx_contexts.c */

void fab_inbox_init(fab_inbox_t *inbox);
void fab_inbox_cleanup(fab_inbox_t *inbox);

int  fab_rx_contexts_init(fab_rx_contexts_t *contexts, fab_ep_t *owner, unsigned num_contexts);
void fab_rx_contexts_cleanup(fab_rx_contexts_t *contexts);

/* Makes `ep`, which may be NULL, the receiver of a context. It uses that context's inbox, unless a
 * `shared` one is given. */
void fab_rx_contexts_attach(fab_rx_contexts_t *contexts, unsigned context, fab_ep_t *ep,
                            fab_inbox_t *shared);

/* The endpoint that a session's frames for a queue are for. NULL if that has been closed. */
fab_ep_t *fab_rx_contexts_receiver(const ucp_session_t *session, unsigned queue);

/* The vector in which an endpoint's peers are, or NULL. */
fab_av_t *fab_ep_av(const fab_ep_t *ep);

/* Fills in who an entry is from, for an endpoint with FI_SOURCE. */
void fab_request_name_source(fab_request_t *request, const fab_ep_t *ep,
                             const ucp_session_t *sender);

#endif
