/* What the base classes of connection managers promise, through the public calls. */
#include "cm_fixture.h"

#include <ucs/sys/netdev.h>

using namespace cm_test;

class cm_base : public each_manager
{
  protected:
    size_t request_limit() const
    {
        return is_rdma() ? 52 : 2048;
    }

    size_t answer_limit() const
    {
        return is_rdma() ? 192 : 2048;
    }

    std::string home_device() const
    {
        char name[IFNAMSIZ] = "";

        ucs_netdev_name_of(home().get(), name, sizeof(name));
        return name;
    }
};

TEST_P(cm_base, refuses_bad_parameters_with_their_own_statuses)
{
    address         at = listen();
    side           &s  = new_side();
    uct_ep_params_t params;

    params = ep_params(s);
    params.field_mask &= ~UCT_EP_PARAM_FIELD_CM;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, create(s, params, at));
    EXPECT_TRUE(logged("connection manager"));

    params = ep_params(s);
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_ep_create(&params, &s.ep));
    EXPECT_TRUE(logged("sockaddr or conn_request"));

    params.sockaddr_cb_flags = 0;
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, create(s, params, at));
    EXPECT_TRUE(logged("UCT_CB_FLAG_ASYNC"));

    params = ep_params(s);
    params.field_mask &= ~UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS;
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, create(s, params, at));
    EXPECT_TRUE(logged("UCT_CB_FLAG_ASYNC"));

    params               = ep_params(s);
    params.disconnect_cb = nullptr;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, create(s, params, at));
    EXPECT_TRUE(logged("NULL"));

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, create(s, ep_params(s), address()));
    EXPECT_TRUE(logged("IPv4 or IPv6"));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, reopen_with(setting("CONNECT_TIMEOUT"), "0"));
    EXPECT_TRUE(logged(setting("CONNECT_TIMEOUT")));
}

TEST_P(cm_base, refuses_a_bad_listener)
{
    address               at     = address::loopback();
    uct_listener_params_t params = listener_params();

    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_listener_create(cm, at.get(), at.size() - 1, &params, &listener));
    EXPECT_TRUE(logged("length"));

    params.field_mask |= UCT_LISTENER_PARAM_FIELD_BACKLOG;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_listener_create(cm, at.get(), at.size(), &params, &listener));
    EXPECT_TRUE(logged("backlog"));

    params.field_mask = 0;
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_listener_create(cm, at.get(), at.size(), &params, &listener));
    EXPECT_TRUE(logged("conn_request_cb"));
}

TEST_P(cm_base, carries_private_data_both_ways_from_every_source)
{
    address       at   = listen();
    uct_cm_attr_t attr = {UCT_CM_ATTR_FIELD_MAX_CONN_PRIV};

    ASSERT_EQ(UCS_OK, uct_cm_query(cm, &attr));
    ASSERT_EQ(request_limit(), attr.max_conn_priv);

    for (source from : {source::params, source::pack, source::resolve}) {
        for (size_t length : {size_t(0), size_t(1), answer_limit()}) {
            std::string question = noise(std::min(length, request_limit()), 1),
                        answer   = noise(length, 2);
            side &client         = dial(at, from, question);

            if (from != source::params) {
                EXPECT_EQ(home_device(),
                          client.expect((from == source::pack) ? "pack" : "resolve").device);
            }
            if (from == source::resolve) {
                EXPECT_EQ(UCS_OK, client.connect(question));
            }

            event request = requests.expect("request");
            EXPECT_EQ(question, request.data);
            accept(request.request, (from == source::pack) ? from : source::params, answer);
            EXPECT_EQ(answer, client.expect("connect").data);
        }
    }
}

TEST_P(cm_base, refuses_private_data_one_byte_over_the_limit)
{
    address at = listen();
    side   &s  = new_side(noise(request_limit() + 1, 0));

    EXPECT_EQ(UCS_ERR_BUFFER_TOO_SMALL, create(s, ep_params(s, source::params), at));
    EXPECT_TRUE(logged(std::to_string(request_limit() + 1)));

    side &client = dial(at, source::resolve);
    client.expect("resolve");
    EXPECT_EQ(UCS_ERR_BUFFER_TOO_SMALL, client.connect(s.packed));
    EXPECT_TRUE(logged(std::to_string(request_limit())));
    EXPECT_EQ(UCS_OK, client.connect("short"));

    /* An acceptance that fails does not leave the client waiting. */
    s.result = answer_limit() + 1;
    EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, create(s, ep_params(s, source::pack), next_request()));
    EXPECT_TRUE(logged(std::to_string(s.result)));
    client.expect("connect", UCS_ERR_REJECTED);

    s.expect("pack");
    EXPECT_EQ(UCS_OK, create(s, ep_params(s, source::pack), at));
    s.expect("pack");
    s.expect("connect", UCS_ERR_EXCEEDS_LIMIT);
}

