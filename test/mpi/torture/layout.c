/* Strided layouts of seeded data. */
#include "torture.h"

#include <string.h>

int layout_extent(layout_t layout, int size)
{
    return size / layout.block * (layout.block + layout.gap);
}

MPI_Datatype layout_type(layout_t layout, int size)
{
    MPI_Datatype type;

    MPI_Type_vector(size / layout.block, layout.block, layout.block + layout.gap, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

void layout_fill(uint8_t *data, layout_t layout, int size, int id)
{
    buffer_t packed = filled(size, id);

    for (int at = 0; at < size; at += layout.block, data += layout.block + layout.gap) {
        memcpy(data, packed.data + at, layout.block);
    }
    release(packed);
}

void layout_verify(const uint8_t *data, layout_t layout, int size, int source, int id)
{
    buffer_t packed = blank(size);

    for (int at = 0; at < size; at += layout.block, data += layout.block + layout.gap) {
        memcpy(packed.data + at, data, layout.block);
        verify_blank(data + layout.block, layout.gap);
    }
    consume(packed, size, source, id);
}
