/* Event queues. A read makes progress on the connected and passive endpoints that are bound. */
#include "eq.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

typedef struct {
    ucs_list_link_t        list;
    uint32_t               type;
    int                    is_error;
    fid_t                  fid;   /* NULL for the program's own */
    struct fi_info        *info;  /* this queue's to free, until it has been read */
    struct fi_eq_err_entry error; /* its data is in `bytes` */
    size_t                 min_length, length;
    uint8_t                bytes[];
} fab_event_t;

/* A program would wait for ever for an event that there was no memory for. So a queue has one error
 * ready, which stands for all that are lost until it is read. */
typedef struct {
    fab_eq_t    super;
    fab_event_t loss; /* its list points to itself unless it is queued */
} fab_eq_private_t;

static fab_event_t *fab_eq_loss(fab_eq_t *eq)
{
    return &ucs_derived_of(eq, fab_eq_private_t)->loss;
}

static fab_event_t *fab_event_new(uint32_t type, fid_t fid, const void *head, size_t head_length,
                                  const void *data, size_t length)
{
    fab_event_t *event = malloc(sizeof(*event) + head_length + length);

    if (event == NULL) {
        ucs_error("out of memory: an event queue has lost an event of type %u", type);
        return NULL;
    }

    *event = (fab_event_t){
        .type = type, .fid = fid, .min_length = head_length, .length = head_length + length};
    if (head_length > 0) {
        memcpy(event->bytes, head, head_length);
    }
    if (length > 0) {
        memcpy(event->bytes + head_length, data, length);
    }
    return event;
}

/* NULL is an event that was lost. */
static void fab_eq_push(fab_eq_t *eq, fab_event_t *event)
{
    pthread_mutex_lock(&eq->lock);
    if (event != NULL) {
        ucs_list_add_tail(&eq->events, &event->list);
    } else if (ucs_list_is_empty(&fab_eq_loss(eq)->list)) {
        ucs_list_add_tail(&eq->events, &fab_eq_loss(eq)->list);
    }
    fab_waiter_notify(&eq->waiter);
    pthread_mutex_unlock(&eq->lock);
}

void fab_eq_post(fab_eq_t *eq, uint32_t type, const struct fi_eq_entry *entry)
{
    fab_eq_push(eq, fab_event_new(type, entry->fid, entry, sizeof(*entry), NULL, 0));
}

void fab_eq_post_cm(fab_eq_t *eq, uint32_t type, fid_t fid, struct fi_info *info, const void *data,
                    size_t length)
{
    const struct fi_eq_cm_entry entry = {fid, info};
    fab_event_t *event = fab_event_new(type, fid, &entry, sizeof(entry), data, length);

    if (event != NULL) {
        event->info = info;
    } else {
        fi_freeinfo(info);
    }
    fab_eq_push(eq, event);
}

void fab_eq_post_error(fab_eq_t *eq, const struct fi_eq_err_entry *entry)
{
    fab_event_t *event =
        fab_event_new(0, entry->fid, NULL, 0, entry->err_data, entry->err_data_size);

    if (event != NULL) {
        event->is_error = 1;
        event->error    = *entry;
    }
    fab_eq_push(eq, event);
}

/* With NULL for `fid`, it drops every event. */
void fab_eq_forget(fab_eq_t *eq, fid_t fid)
{
    fab_event_t *event, *next;

    pthread_mutex_lock(&eq->lock);
    ucs_list_for_each_safe (event, next, &eq->events, list) {
        if (((fid == NULL) || (event->fid == fid)) && (event != fab_eq_loss(eq))) {
            ucs_list_del(&event->list);
            fi_freeinfo(event->info);
            free(event);
        }
    }
    pthread_mutex_unlock(&eq->lock);
}

int fab_eq_bind(fab_eq_t **slot, struct fid *other, fab_poller_t *poller)
{
    fab_eq_t *eq = (fab_eq_t *)other;
    int       result;

    if ((other == NULL) || (other->fclass != FI_CLASS_EQ) || (*slot != NULL)) {
        return -FI_EINVAL;
    }

    result = (poller != NULL) ? fab_waiter_attach(&eq->waiter, poller) : 0;
    if (result == 0) {
        *slot = eq;
        fab_users_add(&eq->waiter.users, 1);
    }
    return result;
}

void fab_eq_unbind(fab_eq_t *eq, fid_t fid, fab_poller_t *poller)
{
    if (eq != NULL) {
        if (poller != NULL) {
            fab_waiter_detach(&eq->waiter, poller);
        }
        fab_eq_forget(eq, fid);
        fab_users_add(&eq->waiter.users, -1);
    }
}

static fab_event_t *fab_eq_head(fab_eq_t *eq)
{
    return ucs_list_is_empty(&eq->events) ? NULL : ucs_list_head(&eq->events, fab_event_t, list);
}

typedef struct {
    fab_eq_t *eq;
    uint32_t *type_p;
    void     *to;
    size_t    max;
    uint64_t  flags;
    ssize_t   result;
} fab_eq_read_t;

/* A connection's data is cut to the room that the caller has. Returns whether there was anything.
 */
