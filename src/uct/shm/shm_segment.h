/* What the owner of a segment and the peers that map it agree on. */
#ifndef UCT_SHM_SEGMENT_H
#define UCT_SHM_SEGMENT_H

#include "shm_arena.h"

BEGIN_C_DECLS

/* Offsets in a key. */
enum {
    UCT_SHM_KEY_HOST     = 0,
    UCT_SHM_KEY_EXPORTER = 8,
    UCT_SHM_KEY_TOKEN    = 16,
    UCT_SHM_KEY_FD       = 24, /* the arena's, in the owner */
    UCT_SHM_KEY_SLOT     = 28
};

typedef struct {
    char text[32];
} uct_shm_exporter_name_t;

/* Of an exporter's socket, and of the files of its arenas. */
uct_shm_exporter_name_t uct_shm_exporter_name(uint64_t id);

/* Opens another process's memory file by its descriptor's number there. Returns -1 if it cannot. */
int uct_shm_open_memfd(pid_t pid, uint32_t number, const char *name);

ucs_status_t uct_shm_segment_attach(const void *config, const uint8_t key[UCT_SEGMENT_KEY_SIZE],
                                    uct_segment_t *mapping);

END_C_DECLS

#endif
