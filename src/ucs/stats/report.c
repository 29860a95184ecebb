/* Writes the tree of counters as one YAML document. Each node has a line to itself, so that grep
 * can read the report too. */
#include <ucs/stats/report.h>

#include <ucs/config/global_config.h>
#include <ucs/debug/output.h>
#include <ucs/sys/error.h>
#include <ucs/sys/sys.h>

#include <inttypes.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

/* The inside of a double-quoted scalar. Peers' and add-ons' names may hold anything. */
static void ucs_stats_append_escaped(ucs_string_buffer_t *report, const char *text)
{
    for (const unsigned char *p = (const unsigned char *)text; *p != '\0'; ++p) {
        if ((*p < ' ') || (*p > '~') || (*p == '"') || (*p == '\\')) {
            ucs_string_buffer_appendf(report, "\\x%02x", *p);
        } else {
            ucs_string_buffer_appendf(report, "%c", *p);
        }
    }
}

/* Whether YAML reads the name as text, without quotes. */
static int ucs_stats_is_plain(const char *name)
{
    static const char *reserved[] = {"y",   "n",    "yes",   "no",   "on",
                                     "off", "true", "false", "null", NULL};

    return (*name >= 'a') &&
           (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] == '\0') &&
           (ucs_string_find_in_list(name, reserved, 0) < 0);
}

static void ucs_stats_append_counter(ucs_string_buffer_t *report, const ucs_stats_group_t *group,
                                     unsigned index)
{
    const char *name  = group->counters[index].name;
    const char *quote = ucs_stats_is_plain(name) ? "" : "\"";

    ucs_string_buffer_appendf(report, "%s", quote);
    ucs_stats_append_escaped(report, name);
    ucs_string_buffer_appendf(report, "%s: %" PRIu64, quote, ucs_stats_group_total(group, index));
}

/* A forked child has groups that only its parent has used. */
static int ucs_stats_is_shown(const ucs_stats_group_t *group)
{
    ucs_stats_group_t *child;

    ucs_list_for_each (child, &group->children, link) {
        if (ucs_stats_is_shown(child)) {
            return 1;
        }
    }
    return group->is_kept || !ucs_list_is_empty(&group->nodes);
}

static void ucs_stats_append_group(ucs_string_buffer_t *report, const ucs_stats_group_t *group,
                                   int indent)
{
    const char        *separator = "";
    ucs_stats_group_t *child;

    ucs_string_buffer_appendf(report, "\n%*s\"", indent, "");
    ucs_stats_append_escaped(report, group->class_name);
    ucs_string_buffer_appendf(report, "%s", (group->name[0] != '\0') ? " " : "");
    ucs_stats_append_escaped(report, group->name);
    ucs_string_buffer_appendf(report, "\": {");

    for (unsigned i = 0; i < group->num_counters; ++i, separator = ",") {
        ucs_string_buffer_appendf(report, "%s", (i > 0) ? ", " : "");
        ucs_stats_append_counter(report, group, i);
    }
    ucs_list_for_each (child, &group->children, link) {
        if (ucs_stats_is_shown(child)) {
            ucs_string_buffer_appendf(report, "%s", separator);
            ucs_stats_append_group(report, child, indent + 2);
            separator = ",";
        }
    }
    ucs_string_buffer_appendf(report, "}");
}

static void ucs_stats_append_heading(ucs_string_buffer_t *report, const char *trigger)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    ucs_string_buffer_appendf(report, "---\nhost: \"");
    ucs_stats_append_escaped(report, ucs_get_host_name());
    ucs_string_buffer_appendf(report, "\"\npid: %d\ntime: %lld.%06ld\ntrigger: %s", getpid(),
                              (long long)now.tv_sec, now.tv_nsec / 1000, trigger);
}

static ucs_stats_counter_t ucs_stats_sum(const ucs_stats_group_t *group)
{
    ucs_stats_counter_t sum = 0;
    ucs_stats_group_t  *child;

    for (unsigned i = 0; i < group->num_counters; ++i) {
        sum += ucs_stats_group_total(group, i);
    }
    ucs_list_for_each (child, &group->children, link) {
        sum += ucs_stats_sum(child);
    }
    return sum;
}

static int ucs_stats_take_news(ucs_stats_group_t *group)
{
    ucs_stats_counter_t before = group->reported_sum;

    group->reported_sum = ucs_stats_sum(group);
    return group->reported_sum != before;
}

/* Returns whether there is anything to report. */
static int ucs_stats_format(ucs_string_buffer_t *report, const char *trigger, int only_news)
{
    const ucs_stats_group_t *root = ucs_stats_lock_tree();
    ucs_stats_group_t       *group;
    int                      count = 0;

    ucs_list_for_each (group, &root->children, link) {
        if (ucs_stats_is_shown(group) && (!only_news || ucs_stats_take_news(group))) {
            if (count++ == 0) {
                ucs_stats_append_heading(report, trigger);
            }
            ucs_stats_append_group(report, group, 0);
        }
    }
    ucs_stats_unlock_tree();
    return count > 0;
}

/* Ends the report, writes it and frees it. */
static ucs_status_t ucs_stats_write(ucs_string_buffer_t *report, const char *dest)
{
    char path[PATH_MAX];
    int  err;

    if (strncasecmp(dest, UCS_CONFIG_FILE_PREFIX, strlen(UCS_CONFIG_FILE_PREFIX)) == 0) {
        dest += strlen(UCS_CONFIG_FILE_PREFIX);
    } else {
        /* The program's own output comes first. */
        fflush((strcasecmp(dest, "stdout") == 0) ? stdout : stderr);
    }
    ucs_string_buffer_appendf(report, "\n");
    err = ucs_log_append(dest, ucs_string_buffer_cstr(report), path);
    ucs_string_buffer_cleanup(report);

    if (err != 0) {
        ucs_warn("cannot write statistics to '%s': %s; check UCX_STATS_DEST", path,
                 ucs_sys_strerror(err));
        return ucs_sys_error(err);
    }
    return UCS_OK;
}

ucs_status_t ucs_stats_report(const char *dest, const char *trigger)
{
    ucs_string_buffer_t report = UCS_STRING_BUFFER_INITIALIZER;

    /* A forked helper has nothing to report, and leaves no empty file. */
    return ucs_stats_format(&report, trigger, 0) ? ucs_stats_write(&report, dest) : UCS_OK;
}

int ucs_stats_report_news(const char *dest, const char *trigger)
{
    ucs_string_buffer_t report   = UCS_STRING_BUFFER_INITIALIZER;
    int                 has_news = ucs_stats_format(&report, trigger, 1);

    if (has_news) {
        ucs_stats_write(&report, dest);
    }
    return has_news;
}
