/* `weft bench`: works through the plan, starting fresh processes for each session, and sums up the
 * rounds. This process never loads a library itself. */

#include "bench.h"
#include "process.h"
#include "progress.h"
#include "report.h"

#include <tools/tool.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BENCH_MAX_LIBRARIES = 2 };

/* What children hand back. */
typedef struct {
    tool_library_t libraries[BENCH_MAX_LIBRARIES];
    bench_result_t results[BENCH_MAX_LIBRARIES][BENCH_MAX_ROUNDS][BENCH_MAX_SIZES];
} bench_shared_t;

typedef struct {
    bench_options_t options;
    unsigned        num_libraries;
    tool_path_t     libdirs[BENCH_MAX_LIBRARIES];
    bench_control_t control; /* to the other host */
    bench_shared_t *shared;
} bench_t;

/* Finds out, before anything is measured, that each library loads and what it is. */
static void bench_identify_libraries(bench_t *bench)
{
    bench->libdirs[bench->num_libraries++] = tool_prefix_libdir(NULL);
    if (bench->options.versus != NULL) {
        bench->libdirs[bench->num_libraries++] = tool_prefix_libdir(bench->options.versus);
    }

    for (unsigned i = 0; i < bench->num_libraries; ++i) {
        pid_t child = bench_process_fork(BENCH_AUTO);

        if (child == 0) {
            bench->shared->libraries[i] = tool_library_load(bench->libdirs[i].text);
            exit(0);
        }
        bench_process_join(&child, 1);
    }
}

/* In a child. A local run keeps to loopback, unless the user chose both transports and devices. */
static void bench_load_library(const bench_t *bench, const bench_transport_t *transport,
                               unsigned library)
{
    if (transport->tls != NULL) {
        tool_setenv("UCX_TLS", transport->tls);
    }
    if ((bench->options.role == BENCH_ROLE_LOCAL) &&
        ((transport->tls != NULL) || (getenv("UCX_NET_DEVICES") == NULL))) {
        tool_setenv("UCX_NET_DEVICES", "lo");
    }
    tool_library_load(bench->libdirs[library].text);
}

static void bench_run_session(bench_t *bench, const bench_transport_t *transport,
                              const bench_job_t *job, unsigned library, unsigned round)
{
    const bench_options_t *options  = &bench->options;
    int                    is_local = (options->role == BENCH_ROLE_LOCAL);
    bench_control_t        ends[2]  = {bench->control};
    pid_t                  children[2];

    bench_progress_label(transport->name, job->test->name, bench->shared->libraries[library].name);
    if (is_local) {
        /* Each end is left open in one process only, so that it closes when that one dies. */
        bench_control_pair(ends);
        children[BENCH_RESPONDER] = bench_process_fork(options->cpus[1]);
        if (children[BENCH_RESPONDER] == 0) {
            close(ends[BENCH_INITIATOR].fd);
            bench_load_library(bench, transport, library);
            bench_session_respond(options, job->test, &ends[BENCH_RESPONDER]);
            exit(0);
        }
        close(ends[BENCH_RESPONDER].fd);
    } else {
        bench_control_send(&bench->control, BENCH_OP_SESSION, job->test - bench_tests, library);
    }

    children[BENCH_INITIATOR] = bench_process_fork(options->cpus[0]);
    if (children[BENCH_INITIATOR] == 0) {
        bench_load_library(bench, transport, library);
        bench_session_initiate(options, job, &ends[BENCH_INITIATOR],
                               bench->shared->results[library][round]);
        exit(0);
    }
    if (is_local) {
        close(ends[BENCH_INITIATOR].fd);
    }
    bench_process_join(children, is_local ? 2 : 1);
}

static int bench_compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

