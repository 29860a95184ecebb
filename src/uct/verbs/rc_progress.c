/* An interface's progress: frames out of the shared receive queue, and the work that completed
 * sends allow. Also its preparation for sleep. */
#include "rc.h"

#include <ucs/sys/math.h>

#include <endian.h>

static void uct_rc_deliver(uct_rc_link_t *link, const uct_rc_buffer_t *buffer)
{
    uint8_t type = buffer->immediate;

    if (ucs_unlikely(link->super.state != UCT_LINK_OPEN)) {
        return;
    }

    if (ucs_unlikely((type == UCT_RC_FRAME_REVOKE) || (type == UCT_RC_FRAME_REVOKED))) {
        uct_rc_rma_take_signal(link, buffer->immediate);
    } else {
        uct_link_count(&link->super, UCT_IFACE_STAT_RX_BYTES, buffer->length);
        uct_link_deliver(&link->super, type, buffer->data, buffer->length);
    }

    /* The goodbye goes by the socket, and may have overtaken this. */
    if (ucs_unlikely(++link->rx.frames == link->rx.last_frame)) {
        uct_worker_post(link->super.iface->worker, &link->task);
    }
}

static UCS_F_NOINLINE unsigned uct_rc_deliver_backlogs(uct_rc_iface_t *iface)
{
    unsigned count = 0;

    while (!ucs_list_is_empty(&iface->backlogs)) {
        uct_rc_link_t *link = ucs_list_head(&iface->backlogs, uct_rc_link_t, rx.backlog);

        ucs_list_del_init(&link->rx.backlog);
        for (; !ucs_queue_is_empty(&link->rx.early); ++count) {
            uct_rc_buffer_t *buffer =
                ucs_container_of(ucs_queue_pull(&link->rx.early), uct_rc_buffer_t, queue);

            uct_rc_deliver(link, buffer);
            uct_rc_post_receives(iface, &buffer, 1);
        }
    }
    return count;
}

/* The peer may have opened a link that is still a candidate here. Returns whether that has kept
 * the buffer. */
static UCS_F_NOINLINE int uct_rc_keep_early(uct_rc_iface_t *iface, uint32_t qp_num,
                                            uct_rc_buffer_t *buffer)
{
    uct_rc_link_t *link;

    ucs_async_lock(iface->super.worker->async);
    link = uct_rc_find(&iface->candidates, qp_num);
    if (link != NULL) {
        ucs_queue_push(&link->rx.early, &buffer->queue);
    }
    ucs_async_unlock(iface->super.worker->async);
    return link != NULL;
}

static void uct_rc_keep_for_later(uct_rc_link_t *link, uct_rc_buffer_t *buffer)
{
    ucs_queue_push(&link->rx.early, &buffer->queue);
    if (ucs_list_is_empty(&link->rx.backlog)) {
        ucs_list_add_tail(&uct_rc_iface_of(link)->backlogs, &link->rx.backlog);
    }
}

/* Returns whether the buffer is free again. */
static int uct_rc_take_arrival(uct_rc_iface_t *iface, const struct ibv_wc *wc,
                               uct_rc_buffer_t *buffer, int may_deliver)
{
    uct_rc_link_t *link = uct_rc_find(&iface->started, wc->qp_num);

    if (ucs_unlikely(wc->status != IBV_WC_SUCCESS)) {
        if (link != NULL) {
            uct_rc_break(link, UCS_ERR_IO_ERROR, ibv_wc_status_str(wc->status));
        }
        return 1;
    }

    /* Anything but a send with immediate data becomes a frame of a type that no one handles. */
    buffer->length    = wc->byte_len;
    buffer->immediate = ((wc->opcode == IBV_WC_RECV) && (wc->wc_flags & IBV_WC_WITH_IMM))
                            ? be32toh(wc->imm_data)
                            : UINT8_MAX;
    if (ucs_unlikely(link == NULL)) {
        return !uct_rc_keep_early(iface, wc->qp_num, buffer);
    }
    if (ucs_unlikely(!may_deliver)) {
        uct_rc_keep_for_later(link, buffer);
        return 0;
    }

    uct_rc_deliver(link, buffer);
    return 1;
}

static int uct_rc_has_arrivals(uct_rc_iface_t *iface)
{
    if (iface->num_arrivals == 0) {
        iface->num_arrivals = uct_rc_poll(iface, iface->queues.rx_cq, iface->arrivals);
    }
    return iface->num_arrivals > 0;
}

