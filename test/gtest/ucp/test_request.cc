/* The rules for requests and callbacks that MPI libraries rely on, and the deprecated calls. */
#include "tag_fixture.h"

#include <cstring>
#include <utility>

static unsigned            num_callbacks, num_inits, num_cleanups;
static ucp_tag_recv_info_t last_info;

static void count_send(void *, ucs_status_t status)
{
    EXPECT_EQ(UCS_OK, status);
    ++num_callbacks;
}

static void count_recv(void *request, ucs_status_t status, ucp_tag_recv_info_t *info)
{
    last_info = *info;
    count_send(request, status);
}

static const ucp_datatype_t BYTE = ucp_dt_make_contig(1);

class ucp_request : public ucp_tag_test
{
  protected:
    void SetUp() override
    {
        ucp_tag_test::SetUp();
        num_callbacks = num_inits = num_cleanups = 0;
    }

    /* The end of raw memory of the size that the context asks for, with nothing after it. */
    void *own_request()
    {
        ucp_context_attr_t attr = {};

        attr.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE;
        EXPECT_EQ(UCS_OK, ucp_context_query(a->context, &attr));
        return add_transfer(bytes(attr.request_size, 0xa5)).data.data() + attr.request_size;
    }

    ucs_status_t poll(void *request)
    {
        progress_until([&] { return ucp_request_is_completed(request); });
        return ucp_request_test(request, &last_info);
    }
};

TEST_P(ucp_request, the_clients_area_is_set_up_once_and_left_alone)
{
    context_params.field_mask |= UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_REQUEST_INIT |
                                 UCP_PARAM_FIELD_REQUEST_CLEANUP;
    context_params.request_size = 160;
    context_params.request_init = [](void *request) {
        memset(request, 0x5a, 160);
        ++num_inits;
    };
    context_params.request_cleanup = [](void *request) {
        EXPECT_EQ(0, memcmp(request, bytes(160, 0x5a).data(), 160));
        ++num_cleanups;
    };
    start_connected();
    ASSERT_TRUE(delivers(ep, b, LONG));

    unsigned warm_inits = num_inits;
    for (int i = 0; i < 300; ++i) {
        ASSERT_TRUE(delivers(ep, b));
    }
    EXPECT_EQ(warm_inits, num_inits);
    nodes.clear();
    EXPECT_GT(num_inits, 0u);
    EXPECT_EQ(num_inits, num_cleanups);
}

TEST_P(ucp_request, the_callers_own_holds_the_outcome_whatever_the_call_returns)
{
    start_connected();
    for (size_t length : {SHORT, MEDIUM, LONG}) {
        for (size_t room : {length, length - 1}) {
            for (bool is_expected : {true, false}) {
                bytes               data    = pattern(length), got(room);
                ucp_request_param_t sending = {}, receiving = {};

                sending.op_attr_mask = receiving.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST;
                sending.request                               = own_request();
                receiving.request                             = own_request();

                void *result = ucp_tag_send_nbx(ep, data.data(), length, 4, &sending);
                EXPECT_TRUE((result == nullptr) || (result == sending.request));
                ASSERT_TRUE(is_expected || arrives(b, 4));
                ucp_tag_recv_nbx(b->worker, got.data(), room, 0, 0, &receiving);

                ASSERT_EQ(UCS_OK, poll(sending.request));
                ASSERT_EQ((room < length) ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK,
                          poll(receiving.request));
                EXPECT_EQ(length, last_info.length);
                EXPECT_EQ(4u, last_info.sender_tag);
                EXPECT_TRUE(same_bytes(pattern(room), got));
            }
        }
    }
}

TEST_P(ucp_request, free_drops_the_callback_and_release_keeps_it_but_both_let_it_finish)
{
    bytes data = pattern(LONG, 1);

    start();
    ucp_request_free(ucp_tag_send_nb(ep, data.data(), LONG, BYTE, 1, count_send));
    EXPECT_TRUE(receives(recv(b, LONG, 1), LONG, 1));
    EXPECT_TRUE(delivers(ep, b, LONG));
    EXPECT_EQ(0u, num_callbacks);

    ucp_request_release(ucp_tag_send_nb(ep, data.data(), LONG, BYTE, 1, count_send));
    EXPECT_TRUE(receives(recv(b, LONG, 1), LONG, 1));
    EXPECT_TRUE(delivers(ep, b, LONG));
    EXPECT_EQ(1u, num_callbacks);
}

TEST_P(ucp_request, without_immediate_completion_the_callback_waits_for_progress)
{
    start_connected();
    transfer           &sent = add_transfer(pattern(SHORT, 1)), &got = add_transfer(bytes(SHORT));
    ucp_request_param_t sending = sent.send_param(), receiving = got.recv_param();

    sending.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    sent.started(ucp_tag_send_nbx(ep, sent.data.data(), SHORT, 1, &sending));
    EXPECT_NE(nullptr, sent.request);
    EXPECT_EQ(UCS_OK, outcome(sent));

    ASSERT_TRUE(arrives(b, 1));
    receiving.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    got.started(ucp_tag_recv_nbx(b->worker, got.data.data(), SHORT, 1, EXACT, &receiving));
    ASSERT_NE(nullptr, got.request);
    ucp_request_cancel(b->worker, got.request); /* too late */
    ucp_worker_progress(b->worker);
    EXPECT_EQ(UCS_OK, got.status);
    EXPECT_TRUE(receives(got, SHORT, 1));
}

