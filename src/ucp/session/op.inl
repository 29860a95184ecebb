/* ucp_op_bind() and ucp_op_move() for the paths that every send of a burst takes. Where the states
 * are constants, little of them is left. */
#ifndef UCP_OP_INL
#define UCP_OP_INL

#include "ep.h"

static UCS_F_ALWAYS_INLINE void ucp_op_bind_inline(ucp_op_t *op, const ucp_proto_t *proto,
                                                   ucp_session_t *session, ucp_ep_t *ep)
{
    op->state        = UCP_OP_LOOSE;
    op->queue        = proto->queue;
    op->proto        = proto;
    op->session      = session;
    op->ep           = ep;
    op->id           = 0;
    op->wants_cancel = 0;
    op->counts_as    = 0;
    op->ext          = NULL;
    ucs_list_head_init(&op->list);
    if (ep != NULL) {
        ucp_ep_hold(ep);
        ucs_list_add_tail(&ep->ops, &op->sibling);
    }
}

static UCS_F_ALWAYS_INLINE ucs_list_link_t *ucp_op_list_for(const ucp_op_t *op,
                                                            ucp_op_state_t  state)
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
        return &session->tx.queues[op->queue];
    case UCP_OP_DEFERRED:
        return &op->ep->deferred;
    case UCP_OP_HELD:
        return &session->lane.tx.held;
    case UCP_OP_AWAIT_MATCH:
    case UCP_OP_AWAIT_ANSWER:
    case UCP_OP_STRIPED:
    case UCP_OP_AWAIT_DATA:
    case UCP_OP_AWAIT_LINK:
    case UCP_OP_GETTING:
    case UCP_OP_RECEIVING:
        return &session->waiting;
    }
    return NULL;
}

static UCS_F_ALWAYS_INLINE void ucp_op_move_inline(ucp_op_t *op, ucp_op_state_t state)
{
    ucp_session_t   *session = op->session;
    ucs_list_link_t *list    = ucp_op_list_for(op, state);

    session->tx.num_unmatched += (state == UCP_OP_AWAIT_MATCH);
    if (ucs_unlikely(op->state == UCP_OP_AWAIT_MATCH)) {
        --session->tx.num_unmatched;
        if ((op->exposure != NULL) && (session->lane.link != NULL)) {
            session->lane.link->one_sided->retract(session->lane.link, op->exposure);
        }
    }
    if ((state == UCP_OP_SENDING) || (op->state == UCP_OP_SENDING)) {
        session->lane.tx.current = (state == UCP_OP_SENDING) ? op : NULL;
    }

    op->state = state;
    if (state != UCP_OP_SENDING) {
        ucs_list_del_init(&op->list);
    }
    if (list != NULL) {
        ucs_list_add_tail(list, &op->list);
    }
}

#endif
