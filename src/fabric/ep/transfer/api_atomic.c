/* libfabric's calls for atomic operations. */
#include "xfer.h"

#include <ucp/mem/typed_atomic.h>

#define FAB_ONE_ARRAY(_buffer, _count) (&(struct fi_ioc){ucs_const_cast(void *, _buffer), (_count)})

/* A message with one remote array, as long as the local ones. */
#define FAB_ATOMIC_MSG(_iov, _count, _dest, _address, _key, _datatype, _op, _context)            \
    (&(struct fi_msg_atomic){(_iov), NULL, (_count), (_dest),                                    \
                             &(struct fi_rma_ioc){(_address), SIZE_MAX, (_key)}, 1, (_datatype), \
                             (_op), (_context), 0})

static ssize_t fab_atomic(struct fid_ep *fid, const struct fi_msg_atomic *msg,
                          const struct fi_msg_fetch *fetch, const struct fi_msg_compare *compare,
                          uint64_t flags)
{
    fab_xfer_t xfer;

    return fab_xfer_post(fid, &xfer, fab_xfer_of_atomic(&xfer, msg, fetch, compare, flags));
}

static ssize_t fab_updatemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
    return fab_atomic(fid, msg, NULL, NULL, flags & ~FAB_OWN_FLAGS);
}

static ssize_t fab_updatev(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
                           fi_addr_t dest, uint64_t address, uint64_t key,
                           enum fi_datatype datatype, enum fi_op op, void *context)
{
    return fab_updatemsg(fid, FAB_ATOMIC_MSG(iov, count, dest, address, key, datatype, op, context),
                         fab_tx_flags(fid));
}

static ssize_t fab_update(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
                          fi_addr_t dest, uint64_t address, uint64_t key, enum fi_datatype datatype,
                          enum fi_op op, void *context)
{
    return fab_updatev(fid, FAB_ONE_ARRAY(buffer, count), NULL, 1, dest, address, key, datatype, op,
                       context);
}

static ssize_t fab_inject_update(struct fid_ep *fid, const void *buffer, size_t count,
                                 fi_addr_t dest, uint64_t address, uint64_t key,
                                 enum fi_datatype datatype, enum fi_op op)
{
    return fab_atomic(
        fid,
        FAB_ATOMIC_MSG(FAB_ONE_ARRAY(buffer, count), 1, dest, address, key, datatype, op, NULL),
        NULL, NULL, FAB_INJECT);
}

static ssize_t fab_fetchmsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
                            struct fi_ioc *results, void **result_desc, size_t num_results,
                            uint64_t flags)
{
    return fab_atomic(fid, msg, &(struct fi_msg_fetch){results, NULL, num_results}, NULL,
                      flags & ~FAB_OWN_FLAGS);
}

static ssize_t fab_fetchv(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
                          struct fi_ioc *results, void **result_desc, size_t num_results,
                          fi_addr_t dest, uint64_t address, uint64_t key, enum fi_datatype datatype,
                          enum fi_op op, void *context)
{
    return fab_fetchmsg(fid, FAB_ATOMIC_MSG(iov, count, dest, address, key, datatype, op, context),
                        results, NULL, num_results, fab_tx_flags(fid));
}

static ssize_t fab_fetch(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
                         void *result, void *result_desc, fi_addr_t dest, uint64_t address,
                         uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
    return fab_fetchv(fid, FAB_ONE_ARRAY(buffer, count), NULL, 1, FAB_ONE_ARRAY(result, count),
                      NULL, 1, dest, address, key, datatype, op, context);
}

static ssize_t fab_comparemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
                              const struct fi_ioc *comparands, void **compare_desc,
                              size_t num_comparands, struct fi_ioc *results, void **result_desc,
                              size_t num_results, uint64_t flags)
{
    return fab_atomic(fid, msg, &(struct fi_msg_fetch){results, NULL, num_results},
                      &(struct fi_msg_compare){comparands, NULL, num_comparands},
                      flags & ~FAB_OWN_FLAGS);
}

static ssize_t fab_comparev(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
                            const struct fi_ioc *comparands, void **compare_desc,
                            size_t num_comparands, struct fi_ioc *results, void **result_desc,
                            size_t num_results, fi_addr_t dest, uint64_t address, uint64_t key,
                            enum fi_datatype datatype, enum fi_op op, void *context)
{
    return fab_comparemsg(
        fid, FAB_ATOMIC_MSG(iov, count, dest, address, key, datatype, op, context), comparands,
        NULL, num_comparands, results, NULL, num_results, fab_tx_flags(fid));
}

static ssize_t fab_compare(struct fid_ep *fid, const void *buffer, size_t count, void *desc,
                           const void *comparand, void *compare_desc, void *result,
                           void *result_desc, fi_addr_t dest, uint64_t address, uint64_t key,
                           enum fi_datatype datatype, enum fi_op op, void *context)
{
    return fab_comparev(fid, FAB_ONE_ARRAY(buffer, count), NULL, 1, FAB_ONE_ARRAY(comparand, count),
                        NULL, 1, FAB_ONE_ARRAY(result, count), NULL, 1, dest, address, key,
                        datatype, op, context);
}

int fab_atomic_query(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
                     struct fi_atomic_attr *attr, uint64_t flags)
{
    size_t size = fab_atomic_size(datatype, op, !!(flags & (FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC)),
                                  !!(flags & FI_COMPARE_ATOMIC));

    if ((flags & ~(FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC | FI_TAGGED)) ||
        ((flags & FI_FETCH_ATOMIC) && (flags & FI_COMPARE_ATOMIC))) {
        return -FI_EBADFLAGS;
    }
    if ((size == 0) || (flags & FI_TAGGED)) {
        return -FI_EOPNOTSUPP;
    }

    if (attr != NULL) {
        *attr = (struct fi_atomic_attr){UCP_TYPED_MAX_LENGTH / size, size};
    }
    return 0;
}

static int fab_atomic_limit(enum fi_datatype datatype, enum fi_op op, uint64_t flags,
                            size_t *count_p)
{
    struct fi_atomic_attr attr;
    int                   result = fab_atomic_query(NULL, datatype, op, &attr, flags);

    if ((result == 0) && (count_p != NULL)) {
        *count_p = attr.count;
    }
    return result;
}

static int fab_update_limit(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
                            size_t *count_p)
{
    return fab_atomic_limit(datatype, op, 0, count_p);
}

static int fab_fetch_limit(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
                           size_t *count_p)
{
    return fab_atomic_limit(datatype, op, FI_FETCH_ATOMIC, count_p);
}

static int fab_compare_limit(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
                             size_t *count_p)
{
    return fab_atomic_limit(datatype, op, FI_COMPARE_ATOMIC, count_p);
}

struct fi_ops_atomic fab_atomic_ops = {.size           = sizeof(fab_atomic_ops),
                                       .write          = fab_update,
                                       .writev         = fab_updatev,
                                       .writemsg       = fab_updatemsg,
                                       .inject         = fab_inject_update,
                                       .readwrite      = fab_fetch,
                                       .readwritev     = fab_fetchv,
                                       .readwritemsg   = fab_fetchmsg,
                                       .compwrite      = fab_compare,
                                       .compwritev     = fab_comparev,
                                       .compwritemsg   = fab_comparemsg,
                                       .writevalid     = fab_update_limit,
                                       .readwritevalid = fab_fetch_limit,
                                       .compwritevalid = fab_compare_limit};
