/* Puts, gets and atomics, and their order and completion, through the public API. */
#include "operands.h"

#include <ucp/session/send.h>
#include <ucp/mem/rkey.h>

#include <optional>
#include <utility>

namespace
{

/* A local peer maps the second kind; the target serves the first. */
constexpr unsigned kinds[] = {0, UCP_MEM_MAP_ALLOCATE};

constexpr size_t sizes[] = {1, 3, 8, 57, 2040, 8 * KiB, 33000, 70000, 2 * MiB + 3};

class ucp_rma : public ucp_test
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

    template <typename Word>
    ucs_status_ptr_t atomic(ucp_atomic_op_t opcode, Word operand, uint64_t address, ucp_rkey_h rkey,
                            Word *result = nullptr)
    {
        return ucp_atomic_op_nbx(
            ep, opcode, &operand, 1, address, rkey,
            op_param().of_type(ucp_dt_make_contig(sizeof(Word))).reply_in(result));
    }

    /* For a test of how the target serves puts and gets, which an adapter or the initiator would
     * otherwise make. */
    settings served(settings extra = {})
    {
        if (over("posix") || over("self")) {
            extra.push_back("POSIX_DIRECT_COPY=n");
        }
        if (over("rc_verbs")) {
            extra.push_back("RC_VERBS_ZCOPY_THRESH=inf");
        }
        return extra;
    }

    /* Likewise, as a worker would reach its own region at once. */
    ucp_rkey_h served_key(test_region &region)
    {
        ucp_rkey_h rkey = region.key_for(ep);

        if (rkey->own != nullptr) {
            ucp_region_release(std::exchange(rkey->own, nullptr));
        }
        return rkey;
    }

    ucs_status_t flush_worker()
    {
        return wait(ucp_worker_flush_nbx(a->worker, &no_param));
    }

    template <typename Word> void check_atomics(test_region &region);
};

TEST_P(ucp_rma, a_put_writes_its_bytes_and_no_others_and_a_get_reads_them)
{
    start();
    for (unsigned kind : kinds) {
        for (size_t size : sizes) {
            test_region region(b->context, size + 10, kind);
            ucp_rkey_h  rkey = region.key_for(ep);

            for (shape form : every_shape) {
                SCOPED_TRACE(testing::Message() << kind << " " << size << " " << int(form));
                shaped_bytes from(form, pattern(size, int(form))), into(form, bytes(size));
                bytes        expected(size + 10);

                std::copy(from.data.begin(), from.data.end(), expected.begin() + 5);
                ASSERT_EQ(UCS_OK, wait(ucp_put_nbx(ep, from.buffer, from.count, region.at(5), rkey,
                                                   from.param())));
                ASSERT_EQ(UCS_OK, flush(ep));
                EXPECT_TRUE(same_bytes(expected, region.content()));

                ASSERT_EQ(UCS_OK, wait(ucp_get_nbx(ep, into.buffer, into.count, region.at(5), rkey,
                                                   into.param())));
                EXPECT_TRUE(same_bytes(from.data, into.data));
            }
        }
    }
}

TEST_P(ucp_rma, an_initiator_that_does_not_read_leaves_its_target_a_bounded_number_of_answers)
{
    constexpr size_t              count = 3 * UCP_MAX_QUESTIONS;
    std::vector<uint64_t>         results(count);
    std::vector<ucs_status_ptr_t> requests;

    start(served());
    test_region region(b->context, 8, 0);
    ucp_rkey_h  rkey = region.key_for(ep);
    ASSERT_EQ(UCS_OK,
              wait(atomic<uint64_t>(UCP_ATOMIC_OP_ADD, 0, region.at(0), rkey, &results[0])));

    for (uint64_t &result : results) {
        requests.push_back(atomic<uint64_t>(UCP_ATOMIC_OP_ADD, 1, region.at(0), rkey, &result));
        if ((a != b) && (requests.size() % 64 == 0)) {
            while (ucp_worker_progress(b->worker) != 0) {
            }
        }
    }
    EXPECT_LE(region.word<uint64_t>(), uint64_t(UCP_MAX_QUESTIONS));

    for (size_t i = 0; i < count; ++i) {
        ASSERT_EQ(UCS_OK, wait(requests[i]));
        ASSERT_EQ(i, results[i]);
    }
}

