/* What UDP promises where TCP's kernel would have done the work. Promises that the two share are
 * with the rest. */
#include "process.h"

#include <sys/resource.h>

#define UDP      each({medium::udp}, {meeting::address})
#define BOTH_IPS each({medium::udp, medium::udp6}, {meeting::address})

/* Has the device carry single datagrams, as a wire does, and not whole runs. */
static void cut_runs(const host &h)
{
    h.shell("ip link set eth0 gso_max_segs 1");
}

static void exchange_every_size(connected_pair &p)
{
    for (size_t size : {size_t(8), 1400 * size_t(1), 100 * KiB, 2 * MiB}) {
        exchange(p.client, 0, p.server, 0, size);
    }
}

SCENARIO(udp, a_lossy_network_loses_no_message_and_the_counters_show_it,
         each({medium::udp, medium::udp6}))
{
    site    s(way);
    setup   how = s.settings({{{"UCX_STATS_DEST", "stderr"}}});
    process server(s.server_host, how), client(s.client_host(), how);

    for (const host *h : {&s.server_host, &s.client_host()}) {
        cut_runs(*h);
        h->drop("meta l4proto udp numgen random mod 100 < 10");
    }
    s.connect(client, server);
    for (size_t size : {size_t(8), 100 * KiB, MiB}) {
        exchange(client, 0, server, 0, size);
    }
    client.quit();
    EXPECT_GT(printed("retransmits: "), printed("retransmits: 0"));
}

SCENARIO(udp, a_path_whose_mtu_falls_carries_on, BOTH_IPS)
{
    connected_pair p(way);

    cut_runs(p.server_host);
    cut_runs(p.client_host());
    exchange_every_size(p);

    /* The client's kernel knows. The server's does not, and its long datagrams just vanish. */
    p.client_host().shell("ip link set eth0 mtu 1280");
    exchange_every_size(p);
}

SCENARIO(udp, a_router_that_reports_a_smaller_mtu_is_heeded, UDP)
{
    const host  near("client"), router("router"), far("server");
    const setup how = {{{"UCX_TLS", "udp"}, {"UCX_UDP_OFFLOAD", "n"}}};

    near.plug("eth0", "10.0.1.2/24", "near");
    router.plug("eth0", "10.0.1.1/24", "near");
    router.plug("eth1", "10.0.2.1/24", "far");
    far.plug("eth0", "10.0.2.2/24", "far");
    near.shell("ip route add default via 10.0.1.1");
    far.shell("ip route add default via 10.0.2.1");
    router.shell("echo 1 >/proc/sys/net/ipv4/ip_forward && ip link set eth1 mtu 700");

    process server(far, how), client(near, how);
    client.run([address = server.run([](node &n) { return n.address(); })](node &n) {
        n.connect(address), n.finish(n.send(0, 1, 200 * KiB));
    });
    server.run([](node &n) { n.finish(n.recv(1, 200 * KiB)); });
    near.shell("ip route get 10.0.2.2 | grep -q 'mtu 700'");
}

SCENARIO(udp, runs_are_sent_only_with_offload_and_a_path_that_drops_them_still_works, UDP)
{
    site s(way);

    /* A run crosses the device whole, so this filter loses every one. */
    s.server_host.drop("meta length > 1500 counter");
    for (const char *offload : {"n", "y"}) {
        const setup how = s.settings({{{"UCX_UDP_OFFLOAD", offload}}});
        process     server(s.server_host, how), client(s.client_host(), how);

        s.connect(client, server);
        exchange(client, 0, server, 0, 20 * KiB);
        s.server_host.shell(std::string((*offload == 'y') ? "! " : "") +
                            "nft list ruleset | grep -q 'packets 0 '");
    }
}

SCENARIO(udp, a_peer_that_restarts_on_its_port_is_not_taken_for_the_old_one, UDP)
{
    site        s(way);
    const setup how = s.settings({{{"UCX_UDP_PORT_RANGE", "7100"}}});
    process     old(s.server_host, how), client(s.client_host(), how);
    blob        address = old.run([](node &n) { return n.address(); });

    s.connect(client, old);
    client.stop();
    old.kill();

    process successor(s.server_host, how);
    successor.run([](node &) {});
    client.resume();
    client.run([=](node &n) {
        n.send(0, 1, 8);
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0, 2));
        n.connect(address);
        EXPECT_EQ(UCS_ERR_UNREACHABLE, n.wait_error(1, 2));
    });
    EXPECT_EQ(1u, printed(":7100: a different worker"));
    successor.run([](node &n) {
        n.idle(0.05);
        EXPECT_FALSE(n.has_message(1));
    });
    s.connect(client, successor);
}

