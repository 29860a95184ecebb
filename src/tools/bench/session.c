/* Both sides of a session, and how the initiator cuts a measurement into batches. */

#include "session.h"
#include "batch.h"
#include "progress.h"

#include <math.h>
#include <string.h>

#define BENCH_WARMUP_SECONDS 0.01
#define BENCH_BATCH_SECONDS  0.25 /* between updates of the progress line */
#define BENCH_SAMPLE_SECONDS 2e-6 /* about a hundred times what reading the clock takes */

typedef struct {
    const bench_test_t *test;
    bench_link_t       *link;
    double              cost; /* seconds an iteration, in the last batch */
} bench_session_t;

static bench_link_t *bench_session_open(const bench_options_t *options, const bench_test_t *test,
                                        bench_control_t *control, bench_side_t side)
{
    int shares_cpu = (options->role == BENCH_ROLE_LOCAL) && (options->cpus[0] == options->cpus[1]);
    bench_link_t *link = bench_link_open(control, side, test->features, shares_cpu);

    bench_test_prepare(test, link);
    return link;
}

/* Iterations in a sample. Whole windows, since operations complete in bursts of that many. */
static uint64_t bench_session_timer_group(const bench_session_t *session)
{
    long window = session->link->window;

    if (session->test->shape == BENCH_PINGPONG) {
        return 1;
    }
    return window * (uint64_t)ceil(BENCH_SAMPLE_SECONDS / session->cost / window);
}

static double bench_session_batch(bench_session_t *session, uint64_t count, int distinct_slots)
{
    double seconds;

    bench_control_send(session->link->control, BENCH_OP_BATCH, count, distinct_slots);
    seconds       = bench_batch_run(session->test, session->link, count, distinct_slots,
                                    bench_session_timer_group(session));
    session->cost = fmax(seconds, 1e-9) / count;
    return seconds;
}

static void bench_session_warm_up(bench_session_t *session, long iterations)
{
    if (iterations == BENCH_AUTO) {
        for (uint64_t count = 1;
             bench_session_batch(session, count, 0) < BENCH_WARMUP_SECONDS / 2;) {
            count = fmax(2 * count, fmin(16 * count, BENCH_WARMUP_SECONDS / session->cost));
        }
    } else if (iterations > 0) {
        bench_session_batch(session, iterations, 0);
    }
}

static bench_result_t bench_session_time(bench_session_t *session, const bench_options_t *options)
{
    bench_timer_t *timer    = &session->link->timer;
    double         messages = (session->test->shape == BENCH_PINGPONG) ? 2 : 1;
    double         elapsed = 0, done = 0, share = 0;

    memset(timer, 0, sizeof(*timer));
    while (share < 1) {
        double left  = (options->iterations == BENCH_AUTO)
                           ? ((options->seconds - elapsed) / session->cost)
                           : (options->iterations - done);
        double count = ceil(fmin(left, BENCH_BATCH_SECONDS / session->cost));

        bench_progress_show(session->link->size, share);
        elapsed += bench_session_batch(session, count, 0);
        done += count;

        /* Near enough in time: a last, tiny batch would be mostly start-up. */
        share = (options->iterations == BENCH_AUTO) ? (elapsed / (0.95 * options->seconds))
                                                    : (done / options->iterations);
    }
    bench_progress_show(session->link->size, 1);

    return (bench_result_t){.iterations = done,
                            .median     = bench_timer_percentile(timer, 50) / messages,
                            .p99        = bench_timer_percentile(timer, 99) / messages,
                            .mean       = elapsed / done / messages};
}

void bench_session_initiate(const bench_options_t *options, const bench_job_t *job,
                            bench_control_t *control, bench_result_t *results)
{
    bench_link_t *link = bench_session_open(options, job->test, control, BENCH_INITIATOR);

    for (unsigned i = 0; i < job->num_sizes; ++i) {
        bench_session_t session = {job->test, link, .cost = BENCH_SAMPLE_SECONDS};

        bench_control_send(control, BENCH_OP_CASE, job->sizes[i], job->window);
        bench_link_alloc_boxes(link, job->sizes[i], job->window,
                               bench_test_is_one_sided(job->test));

        bench_session_batch(&session, link->num_slots, 1);
        bench_session_warm_up(&session, options->warmup);
        results[i] = bench_session_time(&session, options);

        bench_control_send(control, BENCH_OP_END, 0, 0);
        bench_link_free_boxes(link);
    }
    bench_control_send(control, BENCH_OP_END, 0, 0);
    bench_link_close(link);
}

static void bench_session_follow_batches(const bench_test_t *test, bench_link_t *link)
{
    bench_message_t message;

    while (bench_control_next(link->control, BENCH_OP_BATCH, &message)) {
        uint64_t count          = message.args[0];
        int      distinct_slots = (message.args[1] != 0);

        bench_control_require(link->control,
                              (count > 0) && (!distinct_slots || (count <= link->num_slots)));
        bench_batch_run(test, link, count, distinct_slots, 1);
    }
}

void bench_session_respond(const bench_options_t *options, const bench_test_t *test,
                           bench_control_t *control)
{
    bench_link_t   *link = bench_session_open(options, test, control, BENCH_RESPONDER);
    bench_message_t message;

    while (bench_control_next(control, BENCH_OP_CASE, &message)) {
        uint64_t size = message.args[0], window = message.args[1];

        bench_control_require(control, bench_test_takes_size(test, size) && (window > 0) &&
                                           (window <= BENCH_MAX_WINDOW));
        bench_link_alloc_boxes(link, size, window, bench_test_is_one_sided(test));
        bench_session_follow_batches(test, link);
        bench_link_free_boxes(link);
    }
    bench_link_close(link);
}
