/* Runs a batch on one side, and checks every byte that it should have delivered. */

#include "batch.h"

#include <tools/tool.h>

#include <endian.h>
#include <inttypes.h>
#include <string.h>

/* Word i of a side's outbox. No byte is 0, so one that never arrived cannot pass for right. The
 * salt keeps data of an earlier batch from passing. */
static uint64_t bench_batch_word(const bench_link_t *link, bench_side_t side, uint64_t i)
{
    uint64_t word = ((((link->count << 32) + i) << 1) + side + 1) * 0x9e3779b97f4a7c15ull;

    return htole64((word ^ (word >> 29)) | (0x0101010101010101ull << (i % 8)));
}

static size_t bench_batch_length(const bench_link_t *link)
{
    return ((link->count - 1) * link->step) + link->size;
}

/* A box has room for a last word that overhangs the messages. */
static void bench_batch_fill(bench_link_t *link)
{
    size_t    length = bench_batch_length(link);
    uint64_t *words  = (uint64_t *)link->outbox;

    for (size_t i = 0; (i * 8) < length; ++i) {
        words[i] = bench_batch_word(link, link->side, i);
    }
    memset(link->inbox, 0, length);
}

static void bench_batch_check_bytes(const bench_test_t *test, const bench_link_t *link)
{
    size_t length = bench_batch_length(link);

    for (size_t start = 0; start < length; start += 8) {
        uint64_t       word     = bench_batch_word(link, !link->side, start / 8);
        const uint8_t *expected = (const uint8_t *)&word;

        if (memcmp(link->inbox + start, expected, 8) == 0) {
            continue;
        }
        for (size_t at = start; (at < (start + 8)) && (at < length); ++at) {
            int is_mark = (test->data == BENCH_DATA_MARKED) && (((at + 1) % link->size) == 0);

            if (!is_mark && (link->inbox[at] != expected[at - start])) {
                tool_fail("wrong data: in %s, byte %zu of a %zu-byte message is 0x%02x, not 0x%02x",
                          test->name, at % link->size, link->size, link->inbox[at],
                          expected[at - start]);
            }
        }
    }
}

static void bench_batch_check_counter(const bench_test_t *test, const bench_link_t *link)
{
    uint64_t expected = link->count & UCS_MASK(8 * link->size);
    uint64_t counter  = (link->size == sizeof(uint32_t)) ? *(const uint32_t *)link->inbox
                                                         : *(const uint64_t *)link->inbox;

    if (counter != expected) {
        tool_fail("wrong data: %s left its counter at %" PRIu64 ", not %" PRIu64, test->name,
                  counter, expected);
    }
}

static void bench_batch_check(const bench_test_t *test, const bench_link_t *link)
{
    bench_side_t receiver = (test->data == BENCH_DATA_PULLED) ? BENCH_INITIATOR : BENCH_RESPONDER;

    if ((test->shape != BENCH_PINGPONG) && (link->side != receiver)) {
        return;
    }
    if (test->data == BENCH_DATA_COUNTER) {
        bench_batch_check_counter(test, link);
    } else {
        bench_batch_check_bytes(test, link);
    }
}

double bench_batch_run(const bench_test_t *test, bench_link_t *link, uint64_t count,
                       int distinct_slots, uint64_t timer_group)
{
    int      awaits_sink = (test->shape == BENCH_RATE) && !bench_test_is_one_sided(test);
    uint64_t start, end;

    link->count      = count;
    link->step       = distinct_slots ? link->size : 0;
    link->am_arrived = 0;
    bench_batch_fill(link);
    bench_link_barrier(link);

    bench_timer_start(&link->timer, timer_group);
    start = ucs_time_now();
    test->loops[link->side](test, link);
    bench_timer_stop(&link->timer);

    /* The clock runs until the data has arrived, not merely left. */
    if (bench_test_is_one_sided(test) && (link->side == BENCH_INITIATOR)) {
        bench_link_flush(link);
    }
    end = ucs_time_now();
    bench_link_barrier(link);
    if (awaits_sink) {
        end = ucs_time_now();
    }

    bench_batch_check(test, link);
    return (end - start) * 1e-9;
}
