/* Memory that a user's processes on one host share by name, and that vanishes with the last of
 * them, however it ends. */
#ifndef FAB_AV_SHARE_H
#define FAB_AV_SHARE_H

#include <ucs/async/async.h>

typedef struct {
    void                *memory;
    size_t               size;
    int                  memory_fd;
    int                  listen_fd;
    ucs_async_context_t *async;
    ucs_async_watch_t    watch;
} fab_share_t;

/* Unless `init` is NULL, memory that does not exist yet is made: zeroed, and passed to `init`
 * before anyone else sees it. Returns 0 or a logged libfabric error; -FI_ENOENT if there is none.
 */
int fab_share_open(fab_share_t *share, const char *name, size_t size, void (*init)(void *memory));

void fab_share_close(fab_share_t *share);

#endif
