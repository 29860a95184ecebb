/* Long sends that do not wait for their match: at a close, and with UCP_OP_ATTR_FLAG_FAST_CMPL. */
#include "tag_fixture.h"

namespace
{

/* Within the credit that a session starts with. */
constexpr size_t URGENT = 200 * KiB;

class ucp_handover : public ucp_tag_test
{
  protected:
    void start_rendezvous()
    {
        start_connected({"RNDV_THRESH=8k"}, true);
    }

    /* The buffer is spoiled as soon as the send completes. */
    transfer &send_spoiling(ucp_ep_h to, size_t length, ucp_tag_t tag, uint32_t attrs = 0)
    {
        transfer           &t     = add_transfer(pattern(length, tag));
        ucp_request_param_t param = t.send_param();

        param.op_attr_mask |= attrs | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        t.then = [&t] { std::fill(t.data.begin(), t.data.end(), 0xee); };
        return t.started(ucp_tag_send_nbx(to, t.data.data(), length, tag, &param));
    }

    transfer &send_urgent(ucp_ep_h to, size_t length, ucp_tag_t tag)
    {
        return send_spoiling(to, length, tag, UCP_OP_ATTR_FLAG_FAST_CMPL);
    }
};

TEST_P(ucp_handover, a_close_does_not_wait_for_a_match_and_its_messages_outlive_their_sender)
{
    start_rendezvous();
    transfer &first = send_spoiling(ep, 4 * LONG, 1), &second = send_spoiling(ep, MEDIUM, 2);
    send(ep, SHORT, 3);
    ASSERT_TRUE(arrives(b, 3));
    ucp_tag_message_h claimed = probe(b, 2, EXACT, 1);

    EXPECT_EQ(UCS_OK, close_ep(ep));
    EXPECT_EQ(UCS_OK, first.status);
    EXPECT_EQ(UCS_OK, second.status);
    a->destroy();
    settle();
    EXPECT_TRUE(receives(recv(b, 4 * LONG, 0, 0), 4 * LONG, 1));
    EXPECT_TRUE(receives(recv(b, MEDIUM, claimed), MEDIUM, 2));
    EXPECT_TRUE(receives(recv(b, SHORT, 0, 0), SHORT, 3));
}

TEST_P(ucp_handover, a_close_does_not_wait_for_an_active_message_that_is_kept)
{
    const bytes            data = pattern(LONG);
    bytes                  into(LONG);
    void                  *descriptor = nullptr;
    ucp_am_handler_param_t handler    = {};

    start_rendezvous();
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                         UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.arg = &descriptor;
    handler.cb  = [](void *arg, const void *, size_t, void *kept, size_t,
                    const ucp_am_recv_param_t *) {
        *static_cast<void **>(arg) = kept;
        return UCS_INPROGRESS;
    };
    ASSERT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(b->worker, &handler));

    void *sending = ucp_am_send_nbx(ep, 0, nullptr, 0, data.data(), LONG, &no_param);
    EXPECT_EQ(UCS_OK, close_ep(ep));
    EXPECT_EQ(UCS_OK, wait(sending));
    a->destroy();
    settle();
    EXPECT_EQ(UCS_OK,
              wait(ucp_am_recv_data_nbx(b->worker, descriptor, into.data(), LONG, &no_param)));
    EXPECT_TRUE(same_bytes(data, into));
}

TEST_P(ucp_handover, two_workers_can_each_complete_a_fast_send_and_then_receive)
{
    start_rendezvous();
    ucp_ep_h back = b->connect(*a, true);

    for (ucp_tag_t tag = 0; tag < 40; ++tag) {
        transfer &there = send_urgent(ep, URGENT, tag), &here = send_urgent(back, 256 * KiB, tag);

        ASSERT_EQ(UCS_OK, outcome(there));
        ASSERT_EQ(UCS_OK, outcome(here));
        ASSERT_TRUE(receives(recv(b, URGENT, tag), URGENT, tag));
        ASSERT_TRUE(receives(recv(a, 256 * KiB, tag), 256 * KiB, tag));
    }
}

TEST_P(ucp_handover, a_plain_send_and_a_longer_fast_one_still_wait_for_their_match)
{
    start_rendezvous();
    transfer &plain = send(ep, MEDIUM, 1), &longer = send_urgent(ep, LONG, 2);

    ASSERT_EQ(UCS_OK, outcome(send_urgent(ep, MEDIUM, 3)));
    settle();
    EXPECT_EQ(UCS_INPROGRESS, plain.status);
    EXPECT_EQ(UCS_INPROGRESS, longer.status);
    EXPECT_TRUE(receives(recv(b, MEDIUM, 0, 0), MEDIUM, 1));
    EXPECT_TRUE(receives(recv(b, LONG, 0, 0), LONG, 2));
    EXPECT_TRUE(receives(recv(b, MEDIUM, 0, 0), MEDIUM, 3));
}

/* The receiver matches the RTS, and starts to copy or asks for the payload, before it reads on. */
TEST_P(ucp_handover, it_may_cross_the_match_and_needs_no_call_from_the_receiver)
{
    start_rendezvous();
    transfer &got = recv(b, MEDIUM, 1);

    b->is_paused = true;
    ASSERT_EQ(UCS_OK, outcome(send_urgent(ep, MEDIUM, 1)));
    a->is_paused = true;
    b->is_paused = false;
    EXPECT_TRUE(receives(got, MEDIUM, 1));
}

UCP_TEST_BETWEEN_WORKERS(ucp_handover);

} // namespace
