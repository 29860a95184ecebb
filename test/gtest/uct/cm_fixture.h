/* A connection manager on this host, with callbacks that record what they are told. The test's
 * thread waits for those records, so a test reads as a sequence. */
#ifndef TEST_UCT_CM_FIXTURE_H
#define TEST_UCT_CM_FIXTURE_H

#include "rdma.h"

#include <uct/cm/cm.h>
#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>
#include <uct/components.h>

#include <gtest/gtest.h>

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <mutex>
#include <poll.h>
#include <random>
#include <unistd.h>

namespace cm_test
{

using namespace std::chrono_literals;

struct address {
    sockaddr_storage storage = {};

    static address loopback(int family = AF_INET)
    {
        address result;

        result.storage.ss_family = family;
        if (family == AF_INET) {
            ((sockaddr_in *)&result.storage)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        } else {
            ((sockaddr_in6 *)&result.storage)->sin6_addr = in6addr_loopback;
        }
        return result;
    }

    sockaddr *get() const
    {
        return (sockaddr *)&storage;
    }

    socklen_t size() const
    {
        return ucs_inet_length(&storage);
    }

    std::string text() const
    {
        char buffer[UCS_SOCKADDR_STRING_LEN];

        return ucs_sockaddr_str(get(), buffer, sizeof(buffer));
    }
};

struct event {
    std::string        kind   = "nothing";
    ucs_status_t       status = UCS_OK;
    std::string        data, device, device_address, client;
    uct_conn_request_h request = nullptr;
};

class inbox
{
  public:
    void put(event e)
    {
        std::lock_guard<std::mutex> guard(m_lock);

        m_events.push_back(std::move(e));
        m_ready.notify_all();
    }

    event take(std::chrono::milliseconds patience = 10s)
    {
        std::unique_lock<std::mutex> guard(m_lock);
        event                        e;

        if (m_ready.wait_for(guard, patience, [this] { return !m_events.empty(); })) {
            e = std::move(m_events.front());
            m_events.pop_front();
        }
        return e;
    }

    event expect(const char *kind, ucs_status_t status = UCS_OK)
    {
        event e = take();

        EXPECT_EQ(kind, e.kind);
        EXPECT_EQ(status, e.status) << "in " << kind;
        return e;
    }

    bool stays_empty()
    {
        return take(50ms).kind == "nothing";
    }

  private:
    std::mutex              m_lock;
    std::condition_variable m_ready;
    std::deque<event>       m_events;
};

/* An endpoint, or the listener. `hook` runs inside each callback. */
struct side : inbox {
    uct_ep_h                           ep = nullptr;
    std::function<void(const event &)> hook;
    std::string                        packed;
    ssize_t                            result = 0; /* if not 0, what resolve and pack return */

    void record(event e, const uct_cm_remote_data_t *remote = nullptr)
    {
        if ((remote != nullptr) && (remote->field_mask != 0)) {
            e.data.assign((const char *)remote->conn_priv_data, remote->conn_priv_data_length);
            e.device_address.assign((const char *)remote->dev_addr, remote->dev_addr_length);
        }
        if (hook) {
            hook(e);
        }
        put(std::move(e));
    }

    void destroy()
    {
        if (ep != nullptr) {
            uct_ep_destroy(ep);
            ep = nullptr;
        }
    }

    ucs_status_t connect(const std::string &data)
    {
        uct_ep_connect_params_t params = {UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA |
                                              UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA_LENGTH,
                                          data.data(), data.size()};

        return uct_ep_connect(ep, &params);
    }

    std::string reason() const
    {
        return uct_cm_ep_reason(ep);
    }
};

/* A plain socket that stands in for a peer. */
struct raw_socket {
    int fd;

    explicit raw_socket(int fd = socket(AF_INET, SOCK_STREAM, 0)) : fd(fd)
    {
    }

    explicit raw_socket(const address &server) : raw_socket()
    {
        EXPECT_EQ(0, connect(fd, server.get(), server.size()));
    }

    raw_socket(const raw_socket &) = delete;

    ~raw_socket()
    {
        close(fd);
    }

    /* Holds a free port, on which it listens unless the backlog is negative. */
    address occupy(int backlog)
    {
        address   bound = address::loopback();
        socklen_t size  = bound.size();

        EXPECT_EQ(0, bind(fd, bound.get(), size));
        EXPECT_EQ(0, getsockname(fd, bound.get(), &size));
        EXPECT_TRUE((backlog < 0) || (listen(fd, backlog) == 0));
        return bound;
    }

