/* Windows, and the one-sided cases. */
#include "torture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Between epochs a rank may touch its own memory; under LOCK it holds its own lock to do so. */
static void local_begin(window_t *w)
{
    if (w->sync == LOCK) {
        MPI_Barrier(control);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, w->win);
    }
}

static void local_end(window_t *w)
{
    if (w->sync == LOCK) {
        MPI_Win_unlock(rank, w->win);
        MPI_Barrier(control);
    }
}

void epoch_begin(window_t *w, int target)
{
    local_end(w);
    if (w->sync == LOCK) {
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, w->win);
    } else {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    }
}

void epoch_end(window_t *w, int target)
{
    if (w->sync == LOCK) {
        MPI_Win_unlock(target, w->win);
    } else {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    }
    local_begin(w);
}

window_t window_open(flavor_t flavor, sync_t sync)
{
    window_t w    = {.flavor = flavor, .sync = sync};
    MPI_Aint base = 0;

    if (flavor == ALLOCATED) {
        MPI_Win_allocate(WINDOW_SIZE, 1, MPI_INFO_NULL, world, &w.memory, &w.win);
    } else if (flavor == CREATED) {
        w.memory = malloc(WINDOW_SIZE);
        MPI_Win_create(w.memory, WINDOW_SIZE, 1, MPI_INFO_NULL, world, &w.win);
    } else {
        w.memory = malloc(WINDOW_SIZE);
        MPI_Win_create_dynamic(MPI_INFO_NULL, world, &w.win);
        MPI_Win_attach(w.win, w.memory, WINDOW_SIZE);
        MPI_Get_address(w.memory, &base);
    }
    MPI_Allgather(&base, 1, MPI_AINT, w.base, 1, MPI_AINT, control);
    local_begin(&w);
    memset(w.memory, BLANK, WINDOW_SIZE);
    return w;
}

void window_close(window_t *w)
{
    local_end(w);
    if (w->flavor == DYNAMIC) {
        MPI_Win_detach(w->win, w->memory);
    }
    MPI_Win_free(&w->win);
    if (w->flavor != ALLOCATED) {
        free(w->memory);
    }
}

/* Where piece i of `spread` lies in a window, with a guard before it. */
static int piece_offset(int i)
{
    return GUARD + draw(i, 16) + (i ? piece_offset(i - 1) + spread[i - 1] : 0);
}

static void rma_put(window_t *w)
{
    buffer_t out[COUNT(spread)];

    epoch_begin(w, right);
    for (int i = 0; i < COUNT(spread); i++) {
        out[i] = filled(spread[i], i);
        MPI_Put(out[i].data, spread[i], MPI_BYTE, right, w->base[right] + piece_offset(i),
                spread[i], MPI_BYTE, w->win);
    }
    epoch_end(w, right);
    for (int i = 0; i < COUNT(spread); i++) {
        verify(w->memory + piece_offset(i), spread[i], left, i);
        verify_blank(w->memory + piece_offset(i) - GUARD, GUARD);
        verify_blank(w->memory + piece_offset(i) + spread[i], GUARD);
        release(out[i]);
    }
}

static void rma_get(window_t *w)
{
    buffer_t in[COUNT(spread)];

    for (int i = 0; i < COUNT(spread); i++) {
        fill(w->memory + piece_offset(i), spread[i], rank, i);
    }
    epoch_begin(w, right);
    for (int i = 0; i < COUNT(spread); i++) {
        in[i] = blank(spread[i]);
        MPI_Get(in[i].data, spread[i], MPI_BYTE, right, w->base[right] + piece_offset(i), spread[i],
                MPI_BYTE, w->win);
    }
    epoch_end(w, right);
    for (int i = 0; i < COUNT(spread); i++) {
        consume(in[i], spread[i], right, i);
    }
}

static void rma_strided(window_t *w)
{
    const layout_t layout = {1000, 24};
    const int      size   = 40 * STRIDE_UNIT;
    MPI_Datatype   type   = layout_type(layout, size);
    buffer_t       out = filled(size, 0), in = blank(size);

    epoch_begin(w, right);
    MPI_Put(out.data, size, MPI_BYTE, right, w->base[right], 1, type, w->win);
    epoch_end(w, right);
    layout_verify(w->memory, layout, size, left, 0);
    epoch_begin(w, right);
    MPI_Get(in.data, size, MPI_BYTE, right, w->base[right], 1, type, w->win);
    epoch_end(w, right);
    consume(in, size, rank, 0);
    release(out);
    MPI_Type_free(&type);
}

