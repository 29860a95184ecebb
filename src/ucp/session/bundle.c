/* Opens and closes a bundle's further lanes.
 *
 * The side that connected lane 0, the connector, connects them all, as only it is known to reach
 * the other. It offers a lane under a random connection id, which is the proof that the new link
 * belongs to this session, and connects when the peer consents. Each side says once that a lane is
 * closed, and forgets the lane when the other has said so too. */
#include "bundle.h"

#include "lane_report.h"
#include "recv.h"
#include "send.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

#define UCP_BUNDLE_TICK (200 * UCS_NSEC_PER_MSEC)

/* A longer put would not fit in the sockets' buffers, and so needs its target however it is sent.
 */
#define UCP_BUNDLE_MAX_UNREAD (8 * UCS_MBYTE)

static ucs_async_context_t *ucp_bundle_async(const ucp_bundle_t *bundle)
{
    return bundle->session->worker->uct->async;
}

static int ucp_bundle_is_connector(const ucp_bundle_t *bundle)
{
    return bundle->session->lane.link->handshake.is_connector;
}

ucp_bundle_t *ucp_bundle_get(ucp_session_t *session)
{
    ucp_bundle_t *bundle = session->bundle;

    if ((bundle != NULL) || (session->lane.link == NULL) ||
        !(session->lane.link->flags & UCT_LINK_CAN_STRIPE) ||
        ((bundle = calloc(1, sizeof(*bundle))) == NULL)) {
        return bundle;
    }

    bundle->session                   = session;
    bundle->first.bundle              = bundle;
    bundle->first.lane                = &session->lane;
    bundle->first.direction           = UCP_LANES_IN; /* as its acknowledgements name it */
    bundle->first.pairing             = UCP_PAIRINGS;
    bundle->first.state               = UCP_MEMBER_OPEN;
    bundle->members[UCP_LANES_OUT][0] = bundle->members[UCP_LANES_IN][0] = &bundle->first;
    ucp_stripe_init_member(&bundle->first);
    ucp_growth_init(&bundle->growth);
    ucs_list_head_init(&bundle->tx.ready);
    ucs_list_head_init(&bundle->tx.lost);
    ucs_list_head_init(&bundle->tx.puts);
    ucs_list_head_init(&bundle->tx.replies);
    ucs_list_head_init(&bundle->rx.puts);
    ucp_lane_report_opened(&bundle->first);
    return session->bundle = bundle;
}

void ucp_bundle_tell(ucp_bundle_t *bundle, ucp_lane_verb_t verb, uint64_t a, uint64_t b)
{
    ucp_send_ctrl(bundle->session, UCP_FRAME_LANE, verb, a, b);
}

static uint64_t ucp_lane_word(ucp_lane_verb_t verb, unsigned number, ucp_direction_t direction,
                              ucp_pairing_t pairing)
{
    const uint8_t word[sizeof(uint64_t)] = {[UCP_LANE_VERB]    = verb,
                                            [UCP_LANE_NUMBER]  = number,
                                            [UCP_LANE_IS_OURS] = (direction == UCP_LANES_OUT),
                                            [UCP_LANE_PAIRING] = pairing};

    return ucs_load_le64(word);
}

void ucp_member_tell(const ucp_member_t *member, ucp_lane_verb_t verb)
{
    int is_offer = (verb == UCP_LANE_OFFER);

    ucp_send_ctrl(member->bundle->session, UCP_FRAME_LANE,
                  ucp_lane_word(verb, member->number, member->direction, member->pairing),
                  is_offer ? ucs_load_le64(member->conn_id.bytes) : 0,
                  is_offer ? ucs_load_le64(member->conn_id.bytes + sizeof(uint64_t)) : 0);
}

unsigned ucp_bundle_count(const ucp_bundle_t *bundle, ucp_pairing_t pairing, int only_open)
{
    unsigned count = 0;

    ucp_bundle_for_each (member, bundle, UCP_LANES_OUT) {
        count += (member->pairing == pairing) && (only_open ? (member->state == UCP_MEMBER_OPEN)
                                                            : (member->state <= UCP_MEMBER_OPEN));
    }
    return count;
}

int ucp_bundle_is_opening(const ucp_bundle_t *bundle)
{
    ucp_bundle_for_each (member, bundle, UCP_LANES_OUT) {
        if (member->state < UCP_MEMBER_OPEN) {
            return 1;
        }
    }
    return bundle->growth.is_asking;
}

/* Closing. */

