/* RDMA reads and writes, and the memory that is exposed for a peer to read.
 *
 * A long transfer registers its local memory for as long as it runs. A short transfer, or one
 * whose registration is refused, goes in pieces through the buffers. Neither needs the peer's
 * software.
 *
 * To deregister memory that the peer is reading would break the connection. So an exposure is
 * revoked by changing the epoch, which a rendezvous get reads back after the data, and its memory
 * stays registered until the peer says that it reads no more.
 *
 * The epoch check and that answer are posted only once the reads before them have completed. With
 * IBV_SEND_FENCE instead, soft-RoCE hangs if it has to retry the request. */
#include "rc.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>

#include <sched.h>
#include <stdlib.h>

/* In a transfer's `slot`. A rendezvous get that has its data joins the queue again, as a check. */
typedef enum { UCT_RC_RNDV_GET, UCT_RC_CHECK, UCT_RC_READ, UCT_RC_WRITE } uct_rc_kind_t;

typedef struct {
    uct_exposure_t      super;
    uct_registration_t *registration;
    uint32_t            epoch;
    ucs_list_link_t     list;
} uct_rc_exposure_t;

void uct_rc_rma_init(uct_rc_link_t *link)
{
    ucs_list_head_init(&link->rma.queue);
    ucs_list_head_init(&link->rma.finished);
    ucs_list_head_init(&link->rma.exposures);
    ucs_list_head_init(&link->rma.retracted);
    link->super.epoch = link->rma.epoch_told = link->rma.epoch_answered = UCT_RC_FIRST_EPOCH;
    link->rma.peer_epoch = link->rma.peer_epoch_answered = UCT_RC_FIRST_EPOCH;
}

/* NULL if the memory is to be copied. */
static uct_registration_t *uct_rc_register(uct_rc_link_t *link, const void *address, size_t length,
                                           unsigned access)
{
    uct_rc_iface_t *iface = uct_rc_iface_of(link);

    return (length >= iface->config.zcopy_thresh)
               ? uct_registration_get(&iface->port.device->super, address, length, access)
               : NULL;
}

/* Transfers. */

static void uct_rc_count(uct_rc_link_t *link, int is_write, size_t length, int is_copied)
{
    ucs_stats_node_t *stats = uct_rc_iface_of(link)->stats;

    uct_link_count(&link->super, is_write ? UCT_IFACE_STAT_TX_BYTES : UCT_IFACE_STAT_RX_BYTES,
                   length);
    ucs_stats_add(stats, is_write ? UCT_RC_STAT_WRITE_BYTES : UCT_RC_STAT_READ_BYTES, length);
    ucs_stats_add(stats, UCT_RC_STAT_COPIED_BYTES, is_copied ? length : 0);
}

static void uct_rc_leave_queue(uct_rc_link_t *link, uct_transfer_t *transfer)
{
    ucs_list_del_init(&transfer->list);
    link->rma.offset    = 0;
    link->rma.has_begun = 0;
    uct_registration_put(&link->rma.registration);
}

static void uct_rc_post_piece(uct_rc_link_t *link, struct ibv_send_wr *wr, uct_rc_slot_t *slot)
{
    slot->is_piece = 1;
    if (slot->is_last) {
        uct_rc_leave_queue(link, slot->transfer);
    }
    ++link->rma.num_pieces;
    uct_rc_post(link, wr, slot);
}

/* These two return 0 for lack of a buffer. */

