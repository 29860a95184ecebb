/* Keeps a stream's unconfirmed bytes in a queue of segments, each copied or lent.
 *
 * Segments are laid one after another in blocks, which are mapped, and used again once they are
 * empty. A signal's handler may exit in the middle of a send, so this keeps clear of malloc's lock.
 */
#include "replay.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

#include <string.h>
#include <sys/mman.h>

enum { UCT_REPLAY_BLOCK_SIZE = 128 * 1024 };

struct uct_replay_block {
    uct_replay_block_t *next; /* among the spares */
    size_t              used;
    size_t              num_segments;
};

static uct_replay_segment_t *uct_segment_of(const ucs_queue_elem_t *elem)
{
    return (elem != NULL) ? ucs_container_of(elem, uct_replay_segment_t, queue) : NULL;
}

/* The block in which the next segment goes, with room for a byte of it; or NULL. */
static uct_replay_block_t *uct_replay_find_block(uct_replay_t *replay)
{
    uct_replay_block_t *block = replay->filling;

    if ((block != NULL) && (block->used + sizeof(uct_replay_segment_t) < UCT_REPLAY_BLOCK_SIZE)) {
        return block;
    }

    block = replay->spares;
    if (block != NULL) {
        replay->spares = block->next;
    } else if ((block = mmap(NULL, UCT_REPLAY_BLOCK_SIZE, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED) {
        return NULL;
    }

    *block          = (uct_replay_block_t){.used = sizeof(*block)};
    replay->filling = block;
    return block;
}

/* The segment has left the queue. */
static void uct_replay_free_segment(uct_replay_t *replay, const uct_replay_segment_t *segment)
{
    uct_replay_block_t *block = segment->block;

    if ((block != NULL) && (--block->num_segments == 0)) {
        replay->filling = (replay->filling == block) ? NULL : replay->filling;
        block->next     = replay->spares;
        replay->spares  = block;
    }
}

static void uct_replay_free_segments(uct_replay_t *replay)
{
    while (!ucs_queue_is_empty(&replay->segments)) {
        uct_replay_free_segment(replay, uct_segment_of(ucs_queue_pull(&replay->segments)));
    }
}

static void uct_replay_free_spares(uct_replay_t *replay)
{
    while (replay->spares != NULL) {
        uct_replay_block_t *block = replay->spares;

        replay->spares = block->next;
        munmap(block, UCT_REPLAY_BLOCK_SIZE);
    }
}

/* Adds the bytes to the queue's end. Returns 0 for lack of memory. */
static int uct_replay_append(uct_replay_t *replay, const uint8_t *data, size_t length, int is_lent)
{
    while (length > 0) {
        uct_replay_block_t   *block = uct_replay_find_block(replay);
        uct_replay_segment_t *segment;

        if (block == NULL) {
            return 0;
        }

        segment  = UCS_PTR_BYTE_OFFSET(block, block->used);
        *segment = (uct_replay_segment_t){
            .block = block, .data = data, .length = length, .is_lent = is_lent};
        block->used += sizeof(*segment);
        ++block->num_segments;
        if (is_lent) {
            replay->lent += length;
        } else {
            segment->length = ucs_min(length, UCT_REPLAY_BLOCK_SIZE - block->used);
            segment->data   = memcpy(segment + 1, data, segment->length);
            block->used += ucs_align_up(segment->length, sizeof(uint64_t));
        }

        ucs_queue_push(&replay->segments, &segment->queue);
        data += segment->length;
        length -= segment->length;
    }
    return 1;
}

void uct_replay_init(uct_replay_t *replay)
{
    *replay = (uct_replay_t){0};
    ucs_queue_init(&replay->segments);
}

void uct_replay_drop(uct_replay_t *replay)
{
    uct_replay_free_segments(replay);
    uct_replay_free_spares(replay);
    replay->start = replay->end;
    replay->lent  = 0;
}

void uct_replay_keep(uct_replay_t *replay, const void *data, size_t length, int is_lent)
{
    replay->next = (replay->end += length);
    if (!uct_replay_append(replay, data, length, is_lent)) {
        uct_replay_drop(replay);
    }
}

void uct_replay_give_back(uct_replay_t *replay)
{
    ucs_queue_head_t old;
    int              has_all = 1;

    if (replay->lent == 0) {
        return;
    }

    ucs_queue_init(&old);
    ucs_queue_splice(&old, &replay->segments);
    while (!ucs_queue_is_empty(&old)) {
        uct_replay_segment_t *segment = uct_segment_of(ucs_queue_pull(&old));

        if (segment->is_lent) {
            has_all = has_all && uct_replay_append(replay, segment->data, segment->length, 0);
            uct_replay_free_segment(replay, segment);
        } else {
            ucs_queue_push(&replay->segments, &segment->queue);
        }
    }

    replay->lent = 0;
    if (!has_all) {
        uct_replay_drop(replay);
    }
}

void uct_replay_trim(uct_replay_t *replay)
{
    const uct_replay_segment_t *first = uct_segment_of(replay->segments.head);

    if ((first != NULL) && (first->block != NULL) && !first->is_lent &&
        (first->length == uct_replay_size(replay)) &&
        (first->length <= sizeof(replay->rest_bytes))) {
        replay->rest =
            (uct_replay_segment_t){.data   = memcpy(replay->rest_bytes, first->data, first->length),
                                   .length = first->length};
        uct_replay_free_segments(replay);
        ucs_queue_push(&replay->segments, &replay->rest.queue);
    }
    uct_replay_free_spares(replay);
}

uint64_t uct_replay_first_lent(const uct_replay_t *replay)
{
    const uct_replay_segment_t *segment  = uct_segment_of(replay->segments.head);
    uint64_t                    position = replay->start;

    if (replay->lent == 0) {
        return UINT64_MAX;
    }

    for (; !segment->is_lent; segment = uct_segment_of(segment->queue.next)) {
        position += segment->length;
    }
    return position;
}

/* A connection cannot skip bytes, so those that are due stay even if they are confirmed. */
static void uct_replay_free_confirmed(uct_replay_t *replay)
{
    const uint64_t goal = ucs_min(replay->confirmed, replay->next);

    while (replay->start < goal) {
        uct_replay_segment_t *segment = uct_segment_of(replay->segments.head);
        const size_t          length  = ucs_min(segment->length, goal - replay->start);

        replay->start += length;
        replay->lent -= segment->is_lent ? length : 0;
        segment->data += length;
        segment->length -= length;
        if (segment->length == 0) {
            ucs_queue_pull(&replay->segments);
            uct_replay_free_segment(replay, segment);
        }
    }
}

int uct_replay_confirm(uct_replay_t *replay, uint64_t position)
{
    if (position > replay->end) {
        return 0;
    }

    replay->confirmed = ucs_max(replay->confirmed, position);
    uct_replay_free_confirmed(replay);
    return 1;
}

int uct_replay_rewind(uct_replay_t *replay, uint8_t start[UCT_REPLAY_POSITION_SIZE])
{
    if (replay->confirmed < replay->start) {
        return 0;
    }

    replay->next = replay->confirmed;
    uct_replay_free_confirmed(replay);
    ucs_store_le64(start, replay->next);
    return 1;
}

unsigned uct_replay_peek(const uct_replay_t *replay, struct iovec *parts, unsigned max)
{
    const uct_replay_segment_t *segment = uct_segment_of(replay->segments.head);
    uint64_t                    skip    = replay->next - replay->start;
    unsigned                    count   = 0;

    for (; (segment != NULL) && (count < max); segment = uct_segment_of(segment->queue.next)) {
        if (skip < segment->length) {
            parts[count++] = (struct iovec){ucs_const_cast(uint8_t *, segment->data) + skip,
                                            segment->length - skip};
        }
        skip -= ucs_min(skip, segment->length);
    }
    return count;
}

void uct_replay_advance(uct_replay_t *replay, size_t length)
{
    replay->next += length;
    uct_replay_free_confirmed(replay);
}

void uct_replay_rx_restart(uct_replay_rx_t *rx)
{
    rx->to_skip = rx->missing = sizeof(rx->start);
}

int uct_replay_rx_skip(uct_replay_rx_t *rx, const uint8_t *bytes, size_t size, size_t *skipped_p)
{
    const size_t part = ucs_min(size, (size_t)rx->missing);

    memcpy(rx->start + sizeof(rx->start) - rx->missing, bytes, part);
    rx->missing -= part;
    if ((part > 0) && (rx->missing == 0)) {
        if (ucs_load_le64(rx->start) > rx->position) {
            return 0;
        }
        rx->to_skip += rx->position - ucs_load_le64(rx->start);
    }

    *skipped_p = ucs_min(size, rx->to_skip);
    rx->to_skip -= *skipped_p;
    return 1;
}
