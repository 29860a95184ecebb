/* Which sockets a TCP interface looks at, and when. The busiest link is read directly, the others
 * through epoll, and an interface that stays idle beside a busy transport stops making system
 * calls: the service thread watches its event set until something happens. */
#include "tcp.h"

enum {
    UCT_TCP_EVENTS       = 32,
    UCT_TCP_HOT_STREAK   = 8,    /* reads in a row that make a link the hot one */
    UCT_TCP_EPOLL_PERIOD = 8,    /* progress calls between looks at the rest while it is busy */
    UCT_TCP_IDLE_POLLS   = 16384 /* before parking */
};

static void uct_tcp_update_events(uct_tcp_link_t *link)
{
    uint32_t events = EPOLLIN | (link->is_blocked ? EPOLLOUT : 0);

    uct_link_iface_watch(&link->super, &link->events,
                         (link == uct_tcp_iface_of(link)->hot) ? 0 : events);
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

void uct_tcp_unpark(uct_tcp_iface_t *iface)
{
    if (iface->is_parked) {
        ucs_async_watch_stop(&iface->park_watch);
        uct_worker_cancel(iface->super.worker, &iface->unpark_task);
        iface->is_parked = 0;
    }
    iface->idle_polls = 0;
    uct_link_iface_set_polled(&iface->super, iface->num_links > 0);
}

static void uct_tcp_unpark_task(uct_task_t *task)
{
    uct_tcp_unpark(ucs_container_of(task, uct_tcp_iface_t, unpark_task));
}

static void uct_tcp_notice_event(ucs_async_watch_t *watch, uint32_t events)
{
    uct_tcp_iface_t *iface = ucs_container_of(watch, uct_tcp_iface_t, park_watch);

    ucs_async_watch_stop(watch);
    uct_worker_post(iface->super.worker, &iface->unpark_task);
}

/* Waking through the service thread is slow, so this pays only if something else is polled. */
static UCS_F_NOINLINE void uct_tcp_park(uct_tcp_iface_t *iface)
{
    iface->idle_polls = 0;
    if (iface->super.worker->num_polled < 2) {
        if (iface->num_links > 1) {
            uct_tcp_set_hot(iface, NULL); /* one system call then looks at them all */
        }
        return;
    }

    uct_tcp_set_hot(iface, NULL);
    if (ucs_list_is_empty(&iface->dirty) &&
        (ucs_async_watch_start(&iface->park_watch, iface->super.poll_fd, EPOLLIN) == UCS_OK)) {
        iface->is_parked = 1;
        uct_link_iface_set_polled(&iface->super, 0);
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

    ++iface->epoch;
    iface->in_progress = 1;
    if (!ucs_list_is_empty(&iface->dirty)) {
        count += uct_tcp_flush_dirty(iface);
    }

    if ((iface->hot != NULL) && (uct_tcp_receive(iface->hot) > 0)) {
        iface->rival_streak = 0;
        ++count;
    }
    if ((iface->num_links > (iface->hot != NULL)) &&
        ((count == 0) || (iface->hot == NULL) ||
         (++iface->busy_polls % UCT_TCP_EPOLL_PERIOD == 0))) {
        count += uct_tcp_poll_cold(iface);
    }

    /* What handlers have sent goes now. What is sent in turn from here on has the timer. */
    iface->in_progress = 0;
    if (count > 0) {
        uct_tcp_flush_dirty(iface);
        ++iface->epoch;
        iface->idle_polls = 0;
    } else if (++iface->idle_polls >= UCT_TCP_IDLE_POLLS) {
        uct_tcp_park(iface);
    }
    return count;
}

ucs_status_t uct_tcp_arm(uct_link_iface_t *base)
{
    uct_tcp_iface_t   *iface = ucs_derived_of(base, uct_tcp_iface_t);
    uct_tcp_link_t    *link;
    struct epoll_event event;

    uct_tcp_unpark(iface);
    uct_tcp_set_hot(iface, NULL);
    ++iface->epoch;

    /* Held frames go now, though only progress may report that. */
    ucs_list_for_each (link, &iface->dirty, dirty) {
        uct_tcp_push(link);
    }

    /* One who waits for edges would miss what is ready already. */
    return (!ucs_list_is_empty(&iface->dirty) ||
            ((iface->num_links > 0) && (epoll_wait(base->poll_fd, &event, 1, 0) > 0)))
               ? UCS_ERR_BUSY
               : UCS_OK;
}

void uct_tcp_progress_add(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    ++iface->num_links;
    link->epoch = iface->epoch - 1;
    uct_tcp_update_events(link);
    uct_tcp_unpark(iface);
}

void uct_tcp_progress_remove(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface_of(link);

    iface->hot   = (iface->hot == link) ? NULL : iface->hot;
    iface->rival = NULL;
    ucs_list_del_init(&link->dirty);
    uct_link_iface_watch(&link->super, &link->events, 0);
    if (--iface->num_links == 0) {
        uct_tcp_unpark(iface);
    }
}

void uct_tcp_progress_init(uct_tcp_iface_t *iface)
{
    ucs_list_head_init(&iface->dirty);
    ucs_async_watch_init(&iface->park_watch, iface->super.worker->async, uct_tcp_notice_event);
    uct_task_init(&iface->unpark_task, uct_tcp_unpark_task);
}