TEST_P(ucp_rma, answers_that_the_initiator_has_read_do_not_count_against_it)
{
    std::vector<uint64_t>         results(8 * UCP_MAX_QUESTIONS);
    std::vector<ucs_status_ptr_t> requests;

    start(served());
    test_region region(b->context, 8, 0);
    ucp_rkey_h  rkey = region.key_for(ep);

    for (uint64_t &result : results) {
        requests.push_back(ucp_get_nbx(ep, &result, 8, region.at(0), rkey, &no_param));
    }
    for (ucs_status_ptr_t request : requests) {
        ASSERT_EQ(UCS_OK, wait(request));
    }
}

TEST_P(ucp_rma, an_empty_access_needs_no_key)
{
    start();
    EXPECT_EQ(nullptr, ucp_put_nbx(ep, nullptr, 0, 0, nullptr, &no_param));
    EXPECT_EQ(nullptr, ucp_get_nbx(ep, nullptr, 0, 0, nullptr, &no_param));
}

template <typename Word> void ucp_rma::check_atomics(test_region &region)
{
    const Word before = Word(0xf0f0f0f0fffffff0), operand = Word(0x3c3c3c3c00000123), other = 99;
    const struct {
        ucp_atomic_op_t opcode;
        Word            operand, after;
    } cases[]       = {{UCP_ATOMIC_OP_ADD, operand, Word(before + operand)},
                       {UCP_ATOMIC_OP_AND, operand, Word(before & operand)},
                       {UCP_ATOMIC_OP_OR, operand, Word(before | operand)},
                       {UCP_ATOMIC_OP_XOR, operand, Word(before ^ operand)},
                       {UCP_ATOMIC_OP_SWAP, operand, operand},
                       {UCP_ATOMIC_OP_CSWAP, before, other},
                       {UCP_ATOMIC_OP_CSWAP, operand, before}};
    ucp_rkey_h rkey = region.key_for(ep);
    Word      *word = &region.word<Word>(8);

    for (const auto &test : cases) {
        for (bool fetches : {true, false}) {
            SCOPED_TRACE(testing::Message()
                         << sizeof(Word) << " " << test.opcode << " " << fetches);
            Word result[2] = {other, 5};

            word[-1] = word[0] = word[1] = before;
            if (fetches) {
                ASSERT_EQ(UCS_OK,
                          wait(atomic(test.opcode, test.operand, region.at(8), rkey, result)));
                EXPECT_EQ(before, result[0]);
                EXPECT_EQ(5u, result[1]);
            } else if (test.opcode != UCP_ATOMIC_OP_CSWAP) {
                ASSERT_EQ(nullptr, atomic(test.opcode, test.operand, region.at(8), rkey));
                ASSERT_EQ(UCS_OK, flush(ep));
            } else {
                continue;
            }
            EXPECT_EQ((std::vector<Word>{before, test.after, before}),
                      std::vector<Word>(word - 1, word + 2));
        }
    }
}

TEST_P(ucp_rma, every_atomic_changes_one_word_and_returns_what_it_was)
{
    start();
    for (unsigned kind : kinds) {
        test_region region(b->context, 24, kind);

        check_atomics<uint32_t>(region);
        check_atomics<uint64_t>(region);
    }
}

TEST_P(ucp_rma, a_malformed_atomic_is_refused)
{
    start();
    test_region region(b->context, 16, 0);
    ucp_rkey_h  rkey = region.key_for(ep);

    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              wait(atomic<uint64_t>(UCP_ATOMIC_OP_ADD, 1, region.at(4), rkey)));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              wait(atomic<uint16_t>(UCP_ATOMIC_OP_ADD, 1, region.at(0), rkey)));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              wait(atomic<uint32_t>(UCP_ATOMIC_OP_LAST, 1, region.at(0), rkey)));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              wait(atomic<uint32_t>(UCP_ATOMIC_OP_CSWAP, 0, region.at(0), rkey)));
    EXPECT_TRUE(logged("is not valid"));
    EXPECT_EQ(UCS_OK, flush(ep));
    EXPECT_EQ(bytes(16), region.content());
}

