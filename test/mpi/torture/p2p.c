/* The point-to-point cases. */
#include "torture.h"

#include <stdlib.h>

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

const case_t p2p_cases[] = {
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
    {0},
};
