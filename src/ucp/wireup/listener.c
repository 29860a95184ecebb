/* Opens listeners, and keeps their requests until they are answered. */
#include "listener.h"

#include "handoff.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

/* A request outlives its client, so without a bound anyone could fill a busy server's memory. */
enum { UCP_LISTENER_MAX_REQUESTS = 65536 };

/* A port that one CM was given at random may be in use for another. */
enum { UCP_LISTEN_TRIES = 8 };

/* Listening through every CM. */

void ucp_listening_address(const ucp_listening_t *listening, struct sockaddr_storage *address)
{
    *address = ucs_derived_of(listening->listeners[0], uct_cm_listener_t)->address;
}

void ucp_listening_stop(ucp_listening_t *listening)
{
    while (listening->count > 0) {
        uct_listener_destroy(listening->listeners[--listening->count]);
    }
}

/* A CM that cannot listen is done without, unless the port is in use. */
static ucs_status_t ucp_listening_try(ucp_worker_t *worker, ucs_sock_addr_t address, int is_seeking,
                                      const uct_listener_params_t *params,
                                      ucp_listening_t             *listening)
{
    const ucp_cm_list_t     cms    = ucp_worker_list_cms(worker);
    ucs_status_t            status = UCS_ERR_UNSUPPORTED;
    struct sockaddr_storage bound;
    uct_cm_h                cm;

    for (unsigned i = 0; (i < cms.count) && (status != UCS_ERR_BUSY); ++i) {
        status = ucp_worker_get_cm(worker, cms.transports[i], &cm);
        if (status == UCS_OK) {
            cm->is_seeking_port = is_seeking;
            status              = uct_listener_create(cm, address.addr, address.addrlen, params,
                                                      &listening->listeners[listening->count]);
        }
        if (status != UCS_OK) {
            continue;
        }

        ucs_derived_of(listening->listeners[listening->count], uct_cm_listener_t)->hello_cb =
            ucp_handoff_on_hello;
        if (listening->count++ == 0) {
            ucp_listening_address(listening, &bound);
            address = (ucs_sock_addr_t){(const struct sockaddr *)&bound, sizeof(bound)};
        }
    }
    return ((status == UCS_ERR_BUSY) || (listening->count == 0)) ? status : UCS_OK;
}

/* The CMs share a port, which keeps to the range of the first whose transport has one. */
static ucs_range_spec_t ucp_listening_range(const ucp_worker_t *worker)
{
    const ucp_cm_list_t cms   = ucp_worker_list_cms(worker);
    ucs_range_spec_t    range = {0, 0};

    for (unsigned i = 0; (i < cms.count) && (range.first == 0); ++i) {
        range = ucp_transport_port_range(cms.transports[i]);
    }
    return range;
}

/* Tries each port of the range, or with 0 several that the kernel chooses. */
static ucs_status_t ucp_listening_seek(ucp_worker_t *worker, struct sockaddr_storage address,
                                       ucs_range_spec_t range, const uct_listener_params_t *params,
                                       ucp_listening_t *listening)
{
    unsigned     tries  = (range.first == 0) ? UCP_LISTEN_TRIES : (range.last - range.first + 1);
    ucs_status_t status = UCS_ERR_BUSY;

    for (unsigned i = 0; (i < tries) && (status == UCS_ERR_BUSY); ++i) {
        ucp_listening_stop(listening);
        ucs_inet_set_port(&address, (range.first == 0) ? 0 : (range.first + i));
        status = ucp_listening_try(worker,
                                   (ucs_sock_addr_t){(struct sockaddr *)&address, sizeof(address)},
                                   (range.first != 0) || (i + 1 < tries), params, listening);
    }
    return status;
}

/* UCX gives a program's listener any port, so a full range must not stop that. */
static ucs_status_t ucp_listening_choose_port(ucp_worker_t                  *worker,
                                              const struct sockaddr_storage *address,
                                              const uct_listener_params_t   *params,
                                              ucp_listening_t               *listening)
{
    ucs_range_spec_t range    = ucp_listening_range(worker);
    ucs_status_t     status   = ucp_listening_seek(worker, *address, range, params, listening);
    int              is_bound = worker->options.has_no_address || worker->options.only_listens;

    if ((status != UCS_ERR_BUSY) || (range.first == 0)) {
        return status;
    }

    ucs_log(is_bound ? UCS_LOG_LEVEL_ERROR : UCS_LOG_LEVEL_WARN,
            "every port from %u to %u is in use, so %s; widen UCX_TCP_PORT_RANGE, or whichever "
            "setting gives that range",
            range.first, range.last,
            is_bound ? "an endpoint cannot listen" : "a listener takes another");
    return is_bound
               ? status
               : ucp_listening_seek(worker, *address, (ucs_range_spec_t){0, 0}, params, listening);
}

ucs_status_t ucp_listening_start(ucp_worker_t *worker, const ucs_sock_addr_t *address,
                                 uct_cm_listener_conn_request_callback_t callback, void *arg,
                                 ucp_listening_t *listening)
{
    const uct_listener_params_t params = {.field_mask = UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB |
                                                        UCT_LISTENER_PARAM_FIELD_USER_DATA,
                                          .conn_request_cb = callback,
                                          .user_data       = arg};
    struct sockaddr_storage     wanted;
    ucs_status_t                status;

    if (ucp_worker_list_cms(worker).count == 0) {
        return UCS_ERR_UNSUPPORTED;
    }

    /* The lock holds requests back until it is known which listeners stay. */
    listening->count = 0;
    ucp_sockaddr_copy(&wanted, address);
    ucs_async_lock(worker->uct->async);
    status = ((wanted.ss_family != AF_UNSPEC) && (ucs_inet_port(&wanted) == 0))
                 ? ucp_listening_choose_port(worker, &wanted, &params, listening)
                 : ucp_listening_try(worker, *address, 0, &params, listening);
    if (status != UCS_OK) {
        ucp_listening_stop(listening);
    }
    ucs_async_unlock(worker->uct->async);
    return status;
}

