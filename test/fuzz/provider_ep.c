/* An endpoint of the provider in a session with the mirror: what becomes of a peer's name, extended
 * headers, contexts and lengths on their way to a completion queue. */
#include "peer.h"
#include "provider.h"

#include <fabric/ep/rx_contexts.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_tagged.h>

enum { FUZZ_JOBS = 24, FUZZ_REGION_SIZE = 20000, FUZZ_CONTEXT_BITS = 2 };

/* An operation's context. Its buffer is freed when it completes, so a later use is caught. */
typedef struct {
    struct fi_context2 room;
    fuzz_blob_t        data;
    int                is_multi; /* and so is kept to the end */
} fuzz_job_t;

static struct {
    struct fid_ep *ep, *tx, *rx; /* all one, unless it is scalable */
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_mr *region;
    fuzz_blob_t    memory;
    fuzz_job_t     jobs[FUZZ_JOBS];
} own;

static fuzz_domain_t fuzz_domain;

static void fuzz_open_plain(struct fi_info *info)
{
    FUZZ_CHECK(fi_endpoint(fuzz_domain.domain, info, &own.ep, NULL) == 0);
    FUZZ_CHECK(fi_ep_bind(own.ep, &own.av->fid, 0) == 0);
    FUZZ_CHECK(fi_ep_bind(own.ep, &own.cq->fid, FI_TRANSMIT | FI_RECV) == 0);
    own.tx = own.rx = own.ep;
}

/* It has a second receive context, which is never opened. */
static void fuzz_open_scalable(struct fi_info *info)
{
    info->ep_attr->rx_ctx_cnt = 2;
    FUZZ_CHECK(fi_scalable_ep(fuzz_domain.domain, info, &own.ep, NULL) == 0);
    FUZZ_CHECK(fi_scalable_ep_bind(own.ep, &own.av->fid, 0) == 0);
    FUZZ_CHECK(fi_tx_context(own.ep, 0, NULL, &own.tx, NULL) == 0);
    FUZZ_CHECK(fi_rx_context(own.ep, 0, NULL, &own.rx, NULL) == 0);
    FUZZ_CHECK((fi_ep_bind(own.tx, &own.cq->fid, FI_TRANSMIT) == 0) && (fi_enable(own.tx) == 0));
    FUZZ_CHECK((fi_ep_bind(own.rx, &own.cq->fid, FI_RECV) == 0) && (fi_enable(own.rx) == 0));
}

static ucp_worker_h fuzz_open(unsigned choice)
{
    struct fid_domain *domain = fuzz_domain.domain;
    struct fi_info    *info   = fi_dupinfo(fuzz_domain.info);

    info->caps &= (choice & 2) ? UINT64_MAX : ~FI_SOURCE_ERR;
    info->rx_attr->caps &= info->caps;
    info->rx_attr->comp_order = (choice & 4) ? FI_ORDER_STRICT : 0;

    memset(&own, 0, sizeof(own));
    fuzz_resize(&own.memory, FUZZ_REGION_SIZE);
    FUZZ_CHECK(fi_mr_reg(domain, own.memory.bytes, FUZZ_REGION_SIZE,
                         FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0, &own.region, NULL) == 0);
    FUZZ_CHECK(fi_av_open(domain, &(struct fi_av_attr){.rx_ctx_bits = FUZZ_CONTEXT_BITS}, &own.av,
                          NULL) == 0);
    FUZZ_CHECK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_TAGGED}, &own.cq,
                          NULL) == 0);
    (choice & 1) ? fuzz_open_scalable(info) : fuzz_open_plain(info);
    FUZZ_CHECK(fi_enable(own.ep) == 0);
    fi_freeinfo(info);
    return &fab_ep_of(own.ep)->contexts->worker->ucp;
}

/* The peer is address 0. The mirror goes by this endpoint's own name, which may be address 1. */
static void fuzz_insert_names(int knows_source)
{
    ucp_name_t names[2];
    size_t     length = sizeof(names[1]);

    ucp_name_init_full(&names[0], &fuzz_peer);
    FUZZ_CHECK(fi_getname(&own.ep->fid, &names[1], &length) == 0);
    FUZZ_CHECK(fi_av_insert(own.av, names, 1 + knows_source, NULL, 0, NULL) == 1 + knows_source);
}

static void fuzz_close(void)
{
    if (own.tx != own.ep) {
        FUZZ_CHECK((fi_close(&own.tx->fid) == 0) && (fi_close(&own.rx->fid) == 0));
    }
    FUZZ_CHECK((fi_close(&own.ep->fid) == 0) && (fi_close(&own.region->fid) == 0));
    FUZZ_CHECK((fi_close(&own.cq->fid) == 0) && (fi_close(&own.av->fid) == 0));
    for (fuzz_job_t *job = own.jobs; job < own.jobs + FUZZ_JOBS; ++job) {
        free(job->data.bytes);
    }
    free(own.memory.bytes);
}

/* The program. */

