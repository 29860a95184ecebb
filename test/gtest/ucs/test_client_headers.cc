/* What UCS has only for programs that are built against it, such as UCC: macros, atomic operations
 * and the registration cache's interface. */
#include "ucs/services.h"

#include <ucs/arch/atomic.h>
#include <ucs/memory/rcache.h>
#include <ucs/profile/profile_on.h>

#include <vector>

using numbers = std::vector<unsigned>;

#define TEST_SCALED(_factor, _n)  (_factor) * (_n),
#define TEST_DIGITS(_base, _pair) (_base) * UCS_PP_TUPLE_0 _pair + UCS_PP_TUPLE_1 _pair,

TEST(preprocessor, walks_lists_of_none_to_ten_members)
{
    const numbers none   = {UCS_PP_FOREACH(TEST_SCALED, 2, UCS_PP_SEQ(0))};
    const numbers ten    = {UCS_PP_FOREACH(TEST_SCALED, 2, UCS_PP_SEQ(10))};
    const numbers zipped = {UCS_PP_FOREACH(
        TEST_DIGITS, 10, UCS_PP_ZIP((UCS_PP_SEQ(10)), (9, 8, 7, 6, 5, 4, 3, 2, 1, 0)))};

    EXPECT_EQ(numbers{}, none);
    EXPECT_EQ((numbers{0, 2, 4, 6, 8, 10, 12, 14, 16, 18}), ten);
    EXPECT_EQ((numbers{9, 18, 27, 36, 45, 54, 63, 72, 81, 90}), zipped);
    EXPECT_STREQ("UCS_CACHE_LINE=64",
                 UCS_PP_QUOTE(UCS_CACHE_LINE) "=" UCS_PP_MAKE_STRING(UCS_CACHE_LINE));
}

TEST(bitops, finds_the_bits_at_both_ends_of_a_word)
{
    const uint64_t map = UCS_BIT(0) | UCS_BIT(1) | UCS_BIT(40) | UCS_BIT(63);
    numbers        found;
    unsigned       bit;

    ucs_for_each_bit (bit, map) {
        found.push_back(bit);
    }
    EXPECT_EQ((numbers{0, 1, 40, 63}), found);
    EXPECT_EQ(4, ucs_popcount(map));
    EXPECT_EQ(63u, ucs_ilog2(map));
    EXPECT_EQ(0u, ucs_ilog2(1));
    EXPECT_EQ(64u, ucs_ffs64_safe(0));
}

TEST(client_atomics, return_the_earlier_value_and_wrap_at_their_width)
{
    uint8_t  byte = 255;
    uint64_t word = UCS_BIT(40);

    EXPECT_EQ(255, ucs_atomic_fadd8(&byte, 2));
    EXPECT_FALSE(ucs_atomic_bool_cswap8(&byte, 0, 9));
    EXPECT_TRUE(ucs_atomic_bool_cswap8(&byte, 1, 9));
    EXPECT_EQ(9, byte);

    ucs_atomic_sub64(&word, 1);
    EXPECT_EQ(UCS_MASK(40), ucs_atomic_cswap64(&word, 0, 5));
    EXPECT_EQ(UCS_MASK(40), ucs_atomic_swap64(&word, 6));
    EXPECT_EQ(6u, ucs_atomic_fxor64(&word, 3));
    EXPECT_EQ(5u, word);
}

static UCS_LIST_HEAD(client_tables);
static ucs_config_field_t client_table[1];
UCS_CONFIG_REGISTER_TABLE(client_table, "a client", "CLIENT_", int, &client_tables)

TEST(client_config, a_registered_table_is_listed_on_loading)
{
    EXPECT_EQ(&UCS_CONFIG_GET_TABLE(client_table)->list, client_tables.next);
}

static UCS_PROFILE_CTX_FUNC_ALWAYS(nullptr, int, profiled_sum, (a, b), int a, int b)
{
    UCS_PROFILE_CTX_RECORD_ALWAYS(nullptr, UCS_PROFILE_TYPE_REQUEST_NEW, "sum", 0, 0);
    return a + b;
}

TEST(profile, a_marked_function_runs_as_it_is_written)
{
    EXPECT_EQ(5, profiled_sum(2, 3));
}

class rcache : public testing::Test
{
  protected:
    void SetUp() override
    {
        /* The argument of a get is the status with which its registration ends. */
        ops.mem_reg = [](void *trace, ucs_rcache_t *, void *arg, ucs_rcache_region_t *, uint16_t) {
            *static_cast<std::string *>(trace) += "+";
            return *static_cast<ucs_status_t *>(arg);
        };
        ops.mem_dereg = [](void *trace, ucs_rcache_t *, ucs_rcache_region_t *) {
            *static_cast<std::string *>(trace) += "-";
        };
        params.region_struct_size = sizeof(ucs_rcache_region_t) + 8;
        params.ops                = &ops;
        params.context            = &trace;
        ASSERT_EQ(UCS_OK, ucs_rcache_create(&params, "test", nullptr, &cache));
    }

    ucs_status_t get(ucs_status_t outcome = UCS_OK)
    {
        return ucs_rcache_get(cache, (void *)0x1008, 0x1000, 0x1000, PROT_READ, &outcome, &region);
    }

    ucs_rcache_ops_t     ops    = {};
    ucs_rcache_params_t  params = {};
    ucs_rcache_t        *cache;
    ucs_rcache_region_t *region;
    std::string          trace;
};

TEST_F(rcache, a_registration_ends_with_its_last_reference_and_is_not_reused)
{
    ASSERT_EQ(UCS_OK, get());
    EXPECT_EQ(0x1000u, region->super.start);
    EXPECT_EQ(0x3000u, region->super.end);
    ucs_rcache_region_hold(cache, region);
    ucs_rcache_region_invalidate(
        cache, region, [](void *trace) { *static_cast<std::string *>(trace) += "!"; }, &trace);
    ucs_rcache_region_put(cache, region);
    EXPECT_EQ("+", trace);
    ucs_rcache_region_put(cache, region);
    EXPECT_EQ("+-!", trace);

    ASSERT_EQ(UCS_OK, get());
    ucs_rcache_destroy(cache);
    EXPECT_EQ("+-!+-", trace);
}

TEST_F(rcache, failures_leave_nothing_to_deregister)
{
    EXPECT_EQ(UCS_ERR_IO_ERROR, get(UCS_ERR_IO_ERROR));
    ucs_rcache_destroy(cache);
    EXPECT_EQ("+", trace);

    params.region_struct_size = 8;
    EXPECT_TRUE(logs("region_struct_size", [&] {
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_rcache_create(&params, "test", nullptr, &cache));
    }));
}
