/* Collective operations that check their results. */
#include "torture.h"

#include <stdlib.h>
#include <string.h>

void move_collectively(MPI_Comm comm, int size, int id)
{
    int      me, n, root, members[MAX_RANKS];
    buffer_t out, in;

    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &n);
    MPI_Allgather(&rank, 1, MPI_INT, members, 1, MPI_INT, comm);
    root = draw(id, n);

    in = (me == root) ? filled(size, id) : blank(size);
    MPI_Bcast(in.data, size, MPI_BYTE, root, comm);
    consume(in, size, members[root], id);

    out = blank(n * size);
    in  = blank(n * size);
    for (int i = 0; i < n; i++) {
        fill(out.data + i * size, size, rank, id + i);
    }
    MPI_Alltoall(out.data, size, MPI_BYTE, in.data, size, MPI_BYTE, comm);
    for (int i = 0; i < n; i++) {
        verify(in.data + i * size, size, members[i], id + me);
    }
    MPI_Allgather(out.data + me * size, size, MPI_BYTE, in.data, size, MPI_BYTE, comm);
    for (int i = 0; i < n; i++) {
        verify(in.data + i * size, size, members[i], id + i);
    }
    MPI_Scatter(out.data, size, MPI_BYTE, in.data, size, MPI_BYTE, root, comm);
    verify(in.data, size, members[root], id + me);
    MPI_Gather(out.data, size, MPI_BYTE, in.data, size, MPI_BYTE, root, comm);
    for (int i = 0; me == root && i < n; i++) {
        verify(in.data + i * size, size, members[i], id);
    }
    release(out);
    release(in);
}

void reduce_collectively(MPI_Comm comm, int count, int id)
{
    int64_t    *terms = malloc(3 * count * sizeof(*terms)), *sums = terms + count;
    int64_t    *maxima = sums + count;
    MPI_Request request;
    int         me, n;

    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &n);
    for (int i = 0; i < count; i++) {
        terms[i] = (int64_t)(me + 1) * (id + i);
    }
    MPI_Iallreduce(terms, maxima, count, MPI_INT64_T, MPI_MAX, comm, &request);
    MPI_Allreduce(terms, sums, count, MPI_INT64_T, MPI_SUM, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) {
        CHECK(sums[i] == (int64_t)n * (n + 1) / 2 * (id + i));
        CHECK(maxima[i] == (int64_t)n * (id + i));
    }
    MPI_Reduce(terms, maxima, count, MPI_INT64_T, MPI_SUM, n - 1, comm);
    CHECK(me != n - 1 || memcmp(maxima, sums, count * sizeof(*sums)) == 0);
    free(terms);
}
