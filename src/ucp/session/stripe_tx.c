/* Deals the pieces of striped payloads to the lanes, and ends each payload when all are
 * acknowledged.
 *
 * A lane takes a piece whenever it has room, and its link keeps little unsent, so a slow lane gets
 * less. Near the end of the backlog that is not exact enough, as the last piece of a slow lane
 * would set the finishing time. So no lane holds more than its share, by its rate, of all that has
 * yet to arrive. */
#include "lane_report.h"
#include "send.h"
#include "stripe.h"

#include <ucs/sys/math.h>

#include <stdlib.h>

enum {
    UCP_STRIPE_MIN_PIECE  = 16 * 1024, /* at the end of a share */
    UCP_STRIPE_MIN_UNSENT = 128 * 1024,
    UCP_STRIPE_MAX_UNSENT = 4 * UCP_PIECE_SIZE,

    /* A new lane's first bytes may pass a shaper at any speed, so its share is not trusted yet. */
    UCP_STRIPE_FIRST_WINDOW = 256 * 1024,
    UCP_STRIPE_MAX_WINDOW   = UCP_MAX_LANE_PIECES * UCP_PIECE_SIZE,

    /* What follows a striped access waits for a round trip or two. To be worth that, the access has
     * to be as long as lane 0 sends in so many. */
    UCP_STRIPE_ACCESS_TRIPS = 4
};

/* In seconds: how long a link's unsent bytes last, and for how long a rate is remembered. */
#define UCP_STRIPE_HORIZON 0.002
#define UCP_STRIPE_MEMORY  0.032

#define UCP_STRIPE_FIRST_RATE 1e8 /* bytes a second */

struct ucp_stripe {
    ucp_op_t       *op;
    ucs_list_link_t list;  /* in the bundle's `tx.ready`, or in none */
    ucs_list_link_t order; /* in its `tx.puts` or `tx.replies`, or in none */
    int             is_started;
    ucp_lane_verb_t verb;  /* of its pieces */
    uint64_t        name;  /* the id of the peer's operation, or the number of a put */
    unsigned        limit; /* on lanes */
    size_t          dealt; /* bytes that have gone to a lane at least once */
    size_t          unacked;
    uint64_t        lent_until; /* lane 0's position after its last piece there */
};

static ucp_piece_t *ucp_member_piece(ucp_member_t *member, unsigned index)
{
    return &member->tx.pieces[(member->tx.first + index) % UCP_MAX_LANE_PIECES];
}

static ucp_piece_t ucp_member_pop_piece(ucp_member_t *member)
{
    ucp_piece_t piece = *ucp_member_piece(member, 0);

    member->tx.first = (member->tx.first + 1) % UCP_MAX_LANE_PIECES;
    --member->tx.count;
    return piece;
}

/* Rates. */

/* The time for which it has been silent counts too, so a lane that stalls loses its share. */
static double ucp_member_rate(const ucp_member_t *member, ucs_time_t now)
{
    return member->tx.bytes /
           (member->tx.seconds +
            ((member->tx.count > 0) ? ucs_time_to_sec(now - member->tx.since) : 0));
}

void ucp_stripe_init_member(ucp_member_t *member)
{
    const ucp_member_t *first = &member->bundle->first;

    member->tx.bytes = UCP_STRIPE_MIN_PIECE;
    member->tx.seconds =
        member->tx.bytes *
        ((member == first) ? (1 / UCP_STRIPE_FIRST_RATE) : (first->tx.seconds / first->tx.bytes));
    member->tx.window = (member == first) ? UCP_PIECE_SIZE : UCP_STRIPE_FIRST_WINDOW;
}

