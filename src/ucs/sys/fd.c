/* The registry of owned descriptors, one byte for each number. */
#include <ucs/sys/fd.h>

#include <ucs/sys/math.h>

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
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
