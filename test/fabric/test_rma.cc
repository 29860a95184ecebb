/* Remote memory: regions, reads and writes, what the target sees of them, and their order. */
#include "fixture.h"

#include <atomic>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

class rma : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        hints->caps |= FI_RMA | FI_ATOMIC;
    }

    void open_target(size_t size)
    {
        open_pair();
        memory = bytes(size);
        region = open_region(b, memory, key);
    }

    ssize_t put(bytes &data, uint64_t offset, uint64_t to_key = key)
    {
        return fi_write(a.ep, data.data(), data.size(), nullptr, a.peer, offset, to_key, &data);
    }

    ssize_t get(bytes &data, uint64_t offset, uint64_t from_key = key)
    {
        return fi_read(a.ep, data.data(), data.size(), nullptr, a.peer, offset, from_key, &data);
    }

    ssize_t atomic_put(bytes &data, uint64_t offset, uint64_t to_key = key)
    {
        return fi_atomic(a.ep, data.data(), data.size(), nullptr, a.peer, offset, to_key, FI_UINT8,
                         FI_ATOMIC_WRITE, &data);
    }

    ssize_t atomic_get(bytes &data, uint64_t offset, uint64_t from_key = key)
    {
        return fi_fetch_atomic(a.ep, nullptr, data.size(), nullptr, data.data(), nullptr, a.peer,
                               offset, from_key, FI_UINT8, FI_ATOMIC_READ, &data);
    }

    /* The call that has just been made ends in an error entry. */
    void is_denied(ssize_t result, bytes &data, origin at = {})
    {
        ok(result, at);
        completion entry = next(a.tx_cq, at);
        require((entry.err != 0) && (entry.op_context == &data), "the access was allowed", at);
    }

    bytes   memory;
    fid_mr *region = nullptr;
};

FABRIC_SUITE(rma, FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM);

TEST_P(rma, writes_and_reads_any_size_at_an_offset)
{
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    open_target(MiB + 100);
    same(key, fi_mr_key(region));
    for (size_t size : size_spread) {
        bytes written = pattern(size, size), read(size), expected = memory;

        ok(put(written, 13));
        same(FI_RMA | FI_WRITE, done(a.tx_cq, &written).flags);
        std::copy(written.begin(), written.end(), expected.begin() + 13);
        same(expected, memory);

        ok(get(read, 13));
        same(FI_RMA | FI_READ, done(a.tx_cq, &read).flags);
        same(written, read);
    }
    stays_empty(b.rx_cq);
}

TEST_P(rma, maps_eight_buffers_onto_eight_ranges)
{
    hints->tx_attr->iov_limit = hints->tx_attr->rma_iov_limit = 8;
    open_target(MiB);
    bytes other(MiB);
    open_region(b, other, 2);

    for (size_t piece : {size_t(11), 100 * KiB}) {
        bytes      written = pattern(8 * piece), read(8 * piece);
        fi_rma_iov ranges[8];

        for (size_t i = 0; i < 8; ++i) {
            ranges[i] = {(7 - i) * (piece + 5), piece, (i % 2) ? 2 : key};
        }

        std::vector<iovec> local   = split(written, 8);
        fi_msg_rma         request = {local.data(), nullptr, 8, a.peer, ranges, 8, id(1), 0};
        ok(fi_writemsg(a.ep, &request, FI_DELIVERY_COMPLETE));
        done(a.tx_cq, id(1));
        for (size_t i = 0; i < 8; ++i) {
            same(slice(written, i * piece, piece),
                 slice((i % 2) ? other : memory, ranges[i].addr, piece));
        }

        local           = split(read, 8);
        request.msg_iov = local.data();
        ok(fi_readmsg(a.ep, &request, 0));
        done(a.tx_cq, id(1));
        same(written, read);

        read = bytes(read.size());
        ok(fi_writev(a.ep, split(written, 8).data(), nullptr, 8, a.peer, 1, key, id(2)));
        done(a.tx_cq, id(2));
        ok(fi_readv(a.ep, split(read, 5).data(), nullptr, 5, a.peer, 1, key, id(3)));
        done(a.tx_cq, id(3));
        same(written, read);
        stays_empty(a.tx_cq);
    }
}

