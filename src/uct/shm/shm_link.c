/* Setting a shared-memory link up and taking it down. Its Unix socket carries the descriptors of
 * the shared memory, then only wake-ups, and by closing reports the peer's end. */
#include "shm.h"

#include <ucs/memory/memfd.h>
#include <ucs/memory/numa.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Offsets in a hello, whose descriptors are the sender's segment and, from the connector, the
 * pair. */
enum {
    UCT_SHM_HELLO_ID_ADDRESS = 0,
    UCT_SHM_HELLO_BELL       = 8,
    UCT_SHM_HELLO_CAN_SLEEP  = 9,
    UCT_SHM_HELLO_ASKS       = 10
};

enum { UCT_SHM_EAGER_LIMIT = 32 * 1024 };

int uct_shm_is_same_user(int fd, pid_t *pid_p)
{
    struct ucred peer;

    if (ucs_unix_peer_cred(fd, &peer) != UCS_OK) {
        return 0;
    }
    *pid_p = peer.pid;
    return peer.uid == geteuid();
}

ucs_status_t uct_shm_map(int fd, size_t size, void **address_p)
{
    ucs_status_t status = ucs_memfd_map(fd, size, address_p);

    if (status == UCS_OK) {
        /* A child that used its parent's links would corrupt them. */
        madvise(*address_p, size, MADV_DONTFORK);
    }
    return status;
}

static ucs_status_t uct_shm_link_map(uct_shm_link_t *link, int fd, size_t size, void **address_p)
{
    ucs_status_t status = uct_shm_map(fd, size, address_p);

    return (status == UCS_OK)
               ? UCS_OK
               : uct_link_explain(&link->super, status, "cannot map shared memory: %s",
                                  ucs_sys_strerror(errno));
}

static ucs_status_t uct_shm_link_check_user(uct_shm_link_t *link)
{
    return uct_shm_is_same_user(link->super.fd, &link->direct.pid)
               ? UCS_OK
               : uct_link_explain(&link->super, UCS_ERR_UNREACHABLE,
                                  "the peer runs as another user");
}

static ucs_status_t uct_shm_link_make_pair(uct_shm_link_t *link)
{
    ucs_status_t status = uct_shm_link_check_user(link);

    if (status != UCS_OK) {
        return status;
    }

    status = ucs_memfd_create("weft-link", sizeof(*link->pair), &link->pair_fd);
    if (status != UCS_OK) {
        return uct_link_explain(&link->super, status, "cannot create shared memory: %s",
                                ucs_sys_strerror(errno));
    }
    return uct_shm_link_map(link, link->pair_fd, sizeof(*link->pair), (void **)&link->pair);
}

static ucs_status_t uct_shm_link_pack_hello(uct_link_t *base, uct_hello_data_t *hello_data)
{
    uct_shm_link_t  *link   = uct_shm_link(base);
    uct_shm_iface_t *iface  = uct_shm_iface_of(link);
    ucs_status_t     status = UCS_OK;

    link->rx.bell = iface->next_bell++ % UCT_SHM_BELLS;
    ucs_store_le64(hello_data->bytes + UCT_SHM_HELLO_ID_ADDRESS,
                   iface->allows_direct ? (uintptr_t)&iface->super.self.id : 0);
    hello_data->bytes[UCT_SHM_HELLO_BELL]      = link->rx.bell;
    hello_data->bytes[UCT_SHM_HELLO_CAN_SLEEP] = !!(iface->super.flags & UCT_IFACE_CAN_SLEEP);

    hello_data->fds[hello_data->num_fds++] = iface->segment_fd;
    if (base->handshake.is_connector) {
        status                                 = uct_shm_link_make_pair(link);
        hello_data->fds[hello_data->num_fds++] = link->pair_fd;
        if (status == UCS_OK) {
            uct_shm_access_prepare(link);
        }
    }
    hello_data->bytes[UCT_SHM_HELLO_ASKS] = link->direct.is_asking;
    return status;
}

