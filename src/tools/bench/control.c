/* The control socket: connecting to the peer, and the messages between the two sides. */

#include "control.h"

#include <tools/oob.h>
#include <tools/tool.h>

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* "weftbn", then a version, which changes with the messages or with the order of the tests. */
#define BENCH_CONTROL_MAGIC 0x00016e6274666577ull

enum {
    BENCH_CONTROL_MAX_BLOB       = 65536,
    BENCH_CONTROL_CLIENT_SECONDS = 8 /* a client's patience, to connect and again for the hello */
};

static UCS_F_NORETURN void bench_control_lost(const bench_control_t *control)
{
    if (control->peer == NULL) {
        exit(TOOL_EXIT_FAILURE); /* the other process, or the parent, reports the cause */
    }
    tool_fail("lost the connection to %s; see its output for the cause", control->peer);
}

static int bench_control_try_send(int fd, bench_op_t op, uint64_t arg0, uint64_t arg1)
{
    bench_message_t wire = {htole64(op), {htole64(arg0), htole64(arg1)}};

    return tool_oob_write(fd, &wire, sizeof(wire));
}

static int bench_control_try_receive(int fd, bench_message_t *message)
{
    bench_message_t wire;

    if (!tool_oob_read(fd, &wire, sizeof(wire))) {
        return 0;
    }
    *message = (bench_message_t){le64toh(wire.op), {le64toh(wire.args[0]), le64toh(wire.args[1])}};
    return 1;
}

void bench_control_require(const bench_control_t *control, int is_valid)
{
    if (!is_valid) {
        tool_fail("%s sent an invalid control message; run the same version of Weft on both sides",
                  control->peer ?: "the other process");
    }
}

void bench_control_send(bench_control_t *control, bench_op_t op, uint64_t arg0, uint64_t arg1)
{
    if (!bench_control_try_send(control->fd, op, arg0, arg1)) {
        bench_control_lost(control);
    }
}

int bench_control_next(bench_control_t *control, bench_op_t op, bench_message_t *message)
{
    if (!bench_control_try_receive(control->fd, message)) {
        bench_control_lost(control);
    }
    bench_control_require(control, (message->op == op) || (message->op == BENCH_OP_END));
    return message->op == op;
}

bench_message_t bench_control_expect(bench_control_t *control, bench_op_t op)
{
    bench_message_t message;

    bench_control_require(control, bench_control_next(control, op, &message));
    return message;
}

void *bench_control_swap(bench_control_t *control, const void *blob, size_t length,
                         uint64_t *address)
{
    /* Whatever its length: UCP takes addresses and keys without one, and trusts their contents. */
    void           *theirs = tool_alloc(BENCH_CONTROL_MAX_BLOB);
    bench_message_t header;

    bench_control_send(control, BENCH_OP_BLOB, length, *address);
    if (!tool_oob_write(control->fd, blob, length)) {
        bench_control_lost(control);
    }

    header = bench_control_expect(control, BENCH_OP_BLOB);
    bench_control_require(control, header.args[0] <= BENCH_CONTROL_MAX_BLOB);
    if (!tool_oob_read(control->fd, theirs, header.args[0])) {
        bench_control_lost(control);
    }
    *address = header.args[1];
    return theirs;
}

static int bench_control_poll(const bench_control_t *control, short events)
{
    return poll(&(struct pollfd){.fd = control->fd, .events = events}, 1, 0) > 0;
}

int bench_control_is_readable(const bench_control_t *control)
{
    return bench_control_poll(control, POLLIN);
}

void bench_control_check_alive(const bench_control_t *control)
{
    if (bench_control_poll(control, POLLRDHUP)) {
        bench_control_lost(control);
    }
}

void bench_control_pair(bench_control_t ends[2])
{
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) != 0) {
        tool_fail("cannot create a socket pair: %m");
    }
    ends[0] = (bench_control_t){.fd = fds[0]};
    ends[1] = (bench_control_t){.fd = fds[1]};
}

/* Trades this side's number of libraries for the peer's. Returns whether the peer's is valid. */
static int bench_control_hello(int fd, void *arg)
{
    unsigned       *num_libraries = arg;
    bench_message_t hello;

    if (!bench_control_try_send(fd, BENCH_OP_HELLO, BENCH_CONTROL_MAGIC, *num_libraries) ||
        !bench_control_try_receive(fd, &hello) || (hello.op != BENCH_OP_HELLO) ||
        (hello.args[0] != BENCH_CONTROL_MAGIC) || (hello.args[1] == 0)) {
        return 0;
    }

    *num_libraries = hello.args[1];
    return 1;
}

unsigned bench_control_connect(bench_control_t *control, const char *host, unsigned port,
                               int family)
{
    unsigned num_libraries = 1;
    int fd = tool_oob_connect(host, port, family, BENCH_CONTROL_CLIENT_SECONDS, bench_control_hello,
                              &num_libraries);

    if (fd == -EBADMSG) {
        tool_fail("what listens on %s port %u is not this version of 'weft bench'; both sides "
                  "must run it, as UCX's own ucx_perftest speaks another protocol",
                  host, port);
    }
    if (fd < 0) {
        tool_fail("cannot connect to %s port %u: %s; start 'weft bench --server -p %u' there", host,
                  port, strerror(-fd), port);
    }

    *control = (bench_control_t){.fd = fd, .peer = "the server"};
    return num_libraries;
}

void bench_control_accept(bench_control_t *control, unsigned port, unsigned num_libraries)
{
    *control =
        (bench_control_t){.fd   = tool_oob_serve(port, stdout, bench_control_hello, &num_libraries),
                          .peer = "the client"};
}
