/* The pool of the UDP connection managers' sockets. A listener has a socket, and clients share one
 * for each local address. */
#include "udp_cm.h"

#include <ucs/sys/sys.h>

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define UCT_UDP_CM_REAP_PERIOD (1 * UCS_NSEC_PER_MSEC)

enum {
    UCT_UDP_CM_RING_SIZE = 4096, /* holds all that one side ever sends */
    UCT_UDP_CM_KEEPALIVE = 20,   /* seconds */
    UCT_UDP_CM_DRAIN     = 1
};

/* Guards the pointer, and the pool's count of managers. It is taken before the pool's own lock. */
static pthread_mutex_t    uct_udp_cm_pool_lock = PTHREAD_MUTEX_INITIALIZER;
static uct_udp_cm_pool_t *uct_udp_cm_pool;

static void uct_udp_cm_socket_free(uct_udp_cm_socket_t *sock)
{
    ucs_async_timer_stop(&sock->reaper);
    ucs_list_del(&sock->list);
    uct_udp_stack_cleanup(&sock->stack);
    free(sock);
}

static void uct_udp_cm_socket_reap(ucs_async_timer_t *timer)
{
    uct_udp_cm_socket_t *sock = ucs_container_of(timer, uct_udp_cm_socket_t, reaper);

    if (sock->num_users > 0) {
        return;
    }

    if (uct_udp_stack_serve(&sock->stack)) {
        ucs_async_timer_start(timer, UCT_UDP_CM_REAP_PERIOD);
    } else {
        uct_udp_cm_socket_free(sock);
    }
}

static int uct_udp_cm_socket_new(const uct_cm_t *cm, const uct_udp_stack_ops_t *ops,
                                 struct sockaddr_storage *address, int is_client,
                                 uct_udp_cm_socket_t **socket_p)
{
    uct_udp_cm_pool_t           *pool   = cm->priv;
    const uct_udp_stack_params_t params = {.ops       = ops,
                                           .async     = pool->async,
                                           .ring_size = UCT_UDP_CM_RING_SIZE,
                                           .keepalive = UCT_UDP_CM_KEEPALIVE,
                                           .silence   = cm->config.silence_timeout,
                                           .drain     = UCT_UDP_CM_DRAIN};
    uct_udp_cm_socket_t         *sock   = calloc(1, sizeof(*sock));
    int                          error;

    if ((sock == NULL) || (uct_udp_stack_init(&sock->stack, &params) != UCS_OK)) {
        free(sock);
        return ENOMEM;
    }

    sock->num_users      = 1;
    sock->net_id         = ucs_sys_net_id();
    sock->is_for_clients = is_client && (ucs_inet_port(address) == 0);
    ucs_async_timer_init(&sock->reaper, pool->async, uct_udp_cm_socket_reap);
    ucs_list_add_tail(&pool->sockets, &sock->list);

    error = uct_udp_stack_bind(&sock->stack, address);
    if (error != 0) {
        uct_udp_cm_socket_free(sock);
    } else {
        *socket_p = sock;
    }
    return error;
}

/* A socket that has no listener is shared with whoever asks for its port, and a socket that a
 * client opened on any port with every such client. */
int uct_udp_cm_socket_get(const uct_cm_t *cm, const uct_udp_stack_ops_t *ops,
                          struct sockaddr_storage *address, int is_client,
                          uct_udp_cm_socket_t **socket_p)
{
    uct_udp_cm_pool_t   *pool   = cm->priv;
    const uint64_t       net_id = ucs_sys_net_id();
    const uint16_t       wanted = ucs_inet_port(address);
    uct_udp_cm_socket_t *sock;

    ucs_list_for_each (sock, &pool->sockets, list) {
        const struct sockaddr *bound = &sock->stack.ports[0].socket.address.any;
        const uint16_t         port  = ucs_inet_port(bound);

        ucs_inet_set_port(address, port);
        if ((is_client || cm->config.reuse_addr) && (sock->listener == NULL) &&
            (sock->net_id == net_id) && (memcmp(address, bound, ucs_inet_length(bound)) == 0) &&
            ((wanted == port) || ((wanted == 0) && is_client && sock->is_for_clients))) {
            ++sock->num_users;
            *socket_p = sock;
            return 0;
        }
    }

    ucs_inet_set_port(address, wanted);
    return uct_udp_cm_socket_new(cm, ops, address, is_client, socket_p);
}

void uct_udp_cm_socket_put(uct_udp_cm_socket_t *sock)
{
    --sock->num_users;
    uct_udp_cm_socket_reap(&sock->reaper);
}

/* The parent's pool is inert in a forked child. */
static void uct_udp_cm_pool_forget(void)
{
    uct_udp_cm_pool_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    uct_udp_cm_pool      = NULL;
}

static void uct_udp_cm_pool_prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, uct_udp_cm_pool_forget);
}

static ucs_status_t uct_udp_cm_pool_create(void)
{
    uct_udp_cm_pool_t *pool = calloc(1, sizeof(*pool));
    ucs_status_t       status;

    if (pool == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &pool->async);
    if (status != UCS_OK) {
        free(pool);
        return status;
    }

    ucs_list_head_init(&pool->sockets);
    uct_udp_cm_pool = pool;
    return UCS_OK;
}

ucs_status_t uct_udp_cm_pool_join(uct_cm_t *cm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucs_status_t          status;

    pthread_once(&once, uct_udp_cm_pool_prepare_for_forks);
    pthread_mutex_lock(&uct_udp_cm_pool_lock);
    status = (uct_udp_cm_pool == NULL) ? uct_udp_cm_pool_create() : UCS_OK;
    if (status == UCS_OK) {
        ++uct_udp_cm_pool->num_managers;
        cm->priv = uct_udp_cm_pool;
    }
    pthread_mutex_unlock(&uct_udp_cm_pool_lock);
    return status;
}

/* Returns whether any socket is left. The caller may be the service thread, so it serves the
 * sockets itself. */
static int uct_udp_cm_pool_drain(uct_udp_cm_pool_t *pool)
{
    uct_udp_cm_socket_t *sock, *next;
    int                  has_sockets;

    ucs_async_lock(pool->async);
    ucs_list_for_each_safe (sock, next, &pool->sockets, list) {
        uct_udp_cm_socket_reap(&sock->reaper);
    }
    has_sockets = !ucs_list_is_empty(&pool->sockets);
    ucs_async_unlock(pool->async);
    return has_sockets;
}

void uct_udp_cm_pool_leave(uct_cm_t *cm)
{
    uct_udp_cm_pool_t *pool = cm->priv;
    int                is_last;

    /* Another manager may join during the wait, and listen on a port that is still draining. */
    pthread_mutex_lock(&uct_udp_cm_pool_lock);
    while ((pool->num_managers == 1) && uct_udp_cm_pool_drain(pool)) {
        pthread_mutex_unlock(&uct_udp_cm_pool_lock);
        usleep(UCT_LINGER_POLL_USEC);
        pthread_mutex_lock(&uct_udp_cm_pool_lock);
    }

    is_last = (--pool->num_managers == 0);
    if (is_last && (uct_udp_cm_pool == pool)) {
        uct_udp_cm_pool = NULL;
    }
    pthread_mutex_unlock(&uct_udp_cm_pool_lock);

    if (is_last) {
        ucs_async_context_destroy(pool->async);
        free(pool);
    }
}
