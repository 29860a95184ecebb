/* A session that stripes: the frames about lanes, and the pieces on each. The peer is a mirror here
 * too, so what is sent on an outgoing lane comes back on the incoming one of the same number. */
#include "peer.h"
#include "program.h"

#include <ucp/session/bundle.h>
#include <ucp/session/stripe.h>

enum { FUZZ_LANES = 3 };

static struct {
    ucp_session_t *session;
    fuzz_link_t   *links[UCP_LANE_DIRECTIONS][FUZZ_LANES];
} fuzz_bundle;

static int fuzz_is_open(const fuzz_link_t *link)
{
    return (link != NULL) && (link->super.state == UCT_LINK_OPEN);
}

/* Consumes a frame that starts with its type. */
static void fuzz_lane_deliver(fuzz_link_t *link, fuzz_blob_t frame)
{
    if (fuzz_is_open(link) && (frame.length > 0)) {
        uct_link_deliver(&link->super, frame.bytes[0], frame.bytes + 1, frame.length - 1);
    }
    free(frame.bytes);
}

static fuzz_link_t *fuzz_lane(ucp_direction_t direction, unsigned number)
{
    uct_link_t *first = fuzz_bundle.session->lane.link;

    return (number > 0) ? fuzz_bundle.links[direction][number] : ucs_derived_of(first, fuzz_link_t);
}

/* A frame about a lane, with the two or three words that follow its first. */
static fuzz_blob_t fuzz_lane_frame(ucp_lane_verb_t verb, ucp_direction_t direction, unsigned number,
                                   const uint64_t *words)
{
    size_t      size  = (verb <= UCP_LANE_PUT_PIECE) ? UCP_LANE_PIECE_HEAD : UCP_CTRL_SIZE;
    fuzz_blob_t frame = {0};

    fuzz_resize(&frame, 1 + size);
    frame.bytes[0]                    = UCP_FRAME_LANE;
    frame.bytes[1 + UCP_LANE_VERB]    = verb;
    frame.bytes[1 + UCP_LANE_NUMBER]  = number;
    frame.bytes[1 + UCP_LANE_IS_OURS] = (direction == UCP_LANES_IN);
    for (size_t offset = UCP_LANE_NAME; offset < size; offset += sizeof(uint64_t)) {
        ucs_store_le64(frame.bytes + 1 + offset, *words++);
    }
    return frame;
}

/* Offers a lane and connects it, under the id that it has offered or under another. */
static void fuzz_lane_open(ucp_direction_t direction, unsigned number, int is_honest)
{
    const uint64_t id[2]  = {1 + direction, number};
    ucp_worker_h   worker = fuzz_bundle.session->worker;
    fuzz_link_t  **handle = &fuzz_bundle.links[direction][number];

    if ((number == 0) || (*handle != NULL)) {
        return;
    }

    if (fuzz_bundle.session->bundle->members[direction][number] == NULL) {
        fuzz_lane_deliver(fuzz_lane(0, 0), fuzz_lane_frame(UCP_LANE_OFFER, direction, number, id));
    }
    ucs_async_lock(worker->uct->async);
    fuzz_link_new(worker, handle);
    (*handle)->super.peer = fuzz_peer;
    ucs_store_le64((*handle)->super.conn_id.bytes, id[0] + !is_honest * 2);
    ucs_store_le64((*handle)->super.conn_id.bytes + sizeof(uint64_t), id[1]);
    uct_handshake_skip(&(*handle)->super);
    ucs_async_unlock(worker->uct->async);
    FUZZ_CHECK(is_honest || (*handle == NULL));
}

/* Sends back up to so many of the lane's frames, the first of which may be damaged. */
static void fuzz_lane_mirror(fuzz_input_t *damage, unsigned number, unsigned count)
{
    fuzz_link_t *from = fuzz_lane(UCP_LANES_OUT, number);

    for (; fuzz_is_open(from) && (count > 0) && (from->sent.count > 0); --count, damage = NULL) {
        fuzz_blob_t frame = fuzz_wire_get(&from->sent, 0);

        if (damage != NULL) {
            fuzz_damage(damage, &frame);
        }

        /* This side's consents and requests mean nothing to itself. */
        if ((frame.length > 1) && (frame.bytes[0] == UCP_FRAME_LANE) &&
            ((frame.bytes[1] == UCP_LANE_CONSENT) || (frame.bytes[1] == UCP_LANE_WANT))) {
            frame.bytes[1] = UCP_LANE_NO_MORE;
        }
        fuzz_lane_deliver(fuzz_lane(UCP_LANES_IN, number), frame);
    }
    if (fuzz_is_open(from)) {
        from->super.handlers->writable(&from->super);
    }
}

