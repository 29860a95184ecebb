/* A self-checking MPI program for 2 to 4 ranks.
 *
 *     mpi_torture SEED [-]NAME...
 *
 * A NAME is a section (p2p, rma, threads, local), a case, or a shell pattern over case names; a
 * leading minus leaves it out. Rank 0 names each case as it starts, and ends with "ok", the number
 * of cases and the bytes that were verified after crossing between ranks.
 *
 * Most traffic goes round a ring, and no case relies on buffering. Round trips are few, because
 * with more ranks than cores each can cost a time slice. */
#include "torture.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int          rank, ranks, left, right;
MPI_Comm     world, control;
uint64_t     case_seed;
atomic_llong crossed;

static char     case_name[64] = "start";
static uint64_t seed;
static char   **choices;
static int      cases_run;

void require(int condition, const char *format, ...)
{
    char    text[200];
    va_list args;

    if (condition) {
        return;
    }
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    fprintf(stderr, "wrong: %s, rank %d: %s\n", case_name, rank, text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

/* The last choice that names the case, or a section above it, decides. */
static int is_chosen(const char *name)
{
    int chosen = 0;

    for (char **choice = choices; *choice != NULL; choice++) {
        const char *pattern = *choice + (**choice == '-');
        char        below[128];

        snprintf(below, sizeof(below), "%s.*", pattern);
        if (fnmatch(pattern, name, 0) == 0 || fnmatch(below, name, 0) == 0) {
            chosen = (**choice != '-');
        }
    }
    return chosen;
}

int case_begin(const char *name)
{
    if (!is_chosen(name)) {
        return 0;
    }
    snprintf(case_name, sizeof(case_name), "%s", name);
    for (case_seed = seed; *name != '\0'; name++) {
        case_seed = mix(case_seed + *name);
    }
    if (rank == 0) {
        printf("case %s\n", case_name);
        fflush(stdout);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &world);
    return 1;
}

void case_end(void)
{
    MPI_Barrier(control);
    MPI_Comm_free(&world);
    cases_run++;
}

static void run_cases(const case_t *cases)
{
    for (const case_t *c = cases; c->name != NULL; c++) {
        if (case_begin(c->name)) {
            c->run();
            case_end();
        }
    }
}

int main(int argc, char **argv)
{
    int       wanted = MPI_THREAD_SINGLE, provided;
    long long bytes;

    if (argc < 3) {
        fprintf(stderr, "usage: mpi_torture SEED [-]NAME...\n");
        return 2;
    }
    seed    = strtoull(argv[1], NULL, 0);
    choices = argv + 2;
    for (const case_t *c = thread_cases; c->name != NULL; c++) {
        if (is_chosen(c->name)) {
            wanted = MPI_THREAD_MULTIPLE;
        }
    }

    MPI_Init_thread(NULL, NULL, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(provided >= wanted);
    CHECK(ranks >= 2 && ranks <= MAX_RANKS);
    left  = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    MPI_Comm_dup(MPI_COMM_WORLD, &control);

    run_cases(p2p_cases);
    run_cases(thread_cases);
    run_cases(local_cases);
    run_rma_cases();
    CHECK(cases_run > 0);

    bytes = crossed;
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_LONG_LONG, MPI_SUM, control);
    if (rank == 0) {
        printf("case finalize\n");
        fflush(stdout);
    }
    MPI_Comm_free(&control);
    MPI_Finalize();
    if (rank == 0) {
        printf("ok %d cases %lld bytes\n", cases_run, bytes);
    }
    return 0;
}
