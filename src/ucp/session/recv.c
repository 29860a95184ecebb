/* Dispatches a session's frames, and steers payload to where its head said. Every handler checks a
 * frame's length and numbers before using them; a bad frame ends that session and nothing else. */
#include "recv.h"

#include "credit.h"
#include "ep.h"
#include <ucp/proto/flush.h>
#include "loss.h"
#include "retire.h"
#include "send.h"

#include <ucp/proto/am.h>
#include <ucp/proto/access.h>
#include <ucp/proto/rma.h>
#include <ucp/proto/rndv.h>
#include <ucp/proto/stream.h>
#include <ucp/proto/tag.h>
#include <ucp/wireup/door.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

void ucp_recv_give_up(ucp_session_t *session, ucs_status_t status, const char *reason)
{
    char name[UCP_SESSION_NAME_MAX];

    if ((session->link != NULL) && (session->link->state == UCT_LINK_OPEN)) {
        ucs_error("giving up the connection to %s: %s",
                  ucp_session_name(session, name, sizeof(name)), reason);
        uct_link_fail(session->link, status, "%s", reason);
    }
}

void ucp_recv_out_of_memory(ucp_session_t *session)
{
    ucp_recv_give_up(session, UCS_ERR_NO_MEMORY,
                     "this process has no memory left for a frame that cannot be refused; raise "
                     "its limit, or lower UCX_UNEXPECTED_LIMIT");
}

void ucp_recv_refuse(ucp_session_t *session, uint64_t id, size_t length, ucs_status_t status)
{
    char name[UCP_SESSION_NAME_MAX];

    /* A flood would otherwise log a line for each message. */
    if (!session->rx.has_refused) {
        session->rx.has_refused = 1;
        ucs_error("refusing a message of %zu bytes from %s, whose send fails: %s", length,
                  ucp_session_name(session, name, sizeof(name)),
                  (status == UCS_ERR_NO_MEMORY)
                      ? "this process has no memory for it; raise its limit, or receive sooner"
                      : "it is too long to be put together for its handler; send it by rendezvous "
                        "to a handler that receives it, or raise UCX_AM_ASSEMBLY_LIMIT");
    }
    ucp_send_answer(session, id, status);
}

void ucp_recv_redirect(ucp_session_t *session, ucp_buffer_t *buffer, ucp_sink_done_t done,
                       void *arg)
{
    session->rx.buffer = buffer;
    session->rx.done   = done;
    session->rx.arg    = arg;
}

static void ucp_recv_ignore(ucp_session_t *session, void *arg, ucs_status_t status)
{
}

void ucp_recv_discard_rest(ucp_session_t *session)
{
    ucp_buffer_init(&session->rx.scratch, NULL, 0);
    ucp_recv_redirect(session, &session->rx.scratch, ucp_recv_ignore, NULL);
}

void ucp_recv_discard(ucp_session_t *session, size_t length, size_t present)
{
    ucp_recv_discard_rest(session);
    session->rx.left = length - present;
}

static void ucp_recv_count(ucp_session_t *session, size_t length)
{
    session->rx.left -= length;
    if (session->rx.left == 0) {
        session->rx.done(session, session->rx.arg, UCS_OK);
    }
}

void ucp_recv_expect(ucp_session_t *session, ucp_buffer_t *buffer, size_t length,
                     const uint8_t *data, size_t present, ucp_sink_done_t done, void *arg)
{
    ucp_recv_redirect(session, buffer, done, arg);
    session->rx.left = length;
    if (present > 0) {
        ucp_buffer_unpack(buffer, data, present);
    }
    ucp_recv_count(session, present);
}

void ucp_recv_abort(ucp_session_t *session, ucs_status_t status)
{
    if (session->rx.left > 0) {
        session->rx.left = 0;
        session->rx.done(session, session->rx.arg, status);
    }
}

void ucp_recv_bind(ucp_op_t *op, ucp_session_t *session)
{
    static const ucp_proto_t receive = {.is_transfer = 1};

    ucp_op_bind(op, &receive, session, NULL);
    ucp_op_move(op, UCP_OP_RECEIVING);
}

void ucp_recv_finish(ucp_session_t *session, void *arg, ucs_status_t status)
{
    ucp_op_t *op = arg;

    if (status != UCS_OK) {
        ucp_loss_check_handled(session, status,
                               (session->state == UCP_SESSION_ENDED)
                                   ? session->reason
                                   : "the sender gave up a message that had been matched");
        ucp_op_complete(op, status);
    } else if (op->recv.rts_id != 0) {
        ucp_send_receipt(op);
    } else {
        ucp_op_complete(op, ucp_recv_status(op));
    }
}

static void ucp_recv_on_bulk(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);

    if (ucs_unlikely(length > session->rx.left)) {
        uct_link_reject_frame(link, type, length);
    } else if (length > 0) {
        ucp_buffer_unpack(session->rx.buffer, data, length);
        ucp_recv_count(session, length);
    }
}

static void *ucp_recv_place(uct_link_t *link, size_t *length_p)
{
    ucp_session_t *session = ucp_session_of(link);
    void          *window;

    if (session->rx.left == 0) {
        return NULL;
    }

    window = ucp_buffer_open_window(session->rx.buffer, length_p);
    if (window != NULL) {
        *length_p = ucs_min(*length_p, session->rx.left);
    }
    return window;
}

