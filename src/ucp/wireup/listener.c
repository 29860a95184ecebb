/* Opens listeners, and keeps their requests until they are answered. */
#include "listener.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>

/* A request outlives its client, so without a bound anyone could fill a busy server's memory. */
enum { UCP_LISTENER_MAX_REQUESTS = 65536 };

static void ucp_listener_deliver(uct_task_t *task)
{
    ucp_conn_request_t *request = ucs_container_of(task, ucp_conn_request_t, task);

    request->listener->handler.cb(request, request->listener->handler.arg);
}

/* Returns NULL, with the cause logged, if there is no room for another. */
static ucp_conn_request_t *ucp_listener_new_request(ucp_listener_t *listener, size_t note_length,
                                                    const struct sockaddr *client)
{
    int                 is_full = (listener->num_requests >= UCP_LISTENER_MAX_REQUESTS);
    ucp_conn_request_t *request = is_full ? NULL : calloc(1, sizeof(*request) + note_length);
    char                name[UCS_SOCKADDR_STRING_LEN];

    if (request != NULL) {
        ++listener->num_requests;
        return request;
    }

    ucs_log(listener->has_complained ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN,
            "rejecting a connection from %s: %s", ucs_sockaddr_str(client, name, sizeof(name)),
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
    ucp_conn_header_t   card;

    if (!ucp_card_receive(worker, uct, args, &worker->options.auth_key, buffer, &card)) {
        return;
    }

    /* A card with no ticket is looking for a door, perhaps at an address that two hosts have. */
    if (!uct_id_is_none(&card.conn_id)) {
        request =
            ucp_listener_new_request(listener, card.priv_data.length, args->client_address.addr);
    }
    if (request == NULL) {
        uct_listener_reject(uct, args->conn_request);
        return;
    }

    card.priv_data.bytes  = memcpy(request->priv_data, card.priv_data.bytes, card.priv_data.length);
    request->client       = card;
    request->uct_listener = uct;
    request->listener     = listener;
    request->uct          = args->conn_request;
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
    status = ucp_manager_listen(worker, address, ucp_listener_on_request, listener,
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
    ucs_status_t status = ucp_call_accept(worker, request->uct_listener, request->uct,
                                          &request->client, priv_data, ep_p);

    ucp_listener_forget(request);
    return status;
}

/* A manager's own rejection carries no data. It is no failure if the client has gone already. */
void ucp_listener_refuse(ucp_conn_request_t *request, ucp_priv_data_t priv_data)
{
    uct_ep_h cm_ep;

    if (priv_data.length == 0) {
        uct_listener_reject(request->uct_listener, request->uct);
    } else if (ucp_reply_send(request->listener->worker, request->uct_listener, request->uct,
                              &request->client, UCP_REPLY_REFUSES, priv_data, (uct_ep_params_t){0},
                              &cm_ep) == UCS_OK) {
        uct_ep_destroy(cm_ep);
    }
    ucp_listener_forget(request);
}
