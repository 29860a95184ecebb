/* The bookkeeping that all operations share: their lists, ids and completion. */
#include "op.inl"
#include "reserve.h"
#include "send.h"
#include "stripe.h"

#include <ucs/datastruct/mpool.inl>

void ucp_op_bind(ucp_op_t *op, const ucp_proto_t *proto, ucp_session_t *session, ucp_ep_t *ep)
{
    ucp_op_bind_inline(op, proto, session, ep);
}

void ucp_op_move(ucp_op_t *op, ucp_op_state_t state)
{
    ucp_op_move_inline(op, state);
}

void ucp_op_answer(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    ucp_ep_t *ep = op->ep;

    ucp_op_move_inline(op, UCP_OP_LOOSE);
    if (op->counts_as != 0) {
        op->session->tx.num_questions -= !!(op->counts_as & UCP_OP_QUESTION);
        op->session->tx.num_answers -= !!(op->counts_as & UCP_OP_ANSWER);
        if (ucs_unlikely(op->counts_as >= UCP_OP_STRIPE)) {
            ucp_op_is_striped(op) ? ucp_stripe_on_op_end(op, status) : ucp_assembly_on_op_end(op);
        }
    }
    if (op->proto->finish != NULL) {
        status = op->proto->finish(op, status, value);
    }
    ucp_op_drop_id(op);
    if (ep != NULL) {
        ucs_list_del(&op->sibling);
    }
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
        op->proto->cancel(op);
        break;
    case UCP_OP_QUEUED:
    case UCP_OP_DEFERRED:
        if (op->proto->is_cancellable && (op->buffer.offset == 0)) {
            /* It may have been in the way of others. */
            ucp_send_resume(op->ep);
            ucp_session_schedule(op->session);
            ucp_op_complete(op, UCS_ERR_CANCELED);
        }
        break;
    case UCP_OP_SENDING:
        op->wants_cancel = 1;
        break;
    case UCP_OP_AWAIT_MATCH:
        op->handover_at = 0;
        ucp_send_ctrl(op->session, UCP_CTRL_CANCEL, op->id, 0, 0);
        break;
    default:
        break;
    }
}

ucp_op_t *ucp_op_new(ucp_worker_t *worker)
{
    ucp_op_t *op = ucp_reserve_pool_get(worker, &worker->op_pool);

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
