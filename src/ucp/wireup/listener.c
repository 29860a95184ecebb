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
    ucp_conn_request_t *request  = NULL;
    ucp_card_t          card;
    char                name[UCS_SOCKADDR_STRING_LEN];
    int                 is_card = ucp_card_unpack(&card, args->remote_data->conn_priv_data,
                                                  args->remote_data->conn_priv_data_length);

    /* One with no ticket is looking for a door, perhaps at an address that two hosts have. */
    if (is_card && uct_id_is_none(&card.ticket)) {
        uct_listener_reject(uct, args->conn_request);
        return;
    }

    if (!is_card || ((request = calloc(1, sizeof(*request) + card.note.length)) == NULL)) {
        ucs_warn("rejecting a connection from %s: %s",
                 ucs_sockaddr_str(args->client_address.addr, name, sizeof(name)),
                 is_card ? "out of memory" : "it is not from UCP of this release");
        uct_listener_reject(uct, args->conn_request);
        return;
    }

    card.note.bytes       = memcpy(request->note, card.note.bytes, card.note.length);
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

ucs_status_t ucp_listener_accept(ucp_worker_t *worker, ucp_conn_request_t *request, ucp_note_t note,
                                 ucp_ep_t **ep_p)
{
    ucs_status_t status =
        ucp_call_accept(worker, request->uct_listener, request->uct, &request->client, note, ep_p);

    ucp_listener_forget(request);
    return status;
}

/* A manager's own rejection carries no data. It is no failure if the client has gone already. */
void ucp_listener_refuse(ucp_conn_request_t *request, ucp_note_t note)
{
    uct_ep_h cm_ep;

    if (note.length == 0) {
        uct_listener_reject(request->uct_listener, request->uct);
    } else if (ucp_reply_send(request->listener->worker, request->uct_listener, request->uct,
                              UCP_REPLY_REFUSES, note, (uct_ep_params_t){0}, &cm_ep) == UCS_OK) {
        uct_ep_destroy(cm_ep);
    }
    ucp_listener_forget(request);
}
