/* All that the simulator knows of the engine's insides: its frames, and its sessions' credit. */
#include "program.h"

#include <ucp/session/bundle.h>
#include <ucp/session/credit.h>

static uint64_t sim_frame_word(const sim_packet_t *frame, size_t offset)
{
    return (offset + sizeof(uint64_t) <= frame->length) ? ucs_load_le64(frame->data + offset) : 0;
}

static void sim_trace_frame(const sim_socket_t *socket, const char *verb, const sim_packet_t *frame)
{
    if (frame->type != UCT_FRAME_BULK) {
        SIM_TRACE("node %u %s on connection %u: type %u, %zu bytes, %#lx %#lx %#lx", socket->node,
                  verb, socket->id, frame->type, frame->length, sim_frame_word(frame, 0),
                  sim_frame_word(frame, 8), sim_frame_word(frame, 16));
    }
}

void sim_inspect_sent(sim_socket_t *socket, const sim_packet_t *frame)
{
    sim_trace_frame(socket, "sends", frame);
    socket->has_proposed |= (frame->type == UCP_CTRL_RETIRE);
}

static void sim_inspect_lane_frame(const sim_socket_t *socket, uint8_t verb)
{
    sim_reach_if(socket->is_further_lane && (verb == UCP_LANE_PIECE), SIM_GOAL_STRIPED_MESSAGE);
    sim_reach_if(socket->is_further_lane && (verb == UCP_LANE_PUT_PIECE), SIM_GOAL_STRIPED_PUT);
    sim_reach_if(verb == UCP_LANE_PUT_GIVEN_UP, SIM_GOAL_ABANDONED_PUT);
    sim_reach_if(verb == UCP_LANE_WANT, SIM_GOAL_ASKED_LANE);
    sim_reach_if(verb == UCP_LANE_PONG, SIM_GOAL_SILENT_LANE);
}

void sim_inspect_received(sim_socket_t *socket, const sim_packet_t *frame)
{
    sim_trace_frame(socket, "reads", frame);
    switch (frame->type) {
    case UCP_FRAME_DATA:
        sim_reach_if(sim_frame_word(frame, UCP_DATA_HEAD + UCP_PIECE_OFFSET) == UCP_PIECE_SIZE,
                     SIM_GOAL_DATA_PIECE);
        break;
    case UCP_FRAME_PUT:
        sim_reach_if(sim_frame_word(frame, UCP_RMA_HEAD + UCP_PIECE_OFFSET) == UCP_PIECE_SIZE,
                     SIM_GOAL_PUT_PIECE);
        break;
    case UCP_FRAME_HANDOVER:
        sim_reach(SIM_GOAL_HANDOVER);
        break;
    case UCP_FRAME_LANE:
        sim_inspect_lane_frame(socket, frame->data[UCP_LANE_VERB]);
        break;
    case UCP_FRAME_STREAM_ALLOWED:
        sim_reach(SIM_GOAL_ALLOWANCE);
        break;
    case UCP_CTRL_ABORT:
        sim_reach(SIM_GOAL_ABORTED_PAYLOAD);
        break;
    case UCP_CTRL_CREDIT:
        sim_reach_if(sim_frame_word(frame, 8) == UCP_GRANT_REFUSED, SIM_GOAL_REFUSED_CREDIT);
        break;
    case UCP_CTRL_RETURN:
        sim_reach(SIM_GOAL_RETURNED_CREDIT);
        break;
    case UCP_CTRL_RETIRE:
        sim_reach(socket->has_proposed ? SIM_GOAL_CROSSED_RETIREMENT : SIM_GOAL_RETIREMENT);
        socket->has_proposed = 0;
        break;
    case UCP_CTRL_KEEP:
        sim_reach(SIM_GOAL_DECLINED_RETIREMENT);
        socket->has_proposed = 0;
        break;
    default:
        break;
    }
}

void sim_inspect_survive_losses(sim_node_t *node)
{
    node->worker->options.aborts_on_unhandled = 0;
}

void sim_inspect_want_lanes(sim_node_t *node)
{
    ucp_session_t *session;
    ucp_bundle_t  *bundle;

    ucs_list_for_each (session, &node->worker->sessions, list) {
        if ((session->state != UCP_SESSION_OPEN) || ((bundle = ucp_bundle_get(session)) == NULL)) {
            continue;
        }

        sim_reach_if(ucs_list_length(&bundle->tx.puts) > 1, SIM_GOAL_STRIPED_PUTS);
        for (ucp_pairing_t pairing = 0; pairing < UCP_PAIRINGS; ++pairing) {
            bundle->growth.kept[pairing] = bundle->growth.wanted[pairing] = sim_draw(4);
        }
        bundle->growth.backlog = 0;
        bundle->tx.latency     = 0;
        ucp_growth_on_payload(bundle, 64 * SIM_MIB, UCP_MAX_LANES);
    }
}

