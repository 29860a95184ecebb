/* Operations that wait for a counter: triggered ones, and the domain's deferred work. */
#include "fixture.h"

class trigger : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        hints->caps |= FI_TRIGGER | FI_RMA | FI_ATOMIC;
        count_on(a, FI_RECV, receives);
        open_pair();
        gate     = open_counter(a);
        finished = open_counter(a);
    }

    fi_triggered_context *when(fid_cntr *counter, size_t threshold)
    {
        contexts.push_back({FI_TRIGGER_THRESHOLD});
        contexts.back().trigger.threshold = {counter, threshold};
        return &contexts.back();
    }

    /* A message of one byte. */
    void send_at(size_t threshold, uint8_t value)
    {
        buffers.push_back({value});
        ok(send(a, buffers.back(), FI_TRIGGER, when(gate, threshold)));
    }

    void expect_messages(const bytes &values, origin at = {})
    {
        for (uint8_t value : values) {
            bytes received(1);

            ok(recv(b, received, 0, nullptr), at);
            done(b.rx_cq, nullptr, at);
            same(value, received[0], at);
        }
        drain(a.tx_cq, values.size(), at);
        stays_empty(a.tx_cq, at);
    }

    fi_deferred_work *defer(uint64_t threshold, fi_op_type type, void *op,
                            fid_cntr *counter = nullptr)
    {
        bool is_transfer = (type != FI_OP_CNTR_ADD) && (type != FI_OP_CNTR_SET);

        works.push_back(
            {{}, threshold, counter ? counter : gate, is_transfer ? finished : nullptr, type});
        works.back().op.msg = static_cast<fi_op_msg *>(op);
        ok(fi_control(&a.domain->fid, FI_QUEUE_WORK, &works.back()));
        return &works.back();
    }

    /* The next step of the gate sets off one piece of work. */
    void release()
    {
        uint64_t count = fi_cntr_read(gate);

        settle();
        same(count, fi_cntr_read(finished));
        ok(fi_cntr_add(gate, 1));
        reaches(finished, count + 1);
    }

    fid_cntr                       *gate, *finished, *receives;
    std::list<fi_triggered_context> contexts;
    std::list<fi_deferred_work>     works;
    std::list<bytes>                buffers;
};

FABRIC_SUITE(trigger, FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM);

TEST_P(trigger, fires_by_threshold_and_then_in_posting_order)
{
    send_at(9, 5);
    send_at(3, 2);
    send_at(1, 1);
    send_at(3, 3);
    send_at(4, 4);
    expect_messages({});
    ok(fi_cntr_add(gate, 1));
    expect_messages({1});
    ok(fi_cntr_add(gate, 7));
    expect_messages({2, 3, 4});
    send_at(8, 6);
    expect_messages({6});
    ok(fi_cntr_set(gate, 100));
    expect_messages({5});
}

TEST_P(trigger, forwards_what_a_receive_brings)
{
    bytes   sent = pattern(MiB), relayed(MiB), returned(MiB);
    fid_ep *alias;

    ok(fi_ep_alias(a.ep, &alias, FI_TRANSMIT | FI_TRIGGER));
    own(alias);
    ok(recv(a, relayed, 0, nullptr));
    ok(fi_tsend(alias, relayed.data(), MiB, nullptr, a.peer, 8, when(receives, 1)));
    ok(fi_trecv(b.ep, returned.data(), MiB, nullptr, b.peer, 8, 0, nullptr));
    stays_empty(b.rx_cq);

    ok(send(b, sent, 0, nullptr));
    done(b.rx_cq, nullptr);
    done(a.tx_cq, &contexts.back());
    done(b.tx_cq, nullptr);
    same(sent, returned);
}

TEST_P(trigger, holds_its_counter_until_it_is_cancelled_or_its_endpoint_closes)
{
    send_at(1, 1);
    send_at(1, 2);
    send_at(2, 3);
    returns(-FI_EBUSY, fi_close(&gate->fid));
    ok(fi_cancel(&a.ep->fid, &contexts.front()));
    failed(a.tx_cq, &contexts.front(), FI_ECANCELED);
    ok(fi_cntr_add(gate, 1));
    expect_messages({2});

    close(a.ep);
    ok(fi_cntr_add(gate, 1));
    close(gate);
    stays_empty(a.tx_cq);
}

TEST_P(trigger, without_a_counter_is_refused)
{
    bytes data(1);

    returns(-FI_EINVAL, send(a, data, FI_TRIGGER, nullptr));
    returns(-FI_EINVAL, send(a, data, FI_TRIGGER, when(nullptr, 1)));
}

