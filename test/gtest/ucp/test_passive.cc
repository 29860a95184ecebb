/* Puts and gets on registered memory whose owner makes no call, or few. */
#include "operands.h"
#include "patience.h"

#include <ucp/proto/rma.h>

#include <atomic>
#include <random>
#include <thread>
#include <unistd.h>

namespace
{

constexpr size_t sizes[] = {1, 8, 57, 2040, 8 * KiB, 9000, 70000, 2 * MiB + 3};

class ucp_access : public ucp_test
{
  protected:
    ucs_status_ptr_t put(const bytes &data, uint64_t address, ucp_rkey_h rkey)
    {
        return ucp_put_nbx(ep, data.data(), data.size(), address, rkey, &no_param);
    }

    ucs_status_ptr_t get(bytes &data, uint64_t address, ucp_rkey_h rkey)
    {
        return ucp_get_nbx(ep, data.data(), data.size(), address, rkey, &no_param);
    }

    void start_paused(bool handles_errors = false)
    {
        start({}, handles_errors);
        b->is_paused = true;
    }

    /* Connects by an atomic, which is never redone, so that the next access is sent in frames. */
    void use_frames(test_region &region, ucp_rkey_h rkey)
    {
        b->is_paused = false;
        EXPECT_EQ(UCS_OK, ucp_atomic_add64(ep, 0, region.at(0), rkey));
        EXPECT_EQ(UCS_OK, flush(ep));
        settle();
        b->is_paused = true;
    }
};

using ucp_passive = ucp_access;

TEST_P(ucp_passive, accesses_flushes_and_closes_need_no_call_from_the_target)
{
    for (bool handles_errors : {false, true}) {
        for (size_t size : sizes) {
            start_paused(handles_errors);
            test_region region(b->context, size + 10, 0);
            ucp_rkey_h  rkey = region.key_for(ep);

            for (shape form : every_shape) {
                SCOPED_TRACE(testing::Message() << size << " " << int(form));
                shaped_bytes from(form, pattern(size, int(form))), into(form, bytes(size));
                bytes        expected(size + 10);

                std::copy(from.data.begin(), from.data.end(), expected.begin() + 5);
                ASSERT_EQ(UCS_OK, wait(ucp_put_nbx(ep, from.buffer, from.count, region.at(5), rkey,
                                                   from.param())));
                ASSERT_EQ(UCS_OK, wait(ucp_worker_flush_nbx(a->worker, &no_param)));
                EXPECT_TRUE(same_bytes(expected, region.content()));
                ASSERT_EQ(UCS_OK, wait(ucp_get_nbx(ep, into.buffer, into.count, region.at(5), rkey,
                                                   into.param())));
                EXPECT_TRUE(same_bytes(from.data, into.data));
            }

            bytes last = pattern(size + 10, 9);
            ucp_put_nbi(ep, last.data(), last.size(), region.at(0), rkey);
            ASSERT_EQ(UCS_OK, close_ep(ep));
            EXPECT_TRUE(same_bytes(last, region.content()));
        }
    }
}

TEST_P(ucp_passive, a_put_that_was_redone_does_not_land_again_when_the_target_resumes)
{
    for (size_t size : {size_t(8), size_t(500), 8 * KiB, 100 * KiB}) {
        start_paused();
        test_region region(b->context, size, 0);
        ucp_rkey_h  rkey = region.key_for(ep);

        /* No flush is needed either. */
        ASSERT_EQ(UCS_OK, wait(put(pattern(size), region.at(0), rkey)));
        ASSERT_TRUE(progress_until([&] { return region.content() == pattern(size); }));

        region.fill(bytes(size));
        b->is_paused = false;
        settle();
        EXPECT_EQ(bytes(size), region.content());
    }
}

TEST_P(ucp_passive, accesses_go_on_when_unread_frames_have_filled_the_link)
{
    std::vector<uint64_t> values(3000);

    start_paused();
    test_region region(b->context, 16, 0);
    ucp_rkey_h  rkey = region.key_for(ep);
    bytes       word(8);

    /* The atomic has the target read all so far, so that frames are used again. */
    b->is_paused = false;
    ASSERT_EQ(UCS_OK, ucp_atomic_add64(ep, 1, region.at(8), rkey));
    ASSERT_EQ(UCS_OK, flush(ep));
    b->is_paused = true;

    for (size_t i = 0; i < values.size(); ++i) {
        values[i] = i;
        ucp_put_nbi(ep, &values[i], 8, region.at(0), rkey);
    }
    ASSERT_EQ(UCS_OK, ucp_worker_fence(a->worker));
    ASSERT_EQ(UCS_OK, close_ep(ep));
    EXPECT_EQ(values.back(), region.word<uint64_t>());

    /* That close's control frame has found no room. */
    ep   = a->connect(*b);
    rkey = region.key_for(ep);
    ASSERT_EQ(UCS_OK, wait(put(pattern(8), region.at(0), rkey)));
    ASSERT_EQ(UCS_OK, wait(get(word, region.at(0), rkey)));
    ASSERT_EQ(UCS_OK, flush(ep));
    EXPECT_EQ(pattern(8), word);
}

TEST_P(ucp_passive, gets_finish_although_the_target_stops_with_their_replies_unsent)
{
    std::vector<bytes>            results(100, bytes(8 * KiB));
    std::vector<ucs_status_ptr_t> requests;

    start();
    test_region region(b->context, 8 * KiB, 0);
    ucp_rkey_h  rkey = region.key_for(ep);

    ASSERT_EQ(UCS_OK, ucp_atomic_add64(ep, 0, region.at(0), rkey));
    ASSERT_EQ(UCS_OK, flush(ep));
    region.fill(pattern(8 * KiB));
    for (bytes &result : results) {
        requests.push_back(get(result, region.at(0), rkey));
    }
    ucp_worker_progress(b->worker);
    b->is_paused = true;

    ASSERT_EQ(UCS_OK, flush(ep));
    for (size_t i = 0; i < results.size(); ++i) {
        ASSERT_EQ(UCS_OK, wait(requests[i]));
        EXPECT_TRUE(same_bytes(region.content(), results[i]));
    }
}

/* Frames are faster than a direct copy while the target reads them. */
TEST_P(ucp_passive, long_accesses_are_left_to_a_target_that_keeps_up)
{
    start_paused();
    test_region region(b->context, 100 * KiB, 0);
    ucp_rkey_h  rkey = region.key_for(ep);
    bytes       data = pattern(region.length), back(region.length);

    use_frames(region, rkey);
    ASSERT_EQ(nullptr, put(data, region.at(0), rkey));
    void *getting = get(back, region.at(0), rkey);
    EXPECT_TRUE(same_bytes(bytes(region.length), region.content()));

    ucp_worker_progress(b->worker);
    EXPECT_TRUE(same_bytes(data, region.content()));
    EXPECT_EQ(UCS_OK, wait(getting));
    EXPECT_TRUE(same_bytes(data, back));
}

TEST_P(ucp_passive, a_long_put_finishes_although_the_target_stops_in_the_middle)
{
    for (shape form : every_shape) {
        start_paused();
        test_region  region(b->context, 3 * MiB + 5, 0);
        ucp_rkey_h   rkey = region.key_for(ep);
        shaped_bytes from(form, pattern(region.length));

        use_frames(region, rkey);
        void *putting  = ucp_put_nbx(ep, from.buffer, from.count, region.at(0), rkey, from.param());
        void *flushing = ucp_ep_flush_nbx(ep, &no_param);
        ucp_worker_progress(b->worker);
        EXPECT_EQ(UCS_OK, wait(flushing));
        EXPECT_TRUE(same_bytes(from.data, region.content()));
        EXPECT_EQ(UCS_OK, wait(putting));

        region.fill(bytes(region.length));
        b->is_paused = false;
        settle();
        EXPECT_TRUE(same_bytes(bytes(region.length), region.content()));
    }
}

TEST_P(ucp_passive, a_long_get_finishes_although_the_target_stops_in_the_middle)
{
    for (shape form : every_shape) {
        start_paused();
        test_region  region(b->context, 3 * MiB + 5, 0);
        ucp_rkey_h   rkey = region.key_for(ep);
        shaped_bytes into(form, bytes(region.length));
        ucp_ep_h     back = b->connect(*a);

        use_frames(region, rkey);
        region.fill(pattern(region.length));
        void *getting = ucp_get_nbx(ep, into.buffer, into.count, region.at(0), rkey, into.param());
        ucp_worker_progress(b->worker);
        EXPECT_EQ(UCS_OK, wait(getting));
        EXPECT_TRUE(same_bytes(region.content(), into.data));

        /* The rest of the reply, for which the link has no room, holds up nothing. */
        a->is_paused = true;
        b->is_paused = false;
        settle();
        EXPECT_EQ(nullptr, ucp_tag_send_nbx(back, nullptr, 0, 1, &no_param));
    }
}

TEST_P(ucp_passive, nothing_is_lost_by_leaving_in_the_middle_of_a_reply_that_was_not_needed)
{
    start_paused();
    bytes    data(3 * MiB);
    ucp_ep_h back = b->connect(*a);

    {
        test_region other(b->context, data.size(), 0);
        ucp_rkey_h  rkey = other.key_for(ep);

        use_frames(other, rkey);
        void *getting = get(data, other.at(0), rkey);
        ucp_worker_progress(b->worker);
        EXPECT_EQ(UCS_OK, wait(getting));
    }
    a->destroy();
    b->is_paused = false;
    settle();
    EXPECT_EQ(UCS_OK, flush(back));
}

TEST_P(ucp_passive, a_get_that_was_redone_is_not_answered_when_the_target_resumes)
{
    for (size_t size : {size_t(8), MiB}) {
        start_paused();
        test_region region(b->context, size, 0);
        ucp_rkey_h  rkey = region.key_for(ep);
        bytes       data(size);

        use_frames(region, rkey);
        EXPECT_EQ(UCS_OK, wait(get(data, region.at(0), rkey)));
        settle();
        ucp_worker_progress(b->worker);
        EXPECT_EQ(0u, ucp_worker_progress(a->worker));
    }
}

TEST_P(ucp_passive, a_handler_may_wait_for_puts_and_gets)
{
    static std::function<void()> handle;
    ucp_am_handler_param_t       handler = {};

    for (size_t size : {size_t(8), 3 * MiB}) {
        start_paused();
        test_region region(b->context, size, 0);
        ucp_rkey_h  rkey = region.key_for(ep);
        bytes       data = pattern(size), back(size);

        handle = [&] {
            EXPECT_EQ(UCS_OK, wait(size == 8 ? put(data, region.at(0), rkey)
                                             : get(data, region.at(0), rkey)));
            EXPECT_EQ(UCS_OK, flush(ep));
            EXPECT_EQ(UCS_OK, wait(get(back, region.at(0), rkey)));
            back.push_back(0);
        };
        handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;
        handler.cb = [](void *, const void *, size_t, void *, size_t, const ucp_am_recv_param_t *) {
            handle();
            return UCS_OK;
        };
        ASSERT_EQ(UCS_OK, ucp_worker_set_am_recv_handler(a->worker, &handler));
        use_frames(region, rkey);
        region.fill(pattern(size, 2));
        ASSERT_EQ(nullptr, ucp_am_send_nbx(b->connect(*a), 0, nullptr, 0, nullptr, 0, &no_param));
        ASSERT_TRUE(progress_until([&] { return back.size() > size; }));
        back.pop_back();
        EXPECT_TRUE(same_bytes(data, back));
        EXPECT_TRUE(same_bytes(data, region.content()));
    }
}

TEST_P(ucp_passive, an_access_passes_an_unread_message_but_not_an_atomic)
{
    for (size_t size : {size_t(8), MiB}) {
        start_paused();
        test_region region(b->context, size, 0);
        ucp_rkey_h  rkey = region.key_for(ep);
        bytes       data = pattern(size), back(size);

        ASSERT_EQ(UCS_OK, wait(ucp_tag_send_nbx(ep, nullptr, 0, 1, &no_param)));
        ASSERT_EQ(UCS_OK, wait(get(back, region.at(0), rkey)));

        ASSERT_EQ(UCS_OK, ucp_atomic_add64(ep, 1, region.at(0), rkey));
        ASSERT_EQ(UCS_OK, ucp_worker_fence(a->worker));
        void *putting = put(data, region.at(0), rkey);
        settle();
        EXPECT_TRUE(same_bytes(bytes(size), region.content()));

        ASSERT_TRUE(advance_until([&] { return ucp_worker_progress(b->worker); },
                                  [&] { return region.word<uint64_t>() != 0; }));
        EXPECT_EQ(UCS_OK, wait(putting));
        EXPECT_EQ(UCS_OK, flush(ep));
        EXPECT_TRUE(same_bytes(data, region.content()));
    }
}

TEST_P(ucp_passive, a_bad_access_fails_and_writes_nothing)
{
    constexpr size_t size = 200000;

    start_paused();
    test_region good(b->context, 8, 0), stale(b->context, size, 0), narrow(b->context, size, 0);
    test_region closed(b->context, size, 0, UCP_MEM_MAP_PROT_LOCAL_READ);
    const struct {
        test_region &region;
        ucp_rkey_h   rkey;
        ucs_status_t status;
    } cases[] = {{stale, stale.key_for(ep), UCS_ERR_INVALID_ADDR},
                 {closed, closed.key_for(ep), UCS_ERR_REJECTED},
                 {narrow, good.key_for(ep), UCS_ERR_OUT_OF_RANGE}};

    /* No call makes a key that lies, so these are changed to get past the initiator's check. */
    stale.unmap();
    cases[1].rkey->extent.rights = UCP_REGION_READ | UCP_REGION_WRITE;
    cases[2].rkey->extent        = narrow.key_for(ep)->extent;

    /* This takes the stale region's place in the directory. */
    test_region successor(b->context, size, 0);

    for (const auto &test : cases) {
        for (size_t length : {size_t(8), size}) {
            bytes data = pattern(length);

            EXPECT_EQ(UCS_OK, wait(put(data, test.region.at(0), test.rkey)));
            EXPECT_EQ(test.status, flush(ep));
            EXPECT_TRUE(logged("has refused a put"));
            EXPECT_EQ(test.status, wait(get(data, test.region.at(0), test.rkey)));
            EXPECT_TRUE(same_bytes(pattern(length), data));
            EXPECT_TRUE(same_bytes(bytes(size), test.region.content()));
        }
    }
}

TEST_P(ucp_passive, nothing_is_written_or_read_once_another_thread_has_unmapped_the_region)
{
    constexpr size_t size = 16 * MiB;
    const bytes      ones(size, 1);

    start_paused();
    for (bool is_put : {true, false}) {
        test_region       region(b->context, size, 0);
        ucp_rkey_h        rkey = region.key_for(ep);
        bytes             back(size);
        std::atomic<bool> has_begun{false};
        ucs_status_t      status = UCS_OK;

        std::thread owner([&] {
            while (!has_begun) {
                usleep(100);
            }
            region.unmap();
            memset(region.base, 2, size);
        });
        for (int i = 0; (i < 10000) && (status == UCS_OK); ++i) {
            status = wait(is_put ? put(ones, region.at(0), rkey) : get(back, region.at(0), rkey));
            status = (status == UCS_OK) ? flush(ep) : status;
            has_begun = true;
        }
        owner.join();

        EXPECT_EQ(UCS_ERR_INVALID_ADDR, status);
        EXPECT_EQ(nullptr, is_put ? memchr(region.base, 1, size) : memchr(back.data(), 2, size));
        EXPECT_EQ(is_put, bool(logged("has refused a put")));
    }
}

/* The target has a thread, which is away now and then, so that both sides go for the same frames.
 */
TEST_P(ucp_passive, accesses_keep_their_order_while_the_target_comes_and_goes)
{
    start();
    test_region       region(b->context, 1400 * KiB, 0);
    ucp_rkey_h        rkey = region.key_for(ep);
    bytes             expected(region.length), back(region.length);
    std::minstd_rand  random(1);
    std::atomic<bool> is_over{false};
    unsigned          num_wrong = 0;

    b->is_paused = true;
    std::thread target([&] {
        for (unsigned i = 0; !is_over; ++i) {
            ucp_worker_progress(b->worker);
            if (i % 1000 == 0) {
                usleep(20);
            }
        }
    });

    for (unsigned round = 0; round < 1500; ++round) {
        std::vector<bytes> sources(random() % 20);

        for (bytes &data : sources) {
            size_t offset = random() % 64;
            size_t limit  = (random() % 400 == 0) ? (region.length - 64)
                            : (random() % 8 == 0) ? 40000
                                                  : 100;

            data = pattern(1 + random() % limit, random());
            std::copy(data.begin(), data.end(), expected.begin() + offset);
            ucp_put_nbi(ep, data.data(), data.size(), region.at(offset), rkey);
            ucp_worker_fence(a->worker);
        }

        back.resize((round % 2) ? 200 : (round % 32) ? 40000 : region.length);
        ucp_get_nbi(ep, back.data(), back.size(), region.at(0), rkey);
        num_wrong +=
            (flush(ep) != UCS_OK) || !std::equal(back.begin(), back.end(), expected.begin());
    }

    is_over = true;
    target.join();
    EXPECT_EQ(0u, num_wrong);
    EXPECT_TRUE(same_bytes(expected, region.content()));
}

UCP_TEST_OVER(ucp_passive, "posix");

TEST_P(ucp_access, a_peer_that_unmaps_and_leaves_is_reported_as_gone)
{
    for (bool is_put : {false, true}) {
        start(over("rc_verbs") ? settings{"RC_VERBS_ZCOPY_THRESH=inf"} : settings{}, true);
        test_region region(b->context, 8, 0);
        ucp_rkey_h  rkey = region.key_for(ep);
        bytes       data(8);

        ASSERT_EQ(UCS_OK, wait(get(data, region.at(0), rkey)));
        region.unmap();
        if (is_put) {
            ASSERT_EQ(UCS_OK, wait(put(data, region.at(0), rkey)));
        }
        void *request = is_put ? ucp_ep_flush_nbx(ep, &no_param) : get(data, region.at(0), rkey);

        for (int i = 0; i < 100; ++i) {
            progress();
        }
        b->destroy();
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, wait(request));
        take_log();
    }
}

