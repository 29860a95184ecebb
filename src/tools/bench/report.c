/* The three output formats. Table and CSV rows appear as they are measured; JSON comes whole. */

#include "report.h"
#include "progress.h"

#include <tools/tool.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void bench_report_print_setup(const bench_report_t *report, FILE *stream)
{
    const bench_options_t *options = report->options;

    for (unsigned i = 0; i < report->num_libraries; ++i) {
        fprintf(stream, "%s %s (%s)\n", (i == 0) ? "Measuring" : "Versus   ",
                report->libraries[i].name, report->libraries[i].file.text);
    }

    if (options->role == BENCH_ROLE_CLIENT) {
        fprintf(stream, "Between this host and %s", options->host);
    } else if (options->cpus[0] == options->cpus[1]) {
        fprintf(stream, "Two processes that share CPU %d, which slows both", options->cpus[0]);
    } else {
        fprintf(stream, "Two processes, on CPUs %d and %d", options->cpus[0], options->cpus[1]);
    }
    if (options->rounds > 1) {
        fprintf(stream, "; medians of %ld rounds", options->rounds);
    }
    fputc('\n', stream);
}

/* ---- Table ---- */

static void bench_table_heading(const bench_report_t *report, const char *transport)
{
    if (report->num_libraries == 1) {
        printf("\n%-13s %8s %11s %11s %13s %11s\n", transport, "size", "median us", "99% us",
               "messages/s", "MB/s");
    } else {
        printf("\n%-13s %8s %11s %11s %-5s %8s\n", transport, "size", report->libraries[0].name,
               report->libraries[1].name, "", "speed-up");
    }
}

static void bench_table_size(uint64_t size)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    unsigned                 unit    = 0;
    char                     text[32];

    for (; (size > 0) && ((size % 1024) == 0); size /= 1024) {
        ++unit;
    }
    snprintf(text, sizeof(text), "%" PRIu64 " %s", size, units[unit]);
    printf(" %8s", text);
}

/* A comparison shows the one figure that the test is about. */
static void bench_table_comparison(const bench_row_t *row)
{
    const bench_result_t *ours = &row->results[0], *theirs = &row->results[1];

    if (bench_test_is_latency(row->test, row->window)) {
        printf(" %11.3f %11.3f %-5s", ours->median * 1e6, theirs->median * 1e6, "us");
    } else if (row->size < 1024) {
        printf(" %11.0f %11.0f %-5s", 1 / ours->mean, 1 / theirs->mean, "msg/s");
    } else {
        printf(" %11.1f %11.1f %-5s", row->size * 1e-6 / ours->mean,
               row->size * 1e-6 / theirs->mean, "MB/s");
    }
    printf(" %7.2fx\n", row->speedup);
}

static void bench_table_add(bench_report_t *report, const bench_row_t *row)
{
    const bench_result_t *result = &row->results[0];

    bench_progress_clear();
    if (row->transport != report->last_transport) {
        report->last_transport = row->transport;
        bench_table_heading(report, row->transport);
    }

    printf("%-13s", row->test->name);
    bench_table_size(row->size);
    if (report->num_libraries > 1) {
        bench_table_comparison(row);
    } else {
        printf(" %11.3f %11.3f %13.0f %11.1f\n", result->median * 1e6, result->p99 * 1e6,
               1 / result->mean, row->size * 1e-6 / result->mean);
    }
}

/* ---- CSV ---- */

static void bench_csv_text(const char *text)
{
    if (strpbrk(text, ",\"\r\n") == NULL) {
        fputs(text, stdout);
        return;
    }

    putchar('"');
    for (; *text != '\0'; ++text) {
        if (*text == '"') {
            putchar('"');
        }
        putchar(*text);
    }
    putchar('"');
}

