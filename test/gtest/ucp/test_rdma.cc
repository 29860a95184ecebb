/* What only RDMA does: its choice of GIDs, its settings, transfers that need no copy and no help,
 * and its steps down. All but the first need a port; see rdma.h. */
#include "operands.h"
#include "rdma.h"
#include "tag_fixture.h"

#include <ucp/session/ep.h>
#include <uct/verbs/rc.h>
#include <ucs/sys/sock.h>

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

namespace
{

/* A port with a made-up table of GIDs. */
struct paper_port {
    paper_port(std::vector<std::pair<ibv_gid_type, const char *>> gids, const char *local = nullptr)
    {
        sockaddr_storage address = {AF_INET};

        for (auto [type, text] : gids) {
            table.push_back({{}, uint32_t(table.size()), 1, type});
            EXPECT_EQ(1, inet_pton(AF_INET6, text, table.back().gid.raw));
        }
        port.config   = {UCS_ULUNITS_AUTO, UCS_ULUNITS_AUTO, UCS_ULUNITS_AUTO, UCS_ULUNITS_AUTO};
        port.gids     = table.data();
        port.num_gids = table.size();
        if (local != nullptr) {
            inet_pton(AF_INET, local, &reinterpret_cast<sockaddr_in &>(address).sin_addr);
        }
        uct_verbs_port_describe(&port, &address, &end);
    }

    /* "source index>destination GID", "local" for a route by LID alone, or "none". */
    std::string route_to(const paper_port &peer, int family = AF_INET) const
    {
        char        text[INET6_ADDRSTRLEN];
        ibv_ah_attr route;

        if (!uct_verbs_port_route(&port, &end, &peer.end, family, &route)) {
            return "none";
        }
        inet_ntop(AF_INET6, route.grh.dgid.raw, text, sizeof(text));
        return route.is_global ? (std::to_string(route.grh.sgid_index) + ">" + text) : "local";
    }

    std::vector<ibv_gid_entry> table;
    uct_verbs_port_t           port = {};
    uct_verbs_end_t            end;
};

constexpr ibv_gid_type IB = IBV_GID_TYPE_IB, V1 = IBV_GID_TYPE_ROCE_V1, V2 = IBV_GID_TYPE_ROCE_V2;

TEST(verbs_gids, ports_whose_tables_differ_agree_on_the_best_kind_that_both_have)
{
    paper_port full({{V1, "fe80::1"}, {V2, "fe80::1"}, {V2, "::ffff:192.0.2.1"}, {V2, "fd00::1"}});
    paper_port other({{V2, "::ffff:192.0.2.2"}, {V2, "fd00::2"}}), old({{V1, "fe80::3"}});

    EXPECT_EQ("2>::ffff:192.0.2.2", full.route_to(other));
    EXPECT_EQ("0>::ffff:192.0.2.1", other.route_to(full));
    EXPECT_EQ("3>fd00::2", full.route_to(other, AF_INET6));
    EXPECT_EQ("0>fe80::3", full.route_to(old));
    EXPECT_EQ("none", other.route_to(old));
}

TEST(verbs_gids, of_several_addresses_the_one_that_reaches_the_peer_is_used)
{
    paper_port two({{V2, "::ffff:198.51.100.1"}, {V2, "::ffff:192.0.2.1"}}, "192.0.2.1");

    EXPECT_EQ("1>::ffff:192.0.2.2", two.route_to(paper_port({{V2, "::ffff:192.0.2.2"}})));
}

TEST(verbs_gids, infiniband_goes_by_lid_within_a_subnet_and_never_to_ethernet)
{
    paper_port here({{IB, "fe80::1"}});

    EXPECT_EQ("local", here.route_to(paper_port({{IB, "fe80::2"}})));
    EXPECT_EQ("0>fec0::2", here.route_to(paper_port({{IB, "fec0::2"}})));
    EXPECT_EQ("none", here.route_to(paper_port({{V1, "fe80::2"}})));
}

TEST(verbs_gids, a_port_that_needs_a_global_header_gets_one_in_both_directions)
{
    paper_port plain({{IB, "fe80::1"}}), function({{IB, "fe80::2"}});

    function.port.attr.flags = IBV_QPF_GRH_REQUIRED;
    uct_verbs_port_describe(&function.port, nullptr, &function.end);
    EXPECT_EQ("0>fe80::2", plain.route_to(function));
    EXPECT_EQ("0>fe80::1", function.route_to(plain));
}

class rdma : public ucp_tag_test
{
  protected:
    static uct_rc_link_t *link_of(ucp_ep_h of)
    {
        return uct_rc_link(of->session->lane.link);
    }

