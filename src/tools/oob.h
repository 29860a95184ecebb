/* The out-of-band channel: a plain TCP socket on which a command's client and server talk, apart
 * from the library under test. */

#ifndef TOOLS_OOB_H
#define TOOLS_OOB_H

#include <stdio.h>

/* Trades first words with the peer, and returns whether it is this version of the command. */
typedef int tool_oob_hello_t(int fd, void *arg);

/* Waits a moment for a server that has yet to start, and `seconds` for each step. Returns a socket,
 * or an errno value, negated: EBADMSG if `hello` refuses the server. Fails if there is no such
 * host. */
int tool_oob_connect(const char *host, unsigned port, int family, int seconds,
                     tool_oob_hello_t *hello, void *arg);

/* Listens on every address, says so on the stream, and returns the socket of the first client that
 * `hello` accepts. Calls time out soon during `hello`, as anyone may connect. */
int tool_oob_serve(unsigned port, FILE *stream, tool_oob_hello_t *hello, void *arg);

/* Bounds reading and writing; 0 lifts the bound. A new socket has none. */
void tool_oob_set_timeout(int fd, int seconds);

/* Each returns whether all of the bytes were moved. */
int tool_oob_write(int fd, const void *buffer, size_t length);
int tool_oob_read(int fd, void *buffer, size_t length);

#endif
