/* Writes the tree of counters as one YAML document. Each node has a line to itself, so that grep
 * can read the report too. */
#include <ucs/stats/report.h>

#include <ucs/config/global_config.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

/* The inside of a double-quoted scalar. Names come from peers and add-ons, and may hold anything.
 */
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
    return (group->parent != NULL) && (group->is_kept || !ucs_list_is_empty(&group->nodes));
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

static void ucs_stats_format(ucs_string_buffer_t *report, const char *trigger)
{
    const ucs_stats_group_t *root = ucs_stats_lock_tree();
    ucs_stats_group_t       *group;

    if (ucs_stats_is_shown(root)) {
        ucs_stats_append_heading(report, trigger);
        ucs_list_for_each (group, &root->children, link) {
            if (ucs_stats_is_shown(group)) {
                ucs_stats_append_group(report, group, 0);
            }
        }
        ucs_string_buffer_appendf(report, "\n");
    }
    ucs_stats_unlock_tree();
}

/* In one write, so that ranks can share a file. A stream is used if there is one, else the path.
 * Returns 0 or an errno value. */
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
        return ucs_fd_write(fileno(stream), text, length);
    }

    fd  = ucs_fd_own(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    err = (fd < 0) ? errno : ucs_fd_write(fd, text, length);
    ucs_fd_close(&fd);
    return err;
}

ucs_status_t ucs_stats_report(const char *dest, const char *trigger)
{
    const size_t        prefix_length = strlen(UCS_CONFIG_FILE_PREFIX);
    ucs_string_buffer_t report        = UCS_STRING_BUFFER_INITIALIZER;
    FILE               *stream        = NULL;
    char                path[PATH_MAX];
    int                 err;

    if (strcasecmp(dest, "stdout") == 0) {
        stream = stdout;
    } else if (strcasecmp(dest, "stderr") == 0) {
        stream = stderr;
    } else if (strncasecmp(dest, UCS_CONFIG_FILE_PREFIX, prefix_length) == 0) {
        ucs_fill_filename_template(dest + prefix_length, path, sizeof(path));
    } else {
        ucs_warn(
            "cannot write statistics to '%s'; set UCX_STATS_DEST to stdout, stderr or file:PATH",
            dest);
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_stats_format(&report, trigger);
    err = ucs_stats_write_to(stream, path, &report);
    ucs_string_buffer_cleanup(&report);

    if (err != 0) {
        ucs_warn("cannot write statistics to '%s': %s; check UCX_STATS_DEST",
                 (stream != NULL) ? dest : path, ucs_sys_strerror(err));
        return ucs_sys_error(err);
    }
    return UCS_OK;
}
