/* Passes log messages down the stack of handlers, the last of which writes them out.
 *
 * There is no lock, buffer or open file here for a thread to contend for or a fork to duplicate: a
 * message is composed on the stack and leaves in one write to a file opened just for it. */
#include <ucs/debug/output.h>

#include <ucs/sys/string.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { UCS_LOG_MAX_HANDLERS = 32, UCS_LOG_MAX_MESSAGE = 4096, UCS_LOG_MAX_HEADER = 256 };

typedef char ucs_log_record_t[UCS_LOG_MAX_HEADER + UCS_LOG_MAX_MESSAGE + sizeof("[...]\n")];

const char *ucs_log_level_names[] = {
    [UCS_LOG_LEVEL_FATAL] = "FATAL",     [UCS_LOG_LEVEL_ERROR] = "ERROR",
    [UCS_LOG_LEVEL_WARN] = "WARN",       [UCS_LOG_LEVEL_DIAG] = "DIAG",
    [UCS_LOG_LEVEL_INFO] = "INFO",       [UCS_LOG_LEVEL_DEBUG] = "DEBUG",
    [UCS_LOG_LEVEL_TRACE] = "TRACE",     [UCS_LOG_LEVEL_TRACE_REQ] = "REQ",
    [UCS_LOG_LEVEL_TRACE_DATA] = "DATA", [UCS_LOG_LEVEL_TRACE_ASYNC] = "ASYNC",
    [UCS_LOG_LEVEL_TRACE_FUNC] = "FUNC", [UCS_LOG_LEVEL_TRACE_POLL] = "POLL",
    [UCS_LOG_LEVEL_LAST]  = NULL, /* ends the list of what a user may ask for */
    [UCS_LOG_LEVEL_PRINT] = "PRINT",
};

/* Until the options are read, every message gets as far as ucs_log_dispatch(), which reads them. */
ucs_global_opts_t ucs_global_opts = {
    .log_component = {.log_level = UCS_LOG_LEVEL_LAST, .name = "Weft", .file_filter = "*"},
};

const ucs_log_config_t *(*ucs_log_read_config)(void);

/* A popped slot keeps its handler, since another thread may be about to call it. */
static ucs_log_func_t ucs_log_handlers[UCS_LOG_MAX_HANDLERS] = {ucs_log_default_handler};
static unsigned       ucs_log_handler_count                  = 1;

/* This thread is in ucs_fatal(). */
static __thread int ucs_log_dying;

unsigned ucs_log_num_handlers(void)
{
    /* Pairs with the release in ucs_log_push_handler(): the slots below the count are set. */
    return __atomic_load_n(&ucs_log_handler_count, __ATOMIC_ACQUIRE);
}

void ucs_log_push_handler(ucs_log_func_t handler)
{
    unsigned count = ucs_log_num_handlers();

    if (count == UCS_LOG_MAX_HANDLERS) {
        ucs_error("cannot push a log handler: there are %u already; pop one first", count);
        return;
    }

    __atomic_store_n(&ucs_log_handlers[count], handler, __ATOMIC_RELEASE);
    __atomic_store_n(&ucs_log_handler_count, count + 1, __ATOMIC_RELEASE);
}

void ucs_log_pop_handler(void)
{
    unsigned count = ucs_log_num_handlers();

    if (count > 0) {
        __atomic_store_n(&ucs_log_handler_count, count - 1, __ATOMIC_RELEASE);
    }
}

static ucs_log_config_t ucs_log_config(void)
{
    return (ucs_log_read_config != NULL) ? *ucs_log_read_config()
                                         : (ucs_log_config_t){UCS_LOG_LEVEL_WARN, ""};
}

ucs_log_level_t ucs_log_get_level(void)
{
    return ucs_log_config().level;
}

static void ucs_log_compose(ucs_log_record_t record, const char *file, unsigned line,
                            ucs_log_level_t level, const ucs_log_component_config_t *comp_conf,
                            const char *format, va_list ap)
{
    char            host[HOST_NAME_MAX + 1] = "";
    int             saved_errno             = errno;
    struct timespec now;
    char           *message;
    int             length;

    clock_gettime(CLOCK_REALTIME, &now);
    gethostname(host, sizeof(host));
    ucs_snprintf_safe(record, UCS_LOG_MAX_HEADER, "[%lld.%06ld] [%s:%d] %s:%u %.16s %s ",
                      (long long)now.tv_sec, now.tv_nsec / 1000, host, getpid(), ucs_basename(file),
                      line, comp_conf->name, ucs_log_level_names[level]);

    message = record + strlen(record);
    errno   = saved_errno;
    length  = vsnprintf(message, UCS_LOG_MAX_MESSAGE + 1, format, ap);
    if (length > UCS_LOG_MAX_MESSAGE) {
        strcat(message, "[...]\n");
    } else if ((length <= 0) || (message[length - 1] != '\n')) {
        strcat(message, "\n");
    }
}