TEST_P(ucp_access, a_peer_that_unmaps_and_stays_is_reported_as_refusing)
{
    start(over("rc_verbs") ? settings{"RC_VERBS_ZCOPY_THRESH=inf"} : settings{}, true);
    test_region region(b->context, 8, 0);
    ucp_rkey_h  rkey = region.key_for(ep);
    bytes       data(8);

    region.unmap();
    void *getting = get(data, region.at(0), rkey);
    EXPECT_EQ(UCS_OK, wait(put(data, region.at(0), rkey)));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, flush(ep));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, wait(getting));
    EXPECT_TRUE(logged("has refused a put"));
}

TEST_P(ucp_access, the_right_to_write_allows_a_fetching_atomic)
{
    start();
    for (unsigned kind : {0u, unsigned(UCP_MEM_MAP_ALLOCATE)}) {
        test_region region(b->context, 8, kind, UCP_MEM_MAP_PROT_REMOTE_WRITE);
        uint64_t    one = 1, old = 0;

        region.word<uint64_t>() = 5;
        EXPECT_EQ(UCS_OK, wait(ucp_atomic_op_nbx(
                              ep, UCP_ATOMIC_OP_ADD, &one, 1, region.at(0), region.key_for(ep),
                              op_param().of_type(ucp_dt_make_contig(8)).reply_in(&old))));
        EXPECT_EQ(5u, old);
        EXPECT_EQ(6u, region.word<uint64_t>());
    }
}

