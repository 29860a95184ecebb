/* A worker of the engine as a pollable. */
#include "rx_contexts.h"

#include <fabric/info/auth.h>

#include <stdlib.h>

static unsigned fab_worker_progress(fab_pollable_t *pollable)
{
    return ucp_worker_poll(&ucs_container_of(pollable, fab_worker_t, pollable)->ucp);
}

static ucs_status_t fab_worker_arm(fab_pollable_t *pollable)
{
    return ucp_worker_prepare_sleep(&ucs_container_of(pollable, fab_worker_t, pollable)->ucp);
}

int fab_worker_open(ucp_context_t *context, const ucp_worker_options_t *options,
                    fab_worker_t **worker_p)
{
    fab_worker_t *worker = malloc(sizeof(*worker));
    ucs_status_t  status =
        (worker != NULL) ? ucp_worker_init(&worker->ucp, context, options) : UCS_ERR_NO_MEMORY;

    if (status != UCS_OK) {
        free(worker);
        return -fab_error(status);
    }

    worker->own_context = NULL;
    worker->next        = NULL;
    worker->pollable    = (fab_pollable_t){
           .progress = fab_worker_progress, .arm = fab_worker_arm, .can_sleep = options->can_sleep};
    *worker_p = worker;
    return 0;
}

static void fab_worker_free_context(ucp_context_t *context)
{
    if (context != NULL) {
        ucp_context_cleanup(context);
        free(context);
    }
}

/* The worker sleeps on its domain's descriptors, and has the endpoint's key. A worker serves all
 * the regions of its context, so if its peers may not use the domain's it gets a context with none.
 */
int fab_worker_open_for(const fab_ep_t *ep, ucp_worker_options_t options, fab_worker_t **worker_p)
{
    fab_domain_t  *domain = ep->domain;
    ucp_context_t *context;
    int            result = fab_auth_key_of(domain->fabric, domain, ep->info, &options.auth_key);

    if (result != 0) {
        return result;
    }

    options.has_no_address = 1;
    options.shared_wakeup  = &domain->poller.wakeup;
    if (fab_auth_admits_to_regions(domain, &options.auth_key)) {
        return fab_worker_open(&domain->context, &options, worker_p);
    }

    context = malloc(sizeof(*context));
    result  = (context != NULL)
                  ? -fab_error(ucp_context_init(context, &domain->context.resources.config))
                  : -FI_ENOMEM;
    if (result != 0) {
        free(context);
        return result;
    }

    result = fab_worker_open(context, &options, worker_p);
    if (result != 0) {
        fab_worker_free_context(context);
        return result;
    }
    (*worker_p)->own_context = context;
    return 0;
}

void fab_worker_close(fab_worker_t *worker)
{
    if (!ucp_worker_is_inherited(&worker->ucp)) {
        ucp_worker_cleanup(&worker->ucp);
        fab_worker_free_context(worker->own_context);
        free(worker);
    }
}
