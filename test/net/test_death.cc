/* Peers that die, hosts that fall silent, and peers that only seem to. */
#include "process.h"

#include <csignal>

static void expect_death(process &survivor, size_t ep, double killed_at, origin from = {})
{
    survivor.run(
        [=](node &n) {
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(ep));
            EXPECT_LT(n.eps[ep].failed_at - killed_at, 2);
        },
        from);
}

SCENARIO(death, wakes_an_idle_client_with_one_callback_for_each_endpoint, with_udp(ALL))
{
    connected_pair p(way);

    p.connect(p.client, p.server);
    p.client.start([](node &n) { n.wait_error(0), n.wait_error(1); });
    pause_for(0.05);
    double killed_at = p.server.kill();

    p.client.join();
    expect_death(p.client, 0, killed_at);
    expect_death(p.client, 1, killed_at);
    p.client.run([](node &n) {
        n.idle(0.05);
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait(n.send(0, 1, 8)));
        n.wait(n.close(0));
        n.finish(n.close(1, UCP_EP_CLOSE_FLAG_FORCE));
    });
    EXPECT_GE(printed("the peer's process ended without closing"), 1u);
}

SCENARIO(death, reaches_a_polling_server_whose_other_peers_carry_on, with_udp(ALL))
{
    connected_pair p(way, {.can_sleep = false});
    process        other(p.client_host(), p.settings());

    p.connect(other, p.server);
    other.run([](node &n) { n.send(0, 1, 4 * MiB); });
    other.serve();
    expect_death(p.server, 0, p.client.kill());
    p.server.run([](node &n) { n.finish(n.recv(1, 4 * MiB)); });
    exchange(other, 0, p.server, 1);
}

/* A message that its receiver cannot take by itself, whatever the transport. */
static void send_scattered(node &n, ucp_tag_t tag, size_t size)
{
    static ucp_dt_iov_t pieces[2];
    operation          &op    = n.ops.emplace_back(size);
    ucp_request_param_t param = op.for_send();

    fill(op.data.get(), size, tag);
    pieces[0] = {op.data.get(), size / 2};
    pieces[1] = {op.data.get() + size / 2, size / 2};
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param.datatype = ucp_dt_make_iov();
    op.track(ucp_tag_send_nbx(n.eps[0].handle, pieces, 2, tag, &param));
}

static void start_one_of_each(node &n, const region &remote, ucp_rkey_h key)
{
    const ucp_ep_h ep    = n.eps[0].handle;
    auto           start = [&](size_t size, auto call) {
        operation          &op    = n.ops.emplace_back(size);
        ucp_request_param_t param = op.for_send();

        fill(op.data.get(), size, 0);
        op.track(call(op.data.get(), size, &param));
    };

    operation          &stream = n.ops.emplace_back(8);
    ucp_request_param_t param  = stream.for_data_recv();
    stream.track(ucp_stream_recv_nbx(ep, stream.data.get(), 8, &stream.info.length, &param));

    n.send(0, 2, 4 * MiB);
    start(8, [&](void *b, size_t s, auto *p) { return ucp_tag_send_sync_nbx(ep, b, s, 3, p); });
    start(4 * MiB,
          [&](void *b, size_t s, auto *p) { return ucp_am_send_nbx(ep, 0, "", 0, b, s, p); });

    /* On one host, only an atomic before them makes the get and the put wait for the peer. */
    EXPECT_EQ(UCS_OK, ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, 1, 8, remote.address, key));
    start(8, [&](void *b, size_t s, auto *p) {
        return ucp_get_nbx(ep, b, s, remote.address, key, p);
    });
    start(16 * MiB, [&](void *b, size_t s, auto *p) {
        return ucp_put_nbx(ep, b, s, remote.address, key, p);
    });
    start(4 * MiB, [&](void *b, size_t s, auto *p) { return ucp_stream_send_nbx(ep, b, s, p); });
    start(0, [&](void *, size_t, auto *p) { return ucp_worker_flush_nbx(n.worker, p); });
    n.flush(0);
}

