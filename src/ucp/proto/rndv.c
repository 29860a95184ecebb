/* Both sides of a rendezvous. */
#include "rndv.h"

#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <unistd.h>

#define UCP_RNDV_STRANDED_PATIENCE (10 * UCS_NSEC_PER_SEC)

enum { UCP_RNDV_STRANDED_POLL_USEC = 200 };

/* Below this, the system call of a direct copy costs more than a second copy. */
enum { UCP_RNDV_MIN_GET = 8192 };

ucs_status_t ucp_rndv_prepare(ucp_op_t *op)
{
    const ucp_session_t *session = op->session;
    unsigned long        limit   = session->worker->resources->config.settings->envelope_limit;

    if ((session->tx.num_unmatched > 0) &&
        (session->tx.num_unmatched >= ucs_min(limit, (unsigned long)UCP_MAX_ENVELOPES))) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->exposure = NULL;
    return ucp_op_take_id(op);
}

void ucp_rndv_pack_rts(ucp_op_t *op, uint8_t bytes[UCP_RTS_SIZE])
{
    uct_link_t *link    = op->session->link;
    int         can_get = link->can_get && (op->buffer.kind == UCP_BUFFER_CONTIGUOUS);

    if (can_get && (link->ops->expose != NULL)) {
        op->exposure = link->ops->expose(link, op->buffer.base, op->buffer.length);
        can_get      = (op->exposure != NULL);
    }

    ucp_session_count(op->session, UCP_SESSION_STAT_OFFERED);
    ucs_store_le64(bytes + UCP_RTS_LENGTH, op->buffer.length);
    ucs_store_le64(bytes + UCP_RTS_ID, op->id);
    ucs_store_le64(bytes + UCP_RTS_ADDRESS, can_get ? (uintptr_t)op->buffer.base : 0);
    ucs_store_le32(bytes + UCP_RTS_EPOCH, link->epoch);
    ucs_store_le32(bytes + UCP_RTS_KEY, (op->exposure != NULL) ? op->exposure->key : 0);
}

int ucp_rndv_unpack_rts(const ucp_session_t *session, const uint8_t bytes[UCP_RTS_SIZE],
                        ucp_rts_t *rts)
{
    *rts = (ucp_rts_t){.length  = ucs_load_le64(bytes + UCP_RTS_LENGTH),
                       .id      = ucs_load_le64(bytes + UCP_RTS_ID),
                       .address = ucs_load_le64(bytes + UCP_RTS_ADDRESS),
                       .epoch   = ucs_load_le32(bytes + UCP_RTS_EPOCH),
                       .key     = ucs_load_le32(bytes + UCP_RTS_KEY)};

    /* Those that the peer has withdrawn by force are off its own count, hence the margin. */
    return (rts->id != 0) && (session->rx.num_rts < 2 * UCP_MAX_ENVELOPES);
}

static size_t ucp_rndv_wanted(const ucp_op_t *op)
{
    return ucs_min(op->recv.length, op->buffer.length);
}

static void ucp_rndv_send_rtr(ucp_op_t *op)
{
    uint64_t rts_id = op->recv.rts_id;

    if (ucp_op_take_id(op) != UCS_OK) {
        ucp_send_answer(op->session, rts_id, UCS_ERR_NO_MEMORY);
        ucp_op_complete(op, UCS_ERR_NO_MEMORY);
        return;
    }

    ucp_session_count(op->session, UCP_SESSION_STAT_FETCHED);

    /* Otherwise the sender is done when it has sent. */
    op->recv.rts_id = op->recv.owes_receipt ? rts_id : 0;
    ucp_op_move(op, UCP_OP_AWAIT_DATA);
    ucp_send_ctrl(op->session, UCP_CTRL_RTR, rts_id, op->id, ucp_rndv_wanted(op));
}

static void ucp_rndv_get_done(uct_transfer_t *get, ucs_status_t status)
{
    ucp_op_t *op = ucs_container_of(get, ucp_op_t, recv.get);

    if (status == UCS_OK) {
        ucp_session_count(op->session, UCP_SESSION_STAT_PULLED);
        ucp_op_move(op, UCP_OP_RECEIVING);
        ucp_send_receipt(op);
    } else {
        ucp_rndv_send_rtr(op);
    }
}

void ucp_rndv_accept(ucp_session_t *session, const ucp_rts_t *rts, ucp_op_t *op)
{
    op->recv.length       = rts->length;
    op->recv.rts_id       = rts->id;
    op->recv.owes_receipt = rts->wants_receipt;
    ucp_recv_bind(op, session);

    if (session->state == UCP_SESSION_ENDED) {
        ucp_recv_finish(session, op, session->status);
    } else if (ucp_rndv_wanted(op) == 0) {
        ucp_send_receipt(op);
    } else if (session->link->can_get && (rts->address != 0) &&
               (op->buffer.kind == UCP_BUFFER_CONTIGUOUS) &&
               (ucp_rndv_wanted(op) >= UCP_RNDV_MIN_GET)) {
        op->recv.get = (uct_transfer_t){.local  = op->buffer.base,
                                        .remote = rts->address,
                                        .length = ucp_rndv_wanted(op),
                                        .epoch  = rts->epoch,
                                        .key    = rts->key,
                                        .done   = ucp_rndv_get_done};
        ucp_op_move(op, UCP_OP_GETTING);
        session->link->ops->rndv_get(session->link, &op->recv.get);
    } else {
        ucp_rndv_send_rtr(op);
    }
}

