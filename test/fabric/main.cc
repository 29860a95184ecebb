/* The entry point of the provider's tests. Their traffic stays on loopback.
 *
 * They are compiled as one unit, as gtest's headers take longer to compile than most of them. */
#include "fixture.cc"

#include "test_access.cc"
#include "test_atomic.cc"
#include "test_av.cc"
#include "test_completion.cc"
#include "test_connection.cc"
#include "test_endpoint.cc"
#include "test_info.cc"
#include "test_inject.cc"
#include "test_loss.cc"
#include "test_message.cc"
#include "test_networks.cc"
#include "test_order.cc"

#include "test_lanes.cc" /* builds on the fixture of test_order.cc */

#include "test_peer.cc"
#include "test_raw.cc"
#include "test_rma.cc"
#include "test_threads.cc"
#include "test_trigger.cc"

/* It builds on the fixture of test_rma.cc. */
#include "test_passive.cc"

int main(int argc, char **argv)
{
    /* The stock providers named here serve as references; the others only take time to start. */
    setenv("FI_PROVIDER", "weft,sockets,udp,ofi_rxm,ofi_rxd", 0);
    setenv("FI_PROVIDER_PATH", PROVIDER_FOLDER, 1);
    setenv("UCX_NET_DEVICES", "lo", 1);
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
