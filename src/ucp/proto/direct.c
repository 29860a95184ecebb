/* Hands accesses to the link, and takes their completions. */
#include "direct.h"

#include <ucp/session/send.h>
#include <ucs/sys/math.h>

const uint32_t *ucp_direct_key(const ucp_session_t *session, const ucp_rkey_t *rkey)
{
    if ((session->rma.fence > session->rma.confirmed) && !ucp_direct_is_alone(session)) {
        return NULL;
    }

    return ucp_rkey_find_adapter_key(rkey, session->link->peer_domain);
}

static void ucp_direct_complete(uct_transfer_t *transfer, ucs_status_t status)
{
    ucp_op_t      *op      = ucs_container_of(transfer, ucp_op_t, transfer);
    ucp_session_t *session = op->session;

    /* They complete in order, so one vouches for those before, and saves a flush its barrier. */
    if (transfer->length > 0) {
        --session->rma.num_direct;
        if (ucp_direct_is_alone(session)) {
            session->rma.confirmed = ucs_max(session->rma.confirmed, op->rma.serial);
        }
    }

    ucp_op_complete(op, status);
    if (session->tx.clear == NULL) {
        ucp_send_run(session); /* a fence or a flush may have been waiting for it */
    }
}

static ucs_status_t ucp_direct_start(ucp_op_t *op, void (*start)(uct_link_t *, uct_transfer_t *))
{
    op->transfer.done = ucp_direct_complete;
    ucp_op_drop_id(op);
    ucp_op_move(op, UCP_OP_AWAIT_LINK);
    start(op->session->link, &op->transfer);
    return UCS_INPROGRESS;
}

ucs_status_t ucp_direct_access(ucp_op_t *op, uint32_t key, int is_put)
{
    const uct_link_ops_t *ops = op->session->link->ops;

    op->transfer = (uct_transfer_t){.local  = op->buffer.base,
                                    .remote = op->rma.address,
                                    .length = op->buffer.length,
                                    .key    = key};
    ++op->session->rma.num_direct;
    return ucp_direct_start(op, is_put ? ops->write : ops->read);
}

ucs_status_t ucp_direct_barrier(ucp_op_t *op)
{
    op->transfer = (uct_transfer_t){0};
    return ucp_direct_start(op, op->session->link->ops->write);
}

void ucp_direct_withdraw(ucp_op_t *op)
{
    op->session->rma.num_direct -= (op->transfer.length > 0);
    op->session->link->ops->drop(op->session->link, &op->transfer);
}
