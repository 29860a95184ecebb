/* The link on the UCP API. */
#include "link.h"

#include <ucp/api/ucp.h>

static ucp_context_h context;
static ucp_worker_h  worker;
static ucp_ep_h      ep;

static const ucp_request_param_t plain;

static void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        fail("%s: %s", what, ucs_status_string(status));
    }
}

static void progress(void)
{
    ucp_worker_progress(worker);
}

int link_open(void)
{
    static char  peer[65536];
    int          rank   = pair_fork();
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_TAG_SENDER_MASK,
                           .features   = UCP_FEATURE_TAG,
                           .tag_sender_mask = (1u << LINK_SOURCE_BITS) - 1};
    ucp_worker_params_t worker_params = {.field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                         .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_ep_params_t     ep_params     = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                         .address    = (const ucp_address_t *)peer};
    ucp_address_t      *address;
    size_t              length;

    check(ucp_init(&params, NULL, &context), "ucp_init");
    check(ucp_worker_create(context, &worker_params, &worker), "ucp_worker_create");
    check(ucp_worker_get_address(worker, &address, &length), "ucp_worker_get_address");
    pair_swap(address, length, peer, sizeof(peer));
    ucp_worker_release_address(worker, address);
    check(ucp_ep_create(worker, &ep_params, &ep), "ucp_ep_create");
    return rank;
}

void link_send(link_op_t *op, const void *buffer, size_t length, int tag)
{
    op->opaque[0] =
        ucp_tag_send_nbx(ep, buffer, length, (ucp_tag_t)tag << LINK_SOURCE_BITS, &plain);
}

void link_recv(link_op_t *op, void *buffer, size_t length, int tag, int any_source)
{
    ucp_tag_t mask = ~(ucp_tag_t)0 << (any_source ? LINK_SOURCE_BITS : 0);

    op->opaque[0] =
        ucp_tag_recv_nbx(worker, buffer, length, (ucp_tag_t)tag << LINK_SOURCE_BITS, mask, &plain);
}

void link_wait(link_op_t *op)
{
    void        *request = op->opaque[0];
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), "posting an operation");
        return;
    }
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        ucp_worker_progress(worker);
    }
    check(status, "completing an operation");
    ucp_request_free(request);
}

void link_close(void)
{
    link_op_t op;

    pair_barrier(progress);
    op.opaque[0] = ucp_ep_close_nbx(ep, &plain);
    link_wait(&op);
    pair_barrier(progress);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    pair_join();
}
