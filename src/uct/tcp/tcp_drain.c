/* Sees a TCP link's last bytes to the peer's host: for a close, after the link has stopped, after
 * its interface has gone, and as the process exits.
 *
 * A socket that is closed with unread input, or that gets input afterwards, resets its connection.
 * That destroys what the kernel has yet to deliver. So a draining link discards its input, which
 * also frees a peer that is draining toward it, and stays open until it is acknowledged. */
#include "tcp.h"

#include <ucs/sys/math.h>

#include <errno.h>
#include <math.h>

void uct_tcp_drain_init(uct_tcp_link_t *link)
{
    const uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    link->drain.is_local        = uct_link_is_local(&link->super);
    link->drain.silence_timeout = iface->config.silence_timeout;
    link->drain.terms =
        (uct_drain_terms_t){"tcp", "UCX_TCP_DRAIN_TIMEOUT", "bytes", iface->config.drain_timeout};
}

static int uct_tcp_may_wait(uct_tcp_link_t *link, ucs_time_t deadline, size_t left)
{
    return uct_drain_may_wait(&link->drain.terms, deadline, uct_peer_name(&link->super.peer).text,
                              left, &link->drain.has_warned);
}

ucs_status_t uct_tcp_check_delivery(uct_link_t *base, uct_delivery_mark_t *mark)
{
    uct_tcp_link_t *link   = uct_tcp_link(base);
    ucs_status_t    status = UCS_OK;
    uint64_t        acknowledged;

    /* The caller may be the one who has to read, and the bytes last as long as their reader. */
    if (link->drain.is_local && isinf(link->drain.terms.timeout)) {
        return UCS_OK;
    }

    uct_tcp_lock(link);
    if (mark->deadline == 0) {
        *mark = (uct_delivery_mark_t){ucs_min(link->tx.written, base->held_until),
                                      uct_drain_deadline(&link->drain.terms)};
    }

    acknowledged = uct_tcp_tell_acknowledged(link);
    if (acknowledged < mark->position) {
        status = uct_tcp_may_wait(link, mark->deadline, mark->position - acknowledged)
                     ? UCS_INPROGRESS
                     : UCS_ERR_TIMED_OUT;
    }
    uct_tcp_unlock(link);
    return status;
}

void uct_tcp_drain_start(uct_tcp_link_t *link, uint64_t owed)
{
    if (link->drain.deadline == 0) {
        link->drain.deadline = uct_drain_deadline(&link->drain.terms);
        link->drain.owed     = owed;
    }
}

/* As uct_tcp_await_peer(), while the link can get another connection, which would then go on. */
static int uct_tcp_await_resuming(uct_tcp_link_t *link)
{
    const uint64_t acknowledged = uct_tcp_tell_acknowledged(link);

    if (acknowledged >= link->drain.owed) {
        return uct_resume_holds_close(&link->super) && (ucs_time_now() < link->drain.deadline);
    }
    if (uct_tcp_may_wait(link, link->drain.deadline, link->drain.owed - acknowledged)) {
        return 1;
    }

    link->drain.owed = 0;
    return 0;
}

/* Returns whether the link can still resume. A peer that hangs up wants nothing more. */
static int uct_tcp_drain_can_resume(uct_tcp_link_t *link)
{
    errno = 0;
    if (uct_resume_is_on(&link->super) && (link->tx.error == 0) &&
        !uct_tcp_socket_discard_input(link->tx.fd)) {
        if (errno == 0) {
            uct_resume_end(&link->super);
        } else {
            uct_tcp_break(link, errno);
        }
    }
    return uct_tcp_check_connection(link);
}

/* All of draining but the writing. Returns whether to go on. */
static int uct_tcp_await_peer(uct_tcp_link_t *link)
{
    const int fd = link->tx.fd;
    uint64_t  acknowledged;
    int       is_connected, is_silent;

    if (link->tx.error != 0) {
        return 0;
    }

    errno        = 0;
    is_connected = uct_tcp_socket_discard_input(fd);
    is_silent    = is_connected ? uct_tcp_socket_is_unanswered(fd, link->drain.silence_timeout)
                                : (errno == ETIMEDOUT);
    acknowledged = uct_tcp_tell_acknowledged(link);
    if (acknowledged >= link->drain.owed) {
        return 0;
    }

    if (is_silent) {
        uct_drain_warn_silent(&link->drain.terms, uct_peer_name(&link->super.peer).text,
                              link->drain.owed - acknowledged);
        uct_tcp_break(link, ETIMEDOUT);
        return 0;
    }
    if (is_connected &&
        uct_tcp_may_wait(link, link->drain.deadline, link->drain.owed - acknowledged)) {
        return 1;
    }

    link->drain.owed = 0;
    return 0;
}

