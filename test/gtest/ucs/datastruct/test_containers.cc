/* The containers, several of them against a model under seeded random operations. */
#include "ucs/services.h"

#include <ucs/datastruct/callbackq.h>
#include <ucs/datastruct/hash.h>
#include <ucs/datastruct/heap.h>
#include <ucs/datastruct/id_table.h>
#include <ucs/datastruct/mpool.inl>
#include <ucs/datastruct/pgtable.h>
#include <ucs/datastruct/queue.h>

#include <atomic>
#include <functional>
#include <random>
#include <set>
#include <thread>
#include <vector>

TEST(queue, keeps_order_through_splices_and_removals)
{
    ucs_queue_head_t queue, other;
    ucs_queue_elem_t elems[5];

    ucs_queue_init(&queue);
    ucs_queue_init(&other);
    ucs_queue_splice(&queue, &other);
    ucs_queue_push_head(&queue, &elems[1]);
    ucs_queue_push_head(&queue, &elems[0]);
    ucs_queue_push(&other, &elems[2]);
    ucs_queue_push(&other, &elems[3]);
    ucs_queue_splice(&queue, &other);
    EXPECT_TRUE(ucs_queue_is_empty(&other));
    EXPECT_EQ(&elems[3], ucs_queue_unlink(&queue, &elems[2].next));
    ucs_queue_push(&queue, &elems[4]);

    for (int i : {0, 1, 2, 4}) {
        EXPECT_EQ(&elems[i], ucs_queue_peek(&queue));
        EXPECT_EQ(&elems[i], ucs_queue_pull(&queue));
    }
    EXPECT_EQ(nullptr, ucs_queue_pull(&queue));
}

TEST(id_table, finds_live_ids_only_and_reuses_slots)
{
    ucs_id_table_t table;
    uint64_t       ids[100], id;

    ucs_id_table_init(&table);
    EXPECT_EQ(nullptr, ucs_id_table_lookup(&table, 0));
    for (uint64_t &each : ids) {
        ASSERT_EQ(UCS_OK, ucs_id_table_insert(&table, &each, &each));
    }

    uint32_t capacity = table.capacity;
    for (uint64_t &each : ids) {
        EXPECT_EQ(&each, ucs_id_table_lookup(&table, each));
        ucs_id_table_remove(&table, each);
        ASSERT_EQ(UCS_OK, ucs_id_table_insert(&table, &table, &id));
        ucs_id_table_remove(&table, each);
        EXPECT_EQ(nullptr, ucs_id_table_lookup(&table, each));
        EXPECT_EQ(&table, ucs_id_table_lookup(&table, id));
    }
    EXPECT_EQ(capacity, table.capacity);

    for (uint64_t wild : {0ul, ~0ul, (1ul << 32) | (capacity - 1), (1ul << 32) | capacity}) {
        EXPECT_EQ(nullptr, ucs_id_table_lookup(&table, wild));
    }
    ucs_id_table_cleanup(&table);
}

TEST(id_table, never_gives_zero_when_a_generation_wraps)
{
    ucs_id_table_t table;
    uint64_t       id;

    ucs_id_table_init(&table);
    ASSERT_EQ(UCS_OK, ucs_id_table_insert(&table, &table, &id));
    table.slots[0].generation = UINT32_MAX;
    ucs_id_table_remove(&table, (uint64_t)UINT32_MAX << 32);
    ASSERT_EQ(UCS_OK, ucs_id_table_insert(&table, &table, &id));
    EXPECT_EQ(1ul << 32, id);
    ucs_id_table_cleanup(&table);
}

TEST(hash, agrees_with_a_multiset)
{
    std::vector<ucs_hash_elem_t> elems(1000);
    std::vector<bool>            present(elems.size());
    std::multiset<uint64_t>      model;
    std::mt19937                 random(1);
    ucs_hash_elem_t             *elem;
    ucs_hash_t                   hash;

    ucs_hash_init(&hash);
    for (int step = 0; step < 20000; ++step) {
        size_t   i     = random() % elems.size();
        uint64_t key   = (uint64_t)(random() % 200) << 40;
        size_t   found = 0;

        if (present[i]) {
            model.erase(model.find(elems[i].key));
            ucs_hash_remove(&hash, &elems[i]);
        } else {
            elems[i].key = key;
            model.insert(key);
            ucs_hash_insert(&hash, &elems[i]);
        }
        present[i] = !present[i];

        for (elem = ucs_hash_find(&hash, key); elem != nullptr; elem = ucs_hash_find_next(elem)) {
            ++found;
        }
        ASSERT_EQ(model.count(key), found);
    }

    ucs_hash_for_each (elem, &hash) {
        model.erase(model.find(elem->key));
        ucs_hash_remove(&hash, elem);
        *elem = {};
    }
    EXPECT_TRUE(model.empty());
    EXPECT_EQ(0u, hash.count);
    ucs_hash_cleanup(&hash);
}

