/* Drives a connection manager from within an agent. Its callbacks run on the service thread. */
#include "agent.h"

static void check_manager_expect(check_agent_t *self, ucs_status_t status)
{
    if (status != UCS_OK) {
        check_fault(self, NULL, "%s gave '%s'", self->call, ucs_status_string(status));
    }
    self->call = NULL;
}

/* Makes a call that must give UCS_OK, and names it should it fail, hang or crash. */
#define CHECK_CALL(_self, _function, ...)                    \
    do {                                                     \
        (_self)->call = #_function;                          \
        check_manager_expect(_self, _function(__VA_ARGS__)); \
    } while (0)

/* Each direction has bytes of its own. */
static void check_manager_verify(check_agent_t *self, const uct_cm_remote_data_t *remote,
                                 size_t length, int is_answer)
{
    if ((remote->conn_priv_data_length != length) ||
        !check_bytes_are_intact(remote->conn_priv_data, length, is_answer)) {
        check_fault(self, NULL, "the %s's %zu bytes of private data arrived as %zu other bytes",
                    is_answer ? "server" : "client", length, remote->conn_priv_data_length);
    }
}

static void check_manager_on_request(uct_listener_h listener, void *arg,
                                     const uct_cm_listener_conn_request_args_t *args)
{
    check_agent_t *self = arg;

    check_manager_verify(self, args->remote_data, self->peer->manager.data_length, 0);
    self->manager.request = args->conn_request;
    ++self->manager.requests;
}

static void check_manager_on_connect(uct_ep_h ep, void *arg,
                                     const uct_cm_ep_client_connect_args_t *args)
{
    check_agent_t *self = arg;

    if (args->status == UCS_OK) {
        check_manager_verify(self, args->remote_data, self->manager.data_length, 1);
    }
    self->manager.status = args->status;
    ++self->manager.connects;
}

static void check_manager_on_notify(uct_ep_h ep, void *arg,
                                    const uct_cm_ep_server_conn_notify_args_t *args)
{
    check_agent_t *self = arg;

    self->manager.status = args->status;
    ++self->manager.connects;
}

static void check_manager_on_disconnect(uct_ep_h ep, void *arg)
{
    ++((check_agent_t *)arg)->manager.disconnects;
}

void check_manager_open(check_agent_t *self, long unused)
{
    uct_component_h  component = ucs_const_cast(uct_component_h, check_component(self));
    check_manager_t *manager   = &self->manager;
    uct_cm_config_t *config;

    CHECK_CALL(self, uct_worker_create, NULL, UCS_THREAD_MODE_SINGLE, &manager->worker);
    CHECK_CALL(self, uct_cm_config_read, component, NULL, NULL, &config);
    CHECK_CALL(self, uct_cm_open, component, manager->worker, config, &manager->cm);
    uct_config_release(config);
    manager->max_data = component->cm_class->max_private_data;
}

void check_manager_listen(check_agent_t *self, long unused)
{
    check_manager_t            *manager = &self->manager;
    uct_listener_attr_t         attr    = {.field_mask = UCT_LISTENER_ATTR_FIELD_SOCKADDR};
    const uct_listener_params_t params  = {.field_mask = UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB |
                                                         UCT_LISTENER_PARAM_FIELD_USER_DATA,
                                           .conn_request_cb = check_manager_on_request,
                                           .user_data       = self};

    CHECK_CALL(self, uct_listener_create, manager->cm,
               (const struct sockaddr *)&check_subject.address,
               ucs_inet_length(&check_subject.address), &params, &manager->listener);
    CHECK_CALL(self, uct_listener_query, manager->listener, &attr);
    manager->address = attr.sockaddr;
}

void check_manager_stop_listening(check_agent_t *self, long unused)
{
    self->call = "uct_listener_destroy";
    if (self->manager.listener != NULL) {
        uct_listener_destroy(self->manager.listener);
        self->manager.listener = NULL;
    }
    self->call = NULL;
}

/* `params` has what only a client, or only a server, needs. */
static void check_manager_create(check_agent_t *self, uct_ep_params_t params, size_t length,
                                 int is_answer)
{
    uint8_t data[UCT_CM_PRIVATE_DATA_MAX];

    check_bytes_fill(data, length, is_answer);
    params.field_mask |= UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                         UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS |
                         UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB | UCT_EP_PARAM_FIELD_PRIV_DATA |
                         UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH;
    params.cm                  = self->manager.cm;
    params.user_data           = self;
    params.sockaddr_cb_flags   = UCT_CB_FLAG_ASYNC;
    params.disconnect_cb       = check_manager_on_disconnect;
    params.private_data        = data;
    params.private_data_length = length;

    CHECK_CALL(self, uct_ep_create, &params, &self->manager.ep);
}

void check_manager_connect(check_agent_t *self, long data_length)
{
    const struct sockaddr_storage *address = &self->peer->manager.address;
    const ucs_sock_addr_t server = {(const struct sockaddr *)address, ucs_inet_length(address)};
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_SOCKADDR |
                                                  UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT,
                                    .sockaddr           = &server,
                                    .sockaddr_cb_client = check_manager_on_connect};

    self->manager.data_length = data_length;
    check_manager_create(self, params, data_length, 0);
}

void check_manager_accept(check_agent_t *self, long unused)
{
    const uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_CONN_REQUEST |
                                                  UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER,
                                    .conn_request       = self->manager.request,
                                    .sockaddr_cb_server = check_manager_on_notify};

    check_manager_create(self, params, self->peer->manager.data_length, 1);
}

void check_manager_reject(check_agent_t *self, long unused)
{
    CHECK_CALL(self, uct_listener_reject, self->manager.listener, self->manager.request);
}

void check_manager_notify(check_agent_t *self, long unused)
{
    CHECK_CALL(self, uct_cm_client_ep_conn_notify, self->manager.ep);
}

void check_manager_disconnect(check_agent_t *self, long unused)
{
    CHECK_CALL(self, uct_ep_disconnect, self->manager.ep, 0);
}

void check_manager_destroy_ep(check_agent_t *self, long unused)
{
    check_manager_t *manager = &self->manager;

    self->call = "uct_ep_destroy";
    if (manager->ep != NULL) {
        uct_ep_destroy(manager->ep);
        manager->ep = NULL;
    }
    manager->requests = manager->connects = manager->disconnects = 0;
    self->call                                                   = NULL;
}

void check_manager_close(check_agent_t *self)
{
    if (self->manager.cm != NULL) {
        check_manager_destroy_ep(self, 0);
        check_manager_stop_listening(self, 0);
        self->call = "uct_cm_close";
        uct_cm_close(self->manager.cm);
        uct_worker_destroy(self->manager.worker);
    }
}
