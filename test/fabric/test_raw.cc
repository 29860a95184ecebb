/* Raw datagrams, among Weft, the stock udp provider and a plain socket. */
#include "fixture.h"

#include <arpa/inet.h>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

constexpr size_t largest = 1472;

static bytes address_of(const char *ip, uint16_t port)
{
    sockaddr_in address = {AF_INET, htons(port), {inet_addr(ip)}, {}};
    auto       *start   = reinterpret_cast<uint8_t *>(&address);

    return bytes(start, start + sizeof(address));
}

const sockaddr *as_sockaddr(const bytes &address)
{
    return reinterpret_cast<const sockaddr *>(address.data());
}

/* Whether the UDP socket at an IPv4 address has no datagram waiting. */
static bool is_drained(const bytes &name)
{
    const auto   *address = reinterpret_cast<const sockaddr_in *>(name.data());
    std::ifstream table("/proc/thread-self/net/udp");
    unsigned      ip, port, waiting;

    for (std::string line; std::getline(table, line);) {
        if ((sscanf(line.c_str(), "%*d: %x:%x %*s %*x %*x:%x", &ip, &port, &waiting) == 3) &&
            (ip == address->sin_addr.s_addr) && (port == ntohs(address->sin_port))) {
            return waiting == 0;
        }
    }
    return false;
}

class plain_socket
{
  public:
    explicit plain_socket(const bytes &address = address_of("127.0.0.1", 0)) : name(address)
    {
        socklen_t length = name.size();
        int       shares = address != address_of("127.0.0.1", 0);

        ok(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &shares, sizeof(shares)));
        ok(bind(fd, as_sockaddr(name), length));
        ok(getsockname(fd, reinterpret_cast<sockaddr *>(name.data()), &length));
    }

    ~plain_socket()
    {
        close(fd);
    }

    void send(const bytes &data, const bytes &to) const
    {
        returns(data.size(), sendto(fd, data.data(), data.size(), 0, as_sockaddr(to), to.size()));
    }

    /* It waits without any call to the provider. */
    bytes receive(origin at = {}) const
    {
        pollfd ready = {fd, POLLIN, 0};
        bytes  data(64 * KiB);

        returns(1, poll(&ready, 1, patience_ms), at);
        data.resize(recv(fd, data.data(), data.size(), 0));
        return data;
    }

    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
    bytes     name;
};

class raw_datagram : public fabric_fixture
{
  protected:
    void SetUp() override
    {
        fabric_fixture::SetUp();
        hints->ep_attr->type     = FI_EP_DGRAM;
        hints->ep_attr->protocol = FI_PROTO_UDP;
        hints->caps              = FI_MSG | FI_SOURCE;
    }

    node &open_stock(node &n)
    {
        char *weft = hints->fabric_attr->prov_name;

        hints->fabric_attr->prov_name = strdup("udp");
        open_node(n);
        free(hints->fabric_attr->prov_name);
        hints->fabric_attr->prov_name = weft;
        return n;
    }

    completion receives(node &n, const bytes &expected, origin at = {})
    {
        bytes buffer(largest);

        ok(fi_recv(n.ep, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, id(1)), at);
        completion entry = done(n.rx_cq, id(1), at);
        same(expected, slice(buffer, 0, entry.len), at);
        return entry;
    }
};

/* Groups need a route, and must not reach a real network, so these tests have one of their own. */
class raw_multicast : public raw_datagram
{
  protected:
    void SetUp() override
    {
        raw_datagram::SetUp();
        hints->caps |= FI_MULTICAST;
        m_outside = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
        if ((setns(m_outside, CLONE_NEWNET) != 0) || (unshare(CLONE_NEWNET) != 0)) {
            GTEST_SKIP() << "cannot make a network namespace: " << strerror(errno);
        }
        ok(system("PATH=$PATH:/sbin; ip link set lo up multicast on && ip route add 224/4 dev lo"));
    }

    void TearDown() override
    {
        raw_datagram::TearDown();
        setns(m_outside, CLONE_NEWNET);
        ::close(m_outside);
    }

    fid_mc *join(node &n, const bytes &address, uint64_t flags = 0)
    {
        fid_mc *member;

        ok(fi_join(n.ep, address.data(), flags, &member, nullptr));
        expect_event(n, FI_JOIN_COMPLETE, &own(member)->fid);
        return member;
    }

