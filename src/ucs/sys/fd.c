/* The registry of owned descriptors, one byte for each number, and errno's meanings. */
#include <ucs/sys/fd.h>

#include <ucs/sys/math.h>

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef enum { UCS_FD_FOREIGN, UCS_FD_OWNED, UCS_FD_CLOSED_BY_FORK } ucs_fd_state_t;

static struct {
    pthread_once_t  once;
    pthread_mutex_t lock;
    uint8_t        *states;
    size_t          count;
    unsigned        generation; /* written only while the child has one thread */
} ucs_fds = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void ucs_fds_lock(void)
{
    pthread_mutex_lock(&ucs_fds.lock);
}

static void ucs_fds_unlock(void)
{
    pthread_mutex_unlock(&ucs_fds.lock);
}

/* Only close(): shutdown() or epoll_ctl() would act on the parent's objects too. */
static void ucs_fds_fork_child(void)
{
    for (size_t fd = 0; fd < ucs_fds.count; ++fd) {
        if (ucs_fds.states[fd] == UCS_FD_OWNED) {
            ucs_fds.states[fd] = UCS_FD_CLOSED_BY_FORK;
            close(fd);
        }
    }
    ++ucs_fds.generation;
    ucs_fds_unlock();
}

static void ucs_fds_prepare_for_forks(void)
{
    pthread_atfork(ucs_fds_lock, ucs_fds_unlock, ucs_fds_fork_child);
}

static int ucs_fds_reserve(size_t fd)
{
    size_t   count = ucs_roundup_pow2(fd + 1);
    uint8_t *states;

    if (fd < ucs_fds.count) {
        return 1;
    }

    states = realloc(ucs_fds.states, count);
    if (states == NULL) {
        return 0;
    }

    memset(states + ucs_fds.count, UCS_FD_FOREIGN, count - ucs_fds.count);
    ucs_fds.states = states;
    ucs_fds.count  = count;
    return 1;
}

int ucs_fd_own(int fd)
{
    int err = errno;

    if (fd < 0) {
        return fd;
    }

    pthread_once(&ucs_fds.once, ucs_fds_prepare_for_forks);
    fcntl(fd, F_SETFD, FD_CLOEXEC);

    ucs_fds_lock();
    if (ucs_fds_reserve(fd)) {
        ucs_fds.states[fd] = UCS_FD_OWNED;
    } else {
        close(fd);
        fd  = -1;
        err = ENOMEM;
    }
    ucs_fds_unlock();

    errno = err;
    return fd;
}

void ucs_fd_close(int *fd_p)
{
    ucs_fd_state_t state = UCS_FD_FOREIGN;
    int            err   = errno;
    int            fd    = *fd_p;

    if (fd < 0) {
        return;
    }

    /* Under the lock, so that a fork finds it either registered or closed. */
    ucs_fds_lock();
    if ((size_t)fd < ucs_fds.count) {
        state              = ucs_fds.states[fd];
        ucs_fds.states[fd] = UCS_FD_FOREIGN;
    }
    if (state != UCS_FD_CLOSED_BY_FORK) {
        close(fd);
    }
    ucs_fds_unlock();

    *fd_p = -1;
    errno = err;
}

unsigned ucs_fork_generation(void)
{
    pthread_once(&ucs_fds.once, ucs_fds_prepare_for_forks);
    return ucs_fds.generation;
}

ucs_status_t ucs_sys_error(int err)
{
    switch (err) {
    case ENOMEM:
    case ENOBUFS:
        return UCS_ERR_NO_MEMORY;
    case EMFILE:
    case ENFILE:
    case ENOSPC:
    case ETOOMANYREFS:
        return UCS_ERR_EXCEEDS_LIMIT;
    case EAGAIN:
        return UCS_ERR_NO_RESOURCE;
    case EINVAL:
    case EBADF:
        return UCS_ERR_INVALID_PARAM;
    case EFAULT:
    case EADDRNOTAVAIL:
    case ENAMETOOLONG:
        return UCS_ERR_INVALID_ADDR;
    case EADDRINUSE:
    case EBUSY:
        return UCS_ERR_BUSY;
    case EEXIST:
        return UCS_ERR_ALREADY_EXISTS;
    case ENOENT:
        return UCS_ERR_NO_ELEM;
    case ENODEV:
        return UCS_ERR_NO_DEVICE;
    case ENOSYS:
    case EOPNOTSUPP:
    case EAFNOSUPPORT:
    case EPROTONOSUPPORT:
        return UCS_ERR_UNSUPPORTED;
    case ECONNREFUSED:
    case EHOSTUNREACH:
    case EHOSTDOWN:
    case ENETUNREACH:
    case ENETDOWN:
        return UCS_ERR_UNREACHABLE;
    case ECONNRESET:
    case ECONNABORTED:
    case EPIPE:
        return UCS_ERR_CONNECTION_RESET;
    case ENOTCONN:
        return UCS_ERR_NOT_CONNECTED;
    case ETIMEDOUT:
        return UCS_ERR_TIMED_OUT;
    default:
        return UCS_ERR_IO_ERROR;
    }
}

const char *ucs_sys_strerror(int err)
{
    static __thread char text[160];
    const char          *remedy = "";
    char                 scratch[80];

    if ((err == EMFILE) || (err == ETOOMANYREFS)) {
        remedy = " (raise the limit with 'ulimit -n')";
    } else if (err == ENFILE) {
        remedy = " (raise fs.file-max with sysctl, and check 'ulimit -n')";
    }

    snprintf(text, sizeof(text), "%s%s", strerror_r(err, scratch, sizeof(scratch)), remedy);
    return text;
}
