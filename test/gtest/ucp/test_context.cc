/* Settings, the resources that they select, and the calls that query and print. */
#include "tag_fixture.h"

#include <ucp/api/device/ucp_host.h>

#include <set>
#include <sstream>

#define EXPECT_HAS(_text, _part) EXPECT_PRED_FORMAT2(testing::IsSubstring, _part, _text)

class ucp_settings : public ucp_fixture
{
  protected:
    void SetUp() override
    {
        ucp_fixture::SetUp();
        ASSERT_EQ(UCS_OK, ucp_config_read(nullptr, nullptr, &config));
    }

    void TearDown() override
    {
        ucp_config_release(config);
        ucp_fixture::TearDown();
    }

    /* Reads the resource lines as Open MPI does, and keeps those of the three basic transports. */
    std::string resources(const settings &extra)
    {
        ucp_context_h         context = add_node(extra).context;
        std::istringstream    lines(printed([&](FILE *f) { ucp_context_print_info(context, f); }));
        std::set<std::string> found;
        std::string           list;
        char                  transport[32], device[32];

        for (std::string line; std::getline(lines, line);) {
            EXPECT_LT(line.size(), 127u);
            if (sscanf(line.c_str(), "# resource %*d : md %*d dev %*d flags -- %31[^/ ]/%31s",
                       transport, device) == 2) {
                found.insert(std::string(transport) + "/" + device);
            }
        }
        for (std::string name : {"self/memory", "posix/memory", "tcp/lo", "udp/lo"}) {
            list += found.count(name) ? name.substr(0, name.find('/')) + " " : "";
        }
        return list;
    }

    std::string listing()
    {
        return printed(
            [&](FILE *f) { ucp_config_print(config, f, nullptr, UCS_CONFIG_PRINT_CONFIG); });
    }

    ucp_config_t *config = nullptr;
};

TEST_F(ucp_settings, lists_select_resources_by_name_alias_and_negation)
{
    const char *const cases[][2] = {{"TLS=all", "self posix tcp udp "},
                                    {"TLS=tcp,self", "self tcp "},
                                    {"TLS= TCP , self ", "self tcp "},
                                    {"TLS=sm", "posix "},
                                    {"TLS=shm,self", "self posix "},
                                    {"TLS=mm", "posix "},
                                    {"TLS=sysv", "posix "},
                                    {"TLS=\\posix", "posix "},
                                    {"TLS=^tcp", "self posix udp "},
                                    {"TLS=^sm,self", "tcp udp "},
                                    {"TLS=^sysv,cma,cuda", "self posix tcp udp "},
                                    {"NET_DEVICES=l*", "self posix tcp udp "},
                                    {"NET_DEVICES=^*", "self posix "},
                                    {"SHM_DEVICES=^memory", "self tcp udp "}};

    for (const auto &[setting, expected] : cases) {
        EXPECT_EQ(expected, resources({setting})) << setting;
    }
}

TEST_F(ucp_settings, a_missing_name_warns_and_nothing_left_fails)
{
    ucp_context_h context;

    EXPECT_EQ("self ", resources({"TLS=self,\\sm"}));
    EXPECT_TRUE(logged("UCX_TLS names '\\sm', which is not available"));
    EXPECT_EQ("self posix tcp udp ", resources({"NET_DEVICES=lo,nosuch0"}));
    EXPECT_TRUE(logged("UCX_NET_DEVICES names 'nosuch0'"));
    resources({"SOCKADDR_TLS_PRIORITY=rdmacm,UDP,sockcm,*,auto,upd"});
    EXPECT_TRUE(logged("PRIORITY names 'upd', which is not available; this host has:"));
    resources({"SOCKADDR_TLS_PRIORITY=tpc"});
    EXPECT_TRUE(logged(", and the managers tcp udp"));

    ASSERT_EQ(UCS_OK, ucp_config_modify(config, "TLS", "nosuch"));
    EXPECT_EQ(UCS_ERR_NO_DEVICE, ucp_init(&context_params, config, &context));
    EXPECT_TRUE(logged("leave nothing to communicate over"));
}

