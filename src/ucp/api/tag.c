/* UCP's calls for tagged messages. */
#include "request.h"

#include <ucp/tag/tag.h>

static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_tag_send(ucp_ep_h ep, const void *buffer,
                                                        size_t count, ucp_tag_send_t tag,
                                                        const ucp_request_param_t *param)
{
    ucp_request_t *request = ucp_request_begin_send(ep, param, buffer, count, UCP_DATA_OUT);

    if (UCS_PTR_IS_ERR(request)) {
        return request;
    }

    request->op.tag = tag;
    ucp_tag_send(ep, &request->op);
    return ucp_request_end(request, param);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    ucp_worker_t    *worker = ep->worker;
    ucs_status_t     status = UCS_ERR_NO_RESOURCE;
    ucs_status_ptr_t result;
    size_t           length;

    ucp_worker_enter(worker);
    if (ucs_likely(ucp_param_is_plain(param, count, &length))) {
        status = ucp_tag_send_short(ep, tag, buffer, length, ucp_param_send_mode(param));
    }
    result = ucs_likely(status != UCS_ERR_NO_RESOURCE)
                 ? ucp_request_end_sent(ep, param, status)
                 : ucp_api_tag_send(ep, buffer, count, (ucp_tag_send_t){.tag = tag}, param);
    ucp_worker_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param)
{
    ucp_worker_t    *worker = ep->worker;
    ucs_status_ptr_t result;

    ucp_worker_enter(worker);
    result = ucp_api_tag_send(ep, buffer, count, (ucp_tag_send_t){.tag = tag, .is_sync = 1}, param);
    ucp_worker_leave(worker);
    return result;
}

static UCS_F_NOINLINE int ucp_api_tag_is_at_hand(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask)
{
    const ucp_message_t *message = ucp_tag_probe(worker, tag, mask, 0);

    return (message != NULL) && (message->state == UCP_MESSAGE_STORED);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    ucs_status_ptr_t result = UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);

    ucp_worker_enter(worker);
    if (ucs_likely(!UCP_PARAM_HAS(param, FLAG_FORCE_IMM_CMPL)) ||
        ucp_api_tag_is_at_hand(worker, tag, tag_mask)) {
        result =
            ucp_request_begin_data(worker, param, UCP_REQUEST_TAG_RECV, buffer, count, UCP_DATA_IN);
    }
    if (ucs_likely(!UCS_PTR_IS_ERR(result))) {
        ucp_tag_recv(worker, &((ucp_request_t *)result)->op, tag, tag_mask);
        result = ucp_request_end(result, param);
    }
    ucp_worker_leave(worker);
    return result;
}

ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t *info)
{
    ucp_message_t *message;

    ucp_worker_enter(worker);
    message = ucp_tag_probe(worker, tag, tag_mask, remove);
    if (message != NULL) {
        *info = (ucp_tag_recv_info_t){message->match.tag, message->offer.length};
    }
    ucp_worker_leave(worker);
    return message;
}

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *param)
{
    ucs_status_ptr_t result;

    ucp_worker_enter(worker);
    result =
        ucp_request_begin_data(worker, param, UCP_REQUEST_TAG_RECV, buffer, count, UCP_DATA_IN);
    if (!UCS_PTR_IS_ERR(result)) {
        ucp_tag_take(message, &((ucp_request_t *)result)->op);
        result = ucp_request_end(result, param);
    }
    ucp_worker_leave(worker);
    return result;
}
