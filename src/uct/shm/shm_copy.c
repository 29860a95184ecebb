/* The link's operations for puts and gets that need no call from their target (link/copy.h).
 *
 * The ring's `claimed` decides who acts on a frame: each side moves it past the frame by
 * compare-and-swap. A sender first clears the frame's header word, so a receiver that has lost
 * steps back and finds an empty ring. It stays there, waiting for nothing, until the sender has
 * made its copy and put the word back. So nothing that follows a put is delivered before it lands.
 */
#include "shm.h"
#include "shm_segment.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

enum {
    UCT_SHM_TYPE_SHIFT  = 16,
    UCT_SHM_CLAIM_TRIES = 1000 /* only a withdrawal that is given up makes a second one necessary */
};

static int uct_shm_can_reach(uct_shm_link_t *link)
{
    /* The number of a process that has ended may be someone else's. */
    return !link->super.ops->has_ended(&link->super) && uct_shm_access_is_proven(link);
}

static int uct_shm_open_directory(uct_link_t *base)
{
    uct_shm_link_t *link    = uct_shm_link(base);
    uint64_t        address = link->peer_segment->directory;
    int             number;

    return ((address != 0) && uct_shm_can_reach(link) &&
            (uct_shm_move(link->direct.pid, 0, (uintptr_t)&number, address, sizeof(number)) == 0) &&
            (number >= 0))
               ? uct_shm_open_memfd(link->direct.pid, number, UCT_DIRECTORY_NAME)
               : -1;
}

static int uct_shm_copy_move(uct_link_t *base, int is_put, void *local, uint64_t remote,
                             size_t length)
{
    uct_shm_link_t *link = uct_shm_link(base);

    if (!uct_shm_can_reach(link) ||
        (is_put && !(link->direct.can_help && link->peer_segment->takes_writes)) ||
        (uct_shm_move(link->direct.pid, is_put, (uintptr_t)local, remote, length) != 0)) {
        return 0;
    }

    uct_link_count(base, is_put ? UCT_IFACE_STAT_TX_BYTES : UCT_IFACE_STAT_RX_BYTES, length);
    return 1;
}

/* The sender's side. */

static uint64_t uct_shm_tell_sent(uct_link_t *base)
{
    return uct_shm_link(base)->tx.position;
}

static uint64_t uct_shm_tell_taken(uct_link_t *base)
{
    const uct_shm_link_t *link  = uct_shm_link(base);
    uint64_t              taken = ucs_load_acquire(&link->tx.ring->taken);

    /* Frames before `consumed` may have been overwritten. */
    return ucs_max(taken, link->tx.consumed) & -UCT_SHM_LINE;
}

/* An empty frame also keeps a peer awake that is just about to sleep. So do many unread ones. */
static void uct_shm_announce_put(uct_link_t *base)
{
    const uct_shm_link_t *link = uct_shm_link(base);

    if (link->tx.peer_can_sleep &&
        (link->tx.position - uct_shm_tell_taken(base) < UCT_SHM_RING_SIZE / 4) &&
        (uct_shm_reserve(base, 0) != NULL)) {
        uct_shm_commit(base, UCT_SHM_FRAME_WITHDRAWN, 0, UCT_SEND_NOW);
    }
}

static int uct_shm_has_unheard_refusal(uct_link_t *base)
{
    const uct_shm_link_t *link = uct_shm_link(base);

    return ucs_load_relaxed(&link->tx.ring->refusals_end) > link->rx.position;
}

/* The peer can write to the ring, so the word is checked as if it had come from there. */
static int uct_shm_look_back(uct_link_t *base, uint64_t position, uct_sent_frame_t *frame)
{
    uct_shm_link_t *link  = uct_shm_link(base);
    const uint64_t *start = uct_shm_word(link->tx.ring, position);
    uint64_t        word;
    unsigned        place, chunk;

    if (position >= link->tx.position) {
        return 0;
    }

    word   = ucs_load_relaxed(start);
    place  = (word >> 24) & 0xffff;
    chunk  = (place % UCT_SHM_PLACE_TRIAL - UCT_SHM_PLACE_CHUNK) % UCT_SHM_NUM_CHUNKS;
    *frame = (uct_sent_frame_t){.data   = (place < UCT_SHM_PLACE_CHUNK)
                                              ? ((const uint8_t *)start + place)
                                              : uct_shm_iface_of(link)->segment->chunks[chunk],
                                .length = ucs_min(word & 0xffff, (uint64_t)UCT_SHM_MAX_FRAME),
                                .type   = (word >> UCT_SHM_TYPE_SHIFT) & 0xff,
                                .start  = position,
                                .end    = uct_shm_next(position, place, word & 0xffff),
                                .saved  = {word}};
    return 1;
}

static void uct_shm_show_frame(uct_shm_link_t *link, uint64_t position, uint64_t word)
{
    ucs_store_release(uct_shm_word(link->tx.ring, position), word); /* to uct_shm_peek() */
    uct_shm_alert_peer(link);
}

