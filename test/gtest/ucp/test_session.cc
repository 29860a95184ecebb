/* Flushing and closing endpoints, and the life of the session and the link that they share. */
#include "tag_fixture.h"

#include <ucp/session/ep.h>

#include <dirent.h>
#include <random>
#include <sys/socket.h>

/* How many descriptors are open, which shows how many links are. */
static size_t count_fds()
{
    DIR   *dir   = opendir("/proc/self/fd");
    size_t count = 0;

    while (readdir(dir) != nullptr) {
        ++count;
    }
    closedir(dir);
    return count;
}

static size_t count_open_sessions(const ucp_node *node)
{
    const ucp_session_t *session;
    size_t               count = 0;

    ucs_async_lock(node->worker->uct->async);
    ucs_list_for_each (session, &node->worker->sessions, list) {
        count += (session->lane.link != nullptr);
    }
    ucs_async_unlock(node->worker->uct->async);
    return count;
}

class ucp_close : public ucp_tag_test
{
  protected:
    transfer &start_close(ucp_ep_h doomed, uint32_t flags = 0)
    {
        transfer           &t     = add_transfer();
        ucp_request_param_t param = t.send_param();

        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = flags;
        return t.started(ucp_ep_close_nbx(doomed, &param));
    }

    /* Sends, makes `steps` progress calls on alternate sides, and closes. The sender scribbles on
     * its buffer as soon as it may. The receive is posted before the steps, or after the close. */
    void close_in_transfer(size_t length, bool is_sync, bool is_expected, unsigned steps,
                           uint32_t flags)
    {
        SCOPED_TRACE(testing::Message() << length << " bytes, sync " << is_sync << ", expected "
                                        << is_expected << ", " << steps << " steps");
        ucp_ep_h  doomed = a->connect(*b);
        transfer *got    = is_expected ? &recv(b, length, 1) : nullptr;
        transfer &sent   = send(doomed, length, 1, is_sync);

        sent.then = [&] { sent.data.assign(length, 0xee); };
        for (unsigned i = 0; i < steps; ++i) {
            ucp_worker_progress(((i % 2) ? a : b)->worker);
        }

        transfer &closed = start_close(doomed, flags);
        got              = is_expected ? got : &recv(b, length, 1);
        ASSERT_EQ(UCS_OK, outcome(closed));
        ASSERT_TRUE((sent.status == UCS_OK) || (flags && (sent.status == UCS_ERR_CANCELED)))
            << ucs_status_string(sent.status);

        /* Behind this, whatever was sent has been matched, and only that is past cancelling. */
        ASSERT_TRUE(delivers(ep, b));
        if (got->request != nullptr) {
            ucp_request_cancel(b->worker, got->request);
        }
        ASSERT_NE(UCS_INPROGRESS, outcome(*got));
        if ((sent.status == UCS_OK) || (got->status == UCS_OK)) {
            ASSERT_TRUE(receives(*got, length, 1));
        }
        ASSERT_EQ(nullptr, probe(b, 0, 0));
        transfers.clear();
    }

    void close_in_every_state(const char *threshold, uint32_t flags)
    {
        start_connected({threshold}, true);
        for (size_t length : {SHORT, MEDIUM, LONG}) {
            for (unsigned variant = 0; (variant < 24) && !HasFailure(); ++variant) {
                close_in_transfer(length, variant & 1, variant & 2, variant / 4, flags);
            }
        }
        EXPECT_TRUE(a->errors.empty());
    }
};

TEST_P(ucp_close, flushing_delivers_a_transfer_in_any_state)
{
    close_in_every_state("RNDV_THRESH=auto", 0);
}

TEST_P(ucp_close, by_force_in_a_rendezvous_never_passes_off_wrong_bytes)
{
    close_in_every_state("RNDV_THRESH=1k", UCP_EP_CLOSE_FLAG_FORCE);
}

TEST_P(ucp_close, by_force_in_an_eager_send_never_passes_off_wrong_bytes)
{
    close_in_every_state("RNDV_THRESH=inf", UCP_EP_CLOSE_FLAG_FORCE);
}

TEST_P(ucp_close, by_force_fails_a_claimed_message_and_spares_other_endpoints)
{
    start_connected({}, true);
    ucp_ep_h  doomed = a->connect(*b);
    transfer &spared = send(ep, LONG, 1), &lost = send(doomed, LONG, 2);

    ASSERT_TRUE(arrives(b, 2));
    ucp_tag_message_h message = probe(b, 2, EXACT, 1);
    EXPECT_EQ(UCS_OK, close_ep(doomed, UCP_EP_CLOSE_FLAG_FORCE));
    EXPECT_EQ(UCS_ERR_CANCELED, lost.status);
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, outcome(recv(b, LONG, message)));
    EXPECT_TRUE(receives(recv(b, LONG, 1), LONG, 1));
    EXPECT_EQ(UCS_OK, outcome(spared));
}

