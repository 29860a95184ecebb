/* Clients and servers that meet through a socket address, through the public API. */
#include "operands.h"

#include <ucp/session/ep.h>
#include <ucp/wireup/paths.h>
#include <ucs/sys/sock.h>

#include <atomic>
#include <deque>
#include <netinet/in.h>

namespace
{

/* The parameter is the transports that both sides allow. */
class ucp_listening : public ucp_test
{
  protected:
    struct end {
        ucp_ep_h                  ep = nullptr;
        std::vector<ucs_status_t> errors;
        std::function<void()>     on_error;
    };

    void SetUp() override
    {
        ucp_test::SetUp();
        if (over("rdmacm")) {
            base_settings = {"TLS=rc_verbs", "SOCKADDR_TLS_PRIORITY=rdmacm"};
        }
        worker_params.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID;
        worker_params.client_id  = 0x1122334455667788;
        a                        = &add_node();
        b                        = &add_node();
        use_family(AF_INET);
    }

    void use_family(int family)
    {
        address           = {};
        address.ss_family = family;
        if (over("rdmacm")) {
            reinterpret_cast<sockaddr_in &>(address) = {AF_INET, 0, rdma_address()};
        } else if (family == AF_INET) {
            reinterpret_cast<sockaddr_in &>(address).sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        } else {
            reinterpret_cast<sockaddr_in6 &>(address).sin6_addr = in6addr_loopback;
        }
    }

    static std::string text_of(const sockaddr_storage &storage)
    {
        char text[UCS_SOCKADDR_STRING_LEN];

        return ucs_sockaddr_str(reinterpret_cast<const sockaddr *>(&storage), text, sizeof(text));
    }

    ucs_sock_addr_t sock_addr() const
    {
        return {reinterpret_cast<const sockaddr *>(&address), sizeof(address)};
    }

    /* Has b listen at `address`, to which it adds the port. */
    ucs_status_t listen(uint64_t handlers = UCP_LISTENER_PARAM_FIELD_CONN_HANDLER)
    {
        ucp_listener_params_t params = {};
        ucp_listener_attr_t   attr   = {};

        params.field_mask     = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | handlers;
        params.sockaddr       = sock_addr();
        params.conn_handler   = {[](ucp_conn_request_h request, void *arg) {
                                   auto *self = static_cast<ucp_listening *>(arg);

                                   self->on_request ? self->on_request(request)
                                                      : self->requests.push_back(request);
                               },
                                 this};
        params.accept_handler = {
            [](ucp_ep_h made, void *arg) { static_cast<end *>(arg)->ep = made; }, &server};

        ucs_status_t status = ucp_listener_create(b->worker, &params, &listener);
        if (status == UCS_OK) {
            attr.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
            status          = ucp_listener_query(listener, &attr);
            address         = attr.sockaddr;
        }
        return status;
    }

    static ucs_status_t open(ucp_node &node, ucp_ep_params_t params, end &side)
    {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
        params.err_mode    = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler = {[](void *arg, ucp_ep_h, ucs_status_t status) {
                                  auto *failed = static_cast<end *>(arg);

                                  failed->errors.push_back(status);
                                  if (failed->on_error) {
                                      failed->on_error();
                                  }
                              },
                              &side};
        side.errors.clear();
        return ucp_ep_create(node.worker, &params, &side.ep);
    }

    void start_client(ucp_node &node, end &side, unsigned flags = 0)
    {
        ucp_ep_params_t params = {};

        params.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
        params.flags      = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | flags;
        params.sockaddr   = sock_addr();
        ASSERT_EQ(UCS_OK, open(node, params, side));
    }

    static ucs_status_t accept(ucp_node &node, ucp_conn_request_h request, end &side)
    {
        ucp_ep_params_t params = {};

        params.field_mask   = UCP_EP_PARAM_FIELD_CONN_REQUEST;
        params.conn_request = request;
        return open(node, params, side);
    }

