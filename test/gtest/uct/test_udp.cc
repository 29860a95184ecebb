/* What the UDP transport does with datagrams that it has not asked for, and with many peers. The
 * tests send only to sockets that they have opened themselves, on loopback. */
#include "link_node.h"

#include <uct/udp/udp.h>

#include <filesystem>
#include <list>
#include <random>
#include <sys/resource.h>

using link_test::node;

namespace
{

class udp_link : public testing::Test
{
  protected:
    ~udp_link() override
    {
        close(fd);
    }

    static uct_udp_stack_t &stack(node &n)
    {
        return ucs_container_of(n.iface, uct_udp_iface_t, super)->stack;
    }

    static uct_udp_stream_t &stream(node &n)
    {
        return *ucs_container_of(n.links.back(), uct_udp_link_t, super)->stream;
    }

    static uint64_t count(node &n, uct_udp_stat_t counter)
    {
        return ucs_stats_get(stack(n).stats, counter);
    }

    static std::string datagram(uct_udp_header_t header, const std::string &body = "")
    {
        std::string bytes(UCT_UDP_HEADER_SIZE, 0);

        header.length = body.size();
        uct_udp_header_pack(&header, (uint8_t *)bytes.data());
        return bytes + body;
    }

    static std::string request(uint64_t key, const uct_id_t &addressee,
                               unsigned version = UCT_WIRE_VERSION)
    {
        const uct_udp_request_t fields = {version, key, addressee};
        std::string             body(UCT_UDP_REQUEST_SIZE, 0);

        uct_udp_request_pack(&fields, (uint8_t *)body.data());
        return datagram({.kind = UCT_UDP_CONNECT, .key = key}, body);
    }

    /* Returns all that the node answers to the datagram. Its counters cannot tell when that is
     * over, as its connections move them too. So a marker follows, which it always answers, and
     * counts as one more drop. */
    std::string ask(node &n, const std::string &bytes)
    {
        const sockaddr   *to     = &stack(n).ports[0].socket.address.any;
        const std::string marker = datagram({.kind = UCT_UDP_CLOSE, .key = UINT64_MAX});
        const std::string end    = datagram({.kind = UCT_UDP_RESET, .key = UINT64_MAX});
        std::string       answers, last;

        for (const std::string &one : {bytes, marker}) {
            EXPECT_EQ(ssize_t(one.size()),
                      sendto(fd, one.data(), one.size(), 0, to, ucs_inet_length(to)));
        }
        EXPECT_TRUE(n.progress_until([&] {
            char answer[2048];

            answers += last;
            last.assign(answer, std::max(recv(fd, answer, sizeof(answer), MSG_DONTWAIT), 0l));
            return last == end;
        }));
        return answers;
    }

    static bool carries(node &from, node &to)
    {
        unsigned before = to.received;

        from.send();
        return to.progress_until([&] { return to.received == before + 1; });
    }

    static bool is_all_acked(node &n)
    {
        uct_udp_stack_lock(&stack(n));
        bool is_acked = (stream(n).conn->tx.acked == stream(n).conn->tx.tail);
        uct_udp_stack_unlock(&stack(n));
        return is_acked;
    }

    static long count_fds()
    {
        return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    }

    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
};

} // namespace

TEST_F(udp_link, strays_are_counted_draw_nothing_longer_and_leave_a_connection_alone)
{
    node             a("udp", "lo"), b("udp", "lo");
    std::minstd_rand random(1);

    ASSERT_TRUE(a.connect(b));
    const uint64_t           key    = stream(b).by_key.key;
    std::vector<std::string> strays = {
        request(1, {}), request(1, b.iface->self.id, 99),
        datagram({.kind = UCT_UDP_DATA, .key = key}, "cut").substr(0, 34),
        datagram({.kind = UCT_UDP_DATA, .key = key, .echo = 1u << 30}, "x"),
        datagram({.kind = UCT_UDP_RESET, .key = key})};

    for (uint8_t kind = 0; kind < 16; ++kind) {
        strays.push_back(datagram({.kind = kind, .key = key + 1}));
        strays.push_back(datagram({.kind = kind, .key = key + 1}, request(1, {}).substr(32)));
    }
    for (size_t size = 0; size < 100; ++size) {
        std::generate_n(std::back_inserter(strays.emplace_back()), size, std::ref(random));
    }

    const uint64_t drops = count(b, UCT_UDP_STAT_DROPS);

    for (const std::string &stray : strays) {
        EXPECT_LE(ask(b, stray).size(), stray.size());
    }
    EXPECT_TRUE(b.progress_until(
        [&] { return count(b, UCT_UDP_STAT_DROPS) >= drops + 2 * strays.size(); }));
    EXPECT_TRUE(carries(a, b) && carries(b, a));
    EXPECT_EQ(1u, b.received);
    EXPECT_EQ(UCS_OK, b.ending);
}

