/* What a close, the destruction of a worker and an exit wait for when the peer's buffers are full,
 * and what they must not wait for. Active messages fill them, since those take no credit. */
#include "process.h"

#include <csignal>
#include <thread>

#define SOCKETS each({medium::tcp, medium::ipv4, medium::udp}, {meeting::address})
#define REMOTE  each({medium::ipv4, medium::udp}, {meeting::address})

namespace
{

enum { AM_ID = 1 };

const char payload[4 * KiB] = {};
size_t     num_arrived;

void count_arrivals(node &n)
{
    ucp_am_handler_param_t param = {};

    param.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;
    param.id         = AM_ID;
    param.cb = [](void *, const void *, size_t, void *, size_t, const ucp_am_recv_param_t *) {
        ++num_arrived;
        return UCS_OK;
    };
    EXPECT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(n.worker, &param));
}

operation &send_am(node &n, size_t ep)
{
    operation          &op    = n.ops.emplace_back();
    ucp_request_param_t param = op.for_send();

    return op.track(
        ucp_am_send_nbx(n.eps[ep].handle, AM_ID, nullptr, 0, payload, sizeof(payload), &param));
}

/* Sends until a send stays unfinished, and returns how many have completed. */
size_t fill_path(node &n, size_t ep = 0)
{
    for (size_t count = 0;; ++count) {
        operation &op = send_am(n, ep);

        /* One wait could pass while this process has no CPU. */
        if (!n.try_until([&] { return op.is_done(); }, 0.05) &&
            !n.try_until([&] { return op.is_done(); }, 0.05) &&
            !n.try_until([&] { return op.is_done(); }, 0.05)) {
            return count;
        }
        EXPECT_EQ(UCS_OK, op.status);
    }
}

void expect_arrivals(process &receiver, size_t count)
{
    receiver.run([=](node &n) { n.until([=] { return num_arrived >= count; }); });
}

void exit_now(node &)
{
    exit(EXIT_SUCCESS);
}

/* Beside the process's own node. An exit leaves it open. */
node *second;

void open_second(node &)
{
    second = new node;
    count_arrivals(*second);
}

void destroy_second(node &)
{
    delete second;
}

/* Allocates nothing, as a signal's handler may be about to call exit(). */
void chatter(node &n)
{
    const ucp_request_param_t param = {};

    for (;;) {
        void *request =
            ucp_am_send_nbx(n.eps[0].handle, AM_ID, nullptr, 0, payload, sizeof(payload), &param);

        if (UCS_PTR_IS_PTR(request)) {
            while (ucp_request_check_status(request) == UCS_INPROGRESS) {
                ucp_worker_progress(n.worker);
            }
            ucp_request_free(request);
        }
    }
}

} // namespace

SCENARIO(slow, an_exit_waits_for_a_stopped_peer_and_says_so_once, SOCKETS)
{
    connected_pair p(way);

    p.server.run(&count_arrivals);
    p.server.stop();
    size_t count = p.client.run([](node &n) { return fill_path(n); });
    p.client.start(&exit_now);
    for (const double end = now() + 60; printed("still waiting") == 0; pause_for(0.1)) {
        EXPECT_LT(now(), end);
    }

    pause_for(1);
    p.server.resume();
    expect_arrivals(p.server, count);
    EXPECT_EQ(0, p.client.reap());
    EXPECT_EQ(1u, printed("to server:" + std::to_string(p.server.pid) + " has waited 10 s"));
    EXPECT_EQ(0u, printed("may be lost"));
}

SCENARIO(slow, the_last_workers_destruction_waits_for_a_stopped_peer, SOCKETS)
{
    connected_pair p(way);

    p.server.run(&count_arrivals);
    p.server.stop();
    size_t count = p.client.run([](node &n) { return fill_path(n); });
    p.client.start([](node &n) { n.~node(), _exit(EXIT_SUCCESS); });
    pause_for(12);
    p.server.resume();
    expect_arrivals(p.server, count);
    EXPECT_EQ(0, p.client.reap());
    EXPECT_EQ(0u, printed("may be lost"));
}

/* Each has a worker that waits for the other's, which the same thread would have to progress. */
SCENARIO(slow, two_processes_can_destroy_workers_that_are_full_toward_idle_ones, REMOTE)
{
    site    s(way);
    process a(s.server_host, s.settings()), b(s.client_host(), s.settings());
    auto    address = [](node &n) { return count_arrivals(n), n.address(); };
    auto    fill    = [](process &from, blob to) {
        from.run(&open_second);
        return from.run([=](node &) { return second->connect(to), fill_path(*second); });
    };
    size_t to_b = fill(a, b.run(address)), to_a = fill(b, a.run(address));

    a.start(&destroy_second);
    b.start(&destroy_second);
    pause_for(10);
    a.join();
    b.join();
    expect_arrivals(a, to_a);
    expect_arrivals(b, to_b);
}

