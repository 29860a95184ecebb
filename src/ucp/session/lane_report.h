/* What the statistics, the log and ucp_ep_print_info() say of a session's lanes. */
#ifndef UCP_LANE_REPORT_H
#define UCP_LANE_REPORT_H

#include "bundle.h"

BEGIN_C_DECLS

typedef enum {
    UCP_LANE_STAT_TX_BYTES, /* these count striped payload only */
    UCP_LANE_STAT_RX_BYTES,
    UCP_LANE_STAT_LOST_BYTES,
    UCP_LANE_STAT_RESUMPTIONS,
    UCP_LANE_STATS
} ucp_lane_stat_t;

static inline void ucp_member_count(const ucp_member_t *member, ucp_lane_stat_t counter,
                                    size_t amount)
{
    if (member->stats != NULL) {
        ucs_stats_add(member->stats, counter, amount);
    }
}

/* A lane has its link, and has joined its bundle. This makes its `stats`. */
void ucp_lane_report_opened(ucp_member_t *member);

/* Lane 0 has another connection. */
void ucp_lane_report_resumed(const ucp_session_t *session);

/* A further lane is about to lose its link; and so is lane 0, as the session ends. */
void ucp_lane_report_closed(const ucp_member_t *member, const char *reason);
void ucp_lane_report_end(const ucp_session_t *session);

/* Prints a line for each open lane of a session that has a link. */
void ucp_lane_report_print(const ucp_session_t *session, FILE *stream);

END_C_DECLS

#endif
