/* How long a connection that is closing waits for its peer, and where it waits once its interface
 * is gone. A peer that is stopped or busy is alive, so by default there is no deadline: the
 * transport itself finds a peer that is dead or silent. Thread-safe. */
#ifndef UCT_DRAIN_H
#define UCT_DRAIN_H

#include "linger.h"

#include <ucs/config/bounded_types.h>
#include <ucs/time/time.h>

BEGIN_C_DECLS

/* A wait that has lasted this long is logged. */
#define UCT_DRAIN_PATIENCE (10 * UCS_NSEC_PER_SEC)

/* A setting that is a timeout in seconds, or else `_word`, which is stored as INFINITY. */
#define UCT_CONFIG_TYPE_TIMEOUT_OR(_word)                                                     \
    {                                                                                         \
        uct_timeout_read, uct_timeout_write, ucs_config_clone_double, ucs_config_release_nop, \
            uct_timeout_help, ucs_config_doc_nop, _word                                       \
    }

int  uct_timeout_read(const char *buf, void *dest, const void *word);
int  uct_timeout_write(char *buf, size_t max, const void *src, const void *word);
void uct_timeout_help(char *buf, size_t max, const void *word);

/* A transport's terms for the wait. The strings are static. */
typedef struct {
    const char *transport;
    const char *setting; /* the variable that sets `timeout`, or NULL */
    const char *unit;    /* of what is left to send, such as "bytes" */
    double      timeout; /* seconds, or INFINITY */
} uct_drain_terms_t;

/* For a wait that starts now. Never 0. */
ucs_time_t uct_drain_deadline(const uct_drain_terms_t *terms);

/* Whether to go on waiting for `peer` to take what is left. It warns if not, and once when the wait
 * has outlasted UCT_DRAIN_PATIENCE. */
int uct_drain_may_wait(const uct_drain_terms_t *terms, ucs_time_t deadline, const char *peer,
                       size_t left, int *has_warned_p);

/* Warns that the wait has ended because the peer fell silent. */
void uct_drain_warn_silent(const uct_drain_terms_t *terms, const char *peer, size_t left);

/* An orphan is what is still draining of an interface that has been destroyed. The thread that
 * destroys an interface cannot wait for ever while the process has others, since the peer may be
 * one of those, or be waiting for one of those. So the service thread then takes the orphan over,
 * and the destruction of the last interface, or else the exit, waits for it. */
typedef struct uct_orphan uct_orphan_t;

typedef enum {
    UCT_ORPHAN_DRAINED,
    UCT_ORPHAN_AWAITS_THIS_PROCESS, /* and no other */
    UCT_ORPHAN_AWAITS_OTHERS
} uct_orphan_state_t;

/* One thread at a time calls these. They take no async lock. */
typedef struct {
    uct_orphan_state_t (*drain)(uct_orphan_t *orphan);
    void (*destroy)(uct_orphan_t *orphan);
} uct_orphan_ops_t;

struct uct_orphan {
    const uct_orphan_ops_t *ops;
    const void             *iface; /* only compared */
    uct_orphan_state_t      state;
    uct_linger_t            linger;
    ucs_list_link_t         list;
};

/* An interface that can leave orphans has been made. */
void uct_orphans_open(void);

/* The orphan may be destroyed at any time from here on. */
void uct_orphan_add(uct_orphan_t *orphan, const uct_orphan_ops_t *ops, const void *iface);

/* That interface is gone. Waits for its orphans as long as that is safe. */
void uct_orphans_close(const void *iface);

END_C_DECLS

#endif
