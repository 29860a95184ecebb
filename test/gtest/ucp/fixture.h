/* The fixture of UCP's public API. A node is a context and a worker; a test's nodes all live in its
 * process, and its one thread progresses them. Warnings and errors that it does not claim fail it.
 */
#ifndef TEST_UCP_FIXTURE_H
#define TEST_UCP_FIXTURE_H

#include "rdma.h"

#include <ucp/api/ucp.h>

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

using bytes    = std::vector<uint8_t>;
using settings = std::vector<std::string>; /* each "NAME=value", for ucp_config_modify() */

constexpr size_t KiB = 1024, MiB = 1024 * KiB;

/* Bytes that differ with the seed, and do not repeat at any distance that a bug is likely to. */
bytes pattern(size_t length, uint64_t seed = 1);

/* On failure, names the first byte that differs. */
testing::AssertionResult same_bytes(const bytes &expected, const bytes &actual);

/* Returns what `print` writes to the stream. */
std::string printed(const std::function<void(FILE *)> &print);

struct ucp_node {
    ucp_context_h context = nullptr;
    ucp_worker_h  worker  = nullptr;
    bytes         address;
    bool          is_paused = false; /* the fixture does not progress it */

    /* What the error handlers of its endpoints have been told. */
    std::vector<std::pair<ucp_ep_h, ucs_status_t>> errors;

    ~ucp_node();

    /* Destroys the worker, with whatever it has in flight, and the context. */
    void destroy();

    /* Without error handling, a transfer that fails ends the process. */
    ucp_ep_h connect(const ucp_node &peer, bool handles_errors = false);
};

class ucp_fixture : public testing::Test
{
  protected:
    void SetUp() override;
    void TearDown() override;

    /* The node lasts until the test ends. It has `base_settings`, and then these. */
    ucp_node &add_node(const settings &extra = {});

    /* One call on each node that is not paused. */
    unsigned progress();

    /* Progresses until the condition holds; false if advance_until() gives up. */
    bool progress_until(const std::function<bool()> &condition);

    /* Progresses until nothing has happened for a while, in which the service thread has run. */
    void settle();

    /* The outcome of what a call returned, whose request is freed; or UCS_ERR_TIMED_OUT. */
    ucs_status_t wait(ucs_status_ptr_t request);

    ucs_status_t flush(ucp_ep_h ep);
    ucs_status_t close_ep(ucp_ep_h ep, uint32_t flags = 0);

    /* The warnings and errors since the last call of either, a line each. */
    static std::string              take_log();
    static testing::AssertionResult logged(const char *text);

    static const ucp_request_param_t no_param;

    /* For the nodes that are added next. */
    settings            base_settings;
    ucp_params_t        context_params = {}; /* every feature but wake-up */
    ucp_worker_params_t worker_params  = {};

    std::vector<std::unique_ptr<ucp_node>> nodes;
};

/* Runs over each transport: "self", "posix", "posix_copy" (no direct copy), "tcp", "udp" and, where
 * it has a port, "rc_verbs". */
class ucp_test : public ucp_fixture, public testing::WithParamInterface<const char *>
{
  public:
    static std::string case_name(const testing::TestParamInfo<const char *> &info)
    {
        return info.param;
    }

  protected:
    void SetUp() override;

    bool over(const char *transport) const
    {
        return std::string(GetParam()) == transport;
    }

    /* Adds the nodes `a` and `b`, which over "self" are one, and makes `ep` from a to b. */
    void start(const settings &extra = {}, bool handles_errors = false);

    ucp_node *a = nullptr, *b = nullptr;
    ucp_ep_h  ep = nullptr;
};

#define UCP_TEST_OVER(_suite, ...)                                                         \
    INSTANTIATE_TEST_SUITE_P(transports, _suite, testing::ValuesIn(usable({__VA_ARGS__})), \
                             ucp_test::case_name)

#define UCP_TEST_BETWEEN_WORKERS(_suite) \
    UCP_TEST_OVER(_suite, "posix", "posix_copy", "tcp", "udp", "rc_verbs")
#define UCP_TEST_EVERY_TRANSPORT(_suite) \
    UCP_TEST_OVER(_suite, "self", "posix", "posix_copy", "tcp", "udp", "rc_verbs")

#endif