static double bench_median(double *values, unsigned count)
{
    qsort(values, count, sizeof(*values), bench_compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bench_result_t bench_median_result(const bench_t *bench, unsigned library, unsigned index)
{
    unsigned rounds = bench->options.rounds;
    double   iterations[rounds], medians[rounds], p99s[rounds], means[rounds];

    for (unsigned round = 0; round < rounds; ++round) {
        const bench_result_t *result = &bench->shared->results[library][round][index];

        iterations[round] = result->iterations;
        medians[round]    = result->median;
        p99s[round]       = result->p99;
        means[round]      = result->mean;
    }
    return (bench_result_t){bench_median(iterations, rounds), bench_median(medians, rounds),
                            bench_median(p99s, rounds), bench_median(means, rounds)};
}

/* A machine's speed drifts, so ratios are taken within a round and only then summed up. */
static double bench_median_speedup(const bench_t *bench, const bench_job_t *job, unsigned index)
{
    double ratios[bench->options.rounds];

    for (unsigned round = 0; round < bench->options.rounds; ++round) {
        const bench_result_t *ours   = &bench->shared->results[0][round][index];
        const bench_result_t *theirs = &bench->shared->results[1][round][index];

        ratios[round] = bench_test_is_latency(job->test, job->window)
                            ? (theirs->median / ours->median)
                            : (theirs->mean / ours->mean);
    }
    return bench_median(ratios, bench->options.rounds);
}

static void bench_run_job(bench_t *bench, const bench_transport_t *transport,
                          const bench_job_t *job, bench_report_t *report)
{
    /* The libraries also take turns at going first. */
    for (unsigned round = 0; round < bench->options.rounds; ++round) {
        for (unsigned turn = 0; turn < bench->num_libraries; ++turn) {
            bench_run_session(bench, transport, job, (round + turn) % bench->num_libraries, round);
        }
    }

    for (unsigned i = 0; i < job->num_sizes; ++i) {
        bench_row_t row = {transport->name, job->test, job->sizes[i], .window = job->window};

        for (unsigned library = 0; library < bench->num_libraries; ++library) {
            row.results[library] = bench_median_result(bench, library, i);
        }
        if (bench->num_libraries > 1) {
            row.speedup = bench_median_speedup(bench, job, i);
        }
        bench_report_add(report, &row);
    }
}

static void bench_run_plan(bench_t *bench)
{
    const bench_options_t *options   = &bench->options;
    unsigned               num_sizes = 0;
    bench_report_t         report;

    for (unsigned i = 0; i < options->num_jobs; ++i) {
        num_sizes += options->jobs[i].num_sizes;
    }
    if (!options->quiet) {
        bench_progress_enable(num_sizes * options->num_transports * options->rounds *
                              bench->num_libraries);
    }

    bench_report_begin(&report, options, bench->shared->libraries, bench->num_libraries);
    for (unsigned t = 0; t < options->num_transports; ++t) {
        for (unsigned j = 0; j < options->num_jobs; ++j) {
            bench_run_job(bench, &options->transports[t], &options->jobs[j], &report);
        }
    }
    bench_report_end(&report);
}

static void bench_run_client(bench_t *bench)
{
    const bench_options_t *options = &bench->options;
    int                    family  = options->is_ipv6 ? AF_INET6 : AF_UNSPEC;

    if (bench_control_connect(&bench->control, options->host, options->port, family) <
        bench->num_libraries) {
        tool_fail("the server on %s has no UCX to compare with; start it with --versus PREFIX too",
                  options->host);
    }
    bench_run_plan(bench);
    bench_control_send(&bench->control, BENCH_OP_END, 0, 0);
}

/* The client picks among the libraries that the server was started with; it never names a file. */
static void bench_run_server(bench_t *bench)
{
    const bench_options_t *options = &bench->options;
    bench_message_t        message;

    for (unsigned i = 0; i < bench->num_libraries; ++i) {
        printf("Serving %s (%s)\n", bench->shared->libraries[i].name,
               bench->shared->libraries[i].file.text);
    }
    bench_control_accept(&bench->control, options->port, bench->num_libraries);

    while (bench_control_next(&bench->control, BENCH_OP_SESSION, &message)) {
        uint64_t test = message.args[0], library = message.args[1];
        pid_t    child;

        bench_control_require(&bench->control,
                              (test < BENCH_NUM_TESTS) && (library < bench->num_libraries));
        if (!options->quiet) {
            printf("Running %s on %s\n", bench_tests[test].name,
                   bench->shared->libraries[library].name);
        }

        child = bench_process_fork(options->cpus[0]);
        if (child == 0) {
            bench_load_library(bench, &options->transports[0], library);
            bench_session_respond(options, &bench_tests[test], &bench->control);
            exit(0);
        }
        bench_process_join(&child, 1);
    }
    puts("Done; the client has the results");
}

int tool_bench(int argc, char **argv)
{
    bench_t bench = {.shared = tool_share(sizeof(*bench.shared))};

    bench_options_parse(&bench.options, argc, argv);
    bench_process_place(bench.options.cpus, bench.options.role == BENCH_ROLE_LOCAL);
    bench_identify_libraries(&bench);

    switch (bench.options.role) {
    case BENCH_ROLE_LOCAL:
        bench_run_plan(&bench);
        break;
    case BENCH_ROLE_CLIENT:
        bench_run_client(&bench);
        break;
    case BENCH_ROLE_SERVER:
        bench_run_server(&bench);
        break;
    }
    return 0;
}
