/* Wait objects. A waiter is the part of a queue or counter that a thread can sleep on. It knows the
 * pollers that feed it. */
#ifndef FAB_WAIT_H
#define FAB_WAIT_H

#include <fabric/base/objects.h>
#include <ucs/time/time.h>

typedef struct {
    fab_poller_t *poller;
    unsigned      count; /* of attachments */
} fab_feed_t;

typedef struct fab_waiter {
    /* Whether a read would find something. It takes the locks that it needs. */
    int (*is_ready)(struct fab_waiter *waiter);

    enum fi_wait_obj     kind;
    uct_wakeup_t         wakeup;   /* has the pollers' descriptors; opened on first need */
    fab_users_t          users;    /* of the queue or counter */
    int                  is_taken; /* atomic: a thread is sleeping on the wake-up */
    struct fab_wait_set *set;      /* or NULL */
    ucs_list_link_t      list;     /* in the set */
    pthread_mutex_t      lock;     /* of the feeds; taken before a poller's */
    fab_feed_t          *feeds;
    unsigned             num_feeds;
} fab_waiter_t;

/* In milliseconds, where a negative number is for ever. */
ucs_time_t fab_deadline_in(int timeout_ms);
int        fab_deadline_left(ucs_time_t deadline);

/* With any other kind, a wait spins and yields. */
static inline int fab_wait_kind_sleeps(enum fi_wait_obj kind)
{
    return (kind != FI_WAIT_NONE) && (kind != FI_WAIT_YIELD);
}

/* None of these is called inside a poller, but for fab_waiter_notify(). */

int  fab_waiter_init(fab_waiter_t *waiter, enum fi_wait_obj kind, struct fid_wait *set,
                     int (*is_ready)(fab_waiter_t *));
void fab_waiter_cleanup(fab_waiter_t *waiter); /* also after a failure */

/* Sets up the waiter of a new queue or counter, which then counts as a user of the domain. */
int fab_domain_add_waiter(fab_domain_t *domain, fab_waiter_t *waiter, enum fi_wait_obj kind,
                          struct fid_wait *set, int (*is_ready)(fab_waiter_t *));

/* The descriptor, or a negative error. */
int fab_waiter_fd(fab_waiter_t *waiter);

int  fab_waiter_attach(fab_waiter_t *waiter, fab_poller_t *poller);
void fab_waiter_detach(fab_waiter_t *waiter, fab_poller_t *poller);

/* The queue or counter has become ready. Called under the lock that is_ready takes. */
static UCS_F_ALWAYS_INLINE void fab_waiter_notify(fab_waiter_t *waiter)
{
    if (ucs_unlikely(__atomic_load_n(&waiter->wakeup.is_armed, __ATOMIC_RELAXED))) {
        uct_wakeup_signal(&waiter->wakeup);
    }
}

void fab_waiter_progress(fab_waiter_t *waiter);

/* Makes progress and arms everything, for a waiter that has its descriptor. The caller then looks
 * at the object once more, before it sleeps. */
fab_rest_t fab_waiter_rest(fab_waiter_t *waiter);

/* Makes progress until `is_over(arg)`, whose change must come with a notification. Returns the last
 * answer. */
int fab_waiter_wait(fab_waiter_t *waiter, int (*is_over)(void *), void *arg, ucs_time_t deadline);

/* NULL unless it is a queue or a counter. */
fab_waiter_t *fab_waiter_of(struct fid *fid);

/* The first is fi_control() of a queue or counter. The second answers FI_GETWAIT with `fd`. */
int fab_waiter_control(struct fid *fid, int command, void *arg);
int fab_wait_object(enum fi_wait_obj kind, int fd, void *arg);

/* wait_set.c and poll_set.c */

int  fab_wait_set_join(struct fid_wait *set, fab_waiter_t *waiter);
void fab_wait_set_leave(fab_waiter_t *waiter);

int fab_trywait(struct fid_fabric *fabric, struct fid **fids, int count);
int fab_wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr,
                      struct fid_wait **set_p);
int fab_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr,
                      struct fid_poll **set_p);

#endif
