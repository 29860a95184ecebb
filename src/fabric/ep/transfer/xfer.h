/* Data transfers: sends, receives, reads, writes and atomics. Each of libfabric's many functions
 * for them, and each piece of deferred work, is turned into one description, an xfer. That is
 * checked, and then started now or when a counter says so. Only short sends and plain receives have
 * a faster way of their own. */
#ifndef FAB_XFER_H
#define FAB_XFER_H

#include "flow.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define FAB_INJECT (FI_INJECT | FAB_SILENT)

/* For libfabric's functions that take no flags. The mask tells the compiler which cannot be among
 * them. */
static UCS_F_ALWAYS_INLINE uint64_t fab_tx_flags(const struct fid_ep *fid)
{
    return fab_ep_of(fid)->tx_flags & ~(FAB_OWN_FLAGS | FI_REMOTE_CQ_DATA);
}

typedef struct {
    size_t       count;
    size_t       length;
    ucp_dt_iov_t entries[FAB_IOV_LIMIT];
} fab_iov_t;

typedef struct {
    uint64_t       kind; /* the flags of its completion, such as FI_TAGGED | FI_SEND */
    uint64_t       flags;
    fi_addr_t      address;
    uint64_t       tag, ignore, data;
    void          *context;
    fab_counter_t *counter; /* with FAB_DEFERRED; or NULL */
    fab_iov_t      iov;

    /* Remote accesses only. Lengths are in bytes. */
    size_t            num_targets;
    struct fi_rma_iov targets[FAB_IOV_LIMIT];

    /* Atomics only. */
    unsigned  datatype, op;
    fab_iov_t compare, result;
} fab_xfer_t;

/* An untagged message is one of tag 0, in a queue of its own. */
#define FAB_AS_TAGGED(_msg)                                                                \
    (&(struct fi_msg_tagged){(_msg)->msg_iov, NULL, (_msg)->iov_count, (_msg)->addr, 0, 0, \
                             (_msg)->context, (_msg)->data})

/* describe.c. The descriptions fail with -FI_EINVAL, -FI_EMSGSIZE or -FI_EOPNOTSUPP. */

int fab_xfer_of_message(fab_xfer_t *xfer, uint64_t kind, const struct fi_msg_tagged *msg,
                        uint64_t flags);
int fab_xfer_of_rma(fab_xfer_t *xfer, uint64_t direction, const struct fi_msg_rma *msg,
                    uint64_t flags);

/* `fetch` and `compare` are NULL for the atomics that have none. */
int fab_xfer_of_atomic(fab_xfer_t *xfer, const struct fi_msg_atomic *msg,
                       const struct fi_msg_fetch *fetch, const struct fi_msg_compare *compare,
                       uint64_t flags);

/* The size of an element, or 0 if that kind of atomic does not support the operation on the type.
 */
size_t fab_atomic_size(unsigned datatype, unsigned op, int fetches, int compares);

/* Returns the end of what it has written. */
void *fab_iov_gather(void *to, const fab_iov_t *iov);

/* The rest is called inside the poller, unless it says otherwise. */

int fab_xfer_check(const fab_ep_t *ep, const fab_xfer_t *xfer);

/* request.c */

/* A request for a transfer, with its flags and counter. NULL without memory. */
fab_request_t *fab_xfer_request(fab_ep_t *ep, const fab_xfer_t *xfer);

/* Points the buffer of the request's operation at the program's memory. */
void fab_request_borrow(fab_request_t *request, const fab_iov_t *iov);

/* As fab_request_borrow(), but an inject's data is copied. */
int fab_request_take_data(fab_request_t *request, const fab_xfer_t *xfer);

/* Memory that lasts as long as the request, or NULL. A request may ask only once. */
void *fab_request_room(fab_request_t *request, size_t size);

/* Reports a request that is in no list, and lets go of what it holds. */
void fab_request_finish(fab_request_t *request, fab_cq_t *cq);

/* Frees a request that never started. */
void fab_request_abandon(fab_request_t *request);

/* send.c */

/* Finds the flow of an outgoing transfer and, if the flow has room, makes the request, with the
 * part of the extended header that all kinds share. */
