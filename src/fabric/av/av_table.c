/* Both kinds of table are the same arrays; they differ in where those live. */
#include "av_table.h"

#include <ucs/sys/atomic.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <stdlib.h>

enum { FAB_TABLE_FIRST_CAPACITY = 64 };

/* Only the pages that are written take memory. */
typedef struct fab_shared_table {
    fi_addr_t       indexes[FAB_TABLE_SHARED_CAPACITY];
    ucp_name_t      names[FAB_TABLE_SHARED_CAPACITY];
    size_t          count;
    pthread_mutex_t lock; /* of those who append */
} fab_shared_table_t;

void fab_table_init(fab_table_t *table)
{
    *table = (fab_table_t){0};
    ucs_hash_init(&table->by_key);
}

static void fab_table_format(void *memory)
{
    fab_shared_table_t *shared = memory;
    pthread_mutexattr_t attr;

    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&shared->lock, &attr);
    pthread_mutexattr_destroy(&attr);
}

int fab_table_init_shared(fab_table_t *table, const char *name, int may_create)
{
    int result;

    fab_table_init(table);
    table->links = calloc(FAB_TABLE_SHARED_CAPACITY, sizeof(*table->links));
    if (table->links == NULL) {
        return -FI_ENOMEM;
    }

    result = fab_share_open(&table->share, name, sizeof(*table->shared),
                            may_create ? fab_table_format : NULL);
    if (result != 0) {
        free(table->links);
        return result;
    }

    table->shared   = table->share.memory;
    table->indexes  = table->shared->indexes;
    table->names    = table->shared->names;
    table->capacity = FAB_TABLE_SHARED_CAPACITY;
    return 0;
}

void fab_table_cleanup(fab_table_t *table)
{
    if (table->shared != NULL) {
        fab_share_close(&table->share);
    } else {
        free(table->indexes);
        free(table->names);
    }
    ucs_hash_cleanup(&table->by_key);
    free(table->links);
}

static size_t fab_table_count(const fab_table_t *table)
{
    /* Pairs with the release in fab_table_append_shared(): the entries below it are written. */
    return (table->shared != NULL) ? ucs_load_acquire(&table->shared->count) : table->count;
}

const ucp_name_t *fab_table_get(const fab_table_t *table, size_t index)
{
    return ((index < fab_table_count(table)) &&
            (ucs_load_relaxed(&table->indexes[index]) != FI_ADDR_NOTAVAIL))
               ? &table->names[index]
               : NULL;
}

static int fab_table_append_shared(fab_shared_table_t *shared, const ucp_name_t *name,
                                   fi_addr_t *index_p)
{
    size_t index;

    /* A writer that died has left nothing half done, since the count changes last. */
    if (pthread_mutex_lock(&shared->lock) == EOWNERDEAD) {
        pthread_mutex_consistent(&shared->lock);
    }

    index = shared->count;
    if (index < FAB_TABLE_SHARED_CAPACITY) {
        shared->names[index]   = *name;
        shared->indexes[index] = index;
        *index_p               = index;
        ucs_store_release(&shared->count, index + 1);
    }
    pthread_mutex_unlock(&shared->lock);
    return (index < FAB_TABLE_SHARED_CAPACITY) ? 0 : -FI_ENOSPC;
}

/* The links move, so the next search makes them anew. */
static int fab_table_grow(fab_table_t *table)
{
    size_t           capacity = ucs_max(2 * table->capacity, (size_t)FAB_TABLE_FIRST_CAPACITY);
    fi_addr_t       *indexes  = reallocarray(table->indexes, capacity, sizeof(*indexes));
    ucp_name_t      *names    = reallocarray(table->names, capacity, sizeof(*names));
    ucs_hash_elem_t *links    = reallocarray(table->links, capacity, sizeof(*links));

    ucs_hash_cleanup(&table->by_key);
    table->num_linked = 0;
    table->indexes    = indexes ?: table->indexes;
    table->names      = names ?: table->names;
    table->links      = links ?: table->links;
    if ((indexes == NULL) || (names == NULL) || (links == NULL)) {
        return -FI_ENOMEM;
    }

    table->capacity = capacity;
    return 0;
}

static void fab_table_link(fab_table_t *table, size_t index)
{
    table->links[index].key = ucp_name_key(&table->names[index]);
    ucs_hash_insert(&table->by_key, &table->links[index]);
}

int fab_table_insert(fab_table_t *table, const ucp_name_t *name, fi_addr_t *index_p)
{
    size_t index = table->lowest_free;

    if (table->shared != NULL) {
        return fab_table_append_shared(table->shared, name, index_p);
    }

    while (fab_table_get(table, index) != NULL) {
        ++index;
    }
    if ((index == table->capacity) && (fab_table_grow(table) != 0)) {
        return -FI_ENOMEM;
    }

    table->names[index]   = *name;
    table->indexes[index] = index;
    table->count          = ucs_max(table->count, index + 1);
    table->lowest_free    = index + 1;
    if (index < table->num_linked) {
        fab_table_link(table, index);
    }
    *index_p = index;
    return 0;
}

void fab_table_remove(fab_table_t *table, size_t index)
{
    ucs_store_relaxed(&table->indexes[index], FI_ADDR_NOTAVAIL);
    table->lowest_free = ucs_min(table->lowest_free, index);
    if (index < table->num_linked) {
        ucs_hash_remove(&table->by_key, &table->links[index]);
    }
}

fi_addr_t fab_table_find(fab_table_t *table, uint64_t key)
{
    fi_addr_t lowest = FI_ADDR_NOTAVAIL;

    for (size_t count = fab_table_count(table); table->num_linked < count; ++table->num_linked) {
        if (fab_table_get(table, table->num_linked) != NULL) {
            fab_table_link(table, table->num_linked);
        }
    }

    /* An entry that another process removed is still linked, but its index is now the highest. */
    for (const ucs_hash_elem_t *link = ucs_hash_find(&table->by_key, key); link != NULL;
         link                        = ucs_hash_find_next(link)) {
        lowest = ucs_min(lowest, ucs_load_relaxed(&table->indexes[link - table->links]));
    }
    return lowest;
}
