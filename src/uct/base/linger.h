/* Holds up the process's exit while sends that were reported complete are still on their way, since
 * a program may exit with its workers open. Thread-safe. */
#ifndef UCT_LINGER_H
#define UCT_LINGER_H

#include <ucs/datastruct/list.h>

BEGIN_C_DECLS

enum { UCT_LINGER_POLL_USEC = 200 };

typedef struct uct_linger uct_linger_t;

/* Whether all that was sent has arrived, or never will. If not and `is_late`, it warns. */
typedef int (*uct_linger_check_t)(uct_linger_t *linger, int is_late);

struct uct_linger {
    uct_linger_check_t is_settled;
    double             timeout;
    unsigned           fork_generation;
    ucs_list_link_t    list;
};

void uct_linger_add(uct_linger_t *linger, uct_linger_check_t is_settled, double timeout);
void uct_linger_remove(uct_linger_t *linger);

END_C_DECLS

#endif
