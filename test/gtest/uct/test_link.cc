/* Links by themselves, for orders of events that the layers above cannot be made to produce. */
#include "link_node.h"

#include <ucs/sys/unix_sock.h>

#include <sys/resource.h>

using link_test::node;

TEST(uct_shm_link, a_send_on_a_link_that_a_sleeper_has_closed_costs_no_other_its_wake_up)
{
    node sleeper("posix", "memory"), dropped("posix", "memory"), kept("posix", "memory");

    ASSERT_TRUE(dropped.connect(sleeper));
    ASSERT_TRUE(kept.connect(sleeper));
    uct_link_close(sleeper.links[0]);
    ASSERT_TRUE(sleeper.arm());

    dropped.send();
    kept.send();
    EXPECT_TRUE(sleeper.wakes());
}

TEST(uct_ip_link, a_thread_that_polls_does_not_deafen_one_that_sleeps)
{
    for (const char *transport : {"tcp", "udp"}) {
        node sleeper(transport, "lo"), sender(transport, "lo");

        ASSERT_TRUE(sender.connect(sleeper));
        ASSERT_TRUE(sleeper.arm());
        for (unsigned count = 1; count <= 50; ++count) {
            sender.send();
            ASSERT_TRUE(sleeper.progress_until([&] { return sleeper.received == count; }));
        }

        sender.send();
        EXPECT_TRUE(sleeper.wakes()) << transport;
    }
}

TEST(uct_self_link, has_every_feature_although_it_says_no_hello)
{
    node alone("self", "memory");

    alone.handlers.features = 5;
    alone.start_connect(alone);
    ASSERT_TRUE(alone.progress_until([&] { return !alone.links.empty(); }));
    EXPECT_EQ(5u, alone.links[0]->features);
}

/* In a child, which gives up the privilege that lifts the limit. */
TEST(uct_shm_link, too_many_descriptors_in_flight_is_a_reason_to_try_again)
{
    auto run = [] {
        const rlimit limit = {256, 256};
        int          ends[2], fds[UCS_UNIX_MAX_FDS];

        if (geteuid() == 0) {
            ASSERT_EQ(0, setuid(65534));
        }
        ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &limit));
        ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));

        node a("posix", "memory"), b("posix", "memory");

        std::fill(std::begin(fds), std::end(fds), a.worker->wakeup.signal_fd);
        while (ucs_unix_send(ends[0], "", 1, fds, UCS_UNIX_MAX_FDS) == UCS_OK) {
        }
        ASSERT_EQ(ETOOMANYREFS, errno);

        a.start_connect(b);
        ASSERT_TRUE(a.progress_until([&] { return a.ending != UCS_OK; }));
        ASSERT_EQ(UCS_ERR_BUSY, a.ending);

        close(ends[1]);
        ASSERT_TRUE(a.connect(b));
    };

    EXPECT_EXIT((run(), _exit(HasFailure())), testing::ExitedWithCode(0), "");
}
