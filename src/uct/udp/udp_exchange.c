/* The sockets of the UDP connection manager. A listener has one, and clients share one for each
 * local address. Each is closed once it has no listener and no connection, and has nothing left to
 * say. */
#include "udp_cm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define UCT_UDP_DESK_REAP_PERIOD (1 * UCS_NSEC_PER_MSEC)

enum {
    UCT_UDP_DESK_RING_SIZE = 4096, /* holds all that one side ever sends */
    UCT_UDP_DESK_KEEPALIVE = 20,   /* seconds */
    UCT_UDP_DESK_DRAIN     = 1
};

struct uct_udp_exchange {
    ucs_async_context_t *async; /* its lock guards the desks */
    ucs_list_link_t      desks;
    unsigned             refcount; /* mailboxes and lines between two; under the lock below */
};

struct uct_udp_desk {
    uct_udp_stack_t     stack;
    uct_udp_exchange_t *exchange;
    ucs_list_link_t     list;
    ucs_async_timer_t   reaper;
    unsigned            num_lines;
    uint64_t            net_id;
    int                 is_for_clients;
    void               *listener;
    uct_udp_mailbox_t  *mailbox; /* the listener's */
};

static pthread_mutex_t     uct_udp_exchange_lock = PTHREAD_MUTEX_INITIALIZER;
static uct_udp_exchange_t *uct_udp_exchange;

/* Desks. */

static uct_udp_address_t *uct_udp_desk_address(uct_udp_desk_t *desk)
{
    return &desk->stack.ports[0].socket.address;
}

static void uct_udp_desk_free(uct_udp_desk_t *desk)
{
    ucs_async_timer_stop(&desk->reaper);
    ucs_list_del(&desk->list);
    uct_udp_stack_cleanup(&desk->stack);
    free(desk);
}

static void uct_udp_desk_reap(ucs_async_timer_t *timer)
{
    uct_udp_desk_t *desk = ucs_container_of(timer, uct_udp_desk_t, reaper);

    if ((desk->listener != NULL) || (desk->num_lines > 0)) {
        return;
    }

    if (uct_udp_stack_serve(&desk->stack)) {
        ucs_async_timer_start(timer, UCT_UDP_DESK_REAP_PERIOD);
    } else {
        uct_udp_desk_free(desk);
    }
}

static void uct_udp_line_post(uct_udp_line_t *line)
{
    if ((line->mailbox == NULL) || !ucs_list_is_empty(&line->list)) {
        return;
    }

    if (ucs_list_is_empty(&line->mailbox->lines)) {
        eventfd_write(line->mailbox->fd, 1);
    }
    ucs_list_add_tail(&line->mailbox->lines, &line->list);
}

static uct_udp_line_t *uct_udp_line_new(uct_udp_desk_t *desk, uct_udp_mailbox_t *mailbox)
{
    uct_udp_line_t *line = malloc(sizeof(*line));

    if (line != NULL) {
        *line = (uct_udp_line_t){.desk = desk, .mailbox = mailbox};
        ucs_list_head_init(&line->list);
        ++desk->num_lines;
    }
    return line;
}

static void uct_udp_line_free(uct_udp_line_t *line)
{
    uct_udp_desk_t *desk = line->desk;

    if (line->stream != NULL) {
        uct_udp_stack_lock(&desk->stack);
        uct_udp_stream_release(line->stream);
        uct_udp_stack_unlock(&desk->stack);
    }
    ucs_list_del(&line->list);
    --desk->num_lines;
    free(line);
}

static void uct_udp_desk_on_news(uct_udp_stream_t *stream)
{
    uct_udp_desk_t *desk = ucs_container_of(stream->stack, uct_udp_desk_t, stack);
    uct_udp_line_t *line = stream->user;

    if ((line == NULL) && (desk->listener != NULL) &&
        ((line = uct_udp_line_new(desk, desk->mailbox)) != NULL)) {
        line->stream   = stream;
        line->listener = desk->listener;
        stream->user   = line;
    }

    if (line != NULL) {
        uct_udp_line_post(line);
    } else {
        uct_udp_stack_lock(&desk->stack);
        uct_udp_stream_release(stream);
        uct_udp_stack_unlock(&desk->stack);
    }
}

