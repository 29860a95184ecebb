/* Setting a TCP link up and taking it down. */
#include "tcp.h"

#include <ucs/sys/fd.h>

#include <netinet/tcp.h>
#include <stdlib.h>

enum {
    UCT_TCP_EAGER_LIMIT = 256 * 1024,
    UCT_TCP_MIN_GATHER  = 8 * 1024,

    /* The peer's kernel takes this much while the peer makes no call, so that a sender can close
     * after a run of completed sends without waiting for it. */
    UCT_TCP_INPUT_RESERVE = 8 * 1024 * 1024,

    /* A short frame waits behind all that is unsent. However large tcp_wmem is, the kernel takes no
     * more than this, which lasts 34 ms at 1 Gb/s. It is the default limit of tcp_wmem. */
    UCT_TCP_MAX_UNSENT = 4 * 1024 * 1024
};

static ucs_status_t uct_tcp_link_pack_hello(uct_link_t *link, uct_hello_data_t *hello_data)
{
    const uct_tcp_config_t *config = &uct_tcp_iface_of(uct_tcp_link(link))->config;

    uct_tcp_socket_configure(link->fd, &config->socket, config->silence_timeout);
    uct_tcp_socket_reserve_input(link->fd, UCT_TCP_INPUT_RESERVE);
    ucs_socket_set(link->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UCT_TCP_MAX_UNSENT);

    /* The peer may have moved to a claim that is dropped here, and would take a FIN for a death. */
    if (link->claim != NULL) {
        uct_tcp_socket_set_abortive(link->fd);
    }
    return UCS_OK;
}

static ucs_status_t uct_tcp_link_unpack_hello(uct_link_t *base, uct_hello_data_t *hello_data)
{
    uct_tcp_link_t *link = uct_tcp_link(base);

    if (base->claim != NULL) {
        return UCS_OK;
    }

    /* Only the pages that bursts reach are ever touched. */
    link->tx.buffer = aligned_alloc(UCT_TCP_ALIGNMENT, UCT_TCP_BUFFER_SIZE);
    return (link->tx.buffer != NULL) ? UCS_OK
                                     : uct_link_explain(base, UCS_ERR_NO_MEMORY, "out of memory");
}

static void uct_tcp_link_start(uct_link_t *link)
{
    link->max_frame                 = UCT_FRAMING_MAX_FRAME;
    link->best_frame                = UCT_FRAME_MIN_LIMIT;
    uct_tcp_link(link)->gather_size = UCT_TCP_MAX_HELD_GATHER;
    link->min_gather                = UCT_TCP_MIN_GATHER;
    link->eager_limit               = UCT_TCP_EAGER_LIMIT;
    uct_tcp_drain_init(uct_tcp_link(link));

    ucs_async_lock(link->iface->worker->async);
    uct_tcp_link(link)->is_started = 1;
    uct_tcp_link(link)->tx.fd      = link->fd;
    ucs_async_unlock(link->iface->worker->async);
    uct_tcp_progress_add(uct_tcp_link(link));
}

static void uct_tcp_link_stop(uct_link_t *link)
{
    uct_tcp_progress_remove(uct_tcp_link(link));
    uct_tcp_timers_drain(uct_tcp_link(link));
}

void uct_tcp_link_free(uct_tcp_link_t *link)
{
    ucs_fd_close(&link->super.fd);
    uct_framing_cleanup(&link->rx);
    uct_replay_drop(&link->kept.replay);
    free(link->tx.buffer);
    free(link);
}

/* A link that has drained has closed its socket. */
static void uct_tcp_link_destroy(uct_link_t *base)
{
    uct_tcp_link_t *link = uct_tcp_link(base);

    if (link->is_stopped && (base->fd >= 0)) {
        uct_tcp_orphan(link);
    } else {
        uct_tcp_link_free(link);
    }
}

static void uct_tcp_limit_unsent(uct_link_t *base, size_t bytes)
{
    uct_tcp_link_t *link = uct_tcp_link(base);

    uct_tcp_lock(link);
    link->tx.max_unsent = bytes ?: UCT_TCP_MAX_UNSENT;
    ucs_socket_set(link->tx.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, link->tx.max_unsent);
    uct_tcp_unlock(link);
}

static const uct_link_ops_t uct_tcp_link_ops = {
    .flags = UCT_LINK_CAN_GATHER | UCT_LINK_CAN_BORROW | UCT_LINK_CAN_TELL_LEFT |
             UCT_LINK_CAN_CHECK_DELIVERY | UCT_LINK_CAN_TELL_END | UCT_LINK_CAN_STRIPE,
    .reserve        = uct_tcp_reserve,
    .commit         = uct_tcp_commit,
    .gather         = uct_tcp_gather,
    .borrow         = uct_tcp_borrow,
    .give_back      = uct_tcp_give_back,
    .tell_left      = uct_tcp_tell_left,
    .check_delivery = uct_tcp_check_delivery,
    .has_ended      = uct_tcp_has_ended,
    .limit_unsent   = uct_tcp_limit_unsent,
    .pack_hello     = uct_tcp_link_pack_hello,
    .unpack_hello   = uct_tcp_link_unpack_hello,
    .start          = uct_tcp_link_start,
    .stop           = uct_tcp_link_stop,
    .destroy        = uct_tcp_link_destroy,
    .resume         = &uct_tcp_resume_ops};

uct_link_t *uct_tcp_link_new(uct_link_iface_t *iface)
{
    uct_tcp_link_t *link = calloc(1, sizeof(*link));

    if (link == NULL) {
        return NULL;
    }

    uct_link_init(&link->super, iface, &uct_tcp_link_ops);
    link->tx.max_tail = UCT_TCP_MAX_BURST;
    link->report_at   = UINT64_MAX;
    uct_replay_init(&link->kept.replay);
    ucs_list_head_init(&link->dirty);
    ucs_list_head_init(&link->timer_lists[UCT_TCP_TIMER_FLUSH]);
    ucs_list_head_init(&link->timer_lists[UCT_TCP_TIMER_WATCH]);
    return &link->super;
}
