/* What the connection managers on IP sockets promise of addresses and of silence, and what that of
 * UDP adds. All traffic is between sockets that the tests open on loopback. */
#include "cm_fixture.h"

#include <atomic>
#include <net/if.h>
#include <sys/ioctl.h>
#include <thread>

using namespace cm_test;
using namespace std::string_literals;

class ip_cm : public each_manager
{
  protected:
    /* Runs `body` on a thread with a network namespace of its own. */
    static void isolated(const std::function<void()> &body)
    {
        int error = 0;

        std::thread([&] {
            if (unshare(CLONE_NEWNET) == 0) {
                body();
            } else {
                error = errno;
            }
        }).join();
        if (error != 0) {
            GTEST_SKIP() << "cannot make a network namespace: " << strerror(error);
        }
    }

    static void set_loopback(bool is_up)
    {
        raw_socket control;
        ifreq      request = {"lo"};

        request.ifr_flags = is_up ? IFF_UP : 0;
        EXPECT_EQ(0, ioctl(control.fd, SIOCSIFFLAGS, &request));
    }

    void check_addresses(int family)
    {
        address at      = listen(address::loopback(family));
        side   &client  = dial(at);
        event   request = requests.expect("request");
        side   &server  = accept(request.request);
        address from, to;

        EXPECT_EQ("lo", request.device);
        EXPECT_EQ(request.device_address, client.expect("connect").device_address);
        uct_cm_ep_addresses(client.ep, &from.storage, &to.storage);
        EXPECT_EQ(request.client + at.text(), from.text() + to.text());
        uct_cm_ep_addresses(server.ep, &to.storage, &from.storage);
        EXPECT_EQ(request.client + at.text(), from.text() + to.text());
    }
};

TEST_P(ip_cm, both_ends_know_their_ipv4_addresses)
{
    check_addresses(AF_INET);
}

TEST_P(ip_cm, both_ends_know_their_ipv6_addresses)
{
    raw_socket probe(socket(AF_INET6, SOCK_STREAM, 0));
    address    at = address::loopback(AF_INET6);

    if (bind(probe.fd, at.get(), at.size()) < 0) {
        GTEST_SKIP() << "loopback has no IPv6 address";
    }
    check_addresses(AF_INET6);
}

TEST_P(ip_cm, a_client_connects_from_the_address_that_it_names)
{
    address at = listen(), from = address::loopback();
    side   &client = new_side();

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, dial_from(client, address::loopback(AF_INET6), at));
    EXPECT_TRUE(logged("both be IPv4"));

    ((sockaddr_in *)from.get())->sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    EXPECT_EQ(UCS_OK, dial_from(client, from, at));
    EXPECT_TRUE(mentions(requests.expect("request").client, "127.0.0.2:"));
}

TEST_P(ip_cm, a_host_with_no_route_is_unreachable)
{
    isolated([this] {
        side &client = dial(address::loopback());

        client.expect("connect", UCS_ERR_UNREACHABLE);
        EXPECT_TRUE(mentions(client.reason(), "unreachable"));
    });
}

TEST_P(ip_cm, a_host_that_falls_silent_is_found_when_idle_and_with_a_message_in_flight)
{
    const bool  is_tcp   = (manager() == "tcp"s);
    const char *variable = is_tcp ? "UCX_TCP_CM_SILENCE_TIMEOUT" : "UCX_UDP_CM_SILENCE_TIMEOUT";

    /* Long enough for a stall while they connect not to count as silence. */
    ASSERT_EQ(UCS_OK, reopen_with(variable, is_tcp ? "2s" : "1s"));
    isolated([this] {
        set_loopback(true);
        address at            = listen();
        auto [client, server] = connect_pair(at);
        side &waiting         = dial(at);

        next_request();
        set_loopback(false);
        EXPECT_EQ(UCS_OK, uct_ep_disconnect(server.ep, 0));
        client.expect("disconnect");
        server.expect("disconnect");
        waiting.expect("connect", UCS_ERR_UNREACHABLE);
        EXPECT_TRUE(mentions(client.reason(), "timed out"));
    });
}

TEST_P(ip_cm, a_server_on_any_address_is_reached_at_the_one_that_the_client_named)
{
    isolated([this] {
        set_loopback(true);
        for (int family : {AF_INET, AF_INET6}) {
            address  any, at = address::loopback(), local;
            uint16_t port;

            any.storage.ss_family = family;
            ucs_sockaddr_get_port(listen(any).get(), &port);
            ucs_sockaddr_set_port(at.get(), port);
            ((sockaddr_in *)at.get())->sin_addr.s_addr = htonl(INADDR_LOOPBACK + 2);

            uct_cm_ep_addresses(connect_pair(at).second.ep, &local.storage, nullptr);
            EXPECT_TRUE(mentions(local.text(), at.text()));
            stop_listening();
        }
    });
}

