/* Connections between hosts outlast resets, outages and changes of address. */
#include "process.h"

#include <csignal>
#include <malloc.h>

#define TCP        each({medium::ipv4})
#define BOTH       each({medium::ipv4, medium::udp})
#define BY_ADDRESS each({medium::ipv4, medium::udp}, {meeting::address})
#define ONE_WAY    each({medium::ipv4}, {meeting::address})

static const setup verbose = {.env = {{"UCX_PROTO_INFO", "y"}}};

/* The scenario is skipped if the kernel cannot do this, as it then lists no socket. */
static void reset_connections(const host &on)
{
    on.shell("for try in $(seq 50); do ss -HKt state established | grep -q . && exit; sleep 0.02; "
             "done; exit 1");
}

static void mend(const host &on)
{
    on.shell("nft delete table inet wall");
}

static void await_printed(const std::string &text, size_t count, double seconds = node::patience)
{
    for (double end = now() + seconds; (printed(text) < count) && (now() < end);) {
        pause_for(0.02);
    }
    EXPECT_GE(printed(text), count) << text;
}

/* Both sides send and receive these at once, so that each kind of frame is in flight both ways. */
static void swap_round(node &n, ucp_tag_t out, ucp_tag_t in)
{
    static const size_t sizes[] = {8, 3000, 20 * KiB, 200 * KiB, 3 * MiB, 0, 100 * KiB, 64};

    for (size_t i = 0; i < std::size(sizes); ++i) {
        n.recv(in + i, sizes[i]);
        n.send(0, out + i, sizes[i]);
    }
    n.finish_all();
    n.ops.clear();
}

static void start_swapping(process &client, process &server, unsigned rounds)
{
    auto swap = [rounds](ucp_tag_t out, ucp_tag_t in) {
        return [=](node &n) {
            for (unsigned round = 0; round < rounds; ++round) {
                swap_round(n, out + 100 * round, in + 100 * round);
            }
            EXPECT_FALSE(n.has_message(in)) << "a message has come twice";
        };
    };

    client.start(swap(10, 50));
    server.start(swap(50, 10));
}

static void swap_for_a_while(process &client, process &server, unsigned rounds = 2)
{
    start_swapping(client, server, rounds);
    client.join();
    server.join();
}

/* Resets. */

SCENARIO(resume, resets_at_either_end_lose_and_repeat_nothing, each({medium::ipv4, medium::ipv6}))
{
    connected_pair p(way, verbose);

    for (unsigned i = 0; i < 6; ++i) {
        start_swapping(p.client, p.server, 6);
        reset_connections((i % 2) ? p.server_host : p.client_host());
        p.client.join();
        p.server.join();
    }
    swap_for_a_while(p.client, p.server, 1);
    EXPECT_GE(printed("on its first path"), 2u);
    EXPECT_EQ(0u, printed("WARN"));
}

SCENARIO(resume, neither_program_has_to_make_a_call, TCP)
{
    connected_pair p(way, {.env = {{"UCX_LOG_LEVEL", "diag"}}});

    p.silence();
    p.client.run([](node &n) { n.finish(n.send(0, 1, 10 * KiB)); });
    reset_connections(p.client_host());
    mend(p.server_host), mend(p.client_host());
    await_printed("has resumed", 2);

    /* The server has yet to read either connection. */
    reset_connections(p.server_host);
    await_printed("has resumed", 4);
    p.server.run([](node &n) { n.finish(n.recv(1, 10 * KiB)); });
}

SCENARIO(resume, a_flush_does_not_take_a_reset_for_the_end, ONE_WAY)
{
    connected_pair p(way);

    p.silence();
    reset_connections(p.client_host());
    p.client.run([](node &n) { EXPECT_EQ(UCS_OK, n.flush(0).status); });
}

SCENARIO(resume, a_stopped_peer_is_waited_for, ONE_WAY)
{
    connected_pair p(way, {.env = {{"UCX_TCP_SILENCE_TIMEOUT", "1s"}}});

    p.server.stop();
    reset_connections(p.client_host());
    p.client.run([](node &n) {
        n.idle(1.6);
        EXPECT_EQ(UCS_OK, n.eps[0].error);
    });
    p.server.resume();
    swap_for_a_while(p.client, p.server, 1);
}

