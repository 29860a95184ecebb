/* Estimates the round trip as RFC 6298 does, and keeps the congestion window.
 *
 * The window doubles in each round trip until the first loss. From then on a loss means congestion
 * if the round trip shows a queue: the window then falls by three tenths, and grows by a datagram a
 * round. With no queue, the loss may well be random, so it costs only twice its bytes and growth is
 * faster. Either way one round takes at most half, and senders that lose more give up more. */
#include "udp_path.h"

#include <ucs/sys/math.h>

#define UCT_UDP_FIRST_ROUND_TRIP (1 * UCS_NSEC_PER_MSEC)
#define UCT_UDP_JITTER           (20 * UCS_NSEC_PER_USEC)
#define UCT_UDP_QUEUE_DELAY      (100 * UCS_NSEC_PER_USEC)
#define UCT_UDP_REGROW_PERIOD    (30 * UCS_NSEC_PER_SEC)

enum {
    UCT_UDP_MIN_WINDOW   = 2 * 1440,
    UCT_UDP_FIRST_WINDOW = 64 * 1024,
    UCT_UDP_MIN_STEP     = 1440,
    UCT_UDP_MAX_STEP     = 8 * 1024,
    UCT_UDP_STRIKES      = 6
};

void uct_udp_path_init(uct_udp_path_t *path)
{
    *path = (uct_udp_path_t){.smoothed  = UCT_UDP_FIRST_ROUND_TRIP,
                             .window    = UCT_UDP_FIRST_WINDOW,
                             .datagram  = UCT_UDP_MAX_DATAGRAM,
                             .regrow_at = UCS_TIME_INFINITY};
}

void uct_udp_path_on_round_trip(uct_udp_path_t *path, ucs_time_t sample)
{
    ucs_time_t error = ucs_max(sample, path->smoothed) - ucs_min(sample, path->smoothed);

    path->latest = sample;
    if (path->least == 0) {
        path->least     = sample;
        path->smoothed  = sample;
        path->variation = sample / 2;
    } else {
        path->least     = ucs_min(path->least, sample);
        path->smoothed  = (7 * path->smoothed + sample) / 8;
        path->variation = (3 * path->variation + error) / 4;
    }
}

static int uct_udp_path_has_queue(const uct_udp_path_t *path)
{
    return ucs_min(path->smoothed, path->latest) > path->least + UCT_UDP_QUEUE_DELAY;
}

/* What the window gains in a round trip. A small one gains more for its size, so shares even out.
 */
static size_t uct_udp_path_step(const uct_udp_path_t *path)
{
    return uct_udp_path_has_queue(path)
               ? UCT_UDP_MIN_STEP
               : ucs_min(UCT_UDP_MIN_STEP + path->window / 32, (size_t)UCT_UDP_MAX_STEP);
}

void uct_udp_path_on_arrival(uct_udp_path_t *path, size_t bytes, size_t in_flight)
{
    /* A window that is not used says nothing of the network. */
    if (2 * in_flight < path->window) {
        return;
    }

    path->window += (path->cut_at == 0) ? bytes : (bytes * uct_udp_path_step(path) / path->window);
}

void uct_udp_path_on_loss(uct_udp_path_t *path, size_t bytes, ucs_time_t sent_at, ucs_time_t now)
{
    size_t cut = 2 * bytes;

    if (sent_at >= path->cut_at) {
        path->cut_at = now;
        path->floor  = ucs_max(path->window / 2, (size_t)UCT_UDP_MIN_WINDOW);
        if (uct_udp_path_has_queue(path)) {
            cut = ucs_max(cut, path->window * 3 / 10);
        }
    }
    path->window -= ucs_min(cut, path->window - path->floor);
}

size_t uct_udp_path_smaller_datagram(size_t size)
{
    /* What fits, under IPv6's header, jumbo frames, Ethernet and IPv6's least MTU. */
    static const size_t steps[] = {8952, 1452, 1232};

    for (unsigned i = 0; i < ucs_static_array_size(steps); ++i) {
        if (steps[i] < size) {
            return steps[i];
        }
    }
    return UCT_UDP_MIN_DATAGRAM;
}

void uct_udp_path_limit_datagram(uct_udp_path_t *path, size_t size, ucs_time_t now)
{
    path->datagram  = ucs_max(ucs_min(size, path->datagram), (size_t)UCT_UDP_MIN_DATAGRAM);
    path->regrow_at = now + UCT_UDP_REGROW_PERIOD;
    path->strikes   = 0;
}

/* Some networks drop what is too long without a word. */
void uct_udp_path_on_stall(uct_udp_path_t *path, size_t size, ucs_time_t now)
{
    if ((size > UCT_UDP_MIN_DATAGRAM) && (++path->strikes >= UCT_UDP_STRIKES)) {
        uct_udp_path_limit_datagram(path, uct_udp_path_smaller_datagram(size), now);
    }
}

ucs_time_t uct_udp_path_timeout(const uct_udp_path_t *path)
{
    return path->smoothed + ucs_max(4 * path->variation, UCT_UDP_JITTER);
}

ucs_time_t uct_udp_path_reorder_time(const uct_udp_path_t *path)
{
    return path->latest + path->latest / 8;
}
