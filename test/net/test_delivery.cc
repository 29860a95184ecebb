/* What a completed send, a close and a cancellation mean, and what a flood may cost. */
#include "process.h"

#include <malloc.h>

/* In all, less than a receiver stores without being asked. */
static constexpr size_t burst_sizes[] = {0, 1, 8, 8, 8, 100, 1000, 8 * KiB, 30 * KiB, 8};
static constexpr size_t burst_length  = 40;

static size_t burst_size(size_t i)
{
    return burst_sizes[i % std::size(burst_sizes)];
}

static void send_burst(node &n)
{
    for (size_t i = 0; i < burst_length; ++i) {
        n.send(0, i, burst_size(i));
    }
    n.finish_all();
}

static void recv_burst(node &n)
{
    for (size_t i = 0; i < burst_length; ++i) {
        n.finish(n.recv(i, burst_size(i)));
    }
}

/* A socket that is closed with unread input resets its connection. */
static void leave_input_unread(process &peer)
{
    peer.run([](node &n) { n.finish(n.send(0, 999, 8)); });
}

SCENARIO(delivery, a_completed_send_arrives_though_its_sender_does_nothing, with_udp(ALL))
{
    connected_pair p(way);

    p.client.run(&send_burst);
    p.client.stop();
    p.server.run(&recv_burst);
    p.client.resume();
}

SCENARIO(delivery, a_sender_closes_and_exits_without_its_stopped_receiver, ALL)
{
    connected_pair p(way);

    leave_input_unread(p.server);
    p.server.stop();
    p.client.run([](node &n) { send_burst(n), n.finish(n.close(0)); });
    p.client.quit();
    p.server.resume();
    p.server.run(&recv_burst);
    EXPECT_EQ(0u, printed("\n"));
}

SCENARIO(delivery, a_completed_send_arrives_though_its_sender_exits_without_closing, with_udp(ALL))
{
    connected_pair p(way);

    p.client.run(&send_burst);
    leave_input_unread(p.server);
    p.client.start([](node &) { exit(EXIT_SUCCESS); });
    EXPECT_EQ(0, p.client.reap());
    p.server.run([](node &n) { n.send(0, 999, 8), recv_burst(n); });
}

SCENARIO(delivery, a_peer_that_exits_without_closing_says_that_it_had_everything, with_udp(ALL))
{
    connected_pair p(way);

    p.client.run(&send_burst);
    p.server.run(&recv_burst);
    p.server.start([](node &) {
        /* No farewell is sent beside handlers that might be running unseen, as a sanitizer's. */
        for (int fault : {SIGSEGV, SIGBUS, SIGFPE}) {
            signal(fault, SIG_DFL);
        }
        exit(EXIT_SUCCESS);
    });
    EXPECT_EQ(0, p.server.reap());
    p.client.run([](node &n) {
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0));
        n.finish(n.flush(0));
    });
}

SCENARIO(delivery, a_process_can_exit_while_it_packs_a_message, with_udp(ALL))
{
    connected_pair p(way);

    p.client.start([](node &n) {
        ucp_generic_dt_ops_t ops   = {};
        ucp_request_param_t  param = {};

        ops.start_pack     = [](void *state, const void *, size_t) { return state; };
        ops.packed_size    = [](void *) -> size_t { return 8; };
        ops.pack           = [](void *, size_t, void *, size_t) -> size_t { exit(EXIT_SUCCESS); };
        param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
        ucp_dt_create_generic(&ops, &ops, &param.datatype);
        ucp_tag_send_nbx(n.eps[0].handle, &ops, 1, 1, &param);
        n.idle(node::patience);
    });
    EXPECT_EQ(0, p.client.reap());
}

SCENARIO(delivery, a_sender_may_come_and_go_before_its_receiver_first_calls_progress,
         each({medium::shm, medium::tcp, medium::ipv4, medium::udp}, {meeting::address}))
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());

    s.offer(server);
    s.dial(client);
    client.run([](node &n) { send_burst(n), n.finish(n.close(0)); });
    client.quit();
    server.run(&recv_burst);
}

