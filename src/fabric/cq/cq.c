/* Reading a completion queue. Any read makes progress on the whole domain. */
#include "completion.h"

#include <fabric/base/address.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

/* MPIs ask for a few dozen entries, and then have far more sends than that under way. */
enum { FAB_CQ_MIN_SIZE = 1024, FAB_CQ_DEFAULT_SIZE = 65536 };

static UCS_F_ALWAYS_INLINE fab_request_t *fab_cq_head(fab_cq_t *cq)
{
    return ucs_list_head(&cq->entries, fab_request_t, list);
}

static UCS_F_ALWAYS_INLINE void fab_cq_pop(fab_cq_t *cq, fab_request_t *request)
{
    ucs_list_del(&request->list);
    --cq->count;
    fab_request_free(request);
}

/* Each format is the start of the next, and `size` says which. Inside the poller. */
static UCS_F_ALWAYS_INLINE ssize_t fab_cq_take(fab_cq_t *cq, uint8_t *to, size_t size, size_t max,
                                               fi_addr_t *sources)
{
    size_t count = 0;

    for (; (count < max) && (cq->count > 0) && (fab_cq_head(cq)->error == 0); ++count) {
        fab_request_t *request = fab_cq_head(cq);

        memcpy(to + count * size, &request->entry, size);
        if (sources != NULL) {
            sources[count] = request->source;
        }
        fab_cq_pop(cq, request);
    }

    if ((count > 0) || (cq->count == 0)) {
        return (count > 0) ? (ssize_t)count : -FI_EAGAIN;
    }
    return (fab_cq_head(cq)->error != 0) ? -FI_EAVAIL : 0;
}

static UCS_F_ALWAYS_INLINE ssize_t fab_cq_read_as(struct fid_cq *fid, void *to, size_t size,
                                                  size_t max, fi_addr_t *sources)
{
    fab_cq_t     *cq     = (fab_cq_t *)fid;
    fab_poller_t *poller = &cq->domain->poller;
    ssize_t       result;

    fab_poller_enter(poller);

    /* Entries that are waiting go out at once, but never twice in a row without progress. */
    cq->has_skipped = (cq->count > 0) && (max > 0) && !cq->has_skipped;
    if (!cq->has_skipped) {
        fab_poller_progress(poller);
    }
    result = fab_cq_take(cq, to, size, max, sources);
    fab_poller_leave(poller);
    return result;
}

#define FAB_CQ_DEFINE_READ(_function, _entry)                             \
    static ssize_t _function(struct fid_cq *fid, void *to, size_t max)    \
    {                                                                     \
        return fab_cq_read_as(fid, to, sizeof(struct _entry), max, NULL); \
    }

FAB_CQ_DEFINE_READ(fab_cq_read_context, fi_cq_entry)
FAB_CQ_DEFINE_READ(fab_cq_read_msg, fi_cq_msg_entry)
FAB_CQ_DEFINE_READ(fab_cq_read_data, fi_cq_data_entry)
FAB_CQ_DEFINE_READ(fab_cq_read_tagged, fi_cq_tagged_entry)

static ssize_t fab_cq_read_from(struct fid_cq *fid, void *to, size_t max, fi_addr_t *sources)
{
    return fab_cq_read_as(fid, to, ((fab_cq_t *)fid)->entry_size, max, sources);
}

static void fab_cq_describe_error(fab_cq_t *cq, const fab_request_t *request,
                                  struct fi_cq_err_entry *error)
{
    size_t length = 0;

    error->op_context = request->entry.op_context;
    error->flags      = request->entry.flags;
    error->len        = request->entry.len;
    error->buf        = request->entry.buf;
    error->data       = request->entry.data;
    error->tag        = request->entry.tag;
    error->olen       = request->overflow;
    error->err        = request->error;
    error->prov_errno = (request->status != UCS_OK) ? (int)request->status : request->error;

    if (request->has_peer) {
        length = sizeof(cq->err_data);
        if (fab_address_write(cq->domain->info->addr_format, &request->peer, cq->err_data,
                              &length) != 0) {
            length = 0;
        }
    }
    fab_error_data(cq->domain->fabric, cq->err_data, length, &error->err_data,
                   &error->err_data_size);
}

static ssize_t fab_cq_read_error(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
    fab_cq_t *cq = (fab_cq_t *)fid;
    int       has_error;

    fab_poller_enter(&cq->domain->poller);
    has_error = (cq->count > 0) && (fab_cq_head(cq)->error != 0);
    if (has_error) {
        cq->num_losses_read += fab_cq_head(cq)->is_loss;
        fab_cq_describe_error(cq, fab_cq_head(cq), error);
        fab_cq_pop(cq, fab_cq_head(cq));
        fab_domain_retry_blocked(cq->domain);
    }
    fab_poller_leave(&cq->domain->poller);
    return has_error ? 1 : -FI_EAGAIN;
}

typedef struct {
    fab_cq_t  *cq;
    void      *to;
    size_t     max;
    fi_addr_t *sources;
    ssize_t    result;
} fab_cq_wait_t;