static void ucp_member_drop_link(ucp_member_t *member, const char *reason)
{
    uct_link_t *link;

    if (member->own.link != NULL) {
        ucp_lane_report_closed(member, reason);
    }

    ucs_async_lock(ucp_bundle_async(member->bundle));
    ucs_list_del_init(&member->list);
    link         = member->link;
    member->link = member->own.link = NULL;
    if (link != NULL) {
        uct_link_close(link);
    }
    ucs_async_unlock(ucp_bundle_async(member->bundle));

    member->state = UCP_MEMBER_CLOSED;
    --member->bundle->session->worker->num_further_lanes;
    ucp_stripe_stop_member(member);
    ucp_assembly_stop_member(member);
}

void ucp_member_close(ucp_member_t *member, const char *reason)
{
    if (member->state != UCP_MEMBER_CLOSED) {
        ucp_member_drop_link(member, reason);
        ucp_member_tell(member, UCP_LANE_CLOSED);
    }
}

/* Every acknowledgement for the lane has come before this. */
static void ucp_member_on_closed_by_peer(ucp_member_t *member)
{
    ucp_member_close(member, "the peer has closed it");
    ucp_member_count(member, UCP_LANE_STAT_LOST_BYTES, member->tx.in_flight);
    ucs_stats_node_destroy(member->stats);
    member->bundle->members[member->direction][member->number] = NULL;
    ucp_stripe_recover(member);
}

void ucp_bundle_shrink(ucp_bundle_t *bundle, ucp_pairing_t pairing, unsigned count)
{
    ucp_bundle_for_each (member, bundle, UCP_LANES_OUT) {
        if ((member->pairing != pairing) || (member->state > UCP_MEMBER_OPEN)) {
            continue;
        }

        if (count > 0) {
            --count;
        } else if (member->tx.count > 0) {
            member->state = UCP_MEMBER_LEAVING;
        } else {
            ucp_member_close(member, "it is no longer needed");
        }
    }
}

/* A further lane's link. Its owner is the member. */

static void ucp_member_on_frame(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_member_t *member = link->owner;

    if ((length != UCP_LANE_PIECE_HEAD) || (member->direction != UCP_LANES_IN) ||
        !ucp_assembly_on_piece(member, data)) {
        uct_link_reject_frame(link, type, length);
    }
}

static void ucp_member_on_bulk(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_lane_take_bulk(((ucp_member_t *)link->owner)->lane, data, length);
}

static void *ucp_member_place(uct_link_t *link, size_t *length_p)
{
    return ucp_lane_open_window(((ucp_member_t *)link->owner)->lane, length_p);
}

static void ucp_member_placed(uct_link_t *link, size_t length)
{
    ucp_lane_close_window(((ucp_member_t *)link->owner)->lane, length);
}

static void ucp_member_on_writable(uct_link_t *link)
{
    ucp_stripe_on_writable(link->owner);
}

static int ucp_member_is_taken(void *worker, const uct_link_t *link)
{
    return 0;
}

static void *ucp_member_admit(void *worker, uct_link_t *link)
{
    return link->owner;
}

static void ucp_member_on_opened(uct_link_t *link)
{
    ucp_member_t *member = link->owner;

    member->state    = UCP_MEMBER_OPEN;
    member->own.link = link;
    ucp_stripe_init_member(member);
    ucp_lane_report_opened(member);
    ucp_stripe_deal(member->bundle);
}

static void ucp_member_on_closed(uct_link_t *link, ucs_status_t status, const char *reason)
{
    ucp_member_t  *member  = link->owner;
    ucp_session_t *session = member->bundle->session;
    char           name[UCP_SESSION_NAME_MAX];

    if (member->own.link == NULL) {
        ucs_diag("doing without a further lane to %s: %s: %s",
                 ucp_session_name(session, name, sizeof(name)), member->path.name, reason);
    } else if ((status == UCS_ERR_IO_ERROR) && !link->is_broken) {
        /* The peer has sent what makes no sense, and would do so again on another lane. */
        uct_link_fail(session->lane.link, status, "%s", reason);
    }
    ucp_member_close(member, reason);
}

static const uct_link_handlers_t ucp_member_handlers = {
    .frame    = {[UCP_FRAME_LANE] = ucp_member_on_frame, [UCT_FRAME_BULK] = ucp_member_on_bulk},
    .place    = ucp_member_place,
    .placed   = ucp_member_placed,
    .writable = ucp_member_on_writable,
    .is_taken = ucp_member_is_taken,
    .admit    = ucp_member_admit,
    .opened   = ucp_member_on_opened,
    .closed   = ucp_member_on_closed};

