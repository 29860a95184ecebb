/* Endpoints as objects: options, names, misuse, and scalable and shared contexts. */
#include "fixture.h"

#include <netinet/in.h>

class endpoint : public fabric_fixture
{
  protected:
    static int get_option(fid_t object, int name, size_t *value, size_t length = sizeof(size_t))
    {
        return fi_getopt(object, FI_OPT_ENDPOINT, name, value, &length);
    }
};

TEST_F(endpoint, connected_or_passive_tells_its_limit_of_connection_data)
{
    hints->ep_attr->type = FI_EP_MSG;
    listen(open_node(a));
    for (fid_t object : {&a.ep->fid, &a.pep->fid}) {
        size_t value = 0, length = 1;

        ok(get_option(object, FI_OPT_CM_DATA_SIZE, &value));
        same(256, value);
        require(fi_setopt(object, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &value, sizeof(value)) < 0,
                "the option can be written");

        returns(-FI_ETOOSMALL,
                fi_getopt(object, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &value, &length));
        same(sizeof(size_t), length);
        returns(-FI_EINVAL, get_option(object, FI_OPT_CM_DATA_SIZE, nullptr));
        returns(-FI_EINVAL, fi_getopt(object, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &value, 0));
        returns(-FI_ENOPROTOOPT, get_option(object, 999, &value));
        returns(-FI_ENOPROTOOPT, fi_getopt(object, 999, FI_OPT_CM_DATA_SIZE, &value, &length));
        returns(-FI_ENOPROTOOPT, fi_setopt(object, FI_OPT_ENDPOINT, 999, &value, sizeof(value)));
    }
}

TEST_F(endpoint, unconnected_has_a_multi_receive_minimum_and_no_connection_data)
{
    for (fi_ep_type type : {FI_EP_RDM, FI_EP_DGRAM}) {
        size_t value = 1234;

        hints->ep_attr->type = type;
        fid_t object         = &open_node(a).ep->fid;
        ok(fi_setopt(object, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, sizeof(value)));
        returns(-FI_EINVAL,
                fi_setopt(object, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, nullptr, sizeof(value)));
        value = 0;
        ok(get_option(object, FI_OPT_MIN_MULTI_RECV, &value));
        same(1234, value);
        returns(-FI_ETOOSMALL, get_option(object, FI_OPT_MIN_MULTI_RECV, &value, 4));
        returns(-FI_ENOPROTOOPT, get_option(object, FI_OPT_CM_DATA_SIZE, &value));
    }
}

TEST_F(endpoint, of_a_type_that_is_not_offered_is_refused)
{
    fid_ep *ep;

    open_domain(a).info->ep_attr->type = FI_EP_SOCK_STREAM;
    returns(-FI_ENODEV, fi_endpoint(a.domain, a.info, &ep, nullptr));
}

TEST_F(endpoint, says_how_long_its_name_is)
{
    bytes  name(4);
    size_t length = 0;

    fid_t object = &open_node(a).ep->fid;
    returns(-FI_ETOOSMALL, fi_getname(object, nullptr, &length));
    same(name_of(object).size(), length);
    require(length <= 48, "the name is too long for LCI");

    length = name.size();
    returns(-FI_ETOOSMALL, fi_getname(object, name.data(), &length));
    same(name_of(object).size(), length);
}

TEST_F(endpoint, says_what_it_lacks_until_it_is_enabled)
{
    bytes data(1);

    open_domain(a);
    ok(fi_endpoint(a.domain, a.info, &a.ep, nullptr));
    own(a.ep);
    returns(-FI_EOPBADSTATE, send(a, data, 0, nullptr));
    ok(fi_ep_bind(a.ep, &a.tx_cq->fid, FI_TRANSMIT | FI_RECV));
    returns(-FI_ENOAV, fi_enable(a.ep));

    ok(fi_endpoint(a.domain, a.info, &a.ep, nullptr));
    own(a.ep);
    ok(fi_ep_bind(a.ep, &a.av->fid, 0));
    returns(-FI_ENOCQ, fi_enable(a.ep));
    require(fi_ep_bind(a.ep, &open_domain(b).tx_cq->fid, FI_TRANSMIT) < 0,
            "another domain's queue was bound");

    ok(fi_ep_bind(a.ep, &a.tx_cq->fid, FI_TRANSMIT));
    ok(fi_ep_bind(a.ep, &a.rx_cq->fid, FI_RECV));
    ok(fi_enable(a.ep));
    a.peer = insert(a, name_of(&a.ep->fid));
    transfer(a, a);
}

