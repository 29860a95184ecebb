/* Message orders hold behind a transfer that is striped over two links. */
#include "fixture.h"

#include <fcntl.h>
#include <fstream>
#include <sched.h>

/* Each node has a network namespace. The thread stays in that of `a`, which makes every connection.
 */
class striped_ordering : public ordering
{
  protected:
    void SetUp() override
    {
        ordering::SetUp();
        m_outside = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
        if ((setns(m_outside, CLONE_NEWNET) != 0) || (unshare(CLONE_NEWNET) != 0)) {
            GTEST_SKIP() << "cannot make a network namespace: " << strerror(errno);
        }

        int near = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

        host = nullptr;
        setenv("UCX_NET_DEVICES", "all", 1);
        hints->tx_attr->msg_order = hints->rx_attr->msg_order =
            FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_SAW;

        ok(unshare(CLONE_NEWNET));
        int far = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
        for_each_link("ip link add eth$n type veth peer name eth$n netns /proc/" +
                      std::to_string(getpid()) + "/fd/" + std::to_string(near));
        for (int end : {near, far}) {
            ok(setns(end, CLONE_NEWNET));
            for_each_link("ip address add 10.0.$n." + std::to_string(1 + (end == far)) +
                          "/24 dev eth$n && ip link set eth$n up addrgenmode none && tc qdisc add "
                          "dev eth$n root tbf rate 1gbit burst 128kb latency 20ms");
        }
        for (int end : {far, near}) {
            ok(setns(end, CLONE_NEWNET));
            for_each_link("until ip link show eth$n | grep -q 'state UP'; do sleep 0.02; done");
            open_node((end == far) ? b : a);
            ::close(end);
        }

        a.peer = insert(a, name_of(&b.ep->fid));
        memory = bytes(size);
        open_region(b, memory, key);
    }

    void TearDown() override
    {
        ordering::TearDown();
        setenv("UCX_NET_DEVICES", "lo", 1);
        setns(m_outside, CLONE_NEWNET);
        ::close(m_outside);
    }

    static void for_each_link(const std::string &command)
    {
        ok(system(("PATH=$PATH:/sbin; for n in 0 1; do " + command + " || exit; done").c_str()));
    }

    /* The bytes that the less used link has carried away from `a`. */
    static size_t least_sent()
    {
        std::ifstream devices("/proc/thread-self/net/dev");
        size_t        least = SIZE_MAX, count = 0;

        for (std::string word; devices >> word;) {
            for (int column = 0; (word.rfind("eth", 0) == 0) && (column <= 8); ++column) {
                devices >> count;
                least = (column == 8) ? std::min(least, count) : least;
            }
        }
        return least;
    }

  private:
    int m_outside = -1;
};

INSTANTIATE_TEST_SUITE_P(, striped_ordering,
                         testing::Values(fabric_route{FI_EP_RDM, "tcp"},
                                         fabric_route{FI_EP_RDM, "udp"}),
                         testing::PrintToStringParamName());

TEST_P(striped_ordering, holds_for_short_and_long_accesses_and_for_sends)
{
    bytes first = pattern(size / 2, 5), second = pattern(size / 2, 6), third = pattern(size / 2, 7);

    for (int round = 0; least_sent() < size / 32; ++round) {
        require(round < 100, "writes take both links");
        read_sees_write(false);
    }
    write_replaces_write(true);
    write_spares_read(false);

    /* The first two lie apart, and so go at once. The third overlaps both. */
    uint64_t data = 0;
    for (auto [written, offset] :
         {std::pair{&first, 0ul}, {&second, size / 2}, {&third, size / 4}}) {
        ok(fi_writedata(a.ep, written->data(), size / 2, nullptr, ++data, a.peer, offset, key,
                        nullptr));
    }
    for (data = 1; data <= 3; ++data) {
        same(data, done(b.rx_cq, nullptr).data);
    }
    same(slice(first, 0, size / 4), slice(memory, 0, size / 4));
    same(third, slice(memory, size / 4, size / 2));
    same(slice(second, size / 4, size / 4), slice(memory, 3 * size / 4, size / 4));

    put(first, size / 2);
    signal_target();
    same(first, slice(memory, size / 2, size / 2));
    drain(a.tx_cq, 4);
}
