/* Reads, writes and atomics. An access with several remote buffers has a part for each, and is
 * reported when all of its parts are over. Every access completes only when the target has applied
 * it, so that a bad key, range or right is an error of that very operation. */
#include "xfer.h"

static void fab_access_done(ucp_op_t *op, ucs_status_t status)
{
    fab_request_t *part  = ucs_container_of(op, fab_request_t, op);
    fab_request_t *whole = part->whole ?: part;
    fab_flow_t    *flow  = part->flow;

    if ((status != UCS_OK) && (whole->error == 0)) {
        fab_request_fail(whole, (status == UCS_ERR_REJECTED) ? FI_EACCES : fab_error(status),
                         status);
    }

    fab_side_remove(&whole->ep->tx, part);
    if (part != whole) {
        fab_request_free(part);
    }
    if (--whole->parts == 0) {
        fab_flow_finish(flow, whole);
    }
    fab_flow_advance(flow);
}

/* An atomic's buffer is its result, so what it sends is always copied. */
static int fab_access_take_operands(fab_request_t *request, const fab_xfer_t *xfer)
{
    uint8_t *copy = fab_request_room(request, xfer->iov.length + xfer->compare.length);

    if (copy == NULL) {
        return -FI_ENOMEM;
    }

    fab_request_borrow(request, &xfer->result);
    request->op.rma.operands   = copy;
    request->op.rma.comparands = copy + xfer->iov.length;
    fab_iov_gather(fab_iov_gather(copy, &xfer->iov), &xfer->compare);
    return 0;
}

/* The first part is the request itself. All are made before any starts, as that cannot be undone.
 */
static int fab_access_make_parts(fab_request_t *whole, const fab_xfer_t *xfer,
                                 fab_request_t **parts)
{
    parts[0] = whole;
    for (size_t i = 1; i < xfer->num_targets; ++i) {
        parts[i] = fab_request_new(whole->ep->domain, xfer->context, xfer->kind);
        if (parts[i] == NULL) {
            while (--i > 0) {
                fab_request_free(parts[i]);
            }
            return -FI_ENOMEM;
        }

        parts[i]->whole     = whole;
        parts[i]->flags     = whole->flags;
        parts[i]->op.buffer = whole->op.buffer;
        parts[i]->op.rma    = whole->op.rma;
    }
    whole->parts = xfer->num_targets;
    return 0;
}

static void fab_access_aim(const fab_xfer_t *xfer, fab_request_t *part,
                           const struct fi_rma_iov *target, size_t offset)
{
    ucp_op_t *op = &part->op;

    op->hook = fab_access_done;
    op->rma.precedes_messages =
        !!((part->whole ?: part)->ep->tx_order & (FI_ORDER_SAW | FI_ORDER_SAR));
    op->rma.follows_messages = !!((part->whole ?: part)->ep->tx_order &
                                  ((xfer->kind & FI_WRITE) ? FI_ORDER_WAS : FI_ORDER_RAS));
    op->rma.key              = target->key;
    op->rma.address          = target->addr;
    ucp_buffer_slice(&op->buffer, offset, (xfer->kind == (FI_ATOMIC | FI_WRITE)) ? 0 : target->len);

    if (xfer->kind & FI_ATOMIC) {
        op->rma.operands   = (const uint8_t *)op->rma.operands + offset;
        op->rma.comparands = (const uint8_t *)op->rma.comparands + offset;
        op->rma.length     = target->len;
        op->rma.opcode     = xfer->op;
        op->rma.type       = xfer->datatype;
    } else {
        op->rma.rkey = NULL;
    }
}

int fab_access_start(fab_ep_t *ep, const fab_xfer_t *xfer)
{
    fab_request_t *parts[FAB_IOV_LIMIT], *whole;
    size_t         offset = 0;
    ucp_ext_hdr_t  ext;
    fab_flow_t    *flow;
    int            is_silent;
    int            result = fab_send_prepare(ep, xfer, &whole);

    if (result != 0) {
        return result;
    }

    result = (xfer->kind & FI_ATOMIC) ? fab_access_take_operands(whole, xfer)
                                      : fab_request_take_data(whole, xfer);
    result = result ?: fab_access_make_parts(whole, xfer, parts);
    if (result != 0) {
        fab_request_abandon(whole);
        return result;
    }

    flow      = whole->flow;
    is_silent = !!(whole->flags & FAB_SILENT);
    ext       = whole->ext;
    ext.flags |= UCP_EXT_RECEIPT | ((xfer->flags & FI_COMMIT_COMPLETE) ? UCP_EXT_DURABLE : 0);
    fab_send_charge(whole, xfer);
    for (size_t i = 0; i < xfer->num_targets; offset += xfer->targets[i++].len) {
        parts[i]->ext = ext;
        parts[i]->ext.flags |= (i + 1 < xfer->num_targets) ? UCP_EXT_MORE : 0;
        parts[i]->ext.flags |= (i > 0) ? UCP_EXT_FOLLOWS : 0;
        fab_access_aim(xfer, parts[i], &xfer->targets[i], offset);
        fab_flow_submit(flow, parts[i], (i == 0) && (xfer->flags & FI_FENCE));
    }
    if (is_silent) {
        fab_drain_watch(ep);
    }
    return 0;
}
