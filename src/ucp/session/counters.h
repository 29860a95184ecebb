/* What the engine counts. None of it is on the path of a short message that finds its receive. */
#ifndef UCP_COUNTERS_H
#define UCP_COUNTERS_H

#include <ucs/stats/stats.h>

BEGIN_C_DECLS

typedef enum {
    UCP_WORKER_STAT_SESSIONS,
    UCP_WORKER_STAT_FAILED_PATHS,
    UCP_WORKER_STAT_UNREACHABLE,
    UCP_WORKER_STAT_LOST,
    UCP_WORKER_STAT_YIELDS,
    UCP_WORKER_STATS
} ucp_worker_stat_t;

typedef enum {
    UCP_SESSION_STAT_UNEXPECTED,
    UCP_SESSION_STAT_OFFERED,
    UCP_SESSION_STAT_PULLED,
    UCP_SESSION_STAT_FETCHED,
    UCP_SESSION_STAT_QUEUED,
    UCP_SESSION_STAT_CREDIT_WAITS,
    UCP_SESSION_STAT_CREDIT_REFUSALS,
    UCP_SESSION_STATS
} ucp_session_stat_t;

/* Workers are numbered as they come. */
ucs_status_t ucp_counters_of_worker(ucs_stats_node_t **node_p);

/* Under the node of the session's link. NULL without memory. */
ucs_stats_node_t *ucp_counters_of_session(ucs_stats_node_t *peer);

END_C_DECLS

#endif
