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
#include <fnmatch.h>
#include <mpi.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array)     ((int)(sizeof(array) / sizeof((array)[0])))
#define CHECK(condition) require(condition, "line %d: %s", __LINE__, #condition)

enum { KIB = 1024, MIB = 1024 * KIB, MAX_RANKS = 4, THREADS = 4 };
enum { GUARD = 64, BLANK = 0xa5 };

/* Sizes on both sides of any likely eager limit. */
static const int spread[] = {0, 1, 100, 4 * KIB + 1, 20 * KIB, 100 * KIB, MIB + 3};

static int          rank, ranks, left, right;
static MPI_Comm     world;   /* carries the messages under test */
static MPI_Comm     control; /* carries the steps between them */
static char         case_name[64] = "start";
static uint64_t     case_seed;
static atomic_llong crossed;

__attribute__((format(printf, 2, 3))) static void require(int condition, const char *format, ...)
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

/* ---- Seeded data ---- */

static uint64_t mix(uint64_t x)
{
    x = (x + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 31)) * 0xbf58476d1ce4e5b9;
    return x ^ (x >> 29);
}

/* A number below the limit, the same on every rank. */
static int draw(int id, int limit)
{
    return mix(case_seed ^ mix(id)) % limit;
}

static int mixed_size(int id)
{
    static const int limits[] = {8, 256, 256, 4 * KIB, 16 * KIB, 64 * KIB, 512 * KIB};

    return draw(id, limits[draw(~id, COUNT(limits))]);
}

static uint64_t pattern_key(int source, int id)
{
    return mix(case_seed + (uint64_t)id * MAX_RANKS + source);
}

static void fill(uint8_t *data, int size, int source, int id)
{
    uint64_t key = pattern_key(source, id), word;
    int      at;

    for (at = 0; at + 8 <= size; at += 8) {
        word = mix(key + at);
        memcpy(data + at, &word, 8);
    }
    word = mix(key + at);
    memcpy(data + at, &word, size - at);
}

static void verify(const uint8_t *data, int size, int source, int id)
{
    uint64_t key = pattern_key(source, id);

    for (int at = 0; at < size; at += 8) {
        uint64_t word = mix(key + at);

        if ((at + 8 <= size) ? memcmp(data + at, &word, 8) : memcmp(data + at, &word, size - at)) {
            require(0, "message %d from rank %d, %d bytes, differs near byte %d", id, source, size,
                    at);
        }
    }
    crossed += (source != rank) ? size : 0;
}

static void verify_blank(const uint8_t *data, int size)
{
    for (int at = 0; at < size; at++) {
        if (data[at] != BLANK) {
            require(0, "a byte outside the message was written");
        }
    }
}

/* ---- Buffers: at any alignment, between guards, and overwritten as soon as MPI lets go ---- */

typedef struct {
    uint8_t *block, *data;
    int      size;
} buffer_t;

static buffer_t blank(int size)
{
    buffer_t buffer = {.block = malloc(size + 3 * GUARD), .size = size};

    CHECK(buffer.block != NULL);
    memset(buffer.block, BLANK, size + 3 * GUARD);
    buffer.data = buffer.block + GUARD + draw(size + rank, 16);
    return buffer;
}

static buffer_t filled(int size, int id)
{
    buffer_t buffer = blank(size);

    fill(buffer.data, size, rank, id);
    return buffer;
}

static void release(buffer_t buffer)
{
    verify_blank(buffer.data - GUARD, GUARD);
    verify_blank(buffer.data + buffer.size, GUARD);
    explicit_bzero(buffer.data, buffer.size);
    free(buffer.block);
}

/* Checks that the buffer holds this message and nothing more, and releases it. */
static void consume(buffer_t buffer, int size, int source, int id)
{
    verify(buffer.data, size, source, id);
    verify_blank(buffer.data + size, buffer.size - size);
    release(buffer);
}

/* ---- Transfers ---- */

typedef struct {
    buffer_t    buffer;
    MPI_Request request;
} transfer_t;

static transfer_t start_send(int size, int id, int to, int tag)
{
    transfer_t send = {.buffer = filled(size, id)};

    MPI_Isend(send.buffer.data, size, MPI_BYTE, to, tag, world, &send.request);
    return send;
}