    ucp_conn_request_h next_request()
    {
        if (!progress_until([&] { return !requests.empty(); })) {
            throw std::runtime_error("no client has called");
        }

        ucp_conn_request_h request = requests.front();
        requests.pop_front();
        return request;
    }

    void meet(ucp_node &caller, ucp_node &callee)
    {
        start_client(caller, client);
        ASSERT_EQ(UCS_OK, accept(callee, next_request(), server));
    }

    ucs_status_ptr_t receive(const end &side, bytes &data)
    {
        static size_t length;

        return ucp_stream_recv_nbx(side.ep, data.data(), data.size(), &length,
                                   op_param().with_flags(UCP_STREAM_RECV_FLAG_WAITALL));
    }

    testing::AssertionResult carries(const end &from, const end &to, uint64_t seed = 1)
    {
        bytes data    = pattern(100000, seed), back(data.size());
        void *sending = ucp_stream_send_nbx(from.ep, data.data(), data.size(), &no_param);

        EXPECT_EQ(UCS_OK, wait(receive(to, back)));
        EXPECT_EQ(UCS_OK, wait(sending));
        return same_bytes(data, back);
    }

    /* The one error that the endpoint's handler is told. */
    ucs_status_t error_of(const end &side)
    {
        progress_until([&] { return !side.errors.empty(); });
        settle();
        return (side.errors.size() == 1) ? side.errors[0] : UCS_ERR_LAST;
    }

    static ucp_ep_attr_t addresses_of(const end &side)
    {
        ucp_ep_attr_t attr = {};

        attr.field_mask = UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR;
        EXPECT_EQ(UCS_OK, ucp_ep_query(side.ep, &attr));
        return attr;
    }

    static std::string transport_of(const end &side)
    {
        ucp_transport_entry_t entry = {"none", ""};
        ucp_ep_attr_t         attr  = {};

        attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
        attr.transports = {&entry, 1, sizeof(entry)};
        EXPECT_EQ(UCS_OK, ucp_ep_query(side.ep, &attr));
        return entry.transport_name;
    }

