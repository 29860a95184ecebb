/* A log-linear histogram of iteration times: buckets are indexed like floating-point numbers, by an
 * exponent and the leading bits. */

#include "timer.h"

enum { BENCH_TIMER_STEPS = 1 << BENCH_TIMER_PRECISION_BITS };

static unsigned bench_timer_bucket(uint64_t value)
{
    unsigned shift = 63 - BENCH_TIMER_PRECISION_BITS - __builtin_clzll(value | BENCH_TIMER_STEPS);

    return (shift * BENCH_TIMER_STEPS) + (value >> shift);
}

static double bench_timer_bucket_middle(unsigned bucket)
{
    unsigned shift = (bucket < BENCH_TIMER_STEPS) ? 0 : (bucket / BENCH_TIMER_STEPS) - 1;

    return (bucket - (shift * BENCH_TIMER_STEPS) + 0.5) * (double)(1ull << shift);
}

/* Closes the current sample, if one has begun, and begins the next. */
static void bench_timer_record(bench_timer_t *timer, uint64_t iterations)
{
    uint64_t now = ucs_time_now();

    if (timer->group_start != 0) {
        ++timer->buckets[bench_timer_bucket((now - timer->group_start) * 1000 / iterations)];
        ++timer->num_samples;
    }
    timer->group_start = now;
}

void bench_timer_start(bench_timer_t *timer, uint64_t group)
{
    timer->group       = group;
    timer->countdown   = 1;
    timer->group_start = 0;
}

void bench_timer_next_group(bench_timer_t *timer)
{
    bench_timer_record(timer, timer->group);
    timer->countdown = timer->group;
}

void bench_timer_stop(bench_timer_t *timer)
{
    bench_timer_record(timer, timer->group - timer->countdown + 1);
}

double bench_timer_percentile(const bench_timer_t *timer, unsigned percent)
{
    uint64_t rank   = ((timer->num_samples * percent) + 99) / 100;
    unsigned bucket = 0;

    for (uint64_t seen = timer->buckets[0]; seen < rank; seen += timer->buckets[bucket]) {
        ++bucket;
    }
    return bench_timer_bucket_middle(bucket) * 1e-12;
}