SCENARIO(death, completes_every_bound_operation_once_with_an_error, with_udp(ALL))
{
    static ucp_rkey_h key;
    connected_pair    p(way);
    region            remote = p.server.run([](node &n) { return n.map(64 * MiB, false); });

    p.server.run([](node &n) {
        send_scattered(n, 1, 4 * MiB);
        n.idle(0.01);
    });
    p.server.stop();
    p.client.run([=](node &n) {
        n.finish_all();
        n.until([&] { return n.has_message(1); });
        n.recv(1, 4 * MiB);
        EXPECT_EQ(UCS_OK, ucp_ep_rkey_unpack(n.eps[0].handle, remote.key.bytes, &key));
        start_one_of_each(n, remote, key);
        n.idle(0.05);
        for (size_t i = 0; i < n.ops.size(); ++i) {
            EXPECT_FALSE(n.ops[i].is_done()) << "operation " << i;
        }
    });

    expect_death(p.client, 0, p.server.kill());
    p.client.run([](node &n) {
        for (size_t i = 0; i < n.ops.size(); ++i) {
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.ops[i].status) << "operation " << i;
        }
        ucp_rkey_destroy(key);
    });
}

SCENARIO(death, fails_the_receive_of_a_message_whose_payload_died_with_its_sender, with_udp(LOCAL))
{
    connected_pair p(way);

    p.client.run([](node &n) { n.send(0, 1, 4 * MiB), n.idle(0.01); });
    p.server.run([](node &n) { n.until([&] { return n.has_message(1); }); });
    expect_death(p.server, 0, p.client.kill());
    p.server.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait(n.recv(1, 4 * MiB))); });
}

SCENARIO(death, ends_a_close_that_was_waiting_for_the_peer, with_udp(LOCAL))
{
    connected_pair p(way);

    p.client.run([](node &n) { n.send(0, 1, 4 * MiB), n.close(0), n.idle(0.01); });
    p.server.kill();
    p.client.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait(n.ops.back(), 2)); });
}

SCENARIO(death, before_the_peer_has_answered_fails_the_endpoint, with_udp(ALL))
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());

    s.offer(server);
    server.stop();
    s.dial(client);
    client.run([](node &n) { n.send(0, 1, 8), n.idle(0.05); });
    server.kill();
    client.run([](node &n) {
        n.wait_error(0, 2);
        EXPECT_EQ(n.eps[0].error, n.ops[0].status);
    });
}

SCENARIO(death, of_a_client_that_has_just_been_accepted_fails_its_endpoint,
         each({medium::shm, medium::tcp, medium::ipv4, medium::udp}, {meeting::listener}))
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());

    s.offer(server);
    s.dial(client);
    server.run([](node &n) { n.until([&] { return !n.eps.empty(); }); });
    expect_death(server, 0, client.kill());
}

SCENARIO(death, without_error_handling_ends_the_process_only_if_a_transfer_is_lost,
         each({medium::shm, medium::tcp}, {meeting::address}))
{
    site    s(way);
    process victim(s.server_host, s.settings());
    process idle(s.server_host, s.settings()), sender(s.server_host, s.settings());
    blob    address = victim.run([](node &n) { return n.address(); });

    for (process *peer : {&idle, &sender}) {
        victim.start([](node &n) { n.finish(n.recv(1, 8)); });
        peer->run([=](node &n) { n.connect(address, false), n.finish(n.send(0, 1, 8)); });
        victim.join();
    }
    sender.run([](node &n) { n.send(0, 2, 4 * MiB); });
    std::string name = "server:" + std::to_string(victim.pid);
    victim.kill();

    idle.run([](node &n) { n.idle(0.1), n.finish(n.close(0)); });
    EXPECT_EQ(0u, printed("\n"));

    sender.start([](node &n) { n.idle(2); });
    EXPECT_EQ(SIGABRT, sender.reap());
    EXPECT_EQ(1u, printed("a transfer with " + name + " has failed"));
    EXPECT_EQ(1u, printed("UCP_ERR_HANDLING_MODE_PEER"));
}

/* Silence. */

static void await_silence(process &survivor, double since, origin from = {})
{
    survivor.start(
        [=](node &n) {
            EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait_error(0, 61));
            EXPECT_LT(n.eps[0].failed_at - since, 60);
            for (const operation &op : n.ops) {
                EXPECT_TRUE(op.is_done());
            }
        },
        from);
}

