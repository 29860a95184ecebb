/* Sends raw datagrams, in bursts as uct/link/batch.h describes. Those that are held share a system
 * call, in which a run of one size to one peer passes through the kernel as a single buffer.
 *
 * Every payload is copied. That is cheap beside the system call, and programs written for the stock
 * provider, which sends within the call, may not keep a buffer until its completion. */
#include "datagram.h"

#include <fabric/base/provider.h>
#include <ucs/sys/fd.h>

#include <inttypes.h>
#include <netinet/udp.h>
#include <string.h>
#include <unistd.h>

#define FAB_DATAGRAM_SEND_FLAGS \
    (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_MORE | FI_MULTICAST)

/* The longest pause within a burst, the longest that a send is held, and the longest that a close
 * or an exit waits for room in the socket. */
#define FAB_DATAGRAM_PAUSE      (20 * UCS_NSEC_PER_USEC)
#define FAB_DATAGRAM_HOLD       (1 * UCS_NSEC_PER_MSEC)
#define FAB_DATAGRAM_LINGER_SEC 0.1

/* A run is one UDP payload until the kernel cuts it. */
enum { FAB_DATAGRAM_RUN_MAX = 65000 };

/* What the description of a run points to. */
typedef struct {
    struct iovec iov;
    union {
        struct cmsghdr header;
        char           bytes[CMSG_SPACE(sizeof(uint16_t))];
    } option;
} fab_run_t;

/* The number of datagrams, from `first` on, that can go as one buffer. */
static unsigned fab_outbox_run_length(const fab_outbox_t *outbox, const fab_queued_t *first)
{
    const fab_queued_t *next = first + 1, *end = &outbox->queue[outbox->tail];

    while (outbox->can_segment && (first->length > 0) && (next < end) &&
           (next->length == first->length) &&
           ((size_t)(next + 1 - first) * first->length <= FAB_DATAGRAM_RUN_MAX) &&
           (memcmp(&next->dest, &first->dest, fab_sockaddr_size(&first->dest)) == 0)) {
        ++next;
    }
    return next - first;
}

static void fab_outbox_describe(fab_outbox_t *outbox, fab_queued_t *first, unsigned count,
                                struct msghdr *message, fab_run_t *run)
{
    uint16_t segment = first->length;

    run->iov = (struct iovec){outbox->bytes + first->offset, count * first->length};
    *message = (struct msghdr){.msg_name    = &first->dest,
                               .msg_namelen = fab_sockaddr_size(&first->dest),
                               .msg_iov     = &run->iov,
                               .msg_iovlen  = 1};
    if (count > 1) {
        run->option.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(segment)), .cmsg_level = SOL_UDP, .cmsg_type = UDP_SEGMENT};
        memcpy(CMSG_DATA(&run->option.header), &segment, sizeof(segment));
        message->msg_control    = &run->option;
        message->msg_controllen = sizeof(run->option);
    }
}

/* One system call. Returns how many datagrams it took, or -1 with errno and the length of the run
 * that failed. */
static int fab_outbox_write_some(fab_outbox_t *outbox, unsigned *failed_p)
{
    struct mmsghdr      messages[FAB_DATAGRAM_BATCH];
    fab_run_t           runs[FAB_DATAGRAM_BATCH];
    unsigned            ends[FAB_DATAGRAM_BATCH], count = 0, next = outbox->head;
    const fab_queued_t *first = &outbox->queue[next];
    int                 sent;

    /* The plain call is the cheapest. */
    if (next + 1 == outbox->tail) {
        *failed_p = 1;
        return (sendto(outbox->fd, outbox->bytes + first->offset, first->length, 0,
                       &first->dest.any, fab_sockaddr_size(&first->dest)) < 0)
                   ? -1
                   : 1;
    }

    do {
        unsigned run = fab_outbox_run_length(outbox, &outbox->queue[next]);

        fab_outbox_describe(outbox, &outbox->queue[next], run, &messages[count].msg_hdr,
                            &runs[count]);
        next += run;
        ends[count++] = next - outbox->head;
    } while (next < outbox->tail);

    sent      = sendmmsg(outbox->fd, messages, count, 0);
    *failed_p = ends[0];
    return (sent > 0) ? (int)ends[sent - 1] : -1;
}