TEST_F(endpoint, keeps_what_it_uses_from_being_closed)
{
    fid_cntr *sends;

    count_on(a, FI_SEND, sends);
    open_pair();
    for (fid_t object : {&a.tx_cq->fid, &a.rx_cq->fid, &sends->fid, &a.av->fid, &a.eq->fid,
                         &a.domain->fid, &a.fabric->fid}) {
        returns(-FI_EBUSY, fi_close(object));
    }
    transfer(a, b);
    reaches(sends, 1);
}

TEST_F(endpoint, cannot_take_an_address_that_is_in_use)
{
    bytes   name = name_of(&open_node(a).ep->fid);
    fid_ep *ep;

    memcpy(open_domain(b).info->src_addr, name.data(), name.size());
    int result = fi_endpoint(b.domain, b.info, &ep, nullptr);
    if (result == 0) {
        ok(fi_ep_bind(own(ep), &b.av->fid, 0));
        ok(fi_ep_bind(ep, &b.tx_cq->fid, FI_TRANSMIT | FI_RECV));
        result = fi_enable(ep);
    }
    returns(-FI_EADDRINUSE, result);

    close(a.ep);
    same(name, name_of(&open_endpoint(b)->fid));
}

class address : public fabric_test
{
  protected:
    void exchange(uint32_t format, const char *at)
    {
        hints->addr_format = format;
        host               = at;
        open_pair();
        transfer(a, b, MiB);
        transfer(b, a);
    }
};

FABRIC_SUITE(address, FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM);

TEST_P(address, may_be_ipv6)
{
    exchange(FI_SOCKADDR_IN6, "::1");
    same(sizeof(sockaddr_in6), name_of(&b.ep->fid).size());
}

TEST_P(address, may_be_a_string)
{
    exchange(FI_ADDR_STR, "fi_sockaddr_in://127.0.0.1:0");
    std::string name = (char *)name_of(&b.ep->fid).data();
    require(name.rfind("fi_sockaddr_in://127.0.0.1:", 0) == 0, "the name is " + name);
}

TEST_P(address, may_be_left_to_the_provider)
{
    av_attr.type = FI_AV_MAP;
    exchange(FI_FORMAT_UNSPEC, nullptr);
}

/* Each side is a scalable endpoint, whose contexts are seen as nodes of their own. */
class scalable : public fabric_test
{
  protected:
    static constexpr int count = 16, bits = 5;

    void SetUp() override
    {
        fabric_test::SetUp();
        hints->caps |= FI_NAMED_RX_CTX | FI_SOURCE;
        hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = count;
        av_attr.rx_ctx_bits                                     = bits;
    }

    void open_side(node &n, node *tx, node *rx)
    {
        open_domain(n);
        ok(fi_scalable_ep(n.domain, n.info, &n.ep, nullptr));
        own(n.ep);
        ok(fi_scalable_ep_bind(n.ep, &n.av->fid, 0));
        for (int i = 0; i < count; ++i) {
            ok(fi_tx_context(n.ep, i, nullptr, &tx[i].ep, nullptr));
            ok(fi_ep_bind(own(tx[i].ep), &(tx[i].tx_cq = open_cq(n))->fid, FI_TRANSMIT));
            ok(fi_enable(tx[i].ep));
            ok(fi_rx_context(n.ep, i, nullptr, &rx[i].ep, nullptr));
            ok(fi_ep_bind(own(rx[i].ep), &(rx[i].rx_cq = open_cq(n))->fid, FI_RECV));
            ok(fi_enable(rx[i].ep));
        }
        ok(fi_enable(n.ep));
    }

    void open_sides()
    {
        open_side(a, a_tx, a_rx);
        open_side(b, b_tx, b_rx);
        a.peer = insert(a, name_of(&b.ep->fid));
        b.peer = insert(b, name_of(&a.ep->fid));
    }

