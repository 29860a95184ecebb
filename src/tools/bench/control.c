/* The control socket: meeting the peer, and the messages between the two sides. */

#include "control.h"

#include <tools/tool.h>

#include <endian.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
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
    BENCH_CONTROL_HELLO_SECONDS  = 3,  /* a server's patience with a silent connection */
    BENCH_CONTROL_CLIENT_SECONDS = 8,  /* a client's, to connect and again to be greeted */
    BENCH_CONTROL_SILENT_SECONDS = 20, /* after which a host that does not answer is gone */
    BENCH_CONTROL_RETRIES        = 30,
    BENCH_CONTROL_RETRY_USEC     = 100000
};

static UCS_F_NORETURN void bench_control_lost(const bench_control_t *control)
{
    if (control->peer == NULL) {
        exit(TOOL_EXIT_FAILURE); /* the other process, or the parent, reports the cause */
    }
    tool_fail("lost the connection to %s; see its output for the cause", control->peer);
}

static int bench_control_try_write(int fd, const void *buffer, size_t length)
{
    return send(fd, buffer, length, MSG_NOSIGNAL) == (ssize_t)length;
}

static int bench_control_try_read(int fd, void *buffer, size_t length)
{
    /* Stopping and continuing the process cuts a read short. */
    for (ssize_t count; length > 0; length -= count, buffer = (char *)buffer + count) {
        count = TEMP_FAILURE_RETRY(recv(fd, buffer, length, 0));
        if (count <= 0) {
            return 0;
        }
    }
    return 1;
}

static int bench_control_try_send(int fd, bench_op_t op, uint64_t arg0, uint64_t arg1)
{
    bench_message_t wire = {htole64(op), {htole64(arg0), htole64(arg1)}};

    return bench_control_try_write(fd, &wire, sizeof(wire));
}

static int bench_control_try_receive(int fd, bench_message_t *message)
{
    bench_message_t wire;

    if (!bench_control_try_read(fd, &wire, sizeof(wire))) {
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
    if (!bench_control_try_write(control->fd, blob, length)) {
        bench_control_lost(control);
    }

    header = bench_control_expect(control, BENCH_OP_BLOB);
    bench_control_require(control, header.args[0] <= BENCH_CONTROL_MAX_BLOB);
    if (!bench_control_try_read(control->fd, theirs, header.args[0])) {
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

static void bench_control_set(int fd, int level, int option, int value)
{
    if (setsockopt(fd, level, option, &value, sizeof(value)) != 0) {
        tool_fail("cannot set option %d of the control socket: %m", option);
    }
}

/* Bounds connecting, reading and writing; 0 lifts the bound. */
static void bench_control_set_timeout(int fd, int seconds)
{
    struct timeval timeout = {.tv_sec = seconds};

    if ((setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) != 0) ||
        (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0)) {
        tool_fail("cannot set a timeout on the control socket: %m");
    }
}

/* Returns how many libraries the peer offers, or 0 if it does not speak this protocol. */
static unsigned bench_control_greet(int fd, unsigned num_libraries)
{
    bench_message_t hello;

    if (!bench_control_try_send(fd, BENCH_OP_HELLO, BENCH_CONTROL_MAGIC, num_libraries) ||
        !bench_control_try_receive(fd, &hello) || (hello.op != BENCH_OP_HELLO) ||
        (hello.args[0] != BENCH_CONTROL_MAGIC)) {
        return 0;
    }

    bench_control_set_timeout(fd, 0);
    bench_control_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    bench_control_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    bench_control_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, 5);
    bench_control_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    bench_control_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, BENCH_CONTROL_SILENT_SECONDS * 1000);
    return hello.args[1];
}

/* Returns a socket connected to one of the addresses, or the most telling error, negated. */
static int bench_control_dial(const struct addrinfo *addresses)
{
    int error = 0;

    for (const struct addrinfo *at = addresses; at != NULL; at = at->ai_next) {
        int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

        if (fd >= 0) {
            bench_control_set_timeout(fd, BENCH_CONTROL_CLIENT_SECONDS);
            if (connect(fd, at->ai_addr, at->ai_addrlen) == 0) {
                return fd;
            }
        }
        if (error != ECONNREFUSED) {
            error = (errno == EINPROGRESS) ? ETIMEDOUT : errno;
        }
        if (fd >= 0) {
            close(fd);
        }
    }
    return -error;
}

unsigned bench_control_connect(bench_control_t *control, const char *host, unsigned port,
                               int family)
{
    struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM}, *addresses;
    char            service[8];
    unsigned        num_libraries;
    int             error, fd;

    snprintf(service, sizeof(service), "%u", port);
    error = getaddrinfo(host, service, &hints, &addresses);
    if (error != 0) {
        tool_fail("cannot find the host '%s': %s", host, gai_strerror(error));
    }

    fd = bench_control_dial(addresses);
    for (int i = 0; (fd == -ECONNREFUSED) && (i < BENCH_CONTROL_RETRIES); ++i) {
        usleep(BENCH_CONTROL_RETRY_USEC);
        fd = bench_control_dial(addresses);
    }
    freeaddrinfo(addresses);
    if (fd < 0) {
        tool_fail("cannot connect to %s port %u: %s; start 'weft bench --server -p %u' there", host,
                  port, strerror(-fd), port);
    }

    num_libraries = bench_control_greet(fd, 1);
    if (num_libraries == 0) {
        tool_fail("what listens on %s port %u is not this version of 'weft bench'; both sides "
                  "must run it, as UCX's own ucx_perftest speaks another protocol",
                  host, port);
    }
    *control = (bench_control_t){.fd = fd, .peer = "the server"};
    return num_libraries;
}

/* Listens on every address: of both families, or of IPv4 where the kernel has no IPv6. */
static int bench_control_listen(unsigned port)
{
    struct sockaddr_in6 any6    = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_in  any4    = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr    *address = (struct sockaddr *)&any6;
    socklen_t           length  = sizeof(any6);
    int                 fd      = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0) {
        bench_control_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    } else {
        address = (struct sockaddr *)&any4;
        length  = sizeof(any4);
        fd      = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    }
    if (fd < 0) {
        tool_fail("cannot create a socket: %m");
    }

    bench_control_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if ((bind(fd, address, length) != 0) || (listen(fd, SOMAXCONN) != 0)) {
        tool_fail("cannot listen on port %u: %m; choose another with -p", port);
    }
    return fd;
}

void bench_control_accept(bench_control_t *control, unsigned port, unsigned num_libraries)
{
    int listener = bench_control_listen(port);

    printf("Waiting for a client on port %u\n", port);
    tool_flush();
    for (;;) {
        int fd = TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC));

        if (fd < 0) {
            tool_fail("cannot accept a connection on port %u: %m", port);
        }

        bench_control_set_timeout(fd, BENCH_CONTROL_HELLO_SECONDS);
        if (bench_control_greet(fd, num_libraries) > 0) {
            close(listener);
            *control = (bench_control_t){.fd = fd, .peer = "the client"};
            return;
        }
        fprintf(stderr, "%s: ignored a connection that is not from this version of 'weft bench'\n",
                tool_name);
        close(fd);
    }
}
