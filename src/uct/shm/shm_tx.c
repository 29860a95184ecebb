/* Sending over shared memory. Short frames go in the link's ring. Longer ones go in a chunk of the
 * interface's pool, or in the ring as well if stalled peers hold the whole pool. */
#include "shm.h"

#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <ucs/sys/unix_sock.h>

#include <sys/mman.h>

/* How far ahead a run of short frames takes its lines. */
enum { UCT_SHM_CLAIM_LEAD = 6 * UCT_SHM_LINE };

static unsigned uct_shm_num_unread(const uct_shm_link_t *link)
{
    return link->unread.tail - link->unread.head;
}

void uct_shm_reclaim_chunks(uct_shm_link_t *link, uint64_t consumed)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);

    while (uct_shm_num_unread(link) > 0) {
        unsigned oldest = link->unread.head % UCT_SHM_LINK_CHUNKS;

        if (link->unread.ends[oldest] > consumed) {
            return;
        }
        iface->free_chunks[iface->num_free_chunks++] = link->unread.chunks[oldest];
        ++link->unread.head;
    }
    ucs_list_del_init(&link->unread.list);
}

static void uct_shm_refresh(uct_shm_link_t *link)
{
    /* Pairs with the release in uct_shm_publish(): the peer's reads are over. */
    link->tx.consumed = ucs_load_acquire(&link->tx.ring->consumed);
    uct_shm_reclaim_chunks(link, link->tx.consumed);
}

int uct_shm_tx_shrink(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);

    uct_shm_refresh(link);
    if (link->tx.consumed != link->tx.position) {
        return 0;
    }

    /* They come back as zeros, which is no frame. */
    ucs_advise_pages(link->tx.ring->frames,
                     sizeof(uct_shm_ring_t) - ucs_offsetof(uct_shm_ring_t, frames), MADV_REMOVE);

    /* The kernel visits every peer's mapping for this, so it is not done for each link. */
    if (iface->has_used_pool && (iface->num_hot == 0) && ucs_list_is_empty(&iface->with_unread)) {
        iface->has_used_pool = 0;
        ucs_advise_pages(iface->segment->chunks, sizeof(iface->segment->chunks), MADV_REMOVE);
    }
    return 1;
}

/* The line after the frame counts too, as a commit may have to clear it. One more is kept for
 * the link's last frame. */
static int uct_shm_has_room(const uct_shm_link_t *link, unsigned place, size_t length)
{
    return uct_shm_next(link->tx.position, place, length) <
           link->tx.consumed + (UCT_SHM_RING_SIZE - UCT_SHM_LINE);
}

static int uct_shm_has_room_for_last(const uct_shm_link_t *link, unsigned place, size_t length)
{
    return link->super.is_at_last_frame &&
           (uct_shm_next(link->tx.position, place, length) < link->tx.consumed + UCT_SHM_RING_SIZE);
}

static void *uct_shm_block(uct_shm_link_t *link)
{
    if (ucs_list_is_empty(&link->tx.blocked)) {
        ucs_list_add_tail(&uct_shm_iface_of(link)->blocked, &link->tx.blocked);
        uct_link_iface_want_progress(link->super.iface);
    }
    link->tx.blocked_at = link->tx.consumed;
    return NULL;
}

/* A line that began with payload in the last lap could pass for a header, unless it is cleared
 * before the peer looks there. That costs a cache miss, so the sender keeps track of which lines
 * did. */

static unsigned uct_shm_line_of(uint64_t position)
{
    return position % UCT_SHM_RING_SIZE / UCT_SHM_LINE;
}

/* Marks the lines of the frame that is being reserved, which ends in this lap or with it. */
static UCS_F_ALWAYS_INLINE void uct_shm_mark_stale(uct_shm_link_t *link, uint64_t end)
{
    unsigned line = uct_shm_line_of(link->tx.position), last = uct_shm_line_of(end - 1);

    for (; line / 64 < last / 64; line = (line | 63) + 1) {
        link->tx.stale[line / 64] |= UINT64_MAX << (line % 64);
    }
    link->tx.stale[line / 64] |= (UINT64_MAX << (line % 64)) & (UINT64_MAX >> (63 - last % 64));
    link->tx.stale_until = ucs_max(link->tx.stale_until, end + UCT_SHM_RING_SIZE);
}

