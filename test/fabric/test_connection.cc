/* Connected endpoints: listening, accepting, rejecting and shutting down. */
#include "fixture.h"

#include <future>
#include <netinet/in.h>

/* `b` listens, and `a` has an endpoint to connect. */
class connection : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        listen(open_domain(b));
        open_node(a);
    }

    ssize_t dial(const bytes &data = {})
    {
        return fi_connect(a.ep, name_of(&b.pep->fid).data(), data.data(), data.size());
    }

    void expect_refusal(const bytes &data = {}, origin at = {})
    {
        event refusal = next_event(a, at);

        same(FI_ECONNREFUSED, refusal.err, at);
        require(refusal.fid == &a.ep->fid, "the event is another object's", at);
        same(data, refusal.data, at);
    }

    void has_no_event(node &n, origin at = {})
    {
        fi_eq_cm_entry entry;
        uint32_t       type;

        settle();
        returns(-FI_EAGAIN, fi_eq_read(n.eq, &type, &entry, sizeof(entry), 0), at);
    }
};

FABRIC_SUITE(connection, FI_EP_MSG);

TEST_P(connection, carries_up_to_256_bytes_each_way)
{
    for (size_t size : {0, 1, 256}) {
        bytes question = pattern(size, 1), answer = pattern(size, 2);

        a.ep = open_endpoint(a);
        ok(dial(question));
        event request = expect_event(b, FI_CONNREQ, &b.pep->fid);
        same(question, request.data);

        b.ep = open_endpoint(b, request.info);
        returns(-FI_EINVAL, fi_accept(b.ep, pattern(257).data(), 257));
        ok(fi_accept(b.ep, answer.data(), size));
        same(bytes(), expect_event(b, FI_CONNECTED, &b.ep->fid).data);
        same(answer, expect_event(a, FI_CONNECTED, &a.ep->fid).data);
        transfer(a, b);
        transfer(b, a);
    }
}

TEST_P(connection, with_too_much_data_is_refused_and_can_be_tried_again)
{
    returns(-FI_EINVAL, dial(pattern(257)));
    b.ep = connect(a, a.ep, b);
    transfer(a, b);
    require(dial() < 0, "an endpoint connected twice");
    transfer(a, b);
}

TEST_P(connection, that_is_rejected_is_an_error_with_the_data)
{
    for (size_t size : {0, 256}) {
        a.ep = open_endpoint(a);
        ok(dial());
        fi_info *info = expect_event(b, FI_CONNREQ, &b.pep->fid).info;
        ok(fi_reject(b.pep, info->handle, pattern(size).data(), size));
        expect_refusal(pattern(size));
    }
    has_no_event(b);
}

TEST_P(connection, whose_listener_has_closed_cannot_be_accepted)
{
    fid_ep *ep;

    ok(dial());
    fi_info *info = expect_event(b, FI_CONNREQ, &b.pep->fid).info;
    close(b.pep);
    returns(-FI_ECONNABORTED, fi_endpoint(b.domain, info, &ep, nullptr));
    expect_refusal();
}

TEST_P(connection, to_a_port_with_no_listener_is_refused)
{
    bytes name = name_of(&b.pep->fid);

    close(b.pep);
    ok(fi_connect(a.ep, name.data(), nullptr, 0));
    expect_refusal();
}

TEST_P(connection, that_its_listener_never_answers_fails)
{
    fi_eq_cm_entry entry;
    uint32_t       type;

    ok(dial());
    progress_until([&] { return fi_eq_read(b.eq, &type, &entry, sizeof(entry), FI_PEEK) > 0; });
    close(b.pep);
    require(next_event(a).err != 0, "it connected");
}

TEST_P(connection, whose_client_has_gone_ends_at_the_server)
{
    ok(dial());
    fi_info *info = expect_event(b, FI_CONNREQ, &b.pep->fid).info;
    close(a.ep);
    settle();

    b.ep = open_endpoint(b, info);
    if (fi_accept(b.ep, nullptr, 0) == 0) {
        event last = next_event(b);

        last = (last.type == FI_CONNECTED) ? next_event(b) : last;
        require((last.err != 0) || (last.type == FI_SHUTDOWN), "the connection goes on");
    }
    has_no_event(a);
}

TEST_P(connection, takes_receives_before_it_is_made_but_no_send)
{
    bytes sent = pattern(MiB), received(MiB);

    ok(recv(a, received, 0, id(1)));
    require(send(a, sent, 0, nullptr) < 0, "a send to nobody was taken");
    ok(dial());
    b.ep = accept(b);
    expect_event(b, FI_CONNECTED, &b.ep->fid);
    ok(send(b, sent, 0, id(2)));
    expect_event(a, FI_CONNECTED, &a.ep->fid);
    done(a.rx_cq, id(1));
    done(b.tx_cq, id(2));
    same(sent, received);
}

TEST_P(connection, knows_the_names_of_both_ends)
{
    bytes  peer(128);
    size_t length = peer.size();

    b.ep = connect(a, a.ep, b);
    same(name_of(&b.pep->fid), name_of(&b.ep->fid));
    ok(fi_getpeer(a.ep, peer.data(), &length));
    same(name_of(&b.ep->fid), slice(peer, 0, length));
    ok(fi_getpeer(b.ep, peer.data(), &length));
    same(name_of(&a.ep->fid), slice(peer, 0, length));
}