    static uct_rc_iface_t *iface_of(const ucp_node *node)
    {
        return ucs_derived_of(node->worker->ifaces[node->worker->num_ifaces - 1].iface,
                              uct_rc_iface_t);
    }

    static std::string transport_of(ucp_ep_h of)
    {
        return of->session->lane.link->iface->component->name;
    }

    static uint64_t counted(ucp_ep_h of, unsigned counter)
    {
        return ucs_stats_get(uct_rc_iface_of(link_of(of))->stats, counter);
    }

    static size_t receive_buffers(ucp_ep_h of)
    {
        uct_rc_iface_t *iface = uct_rc_iface_of(link_of(of));
        size_t          size  = 0;

        ucs_async_lock(iface->port.device->async);
        for (uct_rc_chunk_t *chunk = iface->queues.rx_chunks; chunk; chunk = chunk->next) {
            size += chunk->mr->length;
        }
        ucs_async_unlock(iface->port.device->async);
        return size / UCT_RC_BUFFER_SIZE;
    }

    /* Lets a node have its port, and TCP besides. */
    static settings with_tcp(size_t side, const char *tls = "TLS=tcp,rc")
    {
        return {tls, "NET_DEVICES=lo," + rdma_port(side)};
    }

    ucp_node &add_node_with(const char *variable, const char *value, const settings &extra)
    {
        setenv(variable, value, 1);
        ucp_node &node = add_node(extra);
        unsetenv(variable);
        return node;
    }

    /* A process gives each warning once, so a test that looks for one has a process to itself. */
    void in_child(const std::function<void()> &body)
    {
        auto run = [&] {
            body();
            nodes.clear();
            EXPECT_EQ("", take_log());
            for (int i = 0; i < result().total_part_count(); ++i) {
                std::cerr << result().GetTestPartResult(i) << "\n";
            }
            _exit(HasFailure());
        };

        EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
    }

    static const testing::TestResult &result()
    {
        return *testing::UnitTest::GetInstance()->current_test_info()->result();
    }

    static void limit_locked_memory(rlim_t size)
    {
        __user_cap_header_struct header  = {_LINUX_CAPABILITY_VERSION_3, 0};
        __user_cap_data_struct   none[2] = {};
        const rlimit             limit   = {size, size};

        ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &limit));
        ASSERT_EQ(0, syscall(SYS_capset, &header, none));
    }

    static bool warned_once(const char *text)
    {
        std::string log = take_log();

        EXPECT_EQ(1, std::count(log.begin(), log.end(), '\n')) << log;
        return log.find(text) != std::string::npos;
    }
};

TEST_P(rdma, is_preferred_to_tcp_under_each_of_its_names)
{
    for (const char *tls : {"TLS=^sm", "TLS=tcp,rc", "TLS=tcp,ib", "TLS=tcp,rc_x"}) {
        ucp_node &from = add_node(with_tcp(0, tls)), &to = add_node(with_tcp(1, tls));
        ucp_ep_h  between = from.connect(to);

        ASSERT_TRUE(delivers(between, &to));
        EXPECT_EQ("rc_verbs", transport_of(between)) << tls;
    }

    ucp_ep_h without = add_node({"TLS=^sm,ib", "NET_DEVICES=all"}).connect(*nodes[0]);
    ASSERT_TRUE(delivers(without, nodes[0].get()));
    EXPECT_EQ("tcp", transport_of(without));
}

