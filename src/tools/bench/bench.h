/* `weft bench`, under its two names. */

#ifndef TOOLS_BENCH_BENCH_H
#define TOOLS_BENCH_BENCH_H

/* Each takes the command line from its own name on, and returns the exit status. */
int tool_bench(int argc, char **argv);
int tool_perftest(int argc, char **argv);

#endif
