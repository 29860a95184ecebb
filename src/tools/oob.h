/* The out-of-band channel: a plain TCP socket on which a command's client and server talk, apart
 * from the library under test. */

#ifndef TOOLS_OOB_H
#define TOOLS_OOB_H

#include <stdio.h>

/* Waits a moment for a server that has yet to start. Returns a socket whose calls time out after
 * `seconds`, or an errno value, negated. Fails if there is no such host. */
int tool_oob_connect(const char *host, unsigned port, int family, int seconds);

/* Listens on every address, says so on the stream, and returns the settled socket of the first
 * client that `hello` accepts. Calls time out soon during `hello`, as anyone may connect. */
int tool_oob_serve(unsigned port, FILE *stream, int (*hello)(int fd, void *arg), void *arg);

/* Once the peer is known: lifts the timeout, and instead has the kernel watch the peer's host. */
void tool_oob_settle(int fd);

/* Bounds connecting, reading and writing; 0 lifts the bound. */
void tool_oob_set_timeout(int fd, int seconds);

/* Each returns whether all of the bytes were moved. */
int tool_oob_write(int fd, const void *buffer, size_t length);
int tool_oob_read(int fd, void *buffer, size_t length);

#endif
