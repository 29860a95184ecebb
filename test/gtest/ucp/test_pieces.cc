/* Long payloads go in pieces: what may pass between those, and what may not. */
#include "operands.h"
#include "tag_fixture.h"

namespace
{

/* Far more than any link takes while its peer makes no call. */
constexpr size_t HUGE_SIZE = 48 * MiB;

class ucp_pieces : public ucp_tag_test
{
  protected:
    void start_with_region()
    {
        start_connected(over("rc_verbs") ? settings{"RC_VERBS_ZCOPY_THRESH=inf"} : settings{});
        region = std::make_unique<test_region>(b->context, HUGE_SIZE, 0);
        rkey   = region->key_for(ep);
    }

    void TearDown() override
    {
        region.reset();
        ucp_tag_test::TearDown();
    }

    /* Sends a short message, and returns whether `request` was still under way when that arrived.
     */
    bool is_passed(ucs_status_ptr_t request, ucp_ep_h from, ucp_node *to)
    {
        transfer &got        = recv(to, SHORT, 2);
        bool      has_passed = false;

        got.then = [&] { has_passed = (ucp_request_check_status(request) == UCS_INPROGRESS); };
        send(from, SHORT, 2);
        EXPECT_TRUE(receives(got, SHORT, 2));
        return has_passed;
    }

    ucs_status_ptr_t put(const bytes &from, size_t offset = 0)
    {
        return ucp_put_nbx(ep, from.data(), from.size(), region->at(offset), rkey, &no_param);
    }

    const bytes                  data = pattern(HUGE_SIZE);
    bytes                        back = bytes(HUGE_SIZE);
    std::unique_ptr<test_region> region;
    ucp_rkey_h                   rkey = nullptr;
};

TEST_P(ucp_pieces, a_short_message_passes_a_rendezvous_payload_of_any_datatype)
{
    start_connected(over("rc_verbs") ? settings{"RC_VERBS_ZCOPY_THRESH=inf"} : settings{});
    for (shape form : every_shape) {
        shaped_bytes from(form, data);
        void        *receiving =
            ucp_tag_recv_nbx(b->worker, back.data(), back.size(), 1, EXACT, &no_param);

        back.front()  = ~data.front();
        void *sending = ucp_tag_send_nbx(ep, from.buffer, from.count, 1, from.param());
        ASSERT_TRUE(progress_until([&] { return back.front() == data.front(); }));
        EXPECT_TRUE(is_passed(receiving, ep, b));
        EXPECT_EQ(UCS_OK, wait(sending));
        EXPECT_EQ(UCS_OK, wait(receiving));
        EXPECT_TRUE(same_bytes(data, back));
    }
}

TEST_P(ucp_pieces, a_short_message_passes_a_put_and_the_flush_behind_it)
{
    start_with_region();
    void *putting = put(data), *flushing = ucp_ep_flush_nbx(ep, &no_param);

    EXPECT_TRUE(is_passed(putting, ep, b));
    EXPECT_EQ(UCS_OK, wait(flushing));
    EXPECT_TRUE(same_bytes(data, region->content()));
    EXPECT_EQ(UCS_OK, wait(putting));
}

TEST_P(ucp_pieces, a_short_message_passes_the_reply_to_a_get)
{
    start_with_region();
    region->fill(data);
    back.front()  = ~data.front();
    void *getting = ucp_get_nbx(ep, back.data(), back.size(), region->at(0), rkey, &no_param);

    ASSERT_TRUE(progress_until([&] { return back.front() == data.front(); }));
    EXPECT_TRUE(is_passed(getting, b->connect(*a), a));
    EXPECT_EQ(UCS_OK, wait(getting));
    EXPECT_TRUE(same_bytes(data, back));
}

TEST_P(ucp_pieces, a_short_message_passes_a_stream_that_is_being_read)
{
    size_t length;

    start_connected();
    void *receiving = ucp_stream_recv_nbx(b->connect(*a), back.data(), back.size(), &length,
                                          op_param().with_flags(UCP_STREAM_RECV_FLAG_WAITALL));
    void *sending   = ucp_stream_send_nbx(ep, data.data(), data.size(), &no_param);

    EXPECT_TRUE(is_passed(sending, ep, b));
    EXPECT_EQ(UCS_OK, wait(sending));
    EXPECT_EQ(UCS_OK, wait(receiving));
    EXPECT_TRUE(same_bytes(data, back));
}

TEST_P(ucp_pieces, later_accesses_stay_behind_a_put)
{
    const bytes last = pattern(8, 2);
    bytes       read(16), expected(data.end() - 16, data.end() - 8);

    start_with_region();
    void *first = put(data), *second = put(last, HUGE_SIZE - 8);
    EXPECT_EQ(UCS_OK,
              wait(ucp_get_nbx(ep, read.data(), 16, region->at(HUGE_SIZE - 16), rkey, &no_param)));

    expected.insert(expected.end(), last.begin(), last.end());
    EXPECT_TRUE(same_bytes(expected, read));
    EXPECT_EQ(UCS_OK, wait(first));
    EXPECT_EQ(UCS_OK, wait(second));
}

TEST_P(ucp_pieces, a_fence_keeps_a_message_behind_a_put)
{
    start_with_region();
    void *putting = put(data);

    ASSERT_EQ(UCS_OK, ucp_worker_fence(a->worker));
    transfer &got = recv(b, SHORT, 2);
    got.then      = [&] { EXPECT_TRUE(same_bytes(data, region->content())); };
    send(ep, SHORT, 2);
    EXPECT_TRUE(receives(got, SHORT, 2));
    EXPECT_EQ(UCS_OK, wait(putting));
}

/* With direct copy, a rendezvous takes no room on the link. */
UCP_TEST_OVER(ucp_pieces, "posix_copy", "tcp", "udp", "rc_verbs");

} // namespace
