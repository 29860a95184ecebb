/* UDP's part of resumption (link/resume.h). A stream keeps what is unacknowledged in any case, and
 * its acknowledgements come from the peer itself. So a claim only finds a route, and the stream
 * moves there whole: to the claim's socket, which may be in another interface's stack. The link
 * stays with its first interface. */
#include "udp.h"

#include <ucs/sys/netdev.h>

#include <errno.h>

/* The stream has ended, or its trouble has changed. */
static void uct_udp_on_alert(ucs_async_timer_t *timer)
{
    uct_udp_link_t   *link      = ucs_container_of(timer, uct_udp_link_t, alert);
    uct_udp_stream_t *stream    = link->stream;
    uct_udp_stack_t  *stack     = uct_udp_stream_lock(stream);
    const int         has_ended = (stream->state == UCT_UDP_ENDED);
    uct_trouble_t     trouble   = stream->trouble;

    uct_udp_stack_unlock(stack);
    if (has_ended) {
        uct_resume_end(&link->super);
    } else if (!uct_resume_report(&link->super, trouble)) {
        uct_udp_resume_stop(link);
    }

    if (link->is_draining && !uct_resume_is_on(&link->super)) {
        link->is_draining = 0;
        uct_link_release(&link->super);
    }
    uct_udp_stack_serve(stack); /* which tells of the stream's events */
}

void uct_udp_resume_init(uct_udp_link_t *link)
{
    ucs_async_timer_init(&link->alert, link->super.iface->worker->async, uct_udp_on_alert);
    ucs_list_head_init(&link->guest);
}

void uct_udp_resume_stop(uct_udp_link_t *link)
{
    uct_udp_stack_t *stack;

    if (link->stream != NULL) {
        stack = uct_udp_stream_lock(link->stream);
        uct_udp_stream_set_alert(link->stream, NULL);
        uct_udp_stack_unlock(stack);
    }
    ucs_async_timer_stop(&link->alert);
}

/* A socket whose address has gone is deaf and mute. */
uct_udp_port_t *uct_udp_resume_find_port(uct_udp_iface_t *iface, uct_udp_port_t *port,
                                         const uct_path_t *path)
{
    uct_udp_stack_t        *stack = &iface->stack;
    struct sockaddr_storage source;
    char                    device[UCT_DEVICE_NAME_MAX];
    size_t                  datagram;
    unsigned                number = iface->config.port_range.first;
    int                     error;

    if ((ucs_netdev_name_of(&port->socket.address.any, device, sizeof(device)) == UCS_OK) ||
        (uct_udp_find_route((const struct sockaddr *)&path->address, &datagram, &source) != 0) ||
        (ucs_netdev_name_of((struct sockaddr *)&source, device, sizeof(device)) != UCS_OK) ||
        (strcmp(device, iface->super.dev_name) != 0)) {
        return port;
    }

    for (unsigned i = 0; i < stack->num_ports; ++i) {
        if (ucs_inet_is_same_ip(&stack->ports[i].socket.address, &source)) {
            return &stack->ports[i];
        }
    }
    if (stack->num_ports == UCT_UDP_MAX_SOCKETS) {
        return port;
    }

    uct_udp_stack_hand_over(stack); /* a new socket starts with the service thread */
    do {
        ucs_inet_set_port(&source, number);
        error = uct_udp_stack_bind(stack, &source);
    } while ((error == EADDRINUSE) && (number++ < iface->config.port_range.last));
    return (error == 0) ? &stack->ports[stack->num_ports - 1] : port;
}

static int uct_udp_check_link_at_exit(uct_link_t *link)
{
    uct_udp_stream_t *stream = uct_udp_link(link)->stream;
    uct_udp_stack_t  *stack  = (stream != NULL) ? stream->stack : NULL;
    int               owes;

    if ((stack == NULL) || (stack == &uct_udp_iface(link->iface)->stack)) {
        return UCT_LINGER_SETTLED;
    }
    if (!uct_yield_try_lock(&stack->lock)) {
        return UCT_LINGER_LOCKED;
    }

    owes = (stream->state != UCT_UDP_ENDED) && uct_udp_stream_owes(stream);
    uct_yield_unlock(&stack->lock);
    return owes ? UCT_LINGER_WAITING : UCT_LINGER_SETTLED;
}