    node a_tx[count], a_rx[count], b_tx[count], b_rx[count];
};

FABRIC_SUITE(scalable, FI_EP_RDM, FI_EP_DGRAM);

TEST_P(scalable, delivers_from_any_context_to_the_one_that_is_named)
{
    bytes received[count];

    open_sides();
    for (int i = 0; i < count; ++i) {
        received[i] = bytes(8);
        ok(recv(b_rx[i], received[i], 0, id(i)));
    }
    for (int i = 0; i < count; ++i) {
        int   to   = (5 * i + 3) % count;
        bytes sent = pattern(8, i);

        a_tx[i].peer = fi_rx_addr(a.peer, to, bits);
        ok(send(a_tx[i], sent, 0, id(i)));
        done(a_tx[i].tx_cq, id(i));
        same(b.peer, done(b_rx[to].rx_cq, id(to)).source);
        same(sent, received[to]);
    }

    b_tx[7].peer = fi_rx_addr(b.peer, count - 1, bits);
    transfer(b_tx[7], a_rx[count - 1], MiB);
    b_tx[7].peer = b.peer;
    transfer(b_tx[7], a_rx[0]);
}

TEST_P(scalable, refuses_an_index_out_of_range_and_a_close_while_in_use)
{
    bytes   data(8);
    fid_ep *context;

    open_sides();
    for (int index : {-1, count}) {
        returns(-FI_EINVAL, fi_tx_context(a.ep, index, nullptr, &context, nullptr));
        returns(-FI_EINVAL, fi_rx_context(a.ep, index, nullptr, &context, nullptr));
    }
    returns(-FI_EBUSY, fi_close(&a.ep->fid));

    /* Only the target knows how many contexts it has. */
    a_tx[0].peer = fi_rx_addr(a.peer, count, bits);
    require((send(a_tx[0], data, FI_DELIVERY_COMPLETE, nullptr) == -FI_EINVAL) ||
                (next(a_tx[0].tx_cq).err != 0),
            "a message was delivered to no context");
    for (size_t size : {20 * KiB, MiB}) {
        data.resize(size);
        ok(send(a_tx[0], data, FI_DELIVERY_COMPLETE, id(1)));
        failed(a_tx[0].tx_cq, id(1), FI_EINVAL);
    }
    a_tx[0].peer = a.peer;
    transfer(a_tx[0], b_rx[0]);
}

/* One route is enough, as this takes seconds. */
class stalled_sender : public scalable
{
};

INSTANTIATE_TEST_SUITE_P(, stalled_sender, testing::Values(fabric_route{FI_EP_RDM, "tcp"}),
                         testing::PrintToStringParamName());

TEST_P(stalled_sender, learns_of_the_gap_if_a_receive_context_closes_in_mid_message)
{
    bytes large = pattern(MiB), received(large.size());

    open_sides();
    a_tx[0].peer = a_tx[1].peer = a.peer;
    transfer(a_tx[1], b_rx[0]);
    ok(send(a_tx[0], large, 0, id(1)));
    settle();
    ok(recv(b_rx[0], received, 0, nullptr));
    close(b_rx[0].ep);

    failed(a_tx[0].tx_cq, id(1), FI_ECONNRESET);
    failed(a_tx[1].tx_cq, nullptr, FI_ECONNRESET);
}

class scalable_rma : public scalable
{
  protected:
    void SetUp() override
    {
        scalable::SetUp();
        hints->caps |= FI_RMA;
    }

    void connect_two_contexts()
    {
        for (int i : {0, 1}) {
            a_tx[i].peer = a.peer;
            transfer(a_tx[i], b_rx[0]);
        }
    }
};

FABRIC_SUITE(scalable_rma, FI_EP_RDM);

TEST_P(scalable_rma, reports_a_write_at_the_context_that_is_named)
{
    bytes memory(8), data = pattern(8);

    open_sides();
    open_region(b, memory, 1);
    ok(fi_writedata(a_tx[2].ep, data.data(), 8, nullptr, 42, fi_rx_addr(a.peer, 9, bits), 0, 1,
                    id(1)));
    same(42, done(b_rx[9].rx_cq, nullptr).data);
    done(a_tx[2].tx_cq, id(1));
    same(data, memory);
}

