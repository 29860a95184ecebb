/* The out-of-band socket between a command's client and its server. */

#include "oob.h"
#include "tool.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    TOOL_OOB_HELLO_SECONDS  = 3,  /* a server's patience with a silent connection */
    TOOL_OOB_SILENT_SECONDS = 20, /* after which a host that does not answer is gone */
    TOOL_OOB_RETRIES        = 30,
    TOOL_OOB_RETRY_USEC     = 100000
};

int tool_oob_write(int fd, const void *buffer, size_t length)
{
    return send(fd, buffer, length, MSG_NOSIGNAL) == (ssize_t)length;
}

int tool_oob_read(int fd, void *buffer, size_t length)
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

static void tool_oob_set(int fd, int level, int option, int value)
{
    if (setsockopt(fd, level, option, &value, sizeof(value)) != 0) {
        tool_fail("cannot set option %d of the control socket: %m", option);
    }
}

void tool_oob_set_timeout(int fd, int seconds)
{
    struct timeval timeout = {.tv_sec = seconds};

    if ((setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) != 0) ||
        (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0)) {
        tool_fail("cannot set a timeout on the control socket: %m");
    }
}

/* Returns whether `hello` accepts the peer, and closes the socket if not. Once the peer is known,
 * the timeout is lifted, and the kernel watches the peer's host instead. */
static int tool_oob_admit(int fd, tool_oob_hello_t *hello, void *arg)
{
    if (!hello(fd, arg)) {
        close(fd);
        return 0;
    }

    tool_oob_set_timeout(fd, 0);
    tool_oob_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    tool_oob_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    tool_oob_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, 5);
    tool_oob_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    tool_oob_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, TOOL_OOB_SILENT_SECONDS * 1000);
    return 1;
}

/* Returns a socket connected to one of the addresses, or the most telling error, negated. */
static int tool_oob_try_addresses(const struct addrinfo *addresses, int seconds)
{
    int error = 0;

    for (const struct addrinfo *at = addresses; at != NULL; at = at->ai_next) {
        int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

        if (fd >= 0) {
            tool_oob_set_timeout(fd, seconds);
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

int tool_oob_connect(const char *host, unsigned port, int family, int seconds,
                     tool_oob_hello_t *hello, void *arg)
{
    struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM}, *addresses;
    char            service[8];
    int             error, fd;

    snprintf(service, sizeof(service), "%u", port);
    error = getaddrinfo(host, service, &hints, &addresses);
    if (error != 0) {
        tool_fail("cannot find the host '%s': %s", host, gai_strerror(error));
    }

    fd = tool_oob_try_addresses(addresses, seconds);
    for (int i = 0; (fd == -ECONNREFUSED) && (i < TOOL_OOB_RETRIES); ++i) {
        usleep(TOOL_OOB_RETRY_USEC);
        fd = tool_oob_try_addresses(addresses, seconds);
    }
    freeaddrinfo(addresses);
    return ((fd < 0) || tool_oob_admit(fd, hello, arg)) ? fd : -EBADMSG;
}

/* Listens on every address: of both families, or of IPv4 where the kernel has no IPv6. */
static int tool_oob_listen(unsigned port)
{
    struct sockaddr_in6 any6    = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_in  any4    = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr    *address = (struct sockaddr *)&any6;
    socklen_t           length  = sizeof(any6);
    int                 fd      = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0) {
        tool_oob_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    } else {
        address = (struct sockaddr *)&any4;
        length  = sizeof(any4);
        fd      = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    }
    if (fd < 0) {
        tool_fail("cannot create a socket: %m");
    }

    tool_oob_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if ((bind(fd, address, length) != 0) || (listen(fd, SOMAXCONN) != 0)) {
        tool_fail("cannot listen on port %u: %m; choose another with -p", port);
    }
    return fd;
}

int tool_oob_serve(unsigned port, FILE *stream, tool_oob_hello_t *hello, void *arg)
{
    int listener = tool_oob_listen(port);

    fprintf(stream, "Waiting for a client on port %u\n", port);
    tool_flush();
    for (;;) {
        int fd = TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC));

        if (fd < 0) {
            tool_fail("cannot accept a connection: %m");
        }

        tool_oob_set_timeout(fd, TOOL_OOB_HELLO_SECONDS);
        if (tool_oob_admit(fd, hello, arg)) {
            close(listener);
            return fd;
        }

        fprintf(stderr, "%s: ignored a connection that is not from this version of the command\n",
                tool_name);
    }
}
