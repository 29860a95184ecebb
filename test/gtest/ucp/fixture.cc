/* The fixture of UCP's public API. Only the log is shared with the service thread. */
#include "fixture.h"
#include "patience.h"

#include <ucs/async/async.h>
#include <ucs/debug/log.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <mutex>
#include <stdexcept>
#include <utility>

using std::chrono::steady_clock;

static std::mutex  log_mutex;
static std::string log_text;

static ucs_log_func_rc_t keep_message(const char *, unsigned, const char *, ucs_log_level_t level,
                                      const ucs_log_component_config_t *, const char *format,
                                      va_list args)
{
    char text[4096];

    if ((level == UCS_LOG_LEVEL_FATAL) || (level > UCS_LOG_LEVEL_WARN)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(text, sizeof(text), format, args);
    std::lock_guard<std::mutex> guard(log_mutex);
    log_text += std::string(text) + "\n";
    return UCS_LOG_FUNC_RC_STOP;
}

/* Ends the test, which cannot go on without what the call makes. */
static void require(ucs_status_t status, const std::string &call)
{
    if (status != UCS_OK) {
        throw std::runtime_error(call + ": " + ucs_status_string(status));
    }
}

bytes pattern(size_t length, uint64_t seed)
{
    bytes    data(length + sizeof(uint64_t));
    uint8_t *start = data.data();
    uint64_t word  = (seed + 1) * 0x9e3779b97f4a7c15;

    for (size_t i = 0; i < length; i += sizeof(word)) {
        word ^= word << 13;
        word ^= word >> 7;
        word ^= word << 17;
        memcpy(start + i, &word, sizeof(word));
    }
    data.resize(length);
    return data;
}

testing::AssertionResult same_bytes(const bytes &expected, const bytes &actual)
{
    if (expected == actual) {
        return testing::AssertionSuccess();
    }

    auto first = std::mismatch(expected.begin(), expected.end(), actual.begin(), actual.end());
    return testing::AssertionFailure()
           << expected.size() << " bytes were expected, and the " << actual.size()
           << " found differ from byte " << (first.first - expected.begin());
}

std::string printed(const std::function<void(FILE *)> &print)
{
    char  *buffer;
    size_t length;
    FILE  *stream = open_memstream(&buffer, &length);

    print(stream);
    fclose(stream);

    std::string text(buffer, length);
    free(buffer);
    return text;
}

ucp_node::~ucp_node()
{
    destroy();
}

void ucp_node::destroy()
{
    if (worker != nullptr) {
        ucp_worker_destroy(std::exchange(worker, nullptr));
    }
    if (context != nullptr) {
        ucp_cleanup(std::exchange(context, nullptr));
    }
}

ucp_ep_h ucp_node::connect(const ucp_node &peer, bool handles_errors)
{
    ucp_ep_params_t params = {};
    ucp_ep_h        ep;

    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address    = reinterpret_cast<const ucp_address_t *>(peer.address.data());
    if (handles_errors) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode        = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler.arg = this;
        params.err_handler.cb  = [](void *node, ucp_ep_h failed, ucs_status_t status) {
            static_cast<ucp_node *>(node)->errors.emplace_back(failed, status);
        };
    }
    require(ucp_ep_create(worker, &params, &ep), "ucp_ep_create");
    return ep;
}

const ucp_request_param_t ucp_fixture::no_param = {};

void ucp_fixture::SetUp()
{
    context_params.field_mask = UCP_PARAM_FIELD_FEATURES;
    context_params.features   = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                              UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;
    ucs_log_push_handler(keep_message);
}

void ucp_fixture::TearDown()
{
    nodes.clear();
    ucs_log_pop_handler();
    EXPECT_EQ("", take_log()) << "the test did not expect this message";
}

