/* Turns a stream into frames. Whole ones are handled where they lie; one that was cut is first put
 * together in the carry. */
#include "framing.h"

#include "replay.h"
#include "resume.h"

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

enum { UCT_FRAMING_MAX_CARRY = UCT_FRAMING_HEADER_SIZE + UCT_FRAMING_MAX_FRAME };

void uct_framing_cleanup(uct_framing_t *framing)
{
    free(framing->carry);
}

void *uct_framing_place(uct_link_t *link, size_t *room_p)
{
    return (link->handlers->place != NULL) ? link->handlers->place(link, room_p) : NULL;
}

static void uct_framing_count_bulk(uct_framing_t *framing, uct_link_t *link, size_t length)
{
    framing->bulk_left -= length;
    uct_link_count(link, UCT_IFACE_STAT_RX_BYTES, length);
}

void uct_framing_placed(uct_framing_t *framing, uct_link_t *link, size_t length)
{
    uct_framing_count_bulk(framing, link, length);
    link->handlers->placed(link, length);
}

static size_t uct_framing_read_bulk(uct_framing_t *framing, uct_link_t *link, const uint8_t *bytes,
                                    size_t size)
{
    size_t length = ucs_min(size, framing->bulk_left), room;
    void  *target = uct_framing_place(link, &room);

    if (target != NULL) {
        length = ucs_min(length, room);
        ucs_copy(target, bytes, length);
        uct_framing_placed(framing, link, length);
        return length;
    }

    /* Whoever unpacks this may not cope with half an element. */
    if (length < framing->bulk_left) {
        length = (framing->bulk_left <= UCT_FRAMING_MAX_FRAME)
                     ? 0
                     : ucs_align_down(length, UCT_FRAME_GRAIN);
    }
    if (length > 0) {
        uct_framing_count_bulk(framing, link, length);
        uct_link_deliver(link, UCT_FRAME_BULK, bytes, length);
    }
    return length;
}

static UCS_F_NOINLINE void uct_framing_read_report(uct_link_t *link, const uint8_t *body)
{
    if ((link->resume == NULL) || (link->ops->resume->confirm == NULL) ||
        !link->ops->resume->confirm(link, ucs_load_le64(body))) {
        uct_link_reject_frame(link, UCT_FRAMING_REPORT, UCT_REPLAY_POSITION_SIZE);
    }
}

/* Handles the frame or the piece of payload at `bytes`. Returns its size, or 0 if it is cut. */
static UCS_F_ALWAYS_INLINE size_t uct_framing_read_one(uct_framing_t *framing, uct_link_t *link,
                                                       const uint8_t *bytes, size_t size)
{
    uint64_t header, type;
    size_t   length;

    if (framing->bulk_left > 0) {
        return uct_framing_read_bulk(framing, link, bytes, size);
    }
    if (size < UCT_FRAMING_HEADER_SIZE) {
        return 0;
    }

    header = ucs_load_le64(bytes);
    type   = header >> 32;
    length = (uint32_t)header;
    if (ucs_likely((type < UCT_FRAME_OWNER_TYPES) && (length <= UCT_FRAMING_MAX_FRAME))) {
        if (size - UCT_FRAMING_HEADER_SIZE < length) {
            return 0;
        }
        uct_link_count(link, UCT_IFACE_STAT_RX_BYTES, length);
        uct_link_deliver(link, type, bytes + UCT_FRAMING_HEADER_SIZE, length);
        return UCT_FRAMING_HEADER_SIZE + length;
    }

    if ((type == UCT_FRAMING_PADDING) && (length <= UCT_FRAMING_MAX_PADDING)) {
        return (size - UCT_FRAMING_HEADER_SIZE < length) ? 0 : (UCT_FRAMING_HEADER_SIZE + length);
    }

    if ((type == UCT_FRAMING_REPORT) && (length == UCT_REPLAY_POSITION_SIZE)) {
        if (size - UCT_FRAMING_HEADER_SIZE < length) {
            return 0;
        }
        uct_framing_read_report(link, bytes + UCT_FRAMING_HEADER_SIZE);
        return UCT_FRAMING_HEADER_SIZE + length;
    }

    if (type == UCT_FRAME_BULK) {
        framing->bulk_left = length;
    } else if ((type == UCT_FRAMING_GOODBYE) || (type == UCT_FRAMING_EXIT)) {
        link->said_goodbye |= (type == UCT_FRAMING_GOODBYE);
        uct_link_lose_peer(link);
    } else {
        uct_link_reject_frame(link, type, length);
    }
    return UCT_FRAMING_HEADER_SIZE;
}

