/* Direct copy between two processes' own buffers, with both of their cores at work.
 *
 * The receiver cuts a get into pieces and invites the sender to help. It reads pieces from the
 * front while the sender writes pieces from the back, so it never waits for a busy sender, only for
 * a piece that the sender has claimed. Such a piece cannot be taken back, so its get stays
 * pending, even past the link's close, until the sender has written it or has gone. No call waits
 * for that.
 *
 * Data that the sender has just written often crosses faster in chunks. So the receiver may ask to
 * be fed that way instead, and then reads pieces itself only when none are coming. */
#include "shm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>

enum {
    UCT_SHM_MAX_PIECE  = 512 * 1024, /* bounds the time that one progress call takes */
    UCT_SHM_MAX_PIECES = 0xffff,
    UCT_SHM_MIN_FED    = 64 * 1024,
    UCT_SHM_HELP_SIZE  = 44
};

#define UCT_SHM_FRONT_STEP UCS_BIT(16)

/* How long the receiver waits for a chunk before it reads, and the sender for room before it quits.
 */
#define UCT_SHM_FEED_PATIENCE (10 * UCS_NSEC_PER_USEC)
#define UCT_SHM_ROOM_PATIENCE (500 * UCS_NSEC_PER_USEC)

/* How long the receiver waits for a claimed piece before it may sleep. */
#define UCT_SHM_PIECE_PATIENCE (2 * UCS_NSEC_PER_MSEC)

/* The first and the longest time between two looks at a cancelled get. */
#define UCT_SHM_CANCEL_MIN_DELAY (100 * UCS_NSEC_PER_USEC)
#define UCT_SHM_CANCEL_MAX_DELAY (50 * UCS_NSEC_PER_MSEC)

static unsigned uct_shm_front(uint64_t claim)
{
    return (claim >> 16) & 0xffff;
}

static unsigned uct_shm_back(uint64_t claim)
{
    return claim & 0xffff;
}

static int uct_shm_move_pieces(const uct_shm_link_t *link, int is_write, const uct_shm_job_t *job,
                               unsigned index, unsigned count)
{
    uint64_t offset = index * job->piece;

    /* The number of a process that has ended, or has failed the trial, may be someone else's. */
    if (ucs_load_relaxed(&link->has_hung_up) ||
        (!is_write && !(link->super.flags & UCT_LINK_CAN_RNDV_GET))) {
        return ESRCH;
    }
    return uct_shm_move(link->direct.pid, is_write, job->local + offset, job->remote + offset,
                        ucs_min(count * job->piece, job->length - offset));
}

static size_t uct_shm_piece_length(const uct_shm_job_t *job, unsigned index)
{
    return ucs_min(job->piece, job->length - index * job->piece);
}

static unsigned uct_shm_num_pieces(const uct_shm_job_t *job)
{
    return ucs_div_round_up(job->length, job->piece);
}

void uct_shm_direct_enlist(uct_shm_link_t *link)
{
    if (ucs_list_is_empty(&link->direct.list)) {
        ucs_list_add_tail(&uct_shm_iface_of(link)->copying, &link->direct.list);
    }
}

/* The sender's side. */

void uct_shm_take_help(uct_shm_link_t *link, const uint8_t *data, size_t length)
{
    uct_shm_job_t job;
    unsigned      slot;

    if ((length != UCT_SHM_HELP_SIZE) || (ucs_load_le64(data + 24) == 0) ||
        (ucs_load_le16(data + 40) >= UCT_SHM_NUM_COPIES) ||
        ((ucs_load_le16(data + 42) != 0) && (ucs_load_le64(data + 24) > UCT_SHM_MAX_GATHER))) {
        uct_link_reject_frame(&link->super, UCT_SHM_FRAME_HELP, length);
        return;
    }

    slot = ucs_load_le16(data + 40);
    job  = (uct_shm_job_t){.local      = ucs_load_le64(data),
                           .remote     = ucs_load_le64(data + 8),
                           .length     = ucs_load_le64(data + 16),
                           .piece      = ucs_load_le64(data + 24),
                           .generation = ucs_load_le32(data + 32),
                           .is_fed     = ucs_load_le16(data + 42)};
    uct_link_count(&link->super, UCT_IFACE_STAT_TX_BYTES, job.is_fed ? 0 : job.length);
    uct_shm_access_confirm(link);
    if (link->direct.can_help && (ucs_load_le32(data + 36) == link->super.epoch)) {
        link->direct.helps[slot] = job;
        link->direct.help_slots |= UCS_BIT(slot);
        uct_shm_direct_enlist(link);
    }
}

