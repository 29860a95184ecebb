/* Processes connect, transfer, cancel and close at random, while the director kills and replaces
 * them. WEFT_SOAK_SEED and WEFT_SOAK_SECONDS set the run. A seed fixes each process's settings and
 * its dice, though not how the processes interleave. */
#include "process.h"

#include <atomic>
#include <list>
#include <random>
#include <sys/mman.h>
#include <utility>

namespace
{

constexpr size_t num_slots = 4, max_eps = 6, max_ops = 48, max_size = MiB, region_size = 4 * MiB;

/* What the director tells of the process in one slot. */
struct card {
    uint32_t life; /* counts all processes, from 1 */
    blob     address;
    region   memory;

    socket_address listener() const
    {
        return {"127.0.0.1", uint16_t(1024 + life % 30000)};
    }
};

/* In memory that all share. */
struct board {
    struct {
        std::atomic<uint32_t> life; /* 0 from before a kill until the next card is whole */
        card                  current;
    } slots[num_slots];

    std::atomic<bool>   is_over;
    std::atomic<size_t> succeeded, failed;
};

/* The use of one of the node's endpoints. */
struct channel {
    size_t     index;
    int        slot       = -1; /* unknown for one that was accepted */
    card       peer       = {};
    bool       by_address = false;
    ucp_rkey_h key        = nullptr;
    uint64_t   next_out = 0, next_in = 0; /* streams are words that count up */
    bool       is_reading = false;
};

struct job : operation {
    job(const char *kind, size_t size) : operation(size), kind(kind)
    {
    }

    const char              *kind;
    double                   started        = now();
    bool                     may_wait       = false; /* for something that may never be sent */
    bool                     is_cancellable = false;
    std::shared_ptr<channel> via;
    std::function<void()>    next; /* outside any callback, if it succeeded */
};

class player
{
  public:
    player(node &n, board &shared, uint64_t seed) : m_node(n), m_board(shared), m_dice(seed)
    {
        ucp_am_handler_param_t param = {};

        param.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                           UCP_AM_HANDLER_PARAM_FIELD_ARG;
        param.arg = this;
        param.cb  = [](void *self, const void *header, size_t header_length, void *data,
                      size_t length, const ucp_am_recv_param_t *param) {
            uint64_t label;

            EXPECT_EQ(sizeof(label), header_length);
            memcpy(&label, header, sizeof(label));
            return static_cast<player *>(self)->take_am(label, data, length, param->recv_attr);
        };
        EXPECT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(n.worker, &param));
    }

    void play()
    {
        while (!m_board.is_over) {
            if (m_jobs.size() < max_ops) {
                act();
            }
            if ((roll(3) == 0) || (m_jobs.size() >= max_ops)) {
                tend();
            }
        }
    }

    /* One step of taking what comes and closing what is open. Returns whether nothing is left. */
    bool wind_down()
    {
        tend();
        while (!m_channels.empty()) {
            close(m_channels.front(), 0);
        }
        for (job &j : m_jobs) {
            if (j.may_wait && !j.is_done()) {
                ucp_request_cancel(m_node.worker, j.request);
            }
        }
        return m_jobs.empty();
    }

  private:
    using channel_ptr = std::shared_ptr<channel>;

    size_t roll(size_t sides)
    {
        return m_dice() % sides;
    }

    size_t any_size()
    {
        return roll((max_size >> roll(21)) + 1);
    }

    /* A tag or a header, which tells the payload's length and is its seed. */
    uint64_t label_for(size_t size)
    {
        return (m_dice() << 32) | size;
    }

    static void check(const void *data, size_t length, uint64_t label)
    {
        EXPECT_EQ(uint32_t(label), length);
        EXPECT_TRUE(holds(data, length, label)) << "wrong bytes among " << length;
    }

    ucp_ep_h handle(const channel_ptr &c)
    {
        return m_node.eps[c->index].handle;
    }

    job &add(const char *kind, size_t size, const channel_ptr &via = nullptr)
    {
        m_jobs.emplace_back(kind, size).via = via;
        return m_jobs.back();
    }

