/* Sends and receives that check their data and status. */
#include "torture.h"

transfer_t start_send(int size, int id, int to, int tag)
{
    transfer_t send = {.buffer = filled(size, id)};

    MPI_Isend(send.buffer.data, size, MPI_BYTE, to, tag, world, &send.request);
    return send;
}

transfer_t start_recv(int room, int from, int tag)
{
    transfer_t recv = {.buffer = blank(room)};

    MPI_Irecv(recv.buffer.data, room, MPI_BYTE, from, tag, world, &recv.request);
    return recv;
}

void check_status(MPI_Status *status, int size, int source, int tag)
{
    int count;

    MPI_Get_count(status, MPI_BYTE, &count);
    require(count == size && status->MPI_SOURCE == source && status->MPI_TAG == tag,
            "got %d bytes from rank %d with tag %d, expected %d from %d with %d", count,
            status->MPI_SOURCE, status->MPI_TAG, size, source, tag);
}

void finish_send(transfer_t send)
{
    MPI_Wait(&send.request, MPI_STATUS_IGNORE);
    release(send.buffer);
}

void finish_recv(transfer_t recv, int size, int id, int source, int tag)
{
    MPI_Status status;

    MPI_Wait(&recv.request, &status);
    check_status(&status, size, source, tag);
    consume(recv.buffer, size, source, id);
}

void finish_sends(transfer_t *sends, int count)
{
    for (int i = 0; i < count; i++) {
        finish_send(sends[i]);
    }
}

void blocking_send(int size, int id, int to, int tag)
{
    buffer_t buffer = filled(size, id);

    MPI_Send(buffer.data, size, MPI_BYTE, to, tag, world);
    release(buffer);
}

void blocking_recv(int size, int id, int source, int tag)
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

void await_posted(void)
{
    pass_token(left, right);
}

void await_queued(void)
{
    pass_token(right, left);
}
