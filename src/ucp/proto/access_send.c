/* The initiator's side of accesses. */
#include "access.h"

#include <ucp/session/send.h>

UCS_STATIC_ASSERT(UCP_EXT_SIZE + UCP_TYPED_HEAD + 2 * UCP_TYPED_MAX_LENGTH <= UCT_FRAME_MIN_LIMIT)

static void ucp_access_pack_head(uint8_t *head, const ucp_op_t *op, size_t length)
{
    ucp_rma_pack_head(head, op->access.key, op->access.address, length, op->id);
}

static void ucp_access_start(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext,
                             const ucp_proto_t *proto)
{
    ucp_op_bind(op, proto, ep->session, ep);
    op->ext = ext;
    if (ucs_likely(ucp_op_take_id(op) == UCS_OK)) {
        ucp_send_start(op);
    } else {
        ucp_op_complete(op, UCS_ERR_NO_MEMORY);
    }
}

static ucs_status_t ucp_access_send_write(ucp_op_t *op)
{
    uint8_t *head = ucp_send_reserve(op, UCP_RMA_HEAD);

    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucp_access_pack_head(head, op, op->buffer.length);
    return ucp_send_commit(op, UCP_FRAME_PUT, head, UCP_RMA_HEAD);
}

void ucp_access_write(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext)
{
    static const ucp_proto_t proto = {
        .send = ucp_access_send_write, .await = UCP_OP_AWAIT_ANSWER, .is_transfer = 1};

    ucp_access_start(ep, op, ext, &proto);
}

static ucs_status_t ucp_access_send_read(ucp_op_t *op)
{
    uint8_t *head = ucp_send_reserve_head(op, UCP_RMA_HEAD);

    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->access.is_in_flight = 1;
    ++op->session->rma.num_gets;
    ucp_access_pack_head(head, op, op->buffer.length);
    return ucp_send_commit_head(op, UCP_FRAME_GET, head, UCP_RMA_HEAD, UCT_SEND_BURST);
}

static ucs_status_t ucp_access_finish_read(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    op->session->rma.num_gets -= op->access.is_in_flight;
    return status;
}

void ucp_access_read(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext)
{
    static const ucp_proto_t proto = {.send        = ucp_access_send_read,
                                      .await       = UCP_OP_AWAIT_DATA,
                                      .finish      = ucp_access_finish_read,
                                      .is_transfer = 1};

    op->access.is_in_flight         = 0;
    ep->session->rma.has_bare_reads = 1;
    ucp_access_start(ep, op, ext, &proto);
}

static ucs_status_t ucp_access_send_vector(ucp_op_t *op)
{
    const ucp_access_op_t *access = &op->access;
    unsigned               arity  = ucp_typed_arity(access->vector_op);
    size_t                 size   = UCP_TYPED_HEAD + (size_t)arity * access->length;
    uint8_t               *head   = ucp_send_reserve_head(op, size);

    if (head == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucp_access_pack_head(head, op, access->length);
    head[UCP_TYPED_OPCODE] = access->vector_op;
    head[UCP_TYPED_TYPE]   = access->vector_type;
    ucs_store_le16(head + UCP_TYPED_FETCHES, op->buffer.length > 0);
    if (arity > 0) {
        memcpy(head + UCP_TYPED_HEAD, access->operands, access->length);
    }
    if (arity > 1) {
        memcpy(head + UCP_TYPED_HEAD + access->length, access->comparands, access->length);
    }
    return ucp_send_commit_head(op, UCP_FRAME_ATOMIC, head, size, UCT_SEND_BURST);
}

void ucp_access_vector(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext)
{
    static const ucp_proto_t updates = {
        .send = ucp_access_send_vector, .await = UCP_OP_AWAIT_ANSWER, .is_transfer = 1};
    static const ucp_proto_t fetches = {
        .send = ucp_access_send_vector, .await = UCP_OP_AWAIT_DATA, .is_transfer = 1};

    ucp_access_start(ep, op, ext, (op->buffer.length > 0) ? &fetches : &updates);
}
