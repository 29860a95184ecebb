/* The one way in which Weft sleeps and is woken: an epoll set with an eventfd in it.
 *
 * A worker has one, or shares one with other workers. Its interfaces put their sockets directly in
 * that set, because Linux lets sets nest only five deep and programs nest Weft's in their own. */
#ifndef UCT_WAKEUP_H
#define UCT_WAKEUP_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef struct {
    int fd;        /* the set, on which to sleep; an entry's data is NULL, or points to a link */
    int signal_fd; /* the eventfd */
    int is_armed;  /* someone may be asleep, and has not been signalled yet */
} uct_wakeup_t;

/* Logs a failure, and then leaves both descriptors at -1 and the cause in errno. */
ucs_status_t uct_wakeup_open(uct_wakeup_t *wakeup);
void         uct_wakeup_close(uct_wakeup_t *wakeup);

/* Has sleepers wake while `fd` is readable. Returns 0 or an errno value. */
int uct_wakeup_add(const uct_wakeup_t *wakeup, int fd);

/* Takes back earlier signals, and lets the next one through. The caller then looks for work once
 * more before it sleeps. UCS_ERR_BUSY: there has been an interruption since the last arming. */
ucs_status_t uct_wakeup_arm(uct_wakeup_t *wakeup);

/* Wakes the sleepers if the set is armed. From any thread. */
void uct_wakeup_signal(uct_wakeup_t *wakeup);

/* Wakes the sleepers, armed or not, and has the next arming fail. Safe in a signal's handler. */
void uct_wakeup_interrupt(const uct_wakeup_t *wakeup);

END_C_DECLS

#endif
