/* Passes log messages down the stack of handlers, the last of which writes them out.
 *
 * There is no lock, buffer or open file here for a thread to contend for or a fork to duplicate: a
 * message is composed on the stack and leaves in one write to a file opened just for it. */
#include <ucs/debug/log.h>

#include <ucs/config/global_config.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/string.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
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

ucs_log_level_t ucs_log_get_level(void)
{
    return ucs_global_config()->log_level;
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

/* Returns whether all of the text was written. */
static int ucs_log_write(int fd, const char *text)
{
    return ucs_fd_write(fd, text, strlen(text)) == 0;
}

static void ucs_log_report_file_error(const char *path)
{
    static int reported;

    if (!__atomic_exchange_n(&reported, 1, __ATOMIC_RELAXED)) {
        dprintf(STDERR_FILENO,
                "Weft cannot write its log to '%s': %m; using stderr; check UCX_LOG_FILE\n", path);
    }
}

/* Returns whether all of the record was written. */
static int ucs_log_append_to_file(const char *name_template, const char *record)
{
    char path[PATH_MAX];
    int  fd, written;

    ucs_fill_filename_template(name_template, path, sizeof(path));
    fd      = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    written = (fd >= 0) && ucs_log_write(fd, record);
    if (!written) {
        ucs_log_report_file_error(path);
    }

    if (fd >= 0) {
        close(fd);
    }
    return written;
}

/* Returns whether the destination is other than stderr, and took the record. */
static int ucs_log_write_elsewhere(const char *record)
{
    const char *destination = ucs_global_config()->log_file;

    if ((*destination == '\0') || (strcasecmp(destination, "stderr") == 0)) {
        return 0;
    }
    if (strcasecmp(destination, "stdout") == 0) {
        return ucs_log_write(STDOUT_FILENO, record);
    }
    return ucs_log_append_to_file(destination, record);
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
