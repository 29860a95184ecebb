/* The id table's slots: one array that doubles, with the free ones in a stack. */
#include <ucs/datastruct/id_table.h>

#include <ucs/debug/assert.h>

#include <stdlib.h>

#define UCS_ID_TABLE_MIN_CAPACITY 16

void ucs_id_table_init(ucs_id_table_t *table)
{
    *table = (ucs_id_table_t){0};
}

void ucs_id_table_cleanup(ucs_id_table_t *table)
{
    free(table->slots);
    ucs_id_table_init(table);
}

static ucs_status_t ucs_id_table_grow(ucs_id_table_t *table)
{
    uint32_t capacity = (table->capacity == 0) ? UCS_ID_TABLE_MIN_CAPACITY : (table->capacity * 2);
    ucs_id_table_slot_t *slots;

    if (capacity < table->capacity) {
        return UCS_ERR_NO_MEMORY;
    }

    slots = reallocarray(table->slots, capacity, sizeof(*slots));
    if (slots == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    for (uint32_t i = table->capacity; i < capacity; ++i) {
        slots[i] = (ucs_id_table_slot_t){.generation = 1, .next_free = i + 1};
    }
    table->slots    = slots;
    table->capacity = capacity;
    return UCS_OK;
}

ucs_status_t ucs_id_table_insert(ucs_id_table_t *table, void *ptr, uint64_t *id_p)
{
    uint32_t             index = table->first_free;
    ucs_id_table_slot_t *slot;

    ucs_assert(ptr != NULL);
    if ((index == table->capacity) && (ucs_id_table_grow(table) != UCS_OK)) {
        return UCS_ERR_NO_MEMORY;
    }

    slot              = &table->slots[index];
    slot->ptr         = ptr;
    table->first_free = slot->next_free;
    ++table->count;
    *id_p = ((uint64_t)slot->generation << 32) | index;
    return UCS_OK;
}

void ucs_id_table_remove(ucs_id_table_t *table, uint64_t id)
{
    ucs_id_table_slot_t *slot;

    if (ucs_id_table_lookup(table, id) == NULL) {
        return;
    }

    slot              = &table->slots[(uint32_t)id];
    slot->ptr         = NULL;
    slot->generation  = (slot->generation == UINT32_MAX) ? 1 : (slot->generation + 1);
    slot->next_free   = table->first_free;
    table->first_free = (uint32_t)id;
    --table->count;
}