    void act()
    {
        size_t choice = roll(100);

        if (m_channels.empty() || (choice < 3)) {
            return connect();
        }

        channel_ptr c = *std::next(m_channels.begin(), roll(m_channels.size()));
        if ((choice < 6) || (m_channels.size() > max_eps)) {
            close(c, roll(2) ? UCP_EP_CLOSE_FLAG_FORCE : 0);
        } else if (choice < 35) {
            send_tag(c);
        } else if (choice < 50) {
            send_am(c);
        } else if (choice < 65) {
            send_stream(c);
        } else if (choice < 78) {
            put(c);
        } else if (choice < 88) {
            post_recv();
        } else {
            cancel();
        }
    }

    void connect()
    {
        auto  c    = std::make_shared<channel>();
        auto &slot = m_board.slots[c->slot = roll(num_slots)];

        uint32_t life = slot.life;
        c->peer       = slot.current;
        std::atomic_thread_fence(std::memory_order_acquire);
        if ((life == 0) || (life != slot.life)) {
            return;
        }

        adopt_accepted();
        c->index      = m_num_seen++;
        c->by_address = roll(2);
        c->by_address ? m_node.connect(c->peer.address) : m_node.connect(c->peer.listener());
        EXPECT_EQ(UCS_OK, m_node.eps.back().error);
        m_channels.push_back(c);
    }

