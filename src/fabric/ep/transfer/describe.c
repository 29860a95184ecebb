/* Turns the arguments of each kind of call into a description, and checks them. Nothing here has
 * state. */
#include "xfer.h"

#include <fabric/base/provider.h>
#include <ucp/mem/typed_atomic.h>

/* The engine numbers types and operations as libfabric does. */
UCS_STATIC_ASSERT(((int)FI_LONG_DOUBLE_COMPLEX == UCP_TYPED_LONG_DOUBLE_COMPLEX) &&
                  ((int)FI_UINT128 == UCP_TYPED_UINT128))
UCS_STATIC_ASSERT(((int)FI_ATOMIC_READ == UCP_TYPED_READ) &&
                  ((int)FI_MSWAP == UCP_TYPED_SWAP_MASKED))

static int fab_iov_add(fab_iov_t *iov, void *buffer, size_t count, size_t size)
{
    size_t length;

    if (__builtin_mul_overflow(count, size, &length) ||
        __builtin_add_overflow(iov->length, length, &iov->length)) {
        return -FI_EMSGSIZE;
    }

    iov->entries[iov->count++] = (ucp_dt_iov_t){buffer, length};
    return ((buffer != NULL) || (length == 0)) ? 0 : -FI_EINVAL;
}

static int fab_iov_begin(fab_iov_t *iov, const void *entries, size_t count)
{
    iov->count = iov->length = 0;
    if ((count > FAB_IOV_LIMIT) || ((entries == NULL) && (count > 0))) {
        fab_warn(FI_LOG_EP_DATA, "a list of %zu buffers is missing, or over the limit of %d", count,
                 FAB_IOV_LIMIT);
        return -FI_EINVAL;
    }
    return 0;
}

static int fab_iov_set(fab_iov_t *iov, const struct iovec *entries, size_t count)
{
    int result = fab_iov_begin(iov, entries, count);

    for (size_t i = 0; (i < count) && (result == 0); ++i) {
        result = fab_iov_add(iov, entries[i].iov_base, entries[i].iov_len, 1);
    }
    return result;
}

static int fab_iov_set_elements(fab_iov_t *iov, const struct fi_ioc *entries, size_t count,
                                size_t size)
{
    int result = fab_iov_begin(iov, entries, count);

    for (size_t i = 0; (i < count) && (result == 0); ++i) {
        result = fab_iov_add(iov, entries[i].addr, entries[i].count, size);
    }
    return result;
}

void *fab_iov_gather(void *to, const fab_iov_t *iov)
{
    for (size_t i = 0; i < iov->count; ++i) {
        if (iov->entries[i].length > 0) {
            to = mempcpy(to, iov->entries[i].buffer, iov->entries[i].length);
        }
    }
    return to;
}

static void fab_xfer_init(fab_xfer_t *xfer, uint64_t kind, uint64_t flags, fi_addr_t address,
                          uint64_t data, void *context)
{
    xfer->kind    = kind;
    xfer->flags   = flags;
    xfer->address = address;
    xfer->tag     = 0;
    xfer->ignore  = 0;
    xfer->data    = data;
    xfer->context = context;
    xfer->counter = NULL;
}

int fab_xfer_of_message(fab_xfer_t *xfer, uint64_t kind, const struct fi_msg_tagged *msg,
                        uint64_t flags)
{
    /* Programs that expect only empty messages receive into NULL with any length. That is no room,
     * so a message that does have data is reported as truncated. */
    int is_null =
        (msg->iov_count == 1) && (msg->msg_iov != NULL) && (msg->msg_iov->iov_base == NULL);
    int has_no_data = (kind & FI_RECV) && (is_null || (flags & (FI_PEEK | FI_DISCARD)));

    fab_xfer_init(xfer, kind, flags, msg->addr, msg->data, msg->context);
    xfer->tag    = msg->tag;
    xfer->ignore = msg->ignore;
    return fab_iov_set(&xfer->iov, msg->msg_iov, has_no_data ? 0 : msg->iov_count);
}

/* Cuts the targets to `length` in all, which they must have. */
static int fab_xfer_fit_targets(fab_xfer_t *xfer, size_t length)
{
    for (size_t i = 0; i < xfer->num_targets; ++i) {
        xfer->targets[i].len = (xfer->targets[i].len < length) ? xfer->targets[i].len : length;
        length -= xfer->targets[i].len;
    }

    if (length > 0) {
        fab_warn(FI_LOG_EP_DATA, "the remote buffers are %zu bytes shorter than the local", length);
        return -FI_EINVAL;
    }
    return 0;
}

static int fab_xfer_count_targets(fab_xfer_t *xfer, const void *targets, size_t count)
{
    xfer->num_targets = count;
    return ((targets != NULL) && (count > 0) && (count <= FAB_IOV_LIMIT)) ? 0 : -FI_EINVAL;
}