TEST_P(ucp_close, by_force_breaks_a_claimed_message_that_is_still_arriving)
{
    const size_t length = 24 * MiB;

    start_connected({"RNDV_THRESH=inf"}, true);
    ucp_ep_h  doomed = a->connect(*b);
    transfer &lost   = send(doomed, length, 1);

    ASSERT_TRUE(arrives(b, 1));
    ucp_tag_message_h message = probe(b, 1, EXACT, 1);
    ASSERT_EQ(UCS_INPROGRESS, lost.status);
    EXPECT_EQ(UCS_OK, close_ep(doomed, UCP_EP_CLOSE_FLAG_FORCE));
    EXPECT_TRUE(delivers(ep, b));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, outcome(recv(b, length, message)));
}

/* An endpoint lists them, so that closing many takes linear time. */
TEST_P(ucp_close, by_force_touches_only_the_endpoints_own_operations)
{
    std::vector<ucp_ep_h> eps(200);

    start_connected({}, true);
    for (ucp_ep_h &each : eps) {
        send(each = a->connect(*b), SHORT, 1, true);
    }
    settle();

    for (size_t i = eps.size(); i-- > 0;) {
        transfer &own = transfers[transfers.size() - eps.size() + i];

        ASSERT_EQ(1u, ucs_list_length(&eps[i]->ops));
        ASSERT_EQ(UCS_INPROGRESS, own.status);
        ASSERT_EQ(UCS_OK, close_ep(eps[i], UCP_EP_CLOSE_FLAG_FORCE));
        ASSERT_EQ(UCS_ERR_CANCELED, outcome(own));
    }
}

TEST_P(ucp_close, works_before_the_link_is_open)
{
    start();
    EXPECT_EQ(UCS_OK, close_ep(a->connect(*b)));

    transfer &lost = send(ep, LONG, 1);
    EXPECT_EQ(UCS_OK, close_ep(ep, UCP_EP_CLOSE_FLAG_FORCE));
    EXPECT_EQ(UCS_ERR_CANCELED, lost.status);

    ep = a->connect(*b);
    send(ep, SHORT, 2);
    EXPECT_EQ(UCS_OK, close_ep(ep));
    EXPECT_TRUE(receives(recv(b, LONG, 0, 0), SHORT, 2));
}

TEST_P(ucp_close, a_flush_completes_after_the_sends_before_it)
{
    start();
    for (bool is_of_worker : {false, true}) {
        for (unsigned i = 0; i < 500; ++i) {
            send(ep, 3000, i);
        }
        EXPECT_EQ(UCS_OK,
                  is_of_worker ? wait(ucp_worker_flush_nbx(a->worker, &no_param)) : flush(ep));
        for (const transfer &sent : transfers) {
            ASSERT_EQ(UCS_OK, sent.status);
        }
    }
    EXPECT_EQ(nullptr, ucp_ep_flush_nbx(ep, &no_param));
}

TEST_P(ucp_close, a_flush_does_not_wait_for_a_synchronous_send_but_a_close_does)
{
    start();
    transfer &sent = send(ep, LONG, 1, true);

    EXPECT_EQ(UCS_OK, flush(ep));
    EXPECT_EQ(UCS_OK, wait(ucp_worker_flush_nbx(a->worker, &no_param)));
    transfer &closed = start_close(ep);
    settle();
    EXPECT_EQ(UCS_INPROGRESS, closed.status);

    EXPECT_TRUE(receives(recv(b, LONG, 1), LONG, 1));
    EXPECT_EQ(UCS_OK, outcome(closed));
    EXPECT_EQ(UCS_OK, sent.status);
}

