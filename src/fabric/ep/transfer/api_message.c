/* libfabric's calls for messages, tagged or not. A short send to a peer that is connected, and a
 * receive into one buffer, go straight to the engine. */
#include "xfer.h"

#include <ucp/proto/tag.h>

#define FAB_SLOW_SEND                                                                          \
    (FI_TRIGGER | FI_FENCE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | \
     FI_COMMIT_COMPLETE)
#define FAB_SLOW_RECV (FI_TRIGGER | FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD)

#define FAB_INJECT_PATIENCE (20 * UCS_NSEC_PER_USEC)

/* The arguments of a call with one buffer. They stay in registers, as all that take them inline. */
typedef struct {
    uint64_t    kind, flags;
    const void *buffer;
    size_t      length;
    fi_addr_t   address;
    uint64_t    tag, ignore, data;
    void       *context;
} fab_simple_t;

static UCS_F_NOINLINE ssize_t fab_post_general(struct fid_ep *fid, uint64_t kind,
                                               const struct fi_msg_tagged *msg, uint64_t flags)
{
    fab_xfer_t xfer;

    return fab_xfer_post(fid, &xfer, fab_xfer_of_message(&xfer, kind, msg, flags));
}

static UCS_F_ALWAYS_INLINE ssize_t fab_post_simple(struct fid_ep *fid, fab_simple_t xfer)
{
    const struct iovec iov = {ucs_const_cast(void *, xfer.buffer), xfer.length};

    return fab_post_general(fid, xfer.kind,
                            &(struct fi_msg_tagged){&iov, NULL, 1, xfer.address, xfer.tag,
                                                    xfer.ignore, xfer.context, xfer.data},
                            xfer.flags);
}

/* Sending. */

static UCS_F_ALWAYS_INLINE ucs_status_t fab_send_frame(ucp_session_t *session, fab_simple_t xfer)
{
    const ucp_ext_hdr_t ext = {xfer.data, fab_queue_of(xfer.kind),
                               (xfer.flags & FI_REMOTE_CQ_DATA) ? UCP_EXT_IMMEDIATE : 0};

    if ((ext.queue | ext.flags) != 0) {
        return ucp_tag_send_short_extended(session, &ext, xfer.tag, xfer.buffer, xfer.length,
                                           UCT_SEND_BURST);
    }
    if (ucp_tag_can_send_tiny(session, xfer.length)) {
        ucp_tag_send_tiny(session, xfer.tag, xfer.buffer, xfer.length);
        return UCS_OK;
    }
    return ucp_tag_send_short(session, xfer.tag, xfer.buffer, xfer.length, UCT_SEND_BURST);
}

/* These two return whether the message has been sent. */

static UCS_F_ALWAYS_INLINE int fab_inject_short(fab_ep_t *ep, ucp_ep_t *route, fab_simple_t xfer)
{
    if (fab_send_frame(route->session, xfer) == UCS_ERR_NO_RESOURCE) {
        return 0;
    }
    if (ep->counters[FAB_COUNT_SEND] != NULL) {
        fab_counter_count(ep->counters[FAB_COUNT_SEND], 0);
    }
    return 1;
}

static UCS_F_ALWAYS_INLINE int fab_send_short(fab_ep_t *ep, ucp_ep_t *route, fab_simple_t xfer)
{
    fab_request_t *request;
    ucs_status_t   status;

    if (fab_cq_is_full(ep->tx.cq) ||
        ((request = fab_request_new(ep->domain, xfer.context, xfer.kind)) == NULL)) {
        return 0;
    }

    request->flags = xfer.flags | ep->tx.reporting;
    status         = fab_send_frame(route->session, xfer);
    if (ucs_likely(status == UCS_OK)) {
        fab_request_report(request, ep->tx.cq, ep->counters[FAB_COUNT_SEND]);
    } else if (status == UCS_INPROGRESS) {
        request->ep      = ep;
        request->counter = ep->counters[FAB_COUNT_SEND];
        request->heap    = NULL;
        request->op.hook = fab_send_on_departure;
        fab_side_add(&ep->tx, request);
        ucp_send_hold(&request->op, route);
    } else {
        fab_request_free(request);
    }
    return status != UCS_ERR_NO_RESOURCE;
}