TEST_P(ucp_rma, the_deprecated_calls_that_return_at_once_work)
{
    const auto ignore = [](void *, ucs_status_t) {};

    start();
    for (unsigned kind : kinds) {
        test_region region(b->context, 100000, kind);
        ucp_rkey_h  rkey = region.key_for(ep);
        bytes       data = pattern(region.length), back(data.size());
        uint64_t    old  = 0;

        EXPECT_FALSE(
            UCS_STATUS_IS_ERR(ucp_put_nbi(ep, data.data(), data.size(), region.at(0), rkey)));
        ASSERT_EQ(UCS_OK, wait(ucp_ep_flush_nb(ep, 0, ignore)));
        EXPECT_FALSE(
            UCS_STATUS_IS_ERR(ucp_get_nbi(ep, back.data(), back.size(), region.at(0), rkey)));
        ASSERT_EQ(UCS_OK, wait(ucp_worker_flush_nb(a->worker, 0, ignore)));
        EXPECT_TRUE(same_bytes(data, back));

        EXPECT_EQ(UCS_OK, wait(ucp_put_nb(ep, &old, 8, region.at(0), rkey, ignore)));
        for (auto [opcode, value] : {std::pair(UCP_ATOMIC_POST_OP_ADD, 0x0f),
                                     {UCP_ATOMIC_POST_OP_OR, 0x33},
                                     {UCP_ATOMIC_POST_OP_AND, 0xf6},
                                     {UCP_ATOMIC_POST_OP_XOR, 0x0f}}) {
            EXPECT_EQ(UCS_OK, ucp_atomic_post(ep, opcode, value, 8, region.at(0), rkey));
        }

        uint64_t expected = 0x39;
        for (auto [opcode, value, after] : {std::tuple(UCP_ATOMIC_FETCH_OP_FADD, 1, 0x3a),
                                            {UCP_ATOMIC_FETCH_OP_FAND, 0x0f, 0x0a},
                                            {UCP_ATOMIC_FETCH_OP_FOR, 0x03, 0x0b},
                                            {UCP_ATOMIC_FETCH_OP_FXOR, 0x06, 0x0d},
                                            {UCP_ATOMIC_FETCH_OP_SWAP, 0x40, 0x40},
                                            {UCP_ATOMIC_FETCH_OP_CSWAP, 0x40, 0x77}}) {
            old = 0x77;
            EXPECT_EQ(UCS_OK, wait(ucp_atomic_fetch_nb(ep, opcode, value, &old, 8, region.at(0),
                                                       rkey, ignore)));
            EXPECT_EQ(expected, old);
            expected = after;
        }
        EXPECT_EQ(UCS_OK, wait(ucp_get_nb(ep, &old, 8, region.at(0), rkey, ignore)));
        EXPECT_EQ(expected, old);
    }
}

TEST_P(ucp_rma, the_deprecated_calls_that_block_work)
{
    start();
    for (unsigned kind : kinds) {
        test_region                    region(b->context, 100000, kind);
        ucp_rkey_h                     rkey = region.key_for(ep);
        bytes                          data = pattern(90000), back(data.size());
        uint32_t                       narrow[3];
        uint64_t                       wide[3];
        std::optional<progress_thread> target;

        if (a != b) {
            target.emplace(*b);
        }
        EXPECT_EQ(UCS_OK, ucp_put(ep, data.data(), data.size(), region.at(16), rkey));
        EXPECT_EQ(UCS_OK, ucp_ep_flush(ep));
        EXPECT_EQ(UCS_OK, ucp_get(ep, back.data(), back.size(), region.at(16), rkey));
        EXPECT_EQ(UCS_OK, ucp_atomic_add32(ep, 1, region.at(0), rkey));
        EXPECT_EQ(UCS_OK, ucp_atomic_add64(ep, 1ull << 40, region.at(8), rkey));
        EXPECT_EQ(UCS_OK, ucp_worker_flush(a->worker));
        EXPECT_EQ(UCS_OK, ucp_atomic_fadd32(ep, 2, region.at(0), rkey, &narrow[0]));
        EXPECT_EQ(UCS_OK, ucp_atomic_swap32(ep, 7, region.at(0), rkey, &narrow[1]));
        EXPECT_EQ(UCS_OK, ucp_atomic_cswap32(ep, 7, 9, region.at(0), rkey, &narrow[2]));
        EXPECT_EQ(UCS_OK, ucp_atomic_fadd64(ep, 2, region.at(8), rkey, &wide[0]));
        EXPECT_EQ(UCS_OK, ucp_atomic_swap64(ep, 7, region.at(8), rkey, &wide[1]));
        EXPECT_EQ(UCS_OK, ucp_atomic_cswap64(ep, 7, 9, region.at(8), rkey, &wide[2]));
        target.reset();

        EXPECT_TRUE(same_bytes(data, back));
        EXPECT_EQ((std::vector<uint64_t>{1, 3, 7, 9, 1ull << 40, (1ull << 40) + 2, 7, 9}),
                  (std::vector<uint64_t>{narrow[0], narrow[1], narrow[2], region.word<uint32_t>(),
                                         wide[0], wide[1], wide[2], region.word<uint64_t>(8)}));
    }
}