SCENARIO(resume, two_senders_that_keep_all_they_may_do_not_wait_for_each_other, ONE_WAY)
{
    connected_pair p(way, {.env = {{"UCX_TCP_RESUME_LIMIT", "4m"}, {"UCX_RNDV_THRESH", "inf"}}});
    auto           flood = [](node &n) {
        for (ucp_tag_t tag = 0; tag < 400; ++tag) {
            n.recv(tag, 64 * KiB);
            n.send(0, tag, 64 * KiB);
        }
    };

    p.client.run(flood);
    p.server.run(flood);
    p.client.start([](node &n) { n.finish_all(); });
    p.server.run([](node &n) { n.finish_all(); });
    p.client.join();
}

static size_t mapped_bytes(node &)
{
    return std::stoul(read_file("/proc/self/statm")) * getpagesize();
}

SCENARIO(resume, an_idle_peer_keeps_nothing, is_sanitized ? routes() : ONE_WAY)
{
    connected_pair p(way);
    auto           send = [](node &n) {
        for (unsigned i = 0; i < 10; ++i) {
            n.finish(n.send(0, 1, 20 * KiB));
        }
    };

    p.client.run([](node &n) {
        /* The heap is not to grow later. */
        mallopt(M_TRIM_THRESHOLD, 64 * MiB), mallopt(M_MMAP_THRESHOLD, 16 * MiB);
        void *volatile room = malloc(8 * MiB);

        free(room);
        n.idle(0.5);
    });
    const size_t before = p.client.run(&mapped_bytes);

    p.client.run(send);
    EXPECT_GT(p.client.run(&mapped_bytes), before);

    p.server.serve();
    p.client.run(
        [=](node &n) { EXPECT_TRUE(n.look_until([&] { return mapped_bytes(n) <= before; })); });
}

SCENARIO(resume, a_sender_does_not_outrun_the_reports_of_a_fast_peer,
         is_sanitized ? routes() : ONE_WAY)
{
    connected_pair p(way, {.env = {{"UCX_LANE_LIMIT", "0"}}});
    region         remote = p.server.run([](node &n) { return n.map(64 * MiB, false); });

    exchange(p.client, 0, p.server, 0, 8);
    p.server.serve();
    p.client.run([=](node &n) {
        operation          &op    = n.ops.emplace_back(64 * MiB);
        ucp_request_param_t param = op.for_send();
        ucp_rkey_h          key;

        fill(op.data.get(), op.size, 0);
        ASSERT_EQ(UCS_OK, ucp_ep_rkey_unpack(n.eps[0].handle, remote.key.bytes, &key));
        const size_t before = mapped_bytes(n);

        op.track(ucp_put_nbx(n.eps[0].handle, op.data.get(), op.size, remote.address, key, &param));
        EXPECT_FALSE(op.is_done());
        EXPECT_LT(mapped_bytes(n), before + 8 * MiB) << "what it has written was copied";
        n.finish(n.flush(0));
        ucp_rkey_destroy(key);
    });
    p.server.run([=](node &) { EXPECT_TRUE(holds((void *)remote.address, 64 * MiB, 0)); });
}

SCENARIO(resume, a_limit_of_zero_on_one_side_turns_it_off, ONE_WAY)
{
    site    s(way);
    process server(s.server_host, {.env = {{"UCX_TCP_RESUME_LIMIT", "0"}}}),
        client(s.client_host());

    s.connect(client, server);
    reset_connections(s.server_host);
    client.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0)); });
}

/* The server cannot ask whether such a client lives. */
SCENARIO(slow, a_client_behind_a_firewall_resumes_and_its_death_is_found,
         each({medium::ipv4}, {meeting::listener}))
{
    connected_pair p(way);

    p.client_host().drop("tcp flags == syn");
    reset_connections(p.server_host);
    swap_for_a_while(p.client, p.server, 1);

    p.server.run([](node &n) { n.finish(n.send(0, 1, 8)); }); /* so that a death resets */
    p.client.kill();
    p.server.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0, 5)); });
}

