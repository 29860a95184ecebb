/* Opens adapters, and takes their events. */
#include "verbs_device.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define UCT_VERBS_ERRORS                                                                       \
    (UCS_BIT(IBV_EVENT_CQ_ERR) | UCS_BIT(IBV_EVENT_QP_FATAL) | UCS_BIT(IBV_EVENT_QP_REQ_ERR) | \
     UCS_BIT(IBV_EVENT_QP_ACCESS_ERR) | UCS_BIT(IBV_EVENT_DEVICE_FATAL) |                      \
     UCS_BIT(IBV_EVENT_SRQ_ERR))

static pthread_mutex_t uct_verbs_devices_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(uct_verbs_devices);

ucs_log_level_t uct_verbs_log_level(uct_verbs_trouble_t trouble)
{
    static unsigned told_in[UCT_VERBS_TROUBLES];
    unsigned        process = ucs_fork_generation() + 1;

    return (__atomic_exchange_n(&told_in[trouble], process, __ATOMIC_RELAXED) == process)
               ? UCS_LOG_LEVEL_DIAG
               : UCS_LOG_LEVEL_WARN;
}

const char *uct_verbs_strerror(int error)
{
    static __thread char text[128];
    struct rlimit        limit;

    if (((error != ENOMEM) && (error != EPERM)) || (getrlimit(RLIMIT_MEMLOCK, &limit) != 0) ||
        (limit.rlim_cur == RLIM_INFINITY)) {
        return ucs_sys_strerror(error);
    }

    snprintf(text, sizeof(text),
             "locked memory is limited to %llu KiB; lift that with 'ulimit -l unlimited'",
             (unsigned long long)limit.rlim_cur / 1024);
    return text;
}

const char *uct_verbs_events_error(const uct_verbs_events_t *events)
{
    uct_verbs_events_t errors = ucs_load_relaxed(events) & UCT_VERBS_ERRORS;

    return (errors != 0) ? ibv_event_type_str(__builtin_ctz(errors)) : NULL;
}

/* NULL for an event of no concern. A port that goes down may come back before a send gives up. */
static uct_verbs_events_t *uct_verbs_event_subject(uct_verbs_device_t           *device,
                                                   const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        return event->element.qp->qp_context;
    case IBV_EVENT_CQ_ERR:
        return event->element.cq->cq_context;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        return event->element.srq->srq_context;
    case IBV_EVENT_DEVICE_FATAL:
        return &device->events;
    default:
        return NULL;
    }
}

/* Returns the event's bit. The subject cannot be destroyed until the event is acknowledged, and
 * whoever is waiting to do so may hold any lock. */
static uct_verbs_events_t uct_verbs_device_note(uct_verbs_device_t     *device,
                                                struct ibv_async_event *event)
{
    uct_verbs_events_t *subject = uct_verbs_event_subject(device, event);
    uct_verbs_events_t  bit     = (subject != NULL) ? UCS_BIT(event->event_type) : 0;

    if (subject != NULL) {
        __atomic_fetch_or(subject, bit, __ATOMIC_RELAXED);
    } else if ((event->event_type == IBV_EVENT_LID_CHANGE) ||
               (event->event_type == IBV_EVENT_GID_CHANGE) ||
               (event->event_type == IBV_EVENT_PKEY_CHANGE)) {
        __atomic_fetch_add(&device->changes, 1, __ATOMIC_RELAXED);
    }
    ibv_ack_async_event(event);
    return bit;
}

static void uct_verbs_device_take_events(ucs_async_watch_t *watch, uint32_t epoll_events)
{
    uct_verbs_device_t    *device = ucs_container_of(watch, uct_verbs_device_t, watch);
    uct_verbs_events_t     seen   = 0;
    struct ibv_async_event event;
    uct_verbs_observer_t  *observer;

    while (ibv_get_async_event(device->context, &event) == 0) {
        seen |= uct_verbs_device_note(device, &event);
    }

    /* The descriptor of an adapter that has been removed stays readable. */
    if ((errno != EAGAIN) && (errno != EINTR)) {
        ucs_async_watch_stop(watch);
        __atomic_fetch_or(&device->events, UCS_BIT(IBV_EVENT_DEVICE_FATAL), __ATOMIC_RELAXED);
        seen |= UCS_BIT(IBV_EVENT_DEVICE_FATAL);
    }

    ucs_list_for_each (observer, &device->observers, list) {
        if (seen & UCS_BIT(IBV_EVENT_SRQ_LIMIT_REACHED)) {
            observer->runs_low(observer);
        }
        if (seen & UCT_VERBS_ERRORS) {
            uct_worker_post(observer->worker, &observer->task);
        }
    }
}

