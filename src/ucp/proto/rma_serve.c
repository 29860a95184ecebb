/* The target's side of remote accesses. Each is checked against its region before a byte moves; one
 * that fails the check is reported to its initiator, and the session goes on. */
#include "rma.h"
#include "rndv.h"

#include <ucp/session/recv.h>
#include <ucp/session/send.h>
#include <ucp/session/stripe.h>
#include <uct/link/copy.h>

#include <stdlib.h>

/* An access that has arrived. Its `region` is set if the check has passed. */
typedef struct {
    ucp_access_t super;
    uint64_t     address, source;
} ucp_target_t;

static UCS_F_ALWAYS_INLINE ucs_status_t ucp_rma_find(ucp_lane_t *lane, const uint8_t *head,
                                                     uint8_t type, uint64_t length, unsigned rights,
                                                     ucp_target_t *target)
{
    *target = (ucp_target_t){.super.ext =
                                 (type == UCP_FRAME_EXTENDED) ? lane->rx.ext : (ucp_ext_hdr_t){0},
                             .super.length   = length,
                             .super.is_write = (rights == UCP_REGION_WRITE),
                             .super.modifies = !!(rights & UCP_REGION_WRITE),
                             .address        = ucs_load_le64(head + UCP_RMA_ADDRESS),
                             .source         = ucs_load_le64(head + UCP_RMA_SOURCE)};
    return ucp_region_find(&lane->session->worker->region_cache, ucs_load_le64(head + UCP_RMA_KEY),
                           target->address, length, rights, &target->super.region);
}

static int ucp_rma_wants_receipt(const ucp_ext_hdr_t *ext)
{
    return !!(ext->flags & UCP_EXT_RECEIPT);
}

/* Adds up the parts of an access, and tells the mailbox after the last, if none has failed. The
 * initiator may withdraw an access between two parts, so each first part starts afresh. Gets have a
 * sum of their own, as they are told only once their replies have left. */
static void ucp_rma_tell(ucp_session_t *session, ucp_access_t access, ucs_status_t status)
{
    ucp_access_sum_t *sum = &session->rx.access_sums[access.is_write || access.is_atomic];
    int               failed;

    if (!ucp_rma_wants_receipt(&access.ext)) {
        return;
    }

    if (!(access.ext.flags & UCP_EXT_FOLLOWS)) {
        *sum = (ucp_access_sum_t){0};
    }

    failed = sum->has_failed || (status != UCS_OK);
    access.length += sum->length;
    if (access.ext.flags & UCP_EXT_MORE) {
        *sum = (ucp_access_sum_t){access.length, failed};
        return;
    }

    *sum = (ucp_access_sum_t){0};
    if (!failed && (session->mailbox->on_access != NULL)) {
        session->mailbox->on_access(session, &access);
    }
}

static ucs_status_t ucp_rma_make_durable(const ucp_target_t *target, ucs_status_t status)
{
    return ((status == UCS_OK) && (target->super.ext.flags & UCP_EXT_DURABLE))
               ? ucp_region_sync(target->super.region, target->address, target->super.length)
               : status;
}

/* Shows the initiator that a write is over, so that it need not wait for an answer. It must not
 * take a refusal that it has yet to read for success. */
static UCS_F_ALWAYS_INLINE void ucp_rma_show_served(ucp_session_t *session, ucs_status_t status)
{
    uct_link_t  *link    = session->lane.link;
    uct_served_t outcome = UCT_SERVED_QUIETLY;

    if ((link == NULL) || !(link->flags & UCT_LINK_CAN_COPY)) {
        return;
    }

    if (ucs_unlikely((status != UCS_OK) || session->rx.owes_refusal)) {
        session->rx.owes_refusal = ucp_rma_is_behind_ctrl(session);
        outcome = session->rx.owes_refusal ? UCT_SERVED_REFUSAL_DUE : UCT_SERVED_REFUSAL_OUT;
    }
    uct_link_copy_ops(link)->served(link, outcome);
}

/* Ends a put, or an atomic that fetches nothing. */
static UCS_F_ALWAYS_INLINE void ucp_rma_end_write(ucp_session_t      *session,
                                                  const ucp_target_t *target, ucs_status_t status)
{
    if (ucp_rma_wants_receipt(&target->super.ext)) {
        /* The answer goes first: a program that has seen the event may never make progress again.
         */
        status = ucp_rma_make_durable(target, status);
        ucp_send_result(session, target->source, status, 0);
        ucp_rma_tell(session, target->super, status);
    } else if (ucs_unlikely(status != UCS_OK)) {
        ucp_send_fault(session, target->source, status);
    }
    ucp_rma_show_served(session, status);
}