TEST_P(ucp_close, that_has_waited_long_for_a_match_says_so_and_goes_on_waiting)
{
    start({"UNEXPECTED_LIMIT=0"});
    send(ep, LONG, 1);
    ucp_session_t *session = ep->session;
    transfer      &closed  = start_close(ep);
    ASSERT_TRUE(arrives(b, 1));

    /* The deadline is brought forward, and the timer first fires for another reason. */
    ASSERT_NE(0u, session->deadlines[UCP_WAKE_LATE_CLOSE]);
    ucp_session_wake_in(session, UCP_WAKE_LATE_CLOSE, 5 * UCS_NSEC_PER_MSEC);
    ucp_session_wake_in(session, UCP_WAKE_DRAIN, 0);
    ASSERT_TRUE(progress_until([&] { return session->deadlines[UCP_WAKE_LATE_CLOSE] == 0; }));
    EXPECT_TRUE(logged("to receive 1 of its messages; still waiting"));

    EXPECT_TRUE(receives(recv(b, LONG, 1), LONG, 1));
    EXPECT_EQ(UCS_OK, outcome(closed));
}

UCP_TEST_EVERY_TRANSPORT(ucp_close);

/* A link may hold all but the first send of a burst, and go on reading their buffers meanwhile. */
class ucp_burst : public ucp_close
{
  protected:
    static constexpr size_t length = 20 * KiB, count = 8;

    /* The sender scribbles on each buffer as soon as it may. A narrow path takes part of a write.
     */
    void start_burst(bool is_narrow)
    {
        const int room = 16 * KiB;

        start_connected({"RNDV_THRESH=inf"}, true);
        ASSERT_TRUE(delivers(b->connect(*a, true), a));
        if (is_narrow && over("tcp")) {
            ASSERT_EQ(0, setsockopt(ep->session->lane.link->fd, SOL_SOCKET, SO_SNDBUF, &room,
                                    sizeof(room)));
        }

        for (ucp_tag_t tag = 0; tag < count; ++tag) {
            got[tag]    = &recv(b, length, tag);
            transfer *t = sent[tag] = &send(ep, length, tag);

            t->then = [t] { t->data.assign(length, 0xee); };
            if (t->request == nullptr) {
                t->then();
            }
        }
    }

    void expect_completed_sends_to_arrive_and_none_changed()
    {
        settle();
        for (ucp_tag_t tag = 0; tag < count; ++tag) {
            ASSERT_NE(UCS_INPROGRESS, outcome(*sent[tag]));
            if ((sent[tag]->status != UCS_OK) && (got[tag]->request != nullptr)) {
                ucp_request_cancel(b->worker, got[tag]->request);
            }
            if ((outcome(*got[tag]) == UCS_OK) || (sent[tag]->status == UCS_OK)) {
                EXPECT_TRUE(receives(*got[tag], length, tag));
            }
        }
    }

    transfer *sent[count] = {}, *got[count] = {};
};

TEST_P(ucp_burst, arrives_whole_through_a_narrow_path)
{
    start_burst(true);
    for (ucp_tag_t tag = 0; tag < count; ++tag) {
        EXPECT_TRUE(receives(*got[tag], length, tag));
        EXPECT_EQ(UCS_OK, outcome(*sent[tag]));
    }
}

TEST_P(ucp_burst, leaves_its_buffers_alone_after_a_forced_close)
{
    start_burst(false);
    start_close(ep, UCP_EP_CLOSE_FLAG_FORCE);
    expect_completed_sends_to_arrive_and_none_changed();
}

TEST_P(ucp_burst, leaves_its_buffers_alone_after_a_forced_close_of_a_narrow_path)
{
    start_burst(true);
    start_close(ep, UCP_EP_CLOSE_FLAG_FORCE);
    expect_completed_sends_to_arrive_and_none_changed();
}

TEST_P(ucp_burst, leaves_its_buffers_alone_after_its_session_ends)
{
    start_burst(true);
    ucp_session_end(ep->session, UCS_ERR_IO_ERROR, "the test has ended it");
    expect_completed_sends_to_arrive_and_none_changed();
}

UCP_TEST_BETWEEN_WORKERS(ucp_burst);

class ucp_session_life : public ucp_close
{
};

TEST_P(ucp_session_life, what_was_sent_outlives_its_sender)
{
    /* A receiver that makes no call takes only as many frames as it has buffers. */
    start_connected(over("rc_verbs") ? settings{"RC_VERBS_RX_QUEUE_LEN=64"} : settings{});
    b->is_paused = true;
    for (unsigned i = 0; i < 50; ++i) {
        send(ep, 100, i);
    }
    EXPECT_EQ(UCS_OK, close_ep(ep));
    a->destroy();

    b->is_paused = false;
    for (unsigned i = 0; i < 50; ++i) {
        ASSERT_TRUE(receives(recv(b, 100, 0, 0), 100, i));
    }
}

