/* A session: two processes that have loaded the same library run one test at several sizes. The
 * initiator decides each step and keeps the time; the responder follows. */

#ifndef TOOLS_BENCH_SESSION_H
#define TOOLS_BENCH_SESSION_H

#include "options.h"

/* Times are in seconds for one message: half a round trip in a ping-pong. */
typedef struct {
    double iterations;
    double median, p99, mean;
} bench_result_t;

/* Fills one result for each of the job's sizes. */
void bench_session_initiate(const bench_options_t *options, const bench_job_t *job,
                            bench_control_t *control, bench_result_t *results);

void bench_session_respond(const bench_options_t *options, const bench_test_t *test,
                           bench_control_t *control);

#endif
