/* Networks as sites build them, and the settings that sites make for them. */
#include "process.h"

#include <ucs/config/global_opts.h>
#include <ucs/sys/route.h>

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sstream>

#define TCP_AND_UDP each({medium::ipv4, medium::udp})
#define BY_ADDRESS  each({medium::ipv4}, {meeting::address})

namespace
{

/* Two hosts with no device yet. */
struct campus {
    explicit campus(route way) : way(way)
    {
        how.env["UCX_TLS"] = way.is_udp() ? "udp" : "tcp";
    }

    /* The server's address ends in 1, and the client's in 2. */
    void add_fast(const std::string &device, const std::string &net) const
    {
        server_host.plug(device, net + "1/24", "sw-" + device);
        client_host.plug(device, net + "2/24", "sw-" + device);
    }

    /* A veth reports 10 Gb/s. A macvlan on an empty bridge reports no speed, which counts as less.
     */
    void add_slow(const std::string &device, const std::string &net) const
    {
        server_host.shell("ip link add wire up type bridge && ip link set wire addrgenmode none && "
                          "ip link add " +
                          device + " link wire type macvlan mode bridge");
        process holder(client_host);

        server_host.shell("ip link add name far link wire netns " + std::to_string(holder.pid) +
                          " type macvlan mode bridge");
        client_host.shell("ip link set far name " + device);
        for (const host *h : {&server_host, &client_host}) {
            h->shell("ip address add " + net + ((h == &server_host) ? "1" : "2") + "/24 dev " +
                     device + " && ip link set " + device + " up");
        }
    }

    /* Has the client connect, to `ip` if they meet at a listener, and send 2 MiB in short messages.
     */
    void talk(process &client, process &server, const char *ip = "") const
    {
        if (way.by == meeting::listener) {
            const socket_address at(ip, site::port);

            server.run([=](node &n) { n.listen(at); });
            client.run([=](node &n) { n.connect(at); });
        } else {
            client.run([address = server.run([](node &n) { return n.address(); })](node &n) {
                n.connect(address);
            });
        }

        server.start([](node &n) {
            for (ucp_tag_t tag = 0; tag < 64; ++tag) {
                n.finish(n.recv(tag, 32 * KiB));
            }
        });
        client.run([](node &n) {
            for (ucp_tag_t tag = 0; tag < 64; ++tag) {
                n.finish(n.send(0, tag, 32 * KiB));
            }
            n.finish(n.flush(0));
        });
        client.serve();
        server.join();
    }

    void expect_data_on(const std::string &device, const char *ip = "") const
    {
        process server(server_host, how), client(client_host, how);

        talk(client, server, ip);
        EXPECT_GE(sent(client, device), 2 * MiB) << read_file(client.proc("net/dev"));
        EXPECT_EQ(0u, printed("\n"));
    }

    static size_t sent(const process &on, const std::string &device)
    {
        const std::string  table = read_file(on.proc("net/dev"));
        std::istringstream row(table.substr(table.find(device + ":") + device.size() + 1));
        size_t             bytes = 0;

        for (int column = 0; column <= 8; ++column) {
            row >> bytes;
        }
        return bytes;
    }

    const route way;
    const host  server_host{"server"}, client_host{"client"};
    setup       how;
};

/* An option of the process's one connected TCP socket. */
int socket_option(int level, int name)
{
    for (int fd = 0; fd < 256; ++fd) {
        sockaddr_storage peer;
        socklen_t        peer_size = sizeof(peer), size = sizeof(int);
        int              value;

        if ((getpeername(fd, (sockaddr *)&peer, &peer_size) == 0) && (peer.ss_family == AF_INET) &&
            (getsockopt(fd, level, name, &value, &size) == 0)) {
            return value;
        }
    }
    return -1;
}

} // namespace

SCENARIO(sites, a_fast_adapter_beats_a_slow_one_that_is_listed_first_or_dialled, TCP_AND_UDP)
{
    campus c(way);

    c.add_slow("eno1", "10.9.0.");
    c.add_fast("ens2", "10.1.0.");
    c.expect_data_on("ens2", "10.9.0.1");
}

SCENARIO(sites, a_listener_keeps_to_the_dialled_adapter_if_asked,
         each({medium::ipv4, medium::udp}, {meeting::listener}))
{
    campus c(way);

    c.add_slow("eno1", "10.9.0.");
    c.add_fast("ens2", "10.1.0.");
    c.how.env["UCX_CM_USE_ALL_DEVICES"] = "n";
    c.expect_data_on("eno1", "10.9.0.1");
}

SCENARIO(sites, the_dialled_adapter_serves_if_a_firewall_bars_the_faster,
         each({medium::ipv4}, {meeting::listener}))
{
    campus c(way);

    c.add_slow("eno1", "10.9.0.");
    c.add_fast("ens2", "10.1.0.");
    c.server_host.drop("iifname ens2");
    c.expect_data_on("eno1", "10.9.0.1");
}