static void ucp_stripe_measure(ucp_member_t *member, const ucp_piece_t *piece, ucs_time_t now)
{
    ucp_bundle_t *bundle  = member->bundle;
    double        pause   = ucs_time_to_sec(now - bundle->tx.last_event);
    double        latency = ucs_time_to_sec(now - piece->sent_at);
    uint64_t      heard   = ucs_stats_get(bundle->first.lane->link->stats, UCT_IFACE_STAT_RX_BYTES);
    double        memory  = ucs_max(UCP_STRIPE_MEMORY, 8 * bundle->tx.latency);

    member->tx.bytes += (double)piece->length;
    member->tx.seconds += ucs_time_to_sec(now - member->tx.since);
    member->tx.since  = now;
    member->tx.window = ucs_min(member->tx.window + piece->length, (size_t)UCP_STRIPE_MAX_WINDOW);
    if (member->tx.seconds > memory) {
        member->tx.bytes /= 2;
        member->tx.seconds /= 2;
    }

    /* A pause counts by its length, so that many acknowledgements at once do not hide it. */
    bundle->tx.pause += (pause - bundle->tx.pause) * pause / (pause + UCP_STRIPE_MEMORY);
    bundle->tx.latency = (bundle->tx.latency == 0) ? latency : ucs_min(bundle->tx.latency, latency);
    if ((bundle->tx.heard != 0) && (heard - bundle->tx.heard >= UCP_STRIPE_MIN_PIECE)) {
        bundle->tx.crossed_at = now;
    }
    bundle->tx.heard      = (bundle->tx.in_flight > 0) ? heard : 0;
    bundle->tx.last_event = now;
    ucp_growth_on_ack(bundle, piece->length, pause, now);
}

/* The network may queue far more than a link keeps unsent, and a change of lanes would then take
 * long to agree on and to show. So during trials a lane has little in flight, unless the peer's own
 * payload delays the acknowledgements. */
static size_t ucp_member_window(const ucp_member_t *member, double rate, ucs_time_t now)
{
    const ucp_bundle_t *bundle = member->bundle;
    double              seconds =
        ucs_max(2 * UCP_STRIPE_HORIZON, 4 * ucs_max(bundle->tx.latency, bundle->tx.pause));

    if ((bundle->growth.state == UCP_GROWTH_RESTING) ||
        (ucs_time_to_sec(now - bundle->tx.crossed_at) < ucs_max(UCP_STRIPE_MEMORY, seconds))) {
        return member->tx.window;
    }
    return (size_t)ucs_min(rate * seconds + UCP_STRIPE_MIN_UNSENT / 2.0, (double)member->tx.window);
}

static void ucp_member_limit_unsent(ucp_member_t *member, size_t limit)
{
    uct_link_t *link = member->lane->link;

    member->tx.unsent_limit = limit;
    link->ops->limit_unsent(link, limit);
}

/* The length of a lane's pieces, of which its link keeps about four unsent. They have to last
 * until the next progress call, which shows in the pauses between acknowledgements. */
static size_t ucp_member_piece_size(ucp_member_t *member, ucs_time_t now)
{
    double wanted =
        ucp_member_rate(member, now) * ucs_max(UCP_STRIPE_HORIZON, 2 * member->bundle->tx.pause);
    size_t limit = (size_t)ucs_min(ucs_max(wanted, (double)UCP_STRIPE_MIN_UNSENT),
                                   (double)UCP_STRIPE_MAX_UNSENT);

    if ((limit > member->tx.unsent_limit * 3 / 2) || (limit < member->tx.unsent_limit / 2)) {
        ucp_member_limit_unsent(member, limit);
    }

    /* On a long path, the ring has to hold all that is in flight. */
    return ucs_min(ucs_max(limit / 4, member->tx.in_flight / (UCP_MAX_LANE_PIECES / 4)),
                   (size_t)UCP_PIECE_SIZE);
}

/* Carrying one piece. */

static uint8_t *ucp_member_reserve_head(ucp_member_t *member)
{
    uint8_t           *head  = uct_link_reserve(member->lane->link, UCP_LANE_PIECE_HEAD);
    const ucp_piece_t *piece = ucp_member_piece(member, member->tx.count - 1);

    if (head != NULL) {
        ucs_store_le64(head + UCP_LANE_VERB, piece->stripe->verb);
        ucs_store_le64(head + UCP_LANE_NAME, piece->stripe->name);
        ucs_store_le64(head + UCP_LANE_OFFSET, piece->offset);
        ucs_store_le64(head + UCP_LANE_LENGTH, piece->length);
    }
    return head;
}

