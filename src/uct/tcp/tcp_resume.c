/* TCP's part of resumption (link/resume.h): it notices that a connection has broken or fallen
 * silent, and moves the link to a new socket.
 *
 * The sending side moves at once, on whichever thread ran the handshake. The owner goes on reading
 * the old socket, which is shut down, and moves when it reaches the end. */
#include "tcp.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>

/* A stall this soon after a connection was made may be the path's way with large packets. What is
 * learnt from it holds for new connections during the second time. */
#define UCT_TCP_YOUNG       (3 * UCS_NSEC_PER_SEC)
#define UCT_TCP_NARROW_TIME (60 * UCS_NSEC_PER_SEC)

enum {
    UCT_TCP_SILENT_MSEC = 200, /* the kernel's least timeout */
    UCT_TCP_ANSWER_MSEC = 50,

    UCT_TCP_CRAWL_REPEATS = 4, /* at least, and for one segment in so many: */
    UCT_TCP_CRAWL_RATIO   = 16,
    UCT_TCP_FIRST_SINGLY  = 3, /* of the narrowings */

    /* In the kernel's tcp_info, since Linux 5.4, beyond the part that glibc declares. */
    UCT_TCP_INFO_SEND_WINDOW = 228
};

typedef union {
    struct tcp_info known;
    uint32_t        words[UCT_TCP_INFO_SEND_WINDOW / sizeof(uint32_t) + 1];
} uct_tcp_info_t;

/* Noticing. */

static uct_trouble_t uct_tcp_trouble_of(int error)
{
    switch (error) {
    case EPIPE:
        return UCT_TROUBLE_HUNG_UP;
    case ECONNRESET:
        return UCT_TROUBLE_RESET;
    case ETIMEDOUT:
    case EHOSTUNREACH:
    case ENETUNREACH:
        return UCT_TROUBLE_TIMED_OUT;
    default:
        return UCT_TROUBLE_BROKEN;
    }
}

/* A peer that does not read closes its window, and then answers only now and then. With the window
 * open, one repeat that brings no answer is enough; or three that bring no progress. */
static int uct_tcp_is_silent(int fd, const uct_tcp_info_t *info, int is_window_open)
{
    const struct tcp_info *known = &info->known;

    if (!is_window_open) {
        return uct_tcp_socket_is_unanswered(fd, 2e-3 * UCT_TCP_SILENT_MSEC);
    }
    return (known->tcpi_retransmits >= 3) ||
           ((known->tcpi_retransmits + known->tcpi_probes > 0) &&
            (known->tcpi_last_ack_recv >= UCT_TCP_SILENT_MSEC) &&
            (known->tcpi_last_data_sent >= UCT_TCP_ANSWER_MSEC + 2 * known->tcpi_rtt / 1000));
}

/* A smaller segment binds both ends, and costs little. If that does not help, something may drop
 * the runs of segments that the kernel passes on as one, so each is then written by itself. */
static const struct {
    unsigned segment;
    int      writes_singly;
} uct_tcp_narrowings[] = {{0, 0}, {1400, 0}, {1200, 0}, {1200, 1}, {536, 1}};

static unsigned uct_tcp_narrowing(const uct_tcp_link_t *link)
{
    return (ucs_time_now() < link->kept.narrowed_at + UCT_TCP_NARROW_TIME) ? link->kept.narrowing
                                                                           : 0;
}

/* A new connection that has passed its handshake, but not one full segment, is on a path that drops
 * large packets with no word. */
static void uct_tcp_consider_narrowing(uct_tcp_link_t *link, unsigned segment)
{
    const unsigned   last = ucs_static_array_size(uct_tcp_narrowings) - 1;
    const ucs_time_t now  = ucs_time_now();

    if ((link->kept.since != 0) && (now < link->kept.since + UCT_TCP_YOUNG) &&
        (uct_tcp_tell_acknowledged(link) < link->kept.first + segment) &&
        (uct_tcp_socket_unacked(link->tx.fd) > uct_tcp_narrowings[last].segment)) {
        link->kept.narrowing   = ucs_min(uct_tcp_narrowing(link) + 1, last);
        link->kept.narrowed_at = now;
    }
}

/* A connection that either end has narrowed, and whose segments still get through only when they
 * are repeated one by one. */
