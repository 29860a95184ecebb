/* Thin, checked wrappers of UCP's calls. */
#include "node.h"

#include <arpa/inet.h>
#include <poll.h>
#include <random>
#include <utility>

/* Payloads repeat this, from an offset that the seed gives. The length is a prime. */
static const std::vector<uint8_t> pattern = [] {
    std::vector<uint8_t> bytes(65521);

    std::generate(bytes.begin(), bytes.end(), std::mt19937());
    return bytes;
}();

template <typename F> static bool each_stretch(size_t length, uint64_t seed, F &&visit)
{
    for (size_t done = 0, from = seed % pattern.size(); done < length; from = 0) {
        size_t count = std::min(length - done, pattern.size() - from);

        if (!visit(done, &pattern[from], count)) {
            return false;
        }
        done += count;
    }
    return true;
}

void fill(void *data, size_t length, uint64_t seed)
{
    each_stretch(length, seed, [=](size_t at, const uint8_t *bytes, size_t count) {
        memcpy(static_cast<uint8_t *>(data) + at, bytes, count);
        return true;
    });
}

bool holds(const void *data, size_t length, uint64_t seed)
{
    return each_stretch(length, seed, [=](size_t at, const uint8_t *bytes, size_t count) {
        return memcmp(static_cast<const uint8_t *>(data) + at, bytes, count) == 0;
    });
}

blob::blob(const void *data, size_t length) : bytes{}
{
    EXPECT_LE(length, sizeof(bytes));
    memcpy(bytes, data, length);
}

socket_address::socket_address(const std::string &ip, uint16_t port)
{
    auto *v4 = reinterpret_cast<sockaddr_in *>(&storage);
    auto *v6 = reinterpret_cast<sockaddr_in6 *>(&storage);

    if (inet_pton(AF_INET, ip.c_str(), &v4->sin_addr) == 1) {
        v4->sin_family = AF_INET;
        v4->sin_port   = htons(port);
    } else {
        EXPECT_EQ(1, inet_pton(AF_INET6, ip.c_str(), &v6->sin6_addr)) << ip;
        v6->sin6_family = AF_INET6;
        v6->sin6_port   = htons(port);
    }
}

ucs_sock_addr_t socket_address::get() const
{
    return {reinterpret_cast<const sockaddr *>(&storage),
            socklen_t((storage.ss_family == AF_INET) ? sizeof(sockaddr_in) : sizeof(sockaddr_in6))};
}

ucp_request_param_t operation::for_send(uint32_t flags)
{
    ucp_request_param_t param = {};

    param.op_attr_mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS;
    param.flags     = flags;
    param.user_data = this;
    param.cb.send   = [](void *request, ucs_status_t status, void *op) {
        ucp_request_free(request);
        static_cast<operation *>(op)->complete(status);
    };
    return param;
}

ucp_request_param_t operation::for_tag_recv()
{
    ucp_request_param_t param = for_send();

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.tag_info = &info;
    param.cb.recv = [](void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                       void *op) {
        if (status == UCS_OK) {
            static_cast<operation *>(op)->info = *info;
        }
        ucp_request_free(request);
        static_cast<operation *>(op)->complete(status);
    };
    return param;
}

ucp_request_param_t operation::for_data_recv(uint32_t flags)
{
    ucp_request_param_t param = for_send(flags);

    param.cb.recv_stream = [](void *request, ucs_status_t status, size_t length, void *op) {
        static_cast<operation *>(op)->info.length = length;
        ucp_request_free(request);
        static_cast<operation *>(op)->complete(status);
    };
    return param;
}

operation &operation::track(ucs_status_ptr_t result)
{
    if (!UCS_PTR_IS_PTR(result)) {
        complete(UCS_PTR_STATUS(result));
    } else if (!is_done()) {
        request = result;
    }
    return *this;
}

