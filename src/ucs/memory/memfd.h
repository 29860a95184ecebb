/* Anonymous shared memory, which vanishes with its last user. Thread-safe.
 * Nothing is logged, as callers may have a fallback; errno holds the cause. */
#ifndef UCS_MEMORY_MEMFD_H
#define UCS_MEMORY_MEMFD_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>

BEGIN_C_DECLS

/* The largest that this process may make: RLIMIT_FSIZE holds for these files too. */
size_t ucs_memfd_max_size(void);

/* Makes zeroed memory, sealed against resizing. Release with ucs_fd_close(). */
ucs_status_t ucs_memfd_create(const char *name, size_t size, int *fd_p);

/* Maps the first size bytes, shared and writable. Release with munmap().
 * UCS_ERR_INVALID_PARAM: fd is too small or could shrink, so access might fault. */
ucs_status_t ucs_memfd_map(int fd, size_t size, void **addr_p);

/* The same from a page-aligned offset on. */
ucs_status_t ucs_memfd_map_at(int fd, size_t offset, size_t size, void **addr_p);

END_C_DECLS

#endif
