/* Passes sockets from listeners to workers. The listener's async lock is held meanwhile, and two
 * such locks have no order, so a socket waits in a queue until the worker's timer takes it. */
#include "handoff.h"

#include <ucs/datastruct/queue.h>

#include <stdlib.h>

typedef struct ucp_handoff {
    ucs_list_link_t   list;
    ucs_queue_head_t  sockets;
    uct_link_iface_t *iface;
    uct_acceptor_t    acceptor;
    ucs_async_timer_t timer;
} ucp_handoff_t;

typedef struct {
    ucs_queue_elem_t queue;
    int              fd;
} ucp_handoff_socket_t;

/* The lock guards the list, and each queue of sockets. */
static pthread_mutex_t ucp_handoffs_lock = PTHREAD_MUTEX_INITIALIZER;
static ucs_list_link_t ucp_handoffs      = UCS_LIST_INITIALIZER(&ucp_handoffs, &ucp_handoffs);

static void ucp_handoffs_forget(void)
{
    pthread_mutex_init(&ucp_handoffs_lock, NULL);
    ucs_list_head_init(&ucp_handoffs);
}

static void ucp_handoffs_watch_forks(void)
{
    pthread_atfork(NULL, NULL, ucp_handoffs_forget);
}

/* Returns -1 if no socket waits. */
static int ucp_handoff_take(ucp_handoff_t *handoff)
{
    int fd = -1;

    pthread_mutex_lock(&ucp_handoffs_lock);
    if (!ucs_queue_is_empty(&handoff->sockets)) {
        ucp_handoff_socket_t *socket =
            ucs_container_of(ucs_queue_pull(&handoff->sockets), ucp_handoff_socket_t, queue);

        fd = socket->fd;
        free(socket);
    }
    pthread_mutex_unlock(&ucp_handoffs_lock);
    return fd;
}

static void ucp_handoff_deliver(ucs_async_timer_t *timer)
{
    ucp_handoff_t *handoff = ucs_container_of(timer, ucp_handoff_t, timer);

    for (int fd; (fd = ucp_handoff_take(handoff)) >= 0;) {
        uct_handshake_receive_socket(handoff->iface, &handoff->acceptor, fd);
    }
}

void ucp_handoff_on_hello(int fd, const uint8_t *hello)
{
    const uct_id_t        addressee = uct_hello_addressee(hello);
    ucp_handoff_socket_t *socket    = malloc(sizeof(*socket));
    ucp_handoff_t        *handoff;

    if (socket == NULL) {
        ucs_fd_close(&fd);
        return;
    }

    socket->fd = fd;
    pthread_mutex_lock(&ucp_handoffs_lock);
    ucs_list_for_each (handoff, &ucp_handoffs, list) {
        if (uct_secret_bytes_match(addressee.bytes, handoff->iface->self.id.bytes, UCT_ID_SIZE)) {
            ucs_queue_push(&handoff->sockets, &socket->queue);
            ucs_async_timer_post(&handoff->timer);
            socket = NULL;
            break;
        }
    }
    pthread_mutex_unlock(&ucp_handoffs_lock);

    if (socket != NULL) {
        uct_hello_turn_away(fd);
        free(socket);
    }
}

ucs_status_t ucp_handoff_start(ucp_worker_t *worker, const ucp_transport_t *transport)
{
    static pthread_once_t     once  = PTHREAD_ONCE_INIT;
    const ucp_worker_iface_t *entry = ucp_worker_find_iface(worker, transport, "");
    ucp_handoff_t            *handoff;

    if ((worker->handoff != NULL) || (entry == NULL) || !transport->is_enabled ||
        !ucp_transport_has_cm_socket(transport)) {
        return UCS_OK;
    }

    handoff = worker->handoff = calloc(1, sizeof(*handoff));
    if (handoff == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    handoff->iface = entry->iface;
    ucs_queue_init(&handoff->sockets);
    uct_acceptor_init(&handoff->acceptor, worker->uct->async);
    ucs_async_timer_init(&handoff->timer, worker->uct->async, ucp_handoff_deliver);

    pthread_once(&once, ucp_handoffs_watch_forks);
    pthread_mutex_lock(&ucp_handoffs_lock);
    ucs_list_add_tail(&ucp_handoffs, &handoff->list);
    pthread_mutex_unlock(&ucp_handoffs_lock);
    return UCS_OK;
}

void ucp_handoff_stop(ucp_worker_t *worker)
{
    ucp_handoff_t *handoff = worker->handoff;

    if (handoff == NULL) {
        return;
    }

    pthread_mutex_lock(&ucp_handoffs_lock);
    ucs_list_del(&handoff->list);
    pthread_mutex_unlock(&ucp_handoffs_lock);

    ucs_async_lock(worker->uct->async);
    ucs_async_timer_stop(&handoff->timer);
    uct_acceptor_stop(&handoff->acceptor);
    ucs_async_unlock(worker->uct->async);

    for (int fd; (fd = ucp_handoff_take(handoff)) >= 0;) {
        ucs_fd_close(&fd);
    }
    free(handoff);
    worker->handoff = NULL;
}
