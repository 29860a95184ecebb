/* A server's life: restarts, early clients, strangers, idleness, and running out of descriptors. */
#include "process.h"

#include <fcntl.h>
#include <filesystem>
#include <netinet/in.h>
#include <sys/resource.h>

#define LISTENERS \
    with_udp(each({medium::shm, medium::tcp, medium::ipv4, medium::ipv6}, {meeting::listener}))

SCENARIO(server, restarts_on_its_port_at_once_and_is_reached_by_its_old_client, LISTENERS)
{
    site    s(way);
    process client(s.client_host(), s.settings());

    for (size_t life = 0; life < 3; ++life) {
        process server(s.server_host, s.settings());

        s.connect(client, server);
        (life == 1) ? server.quit() : void(server.kill());
    }
}

SCENARIO(server, a_client_that_came_too_early_or_was_rejected_can_try_again, LISTENERS)
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());
    auto    expect_failure = [&](ucs_status_t expected) {
        client.run([=, ep = s.dial(client)](node &n) {
            EXPECT_EQ(expected, n.wait(n.send(ep, 1, 8), 2));
            EXPECT_EQ(expected, n.wait_error(ep));
            n.finish(n.close(ep, UCP_EP_CLOSE_FLAG_FORCE));
        });
    };

    expect_failure(UCS_ERR_NOT_CONNECTED);
    EXPECT_EQ(way.is_udp() ? 2u : 1u, printed(":7000: nothing listens there"))
        << "TCP is tried too";

    s.offer(server);
    server.run([](node &n) { n.rejects = true; });
    server.serve();
    expect_failure(UCS_ERR_REJECTED);

    server.run([](node &n) { n.rejects = false; });
    s.connect(client, server);
}

struct listening_sockets {
    size_t count = 0;
    struct {
        sockaddr_storage address;
        socklen_t        size = sizeof(address);
        int              type;
    } at[8];
};

static listening_sockets find_listening_sockets(node &)
{
    listening_sockets found;

    for (int fd = 3; fd < 1024; ++fd) {
        int       listens = 0;
        socklen_t size    = sizeof(listens);

        if ((getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0) && listens) {
            EXPECT_LT(found.count, std::size(found.at));
            auto &entry = found.at[found.count++];
            ASSERT_SYS(getsockname(fd, (sockaddr *)&entry.address, &entry.size));
            ASSERT_SYS(getsockopt(fd, SOL_SOCKET, SO_TYPE, &entry.type, &size));
        }
    }
    return found;
}

static void pester(const listening_sockets &sockets)
{
    for (size_t i = 0; i < sockets.count; ++i) {
        auto call = [&at = sockets.at[i]](const std::string &text) {
            int fd = socket(at.address.ss_family, at.type, 0);

            ASSERT_SYS(connect(fd, (const sockaddr *)&at.address, at.size));
            send(fd, text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
            return fd;
        };
        const linger reset = {1, 0};
        std::string  noise(4096, 0);

        fill(noise.data(), noise.size(), i);
        close(call(""));
        close(call("GET /health HTTP/1.1\r\n\r\n"));
        close(call(noise));

        int fd = call("");
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
        close(fd);

        /* These stay. */
        call("W");
        for (int silent = 0; silent < 150; ++silent) {
            call("");
        }
    }
}

SCENARIO(server, takes_no_scan_health_check_or_silent_connection_for_a_client, ALL)
{
    connected_pair p(way);
    process        stranger(p.server_host), newcomer(p.client_host(), p.settings());
    auto           sockets = p.server.run(&find_listening_sockets);

    EXPECT_GE(sockets.count, 1u);
    p.server.serve();
    stranger.run([=](node &) { pester(sockets); });
    exchange(p.client, 0, p.server, 0);
    p.connect(newcomer, p.server);
    stranger.kill();

    exchange(newcomer, 0, p.server, 1);
    p.server.run(
        [=](node &n) { EXPECT_EQ((way.by == meeting::listener) ? 2u : 0u, n.num_requests); });
    EXPECT_EQ(0u, printed("\n"));
}

/* The CPU time and the number of time slices of each thread. */
static std::string activity(const process &p)
{
    std::string all;

    for (const auto &thread : std::filesystem::directory_iterator(p.proc("task"))) {
        std::string status = read_file(thread.path() / "status");

        EXPECT_NE(std::string::npos, status.find("State:\tS")) << status;
        all += status.substr(status.find("voluntary_ctxt_switches"));
    }
    return all;
}

static void expect_stillness(const process &p)
{
    pause_for(2);
    std::string before = activity(p);
    pause_for(15); /* past a keepalive probe */
    EXPECT_EQ(before, activity(p));
}

SCENARIO(slow, an_idle_armed_worker_never_wakes_with_clients_or_after_them, ALL)
{
    site    s(way);
    process server(s.server_host, s.settings());

    s.offer(server);
    const auto sockets = descriptors("socket:", server.proc("fd"));
    process    polite(s.client_host(), s.settings()), doomed(s.client_host(), s.settings());

    s.connect(polite, server);
    s.connect(doomed, server);
    exchange(polite, 0, server, 0, MiB);
    server.serve();
    expect_stillness(server);

    polite.run([](node &n) { n.finish(n.close(0)); });
    polite.quit();
    doomed.kill();
    expect_stillness(server);
    EXPECT_EQ(sockets, descriptors("socket:", server.proc("fd")));
}

/* Descriptors. */

static std::vector<int> hoard;

static void use_up_descriptors(size_t spare)
{
    const rlimit low = {256, 256};

    ASSERT_SYS(setrlimit(RLIMIT_NOFILE, &low));
    for (int fd; (fd = dup(STDERR_FILENO)) >= 0;) {
        hoard.push_back(fd);
    }
    for (; spare > 0; --spare, hoard.pop_back()) {
        close(hoard.back());
    }
}

static void release_descriptors(node &)
{
    for (; !hoard.empty(); hoard.pop_back()) {
        close(hoard.back());
    }
}

SCENARIO(descriptors, a_worker_that_lacks_them_fails_clearly_and_leaks_none,
         each({medium::shm}, {meeting::address}))
{
    site    s(way);
    process p(s.server_host);

    p.run([](node &n) {
        const auto          before = descriptors();
        ucp_worker_params_t params = {};
        ucp_worker_h        worker;
        ucs_status_t        status;

        for (size_t spare = 0;; ++spare) {
            size_t hints = printed("ulimit -n");

            use_up_descriptors(spare);
            status = ucp_worker_create(n.context, &params, &worker);
            release_descriptors(n);
            if (status == UCS_OK) {
                break;
            }
            EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, status) << spare << " to spare";
            EXPECT_GT(printed("ulimit -n"), hints) << spare << " to spare";
        }
        ucp_worker_destroy(worker);
        EXPECT_EQ(before, descriptors());
    });
}