static unsigned uct_rc_take_arrivals(uct_rc_iface_t *iface, int may_deliver)
{
    uct_rc_buffer_t *spent[UCT_RC_BATCH];
    unsigned         num_spent = 0, count;

    if (!uct_rc_has_arrivals(iface)) {
        return 0;
    }

    count = iface->num_arrivals;
    for (const struct ibv_wc *wc = iface->arrivals; wc < iface->arrivals + count; ++wc) {
        spent[num_spent] = (uct_rc_buffer_t *)(uintptr_t)wc->wr_id;
        num_spent += uct_rc_take_arrival(iface, wc, spent[num_spent], may_deliver);
    }

    /* This fails only with the adapter, whose event then ends the links. */
    iface->num_arrivals = 0;
    uct_rc_post_receives(iface, spent, num_spent);
    return count;
}

static unsigned uct_rc_receive(uct_rc_iface_t *iface)
{
    return ucs_likely(ucs_list_is_empty(&iface->backlogs)) ? uct_rc_take_arrivals(iface, 1)
                                                           : uct_rc_deliver_backlogs(iface);
}

void uct_rc_set_arrivals_aside(uct_rc_iface_t *iface)
{
    unsigned left = iface->queues.rx_depth, count;

    while ((left > 0) && ((count = uct_rc_take_arrivals(iface, 0)) > 0)) {
        left -= ucs_min(left, count);
    }
    if (!ucs_list_is_empty(&iface->backlogs)) {
        uct_link_iface_want_progress(&iface->super);
    }
}

void uct_rc_receive_all(uct_rc_iface_t *iface)
{
    /* Other peers may keep sending, but no more than this can have arrived already. */
    unsigned left = iface->queues.rx_depth, count;

    while ((left > 0) && ((count = uct_rc_receive(iface)) > 0)) {
        left -= ucs_min(left, count);
    }
}

static void uct_rc_serve(uct_rc_link_t *link)
{
    if (link->stage != UCT_RC_RUNNING) {
        uct_rc_wind_down(link);
        return;
    }

    uct_rc_rma_push(link);
    while (!ucs_list_is_empty(&link->rma.finished)) {
        uct_transfer_t *transfer = ucs_list_head(&link->rma.finished, uct_transfer_t, list);

        ucs_list_del_init(&transfer->list);
        transfer->done(transfer, transfer->status);
    }

    if (!link->tx.wants_room || (link->super.state != UCT_LINK_OPEN)) {
        return;
    }
    if (uct_rc_has_slot(link)) {
        link->tx.wants_room = 0;
        link->super.handlers->writable(&link->super);
    } else {
        uct_rc_wait_for_room(link);
    }
}

static UCS_F_NOINLINE unsigned uct_rc_serve_waiting(uct_rc_iface_t *iface)
{
    unsigned        count = 0;
    ucs_list_link_t batch;

    ucs_list_move_all(&batch, &iface->waiting);
    for (; !ucs_list_is_empty(&batch); ++count) {
        uct_rc_link_t *link = ucs_list_head(&batch, uct_rc_link_t, tx.waiting);

        ucs_list_del_init(&link->tx.waiting);
        uct_rc_serve(link);
    }

    /* Links that share the last buffers take turns at being first. */
    if (!ucs_list_is_empty(&iface->waiting)) {
        ucs_list_link_t *first = iface->waiting.next;

        ucs_list_del(first);
        ucs_list_add_tail(&iface->waiting, first);
    }
    return count;
}

unsigned uct_rc_progress(void *arg)
{
    uct_rc_iface_t *iface = arg;
    unsigned        count = uct_rc_receive(iface);

    /* A request that asked for no completion still gets one if it fails. */
    if (iface->tx_posted > 0) {
        count += uct_rc_reap(iface);
    }
    if (iface->has_room) {
        iface->has_room = 0;
        count += ucs_list_is_empty(&iface->waiting) ? 0 : uct_rc_serve_waiting(iface);
    }
    return count;
}

ucs_status_t uct_rc_arm(uct_link_iface_t *base)
{
    uct_rc_iface_t  *iface  = ucs_derived_of(base, uct_rc_iface_t);
    uct_rc_queues_t *queues = &iface->queues;
    struct ibv_cq   *cq;
    void            *context;

    /* The task that starts the first link wakes the worker. */
    if (!iface->has_started || (queues->channel == NULL)) {
        return UCS_OK;
    }

    while (ibv_get_cq_event(queues->channel, &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
    }
    if (iface->started.count == 0) {
        return UCS_OK;
    }

    /* Only completions that come after the request raise an event, so look once more. */
    ibv_req_notify_cq(queues->rx_cq, 0);
    ibv_req_notify_cq(queues->tx_cq, 0);
    return ((uct_rc_reap(iface) > 0) || uct_rc_has_arrivals(iface) ||
            !ucs_list_is_empty(&iface->backlogs) ||
            (iface->has_room && !ucs_list_is_empty(&iface->waiting)))
               ? UCS_ERR_BUSY
               : UCS_OK;
}
