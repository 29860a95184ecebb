/* Completion queues and counters, and the requests that end in them. Everything here is called
 * inside the domain's poller.
 *
 * A request is also its own queue entry, so a completion needs no memory and cannot be lost. */
#ifndef FAB_COMPLETION_H
#define FAB_COMPLETION_H

#include "eq.h"

#include <ucp/session/op.h>
#include <ucs/datastruct/mpool.inl>

typedef struct {
    struct fid_cq   fid;
    fab_domain_t   *domain;
    ucs_list_link_t entries;
    size_t          count;
    size_t          size; /* from this count on, sends are refused */
    size_t          entry_size;
    int             has_skipped; /* the last read made no progress */
    fab_waiter_t    waiter;
    int             is_signalled;                /* atomic */
    uint64_t        num_losses, num_losses_read; /* entries with is_loss */
    char            err_data[128];               /* room for the last error's data */
} fab_cq_t;

typedef struct fab_counter {
    struct fid_cntr fid;
    fab_domain_t   *domain;
    uint64_t        value, errors;
    uint64_t        num_error_reads; /* calls that have shown the program its errors */
    int             has_news;        /* it has changed since it was last read */
    fab_waiter_t    waiter;
    ucs_list_link_t triggers; /* by threshold */
    fab_callback_t  callback; /* fires those that are due */
} fab_counter_t;

/* One direction of an endpoint. */
typedef struct {
    fab_cq_t       *cq;        /* or NULL */
    uint64_t        reporting; /* FI_COMPLETION, unless it was bound selectively */
    ucs_list_link_t requests;  /* under way, oldest first */
    size_t          count;
    size_t          size;
} fab_side_t;

typedef struct fab_request {
    ucs_list_link_t           list;  /* in its side, and then in a completion queue */
    struct fi_cq_tagged_entry entry; /* op_context and flags are set from the start */
    fi_addr_t                 source;
    int                       error;  /* positive, or 0 */
    ucs_status_t              status; /* the engine's, behind the error */
    uint64_t                  flags;  /* as posted; FI_COMPLETION if success is to be queued */
    struct fab_ep            *ep;
    fab_counter_t            *counter; /* or NULL */
    ucp_op_t                  op;

    struct fab_request *whole; /* of which this is a part; or NULL */
    unsigned            parts; /* of a whole: those that are not complete */
    int                 is_over;
    size_t              overflow;  /* with FI_ETRUNC, the bytes that were dropped */
    void               *heap;      /* a copy of the caller's data, if it did not fit here */
    struct fab_flow    *flow;      /* of an outgoing request, but for a short send */
    unsigned            charge;    /* against that flow's bound on copies */
    uint8_t             is_fenced; /* while it is in that flow's backlog */
    uint8_t             is_loss;   /* its failure holds back what follows, until it is read */
    uint8_t             has_peer;  /* its failure names a peer */
    ucp_ext_hdr_t       ext;
    ucp_dt_iov_t        iov[FAB_IOV_LIMIT];
    union {
        uint8_t    copy[64];
        ucp_name_t peer; /* an error's data, reported in the domain's format */
    };
} fab_request_t;

/* NULL without memory. The caller fills in what else its completion shows. */
static UCS_F_ALWAYS_INLINE fab_request_t *fab_request_new(fab_domain_t *domain, void *context,
                                                          uint64_t kind)
{
    fab_request_t *request = ucs_mpool_get_inline(&domain->requests);

    if (ucs_likely(request != NULL)) {
        request->entry  = (struct fi_cq_tagged_entry){.op_context = context, .flags = kind};
        request->source = FI_ADDR_NOTAVAIL;
        request->error  = 0;
    }
    return request;
}

static UCS_F_ALWAYS_INLINE void fab_request_free(fab_request_t *request)
{
    ucs_mpool_put_inline(request);
}

static inline void fab_request_fail(fab_request_t *request, int error, ucs_status_t status)
{
    request->error    = error;
    request->status   = status;
    request->overflow = 0;
    request->is_loss  = 0;
    request->has_peer = 0;
}

static UCS_F_ALWAYS_INLINE void fab_side_add(fab_side_t *side, fab_request_t *request)
{
    ucs_list_add_tail(&side->requests, &request->list);
    ++side->count;
}

static UCS_F_ALWAYS_INLINE void fab_side_remove(fab_side_t *side, fab_request_t *request)
{
    ucs_list_del(&request->list);
    --side->count;
}

static UCS_F_ALWAYS_INLINE int fab_cq_is_full(const fab_cq_t *cq)
{
    return (cq != NULL) && (cq->count >= cq->size);
}

static UCS_F_ALWAYS_INLINE void fab_cq_push(fab_cq_t *cq, fab_request_t *request)
{
    ucs_list_add_tail(&cq->entries, &request->list);
    ++cq->count;
    fab_waiter_notify(&cq->waiter);
}

void fab_counter_count(fab_counter_t *counter, int is_error);

/* Counts a request that is in no list, and queues or frees it. `cq` and `counter` may be NULL. */
static UCS_F_ALWAYS_INLINE void fab_request_report(fab_request_t *request, fab_cq_t *cq,
                                                   fab_counter_t *counter)
{
    if (counter != NULL) {
        fab_counter_count(counter, request->error != 0);
    }
    if ((cq != NULL) && ((request->flags & FI_COMPLETION) || (request->error != 0))) {
        fab_cq_push(cq, request);
    } else {
        fab_request_free(request);
    }
}

/* Sets the count of successes or that of errors. */
void fab_counter_put(fab_counter_t *counter, uint64_t *field, uint64_t value);

/* Stores a counter, or NULL, in a place that keeps it open. */
void fab_counter_assign(fab_counter_t **slot, fab_counter_t *counter);

/* The program has read an error, which may be the loss that due triggers are waiting for. */
static inline void fab_domain_retry_blocked(fab_domain_t *domain)
{
    if (domain->num_blocked > 0) {
        fab_poller_defer(&domain->poller, &domain->retry_blocked);
    }
}

int fab_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq_p,
                void *context);
int fab_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
                     struct fid_cntr **counter_p, void *context);

#endif
