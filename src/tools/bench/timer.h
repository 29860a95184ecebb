/* Times the iterations of a loop into a histogram, which takes the same memory however long it
 * runs. Operations too quick to time singly are timed in groups. */

#ifndef TOOLS_BENCH_TIMER_H
#define TOOLS_BENCH_TIMER_H

#include <ucs/time/time.h>

/* A bucket spans at most 1/256 of its value. */
#define BENCH_TIMER_PRECISION_BITS 8
#define BENCH_TIMER_NUM_BUCKETS    (64 << BENCH_TIMER_PRECISION_BITS)

typedef struct {
    uint64_t group;       /* iterations in a sample */
    uint64_t countdown;   /* laps until the next sample begins */
    uint64_t group_start; /* nanoseconds; 0 before the first lap */
    uint64_t num_samples;
    uint64_t buckets[BENCH_TIMER_NUM_BUCKETS]; /* by picoseconds an iteration */
} bench_timer_t;

/* Bracket a loop. Samples add up over loops, until the timer is zeroed. */
void bench_timer_start(bench_timer_t *timer, uint64_t group);
void bench_timer_stop(bench_timer_t *timer);

void bench_timer_next_group(bench_timer_t *timer);

/* Called once in each iteration. */
static inline void bench_timer_lap(bench_timer_t *timer)
{
    if (--timer->countdown == 0) {
        bench_timer_next_group(timer);
    }
}

/* The seconds an iteration that this share of the samples did not exceed. */
double bench_timer_percentile(const bench_timer_t *timer, unsigned percent);

#endif
