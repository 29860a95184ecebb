/* Mapping memory and passing on its keys, and the refusal of GPUs. */
#include "operands.h"

#include <ucp/api/device/ucp_host.h>
#include <ucp/mem/typed_atomic.h>
#include <ucs/algorithm/crc.h>
#include <ucs/sys/endian.h>

#include <deque>
#include <filesystem>
#include <fstream>
#include <sys/mman.h>

namespace
{

class ucp_memory : public ucp_test
{
  protected:
    ucs_status_t map(void *address, size_t length, unsigned flags, uint64_t more_fields = 0)
    {
        ucp_mem_map_params_t params = {};

        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                            UCP_MEM_MAP_PARAM_FIELD_FLAGS | more_fields;
        params.address              = address;
        params.length               = length;
        params.flags                = flags;
        params.memory_type          = UCS_MEMORY_TYPE_CUDA;
        params.exported_memh_buffer = address;
        return ucp_mem_map(b->context, &params, &memh);
    }

    bool shares_memory() const
    {
        return over("posix") || over("posix_copy");
    }

    ucp_mem_h memh = nullptr;
};

TEST_P(ucp_memory, memory_is_allocated_at_a_fixed_address)
{
    void          *place = mmap(nullptr, MiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucp_mem_attr_t attr  = {};
    ucp_rkey_h     rkey;
    void          *packed;
    size_t         packed_size;

    start();
    ASSERT_EQ(UCS_OK, map(place, MiB, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED));
    attr.field_mask = ~0ull;
    ASSERT_EQ(UCS_OK, ucp_mem_query(memh, &attr));
    EXPECT_EQ(place, attr.address);
    EXPECT_EQ(MiB, attr.length);
    EXPECT_EQ(UCS_MEMORY_TYPE_HOST, attr.mem_type);

    ASSERT_EQ(UCS_OK, ucp_rkey_pack(b->context, memh, &packed, &packed_size));
    ASSERT_EQ(UCS_OK, ucp_ep_rkey_unpack(ep, packed, &rkey));
    ucp_rkey_buffer_release(packed);
    EXPECT_EQ(UCS_OK, wait(ucp_put_nbx(ep, "end", 4, uintptr_t(place) + MiB - 4, rkey, &no_param)));
    EXPECT_EQ(UCS_OK, flush(ep));
    EXPECT_STREQ("end", static_cast<char *>(place) + MiB - 4);

    ucp_rkey_destroy(rkey);
    EXPECT_EQ(UCS_OK, ucp_mem_unmap(b->context, memh));
}

TEST_P(ucp_memory, an_empty_region_has_a_key_that_allows_nothing)
{
    start();
    for (unsigned flags : {0u, 0u + UCP_MEM_MAP_ALLOCATE}) {
        test_region region(b->context, 0, flags);
        ucp_rkey_h  rkey = region.key_for(ep);

        EXPECT_EQ(UCS_OK, wait(ucp_put_nbx(ep, "", 0, region.at(0), rkey, &no_param)));
        EXPECT_EQ(UCS_ERR_OUT_OF_RANGE,
                  wait(ucp_put_nbx(ep, "", 1, region.at(0), rkey, &no_param)));
        EXPECT_TRUE(logged("outside"));
    }
}

TEST_P(ucp_memory, a_mapping_that_makes_no_sense_is_refused)
{
    alignas(4096) static char page[4096];

    start();
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, map(nullptr, 8, 0));
    EXPECT_TRUE(logged("UCP_MEM_MAP_ALLOCATE must be set"));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, map(page, 8, UCP_MEM_MAP_FIXED));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, map(page + 1, 8, UCP_MEM_MAP_FIXED | UCP_MEM_MAP_ALLOCATE));
    EXPECT_TRUE(logged("starts a page"));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, map(page, SIZE_MAX, 0));
    EXPECT_TRUE(logged("past the end"));
    for (size_t length : {SIZE_MAX / 2, SIZE_MAX}) {
        EXPECT_EQ(UCS_ERR_NO_MEMORY, map(nullptr, length, UCP_MEM_MAP_ALLOCATE));
        EXPECT_TRUE(logged("cannot allocate"));
    }
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, map(page, 8, 0, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE));
    EXPECT_TRUE(logged("GPU memory"));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, map(page, 8, 0, UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER));
    EXPECT_TRUE(logged("export"));
}