static ucs_status_t uct_shm_link_unpack_hello(uct_link_t *base, uct_hello_data_t *hello_data)
{
    uct_shm_link_t *link         = uct_shm_link(base);
    int             is_connector = base->handshake.is_connector;
    ucs_status_t    status;

    status = uct_shm_link_check_user(link);
    if (status != UCS_OK) {
        return status;
    }
    if (hello_data->num_fds != (is_connector ? 1 : 2)) {
        return uct_link_explain(base, UCS_ERR_IO_ERROR, "the hello came without shared memory");
    }

    ucs_fd_close(&link->pair_fd);
    status = uct_shm_link_map(link, hello_data->fds[0], sizeof(*link->peer_segment),
                              (void **)&link->peer_segment);
    if ((status == UCS_OK) && !is_connector) {
        status =
            uct_shm_link_map(link, hello_data->fds[1], sizeof(*link->pair), (void **)&link->pair);
    }
    if (status != UCS_OK) {
        return status;
    }

    link->tx.ring           = &link->pair->rings[!is_connector];
    link->rx.ring           = &link->pair->rings[is_connector];
    link->tx.bell           = UCS_BIT(hello_data->bytes[UCT_SHM_HELLO_BELL] % UCT_SHM_BELLS);
    link->tx.peer_can_sleep = hello_data->bytes[UCT_SHM_HELLO_CAN_SLEEP];
    uct_shm_access_try(link, ucs_load_le64(hello_data->bytes + UCT_SHM_HELLO_ID_ADDRESS),
                       hello_data->bytes[UCT_SHM_HELLO_ASKS]);
    return UCS_OK;
}

static void uct_shm_link_notice_hangup(ucs_async_watch_t *watch, uint32_t events)
{
    uct_shm_link_t *link = ucs_container_of(watch, uct_shm_link_t, hangup_watch);

    ucs_async_watch_stop(watch);
    ucs_store_relaxed(&link->has_hung_up, 1);
    uct_worker_post(link->super.iface->worker, &link->end_task);
}

/* A closed link lasts while the peer may read its chunks, or write to a cancelled get. */
static int uct_shm_link_is_in_use(const uct_shm_link_t *link)
{
    return !ucs_list_is_empty(&link->cancelled.gets) ||
           (!ucs_list_is_empty(&link->unread.list) && !ucs_load_relaxed(&link->has_hung_up));
}

static void uct_shm_link_release(uct_shm_link_t *link)
{
    ucs_async_watch_stop(&link->hangup_watch);
    uct_worker_cancel(link->super.iface->worker, &link->end_task);
    uct_shm_reclaim_chunks(link, UINT64_MAX);
    uct_link_release(&link->super);
}

static void uct_shm_link_handle_end(uct_task_t *task)
{
    uct_shm_link_t *link = ucs_container_of(task, uct_shm_link_t, end_task);

    if (link->super.state == UCT_LINK_CLOSED) {
        uct_shm_complete_cancelled(link);
        if (!uct_shm_link_is_in_use(link)) {
            uct_shm_link_release(link);
        }
        return;
    }

    uct_shm_rx_drain(link);
    link->super.said_goodbye = (int)ucs_load_relaxed(&link->rx.ring->said_goodbye);
    uct_link_lose_peer(&link->super);
}

static int uct_shm_link_has_ended(uct_link_t *base)
{
    const uct_shm_link_t *link = uct_shm_link(base);

    return ucs_load_relaxed(&link->rx.ring->said_goodbye) || ucs_load_relaxed(&link->has_hung_up);
}

static void uct_shm_link_start(uct_link_t *base)
{
    uct_shm_link_t *link = uct_shm_link(base);

    base->max_frame   = UCT_SHM_MAX_FRAME;
    base->best_frame  = UCT_FRAME_MIN_LIMIT;
    base->min_gather  = UCT_SHM_MAX_INLINE;
    base->eager_limit = UCT_SHM_EAGER_LIMIT;
    ucs_numa_prefer_local(link->rx.ring, sizeof(*link->rx.ring));
    uct_shm_rx_start(link);
    uct_link_iface_set_polled(base->iface, 1);

    if (base->iface->flags & UCT_IFACE_CAN_SLEEP) {
        uct_link_iface_watch(base, &link->events, EPOLLIN);
        ucs_store_relaxed(&link->rx.ring->is_heard, 1);
    }
    if (ucs_async_watch_start(&link->hangup_watch, base->fd, EPOLLRDHUP) != UCS_OK) {
        ucs_store_relaxed(&link->has_hung_up, 1);
        uct_link_fail(base, UCS_ERR_IO_ERROR, "cannot watch the socket");
    }
}

