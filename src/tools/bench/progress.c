/* Progress output. It is written between batches, never while the clock runs, and by one process at
 * a time. */

#include "progress.h"

#include <tools/tool.h>
#include <ucs/time/time.h>

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define BENCH_PROGRESS_SILENCE_NSEC 2000000000ull

static struct {
    unsigned num_steps, step;
    int      is_terminal;
    uint64_t last_output;
    char     label[48];
} * bench_progress;

void bench_progress_enable(unsigned num_steps)
{
    bench_progress              = tool_share(sizeof(*bench_progress));
    bench_progress->num_steps   = num_steps;
    bench_progress->is_terminal = isatty(STDERR_FILENO);
    bench_progress->last_output = ucs_time_now();
}

void bench_progress_label(const char *transport, const char *test, const char *library)
{
    if (bench_progress != NULL) {
        snprintf(bench_progress->label, sizeof(bench_progress->label), "%s, %s, %s", library,
                 transport, test);
    }
}

void bench_progress_show(uint64_t size, double share)
{
    int is_terminal;

    if (bench_progress == NULL) {
        return;
    }

    is_terminal = bench_progress->is_terminal;
    if (is_terminal ||
        ((ucs_time_now() - bench_progress->last_output) > BENCH_PROGRESS_SILENCE_NSEC)) {
        fprintf(stderr, "[%3.0f%%] %s, %" PRIu64 " bytes%s",
                100 * (bench_progress->step + share) / bench_progress->num_steps,
                bench_progress->label, size, is_terminal ? "\033[K\r" : "\n");
        bench_progress->last_output = ucs_time_now();
    }
    bench_progress->step += (share >= 1);
}

void bench_progress_clear(void)
{
    if (bench_progress == NULL) {
        return;
    }

    if (bench_progress->is_terminal) {
        fputs("\033[K", stderr);
    }
    bench_progress->last_output = ucs_time_now();
}
