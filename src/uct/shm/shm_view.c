/* Views: this process's mappings of peers' arenas. A view holds no descriptor. Small segments that
 * lie close together share one, as a job may unpack more keys than a process can have mappings. */
#include "shm_arena.h"

#include <ucs/datastruct/hash.h>
#include <ucs/memory/memfd.h>
#include <ucs/sys/file.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    UCT_SHM_VIEW_SIZE         = 2 * 1024 * 1024, /* and alignment, of a view that segments share */
    UCT_SHM_DEFAULT_MAP_COUNT = 65530
};

typedef struct {
    ucs_hash_elem_t elem;
    uint64_t        arena_id, offset, length;
    void           *address;
    unsigned        refs;
} uct_shm_view_t;

static struct {
    pthread_once_t  once;
    pthread_mutex_t lock; /* guards the table and the views in it */
    ucs_hash_t      table;
    long            spare_mappings;
} uct_shm_views = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void uct_shm_views_lock(void)
{
    pthread_mutex_lock(&uct_shm_views.lock);
}

static void uct_shm_views_unlock(void)
{
    pthread_mutex_unlock(&uct_shm_views.lock);
}

static long uct_shm_max_map_count(void)
{
    char text[32];

    ucs_file_read_line("/proc/sys/vm/max_map_count", text, sizeof(text));
    return strtol(text, NULL, 10) ?: UCT_SHM_DEFAULT_MAP_COUNT;
}

/* A forked child inherits the views with the table, and may go on using both. */
static void uct_shm_views_init(void)
{
    ucs_hash_init(&uct_shm_views.table);
    uct_shm_views.spare_mappings = uct_shm_max_map_count() / 2;
    pthread_atfork(uct_shm_views_lock, uct_shm_views_unlock, uct_shm_views_unlock);
}

int uct_shm_mapping_take(void)
{
    pthread_once(&uct_shm_views.once, uct_shm_views_init);
    if (__atomic_sub_fetch(&uct_shm_views.spare_mappings, 1, __ATOMIC_RELAXED) < 0) {
        uct_shm_mapping_return();
        return 0;
    }
    return 1;
}

void uct_shm_mapping_return(void)
{
    __atomic_fetch_add(&uct_shm_views.spare_mappings, 1, __ATOMIC_RELAXED);
}

/* The stretch of the arena to map for a segment. */
static uct_shm_view_t uct_shm_view_around(const uct_shm_entry_t *entry, uint64_t arena_size)
{
    uct_shm_view_t view = {.arena_id = entry->arena_id,
                           .offset   = entry->offset & -(uint64_t)UCT_SHM_VIEW_SIZE};

    view.length = ucs_min((uint64_t)UCT_SHM_VIEW_SIZE, arena_size - view.offset);
    if (entry->offset + entry->length > view.offset + view.length) {
        view.offset = entry->offset;
        view.length = entry->length;
    }
    view.elem.key = view.arena_id + view.offset;
    return view;
}

static uct_shm_view_t *uct_shm_view_find(const uct_shm_view_t *wanted)
{
    for (ucs_hash_elem_t *elem = ucs_hash_find(&uct_shm_views.table, wanted->elem.key);
         elem != NULL; elem    = ucs_hash_find_next(elem)) {
        uct_shm_view_t *view = ucs_container_of(elem, uct_shm_view_t, elem);

        if ((view->arena_id == wanted->arena_id) && (view->length == wanted->length)) {
            return view;
        }
    }
    return NULL;
}

static ucs_status_t uct_shm_view_create(int fd, const uct_shm_view_t *wanted,
                                        uct_shm_view_t **view_p)
{
    uct_shm_view_t *view;
    ucs_status_t    status;

    if (!uct_shm_mapping_take()) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    view = malloc(sizeof(*view));
    if (view == NULL) {
        status = UCS_ERR_NO_MEMORY;
        goto err_return_mapping;
    }

    *view  = *wanted;
    status = ucs_memfd_map_at(fd, view->offset, view->length, &view->address);
    if (status != UCS_OK) {
        goto err_free;
    }

    ucs_hash_insert(&uct_shm_views.table, &view->elem);
    *view_p = view;
    return UCS_OK;

err_free:
    free(view);
err_return_mapping:
    uct_shm_mapping_return();
    return status;
}

ucs_status_t uct_shm_view_attach(int fd, uint32_t slot, uint64_t token, uct_segment_t *mapping)
{
    ucs_status_t    status = UCS_OK;
    uct_shm_entry_t entry;
    uct_shm_view_t  wanted, *view;
    struct stat     info;

    if ((fstat(fd, &info) != 0) ||
        (pread(fd, &entry, sizeof(entry), slot * sizeof(entry)) != sizeof(entry)) || (token == 0) ||
        (entry.token != token) || (entry.offset > (uint64_t)info.st_size) ||
        (entry.length > info.st_size - entry.offset)) {
        return UCS_ERR_UNREACHABLE;
    }

    wanted = uct_shm_view_around(&entry, info.st_size);
    pthread_once(&uct_shm_views.once, uct_shm_views_init);
    uct_shm_views_lock();
    view = uct_shm_view_find(&wanted);
    if (view == NULL) {
        status = uct_shm_view_create(fd, &wanted, &view);
    }
    if (view != NULL) {
        ++view->refs;
        *mapping =
            (uct_segment_t){.address = (uint8_t *)view->address + (entry.offset - view->offset),
                            .length  = entry.length,
                            .handle  = view};
    }
    uct_shm_views_unlock();
    return status;
}

void uct_shm_view_detach(const uct_segment_t *mapping)
{
    uct_shm_view_t *view = mapping->handle;
    int             is_last;

    uct_shm_views_lock();
    is_last = (--view->refs == 0);
    if (is_last) {
        ucs_hash_remove(&uct_shm_views.table, &view->elem);
    }
    if (uct_shm_views.table.count == 0) {
        ucs_hash_cleanup(&uct_shm_views.table);
    }
    uct_shm_views_unlock();

    if (is_last) {
        munmap(view->address, view->length);
        uct_shm_mapping_return();
        free(view);
    }
}