/* Under the async lock. */
static void ucp_member_take_link(ucp_member_t *member, uct_link_t *link)
{
    member->link        = link;
    link->handlers      = &ucp_member_handlers;
    link->is_expendable = 1;
}

void *ucp_bundle_admit(ucp_worker_t *worker, uct_link_t *link)
{
    ucp_member_t *member;

    ucs_list_for_each (member, &worker->awaited_lanes, list) {
        if (uct_secret_bytes_match(member->conn_id.bytes, link->conn_id.bytes, UCT_ID_SIZE) &&
            (uct_id_compare(&member->bundle->session->peer.id, &link->peer.id) == 0) &&
            (link->flags & UCT_LINK_CAN_STRIPE)) {
            ucs_list_del_init(&member->list);
            ucp_member_take_link(member, link);
            return member;
        }
    }
    return NULL;
}

/* Opening. */

/* The receiver's own settings bound the lanes too, as they are its descriptors and its gets. Half
 * of the worker's limit is kept for other rails, or the first two busy peers could take it all. */
static int ucp_bundle_may_add(const ucp_bundle_t *bundle, ucp_direction_t direction,
                              ucp_pairing_t pairing)
{
    const ucp_worker_t   *worker   = bundle->session->worker;
    const ucp_settings_t *settings = worker->resources->config.settings;
    unsigned long         reserved = (pairing == UCP_PAIRING_SAME) ? (settings->lane_limit / 2) : 0;
    unsigned long         count    = 0;

    ucp_bundle_for_each (member, bundle, direction) {
        count += (member->state <= UCP_MEMBER_OPEN);
    }
    return (worker->num_further_lanes < settings->lane_limit - reserved) &&
           (count < ucs_max(settings->max_rndv_rails, settings->max_rma_rails));
}

/* NULL without memory. */
static ucp_member_t *ucp_member_new(ucp_bundle_t *bundle, ucp_direction_t direction,
                                    unsigned number, ucp_pairing_t pairing)
{
    ucp_member_t *member = calloc(1, sizeof(*member));

    if (member == NULL) {
        return NULL;
    }

    member->bundle      = bundle;
    member->lane        = &member->own;
    member->own.session = bundle->session;
    member->number      = number;
    member->direction   = direction;
    member->pairing     = pairing;
    ucs_list_head_init(&member->list);
    bundle->members[direction][number] = member;
    ++bundle->session->worker->num_further_lanes;
    if (direction == UCP_LANES_OUT) {
        ucp_bundle_start_ticking(bundle);
    }
    return member;
}

ucp_member_t *ucp_bundle_offer(ucp_bundle_t *bundle, ucp_direction_t direction,
                               ucp_pairing_t pairing, const uct_path_t *path)
{
    unsigned      number = 1;
    ucp_member_t *member;

    while ((number < UCP_MAX_LANES) && (bundle->members[direction][number] != NULL)) {
        ++number;
    }
    if ((number == UCP_MAX_LANES) || !ucp_bundle_may_add(bundle, direction, pairing) ||
        ((member = ucp_member_new(bundle, direction, number, pairing)) == NULL)) {
        return NULL;
    }

    member->path = *path;
    ucs_random_bytes(&member->conn_id, sizeof(member->conn_id));
    ucp_member_tell(member, UCP_LANE_OFFER);
    return member;
}

void ucp_bundle_grow(ucp_bundle_t *bundle, const unsigned counts[UCP_PAIRINGS])
{
    if (!ucp_bundle_may_add(bundle, UCP_LANES_OUT, UCP_PAIRING_OTHER)) {
        return;
    }

    if (ucp_bundle_is_connector(bundle)) {
        bundle->session->worker->wireup->offer_lanes(bundle, UCP_LANES_OUT, counts);
    } else {
        bundle->growth.is_asking = 1;
        ucp_bundle_tell(bundle, UCP_LANE_WANT, counts[UCP_PAIRING_OTHER], counts[UCP_PAIRING_SAME]);
    }
}

static void ucp_bundle_on_want(ucp_bundle_t *bundle, uint64_t other, uint64_t same)
{
    const unsigned counts[] = {[UCP_PAIRING_OTHER] = ucs_min(other, (uint64_t)UCP_MAX_LANES),
                               [UCP_PAIRING_SAME]  = ucs_min(same, (uint64_t)UCP_MAX_LANES)};

    bundle->session->worker->wireup->offer_lanes(bundle, UCP_LANES_IN, counts);
    ucp_bundle_tell(bundle, UCP_LANE_NO_MORE, 0, 0);
}

