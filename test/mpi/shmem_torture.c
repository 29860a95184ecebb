/* A self-checking OpenSHMEM program for 2 to 4 PEs.
 *
 *     shmem_torture SEED [-CASE...]
 *
 * It runs every case but those named, and reports as mpi_torture does. */
#include <shmem.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array)     ((int)(sizeof(array) / sizeof((array)[0])))
#define CHECK(condition) require(condition, __LINE__, #condition)

enum { MIB = 1 << 20, HEAP_BYTES = 4 * MIB, STATIC_BYTES = MIB / 4, GUARD = 64, BLANK = 0xa5 };
enum { MAX_PES = 4, TICKETS = 40 };

static int         me, pes, left, right;
static uint64_t    seed;
static const char *case_name = "start";
static long        crossed;
static uint8_t    *heap, statics[STATIC_BYTES + 2 * GUARD], local[HEAP_BYTES + GUARD];

static void require(int condition, int line, const char *text)
{
    if (!condition) {
        fprintf(stderr, "wrong: %s, PE %d: line %d: %s\n", case_name, me, line, text);
        shmem_global_exit(1);
    }
}

static uint8_t pattern(int source, int id, int at)
{
    uint64_t x = (seed + ((uint64_t)id * MAX_PES + source) * 0x100000001 + at) * 0x9e3779b97f4a7c15;

    return ((x ^ (x >> 31)) * 0xbf58476d1ce4e5b9) >> 56;
}

static void fill(uint8_t *data, int size, int id)
{
    for (int at = 0; at < size; at++) {
        data[at] = pattern(me, id, at);
    }
}

/* The data is the source's, and the guard after it is untouched. */
static void verify(const uint8_t *data, int size, int source, int id)
{
    for (int at = 0; at < size + GUARD; at++) {
        CHECK(data[at] == (at < size ? pattern(source, id, at) : BLANK));
    }
    crossed += size;
}

/* Writes to the right neighbour, then reads what the left one was given. */
static void put_and_get(uint8_t *symmetric, int size, int blocking)
{
    uint8_t *remote = symmetric + pattern(0, size, 0) % 16;

    memset(remote, BLANK, size + GUARD);
    fill(local, size, size);
    shmem_barrier_all();
    if (blocking) {
        shmem_putmem(remote, local, size, right);
    } else {
        shmem_putmem_nbi(remote, local, size, right);
        shmem_quiet();
    }
    memset(local, BLANK, size + GUARD);
    shmem_barrier_all();
    verify(remote, size, left, size);
    if (blocking) {
        shmem_getmem(local, remote, size, left);
    } else {
        shmem_getmem_nbi(local, remote, size, left);
        shmem_quiet();
    }
    verify(local, size, (left + pes - 1) % pes, size);
    shmem_barrier_all();
}

static void sweep(uint8_t *symmetric, int limit)
{
    for (int power = 1; power <= limit; power *= 4) {
        put_and_get(symmetric, power + 1, 1);
        put_and_get(symmetric, power, 0);
    }
}

static void case_heap(void)
{
    sweep(heap, HEAP_BYTES);
}

static void case_static(void)
{
    sweep(statics, STATIC_BYTES);
}

static void case_strided(void)
{
    enum { N = 50 };
    long *cells = (long *)heap, values[N], back[2 * N] = {0};

    memset(cells, 0, 3 * N * sizeof(*cells));
    for (int i = 0; i < N; i++) {
        values[i] = 1000 * (me + 1) + i;
    }
    shmem_barrier_all();
    shmem_long_iput(cells, values, 3, 1, N, right);
    shmem_barrier_all();
    shmem_long_iget(back, cells, 2, 3, N, right);
    for (int i = 0; i < N; i++) {
        CHECK(cells[3 * i] == 1000 * (left + 1) + i && !cells[3 * i + 1] && !cells[3 * i + 2]);
        CHECK(back[2 * i] == values[i] && !back[2 * i + 1]);
    }
}

/* A flag written after a fence, by a put or an atomic, never arrives before the data. */
static void case_fence(void)
{
    static long flag;
    long        round = 0;

    for (int size = 8; size <= 2 * MIB; size *= 8) {
        for (int atomic = 0; atomic < 2; atomic++) {
            memset(heap, BLANK, size + GUARD);
            fill(local, size, ++round);
            shmem_barrier_all();
            shmem_putmem_nbi(heap, local, size, right);
            shmem_fence();
            if (atomic) {
                shmem_long_atomic_inc(&flag, right);
            } else {
                shmem_long_p(&flag, round, right);
            }
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
            verify(heap, size, left, round);
            shmem_barrier_all();
        }
    }
}

