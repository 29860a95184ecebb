/* Reads and writes whose target is on this host, and makes no progress. */
#include "fixture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <thread>

class passive_target : public rma
{
  protected:
    /* A connection needs its server's progress, but a first access by name does not. */
    void open_paused(size_t size)
    {
        open_target(size);
        b.is_paused = true;
    }

    void waits_for_the_target(ssize_t result, void *context, origin at = {})
    {
        ok(result, at);
        stays_empty(a.tx_cq, at);
        b.is_paused = false;
        done(a.tx_cq, context, at);
        b.is_paused = true;
    }
};

INSTANTIATE_TEST_SUITE_P(, passive_target,
                         testing::Values(fabric_route{FI_EP_RDM, "sm"},
                                         fabric_route{FI_EP_MSG, "sm"}),
                         testing::PrintToStringParamName());

TEST_P(passive_target, is_written_and_read_at_any_size_past_a_message_that_it_has_not_read)
{
    bytes message(8);

    open_paused(MiB + 100);
    ok(send(a, message, 0, &message));
    done(a.tx_cq, &message);
    for (size_t size : size_spread) {
        bytes written = pattern(size, size), read(size);

        ok(put(written, 13));
        done(a.tx_cq, &written);
        same(written, slice(memory, 13, size));
        ok(get(read, 13));
        done(a.tx_cq, &read);
        same(written, read);
    }
}

TEST_P(passive_target, may_have_a_region_of_several_buffers)
{
    bytes   parts[] = {bytes(5), bytes(40000), bytes(70000)};
    iovec   buffers[3];
    fid_mr *scattered;

    open_paused(8);
    for (int i = 0; i < 3; ++i) {
        buffers[i] = {parts[i].data(), parts[i].size()};
    }
    ok(fi_mr_regv(b.domain, buffers, 3, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 7, 0, &scattered,
                  nullptr));
    own(scattered);

    for (size_t size : {size_t(8), size_t(110003)}) {
        bytes written = pattern(size, size), read(size);

        ok(put(written, 2, 7));
        ok(get(read, 2, 7));
        drain(a.tx_cq, 2);
        same(written, read);
        same(slice(written, 0, 3), slice(parts[0], 2, 3));
        same(slice(written, 3, 5), slice(parts[1], 0, 5));
    }
    same(slice(pattern(110003, 110003), 40003, 70000), parts[2]);
}

TEST_P(passive_target, refuses_a_bad_key_range_or_right)
{
    bytes readable(MiB), gone(MiB);

    open_paused(MiB);
    open_region(b, readable, 1, FI_REMOTE_READ);
    fid_mr *closed = open_region(b, gone, 2);
    close(closed);

    for (size_t size : {size_t(8), MiB}) {
        bytes data = pattern(size);

        is_denied(put(data, MiB - 4), data);
        is_denied(put(data, 0, 1), data);
        is_denied(put(data, 0, 2), data);
        is_denied(get(data, 0, 2), data);
        same(pattern(size), data);
    }
    for (const bytes &untouched : {memory, readable, gone}) {
        same(bytes(MiB), untouched);
    }
}

/* Whichever side would make the rest of the access. */
TEST_P(passive_target, denies_a_long_access_whose_key_changes_hands_on_the_way)
{
    for (int i = 0; i < 4; ++i) {
        bytes data = pattern(4 * MiB), other(data.size()), word(8);

        /* Only the target makes an atomic, so the next access still goes in frames. */
        open_paused(data.size());
        waits_for_the_target(atomic_put(word, 0), &word);
        ssize_t result = (i % 2) ? put(data, 0) : get(data, 0);
        fi_cq_read(b.rx_cq, nullptr, 0);

        close(region);
        region      = open_region(b, other, key);
        b.is_paused = (i >= 2);
        is_denied(result, data);
        same(bytes(other.size()), other);
        close(region);
    }
}

TEST_P(passive_target, goes_on_in_other_threads_while_one_closes_a_region_that_a_writer_holds)
{
    /* As docs/wire-format.md has them: the first pin, and the first region's slot. */
    constexpr size_t pin = 128, slot = 49280 + 64;
    uint8_t         *directory = nullptr;

    open_paused(8);
    for (int fd = 0; (fd < 1024) && (directory == nullptr); ++fd) {
        char target[64] = "";

        if ((readlink(("/proc/self/fd/" + std::to_string(fd)).c_str(), target, 63) > 0) &&
            (strstr(target, "weft-regions") != nullptr)) {
            directory = static_cast<uint8_t *>(
                mmap(nullptr, slot + 64, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
        }
    }
    ASSERT_NE(nullptr, directory);

    auto *mutex = reinterpret_cast<pthread_mutex_t *>(directory + pin);
    auto *stamp = reinterpret_cast<uint64_t *>(directory + slot + 40);
    ASSERT_EQ(0, pthread_mutex_lock(mutex));
    *reinterpret_cast<uint32_t *>(mutex + 1) = stamp[1] = 1;

    std::thread closer([&] { close(region); });
    for (int i = 0; (i < 60000) && (__atomic_load_n(stamp, __ATOMIC_ACQUIRE) != 0); ++i) {
        usleep(1000);
    }
    EXPECT_EQ(-FI_EAGAIN, fi_cq_read(b.rx_cq, nullptr, 0) ?: -FI_EAGAIN);
    pthread_mutex_unlock(mutex);
    closer.join();
    munmap(directory, slot + 64);
}

TEST_P(passive_target, is_needed_for_what_it_counts_or_reports)
{
    bytes uncounted(MiB);

    hints->caps |= FI_RMA_EVENT;
    open_paused(MiB);
    open_region(b, uncounted, 1);
    fid_cntr *writes = open_counter(b);
    ok(fi_mr_bind(region, &writes->fid, FI_REMOTE_WRITE));

    for (size_t size : {size_t(8), MiB}) {
        bytes data = pattern(size);

        waits_for_the_target(put(data, 0), &data);
        waits_for_the_target(fi_writedata(a.ep, data.data(), size, nullptr, 5, a.peer, 0, 1, &data),
                             &data);
        ok(put(data, 0, 1));
        ok(get(data, 0));
        drain(a.tx_cq, 2);
    }
    same(2, fi_cntr_read(writes));
    close(region);
}

TEST_P(passive_target, is_needed_to_read_a_message_that_an_access_must_follow)
{
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_RAS | FI_ORDER_WAS;
    open_paused(MiB);
    for (size_t size : {size_t(8), MiB}) {
        bytes message = pattern(8, size), read(size);

        ok(fi_recv(b.ep, memory.data(), 8, nullptr, b.peer, nullptr));
        ok(send(a, message, 0, &message));
        done(a.tx_cq, &message);
        waits_for_the_target(get(read, 0), &read);
        same(message, slice(read, 0, 8));
    }
}
