/* `weft bench`, under its two names. */

#ifndef TOOLS_BENCH_BENCH_H
#define TOOLS_BENCH_BENCH_H

/* Takes the command line from its own name on, and returns the exit status. */
int tool_bench(int argc, char **argv);

#endif
