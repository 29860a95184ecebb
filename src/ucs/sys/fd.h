/* Ownership of descriptors. Thread-safe.
 *
 * A copy of a socket in a forked child would hide its parent's death from the
 * peer, so every descriptor that Weft holds is registered here, and is closed by
 * both fork and exec. */
#ifndef UCS_SYS_FD_H
#define UCS_SYS_FD_H

#include <ucs/sys/error.h>

BEGIN_C_DECLS

/* Wraps the call that makes a descriptor: returns fd, and passes -1 and errno
 * through. Without memory it closes fd and fails with ENOMEM. */
int ucs_fd_own(int fd);

/* Closes *fd_p unless it is -1, sets it to -1, and keeps errno.
 *
 * A child should drop inherited descriptors instead (see ucs_fork_generation):
 * they are ignored here only until Weft owns the same number again. */
void ucs_fd_close(int *fd_p);

/* Differs in a forked child, so an object that stores it can tell that it was inherited. */
unsigned ucs_fork_generation(void);

END_C_DECLS

#endif
