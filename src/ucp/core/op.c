/* The bookkeeping that all operations share: their lists, ids and completion. */
#include "ep.h"
#include "send.h"

#include <ucp/stream/stream.h>
#include <ucs/datastruct/mpool.inl>

void ucp_op_bind(ucp_op_t *op, const ucp_proto_t *proto, ucp_session_t *session, ucp_ep_t *ep)
{
    op->state        = UCP_OP_LOOSE;
    op->proto        = proto;
    op->session      = session;
    op->ep           = ep;
    op->id           = 0;
    op->wants_cancel = 0;
    op->label        = NULL;
    ucs_list_head_init(&op->list);
    if (ep != NULL) {
        ucp_ep_hold(ep);
    }
}

static ucs_list_link_t *ucp_op_list_for(const ucp_op_t *op, ucp_op_state_t state)
{
    ucp_session_t *session = op->session;

    switch (state) {
    case UCP_OP_LOOSE:
    case UCP_OP_POSTED:
    case UCP_OP_SENDING:
        return NULL;
    case UCP_OP_STREAM_RECV:
        return &op->ep->stream.recvs;
    case UCP_OP_QUEUED:
        return op->proto->is_reply ? &session->tx.replies : &session->tx.queue;
    case UCP_OP_STARVED:
        return &session->tx.starved;
    case UCP_OP_HELD:
        return &session->tx.held;
    case UCP_OP_AWAIT_MATCH:
    case UCP_OP_AWAIT_ANSWER:
    case UCP_OP_AWAIT_DATA:
    case UCP_OP_AWAIT_LINK:
    case UCP_OP_RECEIVING:
        return &session->waiting;
    }
    return NULL;
}

void ucp_op_move(ucp_op_t *op, ucp_op_state_t state)
{
    ucp_session_t   *session = op->session;
    ucs_list_link_t *list    = ucp_op_list_for(op, state);

    session->tx.num_unmatched += (state == UCP_OP_AWAIT_MATCH);
    if (op->state == UCP_OP_AWAIT_MATCH) {
        --session->tx.num_unmatched;
        if ((op->offered != NULL) && (session->link != NULL)) {
            session->link->ops->retract(session->link, op->offered);
        }
    }
    if ((state == UCP_OP_SENDING) || (op->state == UCP_OP_SENDING)) {
        session->tx.current = (state == UCP_OP_SENDING) ? op : NULL;
    }

    op->state = state;
    if (state != UCP_OP_SENDING) {
        ucs_list_del_init(&op->list);
    }
    if (list != NULL) {
        ucs_list_add_tail(list, &op->list);
    }
}

void ucp_op_answer(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    ucp_ep_t *ep = op->ep;

    ucp_op_move(op, UCP_OP_LOOSE);
    if (op->proto->finish != NULL) {
        status = op->proto->finish(op, status, value);
    }
    ucp_op_drop_id(op);
    ucp_op_complete_unbound(op, status);
    if (ep != NULL) {
        ucp_ep_release(ep);
    }
}

ucs_status_t ucp_op_take_id(ucp_op_t *op)
{
    return (op->id != 0) ? UCS_OK : ucs_id_table_insert(&op->session->worker->op_ids, op, &op->id);
}

void ucp_op_drop_id(ucp_op_t *op)
{
    if (op->id != 0) {
        ucs_id_table_remove(&op->session->worker->op_ids, op->id);
        op->id = 0;
    }
}

ucp_op_t *ucp_op_lookup(const ucp_session_t *session, uint64_t id)
{
    ucp_op_t *op = ucs_id_table_lookup(&session->worker->op_ids, id);

    return ((op != NULL) && (op->session == session)) ? op : NULL;
}

void ucp_op_cancel(ucp_match_queue_t *queue, ucp_op_t *op)
{
    switch (op->state) {
    case UCP_OP_POSTED:
        ucp_match_unpost(queue, &op->recv.match);
        op->recv.tag = op->recv.length = 0;
        ucp_op_complete_unbound(op, UCS_ERR_CANCELED);
        break;
    case UCP_OP_STREAM_RECV:
        ucp_stream_cancel(op);
        break;
    case UCP_OP_QUEUED:
    case UCP_OP_STARVED:
        if (op->proto->is_cancellable && (op->buffer.offset == 0)) {
            ucp_session_schedule(op->session); /* it may have been in the way of others */
            ucp_op_complete(op, UCS_ERR_CANCELED);
        }
        break;
    case UCP_OP_SENDING:
        op->wants_cancel = 1;
        break;
    case UCP_OP_AWAIT_MATCH:
        ucp_send_notice(op->session, UCP_NOTICE_CANCEL, op->id, 0, 0);
        break;
    default:
        break;
    }
}

ucp_op_t *ucp_op_new(ucp_worker_t *worker)
{
    ucp_op_t *op = ucs_mpool_get_inline(&worker->op_pool);

    if (op != NULL) {
        op->hook  = ucp_op_free;
        op->state = UCP_OP_LOOSE;
        ucp_buffer_init(&op->buffer, NULL, 0);
    }
    return op;
}

void ucp_op_free(ucp_op_t *op, ucs_status_t status)
{
    ucs_mpool_put_inline(op);
}