static void ucp_bundle_on_offer(ucp_bundle_t *bundle, ucp_direction_t direction,
                                const uint8_t *frame)
{
    int           may_add = ucp_bundle_may_add(bundle, direction, frame[UCP_LANE_PAIRING]);
    ucp_member_t *member =
        ucp_member_new(bundle, direction, frame[UCP_LANE_NUMBER], frame[UCP_LANE_PAIRING]);

    if (member == NULL) {
        ucp_recv_out_of_memory(bundle->session);
        return;
    }
    if (!may_add) {
        ucp_member_close(member, NULL);
        return;
    }

    member->state = UCP_MEMBER_CONNECTING;
    memcpy(member->conn_id.bytes, frame + UCP_LANE_NAME, UCT_ID_SIZE);
    ucs_async_lock(ucp_bundle_async(bundle));
    ucs_list_add_tail(&bundle->session->worker->awaited_lanes, &member->list);
    ucs_async_unlock(ucp_bundle_async(bundle));
    ucp_member_tell(member, UCP_LANE_CONSENT);
}

static void ucp_member_connect(ucp_member_t *member)
{
    uct_link_t *link;

    member->state = UCP_MEMBER_CONNECTING;
    ucs_async_lock(ucp_bundle_async(member->bundle));
    link =
        uct_link_connect(&member->path, &member->bundle->session->peer, &member->conn_id, member);
    if (link != NULL) {
        ucp_member_take_link(member, link);
    }
    ucs_async_unlock(ucp_bundle_async(member->bundle));

    if (link == NULL) {
        ucp_member_close(member, NULL);
    }
}

/* Lanes that stall. Silence may also be that of a busy peer, or of lane 0. So a lane is given up
 * only if it has stayed silent from one answer to a ping until the next. */

static int ucp_member_is_silent_since(const ucp_member_t *member, ucs_time_t time)
{
    return (member->number > 0) && (member->state != UCP_MEMBER_CLOSED) && (member->tx.count > 0) &&
           (member->tx.since + UCP_BUNDLE_TICK / 2 <= time);
}

static void ucp_bundle_on_pong(ucp_bundle_t *bundle)
{
    ucp_bundle_for_each (member, bundle, UCP_LANES_OUT) {
        if (ucp_member_is_silent_since(member, bundle->last_pong)) {
            ucp_member_close(member, "it has fallen silent");
        }
    }
    bundle->has_pinged = 0;
    bundle->last_pong  = ucs_time_now();
}

void ucp_bundle_start_ticking(ucp_bundle_t *bundle)
{
    if (!bundle->is_ticking) {
        bundle->is_ticking = 1;
        ucp_session_wake_in(bundle->session, UCP_WAKE_LANES, UCP_BUNDLE_TICK);
    }
}

static void ucp_bundle_tick(ucp_bundle_t *bundle)
{
    ucs_time_t now              = ucs_time_now();
    int        are_puts_stalled = !ucs_list_is_empty(&bundle->tx.puts) &&
                           (bundle->tx.last_event + UCP_BUNDLE_TICK / 2 <= now);

    /* A target that answers no ping may be waiting, by other means, for a put to complete here. */
    if (are_puts_stalled && bundle->has_pinged) {
        ucp_stripe_recall_puts(bundle, UCP_BUNDLE_MAX_UNREAD);
    }

    bundle->is_ticking = 0;
    ucp_growth_on_tick(bundle, now);
    ucp_bundle_for_each (member, bundle, UCP_LANES_OUT) {
        if (!bundle->has_pinged && (are_puts_stalled || ucp_member_is_silent_since(member, now))) {
            bundle->has_pinged = 1;
            ucp_bundle_tell(bundle, UCP_LANE_PING, 0, 0);
        }
        if ((member->number > 0) && (member->state != UCP_MEMBER_CLOSED)) {
            ucp_bundle_start_ticking(bundle);
        }
    }
    if (bundle->tx.num_stripes > 0) {
        ucp_bundle_start_ticking(bundle);
    }
}

void ucp_bundle_run(ucp_bundle_t *bundle, int has_ticked)
{
    if (!ucp_session_is_ended(bundle->session)) {
        if (has_ticked) {
            ucp_bundle_tick(bundle);
        }
        ucp_stripe_advance(bundle);
    }
}

/* Frames on lane 0. These return whether the frame makes sense. */

