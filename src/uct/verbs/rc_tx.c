/* The send queue: frames, and the account of what is posted. Adapters differ in what they do when a
 * queue is overfilled, so Weft counts the room in the send queue and the completion queue itself.
 */
#include "rc.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <endian.h>

void uct_rc_break(uct_rc_link_t *link, ucs_status_t status, const char *cause)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};

    if (link->tx.error == UCS_OK) {
        link->tx.error = status;
        link->tx.cause = cause;
        ibv_modify_qp(link->qp, &attr, IBV_QP_STATE);
        uct_worker_post(link->super.iface->worker, &link->task);
    }
}

void uct_rc_wait_for_room(uct_rc_link_t *link)
{
    if (ucs_list_is_empty(&link->tx.waiting)) {
        ucs_list_add_tail(&uct_rc_iface_of(link)->waiting, &link->tx.waiting);
    }
}

/* Room comes back only with a completion. So one is asked for by whatever holds memory, by the last
 * request that fits, and by all once idle links could sit on half of the credits. */
static int uct_rc_needs_signal(const uct_rc_link_t *link, const uct_rc_slot_t *slot)
{
    const uct_rc_iface_t *iface = uct_rc_iface_of(link);

    return (slot->buffer != NULL) || slot->is_piece ||
           (link->tx.unsignalled >= link->tx.depth / 4) ||
           (link->tx.posted + 1 - link->tx.completed == link->tx.depth) ||
           (iface->tx_posted >= iface->queues.tx_credits / 2);
}

void uct_rc_post(uct_rc_link_t *link, struct ibv_send_wr *wr, const uct_rc_slot_t *slot)
{
    uct_rc_iface_t     *iface = uct_rc_iface_of(link);
    struct ibv_send_wr *refused;

    *uct_rc_slot(link, link->tx.posted) = *slot;
    wr->send_flags |= uct_rc_needs_signal(link, slot) ? IBV_SEND_SIGNALED : 0;
    wr->wr_id            = link->tx.posted++;
    link->tx.unsignalled = (wr->send_flags & IBV_SEND_SIGNALED) ? 0 : (link->tx.unsignalled + 1);
    ++iface->tx_posted;

    if (ucs_unlikely(ibv_post_send(link->qp, wr, &refused) != 0)) {
        uct_rc_break(link, UCS_ERR_IO_ERROR, "it refuses to send");
    }
}

void uct_rc_post_buffer(uct_rc_link_t *link, struct ibv_send_wr *wr, uct_rc_buffer_t *buffer,
                        size_t length)
{
    struct ibv_sge sge       = {(uintptr_t)buffer->data, length, buffer->lkey};
    int            is_inline = (length <= link->tx.max_inline);

    /* To some adapters, an entry of no bytes means one of 2 GiB. */
    wr->sg_list    = &sge;
    wr->num_sge    = (length > 0);
    wr->send_flags = (is_inline && (length > 0)) ? IBV_SEND_INLINE : 0;
    uct_rc_post(link, wr, &(uct_rc_slot_t){.buffer = is_inline ? NULL : buffer});
    wr->sg_list = NULL;
    if (is_inline) {
        uct_rc_buffer_put(uct_rc_iface_of(link), buffer);
    }
}

void uct_rc_post_signal(uct_rc_link_t *link, uint8_t type, uint32_t epoch)
{
    struct ibv_send_wr wr = {.opcode   = IBV_WR_SEND_WITH_IMM,
                             .imm_data = htobe32(type | (epoch << UCT_RC_EPOCH_SHIFT))};

    ++link->tx.frames;
    uct_rc_post(link, &wr, &(uct_rc_slot_t){0});
}

/* A write of no bytes needs neither a key nor a receive buffer. It finds a slot, because the last
 * request of a full queue is signalled. */
void uct_rc_mark(uct_rc_link_t *link)
{
    struct ibv_send_wr wr = {.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};

    if ((link->tx.unsignalled > 0) && (link->tx.error == UCS_OK)) {
        uct_rc_post(link, &wr, &(uct_rc_slot_t){0});
    }
}

static void uct_rc_complete_next(uct_rc_link_t *link, int is_done)
{
    uct_rc_iface_t *iface = uct_rc_iface_of(link);
    uct_rc_slot_t  *slot  = uct_rc_slot(link, link->tx.completed++);

    if (slot->is_piece) {
        uct_rc_rma_complete(link, slot, is_done);
    }
    if (slot->buffer != NULL) {
        uct_rc_buffer_put(iface, slot->buffer);
    }
    --iface->tx_posted;
    iface->has_room = 1;
}

