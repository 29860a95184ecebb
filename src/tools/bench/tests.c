/* The timed loops, and the UCP operations that they repeat. Setting up and checking the buffers
 * happens outside, in batch.c. */

#include "tests.h"

#include <tools/tool.h>

#include <inttypes.h>
#include <string.h>

enum { BENCH_TAG = 0x1337, BENCH_AM_ID = 1, BENCH_DEFAULT_WINDOW = 32 };

#define BENCH_FEATURES_ATOMIC (UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64)
#define BENCH_PARAM_CALLBACK  (UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA)

typedef union {
    uint32_t u32;
    uint64_t u64;
} bench_word_t;

/* ---- Operations ---- */

static void bench_check_length(const bench_link_t *link, size_t length)
{
    if (ucs_unlikely(length != link->size)) {
        tool_fail("wrong data: a message of %zu bytes arrived with %zu", link->size, length);
    }
}

static void bench_received(void *request, ucs_status_t status, size_t length, void *arg)
{
    bench_link_t *link = arg;

    bench_link_complete(request, status, &link->recvs);
    bench_check_length(link, length);
}

static void bench_tag_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                               void *arg)
{
    bench_received(request, status, (status == UCS_OK) ? info->length : 0, arg);
}

static void bench_tag_send(bench_link_t *link, size_t offset)
{
    bench_link_count(tool_ucp.tag_send_nbx(link->ep, link->outbox + offset, link->size, BENCH_TAG,
                                           &link->send_param),
                     &link->sends);
}

static void bench_tag_send_sync(bench_link_t *link, size_t offset)
{
    bench_link_count(tool_ucp.tag_send_sync_nbx(link->ep, link->outbox + offset, link->size,
                                                BENCH_TAG, &link->send_param),
                     &link->sends);
}

static void bench_tag_recv(bench_link_t *link, size_t offset)
{
    ucp_request_param_t param = {
        .op_attr_mask = BENCH_PARAM_CALLBACK, .cb.recv = bench_tag_received, .user_data = link};

    bench_link_count(tool_ucp.tag_recv_nbx(link->worker, link->inbox + offset, link->size,
                                           BENCH_TAG, UINT64_MAX, &param),
                     &link->recvs);
}

static void bench_stream_send(bench_link_t *link, size_t offset)
{
    bench_link_count(
        tool_ucp.stream_send_nbx(link->ep, link->outbox + offset, link->size, &link->send_param),
        &link->sends);
}

static void bench_stream_recv(bench_link_t *link, size_t offset)
{
    ucp_request_param_t param = {.op_attr_mask   = BENCH_PARAM_CALLBACK | UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags          = UCP_STREAM_RECV_FLAG_WAITALL,
                                 .cb.recv_stream = bench_received,
                                 .user_data      = link};
    size_t              length;

    bench_link_count(
        tool_ucp.stream_recv_nbx(link->ep, link->inbox + offset, link->size, &length, &param),
        &link->recvs);
}

static void bench_am_send(bench_link_t *link, size_t offset)
{
    bench_link_count(tool_ucp.am_send_nbx(link->ep, BENCH_AM_ID, NULL, 0, link->outbox + offset,
                                          link->size, &link->send_param),
                     &link->sends);
}

/* Nothing is posted for an active message; one more is merely due. */
static void bench_am_recv(bench_link_t *link, size_t offset)
{
    ++link->recvs;
}

static void bench_am_fetch(bench_link_t *link, void *descriptor, void *slot)
{
    ucp_request_param_t param = {
        .op_attr_mask = BENCH_PARAM_CALLBACK, .cb.recv_am = bench_received, .user_data = link};

    bench_link_count(tool_ucp.am_recv_data_nbx(link->worker, descriptor, slot, link->size, &param),
                     &link->recvs);
}

static ucs_status_t bench_am_arrived(void *arg, const void *header, size_t header_length,
                                     void *data, size_t length, const ucp_am_recv_param_t *param)
{
    bench_link_t *link = arg;
    uint8_t      *slot;

    if (ucs_unlikely(link->am_arrived == link->count)) {
        tool_fail("wrong data: more active messages arrived than were sent");
    }
    bench_check_length(link, length);
    slot = link->inbox + (link->am_arrived++ * link->step);

    --link->recvs;
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        bench_am_fetch(link, data, slot);
        return UCS_INPROGRESS;
    }
    if (length > 0) {
        memcpy(slot, data, length);
    }
    return UCS_OK;
}

static void bench_put(bench_link_t *link, size_t offset)
{
    bench_link_count(tool_ucp.put_nbx(link->ep, link->outbox + offset, link->size,
                                      link->remote_inbox + offset, link->rkey, &link->send_param),
                     &link->sends);
}

static void bench_get(bench_link_t *link, size_t offset)
{
    bench_link_count(tool_ucp.get_nbx(link->ep, link->inbox + offset, link->size,
                                      link->remote_outbox + offset, link->rkey, &link->send_param),
                     &link->sends);
}

