/* Active messages, through the public API. */
#include "operands.h"

#include <ucp/worker/worker.h>

#include <deque>

namespace
{

constexpr unsigned ID = 7;

constexpr size_t sizes[] = {0, 1, 8, 100, 2040, 8 * KiB, 33000, 70000, 300000, 2 * MiB + 3};

struct arrival {
    bytes    header;
    bytes    data; /* a copy, unless it was only offered */
    void    *descriptor;
    size_t   length;
    uint64_t attr;
    ucp_ep_h reply_ep;

    bool is_offer() const
    {
        return attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    }
};

class ucp_am : public ucp_test
{
  protected:
    using reaction = std::function<ucs_status_t(arrival &)>;

    /* Fetches what is offered, from the callback. */
    ucs_status_t take(arrival &message)
    {
        if (message.is_offer()) {
            message.data.resize(message.length);
            fetches.push_back(ucp_am_recv_data_nbx(b->worker, message.descriptor,
                                                   message.data.data(), message.length, &no_param));
            EXPECT_TRUE(UCS_PTR_IS_PTR(fetches.back()));
        }
        return UCS_OK;
    }

    static ucs_status_t keep(arrival &)
    {
        return UCS_INPROGRESS;
    }

    ucs_status_t record(const void *header, size_t header_length, void *data, size_t length,
                        uint64_t attr, ucp_ep_h reply_ep)
    {
        auto    *head    = static_cast<const uint8_t *>(header);
        auto    *body    = static_cast<const uint8_t *>(data);
        arrival &message = arrivals.emplace_back(
            arrival{bytes(head, head + header_length), {}, data, length, attr, reply_ep});

        if (!message.is_offer()) {
            message.data.assign(body, body + length);
        }
        return react ? react(message) : take(message);
    }

    static ucs_status_t on_message(void *self, const void *header, size_t header_length, void *data,
                                   size_t length, const ucp_am_recv_param_t *param)
    {
        return static_cast<ucp_am *>(self)->record(
            header, header_length, data, length, param->recv_attr,
            (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) ? param->reply_ep : nullptr);
    }

    ucs_status_t set_handler(ucp_node &node, unsigned id = ID, uint32_t flags = 0,
                             ucp_am_recv_callback_t callback = on_message)
    {
        ucp_am_handler_param_t param = {~0ull, id, flags, callback, this};

        return ucp_worker_set_am_recv_handler(node.worker, &param);
    }

    ucs_status_t set_old_handler(ucp_node &node, unsigned id = ID)
    {
        return ucp_worker_set_am_handler(
            node.worker, id,
            [](void *self, void *data, size_t length, ucp_ep_h reply_ep, unsigned flags) {
                return static_cast<ucp_am *>(self)->record(
                    nullptr, 0, data, length,
                    (flags & UCP_CB_PARAM_FLAG_DATA) ? UCP_AM_RECV_ATTR_FLAG_DATA : 0, reply_ep);
            },
            this, UCP_AM_FLAG_WHOLE_MSG);
    }

    void start_with_handler(uint32_t flags = 0, bool handles_errors = false)
    {
        start({}, handles_errors);
        ASSERT_EQ(UCS_OK, set_handler(*b, ID, flags));
    }

    ucs_status_ptr_t send(const bytes &data, uint32_t flags = 0, const bytes &header = {})
    {
        return ucp_am_send_nbx(ep, ID, header.data(), header.size(), data.data(), data.size(),
                               op_param().with_flags(flags));
    }

    /* The oldest message, once it has arrived and every fetch has ended. */
    arrival next()
    {
        if (!progress_until([&] { return !arrivals.empty(); })) {
            throw std::runtime_error("no message has arrived");
        }
        for (; !fetches.empty(); fetches.pop_front()) {
            EXPECT_EQ(UCS_OK, wait(fetches.front()));
        }

        arrival message = std::move(arrivals.front());
        arrivals.pop_front();
        return message;
    }

