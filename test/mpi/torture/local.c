/* The MPI's own shared memory, which must stay usable beside UCX. */
#include "torture.h"

static void local_window(void)
{
    MPI_Comm node;
    MPI_Win  win;
    MPI_Aint size;
    int     *mine, *first, unit, first_rank = rank;

    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Bcast(&first_rank, 1, MPI_INT, 0, node);
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, node, &mine, &win);
    MPI_Win_shared_query(win, 0, &size, &unit, &first);
    MPI_Win_fence(0, win);
    *mine = 1000 + rank;
    MPI_Win_fence(0, win);
    CHECK(*first == 1000 + first_rank);
    MPI_Win_free(&win);
    MPI_Comm_free(&node);
}

const case_t local_cases[] = {
    {"local.window", local_window},
    {0},
};