static void ucp_rndv_end_stranded(uct_transfer_t *get, ucs_status_t status)
{
    ucp_op_t      *op      = ucs_container_of(get, ucp_op_t, recv.get);
    ucp_session_t *session = op->session;

    ucp_recv_finish(session, op, session->status);
    ucp_session_release(session);
}

void ucp_rndv_cancel_gets(ucp_session_t *session)
{
    uct_link_t *link = session->link;
    ucp_op_t   *op, *next;

    ucs_list_for_each_safe (op, next, &session->waiting, list) {
        if ((op->state == UCP_OP_GETTING) &&
            (link->ops->cancel_get(link, &op->recv.get) == UCS_INPROGRESS)) {
            op->recv.get.done = ucp_rndv_end_stranded;
            ucs_list_del(&op->list);
            ucs_list_add_tail(&session->worker->stranded, &op->list);
            ucp_session_hold(session);
        }
    }
}

void ucp_rndv_await_stranded(ucp_worker_t *worker)
{
    ucs_time_t warn_at = ucs_time_now() + UCP_RNDV_STRANDED_PATIENCE;
    char       name[UCP_SESSION_NAME_MAX];

    while (!ucs_list_is_empty(&worker->stranded)) {
        if (ucs_time_now() >= warn_at) {
            warn_at = UCS_TIME_INFINITY;
            ucs_warn("destroying a worker has waited %g s for %s, which is stopped while copying "
                     "into a receive buffer; still waiting. Resume that process, or end it",
                     ucs_time_to_sec(UCP_RNDV_STRANDED_PATIENCE),
                     ucp_session_name(ucs_list_head(&worker->stranded, ucp_op_t, list)->session,
                                      name, sizeof(name)));
        }
        if (ucp_worker_poll_entered(worker) == 0) {
            usleep(UCP_RNDV_STRANDED_POLL_USEC);
        }
    }
}

ucs_status_t ucp_rndv_send_data(ucp_op_t *op)
{
    uint8_t *frame = ucp_send_reserve(op, UCP_DATA_HEAD);

    if (frame == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_store_le64(frame + UCP_DATA_ID, op->reply_to);
    ucs_store_le64(frame + UCP_DATA_LENGTH, op->buffer.length);
    return ucp_send_commit(op, UCP_FRAME_DATA, frame, UCP_DATA_HEAD);
}

static const ucp_proto_t ucp_rndv_data_proto = {
    .send = ucp_rndv_send_data, .await = UCP_OP_AWAIT_ANSWER, .is_transfer = 1, .is_reply = 1};

const ucp_proto_t ucp_rndv_service_proto = {.send = ucp_rndv_send_data, .is_reply = 1};

int ucp_rndv_on_rtr(ucp_session_t *session, uint64_t id, uint64_t reply_to, uint64_t length)
{
    ucp_op_t *op = ucp_op_lookup(session, id);

    if (op == NULL) {
        /* Its endpoint was closed by force. */
        ucp_send_answer(session, reply_to, UCS_ERR_CONNECTION_RESET);
        return 1;
    }
    if ((op->state != UCP_OP_AWAIT_MATCH) || (op->buffer.offset != 0) ||
        (length > op->buffer.length)) {
        return 0;
    }

    /* The offer's part is over. */
    if (op->proto->finish != NULL) {
        op->proto->finish(op, UCS_OK, 0);
    }
    if ((op->ext == NULL) || !(op->ext->flags & UCP_EXT_RECEIPT)) {
        ucp_op_drop_id(op);
    }
    op->ext           = NULL;
    op->proto         = &ucp_rndv_data_proto;
    op->reply_to      = reply_to;
    op->buffer.length = length;
    ucp_send_start(op);
    return 1;
}

static void ucp_rndv_got(ucp_session_t *session, void *arg, ucs_status_t status)
{
    ucp_op_t *op = arg;

    if ((status != UCS_OK) && (session->state == UCP_SESSION_ENDED)) {
        return; /* it fails with the rest */
    }

    ucp_op_complete(op, (status == UCS_OK) ? op->buffer.status : status);
    if (session->tx.clear == NULL) {
        ucp_send_run(session); /* a fence may have been waiting for it */
    }
}

void ucp_rndv_on_data(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    size_t         present = length - UCP_DATA_HEAD;
    uint64_t       total;
    ucp_op_t      *op;

    if ((length < UCP_DATA_HEAD) ||
        !ucp_recv_can_expect(session, total = ucs_load_le64(data + UCP_DATA_LENGTH), present)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    op = ucp_op_lookup(session, ucs_load_le64(data + UCP_DATA_ID));
    if (op == NULL) {
        ucp_recv_discard(session, total, present);
        return;
    }

    /* Of those that wait for data, only a get has an endpoint. */
    if ((op->state != UCP_OP_AWAIT_DATA) ||
        (total != ((op->ep != NULL) ? op->buffer.length : ucp_rndv_wanted(op)))) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    ucp_op_move(op, UCP_OP_RECEIVING);
    ucp_recv_expect(session, &op->buffer, total, data + UCP_DATA_HEAD, present,
                    (op->ep != NULL) ? ucp_rndv_got : ucp_recv_finish, op);
}