int uct_udp_check_moved_at_exit(uct_udp_stack_t *stack)
{
    return uct_link_iface_check_at_exit(&ucs_container_of(stack, uct_udp_iface_t, stack)->super,
                                        uct_udp_check_link_at_exit);
}

/* The table. A stream changes its stack and its route only under the async lock. */

static int uct_udp_locate(uct_link_t *link, struct sockaddr_storage *local,
                          struct sockaddr_storage *remote)
{
    const uct_udp_stream_t *stream = uct_udp_link(link)->stream;

    memcpy(local, &stream->socket->address, sizeof(stream->socket->address));
    memcpy(remote, &stream->route.remote, sizeof(stream->route.remote));
    return 1;
}

static uint64_t uct_udp_tell_received(uct_link_t *link)
{
    uct_udp_stream_t *stream   = uct_udp_link(link)->stream;
    uct_udp_stack_t  *stack    = uct_udp_stream_lock(stream);
    const uint64_t    position = stream->conn->rx.next;

    uct_udp_stack_unlock(stack);
    return position;
}

static void uct_udp_begin(uct_link_t *base)
{
    uct_udp_link_t  *link  = uct_udp_link(base);
    uct_udp_stack_t *stack = uct_udp_stream_lock(link->stream);

    link->stream->peer_name = uct_peer_name(&base->peer);
    uct_udp_stream_set_alert(link->stream, &link->alert);
    uct_udp_stack_unlock(stack);
    ucs_async_timer_start(&link->alert, 0); /* it may have ended already */
}

static int uct_udp_take_over(uct_link_t *base, uct_link_t *claim, uint64_t position)
{
    uct_udp_link_t   *link   = uct_udp_link(base);
    uct_udp_stream_t *stream = link->stream, *guide = uct_udp_link(claim)->stream;
    uct_udp_stack_t  *from = uct_udp_stream_lock(stream), *to = guide->stack;
    const int         is_sound = (position <= stream->conn->tx.next);

    /* The async lock keeps any other thread from holding two of these. */
    if (to != from) {
        uct_udp_stack_lock(to);
    }
    if (is_sound && (stream->state != UCT_UDP_ENDED)) {
        uct_udp_stream_move(stream, guide);
    }
    if (to != from) {
        uct_yield_unlock(&from->lock);
    }
    uct_udp_stack_unlock(to);

    ucs_list_del(&link->guest);
    ucs_list_add_tail(&uct_udp_iface_of_stream(stream)->guests, &link->guest);
    ucs_async_timer_start(&link->alert, 0);
    return is_sound;
}

static void uct_udp_give_up(uct_link_t *base, int error)
{
    uct_udp_stream_t *stream = uct_udp_link(base)->stream;
    uct_udp_stack_t  *stack  = uct_udp_stream_lock(stream);

    if (stream->state == UCT_UDP_ENDED) {
        /* Its own end counts. */
    } else if (error == ETIMEDOUT) {
        uct_udp_stream_time_out(stream);
    } else {
        /* A peer that lives, and no longer has the link, has given it up. */
        uct_udp_stream_end(stream, (error == EPROTO) ? EBADMSG : (stream->lost_by ?: ECONNABORTED));
    }
    uct_udp_stack_unlock(stack);
    ucs_async_timer_start(&uct_udp_link(base)->alert, 0);
}

/* Progress has to poll the interface that has the stream. */
static void uct_udp_follow(uct_link_t *base)
{
    uct_udp_link_t  *link  = uct_udp_link(base);
    uct_udp_stack_t *stack = uct_udp_stream_lock(link->stream);
    uct_udp_iface_t *iface = uct_udp_iface_of_stream(link->stream);

    uct_udp_stack_unlock(stack);
    if (iface != link->counted_by) {
        uct_udp_count_links(link->counted_by, -1);
        link->counted_by = iface;
        uct_udp_count_links(iface, 1);
    }
}

const uct_resume_ops_t uct_udp_resume_ops = {.locate        = uct_udp_locate,
                                             .tell_received = uct_udp_tell_received,
                                             .begin         = uct_udp_begin,
                                             .take_over     = uct_udp_take_over,
                                             .give_up       = uct_udp_give_up,
                                             .follow        = uct_udp_follow};
