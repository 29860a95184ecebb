/* Copying memory where the choice of instructions matters. The ranges must not overlap. */
#ifndef UCS_SYS_COPY_H
#define UCS_SYS_COPY_H

#include <ucs/sys/compiler_def.h>

#include <stdint.h>
#include <string.h>

BEGIN_C_DECLS

enum { UCS_COPY_SHORT = 64, UCS_COPY_LONG = 2048 };

/* Copies the first and the last `part` bytes. */
static UCS_F_ALWAYS_INLINE void ucs_copy_ends(void *to, const void *from, size_t length,
                                              size_t part)
{
    memcpy(to, from, part);
    memcpy((uint8_t *)to + length - part, (const uint8_t *)from + length - part, part);
}

/* Up to UCS_COPY_SHORT bytes, with no call, so that the caller need save no registers. A word is
 * stored once: a second store could undo what a peer that waits for the first writes there. */
static UCS_F_ALWAYS_INLINE void ucs_copy_short(void *to, const void *from, size_t length)
{
    if (ucs_likely(length == 8)) {
        memcpy(to, from, 8);
    } else if (length - 8 <= 8) {
        ucs_copy_ends(to, from, length, 8);
    } else if (length > 32) {
        ucs_copy_ends(to, from, length, 32);
    } else if (length > 16) {
        ucs_copy_ends(to, from, length, 16);
    } else if (length == 4) {
        memcpy(to, from, 4);
    } else if (length > 4) {
        ucs_copy_ends(to, from, length, 4);
    } else if (length >= 2) {
        ucs_copy_ends(to, from, length, 2);
    } else if (length == 1) {
        memcpy(to, from, 1);
    }
}

void ucs_copy_long(void *to, const void *from, size_t length);

/* memcpy, without the call where that would be most of the cost, and without its worst case. */
static UCS_F_ALWAYS_INLINE void ucs_copy(void *to, const void *from, size_t length)
{
    if (length <= UCS_COPY_SHORT) {
        ucs_copy_short(to, from, length);
    } else if (length <= UCS_COPY_LONG) {
        memcpy(to, from, length);
    } else {
        ucs_copy_long(to, from, length);
    }
}

/* Copies to memory past the caches, where the CPU can, and as far as it fills whole lines. The
 * stores are ordered before any later release. */
void ucs_copy_streaming(void *to, const void *from, size_t length);

/* Starts to take a cache line for writing, so that a store to it need not wait for another core. */
static UCS_F_ALWAYS_INLINE void ucs_claim_line(const void *line)
{
#ifdef __x86_64__
    /* The compiler would emit a plain prefetch unless told of the CPU. Where this is not
     * implemented it does nothing. */
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
    ucs_write_prefetch(line);
#endif
}

END_C_DECLS

#endif
