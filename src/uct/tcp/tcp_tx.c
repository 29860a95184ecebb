/* Sending over TCP. Frames are built in the link's buffer, so that a burst shares one write. Long
 * payloads stay in the caller's memory until then, if the caller can wait. */
#include "tcp.h"

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

enum { UCT_TCP_TINY_FRAME = 128, UCT_TCP_MIN_BURST = 32 * 1024, UCT_TCP_BURST_FRAMES = 36 };

/* Has progress look at the link. */
static UCS_F_ALWAYS_INLINE void uct_tcp_set_dirty(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    if (ucs_list_is_empty(&link->dirty)) {
        ucs_list_add_tail(&iface->dirty, &link->dirty);
        if (!iface->in_progress) {
            uct_link_iface_note_busy(&iface->super);
            uct_link_iface_want_progress(&iface->super);
        }
    }
}

/* Ends a call that wrote, or tried to. */
static ucs_status_t uct_tcp_leave_written(uct_tcp_link_t *link, uct_tcp_outcome_t outcome)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    link->super.held_until = uct_tcp_tell_taken(link);
    if (ucs_unlikely(outcome == UCT_TCP_STUCK)) {
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH);
    }
    uct_tcp_leave(link);
    uct_burst_begin(&link->burst, &iface->batcher);
    uct_link_iface_note_busy(&iface->super);
    if (ucs_likely(outcome == UCT_TCP_WRITTEN)) {
        return UCS_OK;
    }

    if (outcome == UCT_TCP_LENT) {
        uct_tcp_set_dirty(link);
    } else {
        uct_tcp_set_blocked(link, 1);
        uct_link_iface_want_progress(&iface->super);
    }
    return UCS_INPROGRESS;
}

/* Ends a call that chose not to write. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_tcp_leave_held(uct_tcp_link_t *link,
                                                           uct_send_mode_t mode)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    if (mode == UCT_SEND_MORE) {
        link->more_start = link->super.held_until;
        link->more_end   = uct_tcp_tell_taken(link);
    }
    link->super.held_until = uct_tcp_tell_taken(link);
    if (ucs_unlikely(link->is_blocked)) {
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH);
        uct_tcp_leave(link);
        return UCS_INPROGRESS;
    }

    /* No timer is needed inside progress, which writes before it returns, nor if the caller has
     * promised another frame. */
    if ((!iface->in_progress || link->super.owner_may_block) && (mode != UCT_SEND_MORE)) {
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH);
    }
    uct_tcp_leave(link);
    uct_tcp_set_dirty(link);
    return UCS_INPROGRESS;
}

static UCS_F_ALWAYS_INLINE int uct_tcp_may_hold(const uct_tcp_link_t *link, uct_send_mode_t mode)
{
    return link->is_blocked ||
           uct_burst_may_hold(&link->burst, &uct_tcp_iface_of(link)->batcher, mode);
}

static int uct_tcp_burst_fits(const uct_tcp_link_t *link, size_t size)
{
    return link->tx.tail + UCT_FRAMING_HEADER_SIZE + size <= link->tx.max_tail;
}

/* A few dozen frames make a write worth its cost, and let the peer start on them. Tiny ones are
 * cheap to hold, and may be the heads of long ones. */
static int uct_tcp_should_write_first(const uct_tcp_link_t *link, size_t size)
{
    return !uct_tcp_burst_fits(link, size) ||
           ((size > UCT_TCP_TINY_FRAME) && (link->tx.tail > UCT_TCP_MIN_BURST) &&
            (link->tx.tail > UCT_TCP_BURST_FRAMES * size));
}

/* Progress finds out when a blocked link has room, but a handler that waits for its sends keeps
 * progress away. */
static uct_tcp_outcome_t uct_tcp_write_unless_blocked(uct_tcp_link_t *link)
{
    return (link->is_blocked && (link->awaits_peer || !link->super.owner_may_block))
               ? UCT_TCP_STUCK
               : uct_tcp_write_held(link);
}

