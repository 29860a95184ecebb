/* Receiving over shared memory, and the interface's progress. A few hot rings are polled. The rest
 * are cold: their senders ring a doorbell, and a slow sweep finds what that misses. The sweep also
 * puts idle links to rest. */
#include "shm.h"

#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <ucs/sys/unix_sock.h>

#include <sys/mman.h>

#define UCT_SHM_IDLE_TIME (50 * UCS_NSEC_PER_MSEC)

enum {
    UCT_SHM_BATCH        = 64 * UCT_SHM_LINE, /* of one ring in one progress call */
    UCT_SHM_READ_LEAD    = 3 * UCT_SHM_LINE,
    UCT_SHM_SWEEP_PERIOD = 512, /* progress calls */
    UCT_SHM_CREDIT_BATCH = UCT_SHM_RING_SIZE / 4
};

UCS_STATIC_ASSERT(UCT_SHM_MAX_FRAME + 3 * UCT_SHM_LINE + UCT_SHM_CREDIT_BATCH < UCT_SHM_RING_SIZE)

/* The next frame's header word, or 0. */
static UCS_F_ALWAYS_INLINE uint64_t uct_shm_peek(const uct_shm_link_t *link)
{
    uint64_t word = ucs_load_acquire(uct_shm_word(link->rx.ring, link->rx.position));

    return ((word & UCT_SHM_STAMP_MASK) == uct_shm_stamp(link->rx.position)) ? word : 0;
}

static void uct_shm_publish(uct_shm_link_t *link)
{
    uct_shm_ring_t *ring = link->rx.ring;

    link->rx.published = link->rx.position;
    ucs_store_release(&ring->consumed, link->rx.position);

    if (link->tx.peer_can_sleep) {
        ucs_fence_full(); /* pairs with the one in uct_shm_arm() */
        if (ucs_load_relaxed(&ring->wants_room) &&
            __atomic_exchange_n(&ring->wants_room, 0, __ATOMIC_ACQUIRE)) {
            uct_shm_wake_peer(link);
        }
    }
}

static UCS_F_NOINLINE void uct_shm_take_chunk(uct_shm_link_t *link, unsigned place, uint8_t type,
                                              size_t length)
{
    unsigned   chunk = place % UCT_SHM_PLACE_TRIAL - UCT_SHM_PLACE_CHUNK;
    unsigned   trial = place / UCT_SHM_PLACE_TRIAL;
    ucs_time_t start = (trial != 0) ? ucs_time_now() : 0;

    if ((length > UCT_SHM_MAX_FRAME) || (chunk >= UCT_SHM_NUM_CHUNKS) || (trial > UCT_SHM_TRIALS)) {
        uct_link_reject_frame(&link->super, type, length);
        return;
    }

    link->rx.position += UCT_SHM_LINE;
    if (type == UCT_SHM_FRAME_PIECE) {
        uct_shm_take_piece(link, link->peer_segment->chunks[chunk], length);
    } else if (type != UCT_SHM_FRAME_WITHDRAWN) {
        uct_link_deliver(&link->super, type, link->peer_segment->chunks[chunk], length);
    }
    if (trial != 0) {
        uct_shm_record_trial(&link->rx.ring->read_costs, trial, start, length);
    }
    uct_shm_publish(link);
}

static UCS_F_ALWAYS_INLINE void uct_shm_take_frame(uct_shm_link_t *link, uint64_t word)
{
    size_t         length = word & 0xffff;
    uint8_t        type   = (word >> 16) & 0xff;
    unsigned       place  = (word >> 24) & 0xffff;
    const uint8_t *start  = (const uint8_t *)uct_shm_word(link->rx.ring, link->rx.position);

    if (ucs_likely((place == UCT_SHM_PLACE_NEAR) && (length <= UCT_SHM_MAX_NEAR))) {
        link->rx.position += UCT_SHM_LINE;
        ucs_read_prefetch(start + UCT_SHM_READ_LEAD);
    } else if ((place == UCT_SHM_PLACE_FAR) && (length <= UCT_SHM_MAX_FRAME)) {
        link->rx.position = uct_shm_next(link->rx.position, place, length);

        ucs_read_prefetch(start + UCT_SHM_LINE);
        ucs_read_prefetch(start + 2 * UCT_SHM_LINE);
        ucs_read_prefetch(start + length);
        ucs_read_prefetch(uct_shm_word(link->rx.ring, link->rx.position));
    } else {
        uct_shm_take_chunk(link, place, type, length);
        return;
    }

    if (ucs_likely(type < UCT_FRAME_TYPES)) {
        uct_link_deliver(&link->super, type, start + place, length);
    } else if (type == UCT_SHM_FRAME_HELP) {
        uct_shm_take_help(link, start + place, length);
    } else if (type != UCT_SHM_FRAME_WITHDRAWN) {
        uct_link_reject_frame(&link->super, type, length);
    }
}

