/* The deprecated calls, each a thin wrapper around the current one. */
#include "request.h"

#include <ucp/mem/atomic.h>
#include <ucp/session/ep.h>
#include <ucs/debug/log.h>

#include <stdlib.h>

/* How long a flush waits inside the progress guard, where its answer cannot be read. */
#define UCP_COMPAT_GUARDED_PATIENCE UCS_NSEC_PER_SEC

static const ucp_request_param_t ucp_plain_param;

/* An old callback lacks only the last argument of the new one. */
static ucp_request_param_t ucp_compat_param(ucp_datatype_t datatype, ucp_any_callback_t callback,
                                            uint32_t flags, uint32_t attrs)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                 UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_FLAGS | attrs,
                                 .flags    = flags,
                                 .cb.send  = (ucp_send_nbx_callback_t)callback,
                                 .datatype = datatype};
}

#define UCP_COMPAT_PARAM(_name, _datatype, _callback, _flags, _attrs) \
    ucp_request_param_t _name =                                       \
        ucp_compat_param(_datatype, (ucp_any_callback_t)(_callback), _flags, _attrs)

#define UCP_BYTES ucp_dt_make_contig(1)

/* For the calls that return a status and leave the rest to a flush. */
static ucs_status_t ucp_compat_detach(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
    return UCS_PTR_STATUS(request);
}

/* Whether the caller is a callback inside the progress guard, where nothing can be received. */
static int ucp_compat_is_guarded(ucp_worker_h worker)
{
    int is_guarded;

    ucp_worker_enter(worker);
    is_guarded = worker->in_progress;
    ucp_worker_leave(worker);
    return is_guarded;
}

static ucs_status_t ucp_compat_refuse_to_wait(void)
{
    ucs_error("a blocking UCP call needs the peer's answer, which cannot be read inside this "
              "callback; use the call that ends in _nbx, and wait outside the callback");
    return UCS_ERR_NO_PROGRESS;
}

static ucs_status_t ucp_compat_wait(ucp_worker_h worker, ucs_status_ptr_t request)
{
    ucs_status_t status;
    ucs_time_t   deadline;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    deadline = ucp_compat_is_guarded(worker) ? (ucs_time_now() + UCP_COMPAT_GUARDED_PATIENCE) : 0;
    while (((status = ucp_request_check_status(request)) == UCS_INPROGRESS) &&
           ((deadline == 0) || (ucs_time_now() < deadline))) {
        ucp_worker_progress(worker);
    }
    ucp_request_free(request);
    return (status == UCS_INPROGRESS) ? ucp_compat_refuse_to_wait() : status;
}

/* A blocking call that brings data could not be given up once started. So inside the progress guard
 * it has this attribute, and is made only if it needs no answer. */
static uint32_t ucp_compat_fetch_attrs(ucp_worker_h worker)
{
    return ucp_compat_is_guarded(worker) ? UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL : 0;
}

static ucs_status_t ucp_compat_wait_for_data(ucp_worker_h worker, ucs_status_ptr_t request)
{
    return (UCS_PTR_STATUS(request) == UCS_ERR_NO_RESOURCE) ? ucp_compat_refuse_to_wait()
                                                            : ucp_compat_wait(worker, request);
}

/* Workers, endpoints and keys. */

ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t **address_p,
                                    size_t *address_length_p)
{
    ucp_worker_attr_t attr   = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucs_status_t      status = ucp_worker_query(worker, &attr);

    *address_p        = attr.address;
    *address_length_p = attr.address_length;
    return status;
}

ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned flags, ucp_send_callback_t cb)
{
    UCP_COMPAT_PARAM(param, UCP_BYTES, cb, 0, 0);

    return ucp_worker_flush_nbx(worker, &param);
}

ucs_status_t ucp_worker_flush(ucp_worker_h worker)
{
    return ucp_compat_wait(worker, ucp_worker_flush_nbx(worker, &ucp_plain_param));
}

ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned flags, ucp_send_callback_t cb)
{
    UCP_COMPAT_PARAM(param, UCP_BYTES, cb, 0, 0);

    return ucp_ep_flush_nbx(ep, &param);
}

ucs_status_t ucp_ep_flush(ucp_ep_h ep)
{
    return ucp_compat_wait(ep->worker, ucp_ep_flush_nbx(ep, &ucp_plain_param));
}

ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned mode)
{
    UCP_COMPAT_PARAM(param, UCP_BYTES, NULL,
                     (mode == UCP_EP_CLOSE_MODE_FORCE) ? UCP_EP_CLOSE_FLAG_FORCE : 0, 0);

    return ucp_ep_close_nbx(ep, &param);
}

ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep)
{
    return ucp_ep_close_nbx(ep, &ucp_plain_param);
}