/* The FIN goes as early as it can. The peer then knows this end for a close or an exit, even if a
 * reset follows. */
static void uct_tcp_shut_down(uct_tcp_link_t *link)
{
    if (!link->tx.has_shut_down && (link->tx.error == 0)) {
        shutdown(link->tx.fd, SHUT_WR);
        link->tx.has_shut_down = 1;
    }
}

int uct_tcp_drain(uct_tcp_link_t *link)
{
    if (uct_tcp_write_held(link) != UCT_TCP_STUCK) {
        uct_tcp_shut_down(link);
    }
    return uct_tcp_drain_can_resume(link) ? uct_tcp_await_resuming(link) : uct_tcp_await_peer(link);
}

/* Orphans. */

static uct_orphan_state_t uct_tcp_orphan_drain(uct_orphan_t *orphan)
{
    uct_tcp_link_t *link = ucs_container_of(orphan, uct_tcp_link_t, orphan);

    if (!uct_tcp_drain(link)) {
        return UCT_ORPHAN_DRAINED;
    }
    return link->drain.is_local ? UCT_ORPHAN_AWAITS_THIS_PROCESS : UCT_ORPHAN_AWAITS_OTHERS;
}

static void uct_tcp_orphan_destroy(uct_orphan_t *orphan)
{
    uct_tcp_link_free(ucs_container_of(orphan, uct_tcp_link_t, orphan));
}

void uct_tcp_orphan(uct_tcp_link_t *link)
{
    static const uct_orphan_ops_t ops = {uct_tcp_orphan_drain, uct_tcp_orphan_destroy};

    uct_orphan_add(&link->orphan, &ops, link->super.iface);
}

/* Exiting. */

/* A signal has interrupted this thread while it was sending, and perhaps before it had counted a
 * write. Held bytes could thus be sent twice, so only those that the kernel has are seen off. */
static int uct_tcp_drain_interrupted(uct_tcp_link_t *link)
{
    /* However much the kernel really has, `written` counts as acknowledged only once all is. */
    uct_tcp_drain_start(link, link->tx.written);
    link->drain.owed = ucs_min(link->drain.owed, link->tx.written);
    uct_tcp_shut_down(link);
    return uct_tcp_await_peer(link);
}

static int uct_tcp_check_link_at_exit(uct_link_t *base)
{
    uct_tcp_link_t *link = uct_tcp_link(base);
    int             is_draining;

    if ((base->fd < 0) || base->is_expendable) {
        return UCT_LINGER_SETTLED;
    }
    if (!link->is_started) {
        uct_resume_end(base);
        if (base->handshake.state == UCT_HANDSHAKE_CHOSEN) {
            shutdown(base->fd, SHUT_WR);
        }
        return UCT_LINGER_SETTLED;
    }

    if (uct_yield_is_mine(&link->tx.lock)) {
        uct_handshake_stop(base); /* its watch would wait for the lock */
        uct_resume_end(base);
        is_draining = uct_tcp_drain_interrupted(link);
    } else if (uct_tcp_try_lock(link)) {
        if (link->tx.keeps && (link->drain.deadline == 0)) {
            uct_tcp_hold_header(link, UCT_FRAMING_EXIT, 0);
        }
        uct_tcp_drain_start(link, base->held_until);
        is_draining = uct_tcp_drain(link);
        uct_tcp_unlock(link);
    } else {
        return UCT_LINGER_LOCKED;
    }

    /* A peer in this process will never read what is left. */
    return (is_draining && !link->drain.is_local) ? UCT_LINGER_WAITING : UCT_LINGER_SETTLED;
}

/* Unless a link has to resume, this neither relies on the service thread nor schedules anything for
 * it, as the exiting thread may hold a lock that it needs. */
int uct_tcp_check_at_exit(uct_linger_t *linger, int is_late)
{
    uct_tcp_iface_t *iface = ucs_container_of(linger, uct_tcp_iface_t, batcher.linger);

    __atomic_store_n(&iface->is_exiting, 1, __ATOMIC_SEQ_CST);
    return uct_link_iface_check_at_exit(&iface->super, uct_tcp_check_link_at_exit);
}