    void send_to(node &n, fid_mc *member, bytes data)
    {
        n.peer = fi_mc_addr(member);
        ok(send(n, data, FI_MULTICAST, id(2)));
        done(n.tx_cq, id(2));
    }

    const bytes group = address_of("239.1.2.3", 5000);

  private:
    int m_outside = -1;
};

TEST_F(raw_datagram, passes_both_ways_with_a_plain_socket)
{
    plain_socket peer;

    a.peer = insert(open_node(a), peer.name);
    for (size_t size : {size_t(0), size_t(1), largest}) {
        bytes data = pattern(size, size);

        ok(fi_inject(a.ep, data.data(), size, a.peer));
        same(data, peer.receive());
        ok(fi_sendv(a.ep, split(data, 8).data(), nullptr, 8, a.peer, id(2)));
        same(data, peer.receive());
        same(FI_MSG | FI_SEND, done(a.tx_cq, id(2)).flags);

        peer.send(data, name_of(&a.ep->fid));
        completion entry = receives(a, data);
        same(FI_MSG | FI_RECV, entry.flags);
        same(a.peer, entry.source);
    }
}

TEST_F(raw_datagram, passes_both_ways_with_the_stock_provider)
{
    open_node(a);
    b.peer = insert(open_stock(b), name_of(&a.ep->fid));
    a.peer = insert(a, name_of(&b.ep->fid));
    for (size_t size : {size_t(1), largest}) {
        transfer(a, b, size);
        transfer(b, a, size);
    }
}

TEST_F(raw_datagram, carries_ipv6)
{
    host = "::1";
    open_pair();
    transfer(a, b, a.info->ep_attr->max_msg_size);
}

/* Runs of one size to one peer are merged in the kernel, and must come apart as they were. */
TEST_F(raw_datagram, burst_keeps_its_boundaries_and_completes_in_order)
{
    constexpr size_t   count = 150;
    std::vector<bytes> sent, received(count, bytes(largest));

    open_pair();
    fi_addr_t other = insert(a, name_of(&open_node(c).ep->fid));
    auto      to    = [&](size_t i) -> node         &{ return (i % 70 < 66) ? b : c; };

    for (size_t i = 0; i < count; ++i) {
        sent.push_back(pattern((i < 50) ? largest : ((i < 130) ? 100 : i % 3), i));
        ok(fi_recvv(to(i).ep, split(received[i], 1 + i % 3).data(), nullptr, 1 + i % 3, 0, id(i)));
    }
    for (size_t i = 0; i < count; ++i) {
        ok(fi_sendv(a.ep, split(sent[i], 1 + i % 8).data(), nullptr, 1 + i % 8,
                    (&to(i) == &b) ? a.peer : other, id(i)));
    }
    for (size_t i = 0; i < count; ++i) {
        done(a.tx_cq, id(i));
        same(sent[i], slice(received[i], 0, done(to(i).rx_cq, id(i)).len));
    }
}

TEST_F(raw_datagram, held_sends_are_copied_and_leave_with_no_further_call_at_a_close_and_at_exit)
{
    plain_socket peer;
    auto         hold = [&](node &n) {
        n.peer = insert(open_node(n), peer.name);
        for (uint64_t seed : {1, 2, 3}) {
            bytes data = pattern(100, seed);

            ok(send(n, data, FI_MORE | ((seed == 2) ? FI_INJECT : 0), nullptr));
            data.assign(data.size(), 0);
        }
    };
    auto check = [&](origin at = {}) {
        for (uint64_t seed : {1, 2, 3}) {
            same(pattern(100, seed), peer.receive(at), at);
        }
    };

    EXPECT_EXIT((hold(c), exit(0)), testing::ExitedWithCode(0), "");
    check();
    hold(a);
    check();
    hold(b);
    close(b.ep);
    check();
}

TEST_F(raw_datagram, refuses_an_oversized_datagram_and_an_unknown_peer)
{
    bytes data = pattern(largest + 1);

    open_pair();
    returns(-FI_EMSGSIZE, send(a, data, 0, nullptr));
    returns(-FI_EMSGSIZE, fi_inject(a.ep, data.data(), data.size(), a.peer));
    returns(-FI_EINVAL, fi_inject(a.ep, data.data(), 1, a.peer + 1));
    stays_empty(a.tx_cq);
    transfer(a, b);
}

