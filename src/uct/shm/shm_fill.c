/* Chooses how to fill a chunk. */
#include "shm.h"

#include <ucs/sys/math.h>

enum {
    UCT_SHM_FILL_MIN_LENGTH = 4096, /* a shorter copy is all latency, and goes through the cache */

    /* Points in a round, in chunks. By the verdict, the reader has seen every trial. */
    UCT_SHM_FILL_FIRST_TRIAL = UCT_SHM_LINK_CHUNKS,
    UCT_SHM_FILL_VERDICT     = UCT_SHM_FILL_FIRST_TRIAL + UCT_SHM_TRIALS + UCT_SHM_LINK_CHUNKS,
    UCT_SHM_FILL_ROUND       = 256
};

void uct_shm_record_trial(uct_shm_costs_t *costs, unsigned trial, ucs_time_t start, size_t length)
{
    uint64_t cost = (ucs_time_now() - start) * UCS_KBYTE / (length + 1);

    ucs_store_relaxed(&costs->of[trial - 1], (uint32_t)ucs_min(cost, (uint64_t)UINT32_MAX));
}

/* The median leaves out an interrupted copy, and a lucky one. */
static uint64_t uct_shm_cost(const uct_shm_costs_t *costs, int is_streaming)
{
    const uint32_t *of = costs->of + (is_streaming ? (UCT_SHM_TRIALS / 2) : 0);
    uint32_t        a = ucs_load_relaxed(&of[0]), b = ucs_load_relaxed(&of[1]);
    uint32_t        c   = ucs_load_relaxed(&of[2]);
    uint32_t        low = ucs_min(a, b), high = ucs_max(a, b);

    return (c < low) ? low : ucs_min(c, high);
}

static void uct_shm_fill_by(int is_streaming, void *chunk, const void *data, size_t length)
{
    if (is_streaming) {
        ucs_copy_streaming(chunk, data, length);
    } else {
        ucs_copy(chunk, data, length);
    }
}

unsigned uct_shm_fill(uct_shm_filler_t *filler, const uct_shm_costs_t *reader, void *chunk,
                      const void *data, size_t length)
{
    unsigned   count, trial;
    ucs_time_t start;

    if (length < UCT_SHM_FILL_MIN_LENGTH) {
        ucs_copy(chunk, data, length);
        return 0;
    }

    count = filler->count++ % UCT_SHM_FILL_ROUND;
    if (count == UCT_SHM_FILL_VERDICT) {
        filler->is_streaming = uct_shm_cost(&filler->costs, 1) + uct_shm_cost(reader, 1) <
                               uct_shm_cost(&filler->costs, 0) + uct_shm_cost(reader, 0);
    }
    if (count - UCT_SHM_FILL_FIRST_TRIAL >= UCT_SHM_TRIALS) {
        uct_shm_fill_by(filler->is_streaming, chunk, data, length);
        return 0;
    }

    trial = count - UCT_SHM_FILL_FIRST_TRIAL + 1;
    start = ucs_time_now();
    uct_shm_fill_by(trial > UCT_SHM_TRIALS / 2, chunk, data, length);
    uct_shm_record_trial(&filler->costs, trial, start, length);
    return trial;
}
