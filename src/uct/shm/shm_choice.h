/* A choice between two ways to copy, made by timing both.
 *
 * Which is faster depends on whether two cores share a cache, and on where the program has left its
 * data. Processes move, and a virtual machine does not tell where its cores are. So each round of
 * copies has a few trials of either way, and the rest go the way that was faster. */
#ifndef UCT_SHM_CHOICE_H
#define UCT_SHM_CHOICE_H

#include <ucs/time/time.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/* Trials count from 1. The first half go way 0, and the rest way 1. */
enum { UCT_SHM_TRIALS = 6 };

/* What each trial has cost one side, in nanoseconds a kilobyte. */
typedef struct {
    uint32_t of[UCT_SHM_TRIALS];
} uct_shm_costs_t;

/* Points in a round, counted in copies. */
typedef struct {
    unsigned first_trial, verdict, end;
} uct_shm_round_t;

/* Starts zeroed. */
typedef struct {
    int             way;
    unsigned        count;
    uct_shm_costs_t costs;
} uct_shm_choice_t;

/* The way for the next copy. Sets *trial_p to its number if it is to be timed, or to 0. The costs
 * of the `other` side count too, unless that is NULL. */
int uct_shm_choose(uct_shm_choice_t *choice, const uct_shm_round_t *round,
                   const uct_shm_costs_t *other, unsigned *trial_p);

/* Records a trial that began at `start` and has just ended. */
void uct_shm_record_trial(uct_shm_costs_t *costs, unsigned trial, ucs_time_t start, size_t length);

END_C_DECLS

#endif