SCENARIO(delivery, a_client_may_come_and_go_while_its_server_makes_no_call_after_accepting,
         each({medium::shm, medium::tcp, medium::ipv4, medium::udp}, {meeting::listener}))
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());

    s.offer(server);
    s.dial(client);
    server.run([](node &n) { n.until([&] { return !n.eps.empty(); }); });
    client.run([](node &n) { send_burst(n), n.finish(n.close(0)); });
    client.quit();
    pause_for(0.3);
    server.run(&recv_burst);
}

SCENARIO(delivery, outlasts_an_outage_during_which_the_sender_exits,
         each({medium::ipv4, medium::udp}))
{
    for (bool closes : {true, false}) {
        static site s(way);
        process     server(s.server_host, s.settings()), client(s.client_host(), s.settings());

        s.connect(client, server);
        leave_input_unread(server);
        s.server_host.drop();
        client.run([](node &n) { n.finish(n.send(0, 1, 8 * KiB)); });
        if (closes) {
            client.start([](node &n) { n.finish(n.close(0)), exit(EXIT_SUCCESS); });
        } else {
            client.start([](node &) { exit(EXIT_SUCCESS); });
        }

        pause_for(0.05);
        leave_input_unread(server);
        s.server_host.shell("nft flush ruleset");
        EXPECT_EQ(0, client.reap());
        server.run([](node &n) { n.finish(n.recv(1, 8 * KiB)); });
    }
}

SCENARIO(slow, a_close_that_cannot_drain_says_so, NETWORK)
{
    connected_pair p(way, {{{"UCX_TCP_SILENCE_TIMEOUT", "15s"}}});

    p.silence();
    p.client.run([](node &n) {
        n.finish(n.send(0, 1, 1000));
        EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait(n.close(0), 60));
    });
    EXPECT_EQ(1u, printed("connection to server:" + std::to_string(p.server.pid) + " has waited"));
}

SCENARIO(closing, frees_the_connection_though_one_side_was_still_busy_at_the_last_close,
         each({medium::shm, medium::tcp}, {meeting::address}))
{
    site         s(way);
    process      server(s.server_host, s.settings()), client(s.server_host, s.settings());
    auto         count_sockets = [&] { return descriptors("socket:", server.proc("fd")).size(); };
    const size_t resting       = count_sockets();

    /* An envelope outlives its sender's forced close if the receiver has claimed it. */
    static ucp_tag_message_h message;
    s.connect(client, server);
    client.run([](node &n) { n.send(0, 1, MiB), n.idle(0.01); });
    server.run([](node &n) {
        ucp_tag_recv_info_t info;

        n.until([&] { return n.has_message(1); });
        message = ucp_tag_probe_nb(n.worker, 1, ~ucp_tag_t(0), 1, &info);
        n.finish(n.close(0));
    });
    client.run([](node &n) { n.idle(0.05), n.finish(n.close(0, UCP_EP_CLOSE_FLAG_FORCE)); });
    client.serve();
    server.run([](node &n) {
        operation          &op    = n.ops.emplace_back(MiB);
        ucp_request_param_t param = op.for_tag_recv();

        n.idle(0.05);
        op.track(ucp_tag_msg_recv_nbx(n.worker, op.data.get(), op.size, message, &param));
        EXPECT_NE(UCS_OK, n.wait(op));
    });

    server.serve();
    for (const double end = now() + node::patience; count_sockets() > resting; pause_for(0.01)) {
        EXPECT_LT(now(), end) << "the connection stays";
    }
}