static ucs_status_t ucp_stripe_send_on_first(ucp_op_t *carrier)
{
    uint8_t *head = ucp_member_reserve_head(ucs_container_of(carrier, ucp_member_t, tx.carrier));

    return (head == NULL)
               ? UCS_ERR_NO_RESOURCE
               : ucp_lane_begin_payload(carrier, UCP_FRAME_LANE, head, UCP_LANE_PIECE_HEAD,
                                        ucp_buffer_left(&carrier->buffer));
}

/* Only a region that is taken away makes a piece fail by itself. */
static void ucp_stripe_on_carried(ucp_op_t *carrier, ucs_status_t status)
{
    ucp_member_t *member = ucs_container_of(carrier, ucp_member_t, tx.carrier);
    ucp_stripe_t *stripe = member->tx.carried;

    member->tx.carried = NULL;
    if (stripe == NULL) {
        return;
    }

    if (member->lane->link != NULL) {
        stripe->lent_until = member->lane->link->held_until;
    }
    if (carrier->buffer.status != UCS_OK) {
        ucp_op_complete(stripe->op, carrier->buffer.status);
    }
    ucp_stripe_deal(member->bundle);
}

/* A further lane has no queues, and sends its one piece as far as the link takes it. */
static void ucp_stripe_send_on_further(ucp_member_t *member)
{
    ucp_lane_t  *lane    = member->lane;
    ucp_op_t    *carrier = &member->tx.carrier;
    ucs_status_t status;

    if (lane->tx.current == NULL) {
        if (ucp_member_reserve_head(member) == NULL) {
            return;
        }
        lane->link->ops->commit(lane->link, UCP_FRAME_LANE, UCP_LANE_PIECE_HEAD, UCT_SEND_MORE);
        lane->tx.current = carrier;
        lane->tx.end     = carrier->buffer.length;
    }

    status             = ucp_lane_send_payload(lane);
    member->tx.is_held = (status != UCS_OK);
    if (carrier->buffer.status != UCS_OK) {
        ucp_op_complete(member->tx.carried->op, carrier->buffer.status);
    } else if (status != UCS_ERR_NO_RESOURCE) {
        lane->tx.current   = NULL;
        member->tx.carried = NULL;
        ucp_buffer_finish(&carrier->buffer);
    }
}

static void ucp_member_send(ucp_member_t *member, ucp_piece_t piece)
{
    static const ucp_proto_t proto = {
        .send = ucp_stripe_send_on_first, .queue = UCP_QUEUE_PAYLOADS, .ends_when_taken = 1};
    ucp_bundle_t *bundle  = member->bundle;
    ucp_op_t     *carrier = &member->tx.carrier;

    if (member->tx.count == 0) {
        member->tx.since = piece.sent_at;
    }
    if (bundle->tx.in_flight == 0) {
        bundle->tx.last_event = piece.sent_at;
    }
    *ucp_member_piece(member, member->tx.count++) = piece;
    member->tx.in_flight += piece.length;
    bundle->tx.in_flight += piece.length;
    bundle->tx.left -= piece.length;
    ucp_member_count(member, UCP_LANE_STAT_TX_BYTES, piece.length);

    member->tx.carried = piece.stripe;
    ucp_buffer_cut(&piece.stripe->op->buffer, piece.offset, piece.length, &carrier->buffer);
    if (member->number > 0) {
        ucp_stripe_send_on_further(member);
        return;
    }

    carrier->hook = ucp_stripe_on_carried;
    ucp_op_bind(carrier, &proto, bundle->session, NULL);
    ucp_send_start(carrier);
}

/* Dealing. */

/* The oldest piece that a closed lane has lost, or NULL. */
static ucp_piece_t *ucp_stripe_first_lost(ucp_bundle_t *bundle)
{
    while (!ucs_list_is_empty(&bundle->tx.lost)) {
        ucp_member_t *member = ucs_list_head(&bundle->tx.lost, ucp_member_t, list);
        ucp_piece_t  *piece  = ucp_member_piece(member, 0);

        if (member->tx.count == 0) {
            ucs_list_del(&member->list);
            free(member);
        } else if ((piece->stripe == NULL) || (piece->length == 0)) {
            ucp_member_pop_piece(member);
        } else {
            return piece;
        }
    }
    return NULL;
}

