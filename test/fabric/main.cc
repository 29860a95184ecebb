/* The entry point of the provider's tests. Their traffic stays on loopback. */
#include "fixture.h"

int main(int argc, char **argv)
{
    /* The stock providers named here serve as references; the others only take time to start. */
    setenv("FI_PROVIDER", "weft,sockets,udp,ofi_rxm,ofi_rxd", 0);
    setenv("FI_PROVIDER_PATH", PROVIDER_FOLDER, 1);
    setenv("UCX_NET_DEVICES", "lo", 1);
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
