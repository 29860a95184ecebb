/* Injects that cannot leave at once: how many are taken, and that those arrive. */
#include "fixture.h"

#include <csignal>
#include <netinet/in.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>

class held_inject : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        setenv("UCX_UNEXPECTED_LIMIT", "1m", 1);
        hints->caps |= FI_RMA | FI_ATOMIC;
    }

    void TearDown() override
    {
        unsetenv("UCX_UNEXPECTED_LIMIT");
        fabric_test::TearDown();
    }

    /* Repeats a call until progress no longer makes room for it. Returns how many were taken. */
    size_t flood(const std::function<ssize_t(size_t)> &call)
    {
        size_t count = 0, before;

        do {
            ssize_t result;

            for (before = count; (result = call(count)) == 0; ++count) {
                require(count < 8192, "32 MiB were taken with no -FI_EAGAIN");
            }
            returns(-FI_EAGAIN, result);
            settle();
        } while (count > before);
        return count;
    }

    size_t flood(node &from)
    {
        return flood([&](size_t i) {
            return fi_tinject(from.ep, message.data(), message.size(), from.peer, i);
        });
    }

    void expect_all(size_t count, origin at = {})
    {
        for (size_t i = 0; i < count; ++i) {
            bytes received(message.size());

            ok(fi_trecv(b.ep, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, 0, ~0ul,
                        nullptr),
               at);
            same(i, done(b.rx_cq, nullptr, at).tag, at);
            same(message, received, at);
        }
    }

    bytes message = pattern(4 * KiB);
};

FABRIC_SUITE(held_inject, FI_EP_RDM, FI_EP_MSG);

TEST_P(held_inject, is_refused_past_the_bound_until_the_peer_receives)
{
    open_pair();
    for (int round = 0; round < 2; ++round) {
        size_t count = flood(a);

        require(count >= 900, "only " + std::to_string(count) + " were taken");
        expect_all(count);
        settle();
    }
}

TEST_P(held_inject, is_bounded_whatever_its_kind)
{
    bytes memory(message.size());

    for (const auto &call : std::vector<std::function<ssize_t(size_t)>>{
             [&](size_t) { return write(a, message, key, FI_INJECT, nullptr); },
             [&](size_t) {
                 return fi_atomic(a.ep, message.data(), message.size(), nullptr, a.peer, 0, key,
                                  FI_UINT8, FI_BOR, nullptr);
             },
             [&](size_t) { return send(a, message, FI_INJECT | FI_MATCH_COMPLETE, nullptr); }}) {
        setenv("UCX_POSIX_DIRECT_COPY", "n", 1); /* or no write is held */
        open_pair();
        open_region(b, memory, key);
        b.is_paused  = true;
        size_t count = flood(call);

        b.is_paused = false;
        for (size_t i = 0; i < count; ++i) {
            ok(recv(b, memory, 0, nullptr));
        }
        drain(a.tx_cq, count);
        close(b.ep);
        close(a.ep);
    }
}

/* The peer is in this process, makes no call during the close, and has no room left for messages.
 */
TEST_P(held_inject, survives_a_close_before_any_receive_is_posted)
{
    open_pair();
    b.is_paused  = true;
    size_t count = flood(a);

    close(a.ep);
    b.is_paused = false;
    expect_all(count);
}

TEST_P(held_inject, passes_sends_that_have_filled_the_peer)
{
    open_pair();
    for (int i = 0; i < 600; ++i) {
        post([&] { return send(a, message, 0, nullptr); });
    }
    post([&] { return fi_tinject(a.ep, message.data(), message.size(), a.peer, 0); });
    close(a.ep);
    expect_all(1);
}

TEST_P(held_inject, lets_both_sides_close_at_once)
{
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    open_pair();
    flood(a);
    flood(b);

    std::thread other([&] { EXPECT_EQ(0, fi_close(&b.ep->fid)); });
    close(a.ep);
    other.join();
    disown(b.ep);
}

class held_for_one_peer : public held_inject
{
};

FABRIC_SUITE(held_for_one_peer, FI_EP_RDM);

TEST_P(held_for_one_peer, injects_do_not_stop_those_to_another)
{
    open_pair();
    b.is_paused = true;
    flood(a);

    ok(recv(open_node(c), message, 0, id(1)));
    ok(fi_inject(a.ep, nullptr, 0, insert(a, name_of(&c.ep->fid))));
    done(c.rx_cq, id(1));
}

/* The sender is this program, running the same test with FABRIC_TEST_TARGET set to a port. */
class exiting_sender : public held_inject
{
  protected:
    static constexpr size_t count = 500;

    void SetUp() override
    {
        held_inject::SetUp();
        hints->addr_format = FI_SOCKADDR_IN;
    }

    /* `finish` runs in the sender, which has injected to a peer that it is not yet connected to. */
    void run(const std::function<void()> &finish)
    {
        const char *target = getenv("FABRIC_TEST_TARGET");
        sockaddr_in address;

        if (target != nullptr) {
            alarm(patience_ms / 1000);
            address = {AF_INET, htons(atoi(target)), {htonl(INADDR_LOOPBACK)}};
            a.peer  = insert(open_node(a), bytes((uint8_t *)&address, (uint8_t *)(&address + 1)));
            for (size_t i = 0; i < count; ++i) {
                ok(fi_tinject(a.ep, message.data(), message.size(), a.peer, i));
            }
            finish();
            exit(0);
        }

        memcpy(&address, name_of(&open_node(b).ep->fid).data(), sizeof(address));
        pid_t pid = spawn_self("FABRIC_TEST_TARGET", std::to_string(ntohs(address.sin_port)));
        int   status;

        progress_until([&] { return waitpid(pid, &status, WNOHANG) == pid; });
        same(0, status);
        expect_all(count);
    }
};

FABRIC_SUITE(exiting_sender, FI_EP_RDM);

TEST_P(exiting_sender, delivers_its_injects_though_nothing_receives_them_yet)
{
    run([] {});
}

TEST_P(exiting_sender, waits_neither_for_its_own_endpoints_nor_for_its_other_threads)
{
    run([&] {
        fi_addr_t own = insert(a, name_of(&open_node(c).ep->fid));

        for (size_t i = 0; i < count; ++i) {
            ok(fi_inject(a.ep, message.data(), message.size(), own));
        }
        std::thread([cq = a.tx_cq] {
            for (;;) {
                fi_cq_read(cq, nullptr, 0);
            }
        }).detach();
    });
}

class interrupted_sender : public exiting_sender
{
};

INSTANTIATE_TEST_SUITE_P(, interrupted_sender, testing::Values(fabric_route{FI_EP_RDM, "sm"}),
                         testing::PrintToStringParamName());

/* The signal most likely finds the thread inside the domain, with injects that cannot leave. */
TEST_P(interrupted_sender, exits_from_its_handler)
{
    run([&] {
        const itimerval soon = {{}, {0, 10000}};
        bytes           nothing;

        post([&] { return send(a, nothing, FI_DELIVERY_COMPLETE, nullptr); });
        done(a.tx_cq, nullptr);
        a.peer      = insert(a, name_of(&open_node(c).ep->fid));
        c.is_paused = true;
        flood(a);

        signal(SIGVTALRM, [](int) { exit(0); });
        setitimer(ITIMER_VIRTUAL, &soon, nullptr);
        for (;;) {
            fi_cq_read(a.tx_cq, nullptr, 0);
        }
    });
}
