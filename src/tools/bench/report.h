/* Writes results to standard output, as a table, CSV or JSON. */

#ifndef TOOLS_BENCH_REPORT_H
#define TOOLS_BENCH_REPORT_H

#include "session.h"

#include <jansson.h>

/* One test at one size. The second result and the speed-up exist only with --versus. */
typedef struct {
    const char         *transport;
    const bench_test_t *test;
    uint64_t            size;
    long                window;
    bench_result_t      results[2]; /* by library */
    double              speedup;
} bench_row_t;

typedef struct {
    const bench_options_t *options;
    const tool_library_t  *libraries;
    unsigned               num_libraries;
    const char            *last_transport;
    json_t                *document;
} bench_report_t;

void bench_report_begin(bench_report_t *report, const bench_options_t *options,
                        const tool_library_t *libraries, unsigned num_libraries);
void bench_report_add(bench_report_t *report, const bench_row_t *row);
void bench_report_end(bench_report_t *report);

#endif