/* Listeners. */

static void ucp_listener_deliver(uct_task_t *task)
{
    ucp_conn_request_t *request = ucs_container_of(task, ucp_conn_request_t, task);
    ucp_worker_t       *worker  = request->listener->worker;
    int                 guard   = ucp_worker_lift_guard(worker);

    request->listener->handler.cb(request, request->listener->handler.arg);
    ucp_worker_restore_guard(worker, guard);
}

/* Returns NULL, with the cause logged, if there is no room for another. */
static ucp_conn_request_t *ucp_listener_new_request(ucp_listener_t *listener, size_t priv_length,
                                                    const struct sockaddr *client)
{
    int                 is_full = (listener->num_requests >= UCP_LISTENER_MAX_REQUESTS);
    ucp_conn_request_t *request = is_full ? NULL : calloc(1, sizeof(*request) + priv_length);

    if (request != NULL) {
        ++listener->num_requests;
        return request;
    }

    ucs_log(listener->has_complained ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
            "rejecting a connection from %s: %s", ucs_inet_name(client).text,
            is_full ? "the listener has as many requests as it may keep; accept or reject each"
                    : "out of memory");
    listener->has_complained = 1;
    return NULL;
}

static void ucp_listener_on_request(uct_listener_h uct, void *arg,
                                    const uct_cm_listener_conn_request_args_t *args)
{
    ucp_listener_t     *listener = arg;
    ucp_worker_t       *worker   = listener->worker;
    ucp_conn_request_t *request  = NULL;
    uint8_t             buffer[UCT_CM_PRIVATE_DATA_MAX];
    ucp_conn_header_t   header;

    if (!ucp_header_receive(worker, uct, args, &worker->options.auth_key, buffer, &header)) {
        return;
    }

    /* A header with no connection id is an address lookup, perhaps at an address that two hosts
     * have. */
    if (!uct_id_is_none(&header.conn_id)) {
        request =
            ucp_listener_new_request(listener, header.priv_data.length, args->client_address.addr);
    }
    if (request == NULL) {
        uct_listener_reject(uct, args->conn_request);
        return;
    }

    header.priv_data.bytes =
        memcpy(request->priv_data, header.priv_data.bytes, header.priv_data.length);
    request->client   = header;
    request->listener = listener;
    memcpy(&request->address, args->client_address.addr,
           ucs_min((size_t)args->client_address.addrlen, sizeof(request->address)));
    ucs_list_add_tail(&listener->requests, &request->list);
    uct_task_init(&request->task, ucp_listener_deliver);
    uct_worker_post(listener->worker->uct, &request->task);
}

ucs_status_t ucp_listener_open(ucp_worker_t *worker, const ucs_sock_addr_t *address,
                               const ucp_listener_conn_handler_t *handler,
                               ucp_listener_t                   **listener_p)
{
    ucp_listener_t *listener = malloc(sizeof(*listener));
    ucs_status_t    status;

    if (listener == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *listener = (ucp_listener_t){.worker = worker, .handler = *handler};
    ucs_list_head_init(&listener->requests);
    status = ucp_listening_start(worker, address, ucp_listener_on_request, listener,
                                 &listener->listening);
    if (status != UCS_OK) {
        free(listener);
        return status;
    }

    ucs_list_add_tail(&worker->listeners, &listener->list);
    *listener_p = listener;
    return UCS_OK;
}

static void ucp_listener_forget(ucp_conn_request_t *request)
{
    uct_base_worker_t *uct = request->listener->worker->uct;

    ucs_async_lock(uct->async);
    uct_worker_cancel(uct, &request->task);
    ucs_list_del(&request->list);
    --request->listener->num_requests;
    ucs_async_unlock(uct->async);
    free(request);
}

void ucp_listener_close(ucp_listener_t *listener)
{
    ucp_conn_request_t *request, *next;

    ucp_listening_stop(&listener->listening);
    ucs_list_for_each_safe (request, next, &listener->requests, list) {
        ucp_listener_forget(request);
    }
    ucs_list_del(&listener->list);
    free(listener);
}

void ucp_listener_close_all(ucp_worker_t *worker)
{
    ucp_listener_t *listener, *next;

    ucs_list_for_each_safe (listener, next, &worker->listeners, list) {
        ucp_listener_close(listener);
    }
}

ucs_status_t ucp_listener_accept(ucp_worker_t *worker, ucp_conn_request_t *request,
                                 ucp_priv_data_t priv_data, ucp_ep_t **ep_p)
{
    ucs_status_t status = ucp_cm_accept(worker, &request->client, priv_data, ep_p);

    ucp_listener_forget(request);
    return status;
}

/* A CM's own rejection carries no data, so private data goes in a reply. */
void ucp_listener_refuse(ucp_conn_request_t *request, ucp_priv_data_t priv_data)
{
    if (priv_data.length == 0) {
        uct_listener_reject(request->client.listener, request->client.request);
    } else {
        ucp_reply_turn_away(request->listener->worker, &request->client, UCP_REPLY_REFUSES,
                            priv_data);
    }
    ucp_listener_forget(request);
}