    void adopt_accepted()
    {
        for (; m_num_seen < m_node.eps.size(); ++m_num_seen) {
            if (m_node.eps[m_num_seen].handle != nullptr) {
                m_channels.push_back(std::make_shared<channel>(channel{m_num_seen}));
            } else {
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, m_node.eps[m_num_seen].error);
            }
        }
    }

    void close(channel_ptr c, uint32_t flags)
    {
        job                &j     = add(flags ? "forced close" : "close", 0, c);
        ucp_request_param_t param = j.for_send(flags);

        m_channels.remove(c);
        j.track(ucp_ep_close_nbx(std::exchange(m_node.eps[c->index].handle, nullptr), &param));
    }

    void send_tag(const channel_ptr &c)
    {
        job                &j     = add("tag send", any_size(), c);
        ucp_request_param_t param = j.for_send();
        uint64_t            label = label_for(j.size);

        fill(j.data.get(), j.size, label);
        j.is_cancellable = true;
        j.track((roll(4) ? ucp_tag_send_nbx : ucp_tag_send_sync_nbx)(handle(c), j.data.get(),
                                                                     j.size, label, &param));
    }

    job &add_tag_recv(size_t size)
    {
        job &j = add("tag receive", size);

        j.is_cancellable = true;
        j.on_success     = [](operation &op) {
            check(op.data.get(), op.info.length, op.info.sender_tag);
        };
        return j;
    }

    void post_recv()
    {
        if (std::count_if(m_jobs.begin(), m_jobs.end(), [](job &j) { return j.may_wait; }) < 16) {
            job                &j     = add_tag_recv(max_size);
            ucp_request_param_t param = j.for_tag_recv();

            j.may_wait = true;
            j.track(ucp_tag_recv_nbx(m_node.worker, j.data.get(), j.size, 0, 0, &param));
        }
    }

    void take_unexpected()
    {
        ucp_tag_recv_info_t info;

        while (ucp_tag_message_h message = ucp_tag_probe_nb(m_node.worker, 0, 0, 1, &info)) {
            job                &j     = add_tag_recv(info.length);
            ucp_request_param_t param = j.for_tag_recv();

            j.track(ucp_tag_msg_recv_nbx(m_node.worker, j.data.get(), j.size, message, &param));
        }
    }

    void cancel()
    {
        for (job &j : m_jobs) {
            if (j.is_cancellable && !j.is_done() && (roll(4) == 0)) {
                ucp_request_cancel(m_node.worker, j.request);
            }
        }
    }

    void send_am(const channel_ptr &c)
    {
        job                &j     = add("active message", any_size(), c);
        ucp_request_param_t param = j.for_send();
        uint64_t           &label = j.info.sender_tag = label_for(j.size);

        fill(j.data.get(), j.size, label);
        j.track(ucp_am_send_nbx(handle(c), 0, &label, sizeof(label), j.data.get(), j.size, &param));
    }

    ucs_status_t take_am(uint64_t label, void *data, size_t length, uint64_t attributes)
    {
        if (!(attributes & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
            check(data, length, label);
            return UCS_OK;
        }
        if (roll(8) == 0) {
            return UCS_OK; /* dropped */
        }

        job                &j     = add("active message's data", length);
        ucp_request_param_t param = j.for_data_recv();

        j.on_success = [label](operation &op) { check(op.data.get(), op.size, label); };
        j.track(ucp_am_recv_data_nbx(m_node.worker, data, j.data.get(), length, &param));
        return UCS_INPROGRESS;
    }

    void send_stream(const channel_ptr &c)
    {
        /* Data for an endpoint that its peer has yet to make keeps their connection open, so only
         * a process that will not see the end gets any. */
        if (c->by_address && (c->slot != num_slots - 1)) {
            return;
        }

        job                &j     = add("stream send", (any_size() / 64 + 1) * 8, c);
        ucp_request_param_t param = j.for_send();
        auto               *words = reinterpret_cast<uint64_t *>(j.data.get());

        std::generate_n(words, j.size / 8, [&] { return ++c->next_out; });
        j.track(ucp_stream_send_nbx(handle(c), words, j.size, &param));
    }

    void read_stream(const channel_ptr &c)
    {
        job                &j     = add("stream receive", (any_size() / 16 + 1) * 8, c);
        ucp_request_param_t param = j.for_data_recv(UCP_STREAM_RECV_FLAG_WAITALL);

        c->is_reading = j.may_wait = true;
        j.on_success               = [c](operation &op) {
            auto *words = reinterpret_cast<const uint64_t *>(op.data.get());

            /* An endpoint from an address may meet one that had another counterpart before. */
            if (c->by_address && (c->next_in == 0)) {
                c->next_in = words[0] - 1;
            }
            EXPECT_TRUE(std::all_of(words, words + op.size / 8,
                                                  [&](uint64_t word) { return word == ++c->next_in; }));
            c->is_reading = false;
        };
        j.track(ucp_stream_recv_nbx(handle(c), j.data.get(), j.size, &j.info.length, &param));
    }

    /* A place in a region is only ever given one value, so writers need not take turns. */
    void put(const channel_ptr &c)
    {
        if ((c->slot < 0) ||
            ((c->key == nullptr) &&
             (ucp_ep_rkey_unpack(handle(c), c->peer.memory.key.bytes, &c->key) != UCS_OK))) {
            return;
        }

        job                &j      = add("put", any_size(), c);
        ucp_request_param_t param  = j.for_send();
        const size_t        offset = roll(region_size - j.size), size = j.size;

        fill(j.data.get(), size, offset);
        j.track(ucp_put_nbx(handle(c), j.data.get(), size, c->peer.memory.address + offset, c->key,
                            &param));

        job &flush = add("flush", 0, c);
        param      = flush.for_send();
        flush.next = [=] { get(c, offset, size); };
        flush.track(ucp_ep_flush_nbx(handle(c), &param));
    }

    void get(const channel_ptr &c, size_t offset, size_t size)
    {
        if (handle(c) != nullptr) {
            job                &j     = add("get", size, c);
            ucp_request_param_t param = j.for_send();

            j.on_success = [=](operation &op) { EXPECT_TRUE(holds(op.data.get(), size, offset)); };
            j.track(ucp_get_nbx(handle(c), j.data.get(), size, c->peer.memory.address + offset,
                                c->key, &param));
        }
    }

    bool is_alive(const channel &c)
    {
        return m_board.slots[c.slot].life == c.peer.life;
    }

    void retire(job &j)
    {
        ++((j.status == UCS_OK) ? m_board.succeeded : m_board.failed);
        EXPECT_TRUE((j.status == UCS_OK) || (j.status == UCS_ERR_CANCELED) ||
                    (j.status == UCS_ERR_CONNECTION_RESET) ||
                    ((j.via != nullptr) && (j.via->slot >= 0) && !is_alive(*j.via)))
            << j.kind << ": " << ucs_status_string(j.status);
        if ((j.status == UCS_OK) && j.next) {
            j.next();
        }

        j.next       = nullptr;
        j.on_success = nullptr;
        if ((j.via.use_count() == 1) && (j.via->key != nullptr)) {
            ucp_rkey_destroy(j.via->key);
        }
    }

    void tend()
    {
        if ((ucp_worker_progress(m_node.worker) == 0) && (m_jobs.size() >= max_ops)) {
            m_node.idle(1e-4);
        }
        adopt_accepted();
        take_unexpected();

        for (const channel_ptr &c : std::list(m_channels)) {
            ucs_status_t error = m_node.eps[c->index].error;

            if (error != UCS_OK) {
                /* Only through a listener does the peer's close end an endpoint. */
                EXPECT_FALSE(c->by_address && is_alive(*c)) << ucs_status_string(error);
                close(c, roll(2) ? UCP_EP_CLOSE_FLAG_FORCE : 0);
            } else if (!c->is_reading) {
                read_stream(c);
            }
        }

        const double overdue = now() - node::patience;
        for (auto j = m_jobs.begin(); j != m_jobs.end();) {
            if (j->is_done()) {
                retire(*j);
                j = m_jobs.erase(j);
            } else {
                EXPECT_TRUE(j->may_wait || (j->started > overdue)) << "a " << j->kind << " hangs";
                ++j;
            }
        }
    }

    node                  &m_node;
    board                 &m_board;
    std::mt19937_64        m_dice;
    std::list<channel_ptr> m_channels;
    std::list<job>         m_jobs;
    size_t                 m_num_seen = 0; /* of the node's endpoints */
};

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