/* The route, if a short message needs nothing more than room on it; or NULL. */
static UCS_F_ALWAYS_INLINE ucp_ep_t *fab_short_route(const fab_ep_t *ep, fi_addr_t address)
{
    size_t    index = address & ep->address_mask;
    ucp_ep_t *route = ucs_likely(index < ep->num_peers) ? ep->peers[index].route : NULL;

    return ucs_likely((route != NULL) && !fab_flow_must_follow_reads(ep, route)) ? route : NULL;
}

/* A peer that is reading makes room in less time than it takes to copy and queue an inject. */
static UCS_F_NOINLINE ssize_t fab_inject_soon(struct fid_ep *fid, const fab_simple_t *xfer)
{
    fab_ep_t     *ep       = fab_ep_of(fid)->base;
    fab_poller_t *poller   = &ep->domain->poller;
    ucs_time_t    deadline = ucs_time_now() + FAB_INJECT_PATIENCE;
    int           is_sent  = 0;
    ucp_ep_t     *route;

    fab_poller_enter(poller);
    while (((route = fab_short_route(ep, xfer->address)) != NULL) &&
           ucp_session_can_send_soon(route->session, xfer->length) &&
           !(is_sent = fab_inject_short(ep, route, *xfer)) && (ucs_time_now() < deadline)) {
        fab_poller_progress(poller);
    }
    fab_poller_leave(poller);
    return is_sent ? 0 : fab_post_simple(fid, *xfer);
}

static UCS_F_ALWAYS_INLINE ssize_t fab_send(struct fid_ep *fid, fab_simple_t xfer)
{
    fab_ep_t     *ep      = fab_ep_of(fid)->base;
    fab_poller_t *poller  = &ep->domain->poller;
    int           is_sent = 0;
    ucp_ep_t     *route;

    if (ucs_unlikely((xfer.flags & FAB_SLOW_SEND) || ((xfer.buffer == NULL) && (xfer.length > 0)) ||
                     ((xfer.flags & FI_INJECT) && (xfer.length > FAB_INJECT_SIZE)))) {
        return fab_post_simple(fid, xfer);
    }

    fab_poller_enter(poller);
    route = fab_short_route(ep, xfer.address);
    if (ucs_likely(route != NULL)) {
        is_sent = (xfer.flags & FAB_SILENT) ? fab_inject_short(ep, route, xfer)
                                            : fab_send_short(ep, route, xfer);
    }
    fab_poller_leave(poller);

    if (ucs_likely(is_sent)) {
        return 0;
    }
    if (xfer.flags & FAB_SILENT) {
        const fab_simple_t copy = xfer; /* so that the fast path keeps to registers */

        return fab_inject_soon(fid, &copy);
    }
    return fab_post_simple(fid, xfer);
}

/* Receiving. */

static void fab_recv_done_plain(ucp_op_t *op, ucs_status_t status)
{
    fab_request_t *request = ucs_container_of(op, fab_request_t, op);
    fab_ep_t      *ep      = request->ep;

    if (ucs_unlikely(status != UCS_OK)) {
        fab_recv_done(op, status);
        return;
    }

    request->entry.len = op->recv.length;
    request->entry.tag = op->recv.tag;
    if (op->recv.ext.flags & UCP_EXT_IMMEDIATE) {
        request->entry.flags |= FI_REMOTE_CQ_DATA;
        request->entry.data = op->recv.ext.immediate;
    }
    if (ep->caps & FI_SOURCE) {
        fab_request_name_source(request, ep, op->recv.sender);
    }
    fab_side_remove(&ep->rx, request);
    fab_request_report(request, ep->rx.cq, ep->counters[FAB_COUNT_RECV]);
}

