/* Receives of every kind: plain, into a multi-receive buffer, and peek, claim and discard.
 *
 * A multi-receive buffer is a request that stays posted, and has a part for each message. It is
 * over once it takes no more, and is released with the last of its parts to complete. */
#include "xfer.h"

#include <fabric/base/provider.h>
#include <ucp/proto/tag.h>
#include <ucs/sys/math.h>

#include <inttypes.h>
#include <stdlib.h>

/* What the fi_context of a claiming peek points to. */
typedef struct {
    ucs_list_link_t list;    /* in the endpoint */
    ucp_message_t  *message; /* NULL once the endpoint that it came to has closed */
} fab_claim_t;

static int fab_ep_is_shared_rx(const fab_ep_t *ep)
{
    return ep->fid.fid.fclass == FI_CLASS_SRX_CTX;
}

/* What a shared context receives completes at the endpoint that it came to, or any. */
static fab_ep_t *fab_recv_reporter(fab_ep_t *ep, const ucp_session_t *sender, unsigned queue)
{
    fab_ep_t *other = NULL;

    if (!fab_ep_is_shared_rx(ep)) {
        return ep;
    }

    if (sender != NULL) {
        other = fab_rx_contexts_receiver(sender, queue);
    }
    if ((other == NULL) && !ucs_list_is_empty(&ep->sharers)) {
        other = ucs_list_head(&ep->sharers, fab_ep_t, sharing);
    }
    return ((other != NULL) && ((other->rx.cq != NULL) || (ep->rx.cq == NULL))) ? other : ep;
}

fab_cq_t *fab_recv_cq(fab_ep_t *ep)
{
    return fab_recv_reporter(ep, NULL, 0)->rx.cq;
}

static void fab_recv_describe(fab_request_t *request, const fab_ep_t *reporter,
                              const ucp_session_t *sender, const ucp_ext_hdr_t *ext)
{
    if (ext->flags & UCP_EXT_IMMEDIATE) {
        request->entry.flags |= FI_REMOTE_CQ_DATA;
        request->entry.data = ext->immediate;
    }
    if ((sender != NULL) && (reporter->caps & FI_SOURCE)) {
        fab_request_name_source(request, reporter, sender);
    }
}

/* Multi-receive. */

static ucp_match_queue_t *fab_recv_queue(const fab_request_t *request)
{
    return &request->ep->inbox->queues[fab_queue_of(request->entry.flags)];
}

static void fab_recv_unpost(fab_request_t *request)
{
    ucp_match_unpost(fab_recv_queue(request), &request->op.recv.match);
    request->op.state = UCP_OP_LOOSE;
}

static void fab_recv_init_op(fab_request_t *request)
{
    request->op.hook        = fab_recv_done;
    request->op.state       = UCP_OP_LOOSE;
    request->op.recv.sender = NULL;
    request->op.recv.ext    = (ucp_ext_hdr_t){0};
    request->op.recv.tag    = 0;
    request->op.recv.length = 0;
    fab_side_add(&request->ep->rx, request);
}

static void fab_pool_close(fab_request_t *pool)
{
    fab_recv_unpost(pool);
    fab_side_remove(&pool->ep->rx, pool);
    pool->is_over = 1;
}

static ucp_op_t *fab_pool_carve(ucp_op_t *op, size_t length)
{
    fab_request_t *pool = ucs_container_of(op, fab_request_t, op);
    fab_request_t *part =
        fab_request_new(pool->ep->domain, pool->entry.op_context, pool->entry.flags);
    ucp_dt_iov_t *room = pool->iov;

    if (part == NULL) {
        return NULL;
    }

    part->ep      = pool->ep;
    part->flags   = pool->flags;
    part->whole   = pool;
    part->heap    = NULL;
    part->is_over = 0;
    part->counter = NULL;
    if (pool->flags & FAB_DEFERRED) {
        fab_counter_assign(&part->counter, pool->counter);
    }

    length          = ucs_min(length, room->length);
    part->entry.buf = room->buffer;
    ucp_buffer_init(&part->op.buffer, room->buffer, length);
    fab_recv_init_op(part);
    *room = (ucp_dt_iov_t){(uint8_t *)room->buffer + length, room->length - length};

    ++pool->parts;
    if ((room->length < pool->ep->min_multi_recv) || (room->length == 0)) {
        fab_pool_close(pool);
    }
    return &part->op;
}

