/* Non-blocking Unix SOCK_SEQPACKET sockets, which carry messages and descriptors
 * between local processes. A socket is named by a folder and a name; a NULL or
 * empty folder means the abstract namespace. Every descriptor returned is owned
 * (see fd.h). Nothing is logged, as callers may have a fallback; after a failure
 * errno holds the cause. Thread-safe. */
#ifndef UCS_SYS_UNIX_SOCK_H
#define UCS_SYS_UNIX_SOCK_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <sys/socket.h>

BEGIN_C_DECLS

#define UCS_UNIX_MAX_FDS 4

/* Linux can report a peer's end twice ahead of its last messages: as 0, if it sends and closes
 * during a read that found nothing, and as ECONNRESET, if it left input unread. So the end is
 * certain only after this many reads. */
#define UCS_UNIX_READS_AT_END 3

/* UCS_ERR_BUSY: the name is taken. UCS_ERR_INVALID_ADDR: the path is over 107 bytes. */
ucs_status_t ucs_unix_listen(const char *folder, const char *name, int *fd_p);

/* Removes the file that listening in a folder made. */
void ucs_unix_unlink(const char *folder, const char *name);

/* Completes at once. UCS_ERR_UNREACHABLE: nobody listens there.
 * UCS_ERR_NO_RESOURCE: the listener's backlog is full; try later. */
ucs_status_t ucs_unix_connect(const char *folder, const char *name, int *fd_p);

/* UCS_ERR_NO_PROGRESS: nobody is waiting. */
ucs_status_t ucs_unix_accept(int listen_fd, int *fd_p);

/* In the caller's namespaces: the pid is 0 if the peer is not visible in them. */
ucs_status_t ucs_unix_peer_cred(int fd, struct ucred *cred);

/* Sends all of a message, which must not be empty, or nothing; never raises SIGPIPE.
 * UCS_ERR_NO_RESOURCE: try later. UCS_ERR_CONNECTION_RESET: the peer has closed. */
ucs_status_t ucs_unix_send(int fd, const void *data, size_t length, const int *fds,
                           unsigned num_fds);

/* Receives one message. fds has room for UCS_UNIX_MAX_FDS, or it and num_fds_p are
 * NULL if no descriptor is expected. After a failure there is none to close.
 * UCS_ERR_NO_MESSAGE: try later.
 * UCS_ERR_CONNECTION_RESET: the peer has closed, and all that it sent was read.
 * UCS_ERR_MESSAGE_TRUNCATED: the bytes or descriptors did not fit, and are lost.
 * UCS_ERR_EXCEEDS_LIMIT: the same, because this process is out of descriptors. */
ucs_status_t ucs_unix_recv(int fd, void *data, size_t max_length, size_t *length_p, int *fds,
                           unsigned *num_fds_p);

END_C_DECLS

#endif
