/* A bounded set of positions in a stream, as ranges that are in order and do not touch. */
#ifndef UCT_UDP_RANGES_H
#define UCT_UDP_RANGES_H

#include "udp_wire.h"

BEGIN_C_DECLS

typedef struct {
    uint64_t start, end;
} uct_udp_range_t;

/* Empty when zeroed. */
typedef struct {
    unsigned        count;
    uct_udp_range_t items[UCT_UDP_MAX_RANGES];
} uct_udp_ranges_t;

/* Returns 0, and changes nothing, if that would take one range too many. */
int uct_udp_ranges_add(uct_udp_ranges_t *set, uint64_t start, uint64_t end);

/* Cannot fail: a full set stretches a neighbour instead. */
void uct_udp_ranges_cover(uct_udp_ranges_t *set, uint64_t start, uint64_t end);

void uct_udp_ranges_remove_before(uct_udp_ranges_t *set, uint64_t position);

/* The first range that ends after the position, or NULL. */
const uct_udp_range_t *uct_udp_ranges_after(const uct_udp_ranges_t *set, uint64_t position);

int uct_udp_ranges_contain(const uct_udp_ranges_t *set, uint64_t start, uint64_t end);

END_C_DECLS

#endif