TEST(heap, agrees_with_a_multiset)
{
    std::vector<ucs_heap_elem_t> elems(200);
    std::vector<bool>            present(elems.size());
    std::multiset<uint64_t>      model;
    std::mt19937                 random(2);
    ucs_heap_t                   heap = {};

    for (int step = 0; step < 50000; ++step) {
        bool   take_min = (heap.min != nullptr) && (random() % 4 == 0);
        size_t i        = take_min ? (heap.min - elems.data()) : (random() % elems.size());

        if (present[i]) {
            model.erase(model.find(elems[i].key));
            ucs_heap_remove(&heap, &elems[i]);
        } else {
            elems[i].key = random() % 500;
            model.insert(elems[i].key);
            ucs_heap_insert(&heap, &elems[i]);
        }
        present[i] = !present[i];

        ASSERT_EQ(model.empty(), heap.min == nullptr);
        ASSERT_TRUE(model.empty() || (*model.begin() == heap.min->key));
    }
}

class callbackq : public testing::Test
{
  protected:
    using action = std::function<void()>;

    void SetUp() override
    {
        ASSERT_EQ(UCS_OK, ucs_callbackq_init(&cbq));
    }

    void TearDown() override
    {
        ucs_callbackq_cleanup(&cbq);
    }

    static unsigned run(void *arg)
    {
        (*(action *)arg)();
        return 1;
    }

    static unsigned count(void *arg)
    {
        ++*(int *)arg;
        return 1;
    }

    ucs_callbackq_t cbq;
};

TEST_F(callbackq, runs_each_of_many_callbacks_once)
{
    int calls[20] = {};

    for (int &each : calls) {
        ucs_callbackq_add(&cbq, count, &each);
    }
    EXPECT_EQ(20u, ucs_callbackq_dispatch(&cbq));
    EXPECT_EQ(20u, ucs_callbackq_dispatch(&cbq));
    for (int each : calls) {
        EXPECT_EQ(2, each);
    }
}

TEST_F(callbackq, settles_to_nothing_but_the_registered_callbacks)
{
    int calls = 0;
    int id    = ucs_callbackq_add(&cbq, count, &calls);

    ucs_callbackq_add_safe(&cbq, count, &calls);
    ucs_callbackq_add_oneshot(&cbq, nullptr, count, &calls);
    EXPECT_EQ(&calls, ucs_callbackq_remove(&cbq, id));
    EXPECT_EQ(nullptr, ucs_callbackq_remove(&cbq, UCS_CALLBACKQ_ID_NULL));
    EXPECT_EQ(2u, ucs_callbackq_dispatch(&cbq));
    EXPECT_TRUE(cbq.fast_elems[0].cb == count);
    EXPECT_TRUE(cbq.fast_elems[1].cb == nullptr);
}

TEST_F(callbackq, changes_during_dispatch_skip_no_callback_and_run_no_removed_one)
{
    constexpr int size = 14;
    std::mt19937  random(3);
    action        actions[size];
    int           ids[size];
    bool          is_due[size] = {};

    auto toggle = [&](int i) {
        is_due[i] = false;
        if (ids[i] == UCS_CALLBACKQ_ID_NULL) {
            ids[i] = ((random() % 2) ? ucs_callbackq_add : ucs_callbackq_add_safe)(&cbq, run,
                                                                                   &actions[i]);
        } else {
            EXPECT_EQ(&actions[i], ucs_callbackq_remove(&cbq, ids[i]));
            ids[i] = UCS_CALLBACKQ_ID_NULL;
        }
    };

    for (int i = 0; i < size; ++i) {
        ids[i]     = UCS_CALLBACKQ_ID_NULL;
        actions[i] = [&, i] {
            EXPECT_NE(UCS_CALLBACKQ_ID_NULL, ids[i]);
            is_due[i] = false;
            if (random() % 4 == 0) {
                toggle(random() % size);
            } else if (random() % 50 == 0) {
                ucs_callbackq_dispatch(&cbq);
            }
        };
    }

    for (int round = 0; round < 5000; ++round) {
        toggle(random() % size);
        for (int i = 0; i < size; ++i) {
            is_due[i] = (ids[i] != UCS_CALLBACKQ_ID_NULL);
        }
        ucs_callbackq_dispatch(&cbq);
        for (bool missed : is_due) {
            ASSERT_FALSE(missed);
        }
    }
}

