/* Workers that sleep until there is work, through the public API. */
#include "operands.h"

#include <ucp/api/front.h>

#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

namespace
{

constexpr int PATIENCE_MS = 20000;

int descriptor_of(const ucp_node &node)
{
    int fd = -1;

    EXPECT_EQ(UCS_OK, ucp_worker_get_efd(node.worker, &fd));
    return fd;
}

bool wakes(int fd, int timeout_ms = PATIENCE_MS)
{
    pollfd event = {fd, POLLIN, 0};

    return poll(&event, 1, timeout_ms) == 1;
}

/* Waits as a program that never spins does. UCS_ERR_TIMED_OUT: a wake-up was lost. */
ucs_status_t sleep_on(const ucp_node &node, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        if ((ucp_worker_progress(node.worker) == 0) && (ucp_worker_arm(node.worker) == UCS_OK) &&
            !wakes(descriptor_of(node))) {
            status = UCS_ERR_TIMED_OUT;
            break;
        }
    }
    ucp_request_free(request);
    return status;
}

class ucp_wakeup : public ucp_test
{
  protected:
    void SetUp() override
    {
        ucp_test::SetUp();
        context_params.features |= UCP_FEATURE_WAKEUP;
    }

    static ucs_status_ptr_t send(ucp_ep_h to, const bytes &data)
    {
        return ucp_tag_send_nbx(to, data.data(), data.size(), 1, &no_param);
    }

    static ucs_status_ptr_t receive(const ucp_node &node, bytes &data)
    {
        return ucp_tag_recv_nbx(node.worker, data.data(), data.size(), 1, ~0ull, &no_param);
    }

    void exchange()
    {
        bytes byte(1);

        ASSERT_EQ(UCS_OK, wait(send(ep, byte)));
        ASSERT_EQ(UCS_OK, wait(receive(*b, byte)));
    }

    /* Arms a node, and sees that it stays asleep once any late events are over. */
    void put_to_sleep(const ucp_node &node, int fd, int quiet_ms = 5)
    {
        ASSERT_TRUE(progress_until([&] {
            return (ucp_worker_progress(node.worker) == 0) &&
                   (ucp_worker_arm(node.worker) == UCS_OK) && !wakes(fd, quiet_ms);
        }));
    }

    /* Expects `count` rounds to return true. Over UDP a few may not, as a sleeper's descriptor also
     * follows probes, acknowledgements, and the service thread's taking over of the sockets. */
    void expect_undisturbed(unsigned count, const std::function<bool()> &round)
    {
        for (unsigned spare = over("udp") ? 3 : 0; count > 0;) {
            if (round()) {
                --count;
            } else {
                ASSERT_GT(spare--, 0u) << "the descriptor is not as it should be";
            }
        }
    }
};

TEST_P(ucp_wakeup, a_signal_wakes_the_worker_once_even_if_it_came_first)
{
    start();
    exchange();
    expect_undisturbed(1, [&] {
        put_to_sleep(*b, descriptor_of(*b));
        std::thread signaller([&] { EXPECT_EQ(UCS_OK, ucp_worker_signal(b->worker)); });
        EXPECT_TRUE(wakes(descriptor_of(*b)));
        signaller.join();
        EXPECT_EQ(UCS_ERR_BUSY, ucp_worker_arm(b->worker));
        return (ucp_worker_arm(b->worker) == UCS_OK) && !wakes(descriptor_of(*b), 0);
    });

    EXPECT_EQ(UCS_OK, ucp_worker_signal(b->worker));
    EXPECT_EQ(UCS_OK, ucp_worker_wait(b->worker));
}

TEST_P(ucp_wakeup, a_sleep_ends_at_the_keepalive_interval_only_with_error_handling)
{
    start({"KEEPALIVE_INTERVAL=20ms"});
    exchange();
    if (!over("udp")) { /* its probes wake the worker too */
        put_to_sleep(*a, descriptor_of(*a), 60);
    }

    a->connect(*b, true);
    for (int i = 0; i < 3; ++i) {
        put_to_sleep(*a, descriptor_of(*a), 0);
        EXPECT_TRUE(wakes(descriptor_of(*a)));
    }
}

