/* Components, configs, memory domains, allocation and keys, through the public API. */
#include "transport.h"

#include <uct/md/registration.h>
#include <ucs/datastruct/callbackq_compat.h>
#include <ucs/sys/sys.h>

#include <atomic>
#include <filesystem>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>

namespace
{

class uct_md_api : public uct_transport_test
{
  protected:
    uct_md_attr_t attr()
    {
        uct_md_attr_t attr;

        EXPECT_EQ(UCS_OK, uct_md_query(md, &attr));
        return attr;
    }

    ucs_status_t alloc(size_t length, std::vector<uct_alloc_method_t> methods)
    {
        params.field_mask |= UCT_MEM_ALLOC_PARAM_FIELD_MDS;
        params.mds = {&md, 1};
        return uct_mem_alloc(length, methods.data(), methods.size(), &params, &mem);
    }

    void fix_at(void *address)
    {
        params.field_mask |= UCT_MEM_ALLOC_PARAM_FIELD_FLAGS | UCT_MEM_ALLOC_PARAM_FIELD_ADDRESS;
        params.flags   = UCT_MD_MEM_FLAG_FIXED;
        params.address = address;
    }

    std::vector<uint8_t> pack(uct_mem_h memh)
    {
        std::vector<uint8_t> key(attr().rkey_packed_size);

        EXPECT_EQ(UCS_OK, uct_md_mkey_pack(md, memh, key.data()));
        return key;
    }

    uct_mem_alloc_params_t params = {};
    uct_allocated_memory_t mem    = {};
};

TEST_P(uct_md_api, component_is_listed_with_one_domain_and_its_device)
{
    uct_component_h        *list;
    uct_tl_resource_desc_t *resources;
    uct_md_resource_desc_t  domain;
    uct_component_attr_t    component = {};
    unsigned                count, found = 0;

    ASSERT_EQ(UCS_OK, uct_query_components(&list, &count));
    EXPECT_TRUE(std::equal(list, list + count, uct_components()));
    EXPECT_EQ(nullptr, uct_components()[count]);
    uct_release_component_list(list);

    component.field_mask   = UINT64_MAX;
    component.md_resources = &domain;
    ASSERT_EQ(UCS_OK, uct_component_query(GetParam(), &component));
    EXPECT_STREQ(name(), component.name);
    EXPECT_EQ(1u, component.md_resource_count);
    EXPECT_STREQ(name(), domain.md_name);
    EXPECT_EQ(GetParam()->cm_class != nullptr, (component.flags & UCT_COMPONENT_FLAG_CM) != 0);
    EXPECT_EQ((attr().cap.flags & UCT_MD_FLAG_RKEY_PTR) != 0,
              (component.flags & UCT_COMPONENT_FLAG_RKEY_PTR) != 0);

    ASSERT_EQ(UCS_OK, uct_md_query_tl_resources(md, &resources, &count));
    for (unsigned i = 0; i < count; ++i) {
        EXPECT_STREQ(name(), resources[i].tl_name);
        found += (strcmp(resources[i].dev_name, device()) == 0);
    }
    uct_release_tl_resource_list(resources);
    EXPECT_EQ(1u, found);
}

TEST_P(uct_md_api, wrong_names_and_configs_are_refused)
{
    uct_component_h     other = uct_components()[GetParam() == uct_components()[0]];
    uct_md_config_t    *config;
    uct_iface_config_t *iface_config;
    uct_md_h            unused;

    ASSERT_EQ(UCS_OK, uct_md_config_read(other, nullptr, nullptr, &config));
    EXPECT_EQ(UCS_ERR_NO_DEVICE, uct_md_open(other, "mlx5_0", config, &unused));
    EXPECT_TRUE(logged("no memory domain 'mlx5_0'"));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_md_open(GetParam(), name(), config, &unused));
    EXPECT_TRUE(logged("its own component"));
    uct_config_release(config);

    EXPECT_EQ(UCS_ERR_NO_DEVICE, uct_md_iface_config_read(md, "dc", NULL, NULL, &iface_config));
    EXPECT_TRUE(logged("no transport 'dc'"));
}

