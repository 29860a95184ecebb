/* A server listens on a socket address, and sleeps until a client sends an active message, and
 * again until that client has gone. */
#include "common.h"

#include <netinet/in.h>

enum { REQUEST_ID = 7 };

typedef struct {
    ucp_worker_h worker;
    ucp_ep_h     client;
    int          client_has_gone;
} server_t;

static ucs_status_t on_request(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    (void)arg, (void)header, (void)header_length;

    /* The data of a long message is only on offer, for ucp_am_recv_data_nbx() to fetch. */
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        printf("the server was asked to %.*s\n", (int)length, (const char *)data);
    }
    return UCS_OK;
}

static void on_failure(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    printf("the client has gone: %s\n", ucs_status_string(status));
    ((server_t *)arg)->client_has_gone = 1;
}

static void on_connection(ucp_conn_request_h request, void *arg)
{
    server_t             *server = arg;
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                    .conn_request = request,
                                    .err_handler  = {on_failure, server}};

    check(ucp_ep_create(server->worker, &params, &server->client), "accept");
}

static void serve(ucp_context_h context, ucp_worker_h worker, int fd)
{
    const struct sockaddr_in     any_port = {.sin_family = AF_INET,
                                             .sin_addr   = {htonl(INADDR_LOOPBACK)}};
    const ucp_am_handler_param_t handler  = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                           UCP_AM_HANDLER_PARAM_FIELD_CB,
                                             .id = REQUEST_ID,
                                             .cb = on_request};
    server_t                     server   = {.worker = worker};
    const ucp_listener_params_t  params   = {
           .field_mask   = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
           .sockaddr     = {(const struct sockaddr *)&any_port, sizeof(any_port)},
           .conn_handler = {on_connection, &server}};
    ucp_listener_attr_t bound = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucp_listener_h      listener;

    (void)context;
    check(ucp_worker_set_am_recv_handler(worker, &handler), "set the handler");
    check(ucp_listener_create(worker, &params, &listener), "listen");
    check(ucp_listener_query(listener, &bound), "find the port");
    tell(fd, &bound.sockaddr, sizeof(bound.sockaddr));

    while (!server.client_has_gone) {
        if (ucp_worker_progress(worker) == 0) {
            check(ucp_worker_wait(worker), "sleep");
        }
    }

    wait_for(worker, ucp_ep_close_nbx(server.client, &(ucp_request_param_t){0}), "close");
    ucp_listener_destroy(listener);
}

static void ask(ucp_context_h context, ucp_worker_h worker, int fd)
{
    const ucp_request_param_t plain = {0};
    struct sockaddr_storage   address;
    const ucp_ep_params_t     params = {
            .field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
            .flags      = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
            .sockaddr   = {(const struct sockaddr *)&address, sizeof(address)}};
    ucp_ep_h ep;

    (void)context;
    hear(fd, &address, sizeof(address));
    check(ucp_ep_create(worker, &params, &ep), "connect");
    wait_for(worker, ucp_am_send_nbx(ep, REQUEST_ID, NULL, 0, "weave", 5, &plain), "send");
    wait_for(worker, ucp_ep_close_nbx(ep, &plain), "close");
}

int main(void)
{
    return run_pair(UCP_FEATURE_AM | UCP_FEATURE_WAKEUP, serve, ask);
}
