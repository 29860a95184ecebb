/* Sends a tagged message in the form that its size and the session's credit allow. */
#include "handover.h"
#include "tag.h"

static int ucp_tag_is_urgent(const ucp_op_t *op)
{
    return op->tag.is_urgent && (op->buffer.length <= UCP_HANDOVER_MAX_FAST);
}

static ucs_status_t ucp_tag_send_rts(ucp_op_t *op)
{
    ucs_status_t status = ucp_rndv_prepare(op);
    uint8_t     *frame;

    if (status != UCS_OK) {
        return status;
    }

    /* A synchronous send has asked to wait for its match, and a handover has no extended header. */
    if (!op->tag.is_sync && (op->ext == NULL)) {
        ucp_handover_allow(op, ucp_tag_is_urgent(op));
    }

    frame = ucp_lane_reserve_head(op, UCP_TAG_SHORT_HEAD + UCP_RTS_SIZE);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_store_le64(frame + UCP_TAG_TAG, op->tag.tag);
    ucp_rndv_pack_rts(op, frame + UCP_TAG_SHORT_HEAD);
    return ucp_lane_commit_head(op, UCP_FRAME_TAG_RTS, frame, UCP_TAG_SHORT_HEAD + UCP_RTS_SIZE,
                                UCT_SEND_BURST);
}

static ucs_status_t ucp_tag_send_eager(ucp_op_t *op, size_t charge)
{
    unsigned flags    = (op->ext != NULL) ? op->ext->flags : 0;
    int      awaits   = op->tag.is_sync || (flags & UCP_EXT_RECEIPT);
    int      is_short = !awaits && !(flags & UCP_EXT_OVERDRAFT) &&
                   (op->buffer.kind < UCP_BUFFER_GENERIC) &&
                   (op->buffer.length + ucp_ext_size(op->ext) < op->session->tx.short_limit);
    size_t   head_length = is_short ? UCP_TAG_SHORT_HEAD : UCP_TAG_HEAD;
    uint8_t *frame;

    if (awaits) {
        ucs_status_t status = ucp_rndv_prepare(op);

        if (status != UCS_OK) {
            return status;
        }
    } else {
        ucp_op_drop_id(op); /* from an RTS that found no room */
    }

    frame = ucp_lane_reserve(op, head_length);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->session->tx.credit -= charge;
    ucs_store_le64(frame + UCP_TAG_TAG, op->tag.tag);
    if (!is_short) {
        ucs_store_le64(frame + UCP_TAG_LENGTH, op->buffer.length);
        ucs_store_le64(frame + UCP_TAG_ID, op->id);
    }
    return ucp_lane_commit(op, is_short ? UCP_FRAME_TAG_SHORT : UCP_FRAME_TAG, frame, head_length);
}

/* UCS_OK if a message over the threshold is to go eagerly after all; otherwise UCS_ERR_BUSY. */
static ucs_status_t ucp_tag_check_urgent(ucp_op_t *op, size_t charge)
{
    ucp_session_t *session = op->session;

    if (!ucp_tag_is_urgent(op) || (session->handover.num_eager == 0) ||
        (ucp_credit_check(session, charge) != UCS_OK)) {
        return UCS_ERR_BUSY;
    }

    --session->handover.num_eager;
    return UCS_OK;
}

static ucs_status_t ucp_tag_send_head(ucp_op_t *op)
{
    size_t       charge = ucp_credit_charge(op->buffer.length);
    ucs_status_t status = (op->buffer.length < op->session->tx.eager_limit)
                              ? ucp_credit_check(op->session, charge)
                              : ucp_tag_check_urgent(op, charge);

    if (status == UCS_OK) {
        return ucp_tag_send_eager(op, charge);
    }
    return (status == UCS_ERR_BUSY) ? ucp_tag_send_rts(op) : status;
}

void ucp_tag_send(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext)
{
    static const ucp_proto_t proto = {.send           = ucp_tag_send_head,
                                      .await          = UCP_OP_AWAIT_MATCH,
                                      .is_transfer    = 1,
                                      .is_cancellable = 1};

    ucp_op_bind(op, &proto, ep->session, ep);
    op->ext = ext;
    ucp_send_start(op);
}

static ucs_status_t ucp_tag_send_on_overdraft(ucp_op_t *op, size_t charge)
{
    const ucp_ext_hdr_t *own = op->ext;
    ucp_ext_hdr_t        ext = (own != NULL) ? *own : (ucp_ext_hdr_t){0};
    ucs_status_t         status;

    ext.flags |= UCP_EXT_OVERDRAFT;
    op->ext = &ext;
    status  = ucp_tag_send_eager(op, 0);
    op->ext = own;
    if (!UCS_STATUS_IS_ERR(status)) {
        op->session->tx.overdraft -= charge;
        ++op->session->tx.num_uncharged;
    }
    return status;
}

static ucs_status_t ucp_tag_inject_head(ucp_op_t *op)
{
    size_t       charge = ucp_credit_charge(op->buffer.length);
    ucs_status_t status = ucp_credit_check(op->session, charge);

    if (status != UCS_ERR_BUSY) {
        return (status == UCS_OK) ? ucp_tag_send_eager(op, charge) : status;
    }
    return (charge <= op->session->tx.overdraft) ? ucp_tag_send_on_overdraft(op, charge)
                                                 : ucp_tag_send_rts(op);
}

void ucp_tag_inject(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext)
{
    static const ucp_proto_t proto = {.send           = ucp_tag_inject_head,
                                      .await          = UCP_OP_AWAIT_MATCH,
                                      .is_transfer    = 1,
                                      .is_cancellable = 1};

    ucp_op_bind(op, &proto, ep->session, ep);
    op->ext = ext;
    ucp_send_start(op);
}