static ssize_t fuzz_receive(fuzz_job_t *job, unsigned kind, unsigned choice)
{
    struct iovec         iov     = {job->data.bytes, job->data.length};
    fi_addr_t            source  = (choice & 4) ? 1 : FI_ADDR_UNSPEC;
    struct fi_msg        plain   = {&iov, NULL, 1, source, job, 0};
    struct fi_msg_tagged message = {&iov, NULL, 1, source, choice % 2, choice / 2 % 2, job, 0};

    job->is_multi = (kind == 0) && (choice & 8);
    return (kind == 0)
               ? fi_recvmsg(own.rx, &plain, job->is_multi ? FI_MULTI_RECV : 0)
               : fi_trecvmsg(own.rx, &message,
                             (choice & 8) ? (FI_PEEK | ((choice & 16) ? FI_DISCARD : 0)) : 0);
}

static ssize_t fuzz_transmit(fuzz_job_t *job, unsigned kind, unsigned choice)
{
    static const uint64_t levels[] = {0, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE, FI_FENCE};
    uint64_t              flags = levels[choice / 2 % 4] | ((choice & 8) ? FI_REMOTE_CQ_DATA : 0);
    fi_addr_t             to  = fi_rx_addr(0, (choice & 16) ? (choice / 64) : 0, FUZZ_CONTEXT_BITS);
    struct iovec          iov = {job->data.bytes, job->data.length};
    struct fi_rma_iov     target = {choice % 2, iov.iov_len, 0};
    struct fi_msg_rma     access = {&iov, NULL, 1, to, &target, 1, job, choice};

    switch (kind) {
    case 2:
        return fi_sendmsg(own.tx, &(struct fi_msg){&iov, NULL, 1, to, job, choice}, flags);
    case 3:
        return fi_tsendmsg(
            own.tx, &(struct fi_msg_tagged){&iov, NULL, 1, to, choice % 2, 0, job, choice}, flags);
    case 4:
        return fi_writemsg(own.tx, &access, flags);
    case 5:
        return fi_readmsg(own.tx, &access, 0);
    default:
        return fi_fetch_atomic(own.tx, iov.iov_base, iov.iov_len / 8, NULL, iov.iov_base, NULL, to,
                               0, 0, FI_UINT64, choice % 16, job);
    }
}

static void fuzz_free_job(fuzz_job_t *job)
{
    free(job->data.bytes);
    *job = (fuzz_job_t){0};
}

static void fuzz_program_step(fuzz_input_t *input, unsigned kind)
{
    fuzz_job_t *job = &own.jobs[fuzz_choose(input, FUZZ_JOBS)];
    unsigned    choice;

    if (job->data.bytes != NULL) {
        fi_cancel(&((kind < 2) ? own.rx : own.tx)->fid, job);
        return;
    }

    choice = fuzz_number(input, 1);
    fuzz_resize(&job->data, 1 + fuzz_length(input));
    if (((kind < 2) ? fuzz_receive(job, kind, choice) : fuzz_transmit(job, kind, choice)) != 0) {
        fuzz_free_job(job);
    }
}

static void fuzz_take_entry(const struct fi_cq_err_entry *entry)
{
    fuzz_job_t *job = entry->op_context;

    fuzz_touch(entry->err_data, entry->err_data_size);
    if (job == NULL) {
        FUZZ_CHECK(entry->flags & FI_REMOTE_CQ_DATA);
    } else if (job->is_multi) {
        fuzz_touch(entry->buf, (entry->buf != NULL) ? entry->len : 0);
    } else {
        FUZZ_CHECK(job->data.bytes != NULL);
        fuzz_free_job(job);
    }
}

static void fuzz_drain(void)
{
    for (int count = 0;; ++count) {
        struct fi_cq_err_entry entry = {0};
        fi_addr_t              source;
        ssize_t                result = fi_cq_readfrom(own.cq, &entry, 1, &source);

        if (result == -FI_EAGAIN) {
            return;
        }
        FUZZ_CHECK(((result == 1) || (fi_cq_readerr(own.cq, &entry, 0) == 1)) && (count < 10000));
        fuzz_take_entry(&entry);
    }
}

void fuzz_provider_ep(fuzz_input_t *input)
{
    unsigned choice = fuzz_number(input, 1);

    fuzz_domain_open(&fuzz_domain, FI_FORMAT_UNSPEC,
                     FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE |
                         FI_SOURCE_ERR | FI_NAMED_RX_CTX);
    fuzz_peer_connect(fuzz_open(choice));
    fuzz_insert_names(!!(choice & 8));

    for (int steps = 0; (input->left > 0) && (steps < 128); ++steps) {
        unsigned step = fuzz_number(input, 1);

        if (step & 8) {
            fuzz_program_step(input, step % 8);
        } else {
            fuzz_peer_step(input, step);
        }
        if (!(step & 128)) {
            fuzz_drain();
        }
    }

    if (choice & 16) {
        fuzz_peer_leave();
        fuzz_drain();
    }
    fuzz_close();
}
