/* Finding the path that works among those that do not. */
#include "process.h"

#include <netinet/in.h>

#define BY_ADDRESS each({medium::ipv4, medium::ipv6}, {meeting::address})

namespace
{

/* A server with four addresses that are of no use to its client, before one that is. */
struct maze {
    static constexpr uint16_t port = 7100;

    explicit maze(route way) : is_ipv6(way.over == medium::ipv6)
    {
        /* Nothing leads to this one. */
        server.plug("eth0", ip(1, 1) + prefix(), "island");

        /* A firewall drops packets to these. */
        for (int net : {2, 3}) {
            server.plug("eth" + std::to_string(net), ip(net, 1) + prefix());
            client.plug("eth" + std::to_string(net), ip(net, 2) + prefix());
            server.drop("iifname eth" + std::to_string(net) + " th dport " + std::to_string(port));
        }

        /* Every host has this one, on its containers' bridge. */
        for (const host *h : {&server, &client}) {
            h->shell("ip link add docker0 up type bridge && ip link add inner up master docker0 "
                     "type veth && ip link set veth0 up && ip address add " +
                     ip(4, 1) + prefix() + " dev docker0" + (is_ipv6 ? " nodad" : "") +
                     " && until ip link show docker0 | grep -q 'state UP'; do sleep 0.02; done");
        }
    }

    std::string ip(int net, int number) const
    {
        return (is_ipv6 ? "fd00:" : "10.0.") + std::to_string(net) + (is_ipv6 ? "::" : ".") +
               std::to_string(number);
    }

    std::string prefix() const
    {
        return is_ipv6 ? "/64" : "/24";
    }

    void add_working_path() const
    {
        server.plug("eth9", ip(9, 1) + prefix(), "good");
        client.plug("eth9", ip(9, 2) + prefix(), "good");
    }

    const bool  is_ipv6;
    const host  server{"server"}, client{"client"};
    const setup fixed_port = {{{"UCX_TCP_PORT_RANGE", std::to_string(port)},
                               {"UCX_UDP_PORT_RANGE", std::to_string(port)}}};
};

void expect_path_within_a_second(process &client, process &server)
{
    client.run([address = server.run([](node &n) { return n.address(); })](node &n) {
        n.connect(address);
        EXPECT_EQ(UCS_OK, n.wait(n.send(0, 1, 8), 1));
    });
    server.run([](node &n) { n.finish(n.recv(1, 8)); });
    EXPECT_EQ(0u, printed("\n"));
}

} // namespace

SCENARIO(paths, the_working_address_is_found_within_a_second, BY_ADDRESS)
{
    maze m(way);

    m.add_working_path();
    process server(m.server, m.fixed_port), client(m.client, m.fixed_port);
    expect_path_within_a_second(client, server);
}

SCENARIO(paths, another_path_wins_over_one_that_is_accepted_but_not_answered, BY_ADDRESS)
{
    maze m(way);
    host impostor("other");

    impostor.plug("eth0", m.ip(1, 1) + m.prefix());
    m.client.plug("eth0", m.ip(1, 2) + m.prefix());
    m.add_working_path();

    process stopped(impostor, m.fixed_port), server(m.server, m.fixed_port), client(m.client);
    stopped.stop();
    expect_path_within_a_second(client, server);
    stopped.resume();
}

SCENARIO(slow, with_no_working_address_the_error_comes_in_10_s_and_names_each, BY_ADDRESS)
{
    maze    m(way);
    process server(m.server, m.fixed_port), client(m.client, m.fixed_port);
    auto    named = [&](int net, const std::string &reason) {
        return printed(m.ip(net, 1) + ":7100: " + reason);
    };

    client.run([address = server.run([](node &n) { return n.address(); })](node &n) {
        n.connect(address);
        EXPECT_EQ(UCS_ERR_UNREACHABLE, n.wait(n.send(0, 1, 8), 10));
        EXPECT_EQ(UCS_ERR_UNREACHABLE, n.eps[0].error);
    });
    EXPECT_EQ(1u, printed("cannot reach server:" + std::to_string(server.pid)));

    /* By TCP and by UDP. */
    EXPECT_EQ(2u, named(1, "Network is unreachable"));
    EXPECT_EQ(2u, named(2, "no answer"));
    EXPECT_EQ(2u, named(3, "no answer"));
    EXPECT_EQ(2u, named(4, "a different worker"));
}

SCENARIO(slow, a_listener_behind_a_firewall_is_an_error_in_10_s_that_names_it,
         each({medium::ipv4, medium::ipv6}, {meeting::listener}))
{
    site    s(way);
    process server(s.server_host), client(s.client_host());

    s.offer(server);
    s.server_host.drop("tcp dport 7000");
    s.dial(client);
    client.run([](node &n) { EXPECT_EQ(UCS_ERR_UNREACHABLE, n.wait_error(0, 10)); });
    EXPECT_EQ(1u, printed((way.over == medium::ipv6) ? "fd00::1:7000" : "10.0.0.1:7000"));
}

SCENARIO(paths, a_client_behind_nat_needs_only_its_outgoing_connection,
         each({medium::ipv4, medium::udp}))
{
    const host outside("server"), router("router"), inside("client");

    outside.plug("eth0", "10.0.0.1/24");
    router.plug("eth0", "10.0.0.2/24");
    router.plug("eth1", "192.168.0.1/24", "home");
    inside.plug("eth0", "192.168.0.2/24", "home");
    inside.shell("ip route add default via 192.168.0.1");
    router.shell("echo 1 >/proc/sys/net/ipv4/ip_forward && nft 'add table ip nat;"
                 "add chain ip nat out { type nat hook postrouting priority 100; };"
                 "add rule ip nat out oifname eth0 masquerade'");

    const setup          how = {{{"UCX_TLS", way.is_udp() ? "udp" : "all"}}};
    process              server(outside, how), client(inside, how);
    const socket_address at("10.0.0.1", site::port);

    if (way.by == meeting::listener) {
        outside.drop("tcp dport != 7000");
        server.run([=](node &n) { n.listen(at); });
        client.run([=](node &n) { n.connect(at); });
        server.run([](node &n) { n.until([&] { return !n.eps.empty(); }); });
    } else {
        blob of_server = server.run([](node &n) { return n.address(); });
        blob of_client = client.run([](node &n) { return n.address(); });

        client.run([=](node &n) { n.connect(of_server), n.finish(n.flush(0)); });
        server.run([=](node &n) { n.connect(of_client); });
    }

    exchange(client, 0, server, 0, 4 * MiB);
    client.kill();
    server.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0, 2)); });
}
