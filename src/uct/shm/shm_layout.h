/* The memory that two processes share. Each word has one writer unless it says otherwise, and
 * words with different writers or rhythms are kept on different pairs of cache lines. */
#ifndef UCT_SHM_LAYOUT_H
#define UCT_SHM_LAYOUT_H

#include "shm_choice.h"

#include <uct/link/link.h>

BEGIN_C_DECLS

#define UCT_SHM_APART UCS_V_ALIGNED(128)

enum {
    UCT_SHM_LINE       = 64, /* a frame starts on a line, and so shares it with its header word */
    UCT_SHM_RING_SIZE  = 32 * 1024,
    UCT_SHM_MAX_GATHER = 16 * 1024,
    UCT_SHM_MAX_FRAME  = UCT_SHM_MAX_GATHER + UCT_SHM_LINE,
    UCT_SHM_NUM_CHUNKS = 256,
    UCT_SHM_NUM_COPIES = 16
};

enum { UCT_SHM_FRAME_HELP = UCT_FRAME_TYPES, UCT_SHM_FRAME_PIECE, UCT_SHM_FRAME_WITHDRAWN };

/* A direct copy, cut into pieces that the receiver claims from the front and the sender from the
 * back. Both write `claim`. */
typedef struct {
    uint64_t claim UCT_SHM_APART; /* generation << 32 | front << 16 | back */
    uint32_t       helped;        /* pieces that the sender has written */
    uint32_t       help_failed;
} uct_shm_copy_t;

/* One direction of a link. Positions count bytes from the link's start. */
typedef struct {
    uint64_t consumed UCT_SHM_APART; /* receiver: frames before this may be overwritten */
    uct_shm_costs_t   read_costs;    /* receiver */
    uint32_t is_cold  UCT_SHM_APART; /* receiver: not polled, so ring the doorbell */
    uint32_t          is_heard;      /* receiver: a byte on the link's socket would wake it */

    uint32_t wants_room UCT_SHM_APART; /* sender sets before sleeping; receiver clears and wakes */
    uint32_t            epoch;         /* sender: see uct_link_t */
    uint32_t            said_goodbye;  /* sender */

    /* The receiver keeps this line in its cache until the sender loses patience (shm_copy.c). */
    uint64_t taken UCT_SHM_APART; /* receiver: it has done with the frames before this */
    uint64_t       claimed; /* both: the end of the last frame that either has taken on itself */
    uint64_t refusals_end;  /* receiver: where its refusals end in the other ring, or UINT64_MAX */

    uct_shm_copy_t copies[UCT_SHM_NUM_COPIES];

    /* A frame never wraps: the last of a lap runs on into the slack. */
    uint8_t frames[UCT_SHM_RING_SIZE + UCT_SHM_MAX_FRAME] UCT_SHM_APART;
} UCS_V_ALIGNED(4096) uct_shm_ring_t;

/* Made by the connector, which sends on the first ring. */
typedef struct {
    uct_shm_ring_t rings[2];
} uct_shm_pair_t;

/* An interface's own shared memory, which all of its peers map. */
typedef struct {
    uint64_t doorbell UCT_SHM_APART; /* peers set the bit that they were given; the owner clears */
    uint64_t sleep    UCT_SHM_APART; /* the owner numbers each; the peer that ends it writes 0 */

    /* These two never change. */
    uint64_t directory UCT_SHM_APART; /* the address that `locate_directory` gives, or 0 */
    uint32_t           takes_writes;  /* peers may put by direct copy */

    /* The pool, for the owner's longer frames. */
    uint8_t chunks[UCT_SHM_NUM_CHUNKS][UCT_SHM_MAX_FRAME] UCS_V_ALIGNED(4096);
} uct_shm_iface_segment_t;

/* A frame's header word: its length in bits 0-15, type in 16-23, place in 24-39, and above those
 * the stamp of its lap. The place is where its bytes are: so far from the word if that is one of
 * these two numbers, and otherwise in that chunk, counted from the third. */
enum {
    UCT_SHM_PLACE_NEAR = 8, /* all in the word's own line */
    UCT_SHM_MAX_NEAR   = UCT_SHM_LINE - UCT_SHM_PLACE_NEAR,

    /* The peer polls that line, and takes it back from the sender between any two stores that are
     * not close together. So only the first word of a longer frame is there. */
    UCT_SHM_PLACE_FAR   = UCT_SHM_LINE - 8,
    UCT_SHM_PLACE_CHUNK = UCT_SHM_LINE,

    /* Times the number of a trial, added to the place of a chunk that is one. */
    UCT_SHM_PLACE_TRIAL = 4096
};

#define UCT_SHM_STAMP_MASK (~UCS_MASK(40))

static inline uint64_t uct_shm_stamp(uint64_t position)
{
    return ((position / UCT_SHM_RING_SIZE) << 40) | UCS_BIT(63);
}

static inline uint64_t *uct_shm_word(uct_shm_ring_t *ring, uint64_t position)
{
    return (uint64_t *)(ring->frames + (position % UCT_SHM_RING_SIZE));
}

/* Where the next frame starts. */
static inline uint64_t uct_shm_next(uint64_t position, unsigned place, size_t length)
{
    uint64_t next    = position + UCT_SHM_LINE;
    uint64_t lap_end = (position | (UCT_SHM_RING_SIZE - 1)) + 1;

    if (ucs_likely(place != UCT_SHM_PLACE_FAR)) {
        return next;
    }

    next = (position + place + length + UCT_SHM_LINE - 1) & -UCT_SHM_LINE;
    return (next < lap_end) ? next : lap_end;
}

END_C_DECLS

#endif
