/* Tagged messages: every size and protocol, matching, probing, cancelling and flow control. */
#include "tag_fixture.h"

#include <ucp/session/credit.h>
#include <ucp/session/ep.h>

#include <random>
#include <set>

class ucp_tag : public ucp_tag_test
{
  protected:
    /* Around each power of two, and each limit of the open link with and without a head. */
    std::set<size_t> boundaries() const
    {
        const ucp_session_t *session = ep->session;
        std::set<size_t>     lengths = {0, 9 * MiB + 5};
        std::vector<size_t>  limits  = {session->tx.eager_limit, session->lane.link->best_frame,
                                        UCP_STORE_SMALL - UCP_STORE_OVERHEAD,
                                        UCP_STORE_MEDIUM - UCP_STORE_OVERHEAD,
                                        UCP_CREDIT_FLOOR - UCP_STORE_OVERHEAD};

        for (size_t head : {+UCP_TAG_SHORT_HEAD, +UCP_DATA_HEAD, +UCP_TAG_HEAD}) {
            limits.push_back(session->lane.link->best_frame - head);
            if (session->lane.link->min_gather > head) {
                limits.push_back(session->lane.link->min_gather - head);
            }
        }
        for (size_t power = 2; power <= 512 * KiB; power *= 2) {
            limits.push_back(power);
        }
        for (size_t limit : limits) {
            lengths.insert({limit - 1, limit, limit + 1});
        }
        for (size_t length = 0; length < 130; ++length) {
            lengths.insert(length);
        }
        return lengths;
    }

    void send_every_length(const settings &extra, bool is_sync)
    {
        start_connected(extra);
        for (size_t length : boundaries()) {
            transfer &expected = recv(b, length, length);
            transfer &first    = send(ep, length, length, is_sync);
            ASSERT_TRUE(receives(expected, length, length));
            ASSERT_EQ(UCS_OK, outcome(first));

            transfer &second = send(ep, length, ~length, is_sync);
            ASSERT_TRUE(arrives(b, ~length));
            ASSERT_TRUE(receives(recv(b, length + 1, ~length), length, ~length));
            ASSERT_EQ(UCS_OK, outcome(second));
            transfers.clear();
        }
    }
};

TEST_P(ucp_tag, every_length_arrives_expected_or_not)
{
    send_every_length({}, false);
}

TEST_P(ucp_tag, every_length_arrives_from_a_synchronous_send)
{
    send_every_length({}, true);
}

TEST_P(ucp_tag, every_length_arrives_by_rendezvous)
{
    send_every_length({"RNDV_THRESH=0"}, false);
}

TEST_P(ucp_tag, a_message_can_be_matched_at_any_step_of_its_arrival)
{
    const size_t length = 6 * MiB + 1;

    start_connected({"RNDV_THRESH=inf"});
    for (unsigned steps : {0, 1, 2, 5}) {
        transfer &sent = send(ep, length, steps, steps == 1);

        ASSERT_TRUE(arrives(b, steps));
        ucp_tag_message_h claimed = (steps == 2) ? probe(b, steps, EXACT, 1) : nullptr;
        for (unsigned i = 0; i < steps; ++i) {
            progress();
        }
        ASSERT_TRUE(
            receives(claimed ? recv(b, length, claimed) : recv(b, length, steps), length, steps));
        ASSERT_EQ(UCS_OK, outcome(sent));
    }
}

TEST_P(ucp_tag, messages_of_all_protocols_match_in_the_order_of_sending)
{
    const size_t            lengths[] = {LONG / 3, 0, MEDIUM, SHORT, 9000};
    std::vector<transfer *> receives_made;

    start();
    for (unsigned i = 0; i < 20; ++i) {
        receives_made.push_back(&recv(b, LONG / 3, 0, 0));
    }
    for (unsigned i = 0; i < 60; ++i) {
        send(ep, lengths[i % 5], i, i % 7 == 0);
    }
    ASSERT_TRUE(arrives(b, 59));
    for (unsigned i = 0; i < 60; ++i) {
        ASSERT_TRUE(
            receives((i < 20) ? *receives_made[i] : recv(b, LONG / 3, 0, 0), lengths[i % 5], i));
    }
}