TEST_P(rdma, settings_reach_the_queue_pair)
{
    const std::pair<const char *, const char *> variables[] = {
        {"UCX_IB_TRAFFIC_CLASS", "104"},
        {"UCX_IB_SL", "3"},
        {"UCX_RC_VERBS_TX_QUEUE_LEN", "5"},
        {"UCX_RC_VERBS_RX_QUEUE_LEN", "3"},
        {"UCX_RC_VERBS_TX_MIN_INLINE", "0"},
        {"UCX_RC_VERBS_MAX_RD_ATOMIC", "2"},
        {"UCX_IB_PKEY", "0x7fff"},
        {"UCX_RC_VERBS_RETRY_COUNT", "5"},
        {"UCX_RC_VERBS_PORT_RANGE", "23400-23419"}};

    in_child([&] {
        ibv_qp_attr      attr;
        ibv_qp_init_attr made;
        uint16_t         port;

        for (auto [name, value] : variables) {
            setenv(name, value, 1);
        }
        start_connected();
        EXPECT_TRUE(delivers(ep, b, MEDIUM) && delivers(ep, b, LONG));

        uct_rc_link_t  *link  = link_of(ep);
        uct_rc_iface_t *iface = uct_rc_iface_of(link);
        ibv_ah_attr     route;

        ASSERT_EQ(0, ibv_query_qp(link->qp, &attr,
                                  IBV_QP_AV | IBV_QP_RETRY_CNT | IBV_QP_MAX_QP_RD_ATOMIC, &made));
        EXPECT_EQ(104, attr.ah_attr.grh.traffic_class);
        EXPECT_EQ(5, attr.retry_cnt);
        EXPECT_EQ(2, attr.max_rd_atomic);
        EXPECT_EQ(1u, made.cap.max_send_sge);
        EXPECT_EQ(4u, link->tx.depth);
        EXPECT_EQ(0u, link->tx.max_inline);
        EXPECT_EQ(3u, iface->queues.rx_depth);

        /* Soft-RoCE does not keep the service level. */
        ASSERT_TRUE(uct_verbs_port_route(&iface->port, &link->end, &link->end, AF_INET, &route));
        EXPECT_EQ(3, route.sl);
        ucs_sockaddr_get_port((sockaddr *)&iface->ip_ports.locals[0].addr, &port);
        EXPECT_TRUE((port >= 23400) && (port <= 23419)) << port;
    });
}

TEST_P(rdma, an_adapter_that_refuses_an_inline_size_is_asked_for_less)
{
    a  = &add_node_with("UCX_RC_VERBS_TX_MIN_INLINE", "1024", {});
    b  = &add_node();
    ep = a->connect(*b);
    for (size_t length : {400, 600, 1000}) {
        EXPECT_TRUE(delivers(ep, b, length));
    }
    EXPECT_GT(link_of(ep)->tx.max_inline, 0u);
}

TEST_P(rdma, a_long_message_is_read_with_no_copy_no_help_and_no_stale_registration)
{
    constexpr size_t size   = 512 * KiB;
    uint8_t         *source = nullptr;

    start_connected();
    for (ucp_tag_t tag : {1, 2}) {
        /* The second time, other pages are at the same address. */
        source = (uint8_t *)mmap(source, size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | (source ? MAP_FIXED : 0), -1, 0);
        memcpy(source, pattern(size, tag).data(), size);

        void *sending = ucp_tag_send_nbx(ep, source, size, tag, &no_param);
        a->is_paused  = true;
        EXPECT_TRUE(receives(recv(b, size, tag), size, tag));
        a->is_paused = false;
        EXPECT_EQ(UCS_OK, wait(sending));
        EXPECT_TRUE(ucs_list_is_empty(&link_of(ep)->rma.exposures));
    }
    munmap(source, size);

    ucp_ep_h back = b->connect(*a);
    EXPECT_EQ(2 * size, counted(back, UCT_RC_STAT_READ_BYTES));
    EXPECT_EQ(0u, counted(back, UCT_RC_STAT_COPIED_BYTES));
}