    void write(const std::string &bytes)
    {
        EXPECT_EQ((ssize_t)bytes.size(), send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    }

    /* That many bytes, or fewer followed by "<end>" or "<timeout>". */
    std::string read(size_t length)
    {
        pollfd      wanted = {fd, POLLIN, 0};
        std::string bytes;
        char        byte;

        while (bytes.size() < length) {
            if (poll(&wanted, 1, 10000) != 1) {
                return bytes + "<timeout>";
            } else if (recv(fd, &byte, 1, 0) != 1) {
                return bytes + "<end>";
            }
            bytes += byte;
        }
        return bytes;
    }
};

inline std::string noise(size_t length, unsigned seed)
{
    std::minstd_rand random(seed + 1);
    std::string      bytes(length, 0);

    for (char &byte : bytes) {
        byte = random() >> 8;
    }
    return bytes;
}

inline testing::AssertionResult mentions(const std::string &text, const std::string &part)
{
    return testing::AssertionResult(text.find(part) != std::string::npos) << '"' << text << '"';
}

class fixture : public testing::Test
{
  protected:
    enum class source { none, params, pack, resolve }; /* of private data */

    virtual const char *manager() const = 0;

    /* The variable for one of the manager's own settings. */
    std::string setting(const char *name) const
    {
        return std::string("UCX_") + uct_component_find(manager())->cm_class->config->prefix + name;
    }

    static inline inbox log; /* warnings and errors */

    uct_worker_h    worker   = nullptr;
    uct_cm_h        cm       = nullptr;
    uct_listener_h  listener = nullptr;
    side            requests;
    std::list<side> sides;
    long            num_fds;

    static long count_fds()
    {
        return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    }

    static ucs_log_func_rc_t capture(const char *, unsigned, const char *, ucs_log_level_t level,
                                     const ucs_log_component_config_t *, const char *format,
                                     va_list args)
    {
        char text[512];

        if (level > UCS_LOG_LEVEL_WARN) {
            return UCS_LOG_FUNC_RC_CONTINUE;
        }
        vsnprintf(text, sizeof(text), format, args);
        log.put({"log", UCS_OK, text});
        return UCS_LOG_FUNC_RC_STOP;
    }

    void SetUp() override
    {
        ucs_log_push_handler(capture);
        ASSERT_EQ(UCS_OK, uct_worker_create(nullptr, UCS_THREAD_MODE_MULTI, &worker));
        if (is_rdma()) {
            /* librdmacm opens the adapter on first use, and may keep it open. */
            ASSERT_EQ(UCS_OK, open(worker, &cm));
            listen();
            close_all();
        }
        num_fds = count_fds();
        ASSERT_EQ(UCS_OK, open(worker, &cm));
    }

    void TearDown() override
    {
        close_all();
        EXPECT_EQ(num_fds, count_fds());
        uct_worker_destroy(worker);
        ucs_log_pop_handler();
        for (event e = log.take(0ms); e.kind != "nothing"; e = log.take(0ms)) {
            ADD_FAILURE() << "unexpected message: " << e.data;
        }
    }

    void close_all()
    {
        stop_listening();
        for (side &s : sides) {
            s.destroy();
        }
        if (cm != nullptr) {
            uct_cm_close(cm);
            cm = nullptr;
        }
    }

    ucs_status_t open(uct_worker_h on, uct_cm_h *cm_p) const
    {
        auto            *component = const_cast<uct_component_t *>(uct_component_find(manager()));
        uct_cm_config_t *config;
        ucs_status_t     status = uct_cm_config_read(component, nullptr, nullptr, &config);

        if (status == UCS_OK) {
            status = uct_cm_open(component, on, config, cm_p);
            uct_config_release(config);
        }
        return status;
    }

    ucs_status_t reopen_with(const std::string &variable, const char *value)
    {
        close_all();
        setenv(variable.c_str(), value, 1);
        ucs_status_t status = open(worker, &cm);
        unsetenv(variable.c_str());
        return status;
    }

    uct_listener_params_t listener_params()
    {
        return {UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB | UCT_LISTENER_PARAM_FIELD_USER_DATA, 0,
                [](uct_listener_h, void *arg, const uct_cm_listener_conn_request_args_t *args) {
                    event   e = {"request"};
                    address client;

                    memcpy(client.get(), args->client_address.addr, args->client_address.addrlen);
                    e.client  = client.text();
                    e.device  = args->dev_name;
                    e.request = args->conn_request;
                    ((side *)arg)->record(e, args->remote_data);
                },
                &requests};
    }

    ucs_status_t try_listen(const address &at, uct_listener_h *listener_p)
    {
        uct_listener_params_t params = listener_params();

        return uct_listener_create(cm, at.get(), at.size(), &params, listener_p);
    }

    bool is_rdma() const
    {
        return std::string(manager()) == "rdmacm";
    }

    /* Loopback, for a manager that can use it. */
    address home() const
    {
        address at = address::loopback();

        if (is_rdma()) {
            ((sockaddr_in *)at.get())->sin_addr = rdma_address();
        }
        return at;
    }

    address listen()
    {
        return listen(home());
    }

    address listen(const address &at)
    {
        uct_listener_attr_t attr = {UCT_LISTENER_ATTR_FIELD_SOCKADDR};

        EXPECT_EQ(UCS_OK, try_listen(at, &listener));
        EXPECT_EQ(UCS_OK, uct_listener_query(listener, &attr));
        return {attr.sockaddr};
    }