static void ucp_recv_placed(uct_link_t *link, size_t length)
{
    ucp_session_t *session = ucp_session_of(link);

    ucp_buffer_close_window(session->rx.buffer, length);
    ucp_recv_count(session, length);
}

/* Returns whether the notice makes sense. One for an operation that is over is only late. */
static int ucp_recv_on_done(ucp_session_t *session, uint64_t id, ucs_status_t status,
                            uint64_t value)
{
    ucp_op_t *op = ucp_op_lookup(session, id);

    if (op == NULL) {
        return 1;
    }

    if ((op->state == UCP_OP_AWAIT_DATA) && (status != UCS_OK) && (op->ep == NULL)) {
        ucp_recv_finish(session, op, status);
    } else if ((op->state == UCP_OP_AWAIT_MATCH) || (op->state == UCP_OP_AWAIT_ANSWER) ||
               ((op->state == UCP_OP_AWAIT_DATA) && (status != UCS_OK))) {
        ucp_op_answer(op, status, value);
    } else {
        return 0;
    }
    return 1;
}

static int ucp_recv_dispatch_ctrl(ucp_session_t *session, ucp_frame_type_t type, uint64_t a,
                                  uint64_t b, uint64_t c)
{
    switch (type) {
    case UCP_CTRL_DONE:
        return ucp_recv_on_done(session, a, ucp_wire_to_status(b), c);
    case UCP_CTRL_RTR:
        return ucp_rndv_on_rtr(session, a, b, c);
    case UCP_CTRL_CANCEL:
        ucp_tag_on_cancel(session, a);
        return 1;
    case UCP_CTRL_ABORT:
        ucp_recv_abort(session, (a == 0) ? UCS_ERR_IO_ERROR : ucp_wire_to_status(a));
        return 1;
    case UCP_CTRL_NEED:
        ucp_credit_on_need(session, a);
        return 1;
    case UCP_CTRL_CREDIT:
        ucp_credit_on_grant(session, a, (ucp_grant_t)b);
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
        session->handles_errors = session->is_heard = 1;
        return 1;
    case UCP_CTRL_CLOSED:
        ucp_ep_on_peer_closed(session, a);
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

static void ucp_recv_on_ctrl(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);

    if ((length != UCP_CTRL_SIZE) ||
        !ucp_recv_dispatch_ctrl(session, type, ucs_load_le64(data), ucs_load_le64(data + 8),
                                ucs_load_le64(data + 16))) {
        uct_link_reject_frame(link, type, length);
    } else if (session->tx.clear == NULL) {
        /* It may be what the head of the queue was waiting for. */
        ucp_send_run(session);
    }
}

/* The handler is told that the frame was labelled, by the type. */
static void ucp_recv_on_extended(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    static const uct_frame_handler_t handlers[] = {[UCP_FRAME_TAG_SHORT] =
                                                       ucp_tag_on_extended_short,
                                                   [UCP_FRAME_TAG]     = ucp_tag_on_eager,
                                                   [UCP_FRAME_TAG_RTS] = ucp_tag_on_rts,
                                                   [UCP_FRAME_PUT]     = ucp_access_on_write,
                                                   [UCP_FRAME_GET]     = ucp_access_on_read,
                                                   [UCP_FRAME_ATOMIC]  = ucp_access_on_vector};
    ucp_session_t                   *session    = ucp_session_of(link);

    if (ucs_unlikely((length < UCP_EXT_SIZE) ||
                     (data[UCP_EXT_TYPE] >= ucs_static_array_size(handlers)) ||
                     (handlers[data[UCP_EXT_TYPE]] == NULL))) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    session->rx.ext = (ucp_ext_hdr_t){.immediate = ucs_load_le64(data + UCP_EXT_VALUE),
                                      .queue     = ucs_load_le16(data + UCP_EXT_QUEUE),
                                      .flags     = data[UCP_EXT_FLAGS]};
    if (ucs_unlikely(session->rx.ext.queue >= session->mailbox->num_queues)) {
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

static int ucp_recv_is_awaited(uct_link_t *link)
{
    const ucp_session_t *session = ucp_session_of(link);

    return (session->rx.left > 0) || !ucs_list_is_empty(&session->waiting) ||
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
                   [UCP_FRAME_DATA]                     = ucp_rndv_on_data,
                   [UCP_FRAME_EXTENDED]                 = ucp_recv_on_extended,
                   [UCP_FRAME_NAME]                     = ucp_lookup_on_name,
                   [UCP_CTRL_DONE... UCP_CTRL_FAREWELL] = ucp_recv_on_ctrl,
                   [UCT_FRAME_BULK]                     = ucp_recv_on_bulk},
    .place      = ucp_recv_place,
    .placed     = ucp_recv_placed,
    .writable   = ucp_send_on_writable,
    .is_awaited = ucp_recv_is_awaited,
    .is_taken   = ucp_session_is_taken,
    .admit      = ucp_session_admit,
    .opened     = ucp_session_on_opened,
    .closed     = ucp_session_on_closed};