TEST_P(scalable_rma, reports_a_write_after_another_context_has_given_one_up)
{
    bytes      memory(32 * MiB), abandoned(memory.size()), data = pattern(8);
    iovec      iov        = {abandoned.data(), abandoned.size()};
    fi_rma_iov targets[2] = {{0, memory.size() - 8, 1}, {0, 8, 1}};

    open_sides();
    open_region(b, memory, 1);
    connect_two_contexts();

    fi_msg_rma message = {&iov, nullptr, 1, a.peer, targets, 2, id(1), 0};
    ok(fi_writemsg(a_tx[0].ep, &message, 0));
    close(a_tx[0].ep);
    ok(fi_writedata(a_tx[1].ep, data.data(), 8, nullptr, 42, a.peer, 0, 1, id(2)));
    done(a_tx[1].tx_cq, id(2));
    same(42, done(b_rx[0].rx_cq, nullptr).data);
}

TEST_P(scalable_rma, keeps_a_write_behind_a_read_despite_the_fence_of_another_context)
{
    const bytes before = pattern(4 * MiB);
    bytes       memory = before, fetched(memory.size()), zeros(8), spare(8);

    open_sides();
    open_region(b, memory, 1);
    open_region(b, spare, 2);
    connect_two_contexts();

    ok(fi_read(a_tx[0].ep, fetched.data(), fetched.size(), nullptr, a.peer, 0, 1, id(1)));
    ok(write(a_tx[1], zeros, 2, FI_FENCE, id(2)));
    ok(fi_write(a_tx[0].ep, zeros.data(), 8, nullptr, a.peer, memory.size() - 8, 1, id(3)));
    drain(a_tx[0].tx_cq, 2);
    same(before, fetched);
}

TEST_P(scalable_rma, holds_only_its_own_context_behind_a_fence)
{
    bytes large = pattern(MiB), received(large.size()), small = pattern(8);

    open_sides();
    connect_two_contexts();
    ok(fi_tsend(a_tx[0].ep, large.data(), large.size(), nullptr, a.peer, 1, id(1)));
    ok(send(a_tx[0], small, FI_FENCE, id(2)));
    ok(send(a_tx[0], small, 0, id(3)));
    transfer(a_tx[1], b_rx[0], 16);

    /* The fence outlasts its own operation, and the peer's place in the address vector. */
    ok(fi_cancel(&a_tx[0].ep->fid, id(2)));
    failed(a_tx[0].tx_cq, id(2), FI_ECANCELED);
    ok(fi_av_remove(a.av, &a.peer, 1, 0));
    ok(recv(b_rx[0], small, 0, id(4)));
    stays_empty(b_rx[0].rx_cq);

    ok(fi_trecv(b_rx[0].ep, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, 1, 0,
                id(5)));
    done(a_tx[0].tx_cq, id(1));
    done(a_tx[0].tx_cq, id(3));
    drain(b_rx[0].rx_cq, 2);
    same(large, received);
}

/* Two endpoints of `b` share both contexts. Each has its own queues, and its own peer in `a`. */
class shared : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        open_domain(a);
        hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
        open_domain(b);
        ok(fi_stx_context(b.domain, b.info->tx_attr, &stx, nullptr));
        own(stx);
        ok(fi_srx_context(b.domain, b.info->rx_attr, &b.ep, nullptr));
        own(b.ep);
        before_enable.push_back([this](node &n, fid_ep *ep) {
            if (n.domain == b.domain) {
                ok(fi_ep_bind(ep, &stx->fid, 0));
                ok(fi_ep_bind(ep, &b.ep->fid, 0));
            }
        });
        if (is_connected()) {
            listen(b);
        }
        open_member(clients[0], members[0]);
        open_member(clients[1], members[1]);
    }

    void open_member(node &client, node &member)
    {
        client       = a;
        member       = b;
        member.tx_cq = open_cq(b);
        member.rx_cq = open_cq(b);
        client.ep    = open_endpoint(client);
        if (is_connected()) {
            member.ep = connect(client, client.ep, member);
        } else {
            member.ep   = open_endpoint(member);
            client.peer = insert(a, name_of(&member.ep->fid));
            member.peer = insert(b, name_of(&client.ep->fid));
        }
    }

    fid_stx *stx = nullptr;
    node     clients[2], members[2];
};

