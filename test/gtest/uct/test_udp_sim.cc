/* The reliability logic of UDP on a simulated network, whose every choice follows from a seed.
 * WEFT_SIM_SEEDS sets how many seeds are run, and WEFT_SIM_FIRST_SEED the first. */
#include <uct/udp/udp_conn.h>

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <memory>
#include <random>

namespace
{

constexpr ucs_time_t usec = UCS_NSEC_PER_USEC, msec = UCS_NSEC_PER_MSEC, sec = UCS_NSEC_PER_SEC;
constexpr size_t     KiB = 1024, MAX_WRITE = 4 * KiB;

/* What every stream carries, over and over. Its length is a prime, so no shift goes unnoticed. */
const std::string &content()
{
    static const std::string bytes = [] {
        std::minstd_rand random(1);
        std::string      text(65521, 0);

        std::generate(text.begin(), text.end(), [&] { return random() >> 8; });
        return text + text;
    }();

    return bytes;
}

const char *content_at(uint64_t position)
{
    return content().data() + position % (content().size() / 2);
}

struct weather {
    double     loss = 0, duplication = 0, reordering = 0;
    ucs_time_t delay = 50 * usec, jitter = 0;
    ucs_time_t outage_start = 0, outage_end = 0;
    size_t     mtu           = 1472;
    ucs_time_t mtu_falls_at  = UCS_TIME_INFINITY; /* to 1,000 bytes, with no word to the sender */
    ucs_time_t time_per_kib  = 0;                 /* at a bottleneck that all senders share, */
    ucs_time_t longest_queue = UCS_TIME_INFINITY; /* and which drops what would wait longer */
};

struct side {
    side(size_t ring_size, ucs_time_t now)
        : limits{ring_size, sec, 300 * sec}, memory(new uint8_t[2 * ring_size + MAX_WRITE])
    {
        uct_udp_conn_init(&conn, &limits, memory.get(), ring_size, 4 * KiB, now);
    }

    void take(const uint8_t *bytes, size_t length)
    {
        is_intact = is_intact && (memcmp(bytes, content_at(received), length) == 0);
        received += length;
    }

    uct_udp_limits_t           limits;
    std::unique_ptr<uint8_t[]> memory;
    uct_udp_conn_t             conn    = {};
    side                      *peer    = nullptr;
    uint64_t                   to_send = 0, written = 0, received = 0, repeated = 0, probes = 0;
    ucs_time_t                 busy_until    = 0; /* it stores what arrives, and reads nothing */
    ucs_time_t                 stopped_until = 0;
    bool                       is_intact = true, is_dead = false;
};

class network
{
  public:
    explicit network(unsigned seed, const weather &conditions = {})
        : sky(conditions), random(seed + 1)
    {
    }

    size_t below(size_t limit)
    {
        return random() % limit;
    }

    /* Returns one end of a new connection. */
    side &connect(size_t ring_size)
    {
        side &a = sides.emplace_back(ring_size, now), &b = sides.emplace_back(ring_size, now);

        a.peer = &b;
        b.peer = &a;
        return a;
    }

    /* Until every byte is read and acknowledged, or a side gives up. Returns whether the former. */
    bool run(ucs_time_t duration = 600 * sec)
    {
        for (const ucs_time_t end = now + duration; now < end;) {
            ucs_time_t next    = m_wire.empty() ? end : std::min(end, m_wire.begin()->first);
            bool       is_done = true;

            for (side &s : sides) {
                next = std::min(next, step(s));
                if (s.is_dead) {
                    return false;
                }
                is_done = is_done && (s.peer->received == s.to_send) && (s.written == s.to_send) &&
                          (s.conn.tx.acked == s.conn.tx.tail);
            }
            if (is_done && stops_when_done) {
                return true;
            }

            now = std::max(now, m_wire.empty() ? next : std::min(next, m_wire.begin()->first));
            deliver();
        }
        return false;
    }

    weather          sky;
    ucs_time_t       now = sec;
    std::deque<side> sides;
    bool             stops_when_done = true;

  private:
    struct datagram {
        side       *to;
        std::string bytes;
    };

    bool chance(double probability)
    {
        return (probability > 0) && (below(10000) < probability * 10000);
    }

