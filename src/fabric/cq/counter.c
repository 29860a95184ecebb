/* Counters. Any read or wait makes progress on the whole domain. */

#include "completion.h"

#include <stdlib.h>

static void fab_counter_changed(fab_counter_t *counter)
{
    counter->has_news = 1;
    fab_waiter_notify(&counter->waiter);
    if (!ucs_list_is_empty(&counter->triggers)) {
        fab_poller_defer(&counter->domain->poller, &counter->callback);
    }
}

void fab_counter_count(fab_counter_t *counter, int is_error)
{
    ++*(is_error ? &counter->errors : &counter->value);
    fab_counter_changed(counter);
}

void fab_counter_put(fab_counter_t *counter, uint64_t *field, uint64_t value)
{
    *field = value;
    fab_counter_changed(counter);
}

void fab_counter_assign(fab_counter_t **slot, fab_counter_t *counter)
{
    if (counter != NULL) {
        fab_users_add(&counter->waiter.users, 1);
    }
    if (*slot != NULL) {
        fab_users_add(&(*slot)->waiter.users, -1);
    }
    *slot = counter;
}

static void fab_counter_show_errors(fab_counter_t *counter)
{
    ++counter->num_error_reads;
    fab_domain_retry_blocked(counter->domain);
}

static UCS_F_ALWAYS_INLINE uint64_t fab_counter_get(fab_counter_t *counter, int is_error)
{
    uint64_t value;

    fab_poller_enter(&counter->domain->poller);
    fab_poller_progress(&counter->domain->poller);
    value             = is_error ? counter->errors : counter->value;
    counter->has_news = 0;
    if (is_error) {
        fab_counter_show_errors(counter);
    }
    fab_poller_leave(&counter->domain->poller);
    return value;
}

static int fab_counter_change(struct fid_cntr *fid, int is_error, int is_relative, uint64_t value)
{
    fab_counter_t *counter = (fab_counter_t *)fid;
    uint64_t      *field   = is_error ? &counter->errors : &counter->value;

    fab_poller_enter(&counter->domain->poller);
    fab_counter_put(counter, field, value + (is_relative ? *field : 0));
    fab_poller_leave(&counter->domain->poller);
    return 0;
}

static uint64_t fab_counter_read(struct fid_cntr *fid)
{
    return fab_counter_get((fab_counter_t *)fid, 0);
}

static uint64_t fab_counter_read_errors(struct fid_cntr *fid)
{
    return fab_counter_get((fab_counter_t *)fid, 1);
}

static int fab_counter_add(struct fid_cntr *fid, uint64_t value)
{
    return fab_counter_change(fid, 0, 1, value);
}

static int fab_counter_set(struct fid_cntr *fid, uint64_t value)
{
    return fab_counter_change(fid, 0, 0, value);
}

static int fab_counter_add_errors(struct fid_cntr *fid, uint64_t value)
{
    return fab_counter_change(fid, 1, 1, value);
}

static int fab_counter_set_errors(struct fid_cntr *fid, uint64_t value)
{
    return fab_counter_change(fid, 1, 0, value);
}

typedef struct {
    fab_counter_t *counter;
    uint64_t       threshold, errors;
    int            result;
} fab_counter_wait_t;

static int fab_counter_wait_is_over(void *arg)
{
    fab_counter_wait_t *wait    = arg;
    fab_counter_t      *counter = wait->counter;

    fab_poller_enter(&counter->domain->poller);
    wait->result      = (counter->value >= wait->threshold) ? 0
                        : (counter->errors != wait->errors) ? -FI_EAVAIL
                                                            : -FI_ETIMEDOUT;
    counter->has_news = 0;
    if (wait->result == -FI_EAVAIL) {
        fab_counter_show_errors(counter);
    }
    fab_poller_leave(&counter->domain->poller);
    return wait->result != -FI_ETIMEDOUT;
}

static int fab_counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
    fab_counter_wait_t wait = {.counter = (fab_counter_t *)fid, .threshold = threshold};

    fab_poller_enter(&wait.counter->domain->poller);
    wait.errors = wait.counter->errors;
    fab_poller_leave(&wait.counter->domain->poller);

    fab_waiter_wait(&wait.counter->waiter, fab_counter_wait_is_over, &wait,
                    fab_deadline_in(timeout_ms));
    return wait.result;
}

/* A change is reported once, by whichever call sees it first. */
static int fab_counter_is_ready(fab_waiter_t *waiter)
{
    fab_counter_t *counter = ucs_container_of(waiter, fab_counter_t, waiter);
    int            has_news;

    fab_poller_enter(&counter->domain->poller);
    has_news          = counter->has_news;
    counter->has_news = 0;
    fab_poller_leave(&counter->domain->poller);
    return has_news;
}

static int fab_counter_close(struct fid *fid)
{
    fab_counter_t *counter = (fab_counter_t *)fid;

    if (fab_users_exist(&counter->waiter.users)) {
        return -FI_EBUSY;
    }

    /* The call that let go of it may still be inside the poller. */
    fab_poller_enter(&counter->domain->poller);
    fab_poller_leave(&counter->domain->poller);
    fab_waiter_cleanup(&counter->waiter);
    fab_users_add(&counter->domain->users, -1);
    free(counter);
    return 0;
}

int fab_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
                     struct fid_cntr **counter_p, void *context)
{
    static struct fi_ops fid_ops =
        FAB_FID_OPS(fab_counter_close, FAB_UNSUPPORTED, fab_waiter_control);
    static struct fi_ops_cntr ops   = {.size    = sizeof(ops),
                                       .read    = fab_counter_read,
                                       .readerr = fab_counter_read_errors,
                                       .add     = fab_counter_add,
                                       .set     = fab_counter_set,
                                       .wait    = fab_counter_wait,
                                       .adderr  = fab_counter_add_errors,
                                       .seterr  = fab_counter_set_errors};
    const struct fi_cntr_attr given = (attr != NULL) ? *attr : (struct fi_cntr_attr){0};
    fab_counter_t            *counter;
    int                       result;

    if ((given.events != FI_CNTR_EVENTS_COMP) || (given.flags != 0)) {
        return (given.flags != 0) ? -FI_EINVAL : -FI_ENOSYS;
    }

    counter = calloc(1, sizeof(*counter));
    if (counter == NULL) {
        return -FI_ENOMEM;
    }

    counter->fid    = (struct fid_cntr){{FI_CLASS_CNTR, context, &fid_ops}, &ops};
    counter->domain = (fab_domain_t *)domain;
    ucs_list_head_init(&counter->triggers);

    result = fab_domain_add_waiter(counter->domain, &counter->waiter, given.wait_obj,
                                   given.wait_set, fab_counter_is_ready);
    if (result != 0) {
        free(counter);
        return result;
    }
    *counter_p = &counter->fid;
    return 0;
}
