/* A peer in a process of its own, which stops, dies, and comes back. */
#include "fixture.h"

#include <csignal>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

constexpr uint64_t key = 1, echo_tag = 1;
constexpr int      report_fd = 100;

/* The peer is this program, running the same test with FABRIC_TEST_PEER set to its port. */
class peer : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        hints->caps |= FI_RMA | FI_DIRECTED_RECV;
        if ((port = getenv("FABRIC_TEST_PEER")) != nullptr) {
            serve();
        }
        open_node(a);
        start(0);
    }

    void TearDown() override
    {
        if (pid > 0) {
            end();
        }
        fabric_test::TearDown();
    }

    /* Reports its name, and then answers each message, which holds the name to answer to. */
    [[noreturn]] void serve()
    {
        bytes memory(4 * MiB), request(sizeof(sockaddr_in));

        prctl(PR_SET_PDEATHSIG, SIGKILL);
        is_connected() ? listen(open_domain(b)) : void(open_node(b));
        open_region(b, memory, key);
        name = name_of(is_connected() ? &b.pep->fid : &b.ep->fid);
        returns(name.size(), ::write(report_fd, name.data(), name.size()));
        if (is_connected()) {
            b.ep = accept(b);
            expect_event(b, FI_CONNECTED, &b.ep->fid);
        }
        for (;;) {
            ok(fi_trecv(b.ep, request.data(), request.size(), nullptr, FI_ADDR_UNSPEC, echo_tag, 0,
                        nullptr));
            done(b.rx_cq, nullptr);
            ok(fi_tinject(b.ep, nullptr, 0, is_connected() ? 0 : insert(b, request), echo_tag));
        }
    }

    void start(unsigned at_port)
    {
        const testing::TestInfo *test = testing::UnitTest::GetInstance()->current_test_info();
        std::string              filter =
            std::string("--gtest_filter=") + test->test_suite_name() + "." + test->name();
        const char *arguments[] = {"weft_fabric", "--gtest_brief=1", filter.c_str(), nullptr};
        posix_spawn_file_actions_t actions;
        int                        report[2];

        ok(pipe(report));
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, report[1], report_fd);
        setenv("FABRIC_TEST_PEER", std::to_string(at_port).c_str(), 1);
        ok(posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, (char **)arguments, environ));
        unsetenv("FABRIC_TEST_PEER");
        posix_spawn_file_actions_destroy(&actions);

        ::close(report[1]);
        name.resize(sizeof(sockaddr_in));
        returns(name.size(), read(report[0], name.data(), name.size()));
        ::close(report[0]);
    }

    void reach()
    {
        if (is_connected()) {
            ok(fi_connect(a.ep, name.data(), nullptr, 0));
            expect_event(a, FI_CONNECTED, &a.ep->fid);
        } else if (a.peer == FI_ADDR_UNSPEC) {
            a.peer = insert(a, name);
        }
        echo();
    }

    void echo()
    {
        bytes own_name = name_of(&a.ep->fid);

        ok(fi_trecv(a.ep, nullptr, 0, nullptr, a.peer, echo_tag, 0, id(1)));
        ok(fi_tsend(a.ep, own_name.data(), own_name.size(), nullptr, a.peer, echo_tag, id(2)));
        done(a.tx_cq, id(2));
        done(a.rx_cq, id(1));
    }

    void stop()
    {
        ok(kill(pid, SIGSTOP));
        returns(pid, waitpid(pid, nullptr, WUNTRACED));
    }

    void end()
    {
        kill(pid, SIGKILL);
        waitpid(pid, nullptr, 0);
        pid = 0;
    }

    pid_t pid = 0;
    bytes name, small = pattern(8), large = pattern(4 * MiB);
};

FABRIC_SUITE(peer, FI_EP_RDM, FI_EP_MSG);

TEST_P(peer, that_is_stopped_delays_completion_at_the_transmit_level)
{
    reach();
    stop();
    ok(send(a, small, FI_TRANSMIT_COMPLETE, id(1)));
    stays_empty(a.tx_cq);
    ok(kill(pid, SIGCONT));
    done(a.tx_cq, id(1));
}

TEST_P(peer, that_dies_fails_all_that_waits_for_it)
{
    bytes fetched(large.size());

    reach();
    stop();
    ok(send(a, large, 0, nullptr));
    ok(send(a, small, FI_DELIVERY_COMPLETE, nullptr));
    ok(write(a, large, key, FI_DELIVERY_COMPLETE, nullptr));
    ok(fi_read(a.ep, fetched.data(), fetched.size(), nullptr, a.peer, 0, key, nullptr));
    ok(write(a, small, key, FI_FENCE, nullptr));
    settle();
    end();

    for (int i = 0; i < 5; ++i) {
        require(next(a.tx_cq).err != 0, "an operation succeeded");
    }
    stays_empty(a.tx_cq);
    if (is_connected()) {
        expect_event(a, FI_SHUTDOWN, &a.ep->fid);
    }
}

TEST_P(peer, that_is_dead_fails_each_new_send)
{
    reach();
    end();
    for (int i = 0; i < 3; ++i) {
        ssize_t result;

        progress_until(
            [&] { return (result = send(a, small, FI_TRANSMIT_COMPLETE, nullptr)) != -FI_EAGAIN; });
        require((is_connected() && (result < 0)) || (next(a.tx_cq).err != 0), "a send succeeded");
    }
}

TEST_P(peer, that_is_restarted_at_its_address_is_reached_again)
{
    reach();
    for (bool is_missed : {true, false}) {
        end();
        if (is_connected()) {
            expect_event(a, FI_SHUTDOWN, &a.ep->fid);
            a.ep = open_endpoint(a);
        } else if (is_missed) {
            ok(send(a, small, FI_TRANSMIT_COMPLETE, nullptr));
            require(next(a.tx_cq).err != 0, "a send succeeded");
        }

        start(ntohs(reinterpret_cast<sockaddr_in *>(name.data())->sin_port));
        for (int turn = 0; turn < 10; ++turn) {
            settle();
        }
        reach();
    }
}