TEST_P(connection, keeps_its_messages_apart_from_its_neighbours)
{
    node  client = a, server = b;
    bytes data = pattern(8), received(8);

    b.ep      = connect(a, a.ep, b);
    client.ep = open_endpoint(a);
    server.ep = connect(a, client.ep, b);
    close(b.pep);

    ok(recv(b, received, 0, id(1)));
    transfer(client, server, MiB);
    ok(fi_shutdown(client.ep, 0));
    expect_event(b, FI_SHUTDOWN, &server.ep->fid);

    ok(fi_inject(a.ep, data.data(), 8, 0));
    done(b.rx_cq, id(1));
    same(data, received);
}

TEST_P(connection, shut_down_cancels_at_once_and_tells_the_peer)
{
    bytes      sent  = pattern(8), first(8), second(8);
    completion entry = {};
    fid_cntr  *receives;

    count_on(a, FI_RECV, receives);
    a.ep = open_endpoint(a);
    b.ep = connect(a, a.ep, b);
    ok(recv(a, first, 0, &first));
    ok(recv(a, second, 0, &second));
    ok(fi_inject(b.ep, sent.data(), 8, 0));
    reaches(receives, 1);

    ok(fi_shutdown(a.ep, 0));
    same(1, fi_cntr_readerr(receives));
    returns(1, fi_cq_read(a.rx_cq, &entry, 1));
    returns(1, fi_cq_readerr(a.rx_cq, &entry, 0));
    same(FI_ECANCELED, entry.err);
    require(entry.op_context == &second, "the entry is another operation's");
    require(send(a, sent, 0, nullptr) < 0, "a send was taken after the shutdown");

    expect_event(b, FI_SHUTDOWN, &b.ep->fid);
    has_no_event(b);
}

TEST_P(connection, shut_down_from_both_ends_tells_each_once)
{
    b.ep = connect(a, a.ep, b);
    ok(fi_shutdown(a.ep, 0));
    ok(fi_shutdown(b.ep, 0));
    for (node *n : {&a, &b}) {
        expect_event(*n, FI_SHUTDOWN, &n->ep->fid);
        has_no_event(*n);
    }
}

TEST_P(connection, closed_tells_the_peer_and_fails_its_sends)
{
    bytes large = pattern(4 * MiB);

    b.ep = connect(a, a.ep, b);
    ok(send(a, large, FI_MATCH_COMPLETE, id(1)));
    settle();
    close(b.ep);
    expect_event(a, FI_SHUTDOWN, &a.ep->fid);
    require(next(a.tx_cq).err != 0, "a send that was never matched succeeded");
    has_no_event(b);
}

/* The other side may still be choosing a path then. */
TEST_P(connection, closed_as_soon_as_it_is_made_ends_quietly)
{
    for (node *closing : {&a, &b}) {
        node &other = (closing == &a) ? b : a;

        for (int turns = 0; turns < 3; ++turns) {
            testing::internal::CaptureStderr();
            a.ep = open_endpoint(a);
            ok(dial());
            b.ep            = accept(b);
            other.is_paused = true;
            expect_event(*closing, FI_CONNECTED, &closing->ep->fid);
            other.is_paused = false;
            for (int i = 0; i < turns; ++i) {
                progress();
            }
            close(closing->ep);

            expect_event(other, FI_CONNECTED, &other.ep->fid);
            expect_event(other, FI_SHUTDOWN, &other.ep->fid);
            std::string log = testing::internal::GetCapturedStderr();
            require(log.empty(), log);
        }
    }
}

TEST_P(connection, is_made_by_two_threads_that_only_sleep_in_their_event_queues)
{
    auto sleep = [](node &n) {
        fi_eq_cm_entry entry;
        uint32_t       type;

        returns(sizeof(entry), fi_eq_sread(n.eq, &type, &entry, sizeof(entry), patience_ms, 0));
        return std::pair(type, entry.info);
    };

    auto client       = std::async(std::launch::async, [&] {
        usleep(1000);
        ok(dial());
        same(FI_CONNECTED, sleep(a).first);
        same(FI_SHUTDOWN, sleep(a).first);
    });
    auto [type, info] = sleep(b);
    same(FI_CONNREQ, type);
    b.ep = open_endpoint(b, info);
    fi_freeinfo(info);
    ok(fi_accept(b.ep, nullptr, 0));
    same(FI_CONNECTED, sleep(b).first);
    ok(fi_shutdown(b.ep, 0));
    client.get();
}

TEST_P(connection, leaves_its_port_free_for_the_next_listener_only)
{
    bytes    name = name_of(&b.pep->fid);
    fid_pep *second;

    b.ep = connect(a, a.ep, b);
    ok(fi_passive_ep(b.fabric, b.info, &second, nullptr));
    own(second);
    ok(fi_pep_bind(second, &b.eq->fid, 0));
    int result = fi_setname(&second->fid, name.data(), name.size());
    returns(-FI_EADDRINUSE, (result != 0) ? result : fi_listen(second));

    close(b.ep);
    close(b.pep);
    expect_event(a, FI_SHUTDOWN, &a.ep->fid);
    memcpy(b.info->src_addr, name.data(), name.size());
    listen(b);
    a.ep = open_endpoint(a);
    b.ep = connect(a, a.ep, b);
    same(name, name_of(&b.ep->fid));
    transfer(a, b);
}
