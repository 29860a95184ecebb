/* A batch: some iterations of a test, with the data set up before them and checked after them. */

#ifndef TOOLS_BENCH_BATCH_H
#define TOOLS_BENCH_BATCH_H

#include "tests.h"

/* Both sides call this together; it returns the seconds that the iterations took. With
 * distinct_slots, count is at most link->num_slots and every message is checked. Without, all
 * messages share one buffer, as in ucx_perftest, which is checked at the end. */
double bench_batch_run(const bench_test_t *test, bench_link_t *link, uint64_t count,
                       int distinct_slots, uint64_t timer_group);

#endif
