/* The fixture of interfaces and endpoints: a sender and a receiver in one process, each on its own
 * worker. Over a transport that reaches only itself, the two are one. */
#ifndef TEST_UCT_IFACE_PAIR_H
#define TEST_UCT_IFACE_PAIR_H

#include "patience.h"
#include "transport.h"

#include <ucs/time/time.h>

#include <functional>
#include <poll.h>
#include <random>
#include <utility>

namespace uct_test
{

const uint8_t  AM_ID    = 7;
const unsigned PROGRESS = UCT_PROGRESS_SEND | UCT_PROGRESS_RECV;

struct side {
    uct_worker_h      worker = nullptr;
    uct_iface_h       iface  = nullptr;
    uct_iface_attr_t  attr;
    std::vector<char> dev_addr, iface_addr;
};

struct completion : uct_completion_t {
    completion() : uct_completion_t{signal, 1, UCS_OK}
    {
    }

    static void signal(uct_completion_t *self)
    {
        ++static_cast<completion *>(self)->calls;
    }

    unsigned calls = 0;
};

struct request : uct_pending_req_t {
    explicit request(std::function<ucs_status_t()> body) : uct_pending_req_t{run, {}}, body(body)
    {
    }

    static ucs_status_t run(uct_pending_req_t *self)
    {
        return static_cast<request *>(self)->body();
    }

    std::function<ucs_status_t()> body;
};

class uct_iface_api : public uct_transport_test
{
  protected:
    void SetUp() override
    {
        uct_transport_test::SetUp();
        params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                            UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                            UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG;
        params.open_mode       = UCT_IFACE_OPEN_MODE_DEVICE;
        params.err_handler     = on_error;
        params.err_handler_arg = this;
        for (side &s : sides) {
            params.mode.device = {name(), device(&s - sides)};
            ASSERT_EQ(UCS_OK, uct_worker_create(nullptr, UCS_THREAD_MODE_SINGLE, &s.worker));
            ASSERT_EQ(UCS_OK, open(s));
        }
    }

    void TearDown() override
    {
        destroy_ep();
        for (side &s : sides) {
            close(s);
            uct_worker_destroy(s.worker);
        }
        uct_transport_test::TearDown();
    }

    bool is_loop() const
    {
        return GetParam()->dev_type == UCT_DEVICE_TYPE_SELF;
    }

    ucs_status_t open(side &s)
    {
        uct_iface_config_t *config;

        close(s);
        EXPECT_EQ(UCS_OK, uct_md_iface_config_read(md, name(), nullptr, nullptr, &config));
        ucs_status_t status = uct_iface_open(md, s.worker, &params, config, &s.iface);
        uct_config_release(config);
        if (status != UCS_OK) {
            s.iface = nullptr;
            return status;
        }

        uct_iface_query(s.iface, &s.attr);
        s.dev_addr.resize(s.attr.device_addr_len);
        s.iface_addr.resize(s.attr.iface_addr_len);
        uct_iface_get_device_address(s.iface, (uct_device_addr_t *)s.dev_addr.data());
        uct_iface_get_address(s.iface, (uct_iface_addr_t *)s.iface_addr.data());
        uct_iface_set_am_handler(s.iface, AM_ID, on_message, this, 0);
        uct_iface_progress_enable(s.iface, PROGRESS);
        return UCS_OK;
    }

    static void close(side &s)
    {
        if (s.iface != nullptr) {
            uct_iface_close(std::exchange(s.iface, nullptr));
        }
    }

    uct_ep_params_t ep_params(const side &to)
    {
        uct_ep_params_t result = {};

        result.field_mask =
            UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
        result.iface      = tx.iface;
        result.dev_addr   = (const uct_device_addr_t *)to.dev_addr.data();
        result.iface_addr = (const uct_iface_addr_t *)to.iface_addr.data();
        return result;
    }

    void create_ep()
    {
        uct_ep_params_t to_rx = ep_params(rx);

        ASSERT_EQ(UCS_OK, uct_ep_create(&to_rx, &ep));
    }

