/* Lives of UCP: two workers connect, use every protocol, and close. */
#include "sweep.h"

#include <ucp/api/ucp.h>

#include <netinet/in.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { SWEEP_MAX_REQUESTS = 32, SWEEP_LONG = 300000, SWEEP_AM_ID = 70 };

typedef struct {
    ucp_worker_h   worker;
    ucp_address_t *address;
    ucp_ep_h       ep;
} sweep_side_t;

static struct {
    ucp_context_h  context;
    sweep_side_t   a, b; /* the first sends */
    ucp_listener_h listener;
    ucp_mem_h      regions[2];
    ucp_rkey_h     rkeys[2];
    void          *requests[SWEEP_MAX_REQUESTS];
    unsigned       num_requests;
    uint8_t       *source, *target, *memory;
    void          *am_data;
    int            has_failed;
} life;

static const ucp_request_param_t sweep_plain;

static int sweep_ok(ucs_status_t status)
{
    life.has_failed |= (status != UCS_OK);
    return !life.has_failed;
}

static void sweep_progress(void)
{
    if (ucp_worker_progress(life.a.worker) + ucp_worker_progress(life.b.worker) == 0) {
        sched_yield();
    }
}

static int sweep_start(ucs_status_ptr_t result)
{
    if (!UCS_PTR_IS_PTR(result)) {
        return sweep_ok(UCS_PTR_STATUS(result));
    }

    SWEEP_CHECK(life.num_requests < SWEEP_MAX_REQUESTS);
    life.requests[life.num_requests++] = result;
    return !life.has_failed;
}

/* Waits for all requests, or for the first error anywhere. */
static int sweep_finish(void)
{
    while (!life.has_failed && (life.num_requests > 0)) {
        sweep_progress();
        for (unsigned i = life.num_requests; i-- > 0;) {
            ucs_status_t status = ucp_request_check_status(life.requests[i]);

            if (status != UCS_INPROGRESS) {
                sweep_ok(status);
                ucp_request_free(life.requests[i]);
                life.requests[i] = life.requests[--life.num_requests];
            }
        }
    }
    return !life.has_failed;
}

static int sweep_has_arrived(size_t length)
{
    if (!sweep_finish()) {
        return 0;
    }

    SWEEP_CHECK(memcmp(life.source, life.target, length) == 0);
    memset(life.target, 0, length);
    return 1;
}

/* Opening. */

static int sweep_open_context(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                             UCP_FEATURE_RMA | UCP_FEATURE_AMO64 |
                                             UCP_FEATURE_WAKEUP};
    ucp_config_t      *config;

    if (sweep_ok(ucp_config_read("SWEEP", NULL, &config))) {
        if (sweep_ok(ucp_config_modify(config, "SHM_DEVICES", "memory"))) {
            sweep_ok(ucp_init(&params, config, &life.context));
        }
        ucp_config_release(config);
    }
    return !life.has_failed;
}

static int sweep_open_worker(sweep_side_t *side)
{
    size_t length;

    return sweep_ok(ucp_worker_create(life.context, &(ucp_worker_params_t){0}, &side->worker)) &&
           sweep_ok(ucp_worker_get_address(side->worker, &side->address, &length));
}

static int sweep_open_workers(void)
{
    if (!sweep_open_context() || !sweep_open_worker(&life.a)) {
        return 0;
    }

    sweep_begin();
    return sweep_open_worker(&life.b);
}

static void sweep_on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    SWEEP_CHECK(status != UCS_OK);
    life.has_failed = 1;
}

static int sweep_open_ep(sweep_side_t *side, ucp_ep_params_t params)
{
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                         UCP_EP_PARAM_FIELD_FLAGS;
    params.err_mode       = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.cb = sweep_on_error;
    return sweep_ok(ucp_ep_create(side->worker, &params, &side->ep));
}

static int sweep_dial(sweep_side_t *from, const sweep_side_t *to)
{
    return sweep_open_ep(from, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                                 .address    = to->address,
                                                 .flags      = UCP_EP_PARAMS_FLAGS_NO_LOOPBACK});
}

static void sweep_on_request(ucp_conn_request_h request, void *arg)
{
    if (life.b.ep != NULL) {
        ucp_listener_reject(life.listener, request); /* the client's second try */
        return;
    }
    sweep_open_ep(&life.b, (ucp_ep_params_t){.field_mask   = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                             .conn_request = request});
}

static int sweep_meet_at_listener(void)
{
    const struct sockaddr_in    any    = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    const ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                          .sockaddr = {(const struct sockaddr *)&any, sizeof(any)},
                                          .conn_handler.cb = sweep_on_request};
    ucp_listener_attr_t         attr   = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};

    if (sweep_ok(ucp_listener_create(life.b.worker, &params, &life.listener)) &&
        sweep_ok(ucp_listener_query(life.listener, &attr))) {
        sweep_open_ep(&life.a, (ucp_ep_params_t){
                                   .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR,
                                   .flags      = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                                   .sockaddr   = {(struct sockaddr *)&attr.sockaddr, sizeof(any)}});
    }
    while (!life.has_failed && (life.b.ep == NULL)) {
        sweep_progress();
    }
    return !life.has_failed;
}

