/* How many further lanes a session's sending side has. Only a trial can tell whether more would
 * help, so while there is a backlog it measures the rate, adds lanes, measures again, and keeps
 * them if the rate has risen. It tries each other pair of devices first, and then doubles the lanes
 * on the pairs in use. After a trial without gain it rests, for longer each time. */
#ifndef UCP_GROWTH_H
#define UCP_GROWTH_H

#include <ucp/config/types.h>
#include <ucs/time/time.h>

BEGIN_C_DECLS

/* Why a further lane was opened. */
typedef enum {
    UCP_PAIRING_OTHER, /* for a pair of devices that had no lane */
    UCP_PAIRING_SAME,  /* beside another lane, in case each connection has a limit */
    UCP_PAIRINGS
} ucp_pairing_t;

typedef enum {
    UCP_GROWTH_SETTLING, /* after a change, rates are not yet what they will be */
    UCP_GROWTH_MEASURING,
    UCP_GROWTH_DOUBTING, /* a trial has shown no gain so far, and is measured for longer */
    UCP_GROWTH_RESTING
} ucp_growth_state_t;

typedef struct {
    ucp_growth_state_t state;
    unsigned           limit;                /* on lanes, for the payloads of late */
    unsigned           wanted[UCP_PAIRINGS]; /* they are opened again if they close */
    unsigned           kept[UCP_PAIRINGS];   /* the same, without those that are on trial */
    ucp_pairing_t      trial;                /* or UCP_PAIRINGS */
    unsigned           base_lanes;           /* that were open before the trial */
    double             base_rate;

    double bytes, seconds; /* the measurement under way */
    double age;            /* seconds of sending since the lanes that are kept were first tried */

    int        is_asking; /* the peer has yet to answer a request for lanes */
    ucs_time_t asked_at;
    ucs_time_t rest, rest_until;

    size_t     backlog; /* bytes of long payloads that have come in quick succession */
    ucs_time_t active_at;
} ucp_growth_t;

void ucp_growth_init(ucp_growth_t *growth);

/* A long payload is about to be sent, on at most `limit` lanes. Returns whether to stripe it. */
int ucp_growth_on_payload(ucp_bundle_t *bundle, size_t length, unsigned limit);

/* So many bytes have been acknowledged, after so many seconds of sending. */
void ucp_growth_on_ack(ucp_bundle_t *bundle, size_t bytes, double seconds, ucs_time_t now);

/* Opens lanes again that have closed, or closes all if nothing has been striped for a while. */
void ucp_growth_on_tick(ucp_bundle_t *bundle, ucs_time_t now);

END_C_DECLS

#endif