/* Puts. */

/* Returns whether the frame is this side's to apply. The initiator may have lost patience, and be
 * making the put itself. */
static UCS_F_ALWAYS_INLINE int ucp_rma_claim(uct_link_t *link, const uint8_t *data, uint8_t type)
{
    return !(link->flags & UCT_LINK_CAN_COPY) ||
           ucs_likely(uct_link_copy_ops(link)->claim(
               link, (type == UCP_FRAME_EXTENDED) ? (data - UCP_EXT_SIZE) : data));
}

static UCS_F_ALWAYS_INLINE ucs_status_t ucp_rma_write(ucp_region_t *region, uint64_t address,
                                                      const uint8_t *data, size_t size)
{
    if (!ucp_region_enter(region)) {
        return UCS_ERR_INVALID_ADDR;
    }

    for (size_t done = 0, stretch; done < size; done += stretch) {
        void *memory;

        stretch = size - done;
        memory  = ucp_region_at(region, address + done, &stretch);
        ucs_copy(memory, data + done, stretch);
    }
    ucp_region_leave(region);
    return UCS_OK;
}

void ucp_rma_on_put_short(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_lane_t  *lane = ucp_lane_of(link);
    size_t       size = length - UCP_RMA_SHORT_HEAD;
    ucp_target_t target;
    ucs_status_t status;

    if (length < UCP_RMA_SHORT_HEAD) {
        uct_link_reject_frame(link, type, length);
        return;
    }
    if (!ucp_rma_claim(link, data, type)) {
        return;
    }

    status = ucp_rma_find(lane, data, type, size, UCP_REGION_WRITE, &target);
    if (status == UCS_OK) {
        status =
            ucp_rma_write(target.super.region, target.address, data + UCP_RMA_SHORT_HEAD, size);
    }

    lane->session->rx.num_uncharged += !ucp_rma_wants_receipt(&target.super.ext);
    ucp_rma_end_write(lane->session, &target, status);
}

/* Each part is checked as the whole put, and against the stamp that the region had at first. So
 * once one has been refused, here or by the initiator, all later ones are, and the last speaks for
 * all. */
