/* The cases that need MPI_THREAD_MULTIPLE. */
#include "torture.h"

#include <pthread.h>

typedef struct {
    pthread_t thread;
    int       index;
    void     *shared;
} worker_t;

static void run_threads(void *(*body)(void *), void *shared)
{
    worker_t workers[THREADS];

    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker_t){.index = i, .shared = shared};
        CHECK(pthread_create(&workers[i].thread, NULL, body, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
    }
}

static void *stream_body(void *arg)
{
    enum { ROUNDS = 10, N = 30 };
    int        tag = ((worker_t *)arg)->index;
    transfer_t sends[N], recvs[N];

    for (int round = 0; round < ROUNDS; round++) {
        int first = (tag * ROUNDS + round) * N;

        for (int i = 0; i < N; i++) {
            sends[i] = start_send(mixed_size(first + i), first + i, right, tag);
            recvs[i] = start_recv(mixed_size(first + i), left, tag);
        }
        for (int i = 0; i < N; i++) {
            finish_recv(recvs[i], mixed_size(first + i), first + i, left, tag);
        }
        finish_sends(sends, N);
    }
    return NULL;
}

/* Each thread has a tag of its own on one communicator. */
static void threads_streams(void)
{
    run_threads(stream_body, NULL);
}

static void *blocking_body(void *arg)
{
    int index = ((worker_t *)arg)->index, local = index / 2;

    for (int i = 0; i < 2 * COUNT(spread); i++) {
        if (index % 2) {
            blocking_send(spread[i / 2], i, local ? rank : right, local);
        } else {
            blocking_recv(spread[i / 2], i, local ? rank : left, local);
        }
    }
    return NULL;
}

/* A blocked thread does not stop the one that will release it, in this rank or another. */
static void threads_blocking(void)
{
    run_threads(blocking_body, NULL);
}

enum { CLAIMS = 25 };

static void *claim_body(void *arg)
{
    worker_t   *worker = arg;
    atomic_int *taken  = worker->shared;
    transfer_t  sends[CLAIMS];

    for (int i = 0; i < CLAIMS; i++) {
        int id = worker->index * CLAIMS + i;

        sends[i] = start_send(mixed_size(id), id, right, id);
    }
    for (int i = 0; i < CLAIMS; i++) {
        MPI_Message message;
        MPI_Status  status;
        buffer_t    buffer;
        int         id;

        MPI_Mprobe(left, MPI_ANY_TAG, world, &message, &status);
        id = status.MPI_TAG;
        CHECK(id >= 0 && id < THREADS * CLAIMS && taken[id]++ == 0);
        buffer = blank(mixed_size(id));
        MPI_Mrecv(buffer.data, buffer.size, MPI_BYTE, &message, &status);
        check_status(&status, buffer.size, left, id);
        consume(buffer, buffer.size, left, id);
    }
    finish_sends(sends, CLAIMS);
    return NULL;
}

/* Threads compete for the same messages, and each goes to exactly one. */
static void threads_mprobe(void)
{
    atomic_int taken[THREADS * CLAIMS] = {0};

    run_threads(claim_body, taken);
}

static void *collective_body(void *arg)
{
    worker_t *worker = arg;
    MPI_Comm  comm   = ((MPI_Comm *)worker->shared)[worker->index];

    move_collectively(comm, spread[2 + worker->index], 10 * worker->index);
    reduce_collectively(comm, spread[2 + worker->index], worker->index);
    return NULL;
}

static void threads_collectives(void)
{
    MPI_Comm comms[THREADS];

    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(world, &comms[i]);
    }
    run_threads(collective_body, comms);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&comms[i]);
    }
}

typedef struct {
    window_t window;
    int64_t  tickets[THREADS * TICKETS];
} counter_t;

static void *counter_body(void *arg)
{
    worker_t  *worker  = arg;
    counter_t *counter = worker->shared;

    take_tickets(&counter->window, counter->tickets + worker->index * TICKETS);
    return NULL;
}

static void threads_counter(void)
{
    counter_t counter = {.window = window_open(CREATED, LOCK)};

    *(int64_t *)counter.window.memory = 0;
    epoch_begin(&counter.window, 0);
    run_threads(counter_body, &counter);
    epoch_end(&counter.window, 0);
    check_tickets(&counter.window, counter.tickets, THREADS * TICKETS);
    window_close(&counter.window);
}

const case_t thread_cases[] = {
    {"threads.streams", threads_streams}, {"threads.blocking", threads_blocking},
    {"threads.mprobe", threads_mprobe},   {"threads.collectives", threads_collectives},
    {"threads.counter", threads_counter}, {0},
};