/* Returns whether it has been posted. */
static UCS_F_ALWAYS_INLINE int fab_recv_plain(fab_ep_t *ep, fab_simple_t xfer)
{
    ucp_match_queue_t *queue = &ep->inbox->queues[fab_queue_of(xfer.kind)];
    ucp_match_bits_t   bits = {.tag = xfer.tag}, mask = {.tag = ~xfer.ignore};
    fab_request_t     *request;
    ucp_message_t     *message;

    if (ep->is_directed && (xfer.address != FI_ADDR_UNSPEC)) {
        bits.source = (xfer.address < ep->num_peers) ? ep->peers[xfer.address].key : 0;
        mask.source = UINT64_MAX;
        if (bits.source == 0) {
            return 0;
        }
    }

    request = fab_request_new(ep->domain, xfer.context, xfer.kind);
    if (ucs_unlikely(request == NULL)) {
        return 0;
    }

    request->entry.buf      = ucs_const_cast(void *, xfer.buffer);
    request->flags          = xfer.flags | ep->rx.reporting;
    request->ep             = ep;
    request->whole          = NULL;
    request->heap           = NULL;
    request->op.hook        = fab_recv_done_plain;
    request->op.recv.tag    = xfer.tag;
    request->op.recv.sender = NULL;
    request->op.recv.ext    = (ucp_ext_hdr_t){0};
    ucp_buffer_init(&request->op.buffer, xfer.buffer, xfer.length);
    fab_side_add(&ep->rx, request);

    message = ucp_match_has_messages(queue) ? ucp_tag_find(queue, bits, mask) : NULL;
    if (message == NULL) {
        ucp_tag_post(queue, &request->op, bits, mask);
    } else {
        ucp_tag_take(message, &request->op);
    }
    return 1;
}

static UCS_F_ALWAYS_INLINE ssize_t fab_recv(struct fid_ep *fid, fab_simple_t xfer)
{
    fab_ep_t     *ep     = fab_ep_of(fid)->base;
    fab_poller_t *poller = &ep->domain->poller;
    int           is_posted;

    fab_poller_enter(poller);
    is_posted = ucs_likely(ep->has_plain_recvs && !(xfer.flags & FAB_SLOW_RECV) &&
                           ((xfer.buffer != NULL) || (xfer.length == 0))) &&
                fab_recv_plain(ep, xfer);
    fab_poller_leave(poller);
    return ucs_likely(is_posted) ? 0 : fab_post_simple(fid, xfer);
}

/* The calls with a list of buffers. */
static ssize_t fab_post_list(struct fid_ep *fid, uint64_t kind, const struct fi_msg_tagged *msg,
                             uint64_t flags)
{
    fab_simple_t xfer = {
        kind,        flags & ~FAB_OWN_FLAGS, NULL, 0, msg->addr, msg->tag, msg->ignore, msg->data,
        msg->context};

    if ((msg->iov_count != 1) || (msg->msg_iov == NULL) || (flags & (FI_PEEK | FI_DISCARD))) {
        return fab_post_general(fid, kind, msg, xfer.flags);
    }

    xfer.buffer = msg->msg_iov->iov_base;
    xfer.length = msg->msg_iov->iov_len;
    return (kind & FI_SEND) ? fab_send(fid, xfer) : fab_recv(fid, xfer);
}

/* Tagged messages. */

static ssize_t fab_trecv(struct fid_ep *fid, void *buffer, size_t length, void *desc,
                         fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    return fab_recv(fid,
                    (fab_simple_t){FI_TAGGED | FI_RECV, fab_ep_of(fid)->rx_flags & ~FI_MULTI_RECV,
                                   buffer, length, source, tag, ignore, 0, context});
}

static ssize_t fab_trecvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
    return fab_post_list(fid, FI_TAGGED | FI_RECV, msg, flags);
}

static ssize_t fab_trecvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
                          fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    return fab_trecvmsg(fid,
                        &(struct fi_msg_tagged){iov, NULL, count, source, tag, ignore, context, 0},
                        fab_ep_of(fid)->rx_flags & ~FI_MULTI_RECV);
}

static ssize_t fab_tsend(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
                         fi_addr_t dest, uint64_t tag, void *context)
{
    return fab_send(fid, (fab_simple_t){FI_TAGGED | FI_SEND, fab_tx_flags(fid), buffer, length,
                                        dest, tag, 0, 0, context});
}

static ssize_t fab_tsenddata(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
                             uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
    return fab_send(fid, (fab_simple_t){FI_TAGGED | FI_SEND, fab_tx_flags(fid) | FI_REMOTE_CQ_DATA,
                                        buffer, length, dest, tag, 0, data, context});
}

static ssize_t fab_tsendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
    return fab_post_list(fid, FI_TAGGED | FI_SEND, msg, flags);
}

