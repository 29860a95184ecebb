/* Workers and contexts that threads share, through the public API. */
#include "operands.h"
#include "patience.h"

#include <mutex>
#include <netinet/in.h>

namespace
{

constexpr unsigned THREADS = 4;

void in_threads(const std::function<void(unsigned)> &body)
{
    std::vector<std::thread> threads;

    for (unsigned i = 0; i < THREADS; ++i) {
        threads.emplace_back(body, i);
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}

/* As the fixture's wait, but with the calling thread's own way to make progress. */
ucs_status_t finish(ucs_status_ptr_t request, const std::function<unsigned()> &advance)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    advance_until(advance,
                  [&] { return (status = ucp_request_check_status(request)) != UCS_INPROGRESS; });
    ucp_request_free(request);
    return status;
}

class ucp_threads : public ucp_test
{
  protected:
    void start_in_mode(ucs_thread_mode_t mode)
    {
        ucp_worker_attr_t attr = {};

        context_params.field_mask |= UCP_PARAM_FIELD_MT_WORKERS_SHARED;
        context_params.mt_workers_shared = 1;
        worker_params.field_mask         = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
        worker_params.thread_mode        = mode;
        start();
        attr.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE;
        ASSERT_EQ(UCS_OK, ucp_worker_query(a->worker, &attr));
        ASSERT_EQ(mode, attr.thread_mode);
    }

    ucs_status_t done(ucs_status_ptr_t request)
    {
        return finish(request, [this] { return progress(); });
    }

    /* One message, put, get and atomic, on the thread's own tag and part of the region. */
    void mix(unsigned thread, unsigned round, test_region &region, ucp_rkey_h rkey)
    {
        size_t   size    = (round % 10 == 9) ? PART : (1 + round);
        uint64_t part    = region.at(8 + thread * PART);
        bytes    data    = pattern(size, thread + THREADS * round), got(size), back(size);
        void    *sending = ucp_tag_send_nbx(ep, data.data(), size, thread, &no_param);

        ASSERT_EQ(UCS_OK,
                  done(ucp_tag_recv_nbx(b->worker, got.data(), size, thread, ~0ull, &no_param)));
        ASSERT_EQ(UCS_OK, done(sending));
        ASSERT_EQ(UCS_OK, done(ucp_put_nbx(ep, got.data(), size, part, rkey, &no_param)));
        ASSERT_EQ(UCS_OK, ucp_worker_fence(a->worker));
        ASSERT_EQ(UCS_OK, done(ucp_get_nbx(ep, back.data(), size, part, rkey, &no_param)));
        ASSERT_EQ(UCS_OK, ucp_atomic_add64(ep, 1, region.at(0), rkey));
        ASSERT_EQ(UCS_OK, done(ucp_worker_flush_nbx(a->worker, &no_param)));
        ASSERT_TRUE(same_bytes(data, back));
    }

