/* The initiator's side of the remote accesses that go over the link. */
#include "rma.h"

#include "direct.h"

#include "flush.h"
#include <ucp/session/send.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

ucs_status_t ucp_rma_unpack_key(ucp_ep_t *ep, const uint8_t *bytes, ucp_rkey_t *rkey)
{
    ucp_session_t *session = ep->session;
    char           name[UCP_SESSION_NAME_MAX];
    ucs_status_t   status;
    uint64_t       owner;

    if (!ucp_rkey_read(bytes, rkey, &owner)) {
        ucs_error("a remote key for %s is cut short, damaged or not Weft's; pass on all the bytes "
                  "that ucp_memh_pack() gave, and run every process on Weft",
                  ucp_session_name(session, name, sizeof(name)));
        return UCS_ERR_INVALID_PARAM;
    }

    /* A peer that was met through a listener is known only once its link is open. */
    if ((session->peer.process_id != 0) && (session->peer.process_id != owner)) {
        ucs_error("a remote key was unpacked for %s, but another process packed it; use an "
                  "endpoint to that one",
                  ucp_session_name(session, name, sizeof(name)));
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_rkey_map(ep->worker->resources, bytes, rkey);
    if ((status != UCS_OK) && ucp_session_is_local(session)) {
        ucs_diag("a region of %s is reached in software, as it could not be mapped: %s",
                 ucp_session_name(session, name, sizeof(name)), ucs_status_string(status));
    }
    session->rma.has_mappings |= (rkey->mapping.address != NULL) || ucp_rkey_has_adapter_keys(rkey);
    return UCS_OK;
}

static void ucp_rma_start(ucp_ep_t *ep, ucp_op_t *op, const ucp_proto_t *proto, int is_answered)
{
    /* What never starts needs no flush. */
    op->rma.serial = (ep->session->state == UCP_SESSION_ENDED) ? 0 : ++ep->session->rma.issued;
    ucp_op_bind(op, proto, ep->session, ep);
    if (!is_answered) {
        ep->last_access = op->rma.serial;
    }
    ucp_send_start(op);
}

/* The target serves accesses in order, so an answer vouches for those before, and saves a flush its
 * round trip; but an earlier get, or a direct access, may still be under way. */
static void ucp_rma_confirm(const ucp_op_t *op, ucs_status_t status)
{
    ucp_session_t *session = op->session;

    if ((status == UCS_OK) && (session->rma.num_gets == 0) && (session->rma.num_direct == 0)) {
        session->rma.confirmed = ucs_max(session->rma.confirmed, op->rma.serial);
    }
}

static UCS_F_NOINLINE ucs_status_t ucp_rma_write_short(ucp_ep_t *ep, uint32_t key, uint64_t address,
                                                       const void *data, size_t length)
{
    ucp_session_t *session = ep->session;
    ucs_status_t   status =
        session->link->ops->write_short(session->link, address, key, data, length);

    if (status == UCS_OK) {
        ep->last_access = ++session->rma.issued;
        ucp_flush_note(session);
    }
    return status;
}

ucs_status_t ucp_rma_put_short(ucp_ep_t *ep, const ucp_rkey_t *rkey, uint64_t address,
                               const void *data, size_t length, uct_send_mode_t mode)
{
    ucp_session_t  *session = ep->session;
    uct_link_t     *link    = session->tx.clear;
    const uint32_t *key;
    uint8_t        *frame;

    if ((link == NULL) || (length > link->best_frame - UCP_RMA_HEAD)) {
        return UCS_ERR_NO_RESOURCE;
    }

    if (ucp_rkey_has_adapter_keys(rkey) && ((key = ucp_direct_key(session, rkey)) != NULL)) {
        return ucp_rma_write_short(ep, *key, address, data, length);
    }

    frame = uct_link_reserve(link, UCP_RMA_HEAD + length);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ep->last_access = session->rma.served = ++session->rma.issued;
    ++session->tx.num_uncharged;
    ucp_flush_note(session);
    uct_link_fill(link, frame + UCP_RMA_HEAD, data, length);
    ucp_rma_pack_head(frame, rkey->key, address, length, ep->channel);
    return link->ops->commit(link, UCP_FRAME_PUT, UCP_RMA_HEAD + length, mode);
}

/* Decided only as the access leaves, since the link may not have been known before. */
static const uint32_t *ucp_rma_direct_key(const ucp_op_t *op)
{
    return (op->rma.rkey != NULL) ? ucp_direct_key(op->session, op->rma.rkey) : NULL;
}

static ucs_status_t ucp_rma_send_put(ucp_op_t *op)
{
    const uint32_t *key = ucp_rma_direct_key(op);
    uint8_t        *frame;

    if (key != NULL) {
        return ucp_direct_access(op, *key, 1);
    }

    frame = ucp_send_reserve(op, UCP_RMA_HEAD);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->session->rma.served = op->rma.serial;
    ++op->session->tx.num_uncharged;
    ucp_rma_pack_head(frame, op->rma.key, op->rma.address, op->buffer.length, op->ep->channel);
    return ucp_send_commit(op, UCP_FRAME_PUT, frame, UCP_RMA_HEAD);
}

void ucp_rma_put(ucp_ep_t *ep, ucp_op_t *op)
{
    static const ucp_proto_t proto = {.send = ucp_rma_send_put, .is_transfer = 1};

    ucp_rma_start(ep, op, &proto, 0);
}

static ucs_status_t ucp_rma_send_get(ucp_op_t *op)
{
    uct_link_t     *link = op->session->link;
    const uint32_t *key  = ucp_rma_direct_key(op);
    uint8_t        *frame;

    if (key != NULL) {
        return ucp_direct_access(op, *key, 0);
    }
    if (ucp_op_take_id(op) != UCS_OK) {
        return UCS_ERR_NO_MEMORY;
    }

    frame = uct_link_reserve(link, UCP_RMA_HEAD);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->rma.is_in_flight = 1;
    ++op->session->rma.num_gets;
    op->session->rma.served = op->rma.serial;
    ucp_rma_pack_head(frame, op->rma.key, op->rma.address, op->buffer.length, op->id);
    return link->ops->commit(link, UCP_FRAME_GET, UCP_RMA_HEAD, UCT_SEND_BURST);
}

static ucs_status_t ucp_rma_finish_get(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    if (op->rma.is_in_flight) {
        --op->session->rma.num_gets;
        ucp_rma_confirm(op, status);
    }
    return status;
}

void ucp_rma_get(ucp_ep_t *ep, ucp_op_t *op)
{
    static const ucp_proto_t proto = {.send        = ucp_rma_send_get,
                                      .await       = UCP_OP_AWAIT_DATA,
                                      .finish      = ucp_rma_finish_get,
                                      .is_transfer = 1};

    op->rma.is_in_flight = 0;
    ucp_rma_start(ep, op, &proto, 1);
}

static ucs_status_t ucp_rma_send_atomic(ucp_op_t *op)
{
    uct_link_t *link = op->session->link;
    uint8_t    *frame;

    if ((op->rma.result != NULL) && (ucp_op_take_id(op) != UCS_OK)) {
        return UCS_ERR_NO_MEMORY;
    }

    frame = uct_link_reserve(link, UCP_ATOMIC_HEAD);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->session->rma.served = op->rma.serial;
    op->session->tx.num_uncharged += (op->id == 0);
    ucp_rma_pack_head(frame, op->rma.key, op->rma.address, 0, op->id);
    ucs_store_le32(frame + UCP_ATOMIC_CHANNEL, op->ep->channel);
    ucs_store_le16(frame + UCP_ATOMIC_OPCODE, op->rma.opcode);
    ucs_store_le16(frame + UCP_ATOMIC_WIDTH, op->rma.width);
    ucs_store_le64(frame + UCP_ATOMIC_OPERAND, op->rma.operand);
    ucs_store_le64(frame + UCP_ATOMIC_COMPARE, op->rma.compare);
    return link->ops->commit(link, UCP_FRAME_ATOMIC, UCP_ATOMIC_HEAD, UCT_SEND_BURST);
}

static ucs_status_t ucp_rma_finish_atomic(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    if ((status == UCS_OK) && (op->rma.result != NULL)) {
        ucp_atomic_write(op->rma.result, op->rma.width, value);
        ucp_rma_confirm(op, status);
    }
    return status;
}

void ucp_rma_atomic(ucp_ep_t *ep, ucp_op_t *op)
{
    static const ucp_proto_t proto = {.send        = ucp_rma_send_atomic,
                                      .await       = UCP_OP_AWAIT_ANSWER,
                                      .finish      = ucp_rma_finish_atomic,
                                      .is_transfer = 1};

    ucp_rma_start(ep, op, &proto, op->rma.result != NULL);
}
