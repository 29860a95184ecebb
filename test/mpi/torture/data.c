/* Seeded data, and buffers that hold it: at any alignment, between guards, and overwritten as soon
 * as MPI lets go. */
#include "torture.h"

#include <stdlib.h>
#include <string.h>

uint64_t mix(uint64_t x)
{
    x = (x + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 31)) * 0xbf58476d1ce4e5b9;
    return x ^ (x >> 29);
}

int draw(int id, int limit)
{
    return mix(case_seed ^ mix(id)) % limit;
}

int mixed_size(int id)
{
    static const int limits[] = {8, 256, 256, 4 * KIB, 16 * KIB, 64 * KIB, 512 * KIB};

    return draw(id, limits[draw(~id, COUNT(limits))]);
}

static uint64_t pattern_key(int source, int id)
{
    return mix(case_seed + (uint64_t)id * MAX_RANKS + source);
}

void fill(uint8_t *data, int size, int source, int id)
{
    uint64_t key = pattern_key(source, id), word;
    int      at;

    for (at = 0; at + 8 <= size; at += 8) {
        word = mix(key + at);
        memcpy(data + at, &word, 8);
    }
    word = mix(key + at);
    memcpy(data + at, &word, size - at);
}

void verify(const uint8_t *data, int size, int source, int id)
{
    uint64_t key = pattern_key(source, id);

    for (int at = 0; at < size; at += 8) {
        uint64_t word = mix(key + at);

        if ((at + 8 <= size) ? memcmp(data + at, &word, 8) : memcmp(data + at, &word, size - at)) {
            require(0, "message %d from rank %d, %d bytes, differs near byte %d", id, source, size,
                    at);
        }
    }
    crossed += (source != rank) ? size : 0;
}

void verify_blank(const uint8_t *data, int size)
{
    for (int at = 0; at < size; at++) {
        if (data[at] != BLANK) {
            require(0, "a byte outside the message was written");
        }
    }
}

buffer_t blank(int size)
{
    buffer_t buffer = {.block = malloc(size + 3 * GUARD), .size = size};

    CHECK(buffer.block != NULL);
    memset(buffer.block, BLANK, size + 3 * GUARD);
    buffer.data = buffer.block + GUARD + draw(size + rank, 16);
    return buffer;
}

buffer_t filled(int size, int id)
{
    buffer_t buffer = blank(size);

    fill(buffer.data, size, rank, id);
    return buffer;
}

void release(buffer_t buffer)
{
    verify_blank(buffer.data - GUARD, GUARD);
    verify_blank(buffer.data + buffer.size, GUARD);
    explicit_bzero(buffer.data, buffer.size);
    free(buffer.block);
}

void consume(buffer_t buffer, int size, int source, int id)
{
    verify(buffer.data, size, source, id);
    verify_blank(buffer.data + size, buffer.size - size);
    release(buffer);
}
