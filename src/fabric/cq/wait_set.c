/* Waiting for any of several objects: wait sets, and fi_trywait(). */
#include "completion.h"

#include <ucs/sys/math.h>

#include <stdlib.h>

typedef struct fab_wait_set {
    struct fid_wait  fid;
    fab_fabric_t    *fabric;
    enum fi_wait_obj kind;
    uct_wakeup_t     wakeup; /* has the members' descriptors; interrupted when one joins */
    pthread_mutex_t  lock;   /* of the members; taken first */
    ucs_list_link_t  members;
} fab_wait_set_t;

int fab_wait_set_join(struct fid_wait *fid, fab_waiter_t *waiter)
{
    fab_wait_set_t *set = (fab_wait_set_t *)fid;
    int             result;

    if ((fid == NULL) || (fid->fid.fclass != FI_CLASS_WAIT)) {
        return -FI_EINVAL;
    }

    result = fab_waiter_fd(waiter);
    result = (result >= 0) ? -uct_wakeup_add(&set->wakeup, result) : result;
    if (result == 0) {
        pthread_mutex_lock(&set->lock);
        waiter->set = set;
        ucs_list_add_tail(&set->members, &waiter->list);
        uct_wakeup_interrupt(&set->wakeup);
        pthread_mutex_unlock(&set->lock);
    }
    return result;
}

void fab_wait_set_leave(fab_waiter_t *waiter)
{
    if (waiter->set != NULL) {
        pthread_mutex_lock(&waiter->set->lock);
        ucs_list_del(&waiter->list);
        pthread_mutex_unlock(&waiter->set->lock);
        waiter->set = NULL;
    }
}

/* One member's progress may complete into another, which then signals, as it has been armed. */
static fab_rest_t fab_rest_until_ready(fab_waiter_t *waiter)
{
    fab_rest_t rest = fab_waiter_rest(waiter);

    return waiter->is_ready(waiter) ? FAB_REST_READY : rest;
}

static fab_rest_t fab_wait_set_rest(fab_wait_set_t *set)
{
    fab_rest_t    rest = FAB_REST_SLEEP;
    fab_waiter_t *waiter;

    pthread_mutex_lock(&set->lock);
    uct_wakeup_arm(&set->wakeup);
    ucs_list_for_each (waiter, &set->members, list) {
        fab_rest_t own = fab_rest_until_ready(waiter);

        rest = ucs_max(rest, own);
    }
    pthread_mutex_unlock(&set->lock);
    return rest;
}

static int fab_wait_set_wait(struct fid_wait *fid, int timeout_ms)
{
    fab_wait_set_t *set      = (fab_wait_set_t *)fid;
    ucs_time_t      deadline = fab_deadline_in(timeout_ms);
    fab_rest_t      rest;

    while ((rest = fab_wait_set_rest(set)) != FAB_REST_READY) {
        int left = fab_deadline_left(deadline);

        if (left == 0) {
            return -FI_ETIMEDOUT;
        }
        fab_rest_on(set->wakeup.fd, rest, left);
    }
    return 0;
}

static int fab_wait_set_control(struct fid *fid, int command, void *arg)
{
    const fab_wait_set_t *set = (fab_wait_set_t *)fid;

    switch (command) {
    case FI_GETWAITOBJ:
        *(enum fi_wait_obj *)arg = set->kind;
        return 0;
    case FI_GETWAIT:
        return (set->kind != FI_WAIT_YIELD) ? fab_wait_object(set->kind, set->wakeup.fd, arg)
                                            : -FI_ENODATA;
    default:
        return -FI_ENOSYS;
    }
}

static int fab_wait_set_close(struct fid *fid)
{
    fab_wait_set_t *set = (fab_wait_set_t *)fid;

    if (!ucs_list_is_empty(&set->members)) {
        return -FI_EBUSY;
    }

    fab_users_add(&set->fabric->users, -1);
    uct_wakeup_close(&set->wakeup);
    pthread_mutex_destroy(&set->lock);
    free(set);
    return 0;
}

int fab_wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **set_p)
{
    static struct fi_ops fid_ops =
        FAB_FID_OPS(fab_wait_set_close, FAB_UNSUPPORTED, fab_wait_set_control);
    static struct fi_ops_wait ops = {sizeof(ops), fab_wait_set_wait};
    enum fi_wait_obj          kind =
        ((attr == NULL) || (attr->wait_obj == FI_WAIT_UNSPEC)) ? FI_WAIT_FD : attr->wait_obj;
    fab_wait_set_t *set;
    int             result;

    if ((kind != FI_WAIT_FD) && (kind != FI_WAIT_POLLFD) && (kind != FI_WAIT_YIELD)) {
        return (kind == FI_WAIT_MUTEX_COND) ? -FI_ENOSYS : -FI_EINVAL;
    }

    set = malloc(sizeof(*set));
    if (set == NULL) {
        return -FI_ENOMEM;
    }

    *set   = (fab_wait_set_t){.fid    = {{FI_CLASS_WAIT, NULL, &fid_ops}, &ops},
                              .fabric = (fab_fabric_t *)fabric,
                              .kind   = kind,
                              .lock   = PTHREAD_MUTEX_INITIALIZER};
    result = fab_wakeup_open(&set->wakeup);
    if (result != 0) {
        free(set);
        return result;
    }

    ucs_list_head_init(&set->members);
    fab_users_add(&set->fabric->users, 1);
    *set_p = &set->fid;
    return 0;
}

static int fab_try_one(struct fid *fid)
{
    fab_waiter_t *waiter = fab_waiter_of(fid);
    int           fd;

    if (fid->fclass == FI_CLASS_WAIT) {
        return (fab_wait_set_rest((fab_wait_set_t *)fid) == FAB_REST_SLEEP) ? 0 : -FI_EAGAIN;
    }
    if ((waiter == NULL) || !fab_wait_kind_sleeps(waiter->kind)) {
        return -FI_EINVAL;
    }

    fd = fab_waiter_fd(waiter);
    if (fd < 0) {
        return fd;
    }
    return (fab_rest_until_ready(waiter) == FAB_REST_SLEEP) ? 0 : -FI_EAGAIN;
}

int fab_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    int result = 0;

    for (int i = 0; (i < count) && (result == 0); ++i) {
        result = fab_try_one(fids[i]);
    }
    return result;
}
