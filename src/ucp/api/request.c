/* Completes requests as UCP's clients expect, and answers their questions about them. A callback
 * never runs inside the call that starts its operation: it waits for the next progress call. */
#include "request.h"

#include <ucp/session/query.h>
#include <ucp/session/send.h>
#include <ucp/wireup/lazy_ep.h>
#include <ucp/worker/first_send.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

static const ucp_api_context_t *ucp_request_pool_context(ucs_mpool_t *pool)
{
    return ucp_api_context(
        ucp_worker_context(&ucs_container_of(pool, ucp_api_worker_t, requests)->super));
}

static void ucp_request_pool_init_one(ucs_mpool_t *pool, void *request, void *chunk)
{
    const ucp_api_context_t *context = ucp_request_pool_context(pool);

    ucp_request_init(request, ucs_container_of(pool, ucp_api_worker_t, requests), 0);
    if (context->request_init != NULL) {
        context->request_init(ucp_request_handle(request));
    }
}

static void ucp_request_pool_cleanup_one(ucs_mpool_t *pool, void *request)
{
    const ucp_api_context_t *context = ucp_request_pool_context(pool);

    if (context->request_cleanup != NULL) {
        context->request_cleanup(ucp_request_handle(request));
    }
}

static size_t ucp_request_length(const ucp_request_t *request)
{
    return (request->kind == UCP_REQUEST_STREAM_RECV) ? request->op.buffer.offset
                                                      : request->op.recv.length;
}

static ucp_tag_recv_info_t ucp_request_tag_info(const ucp_request_t *request)
{
    return (ucp_tag_recv_info_t){.sender_tag = request->op.recv.tag,
                                 .length     = request->op.recv.length};
}

/* The deprecated callbacks lack only the last argument, so they can be called as the new ones. Once
 * the status is stored, the request is the user's to free or reuse, in any thread. */
static UCS_F_NOINLINE void ucp_request_deliver(ucp_request_t *request, ucs_status_t status)
{
    ucp_any_callback_t  callback    = request->callback;
    void               *user_data   = request->user_data;
    void               *handle      = ucp_request_handle(request);
    int                 is_released = (request->stage == UCP_REQUEST_RELEASED);
    ucp_tag_recv_info_t info;
    size_t              length;

    /* The user's objects may be gone by the time that the worker is destroyed. So only a stream's
     * receive is called back then, which on UCX too is pending until that moment. */
    if (ucs_unlikely(request->worker->super.bars_callbacks) && (callback != NULL)) {
        if (!request->worker->is_destroyed) {
            request->outcome          = status;
            request->worker->has_late = 1;
            ucp_callback_defer(request);
            return;
        }
        if ((request->kind != UCP_REQUEST_STREAM_RECV) || (request->outcome != UCS_INPROGRESS)) {
            callback = NULL;
        }
    }

    request->stage = UCP_REQUEST_COMPLETE;
    if (callback == NULL) {
        ucs_store_release(&request->status, status);
    } else if (request->kind == UCP_REQUEST_TAG_RECV) {
        info = ucp_request_tag_info(request);
        ucs_store_release(&request->status, status);
        ((ucp_tag_recv_nbx_callback_t)callback)(handle, status, &info, user_data);
    } else if (request->kind == UCP_REQUEST_SEND) {
        ucs_store_release(&request->status, status);
        ((ucp_send_nbx_callback_t)callback)(handle, status, user_data);
    } else {
        length = ucp_request_length(request);
        ucs_store_release(&request->status, status);
        ((ucp_stream_recv_nbx_callback_t)callback)(handle, status, length, user_data);
    }

    if (is_released) {
        ucs_mpool_put_inline(request);
    }
}

void ucp_request_on_complete(ucp_op_t *op, ucs_status_t status)
{
    ucp_request_t *request = ucs_container_of(op, ucp_request_t, op);

    if (ucs_likely((request->stage == UCP_REQUEST_PENDING) && (request->callback == NULL))) {
        request->stage = UCP_REQUEST_COMPLETE;
        ucs_store_release(&request->status, status);
    } else if (request->stage == UCP_REQUEST_STARTING) {
        request->stage   = UCP_REQUEST_FINISHED;
        request->outcome = status;
    } else {
        ucp_request_deliver(request, status);
    }
}

ucs_status_ptr_t ucp_request_abandon(ucp_request_t *request, ucs_status_t status)
{
    ucp_buffer_finish(&request->op.buffer);
    request->stage  = UCP_REQUEST_COMPLETE;
    request->status = status;
    if (!request->is_external) {
        ucs_mpool_put_inline(request);
    }
    return UCS_STATUS_PTR(status);
}