static UCS_F_ALWAYS_INLINE void uct_shm_clear_stale(uct_shm_link_t *link, uint64_t next)
{
    unsigned line = uct_shm_line_of(link->tx.position);

    link->tx.stale[line / 64] &= ~UCS_BIT(line % 64);
    line = uct_shm_line_of(next);
    if (link->tx.stale[line / 64] & UCS_BIT(line % 64)) {
        ucs_store_relaxed(uct_shm_word(link->tx.ring, next), 0);
    }
}

static UCS_F_ALWAYS_INLINE void *uct_shm_take_room(uct_shm_link_t *link, unsigned place,
                                                   size_t size)
{
    uint8_t *start = (uint8_t *)uct_shm_word(link->tx.ring, link->tx.position);

    if (place == UCT_SHM_PLACE_FAR) {
        ucs_claim_line(start);
        uct_shm_mark_stale(link, uct_shm_next(link->tx.position, place, size));
    }
    link->tx.place = place;
    return start + place;
}

static void *uct_shm_reserve_in_ring(uct_shm_link_t *link, unsigned place, size_t size)
{
    if (!uct_shm_has_room(link, place, size)) {
        uct_shm_refresh(link);
        if (!uct_shm_has_room(link, place, size) && !uct_shm_has_room_for_last(link, place, size)) {
            return uct_shm_block(link);
        }
    }

    return uct_shm_take_room(link, place, size);
}

static int uct_shm_may_take_chunk(const uct_shm_link_t *link)
{
    return uct_shm_has_room(link, UCT_SHM_PLACE_CHUNK, 0) &&
           (uct_shm_num_unread(link) < UCT_SHM_LINK_CHUNKS);
}

static UCS_F_NOINLINE void *uct_shm_reserve_chunk(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);
    unsigned         chunk;

    if (!uct_shm_may_take_chunk(link)) {
        uct_shm_refresh(link);
        if (!uct_shm_may_take_chunk(link)) {
            return uct_shm_block(link);
        }
    }

    chunk          = iface->free_chunks[iface->num_free_chunks - 1];
    link->tx.place = UCT_SHM_PLACE_CHUNK + chunk;
    return iface->segment->chunks[chunk];
}

static UCS_F_NOINLINE int uct_shm_has_free_chunk(uct_shm_iface_t *iface)
{
    uct_shm_link_t *link, *next;

    if (iface->num_free_chunks == 0) {
        ucs_list_for_each_safe (link, next, &iface->with_unread, unread.list) {
            uct_shm_refresh(link);
        }
    }
    return iface->num_free_chunks > 0;
}

static UCS_F_NOINLINE void *uct_shm_reserve_any(uct_shm_link_t *link, size_t size)
{
    if ((size > UCT_SHM_MAX_INLINE) && uct_shm_has_free_chunk(uct_shm_iface_of(link))) {
        return uct_shm_reserve_chunk(link);
    }
    return uct_shm_reserve_in_ring(
        link, (size <= UCT_SHM_MAX_NEAR) ? UCT_SHM_PLACE_NEAR : UCT_SHM_PLACE_FAR, size);
}

void *uct_shm_reserve(uct_link_t *base, size_t size)
{
    uct_shm_link_t *link = uct_shm_link(base);

    /* Shorter frames seldom come here, as they have the link's ready room. */
    return ucs_likely((size > UCT_SHM_MAX_NEAR) && (size <= UCT_SHM_MAX_INLINE) &&
                      uct_shm_has_room(link, UCT_SHM_PLACE_FAR, size))
               ? uct_shm_take_room(link, UCT_SHM_PLACE_FAR, size)
               : uct_shm_reserve_any(link, size);
}

static void uct_shm_take_from_pool(uct_shm_link_t *link, uint64_t end)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);
    unsigned         index = link->unread.tail++ % UCT_SHM_LINK_CHUNKS;

    link->unread.ends[index]   = end;
    link->unread.chunks[index] = iface->free_chunks[--iface->num_free_chunks];
    if (ucs_list_is_empty(&link->unread.list)) {
        ucs_list_add_tail(&iface->with_unread, &link->unread.list);
        iface->has_used_pool = 1;
    }
}

