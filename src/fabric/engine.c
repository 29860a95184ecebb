/* A worker of the engine as a driver. */
#include "station.h"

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

    engine->driver = (fab_driver_t){
        .progress = fab_engine_progress, .arm = fab_engine_arm, .fd = engine->worker.event_fd};
    *engine_p = engine;
    return 0;
}

void fab_engine_close(fab_engine_t *engine)
{
    if (!ucp_worker_is_inherited(&engine->worker)) {
        ucp_worker_cleanup(&engine->worker);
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
