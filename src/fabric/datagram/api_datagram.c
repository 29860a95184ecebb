/* libfabric's calls for messages, on an endpoint for raw datagrams. */
#include "datagram.h"

static ssize_t fab_datagram_post_recv(struct fid_ep *fid, const struct iovec *iov, size_t count,
                                      void *context, uint64_t flags)
{
    fab_datagram_t *ep = fab_datagram_of(fid);
    ssize_t         result;

    fab_poller_enter(&ep->super.domain->poller);
    result = fab_datagram_recv(ep, iov, count, context, flags | ep->super.rx.reporting);
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

static ssize_t fab_datagram_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc,
                                  size_t count, fi_addr_t source, void *context)
{
    return fab_datagram_post_recv(fid, iov, count, context, fab_ep_of(fid)->rx_flags);
}

static ssize_t fab_datagram_recv_one(struct fid_ep *fid, void *buffer, size_t length, void *desc,
                                     fi_addr_t source, void *context)
{
    return fab_datagram_recvv(fid, &(struct iovec){buffer, length}, NULL, 1, source, context);
}

static ssize_t fab_datagram_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
    return fab_datagram_post_recv(fid, msg->msg_iov, msg->iov_count, msg->context, flags);
}

static ssize_t fab_datagram_post_send(fab_datagram_t *ep, const struct iovec *iov, size_t count,
                                      fi_addr_t dest, void *context, uint64_t flags)
{
    ssize_t result;

    fab_poller_enter(&ep->super.domain->poller);
    result = fab_datagram_send(ep, iov, count, dest, context, flags);
    fab_poller_leave(&ep->super.domain->poller);
    return result;
}

static ssize_t fab_datagram_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc,
                                  size_t count, fi_addr_t dest, void *context)
{
    fab_datagram_t *ep = fab_datagram_of(fid);

    return fab_datagram_post_send(ep, iov, count, dest, context,
                                  fab_ep_of(fid)->tx_flags | ep->super.tx.reporting);
}

static ssize_t fab_datagram_send_one(struct fid_ep *fid, const void *buffer, size_t length,
                                     void *desc, fi_addr_t dest, void *context)
{
    struct iovec iov = {ucs_const_cast(void *, buffer), length};

    return fab_datagram_sendv(fid, &iov, NULL, 1, dest, context);
}

static ssize_t fab_datagram_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
    fab_datagram_t *ep = fab_datagram_of(fid);

    return fab_datagram_post_send(ep, msg->msg_iov, msg->iov_count, msg->addr, msg->context,
                                  flags | ep->super.tx.reporting);
}

static ssize_t fab_datagram_inject(struct fid_ep *fid, const void *buffer, size_t length,
                                   fi_addr_t dest)
{
    struct iovec iov = {ucs_const_cast(void *, buffer), length};

    return fab_datagram_post_send(fab_datagram_of(fid), &iov, 1, dest, NULL, FI_INJECT);
}

struct fi_ops_msg fab_datagram_msg_ops = {
    .size       = sizeof(struct fi_ops_msg),
    .recv       = fab_datagram_recv_one,
    .recvv      = fab_datagram_recvv,
    .recvmsg    = fab_datagram_recvmsg,
    .send       = fab_datagram_send_one,
    .sendv      = fab_datagram_sendv,
    .sendmsg    = fab_datagram_sendmsg,
    .inject     = fab_datagram_inject,
    .senddata   = FAB_UNSUPPORTED,
    .injectdata = FAB_UNSUPPORTED,
};