static transfer_t start_recv(int room, int from, int tag)
{
    transfer_t recv = {.buffer = blank(room)};

    MPI_Irecv(recv.buffer.data, room, MPI_BYTE, from, tag, world, &recv.request);
    return recv;
}

static void check_status(MPI_Status *status, int size, int source, int tag)
{
    int count;

    MPI_Get_count(status, MPI_BYTE, &count);
    require(count == size && status->MPI_SOURCE == source && status->MPI_TAG == tag,
            "got %d bytes from rank %d with tag %d, expected %d from %d with %d", count,
            status->MPI_SOURCE, status->MPI_TAG, size, source, tag);
}

static void finish_send(transfer_t send)
{
    MPI_Wait(&send.request, MPI_STATUS_IGNORE);
    release(send.buffer);
}

static void finish_recv(transfer_t recv, int size, int id, int source, int tag)
{
    MPI_Status status;

    MPI_Wait(&recv.request, &status);
    check_status(&status, size, source, tag);
    consume(recv.buffer, size, source, id);
}

static void finish_sends(transfer_t *sends, int count)
{
    for (int i = 0; i < count; i++) {
        finish_send(sends[i]);
    }
}

static void blocking_send(int size, int id, int to, int tag)
{
    buffer_t buffer = filled(size, id);

    MPI_Send(buffer.data, size, MPI_BYTE, to, tag, world);
    release(buffer);
}

static void blocking_recv(int size, int id, int source, int tag)
{
    buffer_t   buffer = blank(size);
    MPI_Status status;

    MPI_Recv(buffer.data, size, MPI_BYTE, source, tag, world, &status);
    check_status(&status, size, source, tag);
    consume(buffer, size, source, id);
}

static void pass_token(int to, int from)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, to, 0, NULL, 0, MPI_BYTE, from, 0, control, MPI_STATUS_IGNORE);
}

/* Returns once the right neighbour has posted its receives. */
static void await_posted(void)
{
    pass_token(left, right);
}

/* Returns once the left neighbour's sends, which the token follows, have arrived. */
static void await_queued(void)
{
    pass_token(right, left);
}

/* ---- p2p ---- */

static void for_each_size(void (*exchange)(int size, int id))
{
    int id = 0;

    for (int power = 1; power <= 16 * MIB; power *= 2) {
        exchange(power - 1, id++);
        exchange(power, id++);
        if (power < 16 * MIB) {
            exchange(power + 1, id++);
        }
        if (power < MIB) {
            exchange(power + draw(power, power), id++);
        }
    }
}

static void exchange_expected(int size, int id)
{
    transfer_t recv = start_recv(size + draw(id, 2) * 100, left, id);

    await_posted();
    blocking_send(size, id, right, id);
    finish_recv(recv, size, id, left, id);
}

static void exchange_unexpected(int size, int id)
{
    transfer_t send = start_send(size, id, right, id);

    await_queued();
    blocking_recv(size, id, left, id);
    finish_send(send);
}

static void p2p_expected(void)
{
    for_each_size(exchange_expected);
}

static void p2p_unexpected(void)
{
    for_each_size(exchange_unexpected);
}

/* Small messages do not overtake large ones, whether or not their receives came first. */
static void p2p_order(void)
{
    enum { N = 120 };
    transfer_t sends[N], recvs[N];

    for (int i = 0; i < N / 2; i++) {
        recvs[i] = start_recv(mixed_size(i), left, 7);
    }
    await_posted();
    for (int i = 0; i < N; i++) {
        sends[i] = start_send(mixed_size(i), i, right, 7);
    }
    await_queued();
    for (int i = N / 2; i < N; i++) {
        recvs[i] = start_recv(mixed_size(i), left, 7);
    }
    for (int i = 0; i < N; i++) {
        finish_recv(recvs[i], mixed_size(i), i, left, 7);
    }
    finish_sends(sends, N);
}

/* Deep queues, matched out of order, with tags up to the largest allowed. */
static void p2p_tags(void)
{
    enum { N = 1024 };
    static transfer_t sends[N], recvs[N];
    int               stride = 2 * draw(0, N / 2) + 1, *top, found;

    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &top, &found);
    for (int i = 0; i < N; i++) {
        int id = i * stride % N;

        if (i == N / 2) {
            await_posted();
            for (int j = 0; j < N; j++) {
                sends[j] = start_send(j, j, right, *top - j * (*top / N));
            }
            await_queued();
        }
        recvs[id] = start_recv(N, left, *top - id * (*top / N));
    }
    for (int id = 0; id < N; id++) {
        finish_recv(recvs[id], id, id, left, *top - id * (*top / N));
    }
    finish_sends(sends, N);
}

