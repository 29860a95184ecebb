/* What an exit waits for, beside other threads that come and go. */
#include <uct/link/linger.h>

#include <gtest/gtest.h>

#include <thread>
#include <unistd.h>

namespace
{

int is_settled(uct_linger_t *, int)
{
    return 1;
}

/* As the service thread does when it closes one socket while another still has bytes to send. */
int await_other_thread(uct_linger_t *, int)
{
    std::thread([] {
        uct_linger_t other;

        uct_linger_add(&other, is_settled, 1);
        uct_linger_remove(&other);
    }).join();
    _exit(7);
}

int settle_when_late(uct_linger_t *, int is_late)
{
    if (is_late) {
        fputs("late\n", stderr);
    }
    return 0;
}

void exit_with(uct_linger_check_t check, double timeout)
{
    static uct_linger_t linger;

    alarm(20);
    uct_linger_add(&linger, check, timeout);
    exit(0);
}

class exiting : public testing::Test
{
    void SetUp() override
    {
        testing::GTEST_FLAG(death_test_style) = "threadsafe"; /* the child starts a thread */
    }
};

} // namespace

TEST_F(exiting, holds_up_no_other_thread)
{
    EXPECT_EXIT(exit_with(await_other_thread, 10), testing::ExitedWithCode(7), "");
}

TEST_F(exiting, gives_up_once)
{
    EXPECT_EXIT(exit_with(settle_when_late, 0.01), testing::ExitedWithCode(0), "^late\n$");
}
