/* The engine's simulator runs real workers in one thread, on a made-up network, with made-up time.
 * Every choice follows from a seed, so a seed that fails does so again, in the same way.
 *
 *   main.c       runs the seeds, and reports a failure
 *   program.h    what the workers are told to do through UCP's API, and what must come of it
 *   rails.c      long transfers over networks of known capacity, which take no seed
 *   inspect.c    the few checks that read the engine's own fields and frames
 *   transport.c  links, as the engine sees them
 *   resumable.c  those that outlive their connections
 *   network.h    connections, which delay, stall and break
 *   world.h      random numbers, the clock and its timers */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include <ucs/async/async.h>
#include <ucs/sys/math.h>

#include <stdlib.h>
#include <string.h>

#define SIM_USEC UCS_NSEC_PER_USEC
#define SIM_MSEC UCS_NSEC_PER_MSEC
#define SIM_KIB  ((size_t)1024)
#define SIM_MIB  (1024 * SIM_KIB)

enum { SIM_MAX_NODES = 3 };

/* What a run of many seeds has to reach, or it has not tested what it is there for. */
typedef enum {
    SIM_GOAL_CROSSED_CONNECT,
    SIM_GOAL_FAILED_PATH,
    SIM_GOAL_FULL_LINK,
    SIM_GOAL_HELD_FRAME,
    SIM_GOAL_CUT_PAYLOAD,
    SIM_GOAL_DIRECT_GET,
    SIM_GOAL_LOST_FRAME,
    SIM_GOAL_REFUSED_CREDIT,
    SIM_GOAL_RETURNED_CREDIT,
    SIM_GOAL_ALLOWANCE,
    SIM_GOAL_RETIREMENT,
    SIM_GOAL_CROSSED_RETIREMENT,
    SIM_GOAL_DECLINED_RETIREMENT,
    SIM_GOAL_DATA_PIECE,
    SIM_GOAL_PUT_PIECE,
    SIM_GOAL_ABORTED_PAYLOAD,
    SIM_GOAL_HANDOVER,
    SIM_GOAL_CANCELLED_SEND,
    SIM_GOAL_REPORTED_LOSS,
    SIM_GOAL_STRIPED_MESSAGE,
    SIM_GOAL_STRIPED_PUT,
    SIM_GOAL_STRIPED_PUTS,
    SIM_GOAL_ABANDONED_PUT,
    SIM_GOAL_ASKED_LANE,
    SIM_GOAL_LOST_PIECE,
    SIM_GOAL_SILENT_LANE,
    SIM_GOAL_RESUMPTION,
    SIM_GOAL_FAILOVER,
    SIM_GOAL_REPEATED_BYTES,
    SIM_GOAL_RESUMED_DRAIN,
    SIM_GOAL_LOST_VERDICT,
    SIM_GOAL_STALE_CLAIM,
    SIM_GOALS
} sim_goal_t;

/* main.c */

extern int sim_is_tracing;

void sim_reach(sim_goal_t goal);
void sim_print(const char *format, ...) UCS_F_PRINTF(1, 2);
void sim_fail(const char *format, ...) UCS_F_PRINTF(1, 2) __attribute__((noreturn));

static inline void sim_reach_if(int condition, sim_goal_t goal)
{
    if (condition) {
        sim_reach(goal);
    }
}

#define SIM_TRACE(...)             (sim_is_tracing ? sim_print(__VA_ARGS__) : (void)0)
#define SIM_CHECK(_condition, ...) ((_condition) ? (void)0 : sim_fail(__VA_ARGS__))

/* world.c */

void sim_world_start(uint64_t seed);
void sim_world_finish(void);

/* A number below `bound`. Compilers differ in the order in which they evaluate arguments and
 * operands, so a statement draws only once. */
uint64_t sim_draw(uint64_t bound);

static inline int sim_one_in(unsigned count)
{
    return sim_draw(count) == 0;
}

#define SIM_PICK(...) \
    ((const size_t[]){__VA_ARGS__}[sim_draw(sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t))])

ucs_time_t sim_now(void);

/* The earliest deadline of any timer, or UCS_TIME_INFINITY. */
ucs_time_t sim_next_deadline(void);

/* Moves the clock, and runs the timers that fall due, as the service thread would. */
void sim_advance_to(ucs_time_t time);

/* Never NULL. The memory is not cleared. */
void *sim_alloc(size_t size);

#endif
