/* The settings that take a faulty network to show. Each default timeout is above the wait here. */
#include "process.h"

#define BY_ADDRESS each({medium::ipv4}, {meeting::address})

SCENARIO(settings, a_dropped_port_is_named_after_the_connect_timeout, BY_ADDRESS)
{
    site        s(way);
    const setup how = s.settings({{{"UCX_TLS", "tcp"},
                                   {"UCX_TCP_PORT_RANGE", "7100"},
                                   {"UCX_TCP_CONNECT_TIMEOUT", "100ms"}}});
    process     server(s.server_host, how), client(s.client_host(), how);

    s.server_host.drop("tcp dport 7100");
    client.run([address = server.run([](node &n) { return n.address(); })](node &n) {
        n.connect(address);
        EXPECT_EQ(UCS_ERR_UNREACHABLE, n.wait_error(0, 6));
    });
    EXPECT_EQ(1u, printed(":7100: no answer in 0.1 s; a firewall"));
}

SCENARIO(settings, a_silent_host_is_dead_after_the_silence_timeout, BY_ADDRESS)
{
    connected_pair p(way, {{{"UCX_TCP_SILENCE_TIMEOUT", "1s"}}});

    p.silence();
    p.client.run([](node &n) {
        n.send(0, 1, 1000);
        EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait_error(0, 15));
    });
}

SCENARIO(settings, a_close_gives_up_after_the_drain_timeout, BY_ADDRESS)
{
    connected_pair p(way, {{{"UCX_TCP_DRAIN_TIMEOUT", "200ms"}}});

    p.server_host.drop();
    p.client.run([](node &n) {
        n.finish(n.send(0, 1, 1000));
        EXPECT_EQ(UCS_ERR_TIMED_OUT, n.wait(n.close(0), 8));
    });
    EXPECT_EQ(1u, printed("bytes in 0.2 s"));
}

SCENARIO(settings, a_manager_logs_a_failure_at_the_chosen_level,
         each({medium::ipv4}, {meeting::listener}))
{
    site    s(way);
    process quiet(s.client_host(), s.settings());
    process loud(s.client_host(), s.settings({{{"UCX_TCP_CM_FAILURE", "warn"}}}));
    auto    call_nobody = [at = s.server_address()](node &n) {
        n.connect(at);
        EXPECT_NE(UCS_OK, n.wait_error(0));
    };

    quiet.run(call_nobody);
    EXPECT_EQ(0u, printed("WARN tcp connection to"));
    loud.run(call_nobody);
    EXPECT_EQ(1u, printed("WARN tcp connection to"));
}

SCENARIO(settings, the_chosen_manager_meets_where_the_usual_ones_port_is_dropped,
         each({medium::ipv4}, {meeting::listener}))
{
    site        s(way);
    const setup how = s.settings({{{"UCX_SOCKADDR_TLS_PRIORITY", "udp"}}});
    process     server(s.server_host, how), client(s.client_host(), how);

    s.server_host.drop("tcp dport " + std::to_string(site::port));
    s.connect(client, server);
}

SCENARIO(settings, proto_info_gives_each_peer_one_line_with_the_faster_paths_that_failed,
         BY_ADDRESS)
{
    site        s(way);
    const setup how = {{{"UCX_PROTO_INFO", "y"}, {"UCX_RNDV_THRESH", "intra:1k,inter:64k"}}};
    process     server(s.server_host, how), client(s.client_host(), how);

    s.server_host.shell(
        "nft 'add table inet wall; add chain inet wall in { type filter hook input "
        "priority 0; }; add rule inet wall in meta l4proto tcp reject with tcp reset'");
    server.serve();
    client.run([address = server.run([](node &n) { return n.address(); })](node &n) {
        for (size_t ep = 0; ep < 2; ++ep) {
            n.connect(address);
            n.finish(n.send(ep, 1, 8));
        }
    });
    server.run([](node &n) { n.finish(n.recv(1, 8)); });

    EXPECT_EQ(1u, printed("peer server:" + std::to_string(server.pid) + " over udp/eth0: "));
    EXPECT_EQ(2u, printed("eager to 65535, then rendezvous over the link; not posix: the peer is "
                          "on another host"));
    EXPECT_EQ(1u, printed("; not tcp/eth0 to 10.0.0.1:"));
    EXPECT_EQ(2u, printed("\n"));
}
