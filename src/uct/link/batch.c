/* The timer that writes held sends when the program makes no call. */
#include "batch.h"

#include <ucs/sys/math.h>

static void uct_batcher_tick(ucs_async_timer_t *timer)
{
    uct_batcher_t *batcher = ucs_container_of(timer, uct_batcher_t, timer);

    batcher->period = ucs_min(2 * batcher->period, batcher->cls->max_period);
    if (batcher->cls->flush(batcher)) {
        uct_batcher_start_timer(batcher);
    }
}

void uct_batcher_init(uct_batcher_t *batcher, ucs_async_context_t *async,
                      const uct_batcher_class_t *cls)
{
    *batcher = (uct_batcher_t){.round = 1, .cls = cls, .period = UCT_BATCH_MIN_PERIOD};
    ucs_async_timer_init(&batcher->timer, async, uct_batcher_tick);
    uct_linger_add(&batcher->linger, cls->check_at_exit, cls->exit_timeout);
}

void uct_batcher_cleanup(uct_batcher_t *batcher)
{
    uct_linger_remove(&batcher->linger);
    ucs_async_timer_stop(&batcher->timer);
}
