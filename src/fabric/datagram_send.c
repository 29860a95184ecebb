/* Sends raw datagrams. The first since the last progress leaves at once. Later ones are held and
 * share a system call, in which a run of one size to one peer passes through the kernel as a single
 * buffer. An inject is never held, as nothing would tell the program when it had left. */
#include "datagram.h"

#include "offer.h"
#include "provider.h"

#include <ucs/sys/fd.h>

#include <inttypes.h>
#include <netinet/udp.h>
#include <string.h>

#define FAB_DATAGRAM_SEND_FLAGS \
    (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_MORE | FI_MULTICAST)

/* The longest that a send is held if the program makes no further call. */
#define FAB_DATAGRAM_HOLD_SEC 1e-3

/* A run is one UDP payload until the kernel cuts it. */
enum { FAB_DATAGRAM_RUN_MAX = 65000 };

typedef union {
    struct cmsghdr header;
    char           bytes[CMSG_SPACE(sizeof(uint16_t))];
} fab_segment_option_t;

/* The number of parcels, from `first` on, that can go as one buffer. */
static unsigned fab_outbox_run_length(const fab_outbox_t *outbox, const fab_parcel_t *first)
{
    const fab_parcel_t *next = first + 1, *end = &outbox->parcels[outbox->tail];

    while (outbox->can_segment && (first->length > 0) && (next < end) &&
           (next->length == first->length) &&
           ((size_t)(next + 1 - first) * first->length <= FAB_DATAGRAM_RUN_MAX) &&
           (memcmp(&next->dest, &first->dest, fab_sockaddr_size(&first->dest)) == 0)) {
        ++next;
    }
    return next - first;
}

static void fab_outbox_describe(fab_outbox_t *outbox, fab_parcel_t *first, unsigned count,
                                struct msghdr *message, fab_segment_option_t *option)
{
    const fab_parcel_t *last    = first + count - 1;
    uint16_t            segment = first->length;

    *message = (struct msghdr){.msg_name    = &first->dest,
                               .msg_namelen = fab_sockaddr_size(&first->dest),
                               .msg_iov     = &outbox->iov[first->first_iov],
                               .msg_iovlen  = last->first_iov + last->num_iov - first->first_iov};
    if (count > 1) {
        option->header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(segment)), .cmsg_level = SOL_UDP, .cmsg_type = UDP_SEGMENT};
        memcpy(CMSG_DATA(&option->header), &segment, sizeof(segment));
        message->msg_control    = option;
        message->msg_controllen = sizeof(*option);
    }
}

/* One system call. Returns how many parcels it took, or -1 with errno and the length of the run
 * that failed. */
static int fab_outbox_write_some(fab_outbox_t *outbox, int fd, unsigned *failed_p)
{
    struct mmsghdr       messages[FAB_DATAGRAM_BATCH];
    fab_segment_option_t options[FAB_DATAGRAM_BATCH];
    unsigned             ends[FAB_DATAGRAM_BATCH], count = 0, next = outbox->head;
    const fab_parcel_t  *first = &outbox->parcels[next];
    int                  sent;

    /* The plain call is the cheapest. */
    if ((next + 1 == outbox->tail) && (first->num_iov == 1)) {
        *failed_p = 1;
        return (sendto(fd, outbox->iov[first->first_iov].iov_base, first->length, 0,
                       &first->dest.any, fab_sockaddr_size(&first->dest)) < 0)
                   ? -1
                   : 1;
    }

    do {
        unsigned run = fab_outbox_run_length(outbox, &outbox->parcels[next]);

        fab_outbox_describe(outbox, &outbox->parcels[next], run, &messages[count].msg_hdr,
                            &options[count]);
        next += run;
        ends[count++] = next - outbox->head;
    } while (next < outbox->tail);

    sent      = sendmmsg(fd, messages, count, 0);
    *failed_p = ends[0];
    return (sent > 0) ? (int)ends[sent - 1] : -1;
}

/* Goes on until all have left or failed, or the socket is full. */
static void fab_outbox_write(fab_outbox_t *outbox, int fd)
{
    int can_segment = outbox->can_segment;

    while (outbox->head < outbox->tail) {
        unsigned failed;
        int      count = fab_outbox_write_some(outbox, fd, &failed);

        if (count < 0) {
            if ((errno == EAGAIN) || (errno == ENOBUFS)) {
                break;
            }
            if (failed > 1) {
                /* Some routes cannot segment. One by one, each gets its own result. */
                outbox->can_segment = 0;
                continue;
            }
            fab_request_fail(outbox->parcels[outbox->head].request, errno, ucs_sys_error(errno));
            count = 1;
        }
        outbox->head += count;
        outbox->num_written += count;
    }

    outbox->can_segment = can_segment;
    if (outbox->head == outbox->tail) {
        outbox->head = outbox->tail = outbox->num_iov = 0;
    }
}

static void fab_outbox_remind(fab_outbox_t *outbox)
{
    if ((outbox->tail > 0) && !ucs_async_timer_is_running(&outbox->timer)) {
        ucs_async_timer_start(&outbox->timer, ucs_time_from_sec(FAB_DATAGRAM_HOLD_SEC));
    }
}

static void fab_outbox_on_timer(ucs_async_timer_t *timer)
{
    fab_datagram_t *ep = ucs_container_of(timer, fab_datagram_t, outbox.timer);

    fab_outbox_write(&ep->outbox, ep->socket.fd);
    fab_outbox_remind(&ep->outbox);
}

int fab_outbox_init(fab_outbox_t *outbox)
{
    if (ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &outbox->async) != UCS_OK) {
        return -FI_ENOMEM;
    }

    ucs_async_timer_init(&outbox->timer, outbox->async, fab_outbox_on_timer);
    return 0;
}

