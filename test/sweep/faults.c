/* The functions that can be made to fail. The linker sends the library's calls here, from any
 * thread; Makefile.inc has the same list. */
#include "sweep.h"

#include <errno.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

static unsigned            sweep_number;
static _Atomic unsigned    sweep_count;
static _Atomic int         sweep_is_counting;
static _Atomic long        sweep_mapped_bytes;
static const char *_Atomic sweep_victim_name;

__attribute__((weak)) void __sanitizer_print_stack_trace(void);

void sweep_aim(unsigned number)
{
    sweep_number      = number;
    sweep_count       = 0;
    sweep_is_counting = 0;
}

void sweep_begin(void)
{
    sweep_is_counting = 1;
}

const char *sweep_victim(void)
{
    return sweep_victim_name;
}

long sweep_mapped(void)
{
    return sweep_mapped_bytes;
}

static int sweep_strikes(const char *name, int error)
{
    if (!sweep_is_counting || (++sweep_count != sweep_number)) {
        return 0;
    }

    if ((getenv("SWEEP_TRACE") != NULL) && (__sanitizer_print_stack_trace != NULL)) {
        __sanitizer_print_stack_trace();
    }
    sweep_victim_name = name;
    errno             = error;
    return 1;
}

#define SWEEP_WRAP(_type, _name, _error, _failure, _parameters, ...)                     \
    _type __real_##_name _parameters;                                                    \
    _type __wrap_##_name _parameters                                                     \
    {                                                                                    \
        return sweep_strikes(#_name, _error) ? (_failure) : __real_##_name(__VA_ARGS__); \
    }

/* clang-format off */
SWEEP_WRAP(void *, malloc, ENOMEM, NULL, (size_t size), size)
SWEEP_WRAP(void *, calloc, ENOMEM, NULL, (size_t count, size_t size), count, size)
SWEEP_WRAP(void *, realloc, ENOMEM, NULL, (void *old, size_t size), old, size)
SWEEP_WRAP(void *, reallocarray, ENOMEM, NULL, (void *old, size_t count, size_t size),
           old, count, size)
SWEEP_WRAP(void *, aligned_alloc, ENOMEM, NULL, (size_t alignment, size_t size), alignment, size)
SWEEP_WRAP(int, posix_memalign, ENOMEM, ENOMEM, (void **result, size_t alignment, size_t size),
           result, alignment, size)
SWEEP_WRAP(char *, strdup, ENOMEM, NULL, (const char *text), text)
SWEEP_WRAP(char *, strndup, ENOMEM, NULL, (const char *text, size_t max), text, max)
SWEEP_WRAP(int, getifaddrs, ENOMEM, -1, (struct ifaddrs **list), list)
SWEEP_WRAP(void *, tsearch, ENOMEM, NULL, (const void *key, void **root, __compar_fn_t compare),
           key, root, compare)

SWEEP_WRAP(int, socket, EMFILE, -1, (int domain, int type, int protocol), domain, type, protocol)
SWEEP_WRAP(int, accept4, EMFILE, -1, (int fd, struct sockaddr *peer, socklen_t *size, int flags),
           fd, peer, size, flags)
SWEEP_WRAP(int, epoll_create1, EMFILE, -1, (int flags), flags)
SWEEP_WRAP(int, eventfd, EMFILE, -1, (unsigned count, int flags), count, flags)
SWEEP_WRAP(int, timerfd_create, EMFILE, -1, (int clock, int flags), clock, flags)
SWEEP_WRAP(int, memfd_create, EMFILE, -1, (const char *name, unsigned flags), name, flags)
SWEEP_WRAP(FILE *, fopen, EMFILE, NULL, (const char *path, const char *mode), path, mode)
SWEEP_WRAP(int, pthread_create, EAGAIN, EAGAIN,
           (pthread_t *id, const pthread_attr_t *attr, void *(*run)(void *), void *arg),
           id, attr, run, arg)
/* clang-format on */

int __wrap_asprintf(char **text_p, const char *format, ...)
{
    va_list args;
    int     length;

    va_start(args, format);
    length = sweep_strikes("asprintf", ENOMEM) ? -1 : vasprintf(text_p, format, args);
    va_end(args);
    return length;
}

int __real_epoll_ctl(int set, int op, int fd, struct epoll_event *event);

int __wrap_epoll_ctl(int set, int op, int fd, struct epoll_event *event)
{
    return ((op == EPOLL_CTL_ADD) && sweep_strikes("epoll_ctl", ENOSPC))
               ? -1
               : __real_epoll_ctl(set, op, fd, event);
}

void *__real_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset);
int   __real_munmap(void *address, size_t length);

void *__wrap_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    void *memory = sweep_strikes("mmap", ENOMEM)
                       ? MAP_FAILED
                       : __real_mmap(address, length, protection, flags, fd, offset);

    sweep_mapped_bytes += (memory != MAP_FAILED) ? (long)length : 0;
    return memory;
}

int __wrap_munmap(void *address, size_t length)
{
    sweep_mapped_bytes -= (long)length;
    return __real_munmap(address, length);
}

void *sweep_pattern(size_t length, unsigned seed)
{
    unsigned char *bytes = __real_calloc(1, length);

    SWEEP_CHECK(bytes != NULL);
    for (size_t i = 0; i < length; i += 61) {
        bytes[i] = seed + i;
    }
    return bytes;
}
