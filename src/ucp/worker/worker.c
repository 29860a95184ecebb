/* Opens and closes a worker and its interfaces, and prepares it for sleep. */
#include "worker.h"

#include "first_send.h"
#include "handlers.h"

#include <ucp/proto/am.h>
#include <ucp/proto/handover.h>
#include <ucp/proto/tag.h>
#include <ucp/session/recv.h>
#include <ucp/session/store.h>
#include <ucp/wireup/ifaces.h>
#include <ucp/wireup/lazy_ep.h>
#include <ucp/wireup/listener.h>
#include <ucp/wireup/lookup.h>
#include <ucp/wireup/wireup.h>
#include <uct/link/resume.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/netdev.h>

#include <errno.h>
#include <stdlib.h>

ucs_status_t ucp_context_init(ucp_context_t *context, const ucp_config_t *config)
{
    ucs_status_t status = ucp_resources_init(&context->resources, config);

    if (status == UCS_OK) {
        context->fork_generation = ucs_fork_generation();
        ucp_region_table_init(&context->regions, &context->resources);
    }
    return status;
}

void ucp_context_cleanup(ucp_context_t *context)
{
    ucp_region_table_cleanup(&context->regions);
    ucp_resources_cleanup(&context->resources);
}

ucs_status_t ucp_worker_prepare_sleep(ucp_worker_t *worker)
{
    ucs_status_t status = uct_worker_arm(worker->uct);

    for (unsigned i = 0; (i < ucp_worker_num_ifaces(worker)) && (status == UCS_OK); ++i) {
        status = worker->ifaces[i].iface->ops->arm(worker->ifaces[i].iface);
    }
    return status;
}

static void ucp_worker_init_members(ucp_worker_t *worker)
{
    pthread_mutexattr_t recursive;

    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&worker->lock, &recursive);
    pthread_mutexattr_destroy(&recursive);

    uct_peer_init(&worker->self);
    ucp_match_init(&worker->match_queue);
    worker->own_queue   = &worker->match_queue;
    worker->own_mailbox = (ucp_mailbox_t){
        .queues = &worker->own_queue, .num_queues = 1, .on_open = ucp_first_send_on_open};
    worker->mailbox =
        (worker->options.mailbox != NULL) ? worker->options.mailbox : &worker->own_mailbox;
    ucs_id_table_init(&worker->op_ids);
    ucp_session_init_all(worker);
    ucs_list_head_init(&worker->held_data);
    ucs_list_head_init(&worker->listeners);
    ucp_am_init(worker);
    ucp_handover_init(worker);
    ucp_first_send_init(worker);
}

ucs_status_t ucp_worker_init(ucp_worker_t *worker, ucp_context_t *context,
                             const ucp_worker_options_t *options)
{
    uct_base_worker_t *uct;
    ucs_status_t       status = uct_base_worker_create(NULL, &uct);

    if (status != UCS_OK) {
        return status;
    }

    *worker = (ucp_worker_t){.uct                = uct,
                             .options            = *options,
                             .oversub            = UCP_OVERSUB_UNKNOWN,
                             .resources          = &context->resources,
                             .regions            = &context->regions,
                             .region_cache.table = &context->regions,
                             .link_handlers      = &ucp_link_handlers,
                             .ep_handlers        = &ucp_ep_handlers,
                             .wireup             = &ucp_wireup_ops,
                             .fork_generation    = ucs_fork_generation()};
    ucp_worker_init_members(worker);
    if (options->shared_wakeup != NULL) {
        uct_worker_share_wakeup(uct, options->shared_wakeup);
    }

    /* A kept message has a pointer just before its data. */
    worker->options.am_alignment = ucs_max(options->am_alignment, sizeof(void *));

    status = ucp_counters_of_worker(&uct->stats);
    if (status == UCS_OK) {
        status = ucp_pool_init(&worker->op_pool, "operations", sizeof(ucp_op_t));
    }
    if (status == UCS_OK) {
        status = ucp_pool_init(&worker->ctrl_pool, "control frames", sizeof(ucp_ctrl_t));
    }
    if (status == UCS_OK) {
        status = ucp_store_init(worker);
    }
    if ((status == UCS_OK) && !options->only_listens) {
        ucs_netdev_freeze();
        status = ucp_worker_open_ifaces(worker);
        ucs_netdev_thaw();
    }
    if (status != UCS_OK) {
        ucp_worker_cleanup(worker);
    } else {
        ucp_worker_watch_exit(worker);
    }
    return status;
}

/* Copes with a worker that is only partly set up. */
void ucp_worker_cleanup(ucp_worker_t *worker)
{
    if (worker->linger.check != NULL) {
        uct_linger_remove(&worker->linger);
    }
    ucp_first_send_stop(worker);
    worker->bars_callbacks = 1;
    ucp_listener_close_all(worker);
    ucp_session_end_all(worker);

    /* The lookup server's port may be the only one at which a closed link can resume. */
    uct_resume_finish_all(worker->uct);
    ucp_lookup_stop(worker);
    ucp_tag_drop(worker->mailbox, worker, NULL);
    ucp_am_cleanup(worker);
    ucp_handover_cleanup(worker);
    ucp_held_release_all(worker);
    ucp_session_free_all(worker);
    ucp_lazy_ep_free_all(worker);

    ucp_worker_close_cms(worker);
    while (worker->num_ifaces > 0) {
        uct_link_iface_t *iface = worker->ifaces[--worker->num_ifaces].iface;

        iface->ops->destroy(iface);
    }
    free(worker->ifaces);
    free(worker->netdevs);

    ucp_store_cleanup(worker);
    ucp_pool_cleanup(&worker->ctrl_pool);
    ucp_pool_cleanup(&worker->op_pool);
    ucp_region_cache_cleanup(&worker->region_cache);
    free(worker->am_handlers);
    ucs_hash_cleanup(&worker->open_eps);
    ucs_hash_cleanup(&worker->session_table);
    ucs_id_table_cleanup(&worker->op_ids);
    ucp_match_cleanup(&worker->match_queue);
    pthread_mutex_destroy(&worker->lock);
    ucs_stats_node_destroy(worker->uct->stats);
    uct_worker_destroy(&worker->uct->super);
}
