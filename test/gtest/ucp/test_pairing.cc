/* Which of two workers' endpoints are the ends of one channel, as streams and replies show it. */
#include "operands.h"

#include <ucp/session/ep.h>

#include <random>

namespace
{

class ucp_pairing : public ucp_test
{
  protected:
    /* Adds both nodes, with no endpoint yet. */
    void start_apart()
    {
        a = &add_node();
        b = &add_node();
        for (ucp_node *node : {a, b}) {
            ucp_am_handler_param_t param = {~0ull, 0, 0, on_message, this};

            ASSERT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(node->worker, &param));
        }
    }

    static ucs_status_t on_message(void *self, const void *, size_t, void *, size_t,
                                   const ucp_am_recv_param_t *param)
    {
        static_cast<ucp_pairing *>(self)->reply_ep = param->reply_ep;
        return UCS_OK;
    }

    /* The endpoint that the peer is given to answer a message on this one. */
    ucp_ep_h answered_on(ucp_ep_h from)
    {
        reply_ep = nullptr;
        EXPECT_EQ(UCS_OK, wait(ucp_am_send_nbx(from, 0, nullptr, 0, nullptr, 0,
                                               op_param().with_flags(UCP_AM_SEND_FLAG_REPLY))));
        progress_until([&] { return reply_ep != nullptr; });
        return reply_ep;
    }

    /* The endpoint of `at` that a stream on this one comes out of. */
    ucp_ep_h streams_to(ucp_ep_h from, ucp_node *at)
    {
        ucp_stream_poll_ep_t ready = {};
        char                 byte;
        size_t               length;

        EXPECT_EQ(UCS_OK, wait(ucp_stream_send_nbx(from, "x", 1, &no_param)));
        if (progress_until([&] { return ucp_stream_worker_poll(at->worker, &ready, 1, 0) > 0; })) {
            EXPECT_EQ(UCS_OK, wait(ucp_stream_recv_nbx(ready.ep, &byte, 1, &length, &no_param)));
        }
        return ready.ep;
    }

    bool has_session(const ucp_node *node)
    {
        ucs_async_lock(node->worker->uct->async);
        bool is_listed = (node->worker->session_table.count > 0);
        ucs_async_unlock(node->worker->uct->async);
        return is_listed;
    }

    ucp_ep_h reply_ep = nullptr;
};

TEST_P(ucp_pairing, an_endpoint_that_is_closed_unused_keeps_its_place)
{
    start_apart();
    ASSERT_EQ(UCS_OK, close_ep(a->connect(*b)));
    b->connect(*a);

    ucp_ep_h second = a->connect(*b), twin = b->connect(*a);
    EXPECT_EQ(twin, streams_to(second, b));
    EXPECT_EQ(twin, answered_on(second));
    EXPECT_EQ(second, answered_on(twin));
}

TEST_P(ucp_pairing, the_count_goes_on_after_a_session_has_retired)
{
    start_apart();
    ucp_ep_h first = a->connect(*b);
    ASSERT_EQ(UCS_OK, wait(ucp_tag_send_nbx(first, "", 1, 0, &no_param)));
    ASSERT_EQ(UCS_OK, close_ep(first));
    ASSERT_TRUE(progress_until([&] { return !has_session(a) && !has_session(b); }));

    b->connect(*a);
    ucp_ep_h second = a->connect(*b), twin = b->connect(*a);
    EXPECT_EQ(twin, streams_to(second, b));
    EXPECT_EQ(second, streams_to(twin, a));
}

TEST_P(ucp_pairing, closing_an_endpoint_for_replies_leaves_its_channel_to_the_programs_own)
{
    start_apart();
    ucp_ep_h first = a->connect(*b);
    ASSERT_EQ(UCS_OK, close_ep(answered_on(first)));
    settle();

    char   byte;
    size_t length;
    void  *receiving = ucp_stream_recv_nbx(first, &byte, 1, &length, &no_param);
    EXPECT_EQ(UCS_OK, wait(ucp_stream_send_nbx(b->connect(*a), "x", 1, &no_param)));
    EXPECT_EQ(UCS_OK, wait(receiving));
}

TEST_P(ucp_pairing, holds_in_every_order_of_making_using_and_closing)
{
    std::mt19937          dice(13);
    std::vector<ucp_ep_h> made[2]; /* null once closed */

    start_apart();
    ucp_node *const sides[] = {a, b};
    for (unsigned step = 0; (step < 600) && !HasFailure(); ++step) {
        const unsigned side = dice() % 2, choice = dice() % 8;
        auto          &own = made[side], &other = made[!side];
        const size_t   n = own.size() - 1 - dice() % 3;

        SCOPED_TRACE(step);
        if ((choice < 2) && (own.size() <= other.size())) {
            own.push_back(sides[side]->connect(*sides[!side], choice == 0));
        } else if (choice == 2) {
            for (ucp_ep_h &open : own) {
                if ((open != nullptr) && (dice() % 4 != 0)) {
                    ASSERT_EQ(UCS_OK, close_ep(std::exchange(open, nullptr)));
                }
            }
        } else if (choice == 3) {
            for (unsigned calls = dice() % 20; calls > 0; --calls) {
                progress();
            }
        } else if ((n < std::min(own.size(), other.size())) && own[n] && other[n]) {
            EXPECT_EQ(other[n],
                      (choice % 2) ? streams_to(own[n], sides[!side]) : answered_on(own[n]));
        }
    }
    settle();
}

UCP_TEST_BETWEEN_WORKERS(ucp_pairing);

} // namespace