int fab_send_prepare(fab_ep_t *ep, const fab_xfer_t *xfer, fab_request_t **request_p);

/* Counts a prepared request's copy against its flow, once it is sure to be submitted. */
void fab_send_charge(fab_request_t *request, const fab_xfer_t *xfer);

int fab_send_start(fab_ep_t *ep, const fab_xfer_t *xfer);

/* The hook of a short send that the link has taken and holds. No flow counts such a send. */
void fab_send_on_departure(ucp_op_t *op, ucs_status_t status);

/* Sends what was injected, and cancels the rest. Other threads may enter the poller meanwhile. */
void fab_send_stop(fab_ep_t *ep);

/* access.c */

int fab_access_start(fab_ep_t *ep, const fab_xfer_t *xfer);

/* recv.c */

int  fab_recv_start(fab_ep_t *ep, const fab_xfer_t *xfer);
void fab_recv_done(ucp_op_t *op, ucs_status_t status);

/* The queue for a failure that no message has caused. */
fab_cq_t *fab_recv_cq(fab_ep_t *ep);

/* Ends the receives that have no message yet, with an error. */
void fab_recv_flush(fab_ep_t *ep, ucs_status_t status);

/* Posts the waiting receives again in their order, with their sources resolved through aliases. */
void fab_recv_rekey(fab_ep_t *ep, const fab_av_t *av);

/* A worker is about to close, and to take along its messages that the endpoint has claimed. */
void fab_recv_void_claims(fab_ep_t *ep, const ucp_worker_t *worker);

/* Discards the messages that the endpoint has claimed and not received. */
void fab_recv_drop_claims(fab_ep_t *ep);

/* Returns whether a posted receive had that context. */
int fab_recv_cancel(fab_ep_t *ep, void *context);

/* A receive in a shared queue may take any sharer's message, and so cannot belong to one. */
static inline fab_ep_t *fab_ep_receiver(fab_ep_t *ep)
{
    return ep->shared_rx ?: ep;
}

static inline int fab_xfer_start(fab_ep_t *ep, const fab_xfer_t *xfer)
{
    if (xfer->kind & FI_RECV) {
        return fab_recv_start(fab_ep_receiver(ep), xfer);
    }
    return (xfer->kind & FI_SEND) ? fab_send_start(ep, xfer) : fab_access_start(ep, xfer);
}

/* trigger.c */

int  fab_trigger_add(fab_ep_t *ep, const fab_xfer_t *xfer);
void fab_trigger_retry_blocked(fab_callback_t *callback);
int  fab_trigger_cancel(fab_ep_t *ep, void *context);
void fab_trigger_drop_all(fab_ep_t *ep);

/* Enters the poller itself. */
int fab_work_control(fab_domain_t *domain, int command, void *arg);

/* post.c */

/* Enters the poller itself. `described` is the description's result, which is returned unless 0. */
ssize_t fab_xfer_post(struct fid_ep *fid, const fab_xfer_t *xfer, int described);

/* A class's `cancel`, for any operation. */
void fab_xfer_cancel(fab_ep_t *ep, void *context);

/* The first step of a class's `close`: drops the endpoint's triggers and claimed messages. */
void fab_xfer_drop_unstarted(fab_ep_t *ep);

/* The tables of api_*.c */

extern struct fi_ops_msg    fab_msg_ops;
extern struct fi_ops_tagged fab_tagged_ops;
extern struct fi_ops_rma    fab_rma_ops;
extern struct fi_ops_atomic fab_atomic_ops;

/* Installs those tables. An endpoint that receives must have its inbox by now. */
static inline void fab_ep_set_transfers(fab_ep_t *ep)
{
    ep->fid.msg         = &fab_msg_ops;
    ep->fid.tagged      = &fab_tagged_ops;
    ep->fid.rma         = &fab_rma_ops;
    ep->fid.atomic      = &fab_atomic_ops;
    ep->has_plain_recvs = (ep->inbox != NULL) && !ep->completes_in_order;
}

int fab_atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
                     struct fi_atomic_attr *attr, uint64_t flags);

#endif
