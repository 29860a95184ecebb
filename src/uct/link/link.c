/* The life of a link: candidate, open, failed, closed. Each step that the owner must hear of goes
 * through the link's task, so no handler runs inside a call on a link, and no link is freed while
 * its transport is reading from it. */
#include "resume.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>

#include <stdarg.h>

static const char *const uct_link_counters[] = {[UCT_IFACE_STAT_TX_BYTES]    = "tx_bytes",
                                                [UCT_IFACE_STAT_RX_BYTES]    = "rx_bytes",
                                                [UCT_IFACE_STAT_RESUMPTIONS] = "resumptions"};

static const ucs_stats_class_t uct_link_stats = {"peer", ucs_static_array_size(uct_link_counters),
                                                 uct_link_counters};

static void uct_link_start_counting(uct_link_t *link)
{
    ucs_stats_add(link->iface->stats, UCT_IFACE_STAT_LINKS, 1);
    if (ucs_stats_node_create(&uct_link_stats, link->iface->stats, &link->stats, "%s",
                              uct_peer_name(&link->peer).text) == UCS_OK) {
        ucs_stats_node_share(link->stats, uct_link_stats.num_counters);
    }
}

/* A peer may take a borrowed payload and exit before it has reported that. On a link that does not
 * resume, the payload would have left once it was written. */
static void uct_link_end_loans(uct_link_t *link)
{
    if ((link->state == UCT_LINK_FAILED) && (link->resume != NULL) &&
        (link->flags & UCT_LINK_CAN_BORROW) && !link->said_goodbye &&
        (link->status == UCS_ERR_CONNECTION_RESET)) {
        const uint64_t left = link->ops->tell_left(link);

        link->handlers->departed(link, link->is_broken ? ucs_min(left, link->acknowledged) : left);
    }
}

static void uct_link_report_end(uct_link_t *link)
{
    link->is_reporting = 1;
    uct_link_end_loans(link);
    if (link->state != UCT_LINK_CLOSED) {
        link->handlers->closed(link, link->status, link->reason);
    }
    link->is_reporting = 0;
    uct_link_close(link);
}

static void uct_link_run(uct_task_t *task)
{
    uct_link_t          *link  = ucs_container_of(task, uct_link_t, task);
    ucs_async_context_t *async = link->iface->worker->async;

    switch (link->state) {
    case UCT_LINK_CANDIDATE:
        /* The handshake posts the task as its last act. */
        if (link->handshake.state == UCT_HANDSHAKE_FAILED) {
            uct_link_report_end(link);
            break;
        }
        link->state = UCT_LINK_OPEN;
        uct_link_start_counting(link);
        link->ops->start(link);
        link->handlers->opened(link);
        uct_resume_follow(link);
        break;
    case UCT_LINK_OPEN:
        uct_resume_follow(link);
        break;
    case UCT_LINK_FAILED:
        uct_link_report_end(link);
        break;
    case UCT_LINK_CLOSED:
        ucs_async_lock(async);
        link->is_reporting ? uct_worker_post(link->iface->worker, task) : uct_link_destroy(link);
        ucs_async_unlock(async);
        break;
    }
}

void uct_link_init(uct_link_t *link, uct_link_iface_t *iface, const uct_link_ops_t *ops)
{
    *link = (uct_link_t){.ops       = ops,
                         .flags     = ops->flags,
                         .one_sided = ops->one_sided,
                         .handlers  = iface->handlers,
                         .iface     = iface,
                         .stats     = iface->stats,
                         .fd        = -1};
    uct_task_init(&link->task, uct_link_run);
    uct_handshake_init(link);
    ucs_list_add_tail(&iface->links, &link->list);
}

void uct_link_destroy(uct_link_t *link)
{
    ucs_stats_node_t *stats = (link->stats != link->iface->stats) ? link->stats : NULL;

    uct_handshake_stop(link);
    uct_resume_forget(link);
    uct_worker_cancel(link->iface->worker, &link->task);
    ucs_list_del(&link->list);
    link->ops->destroy(link);
    ucs_stats_node_destroy(stats);
}

static uct_link_t *uct_link_new(uct_link_iface_t *iface, const uct_peer_t *peer,
                                const uct_id_t *conn_id, void *owner)
{
    uct_link_t *link = iface->ops->link_new(iface);

    if (link != NULL) {
        link->peer  = *peer;
        link->owner = owner;
        if (conn_id != NULL) {
            link->conn_id = *conn_id;
        }
    }
    return link;
}