    sockaddr_storage                        address;
    ucp_listener_h                          listener = nullptr;
    std::function<void(ucp_conn_request_h)> on_request;
    std::deque<ucp_conn_request_h>          requests;
    end                                     client, server;
};

TEST_P(ucp_listening, a_send_that_left_by_itself_prevents_sleep_while_another_still_waits)
{
    /* On other links it takes a progress call to complete the send. */
    if (!over("sm")) {
        return;
    }

    context_params.features |= UCP_FEATURE_WAKEUP;
    ucp_node   &caller = add_node();
    const bytes data(8);

    ASSERT_EQ(UCS_OK, listen());
    start_client(caller, client);
    next_request();
    settle();

    caller.is_paused = true;
    void *unanswered = ucp_tag_send_nbx(client.ep, data.data(), data.size(), 1, &no_param);
    EXPECT_EQ(UCS_OK, wait(ucp_tag_send_nbx(caller.connect(*a), data.data(), 8, 1, &no_param)));
    EXPECT_EQ(UCS_ERR_BUSY, ucp_worker_arm(caller.worker));

    caller.is_paused = false;
    EXPECT_EQ(UCS_OK, close_ep(client.ep, UCP_EP_CLOSE_FLAG_FORCE));
    EXPECT_EQ(UCS_ERR_CANCELED, wait(unanswered));
}

/* The close ends the session, which that progress call must not free under it. */
TEST_P(ucp_listening, a_receive_that_a_close_fails_can_call_progress)
{
    bytes               data(4 * MiB), into(data.size());
    ucp_tag_recv_info_t info;
    ucp_request_param_t param = {};

    ASSERT_EQ(UCS_OK, listen());
    meet(*a, *b);
    void *there = ucp_tag_send_nbx(client.ep, data.data(), data.size(), 1, &no_param);
    void *back  = ucp_tag_send_nbx(server.ep, data.data(), data.size(), 1, &no_param);
    ASSERT_TRUE(progress_until([&] { return ucp_tag_probe_nb(b->worker, 1, 1, 0, &info); }));

    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data    = b->worker;
    param.cb.recv      = [](void *, ucs_status_t, const ucp_tag_recv_info_t *, void *worker) {
        ucp_worker_progress(static_cast<ucp_worker_h>(worker));
    };
    void *receiving = ucp_tag_recv_nbx(b->worker, into.data(), into.size(), 1, 1, &param);

    EXPECT_EQ(UCS_OK, close_ep(server.ep, UCP_EP_CLOSE_FLAG_FORCE));
    EXPECT_EQ(UCS_ERR_CANCELED, wait(receiving));
    EXPECT_EQ(UCS_ERR_CANCELED, wait(back));
    EXPECT_NE(UCS_ERR_TIMED_OUT, wait(there)); /* its payload may have left by now */
}

TEST_P(ucp_listening, a_pair_knows_its_addresses_and_moves_to_the_best_path)
{
    for (int family : {AF_INET, AF_INET6}) {
        ucp_conn_request_attr_t attr = {};

        use_family(family);
        ASSERT_EQ(UCS_OK, listen());
        start_client(*a, client);
        ucp_conn_request_h request = next_request();
        attr.field_mask            = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR;
        ASSERT_EQ(UCS_OK, ucp_conn_request_query(request, &attr));
        ASSERT_EQ(UCS_OK, accept(*b, request, server));
        EXPECT_TRUE(carries(server, client));
        EXPECT_TRUE(carries(client, server));

        EXPECT_EQ(text_of(address), text_of(addresses_of(client).remote_sockaddr));
        EXPECT_EQ(text_of(address), text_of(addresses_of(server).local_sockaddr));
        EXPECT_EQ(text_of(attr.client_address), text_of(addresses_of(client).local_sockaddr));
        EXPECT_EQ(text_of(attr.client_address), text_of(addresses_of(server).remote_sockaddr));
        EXPECT_EQ((over("all") || over("sm")) ? "posix"
                  : over("rdmacm")            ? "rc_verbs"
                                              : GetParam(),
                  transport_of(client));
        EXPECT_EQ(transport_of(client), transport_of(server));
        EXPECT_EQ(UCS_OK, close_ep(client.ep));
        EXPECT_EQ(UCS_OK, close_ep(server.ep));
    }
}

TEST_P(ucp_listening, every_protocol_may_be_started_before_the_server_answers)
{
    test_region region(b->context, 8, UCP_MEM_MAP_ALLOCATE), served(b->context, 8, 0);
    bytes       data     = pattern(MiB), back(MiB);
    ucp_ep_h    reply_ep = nullptr;

    ASSERT_EQ(UCS_OK, ucp_worker_set_am_handler(
                          b->worker, 0,
                          [](void *result, void *, size_t, ucp_ep_h sender, unsigned) {
                              *static_cast<ucp_ep_h *>(result) = sender;
                              return UCS_OK;
                          },
                          &reply_ep, 0));
    ASSERT_EQ(UCS_OK, listen());
    start_client(*a, client);
    void *tagged = ucp_tag_send_nbx(client.ep, data.data(), MiB, 1, &no_param);
    void *active = ucp_am_send_nbx(client.ep, 0, nullptr, 0, nullptr, 0,
                                   op_param().with_flags(UCP_AM_SEND_FLAG_REPLY));
    EXPECT_EQ(UCS_OK, ucp_atomic_add64(client.ep, 1, served.at(0), served.key_for(client.ep)));
    EXPECT_EQ(UCS_OK, ucp_atomic_add64(client.ep, 2, region.at(0), region.key_for(client.ep)));

    ASSERT_EQ(UCS_OK, accept(*b, next_request(), server));
    EXPECT_EQ(UCS_OK, wait(ucp_tag_recv_nbx(b->worker, back.data(), MiB, 1, ~0ull, &no_param)));
    EXPECT_EQ(UCS_OK, wait(tagged));
    EXPECT_EQ(UCS_OK, wait(active));
    EXPECT_EQ(UCS_OK, flush(client.ep));
    EXPECT_TRUE(same_bytes(data, back));
    EXPECT_EQ(server.ep, reply_ep);
    EXPECT_EQ(1u, served.word<uint64_t>());
    EXPECT_EQ(2u, region.word<uint64_t>());
}

TEST_P(ucp_listening, the_server_sees_a_client_id_if_the_client_sends_it)
{
    ASSERT_EQ(UCS_OK, listen());
    for (unsigned flags : {0u, 0u + UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID}) {
        ucp_conn_request_attr_t attr = {};

        start_client(*a, client, flags);
        attr.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID;
        ASSERT_EQ(UCS_OK, ucp_conn_request_query(next_request(), &attr));
        EXPECT_EQ(flags ? worker_params.client_id : 0, attr.client_id);
    }
}

TEST_P(ucp_listening, a_rejected_client_is_told_and_may_try_again)
{
    ASSERT_EQ(UCS_OK, listen());
    on_request = [&](ucp_conn_request_h request) {
        EXPECT_EQ(UCS_OK, ucp_listener_reject(listener, request));
    };
    start_client(*a, client);
    EXPECT_EQ(UCS_ERR_REJECTED, wait(ucp_stream_send_nbx(client.ep, "x", 1, &no_param)));
    EXPECT_EQ(UCS_ERR_REJECTED, error_of(client));
    EXPECT_EQ(UCS_OK, close_ep(client.ep, UCP_EP_CLOSE_FLAG_FORCE));

    on_request = nullptr;
    meet(*a, *b);
    EXPECT_TRUE(carries(client, server));
}

TEST_P(ucp_listening, a_client_that_came_too_early_reaches_the_restarted_server)
{
    ucp_node &successor = add_node(); /* now, or an interface of its might get the freed port */

    ASSERT_EQ(UCS_OK, listen());
    meet(*a, *b);
    EXPECT_TRUE(carries(client, server));
    b->destroy();
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, error_of(client));