void uct_shm_revoke(uct_link_t *base)
{
    uct_shm_link_t *link = uct_shm_link(base);

    link->direct.help_slots = 0;
    ucs_store_relaxed(&link->tx.ring->epoch, ++base->epoch);
    ucs_fence_full(); /* before the buffers change; pairs with the one in uct_shm_finish() */
}

/* The receiver works from the oldest get on, so the newest is the one that it leaves alone. */
static unsigned uct_shm_newest_help(const uct_shm_link_t *link)
{
    const uct_shm_job_t *helps  = link->direct.helps;
    unsigned             newest = __builtin_ctz(link->direct.help_slots);

    for (unsigned slots = link->direct.help_slots; slots != 0; slots &= slots - 1) {
        unsigned slot = __builtin_ctz(slots);

        if ((int32_t)(helps[slot].generation - helps[newest].generation) > 0) {
            newest = slot;
        }
    }
    return newest;
}

static void uct_shm_write_piece(uct_shm_link_t *link, unsigned slot, unsigned index)
{
    uct_shm_copy_t *copy  = &link->tx.ring->copies[slot];
    int             error = uct_shm_move_pieces(link, 1, &link->direct.helps[slot], index, 1);

    if (error != 0) {
        ucs_store_relaxed(&copy->help_failed, 1);
        link->direct.can_help = (error == EFAULT); /* that is one buffer's fault */
        ucs_diag("process_vm_writev to %s failed: %s", uct_peer_name(&link->super.peer).text,
                 ucs_sys_strerror(error));
    }
    __atomic_fetch_add(&copy->helped, 1, __ATOMIC_SEQ_CST); /* to uct_shm_is_over() */
    if (link->tx.peer_can_sleep) {
        uct_shm_wake_peer(link);
    }
}

/* A receiver that has stopped reading must not keep the sender from sleeping. */
static void uct_shm_wait_for_room(uct_shm_link_t *link, unsigned slot)
{
    uct_shm_job_t *job = &link->direct.helps[slot];
    ucs_time_t     now = ucs_time_now();

    if (job->last_fed == 0) {
        job->last_fed = now;
    } else if (now - job->last_fed > UCT_SHM_ROOM_PATIENCE) {
        link->direct.help_slots &= ~UCS_BIT(slot);
    }
}

static unsigned uct_shm_help(uct_shm_link_t *link)
{
    while (link->direct.help_slots != 0) {
        unsigned        slot  = uct_shm_newest_help(link);
        uct_shm_job_t  *job   = &link->direct.helps[slot];
        uct_shm_copy_t *copy  = &link->tx.ring->copies[slot];
        uint64_t        claim = ucs_load_relaxed(&copy->claim);
        unsigned        index = uct_shm_back(claim) - 1;

        if (((claim >> 32) != job->generation) || (uct_shm_front(claim) >= uct_shm_back(claim)) ||
            !link->direct.can_help) {
            link->direct.help_slots &= ~UCS_BIT(slot);
            continue;
        }
        if (job->is_fed && !uct_shm_can_feed(link)) {
            uct_shm_wait_for_room(link, slot);
            return 0;
        }
        if (!__atomic_compare_exchange_n(&copy->claim, &claim, claim - 1, 0, __ATOMIC_ACQUIRE,
                                         __ATOMIC_RELAXED)) {
            continue;
        }

        if (job->is_fed) {
            job->last_fed = 0;
            uct_shm_feed(link, slot, (const void *)(uintptr_t)(job->local + index * job->piece),
                         uct_shm_piece_length(job, index));
        } else {
            uct_shm_write_piece(link, slot, index);
        }
        return 1;
    }
    return 0;
}

