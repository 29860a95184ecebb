/* The global options. Each version of them is immutable and is kept for good, so readers need no
 * lock, and neither a fork nor a log message in the middle of a change can block. */
#include <ucs/config/global_config.h>

#include <errno.h>
#include <stdlib.h>

typedef struct ucs_global_version {
    ucs_global_config_t        config;
    struct ucs_global_version *previous; /* keeps it reachable, for leak checkers */
} ucs_global_version_t;

static ucs_config_field_t ucs_global_config_table[] = {
    {"LOG_LEVEL", "warn",
     "The most detailed messages to log. Levels past info slow the program down.",
     ucs_offsetof(ucs_global_config_t, log.level), UCS_CONFIG_TYPE_ENUM(ucs_log_level_names)},

    {"LOG_FILE", "",
     "Where the log goes: stderr (also if empty), stdout, or a file to append to. In a file's\n"
     "name, %p stands for the process id, %h for the host name and %u for the user id.",
     ucs_offsetof(ucs_global_config_t, log.file),
     UCS_CONFIG_TYPE_OF(log_file, string, string, string, generic,
                        "stderr, stdout or a file's name")},

    {"STATS_DEST", "",
     "Where statistics are written, as YAML. A file is appended to, and its name may hold %p, %h\n"
     "and %u. If empty, they are not written.",
     ucs_offsetof(ucs_global_config_t, stats_dest),
     UCS_CONFIG_TYPE_OF(stats_dest, string, string, string, generic,
                        "stdout, stderr or file:PATH")},

    {"STATS_TRIGGER", "exit",
     "When statistics are written: at exit, when the last worker closes, at an interval, or on a\n"
     "signal, as in exit,close,timer:10s,signal:USR1.",
     ucs_offsetof(ucs_global_config_t, stats_trigger),
     UCS_CONFIG_TYPE_OF(
         trigger, trigger, trigger, nop, generic,
         "a list of exit, close, timer:TIME (10ms or more) and signal:HUP, USR1 or USR2")},

    {"WARN_UNUSED_ENV_VARS", "y", "Warn of variables that begin with UCX_ but name no setting.",
     ucs_offsetof(ucs_global_config_t, warn_unused_env_vars), UCS_CONFIG_TYPE_BOOL},

    {"TCP_AF_PRIO", "inet,inet6",
     "The address families that TCP and UDP use, best first. A device with no address of these is\n"
     "left out. An address that the program gives may be of either.",
     ucs_offsetof(ucs_global_config_t, families),
     UCS_CONFIG_TYPE_OF(families, families, families, nop, generic,
                        "inet, inet6, or both with a comma between")},

    {0},
};

ucs_config_global_list_entry_t ucs_global_config_entry = {
    .name  = "Global",
    .table = ucs_global_config_table,
    .size  = sizeof(ucs_global_config_t),
};

static ucs_global_version_t *ucs_global_newest;

static ucs_global_version_t *ucs_global_version_newest(void)
{
    return __atomic_load_n(&ucs_global_newest, __ATOMIC_SEQ_CST);
}

static void ucs_global_version_destroy(ucs_global_version_t *version)
{
    ucs_config_parser_release_opts(&version->config, ucs_global_config_table);
    free(version);
}

/* Puts a version in force, or destroys it and returns 0 if another thread's came first. */
static int ucs_global_version_publish(ucs_global_version_t *version, ucs_global_version_t *previous)
{
    version->previous = previous;
    if (!__atomic_compare_exchange_n(&ucs_global_newest, &previous, version, 0, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST)) {
        ucs_global_version_destroy(version);
        return 0;
    }

    /* Repeats if this store may have overwritten that of a newer version. */
    do {
        version = ucs_global_version_newest();
        __atomic_store_n(&ucs_global_opts.log_component.log_level, version->config.log.level,
                         __ATOMIC_SEQ_CST);
    } while (version != ucs_global_version_newest());
    return 1;
}

/* Returns NULL only when out of memory. Logs nothing, since the log itself calls this. */
static ucs_global_version_t *ucs_global_version_get(void)
{
    ucs_global_version_t *version     = ucs_global_version_newest();
    int                   saved_errno = errno;

    if (version != NULL) {
        return version;
    }

    version = malloc(sizeof(*version));
    if ((version != NULL) &&
        (ucs_config_parser_fill_opts(&version->config, &ucs_global_config_entry,
                                     UCS_DEFAULT_ENV_PREFIX, 1) == UCS_OK)) {
        ucs_global_version_publish(version, NULL);
    } else {
        free(version);
    }

    errno = saved_errno;
    return ucs_global_version_newest();
}

const ucs_global_config_t *ucs_global_config(void)
{
    static const ucs_global_config_t out_of_memory = {
        {UCS_LOG_LEVEL_WARN, ""}, "", {0}, 0, {{AF_INET, AF_INET6}}};
    const ucs_global_version_t *version = ucs_global_version_get();

    return (version != NULL) ? &version->config : &out_of_memory;
}

static const ucs_log_config_t *ucs_global_log_config(void)
{
    return &ucs_global_config()->log;
}

/* Before any constructor of default priority, as those may log. */
static __attribute__((constructor(101))) void ucs_global_opts_serve_log(void)
{
    ucs_log_read_config = ucs_global_log_config;
}

ucs_status_t ucs_global_opts_check(void)
{
    ucs_global_config_t config;
    ucs_status_t        status;

    status =
        ucs_config_parser_fill_opts(&config, &ucs_global_config_entry, UCS_DEFAULT_ENV_PREFIX, 0);
    if (status == UCS_OK) {
        ucs_config_parser_release_opts(&config, ucs_global_config_table);
    }
    return status;
}

ucs_status_t ucs_global_opts_set_value(const char *name, const char *value)
{
    ucs_global_version_t *previous, *version;
    ucs_status_t          status;

    do {
        previous = ucs_global_version_get();
        version  = malloc(sizeof(*version));
        if ((previous == NULL) || (version == NULL) ||
            (ucs_config_parser_clone_opts(&previous->config, &version->config,
                                          ucs_global_config_table) != UCS_OK)) {
            free(version);
            return UCS_ERR_NO_MEMORY;
        }

        status = ucs_config_parser_set_value(&version->config, ucs_global_config_table, NULL, name,
                                             value);
        if (status != UCS_OK) {
            ucs_global_version_destroy(version);
            return status;
        }
    } while (!ucs_global_version_publish(version, previous));
    return UCS_OK;
}

ucs_status_t ucs_global_opts_get_value(const char *name, char *value, size_t max)
{
    return ucs_config_parser_get_value((void *)ucs_global_config(), ucs_global_config_table, name,
                                       value, max);
}

void ucs_global_opts_print(FILE *stream, ucs_config_print_flags_t print_flags)
{
    ucs_config_parser_print_opts(stream, "Global configuration", ucs_global_config(),
                                 ucs_global_config_table, NULL, UCS_DEFAULT_ENV_PREFIX, print_flags,
                                 NULL);
}
