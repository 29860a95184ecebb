/* Says of a session which path it takes, at which sizes its protocols change, and what kept it from
 * each path that would have been faster. */
#include "account.h"

#include "address.h"
#include "select.h"

#include <ucs/debug/log.h>

static const uct_link_iface_t *ucp_account_find_iface(const ucp_worker_t    *worker,
                                                      const ucp_transport_t *transport)
{
    for (unsigned i = 0; i < ucp_worker_num_ifaces(worker); ++i) {
        if ((worker->ifaces[i].transport == transport) && worker->ifaces[i].is_public) {
            return worker->ifaces[i].iface;
        }
    }
    return NULL;
}

/* Nothing is known of the speed of an add-on that is not open, so it counts as faster. */
static int ucp_account_is_faster(const uct_component_t *component, const uct_link_iface_t *iface,
                                 const uct_link_iface_t *chosen)
{
    if ((component->iface_new == NULL) || (component->dev_type == UCT_DEVICE_TYPE_SELF) ||
        (component == chosen->component) || (chosen->component->dev_type != UCT_DEVICE_TYPE_NET)) {
        return 0;
    }
    return (component->dev_type == UCT_DEVICE_TYPE_SHM) ||
           ((iface != NULL) ? (iface->latency < chosen->latency) : component->is_addon);
}

/* For a transport that offered no candidate. */
static const char *ucp_account_obstacle(const ucp_session_t    *session,
                                        const ucp_transport_t  *transport,
                                        const uct_link_iface_t *iface)
{
    int is_local_only = (transport->component->dev_type == UCT_DEVICE_TYPE_SHM);

    if (is_local_only && !ucp_session_is_local(session)) {
        return "the peer is on another host";
    }
    if (!transport->is_enabled) {
        return "UCX_TLS leaves it out";
    }
    if (iface == NULL) {
        return is_local_only ? "UCX_SHM_DEVICES leaves it no device"
                             : "it has no working device that UCX_NET_DEVICES allows";
    }
    if ((session->wireup.selection == NULL) || (session->wireup.address == NULL)) {
        return "the peer chose the path, and its own line says why";
    }
    return ucp_address_obstacle(session->wireup.address, transport->component);
}

static void ucp_account_list_obstacles(const ucp_session_t *session, ucs_string_buffer_t *text)
{
    const ucp_config_t *config = &session->worker->resources->config;

    for (unsigned i = 0; i < config->num_transports; ++i) {
        const ucp_transport_t  *transport = &config->transports[i];
        const uct_link_iface_t *iface     = ucp_account_find_iface(session->worker, transport);

        if (ucp_account_is_faster(transport->component, iface, session->iface) &&
            !ucp_dial_has_candidate(session, transport->component)) {
            ucs_string_buffer_appendf(text, "; not %s: %s", transport->component->name,
                                      ucp_account_obstacle(session, transport, iface));
        }
    }
    ucp_dial_list_passed_over(session, text);
}

void ucp_account_print(const ucp_session_t *session)
{
    /* A component of its own lets the line through, whatever UCX_LOG_LEVEL says. */
    ucs_log_component_config_t always = {UCS_LOG_LEVEL_INFO, "Weft", "*"};
    ucs_string_buffer_t        text   = UCS_STRING_BUFFER_INITIALIZER;
    char                       name[UCP_SESSION_NAME_MAX], pull[UCT_LINK_REASON_MAX];

    ucs_string_buffer_appendf(&text, "peer %s over %s/%s: one frame to %zu bytes, ",
                              ucp_session_name(session, name, sizeof(name)),
                              session->iface->component->name, session->iface->dev_name,
                              session->tx.short_limit - 1);
    if (session->tx.eager_limit == UCS_MEMUNITS_INF) {
        ucs_string_buffer_appendf(&text, "then eager");
    } else {
        ucs_string_buffer_appendf(&text, "eager to %zu, then rendezvous %s",
                                  session->tx.eager_limit - 1,
                                  uct_link_describe_get(session->lane.link, pull, sizeof(pull)));
    }

    ucp_account_list_obstacles(session, &text);
    ucs_log_component(UCS_LOG_LEVEL_INFO, &always, "%s", ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
}
