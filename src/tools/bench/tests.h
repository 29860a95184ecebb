/* The catalogue of tests, under the names that ucx_perftest gives them. */

#ifndef TOOLS_BENCH_TESTS_H
#define TOOLS_BENCH_TESTS_H

#include "link.h"

#define BENCH_NUM_TESTS  15
#define BENCH_MAX_SIZE   (16ull << 30)
#define BENCH_MAX_WINDOW 65536

typedef enum {
    BENCH_PINGPONG, /* the sides take turns; an iteration is two messages */
    BENCH_FETCH,    /* the initiator waits for each result */
    BENCH_RATE      /* the initiator keeps a window of operations in flight */
} bench_shape_t;

/* What a batch leaves behind, to be checked. */
typedef enum {
    BENCH_DATA_BOTH_WAYS, /* each inbox holds the other side's outbox */
    BENCH_DATA_MARKED,    /* the same, but each message's last byte is a signal */
    BENCH_DATA_PUSHED,    /* the responder's inbox holds the initiator's outbox */
    BENCH_DATA_PULLED,    /* the reverse */
    BENCH_DATA_COUNTER    /* the responder's inbox starts with the number of iterations */
} bench_data_t;

typedef struct bench_test bench_test_t;

/* One side's part in a batch of link->count iterations. */
typedef void bench_loop_t(const bench_test_t *test, bench_link_t *link);

struct bench_test {
    const char   *name;
    const char   *summary;
    uint64_t      features;
    bench_shape_t shape;
    bench_data_t  data;
    bench_loop_t *loops[2]; /* by side */

    /* Start the operation for the message at an offset in the boxes. */
    void (*send)(bench_link_t *link, size_t offset);
    void (*recv)(bench_link_t *link, size_t offset);

    ucp_atomic_op_t atomic_op;
};

extern const bench_test_t bench_tests[BENCH_NUM_TESTS];

int bench_test_is_one_sided(const bench_test_t *test);
int bench_test_takes_size(const bench_test_t *test, uint64_t size);

/* The window to use, given the user's choice or 0. */
long bench_test_window(const bench_test_t *test, long requested);

/* Whether the figure of merit is the median time, rather than the rate. */
int bench_test_is_latency(const bench_test_t *test, long window);

/* Called once on a new link. */
void bench_test_prepare(const bench_test_t *test, bench_link_t *link);

#endif