/* In one call where the kernel allows. Returns 0 or an errno value. */
static int ucs_log_write(int fd, const char *text)
{
    for (ssize_t count; *text != '\0'; text += count) {
        count = TEMP_FAILURE_RETRY(write(fd, text, strlen(text)));
        if (count <= 0) {
            return (count < 0) ? errno : EIO;
        }
    }
    return 0;
}

int ucs_log_append(const char *dest, const char *text, char path[PATH_MAX])
{
    int fd, err;

    ucs_fill_filename_template(dest, path, PATH_MAX);
    if (strcasecmp(dest, "stdout") == 0) {
        return ucs_log_write(STDOUT_FILENO, text);
    }
    if (strcasecmp(dest, "stderr") == 0) {
        return ucs_log_write(STDERR_FILENO, text);
    }

    fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0) {
        return errno;
    }
    err = ucs_log_write(fd, text);
    close(fd);
    return err;
}

/* Returns whether the destination is other than stderr, and took the record. */
static int ucs_log_write_elsewhere(const char *record)
{
    static int  has_complained;
    const char *dest = ucs_log_config().file;
    char        path[PATH_MAX];
    int         err;

    if ((*dest == '\0') || (strcasecmp(dest, "stderr") == 0)) {
        return 0;
    }

    err = ucs_log_append(dest, record, path);
    if ((err != 0) && (strcasecmp(dest, "stdout") != 0) &&
        !__atomic_exchange_n(&has_complained, 1, __ATOMIC_RELAXED)) {
        errno = err;
        dprintf(STDERR_FILENO,
                "Weft cannot write its log to '%s': %m; using stderr; check UCX_LOG_FILE\n", path);
    }
    return err == 0;
}

ucs_log_func_rc_t ucs_log_default_handler(const char *file, unsigned line, const char *function,
                                          ucs_log_level_t                   level,
                                          const ucs_log_component_config_t *comp_conf,
                                          const char *format, va_list ap)
{
    ucs_log_record_t record;

    ucs_log_compose(record, file, line, level, comp_conf, format, ap);

    /* ucs_fatal_error_format() has already written to stderr. */
    if (!ucs_log_write_elsewhere(record) && !ucs_log_dying) {
        ucs_log_write(STDERR_FILENO, record);
    }
    return UCS_LOG_FUNC_RC_CONTINUE;
}

static void ucs_log_run_handlers(const char *file, unsigned line, const char *function,
                                 ucs_log_level_t level, const ucs_log_component_config_t *comp_conf,
                                 const char *format, va_list ap)
{
    ucs_log_func_rc_t rc          = UCS_LOG_FUNC_RC_CONTINUE;
    int               saved_errno = errno;

    for (unsigned i = ucs_log_num_handlers(); (i > 0) && (rc == UCS_LOG_FUNC_RC_CONTINUE); --i) {
        ucs_log_func_t handler = __atomic_load_n(&ucs_log_handlers[i - 1], __ATOMIC_ACQUIRE);
        va_list        copy;

        va_copy(copy, ap);
        rc = handler(file, line, function, level, comp_conf, format, copy);
        va_end(copy);
        errno = saved_errno;
    }
}

void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *comp_conf, const char *format, ...)
{
    va_list ap;

    /* The caller's test passes everything until the options have been read. */
    if ((comp_conf == &ucs_global_opts.log_component) && (level > ucs_log_get_level())) {
        return;
    }

    va_start(ap, format);
    ucs_log_run_handlers(file, line, function, level, comp_conf, format, ap);
    va_end(ap);
}

void ucs_fatal_error_format(const char *file, unsigned line, const char *function,
                            const char *format, ...)
{
    const ucs_log_component_config_t *comp_conf   = &ucs_global_opts.log_component;
    int                               saved_errno = errno;
    ucs_log_record_t                  record;
    va_list                           ap;

    /* First, because a handler may swallow the message, or never return. */
    va_start(ap, format);
    ucs_log_compose(record, file, line, UCS_LOG_LEVEL_FATAL, comp_conf, format, ap);
    va_end(ap);
    ucs_log_write(STDERR_FILENO, record);

    if (!ucs_log_dying) {
        ucs_log_dying = 1;
        errno         = saved_errno;
        va_start(ap, format);
        ucs_log_run_handlers(file, line, function, UCS_LOG_LEVEL_FATAL, comp_conf, format, ap);
        va_end(ap);
    }
    abort();
}
