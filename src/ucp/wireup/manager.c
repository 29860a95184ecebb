/* Chooses, opens and listens on connection managers. */
#include "manager.h"

#include <uct/cm/cm.h>
#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>

/* A port that one manager was given at random may be in use for another. */
enum { UCP_LISTEN_TRIES = 8 };

void ucp_sockaddr_copy(struct sockaddr_storage *copy, const ucs_sock_addr_t *address)
{
    size_t size;

    *copy = (struct sockaddr_storage){0};
    if ((address->addr != NULL) && (address->addrlen >= sizeof(struct sockaddr_in)) &&
        (ucs_sockaddr_sizeof(address->addr, &size) == UCS_OK) && (size <= address->addrlen)) {
        memcpy(copy, address->addr, size);
    }
}

static unsigned ucp_manager_add(const ucp_transport_t **managers, unsigned count,
                                const ucp_transport_t *manager)
{
    for (unsigned i = 0; i < count; ++i) {
        if (managers[i] == manager) {
            return count;
        }
    }
    managers[count] = manager;
    return count + 1;
}

/* The first whose transport may be used, and then the first of all, which every peer has. */
static unsigned ucp_manager_add_usual(const ucp_config_t *config, const ucp_transport_t **managers,
                                      unsigned count)
{
    for (int must_be_enabled = 1; must_be_enabled >= 0; --must_be_enabled) {
        for (unsigned i = 0; i < config->num_transports; ++i) {
            const ucp_transport_t *transport = &config->transports[i];

            if ((transport->cm_config != NULL) && (!must_be_enabled || transport->is_enabled)) {
                count = ucp_manager_add(managers, count, transport);
                break;
            }
        }
    }
    return count;
}

unsigned ucp_manager_list(const ucp_worker_t    *worker,
                          const ucp_transport_t *managers[UCP_MAX_TRANSPORTS])
{
    const ucp_config_t             *config = &worker->resources->config;
    const ucs_config_names_array_t *words  = &config->settings->managers;
    unsigned                        count  = 0;

    for (unsigned i = 0; i < words->count; ++i) {
        if (!strcasecmp(words->names[i], "auto") || !strcmp(words->names[i], "*")) {
            count = ucp_manager_add_usual(config, managers, count);
        }
        for (unsigned j = 0; j < config->num_transports; ++j) {
            const ucp_transport_t *transport = &config->transports[j];

            if ((transport->cm_config != NULL) &&
                !strcasecmp(words->names[i], transport->component->cm_class->name)) {
                count = ucp_manager_add(managers, count, transport);
            }
        }
    }

    if (count == 0) {
        ucs_error("UCX_SOCKADDR_TLS_PRIORITY names no connection manager that this host has; "
                  "`weft info -d` lists them, and auto chooses one");
    }
    return count;
}

const ucp_transport_t *ucp_manager_of(const ucp_worker_t *worker, uct_listener_h listener)
{
    const ucp_transport_t *transport = worker->resources->config.transports;

    while (transport->component != listener->cm->component) {
        ++transport;
    }
    return transport;
}

ucs_status_t ucp_manager_get(ucp_worker_t *worker, const ucp_transport_t *manager, uct_cm_h *cm_p)
{
    uct_cm_h    *slot   = &worker->cms[manager - worker->resources->config.transports];
    ucs_status_t status = UCS_OK;

    if (*slot == NULL) {
        status = uct_cm_open(ucs_const_cast(uct_component_h, manager->component),
                             &worker->uct->super, manager->cm_config, slot);
        if (status == UCS_OK) {
            const ucp_transport_t *managers[UCP_MAX_TRANSPORTS];

            (*slot)->has_alternative = (ucp_manager_list(worker, managers) > 1);
        }
    }
    *cm_p = *slot;
    return status;
}

void ucp_manager_close_all(ucp_worker_t *worker)
{
    for (unsigned i = 0; i < UCP_MAX_TRANSPORTS; ++i) {
        if (worker->cms[i] != NULL) {
            uct_cm_close(worker->cms[i]);
        }
    }
}

int ucp_manager_has_socket(const ucp_transport_t *manager)
{
    return manager->component->cm_class->ep_release != NULL;
}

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

/* A manager that cannot listen is done without, unless the port is in use. */
static ucs_status_t ucp_manager_try_listen(ucp_worker_t *worker, ucs_sock_addr_t address,
                                           const uct_listener_params_t *params,
                                           ucp_listening_t             *listening)
{
    const ucp_transport_t  *managers[UCP_MAX_TRANSPORTS];
    unsigned                count  = ucp_manager_list(worker, managers);
    ucs_status_t            status = UCS_ERR_UNSUPPORTED;
    struct sockaddr_storage bound;
    uct_cm_h                cm;

    for (unsigned i = 0; (i < count) && (status != UCS_ERR_BUSY); ++i) {
        status = ucp_manager_get(worker, managers[i], &cm);
        if (status == UCS_OK) {
            status = uct_listener_create(cm, address.addr, address.addrlen, params,
                                         &listening->listeners[listening->count]);
        }
        if ((status == UCS_OK) && (listening->count++ == 0)) {
            ucp_listening_address(listening, &bound);
            address = (ucs_sock_addr_t){(const struct sockaddr *)&bound, sizeof(bound)};
        }
    }
    return ((status == UCS_ERR_BUSY) || (listening->count == 0)) ? status : UCS_OK;
}

ucs_status_t ucp_manager_listen(ucp_worker_t *worker, const ucs_sock_addr_t *address,
                                uct_cm_listener_conn_request_callback_t callback, void *arg,
                                ucp_listening_t *listening)
{
    const uct_listener_params_t params = {.field_mask = UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB |
                                                        UCT_LISTENER_PARAM_FIELD_USER_DATA,
                                          .conn_request_cb = callback,
                                          .user_data       = arg};
    ucs_status_t                status = UCS_OK;
    uint16_t                    port   = 0;

    /* The lock holds requests back until it is known which listeners stay. */
    listening->count = 0;
    ucs_async_lock(worker->uct->async);
    for (unsigned tries = 0; (tries < UCP_LISTEN_TRIES) && (port == 0); ++tries) {
        status = ucp_manager_try_listen(worker, *address, &params, listening);
        if ((status == UCS_OK) || (listening->count == 0)) {
            break;
        }
        ucp_listening_stop(listening);
        ucs_sockaddr_get_port(address->addr, &port);
    }
    ucs_async_unlock(worker->uct->async);
    return status;
}