static void sim_inspect_idle_bundle(const ucp_bundle_t *bundle)
{
    SIM_CHECK((bundle->tx.num_stripes == 0) && (bundle->tx.left == 0) &&
                  (bundle->tx.in_flight == 0) && ucs_list_is_empty(&bundle->rx.puts) &&
                  (bundle->first.tx.unsent_limit == 0),
              "an idle session still counts a striped payload");
    for (ucp_direction_t direction = 0; direction < UCP_LANE_DIRECTIONS; ++direction) {
        ucp_bundle_for_each (member, bundle, direction) {
            SIM_CHECK(member->number == 0, "an idle session keeps a further lane");
        }
    }
}

void sim_inspect_credit(sim_node_t *node)
{
    const ucp_worker_t  *worker = node->worker;
    size_t               lent = 0, floors = 0;
    const ucp_session_t *session;

    ucs_list_for_each (session, &worker->sessions, list) {
        SIM_CHECK(session->rx.credit + session->rx.owed <= session->rx.window,
                  "node %u has given more credit than a session's window", node->id);
        lent += session->rx.window - UCP_CREDIT_FLOOR;
        floors += UCP_CREDIT_FLOOR;
    }

    SIM_CHECK(lent == worker->credit_lent, "node %u has lent %zu bytes, but its sessions have %zu",
              node->id, worker->credit_lent, lent);
    SIM_CHECK(lent <= sim_program.unexpected_limit, "node %u has lent %zu bytes, over its limit",
              node->id, lent);

    /* A sender's end of a session may open first. */
    floors = ucs_max(floors, (size_t)(sim_program.num_nodes - 1) * UCP_CREDIT_FLOOR);
    SIM_CHECK(sim_program.has_faults || (sim_messages_unreceived(node) <= lent + floors),
              "node %u has been sent more than it has agreed to store", node->id);
}

/* The open session at the other end of an open one. */
static const ucp_session_t *sim_inspect_far_end(const ucp_session_t *session)
{
    const ucp_session_t *other;

    for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
        const ucp_worker_t *worker = sim_program.nodes[i].worker;

        if ((worker == NULL) || (uct_id_compare(&worker->self.id, &session->peer.id) != 0)) {
            continue;
        }
        ucs_list_for_each (other, &worker->sessions, list) {
            if ((other->state == UCP_SESSION_OPEN) &&
                (uct_id_compare(&other->peer.id, &session->worker->self.id) == 0)) {
                return other;
            }
        }
    }
    sim_fail("a session is open at one end only");
}

void sim_inspect_idle(sim_node_t *node)
{
    const ucp_session_t *session, *other;

    ucs_list_for_each (session, &node->worker->sessions, list) {
        SIM_CHECK((session->state != UCP_SESSION_CONNECTING) &&
                      (session->state != UCP_SESSION_RETIRING),
                  "a session of node %u never finishes connecting or retiring", node->id);
        if (session->state != UCP_SESSION_OPEN) {
            continue;
        }

        if (session->bundle != NULL) {
            sim_inspect_idle_bundle(session->bundle);
        }

        other = sim_inspect_far_end(session);
        SIM_CHECK(session->rx.credit + session->rx.owed == session->rx.window,
                  "node %u stores nothing, but %zu bytes of a window are in use", node->id,
                  session->rx.window - session->rx.credit - session->rx.owed);
        SIM_CHECK((session->rx.credit == other->tx.credit) &&
                      (session->rx.num_uncharged == other->tx.num_uncharged),
                  "node %u and its peer disagree on the credit, or on the frames that take none",
                  node->id);
        SIM_CHECK((session->tx.num_unmatched == 0) && (session->tx.num_questions == 0) &&
                      (session->tx.num_answers == 0) && (session->rx.num_rts == 0) &&
                      (session->rma.num_gets == 0),
                  "an idle session of node %u still counts an operation", node->id);
    }
}

void sim_inspect_retired(sim_node_t *node)
{
    const ucp_session_t *session;

    SIM_CHECK(node->worker->num_further_lanes == 0, "node %u still counts a further lane",
              node->id);
    ucs_list_for_each (session, &node->worker->sessions, list) {
        SIM_CHECK(session->kind == UCP_SESSION_LAZY,
                  "node %u has no endpoint, but keeps a session in state %u", node->id,
                  session->state);
    }
}