/* As the provider sends a write with several targets, whose last part a close may withdraw. */
TEST_P(ucp_access, a_write_is_reported_at_its_own_length_after_one_that_lacks_its_last_part)
{
    static std::vector<size_t> lengths;
    constexpr uint8_t          reported = UCP_EXT_RECEIPT | UCP_EXT_IMMEDIATE;

    start();
    test_region region(b->context, 8, 0);
    bytes       data = pattern(8);

    lengths.clear();
    b->worker->own_mailbox.on_access = [](ucp_session_t *, const ucp_access_t *access) {
        lengths.push_back(access->length);
    };
    for (unsigned flags :
         {unsigned(UCP_EXT_MORE), 0u, unsigned(UCP_EXT_MORE), unsigned(UCP_EXT_FOLLOWS)}) {
        const ucp_ext_hdr_t ext = {0, 0, uint8_t(reported | flags)};
        ucp_op_t            op  = {};

        op.hook        = [](ucp_op_t *over, ucs_status_t) { over->hook = nullptr; };
        op.rma.key     = region.key_for(ep)->key;
        op.rma.address = region.at(0);
        ucp_buffer_init(&op.buffer, data.data(), data.size());
        ucp_rma_put(ep, &op, &ext);
        ASSERT_TRUE(progress_until([&] { return op.hook == nullptr; }));
    }
    EXPECT_EQ((std::vector<size_t>{8, 16}), lengths);
}

