/* Contiguous, IOV and generic datatypes, on either side of a tagged message. */
#include "tag_fixture.h"

#include <cstring>
#include <stdexcept>

enum layout_kind { CONTIGUOUS, IOV, GENERIC };

/* Describes the bytes of a transfer in one of the three ways. */
struct layout {
    layout(layout_kind kind, bytes &data) : data(data), buffer(data.data()), count(data.size())
    {
        if ((kind == CONTIGUOUS) && (count % 4 == 0)) {
            datatype = ucp_dt_make_contig(4);
            count /= 4;
        } else if (kind == IOV) {
            cut_up();
        } else if (kind == GENERIC) {
            ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size,
                                        pack,       unpack,       finish};

            EXPECT_EQ(UCS_OK, ucp_dt_create_generic(&ops, this, &datatype));
            memset(&ops, 0, sizeof(ops)); /* MPICH's is on the stack */
        }
    }

    ~layout()
    {
        EXPECT_EQ(0, open_states) << "finish is due once for each start";
        ucp_dt_destroy(datatype);
    }

    void cut_up()
    {
        const size_t pieces[] = {0, 1, 7, 0, 0, 4000, 70001, 13};

        for (size_t offset = 0; offset < data.size(); offset += iov.back().length) {
            iov.push_back({&data[offset], std::min(pieces[iov.size() % 8], data.size() - offset)});
        }
        iov.push_back({nullptr, 0});
        datatype = ucp_dt_make_iov();
        buffer   = iov.data();
        count    = iov.size();
    }

    ucp_request_param_t in(ucp_request_param_t param) const
    {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = datatype;
        return param;
    }

    static void *start_pack(void *context, const void *, size_t)
    {
        ++static_cast<layout *>(context)->open_states;
        return context;
    }

    static void *start_unpack(void *context, void *buffer, size_t count)
    {
        return start_pack(context, buffer, count);
    }

    static size_t packed_size(void *state)
    {
        return static_cast<layout *>(state)->data.size();
    }

    static size_t pack(void *state, size_t offset, void *to, size_t max)
    {
        layout &self   = *static_cast<layout *>(state);
        size_t  length = std::min({max, self.max_pack, self.data.size() - offset});

        if (offset >= self.fails_at) {
            return 0;
        }
        EXPECT_EQ(self.position, offset);
        memcpy(to, &self.data[offset], length);
        self.position += length;
        return length;
    }

    static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length)
    {
        layout &self = *static_cast<layout *>(state);

        if ((offset + length > self.data.size()) || (offset + length > self.fails_at)) {
            return UCS_ERR_OUT_OF_RANGE;
        }
        EXPECT_EQ(self.position, offset);
        EXPECT_EQ(0u, length % self.element);
        memcpy(&self.data[offset], from, length);
        self.position += length;
        return UCS_OK;
    }

    static void finish(void *state)
    {
        --static_cast<layout *>(state)->open_states;
    }

    bytes                    &data;
    void                     *buffer;
    size_t                    count;
    ucp_datatype_t            datatype = ucp_dt_make_contig(1);
    std::vector<ucp_dt_iov_t> iov;
    size_t                    max_pack = SIZE_MAX, fails_at = SIZE_MAX, position = 0;
    size_t                    element     = 1; /* unpack takes only whole ones */
    int                       open_states = 0;
};

class ucp_datatype : public ucp_tag_test
{
  protected:
    void send_as(transfer &t, const layout &from)
    {
        ucp_request_param_t param = from.in(t.send_param());

        t.started(ucp_tag_send_nbx(ep, from.buffer, from.count, 1, &param));
    }

    void recv_as(transfer &t, const layout &to)
    {
        ucp_request_param_t param = to.in(t.recv_param());

        t.started(ucp_tag_recv_nbx(b->worker, to.buffer, to.count, 1, EXACT, &param));
    }

    /* Else ends the test, and first the workers, whose operations refer to the caller's layouts. */
    void await(const std::function<bool()> &condition)
    {
        if (!progress_until(condition)) {
            nodes.clear();
            throw std::runtime_error("a transfer is stuck");
        }
    }

    void exchange(layout_kind sender, layout_kind receiver, size_t length, size_t room,
                  bool is_expected, size_t max_pack = SIZE_MAX)
    {
        SCOPED_TRACE(testing::Message() << sender << " to " << receiver << ", " << length
                                        << " bytes into " << room << ", " << is_expected);
        transfer &sent = add_transfer(pattern(length)), &got = add_transfer(bytes(room));
        layout    from(sender, sent.data), to(receiver, got.data);
        bytes     expected = sent.data;

        from.max_pack = max_pack;
        send_as(sent, from);
        await([&] { return is_expected || (probe(b, 1) != nullptr); });
        recv_as(got, to);
        await([&] { return (got.status != UCS_INPROGRESS) && (sent.status != UCS_INPROGRESS); });
        ASSERT_EQ((room < length) ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK, got.status);
        ASSERT_EQ(UCS_OK, sent.status);
        EXPECT_EQ(length, got.info.length);
        expected.resize(room);
        EXPECT_TRUE(same_bytes(expected, got.data));
        transfers.clear();
    }
};

