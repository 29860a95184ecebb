/* Interfaces and endpoints, through the public API. What a transport itself promises is tested by
 * `weft check`, from test/addon. */
#include "iface_pair.h"

#include <uct/api/iface.h>

namespace uct_test
{

TEST_P(uct_iface_api, every_kind_of_message_arrives_intact_at_every_size)
{
    auto pack = [](void *dest, void *text) {
        return static_cast<std::string *>(text)->copy((char *)dest, SIZE_MAX);
    };
    std::vector<std::string> sent;

    create_ep();
    for (size_t size : {0ul, 1ul, 8ul, 55ul, 64ul, 300ul, 4097ul, tx.attr.cap.am.max_short}) {
        std::string text     = noise.substr(size % 7, size);
        size_t      half     = size / 2;
        uct_iov_t   parts[2] = {{text.data(), half, nullptr, 0, 1},
                                {text.data() + half, size - half, nullptr, 0, 1}};
        uint64_t    header;

        EXPECT_EQ(ssize_t(size), retry([&] { return uct_ep_am_bcopy(ep, AM_ID, pack, &text, 0); }));
        EXPECT_EQ(UCS_OK, retry([&] { return uct_ep_am_short_iov(ep, AM_ID, parts, 2); }));
        EXPECT_EQ(UCS_OK, retry([&] {
                      return uct_ep_am_zcopy(ep, AM_ID, text.data(), half, &parts[1], 1, 0, NULL);
                  }));
        sent.insert(sent.end(), 3, text);
        if (text.copy((char *)&header, 8) == 8) {
            EXPECT_EQ(UCS_OK, retry([&] {
                          return uct_ep_am_short(ep, AM_ID, header, &text[8], size - 8);
                      }));
            sent.push_back(text);
        }
    }

    ASSERT_TRUE(receives(sent.size()));
    EXPECT_TRUE(sent == received);
}

TEST_P(uct_iface_api, strided_pieces_are_gathered)
{
    char      text[]   = "ab-cd-ef";
    uct_iov_t parts[2] = {{text, 2, nullptr, 3, 3}, {text, 2, nullptr, 0, 2}};

    connect();
    EXPECT_EQ(UCS_OK, uct_ep_am_short_iov(ep, AM_ID, parts, 2));
    ASSERT_TRUE(receives(1));
    EXPECT_EQ("abcdefab-c", received[0]);
}

TEST_P(uct_iface_api, bad_sends_are_refused_and_harm_nothing)
{
    uct_iov_t huge = {nullptr, (SIZE_MAX / 2) + 1, nullptr, 0, 2};

    connect();
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, send(0, tx.attr.cap.am.max_short - 7));
    EXPECT_TRUE(logged("send it in parts"));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_ep_am_short_iov(ep, AM_ID, &huge, 1));
    EXPECT_TRUE(logged("send it in parts"));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_ep_am_short(ep, UCT_AM_ID_MAX, 0, nullptr, 0));
    EXPECT_TRUE(logged("below 32"));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_iface_set_am_handler(rx.iface, UCT_AM_ID_MAX, on_message, this, 0));
    EXPECT_TRUE(logged("below 32"));

    EXPECT_EQ(UCS_OK, uct_ep_am_short(ep, AM_ID + 1, 0, nullptr, 0));
    EXPECT_EQ(UCS_OK, send(0));
    expect_numbered(1);
    EXPECT_TRUE(logged("id 8"));
}

TEST_P(uct_iface_api, what_is_not_advertised_is_unsupported)
{
    uint64_t result;

    create_ep();
    EXPECT_FALSE(tx.attr.cap.flags &
                 (UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY |
                  UCT_IFACE_FLAG_TAG_RNDV_ZCOPY | UCT_IFACE_FLAG_CONNECT_TO_EP));
    EXPECT_EQ(0u, tx.attr.cap.atomic64.fop_flags);
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_ep_put_short(ep, "", 1, 0, 0));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_ep_put_bcopy(ep, nullptr, nullptr, 0, 0));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_ep_atomic_cswap64(ep, 0, 0, 0, 0, &result, nullptr));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED,
              UCS_PTR_STATUS(uct_ep_tag_rndv_zcopy(ep, 0, nullptr, 0, nullptr, 0, 0, nullptr)));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_ep_get_address(ep, nullptr));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_ep_disconnect(ep, 0));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_iface_event_arm(tx.iface, UCT_EVENT_RECV_SIG));

    for (size_t at = 0; at < sizeof(tx.iface->ops); at += sizeof(void *)) {
        EXPECT_NE(nullptr, *(void **)((char *)&tx.iface->ops + at)) << "offset " << at;
    }
}

