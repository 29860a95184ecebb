/* An arena is one sparse memory file that holds many segments, so that they share a descriptor.
 *
 * No offset is used twice, so a peer's stale mapping never reaches a later segment. The file starts
 * with a directory of the live segments, in which a peer checks a key without the owner's help. */
#ifndef UCT_SHM_ARENA_H
#define UCT_SHM_ARENA_H

#include <uct/md/component.h>
#include <ucs/datastruct/list.h>

BEGIN_C_DECLS

/* An entry of the directory. */
typedef struct {
    uint64_t token; /* random; 0 in a free slot */
    uint64_t offset, length;
    uint64_t arena_id; /* random */
} uct_shm_entry_t;

typedef struct uct_shm_arena uct_shm_arena_t;

/* A segment's place in an arena. */
typedef struct {
    uct_shm_arena_t *arena;
    ucs_list_link_t  list; /* in the arena, by offset */
    uct_shm_entry_t  entry;
    uint32_t         slot;
    int              fd; /* the arena's */
} uct_shm_extent_t;

/* shm_arena.c: the owner's side. The caller serializes calls on one list of arenas. */

/* Finds room for zeroed memory in one of `arenas`, or adds an arena whose file has that name. */
ucs_status_t uct_shm_extent_alloc(ucs_list_link_t *arenas, const char *name, size_t length,
                                  uct_shm_extent_t *extent);

/* Gives the pages back, whoever still maps them. An arena ends with its last extent. */
void uct_shm_extent_free(uct_shm_extent_t *extent);

/* shm_view.c: a peer's side. From any thread. */

/* Maps the segment that has this slot and token in the arena `fd`, which is not needed afterwards.
 * UCS_ERR_UNREACHABLE: it has been freed. */
ucs_status_t uct_shm_view_attach(int fd, uint32_t slot, uint64_t token, uct_segment_t *mapping);
void         uct_shm_view_detach(const uct_segment_t *mapping);

/* Segments and views together take at most half of the mappings that the kernel allows a process.
 * Returns whether there was one more to take. */
int  uct_shm_mapping_take(void);
void uct_shm_mapping_return(void);

END_C_DECLS

#endif