void ucp_ep_destroy(ucp_ep_h ep)
{
    ucp_worker_h worker = ep->worker;

    /* Inside the progress guard, the close goes on by itself. */
    if (ucp_compat_is_guarded(worker)) {
        ucp_compat_detach(ucp_disconnect_nb(ep));
    } else {
        ucp_compat_wait(worker, ucp_disconnect_nb(ep));
    }
}

ucs_status_t ucp_rkey_pack(ucp_context_h context, ucp_mem_h memh, void **rkey_buffer_p,
                           size_t *size_p)
{
    return ucp_memh_pack(memh, &(ucp_memh_pack_params_t){0}, rkey_buffer_p, size_p);
}

void ucp_rkey_buffer_release(void *rkey_buffer)
{
    ucp_memh_buffer_release(rkey_buffer, &(ucp_memh_buffer_release_params_t){0});
}

/* Messages and streams. */

ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_send_callback_t cb)
{
    UCP_COMPAT_PARAM(param, datatype, cb, 0, 0);

    return ucp_tag_send_nbx(ep, buffer, count, tag, &param);
}

ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, void *req)
{
    UCP_COMPAT_PARAM(param, datatype, NULL, 0,
                     UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FLAG_FAST_CMPL);
    ucs_status_ptr_t result;

    param.request = req;
    result        = ucp_tag_send_nbx(ep, buffer, count, tag, &param);
    return UCS_PTR_STATUS(result);
}

ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                      ucp_datatype_t datatype, ucp_tag_t tag,
                                      ucp_send_callback_t cb)
{
    UCP_COMPAT_PARAM(param, datatype, cb, 0, 0);

    return ucp_tag_send_sync_nbx(ep, buffer, count, tag, &param);
}

ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                                 ucp_tag_recv_callback_t cb)
{
    UCP_COMPAT_PARAM(param, datatype, cb, 0, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);

    return ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, &param);
}

ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask, void *req)
{
    UCP_COMPAT_PARAM(param, datatype, NULL, 0,
                     UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    ucs_status_ptr_t result;

    param.request = req;
    result        = ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, &param);
    return UCS_PTR_IS_ERR(result) ? UCS_PTR_STATUS(result) : UCS_OK;
}

ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void *buffer, size_t count,
                                     ucp_datatype_t datatype, ucp_tag_message_h message,
                                     ucp_tag_recv_callback_t cb)
{
    UCP_COMPAT_PARAM(param, datatype, cb, 0, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);

    return ucp_tag_msg_recv_nbx(worker, buffer, count, message, &param);
}

ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void *buffer, size_t count,
                                ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags)
{
    UCP_COMPAT_PARAM(param, datatype, cb, flags | UCP_AM_SEND_FLAG_EAGER, 0);

    return ucp_am_send_nbx(ep, id, NULL, 0, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags)
{
    UCP_COMPAT_PARAM(param, datatype, cb, flags, 0);

    return ucp_stream_send_nbx(ep, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_stream_recv_callback_t cb,
                                    size_t *length, unsigned flags)
{
    UCP_COMPAT_PARAM(param, datatype, cb, flags, 0);

    return ucp_stream_recv_nbx(ep, buffer, count, length, &param);
}

/* Puts and gets. */

ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                            ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    UCP_COMPAT_PARAM(param, UCP_BYTES, cb, 0, 0);

    return ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &param);
}

ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                         ucp_rkey_h rkey)
{
    return ucp_compat_detach(ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &ucp_plain_param));
}

static void ucp_compat_free_copy(void *request, ucs_status_t status, void *copy)
{
    free(copy);
}

/* Inside the progress guard, a put that cannot leave at once goes later, from a copy. */
static ucs_status_t ucp_compat_put_guarded(ucp_ep_h ep, const void *buffer, size_t length,
                                           uint64_t remote_addr, ucp_rkey_h rkey)
{
    UCP_COMPAT_PARAM(param, UCP_BYTES, NULL, 0, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL);
    ucs_status_ptr_t result = ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &param);
    void            *copy;

    if (UCS_PTR_STATUS(result) != UCS_ERR_NO_RESOURCE) {
        return UCS_PTR_STATUS(result);
    }
    if ((copy = malloc(length)) == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    param           = ucp_compat_param(UCP_BYTES, (ucp_any_callback_t)ucp_compat_free_copy, 0,
                                       UCP_OP_ATTR_FIELD_USER_DATA);
    param.user_data = memcpy(copy, buffer, length);
    result          = ucp_put_nbx(ep, copy, length, remote_addr, rkey, &param);
    if (!UCS_PTR_IS_PTR(result)) {
        free(copy);
        return UCS_PTR_STATUS(result);
    }
    ucp_request_release(result);
    return UCS_OK;
}

