/* Long transfers between hosts that have two links. These count bytes and sockets, and never time:
 * test/sim/rails.c has the rates. */
#include "process.h"

#include <sstream>

#define TCP_BY_ADDRESS each({medium::ipv4}, {meeting::address})

namespace
{

/* The bytes that have left the calling process's host by its second link. */
size_t sent_on_eth1()
{
    std::string        devices = read_file("/proc/self/net/dev");
    std::istringstream row(devices.substr(devices.find(" eth1:") + 6));
    size_t             count = 0;

    for (int column = 0; column <= 8; ++column) {
        row >> count;
    }
    return count;
}

size_t count_sockets(process &p)
{
    return descriptors("socket:", p.proc("fd")).size();
}

enum class transfer { message, put, get };

/* Each link is slow enough for a busy machine to fill it. */
struct two_links : site {
    static constexpr size_t size = 6 * MiB;

    explicit two_links(route way, const setup &how = {})
        : site(way), is_plugged(plug()), server(server_host, settings(how)),
          client(client_host(), settings(how))
    {
        connect(client, server);
        target = server.run([](node &n) { return n.map(size, false); });
    }

    bool plug() const
    {
        int number = 0;

        for (const host *h : {&server_host, &client_host()}) {
            h->plug("eth1", "10.0.1." + std::to_string(++number) + "/24", "second");
            h->shell("for device in eth0 eth1; do tc qdisc add dev $device root tbf rate 400mbit "
                     "burst 128kb latency 20ms; done");
        }
        return true;
    }

    /* A get reads what the last put has written. */
    void run(transfer kind)
    {
        if (kind == transfer::message) {
            exchange(client, 0, server, 0, size);
            return;
        }

        seed += (kind == transfer::put);
        server.serve();
        client.run([kind, seed = seed, target = target](node &n) {
            operation           access(size);
            ucp_request_param_t param = access.for_send();
            ucp_ep_h            ep    = n.eps[0].handle;
            ucp_rkey_h          key;

            EXPECT_EQ(UCS_OK, ucp_ep_rkey_unpack(ep, target.key.bytes, &key));
            fill(access.data.get(), size, (kind == transfer::put) ? seed : 0);
            access.on_success = [seed](operation &op) {
                EXPECT_TRUE(holds(op.data.get(), size, seed));
            };
            n.finish(access.track(
                (kind == transfer::put)
                    ? ucp_put_nbx(ep, access.data.get(), size, target.address, key, &param)
                    : ucp_get_nbx(ep, access.data.get(), size, target.address, key, &param)));
            n.finish(n.flush(0));
            ucp_rkey_destroy(key);
        });
        server.serve(false);
        server.run([seed = seed, at = target.address](node &) {
            EXPECT_TRUE(holds(reinterpret_cast<void *>(at), size, seed));
        });
    }

    /* Whether one transfer has its sender put a good part of it on each link. */
    bool is_striped(transfer kind, process &sender)
    {
        size_t before = sender.run([](node &) { return sent_on_eth1(); });

        run(kind);
        size_t second = sender.run([](node &) { return sent_on_eth1(); }) - before;
        return (second > size / 32) && (second < size - size / 32);
    }

    /* On a busy machine a trial may miss the gain, and the next comes after a rest. */
    void expect_striped(transfer kind, process &sender)
    {
        for (double end = now() + node::patience; !is_striped(kind, sender);) {
            EXPECT_LT(now(), end);
        }
    }

    const bool is_plugged;
    process    server, client;
    region     target;
    uint64_t   seed = 0;
};

} // namespace

SCENARIO(lanes, long_transfers_take_both_links, each({medium::ipv4, medium::udp}))
{
    two_links t(way);

    t.expect_striped(transfer::message, t.client);
    t.expect_striped(transfer::message, t.server);
    t.expect_striped(transfer::put, t.client);
    t.expect_striped(transfer::get, t.server);
    t.client.quit();
    t.server.quit();
    EXPECT_EQ(0u, printed("\n"));
}