TEST_P(ucp_request, forced_immediate_completion_does_all_or_nothing)
{
    ucp_request_param_t now  = {};
    bytes               data = pattern(LONG, 1), got(1000);
    unsigned            sent = 0;

    start();
    now.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    auto try_send    = [&](size_t length) {
        return UCS_PTR_RAW_STATUS(ucp_tag_send_nbx(ep, data.data(), length, 1, &now));
    };
    auto try_recv = [&] {
        return UCS_PTR_RAW_STATUS(ucp_tag_recv_nbx(b->worker, got.data(), 1000, 0, 0, &now));
    };

    EXPECT_EQ(UCS_ERR_NO_RESOURCE, try_recv());
    ASSERT_TRUE(progress_until([&] { return try_send(1000) == UCS_OK; }));
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, try_send(LONG));
    for (sent = 1; (sent < 100000) && (try_send(1000) == UCS_OK); ++sent) {
    }
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, try_send(1000));

    for (; sent > 0; --sent) {
        ASSERT_TRUE(progress_until([&] { return try_recv() == UCS_OK; }));
        ASSERT_TRUE(same_bytes(pattern(1000, 1), got));
    }
    EXPECT_TRUE(delivers(ep, b));
    EXPECT_EQ(nullptr, probe(b, 0, 0));
}

/* A caller that only ever retries has no other send to ask for credit on its behalf. */
TEST_P(ucp_request, retrying_a_forced_send_gets_past_the_first_credit)
{
    ucp_request_param_t now = {};
    bytes               data(1000);

    start();
    now.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    for (unsigned i = 0; i < 1000; ++i) {
        ASSERT_TRUE(progress_until([&] {
            return ucp_tag_send_nbx(ep, data.data(), data.size(), i, &now) == nullptr;
        })) << i;
    }
    EXPECT_TRUE(arrives(b, 999));
}

TEST_P(ucp_request, callbacks_can_receive_send_and_progress)
{
    const size_t          lengths[] = {SHORT, MEDIUM, LONG / 3};
    unsigned              round     = 0;
    std::function<void()> next      = [&] {
        if (++round < 30) {
            recv(b, LONG / 3, round).then = next;
            send(ep, lengths[round % 3], round, round % 2);
            ucp_worker_progress(b->worker);
        }
    };

    start();
    next();
    ASSERT_TRUE(progress_until([&] { return round == 30; }));
    for (unsigned i = 1; i < 30; ++i) {
        EXPECT_TRUE(receives(transfers[2 * i - 2], lengths[i % 3], i));
        EXPECT_EQ(UCS_OK, outcome(transfers[2 * i - 1]));
    }
}

TEST_P(ucp_request, a_callback_can_close_its_own_endpoint)
{
    start_connected({}, true);
    for (uint32_t flags : {0u, uint32_t(UCP_EP_CLOSE_FLAG_FORCE)}) {
        ucp_ep_h  doomed = a->connect(*b);
        transfer &first = send(doomed, LONG, 1), &second = send(doomed, LONG, 2);
        transfer &closed = add_transfer();

        first.then = [&] {
            ucp_request_param_t param = closed.send_param();

            param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
            param.flags = flags;
            closed.started(ucp_ep_close_nbx(doomed, &param));
        };
        EXPECT_TRUE(receives(recv(b, LONG, 1), LONG, 1));
        EXPECT_EQ(UCS_OK, outcome(first));
        EXPECT_TRUE((flags != 0) || receives(recv(b, LONG, 2), LONG, 2));
        EXPECT_EQ((flags != 0) ? UCS_ERR_CANCELED : UCS_OK, outcome(second));
        EXPECT_EQ(UCS_OK, outcome(closed));
    }
}

TEST_P(ucp_request, deprecated_receives_always_return_a_request_and_call_back_later)
{
    bytes data = pattern(SHORT), got(SHORT);

    start_connected();
    for (auto [is_sync, claim] : {std::pair{0, 0}, {0, 1}, {1, 0}, {1, 1}}) {
        void *sent = (is_sync ? ucp_tag_send_sync_nb : ucp_tag_send_nb)(ep, data.data(), SHORT,
                                                                        BYTE, 6, count_send);

        num_callbacks = 0;
        last_info     = {};
        ASSERT_TRUE(arrives(b, 6));

        const unsigned sends_done = num_callbacks; /* a plain send need not wait for its receive */

        void *request =
            claim ? ucp_tag_msg_recv_nb(b->worker, got.data(), SHORT, BYTE, probe(b, 6, EXACT, 1),
                                        count_recv)
                  : ucp_tag_recv_nb(b->worker, got.data(), SHORT, BYTE, 6, EXACT, count_recv);
        ASSERT_TRUE(UCS_PTR_IS_PTR(request));
        EXPECT_EQ(sends_done, num_callbacks);
        EXPECT_EQ(UCS_OK, wait(request));
        EXPECT_EQ(UCS_OK, wait(sent));
        EXPECT_EQ((sent == nullptr) ? 1u : 2u, num_callbacks);
        EXPECT_EQ(SHORT, last_info.length);
        EXPECT_EQ(6u, last_info.sender_tag);
        EXPECT_TRUE(same_bytes(data, std::exchange(got, bytes(SHORT))));
    }
}