TEST_F(ucp_settings, a_change_is_printed_back)
{
    const char *const cases[][3] = {{"RNDV_THRESH", "8k", "UCX_RNDV_THRESH=8K\n"},
                                    {"RNDV_THRESH", "inf", "UCX_RNDV_THRESH=inf\n"},
                                    {"RNDV_THRESH", "inter:1m", "=intra:auto,inter:1M\n"},
                                    {"RNDV_THRESH", "4k, Intra : 1kb", "=intra:1K,inter:4K\n"},
                                    {"TCP_PORT_RANGE", "7000-7001", "TCP_PORT_RANGE=7000-7001\n"},
                                    {"DIRECT_COPY", "n", "_DIRECT_COPY=n\n"}};

    for (const auto &[name, value, line] : cases) {
        EXPECT_EQ(UCS_OK, ucp_config_modify(config, name, value));
        EXPECT_HAS(listing(), line);
    }
    EXPECT_EQ(UCS_OK, ucp_config_modify(config, "MEMTYPE_COPY_ENABLE", "n")) << "UCC sets this";
}

TEST_F(ucp_settings, a_bad_change_is_refused_by_name_and_changes_nothing)
{
    const char *const cases[][2] = {{"RNDV_THRESH", "1.5k"},     {"RNDV_THRESH", "near:8k"},
                                    {"RNDV_THRESH", "intra:"},   {"RNDV_THRESH", ""},
                                    {"UNEXPECTED_LIMIT", "-1"},  {"ENVELOPE_LIMIT", "many"},
                                    {"TCP_PORT_RANGE", "seven"}, {"NO_SUCH_SETTING", "1"}};
    const std::string before     = listing();

    for (const auto &[name, value] : cases) {
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucp_config_modify(config, name, value)) << value;
        EXPECT_TRUE(logged(name));
    }
    EXPECT_EQ(before, listing());
}

TEST_F(ucp_settings, the_environment_is_read_under_the_clients_prefix)
{
    ucp_config_t *bad;

    setenv("CLIENT_UCX_RNDV_THRESH", "8KiB", 1);
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucp_config_read("CLIENT", nullptr, &bad));
    EXPECT_TRUE(logged("RNDV_THRESH"));

    setenv("CLIENT_UCX_RNDV_THRESH", "3k", 1);
    ucp_config_release(config);
    EXPECT_EQ(UCS_OK, ucp_config_read("CLIENT", nullptr, &config));
    unsetenv("CLIENT_UCX_RNDV_THRESH");
    EXPECT_HAS(listing(), "UCX_RNDV_THRESH=3K\n");
}

TEST_F(ucp_settings, a_context_with_no_features_draws_a_warning)
{
    ucp_context_h context;

    context_params.features = 0;
    ASSERT_EQ(UCS_OK, ucp_init(&context_params, config, &context));
    EXPECT_TRUE(logged("no feature"));
    ucp_cleanup(context);
}

TEST_F(ucp_settings, the_device_feature_is_accepted_and_its_calls_refuse)
{
    const ucp_device_mem_list_params_t params = {};
    ucp_device_local_mem_list_h        list;
    ucp_context_h                      context;

    context_params.features = UCP_FEATURE_RMA | UCP_FEATURE_DEVICE;
    ASSERT_EQ(UCS_OK, ucp_init(&context_params, config, &context));
    EXPECT_FALSE(logged("GPU"));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucp_device_local_mem_list_create(&params, &list));
    EXPECT_TRUE(logged("GPU"));
    ucp_cleanup(context);
}

TEST_F(ucp_settings, queries_give_back_what_was_asked_for)
{
    ucp_context_attr_t context = {};
    ucp_worker_attr_t  worker  = {};
    ucp_lib_attr_t     library = {};

    context_params.field_mask |= UCP_PARAM_FIELD_NAME;
    context_params.name      = "my context";
    worker_params.field_mask = UCP_WORKER_PARAM_FIELD_NAME | UCP_WORKER_PARAM_FIELD_THREAD_MODE |
                               UCP_WORKER_PARAM_FIELD_FLAGS;
    worker_params.name        = "my worker";
    worker_params.thread_mode = UCS_THREAD_MODE_MULTI;
    worker_params.flags       = UINT64_MAX; /* Open MPI leaves the high bits unset */
    ucp_node &node            = add_node();

    library.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL;
    EXPECT_EQ(UCS_OK, ucp_lib_query(&library));
    EXPECT_EQ(UCS_THREAD_MODE_MULTI, library.max_thread_level);
    EXPECT_STREQ("1.22.0", ucp_get_version_string());

    context.field_mask = UCP_ATTR_FIELD_NAME | UCP_ATTR_FIELD_MEMORY_TYPES;
    EXPECT_EQ(UCS_OK, ucp_context_query(node.context, &context));
    EXPECT_STREQ("my context", context.name);
    EXPECT_EQ(1u << UCS_MEMORY_TYPE_HOST, context.memory_types);

    worker.field_mask = UCP_WORKER_ATTR_FIELD_NAME | UCP_WORKER_ATTR_FIELD_THREAD_MODE;
    EXPECT_EQ(UCS_OK, ucp_worker_query(node.worker, &worker));
    EXPECT_STREQ("my worker", worker.name);
    EXPECT_EQ(UCS_THREAD_MODE_MULTI, worker.thread_mode);
    EXPECT_HAS(printed([&](FILE *f) { ucp_worker_print_info(node.worker, f); }), "'my worker'");
}