    start_client(*a, client);
    EXPECT_EQ(UCS_ERR_NOT_CONNECTED, error_of(client));
    EXPECT_TRUE(logged(text_of(address).c_str()));
    EXPECT_EQ(UCS_OK, close_ep(client.ep));

    b = &successor;
    ASSERT_EQ(UCS_OK, listen());
    meet(*a, *b);
    EXPECT_TRUE(carries(client, server));
}

TEST_P(ucp_listening, a_request_may_be_accepted_on_any_worker_even_the_clients)
{
    ucp_node &other = add_node();

    ASSERT_EQ(UCS_OK, listen());
    for (auto [caller, callee] : {std::pair(a, &other), {b, b}, {a, a}}) {
        meet(*caller, *callee);
        EXPECT_TRUE(carries(client, server));
        EXPECT_TRUE(carries(server, client));
        EXPECT_EQ(UCS_OK, close_ep(server.ep));
        EXPECT_EQ(UCS_OK, close_ep(client.ep));
    }
}

TEST_P(ucp_listening, the_accept_handler_is_given_a_working_endpoint)
{
    ASSERT_EQ(UCS_OK, listen(UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER));
    start_client(*a, client);
    ASSERT_TRUE(progress_until([&] { return server.ep != nullptr; }));
    EXPECT_TRUE(carries(client, server));
    EXPECT_TRUE(carries(server, client));
}

TEST_P(ucp_listening, a_listener_needs_one_handler_and_a_free_port)
{
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, listen(0));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, listen(UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER |
                                            UCP_LISTENER_PARAM_FIELD_CONN_HANDLER));
    EXPECT_TRUE(logged("handler"));
    ASSERT_EQ(UCS_OK, listen());
    EXPECT_EQ(UCS_ERR_BUSY, listen());
    take_log();
}

