/* Long transfers over networks of known capacity. The simulated time shows whether the trials find
 * the lanes that pay, and whether the pieces are dealt so that the lanes finish together. */
#include "program.h"

#include <stdio.h>

#define SIM_RAILS_LATENCY (20 * SIM_USEC)
#define SIM_RAILS_LENGTH  (8 * SIM_MIB)
#define SIM_RAILS_GOAL    0.9

enum { SIM_RAILS_WARM_UP = 3, SIM_RAILS_TRANSFERS = 12 };

typedef struct {
    const char *name;
    sim_shape_t shape;
    const char *setting, *value; /* or NULL */
    double      capacity;        /* that can be had, in MB/s */
    unsigned    max_sockets;     /* that may last */
} sim_rails_case_t;

static const sim_rails_case_t sim_rails_cases[] = {
    {"one link", {1, {200}, 0}, NULL, NULL, 200, 1},
    {"four links", {4, {100, 100, 100, 100}, 0}, NULL, NULL, 400, 4},
    {"a slow link before a fast one", {2, {40, 250}, 0}, NULL, NULL, 290, 2},
    {"a fast link before a slow one", {2, {250, 40}, 0}, NULL, NULL, 290, 2},
    {"a dead link and a good one", {2, {0, 200}, 0}, NULL, NULL, 200, 1},
    {"a limit on each connection", {1, {300}, 50}, NULL, NULL, 300, 8},
    {"two links with such a limit", {2, {200, 200}, 50}, NULL, NULL, 400, 8},
    {"four links and two rails", {4, {100, 100, 100, 100}, 0}, "MAX_RNDV_RAILS", "2", 200, 2},
    {"four links and one rail", {4, {100, 100, 100, 100}, 0}, "MAX_RNDV_RAILS", "1", 100, 1},
    {"four links and a cap of two", {4, {100, 100, 100, 100}, 0}, "LANE_LIMIT", "2", 300, 3}};

static ucp_worker_h sim_rails_workers[2];

static void sim_rails_step(ucs_time_t latest)
{
    unsigned count = ucp_worker_progress(sim_rails_workers[0]);

    if (count + ucp_worker_progress(sim_rails_workers[1]) == 0) {
        sim_advance_to(ucs_min(sim_next_deadline(), latest));
    }
}

static void sim_rails_wait(ucs_status_ptr_t request)
{
    ucs_time_t deadline = sim_now() + 10 * UCS_NSEC_PER_SEC;

    SIM_CHECK(!UCS_PTR_IS_ERR(request), "a transfer cannot start");
    if (request != NULL) {
        while ((ucp_request_check_status(request) == UCS_INPROGRESS) && (sim_now() < deadline)) {
            sim_rails_step(sim_now() + SIM_RAILS_LATENCY);
        }
        SIM_CHECK(ucp_request_check_status(request) == UCS_OK, "a transfer fails, or never ends");
        ucp_request_free(request);
    }
}

static void sim_rails_transfer(ucp_ep_h ep, ucp_worker_h receiver, uint8_t *inbox, size_t length)
{
    const ucp_request_param_t param   = {0};
    ucs_status_ptr_t          receive = ucp_tag_recv_nbx(receiver, inbox, length, 0, 0, &param);

    sim_rails_wait(ucp_tag_send_nbx(ep, sim_noise(), length, 0, &param));
    sim_rails_wait(receive);
}

static ucp_context_h sim_rails_make_context(const sim_rails_case_t *test)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_context_h      context;
    ucp_config_t      *config;

    SIM_CHECK(ucp_config_read(NULL, NULL, &config) == UCS_OK, "cannot read the settings");
    ucp_config_modify(config, "TLS", "all");
    ucp_config_modify(config, "NET_DEVICES", "all");
    if (test->setting != NULL) {
        ucp_config_modify(config, test->setting, test->value);
    }
    SIM_CHECK(ucp_init(&params, config, &context) == UCS_OK, "cannot make a context");
    ucp_config_release(config);
    return context;
}

