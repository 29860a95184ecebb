/* What a flush and a close say once the peer has left, and what a close waits for. */
#include "operands.h"
#include "tag_fixture.h"

namespace
{

class ucp_parting : public ucp_tag_test
{
  protected:
    /* The target serves the region's accesses, so only it knows that they are over. */
    void start_with_region(bool handles_errors)
    {
        start_connected(over("rc_verbs") ? settings{"RC_VERBS_ZCOPY_THRESH=inf"} : settings{},
                        handles_errors);
        region = std::make_unique<test_region>(b->context, 64, 0);
        rkey   = region->key_for(ep);
    }

    void TearDown() override
    {
        region.reset();
        ucp_tag_test::TearDown();
    }

    ucs_status_t put(uint64_t value)
    {
        return wait(ucp_put_nbx(ep, &value, sizeof(value), region->at(0), rkey, &no_param));
    }

    ucs_status_t flush_worker()
    {
        return wait(ucp_worker_flush_nbx(a->worker, &no_param));
    }

    void leave(bool is_noticed)
    {
        region.reset();
        b->destroy();
        if (is_noticed) {
            settle();
        }
    }

    std::unique_ptr<test_region> region;
    ucp_rkey_h                   rkey = nullptr;
};

/* The end of an OpenSHMEM barrier. */
TEST_P(ucp_parting, a_flush_and_a_close_succeed_if_the_peer_left_with_everything)
{
    for (unsigned variant = 0; variant < 8; ++variant) {
        SCOPED_TRACE(variant);
        start_with_region(variant & 1);
        ASSERT_EQ(UCS_OK, put(7));
        ASSERT_TRUE(progress_until([&] { return region->word<uint64_t>() == 7; }));
        leave(variant & 2);

        EXPECT_EQ(UCS_OK, (variant & 4) ? flush(ep) : flush_worker());
        EXPECT_EQ(UCS_OK, close_ep(ep));
    }
}

TEST_P(ucp_parting, a_flush_and_a_close_fail_if_the_peer_left_without_a_put)
{
    for (unsigned variant = 0; variant < 8; ++variant) {
        SCOPED_TRACE(variant);
        start_with_region(variant & 1);
        b->is_paused = true;
        ASSERT_EQ(UCS_OK, put(7));
        leave(variant & 2);

        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, (variant & 4) ? flush(ep) : flush_worker());
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, close_ep(ep));
    }
}

TEST_P(ucp_parting, a_flush_fails_if_the_peer_left_without_a_message_of_any_kind)
{
    const std::function<ucs_status_ptr_t()> sends[] = {
        [&] { return ucp_tag_send_nbx(ep, "x", 1, 0, &no_param); },
        [&] { return ucp_stream_send_nbx(ep, "x", 1, &no_param); },
        [&] { return ucp_am_send_nbx(ep, 0, nullptr, 0, "x", 1, &no_param); }};

    for (const auto &send_one : sends) {
        start_connected();
        b->is_paused = true;
        ASSERT_EQ(UCS_OK, wait(send_one()));
        leave(true);

        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, flush(ep));
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, flush_worker());
        EXPECT_EQ(UCS_OK, flush_worker()) << "a worker's flush reports a loss once";
    }
}

/* No piece is under way when the peer leaves, and none of them takes credit. */
TEST_P(ucp_parting, a_flush_fails_if_the_peer_left_without_a_payload_that_it_had_asked_for)
{
    const bytes  data = pattern(4 * KiB);
    shaped_bytes from(shape::generic, data);

    start_connected({"RNDV_THRESH=1024"});
    void *sending = ucp_tag_send_nbx(ep, from.buffer, from.count, 1, from.param());
    ASSERT_TRUE(arrives(b, 1));
    a->is_paused = true;
    recv(b, data.size(), 1);
    settle();
    a->is_paused = false;
    b->is_paused = true;
    ASSERT_EQ(UCS_OK, wait(sending));
    leave(true);

    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, flush(ep));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, close_ep(ep));
}

using ucp_parting_ring = ucp_parting;

TEST_P(ucp_parting_ring, a_peer_that_leaves_it_full_still_says_what_it_has)
{
    start_with_region(true);
    ASSERT_EQ(UCS_OK, put(7));
    ASSERT_TRUE(progress_until([&] { return region->word<uint64_t>() == 7; }));

    ucp_ep_h back    = b->connect(*a);
    void    *waiting = nullptr;
    a->is_paused     = true;
    for (unsigned i = 0; (i < 100000) && (waiting == nullptr); ++i) {
        waiting = ucp_tag_send_nbx(back, "x", 1, 0, &no_param);
    }
    ASSERT_TRUE(UCS_PTR_IS_PTR(waiting));
    ucp_request_cancel(b->worker, waiting);
    ucp_request_free(waiting);
    a->is_paused = false;
    leave(true);

    EXPECT_EQ(UCS_OK, flush_worker());
    EXPECT_EQ(UCS_OK, close_ep(ep));
}

TEST_P(ucp_parting, a_flush_that_is_pending_at_the_end_is_the_one_that_reports_the_loss)
{
    start_with_region(true);
    b->is_paused = true;
    ASSERT_EQ(UCS_OK, put(7));
    void *flushing = ucp_worker_flush_nbx(a->worker, &no_param);
    leave(true);

    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, wait(flushing));
    EXPECT_EQ(UCS_OK, flush_worker());
}

TEST_P(ucp_parting, a_send_to_a_peer_that_has_just_left_fails_the_next_flush)
{
    start_connected({}, true);
    leave(false);
    send(ep, SHORT, 1);
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, flush(ep));
}

TEST_P(ucp_parting, a_close_waits_until_its_own_puts_are_applied)
{
    start_with_region(false);
    ucp_ep_h bystander = a->connect(*b);

    b->is_paused = true;
    ASSERT_EQ(UCS_OK, put(7));
    EXPECT_EQ(UCS_OK, close_ep(bystander));
    void *closing = ucp_ep_close_nbx(ep, &no_param);
    ASSERT_TRUE(UCS_PTR_IS_PTR(closing));
    settle();

    /* With direct copy the put needs nothing of its target. */
    b->is_paused = over("posix");
    if (!b->is_paused) {
        EXPECT_EQ(UCS_INPROGRESS, ucp_request_check_status(closing));
    }
    EXPECT_EQ(UCS_OK, wait(closing));
    EXPECT_EQ(7u, region->word<uint64_t>());
}

TEST_P(ucp_parting, a_close_reports_a_put_that_was_refused)
{
    start_with_region(false);
    region->unmap();
    b->is_paused = true;
    ASSERT_EQ(UCS_OK, put(7));
    void *closing = ucp_ep_close_nbx(ep, &no_param);

    b->is_paused = false;
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, wait(closing));
    EXPECT_TRUE(logged("has refused a put"));
}

UCP_TEST_BETWEEN_WORKERS(ucp_parting);
UCP_TEST_OVER(ucp_parting_ring, "posix");

} // namespace