TEST_F(raw_datagram, send_that_the_kernel_refuses_fails_alone_and_in_its_turn)
{
    bytes data = pattern(8);

    open_pair();
    fi_addr_t nowhere = insert(a, address_of("127.0.0.1", 0));
    for (size_t i = 0; i < 5; ++i) {
        ok(fi_send(a.ep, data.data(), 8, nullptr, (i % 4 == 0) ? a.peer : nowhere, id(i)));
    }
    for (size_t i = 0; i < 5; ++i) {
        (i % 4 == 0) ? done(a.tx_cq, id(i)) : failed(a.tx_cq, id(i), FI_EINVAL);
    }
    receives(b, data);
    receives(b, data);
}

TEST_F(raw_datagram, short_buffer_is_filled_and_told_what_was_dropped)
{
    plain_socket peer;
    bytes        data = pattern(3000);

    open_node(a);
    for (size_t pieces : {1, 3}) {
        bytes buffer(100);

        peer.send(data, name_of(&a.ep->fid));
        ok(fi_recvv(a.ep, split(buffer, pieces).data(), nullptr, pieces, 0, id(1)));
        completion entry = failed(a.rx_cq, id(1), FI_ETRUNC);
        same(100, entry.len);
        same(2900, entry.olen);
        same(slice(data, 0, 100), buffer);
    }
}

TEST_F(raw_datagram, stranger_is_reported_with_an_address_to_insert)
{
    plain_socket peer;
    bytes        data = pattern(8), buffer(8);

    hints->caps |= FI_SOURCE_ERR;
    open_node(a);
    peer.send(data, name_of(&a.ep->fid));
    ok(recv(a, buffer, 0, id(1)));
    completion entry  = failed(a.rx_cq, id(1), FI_EADDRNOTAVAIL);
    auto      *sender = static_cast<uint8_t *>(entry.err_data);
    same(peer.name, bytes(sender, sender + entry.err_data_size));
    same(data, buffer);

    a.peer = insert(a, peer.name);
    peer.send(data, name_of(&a.ep->fid));
    same(a.peer, receives(a, data).source);
}

TEST_F(raw_datagram, counts_what_selective_completion_leaves_out_and_cancels)
{
    fid_cntr *sends, *receives;
    bytes     data = pattern(8), buffer(8);

    tx_bind |= FI_SELECTIVE_COMPLETION;
    count_on(a, FI_SEND, sends);
    count_on(b, FI_RECV, receives);
    open_pair();

    ok(recv(b, buffer, 0, id(1)));
    ok(recv(b, buffer, 0, id(2)));
    ok(fi_cancel(&b.ep->fid, id(1)));
    failed(b.rx_cq, id(1), FI_ECANCELED);
    ok(send(a, data, 0, id(3)));
    ok(send(a, data, FI_COMPLETION, id(4)));

    done(a.tx_cq, id(4));
    done(b.rx_cq, id(2));
    reaches(sends, 2);
    reaches(receives, 1);
}

TEST_F(raw_datagram, wait_object_fires_only_once_a_datagram_has_a_receive)
{
    plain_socket peer;
    bytes        data  = pattern(8), buffer(8);
    pollfd       ready = {-1, POLLIN, 0};

    cq_attr.wait_obj = FI_WAIT_FD;
    fid_t queue      = &open_node(a).rx_cq->fid;
    ok(fi_control(queue, FI_GETWAIT, &ready.fd));

    peer.send(data, name_of(&a.ep->fid));
    progress_until([&] { return fi_trywait(a.fabric, &queue, 1) == 0; });
    returns(0, poll(&ready, 1, 20));
    receives(a, data);

    ok(recv(a, buffer, 0, id(1)));
    progress_until([&] { return fi_trywait(a.fabric, &queue, 1) == 0; });
    peer.send(data, name_of(&a.ep->fid));
    returns(1, poll(&ready, 1, patience_ms));
    done(a.rx_cq, id(1));
}

TEST_F(raw_datagram, automatic_progress_fills_a_receive_with_no_call)
{
    plain_socket peer;
    bytes        data = pattern(8), buffer(8);

    hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    open_node(a).is_paused            = true;
    ok(recv(a, buffer, 0, id(1)));
    peer.send(data, name_of(&a.ep->fid));

    /* Watching the buffer would be a race, so this watches the socket's queue instead. */
    progress_until([&] { return is_drained(name_of(&a.ep->fid)); });
    done(a.rx_cq, id(1));
    same(data, buffer);
}