/* The protocols. */

static int sweep_receive(size_t length, ucp_tag_t tag)
{
    return sweep_start(
        ucp_tag_recv_nbx(life.b.worker, life.target, length, tag, UINT64_MAX, &sweep_plain));
}

static int sweep_expected_tag(size_t length)
{
    return sweep_receive(length, 0) &&
           sweep_start(ucp_tag_send_sync_nbx(life.a.ep, life.source, length, 0, &sweep_plain)) &&
           sweep_has_arrived(length);
}

/* Enough of them, and taken from the back, that the queue is indexed. */
static int sweep_unexpected_tags(size_t length, ucp_tag_t count)
{
    ucp_tag_recv_info_t info;

    for (ucp_tag_t tag = 1; !life.has_failed && (tag <= count); ++tag) {
        sweep_start(ucp_tag_send_nbx(life.a.ep, life.source, length, tag, &sweep_plain));
    }
    while (!life.has_failed && !ucp_tag_probe_nb(life.b.worker, count, UINT64_MAX, 0, &info)) {
        sweep_progress();
    }
    for (ucp_tag_t tag = count; !life.has_failed && (tag > 0); --tag) {
        sweep_receive(length, tag);
    }
    return sweep_has_arrived(length);
}

static ucs_status_t sweep_on_am(void *arg, const void *header, size_t header_length, void *data,
                                size_t length, const ucp_am_recv_param_t *param)
{
    life.am_data = data;
    return UCS_INPROGRESS;
}

static int sweep_am(size_t length)
{
    const ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                          UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                          UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                            .id    = SWEEP_AM_ID,
                                            .flags = UCP_AM_FLAG_PERSISTENT_DATA,
                                            .cb    = sweep_on_am};
    const ucp_request_param_t    param   = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                            .flags =
                                                UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_COPY_HEADER};

    life.am_data = NULL;
    if (sweep_ok(ucp_worker_set_am_recv_handler(life.b.worker, &handler))) {
        sweep_start(
            ucp_am_send_nbx(life.a.ep, SWEEP_AM_ID, "head", 4, life.source, length, &param));
    }
    while (!life.has_failed && (life.am_data == NULL)) {
        sweep_progress();
    }
    return !life.has_failed &&
           sweep_start(ucp_am_recv_data_nbx(life.b.worker, life.am_data, life.target, length,
                                            &sweep_plain)) &&
           sweep_has_arrived(length);
}

static int sweep_stream(size_t length)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_STREAM_RECV_FLAG_WAITALL};
    size_t                    received;

    /* The tag follows the data, so that is stored before its receive comes. */
    return sweep_start(ucp_stream_send_nbx(life.a.ep, life.source, length, &sweep_plain)) &&
           sweep_expected_tag(8) &&
           sweep_start(ucp_stream_recv_nbx(life.b.ep, life.target, length, &received, &param)) &&
           sweep_has_arrived(length);
}

static int sweep_open_region(int is_allocated, uint64_t *address_p)
{
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                       UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                       UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                         .address = is_allocated ? NULL : life.memory,
                                         .length  = SWEEP_LONG,
                                         .flags   = is_allocated ? UCP_MEM_MAP_ALLOCATE : 0};
    ucp_mem_attr_t             attr   = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    void                      *key;
    size_t                     length;

    if (sweep_ok(ucp_mem_map(life.context, &params, &life.regions[is_allocated])) &&
        sweep_ok(ucp_mem_query(life.regions[is_allocated], &attr)) &&
        sweep_ok(ucp_rkey_pack(life.context, life.regions[is_allocated], &key, &length))) {
        sweep_ok(ucp_ep_rkey_unpack(life.a.ep, key, &life.rkeys[is_allocated]));
        ucp_rkey_buffer_release(key);
    }
    *address_p = (uintptr_t)attr.address;
    return !life.has_failed;
}

static int sweep_remote_memory(int is_allocated)
{
    const ucp_request_param_t fetch = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                       UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                       .datatype     = ucp_dt_make_contig(8),
                                       .reply_buffer = life.target};
    ucp_rkey_h               *rkey  = &life.rkeys[is_allocated];
    ucp_ep_h                  ep    = life.a.ep;
    uint64_t                  address;

    return sweep_open_region(is_allocated, &address) &&
           sweep_start(ucp_put_nbx(ep, life.source, SWEEP_LONG, address, *rkey, &sweep_plain)) &&
           sweep_start(ucp_worker_flush_nbx(life.a.worker, &sweep_plain)) && sweep_finish() &&
           sweep_start(ucp_get_nbx(ep, life.target, SWEEP_LONG, address, *rkey, &sweep_plain)) &&
           sweep_has_arrived(SWEEP_LONG) &&
           sweep_start(
               ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, life.source, 1, address, *rkey, &fetch)) &&
           sweep_has_arrived(8);
}