TEST_P(rdma, a_forced_close_releases_offered_memory_once_the_peer_has_heard)
{
    start_connected({}, true);
    ucp_ep_h  other = a->connect(*b, true);
    transfer &kept = send(other, LONG, 1), &lost = send(ep, LONG, 2);

    EXPECT_EQ(UCS_OK, close_ep(ep, UCP_EP_CLOSE_FLAG_FORCE));
    EXPECT_EQ(UCS_ERR_CANCELED, outcome(lost));
    EXPECT_TRUE(receives(recv(b, LONG, 1), LONG, 1));
    EXPECT_EQ(UCS_OK, outcome(kept));
    EXPECT_TRUE(progress_until([&] { return ucs_list_is_empty(&link_of(other)->rma.retracted); }));
    EXPECT_TRUE(ucs_list_is_empty(&link_of(other)->rma.exposures));
}

TEST_P(rdma, a_forced_close_spares_a_message_that_is_being_read)
{
    start_connected({}, true);
    ucp_ep_h  other = a->connect(*b, true);
    transfer &kept = send(other, LONG, 1), &lost = send(ep, LONG, 2);

    ASSERT_TRUE(arrives(b, 2));
    transfer &got = recv(b, LONG, 1);

    b->is_paused = true;
    EXPECT_EQ(UCS_OK, close_ep(ep, UCP_EP_CLOSE_FLAG_FORCE));
    EXPECT_EQ(UCS_ERR_CANCELED, outcome(lost));
    b->is_paused = false;
    EXPECT_TRUE(receives(got, LONG, 1));
    EXPECT_EQ(UCS_OK, outcome(kept));
    EXPECT_TRUE(progress_until([&] { return ucs_list_is_empty(&link_of(other)->rma.retracted); }));
}

TEST_P(rdma, several_long_messages_are_read_while_the_receiver_computes)
{
    constexpr size_t        count = 4;
    std::vector<transfer *> sent, got;

    start_connected();
    ucp_ep_h back = b->connect(*a);

    for (ucp_tag_t tag = 0; tag < count; ++tag) {
        sent.push_back(&send(ep, LONG, tag));
    }
    ASSERT_TRUE(arrives(b, count - 1));
    for (ucp_tag_t tag = 0; tag < count; ++tag) {
        got.push_back(&recv(b, LONG, tag));
    }
    EXPECT_EQ(count * LONG, counted(back, UCT_RC_STAT_READ_BYTES));

    for (ucp_tag_t tag = 0; tag < count; ++tag) {
        EXPECT_TRUE(receives(*got[tag], LONG, tag));
        EXPECT_EQ(UCS_OK, outcome(*sent[tag]));
    }
}

TEST_P(rdma, puts_gets_fences_and_flushes_need_no_call_from_the_target)
{
    start();
    b->is_paused = true;
    test_region region(b->context, LONG, 0);
    ucp_rkey_h  rkey  = region.key_for(ep);
    uint64_t    total = 0, copied = 0;

    for (size_t size : {size_t(8), size_t(4000), MEDIUM, LONG}) {
        bytes data    = pattern(size, size), back(size);
        void *putting = ucp_put_nbx(ep, data.data(), size, region.at(0), rkey, &no_param);

        EXPECT_EQ(UCS_OK, ucp_worker_fence(a->worker));
        EXPECT_EQ(UCS_OK, wait(ucp_get_nbx(ep, back.data(), size, region.at(0), rkey, &no_param)));
        EXPECT_EQ(UCS_OK, wait(putting));
        EXPECT_TRUE(same_bytes(data, back));

        data = pattern(size, 0);
        EXPECT_EQ(UCS_OK, wait(ucp_put_nbx(ep, data.data(), size, region.at(0), rkey, &no_param)));
        EXPECT_EQ(UCS_OK, flush(ep));
        EXPECT_EQ(0, memcmp(region.base, data.data(), size));
        total += size;
        copied += (size < uct_rc_iface_of(link_of(ep))->config.zcopy_thresh) ? (3 * size) : 0;
    }
    EXPECT_EQ(2 * total, counted(ep, UCT_RC_STAT_WRITE_BYTES));
    EXPECT_EQ(total, counted(ep, UCT_RC_STAT_READ_BYTES));
    EXPECT_EQ(copied, counted(ep, UCT_RC_STAT_COPIED_BYTES));
}