TEST_P(ucp_memory, advice_must_be_about_the_region)
{
    start();
    test_region             region(b->context, 10000, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_NONBLOCK);
    ucp_mem_advise_params_t params = {~0ull, region.base + 1, 9999, UCP_MADV_WILLNEED};

    EXPECT_EQ(UCS_OK, ucp_mem_advise(b->context, region.memh, &params));
    ++params.length;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucp_mem_advise(b->context, region.memh, &params));
    EXPECT_TRUE(logged("within the region"));
}

TEST_P(ucp_memory, an_allocation_can_be_described)
{
    start();
    auto describe = [&](const char *spec) {
        return printed([&](FILE *stream) { ucp_mem_print_info(spec, b->context, stream); });
    };

    EXPECT_NE(std::string::npos, describe("4k,host").find("allocated 4096 bytes"));
    EXPECT_EQ(shares_memory(), describe("4k").find("peers can map") != std::string::npos);
    EXPECT_NE(std::string::npos, describe("plenty").find("is not a size"));
}

TEST_P(ucp_memory, a_local_peer_reaches_allocated_memory_with_no_help_from_its_owner)
{
    start();
    test_region allocated(b->context, 5000, UCP_MEM_MAP_ALLOCATE), registered(b->context, 8, 0);
    ucp_rkey_h  rkey = allocated.key_for(ep);
    void       *pointer;
    uint64_t    word = 0;

    const ucs_status_t unmapped = over("self") ? UCS_OK : UCS_ERR_UNREACHABLE;

    EXPECT_EQ(unmapped, ucp_rkey_ptr(registered.key_for(ep), registered.at(0), &pointer));
    if (!shares_memory()) {
        EXPECT_EQ(unmapped, ucp_rkey_ptr(rkey, allocated.at(0), &pointer));
        return;
    }

    b->is_paused = true;
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, ucp_rkey_ptr(rkey, allocated.at(5000), &pointer));
    ASSERT_EQ(UCS_OK, ucp_rkey_ptr(rkey, allocated.at(4096), &pointer));
    *static_cast<uint64_t *>(pointer) = 40;
    EXPECT_EQ(UCS_OK, ucp_atomic_add64(ep, 2, allocated.at(4096), rkey));
    EXPECT_EQ(nullptr, ucp_get_nbx(ep, &word, 8, allocated.at(4096), rkey, &no_param));
    EXPECT_EQ(nullptr, ucp_put_nbx(ep, &word, 8, allocated.at(0), rkey, &no_param));
    EXPECT_EQ(nullptr, ucp_ep_flush_nbx(ep, &no_param));
    EXPECT_EQ(42u, allocated.word<uint64_t>());
}

TEST_P(ucp_memory, a_key_that_is_unpacked_too_late_does_not_reach_a_newer_region)
{
    /* An adapter refuses such a key too, but that ends the connection; see test_rdma.cc. */
    start(over("rc_verbs") ? settings{"RC_VERBS_ZCOPY_THRESH=inf"} : settings{});
    test_region old(b->context, 4096, UCP_MEM_MAP_ALLOCATE);
    bytes       packed = old.packed_key();

    old.unmap();
    test_region newer(b->context, 4096, UCP_MEM_MAP_ALLOCATE);
    EXPECT_EQ(UCS_OK, wait(ucp_put_nbx(ep, "x", 1, old.at(0), old.unpack(ep, packed), &no_param)));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, flush(ep));
    EXPECT_TRUE(logged("has refused a put"));
    EXPECT_EQ(bytes(4096), newer.content());
}