/* More small messages than any ring or socket holds, sent before a receive is posted. */
static void p2p_flood(void)
{
    enum { N = 5000 };
    static transfer_t sends[N];

    for (int i = 0; i < N; i++) {
        sends[i] = start_send(draw(i, 2 * KIB), i, right, 0);
    }
    await_queued();
    for (int i = 0; i < N; i++) {
        blocking_recv(draw(i, 2 * KIB), i, left, 0);
    }
    finish_sends(sends, N);
}

/* Exact and wildcard receives share one order, so receive i must take message i. */
static void match_in_order(int other_source, int queued_first)
{
    enum { N = 60 };
    transfer_t sends[N], recvs[N];

    for (int step = 0; step < 2; step++) {
        for (int i = 0; i < N; i++) {
            if (step == queued_first) {
                recvs[i] = start_recv(mixed_size(i), draw(N + i, 2) ? left : other_source,
                                      draw(2 * N + i, 2) ? i % 3 : MPI_ANY_TAG);
            } else {
                sends[i] = start_send(mixed_size(i), i, right, i % 3);
            }
        }
        (step == queued_first ? await_posted : await_queued)();
    }
    for (int i = 0; i < N; i++) {
        finish_recv(recvs[i], mixed_size(i), i, left, i % 3);
    }
    finish_sends(sends, N);
}

static void p2p_any_tag(void)
{
    match_in_order(left, 0);
    match_in_order(left, 1);
}

static void p2p_any_source_posted(void)
{
    match_in_order(MPI_ANY_SOURCE, 0);
}

static void p2p_any_source_queued(void)
{
    match_in_order(MPI_ANY_SOURCE, 1);
}

/* Everyone sends to everyone. Each sender's messages keep their order. */
static void p2p_any_source_all(void)
{
    enum { N = 20 };
    transfer_t sends[N * MAX_RANKS];
    int        next[MAX_RANKS] = {0};

    for (int i = 0; i < N * ranks; i++) {
        sends[i] = start_send(mixed_size(i / ranks), i / ranks, i % ranks, i / ranks);
    }
    for (int i = 0; i < N * ranks; i++) {
        buffer_t   buffer = blank(512 * KIB);
        MPI_Status status = {.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
        int        id;

        if (i % 2) {
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status);
        }
        MPI_Recv(buffer.data, buffer.size, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, world,
                 &status);
        CHECK(status.MPI_SOURCE >= 0 && status.MPI_SOURCE < ranks);
        id = next[status.MPI_SOURCE]++;
        check_status(&status, mixed_size(id), status.MPI_SOURCE, id);
        consume(buffer, mixed_size(id), status.MPI_SOURCE, id);
    }
    finish_sends(sends, N * ranks);
}

static void p2p_probe(void)
{
    for (int i = 0; i < COUNT(spread); i++) {
        transfer_t send = start_send(spread[i], i, right, i);
        MPI_Status status;
        int        found;

        MPI_Probe(left, MPI_ANY_TAG, world, &status);
        check_status(&status, spread[i], left, i);
        MPI_Iprobe(left, i, world, &found, &status);
        CHECK(found);
        check_status(&status, spread[i], left, i);
        blocking_recv(spread[i], i, left, i);
        MPI_Iprobe(left, i, world, &found, &status);
        CHECK(!found);
        finish_send(send);
    }
}

/* Two messages are claimed; a plain receive gets the third, and they are then taken backwards. */
static void p2p_mprobe(void)
{
    for (int i = 0; i < COUNT(spread); i++) {
        int         size = spread[i], found = 0;
        transfer_t  sends[3], second        = {.buffer = blank(size)};
        buffer_t    first = blank(size);
        MPI_Message claimed[2];
        MPI_Status  status;

        for (int id = 0; id < 3; id++) {
            sends[id] = start_send(size, id, right, i);
        }
        MPI_Mprobe(left, i, world, &claimed[0], &status);
        check_status(&status, size, left, i);
        while (!found) {
            MPI_Improbe(left, MPI_ANY_TAG, world, &found, &claimed[1], &status);
        }
        check_status(&status, size, left, i);
        blocking_recv(size, 2, left, i);
        MPI_Imrecv(second.buffer.data, size, MPI_BYTE, &claimed[1], &second.request);
        finish_recv(second, size, 1, left, i);
        MPI_Mrecv(first.data, size, MPI_BYTE, &claimed[0], &status);
        check_status(&status, size, left, i);
        consume(first, size, left, 0);
        finish_sends(sends, 3);
    }
}