static void fuzz_lane_make_up(fuzz_input_t *input, ucp_direction_t direction, unsigned number)
{
    ucp_lane_verb_t verb = fuzz_choose(input, UCP_LANE_PONG + 2);
    uint64_t        words[3];
    fuzz_blob_t     frame;

    words[0] = fuzz_choose(input, 4) | ((verb == UCP_LANE_PIECE) ? UCS_BIT(32) : 0);
    words[1] = fuzz_length(input);
    words[2] = fuzz_length(input);
    frame    = fuzz_lane_frame(verb, direction, number, words);
    fuzz_damage(input, &frame);
    fuzz_lane_deliver(fuzz_lane(direction, (verb <= UCP_LANE_PUT_PIECE) ? number : 0), frame);
}

static void fuzz_lane_step(fuzz_input_t *input, unsigned kind)
{
    unsigned        choice    = fuzz_number(input, 1);
    ucp_direction_t direction = choice % UCP_LANE_DIRECTIONS;
    unsigned        number    = (choice / UCP_LANE_DIRECTIONS) % FUZZ_LANES;
    fuzz_link_t    *link      = fuzz_lane(direction, number);

    switch (kind) {
    case 0:
        fuzz_lane_open(UCP_LANES_OUT, number, 1);
        fuzz_lane_open(UCP_LANES_IN, number, choice < 240);
        break;
    case 1:
        for (number = 0; number < FUZZ_LANES; ++number) {
            fuzz_lane_mirror(NULL, number, 1 + choice / 4);
        }
        break;
    case 2:
        fuzz_lane_mirror(NULL, number, 1 + choice / 8);
        break;
    case 3:
        fuzz_lane_mirror(input, number, 1);
        break;
    case 4:
        fuzz_lane_make_up(input, direction, number);
        break;
    case 5:
        fuzz_lane_deliver(link, fuzz_take(input, fuzz_number(input, 1)));
        break;
    case 6:
        if (fuzz_is_open(link) && (number > 0)) {
            uct_link_lose_peer(&link->super);
        }
        break;
    default:
        if (fuzz_is_open(link)) {
            link->mood = fuzz_choose(input, 4);
            link->super.handlers->writable(&link->super);
        }
    }
}

void fuzz_lanes(fuzz_input_t *input)
{
    static ucp_context_h context;
    ucp_worker_h         worker;
    ucp_session_t       *session;

    context = (context != NULL) ? context : fuzz_context_new("self");
    worker  = fuzz_worker_new(context);
    session = fuzz_bundle.session = fuzz_peer_connect(worker);
    ucp_session_hold(session);
    fuzz_program_start(session, UCP_STRIPE_MIN_LENGTH);

    /* Payloads are then asked for, and striped from the first. */
    session->lane.link->flags &= ~UCT_LINK_CAN_RNDV_GET;
    FUZZ_CHECK(ucp_bundle_get(session) != NULL);
    ucp_growth_on_payload(session->bundle, SIZE_MAX / 2, 1);

    for (int steps = 0; (input->left > 0) && (steps < 256); ++steps) {
        unsigned step = fuzz_number(input, 1);

        if (step & 8) {
            fuzz_program_step(input);
        } else if ((step & 0x70) == 0x70) {
            fuzz_peer_step(input, step);
        } else if (session->lane.link != NULL) {
            worker->in_progress = 1;
            fuzz_lane_step(input, step % 8);
            worker->in_progress = 0;
        }
        if (!(step & 128)) {
            fuzz_settle(worker);
        }
    }

    fuzz_peer_leave();
    fuzz_settle(worker);
    fuzz_program_finish();
    FUZZ_CHECK(worker->num_further_lanes == 0);
    ucp_session_release(session);
    ucp_worker_destroy(worker);
}