static bench_word_t bench_word(size_t size, uint64_t value)
{
    bench_word_t word = {.u64 = 0};

    if (size == sizeof(word.u32)) {
        word.u32 = value;
    } else {
        word.u64 = value;
    }
    return word;
}

static ucp_request_param_t bench_atomic_param(const bench_link_t *link)
{
    ucp_request_param_t param = link->send_param;

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param.datatype = ucp_dt_make_contig(link->size);
    return param;
}

/* ---- Loops ---- */

/* The clock is read while the message is on its way, where that costs nothing. */
static void bench_ping(const bench_test_t *test, bench_link_t *link)
{
    for (uint64_t i = 0; i < link->count; ++i) {
        test->send(link, i * link->step);
        test->recv(link, i * link->step);
        bench_timer_lap(&link->timer);
        bench_link_wait(link, &link->recvs, 0);
        bench_link_wait(link, &link->sends, 0);
    }
}

static void bench_pong(const bench_test_t *test, bench_link_t *link)
{
    for (uint64_t i = 0; i < link->count; ++i) {
        test->recv(link, i * link->step);
        bench_link_wait(link, &link->recvs, 0);
        bench_link_wait(link, &link->sends, 0);
        test->send(link, i * link->step);
    }
    bench_link_wait(link, &link->sends, 0);
}

static void bench_source(const bench_test_t *test, bench_link_t *link)
{
    for (uint64_t i = 0; i < link->count; ++i) {
        bench_link_wait(link, &link->sends, link->window - 1);
        bench_timer_lap(&link->timer);
        test->send(link, i * link->step);
    }
    bench_link_wait(link, &link->sends, 0);
}

static void bench_sink(const bench_test_t *test, bench_link_t *link)
{
    for (uint64_t i = 0; i < link->count; ++i) {
        bench_link_wait(link, &link->recvs, link->window - 1);
        test->recv(link, i * link->step);
    }
    bench_link_wait(link, &link->recvs, 0);
}

/* The target of one-sided operations, which over a socket need its progress. */
static void bench_target(const bench_test_t *test, bench_link_t *link)
{
    bench_link_serve(link);
}

/* A put announces itself by its last byte, which is never 0 and differs from the one before. */
static void bench_put_marked(bench_link_t *link, uint64_t i)
{
    bench_link_wait(link, &link->sends, 0);
    link->outbox[(i * link->step) + link->size - 1] = 1 + (i % 255);
    bench_put(link, i * link->step);
}

static void bench_await_mark(bench_link_t *link, uint64_t i)
{
    const uint8_t *mark = &link->inbox[(i * link->step) + link->size - 1];

    while (__atomic_load_n(mark, __ATOMIC_ACQUIRE) != (1 + (i % 255))) {
        bench_link_progress(link);
    }
}

static void bench_put_ping(const bench_test_t *test, bench_link_t *link)
{
    for (uint64_t i = 0; i < link->count; ++i) {
        bench_put_marked(link, i);
        bench_timer_lap(&link->timer);
        bench_await_mark(link, i);
    }
}

static void bench_put_pong(const bench_test_t *test, bench_link_t *link)
{
    for (uint64_t i = 0; i < link->count; ++i) {
        bench_await_mark(link, i);
        bench_put_marked(link, i);
    }
    bench_link_flush(link);
}

static void bench_add(const bench_test_t *test, bench_link_t *link)
{
    ucp_request_param_t param = bench_atomic_param(link);
    bench_word_t        one   = bench_word(link->size, 1);

    for (uint64_t i = 0; i < link->count; ++i) {
        bench_link_wait(link, &link->sends, link->window - 1);
        bench_timer_lap(&link->timer);
        bench_link_count(tool_ucp.atomic_op_nbx(link->ep, UCP_ATOMIC_OP_ADD, &one, 1,
                                                link->remote_inbox, link->rkey, &param),
                         &link->sends);
    }
    bench_link_wait(link, &link->sends, 0);
}

/* Each kind of operation is arranged to find i in the counter and to leave i + 1. */
static void bench_fetch(const bench_test_t *test, bench_link_t *link)
{
    ucp_atomic_op_t     op    = test->atomic_op;
    ucp_request_param_t param = bench_atomic_param(link);
    bench_word_t        operand, reply;

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    param.reply_buffer = &reply;

    for (uint64_t i = 0; i < link->count; ++i) {
        uint64_t value = (op == UCP_ATOMIC_OP_ADD) ? 1 : (op == UCP_ATOMIC_OP_SWAP) ? (i + 1) : i;

        operand = bench_word(link->size, value);
        reply   = bench_word(link->size, i + 1); /* what compare-and-swap stores */
        bench_timer_lap(&link->timer);
        bench_link_count(tool_ucp.atomic_op_nbx(link->ep, op, &operand, 1, link->remote_inbox,
                                                link->rkey, &param),
                         &link->sends);
        bench_link_wait(link, &link->sends, 0);
        if (ucs_unlikely((link->size == sizeof(reply.u32)) ? (reply.u32 != (uint32_t)i)
                                                           : (reply.u64 != i))) {
            tool_fail("wrong data: operation %" PRIu64 " of %s fetched another value", i,
                      test->name);
        }
    }
}

