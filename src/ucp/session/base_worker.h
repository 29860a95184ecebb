/* A worker: an identity, an interface for each resource, and everything that is in flight on them.
 *
 * One thread at a time, the owner, runs the engine; a thread-safe worker has a lock to see to that.
 * The service thread shares the table of sessions, the interfaces, the CMs and the listeners'
 * requests, under the async lock. */
#ifndef UCP_BASE_WORKER_H
#define UCP_BASE_WORKER_H

#include "counters.h"

#include <ucp/config/secret.h>
#include <ucp/match/mailbox.h>
#include <ucp/mem/region.h>
#include <uct/link/ip.h>
#include <ucs/datastruct/id_table.h>
#include <ucs/datastruct/mpool.h>
#include <ucs/sys/fd.h>

BEGIN_C_DECLS

enum { UCP_STORE_CLASSES = 2 };

/* Callbacks may nest progress calls this deep. Beyond it they stay inside the progress guard. A
 * handler that waits runs the next one, so this is also how many clients may call at once. */
enum { UCP_MAX_OUTER_CALLS = 1024 };

/* Whether more local processes may want to run than there are CPUs for them. */
typedef enum { UCP_OVERSUB_NO, UCP_OVERSUB_YES, UCP_OVERSUB_UNKNOWN } ucp_oversub_t;

typedef struct {
    int    is_thread_safe;
    int    can_sleep;
    int    aborts_on_unhandled; /* ends the process if a transfer fails and no one asked to know */
    size_t local_processes;     /* as far as the caller knows, or 0 */
    size_t am_alignment;
    int    only_listens;    /* it opens no interface, and others accept its listeners' requests */
    ucp_mailbox_t *mailbox; /* NULL: one that has just the worker's own queue */

    /* It is reached only through an address lookup or a listener, whose socket can carry the link.
     */
    int          has_no_address;
    ucp_secret_t auth_key; /* that its lookups, listeners and clients have in common; or none */
    const uct_wakeup_t *shared_wakeup; /* or NULL; read only while the worker is set up */

    /* For a front end whose callbacks may call progress: what that does inside the progress guard.
     */
    unsigned (*poll_in_callback)(ucp_worker_t *worker);
} ucp_worker_options_t;

typedef struct {
    uct_link_iface_t      *iface;
    const ucp_transport_t *transport;
    int                    is_public; /* in the address; else only for sockets that it adopts */
} ucp_worker_iface_t;

typedef struct {
    ucp_am_recv_callback_t callback;
    ucp_am_callback_t      old_callback; /* at most one of the two is set */
    void                  *arg;

    /* A payload of this length or more is copied, so that the callback can keep it. That stops
     * after `num_trials` more have not been kept, unless that is 0. */
    size_t   copy_from;
    unsigned num_trials;
} ucp_am_handler_t;

struct ucp_worker {
    uct_base_worker_t   *uct;
    ucp_worker_options_t options;
    int                  in_progress; /* the progress guard */
    int bars_callbacks; /* the program's, as it is being destroyed or the service thread has it */
    ucp_oversub_t          oversub;
    ucp_match_queue_t      match_queue;
    const ucp_resources_t *resources;
    ucp_region_table_t    *regions;
    pthread_mutex_t        lock; /* recursive, as callbacks call in */

    ucp_mailbox_t     *mailbox;
    ucp_mailbox_t      own_mailbox;
    ucp_match_queue_t *own_queue;

    ucs_id_table_t     op_ids;
    ucs_mpool_t        op_pool;
    ucs_mpool_t        ctrl_pool;
    ucs_mpool_t        store_pools[UCP_STORE_CLASSES];
    size_t             credit_lent; /* beyond each session's floor */
    ucs_list_link_t    unflushed;   /* the sessions for which a flush may have to wait */
    ucs_list_link_t    borrowers;   /* those that were lent credit, least recently first */
    ucs_hash_t         open_eps;    /* by session and channel */
    ucs_hash_t         ep_counts;   /* see lazy_ep.h */
    ucp_session_t     *lazy;        /* holds the unused endpoints, local ones first; or NULL */
    ucs_list_link_t    ready_streams;
    ucs_list_link_t    orphans;   /* see ep.h */
    ucs_list_link_t    held_data; /* what the user holds of received data */
    ucs_list_link_t    stranded;  /* receives; see recv.h */
    ucs_list_link_t    listeners;
    ucp_am_handler_t  *am_handlers;
    unsigned           num_am_handlers;
    ucs_list_link_t    waiting_ams; /* for the next progress call, as the first had no handler */
    uct_task_t         am_task;     /* delivers them */
    ucp_region_cache_t region_cache;

