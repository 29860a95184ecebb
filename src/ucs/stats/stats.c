/* The tree of counters. One lock guards its shape, and nothing is logged under it. */
#include <ucs/stats/report.h>

#include <ucs/algorithm/crc.h>
#include <ucs/config/global_config.h>
#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdlib.h>

#define UCS_STATS_NAME_MAX    128
#define UCS_STATS_SHARED_NAME "(others)"

/* A server sees no end of peers. Past so many names, the totals of destroyed nodes share one name.
 * The limit is lower if no report has been asked for. */
enum { UCS_STATS_MAX_KEPT = 32768, UCS_STATS_MAX_KEPT_UNASKED = 16 };

static struct {
    pthread_once_t  once;
    pthread_mutex_t lock;
    ucs_hash_t      by_name;
    unsigned        num_kept;
    unsigned        num_top_nodes; /* live ones with no parent, that this process has made */
} ucs_stats = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static ucs_stats_group_t ucs_stats_root = {.is_kept = 1};

static void ucs_stats_lock(void)
{
    pthread_mutex_lock(&ucs_stats.lock);
}

void ucs_stats_unlock_tree(void)
{
    pthread_mutex_unlock(&ucs_stats.lock);
}

static void ucs_stats_forget_children(ucs_stats_group_t *parent)
{
    ucs_stats_group_t *group;
    ucs_stats_node_t  *node, *next;

    ucs_list_for_each (group, &parent->children, link) {
        ucs_list_for_each_safe (node, next, &group->nodes, link) {
            ucs_list_head_init(&node->link);
        }
        ucs_list_head_init(&group->nodes);

        group->is_kept      = 0;
        group->reported_sum = 0;
        for (unsigned i = 0; i < group->num_counters; ++i) {
            group->counters[i].total = 0;
        }
        ucs_stats_forget_children(group);
    }
}

/* What was counted so far is the parent's to report. */
static void ucs_stats_fork_child(void)
{
    ucs_stats_forget_children(&ucs_stats_root);
    ucs_stats.num_kept      = 0;
    ucs_stats.num_top_nodes = 0;
    ucs_stats_unlock_tree();
}

static void ucs_stats_init(void)
{
    ucs_list_head_init(&ucs_stats_root.children);
    ucs_hash_init(&ucs_stats.by_name);
    pthread_atfork(ucs_stats_lock, ucs_stats_unlock_tree, ucs_stats_fork_child);
}

const ucs_stats_group_t *ucs_stats_lock_tree(void)
{
    pthread_once(&ucs_stats.once, ucs_stats_init);
    ucs_stats_lock();
    return &ucs_stats_root;
}

static const char *ucs_stats_copy_string(char **space_p, const char *string)
{
    char *copy = *space_p;

    *space_p = stpcpy(copy, string) + 1;
    return copy;
}

static ucs_stats_group_t *ucs_stats_group_create(const ucs_stats_class_t *cls, const char *name)
{
    size_t             size = sizeof(ucs_stats_group_t) + strlen(cls->name) + 1 + strlen(name) + 1;
    ucs_stats_group_t *group;
    char              *space;

    for (unsigned i = 0; i < cls->num_counters; ++i) {
        size += sizeof(ucs_stats_total_t) + strlen(cls->counter_names[i]) + 1;
    }

    group = calloc(1, size);
    if (group == NULL) {
        return NULL;
    }

    space               = (char *)&group->counters[cls->num_counters];
    group->class_name   = ucs_stats_copy_string(&space, cls->name);
    group->name         = ucs_stats_copy_string(&space, name);
    group->num_counters = cls->num_counters;
    for (unsigned i = 0; i < cls->num_counters; ++i) {
        group->counters[i].name = ucs_stats_copy_string(&space, cls->counter_names[i]);
    }
    ucs_list_head_init(&group->children);
    ucs_list_head_init(&group->nodes);
    return group;
}

static int ucs_stats_group_is(const ucs_stats_group_t *group, const ucs_stats_class_t *cls,
                              const char *name)
{
    int same = (group->num_counters == cls->num_counters) &&
               (strcmp(group->class_name, cls->name) == 0) && (strcmp(group->name, name) == 0);

    for (unsigned i = 0; same && (i < cls->num_counters); ++i) {
        same = (strcmp(group->counters[i].name, cls->counter_names[i]) == 0);
    }
    return same;
}

/* Finds the group, or makes it. NULL without memory. */
static ucs_stats_group_t *ucs_stats_group_get(ucs_stats_group_t       *parent,
                                              const ucs_stats_class_t *cls, const char *name)
{
    uint32_t           key = ucs_crc32((uintptr_t)parent, name, strlen(name));
    ucs_stats_group_t *group;
    ucs_hash_elem_t   *elem;

    for (elem = ucs_hash_find(&ucs_stats.by_name, key); elem != NULL;
         elem = ucs_hash_find_next(elem)) {
        group = ucs_container_of(elem, ucs_stats_group_t, elem);
        if ((group->parent == parent) && ucs_stats_group_is(group, cls, name)) {
            return group;
        }
    }

    group = ucs_stats_group_create(cls, name);
    if (group != NULL) {
        group->elem.key = key;
        group->parent   = parent;
        ucs_hash_insert(&ucs_stats.by_name, &group->elem);
        ucs_list_add_tail(&parent->children, &group->link);
    }
    return group;
}

/* Frees the group if nothing needs it any more, and then its ancestors likewise. */
static void ucs_stats_group_prune(ucs_stats_group_t *group)
{
    while ((group->num_nodes == 0) && !group->is_kept && ucs_list_is_empty(&group->children)) {
        ucs_stats_group_t *parent = group->parent;

        ucs_hash_remove(&ucs_stats.by_name, &group->elem);
        ucs_list_del(&group->link);
        free(group);
        group = parent;
    }
}

