/* Bad addresses, and bad bytes on a worker's own sockets and links, harm nothing else. */
#include "tag_fixture.h"

#include <ucp/session/ep.h>
#include <ucs/algorithm/crc.h>

#include <sys/socket.h>
#include <unistd.h>

#include <random>
#include <set>

static std::set<int> listening_sockets()
{
    std::set<int> fds;

    for (int fd = 0; fd < 1024; ++fd) {
        int       is_listening = 0;
        socklen_t length       = sizeof(is_listening);

        if ((getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &length) == 0) &&
            is_listening) {
            fds.insert(fd);
        }
    }
    return fds;
}

class ucp_bad_input : public ucp_tag_test
{
  protected:
    /* An address has no length of its own, so what follows one that is cut is still readable. */
    ucs_status_t try_address(bytes address)
    {
        ucp_ep_params_t params = {};
        ucp_ep_h        made;

        address.resize(4096);
        params.field_mask   = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        params.address      = reinterpret_cast<ucp_address_t *>(address.data());
        ucs_status_t status = ucp_ep_create(a->worker, &params, &made);
        return (status == UCS_OK) ? close_ep(made) : status;
    }

    /* Sends bytes to a socket at which this process listens, and waits to be hung up on. */
    bool hangs_up_on(int listener, const bytes &garbage)
    {
        sockaddr_storage address;
        socklen_t        length = sizeof(address);
        int              type;
        socklen_t        type_length = sizeof(type);
        char             answer[256];

        getsockname(listener, reinterpret_cast<sockaddr *>(&address), &length);
        getsockopt(listener, SOL_SOCKET, SO_TYPE, &type, &type_length);
        int  fd        = socket(address.ss_family, type, 0);
        bool is_closed = (connect(fd, reinterpret_cast<sockaddr *>(&address), length) == 0) &&
                         (::send(fd, garbage.data(), garbage.size(), MSG_NOSIGNAL) > 0) &&
                         progress_until([&] {
                             ssize_t count = ::recv(fd, answer, sizeof(answer), MSG_DONTWAIT);

                             return (count == 0) || ((count < 0) && (errno == ECONNRESET));
                         });

        close(fd);
        return is_closed;
    }

    /* Mostly of a length that some head has, with numbers that are small or extreme. */
    void send_nonsense(uct_link_t *link)
    {
        const size_t   lengths[] = {0, 4, 8, 16, 24, 24, 24, 32, 40, 48, 56, 200};
        const uint64_t numbers[] = {0, 0, 0, 1, 2, 8, 100, 1ul << 32, (1ul << 32) + 1, UINT64_MAX};
        uint8_t        type      = random() % UCT_FRAME_TYPES;
        bool     is_notice = (type >= UCP_CTRL_DONE) && (type <= UCP_CTRL_KEEP) && (random() % 16);
        size_t   length    = is_notice ? size_t(UCP_CTRL_SIZE) : lengths[random() % 12];
        uint64_t words[25];

        for (uint64_t &word : words) {
            word = htole64((random() % 8) ? numbers[random() % 10] : random());
        }
        if (void *frame = link->ops->reserve(link, length)) {
            memcpy(frame, words, length);
            link->ops->commit(link, type, length, UCT_SEND_NOW);
        }
    }

    std::mt19937_64 random{3};
};

TEST_P(ucp_bad_input, a_damaged_or_cut_address_is_refused)
{
    start();
    for (size_t i = 0; i < b->address.size(); ++i) {
        bytes damaged = b->address, cut = b->address;

        damaged[i] ^= 1 << (i % 8);
        EXPECT_EQ(UCS_ERR_INVALID_ADDR, try_address(damaged)) << i;
        EXPECT_TRUE(logged((i == 3) ? "version" : "damaged"));

        cut.resize(i);
        cut.resize(b->address.size(), ~b->address.back());
        EXPECT_EQ(UCS_ERR_INVALID_ADDR, try_address(cut)) << i;
        EXPECT_TRUE(logged("a worker address is"));
    }
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, try_address(pattern(185)));
    EXPECT_TRUE(logged("cannot talk to UCX"));
    EXPECT_TRUE(delivers(ep, b));
}

