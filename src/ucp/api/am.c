/* UCP's calls for active messages. */
#include "request.h"

#include <ucp/proto/am.h>
#include <ucs/debug/log.h>

#include <stdlib.h>

/* UCX lets a handler keep all but the shortest payloads over shared memory, and programs have come
 * to do so without asking. Keeping costs a copy here, so a handler that has not asked is offered
 * that many payloads of that length or more, and further ones only if it has kept one. */
enum { UCP_AM_NUM_TRIALS = 64, UCP_AM_TRIAL_LENGTH = 128 };

static UCS_F_NOINLINE ucs_status_t ucp_api_am_refuse(unsigned id, size_t header_length)
{
    ucs_error("an active message has id %u and a header of %zu bytes, but the limits are %d and %d",
              id, header_length, UCP_AM_MAX_ID, UCP_AM_MAX_HEADER);
    return UCS_ERR_INVALID_PARAM;
}

static ucs_status_t ucp_api_am_set_handler(ucp_worker_h worker, unsigned id, uint32_t flags,
                                           ucp_am_handler_t handler)
{
    ucs_status_t status;

    if (id > UCP_AM_MAX_ID) {
        return ucp_api_am_refuse(id, 0);
    }

    if (!(flags & UCP_AM_FLAG_PERSISTENT_DATA)) {
        handler.copy_from  = UCP_AM_TRIAL_LENGTH;
        handler.num_trials = UCP_AM_NUM_TRIALS;
    }

    ucp_worker_enter(worker);
    status = ucp_am_set_handler(worker, id, &handler);
    ucp_worker_leave(worker);
    return status;
}

ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h                  worker,
                                            const ucp_am_handler_param_t *param)
{
    const uint64_t needed = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;

    if ((param->field_mask & needed) != needed) {
        ucs_error("ucp_worker_set_am_recv_handler: the id and the callback must both be set");
        return UCS_ERR_INVALID_PARAM;
    }
    return ucp_api_am_set_handler(
        worker, param->id, UCP_FIELD(param, UCP_AM_HANDLER_PARAM_FIELD_FLAGS, flags, 0),
        (ucp_am_handler_t){.callback = param->cb,
                           .arg = UCP_FIELD(param, UCP_AM_HANDLER_PARAM_FIELD_ARG, arg, NULL)});
}

ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t cb,
                                       void *arg, uint32_t flags)
{
    return ucp_api_am_set_handler(worker, id, flags,
                                  (ucp_am_handler_t){.old_callback = cb, .arg = arg});
}

static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_am_send(ucp_ep_h ep, const ucp_am_send_t *am,
                                                       const void *buffer, size_t count,
                                                       const ucp_request_param_t *param)
{
    ucp_request_t *request = ucp_request_begin_send(ep, param, buffer, count, UCP_DATA_OUT);

    if (UCS_PTR_IS_ERR(request)) {
        return request;
    }

    request->op.am = *am;
    if ((ucp_param_flags(param) & UCP_AM_SEND_FLAG_COPY_HEADER) && (am->header_length > 0)) {
        void *copy = malloc(am->header_length);

        if (copy == NULL) {
            return ucp_request_abandon(request, UCS_ERR_NO_MEMORY);
        }
        request->op.am.header      = memcpy(copy, am->header, am->header_length);
        request->op.am.owns_header = 1;
    }

    ucp_am_send(ep, &request->op);
    return ucp_request_end(request, param);
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    uint32_t            flags  = ucp_param_flags(param);
    const ucp_am_send_t am     = {.header        = header,
                                  .header_length = header_length,
                                  .id            = id,
                                  .wants_reply   = !!(flags & UCP_AM_SEND_FLAG_REPLY),
                                  .choice        = (flags & UCP_AM_SEND_FLAG_EAGER) ? UCP_AM_EAGER_ONLY
                                                   : (flags & UCP_AM_SEND_FLAG_RNDV) ? UCP_AM_RNDV_ONLY
                                                                                     : UCP_AM_ANY};
    ucp_worker_t       *worker = ep->worker;
    ucs_status_t        status = UCS_ERR_NO_RESOURCE;
    ucs_status_ptr_t    result;
    size_t              length;

    if (ucs_unlikely((id > UCP_AM_MAX_ID) || (header_length > UCP_AM_MAX_HEADER))) {
        return UCS_STATUS_PTR(ucp_api_am_refuse(id, header_length));
    }

    ucp_worker_enter(worker);
    if (ucs_likely(ucp_param_is_plain(param, count, &length))) {
        status = ucp_am_send_short(ep, &am, buffer, length, ucp_param_send_mode(param));
    }
    result = ucs_likely(status != UCS_ERR_NO_RESOURCE)
                 ? ucp_request_end_sent(ep, param, status)
                 : ucp_api_am_send(ep, &am, buffer, count, param);
    ucp_worker_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data_desc, void *buffer,
                                      size_t count, const ucp_request_param_t *param)
{
    static const ucp_request_param_t deferring = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucs_status_ptr_t                 result;

    ucp_worker_enter(worker);

    result = ucp_request_begin_data(worker, param, UCP_REQUEST_AM_RECV, buffer, count, UCP_DATA_IN);
    if (!UCS_PTR_IS_ERR(result) && ucp_am_is_in_place(worker, data_desc)) {
        ucp_am_recv_in_place(worker, &((ucp_request_t *)result)->op);
        result = ucp_request_end(result, param);
    } else if (!UCS_PTR_IS_ERR(result)) {
        /* MPICH counts on a request for every rendezvous. */
        param = ucp_am_is_rndv(data_desc) ? &deferring : param;
        ucp_am_recv_data(data_desc, &((ucp_request_t *)result)->op);
        result = ucp_request_end(result, param);
    }
    ucp_worker_leave(worker);
    return result;
}

void ucp_am_data_release(ucp_worker_h worker, void *data)
{
    ucp_worker_enter(worker);
    if (!ucp_am_is_in_place(worker, data)) {
        ucp_am_release(data);
    }
    ucp_worker_leave(worker);
}
