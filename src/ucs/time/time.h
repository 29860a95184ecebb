/* The monotonic clock. A ucs_time_t counts nanoseconds. */
#ifndef UCS_TIME_TIME_H
#define UCS_TIME_TIME_H

#include <ucs/time/time_def.h>

#include <time.h>

BEGIN_C_DECLS

#define UCS_NSEC_PER_USEC 1000ul
#define UCS_NSEC_PER_MSEC 1000000ul
#define UCS_NSEC_PER_SEC  1000000000ul

/* Over a century: never, yet safe to add to the present. */
#define UCS_TIME_INFINITY ((ucs_time_t)1 << 62)

static inline ucs_time_t ucs_time_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * UCS_NSEC_PER_SEC) + now.tv_nsec;
}

/* Up to a few milliseconds behind, but never a system call, whatever the host's clock source. */
static inline ucs_time_t ucs_time_roughly(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (now.tv_sec * UCS_NSEC_PER_SEC) + now.tv_nsec;
}

/* Saturates at 0 and at UCS_TIME_INFINITY. */
static inline ucs_time_t ucs_time_from_sec(double seconds)
{
    double nsec = (seconds * UCS_NSEC_PER_SEC) + 0.5;

    if (nsec >= (double)UCS_TIME_INFINITY) {
        return UCS_TIME_INFINITY;
    }
    return (nsec > 0) ? (ucs_time_t)nsec : 0;
}

static inline double ucs_time_to_sec(ucs_time_t time)
{
    return (double)time / UCS_NSEC_PER_SEC;
}

END_C_DECLS

#endif