TEST_P(ucp_rma, a_flush_covers_every_access_that_was_started_before_it)
{
    constexpr unsigned count = 20000;

    start();
    for (unsigned kind : kinds) {
        for (bool whole_worker : {false, true}) {
            test_region target(b->context, 8 + count, kind), source(b->context, count, kind);
            ucp_rkey_h  target_key = target.key_for(ep), source_key = source.key_for(ep);
            bytes       data = pattern(count), back(count);

            source.fill(data);
            for (unsigned i = 0; i < count; i += 10) {
                ucp_put_nbi(ep, &data[i], 10, target.at(8 + i), target_key);
                ucp_get_nbi(ep, &back[i], 10, source.at(i), source_key);
                ucp_atomic_add64(ep, 10, target.at(0), target_key);
            }
            ASSERT_EQ(UCS_OK, whole_worker ? flush_worker() : flush(ep));
            EXPECT_EQ(count, target.word<uint64_t>());
            EXPECT_TRUE(same_bytes(data, bytes(target.base + 8, target.base + 8 + count)));
            EXPECT_TRUE(same_bytes(data, back));
        }
    }
}

TEST_P(ucp_rma, a_flush_of_the_worker_waits_for_each_peer)
{
    start(over("self") ? settings{"TLS=all"} : settings{});
    ucp_node   &c    = add_node(served({"TLS=all"}));
    ucp_ep_h    to_c = a->connect(c);
    bytes       data = pattern(64);
    test_region first(b->context, 64, 0), second(c.context, 64, 0);

    c.is_paused = true;
    ucp_put_nbi(ep, data.data(), 64, first.at(0), first.key_for(ep));
    ucp_put_nbi(to_c, data.data(), 64, second.at(0), second.key_for(to_c));
    void *flushing = ucp_worker_flush_nbx(a->worker, &no_param);
    ASSERT_EQ(UCS_OK, flush(ep));
    settle();
    EXPECT_EQ(UCS_INPROGRESS, ucp_request_check_status(flushing));

    c.is_paused = false;
    EXPECT_EQ(UCS_OK, wait(flushing));
    EXPECT_EQ(data, first.content());
    EXPECT_EQ(data, second.content());
}

TEST_P(ucp_rma, a_close_completes_the_accesses_of_its_endpoint)
{
    start();
    test_region region(b->context, MiB, 0);
    ucp_rkey_h  rkey = region.key_for(ep);
    bytes       data = pattern(MiB), back(MiB);

    ucp_put_nbi(ep, data.data(), MiB, region.at(0), rkey);
    ucp_worker_fence(a->worker);
    ucp_get_nbi(ep, back.data(), MiB, region.at(0), rkey);
    EXPECT_EQ(UCS_OK, close_ep(ep));
    EXPECT_TRUE(same_bytes(data, back));
}

TEST_P(ucp_rma, a_flag_that_is_put_after_a_fence_is_never_seen_before_the_data)
{
    start();
    for (unsigned data_kind : kinds) {
        for (unsigned flag_kind : kinds) {
            test_region payload(b->context, 300000, data_kind), flag(b->context, 8, flag_kind);
            ucp_rkey_h  payload_key = payload.key_for(ep), flag_key = flag.key_for(ep);

            for (uint64_t round = 1; round <= 4; ++round) {
                bytes data    = pattern(payload.length, round);
                void *putting = put(data, payload.at(0), payload_key);

                ASSERT_EQ(UCS_OK, ucp_worker_fence(a->worker));
                (round % 2) ? ucp_put_nbi(ep, &round, 8, flag.at(0), flag_key)
                            : ucp_atomic_add64(ep, 1, flag.at(0), flag_key);
                ASSERT_TRUE(progress_until([&] { return flag.word<uint64_t>() == round; }));
                EXPECT_TRUE(same_bytes(data, payload.content()));
                EXPECT_EQ(UCS_OK, wait(putting));
            }
            EXPECT_EQ(UCS_OK, flush(ep));
        }
    }
}

