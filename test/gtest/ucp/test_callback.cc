/* What callbacks may do, and the smaller things that programs written for UCX rely on. */
#include "operands.h"
#include "tag_fixture.h"

#include <ucp/session/ep.h>

#include <arpa/inet.h>
#include <thread>

namespace
{

class ucp_callback : public ucp_tag_test
{
  protected:
    using am_handler = std::function<ucs_status_t(void *, size_t, const ucp_am_recv_param_t &)>;

    void handle_am(am_handler handler)
    {
        ucp_am_handler_param_t param = {};

        on_am            = std::move(handler);
        param.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                           UCP_AM_HANDLER_PARAM_FIELD_ARG;
        param.arg = this;
        param.cb  = [](void *arg, const void *, size_t, void *data, size_t length,
                      const ucp_am_recv_param_t *attrs) {
            auto        *self   = static_cast<ucp_callback *>(arg);
            ucs_status_t status = self->on_am(data, length, *attrs);

            ++self->num_handled;
            return status;
        };
        ASSERT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(b->worker, &param));
    }

    void *start_am(ucp_ep_h to, const bytes &data, uint32_t flags)
    {
        ucp_request_param_t param = {};

        param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
        param.flags        = flags;
        return ucp_am_send_nbx(to, 0, nullptr, 0, data.data(), data.size(), &param);
    }

    bool is_handled(const bytes &data = {}, uint32_t flags = UCP_AM_SEND_FLAG_EAGER)
    {
        unsigned before = num_handled;

        return (wait(start_am(ep, data, flags)) == UCS_OK) &&
               progress_until([&] { return num_handled > before; });
    }

    /* An endpoint from a to b whose error handler is `on_error`. */
    ucp_ep_h connect_with_handler()
    {
        ucp_ep_params_t params = {};
        ucp_ep_h        handle = nullptr;

        params.field_mask  = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.address     = reinterpret_cast<const ucp_address_t *>(b->address.data());
        params.err_handler = {[](void *arg, ucp_ep_h failed, ucs_status_t) {
                                  static_cast<ucp_callback *>(arg)->on_error(failed);
                                  ++static_cast<ucp_callback *>(arg)->num_handled;
                              },
                              this};
        EXPECT_EQ(UCS_OK, ucp_ep_create(a->worker, &params, &handle));
        return handle;
    }

    am_handler                    on_am;
    std::function<void(ucp_ep_h)> on_error;
    unsigned                      num_handled = 0;
};

TEST_P(ucp_callback, an_error_handler_can_close_its_endpoint_in_every_way_and_wait_for_another_peer)
{
    start_connected({}, true);
    ucp_node &c = add_node();

    on_error = [&, turn = 0](ucp_ep_h failed) mutable {
        ucp_request_param_t param = {};

        param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
        param.flags        = (turn == 0) ? UCP_EP_CLOSE_FLAG_FORCE : 0;
        if (turn++ < 2) {
            EXPECT_EQ(nullptr, ucp_ep_close_nbx(failed, &param));
        } else {
            ucp_ep_destroy(failed);
            EXPECT_TRUE(delivers(a->connect(c), &c, LONG));
        }
    };
    for (int i = 0; i < 3; ++i) {
        connect_with_handler();
    }
    b->destroy();
    EXPECT_TRUE(progress_until([&] { return num_handled == 3; }));
}

TEST_P(ucp_callback, a_deferred_one_runs_though_its_request_is_freed_and_can_wait_for_the_peer)
{
    bytes               into(SHORT);
    ucp_request_param_t param = {};

    start_connected();
    send(ep, SHORT, 1);
    ASSERT_TRUE(arrives(b, 1));

    on_error = [&](ucp_ep_h) {
        EXPECT_TRUE(delivers(ep, b, LONG));
        ++num_handled;
    };
    param.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    param.user_data = &on_error;
    param.cb.recv   = [](void *, ucs_status_t, const ucp_tag_recv_info_t *, void *arg) {
        (*static_cast<std::function<void(ucp_ep_h)> *>(arg))(nullptr);
    };
    ucp_request_free(ucp_tag_recv_nbx(b->worker, into.data(), SHORT, 1, EXACT, &param));
    EXPECT_EQ(0u, num_handled);
    EXPECT_TRUE(progress_until([&] { return num_handled == 1; }));
}

