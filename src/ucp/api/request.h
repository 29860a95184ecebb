/* UCP's requests: an engine operation, with the user's callback, just before the bytes that the
 * user sees. */
#ifndef UCP_REQUEST_H
#define UCP_REQUEST_H

#include "front.h"

#include <ucp/session/op.h>
#include <ucs/datastruct/mpool.inl>

BEGIN_C_DECLS

typedef enum {
    UCP_REQUEST_SEND, /* or anything else that reports only a status */
    UCP_REQUEST_TAG_RECV,
    UCP_REQUEST_STREAM_RECV,
    UCP_REQUEST_AM_RECV
} UCS_S_PACKED ucp_request_kind_t;

typedef enum {
    UCP_REQUEST_STARTING, /* the call that makes it has not returned */
    UCP_REQUEST_FINISHED, /* and the engine has completed it already */
    UCP_REQUEST_PENDING,
    UCP_REQUEST_DEFERRED, /* done within that call, and owed its callback even if it is freed */
    UCP_REQUEST_RELEASED, /* pending, and to be freed when it completes */
    UCP_REQUEST_COMPLETE
} UCS_S_PACKED ucp_request_stage_t;

typedef void (*ucp_any_callback_t)(void);

typedef struct {
    ucp_any_callback_t  callback; /* of the type that goes with `kind`, or NULL */
    void               *user_data;
    ucp_api_worker_t   *worker;
    ucs_status_t        status;  /* UCS_INPROGRESS until complete; read without the lock */
    ucs_status_t        outcome; /* what it is going to be */
    ucp_request_stage_t stage;
    ucp_request_kind_t  kind;
    uint8_t             is_external; /* the user's memory, not the pool's */
    ucp_op_t            op;
    ucs_queue_elem_t    deferred;
} ucp_request_t;

/* What users reserve before a request of their own. */
#define UCP_REQUEST_SIZE ((sizeof(ucp_request_t) + 15) & ~(size_t)15)

static inline ucp_request_t *ucp_request_of(void *handle)
{
    return (ucp_request_t *)((char *)handle - UCP_REQUEST_SIZE);
}

static inline void *ucp_request_handle(ucp_request_t *request)
{
    return (char *)request + UCP_REQUEST_SIZE;
}

#define UCP_PARAM_HAS(_param, _bit) (((_param)->op_attr_mask & UCP_OP_ATTR_##_bit) != 0)

static inline uint32_t ucp_param_flags(const ucp_request_param_t *param)
{
    return UCP_PARAM_HAS(param, FIELD_FLAGS) ? param->flags : 0;
}

/* Whether the data is contiguous and in the host's memory; if so, sets its length. */
static UCS_F_ALWAYS_INLINE int ucp_param_is_plain(const ucp_request_param_t *param, size_t count,
                                                  size_t *length_p)
{
    *length_p = count;
    if (UCP_PARAM_HAS(param, FIELD_DATATYPE)) {
        *length_p *= param->datatype >> UCP_DATATYPE_SHIFT;
        if ((param->datatype & UCP_DATATYPE_CLASS_MASK) != UCP_DATATYPE_CONTIG) {
            return 0;
        }
    }
    return !UCP_PARAM_HAS(param, FIELD_MEMORY_TYPE) || ucp_is_host_memory(param->memory_type);
}

/* The mode in which to try a send that needs no operation. */
static inline uct_send_mode_t ucp_param_send_mode(const ucp_request_param_t *param)
{
    return UCP_PARAM_HAS(param, FLAG_FORCE_IMM_CMPL) ? UCT_SEND_NOW : UCT_SEND_BURST;
}

typedef enum { UCP_DATA_OUT, UCP_DATA_IN } ucp_direction_t;

/* Logs its errors. */
ucs_status_t ucp_param_init_buffer(const ucp_request_param_t *param, const void *data, size_t count,
                                   ucp_direction_t direction, ucp_buffer_t *buffer);

ucs_status_t ucp_request_pool_init(ucp_api_worker_t *worker);
void         ucp_request_pool_cleanup(ucp_api_worker_t *worker);

void ucp_request_on_complete(ucp_op_t *op, ucs_status_t status);

/* In callback.c. */

void ucp_callback_init(ucp_api_worker_t *worker);

/* Has the next progress call complete a request whose outcome is set. */
void     ucp_callback_defer(ucp_request_t *request);
unsigned ucp_callback_run_deferred(ucp_api_worker_t *worker);

/* A callback has made a short send that the link holds. Returns whether the send is complete for
 * the program even so. */
int ucp_callback_adopt_send(ucp_ep_t *ep);

/* The worker's poll_in_callback. */
unsigned ucp_callback_poll(ucp_worker_t *handle);

/* Sets what stays the same for as long as the memory is a request. */
static UCS_F_ALWAYS_INLINE void ucp_request_init(ucp_request_t *request, ucp_api_worker_t *worker,
                                                 int is_external)
{
    request->op.hook     = ucp_request_on_complete;
    request->worker      = worker;
    request->is_external = is_external;
}

