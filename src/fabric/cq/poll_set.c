/* Poll sets: one call that makes progress and says which queues and counters have something. */
#include "completion.h"

#include <stdlib.h>

typedef struct {
    struct fid_poll fid;
    fab_domain_t   *domain;
    pthread_mutex_t lock; /* of the members; taken first */
    struct fid    **members;
    size_t          count;
} fab_poll_set_t;

static int fab_poll_set_poll(struct fid_poll *fid, void **contexts, int max)
{
    fab_poll_set_t *set   = (fab_poll_set_t *)fid;
    int             found = 0;

    fab_poller_enter(&set->domain->poller);
    fab_poller_progress(&set->domain->poller);
    fab_poller_leave(&set->domain->poller);

    pthread_mutex_lock(&set->lock);
    for (size_t i = 0; (i < set->count) && (found < max); ++i) {
        fab_waiter_t *waiter = fab_waiter_of(set->members[i]);

        if (set->members[i]->fclass == FI_CLASS_EQ) {
            fab_waiter_progress(waiter);
        }
        if (waiter->is_ready(waiter)) {
            contexts[found++] = set->members[i]->context;
        }
    }
    pthread_mutex_unlock(&set->lock);
    return found;
}

static size_t fab_poll_set_find(const fab_poll_set_t *set, const struct fid *member)
{
    size_t index = 0;

    while ((index < set->count) && (set->members[index] != member)) {
        ++index;
    }
    return index;
}

static int fab_poll_set_add(struct fid_poll *fid, struct fid *member, uint64_t flags)
{
    fab_poll_set_t *set    = (fab_poll_set_t *)fid;
    int             result = 0;
    struct fid    **members;

    if (fab_waiter_of(member) == NULL) {
        return -FI_EINVAL;
    }

    pthread_mutex_lock(&set->lock);
    if (fab_poll_set_find(set, member) == set->count) {
        members = reallocarray(set->members, set->count + 1, sizeof(struct fid *));
        if (members != NULL) {
            set->members          = members;
            members[set->count++] = member;
            fab_users_add(&fab_waiter_of(member)->users, 1);
        }
        result = (members != NULL) ? 0 : -FI_ENOMEM;
    }
    pthread_mutex_unlock(&set->lock);
    return result;
}

static int fab_poll_set_remove(struct fid_poll *fid, struct fid *member, uint64_t flags)
{
    fab_poll_set_t *set = (fab_poll_set_t *)fid;
    size_t          index;
    int             is_member;

    pthread_mutex_lock(&set->lock);
    index     = fab_poll_set_find(set, member);
    is_member = (index < set->count);
    if (is_member) {
        set->members[index] = set->members[--set->count];
        fab_users_add(&fab_waiter_of(member)->users, -1);
    }
    pthread_mutex_unlock(&set->lock);
    return is_member ? 0 : -FI_ENOENT;
}

static int fab_poll_set_close(struct fid *fid)
{
    fab_poll_set_t *set = (fab_poll_set_t *)fid;

    for (size_t i = 0; i < set->count; ++i) {
        fab_users_add(&fab_waiter_of(set->members[i])->users, -1);
    }
    fab_users_add(&set->domain->users, -1);
    pthread_mutex_destroy(&set->lock);
    free(set->members);
    free(set);
    return 0;
}

int fab_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **set_p)
{
    static struct fi_ops fid_ops =
        FAB_FID_OPS(fab_poll_set_close, FAB_UNSUPPORTED, FAB_UNSUPPORTED);
    static struct fi_ops_poll ops = {sizeof(ops), fab_poll_set_poll, fab_poll_set_add,
                                     fab_poll_set_remove};
    fab_poll_set_t           *set = malloc(sizeof(*set));

    if (set == NULL) {
        return -FI_ENOMEM;
    }

    *set = (fab_poll_set_t){.fid    = {{FI_CLASS_POLL, NULL, &fid_ops}, &ops},
                            .domain = (fab_domain_t *)domain,
                            .lock   = PTHREAD_MUTEX_INITIALIZER};
    fab_users_add(&set->domain->users, 1);
    *set_p = &set->fid;
    return 0;
}
