/* A flush travels through the session's queue like any operation, and asks the peer for an answer
 * only if it has remote accesses to confirm. */
#include "flush.h"

#include "rma.h"
#include "rma_copy.h"

#include <ucp/session/ep.h>
#include <ucp/session/loss.h>
#include <ucp/session/patience.h>
#include <ucp/session/send.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

static int ucp_flush_is_confirmed(const ucp_session_t *session)
{
    return session->rma.confirmed == session->rma.issued;
}

static int ucp_flush_is_needless(const ucp_session_t *session)
{
    return (session->state != UCP_SESSION_CONNECTING) && ucp_flush_is_confirmed(session) &&
           !ucp_send_has_backlog(session) && ucs_list_is_empty(&session->lane.tx.held);
}

static ucs_status_t ucp_flush_take_fault(ucp_ep_t *ep)
{
    ucs_status_t fault = ep->fault;

    ep->fault = UCS_OK;
    return fault;
}

/* The first fault of one endpoint or, with NULL, of any in the session. */
static ucs_status_t ucp_flush_take_faults(ucp_session_t *session, ucp_ep_t *ep)
{
    ucs_status_t status = UCS_OK;

    if (ep != NULL) {
        return ucp_flush_take_fault(ep);
    }

    if (!session->rma.has_faults) {
        return UCS_OK;
    }

    session->rma.has_faults = 0;
    ucs_list_for_each (ep, &session->eps, list) {
        ucs_status_t fault = ucp_flush_take_fault(ep);

        status = (status == UCS_OK) ? fault : status;
    }
    return status;
}

static ucs_status_t ucp_flush_ask(ucp_op_t *op)
{
    ucp_session_t *session     = op->session;
    int            can_put_get = !!(session->lane.link->flags & UCT_LINK_CAN_PUT_GET);
    ucs_status_t   status;

    if (ucp_send_is_behind_accesses(op)) {
        return UCP_SEND_BEHIND_ACCESSES;
    }

    /* Accesses that were cancelled before they left have serials too. */
    if ((op->flush.covers <= session->rma.confirmed) ||
        (!can_put_get && ucp_rma_is_all_direct(session))) {
        ucp_op_drop_id(op);
        return ucs_list_is_empty(&session->lane.tx.held) ? UCS_OK : UCS_INPROGRESS;
    }

    if (can_put_get && ucp_rma_is_all_direct(session)) {
        return ucp_rma_barrier(op);
    }
    if ((session->rma.num_direct > 0) || ucp_rma_is_behind_ctrl(session)) {
        return UCS_ERR_NO_RESOURCE; /* the question could pass them */
    }

    status = ucp_op_take_id(op);
    if (status == UCS_OK) {
        status = ucp_send_try_ctrl(session->lane.link, UCP_CTRL_FLUSH, op->id, 0, 0);
    }
    if (!UCS_STATUS_IS_ERR(status)) {
        ucp_copy_note_sent(op);
        ucp_patience_watch(session);
    }
    return status;
}

/* A program that handles errors flushes to learn of them. If its peer has gone, the flush waits for
 * the session's end, which shows whether anything was lost. */
static int ucp_flush_awaits_end(const ucp_session_t *session)
{
    return ucp_session_handles_errors(session) && (session->lane.link != NULL) &&
           ucp_flush_is_confirmed(session) && ucp_session_is_ending(session);
}

static ucs_status_t ucp_flush_send(ucp_op_t *op)
{
    if (ucp_send_is_behind_stream(op)) {
        return UCP_SEND_BEHIND_STREAM;
    }
    return ucp_flush_awaits_end(op->session) ? UCS_ERR_NO_RESOURCE : ucp_flush_ask(op);
}

static ucs_status_t ucp_flush_confirm(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    if (status == UCS_OK) {
        op->session->rma.confirmed = ucs_max(op->session->rma.confirmed, op->flush.covers);
    }
    return status;
}

static ucs_status_t ucp_flush_finish(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    /* A peer that has left cannot answer, but its farewell may do as well. */
    if ((op->session->state == UCP_SESSION_ENDED) && ucp_loss_is_ruled_out(op->session)) {
        status = UCS_OK;
    }
    if (ucp_flush_confirm(op, status, value) == UCS_OK) {
        status = ucp_flush_take_faults(op->session, op->ep);
    }
    if (status == UCS_ERR_INVALID_ADDR) {
        ucp_patience_hold_refusal(op);
    }
    return status;
}

static const ucp_proto_t ucp_flush_proto = {.send     = ucp_flush_send,
                                            .await    = UCP_OP_AWAIT_ANSWER,
                                            .finish   = ucp_flush_finish,
                                            .is_flush = 1};

