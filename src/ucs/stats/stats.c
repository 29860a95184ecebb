/* The registry of counters, and its report. Nodes of one class and name form a
 * group, which outlives them to keep their totals. One lock guards it all, and
 * nothing is logged under it. */
#include <ucs/stats/stats.h>

#include <ucs/algorithm/crc.h>
#include <ucs/config/global_config.h>
#include <ucs/datastruct/hash.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define UCS_STATS_NAME_MAX    128
#define UCS_STATS_FILE_PREFIX "file:"

/* Names may hold peers' addresses. Past this many, totals share a name. */
#define UCS_STATS_MAX_TOTALS  1024
#define UCS_STATS_SHARED_NAME "(others)"

typedef struct {
    const char         *name;
    ucs_stats_counter_t total;
} ucs_stats_total_t;

/* Its strings are copies, since the class's library may be unloaded before exit. */
typedef struct ucs_stats_group {
    ucs_hash_elem_t   elem;
    ucs_list_link_t   link;
    ucs_list_link_t   nodes;
    size_t            num_nodes; /* with those inherited, which are not in the list */
    int               has_totals;
    const char       *class_name;
    const char       *name;
    unsigned          num_counters;
    ucs_stats_total_t counters[];
} ucs_stats_group_t;

static struct {
    pthread_once_t  once;
    pthread_mutex_t lock;
    ucs_list_link_t groups; /* in the report's order */
    ucs_hash_t      by_name;
    unsigned        num_totals;
} ucs_stats = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void ucs_stats_lock(void)
{
    pthread_mutex_lock(&ucs_stats.lock);
}

static void ucs_stats_unlock(void)
{
    pthread_mutex_unlock(&ucs_stats.lock);
}

/* What was counted so far is the parent's to report. */
static void ucs_stats_fork_child(void)
{
    ucs_stats_group_t *group;
    ucs_stats_node_t  *node, *next;

    ucs_list_for_each (group, &ucs_stats.groups, link) {
        ucs_list_for_each_safe (node, next, &group->nodes, link) {
            ucs_list_head_init(&node->link);
        }
        ucs_list_head_init(&group->nodes);

        group->has_totals = 0;
        for (unsigned i = 0; i < group->num_counters; ++i) {
            group->counters[i].total = 0;
        }
    }
    ucs_stats.num_totals = 0;
    ucs_stats_unlock();
}

static void ucs_stats_at_exit(void)
{
    const ucs_global_config_t *config = ucs_global_config();

    if (config->stats_dest[0] == '\0') {
        return;
    }

    if ((config->stats_trigger[0] != '\0') && (strcasecmp(config->stats_trigger, "exit") != 0)) {
        ucs_warn("UCX_STATS_TRIGGER=%s is not supported: statistics are written only at exit",
                 config->stats_trigger);
    }
    ucs_stats_write(config->stats_dest);
}