SCENARIO(draining, two_processes_can_exit_with_full_buffers_toward_each_other, SOCKETS)
{
    site    s(way);
    process a(s.server_host, s.settings()), b(s.client_host(), s.settings());

    /* A side that progresses would read, so each fills the path to a worker that is left idle. */
    a.run(&open_second);
    b.run(&open_second);
    for (auto [from, to] : {std::pair{&a, &b}, std::pair{&b, &a}}) {
        blob address = to->run([](node &) { return second->address(); });

        from->run([=](node &n) { n.connect(address), n.finish(n.send(0, 1, 8)); });
        to->run([](node &) { second->finish(second->recv(1, 8)); });
    }
    a.run([](node &n) { fill_path(n); });
    b.run([](node &n) { fill_path(n); });

    a.start(&exit_now);
    b.start(&exit_now);
    EXPECT_EQ(0, a.reap());
    EXPECT_EQ(0, b.reap());
    EXPECT_EQ(0u, printed("closing the"));
}

SCENARIO(draining, a_peer_in_the_same_process_is_not_waited_for_and_loses_nothing, REMOTE)
{
    site    s(way);
    process both(s.server_host, s.settings({{{"UCX_TLS", way.is_udp() ? "udp" : "tcp"}}}));
    auto    fill = [](node &n) {
        open_second(n);
        second->connect(n.address());
        second->finish(second->send(0, 1, 8));
        n.finish(n.recv(1, 8));
        return fill_path(*second);
    };

    both.run(&count_arrivals);
    size_t count = both.run(fill);
    both.run(&destroy_second);
    expect_arrivals(both, count);

    both.run(fill);
    both.start(&exit_now);
    EXPECT_EQ(0, both.reap());
    EXPECT_EQ(0u, printed("closing the"));
}

SCENARIO(draining, what_a_full_link_holds_goes_out_with_no_further_call, SOCKETS)
{
    connected_pair p(way);

    /* The send that stayed unfinished is held by the link. */
    p.server.run(&count_arrivals);
    expect_arrivals(p.server, p.client.run([](node &n) { return fill_path(n); }) + 1);
}

SCENARIO(draining, an_exit_with_unread_input_is_not_taken_for_a_broken_connection,
         each({medium::tcp, medium::ipv4}, {meeting::address}))
{
    connected_pair p(way);

    p.server.run([](node &n) { fill_path(n); });
    p.client.start(&exit_now);
    EXPECT_EQ(0, p.client.reap());
    p.server.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0)); });
    EXPECT_EQ(0u, printed("reset it"));
}

SCENARIO(draining, a_connection_that_was_given_up_is_not_taken_for_a_death,
         each({medium::ipv4}, {meeting::address}))
{
    site    s(way);
    process server(s.server_host, s.settings());
    process client(s.client_host(), s.settings({{{"UCX_TCP_SILENCE_TIMEOUT", "1s"}}}));

    s.connect(client, server);
    s.silence();
    client.run([](node &n) {
        n.send(0, 1, 8);
        EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, n.wait_error(0));
    });
    s.server_host.shell("nft flush ruleset");
    s.client_host().shell("nft flush ruleset");
    server.run([](node &n) {
        n.send(0, 1, 8);
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0));
    });
    EXPECT_GE(printed("or the network reset it"), 1u);
}

SCENARIO(draining, an_exit_gives_up_on_a_silent_host, REMOTE)
{
    connected_pair p(way, {{{"UCX_TCP_SILENCE_TIMEOUT", "1s"}, {"UCX_UDP_SILENCE_TIMEOUT", "1s"}}});

    p.silence();
    p.client.start([](node &n) { n.finish(n.send(0, 1, 1000)), exit_now(n); });
    EXPECT_EQ(0, p.client.reap());
    EXPECT_EQ(1u, printed("has stopped answering, so the last"));
}

SCENARIO(draining, an_exit_keeps_to_a_drain_timeout_that_was_set, REMOTE)
{
    connected_pair p(way, {{{"UCX_TCP_DRAIN_TIMEOUT", "50ms"}, {"UCX_UDP_DRAIN_TIMEOUT", "50ms"}}});

    p.server_host.drop();
    p.client.start([](node &n) { n.finish(n.send(0, 1, 1000)), exit_now(n); });
    EXPECT_EQ(0, p.client.reap());
    EXPECT_EQ(1u, printed("in 0.05 s, so they may be lost"));
}

SCENARIO(draining, an_exit_from_a_signal_or_beside_a_sending_thread_does_not_stall, REMOTE)
{
    site    s(way);
    process server(s.server_host, s.settings());

    server.run(&count_arrivals);
    server.serve();
    for (unsigned round = 0; round < 12; ++round) {
        process client(s.client_host(), s.settings({.can_sleep = false}));

        s.connect(client, server);
        const double start = now();
        client.start([=](node &n) {
            if (round % 3 == 0) {
                std::thread(chatter, std::ref(n)).detach();
                usleep(1000 + 300 * round);
                exit_now(n);
            }

            /* The first sends may grow a pool. */
            for (int i = 0; i < 8; ++i) {
                send_am(n, 0);
            }
            n.finish_all();
            signal(SIGALRM, [](int) { exit(EXIT_SUCCESS); });
            ualarm(1000 + 300 * round, 0);
            chatter(n);
        });
        EXPECT_EQ(0, client.reap());
        EXPECT_LT(now() - start, 8);
    }
}