    void write(side &s)
    {
        while ((s.written < s.to_send) && (uct_udp_conn_room(&s.conn) >= MAX_WRITE)) {
            size_t length = std::min<size_t>(1 + below(MAX_WRITE), s.to_send - s.written);

            if (chance(0.5)) {
                memcpy(uct_udp_conn_reserve(&s.conn), content_at(s.written), length);
                uct_udp_conn_commit(&s.conn, length);
            } else {
                uct_udp_conn_write(&s.conn, content_at(s.written), length);
            }
            s.written += length;
            if (length < MAX_WRITE / 8) {
                transmit(s);
            }
        }
    }

    void read(side &s)
    {
        const uint8_t *bytes;

        while (size_t length = std::min(uct_udp_conn_peek(&s.conn, &bytes), 1 + below(32 * KiB))) {
            s.take(bytes, length);
            uct_udp_conn_consume(&s.conn, length);
        }
    }

    void launch(side &from, const std::string &bytes)
    {
        ucs_time_t departure = now;

        if (chance(sky.loss) || ((now >= sky.outage_start) && (now < sky.outage_end)) ||
            ((now >= sky.mtu_falls_at) && (bytes.size() > 1000))) {
            return;
        }
        if ((sky.time_per_kib > 0) && (from.to_send > 0)) {
            if (m_bottleneck_free > now + sky.longest_queue) {
                return;
            }
            m_bottleneck_free =
                std::max(m_bottleneck_free, now) + sky.time_per_kib * bytes.size() / KiB;
            departure = m_bottleneck_free;
        }

        do {
            m_wire.emplace(departure + sky.delay +
                               (chance(sky.reordering) ? below(sky.jitter + 1) : 0),
                           datagram{from.peer, bytes});
        } while (chance(sky.duplication));
    }

    void transmit(side &s)
    {
        uct_udp_run_t run;

        while (uct_udp_conn_plan(&s.conn, now, &run)) {
            if (UCT_UDP_HEADER_SIZE + std::min(run.length, run.segment) > sky.mtu) {
                uct_udp_path_limit_datagram(&s.conn.path, sky.mtu, now);
                continue;
            }

            /* The kernel may take only some. */
            unsigned count = chance(0.1) ? (1 + below(run.count)) : run.count;

            for (unsigned i = 0; i < count; ++i) {
                uint8_t header[UCT_UDP_HEADER_SIZE];
                size_t  length = uct_udp_run_pack(&run, i, header);

                launch(s, std::string((char *)header, sizeof(header))
                              .append((const char *)run.body + i * run.segment, length));
                s.repeated += run.is_repair ? length : 0;
            }
            s.probes += (run.header.kind == UCT_UDP_DATA) && (run.length == 0);
            uct_udp_conn_sent(&s.conn, &run, count, now);
        }
    }

    /* Returns when the side next has something to do. A timer runs only when it said. */
    ucs_time_t step(side &s)
    {
        if (now < s.stopped_until) {
            return s.stopped_until;
        }
        if (now >= uct_udp_conn_deadline(&s.conn)) {
            s.is_dead = (uct_udp_conn_expire(&s.conn, now) != UCS_OK);
        }
        if (now >= s.busy_until) {
            read(s);
        }
        write(s);
        transmit(s);

        ucs_time_t deadline = uct_udp_conn_deadline(&s.conn);

        s.is_intact = s.is_intact && (deadline > now); /* or its caller would spin */
        return std::min(std::max(deadline, now + 1),
                        (s.busy_until > now) ? s.busy_until : UCS_TIME_INFINITY);
    }

    void deliver()
    {
        while (!m_wire.empty() && (m_wire.begin()->first <= now)) {
            auto             entry = m_wire.extract(m_wire.begin());
            side            &s     = *entry.mapped().to;
            const auto      *bytes = (const uint8_t *)entry.mapped().bytes.data();
            uct_udp_header_t header;

            if (now < s.stopped_until) {
                entry.key() = s.stopped_until;
                m_wire.insert(std::move(entry));
                continue;
            }

            ASSERT_TRUE(uct_udp_header_parse(&header, bytes, entry.mapped().bytes.size()));
            bytes += UCT_UDP_HEADER_SIZE;
            if (uct_udp_conn_input(&s.conn, &header, bytes, (now >= s.busy_until) && chance(0.9),
                                   now) == UCT_UDP_IN_PLACE) {
                s.take(bytes, header.length);
            }
        }
    }

