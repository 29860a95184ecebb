/* The rule for a connection manager. Neither agent calls progress, as a manager must need none. */
#include "agent.h"

static void check_cm_request(check_agent_t *client, check_agent_t *server, size_t data_length)
{
    check_order(client, check_manager_destroy_ep, 0);
    check_order(server, check_manager_destroy_ep, 0);
    check_order(client, check_manager_connect, data_length);
    CHECK_AWAIT((server->manager.requests > 0) || (client->manager.connects > 0), NULL,
                "the listener never heard of a request");
    if (client->manager.connects > 0) {
        check_fail(NULL, "the client got '%s' before the server had answered",
                   ucs_status_string(client->manager.status));
    }
}

static void check_cm_await(const check_agent_t *agent, ucs_status_t status, const char *news)
{
    CHECK_AWAIT(agent->manager.connects > 0, NULL, "the %s never arrived", news);
    if (agent->manager.status != status) {
        check_fail(NULL, "the %s arrived as '%s'", news, ucs_status_string(agent->manager.status));
    }
}

static void check_cm_connect(check_agent_t *client, check_agent_t *server, size_t data_length)
{
    check_cm_request(client, server, data_length);
    check_order(server, check_manager_accept, 0);
    check_cm_await(client, UCS_OK, "server's acceptance");
    check_order(client, check_manager_notify, 0);
    check_cm_await(server, UCS_OK, "client's notice");
}

static void check_cm_disconnect(check_agent_t *first, check_agent_t *second)
{
    check_order(first, check_manager_disconnect, 0);
    CHECK_AWAIT(second->manager.disconnects > 0, NULL, "a disconnect never arrived");
    check_order(second, check_manager_disconnect, 0);
    CHECK_AWAIT(first->manager.disconnects > 0, NULL, "the answer to a disconnect never arrived");
}

const char *check_rule_cm(check_agent_t *client, check_agent_t *server)
{
    check_order(client, check_manager_open, 0);
    check_order(server, check_manager_open, 0);
    if (client->manager.max_data > UCT_CM_PRIVATE_DATA_MAX) {
        check_fail(NULL, "its max_private_data is over %d", UCT_CM_PRIVATE_DATA_MAX);
    }

    check_order(server, check_manager_listen, 0);
    check_cm_connect(client, server, 0);
    check_cm_disconnect(client, server);
    check_cm_connect(client, server, client->manager.max_data);
    check_cm_disconnect(server, client);

    check_cm_request(client, server, 1);
    check_order(server, check_manager_reject, 0);
    check_cm_await(client, UCS_ERR_REJECTED, "server's rejection");

    check_cm_connect(client, server, 1);
    check_order(server, check_manager_stop_listening, 0);
    check_agent_kill(server);
    CHECK_AWAIT(client->manager.disconnects > 0, NULL,
                "the client never heard of the server's death");

    check_order(client, check_manager_destroy_ep, 0);
    check_order(client, check_manager_connect, 0);
    CHECK_AWAIT(client->manager.connects > 0, NULL, "a request to a closed port never ended");
    if (client->manager.status == UCS_OK) {
        check_fail(NULL, "a request to a closed port succeeded");
    }
    return NULL;
}
