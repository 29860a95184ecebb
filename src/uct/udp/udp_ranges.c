/* Sets of ranges. Searches start from the end, where new data and new losses are. */
#include "udp_ranges.h"

#include <ucs/sys/math.h>

/* The number of ranges that end before the position. */
static unsigned uct_udp_ranges_count_before(const uct_udp_ranges_t *set, uint64_t position)
{
    unsigned index = set->count;

    while ((index > 0) && (set->items[index - 1].end >= position)) {
        --index;
    }
    return index;
}

/* Makes the range at `from`, and those after it, start at `to`. */
static void uct_udp_ranges_shift(uct_udp_ranges_t *set, unsigned from, unsigned to)
{
    if (from < set->count) {
        memmove(set->items + to, set->items + from, (set->count - from) * sizeof(*set->items));
    }
    set->count = set->count - from + to;
}

int uct_udp_ranges_add(uct_udp_ranges_t *set, uint64_t start, uint64_t end)
{
    unsigned first = uct_udp_ranges_count_before(set, start), last = first;

    for (; (last < set->count) && (set->items[last].start <= end); ++last) {
        start = ucs_min(start, set->items[last].start);
        end   = ucs_max(end, set->items[last].end);
    }
    if ((last == first) && (set->count == UCT_UDP_MAX_RANGES)) {
        return 0;
    }

    uct_udp_ranges_shift(set, last, first + 1);
    set->items[first] = (uct_udp_range_t){start, end};
    return 1;
}

void uct_udp_ranges_cover(uct_udp_ranges_t *set, uint64_t start, uint64_t end)
{
    unsigned before;

    if (uct_udp_ranges_add(set, start, end)) {
        return;
    }

    before = uct_udp_ranges_count_before(set, start);
    if (before > 0) {
        set->items[before - 1].end = end;
    } else {
        set->items[0].start = start;
    }
}

void uct_udp_ranges_remove_before(uct_udp_ranges_t *set, uint64_t position)
{
    uct_udp_ranges_shift(set, uct_udp_ranges_count_before(set, position + 1), 0);
    if (set->count > 0) {
        set->items[0].start = ucs_max(set->items[0].start, position);
    }
}

const uct_udp_range_t *uct_udp_ranges_after(const uct_udp_ranges_t *set, uint64_t position)
{
    unsigned index = uct_udp_ranges_count_before(set, position + 1);

    return (index < set->count) ? &set->items[index] : NULL;
}

int uct_udp_ranges_contain(const uct_udp_ranges_t *set, uint64_t start, uint64_t end)
{
    const uct_udp_range_t *range = uct_udp_ranges_after(set, start);

    return (range != NULL) && (range->start <= start) && (range->end >= end);
}
