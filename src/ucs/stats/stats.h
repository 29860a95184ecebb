/* Named counters, cheap enough to be always on, and written at exit to where
 * UCX_STATS_DEST says. Nodes may be created and destroyed by any thread. Each
 * counter has one writer at a time, and any number of readers. */
#ifndef UCS_STATS_STATS_H
#define UCS_STATS_STATS_H

#include <ucs/datastruct/list.h>
#include <ucs/stats/stats_fwd.h>
#include <ucs/sys/atomic.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

struct ucs_stats_class {
    const char        *name;
    unsigned           num_counters;
    const char *const *counter_names;
};

struct ucs_stats_node {
    const ucs_stats_class_t *cls;
    struct ucs_stats_group  *group; /* shared by the nodes of one class and name */
    ucs_list_link_t          link;
    ucs_stats_counter_t      counters[];
};

/* The parent only places the node's line in the report, and may go first. */
ucs_status_t ucs_stats_node_create(const ucs_stats_class_t *cls, ucs_stats_node_t *parent_or_null,
                                   ucs_stats_node_t **node_p, const char *name_fmt, ...)
    UCS_F_PRINTF(4, 5);

/* Adds the node's counts to the totals of its class and name. Ignores NULL. */
void ucs_stats_node_destroy(ucs_stats_node_t *node);

/* Appends the report to "stdout", "stderr" or "file:PATH", in which %p is the
 * process id and %h the host name. Warns if it cannot. */
ucs_status_t ucs_stats_write(const char *dest);

static inline ucs_stats_counter_t ucs_stats_get(const ucs_stats_node_t *node, unsigned index)
{
    return ucs_load_relaxed(&node->counters[index]);
}

static inline void ucs_stats_add(ucs_stats_node_t *node, unsigned index, ucs_stats_counter_t delta)
{
    ucs_store_relaxed(&node->counters[index], ucs_stats_get(node, index) + delta);
}

END_C_DECLS

#endif
