/* The reliability of one connection: a stream of bytes each way, over datagrams that may be lost,
 * repeated, delayed and reordered. It is given datagrams and the time, says what to send and when
 * to call again, and neither allocates nor does I/O. One thread at a time may call it.
 *
 * Bytes have positions, and datagrams serials that are never reused. A receiver reports all that it
 * has and the highest serial that it has seen, so what was sent before that and is not reported has
 * been lost. A timeout therefore never retransmits: it sends an empty probe, and the answer tells.
 * A peer that is only slow costs a few headers. */
#ifndef UCT_UDP_CONN_H
#define UCT_UDP_CONN_H

#include "udp_path.h"
#include "udp_ranges.h"

#include <ucs/sys/math.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

#define UCT_UDP_ACK_DELAY     (200 * UCS_NSEC_PER_USEC)
#define UCT_UDP_MAX_PROBE_GAP (500 * UCS_NSEC_PER_MSEC)

enum {
    UCT_UDP_MAX_FLIGHTS = 256,
    UCT_UDP_MAX_RUN     = 64 /* datagrams; the kernel's limit for one segmented send */
};

/* Shared by many connections, and may change between calls. */
typedef struct {
    size_t     quota;     /* the most that a peer is allowed to have in flight */
    ucs_time_t keepalive; /* an idle peer is probed after this long */
    ucs_time_t silence;   /* and is dead if it does not answer for this long */
} uct_udp_limits_t;

/* A window onto a stream. Whenever it is empty it starts again from its first byte, so that light
 * traffic touches little of it. */
typedef struct {
    uint8_t *bytes;
    size_t   size;   /* a power of two */
    uint64_t origin; /* a position that lies at the first byte */
} uct_udp_ring_t;

/* Datagrams that go out together: `body`, cut into segments, of which the last may be short. */
typedef struct {
    uct_udp_header_t header; /* the first one's, but for the length */
    const uint8_t   *body;
    size_t           length, segment;
    unsigned         count;
    uint64_t         start;
    int              is_repair;
    uint8_t          ranges[UCT_UDP_MAX_RANGES * UCT_UDP_RANGE_SIZE]; /* an ACK's body */
} uct_udp_run_t;

/* The part of a sent run that is neither acknowledged nor known to be lost. */
typedef struct {
    uint64_t   start;
    ucs_time_t sent_at;
    uint32_t   length, segment, serial;
} uct_udp_flight_t;

typedef enum {
    UCT_UDP_INVALID,   /* it does not fit this connection, and has changed nothing */
    UCT_UDP_REDUNDANT, /* its bytes were here already */
    UCT_UDP_NO_ROOM,   /* they must come again */
    UCT_UDP_TAKEN,
    UCT_UDP_IN_PLACE /* they are the next in the stream, and the caller is to pass them on */
} uct_udp_fate_t;

typedef struct {
    const uct_udp_limits_t *limits;
    uct_udp_path_t          path;
    int                     bears_silence; /* its user decides when to give up */

    struct {
        uct_udp_ring_t ring;
        uint64_t       acked, next, tail; /* the first byte not confirmed, not sent, not written */
        uint64_t       limit;             /* of the peer's window */
        uint32_t       serial, echo;      /* the last that was sent, and that the peer has seen */
        size_t         in_flight;
        unsigned       first_flight, num_flights;
        ucs_time_t     sent_at;  /* of the last datagram that calls for an answer */
        ucs_time_t     judge_at; /* when an overtaken datagram counts as lost */
        ucs_time_t     asked_at; /* of the first such since the peer was last heard */
        unsigned       num_asked;
        unsigned       backoff;
        int            was_urgent, owes_probe;
    } tx;

    struct {
        uct_udp_ring_t ring;
        uint64_t       read, next;   /* the first byte not consumed, and not here */
        uint64_t       acked, limit; /* as the peer was last told */
        uint32_t       serial;       /* the highest, */
        ucs_time_t     serial_at;    /* and when it came; 0 until the peer is heard */
        ucs_time_t     ack_at;       /* 0: at once */
        int            is_discarding;
    } rx;

    /* Last, as a quiet connection touches little of these. */
    uct_udp_ranges_t early;    /* here, beyond a gap */
    uct_udp_ranges_t reported; /* the peer's `early` */
    uct_udp_ranges_t lost;     /* to be sent again, unless it has been reported since */
    uct_udp_flight_t flights[UCT_UDP_MAX_FLIGHTS];
} uct_udp_conn_t;

/* Positions and serials start just short of their wrap, so that every connection tests it. */
#define UCT_UDP_FIRST_POSITION UINT64_C(0xffff0000)
#define UCT_UDP_FIRST_SERIAL   UINT32_C(0xffffffe0)

static inline uint8_t *uct_udp_ring_at(const uct_udp_ring_t *ring, uint64_t position)
{
    return ring->bytes + ((position - ring->origin) & (ring->size - 1));
}

/* How many of the bytes from `start` to `end` lie together. */
static inline size_t uct_udp_ring_span(const uct_udp_ring_t *ring, uint64_t start, uint64_t end)
{
    return ucs_min((size_t)(end - start), ring->size - ((start - ring->origin) & (ring->size - 1)));
}

void uct_udp_ring_write(const uct_udp_ring_t *ring, uint64_t position, const void *data,
                        size_t length);

/* `conn` comes zeroed. `memory` has two rings of `ring_size` bytes, and then room for the longest
 * write in place. */
