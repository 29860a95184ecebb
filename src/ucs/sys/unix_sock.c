/* Unix sockets for messages and descriptors. No call blocks, so none sees EINTR. */
#include <ucs/sys/unix_sock.h>

#include <ucs/debug/assert.h>
#include <ucs/sys/fd.h>

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

typedef union {
    struct cmsghdr header;
    char           bytes[CMSG_SPACE(UCS_UNIX_MAX_FDS * sizeof(int))];
} ucs_unix_control_t;

static int ucs_unix_is_abstract(const char *folder)
{
    return (folder == NULL) || (folder[0] == '\0');
}

/* Returns the address's length, or 0 if the path does not fit. */
static socklen_t ucs_unix_address(const char *folder, const char *name, struct sockaddr_un *addr)
{
    const size_t max = sizeof(addr->sun_path);
    size_t       length;

    /* The one NUL comes before an abstract name, and after a path. */
    *addr = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (ucs_unix_is_abstract(folder)) {
        length = strlen(name);
        memcpy(addr->sun_path + 1, name, strnlen(name, max - 1));
    } else {
        length = snprintf(addr->sun_path, max, "%s/%s", folder, name);
    }
    return (length < max) ? (offsetof(struct sockaddr_un, sun_path) + length + 1) : 0;
}

static ucs_status_t ucs_unix_fail(int err, ucs_status_t status)
{
    errno = err;
    return status;
}

static ucs_status_t ucs_unix_open(const char *folder, const char *name, int is_listener, int *fd_p)
{
    struct sockaddr_un addr;
    socklen_t          length = ucs_unix_address(folder, name, &addr);
    int                fd;

    if (length == 0) {
        return ucs_unix_fail(ENAMETOOLONG, UCS_ERR_INVALID_ADDR);
    }

    /* The kernel lowers the backlog to net.core.somaxconn. */
    fd = ucs_fd_own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if ((fd < 0) ||
        (is_listener ? (bind(fd, (struct sockaddr *)&addr, length) || listen(fd, INT_MAX))
                     : connect(fd, (struct sockaddr *)&addr, length))) {
        ucs_fd_close(&fd);
        return ucs_sys_error(errno);
    }

    *fd_p = fd;
    return UCS_OK;
}

ucs_status_t ucs_unix_listen(const char *folder, const char *name, int *fd_p)
{
    return ucs_unix_open(folder, name, 1, fd_p);
}

void ucs_unix_unlink(const char *folder, const char *name)
{
    struct sockaddr_un addr;

    if (!ucs_unix_is_abstract(folder) && (ucs_unix_address(folder, name, &addr) != 0)) {
        unlink(addr.sun_path);
    }
}

ucs_status_t ucs_unix_connect(const char *folder, const char *name, int *fd_p)
{
    ucs_status_t status = ucs_unix_open(folder, name, 0, fd_p);

    return (status == UCS_ERR_NO_ELEM) ? UCS_ERR_UNREACHABLE : status;
}

ucs_status_t ucs_unix_accept(int listen_fd, int *fd_p)
{
    int fd = ucs_fd_own(accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));

    if (fd < 0) {
        return (errno == EAGAIN) ? UCS_ERR_NO_PROGRESS : ucs_sys_error(errno);
    }

    *fd_p = fd;
    return UCS_OK;
}

ucs_status_t ucs_unix_peer_cred(int fd, struct ucred *cred)
{
    socklen_t length = sizeof(*cred);

    return (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, cred, &length) == 0) ? UCS_OK
                                                                         : ucs_sys_error(errno);
}

ucs_status_t ucs_unix_send(int fd, const void *data, size_t length, const int *fds,
                           unsigned num_fds)
{
    struct iovec       iov      = {ucs_const_cast(void *, data), length};
    struct msghdr      msg      = {.msg_iov = &iov, .msg_iovlen = 1};
    size_t             fds_size = num_fds * sizeof(int);
    ucs_unix_control_t control;

    /* An empty message would read like a close. */
    if ((length == 0) || (num_fds > UCS_UNIX_MAX_FDS)) {
        return ucs_unix_fail(EINVAL, UCS_ERR_INVALID_PARAM);
    }

    if (num_fds > 0) {
        memset(&control, 0, sizeof(control));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type  = SCM_RIGHTS;
        control.header.cmsg_len   = CMSG_LEN(fds_size);
        memcpy(control.bytes + CMSG_LEN(0), fds, fds_size);
        msg.msg_control    = &control;
        msg.msg_controllen = CMSG_SPACE(fds_size);
    }

    return (sendmsg(fd, &msg, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) ? UCS_OK : ucs_sys_error(errno);
}

/* Owns the descriptors that came with msg, and returns their number. */
static unsigned ucs_unix_take_fds(struct msghdr *msg, int *fds)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(msg);
    unsigned        count  = 0;
    size_t          num_received;

    if ((header == NULL) || (header->cmsg_level != SOL_SOCKET) ||
        (header->cmsg_type != SCM_RIGHTS)) {
        return 0;
    }

    /* The kernel writes no more than the buffer holds. */
    num_received = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    ucs_assert(num_received <= UCS_UNIX_MAX_FDS);
    memcpy(fds, CMSG_DATA(header), num_received * sizeof(int));
    for (size_t i = 0; i < num_received; ++i) {
        if (ucs_fd_own(fds[i]) >= 0) {
            fds[count++] = fds[i];
        } else {
            msg->msg_flags |= MSG_CTRUNC;
        }
    }
    return count;
}

static ucs_status_t ucs_unix_recv_once(int fd, void *data, size_t max_length, size_t *length_p,
                                       int *fds, unsigned *num_fds_p)
{
    unsigned           max_fds = (fds != NULL) ? UCS_UNIX_MAX_FDS : 0;
    struct iovec       iov     = {data, max_length};
    ucs_unix_control_t control;
    struct msghdr      msg = {
             .msg_iov        = &iov,
             .msg_iovlen     = 1,
             .msg_control    = &control,
             .msg_controllen = (fds != NULL) ? sizeof(control) : 0,
    };
    unsigned count;
    ssize_t  length;

    length = recvmsg(fd, &msg, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0) {
        return (errno == EAGAIN) ? UCS_ERR_NO_MESSAGE : ucs_sys_error(errno);
    }

    count = (fds != NULL) ? ucs_unix_take_fds(&msg, fds) : 0;
    if ((length > 0) && !(msg.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
        *length_p = length;
        if (fds != NULL) {
            *num_fds_p = count;
        }
        return UCS_OK;
    }

    for (unsigned i = 0; i < count; ++i) {
        ucs_fd_close(&fds[i]);
    }

    if ((msg.msg_flags & MSG_CTRUNC) && (count < max_fds)) {
        return ucs_unix_fail(EMFILE, UCS_ERR_EXCEEDS_LIMIT); /* the buffer had room */
    }
    if (msg.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        return ucs_unix_fail(EMSGSIZE, UCS_ERR_MESSAGE_TRUNCATED);
    }
    return ucs_unix_fail(ECONNRESET, UCS_ERR_CONNECTION_RESET);
}

ucs_status_t ucs_unix_recv(int fd, void *data, size_t max_length, size_t *length_p, int *fds,
                           unsigned *num_fds_p)
{
    unsigned     reads = 0;
    ucs_status_t status;

    do {
        status = ucs_unix_recv_once(fd, data, max_length, length_p, fds, num_fds_p);
    } while ((status == UCS_ERR_CONNECTION_RESET) && (++reads < UCS_UNIX_READS_AT_END));
    return status;
}
