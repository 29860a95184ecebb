/* The soak's record, in memory that all its processes share, of every process, endpoint and send.
 * It outlives those that write in it, and its audit says what Weft has promised to deliver.
 *
 * Records are numbered from 1. A record is filled in before its number is sent to anyone, so one
 * that a kill leaves half written is never looked up. */
#ifndef TEST_NET_SOAK_LEDGER_H
#define TEST_NET_SOAK_LEDGER_H

#include "node.h"

#include <atomic>
#include <map>
#include <set>
#include <sys/mman.h>

namespace soak
{

constexpr size_t num_slots = 4;

enum class transports { all, tcp, udp };
enum class fate : uint8_t { starting, playing, exited, killed };
enum class opening : uint8_t { by_address, as_client, as_server };

enum class outcome : uint8_t {
    unknown,   /* under way, or failed: it may arrive or not */
    cancelled, /* by ucp_request_cancel(): it must not arrive */
    sent,      /* it must arrive, unless its sender is killed */
    shared     /* into shared memory: it must arrive even then */
};

inline const char *name_of(transports set)
{
    return (set == transports::all) ? "all" : (set == transports::tcp) ? "tcp" : "udp";
}

struct process_record {
    size_t     slot;
    transports uses;
    blob       address;
    region     memory;

    std::atomic<fate> state; /* changes before the process ends */

    /* For the newest process of each slot: its number, in the upper half, and how many endpoints
     * this process has made from its address. */
    std::atomic<uint64_t> num_made[num_slots];
};

struct ep_record {
    uint32_t owner;
    uint32_t peer; /* a server's end does not know it */
    opening  opened;
    uint32_t ordinal; /* among the owner's endpoints from the peer's address */

    std::atomic<uint32_t> counterpart; /* 0 until a stream or a reply endpoint has shown it */
    std::atomic<bool>     has_quit;    /* it was closed before its incoming stream had ended */

    /* In words of the stream: where the last send with each outcome ended, and how many came in. */
    std::atomic<uint32_t> num_sent, num_shared, num_read;
};

struct message_record {
    uint32_t             ep;
    bool                 wants_reply;
    std::atomic<outcome> result;
    std::atomic<bool>    has_arrived;
};

inline void *map_shared(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    EXPECT_NE(MAP_FAILED, memory) << strerror(errno);
    return memory;
}

/* An array that any process may add to. Only the part that is used takes memory. */
template <typename T> class table
{
  public:
    explicit table(size_t capacity) : m_capacity(std::min<size_t>(capacity, UINT32_MAX))
    {
        m_records = static_cast<T *>(map_shared(m_capacity * sizeof(T)));
    }

    uint32_t add()
    {
        uint32_t id = ++m_last;

        EXPECT_LT(id, m_capacity) << "the ledger is full";
        return id;
    }

    uint32_t last() const
    {
        return m_last;
    }

    T &operator[](uint32_t id) const
    {
        EXPECT_TRUE((id > 0) && (id <= m_last)) << "there is no record " << id;
        return m_records[id];
    }

  private:
    T                    *m_records;
    const size_t          m_capacity;
    std::atomic<uint32_t> m_last{0};
};

class ledger
{
  public:
    /* Has room for a run of that length, and lasts as long as the process. */
    static ledger *create(size_t seconds)
    {
        return new (map_shared(sizeof(ledger))) ledger(seconds + 1);
    }

    bool is_alive(uint32_t process) const
    {
        return processes[process].state == fate::playing;
    }

    /* How many endpoints `owner` has made from the address of `peer`, which is alive. */
    uint32_t num_made(uint32_t owner, uint32_t peer) const
    {
        uint64_t entry = processes[owner].num_made[processes[peer].slot];

        return ((entry >> 32) == peer) ? uint32_t(entry) : 0;
    }

    uint32_t add_ep(uint32_t owner, uint32_t peer, opening opened, uint32_t ordinal = 0)
    {
        uint32_t   id = eps.add();
        ep_record &ep = eps[id];

        ep.owner   = owner;
        ep.peer    = peer;
        ep.opened  = opened;
        ep.ordinal = ordinal;
        if (opened == opening::by_address) {
            auto &entry = processes[owner].num_made[processes[peer].slot];

            entry = std::max(entry.load(), (uint64_t(peer) << 32) | (ordinal + 1));
        }
        return id;
    }

    /* What was sent on the endpoint `from` has come out of `to`, so they must be a pair. */
    void check_pair(uint32_t from, uint32_t to)
    {
        ep_record &a = eps[from], &b = eps[to];

        EXPECT_TRUE(can_pair(a, b) && can_pair(b, a) && bind(a, to) && bind(b, from))
            << "what was sent on " << describe(from) << " came out of " << describe(to);
    }

    void note_arrival(uint32_t id, uint32_t receiver)
    {
        message_record &message = messages[id];
        uint32_t        meant   = receiver_of(eps[message.ep]);

        EXPECT_TRUE((meant == 0) || (meant == receiver))
            << "a message on " << describe(message.ep) << " reached process " << receiver;
        EXPECT_FALSE(message.has_arrived.exchange(true))
            << "a message on " << describe(message.ep) << " arrived twice";
    }