/* A request for an operation with no data; NULL without memory. */
static UCS_F_ALWAYS_INLINE ucp_request_t *
ucp_request_begin(ucp_worker_t *worker, const ucp_request_param_t *param, ucp_request_kind_t kind)
{
    ucp_any_callback_t callback =
        UCP_PARAM_HAS(param, FIELD_CALLBACK) ? (ucp_any_callback_t)param->cb.send : NULL;
    void          *user_data = UCP_PARAM_HAS(param, FIELD_USER_DATA) ? param->user_data : NULL;
    ucp_request_t *request;

    if (UCP_PARAM_HAS(param, FIELD_REQUEST)) {
        request = ucp_request_of(param->request);
        ucp_request_init(request, ucp_api_worker(worker), 1);
    } else {
        request = (ucp_request_t *)ucs_mpool_get_inline(&ucp_api_worker(worker)->requests);
        if (ucs_unlikely(request == NULL)) {
            return NULL;
        }
    }

    request->callback         = callback;
    request->user_data        = user_data;
    request->status           = UCS_INPROGRESS;
    request->outcome          = UCS_INPROGRESS;
    request->stage            = UCP_REQUEST_STARTING;
    request->kind             = kind;
    request->op.state         = UCP_OP_LOOSE;
    request->op.buffer.kind   = UCP_BUFFER_CONTIGUOUS;
    request->op.buffer.length = 0;
    return request;
}

/* Gives up a request whose operation never started, and returns the error. */
ucs_status_ptr_t ucp_request_abandon(ucp_request_t *request, ucs_status_t status);

/* A request for an operation on the user's data; or an error, as a pointer. */
static UCS_F_ALWAYS_INLINE ucp_request_t *ucp_request_begin_data(ucp_worker_t              *worker,
                                                                 const ucp_request_param_t *param,
                                                                 ucp_request_kind_t         kind,
                                                                 const void *data, size_t count,
                                                                 ucp_direction_t direction)
{
    ucp_request_t *request = ucp_request_begin(worker, param, kind);
    ucs_status_t   status;
    size_t         length;

    if (ucs_unlikely(request == NULL)) {
        return (ucp_request_t *)UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    if (ucs_likely(ucp_param_is_plain(param, count, &length))) {
        ucp_buffer_init(&request->op.buffer, data, length);
        return request;
    }

    status = ucp_param_init_buffer(param, data, count, direction, &request->op.buffer);
    return (status == UCS_OK) ? request : (ucp_request_t *)ucp_request_abandon(request, status);
}

/* What the call should return for work that is already done. The request's outcome is set, and
 * so are the tag and length of a receive; its stage does not matter. */
ucs_status_ptr_t ucp_request_end_finished(ucp_request_t *request, const ucp_request_param_t *param);

/* What the call should return, now that the operation has been started. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t ucp_request_end(ucp_request_t             *request,
                                                            const ucp_request_param_t *param)
{
    if (request->stage == UCP_REQUEST_FINISHED) {
        return ucp_request_end_finished(request, param);
    }

    request->stage = UCP_REQUEST_PENDING;
    return ucp_request_handle(request);
}

/* The same for a flush or a close, which must not pass the callbacks of first sends that the
 * service thread has seen off (worker/first_send.h). */
ucs_status_ptr_t ucp_request_end_in_turn(ucp_request_t *request, const ucp_request_param_t *param);

/* A request of the user's own has the status even of a call that returns NULL. */
static UCS_F_ALWAYS_INLINE void ucp_request_mark_sent(const ucp_request_param_t *param)
{
    if (UCP_PARAM_HAS(param, FIELD_REQUEST)) {
        ucp_request_of(param->request)->status = UCS_OK;
    }
}

ucs_status_ptr_t ucp_request_end_sent_slow(ucp_ep_t *ep, const ucp_request_param_t *param,
                                           ucs_status_t status);

/* The same for what was done without an operation: UCS_OK, or UCS_INPROGRESS for a held frame. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t ucp_request_end_sent(ucp_ep_t                  *ep,
                                                                 const ucp_request_param_t *param,
                                                                 ucs_status_t               status)
{
    if (ucs_unlikely((status != UCS_OK) || UCP_PARAM_HAS(param, FLAG_NO_IMM_CMPL))) {
        return ucp_request_end_sent_slow(ep, param, status);
    }
    ucp_request_mark_sent(param);
    return NULL;
}

/* For a send that needs an operation. Returns the request, or as a pointer the error, which is
 * UCS_ERR_NO_RESOURCE if the user wanted it complete at once. */
ucp_request_t *ucp_request_begin_send(ucp_ep_t *ep, const ucp_request_param_t *param,
                                      const void *data, size_t count, ucp_direction_t direction);

END_C_DECLS

#endif
