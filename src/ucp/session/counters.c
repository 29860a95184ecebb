/* The names of the engine's counters, which docs/troubleshooting.md explains. */
#include "counters.h"

#include <ucs/sys/usage.h>

static const char *const ucp_worker_counters[UCP_WORKER_STATS] = {
    [UCP_WORKER_STAT_SESSIONS]     = "sessions",
    [UCP_WORKER_STAT_FAILED_PATHS] = "failed_paths",
    [UCP_WORKER_STAT_UNREACHABLE]  = "unreachable",
    [UCP_WORKER_STAT_LOST]         = "lost",
    [UCP_WORKER_STAT_YIELDS]       = "yields"};

static const char *const ucp_session_counters[UCP_SESSION_STATS] = {
    [UCP_SESSION_STAT_UNEXPECTED]      = "unexpected",
    [UCP_SESSION_STAT_OFFERED]         = "offered",
    [UCP_SESSION_STAT_PULLED]          = "pulled",
    [UCP_SESSION_STAT_FETCHED]         = "fetched",
    [UCP_SESSION_STAT_QUEUED]          = "queued",
    [UCP_SESSION_STAT_CREDIT_WAITS]    = "credit_waits",
    [UCP_SESSION_STAT_CREDIT_REFUSALS] = "credit_refusals"};

ucs_status_t ucp_counters_of_worker(ucs_stats_node_t **node_p)
{
    static const ucs_stats_class_t cls = {"worker", UCP_WORKER_STATS, ucp_worker_counters};
    static unsigned                count;

    return ucs_stats_node_create(&cls, NULL, node_p, "%u",
                                 __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED));
}

ucs_stats_node_t *ucp_counters_of_session(ucs_stats_node_t *peer)
{
    static const ucs_stats_class_t cls  = {"protocols", UCP_SESSION_STATS, ucp_session_counters};
    ucs_stats_node_t              *node = NULL;

    ucs_usage_note_peer();
    ucs_stats_node_create(&cls, peer, &node, "%s", "");
    return node;
}
