/* Draws a seed's settings and program, runs the program, and winds it up. */
#include "program.h"

#include <stdio.h>

/* Longer than any wait of the engine's that ends by itself, such as for a silent path. */
#define SIM_QUIET_TIME (5 * UCS_NSEC_PER_SEC)

enum { SIM_MAX_ROUNDS = 200000 }; /* of progress, before the workers have to come to rest */
enum { SIM_STRIPING_ODDS = 4 };   /* such programs take long, as they move many bytes */

typedef struct {
    void (*on_node)(sim_node_t *node); /* one of these two is set */
    void (*on_ep)(sim_ep_t *ep);
    unsigned weight;
    enum {
        SIM_ANYWHERE,
        SIM_OUTSIDE, /* not from a callback, as it concerns more than one worker */
        SIM_FAULT,   /* likewise, and only in a program that has faults */
        SIM_RESUME,  /* likewise, and only in a program whose links resume */
        SIM_LANES    /* likewise, and only in a program that stripes */
    } place;
} sim_action_t;

sim_program_t sim_program;

static void sim_stall(sim_node_t *node)
{
    sim_network_stall();
}

static void sim_break(sim_node_t *node)
{
    sim_network_break();
}

static void sim_spoil_lane(sim_node_t *node)
{
    sim_network_spoil_lane();
}

static void sim_reset(sim_node_t *node)
{
    sim_network_reset();
}

static void sim_cut(sim_node_t *node)
{
    sim_network_cut();
}

static void sim_repeat_claim(sim_node_t *node)
{
    sim_resumable_repeat_claim();
}

static void sim_change_pace(sim_node_t *node)
{
    node->pace = SIM_PICK(1, 1, 4, 50);
}

static void sim_destroy(sim_node_t *node)
{
    SIM_TRACE("node %u destroys its worker", node->id);
    sim_ops_release_requests(node);
    sim_for_each_ep(ep, node)
    {
        sim_access_drop_key(ep);
    }
    ucp_worker_destroy(node->worker);
    node->worker = NULL;
    sim_ops_abandon(node);
}

/* The first node stays, so that the program can go on. */
static void sim_destroy_early(sim_node_t *node)
{
    if ((node->id > 0) && sim_one_in(2)) {
        sim_destroy(node);
    }
}

static const sim_action_t sim_actions[] = {
    {.on_node = sim_connect, .weight = 4},
    {.on_node = sim_connect_both_ways, .weight = 4, .place = SIM_OUTSIDE},
    {.on_ep = sim_close, .weight = 2},
    {.on_ep = sim_close_both_ends, .weight = 2, .place = SIM_OUTSIDE},
    {.on_ep = sim_close_by_force, .weight = 2},
    {.on_ep = sim_flush, .weight = 3},
    {.on_node = sim_flush_worker, .weight = 2},
    {.on_ep = sim_send_tag, .weight = 12},
    {.on_node = sim_receive_tag, .weight = 8},
    {.on_ep = sim_send_am, .weight = 6},
    {.on_node = sim_receive_kept_ams, .weight = 2},
    {.on_ep = sim_send_stream, .weight = 8},
    {.on_ep = sim_receive_stream, .weight = 6},
    {.on_ep = sim_put, .weight = 6},
    {.on_ep = sim_get, .weight = 4},
    {.on_ep = sim_atomic, .weight = 4},
    {.on_node = sim_cancel_any, .weight = 3},
    {.on_node = sim_change_pace, .weight = 2},
    {.on_node = sim_stall, .weight = 1, .place = SIM_OUTSIDE},
    {.on_node = sim_inspect_want_lanes, .weight = 12, .place = SIM_LANES},
    {.on_ep = sim_access_in_a_row, .weight = 2, .place = SIM_LANES},
    {.on_node = sim_spoil_lane, .weight = 6, .place = SIM_LANES},
    {.on_node = sim_reset, .weight = 12, .place = SIM_RESUME},
    {.on_node = sim_cut, .weight = 3, .place = SIM_RESUME},
    {.on_node = sim_repeat_claim, .weight = 3, .place = SIM_RESUME},
    {.on_node = sim_break, .weight = 2, .place = SIM_FAULT},
    {.on_node = sim_destroy_early, .weight = 1, .place = SIM_FAULT}};

