/* The objects of the libfabric front end that its files share. Each starts with its fid. Unless a
 * member says otherwise, the hub of its domain guards it (hub.h).
 *
 * A function that returns an int or an ssize_t gives 0 or a negative libfabric error. */
#ifndef FAB_OBJECTS_H
#define FAB_OBJECTS_H

#include "wait.h"

#include <ucp/match/name.h>
#include <ucp/worker/worker.h>
#include <ucs/datastruct/mpool.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

enum {
    FAB_IOV_LIMIT    = 8,
    FAB_INJECT_SIZE  = 4096,
    FAB_CM_DATA_SIZE = 256,
    FAB_MAX_CONTEXTS = 256, /* of one endpoint, in each direction */
    FAB_TX_SIZE      = 16384,
    FAB_RX_SIZE      = 65536
};

/* Counts the objects that depend on one, which cannot be closed before them. From any thread. */
typedef struct {
    unsigned count;
} fab_users_t;

static inline void fab_users_add(fab_users_t *users, int change)
{
    __atomic_fetch_add(&users->count, change, __ATOMIC_ACQ_REL);
}

static inline int fab_users_exist(const fab_users_t *users)
{
    return __atomic_load_n(&users->count, __ATOMIC_ACQUIRE) != 0;
}

typedef struct {
    struct fid_fabric        fid; /* its api_version is the caller's */
    fab_users_t              users;
    struct fab_conn_request *stale_requests; /* atomic; see passive.h */
} fab_fabric_t;

typedef struct fab_eq {
    struct fid_eq   fid;
    fab_fabric_t   *fabric;
    fab_users_t     users;
    fab_waiter_t    waiter;
    pthread_mutex_t lock; /* of the rest; taken last */
    ucs_list_link_t events;
    void           *lent; /* the last error's data */
} fab_eq_t;

typedef struct fab_domain {
    struct fid_domain  fid;
    fab_hub_t          hub;
    ucs_mpool_t        requests;
    fab_fabric_t      *fabric;
    fab_users_t        users;
    struct fi_info    *info;
    fab_eq_t          *eq; /* or NULL */
    int                mr_mode;
    int                reports_mrs;  /* to the event queue */
    int                has_sleepers; /* a wait object or a progress thread */
    struct fab_engine *connections;  /* the list of workers that connected endpoints share */
    ucs_list_link_t    work;         /* deferred, and not yet begun */
    size_t             num_blocked;  /* of those, due but waiting for a loss to be read */
    ucp_context_t      context;
} fab_domain_t;

/* eq.c. These may be called with any lock held. Without memory they log what is lost. */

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

/* fabric.c, domain.c and region.c */

int fab_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric_p, void *context);
int fab_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain_p,
                    void *context);

/* Sets up the waiter of a new queue or counter, which then counts as a user of the domain. */
int fab_domain_add_waiter(fab_domain_t *domain, fab_waiter_t *waiter, enum fi_wait_obj kind,
                          struct fid_wait *set, int (*is_ready)(fab_waiter_t *));

extern struct fi_ops_mr fab_mr_ops;

/* error.c */

/* The positive libfabric error for one of the engine's. */
int fab_error(ucs_status_t status);

/* A queue's strerror, where prov_errno is a ucs_status_t. */
const char *fab_error_text(int prov_errno, char *buffer, size_t max);

/* Hands an error's data to the caller of a readerr: into its buffer if it has given one, and
 * otherwise on loan. */
void fab_error_data(const fab_fabric_t *fabric, void *bytes, size_t length, void **data_p,
                    size_t *size_p);

/* refusals.c */

/* Stands in for any table of operations. */
void *fab_refusals(void);

/* Fills a slot of an operations table with a function that returns -FI_ENOSYS. */
long fab_unsupported(void);
#define FAB_UNSUPPORTED ((void *)fab_unsupported)

#define FAB_FID_OPS(_close, _bind, _control)                                              \
    {                                                                                     \
        sizeof(struct fi_ops), _close, _bind, _control, FAB_UNSUPPORTED, FAB_UNSUPPORTED, \
            FAB_UNSUPPORTED                                                               \
    }

#endif