TEST_P(uct_md_api, host_memory_registers_but_cannot_be_mapped_by_a_peer)
{
    char              buffer[8] = {};
    uct_mem_h         memh;
    uct_rkey_bundle_t rkey;
    void             *pointer;

    EXPECT_EQ(UCT_MD_FLAG_REG, attr().cap.flags & (UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_MEMH));
    EXPECT_EQ(UCS_BIT(UCS_MEMORY_TYPE_HOST), attr().cap.reg_mem_types);
    ASSERT_EQ(UCS_OK, uct_md_mem_reg(md, buffer, sizeof(buffer), UCT_MD_MEM_ACCESS_ALL, &memh));
    ASSERT_EQ(UCS_OK, uct_rkey_unpack(GetParam(), pack(memh).data(), &rkey));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_rkey_ptr(GetParam(), &rkey, (uintptr_t)buffer, &pointer));
    EXPECT_EQ(UCS_OK, uct_rkey_release(GetParam(), &rkey));
    EXPECT_EQ(UCS_OK, uct_md_mem_dereg(md, memh));

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_md_mem_dereg(md, buffer));
    EXPECT_TRUE(logged("is not from uct_md_mem_reg()"));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_md_mem_reg(md, nullptr, 8, 0, &memh));
    EXPECT_TRUE(logged("null address"));
}

TEST_P(uct_md_api, a_domain_that_allocates_shares_the_memory_through_its_key)
{
    uct_rkey_bundle_t rkey;
    void             *pointer;

    if (!(attr().cap.flags & UCT_MD_FLAG_ALLOC)) {
        EXPECT_EQ(UCS_ERR_NO_MEMORY, alloc(10000, {UCT_ALLOC_METHOD_MD}));
        EXPECT_TRUE(logged("none of the methods"));
        return;
    }

    ASSERT_EQ(UCS_OK, alloc(10000, {UCT_ALLOC_METHOD_MD}));
    uintptr_t            base = (uintptr_t)mem.address;
    std::vector<uint8_t> key  = pack(mem.memh);

    ASSERT_EQ(UCS_OK, uct_rkey_unpack(GetParam(), key.data(), &rkey));
    ASSERT_EQ(UCS_OK, uct_rkey_ptr(GetParam(), &rkey, base + 9999, &pointer));
    *(char *)pointer = 'x';
    EXPECT_EQ('x', ((volatile char *)mem.address)[9999]);
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, uct_rkey_ptr(GetParam(), &rkey, base - 1, &pointer));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, uct_rkey_ptr(GetParam(), &rkey, base + mem.length, &pointer));
    EXPECT_EQ(UCS_OK, uct_rkey_release(GetParam(), &rkey));

    EXPECT_EQ(UCS_OK, uct_mem_free(&mem));
    EXPECT_EQ(UCS_ERR_UNREACHABLE, uct_rkey_unpack(GetParam(), key.data(), &rkey));
    key[0] ^= 0xff;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_rkey_unpack(GetParam(), key.data(), &rkey));
    EXPECT_TRUE(logged("remote key is damaged"));
}

TEST_P(uct_md_api, allocations_share_descriptors_and_a_forked_child_frees_only_its_mappings)
{
    auto count_descriptors = [] {
        return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    std::vector<uct_allocated_memory_t> allocations;
    auto                                before = count_descriptors();
    int                                 status;

    for (int i = 0; i < 100; ++i) {
        ASSERT_EQ(UCS_OK, alloc(100, {UCT_ALLOC_METHOD_MD, UCT_ALLOC_METHOD_MMAP}));
        *static_cast<char *>(mem.address) = 1;
        allocations.push_back(mem);
    }
    EXPECT_LT(count_descriptors(), before + 8);

    pid_t child = fork();
    if (child == 0) {
        _exit(uct_mem_free(&mem));
    }
    ASSERT_EQ(child, waitpid(child, &status, 0));
    EXPECT_EQ(0, status);

    for (const uct_allocated_memory_t &each : allocations) {
        EXPECT_EQ(1, *static_cast<char *>(each.address));
        EXPECT_EQ(UCS_OK, uct_mem_free(&each));
    }
    EXPECT_LE(count_descriptors(), before);
}

TEST_P(uct_md_api, each_method_gives_usable_memory_or_yields_to_the_next)
{
    for (unsigned i = 0; i < UCT_ALLOC_METHOD_LAST; ++i) {
        for (size_t length : {1, 3000001}) {
            SCOPED_TRACE(uct_alloc_method_names[i]);
            ASSERT_EQ(UCS_OK, alloc(length, {(uct_alloc_method_t)i, UCT_ALLOC_METHOD_HEAP}));
            EXPECT_TRUE((mem.method == i) || (mem.method == UCT_ALLOC_METHOD_HEAP));
            EXPECT_GE(mem.length, length);
            EXPECT_LE(mem.length, std::max(2 * length, ucs_get_page_size()));
            memset(mem.address, 1, mem.length);
            EXPECT_EQ(UCS_OK, uct_mem_free(&mem));
        }
    }
}

TEST_P(uct_md_api, a_fixed_allocation_lands_on_its_address)
{
    size_t page    = ucs_get_page_size();
    char  *address = (char *)mmap(nullptr, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    fix_at(address + 1);
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, alloc(1, {UCT_ALLOC_METHOD_MMAP}));
    EXPECT_TRUE(logged("page size"));

    fix_at(address);
    ASSERT_EQ(UCS_OK, alloc(page, {UCT_ALLOC_METHOD_HEAP, UCT_ALLOC_METHOD_HUGE,
                                   UCT_ALLOC_METHOD_MD, UCT_ALLOC_METHOD_MMAP}));
    EXPECT_EQ(address, mem.address);
    address[page - 1] = 1;
    EXPECT_EQ(UCS_OK, uct_mem_free(&mem));
}

TEST_P(uct_md_api, impossible_allocations_are_explained)
{
    for (size_t length : {size_t(0), SIZE_MAX}) {
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, alloc(length, {UCT_ALLOC_METHOD_HEAP}));
        EXPECT_TRUE(logged("the length must be"));
    }

    params.field_mask |= UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE;
    params.mem_type = UCS_MEMORY_TYPE_CUDA;
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, alloc(1, {UCT_ALLOC_METHOD_HEAP}));
    EXPECT_TRUE(logged("GPU memory"));
}