TEST_P(ucp_tag, a_synchronous_send_completes_only_once_it_is_matched)
{
    start();
    for (size_t length : {size_t(0), SHORT, MEDIUM, LONG}) {
        transfer &sent = send(ep, length, 1, true);

        ASSERT_TRUE(arrives(b, 1));
        settle();
        EXPECT_EQ(UCS_INPROGRESS, sent.status);
        EXPECT_TRUE(receives(recv(b, length, 1), length, 1));
        EXPECT_EQ(UCS_OK, outcome(sent));
    }
}

TEST_P(ucp_tag, the_oldest_receive_wins_whatever_its_mask)
{
    start();
    transfer &other = recv(b, 8, 0x2200, 0xff00);
    transfer &high  = recv(b, 8, 0x11ff, 0xff00); /* bits outside the mask do not count */
    transfer &exact = recv(b, 8, 0x1101);
    transfer &any   = recv(b, 8, 7, 0);

    for (size_t length : {1, 2, 3}) {
        send(ep, length, 0x1101);
    }
    EXPECT_TRUE(receives(high, 1, 0x1101));
    EXPECT_TRUE(receives(exact, 2, 0x1101));
    EXPECT_TRUE(receives(any, 3, 0x1101));
    EXPECT_EQ(UCS_INPROGRESS, other.status);
}

TEST_P(ucp_tag, a_probe_leaves_a_message_and_a_claim_hides_it)
{
    start();
    EXPECT_EQ(nullptr, probe(b, 0, 0));
    for (size_t length : {size_t(0), SHORT, MEDIUM, LONG}) {
        send(ep, length, 0x15);
        ASSERT_TRUE(arrives(b, 0x15));
        EXPECT_EQ(nullptr, probe(b, 0x20, 0xf0));

        ucp_tag_message_h message = probe(b, 0x10, 0xf0, 1);
        ASSERT_NE(nullptr, message);
        EXPECT_EQ(0x15u, probed.sender_tag);
        EXPECT_EQ(length, probed.length);
        EXPECT_EQ(nullptr, probe(b, 0, 0));

        send(ep, 5, 0x15);
        EXPECT_TRUE(receives(recv(b, LONG, 0x15), 5, 0x15));
        EXPECT_TRUE(receives(recv(b, length, message), length, 0x15));
    }
}

TEST_P(ucp_tag, a_worker_can_be_destroyed_with_messages_in_every_state)
{
    start_connected({}, true);
    recv(b, SHORT, 9);
    for (size_t length : {SHORT, MEDIUM, LONG}) {
        send(ep, length, 1);
        send(ep, length, 2, true);
        ASSERT_TRUE(arrives(b, 2));
        EXPECT_NE(nullptr, probe(b, 2, EXACT, 1));
    }
    transfer &last = transfers.back();

    b->destroy();
    EXPECT_EQ(UCS_INPROGRESS, last.status);
    if (a != b) {
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, outcome(last));
        EXPECT_EQ(1u, a->errors.size());
    }
}

TEST_P(ucp_tag, a_cancelled_receive_calls_back_at_once_and_takes_nothing)
{
    start();
    transfer &cancelled = recv(b, SHORT, 1), &next = recv(b, SHORT, 1);

    ucp_request_cancel(b->worker, cancelled.request);
    EXPECT_EQ(UCS_ERR_CANCELED, cancelled.status);
    EXPECT_EQ(0u, cancelled.info.length);

    send(ep, SHORT, 1);
    EXPECT_TRUE(receives(next, SHORT, 1));
    EXPECT_EQ(bytes(SHORT), cancelled.data);
}

TEST_P(ucp_tag, a_matched_receive_is_past_cancelling)
{
    start({"RNDV_THRESH=0"});
    send(ep, 1000, 1);
    ASSERT_TRUE(arrives(b, 1));

    transfer &matched = recv(b, 1000, 1);
    ucp_request_cancel(b->worker, matched.request);
    EXPECT_TRUE(receives(matched, 1000, 1));
}

TEST_P(ucp_tag, an_unmatched_send_can_be_cancelled_and_is_never_received)
{
    start_connected();
    for (size_t length : {SHORT, MEDIUM, LONG}) {
        for (bool has_arrived : {false, true}) {
            transfer &sent = send(ep, length, 1, length != LONG);

            ASSERT_TRUE(!has_arrived || arrives(b, 1));
            ucp_request_cancel(a->worker, sent.request);
            EXPECT_EQ(UCS_ERR_CANCELED, outcome(sent));
            EXPECT_TRUE(delivers(ep, b));
            EXPECT_EQ(nullptr, probe(b, 0, 0));
        }
    }
}