TEST_P(uct_iface_api, bad_parameters_do_not_open_an_interface)
{
    const uct_iface_params_t good = params;

    params.mode.device.dev_name = "eth99";
    EXPECT_EQ(UCS_ERR_NO_DEVICE, open(tx));
    EXPECT_TRUE(logged("no device 'eth99'"));

    params           = good;
    params.open_mode = UCT_IFACE_OPEN_MODE_SOCKADDR_SERVER;
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, open(tx));
    EXPECT_TRUE(logged("connection manager"));

    params = good;
    params.field_mask |= UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT;
    params.am_alignment = 24;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, open(tx));
    EXPECT_TRUE(logged("power of two"));

    params.field_mask = 0;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, open(tx));
    EXPECT_TRUE(logged("open mode"));
}

TEST_P(uct_iface_api, bad_addresses_are_unreachable_and_make_no_endpoint)
{
    side            peer    = sides[1];
    uct_ep_params_t to_peer = ep_params(peer);
    uct_ep_h        unused;

    EXPECT_EQ(!is_loop(), uct_iface_is_reachable(tx.iface, to_peer.dev_addr, to_peer.iface_addr));
    EXPECT_TRUE(uct_iface_is_reachable(tx.iface, to_peer.dev_addr, nullptr));

    for (std::vector<char> *address : {&peer.iface_addr, &peer.dev_addr}) {
        std::fill(address->begin(), address->end(), -1);
        EXPECT_FALSE(uct_iface_is_reachable(tx.iface, to_peer.dev_addr, to_peer.iface_addr));
        EXPECT_EQ(UCS_ERR_INVALID_ADDR, uct_ep_create(&to_peer, &unused));
        EXPECT_TRUE(logged("damaged"));
    }

    to_peer.field_mask |= UCT_EP_PARAM_FIELD_IFACE_ADDR_LENGTH;
    to_peer.iface_addr_length = peer.iface_addr.size() - 1;
    EXPECT_EQ(UCS_ERR_INVALID_ADDR, uct_ep_create(&to_peer, &unused));
    EXPECT_TRUE(logged("cut short"));

    to_peer.field_mask = UCT_EP_PARAM_FIELD_IFACE;
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_ep_create(&to_peer, &unused));
    EXPECT_TRUE(logged("only to interfaces"));

    to_peer.field_mask = 0;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_ep_create(&to_peer, &unused));
    EXPECT_TRUE(logged("needs an interface or a connection manager"));
}

TEST_P(uct_iface_api, received_data_is_aligned_on_request)
{
    params.field_mask |= UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT | UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET;
    params.am_alignment    = 4096;
    params.am_align_offset = 3;
    ASSERT_EQ(UCS_OK, open(rx));
    after_message = [](void *data) { EXPECT_EQ(0u, ((uintptr_t)data + 3) % 4096); };

    connect();
    EXPECT_EQ(UCS_OK, send(0, rx.attr.cap.am.max_short - 8));
    ASSERT_TRUE(receives(1));
    EXPECT_EQ(noise.substr(0, rx.attr.cap.am.max_short - 8), received[0].substr(8));
}

TEST_P(uct_iface_api, pending_requests_wait_for_the_link_and_keep_their_order)
{
    uint64_t next = 0;
    request  first([&] { return send(next++); });
    request  many([&] {
        ucs_status_t status = send(next, 8001);

        return (status != UCS_OK) ? status : ((++next < 2000) ? UCS_INPROGRESS : UCS_OK);
    });

    create_ep();
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, send(0));
    EXPECT_EQ(UCS_OK, uct_ep_pending_add(ep, &first, 0));
    EXPECT_EQ(UCS_OK, uct_ep_pending_add(ep, &many, 0));
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, uct_ep_flush(ep, 0, nullptr));

    EXPECT_EQ(UCS_OK, retry([&] { return send(2000); }));
    expect_numbered(2001);
    ASSERT_EQ(UCS_OK, retry([&] { return send(2001); }));
    EXPECT_EQ(UCS_ERR_BUSY, uct_ep_pending_add(ep, &first, 0));
}

TEST_P(uct_iface_api, a_request_that_stalls_for_its_own_reasons_is_tried_again)
{
    unsigned tries = 0;
    request  slow([&] { return (++tries < 3) ? UCS_ERR_NO_RESOURCE : send(0); });

    create_ep();
    EXPECT_EQ(UCS_OK, uct_ep_pending_add(ep, &slow, 0));
    expect_numbered(1);
}