static struct {
    unsigned   weights[ucs_static_array_size(sim_actions)];
    unsigned   total_weight;
    unsigned   actions_left;
    ucs_time_t latency;
    int        may_react; /* a worker is in its progress call, and in no call from a callback */
} sim_run;

int sim_is_cut_off(const sim_node_t *node, const sim_node_t *peer)
{
    return (node->worker == NULL) || (peer->worker == NULL) ||
           sim_network_has_broken(node->id, peer->id);
}

static void sim_act(sim_node_t *node, int is_in_callback)
{
    const sim_action_t *action = sim_actions;
    sim_ep_t           *ep;

    for (unsigned lot = sim_draw(sim_run.total_weight);
         lot >= sim_run.weights[action - sim_actions]; ++action) {
        lot -= sim_run.weights[action - sim_actions];
    }

    --sim_run.actions_left;
    if (is_in_callback && (action->place != SIM_ANYWHERE)) {
        return;
    }

    if (action->on_node != NULL) {
        action->on_node(node);
    } else if ((ep = sim_ep_pick(node)) != NULL) {
        action->on_ep(ep);
    } else {
        sim_connect(node);
    }
}

void sim_program_react(sim_node_t *node)
{
    if (sim_run.may_react && (sim_run.actions_left > 0) && sim_one_in(4)) {
        SIM_TRACE("node %u acts from that callback", node->id);
        sim_run.may_react = 0;
        sim_act(node, 1);
        sim_run.may_react = 1;
    }
}

static unsigned sim_progress(sim_node_t *node)
{
    unsigned count;

    if (node->worker == NULL) {
        return 0;
    }

    sim_run.may_react = 1;
    count             = ucp_worker_progress(node->worker);
    sim_run.may_react = 0;
    return count;
}

static sim_node_t *sim_pick_node(void)
{
    return &sim_program.nodes[sim_draw(sim_program.num_nodes)];
}

/* Lets a little happen: up to so many progress calls, with time between them. */
static void sim_pass_time(size_t max_steps)
{
    for (size_t steps = sim_draw(max_steps + 1); steps > 0; --steps) {
        sim_node_t *node  = sim_pick_node();
        ucs_time_t  limit = sim_one_in(32) ? (150 * SIM_MSEC) : sim_run.latency;

        sim_advance_to(sim_now() + sim_draw(limit));
        if (sim_one_in(node->pace)) {
            sim_progress(node);
        }
    }
}

/* Runs everything until the network has long been quiet. */
static void sim_settle(void)
{
    ucs_time_t start = sim_now(), next;

    for (unsigned round = 0; round < SIM_MAX_ROUNDS; ++round) {
        unsigned count = 0;

        for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
            count += sim_progress(&sim_program.nodes[i]);
        }

        next = sim_next_deadline();
        if (count > 0) {
            sim_advance_to(sim_now() + sim_draw(sim_run.latency));
        } else if (next <= ucs_max(start, sim_network_last_activity()) + SIM_QUIET_TIME) {
            sim_advance_to(next);
        } else {
            return;
        }
    }
    sim_fail("the workers never come to rest");
}

static void sim_for_each_worker(void (*visit)(sim_node_t *node))
{
    for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
        if (sim_program.nodes[i].worker != NULL) {
            visit(&sim_program.nodes[i]);
        }
    }
}

/* Setting up. */

static void sim_configure(ucp_config_t *config, const char *name, size_t value)
{
    char text[32];

    snprintf(text, sizeof(text), "%zu", value);
    SIM_TRACE("UCX_%s=%s", name, text);
    SIM_CHECK(ucp_config_modify(config, name, text) == UCS_OK, "cannot set UCX_%s", name);
}

static void sim_make_context(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                             UCP_FEATURE_RMA | UCP_FEATURE_AMO64};
    ucp_config_t      *config;

    SIM_CHECK(ucp_config_read(NULL, NULL, &config) == UCS_OK, "cannot read the settings");
    ucp_config_modify(config, "TLS", "all");
    ucp_config_modify(config, "NET_DEVICES", "all");
    sim_configure(config, "UNEXPECTED_LIMIT", sim_program.unexpected_limit);
    sim_configure(config, "ENVELOPE_LIMIT", sim_program.envelope_limit);
    if (sim_program.stripes && sim_one_in(4)) {
        sim_configure(config, "MAX_RNDV_RAILS", SIM_PICK(1, 2, 16));
        sim_configure(config, "MAX_RMA_RAILS", SIM_PICK(1, 3, 16));
        sim_configure(config, "LANE_LIMIT", SIM_PICK(1, 4, 64));
    }
    if (sim_one_in(2)) {
        sim_configure(config, "RNDV_THRESH", SIM_PICK(0, SIM_KIB, 64 * SIM_MIB, 64 * SIM_MIB));
    }
    SIM_CHECK(ucp_init(&params, config, &sim_program.context) == UCS_OK, "cannot make a context");
    ucp_config_release(config);
}