static int uct_udp_desk_new(const uct_udp_mailbox_t *mailbox, struct sockaddr_storage *address,
                            uct_udp_desk_t **desk_p)
{
    static const uct_udp_stack_ops_t ops    = {.on_news = uct_udp_desk_on_news};
    const uct_udp_stack_params_t     params = {.ops       = &ops,
                                               .async     = mailbox->exchange->async,
                                               .ring_size = UCT_UDP_DESK_RING_SIZE,
                                               .keepalive = UCT_UDP_DESK_KEEPALIVE,
                                               .silence   = mailbox->silence_timeout,
                                               .drain     = UCT_UDP_DESK_DRAIN};
    uct_udp_desk_t                  *desk   = calloc(1, sizeof(*desk));
    int                              error;

    if ((desk == NULL) || (uct_udp_stack_init(&desk->stack, &params) != UCS_OK)) {
        free(desk);
        return ENOMEM;
    }

    desk->exchange = mailbox->exchange;
    ucs_async_timer_init(&desk->reaper, params.async, uct_udp_desk_reap);
    ucs_list_add_tail(&desk->exchange->desks, &desk->list);

    error = uct_udp_stack_bind(&desk->stack, address);
    if (error != 0) {
        uct_udp_desk_free(desk);
    } else {
        *desk_p = desk;
    }
    return error;
}

typedef enum { UCT_UDP_FOR_CLIENT, UCT_UDP_FOR_LISTENER, UCT_UDP_FOR_SOLE_LISTENER } uct_udp_use_t;

/* A desk that has no listener is shared with a newcomer who asks for its port, and one that a
 * client opened with any client. The port in `address` is completed. */
static int uct_udp_desk_get(const uct_udp_mailbox_t *mailbox, struct sockaddr_storage *address,
                            uct_udp_use_t use, uct_udp_desk_t **desk_p)
{
    const uint64_t  net_id    = ucs_sys_net_id();
    const int       is_client = (use == UCT_UDP_FOR_CLIENT);
    const uint16_t  wanted    = ucs_inet_port(address);
    uct_udp_desk_t *desk;
    int             error;

    ucs_list_for_each (desk, &mailbox->exchange->desks, list) {
        const struct sockaddr *bound = &uct_udp_desk_address(desk)->any;
        const uint16_t         port  = ucs_inet_port(bound);

        ucs_inet_set_port(address, port);
        if ((use != UCT_UDP_FOR_SOLE_LISTENER) && (desk->listener == NULL) &&
            (desk->net_id == net_id) && (memcmp(address, bound, ucs_inet_length(bound)) == 0) &&
            ((wanted == port) || ((wanted == 0) && is_client && desk->is_for_clients))) {
            *desk_p = desk;
            return 0;
        }
    }

    ucs_inet_set_port(address, wanted);
    error = uct_udp_desk_new(mailbox, address, desk_p);
    if (error == 0) {
        (*desk_p)->net_id         = net_id;
        (*desk_p)->is_for_clients = is_client && (wanted == 0);
    }
    return error;
}

int uct_udp_desk_listen(uct_udp_mailbox_t *mailbox, struct sockaddr_storage *address, int may_reuse,
                        void *listener, uct_udp_desk_t **desk_p)
{
    int error;

    ucs_async_lock(mailbox->exchange->async);
    error = uct_udp_desk_get(mailbox, address,
                             may_reuse ? UCT_UDP_FOR_LISTENER : UCT_UDP_FOR_SOLE_LISTENER, desk_p);
    if (error == 0) {
        (*desk_p)->listener = listener;
        (*desk_p)->mailbox  = mailbox;
        uct_udp_stack_listen(&(*desk_p)->stack, 1);
    }
    ucs_async_unlock(mailbox->exchange->async);
    return error;
}

void uct_udp_desk_stop_listening(uct_udp_desk_t *desk)
{
    ucs_async_context_t *async = desk->exchange->async;
    uct_udp_line_t      *line, *next;

    ucs_async_lock(async);
    uct_udp_stack_listen(&desk->stack, 0);
    ucs_list_for_each_safe (line, next, &desk->mailbox->lines, list) {
        if ((line->desk == desk) && (line->ep == NULL)) {
            uct_udp_line_free(line);
        }
    }

    desk->listener = NULL;
    desk->mailbox  = NULL;
    uct_udp_desk_reap(&desk->reaper);
    ucs_async_unlock(async);
}

/* The exchange. */

