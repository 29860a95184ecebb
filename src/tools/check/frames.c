/* Makes and recognises the agents' frames. */
#include "frames.h"

#include <uct/link/link.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

enum { CHECK_EVERY_LENGTH = 72 }; /* below this, which is past a cache line */

static uint32_t check_scramble(uint64_t value)
{
    return ((value + 1) * 0x9e3779b97f4a7c15ull) >> 32;
}

/* After the short ones, each power of two and its neighbours, until they meet the limit. */
static size_t check_edge_length(uint32_t number, size_t max_frame)
{
    size_t power;

    if (number < CHECK_EVERY_LENGTH) {
        return number;
    }

    number -= CHECK_EVERY_LENGTH;
    power = 128ul << (number / 3);
    return (power < max_frame) ? (power - 1 + (number % 3)) : (max_frame - (number % 3));
}

size_t check_frame_length(check_sizes_t sizes, uint32_t number, size_t max_frame)
{
    uint32_t random = check_scramble(number);
    size_t   limit;

    if (sizes == CHECK_SIZES_EDGES) {
        return check_edge_length(number % CHECK_EDGES, max_frame);
    }

    limit = ((sizes == CHECK_SIZES_SMALL) || (random % 4 < 2)) ? 100
            : (random % 4 == 2)                                ? 3000
                                                               : max_frame;
    return CHECK_NUMBER_SIZE + ((random >> 2) % (limit - CHECK_NUMBER_SIZE + 1));
}

uint8_t check_frame_type(uint32_t number)
{
    return number % UCT_FRAME_OWNER_TYPES;
}

void check_bytes_fill(uint8_t *bytes, size_t length, uint64_t position)
{
    for (size_t i = 0; i < length; ++i) {
        bytes[i] = check_scramble(position + i);
    }
}

int check_bytes_are_intact(const uint8_t *bytes, size_t length, uint64_t position)
{
    for (size_t i = 0; i < length; ++i) {
        if (bytes[i] != (uint8_t)check_scramble(position + i)) {
            return 0;
        }
    }
    return 1;
}

void check_frame_fill(uint8_t *frame, size_t length, uint32_t number)
{
    check_bytes_fill(frame, length, (uint64_t)number << 24);
    if (length >= CHECK_NUMBER_SIZE) {
        ucs_store_le32(frame, number);
    }
}

int check_frame_is_intact(const uint8_t *frame, size_t length, uint32_t number)
{
    size_t skip = (length >= CHECK_NUMBER_SIZE) ? CHECK_NUMBER_SIZE : 0;

    return check_bytes_are_intact(frame + skip, length - skip, ((uint64_t)number << 24) + skip);
}