    /* The payload that a running handler has been given where it arrived; else `data` is NULL. */
    struct {
        const void *data;
        size_t      length;
    } am_in_place;

    unsigned num_outer_calls; /* that are running a callback, which the guard alone does not show */
    uct_linger_t linger;      /* for farewells at exit, once it has a `check` */

    /* See worker/first_send.h. */
    struct {
        ucs_async_timer_t timer;
        ucs_time_t        delay; /* under the async lock */
        uct_task_t        task;
        int               has_added_lock; /* is_thread_safe is set only for now */
    } first_send;

    struct {
        void  *address;
        size_t size;    /* 0 while none is held */
        size_t covered; /* how much credit may be on loan without asking the kernel again */
        int    has_warned;
    } reserve;

    /* See proto/handover.h. */
    struct {
        ucs_list_link_t   sessions;
        ucs_async_timer_t timer; /* posts the task */
        uct_task_t        task;
        ucs_time_t        period;
    } handover;

    /* How links and sessions reach the layers above them. */
    const uct_link_handlers_t    *link_handlers;
    const struct ucp_ep_handlers *ep_handlers;
    const struct ucp_wireup_ops  *wireup;

    uct_peer_t                self;
    ucp_worker_iface_t       *ifaces;
    unsigned                  num_ifaces;
    uct_cm_h                  cms[UCP_MAX_TRANSPORTS]; /* by transport; opened on first need */
    struct ucp_lookup_server *lookup;                  /* or NULL */
    struct ucp_handoff       *handoff;                 /* or NULL */
    unsigned                  fork_generation;
    unsigned                  num_further_lanes; /* open or opening; see bundle.h */

    /* The IP devices among its resources, with no ports. */
    uct_ip_ports_t *netdevs;
    unsigned        num_netdevs;

    /* With has_no_address, the interface that takes every connection manager's socket; or NULL.
     * The other transports that have a manager then wait for ucp_worker_open_fallbacks(). */
    uct_link_iface_t *socket_iface;
    int               has_fallbacks; /* under the async lock */

    /* Under the async lock. */
    ucs_list_link_t sessions;      /* the local ones first */
    ucs_hash_t      session_table; /* those that a peer may connect to */
    ucs_list_link_t awaited_lanes; /* further lanes that a peer is about to connect */
    int             is_closing;
    int             is_exiting; /* its process is, and it is sending its farewells */
};

/* In a forked child, the parent's worker can only be forgotten. */
static inline int ucp_worker_is_inherited(const ucp_worker_t *worker)
{
    return worker->fork_generation != ucs_fork_generation();
}

static UCS_F_ALWAYS_INLINE void ucp_worker_enter(ucp_worker_t *worker)
{
    if (ucs_unlikely(worker->options.is_thread_safe)) {
        pthread_mutex_lock(&worker->lock);
    }
}

static UCS_F_ALWAYS_INLINE void ucp_worker_leave(ucp_worker_t *worker)
{
    if (ucs_unlikely(worker->options.is_thread_safe)) {
        pthread_mutex_unlock(&worker->lock);
    }
}

static inline void ucp_worker_count(ucp_worker_t *worker, ucp_worker_stat_t counter)
{
    ucs_stats_add(worker->uct->stats, counter, 1);
}

/* These two go round a callback from a task, which may then call progress and wait. Any other task
 * may have run when it returns. */
static inline int ucp_worker_lift_guard(ucp_worker_t *worker)
{
    int guard = worker->in_progress;

    if ((worker->num_outer_calls++ < UCP_MAX_OUTER_CALLS) &&
        (worker->options.poll_in_callback != NULL)) {
        worker->in_progress = 0;
    }
    return guard;
}

static inline void ucp_worker_restore_guard(ucp_worker_t *worker, int guard)
{
    --worker->num_outer_calls;
    worker->in_progress = guard;
}

/* Polls a worker that has been entered. Inside the progress guard it polls no transport. */
static UCS_F_ALWAYS_INLINE unsigned ucp_worker_poll_entered(ucp_worker_t *worker)
{
    unsigned count = 0;

    if (ucs_likely(!worker->in_progress)) {
        worker->in_progress = 1;
        count               = uct_worker_poll(worker->uct);
        worker->in_progress = 0;
    } else if (worker->options.poll_in_callback != NULL) {
        count = worker->options.poll_in_callback(worker);
    }
    return count;
}

END_C_DECLS

#endif