    reaction                     react;
    std::deque<arrival>          arrivals;
    std::deque<ucs_status_ptr_t> fetches;
};

TEST_P(ucp_am, every_size_arrives_by_every_protocol_at_either_style_of_handler)
{
    start();
    for (bool is_old : {false, true}) {
        ASSERT_EQ(UCS_OK, is_old ? set_old_handler(*b) : set_handler(*b));
        for (uint32_t flags : {0u, 0u + UCP_AM_SEND_FLAG_EAGER, 0u + UCP_AM_SEND_FLAG_RNDV}) {
            for (size_t size : sizes) {
                SCOPED_TRACE(testing::Message() << is_old << " " << flags << " " << size);
                bytes data = pattern(size, flags), header = pattern(is_old ? 0 : 13);

                ASSERT_EQ(UCS_OK, wait(send(data, flags, header)));
                arrival message = next();
                EXPECT_TRUE(same_bytes(data, message.data));
                EXPECT_EQ(header, message.header);
                EXPECT_EQ(nullptr, message.reply_ep);
                if (flags != 0) {
                    EXPECT_EQ(!is_old && (flags == UCP_AM_SEND_FLAG_RNDV), message.is_offer());
                }
            }
        }
    }
}

TEST_P(ucp_am, an_old_style_send_arrives_whole_at_either_style_of_handler)
{
    static int callbacks;
    int        requests = callbacks = 0;

    start();
    for (bool is_old : {false, true}) {
        ASSERT_EQ(UCS_OK, is_old ? set_old_handler(*b) : set_handler(*b));
        for (size_t size : sizes) {
            bytes            data    = pattern(size & ~size_t(3));
            ucs_status_ptr_t request = ucp_am_send_nb(
                ep, ID, data.data(), size / 4, ucp_dt_make_contig(4),
                [](void *, ucs_status_t status) { callbacks += (status == UCS_OK); },
                UCP_AM_SEND_REPLY);

            /* As MPICH does. */
            if (UCS_PTR_IS_PTR(request)) {
                ++requests;
                ucp_request_release(request);
            }
            arrival message = next();
            ASSERT_TRUE(progress_until([&] { return callbacks == requests; }));
            EXPECT_FALSE(message.is_offer());
            EXPECT_NE(nullptr, message.reply_ep);
            EXPECT_TRUE(same_bytes(data, message.data));
        }
    }
}

TEST_P(ucp_am, a_backlog_of_mixed_sizes_keeps_its_order)
{
    std::vector<bytes>            sent;
    std::vector<ucs_status_ptr_t> requests;

    start_with_handler();
    for (unsigned i = 0; i < 300; ++i) {
        requests.push_back(send(sent.emplace_back(pattern(sizes[i * 7 % 9], i))));
    }
    for (ucs_status_ptr_t request : requests) {
        ASSERT_EQ(UCS_OK, wait(request));
    }
    for (const bytes &data : sent) {
        ASSERT_TRUE(same_bytes(data, next().data));
    }
}

/* Shared memory tries two ways to copy within every 256 of these. */
TEST_P(ucp_am, a_run_of_payloads_of_some_kilobytes_arrives_whole)
{
    start_with_handler();
    for (unsigned i = 0; i < 300; ++i) {
        bytes data = pattern(2200 + (i * 47), i), header = pattern(i % 70, i);

        ASSERT_EQ(UCS_OK, wait(send(data, UCP_AM_SEND_FLAG_EAGER, header)));
        arrival message = next();
        ASSERT_TRUE(same_bytes(data, message.data));
        ASSERT_EQ(header, message.header);
    }
}

TEST_P(ucp_am, a_header_may_be_as_long_as_the_worker_says_and_no_longer)
{
    ucp_worker_attr_t attr = {};

    start_with_handler();
    attr.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER;
    ASSERT_EQ(UCS_OK, ucp_worker_query(a->worker, &attr));

    for (size_t length : {size_t(1), size_t(8), attr.max_am_header - 1, attr.max_am_header}) {
        for (size_t size : sizes) {
            bytes header = pattern(length, 2), data = pattern(size);

            ASSERT_EQ(UCS_OK, wait(send(data, 0, header)));
            arrival message = next();
            EXPECT_TRUE(same_bytes(header, message.header));
            EXPECT_TRUE(same_bytes(data, message.data));
        }
    }

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, wait(send({}, 0, bytes(attr.max_am_header + 1))));
    EXPECT_TRUE(logged("limits"));
}