/* The endpoints are never used, so nothing is dialled. */
TEST_P(ucp_bad_input, nonsense_entries_under_a_good_checksum_are_survived)
{
    const size_t entries = 8 + UCT_PEER_PACKED_SIZE;

    start();
    for (unsigned round = 0; round < 500; ++round) {
        bytes  address = b->address;
        size_t body    = address.size() - 4;

        address[entries + random() % ((round % 2) ? 3 : (body - entries))] = random();
        ucs_store_le32(&address[body], ucs_crc32(0, address.data(), body));

        ucs_status_t status = try_address(address);
        ASSERT_TRUE((status == UCS_OK) || ((status == UCS_ERR_UNREACHABLE) && logged("no path")));
    }
}

TEST_P(ucp_bad_input, a_peer_with_no_common_transport_is_refused_with_the_reason)
{
    start();
    EXPECT_EQ(UCS_ERR_UNREACHABLE, try_address(add_node({"TLS=self"}).address));
    EXPECT_TRUE(logged("the peer does not offer this transport"));
}

TEST_P(ucp_bad_input, the_address_of_a_destroyed_worker_fails_the_send)
{
    start();
    b->destroy();
    EXPECT_EQ(UCS_ERR_UNREACHABLE, outcome(send(a->connect(*b, true), SHORT, 1)));
    EXPECT_EQ(1u, a->errors.size());
    EXPECT_TRUE(logged(over("tcp") ? "tcp/lo" : "posix/memory"));
}

TEST_P(ucp_bad_input, garbage_on_a_workers_socket_closes_only_that_connection)
{
    std::set<int> others = listening_sockets();
    unsigned      tried  = 0;

    start_connected();
    for (int listener : listening_sockets()) {
        for (size_t good = 0; (good <= 6) && (others.count(listener) == 0); ++good, ++tried) {
            bytes garbage = pattern(UCT_HELLO_SIZE + 100 * good, good);

            memcpy(garbage.data(), "WEFT\1\0", good); /* so much of a hello */
            EXPECT_TRUE(hangs_up_on(listener, garbage)) << good;
        }
    }
    EXPECT_GT(tried, 0u);
    EXPECT_TRUE(delivers(ep, b, LONG));
    EXPECT_TRUE(delivers(add_node().connect(*b), b));
}

TEST_P(ucp_bad_input, nonsense_frames_end_only_their_own_session)
{
    unsigned rejected = 0;

    start_connected();
    ucp_node &rogue    = add_node();
    transfer &innocent = send(ep, LONG, 0x600d);

    for (unsigned round = 0; round < 250; ++round) {
        ucp_ep_h there = rogue.connect(*b, true);

        SCOPED_TRACE(round);
        ASSERT_TRUE(delivers(there, b));

        /* So that there is something to hit: receives, and a send that awaits an answer. */
        ucp_ep_h  back     = b->connect(rogue, true);
        transfer *posted[] = {&recv(b, 50, 0, EXACT), &recv(b, 50, 1),
                              &send(back, 100, 0xbad, true)};

        rogue.is_paused = true;
        b->errors.clear();
        for (unsigned i = 0; (i < 50) && b->errors.empty(); ++i) {
            send_nonsense(there->session->lane.link);
            progress();
        }
        ASSERT_TRUE(progress_until([&] {
            send_nonsense(there->session->lane.link);
            return !b->errors.empty();
        }));
        rejected += (take_log().find("invalid frame") != std::string::npos);

        rogue.is_paused = false;
        ASSERT_TRUE(progress_until([&] { return rogue.errors.size() > round; }));
        for (transfer *t : posted) {
            if (t->request != nullptr) {
                ucp_request_cancel(b->worker, t->request);
            }
            ASSERT_NE(UCS_INPROGRESS, outcome(*t));
        }
        ASSERT_EQ(UCS_OK, close_ep(there, UCP_EP_CLOSE_FLAG_FORCE));
        ASSERT_EQ(UCS_OK, close_ep(back, UCP_EP_CLOSE_FLAG_FORCE));
        take_log();
    }

    EXPECT_GT(rejected, 200u);
    EXPECT_TRUE(receives(recv(b, LONG, 0x600d), LONG, 0x600d));
    EXPECT_EQ(UCS_OK, outcome(innocent));
}

UCP_TEST_OVER(ucp_bad_input, "posix", "tcp");