TEST_P(ucp_tag, a_send_that_is_matched_or_claimed_is_past_cancelling)
{
    start_connected();
    for (size_t length : {SHORT, MEDIUM, LONG}) {
        transfer &posted = recv(b, length, 1), &first = send(ep, length, 1, true);

        ucp_request_cancel(a->worker, first.request);
        EXPECT_TRUE(receives(posted, length, 1));
        EXPECT_EQ(UCS_OK, outcome(first));

        transfer &second = send(ep, length, 2, true);
        ASSERT_TRUE(arrives(b, 2));
        ucp_tag_message_h message = probe(b, 2, EXACT, 1);
        ucp_request_cancel(a->worker, second.request);
        settle();
        EXPECT_TRUE(receives(recv(b, length, message), length, 2));
        EXPECT_EQ(UCS_OK, outcome(second));
    }
}

TEST_P(ucp_tag, truncation_reports_the_senders_length_and_stays_in_the_buffer)
{
    start();
    for (size_t length : {SHORT, MEDIUM, LONG}) {
        for (size_t room : {size_t(0), size_t(1), length / 2, length - 1}) {
            for (bool is_expected : {true, false}) {
                transfer           &got   = add_transfer(bytes(length));
                ucp_request_param_t param = got.recv_param();
                transfer           &sent  = send(ep, length, 3);
                bytes               fits  = pattern(room, 3);

                ASSERT_TRUE(is_expected || arrives(b, 3));
                got.started(ucp_tag_recv_nbx(b->worker, got.data.data(), room, 0, 0, &param));
                EXPECT_EQ(UCS_ERR_MESSAGE_TRUNCATED, outcome(got));
                EXPECT_EQ(length, got.info.length);
                EXPECT_EQ(3u, got.info.sender_tag);
                EXPECT_EQ(UCS_OK, outcome(sent));
                fits.resize(length);
                EXPECT_TRUE(same_bytes(fits, got.data));
            }
        }
    }
}

TEST_P(ucp_tag, the_threshold_decides_whether_a_send_waits_for_its_receive)
{
    start({"RNDV_THRESH=intra:2k,inter:inf"});
    transfer &below = send(ep, 2 * KiB - 1, 1), &at = send(ep, 2 * KiB, 2);

    EXPECT_EQ(UCS_OK, outcome(below));
    ASSERT_TRUE(arrives(b, 2));
    settle();
    EXPECT_EQ(UCS_INPROGRESS, at.status);
    EXPECT_TRUE(receives(recv(b, 2 * KiB, 2), 2 * KiB, 2));
    EXPECT_EQ(UCS_OK, outcome(at));
}

/* A send that completes with no receive has been stored, so the sender can count what is. */
TEST_P(ucp_tag, a_flood_is_stored_only_up_to_the_limit_and_a_later_tag_passes_it)
{
    const size_t limit = 512 * KiB + UCP_CREDIT_FLOOR;

    start({"UNEXPECTED_LIMIT=512k"});
    for (size_t length : {size_t(1), size_t(1000), size_t(15000)}) {
        const unsigned count  = 2 * limit / ucp_credit_charge(length);
        size_t         stored = 0;

        transfers.clear();
        for (unsigned i = 0; i < count; ++i) {
            send(ep, length, 0x100000 + i);
        }
        ASSERT_TRUE(delivers(ep, b, LONG));
        for (unsigned i = 0; i < count; ++i) {
            stored += (transfers[i].status == UCS_OK) ? ucp_credit_charge(length) : 0;
        }
        EXPECT_LE(stored, limit);
        EXPECT_GE(stored, UCP_CREDIT_FLOOR / 2u);

        for (unsigned i = 0; i < count; ++i) {
            recv(b, length, 0, 0);
        }
        for (unsigned i = 0; i < count; ++i) {
            ASSERT_TRUE(receives(transfers[count + 2 + i], length, 0x100000 + i));
            ASSERT_EQ(UCS_OK, outcome(transfers[i]));
        }
        settle();
    }
}

