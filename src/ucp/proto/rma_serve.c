/* The target's side of remote accesses. Each is checked against its region before a byte moves; one
 * that fails the check is reported to its initiator, and the session goes on. */
#include "rma.h"

#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include "rndv.h"

static ucs_status_t ucp_rma_find(ucp_session_t *session, const uint8_t *head, uint64_t length,
                                 unsigned rights, ucp_region_t **region_p)
{
    ucs_status_t status =
        ucp_region_find(&session->worker->region_cache, ucs_load_le64(head + UCP_RMA_KEY),
                        ucs_load_le64(head + UCP_RMA_ADDRESS), length, rights, region_p);

    /* Where addresses are not pointers, only labelled accesses reach. */
    return ((status == UCS_OK) && ((*region_p)->num_buffers > 0)) ? UCS_ERR_INVALID_ADDR : status;
}

static void ucp_rma_put_done(ucp_session_t *session, void *channel, ucs_status_t status)
{
    if (session->rx.scratch.status != UCS_OK) {
        ucp_send_fault(session, (uintptr_t)channel, session->rx.scratch.status);
    }
    ucp_buffer_finish(&session->rx.scratch);
}

void ucp_rma_on_put(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    size_t         present = length - UCP_RMA_HEAD;
    uint64_t       total, address, channel;
    ucp_region_t  *region;
    ucs_status_t   status;

    if ((length < UCP_RMA_HEAD) ||
        !ucp_recv_can_expect(session, ucs_load_le64(data + UCP_RMA_LENGTH), present)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    ++session->rx.num_uncharged;
    total   = ucs_load_le64(data + UCP_RMA_LENGTH);
    address = ucs_load_le64(data + UCP_RMA_ADDRESS);
    channel = ucs_load_le32(data + UCP_RMA_SOURCE);
    status  = ucp_rma_find(session, data, total, UCP_REGION_WRITE, &region);
    if (status != UCS_OK) {
        ucp_send_fault(session, channel, status);
        ucp_recv_discard(session, total, present);
    } else if ((present == total) && ucp_region_enter(region)) {
        ucs_copy((void *)(uintptr_t)address, data + UCP_RMA_HEAD, total);
        ucp_region_leave(region);
    } else {
        ucp_buffer_init_region(&session->rx.scratch, region, address, total);
        ucp_recv_expect(session, &session->rx.scratch, total, data + UCP_RMA_HEAD, present,
                        ucp_rma_put_done, (void *)(uintptr_t)channel);
    }
}

void ucp_rma_on_get(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    uint64_t       total, id;
    ucp_region_t  *region;
    ucs_status_t   status;
    ucp_op_t      *op = NULL;

    if (length != UCP_RMA_HEAD) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    total  = ucs_load_le64(data + UCP_RMA_LENGTH);
    id     = ucs_load_le64(data + UCP_RMA_SOURCE);
    status = ucp_rma_find(session, data, total, UCP_REGION_READ, &region);
    if ((status == UCS_OK) && ((op = ucp_op_new(session->worker)) == NULL)) {
        status = UCS_ERR_NO_MEMORY;
    }
    if (status != UCS_OK) {
        ucp_send_result(session, id, status, 0);
        return;
    }

    op->reply_to = id;
    ucp_buffer_init_region(&op->buffer, region, ucs_load_le64(data + UCP_RMA_ADDRESS), total);
    ucp_send_reply(session, op, &ucp_rndv_service_proto);
}

static ucs_status_t ucp_rma_serve_atomic(ucp_session_t *session, const uint8_t *head,
                                         uint64_t *value_p)
{
    uint64_t      address = ucs_load_le64(head + UCP_RMA_ADDRESS);
    unsigned      opcode  = ucs_load_le16(head + UCP_ATOMIC_OPCODE);
    unsigned      width   = ucs_load_le16(head + UCP_ATOMIC_WIDTH);
    ucp_region_t *region;
    ucs_status_t  status;

    if (!ucp_atomic_is_valid(opcode, width, address)) {
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucp_rma_find(session, head, width, UCP_REGION_READ | UCP_REGION_WRITE, &region);
    if (status != UCS_OK) {
        return status;
    }
    if (!ucp_region_enter(region)) {
        return UCS_ERR_INVALID_ADDR;
    }

    *value_p = ucp_atomic_apply(opcode, width, (void *)(uintptr_t)address,
                                ucs_load_le64(head + UCP_ATOMIC_OPERAND),
                                ucs_load_le64(head + UCP_ATOMIC_COMPARE));
    ucp_region_leave(region);
    return UCS_OK;
}

void ucp_rma_on_atomic(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    uint64_t       value   = 0, id;
    ucs_status_t   status;

    if (length != UCP_ATOMIC_HEAD) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    id     = ucs_load_le64(data + UCP_RMA_SOURCE);
    status = ucp_rma_serve_atomic(session, data, &value);
    session->rx.num_uncharged += (id == 0);
    if (id != 0) {
        ucp_send_result(session, id, status, value);
    } else if (status != UCS_OK) {
        ucp_send_fault(session, ucs_load_le32(data + UCP_ATOMIC_CHANNEL), status);
    }
}