TEST_P(ip_cm, a_client_is_told_if_the_listener_goes_before_its_worker_has_seen_the_connection)
{
    uct_worker_h server_worker = worker;
    uct_cm_h     server_cm     = cm;
    address      at            = listen();

    ASSERT_EQ(UCS_OK, uct_worker_create(nullptr, UCS_THREAD_MODE_MULTI, &worker));
    ASSERT_EQ(UCS_OK, open(worker, &cm));

    ucs_async_lock(server_cm->async);
    side &client = dial(at);
    usleep(50000);
    stop_listening();
    ucs_async_unlock(server_cm->async);

    /* It is refused if it came too late, and otherwise reset. */
    event outcome = client.take();
    EXPECT_EQ("connect", outcome.kind);
    EXPECT_TRUE((outcome.status == UCS_ERR_CONNECTION_RESET) ||
                (outcome.status == UCS_ERR_NOT_CONNECTED))
        << client.reason();
    EXPECT_TRUE(requests.stays_empty());
    uct_cm_close(server_cm);
    uct_worker_destroy(server_worker);
}

CM_TEST_OVER(ip_cm, "tcp", "udp");

class closing_cm : public ip_cm
{
};

TEST_P(closing_cm, waits_for_the_network_without_holding_up_the_service_thread)
{
    isolated([this] {
        set_loopback(true);
        side &client = connect_pair(listen()).first;

        set_loopback(false);
        EXPECT_EQ(UCS_OK, uct_ep_disconnect(client.ep, 0));

        static std::atomic<bool> is_waiting;
        static void (*real_close)(uct_cm_t *);
        uct_cm_class_t cls = *cm->cls;

        is_waiting   = false;
        real_close   = cls.cm_close;
        cls.cm_close = [](uct_cm_t *self) {
            is_waiting = true;
            real_close(self);
        };
        ucs_async_lock(cm->async);
        cm->cls = &cls;
        ucs_async_unlock(cm->async);

        /* The sockets are closed by the end of the wait. */
        ucs_async_context_t *async = cm->async;
        std::thread          meanwhile([&] {
            for (int i = 0; (i < 10000) && !is_waiting; ++i) {
                usleep(1000);
            }
            ucs_async_lock(async);
            EXPECT_GT(count_fds(), num_fds) << "the lock was held until the wait was over";
            ucs_async_unlock(async);
            set_loopback(true);
        });

        close_all();
        meanwhile.join();
    });
}

TEST_P(closing_cm, leaves_its_port_to_a_server_that_starts_while_it_waits)
{
    isolated([this] {
        set_loopback(true);
        address at            = listen();
        auto [client, server] = connect_pair(at);

        /* The server's last message is never acknowledged, so its socket stays for a while. */
        set_loopback(false);
        EXPECT_EQ(UCS_OK, uct_ep_disconnect(server.ep, 0));
        stop_listening();
        server.destroy();
        client.destroy();

        std::thread closing(uct_cm_close, std::exchange(cm, nullptr));
        usleep(20000);
        EXPECT_EQ(UCS_OK, open(worker, &cm));
        EXPECT_EQ(UCS_OK, try_listen(at, &listener));
        set_loopback(true);
        closing.join();
        if (listener != nullptr) {
            connect_pair(at);
        }
    });
}

CM_TEST_OVER(closing_cm, "udp");

class udp_cm : public fixture
{
  protected:
    const char *manager() const override
    {
        return "udp";
    }
};

TEST_F(udp_cm, a_port_is_busy_but_a_new_server_shares_it_with_the_last_ones_connections)
{
    address        at = listen();
    uct_listener_h second;
    uct_cm_h       strict;

    EXPECT_EQ(UCS_ERR_BUSY, try_listen(at, &second));
    EXPECT_TRUE(logged(at.text() + ": the port is in use"));

    auto [client, server] = connect_pair(at);
    stop_listening();
    dial(at).expect("connect", UCS_ERR_NOT_CONNECTED);

    setenv("UCX_UDP_CM_REUSEADDR", "n", 1);
    ASSERT_EQ(UCS_OK, open(worker, &strict));
    unsetenv("UCX_UDP_CM_REUSEADDR");
    std::swap(cm, strict);
    EXPECT_EQ(UCS_ERR_BUSY, try_listen(at, &second));
    EXPECT_TRUE(logged("in use"));
    uct_cm_close(std::exchange(cm, strict));

    connect_pair(listen(at));
    client.destroy();
    server.expect("disconnect");
}

TEST_F(udp_cm, a_client_that_came_too_early_is_told_so_and_can_try_again)
{
    address at = listen();

    stop_listening();
    ASSERT_EQ(UCS_OK, reopen_with("UCX_UDP_CM_FAILURE", "warn"));
    dial(at).expect("connect", UCS_ERR_NOT_CONNECTED);
    EXPECT_TRUE(logged(at.text() + ": nothing listens"));
    ASSERT_EQ(UCS_OK, reopen_with("UCX_UDP_CM_FAILURE", "diag"));
    connect_pair(listen(at));
}

TEST_F(udp_cm, a_silent_server_is_given_up_at_the_deadline)
{
    raw_socket server(socket(AF_INET, SOCK_DGRAM, 0));
    address    at = server.occupy(-1);

    ASSERT_EQ(UCS_OK, reopen_with("UCX_UDP_CM_CONNECT_TIMEOUT", "50ms"));
    side &client = dial(at);
    client.expect("connect", UCS_ERR_UNREACHABLE);
    EXPECT_TRUE(mentions(client.reason(), at.text() + ": timed out after 0.05 s"));
}

TEST_F(udp_cm, any_number_of_connections_take_the_same_descriptors)
{
    address at = listen();

    connect_pair(at);
    long with_one = count_fds();
    for (int i = 0; i < 200; ++i) {
        connect_pair(at);
    }
    EXPECT_EQ(with_one, count_fds());
}