TEST_P(ucp_wakeup, by_default_only_an_endpoint_to_the_worker_itself_limits_its_sleep)
{
    start({}, true);
    const ucs_async_timer_t *timer = &ucp_api_worker(a->worker)->alarm.timer;

    put_to_sleep(*a, descriptor_of(*a), 0);
    EXPECT_EQ(a == b, ucs_async_timer_is_running(timer));
    a->connect(*a, true);
    EXPECT_TRUE(ucs_async_timer_is_running(timer));
}

TEST_P(ucp_wakeup, a_message_that_came_before_arming_is_not_slept_through)
{
    bytes byte(1);

    start();
    exchange();
    settle();
    void *sending = send(ep, byte);
    EXPECT_TRUE((ucp_worker_arm(b->worker) == UCS_ERR_BUSY) || wakes(descriptor_of(*b)));
    EXPECT_EQ(UCS_OK, sleep_on(*b, receive(*b, byte)));
    EXPECT_EQ(UCS_OK, wait(sending));
}

TEST_P(ucp_wakeup, a_callback_that_is_due_keeps_the_worker_awake)
{
    op_param param = op_param().attr(UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_CALLBACK);

    start();
    param.cb.send = [](void *, ucs_status_t, void *) {};
    void *request = ucp_worker_flush_nbx(a->worker, param);
    EXPECT_EQ(UCS_ERR_BUSY, ucp_worker_arm(a->worker));
    EXPECT_EQ(UCS_OK, sleep_on(*a, request));
}

TEST_P(ucp_wakeup, a_loop_that_waits_on_memory_sees_a_put)
{
    const uint64_t value = 42;

    start();
    for (unsigned kind : {0u, 0u + UCP_MEM_MAP_ALLOCATE}) {
        test_region region(b->context, 8, kind);

        ucp_worker_wait_mem(b->worker, region.base);
        ucp_put_nbi(ep, &value, 8, region.at(0), region.key_for(ep));
        EXPECT_TRUE(progress_until([&] {
            ucp_worker_wait_mem(b->worker, region.base);
            return region.word<uint64_t>() == value;
        }));
        EXPECT_EQ(UCS_OK, flush(ep));
    }
}

TEST_P(ucp_wakeup, sleeping_without_the_feature_is_refused)
{
    int fd;

    context_params.features &= ~UCP_FEATURE_WAKEUP;
    start();
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucp_worker_get_efd(a->worker, &fd));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucp_worker_arm(a->worker));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucp_worker_wait(a->worker));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucp_worker_signal(a->worker));
    EXPECT_TRUE(logged("UCP_FEATURE_WAKEUP"));
}

UCP_TEST_EVERY_TRANSPORT(ucp_wakeup);

using ucp_sleepers = ucp_wakeup;

TEST_P(ucp_sleepers, a_first_contact_a_message_and_a_departure_each_wake_the_worker)
{
    bytes byte(1);

    start();
    int fd = descriptor_of(*b);
    for (int round = 0; round < 20; ++round) {
        put_to_sleep(*b, fd);
        b->is_paused = true;
        ASSERT_EQ(UCS_OK, wait(send(ep, byte)));
        ASSERT_TRUE(wakes(fd));
        ASSERT_EQ(UCS_OK, sleep_on(*b, receive(*b, byte)));
    }

    b->connect(*a, true);
    put_to_sleep(*b, fd);
    a->destroy();
    EXPECT_TRUE(wakes(fd));
    b->is_paused = false;
    EXPECT_TRUE(progress_until([&] { return b->errors.size() == 1; }));

    /* A link may take a few timed steps to let go of what it holds, but must then be quiet. */
    put_to_sleep(*b, fd, 50);
    take_log();
}

