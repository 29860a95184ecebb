/* Growth and iteration of the hash table, which keeps a bucket for each element. */
#include <ucs/datastruct/hash.h>

#include <stdlib.h>

/* A chain this short is searched as fast as a table. */
#define UCS_HASH_MAX_UNHASHED 4
#define UCS_HASH_MIN_ORDER    4

static size_t ucs_hash_num_buckets(const ucs_hash_t *hash)
{
    return (size_t)1 << hash->order;
}

void ucs_hash_init(ucs_hash_t *hash)
{
    *hash = (ucs_hash_t){.buckets = &hash->only_bucket};
}

void ucs_hash_cleanup(ucs_hash_t *hash)
{
    if (hash->order > 0) {
        free(hash->buckets);
    }
    ucs_hash_init(hash);
}

static void ucs_hash_link(ucs_hash_t *hash, ucs_hash_elem_t *elem)
{
    elem->link = &hash->buckets[ucs_hash_index(hash, elem->key)];
    elem->next = *elem->link;
    if (elem->next != NULL) {
        elem->next->link = &elem->next;
    }
    *elem->link = elem;
}

static UCS_F_NOINLINE void ucs_hash_grow(ucs_hash_t *hash)
{
    unsigned          order   = (hash->order == 0) ? UCS_HASH_MIN_ORDER : (hash->order + 1);
    ucs_hash_elem_t **buckets = calloc((size_t)1 << order, sizeof(*buckets));
    ucs_hash_t        grown   = {.buckets = buckets, .count = hash->count, .order = order};
    ucs_hash_elem_t  *elem;

    if (buckets == NULL) {
        return;
    }

    ucs_hash_for_each (elem, hash) {
        ucs_hash_link(&grown, elem);
    }
    ucs_hash_cleanup(hash);
    *hash = grown;
}

void ucs_hash_insert(ucs_hash_t *hash, ucs_hash_elem_t *elem)
{
    if ((hash->count >= ucs_hash_num_buckets(hash)) && (hash->count >= UCS_HASH_MAX_UNHASHED)) {
        ucs_hash_grow(hash);
    }

    ucs_hash_link(hash, elem);
    ++hash->count;
}

static ucs_hash_elem_t *ucs_hash_first_from(const ucs_hash_t *hash, size_t index)
{
    for (; index < ucs_hash_num_buckets(hash); ++index) {
        if (hash->buckets[index] != NULL) {
            return hash->buckets[index];
        }
    }
    return NULL;
}

ucs_hash_elem_t *ucs_hash_first(const ucs_hash_t *hash)
{
    return (hash->count == 0) ? NULL : ucs_hash_first_from(hash, 0);
}

ucs_hash_elem_t *ucs_hash_next(const ucs_hash_t *hash, const ucs_hash_elem_t *elem)
{
    if (elem->next != NULL) {
        return elem->next;
    }
    return ucs_hash_first_from(hash, ucs_hash_index(hash, elem->key) + 1);
}