SCENARIO(closing, an_endpoint_made_while_the_old_connection_goes_keeps_its_operations,
         each({medium::shm, medium::tcp}, {meeting::address}))
{
    connected_pair p(way);
    blob           address = p.client.run([](node &n) { return n.address(); });

    /* The server offers to drop the connection, and has a new use for it before the answer. */
    p.server.run([](node &n) { n.finish(n.close(0)); });
    p.client.run([](node &n) { n.idle(0.05), n.finish(n.close(0)); });
    p.server.run([=](node &n) {
        operation          &op    = n.ops.emplace_back(8);
        ucp_request_param_t param = op.for_data_recv();

        n.idle(0.05);
        op.track(ucp_stream_recv_nbx(n.connect(address).handle, op.data.get(), op.size,
                                     &op.info.length, &param));
        n.send(1, 1, 8);
    });

    p.server.serve();
    p.client.run([](node &n) { n.finish(n.recv(1, 8)); });
    p.dial(p.client);
    p.client.run([](node &n) {
        operation          &op    = n.ops.emplace_back();
        ucp_request_param_t param = op.for_send();

        n.finish(op.track(ucp_stream_send_nbx(n.eps[1].handle, "message", 8, &param)));
    });
    p.server.run([](node &n) { n.finish_all(); });
}

SCENARIO(cancel, withdraws_a_send_that_has_not_been_matched, with_udp(LOCAL))
{
    connected_pair p(way);

    p.client.run([](node &n) { n.send(0, 1, 4 * MiB), n.idle(0.01); });
    p.server.run([](node &n) { n.until([&] { return n.has_message(1); }); });
    p.server.serve();
    p.client.run([](node &n) {
        ucp_request_cancel(n.worker, n.ops.back().request);
        EXPECT_EQ(UCS_ERR_CANCELED, n.wait(n.ops.back()));
        n.finish(n.send(0, 1, 8));
    });
    p.server.run([](node &n) { n.finish(n.recv(1, 8)); });
}

SCENARIO(cancel, loses_to_a_receiver_that_has_matched, with_udp(LOCAL))
{
    connected_pair p(way);

    p.client.run([](node &n) { n.send(0, 1, 4 * MiB), n.idle(0.01); });
    p.server.run([](node &n) { n.until([&] { return n.has_message(1); }), n.recv(1, 4 * MiB); });
    p.client.run([](node &n) { ucp_request_cancel(n.worker, n.ops.back().request); });
    p.client.start([](node &n) { n.finish_all(); });
    p.server.run([](node &n) { n.finish_all(); });
    p.client.join();
}

SCENARIO(cancel, in_a_race_with_the_receive_has_one_outcome_for_both, LOCAL)
{
    connected_pair p(way);

    p.client.serve();
    p.server.serve();
    for (ucp_tag_t tag = 0; tag < 100; ++tag) {
        p.server.start([=](node &n) { n.idle(tag % 4 * 1e-4), n.recv(tag, 512 * KiB); });
        ucs_status_t sent = p.client.run([=](node &n) {
            operation &op = n.send(0, tag, 512 * KiB);

            ucp_request_cancel(n.worker, op.request);
            return n.wait(op);
        });
        p.server.join();
        p.server.run([=](node &n) {
            if ((sent != UCS_OK) && !n.ops.back().is_done()) {
                ucp_request_cancel(n.worker, n.ops.back().request);
            }
            EXPECT_EQ(sent, n.wait(n.ops.back()));
        });
    }
}

/* Floods. */

static constexpr ucp_tag_t later_tag = 1ull << 40;
static size_t              num_completed; /* of the flood's sends */

static size_t heap_size()
{
    struct mallinfo2 info = mallinfo2();

    return info.uordblks + info.hblkhd;
}

static void flood(node &n, size_t count, size_t size)
{
    static std::vector<uint8_t> source(size + 256);
    ucp_request_param_t         param = {};

    fill(source.data(), source.size(), 0);
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK;
    param.cb.send      = [](void *request, ucs_status_t status, void *) {
        EXPECT_EQ(UCS_OK, status);
        ucp_request_free(request);
        ++num_completed;
    };

    for (size_t i = 0; i < count; ++i) {
        void *result = ucp_tag_send_nbx(n.eps[0].handle, &source[i % 256], size, i % 256, &param);

        EXPECT_FALSE(UCS_PTR_IS_ERR(result));
        num_completed += (result == nullptr);
    }
    n.send(0, later_tag, 8);
}