static int uct_rc_post_data(uct_rc_link_t *link, uct_transfer_t *transfer)
{
    uct_rc_iface_t    *iface    = uct_rc_iface_of(link);
    int                is_write = (transfer->slot == UCT_RC_WRITE);
    uint8_t           *local    = UCS_PTR_BYTE_OFFSET(transfer->local, link->rma.offset);
    size_t             left     = transfer->length - link->rma.offset;
    uct_rc_slot_t      slot     = {.transfer = transfer};
    struct ibv_sge     sge      = {0};
    struct ibv_send_wr wr       = {.sg_list = &sge,
                                   .num_sge = (left > 0),
                                   .opcode  = is_write ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                                   .wr.rdma = {transfer->remote + link->rma.offset, transfer->key}};

    if (link->rma.registration != NULL) {
        slot.registration = uct_registration_hold(link->rma.registration);
        slot.length =
            ucs_min(left, (size_t)ucs_min(iface->port.attr.max_msg_sz, (uint32_t)UCS_GBYTE));
        sge = (struct ibv_sge){(uintptr_t)local, slot.length, slot.registration->local_key};
    } else if (left > 0) {
        slot.buffer = uct_rc_buffer_get(link);
        if (slot.buffer == NULL) {
            return 0;
        }

        slot.length = ucs_min(left, (size_t)ucs_align_down(UCT_RC_BUFFER_SIZE, 4096));
        sge = (struct ibv_sge){(uintptr_t)slot.buffer->data, slot.length, slot.buffer->lkey};
        if (is_write) {
            memcpy(slot.buffer->data, local, slot.length);
        } else {
            slot.destination = local;
        }
    }

    uct_rc_count(link, is_write, slot.length, slot.buffer != NULL);
    link->rma.offset += slot.length;
    slot.is_last = (slot.length == left);
    uct_rc_post_piece(link, &wr, &slot);
    return 1;
}

static int uct_rc_post_epoch_check(uct_rc_link_t *link, uct_transfer_t *get)
{
    uct_rc_slot_t      slot = {.transfer = get, .is_last = 1};
    struct ibv_sge     sge;
    struct ibv_send_wr wr = {.sg_list = &sge,
                             .num_sge = 1,
                             .opcode  = IBV_WR_RDMA_READ,
                             .wr.rdma = {link->peer_beacon, link->peer_beacon_key}};

    slot.buffer = uct_rc_buffer_get(link);
    if (slot.buffer == NULL) {
        return 0;
    }

    sge = (struct ibv_sge){(uintptr_t)slot.buffer->data, sizeof(get->epoch), slot.buffer->lkey};
    uct_rc_post_piece(link, &wr, &slot);
    return 1;
}

static int uct_rc_post_next(uct_rc_link_t *link, uct_transfer_t *transfer)
{
    /* The check of a rendezvous get that is cut short only marks the end of its pieces. */
    if ((transfer->slot == UCT_RC_RNDV_GET) && (transfer->epoch != link->rma.peer_epoch)) {
        transfer->slot   = UCT_RC_CHECK;
        transfer->status = UCS_ERR_CANCELED;
    }
    if (transfer->slot == UCT_RC_CHECK) {
        return uct_rc_post_epoch_check(link, transfer);
    }

    if (!link->rma.has_begun) {
        link->rma.has_begun = 1;
        link->rma.registration =
            uct_rc_register(link, transfer->local, transfer->length,
                            (transfer->slot == UCT_RC_WRITE) ? 0 : UCT_REG_LOCAL_WRITE);
    }
    return uct_rc_post_data(link, transfer);
}

static int uct_rc_post_signals(uct_rc_link_t *link)
{
    if ((link->rma.epoch_told != link->super.epoch) && uct_rc_has_slot(link)) {
        link->rma.epoch_told = link->super.epoch;
        uct_rc_post_signal(link, UCT_RC_FRAME_REVOKE, link->super.epoch);
    }
    if ((link->rma.peer_epoch_answered != link->rma.peer_epoch) && (link->rma.num_pieces == 0) &&
        uct_rc_has_slot(link)) {
        link->rma.peer_epoch_answered = link->rma.peer_epoch;
        uct_rc_post_signal(link, UCT_RC_FRAME_REVOKED, link->rma.peer_epoch);
    }
    return (link->rma.epoch_told == link->super.epoch) &&
           (link->rma.peer_epoch_answered == link->rma.peer_epoch);
}

int uct_rc_rma_push(uct_rc_link_t *link)
{
    int has_signalled = uct_rc_post_signals(link);

    /* More pieces would keep a signal waiting. Half of the queue is kept for frames. */
    while (has_signalled && !ucs_list_is_empty(&link->rma.queue) && uct_rc_has_slot(link) &&
           (link->rma.num_pieces < link->tx.depth / 2) &&
           uct_rc_post_next(link, ucs_list_head(&link->rma.queue, uct_transfer_t, list))) {
    }

    if (!has_signalled || !ucs_list_is_empty(&link->rma.queue)) {
        uct_rc_wait_for_room(link);
    }
    return has_signalled;
}

