/* The trials by which a sender finds how many lanes pay. */
#include "bundle.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

/* Long payloads make a backlog if they add up to this, with no pause of UCP_GROWTH_IDLE. */
#define UCP_GROWTH_BACKLOG (4 * UCS_MBYTE)
#define UCP_GROWTH_IDLE    (2 * UCS_NSEC_PER_SEC)

#define UCP_GROWTH_MIN_REST (1 * UCS_NSEC_PER_SEC)
#define UCP_GROWTH_MAX_REST (32 * UCS_NSEC_PER_SEC)

/* How long a trial waits for a lane to connect, besides some round trips. */
#define UCP_GROWTH_OPEN_PATIENCE (100 * UCS_NSEC_PER_MSEC)

/* Seconds of sending: the shortest measurement, and the time after which lanes must prove
 * themselves anew, since a measurement can mislead and a network can change. */
#define UCP_GROWTH_SPAN  0.012
#define UCP_GROWTH_LEASE 10.0

/* A trial on the same pair has at least so many lanes in all. Networks spread connections by a
 * hash, which may well put two on the same limit. */
enum { UCP_GROWTH_FIRST_LANES = 4 };

/* Another adapter costs its neighbours nothing, but more connections on one take their share. */
static const double ucp_growth_min_gain[UCP_PAIRINGS] = {
    [UCP_PAIRING_OTHER] = 1.04, [UCP_PAIRING_SAME] = 1.15};

static unsigned ucp_growth_sum(const unsigned counts[UCP_PAIRINGS])
{
    return counts[UCP_PAIRING_OTHER] + counts[UCP_PAIRING_SAME];
}

static unsigned ucp_growth_count_open(const ucp_bundle_t *bundle)
{
    return 1 + ucp_bundle_count(bundle, UCP_PAIRING_OTHER, 1) +
           ucp_bundle_count(bundle, UCP_PAIRING_SAME, 1);
}

static void ucp_growth_enter(ucp_growth_t *growth, ucp_growth_state_t state)
{
    growth->state = state;
    growth->bytes = growth->seconds = 0;
}

/* Opens and closes lanes, so that there are as many as are wanted. */
static void ucp_growth_apply(ucp_bundle_t *bundle, ucs_time_t now)
{
    ucp_growth_t *growth = &bundle->growth;
    unsigned      missing[UCP_PAIRINGS];

    for (ucp_pairing_t pairing = 0; pairing < UCP_PAIRINGS; ++pairing) {
        ucp_bundle_shrink(bundle, pairing, growth->wanted[pairing]);
        missing[pairing] = growth->wanted[pairing] - ucp_bundle_count(bundle, pairing, 0);
    }

    if ((ucp_growth_sum(missing) > 0) && !growth->is_asking) {
        growth->asked_at = now;
        ucp_bundle_grow(bundle, missing);
    }
}

static void ucp_growth_rest(ucp_growth_t *growth, ucs_time_t now)
{
    growth->trial      = UCP_PAIRINGS;
    growth->rest_until = now + growth->rest;
    growth->rest       = ucs_min(2 * growth->rest, UCP_GROWTH_MAX_REST);
    ucp_growth_enter(growth, UCP_GROWTH_RESTING);
}

static void ucp_growth_try(ucp_growth_t *growth, ucp_pairing_t pairing, ucs_time_t now)
{
    unsigned room = growth->limit - ucs_min(growth->limit, 1 + ucp_growth_sum(growth->kept));
    unsigned more =
        ucs_max(2 * growth->base_lanes, (unsigned)UCP_GROWTH_FIRST_LANES) - growth->base_lanes;

    if (room == 0) {
        ucp_growth_rest(growth, now);
        return;
    }

    growth->trial = pairing;
    growth->wanted[pairing] += (pairing == UCP_PAIRING_OTHER) ? room : ucs_min(room, more);
    ucp_growth_enter(growth, UCP_GROWTH_SETTLING);
}

/* Takes a rate as the one to beat, with the lanes that have reached it. */
static void ucp_growth_keep(ucp_bundle_t *bundle, double rate, ucs_time_t now)
{
    ucp_growth_t *growth   = &bundle->growth;
    int           is_first = (growth->trial == UCP_PAIRINGS);

    /* A trial asks for more than there may be. */
    if (!is_first) {
        growth->kept[growth->trial] = growth->wanted[growth->trial] =
            ucp_bundle_count(bundle, growth->trial, 0);
    }
    growth->base_rate  = rate;
    growth->base_lanes = ucp_growth_count_open(bundle);
    ucp_growth_try(growth, is_first ? UCP_PAIRING_OTHER : UCP_PAIRING_SAME, now);
    ucp_growth_apply(bundle, now);
}

static void ucp_growth_reject(ucp_bundle_t *bundle, ucs_time_t now)
{
    ucp_growth_t *growth = &bundle->growth;

    growth->wanted[growth->trial] = growth->kept[growth->trial];
    if (growth->trial == UCP_PAIRING_OTHER) {
        ucp_growth_try(growth, UCP_PAIRING_SAME, now);
    } else {
        ucp_growth_rest(growth, now);
    }
    ucp_growth_apply(bundle, now);
}

/* A measurement has to be long beside a round trip, and beside the pauses of either side. */
static double ucp_growth_span(const ucp_bundle_t *bundle)
{
    return ucs_max(UCP_GROWTH_SPAN, 8 * ucs_max(bundle->tx.latency, bundle->tx.pause));
}

