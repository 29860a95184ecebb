/* The socket on which the two sides of a benchmark agree what to do next, apart from the library
 * under test. Its closing is also how one side learns that the other has died. */

#ifndef TOOLS_BENCH_CONTROL_H
#define TOOLS_BENCH_CONTROL_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    BENCH_OP_HELLO = 1, /* protocol magic, number of libraries */
    BENCH_OP_SESSION,   /* test, library: start a process */
    BENCH_OP_CASE,      /* size, window: allocate buffers */
    BENCH_OP_BATCH,     /* iterations, whether each has buffers of its own */
    BENCH_OP_SYNC,      /* this side has reached a barrier */
    BENCH_OP_BLOB,      /* length of the bytes that follow, a memory address */
    BENCH_OP_END        /* ends the innermost case, session or connection */
} bench_op_t;

/* On the wire, three little-endian words. */
typedef struct {
    uint64_t op;
    uint64_t args[2];
} bench_message_t;

typedef struct {
    int         fd;
    const char *peer; /* "the server" or "the client"; NULL for a process of this same command */
} bench_control_t;

void bench_control_pair(bench_control_t ends[2]);

/* Waits a few seconds for a server that has yet to start; returns how many libraries it offers. */
unsigned bench_control_connect(bench_control_t *control, const char *host, unsigned port,
                               int family);

/* Waits for a client, and turns away whatever else connects. */
void bench_control_accept(bench_control_t *control, unsigned port, unsigned num_libraries);

void bench_control_send(bench_control_t *control, bench_op_t op, uint64_t arg0, uint64_t arg1);

/* Blocks for a message of the given kind. Returns 0 if BENCH_OP_END came instead. */
int bench_control_next(bench_control_t *control, bench_op_t op, bench_message_t *message);

/* Like bench_control_next(), where BENCH_OP_END is not allowed. */
bench_message_t bench_control_expect(bench_control_t *control, bench_op_t op);

/* Trades a blob and *address for the peer's. The caller frees the result. */
void *bench_control_swap(bench_control_t *control, const void *blob, size_t length,
                         uint64_t *address);

/* Neither blocks. A closed socket counts as readable. */
int  bench_control_is_readable(const bench_control_t *control);
void bench_control_check_alive(const bench_control_t *control);

/* Fails unless something that the peer sent is valid. */
void bench_control_require(const bench_control_t *control, int is_valid);

#endif