ucp_node &ucp_fixture::add_node(const settings &extra)
{
    ucp_node         &node = *nodes.emplace_back(new ucp_node);
    ucp_worker_attr_t attr = {};
    ucp_config_t     *config;

    require(ucp_config_read(nullptr, nullptr, &config), "ucp_config_read");
    std::unique_ptr<ucp_config_t, void (*)(ucp_config_t *)> owner(config, ucp_config_release);
    if (std::count(base_settings.begin(), base_settings.end(), "TLS=rc_verbs") > 0) {
        require(ucp_config_modify(config, "NET_DEVICES", rdma_port(nodes.size() - 1).c_str()),
                "NET_DEVICES");
    }
    for (const settings &list : {base_settings, extra}) {
        for (const std::string &setting : list) {
            size_t equals = setting.find('=');

            require(ucp_config_modify(config, setting.substr(0, equals).c_str(),
                                      setting.c_str() + equals + 1),
                    setting);
        }
    }
    require(ucp_init(&context_params, config, &node.context), "ucp_init");
    require(ucp_worker_create(node.context, &worker_params, &node.worker), "ucp_worker_create");

    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    require(ucp_worker_query(node.worker, &attr), "ucp_worker_query");
    node.address.resize(attr.address_length);
    memcpy(node.address.data(), attr.address, attr.address_length);
    ucp_worker_release_address(node.worker, attr.address);
    return node;
}

unsigned ucp_fixture::progress()
{
    unsigned count = 0;

    for (size_t i = 0; i < nodes.size(); ++i) {
        if ((nodes[i]->worker != nullptr) && !nodes[i]->is_paused) {
            count += ucp_worker_progress(nodes[i]->worker);
        }
    }
    return count;
}

bool ucp_fixture::progress_until(const std::function<bool()> &condition)
{
    return advance_until([this] { return progress(); }, condition);
}

/* Returns once the service thread has dealt with all that was ready. That may come after a timer in
 * the same turn, hence the second. */
static void await_service_thread()
{
    ucs_async_context_t *async;
    ucs_async_timer_t    timer;

    require(ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &async), "ucs_async_context_create");
    ucs_async_timer_init(&timer, async, [](ucs_async_timer_t *) {});
    for (int turn = 0; turn < 2; ++turn) {
        ucs_async_timer_start(&timer, 0);
        EXPECT_TRUE(
            advance_until([] { return 0u; }, [&] { return !ucs_async_timer_is_running(&timer); }));
    }
    ucs_async_timer_stop(&timer);
    ucs_async_context_destroy(async);
}

void ucp_fixture::settle()
{
    auto     last_event = steady_clock::now();
    unsigned idle_calls = 0;

    while ((++idle_calls < 200) ||
           (steady_clock::now() - last_event < std::chrono::milliseconds(2))) {
        if (idle_calls == 100) {
            await_service_thread();
        }
        if (progress() != 0) {
            last_event = steady_clock::now();
            idle_calls = 0;
        }
    }
}

ucs_status_t ucp_fixture::wait(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    progress_until([=] { return ucp_request_check_status(request) != UCS_INPROGRESS; });
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    return (status == UCS_INPROGRESS) ? UCS_ERR_TIMED_OUT : status;
}

ucs_status_t ucp_fixture::flush(ucp_ep_h ep)
{
    return wait(ucp_ep_flush_nbx(ep, &no_param));
}

ucs_status_t ucp_fixture::close_ep(ucp_ep_h ep, uint32_t flags)
{
    ucp_request_param_t param = {};

    param.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    param.flags        = flags;
    return wait(ucp_ep_close_nbx(ep, &param));
}

std::string ucp_fixture::take_log()
{
    std::lock_guard<std::mutex> guard(log_mutex);

    return std::exchange(log_text, "");
}

testing::AssertionResult ucp_fixture::logged(const char *text)
{
    std::string log = take_log();

    return testing::AssertionResult(log.find(text) != std::string::npos) << "the log has: " << log;
}

void ucp_test::SetUp()
{
    ucp_fixture::SetUp();
    base_settings = {over("posix")        ? "TLS=posix,cma"
                     : over("posix_copy") ? "TLS=posix"
                                          : std::string("TLS=") + GetParam()};
}

void ucp_test::start(const settings &extra, bool handles_errors)
{
    a  = &add_node(extra);
    b  = over("self") ? a : &add_node(extra);
    ep = a->connect(*b, handles_errors);
}
