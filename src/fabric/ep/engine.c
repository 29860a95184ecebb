/* A worker of the engine as a driver. */
#include "station.h"

#include <fabric/info/auth.h>

#include <stdlib.h>
#include <unistd.h>

/* Longer than the search for a path may stall. */
#define FAB_LINGER_PATIENCE (3 * UCS_NSEC_PER_SEC)

enum { FAB_LINGER_PAUSE_USEC = 50 };

static unsigned fab_engine_progress(fab_driver_t *driver)
{
    return ucp_worker_poll(&ucs_container_of(driver, fab_engine_t, driver)->worker);
}

static ucs_status_t fab_engine_arm(fab_driver_t *driver)
{
    return ucp_worker_prepare_sleep(&ucs_container_of(driver, fab_engine_t, driver)->worker);
}

int fab_engine_open(ucp_context_t *context, const ucp_worker_options_t *options,
                    fab_engine_t **engine_p)
{
    fab_engine_t *engine = malloc(sizeof(*engine));
    ucs_status_t  status =
        (engine != NULL) ? ucp_worker_init(&engine->worker, context, options) : UCS_ERR_NO_MEMORY;

    if (status != UCS_OK) {
        free(engine);
        return -fab_error(status);
    }

    engine->own_context = NULL;
    engine->next        = NULL;
    engine->driver      = (fab_driver_t){.progress = fab_engine_progress,
                                         .arm      = fab_engine_arm,
                                         .fd = options->can_sleep ? engine->worker.uct->wakeup.fd : -1};
    *engine_p           = engine;
    return 0;
}

static void fab_engine_free_context(ucp_context_t *context)
{
    if (context != NULL) {
        ucp_context_cleanup(context);
        free(context);
    }
}

/* The worker sleeps on its domain's descriptors, and has the endpoint's key. A worker serves all
 * the regions of its context, so if its peers may not use the domain's it gets a context with none.
 */
int fab_engine_open_for(const fab_ep_t *ep, ucp_worker_options_t options, fab_engine_t **engine_p)
{
    fab_domain_t      *domain = ep->domain;
    const uct_wakeup_t events = {.fd = domain->hub.fd, .signal_fd = domain->hub.kick_fd};
    ucp_context_t     *context;
    int result = fab_auth_key_of(domain->fabric, domain, ep->info, &options.auth_key);

    if (result != 0) {
        return result;
    }

    options.has_no_address = 1;
    options.shared_wakeup  = &events;
    if (fab_auth_admits_to_regions(domain, &options.auth_key)) {
        return fab_engine_open(&domain->context, &options, engine_p);
    }

    context = malloc(sizeof(*context));
    result  = (context != NULL)
                  ? -fab_error(ucp_context_init(context, &domain->context.resources.config))
                  : -FI_ENOMEM;
    if (result != 0) {
        free(context);
        return result;
    }

    result = fab_engine_open(context, &options, engine_p);
    if (result != 0) {
        fab_engine_free_context(context);
        return result;
    }
    (*engine_p)->own_context = context;
    return 0;
}

void fab_engine_close(fab_engine_t *engine)
{
    if (!ucp_worker_is_inherited(&engine->worker)) {
        ucp_worker_cleanup(&engine->worker);
        fab_engine_free_context(engine->own_context);
        free(engine);
    }
}

size_t fab_linger(fab_ep_t *ep, size_t (*count_left)(const fab_ep_t *))
{
    fab_hub_t *hub      = &ep->domain->hub;
    ucs_time_t deadline = 0;
    size_t     before   = SIZE_MAX, left;

    while ((left = count_left(ep)) > 0) {
        if (left < before) {
            before   = left;
            deadline = ucs_time_now() + FAB_LINGER_PATIENCE;
        } else if (ucs_time_now() >= deadline) {
            break;
        }

        fab_hub_kick(hub);
        if (fab_hub_poll(hub) == 0) {
            fab_hub_leave(hub);
            usleep(FAB_LINGER_PAUSE_USEC);
            fab_hub_enter(hub);
        }
    }
    return left;
}
