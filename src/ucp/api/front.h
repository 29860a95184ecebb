/* What all of UCP's calls share: the front end's own part of a context and of a worker, and the
 * reading of parameters. */
#ifndef UCP_FRONT_H
#define UCP_FRONT_H

#include "alarm.h"

#include <ucp/worker/worker.h>
#include <ucs/datastruct/queue.h>

BEGIN_C_DECLS

typedef struct {
    ucp_context_t                  super;
    uint64_t                       features;
    size_t                         request_size;
    ucp_request_init_callback_t    request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    int                            is_shared; /* by the threads of several workers */
    size_t                         local_processes;
    char                           name[UCP_ENTITY_NAME_MAX];
} ucp_api_context_t;

typedef struct {
    ucp_worker_t      super;
    ucs_mpool_t       requests;
    ucs_queue_head_t  deferred; /* requests whose callback waits for the next progress call */
    uct_task_t        deferred_task;
    ucs_time_t        stuck_at; /* when to warn of a callback that keeps calling progress */
    ucs_time_t        pushes_renewed_at;
    unsigned          pushes_left; /* see ucp_callback_may_push() */
    ucs_thread_mode_t thread_mode;
    uint64_t          client_id;
    int         has_late; /* some of the deferred requests were completed by the service thread */
    int         is_destroyed; /* ucp_worker_destroy() has begun */
    int         has_user_set; /* its event descriptor is in an epoll set of the user's */
    char        name[UCP_ENTITY_NAME_MAX];
    ucp_alarm_t alarm;
} ucp_api_worker_t;

static inline ucp_api_context_t *ucp_api_context(ucp_context_h context)
{
    return ucs_derived_of(context, ucp_api_context_t);
}

static inline ucp_api_worker_t *ucp_api_worker(ucp_worker_h worker)
{
    return ucs_derived_of(worker, ucp_api_worker_t);
}

/* A member of a structure with a field_mask, or a default if the mask does not name it. */
#define UCP_FIELD(_params, _bit, _member, _default) \
    (((_params)->field_mask & (_bit)) ? (_params)->_member : (_default))

static inline int ucp_is_host_memory(ucs_memory_type_t type)
{
    return (type == UCS_MEMORY_TYPE_HOST) || (type == UCS_MEMORY_TYPE_UNKNOWN);
}

/* Logs and returns the refusal. */
ucs_status_t ucp_refuse_memory_type(ucs_memory_type_t type);

END_C_DECLS

#endif
