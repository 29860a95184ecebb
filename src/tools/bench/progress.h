/* Shows on standard error how far a run has come: as one line that is redrawn on a terminal, and
 * otherwise as a line whenever nothing has been written for a while. */

#ifndef TOOLS_BENCH_PROGRESS_H
#define TOOLS_BENCH_PROGRESS_H

#include <stdint.h>

/* Until this is called, the others do nothing. The state is shared with later children. */
void bench_progress_enable(unsigned num_steps);

/* Names what the coming steps belong to. */
void bench_progress_label(const char *transport, const char *test, const char *library);

/* The share of the current step that is done; 1 moves on to the next. */
void bench_progress_show(uint64_t size, double share);

/* Makes way for other output. */
void bench_progress_clear(void);

#endif