TEST_P(ucp_datatype, every_pairing_carries_the_bytes_that_fit)
{
    start();
    for (layout_kind sender : {CONTIGUOUS, IOV, GENERIC}) {
        for (layout_kind receiver : {CONTIGUOUS, IOV, GENERIC}) {
            for (size_t length : {size_t(0), SHORT, size_t(9001), MEDIUM, 200 * KiB, 300 * KiB}) {
                for (bool is_expected : {true, false}) {
                    exchange(sender, receiver, length, length, is_expected);
                    exchange(sender, receiver, length, length / 2, is_expected);
                    exchange(sender, receiver, length, length + 100, is_expected);
                }
            }
        }
    }
}

TEST_P(ucp_datatype, a_short_pack_is_called_again_for_the_rest)
{
    start();
    for (layout_kind receiver : {CONTIGUOUS, GENERIC}) {
        exchange(GENERIC, receiver, 100, 100, false, 1);
        exchange(GENERIC, receiver, MEDIUM, MEDIUM, true, 12);
        exchange(GENERIC, receiver, LONG, LONG, true, 4093);
    }
}

/* MPICH's unpack fails on a part of an element, and a socket is read in pieces of any length. */
TEST_P(ucp_datatype, a_message_that_is_still_arriving_is_unpacked_in_whole_elements)
{
    const size_t length = 24 * MiB;

    start_connected({"RNDV_THRESH=inf"});
    transfer &sent = send(ep, length, 1), &got = add_transfer(bytes(length));
    layout    to(GENERIC, got.data);

    to.element = 16;
    ASSERT_TRUE(arrives(b, 1));
    ucp_worker_progress(b->worker);
    ASSERT_EQ(UCS_INPROGRESS, sent.status);
    recv_as(got, to);
    EXPECT_TRUE(receives(got, length, 1));
    EXPECT_EQ(UCS_OK, outcome(sent));
}

TEST_P(ucp_datatype, a_failing_pack_fails_both_sides_and_spares_the_connection)
{
    start_connected({}, true);
    for (size_t length : {SHORT, MEDIUM, LONG}) {
        for (size_t fails_at : {size_t(0), length / 2}) {
            transfer &got = recv(b, length, 1), &sent = add_transfer(pattern(length));
            layout    from(GENERIC, sent.data);

            from.max_pack = length / 4;
            from.fails_at = fails_at;
            send_as(sent, from);
            EXPECT_EQ(UCS_ERR_INVALID_PARAM, outcome(sent));
            EXPECT_EQ(UCS_ERR_INVALID_PARAM, outcome(got));
            EXPECT_TRUE(logged("pack callback gave 0 bytes"));
            EXPECT_TRUE(delivers(ep, b, length));
        }
    }
}

TEST_P(ucp_datatype, a_failing_unpack_fails_only_the_receive)
{
    start();
    for (size_t length : {SHORT, MEDIUM, LONG}) {
        transfer &got = add_transfer(bytes(length));
        layout    to(GENERIC, got.data);

        to.fails_at = length / 2;
        recv_as(got, to);
        EXPECT_EQ(UCS_OK, outcome(send(ep, length, 1)));
        EXPECT_EQ(UCS_ERR_OUT_OF_RANGE, outcome(got));
        EXPECT_TRUE(delivers(ep, b, length));
    }
}

TEST_P(ucp_datatype, a_cancelled_operation_finishes_its_state)
{
    start();
    transfer &got = add_transfer(bytes(LONG)), &sent = add_transfer(bytes(LONG));
    layout    to(GENERIC, got.data), from(GENERIC, sent.data);

    recv_as(got, to);
    ucp_request_cancel(b->worker, got.request);
    send_as(sent, from);
    ucp_request_cancel(a->worker, sent.request);
    EXPECT_EQ(UCS_ERR_CANCELED, outcome(got));
    EXPECT_EQ(UCS_ERR_CANCELED, outcome(sent));
}

TEST_P(ucp_datatype, gpu_memory_and_unknown_classes_are_refused)
{
    ucp_request_param_t gpu = {}, strided = {};
    char                byte = 0;

    start_connected();
    gpu.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    gpu.memory_type  = UCS_MEMORY_TYPE_CUDA;
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, wait(ucp_tag_send_nbx(ep, &byte, 1, 1, &gpu)));
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, wait(ucp_tag_recv_nbx(b->worker, &byte, 1, 1, 0, &gpu)));
    EXPECT_TRUE(logged("GPU memory"));

    strided.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
    strided.datatype     = UCP_DATATYPE_STRIDED;
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, wait(ucp_tag_send_nbx(ep, &byte, 1, 1, &strided)));
    EXPECT_TRUE(logged("use a contiguous, IOV or generic one"));
}

UCP_TEST_EVERY_TRANSPORT(ucp_datatype);

TEST(ucp_dt_query, gives_the_packed_size_of_each_kind)
{
    for (layout_kind kind : {CONTIGUOUS, IOV, GENERIC}) {
        bytes               data(5000);
        layout              shape(kind, data);
        ucp_datatype_attr_t attr = {};

        attr.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE | UCP_DATATYPE_ATTR_FIELD_BUFFER |
                          UCP_DATATYPE_ATTR_FIELD_COUNT;
        attr.buffer = shape.buffer;
        attr.count  = shape.count;
        EXPECT_EQ(UCS_OK, ucp_dt_query(shape.datatype, &attr));
        EXPECT_EQ(5000u, attr.packed_size);
    }
}