/* Every rank adds to the same cells of rank 0: one cell, a few, then all. */
static void rma_accumulate(window_t *w)
{
    enum { N = 5000 };
    static const int counts[] = {1, 10, N};
    static int64_t   terms[N];
    int64_t         *cells = (int64_t *)w->memory;

    for (int i = 0; i < N; i++) {
        cells[i] = i;
        terms[i] = (rank + 1) * (i + (1LL << 33));
    }
    epoch_begin(w, 0);
    for (int i = 0; i < COUNT(counts); i++) {
        MPI_Accumulate(terms, counts[i], MPI_INT64_T, 0, w->base[0], counts[i], MPI_INT64_T,
                       MPI_SUM, w->win);
    }
    epoch_end(w, 0);
    for (int i = 0; rank == 0 && i < N; i++) {
        int times = 1 + (i < counts[0]) + (i < counts[1]);

        CHECK(cells[i] == i + times * ranks * (ranks + 1) / 2 * terms[i]);
    }
}

static void rma_fetch_op(window_t *w)
{
    const MPI_Op   ops[] = {MPI_SUM, MPI_REPLACE, MPI_NO_OP, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAX};
    const uint64_t a = mix(case_seed) >> 1, b = mix(a) >> 1;
    const uint32_t a32 = a & INT32_MAX, b32 = b & INT32_MAX;
    const uint64_t after64[] = {a + b, b, a, a & b, a | b, a ^ b, a > b ? a : b};
    const uint32_t after32[] = {
        a32 + b32, b32, a32, a32 & b32, a32 | b32, a32 ^ b32, a32 > b32 ? a32 : b32};
    uint64_t *cells64 = (uint64_t *)w->memory, old64[COUNT(ops)];
    uint32_t *cells32 = (uint32_t *)(w->memory + KIB), old32[COUNT(ops)];

    for (int i = 0; i < COUNT(ops); i++) {
        cells64[i] = a;
        cells32[i] = a32;
    }
    epoch_begin(w, right);
    for (int i = 0; i < COUNT(ops); i++) {
        MPI_Fetch_and_op(&b, &old64[i], MPI_UINT64_T, right, w->base[right] + 8 * i, ops[i],
                         w->win);
        MPI_Fetch_and_op(&b32, &old32[i], MPI_UINT32_T, right, w->base[right] + KIB + 4 * i, ops[i],
                         w->win);
    }
    epoch_end(w, right);
    for (int i = 0; i < COUNT(ops); i++) {
        CHECK(old64[i] == a && cells64[i] == after64[i]);
        CHECK(old32[i] == a32 && cells32[i] == after32[i]);
    }
}

/* All ranks race for one cell of each width. One wins, and the rest see the winner's mark. */
static void rma_compare_swap(window_t *w)
{
    const int64_t free64 = -1, mark64 = rank;
    const int32_t free32 = -1, mark32 = rank;
    int64_t       old64, mine[2], seen[MAX_RANKS][2];
    int32_t       old32;

    memset(w->memory, 0xff, 12);
    epoch_begin(w, 0);
    MPI_Compare_and_swap(&mark64, &free64, &old64, MPI_INT64_T, 0, w->base[0], w->win);
    MPI_Compare_and_swap(&mark32, &free32, &old32, MPI_INT32_T, 0, w->base[0] + 8, w->win);
    epoch_end(w, 0);
    mine[0] = old64;
    mine[1] = old32;
    MPI_Gather(mine, 2, MPI_INT64_T, seen, 2, MPI_INT64_T, 0, control);
    for (int width = 0; rank == 0 && width < 2; width++) {
        int64_t winner = width ? *(int32_t *)(w->memory + 8) : *(int64_t *)w->memory;

        CHECK(winner >= 0 && winner < ranks);
        for (int i = 0; i < ranks; i++) {
            CHECK(seen[i][width] == (i == winner ? -1 : winner));
        }
    }
    verify_blank(w->memory + 12, GUARD);
}