TEST_P(ucp_rma, a_get_before_a_fence_does_not_see_a_put_after_it)
{
    start();
    for (unsigned kind : kinds) {
        test_region region(b->context, 8 * MiB, kind);
        ucp_rkey_h  rkey   = region.key_for(ep);
        bytes       before = pattern(region.length), after = pattern(64, 2), back(region.length);

        region.fill(before);
        void *getting = get(back, region.at(0), rkey);
        ASSERT_EQ(UCS_OK, ucp_worker_fence(a->worker));
        EXPECT_EQ(UCS_OK, wait(put(after, region.at(region.length - 64), rkey)));
        EXPECT_EQ(UCS_OK, wait(getting));
        EXPECT_EQ(UCS_OK, flush(ep));
        EXPECT_TRUE(same_bytes(before, back));
        EXPECT_EQ(after, bytes(region.base + region.length - 64, region.base + region.length));
    }
}

TEST_P(ucp_rma, two_peers_that_get_and_fence_at_each_other_both_finish)
{
    start();
    ucp_ep_h    eps[]     = {ep, b->connect(*a)};
    test_region regions[] = {{b->context, 4 * MiB, 0}, {a->context, 4 * MiB, 0}};
    bytes       data = pattern(4 * MiB), back[] = {bytes(4 * MiB), bytes(4 * MiB)};

    for (int i : {0, 1}) {
        ucp_rkey_h rkey = regions[i].key_for(eps[i]);

        for (int round = 0; round < 2; ++round) {
            ucp_put_nbi(eps[i], data.data(), data.size(), regions[i].at(0), rkey);
            ucp_worker_fence((i ? b : a)->worker);
            ucp_get_nbi(eps[i], back[i].data(), data.size(), regions[i].at(0), rkey);
            ucp_worker_fence((i ? b : a)->worker);
        }
    }
    for (int i : {0, 1}) {
        EXPECT_EQ(UCS_OK, flush(eps[i]));
        EXPECT_TRUE(same_bytes(data, back[i]));
    }
}

TEST_P(ucp_rma, the_initiator_refuses_what_its_key_does_not_allow)
{
    bytes    word = pattern(8);
    uint64_t old;

    start();
    for (unsigned kind : kinds) {
        test_region open(b->context, 64, kind);
        test_region readable(b->context, 64, kind, UCP_MEM_MAP_PROT_REMOTE_READ);
        test_region writable(b->context, 64, kind, UCP_MEM_MAP_PROT_REMOTE_WRITE);
        ucp_rkey_h  rkey = open.key_for(ep);

        for (uint64_t address : {open.at(0) - 8, open.at(64), UINT64_MAX - 7, uint64_t(0)}) {
            EXPECT_EQ(UCS_ERR_OUT_OF_RANGE, wait(put(word, address, rkey)));
            EXPECT_EQ(UCS_ERR_OUT_OF_RANGE, wait(get(word, address, rkey)));
            EXPECT_EQ(UCS_ERR_OUT_OF_RANGE,
                      wait(atomic<uint64_t>(UCP_ATOMIC_OP_ADD, 1, address, rkey, &old)));
        }
        EXPECT_EQ(UCS_ERR_OUT_OF_RANGE, wait(put(word, open.at(57), rkey)));
        EXPECT_TRUE(logged("outside the key's region"));

        EXPECT_EQ(UCS_ERR_REJECTED, wait(put(word, readable.at(0), readable.key_for(ep))));
        EXPECT_EQ(UCS_ERR_REJECTED, wait(get(word, writable.at(0), writable.key_for(ep))));
        EXPECT_EQ(UCS_ERR_REJECTED, wait(atomic<uint64_t>(UCP_ATOMIC_OP_ADD, 1, readable.at(0),
                                                          readable.key_for(ep))));
        EXPECT_TRUE(logged("not allowed"));

        EXPECT_EQ(UCS_OK, flush(ep));
        EXPECT_EQ(bytes(64), open.content());
        EXPECT_EQ(bytes(64), readable.content());
    }
}