TEST_P(ucp_sleepers, a_client_wakes_a_listening_worker)
{
    sockaddr_in           any       = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    ucp_listener_params_t listening = {};
    ucp_listener_attr_t   attr      = {UCP_LISTENER_ATTR_FIELD_SOCKADDR, {}};
    ucp_ep_params_t       calling   = {};
    ucp_listener_h        listener;

    start();
    listening.field_mask =
        UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER;
    listening.sockaddr          = {reinterpret_cast<sockaddr *>(&any), sizeof(any)};
    listening.accept_handler.cb = [](ucp_ep_h, void *) {};
    ASSERT_EQ(UCS_OK, ucp_listener_create(b->worker, &listening, &listener));
    ASSERT_EQ(UCS_OK, ucp_listener_query(listener, &attr));
    put_to_sleep(*b, descriptor_of(*b));
    calling.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR;
    calling.sockaddr   = {reinterpret_cast<sockaddr *>(&attr.sockaddr), sizeof(any)};

    /* Many times, as a client may move to shared memory before the accepting call has returned. */
    for (int round = 0; (round < 100) && !HasFailure(); ++round) {
        bytes       data = pattern(100, round), back(100);
        std::thread server([&] { EXPECT_EQ(UCS_OK, sleep_on(*b, receive(*b, back))); });

        EXPECT_EQ(UCS_OK, ucp_ep_create(a->worker, &calling, &ep));
        EXPECT_EQ(UCS_OK, sleep_on(*a, send(ep, data)));
        EXPECT_EQ(UCS_OK, sleep_on(*a, ucp_ep_close_nbx(ep, &no_param)));
        server.join();
        EXPECT_EQ(data, back);
    }
}

/* Linux allows a chain of five epoll sets, of which the worker's is only the last. */
TEST_P(ucp_sleepers, the_descriptor_can_be_nested_four_deep)
{
    bytes            byte(1);
    std::vector<int> chain;

    start();
    chain.push_back(descriptor_of(*b));
    for (int depth = 0; depth < 4; ++depth) {
        epoll_event event = {EPOLLIN, {}};
        int         outer = epoll_create1(EPOLL_CLOEXEC);

        EXPECT_EQ(0, epoll_ctl(outer, EPOLL_CTL_ADD, chain.back(), &event)) << strerror(errno);
        chain.push_back(outer);
    }

    exchange();
    put_to_sleep(*b, chain.back());
    void *sending = send(ep, byte);
    EXPECT_TRUE(wakes(chain.back()));
    EXPECT_EQ(UCS_OK, wait(receive(*b, byte)));
    EXPECT_EQ(UCS_OK, wait(sending));
    std::for_each(chain.begin() + 1, chain.end(), close);
}

TEST_P(ucp_sleepers, events_go_to_the_users_epoll_set_by_level_or_by_edge)
{
    bytes byte(1);

    for (bool by_edge : {false, true}) {
        int set = epoll_create1(EPOLL_CLOEXEC), fd;

        worker_params            = {};
        a                        = &add_node();
        worker_params.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD | UCP_WORKER_PARAM_FIELD_EVENTS |
                                   UCP_WORKER_PARAM_FIELD_USER_DATA;
        worker_params.event_fd  = set;
        worker_params.events    = UCP_WAKEUP_RX | (by_edge ? UCP_WAKEUP_EDGE : 0);
        worker_params.user_data = this;
        b                       = &add_node();
        ep                      = a->connect(*b);
        EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucp_worker_get_efd(b->worker, &fd));
        exchange();

        SCOPED_TRACE(by_edge ? "by edge" : "by level");
        expect_undisturbed(3, [&] {
            epoll_event event = {};

            put_to_sleep(*b, set);
            void *sending = send(ep, byte);
            EXPECT_EQ(1, epoll_wait(set, &event, 1, PATIENCE_MS));
            EXPECT_EQ(this, event.data.ptr);
            int again = epoll_wait(set, &event, 1, 0);
            EXPECT_EQ(UCS_OK, wait(receive(*b, byte)));
            EXPECT_EQ(UCS_OK, wait(sending));
            return again == (by_edge ? 0 : 1);
        });
        b->destroy();
        close(set);
    }
}

