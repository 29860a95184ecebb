/* One process of the soak. It acts at random, checks all that it receives, and writes in the ledger
 * what it has sent and received. */
#ifndef TEST_NET_SOAK_PLAYER_H
#define TEST_NET_SOAK_PLAYER_H

#include "soak_ledger.h"

#include <list>
#include <random>
#include <utility>

namespace soak
{

constexpr size_t max_eps = 6, max_ops = 48, max_size = MiB, region_size = 4 * MiB;

inline socket_address listener_of(uint32_t process)
{
    return {"127.0.0.1", uint16_t(1024 + process % 30000)};
}

/* The use of one of the node's endpoints. */
struct channel {
    size_t     index; /* in the node */
    uint32_t   id;    /* in the ledger */
    ep_record &record;
    bool       is_unused    = false; /* nothing is ever done with it but the close */
    bool       follows_peer = false; /* it is closed as soon as its counterpart is */
    ucp_rkey_h key          = nullptr;

    /* A stream's words hold the sender's endpoint in their upper half, and count up in the lower.
     */
    uint32_t              num_written = 0;
    std::vector<uint64_t> inbox       = {};
    bool                  is_reading = false, has_ended = false;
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
    std::function<void()>    next; /* outside any callback, once it is done */
};

class player
{
  public:
    player(node &n, ledger &book, uint32_t self, uint64_t seed)
        : m_node(n), m_ledger(book), m_self(self), m_dice(seed)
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
            return static_cast<player *>(self)->take_am(label, data, length, *param);
        };
        EXPECT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(n.worker, &param));
    }

    /* Until the soak is over, or the director has it exit. */
    void play()
    {
        while (!m_ledger.is_over) {
            if (m_ledger.processes[m_self].state == fate::exited) {
                exit(EXIT_SUCCESS);
            }
            if (m_jobs.size() < max_ops) {
                act();
            }
            if ((roll(3) == 0) || (m_jobs.size() >= max_ops)) {
                tend();
            }
        }
    }

    /* One step of taking what is still to come, which includes making the counterparts of all its
     * peers' endpoints. Returns whether its own sends are done. */
    bool settle()
    {
        while (catch_up()) {
        }
        tend();

        /* A receive that waits for more would keep the end of its stream from the ledger. */
        for (job &j : m_jobs) {
            if (j.may_wait && (j.via != nullptr) && !j.is_done()) {
                ucp_request_cancel(m_node.worker, j.request);
            }
        }
        return std::all_of(m_jobs.begin(), m_jobs.end(), [](job &j) { return j.may_wait; });
    }

    /* One step of taking what comes and closing what is open. Returns whether nothing is left. */
    bool wind_down()
    {
        tend();
        while (!m_channels.empty()) {
            close(m_channels.front(), false);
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
            return connect_anywhere();
        }

        channel_ptr c = *std::next(m_channels.begin(), roll(m_channels.size()));
        if ((choice < 6) || (m_channels.size() > max_eps) || c->is_unused) {
            leave(c);
        } else if (choice < 9) {
            catch_up();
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

    /* Endpoints. */

    channel_ptr add_channel(uint32_t id)
    {
        auto c = std::make_shared<channel>(channel{m_num_seen++, id, m_ledger.eps[id]});

        c->follows_peer = roll(2);
        return m_channels.emplace_back(c);
    }

    void connect_anywhere()
    {
        const uint32_t peer = m_ledger.seated[roll(num_slots)];

        if ((peer == 0) || !shares_transport(peer)) {
            return;
        }

        if (roll(2)) {
            adopt_accepted();
            add_channel(m_ledger.add_ep(m_self, peer, opening::as_client));
            EXPECT_EQ(UCS_OK, m_node.connect(listener_of(peer)).error);
        } else if (roll(4)) {
            connect(peer);
        } else {
            connect_unused(peer);
        }
    }

    bool shares_transport(uint32_t peer)
    {
        const transports own = m_ledger.processes[m_self].uses, its = m_ledger.processes[peer].uses;

        return (own == its) || (own == transports::all) || (its == transports::all);
    }

    channel_ptr connect(uint32_t peer, bool handles_errors = true)
    {
        const uint32_t ordinal = m_num_made[peer]++;

        adopt_accepted();
        channel_ptr c = add_channel(m_ledger.add_ep(m_self, peer, opening::by_address, ordinal));
        EXPECT_EQ(UCS_OK, m_node.connect(m_ledger.processes[peer].address, handles_errors).error);

        /* A reply endpoint that came early becomes this one, unless its connection has ended. */
        if (auto early = m_early.extract({peer, ordinal}); early && (early.mapped() != handle(c))) {
            EXPECT_FALSE(m_ledger.is_alive(peer))
                << m_ledger.describe(c->id) << " is not the one that was given for replies";
            m_strays.insert(early.mapped());
        }
        return c;
    }

    /* With error handling it connects at once. Without, it lies dormant if there is no session. */
    void connect_unused(uint32_t peer)
    {
        channel_ptr c = connect(peer, roll(2));

        c->is_unused = true;
        if (roll(2)) {
            close(c, roll(2));
        }
    }

    /* Makes one counterpart that a peer's endpoint lacks, even if that peer has ended. Returns
     * whether there was one to make. */
    bool catch_up()
    {
        for (uint32_t peer = m_ledger.processes.last(); peer > 0; --peer) {
            if (m_ledger.num_made(peer, m_self) > m_num_made[peer]) {
                connect(peer);
                return true;
            }
        }
        return false;
    }

    void adopt_accepted()
    {
        while (m_num_seen < m_node.eps.size()) {
            if (m_node.eps[m_num_seen].handle != nullptr) {
                add_channel(m_ledger.add_ep(m_self, 0, opening::as_server));
            } else {
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, m_node.eps[m_num_seen++].error);
            }
        }
    }

    void close(ucp_ep_h ep, bool by_force, const channel_ptr &via = nullptr)
    {
        job                &j     = add(by_force ? "forced close" : "close", 0, via);
        ucp_request_param_t param = j.for_send(by_force ? UCP_EP_CLOSE_FLAG_FORCE : 0);

        j.track(ucp_ep_close_nbx(ep, &param));
    }

    void close(channel_ptr c, bool by_force)
    {
        c->record.has_quit = !c->has_ended;
        m_channels.remove(c);
        close(std::exchange(m_node.eps[c->index].handle, nullptr), by_force, c);
    }

    /* The last close between two workers retires their session, which a new endpoint then meets. */
    void leave(const channel_ptr &c)
    {
        close(c, roll(2));
        if ((c->record.opened == opening::by_address) && m_ledger.is_alive(c->record.peer) &&
            !m_ledger.is_over && (roll(4) == 0)) {
            m_node.idle(roll(2) * 1e-4);
            connect_unused(c->record.peer);
        }
    }

    template <typename F> channel_ptr find_channel(const F &matches)
    {
        auto found = std::find_if(m_channels.begin(), m_channels.end(), matches);

        return (found != m_channels.end()) ? *found : nullptr;
    }

    /* Messages. */

    outcome success_on(const channel_ptr &c)
    {
        return ((handle(c) != nullptr) && (m_node.transport(c->index) == "posix")) ? outcome::shared
                                                                                   : outcome::sent;
    }

    /* Its label, which is the tag or the header, holds its number in the ledger and its length, and
     * is the payload's seed. */
    job &add_message(const char *kind, const channel_ptr &c)
    {
        job            &j       = add(kind, any_size(), c);
        const uint32_t  id      = m_ledger.messages.add();
        message_record &message = m_ledger.messages[id];

        message.ep        = c->id;
        j.info.sender_tag = (uint64_t(id) << 32) | j.size;
        fill(j.data.get(), j.size, j.info.sender_tag);

        j.on_success = [this, &j, &message](operation &) { message.result = success_on(j.via); };
        j.next       = [this, &j, &message] {
            /* A forced close gives the same status, also to what has left. */
            if ((j.status == UCS_ERR_CANCELED) && j.is_cancellable && (handle(j.via) != nullptr)) {
                message.result = outcome::cancelled;
            }
        };
        return j;
    }

    void receive(const void *data, size_t length, uint64_t label)
    {
        EXPECT_EQ(uint32_t(label), length);
        EXPECT_TRUE(holds(data, length, label)) << "wrong bytes among " << length;
        m_ledger.note_arrival(label >> 32, m_self);
    }

    void send_tag(const channel_ptr &c)
    {
        job                &j     = add_message("tag send", c);
        ucp_request_param_t param = j.for_send();

        j.is_cancellable = true;
        j.track((roll(4) ? ucp_tag_send_nbx : ucp_tag_send_sync_nbx)(
            handle(c), j.data.get(), j.size, j.info.sender_tag, &param));
    }

    job &add_tag_recv(size_t size)
    {
        job &j = add("tag receive", size);

        j.is_cancellable = true;
        j.on_success     = [this](operation &op) {
            receive(op.data.get(), op.info.length, op.info.sender_tag);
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
        job                &j     = add_message("active message", c);
        ucp_request_param_t param = j.for_send(roll(2) ? UCP_AM_SEND_FLAG_REPLY : 0);
        const uint64_t     &label = j.info.sender_tag;

        m_ledger.messages[label >> 32].wants_reply = (param.flags != 0);
        j.track(ucp_am_send_nbx(handle(c), 0, &label, sizeof(label), j.data.get(), j.size, &param));
    }

    /* It must be the counterpart of the endpoint `from`. Where that is yet to be made, or has been
     * closed, it must be none of the others. */
    void check_reply_ep(ucp_ep_h reply_ep, uint32_t from)
    {
        const ep_record &sender = m_ledger.eps[from];

        adopt_accepted();
        if (auto c = find_channel([&](auto &open) { return handle(open) == reply_ep; })) {
            return m_ledger.check_pair(from, c->id);
        }

        auto is_counterpart = [&](auto &open) {
            return (open->record.opened == opening::by_address) &&
                   (open->record.peer == sender.owner) && (open->record.ordinal == sender.ordinal);
        };
        EXPECT_TRUE((sender.opened == opening::by_address) && !find_channel(is_counterpart))
            << "a message on " << m_ledger.describe(from) << " has an unknown reply endpoint";

        if (sender.ordinal < m_num_made[sender.owner]) {
            m_strays.insert(reply_ep);
        } else {
            auto entry = m_early.emplace(std::pair(sender.owner, sender.ordinal), reply_ep).first;

            EXPECT_EQ(entry->second, reply_ep) << "for " << m_ledger.describe(from);
        }
    }

    ucs_status_t take_am(uint64_t label, void *data, size_t length, const ucp_am_recv_param_t &how)
    {
        if (how.recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) {
            check_reply_ep(how.reply_ep, m_ledger.messages[label >> 32].ep);
        }
        if (!(how.recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
            receive(data, length, label);
            return UCS_OK;
        }
        if (roll(8) == 0) {
            m_ledger.note_arrival(label >> 32, m_self);
            return UCS_OK; /* its data is dropped */
        }

        job                &j     = add("active message's data", length);
        ucp_request_param_t param = j.for_data_recv();

        j.on_success = [this, label](operation &op) { receive(op.data.get(), op.size, label); };
        j.track(ucp_am_recv_data_nbx(m_node.worker, data, j.data.get(), length, &param));
        return UCS_INPROGRESS;
    }

    /* Streams. */

    void send_stream(const channel_ptr &c)
    {
        job                &j     = add("stream send", (any_size() / 64 + 1) * 8, c);
        ucp_request_param_t param = j.for_send();
        auto               *words = reinterpret_cast<uint64_t *>(j.data.get());

        std::generate_n(words, j.size / 8,
                        [&] { return (uint64_t(c->id) << 32) | ++c->num_written; });
        j.on_success = [this, c, end = c->num_written](operation &) {
            c->record.num_sent = std::max(c->record.num_sent.load(), end);
            if (success_on(c) == outcome::shared) {
                c->record.num_shared = std::max(c->record.num_shared.load(), end);
            }
        };
        j.track(ucp_stream_send_nbx(handle(c), words, j.size, &param));
    }

    /* A receive that fails or is cancelled still tells how much it took. */
    void read_stream(const channel_ptr &c)
    {
        job                &j     = add("stream receive", 0, c);
        ucp_request_param_t param = j.for_data_recv(roll(2) ? UCP_STREAM_RECV_FLAG_WAITALL : 0);

        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = ucp_dt_make_contig(sizeof(uint64_t));
        c->inbox.assign(any_size() / 16 + 1, 0);
        c->is_reading = j.may_wait = true;

        j.next = [this, &j] {
            check_words(*j.via, j.info.length);
            j.via->is_reading = false;
            j.via->has_ended  = (j.status != UCS_OK) && (j.status != UCS_ERR_CANCELED);
        };
        j.track(ucp_stream_recv_nbx(handle(c), c->inbox.data(), c->inbox.size(), &j.info.length,
                                    &param));
    }

    void check_words(channel &c, size_t length)
    {
        if (length < sizeof(uint64_t)) {
            return;
        }

        const uint64_t from = c.inbox[0] >> 32;
        uint64_t       last = (from << 32) | c.record.num_read;

        m_ledger.check_pair(from, c.id);
        EXPECT_TRUE(std::all_of(c.inbox.data(), c.inbox.data() + length / sizeof(uint64_t),
                                [&](uint64_t word) { return word == ++last; }))
            << "a wrong word " << uint32_t(last) << " came out of " << m_ledger.describe(c.id);
        c.record.num_read = uint32_t(last);
    }

    /* Remote memory. */

    const region &memory_of(const channel_ptr &c)
    {
        return m_ledger.processes[c->record.peer].memory;
    }

    /* A place in a region is only ever given one value, so writers need not take turns. */
    void put(const channel_ptr &c)
    {
        if ((c->record.peer == 0) ||
            ((c->key == nullptr) &&
             (ucp_ep_rkey_unpack(handle(c), memory_of(c).key.bytes, &c->key) != UCS_OK))) {
            return;
        }

        job                &j      = add("put", any_size(), c);
        ucp_request_param_t param  = j.for_send();
        const size_t        offset = roll(region_size - j.size), size = j.size;

        fill(j.data.get(), size, offset);
        j.track(ucp_put_nbx(handle(c), j.data.get(), size, memory_of(c).address + offset, c->key,
                            &param));

        job &flush = add("flush", 0, c);
        param      = flush.for_send();
        flush.next = [=, &flush] {
            if (flush.status == UCS_OK) {
                get(c, offset, size);
            }
        };
        flush.track(ucp_ep_flush_nbx(handle(c), &param));
    }

    void get(const channel_ptr &c, size_t offset, size_t size)
    {
        if (handle(c) != nullptr) {
            job                &j     = add("get", size, c);
            ucp_request_param_t param = j.for_send();

            j.on_success = [=](operation &op) { EXPECT_TRUE(holds(op.data.get(), size, offset)); };
            j.track(ucp_get_nbx(handle(c), j.data.get(), size, memory_of(c).address + offset,
                                c->key, &param));
        }
    }

    /* Upkeep. */

    bool has_lost_peer(const channel &c)
    {
        return (c.record.peer != 0) && !m_ledger.is_alive(c.record.peer);
    }

    void retire(job &j)
    {
        ++((j.status == UCS_OK) ? m_ledger.succeeded : m_ledger.failed);
        EXPECT_TRUE((j.status == UCS_OK) || (j.status == UCS_ERR_CANCELED) ||
                    (j.status == UCS_ERR_CONNECTION_RESET) ||
                    ((j.via != nullptr) && has_lost_peer(*j.via)))
            << j.kind << ": " << ucs_status_string(j.status);
        if (j.next) {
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

        while (!m_strays.empty()) {
            close(m_strays.extract(m_strays.begin()).value(), roll(2));
        }
        for (const channel_ptr &c : std::list(m_channels)) {
            const ucs_status_t error = m_node.eps[c->index].error;

            /* Only through a listener does the peer's close end an endpoint. */
            EXPECT_TRUE((error == UCS_OK) || (c->record.opened != opening::by_address) ||
                        has_lost_peer(*c))
                << m_ledger.describe(c->id) << ": " << ucs_status_string(error);

            /* What had arrived before an error is read first. */
            if (c->is_unused ? m_ledger.is_over.load()
                             : (c->has_ended && (c->follows_peer || (error != UCS_OK)))) {
                leave(c);
            } else if (!c->has_ended && !c->is_reading && !c->is_unused) {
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
    ledger                &m_ledger;
    const uint32_t         m_self;
    std::mt19937_64        m_dice;
    std::list<channel_ptr> m_channels;
    std::list<job>         m_jobs;
    size_t                 m_num_seen = 0; /* of the node's endpoints */

    std::map<uint32_t, uint32_t> m_num_made; /* endpoints from the address of each process */

    /* Reply endpoints that are none of the node's: those that have yet to be made here, by peer and
     * ordinal, and those that stand in for a closed one and must be closed in turn. */
    std::map<std::pair<uint32_t, uint32_t>, ucp_ep_h> m_early;
    std::set<ucp_ep_h>                                m_strays;
};

} // namespace soak

#endif
