/* The fixture of the libfabric provider, which it reaches through libfabric's public API alone.
 * A node is a fabric with one domain. A test's nodes all live in its process, and its one thread
 * progresses them. A step that the rest of a test depends on ends the test if it fails. */
#ifndef TEST_FABRIC_FIXTURE_H
#define TEST_FABRIC_FIXTURE_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>

#include <gtest/gtest.h>

#include <functional>
#include <list>
#include <spawn.h>
#include <string>
#include <vector>

using bytes = std::vector<uint8_t>;

constexpr size_t   KiB = 1024, MiB = 1024 * KiB;
constexpr uint32_t api_version = FI_VERSION(1, 17);
constexpr int      patience_ms = 20000;
constexpr uint64_t key         = 0xfeedface12345678; /* of a region, where any will do */

/* Sizes on both sides of any likely change of protocol. */
constexpr size_t size_spread[] = {0, 1, 255, 4 * KiB + 1, 20 * KiB, 100 * KiB, MiB + 3};

/* "weft", unless FABRIC_TEST_PROVIDER names another to check the tests against. */
const char *provider_name();

/* The line that a failure is reported at. */
struct origin {
    origin(const char *file = __builtin_FILE(), int line = __builtin_LINE())
        : file(file), line(line)
    {
    }

    const char *file;
    int         line;
};

/* Each ends the test unless the call returned that, or the condition holds. They are functions
 * because gtest's assertions, by the hundred, take long to compile. */
void returns(ssize_t expected, ssize_t result, origin at = {});
void ok(ssize_t result, origin at = {});
void require(bool condition, const std::string &what, origin at = {});
void same(uint64_t expected, uint64_t actual, origin at = {});
void same(const bytes &expected, const bytes &actual, origin at = {});

/* Bytes that differ with the seed, and do not repeat at any distance that a bug is likely to. */
bytes pattern(size_t length, uint64_t seed = 1);
bytes slice(const bytes &whole, size_t offset, size_t length);

/* Cuts a buffer into pieces of unequal length. */
std::vector<iovec> split(bytes &buffer, size_t count);

/* Starts this program on the current test, with one more variable in its environment. */
pid_t spawn_self(const char *variable, const std::string &value,
                 const posix_spawn_file_actions_t *actions = nullptr);

/* An operation's context that is known by its number. */
inline void *id(uintptr_t number)
{
    return reinterpret_cast<void *>(number);
}

/* An entry of a completion queue in the tagged format; `err` is 0 for a success. */
struct completion : fi_cq_err_entry {
    fi_addr_t source;
};

/* An entry of an event queue; `data` is the connection data, of a success or an error. */
struct event {
    uint32_t type;
    int      err;
    fid_t    fid;
    fi_info *info; /* the fixture frees it */
    bytes    data;
};

struct node {
    fi_info    *info   = nullptr;
    fid_fabric *fabric = nullptr;
    fid_eq     *eq     = nullptr;
    fid_domain *domain = nullptr;
    fid_av     *av     = nullptr; /* unless its endpoints are connected */
    fid_cq     *tx_cq = nullptr, *rx_cq = nullptr;
    fid_ep     *ep        = nullptr;
    fid_pep    *pep       = nullptr;
    fi_addr_t   peer      = FI_ADDR_UNSPEC;
    bool        is_paused = false; /* the fixture does not progress it */
};

class fabric_fixture : public testing::Test
{
  protected:
    void SetUp() override;
    void TearDown() override;

    /* The first result for `hints` at `host` and `port`. It lasts until the test ends. */
    fi_info *get_info(origin at = {});

    /* A node with everything but an endpoint, and one with an enabled endpoint. */
    node &open_domain(node &n);
    node &open_node(node &n);

    /* An endpoint that is bound to the node's queues and address vector, and then enabled. */
    fid_ep *open_endpoint(node &n, fi_info *info = nullptr);

    /* Opens `a` and `b`, and makes each the other's peer. */
    void open_pair();

    /* The same, once `a` has its endpoint and `b` its domain. */
    void join_pair();

