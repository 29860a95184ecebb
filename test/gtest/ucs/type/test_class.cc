/* What clients embed besides containers: classes, spin locks and the profiler's switch. */
#include "ucs/services.h"

#include <ucs/profile/profile_defs.h>
#include <ucs/type/class.h>
#include <ucs/type/spinlock.h>

#include <thread>

static std::string trace;

struct test_base_t {
    int value;
};

struct test_derived_t {
    test_base_t super;
};

static UCS_CLASS_INIT_FUNC(test_base_t, int value)
{
    trace += "+base";
    self->value = value;
    return (value >= 0) ? UCS_OK : UCS_ERR_INVALID_PARAM;
}

static UCS_CLASS_CLEANUP_FUNC(test_base_t)
{
    trace += "-base";
}

UCS_CLASS_DEFINE(test_base_t, void);

static UCS_CLASS_INIT_FUNC(test_derived_t, int value, ucs_status_t status)
{
    UCS_CLASS_CALL_SUPER_INIT(test_base_t, value);
    trace += "+derived";
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(test_derived_t)
{
    trace += "-derived";
}

UCS_CLASS_DEFINE(test_derived_t, test_base_t);
static UCS_CLASS_DEFINE_NEW_FUNC(test_derived_t, test_base_t, int, ucs_status_t);
static UCS_CLASS_DEFINE_DELETE_FUNC(test_derived_t, test_base_t);

TEST(ucs_class, cleans_up_in_the_reverse_order_of_init)
{
    test_base_t *obj;

    trace.clear();
    ASSERT_EQ(UCS_OK, UCS_CLASS_NEW_FUNC_NAME(test_derived_t)(5, UCS_OK, &obj));
    EXPECT_EQ(5, obj->value);
    UCS_CLASS_DELETE_FUNC_NAME(test_derived_t)(obj);
    EXPECT_EQ("+base+derived-derived-base", trace);
}

TEST(ucs_class, a_failed_init_cleans_up_only_the_bases_that_succeeded)
{
    test_derived_t *obj;

    trace.clear();
    EXPECT_EQ(UCS_ERR_BUSY, UCS_CLASS_NEW(test_derived_t, &obj, 5, UCS_ERR_BUSY));
    EXPECT_EQ("+base+derived-base", trace);
    EXPECT_EQ(nullptr, obj);

    trace.clear();
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, UCS_CLASS_NEW(test_derived_t, &obj, -1, UCS_OK));
    EXPECT_EQ("+base", trace);
}

TEST(spinlock, a_recursive_lock_excludes_others_until_its_last_unlock)
{
    ucs_recursive_spinlock_t lock;
    auto                     is_free = [&] {
        bool taken;

        std::thread([&] {
            taken = ucs_recursive_spin_trylock(&lock);
            if (taken) {
                ucs_recursive_spin_unlock(&lock);
            }
        }).join();
        return taken;
    };

    ASSERT_EQ(UCS_OK, ucs_recursive_spinlock_init(&lock, 0));
    ucs_recursive_spin_lock(&lock);
    EXPECT_TRUE(ucs_recursive_spin_trylock(&lock));
    ucs_recursive_spin_unlock(&lock);
    EXPECT_FALSE(is_free());
    ucs_recursive_spin_unlock(&lock);
    EXPECT_TRUE(is_free());
    ucs_recursive_spinlock_destroy(&lock);
}

TEST(profile, accepts_no_mode_and_refuses_any)
{
    ucs_profile_context_t *ctx;

    ASSERT_EQ(UCS_OK, ucs_profile_init(0, "", 0, &ctx));
    ucs_profile_cleanup(ctx);
    EXPECT_TRUE(logs("no built-in profiler", [&] {
        EXPECT_EQ(UCS_ERR_UNSUPPORTED,
                  ucs_profile_init(UCS_BIT(UCS_PROFILE_MODE_LOG), "", 0, &ctx));
    }));
}
