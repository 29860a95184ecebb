/* The bytes of a stream that the peer may not have yet, kept so that a new connection can send them
 * again; and the receiver's count, by which it drops what comes twice. A byte's position is the
 * number of bytes before it. There is no I/O, clock or lock here.
 *
 * Only the peer's own word frees bytes, as a proxy may acknowledge what it never delivers. It gives
 * that word in a report, which is a frame of its own stream, and in the hello of a new connection.
 *
 * A new connection begins with the position at which it takes the stream up. That is never past
 * what the receiver has read, but may be before it. So the receiver can go on reading the old
 * connection while another thread sets up the new one, and reading needs no lock. */
#ifndef UCT_REPLAY_H
#define UCT_REPLAY_H

#include <ucs/datastruct/queue.h>
#include <ucs/sys/atomic.h>
#include <ucs/type/status.h>

#include <stdint.h>
#include <sys/uio.h>

BEGIN_C_DECLS

enum {
    UCT_REPLAY_POSITION_SIZE = 8
}; /* little-endian, in a report or before a connection's bytes */

typedef struct uct_replay_block uct_replay_block_t;

/* A run of kept bytes. */
typedef struct {
    ucs_queue_elem_t    queue;
    uct_replay_block_t *block; /* that holds this record, and the bytes unless they are lent */
    const uint8_t      *data;
    size_t              length;
    int                 is_lent;
} uct_replay_segment_t;

/* The sender's side. It points into itself. */
typedef struct {
    uint64_t            start, end; /* of what is kept */
    uint64_t            next;       /* what is to be sent again lies between this and `end` */
    uint64_t            confirmed;  /* the peer has all before this */
    size_t              lent;       /* kept bytes that are still in their owner's memory */
    ucs_queue_head_t    segments;
    uct_replay_block_t *filling, *spares; /* each may be NULL */

    /* The peer does not answer a last report, so an idle stream has that much left. */
    uct_replay_segment_t rest;
    uint8_t              rest_bytes[2 * UCT_REPLAY_POSITION_SIZE];
} uct_replay_t;

/* The receiver's side. Starts zeroed. */
typedef struct {
    uint64_t position; /* of the next new byte; any thread may read it */
    uint64_t to_skip;  /* not 0 until a new connection has caught up with that */
    unsigned missing;  /* bytes of `start` */
    uint8_t  start[UCT_REPLAY_POSITION_SIZE];
} uct_replay_rx_t;

void uct_replay_init(uct_replay_t *replay);

/* Frees all, and is then as if nothing could have been kept. */
void uct_replay_drop(uct_replay_t *replay);

/* Keeps the stream's next bytes, which have been sent once; not while some are due again. With
 * `is_lent` they stay where they are. For lack of memory everything is dropped, which does harm
 * only if the connection breaks before the peer has it. */
void uct_replay_keep(uct_replay_t *replay, const void *data, size_t length, int is_lent);

/* Copies what is lent. */
void uct_replay_give_back(uct_replay_t *replay);

/* The position before which nothing is lent; UINT64_MAX if nothing is. */
uint64_t uct_replay_first_lent(const uct_replay_t *replay);

/* The peer says that it has all before `position`, which may be old news. Returns 0 if it cannot,
 * as that much has not been sent. */
int uct_replay_confirm(uct_replay_t *replay, uint64_t position);

/* Makes all that is unconfirmed due again, and writes the new connection's first bytes. Returns 0
 * if some of it is not here. */
int uct_replay_rewind(uct_replay_t *replay, uint8_t start[UCT_REPLAY_POSITION_SIZE]);

/* The bytes that are due again, in up to `max` parts; none if they have been dropped. */
unsigned uct_replay_peek(const uct_replay_t *replay, struct iovec *parts, unsigned max);
void     uct_replay_advance(uct_replay_t *replay, size_t length);

/* For a stream that has fallen idle: frees the memory that is not in use. */
void uct_replay_trim(uct_replay_t *replay);

static inline int uct_replay_is_due(const uct_replay_t *replay)
{
    return replay->next < replay->end;
}

static inline size_t uct_replay_size(const uct_replay_t *replay)
{
    return replay->end - replay->start;
}

/* The next bytes come from a new connection. */
void uct_replay_rx_restart(uct_replay_rx_t *rx);

/* While `to_skip` is not 0. Sets *skipped_p to how many of these bytes are not new. Returns 0 if
 * the connection starts beyond rx->position, and so leaves a gap. */
int uct_replay_rx_skip(uct_replay_rx_t *rx, const uint8_t *bytes, size_t size, size_t *skipped_p);

/* Counts new bytes. */
static UCS_F_ALWAYS_INLINE void uct_replay_rx_count(uct_replay_rx_t *rx, size_t length)
{
    ucs_store_relaxed(&rx->position, rx->position + length);
}

END_C_DECLS

#endif