void uct_shm_wake_peer(uct_shm_link_t *link)
{
    uint64_t sleep = __atomic_load_n(&link->peer_segment->sleep, __ATOMIC_SEQ_CST);

    /* Whoever ends a sleep does so for all of the sleeper's peers, and so must be one that it
     * listens to in that very sleep. */
    if ((sleep != 0) && ucs_load_relaxed(&link->tx.ring->is_heard) &&
        __atomic_compare_exchange_n(&link->peer_segment->sleep, &sleep, 0, 0, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED)) {
        /* This fails only if the peer has bytes to wake it already, or has gone. */
        ucs_unix_send(link->super.fd, "", 1, NULL, 0);
    }
}

UCS_F_NOINLINE ucs_status_t uct_shm_alert_peer(uct_shm_link_t *link)
{
    /* Pairs with the fences in uct_shm_cool() and uct_shm_arm(): either the peer sees the frame,
     * or this sees that it has stopped looking. */
    ucs_fence_full();
    if (ucs_load_relaxed(&link->tx.ring->is_cold)) {
        __atomic_fetch_or(&link->peer_segment->doorbell, link->tx.bell, __ATOMIC_SEQ_CST);
    }
    uct_shm_wake_peer(link);
    return UCS_OK;
}

/* The next frame is likely to be as long as the last, and the lines that it needs are in the peer's
 * cache. */
void uct_shm_claim_ahead(uct_shm_link_t *link)
{
    uint64_t        start = link->tx.position + UCT_SHM_LINE;
    uint64_t        end   = ucs_min(link->tx.position + link->tx.span + UCT_SHM_LINE,
                                    link->tx.consumed + UCT_SHM_RING_SIZE);
    uct_shm_ring_t *ring  = link->tx.ring;

    for (uint64_t line = start; line < end; line += UCT_SHM_LINE) {
        ucs_claim_line(uct_shm_word(ring, line));
    }
}

static UCS_F_ALWAYS_INLINE void uct_shm_post(uct_shm_link_t *link, unsigned place, uint8_t type,
                                             size_t size)
{
    uct_shm_ring_t *ring     = link->tx.ring;
    uint64_t        position = link->tx.position;
    uint64_t        next     = uct_shm_next(position, place, size);

    if (position < link->tx.stale_until) {
        uct_shm_clear_stale(link, next);
    }

    /* Pairs with the acquire in uct_shm_peek(). */
    ucs_store_release(uct_shm_word(ring, position), uct_shm_stamp(position) |
                                                        ((uint64_t)place << 24) |
                                                        ((uint64_t)type << 16) | size);
    link->tx.position      = next;
    link->super.ready      = (uint8_t *)uct_shm_word(ring, next) + UCT_SHM_PLACE_NEAR;
    link->super.ready_size = uct_shm_has_room(link, UCT_SHM_PLACE_NEAR, 0) ? UCT_SHM_MAX_NEAR : 0;
    uct_link_count(&link->super, UCT_IFACE_STAT_TX_BYTES, size);
}

