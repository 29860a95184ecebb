/* UCP's calls for streams. */
#include "request.h"

#include <ucp/proto/stream.h>
#include <ucp/wireup/lazy_ep.h>
#include <ucs/sys/math.h>

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param)
{
    ucp_worker_t    *worker = ep->worker;
    ucs_status_t     status = UCS_ERR_NO_RESOURCE;
    ucs_status_ptr_t result;
    size_t           length;

    ucp_worker_enter(worker);
    if (ucp_param_is_plain(param, count, &length)) {
        status = ucp_stream_send_short(ep, buffer, length, ucp_param_send_mode(param));
    }
    if (status != UCS_ERR_NO_RESOURCE) {
        result = ucp_request_end_sent(ep, param, status);
    } else if (result = ucp_request_begin_send(ep, param, buffer, count, UCP_DATA_OUT),
               !UCS_PTR_IS_ERR(result)) {
        ucp_stream_send(ep, &((ucp_request_t *)result)->op);
        result = ucp_request_end(result, param);
    }
    ucp_worker_leave(worker);
    return result;
}

static size_t ucp_api_stream_unit(const ucp_request_param_t *param)
{
    size_t element;

    if (ucp_param_flags(param) & UCP_STREAM_RECV_FLAG_WAITALL) {
        return 0;
    }
    return ucp_param_is_plain(param, 1, &element) ? ucs_max(element, 1ul) : 1;
}

static ucs_status_ptr_t ucp_api_stream_recv(ucp_ep_h ep, ucp_request_t *request, size_t *length,
                                            const ucp_request_param_t *param)
{
    ucp_op_t *op = &request->op;

    if (ucp_lazy_ep_wake(ep) != UCS_OK) {
        return ucp_request_abandon(request, UCS_ERR_NO_MEMORY);
    }

    op->stream.unit = ucp_api_stream_unit(param);
    if (UCP_PARAM_HAS(param, FLAG_FORCE_IMM_CMPL) && !ucp_stream_can_satisfy(ep, op)) {
        return ucp_request_abandon(request, UCS_ERR_NO_RESOURCE);
    }

    ucp_stream_recv(ep, op);
    if ((request->stage == UCP_REQUEST_FINISHED) && (length != NULL)) {
        *length = op->buffer.offset;
    }
    return ucp_request_end(request, param);
}

ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void *buffer, size_t count, size_t *length,
                                     const ucp_request_param_t *param)
{
    ucp_worker_t    *worker = ep->worker;
    ucs_status_ptr_t result;

    ucp_worker_enter(worker);
    result =
        ucp_request_begin_data(worker, param, UCP_REQUEST_STREAM_RECV, buffer, count, UCP_DATA_IN);
    if (!UCS_PTR_IS_ERR(result)) {
        result = ucp_api_stream_recv(ep, result, length, param);
    }
    ucp_worker_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length)
{
    void *data;

    ucp_worker_enter(ep->worker);
    data = ucp_stream_borrow(ep, length);

    /* That the peer has closed its endpoint is no error here, but that the peer has gone is. */
    if ((data == NULL) && ucp_session_is_ended(ep->session)) {
        data = UCS_STATUS_PTR(ep->stream.end);
    }
    ucp_worker_leave(ep->worker);
    return data;
}

void ucp_stream_data_release(ucp_ep_h ep, void *data)
{
    ucp_worker_enter(ep->worker);
    ucp_stream_give_back(data);
    ucp_worker_leave(ep->worker);
}

ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *poll_eps, size_t max_eps,
                               unsigned flags)
{
    size_t    count = 0;
    ucp_ep_t *ep;

    ucp_worker_enter(worker);
    while ((count < max_eps) && ((ep = ucp_stream_next_ready(worker)) != NULL)) {
        poll_eps[count++] = (ucp_stream_poll_ep_t){.ep = ep, .user_data = ep->on_error.arg};
    }
    ucp_worker_leave(worker);
    return (ssize_t)count;
}