static void limit_descriptors(rlim_t count)
{
    rlimit limit;

    ASSERT_SYS(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = count;
    ASSERT_SYS(setrlimit(RLIMIT_NOFILE, &limit));
}

SCENARIO(udp, is_taken_when_tcp_has_no_descriptor_or_is_filtered,
         each({medium::ipv4}, {meeting::address}))
{
    site    s(way);
    process server(s.server_host), poor(s.client_host()), barred(s.client_host());
    auto    reach = [](node &n) {
        n.finish(n.send(0, 1, 8));
        EXPECT_EQ("udp", n.transport(0));
    };

    s.offer(server);
    poor.run([](node &) { limit_descriptors(0); });
    s.dial(poor);
    poor.run(reach);
    poor.run([](node &) { limit_descriptors(256); }); /* the leak check at exit needs some */

    s.server_host.drop("meta l4proto tcp");
    s.dial(barred);
    barred.run(reach);
    EXPECT_EQ(0u, printed("\n"));
}

SCENARIO(udp, is_not_taken_because_tcp_is_slow_to_answer, each({medium::ipv4}, {meeting::address}))
{
    site    s(way);
    process server(s.server_host), client(s.client_host());

    s.offer(server);
    s.server_host.drop("tcp flags & psh != 0");
    s.dial(client);
    client.run([](node &n) { n.send(0, 1, 8), n.idle(1.4); });
    s.server_host.shell("nft flush ruleset");
    client.run([](node &n) {
        n.finish_all();
        EXPECT_EQ("tcp", n.transport(0));
    });
}

SCENARIO(udp, a_busy_receiver_stores_as_much_as_the_window_and_no_more, UDP)
{
    for (const char *window : {"128k", "2m"}) {
        static site s(way);
        const setup how = s.settings({{{"UCX_UDP_WINDOW", window}}});
        process     server(s.server_host, how), client(s.client_host(), how);

        s.connect(client, server);
        client.run([is_wide = (*window == '2')](node &n) {
            operation &op = n.send(0, 1, 200 * KiB);

            EXPECT_EQ(is_wide,
                      n.try_until([&] { return op.is_done(); }, is_wide ? n.patience : 0.1));
        });
        client.serve();
        server.run([](node &n) { n.finish(n.recv(1, 200 * KiB)); });
    }
}

SCENARIO(udp, each_timeout_is_as_long_as_its_setting, UDP)
{
    site    s(way);
    process server(s.server_host, s.settings());
    process probing(s.client_host(), s.settings({{{"UCX_UDP_KEEPALIVE_INTERVAL", "10ms"},
                                                  {"UCX_UDP_SILENCE_TIMEOUT", "800ms"}}}));
    process closing(s.client_host(), s.settings({{{"UCX_UDP_DRAIN_TIMEOUT", "200ms"}}}));
    process dialing(s.client_host(), s.settings({{{"UCX_UDP_CONNECT_TIMEOUT", "100ms"}}}));

    s.connect(closing, server);
    s.connect(probing, server);
    server.stop();

    /* By default, the first probe would leave only after a second, and the silence start then. */
    probing.run([](node &n) { EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait_error(0, 1.5)); });
    EXPECT_EQ(1u, printed("UCX_UDP_SILENCE_TIMEOUT"));

    closing.run([](node &n) {
        n.finish(n.send(0, 1, 1000));
        EXPECT_EQ(UCS_ERR_TIMED_OUT, n.wait(n.close(0), 8));
    });
    EXPECT_GE(printed("bytes in 0.2 s"), 1u);

    s.dial(dialing);
    dialing.run([](node &n) { EXPECT_EQ(UCS_ERR_UNREACHABLE, n.wait_error(0, 6)); });
    EXPECT_EQ(1u, printed("no answer in 0.1 s"));
    server.kill();
}

SCENARIO(slow, a_peer_that_is_stopped_before_first_contact_over_udp_is_waited_for,
         each({medium::udp}))
{
    site        s(way);
    const setup how = s.settings({{{"UCX_SOCKADDR_TLS_PRIORITY", "udp"}}});
    process     server(s.server_host, how), client(s.client_host(), how);

    s.offer(server);
    server.stop();
    s.dial(client);
    client.run([](node &n) {
        operation &op = n.send(0, 1, 8);

        EXPECT_FALSE(n.try_until([&] { return op.is_done(); }, 11));
    });
    EXPECT_EQ(1u, printed("still waiting"));
    server.resume();
    client.start([](node &n) { n.finish_all(); });
    server.run([](node &n) { n.finish(n.recv(1, 8)); });
    client.join();
}

SCENARIO(udp, a_process_that_was_given_up_is_told_so, UDP)
{
    site    s(way);
    process server(s.server_host, s.settings({{{"UCX_UDP_KEEPALIVE_INTERVAL", "10ms"},
                                               {"UCX_UDP_SILENCE_TIMEOUT", "500ms"}}}));
    process client(s.client_host(), s.settings());

    s.connect(client, server);
    client.stop();
    server.run([](node &n) { EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait_error(0)); });
    client.resume();
    client.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0)); });
    EXPECT_EQ(1u, printed("the peer gave the connection up"));
}

/* The main thread's time slices. The service thread does wake, to probe. */
static std::string owner_activity(const process &p)
{
    std::string status = read_file(p.proc("status"));

    return status.substr(status.find("voluntary_ctxt_switches"));
}

SCENARIO(slow, probes_over_udp_do_not_wake_a_sleeping_worker, each({medium::udp}))
{
    connected_pair p(way);

    exchange(p.client, 0, p.server, 0, MiB);
    p.server.serve();
    pause_for(2);
    std::string before = owner_activity(p.server);
    pause_for(15);
    EXPECT_EQ(before, owner_activity(p.server));
}