void fab_outbox_cleanup(fab_outbox_t *outbox)
{
    if (outbox->async != NULL) {
        ucs_async_timer_stop(&outbox->timer);
        ucs_async_context_destroy(outbox->async);
        outbox->async = NULL;
    }
}

/* Called with the outbox's lock, which it releases. */
static unsigned fab_datagram_report_written(fab_datagram_t *ep)
{
    fab_side_t *tx    = &ep->super.tx;
    unsigned    count = ep->outbox.num_written;

    ep->outbox.num_written = 0;
    fab_outbox_remind(&ep->outbox);
    ucs_async_unlock(ep->outbox.async);

    for (unsigned i = 0; i < count; ++i) {
        fab_request_t *request = ucs_list_head(&tx->requests, fab_request_t, list);

        fab_side_remove(tx, request);
        fab_request_report(request, tx->cq, ep->super.counters[FAB_COUNT_SEND]);
    }
    return count;
}

unsigned fab_datagram_flush(fab_datagram_t *ep)
{
    ucs_async_lock(ep->outbox.async);
    fab_outbox_write(&ep->outbox, ep->socket.fd);
    return fab_datagram_report_written(ep);
}

static int fab_datagram_measure(const struct iovec *iov, size_t count, fab_parcel_t *parcel)
{
    parcel->num_iov = count;
    parcel->length  = 0;
    for (size_t i = 0; i < count; ++i) {
        if (ucs_unlikely(iov[i].iov_len > FAB_RAW_SIZE - parcel->length)) {
            fab_warn(FI_LOG_EP_DATA, "a raw datagram holds at most %d bytes", FAB_RAW_SIZE);
            return -FI_EMSGSIZE;
        }
        parcel->length += iov[i].iov_len;
    }
    return 0;
}

static int fab_datagram_address(const fab_datagram_t *ep, fi_addr_t dest, fab_parcel_t *parcel)
{
    const ucp_name_t     *name  = fab_av_name(ep->super.av, dest);
    const fab_sockaddr_t *group = (name == NULL) ? fab_group_address(ep, dest) : NULL;

    if (group != NULL) {
        parcel->dest = *group;
    } else if ((name == NULL) || !fab_sockaddr_of(name, ep->address.any.sa_family, &parcel->dest)) {
        fab_warn(FI_LOG_EP_DATA, "cannot send to 0x%" PRIx64 ", which is %s", dest,
                 (name == NULL) ? "neither in the address vector nor a group joined for sending"
                                : "of another address family than the endpoint");
        return -FI_EINVAL;
    }
    return 0;
}

/* Returns whether it was taken. With the outbox's lock. */
static int fab_datagram_put(fab_datagram_t *ep, fab_parcel_t *parcel, const struct iovec *iov,
                            uint64_t flags)
{
    fab_outbox_t *outbox = &ep->outbox;

    /* Only a full socket leaves the outbox full. */
    if (outbox->tail == FAB_DATAGRAM_BATCH) {
        fab_outbox_write(outbox, ep->socket.fd);
        if (outbox->tail > 0) {
            return 0;
        }
    }

    parcel->first_iov               = outbox->num_iov;
    outbox->parcels[outbox->tail++] = *parcel;
    for (unsigned i = 0; i < parcel->num_iov; ++i) {
        outbox->iov[outbox->num_iov++] = iov[i];
    }

    if ((flags & FI_INJECT) || (outbox->tail == FAB_DATAGRAM_BATCH) ||
        !(ep->is_in_burst || (flags & FI_MORE))) {
        fab_outbox_write(outbox, ep->socket.fd);
    }

    /* The caller may reuse an inject's buffers at once, so one that did not leave is taken back. */
    if ((flags & FI_INJECT) && (outbox->tail > 0)) {
        outbox->num_iov = outbox->parcels[--outbox->tail].first_iov;
        if (outbox->head == outbox->tail) {
            outbox->head = outbox->tail = outbox->num_iov = 0;
        }
        return 0;
    }
    return 1;
}

ssize_t fab_datagram_send(fab_datagram_t *ep, const struct iovec *iov, size_t count, fi_addr_t dest,
                          void *context, uint64_t flags)
{
    fab_hub_t   *hub = &ep->super.domain->hub;
    fab_parcel_t parcel;
    int          is_taken;
    int          result = fab_datagram_check(ep, FI_SEND, iov, count) ?:
                          fab_datagram_measure(iov, count, &parcel) ?:
                          fab_datagram_address(ep, dest, &parcel);

    if (ucs_unlikely((result != 0) || (flags & ~FAB_DATAGRAM_SEND_FLAGS))) {
        return result ?: -FI_EBADFLAGS;
    }
    if ((flags & FI_COMPLETION) && fab_cq_is_full(ep->super.tx.cq)) {
        return -FI_EAGAIN;
    }

    parcel.request = fab_request_new(ep->super.domain, context, FI_MSG | FI_SEND);
    if (ucs_unlikely(parcel.request == NULL)) {
        return -FI_ENOMEM;
    }
    parcel.request->flags = flags;

    ucs_async_lock(ep->outbox.async);
    is_taken = fab_datagram_put(ep, &parcel, iov, flags);
    if (is_taken) {
        fab_side_add(&ep->super.tx, parcel.request);
    } else {
        fab_request_free(parcel.request);
    }
    fab_datagram_report_written(ep);

    ep->is_in_burst = 1;
    if (hub->is_armed && (ep->super.tx.count > 0)) {
        fab_hub_kick(hub);
    }
    return is_taken ? 0 : -FI_EAGAIN;
}
