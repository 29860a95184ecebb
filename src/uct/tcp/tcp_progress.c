/* Which sockets a TCP interface looks at, and when. The busiest link ("hot") is read directly,
 * the others through epoll, and an interface that stays idle beside another transport parks. */
#include "tcp.h"

enum {
    UCT_TCP_EVENTS     = 32,
    UCT_TCP_HOT_STREAK = 8, /* reads in a row that make a link the hot one */
    UCT_TCP_EPOLL_PERIOD =
        8 /* progress calls between looks at the other links while the hot one is busy */
};

static void uct_tcp_update_events(uct_tcp_link_t *link)
{
    uint32_t events = EPOLLIN | ((link->is_blocked && !link->awaits_peer) ? EPOLLOUT : 0);

    uct_link_iface_watch(&link->super, &link->events,
                         ((link == uct_tcp_iface_of(link)->hot) || link->is_cut) ? 0 : events);
}

void uct_tcp_set_blocked(uct_tcp_link_t *link, int is_blocked)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    link->is_blocked = is_blocked;
    ucs_list_del_init(&link->dirty);
    if (is_blocked && (link == iface->hot)) {
        ucs_list_add_tail(&iface->dirty, &link->dirty);
    }
    uct_tcp_update_events(link);
}

/* `link` may be NULL. */
static void uct_tcp_set_hot(uct_tcp_iface_t *iface, uct_tcp_link_t *link)
{
    uct_tcp_link_t *changed[] = {iface->hot, link};

    iface->hot          = link;
    iface->rival_streak = 0;
    for (unsigned i = 0; i < ucs_static_array_size(changed); ++i) {
        if (changed[i] == NULL) {
            continue;
        }
        if (changed[i]->is_blocked) {
            uct_tcp_set_blocked(changed[i], 1);
        } else {
            uct_tcp_update_events(changed[i]);
        }
    }
}

void uct_tcp_set_cut(uct_tcp_link_t *link, int is_cut)
{
    link->is_cut = is_cut;
    if (link == uct_tcp_iface_of(link)->hot) {
        uct_tcp_set_hot(uct_tcp_iface_of(link), NULL);
    }
    uct_tcp_update_events(link);
}

static UCS_F_NOINLINE void uct_tcp_consider_parking(uct_tcp_iface_t *iface)
{
    /* With every link in epoll, one system call, or the service thread, can look at them all. */
    if ((iface->super.num_open > 1) || (iface->super.worker->num_polled > 1)) {
        uct_tcp_set_hot(iface, NULL);
    }

    iface->super.idle_polls = 0;
    if (ucs_list_is_empty(&iface->dirty)) {
        uct_link_iface_try_park(&iface->super);
    }
}

static unsigned uct_tcp_flush_dirty(uct_tcp_iface_t *iface)
{
    unsigned        count = 0;
    ucs_list_link_t batch;

    ucs_list_move_all(&batch, &iface->dirty);
    while (!ucs_list_is_empty(&batch)) {
        count += uct_tcp_flush(ucs_list_head(&batch, uct_tcp_link_t, dirty));
    }
    return count;
}

static unsigned uct_tcp_receive_cold(uct_tcp_iface_t *iface, uct_tcp_link_t *link)
{
    iface->rival_streak = (link == iface->rival) ? (iface->rival_streak + 1) : 1;
    iface->rival        = link;
    if (iface->rival_streak >= UCT_TCP_HOT_STREAK) {
        uct_tcp_set_hot(iface, link);
        uct_link_iface_want_progress(&iface->super); /* a sleeper no longer hears this link */
    }
    return uct_tcp_receive(link);
}

static unsigned uct_tcp_poll_cold(uct_tcp_iface_t *iface)
{
    struct epoll_event events[UCT_TCP_EVENTS];
    int                num_events = epoll_wait(iface->super.poll_fd, events, UCT_TCP_EVENTS, 0);
    unsigned           count      = 0;

    for (int i = 0; i < num_events; ++i) {
        uct_tcp_link_t *link = events[i].data.ptr;

        if ((link->super.state == UCT_LINK_OPEN) && (events[i].events & EPOLLOUT)) {
            count += uct_tcp_flush(link);
        }
        if ((link->super.state == UCT_LINK_OPEN) && (events[i].events & ~EPOLLOUT)) {
            count += uct_tcp_receive_cold(iface, link);
        }
    }
    return count;
}

unsigned uct_tcp_progress(void *arg)
{
    uct_tcp_iface_t *iface = arg;
    unsigned         count = 0;

    uct_batcher_end_bursts(&iface->batcher);
    iface->in_progress = 1;
    if (!ucs_list_is_empty(&iface->dirty)) {
        count += uct_tcp_flush_dirty(iface);
    }

    if ((iface->hot != NULL) && (uct_tcp_receive(iface->hot) > 0)) {
        iface->rival_streak = 0;
        ++count;
    }
    if ((iface->super.num_open > (iface->hot != NULL)) &&
        ((count == 0) || (iface->hot == NULL) ||
         (++iface->busy_polls % UCT_TCP_EPOLL_PERIOD == 0))) {
        count += uct_tcp_poll_cold(iface);
    }

    /* What handlers have sent goes now. Whatever is held after that is left to the timer. */
    iface->in_progress = 0;
    if (count > 0) {
        uct_tcp_flush_dirty(iface);
        uct_batcher_end_bursts(&iface->batcher);
        iface->super.idle_polls = 0;
    } else if (uct_link_iface_note_idle(&iface->super)) {
        uct_tcp_consider_parking(iface);
    }
    return count;
}

ucs_status_t uct_tcp_arm(uct_link_iface_t *base)
{
    uct_tcp_iface_t   *iface = ucs_derived_of(base, uct_tcp_iface_t);
    uct_tcp_link_t    *link, *next;
    struct epoll_event event;

    uct_link_iface_unpark(base);
    uct_tcp_set_hot(iface, NULL);
    uct_batcher_end_bursts(&iface->batcher);

    /* Held frames go now, though only progress may report that. */
    ucs_list_for_each_safe (link, next, &iface->dirty, dirty) {
        if ((uct_tcp_push(link) == UCT_TCP_LENT) && !link->is_blocked) {
            uct_tcp_let_lender_sleep(link);
        }
    }

    /* A program that waits edge-triggered would miss what is ready already. */
    return (!ucs_list_is_empty(&iface->dirty) ||
            ((iface->super.num_open > 0) && (epoll_wait(base->poll_fd, &event, 1, 0) > 0)))
               ? UCS_ERR_BUSY
               : UCS_OK;
}

void uct_tcp_progress_add(uct_tcp_link_t *link)
{
    uct_tcp_update_events(link);
    uct_link_iface_count_open(link->super.iface, 1);
}

void uct_tcp_progress_remove(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    iface->hot   = (iface->hot == link) ? NULL : iface->hot;
    iface->rival = NULL;
    ucs_list_del_init(&link->dirty);
    uct_link_iface_watch(&link->super, &link->events, 0);
    uct_link_iface_count_open(&iface->super, -1);
}
