/* How much a short message may find queued ahead of it. */
#include "process.h"

#include <sstream>

/* The bytes that have left the calling process's host. */
static size_t transmitted()
{
    std::string        devices = read_file("/proc/self/net/dev");
    std::istringstream row(devices.substr(devices.find(" eth0:") + 6));
    size_t             count = 0;

    for (int column = 0; column <= 8; ++column) {
        row >> count;
    }
    return count;
}

/* It counts bytes and not time, so the machine's load does not matter. */
SCENARIO(queues, a_short_message_waits_under_100_ms_behind_a_long_one_at_1_gbit,
         each({medium::ipv4, medium::udp}, {meeting::address}))
{
    constexpr size_t size = 32 * MiB, bytes_in_100_ms = 12'500'000;
    static size_t    placed;
    site             s(way);

    /* Send buffers as large as on a host that is tuned for long, fast paths. */
    s.client_host().shell("tc qdisc add dev eth0 root tbf rate 1gbit burst 256kb latency 5ms && "
                          "echo 4096 67108864 67108864 >/proc/sys/net/ipv4/tcp_wmem");

    process server(s.server_host, s.settings()), client(s.client_host(), s.settings());

    s.connect(client, server);
    server.run([](node &n) {
        operation &payload = n.recv(1, size);

        memset(payload.data.get(), 0, size);
        n.recv(2, 8).on_success = [&payload](operation &) {
            for (placed = size; !payload.is_done() && (placed > 0); --placed) {
                if (payload.data[placed - 1] != 0) {
                    break;
                }
            }
        };
    });

    server.start([](node &n) { n.finish_all(); });
    size_t left_before = client.run([](node &n) {
        n.send(0, 1, size);
        n.look_until([] { return transmitted() > 2 * MiB; });

        size_t left = transmitted();
        n.send(0, 2, 8);
        n.finish_all();
        return left;
    });
    server.join();

    size_t arrived_before = server.run([](node &) { return placed; });
    EXPECT_LT(arrived_before, left_before + bytes_in_100_ms * 3 / 4);
}