/* More than the kernels between two processes take, and asking for no credit. */
static void put_too_much(node &n, const region &remote)
{
    operation          &op    = n.ops.emplace_back(64 * MiB);
    ucp_request_param_t param = op.for_send();
    static ucp_rkey_h   key;

    fill(op.data.get(), op.size, 0);
    EXPECT_EQ(UCS_OK, ucp_ep_rkey_unpack(n.eps[0].handle, remote.key.bytes, &key));
    op.track(ucp_put_nbx(n.eps[0].handle, op.data.get(), op.size, remote.address, key, &param));
    n.idle(0.5);
    EXPECT_FALSE(op.is_done());
}

SCENARIO(slow, both_idle_ends_find_a_silent_host_within_60_s, NETWORK)
{
    connected_pair p(way);

    pause_for(0.5);
    p.silence();
    await_silence(p.client, now());
    await_silence(p.server, now());
    p.client.join();
    p.server.join();
    EXPECT_EQ(2u, printed("host has stopped answering"));
}

SCENARIO(slow, a_silent_host_is_found_within_60_s_with_data_in_flight, NETWORK)
{
    connected_pair p(way);

    if (way.by == meeting::address) {
        p.server_host.unplug("eth0");
    } else {
        p.silence();
    }
    p.client.run([](node &n) { n.send(0, 1, 100 * KiB), n.send(0, 2, 4 * MiB); });
    await_silence(p.client, now());
    p.client.join();
}

SCENARIO(slow, a_send_late_in_a_silence_does_not_delay_finding_it, each({medium::ipv4}))
{
    connected_pair p(way);

    pause_for(0.5);
    p.silence();
    double since = now();
    p.client.run([](node &n) { n.idle(27), n.send(0, 1, 8); });
    await_silence(p.client, since);
    p.client.join();
}

SCENARIO(slow, a_silent_host_is_found_within_60_s_behind_a_full_window, each({medium::ipv4}))
{
    connected_pair p(way);
    region         remote = p.server.run([](node &n) { return n.map(64 * MiB, false); });

    p.client.run([=](node &n) { put_too_much(n, remote), n.idle(10); });
    p.silence();
    await_silence(p.client, now());
    p.client.join();
}

SCENARIO(slow, a_host_that_falls_silent_in_mid_handshake_is_found_within_60_s, each({medium::ipv4}))
{
    site    s(way);
    process server(s.server_host), client(s.client_host());

    s.offer(server);
    server.stop();
    s.dial(client);
    client.run([](node &n) { n.idle(1); });
    s.server_host.drop();
    client.run([](node &n) { EXPECT_EQ(UCS_ERR_UNREACHABLE, n.wait_error(0, 60)); });
    server.kill();
}

SCENARIO(slow, stopped_and_busy_peers_are_alive_after_a_minute,
         with_udp(each({medium::shm, medium::ipv4})))
{
    /* A direct copy would not wait for the stopped peer. */
    connected_pair p(way, {{{"UCX_POSIX_DIRECT_COPY", "n"}}});
    process        busy(p.client_host(), p.settings());
    region         remote = p.client.run([](node &n) { return n.map(64 * MiB, false); });

    p.connect(busy, p.server);
    p.client.stop();
    p.server.run([=](node &n) {
        put_too_much(n, remote);
        n.send(1, 1, 4 * MiB);
        n.idle(60);
        EXPECT_EQ(UCS_OK, n.eps[0].error);
        EXPECT_EQ(UCS_OK, n.eps[1].error);
    });

    p.client.resume();
    p.client.serve();
    busy.start([](node &n) { n.finish(n.recv(1, 4 * MiB)); });
    p.server.run([](node &n) { n.flush(0), n.finish_all(); });
    busy.join();
    p.client.run([=](node &) { EXPECT_TRUE(holds((void *)remote.address, 64 * MiB, 0)); });
    EXPECT_EQ(1u, printed("has waited 10 s for its target"));
    EXPECT_EQ(1u, printed("\n"));
}

SCENARIO(slow, a_connection_that_is_not_answered_waits_with_one_warning, ALL)
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());

    s.offer(server);
    server.stop();
    s.dial(client);
    client.run([](node &n) { n.send(0, 1, 8), n.idle(45); });
    EXPECT_EQ(1u, printed("WARN"));
    EXPECT_EQ(1u, printed("still waiting"));

    server.resume();
    client.start([](node &n) { n.finish_all(); });
    server.run([](node &n) { n.finish(n.recv(1, 8)); });
    client.join();
}