void uct_udp_conn_init(uct_udp_conn_t *conn, const uct_udp_limits_t *limits, uint8_t *memory,
                       size_t ring_size, size_t peer_window, ucs_time_t now);

/* When uct_udp_conn_expire() is next due. */
ucs_time_t uct_udp_conn_deadline(const uct_udp_conn_t *conn);

/* May be called early. UCS_ERR_ENDPOINT_TIMEOUT: the peer has been silent for too long. */
ucs_status_t uct_udp_conn_expire(uct_udp_conn_t *conn, ucs_time_t now);

/* Sending. */

static inline size_t uct_udp_conn_room(const uct_udp_conn_t *conn)
{
    return conn->tx.ring.size - (conn->tx.tail - conn->tx.acked);
}

/* Written, and not sent yet. */
static inline size_t uct_udp_conn_backlog(const uct_udp_conn_t *conn)
{
    return conn->tx.tail - conn->tx.next;
}

/* Has what is sent next, a probe if nothing else, call for an answer at once. */
static inline void uct_udp_conn_probe(uct_udp_conn_t *conn)
{
    conn->tx.owes_probe = 1;
}

/* Has the peer acknowledge what it has without its usual delay. */
static inline void uct_udp_conn_urge(uct_udp_conn_t *conn)
{
    conn->tx.owes_probe |= (conn->tx.acked < conn->tx.tail);
}

/* Where the next bytes are written in place, before uct_udp_conn_commit(). */
static inline uint8_t *uct_udp_conn_reserve(uct_udp_conn_t *conn)
{
    if (conn->tx.acked == conn->tx.tail) {
        conn->tx.ring.origin = conn->tx.tail;
    }
    return uct_udp_ring_at(&conn->tx.ring, conn->tx.tail);
}

static inline void uct_udp_conn_commit(uct_udp_conn_t *conn, size_t length)
{
    uct_udp_ring_t *ring = &conn->tx.ring;
    size_t          span = uct_udp_ring_span(ring, conn->tx.tail, conn->tx.tail + length);

    if (ucs_unlikely(span < length)) {
        memcpy(ring->bytes, ring->bytes + ring->size, length - span);
    }
    conn->tx.tail += length;
}

/* There must be room. */
void uct_udp_conn_write(uct_udp_conn_t *conn, const void *data, size_t length);

/* Returns whether anything is to be sent now. That changes nothing until uct_udp_conn_sent(). */
int uct_udp_conn_plan(uct_udp_conn_t *conn, ucs_time_t now, uct_udp_run_t *run);

/* The run's first `count` datagrams, at least one, have left. */
void uct_udp_conn_sent(uct_udp_conn_t *conn, const uct_udp_run_t *run, unsigned count,
                       ucs_time_t now);

/* The most bytes in one run. */
static inline size_t uct_udp_run_capacity(size_t segment)
{
    return segment *
           ucs_min((size_t)UCT_UDP_MAX_RUN, UCT_UDP_MAX_DATAGRAM / (UCT_UDP_HEADER_SIZE + segment));
}

/* Writes the header of one of a run's datagrams, and returns the length of its body. */
static UCS_F_ALWAYS_INLINE size_t uct_udp_run_pack(const uct_udp_run_t *run, unsigned index,
                                                   uint8_t *bytes)
{
    uct_udp_header_t header = run->header;

    header.length = ucs_min(run->segment, run->length - index * run->segment);
    header.serial += index;
    header.offset += index * run->segment;
    uct_udp_header_pack(&header, bytes);
    return header.length;
}

/* Receiving. */

/* Takes in a DATA or ACK datagram. Its bytes are stored, unless they are next in the stream and
 * `may_pass` lets the caller pass them on in place. */
uct_udp_fate_t uct_udp_conn_input(uct_udp_conn_t *conn, const uct_udp_header_t *header,
                                  const uint8_t *body, int may_pass, ucs_time_t now);

/* The next stored bytes, which stay where they are until they are consumed. */
static inline size_t uct_udp_conn_peek(const uct_udp_conn_t *conn, const uint8_t **bytes_p)
{
    *bytes_p = uct_udp_ring_at(&conn->rx.ring, conn->rx.read);
    return uct_udp_ring_span(&conn->rx.ring, conn->rx.read, conn->rx.next);
}

void uct_udp_conn_consume(uct_udp_conn_t *conn, size_t length);

/* Makes an acknowledgement that was waiting for an answer due at once. Returns whether one was. */
static inline int uct_udp_conn_hasten_ack(uct_udp_conn_t *conn)
{
    if (conn->rx.ack_at == UCS_TIME_INFINITY) {
        return 0;
    }

    conn->rx.ack_at = 0;
    return 1;
}

/* From now on input is acknowledged but not kept, and the ring is left as it is. */
void uct_udp_conn_discard_input(uct_udp_conn_t *conn);

/* How far beyond rx.next the peer may send. */
static inline size_t uct_udp_conn_window(const uct_udp_conn_t *conn)
{
    return ucs_min(conn->rx.ring.size - (size_t)(conn->rx.next - conn->rx.read),
                   conn->limits->quota);
}

/* For the two halves of the implementation. */

/* The acknowledgement in the newest datagram so far, whose numbers have been checked. */
void uct_udp_conn_take_report(uct_udp_conn_t *conn, const uct_udp_header_t *header,
                              const uint8_t *body, ucs_time_t now);

END_C_DECLS

#endif