/* Goes on until all have left or failed, or the socket is full. */
static void fab_outbox_write(fab_outbox_t *outbox)
{
    int can_segment = outbox->can_segment;

    while (outbox->head < outbox->tail) {
        unsigned failed;
        int      count = fab_outbox_write_some(outbox, &failed);

        if (count < 0) {
            if ((errno == EAGAIN) || (errno == ENOBUFS)) {
                break;
            }
            if (failed > 1) {
                /* Some routes cannot segment. One by one, each gets its own result. */
                outbox->can_segment = 0;
                continue;
            }
            fab_request_fail(outbox->queue[outbox->head].request, errno, ucs_sys_error(errno));
            count = 1;
        }
        outbox->head += count;
        outbox->num_written += count;
    }

    outbox->can_segment = can_segment;
    if (outbox->head == outbox->tail) {
        outbox->head = outbox->tail = 0;
    }
}

static int fab_outbox_on_timer(uct_batcher_t *batcher)
{
    fab_outbox_t *outbox = ucs_container_of(batcher, fab_outbox_t, batcher);

    fab_outbox_write(outbox);
    return outbox->tail > 0;
}

/* Datagrams may be lost, so those that are late deserve no warning. */
static int fab_outbox_check(uct_linger_t *linger, int is_late)
{
    fab_outbox_t *outbox = ucs_container_of(linger, fab_outbox_t, batcher.linger);
    int           is_empty;

    if (!ucs_async_try_lock(outbox->async)) {
        return UCT_LINGER_LOCKED;
    }

    fab_outbox_write(outbox);
    is_empty = outbox->tail == 0;
    ucs_async_unlock(outbox->async);
    return is_empty ? UCT_LINGER_SETTLED : UCT_LINGER_WAITING;
}

int fab_outbox_init(fab_outbox_t *outbox, int fd)
{
    static const uct_batcher_class_t cls = {.flush         = fab_outbox_on_timer,
                                            .max_period    = FAB_DATAGRAM_HOLD,
                                            .check_at_exit = fab_outbox_check,
                                            .exit_timeout  = FAB_DATAGRAM_LINGER_SEC};
    int                              segment;
    socklen_t                        length = sizeof(segment);

    if (ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &outbox->async) != UCS_OK) {
        return -FI_ENOMEM;
    }

    /* A kernel that does not know the option would ignore it in a send, and merge the datagrams. */
    outbox->can_segment = getsockopt(fd, SOL_UDP, UDP_SEGMENT, &segment, &length) == 0;
    outbox->fd          = fd;
    uct_batcher_init(&outbox->batcher, outbox->async, &cls);
    return 0;
}

void fab_outbox_cleanup(fab_outbox_t *outbox)
{
    ucs_time_t deadline = ucs_time_now() + ucs_time_from_sec(FAB_DATAGRAM_LINGER_SEC);

    if (outbox->async == NULL) {
        return;
    }

    while ((fab_outbox_check(&outbox->batcher.linger, 0) != UCT_LINGER_SETTLED) &&
           (ucs_time_now() < deadline)) {
        usleep(UCT_LINGER_POLL_USEC);
    }
    uct_batcher_cleanup(&outbox->batcher);
    ucs_async_context_destroy(outbox->async);
    outbox->async = NULL;
}

/* Called with the outbox's lock, which it releases. */
static unsigned fab_datagram_report_written(fab_datagram_t *ep)
{
    fab_side_t *tx    = &ep->super.tx;
    unsigned    count = ep->outbox.num_written;

    ep->outbox.num_written = 0;
    if (ep->outbox.tail > 0) {
        uct_batcher_start_timer(&ep->outbox.batcher);
    }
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
    fab_outbox_write(&ep->outbox);
    return fab_datagram_report_written(ep);
}

static int fab_datagram_measure(const struct iovec *iov, size_t count, fab_queued_t *datagram)
{
    datagram->length = 0;
    for (size_t i = 0; i < count; ++i) {
        if (ucs_unlikely(iov[i].iov_len > FAB_RAW_SIZE - datagram->length)) {
            fab_warn(FI_LOG_EP_DATA, "a raw datagram holds at most %d bytes", FAB_RAW_SIZE);
            return -FI_EMSGSIZE;
        }
        datagram->length += iov[i].iov_len;
    }
    return 0;
}

