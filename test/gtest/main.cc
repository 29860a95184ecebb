/* The entry point of the unit tests. Their traffic stays on loopback. */
#include <gtest/gtest.h>

#include <cstdlib>

int main(int argc, char **argv)
{
    setenv("UCX_NET_DEVICES", "lo", 1);
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
