/* The measurements of `scale` that need MPI.
 *
 *     scale_mpi alltoall|collectives
 *
 * Rank 0 prints lines of "name value". A wrong answer aborts the job. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, ranks;

static void require(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "rank %d: %s\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void report(const char *name, double value)
{
    if (rank == 0) {
        printf("%s %f\n", name, value);
        fflush(stdout);
    }
}

static unsigned element(int from, int to, int index)
{
    return ((unsigned)from * 1009 + to) * 1000003 + index;
}

static void exchange(int count)
{
    unsigned *out = malloc(sizeof(*out) * count * ranks);
    unsigned *in  = calloc((size_t)count * ranks, sizeof(*in));

    require((out != NULL) && (in != NULL), "out of memory");
    for (int i = 0; i < count * ranks; ++i) {
        out[i] = element(rank, i / count, i % count);
    }
    MPI_Alltoall(out, count, MPI_UNSIGNED, in, count, MPI_UNSIGNED, MPI_COMM_WORLD);
    for (int i = 0; i < count * ranks; ++i) {
        require(in[i] == element(i / count, rank, i % count), "all-to-all gave a wrong element");
    }
    free(out);
    free(in);
}

/* The time includes making every connection. */
static void run_alltoall(void)
{
    double start = MPI_Wtime();

    exchange(2);
    exchange(256);
    exchange(10 * 1024);
    MPI_Barrier(MPI_COMM_WORLD);
    report("s", MPI_Wtime() - start);
}

/* Each round's sum also tells every rank whether rank 0 has had enough. */
static void run_collectives(void)
{
    double start  = 0;
    int    rounds = -2, sums[2] = {0};

    for (; sums[1] == 0; ++rounds) {
        int terms[2];

        start    = (rounds <= 0) ? MPI_Wtime() : start;
        terms[0] = rank + rounds;
        terms[1] = (rank == 0) && (rounds >= 4) && (MPI_Wtime() - start > 0.3);
        MPI_Allreduce(terms, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        require(sums[0] == ranks * (ranks - 1) / 2 + ranks * rounds, "allreduce gave a wrong sum");
    }
    report("us", (MPI_Wtime() - start) * 1e6 / rounds);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if ((argc == 2) && (strcmp(argv[1], "alltoall") == 0)) {
        run_alltoall();
    } else {
        require((argc == 2) && (strcmp(argv[1], "collectives") == 0),
                "usage: scale_mpi alltoall|collectives");
        run_collectives();
    }
    MPI_Finalize();
    return 0;
}