TEST_P(uct_iface_api, purged_requests_come_back_in_order_and_never_run)
{
    using list = std::vector<uct_pending_req_t *>;
    request a([&] { return send(8); }), b([&] { return send(9); });
    list    purged;

    create_ep();
    uct_ep_pending_add(ep, &a, 0);
    uct_ep_pending_add(ep, &b, 0);
    uct_ep_pending_purge(
        ep, [](uct_pending_req_t *req, void *arg) { ((list *)arg)->push_back(req); }, &purged);
    EXPECT_EQ((list{&a, &b}), purged);
    EXPECT_EQ(UCS_OK, retry([&] { return send(0); }));
    expect_numbered(1);
}

TEST_P(uct_iface_api, a_flush_completes_once_and_only_if_it_was_in_progress)
{
    completion on_ep, on_iface;

    connect();
    EXPECT_EQ(UCS_OK, uct_ep_flush(ep, 0, &on_ep));
    EXPECT_EQ(UCS_OK, uct_iface_flush(tx.iface, 0, &on_iface));
    EXPECT_EQ(UCS_OK, uct_ep_fence(ep, 0));
    EXPECT_EQ(UCS_OK, uct_iface_fence(tx.iface, 0));

    size_t       count  = fill();
    ucs_status_t status = uct_ep_flush(ep, 0, &on_ep);

    EXPECT_EQ(status, uct_iface_flush(tx.iface, 0, &on_iface));
    EXPECT_TRUE(eventually([&] { return uct_iface_flush(tx.iface, 0, nullptr) == UCS_OK; }));
    for (const completion &done : {on_ep, on_iface}) {
        EXPECT_EQ(unsigned(status == UCS_INPROGRESS), done.calls);
        EXPECT_EQ(UCS_OK, done.status);
    }
    expect_numbered(count);
}

TEST_P(uct_iface_api, cancelling_ends_flushes_and_sends)
{
    completion flush;

    connect();
    fill();
    bool is_waiting = (uct_ep_flush(ep, 0, &flush) == UCS_INPROGRESS);

    EXPECT_EQ(UCS_OK, uct_ep_flush(ep, UCT_FLUSH_FLAG_CANCEL, nullptr));
    EXPECT_EQ(is_waiting ? UCS_ERR_CANCELED : UCS_OK, flush.status);
    EXPECT_EQ(UCS_ERR_CANCELED, send(0));

    /* The receiver goes first, or closing the sender would wait for it to read. */
    destroy_ep();
    close(rx);
}

TEST_P(uct_iface_api, messages_outlive_their_endpoint)
{
    connect();
    size_t count = fill();

    destroy_ep();
    expect_numbered(count);
}

TEST_P(uct_iface_api, callbacks_may_destroy_the_endpoint)
{
    request last([&] {
        ucs_status_t status = send(0);

        destroy_ep();
        return status;
    });

    create_ep();
    EXPECT_EQ(UCS_OK, uct_ep_pending_add(ep, &last, 0));
    expect_numbered(1);

    received.clear();
    connect();
    after_message = [&](void *) { destroy_ep(); };
    EXPECT_EQ(UCS_OK, send(0));
    EXPECT_EQ(UCS_OK, send(1));
    expect_numbered(2);
}

TEST_P(uct_iface_api, endpoints_to_one_peer_are_independent)
{
    connect();
    uct_ep_h first = std::exchange(ep, nullptr);

    connect();
    uct_ep_destroy(first);
    EXPECT_EQ(UCS_OK, send(0));
    expect_numbered(1);
    EXPECT_TRUE(errors.empty());
}

TEST_P(uct_iface_api, a_disabled_interface_runs_only_when_polled_by_itself)
{
    connect();
    uct_iface_progress_disable(rx.iface, PROGRESS);
    EXPECT_EQ(UCS_OK, send(0));
    for (unsigned i = 0; i < 10000; ++i) {
        uct_worker_progress(rx.worker);
    }
    EXPECT_TRUE(received.empty());
    EXPECT_TRUE(eventually([&] { return uct_iface_progress(rx.iface), !received.empty(); }));

    uct_iface_progress_enable(rx.iface, UCT_PROGRESS_RECV);
    EXPECT_EQ(UCS_OK, send(1));
    expect_numbered(2);
}

TEST_P(uct_iface_api, the_tracer_sees_both_directions_while_data_is_logged)
{
    using list  = std::vector<uct_am_trace_type_t>;
    auto tracer = [](void *arg, uct_am_trace_type_t type, uint8_t, const void *, size_t, char *,
                     size_t) { ((list *)arg)->push_back(type); };
    list seen;
    char level[32];

    uct_iface_set_am_tracer(tx.iface, tracer, &seen);
    uct_iface_set_am_tracer(rx.iface, tracer, &seen);
    ucs_global_opts_get_value("LOG_LEVEL", level, sizeof(level));
    ucs_global_opts_set_value("LOG_LEVEL", "data");
    connect();
    ucs_global_opts_set_value("LOG_LEVEL", level);
    EXPECT_EQ((list{UCT_AM_TRACE_TYPE_SEND, UCT_AM_TRACE_TYPE_RECV}), seen);
}