UCP_TEST_BETWEEN_WORKERS(ucp_access);

using ucp_own_memory = ucp_access;

TEST_P(ucp_own_memory, is_written_at_once_and_has_a_pointer)
{
    start();
    test_region region(a->context, MiB, 0);
    ucp_rkey_h  rkey = region.key_for(ep);
    void       *pointer;

    for (size_t size : {size_t(8), MiB}) {
        EXPECT_EQ(nullptr, put(pattern(size), region.at(0), rkey));
        EXPECT_EQ(pattern(size), bytes(region.base, region.base + size));
    }
    ASSERT_EQ(UCS_OK, ucp_rkey_ptr(rkey, region.at(8), &pointer));
    EXPECT_EQ(region.base + 8, pointer);
}

TEST_P(ucp_own_memory, is_read_at_once_and_gives_a_request_only_with_error_handling)
{
    for (bool handles_errors : {false, true}) {
        for (unsigned kind : {0u, unsigned(UCP_MEM_MAP_ALLOCATE)}) {
            start({}, handles_errors);
            test_region region(a->context, 8, kind);
            ucp_rkey_h  rkey = region.key_for(ep);
            bytes       data(8);

            /* Before the endpoint has connected, and after. */
            for (uint64_t seed : {1, 2}) {
                region.fill(pattern(8, seed));
                void *request = get(data, region.at(0), rkey);
                EXPECT_EQ(handles_errors, UCS_PTR_IS_PTR(request));
                EXPECT_EQ(pattern(8, seed), data);
                EXPECT_EQ(UCS_OK, wait(request));
                settle();
            }
        }
    }
}

