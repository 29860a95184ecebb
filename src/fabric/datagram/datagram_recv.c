/* Receives raw datagrams straight into the posted buffers, oldest first. A request keeps the
 * number of its buffers in `parts`. */
#include "datagram.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <string.h>

UCS_STATIC_ASSERT(sizeof(ucp_dt_iov_t) == sizeof(struct iovec))

ssize_t fab_datagram_recv(fab_datagram_t *ep, const struct iovec *iov, size_t count, void *context,
                          uint64_t flags)
{
    fab_side_t    *rx     = &ep->super.rx;
    int            result = fab_datagram_check(ep, FI_RECV, iov, count);
    fab_request_t *request;

    if (ucs_unlikely((result != 0) || (flags & ~(FI_COMPLETION | FI_MORE)))) {
        return result ?: -FI_EBADFLAGS;
    }
    if (rx->count >= rx->size) {
        return -FI_EAGAIN;
    }

    request = fab_request_new(ep->super.domain, context, FI_MSG | FI_RECV);
    if (ucs_unlikely(request == NULL)) {
        return -FI_ENOMEM;
    }

    request->flags = flags;
    request->parts = count;
    for (size_t i = 0; i < count; ++i) {
        request->iov[i] = (ucp_dt_iov_t){iov[i].iov_base, iov[i].iov_len};
    }
    fab_side_add(rx, request);

    /* With no receive posted, sleepers were not watching the sockets. */
    if (rx->count == 1) {
        fab_poller_kick(&ep->super.domain->poller);
    }
    return 0;
}

static void fab_datagram_end_recv(fab_datagram_t *ep, fab_request_t *request)
{
    fab_side_remove(&ep->super.rx, request);
    fab_request_report(request, ep->super.rx.cq, ep->super.counters[FAB_COUNT_RECV]);
}

static void fab_datagram_identify(fab_datagram_t *ep, fab_request_t *request,
                                  const fab_sockaddr_t *sender)
{
    ucp_name_t name;

    ucp_name_init_plain(&name, &sender->any);
    request->source = fab_table_find(&ep->super.av->table, ucp_name_key(&name));
    if ((request->source == FI_ADDR_NOTAVAIL) && (ep->super.caps & FI_SOURCE_ERR) &&
        (request->error == 0)) {
        fab_request_fail(request, FI_EADDRNOTAVAIL, UCS_ERR_NO_ELEM);
        request->has_peer = 1;
        request->peer     = name;
    }
}

/* `length` is the whole datagram's. */
static void fab_datagram_deliver(fab_datagram_t *ep, size_t length, const fab_sockaddr_t *sender)
{
    fab_request_t *request = ucs_list_head(&ep->super.rx.requests, fab_request_t, list);
    size_t         room    = 0;

    for (unsigned i = 0; i < request->parts; ++i) {
        room += request->iov[i].length;
    }

    request->entry.len = ucs_min(length, room);
    if (ucs_unlikely(length > room)) {
        fab_request_fail(request, FI_ETRUNC, UCS_ERR_MESSAGE_TRUNCATED);
        request->overflow = length - room;
    }
    if (ep->super.caps & FI_SOURCE) {
        fab_datagram_identify(ep, request, sender);
    }
    fab_datagram_end_recv(ep, request);
}

/* Returns the number received, or -1 with errno. MSG_TRUNC asks for their whole lengths. */
static int fab_datagram_read_batch(fab_datagram_t *ep, int fd, unsigned max)
{
    struct mmsghdr messages[FAB_DATAGRAM_BATCH];
    fab_sockaddr_t senders[FAB_DATAGRAM_BATCH];
    fab_request_t *request;
    unsigned       count = 0;
    int            received;

    ucs_list_for_each (request, &ep->super.rx.requests, list) {
        messages[count].msg_hdr = (struct msghdr){.msg_name    = &senders[count],
                                                  .msg_namelen = sizeof(senders[count]),
                                                  .msg_iov     = (struct iovec *)request->iov,
                                                  .msg_iovlen  = request->parts};
        if (++count == max) {
            break;
        }
    }

    received = recvmmsg(fd, messages, count, MSG_TRUNC, NULL);
    for (int i = 0; i < received; ++i) {
        fab_datagram_deliver(ep, messages[i].msg_len, &senders[i]);
    }
    return received;
}

/* As fab_datagram_read_batch(), for one receive of one buffer, by the cheapest call: this is what
 * an idle poll costs. */
static int fab_datagram_read_one(fab_datagram_t *ep, int fd, const ucp_dt_iov_t *iov)
{
    fab_sockaddr_t sender;
    socklen_t      size   = sizeof(sender);
    ssize_t        length = recvfrom(fd, iov->buffer, iov->length, MSG_TRUNC, &sender.any, &size);

    if (length < 0) {
        return -1;
    }

    fab_datagram_deliver(ep, length, &sender);
    return 1;
}

unsigned fab_datagram_read(fab_datagram_t *ep, fab_socket_t *socket)
{
    fab_request_t *oldest = ucs_list_head(&ep->super.rx.requests, fab_request_t, list);
    int            count  = ((socket->batch == 1) && (oldest->parts == 1))
                                ? fab_datagram_read_one(ep, socket->fd, oldest->iov)
                                : fab_datagram_read_batch(ep, socket->fd, socket->batch);

    if (count >= 0) {
        /* A batch ends with a read that fails, which a lone datagram should not wait for. */
        socket->batch = ucs_min(4u * count, (unsigned)FAB_DATAGRAM_BATCH);
        return count;
    }

    socket->batch = 1;
    if (ucs_likely((errno == EAGAIN) || (errno == EINTR))) {
        return 0;
    }

    /* The socket is not connected, so the fault is the buffer's. */
    fab_request_fail(oldest, errno, ucs_sys_error(errno));
    fab_datagram_end_recv(ep, oldest);
    return 1;
}

/* Only receives can be cancelled, as a send has been copied and is about to leave. */
void fab_datagram_cancel(fab_ep_t *base, void *context)
{
    fab_request_t *request;

    ucs_list_for_each (request, &base->rx.requests, list) {
        if (request->entry.op_context == context) {
            fab_request_fail(request, FI_ECANCELED, UCS_ERR_CANCELED);
            fab_datagram_end_recv(fab_datagram_of(&base->fid), request);
            return;
        }
    }
}