TEST_P(ucp_callback, a_handler_can_wait_for_short_sends_and_a_close_but_receives_nothing)
{
    start_connected();
    handle_am([&](void *, size_t, const ucp_am_recv_param_t &attrs) {
        for (ucp_tag_t tag = 0; tag < 50; ++tag) {
            transfer &sent = send(attrs.reply_ep, SHORT, tag);

            EXPECT_TRUE(over("rc_verbs") || (sent.status == UCS_OK)) << tag;
            EXPECT_EQ(UCS_OK, outcome(sent));
        }
        EXPECT_EQ(UCS_OK, outcome(send(ep, SHORT, 9)));
        settle();
        EXPECT_EQ(nullptr, probe(b, 9));
        EXPECT_EQ(UCS_OK, close_ep(attrs.reply_ep));
        return UCS_OK;
    });

    ASSERT_TRUE(is_handled({}, UCP_AM_SEND_FLAG_REPLY));
    for (ucp_tag_t tag = 0; tag < 50; ++tag) {
        EXPECT_TRUE(receives(recv(a, SHORT, 0, 0), SHORT, tag));
    }
}

TEST_P(ucp_callback, the_short_sends_of_a_handler_arrive_though_it_does_not_return)
{
    start_connected();
    handle_am([&](void *, size_t, const ucp_am_recv_param_t &attrs) {
        b->is_paused = true;
        for (ucp_tag_t tag = 0; tag < 200; ++tag) {
            send(attrs.reply_ep, SHORT, tag);
        }
        EXPECT_TRUE(over("rc_verbs") || arrives(a, 199));
        b->is_paused = false;
        return UCS_OK;
    });
    EXPECT_TRUE(is_handled({}, UCP_AM_SEND_FLAG_REPLY));
}

TEST_P(ucp_callback, a_handler_can_wait_for_sends_that_found_the_link_full)
{
    ucp_am_handler_param_t sink = {};

    start_connected();
    sink.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;
    sink.cb = [](void *, const void *, size_t, void *, size_t, const ucp_am_recv_param_t *) {
        return UCS_OK;
    };
    ASSERT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(a->worker, &sink));

    handle_am([&](void *, size_t, const ucp_am_recv_param_t &attrs) {
        const bytes         data(100 * KiB);
        std::vector<void *> sends(200);

        for (void *&sending : sends) {
            sending = start_am(attrs.reply_ep, data, UCP_AM_SEND_FLAG_EAGER);
        }
        for (void *sending : sends) {
            EXPECT_EQ(UCS_OK, wait(sending));
        }
        return UCS_OK;
    });
    if (!over("rc_verbs")) {
        EXPECT_TRUE(is_handled({}, UCP_AM_SEND_FLAG_REPLY));
    }
}

TEST_P(ucp_callback, that_of_a_send_can_wait_for_those_that_left_with_it)
{
    std::vector<transfer *> held;

    start_connected();
    for (ucp_tag_t tag = 0; tag < 4; ++tag) {
        if (transfer &sent = send(ep, SHORT, tag); sent.status == UCS_INPROGRESS) {
            held.push_back(&sent);
        }
    }
    if (!held.empty() && !over("rc_verbs")) {
        held.front()->then = [&] { EXPECT_EQ(UCS_OK, outcome(*held.back())); };
        EXPECT_EQ(UCS_OK, outcome(*held.front()));
    }
}

TEST_P(ucp_callback, each_of_many_error_handlers_can_wait_for_another_peer)
{
    start_connected({}, true);
    ucp_node &c    = add_node();
    ucp_ep_h  to_c = a->connect(c);

    /* Making an endpoint to a peer that has gone has the next progress call tell it so. */
    on_error = [&, depth = 0](ucp_ep_h) mutable {
        if (++depth < 100) {
            connect_with_handler();
        }
        EXPECT_TRUE(delivers(to_c, &c, LONG));
    };
    connect_with_handler();
    b->destroy();
    EXPECT_TRUE(progress_until([&] { return num_handled == 100; }));
    take_log();
}

TEST_P(ucp_callback, a_handler_that_waits_for_a_peer_that_has_gone_is_told_so)
{
    start_connected({}, true);
    handle_am([&](void *, size_t, const ucp_am_recv_param_t &attrs) {
        a->destroy();
        EXPECT_TRUE(progress_until([&] { return ucp_session_is_ending(attrs.reply_ep->session); }));
        for (int i = 0; i < 3; ++i) {
            EXPECT_NE(UCS_INPROGRESS, outcome(send(attrs.reply_ep, SHORT, 1)));
        }
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, close_ep(attrs.reply_ep));
        return UCS_OK;
    });

    /* Only these links tell of the peer's end without being read. */
    if (over("posix") || over("tcp")) {
        EXPECT_TRUE(is_handled({}, UCP_AM_SEND_FLAG_REPLY));
        settle();
        take_log();
    }
}