TEST_P(cm_base, a_callback_that_gives_up_hears_no_more)
{
    address at = listen();

    for (source from : {source::resolve, source::pack}) {
        side &client = new_side();

        client.result = UCS_ERR_CANCELED;
        EXPECT_EQ(UCS_OK, create(client, ep_params(client, from), at));
        client.expect((from == source::pack) ? "pack" : "resolve");
        EXPECT_EQ(UCS_ERR_NOT_CONNECTED, client.connect(""));
        EXPECT_TRUE(client.stays_empty());
    }
    EXPECT_TRUE(requests.stays_empty());
}

TEST_P(cm_base, a_call_out_of_turn_says_why)
{
    side &client = dial(listen(), source::resolve);

    client.expect("resolve");
    EXPECT_EQ(UCS_ERR_BUSY, uct_cm_client_ep_conn_notify(client.ep));
    EXPECT_EQ(UCS_OK, client.connect(""));
    EXPECT_EQ(UCS_ERR_ALREADY_EXISTS, client.connect(""));
    EXPECT_EQ(UCS_ERR_BUSY, uct_ep_disconnect(client.ep, 0));

    side &server = accept(next_request());
    client.expect("connect");
    EXPECT_EQ(UCS_ERR_BUSY, uct_ep_disconnect(server.ep, 0));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_cm_client_ep_conn_notify(server.ep));
    EXPECT_EQ(UCS_OK, uct_cm_client_ep_conn_notify(client.ep));
    EXPECT_EQ(UCS_ERR_ALREADY_EXISTS, uct_cm_client_ep_conn_notify(client.ep));
    EXPECT_EQ(UCS_OK, uct_ep_flush(client.ep, 0, nullptr));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, uct_ep_am_short(client.ep, 0, 0, nullptr, 0));
    server.expect("notify");
}

TEST_P(cm_base, either_side_disconnects_and_each_hears_of_it_once)
{
    address at = listen();

    for (bool client_first : {true, false}) {
        auto [client, server] = connect_pair(at);
        side &first = client_first ? client : server, &second = client_first ? server : client;

        EXPECT_EQ("", first.reason());
        EXPECT_EQ(UCS_OK, uct_ep_disconnect(first.ep, 0));
        second.expect("disconnect");
        EXPECT_EQ(UCS_INPROGRESS, uct_ep_disconnect(first.ep, 0));
        EXPECT_EQ(UCS_OK, uct_ep_disconnect(second.ep, 0));
        first.expect("disconnect");
        EXPECT_EQ(UCS_ERR_NOT_CONNECTED, uct_ep_disconnect(first.ep, 0));
        EXPECT_EQ(UCS_ERR_NOT_CONNECTED, uct_ep_disconnect(second.ep, 0));
        EXPECT_TRUE(first.stays_empty() && second.stays_empty());
    }
    EXPECT_TRUE(counts(UCT_CM_STAT_DIALED, 2) && counts(UCT_CM_STAT_ACCEPTED, 2));
    EXPECT_TRUE(counts(UCT_CM_STAT_FAILED, 0));
}

TEST_P(cm_base, disconnects_may_cross)
{
    auto [client, server] = connect_pair(listen());

    ucs_async_lock(cm->async);
    EXPECT_EQ(UCS_OK, uct_ep_disconnect(client.ep, 0));
    EXPECT_EQ(UCS_OK, uct_ep_disconnect(server.ep, 0));
    ucs_async_unlock(cm->async);
    client.expect("disconnect");
    server.expect("disconnect");
    EXPECT_TRUE(client.stays_empty() && server.stays_empty());
}

