/* Event queues, which belong to the fabric and so have a lock of their own. */
#ifndef FAB_EQ_H
#define FAB_EQ_H

#include "wait.h"

typedef struct fab_eq {
    struct fid_eq   fid;
    fab_fabric_t   *fabric;
    fab_waiter_t    waiter;
    pthread_mutex_t lock; /* of the rest; taken last */
    ucs_list_link_t events;
    void           *err_data; /* the last error's data */
} fab_eq_t;

/* These may be called with any lock held. Without memory they log what is lost. */

int fab_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq_p,
                void *context);

void fab_eq_post(fab_eq_t *eq, uint32_t event, const struct fi_eq_entry *entry);

/* Takes over `info`, which may be NULL. */
void fab_eq_post_cm(fab_eq_t *eq, uint32_t event, fid_t fid, struct fi_info *info, const void *data,
                    size_t length);

/* Copies the entry's err_data. */
void fab_eq_post_error(fab_eq_t *eq, const struct fi_eq_err_entry *entry);

/* Drops the unread events of an object that is being closed. */
void fab_eq_forget(fab_eq_t *eq, fid_t fid);

/* fi_bind(): stores `other` in *slot, if it is an event queue and the slot is empty. Reading the
 * queue then makes progress on `poller`, unless that is NULL. Outside any poller. */
int fab_eq_bind(fab_eq_t **slot, struct fid *other, fab_poller_t *poller);

/* Undoes that for an object that is being closed, and drops its events. `eq` may be NULL. */
void fab_eq_unbind(fab_eq_t *eq, fid_t fid, fab_poller_t *poller);

#endif