TEST_P(ucp_am, ids_end_at_65535)
{
    start();
    ASSERT_EQ(UCS_OK, set_handler(*b, 65535));
    EXPECT_EQ(UCS_OK, wait(ucp_am_send_nbx(ep, 65535, "h", 1, nullptr, 0, &no_param)));
    EXPECT_EQ(bytes{'h'}, next().header);

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, set_handler(*b, 65536));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, wait(ucp_am_send_nbx(ep, 65536, "", 0, "", 0, &no_param)));
    EXPECT_TRUE(logged("65535"));
}

TEST_P(ucp_am, a_copied_header_may_be_reused_while_its_message_is_queued)
{
    const bytes                   small = pattern(10), large = pattern(MiB);
    std::vector<ucs_status_ptr_t> requests;

    start_with_handler();
    for (unsigned i = 0; i < 40; ++i) {
        bytes header = pattern(100, i);

        requests.push_back(send((i % 3) ? small : large,
                                UCP_AM_SEND_FLAG_COPY_HEADER | ((i % 2) * UCP_AM_SEND_FLAG_EAGER),
                                header));
        std::fill(header.begin(), header.end(), 0);
    }
    for (unsigned i = 0; i < requests.size(); ++i) {
        ASSERT_EQ(UCS_OK, wait(requests[i]));
        EXPECT_EQ(pattern(100, i), next().header);
    }
}

TEST_P(ucp_am, a_reply_endpoint_leads_back_to_a_sender_that_the_receiver_never_named)
{
    const bytes question = pattern(20), answer = pattern(200000, 2);

    start_with_handler();
    ASSERT_EQ(UCS_OK, set_old_handler(*a, ID + 1));
    react = [&](arrival &message) {
        if (message.reply_ep != nullptr) {
            fetches.push_back(ucp_am_send_nbx(message.reply_ep, ID + 1, nullptr, 0, answer.data(),
                                              answer.size(), &no_param));
        }
        return take(message);
    };

    ucp_ep_h reply_ep = nullptr;
    for (uint32_t flags : {UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV}) {
        ASSERT_EQ(UCS_OK, wait(send(question, flags | UCP_AM_SEND_FLAG_REPLY)));
        arrival message = next();
        EXPECT_TRUE((reply_ep == nullptr) || (reply_ep == message.reply_ep));
        reply_ep = message.reply_ep;
        EXPECT_TRUE(same_bytes(answer, next().data));
    }

    /* It is the endpoint that the receiver gets if it does connect. */
    EXPECT_EQ(reply_ep, over("self") ? ep : b->connect(*a));
}

TEST_P(ucp_am, kept_data_outlasts_later_traffic)
{
    std::vector<arrival> kept;

    start_with_handler(UCP_AM_FLAG_PERSISTENT_DATA);
    react = keep;
    for (size_t size : sizes) {
        ASSERT_EQ(UCS_OK, wait(send(pattern(size, size), UCP_AM_SEND_FLAG_EAGER)));
        ASSERT_TRUE(kept.emplace_back(next()).attr & UCP_AM_RECV_ATTR_FLAG_DATA);
    }

    for (const arrival &message : kept) {
        auto *data = static_cast<uint8_t *>(message.descriptor);

        EXPECT_TRUE(same_bytes(pattern(message.length, message.length),
                               bytes(data, data + message.length)));
        /* The worker frees what is still kept when it is destroyed. */
        if (message.length != 100) {
            ucp_am_data_release(b->worker, data);
        }
    }
}

