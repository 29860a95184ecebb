/* Describes lanes, by their devices and by what they have carried. */
#include "lane_report.h"

#include <ucs/debug/log.h>
#include <ucs/sys/netdev.h>

typedef struct {
    char text[160];
} ucp_lane_text_t;

/* "1 over tcp/eth1". One interface may serve several devices, so a socket is asked for its own. */
static ucp_lane_text_t ucp_lane_name(const uct_link_t *link, unsigned number)
{
    struct sockaddr_storage local = {0};
    socklen_t               size  = sizeof(local);
    char                    device[UCT_DEVICE_NAME_MAX];
    ucp_lane_text_t         name;

    if (link->detour[0] != '\0') {
        ucs_strncpy_safe(device, link->detour, sizeof(device));
    } else if ((getsockname(link->fd, (struct sockaddr *)&local, &size) != 0) ||
               (link->iface->component->cm_class == NULL) ||
               (ucs_netdev_name_of((struct sockaddr *)&local, device, sizeof(device)) != UCS_OK)) {
        ucs_strncpy_safe(device, link->iface->dev_name, sizeof(device));
    }
    ucs_snprintf_safe(name.text, sizeof(name.text), "%u over %s/%s", number,
                      link->iface->component->name, device);
    return name;
}

static ucp_lane_text_t ucp_lane_describe(const uct_link_t *link, unsigned number)
{
    ucp_lane_text_t line;

    ucs_snprintf_safe(
        line.text, sizeof(line.text), "%s: %lu bytes sent, %lu received, %u resumptions",
        ucp_lane_name(link, number).text, ucs_stats_get(link->stats, UCT_IFACE_STAT_TX_BYTES),
        ucs_stats_get(link->stats, UCT_IFACE_STAT_RX_BYTES), link->num_resumptions);
    return line;
}

static int ucp_lane_is_logged(const ucp_session_t *session)
{
    return session->worker->resources->config.settings->proto_info ||
           ucs_log_is_enabled(UCS_LOG_LEVEL_INFO);
}

static void ucp_lane_log(const ucp_session_t *session, const char *lane, const char *event,
                         const char *detail)
{
    /* A component of its own lets the line through, whatever UCX_LOG_LEVEL says. */
    ucs_log_component_config_t always = {UCS_LOG_LEVEL_INFO, "Weft", "*"};
    char                       name[UCP_SESSION_NAME_MAX];

    ucs_log_component(UCS_LOG_LEVEL_INFO, &always, "peer %s, lane %s; %s%s",
                      ucp_session_name(session, name, sizeof(name)), lane, event, detail);
}

void ucp_lane_report_opened(ucp_member_t *member)
{
    static const char *const       counters[] = {[UCP_LANE_STAT_TX_BYTES]    = "tx_bytes",
                                                 [UCP_LANE_STAT_RX_BYTES]    = "rx_bytes",
                                                 [UCP_LANE_STAT_LOST_BYTES]  = "lost_bytes",
                                                 [UCP_LANE_STAT_RESUMPTIONS] = "resumptions"};
    static const ucs_stats_class_t cls        = {"lane", UCP_LANE_STATS, counters};
    const ucp_session_t           *session    = member->bundle->session;
    const ucp_lane_text_t          name       = ucp_lane_name(member->lane->link, member->number);

    ucs_stats_node_create(&cls, session->lane.link->stats, &member->stats, "%s", name.text);
    ucp_member_count(member, UCP_LANE_STAT_RESUMPTIONS, member->lane->link->num_resumptions);
    if ((member->number > 0) && ucp_lane_is_logged(session)) {
        ucp_lane_log(session, name.text, "opens for payload ",
                     (member->direction == UCP_LANES_OUT) ? "to the peer" : "from the peer");
    }
}

void ucp_lane_report_resumed(const ucp_session_t *session)
{
    const ucp_member_t *first = (session->bundle != NULL) ? &session->bundle->first : NULL;

    if ((first != NULL) && (first->stats != NULL)) {
        ucp_member_count(first, UCP_LANE_STAT_RESUMPTIONS,
                         session->lane.link->num_resumptions -
                             ucs_stats_get(first->stats, UCP_LANE_STAT_RESUMPTIONS));
    }
}

void ucp_lane_report_closed(const ucp_member_t *member, const char *reason)
{
    if (ucp_lane_is_logged(member->bundle->session)) {
        ucp_lane_log(member->bundle->session, ucp_lane_describe(member->link, member->number).text,
                     "closes, as ", reason);
    }
}

void ucp_lane_report_end(const ucp_session_t *session)
{
    if ((session->bundle != NULL) && ucp_lane_is_logged(session)) {
        ucp_lane_log(session, ucp_lane_describe(session->lane.link, 0).text, "closes, as ",
                     "the session has ended");
    }
}

void ucp_lane_report_print(const ucp_session_t *session, FILE *stream)
{
    fprintf(stream, "#        lane: %s\n", ucp_lane_describe(session->lane.link, 0).text);
    for (unsigned way = 0; (session->bundle != NULL) && (way < UCP_LANE_DIRECTIONS); ++way) {
        ucp_bundle_for_each (member, session->bundle, way) {
            if (member->own.link != NULL) {
                fprintf(stream, "#        lane: %s\n",
                        ucp_lane_describe(member->own.link, member->number).text);
            }
        }
    }
}