/* For a multi-receive buffer that has been cancelled, and has no part left. */
static void fab_pool_report_end(fab_request_t *pool)
{
    pool->entry.flags |= FI_MULTI_RECV;
    fab_request_finish(pool, fab_recv_cq(pool->ep));
}

/* Completion. */

static void fab_recv_report(fab_request_t *request, fab_cq_t *cq)
{
    fab_request_t *pool    = request->whole;
    int            is_last = (pool != NULL) && (--pool->parts == 0) && pool->is_over;

    fab_side_remove(&request->ep->rx, request);
    if (is_last && (pool->error == 0)) {
        request->entry.flags |= FI_MULTI_RECV;
        request->flags |= FI_COMPLETION;
    }
    fab_request_finish(request, cq);

    if (is_last) {
        (pool->error == 0) ? fab_request_abandon(pool) : fab_pool_report_end(pool);
    }
}

/* Of the receives that have a message, the oldest are reported first. */
static void fab_recv_report_in_order(fab_ep_t *ep)
{
    fab_request_t *request, *next;

    ucs_list_for_each_safe (request, next, &ep->rx.requests, list) {
        if (request->is_over) {
            fab_recv_report(request, ep->rx.cq);
            if (--ep->num_unreported == 0) {
                return;
            }
        } else if (request->op.state != UCP_OP_POSTED) {
            return;
        }
    }
}

void fab_recv_done(ucp_op_t *op, ucs_status_t status)
{
    fab_request_t *request  = ucs_container_of(op, fab_request_t, op);
    fab_ep_t      *ep       = request->ep;
    fab_ep_t      *reporter = fab_recv_reporter(ep, op->recv.sender, op->recv.ext.queue);

    request->entry.tag = op->recv.tag;
    if (status != UCS_OK) {
        fab_request_fail(request, fab_error(status), status);
    }
    if ((status == UCS_OK) || (status == UCS_ERR_MESSAGE_TRUNCATED)) {
        request->entry.len = ucs_min(op->recv.length, op->buffer.length);
        request->overflow  = op->recv.length - request->entry.len;
    }
    fab_recv_describe(request, reporter, op->recv.sender, &op->recv.ext);

    if (!(request->flags & FAB_DEFERRED)) {
        request->flags |= reporter->rx.reporting;
        request->counter = reporter->counters[FAB_COUNT_RECV] ?: ep->counters[FAB_COUNT_RECV];
    }

    if (ep->completes_in_order) {
        request->is_over = 1;
        ++ep->num_unreported;
        fab_recv_report_in_order(ep);
    } else {
        fab_recv_report(request, reporter->rx.cq);
    }
}

static void fab_recv_end(fab_request_t *request, ucs_status_t status)
{
    if (request->op.buffer.kind != UCP_BUFFER_POOL) {
        fab_recv_unpost(request);
        fab_recv_done(&request->op, status);
        return;
    }

    fab_pool_close(request);
    fab_request_fail(request, fab_error(status), status);
    if (request->parts == 0) {
        fab_pool_report_end(request);
    }
}

/* With NULL for `context_p`, any posted receive will do. */
static fab_request_t *fab_recv_find_posted(fab_ep_t *ep, void *const *context_p)
{
    fab_request_t *request;

    ucs_list_for_each (request, &ep->rx.requests, list) {
        if ((request->op.state == UCP_OP_POSTED) &&
            ((context_p == NULL) || (request->entry.op_context == *context_p))) {
            return request;
        }
    }
    return NULL;
}

int fab_recv_cancel(fab_ep_t *ep, void *context)
{
    fab_request_t *request = fab_recv_find_posted(ep, &context);

    if (request != NULL) {
        fab_recv_end(request, UCS_ERR_CANCELED);
    }
    return request != NULL;
}

void fab_recv_flush(fab_ep_t *ep, ucs_status_t status)
{
    fab_request_t *request;

    while ((request = fab_recv_find_posted(ep, NULL)) != NULL) {
        fab_recv_end(request, status);
    }
}

/* Claims. */

static int fab_recv_discard(ucp_message_t *message)
{
    ucp_op_t *op = ucp_op_new(ucp_session_worker(message->session));

    if (op == NULL) {
        return -FI_ENOMEM;
    }
    ucp_tag_take(message, op);
    return 0;
}

