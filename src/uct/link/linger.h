/* Holds up the process's exit while sends that were reported complete are still on their way, since
 * a program may exit with its workers open. Thread-safe.
 *
 * An exit has three stages. In the first, front ends hand what they still hold to links, which work
 * as usual. In the second, sessions send their farewells. In the third, transports drain the links,
 * and deliver no more frames. The checks of one stage are called in turn, on the exiting thread,
 * until each has settled or timed out. */
#ifndef UCT_LINGER_H
#define UCT_LINGER_H

#include <ucs/datastruct/list.h>

BEGIN_C_DECLS

enum { UCT_LINGER_POLL_USEC = 200 };

/* What a check returns. */
enum {
    UCT_LINGER_WAITING = 0,
    UCT_LINGER_SETTLED = 1, /* all that was sent has arrived, or never will */

    /* A lock that the check needs is taken. A check must never wait for a lock, since a signal's
     * handler may have called exit() on the thread that holds it. After about a second of nothing
     * but this answer, the check is given up. */
    UCT_LINGER_LOCKED = 2
};

typedef enum {
    UCT_LINGER_STAGE_SEND,
    UCT_LINGER_STAGE_FAREWELL,
    UCT_LINGER_STAGE_DRAIN,
    UCT_LINGER_STAGES
} uct_linger_stage_t;

typedef struct uct_linger uct_linger_t;

/* With `is_late` this is the last call, which warns of anything that is left. */
typedef int (*uct_linger_check_t)(uct_linger_t *linger, int is_late);

struct uct_linger {
    uct_linger_check_t check;
    double             timeout; /* seconds from the start of its stage; may be INFINITY */
    unsigned           fork_generation;
    unsigned           times_locked; /* in a row */
    ucs_list_link_t    list;
};

void uct_linger_add_to_stage(uct_linger_t *linger, uct_linger_stage_t stage,
                             uct_linger_check_t check, double timeout);

/* Adds to UCT_LINGER_STAGE_DRAIN. */
void uct_linger_add(uct_linger_t *linger, uct_linger_check_t check, double timeout);

/* Waits for a check that is running, so a check must not remove itself. */
void uct_linger_remove(uct_linger_t *linger);

/* For a check that must not run beside another call. Whether this thread may be in a signal's
 * handler, and whether the process has no other thread but the service thread. */
int uct_linger_may_be_in_handler(void);
int uct_linger_is_only_thread(void);

END_C_DECLS

#endif