TEST_P(rma, sees_a_region_of_several_buffers_as_one)
{
    std::vector<bytes> parts;
    iovec              iov[8];
    bytes              joined;

    hints->domain_attr->mr_iov_limit = 8;
    open_pair();
    for (size_t i = 0; i < 8; ++i) {
        parts.emplace_back((i % 2) ? 100 * KiB : 8 * (i + 1));
        iov[i] = {parts[i].data(), parts[i].size()};
        joined.resize(joined.size() + parts[i].size());
    }
    ok(fi_mr_regv(b.domain, iov, 8, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, key, 0, &region, nullptr));
    own(region);

    bytes written = pattern(joined.size() - 3), read(written.size()), word = pattern(16, 2);
    ok(put(written, 3));
    done(a.tx_cq, &written);
    ok(get(read, 3));
    done(a.tx_cq, &read);
    same(written, read);
    is_denied(get(read, 4), read);

    joined.clear();
    for (const bytes &part : parts) {
        joined.insert(joined.end(), part.begin(), part.end());
    }
    same(written, slice(joined, 3, written.size()));

    ok(atomic_put(word, 8));
    done(a.tx_cq, &word);
    progress_until([&] { return slice(parts[1], 0, 16) == word; });
    close(region);
}

TEST_P(rma, takes_virtual_addresses_and_chooses_keys_in_basic_mode)
{
    hints->domain_attr->mr_mode = FI_MR_BASIC;
    open_target(1000);
    same(FI_MR_BASIC, b.info->domain_attr->mr_mode);

    bytes    other(8), written = pattern(100), read(100);
    uint64_t address = (uintptr_t)memory.data() + 10, chosen = fi_mr_key(region);
    fid_mr  *second = open_region(b, other, key);

    require(fi_mr_key(second) != chosen, "two regions have one key");
    ok(put(written, address, chosen));
    done(a.tx_cq, &written);
    ok(get(read, address, chosen));
    done(a.tx_cq, &read);
    same(written, read);
    same(written, slice(memory, 10, 100));
    is_denied(get(read, 10, chosen), read);
}

TEST_P(rma, injects_a_write_that_counts_without_an_entry)
{
    fid_cntr *writes;

    count_on(a, FI_WRITE, writes);
    open_target(64 * KiB);
    size_t size = a.info->tx_attr->inject_size;

    ok(fi_inject_write(a.ep, pattern(size).data(), size, a.peer, 0, key));
    ok(fi_inject_writedata(a.ep, pattern(8, 2).data(), 8, 42, a.peer, size, key));
    same(42, done(b.rx_cq, nullptr).data);
    same(pattern(size), slice(memory, 0, size));
    same(pattern(8, 2), slice(memory, size, 8));
    reaches(writes, 2);
    stays_empty(a.tx_cq);
    returns(-FI_EMSGSIZE, fi_inject_write(a.ep, memory.data(), size + 1, a.peer, 0, key));
}

TEST_P(rma, reports_a_write_with_data_at_the_target_and_uses_no_receive)
{
    bytes unused(8);

    open_target(MiB + 3);
    ok(recv(b, unused, 0, &unused));
    for (size_t size : size_spread) {
        bytes written = pattern(size, size);

        ok(fi_writedata(a.ep, written.data(), size, nullptr, ~size, a.peer, 0, key, id(1)));
        completion entry = done(b.rx_cq, nullptr);
        same(written, slice(memory, 0, size));
        same(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, entry.flags);
        same(size, entry.len);
        same(~size, entry.data);
        done(a.tx_cq, id(1));
    }
    ok(fi_cancel(&b.ep->fid, &unused));
    failed(b.rx_cq, &unused, FI_ECANCELED);
}