TEST_P(cm_base, a_peer_that_goes_is_reported_at_every_stage)
{
    address at = listen();

    for (bool is_accepted : {true, false}) {
        side              &client  = dial(at);
        uct_conn_request_h request = next_request();
        side              &server  = new_side();

        client.destroy();
        if (is_rdma()) {
            /* The kernel gives no sign until the request is answered, and the two may cross. */
            if (!is_accepted) {
                uct_listener_reject(listener, request);
            } else if (ucs_status_t status = create(server, ep_params(server), request)) {
                EXPECT_EQ(UCS_ERR_CONNECTION_RESET, status);
            } else {
                server.expect("notify", UCS_ERR_CONNECTION_RESET);
            }
            continue;
        }

        ASSERT_TRUE(counts(UCT_CM_STAT_FAILED, is_accepted ? 1 : 2));
        if (is_accepted) {
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET, create(server, ep_params(server), request));
        } else {
            EXPECT_EQ(UCS_ERR_NOT_CONNECTED, uct_listener_reject(listener, request));
        }
    }

    side &shy = dial(at), &jilted = accept(next_request());
    shy.expect("connect");
    EXPECT_EQ(UCS_OK, uct_ep_disconnect(shy.ep, 0));
    jilted.expect("notify", UCS_ERR_CONNECTION_RESET);
    shy.expect("disconnect");
    EXPECT_EQ(UCS_ERR_NOT_CONNECTED, uct_ep_disconnect(jilted.ep, 0));

    auto [client, server] = connect_pair(at);
    server.destroy();
    client.expect("disconnect");
    EXPECT_TRUE(mentions(client.reason(), at.text() + (is_rdma() ? ": the peer disconnected"
                                                                 : ": the peer closed it")));
    EXPECT_EQ(UCS_OK, uct_ep_disconnect(client.ep, 0));
}

TEST_P(cm_base, requests_are_rejected_by_the_user_or_with_their_listener)
{
    address at    = listen();
    side   &first = dial(at);

    EXPECT_EQ(UCS_OK, uct_listener_reject(listener, next_request()));
    first.expect("connect", UCS_ERR_REJECTED);
    EXPECT_TRUE(mentions(first.reason(), at.text() + ": the server rejected"));

    auto [client, server] = connect_pair(at);
    side &second = dial(at), &third = dial(at);
    next_request();
    next_request();
    stop_listening();
    second.expect("connect", UCS_ERR_REJECTED);
    third.expect("connect", UCS_ERR_REJECTED);
    EXPECT_TRUE(client.stays_empty() && server.stays_empty());
}

TEST_P(cm_base, any_callback_may_destroy_its_endpoint)
{
    address at = listen();

    for (std::string last : {"resolve", "pack", "connect", "notify", "disconnect"}) {
        side &client = new_side(), &server = new_side();
        inbox done;

        auto react = [&](side &s, const event &e) {
            if (e.kind == last) {
                s.destroy();
                done.put(e);
            } else if (e.kind == "resolve") {
                EXPECT_EQ(UCS_OK, s.connect(""));
            } else if (e.kind == "connect") {
                EXPECT_EQ(UCS_OK, uct_cm_client_ep_conn_notify(s.ep));
            } else if (e.kind == "notify") {
                uct_ep_disconnect(s.ep, 0);
            }
        };
        client.hook   = [&](const event &e) { react(client, e); };
        server.hook   = [&](const event &e) { react(server, e); };
        requests.hook = [&](const event &e) { create(server, ep_params(server), e.request); };

        EXPECT_EQ(UCS_OK,
                  create(client,
                         ep_params(client, (last == "pack") ? source::pack : source::resolve), at));
        done.expect(last.c_str());
        ucs_async_lock(cm->async);
        client.destroy();
        server.destroy();
        ucs_async_unlock(cm->async);
    }
}

TEST_P(cm_base, a_callback_may_close_the_listener_and_the_manager)
{
    address at = listen();

    requests.hook = [this](const event &) { stop_listening(); };
    dial(at).expect("connect", UCS_ERR_REJECTED);

    at           = listen();
    side &client = new_side();
    client.hook  = [this](const event &) { close_all(); };
    EXPECT_EQ(UCS_OK, create(client, ep_params(client, source::resolve), at));
    client.expect("resolve");
}

TEST_P(cm_base, closing_a_manager_destroys_what_is_left_with_a_warning)
{
    auto [client, server] = connect_pair(listen());

    client.ep = server.ep = nullptr;
    listener              = nullptr;
    close_all();
    EXPECT_TRUE(logged("destroy them first"));
    EXPECT_TRUE(client.stays_empty() && server.stays_empty());
}

TEST_P(cm_base, another_worker_accepts_a_request_and_outlives_the_listeners)
{
    uct_worker_h first_worker = worker;
    uct_cm_h     first_cm     = cm;
    address      at           = listen();

    ASSERT_EQ(UCS_OK, uct_worker_create(nullptr, UCS_THREAD_MODE_MULTI, &worker));
    ASSERT_EQ(UCS_OK, open(worker, &cm));
    auto [client, server] = connect_pair(at);

    stop_listening();
    uct_cm_close(first_cm);
    uct_worker_destroy(first_worker);
    client.destroy();
    server.expect("disconnect");
}

CM_TEST_OVER(cm_base, "tcp", "udp", "rdmacm");