TEST_P(ucp_sleepers, a_sender_asleep_on_a_full_link_is_woken_by_room)
{
    /* An adapter or a direct copy would make the put, and never fill the link. */
    start({over("rc_verbs") ? "RC_VERBS_ZCOPY_THRESH=inf" : "POSIX_DIRECT_COPY=n"});
    exchange();
    test_region region(b->context, 16 * MiB, 0);
    bytes       data = pattern(region.length);
    void       *putting =
        ucp_put_nbx(ep, data.data(), data.size(), region.at(0), region.key_for(ep), &no_param);

    b->is_paused = true;
    put_to_sleep(*a, descriptor_of(*a));
    ASSERT_EQ(UCS_INPROGRESS, ucp_request_check_status(putting));
    {
        progress_thread target(*b);

        EXPECT_TRUE(wakes(descriptor_of(*a)));
        EXPECT_EQ(UCS_OK, sleep_on(*a, putting));
        EXPECT_EQ(UCS_OK, sleep_on(*a, ucp_ep_flush_nbx(ep, &no_param)));
    }
    EXPECT_TRUE(same_bytes(data, region.content()));
}

TEST_P(ucp_sleepers, a_long_put_wakes_its_target)
{
    start(over("rc_verbs") ? settings{"RC_VERBS_ZCOPY_THRESH=inf"} : settings{});
    exchange();
    test_region region(b->context, 20 * KiB, 0);
    bytes       data = pattern(region.length);

    put_to_sleep(*b, descriptor_of(*b));
    b->is_paused = true;
    EXPECT_EQ(UCS_OK, wait(ucp_put_nbx(ep, data.data(), data.size(), region.at(0),
                                       region.key_for(ep), &no_param)));
    EXPECT_TRUE(wakes(descriptor_of(*b)));
    b->is_paused = false;
    EXPECT_EQ(UCS_OK, flush(ep));
}

TEST_P(ucp_sleepers, a_burst_leaves_although_its_sender_goes_to_sleep)
{
    std::vector<ucs_status_ptr_t> requests(50);
    bytes                         data = pattern(8), back(8);

    /* What does not fit in the send queue would need a further call. */
    start(over("rc_verbs") ? settings{"RC_VERBS_TX_QUEUE_LEN=64"} : settings{});
    exchange();
    for (ucs_status_ptr_t &request : requests) {
        request = send(ep, data);
    }
    ucp_worker_arm(a->worker);
    for (size_t i = 0; i < requests.size(); ++i) {
        ASSERT_EQ(UCS_OK, sleep_on(*b, receive(*b, back)));
    }
    for (ucs_status_ptr_t request : requests) {
        EXPECT_EQ(UCS_OK, sleep_on(*a, request));
    }
}

TEST_P(ucp_sleepers, no_wake_up_is_lost_in_a_long_exchange_of_every_size)
{
    start();
    auto play = [&](const ucp_node &node, ucp_ep_h to, unsigned turn) {
        for (unsigned round = 0; round < 4000; ++round) {
            size_t size = (round % 500 >= 498) ? (4 * MiB) : (round % 50 >= 48) ? 100000 : 8;
            bytes  data(size, (round % 2 == turn) ? round : ~round);

            ASSERT_EQ(UCS_OK,
                      sleep_on(node, (round % 2 == turn) ? send(to, data) : receive(node, data)));
            ASSERT_EQ(uint8_t(round), data.back());
        }
        ASSERT_EQ(UCS_OK, sleep_on(node, ucp_ep_close_nbx(to, &no_param)));
    };

    std::thread other(play, std::cref(*b), b->connect(*a), 1);
    play(*a, ep, 0);
    other.join();
}

TEST_P(ucp_sleepers, a_worker_that_waits_serves_remote_accesses)
{
    start();
    test_region       region(b->context, 8, 0);
    ucp_rkey_h        rkey = region.key_for(ep);
    std::atomic<bool> is_over{false};
    std::thread       target([&] {
        while (!is_over) {
            if (ucp_worker_progress(b->worker) == 0) {
                EXPECT_EQ(UCS_OK, ucp_worker_wait(b->worker));
            }
        }
    });

    for (uint64_t i = 0, old = 0; (i < 500) && !HasFailure(); ++i) {
        EXPECT_EQ(UCS_OK, sleep_on(*a, ucp_atomic_fetch_nb(ep, UCP_ATOMIC_FETCH_OP_FADD, 1, &old, 8,
                                                           region.at(0), rkey, nullptr)));
        EXPECT_EQ(i, old);
    }
    is_over = true;
    ucp_worker_signal(b->worker);
    target.join();
}

UCP_TEST_BETWEEN_WORKERS(ucp_sleepers);

} // namespace
