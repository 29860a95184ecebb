/* A bundle is the set of lanes over which a session stripes its long payloads (stripe.h): lane 0,
 * and further lanes that come and go. A session has none until either side sends such a payload.
 *
 * A further lane carries pieces in one direction, and nothing else. All that is said about it, and
 * the acknowledgement of each piece, goes on lane 0. So a further lane owes nothing, and either
 * side may close it at any time: its pieces that were not acknowledged are sent again on others.
 *
 *   bundle.c     opens and closes further lanes, by agreement with the peer
 *   growth.c     decides how many a sender has, by trial
 *   stripe_tx.c  deals a payload's pieces to the lanes
 *   stripe_rx.c  puts them together again
 *   wireup/rails.c  chooses the lanes' paths
 *
 * Only the worker's owner touches a bundle, but for the members marked otherwise. */
#ifndef UCP_BUNDLE_H
#define UCP_BUNDLE_H

#include "growth.h"
#include "session.h"

BEGIN_C_DECLS

enum {
    UCP_MAX_LANES        = 16, /* in one direction, with lane 0 */
    UCP_MAX_LANE_PIECES  = 64, /* that one lane has sent ahead of their acknowledgements */
    UCP_MAX_STRIPED_PUTS = 32  /* under way at once in one direction */
};

typedef enum { UCP_LANES_OUT, UCP_LANES_IN, UCP_LANE_DIRECTIONS } ucp_direction_t;

typedef enum {
    UCP_MEMBER_OFFERED,    /* the connector waits for the peer's consent */
    UCP_MEMBER_CONNECTING, /* or, at the acceptor, waiting for the connection */
    UCP_MEMBER_OPEN,
    UCP_MEMBER_LEAVING, /* it takes no more pieces, and closes when all are acknowledged */
    UCP_MEMBER_CLOSED   /* this side has said so, and waits until the peer has too */
} ucp_member_state_t;

typedef struct {
    ucp_stripe_t *stripe; /* NULL once its operation has failed */
    size_t        offset, length;
    ucs_time_t    sent_at;
} ucp_piece_t;

/* A lane, as a member of its bundle. */
typedef struct ucp_member {
    ucp_bundle_t      *bundle;
    ucp_lane_t        *lane; /* the session's for lane 0, and otherwise `own` */
    unsigned           number;
    ucp_direction_t    direction;
    ucp_pairing_t      pairing;
    ucp_member_state_t state;
    ucs_stats_node_t  *stats; /* once it has opened, memory allowing */

    struct {
        /* A ring of those that are not yet acknowledged. */
        ucp_piece_t pieces[UCP_MAX_LANE_PIECES];
        unsigned    first, count;
        size_t      in_flight; /* their bytes */

        ucp_op_t      carrier; /* sends the newest piece */
        ucp_stripe_t *carried; /* the stripe of that piece, until the link has taken all of it */
        int           is_held; /* the link has yet to write what it has taken */
        size_t        unsent_limit; /* that the link has been given, or 0 */

        /* Its rate is that of its recent bytes, over the time for which it had some in flight. */
        double     bytes, seconds;
        ucs_time_t since;  /* the start of the time that is not counted yet */
        size_t     window; /* limits `in_flight` while little is known of the rate */
    } tx;

    struct {
        ucp_assembly_t *assembly; /* of the piece under way; or NULL */
        ucp_buffer_t    piece;    /* a cursor in that piece */
        size_t          start, end;
    } rx;

    /* Further lanes only. */
    ucp_lane_t      own;
    uct_id_t        conn_id;
    uct_path_t      path; /* at the connector */
    uct_link_t     *link; /* from before it opens; under the async lock */
    ucs_list_link_t list; /* in the worker's `awaited_lanes` (same lock), or in `tx.lost` */
} ucp_member_t;

struct ucp_bundle {
    ucp_session_t *session;
    ucp_member_t  *members[UCP_LANE_DIRECTIONS][UCP_MAX_LANES]; /* by number; or NULL */
    ucp_member_t   first;                                       /* lane 0, in both directions */
    ucp_growth_t   growth;

    struct {
        ucs_list_link_t ready; /* stripes with bytes that no lane has taken, which take turns */
        ucs_list_link_t lost;  /* closed members, for their pieces that have to go again */
        size_t          left;  /* the bytes of both */
        size_t          in_flight;
        size_t          turn; /* bytes that the first of `ready` has had */
        unsigned        num_stripes;
        ucs_list_link_t puts, replies; /* those stripes, in the order in which they have to end */
        uint64_t        num_puts;      /* that have begun, which numbers them */
        size_t          min_put; /* no shorter put is striped until the peer is heard from again */
        int             is_dealing;

