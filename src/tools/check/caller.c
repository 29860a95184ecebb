/* Drives a connection manager from within an agent. Its callbacks run on the service thread. */
#include "agent.h"

static void check_caller_expect(check_agent_t *self, ucs_status_t status)
{
    if (status != UCS_OK) {
        check_fault(self, NULL, "%s gave '%s'", self->call, ucs_status_string(status));
    }
    self->call = NULL;
}

/* Each direction has bytes of its own. */
static void check_caller_verify(check_agent_t *self, const uct_cm_remote_data_t *remote,
                                size_t length, int is_answer)
{
    if ((remote->conn_priv_data_length != length) ||
        !check_bytes_are_intact(remote->conn_priv_data, length, is_answer)) {
        check_fault(self, NULL, "the %s's %zu bytes of private data arrived as %zu other bytes",
                    is_answer ? "server" : "client", length, remote->conn_priv_data_length);
    }
}

static void check_caller_on_request(uct_listener_h listener, void *arg,
                                    const uct_cm_listener_conn_request_args_t *args)
{
    check_agent_t *self = arg;

    check_caller_verify(self, args->remote_data, self->peer->caller.data_length, 0);
    self->caller.request = args->conn_request;
    ++self->caller.requests;
}

static void check_caller_on_connect(uct_ep_h ep, void *arg,
                                    const uct_cm_ep_client_connect_args_t *args)
{
    check_agent_t *self = arg;

    if (args->status == UCS_OK) {
        check_caller_verify(self, args->remote_data, self->caller.data_length, 1);
    }
    self->caller.status = args->status;
    ++self->caller.connects;
}

static void check_caller_on_notify(uct_ep_h ep, void *arg,
                                   const uct_cm_ep_server_conn_notify_args_t *args)
{
    check_agent_t *self = arg;

    self->caller.status = args->status;
    ++self->caller.connects;
}

static void check_caller_on_disconnect(uct_ep_h ep, void *arg)
{
    ++((check_agent_t *)arg)->caller.disconnects;
}

void check_caller_open(check_agent_t *self, long unused)
{
    uct_component_h  component = ucs_const_cast(uct_component_h, check_component(self));
    check_caller_t  *caller    = &self->caller;
    uct_cm_config_t *config;

    self->call = "uct_worker_create";
    check_caller_expect(self, uct_worker_create(NULL, UCS_THREAD_MODE_SINGLE, &caller->worker));
    self->call = "uct_cm_config_read";
    check_caller_expect(self, uct_cm_config_read(component, NULL, NULL, &config));
    self->call = "uct_cm_open";
    check_caller_expect(self, uct_cm_open(component, caller->worker, config, &caller->cm));
    uct_config_release(config);
    caller->max_data = component->cm_class->max_private_data;
}

void check_caller_listen(check_agent_t *self, long unused)
{
    check_caller_t             *caller = &self->caller;
    uct_listener_attr_t         attr   = {.field_mask = UCT_LISTENER_ATTR_FIELD_SOCKADDR};
    const uct_listener_params_t params = {.field_mask = UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB |
                                                        UCT_LISTENER_PARAM_FIELD_USER_DATA,
                                          .conn_request_cb = check_caller_on_request,
                                          .user_data       = self};

    self->call = "uct_listener_create";
    check_caller_expect(self, uct_listener_create(caller->cm,
                                                  (const struct sockaddr *)&check_subject.address,
                                                  ucs_inet_length(&check_subject.address), &params,
                                                  &caller->listener));
    self->call = "uct_listener_query";
    check_caller_expect(self, uct_listener_query(caller->listener, &attr));
    caller->address = attr.sockaddr;
}

void check_caller_stop_listening(check_agent_t *self, long unused)
{
    self->call = "uct_listener_destroy";
    if (self->caller.listener != NULL) {
        uct_listener_destroy(self->caller.listener);
        self->caller.listener = NULL;
    }
    self->call = NULL;
}

/* `params` has what only a client, or only a server, needs. */
static void check_caller_create(check_agent_t *self, uct_ep_params_t params, size_t length,
                                int is_answer)
{
    uint8_t data[UCT_CM_PRIVATE_DATA_MAX];

    check_bytes_fill(data, length, is_answer);
    params.field_mask |= UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                         UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS |
                         UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB | UCT_EP_PARAM_FIELD_PRIV_DATA |
                         UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH;
    params.cm                  = self->caller.cm;
    params.user_data           = self;
    params.sockaddr_cb_flags   = UCT_CB_FLAG_ASYNC;
    params.disconnect_cb       = check_caller_on_disconnect;
    params.private_data        = data;
    params.private_data_length = length;

    self->call = "uct_ep_create";
    check_caller_expect(self, uct_ep_create(&params, &self->caller.ep));
}

void check_caller_connect(check_agent_t *self, long data_length)
{
    const struct sockaddr_storage *address = &self->peer->caller.address;
    const ucs_sock_addr_t server = {(const struct sockaddr *)address, ucs_inet_length(address)};
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_SOCKADDR |
                                                  UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT,
                                    .sockaddr           = &server,
                                    .sockaddr_cb_client = check_caller_on_connect};

    self->caller.data_length = data_length;
    check_caller_create(self, params, data_length, 0);
}

void check_caller_accept(check_agent_t *self, long unused)
{
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_CONN_REQUEST |
                                                  UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER,
                                    .conn_request       = self->caller.request,
                                    .sockaddr_cb_server = check_caller_on_notify};

    check_caller_create(self, params, self->peer->caller.data_length, 1);
}

void check_caller_reject(check_agent_t *self, long unused)
{
    self->call = "uct_listener_reject";
    check_caller_expect(self, uct_listener_reject(self->caller.listener, self->caller.request));
}

void check_caller_notify(check_agent_t *self, long unused)
{
    self->call = "uct_cm_client_ep_conn_notify";
    check_caller_expect(self, uct_cm_client_ep_conn_notify(self->caller.ep));
}

void check_caller_disconnect(check_agent_t *self, long unused)
{
    self->call = "uct_ep_disconnect";
    check_caller_expect(self, uct_ep_disconnect(self->caller.ep, 0));
}

void check_caller_hang_up(check_agent_t *self, long unused)
{
    check_caller_t *caller = &self->caller;

    self->call = "uct_ep_destroy";
    if (caller->ep != NULL) {
        uct_ep_destroy(caller->ep);
        caller->ep = NULL;
    }
    caller->requests = caller->connects = caller->disconnects = 0;
    self->call                                                = NULL;
}

void check_caller_close(check_agent_t *self)
{
    if (self->caller.cm != NULL) {
        check_caller_hang_up(self, 0);
        check_caller_stop_listening(self, 0);
        self->call = "uct_cm_close";
        uct_cm_close(self->caller.cm);
        uct_worker_destroy(self->caller.worker);
    }
}