void operation::complete(ucs_status_t result)
{
    EXPECT_FALSE(is_done()) << "an operation completed twice";
    EXPECT_NE(UCS_INPROGRESS, result);
    status  = result;
    request = nullptr;
    if ((status == UCS_OK) && on_success) {
        on_success(*this);
    }

    /* So that AddressSanitizer sees any later use. */
    data.reset();
}

node::node(bool can_sleep)
{
    ucp_params_t        params        = {};
    ucp_worker_params_t worker_params = {};

    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features   = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                      (can_sleep ? UCP_FEATURE_WAKEUP : 0);
    EXPECT_EQ(UCS_OK, ucp_init(&params, nullptr, &context));
    EXPECT_EQ(UCS_OK, ucp_worker_create(context, &worker_params, &worker));
    if (can_sleep) {
        EXPECT_EQ(UCS_OK, ucp_worker_get_efd(worker, &m_event_fd));
    }
}

node::~node()
{
    if (m_listener != nullptr) {
        ucp_listener_destroy(m_listener);
    }
    ucp_worker_destroy(worker);
    for (ucp_mem_h memory : m_regions) {
        EXPECT_EQ(UCS_OK, ucp_mem_unmap(context, memory));
    }
    ucp_cleanup(context);
}

blob node::address()
{
    ucp_worker_attr_t attr = {};

    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    EXPECT_EQ(UCS_OK, ucp_worker_query(worker, &attr));
    blob result(attr.address, attr.address_length);
    ucp_worker_release_address(worker, attr.address);
    return result;
}

void node::listen(const socket_address &at)
{
    ucp_listener_params_t params = {};

    params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    params.sockaddr   = at.get();
    params.conn_handler = {
        [](ucp_conn_request_h request, void *self) { static_cast<node *>(self)->answer(request); },
        this};
    EXPECT_EQ(UCS_OK, ucp_listener_create(worker, &params, &m_listener));
}

void node::answer(ucp_conn_request_h request)
{
    ucp_ep_params_t params = {};

    ++num_requests;
    if (rejects) {
        EXPECT_EQ(UCS_OK, ucp_listener_reject(m_listener, request));
        return;
    }

    params.field_mask   = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    params.conn_request = request;
    open(params, true);
}

/* An endpoint that could not be made has no handle, and has its error at once. */
ucs_status_t node::open(ucp_ep_params_t params, bool handles_errors)
{
    endpoint &ep = eps.emplace_back();

    if (handles_errors) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode        = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler.arg = &ep;
        params.err_handler.cb  = [](void *arg, ucp_ep_h handle, ucs_status_t status) {
            auto *ep = static_cast<endpoint *>(arg);

            EXPECT_EQ(ep->handle, handle) << "an error callback for a closed endpoint";
            EXPECT_EQ(UCS_OK, ep->error) << "a second error callback";
            EXPECT_TRUE(UCS_STATUS_IS_ERR(status));
            ep->error     = status;
            ep->failed_at = now();
        };
    }
    return ep.error = ucp_ep_create(worker, &params, &ep.handle);
}

endpoint &node::connect(const blob &address, bool handles_errors)
{
    ucp_ep_params_t params = {};

    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address    = reinterpret_cast<const ucp_address_t *>(address.bytes);
    open(params, handles_errors);
    return eps.back();
}

endpoint &node::connect(const socket_address &server)
{
    ucp_ep_params_t params = {};

    params.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
    params.flags      = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    params.sockaddr   = server.get();
    open(params, true);
    return eps.back();
}

std::string node::transport(size_t ep)
{
    ucp_transport_entry_t entry = {"", ""};
    ucp_ep_attr_t         attr  = {};

    attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
    attr.transports = {&entry, 1, sizeof(entry)};
    EXPECT_EQ(UCS_OK, ucp_ep_query(eps.at(ep).handle, &attr));
    return entry.transport_name;
}