static int ucp_member_has_room(const ucp_member_t *member, double rate, ucs_time_t now)
{
    return (member->tx.carried == NULL) && !member->tx.is_held &&
           (member->tx.count < UCP_MAX_LANE_PIECES) &&
           (member->tx.in_flight < ucp_member_window(member, rate, now));
}

/* Of the first `limit` lanes, the one that has room and will run dry first, if it has less than its
 * share; or NULL. Sets *share_p to what it lacks of that. Those lacks add up to all that is left,
 * so some lane always qualifies once it has room. */
static ucp_member_t *ucp_stripe_choose(ucp_bundle_t *bundle, unsigned limit, ucs_time_t now,
                                       double *share_p)
{
    ucp_member_t *lanes[UCP_MAX_LANES], *choice    = NULL;
    double        rates[UCP_MAX_LANES], total_rate = 0, total = (double)bundle->tx.left;
    double        least, soonest = 0;
    unsigned      count = 0;

    ucp_bundle_for_each (member, bundle, UCP_LANES_OUT) {
        if ((member->state == UCP_MEMBER_OPEN) && (count < limit)) {
            lanes[count]                 = member;
            total_rate += rates[count++] = ucp_member_rate(member, now);
            total += (double)member->tx.in_flight;
        }
    }

    least = (double)ucs_min(bundle->tx.left, (size_t)UCP_STRIPE_MIN_PIECE) / (2 * UCP_MAX_LANES);
    for (unsigned i = 0; i < count; ++i) {
        double share = total * rates[i] / total_rate - (double)lanes[i]->tx.in_flight;
        double lasts = (double)lanes[i]->tx.in_flight / rates[i];

        if ((share >= least) && ucp_member_has_room(lanes[i], rates[i], now) &&
            ((choice == NULL) || (lasts < soonest))) {
            choice   = lanes[i];
            soonest  = lasts;
            *share_p = share;
        }
    }
    return choice;
}

/* Payloads take turns, so that a short one does not wait for all of a long one. */
static void ucp_stripe_count_dealt(ucp_bundle_t *bundle, ucp_stripe_t *stripe, size_t length)
{
    stripe->dealt += length;
    bundle->tx.turn += length;
    if ((stripe->dealt == stripe->op->buffer.length) || (bundle->tx.turn >= UCP_PIECE_SIZE)) {
        bundle->tx.turn = 0;
        ucs_list_del_init(&stripe->list);
        if (stripe->dealt < stripe->op->buffer.length) {
            ucs_list_add_tail(&bundle->tx.ready, &stripe->list);
        }
    }
}

/* Returns whether a lane has taken a piece. */
static int ucp_stripe_deal_one(ucp_bundle_t *bundle)
{
    ucp_piece_t  *lost = ucp_stripe_first_lost(bundle), piece;
    ucp_member_t *member;
    double        share = 0;
    size_t        length;

    if (lost != NULL) {
        piece = *lost;
    } else if (!ucs_list_is_empty(&bundle->tx.ready)) {
        piece.stripe = ucs_list_head(&bundle->tx.ready, ucp_stripe_t, list);
        piece.offset = piece.stripe->dealt;
        piece.length = piece.stripe->op->buffer.length - piece.offset;
    } else {
        return 0;
    }

    piece.sent_at = ucs_time_now();
    member        = ucp_stripe_choose(bundle, piece.stripe->limit, piece.sent_at, &share);
    if (member == NULL) {
        return 0;
    }

    length = ucs_min(ucp_member_piece_size(member, piece.sent_at), (size_t)share);
    length = ucs_align_up(ucs_max(length, (size_t)1), UCP_STRIPE_MIN_PIECE);
    if (piece.length >= length + UCP_STRIPE_MIN_PIECE) {
        piece.length = length;
    }

    if (lost != NULL) {
        lost->offset += piece.length;
        lost->length -= piece.length;
    } else {
        ucp_stripe_count_dealt(bundle, piece.stripe, piece.length);
    }
    ucp_member_send(member, piece);
    return 1;
}

void ucp_stripe_deal(ucp_bundle_t *bundle)
{
    if (!bundle->tx.is_dealing) {
        bundle->tx.is_dealing = 1;
        while (!ucp_session_is_ended(bundle->session) && ucp_stripe_deal_one(bundle)) {
        }
        bundle->tx.is_dealing = 0;
    }
}

