/* What the parts of the statistics share: the tree, its text, and the triggers. Thread-safe. */
#ifndef UCS_STATS_REPORT_H
#define UCS_STATS_REPORT_H

#include <ucs/datastruct/hash.h>
#include <ucs/stats/stats.h>

BEGIN_C_DECLS

typedef struct {
    const char         *name;
    ucs_stats_counter_t total; /* of the nodes that are gone */
} ucs_stats_total_t;

/* The nodes of one parent, class and name. It outlives them, to keep their totals. Its strings are
 * copies, since the class's library may be unloaded before exit. */
typedef struct ucs_stats_group {
    ucs_hash_elem_t         elem;
    struct ucs_stats_group *parent;
    ucs_list_link_t         link; /* among its parent's children */
    ucs_list_link_t         children;
    ucs_list_link_t         nodes;
    size_t                  num_nodes;    /* with those inherited, which are not in the list */
    int                     is_kept;      /* for the report, once its nodes are gone */
    ucs_stats_counter_t     reported_sum; /* of a top group, at its last report as news */
    const char             *class_name;
    const char             *name;
    unsigned                num_shared;
    unsigned                num_counters;
    ucs_stats_total_t       counters[];
} ucs_stats_group_t;

/* Locks the tree, and returns its root, which has no counters. Nothing may be logged meanwhile. */
const ucs_stats_group_t *ucs_stats_lock_tree(void);
void                     ucs_stats_unlock_tree(void);

/* Under the lock. */
ucs_stats_counter_t ucs_stats_group_total(const ucs_stats_group_t *group, unsigned index);

/* Appends the report to "stdout", "stderr" or "file:PATH", in which %p is the process id and %h the
 * host name. `trigger` is a word for the occasion. Warns if it cannot. */
ucs_status_t ucs_stats_report(const char *dest, const char *trigger);

/* Reports only the top groups in which something was counted since the last such report, so that a
 * program that closes often does not repeat itself. Returns whether there were any. */
int ucs_stats_report_news(const char *dest, const char *trigger);

/* Sets up what UCX_STATS_TRIGGER asks for, once in a process and again in a forked child. */
void ucs_stats_triggers_start(void);

/* The last node at the top of the tree has gone. Outside the lock. */
void ucs_stats_on_last_close(void);

END_C_DECLS

#endif
