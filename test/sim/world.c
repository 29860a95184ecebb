/* Random numbers, the clock and timers. The linker sends the engine's calls for them here. */
#include "world.h"

enum { SIM_MAX_TIMERS = 1024 };

static struct {
    uint64_t           random;
    ucs_time_t         now;
    unsigned           num_timers;
    ucs_async_timer_t *timers[SIM_MAX_TIMERS];
} sim_world;

void sim_world_start(uint64_t seed)
{
    sim_world.random = seed;
    sim_world.now    = UCS_NSEC_PER_SEC;
}

void sim_world_finish(void)
{
    SIM_CHECK(sim_world.num_timers == 0, "%u timers have outlived their workers",
              sim_world.num_timers);
}

/* SplitMix64. */
uint64_t sim_draw(uint64_t bound)
{
    uint64_t bits = (sim_world.random += 0x9e3779b97f4a7c15);

    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return (bits ^ (bits >> 31)) % bound;
}

void __wrap_ucs_random_bytes(void *buffer, size_t size)
{
    for (size_t i = 0; i < size; ++i) {
        ((uint8_t *)buffer)[i] = sim_draw(256);
    }
}

ucs_time_t sim_now(void)
{
    return sim_world.now;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    time->tv_sec  = (time_t)(sim_world.now / UCS_NSEC_PER_SEC);
    time->tv_nsec = (long)(sim_world.now % UCS_NSEC_PER_SEC);
    return 0;
}

void __wrap_ucs_async_timer_stop(ucs_async_timer_t *timer)
{
    for (unsigned i = 0; timer->is_running; ++i) {
        if (sim_world.timers[i] == timer) {
            sim_world.timers[i] = sim_world.timers[--sim_world.num_timers];
            timer->is_running   = 0;
        }
    }
}

void __wrap_ucs_async_timer_start(ucs_async_timer_t *timer, ucs_time_t delay)
{
    if (!timer->is_running) {
        SIM_CHECK(sim_world.num_timers < SIM_MAX_TIMERS, "too many timers are running");
        sim_world.timers[sim_world.num_timers++] = timer;
        timer->is_running                        = 1;
    }
    timer->elem.key = sim_world.now + ucs_min(delay, UCS_TIME_INFINITY) + 1;
}

static ucs_async_timer_t *sim_next_timer(void)
{
    ucs_async_timer_t *next = NULL;

    for (unsigned i = 0; i < sim_world.num_timers; ++i) {
        if ((next == NULL) || (sim_world.timers[i]->elem.key < next->elem.key)) {
            next = sim_world.timers[i];
        }
    }
    return next;
}

ucs_time_t sim_next_deadline(void)
{
    const ucs_async_timer_t *next = sim_next_timer();

    return (next != NULL) ? next->elem.key : UCS_TIME_INFINITY;
}

void sim_advance_to(ucs_time_t time)
{
    ucs_async_timer_t *timer;

    while (((timer = sim_next_timer()) != NULL) && (timer->elem.key <= time)) {
        ucs_async_context_t *async = timer->async; /* NULL for the network's own timers */

        sim_world.now = timer->elem.key;
        __wrap_ucs_async_timer_stop(timer);
        if (async != NULL) {
            ucs_async_lock(async);
        }
        timer->cb(timer);
        if (async != NULL) {
            ucs_async_unlock(async);
        }
    }
    sim_world.now = time;
}

void *sim_alloc(size_t size)
{
    void *memory = malloc(ucs_max(size, (size_t)1));

    SIM_CHECK(memory != NULL, "the simulator is out of memory");
    return memory;
}