void ucp_stripe_on_writable(ucp_member_t *member)
{
    member->tx.is_held = 0;
    if (member->tx.carried != NULL) {
        ucp_stripe_send_on_further(member);
    }
    ucp_stripe_deal(member->bundle);
}

/* Starting. */

static unsigned ucp_stripe_limit(const ucp_op_t *op)
{
    const ucp_settings_t *settings = op->session->worker->resources->config.settings;

    return ucs_min((op->proto->queue == UCP_QUEUE_PAYLOADS) ? settings->max_rndv_rails
                                                            : settings->max_rma_rails,
                   (unsigned long)UCP_MAX_LANES);
}

static int ucp_stripe_is_worth_the_wait(const ucp_bundle_t *bundle, const ucp_op_t *op)
{
    if (op->proto->is_access && (op->buffer.length < bundle->tx.min_put)) {
        return 0;
    }
    return (op->proto->queue == UCP_QUEUE_PAYLOADS) ||
           ((double)op->buffer.length * bundle->first.tx.seconds >=
            UCP_STRIPE_ACCESS_TRIPS * bundle->tx.latency * bundle->first.tx.bytes);
}

int ucp_stripe_prepare(ucp_op_t *op)
{
    ucp_session_t *session = op->session;
    unsigned       limit   = ucp_stripe_limit(op);
    ucp_bundle_t  *bundle;
    ucp_stripe_t  *stripe;

    if (ucp_op_is_striped(op)) {
        return 1;
    }

    /* Loopback is only as fast as the two processes, which more sockets would slow. */
    if ((limit < 2) || (op->buffer.kind == UCP_BUFFER_GENERIC) || (op->buffer.offset > 0) ||
        (session->peer.net_id == session->worker->self.net_id) ||
        (session->worker->resources->config.settings->lane_limit == 0) ||
        ((bundle = ucp_bundle_get(session)) == NULL) || !ucp_stripe_is_worth_the_wait(bundle, op) ||
        !ucp_growth_on_payload(bundle, op->buffer.length, limit) ||
        ((stripe = malloc(sizeof(*stripe))) == NULL)) {
        return 0;
    }

    *stripe = (ucp_stripe_t){.op = op, .limit = limit, .unacked = op->buffer.length};
    ucs_list_head_init(&stripe->list);
    ucs_list_head_init(&stripe->order);
    op->pieces.stripe = stripe;
    op->counts_as |= UCP_OP_STRIPE;
    ++bundle->tx.num_stripes;
    ucp_bundle_start_ticking(bundle);
    return 1;
}

static void ucp_stripe_make_ready(ucp_bundle_t *bundle, ucp_stripe_t *stripe)
{
    ucs_list_add_tail(&bundle->tx.ready, &stripe->list);
    bundle->tx.left += stripe->op->buffer.length;
}

void ucp_stripe_start(ucp_op_t *op)
{
    ucp_stripe_t *stripe = op->pieces.stripe;

    stripe->is_started = 1;
    stripe->verb       = UCP_LANE_PIECE;
    stripe->name       = op->reply_to;
    if (op->proto->queue == UCP_QUEUE_PAYLOADS) {
        ucp_op_move(op, UCP_OP_STRIPED);
    } else {
        ucs_list_add_tail(&op->session->bundle->tx.replies, &stripe->order);
    }
    ucp_stripe_make_ready(op->session->bundle, stripe);
    ucp_session_schedule(op->session);
}

void ucp_stripe_start_put(ucp_op_t *op)
{
    ucp_bundle_t *bundle = op->session->bundle;
    ucp_stripe_t *stripe = op->pieces.stripe;

    if (bundle->tx.in_flight == 0) {
        bundle->tx.last_event = ucs_time_now();
    }
    stripe->is_started = 1;
    stripe->verb       = UCP_LANE_PUT_PIECE;
    stripe->name       = ++bundle->tx.num_puts;
    ucs_list_add_tail(&bundle->tx.puts, &stripe->order);
}

