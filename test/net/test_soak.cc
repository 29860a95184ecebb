/* Processes connect, transfer, cancel and close at random, while the director stops them, kills
 * them, has them exit and replaces them. WEFT_SOAK_SEED and WEFT_SOAK_SECONDS set the run. A seed
 * fixes each process's settings and its dice, though not how the processes interleave. */
#include "process.h"
#include "soak_player.h"

namespace soak
{
namespace
{

uint64_t setting(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    char       *end;

    if (text == nullptr) {
        return fallback;
    }

    uint64_t value = strtoull(text, &end, 10);
    EXPECT_TRUE(isdigit(*text) && (*end == '\0')) << name << " must be a whole number: " << text;
    return value;
}

/* In each playing process. */
player                  *the_player;
std::vector<std::string> resting_sockets;

class director
{
  public:
    director(route way, uint64_t seed, size_t seconds)
        : m_site(way), m_ledger(ledger::create(seconds)), m_dice(seed)
    {
        for (size_t slot = 0; slot < num_slots; ++slot) {
            deal(slot);
        }
    }

    /* Stops a process for a while, or ends one, or both at once. The first process is never ended,
     * so that what leaks adds up and what hangs is noticed. */
    void disturb()
    {
        const size_t stopped = m_dice() % num_slots, ended = 1 + m_dice() % (num_slots - 1);
        const bool   stops = m_dice() % 2, exits = m_dice() % 2;
        const bool   ends = !stops || ((stopped != ended) && (m_dice() % 2));

        pause_for(m_dice() % 200 * 1e-3);
        if (stops) {
            m_seats[stopped]->stop();
            pause_for(m_dice() % 50 * 1e-3);
        }
        if (ends) {
            m_ledger->processes[m_ledger->seated[ended]].state =
                exits ? fate::exited : fate::killed;
            if (!exits) {
                m_seats[ended]->kill();
            }
        }

        /* An exit may wait for the process that is stopped. */
        if (stops) {
            pause_for(m_dice() % 50 * 1e-3);
            m_seats[stopped]->resume();
        }
        if (ends) {
            EXPECT_TRUE(!exits || (m_seats[ended]->reap() == 0)) << "an exit has failed";
            deal(ended);
        }

        m_num_stops += stops;
        m_num_exits += ends && exits;
        m_num_kills += ends && !exits;
    }

    void check_delivery()
    {
        m_ledger->is_over = true;
        for (auto &seat : m_seats) {
            seat->join();
        }

        const bool is_settled = repeat([](node &) { return the_player->settle(); },
                                       [this] { return m_ledger->audit().empty(); });
        EXPECT_EQ("", m_ledger->audit()) << "was sent with success, and has not arrived";
        EXPECT_TRUE(is_settled);
    }

    /* With every endpoint closed, every connection must go, though all the workers stay. */
    void check_leaks()
    {
        repeat(
            [](node &) {
                return the_player->wind_down() && (descriptors("socket:") == resting_sockets);
            },
            [] { return true; });

        for (auto &seat : m_seats) {
            seat->run([](node &) {
                EXPECT_EQ(resting_sockets, descriptors("socket:"));
                EXPECT_TRUE(the_player->wind_down());
                EXPECT_LE(descriptors("/memfd:weft-regions").size(), 1u);
                EXPECT_LE(descriptors("/memfd:weft").size(), 3u)
                    << "besides the pool, the region and the list of regions";
                delete the_player;
            });
        }
    }

    void report() const
    {
        dprintf(STDERR_FILENO,
                "%zu stops, %zu exits and %zu kills; %u endpoints and %u messages; %zu operations "
                "succeeded and %zu failed\n",
                m_num_stops, m_num_exits, m_num_kills, m_ledger->eps.last(),
                m_ledger->messages.last(), m_ledger->succeeded.load(), m_ledger->failed.load());
        EXPECT_GT(m_ledger->succeeded, m_ledger->failed / 10);
    }

  private:
    /* The first process has every transport, so that all the others can reach it. */
    void deal(size_t slot)
    {
        const uint32_t  id     = m_ledger->processes.add();
        process_record *record = &m_ledger->processes[id];
        setup           how;

        record->slot = slot;
        record->uses = ((slot == 0) || (m_dice() % 2)) ? transports::all
                       : (m_dice() % 2)                ? transports::tcp
                                                       : transports::udp;

        how.can_sleep                    = m_dice() % 2;
        how.env["UCX_LOG_LEVEL"]         = "fatal";
        how.env["UCX_TLS"]               = name_of(record->uses);
        how.env["UCX_POSIX_DIRECT_COPY"] = (m_dice() % 3) ? "y" : "n";
        m_seats[slot]                    = std::make_unique<process>(m_site.server_host, how);

        m_seats[slot]->run([id, record, is_shared = m_dice() % 2](node &n) {
            record->address = n.address();
            record->memory  = n.map(region_size, is_shared);
            n.listen(listener_of(id));
            resting_sockets = descriptors("socket:");
        });
        record->state          = fate::playing;
        m_ledger->seated[slot] = id;

        m_seats[slot]->start([book = m_ledger, id, seed = m_dice()](node &n) {
            the_player = new player(n, *book, id, seed);
            the_player->play();
        });
    }

    /* Has the processes take `step` in turn, until it returns true in all and `is_done` holds too.
     * Returns false if that takes too long. */
    template <typename F> bool repeat(F step, const std::function<bool()> &is_done)
    {
        for (const double end = now() + node::patience + 5; now() < end;) {
            bool all_agree = true;

            for (auto &seat : m_seats) {
                all_agree &= seat->run([step](node &n) {
                    n.idle(0.002);
                    return step(n);
                });
            }
            if (all_agree && is_done()) {
                return true;
            }
        }
        return false;
    }

    site                     m_site;
    ledger                  *m_ledger;
    std::mt19937_64          m_dice;
    std::unique_ptr<process> m_seats[num_slots];
    size_t                   m_num_stops = 0, m_num_exits = 0, m_num_kills = 0;
};

} // namespace

SCENARIO(soak, ends_with_no_hang_loss_wrong_byte_or_leak, each({medium::shm}, {meeting::address}))
{
    const uint64_t seed    = setting("WEFT_SOAK_SEED", 1);
    const uint64_t seconds = setting("WEFT_SOAK_SECONDS", 4);

    dprintf(STDERR_FILENO, "WEFT_SOAK_SEED=%lu\n", seed);
    limit_scenario(seconds + 90);

    director run(way, seed, seconds);
    for (const double end = now() + seconds; now() < end;) {
        run.disturb();
    }
    run.check_delivery();
    run.check_leaks();
    run.report();
}

} // namespace soak