ucs_status_ptr_t ucp_request_end_finished(ucp_request_t *request, const ucp_request_param_t *param)
{
    if (!UCP_PARAM_HAS(param, FLAG_NO_IMM_CMPL)) {
        if ((request->kind == UCP_REQUEST_TAG_RECV) && UCP_PARAM_HAS(param, FIELD_RECV_INFO)) {
            *param->recv_info.tag_info = ucp_request_tag_info(request);
        } else if ((request->kind != UCP_REQUEST_SEND) && UCP_PARAM_HAS(param, FIELD_RECV_INFO)) {
            *param->recv_info.length = ucp_request_length(request);
        }
        return ucp_request_abandon(request, request->outcome);
    }

    request->stage = UCP_REQUEST_DEFERRED;
    if (request->callback == NULL) {
        ucp_request_deliver(request, request->outcome);
    } else {
        ucp_callback_defer(request);
    }
    return ucp_request_handle(request);
}

static void ucp_request_ignore(void *request, ucs_status_t status, void *user_data)
{
}

ucs_status_ptr_t ucp_request_end_in_turn(ucp_request_t *request, const ucp_request_param_t *param)
{
    if ((request->stage == UCP_REQUEST_FINISHED) && request->worker->has_late) {
        request->stage = UCP_REQUEST_PENDING;
        ucp_callback_defer(request);
        return ucp_request_handle(request);
    }

    /* With a callback, it too is deferred if the service thread completes it. */
    if ((request->stage != UCP_REQUEST_FINISHED) && (request->callback == NULL)) {
        request->callback = (ucp_any_callback_t)ucp_request_ignore;
    }
    return ucp_request_end(request, param);
}

ucs_status_ptr_t ucp_request_end_sent_slow(ucp_ep_t *ep, const ucp_request_param_t *param,
                                           ucs_status_t status)
{
    ucp_request_t *request;

    if (ep->worker->in_progress && !UCP_PARAM_HAS(param, FLAG_NO_IMM_CMPL) &&
        ucp_callback_adopt_send(ep)) {
        ucp_request_mark_sent(param);
        return NULL;
    }

    /* The frame goes in any case, so the send has not failed. */
    request = ucp_request_begin(ep->worker, param, UCP_REQUEST_SEND);
    if (request == NULL) {
        return NULL;
    }

    if ((status == UCS_OK) || UCP_PARAM_HAS(param, FLAG_FORCE_IMM_CMPL)) {
        ucp_op_complete_unbound(&request->op, UCS_OK);
    } else {
        ucp_send_hold(&request->op, ep);
    }
    return ucp_request_end(request, param);
}

ucp_request_t *ucp_request_begin_send(ucp_ep_t *ep, const ucp_request_param_t *param,
                                      const void *data, size_t count, ucp_direction_t direction)
{
    if (ucs_unlikely(ucp_lazy_ep_wake(ep) != UCS_OK)) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    if (ucs_unlikely(UCP_PARAM_HAS(param, FLAG_FORCE_IMM_CMPL)) &&
        !ucp_session_is_ended(ep->session)) {
        ucp_send_prepare_retry(ep->session);
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    }
    if (ucs_unlikely(!ucp_session_has_link(ep->session)) && !ucp_session_is_ended(ep->session)) {
        ucp_first_send_watch(ep->worker);
    }
    return ucp_request_begin_data(ep->worker, param, UCP_REQUEST_SEND, data, count, direction);
}

ucs_status_t ucp_request_pool_init(ucp_api_worker_t *worker)
{
    static const ucs_mpool_ops_t ops = {.chunk_alloc   = ucs_mpool_chunk_malloc,
                                        .chunk_release = ucs_mpool_chunk_free,
                                        .obj_init      = ucp_request_pool_init_one,
                                        .obj_cleanup   = ucp_request_pool_cleanup_one};
    ucs_mpool_params_t           params;

    ucs_mpool_params_reset(&params);
    params.name = "requests";
    params.elem_size =
        UCP_REQUEST_SIZE + ucp_api_context(ucp_worker_context(&worker->super))->request_size;
    params.alignment       = UCS_CACHE_LINE;
    params.align_offset    = UCS_CACHE_LINE - 16; /* the pool's own word shares the first line */
    params.elems_per_chunk = 128;
    params.ops             = &ops;
    return ucs_mpool_init(&params, &worker->requests);
}

