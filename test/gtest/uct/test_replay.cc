/* The bytes that are kept for a new connection, and the receiver's count of them. */
#include <uct/link/replay.h>

#include <gtest/gtest.h>

using namespace std::string_literals;

class uct_replay : public testing::Test
{
  protected:
    uct_replay()
    {
        uct_replay_init(&replay);
    }

    ~uct_replay() override
    {
        uct_replay_drop(&replay);
    }

    /* All that a new connection starts with. */
    std::string resend()
    {
        std::string bytes(UCT_REPLAY_POSITION_SIZE, '\0');
        iovec       part;

        EXPECT_TRUE(uct_replay_rewind(&replay, (uint8_t *)bytes.data()));
        while (uct_replay_is_due(&replay) && (uct_replay_peek(&replay, &part, 1) == 1)) {
            bytes.append((const char *)part.iov_base, part.iov_len);
            uct_replay_advance(&replay, part.iov_len);
        }
        return bytes;
    }

    uct_replay_t replay;
};

TEST_F(uct_replay, a_new_connection_starts_with_the_confirmed_position_and_goes_on_from_there)
{
    uct_replay_keep(&replay, "abc", 3, 0);
    uct_replay_keep(&replay, "defg", 4, 1);
    EXPECT_TRUE(uct_replay_confirm(&replay, 2));
    EXPECT_TRUE(uct_replay_confirm(&replay, 1)) << "old news";
    EXPECT_EQ("\2\0\0\0\0\0\0\0cdefg"s, resend());
}

TEST_F(uct_replay, a_position_that_has_not_been_sent_is_refused)
{
    uct_replay_keep(&replay, "abc", 3, 0);
    EXPECT_FALSE(uct_replay_confirm(&replay, 4));
    EXPECT_FALSE(uct_replay_confirm(&replay, UINT64_MAX));
    EXPECT_TRUE(uct_replay_confirm(&replay, 3));
    EXPECT_EQ(0u, uct_replay_size(&replay));
}

TEST_F(uct_replay, what_was_dropped_cannot_be_resumed_until_the_peer_has_it)
{
    uint8_t start[UCT_REPLAY_POSITION_SIZE];

    uct_replay_keep(&replay, "abc", 3, 0);
    uct_replay_drop(&replay);
    uct_replay_keep(&replay, "d", 1, 0);
    EXPECT_FALSE(uct_replay_rewind(&replay, start));
    EXPECT_TRUE(uct_replay_confirm(&replay, 3));
    EXPECT_EQ("\3\0\0\0\0\0\0\0d"s, resend());
}

TEST_F(uct_replay, lent_bytes_are_not_read_once_they_are_given_back)
{
    std::string payload(300000, 'x');

    uct_replay_keep(&replay, "head", 4, 0);
    uct_replay_keep(&replay, payload.data(), payload.size(), 1);
    uct_replay_keep(&replay, "tail", 4, 0);
    EXPECT_EQ(4u, uct_replay_first_lent(&replay));

    uct_replay_give_back(&replay);
    payload.assign(payload.size(), '?');
    EXPECT_EQ(UINT64_MAX, uct_replay_first_lent(&replay));
    EXPECT_EQ("head" + std::string(300000, 'x') + "tail", resend().substr(8));
}

TEST_F(uct_replay, an_idle_stream_keeps_its_last_report_in_no_memory_of_its_own)
{
    const std::string bytes = std::string(1000, 'x') + "0123456789abcdef";

    uct_replay_keep(&replay, bytes.data(), bytes.size(), 0);
    EXPECT_TRUE(uct_replay_confirm(&replay, 1000));
    uct_replay_trim(&replay);
    EXPECT_EQ(nullptr, replay.filling);
    EXPECT_EQ(nullptr, replay.spares);
    EXPECT_EQ("0123456789abcdef", resend().substr(8));
}

TEST(uct_replay_rx, drops_what_it_has_however_the_bytes_are_cut)
{
    const std::string bytes = "\2\0\0\0\0\0\0\0cdefg"s;

    for (size_t cut = 1; cut <= bytes.size(); ++cut) {
        uct_replay_rx_t rx = {};
        std::string     fresh;

        uct_replay_rx_count(&rx, 5);
        uct_replay_rx_restart(&rx);
        for (size_t at = 0; at < bytes.size(); at += cut) {
            const std::string part    = bytes.substr(at, cut);
            size_t            skipped = 0;

            if (rx.to_skip != 0) {
                ASSERT_TRUE(
                    uct_replay_rx_skip(&rx, (const uint8_t *)part.data(), part.size(), &skipped));
            }
            fresh += part.substr(skipped);
        }
        EXPECT_EQ("fg", fresh);
    }
}

TEST(uct_replay_rx, refuses_a_connection_that_leaves_a_gap)
{
    const uint8_t   start[UCT_REPLAY_POSITION_SIZE] = {6};
    uct_replay_rx_t rx                              = {};
    size_t          skipped;

    uct_replay_rx_count(&rx, 5);
    uct_replay_rx_restart(&rx);
    EXPECT_FALSE(uct_replay_rx_skip(&rx, start, sizeof(start), &skipped));
}