static ssize_t fab_tsendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
                          fi_addr_t dest, uint64_t tag, void *context)
{
    return fab_tsendmsg(fid, &(struct fi_msg_tagged){iov, NULL, count, dest, tag, 0, context, 0},
                        fab_tx_flags(fid));
}

static ssize_t fab_tinject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t dest,
                           uint64_t tag)
{
    return fab_send(fid, (fab_simple_t){FI_TAGGED | FI_SEND, FAB_INJECT, buffer, length, dest, tag,
                                        0, 0, NULL});
}

static ssize_t fab_tinjectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                               fi_addr_t dest, uint64_t tag)
{
    return fab_send(fid, (fab_simple_t){FI_TAGGED | FI_SEND, FAB_INJECT | FI_REMOTE_CQ_DATA, buffer,
                                        length, dest, tag, 0, data, NULL});
}

struct fi_ops_tagged fab_tagged_ops = {.size       = sizeof(fab_tagged_ops),
                                       .recv       = fab_trecv,
                                       .recvv      = fab_trecvv,
                                       .recvmsg    = fab_trecvmsg,
                                       .send       = fab_tsend,
                                       .sendv      = fab_tsendv,
                                       .sendmsg    = fab_tsendmsg,
                                       .inject     = fab_tinject,
                                       .senddata   = fab_tsenddata,
                                       .injectdata = fab_tinjectdata};

/* Untagged messages. */

static ssize_t fab_mrecv(struct fid_ep *fid, void *buffer, size_t length, void *desc,
                         fi_addr_t source, void *context)
{
    return fab_recv(fid, (fab_simple_t){FI_MSG | FI_RECV, fab_ep_of(fid)->rx_flags, buffer, length,
                                        source, 0, 0, 0, context});
}

static ssize_t fab_mrecvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
    return fab_post_list(fid, FI_MSG | FI_RECV, FAB_AS_TAGGED(msg), flags);
}

static ssize_t fab_mrecvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
                          fi_addr_t source, void *context)
{
    return fab_mrecvmsg(fid, &(struct fi_msg){iov, NULL, count, source, context, 0},
                        fab_ep_of(fid)->rx_flags);
}

static ssize_t fab_msend(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
                         fi_addr_t dest, void *context)
{
    return fab_send(fid, (fab_simple_t){FI_MSG | FI_SEND, fab_tx_flags(fid), buffer, length, dest,
                                        0, 0, 0, context});
}

static ssize_t fab_msenddata(struct fid_ep *fid, const void *buffer, size_t length, void *desc,
                             uint64_t data, fi_addr_t dest, void *context)
{
    return fab_send(fid, (fab_simple_t){FI_MSG | FI_SEND, fab_tx_flags(fid) | FI_REMOTE_CQ_DATA,
                                        buffer, length, dest, 0, 0, data, context});
}

static ssize_t fab_msendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
    return fab_post_list(fid, FI_MSG | FI_SEND, FAB_AS_TAGGED(msg), flags);
}

static ssize_t fab_msendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
                          fi_addr_t dest, void *context)
{
    return fab_msendmsg(fid, &(struct fi_msg){iov, NULL, count, dest, context, 0},
                        fab_tx_flags(fid));
}

static ssize_t fab_minject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t dest)
{
    return fab_send(
        fid, (fab_simple_t){FI_MSG | FI_SEND, FAB_INJECT, buffer, length, dest, 0, 0, 0, NULL});
}

static ssize_t fab_minjectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                               fi_addr_t dest)
{
    return fab_send(fid, (fab_simple_t){FI_MSG | FI_SEND, FAB_INJECT | FI_REMOTE_CQ_DATA, buffer,
                                        length, dest, 0, 0, data, NULL});
}

struct fi_ops_msg fab_msg_ops = {.size       = sizeof(fab_msg_ops),
                                 .recv       = fab_mrecv,
                                 .recvv      = fab_mrecvv,
                                 .recvmsg    = fab_mrecvmsg,
                                 .send       = fab_msend,
                                 .sendv      = fab_msendv,
                                 .sendmsg    = fab_msendmsg,
                                 .inject     = fab_minject,
                                 .senddata   = fab_msenddata,
                                 .injectdata = fab_minjectdata};
