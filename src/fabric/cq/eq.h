/* Event queues, which belong to the fabric and so have a lock of their own. */
#ifndef FAB_EQ_H
#define FAB_EQ_H

#include "wait.h"

typedef struct fab_eq {
    struct fid_eq   fid;
    fab_fabric_t   *fabric;
    fab_users_t     users;
    fab_waiter_t    waiter;
    pthread_mutex_t lock; /* of the rest; taken last */
    ucs_list_link_t events;
    void           *lent; /* the last error's data */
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

#endif