        ucs_time_t last_event; /* an acknowledgement, or a start when nothing was in flight */
        double     pause;      /* seconds: about the longest recent wait for any acknowledgement */
        uint64_t   heard;      /* bytes that lane 0 had received by the last acknowledgement */
        ucs_time_t crossed_at; /* when payload last came between two acknowledgements */
        double     latency;    /* seconds: about the shortest wait for a piece's; or 0 */
    } tx;

    struct {
        ucs_list_link_t puts; /* assemblies, oldest first */
        uint64_t        num_puts;
    } rx;

    int        is_ticking;
    int        has_pinged;
    ucs_time_t last_pong;
};

#define ucp_bundle_for_each(_member, _bundle, _direction)                       \
    for (ucp_member_t *const *_slot = (_bundle)->members[_direction], *_member; \
         _slot < (_bundle)->members[_direction] + UCP_MAX_LANES; ++_slot)       \
        if (((_member) = *_slot) != NULL)

/* The session's bundle, which is made if need be. NULL if its link cannot stripe, or without
 * memory. */
ucp_bundle_t *ucp_bundle_get(ucp_session_t *session);

/* These send a frame on lane 0: about the bundle, and about one of its lanes. */
void ucp_bundle_tell(ucp_bundle_t *bundle, ucp_lane_verb_t verb, uint64_t a, uint64_t b);
void ucp_member_tell(const ucp_member_t *member, ucp_lane_verb_t verb);

/* The further lanes that carry this side's pieces, of one pairing: those that are open, or else
 * also those that are opening. */
unsigned ucp_bundle_count(const ucp_bundle_t *bundle, ucp_pairing_t pairing, int only_open);

/* Whether the peer has been asked for lanes, or one has yet to connect. */
int ucp_bundle_is_opening(const ucp_bundle_t *bundle);

/* Starts to open up to so many more lanes of each pairing. */
void ucp_bundle_grow(ucp_bundle_t *bundle, const unsigned counts[UCP_PAIRINGS]);

/* At the connector: starts to open one lane on that path. NULL if there may be no more. */
ucp_member_t *ucp_bundle_offer(ucp_bundle_t *bundle, ucp_direction_t direction,
                               ucp_pairing_t pairing, const uct_path_t *path);

/* Has all but so many lanes of that pairing leave. */
void ucp_bundle_shrink(ucp_bundle_t *bundle, ucp_pairing_t pairing, unsigned count);

/* Closes a further lane at once, unless it is closed. */
void ucp_member_close(ucp_member_t *member, const char *reason);

/* Sees that ucp_bundle_run() is called now and then, for as long as there is anything to watch. */
void ucp_bundle_start_ticking(ucp_bundle_t *bundle);

/* From the session's task. */
void ucp_bundle_run(ucp_bundle_t *bundle, int has_ticked);

/* The session has ended, and has yet to fail its operations; and is being freed. */
void ucp_bundle_stop(ucp_bundle_t *bundle);
void ucp_bundle_free(ucp_bundle_t *bundle);

/* A link's `admit`, for one whose connection id names no session. */
void *ucp_bundle_admit(ucp_worker_t *worker, uct_link_t *link);

/* The handler of UCP_FRAME_LANE on lane 0. */
void ucp_bundle_on_frame(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

/* Between bundle.c and the two sides of striping. Those that return a number say whether what the
 * peer has sent makes sense. */

void ucp_stripe_init_member(ucp_member_t *member);
void ucp_stripe_deal(ucp_bundle_t *bundle);
void ucp_stripe_on_writable(ucp_member_t *member);
int  ucp_stripe_on_ack(ucp_member_t *member);
void ucp_stripe_on_put_heard(ucp_bundle_t *bundle, uint64_t number);

/* Ends the queued operations that are whole and first in their queues, and deals pieces. */
void ucp_stripe_advance(ucp_bundle_t *bundle);

/* If the first striped put is shorter than `length`, gives up the striping of all that are under
 * way. They stay in their queue, and go again on lane 0, where they need no word from the peer. */
void ucp_stripe_recall_puts(ucp_bundle_t *bundle, size_t length);

/* A further lane's link is closed, so the piece under way on it goes no further. */
void ucp_stripe_stop_member(ucp_member_t *member);

/* Takes over a member that has left the bundle, and sends again what the peer never had of it. */
void ucp_stripe_recover(ucp_member_t *member);

int  ucp_assembly_on_piece(ucp_member_t *member, const uint8_t *head);
void ucp_assembly_on_put_given_up(ucp_bundle_t *bundle, uint64_t number);
void ucp_assembly_stop_member(ucp_member_t *member);
void ucp_assembly_stop(ucp_bundle_t *bundle);

END_C_DECLS

#endif
