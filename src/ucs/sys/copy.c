/* The copies that are too long to be inline. */
#include "copy.h"

#include "math.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

void ucs_copy_long(void *to, const void *from, size_t length)
{
    /* For long copies glibc uses "rep movsb", which on AMD's CPUs is slow if the target is less
     * than a line ahead of the source, counted within 4 KiB (glibc bug 30994). For shorter ones it
     * uses vectors, which do not mind that, but are otherwise the slower way. */
    size_t lead = ((uintptr_t)to - (uintptr_t)from) % 4096;
    size_t step = ((lead > 0) && (lead < UCS_CACHE_LINE)) ? UCS_COPY_LONG : length;

    for (size_t done = 0; done < length; done += step) {
        memcpy((uint8_t *)to + done, (const uint8_t *)from + done, ucs_min(step, length - done));
    }
}

void ucs_copy_streaming(void *to, const void *from, size_t length)
{
    size_t done = 0;

#ifdef __x86_64__
    done = ucs_min(-(uintptr_t)to % UCS_CACHE_LINE, length);
    ucs_copy_short(to, from, done);
    for (; done + UCS_CACHE_LINE <= length; done += UCS_CACHE_LINE) {
        const __m128i *source = (const __m128i *)((const uint8_t *)from + done);
        __m128i       *target = (__m128i *)((uint8_t *)to + done);

        _mm_stream_si128(target, _mm_loadu_si128(source));
        _mm_stream_si128(target + 1, _mm_loadu_si128(source + 1));
        _mm_stream_si128(target + 2, _mm_loadu_si128(source + 2));
        _mm_stream_si128(target + 3, _mm_loadu_si128(source + 3));
    }
    _mm_sfence();
#endif
    ucs_copy((uint8_t *)to + done, (const uint8_t *)from + done, length - done);
}
