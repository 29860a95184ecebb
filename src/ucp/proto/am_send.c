/* Sends an active message with its payload, or with an RTS for it. */
#include "am.h"
#include "handover.h"

#include <ucp/session/send.h>

#include <stdlib.h>

UCS_STATIC_ASSERT(UCP_AM_WORD + UCP_RTS_SIZE + UCP_AM_MAX_HEADER <= UCT_FRAME_MIN_LIMIT)

/* Writes the first word, and the user's header at `offset`. */
static UCS_F_ALWAYS_INLINE void ucp_am_pack_head(const ucp_ep_t *ep, const ucp_am_send_t *am,
                                                 uint8_t *frame, size_t offset)
{
    if (am->header_length > 0) {
        ucs_store_le64(frame + offset + ucp_am_header_room(am->header_length) - 8, 0);
        ucs_copy(frame + offset, am->header, am->header_length);
    }
    ucs_store_le16(frame + UCP_AM_ID, am->id);
    ucs_store_le16(frame + UCP_AM_HEADER_LENGTH, am->header_length);
    ucs_store_le32(frame + UCP_AM_CHANNEL, am->wants_reply ? ep->peer_channel : UCP_CHANNEL_NONE);
}

static int ucp_am_is_eager(const ucp_session_t *session, const ucp_am_send_t *am, size_t length)
{
    return (am->choice == UCP_AM_ANY) ? (length < session->tx.eager_limit)
                                      : (am->choice == UCP_AM_EAGER_ONLY);
}

ucs_status_t ucp_am_send_short(ucp_ep_t *ep, const ucp_am_send_t *am, const void *data,
                               size_t length, uct_send_mode_t mode)
{
    uct_link_t *link        = ep->session->tx.clear;
    size_t      head_length = UCP_AM_WORD + ucp_am_header_room(am->header_length);
    uint8_t    *frame;

    if (ucs_unlikely((link == NULL) || (length > link->max_frame - head_length) ||
                     !ucp_am_is_eager(ep->session, am, length))) {
        return UCS_ERR_NO_RESOURCE;
    }

    frame = uct_link_reserve(link, head_length + length);
    if (ucs_unlikely(frame == NULL)) {
        return UCS_ERR_NO_RESOURCE;
    }

    ++ep->session->tx.num_uncharged;
    uct_link_fill(link, frame + head_length, data, length);
    ucp_am_pack_head(ep, am, frame, UCP_AM_WORD);
    return link->ops->commit(link, UCP_FRAME_AM_SHORT, head_length + length, mode);
}

static ucs_status_t ucp_am_send_eager(ucp_op_t *op)
{
    size_t       head_length = UCP_AM_HEAD + ucp_am_header_room(op->am.header_length);
    ucs_status_t status =
        (op->buffer.length > UCP_AM_MAX_UNCONFIRMED) ? ucp_rndv_prepare(op) : UCS_OK;
    uint8_t *frame;

    if (status != UCS_OK) {
        return status;
    }

    frame = ucp_lane_reserve(op, head_length);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ++op->session->tx.num_uncharged;
    ucp_am_pack_head(op->ep, &op->am, frame, UCP_AM_HEAD);
    ucs_store_le64(frame + UCP_AM_LENGTH, op->buffer.length);
    ucs_store_le64(frame + UCP_AM_RECEIPT_ID, op->id);
    return ucp_lane_commit(op, UCP_FRAME_AM, frame, head_length);
}

static ucs_status_t ucp_am_send_rts(ucp_op_t *op)
{
    uct_link_t  *link   = op->session->lane.link;
    size_t       length = UCP_AM_WORD + UCP_RTS_SIZE + ucp_am_header_room(op->am.header_length);
    ucs_status_t status = ucp_rndv_prepare(op);
    uint8_t     *frame;

    if (status != UCS_OK) {
        return status;
    }

    ucp_handover_allow(op, 0);
    frame = uct_link_reserve(link, length);
    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucp_am_pack_head(op->ep, &op->am, frame, UCP_AM_WORD + UCP_RTS_SIZE);
    ucp_rndv_pack_rts(op, frame + UCP_AM_WORD);
    return link->ops->commit(link, UCP_FRAME_AM_RTS, length, UCT_SEND_BURST);
}

static ucs_status_t ucp_am_send_head(ucp_op_t *op)
{
    return ucp_am_is_eager(op->session, &op->am, op->buffer.length) ? ucp_am_send_eager(op)
                                                                    : ucp_am_send_rts(op);
}

static ucs_status_t ucp_am_finish(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    if (op->am.owns_header) {
        free(ucs_const_cast(void *, op->am.header));
    }
    return status;
}

void ucp_am_send(ucp_ep_t *ep, ucp_op_t *op)
{
    static const ucp_proto_t proto = {.send              = ucp_am_send_head,
                                      .await             = UCP_OP_AWAIT_MATCH,
                                      .finish            = ucp_am_finish,
                                      .is_transfer       = 1,
                                      .is_cancellable    = 1,
                                      .prefers_one_frame = 1};

    ucp_op_bind(op, &proto, ep->session, ep);
    ucp_send_start(op);
}
