/* What the rdmacm manager does by itself. test_cm.cc has what all managers share. */
#include "cm_fixture.h"

using namespace cm_test;

class cm_rdma : public each_manager
{
};

TEST_P(cm_rdma, a_client_is_told_that_nothing_listens_at_the_level_asked_for)
{
    ASSERT_EQ(UCS_OK, reopen_with("UCX_RDMA_CM_FAILURE", "warn"));
    address at = listen();

    stop_listening();
    dial(at).expect("connect", UCS_ERR_NOT_CONNECTED);
    EXPECT_TRUE(logged("nothing listens there"));
}

TEST_P(cm_rdma, loopback_has_no_route_and_the_reason_names_another_manager)
{
    address at     = listen(address::loopback());
    side   &client = dial(at);

    client.expect("connect", UCS_ERR_UNREACHABLE);
    EXPECT_TRUE(mentions(client.reason(), "UCX_SOCKADDR_TLS_PRIORITY"));
}

TEST_P(cm_rdma, a_slow_server_is_waited_for_with_one_warning)
{
    ASSERT_EQ(UCS_OK, reopen_with("UCX_RDMA_CM_CONNECT_TIMEOUT", "1s"));
    side              &client  = dial(listen());
    uct_conn_request_h request = next_request();

    EXPECT_TRUE(logged("still waiting"));
    accept(request);
    client.expect("connect");
}

TEST_P(cm_rdma, two_listeners_never_share_a_port_and_two_clients_only_if_allowed)
{
    for (std::string reuse : {"y", "n"}) {
        ASSERT_EQ(UCS_OK, reopen_with("UCX_RDMA_CM_REUSEADDR", reuse.c_str()));
        address        at = listen(), from;
        uct_listener_h second;

        EXPECT_EQ(UCS_ERR_BUSY, try_listen(at, &second));
        EXPECT_TRUE(logged("the port is in use"));

        side &first = dial(at, source::resolve);
        first.expect("resolve");
        uct_cm_ep_addresses(first.ep, &from.storage, nullptr);
        EXPECT_EQ((reuse == "y") ? UCS_OK : UCS_ERR_BUSY, dial_from(new_side(), from, at));
        EXPECT_TRUE((reuse == "y") ? (next_request() != nullptr) : bool(logged("in use")));
    }
}

CM_TEST_OVER(cm_rdma, "rdmacm");
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(cm_rdma);