TEST_P(rdma, a_put_after_a_fence_does_not_pass_an_atomic_that_awaits_the_target)
{
    start_connected();
    test_region region(b->context, 8, 0);
    ucp_rkey_h  rkey = region.key_for(ep);
    uint64_t    one = 1, ten = 10;

    b->is_paused = true;
    EXPECT_EQ(nullptr, ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one, 1, region.at(0), rkey,
                                         op_param().of_type(ucp_dt_make_contig(8))));
    EXPECT_EQ(UCS_OK, ucp_worker_fence(a->worker));
    void *putting = ucp_put_nbx(ep, &ten, 8, region.at(0), rkey, &no_param);
    settle();
    EXPECT_EQ(0u, region.word<uint64_t>());

    b->is_paused = false;
    EXPECT_EQ(UCS_OK, wait(putting));
    EXPECT_EQ(UCS_OK, flush(ep));
    EXPECT_EQ(10u, region.word<uint64_t>());
}

TEST_P(rdma, a_threshold_of_inf_registers_nothing)
{
    a  = &add_node_with("UCX_RC_VERBS_ZCOPY_THRESH", "inf", {});
    b  = &add_node();
    ep = b->connect(*a);
    test_region region(a->context, 8, 0);
    uint64_t    word;

    EXPECT_TRUE(delivers(a->connect(*b), b, LONG));
    EXPECT_EQ(UCS_OK, wait(ucp_get_nbx(ep, &word, 8, region.at(0), region.key_for(ep), &no_param)));
    EXPECT_EQ(0u, counted(ep, UCT_RC_STAT_READ_BYTES));
}

TEST_P(rdma, a_bad_key_fails_that_peers_operations_once_and_no_others)
{
    start_connected({}, true);
    ucp_node   &third = add_node();
    ucp_ep_h    other = a->connect(third, true);
    test_region region(b->context, 8, 0);
    ucp_rkey_h  rkey = region.key_for(ep);
    transfer   &sent = send(ep, LONG, 1);
    uint64_t    word;

    region.unmap();
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, wait(ucp_get_nbx(ep, &word, 8, region.at(0), rkey, &no_param)));
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, outcome(sent));
    EXPECT_TRUE(delivers(other, &third, LONG));
    EXPECT_EQ((decltype(a->errors){{ep, UCS_ERR_INVALID_ADDR}}), a->errors);
    take_log();
}

TEST_P(rdma, a_peer_whose_adapter_falls_silent_fails_after_the_retries)
{
    ibv_qp_attr reset = {IBV_QPS_RESET};

    start_connected({"RC_VERBS_RETRY_COUNT=0"}, true);
    ASSERT_EQ(0, ibv_modify_qp(link_of(b->connect(*a, true))->qp, &reset, IBV_QP_STATE));
    b->is_paused = true;
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, outcome(send(ep, LONG, 1)));
    EXPECT_EQ(1u, a->errors.size());
    take_log();
}

/* Soft-RoCE cannot be made to fail, so this does what the service thread would on its event. */
TEST_P(rdma, an_error_of_the_adapter_fails_an_idle_peer_once)
{
    start_connected({}, true);
    uct_rc_iface_t *iface = uct_rc_iface_of(link_of(ep));
    transfer       &sent  = send(ep, LONG, 1);

    settle();
    iface->queues.events = UCS_BIT(IBV_EVENT_CQ_ERR);
    uct_worker_post(iface->observer.worker, &iface->observer.task);
    EXPECT_EQ(UCS_ERR_IO_ERROR, outcome(sent));
    settle();
    EXPECT_EQ((decltype(a->errors){{ep, UCS_ERR_IO_ERROR}}), a->errors);
    take_log();
}

TEST_P(rdma, a_close_gives_up_on_a_full_peer_at_the_deadline_and_says_so)
{
    a  = &add_node_with("UCX_RC_VERBS_DRAIN_TIMEOUT", "200ms", {"RC_VERBS_TX_QUEUE_LEN=8"});
    b  = &add_node({"RC_VERBS_RX_QUEUE_LEN=1"});
    ep = a->connect(*b, true);
    ASSERT_TRUE(delivers(ep, b));
    settle();

    b->is_paused = true;
    for (ucp_tag_t tag = 0; tag < 3; ++tag) {
        EXPECT_EQ(UCS_OK, outcome(send(ep, SHORT, tag)));
    }
    EXPECT_EQ(UCS_ERR_TIMED_OUT, close_ep(ep));
    a->destroy();
    EXPECT_TRUE(logged("UCX_RC_VERBS_DRAIN_TIMEOUT"));
}

