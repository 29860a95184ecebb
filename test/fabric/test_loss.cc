/* A network that fails under sends which have completed. */
#include "fixture.h"

#include <linux/filter.h>
#include <netinet/in.h>

/* The test's own sockets drop all that arrives, or take it again. */
static void set_outage(bool is_out)
{
    sock_filter drop    = BPF_STMT(BPF_RET | BPF_K, 0);
    sock_fprog  program = {1, &drop};

    for (int fd = 3; fd < 1024; ++fd) {
        sockaddr_storage address;
        socklen_t        length = sizeof(address);

        if ((getsockname(fd, (sockaddr *)&address, &length) == 0) &&
            ((address.ss_family == AF_INET) || (address.ss_family == AF_INET6))) {
            setsockopt(fd, SOL_SOCKET, is_out ? SO_ATTACH_FILTER : SO_DETACH_FILTER, &program,
                       sizeof(program));
        }
    }
}

/* Resets this process's TCP connections, which is quicker than their timeout. */
static void reset_connections()
{
    const sockaddr nowhere = {AF_UNSPEC};

    for (int fd = 3; fd < 1024; ++fd) {
        sockaddr_storage address;
        int              protocol = 0;
        socklen_t        length = sizeof(address), size = sizeof(protocol);

        getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
        if ((protocol == IPPROTO_TCP) && (getpeername(fd, (sockaddr *)&address, &length) == 0)) {
            connect(fd, &nowhere, sizeof(nowhere));
        }
    }
}

class gap : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        setenv("UCX_UDP_SILENCE_TIMEOUT", "500ms", 1);

        /* By default nothing waits for loopback, where no outage is expected. */
        setenv("UCX_TCP_DRAIN_TIMEOUT", "60s", 1);
        hints->caps |= FI_TRIGGER;
    }

    void TearDown() override
    {
        unsetenv("UCX_UDP_SILENCE_TIMEOUT");
        unsetenv("UCX_TCP_DRAIN_TIMEOUT");
        fabric_test::TearDown();
    }

    /* Injects a message that is lost, and runs `meanwhile` before the connection fails. */
    void lose(
        node &from, const std::function<bool()> &is_reported,
        const std::function<void()> &meanwhile = [] {})
    {
        settle();
        set_outage(true);
        ok(fi_inject(from.ep, lost.data(), lost.size(), from.peer));
        settle();
        meanwhile();
        testing::internal::CaptureStderr();
        reset_connections();
        progress_until(is_reported);
        log = testing::internal::GetCapturedStderr();
        set_outage(false);
    }

    static std::function<bool()> has_error(fid_cq *cq)
    {
        return [cq] { return fi_cq_read(cq, nullptr, 0) == -FI_EAVAIL; };
    }

    void read_gap(fid_cq *cq, origin at = {})
    {
        entry = next(cq, at);
        require((entry.err != 0) && (entry.op_context == nullptr) && (entry.flags & FI_SEND),
                "the entry is not that of a gap", at);
    }

    bytes       lost = pattern(8, 5), later = pattern(8, 6), received = bytes(8);
    completion  entry;
    std::string log;
};

INSTANTIATE_TEST_SUITE_P(, gap,
                         testing::Values(fabric_route{FI_EP_RDM, "tcp"},
                                         fabric_route{FI_EP_RDM, "udp"},
                                         fabric_route{FI_EP_MSG, "tcp"},
                                         fabric_route{FI_EP_MSG, "udp"}),
                         testing::PrintToStringParamName());

TEST_P(gap, is_reported_and_nothing_passes_it_until_then)
{
    fid_cntr *sends;

    count_on(a, FI_SEND, sends);
    open_pair();
    transfer(a, b);
    lose(a, has_error(a.tx_cq));
    EXPECT_NE(std::string::npos, log.find("may not have arrived")) << log;
    returns(is_connected() ? -FI_ENOTCONN : -FI_EAGAIN, send(a, later, 0, nullptr));

    read_gap(a.tx_cq);
    same(1, fi_cntr_readerr(sends));
    if (!is_connected()) {
        auto *peer = static_cast<uint8_t *>(entry.err_data);

        same(name_of(&b.ep->fid), bytes(peer, peer + entry.err_data_size));
        transfer(a, b);
    }
}

/* What follows is the provider's alone, so one transport is enough. */
class unread_gap : public gap
{
};

