/* libfabric's calls for reads and writes. */
#include "xfer.h"

static ssize_t fab_rma(struct fid_ep *fid, uint64_t direction, const struct fi_msg_rma *msg,
                       uint64_t flags)
{
    fab_xfer_t xfer;

    return fab_xfer_post(fid, &xfer, fab_xfer_of_rma(&xfer, direction, msg, flags));
}

/* With one remote buffer, as long as the local ones. */
static ssize_t fab_rma_to(struct fid_ep *fid, uint64_t direction, struct fi_msg_rma msg,
                          uint64_t address, uint64_t key, uint64_t flags)
{
    msg.rma_iov       = &(struct fi_rma_iov){address, SIZE_MAX, key};
    msg.rma_iov_count = 1;
    return fab_rma(fid, direction, &msg, flags);
}

static ssize_t fab_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
    return fab_rma(fid, FI_READ, msg, flags & ~FAB_OWN_FLAGS);
}

static ssize_t fab_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
                         fi_addr_t source, uint64_t address, uint64_t key, void *context)
{
    const struct fi_msg_rma msg = {
        .msg_iov = iov, .iov_count = count, .addr = source, .context = context};

    return fab_rma_to(fid, FI_READ, msg, address, key, fab_tx_flags(fid));
}

static ssize_t fab_read(struct fid_ep *fid, void *buffer, size_t length, void *desc,
                        fi_addr_t source, uint64_t address, uint64_t key, void *context)
{
    return fab_readv(fid, &(struct iovec){buffer, length}, NULL, 1, source, address, key, context);
}

static ssize_t fab_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
    return fab_rma(fid, FI_WRITE, msg, flags & ~FAB_OWN_FLAGS);
}

static ssize_t fab_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
                          fi_addr_t dest, uint64_t address, uint64_t key, void *context)
{
    const struct fi_msg_rma msg = {
        .msg_iov = iov, .iov_count = count, .addr = dest, .context = context};

    return fab_rma_to(fid, FI_WRITE, msg, address, key, fab_tx_flags(fid));
}

static ssize_t fab_write_one(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                             fi_addr_t dest, uint64_t address, uint64_t key, void *context,
                             uint64_t flags)
{
    const struct iovec      iov = {ucs_const_cast(void *, buffer), length};
    const struct fi_msg_rma msg = {
        .msg_iov = &iov, .iov_count = 1, .addr = dest, .context = context, .data = data};

    return fab_rma_to(fid, FI_WRITE, msg, address, key, flags);
}

static ssize_t fab_write(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
                         fi_addr_t dest, uint64_t address, uint64_t key, void *context)
{
    return fab_write_one(fid, buffer, length, 0, dest, address, key, context, fab_tx_flags(fid));
}

static ssize_t fab_writedata(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
                             uint64_t data, fi_addr_t dest, uint64_t address, uint64_t key,
                             void *context)
{
    return fab_write_one(fid, buffer, length, data, dest, address, key, context,
                         fab_tx_flags(fid) | FI_REMOTE_CQ_DATA);
}

static ssize_t fab_inject_write(struct fid_ep *fid, const void *buffer, size_t length,
                                fi_addr_t dest, uint64_t address, uint64_t key)
{
    return fab_write_one(fid, buffer, length, 0, dest, address, key, NULL, FAB_INJECT);
}

static ssize_t fab_inject_writedata(struct fid_ep *fid, const void *buffer, size_t length,
                                    uint64_t data, fi_addr_t dest, uint64_t address, uint64_t key)
{
    return fab_write_one(fid, buffer, length, data, dest, address, key, NULL,
                         FAB_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma fab_rma_ops = {.size       = sizeof(fab_rma_ops),
                                 .read       = fab_read,
                                 .readv      = fab_readv,
                                 .readmsg    = fab_readmsg,
                                 .write      = fab_write,
                                 .writev     = fab_writev,
                                 .writemsg   = fab_writemsg,
                                 .inject     = fab_inject_write,
                                 .writedata  = fab_writedata,
                                 .injectdata = fab_inject_writedata};