/* Returns how many of the bytes it has used. */
static size_t uct_framing_read_whole(uct_framing_t *framing, uct_link_t *link, const uint8_t *bytes,
                                     size_t size)
{
    size_t done = 0, used = 1;

    while ((done < size) && (used > 0) && (link->state == UCT_LINK_OPEN)) {
        used = uct_framing_read_one(framing, link, bytes + done, size - done);
        done += used;
    }
    return done;
}

/* The length at which the carry can be read. A header in it has passed the checks above. */
static size_t uct_framing_carry_goal(const uct_framing_t *framing)
{
    if (framing->bulk_left > 0) {
        return (framing->bulk_left <= UCT_FRAMING_MAX_FRAME) ? framing->bulk_left : UCT_FRAME_GRAIN;
    }
    return UCT_FRAMING_HEADER_SIZE +
           ((framing->carry_length < UCT_FRAMING_HEADER_SIZE) ? 0 : ucs_load_le32(framing->carry));
}

/* Returns how many of the bytes it has taken. */
static size_t uct_framing_fill_carry(uct_framing_t *framing, uct_link_t *link, const uint8_t *bytes,
                                     size_t size)
{
    size_t missing = uct_framing_carry_goal(framing) - framing->carry_length;
    size_t taken   = ucs_min(missing, size), used;

    ucs_copy(framing->carry + framing->carry_length, bytes, taken);
    framing->carry_length += taken;
    if (taken == missing) {
        used = uct_framing_read_whole(framing, link, framing->carry, framing->carry_length);
        framing->carry_length -= used;
        memmove(framing->carry, framing->carry + used, framing->carry_length);
    }
    return taken;
}

/* A link has a carry only while it is in mid-frame, so an idle one has none. The interface keeps
 * one, so that a busy link does not allocate. */

static void uct_framing_start_carry(uct_framing_t *framing, uct_link_t *link, const uint8_t *bytes,
                                    size_t size)
{
    if (framing->carry == NULL) {
        uint8_t *spare = link->iface->spare_carry;

        framing->carry           = (spare != NULL) ? spare : malloc(UCT_FRAMING_MAX_CARRY);
        link->iface->spare_carry = NULL;
    }
    if (framing->carry == NULL) {
        uct_link_fail(link, UCS_ERR_NO_MEMORY, "no memory to receive into");
        return;
    }

    ucs_copy(framing->carry, bytes, size);
    framing->carry_length = size;
}

static void uct_framing_end_carry(uct_framing_t *framing, uct_link_t *link)
{
    free(link->iface->spare_carry);
    link->iface->spare_carry = framing->carry;
    framing->carry           = NULL;
}

void uct_framing_read(uct_framing_t *framing, uct_link_t *link, const uint8_t *bytes, size_t size)
{
    size_t done = 0;

    while ((framing->carry_length > 0) && (done < size) && (link->state == UCT_LINK_OPEN)) {
        done += uct_framing_fill_carry(framing, link, bytes + done, size - done);
    }

    done += uct_framing_read_whole(framing, link, bytes + done, size - done);
    if ((done < size) && (link->state == UCT_LINK_OPEN)) {
        uct_framing_start_carry(framing, link, bytes + done, size - done);
    } else if (ucs_unlikely(framing->carry != NULL) && (framing->carry_length == 0)) {
        uct_framing_end_carry(framing, link);
    }
}