    std::minstd_rand                    random;
    std::multimap<ucs_time_t, datagram> m_wire;
    ucs_time_t                          m_bottleneck_free = 0;
};

unsigned setting(const char *variable, unsigned otherwise)
{
    return (getenv(variable) != nullptr) ? strtoul(getenv(variable), nullptr, 10) : otherwise;
}

weather make_weather(network &net)
{
    weather sky;

    sky.loss        = net.below(4) ? (net.below(31) / 100.0) : 0;
    sky.duplication = net.below(2) ? (net.below(31) / 100.0) : 0;
    sky.reordering  = net.below(2) ? (net.below(31) / 100.0) : 0;
    sky.delay       = usec << net.below(17);
    sky.jitter      = sky.delay << net.below(6);
    sky.mtu         = net.below(4) ? 1472 : (UCT_UDP_MIN_DATAGRAM + net.below(12 * KiB));
    if (net.below(3) == 0) {
        sky.outage_start = net.now + net.below(10 * sky.delay);
        sky.outage_end   = sky.outage_start + (msec << net.below(15));
    }
    if (net.below(8) == 0) {
        sky.mtu_falls_at = net.now + net.below(10 * sky.delay);
    }
    return sky;
}

/* Bytes a second that one sender moves through a link of 10 Gb/s. */
double goodput(double loss)
{
    network net(1, {.loss = loss, .delay = 25 * usec, .time_per_kib = 820, .longest_queue = msec});
    side   &sender = net.connect(2048 * KiB);

    sender.to_send = 16384 * KiB;
    EXPECT_TRUE(net.run());
    return sender.to_send / ucs_time_to_sec(net.now - sec);
}

} // namespace

TEST(udp_simulator, every_byte_arrives_once_and_in_order_in_any_weather)
{
    const unsigned first = setting("WEFT_SIM_FIRST_SEED", 0);

    for (unsigned seed = first; seed < first + setting("WEFT_SIM_SEEDS", 2000); ++seed) {
        network net(seed * 2654435761u);
        side   &a = net.connect((8 * KiB) << net.below(6)), &b = *a.peer;

        net.sky      = make_weather(net);
        a.to_send    = 66 * KiB + net.below(32 * KiB);
        b.to_send    = net.below(2) ? net.below(a.to_send) : 0;
        b.busy_until = net.below(4) ? 0 : (net.now + (msec << net.below(15)));

        ASSERT_TRUE(net.run()) << "seed " << seed;
        ASSERT_TRUE(a.is_intact && b.is_intact) << "seed " << seed;
        ASSERT_LT(uint32_t(a.conn.tx.tail), uint32_t(UCT_UDP_FIRST_POSITION)) << "no wrap-around";
    }
}

TEST(udp_simulator, more_gaps_than_an_acknowledgement_holds_are_all_repaired)
{
    network net(1, {.delay = msec});
    side   &sender = net.connect(2048 * KiB);

    sender.to_send = 4096 * KiB;
    ASSERT_TRUE(net.run());
    net.sky.loss = 0.3;
    sender.to_send *= 2;
    net.run(msec + usec);
    EXPECT_EQ(UCT_UDP_MAX_RANGES, sender.peer->conn.early.count);
    ASSERT_TRUE(net.run());
    EXPECT_TRUE(sender.peer->is_intact);
}

TEST(udp_simulator, a_peer_that_is_busy_or_stopped_for_a_minute_is_sent_nothing_twice)
{
    for (bool is_stopped : {false, true}) {
        network net(1);
        side   &sender = net.connect(128 * KiB);

        sender.to_send                                                      = 1024 * KiB;
        (is_stopped ? sender.peer->stopped_until : sender.peer->busy_until) = net.now + 60 * sec;
        ASSERT_TRUE(net.run());
        EXPECT_TRUE(sender.peer->is_intact);
        EXPECT_EQ(0u, sender.repeated);
        EXPECT_LT(sender.probes, 160u);
        EXPECT_LT(net.now, sec + 61 * sec);
    }
}