void uct_verbs_observer_add(uct_verbs_device_t *device, uct_verbs_observer_t *observer)
{
    ucs_async_lock(device->async);
    ucs_list_add_tail(&device->observers, &observer->list);
    ucs_async_unlock(device->async);
}

void uct_verbs_observer_remove(uct_verbs_device_t *device, uct_verbs_observer_t *observer)
{
    ucs_async_lock(device->async);
    ucs_list_del(&observer->list);
    ucs_async_unlock(device->async);
    uct_worker_cancel(observer->worker, &observer->task);
}

static int uct_verbs_is_named(struct ibv_device *adapter, const char *name)
{
    const char *own    = ibv_get_device_name(adapter);
    size_t      length = strlen(own);

    return (strncmp(name, own, length) == 0) && ((name[length] == '\0') || (name[length] == ':'));
}

static struct ibv_context *uct_verbs_open(const char *name)
{
    struct ibv_context *context = NULL;
    struct ibv_device **adapters;
    int                 error = ENODEV;

    /* Before Linux 5.12, a fork would leave the adapter with the child's copy of a page. */
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) {
        ibv_fork_init();
    }

    adapters = ibv_get_device_list(NULL);
    if (adapters == NULL) {
        return NULL;
    }

    for (struct ibv_device **adapter = adapters; *adapter != NULL; ++adapter) {
        if (uct_verbs_is_named(*adapter, name)) {
            context = ibv_open_device(*adapter);
            error   = errno;
            break;
        }
    }
    ibv_free_device_list(adapters);
    errno = error;
    return context;
}

/* Copes with a device that is only partly set up, and keeps errno. */
static void uct_verbs_device_free(uct_verbs_device_t *device)
{
    int error = errno;

    if (device->async != NULL) {
        ucs_async_watch_stop(&device->watch);
        ucs_async_context_destroy(device->async);
    }
    if (device->pd != NULL) {
        ibv_dealloc_pd(device->pd);
    }
    if (device->context != NULL) {
        ibv_close_device(device->context);
    }
    free(device);
    errno = error;
}

static int uct_verbs_device_watch(uct_verbs_device_t *device)
{
    int fd = device->context->async_fd;

    ucs_list_head_init(&device->observers);
    if ((fcntl(fd, F_SETFL, O_NONBLOCK) != 0) ||
        (ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &device->async) != UCS_OK)) {
        return 0;
    }

    ucs_async_watch_init(&device->watch, device->async, uct_verbs_device_take_events);
    return ucs_async_watch_start(&device->watch, fd, EPOLLIN) == UCS_OK;
}

static uct_verbs_device_t *uct_verbs_device_new(const char *name)
{
    static unsigned     num_opened;
    uct_verbs_device_t *device = calloc(1, sizeof(*device));

    if (device == NULL) {
        return NULL;
    }

    if (((device->context = uct_verbs_open(name)) == NULL) ||
        ((errno = ibv_query_device(device->context, &device->attr)) != 0) ||
        ((device->pd = ibv_alloc_pd(device->context)) == NULL) || !uct_verbs_device_watch(device)) {
        uct_verbs_device_free(device);
        return NULL;
    }

    device->super           = (uct_reg_domain_t){&uct_verbs_reg_ops, 1 + num_opened++ % UINT16_MAX};
    device->fork_generation = ucs_fork_generation();
    ucs_list_add_tail(&uct_verbs_devices, &device->list);
    return device;
}

static uct_verbs_device_t *uct_verbs_device_find(const char *name)
{
    uct_verbs_device_t *device;

    ucs_list_for_each (device, &uct_verbs_devices, list) {
        if ((device->fork_generation == ucs_fork_generation()) &&
            (uct_verbs_events_error(&device->events) == NULL) &&
            uct_verbs_is_named(device->context->device, name)) {
            return device;
        }
    }
    return NULL;
}

uct_verbs_device_t *uct_verbs_device_get(const char *name)
{
    uct_verbs_device_t *device;

    pthread_mutex_lock(&uct_verbs_devices_lock);
    device = uct_verbs_device_find(name);
    if (device == NULL) {
        device = uct_verbs_device_new(name);
    }
    if (device != NULL) {
        ++device->refs;
    }
    pthread_mutex_unlock(&uct_verbs_devices_lock);
    return device;
}

void uct_verbs_device_put(uct_verbs_device_t *device)
{
    int is_last;

    pthread_mutex_lock(&uct_verbs_devices_lock);
    is_last = (--device->refs == 0);
    if (is_last) {
        ucs_list_del(&device->list);
    }
    pthread_mutex_unlock(&uct_verbs_devices_lock);

    if (is_last) {
        uct_verbs_device_free(device);
    }
}