TEST_P(rdma, a_receive_queue_starts_small_and_grows_with_no_call_from_its_owner)
{
    const ucp_tag_t count = 200;

    a  = &add_node();
    b  = &add_node({"RC_VERBS_RX_QUEUE_LEN=256"});
    ep = a->connect(*b);
    ASSERT_TRUE(delivers(ep, b));
    EXPECT_LT(receive_buffers(b->connect(*a)), count);

    /* A frame each, which the peer's adapter acknowledges only if it has a buffer. */
    b->is_paused = true;
    for (ucp_tag_t tag = 0; tag < count; ++tag) {
        ASSERT_EQ(UCS_OK, outcome(send(ep, 8, tag)));
    }
    uct_rc_link_t *link = link_of(ep);
    uct_rc_mark(link);
    ASSERT_TRUE(progress_until([&] { return link->tx.completed == link->tx.posted; }));
    EXPECT_GT(link->tx.frames, count);

    b->is_paused = false;
    for (ucp_tag_t tag = 0; tag < count; ++tag) {
        ASSERT_TRUE(receives(recv(b, 8, 0, 0), 8, tag));
    }
    EXPECT_EQ(256u, receive_buffers(b->connect(*a)));
}

TEST_P(rdma, a_receive_queue_that_cannot_grow_loses_nothing_and_says_so_once)
{
    in_child([&] {
        const ucp_tag_t count = 100;
        const rlimit    less  = {MiB, MiB};
        std::string     log;

        /* First, so that the service thread starts without the right to ignore a limit. */
        limit_locked_memory(32 * MiB);
        start_connected({"RC_VERBS_RX_QUEUE_LEN=256"});
        ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &less));
        b->is_paused = true;
        for (ucp_tag_t tag = 0; tag < count; ++tag) {
            send(ep, 8, tag);
        }
        EXPECT_TRUE(progress_until([&] { return !(log = take_log()).empty(); }));
        EXPECT_NE(std::string::npos, log.find("receive buffers")) << log;
        EXPECT_NE(std::string::npos, log.find("ulimit -l")) << log;

        b->is_paused = false;
        for (ucp_tag_t tag = 0; tag < count; ++tag) {
            ASSERT_TRUE(receives(recv(b, 8, 0, 0), 8, tag));
        }
    });
}

TEST_P(rdma, little_locked_memory_steps_down_to_copies_and_says_so_once)
{
    in_child([&] {
        limit_locked_memory(MiB);
        start_connected();
        test_region region(b->context, LONG, 0);
        bytes       data = pattern(LONG);

        EXPECT_TRUE(delivers(ep, b, LONG));
        EXPECT_EQ(UCS_OK, wait(ucp_put_nbx(ep, data.data(), LONG, region.at(0), region.key_for(ep),
                                           &no_param)));
        EXPECT_EQ(UCS_OK, flush(ep));
        EXPECT_TRUE(same_bytes(data, region.content()));
        EXPECT_TRUE(warned_once("ulimit -l"));
    });
}

TEST_P(rdma, a_receiver_that_cannot_register_reads_through_its_buffers)
{
    in_child([&] {
        limit_locked_memory(2 * MiB);
        start_connected({"RC_VERBS_RX_QUEUE_LEN=4"});
        EXPECT_TRUE(delivers(ep, b, LONG));
        EXPECT_EQ(LONG, counted(b->connect(*a), UCT_RC_STAT_COPIED_BYTES));
        EXPECT_TRUE(warned_once("ulimit -l"));
    });
}