/* ---- The catalogue ---- */

/* clang-format off */
#define BENCH_LATENCY(_name, _summary, _features, _send, _recv) \
    {_name, _summary, _features, BENCH_PINGPONG, BENCH_DATA_BOTH_WAYS, \
     .loops = {bench_ping, bench_pong}, .send = _send, .recv = _recv}

#define BENCH_BANDWIDTH(_name, _summary, _features, _send, _recv) \
    {_name, _summary, _features, BENCH_RATE, BENCH_DATA_PUSHED, \
     .loops = {bench_source, bench_sink}, .send = _send, .recv = _recv}

#define BENCH_FETCHING(_name, _summary, _op) \
    {_name, _summary, BENCH_FEATURES_ATOMIC, BENCH_FETCH, BENCH_DATA_COUNTER, \
     .loops = {bench_fetch, bench_target}, .atomic_op = _op}

const bench_test_t bench_tests[BENCH_NUM_TESTS] = {
    BENCH_LATENCY("tag_lat", "tagged messages, one-way latency",
                  UCP_FEATURE_TAG, bench_tag_send, bench_tag_recv),
    BENCH_BANDWIDTH("tag_bw", "tagged messages, rate and bandwidth",
                    UCP_FEATURE_TAG, bench_tag_send, bench_tag_recv),
    BENCH_LATENCY("tag_sync_lat", "synchronous sends, one-way latency",
                  UCP_FEATURE_TAG, bench_tag_send_sync, bench_tag_recv),
    BENCH_BANDWIDTH("tag_sync_bw", "synchronous sends, rate and bandwidth",
                    UCP_FEATURE_TAG, bench_tag_send_sync, bench_tag_recv),
    {"ucp_put_lat", "puts, one-way latency", UCP_FEATURE_RMA, BENCH_PINGPONG, BENCH_DATA_MARKED,
     .loops = {bench_put_ping, bench_put_pong}},
    {"ucp_put_bw", "puts, rate and bandwidth", UCP_FEATURE_RMA, BENCH_RATE, BENCH_DATA_PUSHED,
     .loops = {bench_source, bench_target}, .send = bench_put},
    {"ucp_get", "gets, round trip", UCP_FEATURE_RMA, BENCH_FETCH, BENCH_DATA_PULLED,
     .loops = {bench_source, bench_target}, .send = bench_get},
    {"ucp_add", "atomic add, rate", BENCH_FEATURES_ATOMIC, BENCH_RATE, BENCH_DATA_COUNTER,
     .loops = {bench_add, bench_target}},
    BENCH_FETCHING("ucp_fadd", "atomic fetch-and-add, round trip", UCP_ATOMIC_OP_ADD),
    BENCH_FETCHING("ucp_swap", "atomic swap, round trip", UCP_ATOMIC_OP_SWAP),
    BENCH_FETCHING("ucp_cswap", "atomic compare-and-swap, round trip", UCP_ATOMIC_OP_CSWAP),
    BENCH_LATENCY("ucp_am_lat", "active messages, one-way latency",
                  UCP_FEATURE_AM, bench_am_send, bench_am_recv),
    BENCH_BANDWIDTH("ucp_am_bw", "active messages, rate and bandwidth",
                    UCP_FEATURE_AM, bench_am_send, bench_am_recv),
    BENCH_LATENCY("stream_lat", "streams, one-way latency",
                  UCP_FEATURE_STREAM, bench_stream_send, bench_stream_recv),
    BENCH_BANDWIDTH("stream_bw", "streams, rate and bandwidth",
                    UCP_FEATURE_STREAM, bench_stream_send, bench_stream_recv),
};
/* clang-format on */

int bench_test_is_one_sided(const bench_test_t *test)
{
    return (test->features & (UCP_FEATURE_RMA | BENCH_FEATURES_ATOMIC)) != 0;
}

int bench_test_takes_size(const bench_test_t *test, uint64_t size)
{
    if (test->data == BENCH_DATA_COUNTER) {
        return (size == sizeof(uint32_t)) || (size == sizeof(uint64_t));
    }
    if (size == 0) {
        return (test->features & (UCP_FEATURE_TAG | UCP_FEATURE_AM)) != 0;
    }
    return size <= BENCH_MAX_SIZE;
}

long bench_test_window(const bench_test_t *test, long requested)
{
    if (test->shape == BENCH_RATE) {
        return requested ?: BENCH_DEFAULT_WINDOW;
    }
    return (test->data == BENCH_DATA_PULLED) ? (requested ?: 1) : 1;
}

int bench_test_is_latency(const bench_test_t *test, long window)
{
    return (test->shape != BENCH_RATE) && (window == 1);
}

void bench_test_prepare(const bench_test_t *test, bench_link_t *link)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id    = BENCH_AM_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb    = bench_am_arrived,
        .arg   = link,
    };

    if (test->features & UCP_FEATURE_AM) {
        tool_library_check(tool_ucp.worker_set_am_recv_handler(link->worker, &param),
                           "set an active-message handler");
    }
}