static void ucp_growth_settle(ucp_bundle_t *bundle, ucs_time_t now)
{
    ucp_growth_t *growth = &bundle->growth;

    if (ucp_bundle_is_opening(bundle) && (now < growth->asked_at + UCP_GROWTH_OPEN_PATIENCE +
                                                    ucs_time_from_sec(8 * bundle->tx.latency))) {
        ucp_growth_enter(growth, UCP_GROWTH_SETTLING);
    } else if ((growth->trial != UCP_PAIRINGS) &&
               (ucp_bundle_count(bundle, growth->trial, 1) <= growth->kept[growth->trial])) {
        ucp_growth_reject(bundle, now);
    } else if (growth->seconds >= ucp_growth_span(bundle) / 3) {
        ucp_growth_enter(growth, UCP_GROWTH_MEASURING);
    }
}

static void ucp_growth_measure(ucp_bundle_t *bundle, ucs_time_t now)
{
    ucp_growth_t *growth     = &bundle->growth;
    int           is_doubted = (growth->state == UCP_GROWTH_DOUBTING);
    double        rate;

    if (growth->seconds < ucp_growth_span(bundle) * (is_doubted ? 3 : 1)) {
        return;
    }

    rate = growth->bytes / growth->seconds;
    ucs_debug("%u lanes to %s carry %.0f MB/s over %.0f ms", ucp_growth_count_open(bundle),
              uct_peer_name(&bundle->session->peer).text, rate / 1e6, growth->seconds * 1e3);
    if ((growth->trial == UCP_PAIRINGS) ||
        (rate >= growth->base_rate * ucp_growth_min_gain[growth->trial])) {
        ucp_growth_keep(bundle, rate, now);
    } else if (is_doubted) {
        ucp_growth_reject(bundle, now);
    } else {
        growth->state = UCP_GROWTH_DOUBTING;
    }
}

static void ucp_growth_wake(ucp_bundle_t *bundle, ucs_time_t now)
{
    ucp_growth_t *growth = &bundle->growth;

    ucp_growth_enter(growth, UCP_GROWTH_SETTLING);
    if (growth->age >= UCP_GROWTH_LEASE) {
        growth->age  = 0;
        growth->rest = UCP_GROWTH_MIN_REST;
        memset(growth->kept, 0, sizeof(growth->kept));
        memset(growth->wanted, 0, sizeof(growth->wanted));
        ucp_growth_apply(bundle, now);
    }
}

static void ucp_growth_step(ucp_bundle_t *bundle, ucs_time_t now)
{
    if (bundle->growth.state == UCP_GROWTH_SETTLING) {
        ucp_growth_settle(bundle, now);
    } else if (bundle->growth.state != UCP_GROWTH_RESTING) {
        ucp_growth_measure(bundle, now);
    } else if (now >= bundle->growth.rest_until) {
        ucp_growth_wake(bundle, now);
    }
}

void ucp_growth_init(ucp_growth_t *growth)
{
    *growth = (ucp_growth_t){.trial = UCP_PAIRINGS, .rest = UCP_GROWTH_MIN_REST};
}

int ucp_growth_on_payload(ucp_bundle_t *bundle, size_t length, unsigned limit)
{
    ucp_growth_t *growth = &bundle->growth;
    ucs_time_t    now    = ucs_time_now();
    int           had_backlog;

    if ((bundle->tx.num_stripes == 0) && (now >= growth->active_at + UCP_GROWTH_IDLE)) {
        growth->backlog = 0;
        growth->limit   = 0;
    }

    had_backlog       = (growth->backlog >= UCP_GROWTH_BACKLOG);
    growth->backlog   = ucs_min(growth->backlog + length, UCP_GROWTH_BACKLOG);
    growth->limit     = ucs_max(growth->limit, limit);
    growth->active_at = now;
    if (growth->backlog < UCP_GROWTH_BACKLOG) {
        return 0;
    }

    /* The lanes that paid before a pause need no new trial. */
    if (!had_backlog) {
        ucp_growth_apply(bundle, now);
        if (growth->state != UCP_GROWTH_RESTING) {
            ucp_growth_enter(growth, UCP_GROWTH_SETTLING);
        }
    }
    return (growth->state != UCP_GROWTH_RESTING) || (now >= growth->rest_until) ||
           (ucp_growth_sum(growth->wanted) > 0);
}

void ucp_growth_on_ack(ucp_bundle_t *bundle, size_t bytes, double seconds, ucs_time_t now)
{
    ucp_growth_t *growth = &bundle->growth;

    growth->age       = (ucp_growth_sum(growth->kept) > 0) ? (growth->age + seconds) : 0;
    growth->active_at = now;

    /* After a pause of either side, acknowledgements come in a rush. A measurement that began or
     * ended inside one would count bytes without their time, or time without its bytes. */
    if (4 * seconds * growth->bytes >= (double)bytes * growth->seconds) {
        ucp_growth_step(bundle, now);
    }
    growth->bytes += (double)bytes;
    growth->seconds += seconds;
}

void ucp_growth_on_tick(ucp_bundle_t *bundle, ucs_time_t now)
{
    ucp_growth_t *growth = &bundle->growth;

    if (now >= growth->active_at + UCP_GROWTH_IDLE) {
        growth->backlog = 0;
        ucp_bundle_shrink(bundle, UCP_PAIRING_OTHER, 0);
        ucp_bundle_shrink(bundle, UCP_PAIRING_SAME, 0);
    } else if ((growth->trial == UCP_PAIRINGS) && (growth->active_at > growth->asked_at)) {
        ucp_growth_apply(bundle, now);
    }
}