SCENARIO(sites, data_leaves_a_dialled_adapter_that_either_side_excludes,
         each({medium::ipv4}, {meeting::listener}))
{
    campus c(way);
    setup  picky = c.how;

    picky.env["UCX_NET_DEVICES"] = "eth1";
    c.add_fast("eth0", "10.0.0.");
    c.add_fast("eth1", "10.1.0.");
    for (size_t round = 1; round <= 2; ++round) {
        process server(c.server_host, (round == 1) ? picky : c.how);
        process client(c.client_host, (round == 2) ? picky : c.how);

        c.talk(client, server, "10.0.0.1");
        EXPECT_GE(campus::sent(client, "eth1"), round * 2 * MiB);
    }
}

SCENARIO(sites, a_route_that_is_chosen_by_source_address_is_taken, TCP_AND_UDP)
{
    campus c(way);

    c.add_fast("eth0", "10.0.0.");
    c.server_host.plug("eth1", "10.20.1.1/24", "fabric");
    c.client_host.plug("eth1", "10.20.2.1/24", "fabric");
    for (const host *h : {&c.server_host, &c.client_host}) {
        h->shell(std::string("ip route add default via 10.0.0.254 && ip rule add from 10.20.") +
                 ((h == &c.server_host) ? "1" : "2") +
                 ".1 lookup 129 && ip route add 10.20.0.0/16 dev eth1 table 129");
    }
    c.how.env["UCX_NET_DEVICES"] = "eth1";
    c.expect_data_on("eth1", "10.20.1.1");
}

SCENARIO(sites, an_ipv4_address_in_the_form_of_ipv6_gets_no_ipv6_source,
         each({medium::ipv4}, {meeting::listener}))
{
    campus c(way);

    c.add_fast("eth0", "10.0.0.");
    c.client_host.shell("ip address add fd00::2/64 dev eth0 nodad && ip -6 rule add from fd00::2 "
                        "lookup 129 && ip -6 route add default dev eth0 table 129");
    c.expect_data_on("eth0", "::ffff:10.0.0.1");
}

SCENARIO(sites, of_two_adapters_in_one_subnet_the_named_one_is_used, TCP_AND_UDP)
{
    campus c(way);

    c.add_fast("eth0", "10.0.0.");
    c.add_fast("eth1", "10.0.0.1");
    for (const host *h : {&c.server_host, &c.client_host}) {
        h->shell(std::string("ip rule add from 10.0.0.1") + ((h == &c.server_host) ? "1" : "2") +
                 " lookup 129 && ip route add 10.0.0.0/24 dev eth1 table 129");
    }
    c.how.env["UCX_NET_DEVICES"] = "eth1";
    c.expect_data_on("eth1", "10.0.0.11");
}

SCENARIO(sites, a_socket_is_not_bound_to_an_adapter_that_its_route_avoids, BY_ADDRESS)
{
    campus c(way);

    c.client_host.plug("ib0", "192.168.0.2/24", "island");
    c.client_host.plug("eth0", "10.2.0.2/24");
    c.server_host.plug("eth0", "10.1.0.1/24");
    c.client_host.shell("ip route add 10.1.0.0/24 dev eth0");
    c.server_host.shell("ip route add 10.2.0.0/24 dev eth0");

    setup only_ib = c.how;

    only_ib.env["UCX_NET_DEVICES"] = "ib0";
    for (const setup &how : {c.how, only_ib}) {
        process server(c.server_host, c.how), client(c.client_host, how);

        c.talk(client, server);
    }
    EXPECT_EQ(0u, printed("cannot reach"));
}

SCENARIO(sites, a_run_of_questions_about_routes_shares_a_socket_and_its_answers, BY_ADDRESS)
{
    campus c(way);

    c.add_fast("eth0", "10.0.0.");
    c.add_fast("eth1", "10.1.0.");
    process(c.client_host, c.how).run([](node &) {
        ucs_routes_t routes = {};
        int          fd     = -1;

        for (unsigned i = 0; i < 12; ++i) {
            const std::string    net = std::to_string(i % 3), device = "eth" + net;
            const socket_address to("10." + net + ".0.1", i);
            ucs_route_t          route;

            ASSERT_EQ(net != "2", ucs_routes_find(&routes, nullptr, &to.storage, &route));
            if (net != "2") {
                EXPECT_TRUE(ucs_routes_leaves_by(&routes, &route, device.c_str()));
                EXPECT_FALSE(ucs_routes_leaves_by(&routes, &route, "lo"));
            }
            fd = (i == 0) ? routes.fd : fd;
            EXPECT_EQ(fd, routes.fd);
        }
        EXPECT_EQ(3u, routes.num_found);
        ucs_routes_cleanup(&routes);
        EXPECT_EQ(-1, fcntl(fd, F_GETFD));
    });
}