TEST_P(ucp_am, kept_data_can_be_received_at_once_into_any_datatype)
{
    const bytes data = pattern(9000);

    start_with_handler(UCP_AM_FLAG_PERSISTENT_DATA);
    react = keep;
    for (shape kind : every_shape) {
        shaped_bytes into(kind, bytes(data.size()));
        op_param     param  = into.param().attr(UCP_OP_ATTR_FIELD_RECV_INFO);
        size_t       length = 0;

        param.recv_info.length = &length;
        ASSERT_EQ(UCS_OK, wait(send(data, UCP_AM_SEND_FLAG_EAGER)));
        EXPECT_EQ(nullptr, ucp_am_recv_data_nbx(b->worker, next().descriptor, into.buffer,
                                                into.count, param));
        EXPECT_EQ(data.size(), length);
        EXPECT_TRUE(same_bytes(data, into.data));
    }
}

TEST_P(ucp_am, data_has_the_alignment_that_the_worker_asked_for)
{
    worker_params.field_mask   = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
    worker_params.am_alignment = 512;
    start_with_handler();
    for (size_t size : sizes) {
        bytes data = pattern(size);

        ASSERT_EQ(UCS_OK, wait(send(data, UCP_AM_SEND_FLAG_EAGER, pattern(size % 29))));
        arrival message = next();
        EXPECT_EQ(0u, reinterpret_cast<uintptr_t>(message.descriptor) % 512);
        EXPECT_TRUE(same_bytes(data, message.data));
    }
}

TEST_P(ucp_am, any_datatype_is_sent_eagerly)
{
    start_with_handler();
    for (shape kind : every_shape) {
        for (size_t size : sizes) {
            shaped_bytes from(kind, pattern(size));

            ASSERT_EQ(UCS_OK,
                      wait(ucp_am_send_nbx(ep, ID, "h", 1, from.buffer, from.count,
                                           from.param().with_flags(UCP_AM_SEND_FLAG_EAGER))));
            EXPECT_TRUE(same_bytes(from.data, next().data));
        }
    }
}

TEST_P(ucp_am, an_offer_is_fetched_after_its_callback_between_any_datatypes)
{
    start_with_handler();
    react = keep;
    for (shape sent : every_shape) {
        for (shape received : every_shape) {
            for (size_t size : {size_t(0), size_t(50), size_t(300001)}) {
                shaped_bytes from(sent, pattern(size)), into(received, bytes(size));
                op_param     param =
                    into.param().attr(UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA);
                size_t length = SIZE_MAX;

                param.user_data  = &length;
                param.cb.recv_am = [](void *, ucs_status_t, size_t count, void *result) {
                    *static_cast<size_t *>(result) = count;
                };

                void   *sending = ucp_am_send_nbx(ep, ID, nullptr, 0, from.buffer, from.count,
                                                  from.param().with_flags(UCP_AM_SEND_FLAG_RNDV));
                arrival offer   = next();
                ASSERT_TRUE(offer.is_offer());
                EXPECT_EQ(UCS_INPROGRESS, ucp_request_check_status(sending));

                /* MPICH needs a request, and no callback before it has that. */
                void *fetch = ucp_am_recv_data_nbx(b->worker, offer.descriptor, into.buffer,
                                                   into.count, param);
                ASSERT_TRUE(UCS_PTR_IS_PTR(fetch));
                EXPECT_EQ(SIZE_MAX, length);
                EXPECT_EQ(UCS_OK, wait(fetch));
                EXPECT_EQ(UCS_OK, wait(sending));
                EXPECT_EQ(size, length);
                EXPECT_TRUE(same_bytes(from.data, into.data));
            }
        }
    }
}