static int fab_recv_claim(fab_ep_t *ep, ucp_message_t *message, struct fi_context *context)
{
    fab_claim_t *claim = malloc(sizeof(*claim));

    if (claim == NULL) {
        return -FI_ENOMEM;
    }

    ucp_tag_claim(message);
    claim->message = message;
    ucs_list_add_tail(&ep->claims, &claim->list);
    context->internal[0] = claim;
    return 0;
}

static ucp_message_t *fab_claim_free(fab_claim_t *claim)
{
    ucp_message_t *message = claim->message;

    ucs_list_del(&claim->list);
    free(claim);
    return message;
}

static ucp_message_t *fab_recv_redeem(struct fi_context *context)
{
    fab_claim_t *claim = context->internal[0];

    context->internal[0] = NULL;
    return fab_claim_free(claim);
}

void fab_recv_void_claims(fab_ep_t *ep, const ucp_worker_t *worker)
{
    fab_claim_t *claim;

    ucs_list_for_each (claim, &ep->claims, list) {
        if ((claim->message != NULL) && (ucp_session_worker(claim->message->session) == worker)) {
            claim->message = NULL;
        }
    }
}

/* Without the memory to discard it, a message stays until its worker goes. */
void fab_recv_drop_claims(fab_ep_t *ep)
{
    fab_claim_t *claim, *next;

    ucs_list_for_each_safe (claim, next, &ep->claims, list) {
        ucp_message_t *message = fab_claim_free(claim);

        if (message != NULL) {
            fab_recv_discard(message);
        }
    }
}

/* Starting. */

/* Answers a peek, or a claim that discards or is void. No data moves, so nothing is counted.
 */
static int fab_recv_look(fab_request_t *request, const fab_xfer_t *xfer, ucp_message_t *message)
{
    fab_ep_t *reporter = fab_recv_reporter(request->ep, (message != NULL) ? message->session : NULL,
                                           (message != NULL) ? message->queue : 0);
    int       result   = 0;

    request->flags |= FI_COMPLETION;
    if (!(request->flags & FAB_DEFERRED)) {
        request->counter = NULL;
    }

    if (message == NULL) {
        request->entry.tag = xfer->tag;
        fab_request_fail(request, FI_ENOMSG, UCS_OK);
    } else {
        const ucp_ext_hdr_t ext = ucp_message_ext(message);

        request->entry.tag = message->match.bits.tag;
        request->entry.len = message->length;
        fab_recv_describe(request, reporter, message->session, &ext);
        if (xfer->flags & FI_DISCARD) {
            result = fab_recv_discard(message);
        } else if (xfer->flags & FI_CLAIM) {
            result = fab_recv_claim(request->ep, message, xfer->context);
        }
    }

    (result == 0) ? fab_request_finish(request, reporter->rx.cq) : fab_request_abandon(request);
    return result;
}

static void fab_pool_start(fab_request_t *pool, ucp_match_bits_t bits, ucp_match_bits_t mask)
{
    ucp_match_queue_t *queue   = fab_recv_queue(pool);
    int                is_over = 0;
    ucp_message_t     *message;
    ucp_op_t          *part;

    pool->op.buffer.kind  = UCP_BUFFER_POOL;
    pool->op.buffer.carve = fab_pool_carve;
    ucp_tag_post(queue, &pool->op, bits, mask);

    while (!is_over && ((message = ucp_tag_find(queue, bits, mask)) != NULL)) {
        part = fab_pool_carve(&pool->op, message->length);
        if (part == NULL) {
            fab_recv_end(pool, UCS_ERR_NO_MEMORY);
            return;
        }
        is_over = pool->is_over;
        ucp_tag_take(message, part);
    }
}

/* A posted receive has its own tag in op.recv, and one word for both that and its source. */
static void fab_recv_post_again(fab_request_t *request, const fab_av_t *av)
{
    const ucp_match_bits_t mask   = request->op.recv.match.mask;
    const uint64_t         tag    = request->op.recv.tag;
    const uint64_t         source = request->op.recv.match.node.key ^ (tag & mask.tag);
    const ucp_match_bits_t bits   = {tag, fab_alias_resolve(av, source)};
    ucp_message_t         *message;

    if (request->op.buffer.kind == UCP_BUFFER_POOL) {
        fab_pool_start(request, bits, mask);
    } else if ((message = ucp_tag_find(fab_recv_queue(request), bits, mask)) != NULL) {
        ucp_tag_take(message, &request->op);
    } else {
        ucp_tag_post(fab_recv_queue(request), &request->op, bits, mask);
    }
}

