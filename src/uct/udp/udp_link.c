/* Setting a UDP link up and taking it down. Its handshake is the first bytes of its stream. */
#include "udp.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { UCT_UDP_EAGER_LIMIT = 256 * 1024, UCT_UDP_MIN_GATHER = 8 * 1024 };

/* The link has a stream, unless there was no memory for one. */
static uct_udp_stream_t *uct_udp_link_lock(uct_link_t *link)
{
    uct_udp_stream_lock(uct_udp_link(link)->stream);
    return uct_udp_link(link)->stream;
}

static void uct_udp_link_unlock(uct_link_t *link)
{
    uct_udp_stack_unlock(uct_udp_link(link)->stream->stack);
}

/* The handshake. */

/* A stream that opened and has ended since is left for the next read to find. */
static ucs_status_t uct_udp_handshake_check(uct_link_t *link)
{
    uct_udp_stream_t *stream = uct_udp_link_lock(link);
    ucs_status_t      status = UCS_INPROGRESS;

    link->handshake.may_pass = uct_socket_error_may_pass(link, stream->error);
    if (stream->conn != NULL) {
        status = UCS_OK;
    } else if ((stream->state == UCT_UDP_ENDED) && (stream->error == ETIMEDOUT)) {
        status = uct_link_explain(link, UCS_ERR_TIMED_OUT,
                                  "no answer in %g s; a firewall may be in the way",
                                  uct_udp_link(link)->connect_timeout);
    } else if (stream->state == UCT_UDP_ENDED) {
        status = uct_link_explain(link, UCS_ERR_UNREACHABLE, "%s", uct_udp_strerror(stream->error));
    }
    uct_udp_link_unlock(link);
    return status;
}

static ucs_status_t uct_udp_handshake_send(uct_link_t *link, const void *bytes, size_t length,
                                           const int *fds, unsigned num_fds)
{
    int error = uct_udp_stream_send(uct_udp_link_lock(link), bytes, length);

    uct_udp_link_unlock(link);
    errno = error;
    return (error == 0) ? UCS_OK : UCS_ERR_UNREACHABLE;
}

static ucs_status_t uct_udp_handshake_recv(uct_link_t *link, void *bytes, size_t *length_p,
                                           int *fds, unsigned *num_fds_p)
{
    uct_udp_stream_t *stream = uct_udp_link_lock(link);
    int               error  = stream->error;
    ucs_status_t      status = UCS_OK;

    *length_p = uct_udp_stream_copy(stream, bytes, *length_p);
    if (*length_p > 0) {
        uct_udp_stream_consume(stream, *length_p);
        uct_udp_stream_notify(stream); /* more may be waiting */
    } else if (stream->state != UCT_UDP_ENDED) {
        status = UCS_ERR_NO_MESSAGE;
    } else {
        link->handshake.may_pass = (error == ETIMEDOUT);
        status = (error == ETIMEDOUT) ? UCS_ERR_UNREACHABLE : UCS_ERR_CONNECTION_RESET;
    }
    uct_udp_link_unlock(link);
    errno = error;
    return status;
}

static void uct_udp_handshake_hang_up(uct_link_t *link)
{
    if (uct_udp_link(link)->stream != NULL) {
        uct_udp_stream_close(uct_udp_link_lock(link), 0);
        uct_udp_link_unlock(link);
    }
}

/* There is no listen queue, so only resumption has a use for this. */
static int uct_udp_handshake_is_stalled(const uct_link_t *link)
{
    const uct_udp_stream_t *stream = ucs_derived_of(link, const uct_udp_link_t)->stream;
    uct_udp_stack_t        *stack;
    int                     is_stalled;

    if (link->claim == NULL) {
        return 0;
    }

    stack      = uct_udp_stream_lock(stream);
    is_stalled = (stream->conn == NULL) || (stream->conn->tx.num_asked > 0);
    uct_udp_stack_unlock(stack);
    return is_stalled;
}

static const uct_handshake_io_t uct_udp_handshake_io = {.check      = uct_udp_handshake_check,
                                                        .send       = uct_udp_handshake_send,
                                                        .recv       = uct_udp_handshake_recv,
                                                        .is_stalled = uct_udp_handshake_is_stalled,
                                                        .hang_up    = uct_udp_handshake_hang_up};

/* A closed port, and an absent host on a local network, are reported at once. Silence is a stopped
 * process or else a fault, so it is borne as long as from a connected peer, unless the caller has
 * cause to doubt the path. */
static double uct_udp_connect_timeout(const uct_udp_config_t *config, const uct_path_t *path)
{
    if (!isinf(config->connect_timeout)) {
        return config->connect_timeout;
    }
    return path->is_doubted ? UCT_UDP_DOUBTED_TIMEOUT
                            : ucs_max(config->silence_timeout, (double)UCT_UDP_DOUBTED_TIMEOUT);
}

ucs_status_t uct_udp_link_connect(uct_link_t *link, const uct_path_t *path)
{
    uct_udp_iface_t  *iface = uct_udp_iface(link->iface);
    uct_udp_port_t   *port = &iface->stack.ports[uct_ip_choose_port(&iface->ports, &path->address)];
    uct_udp_stream_t *stream;

    if (link->claim != NULL) {
        port = uct_udp_resume_find_port(iface, port, path);
    }

    uct_udp_link(link)->connect_timeout = uct_udp_connect_timeout(&iface->config, path);
    uct_udp_stack_lock(&iface->stack);
    stream =
        uct_udp_stream_connect(port, (const struct sockaddr *)&path->address, &link->peer.id, link);
    uct_udp_link(link)->stream = stream;
    if (stream != NULL) {
        stream->give_up_at =
            ucs_time_now() + ucs_time_from_sec(uct_udp_link(link)->connect_timeout);
    }
    uct_udp_stack_unlock(&iface->stack);

    if (stream == NULL) {
        return uct_link_explain(link, UCS_ERR_NO_MEMORY, "out of memory");
    }
    return (uct_udp_handshake_check(link) == UCS_ERR_UNREACHABLE) ? UCS_ERR_UNREACHABLE
                                                                  : UCS_INPROGRESS;
}