FABRIC_SUITE(shared, FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM);

TEST_P(shared, receives_complete_at_the_endpoint_that_the_message_came_to)
{
    for (size_t size : {size_t(8), MiB}) {
        bytes sent = pattern(size), first(size), second(size);

        ok(recv(b, first, 0, &first));
        ok(send(clients[1], sent, 0, nullptr));
        done(members[1].rx_cq, &first);

        ok(fi_tsend(clients[0].ep, sent.data(), size, nullptr, clients[0].peer, 4, nullptr));
        settle();
        ok(fi_trecv(b.ep, second.data(), size, nullptr, FI_ADDR_UNSPEC, 4, 0, &second));
        done(members[0].rx_cq, &second);
        same(sent, first);
        same(sent, second);
        drain(a.tx_cq, 2);

        transfer(members[0], clients[0], size);
        transfer(members[1], clients[1], size);
    }
}

/* As Sandia OpenSHMEM does. */
TEST_P(shared, transmit_context_may_be_bound_late_and_closed_first)
{
    fid_stx *late = nullptr;

    ok(fi_stx_context(a.domain, nullptr, &late, nullptr));
    ok(fi_ep_bind(clients[0].ep, &late->fid, 0));
    returns(-FI_EINVAL, fi_ep_bind(members[0].ep, &late->fid, 0));
    transfer(members[0], clients[0]);

    ok(fi_close(&late->fid));
    close(stx);
    transfer(members[0], clients[0]);
}

TEST_P(shared, receives_outlast_an_endpoint_and_the_contexts_outlast_them_all)
{
    bytes sent = pattern(8), received(8);

    /* A message that waits goes with the endpoint that it came to. */
    ok(fi_tinject(clients[0].ep, sent.data(), 8, clients[0].peer, 4));
    ok(recv(b, received, 0, &received));
    settle();
    close(members[0].ep);
    close(members[0].rx_cq);
    ok(fi_trecv(b.ep, received.data(), 8, nullptr, FI_ADDR_UNSPEC, 4, 0, nullptr));
    returns(-FI_EBUSY, fi_close(&b.ep->fid));

    ok(fi_inject(clients[1].ep, sent.data(), 8, clients[1].peer));
    done(members[1].rx_cq, &received);
    same(sent, received);
}

TEST_P(shared, receives_posted_through_an_endpoint_are_the_contexts)
{
    bytes sent = pattern(MiB), received(MiB);

    ok(fi_recv(members[0].ep, received.data(), MiB, nullptr, FI_ADDR_UNSPEC, id(1)));
    ok(send(clients[1], sent, 0, id(2)));
    close(members[0].ep);
    done(members[1].rx_cq, id(1));
    same(sent, received);

    ok(fi_recv(members[1].ep, received.data(), MiB, nullptr, FI_ADDR_UNSPEC, id(3)));
    ok(fi_cancel(&members[1].ep->fid, id(3)));
    failed(members[1].rx_cq, id(3), FI_ECANCELED);
}

TEST_P(shared, claim_is_answered_after_the_endpoint_of_its_message_has_closed)
{
    bytes         sent = pattern(8), received(8);
    fi_context2   context;
    iovec         iov    = {received.data(), received.size()};
    fi_msg_tagged wanted = {&iov, nullptr, 1, FI_ADDR_UNSPEC, 4, 0, &context, 0};

    ok(fi_tinject(clients[0].ep, sent.data(), 8, clients[0].peer, 4));
    progress_until([&] {
        ok(fi_trecvmsg(b.ep, &wanted, FI_PEEK | FI_CLAIM));
        return next(members[0].rx_cq).err != FI_ENOMSG;
    });
    close(members[0].ep);

    /* A connection's messages are kept by its domain. */
    ok(fi_trecvmsg(b.ep, &wanted, FI_CLAIM));
    failed(members[1].rx_cq, &context, is_connected() ? 0 : FI_ENOMSG);
    same(is_connected() ? sent : bytes(8), received);
}
