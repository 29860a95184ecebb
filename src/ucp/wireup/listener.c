/* Opens listeners, and keeps their requests until they are answered. */
#include "listener.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>

static void ucp_listener_deliver(uct_task_t *task)
{
    ucp_conn_request_t *request = ucs_container_of(task, ucp_conn_request_t, task);

    request->listener->handler.cb(request, request->listener->handler.arg);
}

static void ucp_listener_on_request(uct_listener_h uct, void *arg,
                                    const uct_cm_listener_conn_request_args_t *args)
{
    ucp_listener_t     *listener = arg;
    ucp_conn_request_t *request  = calloc(1, sizeof(*request));
    char                name[UCS_SOCKADDR_STRING_LEN];

    if ((request == NULL) || !ucp_card_unpack(&request->client, args->remote_data->conn_priv_data,
                                              args->remote_data->conn_priv_data_length)) {
        ucs_warn("rejecting a connection from %s: %s",
                 ucs_sockaddr_str(args->client_address.addr, name, sizeof(name)),
                 (request == NULL) ? "out of memory" : "it is not from UCP of this release");
        uct_listener_reject(uct, args->conn_request);
        free(request);
        return;
    }

    request->listener = listener;
    request->uct      = args->conn_request;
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
    uct_listener_params_t params = {.field_mask = UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB |
                                                  UCT_LISTENER_PARAM_FIELD_USER_DATA,
                                    .conn_request_cb = ucp_listener_on_request};
    ucp_listener_t       *listener;
    uct_cm_h              cm;
    ucs_status_t          status = ucp_call_get_manager(worker, &cm);

    if (status != UCS_OK) {
        return status;
    }

    listener = malloc(sizeof(*listener));
    if (listener == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *listener        = (ucp_listener_t){.worker = worker, .handler = *handler};
    params.user_data = listener;
    ucs_list_head_init(&listener->requests);
    status = uct_listener_create(cm, address->addr, address->addrlen, &params, &listener->uct);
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
    ucs_async_unlock(uct->async);
    free(request);
}

void ucp_listener_close(ucp_listener_t *listener)
{
    ucp_conn_request_t *request, *next;

    uct_listener_destroy(listener->uct);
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

ucs_status_t ucp_listener_accept(ucp_worker_t *worker, ucp_conn_request_t *request, ucp_ep_t **ep_p)
{
    ucs_status_t status =
        ucp_call_accept(worker, request->listener->uct, request->uct, &request->client, ep_p);

    ucp_listener_forget(request);
    return status;
}

void ucp_listener_refuse(ucp_conn_request_t *request)
{
    /* It is no failure if the client has gone already. */
    uct_listener_reject(request->listener->uct, request->uct);
    ucp_listener_forget(request);
}