static ucp_ep_h sim_rails_connect(ucp_worker_h from, ucp_worker_h to)
{
    ucp_worker_attr_t attr   = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t   params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_ep_h          ep;

    SIM_CHECK(ucp_worker_query(to, &attr) == UCS_OK, "cannot get an address");
    params.address = attr.address;
    SIM_CHECK(ucp_ep_create(from, &params, &ep) == UCS_OK, "cannot make an endpoint");
    ucp_worker_release_address(to, attr.address);
    return ep;
}

/* Lanes that are on trial come and go, so the fewest sockets at any time are those that last. */
static void sim_rails_measure(const sim_rails_case_t *test, ucp_ep_h ep, ucp_worker_h receiver,
                              uint8_t *inbox)
{
    unsigned   sockets = UINT32_MAX;
    ucs_time_t start   = 0;
    double     share;

    for (unsigned i = 0; i < SIM_RAILS_WARM_UP + SIM_RAILS_TRANSFERS; ++i) {
        start = (i == SIM_RAILS_WARM_UP) ? sim_now() : start;
        sim_rails_transfer(ep, receiver, inbox, SIM_RAILS_LENGTH);
        if (i >= SIM_RAILS_WARM_UP) {
            sockets = ucs_min(sockets, sim_network_count_open() / 2);
        }
    }

    share = SIM_RAILS_TRANSFERS * SIM_RAILS_LENGTH / ucs_time_to_sec(sim_now() - start) /
            (test->capacity * 1e6);
    printf("%8.2f of the capacity, on %u lasting sockets, with %s\n", share, sockets, test->name);
    SIM_CHECK(memcmp(inbox, sim_noise(), SIM_RAILS_LENGTH) == 0, "a payload arrives damaged");
    SIM_CHECK((share >= SIM_RAILS_GOAL) && (share <= 1), "that share is wrong");
    SIM_CHECK(sockets <= test->max_sockets, "those are too many sockets");
}

static void sim_rails_run_case(const sim_rails_case_t *test, unsigned sender)
{
    uint8_t      *inbox = sim_alloc(SIM_RAILS_LENGTH);
    ucp_context_h context;
    ucp_ep_h      eps[2];

    sim_network_start(SIM_RAILS_LATENCY);
    sim_transport_start_shaped(&test->shape);
    context = sim_rails_make_context(test);
    for (unsigned i = 0; i < 2; ++i) {
        SIM_CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &sim_rails_workers[i]) ==
                      UCS_OK,
                  "cannot make a worker");
    }
    for (unsigned i = 0; i < 2; ++i) {
        eps[i] = sim_rails_connect(sim_rails_workers[i], sim_rails_workers[1 - i]);
    }

    /* The first worker connects, so the second has to ask for its lanes. */
    for (unsigned i = 0; i < 100; ++i) {
        sim_rails_transfer(eps[0], sim_rails_workers[1], inbox, 100 * SIM_KIB);
    }
    SIM_CHECK(sim_network_count_open() == 2, "short messages take more than one socket");

    sim_rails_measure(test, eps[sender], sim_rails_workers[1 - sender], inbox);
    for (ucs_time_t end = sim_now() + 3 * UCS_NSEC_PER_SEC; sim_now() < end;) {
        sim_rails_step(end);
    }
    SIM_CHECK(sim_network_count_open() == 2, "idle lanes stay open");

    ucp_worker_destroy(sim_rails_workers[0]);
    ucp_worker_destroy(sim_rails_workers[1]);
    ucp_cleanup(context);
    sim_network_finish();
    free(inbox);
}

void sim_rails_run(void)
{
    for (unsigned i = 0; i < ucs_static_array_size(sim_rails_cases); ++i) {
        sim_world_start(1 + i);
        sim_rails_run_case(&sim_rails_cases[i], i % 2);
        sim_world_finish();
    }
}
