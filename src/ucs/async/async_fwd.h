/* Handlers for descriptors and timers, run in the background. A context groups the handlers that
 * must not run while their owner is at work. Any thread may make these calls. */

#ifndef UCS_ASYNC_ASYNC_FWD_H
#define UCS_ASYNC_ASYNC_FWD_H

#include <ucs/config/types.h>
#include <ucs/sys/event_set.h>
#include <ucs/time/time_def.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef struct ucs_async_context ucs_async_context_t;

/* id is the descriptor, or the timer's id. */
typedef void (*ucs_async_event_cb_t)(int id, ucs_event_set_types_t events, void *arg);

ucs_status_t ucs_async_context_create(ucs_async_mode_t mode, ucs_async_context_t **async_p);

/* Remove the context's handlers first. */
void ucs_async_context_destroy(ucs_async_context_t *async);

/* Calls cb whenever event_fd is ready. A descriptor has one handler at most. async may be NULL. */
ucs_status_t ucs_async_set_event_handler(ucs_async_mode_t mode, int event_fd,
                                         ucs_event_set_types_t events, ucs_async_event_cb_t cb,
                                         void *arg, ucs_async_context_t *async);

/* Replaces the events that a descriptor's handler waits for. */
ucs_status_t ucs_async_modify_handler(int fd, ucs_event_set_types_t events);

/* Calls cb once every interval, until the timer is removed. async may be NULL. */
ucs_status_t ucs_async_add_timer(ucs_async_mode_t mode, ucs_time_t interval,
                                 ucs_async_event_cb_t cb, void *arg, ucs_async_context_t *async,
                                 int *timer_id_p);

/* Removes a handler or a timer. With sync set, also waits for a call on another thread to end. */
ucs_status_t ucs_async_remove_handler(int id, int sync);

/* Runs the handlers of a context in UCS_ASYNC_MODE_POLL, or of all such if async is NULL. */
void ucs_async_poll(ucs_async_context_t *async);

END_C_DECLS

#endif