TEST_P(ucp_rma, the_target_refuses_a_bad_access_by_itself_and_carries_on)
{
    constexpr size_t size = 200000;

    start(served());
    test_region good(b->context, 8, 0), stale(b->context, size, 0);
    test_region closed(b->context, size, 0, UCP_MEM_MAP_PROT_LOCAL_READ);
    test_region narrow(b->context, size, 0), mistaken(b->context, size, 0);
    const struct {
        test_region &region;
        ucp_rkey_h   rkey;
        ucs_status_t status;
    } cases[] = {{stale, stale.key_for(ep), UCS_ERR_INVALID_ADDR},
                 {mistaken, served_key(mistaken), UCS_ERR_INVALID_ADDR},
                 {closed, closed.key_for(ep), UCS_ERR_REJECTED},
                 {narrow, good.key_for(ep), UCS_ERR_OUT_OF_RANGE}};

    /* No call makes a key that lies, so these are changed to get past the initiator's check. */
    stale.unmap();
    cases[1].rkey->key ^= 1;
    cases[2].rkey->extent.rights = UCP_REGION_READ | UCP_REGION_WRITE;
    cases[3].rkey->extent        = narrow.key_for(ep)->extent;

    for (const auto &test : cases) {
        uint64_t address = test.region.at(0), old = 5;

        for (size_t length : {size_t(8), size}) {
            bytes data = pattern(length);

            EXPECT_EQ(UCS_OK, wait(put(data, address, test.rkey)));
            EXPECT_EQ(test.status, (length == size) ? flush(ep) : flush_worker());
            EXPECT_TRUE(logged("has refused a put"));
            EXPECT_EQ(test.status, wait(get(data, address, test.rkey)));
            EXPECT_TRUE(same_bytes(pattern(length), data));
        }

        EXPECT_EQ(test.status,
                  wait(atomic<uint64_t>(UCP_ATOMIC_OP_ADD, 1, address, test.rkey, &old)));
        EXPECT_EQ(5u, old);
        EXPECT_EQ(nullptr, atomic<uint64_t>(UCP_ATOMIC_OP_ADD, 1, address, test.rkey));
        EXPECT_EQ(test.status, flush(ep));
        EXPECT_TRUE(logged("has refused a put"));
        EXPECT_TRUE(same_bytes(bytes(size), test.region.content()));

        EXPECT_EQ(nullptr, atomic<uint64_t>(UCP_ATOMIC_OP_ADD, 1, good.at(0), good.key_for(ep)));
        EXPECT_EQ(UCS_OK, flush(ep));
    }
    EXPECT_EQ(std::size(cases), good.word<uint64_t>());
}

TEST_P(ucp_rma, a_refused_put_fails_the_flush_of_its_own_endpoint_only)
{
    start(served());
    ucp_ep_h    other = a->connect(*b);
    test_region region(b->context, 8, 0);
    ucp_rkey_h  rkey = region.key_for(ep);

    region.unmap();
    EXPECT_EQ(UCS_OK, wait(put(pattern(8), region.at(0), rkey)));
    EXPECT_EQ(UCS_OK, flush(other));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, flush(ep));
    EXPECT_TRUE(logged("has refused a put"));
}

TEST_P(ucp_rma, a_flush_reports_a_refused_put_although_a_fence_or_get_came_between)
{
    start(served());
    test_region stale(b->context, 8, 0), good(b->context, 8, 0);
    ucp_rkey_h  rkey = stale.key_for(ep);
    bytes       data = pattern(8);

    stale.unmap();
    EXPECT_EQ(UCS_OK, wait(put(data, stale.at(0), rkey)));
    EXPECT_EQ(UCS_OK, ucp_worker_fence(a->worker));
    EXPECT_EQ(UCS_OK, wait(get(data, good.at(0), good.key_for(ep))));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, flush_worker());
    EXPECT_TRUE(logged("has refused a put"));
}

/* The steps stop the retirement at each of its stages. */
TEST_P(ucp_rma, a_flush_of_the_worker_succeeds_after_a_put_whose_endpoint_was_closed)
{
    start();
    for (unsigned steps = 0; steps < 12; ++steps) {
        SCOPED_TRACE(steps);
        test_region region(b->context, 8, 0);
        bytes       data = pattern(8, steps);
        ucp_ep_h    back = b->connect(*a);

        /* A message that is never received keeps the session after it has ended. */
        EXPECT_EQ(UCS_OK, wait(ucp_tag_send_nbx(back, nullptr, 0, 1, &no_param)));
        EXPECT_EQ(UCS_OK, wait(put(data, region.at(0), region.key_for(ep))));
        EXPECT_EQ(UCS_OK, close_ep(ep));
        settle();
        EXPECT_EQ(UCS_OK, close_ep(back));
        for (unsigned i = 0; i < steps; ++i) {
            ucp_worker_progress(((i % 2) ? b : a)->worker);
        }

        EXPECT_EQ(UCS_OK, flush_worker());
        EXPECT_TRUE(same_bytes(data, region.content()));
        settle();
        ep = a->connect(*b);
    }
}