static void uct_udp_link_accept(uct_udp_stream_t *stream)
{
    uct_udp_iface_t *iface = ucs_container_of(stream->stack, uct_udp_iface_t, stack);
    uct_link_t      *link  = iface->stack.is_listening ? uct_udp_link_new(&iface->super) : NULL;

    uct_udp_stack_lock(&iface->stack);
    if (link != NULL) {
        uct_udp_link(link)->stream = stream;
        stream->user               = link;
        uct_udp_stream_notify(stream);
    } else {
        uct_udp_stream_release(stream);
    }
    uct_udp_stack_unlock(&iface->stack);

    if (link != NULL) {
        uct_handshake_receive(link, &iface->acceptor);
    }
}

void uct_udp_link_on_news(uct_udp_stream_t *stream)
{
    if (stream->user == NULL) {
        uct_udp_link_accept(stream);
    } else {
        uct_handshake_step(stream->user);
    }
}

static ucs_status_t uct_udp_link_pack_hello(uct_link_t *link, uct_hello_data_t *hello_data)
{
    return UCS_OK;
}

/* The open link. */

static void uct_udp_link_start(uct_link_t *link)
{
    uct_udp_iface_t  *iface = uct_udp_iface(link->iface);
    uct_udp_stream_t *stream;

    link->max_frame   = UCT_FRAMING_MAX_FRAME;
    link->best_frame  = UCT_FRAME_MIN_LIMIT;
    link->min_gather  = UCT_UDP_MIN_GATHER;
    link->eager_limit = UCT_UDP_EAGER_LIMIT;

    /* Frames may have followed the verdict. */
    ucs_async_lock(link->iface->worker->async);
    stream                = uct_udp_link_lock(link);
    stream->is_polled     = 1;
    stream->is_expendable = link->is_expendable;
    stream->is_local      = (link->peer.process_id == link->iface->self.process_id);
    stream->peer_name     = uct_peer_name(&link->peer);
    ucs_list_del_init(&stream->queue);
    uct_udp_stream_notify(stream);
    uct_udp_link_unlock(link);
    ucs_async_unlock(link->iface->worker->async);
    uct_udp_link(link)->counted_by = iface;
    uct_udp_count_links(iface, 1);
}

/* The peer's CLOSE or RESET may still be in the socket. Other datagrams there are stored. */
static int uct_udp_link_has_ended(uct_link_t *link)
{
    int has_ended;

    uct_udp_stack_serve(ucs_load_relaxed(&uct_udp_link(link)->stream->stack));
    has_ended = (uct_udp_link_lock(link)->state == UCT_UDP_ENDED);
    uct_udp_link_unlock(link);
    return has_ended;
}

/* The stream drains by itself, but needs its link in order to resume. */
static void uct_udp_link_stop(uct_link_t *base)
{
    uct_udp_link_t *link = uct_udp_link(base);

    ucs_async_lock(base->iface->worker->async);
    uct_udp_stream_close(uct_udp_link_lock(base), !base->is_expendable);
    uct_udp_link_unlock(base);
    uct_udp_count_links(link->counted_by, -1);

    link->is_draining = uct_resume_is_on(base);
    if (!link->is_draining) {
        uct_udp_resume_stop(link);
        uct_link_release(base);
    }
    ucs_async_unlock(base->iface->worker->async);
}

static void uct_udp_link_destroy(uct_link_t *base)
{
    uct_udp_link_t  *link = uct_udp_link(base);
    uct_udp_stack_t *stack;

    uct_udp_resume_stop(link);
    if (link->stream != NULL) {
        stack = uct_udp_stream_lock(link->stream);
        uct_udp_stream_release(link->stream);
        uct_udp_stack_unlock(stack);
    }
    ucs_list_del(&link->guest);
    uct_framing_cleanup(&link->framing);
    free(link);
}

/* A frame leaves only when the path has room for it, so nothing waits in the host. */
static void uct_udp_limit_unsent(uct_link_t *link, size_t bytes)
{
}

static const uct_link_ops_t uct_udp_link_ops = {
    .flags = UCT_LINK_CAN_GATHER | UCT_LINK_CAN_TELL_LEFT | UCT_LINK_CAN_CHECK_DELIVERY |
             UCT_LINK_CAN_TELL_END | UCT_LINK_CAN_STRIPE,
    .reserve        = uct_udp_reserve,
    .commit         = uct_udp_commit,
    .gather         = uct_udp_gather,
    .tell_left      = uct_udp_tell_left,
    .check_delivery = uct_udp_check_delivery,
    .has_ended      = uct_udp_link_has_ended,
    .limit_unsent   = uct_udp_limit_unsent,
    .pack_hello     = uct_udp_link_pack_hello,
    .unpack_hello   = uct_udp_link_pack_hello,
    .start          = uct_udp_link_start,
    .stop           = uct_udp_link_stop,
    .destroy        = uct_udp_link_destroy,
    .resume         = &uct_udp_resume_ops};

uct_link_t *uct_udp_link_new(uct_link_iface_t *iface)
{
    uct_udp_link_t *link = calloc(1, sizeof(*link));

    if (link == NULL) {
        return NULL;
    }

    uct_link_init(&link->super, iface, &uct_udp_link_ops);
    link->super.handshake.io = &uct_udp_handshake_io;
    uct_udp_resume_init(link);
    return &link->super;
}
