/* The objects of the libfabric front end that its files share. Each starts with its fid. Unless a
 * member says otherwise, the poller of its domain guards it (poller.h).
 *
 * A function that returns an int or an ssize_t gives 0 or a negative libfabric error. */
#ifndef FAB_OBJECTS_H
#define FAB_OBJECTS_H

#include "poller.h"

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

/* Counts the users of an object, which cannot be closed before them. From any thread. */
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

typedef struct fab_domain {
    struct fid_domain  fid;
    fab_poller_t       poller;
    ucs_mpool_t        requests;
    fab_fabric_t      *fabric;
    fab_users_t        users;
    struct fi_info    *info;
    struct fab_eq     *eq; /* or NULL */
    int                mr_mode;
    int                reports_mrs;  /* to the event queue */
    int                has_sleepers; /* a wait object or a progress thread */
    struct fab_worker *connections;  /* the list of workers that connected endpoints share */
    ucs_list_link_t    work;         /* deferred, and not yet begun */
    size_t             num_blocked;  /* of that work: due, but waiting for a loss to be read */
    fab_callback_t     retry_blocked;
    ucp_context_t      context;
} fab_domain_t;

/* error.c */

/* The positive libfabric error for one of the engine's. */
int fab_error(ucs_status_t status);

/* A queue's strerror, where prov_errno is a ucs_status_t. */
const char *fab_error_text(int prov_errno, char *buffer, size_t max);

/* Hands an error's data to the caller of a readerr: copied into its buffer if it has given one, and
 * otherwise as a pointer to `bytes`. */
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