TEST_F(raw_datagram, port_in_use_is_an_error)
{
    plain_socket holder;
    fid_ep      *ep;

    open_domain(a);
    ok(fi_endpoint(a.domain, a.info, &ep, nullptr));
    returns(-FI_EADDRINUSE, fi_setname(&own(ep)->fid, holder.name.data(), holder.name.size()));
}

TEST_F(raw_multicast, passes_both_ways_with_a_plain_socket)
{
    plain_socket sender, listener(group);
    ip_mreq      request = {{inet_addr("239.1.2.3")}, {htonl(INADDR_LOOPBACK)}};

    ok(setsockopt(listener.fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)));
    join(open_node(a), group);
    join(open_node(b), group, FI_RECV);

    sender.send(pattern(100, 1), group);
    send_to(c, join(open_node(c), group, FI_SEND), pattern(100, 2));
    for (uint64_t seed : {1, 2}) {
        same(pattern(100, seed), listener.receive());
        receives(a, pattern(100, seed));
        receives(b, pattern(100, seed));
    }
}

TEST_F(raw_multicast, passes_both_ways_with_the_stock_provider)
{
    const bytes other = address_of("239.1.2.4", 5001);

    open_node(a);
    host = "0.0.0.0";
    port = "5000";
    join(open_stock(b), group);

    /* The stock endpoint holds the group's port alone, which must not stop a sender. */
    send_to(a, join(a, group), pattern(largest));
    receives(b, pattern(largest));

    join(a, other);
    send_to(b, join(b, other), pattern(9));
    receives(a, pattern(9));
}

TEST_F(raw_multicast, carries_ipv6)
{
    sockaddr_in6 address = {AF_INET6, htons(5000), 0, {}, 0};
    auto        *start   = reinterpret_cast<uint8_t *>(&address);
    fid_mc      *member;

    /* IPv6 refuses to route a group to loopback. */
    ok(system("PATH=$PATH:/sbin; ip link add near type veth peer name far && ip link set far up && "
              "ip link set near up && ip address add fd00::1/64 dev near nodad"));
    inet_pton(AF_INET6, "ff12::4711", &address.sin6_addr);
    host = "fd00::1";
    join(open_node(b), bytes(start, start + sizeof(address)));
    member = join(open_node(a), bytes(start, start + sizeof(address)), FI_SEND);

    /* The route for groups comes a moment after the link does. */
    progress_until([&] {
        ok(fi_send(a.ep, "12345678", 8, nullptr, fi_mc_addr(member), id(2)));
        return next(a.tx_cq).err == 0;
    });
    receives(b, {'1', '2', '3', '4', '5', '6', '7', '8'});
}

/* It is here for the network of its own, which it slows down. */
TEST_F(raw_multicast, full_socket_refuses_sends_and_wakes_a_sleeper_as_it_drains)
{
    plain_socket       peer;
    bytes              data  = pattern(largest);
    size_t             count = 0;
    fi_cq_tagged_entry entry;

    ok(system("PATH=$PATH:/sbin; tc qdisc add dev lo root tbf rate 20mbit burst 128k limit 8m"));
    cq_attr.wait_obj = FI_WAIT_FD;
    cq_attr.size     = 16 * KiB;
    a.peer           = insert(open_node(a), peer.name);
    while (send(a, data, 0, id(count)) == 0) {
        ++count;
    }
    require(count < cq_attr.size, "it was the completion queue that was full");

    for (size_t i = 0; i < count; ++i) {
        returns(1, fi_cq_sread(a.tx_cq, &entry, 1, nullptr, patience_ms));
        require(entry.op_context == id(i), "out of order");
    }
    ok(send(a, data, 0, nullptr));
}

TEST_F(raw_multicast, member_that_has_left_hears_no_more)
{
    plain_socket sender;
    const bytes  other = address_of("239.1.2.4", 5000);

    host           = nullptr;
    port           = "5000";
    fid_mc *member = join(open_node(a), group);
    join(a, other);
    returns(-FI_EBUSY, fi_close(&a.ep->fid));
    sender.send(pattern(8, 1), group);
    receives(a, pattern(8, 1));

    fi_addr_t address = fi_mc_addr(member);
    close(member);
    returns(-FI_EINVAL, fi_inject(a.ep, "x", 1, address));
    sender.send(pattern(8, 2), group);
    sender.send(pattern(8, 3), other);
    receives(a, pattern(8, 3));

    returns(-FI_EINVAL, fi_join(a.ep, sender.name.data(), 0, &member, nullptr));
}