static void uct_shm_link_stop(uct_link_t *base)
{
    uct_shm_link_t  *link  = uct_shm_link(base);
    uct_shm_iface_t *iface = uct_shm_iface_of(link);

    uct_shm_direct_stop(link);
    uct_shm_rx_stop(link);
    uct_link_iface_set_polled(base->iface, iface->num_hot + iface->num_cold > 0);
    ucs_list_del_init(&link->tx.blocked);
    ucs_store_relaxed(&link->rx.ring->is_heard, 0);
    uct_link_iface_watch(base, &link->events, 0);
    uct_link_iface_want_progress(base->iface); /* its wake-up may have come by this link */
    ucs_store_release(&link->tx.ring->said_goodbye, 1);

    /* Chunks that the peer has yet to read come back when it hangs up in turn. */
    uct_shm_reclaim_chunks(link, ucs_load_acquire(&link->tx.ring->consumed));
    if (uct_shm_link_is_in_use(link)) {
        shutdown(base->fd, SHUT_WR);
    } else {
        uct_shm_link_release(link);
    }
}

static void uct_shm_link_destroy(uct_link_t *base)
{
    uct_shm_link_t *link = uct_shm_link(base);

    ucs_async_watch_stop(&link->hangup_watch);
    ucs_async_timer_stop(&link->cancelled.timer);
    uct_worker_cancel(base->iface->worker, &link->end_task);
    ucs_list_del(&link->unread.list);
    ucs_fd_close(&base->fd);
    ucs_fd_close(&link->pair_fd);
    if (link->pair != NULL) {
        munmap(link->pair, sizeof(*link->pair));
    }
    if (link->peer_segment != NULL) {
        munmap(link->peer_segment, sizeof(*link->peer_segment));
    }
    free(link);
}

static const uct_one_sided_ops_t uct_shm_one_sided_ops = {.rndv_get   = uct_shm_rndv_get,
                                                          .cancel_get = uct_shm_cancel_get,
                                                          .revoke     = uct_shm_revoke,
                                                          .copy       = &uct_shm_copy_ops};

static const uct_link_ops_t uct_shm_link_ops = {
    .flags = UCT_LINK_CAN_FILL | UCT_LINK_CAN_GATHER | UCT_LINK_CAN_TELL_END |
             UCT_LINK_CAN_CANCEL_GET | UCT_LINK_CAN_REVOKE,
    .one_sided    = &uct_shm_one_sided_ops,
    .reserve      = uct_shm_reserve,
    .fill         = uct_shm_fill,
    .commit       = uct_shm_commit,
    .gather       = uct_shm_gather,
    .has_ended    = uct_shm_link_has_ended,
    .pack_hello   = uct_shm_link_pack_hello,
    .unpack_hello = uct_shm_link_unpack_hello,
    .start        = uct_shm_link_start,
    .stop         = uct_shm_link_stop,
    .destroy      = uct_shm_link_destroy};

uct_link_t *uct_shm_link_new(uct_link_iface_t *iface)
{
    uct_shm_link_t *link = calloc(1, sizeof(*link));

    if (link == NULL) {
        return NULL;
    }

    uct_link_init(&link->super, iface, &uct_shm_link_ops);
    uct_shm_direct_init(link);
    ucs_list_head_init(&link->tx.blocked);
    ucs_list_head_init(&link->unread.list);
    ucs_async_watch_init(&link->hangup_watch, iface->worker->async, uct_shm_link_notice_hangup);
    uct_task_init(&link->end_task, uct_shm_link_handle_end);
    link->tx.place = UCT_SHM_PLACE_NEAR;
    link->pair_fd  = -1;
    return &link->super;
}
