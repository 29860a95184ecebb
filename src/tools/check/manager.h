/* An agent's connection manager, with a listener or a client, and one endpoint at a time. It uses
 * the public calls. These functions run in the agent, as orders. */
#ifndef TOOLS_CHECK_MANAGER_H
#define TOOLS_CHECK_MANAGER_H

#include "check.h"

#include <stdatomic.h>

typedef struct {
    /* For the rule to watch: how often each callback has run for the present endpoint. */
    atomic_uint             requests, connects, disconnects;
    _Atomic ucs_status_t    status;  /* of the last connect or notify callback */
    struct sockaddr_storage address; /* of the listener */
    size_t                  max_data;
    size_t                  data_length; /* that the client sends, and the server sends back */

    /* The agent's own. */
    uct_worker_h       worker;
    uct_cm_h           cm;
    uct_listener_h     listener;
    uct_conn_request_h request;
    uct_ep_h           ep;
} check_manager_t;

void check_manager_open(check_agent_t *self, long unused);
void check_manager_listen(check_agent_t *self, long unused);
void check_manager_stop_listening(check_agent_t *self, long unused);
void check_manager_connect(check_agent_t *self, long data_length);
void check_manager_accept(check_agent_t *self, long unused);
void check_manager_reject(check_agent_t *self, long unused);
void check_manager_notify(check_agent_t *self, long unused);
void check_manager_disconnect(check_agent_t *self, long unused);

/* Destroys the endpoint, if there is one, and zeroes the counts. */
void check_manager_destroy_ep(check_agent_t *self, long unused);

void check_manager_close(check_agent_t *self);

#endif