int fab_xfer_of_rma(fab_xfer_t *xfer, uint64_t direction, const struct fi_msg_rma *msg,
                    uint64_t flags)
{
    int result = fab_iov_set(&xfer->iov, msg->msg_iov, msg->iov_count)
                     ?: fab_xfer_count_targets(xfer, msg->rma_iov, msg->rma_iov_count);

    if (result != 0) {
        return result;
    }

    /* A read has nothing to inject, and no data for the target. */
    fab_xfer_init(xfer, FI_RMA | direction,
                  (direction == FI_READ) ? (flags & ~(FI_INJECT | FI_REMOTE_CQ_DATA)) : flags,
                  msg->addr, msg->data, msg->context);
    memcpy(xfer->targets, msg->rma_iov, xfer->num_targets * sizeof(*xfer->targets));
    return fab_xfer_fit_targets(xfer, xfer->iov.length);
}

size_t fab_atomic_size(unsigned datatype, unsigned op, int fetches, int compares)
{
    size_t size = ucp_typed_size(op, datatype);

    return ((size == 0) || ((ucp_typed_arity(op) == 2) != compares) ||
            ((op == FI_ATOMIC_READ) && !fetches))
               ? 0
               : size;
}

static int fab_xfer_set_arrays(fab_xfer_t *xfer, const struct fi_msg_atomic *msg,
                               const struct fi_msg_fetch   *fetch,
                               const struct fi_msg_compare *compare, size_t size)
{
    int only_reads = (msg->op == FI_ATOMIC_READ);
    int result = fab_iov_set_elements(&xfer->iov, msg->msg_iov, only_reads ? 0 : msg->iov_count, size)
                     ?: fab_iov_set_elements(&xfer->result, fetch ? fetch->msg_iov : NULL, fetch ? fetch->iov_count : 0, size)
                     ?: fab_iov_set_elements(&xfer->compare, compare ? compare->msg_iov : NULL, compare ? compare->iov_count : 0, size);
    size_t length;

    if (result != 0) {
        return result;
    }

    length = only_reads ? xfer->result.length : xfer->iov.length;
    if (length > UCP_TYPED_MAX_LENGTH) {
        fab_warn(FI_LOG_EP_DATA, "an atomic operation on %zu bytes is over the limit of %d", length,
                 UCP_TYPED_MAX_LENGTH);
        return -FI_EMSGSIZE;
    }
    if (((fetch != NULL) && (xfer->result.length < length)) ||
        ((compare != NULL) && (xfer->compare.length != length))) {
        return -FI_EINVAL;
    }
    return fab_xfer_fit_targets(xfer, length);
}

int fab_xfer_of_atomic(fab_xfer_t *xfer, const struct fi_msg_atomic *msg,
                       const struct fi_msg_fetch *fetch, const struct fi_msg_compare *compare,
                       uint64_t flags)
{
    size_t size   = fab_atomic_size(msg->datatype, msg->op, fetch != NULL, compare != NULL);
    int    result = (size == 0) ? -FI_EOPNOTSUPP
                                : fab_xfer_count_targets(xfer, msg->rma_iov, msg->rma_iov_count);

    if (result != 0) {
        return result;
    }

    fab_xfer_init(xfer, FI_ATOMIC | ((fetch != NULL) ? FI_READ : FI_WRITE), flags, msg->addr,
                  msg->data, msg->context);
    xfer->datatype = msg->datatype;
    xfer->op       = msg->op;
    for (size_t i = 0; i < xfer->num_targets; ++i) {
        const struct fi_rma_ioc *target = &msg->rma_iov[i];

        xfer->targets[i] = (struct fi_rma_iov){
            target->addr,
            (target->count > UCP_TYPED_MAX_LENGTH) ? UCP_TYPED_MAX_LENGTH : (target->count * size),
            target->key};
    }
    return fab_xfer_set_arrays(xfer, msg, fetch, compare, size);
}

int fab_xfer_check(const fab_ep_t *ep, const fab_xfer_t *xfer)
{
    if (xfer->kind & FI_RECV) {
        return (ep->inbox != NULL) ? 0 : -FI_EOPNOTSUPP;
    }
    if ((ep->fid.fid.fclass != FI_CLASS_EP) && (ep->fid.fid.fclass != FI_CLASS_TX_CTX)) {
        return -FI_EOPNOTSUPP;
    }
    if (!ep->is_enabled) {
        return -FI_EOPBADSTATE;
    }
    if ((xfer->flags & FI_INJECT) && (xfer->iov.length > FAB_INJECT_SIZE)) {
        fab_warn(FI_LOG_EP_DATA, "cannot inject %zu bytes; the limit is %d", xfer->iov.length,
                 FAB_INJECT_SIZE);
        return -FI_EMSGSIZE;
    }
    return 0;
}