TEST(udp_simulator, silence_is_death_after_the_timeout_and_a_suspended_job_is_not_silent)
{
    network net(1);
    side   &a = net.connect(8 * KiB);

    net.stops_when_done = false;
    net.run(10 * sec);
    a.stopped_until       = net.now + 3600 * sec;
    a.peer->stopped_until = a.stopped_until + 10 * sec;
    net.run(3700 * sec);
    ASSERT_FALSE(a.is_dead || a.peer->is_dead);

    const ucs_time_t start = net.now;

    net.sky.loss = 1;
    net.run();
    EXPECT_TRUE(a.is_dead || a.peer->is_dead);
    EXPECT_NEAR(301, ucs_time_to_sec(net.now - start), 2);
}

TEST(udp_simulator, one_datagram_in_a_hundred_lost_leaves_over_half_the_bandwidth)
{
    double clear = goodput(0);

    EXPECT_GT(clear, 1.1e9);
    EXPECT_GT(goodput(0.01), clear / 2);
}

TEST(udp_simulator, sixteen_senders_fill_a_bottleneck_and_share_it_fairly)
{
    for (ucs_time_t queue : {msec, 4 * msec}) {
        network net(1, {.delay = 25 * usec, .time_per_kib = 8200, .longest_queue = queue});
        double  sum = 0, squares = 0;

        for (int i = 0; i < 16; ++i) {
            net.connect(512 * KiB).to_send = UINT64_MAX;
        }
        net.run(400 * msec);

        for (const side &s : net.sides) {
            sum += s.received;
            squares += double(s.received) * s.received;
        }
        EXPECT_GT(sum, 0.9 * 50e6) << "queue " << queue;
        EXPECT_GT(sum * sum / (16 * squares), 0.9) << "Jain's index, queue " << queue;
    }
}

TEST(udp_simulator, random_headers_are_refused_or_stay_within_the_rings)
{
    network net(1);
    side   &a       = net.connect(8 * KiB);
    auto    near    = [&](uint64_t value) { return uint32_t(value + net.below(20000) - 10000); };
    size_t  refused = 0;

    a.to_send = UINT64_MAX;
    for (int i = 0; i < 20000; ++i) {
        uint32_t         body[UCT_UDP_MAX_RANGES * 4];
        uct_udp_header_t header = {.kind  = uint8_t(1 + net.below(2)),
                                   .flags = uint8_t(net.below(4) << 4),
                                   .delay = uint8_t(net.below(256)),
                                   .length =
                                       uint16_t(4 * net.below(net.below(2) ? 6 : std::size(body))),
                                   .serial = near(a.conn.rx.serial),
                                   .offset = near(a.conn.rx.next),
                                   .ack    = near(a.conn.tx.acked),
                                   .echo   = near(a.conn.tx.serial),
                                   .window = near(0)};

        std::generate_n(body, header.length / 4, [&] { return near(a.conn.tx.next); });
        refused +=
            (uct_udp_conn_input(&a.conn, &header, (uint8_t *)body, 0, net.now) == UCT_UDP_INVALID);
        net.run(20 * usec);
        ASSERT_LE(a.conn.rx.next - a.conn.rx.read, 8 * KiB);
        ASSERT_TRUE((a.conn.tx.acked <= a.conn.tx.next) && (a.conn.tx.next <= a.conn.tx.tail));
    }
    EXPECT_GT(refused, 1000u);
    EXPECT_LT(refused, 19000u);
}

TEST(udp_wire, a_header_has_these_bytes_and_is_refused_at_any_other_length)
{
    const uint8_t    wire[] = {0x11, 3, 2, 0, 4, 0, 0, 0, 8, 7, 6, 5, 4, 3, 2,   1,   5,  0,
                               0,    0, 6, 0, 0, 0, 7, 0, 0, 0, 0, 1, 0, 0, 'h', 'i', '!'};
    uct_udp_header_t header;
    uint8_t          again[UCT_UDP_HEADER_SIZE];

    for (size_t size = 0; size <= sizeof(wire); ++size) {
        EXPECT_EQ(size == 34, uct_udp_header_parse(&header, wire, size));
    }
    EXPECT_EQ(
        std::make_tuple(UCT_UDP_DATA, UCT_UDP_URGENT, 3, 4u, 0x0102030405060708u, 5u, 6u, 7u, 256u),
        std::make_tuple(header.kind, header.flags, header.delay, header.serial, header.key,
                        header.offset, header.ack, header.echo, header.window));
    uct_udp_header_pack(&header, again);
    EXPECT_EQ(0, memcmp(wire, again, sizeof(again)));
}