static int fab_eq_take(void *arg)
{
    fab_eq_read_t *read = arg;
    fab_event_t   *event;

    pthread_mutex_lock(&read->eq->lock);
    event = fab_eq_head(read->eq);
    if ((event == NULL) || event->is_error || (read->max < event->min_length)) {
        read->result =
            (event == NULL) ? -FI_EAGAIN : (event->is_error ? -FI_EAVAIL : -FI_ETOOSMALL);
    } else {
        read->result = (ssize_t)ucs_min(read->max, event->length);
        if (read->type_p != NULL) {
            *read->type_p = event->type;
        }
        if (read->result > 0) {
            memcpy(read->to, event->bytes, read->result);
        }
        if (!(read->flags & FI_PEEK)) {
            ucs_list_del(&event->list);
            free(event);
        }
    }
    pthread_mutex_unlock(&read->eq->lock);
    return read->result != -FI_EAGAIN;
}

static ssize_t fab_eq_wait(struct fid_eq *fid, uint32_t *type_p, void *to, size_t max,
                           int timeout_ms, uint64_t flags)
{
    fab_eq_read_t read = {(fab_eq_t *)fid, type_p, to, max, flags, -FI_EAGAIN};

    fab_waiter_wait(&read.eq->waiter, fab_eq_take, &read, fab_deadline_in(timeout_ms));
    return read.result;
}

static ssize_t fab_eq_read(struct fid_eq *fid, uint32_t *type_p, void *to, size_t max,
                           uint64_t flags)
{
    return fab_eq_wait(fid, type_p, to, max, 0, flags);
}

static ssize_t fab_eq_read_error(struct fid_eq *fid, struct fi_eq_err_entry *error, uint64_t flags)
{
    fab_eq_t    *eq     = (fab_eq_t *)fid;
    ssize_t      result = -FI_EAGAIN;
    fab_event_t *event;

    pthread_mutex_lock(&eq->lock);
    event = fab_eq_head(eq);
    if ((event != NULL) && event->is_error) {
        memcpy(error, &event->error, offsetof(struct fi_eq_err_entry, err_data));
        fab_error_data(eq->fabric, event->bytes, event->length, &error->err_data,
                       &error->err_data_size);
        result = sizeof(*error);
        if (!(flags & FI_PEEK)) {
            ucs_list_del_init(&event->list);
            free(eq->err_data);
            eq->err_data = (event != fab_eq_loss(eq)) ? event : NULL;
        }
    }
    pthread_mutex_unlock(&eq->lock);
    return result;
}

static ssize_t fab_eq_write(struct fid_eq *fid, uint32_t type, const void *from, size_t length,
                            uint64_t flags)
{
    fab_event_t *event = fab_event_new(type, NULL, from, length, NULL, 0);

    if (event == NULL) {
        return -FI_ENOMEM;
    }

    fab_eq_push((fab_eq_t *)fid, event);
    return (ssize_t)length;
}

static const char *fab_eq_describe(struct fid_eq *fid, int prov_errno, const void *data,
                                   char *buffer, size_t max)
{
    return fab_error_text(prov_errno, buffer, max);
}

static int fab_eq_is_ready(fab_waiter_t *waiter)
{
    fab_eq_t *eq = ucs_container_of(waiter, fab_eq_t, waiter);
    int       is_ready;

    pthread_mutex_lock(&eq->lock);
    is_ready = (fab_eq_head(eq) != NULL);
    pthread_mutex_unlock(&eq->lock);
    return is_ready;
}

static int fab_eq_close(struct fid *fid)
{
    fab_eq_t *eq = (fab_eq_t *)fid;

    if (fab_users_exist(&eq->waiter.users)) {
        return -FI_EBUSY;
    }

    fab_waiter_cleanup(&eq->waiter);
    fab_eq_forget(eq, NULL);
    fab_users_add(&eq->fabric->users, -1);
    pthread_mutex_destroy(&eq->lock);
    free(eq->err_data);
    free(eq);
    return 0;
}

int fab_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq_p,
                void *context)
{
    static struct fi_ops fid_ops = FAB_FID_OPS(fab_eq_close, FAB_UNSUPPORTED, fab_waiter_control);
    static struct fi_ops_eq ops  = {sizeof(ops),  fab_eq_read, fab_eq_read_error,
                                    fab_eq_write, fab_eq_wait, fab_eq_describe};
    fab_eq_t               *eq;
    int                     result;

    if ((attr == NULL) || (attr->flags & ~(FI_WRITE | FI_AFFINITY))) {
        return -FI_EINVAL;
    }

    eq = malloc(sizeof(fab_eq_private_t));
    if (eq == NULL) {
        return -FI_ENOMEM;
    }

    *eq              = (fab_eq_t){.fid    = {{FI_CLASS_EQ, context, &fid_ops}, &ops},
                                  .fabric = (fab_fabric_t *)fabric,
                                  .lock   = PTHREAD_MUTEX_INITIALIZER};
    *fab_eq_loss(eq) = (fab_event_t){.is_error = 1,
                                     .error    = {.fid        = &eq->fid.fid,
                                                  .context    = context,
                                                  .err        = FI_ENOMEM,
                                                  .prov_errno = UCS_ERR_NO_MEMORY}};
    ucs_list_head_init(&fab_eq_loss(eq)->list);
    ucs_list_head_init(&eq->events);
    result = fab_waiter_init(&eq->waiter, attr->wait_obj, attr->wait_set, fab_eq_is_ready);
    if (result != 0) {
        fab_waiter_cleanup(&eq->waiter);
        free(eq);
        return result;
    }

    fab_users_add(&eq->fabric->users, 1);
    *eq_p = &eq->fid;
    return 0;
}