void fab_recv_rekey(fab_ep_t *ep, const fab_av_t *av)
{
    fab_request_t  *request;
    ucs_list_link_t posted;

    /* The receives keep their state, so that they hold up no completion meanwhile. */
    ucs_list_head_init(&posted);
    ucs_list_for_each (request, &ep->rx.requests, list) {
        if (request->op.state == UCP_OP_POSTED) {
            ucp_match_unpost(fab_recv_queue(request), &request->op.recv.match);
            ucs_list_add_tail(&posted, &request->op.list);
        }
    }

    while (!ucs_list_is_empty(&posted)) {
        request = ucs_list_head(&posted, fab_request_t, op.list);
        ucs_list_del(&request->op.list);
        request->op.state = UCP_OP_LOOSE;
        fab_recv_post_again(request, av);
    }
}

static int fab_recv_check(const fab_xfer_t *xfer)
{
    uint64_t flags = xfer->flags;

    if (((flags & FI_CLAIM) && (xfer->context == NULL)) ||
        ((flags & FI_DISCARD) && !(flags & (FI_PEEK | FI_CLAIM))) ||
        (((flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM) &&
         (((struct fi_context *)xfer->context)->internal[0] == NULL))) {
        fab_warn(FI_LOG_EP_DATA,
                 "FI_CLAIM needs the fi_context of a peek that has claimed a message, "
                 "and FI_DISCARD needs FI_PEEK or FI_CLAIM");
        return -FI_EINVAL;
    }
    if (((flags & (FI_MULTI_RECV | FI_CLAIM | FI_PEEK)) == FI_MULTI_RECV) &&
        (xfer->iov.count != 1)) {
        fab_warn(FI_LOG_EP_DATA, "FI_MULTI_RECV takes one buffer, not %zu", xfer->iov.count);
        return -FI_EINVAL;
    }
    return 0;
}

static int fab_recv_select(fab_ep_t *ep, const fab_xfer_t *xfer, ucp_match_bits_t *bits,
                           ucp_match_bits_t *mask)
{
    *bits = (ucp_match_bits_t){.tag = xfer->tag};
    *mask = (ucp_match_bits_t){.tag = ~xfer->ignore};
    if ((xfer->address == FI_ADDR_UNSPEC) || !ep->is_directed ||
        ((xfer->flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM)) {
        return 0;
    }

    mask->source = UINT64_MAX;
    bits->source = fab_peer_key(ep, xfer->address);
    if (bits->source == 0) {
        fab_warn(FI_LOG_EP_DATA,
                 "a receive's source, fi_addr %" PRIu64 ", is not in the address vector",
                 xfer->address);
        return -FI_EINVAL;
    }
    return 0;
}

int fab_recv_start(fab_ep_t *ep, const fab_xfer_t *xfer)
{
    int                is_claimed = (xfer->flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM;
    ucp_match_queue_t *queue      = &ep->inbox->queues[fab_queue_of(xfer->kind)];
    ucp_match_bits_t   bits, mask;
    fab_request_t     *request;
    ucp_message_t     *message;
    int                result = fab_recv_check(xfer) ?: fab_recv_select(ep, xfer, &bits, &mask);

    if (result != 0) {
        return result;
    }

    request = fab_xfer_request(ep, xfer);
    if (request == NULL) {
        return -FI_ENOMEM;
    }

    message = is_claimed ? fab_recv_redeem(xfer->context) : ucp_tag_find(queue, bits, mask);
    if ((xfer->flags & (FI_PEEK | FI_DISCARD)) || (is_claimed && (message == NULL))) {
        return fab_recv_look(request, xfer, message);
    }

    request->entry.buf = (xfer->iov.count > 0) ? xfer->iov.entries[0].buffer : NULL;
    fab_request_borrow(request, &xfer->iov);
    fab_recv_init_op(request);
    request->op.recv.tag = xfer->tag;
    if ((xfer->flags & FI_MULTI_RECV) && !is_claimed) {
        fab_pool_start(request, bits, mask);
    } else if (message != NULL) {
        ucp_tag_take(message, &request->op);
    } else {
        ucp_tag_post(queue, &request->op, bits, mask);
    }

    if (ep->lost_peer != UCS_OK) {
        fab_recv_flush(ep, ep->lost_peer);
    }
    return 0;
}