/* Moves `claimed` to the end of a frame, unless it is there already. Sets what it was before. */
static int uct_shm_take_claim(uct_shm_ring_t *ring, uint64_t end, uint64_t *before_p)
{
    *before_p = ucs_load_acquire(&ring->claimed);
    return (*before_p < end) && __atomic_compare_exchange_n(&ring->claimed, before_p, end, 0,
                                                            __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

static int uct_shm_withdraw(uct_link_t *base, uct_sent_frame_t *frame)
{
    uct_shm_link_t *link = uct_shm_link(base);

    ucs_store_relaxed(uct_shm_word(link->tx.ring, frame->start), 0);
    if (uct_shm_take_claim(link->tx.ring, frame->end, &frame->saved[1])) {
        return 1;
    }

    uct_shm_show_frame(link, frame->start, frame->saved[0]);
    return 0;
}

static uint64_t uct_shm_withdrawn_word(const uct_sent_frame_t *frame)
{
    return frame->saved[0] ^
           ((uint64_t)(frame->type ^ UCT_SHM_FRAME_WITHDRAWN) << UCT_SHM_TYPE_SHIFT);
}

static void uct_shm_end_withdrawal(uct_link_t *base, const uct_sent_frame_t *frame, int is_done)
{
    uct_shm_link_t *link = uct_shm_link(base);

    if (!is_done) {
        ucs_store_release(&link->tx.ring->claimed, frame->saved[1]);
    }
    uct_shm_show_frame(link, frame->start,
                       is_done ? uct_shm_withdrawn_word(frame) : frame->saved[0]);
}

static void uct_shm_annul(uct_link_t *base, const uct_sent_frame_t *frame)
{
    ucs_store_release(uct_shm_word(uct_shm_link(base)->tx.ring, frame->start),
                      uct_shm_withdrawn_word(frame));
}

static void uct_shm_watch(uct_link_t *base, int is_on)
{
    uct_shm_link_t *link = uct_shm_link(base);

    link->direct.is_watched = is_on;
    if (is_on) {
        uct_shm_direct_enlist(link);
        uct_link_iface_want_progress(base->iface);
    }
}

/* The receiver's side. Its position is at the end of the frame already. */

static UCS_F_NOINLINE int uct_shm_lose_claim(uct_shm_link_t *link, const uint8_t *data)
{
    uct_shm_ring_t *ring   = link->rx.ring;
    uint64_t        offset = (uintptr_t)data - (uintptr_t)ring->frames;
    uint64_t        end    = link->rx.position, before;
    uint64_t        start  = (offset < UCT_SHM_RING_SIZE)
                                 ? (((end - 1) & -UCT_SHM_RING_SIZE) + (offset & -UCT_SHM_LINE))
                                 : (end - UCT_SHM_LINE);

    for (unsigned i = 0; i < UCT_SHM_CLAIM_TRIES; ++i) {
        uint64_t word = ucs_load_acquire(uct_shm_word(ring, start));

        if ((word == 0) || (((word >> UCT_SHM_TYPE_SHIFT) & 0xff) == UCT_SHM_FRAME_WITHDRAWN)) {
            link->rx.position = start;
            return 0;
        }
        if (uct_shm_take_claim(ring, end, &before)) {
            return 1;
        }
    }

    uct_link_fail(&link->super, UCS_ERR_IO_ERROR,
                  "the peer claims a frame that it has not withdrawn");
    return 0;
}

static int uct_shm_claim_frame(uct_link_t *base, const uint8_t *data)
{
    uct_shm_link_t *link = uct_shm_link(base);
    uint64_t        before;

    return ucs_likely(uct_shm_take_claim(link->rx.ring, link->rx.position, &before)) ||
           uct_shm_lose_claim(link, data);
}

static void uct_shm_served(uct_link_t *base, uct_served_t outcome)
{
    uct_shm_link_t *link = uct_shm_link(base);

    if (ucs_unlikely(outcome != UCT_SERVED_QUIETLY)) {
        ucs_store_relaxed(&link->rx.ring->refusals_end,
                          (outcome == UCT_SERVED_REFUSAL_OUT) ? link->tx.position : UINT64_MAX);
    }
    ucs_store_release(&link->rx.ring->taken, link->rx.position); /* to uct_shm_tell_taken() */
}

const uct_copy_ops_t uct_shm_copy_ops = {.open_directory      = uct_shm_open_directory,
                                         .move                = uct_shm_copy_move,
                                         .announce            = uct_shm_announce_put,
                                         .tell_sent           = uct_shm_tell_sent,
                                         .tell_taken          = uct_shm_tell_taken,
                                         .has_unheard_refusal = uct_shm_has_unheard_refusal,
                                         .look_back           = uct_shm_look_back,
                                         .withdraw            = uct_shm_withdraw,
                                         .end_withdrawal      = uct_shm_end_withdrawal,
                                         .annul               = uct_shm_annul,
                                         .watch               = uct_shm_watch,
                                         .claim               = uct_shm_claim_frame,
                                         .served              = uct_shm_served};