static void uct_udp_exchange_forget(void)
{
    uct_udp_exchange_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    uct_udp_exchange      = NULL;
}

static void uct_udp_exchange_prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, uct_udp_exchange_forget);
}

static ucs_status_t uct_udp_exchange_create(void)
{
    uct_udp_exchange_t *exchange = calloc(1, sizeof(*exchange));
    ucs_status_t        status;

    if (exchange == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &exchange->async);
    if (status != UCS_OK) {
        free(exchange);
        return status;
    }

    ucs_list_head_init(&exchange->desks);
    uct_udp_exchange = exchange;
    return UCS_OK;
}

static ucs_status_t uct_udp_exchange_get(uct_udp_exchange_t **exchange_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucs_status_t          status;

    pthread_once(&once, uct_udp_exchange_prepare_for_forks);
    pthread_mutex_lock(&uct_udp_exchange_lock);
    status = (uct_udp_exchange == NULL) ? uct_udp_exchange_create() : UCS_OK;
    if (status == UCS_OK) {
        ++uct_udp_exchange->refcount;
        *exchange_p = uct_udp_exchange;
    }
    pthread_mutex_unlock(&uct_udp_exchange_lock);
    return status;
}

static unsigned uct_udp_exchange_count(uct_udp_exchange_t *exchange, int change)
{
    unsigned refcount;

    pthread_mutex_lock(&uct_udp_exchange_lock);
    refcount = (exchange->refcount += change);
    if ((refcount == 0) && (uct_udp_exchange == exchange)) {
        uct_udp_exchange = NULL;
    }
    pthread_mutex_unlock(&uct_udp_exchange_lock);
    return refcount;
}

/* The caller may be the service thread, so it serves the desks itself. */
static void uct_udp_exchange_put(uct_udp_exchange_t *exchange)
{
    uct_udp_desk_t *desk, *next;

    if (uct_udp_exchange_count(exchange, -1) > 0) {
        return;
    }

    ucs_async_lock(exchange->async);
    while (!ucs_list_is_empty(&exchange->desks)) {
        ucs_async_unlock(exchange->async);
        usleep(UCT_LINGER_POLL_USEC);
        ucs_async_lock(exchange->async);
        ucs_list_for_each_safe (desk, next, &exchange->desks, list) {
            uct_udp_desk_reap(&desk->reaper);
        }
    }
    ucs_async_unlock(exchange->async);

    ucs_async_context_destroy(exchange->async);
    free(exchange);
}

/* Mailboxes. */