TEST_F(udp_link, requests_that_are_not_followed_up_take_bounded_room_and_make_no_link)
{
    node a("udp", "lo"), b("udp", "lo");

    ASSERT_TRUE(a.connect(b));

    /* No request is forgotten for its age, however long all this takes. */
    uct_udp_stack_lock(&stack(b));
    stack(b).limits.silence = ucs_time_from_sec(3600);
    uct_udp_stack_unlock(&stack(b));

    for (uint64_t key = 1; key <= 5000; ++key) {
        ASSERT_LE(ask(b, request(key, b.iface->self.id)).size(), request(0, {}).size());
    }

    uct_udp_stack_lock(&stack(b));
    EXPECT_EQ(4096u, stack(b).num_half_open);
    uct_udp_stack_unlock(&stack(b));
    EXPECT_EQ(1u, b.links.size());
    EXPECT_TRUE(carries(a, b));
}

TEST_F(udp_link, a_repeated_datagram_is_delivered_once)
{
    node a("udp", "lo"), b("udp", "lo");

    ASSERT_TRUE(a.connect(b));
    ASSERT_TRUE(carries(a, b));

    uct_udp_stack_lock(&stack(b));
    const uct_udp_conn_t &conn  = *stream(b).conn;
    const std::string     again = datagram({.kind   = UCT_UDP_DATA,
                                            .serial = conn.rx.serial,
                                            .key    = stream(b).by_key.key,
                                            .offset = uint32_t(conn.rx.next - 9),
                                            .ack    = uint32_t(conn.tx.acked),
                                            .echo   = conn.tx.echo},
                                           std::string("\1\0\0\0\0\0\0\0\0", 9));
    uct_udp_stack_unlock(&stack(b));

    /* A sender whose acknowledgement is late repeats datagrams too. */
    const uint64_t duplicates = count(b, UCT_UDP_STAT_DUPLICATES);

    EXPECT_EQ("", ask(b, again)) << "only the peer's own address is answered";
    EXPECT_GT(count(b, UCT_UDP_STAT_DUPLICATES), duplicates);
    ASSERT_TRUE(carries(a, b));
    EXPECT_EQ(2u, b.received);
}

TEST_F(udp_link, a_receiver_that_closes_at_once_acknowledges_first)
{
    node a("udp", "lo"), b("udp", "lo");
    bool has_ended = false, is_acked = false;

    ASSERT_TRUE(a.connect(b));
    ASSERT_TRUE(carries(a, b));
    uct_link_close(b.links.back());

    /* With no progress call of its own, the sender keeps its link. */
    ASSERT_TRUE(b.progress_until([&] {
        uct_udp_stack_lock(&stack(a));
        has_ended = (stream(a).state == UCT_UDP_ENDED);
        is_acked  = (stream(a).conn->tx.acked == stream(a).conn->tx.tail);
        uct_udp_stack_unlock(&stack(a));
        return has_ended;
    }));
    EXPECT_TRUE(is_acked);
}

TEST_F(udp_link, one_worker_talks_with_a_thousand_peers_on_the_same_descriptors)
{
    node            centre("udp", "lo");
    std::list<node> peers;
    rlimit          limit;

    /* The peers have three each. */
    ASSERT_EQ(0, getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = limit.rlim_max;
    ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &limit));
    while (peers.size() < 1000) {
        peers.emplace_back("udp", "lo");
    }

    const long num_fds = count_fds();

    for (node &peer : peers) {
        ASSERT_TRUE(peer.connect(centre));
        ASSERT_TRUE(carries(centre, peer));
    }
    for (node &peer : peers) {
        peer.send();
    }
    EXPECT_TRUE(centre.progress_until([&] { return centre.received == peers.size(); }));
    EXPECT_EQ(num_fds, count_fds());
    EXPECT_EQ(UCS_OK, centre.ending);
}

TEST_F(udp_link, among_many_idle_peers_one_that_is_awaited_is_probed)
{
    node centre("udp", "lo"), peer("udp", "lo");

    centre.handlers.is_awaited = [](uct_link_t *link) {
        return int(link == node::of(link).links.back());
    };
    while (centre.links.size() <= UCT_UDP_PROBES_PER_SECOND) {
        ASSERT_TRUE(peer.connect(centre));
    }
    ASSERT_TRUE(carries(peer, centre));

    /* The peer forgets the link without a word, and the centre's own probes are far off. */
    uct_udp_stack_lock(&stack(centre));
    stack(centre).limits.keepalive = UCS_TIME_INFINITY;
    uct_udp_stack_unlock(&stack(centre));

    /* The rejection of a late acknowledgement would tell too. */
    ASSERT_TRUE(centre.progress_until([&] { return is_all_acked(peer) && is_all_acked(centre); }));
    uct_udp_stack_lock(&stack(peer));
    uct_udp_stream_end(&stream(peer), 0);
    uct_udp_stack_unlock(&stack(peer));

    EXPECT_TRUE(centre.progress_until([&] { return centre.ending != UCS_OK; }));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, centre.ending);
}
