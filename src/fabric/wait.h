/* Wait objects. A queue or counter embeds a waiter, which knows the hubs that feed it. */
#ifndef FAB_WAIT_H
#define FAB_WAIT_H

#include "hub.h"

typedef struct {
    fab_hub_t *hub;
    unsigned   count; /* of attachments */
} fab_feed_t;

typedef struct fab_waiter {
    /* Whether a read would find something. It takes the locks that it needs. */
    int (*is_ready)(struct fab_waiter *waiter);

    enum fi_wait_obj     kind;
    int                  fd; /* an epoll set of the hubs and signal_fd; -1 if it only spins */
    int                  signal_fd; /* readable from a notice until the next arming */
    int                  is_armed;  /* atomic */
    struct fab_wait_set *set;       /* or NULL */
    ucs_list_link_t      list;      /* in the set */
    pthread_mutex_t      lock;      /* of the feeds; taken before a hub's */
    fab_feed_t          *feeds;
    unsigned             num_feeds;
} fab_waiter_t;

/* None of these is called inside a hub, but for fab_waiter_notify(). */

int  fab_waiter_init(fab_waiter_t *waiter, enum fi_wait_obj kind, struct fid_wait *set,
                     int (*is_ready)(fab_waiter_t *));
void fab_waiter_cleanup(fab_waiter_t *waiter);

int  fab_waiter_attach(fab_waiter_t *waiter, fab_hub_t *hub);
void fab_waiter_detach(fab_waiter_t *waiter, fab_hub_t *hub);

void fab_waiter_signal(fab_waiter_t *waiter);

/* It has become ready. Called under the lock that is_ready takes. */
static UCS_F_ALWAYS_INLINE void fab_waiter_notify(fab_waiter_t *waiter)
{
    if (ucs_unlikely(__atomic_load_n(&waiter->is_armed, __ATOMIC_RELAXED))) {
        fab_waiter_signal(waiter);
    }
}

void fab_waiter_progress(fab_waiter_t *waiter);

/* Makes progress until `is_over(arg)`, which a notice must precede, or for `timeout_ms` unless that
 * is negative. Returns whether it is over. */
int fab_waiter_wait(fab_waiter_t *waiter, int (*is_over)(void *), void *arg, int timeout_ms);

/* fi_control() for FI_GETWAIT and FI_GETWAITOBJ. */
int fab_waiter_control(const fab_waiter_t *waiter, int command, void *arg);

int fab_trywait(struct fid_fabric *fabric, struct fid **fids, int count);
int fab_wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr,
                      struct fid_wait **set_p);
int fab_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr,
                      struct fid_poll **set_p);

#endif