static int sweep_use_all(void)
{
    return sweep_expected_tag(8) && sweep_expected_tag(SWEEP_LONG) &&
           sweep_unexpected_tags(8, 12) && sweep_unexpected_tags(1000, 1) &&
           sweep_unexpected_tags(12000, 1) && sweep_unexpected_tags(SWEEP_LONG, 1) && sweep_am(8) &&
           sweep_am(12000) && sweep_am(SWEEP_LONG) && sweep_stream(12000) &&
           sweep_remote_memory(0) && sweep_remote_memory(1);
}

/* Closing. */

static void sweep_close_in_order(void)
{
    ucp_ep_h ep = life.a.ep;

    life.a.ep = NULL;
    if (sweep_start(ucp_ep_close_nbx(ep, &sweep_plain))) {
        /* The other end hears of this as an error. */
        while ((life.num_requests > 0) &&
               (ucp_request_check_status(life.requests[0]) == UCS_INPROGRESS)) {
            sweep_progress();
        }
        life.has_failed =
            (life.num_requests > 0) && (ucp_request_check_status(life.requests[0]) != UCS_OK);
    }
}

static void sweep_close_worker(sweep_side_t *side)
{
    if (side->address != NULL) {
        ucp_worker_release_address(side->worker, side->address);
    }
    if (side->worker != NULL) {
        ucp_worker_destroy(side->worker);
    }
}

/* Endpoints that are left go with their workers. */
static int sweep_close(void)
{
    int is_whole = !life.has_failed;

    while (life.num_requests > 0) {
        ucp_request_free(life.requests[--life.num_requests]);
    }
    for (int i = 0; i < 2; ++i) {
        if (life.rkeys[i] != NULL) {
            ucp_rkey_destroy(life.rkeys[i]);
        }
        if (life.regions[i] != NULL) {
            ucp_mem_unmap(life.context, life.regions[i]);
        }
    }
    if (life.listener != NULL) {
        ucp_listener_destroy(life.listener);
    }
    if (life.b.worker != life.a.worker) {
        sweep_close_worker(&life.b);
    }
    sweep_close_worker(&life.a);
    if (life.context != NULL) {
        ucp_cleanup(life.context);
    }

    free(life.source);
    free(life.target);
    free(life.memory);
    memset(&life, 0, sizeof(life));
    return is_whole;
}

/* The lives. */

static void sweep_make_buffers(void)
{
    life.source = sweep_pattern(SWEEP_LONG, 1);
    life.target = sweep_pattern(SWEEP_LONG, 2);
    life.memory = sweep_pattern(SWEEP_LONG, 3);
}

static int sweep_start_up(void)
{
    sweep_begin();
    if (sweep_open_context()) {
        sweep_open_worker(&life.a);
    }
    return sweep_close();
}

static int sweep_alone(void)
{
    sweep_make_buffers();
    if (sweep_open_context() && sweep_open_worker(&life.a)) {
        life.b = life.a;
        sweep_begin();
        if (sweep_dial(&life.a, &life.b) && sweep_dial(&life.b, &life.a) && sweep_use_all()) {
            sweep_close_in_order();
        }
    }
    return sweep_close();
}

static int sweep_pair(void)
{
    sweep_make_buffers();
    if (sweep_open_workers() && sweep_dial(&life.a, &life.b) && sweep_dial(&life.b, &life.a) &&
        sweep_use_all()) {
        sweep_close_in_order();
    }
    return sweep_close();
}

static int sweep_client_and_server(void)
{
    sweep_make_buffers();
    if (sweep_open_context() && sweep_open_worker(&life.a) && sweep_open_worker(&life.b)) {
        sweep_begin();
        if (sweep_meet_at_listener() && sweep_stream(8)) {
            sweep_close_in_order();
        }
    }
    return sweep_close();
}

const sweep_life_t sweep_ucp_lives[] = {{"start", "self,posix,tcp,udp", sweep_start_up},
                                        {"self", "self", sweep_alone},
                                        {"posix", "posix", sweep_pair},
                                        {"tcp", "tcp", sweep_pair},
                                        {"udp", "udp", sweep_pair},
                                        {"listener-posix", "posix", sweep_client_and_server},
                                        {"listener-tcp", "tcp", sweep_client_and_server},
                                        {"listener-udp", "udp", sweep_client_and_server},
                                        {NULL, NULL, NULL}};