/* Were it forgotten, its receive would wait for ever with nothing to say why. */
TEST_P(ucp_session_life, a_long_message_whose_sender_has_gone_fails_its_receive)
{
    start_connected({}, true);
    b->connect(*a, true);
    send(ep, LONG, 1);
    ASSERT_TRUE(arrives(b, 1));
    a->destroy();
    ASSERT_TRUE(progress_until([&] { return !b->errors.empty(); }));

    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, outcome(recv(b, LONG, 1)));
    EXPECT_EQ(nullptr, probe(b, 1));
}

TEST_P(ucp_session_life, unused_endpoints_share_one_until_they_are_used_or_their_peer_connects)
{
    start();
    ucp_node            &c = add_node(), &d = add_node();
    ucp_ep_h             to_c = a->connect(c), to_d = a->connect(d);
    ucp_stream_poll_ep_t ready;

    EXPECT_EQ(UCS_OK, flush(to_d));
    EXPECT_EQ(to_d->session, ep->session);
    EXPECT_EQ(to_d->session, to_c->session);

    ASSERT_TRUE(delivers(ep, b));
    EXPECT_NE(to_d->session, ep->session);

    ASSERT_EQ(UCS_OK, wait(ucp_stream_send_nbx(c.connect(*a), "x", 1, &no_param)));
    ASSERT_TRUE(progress_until([&] { return ucp_stream_worker_poll(a->worker, &ready, 1, 0); }));
    EXPECT_EQ(to_c, ready.ep);

    EXPECT_EQ(a->worker->lazy, to_d->session);
    EXPECT_EQ(UCS_OK, close_ep(to_d));
    EXPECT_TRUE(delivers(a->connect(d), &d));
}

TEST_P(ucp_session_life, a_close_succeeds_after_the_peer_has_gone)
{
    for (bool has_noticed : {false, true}) {
        start_connected();
        b->destroy();
        if (has_noticed) {
            settle();
        }
        EXPECT_EQ(UCS_OK, close_ep(ep));
    }
}

TEST_P(ucp_session_life, a_send_to_a_peer_that_left_in_order_fails_with_one_warning)
{
    start_connected();
    transfer &sent = send(ep, LONG, 1);

    b->destroy();
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, outcome(sent));
    EXPECT_TRUE(logged("that peer has left"));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, outcome(send(ep, SHORT, 2)));
}

TEST_P(ucp_session_life, so_does_a_first_send_to_a_local_peer_that_has_left)
{
    start();
    b->destroy();
    EXPECT_EQ(UCS_ERR_UNREACHABLE, outcome(send(ep, SHORT, 1)));
    EXPECT_TRUE(logged("that peer has left"));
}

TEST_P(ucp_session_life, a_peer_leaves_in_order_though_it_made_no_call_after_the_handshake)
{
    start();
    b->is_paused = true;
    ASSERT_EQ(UCS_OK, outcome(send(ep, SHORT, 1)));
    transfer &sent = send(ep, LONG, 2);

    settle();
    b->destroy();
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, outcome(sent));
    EXPECT_TRUE(logged("that peer has left"));
}

TEST_P(ucp_session_life, a_lost_transfer_ends_a_process_that_handles_no_errors)
{
    EXPECT_DEATH(
        {
            start_connected();
            send(ep, LONG, 1);
            arrives(b, 1);
            a->destroy();
            settle();
            outcome(recv(b, LONG, 1));
        },
        "UCP_ERR_HANDLING_MODE_PEER");
}

TEST_P(ucp_session_life, an_unused_one_gives_up_its_link_and_keeps_its_messages)
{
    start();
    size_t idle_fds = count_fds();

    for (unsigned round = 0; round < 3; ++round) {
        ASSERT_TRUE(delivers(ep, b, LONG));
        const uct_link_iface_t *iface       = ep->session->lane.link->iface;
        auto                    count_links = [&] {
            ucs_async_lock(iface->worker->async);
            size_t count = ucs_list_length(const_cast<ucs_list_link_t *>(&iface->links));
            ucs_async_unlock(iface->worker->async);
            return count;
        };

        send(ep, MEDIUM / 2, round);
        EXPECT_EQ(UCS_OK, close_ep(ep));
        ASSERT_TRUE(
            progress_until([&] { return (count_links() == 0) && (count_fds() == idle_fds); }));
        ep = a->connect(*b);
    }
    for (unsigned round = 0; round < 3; ++round) {
        EXPECT_TRUE(receives(recv(b, MEDIUM, 0, 0), MEDIUM / 2, round));
    }
}