ucp_op_t *ucp_stripe_next_in_queue(ucp_op_t *first)
{
    ucp_op_t *op = first;

    for (unsigned count = 1; ucp_op_is_striped(op) && op->pieces.stripe->is_started; ++count) {
        if ((count == UCP_MAX_STRIPED_PUTS) ||
            ucs_list_is_last(&first->session->tx.queues[first->queue], &op->list)) {
            return NULL;
        }
        op = ucs_list_next(&op->list, ucp_op_t, list);
    }
    return ((op->proto == first->proto) && ucp_stripe_is_long(op)) ? op : NULL;
}

void ucp_stripe_on_put_heard(ucp_bundle_t *bundle, uint64_t number)
{
    ucp_stripe_t *stripe;

    ucs_list_for_each (stripe, &bundle->tx.puts, order) {
        if ((stripe->name == number) && (stripe->dealt == 0) && ucs_list_is_empty(&stripe->list)) {
            ucp_stripe_make_ready(bundle, stripe);
        }
    }
}

/* Ending. */

static void ucp_member_forget(ucp_member_t *member, const ucp_stripe_t *stripe, size_t *left_p)
{
    for (unsigned i = 0; i < member->tx.count; ++i) {
        ucp_piece_t *piece = ucp_member_piece(member, i);

        if (piece->stripe == stripe) {
            piece->stripe = NULL;
            *left_p -= piece->length;
        }
    }
}

/* Lane 0 has a frame for a payload that breaks off. */
static void ucp_stripe_stop_first(ucp_member_t *first)
{
    ucp_op_t *carrier = &first->tx.carrier;

    if (carrier->state == UCP_OP_SENDING) {
        first->tx.carried->lent_until = UINT64_MAX;
        ucp_send_ctrl(carrier->session, UCP_CTRL_ABORT,
                      ucp_wire_from_status(UCS_ERR_CONNECTION_RESET), 0, 0);
    } else {
        size_t length = ucp_member_piece(first, --first->tx.count)->length;

        first->tx.in_flight -= length;
        first->bundle->tx.in_flight -= length;
    }

    first->tx.carried = NULL;
    ucp_op_complete(carrier, UCS_ERR_CANCELED);
}

/* A link may still have borrowed a piece, even one that the peer says it has. */
static void ucp_member_give_back(const ucp_member_t *member, const ucp_stripe_t *stripe)
{
    uct_link_t *link = member->lane->link;

    if ((link != NULL) && (link->flags & UCT_LINK_CAN_BORROW) &&
        ((member->number > 0) ? member->tx.is_held
                              : (!(link->flags & UCT_LINK_CAN_TELL_LEFT) ||
                                 (stripe->lent_until > member->lane->tx.departed)))) {
        link->ops->give_back(link);
    }
}

/* Sees that no lane will read the stripe's memory again. */
static void ucp_stripe_withdraw(ucp_bundle_t *bundle, ucp_stripe_t *stripe)
{
    ucp_member_t *lost;
    size_t        ignored = 0;

    ucp_bundle_for_each (member, bundle, UCP_LANES_OUT) {
        if ((member->tx.carried == stripe) && (member->number == 0)) {
            ucp_stripe_stop_first(member);
        } else if (member->tx.carried == stripe) {
            ucp_member_close(member, "its piece was given up");
        }
        ucp_member_give_back(member, stripe);
        ucp_member_forget(member, stripe, &ignored);
    }
    ucs_list_for_each (lost, &bundle->tx.lost, list) {
        ucp_member_forget(lost, stripe, &bundle->tx.left);
    }
    if (!ucs_list_is_empty(&stripe->list)) {
        ucs_list_del(&stripe->list);
        bundle->tx.left -= stripe->op->buffer.length - stripe->dealt;
    }
}

static void ucp_stripe_free(ucp_stripe_t *stripe)
{
    ucp_op_t     *op     = stripe->op;
    ucp_bundle_t *bundle = op->session->bundle;

    ucp_stripe_withdraw(bundle, stripe);
    ucs_list_del(&stripe->order);
    op->counts_as &= ~UCP_OP_STRIPE;
    free(stripe);
    if ((--bundle->tx.num_stripes == 0) && (bundle->first.tx.unsent_limit != 0) &&
        (op->session->lane.link != NULL)) {
        ucp_member_limit_unsent(&bundle->first, 0);
    }
}

