/* A peer in a process of its own, which stops, dies, and comes back. */
#include "fixture.h"

#include <csignal>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>

constexpr uint64_t echo_tag  = 1;
constexpr int      report_fd = 100;

/* The peer is this program, running the same test with FABRIC_TEST_PEER set to its port. */
class peer : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        hints->caps |= FI_RMA | FI_DIRECTED_RECV;
        hints->addr_format = FI_SOCKADDR_IN;

        /* On one host, only a message that they must follow makes accesses wait for the peer. */
        hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_STRICT;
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
        posix_spawn_file_actions_t actions;
        int                        report[2];

        ok(pipe(report));
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, report[1], report_fd);
        pid = spawn_self("FABRIC_TEST_PEER", std::to_string(at_port), &actions);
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

TEST_P(peer, that_dies_fails_all_that_waits_for_it_and_all_that_follows)
{
    /* A ring in shared memory is already the peer's. A socket's buffer is not. */
    uint64_t level =
        strcmp(GetParam().transport, "tcp") ? FI_DELIVERY_COMPLETE : FI_TRANSMIT_COMPLETE;
    bytes fetched(large.size());

    reach();
    stop();
    ok(send(a, small, level, nullptr));
    ok(send(a, large, FI_MATCH_COMPLETE, nullptr));
    ok(write(a, large, key, FI_DELIVERY_COMPLETE, nullptr));
    ok(fi_read(a.ep, fetched.data(), fetched.size(), nullptr, a.peer, 0, key, nullptr));
    ok(write(a, small, key, FI_FENCE, nullptr));
    stays_empty(a.tx_cq);
    end();

    for (int i = 0; i < 5; ++i) {
        require(next(a.tx_cq).err != 0, "an operation succeeded");
    }
    stays_empty(a.tx_cq);
    if (is_connected()) {
        expect_event(a, FI_SHUTDOWN, &a.ep->fid);
        returns(-FI_ENOTCONN, send(a, small, 0, nullptr));
        return;
    }

    for (int i = 0; i < 3; ++i) {
        ok(fi_inject(a.ep, small.data(), small.size(), a.peer));
        require(next(a.tx_cq).err != 0, "a send succeeded");
    }
}

class restarted_peer : public peer
{
};

FABRIC_SUITE(restarted_peer, FI_EP_RDM);

TEST_P(restarted_peer, is_reached_again_at_its_address)
{
    reach();
    end();

    /* Even sends that need no answer come to fail. */
    progress_until([&] {
        ok(send(a, small, 0, nullptr));
        return next(a.tx_cq).err != 0;
    });

    start(ntohs(reinterpret_cast<sockaddr_in *>(name.data())->sin_port));
    reach();
}

/* One route is enough, as this takes seconds. */
class busy_peer : public peer
{
};

INSTANTIATE_TEST_SUITE_P(, busy_peer, testing::Values(fabric_route{FI_EP_RDM, "sm"}),
                         testing::PrintToStringParamName());

TEST_P(busy_peer, gets_what_was_injected_before_a_close_however_late_it_looks)
{
    bytes filler = pattern(4 * KiB), witness = name_of(&open_node(c).ep->fid);

    reach();
    stop();
    for (int i = 0; i < 500; ++i) {
        ok(fi_inject(a.ep, filler.data(), filler.size(), a.peer));
    }
    ok(fi_tinject(a.ep, witness.data(), witness.size(), a.peer, echo_tag));

    std::thread waker([&] {
        usleep(3300000);
        kill(pid, SIGCONT);
    });
    close(a.ep);
    waker.join();

    ok(fi_trecv(c.ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, echo_tag, 0, id(3)));
    done(c.rx_cq, id(3));
}

class idle_sender : public fabric_test
{
};

FABRIC_SUITE(idle_sender, FI_EP_RDM);

/* The first finds no connection, and the later ones a full path. */
TEST_P(idle_sender, has_its_injects_delivered_with_no_further_call)
{
    bytes message = pattern(4 * KiB), received(message.size());

    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    open_pair();
    a.is_paused = true;
    for (int count : {1, 300, 300}) {
        for (int i = 0; i < count; ++i) {
            ok(fi_tinject(a.ep, message.data(), message.size(), a.peer, i));
        }
        for (int i = 0; i < count; ++i) {
            ok(fi_trecv(b.ep, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, 0, ~0ul,
                        id(1)));
            same(i, done(b.rx_cq, id(1)).tag);
            same(message, received);
        }
    }
}

class busy_lookup : public fabric_test
{
};

FABRIC_SUITE(busy_lookup, FI_EP_RDM);

/* `b` has offered to retire the session, and `a` has closed it, but `b` has yet to see that. */
TEST_P(busy_lookup, is_asked_again_until_its_old_session_has_gone)
{
    bytes message = pattern(8), received(8);

    open_pair();
    transfer(a, b);
    ok(fi_av_remove(a.av, &a.peer, 1, 0));
    a.is_paused = true;
    settle();
    a.is_paused = false;
    b.is_paused = true;
    settle();

    a.peer = insert(a, name_of(&b.ep->fid));
    ok(send(a, message, FI_COMPLETION, id(1)));
    settle();
    b.is_paused = false;
    ok(recv(b, received, FI_COMPLETION, id(2)));
    done(a.tx_cq, id(1));
    done(b.rx_cq, id(2));
    same(message, received);
}