    /* Names something that should have arrived and has not, or returns "". Nobody may be playing.
     */
    std::string audit() const
    {
        std::map<uint32_t, std::set<uint32_t>> unheard; /* clients' ends, by their server */
        std::string                            missing;

        auto note = [&](uint32_t id, const std::string &what) {
            const ep_record &ep = eps[id];

            /* Its server may have closed the other end without ever learning whose that was. */
            if ((ep.opened == opening::as_client) && (ep.counterpart == 0) &&
                (!unheard[ep.peer].insert(id).second ||
                 (unheard[ep.peer].size() <= blind_closes(ep.peer)))) {
                return;
            }
            missing = what + " on " + describe(id);
        };

        const pair_index index = index_pairs();
        for (uint32_t id = 1; id <= messages.last(); ++id) {
            const message_record &message = messages[id];

            EXPECT_FALSE((message.result == outcome::cancelled) && message.has_arrived)
                << "a cancelled message on " << describe(message.ep) << " arrived";
            if (!message.has_arrived && is_owed(message) && !has_lost_reply_ep(message, index)) {
                note(message.ep, "message " + std::to_string(id));
            }
        }

        for (uint32_t id = 1; id <= eps.last(); ++id) {
            if (uint32_t count = words_missing(eps[id], index)) {
                note(id, std::to_string(count) + " words of the stream");
            }
        }
        return missing;
    }

    std::string describe(uint32_t id) const
    {
        static const char *const openings[] = {"from an address", "a client's", "a server's"};
        static const char *const fates[]    = {"starting", "alive", "exited", "killed"};
        const ep_record         &ep         = eps[id];

        auto name = [this](uint32_t process) {
            return (process == 0) ? "unknown"
                                  : std::to_string(process) + " (" +
                                        fates[int(processes[process].state.load())] + ", " +
                                        name_of(processes[process].uses) + ")";
        };
        return "endpoint " + std::to_string(id) + " (" + openings[int(ep.opened)] + ", ordinal " +
               std::to_string(ep.ordinal) + ") of process " + name(ep.owner) + " to process " +
               name(receiver_of(ep));
    }

    table<process_record> processes;
    table<ep_record>      eps;
    table<message_record> messages;

    std::atomic<uint32_t> seated[num_slots] = {}; /* the newest process of each slot */
    std::atomic<bool>     is_over{false};
    std::atomic<size_t>   succeeded{0}, failed{0};

  private:
    /* The endpoints from addresses, by their owner, peer and ordinal. */
    using pair_index = std::map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t>;

    explicit ledger(size_t seconds)
        : processes(seconds * 1000), eps(seconds * 100000), messages(seconds * 2000000)
    {
    }

    static bool can_pair(const ep_record &a, const ep_record &b)
    {
        if (a.opened == opening::as_server) {
            return b.opened == opening::as_client;
        }
        return (a.peer == b.owner) && (a.ordinal == b.ordinal) &&
               (b.opened == ((a.opened == opening::as_client) ? opening::as_server : a.opened));
    }

    static bool bind(ep_record &ep, uint32_t counterpart)
    {
        uint32_t known = 0;

        return ep.counterpart.compare_exchange_strong(known, counterpart) || (known == counterpart);
    }

    /* 0 for a server's end that has no known counterpart. */
    uint32_t receiver_of(const ep_record &ep) const
    {
        return (ep.counterpart != 0) ? eps[ep.counterpart].owner : ep.peer;
    }

    bool has_live_receiver(const ep_record &ep) const
    {
        return (receiver_of(ep) != 0) && is_alive(receiver_of(ep));
    }

    bool was_killed(const ep_record &ep) const
    {
        return processes[ep.owner].state == fate::killed;
    }

    size_t blind_closes(uint32_t server) const
    {
        size_t count = 0;

        for (uint32_t id = 1; id <= eps.last(); ++id) {
            const ep_record &ep = eps[id];

            count += (ep.owner == server) && (ep.opened == opening::as_server) && ep.has_quit &&
                     (ep.counterpart == 0);
        }
        return count;
    }

    /* A message is for a worker, so closing an endpoint there excuses its loss only if that ends
     * the connection, as it does for one that was made through a listener. */
    bool is_owed(const message_record &message) const
    {
        if (message.result < outcome::sent) {
            return false;
        }

        const ep_record &ep = eps[message.ep];
        return has_live_receiver(ep) && ((message.result == outcome::shared) || !was_killed(ep)) &&
               ((ep.opened == opening::by_address) || (ep.counterpart == 0) ||
                !eps[ep.counterpart].has_quit);
    }

    /* An active message that asks for a reply endpoint is for that endpoint too. */
    bool has_lost_reply_ep(const message_record &message, const pair_index &index) const
    {
        const ep_record &ep    = eps[message.ep];
        auto             found = index.find({ep.peer, ep.owner, ep.ordinal});

        return message.wants_reply && (ep.opened == opening::by_address) &&
               (found != index.end()) && eps[found->second].has_quit;
    }

    pair_index index_pairs() const
    {
        pair_index index;

        for (uint32_t id = 1; id <= eps.last(); ++id) {
            if (eps[id].opened == opening::by_address) {
                index[{eps[id].owner, eps[id].peer, eps[id].ordinal}] = id;
            }
        }
        return index;
    }

    /* A stream is for one endpoint, and closing that drops the rest. */
    uint32_t words_missing(const ep_record &ep, const pair_index &index) const
    {
        if ((ep.num_sent == 0) || !has_live_receiver(ep)) {
            return 0;
        }

        const uint32_t owed   = was_killed(ep) ? ep.num_shared : ep.num_sent;
        uint32_t       reader = ep.counterpart;

        if (auto found = index.find({ep.peer, ep.owner, ep.ordinal});
            (ep.opened == opening::by_address) && (found != index.end())) {
            reader = found->second;
        }
        if (reader == 0) {
            return owed;
        }
        return eps[reader].has_quit ? 0 : (owed - std::min<uint32_t>(owed, eps[reader].num_read));
    }
};

} // namespace soak

#endif