void uct_rc_abandon_posted(uct_rc_link_t *link)
{
    while (link->tx.completed < link->tx.posted) {
        uct_rc_complete_next(link, 0);
    }
    if (link->tx.reserved != NULL) {
        uct_rc_buffer_put(uct_rc_iface_of(link), link->tx.reserved);
    }
}

static void uct_rc_take_error(uct_rc_link_t *link, enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        uct_rc_break(link, UCS_ERR_ENDPOINT_TIMEOUT,
                     "the peer's adapter has stopped answering; check the fabric and its MTU");
        break;
    case IBV_WC_REM_ACCESS_ERR:
        uct_rc_break(link, UCS_ERR_INVALID_ADDR,
                     "the peer's adapter refused an access; check that its key is of a region that "
                     "is still mapped there");
        break;
    default:
        uct_rc_break(link, UCS_ERR_IO_ERROR, ibv_wc_status_str(status));
        break;
    }
}

static void uct_rc_take_completion(uct_rc_iface_t *iface, const struct ibv_wc *wc)
{
    uct_rc_link_t *link = uct_rc_find(&iface->started, wc->qp_num);

    /* Some adapters keep the completions of a queue pair that has been destroyed. */
    if (link == NULL) {
        return;
    }

    if (ucs_unlikely(wc->status != IBV_WC_SUCCESS)) {
        uct_rc_take_error(link, wc->status);
    } else if (wc->wr_id < link->tx.posted) {
        while (link->tx.completed <= wc->wr_id) {
            uct_rc_complete_next(link, 1);
        }
    }
}

unsigned uct_rc_reap(uct_rc_iface_t *iface)
{
    struct ibv_wc wcs[UCT_RC_BATCH];
    unsigned      count = uct_rc_poll(iface, iface->queues.tx_cq, wcs);

    for (unsigned i = 0; i < count; ++i) {
        uct_rc_take_completion(iface, &wcs[i]);
    }
    return count;
}

void uct_rc_reap_all(uct_rc_iface_t *iface)
{
    while (uct_rc_reap(iface) > 0) {
    }
}

static UCS_F_NOINLINE int uct_rc_make_room(uct_rc_link_t *link)
{
    if (!uct_rc_has_slot(link)) {
        uct_rc_reap(uct_rc_iface_of(link));
    }
    return uct_rc_rma_push(link) && uct_rc_has_slot(link);
}

void *uct_rc_reserve(uct_link_t *base, size_t size)
{
    uct_rc_link_t *link = uct_rc_link(base);

    if (ucs_likely(uct_rc_has_slot(link) && ucs_list_is_empty(&link->tx.waiting)) ||
        uct_rc_make_room(link)) {
        if (ucs_likely(link->tx.reserved == NULL)) {
            link->tx.reserved = uct_rc_buffer_get(link);
        }
        if (ucs_likely(link->tx.reserved != NULL)) {
            return link->tx.reserved->data;
        }
    }

    link->tx.wants_room = 1;
    uct_rc_wait_for_room(link);
    return NULL;
}

/* Nothing is held for a burst: to post a frame takes no system call. */
ucs_status_t uct_rc_commit(uct_link_t *base, uint8_t type, size_t size, uct_send_mode_t mode)
{
    uct_rc_link_t     *link = uct_rc_link(base);
    struct ibv_send_wr wr   = {.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = htobe32(type)};

    uct_rc_post_buffer(link, &wr, link->tx.reserved, size);
    link->tx.reserved = NULL;
    ++link->tx.frames;
    uct_link_count(base, UCT_IFACE_STAT_TX_BYTES, size);
    return ucs_likely(link->tx.error == UCS_OK) ? UCS_OK : UCS_INPROGRESS;
}

/* A peer in this process may be driven by the very thread that waits, and a queue pair cannot
 * outlast its interface. So by default such a peer is not waited for without end. */
int uct_rc_may_wait(uct_rc_link_t *link, ucs_time_t deadline)
{
    const uint64_t completed = ucs_load_relaxed(&link->tx.completed);

    return uct_drain_may_wait(&link->drain_terms, deadline, uct_peer_name(&link->super.peer).text,
                              ucs_load_relaxed(&link->tx.posted) - completed, &link->has_warned);
}

ucs_status_t uct_rc_check_delivery(uct_link_t *base, uct_delivery_mark_t *mark)
{
    uct_rc_link_t *link = uct_rc_link(base);

    if (mark->deadline == 0) {
        *mark = (uct_delivery_mark_t){link->tx.posted, uct_drain_deadline(&link->drain_terms)};
        uct_rc_mark(link);
    }

    uct_rc_reap_all(uct_rc_iface_of(link));
    if (link->tx.completed >= mark->position) {
        return UCS_OK;
    }
    return uct_rc_may_wait(link, mark->deadline) ? UCS_INPROGRESS : UCS_ERR_TIMED_OUT;
}
