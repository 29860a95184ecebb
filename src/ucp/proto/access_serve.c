/* The target's side of accesses. Each is checked against its region before a byte moves. */
#include "access.h"

#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include "rndv.h"

#include <stdlib.h>

typedef struct {
    ucp_region_t *region;
    uint64_t      address, length, id;
} ucp_target_t;

static ucs_status_t ucp_access_find(ucp_session_t *session, const uint8_t *head, unsigned rights,
                                    ucp_target_t *target)
{
    target->address = ucs_load_le64(head + UCP_RMA_ADDRESS);
    target->length  = ucs_load_le64(head + UCP_RMA_LENGTH);
    target->id      = ucs_load_le64(head + UCP_RMA_SOURCE);
    return ucp_region_find(&session->worker->region_cache, ucs_load_le64(head + UCP_RMA_KEY),
                           target->address, target->length, rights, &target->region);
}

/* Adds up the parts of an access, and tells the mailbox after the last, if none has failed. */
static void ucp_access_tell(ucp_session_t *session, const ucp_access_t *part, ucs_status_t status)
{
    ucp_access_sum_t *sum    = &session->rx.access_sums[part->is_write];
    ucp_access_t      access = *part;
    int               failed = sum->has_failed || (status != UCS_OK);

    access.length += sum->length;
    if (access.ext.flags & UCP_EXT_MORE) {
        *sum = (ucp_access_sum_t){access.length, failed};
        return;
    }

    *sum = (ucp_access_sum_t){0};
    if (!failed && (session->mailbox->on_access != NULL)) {
        session->mailbox->on_access(session, &access);
    }
}

static ucs_status_t ucp_access_commit(const ucp_ext_hdr_t *ext, const ucp_target_t *target)
{
    return (ext->flags & UCP_EXT_DURABLE)
               ? ucp_region_sync(target->region, target->address, target->length)
               : UCS_OK;
}

/* Writes. */

static void ucp_access_written(ucp_session_t *session, void *arg, ucs_status_t status)
{
    ucp_buffer_t      *buffer = &session->rx.scratch;
    ucp_ext_hdr_t     *ext    = &session->rx.write.ext;
    const ucp_target_t target = {buffer->region, (uintptr_t)buffer->base, buffer->length,
                                 session->rx.write.id};

    /* An initiator that gives up one part sends no other, and the next write is not to blame. */
    if (status != UCS_OK) {
        ext->flags &= ~UCP_EXT_MORE;
    }

    status = (status == UCS_OK) ? buffer->status : status;
    status = (status == UCS_OK) ? ucp_access_commit(ext, &target) : status;

    /* The answer goes first: a program that has seen the event may never make progress again. */
    ucp_send_result(session, target.id, status, 0);
    ucp_access_tell(session, &(ucp_access_t){target.region, *ext, target.length, 1, 0}, status);
    ucp_buffer_finish(buffer);
}

static void ucp_access_refused(ucp_session_t *session, void *arg, ucs_status_t status)
{
    ucp_send_result(session, session->rx.write.id, session->rx.scratch.status, 0);
    ucp_access_tell(session, &(ucp_access_t){.ext = session->rx.write.ext, .is_write = 1},
                    session->rx.scratch.status);
}

