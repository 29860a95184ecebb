/* The interface of a simple transport: its listener, its one path to each peer, and the choice of
 * the links that progress visits. */
#include "simple.h"

#include <uct/md/config.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>

enum { UCT_SIMPLE_LAST_RANK = 1000, UCT_SIMPLE_EVENTS = 32 };

UCS_STATIC_ASSERT(sizeof(uct_simple_address_t) <= sizeof(struct sockaddr_storage))

/* Takes over the socket that a callback made, whatever its result. Returns 0 or an errno value. */
static int uct_simple_adopt(uct_simple_socket_t *socket, int result)
{
    int error = (result == 0) ? 0 : (errno != 0) ? errno : EIO;

    if (socket->fd < 0) {
        return ((error != 0) && (error != EINPROGRESS)) ? error : EBADF;
    }

    socket->fd = ucs_fd_own(socket->fd);
    if ((socket->fd < 0) ||
        (fcntl(socket->fd, F_SETFL, fcntl(socket->fd, F_GETFL) | O_NONBLOCK) != 0)) {
        return errno;
    }
    return error;
}

static size_t uct_simple_iface_pack_address(uct_link_iface_t *base, uint8_t *address)
{
    const uct_simple_address_t *own = &uct_simple_iface(base)->address;

    memcpy(address, own->bytes, own->length);
    return own->length;
}

static unsigned uct_simple_iface_list_paths(uct_link_iface_t *iface, const uct_peer_t *peer,
                                            const uint8_t *bytes, size_t length, uct_path_t *paths)
{
    unsigned             rank     = uct_simple_iface(iface)->transport->rank;
    int                  is_local = (iface->component->dev_type != UCT_DEVICE_TYPE_NET);
    uct_simple_address_t address  = {.length = length};

    if ((length > sizeof(address.bytes)) || (is_local && (peer->host_id != iface->self.host_id))) {
        return 0;
    }

    memcpy(address.bytes, bytes, length);
    memcpy(&paths->address, &address, sizeof(address));
    paths->iface       = iface;
    paths->rank        = (rank != 0) ? rank : UCT_SIMPLE_LAST_RANK;
    paths->is_fallback = (rank == 0);
    snprintf(paths->name, sizeof(paths->name), "%s/%s", iface->component->name, iface->dev_name);
    return 1;
}

static ucs_status_t uct_simple_iface_connect(uct_link_t *link, const uct_path_t *path)
{
    uct_simple_iface_t  *iface  = uct_simple_iface(link->iface);
    uct_simple_socket_t  socket = iface->blank;
    uct_simple_address_t address;
    int                  error;

    memcpy(&address, &path->address, sizeof(address));
    error    = uct_simple_adopt(&socket, iface->transport->connect(&socket, &address));
    link->fd = socket.fd;
    if ((error == 0) || (error == EINPROGRESS)) {
        return (error == 0) ? UCS_OK : UCS_INPROGRESS;
    }
    return uct_link_explain(link, (error == EAGAIN) ? UCS_ERR_BUSY : UCS_ERR_UNREACHABLE, "%s",
                            uct_socket_strerror(error));
}

/* Each call asks one link in turn outright. For a lone link, that saves the call to epoll. */
static void uct_simple_iface_find_due(uct_simple_iface_t *iface)
{
    struct epoll_event events[UCT_SIMPLE_EVENTS];
    uct_simple_link_t *link = ucs_list_extract_head(&iface->open, uct_simple_link_t, open);
    int                count;

    count = ucs_list_is_empty(&iface->open)
                ? 0
                : epoll_wait(iface->super.poll_fd, events, UCT_SIMPLE_EVENTS, 0);
    for (int i = 0; i < count; ++i) {
        uct_simple_link_make_due(events[i].data.ptr);
    }

    ucs_list_add_tail(&iface->open, &link->open);
    uct_simple_link_make_due(link);
}

static unsigned uct_simple_iface_progress(void *arg)
{
    uct_simple_iface_t *iface = arg;
    unsigned            count = 0;
    ucs_list_link_t     batch;

    if (ucs_list_is_empty(&iface->open)) {
        return 0;
    }

    uct_simple_iface_find_due(iface);
    ucs_list_move_all(&batch, &iface->due);
    while (!ucs_list_is_empty(&batch)) {
        uct_simple_link_t *link = ucs_list_head(&batch, uct_simple_link_t, due);

        ucs_list_del_init(&link->due);
        count += uct_simple_link_progress(link);
    }
    return count;
}

static ucs_status_t uct_simple_iface_arm(uct_link_iface_t *iface)
{
    return ucs_list_is_empty(&uct_simple_iface(iface)->due) ? UCS_OK : UCS_ERR_BUSY;
}

static void uct_simple_iface_destroy(uct_link_iface_t *iface);