/* With no fence this may miss a ring that has just gone cold, but a peer that never sleeps sweeps
 * those. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_shm_announce(uct_shm_link_t *link)
{
    return ucs_unlikely(link->tx.peer_can_sleep | ucs_load_relaxed(&link->tx.ring->is_cold))
               ? uct_shm_alert_peer(link)
               : UCS_OK;
}

static UCS_F_NOINLINE ucs_status_t uct_shm_commit_long(uct_shm_link_t *link, uint8_t type,
                                                       size_t size)
{
    uint64_t start = link->tx.position;

    uct_shm_post(link, link->tx.place, type, size);
    uct_shm_announce(link);
    if (link->tx.place >= UCT_SHM_PLACE_CHUNK) {
        uct_shm_take_from_pool(link, link->tx.position);
    } else {
        link->tx.span     = ucs_min(link->tx.position - start, (uint64_t)UCT_SHM_MAX_INLINE);
        link->tx.span_end = link->tx.position;
        uct_shm_claim_ahead(link);
    }
    link->tx.place = UCT_SHM_PLACE_NEAR;
    return UCS_OK;
}

ucs_status_t uct_shm_commit(uct_link_t *base, uint8_t type, size_t size, uct_send_mode_t mode)
{
    uct_shm_link_t *link = uct_shm_link(base);

    if (ucs_unlikely(link->tx.place != UCT_SHM_PLACE_NEAR)) {
        return uct_shm_commit_long(link, type, size);
    }

    uct_shm_post(link, UCT_SHM_PLACE_NEAR, type, size);
    if (link->tx.position + UCT_SHM_CLAIM_LEAD < link->tx.consumed + UCT_SHM_RING_SIZE) {
        ucs_claim_line(uct_shm_word(link->tx.ring, link->tx.position + UCT_SHM_CLAIM_LEAD));
    }
    return uct_shm_announce(link);
}

/* Fills the reserved frame through the cache, or past it: between cores that share no cache, that
 * is twice as fast. */
void uct_shm_fill(uct_link_t *base, void *frame, const void *data, size_t length)
{
    /* By the verdict, the reader has seen every trial. */
    static const uct_shm_round_t round = {.first_trial = UCT_SHM_LINK_CHUNKS,
                                          .verdict     = 2 * UCT_SHM_LINK_CHUNKS + UCT_SHM_TRIALS,
                                          .end         = 256};
    uct_shm_link_t              *link  = uct_shm_link(base);
    unsigned                     trial = 0;
    int is_streaming = (link->tx.place >= UCT_SHM_PLACE_CHUNK) && (length > UCS_COPY_LONG) &&
                       uct_shm_choose(&link->filling, &round, &link->tx.ring->read_costs, &trial);
    ucs_time_t start = (trial != 0) ? ucs_time_now() : 0;

    if (is_streaming) {
        ucs_copy_streaming(frame, data, length);
    } else {
        ucs_copy(frame, data, length);
    }

    if (trial != 0) {
        uct_shm_record_trial(&link->filling.costs, trial, start, length);
        link->tx.place += trial * UCT_SHM_PLACE_TRIAL;
    }
}

ucs_status_t uct_shm_gather(uct_link_t *base, const void *data, size_t *length_p)
{
    size_t length = ucs_min(*length_p, (size_t)UCT_SHM_MAX_GATHER);
    void  *frame  = uct_shm_reserve(base, length);

    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_shm_fill(base, frame, data, length);
    *length_p = length;
    return uct_shm_commit(base, UCT_FRAME_BULK, length, UCT_SEND_NOW);
}

int uct_shm_can_feed(uct_shm_link_t *link)
{
    if (!uct_shm_may_take_chunk(link)) {
        uct_shm_refresh(link);
    }
    return uct_shm_may_take_chunk(link) && uct_shm_has_free_chunk(uct_shm_iface_of(link));
}

void uct_shm_feed(uct_shm_link_t *link, unsigned slot, const void *data, size_t length)
{
    uint8_t *frame = uct_shm_reserve_chunk(link);

    uct_shm_fill(&link->super, frame, data, length);
    frame[length] = slot;
    uct_shm_commit(&link->super, UCT_SHM_FRAME_PIECE, length + 1, UCT_SEND_NOW);
}

unsigned uct_shm_unblock(uct_shm_iface_t *iface)
{
    unsigned        count = 0;
    ucs_list_link_t batch;

    ucs_list_move_all(&batch, &iface->blocked);
    while (!ucs_list_is_empty(&batch)) {
        uct_shm_link_t *link = ucs_list_head(&batch, uct_shm_link_t, tx.blocked);

        ucs_list_del_init(&link->tx.blocked);
        uct_shm_refresh(link);
        if (link->tx.consumed == link->tx.blocked_at) {
            ucs_list_add_tail(&iface->blocked, &link->tx.blocked);
        } else if (link->super.state == UCT_LINK_OPEN) {
            link->super.handlers->writable(&link->super);
            ++count;
        }
    }
    return count;
}