static void uct_rc_enqueue(uct_link_t *base, uct_transfer_t *transfer, uct_rc_kind_t kind)
{
    transfer->slot   = kind;
    transfer->status = UCS_OK;
    ucs_list_add_tail(&uct_rc_link(base)->rma.queue, &transfer->list);
    uct_rc_rma_push(uct_rc_link(base));
}

void uct_rc_rndv_get(uct_link_t *link, uct_transfer_t *get)
{
    uct_rc_enqueue(link, get, UCT_RC_RNDV_GET);
}

void uct_rc_get(uct_link_t *link, uct_transfer_t *transfer)
{
    uct_rc_enqueue(link, transfer, UCT_RC_READ);
}

void uct_rc_put(uct_link_t *link, uct_transfer_t *transfer)
{
    uct_rc_enqueue(link, transfer, UCT_RC_WRITE);
}

ucs_status_t uct_rc_put_short(uct_link_t *base, uint64_t remote, uint32_t key, const void *data,
                              size_t length)
{
    uct_rc_link_t     *link = uct_rc_link(base);
    struct ibv_send_wr wr   = {.opcode = IBV_WR_RDMA_WRITE, .wr.rdma = {remote, key}};
    uct_rc_buffer_t   *buffer;

    if (!ucs_list_is_empty(&link->tx.waiting) || !uct_rc_has_slot(link) ||
        ((buffer = uct_rc_buffer_get(link)) == NULL)) {
        return UCS_ERR_NO_RESOURCE;
    }

    memcpy(buffer->data, data, length);
    uct_rc_post_buffer(link, &wr, buffer, length);
    uct_rc_count(link, 1, length, 1);
    return UCS_OK;
}

void uct_rc_rma_complete(uct_rc_link_t *link, uct_rc_slot_t *slot, int is_done)
{
    uct_transfer_t *transfer = slot->transfer;

    --link->rma.num_pieces;
    uct_registration_put(&slot->registration);
    if ((transfer == NULL) || !is_done) {
        return;
    }

    if (slot->destination != NULL) {
        memcpy(slot->destination, slot->buffer->data, slot->length);
    }
    if (!slot->is_last) {
        return;
    }

    if (transfer->slot == UCT_RC_RNDV_GET) {
        transfer->slot = UCT_RC_CHECK;
        ucs_list_add_tail(&link->rma.queue, &transfer->list);
    } else {
        if ((transfer->slot == UCT_RC_CHECK) &&
            (ucs_load_le32(slot->buffer->data) != transfer->epoch)) {
            transfer->status = UCS_ERR_CANCELED;
        }
        ucs_list_add_tail(&link->rma.finished, &transfer->list);
    }
    uct_rc_wait_for_room(link);
}

/* A request cannot be taken back. It needs no call from the peer, unless it is behind a frame for
 * which the peer has no room. */
static void uct_rc_await(uct_rc_link_t *link, uint64_t position)
{
    ucs_time_t deadline =
        ucs_min(uct_drain_deadline(&link->drain_terms), ucs_time_now() + UCT_DRAIN_PATIENCE);

    while ((link->tx.completed < position) && (link->tx.error == UCS_OK)) {
        if (uct_rc_reap(uct_rc_iface_of(link)) > 0) {
            continue;
        }
        if (uct_rc_peer_has_left(link) || (ucs_time_now() > deadline)) {
            uct_rc_break(link, UCS_ERR_CANCELED, "a transfer that was given up did not end");
        }
        sched_yield();
    }
}