/* The receiver's side. */

static void uct_shm_invite(uct_shm_link_t *link, const uct_transfer_t *get,
                           const uct_shm_job_t *job)
{
    uint8_t *frame = uct_shm_reserve(&link->super, UCT_SHM_HELP_SIZE);

    if (frame != NULL) {
        ucs_store_le64(frame, job->remote);
        ucs_store_le64(frame + 8, job->local);
        ucs_store_le64(frame + 16, job->length);
        ucs_store_le64(frame + 24, job->piece);
        ucs_store_le32(frame + 32, job->generation);
        ucs_store_le32(frame + 36, get->epoch);
        ucs_store_le16(frame + 40, get->slot);
        ucs_store_le16(frame + 42, job->is_fed);
        uct_shm_commit(&link->super, UCT_SHM_FRAME_HELP, UCT_SHM_HELP_SIZE, UCT_SEND_NOW);
    }
}

/* A lone get is halved. Among several, each side does better to copy whole gets. */
static uint64_t uct_shm_piece_size(const uct_shm_link_t *link, uint64_t length)
{
    uint64_t share =
        ucs_list_is_empty(&link->direct.running) ? ucs_div_round_up(length, 2) : length;
    uint64_t piece = ucs_min(share, (uint64_t)UCT_SHM_MAX_PIECE);

    piece = ucs_max(piece, ucs_div_round_up(length, UCT_SHM_MAX_PIECES));
    return ucs_align_up(piece, 4096);
}

/* Among several gets the sender's core is of more use writing, and no timing would be fair. */
static void uct_shm_consider_feeding(uct_shm_link_t *link, uct_shm_job_t *job)
{
    static const uct_shm_round_t round = {
        .first_trial = 8, .verdict = 8 + UCT_SHM_TRIALS, .end = 96};

    if (!ucs_list_is_empty(&link->direct.running) || !uct_shm_iface_of(link)->shares_copies ||
        (job->length < UCT_SHM_MIN_FED) ||
        (job->length > (uint64_t)UCT_SHM_MAX_PIECES * UCT_SHM_MAX_GATHER)) {
        return;
    }

    job->is_fed = uct_shm_choose(&link->direct.feeding, &round, NULL, &job->trial);
    job->start = job->last_fed = ucs_time_now();
    job->piece                 = job->is_fed ? UCT_SHM_MAX_GATHER : job->piece;
}

static void uct_shm_begin(uct_shm_link_t *link, uct_transfer_t *get)
{
    unsigned        slot = __builtin_ctz(link->direct.free_slots);
    uct_shm_job_t  *job  = &link->direct.gets[slot];
    uct_shm_copy_t *copy = &link->rx.ring->copies[slot];

    *job = (uct_shm_job_t){.local      = (uintptr_t)get->local,
                           .remote     = get->remote,
                           .length     = get->length,
                           .piece      = uct_shm_piece_size(link, get->length),
                           .generation = ++link->direct.generation};
    uct_shm_consider_feeding(link, job);
    ucs_store_relaxed(&copy->helped, 0);
    ucs_store_relaxed(&copy->help_failed, 0);
    ucs_store_release(&copy->claim, ((uint64_t)job->generation << 32) | uct_shm_num_pieces(job));

    get->slot   = slot;
    get->status = UCS_OK;
    link->direct.free_slots &= ~UCS_BIT(slot);
    ucs_list_add_tail(&link->direct.running, &get->list);
    if (uct_shm_iface_of(link)->shares_copies) {
        uct_shm_invite(link, get, job);
    }
}

