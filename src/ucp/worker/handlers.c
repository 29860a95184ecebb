/* The tables through which links and sessions reach the layers above them. Every frame handler
 * checks a frame's length and numbers before using them; a bad frame ends that session and nothing
 * else. */
#include "handlers.h"

#include <ucp/proto/am.h>
#include <ucp/proto/flush.h>
#include <ucp/proto/handover.h>
#include <ucp/proto/rma.h>
#include <ucp/proto/rma_copy.h>
#include <ucp/proto/rndv.h>
#include <ucp/proto/stream.h>
#include <ucp/proto/tag.h>
#include <ucp/session/bundle.h>
#include <ucp/session/loss.h>
#include <ucp/session/recv.h>
#include <ucp/session/retire.h>
#include <ucp/wireup/lookup.h>
#include <ucp/wireup/resume.h>
#include <ucs/debug/log.h>

/* Returns whether the control frame makes sense. */
static int ucp_dispatch_ctrl(ucp_session_t *session, ucp_frame_type_t type, uint64_t a, uint64_t b,
                             uint64_t c)
{
    switch (type) {
    case UCP_CTRL_DONE:
        return ucp_recv_on_done(session, a, ucp_wire_to_status(b), c);
    case UCP_CTRL_RTR:
        return ucp_rndv_on_rtr(session, a, b, c);
    case UCP_CTRL_CANCEL:
        (b != 0) ? ucp_rma_on_cancel(session, a) : ucp_tag_on_cancel(session, a);
        return 1;
    case UCP_CTRL_ABORT:
        ucp_lane_abort(&session->lane, (a == 0) ? UCS_ERR_IO_ERROR : ucp_wire_to_status(a));
        return 1;
    case UCP_CTRL_NEED:
        ucp_credit_on_need(session, a);
        return 1;
    case UCP_CTRL_CREDIT:
        ucp_credit_on_grant(session, a, (ucp_grant_t)b);
        ucp_handover_on_credit(session);
        return b <= UCP_GRANT_OVERDRAFT;
    case UCP_CTRL_RECALL:
        ucp_credit_on_recall(session);
        return 1;
    case UCP_CTRL_RETURN:
        return ucp_credit_on_return(session, a);
    case UCP_CTRL_ALLOWANCE:
        return ucp_stream_on_allowance(session, a, b);
    case UCP_CTRL_FLUSH:
        ucp_flush_on_request(session, a);
        return 1;
    case UCP_CTRL_FAULT:
        ucp_flush_on_fault(session, a, ucp_wire_to_status(b));
        return 1;
    case UCP_CTRL_HANDLES_ERRORS:
        session->errors = UCP_ERRORS_HANDLED_BY_PEER;
        return 1;
    case UCP_CTRL_CLOSED:
        ucp_ep_on_peer_closed(session, a, c == 0);
        if (b != 0) {
            ucp_session_on_peer_deserted(session);
        }
        return 1;
    case UCP_CTRL_RETIRE:
        ucp_session_on_retire(session, a);
        return 1;
    case UCP_CTRL_FAREWELL:
        return ucp_loss_on_farewell(session, a, b, c);
    case UCP_CTRL_KEEP:
        ucp_session_on_keep(session);
        return 1;
    default:
        return 0;
    }
}

static void ucp_on_ctrl(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);

    if ((length != UCP_CTRL_SIZE) ||
        !ucp_dispatch_ctrl(session, type, ucs_load_le64(data), ucs_load_le64(data + 8),
                           ucs_load_le64(data + 16))) {
        uct_link_reject_frame(link, type, length);
    } else {
        ucp_send_retry(session);
    }
}