    static constexpr size_t PART = 200000;
};

TEST_P(ucp_threads, threads_share_a_worker_an_endpoint_and_a_key)
{
    start_in_mode(UCS_THREAD_MODE_MULTI);
    for (unsigned kind : {0u, 0u + UCP_MEM_MAP_ALLOCATE}) {
        test_region region(b->context, 8 + THREADS * PART, kind);
        ucp_rkey_h  rkey = region.key_for(ep);

        in_threads([&](unsigned thread) {
            for (unsigned round = 0; (round < 50) && !HasFailure(); ++round) {
                mix(thread, round, region, rkey);
            }
        });
        EXPECT_EQ(50 * THREADS, region.word<uint64_t>());
    }
}

TEST_P(ucp_threads, threads_take_turns_on_a_serialized_worker)
{
    std::mutex turn;

    start_in_mode(UCS_THREAD_MODE_SERIALIZED);
    test_region region(b->context, 8 + THREADS * PART, 0);
    ucp_rkey_h  rkey = region.key_for(ep);

    in_threads([&](unsigned thread) {
        for (unsigned round = 0; (round < 20) && !HasFailure(); ++round) {
            std::lock_guard<std::mutex> guard(turn);

            mix(thread, round, region, rkey);
        }
    });
    EXPECT_EQ(20 * THREADS, region.word<uint64_t>());
}

TEST_P(ucp_threads, threads_open_use_and_close_endpoints_of_one_worker)
{
    std::atomic<unsigned> arrivals{0};

    start_in_mode(UCS_THREAD_MODE_MULTI);
    ASSERT_EQ(UCS_OK, close_ep(ep));
    ASSERT_EQ(UCS_OK, ucp_worker_set_am_handler(
                          b->worker, 0,
                          [](void *count, void *, size_t, ucp_ep_h, unsigned) {
                              ++*static_cast<std::atomic<unsigned> *>(count);
                              return UCS_OK;
                          },
                          &arrivals, 0));
    in_threads([&](unsigned thread) {
        for (unsigned round = 0; round < 30; ++round) {
            ucp_ep_h own = a->connect(*b);

            ASSERT_EQ(UCS_OK, done(ucp_am_send_nbx(own, 0, nullptr, 0, &round, 4, &no_param)));
            ASSERT_EQ(UCS_OK, done(ucp_ep_close_nbx(own, &no_param)));
        }
    });
    EXPECT_TRUE(progress_until([&] { return arrivals == 30 * THREADS; }));
}

TEST_P(ucp_threads, the_workers_of_a_context_all_serve_its_regions_as_those_come_and_go)
{
    constexpr unsigned rounds = 100;

    start_in_mode(UCS_THREAD_MODE_SINGLE);
    test_region counter(b->context, 8, 0), mapped(b->context, 8, UCP_MEM_MAP_ALLOCATE);
    const bytes keys[] = {counter.packed_key(), mapped.packed_key()};

    /* Each thread makes a worker in both contexts, and joins the two. */
    in_threads([&](unsigned thread) {
        ucp_worker_h    initiator, target;
        ucp_address_t  *address;
        size_t          length;
        ucp_ep_params_t params = {};
        ucp_ep_h        own;
        ucp_rkey_h      rkeys[2];

        ASSERT_EQ(UCS_OK, ucp_worker_create(a->context, &worker_params, &initiator));
        target = initiator;
        if (!over("self")) {
            ASSERT_EQ(UCS_OK, ucp_worker_create(b->context, &worker_params, &target));
        }
        ASSERT_EQ(UCS_OK, ucp_worker_get_address(target, &address, &length));
        params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        params.address    = address;
        ASSERT_EQ(UCS_OK, ucp_ep_create(initiator, &params, &own));
        ucp_worker_release_address(target, address);
        for (int i : {0, 1}) {
            ASSERT_EQ(UCS_OK, ucp_ep_rkey_unpack(own, keys[i].data(), &rkeys[i]));
        }

        for (uint64_t round = 0; round < rounds; ++round) {
            test_region brief(b->context, 8, (round % 2) * UCP_MEM_MAP_ALLOCATE);

            ucp_atomic_add64(own, 1, counter.at(0), rkeys[0]);
            ucp_atomic_add64(own, 1, mapped.at(0), rkeys[1]);
            ucp_put_nbi(own, &round, 8, brief.at(0), brief.key_for(own));
            ASSERT_EQ(UCS_OK, finish(ucp_ep_flush_nbx(own, &no_param), [&] {
                          return ucp_worker_progress(initiator) + ucp_worker_progress(target);
                      }));
            ASSERT_EQ(round, brief.word<uint64_t>());
        }

        ucp_rkey_destroy(rkeys[0]);
        ucp_rkey_destroy(rkeys[1]);
        ucp_ep_destroy(own);
        ucp_worker_destroy(initiator);
        if (target != initiator) {
            ucp_worker_destroy(target);
        }
    });
    EXPECT_EQ(rounds * THREADS, counter.word<uint64_t>());
    EXPECT_EQ(rounds * THREADS, mapped.word<uint64_t>());
}

UCP_TEST_EVERY_TRANSPORT(ucp_threads);

using ucp_threads_apart = ucp_threads;

TEST_P(ucp_threads_apart, memory_is_left_alone_once_another_thread_has_unmapped_it)
{
    const bytes ones(MiB, 1);

    start_in_mode(UCS_THREAD_MODE_SINGLE);
    progress_thread target(*b);
    for (unsigned round = 0; round < 10; ++round) {
        test_region region(b->context, MiB, 0);
        ucp_rkey_h  rkey = region.key_for(ep);

        for (unsigned i = 0; i < 4; ++i) {
            ucp_put_nbi(ep, ones.data(), MiB, region.at(0), rkey);
        }
        for (unsigned i = 0; i < round * round; ++i) {
            progress();
        }
        region.unmap();
        memset(region.base, 0, MiB);

        ucp_put_nbi(ep, ones.data(), 1, region.at(0), rkey);
        EXPECT_EQ(UCS_ERR_INVALID_ADDR, flush(ep));
        EXPECT_TRUE(logged("has refused a put"));
        EXPECT_EQ(nullptr, memchr(region.base, 1, MiB));
    }
}

TEST_P(ucp_threads_apart, a_listener_hands_its_requests_to_workers_in_other_threads)
{
    struct inbox {
        std::mutex                      lock;
        std::vector<ucp_conn_request_h> requests;
    } pending;
    sockaddr_in           any    = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    ucp_listener_params_t params = {};
    ucp_listener_attr_t   attr   = {UCP_LISTENER_ATTR_FIELD_SOCKADDR, {}};
    ucp_listener_h        listener;

    start_in_mode(UCS_THREAD_MODE_SINGLE);
    params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    params.sockaddr   = {reinterpret_cast<sockaddr *>(&any), sizeof(any)};
    params.conn_handler = {[](ucp_conn_request_h request, void *arg) {
                               std::lock_guard<std::mutex> guard(static_cast<inbox *>(arg)->lock);

                               static_cast<inbox *>(arg)->requests.push_back(request);
                           },
                           &pending};
    ASSERT_EQ(UCS_OK, ucp_listener_create(b->worker, &params, &listener));
    ASSERT_EQ(UCS_OK, ucp_listener_query(listener, &attr));

    ucp_node       &server = add_node();
    progress_thread listening(*b);
    for (unsigned round = 0; round < 20; ++round) {
        ucp_ep_params_t calling = {}, accepting = {};
        ucp_ep_h        client, accepted;
        unsigned        got = ~0u;

        calling.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR;
        calling.sockaddr   = {reinterpret_cast<sockaddr *>(&attr.sockaddr), sizeof(any)};
        ASSERT_EQ(UCS_OK, ucp_ep_create(a->worker, &calling, &client));
        ASSERT_TRUE(progress_until([&] {
            std::lock_guard<std::mutex> guard(pending.lock);

            accepting.conn_request =
                (pending.requests.size() > round) ? pending.requests[round] : nullptr;
            return accepting.conn_request != nullptr;
        }));

        accepting.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
        ASSERT_EQ(UCS_OK, ucp_ep_create(server.worker, &accepting, &accepted));
        EXPECT_EQ(UCS_OK, wait(ucp_tag_send_nbx(client, &round, 4, 0, &no_param)));
        EXPECT_EQ(UCS_OK, wait(ucp_tag_recv_nbx(server.worker, &got, 4, 0, 0, &no_param)));
        EXPECT_EQ(round, got);
    }
}

UCP_TEST_OVER(ucp_threads_apart, "posix", "tcp", "udp");

} // namespace
