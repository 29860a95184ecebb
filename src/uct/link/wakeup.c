/* Arms and signals the descriptors on which workers sleep. */
#include "wakeup.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* What an interruption adds to the eventfd's count. A signal adds 1, once for each arming. */
#define UCT_WAKEUP_INTERRUPTION ((eventfd_t)1 << 16)

ucs_status_t uct_wakeup_open(uct_wakeup_t *wakeup)
{
    int error;

    *wakeup = (uct_wakeup_t){.fd = ucs_fd_own(epoll_create1(EPOLL_CLOEXEC)), .signal_fd = -1};
    if (wakeup->fd >= 0) {
        wakeup->signal_fd = ucs_fd_own(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    }

    error = (wakeup->signal_fd >= 0) ? uct_wakeup_add(wakeup, wakeup->signal_fd) : errno;
    if (error == 0) {
        return UCS_OK;
    }

    ucs_error("cannot create an event descriptor: %s", ucs_sys_strerror(error));
    uct_wakeup_close(wakeup);
    errno = error;
    return ucs_sys_error(error);
}

void uct_wakeup_close(uct_wakeup_t *wakeup)
{
    ucs_fd_close(&wakeup->signal_fd);
    ucs_fd_close(&wakeup->fd);
}

int uct_wakeup_add(const uct_wakeup_t *wakeup, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};

    return (epoll_ctl(wakeup->fd, EPOLL_CTL_ADD, fd, &event) == 0) ? 0 : errno;
}

ucs_status_t uct_wakeup_arm(uct_wakeup_t *wakeup)
{
    eventfd_t count = 0;

    eventfd_read(wakeup->signal_fd, &count);
    __atomic_store_n(&wakeup->is_armed, 1, __ATOMIC_SEQ_CST);
    return (count >= UCT_WAKEUP_INTERRUPTION) ? UCS_ERR_BUSY : UCS_OK;
}

void uct_wakeup_signal(uct_wakeup_t *wakeup)
{
    if (__atomic_exchange_n(&wakeup->is_armed, 0, __ATOMIC_SEQ_CST)) {
        eventfd_write(wakeup->signal_fd, 1);
    }
}

void uct_wakeup_interrupt(const uct_wakeup_t *wakeup)
{
    /* This fails only if the count is full, which is signalled enough. */
    eventfd_write(wakeup->signal_fd, UCT_WAKEUP_INTERRUPTION);
}