SCENARIO(sites, link_local_ipv6_serves_if_there_is_no_better_or_if_it_is_named,
         each({medium::ipv4, medium::udp}, {meeting::address}))
{
    campus c(way);

    c.server_host.plug("eth1", "fe80::1/64", "direct");
    c.client_host.plug("eth1", "fe80::2/64", "direct");
    {
        process server(c.server_host, c.how), client(c.client_host, c.how);

        c.talk(client, server);
    }

    c.add_fast("eth0", "10.0.0.");
    c.how.env["UCX_NET_DEVICES"] = "eth1";
    process server(c.server_host, c.how), client(c.client_host, c.how);

    c.talk(client, server);
    EXPECT_GE(campus::sent(client, "eth1"), 4 * MiB);
}

SCENARIO(sites, a_routed_address_on_loopback_is_reached, TCP_AND_UDP)
{
    campus c(way);

    for (const host *h : {&c.server_host, &c.client_host}) {
        h->plug("eth0", "10.0.0.1/32");
        h->shell(std::string("ip address flush eth0 && ip address add dev lo 10.7.0.") +
                 ((h == &c.server_host) ? "1" : "2") + "/32 && ip route add 10.7.0.0/24 dev eth0");
    }
    c.expect_data_on("eth0", "10.7.0.1");
}

SCENARIO(sites, the_address_family_that_is_put_first_is_used,
         each({medium::ipv4, medium::udp}, {meeting::address}))
{
    campus c(way);

    c.add_fast("eth0", "10.0.0.");
    c.server_host.shell("ip address add fd00::1/64 dev eth0 nodad");
    c.client_host.shell("ip address add fd00::2/64 dev eth0 nodad");
    c.how.prepare = [] { ucs_global_opts_set_value("TCP_AF_PRIO", "inet6, inet"); };

    process server(c.server_host, c.how), client(c.client_host, c.how);

    c.talk(client, server);

    const std::string  counters = read_file(client.proc("net/snmp6"));
    std::istringstream row(counters.substr(counters.find("Ip6OutOctets") + strlen("Ip6OutOctets")));
    size_t             bytes = 0;

    row >> bytes;
    EXPECT_GE(bytes, 2 * MiB);
}

SCENARIO(sites, every_port_keeps_to_the_tcp_range_and_a_listener_outlives_a_full_one, BY_ADDRESS)
{
    site    s(way);
    process server(s.server_host, {{{"UCX_TCP_PORT_RANGE", "7100-7101"}}});

    server.run([](node &n) { n.listen(socket_address("0.0.0.0", 0)); });
    EXPECT_NE(std::string::npos, read_file(server.proc("net/udp")).find("0100000A:1BBC"));
    EXPECT_NE(std::string::npos, read_file(server.proc("net/tcp")).find("00000000:1BBD"));
    EXPECT_EQ(0u, printed("\n"));

    server.run([](node &n) { n.listen(socket_address("0.0.0.0", 0)); });
    EXPECT_EQ(1u, printed("every port from 7100 to 7101 is in use, so a listener takes another"));
    EXPECT_EQ(1u, printed("\n"));
}

SCENARIO(sites, keepalive_and_buffer_settings_reach_the_socket, each({medium::ipv4}))
{
    connected_pair p(way, {{{"UCX_TCP_KEEPIDLE", "7s"},
                            {"UCX_TCP_KEEPINTVL", "3s"},
                            {"UCX_TCP_KEEPCNT", "5"},
                            {"UCX_TCP_SNDBUF", "32k"},
                            {"UCX_TCP_RCVBUF", "48k"}}});

    for (process *side : {&p.client, &p.server}) {
        side->run([](node &) {
            EXPECT_EQ(7, socket_option(IPPROTO_TCP, TCP_KEEPIDLE));
            EXPECT_EQ(3, socket_option(IPPROTO_TCP, TCP_KEEPINTVL));
            EXPECT_EQ(5, socket_option(IPPROTO_TCP, TCP_KEEPCNT));
            EXPECT_EQ(2 * 32 * 1024, socket_option(SOL_SOCKET, SO_SNDBUF));
            EXPECT_EQ(2 * 48 * 1024, socket_option(SOL_SOCKET, SO_RCVBUF));
        });
    }
    exchange(p.client, 0, p.server, 0, 4 * MiB);
}

SCENARIO(sites, the_common_interval_only_brings_probes_forward, BY_ADDRESS)
{
    connected_pair p(way, {{{"UCX_KEEPALIVE_INTERVAL", "2s"}}}); /* and so TCP_KEEPALIVE_INTERVAL */

    p.client.run([](node &) {
        EXPECT_EQ(2, socket_option(IPPROTO_TCP, TCP_KEEPIDLE));
        EXPECT_EQ(28, socket_option(IPPROTO_TCP, TCP_KEEPINTVL) *
                          socket_option(IPPROTO_TCP, TCP_KEEPCNT));
    });
}

SCENARIO(sites, a_silent_host_is_dead_after_the_user_timeout, BY_ADDRESS)
{
    connected_pair p(way, {{{"UCX_TCP_USER_TIMEOUT", "1s"}}});

    p.silence();
    p.client.run([](node &n) {
        n.send(0, 1, 1000);
        EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait_error(0, 15));
    });
}
