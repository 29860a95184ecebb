/* Makes a UCP context, worker and endpoint with the user's settings, and has each describe itself.
 */

#include "info.h"

#include <stdio.h>

static ucp_worker_h info_worker_create(ucp_context_h context)
{
    const ucp_worker_params_t params = {0};
    ucp_worker_h              worker;

    info_check(ucp_worker_create(context, &params, &worker), "create a worker");
    return worker;
}

static void info_complete(ucs_status_ptr_t request, ucp_worker_h worker, ucp_worker_h peer)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            ucp_worker_progress(worker);
            ucp_worker_progress(peer);
        }
        ucp_request_free(request);
    }
    info_check(status, "connect an endpoint");
}

/* An endpoint has a path only once it has sent something. */
static void info_print_ep(const info_objects_t *objects, ucp_worker_h worker, ucp_worker_h peer)
{
    const ucp_request_param_t plain  = {0};
    ucp_ep_params_t           params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                                        .err_mode = objects->handles_errors ? UCP_ERR_HANDLING_MODE_PEER
                                                                            : UCP_ERR_HANDLING_MODE_NONE};
    ucp_worker_attr_t         attr   = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_h                  ep;

    info_check(ucp_worker_query(peer, &attr), "get a worker's address");
    params.address = attr.address;
    info_check(ucp_ep_create(worker, &params, &ep), "create an endpoint");
    ucp_worker_release_address(peer, attr.address);

    info_complete(ucp_tag_send_nbx(ep, NULL, 0, 0, &plain), worker, peer);
    ucp_ep_print_info(ep, stdout);
    info_complete(ucp_ep_close_nbx(ep, &plain), worker, peer);
}

static void info_print_worker(const info_objects_t *objects, ucp_context_h context)
{
    ucp_worker_h worker = info_worker_create(context);
    ucp_worker_h peer   = objects->has_other_peer ? info_worker_create(context) : worker;

    if (objects->shows_worker) {
        ucp_worker_print_info(worker, stdout);
    }
    if (objects->shows_ep) {
        info_print_ep(objects, worker, peer);
    }

    if (peer != worker) {
        ucp_worker_destroy(peer);
    }
    ucp_worker_destroy(worker);
}

void info_print_objects(const info_objects_t *objects)
{
    ucp_params_t  params = {.field_mask        = UCP_PARAM_FIELD_FEATURES,
                            .features          = objects->features | UCP_FEATURE_TAG,
                            .estimated_num_eps = objects->num_eps,
                            .estimated_num_ppn = objects->num_ppn};
    ucp_config_t *config;
    ucp_context_h context;

    params.field_mask |= (objects->num_eps > 0) ? UCP_PARAM_FIELD_ESTIMATED_NUM_EPS : 0;
    params.field_mask |= (objects->num_ppn > 0) ? UCP_PARAM_FIELD_ESTIMATED_NUM_PPN : 0;
    info_check(ucp_config_read(NULL, NULL, &config), "read the UCX_ settings");
    info_check(ucp_init(&params, config, &context), "create a context");
    ucp_config_release(config);

    if (objects->shows_context) {
        ucp_context_print_info(context, stdout);
    }
    if (objects->shows_worker || objects->shows_ep) {
        info_print_worker(objects, context);
    }
    ucp_cleanup(context);
}
