/* Both sides of a rendezvous. */
#include "rndv.h"

#include <ucp/core/recv.h>
#include <ucp/core/send.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <unistd.h>

#define UCP_RNDV_STRANDED_PATIENCE (10 * UCS_NSEC_PER_SEC)

enum { UCP_RNDV_STRANDED_POLL_USEC = 200 };

/* Below this, the system call of a direct copy costs more than a second copy. */
enum { UCP_RNDV_MIN_PULL = 8192 };

ucs_status_t ucp_rndv_prepare(ucp_op_t *op)
{
    const ucp_session_t *session = op->session;
    unsigned long        limit   = session->worker->context->config.settings->envelope_limit;

    if ((session->tx.num_unmatched > 0) &&
        (session->tx.num_unmatched >= ucs_min(limit, (unsigned long)UCP_MAX_ENVELOPES))) {
        return UCS_ERR_NO_RESOURCE;
    }

    op->offered = NULL;
    return ucp_op_take_id(op);
}

void ucp_rndv_pack_offer(ucp_op_t *op, uint8_t bytes[UCP_OFFER_SIZE])
{
    uct_link_t *link     = op->session->link;
    int         can_pull = link->can_pull && (op->buffer.kind == UCP_BUFFER_CONTIGUOUS);

    if (can_pull && (link->ops->offer != NULL)) {
        op->offered = link->ops->offer(link, op->buffer.base, op->buffer.length);
        can_pull    = (op->offered != NULL);
    }

    ucp_session_count(op->session, UCP_SESSION_STAT_OFFERED);
    ucs_store_le64(bytes + UCP_OFFER_LENGTH, op->buffer.length);
    ucs_store_le64(bytes + UCP_OFFER_ID, op->id);
    ucs_store_le64(bytes + UCP_OFFER_ADDRESS, can_pull ? (uintptr_t)op->buffer.base : 0);
    ucs_store_le32(bytes + UCP_OFFER_LEASE, link->lease);
    ucs_store_le32(bytes + UCP_OFFER_KEY, (op->offered != NULL) ? op->offered->key : 0);
}

int ucp_rndv_unpack_offer(const ucp_session_t *session, const uint8_t bytes[UCP_OFFER_SIZE],
                          ucp_offer_t *offer)
{
    *offer = (ucp_offer_t){.length  = ucs_load_le64(bytes + UCP_OFFER_LENGTH),
                           .id      = ucs_load_le64(bytes + UCP_OFFER_ID),
                           .address = ucs_load_le64(bytes + UCP_OFFER_ADDRESS),
                           .lease   = ucs_load_le32(bytes + UCP_OFFER_LEASE),
                           .key     = ucs_load_le32(bytes + UCP_OFFER_KEY)};

    /* Those that the peer has withdrawn by force are off its own count, hence the margin. */
    return (offer->id != 0) && (session->rx.num_offers < 2 * UCP_MAX_ENVELOPES);
}

static size_t ucp_rndv_wanted(const ucp_op_t *op)
{
    return ucs_min(op->recv.length, op->buffer.length);
}

static void ucp_rndv_fetch(ucp_op_t *op)
{
    uint64_t offer_id = op->recv.offer_id;

    if (ucp_op_take_id(op) != UCS_OK) {
        ucp_send_answer(op->session, offer_id, UCS_ERR_NO_MEMORY);
        ucp_op_complete(op, UCS_ERR_NO_MEMORY);
        return;
    }

    ucp_session_count(op->session, UCP_SESSION_STAT_FETCHED);

    /* Otherwise the sender is done when it has sent. */
    op->recv.offer_id = op->recv.owes_receipt ? offer_id : 0;
    ucp_op_move(op, UCP_OP_AWAIT_DATA);
    ucp_send_notice(op->session, UCP_NOTICE_FETCH, offer_id, op->id, ucp_rndv_wanted(op));
}

static void ucp_rndv_pulled(uct_pull_t *pull, ucs_status_t status)
{
    ucp_op_t *op = ucs_container_of(pull, ucp_op_t, recv.pull);

    if (status == UCS_OK) {
        ucp_session_count(op->session, UCP_SESSION_STAT_PULLED);
        ucp_op_move(op, UCP_OP_RECEIVING);
        ucp_send_receipt(op);
    } else {
        ucp_rndv_fetch(op);
    }
}

void ucp_rndv_accept(ucp_session_t *session, const ucp_offer_t *offer, ucp_op_t *op)
{
    op->recv.length       = offer->length;
    op->recv.offer_id     = offer->id;
    op->recv.owes_receipt = offer->wants_receipt;
    ucp_recv_bind(op, session);

    if (session->state == UCP_SESSION_ENDED) {
        ucp_recv_finish(session, op, session->status);
    } else if (ucp_rndv_wanted(op) == 0) {
        ucp_send_receipt(op);
    } else if (session->link->can_pull && (offer->address != 0) &&
               (op->buffer.kind == UCP_BUFFER_CONTIGUOUS) &&
               (ucp_rndv_wanted(op) >= UCP_RNDV_MIN_PULL)) {
        op->recv.pull = (uct_pull_t){.local  = op->buffer.base,
                                     .remote = offer->address,
                                     .length = ucp_rndv_wanted(op),
                                     .lease  = offer->lease,
                                     .key    = offer->key,
                                     .done   = ucp_rndv_pulled};
        ucp_op_move(op, UCP_OP_PULLING);
        session->link->ops->pull(session->link, &op->recv.pull);
    } else {
        ucp_rndv_fetch(op);
    }
}

static void ucp_rndv_end_stranded(uct_pull_t *pull, ucs_status_t status)
{
    ucp_op_t      *op      = ucs_container_of(pull, ucp_op_t, recv.pull);
    ucp_session_t *session = op->session;

    ucp_recv_finish(session, op, session->status);
    ucp_session_release(session);
}

void ucp_rndv_cancel_pulls(ucp_session_t *session)
{
    uct_link_t *link = session->link;
    ucp_op_t   *op, *next;

    ucs_list_for_each_safe (op, next, &session->waiting, list) {
        if ((op->state == UCP_OP_PULLING) &&
            (link->ops->cancel_pull(link, &op->recv.pull) == UCS_INPROGRESS)) {
            op->recv.pull.done = ucp_rndv_end_stranded;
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

int ucp_rndv_on_fetch(ucp_session_t *session, uint64_t id, uint64_t reply_to, uint64_t length)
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
    if ((op->label == NULL) || !(op->label->flags & UCP_LABEL_RECEIPT)) {
        ucp_op_drop_id(op);
    }
    op->label         = NULL;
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