TEST_P(ucp_own_memory, is_mapped_at_a_free_hint_and_has_no_address_if_empty)
{
    ucp_mem_map_params_t params = {};
    const auto           map    = [&](void *address, size_t length, unsigned flags) {
        ucp_mem_attr_t attr = {};
        ucp_mem_h      memh = nullptr;

        params.address  = address;
        params.length   = length;
        params.flags    = flags;
        attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
        EXPECT_EQ(UCS_OK, ucp_mem_map(a->context, &params, &memh));
        EXPECT_EQ(UCS_OK, ucp_mem_query(memh, &attr));
        EXPECT_EQ(UCS_OK, ucp_mem_unmap(a->context, memh));
        return attr.address;
    };

    /* An exported handle that is NULL counts as none. */
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                        UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER;
    start();
    test_region taken(a->context, MiB, UCP_MEM_MAP_ALLOCATE);
    auto       *room = static_cast<uint8_t *>(map(nullptr, 64 * MiB, UCP_MEM_MAP_ALLOCATE));

    taken.fill(pattern(MiB));
    EXPECT_EQ(room + 32 * MiB, map(room + 32 * MiB, MiB, UCP_MEM_MAP_ALLOCATE));
    EXPECT_NE(taken.base, map(taken.base, MiB, UCP_MEM_MAP_ALLOCATE));
    EXPECT_TRUE(same_bytes(pattern(MiB), taken.content()));
    EXPECT_EQ(nullptr, map(taken.base, 0, 0));
}

UCP_TEST_OVER(ucp_own_memory, "self");

} // namespace