static void ucp_flush_start(ucp_op_t *op, const ucp_proto_t *proto, ucp_session_t *session,
                            ucp_ep_t *ep)
{
    op->flush.covers = session->rma.issued;
    ucp_buffer_init(&op->buffer, NULL, 0);
    ucp_op_bind(op, proto, session, ep);
    ucp_patience_expect(session);
    ucp_send_start(op);
}

void ucp_flush_ep(ucp_ep_t *ep, ucp_op_t *op)
{
    ucp_session_t *session = ep->session;

    /* Stores to a peer's mapped memory are complete once they are visible. */
    ucs_fence_full();
    if ((session->state == UCP_SESSION_ENDED)
            ? (!session->end.has_lost && !ucp_session_handles_errors(session))
            : (ucp_flush_is_needless(session) && !ucp_flush_awaits_end(session) &&
               (ep->fault == UCS_OK))) {
        ucp_op_complete_unbound(op, ucp_flush_take_fault(ep));
    } else {
        ucp_flush_start(op, &ucp_flush_proto, session, ep);
    }
}

static void ucp_flush_complete_for_close(ucp_op_t *op, ucs_status_t status)
{
    op->ep->close_status = (status != UCS_OK) ? status : op->ep->close_status;
    ucp_op_free(op, status);
}

void ucp_flush_before_close(ucp_ep_t *ep)
{
    ucp_op_t *op;

    if (ep->last_access <= ep->session->rma.confirmed) {
        return;
    }

    op = ucp_op_new(ep->worker);
    if (op == NULL) {
        ep->close_status = UCS_ERR_NO_MEMORY;
        return;
    }

    op->hook = ucp_flush_complete_for_close;
    ucp_flush_start(op, &ucp_flush_proto, ep->session, ep);
}

static void ucp_flush_count_part(ucp_op_t *whole, ucs_status_t status)
{
    whole->flush.status = (whole->flush.status == UCS_OK) ? status : whole->flush.status;
    if (--whole->flush.parts == 0) {
        ucp_op_complete_unbound(whole, whole->flush.status);
    }
}

static void ucp_flush_complete_part(ucp_op_t *part, ucs_status_t status)
{
    ucp_op_t *whole = part->flush.whole;

    /* This reports the loss, so the next flush does not. */
    if ((status != UCS_OK) && (part->session->state == UCP_SESSION_ENDED)) {
        ucs_list_del_init(&part->session->unflushed);
    }
    ucp_op_free(part, status);
    ucp_flush_count_part(whole, status);
}

/* A forced close of the endpoint leaves this part nothing to wait for. */
static void ucp_flush_complete_ep_part(ucp_op_t *part, ucs_status_t status)
{
    ucp_flush_complete_part(part, (part->ep->state == UCP_EP_CLOSED) ? UCS_OK : status);
}

static void ucp_flush_add_ep_parts(ucp_op_t *whole, ucs_list_link_t *eps)
{
    ucp_ep_t *ep;

    ucs_list_for_each (ep, eps, starving) {
        ucp_op_t *part;

        if (ucs_list_is_empty(&ep->deferred)) {
            continue;
        }
        if ((part = ucp_op_new(ep->worker)) == NULL) {
            whole->flush.status = UCS_ERR_NO_MEMORY;
            return;
        }

        ++whole->flush.parts;
        part->hook  = ucp_flush_complete_ep_part;
        part->flush = (ucp_flush_t){.whole = whole};
        ucp_op_bind(part, &ucp_flush_proto, ep->session, ep);
        ucp_send_starve(part);
    }
}

/* A worker's flush has passed the streams that are starved, so it leaves a part behind each. */
static ucs_status_t ucp_flush_send_part(ucp_op_t *part)
{
    static const ucp_proto_t asking = {.send     = ucp_flush_ask,
                                       .await    = UCP_OP_AWAIT_ANSWER,
                                       .finish   = ucp_flush_finish,
                                       .is_flush = 1};

    ucp_flush_add_ep_parts(part->flush.whole, &part->session->tx.starved);
    ucp_flush_add_ep_parts(part->flush.whole, &part->session->tx.resumed);
    part->proto = &asking;
    return ucp_flush_ask(part);
}

static void ucp_flush_add_part(ucp_op_t *whole, ucp_session_t *session)
{
    static const ucp_proto_t proto = {.send     = ucp_flush_send_part,
                                      .await    = UCP_OP_AWAIT_ANSWER,
                                      .finish   = ucp_flush_finish,
                                      .is_flush = 1};
    ucp_op_t                *part;

    ++whole->flush.parts;
    if ((session->state == UCP_SESSION_ENDED) ||
        (ucp_flush_is_needless(session) && !session->rma.has_faults)) {
        /* A peer's failure is reported once, and only if it has lost something. */
        ucs_list_del_init(&session->unflushed);
        ucp_flush_count_part(whole, session->end.has_lost ? session->end.status
                                                          : ucp_flush_take_faults(session, NULL));
    } else if ((part = ucp_op_new(session->worker)) != NULL) {
        part->hook        = ucp_flush_complete_part;
        part->flush.whole = whole;
        ucp_flush_start(part, &proto, session, NULL);
    } else {
        ucp_flush_count_part(whole, UCS_ERR_NO_MEMORY);
    }
}