TEST_P(rma, reports_a_bad_key_range_or_right_to_the_initiator)
{
    open_target(MiB);
    bytes readable(MiB), writable(MiB);
    open_region(b, readable, 1, FI_REMOTE_READ);
    open_region(b, writable, 2, FI_REMOTE_WRITE);

    for (size_t size : {size_t(8), 300 * KiB}) {
        bytes data = pattern(size);

        for (auto [offset, bad_key] :
             {std::pair<uint64_t, uint64_t>(0, key + 1), {MiB - size + 1, key}, {~0ul - 3, key}}) {
            is_denied(put(data, offset, bad_key), data);
            is_denied(get(data, offset, bad_key), data);
        }
        is_denied(put(data, 0, 1), data);
        is_denied(get(data, 0, 2), data);
        same(pattern(size), data);
    }

    bytes word = pattern(8);
    is_denied(atomic_put(word, 0, key + 1), word);
    is_denied(atomic_put(word, MiB - 7), word);
    is_denied(atomic_put(word, 0, 1), word);
    is_denied(atomic_get(word, 0, 2), word);
    same(bytes(MiB), memory);
    same(bytes(MiB), readable);

    ok(get(word, 0, 1));
    done(a.tx_cq, &word);
    ok(put(word, 0, 2));
    done(a.tx_cq, &word);
    transfer(a, b);
    stays_empty(b.rx_cq);
}

TEST_P(rma, reports_a_failure_even_if_a_success_would_be_silent)
{
    bytes     data = pattern(8);
    fid_cntr *writes;

    tx_bind |= FI_SELECTIVE_COMPLETION;
    count_on(a, FI_WRITE, writes);
    open_target(8);
    is_denied(put(data, 1), data);

    ok(fi_inject_write(a.ep, data.data(), 8, a.peer, 0, key + 1));
    completion entry = next(a.tx_cq);
    require(entry.err != 0, "the inject succeeded");
    same(FI_RMA | FI_WRITE, entry.flags);
    same(2, fi_cntr_readerr(writes));

    char text[200];
    require(*fi_cq_strerror(a.tx_cq, entry.prov_errno, entry.err_data, text, sizeof(text)) != 0,
            "the error has no text");
}

TEST_P(rma, has_one_region_for_a_key_until_it_is_closed)
{
    bytes   data = pattern(8), other(8);
    fid_mr *twin;

    open_target(8);
    returns(-FI_ENOKEY,
            fi_mr_reg(b.domain, other.data(), 8, FI_REMOTE_WRITE, 0, key, 0, &twin, nullptr));
    ok(write(a, data, key, FI_DELIVERY_COMPLETE, &data));
    done(a.tx_cq, &data);
    close(region);
    is_denied(put(data, 0), data);

    open_region(b, other, key);
    ok(write(a, data, key, FI_DELIVERY_COMPLETE, &data));
    done(a.tx_cq, &data);
    same(data, other);
}

/* A long write is checked piece by piece, and its last piece must not speak for the others. */
TEST_P(rma, denies_a_long_write_whose_key_changes_hands_on_the_way)
{
    bytes data = pattern(32 * MiB), other(data.size()), word(8);

    setenv("UCX_POSIX_DIRECT_COPY", "n", 1); /* or the write is over before its call returns */
    open_target(data.size());
    ok(put(word, 0));
    done(a.tx_cq, &word);

    memory.front() = ~data.front();
    ssize_t result = put(data, 0);
    progress_until([&] { return memory.front() == data.front(); });
    if (memory.back() == data.back()) {
        GTEST_SKIP() << "the link took the whole write at once";
    }

    close(region);
    open_region(b, other, key);
    is_denied(result, data);
    same(bytes(other.size()), other);
}

/* The memory is freed with the region, so a sanitizer sees any later use. */
TEST_P(rma, leaves_a_region_alone_once_it_is_closed)
{
    bytes data = pattern(16 * MiB);

    open_pair();
    transfer(a, b);
    for (bool is_write : {true, false}) {
        memory = bytes(data.size());
        region = open_region(b, memory, key);
        ok(is_write ? put(data, 0) : get(data, 0));
        progress();
        progress_until([&] { return fi_close(&region->fid) != -FI_EBUSY; });
        disown(region);
        memory = bytes();
        next(a.tx_cq);
    }
    transfer(a, b);
}