TEST_P(trigger, defers_sends_and_receives_which_then_count_only_as_work)
{
    bytes        sent   = pattern(50), relayed(50), returned(50);
    iovec        iov    = {relayed.data(), 50};
    fi_op_msg    plain  = {a.ep, {&iov, nullptr, 1, a.peer, id(1), 0}, 0};
    fi_op_tagged tagged = {a.ep, {&iov, nullptr, 1, a.peer, 6, 0, id(2), 0}, 0};

    defer(1, FI_OP_RECV, &plain);
    defer(2, FI_OP_TSEND, &tagged);
    defer(3, FI_OP_TRECV, &tagged);
    plain.flags = FI_COMPLETION;
    defer(4, FI_OP_SEND, &plain);

    ok(fi_inject(b.ep, sent.data(), 50, b.peer));
    release();
    ok(fi_trecv(b.ep, returned.data(), 50, nullptr, b.peer, 6, 0, nullptr));
    release();
    done(b.rx_cq, nullptr);
    same(sent, returned);

    sent = pattern(50, 2);
    ok(fi_tinject(b.ep, sent.data(), 50, b.peer, 6));
    release();
    stays_empty(a.tx_cq);
    stays_empty(a.rx_cq);
    same(0, fi_cntr_read(receives));

    ok(recv(b, returned, 0, nullptr));
    release();
    done(b.rx_cq, nullptr);
    same(sent, returned);
    drain(a.tx_cq, 1);
}

TEST_P(trigger, defers_counter_steps_which_errors_set_off_too)
{
    fi_op_cntr set = {finished, 10}, add = {finished, 5};

    defer(10, FI_OP_CNTR_ADD, &add, finished);
    defer(2, FI_OP_CNTR_SET, &set);
    ok(fi_cntr_add(gate, 1));
    settle();
    same(0, fi_cntr_read(finished));
    ok(fi_cntr_adderr(gate, 1));
    reaches(finished, 15);
}

TEST_P(trigger, drops_work_that_is_cancelled_or_flushed)
{
    fi_op_cntr one = {finished, 1}, ten = {finished, 10};

    fi_deferred_work *cancelled = defer(1, FI_OP_CNTR_ADD, &ten);
    defer(1, FI_OP_CNTR_ADD, &one);
    defer(2, FI_OP_CNTR_ADD, &ten);
    returns(-FI_EBUSY, fi_close(&finished->fid));
    ok(fi_control(&a.domain->fid, FI_CANCEL_WORK, cancelled));
    ok(fi_cntr_add(gate, 1));
    reaches(finished, 1);

    ok(fi_control(&a.domain->fid, FI_FLUSH_WORK, nullptr));
    ok(fi_cntr_add(gate, 1));
    settle();
    same(1, fi_cntr_read(finished));
    close(finished);
}

TEST_P(trigger, defers_reads_writes_and_atomics)
{
    bytes      memory(1);
    uint8_t    operand = 0, compare = 9, result = 0;
    iovec      iov      = {&operand, 1};
    fi_ioc     operands = {&operand, 1}, compares = {&compare, 1}, results = {&result, 1};
    fi_rma_iov range    = {0, 1, key};
    fi_rma_ioc elements = {0, 1, key};

    fi_op_rma            rma = {a.ep, {&iov, nullptr, 1, a.peer, &range, 1}, FI_DELIVERY_COMPLETE};
    fi_msg_atomic        sum = {&operands, nullptr, 1, a.peer, &elements, 1, FI_UINT8, FI_SUM};
    fi_op_atomic         add = {a.ep, sum, FI_DELIVERY_COMPLETE};
    fi_op_fetch_atomic   fetch = {a.ep, sum, {&results, nullptr, 1}, 0};
    fi_op_compare_atomic swap  = {a.ep, sum, {&results, nullptr, 1}, {&compares, nullptr, 1}, 0};

    swap.msg.op = FI_CSWAP;
    open_region(b, memory, key);
    defer(1, FI_OP_WRITE, &rma);
    defer(2, FI_OP_ATOMIC, &add);
    defer(3, FI_OP_FETCH_ATOMIC, &fetch);
    defer(4, FI_OP_COMPARE_ATOMIC, &swap);
    defer(5, FI_OP_READ, &rma);

    /* Buffers are read when the work starts, not when it is queued. */
    operand = 3;
    for (uint8_t expected : {3, 6, 9, 3}) {
        release();
        same(expected, memory[0]);
    }
    same(9, result);
    memory[0] = 77;
    release();
    same(77, operand);
    stays_empty(a.tx_cq);

    range.key = key + 1;
    defer(5, FI_OP_WRITE, &rma);
    progress_until([&] { return fi_cntr_readerr(finished) == 1; });
}

TEST_P(trigger, holds_a_write_and_an_atomic)
{
    bytes         memory(8), data = pattern(8);
    uint8_t       one     = 1;
    fi_ioc        operand = {&one, 1};
    fi_rma_ioc    element = {0, 1, key};
    fi_msg_atomic add     = {&operand, nullptr,  1,      a.peer,       &element,
                             1,        FI_UINT8, FI_SUM, when(gate, 2)};

    open_region(b, memory, key);
    ok(fi_atomicmsg(a.ep, &add, FI_TRIGGER | FI_DELIVERY_COMPLETE));
    ok(write(a, data, key, FI_TRIGGER | FI_DELIVERY_COMPLETE, when(gate, 1)));
    stays_empty(a.tx_cq);
    same(bytes(8), memory);

    ok(fi_cntr_add(gate, 2));
    drain(a.tx_cq, 2);
    ++data[0];
    same(data, memory);
}
