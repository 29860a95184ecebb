/* UCP's calls for tagged messages. */
#include "request.h"

#include <ucp/proto/tag.h>

static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_tag_send(ucp_ep_h ep, const void *buffer,
                                                        size_t count, ucp_tag_send_t tag,
                                                        const ucp_request_param_t *param)
{
    ucp_request_t *request = ucp_request_begin_send(ep, param, buffer, count, UCP_DATA_OUT);

    if (UCS_PTR_IS_ERR(request)) {
        return request;
    }

    request->op.tag = tag;
    ucp_tag_send(ep, &request->op, NULL);
    return ucp_request_end(request, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_tag_send_any(ucp_ep_h ep, const void *buffer,
                                                            size_t count, ucp_tag_t tag,
                                                            const ucp_request_param_t *param)
{
    ucp_worker_t    *worker = ep->worker;
    ucs_status_t     status = UCS_ERR_NO_RESOURCE;
    ucs_status_ptr_t result;
    size_t           length;

    ucp_worker_enter(worker);
    if (ucs_likely(ucp_param_is_plain(param, count, &length))) {
        status = ucp_tag_send_short(ep->session, tag, buffer, length, ucp_param_send_mode(param));
    }
    result =
        ucs_likely(status != UCS_ERR_NO_RESOURCE)
            ? ucp_request_end_sent(ep, param, status)
            : ucp_api_tag_send(
                  ep, buffer, count,
                  (ucp_tag_send_t){.tag = tag, .is_urgent = UCP_PARAM_HAS(param, FLAG_FAST_CMPL)},
                  param);
    ucp_worker_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    size_t length;

    if (ucs_unlikely(ep->worker->options.is_thread_safe || UCP_PARAM_HAS(param, FLAG_NO_IMM_CMPL) ||
                     !ucp_param_is_plain(param, count, &length) ||
                     !ucp_tag_can_send_tiny(ep->session, length))) {
        return ucp_api_tag_send_any(ep, buffer, count, tag, param);
    }

    ucp_request_mark_sent(param);
    ucp_tag_send_tiny(ep->session, tag, buffer, length);
    return NULL;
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

static UCS_F_ALWAYS_INLINE ucp_match_bits_t ucp_api_bits(ucp_tag_t tag)
{
    return (ucp_match_bits_t){.tag = tag};
}

static UCS_F_ALWAYS_INLINE ucp_message_t *ucp_api_tag_find(ucp_worker_h worker, ucp_tag_t tag,
                                                           ucp_tag_t mask)
{
    return ucp_tag_find(&worker->match_queue, ucp_api_bits(tag), ucp_api_bits(mask));
}

/* Receives a settled message that fits. A request, if the user wants one, only reports it. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t ucp_api_tag_copy_out(ucp_worker_h worker, void *buffer,
                                                                 ucp_message_t             *message,
                                                                 const ucp_request_param_t *param)
{
    ucp_request_t *request;

    if (!UCP_PARAM_HAS(param, FLAG_NO_IMM_CMPL) && !UCP_PARAM_HAS(param, FIELD_REQUEST)) {
        if (UCP_PARAM_HAS(param, FIELD_RECV_INFO)) {
            *param->recv_info.tag_info =
                (ucp_tag_recv_info_t){message->match.bits.tag, message->length};
        }
        ucp_tag_copy_out(message, buffer);
        return NULL;
    }

    request = ucp_request_begin(worker, param, UCP_REQUEST_TAG_RECV);
    if (ucs_unlikely(request == NULL)) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }

    request->op.recv.tag    = message->match.bits.tag;
    request->op.recv.length = message->length;
    request->outcome        = UCS_OK;
    ucp_tag_copy_out(message, buffer);
    return ucp_request_end_finished(request, param);
}

/* Receives a message or, if there is none, posts a receive. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t ucp_api_tag_recv(ucp_worker_h worker, void *buffer,
                                                             size_t count, ucp_message_t *message,
                                                             ucp_tag_t tag, ucp_tag_t mask,
                                                             const ucp_request_param_t *param)
{
    ucp_request_t *request;
    size_t         length;

    if ((message != NULL) && ucp_tag_is_settled(message) &&
        ucp_param_is_plain(param, count, &length) && (message->length <= length)) {
        return ucp_api_tag_copy_out(worker, buffer, message, param);
    }

    if (UCP_PARAM_HAS(param, FLAG_FORCE_IMM_CMPL) &&
        ((message == NULL) || !ucp_tag_is_settled(message))) {
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    }

    request =
        ucp_request_begin_data(worker, param, UCP_REQUEST_TAG_RECV, buffer, count, UCP_DATA_IN);
    if (UCS_PTR_IS_ERR(request)) {
        return request;
    }

    if (message != NULL) {
        ucp_tag_take(message, &request->op);
    } else {
        ucp_tag_post(&worker->match_queue, &request->op, ucp_api_bits(tag), ucp_api_bits(mask));
    }
    return ucp_request_end(request, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_tag_recv_any(ucp_worker_h worker, void *buffer,
                                                            size_t count, ucp_tag_t tag,
                                                            ucp_tag_t                  mask,
                                                            const ucp_request_param_t *param)
{
    ucs_status_ptr_t result;

    ucp_worker_enter(worker);
    result = ucp_api_tag_recv(worker, buffer, count, ucp_api_tag_find(worker, tag, mask), tag, mask,
                              param);
    ucp_worker_leave(worker);
    return result;
}

static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_tag_post(ucp_worker_h worker, void *buffer,
                                                        size_t length, ucp_tag_t tag,
                                                        ucp_tag_t                  mask,
                                                        const ucp_request_param_t *param)
{
    ucp_request_t *request = ucp_request_begin(worker, param, UCP_REQUEST_TAG_RECV);

    if (ucs_unlikely(request == NULL)) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }

    request->stage = UCP_REQUEST_PENDING;
    ucp_buffer_init(&request->op.buffer, buffer, length);
    ucp_tag_post(&worker->match_queue, &request->op, ucp_api_bits(tag), ucp_api_bits(mask));
    return ucp_request_handle(request);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    size_t length;

    if (ucs_unlikely(worker->options.is_thread_safe ||
                     ucp_match_has_messages(&worker->match_queue) ||
                     UCP_PARAM_HAS(param, FLAG_FORCE_IMM_CMPL) ||
                     !ucp_param_is_plain(param, count, &length))) {
        return ucp_api_tag_recv_any(worker, buffer, count, tag, tag_mask, param);
    }
    return ucp_api_tag_post(worker, buffer, length, tag, tag_mask, param);
}

ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t *info)
{
    ucp_message_t *message;

    ucp_worker_enter(worker);
    message = ucp_api_tag_find(worker, tag, tag_mask);
    if (message != NULL) {
        *info = (ucp_tag_recv_info_t){message->match.bits.tag, message->length};
        if (remove) {
            ucp_tag_claim(message);
        }
    }
    ucp_worker_leave(worker);
    return message;
}

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *param)
{
    ucs_status_ptr_t result;

    ucp_worker_enter(worker);
    result = ucp_api_tag_recv(worker, buffer, count, message, 0, 0, param);
    ucp_worker_leave(worker);
    return result;
}
