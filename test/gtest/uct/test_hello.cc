/* The hello's bytes, which the tests write by hand on a pair of sockets. The pair is a stream, as
 * TCP's is, or keeps the bounds of messages, as shared memory's does. */
#include "link_node.h"

#include <fcntl.h>
#include <sys/socket.h>

using link_test::node;
using namespace std::string_literals;

static const std::string magic = "WEFT"s + char(UCT_WIRE_VERSION) + '\0';

class uct_hello : public testing::TestWithParam<int>
{
  protected:
    void TearDown() override
    {
        close(fd);
    }

    /* Gives the node one end of a new pair, for a link that has a connection id. */
    void start(bool is_connector)
    {
        const timeval patience = {20, 0};
        uct_peer_t    peer     = {};
        uct_id_t      conn_id;
        int           ends[2];

        memset(&peer.id, 'p', sizeof(peer.id));
        memset(&conn_id, 'c', sizeof(conn_id));
        close(fd);
        ASSERT_EQ(0, socketpair(AF_UNIX, GetParam(), 0, ends));
        ASSERT_EQ(0, fcntl(ends[1], F_SETFL, O_NONBLOCK));
        fd = ends[0];
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
        uct_link_adopt(ours.iface, ucs_fd_own(ends[1]), is_connector, &peer, &conn_id, &ours);
    }

    /* The first 192 bytes of the peer's hello, which has features 0, 1 and 63. */
    std::string hello(unsigned length) const
    {
        return magic + "\0\2"s + char(length % 256) + char(length / 256) + std::string(6, '\0') +
               "\3\0\0\0\0\0\0\x80"s + std::string(16, 'p') + std::string(56, '\0') +
               std::string((const char *)ours.iface->self.id.bytes, 16) + std::string(16, 'c') +
               std::string(64, '\0');
    }

    void say(const std::string &bytes) const
    {
        if (!bytes.empty()) {
            ASSERT_EQ((ssize_t)bytes.size(), send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL));
        }
    }

    std::string hear(size_t length) const
    {
        std::string bytes(length, '\0');

        bytes.resize(std::max<ssize_t>(0, recv(fd, bytes.data(), length, MSG_WAITALL)));
        return bytes;
    }

    bool opens()
    {
        size_t count = ours.links.size();

        return ours.progress_until([&] { return ours.links.size() > count; });
    }

    node ours{"tcp", "lo"};
    int  fd = -1;
};

TEST_P(uct_hello, states_its_length_and_features_and_a_link_has_those_of_both_sides)
{
    ours.handlers.features = 0x8000000000000106;
    start(true);

    std::string said = hear(192);
    ASSERT_EQ(192u, said.size());
    EXPECT_EQ(magic + "\0\2\xc0\0\0\0\0\0\0\0\6\1\0\0\0\0\0\x80"s, said.substr(0, 24));
    EXPECT_EQ(std::string(16, 'p') + std::string(16, 'c'), said.substr(96, 32));

    say(hello(192));
    EXPECT_EQ("Y", hear(1));
    ASSERT_TRUE(opens());
    EXPECT_EQ(0x8000000000000002, ours.links[0]->features);
}

TEST_P(uct_hello, the_tail_of_a_longer_one_is_skipped_and_what_follows_is_kept)
{
    const std::string frame    = "\0\0\0\0\0\0\0\0"s;
    unsigned          expected = 0;

    for (bool is_connector : {true, false}) {
        for (unsigned length : {193, 1024}) {
            start(is_connector);
            say(hello(length));
            say(std::string(length - 192, 'N'));
            say(is_connector ? "" : "Y");
            say(frame);
            ++expected;
            ASSERT_TRUE(ours.progress_until([&] { return ours.received == expected; }));
        }
    }
}

TEST_P(uct_hello, one_that_is_too_short_or_too_long_is_refused)
{
    for (unsigned length : {0, 191, 1025, 65535}) {
        ours.ending = UCS_OK;
        start(false);
        say(hello(length));
        EXPECT_EQ(magic + "\3\2\xc0\0"s + std::string(182, '\0'), hear(192));
        ASSERT_TRUE(ours.progress_until([&] { return ours.ending != UCS_OK; }));
        EXPECT_EQ(UCS_ERR_UNREACHABLE, ours.ending);
    }
}

TEST_P(uct_hello, a_peer_that_leaves_within_the_tail_opens_no_link)
{
    start(true);
    say(hello(300));
    say("YY");
    shutdown(fd, SHUT_WR);
    ASSERT_TRUE(ours.progress_until([&] { return ours.ending != UCS_OK; }));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ours.ending);
    EXPECT_TRUE(ours.links.empty());
}

TEST_P(uct_hello, a_connector_that_left_before_its_hello_was_read_is_not_chosen)
{
    /* With no connection id, and the highest identity, the verdict is the acceptor's. */
    std::string late = hello(192).replace(24, 16, 16, '\xff').replace(112, 16, 16, '\0');
    uct_peer_t  peer = {};
    uct_id_t    none = {};
    int         ends[2];

    ASSERT_EQ(0, socketpair(AF_UNIX, GetParam() | SOCK_NONBLOCK, 0, ends));
    fd = ends[0];
    say(late);
    shutdown(fd, SHUT_WR);
    uct_link_adopt(ours.iface, ucs_fd_own(ends[1]), false, &peer, &none, &ours);

    ASSERT_TRUE(ours.progress_until([&] { return ours.ending != UCS_OK; }));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ours.ending);
    EXPECT_TRUE(ours.links.empty());
}

INSTANTIATE_TEST_SUITE_P(, uct_hello, testing::Values(SOCK_STREAM, SOCK_SEQPACKET),
                         [](const auto &info) {
                             return (info.param == SOCK_STREAM) ? "stream" : "messages";
                         });