    void stop_listening()
    {
        if (listener != nullptr) {
            uct_listener_destroy(listener);
            listener = nullptr;
        }
    }

    side &new_side(const std::string &data = "")
    {
        sides.emplace_back().packed = data;
        return sides.back();
    }

    uct_ep_params_t ep_params(side &s, source from = source::none)
    {
        uct_ep_params_t params = {};

        params.field_mask = UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                            UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS |
                            UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT |
                            UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER |
                            UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB;
        params.cm                 = cm;
        params.user_data          = &s;
        params.sockaddr_cb_flags  = UCT_CB_FLAG_ASYNC;
        params.sockaddr_cb_client = [](uct_ep_h, void *arg, auto *args) {
            ((side *)arg)->record({"connect", args->status}, args->remote_data);
        };
        params.sockaddr_cb_server = [](uct_ep_h, void *arg, auto *args) {
            ((side *)arg)->record({"notify", args->status});
        };
        params.disconnect_cb = [](uct_ep_h, void *arg) { ((side *)arg)->record({"disconnect"}); };

        /* These count only if the mask names them. */
        params.private_data        = s.packed.data();
        params.private_data_length = s.packed.size();
        params.cm_resolve_cb       = [](void *arg, auto *args) {
            ((side *)arg)->record({"resolve", args->status, "", args->dev_name});
            return (ucs_status_t)((side *)arg)->result;
        };
        params.sockaddr_pack_cb = [](void *arg, auto *args, void *buffer) {
            side *self = (side *)arg;

            self->record({"pack", UCS_OK, "", args->dev_name});
            return self->result ?: (ssize_t)self->packed.copy((char *)buffer, self->packed.size());
        };

        if (from == source::params) {
            params.field_mask |= UCT_EP_PARAM_FIELD_PRIV_DATA | UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH;
        } else if (from == source::pack) {
            params.field_mask |= UCT_EP_PARAM_FIELD_SOCKADDR_PACK_CB;
        } else if (from == source::resolve) {
            params.field_mask |= UCT_EP_PARAM_FIELD_CM_RESOLVE_CB;
        }
        return params;
    }

    static ucs_status_t create(side &s, uct_ep_params_t params, const address &server)
    {
        ucs_sock_addr_t remote = {server.get(), server.size()};

        params.field_mask |= UCT_EP_PARAM_FIELD_SOCKADDR;
        params.sockaddr = &remote;
        return uct_ep_create(&params, &s.ep);
    }

    static ucs_status_t create(side &s, uct_ep_params_t params, uct_conn_request_h request)
    {
        params.field_mask |= UCT_EP_PARAM_FIELD_CONN_REQUEST;
        params.conn_request = request;
        return uct_ep_create(&params, &s.ep);
    }

    ucs_status_t dial_from(side &client, const address &from, const address &to)
    {
        uct_ep_params_t params = ep_params(client);
        ucs_sock_addr_t local  = {from.get(), from.size()};

        params.field_mask |= UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR;
        params.local_sockaddr = &local;
        return create(client, params, to);
    }

    side &dial(const address &server, source from = source::none, const std::string &data = "")
    {
        side &client = new_side(data);

        EXPECT_EQ(UCS_OK, create(client, ep_params(client, from), server));
        return client;
    }

    uct_conn_request_h next_request()
    {
        return requests.expect("request").request;
    }

    side &accept(uct_conn_request_h request, source from = source::none,
                 const std::string &data = "")
    {
        side &server = new_side(data);

        EXPECT_EQ(UCS_OK, create(server, ep_params(server, from), request));
        return server;
    }

    /* A client and its server, once both are connected. */
    std::pair<side &, side &> connect_pair(const address &at)
    {
        side &client = dial(at);
        side &server = accept(next_request());

        client.expect("connect");
        EXPECT_EQ(UCS_OK, uct_cm_client_ep_conn_notify(client.ep));
        server.expect("notify");
        return {client, server};
    }

    /* Whether a counter reaches a value: the sign of an event that gives no callback. */
    bool counts(uct_cm_stat_t counter, uint64_t value)
    {
        for (int i = 0; (i < 10000) && (ucs_stats_get(cm->stats, counter) < value); ++i) {
            usleep(1000);
        }
        return ucs_stats_get(cm->stats, counter) == value;
    }

    static testing::AssertionResult logged(const std::string &part)
    {
        return mentions(log.take().data, part);
    }
};

/* Runs over the managers of the components that CM_TEST_OVER() names. */
class each_manager : public fixture, public testing::WithParamInterface<const char *>
{
  protected:
    const char *manager() const override
    {
        return GetParam();
    }
};

#define CM_TEST_OVER(_suite, ...)                                                        \
    INSTANTIATE_TEST_SUITE_P(managers, _suite, testing::ValuesIn(usable({__VA_ARGS__})), \
                             [](const auto &test) { return std::string(test.param); })

} // namespace cm_test

#endif