ucs_status_t ucp_put(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                     ucp_rkey_h rkey)
{
    if (ucp_compat_is_guarded(ep->worker)) {
        return ucp_compat_put_guarded(ep, buffer, length, remote_addr, rkey);
    }
    return ucp_compat_wait(ep->worker,
                           ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &ucp_plain_param));
}

ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                            ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    UCP_COMPAT_PARAM(param, UCP_BYTES, cb, 0, 0);

    return ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &param);
}

ucs_status_t ucp_get_nbi(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                         ucp_rkey_h rkey)
{
    return ucp_compat_detach(ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &ucp_plain_param));
}

ucs_status_t ucp_get(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                     ucp_rkey_h rkey)
{
    const ucp_request_param_t param = {.op_attr_mask = ucp_compat_fetch_attrs(ep->worker)};

    return ucp_compat_wait_for_data(ep->worker,
                                    ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &param));
}

/* Atomics. */

static ucs_status_ptr_t ucp_compat_atomic(ucp_ep_h ep, ucp_atomic_op_t opcode, uint64_t value,
                                          void *result, size_t width, uint64_t remote_addr,
                                          ucp_rkey_h rkey, ucp_send_callback_t cb, uint32_t attrs)
{
    UCP_COMPAT_PARAM(param, ucp_dt_make_contig(width), cb, 0,
                     UCP_OP_ATTR_FIELD_REPLY_BUFFER | attrs);
    uint64_t operand;

    param.reply_buffer = result;
    ucp_atomic_write(&operand, width, value);
    return ucp_atomic_op_nbx(ep, opcode, &operand, 1, remote_addr, rkey, &param);
}

ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value,
                             size_t op_size, uint64_t remote_addr, ucp_rkey_h rkey)
{
    static const ucp_atomic_op_t opcodes[] = {[UCP_ATOMIC_POST_OP_ADD] = UCP_ATOMIC_OP_ADD,
                                              [UCP_ATOMIC_POST_OP_AND] = UCP_ATOMIC_OP_AND,
                                              [UCP_ATOMIC_POST_OP_OR]  = UCP_ATOMIC_OP_OR,
                                              [UCP_ATOMIC_POST_OP_XOR] = UCP_ATOMIC_OP_XOR};

    return ucp_compat_detach(ucp_compat_atomic(
        ep, ((unsigned)opcode < UCP_ATOMIC_POST_OP_LAST) ? opcodes[opcode] : UCP_ATOMIC_OP_LAST,
        value, NULL, op_size, remote_addr, rkey, NULL, 0));
}

ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value,
                                     void *result, size_t op_size, uint64_t remote_addr,
                                     ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    /* The two lists have the same operations in the same order. */
    return ucp_compat_atomic(ep, (ucp_atomic_op_t)opcode, value, result, op_size, remote_addr, rkey,
                             cb, 0);
}

static ucs_status_t ucp_compat_fetch(ucp_ep_h ep, ucp_atomic_op_t opcode, uint64_t value,
                                     void *result, size_t width, uint64_t remote_addr,
                                     ucp_rkey_h rkey)
{
    return ucp_compat_wait_for_data(
        ep->worker, ucp_compat_atomic(ep, opcode, value, result, width, remote_addr, rkey, NULL,
                                      ucp_compat_fetch_attrs(ep->worker)));
}

ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey)
{
    return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof(add), remote_addr, rkey);
}

ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey)
{
    return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof(add), remote_addr, rkey);
}

ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint32_t *result)
{
    return ucp_compat_fetch(ep, UCP_ATOMIC_OP_ADD, add, result, sizeof(add), remote_addr, rkey);
}

ucs_status_t ucp_atomic_swap32(ucp_ep_h ep, uint32_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint32_t *result)
{
    return ucp_compat_fetch(ep, UCP_ATOMIC_OP_SWAP, swap, result, sizeof(swap), remote_addr, rkey);
}

ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep, uint32_t compare, uint32_t swap, uint64_t remote_addr,
                                ucp_rkey_h rkey, uint32_t *result)
{
    *result = swap;
    return ucp_compat_fetch(ep, UCP_ATOMIC_OP_CSWAP, compare, result, sizeof(swap), remote_addr,
                            rkey);
}

ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint64_t *result)
{
    return ucp_compat_fetch(ep, UCP_ATOMIC_OP_ADD, add, result, sizeof(add), remote_addr, rkey);
}

ucs_status_t ucp_atomic_swap64(ucp_ep_h ep, uint64_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                               uint64_t *result)
{
    return ucp_compat_fetch(ep, UCP_ATOMIC_OP_SWAP, swap, result, sizeof(swap), remote_addr, rkey);
}

ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep, uint64_t compare, uint64_t swap, uint64_t remote_addr,
                                ucp_rkey_h rkey, uint64_t *result)
{
    *result = swap;
    return ucp_compat_fetch(ep, UCP_ATOMIC_OP_CSWAP, compare, result, sizeof(swap), remote_addr,
                            rkey);
}
