/* Starts, places and reaps the benchmark's child processes. */

#include "process.h"

#include <tools/tool.h>

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void bench_process_pin(int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0) {
        tool_fail("cannot run on CPU %d: %m", cpu);
    }
}

pid_t bench_process_fork(int cpu)
{
    pid_t child = tool_fork();

    if (child > 0) {
        return child;
    }

    /* UCX logs to standard output, where it would spoil CSV and JSON. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (cpu >= 0) {
        bench_process_pin(cpu);
    }
    return 0;
}

void bench_process_join(const pid_t *children, unsigned count)
{
    int failed = 0, status;

    for (unsigned i = 0; i < count; ++i) {
        if (TEMP_FAILURE_RETRY(waitpid(children[i], &status, 0)) < 0) {
            tool_fail("cannot wait for process %d: %m", (int)children[i]);
        }
        if (WIFSIGNALED(status)) {
            fprintf(stderr, "%s: measuring process %d died: %s\n", tool_name, (int)children[i],
                    strsignal(WTERMSIG(status)));
        }
        failed |= (status != 0);
    }
    if (failed) {
        exit(TOOL_EXIT_FAILURE);
    }
}

/* The lowest CPU among the hardware threads of this CPU's core. */
static int bench_process_core(int cpu)
{
    const char *list =
        tool_read_line("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);

    return (*list != '\0') ? strtol(list, NULL, 10) : cpu;
}

/* The first allowed CPU on another core than `taken`; failing that its sibling, or itself. */
static int bench_process_choose(const cpu_set_t *allowed, int taken)
{
    int choice = taken;

    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, allowed) && (cpu != taken)) {
            if ((taken < 0) || (bench_process_core(cpu) != bench_process_core(taken))) {
                return cpu;
            }
            choice = cpu;
        }
    }
    return choice;
}

void bench_process_place(int cpus[2], int choose)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
        tool_fail("cannot list this process's CPUs (at most %d are supported): %m", CPU_SETSIZE);
    }

    for (int i = 0; i < 2; ++i) {
        if ((cpus[i] >= 0) && !CPU_ISSET(cpus[i], &allowed)) {
            tool_fail_usage("-c names CPU %d, which is not among the %d that this process may use",
                            cpus[i], CPU_COUNT(&allowed));
        }
        if ((cpus[i] < 0) && choose) {
            cpus[i] = bench_process_choose(&allowed, cpus[!i]);
        }
    }
}