ucs_status_t uct_udp_mailbox_open(uct_udp_mailbox_t *mailbox, double silence_timeout)
{
    ucs_status_t status;

    mailbox->fd = ucs_fd_own(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    if (mailbox->fd < 0) {
        status = ucs_sys_error(errno);
        ucs_error("cannot start the udp connection manager: %s", ucs_sys_strerror(errno));
        return status;
    }

    mailbox->silence_timeout = silence_timeout;
    ucs_list_head_init(&mailbox->lines);
    status = uct_udp_exchange_get(&mailbox->exchange);
    if (status != UCS_OK) {
        ucs_fd_close(&mailbox->fd);
    }
    return status;
}

void uct_udp_mailbox_close(uct_udp_mailbox_t *mailbox)
{
    ucs_fd_close(&mailbox->fd);
    uct_udp_exchange_put(mailbox->exchange);
    mailbox->exchange = NULL;
}

uct_udp_line_t *uct_udp_mailbox_take(uct_udp_mailbox_t *mailbox)
{
    uct_udp_line_t *line = NULL;
    eventfd_t       ignored;

    ucs_async_lock(mailbox->exchange->async);
    if (!ucs_list_is_empty(&mailbox->lines)) {
        line = ucs_list_head(&mailbox->lines, uct_udp_line_t, list);
        ucs_list_del_init(&line->list);
    }
    if (ucs_list_is_empty(&mailbox->lines)) {
        eventfd_read(mailbox->fd, &ignored);
    }
    ucs_async_unlock(mailbox->exchange->async);
    return line;
}

/* Lines. */

static int uct_udp_line_start(uct_udp_desk_t *desk, uct_udp_mailbox_t *mailbox,
                              const struct sockaddr_storage *remote, void *ep,
                              uct_udp_line_t **line_p)
{
    const uct_id_t  listener = {{0}};
    uct_udp_line_t *line     = uct_udp_line_new(desk, mailbox);

    if (line == NULL) {
        return ENOMEM;
    }

    line->ep = ep;
    uct_udp_stack_lock(&desk->stack);
    line->stream =
        uct_udp_stream_connect(desk->stack.ports, (const struct sockaddr *)remote, &listener, line);
    uct_udp_stack_unlock(&desk->stack);
    if (line->stream == NULL) {
        uct_udp_line_free(line);
        return ENOMEM;
    }

    uct_udp_stack_report_news(&desk->stack);
    *line_p = line;
    return 0;
}

int uct_udp_line_dial(uct_udp_mailbox_t *mailbox, struct sockaddr_storage *local,
                      const struct sockaddr_storage *remote, void *ep, uct_udp_line_t **line_p)
{
    uct_udp_desk_t *desk;
    int             error;

    ucs_async_lock(mailbox->exchange->async);
    error = uct_udp_desk_get(mailbox, local, UCT_UDP_FOR_CLIENT, &desk);
    if (error == 0) {
        error = uct_udp_line_start(desk, mailbox, remote, ep, line_p);
        uct_udp_desk_reap(&desk->reaper);
    }
    ucs_async_unlock(mailbox->exchange->async);
    return error;
}

void uct_udp_line_addresses(const uct_udp_line_t *line, struct sockaddr_storage *local,
                            struct sockaddr_storage *remote)
{
    const uct_udp_route_t   *route = &line->stream->route;
    const uct_udp_address_t *bound = uct_udp_desk_address(line->desk);
    const uct_udp_address_t *ours =
        (route->local.any.sa_family != AF_UNSPEC) ? &route->local : bound;

    memcpy(remote, &route->remote, ucs_inet_length(&route->remote.any));
    memcpy(local, ours, ucs_inet_length(&ours->any));
    ucs_inet_set_port(local, ucs_inet_port(bound));
}

int uct_udp_line_send(uct_udp_line_t *line, const void *bytes, size_t length)
{
    int error;

    uct_udp_stack_lock(&line->desk->stack);
    error = uct_udp_stream_send(line->stream, bytes, length);
    uct_udp_stack_unlock(&line->desk->stack);
    return error;
}

uct_udp_line_state_t uct_udp_line_peek(uct_udp_line_t *line, void *bytes, size_t max)
{
    const uct_udp_stream_t *stream = line->stream;
    uct_udp_line_state_t    state;

    uct_udp_stack_lock(&line->desk->stack);
    state = (uct_udp_line_state_t){.is_open   = (stream->conn != NULL),
                                   .has_ended = (stream->state == UCT_UDP_ENDED),
                                   .error     = stream->error,
                                   .length    = uct_udp_stream_copy(stream, bytes, max)};
    uct_udp_stack_unlock(&line->desk->stack);
    return state;
}

void uct_udp_line_consume(uct_udp_line_t *line, size_t length)
{
    uct_udp_desk_t *desk = line->desk;

    ucs_async_lock(desk->exchange->async);
    uct_udp_stack_lock(&desk->stack);
    uct_udp_stream_consume(line->stream, length);
    uct_udp_stack_unlock(&desk->stack);
    uct_udp_line_post(line);
    ucs_async_unlock(desk->exchange->async);
}

/* A line with no mailbox keeps the exchange alive itself. */
void uct_udp_line_move(uct_udp_line_t *line, uct_udp_mailbox_t *mailbox)
{
    uct_udp_exchange_t *exchange = line->desk->exchange;

    uct_udp_exchange_count(exchange, (mailbox == NULL) ? 1 : -1);
    ucs_async_lock(exchange->async);
    ucs_list_del_init(&line->list);
    line->mailbox = mailbox;
    uct_udp_line_post(line);
    ucs_async_unlock(exchange->async);
}

void uct_udp_line_close(uct_udp_line_t *line)
{
    uct_udp_desk_t     *desk      = line->desk;
    uct_udp_exchange_t *exchange  = desk->exchange;
    int                 is_moving = (line->mailbox == NULL);

    ucs_async_lock(exchange->async);
    uct_udp_line_free(line);
    uct_udp_desk_reap(&desk->reaper);
    ucs_async_unlock(exchange->async);
    if (is_moving) {
        uct_udp_exchange_put(exchange);
    }
}