/* A synchronous send stays pending after it has arrived and been probed, until it is received. */
static void p2p_ssend(void)
{
    for (int i = 0; i < COUNT(spread); i++) {
        transfer_t send = {.buffer = filled(spread[i], i)}, recv;
        int        done;

        MPI_Issend(send.buffer.data, spread[i], MPI_BYTE, right, i, world, &send.request);
        MPI_Probe(left, i, world, MPI_STATUS_IGNORE);
        await_posted();
        for (int poll = 0; poll < 3; poll++) {
            MPI_Test(&send.request, &done, MPI_STATUS_IGNORE);
            CHECK(!done);
        }
        await_queued();
        blocking_recv(spread[i], i, left, i);
        MPI_Wait(&send.request, MPI_STATUS_IGNORE);

        recv = start_recv(spread[i], left, i);
        await_posted();
        MPI_Ssend(send.buffer.data, spread[i], MPI_BYTE, right, i, world);
        release(send.buffer);
        finish_recv(recv, spread[i], i, left, i);
    }
}

static void p2p_bsend(void)
{
    int   room = 2 * MIB;
    void *pool = malloc(room);

    MPI_Buffer_attach(pool, room);
    for (int i = 0; i < COUNT(spread); i++) {
        buffer_t buffer = filled(spread[i], i);

        MPI_Bsend(buffer.data, spread[i], MPI_BYTE, right, i, world);
        release(buffer);
    }
    for (int i = COUNT(spread) - 1; i >= 0; i--) {
        blocking_recv(spread[i], i, left, i);
    }
    MPI_Buffer_detach(&pool, &room);
    free(pool);
}