void ucp_rma_on_put_part(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    size_t       head = UCP_PART_PAYLOAD - ((type == UCP_FRAME_EXTENDED) ? UCP_EXT_SIZE : 0);
    size_t       size = length - head;
    ucp_lane_t  *lane = ucp_lane_of(link);
    uint64_t     total, offset;
    ucp_target_t target;
    ucs_status_t status;

    if ((length < head) || !(link->flags & UCT_LINK_CAN_COPY)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    /* The payload's first lines come from the other core while the head's does. */
    ucs_read_prefetch(data + head);
    ucs_read_prefetch(data + head + UCS_CACHE_LINE);
    total  = ucs_load_le64(data + UCP_RMA_LENGTH);
    offset = ucs_load_le64(data + UCP_PART_OFFSET);
    if ((offset > total) || (size > total - offset)) {
        uct_link_reject_frame(link, type, length);
        return;
    }
    if (!ucp_rma_claim(link, data, type)) {
        return;
    }

    status = ucp_rma_find(lane, data, type, total, UCP_REGION_WRITE, &target);
    if (status == UCS_OK) {
        ucp_region_t *region = target.super.region;

        status = ucp_directory_has_stamp(&region->table->directory, region->slot,
                                         ucs_load_le64(data + UCP_PART_STAMP))
                     ? ucp_rma_write(region, target.address + offset, data + head, size)
                     : UCS_ERR_INVALID_ADDR;
    }

    if (offset + size < total) {
        ucp_rma_show_served(lane->session, UCS_OK);
    } else {
        lane->session->rx.num_uncharged += !ucp_rma_wants_receipt(&target.super.ext);
        ucp_rma_end_write(lane->session, &target, status);
    }
}

/* Once a piece has been refused or lost, all later ones are refused, so the last speaks for the
 * put. `aborted` says that the initiator has given the put up, and waits for nothing. */
static void ucp_rma_piece_done(ucp_lane_t *lane, void *arg, ucs_status_t aborted)
{
    ucp_buffer_t      *buffer = &lane->rx.scratch;
    const ucp_target_t target = {
        {buffer->region, lane->rx.put.ext, lane->rx.put.length, .is_write = 1, .modifies = 1},
        lane->rx.put.address,
        lane->rx.receipt_id};

    if ((aborted == UCS_OK) && lane->rx.put.is_last) {
        ucp_rma_end_write(lane->session, &target, buffer->status);
    }
    ucp_buffer_finish(buffer);
}

typedef struct {
    ucp_target_t target;
    ucp_buffer_t buffer;
} ucp_striped_put_t;

static void ucp_rma_striped_put_done(ucp_session_t *session, void *arg, ucs_status_t aborted)
{
    ucp_striped_put_t *put = arg;

    if (aborted != UCS_OK) {
        session->rx.access_sums[1] = (ucp_access_sum_t){0};
    } else {
        ucp_rma_end_write(session, &put->target, put->buffer.status);
    }
    ucp_buffer_finish(&put->buffer);
    free(put);
}

/* Returns whether the peer may stripe a put. One that is refused is taken in and dropped. */
static int ucp_rma_on_striped_put(ucp_lane_t *lane, const uint8_t *head, uint8_t type)
{
    uint64_t           length = ucs_load_le64(head + UCP_RMA_LENGTH);
    ucp_striped_put_t *put    = malloc(sizeof(*put));

    if (put == NULL) {
        ucp_recv_out_of_memory(lane->session);
        return 1;
    }

    ucp_buffer_init(&put->buffer, NULL, 0);
    put->buffer.status = ucp_rma_find(lane, head, type, length, UCP_REGION_WRITE, &put->target);
    if (!ucp_assembly_expect_put(lane->session, &put->buffer, length, ucp_rma_striped_put_done,
                                 put)) {
        free(put);
        return 0;
    }

    if (put->buffer.status == UCS_OK) {
        ucp_buffer_init_region(&put->buffer, put->target.super.region, put->target.address, length);
    }
    lane->session->rx.num_uncharged += !ucp_rma_wants_receipt(&put->target.super.ext);
    return 1;
}

void ucp_rma_on_put(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    const size_t head = UCP_RMA_HEAD + UCP_PIECE_HEAD;
    ucp_lane_t  *lane = ucp_lane_of(link);
    uint64_t     total, offset, size;
    ucp_target_t target;
    ucs_status_t status;

    if (length < head) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    total  = ucs_load_le64(data + UCP_RMA_LENGTH);
    offset = ucs_load_le64(data + UCP_RMA_HEAD + UCP_PIECE_OFFSET);
    size   = ucs_load_le64(data + UCP_RMA_HEAD + UCP_PIECE_LENGTH);
    if ((offset == UCP_OFFSET_STRIPED) && (length == head) &&
        ucp_rma_on_striped_put(lane, data, type)) {
        return;
    }
    if ((offset > total) || (size > total - offset) ||
        !ucp_lane_can_expect(lane, size, length - head)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    /* A program that chooses its keys may give this one to another region between two pieces. */
    status = ucp_rma_find(lane, data, type, total, UCP_REGION_WRITE, &target);
    if ((status == UCS_OK) && (offset > 0) && (target.super.region != lane->rx.put.region)) {
        status = UCS_ERR_INVALID_ADDR;
    }
    ucp_lane_set_put_region(
        lane, ((status == UCS_OK) && (offset + size < total)) ? target.super.region : NULL);

    if (status == UCS_OK) {
        ucp_buffer_init_region(&lane->rx.scratch, target.super.region, target.address + offset,
                               size);
    } else {
        /* The initiator takes no answer before it has sent everything. */
        ucp_buffer_init(&lane->rx.scratch, NULL, 0);
        lane->rx.scratch.status = status;
    }

    lane->session->rx.num_uncharged += !ucp_rma_wants_receipt(&target.super.ext);
    lane->rx.receipt_id  = target.source;
    lane->rx.put.ext     = target.super.ext;
    lane->rx.put.address = target.address;
    lane->rx.put.length  = total;
    lane->rx.put.is_last = (offset + size == total);
    ucp_lane_expect(lane, &lane->rx.scratch, size, data + head, length - head, ucp_rma_piece_done,
                    NULL);
}

/* Gets. */

static ucs_status_t ucp_rma_finish_reply(ucp_op_t *op, ucs_status_t status, uint64_t value)
{
    ucp_rma_tell(op->session,
                 (ucp_access_t){op->buffer.region, op->reply_ext, op->buffer.length, .is_write = 0},
                 status);
    return status;
}

static ucs_status_t ucp_rma_send_refusal(ucp_op_t *op)
{
    return op->buffer.status;
}

/* One part of several is refused in its turn among the replies, so that they add up in order. */
static void ucp_rma_refuse_get(ucp_session_t *session, const ucp_target_t *target,
                               ucs_status_t status)
{
    static const ucp_proto_t refusal = {
        .send = ucp_rma_send_refusal, .finish = ucp_rma_finish_reply, .queue = UCP_QUEUE_REPLIES};
    ucp_op_t *op = (target->super.ext.flags & (UCP_EXT_MORE | UCP_EXT_FOLLOWS))
                       ? ucp_op_new(session->worker)
                       : NULL;

    if (op == NULL) {
        ucp_send_result(session, target->source, status, 0);
        return;
    }

    op->reply_to      = target->source;
    op->reply_ext     = target->super.ext;
    op->buffer.region = NULL;
    op->buffer.status = status;
    ucp_send_reply(session, op, &refusal);
}

/* A reply that is striped stays first in its queue, and starts those that can go beside it. */
static ucs_status_t ucp_rma_send_long_reply(ucp_op_t *first)
{
    ucp_op_t *op;

    if (!ucp_stripe_prepare(first)) {
        return ucp_rndv_send_data(first);
    }

    while (((op = ucp_stripe_next_in_queue(first)) != NULL) && ucp_stripe_prepare(op)) {
        ucp_stripe_start(op);
    }
    return UCS_ERR_NO_RESOURCE;
}

void ucp_rma_on_get(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    static const ucp_proto_t reply      = {.send       = ucp_rndv_send_data,
                                           .finish     = ucp_rma_finish_reply,
                                           .queue      = UCP_QUEUE_REPLIES,
                                           .has_pieces = 1};
    static const ucp_proto_t long_reply = {.send       = ucp_rma_send_long_reply,
                                           .finish     = ucp_rma_finish_reply,
                                           .queue      = UCP_QUEUE_REPLIES,
                                           .has_pieces = 1};
    ucp_session_t           *session    = ucp_session_of(link);
    ucp_op_t                *op         = NULL;
    uint64_t                 asked;
    ucp_target_t             target;
    ucs_status_t             status;

    if (length != UCP_RMA_HEAD) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    asked  = ucs_load_le64(data + UCP_RMA_LENGTH);
    status = ucp_rma_find(ucp_lane_of(link), data, type, asked & ~UCP_LENGTH_IN_ORDER,
                          UCP_REGION_READ, &target);
    if ((status == UCS_OK) && ((op = ucp_op_new(session->worker)) == NULL)) {
        status = UCS_ERR_NO_MEMORY;
    }
    if (status != UCS_OK) {
        ucp_rma_refuse_get(session, &target, status);
        return;
    }

    op->reply_to  = target.source;
    op->reply_ext = target.super.ext;
    ucp_buffer_init_region(&op->buffer, target.super.region, target.address, target.super.length);
    ucp_send_reply(session, op,
                   (ucp_stripe_is_long(op) && !(asked & UCP_LENGTH_IN_ORDER)) ? &long_reply
                                                                              : &reply);
}

/* The reply ends as one does whose region has gone. */
void ucp_rma_on_cancel(ucp_session_t *session, uint64_t id)
{
    ucp_op_t *op;

    ucs_list_for_each (op, &session->tx.queues[UCP_QUEUE_REPLIES], list) {
        if (op->reply_to == id) {
            op->buffer.status = UCS_ERR_CANCELED;
            return;
        }
    }
}

/* Atomics. */

static int ucp_rma_is_atomic(const uint8_t *head, size_t length)
{
    size_t total, size;

    if (length < UCP_ATOMIC_HEAD) {
        return 0;
    }

    /* The size of an element is a power of two. */
    total = ucs_load_le32(head + UCP_ATOMIC_LENGTH);
    size  = ucp_typed_size(head[UCP_ATOMIC_OPCODE], head[UCP_ATOMIC_TYPE]);
    return (size != 0) && (total <= UCP_TYPED_MAX_LENGTH) && !(total & (size - 1)) &&
           (length == UCP_ATOMIC_HEAD + ucp_typed_arity(head[UCP_ATOMIC_OPCODE]) * total);
}

/* Whether no element lies across two buffers of the region. */
static int ucp_rma_keeps_elements_whole(const ucp_target_t *target, size_t size)
{
    for (size_t done = 0, stretch; done < target->super.length; done += stretch) {
        stretch = target->super.length - done;
        ucp_region_at(target->super.region, target->address + done, &stretch);
        if (stretch & (size - 1)) {
            return 0;
        }
    }
    return 1;
}

/* `results` may be NULL. */
static ucs_status_t ucp_rma_apply(const uint8_t *head, const ucp_target_t *target, uint8_t *results)
{
    const uint8_t *operands = head + UCP_ATOMIC_HEAD;
    unsigned       op = head[UCP_ATOMIC_OPCODE], type = head[UCP_ATOMIC_TYPE];
    unsigned       arity  = ucp_typed_arity(op);
    size_t         length = target->super.length;

    if ((target->super.region->num_buffers > 1) &&
        !ucp_rma_keeps_elements_whole(target, ucp_typed_size(op, type))) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (!ucp_region_enter(target->super.region)) {
        return UCS_ERR_INVALID_ADDR;
    }

    for (size_t done = 0, stretch; done < length; done += stretch) {
        uint8_t *memory;

        stretch = length - done;
        memory  = ucp_region_at(target->super.region, target->address + done, &stretch);
        ucp_typed_apply(op, type, stretch, memory, (arity > 0) ? (operands + done) : NULL,
                        (arity > 1) ? (operands + length + done) : NULL,
                        (results != NULL) ? (results + done) : NULL);
    }
    ucp_region_leave(target->super.region);
    return UCS_OK;
}

static void ucp_rma_free_results(ucp_op_t *op, ucs_status_t status)
{
    free(op->buffer.base);
    ucp_op_free(op, status);
}

/* Serves a fetching atomic whose old values are too long for a control frame, and replies unless it
 * returns an error. */
static ucs_status_t ucp_rma_fetch_long(ucp_session_t *session, const uint8_t *head,
                                       const ucp_target_t *target)
{
    static const ucp_proto_t reply = {
        .send = ucp_rndv_send_data, .queue = UCP_QUEUE_REPLIES, .has_pieces = 1};
    void        *results = malloc(target->super.length);
    ucp_op_t    *op      = (results != NULL) ? ucp_op_new(session->worker) : NULL;
    ucs_status_t status;

    if (op == NULL) {
        free(results);
        return UCS_ERR_NO_MEMORY;
    }

    op->hook     = ucp_rma_free_results;
    op->reply_to = target->source;
    ucp_buffer_init(&op->buffer, results, target->super.length);
    status = ucp_rma_make_durable(target, ucp_rma_apply(head, target, results));
    (status == UCS_OK) ? ucp_send_reply(session, op, &reply) : ucp_rma_free_results(op, status);
    return status;
}

static void ucp_rma_fetch(ucp_session_t *session, const uint8_t *head, const ucp_target_t *target,
                          ucs_status_t status)
{
    uint8_t value[sizeof(uint64_t)] = {0};
    int     is_long                 = (target->super.length > sizeof(value));

    if (status == UCS_OK) {
        status = is_long ? ucp_rma_fetch_long(session, head, target)
                         : ucp_rma_make_durable(target, ucp_rma_apply(head, target, value));
    }
    if (!is_long || (status != UCS_OK)) {
        ucp_send_result(session, target->source, status, ucs_load_le64(value));
    }
    ucp_rma_tell(session, target->super, status);
}

/* To fetch, libfabric needs the right to read too. In UCP the right to write allows every atomic.
 */
static unsigned ucp_rma_atomic_rights(const uint8_t *head, uint8_t type, int fetches)
{
    if (head[UCP_ATOMIC_OPCODE] == UCP_TYPED_READ) {
        return fetches ? UCP_REGION_READ : 0;
    }
    return UCP_REGION_WRITE | ((fetches && (type == UCP_FRAME_EXTENDED)) ? UCP_REGION_READ : 0);
}

void ucp_rma_on_atomic(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type)
{
    ucp_session_t *session = ucp_session_of(link);
    ucp_target_t   target;
    ucs_status_t   status;
    int            fetches;

    if (!ucp_rma_is_atomic(data, length)) {
        uct_link_reject_frame(link, type, length);
        return;
    }

    fetches = (ucs_load_le16(data + UCP_ATOMIC_FETCHES) != 0);
    status  = ucp_rma_find(ucp_lane_of(link), data, type, ucs_load_le32(data + UCP_ATOMIC_LENGTH),
                           ucp_rma_atomic_rights(data, type, fetches), &target);

    target.super.is_atomic = 1;
    target.super.is_write  = !fetches;
    if (fetches) {
        ucp_rma_fetch(session, data, &target, status);
        return;
    }

    session->rx.num_uncharged += !ucp_rma_wants_receipt(&target.super.ext);
    ucp_rma_end_write(session, &target,
                      (status == UCS_OK) ? ucp_rma_apply(data, &target, NULL) : status);
}
