/* The benchmark's child processes. A library is only ever loaded in a child, so that two libraries
 * with the same symbols can take turns, each from a fresh start. */

#ifndef TOOLS_BENCH_PROCESS_H
#define TOOLS_BENCH_PROCESS_H

#include <sys/types.h>

/* Like fork(). The child dies with its parent, and is pinned unless cpu is negative. */
pid_t bench_process_fork(int cpu);

/* Waits for the children, and ends this process if one failed. */
void bench_process_join(const pid_t *children, unsigned count);

/* Checks the CPUs that are given. With choose, fills in negative ones, on separate cores where
 * there are two. */
void bench_process_place(int cpus[2], int choose);

#endif
