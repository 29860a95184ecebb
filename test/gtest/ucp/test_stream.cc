/* Streams, through the public API. */
#include "operands.h"

#include <set>

namespace
{

class ucp_stream : public ucp_test
{
  protected:
    /* Makes `ep` and `peer`, the two ends of one stream. */
    void start_pair(const settings &extra = {})
    {
        start(extra);
        peer = over("self") ? ep : b->connect(*a);
    }

    static ucp_ep_h connect(ucp_node &from, ucp_node &to, unsigned flags, void *user_data = nullptr)
    {
        ucp_ep_params_t params = {};
        ucp_ep_h        made   = nullptr;

        params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_FLAGS |
                            UCP_EP_PARAM_FIELD_USER_DATA;
        params.address   = reinterpret_cast<const ucp_address_t *>(to.address.data());
        params.flags     = flags;
        params.user_data = user_data;
        EXPECT_EQ(UCS_OK, ucp_ep_create(from.worker, &params, &made));
        return made;
    }

    ucs_status_t send(ucp_ep_h from, const std::string &text)
    {
        return wait(ucp_stream_send_nbx(from, text.data(), text.size(), &no_param));
    }

    /* The outcome of a receive, which leaves the number of bytes in `length`. */
    ucs_status_t finish(ucs_status_ptr_t request)
    {
        if (UCS_PTR_IS_PTR(request)) {
            progress_until(
                [&] { return ucp_stream_recv_request_test(request, &length) != UCS_INPROGRESS; });
        }
        return wait(request);
    }

    ucs_status_ptr_t post(ucp_ep_h at, void *buffer, size_t count, uint32_t flags = 0)
    {
        return ucp_stream_recv_nbx(at, buffer, count, &length, op_param().with_flags(flags));
    }

    /* The text received, or the name of the error. */
    std::string receive(ucp_ep_h at, size_t count, uint32_t flags = UCP_STREAM_RECV_FLAG_WAITALL)
    {
        std::string  text(count, '?');
        ucs_status_t status = finish(post(at, text.data(), count, flags));

        return (status == UCS_OK) ? text.substr(0, length) : ucs_status_string(status);
    }