static void ucs_stats_init(void)
{
    ucs_list_head_init(&ucs_stats.groups);
    ucs_hash_init(&ucs_stats.by_name);
    pthread_atfork(ucs_stats_lock, ucs_stats_unlock, ucs_stats_fork_child);
    atexit(ucs_stats_at_exit);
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

/* Finds the group, or makes it and lists it after "previous". NULL without memory. */
static ucs_stats_group_t *ucs_stats_group_get(const ucs_stats_class_t *cls, const char *name,
                                              ucs_list_link_t *previous)
{
    uint32_t           key = ucs_crc32(0, name, strlen(name));
    ucs_stats_group_t *group;
    ucs_hash_elem_t   *elem;

    for (elem = ucs_hash_find(&ucs_stats.by_name, key); elem != NULL;
         elem = ucs_hash_find_next(elem)) {
        group = ucs_container_of(elem, ucs_stats_group_t, elem);
        if (ucs_stats_group_is(group, cls, name)) {
            return group;
        }
    }

    group = ucs_stats_group_create(cls, name);
    if (group != NULL) {
        group->elem.key = key;
        ucs_hash_insert(&ucs_stats.by_name, &group->elem);
        ucs_list_insert_after(previous, &group->link);
    }
    return group;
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
    pthread_once(&ucs_stats.once, ucs_stats_init);

    ucs_stats_lock();
    node->group = ucs_stats_group_get(
        cls, name, (parent_or_null != NULL) ? &parent_or_null->group->link : ucs_stats.groups.prev);
    if (node->group != NULL) {
        ucs_list_add_tail(&node->group->nodes, &node->link);
        ++node->group->num_nodes;
    }
    ucs_stats_unlock();

    if (node->group == NULL) {
        free(node);
        return UCS_ERR_NO_MEMORY;
    }

    *node_p = node;
    return UCS_OK;
}

static void ucs_stats_fold(const ucs_stats_node_t *node)
{
    ucs_stats_group_t *group = node->group;

    if (!group->has_totals && (ucs_stats.num_totals >= UCS_STATS_MAX_TOTALS)) {
        group = ucs_stats_group_get(node->cls, UCS_STATS_SHARED_NAME, ucs_stats.groups.prev);
        if (group == NULL) {
            return;
        }
    }

    ucs_stats.num_totals += !group->has_totals;
    group->has_totals = 1;
    for (unsigned i = 0; i < group->num_counters; ++i) {
        group->counters[i].total += ucs_stats_get(node, i);
    }
}

void ucs_stats_node_destroy(ucs_stats_node_t *node)
{
    ucs_stats_group_t *group;

    if (node == NULL) {
        return;
    }

    ucs_stats_lock();
    if (!ucs_list_is_empty(&node->link)) { /* else it was inherited */
        ucs_list_del(&node->link);
        ucs_stats_fold(node);
    }

    group = node->group;
    if ((--group->num_nodes == 0) && !group->has_totals) {
        ucs_hash_remove(&ucs_stats.by_name, &group->elem);
        ucs_list_del(&group->link);
        free(group);
    }
    ucs_stats_unlock();
    free(node);
}

/* One line, for a live node or, if that is NULL, for the group's totals. */
static void ucs_stats_format_line(ucs_string_buffer_t *report, const ucs_stats_group_t *group,
                                  const ucs_stats_node_t *node)
{
    ucs_string_buffer_appendf(report, "weft[%s:%d] %s%s%s:", ucs_get_host_name(), getpid(),
                              group->class_name, (group->name[0] != '\0') ? " " : "", group->name);
    for (unsigned i = 0; i < group->num_counters; ++i) {
        ucs_string_buffer_appendf(report, " %s=%" PRIu64, group->counters[i].name,
                                  (node != NULL) ? ucs_stats_get(node, i)
                                                 : group->counters[i].total);
    }
    ucs_string_buffer_appendf(report, "\n");
}

static void ucs_stats_format(ucs_string_buffer_t *report)
{
    ucs_stats_group_t *group;
    ucs_stats_node_t  *node;

    pthread_once(&ucs_stats.once, ucs_stats_init);

    ucs_stats_lock();
    ucs_list_for_each (group, &ucs_stats.groups, link) {
        ucs_list_for_each (node, &group->nodes, link) {
            ucs_stats_format_line(report, group, node);
        }
        if (group->has_totals) {
            ucs_stats_format_line(report, group, NULL);
        }
    }
    ucs_stats_unlock();
}

/* In one write where the kernel allows, so that ranks can share a file. */
static int ucs_stats_write_fd(int fd, const char *text, size_t length)
{
    while (length > 0) {
        ssize_t count = write(fd, text, length);

        if (count >= 0) {
            text += count;
            length -= count;
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

/* Returns 0 or an errno value. A stream is used if there is one, else the path. */
static int ucs_stats_write_to(FILE *stream, const char *path, const ucs_string_buffer_t *report)
{
    const char *text   = ucs_string_buffer_cstr(report);
    size_t      length = ucs_string_buffer_length(report);
    int         fd, err;

    if (length == 0) {
        return 0; /* a forked helper leaves no empty file */
    }

    if (stream != NULL) {
        fflush(stream); /* the program's own output comes first */
        return ucs_stats_write_fd(fileno(stream), text, length);
    }

    fd  = ucs_fd_own(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    err = (fd < 0) ? errno : ucs_stats_write_fd(fd, text, length);
    ucs_fd_close(&fd);
    return err;
}

ucs_status_t ucs_stats_write(const char *dest)
{
    const size_t        prefix_length = strlen(UCS_STATS_FILE_PREFIX);
    ucs_string_buffer_t report        = UCS_STRING_BUFFER_INITIALIZER;
    FILE               *stream        = NULL;
    char                path[PATH_MAX];
    int                 err;

    if (strcasecmp(dest, "stdout") == 0) {
        stream = stdout;
    } else if (strcasecmp(dest, "stderr") == 0) {
        stream = stderr;
    } else if (strncasecmp(dest, UCS_STATS_FILE_PREFIX, prefix_length) == 0) {
        ucs_fill_filename_template(dest + prefix_length, path, sizeof(path));
    } else {
        ucs_warn(
            "cannot write statistics to '%s'; set UCX_STATS_DEST to stdout, stderr or file:PATH",
            dest);
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_stats_format(&report);
    err = ucs_stats_write_to(stream, path, &report);
    ucs_string_buffer_cleanup(&report);

    if (err != 0) {
        ucs_warn("cannot write statistics to '%s': %s; check UCX_STATS_DEST",
                 (stream != NULL) ? dest : path, ucs_sys_strerror(err));
        return ucs_sys_error(err);
    }
    return UCS_OK;
}
