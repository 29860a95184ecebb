/* An intrusive, growing hash table with 64-bit keys. Equal keys are allowed,
 * and are found in no particular order. Not thread-safe. The table points into
 * itself, so it must not be copied or moved. */
#ifndef UCS_DATASTRUCT_HASH_H
#define UCS_DATASTRUCT_HASH_H

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

typedef struct ucs_hash_elem {
    uint64_t               key; /* set before inserting */
    struct ucs_hash_elem  *next;
    struct ucs_hash_elem **link; /* what points here, for removal in constant time */
} ucs_hash_elem_t;

typedef struct {
    ucs_hash_elem_t **buckets;
    size_t            count;
    unsigned          order;       /* there are 2^order buckets */
    ucs_hash_elem_t  *only_bucket; /* serves until the table first grows */
} ucs_hash_t;

/* Visits each ucs_hash_elem_t. The body may remove and free _elem, but not insert. */
#define ucs_hash_for_each(_elem, _hash)                          \
    for (ucs_hash_elem_t *_next_##_elem = ucs_hash_first(_hash); \
         (((_elem) = _next_##_elem) != NULL) && (_next_##_elem = ucs_hash_next(_hash, _elem), 1);)

/* Allocates nothing. */
void ucs_hash_init(ucs_hash_t *hash);

/* Leaves the table empty, without touching the elements. */
void ucs_hash_cleanup(ucs_hash_t *hash);

/* Cannot fail: without memory to grow, the chains get longer. */
void ucs_hash_insert(ucs_hash_t *hash, ucs_hash_elem_t *elem);

/* Iteration over all elements; NULL ends it. */
ucs_hash_elem_t *ucs_hash_first(const ucs_hash_t *hash);
ucs_hash_elem_t *ucs_hash_next(const ucs_hash_t *hash, const ucs_hash_elem_t *elem);

/* The top bits of a multiple of 2^64 / phi depend on every bit of the key. */
static inline size_t ucs_hash_index(const ucs_hash_t *hash, uint64_t key)
{
    return ((key * UINT64_C(0x9e3779b97f4a7c15)) >> 1) >> (63 - hash->order);
}

static inline ucs_hash_elem_t *ucs_hash_scan(ucs_hash_elem_t *elem, uint64_t key)
{
    while ((elem != NULL) && (elem->key != key)) {
        elem = elem->next;
    }
    return elem;
}

/* An element with this key, or NULL. */
static inline ucs_hash_elem_t *ucs_hash_find(const ucs_hash_t *hash, uint64_t key)
{
    return ucs_hash_scan(hash->buckets[ucs_hash_index(hash, key)], key);
}

/* The next element with elem's key, or NULL. */
static inline ucs_hash_elem_t *ucs_hash_find_next(const ucs_hash_elem_t *elem)
{
    return ucs_hash_scan(elem->next, elem->key);
}

/* elem must be in the table. */
static inline void ucs_hash_remove(ucs_hash_t *hash, ucs_hash_elem_t *elem)
{
    *elem->link = elem->next;
    if (elem->next != NULL) {
        elem->next->link = elem->link;
    }
    --hash->count;
}

END_C_DECLS

#endif