TEST_P(ucp_session_life, it_still_retires_after_an_offer_that_missed_a_close)
{
    start();
    size_t idle_fds = count_fds();

    ASSERT_TRUE(delivers(ep, b));
    start_close(ep);
    for (ucp_node *paused : {b, a}) {
        paused->is_paused = true;
        settle();
        paused->is_paused = false;
    }

    start_close(a->connect(*b));
    EXPECT_TRUE(progress_until([&] {
        return (count_open_sessions(a) + count_open_sessions(b) == 0) && (count_fds() == idle_fds);
    }));
}

/* The seeded steps stop the retirement at each of its stages, with a new use on one side or both.
 */
TEST_P(ucp_session_life, a_new_use_can_cross_its_retirement)
{
    std::mt19937 random(5);
    auto         take_steps = [&] {
        for (unsigned steps = random() % 6; steps > 0; --steps) {
            ucp_worker_progress(nodes[random() % 2]->worker);
        }
    };

    start();
    EXPECT_EQ(UCS_OK, close_ep(ep));
    for (unsigned round = 0; round < 150; ++round) {
        const size_t length = (random() % 3) ? SHORT : 300 * KiB;
        unsigned     users  = 1 + random() % 3;
        ucp_ep_h     eps[2] = {};

        SCOPED_TRACE(round);
        for (unsigned side : {0, 1}) {
            if (users & (1 << side)) {
                eps[side] = nodes[side]->connect(*nodes[!side]);
                take_steps();
                send(eps[side], length, round, random() % 2);
            }
        }
        for (unsigned side : {0, 1}) {
            ASSERT_TRUE(!eps[side] ||
                        receives(recv(nodes[!side].get(), length, 0, 0), length, round));
        }
        for (transfer &t : transfers) {
            ASSERT_EQ(UCS_OK, outcome(t));
        }
        for (unsigned side : {0, 1}) {
            if (eps[side] != nullptr) {
                start_close(eps[side]);
                take_steps();
            }
        }
    }
}

TEST_P(ucp_session_life, crossed_connects_leave_one_link)
{
    start();
    size_t before = count_fds();
    ASSERT_TRUE(delivers(ep, b));
    settle();
    size_t fds_of_link = count_fds() - before;

    for (unsigned round = 0; round < 10; ++round) {
        start();
        ucp_ep_h back = b->connect(*a);

        before = count_fds();
        send(ep, SHORT, 1);
        send(back, SHORT, 2);
        ASSERT_TRUE(receives(recv(b, SHORT, 1), SHORT, 1));
        ASSERT_TRUE(receives(recv(a, SHORT, 2), SHORT, 2));
        ASSERT_TRUE(delivers(a->connect(*b), b));

        /* `before` may include a socket of the last round's loser, accepted late. */
        ASSERT_TRUE(progress_until([&] { return count_fds() <= before + fds_of_link; }));
    }
}

TEST_P(ucp_session_life, one_worker_serves_more_peers_than_it_keeps_hot)
{
    const unsigned        count = 40;
    ucp_node             &hub   = add_node();
    std::vector<ucp_ep_h> in, out;

    for (unsigned i = 0; i < count; ++i) {
        in.push_back(add_node().connect(hub));
        out.push_back(hub.connect(*nodes.back()));
    }
    for (size_t length : {SHORT, MEDIUM, SHORT, 300 * KiB}) {
        for (unsigned i = 0; i < count; ++i) {
            send(in[i], length, i);
            send(out[i], length, count + i);
        }
        for (unsigned i = count; i-- > 0;) {
            ASSERT_TRUE(receives(recv(&hub, length, i), length, i));
            ASSERT_TRUE(receives(recv(nodes[1 + i].get(), length, 0, 0), length, count + i));
        }
    }
    for (unsigned i = 0; i < count; ++i) {
        ASSERT_TRUE(delivers(in[i], &hub));
    }
}

TEST_P(ucp_session_life, a_peer_that_does_not_read_holds_up_no_other)
{
    start_connected({"RNDV_THRESH=inf"});
    ucp_node &third = add_node();

    ASSERT_TRUE(delivers(ep, b, 12 * MiB)); /* for the credit */
    settle();
    b->is_paused   = true;
    transfer &sent = send(ep, 8 * MiB, 1);
    settle();
    EXPECT_TRUE(delivers(a->connect(third), &third, LONG));

    b->is_paused = false;
    EXPECT_TRUE(receives(recv(b, 8 * MiB, 1), 8 * MiB, 1));
    EXPECT_EQ(UCS_OK, outcome(sent));
}

UCP_TEST_BETWEEN_WORKERS(ucp_session_life);