TEST_F(callbackq, a_oneshot_that_adds_itself_waits_for_the_next_dispatch)
{
    action again = [&] { ucs_callbackq_add_oneshot(&cbq, nullptr, run, &again); };

    again();
    EXPECT_EQ(1u, ucs_callbackq_dispatch(&cbq));
    EXPECT_EQ(1u, ucs_callbackq_dispatch(&cbq));
}

TEST_F(callbackq, a_oneshot_cancels_later_ones_by_key_and_predicate)
{
    int  key, cancelled = 0, kept = 0;
    auto has_arg = [](const ucs_callbackq_elem_t *elem, void *arg) -> int {
        return elem->arg == arg;
    };
    action cancel = [&] { ucs_callbackq_remove_oneshot(&cbq, &key, has_arg, &cancelled); };

    ucs_callbackq_add_oneshot(&cbq, &key, run, &cancel);
    ucs_callbackq_add_oneshot(&cbq, &key, count, &kept);
    ucs_callbackq_add_oneshot(&cbq, &key, count, &cancelled);
    EXPECT_EQ(2u, ucs_callbackq_dispatch(&cbq));
    EXPECT_EQ(0u, ucs_callbackq_dispatch(&cbq));
    EXPECT_EQ(1, kept);
    EXPECT_EQ(0, cancelled);
}

TEST_F(callbackq, loses_nothing_from_another_thread)
{
    std::atomic<bool> done(false);
    int               oneshots = 0, calls = 0;

    std::thread producer([&] {
        for (int i = 0; i < 5000; ++i) {
            int id = ucs_callbackq_add_safe(&cbq, count, &calls);

            ucs_callbackq_add_oneshot(&cbq, nullptr, count, &oneshots);
            ucs_callbackq_remove_safe(&cbq, id);
        }
        done = true;
    });

    while (!done) {
        ucs_callbackq_dispatch(&cbq);
    }
    producer.join();
    ucs_callbackq_dispatch(&cbq);
    EXPECT_EQ(5000, oneshots);
    EXPECT_TRUE(cbq.fast_elems[0].cb == nullptr);
}

class mpool : public testing::Test
{
  protected:
    void SetUp() override
    {
        ucs_mpool_params_reset(&params);
        params.elem_size = 100;
        params.ops       = &ops;
        params.name      = "things";
    }

    ucs_mpool_ops_t    ops = {ucs_mpool_chunk_malloc, ucs_mpool_chunk_free};
    ucs_mpool_params_t params;
    ucs_mpool_t        mp;
};

TEST_F(mpool, gives_aligned_disjoint_objects_up_to_its_limit)
{
    std::vector<char *> objs;

    params.align_offset    = 24;
    params.alignment       = 256;
    params.elems_per_chunk = 3;
    params.grow_factor     = 2;
    params.max_chunk_size  = 4096;
    params.max_elems       = 100;
    ASSERT_EQ(UCS_OK, ucs_mpool_init(&params, &mp));

    while (!ucs_mpool_is_empty(&mp)) {
        objs.push_back((char *)ucs_mpool_get(&mp));
        EXPECT_EQ(0u, (uintptr_t)(objs.back() + 24) % 256);
        memset(objs.back(), objs.size(), params.elem_size);
    }
    EXPECT_EQ(100u, objs.size());
    EXPECT_EQ(nullptr, ucs_mpool_get_inline(&mp));

    for (size_t i = 0; i < objs.size(); ++i) {
        EXPECT_EQ(std::string(100, i + 1), std::string(objs[i], 100));
        ucs_mpool_put(objs[i]);
    }
    ucs_mpool_cleanup(&mp, 1);
}

