/* What the parts of the MPI torture program share. main.c describes the program. */
#ifndef TORTURE_H
#define TORTURE_H

#include <mpi.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array)     ((int)(sizeof(array) / sizeof((array)[0])))
#define CHECK(condition) require(condition, "%s:%d: %s", __FILE_NAME__, __LINE__, #condition)

enum { KIB = 1024, MIB = 1024 * KIB, MAX_RANKS = 4, THREADS = 4 };
enum { GUARD = 64, BLANK = 0xa5 };

/* Sizes on both sides of any likely eager limit. */
static const int spread[] = {0, 1, 100, 4 * KIB + 1, 20 * KIB, 100 * KIB, MIB + 3};

/* ---- Running cases ---- */

typedef struct {
    const char *name;
    void (*run)(void);
} case_t;

/* Each ends with an entry that has no name. */
extern const case_t p2p_cases[], thread_cases[], local_cases[];

extern int          rank, ranks, left, right;
extern MPI_Comm     world;   /* carries the messages under test */
extern MPI_Comm     control; /* carries the steps between them */
extern uint64_t     case_seed;
extern atomic_llong crossed;

__attribute__((format(printf, 2, 3))) void require(int condition, const char *format, ...);

/* A case's data depends on the seed and its name only, so it can be repeated alone. */
int case_begin(const char *name);

void case_end(void);

/* ---- Data ---- */

typedef struct {
    uint8_t *block, *data;
    int      size;
} buffer_t;

uint64_t mix(uint64_t x);

/* A number below the limit, the same on every rank. */
int draw(int id, int limit);

int      mixed_size(int id);
void     fill(uint8_t *data, int size, int source, int id);
void     verify(const uint8_t *data, int size, int source, int id);
void     verify_blank(const uint8_t *data, int size);
buffer_t blank(int size);
buffer_t filled(int size, int id);
void     release(buffer_t buffer);

/* Checks that the buffer holds this message and nothing more, and releases it. */
void consume(buffer_t buffer, int size, int source, int id);

/* Blocks of bytes, each followed by a gap. Block sizes divide STRIDE_UNIT. */
enum { STRIDE_UNIT = 3 * 1000 };
typedef struct {
    int block, gap;
} layout_t;

int          layout_extent(layout_t layout, int size);
MPI_Datatype layout_type(layout_t layout, int size);
void         layout_fill(uint8_t *data, layout_t layout, int size, int id);
void         layout_verify(const uint8_t *data, layout_t layout, int size, int source, int id);

/* ---- Transfers ---- */

typedef struct {
    buffer_t    buffer;
    MPI_Request request;
} transfer_t;

transfer_t start_send(int size, int id, int to, int tag);
transfer_t start_recv(int room, int from, int tag);
void       check_status(MPI_Status *status, int size, int source, int tag);
void       finish_send(transfer_t send);
void       finish_recv(transfer_t recv, int size, int id, int source, int tag);
void       finish_sends(transfer_t *sends, int count);
void       blocking_send(int size, int id, int to, int tag);
void       blocking_recv(int size, int id, int source, int tag);

/* Returns once the right neighbour has posted its receives. */
void await_posted(void);

/* Returns once the left neighbour's sends, which the token follows, have arrived. */
void await_queued(void);

void move_collectively(MPI_Comm comm, int size, int id);
void reduce_collectively(MPI_Comm comm, int count, int id);

/* ---- Windows ---- */

typedef enum { CREATED, ALLOCATED, DYNAMIC } flavor_t;
typedef enum { FENCE, LOCK } sync_t;
enum { WINDOW_SIZE = 3 * MIB, TICKETS = 40 };

typedef struct {
    MPI_Win  win;
    flavor_t flavor;
    sync_t   sync;
    uint8_t *memory;
    MPI_Aint base[MAX_RANKS]; /* the displacement of each rank's memory */
} window_t;

void     epoch_begin(window_t *w, int target);
void     epoch_end(window_t *w, int target);
window_t window_open(flavor_t flavor, sync_t sync);
void     window_close(window_t *w);
void     take_tickets(window_t *w, int64_t *tickets);

/* Each number up to the counter's final value was handed out exactly once. */
void check_tickets(window_t *w, const int64_t *tickets, int count);

void run_rma_cases(void);

#endif
