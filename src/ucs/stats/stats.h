/* A tree of named counters, cheap enough to be always on, and written as YAML where and when
 * UCX_STATS_DEST and UCX_STATS_TRIGGER say. Nodes may be created and destroyed by any thread. Each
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
    struct ucs_stats_group  *group; /* shared by the nodes of one parent, class and name */
    ucs_list_link_t          link;
    ucs_stats_counter_t      counters[];
};

/* Nodes of one parent, class and name are reported as one. The parent may be destroyed first. */
ucs_status_t ucs_stats_node_create(const ucs_stats_class_t *cls, ucs_stats_node_t *parent_or_null,
                                   ucs_stats_node_t **node_p, const char *name_fmt, ...)
    UCS_F_PRINTF(4, 5);

/* Makes the node's first `count` counters count toward its parent's first too, so that one addition
 * serves both. */
void ucs_stats_node_share(ucs_stats_node_t *node, unsigned count);

/* The node's counts stay in the report. Ignores NULL. */
void ucs_stats_node_destroy(ucs_stats_node_t *node);

/* A counter as the report has it: with those of the node's namesakes, and what children share. */
ucs_stats_counter_t ucs_stats_total(const ucs_stats_node_t *node, unsigned index);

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
