/* The entries of an address vector, by index and by key. One thread at a time uses a table.
 *
 * A private table grows, and reuses the lowest free index. A shared one only ever appends, so other
 * processes read it without a lock, and an index that they hold never comes to mean another peer.
 */
#ifndef FAB_AV_TABLE_H
#define FAB_AV_TABLE_H

#include "av_share.h"

#include <fabric/base/objects.h>
#include <ucs/datastruct/hash.h>

enum { FAB_TABLE_SHARED_CAPACITY = 1 << 20 };

typedef struct {
    fi_addr_t  *indexes; /* each holds its own index, or FI_ADDR_NOTAVAIL once removed */
    ucp_name_t *names;
    size_t      capacity;
    size_t      count;       /* of a private table; removed entries are included */
    size_t      lowest_free; /* no index below it is free */

    struct fab_shared_table *shared; /* or NULL */
    fab_share_t              share;

    /* Built on the first search, which most programs never make. */
    ucs_hash_t       by_key;
    ucs_hash_elem_t *links;
    size_t           num_linked;
} fab_table_t;

void fab_table_init(fab_table_t *table);
int  fab_table_init_shared(fab_table_t *table, const char *name, int may_create);
void fab_table_cleanup(fab_table_t *table);

int fab_table_insert(fab_table_t *table, const ucp_name_t *name, fi_addr_t *index_p);

/* The entry must exist. */
void fab_table_remove(fab_table_t *table, size_t index);

/* NULL if there is no such entry. Valid until the next insertion. */
const ucp_name_t *fab_table_get(const fab_table_t *table, size_t index);

/* The lowest entry with this key, or FI_ADDR_NOTAVAIL. */
fi_addr_t fab_table_find(fab_table_t *table, uint64_t key);

#endif
