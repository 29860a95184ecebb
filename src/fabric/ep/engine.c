/* A worker of the engine as a driver. */
#include "station.h"

#include <fabric/info/auth.h>

#include <stdlib.h>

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
    engine->driver      = (fab_driver_t){
             .progress = fab_engine_progress, .arm = fab_engine_arm, .can_sleep = options->can_sleep};
    *engine_p = engine;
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
    fab_domain_t  *domain = ep->domain;
    ucp_context_t *context;
    int            result = fab_auth_key_of(domain->fabric, domain, ep->info, &options.auth_key);

    if (result != 0) {
        return result;
    }

    options.has_no_address = 1;
    options.shared_wakeup  = &domain->hub.wakeup;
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