TEST_P(ucp_request, deprecated_calls_work_in_the_callers_memory)
{
    start_connected();
    for (size_t length : {SHORT, LONG}) {
        bytes data    = pattern(length), got(length);
        void *sending = own_request(), *receiving = own_request();

        ucs_status_t status = ucp_tag_send_nbr(ep, data.data(), length, BYTE, 7, sending);
        EXPECT_EQ((length == SHORT) ? UCS_OK : UCS_INPROGRESS, status);
        ASSERT_TRUE(arrives(b, 7));
        EXPECT_FALSE(UCS_STATUS_IS_ERR(
            ucp_tag_recv_nbr(b->worker, got.data(), length, BYTE, 7, EXACT, receiving)));
        ASSERT_EQ(UCS_OK, poll(sending));
        ASSERT_EQ(UCS_OK, poll(receiving));
        EXPECT_EQ(length, last_info.length);
        EXPECT_TRUE(same_bytes(data, got));
    }
}

TEST_P(ucp_request, deprecated_flushes_and_closes_complete_earlier_sends)
{
    const std::function<ucs_status_t(ucp_ep_h)> calls[] = {
        [&](ucp_ep_h e) { return ucp_ep_flush(e); },
        [&](ucp_ep_h e) { return ucp_worker_flush(a->worker); },
        [&](ucp_ep_h e) { return wait(ucp_ep_flush_nb(e, 0, count_send)); },
        [&](ucp_ep_h e) { return wait(ucp_worker_flush_nb(a->worker, 0, count_send)); },
        [&](ucp_ep_h e) { return wait(ucp_disconnect_nb(e)); },
        [&](ucp_ep_h e) { return wait(ucp_ep_close_nb(e, UCP_EP_CLOSE_MODE_FLUSH)); },
        [&](ucp_ep_h e) { return ucp_ep_destroy(e), UCS_OK; }};

    start();
    b->is_paused = (a != b);
    for (const auto &call : calls) {
        ucp_ep_h  used  = a->connect(*b);
        transfer &first = send(used, SHORT, 1), &second = send(used, SHORT, 1);

        EXPECT_EQ(UCS_OK, call(used));
        EXPECT_EQ(UCS_OK, first.status);
        EXPECT_EQ(UCS_OK, second.status);
    }
    b->is_paused = false;
    for (size_t i = 0; i < 2 * std::size(calls); ++i) {
        EXPECT_TRUE(receives(recv(b, SHORT, 1), SHORT, 1));
    }
}

TEST_P(ucp_request, a_query_gives_the_status_and_a_description_that_fits)
{
    ucp_request_attr_t attr = {};
    char               text[15];

    start();
    attr.field_mask = UCP_REQUEST_ATTR_FIELD_STATUS | UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                      UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE;
    attr.debug_string      = text;
    attr.debug_string_size = sizeof(text);
    EXPECT_EQ(UCS_OK, ucp_request_query(recv(b, SHORT, 1).request, &attr));
    EXPECT_EQ(UCS_INPROGRESS, attr.status);
    EXPECT_STREQ("tagged receive", text);

    char whole[128];
    attr.debug_string      = whole;
    attr.debug_string_size = sizeof(whole);
    EXPECT_EQ(UCS_OK, ucp_request_query(send(ep, 300000, 2).request, &attr));
    EXPECT_NE(nullptr, strstr(whole, "length 300000 in host memory")) << whole;
}

TEST_P(ucp_request, testing_a_receive_gives_the_senders_tag_and_length_once_it_is_over)
{
    start();
    for (size_t room : {MEDIUM + 1, SHORT}) {
        bytes               data(room);
        ucp_tag_recv_info_t info = {7, 7};
        void *request = ucp_tag_recv_nbx(b->worker, data.data(), room, 0x100, 0xf00, &no_param);
        auto  test    = [&] { return ucp_tag_recv_request_test(request, &info); };

        EXPECT_EQ(UCS_INPROGRESS, test());
        EXPECT_EQ(7u, info.sender_tag);
        EXPECT_EQ(7u, info.length);

        EXPECT_EQ(UCS_OK, outcome(send(ep, MEDIUM, 0x123)));
        ASSERT_TRUE(progress_until([&] { return test() != UCS_INPROGRESS; }));
        EXPECT_EQ((room < MEDIUM) ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK, test());
        EXPECT_EQ(0x123u, info.sender_tag);
        EXPECT_EQ(MEDIUM, info.length);
        ucp_request_free(request);
    }
}

UCP_TEST_EVERY_TRANSPORT(ucp_request);
