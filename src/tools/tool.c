/* Messages, and library calls that either succeed or end the command. */

#include "tool.h"

#include <ucs/sys/file.h>

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

const char *tool_name = "weft";

static UCS_F_PRINTF(1, 0) void tool_complain(const char *format, va_list args)
{
    char text[2048];

    /* One write, so that the messages of two processes do not mix. */
    vsnprintf(text, sizeof(text), format, args);
    fprintf(stderr, "%s: %s\n", tool_name, text);
}

void tool_fail(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    tool_complain(format, args);
    va_end(args);
    exit(TOOL_EXIT_FAILURE);
}

void tool_fail_usage(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    tool_complain(format, args);
    va_end(args);
    fprintf(stderr, "Try '%s --help'.\n", tool_name);
    exit(TOOL_EXIT_USAGE);
}

char *tool_format(const char *format, ...)
{
    va_list args;
    char   *text;
    int     length;

    va_start(args, format);
    length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0) {
        tool_fail("out of memory");
    }
    return text;
}

void *tool_alloc(size_t size)
{
    void *memory = calloc(1, size);

    if (memory == NULL) {
        tool_fail("cannot allocate %zu bytes", size);
    }
    return memory;
}

void *tool_share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED) {
        tool_fail("cannot map %zu bytes: %m", size);
    }
    return memory;
}

void tool_setenv(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0) {
        tool_fail("cannot set %s: %m", name);
    }
}

void tool_setenv_list(const char *name, const char *first, const char *second)
{
    int   has_both = (first != NULL) && (*first != '\0') && (second != NULL) && (*second != '\0');
    char *list     = tool_format("%s%s%s", first ?: "", has_both ? ":" : "", second ?: "");

    tool_setenv(name, list);
    free(list);
}

void tool_flush(void)
{
    if ((fflush(stdout) != 0) || ferror(stdout)) {
        tool_fail("cannot write the output: %m");
    }
}

const char *tool_read_line(const char *path_format, ...)
{
    static char line[256];
    char        path[PATH_MAX];
    va_list     args;

    va_start(args, path_format);
    vsnprintf(path, sizeof(path), path_format, args);
    va_end(args);

    ucs_file_read_line(path, line, sizeof(line));
    line[strcspn(line, "\n")] = '\0';
    return line;
}

pid_t tool_fork(void)
{
    pid_t parent = getpid(), child;

    tool_flush();
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, exit statuses would be lost */
    child = fork();
    if (child < 0) {
        tool_fail("cannot start a process: %m");
    }
    if (child > 0) {
        return child;
    }

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) {
        _exit(TOOL_EXIT_FAILURE);
    }
    return 0;
}