void ucp_flush_worker(ucp_worker_t *worker, ucp_op_t *op)
{
    ucp_session_t *session, *next;

    ucs_fence_full();
    op->flush = (ucp_flush_t){.parts = 1};
    ucs_list_for_each_safe (session, next, &worker->unflushed, unflushed) {
        ucp_flush_add_part(op, session);
    }
    ucp_flush_count_part(op, UCS_OK);
}

/* It stays in the main queue, so that nothing passes it. The link keeps accesses in order, but the
 * peer reads for a get only as it sends the reply, and a frame can pass a direct access. */
static ucs_status_t ucp_fence_send(ucp_op_t *op)
{
    if (ucp_send_is_behind_accesses(op) || (op->session->rma.num_gets > 0) ||
        (op->session->rma.num_direct > 0)) {
        return UCS_ERR_NO_RESOURCE;
    }
    return (op->flush.covers > 0) ? ucp_flush_ask(op) : UCS_OK;
}

static const ucp_proto_t ucp_fence_proto = {.send     = ucp_fence_send,
                                            .await    = UCP_OP_AWAIT_ANSWER,
                                            .finish   = ucp_flush_confirm,
                                            .is_flush = 1};

static ucs_status_t ucp_fence_start(ucp_session_t *session, ucp_ep_t *ep, const ucp_proto_t *proto,
                                    uint64_t covers)
{
    ucp_op_t *op = ucp_op_new(session->worker);

    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    op->flush.covers = covers;
    ucp_op_bind(op, proto, session, ep);
    ucp_send_start(op);
    return UCS_OK;
}

ucs_status_t ucp_fence(ucp_worker_t *worker)
{
    ucp_session_t *session;

    ucs_fence_full();
    ucs_list_for_each (session, &worker->unflushed, unflushed) {
        if (ucp_flush_is_confirmed(session) || (session->rma.fence == session->rma.issued)) {
            continue;
        }

        /* The answer matters only if later accesses could bypass the link. */
        if (ucp_fence_start(session, NULL, &ucp_fence_proto,
                            session->rma.has_mappings ? session->rma.issued : 0) != UCS_OK) {
            return UCS_ERR_NO_MEMORY;
        }
        session->rma.fence = session->rma.issued;
    }
    return UCS_OK;
}

/* It stands for the reads of every endpoint, so it belongs to none, whose close would cancel it. */
ucs_status_t ucp_fence_reads(ucp_ep_t *ep)
{
    ucp_session_t *session = ep->session;
    ucs_status_t   status =
        session->rma.has_bare_reads ? ucp_fence_start(session, NULL, &ucp_fence_proto, 0) : UCS_OK;

    session->rma.has_bare_reads = (status != UCS_OK);
    return status;
}

static ucs_status_t ucp_flush_send_answer(ucp_op_t *op)
{
    return ucp_send_try_ctrl(op->session->lane.link, UCP_CTRL_DONE, op->reply_to, 0, 0);
}

void ucp_flush_on_request(ucp_session_t *session, uint64_t id)
{
    /* As a reply, it follows those to earlier gets. */
    static const ucp_proto_t answer = {.send = ucp_flush_send_answer, .queue = UCP_QUEUE_REPLIES};
    ucp_op_t                *op     = ucp_op_new(session->worker);

    if (op == NULL) {
        ucp_send_result(session, id, UCS_ERR_NO_MEMORY, 0);
        return;
    }

    op->reply_to = id;
    ucp_send_reply(session, op, &answer);
}

void ucp_flush_on_fault(ucp_session_t *session, uint64_t channel, ucs_status_t status)
{
    ucp_ep_t *ep = ucp_ep_find_sender(session, channel);
    char      name[UCP_SESSION_NAME_MAX];

    if ((ep == NULL) || (ep->fault == UCS_OK)) {
        ucs_error("%s has refused a put or an atomic operation (%s); check that the key is of a "
                  "region that is still mapped there, and that the region allows the access",
                  ucp_session_name(session, name, sizeof(name)), ucs_status_string(status));
    }
    if ((ep != NULL) && (ep->fault == UCS_OK)) {
        ep->fault               = status;
        session->rma.has_faults = 1;
    }
}