TEST_P(uct_iface_api, memory_from_an_interface_comes_with_a_handle)
{
    uct_allocated_memory_t mem;

    ASSERT_EQ(UCS_OK, uct_iface_mem_alloc(tx.iface, 5000, UCT_MD_MEM_ACCESS_ALL, "test", &mem));
    EXPECT_EQ(md, mem.md);
    EXPECT_NE(nullptr, mem.memh);
    memset(mem.address, 1, 5000);
    uct_iface_mem_free(&mem);
}

TEST_P(uct_iface_api, closing_before_an_endpoint_warns_and_frees_it)
{
    connect();
    close(tx);
    ep = nullptr;
    EXPECT_TRUE(logged("uct_ep_destroy() first"));
}

UCT_TEST_EVERY_TRANSPORT(uct_iface_api);

/* For transports whose peer can go away. */
class uct_peer_loss : public uct_iface_api
{
};

TEST_P(uct_peer_loss, an_idle_sleeper_hears_of_it_once)
{
    connect();
    EXPECT_EQ(UCS_OK, uct_ep_check(ep, 0, nullptr));
    close(rx);

    ASSERT_TRUE(sleep_until(tx, [&] { return !errors.empty(); }));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, send(0));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, uct_ep_check(ep, 0, nullptr));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, uct_ep_flush(ep, 0, nullptr));
    ASSERT_TRUE(eventually([&] { return (arm(tx) == UCS_OK) && !is_signalled(tx, 0); }));
    EXPECT_EQ(std::vector<ucs_status_t>{UCS_ERR_CONNECTION_RESET}, errors);
}

TEST_P(uct_peer_loss, a_full_endpoint_fails_and_its_handler_may_destroy_it)
{
    completion flush;

    connect();
    fill();
    bool is_waiting = (uct_ep_flush(ep, 0, &flush) == UCS_INPROGRESS);

    after_error = [&] { return destroy_ep(), UCS_OK; };
    close(rx);
    ASSERT_TRUE(eventually([&] { return !errors.empty(); }));
    EXPECT_EQ(unsigned(is_waiting), flush.calls);
}

TEST_P(uct_peer_loss, an_unhandled_failure_to_connect_is_logged_with_its_path)
{
    after_error = [] { return UCS_ERR_UNSUPPORTED; };
    close(rx);
    create_ep();
    ASSERT_TRUE(eventually([&] { return !errors.empty(); }));
    EXPECT_EQ(std::vector<ucs_status_t>{UCS_ERR_UNREACHABLE}, errors);
    EXPECT_TRUE(logged((std::string(name()) + "/" + device()).c_str()));
}

TEST_P(uct_peer_loss, a_busy_peer_is_dialled_again_and_a_bad_path_gives_way_to_the_next)
{
    static const uct_link_iface_ops_t *real;
    static std::vector<unsigned>       dialled;
    uct_link_iface_t                  *links = uct_am_iface(tx.iface)->links;
    uct_link_iface_ops_t               ops   = *(real = links->ops);

    ops.list_paths = [](auto iface, auto peer, auto address, auto length, uct_path_t *paths) {
        real->list_paths(iface, peer, address, length, paths);
        paths[1]      = paths[0];
        paths[0].rank = 2;
        paths[1].rank = 1;
        return 2u;
    };
    ops.connect = [](uct_link_t *link, const uct_path_t *path) {
        dialled.push_back(path->rank);
        return (path->rank == 2)
                   ? real->connect(link, path)
                   : uct_link_explain(link, (dialled.size() < 3) ? UCS_ERR_BUSY : UCS_ERR_TIMED_OUT,
                                      "refused by the test");
    };

    dialled.clear();
    links->ops = &ops;
    create_ep();
    EXPECT_TRUE(sleep_until(tx, [&] { return send(0) == UCS_OK; }));
    links->ops = real;
    EXPECT_EQ((std::vector<unsigned>{1, 1, 1, 2}), dialled);
    expect_numbered(1);
}

std::vector<uct_component_h> components_with_peers()
{
    std::vector<uct_component_h> list;

    for (uct_component_h component : uct_transport_test::components()) {
        if (component->dev_type != UCT_DEVICE_TYPE_SELF) {
            list.push_back(component);
        }
    }
    return list;
}

INSTANTIATE_TEST_SUITE_P(transports, uct_peer_loss, testing::ValuesIn(components_with_peers()),
                         uct_transport_test::case_name);

} // namespace uct_test