/* The handler gets the type UCP_FRAME_EXTENDED, and finds the extended header in the lane. */
static void ucp_on_extended(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    static const uct_frame_handler_t handlers[] = {[UCP_FRAME_TAG_SHORT] =
                                                       ucp_tag_on_extended_short,
                                                   [UCP_FRAME_TAG]       = ucp_tag_on_eager,
                                                   [UCP_FRAME_TAG_RTS]   = ucp_tag_on_rts,
                                                   [UCP_FRAME_PUT_SHORT] = ucp_rma_on_put_short,
                                                   [UCP_FRAME_PUT]       = ucp_rma_on_put,
                                                   [UCP_FRAME_PUT_PART]  = ucp_rma_on_put_part,
                                                   [UCP_FRAME_GET]       = ucp_rma_on_get,
                                                   [UCP_FRAME_ATOMIC]    = ucp_rma_on_atomic};
    ucp_session_t                   *session    = ucp_session_of(link);

    if (ucs_unlikely((length < UCP_EXT_SIZE) ||
                     (data[UCP_EXT_TYPE] >= ucs_static_array_size(handlers)) ||
                     (handlers[data[UCP_EXT_TYPE]] == NULL))) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    session->lane.rx.ext = (ucp_ext_hdr_t){.immediate = ucs_load_le64(data + UCP_EXT_VALUE),
                                           .queue     = ucs_load_le16(data + UCP_EXT_QUEUE),
                                           .flags     = data[UCP_EXT_FLAGS]};
    if (ucs_unlikely(session->lane.rx.ext.queue >= session->mailbox->num_queues)) {
        ucs_warn("%s has addressed a receive context that this endpoint does not have",
                 uct_peer_name(&link->peer).text);
        if (!ucp_tag_refuse_misaddressed(session, data[UCP_EXT_TYPE], data + UCP_EXT_SIZE,
                                         length - UCP_EXT_SIZE)) {
            uct_link_fail(link, UCS_ERR_OUT_OF_RANGE,
                          "the peer addressed a queue that is not here");
        }
        return;
    }
    handlers[data[UCP_EXT_TYPE]](link, data + UCP_EXT_SIZE, length - UCP_EXT_SIZE, type);
}

static int ucp_is_peer_awaited(uct_link_t *link)
{
    const ucp_session_t *session = ucp_session_of(link);

    return (session->lane.rx.left > 0) || !ucs_list_is_empty(&session->waiting) ||
           ucp_send_has_backlog(session);
}

const uct_link_handlers_t ucp_link_handlers = {
    .frame      = {[UCP_FRAME_TAG_SHORT]                = ucp_tag_on_short,
                   [UCP_FRAME_TAG]                      = ucp_tag_on_eager,
                   [UCP_FRAME_TAG_RTS]                  = ucp_tag_on_rts,
                   [UCP_FRAME_AM]                       = ucp_am_on_eager,
                   [UCP_FRAME_AM_SHORT]                 = ucp_am_on_eager,
                   [UCP_FRAME_AM_RTS]                   = ucp_am_on_rts,
                   [UCP_FRAME_STREAM]                   = ucp_stream_on_data,
                   [UCP_FRAME_STREAM_ALLOWED]           = ucp_stream_on_data,
                   [UCP_FRAME_PUT]                      = ucp_rma_on_put,
                   [UCP_FRAME_GET]                      = ucp_rma_on_get,
                   [UCP_FRAME_ATOMIC]                   = ucp_rma_on_atomic,
                   [UCP_FRAME_PUT_SHORT]                = ucp_rma_on_put_short,
                   [UCP_FRAME_PUT_PART]                 = ucp_rma_on_put_part,
                   [UCP_FRAME_DATA]                     = ucp_rndv_on_data,
                   [UCP_FRAME_HANDOVER]                 = ucp_handover_on_frame,
                   [UCP_FRAME_EXTENDED]                 = ucp_on_extended,
                   [UCP_FRAME_NAME]                     = ucp_lookup_on_name,
                   [UCP_FRAME_LANE]                     = ucp_bundle_on_frame,
                   [UCP_CTRL_DONE... UCP_CTRL_FAREWELL] = ucp_on_ctrl,
                   [UCT_FRAME_BULK]                     = ucp_lane_on_bulk},
    .place      = ucp_lane_place,
    .placed     = ucp_lane_placed,
    .writable   = ucp_send_on_writable,
    .departed   = ucp_send_on_departed,
    .list_paths = ucp_resume_list_paths,
    .is_patient = ucp_resume_is_patient,
    .resumed    = ucp_resume_on_resumed,
    .is_awaited = ucp_is_peer_awaited,
    .is_taken   = ucp_session_is_taken,
    .admit      = ucp_session_admit,
    .opened     = ucp_session_on_opened,
    .closed     = ucp_session_on_closed,

    .locate_directory = ucp_copy_locate_directory,
    .watched          = ucp_copy_on_watched};

static void ucp_on_ep_close(ucp_ep_t *ep)
{
    ucp_stream_close(ep);
    if (ep->state == UCP_EP_FLUSHING) {
        ucp_handover_before_close(ep);
        ucp_flush_before_close(ep);
    }
}

const ucp_ep_handlers_t ucp_ep_handlers = {
    .claimed = ucp_stream_announce, .peer_done = ucp_stream_end, .closing = ucp_on_ep_close};
