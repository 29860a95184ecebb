/* What a sender has learnt of the network: the round trip, how much may be in flight, and how long
 * a datagram may be. It is told the time and the fate of datagrams, and does no I/O. */
#ifndef UCT_UDP_PATH_H
#define UCT_UDP_PATH_H

#include "udp_wire.h"

#include <ucs/time/time.h>

BEGIN_C_DECLS

typedef struct {
    /* Of the round trip. The first is 0 until one has been timed. */
    ucs_time_t least, latest, smoothed, variation;

    size_t     window;
    size_t     floor;    /* under which one round's losses do not take the window */
    ucs_time_t cut_at;   /* losses of what was sent before this are that round's; 0: none yet */
    size_t     datagram; /* the longest, with our header */
    ucs_time_t regrow_at;
    unsigned   strikes; /* losses of long datagrams since the stream last advanced */
} uct_udp_path_t;

void uct_udp_path_init(uct_udp_path_t *path);

void uct_udp_path_on_round_trip(uct_udp_path_t *path, ucs_time_t sample);

/* `in_flight` still counts the bytes. */
void uct_udp_path_on_arrival(uct_udp_path_t *path, size_t bytes, size_t in_flight);

void uct_udp_path_on_loss(uct_udp_path_t *path, size_t bytes, ucs_time_t sent_at, ucs_time_t now);

/* The datagram that the stream waits for, of this size, was lost while a later one arrived. */
void uct_udp_path_on_stall(uct_udp_path_t *path, size_t size, ucs_time_t now);

/* Lowers the size of datagrams. After a while it is raised again, as the route may have changed. */
void uct_udp_path_limit_datagram(uct_udp_path_t *path, size_t size, ucs_time_t now);

/* The next size to try when the right one is not known. */
size_t uct_udp_path_smaller_datagram(size_t size);

/* How long an answer may take, if the peer gives it at once. */
ucs_time_t uct_udp_path_timeout(const uct_udp_path_t *path);

/* How long a datagram that has been overtaken may still take. */
ucs_time_t uct_udp_path_reorder_time(const uct_udp_path_t *path);

/* Something on the way may drop whole runs. That is tried before shorter datagrams are. */
static inline int uct_udp_path_doubts_runs(const uct_udp_path_t *path)
{
    return path->strikes >= 2;
}

/* The longest body. */
static inline size_t uct_udp_path_segment(uct_udp_path_t *path, ucs_time_t now)
{
    if (ucs_unlikely(now >= path->regrow_at)) {
        path->datagram  = UCT_UDP_MAX_DATAGRAM;
        path->regrow_at = UCS_TIME_INFINITY;
    }
    return path->datagram - UCT_UDP_HEADER_SIZE;
}

END_C_DECLS

#endif