void uct_shm_rndv_get(uct_link_t *base, uct_transfer_t *get)
{
    uct_shm_link_t *link = uct_shm_link(base);

    uct_shm_access_confirm(link);
    if ((link->direct.free_slots != 0) && ucs_list_is_empty(&link->direct.waiting)) {
        uct_shm_begin(link, get);
    } else {
        get->slot = UCT_SHM_NUM_COPIES;
        ucs_list_add_tail(&link->direct.waiting, &get->list);
    }

    uct_shm_direct_enlist(link);
    uct_link_iface_want_progress(base->iface);
}

/* Claims up to `count` pieces from *first_p on, and returns how many. */
static unsigned uct_shm_claim(uct_shm_copy_t *copy, unsigned count, unsigned *first_p)
{
    uint64_t claim = ucs_load_relaxed(&copy->claim);

    while (uct_shm_front(claim) < uct_shm_back(claim)) {
        unsigned taken = ucs_min(count, uct_shm_back(claim) - uct_shm_front(claim));

        if (__atomic_compare_exchange_n(&copy->claim, &claim, claim + taken * UCT_SHM_FRONT_STEP, 0,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            *first_p = uct_shm_front(claim);
            return taken;
        }
    }
    return 0;
}

static void uct_shm_claim_rest(uct_shm_link_t *link, const uct_transfer_t *get)
{
    unsigned first;

    uct_shm_claim(&link->rx.ring->copies[get->slot], UCT_SHM_MAX_PIECES, &first);
}

/* The sender claims from the back and the ring keeps order, so a piece needs no number. */
void uct_shm_take_piece(uct_shm_link_t *link, const uint8_t *data, size_t length)
{
    unsigned       slot = (length > 0) ? data[length - 1] : UCT_SHM_NUM_COPIES;
    uct_shm_job_t *job  = &link->direct.gets[slot % UCT_SHM_NUM_COPIES];
    unsigned       index;

    if ((slot >= UCT_SHM_NUM_COPIES) || (link->direct.free_slots & UCS_BIT(slot)) || !job->is_fed ||
        (job->num_fed == uct_shm_num_pieces(job)) ||
        (length - 1 != uct_shm_piece_length(job, uct_shm_num_pieces(job) - 1 - job->num_fed))) {
        uct_link_reject_frame(&link->super, UCT_SHM_FRAME_PIECE, length);
        return;
    }

    index = uct_shm_num_pieces(job) - ++job->num_fed;
    ucs_copy((void *)(uintptr_t)(job->local + index * job->piece), data, length - 1);
    job->last_fed = ucs_time_now();
}

/* Whether every piece is claimed, and the sender has finished those that it took. */
static int uct_shm_is_over(const uct_shm_link_t *link, unsigned slot)
{
    const uct_shm_copy_t *copy  = &link->rx.ring->copies[slot];
    uint64_t              claim = ucs_load_relaxed(&copy->claim);

    return (uct_shm_front(claim) >= uct_shm_back(claim)) &&
           (ucs_load_acquire(&copy->helped) + link->direct.gets[slot].num_fed +
                uct_shm_back(claim) ==
            uct_shm_num_pieces(&link->direct.gets[slot]));
}

/* Returns whether it had any to read. */
static int uct_shm_read_pieces(uct_shm_link_t *link, uct_transfer_t *get)
{
    const uct_shm_job_t *job = &link->direct.gets[get->slot];
    unsigned             first, count;
    int                  error;

    if (job->is_fed && (get->list.next == &link->direct.running) &&
        (ucs_time_now() - job->last_fed < UCT_SHM_FEED_PATIENCE)) {
        return 0;
    }

    count = uct_shm_claim(&link->rx.ring->copies[get->slot],
                          job->is_fed ? (UCT_SHM_MAX_PIECE / UCT_SHM_MAX_GATHER) : 1, &first);
    error = (count > 0) ? uct_shm_move_pieces(link, 0, job, first, count) : 0;
    if (error != 0) {
        get->status = UCS_ERR_IO_ERROR;
        uct_shm_claim_rest(link, get);
        if ((error != EFAULT) && (link->super.flags & UCT_LINK_CAN_RNDV_GET)) {
            uct_shm_give_up_direct(link, "process_vm_readv failed", error);
        }
    }
    return count > 0;
}

static void uct_shm_finish(uct_shm_link_t *link, uct_transfer_t *get)
{
    uct_shm_ring_t      *ring = link->rx.ring;
    const uct_shm_job_t *job  = &link->direct.gets[get->slot];

    if (job->trial != 0) {
        uct_shm_record_trial(&link->direct.feeding.costs, job->trial, job->start, job->length);
    }

    ucs_fence_full(); /* the epoch is read after the data; see uct_shm_revoke() */
    if (ucs_load_relaxed(&ring->copies[get->slot].help_failed) ||
        (ucs_load_relaxed(&ring->epoch) != get->epoch)) {
        get->status = UCS_ERR_IO_ERROR;
    }
    if (get->status == UCS_OK) {
        uct_link_count(&link->super, UCT_IFACE_STAT_RX_BYTES,
                       job->length - ucs_min(job->length, job->num_fed * job->piece));
    }

    ucs_list_del(&get->list);
    link->direct.free_slots |= UCS_BIT(get->slot);
    link->direct.stalled_since = 0;
    if (!ucs_list_is_empty(&link->direct.waiting)) {
        uct_shm_begin(link, ucs_list_extract_head(&link->direct.waiting, uct_transfer_t, list));
    }
    get->done(get, get->status);
}

/* Finishes the gets that are over, and makes at most one read. */
static unsigned uct_shm_advance(uct_shm_link_t *link)
{
    unsigned        count = 0;
    uct_transfer_t *get, *next;

    ucs_list_for_each_safe (get, next, &link->direct.running, list) {
        if (uct_shm_is_over(link, get->slot)) {
            uct_shm_finish(link, get);
            ++count;
            if (link->super.state != UCT_LINK_OPEN) {
                return count;
            }
        }
    }

    ucs_list_for_each (get, &link->direct.running, list) {
        if (uct_shm_read_pieces(link, get)) {
            if (uct_shm_is_over(link, get->slot)) {
                uct_shm_finish(link, get);
            }
            return count + 1;
        }
    }
    return count;
}

unsigned uct_shm_direct_progress(uct_shm_iface_t *iface)
{
    uct_shm_link_t *link  = ucs_list_head(&iface->copying, uct_shm_link_t, direct.list);
    unsigned        count = 0;

    if (link->super.state == UCT_LINK_OPEN) {
        count = uct_shm_advance(link);
    }
    if ((count == 0) && (link->super.state == UCT_LINK_OPEN)) {
        count = uct_shm_help(link);
    }
    if (link->direct.is_watched && (link->super.state == UCT_LINK_OPEN)) {
        count += link->super.handlers->watched(&link->super);
    }

    /* To the back of the line, or out of it. */
    ucs_list_del_init(&link->direct.list);
    if ((link->super.state == UCT_LINK_OPEN) &&
        (!ucs_list_is_empty(&link->direct.running) || (link->direct.help_slots != 0) ||
         link->direct.is_watched)) {
        uct_shm_direct_enlist(link);
    }
    return count;
}

int uct_shm_direct_is_stalled(uct_shm_link_t *link)
{
    const uct_transfer_t *get;

    if ((link->direct.help_slots != 0) || link->direct.is_watched) {
        return 0;
    }
    ucs_list_for_each (get, &link->direct.running, list) {
        uint64_t claim = ucs_load_relaxed(&link->rx.ring->copies[get->slot].claim);

        if ((uct_shm_front(claim) < uct_shm_back(claim)) || uct_shm_is_over(link, get->slot)) {
            return 0;
        }
    }

    if (link->direct.stalled_since == 0) {
        link->direct.stalled_since = ucs_time_now();
    }
    return ucs_time_now() - link->direct.stalled_since > UCT_SHM_PIECE_PATIENCE;
}

/* Closing. */

static void uct_shm_claim_all(uct_shm_link_t *link)
{
    const uct_transfer_t *get;

    ucs_list_for_each (get, &link->direct.running, list) {
        uct_shm_claim_rest(link, get);
    }
}

/* For a get whose pieces are all claimed. Those that are fed are copied by this side. */
static int uct_shm_peer_may_write(const uct_shm_link_t *link, const uct_transfer_t *get)
{
    return !link->direct.gets[get->slot].is_fed && !uct_shm_is_over(link, get->slot) &&
           !ucs_load_relaxed(&link->has_hung_up);
}

ucs_status_t uct_shm_cancel_get(uct_link_t *base, uct_transfer_t *get)
{
    uct_shm_link_t *link = uct_shm_link(base);

    /* The pieces of every get are claimed, or the sender could go on to hold up another get. */
    uct_shm_claim_all(link);
    ucs_list_del(&get->list);
    if ((get->slot == UCT_SHM_NUM_COPIES) || !uct_shm_peer_may_write(link, get)) {
        return UCS_OK;
    }

    ucs_list_add_tail(&link->cancelled.gets, &get->list);
    return UCS_INPROGRESS;
}

static int uct_shm_cancelled_are_free(const uct_shm_link_t *link)
{
    const uct_transfer_t *get;

    ucs_list_for_each (get, &link->cancelled.gets, list) {
        if (uct_shm_peer_may_write(link, get)) {
            return 0;
        }
    }
    return 1;
}

/* A closed link hears no wake-ups, so the service thread looks for the piece. */
static void uct_shm_look_at_cancelled(ucs_async_timer_t *timer)
{
    uct_shm_link_t *link = ucs_container_of(timer, uct_shm_link_t, cancelled.timer);

    if (uct_shm_cancelled_are_free(link)) {
        uct_worker_post(link->super.iface->worker, &link->end_task);
    } else {
        link->cancelled.delay = ucs_min(2 * link->cancelled.delay, UCT_SHM_CANCEL_MAX_DELAY);
        ucs_async_timer_start(timer, link->cancelled.delay);
    }
}

void uct_shm_complete_cancelled(uct_shm_link_t *link)
{
    if (!uct_shm_cancelled_are_free(link)) {
        return;
    }

    ucs_async_timer_stop(&link->cancelled.timer);
    while (!ucs_list_is_empty(&link->cancelled.gets)) {
        uct_transfer_t *get = ucs_list_extract_head(&link->cancelled.gets, uct_transfer_t, list);

        get->done(get, UCS_ERR_CANCELED);
    }
}

void uct_shm_direct_init(uct_shm_link_t *link)
{
    link->direct.free_slots = UCS_MASK(UCT_SHM_NUM_COPIES);
    ucs_list_head_init(&link->direct.running);
    ucs_list_head_init(&link->direct.waiting);
    ucs_list_head_init(&link->direct.list);
    ucs_list_head_init(&link->cancelled.gets);
    ucs_async_timer_init(&link->cancelled.timer, link->super.iface->worker->async,
                         uct_shm_look_at_cancelled);
}

/* Afterwards neither process starts on a piece. */
void uct_shm_direct_stop(uct_shm_link_t *link)
{
    uct_shm_revoke(&link->super);
    uct_shm_claim_all(link);
    ucs_list_head_init(&link->direct.running);
    ucs_list_head_init(&link->direct.waiting);
    ucs_list_del_init(&link->direct.list);

    if (!ucs_list_is_empty(&link->cancelled.gets)) {
        link->cancelled.delay = UCT_SHM_CANCEL_MIN_DELAY;
        ucs_async_timer_start(&link->cancelled.timer, link->cancelled.delay);
    }
}