INSTANTIATE_TEST_SUITE_P(, unread_gap, testing::Values(fabric_route{FI_EP_RDM, "tcp"}),
                         testing::PrintToStringParamName());

TEST_P(unread_gap, holds_back_a_triggered_send_but_no_other_peer)
{
    open_pair();
    transfer(a, b);
    lose(a, has_error(a.tx_cq));

    fi_triggered_context context = {FI_TRIGGER_THRESHOLD};
    context.trigger.threshold    = {open_counter(a), 0};
    ok(recv(b, received, 0, id(1)));
    ok(send(a, later, FI_TRIGGER, &context));

    open_node(c);
    ok(recv(c, received, 0, id(2)));
    ok(fi_inject(a.ep, nullptr, 0, insert(a, name_of(&c.ep->fid))));
    done(c.rx_cq, id(2));
    stays_empty(b.rx_cq);

    read_gap(a.tx_cq);
    done(a.tx_cq, &context);
    done(b.rx_cq, id(1));
    same(later, received);
}

TEST_P(unread_gap, holds_back_every_name_of_the_peer)
{
    hints->addr_format = FI_SOCKADDR_IN;
    open_pair();
    transfer(a, b);
    lose(a, has_error(a.tx_cq));

    bytes other                                                    = name_of(&b.ep->fid);
    reinterpret_cast<sockaddr_in *>(other.data())->sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    returns(-FI_EAGAIN, fi_inject(a.ep, nullptr, 0, insert(a, other)));
}

TEST_P(unread_gap, outlasts_the_removal_of_its_peer)
{
    open_pair();
    transfer(a, b);
    lose(a, has_error(a.tx_cq), [&] { ok(fi_av_remove(a.av, &a.peer, 1, 0)); });

    a.peer = insert(a, name_of(&b.ep->fid));
    returns(-FI_EAGAIN, send(a, later, 0, nullptr));
    read_gap(a.tx_cq);
    transfer(a, b);
}

TEST_P(unread_gap, is_told_by_a_counter_or_else_by_the_next_call)
{
    for (bool has_counter : {true, false}) {
        fid_cntr *counter = open_counter(open_domain(a));

        ok(fi_endpoint(a.domain, a.info, &a.ep, nullptr));
        ok(fi_ep_bind(own(a.ep), &a.av->fid, 0));
        ok(fi_ep_bind(a.ep, &counter->fid, has_counter ? FI_SEND : FI_RECV));
        ok(fi_enable(a.ep));
        open_domain(b);
        join_pair();

        auto inject  = [&] { return fi_inject(a.ep, later.data(), later.size(), a.peer); };
        auto arrives = [&] {
            ok(recv(b, received, 0, nullptr));
            ok(inject());
            done(b.rx_cq, nullptr);
        };
        ssize_t result;

        arrives();
        lose(a, [&] {
            settle();
            return (result = inject()) != 0;
        });
        returns(has_counter ? -FI_EAGAIN : -FI_ECONNRESET, result);
        require((fi_cntr_readerr(counter) > 0) == has_counter, "the errors are miscounted");
        arrives();
    }
}

TEST_P(unread_gap, wakes_a_sleeper)
{
    cq_attr.wait_obj = FI_WAIT_FD;
    open_pair();
    transfer(a, b);
    lose(a, [&] { return fi_cq_sread(a.tx_cq, &entry, 1, nullptr, patience_ms) == -FI_EAVAIL; });
    read_gap(a.tx_cq);
}

TEST_P(unread_gap, is_also_left_by_an_inject_that_failed)
{
    open_pair();
    close(b.ep);
    ok(fi_inject(a.ep, lost.data(), lost.size(), a.peer));
    progress_until(has_error(a.tx_cq));
    returns(-FI_EAGAIN, fi_inject(a.ep, later.data(), later.size(), a.peer));
    read_gap(a.tx_cq);
    ok(fi_inject(a.ep, later.data(), later.size(), a.peer));
}

class no_gap : public fabric_test
{
};

FABRIC_SUITE(no_gap, FI_EP_RDM, FI_EP_MSG);

TEST_P(no_gap, is_reported_for_a_peer_that_leaves_in_order)
{
    open_pair();
    transfer(a, b);
    close(b.ep);
    stays_empty(a.tx_cq);
}