TEST_P(ucp_rma, unmapping_in_mid_transfer_stops_the_transfer_and_fails_it)
{
    constexpr size_t size = 32 * MiB;
    const bytes      ones(size, 1);

    start(served());
    for (bool is_put : {true, false}) {
        test_region region(b->context, size, 0);
        ucp_rkey_h  rkey = served_key(region);
        bytes       back(size);
        uint8_t    *destination = is_put ? region.base : back.data();

        if (!is_put) {
            region.fill(ones);
        }
        void *request = is_put ? put(ones, region.at(0), rkey) : get(back, region.at(0), rkey);
        ASSERT_TRUE(progress_until([&] { return destination[0] == 1; }));
        ASSERT_EQ(0, destination[size - 1]) << "the transfer must be larger";

        region.unmap();
        memset(region.base, 2, size);
        EXPECT_EQ(is_put ? UCS_OK : UCS_ERR_INVALID_ADDR, wait(request));
        EXPECT_EQ(is_put ? UCS_ERR_INVALID_ADDR : UCS_OK, flush(ep));
        EXPECT_EQ(is_put, bool(logged("has refused a put")));
        EXPECT_EQ(nullptr, memchr(destination, is_put ? 1 : 2, size));
    }
}

TEST_P(ucp_rma, a_forced_close_cancels_a_get_and_leaves_its_buffer_alone)
{
    start(served());
    ucp_ep_h    other = a->connect(*b);
    test_region region(b->context, 32 * MiB, 0);
    bytes       back(region.length), word(8);

    memset(region.base, 1, region.length);
    void *getting = get(back, region.at(0), region.key_for(ep));
    ucp_worker_fence(a->worker);
    ASSERT_TRUE(progress_until([&] { return back[0] == 1; }));
    EXPECT_EQ(UCS_OK, close_ep(std::exchange(ep, other), UCP_EP_CLOSE_FLAG_FORCE));

    /* A get from the worker itself is over when its call returns. */
    EXPECT_EQ(over("self") ? UCS_OK : UCS_ERR_CANCELED, wait(getting));
    EXPECT_EQ(UCS_OK, wait(get(word, region.at(0), region.key_for(ep))));
    EXPECT_EQ(bytes(8, 1), word);
    EXPECT_EQ(over("self") ? 1 : 0, back.back());
}

TEST_P(ucp_rma, unknown_flags_are_ignored_and_gpu_memory_is_refused)
{
    const op_param odd  = op_param().with_flags(0xffff0000).attr(0xff000000);
    const op_param gpu  = op_param().of_type(ucp_dt_make_contig(8)).in_memory(UCS_MEMORY_TYPE_ROCM);
    uint64_t       word = 3;

    start();
    for (unsigned kind : kinds) {
        test_region region(b->context, 8, kind | 0xffff0000);
        ucp_rkey_h  rkey = region.key_for(ep);

        EXPECT_EQ(UCS_ERR_UNSUPPORTED, wait(ucp_put_nbx(ep, &word, 1, region.at(0), rkey, gpu)));
        EXPECT_EQ(UCS_ERR_UNSUPPORTED, wait(ucp_get_nbx(ep, &word, 1, region.at(0), rkey, gpu)));
        EXPECT_EQ(UCS_ERR_UNSUPPORTED, wait(ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &word, 1,
                                                              region.at(0), rkey, gpu)));
        EXPECT_TRUE(logged("GPU memory"));

        EXPECT_EQ(UCS_OK, wait(ucp_put_nbx(ep, &word, 8, region.at(0), rkey, odd)));
        EXPECT_EQ(UCS_OK, wait(ucp_ep_flush_nbx(ep, odd)));
        EXPECT_EQ(3u, region.word<uint64_t>());
    }
}

UCP_TEST_EVERY_TRANSPORT(ucp_rma);

} // namespace
