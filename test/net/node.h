/* A node is one process's use of UCP, through the public API only: a worker, its endpoints and its
 * operations. Every payload follows from a seed, and every byte received is checked. */
#ifndef TEST_NET_NODE_H
#define TEST_NET_NODE_H

#include "scenario.h"

#include <ucp/api/ucp.h>

#include <deque>
#include <functional>
#include <memory>
#include <sys/socket.h>

constexpr size_t KiB = 1024, MiB = 1024 * KiB;

void fill(void *data, size_t length, uint64_t seed);
bool holds(const void *data, size_t length, uint64_t seed);

/* A worker address or a packed key, in a form that can be copied between processes. */
struct blob {
    blob() = default;
    blob(const void *data, size_t length);

    uint8_t bytes[1024];
};

struct socket_address {
    socket_address(const std::string &ip, uint16_t port);

    ucs_sock_addr_t get() const;

    sockaddr_storage storage = {};
};

struct region {
    uint64_t address;
    blob     key;
};

struct operation {
    explicit operation(size_t size = 0) : data(new uint8_t[size]), size(size)
    {
    }

    /* The parameters for a call of each kind, whose result then goes to track(). */
    ucp_request_param_t for_send(uint32_t flags = 0);
    ucp_request_param_t for_tag_recv();
    ucp_request_param_t for_data_recv(uint32_t flags = 0);
    operation          &track(ucs_status_ptr_t result);

    void complete(ucs_status_t result);
    bool is_done() const
    {
        return status != UCS_INPROGRESS;
    }

    std::unique_ptr<uint8_t[]>       data;
    size_t                           size;
    ucs_status_t                     status  = UCS_INPROGRESS;
    void                            *request = nullptr;
    ucp_tag_recv_info_t              info    = {};
    std::function<void(operation &)> on_success;
};

struct endpoint {
    ucp_ep_h     handle    = nullptr;
    ucs_status_t error     = UCS_OK;
    double       failed_at = 0;
};

class node
{
  public:
    static constexpr double patience = 20;

    /* A node that cannot sleep polls instead. */
    explicit node(bool can_sleep = true);
    ~node();

    blob        address();
    void        listen(const socket_address &at);
    endpoint   &connect(const blob &address, bool handles_errors = true);
    endpoint   &connect(const socket_address &server);
    std::string transport(size_t ep);

    /* Memory that holds zeros; if `is_shared`, the library allocates it. */
    region map(size_t size, bool is_shared);

    /* The tag is the payload's seed. */
    operation &send(size_t ep, ucp_tag_t tag, size_t size);
    operation &recv(ucp_tag_t tag, size_t size);
    operation &flush(size_t ep);
    operation &close(size_t ep, uint32_t flags = 0);
    bool       has_message(ucp_tag_t tag);

    /* Progresses until `is_done`, or for `seconds`, and returns which. Nothing but the worker's
     * descriptor, and `fd`, ends a sleep early, so a lost wake-up shows. */
    bool try_until(const std::function<bool()> &is_done, double seconds, int fd = -1);
    void until(const std::function<bool()> &is_done, double seconds = patience);
    void idle(double seconds);

    /* As try_until(), for what wakes no worker: the doing of a service thread or another process.
     */
    bool look_until(const std::function<bool()> &is_done);

    ucs_status_t wait(const operation &op, double seconds = patience);
    void         finish(const operation &op);
    void         finish_all();
    ucs_status_t wait_error(size_t ep, double seconds = patience);

    ucp_context_h         context;
    ucp_worker_h          worker;
    std::deque<endpoint>  eps; /* in the order in which they were made or accepted */
    std::deque<operation> ops;
    size_t                num_requests = 0;
    bool                  rejects      = false;

  private:
    ucs_status_t open(ucp_ep_params_t params, bool handles_errors);
    void         answer(ucp_conn_request_h request);

    ucp_listener_h                   m_listener = nullptr;
    int                              m_event_fd = -1;
    std::vector<ucp_mem_h>           m_regions;
    std::deque<std::vector<uint8_t>> m_memory;
};

#endif