static size_t count_descriptors()
{
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

static size_t count_mappings()
{
    std::ifstream maps("/proc/self/maps");

    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST_P(ucp_memory, allocated_regions_share_descriptors_and_their_keys_share_mappings)
{
    std::deque<test_region> regions;

    start();
    ASSERT_EQ(UCS_OK, flush(ep));
    size_t descriptors = count_descriptors();

    for (int i = 0; i < 1500; ++i) {
        regions.emplace_back(b->context, 4096, UCP_MEM_MAP_ALLOCATE);
    }
    EXPECT_LT(count_descriptors(), descriptors + 16);

    size_t mappings = count_mappings();

    for (uint64_t i = 0; i < regions.size(); ++i) {
        EXPECT_EQ(UCS_OK, wait(ucp_put_nbx(ep, &i, 8, regions[i].at(0), regions[i].key_for(ep),
                                           &no_param)));
    }
    EXPECT_EQ(UCS_OK, flush(ep));
    EXPECT_LT(count_descriptors(), descriptors + 16);
    EXPECT_LT(count_mappings(), mappings + 100);
    for (uint64_t i = 0; i < regions.size(); ++i) {
        ASSERT_EQ(i, regions[i].word<uint64_t>());
    }
}

using ucp_mapped_memory = ucp_memory;

TEST_P(ucp_mapped_memory, a_stale_mapping_keeps_no_pages_and_reaches_no_other_region)
{
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_rkey_h     rkey, late;
    void          *packed, *stale, *unused;
    size_t         packed_size;
    unsigned char  is_resident;

    start();
    test_region earlier(b->context, 4096, UCP_MEM_MAP_ALLOCATE);

    earlier.word<uint64_t>() = 1;
    ASSERT_EQ(UCS_OK, map(nullptr, 4096, UCP_MEM_MAP_ALLOCATE));
    ASSERT_EQ(UCS_OK, ucp_mem_query(memh, &attr));
    ASSERT_EQ(UCS_OK, ucp_rkey_pack(b->context, memh, &packed, &packed_size));
    ASSERT_EQ(UCS_OK, ucp_ep_rkey_unpack(ep, packed, &rkey));
    ASSERT_EQ(UCS_OK, ucp_rkey_ptr(rkey, uintptr_t(attr.address), &stale));
    memset(stale, 2, 4096);
    ASSERT_EQ(UCS_OK, ucp_mem_unmap(b->context, memh));
    ASSERT_EQ(0, mincore(stale, 4096, &is_resident));
    EXPECT_EQ(0, is_resident & 1);

    test_region later(b->context, 4096, UCP_MEM_MAP_ALLOCATE);

    memset(stale, 3, 4096);
    EXPECT_EQ(1u, earlier.word<uint64_t>());
    EXPECT_EQ(0u, later.word<uint64_t>());

    ASSERT_EQ(UCS_OK, ucp_ep_rkey_unpack(ep, packed, &late));
    EXPECT_EQ(UCS_ERR_UNREACHABLE, ucp_rkey_ptr(late, uintptr_t(attr.address), &unused));
    ucp_rkey_destroy(late);
    ucp_rkey_destroy(rkey);
    ucp_rkey_buffer_release(packed);
}

TEST_P(ucp_memory, a_read_only_region_stays_so_beside_a_writable_one)
{
    start();
    test_region writable(b->context, 4096, UCP_MEM_MAP_ALLOCATE);
    test_region read_only(b->context, 4096, UCP_MEM_MAP_ALLOCATE,
                          UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ);

    EXPECT_EQ(UCS_ERR_OUT_OF_RANGE,
              wait(ucp_put_nbx(ep, "x", 1, writable.at(4096), writable.key_for(ep), &no_param)));
    EXPECT_TRUE(logged("outside"));
    EXPECT_EQ(UCS_ERR_REJECTED,
              wait(ucp_put_nbx(ep, "x", 1, read_only.at(0), read_only.key_for(ep), &no_param)));
    EXPECT_TRUE(logged("is not allowed"));
    EXPECT_EQ(0u, read_only.word<uint64_t>());
}

TEST_P(ucp_memory, keys_compare_equal_only_for_one_region)
{
    const ucp_rkey_compare_params_t params = {};

    start();
    test_region first(b->context, 8, UCP_MEM_MAP_SYMMETRIC_RKEY), second(b->context, 8, 0);
    auto        compare = [&](test_region &left, test_region &right) {
        int order = 99;

        EXPECT_EQ(UCS_OK, ucp_rkey_compare(a->worker, left.key_for(ep), right.key_for(ep), &params,
                                                  &order));
        return order;
    };

    EXPECT_EQ(0, compare(first, first));
    EXPECT_EQ(-1, compare(first, second) * compare(second, first));
}

TEST_P(ucp_memory, a_cut_damaged_or_foreign_key_is_an_error)
{
    start();
    for (unsigned flags : {0u, 0u + UCP_MEM_MAP_ALLOCATE}) {
        test_region region(b->context, 8, flags);
        const bytes whole  = region.packed_key();
        auto        unpack = [&](bytes key) {
            ucp_rkey_h rkey;

            key.resize(1024); /* a key has no length, so clients keep it in a buffer like this */
            return ucp_ep_rkey_unpack(ep, key.data(), &rkey);
        };

        for (size_t i = 0; i < whole.size(); ++i) {
            bytes damaged = whole;

            damaged[i] ^= 0x10;
            EXPECT_EQ(UCS_ERR_INVALID_PARAM, unpack(damaged));
            if (whole[i] != 0) {
                EXPECT_EQ(UCS_ERR_INVALID_PARAM, unpack(bytes(whole.begin(), whole.begin() + i)));
            }
        }
        EXPECT_TRUE(logged("cut short, damaged or not Weft's"));

        /* As another process would have packed it: its identity starts at byte 4. */
        bytes  foreign = whole;
        size_t body    = foreign.size() - 4;
        foreign[4] ^= 1;
        ucs_store_le32(&foreign[body], ucs_crc32(0, foreign.data(), body));
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, unpack(foreign));
        EXPECT_TRUE(logged("another process packed it"));
    }
}

UCP_TEST_OVER(ucp_memory, "self", "posix", "tcp", "udp", "rc_verbs");
UCP_TEST_OVER(ucp_mapped_memory, "posix");

using ucp_device = ucp_fixture;

TEST_F(ucp_device, every_call_refuses_and_says_why)
{
    const ucp_device_mem_list_params_t list    = {};
    const ucp_device_counter_params_t  counter = {};
    ucp_worker_h                       worker  = add_node().worker;
    ucp_device_local_mem_list_h        local;
    ucp_device_remote_mem_list_h       remote;
    uint64_t                           word = 5;

    EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucp_device_local_mem_list_create(&list, &local));
    EXPECT_TRUE(logged("GPU"));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucp_device_remote_mem_list_create(&list, &remote));
    EXPECT_TRUE(logged("GPU"));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucp_device_counter_init(worker, &counter, &word));
    EXPECT_TRUE(logged("GPU"));
    EXPECT_EQ(0u, ucp_device_counter_read(worker, &counter, &word));
    EXPECT_TRUE(logged("GPU"));
    EXPECT_EQ(0u, ucp_device_get_mem_list_length(nullptr));
    EXPECT_TRUE(logged("GPU"));
    ucp_device_mem_list_release(nullptr);
    EXPECT_TRUE(logged("GPU"));
}

/* An aligned element may take the CPU's own instruction, and a misaligned one takes the lock. */
TEST(typed_atomic, gives_one_result_however_its_target_is_aligned)
{
    const uint64_t start = 0xc0f0f0f0c0f0f0f0, operand = 0xbff00ff0bff00ff0;

    for (int type = 0; type <= UCP_TYPED_DOUBLE; ++type) {
        for (int op = 0; op < UCP_TYPED_OPS; ++op) {
            for (uint64_t comparand : {start, operand}) {
                alignas(8) uint8_t targets[24];
                uint64_t           old[2] = {};

                for (int i : {0, 1}) {
                    memcpy(targets + 9 * i, &start, 8);
                    ucp_typed_apply((ucp_typed_op_t)op, (ucp_typed_type_t)type,
                                    ucp_typed_size(op, type), targets + 9 * i,
                                    (const uint8_t *)&operand, (const uint8_t *)&comparand,
                                    (uint8_t *)&old[i]);
                }
                EXPECT_EQ(0, memcmp(targets, targets + 9, 8)) << type << ", " << op;
                EXPECT_EQ(old[0], old[1]) << type << ", " << op;
            }
        }
    }
}

} // namespace