/* Empties the buffer and returns 1, or else unlocks and returns 0. */
static UCS_F_NOINLINE int uct_tcp_make_room(uct_tcp_link_t *link)
{
    const uct_tcp_outcome_t outcome = uct_tcp_write_unless_blocked(link);

    if ((outcome == UCT_TCP_WRITTEN) || (outcome == UCT_TCP_LENT)) {
        return 1;
    }

    uct_tcp_leave_written(link, outcome);
    return 0;
}

void *uct_tcp_reserve(uct_link_t *base, size_t size)
{
    uct_tcp_link_t *link = uct_tcp_link(base);

    uct_tcp_lock(link);
    if (ucs_unlikely(uct_tcp_should_write_first(link, size)) && !uct_tcp_make_room(link)) {
        return NULL;
    }
    return link->tx.buffer + link->tx.tail + UCT_FRAMING_HEADER_SIZE;
}

static UCS_F_NOINLINE ucs_status_t uct_tcp_commit_now(uct_tcp_link_t *link)
{
    return uct_tcp_leave_written(link, uct_tcp_write_unless_blocked(link));
}

ucs_status_t uct_tcp_commit(uct_link_t *base, uint8_t type, size_t size, uct_send_mode_t mode)
{
    uct_tcp_link_t *link = uct_tcp_link(base);

    uct_tcp_hold_header(link, type, size);
    link->tx.tail += size;
    uct_link_count(base, UCT_IFACE_STAT_TX_BYTES, size);
    if (mode == UCT_SEND_NOW) {
        return uct_tcp_commit_now(link);
    }
    return uct_tcp_may_hold(link, mode) ? uct_tcp_leave_held(link, mode)
                                        : uct_tcp_leave_written(link, uct_tcp_write_held(link));
}

static ucs_status_t uct_tcp_write_bulk(uct_tcp_link_t *link)
{
    const uct_tcp_outcome_t outcome = uct_tcp_write_held(link);

    /* Long writes are cheapest while the kernel takes them whole. */
    link->gather_size = (outcome != UCT_TCP_STUCK)
                            ? ucs_min(2 * link->gather_size, (size_t)UCT_TCP_MAX_GATHER)
                            : UCT_TCP_MAX_HELD_GATHER;
    return uct_tcp_leave_written(link, outcome);
}

/* Has a bulk frame's payload start, within the write, as it does within a cache line. */
static void uct_tcp_pad(uct_tcp_link_t *link, const void *data)
{
    size_t length =
        ((uintptr_t)data - (link->tx.tail - link->tx.head) - 2 * UCT_FRAMING_HEADER_SIZE) %
        UCT_TCP_ALIGNMENT;

    uct_tcp_hold_header(link, UCT_FRAMING_PADDING, length);
    memset(link->tx.buffer + link->tx.tail, 0, length);
    link->tx.tail += length;
}

static ucs_status_t uct_tcp_send_bulk(uct_tcp_link_t *link, const void *data, size_t *length_p,
                                      int may_borrow)
{
    size_t length = ucs_min(*length_p, link->gather_size);
    int    should_hold;

    uct_tcp_lock(link);
    if ((link->is_blocked || !uct_tcp_burst_fits(link, 0)) && !uct_tcp_make_room(link)) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (link->tx.keeps) {
        if (uct_tcp_should_read_first(link)) {
            uct_tcp_leave_written(link, UCT_TCP_STUCK);
            return UCS_ERR_NO_RESOURCE;
        }
        uct_tcp_add_report(link);
    }

    *length_p = length;
    uct_tcp_pad(link, data);
    uct_tcp_hold_header(link, UCT_FRAME_BULK, length);
    uct_link_count(&link->super, UCT_IFACE_STAT_TX_BYTES, length);

    /* The last entry of `borrowed` is kept for a payload that is written at once. */
    should_hold = (length <= UCT_TCP_MAX_HELD_GATHER) && uct_tcp_may_hold(link, UCT_SEND_BURST) &&
                  uct_tcp_burst_fits(link, length) &&
                  (link->tx.num_borrowed + 1 < UCT_TCP_MAX_BORROWED);
    if (should_hold && !may_borrow) {
        ucs_copy(link->tx.buffer + link->tx.tail, data, length);
    } else {
        link->tx.borrowed[link->tx.num_borrowed++] =
            (uct_tcp_borrowed_t){data, link->tx.tail, link->tx.tail + length, may_borrow};
        link->tx.keep_at = 0;
    }
    link->tx.tail += length;
    return should_hold ? uct_tcp_leave_held(link, UCT_SEND_BURST) : uct_tcp_write_bulk(link);
}