    ucp_ep_h peer   = nullptr;
    size_t   length = 0;
};

TEST_P(ucp_stream, bytes_keep_their_order_however_each_side_cuts_them)
{
    constexpr size_t cuts[] = {1, 70000, 5, 0, 2040, 300000, 8192};
    const bytes      data   = pattern(3 * MiB);
    bytes            back(data.size());

    start_pair();
    for (size_t sent = 0, i = 0; sent < data.size(); ++i) {
        size_t           cut     = std::min(cuts[i % 7], data.size() - sent);
        ucs_status_ptr_t request = ucp_stream_send_nbx(ep, data.data() + sent, cut, &no_param);

        ASSERT_FALSE(UCS_PTR_IS_ERR(request));
        if (request != nullptr) {
            ucp_request_free(request);
        }
        sent += cut;
    }
    for (size_t got = 0, i = 0; got < data.size(); ++i, got += length) {
        size_t cut = std::min(cuts[i * 3 % 7] + 1, data.size() - got);

        ASSERT_EQ(UCS_OK, finish(post(peer, &back[got], cut, i % 2)));
        ASSERT_TRUE((i % 2) ? (length == cut) : ((length > 0) && (length <= cut)));
    }
    EXPECT_TRUE(same_bytes(data, back));
    EXPECT_EQ(UCS_OK, flush(ep));
}

TEST_P(ucp_stream, waitall_waits_for_a_full_buffer_and_receives_are_served_in_turn)
{
    char first[7] = "", second[100] = "";

    start_pair();
    void *all  = post(peer, first, 6, UCP_STREAM_RECV_FLAG_WAITALL);
    void *some = post(peer, second, 99);
    ASSERT_EQ(UCS_OK, send(ep, "abc"));
    ASSERT_TRUE(progress_until([&] { return first[0] != 0; }));
    EXPECT_EQ(UCS_INPROGRESS, ucp_stream_recv_request_test(all, &length));

    ASSERT_EQ(UCS_OK, send(ep, "defgh"));
    EXPECT_EQ(UCS_OK, finish(all));
    EXPECT_EQ(UCS_OK, finish(some));
    EXPECT_EQ(2u, length);
    EXPECT_STREQ("abcdef", first);
    EXPECT_STREQ("gh", second);
}

TEST_P(ucp_stream, a_receive_ends_on_a_whole_element)
{
    char text[13] = "";

    start_pair();
    void *request =
        ucp_stream_recv_nbx(peer, text, 3, &length, op_param().of_type(ucp_dt_make_contig(4)));
    ASSERT_EQ(UCS_OK, send(ep, "abc"));
    settle();
    EXPECT_EQ(UCS_INPROGRESS, ucp_request_check_status(request));

    ASSERT_EQ(UCS_OK, send(ep, "defghij"));
    EXPECT_EQ(UCS_OK, finish(request));
    EXPECT_EQ(8u, length);
    EXPECT_STREQ("abcdefgh", text);
    EXPECT_EQ("ij", receive(peer, 99, 0));
}

TEST_P(ucp_stream, any_datatype_is_received_as_any_other)
{
    start_pair();
    for (shape sent : every_shape) {
        for (shape received : every_shape) {
            for (size_t size : {size_t(0), size_t(10), size_t(400001)}) {
                shaped_bytes from(sent, pattern(size)), into(received, bytes(size));
                void *sending = ucp_stream_send_nbx(ep, from.buffer, from.count, from.param());

                EXPECT_EQ(UCS_OK, finish(ucp_stream_recv_nbx(
                                      peer, into.buffer, into.count, &length,
                                      into.param().with_flags(UCP_STREAM_RECV_FLAG_WAITALL))));
                EXPECT_EQ(UCS_OK, wait(sending));
                EXPECT_EQ(size, length);
                EXPECT_TRUE(same_bytes(from.data, into.data));
            }
        }
    }
}

TEST_P(ucp_stream, the_deprecated_calls_report_the_length)
{
    static size_t reported;
    char          text[8] = "";

    start_pair();
    reported      = 0;
    void *request = ucp_stream_recv_nb(
        peer, text, 2, ucp_dt_make_contig(2), [](void *, ucs_status_t, size_t n) { reported = n; },
        &length, UCP_STREAM_RECV_FLAG_WAITALL);
    EXPECT_EQ(UCS_OK, wait(ucp_stream_send_nb(
                          ep, "abcdef", 2, ucp_dt_make_contig(3), [](void *, ucs_status_t) {}, 0)));
    EXPECT_EQ(UCS_OK, wait(request));
    EXPECT_EQ(4u, reported);

    EXPECT_EQ(nullptr,
              ucp_stream_recv_nb(peer, text + 4, 3, ucp_dt_make_contig(1), nullptr, &length, 0));
    EXPECT_EQ(2u, length);
    EXPECT_STREQ("abcdef", text);
}

TEST_P(ucp_stream, lent_data_starts_where_the_last_receive_ended)
{
    const bytes                               data = pattern(200000);
    std::vector<std::pair<uint8_t *, size_t>> loans;
    bytes                                     back(3);

    start_pair();
    EXPECT_EQ(nullptr, ucp_stream_recv_data_nb(peer, &length));
    void *sending = ucp_stream_send_nbx(ep, data.data(), data.size(), &no_param);
    ASSERT_EQ(UCS_OK, finish(post(peer, back.data(), 3, UCP_STREAM_RECV_FLAG_WAITALL)));

    size_t total = 3;
    ASSERT_TRUE(progress_until([&] {
        if (void *loan = ucp_stream_recv_data_nb(peer, &length)) {
            total += loans.emplace_back(static_cast<uint8_t *>(loan), length).second;
        }
        return total == data.size();
    }));
    for (auto [loan, size] : loans) {
        back.insert(back.end(), loan, loan + size);
        ucp_stream_data_release(peer, loan);
    }
    EXPECT_TRUE(same_bytes(data, back));
    EXPECT_EQ(UCS_OK, wait(sending));
}

TEST_P(ucp_stream, endpoints_pair_up_in_the_order_made_and_polling_finds_those_with_data)
{
    std::string          names[] = {"zero", "one", "two", "three"};
    ucp_ep_h             senders[4], receivers[4];
    ucp_stream_poll_ep_t ready;

    start_pair();
    for (int i = 0; i < 4; ++i) {
        senders[i] = connect(*a, *b, 0, &names[i]);
    }

    /* Data may come before its endpoint is made. */
    for (int i : {3, 0, 1}) {
        ASSERT_EQ(UCS_OK, send(senders[i], names[i]));
    }
    settle();
    for (int i = 0; i < 4; ++i) {
        receivers[i] = over("self") ? senders[i] : connect(*b, *a, 0, &names[i]);
    }

    std::set<std::string> found;
    for (int i = 0; i < 3; ++i) {
        ASSERT_TRUE(
            progress_until([&] { return ucp_stream_worker_poll(b->worker, &ready, 1, 0); }));
        std::string *name = static_cast<std::string *>(ready.user_data);
        EXPECT_EQ(receivers[name - names], ready.ep);
        EXPECT_EQ(*name, receive(ready.ep, 99, 0));
        found.insert(*name);
    }
    EXPECT_EQ((std::set<std::string>{"zero", "one", "three"}), found);
    EXPECT_EQ(0, ucp_stream_worker_poll(b->worker, &ready, 1, 0));
}

TEST_P(ucp_stream, the_user_data_and_the_error_handlers_argument_are_one_value)
{
    ucp_ep_params_t      params = {};
    ucp_stream_poll_ep_t ready;
    int                  argument;

    start_pair();
    params.field_mask  = UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_handler = {[](void *, ucp_ep_h, ucs_status_t) {}, &argument};
    ASSERT_EQ(nullptr, ucp_ep_modify_nb(peer, &params));
    ASSERT_EQ(UCS_OK, send(ep, "x"));
    ASSERT_TRUE(progress_until([&] { return ucp_stream_worker_poll(b->worker, &ready, 1, 0); }));
    EXPECT_EQ(&argument, ready.user_data);
}

TEST_P(ucp_stream, two_endpoints_to_oneself_without_loopback_lead_to_each_other)
{
    start();
    ucp_ep_h first = connect(*a, *a, UCP_EP_PARAMS_FLAGS_NO_LOOPBACK);
    ucp_ep_h loop  = connect(*a, *a, 0);
    ASSERT_EQ(UCS_OK, send(first, "forth"));
    ucp_ep_h second = connect(*a, *a, UCP_EP_PARAMS_FLAGS_NO_LOOPBACK);

    ASSERT_EQ(UCS_OK, send(loop, "round"));
    ASSERT_EQ(UCS_OK, send(second, "back"));
    EXPECT_EQ("back", receive(first, 99, 0));
    EXPECT_EQ("forth", receive(second, 99, 0));
    EXPECT_EQ("round", receive(loop, 99, 0));
}

TEST_P(ucp_stream, a_sender_waits_for_credit_while_other_traffic_passes)
{
    const bytes data = pattern(8 * MiB);
    bytes       back(data.size());
    char        word[5] = "";

    start_pair({"UNEXPECTED_LIMIT=1m"});
    void *sending  = ucp_stream_send_nbx(ep, data.data(), data.size(), &no_param);
    void *trailing = ucp_stream_send_nbx(ep, "end", 3, &no_param);
    void *tagged   = ucp_tag_send_nbx(ep, "pass", 4, 1, &no_param);
    EXPECT_EQ(UCS_OK, wait(ucp_tag_recv_nbx(b->worker, word, 4, 1, ~0ull, &no_param)));
    EXPECT_EQ(UCS_OK, wait(tagged));
    settle();
    EXPECT_EQ(UCS_INPROGRESS, ucp_request_check_status(sending));

    EXPECT_EQ(UCS_OK, finish(post(peer, back.data(), back.size(), UCP_STREAM_RECV_FLAG_WAITALL)));
    EXPECT_EQ("end", receive(peer, 3));
    EXPECT_EQ(UCS_OK, wait(sending));
    EXPECT_EQ(UCS_OK, wait(trailing));
    EXPECT_TRUE(same_bytes(data, back));
}

TEST_P(ucp_stream, an_unread_stream_does_not_hold_up_one_that_is_being_read)
{
    const bytes data = pattern(4 * MiB);
    bytes       back(data.size());

    start_pair({"UNEXPECTED_LIMIT=16m"});
    ucp_ep_h other = a->connect(*b), other_peer = over("self") ? other : b->connect(*a);
    EXPECT_EQ(UCS_OK, wait(ucp_stream_send_nbx(ep, data.data(), data.size(), &no_param)));
    EXPECT_EQ(UCS_OK, send(other, "past"));
    EXPECT_EQ("past", receive(other_peer, 4));
    EXPECT_EQ(UCS_OK, finish(post(peer, back.data(), back.size(), UCP_STREAM_RECV_FLAG_WAITALL)));
    EXPECT_TRUE(same_bytes(data, back));
}

TEST_P(ucp_stream, unread_data_that_has_taken_all_the_credit_starves_no_other_endpoint)
{
    const bytes data = pattern(4 * MiB);
    bytes       back(data.size());
    size_t      lent = 0;

    start_pair({"UNEXPECTED_LIMIT=1m"});
    ucp_ep_h other = a->connect(*b), other_peer = over("self") ? other : b->connect(*a);
    void    *unread = ucp_stream_send_nbx(ep, data.data(), data.size(), &no_param);
    void    *whole  = ucp_worker_flush_nbx(a->worker, &no_param);
    settle();
    EXPECT_EQ(UCS_OK, flush(other));

    /* One reader posts a receive, and the next only polls. */
    void *sending = ucp_stream_send_nbx(other, data.data(), data.size(), &no_param);
    EXPECT_EQ(UCS_OK,
              finish(post(other_peer, back.data(), back.size(), UCP_STREAM_RECV_FLAG_WAITALL)));
    EXPECT_EQ(UCS_OK, wait(sending));
    EXPECT_TRUE(same_bytes(data, back));

    sending = ucp_stream_send_nbx(other, data.data(), data.size(), &no_param);
    EXPECT_TRUE(progress_until([&] {
        if (void *piece = ucp_stream_recv_data_nb(other_peer, &length)) {
            lent += length;
            ucp_stream_data_release(other_peer, piece);
        }
        return lent == data.size();
    }));
    EXPECT_EQ(UCS_OK, wait(sending));

    EXPECT_EQ(UCS_INPROGRESS, ucp_request_check_status(unread));
    EXPECT_EQ(UCS_INPROGRESS, ucp_request_check_status(whole));
    EXPECT_EQ(UCS_OK, finish(post(peer, back.data(), back.size(), UCP_STREAM_RECV_FLAG_WAITALL)));
    EXPECT_EQ(UCS_OK, wait(unread));
    EXPECT_EQ(UCS_OK, wait(whole));
    EXPECT_TRUE(same_bytes(data, back));
}

TEST_P(ucp_stream, a_receive_is_cancelled_by_the_user_or_by_a_close)
{
    char byte;

    start_pair();
    EXPECT_EQ(UCS_ERR_NO_RESOURCE,
              wait(ucp_stream_recv_nbx(peer, &byte, 1, &length,
                                       op_param().attr(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL))));

    void *first = post(peer, &byte, 1), *second = post(peer, &byte, 1);
    ucp_request_cancel(b->worker, first);
    EXPECT_EQ(UCS_ERR_CANCELED, wait(first));
    EXPECT_EQ(UCS_OK, close_ep(peer));
    EXPECT_EQ(UCS_ERR_CANCELED, wait(second));
}

TEST_P(ucp_stream, cancelling_a_receive_lets_the_next_have_the_bytes_on_hand)
{
    char text[9] = "";

    start_pair();
    void *element =
        ucp_stream_recv_nbx(peer, text, 1, &length, op_param().of_type(ucp_dt_make_contig(8)));
    void *next = post(peer, text, 8);
    ASSERT_EQ(UCS_OK, send(ep, "abc"));
    settle();

    ucp_request_cancel(b->worker, element);
    EXPECT_EQ(UCS_ERR_CANCELED, wait(element));
    EXPECT_EQ(UCS_OK, finish(next));
    EXPECT_STREQ("abc", text);
}

UCP_TEST_EVERY_TRANSPORT(ucp_stream);

using ucp_stream_ending = ucp_stream;

TEST_P(ucp_stream_ending, data_can_be_read_after_the_peer_has_closed_or_left)
{
    for (bool leaves : {false, true}) {
        start_pair();
        b->is_paused = true;
        ASSERT_EQ(UCS_OK, send(ep, "last words"));
        ASSERT_EQ(UCS_OK, close_ep(ep));
        if (leaves) {
            a->destroy();
        }

        b->is_paused = false;
        settle();
        EXPECT_EQ("last", receive(peer, 4));
        EXPECT_EQ(" words", receive(peer, 99, 0));
        EXPECT_EQ(ucs_status_string(UCS_ERR_CONNECTION_RESET), receive(peer, 1));
        EXPECT_EQ(leaves ? UCS_ERR_CONNECTION_RESET : UCS_OK,
                  UCS_PTR_STATUS(ucp_stream_recv_data_nb(peer, &length)));
        EXPECT_EQ(UCS_OK, close_ep(peer));
    }
}

TEST_P(ucp_stream_ending, data_waits_for_an_endpoint_that_is_made_after_the_peer_has_left)
{
    start();
    ASSERT_EQ(UCS_OK, send(ep, "last words"));
    a->destroy();
    settle();

    peer = b->connect(*a, true);
    EXPECT_EQ("last words", receive(peer, 10));
    EXPECT_EQ(ucs_status_string(UCS_ERR_CONNECTION_RESET), receive(peer, 1));
    settle();
    EXPECT_EQ(1u, b->errors.size());
    EXPECT_EQ(UCS_OK, close_ep(peer));
}

TEST_P(ucp_stream_ending, a_departed_peers_data_is_kept_although_live_peers_want_its_room)
{
    const bytes data = pattern(MiB);
    bytes       back(data.size());

    start({"UNEXPECTED_LIMIT=1m"});
    ASSERT_EQ(UCS_OK, wait(ucp_stream_send_nbx(ep, data.data(), data.size(), &no_param)));
    ASSERT_EQ(UCS_OK, close_ep(ep));
    a->destroy();

    ucp_node &live    = add_node();
    void     *sending = ucp_stream_send_nbx(live.connect(*b), data.data(), data.size(), &no_param);
    settle();
    for (ucp_node *from : {&live, a}) {
        EXPECT_EQ(UCS_OK, finish(post(b->connect(*from), back.data(), back.size(),
                                      UCP_STREAM_RECV_FLAG_WAITALL)));
        EXPECT_TRUE(same_bytes(data, back));
    }
    EXPECT_EQ(UCS_OK, wait(sending));
}

/* With `crosses`, each side has offered to retire the session before it reads the other's offer. */
TEST_P(ucp_stream_ending, a_whole_stream_that_passes_an_offer_to_retire_keeps_the_session)
{
    auto take_turn = [&](ucp_node *node) {
        a->is_paused = b->is_paused = true;
        node->is_paused             = false;
        settle();
    };
    auto start_close = [&](ucp_ep_h doomed) {
        ucs_status_ptr_t request = ucp_ep_close_nbx(doomed, &no_param);

        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        }
    };

