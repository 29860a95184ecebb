/* The queues and registered buffers that an interface's links share. */
#include "rc.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    UCT_RC_TX_CQ_MIN   = 64,
    UCT_RC_TX_CQ_MAX   = 8192,
    UCT_RC_CQE_SIZE    = 64, /* bytes that an entry of a completion queue locks, on most adapters */
    UCT_RC_TX_CHUNK    = 64, /* buffers by which the sending side grows */
    UCT_RC_RX_FIRST    = 64, /* buffers with which the receiving side starts */
    UCT_RC_RX_LOW      = 16, /* it gets the rest once fewer than these are free */
    UCT_RC_MIN_BUFFERS = 4,
    UCT_RC_LOCKED_SHARE = 8 /* one chunk takes at most this fraction of the lockable memory */
};

#define UCT_RC_GROWTH_PAUSE (1000 * UCS_NSEC_PER_MSEC)

static size_t uct_rc_locked; /* bytes in all chunks of the process */

static rlim_t uct_rc_lockable(void)
{
    struct rlimit limit;

    return (getrlimit(RLIMIT_MEMLOCK, &limit) == 0) ? limit.rlim_cur : RLIM_INFINITY;
}

/* Leaves room under a low limit for queue pairs, other workers and the program's own memory. */
static unsigned uct_rc_afford(unsigned count)
{
    rlim_t share = uct_rc_lockable() / UCT_RC_LOCKED_SHARE / UCT_RC_BUFFER_SIZE;

    return ucs_min((rlim_t)count, ucs_max(share, (rlim_t)UCT_RC_MIN_BUFFERS));
}

/* NULL, with errno set, on failure. */
static uct_rc_chunk_t *uct_rc_chunk_new(uct_rc_iface_t *iface, unsigned count)
{
    size_t          size  = (size_t)count * UCT_RC_BUFFER_SIZE;
    uct_rc_chunk_t *chunk = calloc(1, sizeof(*chunk) + count * sizeof(*chunk->buffers));
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int      error;

    if ((chunk == NULL) || (memory == MAP_FAILED) ||
        ((chunk->mr = ibv_reg_mr(iface->port.device->pd, memory, size, IBV_ACCESS_LOCAL_WRITE)) ==
         NULL)) {
        error = errno;
        if (memory != MAP_FAILED) {
            munmap(memory, size);
        }
        free(chunk);
        errno = error;
        return NULL;
    }

    __atomic_fetch_add(&uct_rc_locked, size, __ATOMIC_RELAXED);

    /* A fork would otherwise copy these pages at once, because they are pinned. */
    madvise(memory, size, MADV_DONTFORK);
    for (size_t i = 0; i < count; ++i) {
        chunk->buffers[i].data = memory + i * UCT_RC_BUFFER_SIZE;
        chunk->buffers[i].lkey = chunk->mr->lkey;
    }
    return chunk;
}

static void uct_rc_chunks_free(uct_rc_chunk_t *chunk)
{
    for (uct_rc_chunk_t *next; chunk != NULL; chunk = next) {
        void  *memory = chunk->mr->addr;
        size_t size   = chunk->mr->length;

        next = chunk->next;
        ibv_dereg_mr(chunk->mr);
        __atomic_fetch_sub(&uct_rc_locked, size, __ATOMIC_RELAXED);
        munmap(memory, size);
        free(chunk);
    }
}

/* Buffers are kept, so growth stops at half of the limit: a later worker needs its first ones. */
static int uct_rc_may_grow(unsigned count)
{
    return ucs_load_relaxed(&uct_rc_locked) + (size_t)count * UCT_RC_BUFFER_SIZE <=
           uct_rc_lockable() / 2;
}

/* Sends to a peer that takes none hold their buffers, so the others need more. */
static int uct_rc_grow(uct_rc_iface_t *iface)
{
    uct_rc_queues_t *queues = &iface->queues;
    unsigned         count  = uct_rc_afford(UCT_RC_TX_CHUNK);
    uct_rc_chunk_t  *chunk  = ((queues->tx_chunks == NULL) || uct_rc_may_grow(count))
                                  ? uct_rc_chunk_new(iface, count)
                                  : NULL;

    if (chunk == NULL) {
        /* The memory may be locked only for a transfer that is under way. */
        queues->next_growth = ucs_time_now() + UCT_RC_GROWTH_PAUSE;
        return 0;
    }

    chunk->next       = queues->tx_chunks;
    queues->tx_chunks = chunk;
    queues->tx_total += count;
    while (count > 0) {
        uct_rc_buffer_put(iface, &chunk->buffers[--count]);
    }
    return 1;
}

