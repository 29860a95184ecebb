/* UCP's calls for puts, gets and atomics, and for ordering and completing them. */
#include "request.h"

#include <ucp/mem/atomic.h>
#include <ucp/proto/flush.h>
#include <ucp/proto/rma.h>
#include <ucp/session/query.h>
#include <ucp/wireup/lazy_ep.h>
#include <ucs/debug/log.h>

#include <inttypes.h>

static UCS_F_NOINLINE ucs_status_t ucp_api_rma_refuse(ucp_ep_t *ep, const ucp_rkey_t *rkey,
                                                      uint64_t address, size_t length,
                                                      ucs_status_t status)
{
    char name[UCP_SESSION_NAME_MAX];

    ucp_lazy_ep_wake(ep); /* for its peer's name */
    ucs_error("an access to %zu bytes at 0x%" PRIx64 " of %s %s, of %" PRIu64 " bytes at 0x%" PRIx64
              "; use a key of memory that was mapped for it",
              length, address, ucp_session_name(ep->session, name, sizeof(name)),
              (status == UCS_ERR_OUT_OF_RANGE) ? "is outside the key's region"
                                               : "is not allowed by the key's region",
              rkey->extent.length, rkey->extent.address);
    return status;
}

static UCS_F_ALWAYS_INLINE ucs_status_t ucp_api_rma_check(ucp_ep_t *ep, const ucp_rkey_t *rkey,
                                                          uint64_t address, size_t length,
                                                          unsigned rights)
{
    ucs_status_t status = ucp_extent_check(&rkey->extent, address, length, rights);

    return ucs_likely(status == UCS_OK) ? UCS_OK
                                        : ucp_api_rma_refuse(ep, rkey, address, length, status);
}

/* On UCX, a get from the worker itself returns a request if the endpoint handles errors, and UCXX
 * counts on that. The copy is still made at once. */
static UCS_F_ALWAYS_INLINE int ucp_api_get_keeps_request(const ucp_ep_t *ep, const ucp_rkey_t *rkey,
                                                         const ucp_request_param_t *param)
{
    return ucs_unlikely(rkey->own != NULL) && ucp_session_handles_errors(ep->session) &&
           !UCP_PARAM_HAS(param, FLAG_FORCE_IMM_CMPL);
}

static void ucp_api_rma_start(ucp_ep_h ep, ucp_op_t *op, uint64_t address, const ucp_rkey_t *rkey,
                              ucp_direction_t direction)
{
    int is_put = (direction == UCP_DATA_OUT);

    op->rma = (ucp_rma_t){.key     = rkey->key,
                          .address = address,
                          .rkey    = ucp_rkey_has_adapter_keys(rkey) ? rkey : NULL};
    if (ucp_rma_can_bypass(ep, rkey)) {
        if (is_put) {
            ucp_buffer_pack_all(&op->buffer, ucp_rkey_local(rkey, address));
        } else {
            ucp_buffer_unpack(&op->buffer, ucp_rkey_local(rkey, address), op->buffer.length);
        }
    } else if ((rkey->own == NULL) || !ucp_rma_access_own(ep, rkey, address, &op->buffer, is_put)) {
        is_put ? ucp_rma_put(ep, op, NULL) : ucp_rma_get(ep, op, NULL);
        return;
    }
    ucp_op_complete_unbound(op, op->buffer.status);
}

/* A put or a get of any datatype, in any state of the session. */
static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_rma(ucp_ep_h ep, const void *buffer, size_t count,
                                                   uint64_t address, const ucp_rkey_t *rkey,
                                                   const ucp_request_param_t *param,
                                                   ucp_direction_t            direction)
{
    static const ucp_request_param_t no_immediate = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucp_request_t *request = ucp_request_begin_send(ep, param, buffer, count, direction);
    ucs_status_t   status;

    if (UCS_PTR_IS_ERR(request)) {
        return request;
    }

    if (request->op.buffer.length == 0) {
        ucp_op_complete_unbound(&request->op, UCS_OK);
        return ucp_request_end(request, param);
    }

    status = ucp_api_rma_check(ep, rkey, address, request->op.buffer.length,
                               (direction == UCP_DATA_OUT) ? UCP_REGION_WRITE : UCP_REGION_READ);
    if (status != UCS_OK) {
        return ucp_request_abandon(request, status);
    }

    ucp_api_rma_start(ep, &request->op, address, rkey, direction);
    if ((direction == UCP_DATA_IN) && ucp_api_get_keeps_request(ep, rkey, param)) {
        param = &no_immediate;
    }
    return ucp_request_end(request, param);
}

