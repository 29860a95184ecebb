/* A context, and the life, progress and sleep of its workers. The members of a worker are in
 * session/base_worker.h, as every layer of the engine keeps some of its state there. */
#ifndef UCP_WORKER_H
#define UCP_WORKER_H

#include <ucp/session/base_worker.h>

BEGIN_C_DECLS

/* It does not change once it is made, but for the table of regions, which has its own lock. */
struct ucp_context {
    ucp_resources_t    resources;
    ucp_region_table_t regions;
    unsigned           fork_generation;
};

/* Copies the config, or reads one if that is NULL. UCS_ERR_NO_DEVICE: it selects nothing. */
ucs_status_t ucp_context_init(ucp_context_t *context, const ucp_config_t *config);
void         ucp_context_cleanup(ucp_context_t *context);

ucs_status_t ucp_worker_init(ucp_worker_t *worker, ucp_context_t *context,
                             const ucp_worker_options_t *options);

/* Completes bound operations with UCS_ERR_CANCELED, and forgets posted receives. */
void ucp_worker_cleanup(ucp_worker_t *worker);

/* Has the process's exit send the worker's farewells, where that is safe. */
void ucp_worker_watch_exit(ucp_worker_t *worker);

static inline ucp_context_t *ucp_worker_context(const ucp_worker_t *worker)
{
    return ucs_container_of(worker->regions, ucp_context_t, regions);
}

/* After an idle poll on an oversubscribed host, leaves the worker, yields the core, and enters to
 * poll once more. Returns what that poll did. */
unsigned ucp_worker_yield_if_oversubscribed(ucp_worker_t *worker);

/* One step of progress, which enters the worker itself. */
static UCS_F_ALWAYS_INLINE unsigned ucp_worker_poll(ucp_worker_t *worker)
{
    unsigned count;

    ucp_worker_enter(worker);
    count = ucp_worker_poll_entered(worker);
    if (ucs_unlikely(worker->oversub != UCP_OVERSUB_NO) && (count == 0)) {
        count = ucp_worker_yield_if_oversubscribed(worker);
    }
    ucp_worker_leave(worker);
    return count;
}

/* Makes uct->wakeup.fd readable at the next event. UCS_ERR_BUSY: there is one already. */
ucs_status_t ucp_worker_prepare_sleep(ucp_worker_t *worker);

END_C_DECLS

#endif