    void destroy_ep()
    {
        if (ep != nullptr) {
            uct_ep_destroy(std::exchange(ep, nullptr));
        }
    }

    /* Returns with a link that is open and idle. */
    void connect()
    {
        create_ep();
        ASSERT_EQ(UCS_OK, retry([&] { return send(0); }));
        ASSERT_TRUE(receives(1));
        received.clear();
    }

    bool eventually(const std::function<bool()> &condition)
    {
        return advance_until(
            [this] {
                return uct_worker_progress(sides[0].worker) + uct_worker_progress(sides[1].worker);
            },
            condition);
    }

    ssize_t retry(const std::function<ssize_t()> &operation)
    {
        ssize_t result;

        eventually([&] { return (result = operation()) != UCS_ERR_NO_RESOURCE; });
        return result;
    }

    bool receives(size_t count)
    {
        return eventually([&] { return received.size() >= count; }) && (received.size() == count);
    }

    ucs_status_t send(uint64_t number, size_t length = 0)
    {
        return uct_ep_am_short(ep, AM_ID, number, noise.data(), length);
    }

    /* Sends numbered messages, with no progress, until the path is full. Returns how many. */
    size_t fill()
    {
        size_t count = 0;

        while ((count < 100000) && (send(count, 8001) == UCS_OK)) {
            ++count;
        }
        EXPECT_EQ(UCS_ERR_NO_RESOURCE, send(count, 8001));
        return count;
    }

    void expect_numbered(size_t count)
    {
        ASSERT_TRUE(receives(count)) << received.size() << " of " << count;
        for (uint64_t i = 0; i < count; ++i) {
            ASSERT_EQ(std::string((char *)&i, sizeof(i)), received[i].substr(0, sizeof(i)));
        }
    }

    static bool is_signalled(const side &s, int timeout_ms)
    {
        pollfd event = {-1, POLLIN, 0};

        EXPECT_EQ(UCS_OK, uct_iface_event_fd_get(s.iface, &event.fd));
        return poll(&event, 1, timeout_ms) == 1;
    }

    static ucs_status_t arm(const side &s)
    {
        return uct_iface_event_arm(s.iface, UCT_EVENT_RECV | UCT_EVENT_SEND_COMP);
    }

    /* Polls one side as a program that sleeps would. A lost wake-up makes it fail. */
    static bool sleep_until(const side &s, const std::function<bool()> &condition)
    {
        for (unsigned i = 0; i < 1000000; ++i) {
            if (condition()) {
                return true;
            }
            if ((arm(s) == UCS_OK) && !is_signalled(s, 20000)) {
                return false;
            }
            uct_worker_progress(s.worker);
        }
        return false;
    }

    static ucs_status_t on_message(void *arg, void *data, size_t length, unsigned flags)
    {
        auto *test = static_cast<uct_iface_api *>(arg);

        EXPECT_EQ(0u, flags);
        test->received.emplace_back((char *)data, length);
        test->after_message(data);
        return UCS_OK;
    }

    static ucs_status_t on_error(void *arg, uct_ep_h ep, ucs_status_t status)
    {
        auto *test = static_cast<uct_iface_api *>(arg);

        EXPECT_EQ(test->ep, ep);
        test->errors.push_back(status);
        return test->after_error();
    }

    static std::string make_noise()
    {
        std::mt19937 random(1);
        std::string  text(16384, 0);

        for (char &c : text) {
            c = random();
        }
        return text;
    }

    const std::string             noise  = make_noise();
    uct_iface_params_t            params = {};
    side                          sides[2];
    side                         &tx = sides[0];
    side                         &rx = sides[is_loop() ? 0 : 1];
    uct_ep_h                      ep = nullptr;
    std::vector<std::string>      received;
    std::vector<ucs_status_t>     errors;
    std::function<void(void *)>   after_message = [](void *) {};
    std::function<ucs_status_t()> after_error   = [] { return UCS_OK; };
};

} // namespace uct_test

#endif