static void bench_csv_add(const bench_report_t *report, const bench_row_t *row)
{
    bench_progress_clear();
    for (unsigned i = 0; i < report->num_libraries; ++i) {
        const bench_result_t *result = &row->results[i];

        bench_csv_text(report->libraries[i].name);
        putchar(',');
        bench_csv_text(row->transport);
        printf(",%s,%" PRIu64 ",%ld,%.0f,%.4f,%.4f,%.4f,%.1f,%.0f,", row->test->name, row->size,
               row->window, result->iterations, result->median * 1e6, result->p99 * 1e6,
               result->mean * 1e6, 1 / result->mean, row->size / result->mean);
        if ((report->num_libraries > 1) && (i == 0)) {
            printf("%.3f", row->speedup);
        }
        putchar('\n');
    }
}

/* ---- JSON ---- */

static json_t *bench_json_text(const char *text)
{
    json_t *string = json_string(text);

    if (string == NULL) {
        tool_fail("'%s' is not UTF-8, so JSON cannot hold it; use --csv", text);
    }
    return string;
}

static json_t *bench_json_library(const tool_library_t *library)
{
    return json_pack("{s:o, s:o}", "name", bench_json_text(library->name), "file",
                     bench_json_text(library->file.text));
}

static json_t *bench_json_result(const bench_result_t *result, uint64_t size)
{
    return json_pack("{s:I, s:f, s:f, s:f, s:f, s:f}", "iterations", (json_int_t)result->iterations,
                     "median_us", result->median * 1e6, "p99_us", result->p99 * 1e6, "mean_us",
                     result->mean * 1e6, "messages_per_s", 1 / result->mean, "bytes_per_s",
                     size / result->mean);
}

static void bench_json_begin(bench_report_t *report)
{
    const bench_options_t *options = report->options;

    report->document =
        json_pack("{s:s, s:o, s:o*, s:o*, s:i, s:[]}", "version", PACKAGE_VERSION, "library",
                  bench_json_library(&report->libraries[0]), "versus",
                  (report->num_libraries > 1) ? bench_json_library(&report->libraries[1]) : NULL,
                  "server", (options->host != NULL) ? bench_json_text(options->host) : NULL,
                  "rounds", (int)options->rounds, "results");
}

static void bench_json_add(const bench_report_t *report, const bench_row_t *row)
{
    json_t *entry = json_pack("{s:o, s:s, s:I, s:I}", "transport", bench_json_text(row->transport),
                              "test", row->test->name, "size", (json_int_t)row->size, "window",
                              (json_int_t)row->window);
    int     error = json_object_update_new(entry, bench_json_result(&row->results[0], row->size));

    if (report->num_libraries > 1) {
        error |=
            json_object_set_new(entry, "versus", bench_json_result(&row->results[1], row->size));
        error |= json_object_set_new(entry, "speedup", json_real(row->speedup));
    }
    if (error || json_array_append_new(json_object_get(report->document, "results"), entry)) {
        tool_fail("cannot build the JSON report: out of memory");
    }
}

/* ---- All formats ---- */

void bench_report_begin(bench_report_t *report, const bench_options_t *options,
                        const tool_library_t *libraries, unsigned num_libraries)
{
    *report = (bench_report_t){options, libraries, num_libraries, NULL, NULL};

    switch (options->format) {
    case BENCH_FORMAT_TABLE:
        bench_report_print_setup(report, stdout);
        break;
    case BENCH_FORMAT_CSV:
        bench_report_print_setup(report, stderr);
        puts("library,transport,test,size,window,iterations,median_us,p99_us,mean_us,"
             "messages_per_s,bytes_per_s,speedup");
        break;
    case BENCH_FORMAT_JSON:
        bench_json_begin(report);
        break;
    }
    tool_flush();
}

void bench_report_add(bench_report_t *report, const bench_row_t *row)
{
    switch (report->options->format) {
    case BENCH_FORMAT_TABLE:
        bench_table_add(report, row);
        break;
    case BENCH_FORMAT_CSV:
        bench_csv_add(report, row);
        break;
    case BENCH_FORMAT_JSON:
        bench_json_add(report, row);
        break;
    }
    tool_flush();
}

void bench_report_end(bench_report_t *report)
{
    bench_progress_clear();
    if (report->options->format == BENCH_FORMAT_JSON) {
        json_dumpf(report->document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
        putchar('\n');
        json_decref(report->document);
    }
}