/* In a conversation a reply is likely, and getting its lines back from the peer's cache takes about
 * as long as the reply takes to come. The first line of a long one would only be lost again, as the
 * peer polls it. */
static UCS_F_ALWAYS_INLINE void uct_shm_expect_reply(uct_shm_link_t *link)
{
    link->rx.sent_then = link->tx.position;
    if (link->tx.position == link->tx.span_end) {
        uct_shm_claim_ahead(link);
    } else {
        ucs_claim_line(uct_shm_word(link->tx.ring, link->tx.position));
    }
}

static UCS_F_NOINLINE unsigned uct_shm_receive(uct_shm_link_t *link, uint64_t word)
{
    uint64_t limit = link->rx.position + UCT_SHM_BATCH;
    unsigned count = 0;
    size_t   bytes = 0;

    if (link->tx.position != link->rx.sent_then) {
        uct_shm_expect_reply(link);
    }

    while ((word != 0) && (link->super.state == UCT_LINK_OPEN)) {
        ++count;
        bytes += word & 0xffff;
        uct_shm_take_frame(link, word);
        word = (link->rx.position < limit) ? uct_shm_peek(link) : 0;
    }

    ucs_store_release(&link->rx.ring->taken, link->rx.position); /* to uct_shm_tell_taken() */
    if (link->rx.position - link->rx.published >= UCT_SHM_CREDIT_BATCH) {
        uct_shm_publish(link);
    }
    uct_link_count(&link->super, UCT_IFACE_STAT_RX_BYTES, bytes);
    link->rx.last_heard = uct_shm_iface_of(link)->clock;
    return count;
}

void uct_shm_rx_drain(uct_shm_link_t *link)
{
    while (uct_shm_receive(link, uct_shm_peek(link)) > 0) {
    }
}

void uct_shm_rx_stop(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);

    if (!link->rx.is_hot) {
        ucs_list_del(&link->rx.cold);
        --iface->num_cold;
        return;
    }

    for (unsigned i = 0; i < iface->num_hot; ++i) {
        if (iface->hot[i] == link) {
            iface->hot[i] = iface->hot[--iface->num_hot];
        }
    }
    link->rx.is_hot = 0;
}

static void uct_shm_cool(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);

    uct_shm_rx_stop(link);
    ucs_list_add_tail(&iface->cold[link->rx.bell], &link->rx.cold);
    ++iface->num_cold;
    iface->cooled[0] |= UCS_BIT(link->rx.bell);

    ucs_store_relaxed(&link->rx.ring->is_cold, 1);
    ucs_fence_full(); /* pairs with the one in uct_shm_alert_peer() */
    if (uct_shm_peek(link) != 0) {
        __atomic_fetch_or(&iface->segment->doorbell, UCS_BIT(link->rx.bell), __ATOMIC_RELAXED);
    }
}

/* Makes a link hot, in place of the one that has been quiet longest. */
void uct_shm_rx_start(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);

    if (iface->num_hot == UCT_SHM_HOT_LINKS) {
        uct_shm_link_t *quietest = iface->hot[0];

        for (unsigned i = 1; i < iface->num_hot; ++i) {
            if (iface->hot[i]->rx.last_heard < quietest->rx.last_heard) {
                quietest = iface->hot[i];
            }
        }
        uct_shm_cool(quietest);
    }

    ucs_store_relaxed(&link->rx.ring->is_cold, 0);
    link->rx.is_hot              = 1;
    link->rx.last_heard          = iface->clock;
    iface->hot[iface->num_hot++] = link;
}

