/* Each message order by itself, behind a transfer that goes in many pieces; and what may pass such
 * a transfer. */
#include "fixture.h"

class ordering : public fabric_test
{
  protected:
    /* More than any link holds, so most of it has yet to leave when the next call is made. */
    static constexpr size_t size = 12 * MiB, tail = size - 8;

    void SetUp() override
    {
        fabric_test::SetUp();
        hints->caps |= FI_RMA | FI_ATOMIC;
        hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    }

    void open_with(uint64_t order, size_t length = size)
    {
        hints->tx_attr->msg_order = hints->rx_attr->msg_order = order;
        open_pair();
        same(order, a.info->tx_attr->msg_order);
        memory = bytes(length);
        open_region(b, memory, key);
        transfer(a, b);
    }

    void put(bytes &data, size_t offset, bool is_atomic = false)
    {
        ok(is_atomic
               ? fi_atomic(a.ep, data.data(), data.size(), nullptr, a.peer, offset, key, FI_UINT8,
                           FI_ATOMIC_WRITE, &data)
               : fi_write(a.ep, data.data(), data.size(), nullptr, a.peer, offset, key, &data));
    }

    void get(bytes &data, size_t offset, bool is_atomic = false)
    {
        ok(is_atomic
               ? fi_fetch_atomic(a.ep, nullptr, data.size(), nullptr, data.data(), nullptr, a.peer,
                                 offset, key, FI_UINT8, FI_ATOMIC_READ, &data)
               : fi_read(a.ep, data.data(), data.size(), nullptr, a.peer, offset, key, &data));
    }

    /* Returns as soon as the target has the message. An inject takes the quickest way there is. */
    void signal_target()
    {
        bytes received(8);

        ok(recv(b, received, 0, &received));
        post([&] { return fi_inject(a.ep, word.data(), word.size(), a.peer); });
        done(b.rx_cq, &received);
    }

    /* The second access is short, and aims at the bytes that the first reaches last. */
    void read_sees_write(bool is_atomic)
    {
        bytes written = pattern(size, 2 + is_atomic), read(8);

        put(written, 0);
        get(read, tail, is_atomic);
        drain(a.tx_cq, 2);
        same(slice(written, tail, 8), read);
    }

    void write_replaces_write(bool is_atomic)
    {
        bytes written = pattern(size, 2);

        put(written, 0);
        put(word, tail, is_atomic);
        drain(a.tx_cq, 2);
        same(word, slice(memory, tail, 8));
    }

    void write_spares_read(bool is_atomic)
    {
        bytes read(size);

        std::fill(memory.begin() + tail, memory.end(), 7);
        get(read, 0);
        put(word, tail, is_atomic);
        drain(a.tx_cq, 2);
        same(bytes(8, 7), slice(read, tail, 8));
        same(word, slice(memory, tail, 8));
    }

    bytes memory, word = pattern(8, 100);
};

FABRIC_SUITE(ordering, FI_EP_RDM);

TEST_P(ordering, read_after_write)
{
    open_with(FI_ORDER_RAW);
    read_sees_write(false);
    read_sees_write(true);
}

TEST_P(ordering, write_after_write)
{
    open_with(FI_ORDER_WAW);
    write_replaces_write(false);
    write_replaces_write(true);
}

TEST_P(ordering, write_after_read)
{
    open_with(FI_ORDER_WAR);
    write_spares_read(false);
    write_spares_read(true);
}

TEST_P(ordering, of_reads_and_writes_alone)
{
    open_with(FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW | FI_ORDER_RMA_WAR);
    read_sees_write(false);
    write_replaces_write(false);
    write_spares_read(false);
}

/* The long write lets messages pass, and must not let the accesses behind it change places. */
TEST_P(ordering, of_atomics_behind_a_long_write)
{
    bytes written = pattern(size), later = pattern(8, 2), before(8), after(8);

    open_with(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW,
              size + 8);
    put(written, 0);
    put(word, size, true);
    get(before, size, true);
    signal_target();
    put(later, size, true);
    get(after, size, true);
    drain(a.tx_cq, 5);
    same(word, before);
    same(later, after);
}