static void sim_make_node(sim_node_t *node)
{
    const ucp_worker_params_t params = {0};
    ucp_worker_attr_t         attr   = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

    node->id   = node - sim_program.nodes;
    node->pace = 1;
    SIM_CHECK((ucp_worker_create(sim_program.context, &params, &node->worker) == UCS_OK) &&
                  (ucp_worker_query(node->worker, &attr) == UCS_OK),
              "cannot make a worker");

    /* Peers go on using the address after the worker has gone. */
    node->address = memcpy(sim_alloc(attr.address_length), attr.address, attr.address_length);
    ucp_worker_release_address(node->worker, attr.address);
    sim_eps_init(node);
    sim_messages_init(node);
    if (sim_program.has_faults) {
        sim_inspect_survive_losses(node);
    }
}

/* Each seed leaves some actions out and favours others, which reaches more than an even mix. */
static void sim_draw_weights(void)
{
    for (unsigned i = 0; i < ucs_static_array_size(sim_actions); ++i) {
        if (((sim_actions[i].place != SIM_FAULT) || sim_program.has_faults) &&
            ((sim_actions[i].place != SIM_RESUME) || sim_program.resumes) &&
            ((sim_actions[i].place != SIM_LANES) || sim_program.stripes)) {
            sim_run.weights[i] = sim_actions[i].weight * SIM_PICK(i == 0, 1, 1, 4);
            sim_run.total_weight += sim_run.weights[i];
        }
    }
}

static void sim_set_up(void)
{
    memset(&sim_program, 0, sizeof(sim_program));
    memset(&sim_run, 0, sizeof(sim_run));
    sim_program.num_nodes        = SIM_PICK(2, 2, 3);
    sim_program.unexpected_limit = SIM_PICK(0, 100 * SIM_KIB, SIM_MIB, 256 * SIM_MIB);
    sim_program.envelope_limit   = SIM_PICK(1, 3, SIM_MAX_OPS, SIM_MAX_OPS);
    sim_program.stripes          = sim_one_in(SIM_STRIPING_ODDS);
    sim_program.max_length       = sim_program.stripes ? (600 * SIM_KIB)
                                   : sim_one_in(12)
                                       ? (3 * SIM_MIB)
                                       : SIM_PICK(100, 20 * SIM_KIB, 100 * SIM_KIB, 200 * SIM_KIB);
    sim_program.max_open_eps     = SIM_PICK(1, 1, 2, 4);
    sim_program.handler_odds     = SIM_PICK(1, 2, 100);
    sim_program.has_faults       = sim_one_in(3);
    sim_program.resumes          = sim_one_in(3);
    sim_run.actions_left         = SIM_PICK(10, 40, 80, 160);
    sim_run.latency              = SIM_PICK(5 * SIM_USEC, 300 * SIM_USEC, 20 * SIM_MSEC);
    sim_draw_weights();

    sim_network_start(sim_run.latency);
    sim_transport_start(sim_program.stripes);
    if (sim_program.resumes) {
        sim_transport_let_resume();
    }
    sim_ops_start();
    sim_make_context();
    for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
        sim_make_node(&sim_program.nodes[i]);
    }
}

/* Winding up. */

static void sim_cancel_receives(void)
{
    sim_for_each_op(op)
    {
        if ((op->request != NULL) && op->kind->may_stay_posted) {
            sim_op_cancel(op);
        }
    }
    sim_settle();
}

static void sim_check_complete(void)
{
    sim_for_each_op(op)
    {
        SIM_CHECK(op->status != UCS_INPROGRESS, "%s %u never completes", op->kind->name, op->id);
    }
}

/* Calls `receive` for each worker, until that finds nothing more to do. */
static void sim_receive_all(int (*receive)(sim_node_t *node))
{
    for (int has_acted = 1; has_acted;) {
        sim_settle();
        has_acted = 0;
        for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
            if (sim_program.nodes[i].worker != NULL) {
                has_acted |= receive(&sim_program.nodes[i]);
            }
        }
    }
}