/* Sees that the adapter no longer touches the memory of one transfer or, with NULL, of any. */
static void uct_rc_detach(uct_rc_link_t *link, const uct_transfer_t *transfer)
{
    uint64_t position = 0;

    for (uint64_t number = link->tx.completed; number < link->tx.posted; ++number) {
        uct_rc_slot_t *slot = uct_rc_slot(link, number);

        if ((slot->transfer != NULL) && ((transfer == NULL) || (slot->transfer == transfer))) {
            slot->transfer = NULL;
            position       = ((slot->buffer == NULL) && (slot->length > 0)) ? number + 1 : position;
        }
    }

    uct_rc_await(link, position);
    for (uint64_t number = link->tx.completed;
         (link->tx.error != UCS_OK) && (number < link->tx.posted); ++number) {
        uct_registration_put(&uct_rc_slot(link, number)->registration);
    }
}

void uct_rc_drop(uct_link_t *base, uct_transfer_t *transfer)
{
    uct_rc_link_t *link = uct_rc_link(base);

    if (link->rma.queue.next == &transfer->list) {
        uct_rc_leave_queue(link, transfer);
    }
    ucs_list_del_init(&transfer->list);
    uct_rc_detach(link, transfer);
}

/* Exposures. */

uct_exposure_t *uct_rc_expose(uct_link_t *base, const void *address, size_t length)
{
    uct_rc_link_t      *link         = uct_rc_link(base);
    uct_registration_t *registration = uct_rc_register(link, address, length, UCT_REG_REMOTE_READ);
    uct_rc_exposure_t  *exposure;

    if ((registration == NULL) || ((exposure = malloc(sizeof(*exposure))) == NULL)) {
        uct_registration_put(&registration);
        return NULL;
    }

    *exposure = (uct_rc_exposure_t){
        .super.key = registration->remote_key, .registration = registration, .epoch = base->epoch};
    ucs_list_add_tail(&link->rma.exposures, &exposure->list);
    return &exposure->super;
}

static void uct_rc_free_exposures(ucs_list_link_t *exposures)
{
    uct_rc_exposure_t *exposure, *next;

    ucs_list_for_each_safe (exposure, next, exposures, list) {
        uct_registration_put(&exposure->registration);
        free(exposure);
    }
    ucs_list_head_init(exposures);
}

void uct_rc_retract(uct_link_t *base, uct_exposure_t *handle)
{
    uct_rc_link_t     *link     = uct_rc_link(base);
    uct_rc_exposure_t *exposure = ucs_derived_of(handle, uct_rc_exposure_t);

    ucs_list_del(&exposure->list);
    if ((exposure->epoch != base->epoch) && (link->rma.epoch_answered != base->epoch)) {
        ucs_list_add_tail(&link->rma.retracted, &exposure->list);
    } else {
        uct_registration_put(&exposure->registration);
        free(exposure);
    }
}

static void uct_rc_change_epoch(uct_rc_link_t *link)
{
    link->super.epoch = link->super.epoch % UCT_RC_LAST_EPOCH + 1;

    /* Whoever reads what the caller writes to the memory next, then reads the new epoch. */
    ucs_store_relaxed(&link->beacon->epoch, htole32(link->super.epoch));
    ucs_fence_full();
}

void uct_rc_revoke(uct_link_t *base)
{
    uct_rc_change_epoch(uct_rc_link(base));
    uct_rc_rma_push(uct_rc_link(base));
}

void uct_rc_rma_take_signal(uct_rc_link_t *link, uint32_t immediate)
{
    uint32_t epoch = immediate >> UCT_RC_EPOCH_SHIFT;

    if ((uint8_t)immediate == UCT_RC_FRAME_REVOKE) {
        link->rma.peer_epoch = epoch;
        uct_rc_rma_push(link);
    } else if (epoch == link->super.epoch) {
        link->rma.epoch_answered = epoch;
        uct_rc_free_exposures(&link->rma.retracted);
    }
}

void uct_rc_rma_stop(uct_rc_link_t *link)
{
    uct_rc_change_epoch(link);
    ucs_list_head_init(&link->rma.queue);
    ucs_list_head_init(&link->rma.finished);
    uct_registration_put(&link->rma.registration);
    uct_rc_detach(link, NULL);
}

void uct_rc_rma_cleanup(uct_rc_link_t *link)
{
    uct_rc_free_exposures(&link->rma.exposures);
    uct_rc_free_exposures(&link->rma.retracted);
}