static unsigned uct_shm_answer_bell(uct_shm_iface_t *iface, unsigned bell)
{
    unsigned        count = 0;
    ucs_list_link_t batch;

    ucs_list_move_all(&batch, &iface->cold[bell]);
    while (!ucs_list_is_empty(&batch)) {
        uct_shm_link_t *link = ucs_list_extract_head(&batch, uct_shm_link_t, rx.cold);
        uint64_t        word = uct_shm_peek(link);

        ucs_list_add_tail(&iface->cold[bell], &link->rx.cold);
        if (word != 0) {
            uct_shm_rx_stop(link);
            uct_shm_rx_start(link);
            count += uct_shm_receive(link, word);
        }
    }
    return count;
}

static int uct_shm_is_idle(uct_shm_link_t *link, ucs_time_t now)
{
    uint64_t traffic = link->tx.position + link->rx.position;

    if ((traffic != link->quiet.traffic) || (link->quiet.since == 0)) {
        link->quiet.traffic = traffic;
        link->quiet.since   = now;
    }
    return link->quiet.since <= now - UCT_SHM_IDLE_TIME;
}

/* Each side empties the ring that it writes, once the other has said that it has read it all. */
static void uct_shm_rest(uct_shm_link_t *link)
{
    if (link->rx.published != link->rx.position) {
        uct_shm_publish(link);
    }
    if (uct_shm_tx_shrink(link)) {
        ucs_advise_pages(link->peer_segment->chunks, sizeof(link->peer_segment->chunks),
                         MADV_DONTNEED);
        link->quiet.since = UCS_TIME_INFINITY;
    }
}

static unsigned uct_shm_next_bell_to_sweep(uct_shm_iface_t *iface)
{
    while (iface->num_cold > 0) {
        iface->swept_bell = (iface->swept_bell + 1) % UCT_SHM_BELLS;
        if (!ucs_list_is_empty(&iface->cold[iface->swept_bell])) {
            break;
        }
    }
    return iface->swept_bell;
}

/* Visits the hot links and those of one bell. Returns the bells to answer: that one, and those of
 * links whose senders may have written just as they went cold. */
static UCS_F_NOINLINE uint64_t uct_shm_sweep(uct_shm_iface_t *iface)
{
    unsigned        bell  = uct_shm_next_bell_to_sweep(iface);
    uint64_t        bells = UCS_BIT(bell) | iface->cooled[1];
    ucs_time_t      now   = ucs_time_roughly();
    uct_shm_link_t *link;

    iface->cooled[1] = iface->cooled[0];
    iface->cooled[0] = 0;
    for (unsigned i = iface->num_hot; i-- > 0;) {
        if (uct_shm_is_idle(iface->hot[i], now)) {
            uct_shm_cool(iface->hot[i]);
        }
    }
    ucs_list_for_each (link, &iface->cold[bell], rx.cold) {
        if (uct_shm_is_idle(link, now)) {
            uct_shm_rest(link);
        }
    }
    return bells;
}

static UCS_F_ALWAYS_INLINE int uct_shm_is_cold_due(const uct_shm_iface_t *iface)
{
    return (iface->clock % UCT_SHM_SWEEP_PERIOD == 0) ||
           (ucs_load_relaxed(&iface->segment->doorbell) != 0);
}

static UCS_F_NOINLINE unsigned uct_shm_poll_cold(uct_shm_iface_t *iface)
{
    uint64_t bells = (iface->clock % UCT_SHM_SWEEP_PERIOD == 0) ? uct_shm_sweep(iface) : 0;
    unsigned count = 0;

    if (ucs_load_relaxed(&iface->segment->doorbell) != 0) {
        bells |= __atomic_exchange_n(&iface->segment->doorbell, 0, __ATOMIC_ACQUIRE);
    }

    for (; bells != 0; bells &= bells - 1) {
        count += uct_shm_answer_bell(iface, __builtin_ctzll(bells));
    }
    return count;
}