void ucp_request_pool_cleanup(ucp_api_worker_t *worker)
{
    ucp_callback_run_deferred(worker);

    /* MPI libraries leave requests behind as a matter of course. */
    ucs_mpool_cleanup(&worker->requests, 0);
}

ucs_status_t ucp_request_check_status(void *request)
{
    return ucs_load_acquire(&ucp_request_of(request)->status);
}

ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info)
{
    ucs_status_t status = ucp_request_check_status(request);

    if (status != UCS_INPROGRESS) {
        *info = ucp_request_tag_info(ucp_request_of(request));
    }
    return status;
}

ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p)
{
    ucs_status_t status = ucp_request_check_status(request);

    if (status != UCS_INPROGRESS) {
        *length_p = ucp_request_length(ucp_request_of(request));
    }
    return status;
}

ucs_status_t ucp_request_test(void *request, ucp_tag_recv_info_t *info)
{
    return ((info != NULL) && (ucp_request_of(request)->kind == UCP_REQUEST_TAG_RECV))
               ? ucp_tag_recv_request_test(request, info)
               : ucp_request_check_status(request);
}

int ucp_request_is_completed(void *request)
{
    return ucp_request_check_status(request) != UCS_INPROGRESS;
}

/* UCXX looks for the words after the colon. */
static void ucp_request_describe(const ucp_request_t *request, ucs_status_t status, char *text,
                                 size_t max)
{
    static const char *const kinds[] = {[UCP_REQUEST_SEND]        = "operation",
                                        [UCP_REQUEST_TAG_RECV]    = "tagged receive",
                                        [UCP_REQUEST_STREAM_RECV] = "stream receive",
                                        [UCP_REQUEST_AM_RECV]     = "active-message receive"};

    if (request->kind == UCP_REQUEST_STREAM_RECV) {
        ucs_snprintf_safe(text, max, "%s: no debug info; %s", kinds[request->kind],
                          ucs_status_string(status));
    } else {
        ucs_snprintf_safe(text, max, "%s: length %zu in host memory; %s", kinds[request->kind],
                          request->op.buffer.length, ucs_status_string(status));
    }
}

ucs_status_t ucp_request_query(void *handle, ucp_request_attr_t *attr)
{
    ucs_status_t status = ucp_request_check_status(handle);

    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING) {
        if (!(attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE)) {
            ucs_error("ucp_request_query: the info string needs its size; set debug_string_size");
            return UCS_ERR_INVALID_PARAM;
        }
        ucp_request_describe(ucp_request_of(handle), status, attr->debug_string,
                             attr->debug_string_size);
    }
    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_STATUS) {
        attr->status = status;
    }
    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = UCS_MEMORY_TYPE_HOST;
    }
    return UCS_OK;
}

void ucp_request_cancel(ucp_worker_h worker, void *request)
{
    ucp_worker_enter(worker);
    if (ucp_request_check_status(request) == UCS_INPROGRESS) {
        ++worker->num_outer_calls;
        ucp_op_cancel(&worker->match_queue, &ucp_request_of(request)->op);
        --worker->num_outer_calls;
    }
    ucp_worker_leave(worker);
}

static UCS_F_NOINLINE void ucp_request_let_go_slow(ucp_request_t *request, int keeps_callback)
{
    ucp_worker_t *worker = &request->worker->super;

    ucp_worker_enter(worker);
    if (!keeps_callback && (request->stage != UCP_REQUEST_DEFERRED)) {
        request->callback = NULL;
    }

    if (!request->is_external) {
        if (request->stage == UCP_REQUEST_COMPLETE) {
            ucs_mpool_put_inline(request);
        } else {
            request->stage = UCP_REQUEST_RELEASED;
        }
    }
    ucp_worker_leave(worker);
}

static UCS_F_ALWAYS_INLINE void ucp_request_let_go(ucp_request_t *request, int keeps_callback)
{
    if (ucs_likely(!request->worker->super.options.is_thread_safe && !request->is_external &&
                   (request->stage == UCP_REQUEST_COMPLETE))) {
        ucs_mpool_put_inline(request);
    } else {
        ucp_request_let_go_slow(request, keeps_callback);
    }
}

void ucp_request_free(void *request)
{
    ucp_request_let_go(ucp_request_of(request), 0);
}

void ucp_request_release(void *request)
{
    ucp_request_let_go(ucp_request_of(request), 1);
}

void *ucp_request_alloc(ucp_worker_h worker)
{
    return NULL; /* as it always has in UCX */
}
