/* A worker that is destroyed before it has answered a connection. */
#include "fixture.h"

#include <ucs/async/async.h>

#include <atomic>
#include <unistd.h>

namespace
{

/* Keeps the service thread in a timer's callback, so that it answers no connection. */
class service_stall
{
  public:
    service_stall()
    {
        stage = ASKED;
        EXPECT_EQ(UCS_OK, ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async));
        ucs_async_timer_init(&timer, async, [](ucs_async_timer_t *) {
            stage = STALLED;
            await(RELEASED);
        });
        ucs_async_timer_start(&timer, 0);
        await(STALLED);
    }

    ~service_stall()
    {
        stage = RELEASED;
        ucs_async_timer_stop(&timer);
        ucs_async_context_destroy(async);
    }

  private:
    enum { ASKED, STALLED, RELEASED };

    static void await(int wanted)
    {
        for (int ms = 0; (ms < 20000) && (stage != wanted); ++ms) {
            usleep(1000);
        }
    }

    static inline std::atomic<int> stage;
    ucs_async_context_t           *async;
    ucs_async_timer_t              timer;
};

using ucp_early_exit = ucp_test;

TEST_P(ucp_early_exit, a_peer_that_leaves_in_mid_handshake_is_gone_and_not_unreachable)
{
    ucp_node &node = add_node(), &peer = add_node();

    {
        service_stall stall;

        node.connect(peer, true);
        peer.destroy();
    }
    ASSERT_TRUE(progress_until([&] { return !node.errors.empty(); }));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, node.errors[0].second);
    EXPECT_TRUE(logged("cannot reach"));
}

UCP_TEST_OVER(ucp_early_exit, "posix", "tcp");

} // namespace