TEST_P(ucp_listening, many_connections_between_one_pair_are_kept_apart)
{
    end clients[20], servers[20];

    ASSERT_EQ(UCS_OK, listen());
    for (int i = 0; i < 20; ++i) {
        start_client(*a, clients[i]);
        ASSERT_EQ(UCS_OK, accept(*b, next_request(), servers[i]));
    }
    for (int i = 0; i < 20; ++i) {
        EXPECT_TRUE(carries(clients[i], servers[i], i));
        EXPECT_TRUE(servers[i].errors.empty());
        EXPECT_EQ(UCS_OK, close_ep(clients[i].ep));
    }
    a->destroy();
    b->destroy();
}

TEST_P(ucp_listening, either_side_may_send_and_close_and_the_other_gets_the_data_and_one_error)
{
    ASSERT_EQ(UCS_OK, listen());
    for (auto [closing, staying] : {std::pair(&client, &server), {&server, &client}}) {
        bytes data = pattern(50000), back(data.size());

        meet(*a, *b);
        void *sending = ucp_stream_send_nbx(closing->ep, data.data(), data.size(), &no_param);
        EXPECT_EQ(UCS_OK, close_ep(closing->ep));
        EXPECT_EQ(UCS_OK, wait(sending));
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, error_of(*staying));
        EXPECT_EQ(UCS_OK, wait(receive(*staying, back)));
        EXPECT_TRUE(same_bytes(data, back));
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
                  wait(ucp_stream_send_nbx(staying->ep, "", 1, &no_param)));
        EXPECT_EQ(UCS_OK, close_ep(staying->ep));
        EXPECT_TRUE(closing->errors.empty());
    }
}

TEST_P(ucp_listening, an_endpoint_may_be_closed_as_soon_as_it_is_made)
{
    ASSERT_EQ(UCS_OK, listen());
    for (uint32_t flags : {0u, 0u + UCP_EP_CLOSE_FLAG_FORCE}) {
        meet(*a, *b);
        EXPECT_EQ(UCS_OK, close_ep(server.ep, flags));
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, error_of(client));
        EXPECT_EQ(UCS_OK, close_ep(client.ep, flags));

        /* The server may find out when it accepts, or just after. */
        start_client(*a, client);
        ucp_conn_request_h request = next_request();
        EXPECT_EQ(UCS_OK, close_ep(client.ep, flags));
        if (accept(*b, request, server) == UCS_OK) {
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET, error_of(server));
            EXPECT_EQ(UCS_OK, close_ep(server.ep, flags));
        }
    }
    take_log();
}

TEST_P(ucp_listening, a_message_for_a_closing_endpoint_makes_no_other_to_reply_on)
{
    unsigned               count   = 0;
    ucp_am_handler_param_t handler = {
        ~0ull, 1, 0,
        [](void *arg, const void *, size_t, void *, size_t, const ucp_am_recv_param_t *) {
            ++*static_cast<unsigned *>(arg);
            return UCS_OK;
        },
        &count};
    auto ask = [&] {
        EXPECT_EQ(UCS_OK, wait(ucp_am_send_nbx(client.ep, 1, nullptr, 0, nullptr, 0,
                                               op_param().with_flags(UCP_AM_SEND_FLAG_REPLY))));
    };

    ASSERT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(b->worker, &handler));
    ASSERT_EQ(UCS_OK, listen());
    meet(*a, *b);
    ask();
    ASSERT_TRUE(progress_until([&] { return count == 1; }));

    /* The close lasts until this is matched. */
    void *sending = ucp_tag_send_sync_nbx(server.ep, nullptr, 0, 1, &no_param);
    void *closing = ucp_ep_close_nbx(server.ep, &no_param);

    ask();
    EXPECT_EQ(UCS_OK, wait(ucp_tag_recv_nbx(a->worker, nullptr, 0, 1, 1, &no_param)));
    EXPECT_EQ(UCS_OK, wait(sending));
    EXPECT_EQ(UCS_OK, wait(closing));
    EXPECT_EQ(1u, count);
}