static int ucp_bundle_on_member_frame(ucp_bundle_t *bundle, const uint8_t *frame)
{
    ucp_direction_t direction = frame[UCP_LANE_IS_OURS] ? UCP_LANES_IN : UCP_LANES_OUT;
    unsigned        number    = frame[UCP_LANE_NUMBER];
    ucp_member_t   *member = (number < UCP_MAX_LANES) ? bundle->members[direction][number] : NULL;

    if (frame[UCP_LANE_VERB] == UCP_LANE_OFFER) {
        if (ucp_bundle_is_connector(bundle) || (number >= UCP_MAX_LANES) || (member != NULL) ||
            (frame[UCP_LANE_PAIRING] >= UCP_PAIRINGS)) {
            return 0;
        }
        ucp_bundle_on_offer(bundle, direction, frame);
    } else if (member == NULL) {
        return 0;
    } else if (frame[UCP_LANE_VERB] == UCP_LANE_ACK) {
        return (direction == UCP_LANES_OUT) && ucp_stripe_on_ack(member);
    } else if ((frame[UCP_LANE_VERB] == UCP_LANE_CLOSED) && (number > 0)) {
        ucp_member_on_closed_by_peer(member);
    } else if (member->state == UCP_MEMBER_OFFERED) {
        ucp_member_connect(member);
    } else {
        return member->state == UCP_MEMBER_CLOSED; /* a consent that has crossed the closing */
    }
    return 1;
}

static int ucp_bundle_on_ctrl(ucp_bundle_t *bundle, const uint8_t *frame)
{
    uint64_t a = ucs_load_le64(frame + UCP_LANE_NAME), b = ucs_load_le64(frame + UCP_LANE_OFFSET);

    bundle->tx.min_put = 0;
    switch (frame[UCP_LANE_VERB]) {
    case UCP_LANE_ACK:
    case UCP_LANE_OFFER:
    case UCP_LANE_CONSENT:
    case UCP_LANE_CLOSED:
        return ucp_bundle_on_member_frame(bundle, frame);
    case UCP_LANE_PUT_HEARD:
        ucp_stripe_on_put_heard(bundle, a);
        return 1;
    case UCP_LANE_PUT_GIVEN_UP:
        ucp_assembly_on_put_given_up(bundle, a);
        return 1;
    case UCP_LANE_WANT:
        if (ucp_bundle_is_connector(bundle)) {
            ucp_bundle_on_want(bundle, a, b);
        }
        return ucp_bundle_is_connector(bundle);
    case UCP_LANE_NO_MORE:
        bundle->growth.is_asking = 0;
        return 1;
    case UCP_LANE_PING:
        ucp_bundle_tell(bundle, UCP_LANE_PONG, 0, 0);
        return 1;
    case UCP_LANE_PONG:
        ucp_bundle_on_pong(bundle);
        return 1;
    default:
        return 0;
    }
}

void ucp_bundle_on_frame(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_bundle_t *bundle = ucp_bundle_get(ucp_session_of(link));

    if ((bundle == NULL) && (link->flags & UCT_LINK_CAN_STRIPE)) {
        ucp_recv_out_of_memory(ucp_session_of(link));
    } else if ((bundle != NULL) && (length == UCP_CTRL_SIZE) && ucp_bundle_on_ctrl(bundle, data)) {
        ucp_stripe_advance(bundle);
        ucp_send_retry(bundle->session);
    } else if ((bundle == NULL) || (length != UCP_LANE_PIECE_HEAD) ||
               !ucp_assembly_on_piece(&bundle->first, data)) {
        uct_link_reject_frame(link, type, length);
    }
}

/* The session's end. */

void ucp_bundle_stop(ucp_bundle_t *bundle)
{
    for (ucp_direction_t direction = 0; direction < UCP_LANE_DIRECTIONS; ++direction) {
        ucp_bundle_for_each (member, bundle, direction) {
            if ((member->number > 0) && (member->state != UCP_MEMBER_CLOSED)) {
                ucp_member_drop_link(member, "the session has ended");
            }
        }
    }
    ucp_assembly_stop(bundle);
}

void ucp_bundle_free(ucp_bundle_t *bundle)
{
    for (ucp_direction_t direction = 0; direction < UCP_LANE_DIRECTIONS; ++direction) {
        ucp_bundle_for_each (member, bundle, direction) {
            if (member->number > 0) {
                ucs_stats_node_destroy(member->stats);
                free(member);
            }
        }
    }
    ucs_stats_node_destroy(bundle->first.stats);
    while (!ucs_list_is_empty(&bundle->tx.lost)) {
        free(ucs_list_extract_head(&bundle->tx.lost, ucp_member_t, list));
    }
    free(bundle);
}