static int uct_tcp_is_crawling(const uct_tcp_link_t *link, const struct tcp_info *info)
{
    return (link->kept.since != 0) && (link->kept.max_write == 0) &&
           ((uct_tcp_narrowing(link) > 0) || (info->tcpi_snd_mss < info->tcpi_advmss)) &&
           (info->tcpi_snd_mss <= uct_tcp_narrowings[1].segment) &&
           (info->tcpi_total_retrans >= UCT_TCP_CRAWL_REPEATS) &&
           ((uint64_t)UCT_TCP_CRAWL_RATIO * info->tcpi_total_retrans * info->tcpi_snd_mss >
            uct_tcp_tell_acknowledged(link) - link->kept.first);
}

int uct_tcp_prepare_claim(uct_link_t *link, int fd)
{
    uct_link_t    *claimed = uct_resume_claimed(link);
    const unsigned step    = (claimed != NULL) ? uct_tcp_narrowing(uct_tcp_link(claimed)) : 0;

    if ((fd >= 0) && (step > 0)) {
        ucs_socket_set(fd, IPPROTO_TCP, TCP_MAXSEG, uct_tcp_narrowings[step].segment);
    }
    return fd;
}

static void uct_tcp_check_silence(uct_tcp_link_t *link)
{
    uct_tcp_info_t info = {0};
    socklen_t      size = sizeof(info);
    int            is_window_open;

    getsockopt(link->tx.fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    is_window_open = (info.words[UCT_TCP_INFO_SEND_WINDOW / sizeof(uint32_t)] > 0);

    if (link->kept.silent_at == 0) {
        if (uct_tcp_is_silent(link->tx.fd, &info, is_window_open)) {
            link->kept.silent_at = ucs_time_now();
            uct_tcp_consider_narrowing(link, info.known.tcpi_snd_mss);
            uct_resume_report(&link->super, UCT_TROUBLE_SILENT);
        } else if (uct_tcp_is_crawling(link, &info.known)) {
            link->kept.silent_at = link->kept.narrowed_at = ucs_time_now();
            link->kept.narrowing                          = UCT_TCP_FIRST_SINGLY;
            uct_resume_report(&link->super, UCT_TROUBLE_SILENT);
        }
    } else if ((info.known.tcpi_state != TCP_CLOSE) &&
               ((info.known.tcpi_retransmits + info.known.tcpi_probes == 0) ||
                (!is_window_open && (info.known.tcpi_last_ack_recv * UCS_NSEC_PER_MSEC <
                                     ucs_time_now() - link->kept.silent_at)))) {
        link->kept.silent_at = 0;
        uct_resume_report(&link->super, UCT_TROUBLE_NONE);
    }
}

int uct_tcp_check_connection(uct_tcp_link_t *link)
{
    if (link->tx.error == EFAULT) {
        uct_resume_end(&link->super);
    } else if (link->tx.error != 0) {
        uct_resume_report(&link->super, uct_tcp_trouble_of(link->tx.error));
    } else if (uct_resume_is_on(&link->super)) {
        uct_tcp_check_silence(link);
    }
    return uct_resume_is_on(&link->super);
}

/* A FIN leaves the connection half open, and means that the peer has left or died. */
int uct_tcp_may_resume(uct_tcp_link_t *link)
{
    ucs_async_context_t *async = link->super.iface->worker->async;
    struct pollfd        end   = {.events = POLLRDHUP};
    int                  may_resume;

    ucs_async_lock(async);
    uct_tcp_lock(link);
    end.fd     = link->tx.fd;
    may_resume = uct_resume_is_on(&link->super) &&
                 ((link->tx.error != 0) ? (link->tx.error != EPIPE)
                                        : ((poll(&end, 1, 0) <= 0) || (end.revents != POLLRDHUP)));
    uct_tcp_unlock(link);
    ucs_async_unlock(async);
    return may_resume;
}

/* The kernel tells of an error once. If a write has had it, that is in tx.error; if a read has, the
 * owner is about to act on it. */
static void uct_tcp_on_socket_error(ucs_async_watch_t *watch, uint32_t events)
{
    uct_tcp_link_t *link  = ucs_container_of(watch, uct_tcp_link_t, super.handshake.watch);
    int             error = 0;
    socklen_t       size  = sizeof(error);

    if (!uct_tcp_try_lock(link)) {
        sched_yield();
        ucs_async_watch_start(watch, watch->fd, EPOLLERR | EPOLLONESHOT);
        return;
    }

    getsockopt(link->tx.fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if ((error != 0) && (link->tx.error == 0)) {
        uct_tcp_break(link, error);
    }
    uct_tcp_check_connection(link);
    uct_tcp_unlock(link);
}

/* The peer may be unable to dial, so a reset must be noticed although the owner makes no call. The
 * handshake's watch is free by now, and stops when the link is closed. */
static void uct_tcp_watch_for_errors(uct_tcp_link_t *link)
{
    ucs_async_watch_t *watch = &link->super.handshake.watch;

    ucs_async_watch_init(watch, link->super.iface->worker->async, uct_tcp_on_socket_error);
    ucs_async_watch_start(watch, link->tx.fd, EPOLLERR | EPOLLONESHOT);
}

/* Moving. */

static void uct_tcp_abort(int *fd_p)
{
    uct_tcp_socket_set_abortive(*fd_p);
    ucs_fd_close(fd_p);
}

void uct_tcp_leave_old_socket(uct_tcp_link_t *link)
{
    if (link->super.fd != link->tx.fd) {
        uct_tcp_abort(&link->super.fd);
        link->super.fd = link->tx.fd;
        uct_replay_rx_restart(&link->received);
    }
}

int uct_tcp_outlive_socket(uct_tcp_link_t *link, int error)
{
    ucs_async_context_t *async = link->super.iface->worker->async;
    int                  has_moved, goes_on;

    uct_tcp_set_cut(link, 1);
    ucs_async_lock(async);
    uct_tcp_lock(link);
    has_moved = (link->super.fd != link->tx.fd);
    if (has_moved) {
        uct_tcp_leave_old_socket(link);
    } else if ((link->tx.error == 0) || (link->tx.error == EPIPE)) {
        uct_tcp_break(link,
                      error ?: EPIPE); /* a write gets EPIPE too once a read has had the error */
    }
    goes_on = has_moved || uct_tcp_check_connection(link);
    uct_tcp_unlock(link);
    ucs_async_unlock(async);

    /* The link is blocked until what was kept has been written again. */
    if (has_moved) {
        link->is_cut = link->awaits_peer = 0;
        uct_tcp_set_blocked(link, 1);
    }
    return goes_on;
}

/* The table. */

static int uct_tcp_locate(uct_link_t *link, struct sockaddr_storage *local,
                          struct sockaddr_storage *remote)
{
    const uct_tcp_iface_t *iface      = uct_tcp_iface_of(uct_tcp_link(link));
    socklen_t              local_size = sizeof(*local), remote_size = sizeof(*remote);

    return (iface->config.resume_limit > 0) &&
           (getsockname(link->fd, (struct sockaddr *)local, &local_size) == 0) &&
           (local->ss_family != AF_UNIX) &&
           (getpeername(link->fd, (struct sockaddr *)remote, &remote_size) == 0);
}

static uint64_t uct_tcp_tell_received(uct_link_t *link)
{
    return ucs_load_relaxed(&uct_tcp_link(link)->received.position);
}

static void uct_tcp_begin(uct_link_t *base)
{
    uct_tcp_link_t *link = uct_tcp_link(base);

    link->tx.fd      = base->fd;
    link->tx.keeps   = 1;
    link->tx.keep_at = UCT_TCP_KEEP_BATCH;
    link->kept.limit =
        ucs_max(uct_tcp_iface_of(link)->config.resume_limit, (size_t)UCT_TCP_MIN_KEPT);
    link->report_at = 0;
    uct_tcp_watch_for_errors(link);
}

static void uct_tcp_warn_if_narrowed(uct_tcp_link_t *link)
{
    if ((uct_tcp_narrowing(link) > 0) && !link->kept.has_warned) {
        link->kept.has_warned = 1;
        ucs_warn("large packets vanish on the way to %s, so its tcp connection now uses smaller "
                 "ones; give every device on that path the same MTU, or let ICMP through",
                 uct_peer_name(&link->super.peer).text);
    }
}

/* Under the link's lock. */
static void uct_tcp_adopt_socket(uct_tcp_link_t *link, uct_link_t *claim)
{
    const struct linger as_usual = {0};
    const unsigned      step     = uct_tcp_narrowing(link);
    const int           is_read  = link->is_started && !link->is_stopped;

    if (link->is_started && (link->tx.fd != link->super.fd)) {
        uct_tcp_abort(&link->tx.fd);
    }
    link->tx.fd = claim->fd;
    claim->fd   = -1;
    setsockopt(link->tx.fd, SOL_SOCKET, SO_LINGER, &as_usual, sizeof(as_usual));
    if (link->tx.max_unsent != 0) {
        ucs_socket_set(link->tx.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, link->tx.max_unsent);
    }

    if (is_read) {
        uct_tcp_socket_set_abortive(link->super.fd);
        shutdown(link->super.fd, SHUT_RD);
    } else {
        uct_tcp_leave_old_socket(link);
    }

    link->tx.error = link->tx.has_shut_down = 0;
    link->tx.is_halted                      = 1;
    link->kept.first                        = link->kept.replay.next;
    link->kept.max_write =
        uct_tcp_narrowings[step].writes_singly ? uct_tcp_narrowings[step].segment : 0;
    link->kept.since     = ucs_time_now();
    link->kept.silent_at = 0;
}

static int uct_tcp_take_over(uct_link_t *base, uct_link_t *claim, uint64_t position)
{
    uct_tcp_link_t *link = uct_tcp_link(base);
    uint8_t         start[UCT_REPLAY_POSITION_SIZE];

    uct_tcp_lock(link);
    if (!uct_tcp_confirm(link, position) || !uct_replay_rewind(&link->kept.replay, start)) {
        uct_tcp_unlock(link);
        return 0;
    }

    ucs_async_watch_stop(&base->handshake.watch);
    uct_tcp_adopt_socket(link, claim);

    /* The socket is new, so it has room unless it has failed. */
    if (send(link->tx.fd, start, sizeof(start), MSG_DONTWAIT | MSG_NOSIGNAL) != sizeof(start)) {
        uct_tcp_break(link, ECONNABORTED);
    }
    if (link->is_started) {
        uct_tcp_write_held(link);
        link->tx.wanted |= UCS_BIT(UCT_TCP_TIMER_FLUSH) | UCS_BIT(UCT_TCP_TIMER_WATCH);
        uct_tcp_leave(link);
    } else {
        uct_tcp_unlock(link);
    }

    if ((base->handshake.state == UCT_HANDSHAKE_CHOSEN) && !link->is_stopped) {
        uct_tcp_watch_for_errors(link);
    }
    uct_tcp_warn_if_narrowed(link);
    return 1;
}

static void uct_tcp_give_up(uct_link_t *base, int error)
{
    uct_tcp_link_t *link = uct_tcp_link(base);
    uint64_t        acknowledged;

    uct_tcp_lock(link);
    acknowledged = uct_tcp_tell_acknowledged(link);
    if ((error == ETIMEDOUT) && (acknowledged < link->drain.owed)) {
        uct_drain_warn_silent(&link->drain.terms, uct_peer_name(&base->peer).text,
                              link->drain.owed - acknowledged);
    }
    uct_tcp_break(link, ((error == ECONNRESET) && (link->tx.error == EPIPE)) ? EPIPE : error);
    uct_tcp_unlock(link);
}

/* Reading the old socket's end once more leads to the new one, or to the link's end. */
static void uct_tcp_follow(uct_link_t *link)
{
    uct_tcp_wake_lender(uct_tcp_link(link));
    if (uct_tcp_link(link)->is_cut) {
        uct_tcp_set_cut(uct_tcp_link(link), 0);
        uct_link_iface_note_busy(link->iface);
    }
}

static int uct_tcp_on_report(uct_link_t *base, uint64_t position)
{
    uct_tcp_link_t *link = uct_tcp_link(base);
    int             is_sound;

    uct_tcp_lock(link);
    is_sound = uct_tcp_confirm(link, position);
    uct_tcp_leave(link);

    uct_tcp_wake_lender(link);
    if (link->awaits_peer) {
        link->awaits_peer = 0;
        uct_tcp_set_blocked(link, 1);
    }
    return is_sound;
}

const uct_resume_ops_t uct_tcp_resume_ops = {.locate        = uct_tcp_locate,
                                             .tell_received = uct_tcp_tell_received,
                                             .begin         = uct_tcp_begin,
                                             .take_over     = uct_tcp_take_over,
                                             .give_up       = uct_tcp_give_up,
                                             .follow        = uct_tcp_follow,
                                             .confirm       = uct_tcp_on_report,
                                             .loses_verdict = 1};