TEST_P(rma, counts_each_kind_of_access_at_both_ends)
{
    fid_cntr *reads, *writes, *remote_reads, *remote_writes;
    bytes     large = pattern(MiB), word(8);

    hints->caps |= FI_RMA_EVENT;
    count_on(a, FI_READ, reads);
    count_on(a, FI_WRITE, writes);
    count_on(b, FI_REMOTE_READ, remote_reads);
    count_on(b, FI_REMOTE_WRITE, remote_writes);
    open_target(MiB);

    ok(put(large, 0));
    reaches(remote_writes, 1);
    same(large, memory);
    ok(atomic_put(word, 0));
    drain(a.tx_cq, 2);
    ok(get(large, 0));
    ok(atomic_get(word, 0));
    drain(a.tx_cq, 2);
    is_denied(put(word, MiB), word);

    settle();
    for (fid_cntr *counter : {reads, writes, remote_reads, remote_writes}) {
        reaches(counter, 2);
    }
    same(1, fi_cntr_readerr(writes));
    same(0, fi_cntr_readerr(reads));
}

TEST_P(rma, counts_the_writes_to_one_region)
{
    bytes data = pattern(100 * KiB), other(data.size());

    hints->caps |= FI_RMA_EVENT;
    open_target(data.size());
    fid_cntr *writes = open_counter(b);
    ok(fi_mr_bind(region, &writes->fid, FI_REMOTE_WRITE));
    open_region(b, other, 2);

    ok(put(data, 0, 2));
    ok(put(data, 0));
    reaches(writes, 1);
    same(data, memory);
    drain(a.tx_cq, 2);
    ok(get(data, 0));
    done(a.tx_cq, &data);
    same(1, fi_cntr_read(writes));
    returns(-FI_EBUSY, fi_close(&writes->fid));
}

TEST_P(rma, counts_each_atomic_that_modifies_a_region_as_a_write)
{
    uint64_t one = 1, old;

    hints->caps |= FI_ATOMIC | FI_RMA_EVENT;
    open_target(sizeof(one));
    fid_cntr *writes = open_counter(b);
    ok(fi_mr_bind(region, &writes->fid, FI_REMOTE_WRITE));

    ok(fi_atomic(a.ep, &one, 1, nullptr, a.peer, 0, key, FI_UINT64, FI_SUM, nullptr));
    for (fi_op op : {FI_SUM, FI_ATOMIC_READ}) {
        ok(fi_fetch_atomic(a.ep, &one, 1, nullptr, &old, nullptr, a.peer, 0, key, FI_UINT64, op,
                           nullptr));
    }
    ok(fi_compare_atomic(a.ep, &one, 1, nullptr, &one, nullptr, &old, nullptr, a.peer, 0, key,
                         FI_UINT64, FI_CSWAP_NE, nullptr));
    drain(a.tx_cq, 4);
    same(3, fi_cntr_read(writes));
}

/* In each pair the first operation is the larger, so it is the one that could be overtaken. */
TEST_P(rma, keeps_reads_writes_and_atomics_in_order)
{
    hints->tx_attr->msg_order = hints->rx_attr->msg_order =
        FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_RMA_RAR |
        FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |
        FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    open_target(8 * MiB);

    for (int kinds = 0; kinds < 16; ++kinds) {
        bool   first_writes = kinds & 1, first_is_atomic = kinds & 2;
        bool   second_writes = kinds & 4, second_is_atomic = kinds & 8;
        size_t size = first_is_atomic ? 4 * KiB : memory.size(), tail = size - 8;
        bytes  first = pattern(size, kinds), second = pattern(8, 100);
        auto   start = [&](bool writes, bool is_atomic, bytes &data, size_t offset) {
            ok(writes ? (is_atomic ? atomic_put(data, offset) : put(data, offset))
                        : (is_atomic ? atomic_get(data, offset) : get(data, offset)));
        };

        SCOPED_TRACE(kinds);
        bytes between = slice(first_writes ? first : memory, tail, 8);
        start(first_writes, first_is_atomic, first, 0);
        start(second_writes, second_is_atomic, second, tail);
        drain(a.tx_cq, 2);
        same(between, slice(first, tail, 8));
        same(second_writes ? pattern(8, 100) : between, second);
        same(second, slice(memory, tail, 8));
    }
}