static UCS_F_ALWAYS_INLINE int ucp_api_rma_is_simple(const ucp_request_param_t *param, size_t count,
                                                     uint64_t address, const ucp_rkey_t *rkey,
                                                     unsigned rights, size_t *length_p)
{
    return ucp_param_is_plain(param, count, length_p) && (*length_p > 0) &&
           (ucp_extent_check(&rkey->extent, address, *length_p, rights) == UCS_OK);
}

static UCS_F_NOINLINE int ucp_api_put_own(ucp_ep_h ep, const void *data, size_t length,
                                          uint64_t address, const ucp_rkey_t *rkey)
{
    ucp_buffer_t buffer;

    ucp_buffer_init(&buffer, data, length);
    return ucp_rma_access_own(ep, rkey, address, &buffer, 1);
}

static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_put(ucp_ep_h ep, const void *buffer, size_t count,
                                                   uint64_t remote_addr, ucp_rkey_h rkey,
                                                   const ucp_request_param_t *param)
{
    ucp_worker_t    *worker = ep->worker;
    ucs_status_t     status = UCS_ERR_NO_RESOURCE;
    ucs_status_ptr_t result;
    size_t           length;

    ucp_worker_enter(worker);
    if (ucs_likely(
            ucp_api_rma_is_simple(param, count, remote_addr, rkey, UCP_REGION_WRITE, &length))) {
        if (ucs_likely(ucp_rma_can_bypass(ep, rkey))) {
            ucs_copy(ucp_rkey_local(rkey, remote_addr), buffer, length);
            status = UCS_OK;
        } else if (ucs_unlikely(rkey->own != NULL) &&
                   ucp_api_put_own(ep, buffer, length, remote_addr, rkey)) {
            status = UCS_OK;
        } else {
            status = ucp_rma_put_short(ep, rkey, remote_addr, buffer, length,
                                       ucp_param_send_mode(param));
        }
    }
    result = ucs_likely(status != UCS_ERR_NO_RESOURCE)
                 ? ucp_request_end_sent(ep, param, status)
                 : ucp_api_rma(ep, buffer, count, remote_addr, rkey, param, UCP_DATA_OUT);
    ucp_worker_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    size_t length;

    if (ucs_unlikely(
            ep->worker->options.is_thread_safe || UCP_PARAM_HAS(param, FLAG_NO_IMM_CMPL) ||
            !ucp_api_rma_is_simple(param, count, remote_addr, rkey, UCP_REGION_WRITE, &length) ||
            !ucp_rma_can_bypass(ep, rkey))) {
        return ucp_api_put(ep, buffer, count, remote_addr, rkey, param);
    }

    ucp_request_mark_sent(param);
    ucs_copy(ucp_rkey_local(rkey, remote_addr), buffer, length);
    return NULL;
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    ucp_worker_t    *worker = ep->worker;
    ucs_status_ptr_t result;
    size_t           length;

    ucp_worker_enter(worker);
    if (ucs_likely(
            ucp_api_rma_is_simple(param, count, remote_addr, rkey, UCP_REGION_READ, &length) &&
            ucp_rma_can_bypass(ep, rkey) && !ucp_api_get_keeps_request(ep, rkey, param))) {
        ucs_copy(buffer, ucp_rkey_local(rkey, remote_addr), length);
        result = ucp_request_end_sent(ep, param, UCS_OK);
    } else {
        result = ucp_api_rma(ep, buffer, count, remote_addr, rkey, param, UCP_DATA_IN);
    }
    ucp_worker_leave(worker);
    return result;
}

static const uint8_t ucp_api_typed_opcodes[UCP_ATOMIC_OP_LAST] = {
    [UCP_ATOMIC_OP_ADD] = UCP_TYPED_SUM,       [UCP_ATOMIC_OP_SWAP] = UCP_TYPED_WRITE,
    [UCP_ATOMIC_OP_CSWAP] = UCP_TYPED_SWAP_EQ, [UCP_ATOMIC_OP_AND] = UCP_TYPED_AND,
    [UCP_ATOMIC_OP_OR] = UCP_TYPED_OR,         [UCP_ATOMIC_OP_XOR] = UCP_TYPED_XOR};