static int uct_rc_has_plenty(const uct_rc_queues_t *queues)
{
    return queues->tx_free > queues->tx_total / 4;
}

static UCS_F_NOINLINE int uct_rc_find_buffer(uct_rc_link_t *link)
{
    uct_rc_iface_t  *iface  = uct_rc_iface_of(link);
    uct_rc_queues_t *queues = &iface->queues;

    uct_rc_reap(iface);
    return uct_rc_has_plenty(queues) ||
           ((ucs_time_now() >= queues->next_growth) && uct_rc_grow(iface)) ||
           ((queues->tx_free > 0) && uct_rc_is_within_ration(link));
}

uct_rc_buffer_t *uct_rc_buffer_get(uct_rc_link_t *link)
{
    uct_rc_queues_t *queues = &uct_rc_iface_of(link)->queues;

    if (ucs_unlikely(!uct_rc_has_plenty(queues)) && !uct_rc_find_buffer(link)) {
        return NULL;
    }

    --queues->tx_free;
    return ucs_container_of(ucs_queue_pull(&queues->tx_buffers), uct_rc_buffer_t, queue);
}

void uct_rc_buffer_put(uct_rc_iface_t *iface, uct_rc_buffer_t *buffer)
{
    ++iface->queues.tx_free;
    ucs_queue_push_head(&iface->queues.tx_buffers, &buffer->queue);
}

int uct_rc_post_receives(uct_rc_iface_t *iface, uct_rc_buffer_t **buffers, unsigned count)
{
    struct ibv_recv_wr wrs[UCT_RC_BATCH], *refused;
    struct ibv_sge     sges[UCT_RC_BATCH];

    for (unsigned i = 0; i < count; ++i) {
        sges[i] =
            (struct ibv_sge){(uintptr_t)buffers[i]->data, UCT_RC_BUFFER_SIZE, buffers[i]->lkey};
        wrs[i] = (struct ibv_recv_wr){.wr_id   = (uintptr_t)buffers[i],
                                      .next    = (i + 1 < count) ? &wrs[i + 1] : NULL,
                                      .sg_list = &sges[i],
                                      .num_sge = 1};
    }
    return (count > 0) ? ibv_post_srq_recv(iface->queues.srq, wrs, &refused) : 0;
}

/* Some adapters add an entry, and then round up to a power of 2. */
static int uct_rc_tx_cq_size(const uct_verbs_device_t *device)
{
    rlim_t share = uct_rc_lockable() / UCT_RC_LOCKED_SHARE / UCT_RC_CQE_SIZE;
    int    size  = UCT_RC_TX_CQ_MAX;

    while ((size > UCT_RC_TX_CQ_MIN) && ((rlim_t)size > share)) {
        size /= 2;
    }
    return ucs_min(size - 1, device->attr.max_cqe);
}

/* These four return 0, with errno set, on failure. */

static int uct_rc_add_receives(uct_rc_iface_t *iface, unsigned count)
{
    uct_rc_chunk_t *chunk = uct_rc_chunk_new(iface, count);

    if (chunk == NULL) {
        return 0;
    }

    chunk->next             = iface->queues.rx_chunks;
    iface->queues.rx_chunks = chunk;
    for (uct_rc_buffer_t *buffer = chunk->buffers; buffer < chunk->buffers + count; ++buffer) {
        if ((errno = uct_rc_post_receives(iface, &buffer, 1)) != 0) {
            return 0;
        }
    }
    return 1;
}

static int uct_rc_open_channel(uct_rc_iface_t *iface)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(iface->port.device->context);
    struct epoll_event       event   = {.events = EPOLLIN};

    iface->queues.channel = channel;
    return (channel != NULL) && (fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0) &&
           (epoll_ctl(iface->super.event_fd, EPOLL_CTL_ADD, channel->fd, &event) == 0);
}