    /* The steps of a connection. accept() takes the next request, and returns its endpoint. */
    void    listen(node &server);
    fid_ep *accept(node &server);
    fid_ep *connect(node &client, fid_ep *ep, node &server);

    fid_cq   *open_cq(node &n, void *context = nullptr);
    fid_cntr *open_counter(node &n, void *context = nullptr);
    fid_mr   *open_region(node &n, bytes &memory, uint64_t key,
                          uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE);

    /* Binds a new counter to the node's next endpoint, and stores it. */
    void count_on(node &n, uint64_t events, fid_cntr *&counter);

    /* The object is closed when the test ends, unless close() has been given it. */
    template <typename T> T *own(T *object)
    {
        m_objects.push_back(&object->fid);
        return object;
    }

    template <typename T> void close(T *&object, origin at = {})
    {
        ok(fi_close(&object->fid), at);
        disown(object);
        object = nullptr;
    }

    /* For an object that the test has closed by itself. */
    void disown(const void *object);

    static bytes     name_of(fid_t object);
    static fi_addr_t insert(node &n, const bytes &name);

    /* One turn for each node that is not paused. */
    void progress();
    void progress_until(const std::function<bool()> &condition, origin at = {});

    /* Progresses for a while, to show that something does not happen. */
    void settle();

    /* Repeats a call, with progress, while it gives -FI_EAGAIN. It must then succeed. */
    void post(const std::function<ssize_t()> &call, origin at = {});

    /* The next entry: whatever it is; a success of that operation; or its error. */
    completion next(fid_cq *cq, origin at = {});
    completion done(fid_cq *cq, void *context, origin at = {});
    completion failed(fid_cq *cq, void *context, int err, origin at = {});
    void       drain(fid_cq *cq, size_t successes, origin at = {});
    void       stays_empty(fid_cq *cq, origin at = {});
    void       reaches(fid_cntr *counter, uint64_t value, origin at = {});

    event next_event(node &n, origin at = {});
    event expect_event(node &n, uint32_t type, fid_t fid, origin at = {});

    /* The calls that take flags, for one buffer, to or from the node's peer. */
    static ssize_t send(node &n, bytes &data, uint64_t flags, void *context);
    static ssize_t recv(node &n, bytes &data, uint64_t flags, void *context);
    static ssize_t write(node &n, bytes &data, uint64_t key, uint64_t flags, void *context);

    /* Sends a message, and checks it and both completions. */
    void transfer(node &from, node &to, size_t size = 64, origin at = {});

    bool is_connected() const
    {
        return hints->ep_attr->type == FI_EP_MSG;
    }

    /* For the objects that are opened next. */
    fi_info     *hints = nullptr; /* RDM, with messages and tags, and manual progress */
    const char  *host = "127.0.0.1", *port = nullptr;
    fi_cq_attr   cq_attr   = {};
    fi_cntr_attr cntr_attr = {};
    fi_av_attr   av_attr   = {};
    uint64_t     tx_bind = FI_TRANSMIT, rx_bind = FI_RECV;

    std::list<std::function<void(node &, fid_ep *)>> before_enable;

    node a, b, c;

  private:
    std::vector<fid_t>     m_objects;
    std::vector<fi_info *> m_infos;
};

/* An endpoint type over a transport. */
struct fabric_route {
    fi_ep_type  type;
    const char *transport;
};

std::ostream &operator<<(std::ostream &stream, const fabric_route &route);

/* Every transport, for each of the types. */
std::vector<fabric_route> routes(std::initializer_list<fi_ep_type> types);

class fabric_test : public fabric_fixture, public testing::WithParamInterface<fabric_route>
{
  protected:
    void SetUp() override;
};

/* Declares a suite that runs over every transport, for each of the endpoint types. */
#define FABRIC_SUITE(_suite, ...)                                                \
    INSTANTIATE_TEST_SUITE_P(, _suite, testing::ValuesIn(routes({__VA_ARGS__})), \
                             testing::PrintToStringParamName())

#endif