ucs_status_t uct_tcp_gather(uct_link_t *link, const void *data, size_t *length_p)
{
    return uct_tcp_send_bulk(uct_tcp_link(link), data, length_p, 0);
}

ucs_status_t uct_tcp_borrow(uct_link_t *link, const void *data, size_t *length_p)
{
    return uct_tcp_send_bulk(uct_tcp_link(link), data, length_p, 1);
}

void uct_tcp_give_back(uct_link_t *base)
{
    uct_tcp_link_t *link = uct_tcp_link(base);

    uct_tcp_lock(link);
    if ((link->tx.num_borrowed > 0) && (uct_tcp_write_held(link) == UCT_TCP_STUCK)) {
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH);
    }
    uct_replay_give_back(&link->kept.replay);
    uct_tcp_leave(link);
}

uct_tcp_outcome_t uct_tcp_push(uct_tcp_link_t *link)
{
    uct_tcp_outcome_t outcome;

    uct_tcp_lock(link);
    outcome = uct_tcp_write_held(link);
    if (outcome == UCT_TCP_STUCK) {
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH);
    }
    uct_tcp_leave(link);
    return outcome;
}

/* All is written, but the link waits for the peer's report. Progress keeps looking at one that has
 * lent bytes, as it has to copy them if the report is slow to come. */
static UCS_F_NOINLINE unsigned uct_tcp_flush_unconfirmed(uct_tcp_link_t *link, int is_full)
{
    const int has_new_room = link->is_blocked && !is_full;
    uint64_t  position;

    uct_tcp_lock(link);
    position = ucs_min(uct_replay_first_lent(&link->kept.replay), link->tx.written);
    uct_tcp_unlock(link);

    link->awaits_peer = is_full;
    uct_tcp_set_blocked(link, is_full);
    if (!is_full) {
        uct_tcp_set_dirty(link);
    }
    if (((position == link->departed) && !has_new_room) || (link->super.state != UCT_LINK_OPEN)) {
        return 0;
    }

    link->departed = position;
    link->super.handlers->departed(&link->super, position);
    return 1;
}

unsigned uct_tcp_flush(uct_tcp_link_t *link)
{
    uct_tcp_outcome_t outcome = uct_tcp_push(link);

    /* An exit has to catch up with what is held, so the link takes no more. */
    if (ucs_unlikely(ucs_load_relaxed(&uct_tcp_iface_of(link)->is_exiting))) {
        outcome = UCT_TCP_STUCK;
    } else if (ucs_unlikely(outcome >= UCT_TCP_LENT)) {
        return uct_tcp_flush_unconfirmed(link, outcome == UCT_TCP_FULL);
    }

    uct_tcp_set_blocked(link, outcome == UCT_TCP_STUCK);
    if ((outcome == UCT_TCP_WRITTEN) && (link->super.state == UCT_LINK_OPEN)) {
        link->super.handlers->writable(&link->super);
    }
    return outcome == UCT_TCP_WRITTEN;
}

/* The caller cannot wait for the peer's report, so nothing stays lent. */
uint64_t uct_tcp_tell_left(uct_link_t *base)
{
    uct_tcp_link_t *link = uct_tcp_link(base);
    uint64_t        position;

    uct_tcp_lock(link);
    if (ucs_unlikely(link->kept.replay.lent > 0)) {
        uct_replay_give_back(&link->kept.replay);
    }
    position = link->tx.written;
    uct_tcp_unlock(link);
    return position;
}