/* By wildcard, so that the order is checked too. */
static void drain(node &n, size_t count, size_t size)
{
    for (size_t i = 0; i < count; ++i) {
        operation          &op    = n.ops.emplace_back(size);
        ucp_request_param_t param = op.for_tag_recv();

        op.on_success = [i](operation &done) {
            EXPECT_EQ(i % 256, done.info.sender_tag);
            EXPECT_TRUE(holds(done.data.get(), done.size, i % 256));
        };
        op.track(ucp_tag_recv_nbx(n.worker, op.data.get(), size, 0, later_tag, &param));
        if ((i % 256 == 255) || (i + 1 == count)) {
            n.finish_all();
        }
    }
}

/* Returns by how much the receiver's heap has grown when the later message has come. The
 * sanitizer's allocator does not tell. */
static size_t withstand_flood(connected_pair &p, size_t count, size_t size)
{
    size_t before = p.server.run([](node &) { return heap_size(); });

    p.client.serve();
    p.client.start([=](node &n) { flood(n, count, size); });
    size_t after =
        p.server.run([](node &n) { return n.finish(n.recv(later_tag, 8)), heap_size(); });
    p.client.join();
    return after - before;
}

static void expect_nothing_lost(connected_pair &p, size_t count, size_t size)
{
    p.client.start(
        [=](node &n) { n.until([=] { return num_completed == count; }), n.finish_all(); });
    p.server.run([=](node &n) { drain(n, count, size); });
    p.client.join();
}

static void check_flood(route way, const setup &how, size_t limit)
{
    const size_t   size = 16 * KiB, count = (limit + limit / 2) / size, floor = 256 * KiB;
    connected_pair p(way, how);

    EXPECT_LE(withstand_flood(p, count, size), limit + floor + count * 256 + MiB);
    EXPECT_LE(p.client.run([](node &) { return num_completed; }) * size, limit + floor);
    expect_nothing_lost(p, count, size);
}

SCENARIO(flood, stays_within_the_default_limit_and_loses_nothing,
         (routes{{medium::shm, meeting::address}, {medium::tcp, meeting::listener}}))
{
    check_flood(way, {}, 256 * MiB);
}

SCENARIO(flood, stays_within_a_chosen_limit_and_loses_nothing, with_udp(LOCAL))
{
    check_flood(way, {{{"UCX_UNEXPECTED_LIMIT", "8m"}}}, 8 * MiB);
}

SCENARIO(flood, a_later_tag_matches_past_millions_of_envelopes_of_256_bytes,
         each({medium::shm}, {meeting::address}))
{
    const size_t   count = is_sanitized ? 50000 : 2000000;
    connected_pair p(way, {{{"UCX_UNEXPECTED_LIMIT", "0"}}});

    /* Besides them, there are the tables that find them. */
    EXPECT_LE(withstand_flood(p, count, 8), count * (256 + 32) + MiB);
    p.client.kill();
}

SCENARIO(flood, past_the_cap_on_envelopes_the_sender_waits, LOCAL)
{
    connected_pair p(way, {{{"UCX_ENVELOPE_LIMIT", "100"}, {"UCX_RNDV_THRESH", "1k"}}});

    p.client.serve();
    p.client.run([](node &n) { flood(n, 300, 2 * KiB); });
    p.server.run([](node &n) {
        n.until([&] { return n.has_message(99); });
        n.idle(0.05);
        EXPECT_FALSE(n.has_message(100));
    });
    expect_nothing_lost(p, 300, 2 * KiB);
    p.server.run([](node &n) { n.finish(n.recv(later_tag, 8)); });
}
