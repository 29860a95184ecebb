/* Fills the chunks that one peer reads, through the cache or past it.
 *
 * Between cores that share a cache the first is twice as fast; between those that do not, the
 * second is. Processes move, and a virtual machine does not tell where its cores are. So from time
 * to time both sides time a few chunks of each kind, and the writer keeps to the faster. */
#ifndef UCT_SHM_FILL_H
#define UCT_SHM_FILL_H

#include <ucs/time/time.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/* Trials count from 1. The first half go through the cache. */
enum { UCT_SHM_TRIALS = 6 };

/* What each trial has cost one side, in nanoseconds a kilobyte. */
typedef struct {
    uint32_t of[UCT_SHM_TRIALS];
} uct_shm_costs_t;

/* Starts zeroed. */
typedef struct {
    int             is_streaming;
    unsigned        count; /* of the chunks in this round */
    uct_shm_costs_t costs;
} uct_shm_filler_t;

/* Returns the number of the trial that this chunk is, or 0. */
unsigned uct_shm_fill(uct_shm_filler_t *filler, const uct_shm_costs_t *reader, void *chunk,
                      const void *data, size_t length);

/* Records a trial that began at `start` and has just ended. */
void uct_shm_record_trial(uct_shm_costs_t *costs, unsigned trial, ucs_time_t start, size_t length);

END_C_DECLS

#endif