TEST_P(rdma, hardly_any_locked_memory_steps_down_to_a_socket_and_says_so_once)
{
    in_child([&] {
        limit_locked_memory(16 * KiB);
        a = &add_node(with_tcp(0));
        for (int peer = 0; peer < 2; ++peer) {
            b  = &add_node(with_tcp(1));
            ep = a->connect(*b);
            EXPECT_TRUE(delivers(ep, b));
            EXPECT_EQ("tcp", transport_of(ep));
        }
        EXPECT_TRUE(warned_once("ulimit -l"));
    });
}

TEST_P(rdma, a_gid_index_that_is_empty_steps_down_to_a_socket_and_says_so_once)
{
    in_child([&] {
        setenv("UCX_IB_GID_INDEX", "200", 1);
        a  = &add_node(with_tcp(0));
        b  = &add_node(with_tcp(1));
        ep = a->connect(*b);
        EXPECT_TRUE(delivers(ep, b));
        EXPECT_EQ("tcp", transport_of(ep));
        EXPECT_TRUE(warned_once("UCX_IB_GID_INDEX"));
    });
}

TEST_P(rdma, a_path_that_only_a_socket_can_take_steps_down_and_says_so_once)
{
    in_child([&] {
        static const uct_link_iface_ops_t *real;
        static uct_link_ops_t              link_ops;

        a = &add_node_with("UCX_RC_VERBS_CONNECT_TIMEOUT", "300ms", with_tcp(0));
        b = &add_node(with_tcp(1));

        uct_link_iface_t    *iface = &iface_of(b)->super;
        uct_link_iface_ops_t ops   = *(real = iface->ops);

        /* The peer's queue pair falls silent as soon as it has answered. */
        ops.link_new = [](uct_link_iface_t *on) {
            uct_link_t *link = real->link_new(on);

            link_ops            = *link->ops;
            link_ops.pack_hello = [](uct_link_t *self, uct_hello_data_t *hello_data) {
                ibv_qp_attr reset = {IBV_QPS_RESET};

                ibv_modify_qp(uct_rc_link(self)->qp, &reset, IBV_QP_STATE);
                return uct_rc_pack_hello(self, hello_data);
            };
            link->ops = &link_ops;
            return link;
        };
        iface->ops = &ops;
        ep         = a->connect(*b);
        EXPECT_TRUE(delivers(ep, b));
        iface->ops = real;
        EXPECT_EQ("tcp", transport_of(ep));
        EXPECT_TRUE(warned_once("adapter does not answer"));
    });
}

UCP_TEST_OVER(rdma, "rc_verbs");
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(rdma);

/* Rarer events, which the quick share of test/rdma leaves out. */
class rdma_corners : public rdma
{
  protected:
    void start_with_short_receive_queue(const char *drain_timeout = "20s")
    {
        a  = &add_node_with("UCX_RC_VERBS_DRAIN_TIMEOUT", drain_timeout, {});
        b  = &add_node({"RC_VERBS_RX_QUEUE_LEN=8"});
        ep = a->connect(*b, true);
        ASSERT_TRUE(delivers(ep, b));
    }

    void send_burst(size_t length)
    {
        for (ucp_tag_t tag = 0; tag < 120; ++tag) {
            send(ep, length, tag);
        }
    }

    void receive_burst(size_t length)
    {
        for (ucp_tag_t tag = 0; tag < 120; ++tag) {
            ASSERT_TRUE(receives(recv(b, length, 0, 0), length, tag));
        }
    }

    void pass_a_full_peer(size_t length)
    {
        ucp_node &third = add_node();

        b->is_paused = true;
        send_burst(length);
        EXPECT_TRUE(delivers(a->connect(third), &third, MEDIUM));
        b->is_paused = false;
        receive_burst(length);
    }
};

TEST_P(rdma_corners, a_full_peer_leaves_credits_for_another)
{
    start_with_short_receive_queue();
    iface_of(a)->queues.tx_credits = 16;
    pass_a_full_peer(SHORT);
}

TEST_P(rdma_corners, a_full_peer_leaves_buffers_for_another)
{
    start_with_short_receive_queue();
    iface_of(a)->queues.next_growth = UINT64_MAX;
    pass_a_full_peer(1000);
    EXPECT_LT(iface_of(a)->queues.tx_total, 100u);
}

