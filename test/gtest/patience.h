/* How a test waits for what progress calls should bring about. */
#ifndef TEST_PATIENCE_H
#define TEST_PATIENCE_H

#include <chrono>
#include <functional>
#include <sched.h>

/* Calls `advance` until the condition holds. A slow path is not a hang, so this gives up only once
 * `advance` has returned 0 for 20 seconds on end, or after 3 minutes in all. */
inline bool advance_until(const std::function<unsigned()> &advance,
                          const std::function<bool()>     &condition)
{
    using namespace std::chrono;

    const auto start      = steady_clock::now();
    auto       last_event = start;

    while (!condition()) {
        const auto now = steady_clock::now();

        if ((now - last_event > seconds(20)) || (now - start > minutes(3))) {
            return false;
        }
        if (advance() != 0) {
            last_event = now;
        } else {
            sched_yield(); /* to the service thread */
        }
    }
    return true;
}

#endif