static UCS_F_NOINLINE ucs_status_ptr_t ucp_api_atomic_send(ucp_ep_h ep, const ucp_rma_t *rma,
                                                           uint64_t operand, uint64_t compare,
                                                           void                      *result,
                                                           const ucp_request_param_t *param)
{
    static const ucp_request_param_t detached;
    int            is_detached = (result == NULL) && !UCP_PARAM_HAS(param, FLAG_NO_IMM_CMPL);
    ucp_request_t *request;
    void          *handle;

    request = ucp_request_begin_send(ep, is_detached ? &detached : param, NULL, 0, UCP_DATA_OUT);
    if (UCS_PTR_IS_ERR(request)) {
        return request;
    }

    request->op.rma            = *rma;
    request->op.rma.operands   = &request->op.words[0];
    request->op.rma.comparands = &request->op.words[1];
    ucp_atomic_write(&request->op.words[0], rma->length, operand);
    ucp_atomic_write(&request->op.words[1], rma->length, compare);
    ucp_buffer_init(&request->op.buffer, result, (result != NULL) ? rma->length : 0);
    ucp_rma_atomic(ep, &request->op, NULL);
    handle = ucp_request_end(request, param);
    if (!is_detached || UCS_PTR_IS_ERR(handle)) {
        return handle;
    }

    /* Clients expect no request for an atomic without a result; only a flush completes it. */
    if (handle != NULL) {
        ucp_request_free(handle);
    }
    return ucp_request_end_sent(ep, param, UCS_OK);
}

static UCS_F_NOINLINE ucs_status_t ucp_api_atomic_refuse(ucp_atomic_op_t opcode, size_t count,
                                                         uint64_t                   address,
                                                         const ucp_request_param_t *param)
{
    if (UCP_PARAM_HAS(param, FIELD_MEMORY_TYPE) && !ucp_is_host_memory(param->memory_type)) {
        return ucp_refuse_memory_type(param->memory_type);
    }

    ucs_error("atomic operation %d on %zu elements at 0x%" PRIx64 " is not valid; it takes one "
              "aligned element of a contiguous datatype of 4 or 8 bytes, and a compare-and-swap "
              "needs a reply buffer",
              (int)opcode, count, address);
    return UCS_ERR_INVALID_PARAM;
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param)
{
    void            *reply  = UCP_PARAM_HAS(param, FIELD_REPLY_BUFFER) ? param->reply_buffer : NULL;
    ucp_worker_t    *worker = ep->worker;
    uint64_t         operand, compare;
    ucs_status_ptr_t result;
    ucs_status_t     status;
    size_t           width;

    if (ucs_unlikely(!ucp_param_is_plain(param, 1, &width) || (count != 1) || (width > 8) ||
                     !ucp_atomic_is_valid(opcode, width, remote_addr) ||
                     ((opcode == UCP_ATOMIC_OP_CSWAP) && (reply == NULL)))) {
        return UCS_STATUS_PTR(ucp_api_atomic_refuse(opcode, count, remote_addr, param));
    }

    compare = ucp_atomic_read(buffer, width);
    operand = (opcode == UCP_ATOMIC_OP_CSWAP) ? ucp_atomic_read(reply, width) : compare;

    ucp_worker_enter(worker);
    status = ucp_api_rma_check(ep, rkey, remote_addr, width, UCP_REGION_WRITE);
    if (ucs_unlikely(status != UCS_OK)) {
        result = UCS_STATUS_PTR(status);
    } else if (ucs_likely(ucp_rma_can_bypass(ep, rkey))) {
        operand =
            ucp_atomic_apply(opcode, width, ucp_rkey_local(rkey, remote_addr), operand, compare);
        if (reply != NULL) {
            ucp_atomic_write(reply, width, operand);
        }
        result = ucp_request_end_sent(ep, param, UCS_OK);
    } else {
        ucp_rma_t rma = {.key     = rkey->key,
                         .address = remote_addr,
                         .length  = width,
                         .opcode  = ucp_api_typed_opcodes[opcode],
                         .type    = (width == 8) ? UCP_TYPED_UINT64 : UCP_TYPED_UINT32};

        result = ucp_api_atomic_send(ep, &rma, operand, compare, reply, param);
    }
    ucp_worker_leave(worker);
    return result;
}

/* Flushes one endpoint or, with NULL, the worker. */
static ucs_status_ptr_t ucp_api_flush(ucp_worker_t *worker, ucp_ep_t *ep,
                                      const ucp_request_param_t *param)
{
    ucs_status_ptr_t result = UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    ucp_request_t   *request;

    ucp_worker_enter(worker);
    request = ucp_request_begin(worker, param, UCP_REQUEST_SEND);
    if (request != NULL) {
        (ep != NULL) ? ucp_flush_ep(ep, &request->op) : ucp_flush_worker(worker, &request->op);
        result = ucp_request_end_in_turn(request, param);
    }
    ucp_worker_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    return ucp_api_flush(ep->worker, ep, param);
}

ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param)
{
    return ucp_api_flush(worker, NULL, param);
}

ucs_status_t ucp_worker_fence(ucp_worker_h worker)
{
    ucs_status_t status;

    ucp_worker_enter(worker);
    status = ucp_fence(worker);
    ucp_worker_leave(worker);
    return status;
}
