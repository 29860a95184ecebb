/* Sending over shared memory. Short frames go in the link's ring. Longer ones go in a chunk of the
 * interface's pool, or in the ring as well if stalled peers hold the whole pool. */
#include "shm.h"

#include <ucs/sys/unix_sock.h>

enum {
    UCT_SHM_MAX_INLINE   = 2048,
    UCT_SHM_RECALL_LOANS = 8 /* asking costs a cache miss, so do it for this many at once */
};

static unsigned uct_shm_num_loans(const uct_shm_link_t *link)
{
    return link->loans.tail - link->loans.head;
}

void uct_shm_recall_loans(uct_shm_link_t *link, uint64_t consumed)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);

    while (uct_shm_num_loans(link) > 0) {
        unsigned oldest = link->loans.head % UCT_SHM_LINK_CHUNKS;

        if (link->loans.ends[oldest] > consumed) {
            return;
        }
        iface->free_chunks[iface->num_free_chunks++] = link->loans.chunks[oldest];
        ++link->loans.head;
    }
    ucs_list_del_init(&link->loans.list);
}

static void uct_shm_refresh(uct_shm_link_t *link)
{
    /* Pairs with the release in uct_shm_publish(): the peer's reads are over. */
    link->tx.consumed = ucs_load_acquire(&link->tx.ring->consumed);
    uct_shm_recall_loans(link, link->tx.consumed);
}

/* The line after the frame counts too, as a commit may have to clear it. */
static int uct_shm_has_room(const uct_shm_link_t *link, size_t length)
{
    return uct_shm_next(link->tx.position, length) < link->tx.consumed + UCT_SHM_RING_SIZE;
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

static void *uct_shm_reserve_inline(uct_shm_link_t *link, size_t size)
{
    if (size > UCT_SHM_LINE - sizeof(uint64_t)) {
        link->tx.stale_until =
            link->tx.position + UCT_SHM_MAX_FRAME + UCT_SHM_LINE + UCT_SHM_RING_SIZE;
    }
    link->tx.chunk = 0;
    return uct_shm_word(link->tx.ring, link->tx.position) + 1;
}

static UCS_F_NOINLINE void *uct_shm_reserve_slow(uct_shm_link_t *link, size_t size)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);
    uct_shm_link_t  *lender, *next;

    if (size > UCT_SHM_MAX_INLINE) {
        if (iface->num_free_chunks == 0) {
            ucs_list_for_each_safe (lender, next, &iface->lenders, loans.list) {
                uct_shm_refresh(lender);
            }
        }

        if (iface->num_free_chunks > 0) {
            if (!uct_shm_has_room(link, 0) ||
                ((uct_shm_num_loans(link) > 0) &&
                 (uct_shm_num_loans(link) % UCT_SHM_RECALL_LOANS == 0))) {
                uct_shm_refresh(link);
            }
            if (!uct_shm_has_room(link, 0) || (uct_shm_num_loans(link) == UCT_SHM_LINK_CHUNKS)) {
                return uct_shm_block(link);
            }
            link->tx.chunk = iface->free_chunks[iface->num_free_chunks - 1] + 1;
            return iface->home->chunks[link->tx.chunk - 1];
        }
    }

    uct_shm_refresh(link);
    return uct_shm_has_room(link, size) ? uct_shm_reserve_inline(link, size) : uct_shm_block(link);
}

void *uct_shm_reserve(uct_link_t *base, size_t size)
{
    uct_shm_link_t *link = uct_shm_link(base);

    if (ucs_unlikely((size > UCT_SHM_MAX_INLINE) || !uct_shm_has_room(link, size))) {
        return uct_shm_reserve_slow(link, size);
    }
    return uct_shm_reserve_inline(link, size);
}

static void uct_shm_lend_chunk(uct_shm_link_t *link, uint64_t end)
{
    uct_shm_iface_t *iface = uct_shm_iface_of(link);
    unsigned         index = link->loans.tail++ % UCT_SHM_LINK_CHUNKS;

    link->loans.ends[index]   = end;
    link->loans.chunks[index] = iface->free_chunks[--iface->num_free_chunks];
    if (ucs_list_is_empty(&link->loans.list)) {
        ucs_list_add_tail(&iface->lenders, &link->loans.list);
    }
}

void uct_shm_wake_peer(uct_shm_link_t *link)
{
    uint32_t *is_asleep = &link->peer_home->is_asleep;

    if (__atomic_load_n(is_asleep, __ATOMIC_SEQ_CST) &&
        __atomic_exchange_n(is_asleep, 0, __ATOMIC_RELAXED)) {
        /* This fails only if the peer has bytes to wake it already, or has gone. */
        ucs_unix_send(link->super.fd, "", 1, NULL, 0);
    }
}

static UCS_F_NOINLINE void uct_shm_alert_peer(uct_shm_link_t *link)
{
    /* Pairs with the fences in uct_shm_cool() and uct_shm_arm(): either the peer sees the frame,
     * or this sees that it has stopped looking. */
    ucs_fence_full();
    if (ucs_load_relaxed(&link->tx.ring->is_cold)) {
        __atomic_fetch_or(&link->peer_home->doorbell, link->tx.bell, __ATOMIC_SEQ_CST);
    }
    uct_shm_wake_peer(link);
}

ucs_status_t uct_shm_commit(uct_link_t *base, uint8_t type, size_t size, uct_send_mode_t mode)
{
    uct_shm_link_t *link     = uct_shm_link(base);
    uct_shm_ring_t *ring     = link->tx.ring;
    uint64_t        position = link->tx.position;
    uint64_t        chunk    = link->tx.chunk;
    uint64_t        next     = uct_shm_next(position, (chunk == 0) ? size : 0);

    /* The peer looks there next, and must not take old payload for a header. */
    if (next < link->tx.stale_until) {
        ucs_store_relaxed(uct_shm_word(ring, next), 0);
    }

    /* Pairs with the acquire in uct_shm_peek(). */
    ucs_store_release(uct_shm_word(ring, position),
                      uct_shm_stamp(position) | (chunk << 24) | ((uint64_t)type << 16) | size);

    link->tx.position = next;
    ucs_stats_add(base->iface->stats, UCT_IFACE_STAT_TX_BYTES, size);
    if (chunk != 0) {
        uct_shm_lend_chunk(link, next);
    }

    /* With no fence this may miss a ring that has just gone cold, but a peer that never sleeps
     * sweeps those. */
    if (ucs_unlikely(link->tx.peer_can_sleep || ucs_load_relaxed(&ring->is_cold))) {
        uct_shm_alert_peer(link);
    }
    return UCS_OK;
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