TEST_P(ucp_am, a_fetch_into_a_short_buffer_is_truncated)
{
    const bytes data = pattern(100000);
    bytes       into(50000);

    start_with_handler();
    react         = keep;
    void *sending = send(data, UCP_AM_SEND_FLAG_RNDV);
    EXPECT_EQ(UCS_ERR_MESSAGE_TRUNCATED,
              wait(ucp_am_recv_data_nbx(b->worker, next().descriptor, into.data(), into.size(),
                                        &no_param)));
    EXPECT_EQ(UCS_OK, wait(sending));
}

TEST_P(ucp_am, the_sender_hears_whether_an_offer_was_dropped_or_refused)
{
    const bytes data = pattern(MiB);

    start_with_handler();
    for (ucs_status_t verdict : {UCS_OK, UCS_ERR_NO_MEMORY, UCS_ERR_REJECTED}) {
        react = [=](arrival &) { return verdict; };
        EXPECT_EQ(verdict, wait(send(data, UCP_AM_SEND_FLAG_RNDV)));
    }

    arrivals.clear();
    react         = keep;
    void *sending = send(data, UCP_AM_SEND_FLAG_RNDV);
    ucp_am_data_release(b->worker, next().descriptor);
    EXPECT_EQ(UCS_OK, wait(sending));
}

TEST_P(ucp_am, a_message_too_long_to_put_together_fails_alone)
{
    const bytes longest = pattern(2 * MiB), too_long = pattern(2 * MiB + 1);

    for (bool is_old : {false, true}) {
        const uint32_t flags = is_old ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER;

        start({"AM_ASSEMBLY_LIMIT=2m"});
        ASSERT_EQ(UCS_OK, is_old ? set_old_handler(*b) : set_handler(*b));
        EXPECT_EQ(UCS_ERR_EXCEEDS_LIMIT, wait(send(too_long, flags)));
        EXPECT_TRUE(logged("UCX_AM_ASSEMBLY_LIMIT"));
        EXPECT_EQ(UCS_OK, wait(send(longest, flags)));
        EXPECT_TRUE(same_bytes(longest, next().data));
    }
}

TEST_P(ucp_am, an_offer_that_was_withdrawn_fails_its_fetch)
{
    auto  data = std::make_unique<bytes>(pattern(MiB));
    bytes into(MiB);

    start_with_handler(0, true);
    react           = keep;
    void   *sending = send(*data, UCP_AM_SEND_FLAG_RNDV);
    arrival offer   = next();

    EXPECT_EQ(UCS_OK, close_ep(ep, UCP_EP_CLOSE_FLAG_FORCE));
    EXPECT_EQ(UCS_ERR_CANCELED, wait(sending));
    data.reset();
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
              wait(ucp_am_recv_data_nbx(b->worker, offer.descriptor, into.data(), MiB, &no_param)));
}

TEST_P(ucp_am, a_message_without_a_handler_is_dropped_with_a_warning)
{
    start_with_handler();
    ASSERT_EQ(UCS_OK, set_handler(*b, ID, 0, nullptr));
    for (size_t size : {size_t(8), MiB}) {
        EXPECT_EQ(UCS_OK, wait(send(pattern(size), UCP_AM_SEND_FLAG_EAGER)));
    }

    /* Only a sender that waits for an answer can be told. */
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, wait(send(pattern(MiB), UCP_AM_SEND_FLAG_RNDV)));
    EXPECT_TRUE(logged("id 7 has no handler"));

    ASSERT_EQ(UCS_OK, set_handler(*b));
    EXPECT_EQ(UCS_OK, wait(send(pattern(5))));
    EXPECT_EQ(pattern(5), next().data);
}