/* A finished MPI_Rput frees its buffer, and a flush makes the data visible. */
static void rma_requests(window_t *w)
{
    epoch_begin(w, right);
    for (int i = 1; i < COUNT(spread); i++) {
        transfer_t put = {.buffer = filled(spread[i], i)}, get = {.buffer = blank(spread[i])};

        MPI_Rput(put.buffer.data, spread[i], MPI_BYTE, right, w->base[right], spread[i], MPI_BYTE,
                 w->win, &put.request);
        finish_send(put);
        MPI_Win_flush(right, w->win);
        MPI_Rget(get.buffer.data, spread[i], MPI_BYTE, right, w->base[right], spread[i], MPI_BYTE,
                 w->win, &get.request);
        MPI_Wait(&get.request, MPI_STATUS_IGNORE);
        consume(get.buffer, spread[i], rank, i);
    }
    epoch_end(w, right);
}

void take_tickets(window_t *w, int64_t *tickets)
{
    static const int64_t one = 1;

    for (int i = 0; i < TICKETS; i++) {
        MPI_Fetch_and_op(&one, &tickets[i], MPI_INT64_T, 0, w->base[0], MPI_SUM, w->win);
        if (i % 4 == 3) {
            MPI_Win_flush(0, w->win);
        }
    }
}

void check_tickets(window_t *w, const int64_t *tickets, int count)
{
    int64_t all[MAX_RANKS * THREADS * TICKETS];
    char    taken[COUNT(all)] = {0};

    MPI_Allgather(tickets, count, MPI_INT64_T, all, count, MPI_INT64_T, control);
    for (int i = 0; i < ranks * count; i++) {
        CHECK(all[i] >= 0 && all[i] < ranks * count && !taken[all[i]]);
        taken[all[i]] = 1;
    }
    CHECK(rank != 0 || *(int64_t *)w->memory == ranks * count);
}

static void rma_counter(window_t *w)
{
    int64_t tickets[TICKETS];

    *(int64_t *)w->memory = 0;
    epoch_begin(w, 0);
    take_tickets(w, tickets);
    epoch_end(w, 0);
    check_tickets(w, tickets, TICKETS);
}

/* The same counter, kept with plain reads and writes under an exclusive lock. */
static void rma_mutex(window_t *w)
{
    int64_t tickets[10], next;

    *(int64_t *)w->memory = 0;
    local_end(w);
    for (int i = 0; i < COUNT(tickets); i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Get(&tickets[i], 1, MPI_INT64_T, 0, w->base[0], 1, MPI_INT64_T, w->win);
        MPI_Win_flush(0, w->win);
        next = tickets[i] + 1;
        MPI_Put(&next, 1, MPI_INT64_T, 0, w->base[0], 1, MPI_INT64_T, w->win);
        MPI_Win_unlock(0, w->win);
    }
    local_begin(w);
    check_tickets(w, tickets, COUNT(tickets));
}

/* Each runs as rma.FLAVOR.SYNC.NAME. */
static const struct {
    const char *name;
    void (*run)(window_t *);
    int needs_lock;
} window_cases[] = {
    {"put", rma_put, 0},           {"get", rma_get, 0},
    {"strided", rma_strided, 0},   {"accumulate", rma_accumulate, 0},
    {"fetch_op", rma_fetch_op, 0}, {"compare_swap", rma_compare_swap, 0},
    {"requests", rma_requests, 1}, {"counter", rma_counter, 1},
    {"mutex", rma_mutex, 1},
};

static void run_window_cases(flavor_t flavor, sync_t sync)
{
    static const char *flavors[] = {"created", "allocated", "dynamic"};
    char               name[64];

    for (int i = 0; i < COUNT(window_cases); i++) {
        snprintf(name, sizeof(name), "rma.%s.%s.%s", flavors[flavor],
                 sync == LOCK ? "lock" : "fence", window_cases[i].name);
        if ((sync == LOCK || !window_cases[i].needs_lock) && case_begin(name)) {
            window_t window = window_open(flavor, sync);

            window_cases[i].run(&window);
            window_close(&window);
            case_end();
        }
    }
}

void run_rma_cases(void)
{
    for (flavor_t flavor = CREATED; flavor <= DYNAMIC; flavor++) {
        run_window_cases(flavor, FENCE);
        run_window_cases(flavor, LOCK);
    }
}
