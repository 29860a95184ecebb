/* Makes, flushes and closes endpoints. */
#include "program.h"

void sim_eps_init(sim_node_t *node)
{
    for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
        sim_node_t *peer = &sim_program.nodes[i];

        for (unsigned number = 0; number < SIM_MAX_EPS; ++number) {
            node->eps[i][number] = (sim_ep_t){.node = node,
                                              .peer = peer,
                                              .twin = &peer->eps[node->id][number],
                                              .id   = (1000 * node->id) + (100 * i) + number};
        }
    }
}

sim_ep_t *sim_ep_next(sim_node_t *node, sim_ep_t *ep)
{
    unsigned peer   = (ep != NULL) ? ep->peer->id : 0;
    size_t   number = (ep != NULL) ? (ep - node->eps[peer] + 1) : 0;

    for (; peer < sim_program.num_nodes; ++peer, number = 0) {
        if (number < node->num_eps[peer]) {
            return &node->eps[peer][number];
        }
    }
    return NULL;
}

sim_ep_t *sim_ep_pick(sim_node_t *node)
{
    sim_ep_t *choice = NULL;
    unsigned  count  = 0;

    sim_for_each_ep(ep, node)
    {
        if ((ep->state == SIM_EP_OPEN) && sim_one_in(++count)) {
            choice = ep;
        }
    }
    return choice;
}

static void sim_ep_on_error(void *arg, ucp_ep_h handle, ucs_status_t status)
{
    sim_ep_t *ep = arg;

    SIM_TRACE("node %u: endpoint %04u fails: %s", ep->node->id, ep->id, ucs_status_string(status));
    SIM_CHECK(sim_is_cut_off(ep->node, ep->peer), "endpoint %04u fails without a cause: %s", ep->id,
              ucs_status_string(status));
    SIM_CHECK((ep->state == SIM_EP_OPEN) && !ep->has_failed && (handle == ep->handle),
              "the error handler of endpoint %04u runs again, or after the close", ep->id);

    ep->has_failed = 1;
    if (sim_one_in(2)) {
        (sim_one_in(2) ? sim_close : sim_close_by_force)(ep);
    }
}

void sim_ep_make(sim_node_t *node, const sim_node_t *peer)
{
    sim_ep_t       *ep       = &node->eps[peer->id][node->num_eps[peer->id]++];
    ucp_ep_params_t params   = {.field_mask  = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                .address     = peer->address,
                                .err_handler = {sim_ep_on_error, ep}};
    ucp_ep_h        reply_ep = ep->handle;

    if (sim_one_in(sim_program.handler_odds)) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
    }

    SIM_TRACE("node %u makes endpoint %04u%s", node->id, ep->id,
              (params.field_mask & UCP_EP_PARAM_FIELD_ERR_HANDLER) ? ", with a handler" : "");
    SIM_CHECK(ucp_ep_create(node->worker, &params, &ep->handle) == UCS_OK,
              "cannot make endpoint %04u", ep->id);
    SIM_CHECK((reply_ep == NULL) || (reply_ep == ep->handle),
              "endpoint %04u is not the one that was handed out for replies", ep->id);
    ep->state = SIM_EP_OPEN;
}

static sim_node_t *sim_pick_peer(const sim_node_t *node)
{
    return &sim_program.nodes[(node->id + 1 + sim_draw(sim_program.num_nodes - 1)) %
                              sim_program.num_nodes];
}

static void sim_ep_make_if_room(sim_node_t *node, const sim_node_t *peer)
{
    unsigned num_open = 0;

    sim_for_each_ep(ep, node)
    {
        num_open += (ep->peer == peer) && (ep->state == SIM_EP_OPEN);
    }
    if ((node->worker != NULL) && (num_open < sim_program.max_open_eps) &&
        (node->num_eps[peer->id] < SIM_MAX_EPS)) {
        sim_ep_make(node, peer);
    }
}

void sim_connect(sim_node_t *node)
{
    sim_ep_make_if_room(node, sim_pick_peer(node));
}

void sim_connect_both_ways(sim_node_t *node)
{
    sim_node_t *peer = sim_pick_peer(node);

    sim_ep_make_if_room(node, peer);
    sim_ep_make_if_room(peer, node);
}

static void sim_check_flush(sim_op_t *op)
{
    sim_for_each_ep(ep, op->node)
    {
        if ((op->status == UCS_OK) && ((op->ep == NULL) || (op->ep == ep))) {
            sim_access_check_applied(ep, op);
        }
    }
}

static void sim_check_close(sim_op_t *op)
{
    op->ep->has_closed_well = (op->status == UCS_OK) && (op->ep->state == SIM_EP_CLOSED);
    sim_check_flush(op);
}

static void sim_ep_close(sim_ep_t *ep, int by_force)
{
    static const sim_op_kind_t kinds[] = {
        {.name = "close", .may_await_match = 1, .check = sim_check_close},
        {.name = "forced close"}};
    sim_op_t  *op   = sim_op_new(&kinds[by_force], ep->node, ep, NULL, 0);
    sim_call_t call = sim_op_call(op);

    ep->state = by_force ? SIM_EP_FORCED : SIM_EP_CLOSED;
    if (by_force && (ep->peer->worker != NULL)) {
        ep->peer->may_miss_payload = 1;
        sim_inspect_survive_losses(ep->peer);
    }
    call.param.flags = by_force ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    sim_op_started(op, ucp_ep_close_nbx(ep->handle, &call.param));
}

void sim_close(sim_ep_t *ep)
{
    sim_ep_close(ep, 0);
}

void sim_close_both_ends(sim_ep_t *ep)
{
    sim_close(ep);
    if ((ep->peer->worker != NULL) && (ep->twin->state == SIM_EP_OPEN)) {
        sim_close(ep->twin);
    }
}

void sim_close_by_force(sim_ep_t *ep)
{
    sim_ep_close(ep, 1);
}

void sim_flush(sim_ep_t *ep)
{
    static const sim_op_kind_t kind = {.name = "flush", .check = sim_check_flush};
    sim_op_t                  *op   = sim_op_new(&kind, ep->node, ep, NULL, 0);
    sim_call_t                 call = sim_op_call(op);

    sim_op_started(op, ucp_ep_flush_nbx(ep->handle, &call.param));
}

void sim_flush_worker(sim_node_t *node)
{
    static const sim_op_kind_t kind = {.name = "worker flush", .check = sim_check_flush};
    sim_op_t                  *op   = sim_op_new(&kind, node, NULL, NULL, 0);
    sim_call_t                 call = sim_op_call(op);

    sim_op_started(op, ucp_worker_flush_nbx(node->worker, &call.param));
}