TEST_F(mpool, initializes_an_object_once_and_keeps_its_contents)
{
    static int num_live;

    ops.chunk_alloc   = ucs_mpool_hugetlb_malloc;
    ops.chunk_release = ucs_mpool_hugetlb_free;
    ops.obj_init      = [](ucs_mpool_t *, void *obj, void *) { *(int *)obj = 7, ++num_live; };
    ops.obj_cleanup   = [](ucs_mpool_t *, void *) { --num_live; };
    params.elem_size  = 20000; /* so that a chunk fills a huge page */
    ASSERT_EQ(UCS_OK, ucs_mpool_init(&params, &mp));

    for (int i = 0; i < 1000; ++i) {
        int *obj = (int *)ucs_mpool_get_inline(&mp);

        EXPECT_EQ(7 + i, (*obj)++);
        ucs_mpool_put_inline(obj);
    }
    EXPECT_EQ(128, num_live);
    ucs_mpool_cleanup(&mp, 1);
    EXPECT_EQ(0, num_live);
}

TEST_F(mpool, explains_bad_parameters_failed_growth_and_leaks)
{
    auto refused = [&] { EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_mpool_init(&params, &mp)); };

    params.alignment = 48;
    EXPECT_TRUE(logs("'things': alignment", refused));
    params.alignment      = 64;
    params.max_chunk_size = 100;
    EXPECT_TRUE(logs("max_chunk_size must be at least", refused));

    params.max_chunk_size = 300;
    ASSERT_EQ(UCS_OK, ucs_mpool_init(&params, &mp));
    EXPECT_NE(nullptr, ucs_mpool_get(&mp));
    ops.chunk_alloc = [](ucs_mpool_t *, size_t *, void **) { return UCS_ERR_NO_MEMORY; };
    EXPECT_TRUE(logs("cannot grow", [&] { EXPECT_EQ(nullptr, ucs_mpool_get(&mp)); }));
    EXPECT_TRUE(logs("1 object(s)", [&] { ucs_mpool_cleanup(&mp, 1); }));
}

TEST(pgtable, finds_regions_by_address_and_range)
{
    using starts = std::vector<ucs_pgt_addr_t>;
    auto collect = [](const ucs_pgtable_t *, ucs_pgt_region_t *region, void *arg) {
        ((starts *)arg)->push_back(region->start);
    };
    ucs_pgt_region_t regions[]   = {{96, 128}, {16, 32}, {32, 64}, {256, 512}, {1024, 2048}};
    ucs_pgt_region_t overlapping = {48, 112}, misaligned = {4100, 4112}, empty = {64, 64};
    ucs_pgtable_t    table;
    starts           some, all, purged;

    ASSERT_EQ(UCS_OK, ucs_pgtable_init(&table, nullptr, nullptr));
    for (ucs_pgt_region_t &region : regions) {
        ASSERT_EQ(UCS_OK, ucs_pgtable_insert(&table, &region));
    }
    EXPECT_EQ(UCS_ERR_ALREADY_EXISTS, ucs_pgtable_insert(&table, &overlapping));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_pgtable_insert(&table, &misaligned));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_pgtable_insert(&table, &empty));
    EXPECT_EQ(UCS_ERR_NO_ELEM, ucs_pgtable_remove(&table, &overlapping));

    EXPECT_EQ(&regions[1], ucs_pgtable_lookup(&table, 31));
    EXPECT_EQ(&regions[2], ucs_pgtable_lookup(&table, 32));
    EXPECT_EQ(nullptr, ucs_pgtable_lookup(&table, 64));
    EXPECT_EQ(nullptr, ucs_pgtable_lookup(&table, UCS_PGT_ADDR_MAX));

    ucs_pgtable_search_range(&table, 63, 256, collect, &some);
    EXPECT_EQ((starts{32, 96, 256}), some);
    EXPECT_EQ(UCS_OK, ucs_pgtable_remove(&table, &regions[0]));
    ucs_pgtable_search_range(&table, 0, UCS_PGT_ADDR_MAX, collect, &all);
    EXPECT_EQ((starts{16, 32, 256, 1024}), all);

    ucs_pgtable_purge(&table, collect, &purged);
    EXPECT_EQ(4u, purged.size());
    EXPECT_EQ(0u, ucs_pgtable_num_regions(&table));
    ucs_pgtable_cleanup(&table);
}