UCT_TEST_EVERY_TRANSPORT(uct_md_api);

TEST(uct_worker, a_one_shot_callback_runs_once_unless_it_is_unregistered)
{
    const unsigned     flags[] = {0, UCS_CALLBACKQ_FLAG_ONESHOT, UCS_CALLBACKQ_FLAG_ONESHOT};
    unsigned           calls[] = {0, 0, 0};
    uct_worker_cb_id_t ids[3];
    uct_worker_h       worker;

    ASSERT_EQ(UCS_OK, uct_worker_create(nullptr, UCS_THREAD_MODE_SINGLE, &worker));
    for (int i = 0; i < 3; ++i) {
        ids[i] = UCS_CALLBACKQ_ID_NULL;
        uct_worker_progress_register_safe(
            worker, [](void *count) { return ++*(unsigned *)count; }, &calls[i], flags[i], &ids[i]);
    }

    uct_worker_progress_unregister_safe(worker, &ids[2]);
    uct_worker_progress(worker);
    uct_worker_progress(worker);
    uct_worker_progress_unregister_safe(worker, &ids[1]);
    uct_worker_progress(worker);
    EXPECT_EQ((std::vector<unsigned>{3, 1, 0}), std::vector<unsigned>(calls, calls + 3));
    uct_worker_destroy(worker);
}

/* A component whose devices are named by a digit. Device 0 refuses all memory. */
class uct_registration : public testing::Test
{
  protected:
    static inline std::atomic<int>    num_open, num_registered;
    static inline uct_reg_domain_t    domains[10];
    static inline const uct_reg_ops_t ops = {
        [](const void *, const char *name) {
            ++num_open;
            return &domains[name[0] - '0'];
        },
        [](uct_reg_domain_t *) { --num_open; },
        [](uct_registration_t *registration) {
            std::this_thread::yield();
            num_registered += (registration->domain != domains);
            return (registration->domain != domains) ? UCS_OK : UCS_ERR_IO_ERROR;
        },
        [](uct_registration_t *) { --num_registered; }};

    void SetUp() override
    {
        for (uct_reg_domain_t &domain : domains) {
            domain.ops = &ops;
        }
        component.reg_ops = &ops;
    }

    void TearDown() override
    {
        uct_memh_cleanup(&memh);
        EXPECT_EQ(0, num_open);
        EXPECT_EQ(0, num_registered);
    }

    void register_with(const char *devices)
    {
        for (; *devices != '\0'; ++devices) {
            uct_memh_register(&memh, &component, nullptr, devices);
        }
    }

    char            buffer[8] = {};
    uct_component_t component = {};
    uct_memh_t      memh      = {nullptr, buffer, sizeof(buffer), UCT_REG_REMOTE_READ};
};

TEST_F(uct_registration, lasts_until_its_last_reference_is_put)
{
    uct_registration_t *first  = uct_registration_get(&domains[1], buffer, sizeof(buffer), 0);
    uct_registration_t *second = uct_registration_hold(first);

    uct_registration_put(&first);
    EXPECT_EQ(nullptr, first);
    EXPECT_EQ(1, num_registered);
    uct_registration_put(&second);
    EXPECT_EQ(nullptr, uct_registration_get(&domains[0], buffer, sizeof(buffer), 0));
}

TEST_F(uct_registration, a_handle_has_one_for_each_domain_however_many_threads_ask)
{
    std::thread other([&] { register_with("10213"); });

    register_with("10213");
    other.join();
    EXPECT_EQ(3, num_registered);
    EXPECT_EQ(3, num_open);
}

TEST_F(uct_registration, a_full_handle_takes_no_more)
{
    register_with("123456789");
    EXPECT_EQ(UCT_MEMH_MAX_DOMAINS, num_registered);
}

} // namespace