static const uct_link_iface_ops_t uct_simple_iface_ops = {.pack_address =
                                                              uct_simple_iface_pack_address,
                                                          .list_paths = uct_simple_iface_list_paths,
                                                          .link_new   = uct_simple_link_new,
                                                          .connect    = uct_simple_iface_connect,
                                                          .progress   = uct_simple_iface_progress,
                                                          .arm        = uct_simple_iface_arm,
                                                          .destroy    = uct_simple_iface_destroy};

static ucs_status_t uct_simple_transport_check(const uct_simple_transport_t *transport)
{
    if ((transport->listen == NULL) || (transport->connect == NULL) || (transport->send == NULL) ||
        (transport->recv == NULL)) {
        ucs_error("the add-on %s needs all of listen, connect, send and recv",
                  transport->super.name);
        return UCS_ERR_NOT_IMPLEMENTED;
    }
    if ((transport->max_message < UCT_SIMPLE_MIN_MESSAGE) ||
        (transport->max_message > UCT_SIMPLE_MAX_MESSAGE)) {
        ucs_error("the add-on %s has a max_message of %zu; it must be from %d to %d",
                  transport->super.name, transport->max_message, UCT_SIMPLE_MIN_MESSAGE,
                  UCT_SIMPLE_MAX_MESSAGE);
        return UCS_ERR_OUT_OF_RANGE;
    }
    return UCS_OK;
}

static ucs_status_t uct_simple_iface_listen(uct_simple_iface_t *iface)
{
    uct_simple_socket_t socket = iface->blank;
    int                 error;

    iface->address.length = sizeof(iface->address.bytes);

    error = uct_simple_adopt(&socket, iface->transport->listen(&socket, &iface->address));
    if ((error == 0) && (iface->address.length > sizeof(iface->address.bytes))) {
        error = ENAMETOOLONG;
    }
    if (error != 0) {
        ucs_error("%s/%s cannot listen: %s", iface->super.component->name, iface->super.dev_name,
                  ucs_sys_strerror(error));
        ucs_fd_close(&socket.fd);
        return ucs_sys_error(error);
    }
    return uct_link_iface_listen(&iface->super, socket.fd);
}

static ucs_status_t uct_simple_iface_acquire(uct_simple_iface_t *iface, const void *config)
{
    const uct_simple_transport_t *transport = iface->transport;
    ucs_status_t                  status    = uct_link_iface_open_poll_set(&iface->super);

    if (status != UCS_OK) {
        return status;
    }

    iface->input = malloc(2 * (transport->max_message + 1));
    if (iface->input == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    iface->scrap = iface->input + transport->max_message + 1;
    status       = uct_config_clone(config, &iface->config);
    iface->blank = (uct_simple_socket_t){
        .fd = -1, .wake_fd = -1, .device = iface->super.dev_name, .config = iface->config};
    if ((status != UCS_OK) || (transport->counters.num_counters == 0)) {
        return status;
    }
    return ucs_stats_node_create(&transport->counters, iface->super.stats, &iface->blank.counters,
                                 "%s", iface->super.dev_name);
}

/* Copes with an interface that has acquired only some of these. */
static void uct_simple_iface_release(uct_simple_iface_t *iface)
{
    ucs_stats_node_destroy(iface->blank.counters);
    if (iface->config != NULL) {
        uct_config_release(iface->config);
    }
    free(iface->input);
}

static UCS_CLASS_INIT_FUNC(uct_simple_iface_t, const uct_link_iface_args_t *args)
{
    ucs_status_t status;

    UCS_CLASS_CALL_SUPER_INIT(uct_link_iface_t, &uct_simple_iface_ops, args);
    self->super.latency         = 5e-6;
    self->super.bandwidth       = 1e9;
    self->super.connect_timeout = 8 * UCS_NSEC_PER_SEC;
    self->transport = ucs_container_of(args->component, const uct_simple_transport_t, super);
    ucs_list_head_init(&self->open);
    ucs_list_head_init(&self->due);

    status = uct_simple_transport_check(self->transport);
    if (status == UCS_OK) {
        status = uct_simple_iface_acquire(self, args->config);
    }
    if ((status == UCS_OK) && !(args->flags & UCT_IFACE_NO_LISTEN)) {
        status = uct_simple_iface_listen(self);
    }
    if (status != UCS_OK) {
        uct_simple_iface_release(self);
        return status;
    }

    uct_linger_add(&self->linger, uct_simple_check_at_exit, INFINITY);
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_simple_iface_t)
{
    uct_link_t *link;

    uct_link_iface_close_links(&self->super);
    ucs_list_for_each (link, &self->super.links, list) {
        uct_simple_link_finish(link);
    }
    uct_linger_remove(&self->linger);
    uct_link_iface_destroy_links(&self->super);
    uct_simple_iface_release(self);
}

UCS_CLASS_DEFINE(uct_simple_iface_t, uct_link_iface_t);
UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_simple_iface_new, uct_simple_iface_t, uct_link_iface_t,
                                const uct_link_iface_args_t *);
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_simple_iface_destroy, uct_simple_iface_t,
                                          uct_link_iface_t);