static void case_atomics(void)
{
    const long     big    = 1L << 40;
    long          *wide   = (long *)heap;
    int           *narrow = (int *)(wide + 1);
    unsigned long *bits   = (unsigned long *)(wide + 2);

    *wide     = big;
    narrow[0] = -1;
    narrow[1] = 77;
    *bits     = 0xff00;
    shmem_barrier_all();
    CHECK(shmem_long_atomic_fetch_add(wide, big, right) == big);
    CHECK(shmem_long_atomic_compare_swap(wide, 0, 1, right) == 2 * big);
    CHECK(shmem_long_atomic_compare_swap(wide, 2 * big, -big, right) == 2 * big);
    CHECK(shmem_long_atomic_swap(wide, me, right) == -big);
    CHECK(shmem_int_atomic_fetch_add(narrow, 3, right) == -1);
    CHECK(shmem_int_atomic_swap(narrow, me, right) == 2);
    CHECK(shmem_ulong_atomic_fetch_and(bits, 0x0ff0, right) == 0xff00);
    CHECK(shmem_ulong_atomic_fetch_or(bits, 0x0110, right) == 0x0f00);
    CHECK(shmem_ulong_atomic_fetch_xor(bits, 0x0101, right) == 0x0f10);
    shmem_barrier_all();
    CHECK(*wide == left && narrow[0] == left && narrow[1] == 77 && *bits == 0x0e11);
}

static void case_compare_swap32(void)
{
    int *cells = (int *)heap;

    cells[0] = -1;
    cells[1] = 77;
    shmem_barrier_all();
    CHECK(shmem_int_atomic_compare_swap(cells, 0, 1, right) == -1);
    CHECK(shmem_int_atomic_compare_swap(cells, -1, me, right) == -1);
    shmem_barrier_all();
    CHECK(cells[0] == left && cells[1] == 77);
}

/* Every PE draws from one counter, and marks the number it got. */
static void case_counter(void)
{
    long *counter = (long *)heap;
    int  *marks   = (int *)(counter + 1);

    memset(heap, 0, sizeof(*counter) + MAX_PES * TICKETS * sizeof(*marks));
    shmem_barrier_all();
    for (int i = 0; i < TICKETS; i++) {
        long ticket = shmem_long_atomic_fetch_inc(counter, 0);

        CHECK(ticket >= 0 && ticket < pes * TICKETS);
        shmem_int_atomic_inc(&marks[ticket], 0);
    }
    shmem_barrier_all();
    for (int i = 0; me == 0 && i < pes * TICKETS; i++) {
        CHECK(marks[i] == 1 && *counter == pes * TICKETS);
    }
}

static void case_lock(void)
{
    static long lock, total;

    for (int i = 0; i < 10; i++) {
        shmem_set_lock(&lock);
        shmem_long_p(&total, shmem_long_g(&total, 0) + 1, 0);
        shmem_quiet();
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(me != 0 || total == 10 * pes);
}

/* shmem_ptr may decline, but a pointer that it gives must show the neighbour's memory. */
static void case_pointer(void)
{
    const uint8_t *theirs = shmem_ptr(heap + 1, right);

    heap[1] = pattern(me, 0, 0);
    shmem_barrier_all();
    CHECK(theirs == NULL || *theirs == pattern(right, 0, 0));
}

static void case_collectives(void)
{
    enum { N = 3000 };
    static long syncs[3][SHMEM_SYNC_SIZE], work[N], terms[N], sums[N], copy[N], all[MAX_PES * N];

    for (int i = 0; i < 3 * SHMEM_SYNC_SIZE; i++) {
        syncs[i % 3][i / 3] = SHMEM_SYNC_VALUE;
    }
    for (int i = 0; i < N; i++) {
        terms[i] = (me + 1) * i;
    }
    shmem_barrier_all();
    shmem_long_sum_to_all(sums, terms, N, 0, 0, pes, work, syncs[0]);
    shmem_broadcast64(copy, terms, N, 1, 0, 0, pes, syncs[1]);
    shmem_fcollect64(all, terms, N, 0, 0, pes, syncs[2]);
    for (int i = 0; i < N; i++) {
        CHECK(sums[i] == pes * (pes + 1) / 2 * i && (me == 1 || copy[i] == 2 * i));
    }
    for (int i = 0; i < pes * N; i++) {
        CHECK(all[i] == (i / N + 1) * (i % N));
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    {"heap", case_heap},       {"static", case_static},
    {"strided", case_strided}, {"fence", case_fence},
    {"atomics", case_atomics}, {"compare_swap32", case_compare_swap32},
    {"counter", case_counter}, {"lock", case_lock},
    {"pointer", case_pointer}, {"collectives", case_collectives},
};

static void announce(const char *name)
{
    case_name = name;
    if (me == 0) {
        printf("case %s\n", name);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    int cases_run = 0;

    if (argc < 2) {
        fprintf(stderr, "usage: shmem_torture SEED [-CASE...]\n");
        return 2;
    }
    seed = strtoull(argv[1], NULL, 0);
    shmem_init();
    me    = shmem_my_pe();
    pes   = shmem_n_pes();
    left  = (me + pes - 1) % pes;
    right = (me + 1) % pes;
    heap  = shmem_malloc(HEAP_BYTES + 2 * GUARD);
    CHECK(pes >= 2 && pes <= MAX_PES && heap != NULL);

    for (int i = 0; i < COUNT(cases); i++) {
        int chosen = 1;

        for (int arg = 2; arg < argc; arg++) {
            chosen &= argv[arg][0] != '-' || strcmp(argv[arg] + 1, cases[i].name) != 0;
        }
        if (chosen) {
            announce(cases[i].name);
            cases[i].run();
            shmem_barrier_all();
            cases_run++;
        }
    }
    CHECK(cases_run > 0);

    announce("finalize");
    shmem_free(heap);
    shmem_finalize();
    if (me == 0) {
        printf("ok %d cases %ld bytes\n", cases_run, crossed * pes);
    }
    return 0;
}