/* The entries are taken here, since another reader could take them after a mere look. */
static int fab_cq_wait_is_over(void *arg)
{
    fab_cq_wait_t *wait = arg;
    fab_cq_t      *cq   = wait->cq;

    fab_poller_enter(&cq->domain->poller);
    wait->result = fab_cq_take(cq, wait->to, cq->entry_size, wait->max, wait->sources);
    fab_poller_leave(&cq->domain->poller);
    return (wait->result != -FI_EAGAIN) ||
           __atomic_exchange_n(&cq->is_signalled, 0, __ATOMIC_SEQ_CST);
}

/* A threshold is only a hint, and is not waited for. */
static ssize_t fab_cq_wait_from(struct fid_cq *fid, void *to, size_t max, fi_addr_t *sources,
                                const void *condition, int timeout_ms)
{
    fab_cq_wait_t wait = {(fab_cq_t *)fid, to, max, sources, -FI_EAGAIN};

    fab_waiter_wait(&wait.cq->waiter, fab_cq_wait_is_over, &wait, fab_deadline_in(timeout_ms));
    return wait.result;
}

static ssize_t fab_cq_wait(struct fid_cq *fid, void *to, size_t max, const void *condition,
                           int timeout_ms)
{
    return fab_cq_wait_from(fid, to, max, NULL, condition, timeout_ms);
}

/* Any thread may call this, whatever the domain's threading, so it does not enter the poller. */
static int fab_cq_signal(struct fid_cq *fid)
{
    fab_cq_t *cq = (fab_cq_t *)fid;

    __atomic_store_n(&cq->is_signalled, 1, __ATOMIC_SEQ_CST);
    uct_wakeup_signal(&cq->waiter.wakeup);
    return 0;
}

static const char *fab_cq_describe(struct fid_cq *fid, int prov_errno, const void *data,
                                   char *buffer, size_t max)
{
    return fab_error_text(prov_errno, buffer, max);
}

static int fab_cq_is_ready(fab_waiter_t *waiter)
{
    fab_cq_t *cq = ucs_container_of(waiter, fab_cq_t, waiter);
    int       is_ready;

    fab_poller_enter(&cq->domain->poller);
    is_ready = (cq->count > 0);
    fab_poller_leave(&cq->domain->poller);
    return is_ready;
}

static int fab_cq_close(struct fid *fid)
{
    fab_cq_t *cq = (fab_cq_t *)fid;

    if (fab_users_exist(&cq->waiter.users)) {
        return -FI_EBUSY;
    }

    fab_waiter_cleanup(&cq->waiter);
    fab_poller_enter(&cq->domain->poller);
    while (cq->count > 0) {
        fab_cq_pop(cq, fab_cq_head(cq));
    }
    fab_poller_leave(&cq->domain->poller);
    fab_users_add(&cq->domain->users, -1);
    free(cq);
    return 0;
}

#define FAB_CQ_FORMAT(_read, _entry)  \
    {                                 \
        {                             \
            sizeof(struct fi_ops_cq), \
            _read,                    \
            fab_cq_read_from,         \
            fab_cq_read_error,        \
            fab_cq_wait,              \
            fab_cq_wait_from,         \
            fab_cq_signal,            \
            fab_cq_describe},         \
            sizeof(struct _entry)     \
    }

static struct {
    struct fi_ops_cq ops;
    size_t           entry_size;
} fab_cq_formats[] = {[FI_CQ_FORMAT_CONTEXT] = FAB_CQ_FORMAT(fab_cq_read_context, fi_cq_entry),
                      [FI_CQ_FORMAT_MSG]     = FAB_CQ_FORMAT(fab_cq_read_msg, fi_cq_msg_entry),
                      [FI_CQ_FORMAT_DATA]    = FAB_CQ_FORMAT(fab_cq_read_data, fi_cq_data_entry),
                      [FI_CQ_FORMAT_TAGGED] =
                          FAB_CQ_FORMAT(fab_cq_read_tagged, fi_cq_tagged_entry)};

int fab_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq_p,
                void *context)
{
    static struct fi_ops ops = FAB_FID_OPS(fab_cq_close, FAB_UNSUPPORTED, fab_waiter_control);
    fab_cq_t            *cq;
    unsigned             format;
    int                  result;

    if ((attr == NULL) || ((unsigned)attr->format > FI_CQ_FORMAT_TAGGED) ||
        ((unsigned)attr->wait_cond > FI_CQ_COND_THRESHOLD) || (attr->flags & ~FI_AFFINITY)) {
        return -FI_EINVAL;
    }

    cq = calloc(1, sizeof(*cq));
    if (cq == NULL) {
        return -FI_ENOMEM;
    }

    format         = (attr->format == FI_CQ_FORMAT_UNSPEC) ? FI_CQ_FORMAT_CONTEXT : attr->format;
    cq->fid        = (struct fid_cq){{FI_CLASS_CQ, context, &ops}, &fab_cq_formats[format].ops};
    cq->entry_size = fab_cq_formats[format].entry_size;
    cq->domain     = (fab_domain_t *)domain;
    cq->size =
        (attr->size == 0) ? FAB_CQ_DEFAULT_SIZE : ucs_max(attr->size, (size_t)FAB_CQ_MIN_SIZE);
    ucs_list_head_init(&cq->entries);

    result = fab_domain_add_waiter(cq->domain, &cq->waiter, attr->wait_obj, attr->wait_set,
                                   fab_cq_is_ready);
    if (result != 0) {
        free(cq);
        return result;
    }
    *cq_p = &cq->fid;
    return 0;
}
