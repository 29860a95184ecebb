/* Places segments in arenas, and keeps their directories. */
#include "shm_arena.h"

#include <ucs/memory/memfd.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    UCT_SHM_ARENA_SLOTS    = 65536,
    UCT_SHM_DIRECTORY_SIZE = UCT_SHM_ARENA_SLOTS * sizeof(uct_shm_entry_t),
    UCT_SHM_HUGE_PAGE      = 2 * 1024 * 1024,
    UCT_SHM_MAX_ARENAS     = 32 /* a second is needed only under RLIMIT_FSIZE, or for more slots */
};

/* Only pages that are touched cost anything. */
#define UCT_SHM_ARENA_SIZE UCS_BIT(60)

struct uct_shm_arena {
    ucs_list_link_t list;
    ucs_list_link_t extents;
    uint64_t        id;
    uint64_t        size, used;
    int             fd;
    unsigned        num_extents;
    unsigned        first_free_word; /* no earlier word of `taken` has a free slot */
    uint64_t        taken[UCT_SHM_ARENA_SLOTS / 64];
};

static uint64_t uct_shm_arena_next_offset(const uct_shm_arena_t *arena, size_t length)
{
    return ucs_align_up(arena->used,
                        (length >= UCT_SHM_HUGE_PAGE) ? UCT_SHM_HUGE_PAGE : ucs_get_page_size());
}

static int uct_shm_arena_has_room(const uct_shm_arena_t *arena, size_t length)
{
    return (arena->num_extents < UCT_SHM_ARENA_SLOTS) &&
           (uct_shm_arena_next_offset(arena, length) + length <= arena->size);
}

static ucs_status_t uct_shm_arena_create(const char *name, uint64_t size, uct_shm_arena_t **arena_p)
{
    uct_shm_arena_t *arena = calloc(1, sizeof(*arena));
    ucs_status_t     status;

    if (arena == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = ucs_memfd_create(name, size, &arena->fd);
    if (status != UCS_OK) {
        free(arena);
        return status;
    }

    ucs_list_head_init(&arena->extents);
    ucs_random_bytes(&arena->id, sizeof(arena->id));
    arena->size = size;
    arena->used = UCT_SHM_DIRECTORY_SIZE;
    *arena_p    = arena;
    return UCS_OK;
}

static ucs_status_t uct_shm_arena_choose(ucs_list_link_t *arenas, const char *name, size_t length,
                                         uct_shm_arena_t **arena_p)
{
    uint64_t size  = ucs_min(ucs_memfd_max_size(), UCT_SHM_ARENA_SIZE) & -ucs_get_page_size();
    unsigned count = 0;
    uct_shm_arena_t *arena;
    ucs_status_t     status;

    /* Also for an arena that exists: a write to its directory past the limit would raise SIGXFSZ.
     */
    if ((size < UCT_SHM_DIRECTORY_SIZE) || (length > size - UCT_SHM_DIRECTORY_SIZE)) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    ucs_list_for_each (arena, arenas, list) {
        if (uct_shm_arena_has_room(arena, length)) {
            *arena_p = arena;
            return UCS_OK;
        }
        ++count;
    }
    if (count == UCT_SHM_MAX_ARENAS) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    status = uct_shm_arena_create(name, size, arena_p);
    if (status == UCS_OK) {
        ucs_list_add_tail(arenas, &(*arena_p)->list);
    }
    return status;
}

static uint32_t uct_shm_arena_take_slot(uct_shm_arena_t *arena)
{
    unsigned bit;

    while (arena->taken[arena->first_free_word] == UINT64_MAX) {
        ++arena->first_free_word;
    }
    bit = __builtin_ctzll(~arena->taken[arena->first_free_word]);
    arena->taken[arena->first_free_word] |= UCS_BIT(bit);
    ++arena->num_extents;
    return arena->first_free_word * 64 + bit;
}

static void uct_shm_arena_return_slot(uct_shm_arena_t *arena, uint32_t slot)
{
    arena->taken[slot / 64] &= ~UCS_BIT(slot % 64);
    arena->first_free_word = ucs_min(arena->first_free_word, slot / 64);
    --arena->num_extents;
}

/* Zeroes a range, and frees the pages that lie wholly in it. */
static void uct_shm_arena_erase(const uct_shm_arena_t *arena, uint64_t start, uint64_t end)
{
    fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start);
}

static uint64_t uct_shm_extent_end(const uct_shm_extent_t *extent)
{
    return extent->entry.offset + ucs_align_up(extent->entry.length, ucs_get_page_size());
}

ucs_status_t uct_shm_extent_alloc(ucs_list_link_t *arenas, const char *name, size_t length,
                                  uct_shm_extent_t *extent)
{
    uct_shm_entry_t  entry;
    uct_shm_arena_t *arena;
    ucs_status_t     status = uct_shm_arena_choose(arenas, name, length, &arena);

    if (status != UCS_OK) {
        return status;
    }

    entry = (uct_shm_entry_t){.offset   = uct_shm_arena_next_offset(arena, length),
                              .length   = length,
                              .arena_id = arena->id};
    while (entry.token == 0) {
        ucs_random_bytes(&entry.token, sizeof(entry.token));
    }

    *extent = (uct_shm_extent_t){
        .arena = arena, .entry = entry, .slot = uct_shm_arena_take_slot(arena), .fd = arena->fd};
    ucs_list_add_tail(&arena->extents, &extent->list);
    arena->used = uct_shm_extent_end(extent);

    if (pwrite(arena->fd, &entry, sizeof(entry), extent->slot * sizeof(entry)) < 0) {
        status = ucs_sys_error(errno);
        uct_shm_extent_free(extent);
    }
    return status;
}

/* Erases the whole gap between its neighbours, where stale mappings may have brought pages back. */
static void uct_shm_extent_erase(const uct_shm_extent_t *extent)
{
    const uct_shm_arena_t *arena  = extent->arena;
    const ucs_list_link_t *before = extent->list.prev, *after = extent->list.next;

    uct_shm_arena_erase(arena, extent->slot * sizeof(extent->entry),
                        (extent->slot + 1) * sizeof(extent->entry));
    uct_shm_arena_erase(arena,
                        (before == &arena->extents)
                            ? UCT_SHM_DIRECTORY_SIZE
                            : uct_shm_extent_end(ucs_container_of(before, uct_shm_extent_t, list)),
                        (after == &arena->extents)
                            ? arena->used
                            : ucs_container_of(after, uct_shm_extent_t, list)->entry.offset);
}

void uct_shm_extent_free(uct_shm_extent_t *extent)
{
    uct_shm_arena_t *arena = extent->arena;

    if (arena->num_extents == 1) {
        uct_shm_arena_erase(arena, 0, arena->used);
        ucs_list_del(&arena->list);
        ucs_fd_close(&arena->fd);
        free(arena);
    } else {
        uct_shm_extent_erase(extent);
        ucs_list_del(&extent->list);
        uct_shm_arena_return_slot(arena, extent->slot);
    }
}