TEST_P(rma, keeps_its_order_with_sends)
{
    bytes written = pattern(8 * MiB), read(written.size()), message = pattern(8, 2), word(8);

    hints->tx_attr->msg_order = hints->rx_attr->msg_order =
        FI_ORDER_SAW | FI_ORDER_SAR | FI_ORDER_RAS | FI_ORDER_WAS;
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
    open_target(written.size());

    /* The target takes a message to mean that the write has landed, or that the read is over. */
    for (bool is_write : {true, false}) {
        ok(recv(b, word, 0, &word));
        ok(is_write ? put(written, 0) : get(read, 0));
        ok(send(a, message, 0, nullptr));
        done(b.rx_cq, &word);
        same(written, memory);
        if (!is_write) {
            std::fill(memory.begin(), memory.end(), 0);
        }
        drain(a.tx_cq, 2);
    }
    same(written, read);

    /* The message lands in the region. */
    for (bool is_write : {false, true}) {
        word = pattern(8, 3);
        ok(fi_recv(b.ep, memory.data(), 8, nullptr, b.peer, nullptr));
        ok(send(a, message, 0, nullptr));
        ok(is_write ? put(word, 0) : get(word, 0));
        drain(a.tx_cq, 2);
        drain(b.rx_cq, 1);
        same(is_write ? pattern(8, 3) : message, word);
        same(word, slice(memory, 0, 8));
    }
}

TEST_P(rma, holds_what_follows_a_fence_until_all_before_it_is_done)
{
    bytes large = pattern(4 * MiB), received(large.size()), flag = pattern(8, 2), later(8);

    hints->caps |= FI_FENCE;
    open_target(8);
    ok(send(a, large, FI_MATCH_COMPLETE, &large));
    ok(write(a, flag, key, FI_FENCE | FI_DELIVERY_COMPLETE, &flag));
    ok(get(later, 0));
    stays_empty(a.tx_cq);
    same(bytes(8), memory);

    ok(recv(b, received, 0, &received));
    progress_until([&] { return memory == flag; });
    same(large, received);
    done(a.tx_cq, &large);
    drain(a.tx_cq, 2);
    same(flag, later);
}

TEST_P(rma, vouches_for_earlier_writes_with_a_fenced_completion)
{
    bytes large = pattern(4 * MiB), nothing;

    hints->caps |= FI_FENCE;
    tx_bind |= FI_SELECTIVE_COMPLETION;
    open_target(large.size());
    ok(write(a, large, key, FI_INJECT_COMPLETE, nullptr));
    ok(write(a, nothing, key, FI_FENCE | FI_DELIVERY_COMPLETE | FI_COMPLETION, id(1)));
    done(a.tx_cq, id(1));
    same(large, memory);
}

/* This program exports its own msync(), which the provider then calls in place of libc's. */
static std::atomic<uintptr_t> synced_start, synced_end;
static std::atomic<int>       sync_error;

extern "C" int msync(void *address, size_t length, int flags)
{
    if (sync_error != 0) {
        errno = sync_error;
        return -1;
    }

    int result = syscall(SYS_msync, address, length, flags);
    if ((result == 0) && (flags & MS_SYNC)) {
        synced_start = (uintptr_t)address;
        synced_end   = (uintptr_t)address + length;
    }
    return result;
}

TEST_P(rma, commits_a_write_only_once_the_file_is_synced)
{
    constexpr size_t size = MiB;
    FILE            *file = tmpfile();

    hints->caps |= FI_RMA_PMEM;
    open_pair();
    ok(ftruncate(fileno(file), size));
    auto *mapped = (uint8_t *)mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    ok(fi_mr_reg(b.domain, mapped + 5, size - 5, FI_REMOTE_WRITE, 0, key, FI_RMA_PMEM, &region,
                 nullptr));
    own(region);

    for (size_t length : {size_t(10), size - 5}) {
        bytes data = pattern(length, length), stored(length);

        synced_start = synced_end = 0;
        ok(write(a, data, key, FI_COMMIT_COMPLETE, &data));
        done(a.tx_cq, &data);
        require((synced_start <= (uintptr_t)mapped + 5) &&
                    (synced_end >= (uintptr_t)mapped + 5 + length),
                "the range was not synced");
        returns(length, pread(fileno(file), stored.data(), length, 5));
        same(data, stored);
    }

    bytes data = pattern(10);
    sync_error = EIO;
    ok(write(a, data, key, FI_COMMIT_COMPLETE, &data));
    completion entry = next(a.tx_cq);
    sync_error       = 0;
    require(entry.err != 0, "a write that could not be synced is reported as durable");

    close(region);
    munmap(mapped, size);
    fclose(file);
}