TEST_P(ordering, write_after_a_read_that_waits_for_a_write)
{
    bytes written = pattern(size), read(size);

    open_with(FI_ORDER_RAW | FI_ORDER_WAR);
    put(written, 0);
    get(read, 0);
    put(word, tail);
    drain(a.tx_cq, 3);
    same(written, read);
    same(word, slice(memory, tail, 8));
}

/* A write's remote data shows when the target has it. */
TEST_P(ordering, of_writes_shows_in_their_entries)
{
    bytes written = pattern(size);

    open_with(FI_ORDER_WAW);
    ok(fi_writedata(a.ep, written.data(), size, nullptr, 1, a.peer, 0, key, nullptr));
    ok(fi_writedata(a.ep, word.data(), 8, nullptr, 2, a.peer, 0, key, nullptr));
    completion first = done(b.rx_cq, nullptr);
    same(1, first.data);
    same(size, first.len);
    same(slice(written, tail, 8), slice(memory, tail, 8));
    same(2, done(b.rx_cq, nullptr).data);
    drain(a.tx_cq, 2);
}

TEST_P(ordering, send_after_write)
{
    bytes written = pattern(4 * size);

    open_with(FI_ORDER_SAW, written.size());
    put(written, 0);
    signal_target();
    same(written, memory);
    drain(a.tx_cq, 1);
}

/* The target takes the message to mean that its memory is its own again. */
TEST_P(ordering, send_after_read)
{
    bytes written = pattern(size), read(size);

    open_with(FI_ORDER_SAR | FI_ORDER_RAW);
    put(written, 0);
    get(read, 0);
    signal_target();
    std::fill(memory.begin(), memory.end(), 0);
    drain(a.tx_cq, 2);
    same(written, read);
}

/* The message lands in the region, while a long write elsewhere is under way. */
TEST_P(ordering, read_and_write_after_send)
{
    bytes written = pattern(size), later = pattern(8, 2), read(8);

    open_with(FI_ORDER_RAS | FI_ORDER_WAS, size + 16);
    put(written, 0);
    for (size_t offset : {size, size + 8}) {
        ok(fi_recv(b.ep, &memory[offset], 8, nullptr, b.peer, nullptr));
        ok(send(a, word, 0, nullptr));
        (offset == size) ? get(read, offset) : put(later, offset);
    }
    drain(a.tx_cq, 5);
    drain(b.rx_cq, 2);
    same(word, read);
    same(later, slice(memory, size + 8, 8));
}

TEST_P(ordering, of_a_fence_needs_no_message_order)
{
    bytes written = pattern(size), received(8);

    hints->caps |= FI_FENCE;
    open_with(FI_ORDER_SAS);
    ok(recv(b, received, 0, &received));
    put(written, 0);
    ok(send(a, word, FI_FENCE, nullptr));
    done(b.rx_cq, &received);
    same(written, memory);
    drain(a.tx_cq, 2);
}

/* In these two the short message is sent once the long transfer has begun to arrive. */
TEST_P(ordering, lets_a_short_send_pass_a_long_write_unless_asked)
{
    bytes written = pattern(4 * size);

    setenv("UCX_POSIX_DIRECT_COPY", "n", 1); /* or the write is over before its call returns */
    open_with(FI_ORDER_SAS | FI_ORDER_WAW, written.size());
    put(written, 0);
    progress_until([&] { return memory.front() != 0; });
    signal_target();
    same(0, memory.back());
    drain(a.tx_cq, 1);
    same(written, memory);
}

/* FI_ORDER_SAS orders only their matching. */
TEST_P(ordering, lets_a_short_send_pass_a_long_one)
{
    bytes sent = pattern(4 * size), received(sent.size());

    open_with(FI_ORDER_SAS, 8);
    ok(recv(b, received, 0, &received));
    ok(send(a, sent, 0, &sent));
    progress_until([&] { return received.front() != 0; });
    signal_target();
    same(0, received.back());
    done(b.rx_cq, &received);
    done(a.tx_cq, &sent);
    same(sent, received);
}