SCENARIO(lanes, open_only_for_a_backlog_are_logged_and_close_when_idle, TCP_BY_ADDRESS)
{
    two_links t(way, {{{"UCX_PROTO_INFO", "y"}, {"UCX_STATS_DEST", "stderr"}}});
    size_t    sockets = count_sockets(t.client);

    for (int i = 0; i < 30; ++i) {
        exchange(t.client, 0, t.server, 0, 200 * KiB);
    }
    EXPECT_EQ(0u, printed(", lane "));

    t.expect_striped(transfer::message, t.client);
    EXPECT_GE(printed("; opens for payload to the peer"), 1u);

    t.client.serve();
    t.server.serve();
    for (double end = now() + node::patience; count_sockets(t.client) > sockets; pause_for(0.1)) {
        EXPECT_LT(now(), end);
    }
    EXPECT_GE(printed(" received, 0 resumptions; closes, as it is no longer needed"), 1u);

    t.client.quit();
    EXPECT_GE(printed(" over tcp/eth0\": {tx_bytes: "), 1u);
    EXPECT_GE(printed(" over tcp/eth1\": {tx_bytes: "), 1u);
}

SCENARIO(lanes, each_kind_of_transfer_keeps_to_its_number_of_rails, TCP_BY_ADDRESS)
{
    two_links t(way, {{{"UCX_MAX_RNDV_RAILS", "2"}, {"UCX_MAX_RMA_RAILS", "1"}}});
    size_t    sockets = count_sockets(t.client);

    t.expect_striped(transfer::message, t.client);
    EXPECT_FALSE(t.is_striped(transfer::put, t.client));
    EXPECT_FALSE(t.is_striped(transfer::get, t.server));
    EXPECT_LE(count_sockets(t.client), sockets + 2); /* one for each direction */
}

SCENARIO(lanes, a_worker_at_its_cap_has_no_more, TCP_BY_ADDRESS)
{
    two_links t(way, {{{"UCX_LANE_LIMIT", "0"}, {"UCX_PROTO_INFO", "y"}}});

    EXPECT_FALSE(t.is_striped(transfer::message, t.client));
    EXPECT_EQ(0u, printed(", lane "));
}

SCENARIO(lanes, half_of_the_cap_is_kept_for_other_rails, TCP_BY_ADDRESS)
{
    two_links t(way, {{{"UCX_LANE_LIMIT", "2"}}});
    size_t    sockets = count_sockets(t.client);

    t.expect_striped(transfer::put, t.client);
    for (int i = 0; i < 5; ++i) {
        EXPECT_LE(count_sockets(t.client), sockets + 1);
        t.run(transfer::put);
    }
}

SCENARIO(lanes, one_host_has_only_one, each({medium::tcp}, {meeting::address}))
{
    connected_pair p(way, {{{"UCX_PROTO_INFO", "y"}}});

    exchange(p.client, 0, p.server, 0, 64 * MiB);
    p.client.quit();
    EXPECT_EQ(0u, printed(", lane "));
}

/* Nor does the dead link delay an exit. */
SCENARIO(lanes, the_pieces_of_one_that_falls_silent_go_again_on_the_rest,
         each({medium::ipv4, medium::udp}, {meeting::listener}))
{
    two_links t(way);

    exchange(t.client, 0, t.server, 0, 200 * KiB);
    bool is_first_on_eth1 = t.client.run([](node &) { return sent_on_eth1() > 200 * KiB; });

    t.expect_striped(transfer::put, t.client);
    t.server_host.drop(is_first_on_eth1 ? "iifname eth0" : "iifname eth1");
    t.client_host().drop(is_first_on_eth1 ? "iifname eth0" : "iifname eth1");
    t.run(transfer::put);
    t.run(transfer::get);
    t.client.quit();
    t.server.quit();
    EXPECT_EQ(0u, printed("\n"));
}

