/* When short sends are held back, so that several share one system call.
 *
 * The first send to a peer since the last progress call leaves at once, for latency. Later ones
 * form a burst and may be held. The next progress call writes them; failing that, a timer on the
 * service thread does; failing that, the process's exit. A batcher has that policy, and its user
 * has the held bytes and the means to write them. */
#ifndef UCT_BATCH_H
#define UCT_BATCH_H

#include "linger.h"
#include "link.h"

BEGIN_C_DECLS

/* Each tick takes the core from the program for a while. So the time between ticks doubles for as
 * long as the program writes its own bursts in time. */
#define UCT_BATCH_MIN_PERIOD (500 * UCS_NSEC_PER_USEC)
#define UCT_BATCH_MAX_PERIOD (8 * UCS_NSEC_PER_MSEC)

typedef struct uct_batcher uct_batcher_t;

typedef struct {
    /* Writes what is held, under the async lock. Returns whether the timer is to tick again. */
    int (*flush)(uct_batcher_t *batcher);
    ucs_time_t max_period;

    /* Is given the batcher's `linger`. */
    uct_linger_check_t check_at_exit;
    double             exit_timeout;
} uct_batcher_class_t;

struct uct_batcher {
    uint64_t                   round; /* the owner's; it changes when bursts end, and is never 0 */
    const uct_batcher_class_t *cls;
    ucs_async_timer_t          timer;
    ucs_time_t                 period; /* under the async lock */
    uct_linger_t               linger;
};

/* The sends to one peer. Starts zeroed. */
typedef struct {
    uint64_t round; /* the batcher's, at the last send that left at once */
} uct_burst_t;

void uct_batcher_init(uct_batcher_t *batcher, ucs_async_context_t *async,
                      const uct_batcher_class_t *cls);

/* Neither callback runs after this. Not under the async lock. */
void uct_batcher_cleanup(uct_batcher_t *batcher);

/* For progress, and before a sleep: the next send to each peer leaves at once. */
static UCS_F_ALWAYS_INLINE void uct_batcher_end_bursts(uct_batcher_t *batcher)
{
    ++batcher->round;
}

/* A send has left at once. */
static UCS_F_ALWAYS_INLINE void uct_burst_begin(uct_burst_t *burst, const uct_batcher_t *batcher)
{
    burst->round = batcher->round;
}

static UCS_F_ALWAYS_INLINE int
uct_burst_may_hold(const uct_burst_t *burst, const uct_batcher_t *batcher, uct_send_mode_t mode)
{
    return (mode == UCT_SEND_MORE) ||
           ((mode == UCT_SEND_BURST) && (burst->round == batcher->round));
}

/* Under the async lock. Something is held, or may be soon. */
static inline void uct_batcher_start_timer(uct_batcher_t *batcher)
{
    if (!ucs_async_timer_is_running(&batcher->timer)) {
        ucs_async_timer_start(&batcher->timer, batcher->period);
    }
}

/* For `flush`, if it has had to write what the program left behind. */
static inline void uct_batcher_hurry(uct_batcher_t *batcher)
{
    batcher->period = UCT_BATCH_MIN_PERIOD;
}

END_C_DECLS

#endif