uct_link_t *uct_link_connect(const uct_path_t *path, const uct_peer_t *peer,
                             const uct_id_t *conn_id, void *owner)
{
    uct_link_iface_t *iface = path->iface;
    uct_link_t       *link;

    ucs_async_lock(iface->worker->async);
    link = uct_link_new(iface, peer, conn_id, owner);
    if (link != NULL) {
        if (iface->ops->connect != NULL) {
            uct_handshake_start(link, 1, iface->ops->connect(link, path));
        } else {
            uct_handshake_skip(link);
        }
    }
    ucs_async_unlock(iface->worker->async);
    return link;
}

uct_link_t *uct_link_adopt(uct_link_iface_t *iface, int fd, int is_connector,
                           const uct_peer_t *peer, const uct_id_t *conn_id, void *owner)
{
    uct_link_t *link;

    ucs_async_lock(iface->worker->async);
    link = uct_link_new(iface, peer, conn_id, owner);
    if (link != NULL) {
        link->fd = fd;
        uct_handshake_start(link, is_connector, UCS_OK);
    } else {
        ucs_fd_close(&fd);
    }
    ucs_async_unlock(iface->worker->async);
    return link;
}

void uct_link_release(uct_link_t *link)
{
    ucs_async_context_t *async = link->iface->worker->async;

    ucs_async_lock(async);
    uct_resume_end(link);
    link->handshake.io->hang_up(link);
    uct_worker_post(link->iface->worker, &link->task);
    ucs_async_unlock(async);
}

void uct_link_close(uct_link_t *link)
{
    uct_base_worker_t *worker = link->iface->worker;
    uct_link_state_t   state  = link->state;
    void              *owner;

    if (state == UCT_LINK_CLOSED) {
        return;
    }

    ucs_async_lock(worker->async);
    uct_handshake_stop(link);
    uct_worker_cancel(worker, &link->task);
    owner       = link->owner; /* which the service thread sets for a candidate */
    link->state = UCT_LINK_CLOSED;
    link->owner = NULL;
    if ((state == UCT_LINK_CANDIDATE) || (link->status == UCS_ERR_CONNECTION_RESET)) {
        uct_resume_end(link); /* nothing is owed to the peer, or it has left */
    }
    ucs_async_unlock(worker->async);

    if (state == UCT_LINK_CANDIDATE) {
        uct_link_release(link);
    } else {
        link->ops->stop(link);
        uct_resume_outlive(link, owner);
    }
}

ucs_status_t uct_link_explain(uct_link_t *link, ucs_status_t status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(link->reason, sizeof(link->reason), format, args);
    va_end(args);
    return status;
}

static void uct_link_vfail(uct_link_t *link, ucs_status_t status, const char *format, va_list args)
{
    if (link->state != UCT_LINK_OPEN) {
        return;
    }

    vsnprintf(link->reason, sizeof(link->reason), format, args);
    link->state  = UCT_LINK_FAILED;
    link->status = status;
    uct_worker_post(link->iface->worker, &link->task);
}

void uct_link_fail(uct_link_t *link, ucs_status_t status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    uct_link_vfail(link, status, format, args);
    va_end(args);
}

void uct_link_lose_peer(uct_link_t *link)
{
    uct_link_fail(link, UCS_ERR_CONNECTION_RESET, "%s",
                  link->said_goodbye ? "the peer closed the connection"
                                     : "the peer's process ended without closing the connection");
}

void uct_link_break(uct_link_t *link, uint64_t acknowledged, ucs_status_t status,
                    const char *format, ...)
{
    va_list args;

    if (link->state == UCT_LINK_OPEN) {
        link->is_broken    = 1;
        link->acknowledged = acknowledged;
        va_start(args, format);
        uct_link_vfail(link, status, format, args);
        va_end(args);
    }
}

void uct_link_reject_frame(uct_link_t *link, uint8_t type, size_t length)
{
    if (link->state == UCT_LINK_OPEN) {
        ucs_warn("closing the %s connection to %s, which sent an invalid frame (type %u, %zu "
                 "bytes); check that both sides run the same release of Weft",
                 link->iface->component->name, uct_peer_name(&link->peer).text, type, length);
    }
    uct_link_fail(link, UCS_ERR_IO_ERROR, "the peer sent an invalid frame (type %u, %zu bytes)",
                  type, length);
}

const char *uct_link_describe_get(const uct_link_t *link, char *buffer, size_t max)
{
    UCS_STRING_BUFFER_FIXED(text, buffer, max);

    if (link->flags & UCT_LINK_CAN_RNDV_GET) {
        ucs_string_buffer_appendf(&text, "by direct copy");
        return buffer;
    }

    ucs_string_buffer_appendf(&text, "over the link");
    if (link->get_obstacle != NULL) {
        ucs_string_buffer_appendf(&text, ", as %s", link->get_obstacle);
    }
    if (link->get_error != 0) {
        ucs_string_buffer_appendf(&text, ": %s", ucs_sys_strerror(link->get_error));
    }
    return buffer;
}