region node::map(size_t size, bool is_shared)
{
    ucp_mem_map_params_t params = {};
    ucp_mem_attr_t       attr   = {};
    void                *key;
    size_t               key_size;

    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS;
    params.address  = is_shared ? nullptr : m_memory.emplace_back(size).data();
    params.length   = size;
    params.flags    = is_shared ? UCP_MEM_MAP_ALLOCATE : 0;
    attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
    EXPECT_EQ(UCS_OK, ucp_mem_map(context, &params, &m_regions.emplace_back()));
    EXPECT_EQ(UCS_OK, ucp_mem_query(m_regions.back(), &attr));
    EXPECT_EQ(UCS_OK, ucp_rkey_pack(context, m_regions.back(), &key, &key_size));

    region result = {reinterpret_cast<uintptr_t>(attr.address), blob(key, key_size)};
    ucp_rkey_buffer_release(key);
    return result;
}

operation &node::send(size_t ep, ucp_tag_t tag, size_t size)
{
    operation          &op    = ops.emplace_back(size);
    ucp_request_param_t param = op.for_send();

    fill(op.data.get(), size, tag);
    return op.track(ucp_tag_send_nbx(eps.at(ep).handle, op.data.get(), size, tag, &param));
}

operation &node::recv(ucp_tag_t tag, size_t size)
{
    operation          &op    = ops.emplace_back(size);
    ucp_request_param_t param = op.for_tag_recv();

    op.on_success = [tag](operation &done) {
        EXPECT_EQ(done.size, done.info.length);
        EXPECT_TRUE(holds(done.data.get(), done.size, tag)) << "wrong bytes under tag " << tag;
    };
    return op.track(ucp_tag_recv_nbx(worker, op.data.get(), size, tag, ~ucp_tag_t(0), &param));
}

operation &node::flush(size_t ep)
{
    operation          &op    = ops.emplace_back();
    ucp_request_param_t param = op.for_send();

    return op.track(ucp_ep_flush_nbx(eps.at(ep).handle, &param));
}

operation &node::close(size_t ep, uint32_t flags)
{
    operation          &op    = ops.emplace_back();
    ucp_request_param_t param = op.for_send(flags);

    return op.track(ucp_ep_close_nbx(std::exchange(eps.at(ep).handle, nullptr), &param));
}

bool node::has_message(ucp_tag_t tag)
{
    ucp_tag_recv_info_t info;

    return ucp_tag_probe_nb(worker, tag, ~ucp_tag_t(0), 0, &info) != nullptr;
}

bool node::try_until(const std::function<bool()> &is_done, double seconds, int fd)
{
    const double deadline = now() + seconds;
    pollfd       events[] = {{m_event_fd, POLLIN, 0}, {fd, POLLIN, 0}};

    while (now() < deadline) {
        if (is_done()) {
            return true;
        }
        if ((ucp_worker_progress(worker) != 0) || is_done()) {
            continue;
        }

        if (m_event_fd < 0) {
            sched_yield();
        } else if (ucp_worker_arm(worker) == UCS_OK) {
            poll(events, 2, std::max(0, int((deadline - now()) * 1000)) + 1);
        }
    }
    return false;
}

void node::until(const std::function<bool()> &is_done, double seconds)
{
    EXPECT_TRUE(try_until(is_done, seconds)) << "still waiting after " << seconds << " s";
}

void node::idle(double seconds)
{
    try_until([] { return false; }, seconds);
}

bool node::look_until(const std::function<bool()> &is_done)
{
    for (const double deadline = now() + patience; !is_done(); idle(0.01)) {
        if (now() >= deadline) {
            return false;
        }
    }
    return true;
}

ucs_status_t node::wait(const operation &op, double seconds)
{
    until([&] { return op.is_done(); }, seconds);
    return op.status;
}

void node::finish(const operation &op)
{
    EXPECT_EQ(UCS_OK, wait(op)) << ucs_status_string(op.status);
}

void node::finish_all()
{
    for (; !ops.empty(); ops.pop_front()) {
        finish(ops.front());
    }
}

ucs_status_t node::wait_error(size_t ep, double seconds)
{
    until([&] { return eps.at(ep).error != UCS_OK; }, seconds);
    return eps[ep].error;
}
