/* What a TCP link that resumes does while all is well: it keeps what it has written until the peer
 * reports having read it, and it makes such reports itself.
 *
 * Short frames lie in the link's buffer already, and are copied out many at a time. A long payload
 * that was borrowed stays where it is, and its frame has not left until the report comes. If that
 * takes about as long as a copy would, it is copied after all, so no send waits for a busy peer. */
#include "tcp.h"

#include <ucs/sys/math.h>

#include <linux/sockios.h>
#include <sys/ioctl.h>

enum {
    UCT_TCP_REPORT_SIZE = UCT_FRAMING_HEADER_SIZE + UCT_REPLAY_POSITION_SIZE,

    /* So much is reported at once; within a payload, only the second. Less waits for the timer. */
    UCT_TCP_REPORT_BYTES     = 128 * 1024,
    UCT_TCP_MAX_REPORT_BYTES = 1024 * 1024,

    UCT_TCP_MIN_REPORT_BYTES = 32 * 1024, /* is reported if a payload is being written anyway */

    UCT_TCP_UNREAD_BYTES =
        4 * 1024 * 1024, /* are written before progress has to look for a report */

    UCT_TCP_LENT_BYTES_PER_NSEC = 2
};

#define UCT_TCP_MIN_LENT_TIME (20 * UCS_NSEC_PER_USEC)
#define UCT_TCP_STALL_TIME    (50 * UCS_NSEC_PER_MSEC)

/* Keeping. */

static void uct_tcp_extend_loan(uct_tcp_link_t *link)
{
    link->kept.lent_until = ucs_time_now() + UCT_TCP_MIN_LENT_TIME +
                            link->kept.replay.lent / UCT_TCP_LENT_BYTES_PER_NSEC;
}

/* A report that reaches a process which has ended draws a reset, and that destroys what its kernel
 * had yet to send. So a loan lasts while the kernel is still sending, lest a program that calls
 * _exit() after a long send lose it. */
static int uct_tcp_loan_is_over(uct_tcp_link_t *link)
{
    const ucs_time_t now    = ucs_time_now();
    int              unsent = 0;

    if (now < link->kept.lent_until) {
        return 0;
    }

    ioctl(link->tx.fd, SIOCOUTQNSD, &unsent);
    if (link->tx.written - unsent != link->kept.sent) {
        link->kept.sent    = link->tx.written - unsent;
        link->kept.sent_at = now;
    }
    link->kept.lent_until = now + UCT_TCP_MIN_LENT_TIME;
    return (unsent == 0) || (now >= link->kept.sent_at + UCT_TCP_STALL_TIME);
}

/* A loan is worth starting only for as much as the peer reports at once. */
static int uct_tcp_should_lend(const uct_tcp_link_t *link)
{
    size_t length = 0;

    for (unsigned i = 0; i < link->tx.num_borrowed; ++i) {
        const uct_tcp_borrowed_t *part = &link->tx.borrowed[i];

        length += part->may_stay ? (part->end - part->start) : 0;
    }
    return !link->is_stopped && (length > 0) &&
           ((length >= UCT_TCP_REPORT_BYTES) || (link->kept.replay.lent > 0));
}

static void uct_tcp_keep_written(uct_tcp_link_t *link)
{
    uct_replay_t *replay      = &link->kept.replay;
    const int     should_lend = uct_tcp_should_lend(link);
    size_t        start       = link->tx.head - (link->tx.written - replay->end);

    for (unsigned i = 0;
         (i < link->tx.num_borrowed) && (link->tx.borrowed[i].start < link->tx.head); ++i) {
        const uct_tcp_borrowed_t *part = &link->tx.borrowed[i];
        const size_t              end  = ucs_min((size_t)part->end, link->tx.head);

        uct_replay_keep(replay, link->tx.buffer + start, part->start - start, 0);
        uct_replay_keep(replay, part->data, end - part->start, should_lend && part->may_stay);
        start = end;
    }

    uct_replay_keep(replay, link->tx.buffer + start, link->tx.head - start, 0);
    if (should_lend) {
        uct_tcp_extend_loan(link);
    }
}

uct_tcp_outcome_t uct_tcp_keep(uct_tcp_link_t *link)
{
    uct_replay_t *replay = &link->kept.replay;
    int           is_full;

    if (replay->end < link->tx.written) {
        uct_tcp_keep_written(link);
    }

    is_full = (uct_replay_size(replay) >= link->kept.limit);
    if (link->tx.head == link->tx.tail) {
        link->tx.head = link->tx.tail = link->tx.num_borrowed = 0;
        if ((replay->lent > 0) && (is_full || uct_tcp_loan_is_over(link))) {
            uct_replay_give_back(replay);
        }
    }

    link->tx.max_tail = is_full ? 0 : UCT_TCP_MAX_BURST;
    link->tx.keep_at =
        (is_full || (replay->lent > 0) || (link->tx.num_borrowed > 0)) ? 0 : UCT_TCP_KEEP_BATCH;
    return is_full ? UCT_TCP_FULL : (replay->lent > 0) ? UCT_TCP_LENT : UCT_TCP_WRITTEN;
}