/* Past 256 links, a UDP interface asks the owner of each whether it waits for its peer. */
SCENARIO(lanes, work_beside_hundreds_of_sessions, each({medium::udp}, {meeting::listener}))
{
    two_links t(way);

    t.server.serve();
    for (int i = 0; i < 600; ++i) {
        size_t ep = t.dial(t.client);

        t.client.run([ep](node &n) { n.finish(n.flush(ep)); });
    }
    t.expect_striped(transfer::put, t.client);
    for (double end = now() + 1; now() < end;) {
        t.run(transfer::put);
    }
}

SCENARIO(lanes, a_send_succeeds_if_its_receiver_ends_as_soon_as_it_has_all, TCP_BY_ADDRESS)
{
    two_links t(way);

    t.expect_striped(transfer::message, t.client);
    t.server.start([](node &n) {
        n.recv(7, two_links::size).on_success = [](operation &) { _exit(EXIT_SUCCESS); };
        n.idle(node::patience);
    });
    t.client.run([](node &n) { n.finish(n.send(0, 7, two_links::size)); });
    EXPECT_EQ(0, t.server.reap());
}

namespace
{

/* Starts a put of the region's start. Its seed is its length, and it comes from two stretches. */
operation &start_put(node &n, const region &target, size_t size)
{
    static ucp_dt_iov_t iov[2];
    operation          &put   = n.ops.emplace_back(size);
    ucp_request_param_t param = put.for_send();
    ucp_rkey_h          key;

    EXPECT_EQ(UCS_OK, ucp_ep_rkey_unpack(n.eps[0].handle, target.key.bytes, &key));
    fill(put.data.get(), size, size);
    iov[0] = {put.data.get(), 1000};
    iov[1] = {put.data.get() + 1000, size - 1000};
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param.datatype = UCP_DATATYPE_IOV;
    put.on_success = [key](operation &) { ucp_rkey_destroy(key); };
    return put.track(ucp_put_nbx(n.eps[0].handle, iov, 2, target.address, key, &param));
}

void expect_landed(two_links &t, size_t size)
{
    t.server.serve();
    t.client.run([](node &n) { n.finish(n.flush(0)); });
    t.server.run([size, at = t.target.address](node &) {
        EXPECT_TRUE(holds(reinterpret_cast<void *>(at), size, size));
    });
}

} // namespace

SCENARIO(lanes, a_put_completes_while_its_target_makes_no_progress, TCP_BY_ADDRESS)
{
    two_links t(way);

    t.expect_striped(transfer::put, t.client);
    t.client.run([target = t.target](node &n) { n.finish(start_put(n, target, 512 * KiB)); });
    expect_landed(t, 512 * KiB);
    t.expect_striped(transfer::put, t.client);
}

/* The first put is half sent when the callback runs, and the second starts in it. */
SCENARIO(lanes, a_callback_may_wait_for_puts, each({medium::ipv4, medium::udp}, {meeting::address}))
{
    two_links t(way);

    t.expect_striped(transfer::put, t.client);
    t.server.serve();
    for (size_t size : {two_links::size, two_links::size / 2}) {
        t.client.start([size, target = t.target](node &n) {
            operation *put    = (size == two_links::size) ? &start_put(n, target, size) : nullptr;
            operation &signal = n.recv(size, 8);

            signal.on_success = [&](operation &) {
                put = put ?: &start_put(n, target, size);
                for (double end = now() + node::patience; !put->is_done(); pause_for(0.001)) {
                    EXPECT_LT(now(), end);
                    ucp_worker_progress(n.worker);
                }
            };
            n.finish(signal);
        });
        pause_for(0.03);
        t.server.run([size](node &n) { n.finish(n.send(0, size, 8)); });
        t.client.join();
        expect_landed(t, size);
    }
}
