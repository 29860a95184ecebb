/* What programs that were built for other releases of UCX count on. */
#include "fixture.h"

namespace
{

using ucp_version = ucp_fixture;

TEST_F(ucp_version, a_program_built_for_1_13_starts_and_is_told_1_22)
{
    ucp_context_h context;
    unsigned      major, minor, release;

    ASSERT_EQ(UCS_OK, ucp_init_version(1, 13, &context_params, nullptr, &context));
    ucp_cleanup(context);
    ucp_get_version(&major, &minor, &release);
    EXPECT_EQ(std::tuple(1u, 22u, 0u), std::tuple(major, minor, release));
}

TEST_F(ucp_version, request_alloc_gives_no_request_as_in_ucx)
{
    EXPECT_EQ(nullptr, ucp_request_alloc(add_node().worker));
}

} // namespace