static void ucs_stats_group_keep(ucs_stats_group_t *group)
{
    for (; !group->is_kept; group = group->parent) {
        group->is_kept = 1;
        ++ucs_stats.num_kept;
    }
}

static ucs_stats_counter_t ucs_stats_group_live(const ucs_stats_group_t *group, unsigned index)
{
    ucs_stats_counter_t sum = 0;
    ucs_stats_node_t   *node;

    ucs_list_for_each (node, &group->nodes, link) {
        sum += ucs_stats_get(node, index);
    }
    return sum;
}

ucs_stats_counter_t ucs_stats_group_total(const ucs_stats_group_t *group, unsigned index)
{
    ucs_stats_counter_t sum = group->counters[index].total + ucs_stats_group_live(group, index);
    ucs_stats_group_t  *child;

    ucs_list_for_each (child, &group->children, link) {
        sum += (index < child->num_shared) ? ucs_stats_group_live(child, index) : 0;
    }
    return sum;
}

ucs_stats_counter_t ucs_stats_total(const ucs_stats_node_t *node, unsigned index)
{
    ucs_stats_counter_t total;

    ucs_stats_lock();
    total = ucs_stats_group_total(node->group, index);
    ucs_stats_unlock_tree();
    return total;
}

ucs_stats_node_t *ucs_stats_get_root(void)
{
    return NULL; /* which is how ucs_stats_node_create() spells the root */
}

ucs_status_t ucs_stats_node_create(const ucs_stats_class_t *cls, ucs_stats_node_t *parent_or_null,
                                   ucs_stats_node_t **node_p, const char *name_fmt, ...)
{
    /* Whole cache lines, so that two threads' counters never share one. */
    size_t size =
        ucs_align_up(sizeof(ucs_stats_node_t) + (cls->num_counters * sizeof(ucs_stats_counter_t)),
                     UCS_CACHE_LINE);
    ucs_stats_node_t *node = aligned_alloc(UCS_CACHE_LINE, size);
    char              name[UCS_STATS_NAME_MAX];
    va_list           args;

    if (node == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    va_start(args, name_fmt);
    vsnprintf(name, sizeof(name), name_fmt, args);
    va_end(args);

    memset(node, 0, size);
    node->cls = cls;
    ucs_stats_triggers_start();

    ucs_stats_lock_tree();
    node->group = ucs_stats_group_get(
        (parent_or_null != NULL) ? parent_or_null->group : &ucs_stats_root, cls, name);
    if (node->group != NULL) {
        ucs_list_add_tail(&node->group->nodes, &node->link);
        ++node->group->num_nodes;
        ucs_stats.num_top_nodes += (parent_or_null == NULL);
    }
    ucs_stats_unlock_tree();

    if (node->group == NULL) {
        free(node);
        return UCS_ERR_NO_MEMORY;
    }

    *node_p = node;
    return UCS_OK;
}

void ucs_stats_node_share(ucs_stats_node_t *node, unsigned count)
{
    ucs_stats_group_t *group = node->group;

    ucs_stats_lock();
    group->num_shared = ucs_min(count, ucs_min(group->num_counters, group->parent->num_counters));
    ucs_stats_unlock_tree();
}

/* The group that keeps the counts of a node that goes: its own, or past the limit a shared one
 * under the nearest ancestor that is kept. NULL without memory. */
static ucs_stats_group_t *ucs_stats_find_heir(const ucs_stats_node_t *node, unsigned max_kept)
{
    ucs_stats_group_t *group = node->group;

    if (group->is_kept || (ucs_stats.num_kept < max_kept)) {
        return group;
    }

    while (!group->is_kept) {
        group = group->parent;
    }
    return ucs_stats_group_get(group, node->cls, UCS_STATS_SHARED_NAME);
}

static void ucs_stats_bequeath(const ucs_stats_node_t *node, ucs_stats_group_t *heir)
{
    ucs_stats_group_t *group = node->group;

    ucs_stats_group_keep(heir);
    for (unsigned i = 0; i < group->num_counters; ++i) {
        ucs_stats_counter_t count = ucs_stats_get(node, i);

        if (i < group->num_shared) {
            group->parent->counters[i].total += count;
        }

        /* A group's totals hold what its children shared. */
        count += group->counters[i].total;
        group->counters[i].total = 0;
        heir->counters[i].total += count;
    }
}

void ucs_stats_node_destroy(ucs_stats_node_t *node)
{
    ucs_stats_group_t *heir;
    unsigned           max_kept;
    int                is_last = 0;

    if (node == NULL) {
        return;
    }

    max_kept = (ucs_global_config()->stats_dest[0] != '\0') ? UCS_STATS_MAX_KEPT
                                                            : UCS_STATS_MAX_KEPT_UNASKED;
    ucs_stats_lock();
    if (!ucs_list_is_empty(&node->link)) { /* else it was inherited */
        ucs_list_del(&node->link);
        is_last = (node->group->parent == &ucs_stats_root) && (--ucs_stats.num_top_nodes == 0);
        heir    = ucs_stats_find_heir(node, max_kept);
        if (heir != NULL) {
            ucs_stats_bequeath(node, heir);
        }
    }

    --node->group->num_nodes;
    ucs_stats_group_prune(node->group);
    ucs_stats_unlock_tree();
    free(node);
    if (is_last) {
        ucs_stats_on_last_close();
    }
}
