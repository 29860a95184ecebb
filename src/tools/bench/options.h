/* The command line of the benchmark, checked and turned into a plan. */

#ifndef TOOLS_BENCH_OPTIONS_H
#define TOOLS_BENCH_OPTIONS_H

#include "tests.h"

#define BENCH_MAX_SIZES  64
#define BENCH_MAX_ROUNDS 99
#define BENCH_AUTO       (-1)

typedef enum { BENCH_ROLE_LOCAL, BENCH_ROLE_CLIENT, BENCH_ROLE_SERVER } bench_role_t;
typedef enum { BENCH_FORMAT_TABLE, BENCH_FORMAT_CSV, BENCH_FORMAT_JSON } bench_format_t;

/* One test, and the sizes to run it at. */
typedef struct {
    const bench_test_t *test;
    long                window;
    unsigned            num_sizes;
    uint64_t            sizes[BENCH_MAX_SIZES];
} bench_job_t;

typedef struct {
    const char *name;
    const char *tls;       /* for UCX_TLS; NULL leaves the choice to the user's settings */
    int         is_in_ucx; /* a race leaves out the others, unless they are asked for */
} bench_transport_t;

typedef struct {
    bench_role_t role;
    const char  *host;
    long         port;
    int          is_ipv6;

    unsigned          num_jobs;
    bench_job_t       jobs[BENCH_NUM_TESTS];
    unsigned          num_transports;
    bench_transport_t transports[3];

    long   iterations; /* BENCH_AUTO: as many as fit in the time */
    long   warmup;     /* BENCH_AUTO: until the speed is known */
    double seconds;
    long   rounds;
    int    cpus[2]; /* BENCH_AUTO where not given */

    const char    *versus;
    bench_format_t format;
    int            quiet;
} bench_options_t;

/* The defaults are ucx_perftest's if tool_name is. Ends the process on --help, and on an error. */
void bench_options_parse(bench_options_t *options, int argc, char **argv);

#endif