void deal(std::unique_ptr<process> &seat, const site &s, board *shared, size_t slot,
          std::mt19937_64 &dice)
{
    static uint32_t lives;
    setup           how;

    how.can_sleep                    = dice() % 2;
    how.env["UCX_LOG_LEVEL"]         = "fatal";
    how.env["UCX_TLS"]               = (dice() % 3) ? "all" : "tcp";
    how.env["UCX_POSIX_DIRECT_COPY"] = (dice() % 3) ? "y" : "n";
    seat                             = std::make_unique<process>(s.server_host, how);

    shared->slots[slot].current = seat->run([life = ++lives, is_shared = dice() % 2](node &n) {
        card own = {life, n.address(), n.map(region_size, is_shared)};

        n.listen(own.listener());
        resting_sockets = descriptors("socket:");
        return own;
    });
    shared->slots[slot].life    = lives;

    seat->start([shared, seed = dice()](node &n) {
        the_player = new player(n, *shared, seed);
        the_player->play();
    });
}

} // namespace

SCENARIO(soak, ends_with_no_hang_wrong_byte_or_leak, each({medium::shm}, {meeting::address}))
{
    const uint64_t                        seed    = setting("WEFT_SOAK_SEED", 1);
    const uint64_t                        seconds = setting("WEFT_SOAK_SECONDS", 4);
    std::mt19937_64                       dice(seed);
    site                                  s(way);
    std::vector<std::unique_ptr<process>> seats(num_slots);
    size_t                                kills = 0;

    void *memory =
        mmap(nullptr, sizeof(board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    auto *shared = new (memory) board();

    dprintf(STDERR_FILENO, "WEFT_SOAK_SEED=%lu\n", seed);
    limit_scenario(seconds + 60);
    for (size_t slot = 0; slot < num_slots; ++slot) {
        deal(seats[slot], s, shared, slot, dice);
    }

    /* The first is spared, so that what leaks adds up and what hangs is noticed. */
    for (const double end = now() + seconds; now() < end; ++kills) {
        size_t slot = 1 + dice() % (num_slots - 1);

        pause_for(dice() % 300 * 1e-3);
        shared->slots[slot].life = 0;
        seats[slot]->kill();
        deal(seats[slot], s, shared, slot, dice);
    }

    shared->slots[num_slots - 1].life = 0;
    seats.back()->kill();
    seats.pop_back();
    shared->is_over = true;
    for (auto &seat : seats) {
        seat->join();
    }

    /* With every endpoint closed, every connection must go, though all the workers stay. */
    bool is_clean = false;
    for (const double end = now() + node::patience + 5; !is_clean && (now() < end);) {
        is_clean = true;
        for (auto &seat : seats) {
            is_clean &= seat->run([](node &n) {
                n.idle(0.002);
                return the_player->wind_down() && (descriptors("socket:") == resting_sockets);
            });
        }
    }

    for (auto &seat : seats) {
        seat->run([](node &) {
            EXPECT_EQ(resting_sockets, descriptors("socket:"));
            EXPECT_TRUE(the_player->wind_down());
            EXPECT_LE(descriptors("/memfd:weft").size(), 2u) << "besides the pool and the region";
            delete the_player;
        });
    }
    dprintf(STDERR_FILENO, "%zu kills; %zu operations succeeded and %zu failed\n", kills,
            shared->succeeded.load(), shared->failed.load());
    EXPECT_GT(shared->succeeded, shared->failed / 10);
}
