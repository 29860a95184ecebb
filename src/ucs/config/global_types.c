/* The types of the global options: where output goes, and when. Nothing here keeps state. */
#include <ucs/config/global_config.h>

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define UCS_CONFIG_MIN_INTERVAL 0.01

/* Those that mean nothing else to a running job. */
static const struct {
    const char *name;
    int         number;
} ucs_config_signals[] = {{"HUP", SIGHUP}, {"USR1", SIGUSR1}, {"USR2", SIGUSR2}};

/* What follows the prefix, or NULL if the text does not begin with it. */
static const char *ucs_config_after(const char *text, const char *prefix)
{
    return (strncasecmp(text, prefix, strlen(prefix)) == 0) ? (text + strlen(prefix)) : NULL;
}

static int ucs_config_is_stream(const char *buf)
{
    static const char *streams[] = {"", "stderr", "stdout", NULL};

    return ucs_string_find_in_list(buf, streams, 0) >= 0;
}

/* Makes a file's name absolute, so that the file stays put when the program changes directory. */
static int ucs_config_read_path(const char *prefix, const char *name, void *dest)
{
    ucs_string_buffer_t path      = UCS_STRING_BUFFER_INITIALIZER;
    char               *directory = (*name != '/') ? getcwd(NULL, 0) : NULL;
    int                 ok;

    ucs_string_buffer_appendf(&path, "%s", prefix);
    if (directory != NULL) {
        /* The directory's name is not a template. */
        for (const char *p = directory; *p != '\0'; ++p) {
            ucs_string_buffer_appendf(&path, "%s%c", (*p == '%') ? "%" : "", *p);
        }
        ucs_string_buffer_appendf(&path, "/");
        free(directory);
    }
    ucs_string_buffer_appendf(&path, "%s", name);

    ok = (*name != '\0') && ucs_config_sscanf_string(ucs_string_buffer_cstr(&path), dest, NULL);
    ucs_string_buffer_cleanup(&path);
    return ok;
}

int ucs_config_sscanf_log_file(const char *buf, void *dest, const void *arg)
{
    return ucs_config_is_stream(buf)
               ? ucs_config_sscanf_string(buf, dest, arg)
               : ucs_config_read_path("", ucs_config_after(buf, UCS_CONFIG_FILE_PREFIX) ?: buf,
                                      dest);
}

int ucs_config_sscanf_stats_dest(const char *buf, void *dest, const void *arg)
{
    const char *name = ucs_config_after(buf, UCS_CONFIG_FILE_PREFIX);

    if (name != NULL) {
        return ucs_config_read_path(UCS_CONFIG_FILE_PREFIX, name, dest);
    }
    return ucs_config_is_stream(buf) && ucs_config_sscanf_string(buf, dest, arg);
}

/* Reads "USR1", "SIGUSR1" or its number. */
static int ucs_config_read_signal(const char *buf, int *signal_p)
{
    const char *name   = ucs_config_after(buf, "SIG") ?: buf;
    int         number = 0;

    ucs_config_sscanf_int(buf, &number, NULL);
    for (size_t i = 0; i < ucs_static_array_size(ucs_config_signals); ++i) {
        if ((number == ucs_config_signals[i].number) ||
            (strcasecmp(name, ucs_config_signals[i].name) == 0)) {
            *signal_p = ucs_config_signals[i].number;
            return 1;
        }
    }
    return 0;
}

static int ucs_config_read_one_trigger(const char *item, ucs_stats_trigger_t *trigger)
{
    const char *interval = ucs_config_after(item, "timer:");
    const char *signal   = ucs_config_after(item, "signal:");

    if (interval != NULL) {
        return (trigger->interval == 0) &&
               ucs_config_sscanf_time(interval, &trigger->interval, NULL) &&
               (trigger->interval >= UCS_CONFIG_MIN_INTERVAL);
    }
    if (signal != NULL) {
        return (trigger->signal == 0) && ucs_config_read_signal(signal, &trigger->signal);
    }

    if (strcasecmp(item, "close") == 0) {
        trigger->at_close = 1;
        return 1;
    }

    trigger->at_exit = 1;
    return strcasecmp(item, "exit") == 0;
}

int ucs_config_sscanf_trigger(const char *buf, void *dest, const void *arg)
{
    ucs_config_names_array_t items;
    int                      ok = 1;

    if (!ucs_config_sscanf_array(buf, &items, &ucs_config_array_string)) {
        return 0;
    }

    *(ucs_stats_trigger_t *)dest = (ucs_stats_trigger_t){0};
    for (unsigned i = 0; ok && (i < items.count); ++i) {
        ok = ucs_config_read_one_trigger(items.names[i], dest);
    }
    ucs_config_release_array(&items, &ucs_config_array_string);
    return ok;
}

int ucs_config_sprintf_trigger(char *buf, size_t max, const void *src, const void *arg)
{
    const ucs_stats_trigger_t *trigger = src;
    char                       interval[32];
    UCS_STRING_BUFFER_FIXED(list, buf, max);

    ucs_string_buffer_appendf(&list, "%s%s", trigger->at_exit ? "exit," : "",
                              trigger->at_close ? "close," : "");
    if (trigger->interval > 0) {
        ucs_config_sprintf_time(interval, sizeof(interval), &trigger->interval, NULL);
        ucs_string_buffer_appendf(&list, "timer:%s,", interval);
    }
    for (size_t i = 0; i < ucs_static_array_size(ucs_config_signals); ++i) {
        if (trigger->signal == ucs_config_signals[i].number) {
            ucs_string_buffer_appendf(&list, "signal:%s", ucs_config_signals[i].name);
        }
    }
    ucs_string_buffer_rtrim(&list, ",");
    return 1;
}

ucs_status_t ucs_config_clone_trigger(const void *src, void *dest, const void *arg)
{
    *(ucs_stats_trigger_t *)dest = *(const ucs_stats_trigger_t *)src;
    return UCS_OK;
}

int ucs_config_sscanf_families(const char *buf, void *dest, const void *arg)
{
    ucs_families_t families = {{AF_UNSPEC, AF_UNSPEC}};
    char           copy[64], *rest = copy, *item;

    if (strlen(buf) >= sizeof(copy)) {
        return 0;
    }

    ucs_strncpy_safe(copy, buf, sizeof(copy));
    while ((item = strsep(&rest, ",")) != NULL) {
        sa_family_t family = (strcasecmp(ucs_strtrim(item), "inet6") == 0) ? AF_INET6 : AF_INET;

        if ((family == AF_INET) && (strcasecmp(item, "inet") != 0)) {
            return 0;
        }
        families.list[(families.list[0] != AF_UNSPEC) && (families.list[0] != family)] = family;
    }

    *(ucs_families_t *)dest = families;
    return 1;
}

int ucs_config_sprintf_families(char *buf, size_t max, const void *src, const void *arg)
{
    const sa_family_t *list = ((const ucs_families_t *)src)->list;

    return snprintf(buf, max, "%s%s", (list[0] == AF_INET) ? "inet" : "inet6",
                    (list[1] == AF_UNSPEC) ? "" : ((list[1] == AF_INET) ? ",inet" : ",inet6"));
}

ucs_status_t ucs_config_clone_families(const void *src, void *dest, const void *arg)
{
    *(ucs_families_t *)dest = *(const ucs_families_t *)src;
    return UCS_OK;
}