/* A fast peer never lets the socket fill. Its reports would then go unread until the limit was
 * reached, and all that is kept would be copied. */
int uct_tcp_should_read_first(uct_tcp_link_t *link)
{
    if (link->tx.written <
        ucs_max(link->kept.replay.start, link->kept.paused_at) + UCT_TCP_UNREAD_BYTES) {
        return 0;
    }

    link->kept.paused_at = link->tx.written;
    return 1;
}

int uct_tcp_confirm(uct_tcp_link_t *link, uint64_t position)
{
    if (link->kept.replay.end < link->tx.written) {
        uct_tcp_keep_written(link);
    }
    if (!uct_replay_confirm(&link->kept.replay, position)) {
        return 0;
    }

    if (link->kept.replay.lent > 0) {
        uct_tcp_extend_loan(link);
    }
    link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_WATCH); /* to free what is spare */
    return 1;
}

void uct_tcp_let_lender_sleep(uct_tcp_link_t *link)
{
    uct_tcp_lock(link);
    if (uct_replay_first_lent(&link->kept.replay) == link->departed) {
        link->kept.is_asleep = 1;
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH);
        ucs_list_del_init(&link->dirty);
    }
    uct_tcp_leave(link);
}

void uct_tcp_wake_lender(uct_tcp_link_t *link)
{
    int was_asleep;

    uct_tcp_lock(link);
    was_asleep           = link->kept.is_asleep;
    link->kept.is_asleep = 0;
    uct_tcp_unlock(link);

    if (was_asleep && ucs_list_is_empty(&link->dirty)) {
        ucs_list_add_tail(&uct_tcp_iface_of(link)->dirty, &link->dirty);
        uct_link_iface_note_busy(link->super.iface);
    }
}

/* Reporting. */

/* A report needs no room, or two full links would wait for each other. So that reports cannot fill
 * the buffer either, one that is still held is brought up to date. */
static void uct_tcp_hold_report(uct_tcp_link_t *link, uint64_t position)
{
    if (link->kept.report_end < link->tx.written + UCT_REPLAY_POSITION_SIZE) {
        uct_tcp_hold_header(link, UCT_FRAMING_REPORT, UCT_REPLAY_POSITION_SIZE);
        link->tx.tail += UCT_REPLAY_POSITION_SIZE;
        link->kept.report_end = uct_tcp_tell_taken(link);
    }

    ucs_store_le64(link->tx.buffer + link->tx.head + (link->kept.report_end - link->tx.written) -
                       UCT_REPLAY_POSITION_SIZE,
                   position);
    link->kept.reported = position;
}

static void uct_tcp_send_report(uct_tcp_link_t *link, uint64_t position)
{
    uct_tcp_hold_report(link, position);
    if (uct_tcp_write_held(link) == UCT_TCP_STUCK) {
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH);
    }
}

void uct_tcp_add_report(uct_tcp_link_t *link)
{
    const uint64_t position = link->received.position;

    if ((position >= link->kept.reported + UCT_TCP_MIN_REPORT_BYTES) &&
        (link->drain.deadline == 0)) {
        uct_tcp_hold_report(link, position);
    }
}

void uct_tcp_report(uct_tcp_link_t *link)
{
    const uint64_t position = link->received.position;
    const uint64_t batch =
        (link->rx.bulk_left > 0) ? UCT_TCP_MAX_REPORT_BYTES : UCT_TCP_REPORT_BYTES;

    /* A handler may have closed the link, which no timer may list after that. */
    if (link->super.state != UCT_LINK_OPEN) {
        return;
    }

    uct_tcp_lock(link);
    if ((position >= link->kept.reported + batch) && (link->drain.deadline == 0)) {
        uct_tcp_send_report(link, position);
    }
    ucs_store_relaxed(&link->report_at, link->kept.reported + UCT_TCP_REPORT_BYTES);
    link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_WATCH);
    uct_tcp_leave(link);
}

int uct_tcp_report_late(uct_tcp_link_t *link)
{
    const uint64_t position = ucs_load_relaxed(&link->received.position);

    /* A lone report is not reported in turn, or that would never end. */
    if (position > link->kept.reported + UCT_TCP_REPORT_SIZE) {
        uct_tcp_send_report(link, position);
        return 1;
    }

    /* The owner's next read starts the timer again. One more tick finds a read that has raced. */
    return __atomic_exchange_n(&link->report_at, 0, __ATOMIC_RELAXED) != 0;
}