static void p2p_persistent(void)
{
    for (int i = 0; i < COUNT(spread); i++) {
        buffer_t    out = blank(spread[i]), in = blank(spread[i]);
        MPI_Request requests[2];
        MPI_Status  statuses[2];

        MPI_Recv_init(in.data, in.size, MPI_BYTE, left, i, world, &requests[0]);
        (i % 2 ? MPI_Ssend_init : MPI_Send_init)(out.data, out.size, MPI_BYTE, right, i, world,
                                                 &requests[1]);
        for (int round = 0; round < 4; round++) {
            fill(out.data, out.size, rank, round);
            if (round % 2) {
                MPI_Start(&requests[1]);
                await_queued();
                MPI_Start(&requests[0]);
            } else {
                MPI_Startall(2, requests);
            }
            MPI_Waitall(2, requests, statuses);
            check_status(&statuses[0], in.size, left, i);
            verify(in.data, in.size, left, round);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        release(out);
        release(in);
    }
}

static int try_cancel(transfer_t *recv)
{
    MPI_Status status;
    int        cancelled;

    MPI_Cancel(&recv->request);
    MPI_Wait(&recv->request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

/* A cancelled receive takes nothing. One that is cancelled too late loses nothing. */
static void p2p_cancel(void)
{
    for (int i = 0; i < COUNT(spread); i++) {
        int        size   = spread[i];
        transfer_t doomed = start_recv(size, left, i), recv = start_recv(size, left, i), send;

        CHECK(try_cancel(&doomed));
        await_posted();
        send = start_send(size, i, right, i);
        await_queued();
        if (try_cancel(&recv)) {
            MPI_Recv(recv.buffer.data, size, MPI_BYTE, left, i, world, MPI_STATUS_IGNORE);
        }
        consume(recv.buffer, size, left, i);
        consume(doomed.buffer, 0, left, i);
        finish_send(send);
    }
}

/* The error is reported, nothing is written past the buffer, and the next message is whole. */
static void truncate_all(int queued_first)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    for (int i = 0; i < 3 * COUNT(spread); i++) {
        int        size = spread[i / 3] + 1, rooms[] = {0, size / 2, size - 1}, class;
        transfer_t send, recv;

        if (queued_first) {
            send = start_send(size, i, right, i);
            await_queued();
            recv = start_recv(rooms[i % 3], left, i);
        } else {
            recv = start_recv(rooms[i % 3], left, i);
            await_posted();
            send = start_send(size, i, right, i);
        }
        MPI_Error_class(MPI_Wait(&recv.request, MPI_STATUS_IGNORE), &class);
        require(class == MPI_ERR_TRUNCATE, "%d bytes into %d gave error class %d", size,
                recv.buffer.size, class);
        release(recv.buffer);
        CHECK(MPI_Wait(&send.request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        release(send.buffer);
        exchange_unexpected(size, i);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void p2p_truncate_posted(void)
{
    truncate_all(0);
}

static void p2p_truncate_queued(void)
{
    truncate_all(1);
}

/* Blocks of bytes, each followed by a gap. Block sizes divide STRIDE_UNIT. */
enum { STRIDE_UNIT = 3 * 1000 };
typedef struct {
    int block, gap;
} layout_t;

static int layout_extent(layout_t layout, int size)
{
    return size / layout.block * (layout.block + layout.gap);
}

static MPI_Datatype layout_type(layout_t layout, int size)
{
    MPI_Datatype type;

    MPI_Type_vector(size / layout.block, layout.block, layout.block + layout.gap, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void layout_fill(uint8_t *data, layout_t layout, int size, int id)
{
    buffer_t packed = filled(size, id);

    for (int at = 0; at < size; at += layout.block, data += layout.block + layout.gap) {
        memcpy(data, packed.data + at, layout.block);
    }
    release(packed);
}

static void layout_verify(const uint8_t *data, layout_t layout, int size, int source, int id)
{
    buffer_t packed = blank(size);

    for (int at = 0; at < size; at += layout.block, data += layout.block + layout.gap) {
        memcpy(packed.data + at, data, layout.block);
        verify_blank(data + layout.block, layout.gap);
    }
    consume(packed, size, source, id);
}

static void exchange_strided(layout_t from, layout_t to, int size, int id, int queued_first)
{
    buffer_t     out = blank(layout_extent(from, size)), in = blank(layout_extent(to, size));
    MPI_Datatype out_type = layout_type(from, size), in_type = layout_type(to, size);
    MPI_Request  request;

    layout_fill(out.data, from, size, id);
    if (queued_first) {
        MPI_Isend(out.data, 1, out_type, right, id, world, &request);
        await_queued();
        MPI_Recv(in.data, 1, in_type, left, id, world, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(in.data, 1, in_type, left, id, world, &request);
        await_posted();
        MPI_Send(out.data, 1, out_type, right, id, world);
    }
    MPI_Type_free(&out_type);
    MPI_Type_free(&in_type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    layout_verify(in.data, to, size, left, id);
    release(out);
    release(in);
}

static void p2p_strided(void)
{
    static const layout_t dense = {1, 0}, fine = {3, 2}, coarse = {1000, 24};
    const layout_t   pairs[][2] = {{fine, dense}, {dense, fine}, {coarse, fine}, {dense, coarse}};
    static const int units[]    = {1, 11, 400};
    int              id         = 0;

    for (int p = 0; p < COUNT(pairs); p++) {
        for (int u = 0; u < COUNT(units); u++) {
            exchange_strided(pairs[p][0], pairs[p][1], units[u] * STRIDE_UNIT, id++, 0);
            exchange_strided(pairs[p][0], pairs[p][1], units[u] * STRIDE_UNIT, id++, 1);
        }
    }
}

/* The same promises hold on a ring of one. */
static void p2p_self(void)
{
    int neighbours[] = {left, right};

    left = right = rank;
    for (int i = 0; i < COUNT(spread); i++) {
        exchange_expected(spread[i], i);
        exchange_unexpected(spread[i], i);
    }
    p2p_order();
    p2p_ssend();
    p2p_strided();
    left  = neighbours[0];
    right = neighbours[1];
}

static void move_collectively(MPI_Comm comm, int size, int id)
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

static void reduce_collectively(MPI_Comm comm, int count, int id)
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

static void p2p_collectives(void)
{
    MPI_Comm part;

    /* All but rank 0, in reverse. */
    MPI_Comm_split(world, rank == 0, -rank, &part);
    for (int i = 1; i < COUNT(spread); i++) {
        move_collectively(world, spread[i], 10 * i);
        reduce_collectively(world, spread[i] / 8 + 1, i);
        MPI_Barrier(world);
    }
    move_collectively(part, 70 * KIB, 0);
    reduce_collectively(part, 1000, 0);
    MPI_Comm_free(&part);
}

/* ---- rma ---- */

typedef enum { CREATED, ALLOCATED, DYNAMIC } flavor_t;
typedef enum { FENCE, LOCK } sync_t;
enum { WINDOW_SIZE = 3 * MIB };

typedef struct {
    MPI_Win  win;
    flavor_t flavor;
    sync_t   sync;
    uint8_t *memory;
    MPI_Aint base[MAX_RANKS]; /* the displacement of each rank's memory */
} window_t;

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

static void epoch_begin(window_t *w, int target)
{
    local_end(w);
    if (w->sync == LOCK) {
        MPI_Win_lock(MPI_LOCK_SHARED, target, 0, w->win);
    } else {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    }
}

static void epoch_end(window_t *w, int target)
{
    if (w->sync == LOCK) {
        MPI_Win_unlock(target, w->win);
    } else {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    }
    local_begin(w);
}

static window_t window_open(flavor_t flavor, sync_t sync)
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

static void window_close(window_t *w)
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

enum { TICKETS = 40 };

static void take_tickets(window_t *w, int64_t *tickets)
{
    static const int64_t one = 1;

    for (int i = 0; i < TICKETS; i++) {
        MPI_Fetch_and_op(&one, &tickets[i], MPI_INT64_T, 0, w->base[0], MPI_SUM, w->win);
        if (i % 4 == 3) {
            MPI_Win_flush(0, w->win);
        }
    }
}

/* Each number up to the counter's final value was handed out exactly once. */
static void check_tickets(window_t *w, const int64_t *tickets, int count)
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

/* ---- threads ---- */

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

/* ---- The MPI's own shared memory, which must stay usable beside UCX ---- */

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

/* ---- Choosing and running cases ---- */

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    {"p2p.expected", p2p_expected},
    {"p2p.unexpected", p2p_unexpected},
    {"p2p.order", p2p_order},
    {"p2p.tags", p2p_tags},
    {"p2p.flood", p2p_flood},
    {"p2p.any_tag", p2p_any_tag},
    {"p2p.any_source.posted", p2p_any_source_posted},
    {"p2p.any_source.queued", p2p_any_source_queued},
    {"p2p.any_source.all", p2p_any_source_all},
    {"p2p.probe", p2p_probe},
    {"p2p.mprobe", p2p_mprobe},
    {"p2p.ssend", p2p_ssend},
    {"p2p.bsend", p2p_bsend},
    {"p2p.persistent", p2p_persistent},
    {"p2p.cancel", p2p_cancel},
    {"p2p.truncate.posted", p2p_truncate_posted},
    {"p2p.truncate.queued", p2p_truncate_queued},
    {"p2p.strided", p2p_strided},
    {"p2p.self", p2p_self},
    {"p2p.collectives", p2p_collectives},
    {"threads.streams", threads_streams},
    {"threads.blocking", threads_blocking},
    {"threads.mprobe", threads_mprobe},
    {"threads.collectives", threads_collectives},
    {"threads.counter", threads_counter},
    {"local.window", local_window},
};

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

static uint64_t seed;
static char   **choices;
static int      cases_run;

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

/* A case's data depends on the seed and its name only, so it can be repeated alone. */
static int case_begin(const char *name)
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

static void case_end(void)
{
    MPI_Barrier(control);
    MPI_Comm_free(&world);
    cases_run++;
}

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
    for (int i = 0; i < COUNT(cases); i++) {
        if (strncmp(cases[i].name, "threads.", 8) == 0 && is_chosen(cases[i].name)) {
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

    for (int i = 0; i < COUNT(cases); i++) {
        if (case_begin(cases[i].name)) {
            cases[i].run();
            case_end();
        }
    }
    for (flavor_t flavor = CREATED; flavor <= DYNAMIC; flavor++) {
        run_window_cases(flavor, FENCE);
        run_window_cases(flavor, LOCK);
    }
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
