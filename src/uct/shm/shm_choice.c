/* Schedules trials, and judges them. */
#include "shm_choice.h"

#include <ucs/sys/atomic.h>
#include <ucs/sys/math.h>

void uct_shm_record_trial(uct_shm_costs_t *costs, unsigned trial, ucs_time_t start, size_t length)
{
    uint64_t cost = (ucs_time_now() - start) * UCS_KBYTE / (length + 1);

    ucs_store_relaxed(&costs->of[trial - 1], (uint32_t)ucs_min(cost, (uint64_t)UINT32_MAX));
}

/* The median leaves out an interrupted copy, or the first, which warms the caches. */
static uint64_t uct_shm_cost(const uct_shm_costs_t *costs, int way)
{
    const uint32_t *of = costs->of + (way * UCT_SHM_TRIALS / 2);
    uint32_t        a = ucs_load_relaxed(&of[0]), b = ucs_load_relaxed(&of[1]);
    uint32_t        c   = ucs_load_relaxed(&of[2]);
    uint32_t        low = ucs_min(a, b), high = ucs_max(a, b);

    return (c < low) ? low : ucs_min(c, high);
}

int uct_shm_choose(uct_shm_choice_t *choice, const uct_shm_round_t *round,
                   const uct_shm_costs_t *other, unsigned *trial_p)
{
    unsigned count = choice->count;

    choice->count = (count + 1 == round->end) ? 0 : (count + 1);
    if (count == round->verdict) {
        choice->way =
            uct_shm_cost(&choice->costs, 1) + ((other != NULL) ? uct_shm_cost(other, 1) : 0) <
            uct_shm_cost(&choice->costs, 0) + ((other != NULL) ? uct_shm_cost(other, 0) : 0);
    }

    *trial_p = (count - round->first_trial < UCT_SHM_TRIALS) ? (count - round->first_trial + 1) : 0;
    return (*trial_p == 0) ? choice->way : (*trial_p > UCT_SHM_TRIALS / 2);
}