static void sim_check_newest_tag_passes(sim_node_t *node)
{
    const sim_op_t *message = sim_receive_newest_tag(node);

    sim_settle();
    SIM_CHECK((message == NULL) || message->has_arrived || (message->status != UCS_INPROGRESS),
              "tagged send %u waits, although its receive is posted", message->id);
}

/* Short of the limit on envelopes, messages that nobody receives must hold up nothing else. */
static void sim_check_nothing_is_held_up(void)
{
    SIM_TRACE("the program reads its streams");
    sim_receive_all(sim_streams_drain);
    sim_for_each_op(op)
    {
        SIM_CHECK((op->status != UCS_INPROGRESS) || op->kind->may_stay_posted ||
                      op->kind->may_await_match,
                  "%s %u waits for messages to be received", op->kind->name, op->id);
    }
    sim_for_each_worker(sim_check_newest_tag_passes);
}

static int sim_drain_node(sim_node_t *node)
{
    int has_acted = sim_messages_drain(node);

    return sim_streams_drain(node) || has_acted;
}

/* Receives all that has been sent, after which no operation has a reason to wait. */
static void sim_drain(void)
{
    if (sim_program.envelope_limit == SIM_MAX_OPS) {
        sim_check_nothing_is_held_up();
    }

    SIM_TRACE("the program receives what is left");
    sim_receive_all(sim_drain_node);
    sim_cancel_receives();
    sim_check_complete();
    sim_for_each_worker(sim_streams_check);
    sim_for_each_worker(sim_inspect_credit);
    sim_for_each_worker(sim_inspect_idle);
}

static void sim_close_eps(sim_node_t *node)
{
    sim_for_each_ep(ep, node)
    {
        sim_pass_time(2);
        if (ep->state == SIM_EP_OPEN) {
            sim_close(ep);
        }
    }
}

static void sim_close_all(void)
{
    SIM_TRACE("the program closes what is left");
    sim_for_each_worker(sim_close_eps);
    sim_settle();
    sim_check_complete();
}

static void sim_flush_eps(sim_node_t *node)
{
    sim_for_each_ep(ep, node)
    {
        sim_pass_time(2);
        if (ep->state == SIM_EP_OPEN) {
            sim_flush(ep);
        }
    }
}

/* A worker that has taken in everything leaves. Its peers have lost nothing, and must say so. */
static void sim_leave_in_order(sim_node_t *leaver)
{
    unsigned first = sim_program.num_ops + 1;

    sim_messages_check();
    sim_destroy(leaver);
    sim_for_each_worker(sim_flush_eps);
    sim_settle();
    sim_close_all();

    for (const sim_op_t *op = &sim_ops[first]; op <= &sim_ops[sim_program.num_ops]; ++op) {
        SIM_CHECK((op->status == UCS_OK) || (op->ep->state == SIM_EP_FORCED),
                  "%s %u fails, although nothing was lost", op->kind->name, op->id);
    }
}

static void sim_tear_down(void)
{
    sim_for_each_worker(sim_destroy);
    for (unsigned i = 0; i < sim_program.num_nodes; ++i) {
        sim_for_each_ep(ep, &sim_program.nodes[i])
        {
            sim_access_unmap(ep);
        }
        free(sim_program.nodes[i].address);
    }
    ucp_cleanup(sim_program.context);
    sim_ops_finish();
    sim_network_finish();
}

void sim_program_run(void)
{
    size_t pause;

    sim_set_up();
    pause = SIM_PICK(1, 4, 16) * (sim_program.stripes ? 4 : 1);
    while (sim_run.actions_left > 0) {
        sim_node_t *node = sim_pick_node();

        if (node->worker != NULL) {
            sim_act(node, 0);
        }
        sim_pass_time(pause);
        sim_for_each_worker(sim_inspect_credit);
    }

    sim_drain();
    if (!sim_program.has_faults && sim_one_in(4)) {
        sim_leave_in_order(sim_pick_node());
    } else {
        sim_close_all();
    }

    sim_messages_check();
    sim_for_each_worker(sim_inspect_credit);
    sim_for_each_worker(sim_inspect_retired);
    SIM_CHECK(sim_network_count_open() == 0, "a link stays after the last close");
    sim_tear_down();
}