void ucp_stripe_on_op_end(ucp_op_t *op, ucs_status_t status)
{
    const ucp_stripe_t stripe = *op->pieces.stripe;

    ucp_stripe_free(op->pieces.stripe);
    if (stripe.verb == UCP_LANE_PUT_PIECE) {
        ucp_bundle_tell(op->session->bundle, UCP_LANE_PUT_GIVEN_UP, stripe.name, 0);
    } else if (stripe.is_started) {
        ucp_send_answer(op->session, stripe.name,
                        (status == UCS_ERR_CANCELED) ? UCS_ERR_CONNECTION_RESET : status);
    }
    ucp_session_schedule(op->session);
}

/* Bytes may land twice, but only before whatever follows the put. One that has an id waits for the
 * peer in any case, and the peer might answer it twice. */
void ucp_stripe_recall_puts(ucp_bundle_t *bundle, size_t length)
{
    ucp_stripe_t *stripe, *next;

    if (ucs_list_is_empty(&bundle->tx.puts) ||
        (ucs_list_head(&bundle->tx.puts, ucp_stripe_t, order)->op->buffer.length >= length)) {
        return;
    }

    ucs_list_for_each_safe (stripe, next, &bundle->tx.puts, order) {
        ucp_op_t    *op = stripe->op;
        ucp_buffer_t start;

        if (op->id == 0) {
            bundle->tx.min_put = length;
            ucp_stripe_on_op_end(op, UCS_ERR_CANCELED);
            ucp_buffer_cut(&op->buffer, 0, 0, &start);
            ucp_buffer_finish(&start);
        }
    }
}

static void ucp_stripe_conclude(ucp_op_t *op)
{
    ucp_stripe_free(op->pieces.stripe);
    ucp_send_conclude(op);
}

static void ucp_stripe_conclude_in_order(ucs_list_link_t *stripes)
{
    while (!ucs_list_is_empty(stripes) &&
           (ucs_list_head(stripes, ucp_stripe_t, order)->unacked == 0)) {
        ucp_stripe_conclude(ucs_list_head(stripes, ucp_stripe_t, order)->op);
    }
}

void ucp_stripe_advance(ucp_bundle_t *bundle)
{
    ucp_stripe_conclude_in_order(&bundle->tx.replies);
    ucp_stripe_conclude_in_order(&bundle->tx.puts);
    ucp_stripe_deal(bundle);
}

int ucp_stripe_on_ack(ucp_member_t *member)
{
    ucp_bundle_t *bundle = member->bundle;
    ucp_piece_t   piece;

    if (member->tx.count <= (unsigned)(member->tx.carried != NULL)) {
        return 0;
    }

    piece = ucp_member_pop_piece(member);
    member->tx.in_flight -= piece.length;
    bundle->tx.in_flight -= piece.length;
    ucp_stripe_measure(member, &piece, ucs_time_now());
    if ((member->state == UCP_MEMBER_LEAVING) && (member->tx.count == 0)) {
        ucp_member_close(member, "it is no longer needed");
    }

    if ((piece.stripe != NULL) && ((piece.stripe->unacked -= piece.length) == 0) &&
        (piece.stripe->op->state == UCP_OP_STRIPED)) {
        ucp_stripe_conclude(piece.stripe->op);
    }
    return 1;
}

/* Lanes that close. */

void ucp_stripe_stop_member(ucp_member_t *member)
{
    if (member->tx.carried != NULL) {
        member->tx.carried = NULL;
        ucp_buffer_finish(&member->tx.carrier.buffer);
    }
}

void ucp_stripe_recover(ucp_member_t *member)
{
    ucp_bundle_t *bundle = member->bundle;
    size_t        lost   = 0;

    bundle->tx.in_flight -= member->tx.in_flight;
    for (unsigned i = 0; i < member->tx.count; ++i) {
        const ucp_piece_t *piece = ucp_member_piece(member, i);

        lost += (piece->stripe != NULL) ? piece->length : 0;
    }

    /* A peer may open and close lanes for ever, while it lets no lost piece go again. */
    if (lost == 0) {
        free(member);
    } else {
        bundle->tx.left += lost;
        ucs_list_add_tail(&bundle->tx.lost, &member->list);
    }
}