void ucp_access_on_write(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    size_t         present = length - UCP_RMA_HEAD;
    ucp_target_t   target;
    ucs_status_t   status;

    if ((length < UCP_RMA_HEAD) ||
        !ucp_recv_can_expect(session, ucs_load_le64(data + UCP_RMA_LENGTH), present)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    status                = ucp_access_find(session, data, UCP_REGION_WRITE, &target);
    session->rx.write.ext = session->rx.ext;
    session->rx.write.id  = target.id;
    if (status == UCS_OK) {
        ucp_buffer_init_region(&session->rx.scratch, target.region, target.address, target.length);
    } else {
        /* The initiator takes no answer before it has sent everything. */
        ucp_buffer_init(&session->rx.scratch, NULL, 0);
        session->rx.scratch.status = status;
    }
    ucp_recv_expect(session, &session->rx.scratch, target.length, data + UCP_RMA_HEAD, present,
                    (status == UCS_OK) ? ucp_access_written : ucp_access_refused, NULL);
}

/* Reads. */

static ucs_status_t ucp_access_finish_reply(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    ucp_access_tell(op->session,
                    &(ucp_access_t){op->buffer.region, op->reply_ext, op->buffer.length, 0, 0},
                    status);
    return status;
}

void ucp_access_on_read(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    static const ucp_proto_t reply = {
        .send = ucp_rndv_send_data, .finish = ucp_access_finish_reply, .is_reply = 1};
    ucp_session_t *session = ucp_session_of(link);
    ucp_op_t      *op      = NULL;
    ucp_target_t   target;
    ucs_status_t   status;

    if (length != UCP_RMA_HEAD) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    status = ucp_access_find(session, data, UCP_REGION_READ, &target);
    if ((status == UCS_OK) && ((op = ucp_op_new(session->worker)) == NULL)) {
        status = UCS_ERR_NO_MEMORY;
    }
    if (status != UCS_OK) {
        ucp_send_result(session, target.id, status, 0);
        ucp_access_tell(session, &(ucp_access_t){.ext = session->rx.ext}, status);
        return;
    }

    op->reply_to  = target.id;
    op->reply_ext = session->rx.ext;
    ucp_buffer_init_region(&op->buffer, target.region, target.address, target.length);
    ucp_send_reply(session, op, &reply);
}

/* Vectors. */

static void ucp_access_free_results(ucp_op_t *op, ucs_status_t status)
{
    free(op->buffer.base);
    ucp_op_free(op, status);
}

static ucp_op_t *ucp_access_new_results(ucp_session_t *session, const ucp_target_t *target)
{
    void     *results = malloc(target->length);
    ucp_op_t *op      = (results != NULL) ? ucp_op_new(session->worker) : NULL;

    if (op == NULL) {
        free(results);
        return NULL;
    }

    op->hook     = ucp_access_free_results;
    op->reply_to = target->id;
    ucp_buffer_init(&op->buffer, results, target->length);
    return op;
}

/* Whether no element lies across two buffers of the region. */
static int ucp_access_is_aligned(const ucp_target_t *target, size_t size)
{
    size_t length;

    for (size_t done = 0; done < target->length; done += length) {
        length = target->length - done;
        ucp_region_at(target->region, target->address + done, &length);
        if (length % size != 0) {
            return 0;
        }
    }
    return 1;
}

static ucs_status_t ucp_access_apply(const uint8_t *head, const ucp_target_t *target,
                                     uint8_t *results)
{
    const uint8_t *operands = head + UCP_TYPED_HEAD;
    unsigned       op = head[UCP_TYPED_OPCODE], type = head[UCP_TYPED_TYPE];
    unsigned       arity = ucp_typed_arity(op);
    size_t         length;

    if (!ucp_access_is_aligned(target, ucp_typed_size(op, type))) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (!ucp_region_enter(target->region)) {
        return UCS_ERR_INVALID_ADDR;
    }

    for (size_t done = 0; done < target->length; done += length) {
        uint8_t *memory;

        length = target->length - done;
        memory = ucp_region_at(target->region, target->address + done, &length);
        ucp_typed_apply(op, type, length, memory, (arity > 0) ? (operands + done) : NULL,
                        (arity > 1) ? (operands + target->length + done) : NULL,
                        (results != NULL) ? (results + done) : NULL);
    }
    ucp_region_leave(target->region);
    return UCS_OK;
}

static int ucp_access_is_vector(const uint8_t *head, size_t length)
{
    uint64_t total;
    size_t   size;

    if (length < UCP_TYPED_HEAD) {
        return 0;
    }

    total = ucs_load_le64(head + UCP_RMA_LENGTH);
    size  = ucp_typed_size(head[UCP_TYPED_OPCODE], head[UCP_TYPED_TYPE]);
    return (size != 0) && (total <= UCP_TYPED_MAX_LENGTH) && (total % size == 0) &&
           (length == UCP_TYPED_HEAD + ucp_typed_arity(head[UCP_TYPED_OPCODE]) * total);
}

void ucp_access_on_vector(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t      *session = ucp_session_of(link);
    const ucp_ext_hdr_t ext     = session->rx.ext;
    ucp_op_t           *reply   = NULL;
    ucp_target_t        target  = {0};
    ucs_status_t        status;
    int                 fetches, writes;

    if (!ucp_access_is_vector(data, length)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    fetches = (ucs_load_le16(data + UCP_TYPED_FETCHES) != 0);
    writes  = (data[UCP_TYPED_OPCODE] != UCP_TYPED_READ);
    status  = ucp_access_find(
         session, data, (fetches ? UCP_REGION_READ : 0) | (writes ? UCP_REGION_WRITE : 0), &target);
    if ((status == UCS_OK) && fetches && (target.length > 0) &&
        ((reply = ucp_access_new_results(session, &target)) == NULL)) {
        status = UCS_ERR_NO_MEMORY;
    }
    if (status == UCS_OK) {
        status = ucp_access_apply(data, &target, (reply != NULL) ? reply->buffer.base : NULL);
    }
    if ((status == UCS_OK) && writes) {
        status = ucp_access_commit(&ext, &target);
    }

    if ((status == UCS_OK) && (reply != NULL)) {
        ucp_send_reply(session, reply, &ucp_rndv_service_proto);
    } else {
        if (reply != NULL) {
            ucp_access_free_results(reply, status);
        }
        ucp_send_result(session, target.id, status, 0);
    }
    ucp_access_tell(session, &(ucp_access_t){target.region, ext, target.length, !fetches, 1},
                    status);
}