TEST_P(ucp_am, a_handler_may_be_set_just_after_the_call_that_brought_its_message)
{
    const bytes data    = pattern(100);
    auto        send_to = [&](unsigned id, size_t length, uint32_t flags = 0) {
        return ucp_am_send_nbx(ep, id, nullptr, 0, data.data(), length,
                                      op_param().with_flags(flags));
    };

    start();
    ASSERT_EQ(UCS_OK, set_handler(*b, ID + 1));

    /* The first of a burst may leave alone. The rest arrive together. */
    void *sends[] = {send_to(ID + 1, 0), send_to(ID + 1, 1), send_to(ID, 2), send_to(ID + 1, 3),
                     send_to(ID, 4, UCP_AM_SEND_FLAG_RNDV)};
    EXPECT_EQ(bytes{}, next().data);
    EXPECT_EQ(bytes{data[0]}, next().data);

    ASSERT_EQ(UCS_OK, set_handler(*b));
    for (size_t length : {2, 3, 4}) {
        EXPECT_EQ(bytes(data.begin(), data.begin() + length), next().data);
    }
    for (void *sending : sends) {
        EXPECT_EQ(UCS_OK, wait(sending));
    }
}

TEST_P(ucp_am, a_message_that_waits_for_its_handler_can_be_answered_after_its_sender_has_closed)
{
    const bytes answer = pattern(30);

    start({}, true);
    ASSERT_EQ(UCS_OK, set_handler(*a, ID + 1));
    ASSERT_EQ(UCS_OK, set_handler(*b, ID + 1));
    ASSERT_EQ(UCS_OK, wait(ucp_am_send_nbx(ep, ID + 1, nullptr, 0, nullptr, 0, &no_param)));
    next();

    void *sending = send({}, UCP_AM_SEND_FLAG_REPLY);
    void *closing = ucp_ep_close_nbx(ep, &no_param);
    ASSERT_TRUE(progress_until([&] { return !ucs_list_is_empty(&b->worker->waiting_ams); }));
    ASSERT_EQ(UCS_OK, set_handler(*b));

    ucp_ep_h reply_ep = next().reply_ep;
    EXPECT_EQ(UCS_OK, wait(sending));
    EXPECT_EQ(UCS_OK, wait(closing));
    settle();
    ASSERT_EQ(UCS_OK, wait(ucp_am_send_nbx(reply_ep, ID + 1, nullptr, 0, answer.data(),
                                           answer.size(), &no_param)));
    EXPECT_EQ(answer, next().data);
}

TEST_P(ucp_am, a_send_completes_before_its_answer_is_delivered)
{
    const bytes data = pattern(8);

    start_with_handler();
    ASSERT_EQ(UCS_OK, set_handler(*a, ID + 1));
    ucp_ep_h back = b->connect(*a);
    ASSERT_EQ(UCS_OK, wait(send(data)));
    next();

    for (uint32_t flags : {UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV}) {
        /* The second of a burst may be held, and then leaves with no call from its sender. */
        void *first = send(data), *second = send(data);

        react        = nullptr;
        a->is_paused = (a != b);
        next();
        next();

        react = [&](arrival &answer) {
            EXPECT_TRUE((second == nullptr) || (ucp_request_check_status(second) == UCS_OK));
            return UCS_OK;
        };
        void *answering = ucp_am_send_nbx(back, ID + 1, nullptr, 0, data.data(), data.size(),
                                          op_param().with_flags(flags));
        a->is_paused    = false;
        next();
        for (void *sending : {first, second, answering}) {
            EXPECT_EQ(UCS_OK, wait(sending));
        }
    }
}

TEST_P(ucp_am, unknown_flags_are_ignored_and_gpu_memory_is_refused)
{
    start_with_handler(0xffff0000);
    EXPECT_EQ(UCS_OK, wait(send(pattern(5), 0xffff0000)));
    EXPECT_EQ(pattern(5), next().data);

    EXPECT_EQ(UCS_ERR_UNSUPPORTED,
              wait(ucp_am_send_nbx(ep, ID, nullptr, 0, "x", 1,
                                   op_param().in_memory(UCS_MEMORY_TYPE_CUDA))));
    EXPECT_TRUE(logged("GPU memory"));
}

UCP_TEST_EVERY_TRANSPORT(ucp_am);

} // namespace