    for (bool crosses : {false, true}) {
        SCOPED_TRACE(crosses);
        start_pair();
        ASSERT_EQ(UCS_OK, send(ep, "first"));
        ASSERT_EQ("first", receive(peer, 5));
        if (!crosses) {
            ASSERT_EQ(UCS_OK, close_ep(peer));
        }
        settle();

        start_close(ep);
        take_turn(a);
        if (crosses) {
            start_close(peer);
        }
        take_turn(b);

        ep           = a->connect(*b);
        a->is_paused = false;
        b->is_paused = true;
        ASSERT_EQ(UCS_OK, send(ep, "second"));
        start_close(ep);
        take_turn(a);
        b->is_paused = false;
        settle();

        peer = b->connect(*a, true);
        EXPECT_EQ("second", receive(peer, 6));
        settle();
        EXPECT_TRUE(b->errors.empty());
        EXPECT_EQ(UCS_OK, close_ep(peer));
    }
}

TEST_P(ucp_stream_ending, a_sender_that_waits_for_credit_is_freed_when_the_receiver_closes)
{
    const bytes data = pattern(4 * MiB);

    start_pair({"UNEXPECTED_LIMIT=0"});
    void *sending = ucp_stream_send_nbx(ep, data.data(), data.size(), &no_param);
    EXPECT_EQ(1u, receive(peer, 1).size());
    settle();
    EXPECT_EQ(UCS_OK, close_ep(peer));
    EXPECT_EQ(UCS_OK, wait(sending));
    EXPECT_EQ(UCS_OK, close_ep(ep));
}

UCP_TEST_BETWEEN_WORKERS(ucp_stream_ending);

} // namespace