TEST_P(ucp_listening, callbacks_may_accept_destroy_the_listener_and_close)
{
    const op_param   force   = op_param().with_flags(UCP_EP_CLOSE_FLAG_FORCE);
    ucs_status_ptr_t closing = nullptr;
    char             byte;
    size_t           length;

    ASSERT_EQ(UCS_OK, listen());
    on_request = [&](ucp_conn_request_h request) {
        op_param param = op_param().attr(UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA);

        ASSERT_EQ(UCS_OK, accept(*b, request, server));
        ucp_listener_destroy(listener);
        param.user_data      = server.ep;
        param.cb.recv_stream = [](void *done, ucs_status_t status, size_t, void *own) {
            EXPECT_EQ(UCS_OK, status);
            ucp_request_free(done);
            ucp_request_free(ucp_ep_close_nbx(static_cast<ucp_ep_h>(own),
                                              op_param().attr(UCP_OP_ATTR_FLAG_NO_IMM_CMPL)));
        };
        ucp_stream_recv_nbx(server.ep, &byte, 1, &length, param);
    };
    client.on_error = [&] { closing = ucp_ep_close_nbx(client.ep, force); };

    start_client(*a, client);
    EXPECT_EQ(UCS_OK, wait(ucp_stream_send_nbx(client.ep, "x", 1, &no_param)));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, error_of(client));
    EXPECT_EQ(UCS_OK, wait(closing));
}

TEST_P(ucp_listening, destroying_a_listener_fails_its_waiting_clients_and_spares_the_accepted)
{
    end seen, unseen;

    ASSERT_EQ(UCS_OK, listen());
    meet(*a, *b);
    start_client(*a, seen);
    next_request();
    b->is_paused = true;
    start_client(*a, unseen);
    settle();

    ucp_listener_destroy(listener);
    b->is_paused = false;
    EXPECT_EQ(UCS_ERR_REJECTED, error_of(seen));
    EXPECT_NE(UCS_ERR_LAST, error_of(unseen));
    EXPECT_TRUE(requests.empty());
    EXPECT_TRUE(carries(client, server));
    take_log();
}

UCP_TEST_OVER(ucp_listening, "all", "sm", "tcp", "udp", "rc_verbs", "rdmacm");

using ucp_listening_mixed = ucp_listening;

TEST_P(ucp_listening_mixed, a_pair_uses_a_transport_that_both_allow_or_is_told_that_none_is)
{
    ASSERT_EQ(UCS_OK, listen());
    meet(add_node({"TLS=all"}), *b);
    EXPECT_TRUE(carries(client, server));
    EXPECT_EQ(over("tcp") ? "tcp" : "posix", transport_of(client));
    EXPECT_EQ(UCS_OK, close_ep(client.ep));
    EXPECT_EQ(UCS_OK, close_ep(server.ep));

    meet(add_node({over("tcp") ? "TLS=sm" : "TLS=tcp"}), *b);
    EXPECT_EQ(UCS_ERR_UNREACHABLE, error_of(client));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, error_of(server));
    EXPECT_TRUE(logged("UCX_TLS"));
}

UCP_TEST_OVER(ucp_listening_mixed, "sm", "tcp");

using ucp_listening_local = ucp_listening;

