/* Names objects by 64-bit ids that are safe to take back from a peer or the
 * kernel: a stale or invented id finds nothing. An id is a slot's generation
 * (high half, never 0) and its index (low half). Not thread-safe. */
#ifndef UCS_DATASTRUCT_ID_TABLE_H
#define UCS_DATASTRUCT_ID_TABLE_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

typedef struct {
    void    *ptr; /* NULL while free */
    uint32_t generation;
    uint32_t next_free;
} ucs_id_table_slot_t;

typedef struct {
    ucs_id_table_slot_t *slots;
    uint32_t             capacity;
    uint32_t             first_free; /* equals capacity when full */
    uint32_t             count;
} ucs_id_table_t;

void ucs_id_table_init(ucs_id_table_t *table);

void ucs_id_table_cleanup(ucs_id_table_t *table);

/* ptr must not be NULL. Fails only with UCS_ERR_NO_MEMORY. */
ucs_status_t ucs_id_table_insert(ucs_id_table_t *table, void *ptr, uint64_t *id_p);

/* Ignores an id that names nothing. */
void ucs_id_table_remove(ucs_id_table_t *table, uint64_t id);

static inline void *ucs_id_table_lookup(const ucs_id_table_t *table, uint64_t id)
{
    uint32_t index = (uint32_t)id;

    if ((index >= table->capacity) || (table->slots[index].generation != (id >> 32))) {
        return NULL;
    }
    return table->slots[index].ptr;
}

/* Whether an id that names nothing may have named something before, as opposed to being invented. A
 * slot's generation wraps, so every other generation of a slot that exists counts. */
static inline int ucs_id_table_is_stale(const ucs_id_table_t *table, uint64_t id)
{
    return ((uint32_t)id < table->capacity) && ((id >> 32) != 0);
}

END_C_DECLS

#endif