static int uct_rc_open_tx(uct_rc_iface_t *iface)
{
    uct_verbs_device_t *device = iface->port.device;
    uct_rc_queues_t    *queues = &iface->queues;
    int                 size   = uct_rc_tx_cq_size(device);

    /* A queue that overflows is dead, and when a queue pair fails, even its unsignalled requests
     * complete. Marks and probes take no credit: the other half is for them. */
    queues->tx_credits = size / 2;
    queues->tx_cq      = ibv_create_cq(device->context, size, &queues->events, queues->channel, 0);
    ucs_queue_init(&queues->tx_buffers);
    return (queues->tx_cq != NULL) && uct_rc_grow(iface);
}

/* Most of the memory is locked only once a backlog needs it, if the adapter can report one. */
static int uct_rc_open_rx(uct_rc_iface_t *iface)
{
    uct_verbs_device_t      *device = iface->port.device;
    uct_rc_queues_t         *queues = &iface->queues;
    unsigned                 limit  = ucs_min(device->attr.max_srq_wr, device->attr.max_cqe);
    unsigned                 depth  = uct_rc_afford(ucs_min(iface->config.rx_queue_len, limit));
    struct ibv_srq_init_attr attr   = {.srq_context = &queues->events,
                                       .attr        = {.max_wr = depth, .max_sge = 1}};
    struct ibv_srq_attr      low    = {.srq_limit = UCT_RC_RX_LOW};

    queues->rx_depth = depth;
    queues->rx_cq = ibv_create_cq(device->context, (int)depth, &queues->events, queues->channel, 0);
    if ((queues->rx_cq == NULL) || ((queues->srq = ibv_create_srq(device->pd, &attr)) == NULL) ||
        !uct_rc_add_receives(iface, ucs_min(depth, (unsigned)UCT_RC_RX_FIRST))) {
        return 0;
    }

    return (depth <= UCT_RC_RX_FIRST) || (ibv_modify_srq(queues->srq, &low, IBV_SRQ_LIMIT) == 0) ||
           uct_rc_add_receives(iface, depth - UCT_RC_RX_FIRST);
}

/* This needs no lock: the limit is set last, the adapter reports it once, and the queues outlive
 * the observer. */
void uct_rc_queues_top_up(uct_verbs_observer_t *observer)
{
    const uct_verbs_events_t low    = UCS_BIT(IBV_EVENT_SRQ_LIMIT_REACHED);
    uct_rc_iface_t          *iface  = ucs_container_of(observer, uct_rc_iface_t, observer);
    uct_rc_queues_t         *queues = &iface->queues;

    if ((__atomic_fetch_and(&queues->events, ~low, __ATOMIC_RELAXED) & low) &&
        !uct_rc_add_receives(iface, queues->rx_depth - UCT_RC_RX_FIRST)) {
        const char     *why   = uct_verbs_strerror(errno);
        ucs_log_level_t level = uct_verbs_log_level(UCT_VERBS_TROUBLE_REGISTRATION);

        ucs_log(level, "rc_verbs/%s stays at %d receive buffers, so senders will wait sooner: %s",
                iface->super.dev_name, UCT_RC_RX_FIRST, why);
    }
}

int uct_rc_queues_open(uct_rc_iface_t *iface)
{
    int error;

    if ((iface->queues.srq != NULL) ||
        ((!(iface->super.flags & UCT_IFACE_CAN_SLEEP) || uct_rc_open_channel(iface)) &&
         uct_rc_open_tx(iface) && uct_rc_open_rx(iface))) {
        return 0;
    }

    error = errno;
    uct_rc_queues_close(iface);
    return (error != 0) ? error : EIO;
}

/* Copes with queues that are only partly set up. */
void uct_rc_queues_close(uct_rc_iface_t *iface)
{
    uct_rc_queues_t *queues = &iface->queues;

    if (queues->srq != NULL) {
        ibv_destroy_srq(queues->srq);
    }
    if (queues->rx_cq != NULL) {
        ibv_destroy_cq(queues->rx_cq);
    }
    if (queues->tx_cq != NULL) {
        ibv_destroy_cq(queues->tx_cq);
    }
    if (queues->channel != NULL) {
        epoll_ctl(iface->super.event_fd, EPOLL_CTL_DEL, queues->channel->fd, NULL);
        ibv_destroy_comp_channel(queues->channel);
    }
    uct_rc_chunks_free(queues->rx_chunks);
    uct_rc_chunks_free(queues->tx_chunks);
    *queues = (uct_rc_queues_t){0};
}