TEST_P(ucp_listening_local, a_server_waits_for_a_verdict_that_comes_long_after_the_socket_closed)
{
    static uct_link_handlers_t       handlers;
    static uct_handshake_io_t        slow;
    static const uct_handshake_io_t *real;
    static std::atomic<bool>         is_late;
    ucs_async_context_t             *async = b->worker->uct->async;

    is_late = true;
    ucs_async_lock(async);
    for (unsigned i = 0; i < b->worker->num_ifaces; ++i) {
        uct_link_iface_t *iface = b->worker->ifaces[i].iface;

        if (std::string("posix") == iface->component->name) {
            handlers        = *iface->handlers;
            iface->handlers = &handlers;
        }
    }

    /* This is asked between the client's hello and the answer to it. */
    handlers.is_taken = [](void *worker, const uct_link_t *link) {
        real      = link->handshake.io;
        slow      = *real;
        slow.recv = [](uct_link_t *link, void *bytes, size_t *length, int *fds, unsigned *num_fds) {
            return is_late ? UCS_ERR_NO_MESSAGE : real->recv(link, bytes, length, fds, num_fds);
        };
        const_cast<uct_link_t *>(link)->handshake.io = &slow;
        return ucp_session_is_taken(worker, link);
    };
    ucs_async_unlock(async);

    ASSERT_EQ(UCS_OK, listen());
    meet(*a, *b);
    ASSERT_TRUE(progress_until([&] { return client.ep->session->state == UCP_SESSION_OPEN; }));

    const ucs_time_t until = ucs_time_now() + 500 * UCS_NSEC_PER_MSEC;
    progress_until([&] { return ucs_time_now() > until; });
    is_late = false;

    ASSERT_TRUE(server.errors.empty());
    EXPECT_TRUE(carries(client, server));
    EXPECT_EQ(UCS_OK, close_ep(client.ep));
    EXPECT_EQ(UCS_OK, close_ep(server.ep));
}

UCP_TEST_OVER(ucp_listening_local, "all");

using ucp_listening_on_tcp = ucp_listening;

TEST_P(ucp_listening_on_tcp, both_sides_list_paths_and_the_listeners_port_leads_to_the_acceptor)
{
    enum { ANSWER = 6, TAKEN = 1, WRONG_PEER = 2 };
    std::vector<uct_path_t> paths(UCP_MAX_PATHS);
    ucp_node               &acceptor = add_node();

    ASSERT_EQ(UCS_OK, listen());
    meet(*a, acceptor);
    ASSERT_TRUE(carries(client, server));
    EXPECT_GT(ucp_session_list_paths(server.ep->session, paths.data()), 0u);

    const unsigned count = ucp_session_list_paths(client.ep->session, paths.data());

    ASSERT_GT(count, 1u);
    EXPECT_EQ(text_of(address), text_of(paths[count - 1].address));

    /* Only the acceptor knows that this connection has its link already. */
    auto answer_to = [&](const uct_id_t &addressee) {
        uint8_t       hello[UCT_HELLO_SIZE] = {'W',
                                               'E',
                                               'F',
                                               'T',
                                               UCT_WIRE_VERSION,
                                               0,
                                               0,
                                               2,
                                               UCT_HELLO_SIZE % 256,
                                               UCT_HELLO_SIZE / 256};
        const timeval patience              = {20, 0};
        int           fd                    = socket(AF_INET, SOCK_STREAM, 0);

        uct_peer_pack(&a->worker->self, hello + 24);
        memcpy(hello + 96, addressee.bytes, UCT_ID_SIZE);
        memcpy(hello + 112, client.ep->session->conn_id.bytes, UCT_ID_SIZE);
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
        EXPECT_EQ(0, connect(fd, (const sockaddr *)&address, sizeof(sockaddr_in)));
        EXPECT_EQ(10, send(fd, hello, 10, 0));
        EXPECT_EQ(UCT_HELLO_SIZE - 10, send(fd, hello + 10, UCT_HELLO_SIZE - 10, 0));
        EXPECT_EQ(UCT_HELLO_SIZE, recv(fd, hello, sizeof(hello), MSG_WAITALL));
        close(fd);
        return (int)hello[ANSWER];
    };

    EXPECT_EQ(TAKEN, answer_to(acceptor.worker->self.id));
    EXPECT_EQ(WRONG_PEER, answer_to({{1}}));
    EXPECT_TRUE(requests.empty());
    EXPECT_TRUE(carries(server, client));
    EXPECT_EQ(UCS_OK, close_ep(client.ep));
    EXPECT_EQ(UCS_OK, close_ep(server.ep));
}

UCP_TEST_OVER(ucp_listening_on_tcp, "tcp");

} // namespace