TEST_P(ucp_callback, a_blocking_put_in_a_handler_frees_its_buffer_and_is_applied)
{
    start_connected();
    test_region region(a->context, LONG, 0);
    ucp_ep_h    back = b->connect(*a);
    ucp_rkey_h  rkey = region.key_for(back);

    handle_am([&](void *, size_t, const ucp_am_recv_param_t &) {
        bytes data(LONG, 7);

        EXPECT_EQ(UCS_OK, ucp_put(back, data.data(), LONG, region.at(0), rkey));
        data.assign(LONG, 0xee);
        return UCS_OK;
    });
    ASSERT_TRUE(is_handled());
    EXPECT_EQ(UCS_OK, flush(back));
    EXPECT_EQ(7, *reinterpret_cast<const uint8_t *>(region.at(LONG - 1)));
}

TEST_P(ucp_callback, a_handler_can_receive_an_eager_payload_whether_or_not_it_could_keep_it)
{
    const bytes data         = pattern(4 * KiB);
    unsigned    num_keepable = 0;

    start_connected();
    handle_am([&](void *payload, size_t length, const ucp_am_recv_param_t &attrs) {
        bytes into(length);

        num_keepable += !!(attrs.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA);
        EXPECT_EQ(nullptr,
                  ucp_am_recv_data_nbx(b->worker, payload, into.data(), length, &no_param));
        EXPECT_TRUE(same_bytes(data, into));
        return UCS_OK;
    });
    for (int i = 0; i < 100; ++i) {
        ASSERT_TRUE(is_handled(data));
    }
    EXPECT_TRUE(!over("posix") || (num_keepable == 64)) << num_keepable;
}

TEST_P(ucp_callback, a_handler_that_keeps_payloads_without_asking_may_go_on_doing_so)
{
    void *kept = nullptr;

    start_connected();
    handle_am([&](void *payload, size_t, const ucp_am_recv_param_t &attrs) {
        EXPECT_TRUE(attrs.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA);
        kept = payload;
        return UCS_INPROGRESS;
    });
    for (int i = 0; i < 100; ++i) {
        ASSERT_TRUE(is_handled(pattern(4 * KiB)));
        ucp_am_data_release(b->worker, kept);
    }
}

TEST_P(ucp_callback, receiving_nothing_of_a_rendezvous_declines_it)
{
    void *receiving = nullptr;

    start_connected();
    handle_am([&](void *descriptor, size_t, const ucp_am_recv_param_t &) {
        receiving = ucp_am_recv_data_nbx(b->worker, descriptor, nullptr, 0, &no_param);
        return UCS_OK;
    });
    ASSERT_TRUE(is_handled(pattern(LONG), UCP_AM_SEND_FLAG_RNDV));
    EXPECT_EQ(UCS_OK, wait(receiving));
}

TEST_P(ucp_callback, a_message_is_dropped_only_if_the_endpoint_that_answered_its_channel_is_closed)
{
    start_connected();
    ucp_ep_h back = b->connect(*a), unused = b->connect(*a);

    handle_am([](void *, size_t, const ucp_am_recv_param_t &) { return UCS_OK; });
    ASSERT_TRUE(is_handled({}, UCP_AM_SEND_FLAG_REPLY));
    ASSERT_EQ(UCS_OK, close_ep(back));
    ASSERT_EQ(UCS_OK, close_ep(unused));
    ASSERT_EQ(UCS_OK, wait(start_am(ep, {}, UCP_AM_SEND_FLAG_REPLY)));
    ASSERT_TRUE(delivers(ep, b));
    EXPECT_EQ(1u, num_handled);
    EXPECT_TRUE(logged("the endpoint for its reply has been closed"));

    ep = a->connect(*b);
    EXPECT_TRUE(is_handled({}, UCP_AM_SEND_FLAG_REPLY));
}

TEST_P(ucp_callback, first_sends_leave_with_no_further_call_and_call_back_in_the_next)
{
    start();
    a->is_paused                   = true;
    transfer &sent                 = send(ep, SHORT, 1);
    bool      has_called_back_here = false;

    sent.then = [&, owner = std::this_thread::get_id()] {
        has_called_back_here = (std::this_thread::get_id() == owner);
    };
    send(ep, MEDIUM, 2);
    EXPECT_TRUE(receives(recv(b, SHORT, 1), SHORT, 1));
    EXPECT_TRUE(receives(recv(b, MEDIUM, 2), MEDIUM, 2));
    EXPECT_EQ(UCS_INPROGRESS, sent.status);

    a->is_paused = false;
    EXPECT_EQ(UCS_OK, flush(ep));
    EXPECT_EQ(UCS_OK, sent.status);
    EXPECT_TRUE(has_called_back_here);
    EXPECT_TRUE(progress_until([&] { return !a->worker->options.is_thread_safe; }));
}