static UCS_F_NOINLINE unsigned uct_shm_progress_all(uct_shm_iface_t *iface)
{
    unsigned count = 0;

    for (unsigned i = 0; i < iface->num_hot; ++i) {
        uint64_t word = uct_shm_peek(iface->hot[i]);

        if (word != 0) {
            count += uct_shm_receive(iface->hot[i], word);
        }
    }

    if (uct_shm_is_cold_due(iface)) {
        count += uct_shm_poll_cold(iface);
    }
    if (!ucs_list_is_empty(&iface->blocked)) {
        count += uct_shm_unblock(iface);
    }
    if (!ucs_list_is_empty(&iface->copying)) {
        count += uct_shm_direct_progress(iface);
    }
    return count;
}

/* Most calls find nothing, so this only looks. */
unsigned uct_shm_progress(void *arg)
{
    uct_shm_iface_t *iface = arg;

    ++iface->clock;
    if (ucs_unlikely(uct_shm_is_cold_due(iface) || !ucs_list_is_empty(&iface->blocked) ||
                     !ucs_list_is_empty(&iface->copying))) {
        return uct_shm_progress_all(iface);
    }

    for (unsigned i = 0; i < iface->num_hot; ++i) {
        uint64_t word = uct_shm_peek(iface->hot[i]);

        if (word != 0) {
            return (i + 1 == iface->num_hot) ? uct_shm_receive(iface->hot[i], word)
                                             : uct_shm_progress_all(iface);
        }
    }
    return 0;
}

/* Reads the bytes by which peers have woken this worker. */
static void uct_shm_clear_wakeups(uct_shm_iface_t *iface)
{
    struct epoll_event events[16];
    int    count = epoll_wait(iface->super.event_fd, events, ucs_static_array_size(events), 0);
    char   byte;
    size_t length;

    for (int i = 0; i < count; ++i) {
        uct_shm_link_t *link = events[i].data.ptr;
        ucs_status_t    status;

        /* The set may be shared with other workers, which must still be woken. */
        if ((link == NULL) || (link->super.iface != &iface->super)) {
            continue;
        }

        while ((status = ucs_unix_recv(link->super.fd, &byte, 1, &length, NULL, NULL)) == UCS_OK) {
        }
        if (status != UCS_ERR_NO_MESSAGE) {
            /* The service thread is about to report the hangup. */
            uct_link_iface_watch(&link->super, &link->events, 0);
        }
    }
}

static int uct_shm_has_copying_to_do(uct_shm_iface_t *iface)
{
    uct_shm_link_t *link;

    ucs_list_for_each (link, &iface->copying, direct.list) {
        if (!uct_shm_direct_is_stalled(link)) {
            return 1;
        }
    }
    return 0;
}

ucs_status_t uct_shm_arm(uct_link_iface_t *base)
{
    uct_shm_iface_t *iface = ucs_derived_of(base, uct_shm_iface_t);
    uct_shm_link_t  *link;

    if (uct_shm_has_copying_to_do(iface)) {
        return UCS_ERR_BUSY;
    }
    if (iface->num_hot + iface->num_cold == 0) {
        return UCS_OK;
    }

    uct_shm_clear_wakeups(iface);
    ucs_store_release(&iface->segment->sleep, ++iface->num_sleeps); /* to uct_shm_wake_peer() */
    ucs_list_for_each (link, &iface->blocked, tx.blocked) {
        ucs_store_release(&link->tx.ring->wants_room, 1);
    }
    ucs_fence_full();

    if (uct_shm_has_copying_to_do(iface)) {
        return UCS_ERR_BUSY;
    }
    ucs_list_for_each (link, &iface->blocked, tx.blocked) {
        if (ucs_load_relaxed(&link->tx.ring->consumed) != link->tx.blocked_at) {
            return UCS_ERR_BUSY;
        }
    }
    for (unsigned i = 0; i < iface->num_hot; ++i) {
        if (uct_shm_peek(iface->hot[i]) != 0) {
            return UCS_ERR_BUSY;
        }
    }
    return ((iface->num_cold > 0) && (ucs_load_relaxed(&iface->segment->doorbell) != 0))
               ? UCS_ERR_BUSY
               : UCS_OK;
}
