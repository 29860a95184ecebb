/* An open adapter. All workers of a process share it, and with it one protection domain, so that
 * memory is registered once for all of them. Thread-safe. */
#ifndef UCT_VERBS_DEVICE_H
#define UCT_VERBS_DEVICE_H

#include <uct/link/worker.h>
#include <uct/md/registration.h>

#include <infiniband/verbs.h>

BEGIN_C_DECLS

/* The context pointer of every queue pair, completion queue and shared receive queue. The service
 * thread sets a bit in it for each event that the adapter reports. */
typedef uint32_t uct_verbs_events_t;

/* Has a task posted whenever the adapter reports an error. */
typedef struct uct_verbs_observer {
    ucs_list_link_t    list;
    uct_base_worker_t *worker;
    uct_task_t         task;

    /* Called by the service thread when any of the adapter's shared receive queues has reached its
     * limit, as that cannot wait for a worker that makes no call. */
    void (*runs_low)(struct uct_verbs_observer *observer);
} uct_verbs_observer_t;

typedef struct {
    uct_reg_domain_t       super;
    struct ibv_context    *context;
    struct ibv_pd         *pd;
    struct ibv_device_attr attr;
    uct_verbs_events_t     events;  /* of the adapter as a whole */
    unsigned               changes; /* counts those to its ports' LIDs, GIDs and partitions */
    unsigned               refs;
    unsigned               fork_generation;
    ucs_list_link_t        list;
    ucs_async_context_t   *async; /* its lock guards the observers, and comes before a worker's */
    ucs_async_watch_t      watch;
    ucs_list_link_t        observers;
} uct_verbs_device_t;

/* Causes for a step down, each of which a process explains once. */
typedef enum {
    UCT_VERBS_TROUBLE_PORT,
    UCT_VERBS_TROUBLE_QUEUES,
    UCT_VERBS_TROUBLE_PATH,
    UCT_VERBS_TROUBLE_REGISTRATION,
    UCT_VERBS_TROUBLES
} uct_verbs_trouble_t;

/* `name` may end in ":port". NULL, with errno set, if it cannot be opened. */
uct_verbs_device_t *uct_verbs_device_get(const char *name);
void                uct_verbs_device_put(uct_verbs_device_t *device);

static inline const char *uct_verbs_device_name(const uct_verbs_device_t *device)
{
    return ibv_get_device_name(device->context->device);
}

/* Not under a worker's async lock. */
void uct_verbs_observer_add(uct_verbs_device_t *device, uct_verbs_observer_t *observer);
void uct_verbs_observer_remove(uct_verbs_device_t *device, uct_verbs_observer_t *observer);

/* The name of an error among the events, or NULL. */
const char *uct_verbs_events_error(const uct_verbs_events_t *events);

/* verbs_reg.c */
extern const uct_reg_ops_t uct_verbs_reg_ops;

/* As ucs_sys_strerror(), for a call that locks memory. */
const char *uct_verbs_strerror(int error);

/* UCS_LOG_LEVEL_WARN the first time, and then UCS_LOG_LEVEL_DIAG. */
ucs_log_level_t uct_verbs_log_level(uct_verbs_trouble_t trouble);

END_C_DECLS

#endif