TEST_P(ucp_callback, a_first_send_calls_back_before_its_answer_however_many_tasks_wait)
{
    std::vector<uct_task_t> tasks(200);
    ucp_ep_h                reply = nullptr;

    start();
    a->is_paused = true;
    for (uct_task_t &task : tasks) {
        uct_task_init(&task, [](uct_task_t *) {});
        uct_worker_post(a->worker->uct, &task);
    }

    transfer &sent = send(ep, SHORT, 1), &answer = recv(a, SHORT, 2);

    /* A send that a link has held is ordered only with active messages. */
    answer.then = [&] { EXPECT_TRUE(!over("posix") || (sent.status == UCS_OK)); };
    ASSERT_TRUE(arrives(b, 1));
    reply = b->connect(*a);
    ASSERT_EQ(UCS_OK, outcome(send(reply, SHORT, 2)));
    settle();
    a->is_paused = false;
    EXPECT_TRUE(receives(answer, SHORT, 2));
    settle();
}

TEST_P(ucp_callback, a_stream_sends_at_once_if_forced_and_calls_its_receive_back_at_the_end)
{
    ucp_request_param_t param = {};
    uint64_t            word  = 7, into[2];
    size_t              length;

    start_connected();
    param.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    EXPECT_EQ(nullptr, ucp_stream_send_nbx(ep, &word, sizeof(word), &param));
    EXPECT_EQ(UCS_OK, wait(ucp_stream_recv_nbx(b->connect(*a), into, 8, &length, &no_param)));
    EXPECT_EQ(word, into[0]);

    param.op_attr_mask   = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data      = &num_handled;
    param.cb.recv_stream = [](void *, ucs_status_t status, size_t, void *count) {
        *static_cast<unsigned *>(count) += (status == UCS_ERR_CANCELED);
    };
    ucp_request_release(ucp_stream_recv_nbx(ep, into, sizeof(into), &length, &param));
    a->destroy();
    EXPECT_EQ(1u, num_handled);
}

UCP_TEST_BETWEEN_WORKERS(ucp_callback);

using ucp_naming = ucp_fixture;

TEST_F(ucp_naming, workers_have_different_names_by_default)
{
    ucp_worker_attr_t first = {}, second = {};

    first.field_mask = second.field_mask = UCP_WORKER_ATTR_FIELD_NAME;
    ASSERT_EQ(UCS_OK, ucp_worker_query(add_node().worker, &first));
    ASSERT_EQ(UCS_OK, ucp_worker_query(add_node().worker, &second));
    EXPECT_STRNE(first.name, second.name);
}

TEST_F(ucp_naming, a_client_knows_its_own_address_before_its_server_answers)
{
    sockaddr_in           address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    ucp_listener_params_t listen  = {};
    ucp_listener_attr_t   bound   = {};
    ucp_ep_params_t       params  = {};
    ucp_ep_attr_t         attr    = {};
    ucp_listener_h        listener;
    ucp_ep_h              client;

    listen.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    listen.sockaddr   = {reinterpret_cast<sockaddr *>(&address), sizeof(address)};
    listen.conn_handler = {[](ucp_conn_request_h, void *) {}, nullptr};
    bound.field_mask    = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
    ASSERT_EQ(UCS_OK, ucp_listener_create(add_node().worker, &listen, &listener));
    ASSERT_EQ(UCS_OK, ucp_listener_query(listener, &bound));

    params.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR;
    params.sockaddr   = {reinterpret_cast<sockaddr *>(&bound.sockaddr), sizeof(address)};
    attr.field_mask   = UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR;
    ASSERT_EQ(UCS_OK, ucp_ep_create(add_node().worker, &params, &client));
    EXPECT_EQ(UCS_OK, ucp_ep_query(client, &attr));
    EXPECT_NE(0, reinterpret_cast<sockaddr_in *>(&attr.local_sockaddr)->sin_port);
    EXPECT_EQ(UCS_OK, close_ep(client, UCP_EP_CLOSE_FLAG_FORCE));
    ucp_listener_destroy(listener);
}

} // namespace