TEST_P(rdma_corners, a_close_succeeds_past_its_deadline_if_all_has_arrived_meanwhile)
{
    start_with_short_receive_queue("200ms");
    send_burst(1000);
    void *closing = ucp_ep_close_nbx(ep, &no_param);

    a->is_paused = true;
    receive_burst(1000);
    usleep(300000);
    a->is_paused = false;
    EXPECT_EQ(UCS_OK, wait(closing));
}

/* Unlike soft-RoCE, an adapter that refuses an access tells its own process too. */
TEST_P(rdma_corners, a_bad_key_is_not_taken_for_death_if_the_target_hangs_up_first)
{
    start_connected({}, true);
    uct_rc_link_t *target = link_of(b->connect(*a, true));
    test_region    region(b->context, 8, 0);
    ucp_rkey_h     rkey = region.key_for(ep);
    uint64_t       word;

    region.unmap();
    void *getting = ucp_get_nbx(ep, &word, 8, region.at(0), rkey, &no_param);
    a->is_paused  = true;
    ASSERT_TRUE(progress_until([&] {
        ibv_qp_attr      attr;
        ibv_qp_init_attr init;

        return (ibv_query_qp(link_of(ep)->qp, &attr, IBV_QP_STATE, &init) == 0) &&
               (attr.qp_state == IBV_QPS_ERR);
    }));
    __atomic_fetch_or(&target->events, UCS_BIT(IBV_EVENT_QP_ACCESS_ERR), __ATOMIC_RELAXED);
    uct_worker_post(iface_of(b)->super.worker, &target->task);
    ASSERT_TRUE(progress_until([&] { return uct_rc_peer_has_left(link_of(ep)); }));

    a->is_paused = false;
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, wait(getting));
    take_log();
}

/* Soft-RoCE keeps the completions of a queue pair that is gone; other adapters lose the buffers. */
TEST_P(rdma_corners, a_refused_link_that_the_peer_has_opened_is_left_for_the_owner_to_free)
{
    static uct_link_handlers_t refusing;

    a = &add_node();
    b = &add_node();
    if (uct_id_compare(&iface_of(a)->super.self.id, &iface_of(b)->super.self.id) > 0) {
        std::swap(a, b); /* the lower identity gives the verdict */
    }

    uct_rc_iface_t *iface = iface_of(b);
    ucs_async_lock(iface->super.worker->async);
    refusing              = *iface->super.handlers;
    refusing.admit        = [](void *, uct_link_t *) -> void        *{ return nullptr; };
    iface->super.handlers = &refusing;
    ucs_async_unlock(iface->super.worker->async);

    b->is_paused = true;
    send(a->connect(*b, true), SHORT, 1);
    ASSERT_TRUE(progress_until([&] { return !a->errors.empty(); }));
    ucs_async_lock(iface->super.worker->async);
    EXPECT_EQ(1u, iface->candidates.count);
    ucs_async_unlock(iface->super.worker->async);

    b->is_paused = false;
    EXPECT_TRUE(progress_until([&] { return iface->candidates.count == 0; }));
    take_log();
}

TEST_P(rdma_corners, a_new_link_uses_the_gids_that_the_port_has_by_then)
{
    a                          = &add_node();
    b                          = &add_node();
    iface_of(a)->port.num_gids = 0;
    __atomic_fetch_add(&iface_of(a)->port.device->changes, 1, __ATOMIC_RELAXED);
    EXPECT_TRUE(delivers(a->connect(*b), b));
}

TEST_P(rdma_corners, a_partition_that_the_port_is_not_in_steps_down_to_a_socket_and_says_so_once)
{
    in_child([&] {
        setenv("UCX_IB_PKEY", "0x8123", 1);
        a  = &add_node(with_tcp(0));
        b  = &add_node(with_tcp(1));
        ep = a->connect(*b);
        EXPECT_TRUE(delivers(ep, b));
        EXPECT_EQ("tcp", transport_of(ep));
        EXPECT_TRUE(warned_once("UCX_IB_PKEY"));
    });
}

UCP_TEST_OVER(rdma_corners, "rc_verbs");
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(rdma_corners);

} // namespace
