/* The numbered frames that agents exchange. A frame's length, type and bytes follow from its
 * number, so its receiver can tell what is wrong with it. Nothing here keeps state. */
#ifndef TOOLS_CHECK_FRAMES_H
#define TOOLS_CHECK_FRAMES_H

#include <stddef.h>
#include <stdint.h>

enum {
    CHECK_NUMBER_SIZE = 4,  /* a frame at least this long starts with its number */
    CHECK_EDGES       = 128 /* frames that it takes to try every length in CHECK_SIZES_EDGES */
};

typedef enum {
    CHECK_SIZES_SMALL,
    CHECK_SIZES_MIXED,
    CHECK_SIZES_EDGES /* from 0 to the limit; only one may be in flight, as some have no number */
} check_sizes_t;

size_t  check_frame_length(check_sizes_t sizes, uint32_t number, size_t max_frame);
uint8_t check_frame_type(uint32_t number);
void    check_frame_fill(uint8_t *frame, size_t length, uint32_t number);
int     check_frame_is_intact(const uint8_t *frame, size_t length, uint32_t number);

/* A stretch of one endless sequence of bytes. */
void check_bytes_fill(uint8_t *bytes, size_t length, uint64_t position);
int  check_bytes_are_intact(const uint8_t *bytes, size_t length, uint64_t position);

#endif
