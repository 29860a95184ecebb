/* Streams. Each endpoint sends its own stretch of the noise, so a byte that is out of place shows,
 * as does one that has come to the wrong endpoint. */
#include "program.h"

#define SIM_STREAM_MAX_LENGTH ((size_t)SIM_NOISE_SIZE - SIM_MIB)

static const uint8_t *sim_stream_bytes(const sim_ep_t *sender)
{
    return sim_noise() + ((size_t)sender->id * 67);
}

static void sim_check_stream_send(sim_op_t *op)
{
    op->ep->stream.sent += (op->status == UCS_OK) ? op->length : 0;
}

void sim_send_stream(sim_ep_t *ep)
{
    static const sim_op_kind_t kind   = {.name = "stream send", .check = sim_check_stream_send};
    size_t                     length = sim_draw_length();
    sim_op_t                  *op;
    sim_call_t                 call;

    if (ep->stream.started + length > SIM_STREAM_MAX_LENGTH) {
        return;
    }

    op   = sim_op_new(&kind, ep->node, ep, sim_stream_bytes(ep) + ep->stream.started, length);
    call = sim_op_call_with_datatype(op);
    ep->stream.started += length;
    sim_op_started(op, ucp_stream_send_nbx(ep->handle, call.buffer, call.count, &call.param));
}

/* A receive that fails may have taken some bytes too. */
static void sim_check_stream_receive(sim_op_t *op)
{
    sim_ep_t *ep     = op->ep;
    size_t    length = op->info.length;

    SIM_CHECK((length <= op->length) &&
                  (ep->stream.received + length <= ep->twin->stream.started) &&
                  !memcmp(op->data, sim_stream_bytes(ep->twin) + ep->stream.received, length),
              "stream receive %u has the wrong bytes", op->id);
    ep->stream.received += length;
    ep->stream.is_receiving = 0;
    ep->stream.has_ended    = (op->status != UCS_OK) && (op->status != UCS_ERR_CANCELED);
}

static int sim_stream_receive_may_fail(const sim_op_t *op)
{
    return (op->ep->state != SIM_EP_OPEN) || (op->ep->twin->state > SIM_EP_OPEN);
}

static int sim_stream_post_receive(sim_ep_t *ep, size_t length, unsigned flags)
{
    static const sim_op_kind_t kind = {.name            = "stream receive",
                                       .may_stay_posted = 1,
                                       .check           = sim_check_stream_receive,
                                       .may_fail        = sim_stream_receive_may_fail};
    sim_op_t                  *op;
    sim_call_t                 call;

    if (ep->stream.is_receiving || ep->stream.has_ended) {
        return 0;
    }

    op                      = sim_op_new(&kind, ep->node, ep, NULL, length);
    op->is_cancellable      = 1;
    call                    = sim_op_call(op);
    call.param.flags        = flags;
    ep->stream.is_receiving = 1;
    sim_call_expect_length(&call);
    sim_op_started(op, ucp_stream_recv_nbx(ep->handle, call.buffer, call.count, &op->info.length,
                                           &call.param));
    return 1;
}

void sim_receive_stream(sim_ep_t *ep)
{
    size_t length = 1 + sim_draw_length();

    sim_stream_post_receive(ep, length, SIM_PICK(0, UCP_STREAM_RECV_FLAG_WAITALL));
}

/* Makes the endpoints that only the peer has made so far, and asks for all that is yet to come. */
int sim_streams_drain(sim_node_t *node)
{
    int has_acted = 0;

    for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
        while (node->num_eps[i] < sim_program.nodes[i].num_eps[node->id]) {
            sim_ep_make(node, &sim_program.nodes[i]);
            has_acted = 1;
        }
    }

    sim_for_each_ep(ep, node)
    {
        size_t left = ep->twin->stream.started - ep->stream.received;

        if ((ep->state == SIM_EP_OPEN) && (left > 0)) {
            has_acted |= sim_stream_post_receive(ep, left, UCP_STREAM_RECV_FLAG_WAITALL);
        }
    }
    return has_acted;
}

void sim_streams_check(sim_node_t *node)
{
    sim_for_each_ep(ep, node)
    {
        SIM_CHECK((ep->state != SIM_EP_OPEN) || (ep->stream.received >= ep->twin->stream.sent) ||
                      sim_network_has_broken(node->id, ep->peer->id),
                  "endpoint %04u has received %zu bytes of the %zu that were sent", ep->id,
                  ep->stream.received, ep->twin->stream.sent);
    }
}