static int fab_datagram_address(const fab_datagram_t *ep, fi_addr_t dest, fab_queued_t *datagram)
{
    const ucp_name_t     *name  = fab_table_get(&ep->super.av->table, dest);
    const fab_sockaddr_t *group = (name == NULL) ? fab_group_address(ep, dest) : NULL;

    if (group != NULL) {
        datagram->dest = *group;
    } else if ((name == NULL) ||
               !fab_sockaddr_of(name, ep->address.any.sa_family, &datagram->dest)) {
        fab_warn(FI_LOG_EP_DATA, "cannot send to 0x%" PRIx64 ", which is %s", dest,
                 (name == NULL) ? "neither in the address vector nor a group joined for sending"
                                : "of another address family than the endpoint");
        return -FI_EINVAL;
    }
    return 0;
}

static void fab_outbox_append(fab_outbox_t *outbox, const fab_queued_t *datagram,
                              const struct iovec *iov, size_t count)
{
    fab_queued_t *added = &outbox->queue[outbox->tail];
    size_t        end   = (outbox->tail > 0) ? (added[-1].offset + added[-1].length) : 0;

    *added        = *datagram;
    added->offset = end;
    for (size_t i = 0; i < count; ++i) {
        if (iov[i].iov_len > 0) {
            memcpy(outbox->bytes + end, iov[i].iov_base, iov[i].iov_len);
            end += iov[i].iov_len;
        }
    }
    ++outbox->tail;
}

/* Returns whether there was room for the datagram. Under the outbox's lock. */
static int fab_outbox_put(fab_outbox_t *outbox, const fab_queued_t *datagram,
                          const struct iovec *iov, size_t count, uct_send_mode_t mode)
{
    ucs_time_t now = ucs_time_now();

    /* Only a full socket leaves the outbox full. */
    if (outbox->tail == FAB_DATAGRAM_BATCH) {
        fab_outbox_write(outbox);
        if (outbox->tail > 0) {
            return 0;
        }
    }

    if (now >= outbox->burst_end) {
        uct_batcher_end_bursts(&outbox->batcher);
    }

    fab_outbox_append(outbox, datagram, iov, count);
    if (!uct_burst_may_hold(&outbox->burst, &outbox->batcher, mode) ||
        (outbox->tail == FAB_DATAGRAM_BATCH)) {
        fab_outbox_write(outbox);
        now = ucs_time_now(); /* the system call is no pause of the program's */
    }
    uct_burst_begin(&outbox->burst, &outbox->batcher);
    outbox->burst_end = now + FAB_DATAGRAM_PAUSE;
    return 1;
}

ssize_t fab_datagram_send(fab_datagram_t *ep, const struct iovec *iov, size_t count, fi_addr_t dest,
                          void *context, uint64_t flags)
{
    fab_poller_t *poller = &ep->super.domain->poller;
    fab_queued_t  datagram;
    int           is_taken;
    int          result = fab_datagram_check(ep, FI_SEND, iov, count) ?:
                          fab_datagram_measure(iov, count, &datagram) ?:
                          fab_datagram_address(ep, dest, &datagram);

    if (ucs_unlikely((result != 0) || (flags & ~FAB_DATAGRAM_SEND_FLAGS))) {
        return result ?: -FI_EBADFLAGS;
    }
    if ((flags & FI_COMPLETION) && fab_cq_is_full(ep->super.tx.cq)) {
        return -FI_EAGAIN;
    }

    datagram.request = fab_request_new(ep->super.domain, context, FI_MSG | FI_SEND);
    if (ucs_unlikely(datagram.request == NULL)) {
        return -FI_ENOMEM;
    }
    datagram.request->flags = flags;

    ucs_async_lock(ep->outbox.async);
    is_taken = fab_outbox_put(&ep->outbox, &datagram, iov, count,
                              (flags & FI_MORE) ? UCT_SEND_MORE : UCT_SEND_BURST);
    if (is_taken) {
        fab_side_add(&ep->super.tx, datagram.request);
    } else {
        fab_request_free(datagram.request);
    }
    fab_datagram_report_written(ep);

    if (ep->super.tx.count > 0) {
        fab_poller_kick(poller);
    }
    return is_taken ? 0 : -FI_EAGAIN;
}