class ucp_query : public ucp_tag_test
{
  protected:
    static std::string transport_of(ucp_ep_h of)
    {
        ucp_transport_entry_t entries[2];
        ucp_ep_attr_t         attr = {};

        attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
        attr.transports = {entries, 2, sizeof(entries[0])};
        return ((ucp_ep_query(of, &attr) == UCS_OK) && (attr.transports.num_entries == 1))
                   ? std::string(entries[0].transport_name) + "/" + entries[0].device_name
                   : "none";
    }

    std::string resource() const
    {
        return over("tcp")        ? "tcp/lo"
               : over("udp")      ? "udp/lo"
               : over("rc_verbs") ? "rc_verbs/" + rdma_port(0)
               : over("self")     ? "self/memory"
                                  : "posix/memory";
    }
};

TEST_P(ucp_query, an_endpoint_names_its_transport_before_and_after_connecting)
{
    auto info = [&] { return printed([&](FILE *f) { ucp_ep_print_info(ep, f); }); };

    start();
    EXPECT_EQ(resource(), transport_of(ep));
    EXPECT_HAS(info(), "not yet used");

    ASSERT_TRUE(delivers(ep, b));
    EXPECT_EQ(resource(), transport_of(ep));
    EXPECT_HAS(info(), "transport: " + resource());
    EXPECT_HAS(info(), (over("self") || over("posix") || over("rc_verbs")) ? "by direct copy"
                                                                           : "over the link");
}

TEST_P(ucp_query, the_best_common_transport_is_chosen)
{
    ucp_node &any = add_node({"TLS=all"}), &peer = over("self") ? any : add_node();

    ep = any.connect(peer);
    ASSERT_TRUE(delivers(ep, &peer));
    EXPECT_EQ(resource(), transport_of(ep));
}

TEST_P(ucp_query, the_estimated_time_is_positive_and_grows_with_the_length)
{
    double previous = 0;

    start();
    for (size_t length : {size_t(0), LONG}) {
        ucp_ep_evaluate_perf_param_t param = {UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, length};
        ucp_ep_evaluate_perf_attr_t  attr  = {UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME, 0};

        EXPECT_EQ(UCS_OK, ucp_ep_evaluate_perf(ep, &param, &attr));
        EXPECT_GT(attr.estimated_time, previous);
        previous = attr.estimated_time;
    }
}

UCP_TEST_EVERY_TRANSPORT(ucp_query);

TEST_F(ucp_settings, an_address_for_other_hosts_is_shorter_and_names_the_same_worker)
{
    ucp_node                 &node = add_node(), &other = add_node();
    ucp_worker_attr_t         attr   = {};
    ucp_worker_address_attr_t id     = {UCP_WORKER_ADDRESS_ATTR_FIELD_UID, 0};
    auto                      uid_of = [&](void *address) {
        EXPECT_EQ(UCS_OK, ucp_worker_address_query(static_cast<ucp_address_t *>(address), &id));
        return id.worker_uid;
    };

    attr.field_mask    = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
    attr.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
    ASSERT_EQ(UCS_OK, ucp_worker_query(node.worker, &attr));
    EXPECT_LT(attr.address_length, node.address.size());
    EXPECT_EQ(uid_of(node.address.data()), uid_of(attr.address));
    EXPECT_NE(uid_of(other.address.data()), uid_of(attr.address));
    ucp_worker_release_address(node.worker, attr.address);
}