/* The receiver's reports would draw a reset from the kernel of a process that has ended. */
SCENARIO(resume, a_long_send_arrives_though_its_sender_ends_at_once, ONE_WAY)
{
    site s(way);

    for (bool can_sleep : {false, true}) {
        const setup how = {.env = {{"UCX_MAX_RNDV_RAILS", "1"}}, .can_sleep = can_sleep};
        process     server(s.server_host, how), client(s.client_host(), how);

        s.client_host().shell(
            "tc qdisc replace dev eth0 root tbf rate 1gbit burst 256k latency 20ms");
        s.connect(client, server);
        server.start([](node &n) { n.finish(n.recv(1, 3 * MiB)); });
        client.start([](node &n) { n.finish(n.send(0, 1, 3 * MiB)), _exit(0); });
        server.join();
        EXPECT_EQ(0, client.reap());
    }
}

/* Such a firewall answers as a host does for a dead process. */
SCENARIO(resume, a_client_whose_firewall_refuses_resumes, TCP)
{
    connected_pair p(way);

    p.client_host().shell("nft 'add table inet door; add chain inet door in { type filter hook "
                          "input priority 0; }; add rule inet door in tcp flags == syn reject with "
                          "tcp reset'");
    p.client.stop(); /* so that the server dials first */
    reset_connections(p.server_host);
    p.client.resume();
    swap_for_a_while(p.client, p.server, 1);
}

SCENARIO(resume, an_exit_keeps_its_deadline_while_a_stopped_peer_is_dialled, ONE_WAY)
{
    connected_pair p(way, {.env = {{"UCX_TCP_DRAIN_TIMEOUT", "300ms"}}});

    p.client.run([](node &n) { n.idle(0.1); }); /* so that all is acknowledged */
    p.server.stop();
    reset_connections(p.client_host());
    p.client.start([](node &) { alarm(5), exit(0); });
    EXPECT_EQ(0, p.client.reap());
    p.server.resume();
}

/* Outages. */

SCENARIO(resume, a_route_that_forbids_the_peer_is_not_its_death, ONE_WAY)
{
    connected_pair p(way);

    p.silence();
    p.client_host().shell("ip route add blackhole 10.0.0.1/32");
    reset_connections(p.client_host());
    p.client.run([](node &n) { n.idle(0.3); });
    p.client_host().shell("ip route del blackhole 10.0.0.1/32");
    mend(p.server_host), mend(p.client_host());
    swap_for_a_while(p.client, p.server, 1);
}

/* The client's address is in a frame that the server has yet to read. */
SCENARIO(slow, a_server_that_has_made_no_call_waits_for_its_client_after_a_reset, ONE_WAY)
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());

    s.offer(server);
    s.dial(client);
    client.run([](node &n) { n.finish(n.send(0, 1, 8)); });
    client.stop();
    reset_connections(s.client_host());
    pause_for(1.8);
    server.run([](node &n) { n.idle(0.6); });
    client.resume();
    client.start([](node &n) { n.finish(n.send(0, 2, 8)); });
    server.run([](node &n) { n.finish(n.recv(1, 8)), n.finish(n.recv(2, 8)); });
    client.join();
}

static void leave_in_an_outage(route way, void (*leave)(node &))
{
    connected_pair p(way);

    p.silence();
    p.client.run([](node &n) { n.finish(n.send(0, 1, 10 * KiB)); });
    reset_connections(p.client_host());
    p.client.start(leave);
    pause_for(0.3);
    mend(p.server_host), mend(p.client_host());
    p.server.run([](node &n) { n.finish(n.recv(1, 10 * KiB)); });
    EXPECT_EQ(0, p.client.reap());
    EXPECT_EQ(0u, printed("may be lost"));
}

SCENARIO(slow, an_exit_during_an_outage_delivers, TCP)
{
    leave_in_an_outage(way, [](node &) { exit(0); });
}

SCENARIO(slow, a_close_during_an_outage_delivers, TCP)
{
    leave_in_an_outage(way, [](node &n) { n.finish(n.close(0)), _exit(0); });
}

SCENARIO(slow, a_worker_that_is_destroyed_during_an_outage_delivers, TCP)
{
    leave_in_an_outage(way, [](node &n) { ucp_worker_destroy(n.worker), _exit(0); });
}