TEST_P(ucp_tag, sends_past_the_envelope_limit_wait_their_turn)
{
    start({"RNDV_THRESH=0", "ENVELOPE_LIMIT=4"});
    for (unsigned i = 0; i < 10; ++i) {
        send(ep, 100, i);
    }
    for (unsigned i = 0; i < 10; ++i) {
        ASSERT_TRUE(arrives(b, std::min(i + 3, 9u)));
        settle();
        EXPECT_EQ(nullptr, probe(b, i + 4));
        ASSERT_TRUE(receives(recv(b, 100, 0, 0), 100, i));
    }
}

/* Each message has a tag of its own, and its receive comes at a random time before or after it. */
TEST_P(ucp_tag, random_traffic_in_all_directions_arrives_whole)
{
    struct message {
        ucp_node *to;
        size_t    length;
        ucp_ep_h  ep;
        transfer *sent, *got;
    };
    std::mt19937            random(11);
    std::vector<message>    messages(600);
    std::vector<ucp_node *> peers;
    std::vector<size_t>     steps;

    for (const char *threshold : {"RNDV_THRESH=auto", "RNDV_THRESH=inf", "RNDV_THRESH=1k"}) {
        peers.push_back(&add_node({threshold, "UNEXPECTED_LIMIT=300k"}));
    }
    for (size_t i = 0; i < messages.size(); ++i) {
        size_t    from = random() % 3;
        ucp_node *to   = peers[over("self") ? from : (from + 1 + random() % 2) % 3];

        messages[i] = {to, random() % (size_t(2) << (random() % 19)), peers[from]->connect(*to),
                       nullptr, nullptr};
        steps.insert(steps.end(), {2 * i, 2 * i + 1});
    }
    for (size_t i = 0; i < steps.size(); ++i) {
        std::swap(steps[i], steps[std::min(i + random() % 200, steps.size() - 1)]);

        size_t   tag = steps[i] / 2;
        message &m   = messages[tag];
        if (steps[i] % 2) {
            m.got = &recv(m.to, m.length, tag, EXACT >> (random() % 12));
        } else {
            m.sent                    = &send(m.ep, m.length, tag, random() % 5 == 0);
            ucp_request_param_t param = add_transfer().send_param();
            transfers.back().started(ucp_ep_close_nbx(m.ep, &param));
        }
        if (random() % 2) {
            ucp_worker_progress(peers[random() % 3]->worker);
        }
    }

    for (size_t tag = 0; tag < messages.size(); ++tag) {
        ASSERT_TRUE(receives(*messages[tag].got, messages[tag].length, tag));
    }
    for (transfer &t : transfers) {
        ASSERT_EQ(UCS_OK, outcome(t));
    }
    settle(); /* or a short receive queue may have no room for the last credits */
}

UCP_TEST_EVERY_TRANSPORT(ucp_tag);

class ucp_many_peers : public ucp_tag_test
{
  protected:
    void keep_busy(ucp_ep_h from)
    {
        for (unsigned i = 0; i < 200; ++i) {
            ASSERT_TRUE(delivers(from, b, 15000));
            transfers.clear();
        }
    }
};

TEST_P(ucp_many_peers, an_idle_sender_gives_its_credit_up_to_a_busy_one)
{
    start({"UNEXPECTED_LIMIT=2m"});
    keep_busy(ep);
    ASSERT_GT(ep->session->tx.credit, size_t(UCP_CREDIT_FLOOR));

    ucp_ep_h other = add_node().connect(*b);
    keep_busy(other);
    EXPECT_LE(ep->session->tx.credit, size_t(UCP_CREDIT_FLOOR));
    EXPECT_GT(other->session->tx.credit, size_t(UCP_CREDIT_FLOOR));
    keep_busy(ep);
}

/* By then the link has given its pages back, and has to do without what they held. */
TEST_P(ucp_many_peers, messages_of_every_kind_arrive_after_a_rest)
{
    start_connected();
    for (unsigned round = 0; round < 2; ++round) {
        for (size_t length : {SHORT, size_t(1000), MEDIUM, LONG}) {
            ASSERT_TRUE(delivers(ep, b, length));
        }

        ucs_time_t end = ucs_time_now() + (round == 0) * 250 * UCS_NSEC_PER_MSEC;
        progress_until([&] { return ucs_time_now() >= end; });
    }
}

UCP_TEST_BETWEEN_WORKERS(ucp_many_peers);
