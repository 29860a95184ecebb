/* Gets hold of the arena that a peer's key names. Any thread may call this.
 *
 * Connecting to the exporter's socket tells which process and user it is, even while it is stopped.
 * The arena is then opened through /proc, which needs nothing of that process either. Only where
 * /proc does not show it, as between containers, is the exporter's service thread asked. */
#include "shm.h"
#include "shm_segment.h"

#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/sys.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    /* An exporter that takes longer is stopped. Its memory can still be reached in software. */
    UCT_SHM_ASK_TIMEOUT_MS  = 1000,
    UCT_SHM_ASK_AGAIN_MS    = 2, /* for one that is known to be stopped, in case it has resumed */
    UCT_SHM_KNOWN_EXPORTERS = 1024,
    UCT_SHM_PROC_PATH_MAX   = 64
};

/* What was last learnt of an exporter, at its id's remainder. Threads may mix two records up, which
 * only costs time: a wrong process shows no arena of the right name. */
typedef struct {
    uint64_t id;
    pid_t    pid;
    int      is_silent; /* it was asked in vain, and is not waited for again */
} uct_shm_known_exporter_t;

static uct_shm_known_exporter_t uct_shm_known_exporters[UCT_SHM_KNOWN_EXPORTERS];

/* The number may stand for any file by now, so it is opened for use only once it has shown the
 * name. */
int uct_shm_open_memfd(pid_t pid, uint32_t number, const char *name)
{
    char path[UCT_SHM_PROC_PATH_MAX], expected[UCT_SHM_PROC_PATH_MAX], found[UCT_SHM_PROC_PATH_MAX];
    ssize_t length = snprintf(expected, sizeof(expected), "/memfd:%s", name);
    int     path_fd, fd = -1;

    snprintf(path, sizeof(path), "/proc/%d/fd/%u", pid, number);
    path_fd = ucs_fd_own(open(path, O_PATH | O_CLOEXEC));
    if (path_fd < 0) {
        return -1;
    }

    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", path_fd);
    if ((readlink(path, found, sizeof(found)) >= length) &&
        (memcmp(found, expected, length) == 0)) {
        fd = ucs_fd_own(open(path, O_RDWR | O_CLOEXEC));
    }
    ucs_fd_close(&path_fd);
    return fd;
}

/* Returns whether the exporter has answered or hung up. */
static int uct_shm_await_answer(int socket_fd, int timeout_ms)
{
    struct pollfd answer   = {.fd = socket_fd, .events = POLLIN};
    ucs_time_t    deadline = ucs_time_now() + timeout_ms * UCS_NSEC_PER_MSEC;
    int           count;

    while (((count = poll(&answer, 1, timeout_ms)) < 0) && (errno == EINTR)) {
        ucs_time_t now = ucs_time_now();

        timeout_ms = (now < deadline) ? (int)((deadline - now) / UCS_NSEC_PER_MSEC) : 0;
    }
    return count > 0;
}

/* Returns -1 if the arena does not come. */
static int uct_shm_ask_for_arena(int socket_fd, uct_shm_known_exporter_t *known,
                                 const uint8_t *token)
{
    int timeout_ms =
        ucs_load_relaxed(&known->is_silent) ? UCT_SHM_ASK_AGAIN_MS : UCT_SHM_ASK_TIMEOUT_MS;
    int      fds[UCS_UNIX_MAX_FDS] = {-1};
    unsigned num_fds               = 0;
    size_t   length;
    char     byte;
    int      has_answered;

    if (ucs_unix_send(socket_fd, token, sizeof(uint64_t), NULL, 0) != UCS_OK) {
        return -1;
    }

    has_answered = uct_shm_await_answer(socket_fd, timeout_ms);
    ucs_store_relaxed(&known->is_silent, !has_answered);
    if (!has_answered || (ucs_unix_recv(socket_fd, &byte, 1, &length, fds, &num_fds) != UCS_OK)) {
        return -1;
    }
    while (num_fds > 1) {
        ucs_fd_close(&fds[--num_fds]);
    }
    return fds[0];
}

/* Returns the arena's descriptor, or -1. */
static int uct_shm_get_arena(const char *socket_dir, const uint8_t key[UCT_SEGMENT_KEY_SIZE])
{
    uint64_t                  id       = ucs_load_le64(key + UCT_SHM_KEY_EXPORTER);
    uint32_t                  number   = ucs_load_le32(key + UCT_SHM_KEY_FD);
    uct_shm_exporter_name_t   name     = uct_shm_exporter_name(id);
    uct_shm_known_exporter_t *known    = &uct_shm_known_exporters[id % UCT_SHM_KNOWN_EXPORTERS];
    int                       is_known = (ucs_load_relaxed(&known->id) == id);
    int   fd = is_known ? uct_shm_open_memfd(ucs_load_relaxed(&known->pid), number, name.text) : -1;
    int   socket_fd;
    pid_t pid;

    if ((fd >= 0) || (ucs_unix_connect(socket_dir, name.text, &socket_fd) != UCS_OK)) {
        return fd;
    }

    if (uct_shm_is_same_user(socket_fd, &pid)) {
        if (!is_known) {
            ucs_store_relaxed(&known->id, id);
            ucs_store_relaxed(&known->is_silent, 0);
        }
        ucs_store_relaxed(&known->pid, pid);

        fd = uct_shm_open_memfd(pid, number, name.text);
        if (fd < 0) {
            fd = uct_shm_ask_for_arena(socket_fd, known, key + UCT_SHM_KEY_TOKEN);
        }
    }
    ucs_fd_close(&socket_fd);
    return fd;
}

ucs_status_t uct_shm_segment_attach(const void *config, const uint8_t key[UCT_SEGMENT_KEY_SIZE],
                                    uct_segment_t *mapping)
{
    ucs_status_t status;
    int          fd;

    if (ucs_load_le64(key + UCT_SHM_KEY_HOST) != ucs_sys_host_id()) {
        return UCS_ERR_UNREACHABLE;
    }

    fd = uct_shm_get_arena(((const uct_shm_config_t *)config)->socket_dir, key);
    if (fd < 0) {
        return UCS_ERR_UNREACHABLE;
    }

    status = uct_shm_view_attach(fd, ucs_load_le32(key + UCT_SHM_KEY_SLOT),
                                 ucs_load_le64(key + UCT_SHM_KEY_TOKEN), mapping);
    ucs_fd_close(&fd);
    return status;
}