SCENARIO(descriptors, a_client_that_lacks_them_gets_a_clear_error_and_can_try_again, LOCAL)
{
    site        s(way);
    const setup how = s.settings({{{"UCX_TLS", "^udp"}}}); /* which needs none */
    process     server(s.server_host, how), client(s.client_host(), how);

    s.offer(server);
    client.run([](node &) { use_up_descriptors(0); });
    s.dial(client);
    client.run([=](node &n) {
        EXPECT_EQ((way.by == meeting::address) ? UCS_ERR_UNREACHABLE : UCS_ERR_EXCEEDS_LIMIT,
                  n.wait_error(0, 2));
        release_descriptors(n);
    });
    EXPECT_GE(printed("ulimit -n'); with UCX_TLS=udp one descriptor serves all peers"), 1u);
    s.connect(client, server);
}

SCENARIO(descriptors, a_server_that_lacks_them_says_so_once_and_its_client_waits, LOCAL)
{
    site    s(way);
    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());

    s.offer(server);
    server.run([](node &) { use_up_descriptors(0); });
    s.dial(client);
    client.run([](node &n) {
        n.send(0, 1, 8);
        EXPECT_TRUE(n.look_until([] { return printed("ulimit -n") > 0; }));
        n.idle(0.3);
    });
    EXPECT_EQ(1u, printed("ulimit -n"));

    client.start([](node &n) { n.finish_all(); });
    server.run([](node &n) { release_descriptors(n), n.finish(n.recv(1, 8)); });
    client.join();
}

/* Wherever in the handshake they run out. */
SCENARIO(descriptors, a_shortage_on_either_side_ends_in_a_connection_or_a_clear_error, LOCAL)
{
    site s(way);

    for (size_t round = 0; round < 8; ++round) {
        process  server(s.server_host, s.settings()), client(s.client_host(), s.settings());
        process &poor  = (round % 2) ? server : client;
        size_t   hints = printed("ulimit -n");

        s.offer(server);
        server.serve();
        poor.run([=](node &) { use_up_descriptors(1 + round / 2); });
        s.dial(client);
        bool has_sent = client.run([](node &n) {
            operation &op = n.send(0, 1, 8);

            return n.try_until([&] { return op.is_done(); }, 0.5) && (op.status == UCS_OK);
        });

        poor.run(&release_descriptors);
        if (has_sent) {
            server.run([](node &n) { n.finish(n.recv(1, 8)); });
        } else {
            client.run([](node &n) { n.wait(n.ops[0]); });
            EXPECT_TRUE((printed("ulimit -n") > hints) || client.run([](node &n) {
                return n.ops[0].status == UCS_OK;
            })) << "round "
                << round;
        }
    }
}