SCENARIO(slow, a_first_send_outlasts_an_outage, BY_ADDRESS)
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());
    blob    address = server.run([](node &n) { return n.address(); });

    s.client_host().shell("ip link set eth0 down");
    client.run([=](node &n) {
        n.connect(address, false);
        n.send(0, 1, 8);
        n.idle(0.3);
    });
    s.client_host().shell("ip link set eth0 up");
    client.run([](node &n) { n.finish_all(); });
    server.run([](node &n) { n.finish(n.recv(1, 8)); });
}

SCENARIO(slow, a_host_that_changes_its_address_goes_on, BOTH)
{
    connected_pair p(way);

    p.client_host().shell(
        "ip address del 10.0.0.2/24 dev eth0 && ip address add 10.0.0.9/24 dev eth0");
    swap_for_a_while(p.client, p.server, 1);
}

static void drop_large_packets(route way, bool has_offload)
{
    connected_pair p(way);

    if (!has_offload) {
        p.client_host().shell("ip link set eth0 gso_max_segs 1");
    }
    p.server_host.drop("meta length gt 1300");
    swap_for_a_while(p.client, p.server, 1);
    EXPECT_EQ(1u, printed("large packets vanish"));
}

SCENARIO(slow, a_path_that_drops_large_packets_is_worked_round, ONE_WAY)
{
    drop_large_packets(way, false);
}

/* The rule sees the segments of one write as one packet. */
SCENARIO(slow, a_path_that_drops_joined_segments_is_worked_round, ONE_WAY)
{
    drop_large_packets(way, true);
}

/* Failover. */

struct two_networks : site {
    explicit two_networks(route way) : site(way)
    {
        server_host.plug("eth1", "10.0.1.1/24", "lan1");
        client_host().plug("eth1", "10.0.1.2/24", "lan1");
        server = std::make_unique<process>(server_host, settings(verbose));
        client = std::make_unique<process>(client_host(), settings(verbose));
        connect(*client, *server);
    }

    /* Cuts the network that the connection is on. */
    void cut_first() const
    {
        const std::string device = (printed("/eth1: one frame") > 0) ? "eth1" : "eth0";

        server_host.drop("iifname " + device);
        client_host().drop("iifname " + device);
    }

    std::unique_ptr<process> server, client;
};

SCENARIO(slow, a_path_that_falls_silent_is_left_and_taken_back, BOTH)
{
    two_networks s(way);

    for (size_t turn = 1; turn <= 2; ++turn) {
        s.cut_first();
        swap_for_a_while(*s.client, *s.server);
        s.client->serve(), s.server->serve();
        await_printed("failed over to eth", 2 * turn);

        const size_t returns = printed("on its first path");
        mend(s.server_host), mend(s.client_host());
        await_printed("on its first path", returns + 2);
        swap_for_a_while(*s.client, *s.server);
    }
    EXPECT_EQ(2u, printed("has lost its path")); /* once on each side */
    s.client->quit(), s.server->quit();
}

SCENARIO(slow, a_death_is_found_while_the_first_path_is_down, ONE_WAY)
{
    two_networks s(way);

    s.cut_first();
    swap_for_a_while(*s.client, *s.server, 1);
    s.client->run([](node &n) { n.finish(n.send(0, 1, 8)), n.idle(0.1); }); /* so that it resets */
    s.server->kill();
    s.client->run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0, 5)); });
}

SCENARIO(slow, an_exit_fails_over_to_deliver, BY_ADDRESS)
{
    two_networks s(way);

    s.cut_first();
    s.client->start([](node &n) { n.finish(n.send(0, 1, 1000)), exit(0); });
    EXPECT_EQ(0, s.client->reap());
    s.server->run([](node &n) { n.finish(n.recv(1, 1000)); });
}

SCENARIO(slow, a_destroyed_worker_fails_over_to_deliver, BY_ADDRESS)
{
    two_networks s(way);

    s.cut_first();
    s.client->run([](node &n) { n.finish(n.send(0, 1, 1000)); });
    s.client->quit();
    s.server->run([](node &n) { n.finish(n.recv(1, 1000)); });
}
